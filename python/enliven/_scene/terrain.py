"""`Terrain`: a scene's map as it is now, and the names of its doors."""

import logging
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from enliven._config.faults import Place
from enliven._core import Scene as NativeScene
from enliven._errors import UnknownNameError
from enliven._maps import Map, MapObject
from enliven._maps.grid import check_size
from enliven._maps.merging import Originals, is_shifted, merged
from enliven._scene.setting import Copies
from enliven._skills.positions import Position
from enliven._util.text import listed, quote, suggest
from enliven._world.arguments import whole

DoorState: TypeAlias = Literal["open", "closed", "locked"]
Tile: TypeAlias = Literal["floor", "wall", "open", "closed", "locked"]
_Cell: TypeAlias = tuple[int, int]

_DOORS, _TILES = get_args(DoorState), get_args(Tile)
_MOST_DOOR_TILES = 64

_log = logging.getLogger("enliven")


def _one_of(value: object, what: str, known: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in known):
        raise ValueError(f"{what} is one of {', '.join(known)}, and not {quote(str(value))}")


def checked_cell(column: int, row: int) -> _Cell:
    return whole(column, "column", -(2**31), 2**31 - 1), whole(row, "row", -(2**31), 2**31 - 1)


def doors_of(map: Map) -> dict[str, list[_Cell]]:
    return {it.name: list(it.cells) for it in map.objects if it.cells}


class Terrain:
    """The engine has the tiles. Only the first copy's doors are listed."""

    def __init__(self, native: NativeScene) -> None:
        self._native = native
        self._doors: dict[str, list[_Cell]] = {}
        self._originals: Originals = {}
        """With the engine's tiles they give the declared map, which so needn't be saved."""
        self.copies = Copies()
        self.on_tile: Callable[[int, int, Tile], None] | None = None
        """It is told of each tile that the game sets."""

    def use(self, map: Map, copies: Copies) -> None:
        """For a scene that has none."""
        check_size(map.width * copies.columns, map.height * copies.rows)
        tiles = np.tile(map.tiles, (copies.rows, copies.columns))
        self._native.set_map(tiles.shape[1], len(tiles), map.tile, tiles.ravel())
        self._doors, self.copies = doors_of(map), copies

    def replace(self, map: Map, doors: dict[str, Any]) -> None:
        """Changes the tiles in which it differs from the last declared map, in each copy.

        Whoever is then in a wall is put on the nearest floor.
        """
        copies, size = self.copies, self._size_of_one()
        if copies.total > 1 and size != (map.width, map.height, map.tile):
            had = "no map" if size is None else "{} by {} tiles of {:g} m".format(*size)
            cause = f"the scene is {copies.total:,} copies of a layout with {had}"
            raise ValueError(f"{cause}, so it can't take a map of another size")
        if size is None:
            self.use(map, copies)
        else:
            self._merge(map, *size)
        self.load(self.saved() | {"doors": doors})

    def _merge(self, map: Map, width: int, height: int, tile: float) -> None:
        played = self._native.tiles().reshape(height * self.copies.rows, -1)
        old = played[:height, :width].copy()
        for (column, row), code in self._originals.items():
            if column < width and row < height:
                old[row, column] = code
        keeps = tile == map.tile and not (self._originals and is_shifted(old, map.tiles))
        tiles = np.tile(map.tiles, (self.copies.rows, self.copies.columns))
        kept, lost = merged(tiles, played, self._originals, keeps=keeps)
        self._native.set_map(tiles.shape[1], len(tiles), map.tile, tiles.ravel())
        self._originals = kept
        if lost:
            cause = "has redrawn" if keeps else "is shifted, rescaled or mostly new, which resets"
            _log.warning(
                "the new map %s the tiles that the game had set at these columns and rows: %s",
                *(cause, listed([f"({column}, {row})" for column, row in lost], show=str)),
            )

    def _size_of_one(self) -> tuple[int, int, float] | None:
        size, copies = self._native.map_size(), self.copies
        return size and (size[0] // copies.columns, size[1] // copies.rows, size[2])

    def each_copy(self) -> Iterator[tuple[str, tuple[float, float]]]:
        """What ends its names, and how far off its positions are."""
        size, copies = self._size_of_one(), self.copies
        return ((copies.suffix(it), copies.offset(it, size)) for it in range(copies.total))

    def saved(self) -> dict[str, Any]:
        originals = [(*cell, code) for cell, code in self._originals.items()]
        named = {k: it for k, it in (("doors", self._doors), ("originals", originals)) if it}
        return named | ({"copies": self.copies} if self.copies.total > 1 else {})

    def load(self, saved: dict[str, Any]) -> None:
        self._doors = {k: [(c, r) for c, r in it] for k, it in saved.get("doors", {}).items()}
        self.copies = Copies(*saved.get("copies", ()))
        self._originals = {(c, r): code for c, r, code in saved.get("originals", ())}

    def is_sound(self) -> bool:
        """After `load`."""
        size, one, copies = self._native.map_size(), self._size_of_one(), self.copies
        if size is None or one is None:
            return not (self._doors or self._originals)
        if any(c >= size[0] or r >= size[1] for c, r in self._originals):
            return False
        fits = (one[0] * copies.columns, one[1] * copies.rows) == size[:2]
        return fits and all(c < one[0] and r < one[1] for it in self._doors.values() for c, r in it)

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
        return self._native.tile(*checked_cell(column, row))

    def set_tile(self, column: int, row: int, tile: Tile) -> None:
        _one_of(tile, "a tile", _TILES)
        was = self._native.tile(*(cell := checked_cell(column, row)))
        self._native.set_tile(*cell, tile)
        original = self._originals.setdefault(cell, _TILES.index(was))
        if _TILES[original] == tile != "open":  # An open one may only have been held by a walker.
            del self._originals[cell]
        if self.on_tile is not None:
            self.on_tile(*cell, tile)

    def set_door(self, door: str | Position, state: DoorState) -> None:
        _one_of(state, "a door's state", _DOORS)
        if (size := self._native.map_size()) is None:
            raise ValueError("the scene has no map")
        found = self._named(door, size) if isinstance(door, str) else self._at(door, size)
        if not (cells := [it for it in found if self._native.tile(*it) in _DOORS]):
            raise ValueError(f"{quote(str(door))} is no longer a door: its tiles were changed")
        for cell in cells:
            self.set_tile(*cell, state)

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
        column, row = checked_cell(*(math.floor(it / size[2]) for it in position[:2]))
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
