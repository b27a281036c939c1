//! What an extended vessel adds to a being: layers, status effects, grace times and wide needs.
//!
//! The other rules know only the track in the head. To run them on a layer, [`Body::focus`] swaps
//! that layer's track with the base's.

use std::hint::select_unpredictable as select;

use crate::event::{Cause, Event, EventKind};
use crate::records::{ActiveEffect, Track};
use crate::rules::Body;
use crate::units::{FOREVER, NONE, count_down};
use crate::vessel::counters::Drift;
use crate::vessel::{FIRST_EFFECT_BIT, Machine, State, bits};

/// The parts of a being's extension, but for its timers. All are empty for a plain vessel.
#[derive(Default)]
pub(crate) struct Extension<'a> {
    pub levels: &'a mut [i64],
    /// The sum, for each need, of the rates of the base state, the layers' states and the effects.
    pub rates: &'a mut [i64],
    /// The track of each layer. That of the layer in focus holds the base's.
    pub layers: &'a mut [Track],
    pub effects: &'a mut [ActiveEffect],
    /// The effects that have stacks, as bits.
    pub active: u32,
}

impl<'a> Extension<'a> {
    /// Also returns the timers.
    #[inline(always)]
    pub fn split(mut words: &'a mut [u32], machine: &Machine) -> (Self, &'a mut [u32]) {
        #[inline(always)]
        fn take<'a, T: bytemuck::Pod>(words: &mut &'a mut [u32], count: usize) -> &'a mut [T] {
            let taken;
            (taken, *words) = std::mem::take(words).split_at_mut(count * (size_of::<T>() / 4));
            bytemuck::cast_slice_mut(taken)
        }
        let needs = machine.needs.len();
        let (levels, rates) = take(&mut words, 2 * needs).split_at_mut(needs);
        let layers = take(&mut words, machine.layers.len() - 1);
        let effects = take(&mut words, machine.effects.len());
        let active = active_among(effects);
        (Self { levels, rates, layers, effects, active }, take(&mut words, machine.timers.len()))
    }
}

/// A need in a record's counters or extension, as of the tick at which that was synced.
#[inline(always)]
pub(crate) fn stored_need(words: &[u32], machine: &Machine, base: &State, need: usize) -> Drift {
    if !machine.layout.is_extended {
        return base.counters[need].at(words[need]);
    }
    let (pairs, needs): (&[i64], _) = (bytemuck::cast_slice(words), machine.needs.len());
    Drift { level: pairs[need], rate: pairs[needs + need], cap: machine.needs[need].cap }
}

#[inline(always)]
fn active_among(effects: &[ActiveEffect]) -> u32 {
    effects.iter().rev().fold(0, |all, it| all << 1 | u32::from(it.stacks != 0))
}

impl<'a, const ANY: bool> Body<'a, ANY> {
    #[inline(always)]
    pub(super) fn catch_up_extension(&mut self, ticks: u64, lag: u32) {
        let Extension { levels, rates, layers, effects, .. } = &mut self.extension;
        for ((level, &rate), need) in levels.iter_mut().zip(&**rates).zip(&self.machine.needs) {
            *level = Drift { level: *level, rate, cap: need.cap }.after(ticks as i64);
        }
        layers.iter_mut().for_each(|it| it.left = count_down(it.left, lag));
        effects.iter_mut().for_each(|it| it.left = count_down(it.left, lag));
        self.values.iter_mut().for_each(|it| *it = it.saturating_sub(lag));
    }

    /// Works out what an extension stores only to save time, once its tracks and effects are set.
    pub fn total_rates(&mut self) {
        self.extension.active = active_among(self.extension.effects);
        for need in 0..self.extension.rates.len() {
            let of_layer =
                |layer| self.machine.state(self.track(layer).state()).counters[need].rate;
            let effects = self.extension.effects.iter().zip(&self.machine.effects);
            self.extension.rates[need] = (0..self.machine.layers.len()).map(of_layer).sum::<i64>()
                + effects.map(|(it, of)| i64::from(it.stacks) * of.rates[need]).sum::<i64>();
        }
    }

