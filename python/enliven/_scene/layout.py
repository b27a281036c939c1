"""A checked scene file, and how it is laid out once or many times over."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from enliven._config.values import Range, bounds
from enliven._scene.interface import Engine
from enliven._scene.space import Plane
from enliven._scene.table_mind import is_table
from enliven._skills.positions import Position
from enliven._skills.rules import Rules
from enliven._skills.things import Kind
from enliven._tables import Recipe
from enliven._vessel import Fault, Vessel, VesselError, VesselWarning
from enliven._world.arguments import whole

_BATCH = 20_000
_GAP = 100
"""Metres between two copies of a layout."""


@dataclass(frozen=True)
class ThingEntry:
    kind: str
    at: Position


@dataclass(frozen=True)
class BeingEntry:
    vessel: Vessel
    at: Position = (0.0, 0.0)
    mind: str | None = None
    player: bool = False
    menace: bool = False
    needs: Mapping[str, float | Range] = field(default_factory=dict)
    carries: Sequence[str] = ()


class Spot(NamedTuple):
    name: str
    what: ThingEntry | BeingEntry
    at: Position


@dataclass(frozen=True)
class Layout:
    name: str
    size: float
    rules: dict[str, Any]
    kinds: dict[str, Kind]
    things: dict[str, ThingEntry]
    beings: dict[str, BeingEntry]
    warnings: tuple[Fault, ...]
    files: Mapping[Path, Vessel] = field(default_factory=dict)
    """The vessels that were read from files."""
    heights: tuple[Fault, ...] = ()
    """Its faults, if its space is a plane."""
    skills: dict[str, Recipe] = field(default_factory=dict)
    minds: dict[str, dict[str, Any]] = field(default_factory=dict)
    mind_files: tuple[Path, ...] = ()
    """The files that minds were read from."""

    def issue_warnings(self) -> None:
        for fault in self.warnings:
            warnings.warn(str(fault), VesselWarning, stacklevel=3)

    def spots(self, beings: int | None) -> tuple[float, Iterator[Spot]]:
        """The size of the plane, and all that is on it once there are that many beings."""
        people = [name for name, it in self.beings.items() if not (it.menace or it.player)]
        if beings is not None and not people:
            raise ValueError("the scene has nobody to make more of, apart from menaces and players")
        wanted = len(people) if beings is None else whole(beings, "beings", 1, 10**7)
        shifts = list(self._shifts(math.ceil(wanted / len(people)) if people else 1))
        players, mark = {name for name, it in self.beings.items() if it.player}, self._mark()
        entries: list[tuple[str, ThingEntry | BeingEntry]] = [
            *self.things.items(),
            *self.beings.items(),
        ]

        def each() -> Iterator[Spot]:
            for copy, shift in enumerate(shifts):
                suffix = f"{mark}{copy + 1}" if copy else ""
                absent = {*people[wanted - copy * len(people) :], *(players if copy else ())}
                for name, it in entries:
                    if name not in absent:
                        yield Spot(name + suffix, it, _moved(it.at, shift))

        return min(2e6, self.size + 2 * max(abs(it) for shift in shifts for it in shift)), each()

    def options(self, size: float, given: Mapping[str, Any]) -> dict[str, Any]:
        """A scene's `space`, `rules` and `kinds`, with those that are `given` in their place."""
        chosen: dict[str, Any] = {key: it for key, it in given.items() if it is not None}
        if self.heights and isinstance(chosen.get("space", Plane()), Plane):
            raise VesselError(self.heights)
        chosen["kinds"] = self.kinds | dict(chosen.get("kinds", {}))
        return {"space": Plane(size), "rules": Rules(**self.rules)} | chosen

    def fill(
        self,
        engine: Engine,
        spots: Iterable[Spot],
        mind_of: Callable[[BeingEntry], tuple[object, dict[str, Any]]],
    ) -> None:
        """`mind_of` gives the mind of a being that has one, with its description."""
        entries: list[ThingEntry | BeingEntry] = [*self.things.values(), *self.beings.values()]
        places = {id(it): place for place, it in enumerate(entries)}
        minds = {id(it): mind_of(it) for it in self.beings.values() if it.mind is not None}
        templates = [_template(engine, it, minds.get(id(it))) for it in entries]
        in_python = {key: it for key, it in minds.items() if not is_table(it[0])}
        carriers = {id(it): it.carries for it in self.beings.values() if it.carries}
        held, spots = list[tuple[str, str]](), iter(spots)
        while batch := list(islice(spots, _BATCH)):
            engine.populate(templates, [(places[id(it)], name, at) for name, it, at in batch])
            for name, it, _ in batch:
                if (key := id(it)) in in_python:
                    engine.set_mind(name, *in_python[key])
                if key in carriers:
                    held += [(name, kind) for kind in carriers[key]]
        # Last, so that the names that these are given can't be ones that the file uses.
        engine.hand_out(held)

    def _mark(self) -> str:
        """What stands before a copy's number: a dot, unless the file has such names itself."""
        names, mark = self.things.keys() | self.beings.keys(), "."
        while any(it.rpartition(mark)[0] in names for it in names):
            mark += "."
        return mark

    def _shifts(self, copies: int) -> Iterator[Position]:
        """A square grid around the origin."""
        places = [it.at for it in self.things.values()] + [it.at for it in self.beings.values()]
        pitch = _GAP + 2 * max((abs(it) for at in places for it in at[:2]), default=0)
        side = math.isqrt(copies - 1) + 1
        for copy in range(copies):
            yield tuple((it - (side - 1) / 2) * pitch for it in divmod(copy, side))


def _template(
    engine: Engine, entry: ThingEntry | BeingEntry, mind: tuple[Any, dict[str, Any]] | None
) -> dict[str, Any]:
    if isinstance(entry, ThingEntry):
        return {"thing": {"kind": entry.kind}}
    own = enumerate(entry.vessel.needs)
    needs = [(place, it, *bounds(entry.needs[it])) for place, it in own if it in entry.needs]
    table = mind if mind is not None and is_table(mind[0]) else None
    return engine.being_template(entry.vessel, entry.player, entry.menace, table, needs)


def _moved(at: Position, shift: Position) -> Position:
    return at[0] + shift[0], at[1] + shift[1], *at[2:]
