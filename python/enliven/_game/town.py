"""The methods of `Scene` for its map, its factions and parties, its schedules and property."""

from collections.abc import Iterable
from datetime import time
from types import EllipsisType
from typing import Any

import numpy as np

from enliven._maps import Map
from enliven._protocol import commands
from enliven._scene.interface import Engine
from enliven._scene.schedules import ScheduleSource, plain_schedule, second_of_day, time_text
from enliven._scene.terrain import DoorState, Tile
from enliven._session.session import Session
from enliven._skills import positions
from enliven._skills.positions import Position


class TownMethods:
    """A base of `Scene`."""

    _session: Session
    _engine: Engine

    def update_thing(
        self,
        name: str,
        *,
        count: int | EllipsisType = ...,
        owner: str | EllipsisType | None = ...,
        price: int | EllipsisType | None = ...,
        meta: Any = ...,
    ) -> None:
        """Changes what is given. `None` takes away an owner, its own price or its `meta`."""
        changes = thing_changes(count=count, owner=owner, price=price, meta=meta)
        self._session.perform(
            commands.UpdateThing, self._engine.society.update_thing, name=name, changes=changes
        )

    def coins(self, being: str) -> int:
        """How many it carries."""
        return self._engine.society.coins(being)

    @property
    def map(self) -> Map | None:
        """A copy of it as it is now. Its `objects` are the named doors."""
        return self._engine.terrain.map

    def tile(self, column: int, row: int) -> Tile:
        return self._engine.terrain.tile(column, row)

    def set_tile(self, column: int, row: int, tile: Tile) -> None:
        """Whoever stands where a wall is built is put on the nearest floor."""
        self.tile(column, row)
        given = {"column": int(column), "row": int(row), "tile": tile}
        self._session.perform(commands.SetTile, self._engine.set_tile, **given)

    def set_door(self, door: str | Iterable[float], state: DoorState) -> None:
        """Opens, closes or locks a door, by its name in Tiled or by a position on it."""
        which = door if isinstance(door, str) else positions.position(door)
        self._session.perform(commands.SetDoor, self._engine.set_door, door=which, state=state)

    def path(
        self, start: str | Iterable[float], end: str | Iterable[float]
    ) -> list[Position] | None:
        """The points of the way from one position or name to another, or `None` if there is none.

        It has both ends, and goes through closed doors but not locked ones.
        """
        a, b = (
            self._engine.position(self._engine.entry(it).name)
            if isinstance(it, str)
            else positions.position(it)
            for it in (start, end)
        )
        return self._engine.terrain.path(a, b)

    @property
    def factions(self) -> dict[str, dict[str, Any]]:
        """Copies, by name. Each has `fights`, and all its enemies under `hostile`."""
        return self._engine.society.factions

    def faction(self, being: str) -> str | None:
        return self._engine.society.faction(being)

    def set_faction(self, being: str, faction: str | None) -> None:
        work = self._engine.society.set_faction
        self._session.perform(commands.SetFaction, work, being=being, faction=faction)

    def party(self, player: str) -> str | None:
        return self._engine.society.party(player)

    def set_party(self, player: str, party: str | None) -> None:
        """NPCs remember a line with each player of a party who heard it. `None` is no party."""
        work = self._engine.society.set_party
        self._session.perform(commands.SetParty, work, being=player, party=party)

    def set_hostile(self, a: str, b: str, hostile: bool = True) -> None:
        """Makes two factions each other's enemies, or makes peace between them."""
        work = self._engine.society.set_hostile
        self._session.perform(commands.SetHostile, work, a=a, b=b, hostile=bool(hostile))

    def set_schedule(self, being: str, entries: ScheduleSource | None) -> None:
        """`entries` are as in a scene file. Their faults raise `VesselError`."""
        work = self._engine.society.set_schedule
        self._session.perform(
            commands.SetSchedule, work, being=being, entries=plain_schedule(entries)
        )

    def wake(self, being: str, at: str | time | None) -> None:
        """Has its mind asked when it is next that time of day, in place of any other such time."""
        text = None if at is None else time_text(second_of_day(at))
        self._session.perform(commands.Wake, self._engine.society.wake, being=being, at=text)


def thing_changes(**given: Any) -> dict[str, Any]:
    """The arguments of `update_thing` that the caller gave."""
    return plain_numbers({key: it for key, it in given.items() if it is not ...})


def plain_numbers(given: dict[str, Any]) -> dict[str, Any]:
    """NumPy's whole numbers as Python's, which a journal can hold."""
    return {key: int(it) if isinstance(it, np.integer) else it for key, it in given.items()}
