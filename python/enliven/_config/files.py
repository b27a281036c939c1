"""Reads a YAML file, a JSON file or Python data into plain dicts and lists, within the limits."""

import codecs
import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from enliven._builtin import BUILT_IN, MACHINES, SCENES
from enliven._config.faults import COMMA_FIX, Invalid, KeyPath, Place, Report, VesselError
from enliven._config.values import (
    MAX_BYTES,
    MAX_ENTRIES,
    MAX_NESTING,
    Unquoted,
    describe,
    too_big,
    too_deep,
    too_many,
)
from enliven._config.yaml_document import YamlDocument
from enliven._util.text import SURROGATE, printable, quote, suggest

_NOT_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_ESCAPED_PAIR = re.compile(r"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
_ESCAPED_HALF = re.compile(r"\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


class Text(NamedTuple):
    """A file's content that is already in memory, such as an upload. Faults name it by `label`."""

    label: str
    data: bytes
    is_json: bool


def read_source(
    source: object, expected: str = "a vessel is a mapping with initial and states"
) -> tuple[dict[str, Any], str | None, Report]:
    """Reads a path, a built-in vessel's name, a `Text` or Python data.

    Returns the top-level mapping, the file's stem, and a report that knows the lines. Raises
    `VesselError` if the source can't be read, and says what was `expected` if it isn't a mapping.
    """
    report, name = Report(), None
    try:
        if isinstance(source, str | os.PathLike):
            report.file = label = os.fsdecode(source)
            path = Path(BUILT_IN.get(source, source) if isinstance(source, str) else label)
            source = Text(label, _read(path, label), path.suffix.lower() == ".json")
            name = printable(path.stem).strip() or None
        if isinstance(source, Text):
            report.file = source.label
            data = (_read_json if source.is_json else _read_yaml)(_decode(source.data), report)
        else:
            data = _plain_copy(source, report)
        if not isinstance(data, dict):
            raise Invalid(f"{expected}, not {describe(data)}", line=1 if report.file else None)
    except Invalid as fault:
        report.error((), fault.cause, fault.fix, line=fault.line)
        raise VesselError(report.in_order()) from None
    return data, name, report


def read_text(path: Path) -> str:
    """A file of prose, decoded and limited like any other. Raises `Invalid`."""
    return _text(_read(path, str(path)))


def _read(path: Path, given: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise _missing(path, given) from None
    except OSError as error:
        raise Invalid(f"the file can't be read: {error.strerror}") from None
    except ValueError:
        raise Invalid("this is not a file name") from None
    return data


def _missing(path: Path, given: str) -> Invalid:
    if given in SCENES:
        return Invalid("this built-in is a scene", "Give it to Scene.load.")
    if given in MACHINES:
        return Invalid("this built-in is a MemoirFSM's config", "Give it to MemoirFSM.")
    names, fix = BUILT_IN | SCENES | MACHINES, None
    if path.name in names:
        fix = f"For the built-in, write just {quote(path.name)}."
    elif not path.suffix:
        fix = f"A built-in? {suggest(path.name, names)}"
    return Invalid("there is no such file", fix)


def _text(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise too_big()
    encoding = "UTF-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "UTF-8"
    fix = "Save it as UTF-8 text."
    try:
        text = data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        cause = f"the file's encoding is not {encoding} (byte 0x{data[error.start]:02X})"
        raise Invalid(cause, fix, line=line) from None
    if control := _NOT_TEXT.search(text):
        cause = f"the file has the control character U+{ord(control[0]):04X}"
        line = text.count("\n", 0, control.start()) + 1
        # Text in UTF-32, or in UTF-16 with no byte-order mark, is full of zeros.
        raise Invalid(cause, fix if control[0] == "\0" else "Remove it.", line=line)
    if not text.strip():
        raise Invalid("the file is empty", line=1)
    return text


def _decode(data: bytes) -> str:
    text = _text(data)
    if text.lstrip().startswith("```"):
        raise Invalid("the file starts with a Markdown code fence", "Remove the ``` lines.", line=1)
    return text


def _read_yaml(text: str, report: Report) -> Any:
    document = YamlDocument(text, report)
    report.locate = lambda path: Place(report.file, path, document.line_of(path))
    report.is_bare = document.is_bare
    return document.data


def _read_json(text: str, report: Report) -> Any:
    """`json` gives the data but no lines, so the first fault has the text read again as YAML."""
    duplicates = []

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(entries := dict(pairs)) < len(pairs):
            duplicates.append(Counter(key for key, _ in pairs).most_common(1)[0][0])
            entries.update(reversed(pairs))  # The first one counts, as it does for the lines.
        return entries

    try:
        # Numbers stay as they were written. Bytes mark them, being far cheaper than `Unquoted`.
        data = json.loads(
            text, object_pairs_hook=mapping, parse_int=str.encode, parse_float=str.encode
        )
    except RecursionError:
        raise too_deep() from None
    except json.JSONDecodeError as error:
        raise json_fault(error) from None
    as_yaml = cache(lambda: _json_as_yaml(text, report))
    # Reading it as YAML reports each duplicate, with its line.
    if duplicates and not as_yaml():
        report.error((), f"duplicate key {quote(duplicates[0])}")
    report.locate = lambda path: Place(
        report.file, path, it.line_of(path) if (it := as_yaml()) else None
    )
    return _plain_copy(data, report, is_json=True)


def _json_as_yaml(text: str, report: Report) -> YamlDocument | None:
    """Valid JSON is YAML too, but for tabs, escaped surrogates and a few rarities."""
    text = _ESCAPED_PAIR.sub(lambda it: json.loads(f'"{it[0]}"'), text.replace("\t", " "))
    try:
        return YamlDocument(_ESCAPED_HALF.sub(r"\\ufffd", text), report)
    except Invalid:
        return None


def json_fault(error: json.JSONDecodeError) -> Invalid:
    cause = f"this is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    return Invalid(cause, _json_fix(error.doc, error.pos), line=error.lineno)


def _json_fix(text: str, at: int) -> str | None:
    before, after = text[:at].rstrip()[-1:], text[at:]
    if after.startswith("```"):
        return "Remove the ``` lines."
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments: remove it, or use YAML."
    if re.match(r"\s*[\]}]", after if before == "," else after[1:] if after[:1] == "," else ""):
        return "JSON allows no trailing comma before a closing bracket."
    if re.match("['\u2018\u2019\u201c\u201d]", after):
        return "JSON needs straight double quotes."
    if after[:1].isdigit() and re.search(r"[0-9],0?\Z", text[max(0, at - 3) : at]):
        return COMMA_FIX
    if after[:1].isspace():
        return f"Replace U+{ord(after[0]):04X} with an ordinary space."
    return None


def _plain_copy(data: object, report: Report, *, is_json: bool = False) -> Any:
    """Copies Python data into dicts with text keys and lists, under a file's limits.

    With `is_json`, numbers and booleans become the unquoted text that they are in YAML.
    """
    copies: dict[int, tuple[object, Any, int]] = {}

    def copy(node: object, path: KeyPath) -> tuple[Any, int]:
        """Also returns the least size that it would have in a file."""
        if isinstance(node, str):
            return node, 1 + len(node)
        if is_json and isinstance(node, bytes | bool):
            return Unquoted(node.decode() if isinstance(node, bytes) else json.dumps(node)), 2
        if not isinstance(node, list | tuple | Mapping):
            return node, 2
        if id(node) in copies:
            return copies[id(node)][1:]
        if len(path) >= MAX_NESTING:
            raise too_deep()
        if len(node) > MAX_BYTES // 2:
            raise too_big()
        # Somewhat too many are left to the checker, which reports the other faults too.
        if len(path) == 1 and path[0] in MAX_ENTRIES and len(node) > 2 * max(MAX_ENTRIES.values()):
            raise too_many(str(path[0]))
        items: dict[Any, Any] = {}
        size, keyed = 2, isinstance(node, Mapping)
        for key, value in node.items() if isinstance(node, Mapping) else enumerate(node):
            if keyed:
                key = _text_key(key, path, items, report)
                size += len(key)
            items[key], more = copy(value, (*path, key))
            size += more
            if size > MAX_BYTES:
                raise too_big()
        copies[id(node)] = node, items if keyed else list(items.values()), size
        return copies[id(node)][1:]

    return copy(data, ())[0]


def _text_key(key: object, path: KeyPath, taken: Mapping[str, Any], report: Report) -> str:
    text = str.__str__(key) if isinstance(key, str) else str(key)
    if isinstance(key, bool) or not isinstance(key, str | int | float):
        fix = "Write it as text. YAML libraries turn on, off, yes and no into booleans."
        report.error((*path, text), f"a key must be a name, not {type(key).__name__}", fix)
    elif not text.isascii() and SURROGATE.search(text):
        # Pydantic can't say where such a key is, so it is given another.
        cause, text = f"{quote(text)} has half of a surrogate pair", SURROGATE.sub("\ufffd", text)
        report.error((*path, text), cause)
        report.mark_unreadable((*path, text))
    elif text in taken:
        report.error((*path, text), f"duplicate key {quote(text)}")
    return text
