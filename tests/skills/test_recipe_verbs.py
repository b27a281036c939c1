"""Each verb of a recipe, run in a scene."""

from typing import Literal

import pytest
from pydantic import BaseModel, Field
from stagehand import (
    RATE,
    begin,
    done,
    finish,
    gap,
    humanoid,
    noticed,
    perform,
    refused,
    said,
    staged,
    wait,
    why,
)

from enliven.scenes import Kind
from enliven.skills import recipe

KINDS = {"stew": Kind(portable=True, eat={"hunger": -10}, use={"fatigue": -7}, portions=3)}


def having(*steps, vessel="humanoid", **keys):
    """Mira, who has those steps as the skill `it`, with bob and some things."""
    it = recipe("it", description="A test.", steps=list(steps), **keys)
    scene = staged(vessel, skills=[it], kinds=KINDS)
    scene.spawn("humanoid", "bob", (1, 0))
    for kind, position in [("stew", (0, 1)), ("well", (20, 0)), ("berry_bush", (0, -1))]:
        scene.place(kind, kind, position)
    scene.place("rock", "rock", holder="mira")
    return scene


def seconds(scene):
    return scene.world.tick / RATE


@pytest.mark.parametrize(
    ("kind", "good", "bad", "reason"),
    [
        ("number", -3.5, 1e7, "bad_arguments"),
        ("seconds", 2, 0, "bad_arguments"),
        ("text", "hello", "x" * 501, "bad_arguments"),
        ("position", {"x": 1, "y": 2}, "north", "bad_arguments"),
        ("boolean", True, "perhaps", "bad_arguments"),
        (["low", "deep"], "deep", "flat", "bad_arguments"),
        ("being", "bob", "mira", "wrong_target"),
        ("listener", "bob", "well", "wrong_target"),
        ("thing", "well", "bob", "wrong_target"),
        ("food", "stew", "rock", "wrong_target"),
        ("drink", "well", "stew", "wrong_target"),
        ("usable", "stew", "well", "wrong_target"),
        ("portable", "stew", "well", "wrong_target"),
        ("resource", "berry_bush", "well", "wrong_target"),
        ("carried", "rock", "stew", "wrong_target"),
        ("place", "well", "rock", "wrong_target"),
        ("place", {"x": 1, "y": 2}, "mira", "wrong_target"),
        ("anything", "bob", "nobody", "unknown_target"),
    ],
)
def test_an_argument_takes_what_fits_its_type(kind, good, bad, reason):
    scene = having({"result": "what"}, arguments={"what": kind})

    assert done(scene, "it", what=good) == good
    assert refused(scene, "it", what=bad) == reason
    assert refused(scene, "it") == "bad_arguments"


def test_an_optional_argument_is_none_and_an_if_skips_its_step():
    arguments = {"amount": "optional number", "style": {"optional": ["low", "deep"]}}
    last = {"result": {"amount": "amount", "style": "style"}, "if": "style"}
    scene = having({"result": "default(amount, 7)"}, last, arguments=arguments)

    assert (done(scene, "it"), done(scene, "it", amount=2)) == (7, 2)
    assert done(scene, "it", style="low") == {"amount": None, "style": "low"}


def test_a_pydantic_model_gives_its_defaults_and_limits_and_find_checks_its_names():
    class Feed(BaseModel):
        patient_id: str
        amount: int = Field(5, le=10)
        how: Literal["gently", "roughly"] = "gently"

    scene = having(
        {"find": {"what": "patient_id", "as": "being"}},
        {"wait": 1},
        {"change": {"of": "patient", "needs": {"health": "0 - amount"}}},
        {"result": "how"},
        arguments=Feed,
    )

    assert (done(scene, "it", patient_id="bob"), scene["bob"].needs["health"]) == ("gently", 95)
    assert refused(scene, "it", patient_id="bob", amount=11) == "bad_arguments"
    assert refused(scene, "it", patient_id="well") == "wrong_target"
    begin(scene, "it", patient_id="bob")
    scene.remove("bob")
    assert why(finish(scene)) == ("failed", "gone")


def test_require_refuses_at_the_call_and_fails_later():
    check = {"require": {"when": "target.health == 100", "message": "{target} is hurt."}}
    scene = having(check, {"wait": 1}, check, arguments={"targetId": "being"})

    begin(scene, "it", targetId="bob")
    scene["bob"].needs["health"] = 50

    assert finish(scene).result == {"reason": "precondition", "message": '"bob" is hurt.'}
    assert refused(scene, "it", targetId="bob") == "precondition"


