//! What an extended vessel adds to a being: layers, status effects, grace times and wide needs.
//!
//! The other rules know only the track in the head. To run them on a layer, [`Body::focus`] swaps
//! that layer's track with the base's.

use std::hint::select_unpredictable as select;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::event::{Cause, Event, EventKind};
use crate::records::Track;
use crate::rules::{Body, COMPACT, Kind, PLAIN};
use crate::units::{FOREVER, NONE, count_down};
use crate::vessel::counters::{Drift, four};
use crate::vessel::wide::{Countdowns, WideNeeds};
use crate::vessel::{FIRST_EFFECT_BIT, Machine, State, bits};

/// The parts of a being's extension, but for its countdowns. All are empty for a plain vessel.
///
/// The countdowns are those of the effects, [`FOREVER`] for one that isn't active, and then those
/// of the timers.
#[derive(Default)]
pub(crate) struct Extension<'a> {
    pub needs: &'a mut [WideNeeds],
    /// The track of each layer. That of the layer in focus holds the base's.
    pub layers: &'a mut [Track],
    /// The stacks of each effect, and last the stored form of `active`.
    pub stacks: &'a mut [u32],
    /// The effects that have stacks, as bits.
    pub active: u32,
}

/// One of its vessel's effects on one being. Both fields are zero if it isn't active.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ActiveEffect {
    /// Ticks until it ends, or [`FOREVER`].
    pub left: u32,
    pub stacks: u32,
}

const fn words_of<T>(count: usize) -> usize {
    count * (size_of::<T>() / 4)
}

impl<'a> Extension<'a> {
    pub fn words(needs: usize, layers: usize, effects: usize, timers: usize) -> usize {
        words_of::<WideNeeds>(needs.div_ceil(4).max(1))
            + words_of::<Countdowns>((effects + timers).div_ceil(8).max(1))
            + words_of::<Track>(layers)
            + effects
            + 1
    }

    /// Also returns the countdowns.
    #[inline(always)]
    pub fn split<const KIND: Kind>(
        mut words: &'a mut [u32],
        machine: &Machine,
    ) -> (Self, &'a mut [u32]) {
        let mut take = |count| {
            let taken;
            (taken, words) = std::mem::take(&mut words).split_at_mut(count);
            taken
        };
        let count = |actual| if KIND == COMPACT { 1 } else { actual };
        let needs = take(words_of::<WideNeeds>(count(machine.wide_limits.len())));
        let countdowns = take(words_of::<Countdowns>(count(machine.non_effect_masks.len())));
        let layers = take(words_of::<Track>(machine.layers.len() - 1));
        let stacks = take(machine.effects.len() + 1);
        let (needs, layers) =
            (cast_slice_mut(needs), cast_slice_mut(layers.as_chunks_mut::<5>().0));
        let active = stacks[machine.effects.len()];
        (Self { needs, layers, stacks, active }, countdowns)
    }
}

/// A need in a record's counters or extension, as of the tick at which that was synced.
#[inline(always)]
pub(crate) fn stored_need(words: &[u32], machine: &Machine, base: &State, need: usize) -> Drift {
    if !machine.layout.is_extended {
        return base.counters[need].at(words[need]);
    }
    let chunk = &words[words_of::<WideNeeds>(need / 4)..][..words_of::<WideNeeds>(1)];
    let (WideNeeds { levels, rates }, at) = (cast_slice(chunk)[0], need % 4);
    Drift { level: levels[at] as i64, rate: rates[at] as i64, cap: machine.needs[need].cap }
}

impl<'a, const KIND: Kind> Body<'a, KIND> {
    #[inline(always)]
    pub(super) fn catch_up_extension(&mut self, ticks: u64, lag: u32) {
        for (needs, limits) in self.extension.needs.iter_mut().zip(&self.machine.wide_limits) {
            needs.drift(ticks as i64 as f64, limits);
        }
        for eight in self.values.as_chunks_mut::<8>().0 {
            *eight = std::array::from_fn(|at| count_down(eight[at], lag));
        }
        self.extension.layers.iter_mut().for_each(|it| it.left = count_down(it.left, lag));
    }

    /// Ticks until the first effect ends, or [`FOREVER`].
    #[inline(always)]
    pub(super) fn effects_wait(&self) -> u32 {
        let mut least = [FOREVER; 8];
        for (left, other) in
            self.values.as_chunks::<8>().0.iter().zip(&self.machine.non_effect_masks)
        {
            least = std::array::from_fn(|at| least[at].min(left[at] | other[at]));
        }
        least.into_iter().fold(FOREVER, u32::min)
    }