    /// Makes the rules work on a layer, or on the base for 0.
    #[inline(always)]
    pub fn focus(&mut self, layer: usize) {
        let was = usize::from(self.state.layer);
        if ANY && layer != was {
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
        if ANY { self.machine.state(self.track(0).state()) } else { self.state }
    }

    #[inline(always)]
    pub(super) fn combined_flags(&self, over: bool) -> u64 {
        let mut flags = self.head.flags.into();
        for layer in 0..if self.machine.layers_hold { self.machine.layers.len() } else { 1 } {
            let held = self.machine.state(self.track(layer).state()).holds.apply_to(flags);
            flags = select(over & (layer == usize::from(self.state.layer)), flags, held);
        }
        flags | u64::from(self.extension.active) << FIRST_EFFECT_BIT
    }

    #[inline(never)]
    pub(super) fn enter_extended(
        &mut self,
        index: u16,
        duration: u32,
        cause: u8,
        events: &mut Vec<Event>,
    ) {
        let previous = self.state;
        self.begin(index, previous.id, duration, cause, events);
        let known = if self.state.urgent_by_entry { self.urgent() } else { u64::MAX };
        self.change_extension(previous, cause);
        if self.state.urgent_by_entry {
            self.report_urgent(known, events);
        }
        self.apply_own_effects(events);
        if self.state.layer == 0 {
            for layer in 1..self.machine.layers.len() {
                let state = self.machine.state(self.extension.layers[layer - 1].state());
                if !state.is_allowed_during(index) {
                    self.interrupt(layer, events);
                }
            }
        }
    }

    /// Returns a layer to its initial state.
    pub fn interrupt(&mut self, layer: usize, events: &mut Vec<Event>) {
        self.focus(layer);
        self.drop_goal(Cause::Interrupted, events);
        let initial = self.machine.layers[layer].initial;
        self.enter_extended(initial, FOREVER, Cause::Interrupted as u8, events);
        self.focus(0);
    }

    /// What entering the state in focus, after `previous`, does to the needs and timers.
    #[inline(always)]
    pub(super) fn change_extension(&mut self, previous: &State, cause: u8) {
        let (state, timers) = (self.state, &self.machine.timers);
        let needs = self.extension.levels.iter_mut().zip(&mut *self.extension.rates);
        for ((level, rate), (new, old)) in needs.zip(state.counters.iter().zip(&previous.counters))
        {
            *level = (*level + new.add).max(0).min(new.cap);
            *rate += new.rate - old.rate;
        }
        if let Some(timer) = timers.get(usize::from(state.cooldown_counter)) {
            self.values[usize::from(state.cooldown_counter)] = timer.ticks;
        }

        let is_any = |causes: &[Cause]| causes.iter().any(|&it| it as u8 == cause);
        let is_by_next = is_any(&[Cause::Finished, Cause::Woken, Cause::Blocked]);
        let allows = is_by_next | (is_any(&[Cause::Proposal, Cause::Reflex]) & !state.ends_grace);
        let keeps = allows & (previous.grace_timer == NONE);
        for &timer in &self.machine.layers[usize::from(state.layer)].graces {
            let (left, ticks) =
                (&mut self.values[usize::from(timer)], timers[usize::from(timer)].ticks);
            *left =
                select(allows & (timer == previous.grace_timer), ticks, select(keeps, *left, 0));
        }
    }

    /// Ticks for which a grace time still opens an edge to `target`. Zero if none does.
    #[inline(always)]
    pub(super) fn grace_for(&self, target: u16) -> u32 {
        let graces = self.machine.layers[usize::from(self.state.layer)].graces.iter();
        let left = |&timer: &u16| {
            let from = self.machine.timers[usize::from(timer)].state;
            let has_edge = (from != target) & (self.machine.state(from).hop(target).step == target);
            select(has_edge & self.state.admits.has(target), self.values[usize::from(timer)], 0)
        };
        graces.map(left).max().unwrap_or(0)
    }

    /// Whether `during` or an effect keeps the being out of a state for now.
    #[inline(always)]
    pub(super) fn is_barred(&self, state: &State) -> bool {
        self.is_extended()
            && (self.is_blocked(state) || !state.is_allowed_during(self.track(0).state()))
    }

    #[inline(always)]
    pub(super) fn is_blocked(&self, state: &State) -> bool {
        ANY && state.blocked_by & self.extension.active != 0
    }

    /// The ticks left of the effect that blocks a state for longest, and that effect.
    pub(super) fn block_on(&self, state: &State) -> (u32, usize) {
        let blocking = bits((state.blocked_by & self.extension.active).into());
        blocking.map(|it| (self.extension.effects[it].left, it)).max().unwrap_or_default()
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
        let (rules, had) = (&self.machine.effects[effect], self.extension.effects[effect].stacks);
        let (left, stacks) = (length.unwrap_or(rules.length), rules.stacks.min(had + 1));
        self.set_effect(effect, ActiveEffect { left, stacks });
        let kind = select(had == 0, EventKind::EffectStarted, EventKind::EffectRenewed);
        events.push(Event { cue: rules.name, ..self.event(kind, self.base_state().id) });
    }

    /// Ends an effect with all its stacks. Returns whether it was active.
    #[inline(always)]
    pub fn end_effect(&mut self, effect: usize, cause: Cause, events: &mut Vec<Event>) -> bool {
        let was_active = self.extension.effects[effect].stacks != 0;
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

    #[inline(always)]
    fn set_effect(&mut self, effect: usize, new: ActiveEffect) {
        let Extension { rates, effects, active, .. } = &mut self.extension;
        let more = i64::from(new.stacks) - i64::from(effects[effect].stacks);
        for (rate, each) in rates.iter_mut().zip(&self.machine.effects[effect].rates) {
            *rate += more * each;
        }
        effects[effect] = new;
        *active = *active & !(1 << effect) | u32::from(new.stacks != 0) << effect;
    }

    /// The base state's speed, scaled by the effects.
    pub fn speed(&self) -> f64 {
        let effects = self.extension.effects.iter().zip(&self.machine.effects);
        // `powi` may round differently from one platform to the next.
        let factors =
            effects.flat_map(|(it, of)| std::iter::repeat_n(of.speed, it.stacks as usize));
        factors.fold(self.base_state().speed, |speed, factor| (speed * factor).min(f64::MAX))
    }
}
