//! Emits an event when a need becomes urgent.
//!
//! Nothing records what has been reported. Whatever changes a need compares it before and after, so
//! records and snapshots are no bigger for it.
//!
//! The machine's functions are not inlined, and take the parts of a `Body` instead of a reference to one. A
//! body whose address escaped would be kept in memory in the hot loops, whatever its vessel.

use crate::event::{Event, EventKind};
use crate::records::{BeingId, Head};
use crate::rules::{Body, Kind};
use crate::units::NEVER;
use crate::vessel::counters::Quad;
use crate::vessel::{Machine, State, Urgency, bits};

impl<const KIND: Kind> Body<'_, KIND> {
    /// Which of the vessel's `urgencies` hold, as bits.
    #[inline(always)]
    pub fn urgent(&self) -> u64 {
        self.machine.urgent(|need| self.level(need))
    }

    /// Emits an event for each urgent need, except those in `known`, a result of [`Self::urgent`].
    #[inline(always)]
    pub fn report_urgent(&self, known: u64, events: &mut Vec<Event>) {
        for index in bits(self.urgent() & !known) {
            let event = self.event(EventKind::Need, self.base_state().id);
            events.push(Event { cue: self.machine.urgencies[index].name, ..event });
        }
    }
}

impl Machine {
    /// Which of `urgencies` hold at each need's `level`, as bits.
    #[inline(always)]
    pub fn urgent(&self, level: impl Fn(usize) -> i64) -> u64 {
        (self.urgencies.iter().rev())
            .fold(0, |all, it| all << 1 | u64::from(it.holds(level(it.counter))))
    }

    /// Reports the needs that drift makes urgent at `now`. The record must not have been caught
    /// up yet, since a need that is at its limit doesn't show where it was a tick ago.
    #[cold]
    #[inline(never)]
    pub fn report_drift(
        &self,
        id: BeingId,
        (head, values): (&Head, &[u32]),
        now: u64,
        events: &mut Vec<Event>,
    ) {
        let state = self.state(head.track.state());
        for it in &self.urgencies {
            let at = |tick| {
                it.holds(
                    state.counters[it.counter].after(values[it.counter], head.lag(tick)).into(),
                )
            };
            if at(now) && !at(now - 1) {
                let template = Event::new(now, id, EventKind::Need, state.id);
                events.push(Event { cue: it.name, ..template });
            }
        }
    }

    /// Applies the `adds` of `state`, and reports the needs that they make urgent.
    #[cold]
    #[inline(never)]
    pub fn add_and_report(
        &self,
        state: &State,
        values: &mut [u32],
        (now, id): (u64, BeingId),
        events: &mut Vec<Event>,
    ) {
        let known = self.urgent(|need| values[need].into());
        state.quads.update(values, Quad::on_entry);
        for index in bits(self.urgent(|need| values[need].into()) & !known) {
            let event = Event::new(now, id, EventKind::Need, state.id);
            events.push(Event { cue: self.urgencies[index].name, ..event });
        }
    }

    /// Ticks until drift in `state` could make a need urgent, or [`NEVER`].
    #[cold]
    #[inline(never)]
    pub fn soonest_urgency(&self, state: &State, values: &[u32]) -> u64 {
        let wait = |it: &Urgency| it.wait(state.counters[it.counter].at(values[it.counter]));
        self.urgencies.iter().filter_map(wait).min().unwrap_or(NEVER)
    }
}