    /// Adds up the rates, once the tracks and effects of a blank body are set.
    pub fn total_rates(&mut self) {
        for chunk in 0..self.extension.needs.len() {
            let of_layers = (0..self.machine.layers.len())
                .map(|it| (self.machine.state(self.track(it).state()).wide[chunk].rates, 1));
            let of_effects = self.machine.effects.iter().map(|it| it.rates[chunk]);
            let terms = of_layers.chain(of_effects.zip(self.extension.stacks.iter().copied()));
            self.extension.needs[chunk].rates = terms.fold([0.0; 4], |sum, (rates, times)| {
                four(|at| sum[at] + rates[at] * f64::from(times))
            });
        }
    }

    /// Makes the rules work on a layer, or on the base for 0.
    #[inline(always)]
    pub fn focus(&mut self, layer: usize) {
        let was = usize::from(self.state.layer);
        if KIND != PLAIN && layer != was {
            for it in [was, layer] {
                if let Some(stored) = self.extension.layers.get_mut(it.wrapping_sub(1)) {
                    std::mem::swap(&mut self.head.track, stored);
                }
            }
            self.state = self.machine.state(self.head.track.state());
        }
    }

    /// A layer's track, whichever is in focus.
    #[inline(always)]
    pub fn track(&self, layer: usize) -> &Track {
        let focus = usize::from(self.state.layer);
        let place = if layer == 0 { focus } else { layer * usize::from(layer != focus) };
        self.extension.layers.get(place.wrapping_sub(1)).unwrap_or(&self.head.track)
    }

