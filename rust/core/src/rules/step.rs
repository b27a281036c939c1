//! One tick of one being.
//!
//! Stepping is correct at any tick, due or not. Alarms only decide which steps can be left out.

use std::hint::select_unpredictable as select;

use crate::event::{Cause, Event, EventKind};
use crate::random::draw;
use crate::records::{BeingId, Record, Track, packed};
use crate::rules::Body;
use crate::rules::resolve::Decision;
use crate::rules::verdict::Reason;
use crate::units::{FOREVER, NONE};
use crate::vessel::condition::{Condition, Facts, Levels};
use crate::vessel::counters::{Counter, Drift, Four};
use crate::vessel::{MAX_NEEDS, Machine, State, bits};

/// Takes a plain vessel's record, last touched before `now`, through that tick. Returns its next
/// alarm.
#[inline(always)]
pub(crate) fn step_plain(
    id: BeingId,
    (head, values): Record,
    machine: &Machine,
    now: u64,
    events: &mut Vec<Event>,
) -> u64 {
    if machine.state(head.track.state()).urgent_by_drift {
        machine.report_drift(id, (head, values), now, events);
    }
    let mut stored = [[0; 4]; _];
    stored[0] = values.as_chunks().0[0];
    if machine.needs.len() > 4 {
        let count = machine.needs.len();
        stored.as_flattened_mut()[..count].copy_from_slice(&values[..count]);
    }
    let start = TickStart::Narrow { stored: &stored, lag: head.lag(now - 1) };
    let mut body = Body::<false>::open(id, (head, values), machine, now);
    body.fire_cues(&body.head.track, body.state, events);
    if body.take_turn(start, events) { body.alarm_on_entry() } else { body.alarm() }
}

/// [`step_plain`] for an extended vessel.
#[inline(always)]
pub(crate) fn step_extended(
    id: BeingId,
    record: Record,
    machine: &Machine,
    now: u64,
    events: &mut Vec<Event>,
) -> u64 {
    let (lag, mut began) = (record.0.lag(now), [0; MAX_NEEDS]);
    let mut body = Body::<true>::as_stored(id, record, machine, now);
    let needs = body.extension.levels.iter().zip(&*body.extension.rates).zip(&machine.needs);
    for (began, ((&level, &rate), need)) in began.iter_mut().zip(needs) {
        *began = Drift { level, rate, cap: need.cap }.after(i64::from(lag) - 1);
    }
    body.catch_up(lag.into());
    body.report_urgent(machine.urgent(|need| began[need]), events);
    for effect in bits(body.extension.active.into()) {
        if body.extension.effects[effect].left == 0 {
            body.end_effect(effect, Cause::Finished, events);
        }
    }
    body.fire_cues(&body.head.track, body.state, events);
    for track in &*body.extension.layers {
        body.fire_cues(track, machine.state(track.state()), events);
    }
    for layer in 0..machine.layers.len() {
        if body.may_move(body.track(layer)) {
            body.focus(layer);
            body.take_turn(TickStart::Wide(&began), events);
        }
    }
    body.focus(0);
    body.alarm()
}

/// The needs as the tick began. They are kept from before the record is caught up, since a need
/// that is at its limit doesn't show where it was a tick ago.
#[derive(Clone, Copy)]
enum TickStart<'a> {
    /// As stored, and the ticks from then until this one began.
    Narrow {
        stored: &'a [Four; MAX_NEEDS / 4],
        lag: u32,
    },
    Wide(&'a [i64; MAX_NEEDS]),
}

impl TickStart<'_> {
    #[cold]
    #[inline(never)]
    fn satisfies(
        self,
        condition: &Condition,
        flags: u64,
        threshold_seed: u32,
        counters: &[Counter],
    ) -> bool {
        let mut values = [0; MAX_NEEDS];
        let levels = match self {
            Self::Wide(levels) => Levels::Wide { levels, rates: &[0; MAX_NEEDS] },
            Self::Narrow { stored, lag } => {
                let needs = values.iter_mut().zip(stored.as_flattened()).zip(counters);
                needs.for_each(|((value, &stored), counter)| *value = counter.after(stored, lag));
                Levels::Narrow(&values)
            }
        };
        condition.holds(&Facts { flags, threshold_seed, levels, counters })
    }
}

