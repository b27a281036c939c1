"""Two scenes are put through everything at once, for as many game days as `ENLIVEN_DAYS` says.

`ENLIVEN_SEED` picks the story. A model's replies land when a thread has them, so a seed fixes what
the game does but not every tick of what comes of it.
"""

import gc
import logging
import os
import random
import re
import sys
from collections import Counter

import psutil
import pytest
from stagehand import any_value, humanoid

from enliven import ProviderError, Scene, Vessel, World
from enliven._minds.llm import client, monitoring
from enliven._providers import budget
from enliven._providers.base import Failure
from enliven._scene import memory
from enliven.minds import LlmMind, RandomMind, ScriptedModel, UtilityMind
from enliven.scenes import Rules

DAYS = float(os.environ.get("ENLIVEN_DAYS", "0.5"))
SEED = int(os.environ.get("ENLIVEN_SEED", "1"))
RATE, SAMPLES = 1, 14
NAMES = ["ann", "bob", "cy", "di", "pat", "wolf"]
ITEMS = 8
VESSELS = [
    Vessel.load(humanoid(), warn=False),
    Vessel.load(humanoid({"dance": {"duration": "3s"}}), warn=False),
    Vessel.load(humanoid({"walk": {"speed": 0.7}, "dance": {}}), warn=False),
]
ACTIONS = {
    "call": 30,
    "meddle": 8,
    "spawn": 4,
    "despawn": 1,
    "stock": 4,
    "crowd": 2,
    "reload": 1,
    "travel": 2,
    "restore": 1,
}
SLACK = {"objects": 1500, "resident KiB": 4096, "threads": 1, "saved KiB": 16}
"""How far the least of the last three samples may be above the most of the first half."""


class Game:
    def __init__(self):
        self.rng, self._model_rng = random.Random(SEED), random.Random(-SEED)
        self.scenes = [Scene(World(RATE, SEED + it), rules=Rules(idle=30)) for it in range(2)]
        self.tools = None
        self.llm = LlmMind(ScriptedModel(self._answer))
        self.counts, self.open, self.crowds = Counter(), set(), [[], []]
        for scene in self.scenes:
            scene.world.spawn(VESSELS[0]).despawn()
            scene.place("well", "well", (3, 3))
            scene.place("berry_bush", "bush", (-3, 3))
        for _ in NAMES:
            self.spawn(self.scenes[0])
        self.tools = self.scenes[0].tools("ann")

    def _answer(self, _):
        rng = self._model_rng
        match rng.choices(range(4), [12, 3, 1, 1])[0]:
            case 0:
                return [self._any_call(rng, ["well", "bush"]) for _ in range(rng.randint(1, 3))]
            case 1:
                return ProviderError("scripted", rng.choice(list(Failure)), retry_after=0.001)
            case 2:
                return "I would rather not."
        return rng.choice([("fly", {}), ("rest", '{"durationSec":'), ("eat", {"targetId": 7})])

    def _any_call(self, rng, things):
        tool = rng.choice(self.tools)
        fields, required = tool["parameters"]["properties"], tool["parameters"].get("required", ())
        # A note under each new thing's name would be growth that the game had asked for.
        things = [] if tool["name"] == "remember" else things
        wanted = [it for it in fields if it in required or rng.random() < 0.4]
        return tool["name"], {
            it: any_value(rng, fields[it], [1, 5, 60], [*NAMES, *things]) for it in wanted
        }

    def _mind(self, name):
        minds = {"ann": self.llm, "bob": self.llm, "cy": RandomMind(), "pat": None}
        return minds.get(name, UtilityMind())

    def _spot(self):
        return self.rng.uniform(-9, 9), self.rng.uniform(-9, 9)

    def call(self, scene):
        for name in self.rng.sample(scene.beings, min(1, len(scene.beings))):
            id = f"mine-{self.counts['call']}!"
            if scene.call(name, *self._any_call(self.rng, list(scene.things)), id)["accepted"]:
                self.open.add(id)

    def meddle(self, scene):
        for name in scene.beings:
            being = scene[name]
            if being.state == "dead":
                self.counts["death"] += 1
                being.despawn()
            elif self.rng.random() < 0.3:
                being.force(self.rng.choice(["hit", "idle"]))
                being.needs[self.rng.choice(list(being.needs))] = self.rng.choice([0, 30, 100])
                scene.notify(name, "A bang.", self.rng.random())
                scene.move(name, self._spot())

    def spawn(self, scene):
        for name in [it for it in NAMES if all(it not in other for other in self.scenes)][:1]:
            vessel = "wolf" if name == "wolf" else scene.world.vessels[0]
            scene.spawn(vessel, name, self._spot(), player=name == "pat", menace=name == "wolf")
            scene.set_mind(name, self._mind(name))

    def despawn(self, scene):
        for name in self.rng.sample(scene.beings, min(1, len(scene.beings))):
            scene.remove(name)

    def stock(self, scene):
        for name in [name for name, it in scene.things.items() if it.traits.portable][:-ITEMS]:
            scene.remove(name)
        scene.place(self.rng.choice(["apple", "rock", "potion"]), position=self._spot())

    def crowd(self, scene):
        world, place = scene.world, self.scenes.index(scene)
        old, count = self.crowds[place], self.rng.randrange(20)
        world.despawn_many(list(map(int, old)) or world.ids()[:0])
        self.crowds[place] = world.spawn_many(world.vessels[0], count)
        assert not any(it in world for it in old)

    def reload(self, scene):
        scene.world.reload(self.rng.choice(VESSELS))

    def travel(self, scene):
        other = self.scenes[1 - self.scenes.index(scene)]
        for name in self.rng.sample(scene.beings, min(1, len(scene.beings))):
            self.advance(scene, 0)
            needs, carried = dict(scene[name].needs), len(scene.inventory(name))
            being = other.import_being(scene.export_being(name), mind=self._mind(name))
            assert name not in scene
            assert (dict(being.needs), len(other.inventory(name))) == (needs, carried)

    def restore(self, scene):
        restored = Scene.restore(scene.snapshot(), minds=self.llm)
        assert restored.digest() == scene.digest()
        if scene is self.scenes[1]:  # The other lives throughout, or a restore would hide a leak.
            self.scenes[1] = restored

    def advance(self, scene, ticks):
        for event in scene.advance(ticks).of_scene:
            if event.kind == "skill_ended" and event.call_id.startswith("mine"):
                self.open.remove(event.call_id)  # It raises if one ends twice.
                self.counts[event.cause.value] += 1

    def check(self, scene):
        things, crowd = scene.things, self.crowds[self.scenes.index(scene)]
        carried = sorted((it, name) for name in scene.beings for it in scene.inventory(name))
        assert carried == sorted((name, it.holder) for name, it in things.items() if it.holder)
        assert len(scene.world) == sum(scene.world.census().values())
        assert len(scene.world) == len(scene.beings) + len(crowd)
        for name in scene.beings:
            being = scene[name]
            assert being.state in being.vessel.states
            assert all(0 <= it <= 100 for it in being.needs.values())
            assert all(abs(it) <= 1000 for it in scene.position(name))
        assert scene.errors == 0

    def play(self, until):
        while self.scenes[0].world.tick < until:
            (action,) = self.rng.choices(list(ACTIONS), list(ACTIONS.values()))
            self.counts[action] += 1
            getattr(self, action)(self.rng.choice(self.scenes))
            ticks = self.rng.choice([0, 1, 5, 20, 100])
            for scene in self.scenes:
                self.advance(scene, ticks)
                assert scene.settle(30)
                self.check(scene)
            assert self.open <= self._under_way()

    def _under_way(self):
        """The game's calls that the engines hold, or whose ends have yet to be delivered."""
        engines = [it._engine for it in self.scenes]
        parts = [part for it in engines for part in it.events.parts]
        held = re.findall(rb"mine-\d+!", b"".join(it.native.save() for it in engines))
        return {*map(bytes.decode, held), *(it.call_id for part in parts for it in part.own)}


