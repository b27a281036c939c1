"""Whatever is called, in whatever order: every call ends once, and no item is lost or doubled."""

import json
import random
from collections import Counter

import pytest
from seeds import seeds
from stagehand import any_value

from enliven import Scene, World
from enliven.minds import RandomMind, UtilityMind

BEINGS, KINDS = (
    ["ann", "bob", "cy", "di", "wolf"],
    ["apple", "rock", "potion", "well", "berry_bush"],
)
ODD = [None, True, -1, 0, 0.01, 3, "2", 1e308, 10**400, float("nan"), "", "many", "\ud800", "a\0\n"]
ODD += [
    [],
    {},
    [3, 4],
    [1, [2]],
    {"x": 1e9, "y": 0},
    {"X": "1", "y": 2, "z": 3},
    "x" * 9999,
    "[1,2",
]


def populated(seed):
    rng, scene = random.Random(seed), Scene(World(seed=seed))

    def spot():
        return rng.uniform(-6, 6), rng.uniform(-6, 6)

    for name in BEINGS:
        is_wolf = name == "wolf"
        scene.spawn(
            "wolf" if is_wolf else "humanoid", name, spot(), menace=is_wolf, player=name == "di"
        )
    scene.set_mind("bob", RandomMind())
    for name in ("cy", "wolf"):
        scene.set_mind(name, UtilityMind())
    for number in range(12):
        scene.place(KINDS[number % 5], f"thing{number}", spot())
    return scene


def value_for(rng, scene, field):
    return any_value(rng, field, [1, 2, 5], [*BEINGS, *BEINGS, *scene.things])


def step(rng, scene, tools):
    """One thing that a game might do. Returns the tool result if it was a call."""
    name = rng.choice(scene.beings)
    match rng.choices(range(8), [30, 1, 1, 1, 1, 1, 0.5, 1])[0]:
        case 0:
            tool = rng.choice(tools)
            fields, required = (
                tool["parameters"]["properties"],
                tool["parameters"].get("required", []),
            )
            keys = [it for it in fields if it in required or rng.random() < 0.4]
            return name, tool["name"], {it: value_for(rng, scene, fields[it]) for it in keys}
        case 1:
            scene[name].force(rng.choice(["hit", "idle"]))
        case 2:
            scene[name].propose(rng.choice(["jump", "sleep", "idle"]))
        case 3:
            scene[name].needs[rng.choice(list(scene[name].needs))] = rng.choice([0, 20, 100])
        case 4:
            scene.move(rng.choice([name, *scene.things]), (rng.uniform(-9, 9), 0))
        case 5:
            scene.notify(name, "A bang.", rng.random())
        case 6 if len(scene.beings) > 2:
            scene[name].despawn()
        case 7 if absent := [it for it in BEINGS if it not in scene]:
            scene.spawn("humanoid", absent[0])
    return None


@pytest.mark.parametrize("seed", seeds(20))
def test_every_accepted_call_ends_exactly_once_and_items_add_up(seed):
    rng, scene = random.Random(seed), populated(seed)
    tools, accepted, ended, made = scene.tools("ann"), [], Counter(), set(scene.things)
    consumed = set()

    def note(events):
        for event in events.of_scene:
            ended[event.call_id] += event.kind == "skill_ended"
            if event.cause == "done" and event.skill == "harvest":
                made.add(event.result["item"])
            elif event.cause == "done" and event.skill in ("eat", "drink"):
                target = event.arguments["targetId"]
                assert target not in consumed
                consumed.update({target} - scene.things.keys())

    for number in range(250):
        if (call := step(rng, scene, tools)) and scene.call(*call, f"mine-{number}")["accepted"]:
            accepted.append(f"mine-{number}")
        note(scene.advance(rng.choice([0, 0, 1, 5, 30])))

        things = scene.things
        assert things.keys() == made - consumed
        carried = sorted((it, name) for name in scene.beings for it in scene.inventory(name))
        assert carried == sorted((name, it.holder) for name, it in things.items() if it.holder)
        assert all(abs(part) <= 1000 for it in things for part in scene.position(it))

    for name in scene.beings:
        scene.remove(name)
    note(scene.advance(0))
    assert [it for it in ended if it and it.startswith("mine")] != []
    assert sorted(it for it in ended if it and it.startswith("mine")) == sorted(accepted)
    assert set((+ended).values()) == {1}
    assert scene.errors == 0


@pytest.mark.parametrize("seed", seeds(20))
def test_restoring_or_looking_or_splitting_the_ticks_changes_nothing(seed):
    def story(disturbed):
        rng, meddler, scene = random.Random(seed), random.Random(-seed), populated(seed)
        tools, told = scene.tools("ann"), []
        for _ in range(120):
            if call := step(rng, scene, tools):
                told.append(scene.call(*call))
            if disturbed and meddler.random() < 0.15:
                digest, scene = scene.digest(), Scene.restore(scene.snapshot())
                assert scene.digest() == digest
                list(map(scene.observe, scene.beings))
            ticks = rng.choice([0, 1, 5, 30])
            first = meddler.randint(0, ticks) if disturbed else ticks
            told += [*scene.advance(first), *scene.advance(ticks - first)]
        return told, [str(scene.observe(it)) for it in scene.beings], scene.digest()

    assert story(True) == story(False)


@pytest.mark.parametrize("restores", [False, True])
@pytest.mark.parametrize("seed", seeds(1))
def test_a_village_has_one_digest_for_any_split_of_its_ticks_and_across_restores(seed, restores):
    rng, ticks, events = random.Random(seed), 15 * 60 * 20, []
    whole, split = (Scene.load("village", seed=seed, beings=30) for _ in range(2))

    while left := ticks - split.world.tick:
        events += split.advance(min(left, rng.choice([0, 1, 2, rng.randrange(2000)]))).of_scene
        if restores and rng.random() < 0.25:
            split = Scene.restore(split.snapshot())

    assert events == whole.advance(ticks).of_scene
    assert split.digest() == whole.digest()
    assert len({it.skill for it in events}) > 20


def any_json(rng, depth=0):
    if depth < 3 and rng.random() < 0.3:
        items = [any_json(rng, depth + 1) for _ in range(rng.randrange(4))]
        return (
            items if rng.random() < 0.5 else dict(zip(rng.sample("xyzk", 3), items, strict=False))
        )
    return rng.choice([*ODD, *BEINGS, "thing0", "thing4"])


@pytest.mark.parametrize("seed", seeds(20))
def test_any_json_as_a_call_gets_an_answer_and_a_refusal_changes_no_body(seed):
    rng, scene = random.Random(seed), populated(seed)
    tools = scene.tools("ann")
    for _ in range(300):
        tool = rng.choice(tools)
        fields = tool["parameters"]["properties"].items()
        arguments = {
            key: any_json(rng) if rng.random() < 0.5 else value_for(rng, scene, it)
            for key, it in fields
        }
        text = json.dumps(arguments)
        given = rng.choice([arguments, arguments, text, text[: len(text) // 2], any_json(rng)])
        skill, before = tool["name"] if rng.random() < 0.9 else any_json(rng), scene.world.digest()

        result = scene.call("ann", skill, given)

        json.dumps(result, ensure_ascii=False, allow_nan=False).encode()
        if not result["accepted"]:
            assert list(result) == ["accepted", "finalState", "reason", "message"]
            assert result["message"].isprintable()
            assert len(result["message"]) < 600
            assert scene.world.digest() == before
        str(scene.observe("ann")).encode()
        scene.advance(rng.randrange(3))
    assert scene.errors == 0
    assert Scene.restore(scene.snapshot()).digest() == scene.digest()
