//! Which tiles are connected: regions of floor, and the doors between them.
//!
//! A door's state is read when a query reaches it, so opening or locking one changes nothing here.
//! Regions' numbers depend on the order of past changes, and must not affect any answer.

use std::collections::{BTreeSet, btree_set};

use smallvec::SmallVec;

use crate::grid::{Grid, Plane, neighbours, pack, unpack};
use crate::{Cell, HashMap, Saved, Tile};

type Region = u32;
const UNLABELLED: Region = 0;
const MOST_DOORS_TRIED: u64 = 1024;

/// A region, and a packed door with which of its four sides the region is on.
type Link = (Region, u32);

/// Floor tiles that are side by side in one aligned word of a row.
#[derive(Clone, Copy)]
struct Run {
    row: i32,
    first: i32,
    last: i32,
}

impl Run {
    /// The run that holds a floor tile.
    fn at(solid: &Plane, (column, row): Cell) -> Self {
        let (floor, bit) = (!solid.rows.word(row, column), column & 63);
        let first = column + 1 - (floor << (63 - bit)).leading_ones() as i32;
        Self { row, first, last: column - 1 + (floor >> bit).trailing_ones() as i32 }
    }

    fn start(self) -> Cell {
        (self.first, self.row)
    }

    /// Visits a tile of each run that shares an edge with this one.
    fn for_each_adjacent(self, solid: &Plane, mut visit: impl FnMut(Cell)) {
        let ends = [(self.first - 1, self.row), (self.last + 1, self.row)];
        ends.into_iter().filter(|&it| !solid.get(it)).for_each(&mut visit);
        let span = u64::MAX << (self.first & 63) & u64::MAX >> (63 - (self.last & 63));
        for row in [self.row - 1, self.row + 1] {
            let floor = !solid.rows.word(row, self.first) & span;
            run_starts(floor).for_each(|bit| visit((self.first & !63 | bit, row)));
        }
    }
}

fn run_starts(floor: u64) -> impl Iterator<Item = i32> {
    let mut starts = floor & !(floor << 1);
    std::iter::from_fn(move || {
        let bit = (starts != 0).then_some(starts.trailing_zeros() as i32)?;
        starts &= starts - 1;
        Some(bit)
    })
}

/// Which of a word's runs holds `column`.
fn rank(floor: u64, column: i32) -> usize {
    ((floor & !(floor << 1)) << (63 - (column & 63))).count_ones() as usize - 1
}

#[derive(Clone)]
pub struct Regions {
    /// For each word of each row, the region of each of its runs.
    labels: Vec<SmallVec<[Region; 8]>>,
    words_in_row: usize,
    links: BTreeSet<Link>,
    last_region: Region,
}

impl Regions {
    pub fn new(width: u32, codes: &[u8], solid: &Plane) -> Self {
        let (width, height) = (width as i32, (codes.len() / width as usize) as i32);
        let words = (0..height).flat_map(|row| (0..width).step_by(64).map(move |at| (at, row)));
        let starts = |(at, row): Cell| run_starts(!solid.rows.word(row, at));
        let words_in_row = (width as usize).div_ceil(64);
        let mut labels = Vec::with_capacity(words_in_row * height as usize);
        labels.extend(words.clone().map(|word| starts(word).map(|_| UNLABELLED).collect()));
        let mut regions = Self { labels, words_in_row, links: BTreeSet::new(), last_region: 0 };
        let mut stack = Vec::new();
        for seed in words.flat_map(|it| starts(it).map(move |bit| (it.0 + bit, it.1))) {
            if regions.region(solid, seed) != UNLABELLED {
                continue;
            }
            regions.last_region += 1;
            let region = regions.last_region;
            *regions.region_mut(solid, seed) = region;
            stack.push(seed);
            while let Some(cell) = stack.pop() {
                Run::at(solid, cell).for_each_adjacent(solid, |next| {
                    if std::mem::replace(regions.region_mut(solid, next), region) == UNLABELLED {
                        stack.push(next);
                    }
                });
            }
        }
        let doors = (0..).zip(codes).filter(|&(_, &code)| code >= Tile::Open as u8);
        let links = doors.flat_map(|(at, _)| regions.links_of(solid, (at % width, at / width)));
        regions.links = links.collect();
        regions
    }

    fn word(&self, (column, row): Cell) -> usize {
        row as usize * self.words_in_row + column as usize / 64
    }

