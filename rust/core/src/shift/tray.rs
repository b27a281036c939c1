//! A group's events, on their way to the world's list.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::event::Event;
use crate::group::Report;
use crate::kernel::{Mask, Vector, WIDEST, Wide, in_memory};

const ROOM: usize = 256;

pub(super) struct Tray {
    /// Each event as three words. The last is a place for those that don't count.
    events: [[u64; 3]; ROOM],
    waiting: Range<usize>,
}

/// The lower and upper words of each element, joined.
#[inline(always)]
fn joined<S: Wide>([low, high]: [Vector<S>; 2]) -> [u64; WIDEST] {
    let (mut all, (a, b), side) = ([0; WIDEST], low.interleave(high), Vector::<S>::LEN);
    let words: &mut [u32] = bytemuck::cast_slice_mut(&mut all);
    a.store_slice(&mut words[..side]);
    b.store_slice(&mut words[side..2 * side]);
    all
}

impl Tray {
    #[inline(always)]
    pub fn new(now: u64) -> Self {
        Self { events: [[now, 0, 0]; ROOM], waiting: 0..0 }
    }

    /// Adds the events of those `wanted`. Returns where in the tray each being's events end.
    #[inline(always)]
    pub fn add<S: Wide>(
        &mut self,
        simd: S,
        ids: [Vector<S>; 2],
        reports: &[Report<S>; 2],
        wanted: Mask<S>,
    ) -> Vector<S> {
        let by = [reports[0].by & wanted, reports[1].by & wanted];
        let all = (by[0].to_bitmask() | by[1].to_bitmask() << WIDEST) as u32;
        let so_far = Vector::<S>::from_fn(simd, |place| ((2 << place) - 1) * (1 | 1 << WIDEST));
        let ends = (so_far & all).count_ones() + self.waiting.end as u32;
        let (ids, nowhere) = (joined::<S>(ids), Vector::<S>::splat(simd, ROOM as u32 - 1));
        let places = [by[1].select(ends - 2, ends - 1), ends - 1];
        for kind in 0..2 {
            let (places, words) =
                (by[kind].select(places[kind], nowhere), joined::<S>(reports[kind].words));
            let (ids, words) = (in_memory(&ids), in_memory(&words));
            for (at, &place) in in_memory(&places).as_slice().iter().enumerate() {
                let event = &mut self.events[place as usize % ROOM];
                (event[1], event[2]) = (ids[at], words[at]);
            }
        }
        self.waiting.end += all.count_ones() as usize;
        ends
    }

    /// What to add to a place in the tray, to get the place that its event will have in `events`.
    #[inline(always)]
    pub fn offset(&self, events: &[Event]) -> u32 {
        events.len().wrapping_sub(self.waiting.start) as u32
    }

    #[inline(always)]
    pub fn deliver(&mut self, end: usize, events: &mut Vec<Event>) {
        events.extend_from_slice(bytemuck::cast_slice(&self.events[self.waiting.start..end]));
        self.waiting.start = end;
    }

    #[inline(always)]
    pub fn empty(&mut self, events: &mut Vec<Event>) {
        self.deliver(self.waiting.end, events);
        self.waiting = 0..0;
    }

    #[inline(always)]
    pub fn make_room(&mut self, events: &mut Vec<Event>) {
        if self.waiting.end >= ROOM - 2 * WIDEST {
            self.empty(events);
        }
    }
}
