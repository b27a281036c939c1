"""A three-way merge of tiles: a map's old version, its new one, and what a game made of the old."""

from typing import TypeAlias

import numpy as np

from enliven._maps.grid import CLOSED_DOOR, OPEN_DOOR, WALL, Tiles

Originals: TypeAlias = dict[tuple[int, int], int]
"""The declared map's code for each tile that the game has set, by column and row."""


def is_shifted(old: Tiles, new: Tiles) -> bool:
    """Whether so many faces of walls have moved that a column and row no longer mean one place.

    Walls that were only added or only removed don't count. A map that has changed its size is
    judged more strictly, since lines that are inserted in the middle move only those after them.
    """
    shared = np.s_[: len(new), : new.shape[1]], np.s_[: len(old), : old.shape[1]]
    walls = [(it[part] == WALL).view(np.int8) for it, part in zip((old, new), shared, strict=True)]
    for axis in 0, 1:
        before, after = (np.diff(it, axis=axis) for it in walls)
        faces, differs = np.count_nonzero(before), before != after
        moved = min(np.count_nonzero(it[differs]) for it in (before, after))
        if moved > faces / (2 if old.shape[axis] == new.shape[axis] else 8):
            return True
    return False


def merged(
    tiles: Tiles, played: Tiles, originals: Originals, *, keeps: bool
) -> tuple[Originals, list[tuple[int, int]]]:
    """Puts the game's changes in the new `tiles`, where those are as the old map had them.

    Returns the new originals of the changes that it has kept, and the cells of those that are lost.
    """
    kept, lost = {}, []
    for (column, row), was in originals.items():
        is_inside = row < len(tiles) and column < tiles.shape[1]
        now, made = int(tiles[row, column]) if is_inside else -1, int(played[row, column])
        if keeps and _shut(now) == _shut(was):
            kept[column, row], tiles[row, column] = now, made
        elif _shut(made) not in (_shut(was), _shut(now)):
            lost.append((column, row))
    return kept, lost


def _shut(tile: int) -> int:
    """A door that seems open may only have been held by a walker."""
    return CLOSED_DOOR if tile == OPEN_DOOR else tile
