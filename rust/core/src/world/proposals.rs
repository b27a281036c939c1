//! Proposals, alone and in batches.

use std::sync::Arc;

use bytemuck::Zeroable;

use super::{Column, World, upcoming};
use crate::alarm::Reset;
use crate::body::Body;
use crate::catalog::StateId;
use crate::error::Result;
use crate::event::Event;
use crate::machine::{FOREVER, Machine};
use crate::records::{BeingId, Span};
use crate::schedule::Schedule;
use crate::verdict::{Reason, Verdict};

/// The parts of a world that a proposal touches, borrowed once for a whole batch.
struct Desk<'a> {
    span: Span<'a>,
    machines: &'a [Arc<Machine>],
    schedule: &'a mut Schedule,
    events: &'a mut Vec<Event>,
    now: u64,
    minds_urgency: bool,
}

impl Desk<'_> {
    /// Answers one proposal, and carries it out if `ACT`.
    #[inline(always)]
    fn answer<const ACT: bool>(&mut self, id: BeingId, state: StateId, duration: u32) -> Verdict {
        let Some(record) = self.span.find(id) else {
            return Verdict::unknown(Reason::UnknownBeing, None, state);
        };
        let vessel = record.0.vessel;
        let machine = &*self.machines[usize::from(vessel)];
        let Some(target) = machine.find(state.0) else {
            return Verdict::unknown(Reason::UnknownState, Some(vessel), state);
        };
        let mut body = Body::open(id, record, machine, self.now);
        body.minds_urgency = self.minds_urgency;
        let decision = body.decide(target);
        let verdict = body.verdict(decision, target, state.0);
        if ACT {
            match body.apply(decision, target, duration, self.events) {
                Reset::Keep => {}
                Reset::To(tick) => self.schedule.set(id.slot(), tick),
                Reset::NoLaterThan(tick) => self.schedule.hasten(id.slot(), tick, self.now),
            }
        }
        verdict
    }
}

impl World {
    #[inline(always)]
    fn desk(&mut self) -> Desk<'_> {
        Desk {
            span: self.records.span(),
            machines: &self.catalog.machines,
            schedule: &mut self.schedule,
            events: &mut self.events,
            now: self.tick,
            minds_urgency: true,
        }
    }

    pub(super) fn durations(&self, seconds: Column<Option<f64>>, ids: usize) -> Result<Vec<u32>> {
        seconds.check("duration", ids)?;
        seconds.0.iter().map(|&it| self.duration(it)).collect()
    }

    fn duration(&self, seconds: Option<f64>) -> Result<u32> {
        seconds.map_or(Ok(FOREVER), |it| self.catalog.rate.length(it))
    }

    /// Resolves a proposal now.
    ///
    /// # Errors
    ///
    /// [`crate::Error::Invalid`] for a bad duration, and [`crate::Error::EventCap`].
    pub fn propose(
        &mut self,
        id: BeingId,
        state: StateId,
        seconds: Option<f64>,
    ) -> Result<Verdict> {
        let duration = self.duration(seconds)?;
        self.check_event_cap()?;
        Ok(self.desk().answer::<true>(id, state, duration))
    }

    /// The verdict that [`Self::propose`] would give, with nothing done.
    pub fn preview(&mut self, id: BeingId, state: StateId) -> Verdict {
        self.desk().answer::<false>(id, state, FOREVER)
    }

    /// [`Self::preview`] for each of the being's states, in declared order.
    pub fn options(&mut self, id: BeingId) -> Result<Vec<Verdict>> {
        let states: Vec<_> = self.find(id)?.2.states.iter().map(|it| it.id).collect();
        Ok(states.into_iter().map(|it| self.preview(id, StateId(it))).collect())
    }

    /// Resolves proposals in order. `states` holds [`StateId`]s.
    pub fn propose_many(
        &mut self,
        ids: &[BeingId],
        states: Column<i64>,
        seconds: Column<Option<f64>>,
    ) -> Result<Vec<Verdict>> {
        states.check("states", ids.len())?;
        let durations = self.durations(seconds, ids.len())?;
        self.check_event_cap()?;
        // Room for the tick's events too, so that the buffer is seldom moved.
        self.events.reserve(ids.len() + self.due.len() + self.due.len() / 8);
        Ok(match self.catalog.has_urgency {
            true => self.answer_all::<true>(ids, states, Column(&durations)),
            false => self.answer_all::<false>(ids, states, Column(&durations)),
        })
    }

    fn answer_all<const URGENCY: bool>(
        &mut self,
        ids: &[BeingId],
        states: Column<i64>,
        durations: Column<u32>,
    ) -> Vec<Verdict> {
        let mut verdicts = vec![Verdict::zeroed(); ids.len()];
        let (machines, now) = (&self.catalog.machines[..], self.tick);
        let (schedule, events) = (&mut self.schedule, &mut self.events);
        self.records.sweep(
            schedule.kernel,
            #[inline(always)]
            |span| {
                let mut desk =
                    Desk { span, machines, schedule, events, now, minds_urgency: URGENCY };
                for (index, (&id, verdict)) in ids.iter().zip(&mut verdicts).enumerate() {
                    for ahead in upcoming(ids, index) {
                        desk.span.prefetch(ahead.slot());
                        desk.schedule.prefetch(ahead.slot());
                    }
                    *verdict =
                        desk.answer::<true>(id, states.at(index).into(), durations.at(index));
                }
            },
        );
        verdicts
    }
}
