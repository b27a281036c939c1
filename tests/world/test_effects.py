"""Status effects."""

import math

import pytest
from fighter import answer, fighter, spawned, story

from enliven import ActiveEffect, UnknownNameError, World


def of_effects(events):
    return story(it for it in events if it.effect)


def test_an_effect_adds_to_rates_for_exactly_its_duration(world):
    being = spawned(world)

    being.apply("poison")

    assert of_effects(world.advance(119)) == ["0 effect_started poison"]
    assert being.effects == {"poison": ActiveEffect(stacks=1, remaining=0.05)}
    assert of_effects(world.advance(50)) == ["120 effect_ended poison finished"]
    assert (being.effects, being.needs["health"]) == ({}, 226)


def test_applying_it_again_restarts_its_time_and_adds_a_stack_up_to_the_limit(world):
    being = spawned(world)
    for stacks in (1, 2, 3, 3):
        being.apply("poison")
        being.apply("silence")
        assert being.effects == {"poison": ActiveEffect(stacks, 6), "silence": ActiveEffect(1, 2)}
        events = of_effects(world.advance(20))

    assert events == ["60 effect_renewed poison", "60 effect_renewed silence"]
    assert being.needs["health"] == 250 - 4 * (1 + 2 + 3 + 3)
    assert of_effects(world.advance(100))[-1] == "180 effect_ended poison finished"


def test_a_given_duration_replaces_the_effects_own(world):
    being = spawned(world)

    being.apply("poison", 0.5)
    being.apply("rooted", 0)

    assert of_effects(world.advance(200))[2:] == [
        "1 effect_ended rooted finished",
        "10 effect_ended poison finished",
    ]


def test_removing_an_effect_takes_all_its_stacks(world):
    being = spawned(world)
    world.apply_many([being, being], "poison")
    world.advance(20)

    assert (being.remove_effect("poison"), being.remove_effect("poison")) == (True, False)
    assert of_effects(world.advance(200)) == ["20 effect_ended poison removed"]
    assert being.needs["health"] == 242


def test_each_stack_scales_the_speed(world):
    ids = world.spawn_many(fighter(), 4)
    world.propose_many(ids[:3], "walk")

    world.apply_many([1, 2, 2, 3], "slow")

    assert world.speeds(ids).tolist() == [it.speed for it in world] == [2, 1, 0.5, 0]
    assert world.stacks(ids, "slow").tolist() == [0, 1, 2, 1]
    assert world.remove_effect_many([0, 2, 2], "slow").tolist() == [False, True, False]
    world.advance(60)
    assert world.speeds(ids).tolist() == [2, 2, 2, 0]


@pytest.mark.parametrize(
    ("effect", "state", "wait"),
    [("silence", "cast", 1.5), ("silence", "wave", 1.5), ("rooted", "walk", None)],
)
def test_a_blocked_state_is_rejected_with_the_wait(world, effect, state, wait):
    being = spawned(world)
    being.apply(effect)
    world.advance(10)

    verdict = being.propose(state)

    assert answer(verdict) == ("rejected", "blocked", wait)
    assert f'"{effect}"' in verdict.message
    being.remove_effect(effect)
    assert being.propose(state).outcome == "accepted"


def test_a_proposal_is_queued_if_the_block_ends_before_the_lock(world):
    being = spawned(world)
    being.propose("slash")

    being.apply("silence", 0.85)
    assert answer(being.propose("cast")) == ("rejected", "blocked", 0.85)
    being.apply("silence", 0.8)
    assert answer(being.propose("cast")) == ("queued", None, 0.8)
    assert "16 entered cast proposal" in story(world.advance(16))


def test_a_goal_that_has_become_blocked_is_dropped(world):
    being = spawned(world)
    being.propose("slash")
    being.propose("cast")

    being.apply("silence")

    assert story(world.advance(16))[-2:] == ["16 dropped cast blocked", "16 entered idle finished"]


def test_a_block_ends_a_walk_and_lets_a_spell_play_out(world):
    walker, caster = spawned(world), spawned(world)
    world.propose_many([walker, caster], ["walk", "cast"])
    walker.apply("rooted")
    caster.apply("silence")
    world.advance(0)

    assert answer(walker.propose("walk")) == ("rejected", "blocked", None)
    assert story(world.advance(20)) == ["1 entered idle blocked", "20 entered idle finished"]


def test_an_effect_is_a_flag_in_conditions(world):
    being = spawned(world, dodge={"requires": "not slow"})

    being.apply("slow")
    being.apply("poison")

    assert being.propose("dodge").reason == "precondition"
    assert story(world.advance(1))[-1] == "1 entered wince reflex"
    world.advance(59)
    assert being.propose("dodge").outcome == "accepted"


