"""The worked examples in cases.json, one for each corner of the rules. `cargo test` runs them too.

Rust can't read a vessel file, so it takes each case's vessel, compiled, from case_specs.jsonl.
After a change to a case or to the compiler, run this file with ENLIVEN_WRITE_SPECS=1.
"""

import json
import os

import pytest
from folders import RUST_DATA

from enliven import Vessel, World
from enliven._vessel.spec import spec_of

CASES = json.loads((RUST_DATA / "cases.json").read_text(encoding="utf-8"))


def perform(world, being, step):
    """Makes the step's call, and returns what can be expected of its result."""
    match step:
        case {"propose": state}:
            verdict = being.propose(state, step.get("duration"))
            assert verdict.message.endswith(".")
            keys = ("outcome", "reason", "wait")
            return {key: getattr(verdict, key) for key in keys} | {"via": list(verdict.via)}
        case {"advance": ticks}:
            events = world.advance(ticks)
            return {
                "events": [
                    [it.kind, it.state, it.cue or it.layer or it.effect or it.cause]
                    for it in events
                ],
                "previous": [it.previous for it in events if it.kind == "entered"],
            }
        case {"stimulate": strength}:
            return {"noticed": being.stimulate(strength)}
        case {"force": state}:
            being.force(state)
        case {"despawn": True}:
            being.despawn()
        case _:
            target = being.needs if "set_need" in step else being.flags
            for name, value in (step.get("set_need") or step["set_flag"]).items():
                target[name] = value
    return {}


@pytest.mark.parametrize("start", [0, 65_530, 2**32 - 6])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, start):
    world = World(tick_rate=case["tick_rate"])
    world.advance(start)
    being = world.spawn(Vessel.load(case["vessel"], warn=False))

    for number, step in enumerate(case["steps"]):
        result = perform(world, being, step)
        for key, expected in step.get("expect", {}).items():
            actual = result[key] if key in result else getattr(being, key)
            if key in ("needs", "flags"):
                actual = {name: actual[name] for name in expected}
            assert actual == expected, f"step {number}: {key}"


def test_the_specs_that_rust_runs_are_what_the_compiler_gives():
    path = RUST_DATA / "case_specs.jsonl"
    specs = [spec_of(Vessel.load(it["vessel"], warn=False), source=it["name"]) for it in CASES]
    if os.environ.get("ENLIVEN_WRITE_SPECS"):
        path.write_text("".join(f"{it}\n" for it in specs), encoding="utf-8", newline="\n")

    stored = path.read_text(encoding="utf-8").splitlines()
    assert stored == specs, "out of date: run this test with ENLIVEN_WRITE_SPECS=1"
