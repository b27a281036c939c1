"""The vector path and threads give what the scalar rules give on one thread.

ENLIVEN_SEEDS=5000 runs more seeds.
"""

import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from kernels import ALL_KERNELS, VECTOR_KERNELS
from random_vessels import FEATURES, STATS, TIMES, load, vessel_data
from seeds import seeds

from enliven import Scene, World
from enliven._core import KERNELS

SEEDS = seeds(75)


def vessels_for(rng):
    """A reflex or an urgent need often takes a being out of its group, so some have none."""
    for name in range(rng.choice([1, 1, 2, 3])):
        data = vessel_data(rng, f"v{name}", rng.choice([(), (), (), STATS, FEATURES]))
        # These push the other states' numbers up to the end of each size of table, and past it.
        total = rng.choice([0, 0, 0, 16, 17, 32, 33])
        plain = {f"v{name}_{it}": {} for it in range(total - len(data["states"]))}
        data["states"] = plain | data["states"]
        if rng.random() < 0.5:
            data["reflexes"] = data["reflexes"][: rng.randint(0, 1)]
            for need in data["needs"].values():
                need.pop("urgent", None)
        yield load(data)


def add_vector_counts(world, totals):
    if totals is not None:
        proposals, steps = world._core.vector_counts()
        totals.update(proposals=proposals, steps=steps)


