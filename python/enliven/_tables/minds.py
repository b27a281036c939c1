"""Checks a utility mind, and compiles it to a table of options."""

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import yaml

from enliven._builtin import MINDS
from enliven._config import values
from enliven._config.faults import Fault, Invalid, KeyPath, Report, VesselError
from enliven._config.files import read_source
from enliven._config.yaml_document import LOADER
from enliven._skills.arguments import loosely
from enliven._skills.skill import GoneSkill, Skill
from enliven._tables.builtin import BUILT_IN, OPTIONAL
from enliven._tables.expressions import FALSE, TRUE, Scope, all_of, check_text, unknown
from enliven._tables.facts import COLLECTIONS, Code, Type, Value, text_value
from enliven._tables.parameters import Parameter, parameters_of
from enliven._tables.reader import Reader, depth_of, issue_faults, names, raise_errors
from enliven._tables.recipes import Recipe, self_contained
from enliven._tables.small_talk import SmallTalk
from enliven._util.text import quote, shortened, suggest

BUILT_IN_MINDS: dict[str, dict[str, Any]] = {
    name: yaml.load(path.read_bytes(), LOADER) for name, path in MINDS.items()
}
EXPECTED = "a mind is a mapping with options"

_KEYS = ("extends", "options", "weights", "look_again", "conversations", "to_strangers", "names")
_CHOICE_KEYS = ("with", "score", "extra")
_BODIES = ("do", "options", "include")
_OPTION_KEYS = ("when", "for", "pick", "priority", *_BODIES, *_CHOICE_KEYS)
_PICKS = ("each", "first", "random", "near")
_MOST_OPTIONS, _MOST_MINDS, _MOST_NESTED, _MOST_LOOPS = 2000, 32, 8, 3
_DEEPEST = 124
_SHORTEST_INTERVAL = 0.25
_TARGETS = {
    **dict.fromkeys(("being", "listener", "partner"), ("a being", ("beings", "happenings"))),
    **dict.fromkeys(
        ("thing", "food", "drink", "usable", "portable", "resource"),
        ("a thing", ("things", "inventory")),
    ),
    "carried": ("a thing that is carried", ("inventory",)),
}
"""For a type of argument: what it names, and the collections that can hold that."""
_weight = values.between(0, 1e6)
_BUILT_IN_SKILLS = {loosely(it.name): it for it in (*BUILT_IN, *OPTIONAL.values())}

_Tiers: TypeAlias = dict[int, list[dict[str, Any]]]
"""Branches by their priority."""


class Written(NamedTuple):
    """A mind's data, and where its faults are reported."""

    data: object
    reader: Reader
    path: KeyPath = ()


def read_mind(source: str | os.PathLike[str] | Mapping[str, Any]) -> dict[str, Any]:
    """A mind as JSON data, from a file, a built-in's name or Python data. Raises `VesselError`.

    Which skills and other minds there are depends on the scene, so those names aren't checked.
    """
    if isinstance(source, str) and source in BUILT_IN_MINDS:
        source = BUILT_IN_MINDS[source]
    elif isinstance(source, str) and source.isidentifier() and not os.path.lexists(source):
        fix = "Use RandomMind()." if source == "random" else suggest(source, BUILT_IN_MINDS)
        cause = "there is no such file or built-in table"
        raise VesselError([Fault("error", shortened(source), None, "", cause, fix)])
    data, _, report = read_source(source, EXPECTED)
    reader = check_mind(data, report)
    issue_faults(report)
    return self_contained(data, reader)


def check_mind(data: dict[str, Any], report: Report) -> Reader:
    """Reports what can be found with no scene."""
    reader = Reader(report, ())
    MindCompiler({}, None).table(Written(data, reader))
    return reader


