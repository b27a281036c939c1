"""Reads a machine's file or data, and checks it."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, Field

from enliven._builtin import MACHINES
from enliven._config import values
from enliven._config.faults import Invalid, KeyPath, Report, VesselError
from enliven._config.files import read_source
from enliven._config.models import BLANK, Boolean, Model, parsed_by, validate
from enliven._config.values import MAX_ENTRIES
from enliven._fsm.config import (
    FORMAT,
    ORIGINS,
    PLAYER,
    Behaviour,
    MachineConfig,
    Transition,
    default_origins,
    is_fact,
    rounded,
)
from enliven._fsm.expressions import CONSTANTS, Expression, expression_of
from enliven._util.text import closest, quote, suggest
from enliven._vessel.conditions import KEYWORDS

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

MOST_CONDITIONS = 64
_MOST_STEPS, _MOST_LINES, _LONGEST_LINE = 8, 64, 400
_LONGEST_TEXT = 1000
_SUBJECTS = ("player", "npc", "quest")
_RESERVED = (*_SUBJECTS, *CONSTANTS, *KEYWORDS, "if", "else", "in")
_OTHER_PLACEHOLDER = re.compile(
    r"\$?[{<\[%]+ ?(?:player|user)(?:[_. ]?name)? ?[}>\]%]+|\$(?:player\w*|user|name)\b", re.I
)
"""The player's name as other tools write it."""
_SENTENCE_ENDS = tuple(".!?…\"'”)*")


def load_machine_config(config: ConfigSource) -> MachineConfig:
    """Reads a file, a built-in machine by name, or Python data."""
    config = MACHINES.get(config, config) if isinstance(config, str) else config
    entries, _, report = read_source(config, "a machine is a mapping with initialState and states")
    return machine_config_of(entries, report)


def machine_config_of(data: dict[str, Any], report: Report) -> MachineConfig:
    """Checks what `read_source` gave, and raises `VesselError` with every fault at once."""
    file = validate(_MachineFile, data, report, _placeholder)
    _check(file, report)
    if report.failed or file.initial is None:
        raise VesselError(report.in_order())
    states = {name: _transitions(it) for name, it in file.states.items()}
    _check_cycles(states, report)
    if report.failed:
        raise VesselError(report.in_order())
    _warn_of_unreachable(file.initial, states, report)
    for path, written in _behaviours_in(data):
        _warn_of_placeholders(written, path, report)
        _warn_of_split_lines(written.get("lines"), (*path, "lines"), report)
    return MachineConfig(
        initial=file.initial,
        states=states,
        behaviours={name: _behaviour(it) for name, it in file.states.items()},
        warnings=report.in_order(),
        variables=file.variables,
        defaults=_behaviour(file),
        quest=file.quest,
    )


def _format(value: object) -> int:
    """Takes formats 1 and 2. A newer one gets the same fault as a vessel's."""
    return FORMAT if values.count(value) == FORMAT else values.version(value)


