//! The route table: for every pair of states, the first step from one to the other.

use crate::machine::NONE;
use crate::spec::{LockSpec, StateSpec};

/// The start of a route.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Hop {
    /// [`NONE`] if there is no route.
    pub step: u16,
    /// Whether the state that is left has a lock which the step's priority doesn't break.
    pub minds_lock: bool,
}

pub(crate) fn has_bit(words: &[u64], index: usize) -> bool {
    words.get(index / 64).is_some_and(|word| word >> (index % 64) & 1 == 1)
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub(crate) fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        (word != 0).then(|| {
            let index = word.trailing_zeros() as usize;
            word &= word - 1;
            index
        })
    })
}

/// For each state, the hop toward each other.
pub(crate) fn routes(specs: &[StateSpec]) -> Vec<Box<[Hop]>> {
    let states = specs.len();
    let words = states.div_ceil(64);
    let mut incoming = vec![vec![0_u64; words]; states];
    for (from, spec) in specs.iter().enumerate() {
        for (to, sources) in incoming.iter_mut().enumerate() {
            let edge = from == to || has_bit(&spec.edges, to);
            sources[from / 64] |= u64::from(edge) << (from % 64);
        }
    }

    let toward: Vec<_> = (0..states).map(|target| hops_toward(target, specs, &incoming)).collect();
    (0..states).map(|from| toward.iter().map(|hops| hops[from]).collect()).collect()
}

/// Searches backwards from `target` through bridges. Taking each ring of the search in declared
/// order breaks ties the way the rules ask.
fn hops_toward(target: usize, specs: &[StateSpec], incoming: &[Vec<u64>]) -> Vec<Hop> {
    let mut hops = vec![Hop { step: NONE, minds_lock: false }; specs.len()];
    let mut seen = vec![0_u64; specs.len().div_ceil(64)];
    let mut ring = vec![target];
    while !ring.is_empty() {
        for step in std::mem::take(&mut ring) {
            for (word, (seen, sources)) in seen.iter_mut().zip(&incoming[step]).enumerate() {
                for from in bits(sources & !*seen).map(|bit| word * 64 + bit) {
                    let locks = !matches!(specs[from].lock, LockSpec::Open);
                    let minds_lock = locks && specs[step].priority <= specs[from].armor;
                    hops[from] = Hop { step: step as u16, minds_lock };
                    ring.extend(specs[from].bridge.then_some(from));
                }
                *seen |= sources;
            }
        }
        ring.sort_unstable();
    }
    hops
}