    fn region(&self, solid: &Plane, cell: Cell) -> Region {
        self.labels[self.word(cell)][rank(!solid.rows.word(cell.1, cell.0), cell.0)]
    }

    fn region_mut(&mut self, solid: &Plane, cell: Cell) -> &mut Region {
        let word = self.word(cell);
        &mut self.labels[word][rank(!solid.rows.word(cell.1, cell.0), cell.0)]
    }

    fn links_of(&self, solid: &Plane, door: Cell) -> impl Iterator<Item = Link> {
        let sides = (0..).zip(neighbours(door)).filter(|&(_, it)| !solid.get(it));
        sides.map(move |(side, it)| (self.region(solid, it), pack(door) << 2 | side))
    }

    /// Whether another change might run out of numbers, so that all must be labelled afresh.
    pub fn is_exhausted(&self) -> bool {
        self.last_region > Region::MAX - 4
    }

    /// Brings `grid` and the regions up to date with `tiles`, in which `cell` was `old`.
    pub fn change(&mut self, tiles: &Saved, grid: &mut Grid, cell: Cell, old: Tile) {
        let new = tiles.get(cell);
        let doors = neighbours(cell).into_iter().filter(|&it| tiles.get(it).is_door());
        for door in doors.clone().chain(old.is_door().then_some(cell)) {
            for link in self.links_of(&grid.solid, door).collect::<Vec<_>>() {
                self.links.remove(&link);
            }
        }
        let mut sides = neighbours(cell).to_vec();
        sides.retain(|&it| !grid.solid.get(it));
        let joined = (new == Tile::Floor).then(|| self.join(tiles, &grid.solid, sides.clone()));

        let (word, old_floor) = (self.word(cell), !grid.solid.rows.word(cell.1, cell.0));
        grid.set(cell, new);
        let labels = run_starts(!grid.solid.rows.word(cell.1, cell.0)).map(|bit| match joined {
            Some(region) if bit == cell.0 & 63 => region,
            _ => self.labels[word][rank(old_floor, bit)],
        });
        self.labels[word] = labels.collect();

        if old == Tile::Floor {
            for part in all_but_largest(&grid.solid, &sides).0 {
                self.last_region += 1;
                self.relabel(tiles, &grid.solid, &part, self.last_region);
            }
        }
        for door in doors.chain(new.is_door().then_some(cell)) {
            let links: Vec<_> = self.links_of(&grid.solid, door).collect();
            self.links.extend(links);
        }
    }

    /// Makes the regions of `sides` into one, and returns it.
    fn join(&mut self, tiles: &Saved, solid: &Plane, mut sides: Vec<Cell>) -> Region {
        sides.sort_by_key(|&it| self.region(solid, it));
        sides.dedup_by_key(|it| self.region(solid, *it));
        let (parts, Some(largest)) = all_but_largest(solid, &sides) else {
            self.last_region += 1;
            return self.last_region;
        };
        let region = self.region(solid, largest);
        parts.iter().for_each(|part| self.relabel(tiles, solid, part, region));
        region
    }

    fn relabel(&mut self, tiles: &Saved, solid: &Plane, runs: &[Run], region: Region) {
        for run in runs {
            let old = std::mem::replace(self.region_mut(solid, run.start()), region);
            for column in run.first..=run.last {
                for (side, door) in [2, 3, 0, 1].into_iter().zip(neighbours((column, run.row))) {
                    if tiles.get(door).is_door()
                        && self.links.remove(&(old, pack(door) << 2 | side))
                    {
                        self.links.insert((region, pack(door) << 2 | side));
                    }
                }
            }
        }
    }

