//! The tiles on a straight line, in integers.
//!
//! A line that is nearer to horizontal is taken a row at a time, and any other a column at a time.

use crate::Cell;
use crate::grid::{Lines, Plane};

const BITS: u32 = 16;
/// A tile's width, in the units of a [`Fixed`].
pub const ONE: i64 = 1 << BITS;

/// A position in the map, in fixed point. It is never on a tile's edge.
#[derive(Clone, Copy)]
pub struct Fixed(i64, i64);

impl Fixed {
    /// Takes a position in tiles, which must not be negative.
    #[inline]
    pub fn new(x: f64, y: f64) -> Self {
        let [x, y] = [x, y].map(|it| i64::from((it * ONE as f64) as i32));
        let off_edge = |it: i64| it + i64::from(it % ONE == 0);
        Self(off_edge(x), off_edge(y))
    }

    pub fn centre((column, row): Cell) -> Self {
        Self(i64::from(column) * ONE + ONE / 2, i64::from(row) * ONE + ONE / 2)
    }

    #[inline]
    pub fn cell(self) -> Cell {
        ((self.0 >> BITS) as i32, (self.1 >> BITS) as i32)
    }
}

/// A segment in the axes of `lines`, with x along them and growing. Either order of its ends gives
/// the same one, which is what makes sight symmetric.
pub struct Segment<'a> {
    lines: &'a Lines,
    from: Fixed,
    to: Fixed,
    is_reversed: bool,
}

impl<'a> Segment<'a> {
    #[inline]
    pub fn new(plane: &'a Plane, a: Fixed, b: Fixed) -> Self {
        let (lines, a, b) = if (a.0 - b.0).abs() >= (a.1 - b.1).abs() {
            (&plane.rows, a, b)
        } else {
            (&plane.columns, Fixed(a.1, a.0), Fixed(b.1, b.0))
        };
        let is_reversed = a.0 > b.0;
        let (from, to) = if is_reversed { (b, a) } else { (a, b) };
        Self { lines, from, to, is_reversed }
    }

    /// How many rows or columns it touches, which is what it costs to test.
    pub fn line_count(&self) -> u32 {
        self.from.cell().1.abs_diff(self.to.cell().1) + 1
    }

    /// Its extent along and across the lines, the step between them, and how far across it is to
    /// the edge of the first.
    #[inline]
    fn slope(&self) -> (i64, i64, i32, i64) {
        let (along, across) = (self.to.0 - self.from.0, self.to.1 - self.from.1);
        let within = self.from.1 & (ONE - 1);
        let (step, edge) = if across < 0 { (-1, within) } else { (1, ONE - within) };
        (along, across.abs(), step, edge)
    }

    /// Calls `stops` with each line and the half-open range of its tiles that the segment enters,
    /// less the two that hold its ends. The last argument says that the segment then leaves
    /// between two set tiles that touch at a corner. Returns whether a call stopped it.
    #[inline]
    fn trace(&self, mut stops: impl FnMut(i32, i32, i32, bool) -> bool) -> bool {
        let ((first, mut line), (last, last_line)) = (self.from.cell(), self.to.cell());
        let mut from = first + 1;
        if line != last_line {
            let (along, across, step, edge) = self.slope();
            // It leaves the line at `at + rest / whole` tiles.
            let (whole, crossing) = (across * ONE, self.from.0 * across + edge * along);
            let divide =
                |a: i64, b: i64| ((a as u64 / b as u64) as i32, (a as u64 % b as u64) as i64);
            let (mut at, mut rest) = divide(crossing, whole);
            let (tiles, fraction) = divide(along, across);
            loop {
                let is_corner = rest == 0;
                let is_gap =
                    is_corner && self.lines.get(line, at) && self.lines.get(line + step, at - 1);
                if stops(line, from, at + i32::from(!is_corner), is_gap) {
                    return true;
                }
                (from, line) = (at, line + step);
                if line == last_line {
                    break;
                }
                rest += fraction * ONE;
                let carries = rest >= whole;
                at += tiles + i32::from(carries);
                rest -= if carries { whole } else { 0 };
            }
        }
        stops(line, from, last.max(from), false)
    }

    /// Whether it enters a set tile other than those of its ends, or passes between two.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.trace(|line, from, to, is_gap| is_gap || self.lines.any(line, from, to))
    }

    /// How many separate runs of such tiles it meets, counting no further than `most`.
    pub fn runs(&self, most: u32) -> u32 {
        let (mut runs, mut is_inside) = (0, false);
        self.trace(|line, from, to, is_gap| {
            for is_set in
                (from..to).map(|at| self.lines.get(line, at)).chain(is_gap.then_some(true))
            {
                runs += u32::from(is_set && !is_inside);
                is_inside = is_set;
            }
            runs >= most
        });
        runs.min(most)
    }

    /// Whether a square that reaches `margin` from its centre touches a set tile as it slides along.
    ///
    /// Only the rectangle of tiles between the two ends counts, so an end may be against a wall.
    /// With `is_leaving`, the tile of the end that was given first doesn't count.
    #[inline]
    pub fn touches(&self, margin: i64, is_leaving: bool) -> bool {
        let ((first, mut line), (last, last_line)) = (self.from.cell(), self.to.cell());
        let mut from = first + i32::from(is_leaving && !self.is_reversed);
        if line != last_line {
            let (along, across, step, edge) = self.slope();
            // These have twice the usual bits of fraction, so that errors stay far below any margin.
            let advance = (((along as u64) << (2 * BITS)) / across as u64) as i64;
            let mut crossing = (self.from.0 << BITS) + ((edge * advance) >> BITS);
            let spread = margin * (ONE + (advance >> BITS));
            let tile = |at: i64| (at >> (2 * BITS)).max(first.into()).min(last.into()) as i32;
            while line != last_line {
                if self.lines.any(line, from, tile(crossing + spread) + 1) {
                    return true;
                }
                (from, line) = (tile(crossing - spread), line + step);
                crossing += advance;
            }
        }
        self.lines.any(line, from, last + i32::from(!(is_leaving && self.is_reversed)))
    }
}
