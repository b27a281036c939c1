"""The base of every file's pydantic model, its field types, and `validate`.

`validate` is the one place where pydantic's errors become `Fault`s.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Annotated, Any, ClassVar, Literal, NoReturn, TypeVar, cast, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from enliven._config import values
from enliven._config.faults import Invalid, KeyPath, Report
from enliven._config.values import MAX_NUMBER, MAX_SECONDS, NUMBER, Range
from enliven._util.text import closest, quote

_NAME = {"type": ["string", "number"], "minLength": 1}
_POSITIVE = {"type": "number", "exclusiveMinimum": 0}
_TIME = rf"\s*{NUMBER}\s*([mM]?[sS]|sec|[mM]|min|[hH])?\s*"
_SECONDS = {"type": ["number", "string"], "minimum": 0, "maximum": MAX_SECONDS}
_ONE_TIME = _SECONDS | {"pattern": f"^{_TIME}$"}


def _name_as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [values.name(value)]


def _name_as_weights(value: object) -> object:
    if isinstance(value, list):
        raise Invalid("expected a state or weights, not a list", "Write {idle: 3, look: 1}.")
    if value == {}:
        raise Invalid("there are no states to choose from")
    return value if isinstance(value, dict) else {values.name(value): 1}


def _start(value: object) -> float | Range:
    return values.ranged(value, values.number)


def parsed_by(parse: Callable[[Any], Any]) -> PlainValidator:
    """Makes a parser from `values` a field's validator."""
    # Given a function with a second parameter, pydantic would fill that in.
    return PlainValidator(lambda value: parse(value))


def _as_json(value: Any) -> Any:
    if isinstance(value, Range):
        return str(value)
    return float(value) if isinstance(value, float) else value


class FrozenDict(dict[str, Any]):
    """A dict that refuses edits, which would be lost: a world compiles each vessel only once."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a vessel can't be changed: edit its model_dump(), and load that")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


_AS_JSON = PlainSerializer(_as_json)
_T = TypeVar("_T")

Name = Annotated[str, parsed_by(values.name), WithJsonSchema(_NAME)]
ByName = Annotated[dict[Name, _T], AfterValidator(FrozenDict)]
Names = Annotated[
    tuple[Name, ...],
    BeforeValidator(_name_as_list),
    WithJsonSchema({"anyOf": [_NAME, {"type": "array", "items": _NAME}]}),
]
ConditionText = Annotated[str, parsed_by(values.text), WithJsonSchema({"type": "string"})]
Boolean = Annotated[bool, parsed_by(values.boolean), WithJsonSchema({"type": "boolean"})]
Number = Annotated[float, parsed_by(values.number), WithJsonSchema({"type": "number"})]
Integer = Annotated[int, parsed_by(values.integer), WithJsonSchema({"type": "integer"})]
Positive = Annotated[float, parsed_by(values.positive), WithJsonSchema(_POSITIVE)]
Count = Annotated[int, parsed_by(values.count), WithJsonSchema({"type": "integer", "minimum": 1})]
Version = Annotated[int, parsed_by(values.version), WithJsonSchema({"const": 1})]
VesselVersion = Annotated[
    int,
    parsed_by(lambda it: values.version(it, values.VESSEL_FORMAT)),
    WithJsonSchema({"enum": [1, 2]}),
]
Stacks = Annotated[
    int,
    parsed_by(lambda it: values.integer(values.between(1, values.MAX_STACKS)(it))),
    WithJsonSchema({"type": "integer", "minimum": 1, "maximum": values.MAX_STACKS}),
]
Speed = Annotated[
    float,
    parsed_by(values.between(0, MAX_NUMBER)),
    WithJsonSchema({"type": "number", "minimum": 0}),
]
Strength = Annotated[
    float,
    parsed_by(values.between(0, 1)),
    WithJsonSchema({"type": "number", "minimum": 0, "maximum": 1}),
]
LevelOrComparison = Annotated[
    float | str,
    WithJsonSchema({"type": ["number", "string"], "pattern": rf"^\s*([<>]=?)?\s*{NUMBER}\s*$"}),
]
Seconds = Annotated[float, parsed_by(values.seconds), WithJsonSchema(_ONE_TIME)]
Length = Annotated[
    float | Range,
    parsed_by(values.length),
    _AS_JSON,
    WithJsonSchema(_SECONDS | {"pattern": rf"^{_TIME}(\.\.{_TIME})?$"}),
]
Window = Annotated[
    float | Range,
    parsed_by(values.window),
    _AS_JSON,
    WithJsonSchema(_SECONDS | {"pattern": rf"^{_TIME}(\.\.{_TIME})?$"}),
]
Start = Annotated[
    float | Range,
    parsed_by(_start),
    _AS_JSON,
    WithJsonSchema(
        {"type": ["number", "string"], "pattern": rf"^(min|max|{NUMBER}( *\.\. *{NUMBER})?)$"}
    ),
]
Lock = Annotated[
    bool | float | Literal["loop"],
    parsed_by(values.lock),
    _AS_JSON,
    WithJsonSchema({"anyOf": [{"enum": [True, False, "loop"]}, _ONE_TIME]}),
]
Queue = Annotated[
    bool | float,
    parsed_by(values.boolean_or_time),
    _AS_JSON,
    WithJsonSchema({"anyOf": [{"type": "boolean"}, _ONE_TIME]}),
]
Weights = Annotated[
    ByName[Positive],
    BeforeValidator(_name_as_weights),
    WithJsonSchema({"anyOf": [_NAME, {"type": "object", "additionalProperties": _POSITIVE}]}),
]
FreeData = Annotated[Any, parsed_by(values.free_data), WithJsonSchema({})]


class Model(BaseModel):
    """A mapping in a file. An unknown key is a fault, and a key with no value counts as absent."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        serialize_by_alias=True,
        defer_build=True,
    )
    _KEPT_IF_EMPTY: ClassVar[tuple[str, ...]] = ()
    """The keys whose validators are given `None` when they have no value."""

    @model_validator(mode="before")
    @classmethod
    def _empty_means_absent(cls, data: Any) -> Any:
        if data is None:
            return {}
        if isinstance(data, dict) and None in data.values():
            dropped = set(keys_in_files(cls)).difference(cls._KEPT_IF_EMPTY)
            return {key: it for key, it in data.items() if it is not None or key not in dropped}
        return data


