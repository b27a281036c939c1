//! The foragers on krABMaga, by the rules in `../rules.py`.
//!
//! Reads a [`Job`] as JSON from stdin, and prints the [`Totals`] of the measured seconds.

mod being;
mod event_driven;
mod stepped;
mod world;

use std::{error::Error, io, mem};

use cpu_time::ProcessTime;
use krabmaga::engine::{schedule::Schedule, state::State};
use serde::Deserialize;

use crate::event_driven::EventDriven;
use crate::stepped::Stepped;
use crate::world::{Layout, Rules, Totals, World};

#[derive(Deserialize)]
struct Job {
    rules: Rules,
    layout: Layout,
    seed: u64,
    warm_up: u32,
    seconds: u32,
    event_driven: bool,
    one_agent: bool,
}

fn measure(mut state: impl State + AsMut<World>, job: &Job) -> Totals {
    let mut schedule = Schedule::new();
    state.init(&mut schedule);
    let mut run_until = |second: u32| {
        let began = ProcessTime::now();
        while (schedule.time as u32) < job.rules.ticks(second) {
            schedule.step(&mut state);
        }
        Totals {
            cpu_seconds: began.elapsed().as_secs_f64(),
            ..mem::take(&mut state.as_mut().totals)
        }
    };
    run_until(job.warm_up);
    run_until(job.warm_up + job.seconds)
}

fn main() -> Result<(), Box<dyn Error>> {
    let job: Job = serde_json::from_reader(io::stdin().lock())?;
    let ticks = (f64::from(job.warm_up) + f64::from(job.seconds)) * f64::from(job.rules.ticks(1));
    if ticks > f64::from(1 << 23) {
        return Err("the run is too long for krABMaga's clock, which is an f32".into());
    }
    let mut world = World::new(job.rules, &job.layout, job.seed);
    let beings = being::spawn(&job.layout, &mut world);
    let totals = if job.event_driven {
        measure(EventDriven::new(world, beings), &job)
    } else {
        measure(Stepped::new(world, beings, job.one_agent), &job)
    };
    println!("{}", serde_json::to_string(&totals)?);
    Ok(())
}
