//! Tracks which beings must be stepped at which tick.
//!
//! An alarm is a 16-bit count of ticks from a base, which is moved up to the clock now and then. An
//! alarm too far off for 16 bits fires early, which costs a being one idle step in about 25,000
//! ticks. Each cache line of alarms has a lower bound, so a tick reads the bounds, and then only
//! the lines in which a being may be due.

use std::hint::select_unpredictable as select;

use fearless_simd::prelude::*;

use crate::error::{Error, Result};
use crate::records::{extensions, prefetch};
use crate::simd::{Kernel, LINE, Line, Mask, SimdOps, Vector, in_memory};
use crate::units::{FOREVER, NEVER};

/// The number of slots that one cache line of bounds covers. Threads are given whole blocks.
pub(crate) const BLOCK: usize = LINE * LINE;
const _: () = assert!(BLOCK.is_multiple_of(extensions::BLOCK));
/// Lines of alarms collected in one pass: few enough to still be cached when they are set again.
const LINES_AT_ONCE: usize = 2048;
const UNSET: u16 = u16::MAX;
/// The longest wait that an alarm can hold, and the most by which the base trails the clock.
const MAX_WAIT: u32 = 0x7FFF;
/// A mask of slot bits that shorten the longest wait, so that idle beings don't all wake on one
/// tick.
const STAGGER: u32 = 0x3FC0;

/// The alarm of every slot: the next tick at which its being must be stepped.
pub(crate) struct Schedule {
    pub kernel: Kernel,
    now: u64,
    base: u64,
    bounds: Vec<Line>,
    alarms: Vec<Line>,
}

/// The alarms of a range of blocks that one thread can work on. Slots count from the range's start.
pub(crate) struct Alarms<'a> {
    pub now: u64,
    /// The alarm that is due now.
    due: u16,
    bounds: &'a mut [u16],
    alarms: &'a mut [u16],
}

/// Scratch space for a tick.
#[derive(Default)]
pub(crate) struct Due {
    lines: Vec<u32>,
    slots: Vec<u32>,
}

impl Schedule {
    pub fn new() -> Self {
        Self { kernel: Kernel::fastest(), now: 0, base: 0, bounds: vec![], alarms: vec![] }
    }

    /// Makes sure that `slots` slots exist. New ones have no alarm.
    pub fn grow(&mut self, slots: usize, now: u64) -> Result<()> {
        self.move_to(now);
        let blocks = slots.div_ceil(BLOCK).max(self.bounds.len());
        let more = blocks - self.bounds.len();
        (self.bounds.try_reserve(more).and(self.alarms.try_reserve(more * LINE)))
            .map_err(|_| Error::OutOfMemory(slots))?;
        self.bounds.resize(blocks, Line([UNSET; LINE]));
        self.alarms.resize(blocks * LINE, Line([UNSET; LINE]));
        Ok(())
    }

    /// Sets the clock, to no later than [`Self::first`].
    #[inline]
    pub fn move_to(&mut self, now: u64) {
        self.now = now;
        if now - self.base > MAX_WAIT.into() {
            let elapsed = (now - self.base) as u16;
            for line in self.bounds.iter_mut().chain(&mut self.alarms) {
                line.0 = line.0.map(|it| select(it == UNSET, UNSET, it.wrapping_sub(elapsed)));
            }
            self.base = now;
        }
    }

    /// A lower bound on the next tick at which any being is due.
    pub fn first(&self) -> u64 {
        let bounds: &[u16] = bytemuck::cast_slice(&self.bounds);
        match self.kernel.run(|_| bounds.iter().fold(UNSET, |least, &it| least.min(it))) {
            UNSET => NEVER,
            least => self.base + u64::from(least),
        }
    }

    #[inline(always)]
    pub fn all(&mut self) -> Alarms<'_> {
        Alarms {
            now: self.now,
            due: (self.now - self.base) as u16,
            bounds: bytemuck::cast_slice_mut(&mut self.bounds),
            alarms: bytemuck::cast_slice_mut(&mut self.alarms),
        }
    }

    /// Replaces a slot's alarm with a later tick than the current one, or [`NEVER`].
    #[inline(always)]
    pub fn set(&mut self, slot: usize, tick: u64) {
        self.all().set(slot, tick);
    }
}

