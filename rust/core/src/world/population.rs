//! Spawning, despawning, and moving a being between worlds.
//!
//! A being is exported as a world that holds only itself, so that a snapshot can carry it.

use std::cmp::Reverse;

use crate::error::{Error, Result, quote};
use crate::event::{Cause, Event, EventKind};
use crate::random::{draw, initial_counter};
use crate::records::{BeingId, Head, RecordCopy};
use crate::rules::{ANY, Body};
use crate::units::{FOREVER, NEVER, NONE, TickRate};
use crate::vessel::{Layer, Need};
use crate::world::{LAST_TICK, World};

pub(super) const MAX_SLOTS: usize = 1 << 31;

/// A slot that reaches this generation is never used again, so no id can come back.
pub(super) const RETIRED: u16 = u16::MAX;

impl Body<'_> {
    /// Draws a need's first value.
    pub(super) fn draw_start(&mut self, need: usize, rate: TickRate) {
        let Need { start, start_spread, .. } = self.machine.needs[need];
        let drawn = draw(&mut self.head.rng_counter, start_spread) as i64;
        self.set_level(need, start + drawn * i64::from(rate.get()));
    }
}

impl World {
    /// Spawns `count` beings in the vessel's initial state.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`] or [`Error::EventCap`], with none spawned.
    pub fn spawn_many(&mut self, vessel: u16, count: usize) -> Result<Vec<BeingId>> {
        let machine = self.catalog.machine(vessel)?.clone();
        self.check_event_cap()?;
        let fresh = count.saturating_sub(self.vacancies.len());
        let slots = self.records.len().saturating_add(fresh);
        if slots > MAX_SLOTS {
            return Err(Error::Invalid(format!("a world holds at most {MAX_SLOTS} beings")));
        }
        let mut ids = Vec::new();
        let entry_events = |it: &Layer| 1 + machine.state(it.initial).applies.len();
        let each = machine.layers.iter().map(entry_events).sum::<usize>() + machine.urgencies.len();
        let most_events = count.saturating_mul(each);
        self.records.reserve(slots)?;
        (ids.try_reserve_exact(count).and(self.events.try_reserve(most_events)))
            .map_err(|_| Error::OutOfMemory(slots))?;
        self.schedule.grow(slots, self.tick)?;
        if machine.layout.is_extended {
            let reused: Vec<_> = (0..count).map_while(|_| self.vacancies.pop()).collect();
            self.vacancies.extend(&reused);
            let reused = reused.into_iter().map(|Reverse(slot)| slot as usize);
            self.records.reserve_extensions(reused.chain(self.records.len()..slots))?;
        }

        for _ in 0..count {
            let vacancy = self.vacancies.pop().map(|Reverse(slot)| slot as usize);
            let slot = vacancy.unwrap_or_else(|| self.records.push());
            let mut span = self.records.span();
            let (head, words) = span.record(slot, machine.layout.is_extended);
            let id = BeingId::new(slot, head.generation);
            (head.vessel, head.flags) = (vessel, machine.flags);
            head.rng_counter = initial_counter(self.seed, id);
            let mut body = Body::blank(id, (head, words), &machine, self.tick);
            (0..machine.needs.len()).for_each(|need| body.draw_start(need, self.catalog.rate));
            body.redraw_thresholds();
            body.total_rates();
            for layer in 0..machine.layers.len() {
                body.focus(layer);
                body.start(NONE, FOREVER, Cause::Spawned, &mut self.events);
            }
            body.focus(0);
            body.report_urgent(0, &mut self.events);
            self.schedule.set(slot, body.alarm());
            ids.push(id);
        }
        self.living += count;
        Ok(ids)
    }

    /// Names a living being that has no name.
    pub fn give_name(&mut self, id: BeingId, name: &str) -> Result<()> {
        self.find(id)?;
        if self.id_of(name).is_some() || self.name_of(id).is_some() {
            return Err(Error::Invalid(format!("the being can't be named {}", quote(name))));
        }
        self.set_name(id, name);
        Ok(())
    }

