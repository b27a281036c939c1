//! Jump point search over eight directions, with no corner cut, that scans a word of tiles at once.
//!
//! It keeps nothing between searches but its memory, so tiles may change freely.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::hash_map::Entry;

use crate::grid::{Lines, Plane, SIDES, WINDOW, pack, unpack};
use crate::{Cell, HashMap};

/// The costs of a step. Their ratio is within 0.03% of √2, and no path's total overflows 32 bits.
const STRAIGHT: u32 = 29;
const DIAGONAL: u32 = 41;

/// The estimate to the goal is inflated by one part in this many. That bounds how much longer than
/// the shortest a path can be, and saves trying the many that are nearly as short.
const INFLATION: u32 = 11;

/// In tiles. Without a limit, a long diagonal over open ground would scan all the area beside it.
const LONGEST_SCAN: u64 = 512;

const NODE_BITS: u32 = 28;
/// More nodes' memory than this is not kept, since clearing it would slow every small search.
const KEPT_NODES: usize = 2048;

/// Work, in units of about 10 ns.
const WORK_OF_NODE: u64 = 8;
const WORK_OF_SCAN: u64 = 1;

/// The cost of the way between two tiles on open ground.
#[inline]
pub fn octile(a: Cell, b: Cell) -> u32 {
    let (x, y) = (a.0.abs_diff(b.0), a.1.abs_diff(b.1));
    x.max(y) * STRAIGHT + x.min(y) * (DIAGONAL - STRAIGHT)
}

#[inline]
pub fn estimate(cell: Cell, goal: Cell) -> u32 {
    let least = octile(cell, goal);
    least + least / INFLATION
}

#[derive(Clone, Copy)]
struct Node {
    cell: u32,
    cost: u32,
    parent: u32,
    heading: (i8, i8),
    is_open: bool,
}

/// Memory that path searches reuse. It has no effect on their results.
#[derive(Default)]
pub struct Search {
    nodes: Vec<Node>,
    by_cell: HashMap<u32, u32>,
    /// A node's priority above its index, inverted so that the newest wins a tie.
    open: BinaryHeap<Reverse<u64>>,
    /// The last path's turning points, from its end to its start. Each is in one of the eight
    /// directions from the next.
    pub(crate) turns: Vec<Cell>,
}

impl Search {
    /// Looks for a way from `start` to any of `targets`, which are `goal` or next to it. Returns
    /// whether there is one, unless it gave up after `most_work`, and the work done.
    pub(crate) fn run(
        &mut self,
        blocked: &Plane,
        start: Cell,
        goal: Cell,
        targets: &[Cell],
        most_work: u64,
    ) -> (Option<bool>, u64) {
        if self.by_cell.capacity() > KEPT_NODES {
            *self = Self::default();
        }
        self.nodes.clear();
        self.by_cell.clear();
        self.open.clear();
        self.turns.clear();
        let mut query =
            Query { search: self, blocked, goal, targets, parent: 0, bound: 0, work: 0 };
        query.push(start, (0, 0), 0);
        let (end, work) = (query.find(most_work), query.work);
        let Some(end) = end else { return ((work <= most_work).then_some(false), work) };
        self.trace_back(end);
        (Some(true), work)
    }

    fn trace_back(&mut self, end: Node) {
        let mut node = end;
        self.turns.push(unpack(end.cell));
        while node.cost > 0 {
            let to = unpack(node.cell);
            node = self.nodes[node.parent as usize];
            let from = unpack(node.cell);
            // A jump goes diagonally first, and then straight.
            let (x, y) = (to.0 - from.0, to.1 - from.1);
            let steps = x.abs().min(y.abs());
            if steps > 0 && x.abs() != y.abs() {
                self.turns.push((from.0 + steps * x.signum(), from.1 + steps * y.signum()));
            }
            self.turns.push(from);
        }
    }
}

struct Query<'a> {
    search: &'a mut Search,
    blocked: &'a Plane,
    goal: Cell,
    targets: &'a [Cell],
    /// The node being expanded, and its priority.
    parent: u32,
    bound: u64,
    work: u64,
}

