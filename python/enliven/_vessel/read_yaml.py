"""YAML text into a document, from the parser's events, so that nothing is ever constructed."""

import re
from typing import Any

import yaml

from enliven._vessel.document import Bare, Builder, Row, Table
from enliven._vessel.faults import Invalid, Report, quote

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset(["", "~", "null", "Null", "NULL"])
_CORE = "tag:yaml.org,2002:"
_TAGS = frozenset(_CORE + it for it in ["str", "int", "float", "bool", "null", "map", "seq"])
_ODD_SPACE = r"([\u00a0\u2000-\u200b\u202f\u3000])"
_ODD_START = re.compile(_ODD_SPACE)
_ODD_LAYOUT = re.compile(rf"^ *(?:-|(?:- )?[^\s#\"':]+:)?{_ODD_SPACE}", re.MULTILINE)
_TAG_FIX = 'In a condition, write "not" for "!". Elsewhere, put the text in quotes.'


def read_yaml(text: str, report: Report) -> Any:
    reader = _Reader(Builder(report, len(text.encode())))
    try:
        for event in yaml.parse(text, _LOADER):
            reader.handle(event)
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(error, text) from None
    except Invalid as fault:
        fault.line = fault.line or reader.line
        raise
    return reader.builder.root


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
    tabbed = any(re.match(r" *\t", it) for it in text.split("\n", line)[line - 1 : line])
    fix = _TAG_FIX if "a tag" in cause else "Indent with spaces, not tabs." if tabbed else None
    return Invalid(cause, fix, line=line)


class _Reader:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.line = 1
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._opened: list[tuple[str | None, int]] = []

    def handle(self, event: Any) -> None:
        self.line = event.start_mark.line + 1
        if isinstance(event, yaml.ScalarEvent):
            self._scalar(event)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._check(event.tag)
            mapping = isinstance(event, yaml.MappingStartEvent)
            self.builder.open(Table() if mapping else Row(), self.line)
            self._anchors.pop(event.anchor or "", None)
            self._opened.append((event.anchor, self._expanded(event.start_mark)))
        elif isinstance(event, yaml.CollectionEndEvent):
            node, (anchor, start) = self.builder.close(), self._opened.pop()
            if anchor:
                self._anchors[anchor] = node, self._expanded(event.end_mark) - start
        elif isinstance(event, yaml.AliasEvent):
            self._alias(event.anchor or "")

    def _expanded(self, mark: Any) -> int:
        """Grows by what lies between two marks, aliases expanded."""
        return int(mark.index) + self.builder.size

    def _check(self, tag: str | None) -> None:
        if self.builder.root is not None:
            raise Invalid("a second YAML document starts here", "Keep one vessel in each file.")
        if tag is not None and tag not in _TAGS:
            raise Invalid(f"the YAML tag {quote(tag)} is not supported", _TAG_FIX)

    def _scalar(self, event: Any) -> None:
        value = event.value
        if not event.style and event.tag != _CORE + "str":
            if _ODD_START.match(value) and self.builder.wants_key:
                raise _odd_space(value[0], self.line)
            value = None if value in _NULLS and not self.builder.wants_key else Bare(value)
        if value is None and self.builder.root is not None:
            return  # A closing "---" starts an empty document.
        self._check(event.tag)
        self.builder.add(value, self.line)
        if event.anchor:
            self._anchors[event.anchor] = value, len(event.value)

    def _alias(self, anchor: str) -> None:
        if anchor not in self._anchors:
            raise Invalid(f"the alias {quote('*' + anchor)} has no finished anchor before it")
        node, size = self._anchors[anchor]
        self.builder.expand(size)
        self.builder.add(node, self.line)
