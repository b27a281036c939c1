//! What Python can't reach: malformed specs, paused calls, and snapshots that are wrong behind a
//! good checksum.

mod support;

use enliven_core::{BeingId, Error, Snapshot, TickRate, World};
use serde_json::{Value, json};
use support::{crowd, crowd_of, extended_vessel, play, spec, vessel};
use xxhash_rust::xxh3::xxh3_64;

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
fn a_pause_never_leaves_a_single_tick_which_the_event_cap_would_let_through() {
    let mut world = crowd(3, 500);
    let mut advance = |ticks| world.advance(ticks, true, || true).unwrap();

    assert!((0..2500).all(|_| advance(2) == 0));
    assert!((0..2500).any(|_| advance(3) == 2));
}

#[test]
fn no_snapshot_with_a_good_checksum_can_cause_a_panic() {
    damage_each_byte(&vessel(3), &extended_vessel());
    damage_each_byte(&extended_vessel(), &vessel(7));
}

fn damage_each_byte(vessel: &Value, reloaded: &Value) {
    let mut world = crowd_of(vessel, 5);
    play(&mut world, 7);
    world.despawn(&[BeingId(2)]).unwrap();
    let (good, specs) = (world.snapshot(), [spec(vessel)]);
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
                    world.reload(0, &spec(reloaded)).unwrap();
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
