//! Needs that become urgent.
//!
//! Nothing records what has been reported. Whatever changes a need compares it before and after,
//! so records and snapshots are no bigger for it.
//!
//! What is here stays out of line, and takes the parts of a `Body` rather than one. A body whose
//! address escaped would be kept in memory in the hot loops, whatever its vessel.

use crate::body::lag;
use crate::condition::NEVER;
use crate::event::{Event, EventKind};
use crate::lanes::{Lane, Quad};
use crate::machine::{Machine, State};
use crate::records::{BeingId, Head};
use crate::routes::bits;

/// A need that can be urgent.
#[derive(Debug)]
pub(crate) struct Urgency {
    pub lane: usize,
    /// The id of its name among the world's cue names.
    pub name: u16,
    /// The levels, in stored units. One that the need lacks is out of its reach.
    pub below: i64,
    pub above: i64,
}

impl Urgency {
    fn holds(&self, value: u32) -> bool {
        i64::from(value) <= self.below || i64::from(value) >= self.above
    }

    /// The level toward which `lane` drifts, if there is one.
    pub fn ahead(&self, lane: &Lane) -> Option<i64> {
        let level = if lane.rate > 0 { self.above } else { self.below };
        (lane.rate != 0 && (0..=lane.cap).contains(&level)).then_some(level)
    }

    /// Ticks until drift takes `value` to a level that it is short of.
    fn wait(&self, lane: &Lane, value: u32) -> Option<u64> {
        let gap = (self.ahead(lane)? - i64::from(value)) * lane.rate.signum();
        (gap > 0).then(|| gap.unsigned_abs().div_ceil(lane.rate.unsigned_abs()))
    }
}

impl Machine {
    /// Which of `urgencies` hold, as bits.
    pub fn urgent(&self, values: &[u32]) -> u64 {
        (self.urgencies.iter().rev())
            .fold(0, |all, it| all << 1 | u64::from(it.holds(values[it.lane])))
    }

    /// Sends a copy of `blank` for each need that is urgent, unless it is among those `known`.
    pub fn report_urgent(&self, values: &[u32], known: u64, blank: Event, events: &mut Vec<Event>) {
        for index in bits(self.urgent(values) & !known) {
            events.push(Event { cue: self.urgencies[index].name, ..blank });
        }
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
        let state = self.state(head.state);
        for it in &self.urgencies {
            let at = |tick| it.holds(state.lanes[it.lane].after(values[it.lane], lag(head, tick)));
            if at(now) && !at(now - 1) {
                let blank = Event::new(now, id, EventKind::Need, state.id);
                events.push(Event { cue: it.name, ..blank });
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
        let known = self.urgent(values);
        state.quads.update(values, Quad::on_entry);
        self.report_urgent(values, known, Event::new(now, id, EventKind::Need, state.id), events);
    }

    /// Ticks until drift in `state` could make a need urgent, or [`NEVER`].
    #[cold]
    #[inline(never)]
    pub fn soonest_urgency(&self, state: &State, values: &[u32]) -> u64 {
        let wait = |it: &Urgency| it.wait(&state.lanes[it.lane], values[it.lane]);
        self.urgencies.iter().filter_map(wait).min().unwrap_or(NEVER)
    }
}
