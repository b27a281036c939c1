//! Moving a being to another world. It travels as a world of its own, so a snapshot can carry it.

use std::sync::Arc;

use super::World;
use super::advance::LAST_TICK;
use crate::body::Body;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::event::{Cause, Event, EventKind};
use crate::records::{BeingId, Head};

impl World {
    /// A world on the same clock that holds only a copy of one being, and its vessel.
    pub fn extract(&self, id: BeingId) -> Result<Self> {
        let (head, ..) = self.find(id)?;
        let machine = self.catalog.machine(head.vessel)?.clone();
        let mut small = Self::new(self.catalog.rate, self.seed);
        small.tick = self.tick;
        small.records.widen(machine.lanes)?;
        let mut catalog = Catalog::clone(&self.catalog);
        catalog.machines = vec![machine];
        small.catalog = Arc::new(catalog);
        small.admit(0, self, id)?;
        small.events.clear();
        Ok(small)
    }

    /// Adds a copy of another world's being, with its name. The clocks needn't agree.
    ///
    /// It is reported as spawned, in the state that it is in.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if its name is taken, or the vessels or the tick rates differ.
    pub fn admit(&mut self, vessel: u16, from: &Self, id: BeingId) -> Result<BeingId> {
        let (old, old_values, old_machine) = from.find(id)?;
        let machine = self.catalog.machine(vessel)?.clone();
        let (theirs, ours) = (from.catalog.rate.get(), self.catalog.rate.get());
        if theirs != ours {
            return Err(Error::Invalid(format!(
                "the being is from a world with {theirs} ticks a second, and this one has {ours}"
            )));
        }
        if machine.source != old_machine.source {
            return Err(Error::Invalid("the being has another vessel".into()));
        }
        if old.age(from.tick) > LAST_TICK {
            return Err(Error::Invalid("the being has been in its state for too long".into()));
        }
        let waiting = self.events.len();
        let new = self.spawn(vessel, from.name_of(id))?;
        self.events.truncate(waiting);

        let mut span = self.records.span();
        let (head, values) = span.get(new.slot());
        *head = Head { generation: head.generation, vessel, ..*old };
        values[..machine.lanes].copy_from_slice(&old_values[..machine.lanes]);
        let age = Body::open(new, (head, values), &machine, from.tick).elapsed();
        (head.synced, head.entered) = (self.tick, self.tick.wrapping_sub(age));
        let body = Body::open(new, (head, values), &machine, self.tick);
        let entry = body.event(EventKind::Entered, body.state.id);
        self.events.push(Event { cause: Cause::Spawned as u8, ..entry });
        self.schedule.set(new.slot(), body.alarm());
        Ok(new)
    }
}
