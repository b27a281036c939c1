//! The two lists that a partition works through: a batch of proposals, and the slots that are due.

use fearless_simd::prelude::*;

use crate::error::{Error, Result};
use crate::exec::Partition;
use crate::records::{BeingId, prefetch};
use crate::rules::step::step_plain;
use crate::rules::verdict::Verdict;
use crate::rules::{ANY, COMPACT};
use crate::simd::group::{Group, GroupResult};
use crate::simd::{SimdOps, Vector, in_memory};
use crate::vessel::catalog::StateId;

/// A list of beings and what to do for each, either singly or in the group that begins `at` an
/// index.
pub(super) trait Work {
    fn len(&self) -> usize;

    /// The being's slot in a partition that begins at `first`. The slot need not exist.
    fn slot(&self, index: usize, first: usize) -> usize;

    fn run_scalar(&mut self, partition: &mut Partition, index: usize);

    /// A group's slots, and the generations that they must have, if the list holds ids.
    fn beings<S: SimdOps>(&self, simd: S, at: usize, first: u32) -> (Vector<S>, Option<Vector<S>>);

    /// Whether the list holds ids, which may be stale or repeated.
    const HAS_IDS: bool;

    /// The generation that the being must have, if the list holds ids.
    fn generation(&self, index: usize) -> u32;

    fn run_group<S: SimdOps, const SMALL: bool>(
        &mut self,
        simd: S,
        group: Group<S, SMALL>,
        at: usize,
    ) -> GroupResult<S>;

    /// [`Self::run_group`] for the items at these offsets from `first`, one for each lane.
    fn run_picked<S: SimdOps, const SMALL: bool>(
        &mut self,
        simd: S,
        group: Group<S, SMALL>,
        first: usize,
        offsets: &[u16],
    ) -> GroupResult<S>;

    /// Starts loading a part of the list itself, which need not exist.
    #[inline(always)]
    fn prefetch(&self, _at: usize) {}

    /// See [`Batch::ends`].
    #[inline(always)]
    fn ends(&mut self) -> &mut [u32] {
        &mut []
    }
}

/// An argument of a batch: one value for all, or one for each.
#[derive(Debug, Clone, Copy)]
pub struct Column<'a, T>(pub &'a [T]);

impl<T: Copy> Column<'_, T> {
    pub(crate) fn check(self, name: &str, ids: usize) -> Result<()> {
        let len = self.0.len();
        if len == 1 || len == ids {
            return Ok(());
        }
        Err(Error::Invalid(format!("{name} has {len} values, but there are {ids} ids")))
    }

    /// The column without its first `skipped` values.
    pub(crate) fn after(self, skipped: usize) -> Self {
        if self.0.len() == 1 { self } else { Self(&self.0[skipped..]) }
    }

    #[inline(always)]
    pub(crate) fn at(self, index: usize) -> T {
        *self.0.get(index).unwrap_or_else(|| &self.0[0])
    }
}

/// A batch of proposals, and the buffers for their results.
pub(crate) struct Batch<'a> {
    pub ids: &'a [BeingId],
    pub states: Column<'a, i64>,
    pub durations: Column<'a, u32>,
    pub verdicts: &'a mut [Verdict],
    /// The length of the event list after each proposal. Empty if the caller doesn't need that.
    pub ends: &'a mut [u32],
}

#[inline(always)]
fn vector<S: SimdOps, T: Copy>(
    simd: S,
    column: Column<T>,
    at: usize,
    word: impl Fn(T) -> u32,
) -> Vector<S> {
    let Some(items) = column.0.get(at..at + Vector::<S>::LEN) else {
        return Vector::<S>::splat(simd, word(column.0[0]));
    };
    Vector::<S>::from_fn(simd, |lane| word(items[lane]))
}

