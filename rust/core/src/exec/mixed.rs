//! Feeds beings of several vessels to the vector path, a window of the list at a time.
//!
//! A window is sorted by vessel, and its groups are run. Their events are then put back in the
//! list's order, and the beings that the vector path left are resolved in their turn. That order is
//! only visible among one being's own proposals, so all but its first are left too.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::event::Event;
use crate::exec::groups::Prefetcher;
use crate::exec::{EXTENSIONS_AHEAD, Partition, Work};
use crate::records::LINE_WORDS;
use crate::simd::group::{Group, IDENTITY, WORDS};
use crate::simd::transpose::{Rows, joined};
use crate::simd::{MAX_LANES, SimdOps, Vector, in_memory};
use crate::units::FOREVER;
use crate::vessel::bits;
use crate::vessel::vector_tables::VectorTables;

/// Enough to fill the groups of several vessels, and few enough to stay in the cache.
const GROUPS_IN_A_WINDOW: usize = 32;
/// The most items in a window.
const WINDOW: usize = GROUPS_IN_A_WINDOW * MAX_LANES;
/// Vessels share a bucket by their number modulo this. Its groups are of the first one in it.
const BUCKETS: usize = 32;
/// Slots are told apart by so many low bits. Two that agree in them only cost time.
const SEEN_BITS: usize = 1 << 17;
/// The `count` of an item that is left to the scalar rules.
const SCALAR: u64 = 3;

pub(super) const fn window_len<S: SimdOps>() -> usize {
    GROUPS_IN_A_WINDOW * Vector::<S>::LEN
}

/// An item's events from the vector path.
#[derive(Clone, Copy, Default)]
struct Staged {
    being: u64,
    /// The last word of each event.
    events: [u64; 2],
    count: u64,
}

/// Scratch space. Items go by their offset in the window. Taking one modulo [`WINDOW`] changes
/// nothing, and saves a bounds check.
pub(super) struct Window {
    /// False if the last window was nearly all of one vessel, or mostly took the scalar rules.
    pub was_worth_sorting: bool,
    /// The items of each bucket in order, and then those that belong in none.
    buckets: [[u16; WINDOW + MAX_LANES]; BUCKETS + 1],
    slots: [u32; WINDOW],
    staged: [Staged; WINDOW],
    seen: [u64; SEEN_BITS / 64],
    events: [[u64; 3]; 2 * WINDOW + 2],
}

impl Window {
    pub fn new() -> Box<Self> {
        Box::new(Self {
            was_worth_sorting: false,
            buckets: [[0; _]; _],
            slots: [0; _],
            staged: [Staged::default(); _],
            seen: [0; _],
            events: [[0; 3]; _],
        })
    }
}

