"""Which part of the map is whose."""

import math
from collections.abc import Sequence
from typing import NamedTuple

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


def divided(area: Area, points: Sequence[Position], count: int) -> list[Area]:
    """Halves it again and again, so that each part has about as many of the points."""
    if count == 1:
        return [area]
    share = count // 2 / count
    sides = [sorted(it[axis] for it in points) for axis in (0, 1)]
    spreads = [it[-1] - it[0] if it else 0 for it in sides]
    if any(spreads):
        axis = int(spreads[1] > spreads[0])
        place = min(max(round(len(points) * share), 1), len(points) - 1)
        cut = (sides[axis][place - 1] + sides[axis][place]) / 2
    else:
        axis = int(area.north - area.south > area.east - area.west)
        cut = area[axis] + (area[axis + 2] - area[axis]) * share
    low, high = list(area), list(area)
    low[axis + 2] = high[axis] = cut
    return [
        *divided(Area(*low), [it for it in points if it[axis] <= cut], count // 2),
        *divided(Area(*high), [it for it in points if it[axis] > cut], count - count // 2),
    ]
