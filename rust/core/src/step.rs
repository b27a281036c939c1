//! One tick of one being.
//!
//! Stepping is right at any tick, due or not. The alarms only decide which steps can be left out.

use std::hint::select_unpredictable as select;

use crate::body::{Body, lag};
use crate::condition::{Condition, Facts};
use crate::draws::draw;
use crate::event::{Cause, Event, EventKind};
use crate::lanes::{Four, Lane};
use crate::machine::{FOREVER, MOST_NEEDS, Machine, NONE};
use crate::records::{BeingId, Record};
use crate::resolve::Decision;
use crate::routes::bits;
use crate::verdict::Reason;

/// Takes a record that was last touched before `now` through that tick. Returns its next alarm.
#[inline(always)]
pub(crate) fn step(
    id: BeingId,
    (head, values): Record,
    machine: &Machine,
    now: u64,
    events: &mut Vec<Event>,
) -> u64 {
    if machine.state(head.state).urgent_by_drift {
        machine.report_drift(id, (head, values), now, events);
    }
    let mut start = TickStart { stored: [[0; 4]; _], lag: lag(head, now - 1) };
    for (index, four) in start.stored.iter_mut().enumerate() {
        *four = values.as_chunks().0.get(index).copied().unwrap_or_default();
    }
    Body::open(id, (head, values), machine, now).act(&start, events)
}

/// The needs as the tick began. They are kept from before the record is caught up, since a need
/// that is at its limit doesn't show where it was a tick ago.
struct TickStart {
    stored: [Four; MOST_NEEDS / 4],
    /// Ticks from when they were stored until this one began.
    lag: u32,
}

impl TickStart {
    #[cold]
    #[inline(never)]
    fn satisfies(&self, condition: &Condition, flags: u32, temper: u32, lanes: &[Lane]) -> bool {
        let mut values = [0; MOST_NEEDS];
        for ((value, &stored), lane) in values.iter_mut().zip(self.stored.as_flattened()).zip(lanes)
        {
            *value = lane.after(stored, self.lag);
        }
        condition.holds(&Facts { flags, temper, values: &values, lanes })
    }
}

impl Body<'_> {
    /// Fires the cues, then lets the first of a reflex, the goal and `next` move the being.
    /// Returns its next alarm.
    #[inline(always)]
    fn act(&mut self, start: &TickStart, events: &mut Vec<Event>) -> u64 {
        if self.elapsed() >= self.state.cue_span.0.into() {
            self.fire_cues(events);
        }
        let ended = (self.head.left == 0) | (self.head.woken != 0);
        let moved = self.fire_reflex(start, ended, events)
            || (self.head.goal != NONE && self.pursue_goal(ended, events))
            || (ended && self.finish(events));
        if moved { self.alarm_on_entry() } else { self.alarm() }
    }

    #[inline(always)]
    fn fire_cues(&self, events: &mut Vec<Event>) {
        let (cues, age) = (&self.state.cues, self.elapsed());
        let first = cues.partition_point(|&(at, _)| u64::from(at) < age);
        for &(_, cue) in cues[first..].iter().take_while(|it| u64::from(it.0) == age) {
            events.push(Event { cue, ..self.event(EventKind::Cue, self.state.id) });
        }
    }

    /// The reflexes that apply, as bits in declared order.
    #[inline(always)]
    pub fn applicable_reflexes(&self, ended: bool) -> u64 {
        let goal = self.machine.states.get(usize::from(self.head.goal));
        let by_state = select(ended, 0, self.state.holds_back);
        self.state.reflexes & !by_state & !goal.map_or(0, |it| it.holds_back_as_goal)
    }

    #[inline(always)]
    fn fire_reflex(&mut self, start: &TickStart, ended: bool, events: &mut Vec<Event>) -> bool {
        // The calm region speaks for the reflexes that apply before the state ends.
        let open = select(self.is_calm(self.flags(ended)), self.state.holds_back, u64::MAX);
        for index in bits(self.applicable_reflexes(ended) & open) {
            let reflex = &self.machine.reflexes[index];
            let facts = self.facts(ended);
            let is_true = reflex.when.holds(&facts)
                || (self.state.receding >> index & 1 != 0
                    && start.satisfies(&reflex.when, facts.flags, facts.temper, facts.lanes));
            if is_true && let Decision::Move { step } = self.decide_route(reflex.to, ended) {
                self.retemper();
                self.make_move(step, reflex.to, FOREVER, Cause::Reflex as u8, events);
                return true;
            }
        }
        false
    }

    #[inline(always)]
    fn pursue_goal(&mut self, ended: bool, events: &mut Vec<Event>) -> bool {
        if !ended && (self.head.goal_queued == 0 || self.lock_wait(0) != 0) {
            return false;
        }
        let (goal, duration, cause) = (self.head.goal, self.head.goal_length, self.head.goal_cause);
        let why = match self.decide_route(goal, ended) {
            Decision::Move { step } => {
                self.clear_goal();
                self.make_move(step, goal, duration, cause, events);
                return true;
            }
            // These two can only follow a reload.
            Decision::Reject { reason: Reason::NotAllowed, .. } => Cause::NotAllowed,
            Decision::Reject { reason: Reason::Cooldown, .. } => Cause::Cooldown,
            _ => Cause::Precondition,
        };
        self.drop_goal(why, events);
        false
    }

    #[inline(always)]
    fn finish(&mut self, events: &mut Vec<Event>) -> bool {
        let mut target = self.state.usual_next;
        if self.state.next.len() > 1 {
            let roll = draw(&mut self.head.draws, u32::MAX.into());
            for &(below, choice) in self.state.next.iter().rev() {
                target = select(roll < below, choice, target);
            }
        }
        let cause = select(self.head.woken != 0, Cause::Woken, Cause::Finished);
        let Decision::Move { step } = self.decide_route(target, true) else {
            return false; // The checker leaves no way to get here.
        };
        self.make_move(step, target, FOREVER, cause as u8, events);
        true
    }
}
