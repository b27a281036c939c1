"""Crowds of many vessels, mixed slot by slot. ENLIVEN_SEEDS=5000 runs more seeds."""

import random
import zlib

import numpy as np
import pytest
from kernels import ALL_KERNELS, VECTOR_KERNELS
from plain_rules import Rules
from random_vessels import FEATURES, STATS, TIMES, load, targets, vessel_data
from seeds import seeds

from enliven import Being, World
from enliven._core import KERNELS
from enliven._world.world import vessels_of

ROUNDS = seeds(1)


def crowd_vessel(rng, number, features, spare_states=0):
    """A reflex or an urgent need often takes a being off the vector path, so most have none."""
    data = vessel_data(rng, f"v{number}", features)
    data["states"] = {f"v{number}_{it}": {} for it in range(spare_states)} | data["states"]
    if rng.random() < 0.7:
        for machine in Rules(data, 1).machines.values():
            machine["reflexes"] = []
        for need in data["needs"].values():
            need.pop("urgent", None)
    return load(data)


def crowd_vessels(seed, kinds):
    """For each kind, its vessel and one to reload it with. One of each pair has no layers."""
    rng, pairs = random.Random(seed), []
    for number in range(kinds):
        features = [rng.choice([(), STATS]), FEATURES if number < 3 else ()]
        features = features[::-1] if number == 1 else features
        spare = rng.choice([0, 9, 20]) if kinds > 3 else 0
        first = crowd_vessel(rng, number, features[0], spare)
        pairs.append(
            [first, crowd_vessel(rng, number, features[1], spare) if number < 4 else first]
        )
    return pairs


def in_batches(world, ids, states, seconds):
    verdicts = world.propose_many(ids, states, seconds)
    return [it.tolist() for it in (verdicts.outcomes, verdicts.reasons, verdicts.waits.astype(str))]


def one_by_one(world, ids, states, seconds):
    names, vessels = world.state_names, vessels_of(world)
    calls = zip(ids.tolist(), states.tolist(), seconds.tolist(), strict=True)
    verdicts = [Being(vessels, id, None).propose(names[it], time) for id, it, time in calls]
    return [
        [it.outcome.code for it in verdicts],
        [-1 if it.reason is None else it.reason.code for it in verdicts],
        [str(np.nan if it.wait is None else it.wait) for it in verdicts],
    ]


