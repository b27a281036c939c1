//! Turns a search's tiles into a route: corners at doors, straight legs between, and an early end.

use smallvec::{SmallVec, smallvec};

use crate::grid::neighbours;
use crate::line::{Fixed, ONE, Segment};
use crate::map::{distance, lerp};
use crate::{Cell, Map, Point, Search};

/// The corners of a path after its start. The last is its end.
pub type Route = SmallVec<[Point; 8]>;

/// How far a leg keeps from the corners of walls and doors that it passes.
const CLEARANCE: i64 = ONE / 8;

/// Work, in units of about 10 ns.
const WORK_OF_QUERY: u64 = 3;
const WORK_OF_REACHING: u64 = 20;
const WORK_OF_DOOR: u64 = 6;
const WORK_OF_LINE: u64 = 4;
/// After this much, a rough search takes over. A map 512 tiles wide hardly ever needs it.
const MOST_EXACT_WORK: u64 = 800_000;
const BLOCKS_IN_A_STRETCH: usize = 6;

impl Map {
    /// A route from `start` to `goal`, or `None` if there is none, and the work that it took.
    ///
    /// With a `within` of 0 the route ends at `goal`. Otherwise it ends at the first point that is
    /// within so many metres of `goal` and sees it, with sight tested every half tile, and is empty
    /// if `start` is such a point. `goal` may then be in a wall or a shut door. Sight through an open
    /// door doesn't count, since the door may close.
    ///
    /// A walker that `opens` passes closed doors. Each door on the way, open or not, has a corner
    /// in it, and no other leg touches a door. The points before and after that corner are in tiles
    /// that share an edge with the door. The one before may be `start`, and either may be in
    /// another door. `start` may be in a door of any kind.
    ///
    /// With no doors, a route between tiles' centres is at most a tenth longer than the best in
    /// eight directions, unless that takes over 800,000 units of work to find. It is then a rough one.
    ///
    /// Work is a count of steps, weighted so that a unit takes about 10 ns.
    pub fn path(
        &self,
        search: &mut Search,
        start: Point,
        goal: Point,
        within: f64,
        opens: bool,
    ) -> (Option<Route>, u32) {
        let (work, most_work) = (WORK_OF_QUERY, u64::MAX);
        let mut planner = Planner { map: self, start, goal, within, work, most_work };
        let route = planner.plan(search, opens);
        (route, planner.work.try_into().unwrap_or(u32::MAX))
    }

    /// The same as [`path`](Self::path) to exactly `goal`, unless the search takes over
    /// `most_work`. It then gives up, and returns `None`.
    pub fn path_within(
        &self,
        search: &mut Search,
        (start, goal): (Point, Point),
        opens: bool,
        most_work: u64,
    ) -> Option<Option<Route>> {
        let (within, work) = (0.0, WORK_OF_QUERY);
        let mut planner = Planner { map: self, start, goal, within, work, most_work };
        let route = planner.plan(search, opens);
        (route.is_some() || planner.work <= most_work).then_some(route)
    }
}

struct Planner<'a> {
    map: &'a Map,
    start: Point,
    goal: Point,
    within: f64,
    work: u64,
    most_work: u64,
}

/// A tile on the way. Straightening never skips one that `is_kept`.
struct Waypoint {
    cell: Cell,
    is_kept: bool,
}

