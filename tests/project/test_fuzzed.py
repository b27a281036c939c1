"""The targets in `fuzz/` still run, and each input that once broke one no longer does."""

import decimal
import importlib
import json
import random
import sys

import pytest
from folders import ROOT

from enliven import Scene, SnapshotError, Vessel
from enliven._world.envelope import SCENE
from enliven.scenes import Kind

sys.path.append(str(ROOT))
TARGETS = importlib.import_module("fuzz").TARGETS
KEPT = list(map(json.loads, (ROOT / "tests/data/fuzzed.jsonl").read_text().splitlines()))


def target(name):
    return importlib.import_module(f"fuzz.{name}")


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_accepts_some_of_its_seeds_and_refuses_some_mutants(name):
    it, rng = target(name), random.Random(1)
    seeds = it.seeds()

    def mutant():
        seed = rng.choice(seeds)
        own = it.mutate(seed, rng) if hasattr(it, "mutate") else None
        return own or seed[: (at := rng.randrange(len(seed)))] + rng.randbytes(1) + seed[at + 1 :]

    accepted = list(map(it.check, seeds))
    assert all(accepted) if name in ("scene", "being", "journal") else any(accepted)
    assert False in [it.check(mutant()) for _ in range(12)]


@pytest.mark.parametrize(("name", "given", "is_accepted"), KEPT)
def test_an_input_that_was_a_fault_is_now_read_or_refused(name, given, is_accepted):
    text = given if isinstance(given, str) else json.dumps(given)

    assert target(name).check(text.encode("latin-1")) == is_accepted


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["actors", 1, "home"], [1], r"actors\.1\.home: List should have at least 2 items"),
        (["actors", 0, "id"], 2**32 - 1, '"ann" was never in the world'),
        (["actors", 0, "carried"], [], '"apple" and its holder disagree'),
        (["actors", 0, "run"], 999, '"ann" is in a run that it lacks'),
        (["actors", 0, "partner"], "bob", '"ann" and its partner disagree'),
        (["timers", 0, 1], ["idle", "zed"], 'timers: idle: "zed" isn\'t there'),
        (["ground"], [], '"ann" is missing'),
        (["runs", 0, "skill"], "fly", 'using "fly", and there is no such skill'),
        (["events"], [[[0, 0, 999, -1, -1, 0, 0]]], "a state or a cue that the world lacks"),
    ],
)
def test_an_edited_snapshot_is_refused_with_the_place_and_the_cause(path, value, message):
    edited = target("scene").sealed(json.dumps([0, [[0, *path], value]]).encode())

    with pytest.raises(SnapshotError, match=message):
        Scene.restore(edited)


BEINGS, RUNS = ["records", "beings"], ["records", "runs"]


def note(text):
    return [{"player": None, "key": "a", "value": {"json": text}, "concerns": []}]


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ([*BEINGS, 0, 1, "home"], [1], "a position must be two or three finite numbers"),
        ([*BEINGS, 0, 1, "focus"], 999, "a record refers to one that isn't there"),
        ([*BEINGS, 0, 1, "name"], "bob", '"bob" is there twice'),
        ([*BEINGS, 0, 1, "id"], 1, '"bob" has another.s id'),
        ([*BEINGS, 0, 1, "mind"], {"table": 99}, '"ann" has a mind that isn.t there'),
        ([*BEINGS, 0, 1, "notes"], note("[1e999]"), '"ann" has a result or a note that isn.t'),
        ([*BEINGS, 0, 1, "notes"], note("9" * 5000), '"ann" has a result or a note that isn.t'),
        ([*BEINGS, 0, 1, "notes"], note("[" * 5000 + "]" * 5000), "a note that isn.t data"),
        ([*RUNS, 0, 1, "rarities"], {"given": "[]"}, "has an impossible run"),
        ([*RUNS, 0, 1, "rarities"], {"call_id": {"json": "1"}}, "has an impossible run"),
        (["functions"], [], 'a run of "visit" is only half there'),
    ],
    ids=lambda it: f"{it!s:.20}",
)
def test_edited_records_are_refused_with_the_cause(path, value, message):
    edits = json.dumps([4, [[0, *path], value]]).encode()

    with pytest.raises(SnapshotError, match=message):
        Scene.restore(target("scene").sealed(edits), skills=[target("scenes").visit])


def test_a_note_that_only_looks_deep_or_infinite_is_loaded():
    scene, value = Scene(), {'\\"' + "[" * 50: ["1e999\\", 10**400, 1e308, True, "é"]}
    scene.spawn("humanoid", "ann")
    assert scene.call("ann", "remember", {"key": "a", "value": value})["accepted"]

    assert Scene.restore(scene.snapshot()).call("ann", "recall", {"key": "a"})["result"] == value


@pytest.mark.parametrize("make", ["busy", "declared"])
@pytest.mark.slow
def test_records_with_changed_bytes_are_refused_or_give_a_scene_that_works(make):
    scenes, rng, loaded = target("scenes"), random.Random(make), 0
    saved = SCENE.unpack(getattr(scenes, make)().snapshot())
    records = saved.data.pop("records")
    for _ in range(100):
        at, new = rng.randrange(len(records)), rng.choice([rng.randbytes(1), b"\1", b"\xdd\x7f"])
        data = json.dumps(saved.data).encode() + b"\0" + records[:at] + new + records[at + 1 :]
        try:
            scene = Scene.restore(SCENE.pack(saved.world, data), skills=[scenes.visit])
        except SnapshotError:
            continue
        scenes.exercise(scene)
        loaded += 1

    assert 10 < loaded < 95


@pytest.mark.parametrize("data", [b"[" * 100_000, b"[]", b"{}"], ids=["deep", "list", "empty"])
def test_a_sealed_snapshot_with_no_scene_in_it_is_damaged(data):
    for read in (Scene.restore, Scene.checkpoint_of):
        with pytest.raises(SnapshotError, match="damaged"):
            read(SCENE.pack(b"", data))


def test_a_memoir_with_every_kind_of_record_is_not_taken_for_damaged():
    scene = Scene()
    dump = bytearray((ROOT / "tests/golden/memoir-1.db").read_bytes())
    dump[18:20] = b"\1\1"  # In memory it has no write-ahead log.
    scene._engine.memory.restore(bytes(dump), [])
    scopes = target("scenes").tables_of(bytes(dump))["scopes"]

    restored = Scene.restore(scene.snapshot())

    for npc in {it[1] for it in scopes}:
        restored.spawn("humanoid", npc)
        assert Scene().import_being(restored.export_being(npc)).name == npc
    assert scopes


@pytest.mark.parametrize("fields", [{"portable": None}, {"description": 1}, {"stock": True}])
def test_a_kind_that_a_snapshot_could_not_hold_is_refused_when_it_is_made(fields):
    with pytest.raises(TypeError, match=next(iter(fields))):
        Kind(**fields)


def test_a_time_does_not_depend_on_the_games_decimal_precision():
    with decimal.localcontext(prec=2):
        vessel = Vessel.load({"initial": "a", "states": {"a": {}, "b": {"cooldown": "1234ms"}}})

    assert vessel.states["b"].cooldown == 1.234
