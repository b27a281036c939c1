"""Seeded properties on random vessels. ENLIVEN_SEEDS=5000 runs more seeds."""

import random

import numpy as np
import pytest
from plain_rules import Rules, as_python
from random_vessels import (
    DURATIONS,
    FEATURES,
    amount,
    any_vessel,
    busy_worlds,
    load,
    machines_of,
    meddle,
    meddle_with,
    readings,
    rows,
    some_features,
    targets,
    vessel_data,
)
from seeds import seeds

from enliven import ActiveEffect, World
from enliven._vessel.model import all_states, urgent_levels

SEEDS = seeds(25)


class Referee:
    """Judges one being from its events and its vessel alone, with no help from either resolver."""

    def __init__(self, rules, being):
        self.rules, self.being, self.flags = rules, being, dict(rules.data["flags"])
        self.states, self.entries, self.exits, self.effects, self.ends = {}, {}, {}, set(), {}

    def note_ends(self, now):
        times = {name: it[3] for name, it in machines_of(self.being).items()}
        self.ends = {name: now + round(it * self.rules.rate) for name, it in times.items() if it}

    def follow(self, events):
        for event in events:
            if event.kind == "effect_started":
                self.effects.add(event.effect)
            elif event.kind == "effect_ended":
                self.effects.remove(event.effect)
            elif event.kind == "entered":
                assert event.previous == self.states.get(event.layer)
                if event.cause == "interrupted":
                    assert event.state == self.rules.initial(event.previous)
                    assert not self.is_allowed(event.previous)
                elif event.cause != "spawned":
                    self.judge(event)
                self.states[event.layer] = event.state
                self.entries[event.state] = self.exits[event.previous] = event.tick
        assert all(map(self.is_allowed, self.states.values()))
        assert self.effects == self.being.effects.keys()

    def is_allowed(self, state):
        return self.rules.allowed_during(state, self.states[None])

    def is_blocked(self, state):
        return any(self.rules.blocks(it, state) for it in self.effects)

    def judge(self, event):
        rules, entered = self.rules, self.rules.states[event.state]
        ended = event.tick == self.ends.get(event.layer)
        has_priority = rules.priority(event.state) > rules.armor(event.previous)
        since = event.tick - self.entries.get(event.state, -(10**9))
        # A block may have ended the state, and so its holds, before a reflex or the goal moved it.
        ways = {ended, ended or self.is_blocked(event.previous)}

        assert rules.edge(event.previous, event.state) or self.is_excused(event)
        assert ended or has_priority or self.is_open(event)
        assert since >= rules.ticks(entered.get("cooldown", 0))
        assert "requires" not in entered or any(self.is_met(event, it) for it in ways)
        assert self.is_allowed(event.state)
        assert not self.is_blocked(event.state)

    def is_excused(self, event):
        """Whether a grace time, or a `next` that can't be entered, stands in for the edge."""
        rules = self.rules
        if event.cause == "proposal":
            return any(
                rules.grace_leads(left, event.previous, event.state)
                for left, tick in self.exits.items()
                if left and event.tick <= tick + rules.grace(left)
            )
        is_shut = (
            self.is_blocked(it) or not self.is_allowed(it) for it in rules.next(event.previous)
        )
        return (
            event.cause != "reflex" and event.state == rules.initial(event.state) and any(is_shut)
        )

    def is_open(self, event):
        rules, left = self.rules, event.previous
        age, lock = event.tick - self.entries[left], rules.states[left].get("interruptible", True)
        beyond = [it for it in rules.states if (rules.route(left, it) or [None])[0] == event.state]
        if any(a <= age <= b for a, b in rules.windows(left, event.state, *beyond)):
            return True
        if lock == "loop":
            return age > 0 and age % rules.loop(left) == 0
        return lock is True or (lock is not False and age >= rules.ticks(lock))

    def is_met(self, event, ended):
        rules = self.rules
        flags = self.flags | {it: it in self.effects for it in rules.effects}
        for layer, state in self.states.items():
            flags |= {} if ended and layer == event.layer else rules.states[state].get("holds", {})
        needs = {name: round(it * 10_000 * rules.rate) for name, it in self.being.needs.items()}
        scope = {"flags": flags, "needs": needs, "level": lambda _, it, __: it * rules.rate}
        return eval(as_python(rules.states[event.state]["requires"])[0], scope)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_being_breaks_an_edge_a_lock_a_cooldown_a_block_or_a_requirement(seed):
    rng = random.Random(seed)
    rules, world = Rules(vessel_data(rng, features=some_features(rng)), 20), World(20, seed)
    for state in rules.states.values():
        state.pop("adds", None)  # So that the needs seen after an entry are those that allowed it.
    being = world.spawn(load(rules.data))
    referee = Referee(rules, being)
    referee.follow(world.advance(0))

    for _ in range(600):
        referee.note_ends(world.tick)
        ticks = int(rng.random() < 0.6)
        if not ticks:
            flag = rng.choice(list(referee.flags))
            being.flags[flag] = referee.flags[flag] = rng.random() < 0.5
            being.propose(rng.choice(targets(being.vessel)), rng.choice(DURATIONS))
            if rules.effects and rng.random() < 0.2:
                rng.choice([being.apply, being.remove_effect])(rng.choice(list(rules.effects)))
        referee.follow(world.advance(ticks))


