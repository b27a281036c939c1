//! Queries about beings. None changes the world.

use bytemuck::{Pod, Zeroable};

use crate::error::{Error, Result, no_such};
use crate::records::{BeingId, Head, RecordCopy, Track};
use crate::rules::extended::{ActiveEffect, stored_need};
use crate::rules::{ANY, Body};
use crate::units::{FOREVER, NONE, count_down};
use crate::vessel::catalog::StateId;
use crate::vessel::{Machine, bits};
use crate::world::World;

/// The current state, goal and timing of a being's base, or of one of its layers.
#[derive(Debug, Clone, PartialEq)]
pub struct Status {
    pub vessel: u16,
    pub state: String,
    pub goal: Option<String>,
    /// Seconds since it entered the state.
    pub elapsed: f64,
    /// Seconds until the state ends, if it has an end.
    pub remaining: Option<f64>,
}

/// An effect that a being has.
#[derive(Debug, Clone, PartialEq)]
pub struct EffectStatus {
    pub name: String,
    pub stacks: u32,
    /// Seconds until it ends, if it has an end.
    pub remaining: Option<f64>,
}

/// A [`Status`] as plain data that callers can view as an array.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct StatusRow {
    pub being: u64,
    pub elapsed: f32,
    /// NaN if the state has no end.
    pub remaining: f32,
    pub state: u16,
    /// `u16::MAX` if it has none.
    pub goal: u16,
    /// For the base, the vessel's number. For a layer, the id of its name among the cue names.
    pub owner: u32,
}

/// An [`EffectStatus`] as plain data that callers can view as an array.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct EffectRow {
    pub being: u64,
    /// NaN if it has no end.
    pub remaining: f32,
    pub stacks: u16,
    /// The id of its name among the cue names.
    pub effect: u16,
}

impl World {
    pub fn contains(&self, id: BeingId) -> bool {
        self.records.find(id).is_some()
    }

    pub fn id_of(&self, name: &str) -> Option<BeingId> {
        self.names.id_of(name)
    }

    pub fn name_of(&self, id: BeingId) -> Option<&str> {
        self.names.name_of(id)
    }

    /// The living beings, in slot order.
    pub fn ids(&self) -> Vec<BeingId> {
        self.living_heads().map(|(id, _)| id).collect()
    }

    pub(super) fn living_heads(&self) -> impl Iterator<Item = (BeingId, &Head)> {
        (0..self.records.len())
            .map(|slot| (slot, self.records.get(slot).0))
            .filter(|(_, head)| head.vessel != NONE)
            .map(|(slot, head)| (BeingId::new(slot, head.generation), head))
    }

    /// How many beings are in each state, of the base or of a layer, indexed by [`StateId`].
    pub fn census(&self) -> Result<Vec<usize>> {
        let (mut counts, mut copy) =
            (vec![0; self.catalog.state_names().len()], RecordCopy::default());
        for (id, head) in self.living_heads() {
            let machine = &self.catalog.machines[usize::from(head.vessel)];
            counts[usize::from(machine.state(head.track.state()).id)] += 1;
            if machine.layers.len() > 1 {
                for track in &*self.copy_of(id, &mut copy)?.extension.layers {
                    counts[usize::from(machine.state(track.state()).id)] += 1;
                }
            }
        }
        Ok(counts)
    }

    /// The status of the layer of that name, or else of the base.
    pub fn status(&self, id: BeingId, layer: Option<&str>) -> Result<Status> {
        let (head, _, machine) = self.find(id)?;
        let track = match layer {
            None => self.base_track(head),
            Some(name) => self.layer_tracks(&[id], name, |_, track| track)?[0],
        };
        let names = &machine.state_names;
        Ok(Status {
            vessel: head.vessel,
            state: names[usize::from(track.state())].clone(),
            goal: names.get(usize::from(track.goal())).cloned(),
            elapsed: self.catalog.rate.seconds(track.age(self.tick)),
            remaining: self.seconds_left(track.left),
        })
    }

    fn seconds_left(&self, ticks: u32) -> Option<f64> {
        (ticks != FOREVER).then(|| self.catalog.rate.seconds(ticks.into()))
    }

