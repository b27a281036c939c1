"""How fast the village runs, beside the released build. docs/benchmarks.md has the method.

`RELEASED` is a folder that holds that build's `enliven` package, with its extension.
"""

import os
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from timed_scenes import CALLS_A_TICK, RATE, Called, SceneProcess, Strollers, Village

from enliven import Scene, World

SMALL, MEDIUM, LARGE = 10_000, 100_000, 1_000_000
COUNTED, COUNTED_SECONDS = 200, 3600
ROUNDS = 10
RELEASED = Path(it).resolve() if (it := os.environ.get("RELEASED")) else None

needs_released = pytest.mark.skipif(
    RELEASED is None, reason="it needs the released build: run make bench RELEASED=FOLDER"
)


@dataclass
class Timed:
    beings: int
    load_seconds: float
    cost: float
    """Seconds of processor for a game second."""
    first_ticks: np.ndarray
    ticks: np.ndarray
    """In milliseconds, as are the warm-up's."""
    bytes_each: float

    @property
    def p99(self):
        return np.percentile(self.ticks, 99)


def by_turns(workload, sizes, warm_up, block):
    """Each size's figures, and the released build's for the first, with the noise shared out.

    `warm_up` and `block` are in game seconds.
    """
    builds = [(it, None) for it in sizes] + [(sizes[0], RELEASED)] * (RELEASED is not None)
    with ExitStack() as stack:
        scenes = [stack.enter_context(SceneProcess(workload, *it)) for it in builds]
        firsts = [it.ask("run", warm_up)[1] for it in scenes]
        rounds = [[it.ask("run", block) for it in scenes] for _ in range(ROUNDS)]
        timed = {}
        for (beings, build), scene, first, *blocks in zip(
            builds, scenes, firsts, *rounds, strict=True
        ):
            seconds, ticks = zip(*blocks, strict=True)
            timed["released" if build else beings] = Timed(
                beings,
                scene.load_seconds,
                sum(seconds) / (ROUNDS * block),
                np.array(first) * 1000,
                np.concatenate(ticks) * 1000,
                scene.ask("growth") / beings,
            )
        return timed


def label(key):
    return f"{SMALL:,}, released" if key == "released" else f"{key:,}"


def speed_up(timed, size):
    """For each being."""
    ours, released = timed[size], timed["released"]
    return (released.cost / released.beings) / (ours.cost / size)


@pytest.fixture(scope="module")
def villages(board):
    timed = by_turns(Village, [SMALL, MEDIUM, LARGE], warm_up=60, block=3)
    for key, it in timed.items():
        board.figure(
            f"village of {label(key)}: {it.cost * 1000:,.2f} ms a game second; a tick's median "
            f"{np.median(it.ticks):.2f} ms, p99 {it.p99:.2f}, worst {it.ticks.max():.1f}, worst in "
            f"the warm-up {it.first_ticks.max():,.1f}; load {it.load_seconds:.2f} s; "
            f"{it.bytes_each:,.0f} bytes each"
        )
    for size in (SMALL, MEDIUM, LARGE) if RELEASED else ():
        ours, released, times = timed[size], timed["released"], size / SMALL
        board.figure(
            f"released / village of {size:,}, for each villager: time {speed_up(timed, size):.1f}, "
            f"p99 {released.p99 * times / ours.p99:.1f}, worst in the warm-up "
            f"{released.first_ticks.max() * times / ours.first_ticks.max():.1f}, "
            f"load {released.load_seconds * times / ours.load_seconds:.1f}, "
            f"bytes {released.bytes_each / ours.bytes_each:.1f}"
        )
    return timed


@needs_released
def test_ten_thousand_villagers_outrun_the_released_build(board, villages):
    board.target("10,000 villagers, times released", speed_up(villages, SMALL), at_least=100)


def test_a_million_villagers_outrun_real_time(board, villages):
    board.target("a million villagers, times real time", 1 / villages[LARGE].cost, at_least=1.5)


def test_a_million_villagers_tick_within_the_period(board, villages):
    board.target("a million villagers, p99 tick in ms", villages[LARGE].p99, under=50)


def test_a_villager_takes_little_memory(board, villages):
    each = villages[LARGE].bytes_each
    board.target("a million villagers, resident bytes each", each, under=1500, noise=1.1)


