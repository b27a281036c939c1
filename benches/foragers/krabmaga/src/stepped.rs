//! Every being is stepped at every tick.
//!
//! In krABMaga's usual way, each is a repeating agent. With `one_agent`, a single agent loops over
//! them all, which shows what the stepping costs without the schedule's queue.

use std::{any::Any, mem};

use krabmaga::engine::{agent::Agent, schedule::Schedule, state::State};

use crate::being::Being;
use crate::world::World;

pub struct Stepped {
    world: World,
    /// Empty once `init` has handed them to the schedule.
    unscheduled: Vec<Being>,
    /// For each being, the predator that alarmed it at the end of the last tick.
    alarmed_by: Vec<Option<u32>>,
    one_agent: bool,
    now: u32,
    tick_of_second: u32,
}

impl Stepped {
    pub fn new(world: World, beings: Vec<Being>, one_agent: bool) -> Self {
        Self {
            world,
            alarmed_by: vec![None; beings.len()],
            unscheduled: beings,
            one_agent,
            now: 0,
            tick_of_second: 0,
        }
    }

    fn of(state: &mut dyn State) -> &mut Self {
        state.as_any_mut().downcast_mut().expect("its own state")
    }

    #[inline(always)]
    fn step(&mut self, being: &mut Being) {
        if self.tick_of_second == 1
            && let Some(predator) = self.alarmed_by[being.id as usize].take()
        {
            being.flee(predator, &mut self.world);
        }
        being.advance(self.now);
        if self.now >= being.until {
            being.next_leg(&mut self.world);
        }
        if self.tick_of_second == 0 {
            self.world.place(being.id, being.position(self.now));
        }
    }
}

impl Agent for Being {
    fn step(&mut self, state: &mut dyn State) {
        Stepped::of(state).step(self);
    }
}

#[derive(Clone)]
struct Everyone(Vec<Being>);

impl Agent for Everyone {
    fn step(&mut self, state: &mut dyn State) {
        let state = Stepped::of(state);
        for being in &mut self.0 {
            state.step(being);
        }
    }
}

impl AsMut<World> for Stepped {
    fn as_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

impl State for Stepped {
    fn init(&mut self, schedule: &mut Schedule) {
        let beings = mem::take(&mut self.unscheduled);
        if self.one_agent {
            schedule.schedule_repeating(Box::new(Everyone(beings)), 1.0, 0);
            return;
        }
        for being in beings {
            // Predators go first, so that those who flee see where they are now.
            let ordering = i32::from(!self.world.is_predator(being.id));
            schedule.schedule_repeating(Box::new(being), 1.0, ordering);
        }
    }

    fn before_step(&mut self, _schedule: &mut Schedule) {
        self.now += 1;
        self.tick_of_second = self.now % self.world.rules.ticks_per_second;
    }

    fn after_step(&mut self, _schedule: &mut Schedule) {
        if self.tick_of_second == 0 {
            for (forager, predator) in self.world.alarms() {
                self.alarmed_by[forager as usize] = Some(predator);
            }
        }
    }

    fn update(&mut self, _step: u64) {}

    fn reset(&mut self) {
        unreachable!("each run has a state of its own");
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn as_state(&self) -> &dyn State {
        self
    }

    fn as_state_mut(&mut self) -> &mut dyn State {
        self
    }
}
