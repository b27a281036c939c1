//! What a being does at the end of each leg. Both ways of scheduling use it.

use rand::Rng;

use crate::world::{FOOD, Layout, Point, WATER, World};

#[derive(Clone, Copy)]
enum Doing {
    Nothing,
    Wandering { centre: Point, ends: u32 },
    Approaching { resource: u8 },
    Consuming { resource: u8 },
    Fleeing { predator: u32, ends: u32 },
}

#[derive(Clone)]
pub struct Being {
    pub id: u32,
    /// The tick at which this leg ends.
    pub until: u32,
    /// The tick at which it was at `at`.
    since: u32,
    at: Point,
    /// Metres a tick.
    velocity: Point,
    /// For each resource, the tick at which the need for it would have been zero.
    sated: [f64; 2],
    doing: Doing,
}

/// The predators and then the foragers, each on its first leg.
pub fn spawn(layout: &Layout, world: &mut World) -> Vec<Being> {
    let start = world.rules.lowest_start..world.rules.urgent;
    let spawn_one = |(id, &at)| {
        let resources = world.resources.each_ref();
        let mut being = Being {
            id,
            until: 0,
            since: 0,
            at,
            velocity: [0.0; 2],
            sated: resources.map(|it| -world.draws.random_range(start.clone()) / it.rise_per_tick),
            doing: Doing::Nothing,
        };
        being.next_leg(world);
        being
    };
    let points = layout.predators.iter().chain(&layout.foragers);
    (0..).zip(points).map(spawn_one).collect()
}

impl Being {
    pub fn position(&self, now: u32) -> Point {
        let ticks = f64::from(now - self.since);
        [0, 1].map(|axis| self.at[axis] + self.velocity[axis] * ticks)
    }

    pub fn advance(&mut self, now: u32) {
        (self.at, self.since) = (self.position(now), now);
    }

    /// Begins a flight at the tick to which it has advanced.
    pub fn flee(&mut self, predator: u32, world: &mut World) {
        let ends = self.since + world.rules.ticks(world.rules.flee_seconds);
        self.doing = Doing::Fleeing { predator, ends };
        self.next_leg(world);
    }

    /// Begins a leg at the tick to which it has advanced.
    pub fn next_leg(&mut self, world: &mut World) {
        let now = self.since;
        match self.doing {
            Doing::Wandering { centre, ends } if now < ends => {
                let (_, radius) = world.wander_of(self.id);
                let offset = loop {
                    let [x, y]: Point = [(); 2].map(|()| world.draws.random_range(-1.0..1.0));
                    if x * x + y * y <= 1.0 {
                        break [x, y].map(|it| it * radius);
                    }
                };
                self.walk([0, 1].map(|axis| centre[axis] + offset[axis]), 0.0, world);
                self.until = self.until.min(ends);
            }
            Doing::Fleeing { predator, ends } if now < ends => {
                let (toward, distance) = self.way_to(world.predators[predator as usize]);
                let step = world.rules.per_tick(world.rules.run_speed);
                self.velocity = if distance > 0.0 {
                    toward.map(|it| -it * step / distance)
                } else {
                    [step, 0.0]
                };
                self.until = now + world.rules.ticks(1);
            }
            Doing::Approaching { resource } => {
                self.doing = Doing::Consuming { resource };
                self.velocity = [0.0; 2];
                self.until = now + world.resources[usize::from(resource)].ticks;
            }
            Doing::Consuming { resource } => {
                let left = self.need(resource, world) - world.rules.relief;
                let rise = world.resources[usize::from(resource)].rise_per_tick;
                self.sated[usize::from(resource)] = f64::from(now) - left / rise;
                match resource {
                    WATER => world.totals.drinks += 1,
                    _ => world.totals.meals += 1,
                }
                self.choose(world);
            }
            Doing::Nothing | Doing::Wandering { .. } | Doing::Fleeing { .. } => self.choose(world),
        }
    }

    fn choose(&mut self, world: &mut World) {
        if !world.is_predator(self.id) {
            for resource in [WATER, FOOD] {
                let sources = &world.resources[usize::from(resource)];
                if self.need(resource, world) >= world.rules.urgent
                    && let Some(source) = sources.nearest(self.at, world.rules.sight)
                {
                    self.doing = Doing::Approaching { resource };
                    return self.walk(source, world.rules.reach, world);
                }
            }
            world.totals.wanders += 1;
        }
        let (seconds, _) = world.wander_of(self.id);
        self.doing =
            Doing::Wandering { centre: self.at, ends: self.since + world.rules.ticks(seconds) };
        self.next_leg(world);
    }

    fn need(&self, resource: u8, world: &World) -> f64 {
        let ticks = f64::from(self.since) - self.sated[usize::from(resource)];
        (ticks * world.resources[usize::from(resource)].rise_per_tick).min(world.rules.highest)
    }

    fn way_to(&self, to: Point) -> (Point, f64) {
        let (east, north) = (to[0] - self.at[0], to[1] - self.at[1]);
        ([east, north], (east * east + north * north).sqrt())
    }

    fn walk(&mut self, to: Point, within: f64, world: &World) {
        let (toward, distance) = self.way_to(to);
        let step = world.rules.per_tick(world.rules.walk_speed);
        let ticks = ((distance - within) / step).ceil().max(1.0);
        let share = if distance > within { (1.0 - within / distance) / ticks } else { 0.0 };
        self.velocity = toward.map(|it| it * share);
        self.until = self.since + ticks as u32;
    }
}
