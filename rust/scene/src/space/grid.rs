//! An index of what stands or moves on a plane, for finding the nearest.
//!
//! An entry is filed in one cell, and stays there until it is some way outside. So a walker costs
//! nothing as it moves, and seldom changes cells. The grid wraps around, and grows with its entries
//! and not with the plane. Each answer is exact, so none of this shows in a scene.

use foldhash::HashMap;

use crate::space::Only;
use crate::space::cells::Cells;
use crate::space::tree::Trees;
use crate::timers::Wheel;
use crate::value::{Point, between};

/// A cell with more entries than this gets trees, once it has been scanned this often unchanged.
const CROWDED: usize = 96;
const SCANS_BEFORE_TREES: u32 = 6;
/// A search for more than this many of a group scans even a crowded cell.
const MOST_FROM_A_TREE: usize = 256;

pub const ALL: usize = usize::MAX;

/// A standpoint or a way across the plane.
pub trait Path: Copy {
    /// How far outside its cell an entry may be, as a share of the cell's width.
    const SLACK: f64;

    fn at(&self, now: i64) -> Point;

    /// A tick until which it will stay in a rectangle that it is in now, unless it always will.
    fn stays_until(&self, _now: i64, _low: Point, _high: Point) -> Option<i64> {
        None
    }
}

impl Path for Point {
    const SLACK: f64 = 0.0;

    #[inline(always)]
    fn at(&self, _: i64) -> Point {
        *self
    }
}

#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct Entry<P> {
    pub path: P,
    /// Of two that are equally near, the lower key comes first.
    pub key: u64,
    /// A small number, by which it is changed and removed.
    pub id: u32,
    pub group: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Found {
    pub metres: f64,
    pub key: u64,
    pub id: u32,
    pub group: u32,
}

