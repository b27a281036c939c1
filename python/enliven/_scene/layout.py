"""A checked scene file, and how it is laid out once or many times over."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from enliven._config.values import Range, bounds
from enliven._maps.grid import check_size
from enliven._scene.interface import Engine
from enliven._scene.schedules import Entry
from enliven._scene.setting import Copies, Setting
from enliven._scene.setting_changes import changes_in
from enliven._scene.space import Plane
from enliven._scene.table_mind import is_table
from enliven._skills.positions import Position
from enliven._skills.rules import Rules
from enliven._skills.things import Kind
from enliven._tables import Recipe
from enliven._vessel import Fault, Vessel, VesselError, VesselWarning
from enliven._world.arguments import whole

_BATCH = 20_000
_FOR_ANY_GAME = ("faction", "schedule", "machine", "persona", "carries")
_GAP = 100
"""Metres between two copies of a layout."""


@dataclass(frozen=True)
class ThingEntry:
    kind: str
    at: Position
    property: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Its `count`, `owner`, `price` and `meta`, as the engine takes them."""


@dataclass(frozen=True)
class BeingEntry:
    vessel: Vessel
    at: Position = (0.0, 0.0)
    mind: str | None = None
    player: bool = False
    menace: bool = False
    needs: Mapping[str, float | Range] = field(default_factory=dict)
    carries: Sequence[tuple[str, int]] = ()
    """Stacks, each with its kind and its count."""
    faction: str | None = None
    schedule: Sequence[Entry] = ()
    machine: Any = None
    """A config or a list of them, as in a mind's spec."""
    persona: dict[str, str] | None = None

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return {name: bounds(it) for name, it in self.needs.items()}

    @property
    def stock(self) -> dict[str, int]:
        """How many of each kind it carries."""
        return dict(sum((Counter(dict([it])) for it in self.carries), Counter[str]()))

    def mind_spec(self, has_llm: bool, instead: dict[str, Any] | None) -> dict[str, Any] | None:
        """`instead` replaces a person's mind. One that has none gets `llm`, if the game has it."""
        is_person = self.takes_a_model()
        kind = self.mind or ("llm" if is_person and has_llm else "none")
        spec = instead if instead and is_person else {"kind": kind}
        if self.machine is not None:
            spec = spec | {"machine": self.machine}
        return None if spec == {"kind": "none"} else spec

    def takes_a_model(self) -> bool:
        """Whether a command's `--mind` is for it."""
        return bool(self.mind or self.machine or self.persona) and not (self.menace or self.player)


class Spot(NamedTuple):
    name: str
    what: ThingEntry | BeingEntry
    at: Position


_Row = tuple[int, str, Position]
"""A spot, with its entry's place among the things and beings."""


