//! What the beings share: the rules, the fields and the counts.

use std::fmt;
use std::hash::{Hash, Hasher};

use krabmaga::engine::fields::field::Field;
use krabmaga::engine::fields::field_2d::{Field2D, Location2D};
use krabmaga::engine::location::Real2D;
use rand::{SeedableRng, rngs::SmallRng};
use serde::{Deserialize, Serialize};

pub type Point = [f64; 2];

/// Smaller cells take longer to clear, and larger ones to search.
const FORAGER_CELL_METRES: f64 = 50.0;

/// The constants of `rules.py`.
#[derive(Clone, Copy, Deserialize)]
pub struct Rules {
    pub ticks_per_second: u32,
    pub walk_speed: f64,
    pub run_speed: f64,
    pub sight: f64,
    pub reach: f64,
    pub alarm_distance: f64,
    pub lowest_start: f64,
    pub urgent: f64,
    pub highest: f64,
    pub relief: f64,
    pub hunger_rate: f64,
    pub thirst_rate: f64,
    pub eat_seconds: u32,
    pub drink_seconds: u32,
    pub wander_seconds: u32,
    pub wander_radius: f64,
    pub predator_seconds: u32,
    pub predator_radius: f64,
    pub flee_seconds: u32,
}

impl Rules {
    pub fn ticks(&self, seconds: u32) -> u32 {
        seconds * self.ticks_per_second
    }

    pub fn per_tick(&self, per_second: f64) -> f64 {
        per_second / f64::from(self.ticks_per_second)
    }
}

#[derive(Deserialize)]
pub struct Layout {
    pub side: f64,
    pub foragers: Vec<Point>,
    pub predators: Vec<Point>,
    pub food: Vec<Point>,
    pub water: Vec<Point>,
}

#[derive(Default, Serialize)]
pub struct Totals {
    pub cpu_seconds: f64,
    pub meals: u64,
    pub drinks: u64,
    pub wanders: u64,
    pub flights: u64,
}

/// An entry in a `Field2D`.
#[derive(Clone, Copy)]
struct Marker {
    id: u32,
    at: Real2D,
}

impl Location2D<Real2D> for Marker {
    fn get_location(self) -> Real2D {
        self.at
    }

    fn set_location(&mut self, at: Real2D) {
        self.at = at;
    }
}

impl PartialEq for Marker {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Marker {}

impl Hash for Marker {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.id.fmt(f)
    }
}

/// A `Field2D` for ground with no edge: whatever is outside it is filed in the nearest cell.
struct Grid(Field2D<Marker>);

impl Grid {
    fn new(side: f64, cell: f64) -> Self {
        // The flag is `toroidal`, but in the search that is used here it only prevents wrapping.
        Self(Field2D::new(side as f32, side as f32, cell as f32, true))
    }

    fn inside(&self, at: Point) -> Real2D {
        let [x, y] = at.map(|it| (it as f32).clamp(0.0, self.0.width - 1.0));
        Real2D { x, y }
    }

    fn insert(&self, id: u32, at: Point) {
        let [x, y] = at.map(|it| it as f32);
        let at_itself = Real2D { x, y };
        self.0.set_object_location(Marker { id, at: at_itself }, self.inside(at));
    }

    /// Each id within `radius`, which is at most a cell's width, with its squared distance.
    ///
    /// krABMaga's exact search is slower, and rounds the radius down to a whole number of cells.
    fn within(&self, at: Point, radius: f64) -> impl Iterator<Item = (u32, f64)> + use<> {
        self.0
            .get_neighbors_within_relax_distance(self.inside(at), self.0.discretization)
            .into_iter()
            .map(move |it| {
                let (east, north) = (f64::from(it.at.x) - at[0], f64::from(it.at.y) - at[1]);
                (it.id, east * east + north * north)
            })
            .filter(move |it| it.1 <= radius * radius)
    }
}

/// Food or water, and the need that it meets.
pub struct Resource {
    points: Vec<Point>,
    grid: Grid,
    pub rise_per_tick: f64,
    pub ticks: u32,
}

impl Resource {
    fn new(rules: &Rules, side: f64, points: &[Point], rate: f64, seconds: u32) -> Self {
        let mut grid = Grid::new(side, rules.sight);
        for (id, &at) in (0..).zip(points) {
            grid.insert(id, at);
        }
        grid.0.lazy_update();
        Self {
            points: points.to_vec(),
            grid,
            rise_per_tick: rules.per_tick(rate),
            ticks: rules.ticks(seconds),
        }
    }

    pub fn nearest(&self, at: Point, sight: f64) -> Option<Point> {
        let seen = self.grid.within(at, sight);
        let (id, _) = seen.min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(self.points[id as usize])
    }
}

pub const WATER: u8 = 0;
pub const FOOD: u8 = 1;

pub struct World {
    pub rules: Rules,
    pub draws: SmallRng,
    pub totals: Totals,
    pub resources: [Resource; 2],
    /// Where each predator was at the last whole second. Predators have the first ids.
    pub predators: Vec<Point>,
    /// For each predator, the foragers that were near it then.
    near: Vec<Vec<u32>>,
    foragers: Grid,
}

impl World {
    pub fn new(rules: Rules, layout: &Layout, seed: u64) -> Self {
        let resource =
            |points, rate, seconds| Resource::new(&rules, layout.side, points, rate, seconds);
        Self {
            rules,
            draws: SmallRng::seed_from_u64(seed),
            totals: Totals::default(),
            resources: [
                resource(&layout.water, rules.thirst_rate, rules.drink_seconds),
                resource(&layout.food, rules.hunger_rate, rules.eat_seconds),
            ],
            predators: layout.predators.clone(),
            near: vec![Vec::new(); layout.predators.len()],
            foragers: Grid::new(layout.side, FORAGER_CELL_METRES.max(rules.alarm_distance)),
        }
    }

    pub fn is_predator(&self, id: u32) -> bool {
        (id as usize) < self.predators.len()
    }

    /// How long and how far a being wanders.
    pub fn wander_of(&self, id: u32) -> (u32, f64) {
        if self.is_predator(id) {
            (self.rules.predator_seconds, self.rules.predator_radius)
        } else {
            (self.rules.wander_seconds, self.rules.wander_radius)
        }
    }

    /// Notes where a being is. Positions are searched only once a second, so that is often enough.
    pub fn place(&mut self, id: u32, at: Point) {
        match self.predators.get_mut(id as usize) {
            Some(predator) => *predator = at,
            None => self.foragers.insert(id, at),
        }
    }

    /// Each forager that has newly come near a predator, with that predator.
    ///
    /// Every being must have been placed since the last call.
    pub fn alarms(&mut self) -> Vec<(u32, u32)> {
        self.foragers.0.lazy_update();
        let mut alarms = Vec::new();
        for (predator, (&at, near)) in (0..).zip(self.predators.iter().zip(&mut self.near)) {
            let before = near.len();
            for (forager, _) in self.foragers.within(at, self.rules.alarm_distance) {
                if !near[..before].contains(&forager) {
                    alarms.push((forager, predator));
                }
                near.push(forager);
            }
            near.drain(..before);
        }
        self.totals.flights += alarms.len() as u64;
        alarms
    }
}
