"""Compiles a mind's conversations to `me.line`. Each line has one answer, so they need no state."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from enliven._config.faults import Invalid, KeyPath
from enliven._skills.arguments import LONGEST_TEXT
from enliven._tables.expressions import Scope
from enliven._tables.facts import Code, Type
from enliven._tables.reader import Reader, sentence
from enliven._util.text import quote


def _line(given: object) -> str:
    if not 0 < len(line := sentence(given)) <= LONGEST_TEXT:
        raise Invalid(f"a line must have from 1 to {LONGEST_TEXT} characters")
    return line


def _first(options: Sequence[Code]) -> Code:
    """The first that isn't none. It is a balanced tree, so that many options aren't too deep."""
    if len(options) == 1:
        return options[0]
    half = len(options) // 2
    return {"default": [_first(options[:half]), _first(options[half:])]}


class SmallTalk:
    """The conversations of a mind and its bases. Those that are added first take precedence."""

    def __init__(self) -> None:
        self._answers: dict[str, str] = {}
        self._conditional: list[Code] = []
        self._openings: list[Code] = []
        self._to_strangers = ""

    def add(self, reader: Reader, path: KeyPath, mind: Mapping[str, Any], scope: Scope) -> None:
        answers: dict[str, str] = {}
        for where, written in reader.items((*path, "conversations"), mind.get("conversations")):
            condition = None
            if isinstance(written, dict):
                data = reader.mapping(where, written, ("when", "lines"))
                reader.check_not_empty(where, written, "when")
                if "when" in data:
                    condition = reader.expression(
                        (*where, "when"), data["when"], scope, Type.BOOLEAN
                    )
                where, written = (*where, "lines"), data.get("lines")
            items = reader.items(where, written)
            lines = [reader.parsed(at, "" if it is None else it, _line, "") for at, it in items]
            if reader.report.has_error(*where):
                continue
            if not lines:
                reader.report.error(where, "a conversation needs at least one line")
                continue
            for (at, _), (line, answer) in zip(items, pairwise([*lines, ""]), strict=True):
                if answers.setdefault(line, answer) != answer:
                    fix = "A line has only one answer, so reword one of them."
                    reader.report.error(at, f"{quote(line)} is said elsewhere too", fix)
            if condition is None:
                self._openings.append({"text": lines[0]})
            else:
                self._conditional.append({"if": [condition.code, {"text": lines[0]}, "none"]})
        self._answers = answers | self._answers
        own = reader.parsed((*path, "to_strangers"), mind.get("to_strangers"), _line, "")
        self._to_strangers = self._to_strangers or own

    def line(self) -> Code:
        """What the being says next, which is the empty text when there is no more to say."""
        last = {"fact": ["me", "last_line"]}
        opening = {"pick": self._openings} if self._openings else {"text": ""}
        answers = {self._to_strangers: ""} | self._answers
        answer = {"lookup": [last, answers, {"text": self._to_strangers}]}
        return {"if": [{"equal": [last, "none"]}, _first([*self._conditional, opening]), answer]}