def _short(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        raise Invalid(f"it has {len(text):,} characters, past the limit of {_LONGEST_TEXT:,}")
    return text


def _name(value: object) -> str:
    return _short(values.name(value))


def _description(value: object) -> str | None:
    if not isinstance(value, str | None):
        fix = "Put it in quotes, if it has a colon or a bracket."
        raise Invalid(f"expected a sentence, not {values.describe(value)}", fix)
    text = _short(" ".join((value or "").split()))
    if values.UNFIT_FOR_NAMES.search(text):
        raise Invalid(f"the description {quote(text)} has a control character")
    return text or None


def _line(value: object) -> str:
    if not (text := _description(value)) or len(text) > _LONGEST_LINE:
        raise Invalid(f"a line must have 1 to {_LONGEST_LINE} characters")
    return text


def _sentence(value: object) -> str:
    if not (text := _description(value)):
        raise Invalid("this is empty")
    return text


def _word(value: object) -> str:
    """A name that an expression can read."""
    if not (name := _name(value)).isidentifier():
        fix = "Use letters, digits and underscores, and begin with a letter."
        raise Invalid(f"an expression couldn't read the name {quote(name)}", fix)
    if name in _RESERVED:
        raise Invalid(f"{quote(name)} has a meaning in expressions", "Choose another name.")
    return name


def _amount(value: object) -> float:
    if isinstance(value, bool | str) and (word := str(value).lower()) in CONSTANTS:
        return rounded(CONSTANTS[word])
    return rounded(values.number(value))


def _delay(value: object) -> float:
    if not (seconds := values.seconds(value, "a time such as 10m")):
        raise Invalid("the time must be more than 0", "For no delay, write when: true.")
    return seconds


def _step(value: object) -> tuple[str, dict[str, Any]]:
    if not isinstance(value, dict) or value.get("skill") is None:
        fix = f"Write {{skill: attack, targetId: {PLAYER}}}."
        raise Invalid("expected a skill with its arguments", fix)
    arguments = {key: it for key, it in value.items() if key != "skill"}
    return _name(value["skill"]), values.free_data(arguments)


def _one_or_more(most: int, if_empty: str | None = None) -> BeforeValidator:
    """For a list in which one item alone may be written without the brackets."""

    def as_list(value: object) -> list[object]:
        if value is None:
            raise Invalid("this is empty", if_empty)
        items = value if isinstance(value, list) else [value]
        if len(items) > most:
            raise Invalid(f"there are {len(items)} entries, past the limit of {most}")
        return items

    return BeforeValidator(as_list)


def _at_most(most: int, what: str) -> BeforeValidator:
    def check(value: object) -> object:
        if isinstance(value, dict) and len(value) > most:
            raise Invalid(f"there are {len(value)} {what}, past the limit of {most}")
        return value

    return BeforeValidator(check)


def _counts(value: object) -> object:
    if isinstance(value, str | list):
        words = re.findall(r"[\w-]+", str(value)[:80])
        count = next((it for it in words if it.isdigit()), "1")
        kind = next((it for it in words if not it.isdigit()), "coin")
        cause = f"expected counts by kind, not {values.describe(value)}"
        raise Invalid(cause, f"Write it like {{{kind}: {count}}}.")
    return value


def _state_as_transition(value: object) -> object:
    if isinstance(value, dict):
        return value
    return _StateName.model_construct(to=None if value is None else _name(value))


_Name = Annotated[str, parsed_by(_name)]
_Sentence = Annotated[str | None, parsed_by(_description)]
_Step = Annotated[tuple[str, dict[str, Any]], parsed_by(_step)]
_Sentences = Annotated[tuple[Annotated[str, parsed_by(_sentence)], ...], _one_or_more(_MOST_LINES)]
_Amount = Annotated[float, parsed_by(_amount)]
_Amounts = Annotated[dict[_Name, _Amount], _at_most(_MOST_LINES, "variables")]
_Things = Annotated[
    dict[_Name, Annotated[int, parsed_by(values.count)]],
    _at_most(_MOST_LINES, "kinds"),
    BeforeValidator(_counts),
]
_Expression = Annotated[Expression | None, parsed_by(expression_of)]
_NO_ORIGINS = "Write [] to take no evidence, or remove the key for the default."
_NO_SKILLS = "Write [] to allow none, or remove the key to allow all."


class _TransitionEntry(Model):
    # Taken as absent, an unfinished guard would let everybody through.
    _KEPT_IF_EMPTY = ("from", "requires", "when", "after", "takes", "with")

    to: _Name | None = None
    description: _Sentence = None
    origins: Annotated[tuple[_Name, ...] | None, _one_or_more(_MOST_LINES, _NO_ORIGINS)] = Field(
        None, alias="from"
    )
    requires: _Expression = None
    when: _Expression = None
    after: Annotated[float | None, parsed_by(_delay)] = None
    takes: _Things = Field(default_factory=dict)
    gives: _Things = Field(default_factory=dict)
    adds: _Amounts = Field(default_factory=dict)
    sets: _Amounts = Field(default_factory=dict)
    fires: Annotated[tuple[_Name, ...], _one_or_more(_MOST_STEPS)] = ()
    npcs: Annotated[tuple[_Name, ...] | None, _one_or_more(_MOST_LINES)] = Field(None, alias="with")


class _StateName(_TransitionEntry):
    """A transition that was written as just its target."""


_Skills = Annotated[tuple[_Name, ...] | None, _one_or_more(_MOST_LINES, _NO_SKILLS)]
_Lines = Annotated[tuple[Annotated[str, parsed_by(_line)], ...], _one_or_more(_MOST_LINES)]


class _NpcEntry(Model):
    _KEPT_IF_EMPTY = ("skills",)

    knows: _Sentences = ()
    hint: _Sentence = None
    lines: _Lines = ()
    never_says: _Sentences = ()
    skills: _Skills = None
    greets: Boolean | None = None


class _StateEntry(Model):
    _KEPT_IF_EMPTY = ("skills",)

    transitions: Annotated[
        dict[_Name, Annotated[_TransitionEntry, BeforeValidator(_state_as_transition)]],
        _at_most(MOST_CONDITIONS, "conditions"),
    ] = Field(default_factory=dict)
    do: Annotated[tuple[_Step, ...], _one_or_more(_MOST_STEPS)] = ()
    repeat: Boolean = True
    skills: _Skills = None
    lines: _Lines = ()
    hint: _Sentence = None
    knows: _Sentences = ()
    never_says: _Sentences = ()
    greets: Boolean | None = None
    npcs: dict[_Name, _NpcEntry] = Field(default_factory=dict)
    meta: Any = None


class _MachineFile(Model):
    """A config as it is written, before its names are checked against each other."""

    _KEPT_IF_EMPTY = ("skills", "quest")

    format: Annotated[int, parsed_by(_format)] = FORMAT
    initial: _Name | None = Field(None, alias="initialState")
    states: dict[_Name, _StateEntry] = Field(default_factory=dict)
    variables: Annotated[
        dict[Annotated[str, parsed_by(_word)], _Amount], _at_most(_MOST_LINES, "variables")
    ] = Field(default_factory=dict)
    quest: Annotated[str | None, parsed_by(_word)] = None
    hint: _Sentence = None
    skills: _Skills = None
    never_says: _Sentences = ()
    greets: Boolean | None = None
    meta: Any = None
    json_schema: Any = Field(None, alias="$schema")


def _placeholder(path: KeyPath) -> object:
    match path:
        case ("states", _):
            return {}
        case ("variables", _):
            return 0
        case ("quest",):
            return "_"
        case ("states", _, "do", int()):
            return {"skill": BLANK}
        case (*_, int()):
            return BLANK
    return None


def _check(file: _MachineFile, report: Report) -> None:
    """Reports names that refer to nothing."""

    def check_target(path: KeyPath, name: str | None, fix: str | None = None) -> None:
        if name is None:
            report.error(path, f"{quote(str(path[-1]))} must name a state", fix)
        elif file.states and name not in file.states:
            report.unknown(path, "state", name, file.states)

    if (count := len(file.states)) > MAX_ENTRIES["states"]:
        cause = f"there are {count} states, past the limit of {MAX_ENTRIES['states']}"
        report.error(("states",), cause)
    elif not count and not report.has_error("states"):
        report.error(("states",), "a machine needs at least one state", "Add idle: {}.")
    check_target(("initialState",), file.initial)
    for name, state in file.states.items():
        for condition, entry in state.transitions.items():
            path = ("states", name, "transitions", condition)
            if isinstance(entry, _StateName):
                check_target(path, entry.to)
            else:
                check_target((*path, "to"), entry.to, f"To stay here, write to: {quote(name)}.")
            for index, origin in enumerate(entry.origins or ()):
                if origin not in ORIGINS:
                    report.unknown((*path, "from", index), "origin", origin, ORIGINS)
            _check_transition(file, name, entry, path, report)
        _check_quest_keys(file, name, report)
        for index, (_, arguments) in enumerate(state.do):
            for word in re.findall(r'"(\$[A-Za-z]\w*)"', json.dumps(arguments)):
                if word != PLAYER:
                    report.unknown(("states", name, "do", index), "variable", word, [PLAYER])


def _check_quest_keys(file: _MachineFile, name: str, report: Report) -> None:
    state, path = file.states[name], ("states", name)
    if file.quest is None:
        ways = [it for it, entry in state.transitions.items() if entry.npcs is not None]
        paths = [(*path, "transitions", it, "with") for it in ways]
        for it in [*paths, *[(*path, "npcs")] * bool(state.npcs)]:
            report.error(it, f"only a quest has {quote(it[-1])}", "Add quest: NAME at the top.")
        return
    if state.do:
        fix = f"Give an NPC's own machine a transition with when: quest.{file.quest}.{name}."
        report.error((*path, "do"), "a quest has no body with which to do anything", fix)
    if name in file.variables:
        report.error(("variables", name), f"{quote(name)} is also the name of a state")
    for condition in (key for key, it in state.transitions.items() if it.fires):
        fix = f"Give the other a transition with when: quest.{file.quest}.STATE."
        report.error((*path, "transitions", condition, "fires"), "a quest can't fire another", fix)


def _check_transition(
    file: _MachineFile, state: str, entry: _TransitionEntry, path: KeyPath, report: Report
) -> None:
    for key, expression in [("requires", entry.requires), ("when", entry.when)]:
        for name in expression.names if expression else ():
            _check_name(file, name, (*path, key), report)
    for key, amounts in [("adds", entry.adds), ("sets", entry.sets)]:
        for name in (it for it in amounts if it not in file.variables):
            _report_variable(file, name, (*path, key, name), report)
    for name in (it for it in entry.adds if it in entry.sets):
        report.error((*path, "adds", name), f"{quote(name)} is in both adds and sets")
    for kind in (it for it in entry.gives if it in entry.takes):
        report.error((*path, "gives", kind), f"{quote(kind)} is in both takes and gives")
    if entry.npcs == ():
        report.error((*path, "with"), "this is empty", "Remove the key to allow every NPC.")
    if entry.origins and (entry.when or entry.after):
        fix = "To add a fact to a judge's verdict, write requires."
        report.error((*path, "from"), "a transition with when or after takes no evidence", fix)
    if entry.when and not entry.after and entry.to == state:
        cause = f"{quote(state)} leads to itself by when alone, which would never end"
        report.error((*path, "when"), cause, "Add after, or lead to another state.")


def _check_name(file: _MachineFile, name: str, path: KeyPath, report: Report) -> None:
    """Needs, kinds and other quests are checked once the machine is given to an NPC."""
    subject, dot, rest = name.partition(".")
    quest, _, part = rest.partition(".")
    if subject not in _SUBJECTS:
        if dot:
            report.unknown(path, "subject", subject, _SUBJECTS)
        elif name not in file.variables:
            _report_variable(file, name, path, report)
    elif not (rest if is_fact(name) else part):
        example = "quest.NAME.STATE" if subject == "quest" else f"{subject}.coin"
        report.error(path, f"{quote(name)} is incomplete", f"Write it like {example}.")
    elif subject == "quest" and quest == file.quest and part not in file.states | file.variables:
        report.unknown(path, "state or variable", part, [*file.states, *file.variables])


def _report_variable(file: _MachineFile, name: str, path: KeyPath, report: Report) -> None:
    if not report.has_error("variables"):
        is_close = report.wants_suggestions and closest(name, file.variables)
        fix = suggest(name, file.variables) if is_close else "Declare it under variables."
        report.error(path, f"unknown variable {quote(name)}", fix)


def _check_cycles(states: Mapping[str, tuple[Transition, ...]], report: Report) -> None:
    instant = {
        name: {it.to: it.condition for it in transitions if it.when and not it.after}
        for name, transitions in states.items()
    }
    try:
        TopologicalSorter(instant).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        path = ("states", cycle[0], "transitions", instant[cycle[0]][cycle[1]], "when")
        route = " -> ".join(map(quote, cycle[:8])) + " -> …" * (len(cycle) > 8)
        fix = "Give one of its transitions an after, or have a judge decide it."
        report.error(path, f"{route} is a cycle of when alone, which might never end", fix)


def _transitions(state: _StateEntry) -> tuple[Transition, ...]:
    transitions = []
    for condition, entry in state.transitions.items():
        given = default_origins(condition, entry.takes) if entry.origins is None else entry.origins
        origins = () if entry.when or entry.after else tuple(it for it in ORIGINS if it in given)
        fields: dict[str, Any] = dict(entry, origins=origins)
        transitions.append(Transition(condition, **fields))
    return tuple(transitions)


def _behaviour(entry: _MachineFile | _StateEntry | _NpcEntry) -> Behaviour:
    given = {key: it for key, it in entry if key in Behaviour.__dataclass_fields__}
    npcs = {name: _behaviour(it) for name, it in given.pop("npcs", {}).items()}
    return Behaviour(**given, npcs=npcs)


def _warn_of_unreachable(
    initial: str, states: Mapping[str, tuple[Transition, ...]], report: Report
) -> None:
    reached, unseen = {initial}, [initial]
    while unseen:
        targets = {it.to for it in states[unseen.pop()]} - reached
        reached |= targets
        unseen += targets
    for name in states:
        if name not in reached:
            fix = "No chain of transitions leads here, so only set_state can."
            report.warn(("states", name), f"{quote(name)} can't be reached", fix)


def _behaviours_in(data: dict[str, Any]) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    """Each mapping of a valid config that can have texts, as it was written."""
    yield (), data
    for name, state in data["states"].items():
        yield ("states", name), state or {}
        for npc, it in ((state or {}).get("npcs") or {}).items():
            yield ("states", name, "npcs", npc), it or {}


def _warn_of_placeholders(written: dict[str, Any], path: KeyPath, report: Report) -> None:
    for key in ("lines", "knows", "hint"):
        texts = value if isinstance(value := written.get(key) or [], list) else [value]
        for index, text in enumerate(texts):
            place = (*path, key, index) if texts is value else (*path, key)
            for word in (it for it in _OTHER_PLACEHOLDER.findall(text) if it != PLAYER):
                report.warn(place, f"{quote(word)} isn't the player's name", f"Write {PLAYER}.")


def _warn_of_split_lines(lines: object, path: KeyPath, report: Report) -> None:
    """Between brackets, YAML makes two entries of `Halt, stranger.`"""
    for index, (first, second) in enumerate(pairwise(lines if isinstance(lines, list) else ())):
        if not (isinstance(first, values.Unquoted) and isinstance(second, values.Unquoted)):
            continue
        goes_on = second.endswith(_SENTENCE_ENDS) or (first[0].isupper() and second[0].islower())
        if goes_on and not first.endswith(_SENTENCE_ENDS):
            here, there = report.locate((*path, index)), report.locate((*path, index + 1))
            if here.line == there.line:
                cause = f"the comma after {quote(first)} starts another line"
                report.warn_at(here, cause, "Put each line in quotes.")
