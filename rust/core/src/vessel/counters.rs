//! A being's counters, and how each state changes them.
//!
//! Needs and cooldowns are both counters that move at a steady rate between 0 and a cap. A cooldown
//! falls by one each tick, and entering its state fills it. Counters are updated four at a time, in
//! 32-bit arithmetic with no branches, which compiles to vector instructions.

use std::array::from_fn;

/// One value for each of four counters.
pub(crate) type Four = [u32; 4];

/// The highest cap of a need in 32 bits. Catching up adds at most twice the cap before clamping.
pub(crate) const MAX_NARROW_CAP: i64 = 1_400_000_000;

/// A need at one moment, in stored units.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Drift {
    pub level: i64,
    /// Change per tick.
    pub rate: i64,
    pub cap: i64,
}

impl Drift {
    /// The level so many ticks later.
    #[inline(always)]
    pub fn after(self, ticks: i64) -> i64 {
        self.level.saturating_add(self.rate.saturating_mul(ticks)).max(0).min(self.cap)
    }
}

/// How one state treats one counter.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Counter {
    /// Change per tick.
    pub rate: i64,
    pub cap: i64,
    /// Change on entry.
    pub add: i64,
    /// The values at which the state may be entered.
    pub required: Bounds,
    /// The values at which no reflex can be true in this state, and drift has not yet made the need
    /// urgent.
    pub reflex_free: Bounds,
}

impl Counter {
    pub fn new(rate: i64, cap: i64, add: i64) -> Self {
        Self { rate: rate.clamp(-cap, cap), ..Self::summed(rate, cap, add) }
    }

    /// A counter whose rate is one term of a sum, and so mustn't be clamped.
    pub fn summed(rate: i64, cap: i64, add: i64) -> Self {
        let add = add.clamp(-cap, cap);
        Self { rate, cap, add, required: Bounds::ALL, reflex_free: Bounds::ALL }
    }

    #[inline(always)]
    pub fn at(&self, value: u32) -> Drift {
        Drift { level: value.into(), rate: self.rate, cap: self.cap }
    }

    /// The value so many ticks later. A steady rate can only run into one limit, so clamping
    /// once equals clamping at each tick.
    #[inline(always)]
    pub fn after(&self, value: u32, ticks: u32) -> u32 {
        (i64::from(value) + self.rate * i64::from(ticks)).max(0).min(self.cap) as u32
    }

    /// The last reflex-free value in the direction of drift, if drift can take it past that.
    fn boundary(&self) -> Option<u32> {
        let [low, high] = self.reflex_free.narrow();
        match self.rate {
            1.. if i64::from(high) < self.cap => Some(high),
            ..=-1 if low > 0 => Some(low),
            _ => None,
        }
    }
}

/// An inclusive range, empty if `low` is above `high`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bounds {
    pub low: i64,
    pub high: i64,
}

impl Bounds {
    const ALL: Self = Self { low: 0, high: i64::MAX };

    /// The same range, among 32-bit values that are below `u32::MAX`.
    fn narrow(self) -> [u32; 2] {
        [self.low.max((self.high < 0).into()), self.high]
            .map(|it| it.clamp(0, u32::MAX.into()) as u32)
    }
}

