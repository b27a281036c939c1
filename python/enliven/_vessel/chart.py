"""A MemoirFSM's config: states, and the conditions that lead from one to another."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from enliven._vessel import values
from enliven._vessel.faults import Fault, Invalid, KeyPath, Report, VesselError, quote
from enliven._vessel.limits import MAX_ENTRIES
from enliven._vessel.model import State
from enliven._vessel.reader import Reader

MOST_CONDITIONS = 64
_LONGEST = 1000


@dataclass(frozen=True, slots=True)
class Transition:
    condition: str
    to: str
    description: str | None


@dataclass(frozen=True, slots=True)
class Chart:
    initial: str
    states: Mapping[str, tuple[Transition, ...]]
    warnings: tuple[Fault, ...]

    def data(self) -> dict[str, Any]:
        """The config, the same however it was first written."""
        states = {
            name: {
                "transitions": {
                    it.condition: {"to": it.to, "description": it.description} for it in exits
                }
            }
            for name, exits in self.states.items()
        }
        return {"format": 1, "initialState": self.initial, "states": states}


def is_chart(data: dict[str, Any]) -> bool:
    """Tells one from a vessel or a Sprited entity, even if a key is misspelt."""
    states = data.get("states")
    entries = (
        [it for it in states.values() if isinstance(it, dict)] if isinstance(states, dict) else []
    )
    if "initial" in data or "animations" in data:
        return False
    keys = {key for entry in entries for key in entry}
    return "transitions" in keys or (
        "initialState" in data and keys.isdisjoint([*State.keys_in_files(), "nextState"])
    )


def chart_of(data: dict[str, Any], report: Report) -> Chart:
    """Checks what `read_source` gave, and raises `VesselError` with every fault at once."""
    reader = _Reader(report)
    top = reader.mapping((), data, ["format", "initialState", "states", "meta", "$schema"])
    if top.get("format") is not None:
        reader.value(("format",), values.version, top["format"])
    entries = reader.mapping(("states",), top.get("states"))
    if len(entries) > MAX_ENTRIES["states"]:
        cause = f"there are {len(entries)} states, past the limit of {MAX_ENTRIES['states']}"
        report.error(("states",), cause)
    elif not entries and not report.tainted("states"):
        report.error(("states",), "a machine needs at least one state", "Add idle: {}.")
    reader.states = entries
    initial = reader.state(("initialState",), top.get("initialState"))
    states = {name: reader.exits(name, entry) for name, entry in entries.items()}
    if report.failed:
        raise VesselError(report.in_order())
    _lint(initial, states, report)
    return Chart(initial, states, report.in_order())


def _short(text: str) -> str:
    if len(text) > _LONGEST:
        raise Invalid(f"it has {len(text):,} characters, past the limit of {_LONGEST:,}")
    return text


def _name(value: object) -> str:
    return _short(values.name(value))


def _description(value: object) -> str | None:
    if not isinstance(value, str | None):
        raise Invalid(f"expected a sentence, not {values.describe(value)}")
    text = _short(" ".join((value or "").split()))
    if values.UNFIT_FOR_NAMES.search(text):
        raise Invalid(f"the description {quote(text)} has a control character")
    return text or None


class _Reader(Reader):
    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.states: Mapping[str, Any] = {}

    def state(self, path: KeyPath, value: object) -> str:
        if value is None:
            self.report.error(path, f"{quote(str(path[-1]))} must name a state")
        elif (name := self.value(path, _name, value)) is not None:
            if self.states and name not in self.states:
                self.report.unknown(path, "state", name, self.states)
            return name
        return ""

    def exits(self, name: str, entry: object) -> tuple[Transition, ...]:
        self.value(("states", name), _name, name)
        path = ("states", name, "transitions")
        entry = self.mapping(path[:2], entry, ["transitions", "meta"]).get("transitions")
        transitions = self.mapping(path, entry)
        if len(transitions) > MOST_CONDITIONS:
            cause = f"there are {len(transitions)} conditions, past the limit of {MOST_CONDITIONS}"
            self.report.error(path, cause)
            return ()
        return tuple(self.transition(path, *it) for it in transitions.items())

    def transition(self, path: KeyPath, condition: str, target: object) -> Transition:
        path = (*path, condition)
        self.value(path, _name, condition)
        if not isinstance(target, dict):
            return Transition(condition, self.state(path, target), None)
        parts = self.mapping(path, target, ["to", "description"])
        description = self.value((*path, "description"), _description, parts.get("description"))
        return Transition(condition, self.state((*path, "to"), parts.get("to")), description)


def _lint(initial: str, states: Mapping[str, tuple[Transition, ...]], report: Report) -> None:
    reached, unseen = {initial}, [initial]
    while unseen:
        targets = {it.to for it in states[unseen.pop()]} - reached
        reached |= targets
        unseen += targets
    for name in states:
        if name not in reached:
            fix = "No chain of transitions leads here, so only set_state can."
            report.warn(("states", name), f"{quote(name)} can't be reached", fix)