def compiled_mind(
    source: dict[str, Any],
    *,
    library: Mapping[str, dict[str, Any]],
    skills: Sequence[Recipe | Skill],
    weights: Mapping[str, float] = MappingProxyType({}),
    declared: frozenset[str] = frozenset(),
    file: Path | None = None,
) -> dict[str, Any]:
    """The mind as the engine reads it. It may be shared, so it must not be changed.

    `library` has the minds that it may extend or include, and `weights` multiply its own. Raises
    `VesselError`, with lines if the source is from a `file` that still has such faults.
    """
    name = next((key for key, it in BUILT_IN_MINDS.items() if it == source), None)
    is_usual = not weights and list(skills[: len(BUILT_IN)]) == BUILT_IN
    is_usual &= all(loosely(it.name) != "buy" for it in skills)
    if name and is_usual and all(library.get(key, it) == it for key, it in BUILT_IN_MINDS.items()):
        return _built_in_table(name)
    try:
        return _table_of(json.dumps([source, dict(library), dict(weights)]), (*skills,), declared)
    except VesselError:
        if file is None or not file.is_file():
            raise
        try:
            data, _, report = read_source(file, EXPECTED)
            _table(data, library, skills, weights, declared, report)
        except VesselError as with_lines:
            raise with_lines from None
        raise


@lru_cache
def _built_in_table(name: str) -> dict[str, Any]:
    return _table(BUILT_IN_MINDS[name], {}, BUILT_IN, {}, frozenset(), Report())


@lru_cache(maxsize=32)  # Each restore, and each being that is imported, brings its mind again.
def _table_of(
    text: str, skills: tuple[Recipe | Skill, ...], declared: frozenset[str]
) -> dict[str, Any]:
    source, library, weights = json.loads(text)
    return _table(source, library, skills, weights, declared, Report())


def _table(
    source: dict[str, Any],
    library: Mapping[str, dict[str, Any]],
    skills: Sequence[Recipe | Skill],
    weights: Mapping[str, float],
    declared: frozenset[str],
    report: Report,
) -> dict[str, Any]:
    reader = Reader(report)
    others = {name: Written(it, reader, ("minds", name)) for name, it in library.items()}
    table = MindCompiler(others, skills, declared).table(Written(source, reader), weights)
    raise_errors(reader.report)
    return table


class _TooLarge(Exception):
    """Ends the compiling of a mind that has passed a limit."""


@dataclass(frozen=True)
class _Context:
    """What an option takes from the mind and the groups that it is in."""

    reader: Reader
    scope: Scope
    weights: Mapping[str, float]
    """By the loose spelling of skills' names."""
    within: tuple[str, ...] = ()
    """The minds that have been extended or included on the way here."""
    is_built_in: bool = False
    over: Sequence[str] = ()
    """The collections that its target comes from."""
    priority: int = 0
    groups: int = 0
    loops: int = 0


