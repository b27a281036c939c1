"""Which tiles of a map have a path between them."""

import numpy as np
from numpy.typing import NDArray

from enliven._maps.grid import WALL, Tiles


def regions(tiles: Tiles) -> NDArray[np.int32]:
    """A number for each tile, equal where there is a path, and 0 for walls. Any door is a way."""
    is_open = tiles != WALL
    starts = is_open.copy()
    starts[:, 1:] &= ~is_open[:, :-1]
    runs = starts.cumsum(dtype=np.int32).reshape(tiles.shape) * is_open
    joins = is_open[1:] & is_open[:-1] & (starts[1:] | starts[:-1])
    above, below = runs[:-1][joins], runs[1:][joins]
    # A union-find of the rows' runs of open tiles, in which all joins are made at once.
    roots = np.arange(runs.max() + 1, dtype=np.int32)
    while (apart := above != below).any():
        above, below = above[apart], below[apart]
        np.minimum.at(roots, np.maximum(above, below), np.minimum(above, below))
        while not np.array_equal(higher := roots[roots], roots):
            roots = higher
        above, below = roots[above], roots[below]
    return np.asarray(roots[runs])


def successors(old: NDArray[np.int32], new: NDArray[np.int32], last: int) -> NDArray[np.int32]:
    """For each `old` region up to the `last`, the `new` one that has most of its tiles, or 0."""
    both, base = (old > 0) & (new > 0), int(new.max()) + 1
    pairs, counts = np.unique(old[both].astype(np.int64) * base + new[both], return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    found, first = np.unique(pairs // base, return_index=True)
    main = np.zeros(last + 1, np.int32)
    main[found] = pairs[first] % base
    return main
