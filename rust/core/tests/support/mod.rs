//! A small vessel, a crowd of it, and a script of proposals for the crowd.

use enliven_core::{Column, Event, TickRate, VesselSpec, World};
use serde_json::{Value, json};

/// With more than five needs, the cooldown makes a record wider than one cache line.
pub fn vessel(needs: usize) -> Value {
    let state = |name: &str, rate: f64, more: Value| {
        let (rates, adds) = (vec![rate; needs], vec![-1; needs]);
        let mut state =
            json!({"name": name, "edges": [15], "next": [[0, 1]], "rates": rates, "adds": adds});
        state.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        state
    };
    let tired = json!({"index": needs - 1, "above": true, "strict": false, "low": 60, "high": 90});
    json!({
        "needs": Vec::from_iter((0..needs).map(|it| json!({"name": it.to_string(), "start": [0, 100]}))),
        "states": [
            state("idle", 0.03, json!({})),
            state("jump", 9.0, json!({"duration": [0.2, 2], "lock": "until_end", "edges": [4], "cooldown": 3})),
            state("land", 1.0, json!({"duration": [0.2, 0.2], "bridge": true, "cues": [["thud", 0.1]]})),
            state("sleep", -5.0, json!({"duration": [5, 9], "wakes_at": 0.5})),
        ],
        "reflexes": [{"when": [{"need": tired}], "to": 3}],
    })
}

pub fn spec(vessel: &Value) -> VesselSpec {
    VesselSpec::from_json(&vessel.to_string()).unwrap()
}

pub fn crowd(needs: usize, beings: usize) -> World {
    let mut world = World::new(TickRate::new(20).unwrap(), 3);
    let vessel = world.add_vessel(&spec(&vessel(needs))).unwrap();
    world.spawn_many(vessel, beings).unwrap();
    world.spawn(vessel, Some("mira")).unwrap();
    world
}

pub fn play(world: &mut World, ticks: u64) -> Vec<Event> {
    let ids = world.ids();
    for tick in 0..ticks as usize {
        let chosen: Vec<_> = ids.iter().copied().skip(tick % 3).step_by(3 + tick % 5).collect();
        let states: Vec<_> = (0..chosen.len()).map(|it| ((it + tick) % 4) as i64).collect();
        for verdict in world.propose_many(&chosen, Column(&states), Column(&[None])).unwrap() {
            assert!(verdict.message(world.catalog(), None).ends_with(['.', '?']));
        }
        world.advance(1, true, || false).unwrap();
    }
    world.take_events()
}