def history(pairs, seed, beings, turns, kernel, threads=1, propose=in_batches):
    """Everything that a world answers to seeded calls."""
    rng, pairs = np.random.default_rng(seed), [list(it) for it in pairs]
    world = World(int(rng.choice([7, 20, 20, 1000])), seed, threads)
    world._core.use_kernel(kernel)
    world.advance(int(rng.choice([0, 32_760, 2**31 - 9, 2**32 - 9])))
    ids, kinds = [], []

    def spawn(count):
        while count > 0:
            kind, run = int(rng.integers(len(pairs))), int(rng.choice([1, 1, 1, 2, beings // 150]))
            ids.extend(world.spawn_many(pairs[kind][0], run))
            kinds.extend([kind] * run)
            count -= run

    for kind, (vessel, _) in enumerate(pairs):
        ids.append(world.spawn(vessel).id)
        kinds.append(kind)
    spawn(beings)
    assert len(pairs) < 40 or len(world.state_names) > 128
    for turn in range(turns):
        places = rng.integers(len(ids), size=int(rng.integers(beings // 4, 2 * beings)))
        places = [places, np.sort(places), np.unique(places), np.arange(len(ids))][turn % 4]
        own = [rng.choice(targets(it[0]), 64) for it in pairs]
        own = np.array([[world.state_id(name) for name in names.tolist()] for names in own])
        states = own[np.array(kinds)[places], rng.integers(64, size=len(places))]
        states[rng.random(len(states)) < 0.02] = rng.integers(len(world.state_names))
        chosen = np.array(ids)[places]  # Those that have been despawned are still among them.
        yield propose(world, chosen, states, rng.choice(TIMES, len(chosen)))

        living, kind = world.ids(), int(rng.integers(min(len(pairs), 4)))
        kin = np.intersect1d(living, np.array(ids)[np.array(kinds) == kind])
        vessel = pairs[kind][0]
        match turn % 3:
            case 0:
                world.change_many(kin, {next(iter(vessel.needs)): rng.uniform(-50, 50, len(kin))})
                for effect in vessel.effects:
                    world.apply_many(kin[rng.random(len(kin)) < 0.3], effect)
            case 1:
                world.despawn_many(gone := living[rng.random(len(living)) < 0.1])
                spawn(len(gone))
            case 2:
                pairs[kind].reverse()
                world.reload(pairs[kind][0])
        for ticks in (1, int(rng.choice([0, 1, 2, 9]))):
            yield zlib.crc32(world.advance(ticks).array.tobytes())
        yield world.digest()
    assert any(world._core.vector_counts()) == (kernel != "portable")
    yield (
        World.restore(world.snapshot()).advance(5).array.tobytes()
        == world.advance(5).array.tobytes()
    )


def assert_alike(expected, actual):
    for number, (theirs, ours) in enumerate(zip(expected, actual, strict=True)):
        is_alike = theirs == ours  # A comparison of long lists would take minutes to show.
        assert is_alike, f"answer {number} differs"


@pytest.mark.parametrize("round", ROUNDS)
@pytest.mark.parametrize("kinds", [3, 8, 40])
def test_every_kernels_batches_equal_single_calls(kinds, round):
    pairs = crowd_vessels(seed := 100 * round + kinds, kinds)
    expected = list(history(pairs, seed, 3300, 12, "portable", propose=one_by_one))

    assert expected[-1] is True
    for kernel in KERNELS:
        assert_alike(expected, history(pairs, seed, 3300, 12, kernel))


@pytest.mark.parametrize("round", ROUNDS)
@pytest.mark.parametrize("kinds", [3, 40])
def test_two_threads_answer_as_one_does(kinds, round):
    pairs = crowd_vessels(seed := 100 * round + kinds + 1, kinds)
    expected = list(history(pairs, seed, 40_000, 6, "portable"))

    for kernel in dict.fromkeys([KERNELS[0], KERNELS[-1]]):
        assert_alike(expected, history(pairs, seed, 40_000, 6, kernel, threads=2))


@pytest.mark.parametrize("kernel", VECTOR_KERNELS)
@pytest.mark.parametrize("kinds", [3, 8, 40])
@pytest.mark.parametrize("with_layers", [False, True])
def test_the_vector_path_does_most_of_a_mixed_crowds_work(kernel, kinds, with_layers):
    world, rng = World(), np.random.default_rng(kinds)
    world._core.use_kernel(kernel)
    vessels = [
        load(
            {
                "name": f"v{kind}",
                "initial": "idle",
                "needs": {f"n{it}": {"rate": 1, "max": 250} for it in range(kind % 5)},
                "states": {"idle": {}} | {f"v{kind}_{it}": {} for it in range(4 + kind % 7)},
            }
        )
        for kind in range(kinds)
    ]
    ids, states = [], []
    for kind in rng.integers(kinds, size=8192).tolist():
        if with_layers and rng.random() < 0.05:
            world.spawn("person")
        ids.append(world.spawn(vessels[kind]).id)
        states.append(world.state_id(f"v{kind}_{rng.integers(4)}"))

    assert world.propose_many(ids, states, 0.5).counts()["accepted"] == len(ids)
    world.advance(10)

    assert min(world._core.vector_counts()) > 0.75 * len(ids)


DAYS_30 = 30 * 86_400_000
"""The longest time that a vessel may give, at 1,000 ticks a second. It is over 2**31."""
PATIENT = {
    "initial": "idle",
    "needs": {
        "gold": {"start": -5, "min": -(10**8), "max": 10**8, "rate": 0.001},
        "hunger": {"rate": 3},
    },
    "states": {"idle": {}, "wait": {"duration": "720h", "cooldown": "720h", "cues": {"x": "700h"}}},
}
PATIENT_LAYERS = PATIENT | {
    "effects": {
        "aura": {"rates": {"gold": -0.003}},
        "curse": {"duration": "720h", "blocks": "hook"},
    },
    "layers": {
        "arms": {
            "initial": "free",
            "states": {
                "free": {},
                "jab": {"interruptible": False, "cancels": {"free": "700h..710h"}, "grace": "720h"},
                "hook": {"from": "jab"},
            },
        }
    },
}


@pytest.mark.parametrize("kernel", ALL_KERNELS)
@pytest.mark.parametrize("data", [PATIENT, PATIENT_LAYERS])
@pytest.mark.parametrize("restores", [False, True])
def test_needs_and_elapsed_times_stay_exact_across_any_jump_of_the_clock(kernel, data, restores):
    world, gold = World(1000), -5_000_000
    ids = world.spawn_many(load(data), 40)
    if "effects" in data:
        world.apply_many(ids, "aura")
    for ticks in [2**31 - 1, 1, 1, 2**31 - 1, 2**32, 2**32 + 1, 2**33 - 1, 2**40 + 12_345]:
        world._core.use_kernel(kernel)
        world.advance(ticks)
        world = World.restore(world.snapshot()) if restores else world
        gold += ticks * (-2 if "effects" in data else 1)

        world.propose_many(ids[:20], "idle")

        assert set(world.needs(ids, "gold")) == {gold / 10**6}
        assert set(world.needs(ids, "hunger")) == {100}
        for being in (world[0], world[39]):
            assert {it.elapsed for it in (being, *being.layers.values())} == {world.tick / 1000}


@pytest.mark.parametrize("kernel", ALL_KERNELS)
@pytest.mark.parametrize("data", [PATIENT, PATIENT_LAYERS])
@pytest.mark.parametrize("start", [0, 2**31 + 5, 2**32 - 5, 2**50])
@pytest.mark.slow
def test_the_longest_lengths_cues_and_cooldowns_keep_their_time(kernel, data, start):
    world = World(1000)
    world._core.use_kernel(kernel)
    world.advance(start)
    world.propose_many(ids := world.spawn_many(load(data), 32), "wait")
    world.propose_many(ids[16:], "idle")
    world.advance(2**31 + 7)

    assert world[0].remaining == (DAYS_30 - 2**31 - 7) / 1000
    assert set(world.propose_many(ids[16:], "wait").waits) == {world[0].remaining}
    events = world.advance(2**32)
    assert {(it.tick - start, it.kind) for it in events} == {
        (700 * 3_600_000, "cue"),
        (DAYS_30, "entered"),
    }
    assert len(events) == 32
    assert world.propose_many(ids, "wait").counts()["accepted"] == 32


@pytest.mark.parametrize("start", [0, 2**32 - 5, 2**50])
def test_the_longest_effects_windows_and_grace_times_keep_their_time(start):
    world, opens = World(1000), 700 * 3_600_000
    world.advance(start)
    beings = [world[it] for it in world.spawn_many(load(PATIENT_LAYERS), 3)]
    for being in beings:
        being.propose("jab")
        being.apply("curse")
        assert being.propose("free").wait == opens / 1000
    world.advance(2**31 + 7)
    assert beings[0].effects["curse"].remaining == (DAYS_30 - 2**31 - 7) / 1000

    events = world.advance(start + opens + DAYS_30 - world.tick)

    told = {(it.tick - start, it.kind) for it in events}
    assert told == {(opens, "entered"), (DAYS_30, "effect_ended")}
    assert beings[0].propose("hook").outcome == "accepted"
    world.advance(1)
    assert beings[1].propose("hook").reason == "not_allowed"
    world.advance(2**32 - 2)
    assert beings[2].propose("hook").reason == "not_allowed"