#[inline(always)]
fn picked<S: SimdOps, T: Copy>(
    simd: S,
    column: Column<T>,
    first: usize,
    offsets: &[u16],
    word: impl Fn(T) -> u32,
) -> Vector<S> {
    if column.0.len() == 1 {
        return Vector::<S>::splat(simd, word(column.0[0]));
    }
    let items = &column.0[first..];
    Vector::<S>::from_fn(simd, |lane| word(items[usize::from(offsets[lane])]))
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
    fn run_scalar(&mut self, partition: &mut Partition, index: usize) {
        let (state, duration) = (self.states.at(index).into(), self.durations.at(index));
        self.verdicts[index] = partition.resolve::<true>(self.ids[index], state, duration);
        if let Some(end) = self.ends.get_mut(index) {
            *end = partition.events.len() as u32;
        }
    }

    #[inline(always)]
    fn beings<S: SimdOps>(&self, simd: S, at: usize, first: u32) -> (Vector<S>, Option<Vector<S>>) {
        let halves: &[u32] = bytemuck::cast_slice(&self.ids[at..at + Vector::<S>::LEN]);
        let (a, b) = halves.split_at(Vector::<S>::LEN);
        let (a, b) = (Vector::<S>::from_slice(simd, a), Vector::<S>::from_slice(simd, b));
        let (slots, generations) = a.deinterleave(b);
        (slots - first, Some(generations))
    }

    #[inline(always)]
    fn run_group<S: SimdOps, const SMALL: bool>(
        &mut self,
        simd: S,
        group: Group<S, SMALL>,
        at: usize,
    ) -> GroupResult<S> {
        let asked = vector(simd, self.states, at, |it| StateId::from(it).0.into());
        let (result, words) = group.resolve(asked, vector(simd, self.durations, at, |it| it));
        let verdicts = &mut self.verdicts[at..at + Vector::<S>::LEN];
        for (lane, it) in bytemuck::cast_slice_mut::<_, [u32; 3]>(verdicts).iter_mut().enumerate() {
            *it = [words[0][lane], words[1][lane], words[2][lane]];
        }
        result
    }

    const HAS_IDS: bool = true;

    #[inline(always)]
    fn generation(&self, index: usize) -> u32 {
        self.ids[index].generation()
    }

    #[inline(always)]
    fn run_picked<S: SimdOps, const SMALL: bool>(
        &mut self,
        simd: S,
        group: Group<S, SMALL>,
        first: usize,
        offsets: &[u16],
    ) -> GroupResult<S> {
        let asked = picked(simd, self.states, first, offsets, |it| StateId::from(it).0.into());
        let durations = picked(simd, self.durations, first, offsets, |it| it);
        let (result, words) = group.resolve(asked, durations);
        let verdicts = bytemuck::cast_slice_mut::<_, [u32; 3]>(&mut self.verdicts[first..]);
        // Backwards, since the lanes that pad a group repeat its first item.
        for (lane, &offset) in offsets[..Vector::<S>::LEN].iter().enumerate().rev() {
            verdicts[usize::from(offset)] = in_memory(&words).each_ref().map(|it| it[lane]);
        }
        result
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
    fn run_scalar(&mut self, partition: &mut Partition, index: usize) {
        let (slot, now) = (self.0[index] as usize, partition.alarms.now);
        let record = partition.span.get(slot);
        if let Some(machine) = partition.machines.get(usize::from(record.0.vessel)) {
            let id = BeingId::new(partition.first + slot, record.0.generation);
            if machine.layout.is_extended {
                return match machine.is_compact() {
                    true => partition.step_extended::<COMPACT>(id, machine),
                    false => partition.step_extended::<ANY>(id, machine),
                };
            }
            partition.alarms.set(slot, step_plain(id, record, machine, now, partition.events));
        }
    }

    #[inline(always)]
    fn beings<S: SimdOps>(&self, simd: S, at: usize, _: u32) -> (Vector<S>, Option<Vector<S>>) {
        (Vector::<S>::from_slice(simd, &self.0[at..at + Vector::<S>::LEN]), None)
    }

    #[inline(always)]
    fn run_group<S: SimdOps, const SMALL: bool>(
        &mut self,
        _: S,
        group: Group<S, SMALL>,
        _: usize,
    ) -> GroupResult<S> {
        group.step()
    }

    const HAS_IDS: bool = false;

    #[inline(always)]
    fn generation(&self, _: usize) -> u32 {
        0
    }

    #[inline(always)]
    fn run_picked<S: SimdOps, const SMALL: bool>(
        &mut self,
        _: S,
        group: Group<S, SMALL>,
        _: usize,
        _: &[u16],
    ) -> GroupResult<S> {
        group.step()
    }
}
