"""Finds what a scene file's walls cut off."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from enliven import Fault
from enliven._maps.regions import regions
from enliven._scene.layout import Layout
from enliven._skills.positions import Position
from enliven._util.text import quote

_FIX = "Add a door, or move it."


def _regions_at(numbers: NDArray[np.int32], tile: float, position: Position) -> set[int]:
    """A thing in a wall is used from any side."""
    column, row = (math.floor(it / tile) for it in position[:2])
    reach = 0 if numbers[row, column] else 1
    around = numbers[
        max(0, row - reach) : row + reach + 1, max(0, column - reach) : column + reach + 1
    ]
    return set(around.ravel().tolist()) - {0}


def walled_off(layout: Layout) -> Iterator[Fault]:
    """A game may teleport its beings, so only `check` warns of these."""
    if (map := layout.setting.map) is None or not layout.beings:
        return
    at = partial(_regions_at, regions(map.tiles), map.tile)
    file = str(layout.file) if layout.file else None
    of_things = {name: at(it.at) for name, it in layout.things.items()}
    of_beings = {name: at(it.at) for name, it in layout.beings.items()}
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
