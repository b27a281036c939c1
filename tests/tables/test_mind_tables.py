"""Minds as data: how they are checked and compiled, alone and in scene files."""

import json

import pytest
from medic import MEDIC
from pydantic import BaseModel

from enliven import Vessel, VesselError
from enliven._cli.loading import warnings_of
from enliven._scene import scene_file
from enliven._skills.skill import skill
from enliven._tables import (
    BUILT_IN,
    BUILT_IN_MINDS,
    compiled_mind,
    compiled_skill,
    read_mind,
    recipe_of,
)

NAMES = [it.name for it in BUILT_IN]


class Nothing(BaseModel):
    pass


def tiers(source, library=None, skills=BUILT_IN, **options):
    return compiled_mind(source, library=library or {}, skills=skills, **options)["tiers"]


def choices(branches):
    for it in branches:
        body = it["body"]
        yield from choices(body["group"]) if "group" in body else [body["choice"]]


def skills_in(table):
    places = {it["skill"] for tier in table for it in choices(tier)}
    return {NAMES[it] for it in places - {None}}


def loaded(folder, text, **options):
    (folder / "scene.yaml").write_text(text)
    return scene_file.load(folder / "scene.yaml", {}, **options)


def test_the_utility_mind_uses_all_28_skills():
    assert skills_in(tiers(BUILT_IN_MINDS["utility"])) == set(NAMES)


@pytest.mark.parametrize("name", BUILT_IN_MINDS)
def test_a_copy_of_a_built_in_mind_passes_the_checks_of_a_games_own(name):
    copy = read_mind(BUILT_IN_MINDS[name] | {"weights": {}})

    assert tiers(copy) == tiers(BUILT_IN_MINDS[name])


def test_what_is_the_same_for_every_target_is_looked_at_once():
    when = "target.edible and (a and random()) and count(beings, target.dead)"

    [[branch]] = tiers({"options": [{"for": "things", "when": when, "do": "eat"}]})

    dead = {"count": ["beings", {"fact": ["target", "dead"]}]}
    assert branch["guard"] == {"all": [{"stat": ["me", "a"]}, dead]}
    assert branch["filter"] == {"all": [{"fact": ["target", "edible"]}, "random"]}
    assert branch["body"]["choice"]["arguments"] == [["targetId", {"subject": "target"}]]


def test_a_group_is_split_by_its_options_priorities():
    options = [{"do": "reflect"}, {"do": "evade", "priority": 7}, {"do": "defend", "priority": -1}]

    table = tiers({"options": [{"when": "a", "priority": 2, "options": options}]})

    assert [skills_in([it]) for it in table] == [{"evade"}, {"reflect"}, {"defend"}]
    assert all(it[0]["guard"] == {"stat": ["me", "a"]} for it in table)


def test_weights_scale_scores_and_a_weight_of_0_drops_the_option():
    base = {"options": [{"do": "reflect", "score": 2}, {"do": "evade"}], "weights": {"reflect": 9}}
    source = {"extends": "base", "weights": {"reflect": 3}}

    [tier] = tiers(source, {"base": base}, weights={"reflect": 0.5, "evade": 0})

    assert [it["score"] for it in choices(tier)] == [{"number": 3}]


def test_a_mind_that_never_speaks_does_not_wait_in_conversations():
    silent = tiers(BUILT_IN_MINDS["utility"], weights={"communicate": 0})

    assert "has_turn" not in json.dumps(silent)


def test_the_built_in_minds_compile_with_a_games_own_skill_of_the_same_name():
    @skill("move_to")
    def move_to(me, arguments: Nothing):
        """Stay."""

    skills = [move_to, *BUILT_IN[1:]]

    assert tiers({"extends": "utility"}, skills=skills) == tiers(BUILT_IN_MINDS["utility"])


def test_a_minds_own_conversations_join_those_of_its_base():
    table = json.dumps(tiers({"extends": "utility", "conversations": [["Any news?", "Plenty."]]}))

    assert '"Any news?": "Plenty."' in table
    assert '"Plenty.": ""' in table
    assert '"Fine day for it.": "For what?"' in table


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"do": "drnk"}, 'unknown skill "drnk". Did you mean "drink"'),
        ({"do": "evade", "when": None}, "the condition is empty"),
        ({"do": "evade", "when": 'me.skill == "flea"'}, 'Did you mean "flee"'),
        ({"do": "evade", "when": "me.state in [\u201crun\u201d]"}, "curly quotes"),
        ({"do": "eat"}, 'needs the argument "targetId"'),
        ({"do": "wander", "with": {"radios": 1}}, 'Did you mean "radius"'),
        ({"do": "wander", "with": {"radius": 0}}, "must be above 0"),
        ({"do": "pose", "with": {"type": "stnad"}}, 'Did you mean "stand"'),
        ({"do": "evade", "when": "target.dead"}, 'Give the option a "for"'),
        ({"do": "evade", "score": "me.skill"}, "expected a number"),
        ({"do": "eat", "for": "thing"}, 'Did you mean "things"'),
        ({"do": "eat", "fro": "things", "when": "target.edible"}, 'Did you mean "for"'),
        ({"do": "evade", "pick": "first"}, "nothing to pick from"),
        ({"do": "evade", "options": []}, "exactly one of"),
        ({"options": [], "score": 2}, 'goes with "do"'),
        ({"include": "predater"}, 'Did you mean "predator"'),
    ],
)
def test_a_faulty_option_is_refused_with_its_path(option, message):
    with pytest.raises(VesselError, match=rf"options\[0\].*{message}") as caught:
        tiers({"options": [option]})

    assert len(caught.value.faults) == 1


