//! Feeds a partition's beings to the vector path in groups, as they come, while most are of one
//! vessel. Where they aren't, [`crate::exec::mixed`] takes over.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::exec::mixed::{Window, window_len};
use crate::exec::{BURST, PREFETCH_DISTANCE, Partition, Work};
use crate::records::{LINE_WORDS, prefetch};
use crate::simd::group::{Group, IDENTITY, WORDS};
use crate::simd::transpose::{EventBuffer, Rows};
use crate::simd::{SimdOps, Vector, in_memory};
use crate::units::FOREVER;
use crate::vessel::bits;
use crate::vessel::vector_tables::VectorTables;

/// Prefetches a later group's records and alarms. It does so in eighths, spread through the work on
/// the current group, which keeps the memory system busy without filling its queue.
pub(super) struct Prefetcher<'a, const SMALL: bool> {
    pub slots: &'a [u32],
    pub records: *const u32,
    pub alarms: *const u16,
    pub words: usize,
}

impl<const SMALL: bool> Prefetcher<'_, SMALL> {
    #[inline(always)]
    pub fn fetch(&self, eighth: usize) {
        let each = self.slots.len() / 8;
        for &slot in &self.slots[eighth * each..][..each] {
            let record = self.records.wrapping_add(slot as usize * self.words);
            prefetch(record);
            if !SMALL {
                prefetch(record.wrapping_add(self.words - 1));
            }
            prefetch(self.alarms.wrapping_add(slot as usize));
        }
    }
}

/// How many beings are looked at to choose how to go on.
const SAMPLE: usize = 16;

impl<'a> Partition<'a> {
    /// Processes whole bursts from the start of `work`. Returns how many items that was, and how
    /// many of them took the vector path.
    pub(super) fn process_groups<S: SimdOps>(
        &mut self,
        simd: S,
        work: &mut impl Work,
    ) -> (usize, usize) {
        let (words, count) = (self.span.words_each(), work.len() / BURST * BURST);
        let has_tables = self.machines.iter().any(|it| it.tables.is_some());
        if count == 0 || words > WORDS || self.span.len() == 0 || !has_tables {
            return (0, 0);
        }
        let (mut done, mut vectorized, mut window) = (0, 0, None);
        while done < count {
            let (vessel, tables) = self.vessel_at(work.slot(done, self.first));
            if let Some(tables) = tables {
                for ahead in done..count.min(done + PREFETCH_DISTANCE) {
                    self.prefetch_being(work.slot(ahead, self.first));
                }
                let (items, vessel) = (done..count, (vessel, tables));
                let (end, more) = match words == LINE_WORDS && tables.is_small {
                    true => simd.vectorize(
                        #[inline(always)]
                        || self.each_group::<S, true>(simd, work, items, vessel),
                    ),
                    false => simd.vectorize(
                        #[inline(always)]
                        || self.each_group::<S, false>(simd, work, items, vessel),
                    ),
                };
                (done, vectorized) = (end, vectorized + more);
            }
            // Sorting gains nothing where few of the beings can take the vector path.
            let sample = done..count.min(done + SAMPLE);
            sample.clone().for_each(|it| self.prefetch_being(work.slot(it, self.first)));
            let has_tables = |&it: &usize| self.vessel_at(work.slot(it, self.first)).1.is_some();
            if sample.filter(has_tables).count() < SAMPLE / 2 {
                let end = count.min(done + window_len::<S>());
                self.process_singly(work, done..end);
                done = end;
                continue;
            }
            for ahead in done + SAMPLE..count.min(done + window_len::<S>()) {
                self.prefetch_being(work.slot(ahead, self.first));
            }
            while done < count {
                let (window, end) =
                    (window.get_or_insert_with(Window::new), count.min(done + window_len::<S>()));
                vectorized += self.process_mixed(simd, work, done..end, window);
                done = end;
                if !window.was_worth_sorting {
                    break;
                }
            }
        }
        (count, vectorized)
    }

