//! Who is due when.
//!
//! Slots come in blocks. A block knows in full the first tick at which any of its beings may be
//! due, so idle blocks and empty time cost nothing. Within a block, an alarm is 16 bits, which is
//! exact up to the block's horizon, at most 65,535 ticks ahead. A later alarm is stored as the
//! horizon, where the whole block is stepped once and gets a new one.
//!
//! Blocks share nothing, so threads can take a run of them each.

use crate::condition::NEVER;
use crate::error::{Error, Result};
use crate::records::prefetch;
use crate::routes::bits;
use crate::scan::{Alarms, BLOCK, Kernel};

#[derive(Clone, Copy)]
struct Window {
    /// No being of the block is due before this tick.
    first: u64,
    horizon: u64,
}

pub(crate) struct Schedule {
    pub kernel: Kernel,
    windows: Vec<Window>,
    alarms: Vec<Alarms>,
}

/// Blocks get different horizons, so that no one tick has to step them all.
fn horizon(block: usize, now: u64) -> u64 {
    now + 0x8000 + (block as u64).wrapping_mul(20_251) % 0x8000
}

impl Schedule {
    pub fn new() -> Self {
        Self { kernel: Kernel::fastest(), windows: Vec::new(), alarms: Vec::new() }
    }

    /// Makes sure that `slots` slots exist. New ones have no alarm.
    pub fn cover(&mut self, slots: usize, now: u64) -> Result<()> {
        let blocks = slots.div_ceil(BLOCK);
        (self.alarms.try_reserve(blocks.saturating_sub(self.alarms.len())))
            .map_err(|_| Error::OutOfMemory(slots))?;
        for block in self.windows.len()..blocks {
            let (first, horizon) = (NEVER, horizon(block, now));
            self.windows.push(Window { first, horizon });
            self.alarms.push(Alarms([horizon as u16; BLOCK]));
        }
        Ok(())
    }

    /// Replaces a slot's alarm with a later tick than the current one, or [`NEVER`].
    #[inline(always)]
    pub fn set(&mut self, slot: usize, tick: u64) {
        let window = &mut self.windows[slot / BLOCK];
        window.first = window.first.min(tick);
        self.alarms[slot / BLOCK].0[slot % BLOCK] = tick.min(window.horizon) as u16;
    }

    /// Brings a slot's alarm forward to `tick`, unless it is earlier already.
    #[inline(always)]
    pub fn hasten(&mut self, slot: usize, tick: u64, now: u64) {
        // Past the horizon this reads nonsense, but then the whole block is stepped anyway.
        let wait = self.alarms[slot / BLOCK].0[slot % BLOCK].wrapping_sub(now as u16);
        self.set(slot, tick.min(now + u64::from(wait.max(1))));
    }

    #[inline(always)]
    pub fn prefetch(&self, slot: usize) {
        prefetch(self.alarms.as_ptr().cast::<u16>().wrapping_add(slot));
    }

    /// Nobody is due before this tick.
    pub fn first(&self) -> u64 {
        self.windows.iter().fold(NEVER, |it, window| it.min(window.first))
    }

    /// Lists, in order, the slots below `slots` that are due. Each must then get a new alarm.
    pub fn collect(&mut self, now: u64, slots: usize, due: &mut Vec<u32>) {
        let mut hits = [0; BLOCK / 64];
        for (block, (window, alarms)) in self.windows.iter_mut().zip(&mut self.alarms).enumerate() {
            let base = block * BLOCK;
            if window.first > now {
                continue;
            }
            if window.horizon <= now {
                (window.first, window.horizon) = (NEVER, horizon(block, now));
                alarms.0.fill(window.horizon as u16);
                due.extend(base as u32..slots.min(base + BLOCK) as u32);
                continue;
            }
            window.first = now + 1 + u64::from(self.kernel.scan(alarms, now as u16, &mut hits));
            let groups = (hits.iter().rev()).fold(0, |any, &hit| any << 1 | u64::from(hit != 0));
            for group in bits(groups) {
                due.extend(bits(hits[group]).map(|bit| (base + group * 64 + bit) as u32));
            }
        }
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
            let mut pick = |now: u64| match draw(&mut counter, 9) {
                0 => NEVER,
                1 => now + 65_530 + draw(&mut counter, 12),
                _ => now + 1 + draw(&mut counter, 300_000),
            };
            let mut truth: Vec<u64> = (0..slots).map(|_| pick(now)).collect();
            (0..slots).for_each(|slot| schedule.set(slot, truth[slot]));

            let mut rang = 0;
            while now < start + 400_000 {
                now = schedule.first();
                let mut due = Vec::new();
                schedule.collect(now, slots, &mut due);
                for slot in due.into_iter().map(|it| it as usize) {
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
