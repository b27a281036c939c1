//! The route table: for every pair of states, the first step from one to the other.

use crate::spec::StateSpec;

const NO_ROUTE: u16 = u16::MAX;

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

#[derive(Debug)]
pub(crate) struct Routes {
    states: usize,
    first_steps: Box<[u16]>,
}

impl Routes {
    /// Searches backwards from each target through bridges. Taking each ring of the search in
    /// declared order breaks ties the way the rules ask.
    pub fn new(specs: &[StateSpec]) -> Self {
        let states = specs.len();
        let words = states.div_ceil(64);
        let mut incoming = vec![vec![0_u64; words]; states];
        for (from, spec) in specs.iter().enumerate() {
            for (to, sources) in incoming.iter_mut().enumerate() {
                let edge = from == to || has_bit(&spec.edges, to);
                sources[from / 64] |= u64::from(edge) << (from % 64);
            }
        }

        let mut first_steps = vec![NO_ROUTE; states * states].into_boxed_slice();
        for target in 0..states {
            let mut seen = vec![0_u64; words];
            let mut ring = vec![target];
            while !ring.is_empty() {
                let mut outer = Vec::new();
                for step in ring {
                    for (word, (seen, sources)) in seen.iter_mut().zip(&incoming[step]).enumerate()
                    {
                        for from in bits(sources & !*seen).map(|bit| word * 64 + bit) {
                            first_steps[from * states + target] = step as u16;
                            outer.extend(specs[from].bridge.then_some(from));
                        }
                        *seen |= sources;
                    }
                }
                outer.sort_unstable();
                ring = outer;
            }
        }
        Self { states, first_steps }
    }

    #[inline(always)]
    pub fn first_step(&self, from: u16, to: u16) -> Option<u16> {
        let step = self.first_steps[usize::from(from) * self.states + usize::from(to)];
        (step != NO_ROUTE).then_some(step)
    }

    /// The bridges between two states, in order.
    pub fn bridges(&self, from: u16, to: u16) -> impl Iterator<Item = u16> {
        std::iter::successors(self.first_step(from, to), move |&at| self.first_step(at, to))
            .take_while(move |&step| step != to)
    }
}