@pytest.mark.parametrize("seed", SEEDS)
def test_one_long_advance_equals_many_single_ticks(seed):
    (leaper, rng), (walker, twin_rng) = busy_worlds(seed)
    for ticks in (3, 200, 17, 60):
        assert meddle(leaper, rng, 20) == meddle(walker, twin_rng, 20)
        stepped = np.concatenate([walker.advance(1).array for _ in range(ticks)])

        assert np.array_equal(leaper.advance(ticks).array, stepped)
        assert leaper.digest() == walker.digest()


def write_to_both(batched, beings, kin, rng):
    """Makes each batch call that writes on one world, and its single calls on another's beings."""
    vessel, levels = beings[0].vessel, [rng.random() for _ in kin]
    need, flag, state = (
        rng.choice(list(it)) for it in (vessel.needs, vessel.flags, targets(vessel))
    )
    batched.force_many(kin[:2], state)
    for id in kin[:2]:
        beings[id].force(state)

    noticed = batched.stimulate_many(kin, levels)
    batched.set_needs(kin, need, [100 * it for it in levels])
    batched.set_flags(kin, flag, [it < 0.5 for it in levels])
    for id, level, expected in zip(kin, levels, noticed, strict=True):
        assert beings[id].stimulate(level) == expected
        beings[id].needs[need], beings[id].flags[flag] = 100 * level, level < 0.5

    amounts = {
        name: [amount(rng.uniform(-70, 70), it.min, it.max) for _ in kin]
        for name, it in rng.choices(list(vessel.needs.items()), k=2)
    }
    batched.change_many(kin, amounts)
    for place, id in enumerate(kin):
        beings[id].change({name: it[place] for name, it in amounts.items()})

    if vessel.effects:
        applied, removed = rng.choices(list(vessel.effects), k=2)
        batched.apply_many(kin, applied, durations := rng.choices(DURATIONS, k=len(kin)))
        had = batched.remove_effect_many(kin[:3], removed)
        for id, duration in zip(kin, durations, strict=True):
            beings[id].apply(applied, duration)
        assert list(had) == [beings[id].remove_effect(removed) for id in kin[:3]]


