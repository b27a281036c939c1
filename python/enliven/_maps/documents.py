"""Opens Tiled's maps, tilesets and templates, as one kind of node for both XML and JSON.

pytiled-parser reads the layers and shapes. It is never given a path or compressed data, because it
would open whatever a map names and inflate without limit. It also drops nested properties.
"""

import base64
import json
import stat
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast
from xml.etree.ElementTree import Element, SubElement, TreeBuilder
from xml.parsers import expat

from pytiled_parser import TileLayer
from pytiled_parser.parsers.json import layer as json_layer
from pytiled_parser.parsers.json import tiled_object as json_object
from pytiled_parser.parsers.tmx import layer as tmx_layer
from pytiled_parser.parsers.tmx import tiled_object as tmx_object
from pytiled_parser.tiled_object import TiledObject

from enliven._config import values
from enliven._config.faults import Invalid
from enliven._config.files import json_fault
from enliven._maps.grid import Budget
from enliven._util.text import quote

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MAX_BYTES = 16 * 1024 * 1024
_MAX_ELEMENTS = 500_000
_MAX_POINTS = 10_000
_JSON_SUFFIXES = (".json", ".tmj", ".tsj", ".tj")
_LAYERS = {"layer": "tilelayer", "objectgroup": "objectgroup", "group": "group"}
_SHAPES = ("ellipse", "point", "polygon", "polyline")
_PARSERS: dict[str, Callable[[object], object]] = {
    "int": values.integer,
    "float": values.number,
    "bool": values.boolean,
}
_T = TypeVar("_T")


class FileName(str):
    """A property of Tiled's type `file`: a path from the folder of the document that has it."""

    __slots__ = ()


class Node(ABC):
    """A map, layer, chunk, object, tileset, tile or template. Its methods raise `Invalid`."""

    line: int | None = None

    @property
    @abstractmethod
    def type(self) -> str:
        """As JSON spells it, such as `map` or `tilelayer`."""

    @abstractmethod
    def get(self, key: str) -> Any:
        """An attribute as it was written, or `None`."""

    @abstractmethod
    def children(self, name: str) -> list["Node"]:
        """By XML's name: `layer` (of any type), `chunk`, `object`, `tileset` or `tile`."""

    @abstractmethod
    def properties(self) -> dict[str, Any]:
        """The custom properties, with a dict for a class and a list for a list."""

    @abstractmethod
    def shape(self) -> TiledObject:
        """An object's own shape, which is a rectangle if it names none."""

    @abstractmethod
    def gids(self, block: "Node", width: int, height: int) -> list[list[int]]:
        """A tile layer's rows in `block`, which is the layer itself or one of its chunks."""

    def value(self, key: str, parse: Callable[[object], _T], default: _T | None = None) -> _T:
        if (found := self.get(key)) is None:
            if default is None:
                raise Invalid(f"the required key {quote(key)} is missing")
            return default
        try:
            return parse(found)
        except Invalid as fault:
            raise Invalid(f"{key}: {fault.cause}", fault.fix) from None

    def text(self, key: str) -> str:
        return self.value(key, _text, "")


class _XmlNode(Node):
    def __init__(self, element: Element, lines: dict[Element, int]) -> None:
        self.element, self._lines, self.line = element, lines, lines[element]

    @property
    def type(self) -> str:
        return _LAYERS.get(self.element.tag, self.element.tag)

    def get(self, key: str) -> Any:
        return self.element.get(key)

    def children(self, name: str) -> list[Node]:
        if name == "layer":
            found = [it for it in self.element if it.tag in _LAYERS]
        else:
            found = self.element.findall("data/chunk" if name == "chunk" else name)
        return [_XmlNode(it, self._lines) for it in found]

    def properties(self) -> dict[str, Any]:
        return _xml_properties(self.element)

    def shape(self) -> TiledObject:
        bare = Element("object", id="0", x="0", y="0")
        if (it := next((it for it in self.element if it.tag in _SHAPES), None)) is not None:
            _check_points(it.get("points", "").count(","))
            SubElement(bare, it.tag, points=" ".join(it.get("points", "").split()))
        with _damaged("the object's points"):
            return tmx_object.parse(bare, "utf-8")

    def gids(self, block: Node, width: int, height: int) -> list[list[int]]:
        if (data := self.element.find("data")) is None:
            raise Invalid("the layer has no data")
        source = data if block is self else cast(_XmlNode, block).element
        text, encoding = (source.text or "").strip(), data.get("encoding")
        if encoding is None:
            text = ",".join(it.get("gid", "0") for it in source.findall("tile"))
        elif encoding == "base64":
            text = _inflated(text, data.get("compression", ""), width * height)
        elif encoding != "csv":
            raise Invalid(f"unknown encoding {quote(encoding)}")
        text = text.rstrip(",")
        if encoding != "base64":
            _check_count(text.count(",") + bool(text), width * height)
        bare = Element("layer", width=str(width), height=str(height))
        SubElement(bare, "data", encoding=encoding or "csv").text = text
        with _damaged("the layer's tiles"):
            return cast(TileLayer, tmx_layer.parse(bare, "utf-8")).data or []


