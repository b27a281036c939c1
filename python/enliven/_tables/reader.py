"""Compiles the values that are written in a recipe or a mind, and reports their faults."""

import difflib
import math
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from enliven._config import values
from enliven._config.faults import COMMA_FIX, Invalid, KeyPath, Report, VesselError, VesselWarning
from enliven._tables.expressions import Compiler, Scope, all_of, as_text
from enliven._tables.facts import FACTS, NONE, Code, Type, Value, in_words, text_value
from enliven._util import json_data
from enliven._util.text import closest, quote, shortened, suggest
from enliven._vessel import syntax

_T = TypeVar("_T")
_BRACES = re.compile(r"""\{\{|\}\}|\{((?:"[^"]*"|'[^']*'|[^{}"'])*)\}|[{}]""")
_SPACED_TIME = re.compile(rf"\s*({values.NUMBER})\s+([a-zA-Z]+)\s*")
_LIKELY = 0.85
_LONGEST = 10_000
_DEEPEST = 2 * syntax.TALLEST + 4
_LACKING = {
    "role": "no being here has the role",
    "state": "no being here has the state",
    "kind": "no vessel or kind of thing here is named",
    "skill": "the scene has no skill",
}


def sentence(value: object) -> str:
    """Text on one line."""
    if isinstance(value, dict) and list(value.values()) == [None]:
        fix = "YAML reads braces as a mapping, so put the whole value in quotes."
        raise Invalid("expected text, not a mapping", fix)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise Invalid(f"expected text, not {values.describe(value)}")
    if not isinstance(value, str):
        values.number(value)
    if unfit := values.UNFIT_FOR_NAMES.search(text := " ".join(str(value).split())):
        raise Invalid(f"the text has the control character U+{ord(unfit[0]):04X}", "Remove it.")
    return text


def listed(value: object) -> list[Any]:
    """A list, for which one item may stand."""
    return value if isinstance(value, list) else [] if value is None else [value]


def names(value: object) -> list[str]:
    return [values.name(it) for it in listed(value)]


def depth_of(code: Code) -> int:
    return sum(1 for _ in json_data.levels(code))


def raise_errors(report: Report) -> None:
    if report.failed:
        raise VesselError(report.in_order())


def issue_faults(report: Report) -> None:
    """Raises its errors, or else issues its warnings to the caller of a public function."""
    raise_errors(report)
    for fault in report.in_order():
        warnings.warn(str(fault), VesselWarning, stacklevel=3)


