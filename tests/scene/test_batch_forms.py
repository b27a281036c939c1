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

    with pytest.raises(ValueError, match="3 names, but 2 arguments"):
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