@pytest.fixture
def hurried(monkeypatch):
    """A provider's pauses are on the wall clock, on which a minute is most of a game day.

    What is kept up to a cap would take days to reach it, and until then would hide a leak.
    """
    for name in ("_FIRST_PAUSE", "_LONGEST_PAUSE", "_PERMANENT_PAUSE", "_FIRST_SPACING"):
        monkeypatch.setattr(client, name, 0.001)
    monkeypatch.setattr(budget, "_MINUTE", 0.1)
    monkeypatch.setattr(monitoring, "_EXCHANGES_KEPT", 20)
    monkeypatch.setattr(monitoring, "_LATENCIES_KEPT", 20)
    monkeypatch.setattr(memory, "OWN_CAP", 5)
    logging.disable(logging.CRITICAL)  # Or pytest keeps every record. `errors` counts them.
    yield
    logging.disable(logging.NOTSET)


def held(game):
    gc.collect()
    process = psutil.Process()
    return {
        "objects": sys.getallocatedblocks(),
        "resident KiB": process.memory_info().rss // 1024,
        "threads": process.num_threads(),
        "saved KiB": sum(len(it.snapshot()) for it in game.scenes) // 1024,
    }


def test_a_long_mixed_game_keeps_its_invariants_and_its_memory_flat(hurried):
    game, samples = Game(), []
    for sample in range(1, SAMPLES + 1):
        game.play(until=DAYS * 86_400 * RATE * sample / SAMPLES)
        samples.append(held(game))
    for scene in game.scenes:
        for name in scene.beings:
            scene.remove(name)
        game.advance(scene, 0)
    asked = game.llm.stats
    print(f"seed {SEED}: {dict(game.counts)}\n{asked}")
    series = {name: [it[name] for it in samples] for name in SLACK}
    print(*(f"{name}: {it}" for name, it in series.items()), sep="\n")

    assert game.open == set()
    assert {*ACTIONS, "death", "done", "interrupted"} <= set(+game.counts)
    assert asked.calls > sum(asked.errors.values())
    assert set(asked.errors) == set(Failure)
    growth = {name: min(it[-3:]) - max(it[: SAMPLES // 2]) for name, it in series.items()}
    assert {name: it for name, it in growth.items() if it > SLACK[name]} == {}
