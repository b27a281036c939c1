//! Proposals, alone and in batches.

use bytemuck::Zeroable;

use super::{Column, World};
use crate::catalog::StateId;
use crate::error::Result;
use crate::machine::FOREVER;
use crate::records::BeingId;
use crate::shift::Batch;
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
