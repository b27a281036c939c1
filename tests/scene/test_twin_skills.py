"""A skill that is a recipe and the same skill as a function give the same scene."""

import random
from collections import Counter

import pytest
from pydantic import BaseModel

from enliven import Scene
from enliven.minds import TableMind
from enliven.skills import Do, Done, Go, Refusal, Wait, recipe, skill


class Target(BaseModel):
    targetId: str


class Seconds(BaseModel):
    seconds: float


@skill("bandage", roles=["use"])
def bandage(me, arguments: Target):
    """Dress another being's wounds."""
    patient = me.other(arguments.targetId)
    if me.stage == 0:
        if patient.needs["health"] >= 100:
            raise Refusal("wrong_target", "They aren't hurt.")
        return [Go(patient, within=1), Do("use")]
    me.change(patient, {"health": 20})
    return Done({"health": patient.needs["health"]})


@skill("ponder")
def ponder(me, arguments: Seconds):
    """Think for a while."""
    if me.stage == 0:
        return [Wait(arguments.seconds * (1 + me.random()))]
    me.set_note("hunch", me.random())
    me.notify(me.being, "An idea.")
    return None


@skill("pickUp")
def pick_up(me, arguments: Target):
    """Go and take an item."""
    item = me.thing(arguments.targetId, "pickUp")
    if item.name in me.carried:
        raise Refusal("wrong_target", f'You already carry "{item.name}".')
    if me.stage == 0:
        return [Go(item, within=me.rules.reach), Do("pickUp", seconds=0.6)]
    me.take(item)
    return None


HURT = {"when": "target.health < 100", "reason": "wrong_target", "message": "They aren't hurt."}
BANDAGE = recipe(
    "bandage",
    description="Dress another being's wounds.",
    arguments={"targetId": "being"},
    steps=[
        {"require": HURT},
        {"go": {"to": "target", "within": 1}},
        {"do": "use"},
        {"change": {"of": "target", "needs": {"health": 20}}},
        {"result": {"health": "target.health"}},
    ],
)
PONDER = recipe(
    "ponder",
    description="Think for a while.",
    arguments={"seconds": "seconds"},
    steps=[
        {"wait": "seconds * (1 + random())"},
        {"remember": {"key": "hunch", "value": "random()"}},
        {"notify": "An idea."},
    ],
)
OPTIONS = [
    {"for": "beings", "when": "target.health < 90", "do": "bandage", "score": 0.5},
    {"do": "ponder", "with": {"seconds": 2}, "score": 0.2},
    {"for": "things", "when": "me.load < 3 and target.portable", "do": "pickUp", "score": 0.3},
]


def story(seed, skills):
    """Yields the tool results, the events and the digest, as minds and the game use the skills."""
    rng, scene = random.Random(seed), Scene.load("village", seed=seed, skills=skills)
    people = [it for it in scene.beings if it != "Wolf"]
    for name in people:
        scene.set_mind(name, TableMind({"extends": "utility", "options": OPTIONS}))
    for _ in range(150):
        name, other = rng.sample(people, 2)
        scene[other].needs["health"] = rng.choice([60, 100])
        calls = [
            ("bandage", {"targetId": other}),
            ("ponder", {"seconds": 3}),
            ("pickUp", {"targetId": rng.choice(["flat-rock", "round-rock"])}),
        ]
        result = scene.call(name, *rng.choice(calls))
        if rng.random() < 0.1:
            scene[rng.choice(people)].force("hit")
        if rng.random() < 0.05:
            scene = Scene.restore(scene.snapshot(), skills=skills)
        yield result, list(scene.advance(rng.choice([0, 1, 20, 200]))), scene.digest()
    assert scene.errors == 0


@pytest.mark.parametrize("seed", range(2))
def test_a_recipe_and_its_function_give_the_same_results_events_and_digests(seed):
    recipes, functions = story(seed, [BANDAGE, PONDER]), story(seed, [bandage, ponder, pick_up])
    endings = Counter()

    for (result, events, digest), twin in zip(recipes, functions, strict=True):
        assert (result, events, digest) == twin
        endings.update((it.skill, it.cause) for it in events if it.kind == "skill_ended")

    assert all(endings[it, "done"] for it in ("bandage", "ponder", "pickUp"))
    assert endings["bandage", "interrupted"]
