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

/// [`vessel`] with a layer, an effect, a cancel window, a grace time and a wide need.
#[allow(dead_code)] // Each test program compiles this module, and one has no use for it.
pub fn extended_vessel() -> Value {
    let mut vessel = vessel(3);
    vessel["needs"][0]["range"] = json!([-5, 1e6]);
    vessel["layers"] = json!([["arms", 4]]);
    vessel["effects"] = json!([
        {"name": "chill", "duration": 2, "stacks": 3, "rates": [1, 0, -2], "speed": 0.5, "blocks": [40]},
    ]);
    vessel["states"][1]["cancels"] = json!([{"targets": [4], "opens": 0.1, "closes": 0.2}]);
    vessel["states"][1]["grace"] = json!(0.5);
    vessel["states"][2]["applies"] = json!([0]);
    for (name, during) in [("free", json!(null)), ("wave", json!([1]))] {
        vessel["states"].as_array_mut().unwrap().push(json!({
            "name": name, "layer": 1, "edges": [48], "next": [[4, 1]], "duration": [0.1, 1],
            "rates": [2, 0, 0], "adds": [0, 0, 1], "during": during,
        }));
    }
    vessel
}

pub fn spec(vessel: &Value) -> VesselSpec {
    VesselSpec::from_json(&vessel.to_string()).unwrap()
}

pub fn crowd(needs: usize, beings: usize) -> World {
    crowd_of(&vessel(needs), beings)
}

pub fn crowd_of(vessel: &Value, beings: usize) -> World {
    let mut world = World::new(TickRate::new(20).unwrap(), 3);
    let vessel = world.add_vessel(&spec(vessel)).unwrap();
    world.spawn_many(vessel, beings).unwrap();
    world.spawn(vessel, Some("mira")).unwrap();
    world
}

pub fn play(world: &mut World, ticks: u64) -> Vec<Event> {
    let (ids, known) = (world.ids(), world.catalog().state_names().len());
    for tick in 0..ticks as usize {
        let chosen: Vec<_> = ids.iter().copied().skip(tick % 3).step_by(3 + tick % 5).collect();
        let states: Vec<_> = (0..chosen.len()).map(|it| ((it + tick) % known) as i64).collect();
        for verdict in world.propose_many(&chosen, Column(&states), Column(&[None])).unwrap() {
            assert!(verdict.message(world.catalog(), None).ends_with(['.', '?']));
        }
        world.advance(1, true, || false).unwrap();
    }
    world.take_events()
}
