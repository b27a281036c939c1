//! The resolver. Proposals, reflexes, goals and `next` all get their answer here.

use std::hint::select_unpredictable as select;

use crate::event::{Cause, Event};
use crate::records::packed;
use crate::rules::alarm::AlarmUpdate;
use crate::rules::verdict::{NO_REASON, Outcome, Reason, Verdict};
use crate::rules::{Body, Kind, PLAIN};
use crate::units::{FOREVER, NONE};
use crate::vessel::counters::Quad;
use crate::vessel::{Hop, State};

/// What a proposal would do. Deciding changes nothing; [`Body::apply`] does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decision {
    Reject {
        reason: Reason,
        wait: u32,
    },
    /// The target is the goal already.
    Renew,
    /// The target is the current state, which carries on.
    Continue,
    Queue {
        wait: u32,
    },
    /// Enter `step` now: the target, or the first bridge on the way to it.
    Move {
        step: u16,
    },
}

impl Decision {
    #[inline(always)]
    pub fn reject(reason: Reason) -> Self {
        Self::Reject { reason, wait: 0 }
    }
}

impl<const KIND: Kind> Body<'_, KIND> {
    /// Decides a proposal from outside, for a state of the layer in focus.
    #[inline(always)]
    pub fn decide(&self, target: u16) -> Decision {
        let (track, wanted) = (&self.head.track, self.machine.state(target));
        if track.goal() != NONE {
            if track.goal() == target {
                return Decision::Renew;
            }
            let goal = self.machine.state(track.goal());
            let continues = target == track.state() && !wanted.restart;
            let sticks = self.has_sticky_goal() && wanted.open_ended() && !continues;
            if goal.priority > wanted.priority || (sticks && goal.priority == wanted.priority) {
                return Decision::reject(Reason::Overruled);
            }
        }
        if target == track.state() {
            if !wanted.restart {
                return match self.is_blocked(wanted) {
                    true => {
                        Decision::Reject { reason: Reason::Blocked, wait: self.block_on(wanted).0 }
                    }
                    false => Decision::Continue,
                };
            }
        } else if track.is(packed::BY_REFLEX)
            && self.state.can_overrule
            && wanted.priority <= self.state.armor
        {
            return Decision::reject(Reason::Overruled);
        }
        self.decide_route(target, false, true)
    }

    #[inline(always)]
    fn has_sticky_goal(&self) -> bool {
        let track = &self.head.track;
        KIND != PLAIN && track.is(packed::QUEUED) && self.machine.state(track.goal()).sticky
    }

    /// The checks that bind every mover: route, `during`, lock, effects, cooldown and `requires`,
    /// in that order.
    #[inline(always)]
    pub fn decide_route(&self, target: u16, ended: bool, uses_grace: bool) -> Decision {
        let (mut hop, wanted) = (self.state.hop(target), self.machine.state(target));
        let (left, mut grace) = (self.head.track.left, None);
        if hop.step == NONE {
            if !(uses_grace && self.is_extended()) {
                return Decision::reject(Reason::NotAllowed);
            }
            grace = Some(self.grace_for(target));
            hop = Hop { step: target, waits_for_lock: wanted.priority <= self.state.armor };
        }
        let mut wait = 0;
        if !ended && hop.waits_for_lock {
            wait = self.wait_for(self.state, self.elapsed(), target).min(left);
        }
        if grace.is_some_and(|it| wait >= it) {
            return Decision::reject(Reason::NotAllowed);
        }
        if self.is_extended() && !wanted.is_allowed_during(self.track(0).state()) {
            return Decision::reject(Reason::WrongState);
        }
        if wait > self.state.queue {
            return Decision::Reject { reason: Reason::Busy, wait };
        }
        if self.is_blocked(wanted) && self.block_on(wanted).0 > wait {
            return Decision::Reject { reason: Reason::Blocked, wait: self.block_on(wanted).0 };
        }
        let over = ended | (hop.step != target) | (wait == left);
        if !self.is_ready_for(wanted, over) {
            let cooldown = self.cooldown(wanted);
            if cooldown > wait {
                return Decision::Reject { reason: Reason::Cooldown, wait: cooldown };
            }
            // If the cooldown is over and `requires` is only bounds, those bounds must have failed.
            let bounds_only = cooldown == 0 && !wanted.requires_more;
            if bounds_only || !wanted.requires.holds(&self.facts(over)) {
                return Decision::reject(Reason::Precondition);
            }
        }
        match wait {
            0 => Decision::Move { step: hop.step },
            _ => Decision::Queue { wait },
        }
    }

    /// The quick test: whether the cooldown is surely over and `requires` surely holds.
    #[inline(always)]
    fn is_ready_for(&self, wanted: &State, over: bool) -> bool {
        let flags_allow = wanted.required.matches(self.flags(over));
        if !self.is_extended() {
            return flags_allow & wanted.quads.least(self.values, Quad::allows);
        }
        let mut is_ready = flags_allow & (self.cooldown(wanted) == 0);
        for (four, needs) in self.extension.needs.iter().enumerate() {
            is_ready &= needs.is_within(&wanted.wide[four].required);
        }
        is_ready
    }

    /// Carries out a decision that was made for a proposal at this tick. Returns what must
    /// happen to the alarm.
    #[inline(always)]
    pub fn apply(
        &mut self,
        decision: Decision,
        target: u16,
        duration: u32,
        events: &mut Vec<Event>,
    ) -> AlarmUpdate {
        let (cause, track) = (Cause::Proposal as u8, &self.head.track);
        match decision {
            Decision::Move { step } => {
                self.make_move(step, target, duration, cause, events);
                if !self.is_extended() {
                    return AlarmUpdate::To(self.alarm_on_entry());
                }
            }
            Decision::Reject { .. } => return AlarmUpdate::Keep,
            Decision::Renew => {
                self.set_goal(target, duration, track.goal_cause(), track.is(packed::QUEUED));
                return AlarmUpdate::Keep;
            }
            Decision::Continue => {
                let movable = self.state.takes_duration & (self.state.lock != FOREVER);
                let left = select(movable, duration, track.left);
                if track.is(packed::QUEUED) && !self.has_sticky_goal() {
                    self.drop_goal(Cause::Superseded, events);
                } else if left == track.left {
                    return AlarmUpdate::Keep;
                }
                self.head.track.left = left;
            }
            Decision::Queue { wait } => {
                let watched = self.applicable_reflexes(false);
                self.drop_goal(Cause::Superseded, events);
                self.set_goal(target, duration, cause, true);
                // The old alarm allows for all else, unless the old goal held a reflex back.
                if self.applicable_reflexes(false) & !watched == 0 {
                    return AlarmUpdate::Within(wait);
                }
            }
        }
        AlarmUpdate::To(self.alarm())
    }

    /// Carries out a [`Decision::Move`].
    #[inline(always)]
    pub fn make_move(
        &mut self,
        step: u16,
        target: u16,
        duration: u32,
        cause: u8,
        events: &mut Vec<Event>,
    ) {
        self.drop_goal(Cause::Superseded, events);
        self.enter(step, duration, cause, events);
        if step != target {
            self.set_goal(target, duration, cause, false);
        }
    }

    /// Reports a decision. Call it before [`Self::apply`].
    #[inline(always)]
    pub fn verdict(&self, decision: Decision, target: u16, target_id: u16) -> Verdict {
        let track = &self.head.track;
        let (outcome, reason, wait) = match decision {
            Decision::Reject { reason, wait } => (Outcome::Rejected, reason as u8, wait),
            Decision::Renew if track.is(packed::QUEUED) => {
                (Outcome::Queued, NO_REASON, self.goal_wait(track, self.state))
            }
            Decision::Renew => (Outcome::Redirected, NO_REASON, 0),
            Decision::Queue { wait } => (Outcome::Queued, NO_REASON, wait),
            Decision::Move { step } if step != target => (Outcome::Redirected, NO_REASON, 0),
            Decision::Move { .. } | Decision::Continue => (Outcome::Accepted, NO_REASON, 0),
        };
        let from = match reason {
            it if KIND != PLAIN && it == Reason::WrongState as u8 => self.track(0).state(),
            it if KIND != PLAIN && it == Reason::Blocked as u8 => {
                self.block_on(self.machine.state(target)).1 as u16
            }
            _ => track.state(),
        };
        let vessel = self.head.vessel;
        Verdict { wait, vessel, from, target: target_id, outcome: outcome as u8, reason }
    }
}
