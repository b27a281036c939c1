//! Works out the next tick at which anything could happen to a being that is left alone.
//!
//! An alarm may be early, which costs one idle step. It must never be late.

use crate::body::Body;
use crate::condition::NEVER;
use crate::machine::{FOREVER, Reflex};
use crate::routes::bits;

#[inline(always)]
fn widen(ticks: u32) -> u64 {
    match ticks {
        FOREVER => NEVER,
        _ => ticks.into(),
    }
}

impl Body<'_> {
    /// A tick after this one, or [`NEVER`].
    #[inline(always)]
    pub fn alarm(&self) -> u64 {
        let mut wait = widen(self.head.left);
        if !self.state.cues.is_empty() {
            let (cues, age) = (&self.state.cues, self.elapsed());
            let next = cues.get(cues.partition_point(|it| u64::from(it.0) <= age));
            wait = wait.min(next.map_or(NEVER, |it| u64::from(it.0) - age));
        }
        if self.head.goal_queued != 0 {
            wait = wait.min(widen(self.lock_wait(1)).saturating_add(1));
        }
        if self.head.woken != 0 {
            wait = 1;
        }
        let reflex = match self.calm_for() {
            0 => self.soonest_reflex(),
            ticks => ticks,
        };
        self.now.saturating_add(wait.min(reflex).max(1))
    }

    /// Whether the being is where no reflex of its state can be true.
    #[inline(always)]
    pub fn is_calm(&self, flags: u32) -> bool {
        let mut calm = self.state.calm.matches(flags);
        for (&value, lane) in self.values.iter().zip(&self.state.lanes) {
            calm &= lane.calm.contain(value);
        }
        calm
    }

    /// Ticks for which the being surely stays calm. Zero if it isn't, or is at the brink.
    #[inline(always)]
    fn calm_for(&self) -> u64 {
        let mut ticks = NEVER;
        for (&value, lane) in self.values.iter().zip(&self.state.lanes) {
            if lane.slowness != 0 {
                let edge = if lane.rate > 0 { lane.calm.high } else { lane.calm.low };
                ticks =
                    ticks.min((u64::from(edge.abs_diff(value)) * u64::from(lane.slowness)) >> 31);
            }
        }
        if self.is_calm(self.facts(false).flags) { ticks } else { 0 }
    }

    fn soonest_reflex(&self) -> u64 {
        bits(self.applicable_reflexes(false))
            .map(|index| self.soonest_firing(&self.machine.reflexes[index]))
            .fold(NEVER, u64::min)
    }

    /// Follows the resolver's checks, so that a reflex which is true but blocked isn't polled.
    fn soonest_firing(&self, reflex: &Reflex) -> u64 {
        let when = reflex.when.soonest(&self.facts(false));
        if when > 1 {
            return when;
        }
        let Some(step) = self.machine.routes.first_step(self.head.state, reflex.to) else {
            return NEVER;
        };
        let wanted = self.machine.state(reflex.to);
        let ready = (wanted.requires.soonest(&self.facts(step != reflex.to)))
            .max(self.cooldown(wanted).into())
            .max(1);
        match self.breaks_lock(step) {
            true => ready,
            false => ready.saturating_add(widen(self.lock_wait(ready))),
        }
    }
}
