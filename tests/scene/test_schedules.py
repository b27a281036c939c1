"""Schedules, enemies and waking, as minds and skills see them."""

import random
from datetime import time

import pytest
from stagehand import RATE, begin, endings, finish, gap, humanoid, play, refused, wait

from enliven import Map, Scene, VesselError, World
from enliven.minds import Budget, LlmMind, ScriptedModel, TableMind, UtilityMind

HOUR = 50
"""Seconds, in a day of 20 minutes."""
ROWS = ["#" * 36, *["#" + "." * 24 + it + "." * 9 + "#" for it in "#####D####"], "#" * 36]
FACTIONS = {"watch": {"hostile": ["bandits"]}, "bandits": {}}
ROUTINE = [
    {"at": "06:00", "patrol": ["gate", "barracks"]},
    {"at": "22:00", "go": "barracks", "do": "sleep"},
]


class Subclass(UtilityMind):
    def decide(self, observation):
        return super().decide(observation)


def as_fallback():
    return LlmMind(ScriptedModel([]), budget=Budget(calls=0))


MINDS = pytest.mark.parametrize("mind", [UtilityMind, Subclass, as_fallback])


def town(mind=UtilityMind, schedule=ROUTINE, vessel="humanoid", factions=FACTIONS, seed=7):
    scene = Scene(World(seed=seed), map=Map.from_rows(ROWS), day="20m", factions=factions)
    scene.place("place", "gate", (4, 4))
    scene.place("place", "barracks", (30, 8))
    scene.spawn(vessel, "Bram", (5, 4), faction="watch", schedule=schedule)
    scene.set_mind("Bram", mind and mind())
    return scene


def calls(events, who="Bram"):
    return [
        (it.skill, *it.arguments.values())[:2]
        for it in endings(events)
        if it.name == who and it.cause == "done"
    ]


def entered(events):
    return [it.state for it in events if it.kind == "entered" and it.cause != "spawned"]


@pytest.mark.parametrize(
    ("mind", "vessel"), [(UtilityMind, "humanoid"), (Subclass, "person"), (as_fallback, "person")]
)
def test_bram_patrols_all_day_sleeps_at_ten_and_patrols_again(mind, vessel):
    scene = town(mind, vessel=vessel)

    day = calls(wait(scene, 16 * HOUR - 1))
    wait(scene, 30)
    assert (scene["Bram"].state, gap(scene, "barracks", "Bram") < 1.5) == ("sleep", True)
    night = wait(scene, 8 * HOUR - 30)
    assert gap(scene, "barracks", "Bram") < 1.5
    morning = calls(wait(scene, HOUR))

    assert day[:30] == [("moveTo", "barracks"), ("moveTo", "gate")] * 15
    assert len(entered(night)) <= 3
    assert ("moveTo", "gate") in morning
    assert scene.errors == 0


@MINDS
def test_bram_fights_a_bandit_on_sight_and_resumes(mind):
    scene = town(mind)
    wait(scene, 3)
    scene.spawn("humanoid", "Grim", (3, 9), faction="bandits")

    events = wait(scene, 90)

    blows = [it for it in events if it.kind == "hit"]
    assert [(it.name, it.to, it.need, it.amount) for it in blows] == [
        ("Bram", "Grim", "health", 15)
    ] * 7
    assert [it.left for it in blows] == [85, 70, 55, 40, 25, 10, 0]
    assert calls(events)[-2:] in (
        [("moveTo", "barracks"), ("moveTo", "gate")],
        [("moveTo", "gate"), ("moveTo", "barracks")],
    )


def test_two_enemies_trade_blows_until_one_is_badly_hurt_and_runs():
    scene = town()
    scene.spawn("humanoid", "Grim", (12, 9), faction="bandits")
    scene.set_mind("Grim", UtilityMind())
    health = {"Bram": 100, "Grim": 100}

    for _ in range(60 * RATE):
        health |= {it.to: it.left for it in scene.advance().of_scene if it.kind == "hit"}
        if fleeing := [it for it in health if scene.observe(it).skill in ("runAway", "flee")]:
            break

    assert {health[it] for it in fleeing} == {25}


def test_a_faction_that_doesnt_fight_runs_on_sight():
    scene = town(factions=FACTIONS | {"watch": {"hostile": ["bandits"], "fights": False}})
    wait(scene, 3)
    scene.spawn("humanoid", "Grim", (20, 4), faction="bandits")

    wait(scene, 1)

    assert scene.observe("Bram").skill == "runAway"


