"""Recipes and table minds as a designer uses them."""

from dataclasses import replace
from importlib.resources import files
from itertools import pairwise

import pytest
from medic import MEDIC
from stagehand import begin, done, endings, humanoid, pair, said, staged, wait, why

from enliven import Game, Scene, VesselError
from enliven._game.scene import session_of
from enliven.minds import TableMind, UtilityMind
from enliven.skills import recipe


def admit_tom(scene):
    scene.spawn("humanoid", "Tom", (8, 0)).needs["health"] = 15
    return scene


@pytest.fixture
def clinic(write):
    """Ida is on her way to Tom."""
    scene = admit_tom(Scene.load(write(MEDIC, "clinic.yaml")))
    wait(scene, 1)
    assert scene.observe("Ida").skill == "bandage"
    return scene


def minded(*options, scene=None, **keys):
    scene = scene or pair()
    scene.set_mind("mira", TableMind({"options": list(options), **keys}))
    return scene


def offered(scene):
    return [(it.skill, it.target) for it in scene.options("mira")]


def test_a_medic_bandages_until_the_patient_is_well_enough(clinic):
    wait(clinic, 60)

    assert clinic["Tom"].needs["health"] == 55
    clinic["Tom"].needs["health"] = 100
    assert clinic.call("Ida", "bandage", {"targetId": "Tom"})["message"] == "They aren't hurt."


def test_a_snapshot_needs_no_code(clinic):
    restored = Scene.restore(clinic.snapshot())

    assert wait(restored, 60) == wait(clinic, 60)
    assert (restored.digest(), restored["Tom"].needs["health"]) == (clinic.digest(), 55)
    restored.set_mind("Tom", "medic")


def test_a_recording_needs_no_code_even_if_a_recipe_changes_in_it(clinic, cli, tmp_path):
    quick = recipe(
        "bandage", description="Quick.", arguments={"targetId": "being"}, steps=[{"wait": 1}]
    )
    with clinic.record(path := tmp_path / "clinic.journal"):
        session_of(clinic).define([quick])
        assert why(endings(wait(clinic, 30))[0]) == ("interrupted", "reloaded")

    assert f"to the same digest: {clinic.digest()}" in cli("replay", path)[1]


def test_an_exported_medic_goes_on_in_another_scene_of_its_game(clinic, tmp_path):
    other = admit_tom(Game(tmp_path / "clinic.yaml").start())
    other.remove("Ida")

    other.import_being(clinic.export_being("Ida"))
    wait(other, 60)

    assert other["Tom"].needs["health"] == 55


def test_a_scene_that_lacks_an_exported_medics_mind_says_so_and_is_unchanged(clinic):
    other = admit_tom(Scene())
    digest = other.digest()

    with pytest.raises(ValueError, match='The scene has no mind "medic"'):
        other.import_being(clinic.export_being("Ida"))
    assert other.digest() == digest


def test_a_refused_being_is_told_all_that_the_scene_lacks_and_can_come_once_it_has_that(clinic):
    option = {"for": "beings", "do": "bandage"}
    clinic.set_mind("Ida", TableMind({"options": [option, {"include": "medic"}]}))
    parcel, other = clinic.export_being("Ida"), admit_tom(Scene())

    with pytest.raises(ValueError, match="can't work here") as refused:
        other.import_being(parcel)
    for words in ('no skill "bandage".', 'no mind "medic".', '"Ida" is using "bandage", which'):
        assert words in str(refused.value)
    with pytest.raises(ValueError, match=r'^"Ida" is using "bandage", which .* Scene\(skills='):
        other.import_being(parcel, mind=UtilityMind())

    assert (other.beings, len(other.world)) == (["Tom"], 1)
    clinic.import_being(parcel)
    assert clinic.observe("Ida").skill == "bandage"


def test_a_being_still_knows_its_last_skill_in_a_scene_that_lacks_it(clinic):
    clinic.set_mind("Ida", None)
    wait(clinic, 20)
    other, third = Scene(), Scene()

    other.import_being(clinic.export_being("Ida"))
    third.import_being(Scene.restore(other.snapshot()).export_being("Ida"))

    for scene in (other, third):
        assert scene.observe("Ida").last == {"skill": "bandage", "outcome": "done"}


