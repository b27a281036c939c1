//! One tick of one being.
//!
//! Stepping is correct at any tick, due or not. Alarms only decide which steps can be left out.

use std::hint::select_unpredictable as select;

use crate::event::{Cause, Event, EventKind};
use crate::random::draw;
use crate::records::{BeingId, Record, Track, packed};
use crate::rules::resolve::Decision;
use crate::rules::verdict::Reason;
use crate::rules::{Body, Kind, PLAIN};
use crate::units::{FOREVER, NONE};
use crate::vessel::condition::{Condition, Facts, Levels};
use crate::vessel::counters::{Counter, Four};
use crate::vessel::wide::WideNeeds;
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
    let mut body = Body::<PLAIN>::open(id, (head, values), machine, now);
    body.fire_cues(&body.head.track, body.state, events);
    if body.take_turn(start, events) { body.alarm_on_entry() } else { body.alarm() }
}

/// [`step_plain`] for an extended vessel.
#[inline(always)]
pub(crate) fn step_extended<const KIND: Kind>(
    id: BeingId,
    record: Record,
    machine: &Machine,
    now: u64,
    events: &mut Vec<Event>,
) -> u64 {
    let (lag, mut began) = (record.0.lag(now), [WideNeeds::default(); MAX_NEEDS / 4]);
    let mut body = Body::<KIND>::as_stored(id, record, machine, now);
    for ((began, needs), limits) in
        began.iter_mut().zip(&*body.extension.needs).zip(&machine.wide_limits)
    {
        *began = *needs;
        began.drift((lag - 1).into(), limits);
    }
    body.catch_up(lag.into());
    if body.urgent() != 0 {
        let known = machine.urgent(|need| began[need / 4].levels[need % 4] as i64);
        body.report_urgent(known, events);
    }
    if body.effects_wait() == 0 {
        for effect in bits(body.extension.active.into()) {
            if body.values[effect] == 0 {
                body.end_effect(effect, Cause::Finished, events);
            }
        }
    }
    body.fire_cues(&body.head.track, body.state, events);
    for track in &*body.extension.layers {
        body.fire_cues(track, machine.state(track.state()), events);
    }
    for layer in 0..machine.layers.len() {
        if layer == 0 || body.may_move(&body.extension.layers[layer - 1]) {
            body.focus(layer);
            body.take_turn(TickStart::Wide(&began[..body.extension.needs.len()]), events);
            body.focus(0);
        }
    }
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
    Wide(&'a [WideNeeds]),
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
            Self::Wide(needs) => Levels::Wide(needs),
            Self::Narrow { stored, lag } => {
                let needs = values.iter_mut().zip(stored.as_flattened()).zip(counters);
                needs.for_each(|((value, &stored), counter)| *value = counter.after(stored, lag));
                Levels::Narrow(&values)
            }
        };
        condition.holds(&Facts { flags, threshold_seed, levels, counters })
    }
}

/// The transition that a layer makes at its turn.
struct Move {
    step: u16,
    target: u16,
    duration: u32,
    cause: u8,
}

impl<const KIND: Kind> Body<'_, KIND> {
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
        let mut chosen = self.fire_reflex(start, ended);
        if chosen.is_none() && self.head.track.goal() != NONE {
            chosen = self.pursue_goal(ended, events);
        }
        if chosen.is_none() && ended {
            chosen = self.finish();
        }
        let Some(Move { step, target, duration, cause }) = chosen else { return false };
        self.make_move(step, target, duration, cause, events);
        true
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
    fn fire_reflex(&mut self, start: TickStart, ended: bool) -> Option<Move> {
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
                let cause = Cause::Reflex as u8;
                return Some(Move { step, target: reflex.to, duration: FOREVER, cause });
            }
        }
        None
    }

    #[inline(always)]
    fn pursue_goal(&mut self, ended: bool, events: &mut Vec<Event>) -> Option<Move> {
        let track = &self.head.track;
        let (goal, duration, cause) = (track.goal(), track.goal_length, track.goal_cause());
        let is_open = || self.wait_for(self.state, self.elapsed(), goal) == 0;
        if !(ended || (track.is(packed::QUEUED) && is_open())) {
            return None;
        }
        let why = match self.decide_route(goal, ended, true) {
            Decision::Move { step } => {
                self.head.track.clear_goal();
                return Some(Move { step, target: goal, duration, cause });
            }
            Decision::Reject { reason: Reason::NotAllowed, .. } => Cause::NotAllowed,
            Decision::Reject { reason: Reason::WrongState, .. } => Cause::WrongState,
            Decision::Reject { reason: Reason::Blocked, .. } => Cause::Blocked,
            Decision::Reject { reason: Reason::Cooldown, .. } => Cause::Cooldown,
            _ => Cause::Precondition,
        };
        self.drop_goal(why, events);
        None
    }

    #[inline(always)]
    fn finish(&mut self) -> Option<Move> {
        let mut target = self.state.first_next;
        if self.state.next.len() > 1 {
            let roll = draw(&mut self.head.rng_counter, u32::MAX.into());
            for &(below, choice) in self.state.next.iter().rev() {
                target = select(roll < below, choice, target);
            }
        }
        let cause =
            select(KIND != PLAIN && self.head.track.left != 0, Cause::Blocked, Cause::Finished);
        let cause = select(self.head.track.is(packed::WOKEN), Cause::Woken, cause);
        let is_barred = self.is_barred(self.machine.state(target));
        if is_barred {
            target = self.machine.layers[usize::from(self.state.layer)].initial;
        }
        let step = match self.decide_route(target, true, false) {
            Decision::Move { step } => step,
            _ if is_barred => target,
            _ => return None, // The checker leaves no way to get here.
        };
        Some(Move { step, target, duration: FOREVER, cause: cause as u8 })
    }
}
