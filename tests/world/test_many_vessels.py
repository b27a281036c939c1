"""Many vessels in one world, and more names over its life than it has ids."""

import pytest

from enliven import Scene, UnknownNameError, Vessel, World
from enliven._session.parts import BodyPart
from enliven._world.world import vessels_of

MOST = 32_767


def load(name, states, **more):
    data = {"name": name, "initial": next(iter(states)), "states": states, **more}
    return Vessel.load(data, warn=False)


def with_states(round):
    return load("changing", {f"s{round}_{it}": {} for it in range(255)} | {"kept": {}})


def with_cues(round, name="changing", count=4000):
    cues = {f"c{round}_{it}": 0.5 for it in range(count - 1)} | {f"last{round}": 0.05}
    return load(name, {"ring": {"duration": 1, "cues": cues}})


@pytest.mark.slow
def test_unused_state_names_are_freed_and_nothing_in_use_changes():
    world = World()
    cow = world.spawn(load("cow", {"graze": {}, "moo": {}}))
    changing = world.spawn(with_states(0))
    ids = {name: world.state_id(name) for name in ("graze", "moo", "kept")}
    refused = cow.propose("s0_7")
    message = refused.message

    for round in range(1, 131):
        world.reload(with_states(round))
    restored = World.restore(world.snapshot())
    for round in range(131, 134):
        world.reload(with_states(round))
        restored.reload(with_states(round))

    assert len(world.state_names) == MOST
    assert {name: world.state_id(name) for name in ids} == ids
    assert (restored.state_names, restored.digest()) == (world.state_names, world.digest())
    assert (changing.state, refused.message) == ("s133_0", message)
    with pytest.raises(UnknownNameError):
        world.state_id("s0_7")
    events = world.advance(0)
    assert events == restored.advance(0)
    assert [it.state for it in events] == ["graze", *(f"s{it}_0" for it in range(134))]
    changing.force("s133_9")
    assert world.state_names[world.states([changing.id])[0]] == "s133_9"


@pytest.mark.slow
def test_unused_cue_names_are_freed_in_rotation():
    world = World()
    world.spawn(with_cues(0))
    assert [it.cue for it in World.restore(world.snapshot()).advance(2) if it.cue] == ["last0"]

    for round in range(1, 12):
        world.reload(with_cues(round))

    assert len(world.cue_names) == MOST
    assert {f"last{it}" for it in range(12)} & {*world.cue_names} == {
        f"last{it}" for it in range(3, 12)
    }
    assert [it.cue for it in world.advance(2) if it.cue] == ["last11"]


def test_a_vessel_that_is_refused_takes_no_id():
    world = World()
    world.spawn(with_cues(0), "taken")
    for round in range(1, 8):
        world.reload(with_cues(round))
    before = world.snapshot()

    for count in (10, 4000):
        with pytest.raises(ValueError, match="already named"):
            world.spawn(with_cues("new", "other", count), "taken")

    assert world.snapshot() == before
    assert len(world.cue_names) == 32_000


def test_names_that_vessels_still_have_are_never_freed():
    world = World()
    for number in range(8):
        world.spawn(with_cues(number, f"v{number}"))
    before = world.snapshot()

    with pytest.raises(ValueError, match="at most 32767"):
        world.reload(with_cues("new", "v0"))

    assert world.snapshot() == before


@pytest.mark.slow
def test_the_feed_forgets_events_whose_ids_may_get_other_names():
    scene = Scene()
    scene.spawn(with_cues(0), "bell", (0, 0))
    feed = vessels_of(scene.world).session.feed
    start = feed.cursor
    feed.add(BodyPart(World.restore(scene.world.snapshot()).advance(2).array))

    scene.world.reload(with_cues(1))
    feed.publish()
    assert feed.since(start).parts
    for round in range(2, 9):
        scene.world.reload(with_cues(round))

    assert feed.since(start) is None


def test_vessels_are_found_by_number_and_by_the_revision_that_changed_them():
    world = World()
    vessels = vessels_of(world)
    for name in "abc":
        world.spawn(load(name, {"idle": {}}))
    revision, numbers = vessels.changed_since(0)
    assert (numbers, vessels.changed_since(revision)) == ([0, 1, 2], (revision, []))

    world.reload(new := load("b", {"rest": {}}))
    world.spawn(load("d", {"idle": {}}))

    assert vessels.changed_since(revision) == (revision + 2, [1, 3])
    assert vessels.by_number(1) == vessels.by_name("b") == world.vessels[1] == new
    with pytest.raises(IndexError):
        vessels.by_number(4)


def test_a_new_vessel_costs_no_look_at_the_others(monkeypatch):
    world, looks = World(), []
    given = [load(f"v{it}", {f"s{it}": {}}) for it in range(200)]

    def counting(vessel, name):
        looks.append(name)
        return object.__getattribute__(vessel, name)

    monkeypatch.setattr(Vessel, "__getattribute__", counting)
    costs = []
    for vessel in given:
        looks.clear()
        assert world.spawn(vessel).vessel.name == vessel.name
        costs.append(len(looks))

    assert costs[199] == costs[19]