def test_cost_follows_the_number_of_villagers(board, villages):
    ratio = villages[LARGE].cost / villages[MEDIUM].cost
    board.target("a million villagers / 100,000", ratio, under=14)


@needs_released
def test_a_python_mind_outruns_the_released_build(board):
    timed = by_turns(Strollers, [SMALL], warm_up=20, block=3)
    for key, it in timed.items():
        board.figure(f"Python minds, {label(key)}: {it.cost * 1000:.1f} ms a game second")
    board.target("10,000 Python minds, times released", speed_up(timed, SMALL), at_least=3)


def test_a_call_from_python_is_cheap(board):
    timed = by_turns(Called, [10_000], warm_up=15, block=5)
    each = {key: it.cost * 1e6 / (RATE * CALLS_A_TICK) for key, it in timed.items()}
    if RELEASED:
        ratio = speed_up(timed, 10_000)
        board.figure(f"scene.call, released: {each['released']:.1f} µs, {ratio:.1f} times ours")
    board.target("scene.call with what follows, in µs", each[10_000], under=15)


@pytest.fixture(scope="module")
def lives(board):
    """Ours and the released build's: for a villager in an hour, the lines and each skill's ends."""
    lines, skills = [], []
    for build in (None, RELEASED):
        with SceneProcess(Village, COUNTED, build) as scene:
            counts = scene.ask("count", COUNTED_SECONDS)
        hours = COUNTED * COUNTED_SECONDS / 3600
        lines.append(counts.pop("said") / hours)
        skills.append(Counter({name: it / hours for name, it in counts.items()}))
    ours, released = skills
    rows = [("lines", *lines), ("all skills", ours.total(), released.total())]
    rows += [(it, ours[it], released[it]) for it, _ in (ours + released).most_common()]
    shown = ", ".join(f"{name} {now:.1f} ({then:.1f})" for name, now, then in rows)
    board.figure(f"for a villager in an hour, with the released build's in brackets: {shown}")
    return lines, skills


@needs_released
def test_villagers_make_as_many_calls_as_they_did(board, lives):
    _, (ours, released) = lives
    gap = abs(ours.total() / released.total() - 1)
    board.target("villagers' skill calls, % from released", 100 * gap, under=10)


@needs_released
def test_villagers_say_as_many_lines_as_they_did(board, lives):
    (ours, released), _ = lives
    board.target("villagers' lines, % from released", 100 * abs(ours / released - 1), under=10)


@needs_released
def test_villagers_use_the_same_mix_of_skills(board, lives):
    _, (ours, released) = lives
    gaps = (ours[it] / ours.total() - released[it] / released.total() for it in ours | released)
    moved = sum(map(abs, gaps)) / 2
    board.target("villagers' mix of skills, % that has moved", 100 * moved, under=10)


def seconds_for(thing, seconds):
    """Processor time of all threads, the memoir's included, for ticks taken one at a time."""
    began = time.process_time()
    for _ in range(seconds * RATE):
        thing.advance()
    if isinstance(thing, Scene):
        thing._engine.memory.wait()
    return time.process_time() - began


def tick_costs(*things, warm_up=60, block=6):
    """Milliseconds of processor for a tick of each, by turns in this process."""
    for it in things:
        seconds_for(it, warm_up)
    rounds = [[seconds_for(it, block) for it in things] for _ in range(ROUNDS)]
    return [1000 * sum(it) / (ROUNDS * block * RATE) for it in zip(*rounds, strict=True)]


@pytest.mark.parametrize("vessel", ["crowd", "humanoid"])
def test_a_mindless_crowd_costs_a_scene_little(board, vessel):
    alone, village, both = World(seed=1), *(Scene.load("village", seed=1, beings=100) for _ in "ab")
    for world in (alone, both.world):
        world.spawn_many(vessel, 1_000_000)
    # Long enough that the needs of many have begun to press.
    for it in (alone, village, both):
        it.advance(900 * RATE, events=False)

    crowd, without, together = tick_costs(alone, village, both)

    times = f"alone {crowd:.3f}, 100 villagers {without:.3f}, together {together:.3f}"
    board.figure(f"a million of {vessel}, ms a tick: {times}")
    board.target(f"what a million of {vessel} add / alone", (together - without) / crowd, under=2)
