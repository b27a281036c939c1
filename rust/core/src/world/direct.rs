//! Reads of one being by number, with no name looked up and nothing allocated, for a scene.
//!
//! States, needs, flags and effects are numbered in their vessel's declared order. Each read gives
//! `None` if there is no such being or number.

use crate::records::{BeingId, Head, RecordCopy};
use crate::rules::extended::stored_need;
use crate::rules::{ANY, Body};
use crate::units::{FOREVER, count_down};
use crate::vessel::Machine;
use crate::vessel::catalog::StateId;
use crate::world::World;

/// Where the base, or a layer, is in its state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stance {
    pub state: StateId,
    pub goal: Option<StateId>,
    /// Ticks since it entered the state.
    pub elapsed: u64,
    /// Ticks until the state ends, if it has an end.
    pub remaining: Option<u32>,
}

impl World {
    /// Starts loading a being's record, which will be needed soon.
    #[inline(always)]
    pub fn prefetch(&self, id: BeingId) {
        self.records.prefetch(id.slot());
    }

    /// The number of its vessel, and that of its base state in the vessel.
    #[inline]
    pub fn numbers_of(&self, id: BeingId) -> Option<(u16, u16)> {
        let (head, _) = self.records.find(id)?;
        Some((head.vessel, head.track.state()))
    }

    /// Layer 0 is the base.
    #[inline]
    pub fn stance(&self, id: BeingId, layer: u8) -> Option<Stance> {
        let (head, _) = self.records.find(id)?;
        let machine = &self.catalog.machines[usize::from(head.vessel)];
        let (track, left) = match usize::from(layer).checked_sub(1) {
            None => (head.track, count_down(head.track.left, head.lag(self.tick))),
            Some(at) => {
                let track = self.read_copy(id, |it| it.extension.layers.get(at).copied())?;
                (track, track.left)
            }
        };
        Some(Stance {
            state: StateId(machine.state(track.state()).id),
            goal: machine.states.get(usize::from(track.goal())).map(|it| StateId(it.id)),
            elapsed: track.age(self.tick),
            remaining: (left != FOREVER).then_some(left),
        })
    }

    #[inline]
    pub fn level_at(&self, id: BeingId, need: usize) -> Option<f64> {
        self.records.find(id)?;
        self.level_of(self.find(id).ok()?, need)
    }

    /// How much the need changes in a second of that state, with no layers or effects.
    pub fn rate_at(&self, id: BeingId, state: StateId, need: usize) -> Option<f64> {
        let (machine, rate) = (self.find(id).ok()?.2, self.catalog.rate);
        let counters = &machine.state(machine.find(state.0)?).counters[..machine.need_names.len()];
        Some(rate.points(counters.get(need)?.rate * i64::from(rate.get())))
    }

    /// Of all its needs, or none if there is no such being.
    #[inline(always)]
    pub fn levels(&self, id: BeingId) -> impl Iterator<Item = f64> {
        let found = self.records.find(id).and_then(|_| self.find(id).ok());
        (0..).map_while(move |need| self.level_of(found?, need))
    }

    #[inline(always)]
    fn level_of(
        &self,
        (head, words, machine): (&Head, &[u32], &Machine),
        need: usize,
    ) -> Option<f64> {
        let floor = machine.needs.get(need)?.floor;
        let level = stored_need(words, machine, machine.state(head.track.state()), need);
        Some(self.catalog.rate.points(level.after(head.lag(self.tick).into()) + floor))
    }

    pub fn flag_at(&self, id: BeingId, flag: usize) -> Option<bool> {
        let (head, words, machine) = self.find(id).ok()?;
        machine.flag_names.get(flag)?;
        let flags = match machine.layers_hold {
            true => {
                let mut copy = RecordCopy::default();
                Body::<ANY>::as_stored(id, copy.of(head, words), machine, self.tick).flags(false)
            }
            false => machine.state(head.track.state()).holds.apply_to(head.flags.into()),
        };
        Some(flags >> flag & 1 == 1)
    }

    pub fn stacks_at(&self, id: BeingId, effect: usize) -> Option<u32> {
        self.read_copy(id, |it| {
            it.machine.effects.get(effect).and(it.extension.stacks.get(effect).copied())
        })
    }

    /// A speed, scaled by the being's effects.
    pub fn scaled_speed(&self, id: BeingId, speed: f64) -> Option<f64> {
        self.read_copy(id, |it| Some(it.scaled(speed)))
    }

    fn read_copy<T>(&self, id: BeingId, read: impl FnOnce(&Body) -> Option<T>) -> Option<T> {
        read(&self.copy_of(id, &mut RecordCopy::default()).ok()?)
    }
}