class MindCompiler:
    """Compiles minds for one scene's skills, or checks them for any scene if those are `None`."""

    def __init__(
        self,
        library: Mapping[str, Written],
        skills: Sequence[Recipe | Skill] | None,
        declared: frozenset[str] = frozenset(),
    ) -> None:
        self._library, self._declared, self._has_scene = library, declared, skills is not None
        self._skills = [*_BUILT_IN_SKILLS.values()] if skills is None else skills
        self._places = {loosely(it.name): index for index, it in enumerate(self._skills)}
        self._options = self._size = self._line_size = 0
        self._line: Code = None
        self._look_again: list[float] = []

    def table(
        self,
        mind: Written,
        weights: Mapping[str, float] = MappingProxyType({}),
        name: str | None = None,
    ) -> dict[str, Any]:
        reader, self._options, self._size, self._look_again = mind.reader, 0, 0, []
        scaled = self._weights(reader, ("weights",), dict(weights))
        context = _Context(reader, Scope(), scaled, within=() if name is None else (name,))
        try:
            self._line = self._small_talk(mind, context)
            self._line_size = len(json.dumps(self._line))
            tiers = self._mind(mind, context)
        except _TooLarge as limit:
            reader.report.error(mind.path, f"with all that it extends and includes, {limit}")
            return {"tiers": []}
        table: dict[str, Any] = {"tiers": [tiers[it] for it in sorted(tiers, reverse=True)]}
        if self._look_again:
            table["look_again"] = min(self._look_again)
        if depth_of(table) > _DEEPEST:
            cause = "its options and their expressions are nested too deeply"
            reader.report.error(mind.path, cause, "Make them simpler.")
        return table

    def _find(self, name: str) -> Written | None:
        if name not in self._library and name in BUILT_IN_MINDS:
            return Written(BUILT_IN_MINDS[name], Reader(Report(name)))
        return self._library.get(name)

    def _named(self, context: _Context, path: KeyPath, given: object) -> tuple[str, Written] | None:
        """The mind that is extended or included."""
        reader = context.reader
        if not (name := reader.parsed(path, given, values.name, "")):
            return None
        if name in context.within:
            circle = " → ".join(map(quote, [*context.within[context.within.index(name) :], name]))
            reader.report.error(path, f"minds extend or include each other in a circle: {circle}")
            return None
        if len(context.within) >= _MOST_MINDS:
            raise _TooLarge(f"it has more minds than the limit of {_MOST_MINDS}")
        if (found := self._find(name)) is None:
            if self._has_scene:
                reader.report.unknown(path, "mind", name, {**BUILT_IN_MINDS, **self._library})
            return None
        return name, found

    def _entered(self, mind: Written, outer: _Context) -> tuple[dict[str, Any], _Context]:
        """A mind's keys, and the context for its own options."""
        data = mind.reader.mapping(mind.path, mind.data, _KEYS)
        is_built_in = mind.data in BUILT_IN_MINDS.values()
        own = mind.reader.names((*mind.path, "names"), data.get("names"))
        declared = frozenset() if is_built_in else self._declared.union(own)

        def uses(name: str) -> bool:
            if self._has_scene and not is_built_in and not self._is_known(name):
                raise unknown("skill", name, [it.name for it in self._skills])
            return outer.weights.get(loosely(name), 1) > 0

        is_checked = self._has_scene and not is_built_in
        skills = (*(it.name for it in self._skills), *OPTIONAL) if is_checked else None
        scope = replace(
            outer.scope, declared=declared, skills=skills, uses=uses, line=self._use_line
        )
        return data, replace(outer, reader=mind.reader, scope=scope, is_built_in=is_built_in)

    def _small_talk(self, mind: Written, context: _Context) -> Code:
        talk, pending, seen = SmallTalk(), [mind], set()
        for it in pending:
            data, inner = self._entered(it, context)
            talk.add(it.reader, it.path, data, replace(inner.scope, line=None))
            for name in (data.get("extends"), *_included(data)):
                if isinstance(name, str) and name not in seen and (found := self._find(name)):
                    seen.add(name)
                    pending += [found] if found.data is not mind.data else []
            if len(seen) > _MOST_MINDS:
                raise _TooLarge(f"it has more minds than the limit of {_MOST_MINDS}")
        return talk.line()

    def _use_line(self) -> Code:
        self._spend(self._line_size)
        return self._line

    def _spend(self, size: int) -> None:
        self._size += size
        if self._size > values.MAX_BYTES:
            raise _TooLarge("it is larger than the limit of 4 MB")

    def _weights(self, reader: Reader, path: KeyPath, given: object) -> dict[str, float]:
        found = {}
        for name, weight in reader.mapping(path, given).items():
            self._place(reader, (*path, name), name)
            found[loosely(name)] = reader.parsed((*path, name), weight, _weight, 1.0)
        return found

    def _place(self, reader: Reader, path: KeyPath, name: str) -> int | None:
        if self._has_scene and not self._is_known(name):
            reader.report.unknown(path, "skill", name, [it.name for it in self._skills])
        return self._places.get(loosely(name))

    def _is_known(self, skill: str) -> bool:
        """A mind may name an optional skill that the scene has yet to offer."""
        return loosely(skill) in self._places or loosely(skill) in _BUILT_IN_SKILLS

    def _mind(self, mind: Written, outer: _Context) -> _Tiers:
        chain: list[tuple[Written, tuple[str, ...]]] = []
        own: dict[str, float] = {}
        within = outer.within
        while True:
            chain.append((mind, within))
            data, context = self._entered(mind, replace(outer, within=within))
            own = self._weights(mind.reader, (*mind.path, "weights"), data.get("weights")) | own
            where = (*mind.path, "look_again")
            if seconds := mind.reader.parsed(where, data.get("look_again"), _interval, 0.0):
                self._look_again.append(seconds)
            if not data.keys() & {"options", "extends"} and not mind.reader.report.has_error(
                *mind.path
            ):
                mind.reader.report.error(
                    mind.path, "a mind needs options, or a mind that it extends"
                )
            if (base := self._named(context, (*mind.path, "extends"), data.get("extends"))) is None:
                break
            within, mind = (*within, base[0]), base[1]
        weights = {it: own.get(it, 1) * outer.weights.get(it, 1) for it in (*own, *outer.weights)}
        tiers: _Tiers = {}
        for mind, within in reversed(chain):
            data, context = self._entered(mind, replace(outer, weights=weights, within=within))
            _extend(tiers, self._group(context, (*mind.path, "options"), data.get("options")))
        return tiers

    def _group(self, context: _Context, path: KeyPath, given: object) -> _Tiers:
        tiers: _Tiers = {}
        for where, written in context.reader.items(path, given):
            _extend(tiers, self._option(context, where, written))
        return tiers

    def _option(self, outer: _Context, path: KeyPath, written: object) -> _Tiers:
        reader, report = outer.reader, outer.reader.report
        self._options += 1
        if self._options > _MOST_OPTIONS:
            raise _TooLarge(f"it has more options than the limit of {_MOST_OPTIONS:,}")
        data = reader.mapping(path, written, _OPTION_KEYS)
        reader.check_not_empty(path, written, "when")
        self._spend(sum(len(str(it)) for key, it in data.items() if key != "options"))
        over = reader.parsed((*path, "for"), data.get("for"), _collections, list[str]())
        pick = reader.parsed((*path, "pick"), data.get("pick"), _pick, "each")
        if "pick" in data and "for" not in data and report.readable(*path, "for"):
            report.error((*path, "pick"), "there is nothing to pick from", 'Add a "for".')
        has_targets = "for" in data or not report.readable(*path, "for")
        context = replace(
            outer,
            scope=outer.scope.over(over or COLLECTIONS) if has_targets else outer.scope,
            priority=reader.parsed(
                (*path, "priority"), data.get("priority"), values.integer, outer.priority
            ),
            over=over if has_targets else outer.over,
            groups=outer.groups + 1,
            loops=outer.loops + (bool(over) and pick == "each"),
        )
        if context.groups > _MOST_NESTED:
            raise _TooLarge(f"its options are nested deeper than the limit of {_MOST_NESTED}")
        if context.loops > _MOST_LOOPS:
            raise _TooLarge(f'it has more than {_MOST_LOOPS} of "for" inside one another')
        guard, filter = reader.conditions((*path, "when"), data.get("when"), context.scope)
        if not over:
            guard, filter = all_of([*_conjuncts(guard), *_conjuncts(filter)]), TRUE
        bodies = self._bodies(context, path, data)
        if FALSE in (guard, filter):
            return {}
        head = {
            "guard": None if guard == TRUE else guard,
            "over": over,
            "filter": None if filter == TRUE else filter,
            "pick": pick,
        }
        if len(bodies) > 1:
            self._spend(len(json.dumps(head)) * len(bodies))
        return {priority: [head | {"body": it}] for priority, it in bodies.items()}

    def _bodies(self, context: _Context, path: KeyPath, data: dict[str, Any]) -> dict[int, Any]:
        """A group is repeated for each priority that its options have."""
        report = context.reader.report
        if sum(it in data for it in _BODIES) != 1:
            if data.keys() & _BODIES or not report.has_error(*path):
                report.error(path, "an option has exactly one of do, options and include")
            return {}
        if "do" in data:
            choice = self._choice(context, path, data)
            return {context.priority: {"choice": choice}} if choice else {}
        for key in filter(data.__contains__, _CHOICE_KEYS):
            report.error((*path, key), f'{key} goes with "do"', "Move it to an inner option.")
        tiers: _Tiers = {}
        if "options" in data:
            tiers = self._group(context, (*path, "options"), data["options"])
        elif found := self._named(context, (*path, "include"), data["include"]):
            tiers = self._mind(found[1], replace(context, within=(*context.within, found[0])))
        return {priority: {"group": it} for priority, it in tiers.items()}

    def _choice(
        self, context: _Context, path: KeyPath, data: dict[str, Any]
    ) -> dict[str, Any] | None:
        reader = context.reader
        name = reader.parsed((*path, "do"), data["do"], values.name, "")
        extra = reader.parsed((*path, "extra"), data.get("extra"), values.boolean, False)
        score = reader.expression(
            (*path, "score"), data.get("score", 1), context.scope, Type.NUMBER
        )
        reader.check_range((*path, "score"), score, 0, values.MAX_NUMBER)
        given = reader.mapping((*path, "with"), data.get("with"))
        if name == "nothing":
            if given or extra:
                reader.report.error(path, "doing nothing takes no arguments, and can't be extra")
            return {"skill": None, "arguments": [], "score": score.code, "extra": False}
        if name == "schedule" and (context.is_built_in or name not in self._places):
            if given:
                reader.report.error((*path, "with"), "a schedule's call has its own arguments")
            choice = {"skill": None, "arguments": [], "score": score.code, "extra": extra}
            return choice | {"scheduled": True}
        if context.is_built_in:
            # The game's own skill of that name may take other arguments, and refuse the call.
            place, skill = self._places.get(loosely(name)), _BUILT_IN_SKILLS[loosely(name)]
            arguments = self._arguments(context, path, skill, given)
        elif name and (place := self._place(reader, (*path, "do"), name)) is not None:
            if isinstance(self._skills[place], GoneSkill):
                return None
            arguments = self._arguments(context, path, self._skills[place], given)
        else:
            with reader.report.at((*path, "with")):
                values.free_data(given)
            return None
        if place is None or not (weight := context.weights.get(loosely(name), 1)):
            return None
        return {
            "skill": place,
            "arguments": arguments,
            "score": _scaled(score.code, weight),
            "extra": extra,
        }

    def _arguments(
        self, context: _Context, path: KeyPath, skill: Recipe | Skill, given: dict[str, Any]
    ) -> list[list[Any]]:
        reader, report = context.reader, context.reader.report
        parameters = {it.name: it for it in parameters_of(skill.arguments)}
        ids = [it.name for it in parameters.values() if _is_id(it, skill)]
        found = {}
        for name, written in given.items():
            if name in parameters:
                where, is_id = (*path, "with", name), name in ids
                found[name] = _argument(context, where, parameters[name], written, is_id).code
            elif self._has_scene:
                report.unknown((*path, "with", name), "argument", name, parameters)
            else:
                with reader.report.at((*path, "with", name)):
                    values.free_data(written)
        if "target" in context.scope.subjects and ids and ids[0] not in found:
            found[ids[0]] = {"subject": "target"}
        if self._has_scene and not context.is_built_in and isinstance(skill, Recipe):
            for name in (it for it in ids if found.get(it) == {"subject": "target"}):
                _check_target(context, (*path, "do"), skill, parameters[name])
        for name, it in parameters.items():
            is_missing = it.required and name not in found
            if is_missing and self._has_scene and not report.has_error(*path, "with"):
                fix = 'Give it under "with"' + (', or add a "for".' if name in ids[:1] else ".")
                report.error((*path, "do"), f"{skill.name} needs the argument {quote(name)}", fix)
        return [[name, found[name]] for name in parameters if name in found]


