"""What every kind of map is read into: tile codes and objects, within the limits."""

import json
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from enliven._config.faults import Invalid, Place

FLOOR, WALL, OPEN_DOOR, CLOSED_DOOR, LOCKED_DOOR = range(5)

MAX_SIDE = 16_384
MAX_TILES = 2**26

Tiles: TypeAlias = NDArray[np.uint8]


class MapObject(NamedTuple):
    """A place, thing, door or being that is drawn on a map."""

    name: str
    kind: str
    """Its class in Tiled: `place`, `door`, `being` or a kind of thing."""
    at: tuple[float, float]
    """Its centre, in metres."""
    properties_json: str
    place: Place
    """Where it is in the map's file, for messages."""
    cells: tuple[tuple[int, int], ...] = ()
    """The column and row of each tile of a door."""
    copy: int = 0
    """Which copy of a repeated map it is in, counted row by row."""
    folders: tuple[tuple[str, Path], ...] = ()
    """Its properties of Tiled's type `file`, each with the folder that its path starts from."""

    @property
    def properties(self) -> dict[str, Any]:
        """Its custom properties, as a new dict."""
        properties: dict[str, Any] = json.loads(self.properties_json)
        return properties


class Budget:
    """A limit that the parts of a map share."""

    def __init__(self, limit: int, cause: str, fix: str | None = None) -> None:
        self.left, self._cause, self._fix = limit, cause, fix

    def spend(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0:
            raise OverLimit(self._cause, self._fix)


class OverLimit(Invalid):
    """A fault that ends the reading, since every later part would repeat it."""


def check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_TILES:
        raise Invalid(
            f"a map of {width:,} by {height:,} tiles is past the limit"
            f" of {MAX_SIDE:,} a side and {MAX_TILES:,} in all"
        )
