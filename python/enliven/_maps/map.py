"""The public `Map`."""

import operator
import os
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from enliven._config import values
from enliven._config.faults import Invalid, Report, VesselError, VesselWarning
from enliven._maps.grid import LOCKED_DOOR, MapObject, Tiles, check_size
from enliven._maps.rows import read_rows

_MAX_REPEATED_OBJECTS = 2**22

tile_size = values.between(0.01, 1000)


class Map:
    """A grid of floor, walls and doors, with the objects that are drawn on it. It never changes.

    The tile at column c and row r covers x from c to c + 1 and y from r to r + 1, times `tile`.
    """

    def __init__(
        self,
        tiles: Tiles,
        tile: float = 1.0,
        objects: Sequence[MapObject] | Callable[[], Sequence[MapObject]] = (),
    ) -> None:
        """Copies an array of tile codes. A function for `objects` is called when they are read."""
        tiles = np.asarray(tiles)
        if tiles.ndim != 2 or not tiles.size or tiles.dtype.kind not in "biu":
            raise ValueError("tiles must be a two-dimensional array of whole numbers, not empty")
        self._height, self._width = map(int, tiles.shape)
        check_size(self._width, self._height)
        if tiles.min() < 0 or tiles.max() > LOCKED_DOOR:
            raise ValueError(f"a tile's code must be from 0 to {LOCKED_DOOR}")
        self._codes = tiles.astype(np.uint8, copy=False).tobytes()
        self._tile = tile_size(tile)
        self._objects = objects if callable(objects) else partial(tuple, tuple(objects))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        walls: str | Sequence[str] | None = None,
        tile: float = 1.0,
    ) -> "Map":
        """Reads a Tiled map, as .tmx or as JSON. Raises `VesselError` if it has faults.

        `walls` names the layers whose tiles and shapes are walls. By default it is the layer
        named Collisions, or else Walls.
        """
        from enliven._maps.tiled import read_tiled

        report = Report(os.fsdecode(path))
        tile = _argument("tile", tile_size, tile, report)
        names = None if walls is None else _argument("walls", layer_names, walls, report)
        found = read_tiled(Path(os.fsdecode(path)), names, tile, report, ())
        if found is None:
            raise VesselError(report.in_order())
        for fault in report.in_order():
            warnings.warn(str(fault), VesselWarning, stacklevel=2)
        return cls(found[0], tile, found[1])

    @classmethod
    def from_rows(cls, rows: str | Sequence[str], tile: float = 1.0) -> "Map":
        """Reads rows of text, with `#` for a wall, `D` for a closed door and `.` for floor."""
        report = Report()
        tile = _argument("tile", tile_size, tile, report)
        if (tiles := read_rows(rows, report, ("rows",))) is None:
            raise VesselError(report.in_order())
        return cls(tiles, tile)

    @property
    def width(self) -> int:
        """The number of columns."""
        return self._width

    @property
    def height(self) -> int:
        """The number of rows."""
        return self._height

    @property
    def tile(self) -> float:
        """A tile's side, in metres."""
        return self._tile

    @property
    def tiles(self) -> Tiles:
        """By row and column: 0 floor, 1 wall, 2 open door, 3 closed door and 4 locked door."""
        return np.frombuffer(self._codes, np.uint8).reshape(self._height, self._width)

    @property
    def objects(self) -> tuple[MapObject, ...]:
        """The places, things, named doors and beings, in the file's order."""
        return self._listed

    @cached_property
    def _listed(self) -> tuple[MapObject, ...]:
        return tuple(self._objects())

    def repeated(self, columns: int, rows: int) -> "Map":
        """This map laid out `columns` times across and `rows` times down.

        The first copy's objects keep their names. The next copy's end in `-2`, and so on.
        """
        columns, rows = operator.index(columns), operator.index(rows)
        if min(columns, rows) < 1:
            raise ValueError(f"a map is repeated at least 1 by 1, not {columns} by {rows}")
        check_size(self._width * columns, self._height * rows)
        if (count := len(self.objects) * columns * rows) > _MAX_REPEATED_OBJECTS:
            raise ValueError(f"{count:,} objects are past the limit of {_MAX_REPEATED_OBJECTS:,}")
        tiles = np.tile(self.tiles, (rows, columns))
        return Map(tiles, self._tile, partial(_repeated_objects, self, columns, rows))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Map):
            return NotImplemented
        grids = [(it._width, it._tile, it._codes) for it in (self, other)]  # noqa: SLF001
        return grids[0] == grids[1] and _unplaced(self) == _unplaced(other)

    def __hash__(self) -> int:
        return hash((self._width, self._tile, self._codes))

    def __repr__(self) -> str:
        return f"<Map of {self._width} by {self._height} tiles of {self._tile:g} m>"


def layer_names(value: object) -> tuple[str, ...]:
    return tuple(map(values.name, value if isinstance(value, list | tuple) else [value]))


def _argument(name: str, parse: Callable[[object], Any], value: object, report: Report) -> Any:
    try:
        return parse(value)
    except Invalid as fault:
        report.error((name,), fault.cause, fault.fix)
        raise VesselError(report.in_order()) from None


def _unplaced(of: Map) -> list[tuple[object, ...]]:
    return [(it.name, it.kind, it.at, it.properties, it.cells) for it in of.objects]


def _repeated_objects(of: Map, columns: int, rows: int) -> list[MapObject]:
    objects, dash = list(originals := of.objects), "-"
    names = {it.name for it in originals}
    stems = {stem for it in names if (stem := it.rstrip("0123456789")) != it}
    while any(it + dash in stems for it in names):  # A copy of "bed" mustn't take "bed-2".
        dash += "-"
    for copy in range(1, columns * rows if originals else 0):
        column, row = copy % columns * of.width, copy // columns * of.height
        x, y = column * of.tile, row * of.tile
        objects += (
            it._replace(
                name=f"{it.name}{dash}{copy + 1}",
                at=(it.at[0] + x, it.at[1] + y),
                cells=tuple((c + column, r + row) for c, r in it.cells),
                copy=copy,
            )
            for it in originals
        )
    return objects
