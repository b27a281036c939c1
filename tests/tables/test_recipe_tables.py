"""Recipes: how they are declared, checked and compiled."""

import json
import pickle
from typing import Literal

import pytest
from pydantic import BaseModel, Field, field_validator

from enliven import VesselError, VesselWarning
from enliven._skills.arguments import Id, Seconds, parse
from enliven._skills.skill import skill
from enliven._tables import BUILT_IN, compiled_skill, recipe, recipe_of


def made(steps, arguments=None, **options):
    return recipe("trial", description="Try it.", steps=steps, arguments=arguments, **options)


def verbs(it):
    steps = [step["verb"] for step in compiled_skill(it, is_own=True)["recipe"]]
    return [verb if isinstance(verb, str) else next(iter(verb)) for verb in steps]


class Plain(BaseModel):
    targetId: Id
    length: Seconds | None = Field(None, alias="for")
    way: Literal["up", "down"] | None = None


class Validated(Plain):
    @field_validator("targetId")
    @classmethod
    def lower(cls, value):
        return value.lower()


class Defaulted(BaseModel):
    length: Seconds = 3


class Counted(BaseModel):
    times: int


class Narrowed(BaseModel):
    length: Seconds = Field(le=5)


def test_the_built_in_skills_use_only_what_a_game_can_write():
    assert len(BUILT_IN) == 28
    for it in BUILT_IN:
        copy = made(it.steps, it.arguments, choices=it.choices)

        own, built_in = (compiled_skill(one, is_own=False) for one in (copy, it))
        assert (own["recipe"], own["parameters"]) == (built_in["recipe"], built_in["parameters"])
        assert not built_in["host_parses"]
        assert pickle.loads(pickle.dumps(it)) is it


def test_a_vessels_names_do_not_change_a_built_in_skill():
    for it in BUILT_IN:
        shadowed = compiled_skill(it, is_own=False, declared=frozenset(["target.dead", "none"]))
        assert shadowed == compiled_skill(it, is_own=False)


@pytest.mark.parametrize("model", [Plain, Validated, Defaulted, Counted, Narrowed])
def test_the_host_parses_the_arguments_unless_their_forms_say_everything(model):
    compiled = compiled_skill(made([{"wait": 1}], model), is_own=True)

    assert compiled["host_parses"] == (model is not Plain)
    assert [it["name"] for it in compiled["parameters"]] == list(
        model.model_json_schema()["properties"]
    )


def test_a_function_is_left_to_the_host():
    @skill("hum", roles=["idle"])
    def hum(me, arguments: Plain):
        """Hum."""

    compiled = compiled_skill(hum, is_own=True)

    assert (compiled["parameters"], compiled["host_parses"], compiled["recipe"]) == ([], True, None)


def test_declared_arguments_are_parsed_like_any_others():
    types = {"to": "place", "copy": "optional seconds", "way": {"optional": ["up", "down"]}}
    it = made([{"go": "to"}], types)

    given = parse(it.arguments, {"To": [1, 2], "copy": "3", "way": "UP"})

    dumped = given.model_dump(mode="json", by_alias=True, exclude_none=True)
    assert dumped == {"to": {"x": 1, "y": 2}, "copy": 3, "way": "up"}
    assert not compiled_skill(it, is_own=True)["host_parses"]


def test_a_declared_target_is_found_at_each_stage_until_it_is_consumed():
    steps = [{"go": "target"}, {"do": "eat"}, {"consume": "target"}, {"wait": "2s"}, {"result": 1}]

    found = verbs(made(steps, {"targetId": "food"}))

    assert found == ["find", "go", "do", "find", "consume", "wait", "result"]


@pytest.mark.parametrize(
    ("steps", "roles"),
    [
        ([{"go": [1, 2]}, {"do": ["use", "wave"]}], ("use", "wave")),
        ([{"go": [1, 2]}, {"do": {"role": "use", "optional": True}}], ("walk", "run")),
        ([{"do": "use", "if": "hunger > 3"}], ()),
        ([{"wander": 3}], ("walk",)),
    ],
)
def test_a_recipe_is_offered_to_vessels_that_can_carry_it_out(steps, roles):
    assert made(steps).roles == roles


@pytest.mark.parametrize("arguments", [{"targetId": "being"}, Plain])
def test_a_recipe_survives_pickling_and_its_source_survives_json(arguments):
    it = made(
        [{"change": {"of": "target", "needs": {"a": "level-2"}}}], arguments, names=["level-2"]
    )

    copies = [pickle.loads(pickle.dumps(it))]
    if arguments is Plain:
        assert it.source is None
    else:
        copies.append(recipe_of("trial", json.loads(json.dumps(it.source))))
    for copy in copies:
        assert compiled_skill(copy, is_own=True) == compiled_skill(it, is_own=True)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"wiat": 1}, 'unknown verb "wiat". Did you mean "wait"'),
        ({"wait": 1, "do": "use"}, "one verb, but this has 2"),
        ({"wait": 1, "when": "a"}, 'called "if"'),
        ({"wait": -1}, "must be from 0"),
        ({"go": {"within": 1}}, 'required key "to"'),
        ({"go": "well"}, "put it in quotes"),
        ({"go": "target"}, "Add the argument targetId"),
        ({"do": {"seconds": 1}}, "either a role or a state"),
        ({"do": {"type": None}}, "YAML reads braces as a mapping"),
        ({"dash": "lfet"}, 'Did you mean "left"'),
        ({"plan": "a {b"}, "not one of a pair"),
        ({"plan": float("inf")}, "must be finite"),
        ({"change": {"of": "me"}}, "needs and effects"),
        ({"finish": 3}, "takes no value"),
    ],
)
def test_a_faulty_step_is_refused_with_its_path(step, message):
    with pytest.raises(VesselError, match=rf"steps\[1\].*{message}") as caught:
        made(["finish", step])

    assert len(caught.value.faults) == 1


def test_a_likely_misspelling_of_a_fact_is_warned_of_with_no_scene():
    with pytest.warns(VesselWarning, match='Did you mean "distance"'):
        made([{"require": "partner.distnce < 3"}])
