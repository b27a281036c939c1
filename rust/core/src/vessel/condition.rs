//! Compiled conditions. Evaluating one says whether it holds, and if not, how soon it could.

use crate::error::{Error, Result};
use crate::random;
use crate::units::{NEVER, TickRate, steps};
use crate::vessel::counters::{Counter, Drift};
use crate::vessel::spec::Term;
use crate::vessel::wide::WideNeeds;
use crate::vessel::{FIRST_EFFECT_BIT, Need};

/// Each of the format's 32 levels of parentheses holds an `or` of `and`s, and `==` is one more.
const MAX_DEPTH: usize = 2 * 33 + 2;

#[derive(Debug)]
pub(crate) enum Condition {
    /// A flag or an effect.
    Flag {
        bit: u64,
        value: bool,
    },
    Need(Threshold),
    /// The first need is at least `margin` units above the second, as they are stored.
    Needs {
        greater: usize,
        lesser: usize,
        margin: i64,
    },
    All(Box<[Condition]>),
    Any(Box<[Condition]>),
}

/// `need >= level` or `need <= level`, in stored units.
#[derive(Debug)]
pub(crate) struct Threshold {
    /// The need's index among the being's counters.
    pub counter: usize,
    pub above: bool,
    lowest: i64,
    /// If the level is a range, each being draws up to this many steps of `unit` above `lowest`.
    spread: u64,
    unit: i64,
    range_index: u32,
}

impl Threshold {
    fn level(&self, threshold_seed: u32) -> i64 {
        self.lowest
            + random::threshold(threshold_seed, self.range_index, self.spread) as i64 * self.unit
    }

    /// The level that is easiest to meet, whatever a being draws.
    pub fn loosest_level(&self) -> i64 {
        self.lowest + i64::from(!self.above) * self.spread as i64 * self.unit
    }

    /// Whether `counter` drifts in the direction that makes this comparison false.
    pub fn recedes(&self, counter: &Counter) -> bool {
        if self.above { counter.rate < 0 } else { counter.rate > 0 }
    }
}

/// A being's needs, as a plain or an extended vessel stores them.
#[derive(Clone, Copy)]
pub(crate) enum Levels<'a> {
    Narrow(&'a [u32]),
    Wide(&'a [WideNeeds]),
}

/// The parts of a being that a condition is evaluated against.
pub(crate) struct Facts<'a> {
    pub flags: u64,
    pub threshold_seed: u32,
    pub levels: Levels<'a>,
    pub counters: &'a [Counter],
}

impl Facts<'_> {
    #[inline(always)]
    pub fn need(&self, index: usize) -> Drift {
        let counter = &self.counters[index];
        match self.levels {
            Levels::Narrow(values) => counter.at(values[index]),
            Levels::Wide(fours) => {
                let (WideNeeds { levels, rates }, at) = (&fours[index / 4], index % 4);
                Drift { level: levels[at] as i64, rate: rates[at] as i64, cap: counter.cap }
            }
        }
    }
}

/// A need's rate, which is zero once it is at the limit that it drifts toward, and the ticks until
/// it gets there.
fn steady_rate(Drift { level, rate, cap }: Drift) -> (i64, u64) {
    match if rate > 0 { cap - level } else { level } {
        room if room > 0 && rate != 0 => (rate, room.unsigned_abs().div_ceil(rate.unsigned_abs())),
        _ => (0, NEVER),
    }
}

