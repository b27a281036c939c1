//! What only Rust can reach: each scan kernel, and snapshots that are wrong behind a good checksum.
//! The rules themselves are tested from Python, against a plain model.

use enliven_core::{BeingId, Column, Error, Event, Kernel, Snapshot, TickRate, VesselSpec, World};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

/// With more than three needs, the cooldown makes a record wider than one cache line.
fn vessel(needs: usize) -> Value {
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

fn spec(vessel: &Value) -> VesselSpec {
    VesselSpec::from_json(&vessel.to_string()).unwrap()
}

fn crowd(needs: usize, beings: usize) -> World {
    let mut world = World::new(TickRate::new(20).unwrap(), 3);
    let vessel = world.add_vessel(&spec(&vessel(needs))).unwrap();
    world.spawn_many(vessel, beings).unwrap();
    world.spawn(vessel, Some("mira")).unwrap();
    world
}

fn play(world: &mut World, ticks: u64) -> Vec<Event> {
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

#[test]
fn every_kernel_gives_the_same_events_and_digest() {
    for needs in [3, 6] {
        let results = Kernel::available().map(|kernel| {
            let mut world = crowd(needs, 4200);
            world.use_kernel(kernel);
            let mut events = play(&mut world, 60);
            world.advance(70_000, true, || false).unwrap();
            events.extend(play(&mut world, 20));
            (events, world.digest())
        });
        let results: Vec<_> = results.collect();
        assert!(results[0].0.len() > 50_000);
        assert!(results.iter().all(|it| *it == results[0]));
    }
}

#[test]
fn a_paused_advance_resumes_where_it_stopped() {
    let (mut paused, mut unbroken) = (crowd(3, 50), crowd(3, 50));
    let (mut ticks, mut calls) = (5000, 0);
    while ticks > 0 {
        (ticks, calls) = (paused.advance(ticks, true, || true).unwrap(), calls + 1);
    }
    unbroken.advance(5000, true, || false).unwrap();

    assert!(calls > 10);
    assert_eq!(paused.snapshot(), unbroken.snapshot());
}

#[test]
fn no_snapshot_with_a_good_checksum_can_cause_a_panic() {
    let mut world = crowd(3, 5);
    play(&mut world, 7);
    world.despawn(&[BeingId(2)]).unwrap();
    let (good, specs) = (world.snapshot(), [spec(&vessel(3))]);
    let body = good.len() - 8;
    let (mut refused, mut survived) = (0, 0);

    for at in 0..body {
        for value in [0, 1, 3, 0x80, 0xFF] {
            let mut bytes = good[..body].to_vec();
            bytes[at] = value;
            bytes.extend(xxh3_64(&bytes).to_le_bytes());
            match Snapshot::open(&bytes).and_then(|it| it.restore(&specs)) {
                Ok(mut world) => {
                    play(&mut world, 12);
                    world.reload(0, &spec(&vessel(5))).unwrap();
                    world.spawn_many(0, 2).unwrap();
                    world.advance(300, false, || false).unwrap();
                    survived += 1;
                }
                Err(Error::Snapshot(_)) => refused += 1,
                Err(other) => panic!("byte {at} as {value} gave {other:?}"),
            }
        }
    }
    assert!(refused > 100 && survived > 100, "{refused} refused, {survived} survived");
}

#[test]
fn a_malformed_spec_is_refused_and_leaves_the_world_alone() {
    let faults = [
        ("/reflexes/0/to", json!(4)),
        ("/reflexes/0/when", json!([{"all": 2}, {"flag": [40, true]}])),
        ("/reflexes/0/when", json!(vec![json!({"any": 1}); 100_000])),
        ("/states/0/next", json!([])),
        ("/states/0/rates", json!([1])),
        ("/states/1/name", json!("idle")),
        ("/states/1/edges", json!([])),
        ("/states/1/duration", json!([2, 1])),
        ("/needs/0/start", json!([0, 101])),
    ];
    let mut world = crowd(3, 2);
    let before = world.digest();
    for (place, value) in faults {
        let mut faulty = vessel(3);
        *faulty.pointer_mut(place).unwrap() = value;

        assert!(matches!(world.reload(0, &spec(&faulty)), Err(Error::Invalid(_))), "{place}");
        assert_eq!(world.digest(), before);
    }
}

#[test]
fn a_need_wakes_its_being_only_around_the_tick_at_which_it_becomes_urgent() {
    for (start, rate, reports) in [(50, 0.1, 1), (50, -0.1, 1), (10, 0.1, 2), (90, 0.001, 1)] {
        let vessel = json!({
            "needs": [{"name": "heat", "start": [start, start], "urgent": [30, 70]}],
            "states": [{"name": "idle", "edges": [1], "next": [[0, 1]], "rates": [rate], "adds": [0]}],
        });
        let (mut world, mut busy_ticks) = (World::new(TickRate::new(20).unwrap(), 0), 0);
        let vessel = world.add_vessel(&spec(&vessel)).unwrap();
        world.spawn(vessel, None).unwrap();
        let count = || {
            busy_ticks += 1;
            false
        };
        world.advance(10_000_000, true, count).unwrap();

        assert_eq!(world.take_events().len(), 1 + reports);
        assert!(busy_ticks <= 3, "{busy_ticks} from {start} at {rate}");
    }
}