impl Query<'_> {
    fn find(&mut self, most_work: u64) -> Option<Node> {
        while self.work <= most_work {
            let Reverse(key) = self.search.open.pop()?;
            (self.bound, self.parent) = (key >> NODE_BITS, !key as u32 % (1 << NODE_BITS));
            let slot = &mut self.search.nodes[self.parent as usize];
            let node = *slot;
            slot.is_open = false;
            if node.is_open {
                if self.is_target(unpack(node.cell)) {
                    return Some(node);
                }
                self.expand(node);
            }
        }
        None
    }

    #[inline]
    fn is_target(&self, cell: Cell) -> bool {
        cell.0.abs_diff(self.goal.0) <= 1 && self.targets.contains(&cell)
    }

    #[inline]
    fn priority(&self, cell: Cell, cost: u32) -> u64 {
        u64::from(cost) + u64::from(estimate(cell, self.goal))
    }

    fn push(&mut self, cell: Cell, (x, y): Cell, cost: u32) {
        let (heading, priority) = ((x as i8, y as i8), self.priority(cell, cost));
        let node = Node { cell: pack(cell), cost, parent: self.parent, heading, is_open: true };
        let Search { nodes, by_cell, open, .. } = &mut *self.search;
        let index = match by_cell.entry(node.cell) {
            Entry::Vacant(entry) => {
                nodes.push(node);
                *entry.insert(nodes.len() as u32 - 1)
            }
            Entry::Occupied(entry) => {
                let known = &mut nodes[*entry.get() as usize];
                if known.cost <= cost {
                    return;
                }
                *known = node;
                *entry.get()
            }
        };
        self.work += WORK_OF_NODE;
        open.push(Reverse(priority << NODE_BITS | u64::from(!index % (1 << NODE_BITS))));
    }

    fn expand(&mut self, node: Node) {
        let (cell, cost) = (unpack(node.cell), node.cost);
        match (i32::from(node.heading.0), i32::from(node.heading.1)) {
            (0, 0) => {
                for (x, y) in SIDES {
                    self.jump_straight(cell, (x, y), cost);
                    self.jump_diagonally(cell, (x - y, x + y), cost);
                }
            }
            (x, y) if x == 0 || y == 0 => {
                self.jump_straight(cell, (x, y), cost);
                for side in [(y, x), (-y, -x)] {
                    let beside = (cell.0 + side.0, cell.1 + side.1);
                    if self.blocked.get((beside.0 - x, beside.1 - y)) && !self.blocked.get(beside) {
                        self.jump_straight(cell, side, cost);
                        self.jump_diagonally(cell, (x + side.0, y + side.1), cost);
                    }
                }
            }
            (x, y) => {
                self.jump_straight(cell, (x, 0), cost);
                self.jump_straight(cell, (0, y), cost);
                self.jump_diagonally(cell, (x, y), cost);
            }
        }
    }

    /// Steps diagonally, jumping straight both ways from each tile. Once it leads away from the
    /// goal, the rest is left to a node of its own, which may never be expanded.
    fn jump_diagonally(&mut self, mut cell: Cell, (x, y): Cell, mut cost: u32) {
        let limit = self.bound + self.bound / 16;
        loop {
            let next = (cell.0 + x, cell.1 + y);
            let is_blocked = |cell| self.blocked.get(cell);
            if is_blocked(next) | is_blocked((next.0, cell.1)) | is_blocked((cell.0, next.1)) {
                return;
            }
            (cell, cost) = (next, cost + DIAGONAL);
            if self.is_target(cell) || self.priority(cell, cost) > limit {
                return self.push(cell, (x, y), cost);
            }
            self.jump_straight(cell, (x, 0), cost);
            self.jump_straight(cell, (0, y), cost);
        }
    }

    /// Makes a node of the next tile this way that is a target or is just past a wall's corner.
    /// A scan that gets longer than the whole path is expected to be ends in a node too.
    #[inline(always)]
    fn jump_straight(&mut self, cell: Cell, (x, y): Cell, cost: u32) {
        let is_row = y == 0;
        let lines = if is_row { &self.blocked.rows } else { &self.blocked.columns };
        let orient = |(column, row): Cell| if is_row { (column, row) } else { (row, column) };
        let ((at, line), most) =
            (orient(cell), (self.bound / u64::from(STRAIGHT)).min(LONGEST_SCAN) as i32);
        let (mut steps, mut is_wall) = scan(lines, line, at, x + y > 0, most);
        self.work += WORK_OF_SCAN + steps as u64 / 128;
        if line.abs_diff(orient(self.goal).1) <= 1 {
            for (target, target_line) in self.targets.iter().copied().map(orient) {
                let ahead = (target - at) * (x + y);
                if target_line == line && 0 < ahead && ahead < steps {
                    (steps, is_wall) = (ahead, false);
                }
            }
        }
        if !is_wall {
            let cell = (cell.0 + x * steps, cell.1 + y * steps);
            self.push(cell, (x, y), cost + steps as u32 * STRAIGHT);
        }
    }
}

/// The steps along a line to a wall, to where a wall beside it ends, or to some way past `most`.
/// Also returns whether it was a wall.
#[inline(always)]
fn scan(lines: &Lines, line: i32, mut at: i32, is_forward: bool, most: i32) -> (i32, bool) {
    let mut steps = 0;
    loop {
        let (to_wall, to_corner) = if is_forward {
            let [here, left, right] = [line, line - 1, line + 1].map(|it| lines.ahead(it, at));
            let corners = left << 1 & !left | right << 1 & !right;
            ((here & !1).trailing_zeros(), corners.trailing_zeros())
        } else {
            let [here, left, right] = [line, line - 1, line + 1].map(|it| lines.behind(it, at));
            let corners = left >> 1 & !left | right >> 1 & !right;
            ((here & u64::MAX >> 1).leading_zeros(), corners.leading_zeros())
        };
        let stop = to_wall.min(to_corner) as i32;
        if stop <= WINDOW {
            return (steps + stop, to_wall <= to_corner);
        }
        steps += WINDOW;
        if steps > most {
            return (steps, false);
        }
        at += if is_forward { WINDOW } else { -WINDOW };
    }
}
