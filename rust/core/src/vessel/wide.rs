//! An extended vessel's needs and countdowns, in lanes that compile to vector instructions.
//!
//! Needs are whole numbers of units, held in `f64` because vector units lack 64-bit multiplication.
//! All levels and rates are below 2⁵³, so sums are exact, and a product is too unless it is so large
//! that the need is clamped anyway. The results are the same on every CPU.

use std::array::from_fn;

use bytemuck::{Pod, Zeroable};

use crate::vessel::counters::{Bounds, Counter, four};
use crate::vessel::{Need, Urgency};

/// The most that a need's cap, or the sum of its rates, may be.
pub(crate) const MAX_EXACT: i64 = 1 << f64::MANTISSA_DIGITS;

/// One value for each of four needs.
pub(crate) type Lanes = [f64; 4];

/// Eight of a being's effects and timers, as ticks left.
pub(crate) type Countdowns = [u32; 8];

/// Unlike `f64::min`, this is one instruction.
#[inline(always)]
fn min(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
fn max(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// Splits needs into fours. With no needs there is one, which is empty.
pub(crate) fn fours<T>(needs: &[T]) -> impl Iterator<Item = &[T]> {
    needs.chunks(4).chain(needs.is_empty().then_some(needs))
}

/// A value for each need in fours, padded with zeros.
pub(crate) fn in_fours<T>(needs: &[T], value: impl Fn(&T) -> f64) -> Vec<Lanes> {
    fours(needs).map(|some| from_fn(|at| some.get(at).map_or(0.0, &value))).collect()
}

/// Four of a being's needs.
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct WideNeeds {
    pub levels: Lanes,
    /// The sums of the rates of the base state, the layers' states and the effects.
    pub rates: Lanes,
}

impl WideNeeds {
    #[inline(always)]
    pub fn add(&mut self, amounts: Lanes, limits: &WideLimits) {
        self.levels = four(|at| min(max(self.levels[at] + amounts[at], 0.0), limits.cap[at]));
    }

    #[inline(always)]
    pub fn drift(&mut self, ticks: f64, limits: &WideLimits) {
        self.add(self.rates.map(|it| it * ticks), limits);
    }

    #[inline(always)]
    pub fn is_within(&self, range: &Range) -> bool {
        let outside =
            four(|at| (self.levels[at] < range.low[at]) | (self.levels[at] > range.high[at]));
        !(outside[0] | outside[1] | outside[2] | outside[3])
    }

    /// A lower bound on the ticks for which all four stay in a range that they are in.
    #[inline(always)]
    pub fn ticks_within(&self, range: &Range) -> f64 {
        // A quotient may have been rounded up to a whole number.
        const ROUND_DOWN: f64 = 1.0 - 4.0 * f64::EPSILON;
        let [a, b, c, d] = four(|at| {
            let bound = if self.rates[at] > 0.0 { range.high[at] } else { range.low[at] };
            let ticks = (bound - self.levels[at]) / self.rates[at];
            if self.rates[at] == 0.0 { f64::INFINITY } else { ticks }
        });
        min(min(a, b), min(c, d)) * ROUND_DOWN
    }
}

/// Inclusive bounds on four needs. One that drift can't pass is infinite.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Range {
    low: Lanes,
    high: Lanes,
}

impl Range {
    fn new(counters: &[Counter], bounds: impl Fn(&Counter) -> Bounds) -> Self {
        let low = |it: &Counter| Some(bounds(it).low).filter(|&low| low > 0);
        let high = |it: &Counter| Some(bounds(it).high).filter(|&high| high < it.cap);
        Self {
            low: from_fn(|at| {
                counters.get(at).and_then(low).map_or(-f64::INFINITY, |it| it as f64)
            }),
            high: from_fn(|at| {
                counters.get(at).and_then(high).map_or(f64::INFINITY, |it| it as f64)
            }),
        }
    }

    #[inline(always)]
    pub fn and(&self, other: &Self) -> Self {
        Self {
            low: four(|at| max(self.low[at], other.low[at])),
            high: four(|at| min(self.high[at], other.high[at])),
        }
    }
}

/// How one state treats four needs.
#[derive(Debug)]
pub(crate) struct WideCounters {
    pub rates: Lanes,
    pub adds: Lanes,
    pub required: Range,
    pub reflex_free: Range,
}

impl WideCounters {
    pub fn new(some: &[Counter]) -> Self {
        Self {
            rates: in_fours(some, |it| it.rate as f64)[0],
            adds: in_fours(some, |it| it.add as f64)[0],
            required: Range::new(some, |it| it.required),
            reflex_free: Range::new(some, |it| it.reflex_free),
        }
    }
}

/// What is true of four needs in every state.
#[derive(Debug)]
pub(crate) struct WideLimits {
    cap: Lanes,
    /// The levels at which none is urgent.
    calm: Range,
}

impl WideLimits {
    pub fn all(needs: &[Need], urgencies: &[Urgency]) -> Box<[Self]> {
        let mut counters: Vec<_> = needs.iter().map(|it| Counter::new(0, it.cap, 0)).collect();
        for it in urgencies {
            counters[it.counter].required = Bounds { low: it.below + 1, high: it.above - 1 };
        }
        let limits = |some: &[Counter]| Self {
            cap: in_fours(some, |it| it.cap as f64)[0],
            calm: Range::new(some, |it| it.required),
        };
        fours(&counters).map(limits).collect()
    }

    /// The range within which none of `needs` passes an urgent level that it is short of.
    #[inline(always)]
    pub fn short_of_urgent(&self, needs: &WideNeeds) -> Range {
        let (Range { low, high }, levels) = (self.calm, needs.levels);
        Range {
            low: four(|at| if levels[at] < low[at] { -f64::INFINITY } else { low[at] }),
            high: four(|at| if levels[at] > high[at] { f64::INFINITY } else { high[at] }),
        }
    }
}
