//! The two lists that a shift works through: proposals, and the beings who are due.

use fearless_simd::prelude::*;

use super::Shift;
use crate::catalog::StateId;
use crate::group::{Group, Outcome};
use crate::kernel::{Vector, Wide};
use crate::records::{BeingId, prefetch};
use crate::step::step;
use crate::verdict::Verdict;
use crate::world::Column;

/// Something to do for each of a list of beings, alone or in a group that begins `at` an index.
pub(super) trait Work {
    fn len(&self) -> usize;

    /// The being's slot in a shift that begins at `first`. It need not exist.
    fn slot(&self, index: usize, first: usize) -> usize;

    fn alone(&mut self, shift: &mut Shift, index: usize);

    /// The slots, and the generations if the list says which they must be.
    fn beings<S: Wide>(&self, simd: S, at: usize, first: u32) -> (Vector<S>, Option<Vector<S>>);

    fn together<S: Wide, const SMALL: bool>(
        &mut self,
        simd: S,
        group: Group<S, SMALL>,
        at: usize,
    ) -> Outcome<S>;

    /// Starts loading a part of the list itself, which need not exist.
    #[inline(always)]
    fn prefetch(&self, _at: usize) {}

    /// See [`Batch::ends`].
    #[inline(always)]
    fn ends(&mut self) -> &mut [u32] {
        &mut []
    }
}

/// Proposals, and the places for their results.
pub(crate) struct Batch<'a> {
    pub ids: &'a [BeingId],
    pub states: Column<'a, i64>,
    pub durations: Column<'a, u32>,
    pub verdicts: &'a mut [Verdict],
    /// How many events there are after each. It is empty if nobody needs to know.
    pub ends: &'a mut [u32],
}

#[inline(always)]
fn vector<S: Wide, T: Copy>(
    simd: S,
    column: Column<T>,
    at: usize,
    word: impl Fn(T) -> u32,
) -> Vector<S> {
    let Some(items) = column.0.get(at..at + Vector::<S>::LEN) else {
        return Vector::<S>::splat(simd, word(column.0[0]));
    };
    Vector::<S>::from_fn(simd, |place| word(items[place]))
}

impl Work for Batch<'_> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.ids.len()
    }

    #[inline(always)]
    fn slot(&self, index: usize, first: usize) -> usize {
        self.ids[index].slot().wrapping_sub(first)
    }

    #[inline(always)]
    fn alone(&mut self, shift: &mut Shift, index: usize) {
        let (state, duration) = (self.states.at(index).into(), self.durations.at(index));
        self.verdicts[index] = shift.answer::<true>(self.ids[index], state, duration);
        if let Some(end) = self.ends.get_mut(index) {
            *end = shift.events.len() as u32;
        }
    }

    #[inline(always)]
    fn beings<S: Wide>(&self, simd: S, at: usize, first: u32) -> (Vector<S>, Option<Vector<S>>) {
        let halves: &[u32] = bytemuck::cast_slice(&self.ids[at..at + Vector::<S>::LEN]);
        let (a, b) = halves.split_at(Vector::<S>::LEN);
        let (a, b) = (Vector::<S>::from_slice(simd, a), Vector::<S>::from_slice(simd, b));
        let (slots, generations) = a.deinterleave(b);
        (slots - first, Some(generations))
    }

    #[inline(always)]
    fn together<S: Wide, const SMALL: bool>(
        &mut self,
        simd: S,
        group: Group<S, SMALL>,
        at: usize,
    ) -> Outcome<S> {
        let asked = vector(simd, self.states, at, |it| StateId::from(it).0.into());
        let (outcome, words) = group.answer(asked, vector(simd, self.durations, at, |it| it));
        let verdicts = &mut self.verdicts[at..at + Vector::<S>::LEN];
        for (place, it) in bytemuck::cast_slice_mut::<_, [u32; 3]>(verdicts).iter_mut().enumerate()
        {
            *it = [words[0][place], words[1][place], words[2][place]];
        }
        outcome
    }

    #[inline(always)]
    fn prefetch(&self, at: usize) {
        for at in [at, at + 8] {
            prefetch(self.ids.as_ptr().wrapping_add(at));
            prefetch(self.states.0.as_ptr().wrapping_add(at.min(self.states.0.len())));
        }
    }

    #[inline(always)]
    fn ends(&mut self) -> &mut [u32] {
        self.ends
    }
}

/// The slots that are due.
pub(super) struct Steps<'a>(pub &'a [u32]);

impl Work for Steps<'_> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn slot(&self, index: usize, _: usize) -> usize {
        self.0[index] as usize
    }

    #[inline(always)]
    fn alone(&mut self, shift: &mut Shift, index: usize) {
        let (slot, now) = (self.0[index] as usize, shift.alarms.now);
        let record = shift.span.get(slot);
        if let Some(machine) = shift.machines.get(usize::from(record.0.vessel)) {
            let id = BeingId::new(shift.first + slot, record.0.generation);
            shift.alarms.set(slot, step(id, record, machine, now, shift.events));
        }
    }

    #[inline(always)]
    fn beings<S: Wide>(&self, simd: S, at: usize, _: u32) -> (Vector<S>, Option<Vector<S>>) {
        (Vector::<S>::from_slice(simd, &self.0[at..at + Vector::<S>::LEN]), None)
    }

    #[inline(always)]
    fn together<S: Wide, const SMALL: bool>(
        &mut self,
        _: S,
        group: Group<S, SMALL>,
        _: usize,
    ) -> Outcome<S> {
        group.step()
    }
}
