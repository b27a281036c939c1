"""How cost grows when all the beings, or all the things, are in one place."""

import time

import numpy as np
import pytest

from enliven import Scene, World

RATE, SECONDS, ROUNDS = 20, 20, 5
CROWDS, HEAPS, OBSERVERS = (100, 500, 1_000, 5_000), (10_000, 100_000), 100
KINDS = ("apple", "rock", "berry_bush", "well")


def scattered(count, radius):
    """Evenly over a disc around the origin."""
    share, turn = np.random.default_rng(count).random((2, count))
    points = radius * np.sqrt(share) * np.exp(2j * np.pi * turn)
    return np.column_stack([points.real, points.imag])


def crowd_of(count):
    """Each begins within earshot of all the others."""
    scene = Scene(World(RATE, seed=1))
    names, points = [f"npc{it}" for it in range(count)], scattered(count, scene.rules.earshot / 2)
    scene.spawn_many("humanoid", names, points, mind="utility")
    return scene


def seconds_for(work, *arguments):
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def tick_lengths(scene):
    return [seconds_for(scene.advance) for _ in range(SECONDS * RATE)]


@pytest.fixture(scope="module")
def crowds(board):
    """Each tick's milliseconds. Every round has the same ticks, so the least is the truest."""
    rounds = [[tick_lengths(crowd_of(it)) for it in CROWDS] for _ in range(ROUNDS)]
    ticks = dict(zip(CROWDS, np.min(rounds, axis=0) * 1000, strict=True))
    for count, it in ticks.items():
        board.figure(f"{count:,} in earshot: mean tick {it.mean():.3f} ms, worst {it.max():.2f}")
    return ticks


@pytest.mark.parametrize("count", [1_000, 5_000])
@pytest.mark.parametrize(("tick", "of"), [("mean", np.mean), ("worst", np.max)])
def test_cost_follows_the_size_of_a_crowd_within_earshot(board, crowds, count, tick, of):
    ratio = of(crowds[count]) / of(crowds[count // 10])
    board.target(f"{count:,} in earshot / {count // 10}, {tick} tick", ratio, under=13)


def observe_all(scene):
    for name in scene.beings:
        scene.observe(name)


@pytest.fixture(scope="module")
def heaps(board):
    """For each heap, the milliseconds for an observation and for a tick of those in it."""
    scenes = [crowd_of(OBSERVERS) for _ in HEAPS]
    for scene, count in zip(scenes, HEAPS, strict=True):
        radius = scene.rules.sight - scene.rules.earshot / 2
        for place, point in enumerate(scattered(count, radius).tolist()):
            scene.place(KINDS[place % len(KINDS)], position=point)
    looks = [[seconds_for(observe_all, it) / OBSERVERS for it in scenes] for _ in range(ROUNDS)]
    ticks = [[seconds_for(it.advance) for it in scenes] for _ in range(SECONDS * RATE)]
    costs = {"observation": np.min(looks, axis=0) * 1000, "tick": np.mean(ticks, axis=0) * 1000}
    for count, look, tick in zip(HEAPS, *costs.values(), strict=True):
        board.figure(f"{count:,} things in sight: observation {look:.3f} ms, tick {tick:.3f}")
    return costs


@pytest.mark.parametrize("work", ["observation", "tick"])
def test_cost_grows_no_faster_than_the_things_in_sight(board, heaps, work):
    few, many = heaps[work]
    board.target(f"100,000 things in sight / 10,000, {work}", many / few, under=13)
