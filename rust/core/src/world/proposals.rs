//! Proposals, alone and in batches.

use std::ops::RangeInclusive;

use bytemuck::Zeroable;

use crate::error::Result;
use crate::exec::threads::MIN_PROPOSALS_PER_THREAD;
use crate::exec::{Batch, Column};
use crate::records::{BeingId, Head, RecordCopy, packed};
use crate::rules::resolve::Decision;
use crate::rules::step::{step_extended, step_plain};
use crate::rules::verdict::Verdict;
use crate::rules::{ANY, Body};
use crate::units::{FOREVER, NONE, count_down};
use crate::vessel::Machine;
use crate::vessel::catalog::StateId;
use crate::world::World;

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
        Ok(self.partition().0.resolve::<true>(id, state, duration))
    }

    /// The verdict that [`Self::propose`] would give, with nothing done.
    pub fn preview(&mut self, id: BeingId, state: StateId) -> Verdict {
        self.partition().0.resolve::<false>(id, state, FOREVER)
    }

    /// Predicts whether a reflex would undo a proposal, and returns that reflex's target if so.
    /// Nothing is changed.
    ///
    /// If a reflex chose the current state, any reflex counts that would cut the proposed state
    /// short within a second. Otherwise only one counts that would fire at the next tick because of
    /// the proposal, and none does if the proposed state has `adds`, since those take effect
    /// anyway. Only the base is looked at.
    pub fn undone_for(
        &self,
        id: BeingId,
        state: StateId,
        seconds: Option<f64>,
    ) -> Result<Option<&str>> {
        let duration = self.duration(seconds)?;
        let Ok((head, values, machine)) = self.find(id) else { return Ok(None) };
        let is_watched = |&it: &u16| !machine.reflexes.is_empty() && machine.state(it).layer == 0;
        let Some(target) = machine.find(state.0).filter(is_watched) else {
            return Ok(None);
        };
        let by_reflex = head.track.is(packed::BY_REFLEX);
        let ticks = if by_reflex { self.catalog.rate.get().max(2) } else { 1 };
        let forecast = |proposal| {
            first_reflex(
                id,
                (head, values),
                machine,
                self.tick..=self.tick + u64::from(ticks),
                proposal,
            )
        };
        let needs = &machine.state(target).counters[..machine.need_names.len()];
        let changes_nothing = (head.track.state(), head.track.goal()) == (target, NONE)
            && (head.track.left, duration) == (FOREVER, FOREVER);
        if !by_reflex && (changes_nothing || needs.iter().any(|it| it.add != 0)) {
            return Ok(None);
        }
        let to =
            forecast(Some((target, duration))).filter(|_| by_reflex || forecast(None).is_none());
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
        let chunk_len = self.slots_per_thread(ids.len() / MIN_PROPOSALS_PER_THREAD)?;
        let vectorized = match (self.partition(), chunk_len) {
            ((partition, _, Some(threads)), Some(chunk_len)) => {
                threads.resolve_all(partition, chunk_len, batch)
            }
            ((mut partition, ..), _) => partition.resolve_all(batch),
        };
        self.vector_counts.proposals += vectorized as u64;
        Ok(verdicts)
    }
}

/// Simulates a copy of a record through `ticks`, after applying `proposal` (a target and a
/// duration). Returns the target of the first reflex to fire, or `None` if the proposal is rejected
/// or ends by itself first.
fn first_reflex(
    id: BeingId,
    (head, words): (&Head, &[u32]),
    machine: &Machine,
    ticks: RangeInclusive<u64>,
    proposal: Option<(u16, u32)>,
) -> Option<u16> {
    let (mut events, mut copy) = (Vec::with_capacity(4), RecordCopy::default());
    let (head, words) = copy.of(head, words);
    let step = if machine.layout.is_extended { step_extended::<ANY> } else { step_plain };
    let mut body = Body::<ANY>::open(id, (head, words), machine, *ticks.start());
    if let Some((target, duration)) = proposal {
        let decision = body.decide(target);
        if matches!(decision, Decision::Reject { .. }) {
            return None;
        }
        body.apply(decision, target, duration, &mut events);
    }
    let mut now = body.alarm();
    while now <= *ticks.end() {
        let (before, lag) = (head.track, head.lag(now));
        let alarm = step(id, (head, words), machine, now, &mut events);
        let is_in_target =
            proposal.is_some_and(|it| it.0 == before.state()) && before.goal() == NONE;
        let after = head.track;
        if after.age(now) == 0 {
            let ended = count_down(before.left, lag) == 0;
            if is_in_target && ended && before.age(now) > 1 {
                return None;
            }
            let to = if after.goal() == NONE { after.state() } else { after.goal() };
            // A route keeps the cause with which it began, so a reflex's shows at each bridge.
            if after.is(packed::BY_REFLEX) && to != before.goal() {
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
