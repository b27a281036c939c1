//! The tiles as bits, by row and by column, so that one load tests many in either direction.

use crate::{Cell, Tile};

/// How many tiles a scan takes at once.
pub const WINDOW: i32 = 56;

/// The steps to the four tiles that share an edge with one.
pub const SIDES: [Cell; 4] = [(1, 0), (0, 1), (-1, 0), (0, -1)];

pub fn neighbours((column, row): Cell) -> [Cell; 4] {
    SIDES.map(|(x, y)| (column + x, row + y))
}

/// A cell of the map in 28 bits.
pub fn pack((column, row): Cell) -> u32 {
    (row << 14 | column) as u32
}

pub fn unpack(cell: u32) -> Cell {
    (cell as i32 & 0x3fff, cell as i32 >> 14)
}

/// Rows or columns of bits. Set bits surround them: a line on each side, and 64 or more at each end.
///
/// Neighbouring lines' words lie together, so a query over a few tiles reads few cache lines.
#[derive(Clone)]
pub struct Lines {
    words: Vec<u64>,
    /// From one word of a line to its next.
    stride: usize,
}

impl Lines {
    fn filled(count: u32, length: u32) -> Self {
        let stride = count as usize + 2;
        Self { words: vec![u64::MAX; (length.div_ceil(64) as usize + 3) * stride], stride }
    }

    #[inline]
    fn index(&self, line: i32, at: i32) -> usize {
        ((at >> 6) + 1) as usize * self.stride + (line + 1) as usize
    }

    /// The aligned 64 bits that hold `at`.
    #[inline]
    pub fn word(&self, line: i32, at: i32) -> u64 {
        self.words[self.index(line, at)]
    }

    /// The bit at `first` as the lowest, and those after it. They are valid as far as `last`, which
    /// is under 64 farther.
    #[inline]
    fn span(&self, line: i32, first: i32, last: i32) -> u64 {
        let both = u128::from(self.word(line, last)) << 64 | u128::from(self.word(line, first));
        (both >> (first & 63)) as u64
    }

    /// The bit at `at` as the lowest, and those after it.
    #[inline]
    pub fn ahead(&self, line: i32, at: i32) -> u64 {
        self.span(line, at, at + 64)
    }

    /// The bit at `at` as the highest, and those before it.
    #[inline]
    pub fn behind(&self, line: i32, at: i32) -> u64 {
        self.ahead(line, at - 63)
    }

    #[inline]
    pub fn get(&self, line: i32, at: i32) -> bool {
        self.word(line, at) >> (at & 63) & 1 != 0
    }

    /// Whether a bit is set from `from` up to, but not including, `to`, which is no less.
    #[inline]
    pub fn any(&self, line: i32, mut from: i32, to: i32) -> bool {
        while to - from > WINDOW {
            if self.any_near(line, from, WINDOW) {
                return true;
            }
            from += WINDOW;
        }
        self.any_near(line, from, to - from)
    }

    #[inline]
    fn any_near(&self, line: i32, from: i32, count: i32) -> bool {
        (self.span(line, from, from + count).trailing_zeros() as i32) < count
    }

    /// The nearest unset bit on each side of `at`, or at it. It may look a little past `limits`.
    pub fn nearest_unset(&self, line: i32, at: i32, limits: (i32, i32)) -> [Option<i32>; 2] {
        let before = (limits.0..=at).rev().step_by(WINDOW as usize).find_map(|at| {
            let set = self.behind(line, at).leading_ones() as i32;
            (set < WINDOW).then_some(at - set)
        });
        let after = (at..=limits.1).step_by(WINDOW as usize).find_map(|at| {
            let set = self.ahead(line, at).trailing_ones() as i32;
            (set < WINDOW).then_some(at + set)
        });
        [before, after]
    }

    fn set(&mut self, line: i32, at: i32, bit: bool) {
        let others = self.word(line, at) & !(1 << (at & 63));
        self.set_word(line, at, others | u64::from(bit) << (at & 63));
    }

    fn set_word(&mut self, line: i32, at: i32, word: u64) {
        let index = self.index(line, at);
        self.words[index] = word;
    }
}

/// One bit for each tile, held both ways.
#[derive(Clone)]
pub struct Plane {
    pub rows: Lines,
    pub columns: Lines,
}

impl Plane {
    fn new(width: u32, height: u32, codes: &[u8], is_set: impl Fn(u8) -> bool) -> Self {
        let (mut rows, mut columns) = (Lines::filled(height, width), Lines::filled(width, height));
        for (row, codes) in (0..).zip(codes.chunks(width as usize)) {
            for (at, codes) in (0..).step_by(64).zip(codes.chunks(64)) {
                let word = codes.iter().rfold(!0, |word, &it| word << 1 | u64::from(is_set(it)));
                rows.set_word(row, at, word);
            }
        }
        let (width, height) = (width as i32, height as i32);
        for top in (0..height).step_by(64) {
            for left in (0..width).step_by(64) {
                let block = std::array::from_fn(|it| rows.word(height.min(top + it as i32), left));
                for (column, word) in (left..width).zip(transposed(block)) {
                    columns.set_word(column, top, word);
                }
            }
        }
        Self { rows, columns }
    }

    #[inline]
    pub fn get(&self, (column, row): Cell) -> bool {
        self.rows.get(row, column)
    }

    /// Whether a set tile touches this one at a corner that sticks out.
    pub fn is_at_corner(&self, (column, row): Cell) -> bool {
        let three = |row| self.rows.span(row, column - 1, column + 1);
        let sticks_out = |other: u64| (other & 0b010 == 0) & (other & !three(row) & 0b101 != 0);
        sticks_out(three(row - 1)) | sticks_out(three(row + 1))
    }

    fn set(&mut self, (column, row): Cell, bit: bool) {
        self.rows.set(row, column, bit);
        self.columns.set(column, row, bit);
    }
}

/// Swaps the two off-diagonal quarters of the square of bits, then of each quarter, and so on.
fn transposed(mut block: [u64; 64]) -> [u64; 64] {
    for half in [32, 16, 8, 4, 2, 1] {
        let low = u64::MAX / ((1 << half) + 1);
        for upper in (0..64).filter(|it| it & half == 0) {
            let differing = (block[upper] >> half ^ block[upper + half]) & low;
            block[upper] ^= differing << half;
            block[upper + half] ^= differing;
        }
    }
    block
}

/// The planes that queries read.
#[derive(Clone)]
pub struct Grid {
    /// Walls and all doors.
    pub solid: Plane,
    /// Walls, and closed and locked doors.
    pub opaque: Plane,
    /// Walls and locked doors.
    barred: Plane,
}

impl Grid {
    pub fn new(width: u32, height: u32, codes: &[u8]) -> Self {
        let (wall, closed, locked) = (Tile::Wall as u8, Tile::Closed as u8, Tile::Locked as u8);
        Self {
            solid: Plane::new(width, height, codes, |it| it >= wall),
            opaque: Plane::new(width, height, codes, |it| (it == wall) | (it >= closed)),
            barred: Plane::new(width, height, codes, |it| (it == wall) | (it == locked)),
        }
    }

    /// The tiles that a walker can't enter.
    pub fn blocked(&self, opens: bool) -> &Plane {
        if opens { &self.barred } else { &self.opaque }
    }

    pub fn set(&mut self, cell: Cell, tile: Tile) {
        self.solid.set(cell, tile != Tile::Floor);
        self.opaque.set(cell, !tile.is_passable(false));
        self.barred.set(cell, !tile.is_passable(true));
    }
}
