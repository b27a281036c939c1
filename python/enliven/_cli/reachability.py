"""Finds what a scene file's walls cut off."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from enliven import Fault, Map, Scene
from enliven._maps import FLOOR, WALL
from enliven._scene.layout import Layout
from enliven._skills.positions import Position
from enliven._util.text import quote

_FIX = "Add a door, or move it."


class _Regions:
    """Numbers the parts of a map that have no path between them. A door may yet be unlocked."""

    def __init__(self, map: Map) -> None:
        self._map = Map(np.where(map.tiles == WALL, WALL, FLOOR).astype(np.uint8), map.tile)
        self._scene = Scene(map=self._map)
        self._samples: list[Position] = []

    def at(self, position: Position) -> set[int]:
        """A thing in a wall is used from any side."""
        map = self._map
        column, row = (math.floor(it / map.tile) for it in position[:2])
        steps = (-1, 0, 1) if map.tiles[row, column] == WALL else (0,)
        return {
            self._number(((c + 0.5) * map.tile, (r + 0.5) * map.tile))
            for c, r in product((column + it for it in steps), (row + it for it in steps))
            if 0 <= c < map.width and 0 <= r < map.height and map.tiles[r, c] != WALL
        }

    def _number(self, position: Position) -> int:
        for number, sample in enumerate(self._samples):
            if self._scene.path(position, sample) is not None:
                return number
        self._samples.append(position)
        return len(self._samples) - 1


def walled_off(layout: Layout) -> Iterator[Fault]:
    """A game may teleport its beings, so only `check` warns of these."""
    if layout.setting.map is None or not layout.beings:
        return
    regions, file = _Regions(layout.setting.map), str(layout.file) if layout.file else None
    of_things = {name: regions.at(it.at) for name, it in layout.things.items()}
    of_beings = {name: regions.at(it.at) for name, it in layout.beings.items()}
    inhabited = set[int]().union(*of_beings.values())
    for name in (name for name, it in of_things.items() if not it & inhabited):
        yield Fault("warning", file, None, f"things.{name}", "no being has a path to it", _FIX)
    for name, being in layout.beings.items():
        places = (it for entry in being.schedule for it in entry["places"])
        for place in dict.fromkeys(it.get("text") for it in places):
            found = of_things.get(place, set()) & inhabited
            if found and not found & of_beings[name]:
                cause = f"it has no path to {quote(place)}"
                yield Fault("warning", file, None, f"beings.{name}.schedule", cause, _FIX)