def history(vessels, seed, beings, turns, kernel, threads=1, totals=None):
    """Everything that a world answers to seeded calls. `totals` counts the vector path's work."""
    rng = np.random.default_rng(seed)
    world = World(int(rng.choice([1, 7, 20, 1000])), seed, threads)
    world._core.use_kernel(kernel)
    world.advance(int(rng.choice([0, 32_760, 2**32 - 9])))
    ids = np.concatenate([world.spawn_many(it, beings // len(vessels)) for it in vessels])
    for turn in range(turns):
        count = int(rng.integers(2 * beings))
        chosen = rng.choice(ids, count)
        match rng.integers(3):
            case 0:
                chosen.sort()
            case 1:
                chosen = np.unique(chosen)
        chosen[rng.random(len(chosen)) < 0.01] = rng.choice([-1, 2**31, beings + 5, 2**32])
        states = rng.integers(-1, len(world.state_names) + 1, len(chosen))
        seconds = [None, 0.3, rng.choice(TIMES, len(chosen))][rng.integers(3)]
        asked = states if rng.random() < 0.9 else str(rng.choice(world.state_names))
        verdicts = world.propose_many(chosen, asked, seconds)
        yield [it.tobytes() for it in (verdicts.outcomes, verdicts.reasons, verdicts.waits)]
        yield [it.message for it in verdicts[:40]]

        some = rng.choice(living := world.ids(), 20)
        match rng.integers(8):
            case 0:
                world.stimulate_many(living, rng.random(len(living)))
            case 1:
                for being in map(world.__getitem__, some):
                    being.flags[rng.choice(list(being.flags))] = bool(rng.integers(2))
            case 2:
                world.despawn_many(np.unique(some))
                ids = np.append(ids, world.spawn_many(vessels[-1], 10))
        yield world.advance(int(rng.choice([0, 1, 1, 1, 2, 9]))).array.tobytes()
        if turn % 8 == 7:
            yield world.digest()
    add_vector_counts(world, totals)


def assert_alike(expected, actual, seed):
    for number, (theirs, ours) in enumerate(zip(expected, actual, strict=True)):
        is_alike = theirs == ours  # A comparison of megabytes would take minutes to show.
        assert is_alike, f"seed {seed}: answer {number} differs"


@pytest.mark.parametrize("kernel", VECTOR_KERNELS)
@pytest.mark.parametrize("states", [2, 32])
@pytest.mark.parametrize("needs", [0, 16])
def test_the_vector_path_does_all_of_a_simple_crowds_work(kernel, states, needs):
    world = World()
    world._core.use_kernel(kernel)
    vessel = {
        "initial": "s0",
        "needs": {f"n{it}": {"rate": 1} for it in range(needs)},
        "states": {f"s{it}": {} for it in range(states)},
    }
    world.propose_many(world.spawn_many(vessel, 64), "s1", 0.5)
    world.advance(10)

    assert world._core.vector_counts() == (64, 64)


@pytest.mark.parametrize("kernel", VECTOR_KERNELS)
@pytest.mark.parametrize("part", range(5))
def test_every_kernel_answers_as_the_portable_one_does(part, kernel):
    # Several seeds to a test, since some seeds' vessels are beyond the vector path on purpose.
    totals = Counter()
    for seed in SEEDS[part::5]:
        vessels = list(vessels_for(random.Random(seed)))
        expected = history(vessels, seed, 200, 32, "portable")
        assert_alike(expected, history(vessels, seed, 200, 32, kernel, totals=totals), seed)

    assert min(totals["proposals"], totals["steps"]) > 500, f"the vector path did only {totals}"


@pytest.mark.parametrize("seed", SEEDS[::15])
def test_any_number_of_threads_answers_as_one_does(seed):
    vessels = list(vessels_for(random.Random(seed)))
    beings = 40_000 if seed % 2 else 90_000
    expected = list(history(vessels, seed, beings, 8, "portable"))

    for threads, kernel in zip([2, 3, 16], reversed(KERNELS * 3), strict=False):
        assert_alike(expected, history(vessels, seed, beings, 8, kernel, threads), seed)


@pytest.mark.parametrize("kernel", ALL_KERNELS)
def test_beings_that_were_left_for_years_are_caught_up_in_full(kernel):
    worlds = [World(), World()]
    worlds[0]._core.use_kernel("portable")
    worlds[1]._core.use_kernel(kernel)
    states = {"idle": {"interruptible": 1}, "wave": {"cooldown": 60}}
    for world in worlds:
        ids = world.spawn_many({"initial": "idle", "states": states}, 64)
        for ticks in [2**31 - 1, 2**31, 2**32, 2**32 + 1, 2**40]:
            world.advance(ticks)
            assert world.propose_many(ids, "wave").counts()["accepted"] == 64
            world.propose_many(ids, "idle")

    assert worlds[0].snapshot() == worlds[1].snapshot()
    assert any(worlds[1]._core.vector_counts()) == (kernel != "portable")


def outsized(rng):
    """A vessel at the edges of what a group can take, in counters, choices, cues and numbers."""
    data = vessel_data(rng, features=rng.choice([(), STATS]))
    data["reflexes"] = []
    for need in data["needs"].values():
        need.pop("urgent", None)
    own = len(data["needs"]) + sum(bool(it.get("cooldown")) for it in data["states"].values())
    more = max(0, rng.choice([8, 13, 16, 17, 20, 21]) - own)
    data["needs"] |= {f"x{it}": {"rate": rng.choice([3, 1e9])} for it in range(more // 2)}
    cooling = {
        f"c{it}": {"cooldown": rng.choice([0.3, "720h"]), "priority": rng.randint(-1, 1) * 10**9}
        for it in range(more - more // 2)
    }
    wait = {"duration": "0s..720h", "next": "hub"}
    choices = {f"w{it}": wait for it in range(rng.randint(7, 9))}
    hub = {
        "duration": 0.012,
        "next": {it: rng.choice([1e-300, 1, 1e9, 1e9]) for it in choices},
        "cues": {f"q{it}": (it + 1) / 1000 for it in range(rng.randint(7, 9))},
    }
    data["states"] |= cooling | choices | {"hub": hub}
    return load(data)


def reload_history(vessels, seed, kernel, totals=None):
    """Everything that a world answers, between reloads, restores and imports."""
    rng = np.random.default_rng(seed)
    world, elsewhere = World(1000, seed), World(1000)
    # The vessel's state ids then lie across the end of a size of table, or of none.
    padding = {f"p{it}": {} for it in range(rng.choice([1, 55, 120]))}
    world.spawn({"name": "padding", "initial": "p0", "states": padding})
    world.spawn_many(vessels[0], 64)
    elsewhere.advance(2**33)
    for turn in range(24):
        world._core.use_kernel(kernel)
        ids = rng.permutation(world.ids())
        states = rng.integers(len(padding), len(world.state_names), len(ids))
        verdicts = world.propose_many(ids, states if turn % 5 else "hub", rng.choice(TIMES))
        yield [it.tobytes() for it in (verdicts.outcomes, verdicts.reasons, verdicts.waits)]
        match rng.integers(4):
            case 0:
                world.reload(vessels[rng.integers(2)])
            case 1:
                add_vector_counts(world, totals)
                world = World.restore(world.snapshot())
                world._core.use_kernel(kernel)
            case 2:
                visitor = elsewhere.spawn(vessels[1])
                elsewhere.advance(100, events=False)  # It is then older than `world` may be.
                world.import_being(elsewhere.export_being(visitor))
        yield world.advance(int(rng.choice([1, 13, 300]))).array.tobytes()
    yield world.snapshot()
    add_vector_counts(world, totals)


@pytest.mark.parametrize("kernel", VECTOR_KERNELS)
def test_kernels_agree_on_outsized_vessels_through_reloads_restores_and_imports(kernel):
    totals = Counter()
    for seed in SEEDS[::5]:
        rng = random.Random(seed)
        vessels = [outsized(rng), outsized(rng)]
        expected = reload_history(vessels, seed, "portable")
        assert_alike(expected, reload_history(vessels, seed, kernel, totals), seed)

    assert min(totals["proposals"], totals["steps"]) > 500, f"the vector path did only {totals}"


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("kernel", ALL_KERNELS)
def test_no_long_wait_ends_late(kernel, threads):
    world = World(1000, threads=threads)
    world._core.use_kernel(kernel)
    # The longest alarm depends on the slot, and is shortest in the last of these.
    ids = world.spawn_many({"initial": "idle", "states": {"idle": {}, "wait": {}}}, 2**18)[::16]
    world.advance(32_760, events=False)
    ticks = np.random.default_rng(1).choice([16_447, 16_448, 32_767, 32_768, 65_536], len(ids))
    world.propose_many(ids, "wait", ticks / 1000)
    world.advance(0, events=False)

    ended = np.sort(world.advance(70_000).array, order="being")
    assert np.array_equal(ended["tick"], 32_760 + ticks)
    assert all(world._core.vector_counts()) == (kernel != "portable")


@pytest.mark.parametrize("count", [2**17, 2**17 + 1, 2**18 + 16])
def test_threads_share_a_long_batch_for_a_few_beings(count):
    def answers(threads):
        world, rng = World(threads=threads), np.random.default_rng(count)
        ids = world.spawn_many("crowd", 2049)  # The last thread has one slot.
        for few in (ids, ids[:1], ids[-20:]):
            states = rng.integers(len(world.state_names), size=count)
            verdicts = world.propose_many(rng.choice(few, count), states, rng.choice(TIMES, count))
            yield verdicts.outcomes.tobytes(), world.advance(9).array.tobytes(), world.digest()

    assert_alike(answers(1), answers(3), seed=count)


def test_a_scene_is_loaded_and_restored_with_threads():
    village, tasks = Scene.load("village"), Path("/proc/self/task")
    for scene in (Scene.load("village", threads=2), Scene.restore(village.snapshot(), threads=2)):
        ids, before = scene.world.spawn_many("crowd", 40_000), set(tasks.iterdir())
        scene.world.propose_many(ids, "run")

        assert set(tasks.iterdir()) - before


_FORKING = """
import os, warnings
from enliven import World

def threads():
    return len(os.listdir("/proc/self/task"))

warnings.simplefilter("ignore", DeprecationWarning)
world = World(threads=64)
ids, before = world.spawn_many("crowd", 50_000), threads()
world.propose_many(ids[:100], "walk")
assert threads() == before
world.propose_many(ids, "run")
assert threads() == before + 2
child = os.fork()
world.propose_many(ids, "jump")
world.advance(20)
os.write(1, f"{world.digest()} ".encode())
del world
if child:
    assert os.waitpid(child, 0)[1] == 0
"""


def test_threads_start_when_they_are_needed_and_again_after_a_fork():
    done = subprocess.run([sys.executable, "-c", _FORKING], capture_output=True, timeout=60)

    assert done.returncode == 0, done.stderr
    parent, child = done.stdout.split()
    assert parent == child