@pytest.mark.parametrize("mind", [UtilityMind, lambda: TableMind("predator")])
def test_a_menace_attacks_its_enemies_when_it_isnt_hungry(mind):
    scene = town(None)
    scene.spawn("wolf", "Fang", (15, 4), faction="bandits", menace=True).needs["hunger"] = 0
    scene.set_mind("Fang", mind())

    assert ("Fang", "Bram") in [(it.name, it.to) for it in wait(scene, 10) if it.kind == "hit"]


def test_a_scene_with_no_map_or_factions_tells_of_no_blow_and_no_volume():
    scene = Scene()
    scene.spawn("humanoid", "mira"), scene.spawn("humanoid", "bob", (1, 0))
    begin(scene, "attack", targetId="bob")

    assert "hit" not in [it.kind for it in wait(scene, 2)]
    assert scene["bob"].needs["health"] == 85
    assert "volume" not in scene.tools_text("mira")
    assert "volume?:whisper|shout" in town().tools_text("Bram")


def test_a_blow_that_the_game_has_yet_to_read_is_saved():
    scene = town(None)
    scene.spawn("humanoid", "ann", (6, 4), player=True)
    begin(scene, "attack", "ann", targetId="Bram")
    for _ in range(RATE):
        scene._engine.step()

    events = Scene.restore(scene.snapshot()).advance().of_scene

    assert [(it.left, it.concerns) for it in events if it.kind == "hit"] == [(85, ("ann",))]


@MINDS
def test_an_urgent_need_interrupts_a_role_which_is_then_resumed_in_its_place(mind):
    scene = town(mind, [{"at": "06:00", "go": "gate", "do": "sit"}])
    scene.place("well", "well", (9, 4))
    scene["Bram"].needs["thirst"] = 69

    events = wait(scene, 60)

    assert [it for it in entered(events) if it in ("sit", "drink")] == ["sit", "drink", "sit"]
    assert gap(scene, "gate", "Bram") <= 1.5


def test_a_need_that_cant_be_met_leaves_a_role_alone_until_it_can():
    scene = town(schedule=[{"at": "06:00", "do": "sit"}])
    scene["Bram"].needs["hunger"] = 80
    assert entered(wait(scene, 60)) == ["sit"]

    scene.place("apple", "apple", (8, 4))

    assert ("eat", "apple") in calls(wait(scene, 30))


@pytest.mark.parametrize(
    ("call", "ending"),
    [(("rest", {"durationSec": 99, "preferredMode": "sit"}), "interrupted"), (None, "done")],
)
def test_a_change_of_schedule_interrupts_idling_but_not_a_meal(call, ending):
    scene = town(schedule=[{"at": "06:00", "go": "gate"}, {"at": "07:00", "go": "barracks"}])
    wait(scene, HOUR - 1)
    scene.place("apple", "apple", holder="Bram")
    skill, arguments = call or ("eat", {"targetId": "apple"})
    begin(scene, skill, "Bram", **arguments)

    assert finish(scene, seconds=5).cause == ending
    wait(scene, 0.5)
    assert scene.observe("Bram").schedule == ("moveTo", {"target": "barracks"})
    assert scene.observe("Bram").skill == "moveTo"


def test_one_that_is_free_at_a_place_stays_near_it():
    scene = town(schedule=[{"at": "06:00", "go": [12, 5]}])
    scene.place("place", "far", (23, 9))
    wait(scene, 10)

    assert max((wait(scene, 2), gap(scene, (12, 5), "Bram"))[1] for _ in range(200)) < 13


def test_a_call_that_is_made_once_follows_a_role_of_the_entry_before():
    sit = {"at": "06:00", "do": "sit"}
    once = {"at": "07:00", "do": {"act": {"role": "bow", "durationSec": 1}}, "once": True}
    scene = town(lambda: TableMind({"options": [{"do": "schedule"}]}), [sit, once])

    assert calls(wait(scene, 3 * HOUR)) == [("act", "sit"), ("act", "bow")]


@MINDS
def test_a_locked_door_costs_few_calls_and_the_round_goes_on_without_that_place(mind):
    scene = town(mind, [{"at": "06:00", "patrol": ["gate", "barracks", [20, 9]]}])
    scene.set_door((25.5, 6.5), "locked")

    events = wait(scene, 400)

    assert len(endings(events)) < 100
    assert calls(events).count(("moveTo", "gate")) >= 3


