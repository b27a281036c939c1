"""The JSON Schema describes files as they are written."""

import json

import jsonschema
import pytest
import yaml

from enliven import Vessel
from enliven._vessel.schema import schema_text

BRUTE = """
extends: soldier.yaml
clips: brute.aseprite.json
needs:
  health: {start: 250, max: 250}
states:
  slash: {duration: 0.8s, interruptible: false, cancels: {dodge: 0.1s, slash2: 0.3s..0.5s}}
  combat:
    initial: guard
    rates: {stamina: -1}
    states: {guard: {}, taunt: {duration: 1s}}
layers:
  arms:
    initial: free
    states: {free: {}, wave: {duration: 1.5s, during: [idle, walk]}}
effects:
  poison: {duration: 6s, rates: {health: -4}, stacks: 3}
  slow: {duration: 3s, speed: 0.5}
  silence: {duration: 2s, blocks: [cast]}
"""
FLAT = "initial: a\nstates: {a: }\n"
CHILD = "extends: humanoid\n"


@pytest.fixture(scope="module")
def validator():
    return jsonschema.Draft202012Validator(json.loads(schema_text()))


@pytest.mark.parametrize(
    "text",
    [
        BRUTE,
        CHILD,
        CHILD + "clips: [a.glb, b.json]",
        CHILD + "states: {wave: null, sleep: {requires: null, rates: {health: null}}}",
        CHILD + "reflexes: null\nflags: {safe: null}\neffects: {wet: }",
        CHILD + "layers: {gesture: {states: {bow: null}}, feeling: null}",
        CHILD + "states: {attack: {cues: {strike: frame 4, end: 0.5s}}}",
        CHILD + "states: {attack: {interruptible: frame 4, cancels: {evade: frames 2..3}}}",
        CHILD + "states: {attack: {cancels: {evade: frame 2..frame 3, walk: 0.1s..frame 5}}}",
        FLAT + "format: 2\nneeds: {heat: {min: -40, max: 500, start: -10..5, urgent: '> 300'}}",
    ],
)
def test_the_schema_takes_what_the_loader_resolves(validator, text):
    validator.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "states: {a: }",
        "extends:\ninitial: a",
        FLAT + "layers: {arms: {states: {b: }}}",
        FLAT + "format: 3",
        CHILD + "reflexes: [{when: safe}]",
        CHILD + "clips: 3",
        CHILD + "effects: {wet: {stacks: 1001}}",
        CHILD + "states: {a: {states: {b: {interuptible: false}}}}",
        CHILD + "states: {a: {cues: {hit: frame}}}",
        CHILD + "states: {a: {cancels: {b: soon}}}",
    ],
)
def test_the_schema_refuses_a_faulty_file(validator, text):
    assert not validator.is_valid(yaml.safe_load(text))


def test_the_schema_names_the_faulty_key(validator):
    (error,) = validator.iter_errors(yaml.safe_load(CHILD + "states: {a: {duration: soon}}"))

    assert error.json_path == "$.states.a.duration"


def test_the_schema_takes_a_merged_vessel(validator):
    validator.validate(json.loads(Vessel.load("person").model_dump_json()))