impl Alarms<'_> {
    /// Splits it into chunks of `slots` slots, which must be whole blocks.
    pub fn chunks(&mut self, slots: usize) -> impl Iterator<Item = Alarms<'_>> {
        let (now, due) = (self.now, self.due);
        (self.bounds.chunks_mut(slots / LINE).zip(self.alarms.chunks_mut(slots)))
            .map(move |(bounds, alarms)| Alarms { now, due, bounds, alarms })
    }

    #[inline(always)]
    pub fn set(&mut self, slot: usize, tick: u64) {
        let wait = (tick - self.now).clamp(1, (MAX_WAIT - (slot as u32 >> 4 & STAGGER)).into());
        self.put(slot, select(tick == NEVER, UNSET, self.due + wait as u16));
    }

    /// [`Self::set`] for a group, with waits that are ticks or [`FOREVER`]. The lanes in `keep` are
    /// treated as by [`Self::set_if_earlier`].
    #[inline(always)]
    pub fn set_group<S: SimdOps>(
        &mut self,
        simd: S,
        (slots, listed): (Vector<S>, &[u32]),
        waits: Vector<S>,
        keep: Mask<S>,
    ) {
        let longest = Vector::<S>::splat(simd, MAX_WAIT) - (slots >> 4 & STAGGER);
        let new = waits.min(longest).max(1) + u32::from(self.due);
        let new = waits.simd_eq(FOREVER).select(Vector::<S>::splat(simd, UNSET.into()), new);
        let marked = keep.select(new, new | 0xFFFF_0000);
        let (pairs, line) =
            (listed.iter().zip(in_memory(&marked).as_slice()), listed[0] / LINE as u32);
        let (alarms, bounds) = (&mut *self.alarms, &mut *self.bounds);
        for (&slot, &marked) in pairs.clone() {
            let alarm = &mut alarms[slot as usize];
            *alarm = (*alarm | (marked >> 16) as u16).min(marked as u16);
        }
        // Neighbours share a bound. Updating it once avoids a chain of dependent stores.
        if (slots >> LINE.ilog2()).simd_eq(line).all_true() {
            bounds[line as usize] = bounds[line as usize].min(new.reduce_min() as u16);
            return;
        }
        for (&slot, &marked) in pairs {
            let bound = &mut bounds[slot as usize / LINE];
            *bound = (*bound).min(marked as u16);
        }
    }

    /// Brings a slot's alarm forward, unless it is earlier already.
    #[inline(always)]
    pub fn set_if_earlier(&mut self, slot: usize, wait: u32) {
        self.put(slot, self.alarms[slot].min(self.due + wait.min(MAX_WAIT) as u16));
    }

    #[inline(always)]
    fn put(&mut self, slot: usize, alarm: u16) {
        self.alarms[slot] = alarm;
        self.bounds[slot / LINE] = self.bounds[slot / LINE].min(alarm);
    }

    /// The address of the first slot's alarm, for prefetching.
    #[inline(always)]
    pub fn address(&self) -> *const u16 {
        self.alarms.as_ptr()
    }

    /// Returns the next batch of due slots, in order, or `None` once `block` is past the last.
    ///
    /// The search starts at `block` and advances it. The caller must give each slot a new alarm.
    #[inline(always)]
    pub fn collect<'b>(
        &mut self,
        kernel: Kernel,
        block: &mut usize,
        due: &'b mut Due,
    ) -> Option<&'b [u32]> {
        const PREFETCH_DISTANCE: usize = 24;
        let blocks = bytemuck::cast_slice::<_, Line>(self.bounds)
            .get(*block..)
            .filter(|it| !it.is_empty())?;
        let (mut lines, mut slots) = (List::new(&mut due.lines), List::new(&mut due.slots));
        for bounds in blocks {
            lines.add(*block * LINE, kernel.scan(bounds, self.due).0);
            *block += 1;
            if lines.count > LINES_AT_ONCE {
                break;
            }
        }
        let (alarms, lines) = (bytemuck::cast_slice::<_, Line>(self.alarms), lines.finish());
        for (index, &line) in lines.iter().enumerate() {
            if let Some(&ahead) = lines.get(index + PREFETCH_DISTANCE) {
                prefetch(alarms.as_ptr().wrapping_add(ahead as usize));
            }
            let (hits, others) = kernel.scan(&alarms[line as usize], self.due);
            self.bounds[line as usize] = others;
            slots.add(line as usize * LINE, hits);
        }
        Some(slots.finish())
    }
}

/// A list in a reused buffer, with spare room so that it can be written past its end.
struct List<'a> {
    items: &'a mut Vec<u32>,
    count: usize,
}

impl<'a> List<'a> {
    #[inline(always)]
    fn new(items: &'a mut Vec<u32>) -> Self {
        Self { items, count: 0 }
    }

    /// Adds `first` plus the position of each set bit. Up to four, the usual case, need no branch.
    #[inline(always)]
    fn add(&mut self, first: usize, mut bits: u32) {
        if self.items.len() < self.count + LINE {
            self.items.resize(2 * self.count + LINE, 0);
        }
        let room = self.items[self.count..self.count + LINE].as_chunks_mut::<4>().0;
        self.count += bits.count_ones() as usize;
        for four in room {
            for item in four {
                *item = first as u32 + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
            }
            if bits == 0 {
                break;
            }
        }
    }

    #[inline(always)]
    fn finish(self) -> &'a [u32] {
        &self.items[..self.count]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::draw;

    #[test]
    fn no_alarm_is_missed_and_no_unused_slot_fires() {
        let slots = BLOCK + 5;
        for start in [0, (1 << 32) - 70_000] {
            let (mut schedule, mut counter, mut now) = (Schedule::new(), 7, start);
            schedule.grow(slots, now).unwrap();
            let mut pick = |now: u64| match draw(&mut counter, 19) {
                0 => NEVER,
                1 | 2 => now + 32_760 + draw(&mut counter, 12),
                _ => now + 1 + draw(&mut counter, 300_000),
            };
            let mut truth: Vec<u64> = (0..slots).map(|_| pick(now)).collect();
            (0..slots).for_each(|slot| schedule.set(slot, truth[slot]));

            let (mut fired, mut due) = (0, Due::default());
            while now < start + 400_000 {
                now = schedule.first();
                schedule.move_to(now);
                let kernel = schedule.kernel;
                for slot in schedule
                    .all()
                    .collect(kernel, &mut 0, &mut due)
                    .unwrap()
                    .iter()
                    .map(|&it| it as usize)
                {
                    if truth[slot] == now {
                        (truth[slot], fired) = (pick(now), fired + 1);
                    }
                    schedule.set(slot, truth[slot]);
                }
                assert!(truth.iter().all(|&alarm| alarm > now), "missed at {now}");
            }
            assert!(fired > slots);
        }
    }
}
