"""A scene's calls for many beings at once."""

from contextlib import nullcontext

import numpy as np
import pytest
from spaces import Sky

from enliven import EventKind, Scene, UnknownNameError

NAMES = ["ann", "bob", "cy"]
PLACES = [[0, 0], [1, 0], [5, 5]]


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize("space", [lambda: None, Sky], ids=["plane", "own space"])
def test_a_batch_does_what_single_calls_do(cli, tmp_path, space, is_recorded):
    batched, single = Scene(space=space()), Scene(space=space())
    targets = [{"targetId": it} for it in ("bob", "nobody", "ann")]
    with batched.record(tmp_path / "journal") if is_recorded else nullcontext():
        ids = batched.spawn_many("humanoid", np.array(NAMES), PLACES, mind="utility")
        results = batched.call_many(NAMES, ["greet", "greet", "approach"], targets)
        events = batched.advance(200)
    for name, place in zip(NAMES, PLACES, strict=True):
        single.spawn("humanoid", name, place)
    for name in NAMES:
        single.set_mind(name, "utility")

    assert results == list(map(single.call, NAMES, ["greet", "greet", "approach"], targets))
    assert (events, batched.digest()) == (expected := single.advance(200), single.digest())
    assert events.scene_array.tolist() == expected.scene_array.tolist() != []
    assert ids.tolist() == batched.ids().tolist() == [single[it].id for it in NAMES]
    assert batched.positions().tolist() == [list(single.position(it)) for it in NAMES]
    assert batched.positions(ids[::-2]).tolist() == batched.positions()[::-2].tolist()
    states = [batched.world.state_names[it] for it in batched.states()]
    assert states == [single[it].state for it in NAMES]
    assert not is_recorded or "to the same digest" in cli("replay", tmp_path / "journal")[1]


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize("space", [lambda: None, Sky], ids=["plane", "own space"])
@pytest.mark.parametrize(
    ("names", "places", "mind", "message"),
    [
        (["ann", "bob", "ann"], PLACES, None, '"ann"'),
        (["ann", "bob", "old"], PLACES, None, '"old"'),
        (["ann", "bob", " "], PLACES, None, "name"),
        (["ann", "bob", 3], PLACES, None, "name"),
        ("ann", PLACES, None, "not one name"),
        (NAMES, PLACES[:2], None, "shape"),
        ([], PLACES, None, "shape"),
        (NAMES, [[0, 0], [1, 0], [np.nan, 0]], None, "finite"),
        (NAMES, [{"x": 0, "y": 0}] * 3, None, r"positions\[0\]: .* write \(x, y\)"),
        (NAMES, dict(zip(NAMES, PLACES, strict=True)), None, "an array or a list, .* not dict"),
        (NAMES, [[0, 0], [1], [5, 5]], None, r"positions\[1\]: .* not \[1\]"),
        (NAMES, [[0, 0], [1, 0], ["5", "5"]], None, r"positions\[.\]: .* numbers"),
        (set(NAMES), PLACES, None, "a list of names, not set"),
        (3, PLACES, None, "a list of names, not int"),
        (NAMES, PLACES, ["utility"] * 3, "mind is one for the whole batch"),
        (NAMES, PLACES, "utilty", 'Did you mean "utility"'),
    ],
)
def test_a_faulty_batch_adds_nobody(tmp_path, space, is_recorded, names, places, mind, message):
    scene = Scene(space=space())
    scene.spawn("humanoid", "old")
    digest = scene.digest()

    with (
        scene.record(tmp_path / "journal") if is_recorded else nullcontext(),
        pytest.raises((ValueError, TypeError, UnknownNameError), match=message),
    ):
        scene.spawn_many("humanoid", names, places, mind=mind)

    assert (scene.beings, len(scene.world), scene.digest()) == (["old"], 1, digest)


def test_a_batch_may_be_empty_or_have_a_python_mind():
    class Sitter:
        def decide(self, observation):
            return "pose", {"type": "sit"}

    scene = Scene()
    assert (len(scene.spawn_many("person", [], [])), scene.positions().shape) == (0, (0, 2))
    assert (len(scene.states()), scene.call_many([], "reflect")) == (0, [])

    scene.spawn_many("person", NAMES, PLACES, mind=Sitter())
    scene.advance()

    assert {scene.world.state_names[it] for it in scene.states()} == {"sit"}
    assert {scene.world.state_names[it] for it in scene.states(layer="gesture")} == {"still"}