_Model = TypeVar("_Model", bound=Model)

BLANK = "\ufffd"
"""The placeholder for a name. The report silences the faults that follow from it."""
_KEY_ITSELF = "[key]"
"""How pydantic ends the location of an error in a mapping's key, and not in its value."""


def keys_in_files(model: type[Model]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def validate(
    model: type[_Model],
    data: dict[str, Any],
    report: Report,
    placeholder: Callable[[KeyPath], object],
) -> _Model:
    """Reports each of pydantic's errors, and returns the model without the faulty values.

    So the caller can go on to check how the rest fits together, and all faults come at once.
    `placeholder` gives a valid value to put in place of a faulty one, or `None` to remove it. It
    must give one for each required field and for each item of a list.
    """
    while True:
        try:
            return model.model_validate(data)
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        edits: dict[KeyPath, object] = {}
        # Missing keys come last, since a misspelt key silences the one that it was meant to be.
        for error in sorted(errors, key=lambda it: it["type"] == "missing"):
            path = _path(data, error["loc"])
            _report_error(model, error, path, report)
            if error["type"] == "extra_forbidden":
                meant = closest(str(path[-1]), _keys_at(model, path[:-1]))
                if meant is not None and meant not in reduce(getitem, path[:-1], cast(Any, data)):
                    report.mark_unreadable((*path[:-1], meant))
            if error["loc"][len(path) :] == (_KEY_ITSELF,):
                edits[path] = None
            else:
                edits.setdefault(path, placeholder(path))
        for path in edits:
            report.mark_unreadable(path)
        data = _edited(data, edits)


def _report_error(
    model: type[Model], error: Mapping[str, Any], path: KeyPath, report: Report
) -> None:
    kind, found = error["type"], values.describe(error["input"])
    fault = error.get("ctx", {}).get("error")
    if isinstance(fault, Invalid):
        report.error(path, fault.cause, fault.fix)
    elif kind == "extra_forbidden":
        keys = _keys_at(model, path[:-1])
        if str(path[-1])[:1].isdigit() and error["input"] is None:
            fix = "Write decimals with a point: between braces, a comma starts a new key."
            report.error(path, f"unknown key {quote(str(path[-1]))}", fix)
        elif " " in (key := str(path[-1])) and error["input"] is None and not closest(key, keys):
            fix = "Put the whole text in quotes: between braces, a comma starts a new key."
            report.error(path, f"unknown key {quote(key)}", fix)
        else:
            report.unknown(path, "key", key, keys)
    elif kind == "missing":
        report.error(path, f"the required key {quote(str(error['loc'][-1]))} is missing")
    elif kind in ("dict_type", "model_type"):
        keys = _keys_at(model, path)[:2] if kind == "model_type" else ["name"]
        example = ", ".join(f"{key}: …" for key in keys)
        report.error(path, f"expected a mapping, not {found}", f"Write {{{example}}}.")
    elif kind == "tuple_type":
        report.error(path, f"expected a list, not {found}", 'Start each entry with "- ".')
    else:
        report.error(path, error["msg"])


def _path(data: Any, location: KeyPath) -> KeyPath:
    """Cuts off what pydantic adds, such as an index into the list that a lone value stands for."""
    for depth, key in enumerate(location):
        if isinstance(data, list) and isinstance(key, int):
            data = data[key]
        elif not isinstance(data, dict) or isinstance(key, int):
            return location[:depth]
        elif key in data:
            data = data[key]
        else:
            return location[: depth if key == _KEY_ITSELF else depth + 1]
    return location


def _keys_at(model: type[Model], path: KeyPath) -> list[str]:
    """The keys of the nested model that `path` leads to."""
    while path:
        fields = dict(zip(keys_in_files(model), model.model_fields.values(), strict=True))
        model, depth = next(_nested_models(fields[str(path[0])].annotation))
        path = path[1 + depth :]
    return keys_in_files(model)


def _nested_models(annotation: Any, depth: int = 0) -> Iterator[tuple[type[Model], int]]:
    """Each model in a field's type, and how many dicts and tuples it is inside."""
    if isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation, depth
    for argument in get_args(annotation):
        yield from _nested_models(argument, depth + (get_origin(annotation) in (dict, tuple)))


def _edited(node: Any, edits: Mapping[KeyPath, object]) -> Any:
    """A copy with values replaced, or removed for `None`. Aliases may share the original."""
    by_key: dict[Any, dict[KeyPath, object]] = {}
    for path, value in edits.items():
        by_key.setdefault(path[0], {})[path[1:]] = value
    copy = node.copy()
    for key, inner in by_key.items():
        if () not in inner:
            copy[key] = _edited(node[key], inner)
        elif inner[()] is None:
            del copy[key]
        else:
            copy[key] = inner[()]
    return copy
