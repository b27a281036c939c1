"""A multitude's first decisions are spread over ticks."""

import numpy as np

from enliven import Scene
from enliven.minds import TableMind

RESTS = TableMind({"options": [{"when": "why.set", "do": "pose", "with": {"type": "sit"}}]})


def multitude(count):
    scene, names = Scene(), [f"b{it}" for it in range(count)]
    places = np.stack(np.divmod(np.arange(count), 100), axis=1) * 4.0 - 200
    scene.spawn_many("humanoid", names, places, mind=RESTS)
    return scene


def busy(scene):
    return int((scene.states() == scene.world.state_names.index("sit")).sum())


def test_each_begins_soon_but_not_all_at_once():
    scene = multitude(13_000)
    scene.advance()
    assert busy(scene) == 4096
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
