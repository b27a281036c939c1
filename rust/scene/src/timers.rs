//! What is due at later ticks.

use crate::records::{Rarities, RunId, TalkId, Timer, Who};
use crate::scene::Scene;

const BUCKETS: usize = 2048;

/// A timer wheel. A bucket holds its entries in the order of adding, for every tick that falls on
/// it. Whoever takes one drops the entries that are out of date, and keeps those of a later lap.
pub struct Wheel<T> {
    buckets: Vec<Vec<T>>,
    /// New entries, with their buckets. Filed together, they find those in the cache.
    added: Vec<(u16, T)>,
}

impl<T> Default for Wheel<T> {
    fn default() -> Self {
        Self { buckets: Vec::new(), added: Vec::new() }
    }
}

impl<T> Wheel<T> {
    #[inline(always)]
    pub fn add(&mut self, tick: i64, entry: T) {
        self.added.push(((tick as usize % BUCKETS) as u16, entry));
    }

    pub fn take(&mut self, tick: i64) -> Vec<T> {
        if !self.added.is_empty() {
            self.buckets.resize_with(BUCKETS, Vec::new);
            self.added.drain(..).for_each(|(at, it)| self.buckets[usize::from(at)].push(it));
            self.added.shrink_to(1 << 16);
        }
        self.buckets.get_mut(tick as usize % BUCKETS).map(std::mem::take).unwrap_or_default()
    }

    /// Puts back what `take` gave for a later lap, ahead of what has been added since.
    pub fn put_back(&mut self, tick: i64, later: Vec<T>) {
        if !later.is_empty() {
            self.buckets[tick as usize % BUCKETS] = later;
        }
    }
}

/// Whose timer it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Run(RunId),
    Talk(TalkId),
    Idle(Who),
    Menace(Who),
    Look(Who),
    Quiet(Who),
    Wake(Who),
    Schedule(Who),
}

impl Scene {
    /// The tick so many seconds from now, and at least the next.
    #[inline]
    pub fn after(&self, seconds: f64) -> i64 {
        let ticks = seconds * self.rate() - 1e-6;
        // `ceil` is a call into the C library on the baseline x86-64.
        let whole = (ticks as i64).min(1 << 61);
        self.now() + (whole + i64::from((whole as f64) < ticks)).max(1)
    }

    #[inline]
    pub(crate) fn timer(&self, owner: Owner) -> Timer {
        let rare = |who: Who, timer: fn(&Rarities) -> Timer| {
            self.beings[who].rarities.as_deref().map(timer).unwrap_or_default()
        };
        match owner {
            Owner::Run(run) => self.runs[run].timer,
            Owner::Talk(talk) => self.talks[talk].timer,
            Owner::Idle(who) => self.beings[who].idle,
            Owner::Menace(who) => rare(who, |it| it.alarm),
            Owner::Look(who) => rare(who, |it| it.look),
            Owner::Quiet(who) => rare(who, |it| it.quiet),
            Owner::Wake(who) => rare(who, |it| it.wake),
            Owner::Schedule(who) => self.schedule(who).map(|it| it.timer).unwrap_or_default(),
        }
    }

    #[inline(always)]
    pub(crate) fn timer_mut(&mut self, owner: Owner) -> &mut Timer {
        match owner {
            Owner::Run(run) => &mut self.runs[run].timer,
            Owner::Talk(talk) => &mut self.talks[talk].timer,
            Owner::Idle(who) => &mut self.beings[who].idle,
            Owner::Menace(who) => &mut self.beings[who].rarities_mut().alarm,
            Owner::Look(who) => &mut self.beings[who].rarities_mut().look,
            Owner::Quiet(who) => &mut self.beings[who].rarities_mut().quiet,
            Owner::Wake(who) => &mut self.beings[who].rarities_mut().wake,
            Owner::Schedule(who) => {
                &mut self.beings[who].rarities_mut().schedule.get_or_insert_default().timer
            }
        }
    }

    /// Replaces any timer that the owner has.
    #[inline(always)]
    pub(crate) fn set_timer(&mut self, owner: Owner, tick: i64) {
        self.timers_set += 1;
        let order = self.timers_set;
        *self.timer_mut(owner) = Timer { tick, order };
        self.timers.add(tick, (owner, order));
    }

    #[inline(always)]
    pub(crate) fn set_timer_after(&mut self, owner: Owner, seconds: f64) {
        self.set_timer(owner, self.after(seconds));
    }
}
