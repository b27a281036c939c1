//! Reduces a state's conditions to bounds and flag patterns, which are tested without branches.
//!
//! Walking a condition costs a mispredicted branch or two. With these, most proposals walk none.

use super::{Pattern, Reflex, State};
use crate::condition::Condition;
use crate::lanes::{Bounds, Lane, Quads};
use crate::routes::bits;
use crate::urgency::Urgency;

pub(super) fn prepare(state: &mut State, reflexes: &[Reflex], urgencies: &[Urgency]) {
    let requires = std::mem::replace(&mut state.requires, Condition::All(Box::new([])));
    require(state, &requires);
    state.requires = requires;
    if state.requires_more {
        state.required = Pattern::IMPOSSIBLE;
    }
    if let Some(cooldown) = state.lanes.get_mut(usize::from(state.cooldown_lane)) {
        cooldown.required.high = 0;
    }

    for index in bits(state.reflexes & !state.holds_back) {
        rule_out(&mut state.calm, &mut state.lanes, &reflexes[index].when);
    }
    for index in bits(state.reflexes) {
        state.receding |= u64::from(reflexes[index].when.recedes(&state.lanes)) << index;
    }
    for urgency in urgencies {
        watch(state, urgency);
    }
    state.quads = Quads::new(&state.lanes);
}

/// The part of the calm region in which no reflex can be true even once the state has ended.
pub(crate) fn still(state: &State, reflexes: &[Reflex]) -> (Pattern, Box<[Lane]>) {
    let (mut flags, mut lanes) = (state.calm, state.lanes.clone());
    for index in bits(state.reflexes & state.holds_back) {
        rule_out(&mut flags, &mut lanes, &reflexes[index].when);
    }
    (flags, lanes)
}

/// Ends the calm region short of the level that a need drifts toward, so that the quick way of
/// setting an alarm allows for it at no extra cost.
fn watch(state: &mut State, urgency: &Urgency) {
    let lane = &mut state.lanes[urgency.lane];
    state.urgent_by_entry |= lane.add != 0;
    if let Some(level) = urgency.ahead(lane) {
        state.urgent_by_drift = true;
        narrow(&mut lane.calm, lane.rate < 0, level - lane.rate.signum());
    }
}

/// Narrows `bounds` to the values from `level` up, or from `level` down.
fn narrow(bounds: &mut Bounds, above: bool, level: i64) {
    let level_or_limit = level.clamp(0, u32::MAX.into()) as u32;
    if above {
        bounds.low = bounds.low.max(level_or_limit);
    } else {
        bounds.high = bounds.high.min(level_or_limit);
        bounds.low = bounds.low.max(u32::from(level < 0));
    }
}

/// Records what `condition` demands, and whether it demands more than bounds can say.
fn require(state: &mut State, condition: &Condition) {
    match condition {
        Condition::Flag { bit, value } => state.required.insert(*bit, *value),
        Condition::Need(it) => narrow(&mut state.lanes[it.lane].required, it.above, it.easiest()),
        Condition::All(parts) => parts.iter().for_each(|part| require(state, part)),
        Condition::Any(_) => state.requires_more = true,
    }
}

/// Shrinks a calm region until `condition` is false everywhere in it, and was a tick before.
fn rule_out(flags: &mut Pattern, lanes: &mut [Lane], condition: &Condition) {
    match condition {
        Condition::Flag { bit, value } => flags.insert(*bit, !value),
        Condition::Need(it) => {
            let lane = &mut lanes[it.lane];
            // One tick further on, if the need recedes: it must have been false a tick ago too.
            let drift = if it.recedes(lane) { lane.rate } else { 0 };
            let last_false = it.easiest() + drift + if it.above { -1 } else { 1 };
            narrow(&mut lane.calm, !it.above, last_false);
        }
        // One false part is enough. A need is the better choice: it is rarely at its threshold,
        // while a flag such as `safe` is usually true.
        Condition::All(parts) => {
            let need = parts.iter().find(|it| matches!(it, Condition::Need(_)));
            match need.or(parts.first()) {
                Some(part) => rule_out(flags, lanes, part),
                None => *flags = Pattern::IMPOSSIBLE,
            }
        }
        Condition::Any(parts) => parts.iter().for_each(|part| rule_out(flags, lanes, part)),
    }
}
