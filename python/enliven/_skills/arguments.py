"""The types of skills' arguments, and lenient parsing of the arguments that a model gives."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from enliven._config.values import MAX_SECONDS
from enliven._memory.arguments import json_text
from enliven._skills.positions import Position
from enliven._skills.steps import Refusal
from enliven._util import json_data
from enliven._util.text import printable, quote, suggest

LONGEST_NAME = 100
LONGEST_TEXT = 500
"""In characters, and so the most that a being can say at once."""
_LONGEST_JSON = 20_000
_DEEPEST = 128
_Model = TypeVar("_Model", bound=BaseModel)


def is_name(name: str) -> bool:
    """Whether it is safe in a prompt unquoted, and a model can repeat it exactly."""
    return 0 < len(name) <= LONGEST_NAME and name == name.strip() == printable(name)


def loosely(name: str) -> str:
    """A normalised name, which is the same for `moveTo`, `move_to` and `Move to`."""
    return re.sub(r"[\s_-]", "", name).casefold()


def _no_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def _text(value: object) -> object:
    if isinstance(value, str):
        return json_data.valid_unicode(value).strip()
    return str(value) if type(value) is int and abs(value) < 10**18 else value


def json_copy(value: object, what: str) -> Any:
    """What a snapshot would give back. Raises `TypeError` or `ValueError` if it can't hold it."""
    if value is None:
        return None
    copy = json.loads(json_text(value, what))
    if sum(1 for _ in json_data.levels(copy)) > _DEEPEST:
        raise ValueError(f"{what} is nested deeper than the limit of {_DEEPEST} levels")
    return copy


def _data(value: object) -> Any:
    try:
        text = json_text(value, "it")
    except (TypeError, ValueError):
        text = None
    if text is None or len(text) > 2000 or text.count("[") + text.count("{") > 100:
        raise ValueError("Input should be plain JSON of at most 2,000 characters and 100 brackets")
    return json.loads(text)


_NUMBER = BeforeValidator(_no_bool)
Number = Annotated[float, Field(ge=-1e6, le=1e6, allow_inf_nan=False), _NUMBER]
Metres = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False), _NUMBER]
Amount = Annotated[float, Field(gt=0, le=1e6, allow_inf_nan=False), _NUMBER]
Seconds = Annotated[float, Field(gt=0, le=MAX_SECONDS, allow_inf_nan=False), _NUMBER]
Id = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME), BeforeValidator(_text)]
Text = Annotated[str, Field(min_length=1, max_length=LONGEST_TEXT), BeforeValidator(_text)]
Data = Annotated[Any, AfterValidator(_data)]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Point(Arguments):
    x: Number
    y: Number
    z: Number | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_any_form(cls, value: object) -> object:
        if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
            value = _decoded(value)
        if isinstance(value, np.ndarray):
            value = value.tolist()
        if isinstance(value, list | tuple) and len(value) in (2, 3):
            return dict(zip("xyz", value, strict=False))
        if isinstance(value, Mapping):
            return {str(key).lower(): it for key, it in value.items()}
        return value

    @property
    def position(self) -> Position:
        return (self.x, self.y) if self.z is None else (self.x, self.y, self.z)


Target = Annotated[Point | Id, Field(union_mode="left_to_right")]


def _decoded(text: str) -> object:
    if len(text) > _LONGEST_JSON:
        raise ValueError(f"it is longer than {_LONGEST_JSON:,} characters")
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def choices(annotation: object) -> list[str]:
    """The texts that a field's `Literal`s allow."""
    if get_origin(annotation) is Literal:
        return [it for it in get_args(annotation) if isinstance(it, str)]
    is_union = get_origin(annotation) not in (list, tuple, set, dict)
    return [it for part in get_args(annotation) if is_union for it in choices(part)]


@cache
def _fields(model: type[BaseModel]) -> dict[str, tuple[str, bool, dict[str, str]]]:
    """By each spelling: the key, whether it is required, and its choices by loose spelling."""
    found = {}
    for name, field in model.model_fields.items():
        alias = field.validation_alias if isinstance(field.validation_alias, str) else None
        key, allowed = alias or name, {loosely(it): it for it in choices(field.annotation)}
        found[key] = found[loosely(key)] = key, field.is_required(), allowed
    return found


def _bad(message: str) -> Refusal:
    return Refusal("bad_arguments", message)


def parse(model: type[_Model], given: object) -> _Model:
    """Validates a call's arguments. Whatever is wrong, it raises `Refusal`."""
    try:
        return model.model_validate(tidied(model, given))
    except ValidationError as failure:
        raise _bad(_explained(failure.errors(include_url=False))) from None


def tidied(model: type[BaseModel], given: object) -> dict[str, Any]:
    """The arguments, spelt as the pydantic model spells them and without optional nulls."""
    if isinstance(given, str):
        try:
            given = _decoded(given) if given.strip() else None
        except ValueError as error:
            raise _bad(f"The arguments are not whole, valid JSON: {error}.") from None
    if given is not None and not isinstance(given, Mapping):
        raise _bad("The arguments must be a JSON object.")
    fields, data = _fields(model), {}
    for spelling, value in (given or {}).items():
        known = fields.get(spelling) or fields.get(loosely(str(spelling)[:LONGEST_NAME]))
        if known is None:
            if value is None:
                continue
            fix = suggest(str(spelling), dict.fromkeys(it[0] for it in fields.values())) or ""
            raise _bad(f"There is no argument {quote(str(spelling))}. {fix}".strip())
        key, required, allowed = known
        if allowed and isinstance(value, str):
            value = allowed.get(loosely(value[:LONGEST_NAME]), value)
        if value is not None or required:
            if key in data:
                raise _bad(f"The argument {quote(key)} is given twice.")
            data[key] = value
    return data


def source_to_save(arguments: BaseModel, source: dict[str, Any] | None) -> dict[str, Any] | None:
    """The data that a restore needs to rebuild the arguments, or `None` if their dump will do.

    A dump may not round-trip if the game's model has validators, or excluded or computed fields.
    Then `source`, from which they were parsed, is used.
    """
    usable = []
    for data in (arguments.model_dump(mode="json", by_alias=True, warnings=False), source):
        with suppress(TypeError, ValueError):
            copy = json_copy(data, "the arguments")
            again = type(arguments).model_validate(copy, by_name=True)
            usable.append(copy if data is source else None)
            if again == arguments:
                return usable[-1]
    if not usable:
        raise _bad("The arguments must be plain, finite JSON that their model accepts.")
    return usable[0]


def _explained(errors: list[Any]) -> str:
    first = errors[0]
    if not first["loc"]:
        return printable(f"{first['msg'].removeprefix('Value error, ')}.")[:300]
    key, value = str(first["loc"][0]), first["input"]
    if first["type"] == "missing" and len(first["loc"]) == 1:
        return f"The argument {quote(key)} is missing."
    if any("Point" in str(it["loc"][1:2]) for it in errors if it["loc"][:1] == first["loc"][:1]):
        others = [it for it in errors if it["loc"][0] == key and "Point" not in str(it["loc"][1:])]
        expected = others[0].get("ctx", {}).get("expected", "an id") if others else "an id"
        return f'{quote(key)} should be {expected}, or a position such as {{"x": 3, "y": 4}}.'
    cause = (
        first["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix("String ")
    )
    shown = f", not {quote(value)}" if isinstance(value, str) else ""
    place = quote(".".join(map(str, first["loc"])))
    return printable(f"{place} {cause.partition(', unable')[0][:200]}{shown}.")
