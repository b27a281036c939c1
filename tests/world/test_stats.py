"""Needs with their own ranges, changes to them, and comparisons."""

import math

import pytest
from fighter import fighter, spawned, story

from enliven import UnknownNameError, World


def with_needs(world, reflex=None, **needs):
    reflexes = [{"when": reflex, "to": "hit"}] if reflex else []
    states = {"idle": {}, "hit": {}}
    return world.spawn({"initial": "idle", "needs": needs, "states": states, "reflexes": reflexes})


@pytest.mark.parametrize(
    ("name", "low", "high"), [("health", 0, 250), ("stamina", 0, 100), ("mood", -50, 50)]
)
def test_a_write_and_a_change_are_clamped_to_the_needs_own_range(world, name, low, high):
    being = spawned(world)

    for amount, end in [(1e12, high), (-1e300, low), (10**400, high)]:
        being.change({name: amount})
        assert being.needs[name] == end
    being.needs[name] = low - 1
    assert being.needs[name] == low


@pytest.mark.parametrize("rate", [1, 7, 60, 999, 1000])
@pytest.mark.parametrize("most", [300, 10**6, 9 * 10**8])
def test_whole_numbers_stay_exact_at_any_tick_rate(rate, most):
    world = World(rate)
    being = with_needs(world, "health <= 0", health={"start": most, "max": most})
    being.change({"health": 300 - most})

    for left in range(290, -1, -10):
        assert being.state == "idle"
        being.change({"health": -10})
        world.advance(1)
        assert being.needs["health"] == left
    assert being.state == "hit"


@pytest.mark.parametrize("rate", [1, 7, 1000])
def test_a_wide_need_drifts_with_no_rounding_error(rate):
    world = World(rate)
    being = with_needs(world, "debt >= 1", debt={"min": -(10**8), "start": -999_999, "rate": 0.1})

    assert story(world.advance(10**7 * rate))[1:] == [f"{10**7 * rate} entered hit reflex"]
    assert being.needs["debt"] == 1


def test_a_change_adds_to_several_needs_and_reports_urgency_at_once(world):
    being = spawned(world)

    being.change({"mood": -7.5, "health": -200})

    assert being.needs == {"health": 50, "stamina": 100, "mood": -7.5}
    assert story(world.advance(0)) == ["0 need health"]


def test_a_batch_of_changes_hits_a_repeated_id_twice(world):
    ids = world.spawn_many(fighter(), 3)

    world.change_many([0, 2, 0], {"health": -10, "mood": [60, 2, -5]})

    assert world.needs(ids, "health").tolist() == [230, 250, 240]
    assert world.needs(ids, "mood").tolist() == [45, 0, 2]


@pytest.mark.parametrize(
    ("condition", "tick"),
    [
        *[("up == 12", 4), ("up != 10", 1), ("up == 12.2", None), ("not up != 11", 2)],
        *[("up >= down", 10), ("up > down", 11), ("down < up", 11), ("up == down", 10)],
        ("up < -5", None),
    ],
)
@pytest.mark.filterwarnings("ignore::enliven.VesselWarning")
def test_a_reflex_fires_at_the_first_tick_at_which_its_comparison_holds(world, condition, tick):
    up, down = {"start": 10, "rate": 10}, {"start": 20, "rate": -10, "min": -(10**6)}
    with_needs(world, condition, up=up, down=down)

    assert [it.tick for it in world.advance(500)[1:]] == ([tick] if tick else [])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda w: w[0].change({"health": -1, "helth": 1}), UnknownNameError, 'mean "health"'),
        (lambda w: w[0].change({"health": -1, "mood": math.nan}), ValueError, "finite"),
        (lambda w: w[0].change({"health": -1, "mood": math.inf}), ValueError, "finite"),
        (lambda w: w[0].change({"health": -1, "mood": "1"}), TypeError, "number"),
        (lambda w: w[0].change({"health": -1, "mood": None}), TypeError, "number"),
        (lambda w: w[0].change([("health", -1)]), TypeError, "maps names of needs"),
        (lambda w: w[0].change({0: -1}), TypeError, "maps names of needs"),
        (lambda w: w.change_many([0, 9], {"health": -1}), UnknownNameError, "id 9"),
        (lambda w: w.change_many([0, 9], {}), UnknownNameError, "id 9"),
        (lambda w: w.change_many([0, 2], {"health": -1, "mood": 1}), UnknownNameError, "mood"),
        (lambda w: w.change_many([0, 1], {"health": -1, "mood": [1]}), ValueError, '"mood" has 1'),
        (lambda w: w.change_many([0, 1], {"health": [-1, math.nan]}), ValueError, "finite"),
        (lambda w: w.change_many([0, 1], {"health": ["a", "b"]}), TypeError, "numbers"),
        (lambda w: w.change_many([0, 1], "health"), TypeError, "maps names of needs"),
    ],
)
def test_a_change_with_one_bad_part_does_nothing(world, call, error, words):
    world.spawn_many(fighter(), 2)
    with_needs(world, health={"start": 50}).propose("hit")
    before = world.snapshot()

    with pytest.raises(error, match=words):
        call(world)
    assert world.snapshot() == before


def test_a_range_too_wide_to_be_exact_at_the_tick_rate_is_refused_by_name():
    world = World(tick_rate=1000)

    with pytest.raises(ValueError, match='min and max of "gold" can be at most 900719925 apart'):
        with_needs(world, gold={"max": 10**9})
    assert not world.vessels


def test_four_decimals_near_a_billion_read_back_as_written():
    being = with_needs(World(tick_rate=999), gold={"min": 9 * 10**8, "max": 10**9})

    being.needs["gold"] = 971837144.4619

    assert being.needs["gold"] == 971837144.4619
