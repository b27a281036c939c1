"""Results, refusals, sloppy arguments, roles, tools and a game's own skills."""

from typing import Literal

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel
from stagehand import (
    begin,
    done,
    endings,
    finish,
    gap,
    humanoid,
    pair,
    perform,
    refused,
    staged,
    wait,
    why,
)

from enliven import Scene, World
from enliven.scenes import Kind, Rules
from enliven.skills import Do, Done, Go, Point, Refusal, Wait, skill

WIRE = """rest durationSec preferredMode?; eat targetId amount?; drink targetId;
moveTo target speed?; wander radius durationSec?; follow target distance?; flee from durationSec?;
approach targetId distance?; pickUp targetId; drop targetId position?; use targetId;
inspect targetId; harvest targetId; engage targetId; greet targetId style?;
communicate targetId content emotion?; mimic targetId; runAway targetId; express type durationSec?;
gesture type; pose type; attack targetId style?; defend durationSec?; evade direction?;
remember key value; recall key; plan goal; reflect topic?"""


def tools(scene):
    return {it["name"]: it["parameters"] for it in scene.tools("mira")}


def test_the_28_skills_are_offered_as_spelled_with_valid_schemas():
    offered = tools(staged())
    for schema in offered.values():
        Draft202012Validator.check_schema(schema)

    assert {
        name: [key + "?" * (key not in it.get("required", ())) for key in it["properties"]]
        for name, it in offered.items()
    } == {name: keys for name, *keys in map(str.split, WIRE.split(";"))}
    move = Draft202012Validator(offered["moveTo"])
    assert [move.is_valid({"target": it}) for it in ("a", {"x": 3, "y": 4}, {"x": 3})] == [1, 1, 0]


def test_a_call_behind_a_jump_is_queued_and_names_its_bridge():
    scene = staged()
    scene["mira"].propose("jump")

    assert begin(scene, "defend", durationSec=1.5) == {
        "accepted": True,
        "finalState": "defend",
        "durationSec": 1.5,
        "queued": True,
        "via": ["land"],
    }
    assert (finish(scene).cause, scene.world.tick) == ("done", 46)


def test_the_end_of_a_call_is_told_to_the_game_and_the_mind():
    scene = staged()

    assert begin(scene, "gesture", id="c1", type="Nod") == {"accepted": True, "finalState": "nod"}
    ending = finish(scene, "c1")

    assert (ending.name, ending.skill, ending.arguments) == ("mira", "gesture", {"type": "nod"})
    assert scene.observe("mira").last == {"skill": "gesture", "outcome": "done"}


@pytest.mark.parametrize(
    ("name", "arguments", "code"),
    [
        ("fly", {}, "unknown_skill"),
        ("rest", {"durationSec": 0}, "bad_arguments"),
        ("rest", {"durationSec": -1.5}, "bad_arguments"),
        ("rest", {"durationSec": True}, "bad_arguments"),
        ("rest", {"durationSec": 5, "mode": "sit"}, "bad_arguments"),
        ("wander", {"radius": float("inf")}, "bad_arguments"),
        ("moveTo", {"target": {"x": 1}}, "bad_arguments"),
        ("gesture", {"type": "shrug"}, "bad_arguments"),
        ("eat", {"targetId": "ghost"}, "unknown_target"),
        ("eat", {"targetId": "rock"}, "wrong_target"),
        ("evade", {}, "unavailable"),
        ("pose", {"type": "sit"}, "precondition"),
    ],
)
def test_a_refusal_says_why_and_leaves_the_running_skill_alone(name, arguments, code):
    scene = staged(humanoid(roles={"evade": []}))
    scene.place("rock", "rock")
    scene["mira"].flags["grounded"] = False
    begin(scene, "moveTo", target=[14, 0])
    wait(scene, 1)

    assert refused(scene, name, **arguments) == code
    assert f"refused ({code})" in str(scene.observe("mira"))
    assert [(it.cause, it.tick) for it in endings(wait(scene, 20))] == [("done", 200)]


