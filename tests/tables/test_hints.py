"""The hints for slips that a designer makes in a recipe or a mind."""

from importlib.resources import files

import pytest

from enliven import Game, Scene, VesselError, VesselWarning
from enliven.minds import RandomMind, TableMind, UtilityMind
from enliven.skills import Wait, recipe


def load(tmp_path, option):
    path = tmp_path / "town.yaml"
    path.write_text(f"minds: {{m: {{options: [{option}]}}}}\nbeings: {{A: {{at: [0, 0]}}}}\n")
    return Scene.load(path)


def test_a_bare_fact_is_offered_for_the_target(tmp_path):
    with pytest.warns(match=r"target\.distance or me\.distance"):
        load(tmp_path, "{for: beings, do: greet, when: distance < 5}")


def test_a_comma_in_a_call_asks_for_quotes(tmp_path):
    with pytest.raises(VesselError, match="put the value in quotes"):
        load(tmp_path, "{for: beings, do: greet, score: min(1, 2)}")


def test_an_unquoted_thing_is_not_said_to_be_a_need(tmp_path):
    with pytest.raises(VesselError, match='"well" is taken for a need'):
        load(tmp_path, "{do: drink, with: {targetId: well}}")


def skill(*steps, **keys):
    return recipe("mend", description="Mend.", steps=list(steps or [{"wait": 1}]), **keys)


def warned(work):
    with pytest.warns(VesselWarning) as caught:
        work()
    return [str(it.message) for it in caught]


@pytest.mark.parametrize(
    ("option", "warning"),
    [
        ("do: greet, when: target.state == 'slep'", 'the state "slep". Did you mean "sleep"?'),
        ("do: greet, when: \"'slep' != me.state\"", 'Did you mean "sleep"?'),
        ("do: greet, when: 'target.state in [sit, slep]'", 'Did you mean "sleep"?'),
        ("do: greet, when: target.plays.wlak", 'the role "wlak". Did you mean "walk"?'),
        ("do: greet, when: target.kind == 'humanod'", 'Did you mean "humanoid"?'),
        ("do: greet, when: \"any(things, target.kind == 'aple')\"", 'Did you mean "apple"?'),
        ("do: eat", 'eat needs a thing, but the option is for beings. Did you mean "for: [things,'),
        ("options: [{do: eat, with: {targetId: target}}]", "eat needs a thing"),
        ("options: [{for: things, do: greet}]", 'Did you mean "for: beings"?'),
        ("options: [{for: things, do: drop}]", 'Did you mean "for: inventory"?'),
    ],
)
def test_an_option_that_can_never_apply_gets_a_warning_with_its_line(tmp_path, option, warning):
    (message,) = warned(lambda: load(tmp_path, f"{{for: beings, {option}}}"))

    assert "town.yaml:1: warning: minds.m.options[0]" in message
    assert warning in message


@pytest.mark.parametrize(
    "option",
    [
        "{for: [beings, inventory], do: eat}",
        "{for: beings, do: eat, with: {targetId: '\"bread\"'}}",
        "{for: [happenings], do: attack, when: target.state == 'sleep' and target.can.talk}",
        '{for: things, do: inspect, when: "target.kind in [well, humanoid]"}',
        "{do: reflect, when: me.state == 'fly' or me.kind == 'bat'}], names: [fly, bat",
    ],
)
def test_an_option_that_can_apply_gets_none(tmp_path, option):
    assert load(tmp_path, option).beings == ["A"]


def test_a_layers_state_is_pointed_to_plays():
    minds = {"m": {"options": [{"do": "reflect", "when": "me.state == 'wave'"}]}}

    (message,) = warned(lambda: Scene.load({"minds": minds, "beings": {"A": {"vessel": "person"}}}))

    assert message.endswith("use plays.wave in place of state.")


def test_a_changed_copy_of_the_utility_mind_gets_none(write):
    copy = (files("enliven") / "_builtin/utility.yaml").read_text() + "weights: {eat: 2}\n"
    path = write(copy, "mine.yaml")
    scene = Scene.load({"minds": {"mine": str(path)}, "beings": {"A": {"mind": "mine"}}})
    scene.set_mind("A", TableMind(path))

    assert scene.options("A")


def test_a_files_recipe_is_warned_of_skills_and_states_and_its_targets_type_is_known():
    steps = [{"require": "me.last_skill in [mend, atack]"}, {"do": {"state": "slep"}}]
    mend = {"description": "Mend.", "arguments": {"patient": "being"}, "steps": steps}
    minds = {"m": {"options": [{"for": "inventory", "do": "mend"}]}}

    found = warned(
        lambda: Scene.load({"skills": {"mend": mend}, "minds": minds, "beings": {"A": {}}})
    )

    assert len(found) == 3
    for words in ('no skill "atack". Did you mean "attack"?', '"sleep"?', "mend needs a being"):
        assert words in " ".join(found)


