"""A skill that is declared as data, and the compiled form of any skill."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, ClassVar

from pydantic import BaseModel

from enliven._config import values
from enliven._config.faults import KeyPath, Report
from enliven._config.files import read_source
from enliven._skills.skill import Skill
from enliven._tables.parameters import MOST_PARAMETERS, declared_model, is_exact, parameters_of
from enliven._tables.reader import Reader, issue_faults, names, raise_errors, sentence
from enliven._tables.steps import Step, compiled_steps, roles_for
from enliven._util.text import quote

_KEYS = ("description", "arguments", "steps", "roles", "choices", "sociable", "names")
_EXPECTED = "a recipe is a mapping with description and steps"


@dataclass(frozen=True, eq=False)
class Recipe:
    """A skill's steps, with what a mind is told about it. Make one with `recipe`."""

    name: str
    description: str
    arguments: type[BaseModel]
    steps: Sequence[Any] = field(repr=False)
    roles: tuple[str, ...] = ()
    choices: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    sociable: bool = False
    sought: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What each argument that was declared as a being, a food or the like must name."""
    names: tuple[str, ...] = field(default=(), repr=False)
    """The needs, flags and effects that it declares, or that it relies on being declared."""
    source: dict[str, Any] | None = field(default=None, repr=False)
    """Its declaration as JSON data, or `None` if its arguments are a pydantic class."""
    is_built_in: ClassVar[bool] = False

    def __reduce__(self) -> tuple[Any, ...]:
        if self.source is not None:  # Its model has no module, so it is made again.
            return recipe_of, (self.name, self.source)
        return Recipe, tuple(getattr(self, it.name) for it in fields(self))


def recipe(
    name: str,
    *,
    description: str,
    steps: Sequence[Mapping[str, Any] | str],
    arguments: type[BaseModel] | Mapping[str, Any] | None = None,
    roles: Sequence[str] = (),
    choices: Mapping[str, Mapping[str, str]] | None = None,
    sociable: bool = False,
    names: Sequence[str] = (),
) -> Recipe:
    """Makes a skill of `steps`, which are written as in a scene file. Raises `VesselError`.

    `arguments` is a pydantic model, or a mapping from names to types. The skill is offered to
    vessels that have one of `roles`, which by default are those that its steps need. `choices` and
    `sociable` are as for `@skill`. `names` declares needs, flags and effects that look like
    mistakes, such as `level-2`.
    """
    is_model = isinstance(arguments, type) and issubclass(arguments, BaseModel)
    given = {
        "description": description,
        "arguments": None if is_model else arguments,
        "steps": steps,
        "roles": roles or None,
        "choices": choices,
        "sociable": sociable or None,
        "names": names or None,
    }
    data, _, report = read_source({key: it for key, it in given.items() if it is not None})
    model = arguments if is_model and isinstance(arguments, type) else None
    found = read_recipe(Reader(report, ()), (), name, data, model=model)
    issue_faults(report)
    return found


def recipe_of(name: str, source: Mapping[str, Any]) -> Recipe:
    """Makes a recipe again from its `source`. Raises `VesselError`."""
    data, _, report = read_source(source if isinstance(source, Mapping) else [], _EXPECTED)
    found = read_recipe(Reader(report), (), name, data)
    raise_errors(report)
    return found


def read_recipe(
    reader: Reader,
    path: KeyPath,
    name: str,
    given: object,
    declared: frozenset[str] = frozenset(),
    model: type[BaseModel] | None = None,
) -> Recipe:
    """If it reports an error, the recipe is good only for checking the minds that use it."""
    report, data = reader.report, reader.mapping(path, given, _KEYS)
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name)):
        cause = f"{quote(str(name))} can't name a skill"
        report.error(path, cause, "Use up to 64 letters and digits.")
    elif name == "nothing":
        report.error(path, 'to a mind, "nothing" means carrying on', "Rename the skill.")
    for key in ("description", "steps"):
        if key not in data:
            reader.missing(path, key)
    sought: dict[str, str] = {}
    arguments = model
    if arguments is None:
        arguments, sought = declared_model(reader, (*path, "arguments"), data.get("arguments"))
    if len(parameters := parameters_of(arguments)) > MOST_PARAMETERS:
        report.error(path, f"there are more arguments than the limit of {MOST_PARAMETERS}")
    own_names = reader.names((*path, "names"), data.get("names"))
    steps: list[Step] = []
    if not report.has_error(*path, "arguments"):
        declared = declared.union(own_names)
        steps = compiled_steps(
            reader, (*path, "steps"), data.get("steps"), parameters, sought, declared
        )
    description = reader.parsed((*path, "description"), data.get("description"), sentence, "")
    roles = reader.parsed((*path, "roles"), data.get("roles"), names, roles_for(steps))
    choices = _choices(reader, (*path, "choices"), data.get("choices"), arguments)
    sociable = reader.parsed((*path, "sociable"), data.get("sociable"), values.boolean, False)
    source = {} if report.failed else self_contained(data, reader)
    return Recipe(
        name=str(name),
        description=description,
        arguments=arguments,
        steps=source.get("steps", []),
        roles=tuple(roles),
        choices=choices,
        sociable=sociable,
        sought=sought,
        names=tuple(reader.names(path, source.get("names"))),
        source=None if model else source,
    )


def self_contained(data: dict[str, Any], reader: Reader) -> dict[str, Any]:
    """A checked declaration as JSON data, which reads the same whatever vessels there are."""
    if reader.odd_names:
        data = data | {"names": sorted({*names(data.get("names")), *reader.odd_names})}
    text = json.dumps(data, default=_plain_scalar)
    # Only a name can have got here as a number that isn't finite.
    copy: dict[str, Any] = json.loads(text, parse_constant=lambda it: str(float(it)))
    return copy


def _plain_scalar(value: Any) -> object:
    """NumPy's scalars, decimals and fractions pass as numbers and booleans."""
    return value.item() if hasattr(value, "item") else float(value)


