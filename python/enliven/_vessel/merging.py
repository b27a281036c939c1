"""Merges one piece of vessel data over another, remembering where each value was written.

A file is merged over the one that it extends, and a nested state over its parent.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, TypeAlias

from enliven._config.faults import Invalid, KeyPath, Locate, Place, Report, VesselError
from enliven._config.values import number
from enliven._util.text import quote, suggest
from enliven._vessel.model import DEFAULT_MAX

Entries: TypeAlias = dict[str, "Node"]

_ONE_VALUE = ("next", "urgent")
"""Keys that are one setting, whether it is written as a mapping or not."""


class _Null(Enum):
    """A written null. It stays in the data until the end, since a later merge may need it."""

    UNUSED = auto()
    USED = auto()


REMOVED = _Null.USED
"""The value of a key that is removed if it is there."""

INHERITED = object()
"""The value of a list's item `inherited`, until a merge puts the inherited items in its place."""


@dataclass(slots=True)
class Node:
    """A value and where it was written. A mapping's or a list's items are nodes too."""

    value: Any
    locate: Locate
    path: KeyPath
    size: int = field(init=False)
    """The least that it would take in a file, in bytes."""

    def __post_init__(self) -> None:
        value = self.value
        if isinstance(value, dict):
            self.size = 2 + sum(len(key) + it.size for key, it in value.items())
        elif isinstance(value, list):
            self.size = 2 + sum(it.size for it in value)
        else:
            self.size = 1 + len(value) if isinstance(value, str) else 2

    @property
    def is_removal(self) -> bool:
        return isinstance(self.value, _Null)

    @property
    def entries(self) -> Entries:
        """A mapping's entries, with its removals. Any other value has none."""
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> list["Node"]:
        """A list's items. Any other value stands for a list of itself."""
        return self.value if isinstance(self.value, list) else [self]

    def get(self, key: str) -> "Node | None":
        """The entry, if it has a value."""
        found = self.entries.get(key)
        return None if found is None or found.value is None or found.is_removal else found

    def holding(self, value: Any) -> "Node":
        """Another value, written in the same place."""
        return Node(value, self.locate, self.path)

    def without(self, *keys: str) -> "Node":
        if self.entries.keys().isdisjoint(keys):
            return self
        dropped = set(keys)
        return self.holding({key: it for key, it in self.entries.items() if key not in dropped})

    def place(self, path: KeyPath = ()) -> Place:
        """Where the value at `path` inside this one was written."""
        node, rest = self, list(path)
        while rest:
            key, value = rest[0], node.value
            if key not in (range(len(value)) if isinstance(value, list) else node.entries):
                break
            node = value[key]
            del rest[0]
        return node.locate((*node.path, *rest))

    def error(self, report: Report, cause: str, fix: str | None = None) -> None:
        report.error_at(self.place(), cause, fix)


def node_of(data: Any, report: Report, inherits: Callable[[KeyPath], bool]) -> Node:
    """A file's data. `inherits` says where null and `inherited` have their special meanings."""
    locate = report.locate

    def convert(value: Any, path: KeyPath, in_list: bool) -> Node:
        if isinstance(value, dict):
            value = {key: convert(it, (*path, key), in_list) for key, it in value.items()}
        elif isinstance(value, list):
            value = [convert(it, (*path, index), True) for index, it in enumerate(value)]
            if not in_list and inherits(path) and not _is_in_meta((*path, 0)):
                _mark_inherited(value, report)
        elif value is None and not in_list and inherits(path) and not report.is_bare(path):
            value = _Null.UNUSED
        return Node(value, locate, path)

    return convert(data, (), False)


def _mark_inherited(items: list[Node], report: Report) -> None:
    marks = [it for it in items if isinstance(it.value, str) and it.value == "inherited"]
    for mark in marks:
        mark.value = INHERITED
    if len(marks) > 1:
        marks[1].error(report, 'the list has "inherited" twice', "Keep one of them.")
        raise VesselError(report.in_order())


