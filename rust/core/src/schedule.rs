//! Who is due when.
//!
//! An alarm is 16 bits of ticks since a base, which follows the clock in long strides. One that is
//! further off than that can hold rings early, which costs a being one idle step in about 25,000
//! ticks. Each cache line of alarms has a bound that none of them is below, so a tick reads the
//! bounds, and then only the lines in which somebody may be due.

use std::hint::select_unpredictable as select;

use fearless_simd::prelude::*;

use crate::condition::NEVER;
use crate::error::{Error, Result};
use crate::kernel::{Kernel, LINE, Line, Mask, Vector, Wide, in_memory};
use crate::machine::FOREVER;
use crate::records::prefetch;

/// The slots under one line of bounds. Threads share out whole blocks.
pub(crate) const BLOCK: usize = LINE * LINE;
/// Few enough to be in the cache still, when their beings have been stepped.
const LINES_AT_ONCE: usize = 2048;
const UNSET: u16 = u16::MAX;
/// The most by which the base trails the clock, and the longest wait.
const STRIDE: u32 = 0x7FFF;
/// The longest wait is less by some of this, so that no one tick has to step a whole crowd.
const STAGGER: u32 = 0x3FC0;

pub(crate) struct Schedule {
    pub kernel: Kernel,
    now: u64,
    base: u64,
    bounds: Vec<Line>,
    alarms: Vec<Line>,
}

/// A run of blocks that one thread can work on. Its slots count from the first of them.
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
    pub fn cover(&mut self, slots: usize, now: u64) -> Result<()> {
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
        if now - self.base > STRIDE.into() {
            let stride = (now - self.base) as u16;
            for line in self.bounds.iter_mut().chain(&mut self.alarms) {
                line.0 = line.0.map(|it| select(it == UNSET, UNSET, it.wrapping_sub(stride)));
            }
            self.base = now;
        }
    }

    /// Nobody is due before this tick.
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
    /// Cuts it into runs of so many slots, which are whole blocks.
    pub fn runs(&mut self, slots: usize) -> impl Iterator<Item = Alarms<'_>> {
        let (now, due) = (self.now, self.due);
        (self.bounds.chunks_mut(slots / LINE).zip(self.alarms.chunks_mut(slots)))
            .map(move |(bounds, alarms)| Alarms { now, due, bounds, alarms })
    }

    #[inline(always)]
    pub fn set(&mut self, slot: usize, tick: u64) {
        let wait = (tick - self.now).clamp(1, (STRIDE - (slot as u32 >> 4 & STAGGER)).into());
        self.put(slot, select(tick == NEVER, UNSET, self.due + wait as u16));
    }

    /// [`Self::set`] for a group, with waits that are ticks or [`FOREVER`]. For those who `keep`
    /// an earlier alarm, it is [`Self::hasten`].
    #[inline(always)]
    pub fn set_group<S: Wide>(
        &mut self,
        simd: S,
        (slots, listed): (Vector<S>, &[u32]),
        waits: Vector<S>,
        keep: Mask<S>,
    ) {
        let longest = Vector::<S>::splat(simd, STRIDE) - (slots >> 4 & STAGGER);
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
        // Neighbours share a bound, and one by one each would wait for the last to be stored.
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
    pub fn hasten(&mut self, slot: usize, wait: u32) {
        self.put(slot, self.alarms[slot].min(self.due + wait.min(STRIDE) as u16));
    }

    #[inline(always)]
    fn put(&mut self, slot: usize, alarm: u16) {
        self.alarms[slot] = alarm;
        self.bounds[slot / LINE] = self.bounds[slot / LINE].min(alarm);
    }

    /// Of the first slot's alarm, for prefetching.
    #[inline(always)]
    pub fn address(&self) -> *const u16 {
        self.alarms.as_ptr()
    }

    /// Some of the slots that are due, in order, from `block` on. That is moved to where the search
    /// stopped, and there are no more if it is past the last. Each must then get a new alarm.
    #[inline(always)]
    pub fn collect<'b>(
        &mut self,
        kernel: Kernel,
        block: &mut usize,
        due: &'b mut Due,
    ) -> Option<&'b [u32]> {
        const AHEAD: usize = 24;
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
            if let Some(&ahead) = lines.get(index + AHEAD) {
                prefetch(alarms.as_ptr().wrapping_add(ahead as usize));
            }
            let (hits, others) = kernel.scan(&alarms[line as usize], self.due);
            self.bounds[line as usize] = others;
            slots.add(line as usize * LINE, hits);
        }
        Some(slots.finish())
    }
}

/// The start of a buffer, which has room for writing past its end.
struct List<'a> {
    items: &'a mut Vec<u32>,
    count: usize,
}

impl<'a> List<'a> {
    #[inline(always)]
    fn new(items: &'a mut Vec<u32>) -> Self {
        Self { items, count: 0 }
    }

    /// Adds `first` plus the place of each bit. There are seldom over four, which take no branch.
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
    use crate::draws::draw;

    #[test]
    fn no_alarm_is_missed_and_no_unused_slot_rings() {
        let slots = BLOCK + 5;
        for start in [0, (1 << 32) - 70_000] {
            let (mut schedule, mut counter, mut now) = (Schedule::new(), 7, start);
            schedule.cover(slots, now).unwrap();
            let mut pick = |now: u64| match draw(&mut counter, 19) {
                0 => NEVER,
                1 | 2 => now + 32_760 + draw(&mut counter, 12),
                _ => now + 1 + draw(&mut counter, 300_000),
            };
            let mut truth: Vec<u64> = (0..slots).map(|_| pick(now)).collect();
            (0..slots).for_each(|slot| schedule.set(slot, truth[slot]));

            let (mut rang, mut due) = (0, Due::default());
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
                        (truth[slot], rang) = (pick(now), rang + 1);
                    }
                    schedule.set(slot, truth[slot]);
                }
                assert!(truth.iter().all(|&alarm| alarm > now), "missed at {now}");
            }
            assert!(rang > slots);
        }
    }
}
