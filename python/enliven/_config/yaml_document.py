"""Reads YAML into plain data, with the line of each entry.

PyYAML composes the nodes, but constructs nothing. Scalars stay text, since only the model knows
whether `no` or `1` is a name.
"""

import re
from typing import Any, TypeAlias

import yaml
from yaml import MappingNode, Node, ScalarNode
from yaml.composer import Composer
from yaml.resolver import BaseResolver

from enliven._config.faults import Invalid, KeyPath, Report
from enliven._config.values import (
    MAX_BYTES,
    MAX_ENTRIES,
    MAX_NESTING,
    Unquoted,
    too_big,
    too_deep,
    too_many,
)
from enliven._util.text import quote

LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset(["", "~", "null", "Null", "NULL"])
_CORE = "tag:yaml.org,2002:"
_TAGS = frozenset(_CORE + it for it in ["str", "int", "float", "bool", "null", "map", "seq"])
_ODD_SPACES = "\u00a0\u202f\u3000" + "".join(map(chr, range(0x2000, 0x200C)))
_ODD_LAYOUT = re.compile(rf"^ *(?:-|(?:- )?[^\s#\"':]+:)?([{_ODD_SPACES}])", re.MULTILINE)
_THOUSANDS = re.compile(r"0[0-9]{2}(?:\.[0-9]+)?")
"""Digits that can only be the tail of a number with a thousands separator."""
_POSITIONS = ("at", "position", "target", "from", "direction")
_TAG_FIX = 'In a condition, write "not" for "!". Elsewhere, put the text in quotes.'

# A file up to this size that has too many entries is still searched for other faults. That takes
# too long in a larger one.
_SMALL = 64 * 1024


_Lines: TypeAlias = dict[int, tuple[object, dict[Any, int]]]
"""By `id`, each dict or list (which keeps its `id` in use) and the line of each key or index."""


class YamlDocument:
    """A YAML text's data, and where each part of it was written."""

    def __init__(self, text: str, report: Report) -> None:
        """Reports duplicate keys, and raises `Invalid` if the text can't be read at all."""
        composer = _DataComposer(text, report)
        try:
            root = composer.only_document()
        except yaml.MarkedYAMLError as error:
            raise _syntax_fault(error, text) from None
        self.data, self._lines = None if root is None else _value(root), composer.lines
        self._bare = composer.bare

    def line_of(self, path: KeyPath) -> int:
        """The line of `path`, or of as much of it as the file has."""
        value: Any = self.data
        line = next(iter(self._lines_in(value).values()), 1)
        for key in path:
            if key in (lines := self._lines_in(value)):
                value, line = value[key], lines[key]
        return line

    def is_bare(self, path: KeyPath) -> bool:
        """Whether the key at `path` has nothing after it, not even `null`."""
        value: Any = self.data
        for key in path[:-1]:
            value = value[key] if key in self._lines_in(value) else None
        return (id(value), path[-1]) in self._bare

    def _lines_in(self, value: object) -> dict[Any, int]:
        return self._lines[id(value)][1] if isinstance(value, dict | list) else {}


