"""Turns a Tiled map's layers and objects into walls, doors and `MapObject`s."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from enliven._config import values
from enliven._config.faults import Invalid, KeyPath, Place, Report, path_text
from enliven._maps import grid
from enliven._maps.documents import Files, Node
from enliven._maps.grid import Budget, MapObject, OverLimit, Tiles
from enliven._maps.objects import GID_MASK, Objects, Resolved
from enliven._maps.shapes import Cover, Point, Shape, cover
from enliven._util.text import quote, suggest

_MAX_WALL_TILES = 2**22
_MAX_LAYERS = 1000
_MAX_OBJECTS = 20_000
_MAX_DOOR_TILES = 64
_LEAST_CHUNK = 64
"""A smaller chunk takes as long to read as one of this many tiles."""
_USUAL_WALLS = (("collisions", "collision"), ("walls", "wall"))
_OWN_CLASSES = ("being", "door", "place", "wall")
_MAKE_FINITE = "In Tiled's Map Properties, turn Infinite off, which moves it all into view."


class _Layer(NamedTuple):
    names: tuple[str, ...]
    """Those of its groups, and then its own."""
    node: Node
    offset: Point
    """In pixels, with its groups' offsets."""
    groups: tuple[Node, ...]


class _Stopped(Exception):
    """The fault has been reported, and the rest of the map can't be read."""


def read_tiled(
    path: Path, walls: Sequence[str] | None, tile: float, report: Report, key: KeyPath
) -> tuple[Tiles, list[MapObject]] | None:
    """Gives `None` if it has reported an error. One about the file as a whole goes to `key`."""
    files = Files()
    try:
        root = files.open(path)
        if root.type not in ("map", "") or root.get("orientation") is None:
            what = f"a Tiled {root.type}, and " if root.type in ("tileset", "template") else ""
            raise Invalid(f"this is {what}not a Tiled map")
    except Invalid as fault:
        if fault.line or not key:
            report.error_at(Place(str(path), (), fault.line), fault.cause, fault.fix)
        else:
            report.error(key, f"{quote(path.name)}: {fault.cause}", fault.fix)
        return None
    try:
        reader = _Reader(root, path, files, tile, report)
        reader.read(walls)
    except _Stopped:
        return None
    return None if report.failed else (reader.tiles, list(reader.found.values()))


