//! Event-driven by hand: a being is scheduled once, for the tick at which its leg ends.
//!
//! Once a second, every position is worked out from its leg for the predators' search.

use std::any::Any;

use krabmaga::engine::{agent::Agent, agentimpl::AgentImpl, schedule::Schedule, state::State};

use crate::being::Being;
use crate::world::World;

pub struct EventDriven {
    world: World,
    beings: Vec<Being>,
    /// Who began a leg in this step. An agent can't reach the schedule while it is stepped.
    unscheduled: Vec<u32>,
    next_second: u32,
}

impl EventDriven {
    pub fn new(world: World, beings: Vec<Being>) -> Self {
        Self {
            next_second: world.rules.ticks(1),
            world,
            unscheduled: beings.iter().map(|it| it.id).collect(),
            beings,
        }
    }

    fn of(state: &mut dyn State) -> &mut Self {
        state.as_any_mut().downcast_mut().expect("its own state")
    }

    fn alarm(&mut self, now: u32) {
        for being in &self.beings[self.world.predators.len()..] {
            self.world.place(being.id, being.position(now));
        }
        for (forager, predator) in self.world.alarms() {
            let being = &mut self.beings[forager as usize];
            being.advance(now);
            being.flee(predator, &mut self.world);
            self.unscheduled.push(forager);
        }
    }

    fn schedule(&mut self, schedule: &mut Schedule) {
        // For an id that is already there, this moves the time, so a dropped leg never ends.
        for id in self.unscheduled.drain(..) {
            let until = self.beings[id as usize].until;
            schedule.schedule_once(AgentImpl::new(Box::new(LegEnd(id)), id), until as f32, 1);
        }
    }

    fn schedule_second(&self, schedule: &mut Schedule) {
        let agent = AgentImpl::new(Box::new(WholeSecond), u32::MAX);
        schedule.schedule_once(agent, self.next_second as f32, 0);
    }
}

#[derive(Clone)]
struct LegEnd(u32);

impl Agent for LegEnd {
    fn step(&mut self, state: &mut dyn State) {
        let state = EventDriven::of(state);
        let being = &mut state.beings[self.0 as usize];
        being.advance(being.until);
        being.next_leg(&mut state.world);
        state.unscheduled.push(self.0);
    }
}

/// Goes first in its tick, so that those who flee see where the predators are now.
#[derive(Clone)]
struct WholeSecond;

impl Agent for WholeSecond {
    fn step(&mut self, state: &mut dyn State) {
        let state = EventDriven::of(state);
        for being in &state.beings[..state.world.predators.len()] {
            state.world.place(being.id, being.position(state.next_second));
        }
    }
}

impl AsMut<World> for EventDriven {
    fn as_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

impl State for EventDriven {
    fn init(&mut self, schedule: &mut Schedule) {
        self.schedule_second(schedule);
        self.schedule(schedule);
    }

    fn after_step(&mut self, schedule: &mut Schedule) {
        if schedule.time as u32 == self.next_second {
            self.alarm(self.next_second);
            self.next_second += self.world.rules.ticks(1);
            self.schedule_second(schedule);
        }
        self.schedule(schedule);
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
