//! Takes a shift's beings in groups, where the CPU and their vessel allow.

use fearless_simd::prelude::*;

use super::tray::Tray;
use super::work::Work;
use super::{AHEAD, BURST, Shift};
use crate::group::{Group, IDENTITY, LINE_WORDS, Rows, WORDS};
use crate::kernel::{Vector, Wide, in_memory};
use crate::machine::FOREVER;
use crate::records::prefetch;
use crate::routes::bits;

/// A later group's records and alarms. They are prefetched in eighths, all through the work on
/// this one, which keeps the memory busy and never fills its queue.
struct Ahead<'a, const SMALL: bool> {
    slots: &'a [u32],
    records: *const u32,
    alarms: *const u16,
    words: usize,
}

impl<const SMALL: bool> Ahead<'_, SMALL> {
    #[inline(always)]
    fn fetch(&self, eighth: usize) {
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

impl Shift<'_> {
    /// Returns how many it has done, which is whole bursts.
    pub(super) fn in_groups<S: Wide>(&mut self, simd: S, work: &mut impl Work) -> usize {
        let (words, count) = (self.span.words_each(), work.len() / BURST * BURST);
        let mut tables = self.machines.iter().filter_map(|it| it.tables.as_ref());
        if count == 0 || words > WORDS || self.span.len() == 0 || tables.clone().next().is_none() {
            return 0;
        }
        self.prefetch(work, 0);
        if words == LINE_WORDS && tables.all(|it| it.is_small) {
            simd.vectorize(
                #[inline(always)]
                || self.each_group::<S, true>(simd, work, count),
            );
        } else {
            simd.vectorize(
                #[inline(always)]
                || self.each_group::<S, false>(simd, work, count),
            );
        }
        count
    }

    #[inline(always)]
    fn each_group<S: Wide, const SMALL: bool>(
        &mut self,
        simd: S,
        work: &mut impl Work,
        count: usize,
    ) {
        let (side, zero) = (Vector::<S>::LEN, Vector::<S>::splat(simd, 0));
        let words = if SMALL { LINE_WORDS } else { self.span.words_each() };
        let (now, first, last) = (self.alarms.now, self.first as u32, self.span.len() as u32 - 1);
        let (mut tray, mut columns) = (Tray::new(now), [zero; WORDS]);
        for at in (0..count).step_by(side) {
            let mut rows = Rows::<SMALL> { all: self.span.as_words(), words };
            let later = work.beings(simd, (at + AHEAD).min(work.len() - side), first).0;
            let (records, alarms) = (rows.all.as_ptr(), self.alarms.address());
            let ahead =
                Ahead::<SMALL> { slots: in_memory(&later).as_slice(), records, alarms, words };
            ahead.fetch(0);
            work.prefetch(at + 4 * AHEAD);

            let (asked, generations) = work.beings(simd, at, first);
            let slots = asked.min(last);
            let listed = in_memory(&slots).as_slice();
            rows.load(simd, listed, &mut columns);
            ahead.fetch(1);
            let (vessel, generation) =
                (rows.row(listed[0])[IDENTITY] >> 16, columns[IDENTITY] & 0xFFFF);
            let mut hard = (columns[IDENTITY] >> 16).simd_ne(vessel);
            if let Some(generations) = generations {
                hard |=
                    generations.simd_ne(generation) | asked.simd_ne(slots) | simd.repeats(slots);
            }
            let is_worth_it = hard.to_bitmask().count_ones() as usize <= side / 2;
            let machine = self.machines.get(vessel as usize).filter(|_| is_worth_it);
            let Some(tables) = machine.and_then(|it| it.tables.as_deref()) else {
                (2..8).for_each(|eighth| ahead.fetch(eighth));
                tray.empty(self.events);
                self.one_by_one(work, at..at + side);
                continue;
            };

            let group = Group::<S, SMALL>::open(simd, tables, &mut columns, now, hard);
            ahead.fetch(2);
            let outcome = work.together(simd, group, at);
            ahead.fetch(3);
            ahead.fetch(4);
            let (easy, hard) = (!outcome.hard, outcome.hard.to_bitmask());
            tray.make_room(self.events);
            let ends = tray.add(simd, [slots + first, generation], &outcome.reports, easy);
            ahead.fetch(5);
            let waits = easy.select(outcome.wait, zero + FOREVER);
            self.alarms.set_group(simd, (slots, listed), waits, outcome.keeps | outcome.hard);
            ahead.fetch(6);
            rows.store(simd, listed, &columns, hard);
            ahead.fetch(7);

            for place in bits((outcome.astir & easy).to_bitmask()) {
                self.set_alarm(listed[place] as usize);
            }
            if let Some(wanted) = work.ends().get_mut(at..at + side) {
                (ends + tray.offset(self.events)).store_slice(wanted);
            }
            for place in bits(hard) {
                tray.deliver(in_memory(&ends)[place] as usize, self.events);
                let before = self.events.len();
                self.one_by_one(work, at + place..at + place + 1);
                for end in work.ends().get_mut(at + place + 1..at + side).unwrap_or_default() {
                    *end += (self.events.len() - before) as u32;
                }
            }
        }
        tray.empty(self.events);
    }
}