impl Planner<'_> {
    fn plan(&mut self, search: &mut Search, opens: bool) -> Option<Route> {
        let map = self.map;
        let (from, to) = (map.locate(self.start)?, map.locate(self.goal)?);
        let (start, goal, stops_short) = (from.cell(), to.cell(), self.within > 0.0);
        if map.is_wall(start) {
            return None;
        }
        if stops_short && self.has_arrived(self.start) {
            return Some(Route::new());
        }
        let end = if stops_short { self.near_part(self.start, self.goal).0 } else { self.goal };
        let last = map.locate(end)?;
        if (last.cell() == start || self.is_straight(from, last))
            && (!stops_short || self.has_arrived(end))
        {
            return Some(smallvec![end]);
        }

        let blocked = map.grid.blocked(opens);
        let mut targets: SmallVec<[Cell; 4]> = smallvec![goal];
        if stops_short && blocked.get(goal) && goal != start {
            targets = neighbours(goal).into();
            targets.retain(|&mut it| distance(self.end_in(it), self.goal) <= self.within);
        }
        self.work += WORK_OF_REACHING * targets.len() as u64;
        let doors = &mut 0;
        targets.retain(|&mut it| {
            map.regions.connects(&map.grid, start, it, opens, doors) != Some(false)
        });
        self.work += WORK_OF_DOOR * *doors;
        if targets.is_empty() {
            return None;
        }
        let most_work = self.work_left().min(MOST_EXACT_WORK);
        let (is_found, work) = search.run(blocked, start, goal, &targets, most_work);
        self.work += work;
        if !is_found.unwrap_or_else(|| self.search_roughly(search, start, &targets, opens)) {
            return None;
        }
        let steps = |it: &[Cell]| it[0].0.abs_diff(it[1].0).max(it[0].1.abs_diff(it[1].1));
        self.work += search.turns.windows(2).map(|it| u64::from(steps(it))).sum::<u64>() / 2;
        if self.work > self.most_work {
            return None;
        }
        let waypoints = self.waypoints(&search.turns);
        let mut route = self.straighten(from, &waypoints, self.end_in(search.turns[0]))?;
        if stops_short {
            self.cut_short(&mut route);
        }
        Some(route)
    }

    fn work_left(&self) -> u64 {
        self.most_work.saturating_sub(self.work)
    }

    /// Finds a way through blocks, and then searches from each few of them to the next.
    fn search_roughly(
        &mut self,
        search: &mut Search,
        start: Cell,
        targets: &[Cell],
        opens: bool,
    ) -> bool {
        let (goal, blocked) = (self.map.cell_of(self.goal), self.map.grid.blocked(opens));
        let mut blocks = self.map.blocks(goal, opens);
        let way = blocks.find(start, targets, self.work_left());
        self.work += blocks.work;
        let Some(way) = way else { return false };
        let (mut turns, mut end) = (Vec::new(), None);
        // The last stretch has a few blocks too, since the way may enter the last one badly.
        let starts = &way[..way.len().saturating_sub(BLOCKS_IN_A_STRETCH / 2).max(1)];
        for &from in starts.iter().step_by(BLOCKS_IN_A_STRETCH).rev() {
            let (is_found, work) = match end.replace(from) {
                Some(end) => search.run(blocked, from, end, &[end], self.work_left()),
                None => search.run(blocked, from, goal, targets, self.work_left()),
            };
            self.work += work;
            if is_found.is_none() {
                return false;
            }
            turns.append(&mut search.turns);
        }
        search.turns = turns;
        true
    }

    /// The goal, or for a tile that shares an edge with the goal's, its nearest point to the goal.
    fn end_in(&self, cell: Cell) -> Point {
        if cell == self.map.cell_of(self.goal) {
            return self.goal;
        }
        let (centre, half) = (self.map.centre(cell.0, cell.1), self.map.tile_size() * 0.499);
        let nearest = |goal: f64, centre: f64| goal.clamp(centre - half, centre + half);
        (nearest(self.goal.0, centre.0), nearest(self.goal.1, centre.1))
    }

    fn is_straight(&mut self, a: Fixed, b: Fixed) -> bool {
        let segment = Segment::new(&self.map.grid.solid, a, b);
        self.work += WORK_OF_LINE + u64::from(segment.line_count()) / 4;
        !segment.touches(CLEARANCE, false)
    }

    fn has_arrived(&mut self, point: Point) -> bool {
        let distance = distance(point, self.goal);
        if distance > self.within {
            return false;
        }
        self.work += WORK_OF_LINE + (distance / self.map.tile_size()) as u64 / 16;
        self.map.sees_without_doors(point, self.goal)
    }

    /// The tiles after the start where the way turns, those of doors and on each side of them, and
    /// the two next to its ends, which may be far from their tiles' centres.
    fn waypoints(&mut self, turns: &[Cell]) -> SmallVec<[Waypoint; 32]> {
        let is_door = |cell| self.map.grid.solid.get(cell);
        let (mut cell, end) = (turns[turns.len() - 1], turns[0]);
        let mut waypoints: SmallVec<[Waypoint; 32]> = SmallVec::new();
        let (mut heading, mut steps) = ((0, 0), 0);
        for &turn in turns.iter().rev() {
            while cell != turn {
                let mut step = ((turn.0 - cell.0).signum(), (turn.1 - cell.1).signum());
                let next = (cell.0 + step.0, cell.1 + step.1);
                let sides = [(next.0, cell.1), (cell.0, next.1)];
                let is_kept = is_door(cell) | is_door(next) | is_door(sides[0]) | is_door(sides[1]);
                if steps > 0 && (is_kept || step != heading || steps == 1 || next == end) {
                    waypoints.push(Waypoint { cell, is_kept: false });
                }
                if is_kept {
                    // A diagonal step becomes two, so that doors are entered and left squarely.
                    let is_diagonal = step.0 != 0 && step.1 != 0;
                    let side = is_diagonal.then(|| sides[usize::from(is_door(sides[0]))]);
                    waypoints.extend(side.map(|cell| Waypoint { cell, is_kept: false }));
                    step = (0, 0);
                }
                (cell, heading, steps) = (next, step, steps + 1);
            }
        }
        waypoints.push(Waypoint { cell: end, is_kept: true });
        let mut before = turns[turns.len() - 1];
        for at in 0..waypoints.len() {
            let (cell, after) = (waypoints[at].cell, waypoints.get(at + 1).map(|it| it.cell));
            waypoints[at].is_kept |= is_door(before) || is_door(cell) || after.is_some_and(is_door);
            before = cell;
        }
        waypoints
    }

    /// Drops each waypoint that a straight leg can skip. The last is replaced by `end`.
    fn straighten(&mut self, start: Fixed, waypoints: &[Waypoint], end: Point) -> Option<Route> {
        let (mut route, mut corner, last) = (Route::new(), start, self.map.locate(end)?);
        let mut loose: SmallVec<[usize; 8]> = SmallVec::new();
        for (at, pair) in waypoints.windows(2).enumerate() {
            let next = if at + 2 == waypoints.len() { last } else { Fixed::centre(pair[1].cell) };
            let Waypoint { cell, is_kept } = pair[0];
            if is_kept || !self.is_straight(corner, next) {
                if !is_kept && !self.map.grid.solid.is_at_corner(cell) {
                    loose.push(route.len());
                }
                corner = Fixed::centre(cell);
                route.push(self.map.centre(cell.0, cell.1));
            }
        }
        route.push(end);
        loose.into_iter().for_each(|at| self.tighten(&mut route, at));
        Some(route)
    }

    /// Moves a corner that is in the open along one of its legs and then the other, as far as the
    /// way stays straight. Otherwise a small obstacle would be passed at 45 degrees from afar.
    fn tighten(&mut self, route: &mut Route, at: usize) {
        let (before, after) = (if at == 0 { self.start } else { route[at - 1] }, route[at + 1]);
        for (mut limit, other) in [(after, before), (before, after)] {
            while distance(route[at], limit) > 2.0 * self.map.tile_size() {
                let middle = lerp(route[at], limit, 0.5);
                match self.map.locate(middle).zip(self.map.locate(other)) {
                    Some((a, b)) if self.is_straight(a, b) => route[at] = middle,
                    _ => limit = middle,
                }
            }
        }
    }

    /// The ends of the part of a leg that is near enough to the goal, or else its nearest point.
    fn near_part(&self, a: Point, b: Point) -> (Point, Point) {
        let length = distance(a, b);
        if length == 0.0 {
            return (a, b);
        }
        let (x, y) = ((b.0 - a.0) / length, (b.1 - a.1) / length);
        let to_goal = (self.goal.0 - a.0, self.goal.1 - a.1);
        let (along, aside) = (to_goal.0 * x + to_goal.1 * y, to_goal.0 * y - to_goal.1 * x);
        // A little less, so that rounding leaves the point inside.
        let radius = (self.within - self.map.tile_size() * 1e-6).max(0.0);
        let half = (radius * radius - aside * aside).max(0.0).sqrt();
        let point = |metres: f64| lerp(a, b, (metres / length).clamp(0.0, 1.0));
        (point(along - half), point(along + half))
    }

    /// Ends the route where it first arrives.
    fn cut_short(&mut self, route: &mut Route) {
        let mut corner = self.start;
        for at in 0..route.len() {
            let (first, last) = self.near_part(corner, route[at]);
            let steps = (2.0 * distance(first, last) / self.map.tile_size()) as u32 + 1;
            let mut points =
                (0..=steps).map(|it| lerp(first, last, f64::from(it) / f64::from(steps)));
            if let Some(end) = points.find(|&it| self.has_arrived(it)) {
                // A door that the route ends in still has only one corner.
                let replaces_corner = at > 0
                    && self.map.cell_of(end) == self.map.cell_of(corner)
                    && (end == corner || self.map.at(end).is_door());
                route.truncate(at - usize::from(replaces_corner));
                return route.push(end);
            }
            corner = route[at];
        }
    }
}
