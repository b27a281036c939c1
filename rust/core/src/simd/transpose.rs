//! Converts between rows in memory and a group's vectors: records both ways, and events outward.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::event::Event;
use crate::records::LINE_WORDS;
use crate::simd::group::{GroupEvents, WORDS};
use crate::simd::{MAX_LANES, Mask, SimdOps, Vector, in_memory};

/// Records, viewed as rows of 32-bit words. If `SMALL`, each is one cache line.
pub(crate) struct Rows<'a, const SMALL: bool> {
    pub all: &'a mut [u32],
    pub words: usize,
}

impl<const SMALL: bool> Rows<'_, SMALL> {
    #[inline(always)]
    pub fn row(&mut self, slot: u32) -> &mut [u32] {
        match SMALL {
            true => &mut self.all.as_chunks_mut::<LINE_WORDS>().0[slot as usize],
            false => &mut self.all[slot as usize * self.words..][..self.words],
        }
    }

    /// The offsets of the square tiles in which records are transposed. The last tile may overlap
    /// the one before.
    #[inline(always)]
    fn tiles(&self, lanes: usize) -> impl Iterator<Item = usize> + use<SMALL> {
        let words = if SMALL { LINE_WORDS } else { self.words.min(WORDS) };
        (0..words.div_ceil(lanes)).map(move |it| (it * lanes).min(words - lanes))
    }

    #[inline(always)]
    pub fn load<S: SimdOps>(&mut self, simd: S, slots: &[u32], columns: &mut [Vector<S>; WORDS]) {
        let lanes = Vector::<S>::LEN;
        for offset in self.tiles(lanes) {
            let mut tile = [Vector::<S>::splat(simd, 0); MAX_LANES];
            for (row, &slot) in tile.iter_mut().zip(&slots[..lanes]) {
                *row = Vector::<S>::from_slice(simd, &self.row(slot)[offset..offset + lanes]);
            }
            simd.transpose(&mut tile);
            columns[offset..offset + lanes].copy_from_slice(&tile[..lanes]);
        }
    }

    /// Writes `columns` back to the records, except for the lanes whose bit is set in `skipped`.
    #[inline(always)]
    pub fn store<S: SimdOps>(
        &mut self,
        simd: S,
        slots: &[u32],
        columns: &[Vector<S>; WORDS],
        skipped: u64,
    ) {
        let lanes = Vector::<S>::LEN;
        for offset in self.tiles(lanes) {
            let mut tile = [Vector::<S>::splat(simd, 0); MAX_LANES];
            tile[..lanes].copy_from_slice(&columns[offset..offset + lanes]);
            simd.transpose(&mut tile);
            for (lane, &slot) in slots[..lanes].iter().enumerate() {
                if skipped >> lane & 1 == 0 {
                    tile[lane].store_slice(&mut self.row(slot)[offset..offset + lanes]);
                }
            }
        }
    }
}

const CAPACITY: usize = 256;

/// Collects the events of several groups, so that they are appended to the world's list in bulk.
pub(crate) struct EventBuffer {
    /// Each event as three words. Lanes with no event write to the last entry, which is unused.
    events: [[u64; 3]; CAPACITY],
    waiting: Range<usize>,
}

/// The lower and upper words of each element, joined.
#[inline(always)]
pub(crate) fn joined<S: SimdOps>([low, high]: [Vector<S>; 2]) -> [u64; MAX_LANES] {
    let (mut all, (a, b), lanes) = ([0; MAX_LANES], low.interleave(high), Vector::<S>::LEN);
    let words: &mut [u32] = bytemuck::cast_slice_mut(&mut all);
    a.store_slice(&mut words[..lanes]);
    b.store_slice(&mut words[lanes..2 * lanes]);
    all
}

impl EventBuffer {
    #[inline(always)]
    pub fn new(now: u64) -> Self {
        Self { events: [[now, 0, 0]; CAPACITY], waiting: 0..0 }
    }

    /// Adds the events of the `wanted` lanes. Returns where in the buffer each lane's events end.
    #[inline(always)]
    pub fn add<S: SimdOps>(
        &mut self,
        simd: S,
        ids: [Vector<S>; 2],
        events: &[GroupEvents<S>; 2],
        wanted: Mask<S>,
    ) -> Vector<S> {
        let mask = [events[0].mask & wanted, events[1].mask & wanted];
        let all = (mask[0].to_bitmask() | mask[1].to_bitmask() << MAX_LANES) as u32;
        let so_far = Vector::<S>::from_fn(simd, |place| ((2 << place) - 1) * (1 | 1 << MAX_LANES));
        let ends = (so_far & all).count_ones() + self.waiting.end as u32;
        let (ids, discard) = (joined::<S>(ids), Vector::<S>::splat(simd, CAPACITY as u32 - 1));
        let places = [mask[1].select(ends - 2, ends - 1), ends - 1];
        for kind in 0..2 {
            let (places, words) =
                (mask[kind].select(places[kind], discard), joined::<S>(events[kind].words));
            let (ids, words) = (in_memory(&ids), in_memory(&words));
            for (at, &place) in in_memory(&places).as_slice().iter().enumerate() {
                let event = &mut self.events[place as usize % CAPACITY];
                (event[1], event[2]) = (ids[at], words[at]);
            }
        }
        self.waiting.end += all.count_ones() as usize;
        ends
    }

    /// The offset from an event's index in this buffer to the index that it will have in `events`.
    #[inline(always)]
    pub fn offset(&self, events: &[Event]) -> u32 {
        events.len().wrapping_sub(self.waiting.start) as u32
    }

    #[inline(always)]
    pub fn flush_up_to(&mut self, end: usize, events: &mut Vec<Event>) {
        events.extend_from_slice(bytemuck::cast_slice(&self.events[self.waiting.start..end]));
        self.waiting.start = end;
    }

    #[inline(always)]
    pub fn flush(&mut self, events: &mut Vec<Event>) {
        self.flush_up_to(self.waiting.end, events);
        self.waiting = 0..0;
    }

    #[inline(always)]
    pub fn make_room(&mut self, events: &mut Vec<Event>) {
        if self.waiting.end >= CAPACITY - 2 * MAX_LANES {
            self.flush(events);
        }
    }
}