def test_minds_that_go_round_in_a_circle_are_refused():
    library = {"a": {"extends": "b"}, "b": {"options": [{"include": "a"}]}}

    with pytest.raises(VesselError, match=r'circle: "a".*"b".*"a"'):
        tiers({"extends": "a"}, library)


def test_minds_that_multiply_each_other_are_refused():
    library = {str(it): {"options": [{"include": str(it + 1)}] * 50} for it in range(5)}

    with pytest.raises(VesselError, match="more options than the limit"):
        tiers(library["0"], library | {"5": {"options": [{"do": "evade"}]}})


def test_a_scene_file_declares_skills_and_minds(tmp_path):
    layout = loaded(tmp_path, MEDIC)

    bandage = layout.skills["bandage"]
    table = tiers(layout.minds["medic"], layout.minds, [*BUILT_IN, bandage])
    assert (layout.warnings, bandage.roles) == ((), ("use",))
    assert list(choices(table[-1]))[-1]["skill"] == 28


def test_a_scene_files_faults_come_at_once_with_their_lines(tmp_path):
    text = MEDIC.replace("within", "witin").replace("do: bandage", "do: bandge")

    with pytest.raises(VesselError) as caught:
        loaded(tmp_path, text.replace("{health", "{helth").replace("mind: medic", "mind: medik"))

    assert [(it.severity, it.line, it.path, it.fix) for it in caught.value.faults] == [
        ("error", 7, "skills.bandage.steps[1].go.witin", 'Did you mean "within"?'),
        ("warning", 9, "skills.bandage.steps[3].change.needs.helth", 'Did you mean "health"?'),
        ("error", 14, "minds.medic.options[0].do", 'Did you mean "bandage"?'),
        ("error", 16, "beings.Ida.mind", 'Did you mean "medic"?'),
    ]


def test_a_role_that_no_vessel_has_is_warned_of(tmp_path):
    [warning] = loaded(tmp_path, MEDIC.replace("do: use", "do: USE")).warnings

    assert (warning.line, warning.fix) == (8, 'Did you mean "use"?')


def test_a_difference_without_spaces_is_warned_of(tmp_path):
    [warning] = loaded(tmp_path, MEDIC.replace("target.health < 50", "health-hunger < 5")).warnings

    assert (warning.line, warning.fix) == (14, "Put spaces around + - * and /.")


def test_a_source_reads_the_same_without_the_vessels_that_declared_its_names(tmp_path):
    (tmp_path / "odd.yaml").write_text("extends: humanoid\nneeds: {mood.anger: {}}\n")
    text = MEDIC.replace("target.health", "mood.anger").replace("mind:", "vessel: odd.yaml, mind:")

    layout = loaded(tmp_path, text)

    again = recipe_of("bandage", layout.skills["bandage"].source)
    table = tiers(read_mind(layout.minds["medic"]), skills=[*BUILT_IN, again])
    for it in (table, compiled_skill(again, is_own=True)):
        assert '{"stat": ["me", "mood.anger"]}' in json.dumps(it)


def test_a_mind_may_be_a_file_and_use_the_games_own_skills(tmp_path):
    @skill("hum")
    def hum(me, arguments: Nothing):
        """Hum."""

    (tmp_path / "singer.yaml").write_text("options:\n  - do: hum\n")
    text = "minds: {singer: singer.yaml}\nbeings: {Ida: {mind: singer}}"

    layout = loaded(tmp_path, text, skills=[hum])

    assert layout.minds == {"singer": {"options": [{"do": "hum"}]}}
    assert layout.mind_files == (tmp_path / "singer.yaml",)
    with pytest.raises(VesselError, match=r"(?s)singer\.yaml:2: .*unknown skill.*has faults"):
        loaded(tmp_path, text)


def test_a_mind_file_is_checked_by_itself_and_is_not_taken_for_a_vessel(tmp_path):
    (file := tmp_path / "mind.yaml").write_text("extends: utility\noptions: [{do: hum}]\n")

    assert warnings_of(str(file)) == ()
    with pytest.raises(VesselError, match="this is a mind, not a vessel"):
        Vessel.load(file)
    file.write_text("options:\n  - {do: evade}\n  - {do: evade, score: 2*a}\n")
    with pytest.raises(VesselError, match=r"mind\.yaml:3: .*Put spaces"):
        warnings_of(str(file))
