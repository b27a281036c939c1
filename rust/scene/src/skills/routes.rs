//! Walking on a map: from corner to corner, through doors, and to a spot that is free.

use enliven_map::{Cell, Map, Route, Tile};
use smallvec::SmallVec;

use crate::records::{Id, RunId, Who};
use crate::scene::Scene;
use crate::space::grid::{ALL, Path, Search};
use crate::space::walls::LONGEST_LEG;
use crate::space::{DEAD, Layer, Leg};
use crate::table::Handle;
use crate::value::{Point, Position, between};

/// The map's units of work that searches may take in a second of the game.
const WORK_IN_A_SECOND: u64 = 12_000_000;
/// Of those that have to wait, so many try again at each of the next ticks.
const RETRIES_IN_A_TICK: u32 = 256;

/// Metres between two that stand still.
const SPACING: f64 = 0.7;
/// How near one goes to what it can't stand on, such as a well.
const BESIDE: f64 = 0.9;
/// How far from its goal one stops in a crowd, unless it has to be in reach.
pub const FARTHEST_SPOT: f64 = 5.0;
const MOST_NEIGHBOURS: usize = 96;
/// Farther than a dash, which is the one way through a door with no corner at it.
const NEAR_A_DOOR: f64 = 13.0;
const TWELFTHS: [Point; 3] = [(1.0, 0.0), (0.866, 0.5), (0.5, 0.866)];

pub enum Walking {
    /// It is to be looked at again at this tick.
    Until(i64),
    Arrived,
    Blocked,
}

/// Where a walker is going. It aims to get `within` so many metres, and `at_most` will do.
#[derive(Clone, Copy)]
pub struct Goal {
    pub at: Position,
    pub within: f64,
    pub at_most: f64,
}

impl Scene {
    /// A menace doesn't.
    pub(crate) fn opens_doors(&self, who: Who) -> bool {
        !self.beings[who].is_menace
    }

    /// Those that it has yet to pass, after the end of its leg.
    pub fn corners(&self, who: Who) -> impl Iterator<Item = Point> {
        self.beings[who].rarities.iter().flat_map(|it| it.route.iter().rev().copied())
    }

    /// A step's `within`, widened if its target can't be stood on.
    #[inline]
    pub(crate) fn standing_off(&self, within: f64, (at, id): (Position, Option<Id>)) -> f64 {
        let (Some(map), Some(id)) = (self.walls(), id) else { return within };
        match id {
            _ if !map.can_stand(at.point()) => within.max(1.25 * map.tile_size()),
            Id::Thing(it) if !self.kind(it).portable && self.kind(it).uses != 0 => {
                within.max(BESIDE)
            }
            _ => within,
        }
    }

    pub(crate) fn renew_path_budget(&mut self) {
        let budget = WORK_IN_A_SECOND / self.rate() as u64;
        self.space.spent = (self.space.spent.0.saturating_sub(budget), 0);
    }

    /// The tick at which to try again, if this tick's searches have used their budget.
    fn wait_for_budget(&mut self) -> Option<i64> {
        let (budget, now) = (WORK_IN_A_SECOND / self.rate() as u64, self.now());
        let (work, waiting) = &mut self.space.spent;
        (*work >= budget).then(|| {
            *waiting = waiting.saturating_add(1);
            now + (*work / budget).min(1 << 20) as i64 + i64::from(*waiting / RETRIES_IN_A_TICK)
        })
    }

    fn search_route(&mut self, who: Who, here: Point, goal: Goal) -> Option<Route> {
        let (opens, space) = (self.opens_doors(who), &mut self.space);
        let map = space.map.as_ref()?;
        // Only a goal in a wall or a shut door can be in reach from farther off, and not from near.
        let has_two = goal.within < goal.at_most && !map.can_stand(goal.at.point());
        [goal.within, goal.at_most].into_iter().take(1 + usize::from(has_two)).find_map(|within| {
            let (route, work) = map.path(&mut space.scratch, here, goal.at.point(), within, opens);
            space.spent.0 = space.spent.0.saturating_add(work.into());
            route
        })
    }

