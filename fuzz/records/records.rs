//! A scene's records are refused, or give a scene that runs, and whose own saves load.
//!
//! An input's first byte picks one of the worlds that `cargo.py` wrote, with all that was
//! declared on it. The rest is the records.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use enliven_core::{BeingId, Snapshot, VesselSpec};
use enliven_scene::program::mind::MindTable;
use enliven_scene::program::recipe::Skill;
use enliven_scene::program::vessel::Vessel;
use enliven_scene::program::{Kind, Rules};
use enliven_scene::records::Id;
use enliven_scene::{Document, Headless, Position, Result, Scene};

#[derive(serde::Deserialize)]
struct Declared {
    world: Vec<u8>,
    specs: Vec<VesselSpec>,
    size: f64,
    rules: Rules,
    kinds: Vec<Kind>,
    skills: Vec<Skill>,
    vessels: Vec<Vessel>,
    tables: Vec<MindTable>,
}

static DECLARED: LazyLock<Vec<Declared>> = LazyLock::new(|| {
    let path = env::var("ENLIVEN_SPECS").expect("run this with `python -m fuzz records`");
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
});

fn load(declared: &Declared, world: &[u8], records: &[u8]) -> Result<Scene> {
    let document = Document::from_bytes(records)?;
    let mut scene = Scene::new(Snapshot::open(world)?.restore(&declared.specs)?);
    scene.set_up(declared.rules.clone(), Some(declared.size));
    declared.kinds.iter().for_each(|it| scene.define_kind(it.clone()));
    scene.define_skills(declared.skills.clone())?;
    for (number, it) in (0..).zip(&declared.vessels) {
        scene.define_vessel(number, it.clone())?;
    }
    (0..).zip(&declared.tables).for_each(|(number, it)| scene.define_table(number, it.clone()));
    scene.load(document).map(|()| scene)
}

fn reloaded(declared: &Declared, scene: &mut Scene) -> Scene {
    let mut twin = load(declared, &scene.world.snapshot(), &scene.save().into_bytes()).unwrap();
    assert_eq!(twin.digest(), scene.digest());
    twin
}

/// A skill may fail, but nothing may panic.
fn play(scene: &mut Scene, ticks: usize) {
    let mut engine = Headless::engine(scene);
    engine.settle().unwrap();
    (0..ticks).for_each(|_| engine.tick().unwrap());
    for who in engine.all_beings(true) {
        engine.observe(who).unwrap();
        let _ = (engine.last(who), engine.goals(who), engine.recollections(who));
        let _ = (engine.activity(who), engine.happenings(who), engine.journey(who));
    }
    let events = engine.take_events();
    let _ = (events.rows(), events.checksum(), events.json(0..events.own_count()));
}

fn empty(scene: &mut Scene) {
    let mut engine = Headless::engine(scene);
    for (place, who) in engine.all_beings(true).into_iter().enumerate() {
        Document::from_json(&engine.export(who, &[]).to_json()).unwrap().check_traveller().unwrap();
        engine.relocate(Id::Being(who), Position::default()).unwrap();
        if place % 2 == 0 {
            engine.take_out(who).unwrap();
        } else {
            let body = BeingId(engine.being_view(who).0);
            engine.world.despawn(&[body]).unwrap();
        }
    }
    engine.settle().unwrap();
    engine.all_things(true).into_iter().for_each(|it| engine.remove_thing(it));
    engine.tick().unwrap();
    assert_eq!(engine.counts(), (0, 0));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&first, records)) = input.split_first() else { return };
    let declared = &DECLARED[usize::from(first) % DECLARED.len()];
    let Ok(mut scene) = load(declared, &declared.world, records) else { return };
    for ticks in [0, 2, 30] {
        play(&mut scene, ticks);
        reloaded(declared, &mut scene);
    }
    empty(&mut scene);
    reloaded(declared, &mut scene);
});