class Reader:
    """Reads one declaration. After a fault, a method gives a harmless value and goes on."""

    def __init__(
        self,
        report: Report,
        known: Collection[str] | None = None,
        others: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        """With `known`, it warns of any other need, flag or effect.

        If that is empty, the vessels are unknown, so it warns only of a likely misspelling.
        `others` has, where they are known, the names of each "role", "state", "kind" and "skill".
        """
        self.report, self._known, self._others = report, known, others or {}
        self.odd_names: set[str] = set()
        """The declared names that it would have read otherwise if they weren't declared."""

    def parsed(self, path: KeyPath, given: object, parse: Callable[[Any], _T], default: _T) -> _T:
        if given is not None:
            with self.report.at(path):
                return parse(given)
        return default

    def names(self, path: KeyPath, given: object) -> list[str]:
        with self.report.at(path):
            return names(given)
        return []

    def mapping(
        self, path: KeyPath, given: object, keys: Collection[str] | None = None
    ) -> dict[str, Any]:
        """Its entries that have a known key and a value."""
        if not isinstance(given, dict):
            if given is not None:
                self.report.error(path, f"expected a mapping, not {values.describe(given)}")
            return {}
        if keys is None:
            return given
        for key in given:
            if key in keys:
                continue
            if given[key] is None and not closest(key, keys):
                fix = "Between braces, a comma starts a new key, so put the value in quotes."
                fix = COMMA_FIX if key[:1].isdigit() and not key.endswith(")") else fix
                self.report.error((*path, key), f"unknown key {quote(key)}", fix)
            else:
                self.report.unknown((*path, key), "key", key, keys)
            if (meant := closest(key, keys)) and meant not in given:
                self.report.mark_unreadable((*path, meant))
        return {key: it for key, it in given.items() if key in keys and it is not None}

    def items(self, path: KeyPath, given: object) -> list[tuple[KeyPath, Any]]:
        if given is not None and not isinstance(given, list):
            cause = f"expected a list, not {values.describe(given)}"
            fix = 'Start each entry with "- ".' if self.report.file else "Put it in [ and ]."
            self.report.error(path, cause, fix)
            return []
        return [((*path, index), it) for index, it in enumerate(given or ())]

    def missing(self, path: KeyPath, key: str) -> None:
        self.report.error((*path, key), f"the required key {quote(key)} is missing")

    def check_stat(self, path: KeyPath, name: str, scope: Scope) -> None:
        if self._known is None or name in scope.declared or name in self._known:
            return
        if not self._known:
            meant = difflib.get_close_matches(name, [*scope.arguments, *FACTS], 1, _LIKELY)
            if meant and name not in meant:
                cause = f"{quote(name)} is taken for a need, flag or effect"
                self.report.warn(path, cause, f'{suggest(name, meant)} If not, list it in "names".')
            return
        fix = None
        if name in FACTS:
            subjects = ("target", "me") if "target" in scope.subjects else ("me",)
            fix = f"The built-in fact is {' or '.join(f'{it}.{name}' for it in subjects)}."
        elif "-" in name and any(it in self._known for it in name.split("-")):
            fix = syntax.SPACES_FIX
        elif self.report.wants_suggestions:
            others = [*self._known, *scope.arguments, *FACTS]
            fix = suggest(name, others if closest(name, others) else self._known)
        self.report.warn(path, f"no being here has a need, flag or effect {quote(name)}", fix)

    def check_roles(self, path: KeyPath, roles: list[str], scope: Scope) -> None:
        """One of them is enough."""
        known = self._others.get("role", ())
        if roles and not any(it in known or it in scope.declared for it in roles):
            self.check_name(path, "role", roles[0], scope)

    def check_name(self, path: KeyPath, sort: str, name: str, scope: Scope) -> None:
        """`sort` is a key of `others`."""
        if not (known := self._others.get(sort)) or name in known or name in scope.declared:
            return
        cause = f"{_LACKING[sort]} {quote(name)}"
        if sort == "state" and name in self._others["role"]:
            fix = f"For a role or a layer's state, use plays.{shortened(name)} in place of state."
            self.report.warn(path, cause, fix)
        else:
            self.report.warn(
                path, cause, suggest(name, known) if self.report.wants_suggestions else None
            )

    def check_not_empty(self, path: KeyPath, given: object, key: str) -> None:
        """A condition that has been left blank would otherwise always hold."""
        if isinstance(given, dict) and given.get(key, "") is None:
            self.report.error(
                (*path, key), "the condition is empty", "Write one, or remove the key."
            )

    def expression(
        self, path: KeyPath, given: object, scope: Scope, wanted: Type, *, is_time: bool = False
    ) -> Value:
        """A list is a position, and a mapping is data."""
        with self.report.at(path):
            if isinstance(given, dict) and wanted & Type.DATA:
                entries = [
                    [sentence(key), as_text(self.expression((*path, key), it, scope, wanted)).code]
                    for key, it in given.items()
                ]
                return _within_depth(Value({"object": entries}, Type.DATA))
            if isinstance(given, list) and wanted & Type.POSITION:
                return _position(given)
            if given is None:
                return NONE
            text = _source(given, wanted)
            if is_time and (spaced := _SPACED_TIME.fullmatch(text)):
                text = spaced[1] + spaced[2]
            if (braced := _BRACES.fullmatch(text)) and braced[1]:
                text = braced[1]
            return self._compiled(path, text, scope, wanted, is_time)
        return NONE

    def _compiled(
        self, path: KeyPath, text: str, scope: Scope, wanted: Type, is_time: bool = False
    ) -> Value:
        compiler = Compiler(scope, text, is_time=is_time)
        value = compiler.value(syntax.parse(text), wanted)
        self._note(path, compiler, scope)
        return _within_depth(value)

    def _note(self, path: KeyPath, compiler: Compiler, scope: Scope) -> None:
        self.odd_names |= compiler.odd_names
        for name in compiler.stats:
            self.check_stat(path, name, scope)
        for sort, name in compiler.others:
            self.check_name(path, sort, name, scope)

    def conditions(self, path: KeyPath, given: object, scope: Scope) -> tuple[Code, Code]:
        """The parts of a condition that are the same for every target, and then the others."""
        fixed: list[Code] = []
        varying: list[Code] = []
        if given is not None:
            with self.report.at(path):
                compiler = Compiler(scope, text := _source(given, Type.BOOLEAN))
                pending = [syntax.parse(text)]
                while pending:
                    if (node := pending.pop()).kind == "and":
                        pending += reversed(node.parts)
                        continue
                    compiler.varies = False
                    code = _within_depth(compiler.value(node, Type.BOOLEAN)).code
                    (varying if compiler.varies else fixed).append(code)
                self._note(path, compiler, scope)
        return all_of(fixed), all_of(varying)

    def template(
        self,
        path: KeyPath,
        given: object,
        scope: Scope,
        wanted: Type = Type.TEXT,
        *,
        quoting: bool = False,
    ) -> Value:
        """Text with expressions in braces. With `quoting`, their texts and names are quoted."""
        with self.report.at(path):
            if isinstance(given, list) and wanted & Type.POSITION:
                return _position(given)
            if given is None:
                return NONE
            if not (text := _short(sentence(given))):
                raise Invalid("the text is empty")
            if not quoting and (lone := _BRACES.fullmatch(text)) and lone[1]:
                return as_text(self._compiled(path, lone[1], scope, wanted))
            parts: list[Code] = []
            literal, end = "", 0
            for match in _BRACES.finditer(text):
                literal, end = literal + text[end : match.start()], match.end()
                if match[0] in ("{{", "}}"):
                    literal += match[0][0]
                    continue
                if match[1] is None:
                    fix = f"For the character itself, write {match[0] * 2}."
                    raise Invalid(f'the text has a "{match[0]}" that is not one of a pair', fix)
                value = as_text(self._compiled(path, match[1], scope, Type.ANY))
                is_text = value.type & (Type.TEXT | Type.ENTITY | Type.DATA)
                is_own = match[0] == text and value.texts is not None
                parts += [{"text": literal}] if literal else []
                parts.append(
                    {"quoted": value.code} if quoting and is_text and not is_own else value.code
                )
                literal = ""
            literal += text[end:]
            if not parts:
                return text_value(literal)
            return Value({"join": parts + [{"text": literal}] * bool(literal)}, Type.TEXT)
        return NONE

    def check_range(self, path: KeyPath, value: Value, low: float, high: float) -> None:
        """Checks a number that is written out."""
        code = value.code if isinstance(value.code, dict) else {}
        for number in [code["number"]] if "number" in code else code.get("range", [])[:2]:
            if not low <= number <= high:
                least = "above 0, up" if low == math.ulp(0) else f"from {low:,.12g}"
                self.report.error(path, f"it must be {least} to {high:,.12g}, not {number:.12g}")


def _source(given: object, wanted: Type) -> str:
    if isinstance(given, bool):
        return str(given).lower()
    if isinstance(given, int | float):
        return repr(values.number(given))
    if not isinstance(given, str):
        what = "a condition" if wanted == Type.BOOLEAN else in_words(wanted)
        fix = None
        if callable(given):
            fix = 'A table runs no Python: write an expression as text, such as "hunger > 50".'
        elif isinstance(given, dict) and wanted & Type.POSITION:
            fix = "Write a position as [3, 4]."
        raise Invalid(f"expected {what}, not {values.describe(given)}", fix)
    text = _short(values.text(given))
    if unfit := values.UNFIT_FOR_NAMES.search(text.replace("\t", " ")):
        raise Invalid(f"the text has the control character U+{ord(unfit[0]):04X}", "Remove it.")
    return text


def _short(text: str) -> str:
    if len(text) > _LONGEST:
        raise Invalid(f"it is longer than the limit of {_LONGEST:,} characters")
    return text


def _within_depth(value: Value) -> Value:
    if depth_of(value.code) > _DEEPEST:
        raise syntax.too_deep()
    return value


def _position(parts: list[Any]) -> Value:
    if len(parts) not in (2, 3):
        raise Invalid(f"expected a position, not a list of {len(parts)}", "Write [3, 4].")
    axes = [[axis, {"number": values.number(it)}] for axis, it in zip("xyz", parts, strict=False)]
    return Value({"object": axes}, Type.POSITION)