    #[inline(always)]
    pub fn base_state(&self) -> &'a State {
        match self.extension.layers.get(usize::from(self.state.layer).wrapping_sub(1)) {
            Some(base) if KIND != PLAIN => self.machine.state(base.state()),
            _ => self.state,
        }
    }

    #[inline(always)]
    pub(super) fn combined_flags(&self, over: bool) -> u64 {
        let (focus, own) = (usize::from(self.state.layer), self.head.flags.into());
        let mut flags = select(over & (focus == 0), own, self.base_state().holds.apply_to(own));
        if self.machine.layers_hold {
            for layer in 1..self.machine.layers.len() {
                let held = self.machine.state(self.track(layer).state()).holds.apply_to(flags);
                flags = select(over & (layer == focus), flags, held);
            }
        }
        flags | u64::from(self.extension.active) << FIRST_EFFECT_BIT
    }

    #[inline(always)]
    pub(super) fn enter_extended(
        &mut self,
        index: u16,
        duration: u32,
        cause: u8,
        events: &mut Vec<Event>,
    ) {
        let previous = self.state;
        self.begin(index, previous.id, duration, cause, events);
        if self.state.urgent_by_entry {
            let known = self.urgent();
            self.change_extension(previous, cause);
            self.report_urgent(known, events);
        } else {
            self.change_extension(previous, cause);
        }
        self.apply_own_effects(events);
        if self.state.layer == 0 {
            for layer in 0..self.extension.layers.len() {
                let state = self.machine.state(self.extension.layers[layer].state());
                if !state.is_allowed_during(index) {
                    self.interrupt(layer + 1, events);
                }
            }
        }
    }

    /// Returns a layer to its initial state.
    #[inline(always)]
    pub fn interrupt(&mut self, layer: usize, events: &mut Vec<Event>) {
        // By value, so that the body's own address doesn't escape and it can stay in registers.
        #[inline(never)]
        fn interrupt(mut body: Body, layer: usize, events: &mut Vec<Event>) -> u32 {
            body.focus(layer);
            body.drop_goal(Cause::Interrupted, events);
            let initial = body.machine.layers[layer].initial;
            body.enter_extended(initial, FOREVER, Cause::Interrupted as u8, events);
            body.focus(0);
            body.extension.active
        }
        let Extension { needs, layers, stacks, active } = &mut self.extension;
        let extension = Extension { needs, layers, stacks, active: *active };
        let Self { id, now, machine, state, .. } = *self;
        let body =
            Body { id, now, head: self.head, values: self.values, extension, machine, state };
        self.extension.active = interrupt(body, layer, events);
    }

    /// What entering the state in focus, after `previous`, does to the needs and timers.
    #[inline(always)]
    pub(super) fn change_extension(&mut self, previous: &State, cause: u8) {
        let (state, limits) = (self.state, &self.machine.wide_limits);
        for (chunk, needs) in self.extension.needs.iter_mut().enumerate() {
            let (new, old) = (&state.wide[chunk], &previous.wide[chunk]);
            needs.add(new.adds, &limits[chunk]);
            needs.rates = four(|at| needs.rates[at] + new.rates[at] - old.rates[at]);
        }
        if let Some(left) = self.values.get_mut(usize::from(state.cooldown_counter)) {
            *left = state.cooldown;
        }

        const BY_NEXT: u32 =
            1 << Cause::Finished as u8 | 1 << Cause::Woken as u8 | 1 << Cause::Blocked as u8;
        const BY_CHOICE: u32 = 1 << Cause::Proposal as u8 | 1 << Cause::Reflex as u8;
        let allows = select(state.ends_grace, BY_NEXT, BY_NEXT | BY_CHOICE) >> cause & 1 != 0;
        let keeps = allows & (previous.grace_countdown == NONE);
        for grace in &self.machine.layers[usize::from(state.layer)].graces {
            let left = &mut self.values[usize::from(grace.countdown)];
            let starts = allows & (grace.countdown == previous.grace_countdown);
            *left = select(starts, grace.ticks, select(keeps, *left, 0));
        }
    }

    /// Ticks for which a grace time still opens an edge to `target`. Zero if none does.
    #[inline(always)]
    pub(super) fn grace_for(&self, target: u16) -> u32 {
        let mut longest = 0;
        for it in &self.machine.layers[usize::from(self.state.layer)].graces {
            let has_edge =
                (it.state != target) & (self.machine.state(it.state).hop(target).step == target);
            longest = longest.max(select(has_edge, self.values[usize::from(it.countdown)], 0));
        }
        select(self.state.admits.has(target), longest, 0)
    }

    /// Whether `during` or an effect keeps the being out of a state for now.
    #[inline(always)]
    pub(super) fn is_barred(&self, state: &State) -> bool {
        self.is_extended()
            && (self.is_blocked(state) || !state.is_allowed_during(self.track(0).state()))
    }

    #[inline(always)]
    pub(super) fn is_blocked(&self, state: &State) -> bool {
        KIND != PLAIN && state.blocked_by & self.extension.active != 0
    }

    /// The ticks left of the effect that blocks a state for longest, and that effect.
    #[inline(always)]
    pub(super) fn block_on(&self, state: &State) -> (u32, usize) {
        let blocking = bits((state.blocked_by & self.extension.active).into());
        blocking.map(|it| (self.values[it], it)).max().unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn apply_own_effects(&mut self, events: &mut Vec<Event>) {
        for &effect in &self.state.applies {
            self.apply_effect(effect.into(), None, events);
        }
    }

    /// Starts an effect's time afresh, and adds a stack if it may have another.
    #[inline(always)]
    pub fn apply_effect(&mut self, effect: usize, length: Option<u32>, events: &mut Vec<Event>) {
        let (rules, had) = (&self.machine.effects[effect], self.extension.stacks[effect]);
        let (left, stacks) = (length.unwrap_or(rules.length), rules.stacks.min(had + 1));
        self.set_effect(effect, ActiveEffect { left, stacks });
        let kind = select(had == 0, EventKind::EffectStarted, EventKind::EffectRenewed);
        events.push(Event { cue: rules.name, ..self.event(kind, self.base_state().id) });
    }

    /// Ends an effect with all its stacks. Returns whether it was active.
    #[inline(always)]
    pub fn end_effect(&mut self, effect: usize, cause: Cause, events: &mut Vec<Event>) -> bool {
        let was_active = self.extension.stacks[effect] != 0;
        if was_active {
            self.set_effect(effect, ActiveEffect::default());
            self.report_effect_ended(self.machine.effects[effect].name, cause, events);
        }
        was_active
    }

    #[inline(always)]
    pub fn report_effect_ended(&self, name: u16, cause: Cause, events: &mut Vec<Event>) {
        let event = self.event(EventKind::EffectEnded, self.base_state().id);
        events.push(Event { cue: name, cause: cause as u8, ..event });
    }

    pub fn effect(&self, effect: usize) -> ActiveEffect {
        match self.extension.stacks[effect] {
            0 => ActiveEffect::default(),
            stacks => ActiveEffect { left: self.values[effect], stacks },
        }
    }

    #[inline(always)]
    pub fn set_effect(&mut self, effect: usize, new: ActiveEffect) {
        let Extension { needs, stacks, active, .. } = &mut self.extension;
        let more = f64::from(new.stacks) - f64::from(stacks[effect]);
        for (needs, each) in needs.iter_mut().zip(&self.machine.effects[effect].rates) {
            needs.rates = four(|at| needs.rates[at] + more * each[at]);
        }
        (stacks[effect], self.values[effect]) =
            (new.stacks, select(new.stacks == 0, FOREVER, new.left));
        *active = *active & !(1 << effect) | u32::from(new.stacks != 0) << effect;
        stacks[self.machine.effects.len()] = *active;
    }

    /// The base state's speed, scaled by the effects.
    pub fn speed(&self) -> f64 {
        self.scaled(self.base_state().speed)
    }

    pub fn scaled(&self, speed: f64) -> f64 {
        let effects = self.extension.stacks.iter().zip(&self.machine.effects);
        // `powi` may round differently from one platform to the next.
        let factors =
            effects.flat_map(|(&stacks, it)| std::iter::repeat_n(it.speed, stacks as usize));
        factors.fold(speed, |speed, factor| (speed * factor).min(f64::MAX))
    }
}
