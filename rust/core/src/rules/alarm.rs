//! A being's alarm: the next tick at which anything could happen to it if nobody touches it.
//!
//! An alarm may be early, which costs one idle step. It must never be late.

use std::hint::select_unpredictable as select;

use crate::records::{Track, packed};
use crate::rules::{Body, Kind};
use crate::units::{FOREVER, NEVER};
use crate::vessel::counters::Quad;
use crate::vessel::wide::WideNeeds;
use crate::vessel::{Reflex, State, bits};

/// How a being's alarm must change after a proposal.
pub(crate) enum AlarmUpdate {
    Keep,
    To(u64),
    /// No later than so many ticks from now.
    Within(u32),
}

#[inline(always)]
fn widen(ticks: u32) -> u64 {
    select(ticks == FOREVER, NEVER, ticks.into())
}

impl State {
    /// Whether an extended vessel's needs are in the reflex-free region.
    #[inline(always)]
    pub(super) fn is_reflex_free_at(&self, needs: &[WideNeeds]) -> bool {
        let mut is_free = true;
        for (four, needs) in needs.iter().enumerate() {
            is_free &= needs.is_within(&self.wide[four].reflex_free);
        }
        is_free
    }
}

impl<const KIND: Kind> Body<'_, KIND> {
    /// The tick, or [`NEVER`].
    #[inline(always)]
    pub fn alarm(&mut self) -> u64 {
        match self.is_extended() {
            true => self.extended_alarm(),
            false => self.alarm_within(self.timed_wait(&self.head.track, self.state)),
        }
    }

    /// [`Self::alarm`] for a plain vessel's being that has just entered its state.
    #[inline(always)]
    pub fn alarm_on_entry(&self) -> u64 {
        self.alarm_within(self.head.track.left.min(self.state.cue_span.0))
    }

    /// Ticks until a track's next cue, its goal's turn or its state's end.
    #[inline(always)]
    fn timed_wait(&self, track: &Track, state: &State) -> u32 {
        let (age, (first_cue, last_cue)) = (track.age(self.now), state.cue_span);
        let early = (age < first_cue.into()) & (first_cue != FOREVER);
        let mut wait = select(early, first_cue.wrapping_sub(age as u32), FOREVER);
        if (age >= first_cue.into()) & (age < last_cue.into()) {
            let cues = &state.cues;
            wait = cues[cues.partition_point(|it| u64::from(it.0) <= age)].0 - age as u32;
        }
        if track.is(packed::QUEUED) {
            wait = wait.min(self.goal_wait(track, state));
        }
        if self.is_blocked(state) && state.takes_duration {
            wait = wait.min(state.lock_wait(age + 1).saturating_add(1));
        }
        select(track.is(packed::WOKEN), 1, wait.min(track.left))
    }

    /// The tick after `wait`, or an earlier one at which a reflex might fire or a need turn urgent.
    #[inline(always)]
    fn alarm_within(&self, wait: u32) -> u64 {
        let reflex_free_for = self.state.quads.least(self.values, Quad::reflex_free_for);
        if (reflex_free_for == 0) | !self.state.reflex_free.matches(self.flags(false)) {
            let mut wait = widen(wait).min(self.soonest_reflex());
            if self.state.urgent_by_drift {
                wait = wait.min(self.machine.soonest_urgency(self.state, self.values));
            }
            return self.now.saturating_add(wait.max(1));
        }
        let wait = wait.min(reflex_free_for);
        select(wait == FOREVER, NEVER, self.now + u64::from(wait))
    }

    #[inline(always)]
    fn extended_alarm(&mut self) -> u64 {
        let mut timed = self.effects_wait().min(self.timed_wait(&self.head.track, self.state));
        for track in &*self.extension.layers {
            let state = self.machine.state(track.state());
            let has_cues = state.cue_span.0 != FOREVER;
            timed = timed.min(
                match has_cues | track.is(packed::QUEUED | packed::WOKEN) | self.is_blocked(state) {
                    true => self.timed_wait(track, state),
                    false => track.left,
                },
            );
        }
        let (mut wait, focus) = (widen(timed), self.state.layer.into());
        // The base's region is nearly always the only one, and is looked at with the urgent levels.
        let mut region = None;
        for layer in bits(self.machine.layers_with_reflexes) {
            self.focus(layer);
            if !self.is_reflex_free(false) {
                wait = wait.min(self.soonest_reflex());
            } else if let Some(earlier) = region.replace(self.state) {
                wait = wait.min(self.drift_wait(Some(earlier)));
            }
        }
        self.focus(focus);
        self.now.saturating_add(wait.min(self.drift_wait(region)).max(1))
    }

    /// Ticks until drift makes one of an extended vessel's needs urgent, or takes it out of a
    /// state's reflex-free region.
    #[inline(always)]
    fn drift_wait(&self, state: Option<&State>) -> u64 {
        let mut wait = NEVER;
        for (four, needs) in self.extension.needs.iter().enumerate() {
            let calm = self.machine.wide_limits[four].short_of_urgent(needs);
            let range = state.map_or(calm, |it| calm.and(&it.wide[four].reflex_free));
            let ticks = needs.ticks_within(&range);
            wait = wait.min(select(ticks == f64::INFINITY, NEVER, u64::from(ticks as u32) + 1));
        }
        wait
    }

    /// Whether its flags and needs are in the state's reflex-free region, where no reflex can be
    /// true.
    #[inline(always)]
    pub(super) fn is_reflex_free(&self, ended: bool) -> bool {
        self.state.reflex_free.matches(self.flags(ended))
            & match self.is_extended() {
                true => self.state.is_reflex_free_at(self.extension.needs),
                false => self.state.quads.least(self.values, Quad::is_reflex_free),
            }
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
        // Whatever lifts a bar, an effect's end or a move of the base, sets the alarm again.
        if ready == NEVER || self.is_barred(wanted) {
            return NEVER;
        }
        match hop.waits_for_lock {
            false => ready,
            true => {
                let age = self.elapsed().saturating_add(ready);
                ready.saturating_add(widen(self.wait_for(self.state, age, reflex.to)))
            }
        }
    }
}