class _DataComposer(Composer, BaseResolver):
    """PyYAML's composer, made to stop as soon as the text passes a limit.

    A finished collection's `value` is replaced by its data. Keeping every node until the end would
    have the garbage collector take longer than the reading.
    """

    def __init__(self, text: str, report: Report) -> None:
        Composer.__init__(self)
        BaseResolver.__init__(self)
        parser = LOADER(text)
        self.check_event, self.get_event = parser.check_event, parser.get_event
        self.peek_event = parser.peek_event
        self.lines: _Lines = {}
        self.bare: set[tuple[int, str | int]] = set()
        """Each key with nothing after it, with the `id` of its dict."""
        self._report = report
        self._size = len(text.encode())
        """Bytes in the file, with the aliases so far expanded."""
        self._anchor_sizes: dict[str, int] = {}
        self._open: list[Any] = []
        """For each open collection, its key's node, or its index."""

    def only_document(self) -> Node | None:
        """Empty documents don't count, since a closing `---` starts one."""
        root = None
        while self.check_node():
            node = self.get_node()
            if node is None or (_is_unquoted(node) and node.value in _NULLS):
                continue
            if root is not None:
                cause = "a second YAML document starts here"
                raise Invalid(cause, "Keep one in each file.", line=_line(node))
            root = node
        return root

    def compose_node(self, parent: Node | None, index: Any) -> Any:
        event: Any = self.peek_event()
        try:
            self._check(event, parent)
        except Invalid as fault:
            raise Invalid(fault.cause, fault.fix, line=_line(event)) from None
        if not event.anchor and isinstance(event, yaml.ScalarEvent):
            # Most nodes are these, and PyYAML would spend its time on guessing their tags.
            it = self.get_event()
            return ScalarNode(it.tag, it.value, it.start_mark, it.end_mark, it.style)
        if isinstance(event, yaml.AliasEvent):
            return super().compose_node(parent, index)
        if anchor := event.anchor:
            # YAML lets an anchor's name be used again, and PyYAML doesn't.
            self.anchors.pop(anchor, None)
            self._anchor_sizes.pop(anchor, None)
        size_before = self._size
        # Under a key that is no name, the path doesn't matter: the key itself is refused.
        self._open.append(index if isinstance(index, int | ScalarNode) else "?")
        node: Any = super().compose_node(parent, index)
        if not isinstance(node, ScalarNode):
            path = tuple(it.value if isinstance(it, ScalarNode) else it for it in self._open[1:])
            convert = self._mapping if isinstance(node, MappingNode) else self._list
            node.value, lines = convert(node.value, path)
            self.lines[id(node.value)] = node.value, lines
        self._open.pop()
        node.tag = event.tag  # As written, so that `!!str 1` differs from `1`.
        if anchor:
            written = node.end_mark.index - node.start_mark.index
            self._anchor_sizes[anchor] = written + self._size - size_before
        return node

    def _check(self, event: Any, parent: Node | None) -> None:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchor_sizes:
                alias = quote(f"*{event.anchor}")
                raise Invalid(f"the alias {alias} has no finished anchor before it")
            self._size += self._anchor_sizes[event.anchor or ""]
            if self._size > MAX_BYTES:
                raise too_big(" once its aliases are expanded")
        elif event.tag is not None and event.tag not in _TAGS:
            raise Invalid(f"the YAML tag {quote(event.tag)} is not supported", _TAG_FIX)
        elif len(self._open) >= MAX_NESTING and not isinstance(event, yaml.ScalarEvent):
            raise too_deep()
        if parent and len(self._open) == 2 and isinstance(section := self._open[1], ScalarNode):
            is_full = len(parent.value) >= MAX_ENTRIES.get(section.value, MAX_BYTES)
            if is_full and self._size > _SMALL:
                raise too_many(section.value)

    def _list(self, items: list[Node], path: KeyPath) -> tuple[Any, dict[Any, int]]:
        items = _rejoin_items(items, path)
        return list(map(_value, items)), dict(enumerate(map(_line, items)))

    def _mapping(self, pairs: list[tuple[Node, Node]], path: KeyPath) -> tuple[Any, dict[Any, int]]:
        entries: dict[str, Any] = {}
        lines: dict[str, int] = {}
        merged = []
        for key_node, value_node in _rejoin_pairs(pairs):
            key, line = _key(key_node), _line(key_node)
            value = _value(value_node)
            if key == "<<" and _is_unquoted(key_node):
                sources = value if isinstance(value, list) else [value]
                if not all(isinstance(it, dict) for it in sources):
                    raise Invalid('"<<" can only merge mappings', line=line)
                merged += sources
            elif key in entries:
                fix = f"It is already on line {lines[key]}: rename or remove one."
                self._report.error((*path, key), f"duplicate key {quote(key)}", fix, line=line)
            else:
                entries[key], lines[key] = value, line
                if value is None and not value_node.value:
                    self.bare.add((id(entries), key))
        for source in merged:
            for key, line in self.lines[id(source)][1].items():
                if key not in entries and (id(source), key) in self.bare:
                    self.bare.add((id(entries), key))
                entries.setdefault(key, source[key])
                lines.setdefault(key, line)
        return entries, lines