    /// Spawns one being. A name finds it again, and is free once it is despawned.
    pub fn spawn(&mut self, vessel: u16, name: Option<&str>) -> Result<BeingId> {
        if let Some(taken) = name.filter(|name| self.id_of(name).is_some()) {
            return Err(Error::Invalid(format!("a being is already named {}", quote(taken))));
        }
        let id = self.spawn_many(vessel, 1)?[0];
        if let Some(name) = name {
            self.set_name(id, name);
        }
        Ok(id)
    }

    pub(super) fn set_name(&mut self, id: BeingId, name: &str) {
        self.names.insert(id, name);
    }

    /// Removes beings.
    ///
    /// # Errors
    ///
    /// [`Error::Unknown`] if one is gone or is listed twice, with none removed.
    pub fn despawn(&mut self, ids: &[BeingId]) -> Result<()> {
        self.check_event_cap()?;
        let despawned = (ids.iter())
            .map(|&id| {
                let (head, _, machine) = self.find(id)?;
                let state = machine.state(head.track.state());
                Ok(Event::new(self.tick, id, EventKind::Despawned, state.id))
            })
            .collect::<Result<Vec<_>>>()?;
        let mut sorted: Vec<_> = despawned.iter().map(|it| BeingId(it.being)).collect();
        sorted.sort_unstable();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::Unknown(format!("The id {} is listed twice.", pair[0].0)));
        }
        self.events.extend(despawned);
        self.living -= sorted.len();
        for id in sorted {
            self.names.remove(id);
            self.vacate(id.slot(), id.generation() as u16 + 1);
        }
        Ok(())
    }

    /// Empties a slot, whose next being will have this generation.
    pub(super) fn vacate(&mut self, slot: usize, generation: u16) {
        *self.records.span().get(slot).0 = Head::vacant(generation);
        self.schedule.set(slot, NEVER);
        if generation != RETIRED {
            self.vacancies.push(Reverse(slot as u32));
        }
    }
}

impl World {
    /// A world on the same clock that holds only a copy of one being, and its vessel.
    pub fn extract(&self, id: BeingId) -> Result<Self> {
        let (head, ..) = self.find(id)?;
        let layout = self.catalog.machine(head.vessel)?.layout;
        let mut single = Self::at(self.tick, self.catalog.with_only(head.vessel)?, self.seed);
        single.records.widen(layout.words, layout.is_extended)?;
        single.admit(0, self, id)?;
        single.events.clear();
        Ok(single)
    }

    /// Adds a copy of another world's being, with its name. The clocks needn't agree.
    ///
    /// It is reported as spawned, in the states that it is in.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if its name is taken, or the vessels or the tick rates differ.
    pub fn admit(&mut self, vessel: u16, from: &Self, id: BeingId) -> Result<BeingId> {
        let (old_head, old_words, old_machine) = from.find(id)?;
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
        let mut copy = RecordCopy::default();
        let old = from.copy_of(id, &mut copy)?;
        if (0..machine.layers.len()).any(|it| old.track(it).age(from.tick) > LAST_TICK) {
            return Err(Error::Invalid("the being has been in its state for too long".into()));
        }
        let waiting = self.events.len();
        let new = self.spawn(vessel, from.name_of(id))?;
        self.events.truncate(waiting);

        let mut span = self.records.span();
        let (head, words) = span.record(new.slot(), machine.layout.is_extended);
        *head = Head { generation: head.generation, vessel, ..*old_head };
        words[..machine.layout.words].copy_from_slice(&old_words[..machine.layout.words]);
        let mut body = Body::<ANY>::open(new, (head, words), &machine, from.tick);
        (body.now, body.head.synced) = (self.tick, self.tick as u32);
        for layer in 0..machine.layers.len() {
            body.focus(layer);
            body.head.track.set_age(body.head.track.age(from.tick), self.tick);
            let cause = Cause::Spawned as u8;
            self.events.push(body.layer_event(EventKind::Entered, body.state.id, cause));
        }
        body.focus(0);
        self.schedule.set(new.slot(), body.alarm());
        Ok(new)
    }
}