@pytest.mark.parametrize(
    ("name", "given", "meant"),
    [
        ("rest", {"durationSec": 6.0}, {"durationSec": 6}),
        ("rest", {"durationSec": "6"}, {"durationSec": 6}),
        ("rest", {"duration_sec": "6.0", "preferredMode": None}, {"durationSec": 6}),
        (
            "REST",
            {"durationSec": 6, "preferredMode": "Sleep"},
            {"durationSec": 6, "preferredMode": "sleep"},
        ),
        ("rest", '{"durationSec": 6}', {"durationSec": 6}),
        ("move_to", {"target": [3, 4]}, {"target": {"x": 3, "y": 4}}),
        ("moveTo", {"target": '{"X": "3", "y": 4, "z": null}'}, {"target": {"x": 3, "y": 4}}),
        ("reflect", None, {}),
        ("reflect", "", {}),
    ],
)
def test_harmless_sloppiness_is_understood(name, given, meant):
    scene = staged()

    assert scene.call("mira", name, given, "it")["accepted"]
    ending = finish(scene)
    assert (ending.cause, ending.arguments) == ("done", meant)


@pytest.mark.parametrize(
    "name", ["approach", "attack", "engage", "greet", "mimic", "inspect", "runAway"]
)
def test_a_name_in_another_case_is_understood(name):
    done(pair((5, 0)), name, targetId="BOB")


def test_three_mistakes_get_three_accurate_messages_and_have_no_effect():
    scene = staged()
    mistakes = ['{"durationSec": 6', {}, {"durationSec": "many"}]

    cut, missing, many = (scene.call("mira", "rest", it)["message"] for it in mistakes)

    assert "JSON" in cut
    assert missing == 'The argument "durationSec" is missing.'
    assert all(it in many for it in ("durationSec", "number", "many"))
    assert (endings(wait(scene, 10)), scene["mira"].state) == ([], "idle")


def test_a_mind_that_repeats_a_refused_call_backs_off():
    times = []

    class Stubborn:
        def decide(self, observation):
            times.append(observation.time)
            return "eat", {"targetId": "ghost"}

    scene = staged()
    scene.set_mind("mira", Stubborn())
    wait(scene, 30)

    assert 3 < len(times) < 12
    assert times[-1] - times[-2] > 4 * (times[1] - times[0])


def test_a_role_takes_the_first_of_its_states_that_is_not_rejected():
    states = {"bed": {"requires": "safe"}, "doze": {}}
    scene = staged(humanoid(states, roles={"sleep": ["bed", "doze"]}))
    assert begin(scene, "rest", durationSec=5)["finalState"] == "bed"
    done(scene, "pose", type="idle")
    scene["mira"].flags["safe"] = False

    assert begin(scene, "rest", durationSec=5)["finalState"] == "doze"


def test_only_what_a_vessel_can_perform_is_offered():
    scene = staged(humanoid(roles={it: [] for it in ("evade", "bow", "sleep", "run")}))
    offered, text = tools(scene), scene.tools_text("mira")

    assert set(tools(staged())) - set(offered) == {"evade", "flee", "runAway"}
    assert offered["rest"]["properties"]["preferredMode"]["enum"] == ["sit"]
    assert offered["moveTo"]["properties"]["speed"]["enum"] == ["walk"]
    assert ("gesture(type:wave|nod)" in text, "evade" in text) == (True, False)
    assert refused(scene, "gesture", type="bow") == "unavailable"


def test_a_vessel_with_one_state_can_still_speak_and_take_what_is_in_reach():
    scene = pair(vessel={"name": "post", "initial": "still", "states": {"still": {}}})
    for schema in tools(scene).values():
        Draft202012Validator.check_schema(schema)

    done(scene, "greet", targetId="bob")
    done(scene, "pickUp", targetId=scene.place("rock"))
    assert refused(scene, "pickUp", targetId=scene.place("rock", position=(9, 0))) == "unavailable"


class Nothing(BaseModel):
    pass


class Pilgrimage(BaseModel):
    shrine: Point
    manner: Literal["bow", "nod"] = "bow"


@skill("pray", roles=["walk"], choices={"manner": {"bow": "bow", "nod": "nod"}})
def pray(me, it: Pilgrimage):
    """Pray at a shrine."""
    if me.stage == 0:
        me.scratch["from"] = list(me.position)
        return [Go(it.shrine.position), Do(it.manner), Wait(1)]
    return Done(me.scratch["from"])


def test_a_games_skill_is_offered_parsed_and_run_like_the_others():
    scene = staged(humanoid(roles={"nod": []}), skills=[pray])

    assert "pray(shrine:position,manner?:bow) Pray at a shrine" in scene.tools_text("mira")
    assert refused(scene, "pray") == "bad_arguments"
    assert done(scene, "Pray", shrine=[7, 0], manner="BOW") == [0, 0]
    assert (gap(scene, (7, 0)) < 0.01, scene.world.tick) == (True, 150)