    /// The vessel in a slot, which need not exist, and its tables.
    fn vessel_at(&mut self, slot: usize) -> (u16, Option<&'a VectorTables>) {
        let vessel = self.span.get(slot.min(self.span.len() - 1)).0.vessel;
        (vessel, self.machines.get(usize::from(vessel)).and_then(|it| it.tables.as_deref()))
    }

    /// Processes groups until one has many beings of other vessels. Returns where it stopped, and
    /// how many items took the vector path.
    #[inline(always)]
    fn each_group<S: SimdOps, const SMALL: bool>(
        &mut self,
        simd: S,
        work: &mut impl Work,
        items: Range<usize>,
        (vessel, tables): (u16, &VectorTables),
    ) -> (usize, usize) {
        let (lanes, zero) = (Vector::<S>::LEN, Vector::<S>::splat(simd, 0));
        let words = if SMALL { LINE_WORDS } else { self.span.words_each() };
        let (now, first, last) = (self.alarms.now, self.first as u32, self.span.len() as u32 - 1);
        let (mut buffer, mut columns) = (EventBuffer::new(now), [zero; WORDS]);
        let (mut end, mut scalar_count) = (items.end, 0);
        for at in items.clone().step_by(lanes) {
            let mut rows = Rows::<SMALL> { all: self.span.as_words(), words };
            let later =
                work.beings(simd, (at + PREFETCH_DISTANCE).min(work.len() - lanes), first).0;
            let (records, alarms) = (rows.all.as_ptr(), self.alarms.address());
            let prefetcher =
                Prefetcher::<SMALL> { slots: in_memory(&later).as_slice(), records, alarms, words };
            prefetcher.fetch(0);
            work.prefetch(at + 4 * PREFETCH_DISTANCE);

            let (asked, generations) = work.beings(simd, at, first);
            let slots = asked.min(last);
            let listed = in_memory(&slots).as_slice();
            rows.load(simd, listed, &mut columns);
            prefetcher.fetch(1);
            let generation = columns[IDENTITY] & 0xFFFF;
            let mut scalar = (columns[IDENTITY] >> 16).simd_ne(u32::from(vessel));
            if scalar.to_bitmask().count_ones() as usize > lanes / 4 {
                end = at;
                break;
            }
            if let Some(generations) = generations {
                scalar |=
                    generations.simd_ne(generation) | asked.simd_ne(slots) | simd.duplicates(slots);
            }

            let group = Group::<S, SMALL>::open(simd, tables, &mut columns, now, scalar);
            prefetcher.fetch(2);
            let result = work.run_group(simd, group, at);
            prefetcher.fetch(3);
            prefetcher.fetch(4);
            let (vectorized, scalar) = (!result.scalar, result.scalar.to_bitmask());
            buffer.make_room(self.events);
            let ends = buffer.add(simd, [slots + first, generation], &result.events, vectorized);
            prefetcher.fetch(5);
            let waits = vectorized.select(result.wait, zero + FOREVER);
            self.alarms.set_group(simd, (slots, listed), waits, result.keeps | result.scalar);
            prefetcher.fetch(6);
            rows.store(simd, listed, &columns, scalar);
            prefetcher.fetch(7);

            for lane in bits((result.near_reflex & vectorized).to_bitmask()) {
                self.set_alarm(listed[lane] as usize);
            }
            if let Some(wanted) = work.ends().get_mut(at..at + lanes) {
                (ends + buffer.offset(self.events)).store_slice(wanted);
            }
            for lane in bits(scalar) {
                scalar_count += 1;
                buffer.flush_up_to(in_memory(&ends)[lane] as usize, self.events);
                let before = self.events.len();
                self.process_scalar(work, at + lane..at + lane + 1);
                for end in work.ends().get_mut(at + lane + 1..at + lanes).unwrap_or_default() {
                    *end += (self.events.len() - before) as u32;
                }
            }
        }
        buffer.flush(self.events);
        (end, end - items.start - scalar_count)
    }
}