def _check_target(context: _Context, path: KeyPath, skill: Recipe, parameter: Parameter) -> None:
    """Warns if the skill would refuse whatever the option's `for` gives it."""
    what, fit = _TARGETS.get(_sought(skill, parameter), ("", COLLECTIONS))
    if context.over and not any(it in fit for it in context.over):
        cause = f"{skill.name} needs {what}, but the option is for {' and '.join(context.over)}"
        choices = [it for it in fit if it != "happenings"]
        written = choices[0] if len(choices) == 1 else f"[{', '.join(choices)}]"
        context.reader.report.warn(path, cause, f'Did you mean "for: {written}"?')


def _sought(skill: Recipe, parameter: Parameter) -> str:
    """What the argument must name: by its type, or by the first `find` that always runs."""
    if parameter.name in skill.sought:
        return skill.sought[parameter.name]
    for step in (it for it in skill.steps if isinstance(it, dict) and "if" not in it):
        find = step.get("find")
        if isinstance(find, dict) and find.get("what") in (parameter.name, parameter.subject):
            return str(find.get("as"))
    return "anything"


def _is_id(parameter: Parameter, skill: Recipe | Skill) -> bool:
    """Whether it names a being or thing, unlike a note's key or a style."""
    if isinstance(skill, Recipe) and parameter.name in skill.sought:
        return True
    return parameter.subject is not None and (
        parameter.position or parameter.subject != parameter.name or parameter.name == "target"
    )


