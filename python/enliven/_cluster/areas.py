"""Divides a map into zones of similar population, whose borders run through the emptiest land."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from enliven._cluster.messages import Area
from enliven._skills.positions import Position

_SPARE_SHARE, _SPARE_BEINGS = 0.08, 3
"""How far a zone may be from the mean population: by the larger of these, and at most by half."""
_RANGES = (3, 10, 30)
"""Metres at which a border is in the way: about those of reach, earshot and sight."""

_Floats = NDArray[np.float64]


class _Cut(NamedTuple):
    """A possible border. The least is the best."""

    excess: float
    """By how many beings it misses the populations that are allowed."""
    crowding: float
    narrowness: float
    """Less for the axis along which there is more room, so that zones don't become strips."""
    imbalance: float
    axis: int
    at: float


def divided(
    area: Area, beings: Sequence[Position], things: Sequence[Position], count: int
) -> list[Area]:
    """Cuts it in two again and again. Borders avoid things too, but only beings are shared out."""
    places = np.array([it[:2] for some in (beings, things) for it in some], float).reshape(-1, 2)
    mean = len(beings) / count
    spare = min(max(_SPARE_SHARE * mean, _SPARE_BEINGS), mean / 2)
    fewest = min(math.ceil(mean - spare), math.floor(mean))
    most = max(math.floor(mean + spare), math.ceil(mean))

    def divide(area: Area, orders: list[NDArray[np.intp]], count: int) -> list[Area]:
        """`orders` has the area's places sorted along each axis, so nothing is sorted twice."""
        if count == 1:
            return [area]
        cuts = [
            _best_cut(area, axis, places[it, axis], it < len(beings), count, (fewest, most))
            for axis, it in enumerate(orders)
        ]
        if any(cuts):
            *_, axis, at = min(filter(None, cuts))
        else:
            axis = int(area.north - area.south > area.east - area.west)
            at = area[axis] + (area[axis + 2] - area[axis]) * (count // 2 / count)
        low, high = list(area), list(area)
        low[axis + 2] = high[axis] = at
        return [
            *divide(Area(*low), [it[places[it, axis] <= at] for it in orders], count // 2),
            *divide(Area(*high), [it[places[it, axis] > at] for it in orders], count - count // 2),
        ]

    return divide(area, [places[:, axis].argsort(kind="stable") for axis in (0, 1)], count)


def _best_cut(
    area: Area,
    axis: int,
    line: _Floats,
    is_being: NDArray[np.bool_],
    count: int,
    allowed: tuple[int, int],
) -> _Cut | None:
    """The best midpoint between neighbours on a sorted line, if any has beings on each side."""
    total, middles = int(is_being.sum()), (line[:-1] + line[1:]) / 2
    below = is_being.cumsum()[:-1]
    is_inside = (area[axis] < middles) & (middles < area[axis + 2])
    is_cut = (line[:-1] < line[1:]) & (below > 0) & (below < total) & is_inside
    if not is_cut.any():
        return None
    middles, below = middles[is_cut], below[is_cut]
    (fewest, most), low, high = allowed, count // 2, count - count // 2
    least, greatest = max(low * fewest, total - high * most), min(low * most, total - high * fewest)
    excess = np.maximum(np.maximum(least - below, below - greatest), 0)
    is_balanced = excess == excess.min()
    middles, imbalance = middles[is_balanced], abs(below[is_balanced] - total * low / count)
    crowding = _crowding(line, middles)
    best = np.lexsort((imbalance, crowding))[0]
    measures = excess.min(), crowding[best], line[0] - line[-1], imbalance[best]
    return _Cut._make((*map(float, measures), axis, float(middles[best])))


def _crowding(line: _Floats, cuts: _Floats) -> _Floats:
    """The places per metre around each cut, summed over the ranges. Nearer ones count more."""
    sums, middle = np.concatenate(([0], line.cumsum())), line.searchsorted(cuts)
    crowding = np.zeros(len(cuts))
    for metres in _RANGES:
        first, end = line.searchsorted(cuts - metres), line.searchsorted(cuts + metres)
        before = cuts * (middle - first) - (sums[middle] - sums[first])
        after = sums[end] - sums[middle] - cuts * (end - middle)
        crowding += (end - first - (before + after) / metres) / metres
    # Rounding errors mustn't decide between borders that are alike.
    return crowding.round(3)
