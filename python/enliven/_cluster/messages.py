"""What the coordinator and the zones share: the map's areas, the plan, calls and replies."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from enliven._cluster.edits import Edits
from enliven._protocol.limits import Limits
from enliven._scene.events import SceneEvents
from enliven._scene.interface import Engine
from enliven._session.setup import Setup
from enliven._skills.positions import Position


class Area(NamedTuple):
    """A zone's rectangle, in metres."""

    west: float
    south: float
    east: float
    north: float


def gap(area: Area, position: Position) -> float:
    """How far outside it a position is."""
    across = max(area.west - position[0], position[0] - area.east, 0)
    along = max(area.south - position[1], position[1] - area.north, 0)
    return math.sqrt(across * across + along * along)


def zone_at(areas: Sequence[Area], position: Position) -> int:
    """The first that holds it, or else the nearest."""
    return min(range(len(areas)), key=lambda it: gap(areas[it], position))


MEMOIR_WAIT_SECONDS = 60
"""How long a zone waits for a memoir that is down or behind."""


class ZoneDied(Exception):
    """A zone's process or node has died."""


class BeingMoved(Exception):
    """The being that a call is about is no longer in that zone. Nothing was done."""


class Reporter(Protocol):
    """Turns a zone's events into the reports that the coordinator's caller wants."""

    def report(self, events: SceneEvents, crossing_id: int | None) -> list[Any]:
        """`crossing_id` is the id of the being that is coming or going, if one is."""

    def crossed(self, name: str, to: int) -> Any: ...


class Start(NamedTuple):
    """A new game as its `on_start` has left it, of which each zone keeps its own part."""

    snapshot: bytes
    specs: dict[str, Any]
    """Of the minds, by being."""
    has_own_space: bool


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that the zones have in common."""

    setup: Setup
    """Its minds stay with the launcher, which gives them to each zone."""
    id: str = ""
    areas: Sequence[Area] = ()
    has_gaps: bool = False
    """Whether something may start outside every area."""
    interval: int = 0
    """Ticks from one meeting to the next."""
    start: Start | None = None
    shares_places: bool = False
    """Whether every zone has a signpost for every fixed thing, and not only for those in sight."""
    limits: Limits = field(default_factory=Limits)
    serves: bool = False
    lockstep: bool = False
    reporter: Callable[[Engine, int], Reporter] | None = None


def needs_all_places(setup: Setup) -> bool:
    """Whether it is declared with a map or a schedule."""
    if (layout := setup.layout) is None:
        return setup.setting.map is not None
    return layout.setting.map is not None or any(it.schedule for it in layout.beings.values())


class Entry(NamedTuple):
    """A record of a zone's journal."""

    number: int
    is_tick: bool
    text: str
    blob: bytes


class Handoff(NamedTuple):
    """A being on its way. Its source and the number of its departure there tell it from others."""

    source: int
    number: int
    to: int
    tick: int
    name: str
    spec: dict[str, Any] | None
    """Describes its mind."""
    data: bytes
    """The being, as `Session.pack` gives it."""


class Saved(NamedTuple):
    """A zone's snapshot."""

    number: int
    """That of the last record that it holds."""
    data: bytes


class Call(NamedTuple):
    """A call of one of a `Zone`'s methods, with what the zone must know first."""

    method: str
    arguments: tuple[Any, ...]
    seen: int
    """The last record that the coordinator has."""
    durable: int
    """The last one that is on its disk, if it has one."""
    handoffs: list[Handoff]
    speed: float | None
    """`None` unless the clock keeps to real time."""
    about: str | None
    """The being that must be in the zone, and stays there during the call."""


class Reply(NamedTuple):
    """A call's result, with the records that the zone has made."""

    value: Any
    error: Exception | None
    tick: int
    entries: list[Entry]
    """All that aren't durable yet, so that replies may come in any order."""
    reports: list[tuple[int, int, list[Any]]]
    """Each with its record's number and its tick."""
    saved: Saved | None
    must_cross: bool
    """Whether the being that the call was about stands in another zone's area."""
    seconds: float
    """How long the zone has spent on ticks and their memories, in all."""
    edits: Edits
    """Those that the other zones may not have."""

    @classmethod
    def refusing(cls, error: Exception) -> "Reply":
        """From a zone that couldn't be opened."""
        return cls(None, error, 0, [], [], None, False, 0, {})


class Link(Protocol):
    """The way to one running zone. Its methods raise `ZoneDied` once that has died."""

    async def open(self, saved: Saved | None, entries: list[Entry]) -> Reply: ...

    async def call(self, call: Call) -> Reply: ...

    async def close(self) -> None:
        """It raises nothing."""


class Launcher(Protocol):
    """Starts zones, in this process or on Ray."""

    def start(self, plan: Plan, zone: int) -> Link: ...