@pytest.mark.parametrize(
    "use", [Scene.advance, lambda it: it.call("A", "reflect"), lambda it: it.options("A")]
)
def test_what_is_written_in_python_is_warned_of_once_when_its_scene_is_first_used(use):
    scene = Scene(skills=[skill({"change": {"needs": {"helth": 5, "hunger": 1}}})])
    scene.advance()
    # The wolf has no thirst, but one that comes after it has.
    scene.spawn("wolf", "A")
    scene.set_mind("A", TableMind({"options": [{"do": "mend", "when": "hungr > thirst"}]}))
    scene.spawn("humanoid", "B")

    with pytest.warns(VesselWarning) as caught:
        use(scene)
    use(scene)

    of_recipe, of_mind = (str(it.message) for it in caught)
    assert "skills.mend.steps[0].change.needs.helth: no being here has a need" in of_recipe
    assert of_mind.endswith('effect "hungr". Did you mean "hunger"?')
    assert {it.filename for it in caught} == {__file__}


def test_names_that_are_declared_for_later_vessels_get_no_warning():
    scene = Scene(skills=[skill({"change": {"needs": {"mana": 5}}}, names=["mana"])])
    scene.spawn("humanoid", "A")
    scene.set_mind("A", TableMind({"options": [{"do": "mend", "when": "mana"}], "names": "mana"}))

    assert scene.call("A", "mend")["accepted"]


def test_a_mind_from_a_file_is_warned_of_by_its_line(write):
    scene = Scene.load({"beings": {"A": {}}})
    path = write("options:\n  - {do: reflect, when: hungr > 5}\n", "mine.yaml")
    scene.set_mind("A", TableMind(path))

    (message,) = warned(scene.advance)

    assert "mine.yaml:2: warning: options[0].when:" in message


def test_a_game_is_warned_once_with_its_file_or_else_when_it_starts():
    minds = {"m": TableMind({"options": [{"do": "mend", "when": "hungr > 5"}]})}
    code, games = {"skills": [skill({"require": "helth > 5"})], "minds": minds}, []

    def on_start(scene):
        scene.spawn_many("humanoid", ["A"], [[0, 0]], mind="m")

    with_file = warned(lambda: games.append(Game({"beings": {"A": {"mind": "m"}}}, **code)))
    games[0].start().advance()

    assert len(with_file) == 2
    assert "minds.m.options[0].when" in with_file[1]
    assert warned(Game(on_start=on_start, **code).start) == with_file


class Picky(UtilityMind):
    pass


def options_of(mind):
    scene = Scene.load({"beings": {"A": {}}})
    scene.set_mind("A", mind)
    return scene.options("A")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: skill(arguments={"n": int}), 'not as a Python type. Write "number", or give a'),
        (lambda: skill(arguments={"n": float | None}), 'such as "optional number"'),
        (lambda: skill(arguments={"n": "str"}), 'Did you mean "text"'),
        (lambda: skill(arguments=["n"]), "or give a subclass of pydantic.BaseModel"),
        (lambda: skill(Wait(1)), "are for a @skill function"),
        (lambda: skill({"wait": 1, "do": "use"}), "Give each verb a mapping of its own"),
        (lambda: skill({"require": lambda me: True}), "write an expression as text"),
        (lambda: skill({"go": {"to": {"x": 1, "y": 2}}}), r"Write a position as \[3, 4\]"),
        (lambda: Scene(skills=skill()), r"as in skills=\[mend\]"),
        (lambda: Scene.load("village", skills={"mend": skill()}), "a list, not a mapping"),
        (lambda: Scene(skills=[{"steps": []}]), "not dict: make a recipe with"),
        (lambda: TableMind({"options": {"do": "reflect"}}), r"Put it in \[ and \]"),
        (lambda: TableMind("utilty"), 'Did you mean "utility"'),
        (lambda: TableMind("random"), "Use RandomMind"),
        (lambda: UtilityMind("predator"), "goes to TableMind"),
        (lambda: UtilityMind({"extends": "utility"}), "give that to TableMind"),
        (lambda: options_of({"options": []}), "give TableMind"),
        (lambda: options_of("medic.yaml"), r"give TableMind\(path\)"),
        (lambda: options_of(Picky()), "Picky is a subclass, which decides in Python"),
        (lambda: options_of(RandomMind()), "RandomMind decides in Python"),
        (lambda: options_of(None), "it has no mind at all"),
    ],
)
def test_a_mistake_in_python_is_told_in_pythons_terms(mistake, message):
    with pytest.raises((TypeError, ValueError, LookupError), match=message):
        mistake()
