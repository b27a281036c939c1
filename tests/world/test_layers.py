"""State machines that run beside the base one."""

import pytest
from fighter import answer, fighter, spawned, story

from enliven import UnknownNameError, Vessel, World


def test_spawning_enters_the_base_and_then_each_layer(world):
    being = world.spawn(fighter())

    events = [(it.layer, it.state, it.cause) for it in world.advance(0)]
    assert events == [
        (it, being.layers.get(it, "idle"), "spawned") for it in (None, "arms", "face")
    ]
    assert being.layers == {"arms": "free", "face": "calm"}


def test_a_proposal_finds_its_layer_and_the_base_goes_on(world):
    being = spawned(world)
    being.propose("walk")
    world.advance(4)

    assert being.propose("wave").outcome == "accepted"

    events = world.advance(20)
    arms = being.layers["arms"]
    assert story(events) == ["4 entered wave proposal", "14 cue peak"]
    assert (events[0].layer, events[0].previous) == ("arms", "free")
    assert (being.state, being.elapsed, being.speed) == ("walk", 1.2, 2)
    assert (arms, arms.elapsed, arms.remaining, arms.goal) == ("wave", 1, 0.5, None)
    assert story(world.advance(10)) == ["34 entered free finished"]


def test_a_lock_and_its_queue_belong_to_one_layer(world):
    being = spawned(world)
    being.propose("draw")

    assert answer(being.propose("wave")) == ("queued", None, 0.5)
    assert being.propose("walk").outcome == being.propose("wince").outcome == "accepted"
    assert (being.goal, being.layers["arms"].goal) == (None, "wave")
    assert story(world.advance(10))[-1] == "10 entered wave proposal"


def test_layers_share_the_needs_and_the_flags(world):
    being = spawned(world, dodge={"requires": "armed"})
    being.propose("walk")
    assert being.preview("dodge").reason == "precondition"

    being.propose("aim")
    world.advance(20)

    assert (being.needs["stamina"], being.flags["armed"]) == (97, True)
    assert being.propose("dodge").outcome == "accepted"


def test_a_later_layers_holds_win(world):
    being = spawned(world, walk={"holds": {"armed": False}}, wince={"holds": {"armed": False}})
    seen = []
    for state in ("walk", "aim", "wince"):
        being.propose(state)
        seen.append(being.flags["armed"])

    assert seen == [False, True, False]


def test_a_state_is_rejected_outside_its_during(world):
    being = spawned(world)
    being.propose("sit")

    verdict = being.propose("wave")

    assert answer(verdict) == ("rejected", "wrong_state", None)
    assert ('"wave"' in verdict.message, '"sit"' in verdict.message) == (True, True)


def test_a_layer_returns_to_initial_when_the_base_leaves_its_during(world):
    being = spawned(world, wave={"interruptible": False})
    for state in ("wave", "walk", "aim"):
        being.propose(state)
    world.advance(1)

    being.propose("sit")

    assert story(world.advance(0)) == [
        "1 entered sit proposal",
        "1 dropped aim interrupted",
        "1 entered free interrupted",
    ]


def test_the_dead_do_not_wave(world):
    being = spawned(world)
    being.propose("aim")

    being.needs["health"] = 0

    assert story(world.advance(1))[2:] == ["1 entered dead reflex", "1 entered free interrupted"]
    assert being.propose("wince").reason == "wrong_state"


def test_a_queued_state_is_dropped_if_the_base_has_left_its_during(world):
    being = spawned(world)
    for state in ("draw", "wave", "sit"):
        being.propose(state)

    assert story(world.advance(10))[-2:] == [
        "10 dropped wave wrong_state",
        "10 entered aim finished",
    ]


def test_a_next_that_is_not_allowed_gives_way_to_initial(world):
    being = spawned(world, aim={"during": ["idle"]})
    being.propose("draw")
    being.propose("sit")

    assert story(world.advance(10))[-1] == "10 entered free finished"


def test_options_states_and_the_census_include_the_layers(world):
    ids = world.spawn_many(fighter(), 3)
    world.propose_many(ids, ["wave", "walk", "attack"])

    assert [world.state_names[it] for it in world.states(ids, "arms")] == ["wave", "free", "free"]
    assert world[2].options()["wave"].reason == "wrong_state"
    assert {name: it for name, it in world.census().items() if it} == {
        **{"idle": 1, "walk": 1, "slash": 1},
        **{"free": 2, "wave": 1, "calm": 3},
    }


def test_an_alias_is_proposed_and_forced_as_its_state(world):
    being = spawned(world)

    assert (being.propose("attack").target, being.state) == ("attack", "slash")
    world.advance(3)
    being.force("attack")
    assert (being.state, being.elapsed) == ("slash", 0)


def test_the_person_waves_while_walking_and_is_angry_while_speaking(world):
    person, vessel = world.spawn("person"), Vessel.load("person")

    for base, other in [("walk", "wave"), ("talk", "angry")]:
        assert person.propose(base).outcome == person.propose(other).outcome == "accepted"
        assert (person.state, other in person.layers.values()) == (base, True)
        assert other not in vessel.states
    assert not Vessel.load("humanoid").layers


def test_an_unknown_layer_is_named(world):
    being, plain = spawned(world), world.spawn("wolf")

    with pytest.raises(UnknownNameError, match='Did you mean "arms"'):
        being.layers["arm"]
    with pytest.raises(UnknownNameError, match="arms"):
        world.states([being, plain], "arms")
    assert (plain.layers, plain.effects, plain.layers.get("arms")) == ({}, {}, None)


def test_a_reload_interrupts_what_during_no_longer_allows(world):
    being = spawned(world)
    being.propose("wave")
    world.advance(2)

    world.reload(fighter(wave={"during": ["walk"]}))

    assert story(world.advance(0)) == ["2 entered free interrupted"]


def test_a_reload_that_interrupts_a_layer_reports_an_urgent_need_once():
    def vessel(during):
        arms = {"free": {"adds": {"heat": 30}}, "wave": {"during": during}}
        return {
            "initial": "idle",
            "needs": {"heat": {"urgent": {"above": 50}}},
            "states": {"idle": {}, "sit": {}},
            "layers": {"arms": {"initial": "free", "states": arms}},
        }

    world = World()
    world.spawn(vessel("idle")).propose("wave")
    world.advance(1)

    world.reload(vessel("sit"))

    assert [(it.kind, it.cause) for it in world.advance(0)] == [
        ("entered", "interrupted"),
        ("need", None),
    ]


def test_the_census_has_no_entry_for_a_parent():
    combat = {"initial": "guard", "states": {"guard": {}}}
    world = World()
    world.spawn({"initial": "idle", "states": {"idle": {}, "combat": combat}}).propose("combat")

    assert world.census() == {"idle": 0, "guard": 1}
