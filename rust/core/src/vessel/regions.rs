//! Reduces a state's conditions to two regions, each a flag pattern and bounds on every counter.
//!
//! In the *required* region the state may be entered. In the *reflex-free* region none of its
//! reflexes can be true. A region is tested without branches, while walking a condition costs a
//! mispredicted branch or two, so conditions are only walked outside the regions.

use crate::vessel::condition::Condition;
use crate::vessel::counters::{Bounds, Counter, Quads};
use crate::vessel::{FlagPattern, Reflex, State, Urgency, bits};

pub(super) fn prepare(state: &mut State, reflexes: &[Reflex], urgencies: &[Urgency]) {
    state.urgent_by_entry = urgencies.iter().any(|it| state.counters[it.counter].add != 0);
    let requires = std::mem::replace(&mut state.requires, Condition::All(Box::new([])));
    require(state, &requires);
    state.requires = requires;
    if state.requires_more {
        state.required = FlagPattern::IMPOSSIBLE;
    }
    for index in bits(state.reflexes & !state.suppresses) {
        rule_out(&mut state.reflex_free, &mut state.counters, &reflexes[index].when);
    }
}

/// Adds what only holds in a plain vessel, where the state alone decides the rates.
pub(super) fn prepare_plain(state: &mut State, reflexes: &[Reflex], urgencies: &[Urgency]) {
    if let Some(cooldown) = state.counters.get_mut(usize::from(state.cooldown_counter)) {
        cooldown.required.high = 0;
    }
    for index in bits(state.reflexes) {
        state.receding |= u64::from(reflexes[index].when.recedes(&state.counters)) << index;
    }
    for urgency in urgencies {
        exclude_urgent_level(state, urgency);
    }
    state.quads = Quads::new(&state.counters);
}

/// The part of the reflex-free region that stays so once the state has ended, when the reflexes
/// that it suppressed apply again.
pub(crate) fn reflex_free_at_end(
    state: &State,
    reflexes: &[Reflex],
) -> (FlagPattern, Box<[Counter]>) {
    let (mut flags, mut counters) = (state.reflex_free, state.counters.clone());
    for index in bits(state.reflexes & state.suppresses) {
        rule_out(&mut flags, &mut counters, &reflexes[index].when);
    }
    (flags, counters)
}

/// Ends the reflex-free region before the urgent level that a need drifts toward, so that the fast
/// way of setting an alarm covers urgency at no extra cost.
fn exclude_urgent_level(state: &mut State, urgency: &Urgency) {
    let counter = &mut state.counters[urgency.counter];
    if let Some(level) = urgency.ahead(counter.rate, counter.cap) {
        state.urgent_by_drift = true;
        narrow(&mut counter.reflex_free, counter.rate < 0, level - counter.rate.signum());
    }
}

/// Narrows `bounds` to the values from `level` up, or from `level` down.
fn narrow(bounds: &mut Bounds, above: bool, level: i64) {
    if above {
        bounds.low = bounds.low.max(level);
    } else {
        bounds.high = bounds.high.min(level);
    }
}

/// Records what `condition` demands, and whether it demands more than bounds can say.
fn require(state: &mut State, condition: &Condition) {
    match condition {
        Condition::Flag { bit, value } => state.required.insert(*bit, *value),
        Condition::Need(it) => {
            narrow(&mut state.counters[it.counter].required, it.above, it.loosest_level())
        }
        Condition::All(parts) => parts.iter().for_each(|part| require(state, part)),
        Condition::Any(_) | Condition::Needs { .. } => state.requires_more = true,
    }
}

/// Shrinks a reflex-free region until `condition` is false everywhere in it, and was a tick before.
fn rule_out(flags: &mut FlagPattern, counters: &mut [Counter], condition: &Condition) {
    match condition {
        Condition::Flag { bit, value } => flags.insert(*bit, !value),
        Condition::Need(it) => {
            let counter = &mut counters[it.counter];
            // One tick further on, if the need recedes: it must have been false a tick ago too.
            let drift = if it.recedes(counter) { counter.rate } else { 0 };
            let last_false = it.loosest_level() + drift + if it.above { -1 } else { 1 };
            narrow(&mut counter.reflex_free, !it.above, last_false);
        }
        Condition::Needs { .. } => *flags = FlagPattern::IMPOSSIBLE,
        // One false part is enough. A need is the better choice: it is rarely at its threshold,
        // while a flag such as `safe` is usually true.
        Condition::All(parts) => {
            let need = parts.iter().find(|it| matches!(it, Condition::Need(_)));
            match need.or(parts.first()) {
                Some(part) => rule_out(flags, counters, part),
                None => *flags = FlagPattern::IMPOSSIBLE,
            }
        }
        Condition::Any(parts) => parts.iter().for_each(|part| rule_out(flags, counters, part)),
    }
}
