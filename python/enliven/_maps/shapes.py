"""Finds the tiles that a shape covers. Coordinates are in tiles."""

import math
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from enliven._maps.grid import Budget, Tiles

Point: TypeAlias = tuple[float, float]
Mask: TypeAlias = NDArray[np.bool_]

_EDGE_COST = 8192
"""An edge takes about as long to trace as this many tiles take to fill."""


class Shape(NamedTuple):
    """An upright `box` is given by two opposite corners, and a point is a box of no size."""

    form: Literal["box", "polygon", "line"]
    points: list[Point]

    def bounds(self) -> tuple[float, float, float, float]:
        xs, ys = zip(*self.points, strict=True)
        return min(xs), min(ys), max(xs), max(ys)

    def centre(self) -> Point:
        left, top, right, bottom = self.bounds()
        return (left + right) / 2, (top + bottom) / 2


class Cover(NamedTuple):
    """The covered tiles are those that `mask` picks from `tiles[rows, columns]`."""

    rows: slice
    columns: slice
    mask: Mask


def cover(shape: Shape, tiles: Tiles, work: Budget) -> Cover:
    """A box covers the tiles whose centres are in it, and any other shape all that it crosses."""
    left, top, right, bottom = shape.bounds()
    span = _box_span if shape.form == "box" else _touched_span
    rows = _clipped(*span(top, bottom), tiles.shape[0])
    columns = _clipped(*span(left, right), tiles.shape[1])
    size = height, width = rows.stop - rows.start, columns.stop - columns.start
    if shape.form == "box":
        work.spend(height * width)
        return Cover(rows, columns, np.ones(size, np.bool_))
    work.spend(4 * height * width + len(shape.points) * (_EDGE_COST + 16 * (height + width)))
    points = [(x - columns.start, y - rows.start) for x, y in shape.points]
    closed = shape.form == "polygon"
    edges = list(pairwise(points + points[:1] * closed))
    mask = _inside(edges, height, width) if closed else np.zeros(size, np.bool_)
    for start, end in edges:
        # An edge along a grid line would claim the tiles outside the polygon.
        if not (closed and any(a == b and a % 1 == 0 for a, b in zip(start, end, strict=True))):
            _trace(start, end, mask)
    return Cover(rows, columns, mask)


def _box_span(low: float, high: float) -> tuple[int, int]:
    """A box that is too thin to hold a centre takes the tile that its middle is in."""
    first, stop = math.ceil(low - 0.5), math.ceil(high - 0.5)
    middle = math.floor((low + high) / 2)
    return (first, stop) if first < stop else (middle, middle + 1)


def _touched_span(low: float, high: float) -> tuple[int, int]:
    return math.floor(low), math.floor(high) + 1


def _clipped(first: int, stop: int, length: int) -> slice:
    return slice(min(max(first, 0), length), min(max(stop, 0), length))


def _inside(edges: list[tuple[Point, Point]], height: int, width: int) -> Mask:
    """The centres that have an odd number of edges to their left."""
    crossings = np.zeros((height, width + 1), np.bool_)
    centres = np.arange(height) + 0.5
    for (x0, y0), (x1, y1) in edges:
        if len(rows := np.flatnonzero((y0 <= centres) != (y1 <= centres))):
            xs = x0 + (centres[rows] - y0) * (x1 - x0) / (y1 - y0)
            crossings[rows, np.ceil(xs - 0.5).clip(0, width).astype(np.intp)] ^= True
    return np.logical_xor.accumulate(crossings, axis=1)[:, :width]


def _trace(start: Point, end: Point, mask: Mask) -> None:
    """Cuts the edge at each grid line, and marks the tile that the middle of each piece is in."""
    height, width = mask.shape
    cuts = [np.array([0.0, 1.0])]
    for a, b, length in zip(start, end, (width, height), strict=True):
        if a != b:
            cuts.append(((np.arange(length + 1) - a) / (b - a)).clip(0, 1))
    ends = np.unique(np.concatenate(cuts).round(9))
    middles = (ends[:-1] + ends[1:]) / 2
    xs, ys = (np.floor(a + middles * (b - a)) for a, b in zip(start, end, strict=True))
    within = (xs >= 0) & (xs < width) & (ys >= 0) & (ys < height)
    mask[ys[within].astype(np.intp), xs[within].astype(np.intp)] = True