impl Found {
    #[inline(always)]
    pub fn rank(&self) -> (u64, u64) {
        (self.metres.to_bits(), self.key)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Search {
    pub radius: f64,
    /// The most that are given in all, and of any one group.
    pub most: usize,
    pub each: usize,
    pub only: Only,
    pub skip: Option<u32>,
}

impl Search {
    pub fn within(radius: f64, most: usize) -> Self {
        Self { radius, most, each: ALL, only: Only::Any, skip: None }
    }

    /// Puts what has been found in order, and cuts it to the limits.
    #[inline]
    pub fn trim(&self, found: &mut Vec<Found>) {
        found.sort_unstable_by_key(Found::rank);
        self.limit(found);
    }

    #[inline]
    pub fn limit(&self, found: &mut Vec<Found>) {
        if self.each < found.len().min(self.most) {
            let (mut few, mut many) = ([0_u32; 64], None::<HashMap<u32, u32>>);
            found.retain(|it| {
                let count = match few.get_mut(it.group as usize) {
                    Some(count) => count,
                    None => many.get_or_insert_default().entry(it.group).or_default(),
                };
                *count += 1;
                *count as usize <= self.each
            });
        }
        found.truncate(self.most);
    }
}

#[derive(Clone, Copy)]
struct Filing {
    column: i32,
    row: i32,
    /// Its place in its cell, or [`NOWHERE`].
    place: u32,
    /// The low half of the tick at which it is to be filed again.
    due: u32,
}

const NOWHERE: u32 = u32::MAX;

struct Crowd {
    tick: i64,
    scans: u32,
    trees: Option<Trees>,
}

pub struct Grid<P> {
    /// A power of two, so that its inverse is exact.
    cell_size: f64,
    cells_a_metre: f64,
    /// The grid is 2 to this power cells wide and high.
    bits: u32,
    cells: Cells<Entry<P>>,
    len: usize,
    filings: Vec<Filing>,
    leaving: Wheel<u32>,
    crowds: HashMap<usize, Crowd>,
}

impl<P: Path> Grid<P> {
    pub fn new(cell_size: f64) -> Self {
        let (filings, leaving, crowds) = Default::default();
        Self {
            cell_size,
            cells_a_metre: 1.0 / cell_size,
            bits: 0,
            cells: Cells::new(0),
            len: 0,
            filings,
            leaving,
            crowds,
        }
    }

    /// Files all its entries again, in cells of that size.
    pub fn resize(&mut self, cell_size: f64, now: i64) {
        if cell_size != self.cell_size {
            let old = std::mem::replace(self, Self::new(cell_size));
            old.cells.iter().for_each(|&it| self.insert(it, now));
        }
    }

    #[inline(always)]
    fn line(&self, coordinate: f64) -> i32 {
        // The offset makes the cast round down. No plane is wide enough to outrun it.
        const OFFSET: i64 = 1 << 24;
        let scaled = (coordinate * self.cells_a_metre).clamp(-1e7, 1e7);
        ((scaled + OFFSET as f64) as i64 - OFFSET) as i32
    }

    #[inline(always)]
    fn cell(&self, column: i32, row: i32) -> usize {
        // In blocks of 16 by 16, so that a search stays in few pages of memory.
        let [column, row] = [column, row].map(|it| (it & ((1 << self.bits) - 1)) as usize);
        (row & !15) << self.bits | (column & !15) << 4 | (row & 15) << 4 | column & 15
    }

    #[inline(always)]
    fn place_of(&self, id: u32) -> Option<(usize, usize)> {
        let it = self.filings.get(id as usize).filter(|it| it.place != NOWHERE)?;
        Some((self.cell(it.column, it.row), it.place as usize))
    }

    /// The ids of the entries that are outside a rectangle, in the order of their keys.
    pub fn outside(&self, now: i64, low: Point, high: Point) -> Vec<u32> {
        let is_inside = |(x, y)| (low.0..=high.0).contains(&x) && (low.1..=high.1).contains(&y);
        let slack = P::SLACK * self.cell_size + 1e-3;
        let inner = |low: f64, high: f64| self.line(low + slack) + 1..self.line(high - slack);
        let (columns, rows) = (inner(low.0, high.0), inner(low.1, high.1));
        let at_edges = self.filings.iter().filter(|it| {
            it.place != NOWHERE && !(columns.contains(&it.column) && rows.contains(&it.row))
        });
        let entries =
            at_edges.map(|it| &self.cells[self.cell(it.column, it.row)][it.place as usize]);
        let found = entries.filter(|it| !is_inside(it.path.at(now)));
        let mut found: Vec<_> = found.map(|it| (it.key, it.id)).collect();
        found.sort_unstable();
        found.into_iter().map(|it| it.1).collect()
    }

    /// Adds an entry, or replaces the one with its id.
    pub fn insert(&mut self, entry: Entry<P>, now: i64) {
        self.remove(entry.id);
        if self.len >= self.cells.count() * 2 {
            self.grow();
        }
        let (x, y) = entry.path.at(now);
        let nowhere = Filing { column: 0, row: 0, place: NOWHERE, due: 0 };
        self.filings.resize(self.filings.len().max(entry.id as usize + 1), nowhere);
        self.filings[entry.id as usize] =
            Filing { column: self.line(x), row: self.line(y), ..nowhere };
        self.file(entry);
        self.len += 1;
        self.watch(entry.id, &entry.path, now);
    }

    fn file(&mut self, entry: Entry<P>) {
        let Filing { column, row, .. } = self.filings[entry.id as usize];
        let cell = self.cell(column, row);
        self.changed(cell);
        self.filings[entry.id as usize].place = self.cells.push(cell, entry) as u32;
    }

    #[cold]
    fn grow(&mut self) {
        self.bits += if self.bits == 0 { 4 } else { 1 };
        self.crowds.clear();
        for &entry in std::mem::replace(&mut self.cells, Cells::new(1 << (2 * self.bits))).iter() {
            self.file(entry);
        }
    }

    pub fn remove(&mut self, id: u32) -> Option<Entry<P>> {
        let (cell, place) = self.place_of(id)?;
        self.changed(cell);
        let entry = self.cells.swap_remove(cell, place);
        if let Some(moved) = self.cells[cell].get(place) {
            self.filings[moved.id as usize].place = place as u32;
        }
        (self.filings[id as usize].place, self.len) = (NOWHERE, self.len - 1);
        Some(entry)
    }

    #[inline(always)]
    fn changed(&mut self, cell: usize) {
        if !self.crowds.is_empty() {
            self.crowds.remove(&cell);
        }
    }

    /// Gives an entry a path that begins where it is.
    #[inline]
    pub fn redirect(&mut self, id: u32, path: P, now: i64) {
        let Some((cell, place)) = self.place_of(id) else { return };
        if !self.crowds.is_empty() && self.cells[cell][place].path.at(now) != path.at(now) {
            self.crowds.remove(&cell);
        }
        self.cells[cell][place].path = path;
        self.watch(id, &path, now);
    }

    pub fn regroup(&mut self, id: u32, group: u32) {
        if let Some((cell, place)) = self.place_of(id) {
            self.cells[cell][place].group = group;
            self.changed(cell);
        }
    }

    /// Sees to it that an entry is filed again before it is too far from its cell.
    #[inline]
    fn watch(&mut self, id: u32, path: &P, now: i64) {
        let (filing, size) = (&mut self.filings[id as usize], self.cell_size);
        let (x, y) = (f64::from(filing.column) * size, f64::from(filing.row) * size);
        let slack = P::SLACK * size;
        let (low, high) = ((x - slack, y - slack), (x + size + slack, y + size + slack));
        // Looking early is harmless, and keeps each entry of the wheel within one lap.
        let due = path.stays_until(now, low, high).map(|it| it.clamp(now + 1, now + 2000));
        filing.due = due.unwrap_or(now) as u32;
        if let Some(due) = due {
            self.leaving.add(due, id);
        }
    }

    /// Call it at each tick, before any search.
    pub fn advance(&mut self, now: i64) {
        let leaving = self.leaving.take(now);
        for (place, &id) in leaving.iter().enumerate() {
            leaving.get(place + 12).into_iter().for_each(|&it| self.prefetch_filing(it));
            leaving.get(place + 8).into_iter().for_each(|&it| self.prefetch_cell(it));
            leaving.get(place + 4).into_iter().for_each(|&it| self.prefetch_entry(it));
            if self.filings[id as usize].due == now as u32
                && let Some(entry) = self.remove(id)
            {
                self.insert(entry, now);
            }
        }
    }

    /// Starts loading where an entry is filed, which `prefetch_cell` needs.
    #[inline(always)]
    pub fn prefetch_filing(&self, id: u32) {
        enliven_core::prefetch_early(self.filings.as_ptr().wrapping_add(id as usize));
    }

    #[inline(always)]
    pub fn prefetch_cell(&self, id: u32) {
        if let Some((cell, _)) = self.place_of(id) {
            self.cells.prefetch_list(cell);
        }
    }

    #[inline(always)]
    pub fn prefetch_entry(&self, id: u32) {
        if let Some((cell, place)) = self.place_of(id) {
            self.cells.prefetch_item(cell, place);
        }
    }

    /// Starts loading what a search will read: its cells or, once those are in, their entries.
    #[inline(always)]
    pub fn prefetch_around(&self, centre: Point, radius: f64, has_cells: bool) {
        let reach = (radius + P::SLACK * self.cell_size).min(1.25 * self.cell_size);
        let lines = |at: f64| self.line(at - reach)..self.line(at + reach) + 1;
        let columns = lines(centre.0);
        for row in lines(centre.1).filter(|_| self.len > 0) {
            if has_cells {
                columns.clone().for_each(|it| self.cells.prefetch_items(self.cell(it, row)));
            } else {
                self.cells.prefetch_list(self.cell(columns.start, row));
                self.cells.prefetch_list(self.cell(columns.end - 1, row));
            }
        }
    }

    /// Adds to `found`, which must be empty, what a search finds, nearest first.
    #[inline]
    pub fn search(&mut self, centre: Point, now: i64, search: &Search, found: &mut Vec<Found>) {
        self.search_where(centre, now, search, |_| true, found);
    }

    /// As `search`, among the entries at points that it `admits`.
    #[inline]
    pub fn search_where(
        &mut self,
        centre: Point,
        now: i64,
        search: &Search,
        admits: impl Fn(Point) -> bool,
        found: &mut Vec<Found>,
    ) {
        // A wide search for a few begins narrow, and is over as soon as it has them.
        let mut radius = if search.most == ALL { search.radius } else { 2.0 * self.cell_size };
        loop {
            let narrower = Search { radius: radius.min(search.radius), ..*search };
            let is_whole = self.gather(centre, now, &narrower, &admits, found);
            search.trim(found);
            if radius >= search.radius || found.len() == search.most {
                return;
            }
            found.clear();
            radius = if is_whole { search.radius } else { 4.0 * radius };
        }
    }

    /// Returns whether it has looked in every cell.
    fn gather(
        &mut self,
        centre: Point,
        now: i64,
        search: &Search,
        admits: &impl Fn(Point) -> bool,
        found: &mut Vec<Found>,
    ) -> bool {
        if self.len == 0 {
            return true;
        }
        let (reach, last) =
            (search.radius + P::SLACK * self.cell_size + 1e-3, (1 << self.bits) - 1);
        let lines = |at: f64| (self.line(at - reach), self.line(at + reach));
        let [(left, right), (top, bottom)] = [lines(centre.0), lines(centre.1)];
        let mut limit = 512;
        for row in top..=bottom.min(top + last) {
            for column in left..=right.min(left + last) {
                let cell = self.cell(column, row);
                if self.cells[cell].len() > CROWDED
                    && self.search_trees(cell, centre, now, search, admits, found)
                {
                    continue;
                }
                for entry in &self.cells[cell] {
                    // Whether an entry is in range can't be predicted, so nothing branches on it.
                    let (at, Entry { key, id, group, .. }) = (entry.path.at(now), *entry);
                    let metres = between(at, centre);
                    let is_wanted = (metres <= search.radius)
                        & (Some(id) != search.skip)
                        & search.only.has(group);
                    found.push(Found { metres, key, id, group });
                    found.truncate(found.len() - usize::from(!(is_wanted && admits(at))));
                    if found.len() >= limit {
                        search.trim(found);
                        limit = limit.max(4 * found.len());
                    }
                }
            }
        }
        right - left >= last && bottom - top >= last
    }

    /// Returns false if the cell is better scanned.
    #[cold]
    fn search_trees(
        &mut self,
        cell: usize,
        centre: Point,
        now: i64,
        search: &Search,
        admits: &dyn Fn(Point) -> bool,
        found: &mut Vec<Found>,
    ) -> bool {
        if search.most.min(search.each) > MOST_FROM_A_TREE && search.only == Only::Any {
            return false;
        }
        let tick = if P::SLACK > 0.0 { now } else { 0 };
        let crowd = self.crowds.entry(cell).or_insert(Crowd { tick, scans: 0, trees: None });
        if crowd.tick != tick {
            *crowd = Crowd { tick, scans: 0, trees: None };
        }
        if crowd.scans < SCANS_BEFORE_TREES {
            crowd.scans += 1;
            return false;
        }
        let standing = |it: &Entry<P>| Entry {
            path: it.path.at(now),
            key: it.key,
            id: it.id,
            group: it.group,
        };
        let trees = crowd
            .trees
            .get_or_insert_with(|| Trees::of(self.cells[cell].iter().map(standing).collect()));
        trees.search(centre, search, admits, found);
        true
    }
}