    fn layer_tracks<T>(
        &self,
        ids: &[BeingId],
        name: &str,
        read: impl Fn(&Machine, Track) -> T,
    ) -> Result<Vec<T>> {
        let read = |body: &Body, at: usize| read(body.machine, body.extension.layers[at]);
        self.read_field(ids, "layer", name, |it| &it.layer_names, read)
    }

    /// A row for the base of each of `ids` that is alive.
    pub fn statuses(&self, ids: &[BeingId]) -> Vec<StatusRow> {
        let row = |&id: &BeingId| {
            let (head, _, machine) = self.find(id).ok()?;
            Some(self.status_row(id, machine, &self.base_track(head), head.vessel))
        };
        let mut rows = Vec::with_capacity(ids.len());
        rows.extend(ids.iter().filter_map(row));
        rows
    }

    /// A row for each layer of each of `ids` that is alive.
    pub fn layer_statuses(&self, ids: &[BeingId]) -> Vec<StatusRow> {
        let mut rows = Vec::new();
        self.each_extended(ids, |body| {
            for track in &*body.extension.layers {
                let layer = body.machine.state(track.state()).layer_name;
                rows.push(self.status_row(body.id, body.machine, track, layer));
            }
        });
        rows
    }

    /// A row for each effect of each of `ids` that is alive.
    pub fn effect_statuses(&self, ids: &[BeingId]) -> Vec<EffectRow> {
        let mut rows = Vec::new();
        self.each_extended(ids, |body| {
            for index in bits(body.extension.active.into()) {
                let ActiveEffect { left, stacks } = body.effect(index);
                let (remaining, effect) =
                    (self.seconds_or_nan(left), body.machine.effects[index].name);
                rows.push(EffectRow { being: body.id.0, remaining, stacks: stacks as u16, effect });
            }
        });
        rows
    }

    /// Calls `read` with a copy of each of `ids` that is alive and has an extension.
    fn each_extended(&self, ids: &[BeingId], mut read: impl FnMut(&Body)) {
        let mut copy = RecordCopy::default();
        for &id in ids {
            if let Ok((head, words, machine)) = self.find(id)
                && machine.layout.is_extended
            {
                read(&Body::open(id, copy.of(head, words), machine, self.tick));
            }
        }
    }

    #[inline(always)]
    fn base_track(&self, head: &Head) -> Track {
        Track { left: count_down(head.track.left, head.lag(self.tick)), ..head.track }
    }

    #[inline(always)]
    fn status_row(&self, id: BeingId, machine: &Machine, track: &Track, owner: u16) -> StatusRow {
        StatusRow {
            being: id.0,
            elapsed: self.catalog.rate.seconds(track.age(self.tick)) as f32,
            remaining: self.seconds_or_nan(track.left),
            state: machine.state(track.state()).id,
            goal: machine.states.get(usize::from(track.goal())).map_or(NONE, |it| it.id),
            owner: owner.into(),
        }
    }

    fn seconds_or_nan(&self, ticks: u32) -> f32 {
        self.seconds_left(ticks).map_or(f32::NAN, |it| it as f32)
    }

    /// Each being's state in the layer of that name, or else in the base.
    pub fn states(&self, ids: &[BeingId], layer: Option<&str>) -> Result<Vec<StateId>> {
        let id_of = |machine: &Machine, track: Track| StateId(machine.state(track.state()).id);
        if let Some(name) = layer {
            return self.layer_tracks(ids, name, id_of);
        }
        let mut states = Vec::with_capacity(ids.len());
        for &id in ids {
            let (head, _, machine) = self.find(id)?;
            states.push(id_of(machine, head.track));
        }
        Ok(states)
    }

    pub fn need(&self, ids: &[BeingId], name: &str) -> Result<Vec<f64>> {
        let mut levels = Vec::with_capacity(ids.len());
        self.each_place(
            ids,
            "need",
            name,
            |it| &it.need_names,
            |_, (head, words, machine), at| {
                let level = stored_need(words, machine, machine.state(head.track.state()), at);
                let level = level.after(head.lag(self.tick).into()) + machine.needs[at].floor;
                levels.push(self.catalog.rate.points(level));
            },
        )?;
        Ok(levels)
    }