    /// Sets it on the next leg of its way, which it finds first if need be.
    pub(crate) fn walk(&mut self, run: RunId, here: Point, goal: Goal, speed: f64) -> Walking {
        let (who, aim) = (self.runs[run].actor, self.runs[run].aim);
        let leg = self.beings[who].leg;
        // A target that is far off can move a little before the way is worth finding again.
        let is_current = aim.is_some_and(|it| {
            it == goal.at || self.has_farther_to_go(who, here, 8.0 * it.distance(goal.at))
        });
        if is_current && here != leg.to {
            return Walking::Until(self.after(between(here, leg.to) / speed));
        }
        if let Some(tick) = is_current.then(|| self.next_leg(who, here, speed)).flatten() {
            return Walking::Until(tick);
        }
        let is_straight = self.walls().is_some_and(|it| it.is_clear(here, goal.at.point()));
        if let Some(tick) = (!is_straight).then(|| self.wait_for_budget()).flatten() {
            self.halt(who);
            self.runs[run].aim = None;
            self.allow_until(run, tick + 1);
            return Walking::Until(tick);
        }
        let Some(route) = self.search_route(who, here, goal) else { return Walking::Blocked };
        if route.is_empty() {
            return Walking::Arrived;
        }
        let legs = std::iter::once(&here).chain(&route).zip(&route);
        let seconds = legs.map(|(&from, &to)| between(from, to)).sum::<f64>() / speed;
        // A chase gets no more time for a target that runs, but it does for a way that has closed.
        if aim.is_none() || is_current {
            self.allow_until(run, self.after(4.0 * seconds) + 2 * route.len() as i64);
        }
        let it = &mut self.runs[run];
        (it.aim, it.has_spot) = (Some(goal.at), false);
        self.beings[who].rarities_mut().route = route.into_iter().rev().collect();
        self.next_leg(who, here, speed).map_or(Walking::Blocked, Walking::Until)
    }

    /// Whether it has corners to pass, and more than so many metres.
    fn has_farther_to_go(&self, who: Who, here: Point, mut metres: f64) -> bool {
        let mut from = self.beings[who].leg.to;
        metres -= between(here, from);
        self.corners(who).any(|to| {
            metres -= between(std::mem::replace(&mut from, to), to);
            metres < 0.0
        })
    }

    /// Puts off the tick at which a chase is given up.
    fn allow_until(&mut self, run: RunId, tick: i64) {
        let it = &mut self.runs[run];
        if it.step.is_untimed() {
            it.deadline = it.deadline.map(|it| it.max(tick));
        }
    }

    /// Returns the tick at which it will get there, unless it has no corner that it can go to.
    fn next_leg(&mut self, who: Who, here: Point, speed: f64) -> Option<i64> {
        let corner = self.corners(who).next()?;
        self.close_doors(who, Some(here));
        let map = self.walls()?;
        if !map.can_stand(corner) && map.at(corner) == Tile::Closed && self.opens_doors(who) {
            let door = map.cell_of(corner);
            self.put_tile(door, Tile::Open).ok()?;
            self.beings[who].rarities_mut().doors.push(door);
        }
        let share = LONGEST_LEG / between(here, corner);
        let map = self.walls().filter(|it| it.is_clear(here, corner))?;
        let to = match share < 1.0 {
            true => map.walk_until(here, enliven_map::lerp(here, corner, share)),
            false => self.beings[who].rarities_mut().route.pop()?,
        };
        Some(self.stride(who, here, to, speed))
    }

    fn stride(&mut self, who: Who, from: Point, to: Point, speed: f64) -> i64 {
        let (metres, speed) = (between(from, to), speed.min(1e12));
        if metres > 0.0 {
            self.beings[who].heading = ((to.0 - from.0) / metres, (to.1 - from.1) / metres);
        }
        self.set_leg(who, Leg { from, to, start: self.now(), speed: speed / self.rate() });
        self.after(metres / speed)
    }

    /// Drops its corners. It must be standing still.
    pub(crate) fn leave_route(&mut self, who: Who) {
        if self.corners(who).next().is_some() {
            self.beings[who].rarities_mut().route = Default::default();
            self.note_move(Id::Being(who));
        }
        self.close_doors(who, Some(self.beings[who].leg.to));
    }

    /// For one that is leaving the scene, perhaps from a doorway.
    pub(crate) fn leave_doors(&mut self, who: Who) {
        self.close_doors(who, None);
    }

    /// Closes those that it has opened and has come through. The last of a file closes one.
    fn close_doors(&mut self, who: Who, here: Option<Point>) {
        if self.beings[who].rarities.as_ref().is_none_or(|it| it.doors.is_empty()) {
            return;
        }
        for door in std::mem::take(&mut self.beings[who].rarities_mut().doors) {
            let Some(map) = self.walls().filter(|it| it.get(door.0, door.1) == Tile::Open) else {
                continue;
            };
            let centre = map.centre(door.0, door.1);
            let keeper = match here {
                Some(here) if map.cell_of(here) == door => Some(who),
                _ => self.close_unless_used(who, door, centre),
            };
            if let Some(keeper) = keeper {
                let doors = &mut self.beings[keeper].rarities_mut().doors;
                if !doors.contains(&door) {
                    doors.push(door);
                }
            }
        }
    }

