"""Joins a Tiled object with its template and its tile, which it inherits from."""

import json
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from pytiled_parser import tiled_object

from enliven._config import values
from enliven._config.faults import Invalid, Report
from enliven._config.yaml_document import YamlDocument
from enliven._maps.documents import FileName, Files, Node
from enliven._maps.grid import Budget, OverLimit
from enliven._maps.shapes import Point, Shape
from enliven._util.text import quote

GID_MASK = 0x0FFFFFFF
"""The top four bits of a tile's id flip and turn it."""

_YAML = re.compile(r"\s*(?:[\[{]|- )")
_YAML_COST = 16
"""YAML is slow to read, so each of its characters counts as this many."""
_CIRCLE = [(math.cos(it * math.pi / 8), math.sin(it * math.pi / 8)) for it in range(16)]


class _Tileset(NamedTuple):
    alignment: str
    tiles: dict[int, Node]
    folder: Path = Path()


class _Document(NamedTuple):
    """A map or a template, each of which numbers its own tilesets."""

    folder: Path
    tilesets: list[tuple[int, Node]]

    @classmethod
    def of(cls, root: Node, path: Path) -> "_Document":
        if len(tilesets := root.children("tileset")) > 1000:
            raise OverLimit("there are more tilesets than the limit of 1,000")
        numbered = [(it.value("firstgid", values.count), it) for it in tilesets]
        return cls(path.parent, sorted(numbered, key=lambda it: -it[0]))


class Resolved(NamedTuple):
    """An object, with the nodes that it is made from."""

    nodes: list[Node]
    """Itself, and then its template's object if it has one."""
    tile: Node | None
    alignment: str | None
    """The corner or side that a tile object is placed by. Other objects have `None`."""
    folders: dict[Node, Path]
    """That of the file that each of its nodes, and its tile, is in."""

    def value(self, key: str, parse: Callable[[object], Any], default: Any) -> Any:
        node = next((it for it in self.nodes if it.get(key) is not None), self.nodes[0])
        return node.value(key, parse, default)

    @property
    def kind(self) -> str:
        """Tiled 1.9 writes `class`, and every other version `type`."""
        nodes = [*self.nodes, *filter(None, [self.tile])]
        names = (it.text(key).strip() for it in nodes for key in ("class", "type"))
        return next(filter(None, names), "")


