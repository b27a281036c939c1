"""`Terrain`: a scene's map as it is now, and the names of its doors."""

import math
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from enliven._config.faults import Place
from enliven._core import Scene as NativeScene
from enliven._errors import UnknownNameError
from enliven._maps import Map, MapObject
from enliven._maps.grid import check_size
from enliven._scene.setting import Copies
from enliven._skills.positions import Position
from enliven._util.text import quote, suggest
from enliven._world.arguments import whole

DoorState: TypeAlias = Literal["open", "closed", "locked"]
Tile: TypeAlias = Literal["floor", "wall", "open", "closed", "locked"]
_Cell: TypeAlias = tuple[int, int]

_DOORS, _TILES = get_args(DoorState), get_args(Tile)
_MOST_DOOR_TILES = 64


def _one_of(value: object, what: str, known: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in known):
        raise ValueError(f"{what} is one of {', '.join(known)}, and not {quote(str(value))}")


def _cell(column: object, row: object) -> _Cell:
    return whole(column, "column", -(2**31), 2**31 - 1), whole(row, "row", -(2**31), 2**31 - 1)


class Terrain:
    """The engine has the tiles. Only the first copy's doors are listed."""

    def __init__(self, native: NativeScene) -> None:
        self._native = native
        self._doors: dict[str, list[_Cell]] = {}
        self.copies = Copies()

    def use(self, map: Map, copies: Copies) -> None:
        """In place of any that the scene has."""
        width, height = map.width * copies.columns, map.height * copies.rows
        check_size(width, height)
        tiles = np.tile(map.tiles, (copies.rows, copies.columns))
        self._native.set_map(width, height, map.tile, tiles.ravel())
        self._doors = {it.name: list(it.cells) for it in map.objects if it.cells}
        self.copies = copies

    def saved(self) -> dict[str, Any]:
        named = {"doors": self._doors} if self._doors else {}
        return named | ({"copies": self.copies} if self.copies.total > 1 else {})

    def load(self, saved: dict[str, Any]) -> None:
        self._doors = {k: [(c, r) for c, r in it] for k, it in saved.get("doors", {}).items()}
        self.copies = Copies(*saved.get("copies", ()))

    @property
    def map(self) -> Map | None:
        """Its objects are the named doors."""
        if (size := self._native.map_size()) is None:
            return None
        doors, copies, (width, height, tile) = self._doors, self.copies, size

        def objects() -> Iterator[MapObject]:
            for copy in range(copies.total if doors else 0):
                for name, first in doors.items():
                    cells = _in_copy(first, copy, copies, size)
                    x, y = ((min(it) + max(it) + 1) / 2 * tile for it in zip(*cells, strict=True))
                    named = name + copies.suffix(copy)
                    yield MapObject(named, "door", (x, y), "{}", Place(None, ()), cells, copy)

        return Map(self._native.tiles().reshape(height, width), tile, lambda: list(objects()))

    def tile(self, column: int, row: int) -> Tile:
        return self._native.tile(*_cell(column, row))

    def set_tile(self, column: int, row: int, tile: Tile) -> None:
        _one_of(tile, "a tile", _TILES)
        self._native.set_tile(*_cell(column, row), tile)

    def set_door(self, door: str | Position, state: DoorState) -> None:
        _one_of(state, "a door's state", _DOORS)
        if (size := self._native.map_size()) is None:
            raise ValueError("the scene has no map")
        found = self._named(door, size) if isinstance(door, str) else self._at(door, size)
        if not (cells := [it for it in found if self._native.tile(*it) in _DOORS]):
            raise ValueError(f"{quote(str(door))} is no longer a door: its tiles were changed")
        for cell in cells:
            self._native.set_tile(*cell, state)

    def _named(self, name: str, size: tuple[int, int, float]) -> tuple[_Cell, ...]:
        if name in self._doors:
            return tuple(self._doors[name])
        first, _, number = name.rpartition(self.copies.mark)
        copy = int(number) - 1 if number.isdecimal() and len(number) < 10 else 0
        if first in self._doors and 0 < copy < self.copies.total:
            return _in_copy(self._doors[first], copy, self.copies, size)
        fix = suggest(name, self._doors) or "Give its position."
        raise UnknownNameError(f"The map has no door named {quote(name)}. {fix}")

    def _at(self, position: Position, size: tuple[int, int, float]) -> tuple[_Cell, ...]:
        """A wide door is all the door tiles that are side by side."""
        column, row = _cell(*(math.floor(it / size[2]) for it in position[:2]))
        if (tile := self._native.tile(column, row)) not in _DOORS:
            raise ValueError(f"column {column}, row {row} is {tile}, and not a door")
        cells = [(column, row)]
        for c, r in cells:
            for it in (c - 1, r), (c + 1, r), (c, r - 1), (c, r + 1):
                is_new = it not in cells and 0 <= it[0] < size[0] and 0 <= it[1] < size[1]
                if is_new and len(cells) < _MOST_DOOR_TILES and self._native.tile(*it) in _DOORS:
                    cells.append(it)
        return tuple(cells)

    def path(self, start: Position, end: Position) -> list[Position] | None:
        points = self._native.path((start[0], start[1]), (end[0], end[1]), True)
        return None if points is None else list(map(tuple, points))


def _in_copy(
    cells: list[_Cell], copy: int, copies: Copies, size: tuple[int, int, float]
) -> tuple[_Cell, ...]:
    column, row = copies.corner(copy, size[0] // copies.columns, size[1] // copies.rows)
    return tuple((c + column, r + row) for c, r in cells)
