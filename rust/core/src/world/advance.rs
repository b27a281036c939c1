//! Moving the clock.

use super::World;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::threads::LEAST_STEPS;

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
            // After a busy tick, the next is worth trying without a search.
            let first = if self.stepped > 0 { self.tick + 1 } else { self.schedule.first() };
            if ticks > 1 {
                self.check_event_cap()?;
            }
            let run = self.run_for(self.stepped / LEAST_STEPS)?;
            self.tick = first.min(end);
            self.schedule.move_to(self.tick);
            if first > end {
                break;
            }
            self.stepped = match (self.shift(), run) {
                ((shift, _, Some(threads)), Some(run)) => threads.step_all(shift, run),
                ((mut shift, due, _), _) => shift.step_all(due),
            };
            if !collect {
                self.events.clear();
            }
            if self.tick < end && self.stepped > 0 && pause() {
                break;
            }
        }
        Ok(end - self.tick)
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
