//! A rough search for long ways, which floods blocks of 64 by 64 tiles a row at a time.
//!
//! Its nodes are the connected parts of each block, so it finds a way whenever there is one. They
//! are found as it goes, and nothing is kept between searches.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Cell;
use crate::grid::{Plane, SIDES, neighbours};
use crate::search::{estimate, octile};

/// Work, in units of about 10 ns.
const WORK_OF_BLOCK: u64 = 60;
const WORK_OF_ENTRY: u64 = 10;
const WORK_OF_ROW: u64 = 1;

/// A bit for each tile that can be entered and has yet to be flooded.
type Block = [u64; 64];

/// Where a way comes into a block.
#[derive(Clone, Copy)]
struct Entry {
    cell: Cell,
    cost: u32,
    parent: u32,
}

pub struct Blocks<'a> {
    blocked: &'a Plane,
    size: Cell,
    goal: Cell,
    blocks: Vec<Option<Box<Block>>>,
    entries: Vec<Entry>,
    open: BinaryHeap<Reverse<(u32, u32)>>,
    pub work: u64,
}

impl<'a> Blocks<'a> {
    pub fn new(blocked: &'a Plane, size: Cell, goal: Cell) -> Self {
        let blocks = vec![None; ((size.0 / 64 + 1) * (size.1 / 64 + 1)) as usize];
        let (entries, open) = Default::default();
        Self { blocked, size, goal, blocks, entries, open, work: 0 }
    }

    /// Tiles on a way to one of `targets`, from `start` to where it enters the target's block.
    /// Each can be reached from the one before without leaving their blocks. It gives up after
    /// `most_work`.
    pub fn find(&mut self, start: Cell, targets: &[Cell], most_work: u64) -> Option<Vec<Cell>> {
        self.entries.push(Entry { cell: start, cost: 0, parent: 0 });
        // The start may be in a shut door.
        for cell in neighbours(start).into_iter().filter(|&it| !self.blocked.get(it)) {
            self.push(0, cell);
        }
        loop {
            let Reverse((_, mut index)) = self.open.pop().filter(|_| self.work <= most_work)?;
            let cell = self.entries[index as usize].cell;
            if self.is_flooded(cell) {
                continue;
            }
            let edges = self.flood(cell);
            if targets.iter().any(|&it| self.is_flooded(it)) {
                let mut way = vec![cell];
                while index > 0 {
                    index = self.entries[index as usize].parent;
                    way.push(self.entries[index as usize].cell);
                }
                way.reverse();
                return Some(way);
            }
            SIDES.into_iter().zip(edges).for_each(|(side, edge)| self.cross(index, side, edge));
        }
    }

    fn place(&self, (column, row): Cell) -> usize {
        (row / 64 * (self.size.0 / 64 + 1) + column / 64) as usize
    }

    /// For a tile that isn't blocked.
    fn is_flooded(&self, cell: Cell) -> bool {
        let block = self.blocks[self.place(cell)].as_ref();
        block.is_some_and(|it| it[cell.1 as usize % 64] >> (cell.0 % 64) & 1 == 0)
    }

    fn push(&mut self, parent: u32, cell: Cell) {
        let from = self.entries[parent as usize];
        let cost = from.cost.saturating_add(octile(from.cell, cell));
        let priority = cost.saturating_add(estimate(cell, self.goal));
        self.open.push(Reverse((priority, self.entries.len() as u32)));
        self.entries.push(Entry { cell, cost, parent });
        self.work += WORK_OF_ENTRY;
    }

    /// Floods the part of a block that holds a tile. Returns its tiles on each of the [`SIDES`].
    fn flood(&mut self, (column, row): Cell) -> [u64; 4] {
        let (place, rows, height) = (self.place((column, row)), &self.blocked.rows, self.size.1);
        let block = self.blocks[place].get_or_insert_with(|| {
            self.work += WORK_OF_BLOCK;
            let word = |at: usize| !rows.word(height.min(row & !63 | at as i32), column);
            Box::new(std::array::from_fn(word))
        });
        let (mut seeds, mut pending) = ([0; 64], 1_u64 << (row % 64));
        seeds[row as usize % 64] = 1 << (column % 64);
        let (top, bottom, mut left, mut right) = (block[0], block[63], 0, 0);
        while pending != 0 {
            let at = pending.trailing_zeros() as usize;
            pending &= pending - 1;
            let filled = fill(seeds[at] & block[at], block[at]);
            block[at] ^= filled;
            (left, right) = (left | (filled & 1) << at, right | (filled >> 63) << at);
            for next in [at.wrapping_sub(1), at + 1].into_iter().filter(|&it| it < 64) {
                seeds[next] |= filled;
                pending |= u64::from(filled & block[next] != 0) << next;
            }
            self.work += WORK_OF_ROW;
        }
        [right, bottom ^ block[63], left, top ^ block[0]]
    }

    /// Enters the next block at the best tile of each gap along an edge.
    fn cross(&mut self, index: u32, (x, y): Cell, edge: u64) {
        if edge == 0 {
            return;
        }
        let (from, goal) = (self.entries[index as usize].cell, self.goal);
        let (left, top) = (from.0 & !63, from.1 & !63);
        let beyond = |first: i32, step: i32| if step > 0 { first + 64 } else { first - 1 };
        let cell = |bit: u32| match y {
            0 => (beyond(left, x), top + bit as i32),
            _ => (left + bit as i32, beyond(top, y)),
        };
        let mut gaps = edge
            & match y {
                0 => !self.blocked.columns.word(beyond(left, x), top),
                _ => !self.blocked.rows.word(beyond(top, y), left),
            };
        while gaps != 0 {
            let first = gaps.trailing_zeros();
            let bits = first..first + (gaps >> first).trailing_ones();
            gaps &= gaps.wrapping_add(1 << first);
            if !self.is_flooded(cell(first)) {
                let best = bits.map(cell).min_by_key(|&it| octile(from, it) + estimate(it, goal));
                self.push(index, best.expect("a gap has a tile"));
            }
        }
    }
}

/// The runs of set bits in `free` that hold one of `seeds`.
fn fill(seeds: u64, mut free: u64) -> u64 {
    let mut filled = (free.wrapping_add(seeds) ^ free) & free | seeds;
    for shift in [1, 2, 4, 8, 16, 32] {
        filled |= free & filled >> shift;
        free &= free >> shift;
    }
    filled
}
