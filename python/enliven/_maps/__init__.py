"""Reads maps from Tiled's files and from rows of text."""

from enliven._maps.grid import CLOSED_DOOR, FLOOR, LOCKED_DOOR, OPEN_DOOR, WALL, MapObject
from enliven._maps.map import Map
from enliven._maps.section import read_map

__all__ = [
    "CLOSED_DOOR",
    "FLOOR",
    "LOCKED_DOOR",
    "OPEN_DOOR",
    "WALL",
    "Map",
    "MapObject",
    "read_map",
]
