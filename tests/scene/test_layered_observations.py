"""What a mind is shown of ranges, layers and effects."""

import pytest
from brutes import BRUTE

from enliven import Scene


def lines(scene, name):
    return dict(it.split(": ", 1) for it in str(scene.observe(name)).splitlines())


def test_a_mind_is_told_its_ranges_layers_and_effects():
    scene = Scene()
    bo = scene.spawn(BRUTE, "bo")
    for effect in ("poison", "poison", "silence"):
        bo.apply(effect)
    bo.propose("wave")
    scene.advance(10)

    seen, text = scene.observe("bo"), lines(scene, "bo")

    assert text["Layers"] == "gesture=wave, feeling=calm"
    assert text["Effects"] == "poison x2 (6 s left), silence"
    assert "health=246/250, rage=0 (-50 to 50)" in text["Body"]
    assert (seen.ranges["health"], seen.layers["gesture"]) == ((0, 250), "wave")
    assert seen.effects == bo.effects


def test_a_plain_vessel_gets_no_more_words():
    scene = Scene()
    scene.spawn("humanoid", "hu")

    text = lines(scene, "hu")

    assert list(text) == ["You", "State", "Body"]
    assert "health=100, " in text["Body"]


@pytest.mark.parametrize(
    ("need", "shown"),
    [
        ({"start": 0.256, "max": 1}, "0.26/1"),
        ({"start": 999_999.4, "max": 1_000_000}, "999999/1000000"),
        ({"start": -0.001, "min": -1, "max": 1}, "0 (-1 to 1)"),
    ],
)
def test_a_level_has_the_digits_that_its_range_needs(need, shown):
    scene = Scene()
    scene.spawn({"initial": "idle", "states": {"idle": {}}, "needs": {"heat": need}}, "stove")

    assert lines(scene, "stove")["Body"] == f"heat={shown}"


def test_a_snapshot_keeps_an_effects_undelivered_events():
    scene = Scene()
    scene.spawn(BRUTE, "bo").apply("slow")
    scene.spawn("humanoid", "hu")
    scene.call("hu", "communicate", {"targetId": "bo", "content": "Hi."})

    events = Scene.restore(scene.snapshot()).advance(100)

    assert [(it.kind, it.effect) for it in events if it.effect] == [
        ("effect_started", "slow"),
        ("effect_ended", "slow"),
    ]
    assert {(it.layer, it.effect) for it in events.of_scene} == {(None, None)}