    /// Whether a walker can get from `start`, which is not a wall, to `goal`. It gives up once
    /// `doors`, which counts those that it tries, reaches [`MOST_DOORS_TRIED`].
    ///
    /// The two ends take a door each in turn, so a house off a street of many doors costs few.
    pub fn connects(
        &self,
        grid: &Grid,
        start: Cell,
        goal: Cell,
        opens: bool,
        doors: &mut u64,
    ) -> Option<bool> {
        let (solid, blocked) = (&grid.solid, grid.blocked(opens));
        let node = |cell| match solid.get(cell) {
            true => Node::Door(pack(cell)),
            false => Node::Region(self.region(solid, cell)),
        };
        if start == goal || blocked.get(goal) {
            return Some(start == goal);
        }
        if blocked.get(start) {
            for exit in neighbours(start).into_iter().filter(|&it| !blocked.get(it)) {
                if self.connects(grid, exit, goal, opens, doors)? {
                    return Some(true);
                }
            }
            return Some(false);
        }
        let ends = [node(start), node(goal)];
        if ends[0] == ends[1] {
            return Some(true);
        }
        let mut seen_from = HashMap::with_capacity_and_hasher(28, Default::default());
        seen_from.extend([(ends[0], 0), (ends[1], 1)]);
        let mut frontiers = ends.map(|end| Frontier::new(end, start));
        let mut end = 0;
        while *doors < MOST_DOORS_TRIED {
            *doors += 1;
            let frontier = &mut frontiers[end];
            let door = match frontier.next_door(&self.links) {
                Some(door) => unpack(door),
                None => return Some(false),
            };
            if !blocked.get(door) {
                for next in neighbours(door).into_iter().filter(|&it| !blocked.get(it)).map(node) {
                    match seen_from.insert(next, end) {
                        None => frontier.queue.push(next),
                        Some(other) if other != end => return Some(true),
                        Some(_) => {}
                    }
                }
                // The other end may be in this very door, and have yet to take a step.
                if ends[1 - end] == Node::Door(pack(door)) {
                    return Some(true);
                }
            }
            end = 1 - end;
        }
        None
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Region(Region),
    Door(u32),
}

/// One end of a breadth-first search of regions and doors.
struct Frontier<'a> {
    queue: SmallVec<[Node; 16]>,
    taken: usize,
    /// A region's doors are taken outwards from the walker's row, to find a nearby gate early.
    middle: u32,
    above: btree_set::Range<'a, Link>,
    below: btree_set::Range<'a, Link>,
}

impl<'a> Frontier<'a> {
    fn new(node: Node, walker: Cell) -> Self {
        let (above, below) = Default::default();
        Self { queue: smallvec::smallvec![node], taken: 0, middle: pack(walker) << 2, above, below }
    }

    fn next_door(&mut self, links: &'a BTreeSet<Link>) -> Option<u32> {
        loop {
            let gap = |link: Option<&Link>| link.map_or(u32::MAX, |it| it.1.abs_diff(self.middle));
            let is_above = gap(self.above.clone().next_back()) < gap(self.below.clone().next());
            if let Some((_, door)) =
                if is_above { self.above.next_back() } else { self.below.next() }
            {
                return Some(door >> 2);
            }
            self.taken += 1;
            match *self.queue.get(self.taken - 1)? {
                Node::Door(door) => return Some(door),
                Node::Region(it) => {
                    self.above = links.range((it, 0)..(it, self.middle));
                    self.below = links.range((it, self.middle)..=(it, u32::MAX));
                }
            }
        }
    }
}

/// Floods from each of `seeds` in turn, a run at a time, until only one flood is left going.
/// Floods that meet become one. Returns the runs of those that ended, and the seed of the last.
fn all_but_largest(solid: &Plane, seeds: &[Cell]) -> (Vec<Vec<Run>>, Option<Cell>) {
    // Seeds are on different sides of a tile that isn't floor, so no two share a run.
    let runs = seeds.iter().map(|&seed| Run::at(solid, seed));
    let mut owners: HashMap<Cell, usize> = runs.clone().map(Run::start).zip(0..).collect();
    let mut floods: Vec<(Vec<Run>, usize)> = runs.map(|run| (vec![run], 0)).collect();
    let mut groups: Vec<usize> = (0..seeds.len()).collect();
    loop {
        let is_going = |it: &usize| floods[*it].1 < floods[*it].0.len();
        let going: SmallVec<[usize; 4]> = (0..seeds.len()).filter(is_going).collect();
        let largest = going.first().map_or(0, |&it| it);
        if going.iter().all(|&it| groups[it] == groups[largest]) {
            let mut parts = vec![Vec::new(); seeds.len()];
            for ((runs, _), &group) in floods.into_iter().zip(&groups) {
                if group != groups[largest] {
                    parts[group].extend(runs);
                }
            }
            parts.retain(|part| !part.is_empty());
            return (parts, seeds.get(largest).copied());
        }
        for flood in going {
            let (runs, done) = &mut floods[flood];
            *done += 1;
            runs[*done - 1].for_each_adjacent(solid, |cell| {
                let run = Run::at(solid, cell);
                let owner = *owners.entry(run.start()).or_insert_with(|| {
                    runs.push(run);
                    flood
                });
                let (theirs, ours) = (groups[owner], groups[flood]);
                groups.iter_mut().filter(|it| **it == theirs).for_each(|it| *it = ours);
            });
        }
    }
}
