//! Works out the next tick at which anything could happen to a being that is left alone.
//!
//! An alarm may be early, which costs one idle step. It must never be late.

use std::hint::select_unpredictable as select;

use crate::body::Body;
use crate::condition::NEVER;
use crate::lanes::Quad;
use crate::machine::{FOREVER, Reflex};
use crate::routes::bits;

/// A change to a being's alarm.
pub(crate) enum Reset {
    Keep,
    To(u64),
    /// No later than so many ticks from now.
    Within(u32),
}

#[inline(always)]
fn widen(ticks: u32) -> u64 {
    select(ticks == FOREVER, NEVER, ticks.into())
}

impl Body<'_> {
    /// A tick after this one, or [`NEVER`].
    #[inline(always)]
    pub fn alarm(&self) -> u64 {
        let (age, (first_cue, last_cue)) = (self.elapsed(), self.state.cue_span);
        let early = (age < first_cue.into()) & (first_cue != FOREVER);
        let mut wait = select(early, first_cue.wrapping_sub(age as u32), FOREVER);
        if (age >= first_cue.into()) & (age < last_cue.into()) {
            let cues = &self.state.cues;
            wait = cues[cues.partition_point(|it| u64::from(it.0) <= age)].0 - age as u32;
        }
        if self.head.goal_queued != 0 {
            wait = wait.min(self.goal_wait());
        }
        wait = select(self.head.woken != 0, 1, wait.min(self.head.left));
        self.alarm_within(wait)
    }

    /// [`Self::alarm`] for a being that has just entered its state.
    #[inline(always)]
    pub fn alarm_on_entry(&self) -> u64 {
        self.alarm_within(self.head.left.min(self.state.cue_span.0))
    }

    /// The tick after `wait`, or an earlier one at which a reflex might fire or a need turn urgent.
    #[inline(always)]
    fn alarm_within(&self, wait: u32) -> u64 {
        let calm_for = self.state.quads.least(self.values, Quad::calm_for);
        if (calm_for == 0) | !self.state.calm.matches(self.flags(false)) {
            let mut wait = widen(wait).min(self.soonest_reflex());
            if self.state.urgent_by_drift {
                wait = wait.min(self.machine.soonest_urgency(self.state, self.values));
            }
            return self.now.saturating_add(wait.max(1));
        }
        let wait = wait.min(calm_for);
        select(wait == FOREVER, NEVER, self.now + u64::from(wait))
    }

    /// Whether the being is where no reflex of its state can be true.
    #[inline(always)]
    pub fn is_calm(&self, flags: u32) -> bool {
        self.state.calm.matches(flags) & self.state.quads.least(self.values, Quad::is_calm)
    }

    #[inline(always)]
    fn soonest_reflex(&self) -> u64 {
        let mut soonest = NEVER;
        for index in bits(self.applicable_reflexes(false)) {
            soonest = soonest.min(self.soonest_firing(&self.machine.reflexes[index]));
        }
        soonest
    }

    /// Follows the resolver's checks, so that a reflex which is true but blocked isn't polled.
    #[inline(always)]
    fn soonest_firing(&self, reflex: &Reflex) -> u64 {
        let when = reflex.when.soonest(&self.facts(false));
        if when > 1 {
            return when;
        }
        let hop = self.state.hop(reflex.to);
        let wanted = self.machine.state(reflex.to);
        let ready = (wanted.requires.soonest(&self.facts(hop.step != reflex.to)))
            .max(self.cooldown(wanted).into())
            .max(1);
        if ready == NEVER {
            return NEVER;
        }
        match hop.minds_lock {
            false => ready,
            true => ready.saturating_add(widen(self.lock_wait(ready))),
        }
    }
}