@pytest.mark.parametrize(
    ("step", "left", "time"),
    [
        ({"go": '"well"'}, 1.5, 18.5 / 1.4),
        ({"go": [20, 0]}, 0, 20 / 1.4),
        ({"go": {"to": '"well"', "within": 4, "role": "run"}}, 4, 4),
        ({"go": {"to": '"well"', "seconds": 5}}, 13, 5),
        ({"chase": {"to": '"well"', "within": 8}}, 4, 4),
        ({"dash": {"direction": "east", "seconds": 0.5}}, 17, 0.5),
        ({"flee": {"from": '"well"', "seconds": "2s"}}, 28, 2),
        ({"wait": "1500ms"}, 20, 1.5),
        ({"do": "eat"}, 20, 4),
        ({"do": {"role": ["fly", "sit"], "seconds": 3}}, 20, 3),
        ({"do": {"state": "drink"}}, 20, 2),
        ({"do": {"role": "attack", "until": "strike"}}, 20, 0.4),
        ({"do": {"role": "eat", "wait": False}}, 20, 0),
        ({"do": {"role": "fly", "optional": True, "seconds": 1}}, 20, 0),
    ],
    ids=str,
)
def test_a_step_takes_its_time_and_ends_at_its_place(step, left, time):
    scene = having(step)

    done(scene, "it")

    assert gap(scene, "well") == pytest.approx(left, abs=0.3)
    assert seconds(scene) == pytest.approx(time, abs=0.1)


def test_a_strike_at_a_cue_lands_before_the_state_is_finished():
    swing = {"do": {"role": "attack", "until": "strike"}}
    strike = {"strike": {"target": "target", "style": "heavy"}}
    scene = having(swing, strike, "finish", arguments={"targetId": "being"})

    begin(scene, "it", targetId="bob")
    wait(scene, 0.5)

    assert scene["bob"].needs["health"] == 76
    assert (finish(scene).result, seconds(scene)) == ({"hit": True}, 1)


def test_a_strict_do_is_refused_if_a_reflex_would_undo_it():
    scene = having({"do": {"role": "sleep", "seconds": 5, "strict": True}})
    scene["mira"].needs["fatigue"] = 0

    assert refused(scene, "it") == "overruled"


def test_wander_follow_and_flee_go_on_with_no_seconds():
    wandering, fleeing = having({"wander": 3}), having({"flee": '"bob"'})
    following = having({"follow": {"target": '"bob"', "within": 3}})
    for scene in (wandering, following):
        begin(scene, "moveTo", "bob", "walk", target=[30, 0])
        begin(scene, "it")
        wait(scene, 40)
        assert scene.observe("mira").skill == "it"
    done(fleeing, "it")

    assert 0 < gap(wandering, (0, 0)) <= 3
    assert gap(following, "bob") <= 3.01
    assert gap(fleeing, "bob") >= 30


def test_things_are_taken_consumed_harvested_and_put_down():
    scene = having(
        {"take": "food"},
        {"consume": {"thing": "food", "portions": 2}},
        {"consume": {"thing": "food", "how": "use"}},
        {"consume": {"thing": '"well"', "how": "drink"}},
        {"put_down": {"thing": '"rock"', "at": [2, 3]}},
        {"harvest": '"berry_bush"'},
        arguments={"food": "food"},
    )

    item = done(scene, "it", food="stew")["item"]

    assert [scene["mira"].needs[it] for it in ("hunger", "fatigue", "thirst")] == [30, 43, 0]
    assert (scene.inventory("mira"), scene.position("rock")) == (["stew", item], (2, 3))
    assert (scene.things["stew"].left, scene.things["berry_bush"].left) == (1, 3)


def test_change_leaves_out_the_needs_and_effects_that_a_vessel_lacks():
    change = {"needs": {"health": -5, "mana": 3}, "effects": ["glow"]}
    vessel = humanoid(effects={"glow": {"duration": 9}})
    steps = {"change": change}, {"change": change | {"of": '"bob"'}}
    scene = having(*steps, vessel=vessel, names=["mana"])

    done(scene, "it")

    assert [scene[it].needs["health"] for it in ("mira", "bob")] == [95, 95]
    assert [list(scene[it].effects) for it in ("mira", "bob")] == [["glow"], []]


def test_a_being_greets_engages_speaks_and_notifies():
    scene = having(
        {"find": {"what": "target", "as": "partner"}},
        {"greet": {"target": "target", "style": "friendly"}},
        {"engage": "target"},
        {"say": "Hello, {target}! {{{1 + 2}}}"},
        {"notify": {"text": "{me.name} winks.", "being": "target", "strength": 0.9}},
        arguments={"targetId": "being"},
        sociable=True,
    )

    begin(scene, "it", targetId="bob")

    assert said(wait(scene, 0)) == ["Hello, bob! {3}"]
    assert scene.observe("bob").partner == "mira"
    kinds = [("greeted", "friendly"), ("heard", "Hello, bob! {3}"), ("notice", "mira winks.")]
    assert set(kinds) <= {(kind, text) for kind, _, text in noticed(scene, "bob")}


def test_a_being_keeps_notes_and_a_goal_and_searches_its_memories():
    note = {"remember": {"key": "spot of {me.name}", "value": "hunger + 1"}}
    scene = having(
        note, {"plan": "Find {me.name} a meal."}, {"recall": "{key}"}, arguments={"key": "text"}
    )
    thinker = having({"reflect": {"topic": "wolf"}})
    for it in (scene, thinker):
        it.notify("mira", "A wolf howls.", 0.9)

    assert done(scene, "it", key="spot of mira") == 51
    assert "A wolf howls." in str(done(scene, "it", key="wolf"))
    assert scene.observe("mira").plan == "Find mira a meal."
    assert "A wolf howls." in done(thinker, "it")