def _argument(
    context: _Context, path: KeyPath, parameter: Parameter, given: object, is_id: bool
) -> Value:
    reader, scope, type = context.reader, context.scope, parameter.type
    is_word = isinstance(given, str) and given.isidentifier()
    if parameter.name == "itemId" and is_word and given not in ("me", "partner", "target"):
        return text_value(str(given))  # It may be a kind.
    if is_id:
        return reader.expression(path, given, scope, Type.ENTITY | (type & Type.POSITION))
    if type & Type.TEXT and not type & Type.DATA:
        value = reader.template(path, given, scope, type)
        with reader.report.at(path):
            check_text(value, parameter.texts)
            if parameter.text and any(len(it) > parameter.text for it in value.texts or ()):
                raise Invalid(f"it is longer than the limit of {parameter.text} characters")
        return value
    wanted = Type.ANY if type & Type.DATA else type
    value = reader.expression(path, given, scope, wanted, is_time=parameter.is_time)
    if parameter.number:
        reader.check_range(path, value, *parameter.number)
    if type == Type.BOOLEAN and value.type & ~Type.BOOLEAN:
        return Value({"not": {"not": value.code}}, type)
    return value


def _scaled(score: Code, weight: float) -> Code:
    if weight == 1:
        return score
    if isinstance(score, dict) and "number" in score:
        return {"number": score["number"] * weight}
    return {"multiply": [score, {"number": weight}]}


def _conjuncts(code: Code) -> list[Code]:
    return list(code["all"]) if isinstance(code, dict) and "all" in code else [code]


def _extend(tiers: _Tiers, more: _Tiers) -> None:
    for priority, branches in more.items():
        tiers.setdefault(priority, []).extend(branches)


def _included(group: Mapping[str, Any]) -> Iterator[object]:
    options = group.get("options")
    for it in options if isinstance(options, list) else ():
        if isinstance(it, dict):
            yield it.get("include")
            yield from _included(it)


def _member(kind: str, name: str, known: Collection[str]) -> str:
    if name not in known:
        raise unknown(kind, name, known)
    return name


def _collections(given: object) -> list[str]:
    if not (found := dict.fromkeys(names(given))):
        raise Invalid("the list is empty", f"Choose from {', '.join(COLLECTIONS)}.")
    return [_member("collection", it, COLLECTIONS) for it in found]


def _interval(given: object) -> float:
    if (seconds := values.seconds(given)) < _SHORTEST_INTERVAL:
        raise Invalid(f"it must be at least {_SHORTEST_INTERVAL} s")
    return seconds


def _pick(given: object) -> str:
    return _member("way to pick", values.name(given), _PICKS)