@MINDS
@pytest.mark.parametrize(
    "entry",
    [
        {"go": "barracks"},
        {"patrol": ["gate", "gate"]},
        {"patrol": ["gate", [4, 4.1]], "do": {"inspect": {"targetId": "gate"}}},
    ],
)
def test_a_schedule_that_gets_nowhere_isnt_tried_at_every_tick(mind, entry):
    scene = town(mind, [{"at": "06:00"} | entry])
    scene.set_door((25.5, 6.5), "locked")

    assert len(endings(wait(scene, 100))) < 60


@pytest.mark.parametrize("seed", range(3))
def test_a_restore_in_the_middle_of_a_schedule_changes_nothing(seed):
    scene = town(seed=seed)
    scene.spawn("person", "Grim", (33, 2), faction="bandits", schedule=ROUTINE)
    scene.set_mind("Grim", UtilityMind())
    wait(scene, random.Random(seed).uniform(0, 30) + [0, 16 * HOUR - 20, 19 * HOUR][seed % 3])

    restored = Scene.restore(scene.snapshot())

    assert wait(restored, 6 * HOUR) == wait(scene, 6 * HOUR)
    assert restored.digest() == scene.digest()


@pytest.mark.parametrize(
    ("vessel", "role", "times"),
    [
        ("humanoid", "sit", 1),
        ("humanoid", "harvest", 4),
        ("humanoid", "evade", 14),
        ("person", "wave", 14),
        ("person", "happy", 1),
    ],
)
def test_act_holds_any_role_until_its_time_is_up(vessel, role, times):
    scene = town(None, vessel=vessel)
    begin(scene, "act", "Bram", role=role, durationSec=20)

    events = wait(scene, 25)

    assert entered(events).count(role) == times
    (ending,) = endings(events)
    assert (ending.cause, 20 <= ending.tick / RATE <= 21.5) == ("done", True)


@pytest.mark.parametrize(("vessel", "fatigue"), [("humanoid", 0), ("person", 20)])
def test_a_rested_being_sleeps_all_night_and_across_a_save(vessel, fatigue):
    scene = town(vessel=vessel, schedule=[{"at": "06:00", "do": "sleep"}, ROUTINE[1]])
    scene["Bram"].needs["fatigue"] = fatigue

    assert entered(wait(scene, 6 * HOUR)) == ["sleep"]
    loaded = Scene.restore(scene.snapshot())

    assert entered(wait(scene, 9 * HOUR)) == entered(wait(loaded, 9 * HOUR)) == []
    assert loaded.digest() == scene.digest()
    assert scene["Bram"].needs["fatigue"] <= 2


def test_one_that_has_run_from_an_enemy_waits_before_it_goes_back():
    scene = town(factions={"watch": {"hostile": ["bandits"], "fights": False}, "bandits": {}})
    scene.spawn("humanoid", "Grim", (30, 6), faction="bandits")

    escapes = [it for it in calls(wait(scene, 120)) if it[0] == "runAway"]
    scene.remove("Grim")

    assert 1 <= len(escapes) <= 4
    assert ("moveTo", "barracks") in calls(wait(scene, 60))


@pytest.mark.parametrize(("after", "states"), [(0, ["sit"]), (5, ["idle", "sit"])])
def test_a_body_that_wont_sleep_sits_out_the_time(after, states):
    scene = town(None)
    scene["Bram"].flags["safe"] = after > 0
    begin(scene, "act", "Bram", role="sleep", durationSec=300)

    if after:
        wait(scene, after)
    scene["Bram"].flags["safe"] = False

    assert entered(wait(scene, 299 - after)) == states
    assert finish(scene, seconds=2).cause == "done"


def test_act_is_refused_a_role_that_the_body_lacks_or_cant_leave():
    scene = town(None)

    assert refused(scene, "act", "Bram", role="fly") == "unavailable"
    assert refused(scene, "act", "Bram", role="dead") == "not_allowed"


def test_a_reflex_that_isnt_a_waking_interrupts_act():
    scene = town(None, vessel=humanoid())
    begin(scene, "act", "Bram", role="sleep", durationSec=300)
    scene["Bram"].needs["health"] = 0

    assert finish(scene, seconds=2).cause == "interrupted"


class Recorder:
    def __init__(self):
        self.seen = []

    def decide(self, observation):
        self.seen.append(observation)


