"""Scenes whose beings have layers, cancel windows, wide needs and effects."""

import random

import pytest
from fighter import fighter, story
from random_vessels import FEATURES, load, meddle_with, readings, vessel_data
from seeds import seeds
from stagehand import begin, finish

from enliven import Scene, UnknownNameError, World
from enliven.minds import RandomMind, UtilityMind

SEEDS = seeds(6)


def duel():
    scene = Scene(World(seed=3))
    scene.spawn(fighter(), "mira")
    scene.spawn(fighter(), "bob", (1, 0))
    return scene


def make_each_call(scene):
    world, mira, bob = scene.world, scene["mira"], scene["bob"]
    calls = [
        lambda: mira.propose("wave"),
        lambda: bob.force("attack"),
        lambda: mira.apply("poison"),
        lambda: mira.apply("slow", 0.3),
        lambda: mira.change({"health": -10, "mood": 2.5}),
        lambda: mira.change({}),
        lambda: mira.remove_effect("poison"),
        lambda: world.propose_many([mira, bob], ["attack", "draw"]),
        lambda: world.apply_many([mira, bob, bob], "poison"),
        lambda: world.apply_many([mira, bob], "slow", [None, 0.1]),
        lambda: world.apply_many([bob], "rooted", 9),
        lambda: world.apply_many([], "rooted", []),
        lambda: world.change_many([mira, bob], {"health": -1, "mood": [3, -4]}),
        lambda: world.change_many([bob], {"health": [-1]}),
        lambda: world.change_many([], {"health": []}),
        lambda: world.remove_effect_many([mira, bob], "slow"),
        lambda: world.remove_effect_many([bob], "rooted"),
        lambda: world.reload(fighter(poison={"stacks": 1})),
    ]
    with pytest.raises(UnknownNameError):
        mira.apply("plague")
    with pytest.raises(UnknownNameError):
        world.change_many([mira], {"health": -1, "luck": 1})
    with pytest.raises(ValueError, match="finite"):
        mira.change({"health": float("nan")})
    for call in calls:
        call()
        scene.advance(2)


def test_each_call_on_a_body_is_recorded_and_replayed(cli, tmp_path):
    scene, unrecorded = duel(), duel()
    with scene.record(tmp_path / "journal"):
        make_each_call(scene)
    make_each_call(unrecorded)

    status, output, errors = cli("replay", tmp_path / "journal")

    assert (status, f"to the same digest: {scene.digest()}" in output) == (0, True), errors
    assert unrecorded.digest() == scene.digest()


def test_a_snapshot_holds_the_effect_events_that_wait():
    scene = duel()
    scene.advance(0)
    mira = scene["mira"]
    scene.world.apply_many([mira, mira], "slow")
    mira.remove_effect("slow")
    mira.propose("wave")
    mira.propose("sit")
    scene.place("rock", position=(3, 3))  # The scene first takes over the world's events.

    restored = Scene.restore(scene.snapshot())

    assert story(events := restored.advance(0)) == [
        *["0 effect_started slow", "0 effect_renewed slow", "0 effect_ended slow removed"],
        *["0 entered wave proposal", "0 entered sit proposal", "0 entered free interrupted"],
    ]
    assert events == scene.advance(0)


def test_a_scenes_own_events_have_no_layer_and_no_effect():
    scene = duel()
    begin(scene, "moveTo", target=[0, 1])

    ending = finish(scene)

    assert (ending.cause, ending.layer, ending.effect) == ("done", None, None)


def test_a_wave_leaves_a_walk_alone_and_a_block_interrupts_it():
    scene = duel()
    begin(scene, "moveTo", target=[0, 20])
    scene["mira"].propose("wave")
    assert not scene.advance(40).of_scene

    scene["mira"].apply("rooted")

    ending, place = finish(scene), scene.position("mira")
    assert (ending.cause, ending.result["reason"]) == ("interrupted", "blocked")
    assert scene.call("mira", "moveTo", {"target": [0, 20]})["reason"] == "blocked"
    scene.advance(20)
    assert scene.position("mira") == place


def test_a_being_takes_its_layers_and_effects_to_another_scene():
    home, away = duel(), Scene()
    away.advance(1000)
    begin(home, "moveTo", target=[0, 20])
    stayer = home["mira"]
    home.world.apply_many([stayer] * 2, "poison")
    stayer.propose("draw")
    stayer.propose("wave")
    home.advance(4)

    away.import_being(home.export_being("mira", keep=True))

    away = Scene.restore(away.snapshot())
    assert away["mira"].layers["arms"].goal == "wave"
    for _ in range(30):
        assert readings(away["mira"]) == readings(stayer)
        assert away.position("mira") == pytest.approx(home.position("mira"))
        home.advance(7)
        away.advance(7)


def any_body(rng):
    """Any state may stand for any role, even one of a layer."""
    data = vessel_data(rng, "body", FEATURES)
    states = [*data["states"], *(it for layer in data["layers"].values() for it in layer["states"])]
    roles = ["idle", "walk", "run", "talk", "sleep", "sit", "attack", "hit", "eat", "greet"]
    return load(data | {"roles": {it: rng.sample(states, 3) for it in roles}})


@pytest.mark.parametrize("seed", SEEDS)
def test_minds_can_drive_any_body_and_every_save_loads_and_goes_on_alike(seed):
    rng, scene = random.Random(seed), Scene(World(seed=seed))
    body, names = any_body(rng), ["ann", "bob", "cat", "dan"]
    for number, name in enumerate(names):
        scene.spawn("person" if number == 3 else body, name, (number, 0))
        scene.set_mind(name, RandomMind() if number else UtilityMind())

    for turn in range(40):
        for _ in range(3):
            meddle_with(scene[rng.choice(names)], rng)
        if turn == 20:
            scene.world.reload(any_body(rng))
        if turn % 7 == 0:
            scene.import_being(scene.export_being(rng.choice(names)))
        twin, ticks = Scene.restore(scene.snapshot()), rng.choice([1, 5, 30])
        assert twin.advance(ticks) == scene.advance(ticks)
        assert twin.digest() == scene.digest()
    assert scene.errors == 0