@pytest.mark.slow
def test_a_copy_of_the_utility_mind_and_a_subclass_that_asks_it_choose_as_it_does(write):
    class Asking(UtilityMind):
        def decide(self, observation):
            return super().decide(observation)

    def life(mind):
        scene = Scene.load("village")
        for name in scene.beings:
            scene.set_mind(name, mind)
        return [(it.tick, it.name, it.skill, it.text) for it in scene.advance(2400).of_scene]

    copy = write((files("enliven") / "_builtin/utility.yaml").read_bytes(), "mine.yaml")

    assert len(expected := life("utility")) > 50
    assert life(TableMind(copy)) == expected

    # A table's calls draw from another hash than a Python mind's, so each choice is compared alone.
    def choices(saved, mind):
        scene = Scene.restore(saved)
        for name in scene.beings:
            scene.call(name, "express", {"type": "happy", "durationSec": 0.1})
            scene.set_mind(name, None)
        scene.advance(40)
        for name in scene.beings:
            scene.set_mind(name, mind)
        scene.advance()
        for name in scene.beings:
            scene.set_mind(name, None)
            scene[name].force(scene[name].vessel.initial)
        return [(it.name, it.skill, it.arguments) for it in scene.advance().of_scene if it.skill]

    village, made = Scene.load("village"), []
    for _ in range(20):
        village.advance(900, events=False)
        made += (expected := choices(village.snapshot(), "utility"))
        assert choices(village.snapshot(), Asking()) == expected
    assert len(made) > 100
    assert len({it[1] for it in made}) > 5


def test_a_subclass_can_ask_about_a_changed_observation():
    class Peckish(UtilityMind):
        def decide(self, observation):
            return super().decide(replace(observation, needs=observation.needs | {"hunger": 100}))

    scene = staged()
    scene["mira"].needs["hunger"] = 0
    scene.place("apple", "apple", holder="mira")
    scene.set_mind("mira", Peckish())
    scene.advance()

    assert scene.observe("mira").skill == "eat"


def test_a_table_that_names_a_skill_that_the_scene_lacks_is_refused():
    scene = staged()

    with pytest.raises(VesselError, match="bandage"):
        minded({"do": "bandage"}, scene=scene)
    with pytest.raises(ValueError, match="no table mind"):
        scene.options("mira")


def test_a_mind_files_unknown_skill_is_named_by_its_line_even_before_a_game_starts(write, cli):
    mind = TableMind(path := write("extends: medic\noptions:\n  - do: bandgae", "nurse.yaml"))
    source = write(MEDIC, "clinic.yaml")

    with pytest.raises(VesselError, match=r'nurse.yaml:3: .* Did you mean "bandage"'):
        Game(source, minds={"nurse": mind})
    with pytest.raises(
        VesselError, match=r'nurse.yaml:1: .*"medic". Choose from utility, predator\.'
    ):
        staged().set_mind("mira", mind)
    assert "this is a mind, not a scene" in cli("run", path)[2]
    path.unlink()
    with pytest.raises(VesselError, match="bandgae"):
        Scene.load(source).set_mind("Ida", mind)


def test_the_dead_have_no_options():
    scene = minded({"do": "reflect"})
    scene["mira"].force("dead")
    scene.advance()

    assert scene.options("mira") == []


def test_options_are_best_first_with_chances_by_the_cube_and_looking_changes_nothing():
    scene = minded(
        {"do": "reflect"},
        {"for": "beings", "do": "greet", "score": "2 + random()"},
        {"do": "reflect", "score": 99, "priority": -1},
        {"do": "defend", "score": 0, "priority": 1},
        {"do": "evade", "score": 99},
        weights={"evade": 0},
    )
    digest, (best, other) = scene.digest(), scene.options("mira")

    assert offered(scene) == [("greet", "bob"), ("reflect", None)]
    assert other.score == pytest.approx(1, abs=0.201)
    assert best.chance == pytest.approx(best.score**3 / (best.score**3 + other.score**3))
    assert scene.digest() == digest


@pytest.mark.parametrize(
    ("pick", "counts"), [("each", 2), ("first", 1), ("random", 1), ("near", 1)]
)
def test_pick_says_how_many_targets_are_offered(pick, counts):
    scene = minded({"for": "beings", "pick": pick, "do": "greet"})
    scene.spawn("humanoid", "far", (25, 0))

    assert len(offered(scene)) == counts
    assert pick != "first" or offered(scene) == [("greet", "bob")]


