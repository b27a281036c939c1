//! The resolver. Proposals, reflexes, goals and `next` all get their answer here.

use crate::body::Body;
use crate::event::{Cause, Event};
use crate::machine::{FOREVER, NONE, State};
use crate::verdict::{NO_REASON, Outcome, Reason, Verdict};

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

impl Body<'_> {
    /// Decides a proposal from outside.
    #[inline(always)]
    pub fn decide(&self, target: u16) -> Decision {
        let (head, wanted) = (&*self.head, self.machine.state(target));
        if head.goal != NONE {
            if head.goal == target {
                return Decision::Renew;
            }
            if self.machine.state(head.goal).priority > wanted.priority {
                return Decision::reject(Reason::Overruled);
            }
        }
        let same = target == head.state;
        let insists = (head.by_reflex != 0) & self.state.stubborn;
        if insists & !same & (wanted.priority <= self.state.armor) {
            return Decision::reject(Reason::Overruled);
        }
        if same & !wanted.restart {
            return Decision::Continue;
        }
        self.decide_route(target, false)
    }

    /// The checks that bind every mover: route, lock, cooldown and `requires`, in that order.
    #[inline(always)]
    pub fn decide_route(&self, target: u16, ended: bool) -> Decision {
        let wanted = self.machine.state(target);
        let Some(step) = self.machine.routes.first_step(self.head.state, target) else {
            return Decision::reject(Reason::NotAllowed);
        };
        let free = ended | self.breaks_lock(step);
        let wait = std::hint::select_unpredictable(free, 0, self.lock_wait(0).min(self.head.left));
        if wait > self.state.queue {
            let reason = Reason::Busy;
            return Decision::Reject { reason, wait };
        }
        let cooldown = self.cooldown(wanted);
        if cooldown > wait {
            let (reason, wait) = (Reason::Cooldown, cooldown);
            return Decision::Reject { reason, wait };
        }
        let over = ended | (step != target) | (wait == self.head.left);
        if !self.meets(wanted, over) {
            return Decision::reject(Reason::Precondition);
        }
        match wait {
            0 => Decision::Move { step },
            _ => Decision::Queue { wait },
        }
    }

    #[inline(always)]
    pub fn breaks_lock(&self, step: u16) -> bool {
        self.machine.state(step).priority > self.state.armor
    }

    #[inline(always)]
    fn meets(&self, wanted: &State, over: bool) -> bool {
        let facts = self.facts(over);
        let mut met = wanted.required.matches(facts.flags);
        for (&value, lane) in self.values.iter().zip(&wanted.lanes) {
            met &= lane.required.contain(value);
        }
        if wanted.requires_more {
            met &= wanted.requires.holds(&facts);
        }
        met
    }

    /// Carries out a decision that was made for `target` at this tick.
    #[inline(always)]
    pub fn apply(
        &mut self,
        decision: Decision,
        target: u16,
        duration: u32,
        cause: u8,
        events: &mut Vec<Event>,
    ) {
        match decision {
            Decision::Reject { .. } => {}
            Decision::Renew => {
                self.set_goal(target, duration, self.head.goal_cause, self.head.goal_queued != 0);
            }
            Decision::Continue => {
                if self.head.goal_queued != 0 {
                    self.drop_goal(Cause::Superseded, events);
                }
                if self.state.takes_duration && self.state.lock != FOREVER {
                    self.head.left = duration;
                }
            }
            Decision::Queue { .. } => {
                self.drop_goal(Cause::Superseded, events);
                self.set_goal(target, duration, cause, true);
            }
            Decision::Move { step } => {
                self.drop_goal(Cause::Superseded, events);
                self.enter(step, duration, cause, events);
                if step != target {
                    self.set_goal(target, duration, cause, false);
                }
            }
        }
    }

    /// Reports a decision. Call it before [`Self::apply`].
    #[inline(always)]
    pub fn verdict(&self, decision: Decision, target: u16, target_id: u16) -> Verdict {
        let (outcome, reason, wait) = match decision {
            Decision::Reject { reason, wait } => (Outcome::Rejected, reason as u8, wait),
            Decision::Renew if self.head.goal_queued != 0 => {
                // Only a reload leaves a goal queued at an open lock, and the next tick takes it.
                let wait = self.lock_wait(1).saturating_add(1).min(self.head.left);
                (Outcome::Queued, NO_REASON, wait)
            }
            Decision::Renew => (Outcome::Redirected, NO_REASON, 0),
            Decision::Queue { wait } => (Outcome::Queued, NO_REASON, wait),
            Decision::Move { step } if step != target => (Outcome::Redirected, NO_REASON, 0),
            Decision::Move { .. } | Decision::Continue => (Outcome::Accepted, NO_REASON, 0),
        };
        Verdict {
            wait,
            vessel: self.head.vessel,
            from: self.head.state,
            target: target_id,
            outcome: outcome as u8,
            reason,
        }
    }
}
