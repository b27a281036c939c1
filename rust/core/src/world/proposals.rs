//! Proposals, alone and in batches.

use std::ops::RangeInclusive;

use bytemuck::Zeroable;

use super::{Column, World};
use crate::body::{Body, lag, left_after};
use crate::catalog::StateId;
use crate::error::Result;
use crate::machine::{FOREVER, Machine, NONE};
use crate::records::{BeingId, Head};
use crate::resolve::Decision;
use crate::shift::Batch;
use crate::step::step;
use crate::threads::LEAST_PROPOSALS;
use crate::verdict::Verdict;

impl World {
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
        Ok(self.shift().0.answer::<true>(id, state, duration))
    }

    /// The verdict that [`Self::propose`] would give, with nothing done.
    pub fn preview(&mut self, id: BeingId, state: StateId) -> Verdict {
        self.shift().0.answer::<false>(id, state, FOREVER)
    }

    /// The state for which a reflex would undo a proposal, if one would. Nothing is done.
    ///
    /// After a reflex's move, that is any reflex that would cut the proposed state short within a
    /// second. Otherwise it is one that would fire at the next tick, and only because of the
    /// proposal; a state with `adds` is then worth entering even so.
    pub fn undone_for(
        &self,
        id: BeingId,
        state: StateId,
        seconds: Option<f64>,
    ) -> Result<Option<&str>> {
        let duration = self.duration(seconds)?;
        let Ok((head, values, machine)) = self.find(id) else { return Ok(None) };
        let Some(target) = machine.find(state.0).filter(|_| !machine.reflexes.is_empty()) else {
            return Ok(None);
        };
        let ticks = if head.by_reflex != 0 { self.catalog.rate.get().max(2) } else { 1 };
        let forecast = |proposal| {
            let record = (*head, values.to_vec());
            first_reflex(id, record, machine, self.tick..=self.tick + u64::from(ticks), proposal)
        };
        let needs = &machine.state(target).lanes[..machine.need_names.len()];
        let to = forecast(Some((target, duration))).filter(|_| {
            head.by_reflex != 0 || needs.iter().all(|it| it.add == 0) && forecast(None).is_none()
        });
        Ok(to.map(|it| machine.state_names[usize::from(it)].as_str()))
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
        self.events.reserve(ids.len() + self.stepped + self.stepped / 8);
        let mut verdicts = vec![Verdict::zeroed(); ids.len()];
        let durations = Column(&durations);
        let batch = Batch { ids, states, durations, verdicts: &mut verdicts, ends: &mut [] };
        let run = self.run_for(ids.len() / LEAST_PROPOSALS)?;
        match (self.shift(), run) {
            ((shift, _, Some(threads)), Some(run)) => threads.answer_all(shift, run, batch),
            ((mut shift, ..), _) => shift.answer_all(batch),
        }
        Ok(verdicts)
    }
}

/// Runs a copy of a record through `ticks`, after a proposal's target and duration if there is one.
/// Returns where a reflex first sends it, unless the proposal is rejected or runs its course.
fn first_reflex(
    id: BeingId,
    (mut head, mut values): (Head, Vec<u32>),
    machine: &Machine,
    ticks: RangeInclusive<u64>,
    proposal: Option<(u16, u32)>,
) -> Option<u16> {
    let mut events = Vec::new();
    let mut body = Body::open(id, (&mut head, &mut values), machine, *ticks.start());
    if let Some((target, duration)) = proposal {
        let decision = body.decide(target);
        if matches!(decision, Decision::Reject { .. }) {
            return None;
        }
        body.apply(decision, target, duration, &mut events);
    }
    let mut now = body.alarm();
    while now <= *ticks.end() {
        let before = head;
        let alarm = step(id, (&mut head, &mut values), machine, now, &mut events);
        let is_in_target = proposal.is_some_and(|it| it.0 == before.state) && before.goal == NONE;
        if head.entered == now {
            let ended = left_after(&before, lag(&before, now)) == 0;
            if is_in_target && ended && before.age(now) > 1 {
                return None;
            }
            let to = if head.goal == NONE { head.state } else { head.goal };
            // A route keeps the cause with which it began, so a reflex's shows at each bridge.
            if head.by_reflex != 0 && to != before.goal {
                return Some(to);
            }
            if is_in_target {
                return None;
            }
        }
        now = alarm;
    }
    None
}