def test_a_choice_that_the_vessel_lacks_is_neither_offered_nor_accepted():
    class Dance(BaseModel):
        way: Literal["jig", "reel", "hum"] | Point = "jig"

    @skill("dance", choices={"way": {"jig": "leap", "reel": "bow"}})
    def dance(me, it: Dance):
        return Done("Danced.")

    scene = staged(skills=[dance])

    assert "dance(way?:reel|hum|position)" in scene.tools_text("mira")
    assert refused(scene, "dance", way="Jig") == refused(scene, "dance") == "unavailable"
    assert {done(scene, "dance", way=it) for it in ("reel", "hum", [1, 2])} == {"Danced."}


def test_a_rest_that_prefers_what_the_vessel_lacks_takes_what_it_has():
    scene = staged(humanoid(roles={"sleep": []}))

    assert begin(scene, "rest", durationSec=5, preferredMode="nap")["finalState"] == "sit"


@pytest.mark.parametrize("target", ["bob", "rock"])
def test_a_step_to_a_being_or_a_thing_is_saved_and_follows_it(target):
    @skill("visit")
    def visit(me, it: Nothing):
        return None if me.stage else [Go(me.find(target))]

    scene = pair((9, 0), skills=[visit])
    scene.place("rock", "rock", (0, 9))
    begin(scene, "visit")
    wait(scene, 1)

    scene = Scene.restore(scene.snapshot(), skills=[visit])
    scene.move(target, (-5, -5))

    assert (finish(scene).cause, gap(scene, (-5, -5)) < 0.01) == ("done", True)


def test_a_step_cannot_go_to_one_of_the_crowd():
    with pytest.raises(ValueError, match="no name"):
        Go(World().spawn("humanoid"))


def test_a_games_skill_can_answer_at_once_refuse_and_replace_a_built_in():
    @skill("reflect")
    def shout(me, it: Nothing):
        if me.name == "bob":
            raise Refusal("hoarse", "You have no voice.")
        return Done("Ho!")

    scene = pair(skills=[shout])

    assert begin(scene, "reflect") == {"accepted": True, "finalState": "idle", "result": "Ho!"}
    assert (refused(scene, "reflect", "bob"), len(tools(scene))) == ("hoarse", 28)


@pytest.mark.parametrize("stage", [0, 1])
@pytest.mark.parametrize(
    "fault", [lambda: 1 / 0, lambda: Done(object()), lambda: ["step"], lambda: [Wait(-1)]]
)
def test_a_skill_that_goes_wrong_fails_is_reported_and_spares_the_others(fault, stage, caplog):
    @skill("juggle")
    def juggle(me, it: Nothing):
        return fault() if me.stage == stage else [Do("wave")]

    scene = pair(skills=[juggle])
    begin(scene, "moveTo", "bob", target=[9, 0])

    if stage:
        assert why(perform(scene, "juggle")) == ("failed", "error")
    else:
        assert refused(scene, "juggle") == "error"
    assert (scene.errors, "juggle" in caplog.text, finish(scene).cause) == (1, True, "done")


def test_a_skill_that_never_waits_cannot_hang_a_tick():
    @skill("spin")
    def spin(me, it: Nothing):
        return [Do("idle")]

    scene = staged(skills=[spin])
    begin(scene, "spin")

    assert endings(wait(scene, 1)) == []


def test_bad_definitions_are_refused_where_they_are_made():
    with pytest.raises(ValueError, match="name"):
        skill("two words")
    with pytest.raises(TypeError, match="list"):
        skill("dance", roles="dance")
    with pytest.raises(TypeError, match="pydantic"):
        skill("dance")(lambda me, it: None)
    with pytest.raises(TypeError, match="@skill"):
        staged(skills=[print])
    with pytest.raises(ValueError, match="same name"):
        staged(skills=[pray, pray])
    with pytest.raises(ValueError, match="blow"):
        Rules(blow=-1)
    with pytest.raises(ValueError, match="portable"):
        staged(kinds={"spring": Kind(yields="well")})


def test_choices_for_an_argument_that_has_none_are_refused_before_a_mind_needs_them():
    with pytest.raises(ValueError, match="maner"):
        staged(skills=[skill("kneel", choices={"maner": {"bow": "bow"}})(pray.perform)])
