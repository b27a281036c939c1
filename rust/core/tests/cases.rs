//! The worked examples in `data/cases.json`, one for each corner of the rules.
//!
//! `tests/world/test_cases.py` runs the same file through the Python API. It also writes
//! `data/case_specs.jsonl`, each case's vessel as Python compiles it, and fails if that is stale.

use std::process::ExitCode;

use enliven_core::{BeingId, Column, EventKind, TickRate, VesselSpec, World};
use libtest_mimic::{Arguments, Trial};
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// Each case also starts just before the clock passes 16 bits, and 32.
const STARTS: [u64; 3] = [0, 65_530, (1 << 32) - 6];

// The cases' words for each enum's members, in the order of their codes.
const OUTCOMES: &str = "accepted redirected queued rejected";
const REASONS: &str = "unknown_being unknown_state overruled not_allowed busy cooldown \
                       precondition wrong_state blocked";
const KINDS: &str = "entered cue dropped despawned need said skill_ended crossed refused \
                     effect_started effect_renewed effect_ended";
const CAUSES: &str = "spawned forced proposal reflex finished woken reloaded superseded \
                      precondition not_allowed cooldown wrong_state blocked interrupted removed";

#[derive(Deserialize)]
struct Case {
    name: String,
    tick_rate: u32,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    #[serde(flatten)]
    call: Call,
    duration: Option<f64>,
    #[serde(default)]
    expect: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    Propose(String),
    Advance(u64),
    Stimulate(f64),
    Force(String),
    Despawn(bool),
    SetNeed(Map<String, Value>),
    SetFlag(Map<String, Value>),
}

fn main() -> ExitCode {
    let cases: Vec<Case> = serde_json::from_str(include_str!("data/cases.json")).unwrap();
    let specs: Vec<_> = include_str!("data/case_specs.jsonl").lines().collect();
    assert_eq!(cases.len(), specs.len(), "case_specs.jsonl is stale: see test_cases.py");
    let trials = cases.into_iter().zip(specs).map(|(case, spec)| {
        Trial::test(case.name.clone(), move || {
            let spec = VesselSpec::from_json(spec)?;
            STARTS.into_iter().try_for_each(|start| run(&case, &spec, start))
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

type Result<T> = std::result::Result<T, libtest_mimic::Failed>;

fn run(case: &Case, spec: &VesselSpec, start: u64) -> Result<()> {
    let mut world = World::new(TickRate::new(case.tick_rate)?, 0);
    world.advance(start, true, || false)?;
    let vessel = world.add_vessel(spec)?;
    let being = world.spawn(vessel, None)?;
    // Each spec's source is the name of the case that it was compiled for.
    assert_eq!(world.catalog().sources().next(), Some(&case.name), "case_specs.jsonl is stale");

    for (number, step) in case.steps.iter().enumerate() {
        let result = perform(&mut world, being, step)?;
        for (key, expected) in &step.expect {
            let actual = match result.get(key) {
                Some(value) => value.clone(),
                None => read(&world, being, key, expected)?,
            };
            if !equal(&actual, expected) {
                let place = format!("from tick {start}, step {number}");
                return Err(format!("{place}: {key} is {actual}, not {expected}").into());
            }
        }
    }
    Ok(())
}

/// Makes the step's call, and returns what can be expected of its result.
fn perform(world: &mut World, being: BeingId, step: &Step) -> Result<Value> {
    let (catalog, ids) = (world.catalog().clone(), [being]);
    match &step.call {
        Call::Propose(state) => {
            let verdict = world.propose(being, catalog.find_state(state), step.duration)?;
            assert!(verdict.message(&catalog, Some(state)).ends_with('.'));
            return Ok(json!({
                "outcome": word(OUTCOMES, verdict.outcome),
                "reason": word(REASONS, verdict.reason),
                "wait": verdict.wait(&catalog),
                "via": verdict.via(&catalog),
            }));
        }
        Call::Advance(ticks) => {
            world.advance(*ticks, true, || false)?;
            let state = |id: u16| catalog.state_names().get(usize::from(id));
            let (mut events, mut previous) = (Vec::new(), Vec::new());
            for it in world.take_events() {
                let cue = catalog.cue_names().get(usize::from(it.cue)).map(String::as_str);
                let detail = cue.or(word(CAUSES, it.cause));
                events.push(json!([word(KINDS, it.kind), state(it.state), detail]));
                if it.kind == EventKind::Entered as u8 {
                    previous.push(state(it.previous));
                }
            }
            return Ok(json!({"events": events, "previous": previous}));
        }
        Call::Stimulate(strength) => {
            return Ok(json!({"noticed": world.stimulate(&ids, Column(&[*strength]))?[0]}));
        }
        Call::Force(state) => {
            let state = catalog.state_id(state)?.0.into();
            world.force(&ids, Column(&[state]), Column(&[None]))?;
        }
        Call::Despawn(confirmed) => {
            assert!(confirmed);
            world.despawn(&ids)?;
        }
        Call::SetNeed(needs) => {
            for (name, level) in needs {
                world.set_need(&ids, name, Column(&[f64::deserialize(level)?]))?;
            }
        }
        Call::SetFlag(flags) => {
            for (name, value) in flags {
                world.set_flag(&ids, name, Column(&[bool::deserialize(value)?]))?;
            }
        }
    }
    Ok(Value::Null)
}

/// A property of the being. Of its needs or flags, only those that `expected` names.
fn read(world: &World, being: BeingId, key: &str, expected: &Value) -> Result<Value> {
    let status = world.status(being, None)?;
    let names = expected.as_object().into_iter().flat_map(Map::keys);
    match key {
        "state" => Ok(json!(status.state)),
        "goal" => Ok(json!(status.goal)),
        "elapsed" => Ok(json!(status.elapsed)),
        "remaining" => Ok(json!(status.remaining)),
        "needs" => names.map(|it| Ok((it, world.need(&[being], it)?[0]))).collect(),
        "flags" => names.map(|it| Ok((it, world.flag(&[being], it)?[0]))).collect(),
        _ => Err(format!("this step has no {key:?} to expect").into()),
    }
}

fn word(words: &str, code: u8) -> Option<&str> {
    words.split(' ').nth(code.into())
}

/// Like `==`, except that `1` equals `1.0`.
fn equal(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Object(a), Value::Object(_)) => a.iter().all(|(key, it)| equal(it, &expected[key])),
        _ => actual == expected,
    }
}
