"""The engine against the reference model, on random vessels. ENLIVEN_SEEDS=5000 runs more."""

import math
import random
from collections import Counter
from functools import cache

import plain_model
import pytest
from plain_rules import NEVER, Rules
from random_vessels import (
    DURATIONS,
    amount,
    level,
    load,
    machines_of,
    rows,
    some_features,
    vessel_data,
)
from seeds import seeds

from enliven import ActiveEffect, World

SEEDS = seeds(100)


def assert_alike(being, model):
    rate, now = model.rules.rate, model.world.tick

    def until(end):
        return None if end == NEVER else (end - now) / rate

    assert machines_of(being) == {
        name: (it.state, it.goal and it.goal["state"], it.age / rate, until(it.end))
        for name, it in model.machines.items()
    }
    for name, units in model.needs.items():
        slack = 0 if abs(units) < 2**53 else 2e-7  # The last bit of a float near a billion.
        assert abs(being.needs[name] - units / (10_000 * rate)) <= slack
    assert being.flags == model.flags()
    assert being.effects == {
        name: ActiveEffect(it, until(model.effect_ends[name])) for name, it in model.stacks.items()
    }
    assert math.isclose(being.speed, model.speed(), rel_tol=1e-12)


def call_both(rng, being, model):
    rules, roll, duration = model.rules, rng.random(), rng.choice(DURATIONS)
    state = rng.choice([*rules.states, *rules.data.get("aliases", ()), "s0"])
    if any(it.goal for it in model.machines.values()) and rng.random() < 0.5:
        roll = rng.choice([0, rng.uniform(0.74, 1)])  # Whatever may turn the goal away.
    if roll < 0.06 and rules.effects:
        effect = rng.choice(list(rules.effects))
        being.apply(effect, duration)
        model.apply(effect, duration)
    elif roll < 0.1 and rules.effects:
        effect = rng.choice(list(rules.effects))
        assert being.remove_effect(effect) == model.remove_effect(effect)
    elif roll < 0.74:
        foreseen, verdict = being.preview(state), being.propose(state, duration)
        assert verdict == foreseen
        actual = verdict.outcome, verdict.reason, verdict.via, verdict.wait
        assert actual == model.propose(state, duration)
        assert verdict.message.endswith((".", "?"))
    elif roll < 0.8 and rules.named(state) in rules.states:
        being.force(state, duration)
        model.force(state, duration)
    elif roll < 0.85:
        strength = rng.choice([0, 0.5, 0.7, 1])
        assert being.stimulate(strength) == model.stimulate(strength)
    elif roll < 0.89:
        need = rng.choice(list(model.needs))
        value = round(level(rng, *rules.range(need)) + rng.choice([0, 0, 10, -10]), 4)
        being.needs[need] = value
        model.write(need, value)
    elif roll < 0.93:
        needs = rng.sample(list(model.needs), rng.randint(0, len(model.needs)))
        amounts = {it: amount(rng.choice([-10, 50, -200, 0.37]), *rules.range(it)) for it in needs}
        being.change(amounts)
        model.change(amounts)
    else:
        flag, value = rng.choice(list(model.game_flags)), rng.random() < 0.5
        being.flags[flag] = model.game_flags[flag] = value


@cache
def compare(seed):
    """Plays the same calls on the engine and the model, and returns the rules that were used."""
    rng = random.Random(seed)
    rate = rng.choice([1, 7, 20, 20, 30, 1000])
    world, model = World(rate, seed), plain_model.World(rate, seed)
    kinds = [vessel_data(rng, name, some_features(rng)) for name in ("one", "two")]
    if seed % 5 == 0:  # A world with no urgent levels has its own copies of the hot loops.
        for need in (it for data in kinds for it in data["needs"].values()):
            need.pop("urgent", None)
    if seed % 3 == 0:  # With no reflex to wake it, a being is left alone for longer.
        for machine in (it for data in kinds for it in Rules(data, rate).machines.values()):
            del machine["reflexes"][rng.randint(0, 1) :]
    kinds = [(load(data), Rules(data, rate)) for data in kinds]
    # A first being sets the scheduler's horizon, so that some runs cross that as well.
    world.spawn(kinds[0][0]).despawn()
    model.tick = rng.choice([0, 32_768 - 100, 65_536 - 100, 2**31 - 100, 2**32 - 100])
    world.advance(model.tick, events=False)

    for _ in range(80):
        if len(model.beings) < 3:
            vessel, rules = rng.choice(kinds)
            model.spawn(rules, world.spawn(vessel).id)
        for _ in range(rng.choice([0, 1, 2, 3])):
            being = world[rng.choice(list(model.beings))]
            for _ in range(rng.choice([1, 4, 12])):
                call_both(rng, being, model.beings[being.id])
        if rng.random() < 0.05:
            id = rng.choice(list(model.beings))
            world[id].despawn()
            model.despawn(id)
        ticks = rng.choice([0, 1, 1, 1, 1, 2, 2, 5, 5, 40])
        assert rows(world.advance(ticks)) == model.advance(ticks)
        for id, being in model.beings.items():
            assert_alike(world[id], being)
    return model.seen


@pytest.mark.parametrize("seed", SEEDS)
def test_the_engine_matches_a_model_that_steps_every_being(seed):
    assert compare(seed)


def test_the_comparison_meets_every_rule_often():
    seen = sum(map(compare, range(100)), Counter())

    reasons = "overruled not_allowed wrong_state busy blocked cooldown precondition"
    entries = "spawned forced proposal reflex finished woken blocked interrupted"
    drops = "superseded interrupted wrong_state blocked precondition"
    expected = [
        *[("rejected", it) for it in reasons.split()],
        *[("entered", it) for it in entries.split()],
        *[("dropped", it) for it in drops.split()],
        *[(it, None) for it in ("queued", "redirected", "cue", "need")],
        *[("effect_started", None), ("effect_renewed", None)],
        *[("effect_ended", "finished"), ("effect_ended", "removed")],
        *[("next", "blocked"), ("next", "wrong_state"), "window", "grace", "sticky"],
    ]
    assert {it: seen[it] for it in expected if seen[it] < 5} == {}


SLOW = {
    "initial": "idle",
    "needs": {"slow": {"start": "0..20", "rate": 0.0007, "urgent": 49}},
    "states": {
        "idle": {},
        "rest": {"duration": "60000..70000", "cues": {"stir": 65536}, "adds": {"slow": -80}},
    },
    "reflexes": [{"when": "slow >= 50..70", "to": "rest"}],
}
SLOW_LAYERS = SLOW | {
    "needs": SLOW["needs"] | {"gold": {"start": 30, "min": -(10**8), "max": 10**8}},
    "effects": {"tithe": {"duration": 66_000, "rates": {"gold": -0.0003}, "blocks": ["count"]}},
    "layers": {
        "mind": {
            "initial": "calm",
            "states": {"calm": {}, "count": {"applies": ["tithe"], "interruptible": 40_000}},
            "reflexes": [{"when": "gold < slow and not tithe", "to": "count"}],
        }
    },
}


@pytest.mark.parametrize(("seed", "data"), [(0, SLOW), (2, SLOW_LAYERS)])
@pytest.mark.slow
def test_the_engine_matches_the_model_when_nothing_happens_for_many_horizons(seed, data):
    world, model = World(1, seed), plain_model.World(1, seed)
    model.spawn(Rules(data, 1), world.spawn(load(data)).id)

    expected = model.advance(140_000)

    assert rows(world.advance(140_000)) == expected
    assert len(expected) >= 3
    assert_alike(world[0], model.beings[0])
