//! Finds the route between each pair of a vessel's states.

use crate::units::NONE;
use crate::vessel::spec::{LockSpec, StateSpec};
use crate::vessel::{Hop, bits};

/// For each state, the hop toward each other.
pub(super) fn routes(specs: &[StateSpec]) -> Vec<Box<[Hop]>> {
    let states = specs.len();
    let words = states.div_ceil(64);
    let mut incoming = vec![vec![0_u64; words]; states];
    for (from, spec) in specs.iter().enumerate() {
        for (to, sources) in incoming.iter_mut().enumerate() {
            let edge = from == to || (spec.edges.has(to) && specs[to].layer == spec.layer);
            sources[from / 64] |= u64::from(edge) << (from % 64);
        }
    }

    let toward: Vec<_> = (0..states).map(|target| hops_toward(target, specs, &incoming)).collect();
    (0..states).map(|from| toward.iter().map(|hops| hops[from]).collect()).collect()
}

/// Searches breadth-first, backwards from `target` through bridges. Visiting each level in declared
/// order breaks ties as the rules require.
fn hops_toward(target: usize, specs: &[StateSpec], incoming: &[Vec<u64>]) -> Vec<Hop> {
    let mut hops = vec![Hop { step: NONE, waits_for_lock: false }; specs.len()];
    let mut seen = vec![0_u64; specs.len().div_ceil(64)];
    let mut frontier = vec![target];
    while !frontier.is_empty() {
        for step in std::mem::take(&mut frontier) {
            for (word, (seen, sources)) in seen.iter_mut().zip(&incoming[step]).enumerate() {
                for from in bits(sources & !*seen).map(|bit| word * 64 + bit) {
                    let locks = !matches!(specs[from].lock, LockSpec::Open);
                    let waits_for_lock = locks && specs[step].priority <= specs[from].armor;
                    hops[from] = Hop { step: step as u16, waits_for_lock };
                    frontier.extend(specs[from].bridge.then_some(from));
                }
                *seen |= sources;
            }
        }
        frontier.sort_unstable();
    }
    hops
}
