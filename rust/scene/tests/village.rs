//! The built-in village, as Python compiles it, lives with no Python.
//!
//! `tests/project/test_compiled_village.py` writes `village.json`, and keeps it current.

use std::collections::BTreeSet;

use enliven_core::{Snapshot, TickRate, VesselSpec, World};
use enliven_scene::program::mind::MindTable;
use enliven_scene::program::recipe::Skill;
use enliven_scene::program::vessel::Vessel;
use enliven_scene::program::{Kind, Rules};
use enliven_scene::{Document, EventRow, Headless, Position, Scene, Spawn, Template};
use serde::Deserialize;

const RATE: u32 = 20;
const MINUTE: u32 = 60 * RATE;
// The codes of an `EventRow`'s kind and cause.
const SAID: i8 = 5;
const DONE: i8 = 0;

#[derive(Deserialize)]
struct Village {
    rules: Rules,
    size: f64,
    bodies: Vec<VesselSpec>,
    vessels: Vec<Vessel>,
    kinds: Vec<Kind>,
    skills: Vec<Skill>,
    tables: Vec<MindTable>,
    templates: Vec<Template>,
    spawns: Vec<Spawn>,
    /// Each a holder and a kind.
    carried: Vec<(String, String)>,
}

fn village() -> Village {
    serde_json::from_str(include_str!("village.json")).unwrap()
}

/// An empty scene on a world that has the village's vessels.
fn declared(world: World) -> Scene {
    let (village, mut scene) = (village(), Scene::new(world));
    scene.set_up(village.rules, Some(village.size));
    village.kinds.into_iter().for_each(|it| scene.define_kind(it));
    scene.define_skills(village.skills).unwrap();
    (0..).zip(village.vessels).for_each(|(at, it)| scene.define_vessel(at, it).unwrap());
    (0..).zip(village.tables).for_each(|(at, it)| scene.define_table(at, it));
    scene
}

fn populated(seed: u64) -> Scene {
    let (village, mut world) = (village(), World::new(TickRate::new(RATE).unwrap(), seed));
    for body in &village.bodies {
        world.add_vessel(body).unwrap();
    }
    let mut scene = declared(world);
    let mut engine = Headless::engine(&mut scene);
    engine.populate(&village.templates, village.spawns).unwrap();
    for (holder, kind) in village.carried {
        let (holder, nowhere) = (engine.present(&holder), Position::flat((0.0, 0.0)));
        engine.place(&kind, None, nowhere, Some(holder.unwrap()), Default::default()).unwrap();
    }
    scene
}

fn restored(world: &[u8], records: &[u8]) -> Scene {
    let mut scene = declared(Snapshot::open(world).unwrap().restore(&village().bodies).unwrap());
    scene.load(Document::from_bytes(records).unwrap()).unwrap();
    scene
}

/// Returns the scene's own events.
fn advance(scene: &mut Scene, ticks: u32) -> Vec<EventRow> {
    let mut engine = Headless::engine(scene);
    engine.settle().unwrap();
    (0..ticks).for_each(|_| engine.tick().unwrap());
    assert!(engine.0.failures.is_empty(), "{:?}", engine.0.failures);
    scene.take_events().rows()
}

/// A checksum of what happens in that time, and the digests at its end.
fn story(scene: &mut Scene, ticks: u32) -> [u128; 3] {
    let events = xxhash_rust::xxh3::xxh3_128(bytemuck::cast_slice(&advance(scene, ticks)));
    [events, scene.world.digest(), scene.digest()]
}

#[test]
fn for_hours_everyone_eats_drinks_talks_and_keeps_busy() {
    let (mut scene, skills) = (populated(1), village().skills);
    let mut people = scene.world.ids();
    people.retain(|&it| scene.world.name_of(it) != Some("Wolf"));
    let (mut done, mut speakers) = (BTreeSet::new(), BTreeSet::new());

    for _ in 0..12 {
        let events = advance(&mut scene, 20 * MINUTE);
        speakers.extend(events.iter().filter(|it| it.kind == SAID).map(|it| it.being));
        let deeds: Vec<_> = events.iter().filter(|it| it.cause == DONE).collect();
        done.extend(deeds.iter().map(|it| skills[it.skill as usize].name.as_str()));
        for &id in &people {
            let name = scene.world.name_of(id);
            assert!(deeds.iter().any(|it| it.being as u64 == id.0), "{name:?} is stuck");
        }
        for need in ["hunger", "thirst"] {
            let levels = scene.world.need(&people, need).unwrap();
            assert!(levels.iter().all(|&it| it < 100.0), "{need}: {levels:?}");
        }
    }

    assert_eq!((people.len(), speakers.len(), skills.len()), (10, 10, 28));
    let usual = ["eat", "drink", "harvest", "rest", "engage", "communicate", "recall", "reflect"];
    assert!(usual.iter().all(|it| done.contains(it)) && done.len() >= 20, "{done:?}");
}

#[test]
fn a_seed_has_one_story() {
    let [first, again, other] = [1, 1, 2].map(|seed| story(&mut populated(seed), 20 * MINUTE));

    assert_eq!(first, again);
    assert!(first.iter().zip(other).all(|(&one, other)| one != other));
}

#[test]
fn a_save_goes_on_as_the_scene_does() {
    let (mut kept, mut saved) = (populated(3), populated(3));

    for ticks in (0..40).map(|round| 1 + round * round) {
        assert_eq!(story(&mut saved, ticks), story(&mut kept, ticks), "at tick {}", kept.now());
        saved = restored(&saved.world.snapshot(), &saved.save().into_bytes());
        assert_eq!(saved.digest(), kept.digest(), "at tick {}", kept.now());
    }
}

#[test]
fn a_save_that_is_written_across_ticks_is_of_the_tick_at_which_it_began() {
    let (mut kept, mut scene) = (populated(4), populated(4));
    advance(&mut kept, 5 * MINUTE);
    advance(&mut scene, 5 * MINUTE);

    let world = scene.world.snapshot();
    scene.begin_saving();
    let records = loop {
        advance(&mut scene, RATE);
        if let Some(saved) = scene.save_some(1) {
            break saved.into_bytes();
        }
    };

    let taken = (scene.now() - kept.now()) as u32;
    let expected = story(&mut kept, taken);
    assert!(taken > 20 * RATE);
    assert_eq!(story(&mut restored(&world, &records), taken), expected);
    assert_eq!([scene.world.digest(), scene.digest()], expected[1..]);
}