impl<const ANY: bool> Body<'_, ANY> {
    /// False if a layer's turn would surely change nothing, or if it has just been interrupted.
    #[inline(always)]
    fn may_move(&self, track: &Track) -> bool {
        let state = self.machine.state(track.state());
        let has_cause = (track.left == 0) | track.is(packed::QUEUED | packed::WOKEN);
        (has_cause | (state.reflexes != 0) | self.is_blocked(state)) & (track.age(self.now) != 0)
    }

    /// Lets the first of a reflex, the goal and `next` move the layer in focus. Returns whether one
    /// did.
    #[inline(always)]
    fn take_turn(&mut self, start: TickStart, events: &mut Vec<Event>) -> bool {
        let is_cut_short = self.is_blocked(self.state)
            && self.state.takes_duration
            && self.state.lock_wait(self.elapsed()) == 0;
        let ended = (self.head.track.left == 0) | self.head.track.is(packed::WOKEN) | is_cut_short;
        self.fire_reflex(start, ended, events)
            || (self.head.track.goal() != NONE && self.pursue_goal(ended, events))
            || (ended && self.finish(events))
    }

    #[inline(always)]
    fn fire_cues(&self, track: &Track, state: &State, events: &mut Vec<Event>) {
        let (cues, age) = (&state.cues, track.age(self.now));
        if age >= state.cue_span.0.into() {
            let first = cues.partition_point(|&(at, _)| u64::from(at) < age);
            for &(_, cue) in cues[first..].iter().take_while(|it| u64::from(it.0) == age) {
                events.push(Event { cue, ..self.event(EventKind::Cue, state.id) });
            }
        }
    }

    /// The reflexes that apply to the layer in focus, as bits in declared order.
    #[inline(always)]
    pub fn applicable_reflexes(&self, ended: bool) -> u64 {
        let goal = self.machine.states.get(usize::from(self.head.track.goal()));
        let by_state = select(ended, 0, self.state.suppresses);
        self.state.reflexes & !by_state & !goal.map_or(0, |it| it.suppresses_as_goal)
    }

    #[inline(always)]
    fn fire_reflex(&mut self, start: TickStart, ended: bool, events: &mut Vec<Event>) -> bool {
        let (mut is_free, mut receding) = (self.is_reflex_free(ended), self.state.receding);
        if let TickStart::Wide(began) = start {
            // The region knows nothing of the rates of other layers and of effects.
            (is_free, receding) = (is_free & self.state.is_reflex_free_at(began), u64::MAX);
        }
        // In the reflex-free region, only the reflexes that the state suppresses can be true.
        let open = select(is_free, self.state.suppresses, u64::MAX);
        for index in bits(self.applicable_reflexes(ended) & open) {
            let reflex = &self.machine.reflexes[index];
            let facts = self.facts(ended);
            let is_true = reflex.when.holds(&facts)
                || (receding >> index & 1 != 0
                    && start.satisfies(
                        &reflex.when,
                        facts.flags,
                        facts.threshold_seed,
                        facts.counters,
                    ));
            if is_true && let Decision::Move { step } = self.decide_route(reflex.to, ended, false) {
                self.redraw_thresholds();
                self.make_move(step, reflex.to, FOREVER, Cause::Reflex as u8, events);
                return true;
            }
        }
        false
    }

    #[inline(always)]
    fn pursue_goal(&mut self, ended: bool, events: &mut Vec<Event>) -> bool {
        let track = &self.head.track;
        let (goal, duration, cause) = (track.goal(), track.goal_length, track.goal_cause());
        let is_open = || self.wait_for(self.state, self.elapsed(), goal) == 0;
        if !(ended || (track.is(packed::QUEUED) && is_open())) {
            return false;
        }
        let why = match self.decide_route(goal, ended, true) {
            Decision::Move { step } => {
                self.head.track.clear_goal();
                self.make_move(step, goal, duration, cause, events);
                return true;
            }
            Decision::Reject { reason: Reason::NotAllowed, .. } => Cause::NotAllowed,
            Decision::Reject { reason: Reason::WrongState, .. } => Cause::WrongState,
            Decision::Reject { reason: Reason::Blocked, .. } => Cause::Blocked,
            Decision::Reject { reason: Reason::Cooldown, .. } => Cause::Cooldown,
            _ => Cause::Precondition,
        };
        self.drop_goal(why, events);
        false
    }

    #[inline(always)]
    fn finish(&mut self, events: &mut Vec<Event>) -> bool {
        let mut target = self.state.first_next;
        if self.state.next.len() > 1 {
            let roll = draw(&mut self.head.rng_counter, u32::MAX.into());
            for &(below, choice) in self.state.next.iter().rev() {
                target = select(roll < below, choice, target);
            }
        }
        let cause = select(ANY && self.head.track.left != 0, Cause::Blocked, Cause::Finished);
        let cause = select(self.head.track.is(packed::WOKEN), Cause::Woken, cause);
        let is_barred = self.is_barred(self.machine.state(target));
        if is_barred {
            target = self.machine.layers[usize::from(self.state.layer)].initial;
        }
        let step = match self.decide_route(target, true, false) {
            Decision::Move { step } => step,
            _ if is_barred => target,
            _ => return false, // The checker leaves no way to get here.
        };
        self.make_move(step, target, FOREVER, cause as u8, events);
        true
    }
}
