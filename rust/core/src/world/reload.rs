//! Hot reload: replacing a vessel while its beings live. Everything is matched by name.

use crate::error::Result;
use crate::event::{Cause, Event, EventKind};
use crate::random::draw;
use crate::records::{BeingId, RecordCopy, Track, packed};
use crate::rules::Body;
use crate::rules::extended::ActiveEffect;
use crate::units::{FOREVER, NONE, TickRate};
use crate::vessel::spec::VesselSpec;
use crate::vessel::{Machine, State, bits};
use crate::world::World;

impl World {
    /// Replaces a vessel. Its beings keep their states, elapsed times, goals, needs, flags, timers
    /// and effects, as far as the new one has them.
    ///
    /// # Errors
    ///
    /// As [`Self::add_vessel`], with the old vessel left in force.
    pub fn reload(&mut self, vessel: u16, spec: &VesselSpec) -> Result<()> {
        self.reload_renamed(vessel, spec, &[], &[])
    }

    /// As [`Self::reload`], with the old and the new name of some states and needs. No event tells
    /// of a new name. Several states may become one.
    pub fn reload_renamed(
        &mut self,
        vessel: u16,
        spec: &VesselSpec,
        states: &[(String, String)],
        needs: &[(String, String)],
    ) -> Result<()> {
        let old = self.catalog.machine(vessel)?.clone();
        self.check_event_cap()?;
        self.install(spec, Some(vessel))?;
        let new = self.catalog.machine(vessel)?;
        let migration = Migration::new(&old, new, self.catalog.rate, states, needs);
        let (mut span, mut copy) = (self.records.span(), RecordCopy::default());
        for slot in 0..span.len() {
            if span.get(slot).0.vessel == vessel {
                let (head, words) = span.record(slot, old.layout.is_extended);
                let id = BeingId::new(slot, head.generation);
                let mut before = Body::open(id, copy.of(head, words), &old, self.tick);
                let record = span.record(slot, new.layout.is_extended);
                let mut body = Body::blank(id, record, new, self.tick);
                migration.migrate(&mut before, &mut body, &mut self.events);
                self.schedule.set(slot, body.alarm());
            }
        }
        Ok(())
    }
}

struct Migration<'a> {
    old: &'a Machine,
    new: &'a Machine,
    rate: TickRate,
    /// For each new need, flag and so on, where the old vessel had it.
    needs: Vec<Option<usize>>,
    flags: Vec<Option<usize>>,
    urgencies: Vec<Option<usize>>,
    timers: Vec<Option<usize>>,
    effects: Vec<Option<usize>>,
    layers: Vec<Option<usize>>,
    /// For each old state, the new one of that name, which isn't an alias.
    states: Vec<Option<u16>>,
}

