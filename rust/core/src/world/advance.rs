//! Moving the clock.

use super::{World, upcoming};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::records::BeingId;
use crate::step::step;

/// Far beyond any game, and far enough below 2⁶³ that no sum of ticks overflows.
pub(super) const LAST_TICK: u64 = 1 << 62;

impl World {
    /// Moves the clock by up to `ticks`, skipping those at which nobody is due, and returns how
    /// many remain. That is zero unless `pause`, which is asked after each busy tick, said yes.
    ///
    /// Without `collect`, events are discarded, those already waiting included.
    ///
    /// # Errors
    ///
    /// [`Error::EventCap`] stops it after a whole tick, with the events kept. A single tick is
    /// always allowed, since its caller is about to take them.
    pub fn advance(
        &mut self,
        ticks: u64,
        collect: bool,
        mut pause: impl FnMut() -> bool,
    ) -> Result<u64> {
        if ticks > LAST_TICK - self.tick {
            return Err(Error::Invalid(format!("the clock can't pass tick {LAST_TICK}")));
        }
        let end = self.tick + ticks;
        if !collect {
            self.events = Vec::new();
        }
        while self.tick < end {
            let first = self.schedule.first();
            if first > end {
                self.tick = end;
                break;
            }
            if ticks > 1 {
                self.check_event_cap()?;
            }
            self.tick = first;
            match self.catalog.has_urgency {
                true => self.step_due::<true>(),
                false => self.step_due::<false>(),
            }
            if !collect {
                self.events.clear();
            }
            if self.tick < end && pause() {
                break;
            }
        }
        Ok(end - self.tick)
    }

    fn step_due<const URGENCY: bool>(&mut self) {
        self.due.clear();
        self.schedule.collect(self.tick, self.records.len(), &mut self.due);
        self.events.reserve(self.due.len());
        let (machines, now) = (&self.catalog.machines[..], self.tick);
        let (due, schedule, events) = (&self.due[..], &mut self.schedule, &mut self.events);
        self.records.sweep(
            schedule.kernel,
            #[inline(always)]
            |mut span| {
                for (index, &slot) in due.iter().enumerate() {
                    for &ahead in upcoming(due, index) {
                        span.prefetch(ahead as usize);
                        schedule.prefetch(ahead as usize);
                    }
                    let (slot, record) = (slot as usize, span.get(slot as usize));
                    if let Some(machine) = machines.get(usize::from(record.0.vessel)) {
                        let id = BeingId::new(slot, record.0.generation);
                        schedule.set(slot, step::<URGENCY>(id, record, machine, now, events));
                    }
                }
            },
        );
    }

    /// Hands over every event since the last call, oldest first.
    pub fn take_events(&mut self) -> Vec<Event> {
        let mut events = std::mem::take(&mut self.events);
        if events.capacity() / 4 > events.len() {
            events.shrink_to_fit();
        }
        events
    }
}
