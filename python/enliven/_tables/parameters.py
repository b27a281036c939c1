"""A skill's parameters: read from its pydantic model, or declared by the names of their types."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, lru_cache
from types import FunctionType, NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, Field, create_model
from pydantic.fields import FieldInfo

from enliven._config import values
from enliven._config.faults import Invalid, KeyPath
from enliven._skills import arguments
from enliven._skills.arguments import LONGEST_NAME, LONGEST_TEXT, Arguments, Point, loosely
from enliven._tables.expressions import CONSTANTS, GROUPS, unknown
from enliven._tables.facts import Type
from enliven._tables.reader import Reader, names
from enliven._util.text import quote
from enliven._vessel.conditions import KEYWORDS

MOST_PARAMETERS = 32
SOUGHT = (
    *("anything", "place", "being", "listener", "partner", "carried"),
    *("thing", "food", "drink", "usable", "portable", "resource"),
)
_TYPES: dict[str, Any] = {
    "number": arguments.Number,
    "seconds": arguments.Seconds,
    "text": arguments.Text,
    "position": Point,
    "boolean": bool,
    # A being can be found as a partner only before the conversation, so not at every stage.
    **{it: arguments.Id for it in SOUGHT if it != "partner"},
    "place": arguments.Target,
}
_FOR_PYTHON_TYPES = {
    "int": "number",
    "float": "number",
    "str": "text",
    "bool": "boolean",
    "Point": "position",
    "Being": "being",
}
_UNLIMITED = 2**31 - 1
_PLAIN_CONFIG = {"extra", "frozen", "defer_build", "title"}


@dataclass(frozen=True)
class Parameter:
    """The forms that an argument can take."""

    name: str = ""
    required: bool = False
    number: tuple[float, float] | None = None
    text: int | None = None
    choices: tuple[str, ...] = ()
    position: bool = False
    boolean: bool = False
    data: bool = False
    is_exact: bool = True
    """The forms say all that the model checks and dumps."""

    @property
    def type(self) -> Type:
        forms = {
            Type.NUMBER: self.number,
            Type.TEXT: self.text or self.choices,
            Type.POSITION: self.position,
            Type.BOOLEAN: self.boolean,
            Type.DATA: self.data,
        }
        return Type(sum(type.value for type, it in forms.items() if it))

    @property
    def texts(self) -> tuple[str, ...] | None:
        return self.choices if self.choices and not (self.text or self.data) else None

    @property
    def is_time(self) -> bool:
        return self.name.endswith("Sec") or (self.number or (0, 0))[1] == values.MAX_SECONDS

    @property
    def subject(self) -> str | None:
        """The name by which a recipe speaks of what it names, if it can name a being or thing."""
        if self.text in (None, LONGEST_TEXT):
            return None
        return re.sub(r"(?<=.)(Id|_id)$", "", self.name)


def _options(annotation: Any, metadata: Sequence[Any] = ()) -> Iterator[tuple[Any, str]]:
    """Each member of a union, with a description of the checks on it."""
    if get_origin(annotation) is Annotated:
        inner, *more = get_args(annotation)
        checks = [it for part in more for it in getattr(part, "metadata", [part])]
        yield from _options(inner, [*metadata, *checks])
    elif get_origin(annotation) in (Union, UnionType):
        for it in get_args(annotation):
            yield from _options(it, metadata)
    else:
        yield annotation, " ".join(sorted(map(repr, metadata)))


@cache
def _known_forms() -> list[tuple[list[tuple[Any, str]], Parameter]]:
    least = math.ulp(0)
    known = [
        (arguments.Number, Parameter(number=(-1e6, 1e6))),
        (arguments.Metres, Parameter(number=(0.0, 1e6))),
        (arguments.Amount, Parameter(number=(least, 1e6))),
        (arguments.Seconds, Parameter(number=(least, float(values.MAX_SECONDS)))),
        (arguments.Id, Parameter(text=LONGEST_NAME)),
        (arguments.Text, Parameter(text=LONGEST_TEXT)),
        (arguments.Data, Parameter(data=True)),
        (arguments.Target, Parameter(text=LONGEST_NAME, position=True)),
        (Point, Parameter(position=True)),
        (bool, Parameter(boolean=True)),
    ]
    return [(list(_options(annotation)), it) for annotation, it in known]


def _forms(options: list[tuple[Any, str]]) -> Parameter:
    for known, parameter in _known_forms():
        if options == known:
            return parameter
    found, is_exact = Parameter(), True
    for base, checks in options:
        allowed = get_args(base) if get_origin(base) is Literal else ()
        if isinstance(base, type) and issubclass(base, Enum):
            allowed, is_exact = tuple(it.value for it in base), False
        if allowed and all(type(it) is str for it in allowed):
            found = replace(found, choices=(*found.choices, *allowed))
        elif base is Point:
            found = replace(found, position=True)
        else:
            is_exact = False
            if base in (int, float) or (allowed and all(type(it) is int for it in allowed)):
                found = replace(found, number=(-1e300, 1e300))
            elif base is str:
                found = replace(found, text=_UNLIMITED)
            else:
                found = replace(found, boolean=True) if base is bool else replace(found, data=True)
        is_exact &= not checks
    return replace(found, is_exact=is_exact)


def _parameter(key: str, field: FieldInfo) -> Parameter:
    options = list(_options(field.annotation, field.metadata))
    given = [it for it in options if it[0] is not NoneType]
    found, name = _forms(given), field.serialization_alias or key
    is_plain = (
        (len(given) == len(options) if field.is_required() else field.default is None)
        and (field.validation_alias or key) == name
        and not (field.exclude or field.validate_default or getattr(field, "exclude_if", None))
    )
    return replace(
        found, name=name, required=field.is_required(), is_exact=found.is_exact and is_plain
    )


@lru_cache(maxsize=1024)
def parameters_of(model: type[BaseModel]) -> tuple[Parameter, ...]:
    return tuple(_parameter(key, it) for key, it in model.model_fields.items())


def is_exact(model: type[BaseModel]) -> bool:
    """Whether its parameters say all that it checks and dumps."""
    has_code = any(
        isinstance(it, FunctionType | classmethod | staticmethod | property)
        for base in model.__mro__
        if base not in BaseModel.__mro__
        for name, it in vars(base).items()
        if name not in ("__hash__", "__annotate_func__")
    )
    return (
        not has_code
        and model.model_config.keys() <= _PLAIN_CONFIG
        and all(it.is_exact for it in parameters_of(model))
    )


def declared_model(
    reader: Reader, path: KeyPath, given: object
) -> tuple[type[BaseModel], dict[str, str]]:
    """The model for a mapping from names to types, and what each id argument must name."""
    fields: dict[str, Any] = {}
    sought: dict[str, str] = {}
    taken: set[str] = set()
    if not isinstance(given, dict | None):
        fix = "Write it like {targetId: being}."
        if not reader.report.file:
            fix = 'Write it like {"targetId": "being"}, or give a subclass of pydantic.BaseModel.'
        reader.report.error(path, f"expected a mapping, not {values.describe(given)}", fix)
        given = None
    entries = reader.mapping(path, given)
    for name, written in list(entries.items())[:MOST_PARAMETERS]:
        annotation, is_optional = Any, False
        with reader.report.at((*path, name)):
            _check_name(name, taken)
            annotation, kind, is_optional = _declared_type(written)
            if kind in SOUGHT:
                sought[name] = kind
        # By alias, since pydantic keeps some names for itself.
        fields[f"argument_{len(fields)}"] = (
            (annotation | None, Field(None, alias=name))
            if is_optional
            else (annotation, Field(alias=name))
        )
    if len(entries) > MOST_PARAMETERS:
        reader.report.error(path, f"there are more arguments than the limit of {MOST_PARAMETERS}")
    return create_model("RecipeArguments", __base__=Arguments, **fields), sought


def _check_name(name: str, taken: set[str]) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise Invalid(f"{quote(name)} can't name an argument", "Use up to 64 letters and digits.")
    stem = re.sub(r"(?<=.)(Id|_id)$", "", name)
    if stem in (*KEYWORDS, *CONSTANTS, *GROUPS, "me"):
        raise Invalid(f"{quote(stem)} has a meaning of its own in expressions", "Rename it.")
    if not taken.isdisjoint(spellings := {loosely(name), loosely(stem)}):
        raise Invalid(f"{quote(name)} is too like another argument's name", "Rename one.")
    taken |= spellings


def _declared_type(written: object) -> tuple[Any, str, bool]:
    """The annotation, the name of the type, and whether it is optional."""
    is_optional = False
    if isinstance(written, dict) and list(written) == ["optional"]:
        written, is_optional = written["optional"], True
    elif isinstance(written, str) and written.startswith("optional "):
        written, is_optional = written.removeprefix("optional ").strip(), True
    if isinstance(written, list):
        choices = names(written)
        if not choices or len({loosely(it) for it in choices}) < len(choices):
            raise Invalid("give one or more choices, which differ in more than case and spaces")
        if max(map(len, choices)) > LONGEST_NAME:
            raise Invalid(f"a choice is longer than the limit of {LONGEST_NAME} characters")
        return Literal[tuple(choices)], "", is_optional
    if isinstance(written, type) or get_origin(written) is not None:
        meant = _FOR_PYTHON_TYPES.get(getattr(written, "__name__", ""))
        fix = f"Write {quote(meant)}" if meant else 'Write one such as "optional number"'
        cause = "a type is given by its name here, and not as a Python type"
        raise Invalid(cause, f"{fix}, or give a pydantic model as the arguments.")
    if not isinstance(written, str):
        fix = "Write being, optional number, [a, b] or {optional: [a, b]}."
        raise Invalid(f"expected a type, not {values.describe(written)}", fix)
    if meant := _FOR_PYTHON_TYPES.get(written):
        raise Invalid(f"unknown type {quote(written)}", f"Did you mean {quote(meant)}?")
    if written not in _TYPES:
        raise unknown("type", written, _TYPES)
    return _TYPES[written], written, is_optional