def _value(node: Node) -> Any:
    if not _is_unquoted(node):
        return node.value
    return None if node.value in _NULLS else Unquoted(node.value)


def _line(node: Any) -> int:
    return int(node.start_mark.line) + 1


def _is_unquoted(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and node.tag != _CORE + "str"


def _key(node: Node) -> str:
    if not isinstance(key := node.value, str):
        raise Invalid("a key must be a name, not a list or a mapping", line=_line(node))
    if key and key[0] in _ODD_SPACES and _is_unquoted(node):
        raise _odd_space(key[0], _line(node))
    return key


def _odd_space(space: str, line: int) -> Invalid:
    cause = f"this line is spaced with U+{ord(space):04X}, which YAML takes for a letter"
    return Invalid(cause, "Use ordinary spaces.", line=line)


def _syntax_fault(error: yaml.MarkedYAMLError, text: str) -> Invalid:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    odd = _ODD_LAYOUT.search(text)
    if odd and (odd_line := text.count("\n", 0, odd.start()) + 1) <= line:
        return _odd_space(odd[1], odd_line)
    cause = f"this is not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        cause += f" ({error.context} from line {error.context_mark.line + 1})"
    fix = None
    if "a tag" in cause:
        fix = _TAG_FIX
    elif "Unicode character escape" in cause:
        fix = "Write the character itself. If the file is JSON, end its name with .json."
    elif any(re.match(r" *\t", it) for it in text.split("\n", line)[line - 1 : line]):
        fix = "Indent with spaces, not tabs."
    return Invalid(cause, fix, line=line)


# Between brackets or braces, YAML splits `1,000` or `0,5` at the comma, and the file would load
# with other numbers than its author meant. So the pieces are joined again, and the model refuses
# the result with advice about commas.


def _is_split(before: Any, after: Any) -> bool:
    """Whether two scalars are written as `1,5` is, with a lone comma between digits."""
    end, start = before.end_mark, after.start_mark
    return (
        end.index + 1 == start.index
        and end.line == start.line
        and _is_unquoted(before)
        and _is_unquoted(after)
        and before.value[-1:].isdigit()
        and after.value[:1].isdigit()
    )


def _joined(pieces: list[Node]) -> Node:
    if len(pieces) == 1:
        return pieces[0]
    return ScalarNode("", ",".join(it.value for it in pieces), pieces[0].start_mark)


def _rejoin_pairs(pairs: list[tuple[Node, Node]]) -> list[tuple[Node, Node]]:
    """In a mapping, the rest of a number has become a key with no value."""
    if all(value.value for _, value in pairs):
        return pairs
    found: list[tuple[Node, list[Node]]] = []
    for key, value in pairs:
        if found and value.value == "" and _is_unquoted(value) and _is_split(found[-1][1][-1], key):
            found[-1][1].append(key)
        else:
            found.append((key, [value]))
    return [(key, _joined(pieces)) for key, pieces in found]


def _rejoin_items(items: list[Node], path: KeyPath) -> list[Node]:
    """In a list, `[1,2]` is usually two items, so only digits such as `000` are joined.

    All are joined in a position whose other commas have a space, or which has too many parts.
    """
    tails = {it for it in range(1, len(items)) if _is_split(items[it - 1], items[it])}
    if not tails:
        return items
    is_position = bool(path) and path[-1] in _POSITIONS and "meta" not in path
    is_uneven = len(tails) < len(items) - 1 or len(items) > 3
    starts_with_number = isinstance(items[0], ScalarNode) and items[0].value[-1:].isdigit()
    if not (is_position and is_uneven and starts_with_number):
        tails = {it for it in tails if _THOUSANDS.fullmatch(items[it].value)}
    found: list[list[Node]] = []
    for index, item in enumerate(items):
        if index in tails:
            found[-1].append(item)
        else:
            found.append([item])
    return list(map(_joined, found))