    /// The value in force: that of a current state, if one holds the flag, and else the game's.
    pub fn flag(&self, ids: &[BeingId], name: &str) -> Result<Vec<bool>> {
        let (mut values, mut copy) = (Vec::with_capacity(ids.len()), RecordCopy::default());
        self.each_place(
            ids,
            "flag",
            name,
            |it| &it.flag_names,
            |id, (head, words, machine), at| {
                let flags = match machine.layers_hold {
                    true => Body::<ANY>::as_stored(id, copy.of(head, words), machine, self.tick)
                        .flags(false),
                    false => machine.state(head.track.state()).holds.apply_to(head.flags.into()),
                };
                values.push(flags >> at & 1 == 1);
            },
        )?;
        Ok(values)
    }

    /// The effects that a being has, in declared order.
    pub fn effects(&self, id: BeingId) -> Result<Vec<EffectStatus>> {
        let mut copy = RecordCopy::default();
        let body = self.copy_of(id, &mut copy)?;
        let status = |effect: usize| {
            let ActiveEffect { left, stacks } = body.effect(effect);
            let name = body.machine.effect_names[effect].clone();
            EffectStatus { name, stacks, remaining: self.seconds_left(left) }
        };
        Ok(bits(body.extension.active.into()).map(status).collect())
    }

    /// How many stacks of an effect each being has.
    pub fn stacks(&self, ids: &[BeingId], name: &str) -> Result<Vec<u32>> {
        let stacks = |body: &Body, at: usize| body.extension.stacks[at];
        self.read_field(ids, "effect", name, |it| &it.effect_names, stacks)
    }

    /// The speed of each being's base state, scaled by its effects.
    pub fn speeds(&self, ids: &[BeingId]) -> Result<Vec<f64>> {
        let mut copy = RecordCopy::default();
        let speed = |&id: &BeingId| match self.find(id)? {
            (head, _, machine) if machine.effects.is_empty() => {
                Ok(machine.state(head.track.state()).speed)
            }
            _ => Ok(self.copy_of(id, &mut copy)?.speed()),
        };
        ids.iter().map(speed).collect()
    }

    /// Calls `read` with a copy of each being, and the place of `name` among its vessel's `names`.
    fn read_field<T>(
        &self,
        ids: &[BeingId],
        kind: &str,
        name: &str,
        names: impl Fn(&Machine) -> &[String],
        read: impl Fn(&Body, usize) -> T,
    ) -> Result<Vec<T>> {
        let (mut results, mut copy) = (Vec::with_capacity(ids.len()), RecordCopy::default());
        self.each_place(ids, kind, name, names, |id, (head, words, machine), at| {
            results.push(read(&Body::open(id, copy.of(head, words), machine, self.tick), at));
        })?;
        Ok(results)
    }

    /// The place of `name` among the `names` of each being's vessel.
    pub(super) fn places(
        &self,
        ids: &[BeingId],
        kind: &str,
        name: &str,
        names: impl Fn(&Machine) -> &[String],
    ) -> Result<Vec<usize>> {
        let mut places = Vec::with_capacity(ids.len());
        self.each_place(ids, kind, name, names, |_, _, at| places.push(at))?;
        Ok(places)
    }

    /// Calls `visit` with each being as stored, and the place of `name` among its vessel's `names`.
    #[inline(always)]
    fn each_place(
        &self,
        ids: &[BeingId],
        kind: &str,
        name: &str,
        names: impl Fn(&Machine) -> &[String],
        mut visit: impl FnMut(BeingId, (&Head, &[u32], &Machine), usize),
    ) -> Result<()> {
        // The place in the last vessel seen with each value of the low bits of its number.
        let mut known = [(NONE, 0); 16];
        for &id in ids {
            let being @ (head, _, machine) = self.find(id)?;
            let (vessel, place) = &mut known[usize::from(head.vessel) % 16];
            if head.vessel != *vessel {
                *vessel = head.vessel;
                *place = (names(machine).iter().position(|it| it == name))
                    .ok_or_else(|| Error::Unknown(no_such(kind, name, names(machine))))?;
            }
            visit(id, being, *place);
        }
        Ok(())
    }
}