impl Partition<'_> {
    /// Processes up to [`window_len`] items, and prefetches as many after them. Returns how many took
    /// the vector path.
    pub(super) fn process_mixed<S: SimdOps>(
        &mut self,
        simd: S,
        work: &mut impl Work,
        items: Range<usize>,
        window: &mut Window,
    ) -> usize {
        let counts = self.sort(work, items.clone(), window);
        let mut ahead = items.end..work.len().min(items.end + window_len::<S>());
        let mut largest = 0;
        for (bucket, &count) in counts[..BUCKETS].iter().enumerate().filter(|it| *it.1 > 0) {
            let first = window.slots[usize::from(window.buckets[bucket][0])];
            let vessel = self.span.get(first as usize).0.vessel;
            let Some(tables) = self.machines[usize::from(vessel)].tables.as_deref() else {
                continue;
            };
            largest = largest.max(count);
            let run = Run { first: items.start, bucket, count, vessel, tables };
            match self.span.words_each() == LINE_WORDS && tables.is_small {
                true => simd.vectorize(
                    #[inline(always)]
                    || self.each_sorted_group::<S, true>(simd, work, run, window, &mut ahead),
                ),
                false => simd.vectorize(
                    #[inline(always)]
                    || self.each_sorted_group::<S, false>(simd, work, run, window, &mut ahead),
                ),
            }
        }
        let vectorized = self.finish_in_order(work, items.clone(), window, ahead);
        window.was_worth_sorting = 8 * largest < 7 * items.len() && 4 * vectorized > items.len();
        vectorized
    }

    /// Puts each item in a bucket, and returns how many each has.
    #[inline(never)]
    fn sort<W: Work>(
        &mut self,
        work: &W,
        items: Range<usize>,
        window: &mut Window,
    ) -> [usize; BUCKETS + 1] {
        let (mut counts, last) = ([0; BUCKETS + 1], self.span.len() - 1);
        let (stride, vessels) = (self.span.words_each(), self.machines.len() as u32);
        let words = self.span.as_words();
        for (offset, index) in (0..WINDOW).zip(items.clone()) {
            let asked = work.slot(index, self.first);
            let slot = asked.min(last);
            let identity = words[slot * stride + IDENTITY];
            let mut fits = identity >> 16 < vessels;
            if W::HAS_IDS {
                let (seen, bit) = (&mut window.seen[slot % SEEN_BITS / 64], 1 << (slot % 64));
                fits &= (*seen & bit == 0) & (asked == slot);
                fits &= work.generation(index) == identity & 0xFFFF;
                *seen |= bit;
            }
            let bucket = if fits { (identity >> 16) as usize % BUCKETS } else { BUCKETS };
            window.buckets[bucket][counts[bucket] % WINDOW] = offset as u16;
            counts[bucket] += 1;
            window.slots[offset] = slot as u32;
            window.staged[offset].count = SCALAR;
        }
        if W::HAS_IDS {
            for &slot in &window.slots[..items.len()] {
                window.seen[slot as usize % SEEN_BITS / 64] = 0;
            }
        }
        counts
    }

    #[inline(always)]
    fn each_sorted_group<S: SimdOps, const SMALL: bool>(
        &mut self,
        simd: S,
        work: &mut impl Work,
        run: Run,
        window: &mut Window,
        ahead: &mut Range<usize>,
    ) {
        let (lanes, zero) = (Vector::<S>::LEN, Vector::<S>::splat(simd, 0));
        let words = if SMALL { LINE_WORDS } else { self.span.words_each() };
        let (bucket, mut columns) = (&mut window.buckets[run.bucket], [zero; WORDS]);
        let padding = bucket[(run.count - 1) / lanes * lanes];
        bucket[run.count..run.count + lanes].fill(padding);
        // A lone being is quicker by itself.
        for at in (0..run.count - 1).step_by(lanes) {
            // As in an unsorted group, prefetches are spread through the work.
            let mut later = [0; MAX_LANES];
            for (slot, index) in later[..lanes].iter_mut().zip(ahead.by_ref()) {
                *slot = work.slot(index, self.first) as u32;
            }
            let (records, alarms) = (self.span.as_words().as_ptr(), self.alarms.address());
            let prefetcher = Prefetcher::<SMALL> { slots: &later[..lanes], records, alarms, words };
            prefetcher.fetch(0);
            let offsets = &bucket[at..at + lanes];
            let slot = |lane: usize| window.slots[usize::from(offsets[lane]) % WINDOW];
            let slots = Vector::<S>::from_fn(simd, slot);
            let listed = in_memory(&slots).as_slice();
            Rows::<SMALL> { all: self.span.as_words(), words }.load(simd, listed, &mut columns);
            prefetcher.fetch(1);
            let generation = columns[IDENTITY] & 0xFFFF;
            let place = Vector::<S>::from_fn(simd, |lane| lane as u32);
            let scalar = (columns[IDENTITY] >> 16).simd_ne(u32::from(run.vessel))
                | place.simd_ge((run.count - at) as u32);

            let group =
                Group::<S, SMALL>::open(simd, run.tables, &mut columns, self.alarms.now, scalar);
            prefetcher.fetch(2);
            let result = work.run_picked(simd, group, run.first, offsets);
            prefetcher.fetch(3);
            let (vectorized, scalar) = (!result.scalar, result.scalar.to_bitmask());
            let [one, other] = &result.events;
            let count = one.mask.select(zero + 1, zero) + other.mask.select(zero + 1, zero);
            let count = vectorized.select(count, zero + SCALAR as u32);
            let earlier = [0, 1].map(|it| one.mask.select(one.words[it], other.words[it]));
            let ids = [slots + self.first as u32, generation];
            let staged = [joined::<S>(ids), joined::<S>(earlier), joined::<S>(other.words)];
            let ([ids, earlier, later], count) = (in_memory(&staged), in_memory(&count));
            prefetcher.fetch(4);
            // Backwards, since the lanes that pad a group repeat its first item.
            for (lane, &offset) in offsets.iter().enumerate().rev() {
                let (being, events) = (ids[lane], [earlier[lane], later[lane]]);
                window.staged[usize::from(offset) % WINDOW] =
                    Staged { being, events, count: count[lane].into() };
            }
            prefetcher.fetch(5);
            let waits = vectorized.select(result.wait, zero + FOREVER);
            self.alarms.set_group(simd, (slots, listed), waits, result.keeps | result.scalar);
            prefetcher.fetch(6);
            Rows::<SMALL> { all: self.span.as_words(), words }
                .store(simd, listed, &columns, scalar);
            prefetcher.fetch(7);
            for lane in bits((result.near_reflex & vectorized).to_bitmask()) {
                self.set_alarm(listed[lane] as usize);
            }
        }
    }

    /// Emits each item's events, or runs the scalar rules for it. Returns how many needed none.
    ///
    /// It also prefetches the items that are still `ahead`.
    #[inline(never)]
    fn finish_in_order(
        &mut self,
        work: &mut impl Work,
        items: Range<usize>,
        window: &mut Window,
        mut ahead: Range<usize>,
    ) -> usize {
        let is_scalar = |it: &(&Staged, &u32)| it.0.count == SCALAR;
        let looks_at = items.len() * usize::from(self.span.has_extensions());
        let mut scalar = window.staged[..looks_at].iter().zip(&window.slots).filter(is_scalar);
        for (_, &slot) in scalar.by_ref().take(EXTENSIONS_AHEAD) {
            self.span.prefetch_extension(slot as usize);
        }
        let (now, mut waiting, mut vectorized) = (self.alarms.now, 0, items.len());
        for (staged, index) in window.staged.iter().zip(items) {
            if staged.count == SCALAR {
                self.events.extend_from_slice(as_events(&window.events[..waiting]));
                (waiting, vectorized) = (0, vectorized - 1);
                scalar.next().inspect(|it| self.span.prefetch_extension(*it.1 as usize));
                ahead.next().inspect(|&it| self.prefetch_being(work.slot(it, self.first)));
                self.process_scalar(work, index..index + 1);
                continue;
            }
            // Writing both costs less than a branch on how many there are.
            let room = &mut window.events[waiting..waiting + 2];
            room.copy_from_slice(&staged.events.map(|it| [now, staged.being, it]));
            waiting += staged.count as usize;
            if let Some(end) = work.ends().get_mut(index) {
                *end = (self.events.len() + waiting) as u32;
            }
        }
        self.events.extend_from_slice(as_events(&window.events[..waiting]));
        ahead.for_each(|it| self.prefetch_being(work.slot(it, self.first)));
        vectorized
    }
}

fn as_events(words: &[[u64; 3]]) -> &[Event] {
    bytemuck::cast_slice(words)
}

/// The items of one bucket, in a window that begins at `first`.
#[derive(Clone, Copy)]
struct Run<'a> {
    first: usize,
    bucket: usize,
    count: usize,
    vessel: u16,
    tables: &'a VectorTables,
}
