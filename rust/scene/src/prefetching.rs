//! Starts loading the records that a tick's next pieces of work will read.
//!
//! One record leads to the next, so each piece of work is looked at several times as it comes nearer.

use enliven_core::{Event, prefetch};

use crate::records::{Id, Who};
use crate::scene::Scene;
use crate::table::Handle;
use crate::timers::Owner;

/// Pieces of work between one stage and the next.
const GAP: usize = 4;
/// With fewer beings than this, the grids stay in the processor's caches.
const MANY: usize = 25_000;

impl Scene {
    #[inline(always)]
    pub(crate) fn in_slot(&self, event: &Event) -> Option<Who> {
        *self.by_slot.get(event.being as u32 as usize)?
    }

    #[inline(always)]
    fn prefetch_being(&self, who: Who) {
        self.beings.prefetch::<4>(who);
        self.space.beings.prefetch_filing(who.index() as u32);
    }

    /// What a being's first cache line leads to.
    #[inline(always)]
    fn prefetch_parts(&self, who: Who) {
        let being = &self.beings[who];
        self.world.prefetch(being.body());
        self.space.beings.prefetch_cell(who.index() as u32);
        being.run.into_iter().for_each(|it| self.runs.prefetch::<6>(it));
        being.partner.into_iter().for_each(|it| self.beings.prefetch::<3>(it));
    }

    #[inline(always)]
    pub(crate) fn prefetch_for_events(&self, events: &[Event]) {
        let at = |stage: usize| events.get(stage * 2 * GAP).and_then(|it| self.in_slot(it));
        if let Some(far) = events.get(6 * GAP) {
            prefetch(self.by_slot.as_ptr().wrapping_add(far.being as u32 as usize));
        }
        at(2).into_iter().for_each(|it| self.prefetch_being(it));
        at(1).into_iter().for_each(|it| self.prefetch_parts(it));
    }

    #[inline(always)]
    pub(crate) fn prefetch_for_timers(&self, timers: &[(Owner, u64)]) {
        let at = |stage: usize| timers.get(stage * GAP).map(|it| it.0);
        let is_large = self.beings.span() > MANY;
        match at(4) {
            Some(Owner::Run(run)) => self.runs.prefetch::<6>(run),
            Some(Owner::Talk(talk)) => self.talks.prefetch::<2>(talk),
            Some(Owner::Idle(who)) => self.beings.prefetch::<2>(who),
            Some(Owner::Menace(who)) => self.prefetch_being(who),
            None => {}
        }
        match at(3) {
            Some(Owner::Run(run)) => {
                self.prefetch_being(self.runs[run].actor);
                match self.runs[run].watched.first() {
                    Some(&(Id::Being(who), _)) => self.beings.prefetch::<4>(who),
                    Some(&(Id::Thing(thing), _)) => self.things.prefetch::<2>(thing),
                    None => {}
                }
            }
            Some(Owner::Idle(who)) => {
                self.beings[who].run.into_iter().for_each(|it| self.runs.prefetch::<1>(it));
            }
            Some(Owner::Menace(who)) if is_large => {
                self.beings[who].rarities.iter().for_each(|it| prefetch(&raw const **it));
                self.prefetch_view(who, true, false);
            }
            Some(Owner::Talk(talk)) => {
                self.talks[talk].pair.into_iter().for_each(|it| self.beings.prefetch::<1>(it));
            }
            _ => {}
        }
        // A run that has gone has the first being as its actor, if there is one.
        let actor = |run| Some(self.runs[run].actor).filter(|_| self.beings.span() > 0);
        match at(2) {
            Some(Owner::Run(run)) => actor(run).into_iter().for_each(|it| self.prefetch_parts(it)),
            Some(Owner::Menace(who)) if is_large => self.prefetch_view(who, true, true),
            _ => {}
        }
        if let Some(Owner::Run(run)) = at(1)
            && let Some(who) = actor(run)
        {
            self.space.beings.prefetch_entry(who.index() as u32);
        }
    }

    #[inline(always)]
    pub(crate) fn prefetch_for_minds(&self, due: &[Who]) {
        // One that is busy seldom looks around.
        let looks = |&who: &Who| self.beings.span() > MANY && self.beings[who].run.is_none();
        due.get(GAP + 1).into_iter().for_each(|&it| self.prefetch_being(it));
        if let Some(&who) = due.get(GAP - 1) {
            self.prefetch_parts(who);
            if looks(&who) {
                self.beings[who]
                    .carried
                    .iter()
                    .take(4)
                    .for_each(|&it| self.things.prefetch::<1>(it));
                self.prefetch_view(who, false, false);
            }
        }
        due.get(1)
            .filter(|it| looks(it))
            .into_iter()
            .for_each(|&it| self.prefetch_view(it, false, true));
    }
}