def test_a_sleeper_that_asked_to_be_woken_is_told_the_time():
    scene, mind = town(None, None), Recorder()
    assert refused(scene, "wakeAt", "Bram", time="half past") == "bad_arguments"
    begin(scene, "wakeAt", "Bram", time="06:30")
    begin(scene, "rest", "Bram", durationSec=999, preferredMode="sleep")
    scene.set_mind("Bram", mind)

    wait(scene, 26)

    (seen,) = mind.seen
    assert "time" in seen.why
    assert time(6, 30) <= seen.time_of_day <= seen.now.time() < time(6, 31)


def test_an_observation_tells_the_time_the_factions_and_the_schedule():
    scene = town(None, [{"at": "06:00", "do": "sit"}, {"at": "07:00", "go": "gate"}])
    scene.spawn("humanoid", "Grim", (8, 4), faction="bandits")

    lines = str(scene.observe("Bram")).splitlines()

    assert lines[1:3] == ["Time: 06:00", "Faction: watch"]
    assert "Beings: Grim 3 m (humanoid, idle, faction bandits, hostile)" in lines
    assert lines[-1] == 'Your schedule asks for: act {"role": "sit", "durationSec": 50.0}'


@pytest.mark.parametrize(("keys", "is_prompt"), [({}, False), ({"look_again": "1s"}, True)])
def test_look_again_has_a_busy_mind_notice_a_patient(keys, is_prompt):
    help = {"priority": 35, "for": "beings", "when": "target.health < 50", "do": "approach"}
    rest = {
        "when": "not me.skill",
        "do": "rest",
        "with": {"durationSec": 99, "preferredMode": "sit"},
    }
    scene = town(lambda: TableMind({"options": [help, rest]} | keys), None)
    tom = scene.spawn("humanoid", "Tom", (20, 4))
    wait(scene, 20)

    tom.needs["health"] = 40
    wait(scene, 1.5)

    assert (scene.observe("Bram").skill == "approach") is is_prompt


def test_look_again_cant_be_at_every_tick():
    with pytest.raises(VesselError, match=r"at least 0\.25 s"):
        TableMind({"extends": "utility", "look_again": 0.01})


def asking(answer):
    prompts = []
    return prompts, LlmMind(ScriptedModel(lambda it: prompts.append(str(it)) or answer))


SIT = ("rest", {"durationSec": 600, "preferredMode": "sit"})


def test_a_model_is_asked_at_a_sighting_and_seldom_as_a_crowd_comes_and_goes():
    prompts, mind = asking(SIT)
    scene = town(lambda: mind, None)
    players = [f"p{it}" for it in range(12)]
    for it in players:
        scene.spawn("humanoid", it, (30, 2), player=True)
    play(scene, 2)
    assert len(prompts) == 1

    scene.move("p0", (10, 4))
    play(scene, 1)
    assert ["p0 came into sight." in it for it in prompts] == [False, True]
    for turn in range(14):
        for it in players:
            scene.move(it, (10, 4) if turn % 2 else (30, 2))
        play(scene, 2)
    assert len(prompts) <= 1 + 2 * 3

    scene.spawn("humanoid", "Grim", (8, 8), faction="bandits")
    play(scene, 2)
    assert "Grim came into sight." in prompts[-1]


def test_a_model_is_asked_at_the_time_that_it_chose_but_not_at_every_moment():
    prompts = []

    def answer(prompt):
        prompts.append(prompt)
        return [("wakeAt", {"time": f"06:{scene.now.minute + 1:02}"}), SIT]

    scene = town(lambda: LlmMind(ScriptedModel(answer)), None)
    play(scene, 21)

    assert len(prompts) == 5
    assert "Time: 06:06" in prompts[1]


@pytest.mark.parametrize(("skill", "kind"), [("eat", "apple"), ("drink", "potion")])
def test_a_schedule_names_what_its_being_carries_by_kind(skill, kind):
    entry = {"at": "06:00", "do": {skill: {"targetId": kind}}, "once": True}
    ann = {"mind": "utility", "carries": ["rock", kind], "schedule": [entry]}
    scene = Scene.load(
        {"things": {f"{kind}s": {"kind": "rock", "at": [900, 0]}}, "beings": {"ann": ann}}
    )

    first = scene.advance(10 * RATE).of_scene[0]

    assert (first.skill, first.cause) == (skill, "done")
    assert [scene.things[it].kind for it in scene.inventory("ann")] == ["rock"]
