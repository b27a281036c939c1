"""The foragers on enliven: a vessel, two kinds of thing and two minds, with the built-in skills.

Beyond the rules, it reports every event and each forager remembers the predators that it has met.
"""

import time

import numpy as np

from enliven import EventKind, Scene, Vessel, World
from enliven.minds import TableMind
from enliven.scenes import Kind, Plane, Rules
from foragers import rules
from foragers.rules import TICKS_PER_SECOND, Result

_START = f"{rules.LOWEST_START}..{rules.URGENT}"
VESSEL = {
    "name": "forager",
    "initial": "idle",
    "needs": {
        "hunger": {"start": _START, "rate": rules.HUNGER_RATE, "max": rules.HIGHEST},
        "thirst": {"start": _START, "rate": rules.THIRST_RATE, "max": rules.HIGHEST},
    },
    "states": {
        "idle": {},
        "walk": {"speed": rules.WALK_SPEED},
        "run": {"speed": rules.RUN_SPEED},
        "eat": {"duration": rules.EAT_SECONDS, "restart": True},
        "drink": {"duration": rules.DRINK_SECONDS, "restart": True},
    },
}
KINDS = {
    "food": Kind(eat={"hunger": -rules.RELIEF}, landmark=True),
    "water": Kind(drink={"thirst": -rules.RELIEF}, landmark=True),
}
FORAGER = [
    {
        "priority": 4,
        "for": "happenings",
        "pick": "first",
        "when": 'noticed.menace and happening.kind == "menace"',
        "do": "flee",
        "with": {"from": "target", "durationSec": rules.FLEE_SECONDS},
    },
    {"priority": 3, "when": "me.skill", "do": "nothing"},
    {
        "priority": 2,
        "for": "things",
        "pick": "first",
        "when": f"thirst >= {rules.URGENT} and target.drinkable",
        "do": "drink",
    },
    {
        "priority": 1,
        "for": "things",
        "pick": "first",
        "when": f"hunger >= {rules.URGENT} and target.edible",
        "do": "eat",
    },
    {"do": "wander", "with": {"radius": rules.WANDER_RADIUS, "durationSec": rules.WANDER_SECONDS}},
]
PREDATOR = [
    {
        "when": "not me.skill",
        "do": "wander",
        "with": {"radius": rules.PREDATOR_RADIUS, "durationSec": rules.PREDATOR_SECONDS},
    }
]
_DONE = 0
_MARGIN = 1000
"""Metres beyond the layout, so that nobody meets the plane's edge."""


def _scene(layout: rules.Layout, seed: int) -> tuple[Scene, np.ndarray]:
    """With the predators' ids."""
    distances = {"landmark_sight": rules.SIGHT, "alarm_distance": rules.ALARM_DISTANCE}
    # Nobody is ever idle, so there is no need to look for those who are.
    numbers = Rules(**distances, reach=rules.REACH, idle=3600)
    plane = Plane(2 * (layout.side + _MARGIN))
    scene = Scene(World(TICKS_PER_SECOND, seed), space=plane, rules=numbers, kinds=KINDS)
    for kind in KINDS:
        for point in getattr(layout, kind):
            scene.place(kind, position=point)

    def spawn(kind: str, points: list[rules.Point], options: list[dict]) -> np.ndarray:
        names, mind = (f"{kind}{it}" for it in range(len(points))), TableMind({"options": options})
        return scene.spawn_many(vessel, names, points, mind=mind, menace=options is PREDATOR)

    vessel = Vessel.load(VESSEL)
    spawn("forager", layout.foragers, FORAGER)
    return scene, spawn("predator", layout.predators, PREDATOR)


def run_enliven(
    count: int, seconds: int, *, warm_up: int = rules.WARM_UP_SECONDS, seed: int = 0
) -> Result:
    """Runs `count` foragers for `warm_up` game seconds, and measures the next `seconds`.

    Wanders and flights are counted as they end, and not as they begin, which is the same rate.
    """
    rules.check_times(seconds, warm_up)
    scene, predators = _scene(rules.layout(count, seed), seed)
    scene.advance(warm_up * TICKS_PER_SECOND, events=False)
    began = time.process_time()
    rows = np.concatenate([scene.advance(TICKS_PER_SECOND).scene_array for _ in range(seconds)])
    rows = rows[(rows["kind"] == EventKind.SKILL_ENDED.code) & ~np.isin(rows["being"], predators)]
    ended, done = rows["skill"], rows["skill"][rows["cause"] == _DONE]
    number = scene.skill_names.index
    totals = {
        "meals": np.count_nonzero(done == number("eat")),
        "drinks": np.count_nonzero(done == number("drink")),
        "wanders": np.count_nonzero(ended == number("wander")),
        "flights": np.count_nonzero(ended == number("flee")),
    }
    return Result.from_totals(count, seconds, time.process_time() - began, **totals)