def assert_reads_alike(batched, beings):
    vessel, ids = beings[0].vessel, [it.id for it in beings]
    for need in vessel.needs:
        assert list(batched.needs(ids, need)) == [it.needs[need] for it in beings]
    for flag in vessel.flags:
        assert list(batched.flags(ids, flag)) == [it.flags[flag] for it in beings]
    for effect in vessel.effects:
        stacks = [it.effects.get(effect, ActiveEffect(0, None)).stacks for it in beings]
        assert list(batched.stacks(ids, effect)) == stacks
    for layer in (None, *vessel.layers):
        states = [batched.state_names[it] for it in batched.states(ids, layer)]
        assert states == [machines_of(it)[layer][0] for it in beings]
    assert list(batched.speeds(ids)) == [it.speed for it in beings]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_batch_equals_the_same_calls_one_by_one(seed):
    (batched, rng), (single, _) = busy_worlds(seed)
    beings = list(single)
    beings[3].despawn()
    batched.despawn_many([3])
    for turn in range(15):
        ids = rng.choices(range(len(beings)), k=30)
        states = rng.choices([name for it in single.vessels for name in targets(it)], k=30)
        durations = rng.choices(DURATIONS, k=30)
        calls = list(zip(ids, states, durations, strict=True))

        asked = [batched.state_id(it) for it in states] if turn % 2 else states
        verdicts = batched.propose_many(ids, asked, durations)
        assert list(verdicts) == [beings[id].propose(state, time) for id, state, time in calls]
        write_to_both(batched, beings, kin := rng.choices([0, 1, 2, 4, 5], k=6), rng)

        assert batched.advance(3) == single.advance(3)
        assert batched.digest() == single.digest()
        assert_reads_alike(batched, [beings[id] for id in kin])
    states = [it[0] for being in single for it in machines_of(being).values()]
    names = {it for vessel in single.vessels for it in all_states(vessel)}
    assert batched.census() == {it: states.count(it) for it in names}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_restore_the_same_reload_or_questions_at_a_random_tick_change_nothing(seed):
    (world, rng), (unbroken, twin_rng) = busy_worlds(seed)
    dice = random.Random(seed)
    for _ in range(40):
        assert meddle(world, rng) == meddle(unbroken, twin_rng)
        if (upset := dice.randrange(10)) == 0:
            world = World.restore(world.snapshot())
        elif upset == 1:
            assert all(being.options() and readings(being) for being in world)
        elif upset == 2:
            world.reload(dice.choice(world.vessels))
        assert world.snapshot() == unbroken.snapshot()
        ticks = dice.choice([1, 1, 4, 25])
        assert world.advance(ticks).array.tobytes() == unbroken.advance(ticks).array.tobytes()
    assert world.digest() == unbroken.digest()


def urgent_needs(world):
    def is_urgent(value, below, above):
        return (below is not None and value <= below) or (above is not None and value >= above)

    return {
        (being.id, name)
        for being in world
        for name, need in being.vessel.needs.items()
        if is_urgent(being.needs[name], *urgent_levels(need))
    }