fn ones_if(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

/// Up to four [`Counter`]s, transposed.
#[derive(Debug, Clone, Default)]
#[repr(align(16))]
pub(crate) struct Quad {
    pub speed: Four,
    /// Ticks in which the counter runs from one limit to the other. It keeps products in 32 bits.
    pub ticks_to_limit: Four,
    pub rising: Four,
    pub cap: Four,
    pub gain: Four,
    pub loss: Four,
    pub required: [Four; 2],
    pub reflex_free: [Four; 2],
    pub boundary: Four,
    /// Ticks per unit of change, scaled by 2³² and rounded down.
    pub inverse_speed: Four,
    pub stays_reflex_free: Four,
}

impl Quad {
    pub fn new(counters: &[Counter]) -> Self {
        let counters: [Counter; 4] =
            from_fn(|at| counters.get(at).copied().unwrap_or(Counter::new(0, 0, 0)));
        let each = |field: fn(&Counter) -> u32| counters.each_ref().map(field);
        Self {
            speed: each(|it| it.rate.unsigned_abs() as u32),
            ticks_to_limit: each(|it| (it.cap as u32).div_ceil(it.rate.abs().max(1) as u32)),
            rising: each(|it| ones_if(it.rate > 0)),
            cap: each(|it| it.cap as u32),
            gain: each(|it| it.add.max(0) as u32),
            loss: each(|it| (-it.add).max(0) as u32),
            required: [each(|it| it.required.narrow()[0]), each(|it| it.required.narrow()[1])],
            reflex_free: [
                each(|it| it.reflex_free.narrow()[0]),
                each(|it| it.reflex_free.narrow()[1]),
            ],
            boundary: each(|it| it.boundary().unwrap_or(0)),
            inverse_speed: each(|it| u32::MAX / it.rate.abs().max(1) as u32),
            stays_reflex_free: each(|it| ones_if(it.boundary().is_none())),
        }
    }

    /// [`Counter::after`] for all four.
    #[inline(always)]
    pub fn after(&self, values: Four, ticks: u32) -> Four {
        four(|at| {
            let change = ticks.min(self.ticks_to_limit[at]) * self.speed[at];
            let (up, down) = (change & self.rising[at], change & !self.rising[at]);
            (values[at] + up).min(self.cap[at]).saturating_sub(down)
        })
    }

    #[inline(always)]
    pub fn on_entry(&self, values: Four) -> Four {
        four(|at| {
            let raised = values[at].min(self.cap[at] - self.gain[at]) + self.gain[at];
            raised.saturating_sub(self.loss[at])
        })
    }

    #[inline(always)]
    pub fn allows(&self, values: Four) -> bool {
        none(outside(values, &self.required))
    }

    #[inline(always)]
    pub fn is_reflex_free(&self, values: Four) -> bool {
        none(outside(values, &self.reflex_free))
    }

    /// A lower bound on the ticks for which all four stay reflex-free, or `u32::MAX` for ever.
    #[inline(always)]
    pub fn reflex_free_for(&self, values: Four) -> u32 {
        let beyond = outside(values, &self.reflex_free);
        let [a, b, c, d] = four(|at| {
            let gap = values[at].max(self.boundary[at]) - values[at].min(self.boundary[at]);
            let ticks = ((u64::from(gap) * u64::from(self.inverse_speed[at])) >> 32) as u32;
            (ticks | self.stays_reflex_free[at]) & !beyond[at]
        });
        a.min(b).min(c.min(d))
    }
}

#[inline(always)]
pub(crate) fn four<T>(counter: impl Fn(usize) -> T) -> [T; 4] {
    [counter(0), counter(1), counter(2), counter(3)]
}

#[inline(always)]
fn outside(values: Four, [low, high]: &[Four; 2]) -> Four {
    four(|at| ones_if((values[at] < low[at]) | (values[at] > high[at])))
}

#[inline(always)]
fn none(masks: Four) -> bool {
    bytemuck::cast::<_, u128>(masks) == 0
}

/// All the counters of one state. The first four are inline, since most vessels have no more.
///
/// A record has room for 6 counters, or 10, 14 and so on. So the second four begin at the third
/// counter, and leave alone the two that they share with the first.
#[derive(Debug, Default)]
pub(crate) struct Quads {
    first: Quad,
    more: Box<[Quad]>,
}

const SHARED: usize = 2;

impl Quads {
    pub fn new(counters: &[Counter]) -> Self {
        let mut rest =
            counters.get(SHARED..).filter(|_| counters.len() > 4).unwrap_or(&[]).to_vec();
        rest.iter_mut().take(SHARED).for_each(|it| *it = Counter::new(0, u32::MAX.into(), 0));
        Self { first: Quad::new(counters), more: rest.chunks(4).map(Quad::new).collect() }
    }

    /// Replaces each four of `values` with what `change` makes of them.
    #[inline(always)]
    pub fn update(&self, values: &mut [u32], change: impl Fn(&Quad, Four) -> Four) {
        let first = &mut values.as_chunks_mut().0[0];
        *first = change(&self.first, *first);
        for (quad, four) in self.more.iter().zip(values[SHARED..].as_chunks_mut().0) {
            *four = change(quad, *four);
        }
    }

    /// The minimum of `ask` over each four of `values`.
    #[inline(always)]
    pub fn least<T: Ord>(&self, values: &[u32], ask: impl Fn(&Quad, Four) -> T) -> T {
        let mut least = ask(&self.first, values.as_chunks().0[0]);
        for (quad, four) in self.more.iter().zip(values[SHARED..].as_chunks().0) {
            least = least.min(ask(quad, *four));
        }
        least
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_at_a_time_equals_one_at_a_time_at_the_extremes() {
        let needs = [1, 7, MAX_NARROW_CAP - 1, MAX_NARROW_CAP].map(|rate| (rate, MAX_NARROW_CAP));
        let falling = needs.map(|(rate, cap)| (-rate, cap));
        for (rate, cap) in needs.into_iter().chain(falling).chain([(-1, 2_592_000_000), (0, 1)]) {
            for add in [0, 1, -1, cap, -cap] {
                let counter = Counter::new(rate, cap, add);
                let (quad, values) = (Quad::new(&[counter; 4]), [0, 1, cap as u32 - 1, cap as u32]);
                for ticks in [0, 1, 2, 1_000_000_000, 2_591_999_999, u32::MAX] {
                    assert_eq!(
                        quad.after(values, ticks),
                        values.map(|it| counter.after(it, ticks))
                    );
                }
                let added = values.map(|it| (i64::from(it) + add).clamp(0, cap) as u32);
                assert_eq!(quad.on_entry(values), added);
            }
        }
    }
}
