"""Snapshots, digests and reloads."""

import hashlib

import numpy as np
import pytest
from folders import GOLDEN

from enliven import ActiveEffect, SnapshotError, UnknownNameError, Vessel, VesselError, World


def golden_world():
    """Has something of everything that a snapshot holds."""
    world = World(tick_rate=30, seed=2**63 + 5)
    mira, sleeper, gone, greeter = (
        world.spawn(GOLDEN / "villager.yaml", name) for name in ("mira", "眠り", None, None)
    )
    world.spawn({"initial": "idle", "states": {"idle": {}}})
    gone.despawn()
    sleeper.needs["fatigue"] = 100
    world.advance(90)
    greeter.propose("greet")
    mira.propose("jump")
    world.advance(6)
    mira.propose("sleep", 600)
    mira.flags["safe"] = False
    sleeper.stimulate(1)
    greeter.propose("attack")
    return world


def test_the_golden_snapshot_of_format_1_opens_whole_and_carries_on():
    world = World.restore((GOLDEN / "world-1.snapshot").read_bytes())
    mira = world["mira"]

    assert world.digest() == golden_world().digest()
    assert (world.tick, world.tick_rate, world.seed, len(world)) == (96, 30, 2**63 + 5, 4)
    assert (mira.state, mira.goal, mira.elapsed, mira.remaining) == ("jump", "sleep", 0.2, 0.4)
    assert mira.vessel == Vessel.load(GOLDEN / "villager.yaml")
    assert world.spawn(mira.vessel).id == 2**32 + 2
    assert [(it.tick, it.being, it.cue or it.state, it.cause) for it in world.advance(12)] == [
        (96, 3, "attack", "proposal"),
        (96, 2**32 + 2, "idle", "spawned"),
        (97, 1, "sleep", "reflex"),
        (108, 0, "sleep", "precondition"),
        (108, 0, "land", "finished"),
        (108, 3, "strike", None),
    ]
    assert world[3].propose("greet").wait == 59.4


def golden_action_world():
    """Has something of everything that format 2 adds."""
    world = World(tick_rate=20, seed=11)
    world.spawn(GOLDEN / "villager.yaml")
    vessel = Vessel.load(GOLDEN / "fighter.yaml", warn=False)
    mira, bob, gone = (world.spawn(vessel, name) for name in ("mira", "bob", None))
    gone.despawn()
    bob.propose("attack")
    world.apply_many([mira, mira, bob], "poison")
    world.advance(15)
    mira.propose("attack")
    mira.propose("draw")
    world.advance(2)
    mira.propose("slash2")
    mira.propose("wave")
    mira.change({"gold": -999_999_000.25, "health": -10})
    bob.propose("walk")
    bob.apply("slow", 1)
    bob.apply("rooted")
    return world


def test_the_golden_snapshot_of_format_2_opens_whole_and_carries_on():
    world = World.restore((GOLDEN / "world-2.snapshot").read_bytes())
    mira, bob = world["mira"], world["bob"]
    arms = mira.layers["arms"]

    assert world.digest() == golden_action_world().digest()
    assert (mira.state, mira.goal, arms, arms.goal) == ("slash", "slash2", "draw", "wave")
    assert (mira.needs["gold"], mira.needs["health"]) == (-999_999_000.25, 233.2)
    assert mira.effects == {"poison": ActiveEffect(2, 5.15)}
    assert (bob.effects["rooted"], bob.speed) == (ActiveEffect(1, None), 1)
    assert mira.preview("walk").reason == "overruled"
    assert bob.preview("slash2").outcome == "accepted"
    assert [
        (it.tick, it.being, it.kind, it.effect or it.state, it.cause) for it in world.advance(20)
    ] == [
        (17, 2, "entered", "walk", "proposal"),
        (17, 2, "effect_started", "slow", None),
        (17, 2, "effect_started", "rooted", None),
        (18, 1, "entered", "wince", "reflex"),
        (18, 2, "entered", "idle", "blocked"),
        (21, 1, "entered", "slash2", "proposal"),
        (21, 1, "effect_started", "slow", None),
        (25, 1, "dropped", "wave", "wrong_state"),
        (25, 1, "entered", "free", "finished"),
        (37, 2, "effect_ended", "slow", "finished"),
    ]


def test_a_scripted_crowd_has_one_digest_and_one_stream_of_events():
    world, stream = World(seed=7), hashlib.sha256()
    ids = world.spawn_many("crowd", 10_001)
    for start in (0, 65_536 - 300):
        stream.update(world.advance(start - min(start, world.tick)).array.tobytes())
        for tick in range(600):
            chosen = (np.arange(100) * 7919 + tick * 104_729) % len(ids)
            world.propose_many(chosen, (chosen + tick) % 12)
            stream.update(world.advance(1).array.tobytes())

    assert world.digest() == "0ddd5c205877bc4c00736af4d286588f"
    assert stream.hexdigest()[:32] == "9afcb9fac82120d02988d4c8a4c89e85"


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.advance(1),
        lambda world: world["mira"].propose("sleep", 601),
        lambda world: world["mira"].needs.__setitem__("stamina", 99.9999),
        lambda world: world["mira"].flags.__setitem__("grounded", False),
        lambda world: world.spawn(world.vessels[1]).despawn(),
        lambda world: world.reload({"initial": "idle", "states": {"idle": {"speed": 1}}}),
    ],
)
def test_the_digest_sees_every_difference(change):
    world = golden_world()
    before = world.digest()

    change(world)

    assert world.digest() != before