impl<'a> Migration<'a> {
    fn new(
        old: &'a Machine,
        new: &'a Machine,
        rate: TickRate,
        states: &[(String, String)],
        needs: &[(String, String)],
    ) -> Self {
        fn renamed<'b>(names: &'b [String], pairs: &'b [(String, String)]) -> Vec<&'b str> {
            let new =
                |name: &'b String| pairs.iter().find(|it| it.0 == *name).map_or(name, |it| &it.1);
            names.iter().map(|it| new(it).as_str()).collect()
        }
        fn places<T: PartialEq>(new: &[T], old: &[T]) -> Vec<Option<usize>> {
            new.iter().map(|name| old.iter().position(|it| it == name)).collect()
        }
        let (old_states, new_states) =
            (renamed(&old.state_names, states), renamed(&new.state_names, &[]));
        let (old_needs, new_needs) =
            (renamed(&old.need_names, needs), renamed(&new.need_names, &[]));
        fn urgencies<'b>(of: &Machine, names: &[&'b str]) -> Vec<&'b str> {
            of.urgencies.iter().map(|it| names[it.counter]).collect()
        }
        fn timers<'b>(of: &Machine, names: &[&'b str]) -> Vec<(&'b str, bool)> {
            of.timers.iter().map(|it| (names[usize::from(it.state)], it.is_grace)).collect()
        }
        let layers = places(&new.layer_names, &old.layer_names);
        Self {
            old,
            new,
            rate,
            states: (places(&old_states, &new_states).into_iter())
                .map(|it| it.map(|it| it as u16))
                .collect(),
            needs: places(&new_needs, &old_needs),
            flags: places(&new.flag_names, &old.flag_names),
            urgencies: places(&urgencies(new, &new_needs), &urgencies(old, &old_needs)),
            timers: places(&timers(new, &new_states), &timers(old, &old_states)),
            effects: places(&new.effect_names, &old.effect_names),
            layers: [Some(0)].into_iter().chain(layers.iter().map(|it| Some((*it)? + 1))).collect(),
        }
    }

    /// Fills in a blank body of the new vessel.
    #[inline(always)]
    fn migrate(&self, before: &mut Body, body: &mut Body, events: &mut Vec<Event>) {
        self.migrate_values(before, body);
        for layer in self.kept_layers(before) {
            body.focus(layer.number);
            if let Some(state) = layer.kept {
                let mut track = *layer.track;
                track.set_state(state);
                track.clear_goal();
                body.set_track(track);
            }
        }
        body.focus(0);
        body.total_rates();
        for (number, place) in self.layers.iter().enumerate() {
            body.focus(number);
            match *place {
                Some(place) => self.migrate_track(before.track(place), body, events),
                None => body.start(NONE, FOREVER, Cause::Reloaded, events),
            }
        }
        body.focus(0);
        let (old_base, base) = (before.head.track.state(), body.head.track.state());
        let is_base_new = self.states[usize::from(old_base)] != Some(base);
        for layer in self.kept_layers(before).filter(|it| it.number > 0) {
            let was_allowed = self.old.state(layer.track.state()).is_allowed_during(old_base);
            let is_barred =
                layer.kept.is_some_and(|it| !self.new.state(it).is_allowed_during(base));
            if is_barred && (was_allowed || is_base_new) {
                // Urgent needs are reported once, below.
                let mut own = Vec::new();
                body.interrupt(layer.number, &mut own);
                events.extend(own.into_iter().filter(|it| it.kind != EventKind::Need as u8));
            }
        }
        for effect in bits(before.extension.active.into()) {
            if !self.effects.contains(&Some(effect)) {
                body.report_effect_ended(self.old.effects[effect].name, Cause::Reloaded, events);
            }
        }
        let urgent = before.urgent();
        let known = (self.urgencies.iter().rev())
            .fold(0, |known, place| known << 1 | place.map_or(0, |place| urgent >> place & 1));
        body.report_urgent(known, events);
    }

    /// The layers that both vessels have.
    fn kept_layers<'b>(&'b self, before: &'b Body) -> impl Iterator<Item = KeptLayer<'b>> {
        self.layers.iter().enumerate().filter_map(|(number, place)| {
            let track = before.track((*place)?);
            Some(KeptLayer { number, track, kept: self.same_state(track.state(), number) })
        })
    }

    /// The new vessel's state, in this layer, with the name of an old one.
    fn same_state(&self, old: u16, layer: usize) -> Option<u16> {
        let same = self.states[usize::from(old)];
        same.filter(|&it| usize::from(self.new.state(it).layer) == layer)
    }

    /// Carries over the goal and the end of the layer in focus, or starts its initial state.
    #[inline(always)]
    fn migrate_track(&self, before: &Track, body: &mut Body, events: &mut Vec<Event>) {
        let (was, layer) = (self.old.state(before.state()), body.state.layer.into());
        let is_kept = self.same_state(before.state(), layer).is_some();
        if before.goal() != NONE {
            // A goal that waited for a bridge to end waits for the lock if the bridge is gone.
            let queued = before.is(packed::QUEUED) || !body.state.bridge || !is_kept;
            match self.same_state(before.goal(), layer) {
                Some(goal) => body.set_goal(goal, before.goal_length, before.goal_cause(), queued),
                None => {
                    let goal = self.old.state(before.goal()).id;
                    events.push(body.layer_event(EventKind::Dropped, goal, Cause::Reloaded as u8));
                }
            }
        }
        let track = &mut body.head.track;
        if is_kept {
            track.set(packed::WOKEN, track.is(packed::WOKEN) && body.state.wakes_at.is_some());
            return refit_length(body, was);
        }
        let mut duration = FOREVER;
        if track.goal() == track.state() {
            duration = track.goal_length;
            track.clear_goal();
        }
        body.start(was.id, duration, Cause::Reloaded, events);
    }

    #[inline(always)]
    fn migrate_values(&self, before: &mut Body, body: &mut Body) {
        for (need, place) in self.needs.iter().enumerate() {
            match *place {
                Some(place) => {
                    let shift = self.old.needs[place].floor - self.new.needs[need].floor;
                    body.set_level(need, before.level(place) + shift);
                }
                None => body.draw_start(need, self.rate),
            }
        }
        for (timer, place) in self.timers.iter().enumerate() {
            if let Some(place) = place.filter(|&it| before.timers()[it] > 0) {
                let elapsed = self.old.timers[place].ticks - before.timers()[place];
                body.timers()[timer] = self.new.timers[timer].ticks.saturating_sub(elapsed);
            }
        }
        for (effect, place) in self.effects.iter().enumerate() {
            if let Some(ActiveEffect { left, stacks }) = place.map(|it| before.effect(it)) {
                let stacks = stacks.min(self.new.effects[effect].stacks);
                body.set_effect(effect, ActiveEffect { left, stacks });
            }
        }
        body.head.flags = self.flags.iter().enumerate().fold(0, |flags, (bit, place)| {
            let value = place.map_or(self.new.flags >> bit, |place| before.head.flags >> place);
            flags | (value & 1) << bit
        });
    }
}

struct KeptLayer<'a> {
    number: usize,
    /// Its track in the old vessel.
    track: &'a Track,
    /// That track's state in the new vessel, if it is still there.
    kept: Option<u16>,
}

/// Fits the state's end to its new rules. One that is overdue ends at the next tick.
#[inline(always)]
fn refit_length(body: &mut Body, was: &State) {
    let (state, age) = (body.state, body.elapsed());
    if state.open_ended() {
        if !(state.takes_duration && was.open_ended()) {
            body.head.track.left = FOREVER;
        }
        return;
    }
    let (shortest, spread) = (u64::from(state.length), u64::from(state.length_spread));
    let length = match was.open_ended() {
        true => shortest + draw(&mut body.head.rng_counter, spread),
        false => (age + u64::from(body.head.track.left)).clamp(shortest, shortest + spread),
    };
    body.head.track.left = length.saturating_sub(age).max(1) as u32;
}