impl Condition {
    /// Zero if it holds now. Otherwise the ticks for which it surely stays false, given that the
    /// flags and rates don't change.
    pub fn soonest(&self, facts: &Facts) -> u64 {
        match self {
            Self::Flag { bit, value } if (facts.flags & bit != 0) == *value => 0,
            Self::Flag { .. } => NEVER,
            Self::Need(threshold) => {
                let need = facts.need(threshold.counter);
                let level = threshold.level(facts.threshold_seed);
                let toward = if threshold.above { 1 } else { -1 };
                let (gap, speed) = (toward * (level - need.level), toward * need.rate);
                if gap <= 0 {
                    0
                } else if speed > 0 && (0..=need.cap).contains(&level) {
                    (gap as u64).div_ceil(speed as u64)
                } else {
                    NEVER
                }
            }
            Self::Needs { greater, lesser, margin } => {
                let (greater, lesser) = (facts.need(*greater), facts.need(*lesser));
                let gap = lesser.level + margin - greater.level;
                let (one, other) = (steady_rate(greater), steady_rate(lesser));
                let (speed, steady_for) = (one.0 - other.0, one.1.min(other.1));
                match gap {
                    ..=0 => 0,
                    _ if speed > 0 => (gap as u64).div_ceil(speed as u64).min(steady_for),
                    _ => steady_for,
                }
            }
            Self::All(parts) => parts.iter().fold(0, |t, part| t.max(part.soonest(facts))),
            Self::Any(parts) => parts.iter().fold(NEVER, |t, p| t.min(p.soonest(facts))),
        }
    }

    pub fn holds(&self, facts: &Facts) -> bool {
        self.soonest(facts) == 0
    }

    /// Whether drift can turn it from true to false.
    pub fn recedes(&self, counters: &[Counter]) -> bool {
        match self {
            Self::Flag { .. } => false,
            Self::Need(threshold) => threshold.recedes(&counters[threshold.counter]),
            Self::Needs { greater, lesser, .. } => {
                counters[*greater].rate < 0 || counters[*lesser].rate > 0
            }
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|it| it.recedes(counters)),
        }
    }
}

/// Compiles the conditions of one vessel, numbering their ranges as it goes.
pub(crate) struct Compiler<'a> {
    pub rate: TickRate,
    pub needs: &'a [Need],
    pub flags: usize,
    pub effects: usize,
    pub ranges: u32,
}

impl Compiler<'_> {
    /// An empty list compiles to a condition that always holds.
    pub fn compile(&mut self, terms: &[Term]) -> Result<Condition> {
        if terms.is_empty() {
            return Ok(Condition::All(Box::new([])));
        }
        self.node(&mut terms.iter(), 0)
            .ok_or_else(|| Error::Invalid("vessel: a condition is malformed".into()))
    }

    fn node(&mut self, terms: &mut std::slice::Iter<Term>, depth: usize) -> Option<Condition> {
        let term = *terms.next().filter(|_| depth <= MAX_DEPTH)?;
        let mut parts =
            |count| -> Option<_> { (0..count).map(|_| self.node(terms, depth + 1)).collect() };
        match term {
            Term::All(count) => parts(count).map(Condition::All),
            Term::Any(count) => parts(count).map(Condition::Any),
            Term::Flag(index, value) => {
                (index < self.flags).then(|| Condition::Flag { bit: 1 << index, value })
            }
            Term::Effect(index, value) => (index < self.effects)
                .then(|| Condition::Flag { bit: 1 << (FIRST_EFFECT_BIT + index), value }),
            Term::Needs { index, above, strict, other } => {
                let (greater, lesser) = if above { (index, other) } else { (other, index) };
                let floors = self.needs.get(lesser)?.floor - self.needs.get(greater)?.floor;
                Some(Condition::Needs { greater, lesser, margin: floors + i64::from(strict) })
            }
            Term::Need { index, above, strict, low, high } => {
                let spread = u64::try_from(steps(high) - steps(low)).ok()?;
                let margin = i64::from(strict) * if above { 1 } else { -1 };
                let range_index = self.ranges;
                self.ranges += u32::from(spread > 0);
                Some(Condition::Need(Threshold {
                    counter: index,
                    above,
                    lowest: self.rate.units(low) - self.needs.get(index)?.floor + margin,
                    spread,
                    unit: i64::from(self.rate.get()),
                    range_index,
                }))
            }
        }
    }
}