    /// Returns one who is in the way, if any.
    fn close_unless_used(&mut self, who: Who, door: Cell, centre: Point) -> Option<Who> {
        let (now, size) = (self.now(), self.walls()?.tile_size());
        let near = self.neighbours(who, centre, NEAR_A_DOOR.max(2.0 * size), ALL);
        let map = self.space.map.as_mut()?;
        map.set(door.0, door.1, Tile::Closed).ok()?;
        let user = near.into_iter().find(|&it| {
            let leg = self.beings[it].leg;
            let here = leg.at(now);
            map.cell_of(here) == door || here != leg.to && !map.is_clear(here, leg.to)
        });
        match user {
            Some(_) => map.set(door.0, door.1, Tile::Open).ok()?,
            None => self.note_tile(door, Tile::Closed),
        }
        user
    }

    /// The living, nearest first.
    fn neighbours(
        &mut self,
        who: Who,
        centre: Point,
        radius: f64,
        most: usize,
    ) -> SmallVec<[Who; 16]> {
        let mut senses = self.spare_senses.take().unwrap_or_default();
        let search = Search { skip: Some(who.index() as u32), ..Search::within(radius, most) };
        self.search(centre, Layer::Beings, &search, &mut senses.found);
        let living = senses.found.iter().filter(|it| it.group & DEAD == 0);
        let near = living.map(|it| Who::at(it.id as usize)).collect();
        self.spare_senses = Some(senses);
        near
    }

    /// For one that has arrived where another stands: sends it to a free spot, if there is one.
    /// Returns the tick at which it will be there.
    pub(crate) fn step_aside(
        &mut self,
        run: RunId,
        here: Point,
        goal: Goal,
        speed: f64,
    ) -> Option<i64> {
        let farthest = goal.at_most;
        let (who, now, centre) = (self.runs[run].actor, self.now(), goal.at.point());
        let spot_of = |it: &Self, other: Who| {
            let other = &it.beings[other];
            let has_spot = other.run.is_some_and(|run| it.runs[run].has_spot);
            (has_spot || other.leg.at(now) == other.leg.to).then_some(other.leg.to)
        };
        let near = self.neighbours(who, here, 2.0 * farthest.min(FARTHEST_SPOT), MOST_NEIGHBOURS);
        let taken: SmallVec<[Point; 16]> =
            near.iter().filter_map(|&it| spot_of(self, it)).collect();
        let map = self.walls()?;
        let is_in_doorway = map.at(here) != Tile::Floor && map.cell_of(here) != map.cell_of(centre);
        let is_free = |spot: Point| taken.iter().all(|&it| between(it, spot) >= SPACING - 0.05);
        if is_free(here) && !is_in_doorway {
            return None;
        }
        let spot = best_spot(map, here, centre, farthest, is_free)?;
        self.beings[who].rarities_mut().route = Default::default();
        let it = &mut self.runs[run];
        (it.aim, it.has_spot) = (Some(goal.at), true);
        Some(self.stride(who, here, spot, speed))
    }
}

/// Of the points on rings around `centre`, one near it and near `here`.
fn best_spot(
    map: &Map,
    here: Point,
    centre: Point,
    farthest: f64,
    is_free: impl Fn(Point) -> bool,
) -> Option<Point> {
    let innermost = (between(here, centre) - 1.2).max(BESIDE);
    let rings = (0..8).map(|it| innermost + f64::from(it) * (SPACING - 0.1));
    let ways = TWELFTHS.into_iter().flat_map(|(x, y)| [(x, y), (-y, x), (-x, -y), (y, -x)]);
    let mut best = (f64::INFINITY, None);
    for radius in rings.filter(|&it| it <= farthest + 1e-6) {
        for spot in ways.clone().map(|(x, y)| (centre.0 + x * radius, centre.1 + y * radius)) {
            let cost = between(here, spot) + 4.0 * radius;
            if cost < best.0
                && is_free(spot)
                && map.at(spot) == Tile::Floor
                && map.is_clear(here, spot)
                && map.sees_without_doors(spot, centre)
            {
                best = (cost, Some(spot));
            }
        }
    }
    best.1
}
