"""`Setting`: the map, the day, the factions and the story that a scene is declared with."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, Self, TypeAlias

from pydantic import Field

from enliven._config import values
from enliven._config.faults import Invalid, Report, VesselError
from enliven._config.files import read_source
from enliven._config.models import Boolean, Model, parsed_by, validate
from enliven._maps import Map
from enliven._skills.arguments import is_name
from enliven._util.text import quote

MOST_FACTIONS = 63
Faction: TypeAlias = dict[str, Any]
"""Its `hostile` and its `fights`."""
Page: TypeAlias = dict[str, Any]
"""A page of lore: its `text`, `npcs` and `factions`."""
FactionsSource: TypeAlias = Mapping[str, Mapping[str, Any] | None]


def plain_name(value: object) -> str:
    """The name of a being, a thing, a kind or a faction in a file."""
    if (name := values.name(value)) != name.strip():
        raise Invalid(f"the name {quote(name)} has a space at an end", "Remove it.")
    if not is_name(name):
        raise Invalid(f"the name {quote(name)} has over 100 characters, or a control character")
    return name


def plain_names(value: object) -> list[str]:
    return [plain_name(it) for it in (value if isinstance(value, list) else [value])]


def _day(value: object) -> float:
    if (seconds := values.seconds(value, "a time such as 20m")) < 1:
        raise Invalid("a day must take at least a second")
    return seconds


PlainName = Annotated[str, parsed_by(plain_name)]


class _Faction(Model):
    hostile: Annotated[list[str], parsed_by(plain_names)] = Field(default_factory=list)
    fights: Boolean = True


class SettingKeys(Model):
    """Those that a scene file and `Scene` have in common."""

    day: Annotated[float | None, parsed_by(_day)] = None
    factions: dict[PlainName, _Faction] = Field(default_factory=dict)

    def checked_factions(self, report: Report, known: Collection[str]) -> dict[str, Faction]:
        """Its own, which may be hostile to `known` ones too."""
        names = dict.fromkeys([*known, *self.factions])
        if len(names) > MOST_FACTIONS:
            cause = f"there are more factions than the limit of {MOST_FACTIONS}"
            report.error(("factions",), cause)
        for name, it in self.factions.items():
            for other in (other for other in it.hostile if other not in names):
                report.unknown(("factions", name, "hostile"), "faction", other, names)
        return {
            name: {"hostile": [*dict.fromkeys(it.hostile)], "fights": it.fights}
            for name, it in self.factions.items()
        }


class Copies(NamedTuple):
    """How a layout is repeated. On a map it is row by row, from the top left."""

    total: int = 1
    columns: int = 1
    mark: str = "."
    """What stands between a name and the number of its copy."""
    pitch: float = 0
    """With no map: metres from one's middle to the next, in a square grid around the origin."""

    @classmethod
    def of(cls, map: Map, total: int, mark: str) -> Self:
        """They make a square, as nearly as they can."""
        return cls(total, min(total, math.ceil(math.sqrt(total * map.height / map.width))), mark)

    @property
    def rows(self) -> int:
        return math.ceil(self.total / self.columns)

    def suffix(self, copy: int) -> str:
        return f"{self.mark}{copy + 1}" if copy else ""

    def original(self, name: str) -> str:
        """The name in the layout of which this one is a copy, or else itself."""
        first, _, number = name.rpartition(self.mark)
        is_copy = first and number.isdecimal() and 2 <= int(number) <= self.total
        return first if is_copy else name

    def corner(self, copy: int, width: int, height: int) -> tuple[int, int]:
        """Its first column and row, if each has that many."""
        return copy % self.columns * width, copy // self.columns * height

    def offset(self, copy: int, size: tuple[int, int, float] | None) -> tuple[float, float]:
        """In metres. `size` is one copy's columns and rows, and a tile's side."""
        if size is None:
            x, y = (it - (self.columns - 1) / 2 for it in divmod(copy, self.columns))
            return x * self.pitch, y * self.pitch
        column, row = self.corner(copy, size[0], size[1])
        return column * size[2], row * size[2]


@dataclass(frozen=True)
class Setting:
    map: Map | None = None
    """One copy of it."""
    day: float | None = None
    """The scene's seconds that 24 hours take."""
    factions: Mapping[str, Faction] = field(default_factory=dict)
    copies: Copies = field(default_factory=Copies)
    beings: Mapping[str, tuple[str | None, Sequence[Any]]] = field(default_factory=dict)
    """A layout's, each with its faction and its schedule."""
    fixed_things: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """A layout's that can't be carried, if it has a map or a schedule that may need them."""
    prices: Mapping[str, int | None] = field(default_factory=dict)
    """Each of a layout's things, with its own price."""
    personas: Mapping[str, dict[str, str] | None] = field(default_factory=dict)
    machines: Mapping[str, Any] = field(default_factory=dict)
    """Both have each of a layout's beings, with `None` if it has none."""
    lore: Mapping[str, Page] | None = None
    """All of a layout's pages, by title."""

    @classmethod
    def of(
        cls,
        map: Map | None,
        day: float | str | None,
        factions: FactionsSource | None,
        known: Collection[str] = (),
    ) -> Self:
        """Checks the arguments of `Scene` or `Game`. `known` are the factions of a save."""
        if not isinstance(map, Map | None):
            fix = "make one with Map.load(path) or Map.from_rows(rows)"
            raise TypeError(f"map must be a Map, not {type(map).__name__}: {fix}")
        if day is None and factions is None:
            return cls(map)
        data, _, report = read_source({"day": day, "factions": factions})
        keys = validate(SettingKeys, data, report, lambda path: {} if len(path) == 2 else None)
        checked = keys.checked_factions(report, known)
        if report.failed:
            raise VesselError(report.in_order())
        return cls(map, keys.day, checked)

    @property
    def extent(self) -> tuple[float, float]:
        """The metres that the map's copies cover, across and down."""
        if (map := self.map) is None:
            return 0, 0
        return map.width * map.tile * self.copies.columns, map.height * map.tile * self.copies.rows