class _JsonNode(Node):
    def __init__(self, data: object) -> None:
        if not isinstance(data, dict):
            raise Invalid(f"expected a mapping, not {values.describe(data)}")
        self._data: dict[str, Any] = data

    @property
    def type(self) -> str:
        return self.text("type")

    def get(self, key: str) -> Any:
        return self._data.get(key)

    def value(self, key: str, parse: Callable[[object], _T], default: _T | None = None) -> _T:
        # JavaScript writes null for a number that has gone wrong, so it doesn't mean the default.
        if parse in (values.number, values.integer) and self._data.get(key, 0) is None:
            raise Invalid(f"{key}: expected a number, not null")
        return super().value(key, parse, default)

    def children(self, name: str) -> list[Node]:
        if isinstance(only := self.get(name), dict):
            return [_JsonNode(only)]
        return list(map(_JsonNode, self.value(f"{name}s", _list, [])))

    def properties(self) -> dict[str, Any]:
        if isinstance(found := self.get("properties"), dict):  # Before Tiled 1.2.
            return found
        entries = map(_JsonNode, self.value("properties", _list, []))
        return {it.text("name"): _json_value(it) for it in entries}

    def shape(self) -> TiledObject:
        bare: Any = dict.fromkeys(("id", "x", "y", "width", "height", "rotation"), 0)
        bare |= {"name": "", "visible": True} | {it: self.get(it) for it in _SHAPES if self.get(it)}
        for key in ("polygon", "polyline"):
            _check_points(len(_list(bare.get(key, []))))
        with _damaged("the object's points"):
            return json_object.parse(bare, "utf-8")

    def gids(self, block: Node, width: int, height: int) -> list[list[int]]:
        bare: Any = {"type": "tilelayer", "name": "", "opacity": 1, "visible": True}
        bare |= {"width": width, "height": height}
        if self.text("encoding") == "base64":
            data = _inflated(block.text("data"), self.text("compression"), width * height)
            bare |= {"encoding": "base64", "compression": "", "data": data}
        else:
            bare["data"] = block.value("data", _list)
            _check_count(len(bare["data"]), width * height)
        with _damaged("the layer's tiles"):
            return cast(TileLayer, json_layer.parse(bare, "utf-8")).data or []


