"""The foragers on Mesa: an `Agent` for each being, stepped at every tick.

A step only moves the agent and looks at the clock. Needs are worked out when they are read, and
a position is one complex number, so a move is one addition. Searches use SciPy's k-d tree, which
Mesa already depends on, because Mesa's `ContinuousSpace` measures the distance to every agent in
every search.
"""

import cmath
import math
import time
from collections.abc import Callable

import mesa
import numpy as np
from scipy.spatial import KDTree

from foragers import rules
from foragers.rules import TICKS_PER_SECOND, Layout, Point, Result

WALK_STEP, RUN_STEP = rules.WALK_SPEED / TICKS_PER_SECOND, rules.RUN_SPEED / TICKS_PER_SECOND


class Resource:
    """Food or water, and the need that it meets."""

    def __init__(self, counted_as: str, points: list[Point], rate: float, seconds: int) -> None:
        self.counted_as, self.points, self.tree = counted_as, points, KDTree(points)
        self.rate, self.ticks = rate / TICKS_PER_SECOND, seconds * TICKS_PER_SECOND

    def nearest(self, at: complex) -> complex | None:
        distance, index = self.tree.query((at.real, at.imag), distance_upper_bound=rules.SIGHT)
        return complex(*self.points[index]) if distance < math.inf else None


class Being(mesa.Agent):
    """Moves by `velocity` at each tick, and at the tick `until` calls `then`."""

    __slots__ = ("at", "centre", "ends", "then", "until", "velocity")
    wander_seconds, wander_radius = rules.WANDER_SECONDS, rules.WANDER_RADIUS

    def __init__(self, model: "Foraging", position: Point) -> None:
        super().__init__(model)
        self.at = self.centre = complex(*position)
        self.velocity = 0j
        self.until = self.ends = 0
        self.then: Callable[[int], None] = self.wander

    def step(self, now: int) -> None:
        self.at += self.velocity
        if now >= self.until:
            self.then(now)

    def choose(self, now: int) -> None:
        self.wander(now)

    def walk(self, now: int, to: complex, within: float = 0.0) -> None:
        distance = abs(way := to - self.at)
        ticks = max(1, math.ceil((distance - within) / WALK_STEP))
        share = (1 - within / distance) / ticks if distance > within else 0.0
        self.velocity, self.until = way * share, now + ticks

    def wander(self, now: int) -> None:
        self.centre, self.then = self.at, self.wander_leg
        self.ends = now + self.wander_seconds * TICKS_PER_SECOND
        self.wander_leg(now)

    def wander_leg(self, now: int) -> None:
        if now >= self.ends:
            self.choose(now)
            return
        draw = self.random.random
        radius, angle = self.wander_radius * math.sqrt(draw()), math.tau * draw()
        self.walk(now, self.centre + cmath.rect(radius, angle))
        self.until = min(self.until, self.ends)


class Predator(Being):
    wander_seconds, wander_radius = rules.PREDATOR_SECONDS, rules.PREDATOR_RADIUS

    def __init__(self, model: "Foraging", position: Point) -> None:
        super().__init__(model, position)
        self.near: list[int] = []
        self.choose(0)


class Forager(Being):
    def __init__(self, model: "Foraging", position: Point) -> None:
        super().__init__(model, position)
        # For each resource, the tick at which the need for it would have been zero.
        self.sated = [
            -self.random.uniform(rules.LOWEST_START, rules.URGENT) / it.rate
            for it in model.resources
        ]
        self.wanted = 0
        self.danger: Predator | None = None
        self.choose(0)

    def choose(self, now: int) -> None:
        for index, resource in enumerate(self.model.resources):
            urgent = (now - self.sated[index]) * resource.rate >= rules.URGENT
            if urgent and (source := resource.nearest(self.at)) is not None:
                self.wanted, self.then = index, self.consume
                self.walk(now, source, rules.REACH)
                return
        self.model.totals["wanders"] += 1
        self.wander(now)

    def consume(self, now: int) -> None:
        self.velocity = 0j
        self.until, self.then = now + self.model.resources[self.wanted].ticks, self.finish

    def finish(self, now: int) -> None:
        resource = self.model.resources[self.wanted]
        need = min(rules.HIGHEST, (now - self.sated[self.wanted]) * resource.rate)
        self.sated[self.wanted] = now - (need - rules.RELIEF) / resource.rate
        self.model.totals[resource.counted_as] += 1
        self.choose(now)

    def flee(self, now: int, danger: Predator) -> None:
        self.model.totals["flights"] += 1
        self.danger, self.then = danger, self.flee_leg
        self.ends = now + rules.FLEE_SECONDS * TICKS_PER_SECOND
        self.flee_leg(now)

    def flee_leg(self, now: int) -> None:
        if now >= self.ends:
            self.choose(now)
            return
        self.velocity = cmath.rect(RUN_STEP, cmath.phase(self.at - self.danger.at))
        self.until = now + TICKS_PER_SECOND


def _positions(beings: list[Being]) -> np.ndarray:
    return np.array([it.at for it in beings], complex).view(float).reshape(-1, 2)


class Foraging(mesa.Model):
    def __init__(self, layout: Layout, seed: int) -> None:
        super().__init__(rng=seed)
        self.now = 0
        self.totals = dict.fromkeys(("meals", "drinks", "wanders", "flights"), 0)
        self.resources = (
            Resource("drinks", layout.water, rules.THIRST_RATE, rules.DRINK_SECONDS),
            Resource("meals", layout.food, rules.HUNGER_RATE, rules.EAT_SECONDS),
        )
        self.predators = [Predator(self, it) for it in layout.predators]
        self.foragers = [Forager(self, it) for it in layout.foragers]

    def step(self) -> None:
        now = self.now = self.now + 1
        # Nobody is born or dies, so lists will do, and they are quicker than `AgentSet.do`.
        for predator in self.predators:
            predator.step(now)
        for forager in self.foragers:
            forager.step(now)
        if now % TICKS_PER_SECOND == 0:
            self.alarm(now)

    def alarm(self, now: int) -> None:
        tree = KDTree(_positions(self.foragers), balanced_tree=False, compact_nodes=False)
        found = tree.query_ball_point(_positions(self.predators), rules.ALARM_DISTANCE)
        for predator, near in zip(self.predators, found, strict=True):
            for index in near:
                if index not in predator.near:
                    self.foragers[index].flee(now, predator)
            predator.near = near


def run_mesa(
    count: int, seconds: int, *, warm_up: int = rules.WARM_UP_SECONDS, seed: int = 0
) -> Result:
    """Runs `count` foragers for `warm_up` game seconds, and measures the next `seconds`."""
    rules.check_times(seconds, warm_up)
    model = Foraging(rules.layout(count, seed), seed)
    for _ in range(warm_up * TICKS_PER_SECOND):
        model.step()
    model.totals = dict.fromkeys(model.totals, 0)
    began = time.process_time()
    for _ in range(seconds * TICKS_PER_SECOND):
        model.step()
    return Result.from_totals(count, seconds, time.process_time() - began, **model.totals)