def _is_in_meta(path: KeyPath) -> bool:
    """In a vessel's paths, the format's own keys alternate with the author's names."""
    return "meta" in path[:-1:2]


def key_of(path: KeyPath) -> str | int | None:
    """The last key, if it is one of the format's own."""
    return path[-1] if len(path) % 2 and not _is_in_meta(path) else None


def merge(base: Node, own: Node) -> Node:
    """Mappings merge, a null removes, a key with no value changes nothing, and the rest replace."""
    if own.is_removal:
        return own if base.is_removal else own.holding(REMOVED)
    if own.value is None:
        return own if base.is_removal else base
    if isinstance(own.value, list) and base.value is not None and not base.is_removal:
        parts = (base.items if it.value is INHERITED else [it] for it in own.value)
        return own.holding([it for part in parts for it in part])
    are_mappings = isinstance(base.value, dict) and isinstance(own.value, dict)
    if not are_mappings or key_of(own.path) in _ONE_VALUE:
        return own
    entries = base.entries | own.entries
    for key in base.entries.keys() & own.entries.keys():
        entries[key] = merge(base.entries[key], own.entries[key])
    if own.path[:-1] == ("needs",) and _stays_full(base, own):
        entries["start"] = entries["start"].holding("max")
    merged = own.holding(entries)
    return merged.without(*_overruled(merged, own))


def _stays_full(base: Node, own: Node) -> bool:
    """Whether a need started at its `max`, and `own` leaves its `start` alone."""
    start, most, own_start = base.get("start"), base.get("max"), own.entries.get("start")
    if start is not None and (own_start is None or own_start.value is None):
        with suppress(Invalid):  # A range isn't full, and a faulty value is reported later.
            return number(start.value) == (number(most.value) if most else DEFAULT_MAX)
    return False


def _overruled(merged: Node, own: Node) -> list[str]:
    """The inherited key that gives a length in another way than `own` does."""
    if _is_in_meta(own.path):
        return []
    section = key_of(own.path[:-1])
    rivals = {"states": ["duration", "loops"], "animations": ["duration", "fps", "frames"]}
    keys = rivals.get(str(section), [])
    if not all(map(merged.get, keys)) or not any(map(own.get, keys)):
        return []
    return [key for key in keys if not own.get(key)][:1]


def plain(node: Node, report: Report) -> Any:
    """A copy of the data, without what was removed. Reports each null that removed nothing."""
    if isinstance(node.value, list):
        items = [plain(it, report) for it in node.value if it.value is not INHERITED]
        if len(items) < len(node.value) and (key := key_of(node.path)) in ("to", "from", "during"):
            fix = f"With no {key}, there is no limit. List each state, or leave {key} out."
            node.error(report, "there is no list to inherit", fix)
            return None
        return items
    if not isinstance(node.value, dict):
        return None if node.is_removal else node.value
    report_unused(node, report)
    return {
        key: plain(it, report)
        for key, it in node.entries.items()
        if not it.is_removal or (it.value is _Null.UNUSED and _is_in_meta(it.path))
    }


def report_unused(mapping: Node, report: Report) -> None:
    """Reports a mapping's nulls that removed nothing. In `meta`, they are data."""
    for key, node in mapping.entries.items():
        if node.value is not _Null.UNUSED or _is_in_meta(node.path):
            continue
        cause, fix = f"null removes a key, but {quote(key)} is not inherited", None
        if (section := key_of(node.path[:-1])) in _ONE_VALUE:
            cause, fix = f"{section} is replaced as a whole", "Write only what it should have."
        elif report.wants_suggestions:
            fix = suggest(key, [name for name, it in mapping.entries.items() if not it.is_removal])
            if section in ("states", "needs", "animations", "effects"):
                fix = f"{fix or ''} To declare it, write {{}}.".strip()
        node.error(report, cause, fix)


def mapping_or_empty(value: object) -> dict[str, Any]:
    """For plain data that has yet to be checked, when a value of another type will be reported."""
    return value if isinstance(value, dict) else {}
