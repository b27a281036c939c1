"""Villages in which every tick waits for the model, and what their people get done."""

import math
from collections import Counter
from dataclasses import dataclass, field

from villager_choosing import REPLIES

from enliven import Scene
from enliven.minds import UtilityMind

RATE = 20


def villagers(scene):
    return [it for it in scene.beings if not it.startswith("Wolf")]


@dataclass
class Life:
    being_hours: float
    done: Counter = field(default_factory=Counter)
    talks: int = 0
    lines: int = 0
    deeds: int = 0
    unprompted: int = 0
    """Deeds that no model called for."""
    worst_need: float = 0
    """The highest hunger or thirst that anyone had."""
    dead: int = 0

    def count(self, event):
        if event.kind == "said":
            self.lines += 1
            self.talks += event.text not in REPLIES
            return
        self.deeds += 1
        self.unprompted += event.call_id.startswith("call-")
        # `follow` never ends by itself.
        if event.cause == "done" or event.skill == "follow":
            listens = event.skill == "express" and event.arguments.get("durationSec")
            self.done["(listening)" if listens else event.skill] += 1


def _tick(scene):
    events = scene.advance().of_scene
    assert scene.settle(60)
    return events


def live(mind, beings, minutes):
    """The wolves keep the utility mind."""
    scene = Scene.load("village", seed=1, beings=beings)
    people = {it: scene[it].id for it in villagers(scene)}
    for name in people:
        scene.set_mind(name, mind)
    life = Life(len(people) * minutes / 60)
    for _ in range(minutes * 60):
        for event in (it for _ in range(RATE) for it in _tick(scene)):
            if event.name in people:
                life.count(event)
        levels = (scene.world.needs(list(people.values()), it) for it in ("hunger", "thirst"))
        life.worst_need = max(life.worst_need, *(float(it.max()) for it in levels))
    life.dead = sum(scene[it].state == "dead" for it in people)
    assert scene.errors == 0
    return life


def sleep(mind):
    """One sleeps by the well. Returns its seconds asleep, the lines near it, and its calls."""
    scene = Scene.load("village", seed=1)
    scene.remove("Wolf")
    for name in scene.beings:
        scene.set_mind(name, UtilityMind({"engage": 2}))
    scene.spawn("humanoid", "Sleeper", (1, 1)).needs["fatigue"] = 90
    scene.set_mind("Sleeper", mind)
    while scene["Sleeper"].state != "sleep":
        _tick(scene)
        assert scene.world.tick < RATE
    began, before, lines = scene.world.tick, mind.stats.calls, 0
    while scene["Sleeper"].state == "sleep":
        calls = mind.stats.calls - before
        speakers = (scene.position(it.name) for it in _tick(scene) if it.kind == "said")
        lines += sum(math.dist(it, (1, 1)) <= scene.rules.earshot for it in speakers)
    return (scene.world.tick - began) / RATE, lines, calls
