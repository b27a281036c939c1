"""A multitude's first decisions are spread over ticks."""

import numpy as np
import pytest

from enliven import Scene
from enliven.minds import TableMind

SIT = {"when": "why.set and not why.idle", "do": "pose", "with": {"type": "sit"}}
RESTS = TableMind({"options": [SIT]})


def multitude(count, mind=RESTS, bare=0):
    scene, names = Scene(), [f"b{it}" for it in range(count)]
    scene.world.spawn_many("humanoid", bare)
    places = np.stack(np.divmod(np.arange(count), 100), axis=1) * 4.0 - 200
    scene.spawn_many("humanoid", names, places, mind=mind)
    return scene


def busy(scene):
    return int((scene.states() == scene.world.state_names.index("sit")).sum())


@pytest.mark.parametrize("bare", [0, 1])
def test_each_begins_soon_but_not_all_at_once(bare):
    scene = multitude(13_000, bare=bare)
    scene.advance()
    assert 4096 <= busy(scene) < 4100
    restored = Scene.restore(scene.snapshot())
    for it in (scene, restored):
        it.advance(3)
        assert busy(it) == 13_000
    assert scene.digest() == restored.digest()


def test_a_few_thousand_begin_at_the_first_tick():
    scene = multitude(4000)
    scene.advance()
    assert busy(scene) == 4000


def test_one_that_leaves_and_returns_before_it_is_asked_is_asked_once():
    scene = multitude(3)
    scene.remove("b0")
    scene.spawn_many("humanoid", ["b0"], [[0, 0]], mind=RESTS)
    assert Scene.restore(scene.snapshot()).digest() == scene.digest()
    scene.advance()
    assert busy(scene) == 3


def test_those_that_are_busy_begin_too():
    scene = multitude(4200, mind=None)
    scene.call_many(scene.beings, "wander", {"radius": 5, "durationSec": 600})
    for name in scene.beings:
        scene.set_mind(name, RESTS)
    scene.advance(3)
    assert busy(scene) == 4200
