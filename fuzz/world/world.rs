//! A world's snapshot, sealed again after mutation, is refused or gives a world that works.
//!
//! An input is what lies between the header and the checksum. Python compiles a vessel's source,
//! so here the source is one letter, which picks a spec from those that `cargo.py` wrote.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use enliven_core::{Column, Result, Snapshot, VesselSpec, World};
use xxhash_rust::xxh3::xxh3_64;

static SPECS: LazyLock<Vec<VesselSpec>> = LazyLock::new(|| {
    let path = env::var("ENLIVEN_SPECS").expect("run this with `python -m fuzz world`");
    let text = fs::read_to_string(path).unwrap();
    text.lines().map(|line| VesselSpec::from_json(line).unwrap()).collect()
});

fn sealed(body: &[u8]) -> Vec<u8> {
    let length = body.len() as u64 + 28;
    let mut bytes = [b"ENLIVENW\x02\0\0\0", &length.to_le_bytes()[..], body].concat();
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

fn spec_of(source: &str) -> &'static VesselSpec {
    &SPECS[usize::from(source.bytes().next().unwrap_or(0)) % SPECS.len()]
}

fn restore(bytes: &[u8]) -> Result<World> {
    let snapshot = Snapshot::open(bytes)?;
    let specs: Vec<_> = snapshot.sources().iter().map(|it| spec_of(it).clone()).collect();
    snapshot.restore(&specs)
}

/// A call may be refused, as at the end of the clock, but mustn't panic.
fn play(world: &mut World) {
    let ids = world.ids();
    assert_eq!(ids.len(), world.population());
    let layers = world.layer_statuses(&ids).len();
    assert_eq!(ids.len() + layers, world.census().unwrap().iter().sum::<usize>());
    world.effect_statuses(&ids);
    world.speeds(&ids).unwrap();
    world.statuses(&ids);
    for (round, ticks) in [1, 7, 300].into_iter().enumerate() {
        let _ = world.advance(ticks, true, || false);
        let states: Vec<_> = (0..ids.len()).map(|it| (it * 5 + round) as i64 % 12).collect();
        let _ = world.propose_many(&ids, Column(&states), Column(&[None]));
        let _ = world.stimulate(&ids, Column(&[0.9]));
        world.take_events();
    }
    if let Some(&id) = ids.first() {
        world.status(id, None).unwrap();
        world.options(id).unwrap();
        if let Ok(small) = world.extract(id) {
            restore(&small.snapshot()).unwrap();
        }
        let _ = world.despawn(&[id]);
    }
    let _ = world.spawn_many(0, 3);
    let _ = world.reload(0, &SPECS[ids.len() % SPECS.len()]);
    let _ = world.advance(50, true, || false);
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Ok(mut world) = restore(&sealed(body)) else { return };
    let mut twin = restore(&world.snapshot()).unwrap();
    play(&mut world);
    play(&mut twin);
    assert_eq!(world.digest(), twin.digest());
    assert_eq!(restore(&world.snapshot()).unwrap().digest(), world.digest());
});
