"""`scene.data`: the game's own JSON, in snapshots and journals."""

import copy
import json
import pickle
import random

import numpy as np
import pytest
from pydantic import BaseModel

from enliven import Game, Scene
from enliven._game.game import setup_of
from enliven._session import recording
from enliven.skills import skill


def replayed(path, game=None):

    with path.open("rb") as file:
        return recording.replay(file, "journal", game and setup_of(game))


def test_data_is_saved_with_the_scene_and_counts_in_its_digest():
    scene = Scene()
    empty = scene.digest()
    scene.data["quests"] = {"wolf": {"stage": np.int64(2)}, "at": (3, 4.5), "name": "Zoë"}

    loaded = Scene.restore(scene.snapshot())

    assert loaded.data == {"quests": {"wolf": {"stage": 2}, "at": [3, 4.5], "name": "Zoë"}}
    assert loaded.digest() == scene.digest() != empty
    assert json.loads(json.dumps(loaded.data)) == pickle.loads(pickle.dumps(loaded.data))
    assert type(copy.deepcopy(loaded.data)["quests"]["at"]) is list


def edit(data, draw):
    """Changes a container somewhere in the data, by any of the methods that it has."""
    while (inner := data.values() if isinstance(data, dict) else data) and draw.random() < 0.7:
        if nested := [it for it in inner if isinstance(it, dict | list)]:
            data = draw.choice(nested)
    key, at = draw.choice("abcd"), draw.randrange(-3, 4)
    value = draw.choice([1, "é", None, [], {}, [{"a": [2]}, [3]], {"b": [1, 2]}])
    of_dicts = [
        *(("__setitem__", key, value), ("__delitem__", key), ("pop", key, 0), ("popitem",)),
        *(("setdefault", key, value), ("update", {key: value}), ("__ior__", {key: value})),
    ]
    of_lists = [
        *(("append", value), ("insert", at, value), ("pop", at), ("remove", value), ("reverse",)),
        *(("__setitem__", at, value), ("__setitem__", slice(at, 2), [value]), ("sort",)),
        *(("__delitem__", slice(None, None, 2)), ("__iadd__", [value, 0]), ("clear",)),
    ]
    method, *given = draw.choice(of_dicts if isinstance(data, dict) else of_lists)
    if method == "sort":
        return data.sort(key=json.dumps)
    try:
        return copy.deepcopy(getattr(data, method)(*given))
    except (LookupError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("seed", range(3))
def test_it_acts_as_plain_data_does_and_a_replay_gives_it_back(seed, tmp_path):
    scene, plain, draws = Scene(), {}, [random.Random(seed), random.Random(seed)]
    with scene.record(tmp_path / "journal"):
        for _ in range(400):
            assert edit(scene.data, draws[0]) == edit(plain, draws[1])
            assert json.dumps(scene.data) == json.dumps(plain)

    replay = replayed(tmp_path / "journal")

    assert (replay.difference, replay.sessions[0].engine.data.root) == (None, plain)
    assert scene._engine.data.size == Scene.restore(scene.snapshot())._engine.data.size


class Nothing(BaseModel):
    pass


@skill("tally")
def tally(me, arguments: Nothing):
    """Counts."""
    Scene.of(me.being).data.setdefault("skill", []).append(me.name)


def test_what_a_skill_a_mind_and_a_hook_write_is_replayed_once(tmp_path):
    class Counter:
        def decide(self, observation):
            scene.data.setdefault("mind", []).append(observation.name)
            return "tally", {}

    def on_events(scene, events):
        scene.data["ticks"] = scene.data.get("ticks", 0) + 1

    game = Game(skills=[tally], minds={"counter": Counter()}, on_events=on_events)
    scene = game.start()
    scene.spawn("humanoid", "ann"), scene.set_mind("ann", "counter")
    with scene.record(tmp_path / "journal"):
        scene.advance(5)

    replay = replayed(tmp_path / "journal", game)

    assert (scene.data["ticks"], set(scene.data["skill"] + scene.data["mind"])) == (5, {"ann"})
    assert (replay.difference, replay.sessions[0].engine.data.root) == (None, scene.data)


def holding_itself():
    (items := []).append(items)
    return items


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [
        ({"seen": [0, {"ann"}]}, TypeError, r'data\["log"\]\[1\]\["seen"\]\[1\] can\'t be a set'),
        ({3: "gold"}, TypeError, "must be text, not int"),
        (float("nan"), ValueError, "finite"),
        (10**400, ValueError, "finite"),
        ("\ud800", ValueError, "lone surrogate"),
        (holding_itself(), ValueError, "holds itself"),
        ("é" * 3_000_000, ValueError, "limit of 4,194,304 bytes"),
    ],
    ids=range(7),
)
def test_what_json_cannot_hold_is_refused_with_its_place_and_changes_nothing(value, error, words):
    scene = Scene()
    scene.data = {"log": ["began"]}

    with pytest.raises(error, match=words):
        scene.data["log"].append(value)

    assert scene.data == {"log": ["began"]}


def test_the_limit_is_on_the_whole_and_what_is_taken_out_makes_room():
    scene, half = Scene(), "x" * 2_500_000
    scene.data["one"] = [half]
    with pytest.raises(ValueError, match="limit"):
        scene.data["two"] = half

    scene.data.pop("one").append(half)
    scene.data["two"] = half

    assert list(scene.data) == ["two"]
