//! Conversions from the caller's seconds and need levels to the integers that the core runs on,
//! and the reserved values of those integers.

use crate::error::{Error, Result};

/// An index that names nothing: no state, goal or cue.
pub(crate) const NONE: u16 = u16::MAX;

/// A count of ticks that never runs out.
pub(crate) const FOREVER: u32 = u32::MAX;

/// A tick that never comes, or an endless wait in 64 bits.
pub(crate) const NEVER: u64 = u64::MAX;

const MAX_SECONDS: f64 = 30.0 * 24.0 * 3600.0;

/// Needs and rates are exact to four decimals.
const STEPS_PER_POINT: f64 = 10_000.0;

/// Ticks per second, from 1 to 1,000.
///
/// A need is stored in units of 1 / (10,000 × rate) of a point. One tick of any four-decimal rate
/// is then a whole number of units.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TickRate(u32);

impl TickRate {
    /// # Errors
    ///
    /// [`Error::Invalid`] outside 1 to 1,000.
    pub fn new(ticks_per_second: u32) -> Result<Self> {
        if (1..=1000).contains(&ticks_per_second) {
            return Ok(Self(ticks_per_second));
        }
        Err(Error::Invalid(format!("tick_rate must be from 1 to 1000, not {ticks_per_second}")))
    }

    pub fn get(self) -> u32 {
        self.0
    }

    pub fn seconds(self, ticks: u64) -> f64 {
        ticks as f64 / f64::from(self.0)
    }

    /// Rounds up to whole ticks, with a tolerance of a millionth of a tick for floating-point
    /// error.
    pub(crate) fn ticks(self, seconds: f64) -> Result<u32> {
        if (0.0..=MAX_SECONDS).contains(&seconds) {
            return Ok((seconds * f64::from(self.0) - 1e-6).ceil() as u32);
        }
        Err(Error::Invalid(format!(
            "a duration must be from 0 to {MAX_SECONDS} seconds (30 days), not {seconds:?}"
        )))
    }

    /// Like [`Self::ticks`], for what must last at least one tick.
    pub(crate) fn length(self, seconds: f64) -> Result<u32> {
        Ok(self.ticks(seconds)?.max(1))
    }

    /// The stored units for so many points of a need.
    pub(crate) fn units(self, points: f64) -> i64 {
        steps(points) * i64::from(self.0)
    }

    #[inline(always)]
    pub(crate) fn points(self, units: i64) -> f64 {
        let rate = i64::from(self.0);
        if units.abs() >> f64::MANTISSA_DIGITS == 0 {
            return units as f64 / (STEPS_PER_POINT * rate as f64);
        }
        // Converting so large a number would round it, and then the quotient a second time.
        ((units / rate) as f64 + (units % rate) as f64 / rate as f64) / STEPS_PER_POINT
    }
}

/// What remains of a countdown, which may be [`FOREVER`], after so many more ticks.
#[inline(always)]
pub(crate) fn count_down(left: u32, ticks: u32) -> u32 {
    std::hint::select_unpredictable(left == FOREVER, FOREVER, left.saturating_sub(ticks))
}

/// Points in ten-thousandths. For a rate per second, this is also stored units per tick. The
/// clamp leaves room for a change that crosses the widest range.
pub(crate) fn steps(points: f64) -> i64 {
    (points.clamp(-2e9, 2e9) * STEPS_PER_POINT).round() as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_whole_millisecond_rounds_up_exactly() {
        for rate in [1, 20, 30, 60, 144, 1000] {
            for ms in (0..5000).chain(2_591_995_000..=2_592_000_000_u64) {
                let ticks = TickRate(rate).ticks(ms as f64 / 1000.0).unwrap();
                assert_eq!(u64::from(ticks), (ms * u64::from(rate)).div_ceil(1000));
            }
        }
    }

    #[test]
    fn times_outside_the_limits_are_refused() {
        for seconds in [-0.1, f64::NAN, f64::INFINITY, MAX_SECONDS + 1.0] {
            assert!(TickRate(20).ticks(seconds).is_err());
        }
    }
}
