"""Cancel windows, grace times and sticky goals. The fighter's slash lasts 16 ticks."""

import pytest
from fighter import answer, spawned, story

from enliven import World


def slashing(world, ticks, **changes):
    being = spawned(world, **changes)
    being.propose("slash")
    world.advance(ticks)
    return being


@pytest.mark.parametrize(
    ("ticks", "state", "wait"),
    [
        *[(0, "dodge", 0.1), (1, "dodge", 0.05), (2, "dodge", None), (15, "dodge", None)],
        *[(2, "slash2", 0.2), (6, "slash2", None), (10, "slash2", None), (11, "slash2", 0.25)],
        (6, "walk", 0.5),
    ],
)
def test_a_proposal_waits_for_its_own_window_or_else_for_the_lock(world, ticks, state, wait):
    being = slashing(world, ticks)

    assert answer(being.propose(state)) == ("queued" if wait else "accepted", None, wait)

    delay = round(20 * (wait or 0))
    assert story(world.advance(delay)) == [f"{ticks + delay} entered {state} proposal"]


def test_queue_limits_how_early_a_proposal_may_be(world):
    being = slashing(world, 3, slash={"queue": 0.1})

    assert answer(being.propose("slash2")) == ("rejected", "busy", 0.15)
    world.advance(1)
    assert answer(being.propose("slash2")) == ("queued", None, 0.1)


def test_a_window_adds_no_edge(world):
    being = slashing(world, 5, dodge={"from": "idle"})

    assert being.propose("dodge").reason == "not_allowed"


def test_a_window_opens_for_a_reflex_too(world):
    being = slashing(world, 0, dead={"priority": 0}, slash={"cancels": {"dead": 0.25}})

    being.needs["health"] = 0

    assert "5 entered dead reflex" in story(world.advance(5))


@pytest.mark.parametrize(("late", "reason"), [(0, None), (4, None), (5, "not_allowed")])
def test_a_combo_goes_on_within_the_grace_time(world, late, reason):
    being = slashing(world, 16 + late)

    assert (being.state, being.propose("slash2").reason) == ("idle", reason)


@pytest.mark.parametrize(
    ("call", "state", "reason"),
    [
        ("propose", "walk", None),
        ("propose", "dodge", "not_allowed"),
        ("force", "walk", "not_allowed"),
    ],
)
def test_walking_keeps_a_combo_alive_and_a_dodge_ends_it(world, call, state, reason):
    being = slashing(world, 17)

    getattr(being, call)(state)

    assert being.propose("slash2").reason == reason


def test_another_layer_leaves_a_combo_alive(world):
    being = slashing(world, 17)

    being.propose("wave")

    assert being.propose("slash2").outcome == "accepted"


@pytest.mark.parametrize(("sticky", "then"), [(None, "slash2"), (False, "walk")])
def test_a_buffered_attack_outlasts_a_held_movement_key(world, sticky, then):
    being = slashing(world, 1, slash2={"sticky": sticky})
    being.propose("slash2")
    reasons = set()

    while being.state == "slash":
        reasons.add(being.propose("walk").reason)
        world.advance(1)

    assert (being.state, reasons) == (then, {"overruled" if sticky is None else None})


def test_another_action_replaces_a_buffered_attack(world):
    being = slashing(world, 1)
    being.propose("slash2")

    assert being.propose("dodge").outcome == "queued"
    assert story(world.advance(1)) == ["1 dropped slash2 superseded", "2 entered dodge proposal"]


def test_a_buffered_attack_does_not_hold_off_a_reflex(world):
    being = slashing(world, 0, dead={"priority": 0}, slash={"cancels": {"dead": 0, "slash2": 0.5}})
    being.propose("slash2")

    being.needs["health"] = 0

    assert story(world.advance(1))[1:] == ["1 dropped slash2 superseded", "1 entered dead reflex"]


def test_an_attack_key_that_is_held_down_does_not_cancel_its_own_combo():
    slash = {"duration": 1, "interruptible": False, "cancels": {"slash2": "0.3..0.5"}}
    world = World()
    being = world.spawn(
        {"initial": "idle", "states": {"idle": {}, "slash": slash, "slash2": {"duration": 1}}}
    )
    being.propose("slash")
    being.propose("slash2")

    for _ in range(6):
        assert being.propose("slash").outcome == "accepted"
        world.advance(1)

    assert being.state == "slash2"


def test_a_combos_opener_outlasts_a_held_movement_key_though_no_window_names_it():
    move = {"duration": 0.4, "interruptible": False}
    states = {"idle": {}, "walk": {}, "dodge": move, "slash": move | {"cancels": {"dodge": 0.1}}}
    world = World()
    being = world.spawn({"initial": "idle", "states": states})
    being.propose("dodge")
    being.propose("slash")

    for _ in range(8):
        being.propose("walk")
        world.advance(1)

    assert being.state == "slash"