def test_a_mind_knows_why_it_is_asked_and_what_it_has_noticed():
    def saying(when, text):
        words = {"targetId": '"bob"', "content": text}
        return {"when": when, "do": "communicate", "with": words, "extra": True}

    scene = minded(
        saying("why.set and uses.communicate", "Set."),
        saying("why.noticed and noticed.greeted", "Greeted."),
        saying("why.need", "Hungry."),
        {"for": "happenings", **saying('happening.kind == "notice"', "{happening.text}")},
    )
    heard = said(wait(scene, 1))
    begin(scene, "greet", "bob", targetId="mira")
    heard += said(wait(scene, 2))
    scene["mira"].needs["hunger"] = 90
    heard += said(wait(scene, 1))
    scene.notify("mira", "A bell.")

    assert heard + said(wait(scene, 1)) == ["Set.", "Greeted.", "Hungry.", "A bell."]


def test_small_talk_opens_by_its_condition_and_answers_strangers():
    talk = [{"when": "share(health) < 0.5", "lines": ["Ouch.", "Sit down."]}]
    scene = pair()
    for name in scene.beings:
        scene.set_mind(
            name, TableMind({"extends": "utility", "conversations": talk, "to_strangers": "Eh?"})
        )
    scene["mira"].needs["health"] = 40
    begin(scene, "engage", targetId="bob")
    lines = [it.text for it in wait(scene, 15) if it.kind == "said"]

    assert lines[:2] == ["Ouch.", "Sit down."]
    scene.spawn("humanoid", "ann", scene.position("bob"), player=True)
    done(scene, "engage", "ann", targetId="bob")
    begin(scene, "communicate", "ann", targetId="bob", content="Which way is north?")
    assert said(wait(scene, 5), "bob") == ["Eh?"]


@pytest.mark.parametrize(("health", "most"), [(25, 100), (250, 250), (62.5, 250)])
def test_a_need_is_weighed_against_its_own_range(health, most):
    def score(health, most):
        scene = staged(
            humanoid(needs=humanoid()["needs"] | {"health": {"start": health, "max": most}})
        )
        scene.place("campfire", "fire", (3, 0))
        scene.set_mind("mira", "utility")
        return next(it.score for it in scene.options("mira") if it.skill == "use")

    assert score(health, most) == pytest.approx(score(100 * health / most, 100))
    assert score(health, most) < score(health / 2, most)


def test_a_table_is_asked_again_when_a_later_stage_turns_out_to_be_endless():
    steps = [{"do": {"role": "sit", "seconds": 30}}, {"wander": {"radius": 3}}]
    options = [{"when": "not me.skill", "do": "loiter"}, {"when": "me.skill", "do": "defend"}]
    scene = Scene.load(
        {
            "skills": {"loiter": {"description": "Sit, and then stroll.", "steps": steps}},
            "minds": {"idler": {"options": options}},
            "beings": {"Ida": {"mind": "idler"}},
        }
    )

    ended = [(it.skill, it.cause) for it in scene.advance(41 * 20).of_scene]

    assert ended == [("loiter", "interrupted")]


@pytest.mark.parametrize("mind", ["utility", "predator", "attacker", "biter", "mauler"])
def test_a_fighter_strikes_again_as_soon_as_its_cooldown_is_over(mind):
    bite = [{"do": "attack"}, {"strike": "target"}]
    scene = Scene.load(
        {
            "rules": {"blow": 1},
            "factions": {"town": {"hostile": ["wild"]}, "wild": {}},
            "skills": {
                "bite": {"description": "Bite.", "arguments": {"targetId": "being"}, "steps": bite},
                "maul": {
                    "description": "Maul.",
                    "arguments": {"targetId": "being"},
                    "steps": bite,
                    "roles": ["attack"],
                },
            },
            "minds": {
                "attacker": {"options": [{"for": "beings", "do": "attack"}]},
                "biter": {"options": [{"for": "beings", "do": "bite"}]},
                "mauler": {
                    "options": [
                        {"for": "beings", "do": "maul", "priority": 1},
                        {"do": "rest", "with": {"durationSec": 60}},
                    ]
                },
            },
        }
    )
    slow = {"extends": "humanoid", "states": {"attack": {"cooldown": "4s"}}}
    scene.spawn("humanoid", "ann", faction="town", player=True)
    scene.spawn(slow, "orc", (1, 0), faction="wild")
    scene.set_mind("orc", mind)
    ticks = [it.tick for it in scene.advance(20 * 22).of_scene if it.kind == "hit"]
    assert len(ticks) >= 5
    assert all(80 <= b - a <= 92 for a, b in pairwise(ticks))