class Objects:
    """Reads a map's objects. A template or tileset is opened once, and only if one needs it."""

    def __init__(
        self, root: Node, path: Path, files: Files, warn: Callable[[str, str], None]
    ) -> None:
        self._map, self._files, self._warn = _Document.of(root, path), files, warn
        self._pixels = [root.value(it, values.count) for it in ("tilewidth", "tileheight")]
        self._templates: dict[str, tuple[Node, _Document] | Invalid] = {}
        self._tilesets: dict[Node | Path, _Tileset] = {}
        self._outlines: dict[Node, tiled_object.TiledObject] = {}
        self._properties: dict[Node, tuple[dict[str, Any], int]] = {}
        self._file_keys: dict[Node, list[str]] = {}
        self._text = Budget(2**24, "the objects' properties are larger than the limit")
        self._points = Budget(200_000, "the objects have more points than the limit of 200,000")

    def resolve(self, node: Node) -> Resolved:
        sources = [(node, self._map)]
        if template := node.text("template"):
            sources.append(self._template(template))
        nodes, folders = [it for it, _ in sources], {it: of.folder for it, of in sources}
        for it, document in sources:
            if gid := it.value("gid", _gid, 0):
                first, entry = next((it for it in document.tilesets if it[0] <= gid), (0, None))
                tileset = self._tileset(entry, document) if entry else _Tileset("", {})
                if tile := tileset.tiles.get(gid - first):
                    folders[tile] = tileset.folder
                return Resolved(nodes, tile, tileset.alignment, folders)
        return Resolved(nodes, None, None, folders)

    def properties(self, it: Resolved) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for node in filter(None, [it.tile, *reversed(it.nodes)]):
            if node not in self._properties:
                written = node.properties().items()
                own = {key.strip(): self._property(key, v) for key, v in written}
                self._file_keys[node] = [key.strip() for key, v in written if _names_files(v)]
                self._properties[node] = own, len(json.dumps(own))
            own, size = self._properties[node]
            self._text.spend(size)
            merged |= own
        # Tiled shows a text property that hasn't been filled in as empty.
        return {key: value for key, value in merged.items() if value not in ("", None)}

    def folders(self, it: Resolved) -> tuple[tuple[str, Path], ...]:
        """Its properties that name files, each with where its paths start. After `properties`."""
        found: dict[str, Path] = {}
        for node in filter(None, [it.tile, *reversed(it.nodes)]):
            found = {k: v for k, v in found.items() if k not in self._properties[node][0]}
            found |= dict.fromkeys(self._file_keys[node], it.folders[node])
        return tuple(found.items())

    def shape(self, it: Resolved, offset: Point) -> Shape:
        """In tiles, from the map's top left corner."""
        is_tile = it.alignment is not None
        x, y, turn = (it.value(key, values.number, 0.0) for key in ("x", "y", "rotation"))
        width, height = (
            it.value(key, values.number, 0.0) or pixels * is_tile
            for key, pixels in zip(("width", "height"), self._pixels, strict=True)
        )
        outline = self._outline(it.nodes)
        if isinstance(outline, tiled_object.Polygon | tiled_object.Polyline):
            self._points.spend(len(outline.points))
            points = [(values.number(p.x), values.number(p.y)) for p in outline.points]
            shape = Shape(
                "polygon" if isinstance(outline, tiled_object.Polygon) else "line", points
            )
        elif isinstance(outline, tiled_object.Point) or not (width or height):
            shape = Shape("box", [(0.0, 0.0)])
        elif isinstance(outline, tiled_object.Ellipse):
            points = [((1 + c) * width / 2, (1 + s) * height / 2) for c, s in _CIRCLE]
            shape = Shape("polygon", points)
        else:
            across, down = _anchor(it.alignment)
            corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
            points = [((c - across) * width, (r - down) * height) for c, r in corners]
            shape = Shape("polygon" if turn % 90 else "box", points)
        cos, sin = math.cos(math.radians(turn)), math.sin(math.radians(turn))
        # Rounded, so that the last bit of a platform's sine can't move anything.
        placed = [
            (
                round((offset[0] + x + px * cos - py * sin) / self._pixels[0], 6),
                round((offset[1] + y + px * sin + py * cos) / self._pixels[1], 6),
            )
            for px, py in shape.points
        ]
        return Shape(shape.form, placed)

    def _outline(self, nodes: list[Node]) -> tiled_object.TiledObject | None:
        for node in nodes:
            if node not in self._outlines:
                self._outlines[node] = node.shape()
            if not isinstance(self._outlines[node], tiled_object.Rectangle):
                return self._outlines[node]
        return None

    def _property(self, key: str, value: Any) -> Any:
        try:
            if _names_files(value):
                return values.free_data(json.loads(json.dumps(value)))
            if not (isinstance(value, str) and _YAML.match(value)):
                return values.free_data(value)
            self._text.spend(_YAML_COST * len(value))
            data = YamlDocument(value, report := Report()).data
            if report.failed:
                raise Invalid(report.faults[0].cause, report.faults[0].fix)
            data = values.free_data(data)
            self._text.spend(4 * len(json.dumps(data)))  # Aliases may have made it far larger.
        except Invalid as fault:
            raise type(fault)(f"{quote(key)}: {fault.cause}", fault.fix) from None
        return data

    def _template(self, source: str) -> tuple[Node, _Document]:
        if source not in self._templates:
            try:
                root = self._files.open(path := _named(self._map, source))
                if root.type != "template" or not (objects := root.children("object")):
                    raise Invalid("this is not a template")
                self._templates[source] = objects[0], _Document.of(root, path)
            except Invalid as fault:
                cause = f"the template {quote(source)}: {fault.cause}"
                fix = "Restore it, or export the map with Tiled's option Detach templates."
                self._templates[source] = type(fault)(cause, fix)
        if isinstance(found := self._templates[source], Invalid):
            raise found.with_traceback(None)
        return found

    def _tileset(self, entry: Node, document: _Document) -> _Tileset:
        source = entry.text("source")
        if (key := _named(document, source) if source else entry) not in self._tilesets:
            try:
                root = self._files.open(key) if isinstance(key, Path) else key
                tiles = {it.value("id", values.integer): it for it in root.children("tile")}
                folder = key.parent if isinstance(key, Path) else document.folder
                self._tilesets[key] = _Tileset(root.text("objectalignment"), tiles, folder)
            except OverLimit:
                raise
            except Invalid as fault:
                cause = f"the tileset {quote(source or entry.text('name'))}: {fault.cause}"
                self._warn(cause, "Objects get no class or properties from its tiles.")
                self._tilesets[key] = _Tileset("", {})
        return self._tilesets[key]


def _named(document: _Document, source: str) -> Path:
    return document.folder / source.replace("\\", "/")


def _names_files(value: object) -> bool:
    return all(isinstance(it, FileName) for it in (value if isinstance(value, list) else [value]))


def _gid(value: object) -> int:
    if not re.fullmatch("[0-9]{1,10}", str(value) if isinstance(value, str | int) else ""):
        raise Invalid(f"expected a tile's number, not {values.describe(value)}")
    return int(str(value)) & GID_MASK


def _anchor(alignment: str | None) -> Point:
    """Where an object's position is within its box, from 0 to 1 each way."""
    if alignment is None:
        return 0, 0
    if alignment in ("", "unspecified"):
        return 0, 1
    across = 0 if "left" in alignment else 1 if "right" in alignment else 0.5
    return across, 0 if "top" in alignment else 1 if "bottom" in alignment else 0.5