def test_a_state_applies_its_effects_between_its_needs_and_the_layers_that_it_interrupts(world):
    being = spawned(world, cast={"adds": {"health": -200}})
    being.propose("wave")

    being.propose("cast")

    assert story(world.advance(0))[1:] == [
        "0 entered cast proposal",
        "0 need health",
        "0 effect_started slow",
        "0 entered free interrupted",
    ]


def test_poison_kills_with_no_loop_in_the_game(world):
    being = spawned(world)
    being.needs["health"] = 10

    being.apply("poison")

    assert "50 entered dead reflex" in story(world.advance(10**6))


def test_despawning_reports_no_ended_effect_and_the_slots_next_being_has_none(world):
    being = spawned(world)
    being.apply("poison")
    being.despawn()

    assert story(world.advance(0)) == ["0 effect_started poison", "0 despawned idle"]
    assert (spawned(world).effects, list(world.advance(200))) == ({}, [])


def test_a_reload_keeps_an_effects_time_and_the_stacks_that_it_may_have(world):
    being = spawned(world)
    world.apply_many([being] * 3, "poison")
    world.advance(20)

    world.reload(fighter(poison={"stacks": 2, "duration": 1, "rates": {"health": -1}}))

    assert being.effects == {"poison": ActiveEffect(2, 5)}
    world.advance(200)
    assert being.needs["health"] == 250 - 12 - 10


def test_an_exported_being_takes_its_effects_to_another_clock(world):
    being, away = spawned(world), World()
    away.advance(2**33)
    world.apply_many([being] * 2, "poison")
    world.advance(20)

    mover = away.import_being(world.export_being(being))

    assert mover.effects == {"poison": ActiveEffect(2, 5)}
    assert of_effects(away.advance(200)) == [f"{2**33 + 100} effect_ended poison finished"]
    assert mover.needs["health"] == 250 - 48


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda w: w[0].apply("poisn"), UnknownNameError, 'Did you mean "poison"'),
        (lambda w: w[0].apply("poison", -1), ValueError, "duration"),
        (lambda w: w[0].apply("poison", math.nan), ValueError, "duration"),
        (lambda w: w[0].apply("poison", math.inf), ValueError, "duration"),
        (lambda w: w[0].apply("poison", 31 * 86_400), ValueError, "duration"),
        (lambda w: w[0].apply("poison", "2s"), TypeError, "number"),
        (lambda w: w[0].apply(0), TypeError, "str"),
        (lambda w: w[2].apply("poison"), UnknownNameError, 'no effect named "poison"'),
        (lambda w: w[0].remove_effect("slwo"), UnknownNameError, 'Did you mean "slow"'),
        (lambda w: w[0].flags.__setitem__("slow", False), UnknownNameError, "slow"),
        (lambda w: w.apply_many([0, 9], "poison"), UnknownNameError, "id 9"),
        (lambda w: w.apply_many([0, 2], "poison"), UnknownNameError, "poison"),
        (lambda w: w.apply_many([0, 1], "poison", [1]), ValueError, "1 values, but there are 2"),
        (lambda w: w.apply_many([0, 1], "poison", [1, -1]), ValueError, "duration"),
        (lambda w: w.apply_many([0, 1], "poison", [None, math.nan]), ValueError, "NaN"),
        (lambda w: w.remove_effect_many([0, 9], "slow"), UnknownNameError, "id 9"),
        (lambda w: w.remove_effect_many([0, 2], "slow"), UnknownNameError, "slow"),
        (lambda w: w.stacks([0, 2], "slow"), UnknownNameError, "slow"),
        (lambda w: w.speeds([0, 9]), UnknownNameError, "id 9"),
    ],
)
def test_a_call_with_one_bad_part_does_nothing(world, call, error, words):
    world.apply_many(world.spawn_many(fighter(), 2), "slow")
    world.spawn("wolf")
    before = world.snapshot()

    with pytest.raises(error, match=words):
        call(world)
    assert world.snapshot() == before


def test_neither_a_tag_nor_all_blocks_death_or_a_state_with_priority():
    states = {
        "idle": {},
        "walk": {},
        "hurt": {"duration": 1, "priority": 1, "tags": "harm"},
        "dead": {"to": [], "tags": "harm"},
    }
    effects = {"shield": {"blocks": "harm"}, "stun": {"blocks": "all"}, "god": {"blocks": "dead"}}
    layers = {"arms": {"initial": "free", "states": {"free": {}, "wave": {}}}}
    vessel = {"initial": "idle", "states": states, "effects": effects, "layers": layers}

    def blocked_by(effect):
        being = World().spawn(vessel)
        being.apply(effect)
        return [name for name, it in being.options().items() if it.reason == "blocked"]

    assert list(map(blocked_by, effects)) == [["hurt"], ["walk", "wave"], ["dead"]]