def assert_kept(being, before, old, new, events):
    """What the table of docs/rules.md says that a reload keeps."""
    (machines, needs, flags, effects, _), now = before, machines_of(being)
    entries = {it.layer: it.cause for it in events if it.kind == "entered"}
    drops = {it.layer: it.cause for it in events if it.kind == "dropped"}
    for layer, (state, goal, elapsed, _) in now.items():
        was, had_goal, had_elapsed, _ = machines.get(layer, [None] * 4)
        states, initial = new.machines[layer]["states"], new.machines[layer]["initial"]
        if was not in states:
            assert (state, elapsed, entries[layer]) == (initial, 0, "reloaded")
        elif not new.allowed_during(was, being.state) and (
            None in entries or old.allowed_during(was, machines[None][0])
        ):
            assert (state, goal, elapsed, entries[layer]) == (initial, None, 0, "interrupted")
            continue
        else:
            assert (state, elapsed, entries.get(layer)) == (was, had_elapsed, None)
        if was not in states and had_goal == initial:
            had_goal = None  # It has been reached.
        is_lost = had_goal is not None and had_goal not in states
        assert (goal, drops.get(layer)) == ((None, "reloaded") if is_lost else (had_goal, None))

    entered = [new.states[now[it][0]] for it in entries]
    touched = {name for it in entered for name in [*it.get("adds", ()), *it.get("applies", ())]}
    for name in needs.keys() & new.needs.keys() - touched:
        low, high = new.range(name)
        assert being.needs[name] == min(max(needs[name], low), high)
    held = {
        name for it in [*old.states.values(), *new.states.values()] for name in it.get("holds", ())
    }
    for name in being.flags.keys() - held:
        assert being.flags[name] == flags.get(name, new.data["flags"][name])
    assert {name: it for name, it in being.effects.items() if name not in touched} == {
        name: ActiveEffect(min(it.stacks, new.effects[name].get("stacks", 1)), it.remaining)
        for name, it in effects.items()
        if name in new.effects.keys() - touched
    }
    ended = {(it.effect, it.cause) for it in events if it.kind == "effect_ended"}
    assert ended == {(it, "reloaded") for it in effects.keys() - new.effects.keys()}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_reload_of_any_vessel_keeps_what_has_a_name_and_leaves_a_sound_world(seed):
    rng = random.Random(seed)
    world = World(rng.choice([1, 7, 20, 30]), seed)
    old = Rules(vessel_data(rng, "one", some_features(rng)), 1)
    world.spawn_many(load(old.data), 8)
    world.spawn_many(any_vessel(rng, "two"), 2)
    for _ in range(4):
        meddle(world, rng, 60)
        world.advance(rng.choice([0, 0, 1, 8]))
        before, were_urgent = {it.id: readings(it) for it in world}, urgent_needs(world)
        new = Rules(vessel_data(rng, "one", some_features(rng)), 1)
        twin = World.restore(world.snapshot(), vessels=[vessel := load(new.data)])

        world.reload(vessel)

        events = list(world.advance(0))
        assert twin.advance(0) == events
        reported = sorted((it.being, it.need) for it in events if it.kind == "need")
        assert reported == sorted(urgent_needs(world) - were_urgent)
        for being in world:
            own = [it for it in events if it.being == being.id]
            if being.vessel.name == "one":
                assert_kept(being, before[being.id], old, new, own)
            else:
                assert (readings(being), own) == (before[being.id], [])
        # Restoring checks every record, and works every alarm out afresh.
        twin, old = World.restore(twin.snapshot()), new
        assert world.advance(50).array.tobytes() == twin.advance(50).array.tobytes()
        assert world.digest() == twin.digest()


@pytest.mark.parametrize("seed", SEEDS)
def test_an_exported_being_goes_on_under_any_clock_as_it_would_have_at_home(seed):
    rng = random.Random(seed)
    rate = rng.choice([7, 20, 1000])
    home, away = World(rate, seed), World(rate, seed + 1)
    for world in (home, away):
        world.advance(rng.choice([0, 7, 100_000, 2**32 - 20, 2**45]))
    away.spawn_many(any_vessel(rng, "native"), 3)
    stayer = home.spawn(load(vessel_data(rng, features=FEATURES)))

    def told(world, being, ticks):
        start, events = world.tick, rows(world.advance(ticks))
        return [(tick - start, *rest) for tick, id, *rest in events if id == being.id]

    for _ in range(4):
        mover = away.import_being(home.export_being(stayer, keep=True))
        away = World.restore(away.snapshot())
        mover = away[mover.id]
        home.advance(0)
        arrival = [(it.layer, it.state, it.cause) for it in away.advance(0) if it.being == mover.id]
        assert arrival == [(name, it[0], "spawned") for name, it in machines_of(stayer).items()]
        for _ in range(15):
            assert readings(mover) == readings(stayer)
            ticks = rng.choice([1, 1, 3, 20])
            assert told(away, mover, ticks) == told(home, stayer, ticks)
            for call in [rng.random() for _ in range(4)]:
                answers = [meddle_with(it, random.Random(call)) for it in (mover, stayer)]
                assert repr(answers[0]) == repr(answers[1])
        mover.despawn()
