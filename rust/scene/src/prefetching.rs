//! Starts loading the records that a tick's next pieces of work will read.
//!
//! One record leads to the next, so each piece of work is looked at several times as it comes nearer.

use enliven_core::{Cause, Event, prefetch_early};

use crate::records::{Id, Who};
use crate::scene::Scene;
use crate::table::{Handle, prefetch_lines};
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
        self.beings.prefetch::<5>(who);
        self.space.beings.prefetch_filing(who.index() as u32);
    }

    #[inline(always)]
    fn prefetch_rarities(&self, who: Who) {
        if let Some(rarities) = &self.beings[who].rarities {
            prefetch_lines(&raw const **rarities, 3);
        }
    }

    /// What a being's record leads to, but for its run.
    #[inline(always)]
    fn prefetch_parts(&self, who: Who) {
        let being = &self.beings[who];
        self.world.prefetch(being.body());
        self.space.beings.prefetch_cell(who.index() as u32);
        self.prefetch_rarities(who);
        if let (Some(partner), Some(talk)) = (being.partner, being.talk) {
            self.beings.prefetch::<3>(partner);
            self.talks.prefetch::<2>(talk);
        }
    }

    #[inline(always)]
    pub(crate) fn prefetch_for_events(&self, events: &[Event]) {
        let at = |stage: usize| {
            let event = events.get(stage * 2 * GAP)?;
            // Most only confirm what a run has asked for.
            Some((self.in_slot(event)?, event.cause == Cause::Proposal as u8))
        };
        if let Some(far) = events.get(6 * GAP) {
            prefetch_early(self.by_slot.as_ptr().wrapping_add(far.being as u32 as usize));
        }
        match at(2) {
            Some((who, true)) => self.beings.prefetch::<1>(who),
            Some((who, false)) => self.prefetch_being(who),
            None => {}
        }
        match at(1).map(|(who, is_asked)| (who, self.beings[who].run, is_asked)) {
            Some((who, run, true)) => {
                self.world.prefetch(self.beings[who].body());
                run.into_iter().for_each(|it| self.runs.prefetch::<2>(it));
            }
            Some((who, run, false)) => {
                self.prefetch_parts(who);
                run.into_iter().for_each(|it| self.runs.prefetch::<6>(it));
            }
            None => {}
        }
    }

    #[inline(always)]
    pub(crate) fn prefetch_for_timers(&self, timers: &[(Owner, u64)]) {
        let at = |stage: usize| timers.get(stage * GAP).copied();
        let is_large = self.beings.span() > MANY;
        match at(4).map(|it| it.0) {
            Some(Owner::Run(run)) => self.runs.prefetch::<6>(run),
            Some(Owner::Talk(talk)) => self.talks.prefetch::<2>(talk),
            Some(Owner::Idle(who)) => self.beings.prefetch::<2>(who),
            Some(
                Owner::Menace(who)
                | Owner::Look(who)
                | Owner::Quiet(who)
                | Owner::Wake(who)
                | Owner::Schedule(who),
            ) => self.beings.prefetch::<4>(who),
            None => {}
        }
        let actor = |stage| match at(stage)? {
            (Owner::Run(run), order) if self.runs[run].timer.order == order => {
                Some((self.runs[run].actor, &self.runs[run]))
            }
            _ => None,
        };
        if let Some((who, run)) = actor(3) {
            self.prefetch_being(who);
            run.later.first().into_iter().for_each(|it| prefetch_early(it));
            match run.watched.first() {
                Some(&(Id::Being(who), _)) => self.beings.prefetch::<4>(who),
                Some(&(Id::Thing(thing), _)) => self.things.prefetch::<2>(thing),
                None => {}
            }
        }
        match at(3) {
            Some((Owner::Idle(who), order)) if self.beings[who].idle.order == order => {
                self.beings[who].run.into_iter().for_each(|it| self.runs.prefetch::<1>(it));
                if self.space.map.is_some() {
                    self.beings.prefetch::<4>(who);
                    self.world.prefetch(self.beings[who].body());
                }
            }
            Some((Owner::Menace(who), _)) if is_large => {
                self.prefetch_rarities(who);
                self.prefetch_beings_near(who, self.rules.alarm_distance, false);
            }
            Some((Owner::Look(who), _)) if is_large => {
                self.prefetch_rarities(who);
                self.prefetch_beings_near(who, self.rules.sight, false);
            }
            Some((Owner::Quiet(who) | Owner::Schedule(who), _)) => self.prefetch_rarities(who),
            Some((Owner::Talk(talk), order)) if self.talks[talk].timer.order == order => {
                self.talks[talk].pair.into_iter().for_each(|it| self.beings.prefetch::<1>(it));
            }
            _ => {}
        }
        if let Some((who, run)) = actor(2) {
            self.prefetch_parts(who);
            if let Some(&(Id::Being(other), _)) = run.watched.first() {
                self.world.prefetch(self.beings[other].body());
                prefetch_early(self.beings[other].watchers.as_ptr());
            }
        } else if let Some((Owner::Menace(who), _)) = at(2).filter(|_| is_large) {
            self.prefetch_beings_near(who, self.rules.alarm_distance, true);
        } else if let Some((Owner::Look(who), _)) = at(2).filter(|_| is_large) {
            self.prefetch_beings_near(who, self.rules.sight, true);
        }
        if let Some((who, _)) = actor(1) {
            self.space.beings.prefetch_entry(who.index() as u32);
            self.beings[who].rarities.iter().for_each(|it| prefetch_early(it.route.as_ptr()));
        }
    }

    #[inline(always)]
    pub(crate) fn prefetch_for_minds(&self, due: &[Who]) {
        // One that is busy seldom looks around.
        let looks = |&who: &Who| self.beings.span() > MANY && self.beings[who].run.is_none();
        due.get(GAP + 1).into_iter().for_each(|&it| self.prefetch_being(it));
        if let Some(&who) = due.get(GAP - 1) {
            let being = &self.beings[who];
            self.prefetch_parts(who);
            being.run.into_iter().for_each(|it| self.runs.prefetch::<1>(it));
            prefetch_early(being.happenings.as_ptr());
            if looks(&who) {
                being.carried.iter().take(4).for_each(|&it| self.things.prefetch::<1>(it));
                prefetch_early(being.notes.as_ptr());
                self.prefetch_view(who, false);
            }
        }
        if let Some(schedule) = due.get(2).and_then(|&it| self.schedule(it)) {
            prefetch_lines(&raw const *schedule, 2);
        }
        if let Some(&who) = due.get(1).filter(|it| looks(it)) {
            self.prefetch_view(who, true);
        }
    }
}