class Spots:
    """All that is in a scene at its start. It can be read once."""

    def __init__(self, entries: Sequence[ThingEntry | BeingEntry], rows: Iterator[_Row]) -> None:
        self._entries, self.rows = entries, rows

    def __iter__(self) -> Iterator[Spot]:
        return (Spot(name, self._entries[place], at) for place, name, at in self.rows)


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
    """The files that minds, machines and lore were read from."""
    file: Path | None = None
    """The file that it was read from, unless it is data or built in."""
    setting: Setting = field(default_factory=Setting)

    @property
    def has_machines(self) -> bool:
        return any(it.machine for it in self.beings.values())

    def issue_warnings(self) -> None:
        for fault in self.warnings:
            warnings.warn(str(fault), VesselWarning, stacklevel=3)

    def only_for_a_new_game(self) -> dict[str, Any]:
        """The parts of it that a saved game doesn't take. A data folder keeps their hashes."""

        parts: dict[str, Any] = {"size": self.size, "rules": self.rules}
        for name, thing in self.things.items():
            if name not in self.setting.fixed_things:
                own = {key: it for key, it in thing.property.items() if key != "price"}
                parts[f"things.{name}"] = thing.kind, thing.at, own
        for name, being in self.beings.items():
            own = {key: it for key, it in vars(being).items() if key not in _FOR_ANY_GAME}
            parts[f"beings.{name}"] = own | {"vessel": being.vessel.name}
        return parts

    def _people(self, beings: int | None) -> tuple[list[str], int, int]:
        """Those who count, how many are wanted, and how many copies that takes."""
        people = [name for name, it in self.beings.items() if not (it.menace or it.player)]
        if beings is not None and not people:
            raise ValueError("the scene has nobody to make more of, apart from menaces and players")
        wanted = len(people) if beings is None else whole(beings, "beings", 1, 10**7)
        return people, wanted, math.ceil(wanted / len(people)) if people else 1

    def setting_for(self, beings: int | None) -> Setting:
        """With as many copies of its map as that many beings need."""
        total, mark = self._people(beings)[2], self._mark()
        if (map := self.setting.map) is None:
            copies = Copies(total, math.isqrt(total - 1) + 1, mark, self._pitch())
            return replace(self.setting, copies=copies)
        copies = Copies.of(map, total, mark)
        try:
            check_size(map.width * copies.columns, map.height * copies.rows)
        except ValueError as error:
            raise ValueError(f"{beings:,} beings need {total:,} copies, and {error}") from None
        return replace(self.setting, copies=copies)

    def spots(self, beings: int | None) -> tuple[float, Spots]:
        """The size of the plane, and all that is on it once there are that many beings."""
        (people, wanted, copies), setting = self._people(beings), self.setting_for(beings)
        side, pitch, map = setting.copies.columns, setting.copies.pitch, setting.map
        one = None if map is None else (map.width, map.height, map.tile)
        players = {name for name, it in self.beings.items() if it.player}
        entries = self._entries()
        named = enumerate(zip([*self.things, *self.beings], entries, strict=True))
        first = [(place, name, it.at[0], it.at[1], it.at[2:]) for place, (name, it) in named]

        def rows(copy: int) -> list[_Row]:
            east, north = setting.copies.offset(copy, one)
            suffix = setting.copies.suffix(copy)
            absent = {*people[wanted - copy * len(people) :], *(players if copy else ())}
            return [
                (place, name + suffix, (x + east, y + north) + height)  # noqa: RUF005
                for place, name, x, y, height in first
                if name not in absent
            ]

        size = max(self.size, 2 * max(setting.extent)) if map else self.size + (side - 1) * pitch
        return min(2e6, size), Spots(entries, chain.from_iterable(rows(it) for it in range(copies)))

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
        mind_of: Callable[[BeingEntry], tuple[object, dict[str, Any]] | None],
    ) -> None:
        """`mind_of` gives a being's mind, if it has one, with its description."""
        entries = self._entries()
        beings = {at: it for at, it in enumerate(entries) if isinstance(it, BeingEntry)}
        minds = {at: mind for at, it in beings.items() if (mind := mind_of(it))}
        named = enumerate(zip([*self.things, *self.beings], entries, strict=True))
        templates = [_template(engine, name, it, minds.get(at)) for at, (name, it) in named]
        in_python = {at: it for at, it in minds.items() if not is_table(it[0])}
        carriers = {at: it.carries for at, it in beings.items() if it.carries}
        held, places = list[tuple[str, str, int]](), {id(it): at for at, it in enumerate(entries)}
        rows = (
            spots.rows
            if isinstance(spots, Spots)
            else ((places[id(it)], name, at) for name, it, at in spots)
        )
        while batch := list(islice(rows, _BATCH)):
            engine.populate(templates, batch)
            for place, name, _ in batch if in_python else ():
                if place in in_python:
                    engine.set_mind(name, *in_python[place])
            held += [(name, *it) for at, name, _ in batch if at in carriers for it in carriers[at]]
        # Last, so that the names that these are given can't be ones that the file uses.
        engine.hand_out(held)
        stock = {name: it.stock for name, it in self.beings.items()}
        engine.note_placed({name: {} for name in self.things} | stock)
        story = Setting(lore=self.setting.lore, personas=self.setting.personas)
        if changes := changes_in(story, {}):
            engine.change_setting(changes)

    def _mark(self) -> str:
        """What stands before a copy's number: a dot, unless the file has such names itself."""
        doors = (it.name for it in self.setting.map.objects) if self.setting.map else ()
        names, mark = {*self.things, *self.beings, *doors}, "."
        while any(it.rpartition(mark)[0] in names for it in names):
            mark += "."
        return mark

    def _entries(self) -> list[ThingEntry | BeingEntry]:
        return [*self.things.values(), *self.beings.values()]

    def _pitch(self) -> float:
        """Metres from one copy's middle to the next."""
        return _GAP + 2 * max((abs(at) for it in self._entries() for at in it.at[:2]), default=0)


def _template(
    engine: Engine,
    name: str,
    entry: ThingEntry | BeingEntry,
    mind: tuple[Any, dict[str, Any]] | None,
) -> dict[str, Any]:
    original = name, entry.at[:2]
    if isinstance(entry, ThingEntry):
        engine.society.offer_for(entry.kind, entry.property)
        return {"thing": {"kind": entry.kind, "property": entry.property, "original": original}}
    for kind, _ in entry.carries:
        engine.society.offer_for(kind, {})
    table = mind if mind is not None and is_table(mind[0]) else None
    return engine.being_template(
        entry.vessel,
        entry.player,
        entry.menace,
        table,
        entry.ranges,
        entry.faction,
        entry.schedule,
        original,
    )