def _choices(
    reader: Reader, path: KeyPath, given: object, model: type[BaseModel]
) -> dict[str, dict[str, str]]:
    allowed = {it.name: it.choices for it in parameters_of(model) if it.choices}
    return {
        name: {
            value: reader.parsed((*path, name, value), role, values.name, "")
            for value, role in reader.mapping((*path, name), roles, allowed[name]).items()
        }
        for name, roles in reader.mapping(path, given, allowed).items()
    }


def compiled_skill(
    skill: Recipe | Skill, *, is_own: bool, declared: frozenset[str] = frozenset()
) -> dict[str, Any]:
    """The skill as the engine reads it. Parts of it may be shared, so it must not be changed.

    `declared` has the names of the vessels' needs, flags and effects.
    """
    head = {
        "name": skill.name,
        "roles": list(skill.roles),
        "sociable": bool(skill.sociable),
        "is_own": is_own,
    }
    if not isinstance(skill, Recipe):
        return head | {"parameters": [], "host_parses": True, "recipe": None}
    return head | (_built_in_body(skill) if skill.is_built_in else _body(skill, declared))


@cache
def _built_in_body(skill: Recipe) -> dict[str, Any]:
    return _body(skill, frozenset())


def _body(skill: Recipe, declared: frozenset[str]) -> dict[str, Any]:
    reader, parameters = Reader(Report()), parameters_of(skill.arguments)
    declared = declared.union(skill.names)
    path = ("skills", skill.name, "steps")
    steps = compiled_steps(reader, path, skill.steps, parameters, skill.sought, declared)
    raise_errors(reader.report)
    return {
        "parameters": [
            {
                "name": it.name,
                "required": it.required,
                "number": it.number and list(it.number),
                "text": it.text,
                "choices": [[key, skill.choices.get(it.name, {}).get(key)] for key in it.choices],
                "position": it.position,
                "boolean": it.boolean,
                "data": it.data,
            }
            for it in parameters
        ],
        "host_parses": not is_exact(skill.arguments),
        "recipe": steps,
    }