class Files:
    """Opens a map and the files that it names, under limits that they share."""

    def __init__(self) -> None:
        fix = "In Tiled's Map Properties, choose a compressed Tile Layer Format."
        self._bytes = Budget(_MAX_BYTES, "the map's files are larger than the limit of 16 MB", fix)
        cause = f"the map's files have more than the limit of {_MAX_ELEMENTS:,} elements"
        self._elements = Budget(_MAX_ELEMENTS, cause, fix)

    def open(self, path: Path) -> Node:
        """A fault has a line if it is in the file's text, and none if there is no text to read."""
        data = self._read(path)
        if not data.strip():
            raise Invalid("the file is empty")
        is_json = path.suffix.lower() in _JSON_SUFFIXES or data.lstrip().startswith(b"{")
        return self._json(data) if is_json else self._xml(data)

    def _read(self, path: Path) -> bytes:
        try:
            # Opening a pipe would wait for ever.
            if not stat.S_ISREG((status := path.stat()).st_mode):
                raise Invalid("this is not a regular file")
            self._bytes.spend(status.st_size)
            with path.open("rb") as file:
                return file.read(status.st_size)
        except FileNotFoundError:
            raise Invalid("there is no such file") from None
        except OSError as error:
            raise Invalid(f"the file can't be read: {error.strerror}") from None
        except Invalid:
            raise
        except ValueError:
            raise Invalid("this is not a file name") from None

    def _json(self, data: bytes) -> Node:
        self._elements.spend(data.count(b"{") + data.count(b"["))
        try:
            parsed = json.loads(data)
        except json.JSONDecodeError as error:
            raise json_fault(error) from None
        except RecursionError:
            raise values.too_deep() from None
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            fix = "Save it as UTF-8 text."
            raise Invalid("the file's encoding is not UTF-8", fix, line=line) from None
        except ValueError:
            raise Invalid("a number in the file has too many digits") from None
        return _JsonNode(parsed)

    def _xml(self, data: bytes) -> Node:
        parser, builder = expat.ParserCreate(), TreeBuilder()
        lines: dict[Element, int] = {}
        text = data.lstrip()
        skipped, depth = data.count(b"\n", 0, len(data) - len(text)), 0

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal depth
            self._elements.spend(1)
            if (depth := depth + 1) > values.MAX_NESTING:
                raise values.too_deep()
            lines[builder.start(tag, attributes)] = parser.CurrentLineNumber + skipped

        def end(tag: str) -> None:
            nonlocal depth
            depth -= 1
            builder.end(tag)

        def doctype(name: str, system: str | None, public: str | None, has_subset: bool) -> None:
            if has_subset:
                cause = "the DOCTYPE has declarations, such as entities, which Tiled never writes"
                raise Invalid(cause, "Remove it.", line=parser.CurrentLineNumber + skipped)

        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, doctype
        try:
            parser.Parse(text, True)
        except expat.ExpatError as error:
            reason = f"{expat.ErrorString(error.code)} at column {error.offset + 1}"
            fix = "Save it from Tiled, as .tmx or JSON, in UTF-8."
            line = error.lineno + skipped
            raise Invalid(f"this is not valid XML: {reason}", fix, line=line) from None
        except Invalid:
            raise
        except (LookupError, ValueError):
            raise Invalid("the file's encoding can't be read", "Save it as UTF-8 text.") from None
        return _XmlNode(builder.close(), lines)


@contextmanager
def _damaged(what: str) -> Iterator[None]:
    """The library checks nothing, so bad data comes out as whichever error it happens to cause."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError):
        raise Invalid(f"{what} are damaged", "Save the map again from Tiled.") from None


def _inflated(text: str, compression: str, tiles: int) -> str:
    """The same base64 data without its compression. It stops at the size that the layer states."""
    if compression not in ("", "zlib", "gzip", "zstd"):
        raise Invalid(f"unknown compression {quote(compression)}")
    size, whole = 4 * tiles, True
    try:
        data = base64.b64decode("".join(text.split()), validate=True)
        if compression:
            reader = zstd.ZstdDecompressor() if compression == "zstd" else zlib.decompressobj(47)
            data, whole = reader.decompress(data, size + 1), reader.eof
    except (ValueError, zlib.error, zstd.ZstdError):
        data, whole = b"", False
    if len(data) > size:
        raise Invalid(f"the layer's data holds more than its {tiles:,} tiles")
    if not whole:
        raise Invalid("the layer's tiles are damaged", "Save the map again from Tiled.")
    _check_count(len(data) // 4, tiles)
    return base64.b64encode(data).decode()


def _check_count(found: int, stated: int) -> None:
    if found != stated:
        raise Invalid(f"the layer has {found:,} tiles, but its size calls for {stated:,}")


def _check_points(count: int) -> None:
    if count > _MAX_POINTS:
        raise Invalid(f"the shape has more points than the limit of {_MAX_POINTS:,}")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise Invalid(f"expected text, not {values.describe(value)}")
    return value


def _list(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise Invalid(f"expected a list, not {values.describe(value)}")
    return value


def _xml_properties(element: Element) -> dict[str, Any]:
    return {it.get("name", ""): _xml_value(it) for it in element.findall("properties/property")}


def _xml_value(element: Element) -> Any:
    kind, text = element.get("type", ""), element.get("value", element.text or "")
    if kind == "class":
        return _xml_properties(element)
    if kind == "list":
        return [_xml_value(it) for it in element.findall("item")]
    try:
        return _PARSERS.get(kind, FileName if kind == "file" else str)(text)
    except Invalid as fault:
        raise Invalid(f"{quote(element.get('name', ''))}: {fault.cause}", fault.fix) from None


def _json_value(entry: Node, depth: int = 0) -> Any:
    if depth > values.MAX_NESTING:
        raise values.too_deep()
    if entry.type == "list":
        return [_json_value(_JsonNode(it), depth + 1) for it in entry.value("value", _list)]
    if entry.type == "file" and isinstance(name := entry.get("value"), str):
        return FileName(name)
    return str(entry.get("value")) if entry.type == "object" else entry.get("value")