def test_a_choice_is_offered_only_to_a_vessel_that_has_its_role():
    keys = {"arguments": {"style": ["nod", "curtsy"]}, "choices": {"style": {"curtsy": "curtsy"}}}
    scene = having({"do": "{style}"}, roles=["nod"], **keys)

    assert perform(scene, "it", style="nod").cause == "done"
    assert refused(scene, "it", style="curtsy") == "unavailable"
    assert "it(style:nod)" in scene.tools_text("mira")


ABOUT_BOB = {
    "target.name": "bob",
    "target.kind": "humanoid",
    "target.position": {"x": 1, "y": 0},
    "target.distance": 1,
    "target.visible and not target.blocked": True,
    "target.is_being and not target.is_thing": True,
    "target.state": "walk",
    "target.skill": "moveTo",
    "target.last_skill": "pose",
    "target.plays.walk and not target.plays.run": True,
    "target.can.run and not target.can.fly": True,
    "target.menace or target.player or target.dead or target.asleep or target.talking": False,
    "target.available and not target.urgent and not target.attacker": True,
    "target.load + 10 * me.load": 10,
    "target.home": {"x": 1, "y": 0},
    "target.home_distance": 0,
    "me.gait": "walk",
    "target.has_turn or target.has_plan": False,
    "target.last_line": None,
    "partner.name": None,
    "target.edible": None,
    "target.mana": None,
    "target.safe": True,
    "share(target.health)": 1,
}
ABOUT_THE_STEW = {
    "target.kind": "stew",
    "target.is_thing and target.edible and target.usable and target.portable": True,
    "target.carried or target.drinkable or target.landmark or target.harvestable": False,
    "target.left": 3,
    "target.state": None,
    "target.health": None,
}
OTHERS = {
    "1 + 2 * 3 - 4 / 8": 6.5,
    "(1 + 2) * true": 3,
    "1 / 0": None,
    "none + 1": None,
    "none < 1 or none >= 1": False,
    '"a" if hunger in [49, 50] else "b"': "a",
    "hunger not in [50] or hunger != 50": False,
    "me.time < 2m + 500ms": True,
    "95..100 >= 95 and 95..100 <= 100": True,
    "min(3, 1, 2) + max(10, 30) + floor(0.9) + round(99.6)": 131,
    "default(mana, 4)": 4,
    "share(hunger)": 0.5,
    "random() >= 0 and random() < 1": True,
    'pick("a", "b") in ["a", "b"]': True,
    "count(things) + 10 * count(inventory) + 100 * count(beings, target.distance < 2)": 113,
    "any(things, target.harvestable) and not any(happenings)": True,
    "me.time + me.elapsed": 0,
    "rules.reach + rules.sight + rules.landmark_sight + rules.earshot": 161.5,
    "rules.talking_distance + rules.alarm_distance + rules.blow + rules.guard": 29.25,
    "rules.capacity + rules.turns + rules.patience + rules.talk_cooldown + rules.idle": 108,
}


@pytest.mark.parametrize(
    ("target", "facts"), [("bob", ABOUT_BOB), ("stew", ABOUT_THE_STEW), ("bob", OTHERS)]
)
def test_facts_and_functions_have_their_values(target, facts):
    asked = {f"fact{at}": it for at, it in enumerate(facts)}
    scene = having({"result": asked}, arguments={"targetId": "anything"}, names=["mana", "fly"])
    done(scene, "pose", "bob", type="stand")
    begin(scene, "moveTo", "bob", "walk", target=[9, 0])

    found = done(scene, "it", targetId=target)

    assert {asked[key]: it for key, it in found.items()} == facts


def test_the_facts_of_a_description_a_conversation_and_a_blow():
    facts = {"partner": "partner.name", "turn": "me.has_turn", "line": "me.last_line"}
    facts |= {"looks": "target.description", "attacker": "target.attacker", "took": "me.elapsed"}
    facts["heard"] = 'any(happenings, happening.kind == "heard" and happening.to_me)'
    scene = having({"wait": 6}, {"result": facts}, arguments={"targetId": "being"}, sociable=True)
    scene.world.reload(humanoid(name="humanoid", roles={"hit": []}))  # So that mira goes on.
    begin(scene, "it", targetId="bob")
    done(scene, "attack", "bob", targetId="mira")
    done(scene, "engage", "bob", targetId="mira")
    done(scene, "communicate", "bob", targetId="mira", content="Sorry.")

    assert finish(scene).result == {
        **{"partner": "bob", "turn": True, "line": "Sorry.", "attacker": True, "heard": True},
        **{"took": 6, "looks": done(scene, "inspect", targetId="bob")},
    }