@pytest.mark.parametrize("space", [lambda: None, Sky], ids=["plane", "own space"])
def test_lists_of_other_lengths_and_ids_of_no_being_here_are_refused(space):
    scene = Scene(space=space())
    ids, [outsider] = (
        scene.spawn_many("humanoid", NAMES, PLACES),
        scene.world.spawn_many("crowd", 1),
    )
    scene.remove("bob")

    with pytest.raises(ValueError, match="3 beings, but 2 arguments"):
        scene.call_many(NAMES, "pose", [{"type": "sit"}] * 2)
    for id in (ids[1], outsider, -1):
        with pytest.raises((LookupError, ValueError), match=str(id)):
            scene.positions([id])
    assert scene.positions().tolist() == [PLACES[0], PLACES[2]]


def test_the_scene_array_has_a_row_for_each_of_the_scenes_events():
    scene = Scene.load("village")
    events = scene.advance(2400)
    causes, own = {"done": 0, "failed": 1, "interrupted": 2, None: -1}, events.of_scene

    assert len(own) > 50
    for row, it in zip(events.scene_array, own, strict=True):
        assert (row["tick"], row["being"], row["kind"]) == (it.tick, it.being, it.kind.code)
        assert (row["cause"], scene.world.state_names[row["state"]]) == (causes[it.cause], it.state)
        assert (None if row["skill"] < 0 else scene.skill_names[row["skill"]]) == it.skill
        if it.kind == EventKind.SAID:
            assert row["target"] == scene[it.to].id
        if (it.skill, it.cause) == ("greet", "done"):
            assert row["target"] == scene[it.arguments["targetId"]].id


@pytest.mark.parametrize("is_recorded", [False, True])
def test_ids_names_and_beings_stand_for_one_another(cli, tmp_path, is_recorded):
    by_id, by_name = Scene(), Scene()
    ids = by_id.spawn_many("humanoid", NAMES, zip([0, 1, 5], [0, 0, 5], strict=True))
    by_name.spawn_many("humanoid", NAMES, PLACES)
    targets = [{"target": it} for it in by_id.positions() + 3]

    with by_id.record(tmp_path / "journal") if is_recorded else nullcontext():
        results = by_id.call_many(ids[::-1], "moveTo", iter(targets))

    assert results == by_name.call_many(NAMES[::-1], "moveTo", targets)
    assert all(it["accepted"] for it in results)
    assert by_id.digest() == by_name.digest()
    assert not is_recorded or "to the same digest" in cli("replay", tmp_path / "journal")[1]
    assert (by_id.names(), by_id.names(ids[::-2])) == (NAMES, ["cy", "ann"])
    for some in (["cy", "ann"], np.array(["cy", "ann"]), [by_id["cy"], ids[0]]):
        assert by_id.ids(some).tolist() == ids[::-2].tolist()
        assert by_id.positions(some).tolist() == PLACES[::-2]
        assert by_id.states(some).tolist() == by_id.states()[::-2].tolist()


@pytest.mark.parametrize("remove", [Scene.remove, lambda scene, name: scene[name].despawn()])
def test_an_old_id_has_no_name_and_never_calls_the_being_that_took_its_place(remove):
    scene = Scene()
    ids = scene.spawn_many("humanoid", NAMES, PLACES)
    remove(scene, "bob")
    assert scene.names([*ids, -1]) == ["ann", None, "cy", None]
    scene.spawn("humanoid", "bob")
    scene.spawn("humanoid", str(ids[1]))

    results = scene.call_many(ids, "pose", {"type": "sit"})

    assert [it.get("reason") for it in results] == [None, "unknown_being", None]
    assert [scene[it].state for it in ("bob", str(ids[1]))] == ["idle", "idle"]


@pytest.mark.parametrize(
    ("beings", "skill", "arguments", "message"),
    [
        (NAMES, "moveTo", np.zeros((3, 2)), "mappings, not an array"),
        (NAMES, None, None, "skill must be a name or a list of names"),
        (np.array([True, False, True]), "reflect", None, "id must be a whole number, not True"),
        (["ann", 1.5], "reflect", None, "id must be a whole number, not 1.5"),
        (np.zeros((3, 2), int), "reflect", None, "one dimension"),
    ],
)
def test_a_faulty_batch_of_calls_makes_none(beings, skill, arguments, message):
    scene = Scene()
    scene.spawn_many("humanoid", NAMES, PLACES)
    digest = scene.digest()

    with pytest.raises((TypeError, ValueError), match=message):
        scene.call_many(beings, skill, arguments)

    assert scene.digest() == digest