@pytest.mark.parametrize(
    "change",
    [
        lambda being: being.apply("rooted", 5),
        lambda being: being.apply("poison", 5.15),
        lambda being: being.remove_effect("slow"),
        lambda being: being.propose("wave"),
        lambda being: being.force("walk"),  # This only loses the grace time.
        lambda being: being.change({"gold": 0.0001}),
    ],
)
def test_the_digest_sees_layers_effects_and_grace_times(change):
    world = golden_action_world()
    before = world.digest()

    change(world["bob"])

    assert world.digest() != before


@pytest.mark.parametrize("make", [golden_world, golden_action_world])
def test_every_flipped_byte_and_every_cut_is_refused(make):
    data = make().snapshot()
    flipped = (
        data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :] for at in range(len(data))
    )

    for damaged in [*flipped, *(data[:at] for at in range(len(data))), data + b"\0"]:
        with pytest.raises(SnapshotError):
            World.restore(damaged)


def test_foreign_and_newer_snapshots_are_told_apart():
    data = golden_world().snapshot()

    with pytest.raises(SnapshotError, match="not a snapshot"):
        World.restore(b"initial: idle")
    with pytest.raises(SnapshotError, match="version 3"):
        World.restore(data[:8] + b"\3" + data[9:])
    assert World.restore(memoryview(data)).snapshot() == data


def guard(needs=None, flags=None, **states):
    data = {"name": "guard", "initial": "idle", "states": {"idle": {}, **states}}
    return Vessel.load(data | {"needs": needs, "flags": flags}, warn=False)


@pytest.fixture(params=["reload", "restore"])
def swap(request):
    def reload(world, vessel):
        world.reload(vessel)
        return world

    def restore(world, vessel):
        return World.restore(world.snapshot(), vessels=[vessel, "crowd"])

    return {"reload": reload, "restore": restore}[request.param]


def story(events):
    return [(it.tick, it.kind, it.state, it.previous, it.cause) for it in events]


LOCKED = {"duration": 1, "interruptible": False}


def test_state_time_needs_flags_and_goal_carry_over_by_name(world, swap):
    old = guard({"a": {"rate": 1}, "b": {}}, {"x": False, "y": False}, cast=LOCKED, walk={})
    needs = {"c": {"start": 7}, "a": {"rate": 10}}
    new = guard(needs, {"z": True, "y": False}, run={}, walk={}, cast=LOCKED | {"duration": 2})
    being = world.spawn(old, "g")
    being.flags["y"] = True
    being.propose("cast")
    being.propose("walk", 5)
    world.advance(10)
    names = world.state_names

    world = swap(world, new)

    being = world["g"]
    assert (being.state, being.elapsed, being.remaining, being.goal) == ("cast", 0.5, 1.5, "walk")
    assert (being.needs, being.flags) == ({"c": 7, "a": 0.5}, {"z": True, "y": True})
    assert world.state_names == (*names, "run")
    assert story(world.advance(30)) == [(40, "entered", "walk", "cast", "proposal")]
    assert (being.remaining, being.needs["a"]) == (5, 15.5)


def test_a_removed_state_falls_to_initial_and_a_removed_goal_is_dropped(world, swap):
    old = guard(cast=LOCKED, walk={}, swim={})
    ids = world.spawn_many(old, 2)
    world.propose_many(ids, "cast")
    world.propose_many(ids, ["swim", "walk"])
    world.advance(3)

    world = swap(world, guard(walk={}))

    assert story(world.advance(1)) == [
        (3, "dropped", "swim", None, "reloaded"),
        (3, "entered", "idle", "cast", "reloaded"),
        (3, "entered", "idle", "cast", "reloaded"),
        (4, "entered", "walk", "idle", "proposal"),
    ]
    assert world[0].propose("cast").reason == "unknown_state"


def test_a_shortened_state_ends_at_the_next_tick_and_a_cooldown_counts_from_entry(world, swap):
    world.spawn(guard(wave={"duration": 5, "cooldown": 10})).propose("wave")
    world.advance(40)

    world = swap(world, guard(wave={"duration": 1, "cooldown": 4}))

    assert story(world.advance(1)) == [(41, "entered", "idle", "wave", "finished")]
    assert world[0].propose("wave").wait == 1.95


@pytest.mark.parametrize(
    ("walk", "cause"), [({"from": []}, "not_allowed"), ({"cooldown": 60}, "cooldown")]
)
def test_a_goal_that_the_new_rules_forbid_is_dropped_with_the_reason(world, walk, cause):
    being = world.spawn(guard(cast=LOCKED, walk={"cooldown": 0.5}))
    for state in ("walk", "cast", "walk"):
        being.propose(state)
    world.advance(1)

    world.reload(guard(cast=LOCKED, walk=walk))

    assert story(world.advance(19))[0] == (20, "dropped", "walk", None, cause)


def test_a_verdict_keeps_its_meaning_after_a_reload(world):
    old = guard(kneel={"bridge": True, "duration": 1}, pray={"from": "kneel"})
    verdicts = world.propose_many(world.spawn_many(old, 1), "pray")

    world.reload(guard(pray={}))

    assert verdicts[0].via == ("kneel",)


def test_a_faulty_or_unknown_vessel_leaves_the_old_one_in_force(world, write):
    being = world.spawn(write("initial: idle\nstates: {idle: {}, walk: {}}\n"))
    before = world.snapshot()

    with pytest.raises(VesselError, match="flea"):
        world.reload(write("initial: idle\nstates: {idle: {to: flea}}\n"))
    with pytest.raises(UnknownNameError, match='Did you mean "guard"'):
        world.reload(write("initial: idle\nstates: {idle: {}}\n", "gaurd.yaml"))

    assert world.snapshot() == before
    assert being.propose("walk").outcome == "accepted"