class _Reader:
    def __init__(self, root: Node, path: Path, files: Files, tile: float, report: Report) -> None:
        self.file, self.tile, self.report = str(path), tile, report
        self.top = Place(self.file, (), root.line)
        self.found: dict[str, MapObject] = {}
        self.doors: list[tuple[Cover, int]] = []
        self.layers: list[_Layer] = []
        cause = f"the layers of walls have more tiles than the limit of {_MAX_WALL_TILES:,}"
        self.wall_tiles = Budget(_MAX_WALL_TILES, cause)
        cause = f"there are more objects than the limit of {_MAX_OBJECTS:,}"
        self.object_count = Budget(_MAX_OBJECTS, cause)
        cause = "the shapes of the walls are too many or too large"
        self.work = Budget(2**28, cause, "Paint the walls on a tile layer.")
        with self.reporting(self.top, stop=True):
            if (orientation := root.text("orientation")) != "orthogonal":
                raise Invalid(f"the map is {quote(orientation)}, and only orthogonal maps are read")
            self.pixels = [root.value(it, values.count) for it in ("tilewidth", "tileheight")]
            self.objects = Objects(root, path, files, self.warn)
            self.list_layers(root, _Layer((), root, (0, 0), ()))
            self.is_infinite = root.get("infinite") in (True, "1", "true")
            width, height = self.size(root)
            grid.check_size(width, height)
        self.tiles: Tiles = np.zeros((height, width), np.uint8)

    def warn(self, cause: str, fix: str) -> None:
        self.report.warn_at(self.top, cause, fix)

    @contextmanager
    def reporting(self, place: Place, *, stop: bool = False) -> Iterator[None]:
        try:
            yield
        except Invalid as fault:
            self.report.error_at(place, fault.cause, fault.fix)
            if stop or isinstance(fault, OverLimit):
                raise _Stopped from None

    def list_layers(self, parent: Node, outer: _Layer) -> None:
        if len(outer.names) > values.MAX_NESTING:
            raise values.too_deep()
        for node in parent.children("layer"):
            if len(self.layers) >= _MAX_LAYERS:
                raise Invalid(f"there are more layers than the limit of {_MAX_LAYERS:,}")
            with self.reporting(Place(self.file, outer.names, node.line), stop=True):
                x, y = (node.value(it, values.number, 0.0) for it in ("offsetx", "offsety"))
                names = (*outer.names, node.text("name").strip())
            offset = outer.offset[0] + x, outer.offset[1] + y
            layer = _Layer(names, node, offset, (*outer.groups, parent))
            if node.type in ("tilelayer", "objectgroup", "group"):
                self.layers.append(layer)
            if node.type == "group":
                self.list_layers(node, layer)

    def blocks(self, layer: _Layer) -> Iterator[tuple[Node, int, int, int, int]]:
        """A tile layer or each of its chunks, with its column, row, width and height."""
        left, top = (round(a / b) for a, b in zip(layer.offset, self.pixels, strict=True))
        for it in layer.node.children("chunk") if self.is_infinite else [layer.node]:
            x, y = (it.value(key, values.integer, 0) for key in "xy")
            width, height = (it.value(key, values.count) for key in ("width", "height"))
            yield it, left + x, top + y, width, height

    def size(self, root: Node) -> tuple[int, int]:
        """An infinite map reaches from the origin to the far side of its last chunk."""
        layers = [it for it in self.layers if self.is_infinite and it.node.type == "tilelayer"]
        if not (blocks := [it[1:] for layer in layers for it in self.blocks(layer)]):
            return root.value("width", values.count), root.value("height", values.count)
        width, height = (max(it[axis] + it[axis + 2] for it in blocks) for axis in (0, 1))
        if min(width, height) <= 0:
            raise Invalid("all of the map is left of column 0 or above row 0", _MAKE_FINITE)
        if any(min(it[:2]) < 0 for it in blocks):
            self.warn("the tiles left of column 0 and above row 0 are left out", _MAKE_FINITE)
        return width, height

    def wall_layers(self, walls: Sequence[str] | None) -> set[Node]:
        """Their nodes, which may be those of groups."""
        paths = ["/".join(it.names) for it in self.layers]
        if walls is None:
            for usual in _USUAL_WALLS:
                if found := {it.node for it in self.layers if it.names[-1].lower() in usual}:
                    return found
            fix = f"Name the layer of walls, or write [] for none. {suggest('walls', paths) or ''}"
            self.report.warn(("walls",), "no layer is named Collisions or Walls", fix.strip())
            return set()
        chosen = set()
        for name in dict.fromkeys(map(str.strip, walls)):
            named = [it for it, path in zip(self.layers, paths, strict=True) if path == name]
            named = named or [it for it in self.layers if it.names[-1] == name]
            if len(named) == 1:
                chosen.add(named[0].node)
            elif named:
                choices = list(dict.fromkeys(quote("/".join(it.names)) for it in named))
                fix = f"Write {' or '.join(choices[:4])}." if choices[1:] else "Rename one."
                self.report.error(("walls",), f"{len(named)} layers are named {quote(name)}", fix)
            else:
                known = paths if "/" in name else [it.names[-1] for it in self.layers]
                self.report.unknown(("walls",), "layer", name, dict.fromkeys(known))
        return chosen

    def read(self, walls: Sequence[str] | None) -> None:
        chosen = self.wall_layers(walls)
        for layer in self.layers:
            is_wall = not chosen.isdisjoint((layer.node, *layer.groups))
            with self.reporting(Place(self.file, layer.names, layer.node.line)):
                if layer.node.type == "tilelayer" and is_wall:
                    self.paint(layer)
                elif layer.node.type == "objectgroup":
                    self.read_objects(layer, is_wall)
        for (rows, columns, mask), code in self.doors:
            self.tiles[rows, columns][mask] = code

    def paint(self, layer: _Layer) -> None:
        blocks = list(self.blocks(layer))
        self.wall_tiles.spend(
            sum(max(width * height, _LEAST_CHUNK) for *_, width, height in blocks)
        )
        for block, x, y, width, height in blocks:
            grid.check_size(width, height)
            rows = layer.node.gids(block, width, height)
            if {type(it) for row in rows for it in row} != {int} or not all(
                min(row) >= 0 and max(row) < 2**32 for row in rows
            ):
                raise Invalid("a tile's number must be a whole number from 0 to 4,294,967,295")
            filled = (np.array(rows, np.uint32) & GID_MASK != 0)[max(-y, 0) :, max(-x, 0) :]
            part = self.tiles[max(y, 0) :, max(x, 0) :][: filled.shape[0], : filled.shape[1]]
            part[filled[: part.shape[0], : part.shape[1]]] = grid.WALL

    def read_objects(self, layer: _Layer, is_wall: bool) -> None:
        self.object_count.spend(len(nodes := layer.node.children("object")))
        for index, node in enumerate(nodes):
            number = node.value("id", values.integer, 0) or index + 1
            label = node.text("name").strip() or f"object {number}"
            with self.reporting(place := Place(self.file, (*layer.names, label), node.line)):
                it = self.objects.resolve(node)
                kind = it.kind.lower() if it.kind.lower() in _OWN_CLASSES else it.kind
                if kind == "wall" or (is_wall and not kind):
                    shape = self.objects.shape(it, layer.offset)
                    rows, columns, mask = cover(shape, self.tiles, self.work)
                    self.tiles[rows, columns][mask] = grid.WALL
                elif kind:
                    self.add(it, values.name(kind), number, layer.offset, place)

    def add(self, it: Resolved, kind: str, number: int, offset: Point, place: Place) -> None:
        shape, properties = self.objects.shape(it, offset), self.objects.properties(it)
        (x, y), (height, width) = shape.centre(), self.tiles.shape
        if not (0 <= x < width and 0 <= y < height):
            cause = f"it is at column {x:g}, row {y:g}, outside the map of {width} by {height}"
            is_cut_off = self.is_infinite and min(x, y) < 0
            raise Invalid(cause, _MAKE_FINITE if is_cut_off else "Move it, or clear its class.")
        name = it.value("name", _name, "")
        cells = self.door(shape, properties) if kind == "door" else ()
        if kind == "door" and not (name or properties.keys() - {"locked", "open"}):
            return
        name = name or f"{kind}_{number}"
        if other := self.found.get(name):
            where = (
                f"on line {other.place.line}" if other.place.line else path_text(other.place.path)
            )
            cause = f"another object is named {quote(name)} ({where})"
            raise Invalid(cause, "Rename one, or clear its name to have one made.")
        at = x * self.tile, y * self.tile
        text, folders = json.dumps(properties), self.objects.folders(it)
        self.found[name] = MapObject(name, kind, at, text, place, cells, folders=folders)

    def door(self, shape: Shape, properties: dict[str, Any]) -> tuple[tuple[int, int], ...]:
        """Notes a door, to be drawn over the walls, and gives the column and row of its tiles."""
        for key in properties.keys() & {"locked", "open"}:
            properties[key] = values.boolean(properties[key])
        if properties.get("locked") and properties.get("open"):
            raise Invalid("the door is both open and locked", "Clear one.")
        covered = cover(shape, self.tiles, self.work)
        if not 1 <= (count := np.count_nonzero(covered.mask)) <= _MAX_DOOR_TILES:
            raise Invalid(f"a door covers from 1 to {_MAX_DOOR_TILES} tiles, not {count:,}")
        code = grid.OPEN_DOOR if properties.get("open") else grid.CLOSED_DOOR
        self.doors.append((covered, grid.LOCKED_DOOR if properties.get("locked") else code))
        left, top = covered.columns.start, covered.rows.start
        return tuple((left + c, top + r) for r, c in np.argwhere(covered.mask).tolist())


def _name(value: object) -> str:
    name = value.strip() if isinstance(value, str) else value
    return "" if name == "" else values.name(name)
