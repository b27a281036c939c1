"""The condition language: its parser, and a solver for the checker's warnings.

Text is parsed into a tree, and never evaluated as Python.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

from enliven._config import values
from enliven._config.faults import Invalid
from enliven._config.values import MAX_CONDITION_DEPTH
from enliven._util.text import quote


@dataclass(frozen=True, slots=True)
class Flag:
    """True when the flag has this value."""

    name: str
    value: bool = True


@dataclass(frozen=True, slots=True)
class Comparison:
    """Compares a need with a level, which each being draws from `low` to `high`."""

    name: str
    above: bool
    strict: bool
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class NeedComparison:
    """Compares a need with the `other` need."""

    name: str
    above: bool
    strict: bool
    other: str


@dataclass(frozen=True, slots=True)
class Group:
    """An `and` of its parts if `every`, and else an `or`."""

    every: bool
    parts: tuple["Condition", ...]


# There is no node for `not`, which is pushed down into the leaves. `==` is an `and` of `>=` and
# `<=`, and `!=` is its negation.
Leaf: TypeAlias = Flag | Comparison | NeedComparison
Condition: TypeAlias = Leaf | Group

ALWAYS, NEVER = Group(True, ()), Group(False, ())

_TOKEN = re.compile(r"""[()]|[<>=!&|]+|"[^"]*"|'[^']*'|[^\s()<>=!&|]+""")
_LEVEL = re.compile(r"\s*([^\s()<>=!&|]+(?:\s*(?:(?<=\.\.)|\.\.)\s*[-+.0-9][^\s()<>=!&|]*)?)")
KEYWORDS = ("and", "or", "not")
OPERATORS = ("<", "<=", ">", ">=", "==", "!=")
INSTEAD = {"&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "=>": ">=", "=<": "<="}
INSTEAD |= {"=": "==", "===": "==", "<>": "!=", "!==": "!="}


def negate(condition: Condition) -> Condition:
    if isinstance(condition, Flag):
        return Flag(condition.name, not condition.value)
    if isinstance(condition, Comparison | NeedComparison):
        return replace(condition, above=not condition.above, strict=not condition.strict)
    return Group(not condition.every, tuple(map(negate, condition.parts)))


def walk(condition: Condition) -> Iterator[Condition]:
    """Every node, each before its parts."""
    pending = [condition]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Group):
            pending += reversed(node.parts)


def parse(text: str | None) -> Condition:
    """Raises `Invalid` if the text doesn't parse. No text is a condition that always holds."""
    if text is None:
        return ALWAYS
    parser = _Parser(text)
    condition = parser.group(False, 0)
    if parser.token:
        raise parser.unexpected('"and", "or" or the end')
    return condition


def has_equality_or_two_needs(text: str) -> bool:
    """Whether a condition has `==`, `!=` or a comparison of two needs, which format 1 lacks."""
    return any(
        token in ("==", "!=") or (token in OPERATORS and after[0] not in "+-.0123456789")
        for token, after in pairwise(_TOKEN.findall(text))
    )


class _Parser:
    """A recursive descent parser with one token of lookahead."""

    def __init__(self, text: str) -> None:
        self.text, self.token, self.end = text, "", 0
        self.take()

    def take(self) -> str:
        taken, match = self.token, _TOKEN.search(self.text, self.end)
        self.token, self.end = (match[0], match.end()) if match else ("", len(self.text))
        return taken

    def unexpected(self, wanted: str) -> Invalid:
        token, fix = self.token, None
        better = INSTEAD.get(token, token.lower())
        if better != token and better in KEYWORDS + OPERATORS:
            fix = f"Write {quote(better)}."
        found = quote(token) if token else "the end"
        return Invalid(f"the condition doesn't parse: expected {wanted}, not {found}", fix)

    def group(self, every: bool, depth: int) -> Condition:
        parts = []
        while True:
            parts.append(self.term(depth) if every else self.group(True, depth))
            if self.token != ("and" if every else "or"):
                return parts[0] if len(parts) == 1 else Group(every, tuple(parts))
            self.take()

    def term(self, depth: int) -> Condition:
        if depth > MAX_CONDITION_DEPTH:
            raise Invalid(f"the condition is nested deeper than the limit of {MAX_CONDITION_DEPTH}")
        if self.token == "not":
            self.take()
            return negate(self.term(depth + 1))
        if self.token == "(":
            self.take()
            inner = self.group(False, depth + 1)
            if self.token != ")":
                raise self.unexpected('")"')
            self.take()
            return inner
        name = self.name("a flag or a need")
        return self.comparison(name) if self.token in OPERATORS else Flag(name)

    def name(self, wanted: str) -> str:
        if not self.token or self.token in KEYWORDS or self.token[0] in "()<>=!&|":
            raise self.unexpected(wanted)
        name = self.take()
        is_quoted = len(name) > 1 and name[0] in "\"'" and name[-1] == name[0]
        return name[1:-1] if is_quoted else name

    def comparison(self, name: str) -> Condition:
        level = _LEVEL.match(self.text, self.end)
        operator = self.take()
        above, strict = operator[0] == ">", len(operator) == 1
        leaf: Comparison | NeedComparison
        if level is not None and level[1][0] in "+-.0123456789":
            low, high = values.bounds(values.ranged(level[1], values.number))
            if low != high and operator in ("==", "!="):
                raise Invalid(f"{operator} can't take a range", "Use one number, or >= and <=.")
            self.end = level.end()
            self.take()
            leaf = Comparison(name, above, strict, low, high)
        else:
            leaf = NeedComparison(name, above, strict, self.name("a number or a need"))
        if operator not in ("==", "!="):
            return leaf
        equal = Group(True, (replace(leaf, above=True), leaf))
        return equal if operator == "==" else negate(equal)


# Satisfiability is NP-complete, so the search is bounded: for one question, and for a whole vessel.
_STEPS_EACH = 5_000
_STEPS_IN_ALL = 300_000

# Needs are counted in halves of a ten-thousandth, so that > lies between two values of >=.
_HALVES = 20_000

_Intervals: TypeAlias = dict[str, tuple[int, int]]


class Solver:
    """Finds out whether conditions can hold together, within a budget of steps.

    Once that is spent, everything counts as possible, which leads to no warning.
    """

    def __init__(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        """`ranges` has each need's `min` and `max`."""
        self._steps = _STEPS_IN_ALL
        self._ranges = {
            name: (round(low * _HALVES), round(high * _HALVES))
            for name, (low, high) in ranges.items()
        }

    @property
    def spent(self) -> bool:
        return self._steps <= 0

    def holding(self, condition: Condition, flags: Mapping[str, bool]) -> Condition:
        """The condition as it is seen while a state holds `flags`."""
        self._steps -= 1
        if not flags or self.spent:
            return condition
        if isinstance(condition, Flag) and condition.name in flags:
            return ALWAYS if flags[condition.name] == condition.value else NEVER
        if isinstance(condition, Group):
            return Group(condition.every, tuple(self.holding(it, flags) for it in condition.parts))
        return condition

    def possible(self, *conditions: Condition) -> bool:
        return self.search(*conditions) is not False

    def search(self, *conditions: Condition) -> bool | None:
        """Whether some needs, flags and draws make all of them true, or None if it gave up."""
        give_up = max(self._steps - _STEPS_EACH, 0)
        branches: list[tuple[list[Condition], _Intervals, tuple[NeedComparison, ...]]]
        branches = [(list(conditions), dict(self._ranges), ())]
        while branches:
            pending, known, pairs = branches.pop()
            choices: list[Group] = []
            while pending:
                node = pending.pop()
                self._steps -= 1 + (len(node.parts) if isinstance(node, Group) else 0)
                if self._steps <= give_up:
                    return None
                if isinstance(node, Group) and node.every:
                    pending += node.parts
                elif isinstance(node, Group):
                    choices.append(node)
                elif isinstance(node, NeedComparison):
                    pairs += (node,)
                elif not _narrow(known, node):
                    break
            else:
                if not self._can_order(known, pairs):
                    continue
                if not choices:
                    return True
                first = choices.pop()
                branches += [([*choices, part], dict(known), pairs) for part in first.parts]
        return False

    def _can_order(self, known: _Intervals, pairs: tuple[NeedComparison, ...]) -> bool:
        """Whether the needs can be in this order. Each is raised as far as those below it ask."""
        for _ in range(len(self._ranges) + 1):
            self._steps -= len(pairs)
            settled = True
            for it in pairs:
                greater, lesser = (it.name, it.other) if it.above else (it.other, it.name)
                (low, high), least = known[greater], known[lesser][0] + it.strict
                if least > high:
                    return False
                if least > low:
                    known[greater], settled = (least, high), False
            if settled:
                return True
        return False  # Only a cycle such as `a < b and b < a` keeps on rising.


def _narrow(known: _Intervals, leaf: Flag | Comparison) -> bool:
    """Narrows what a need or flag can be, and says whether anything is left."""
    low, high = known.get(leaf.name, (0, 1))
    if isinstance(leaf, Flag):
        low, high = max(low, leaf.value), min(high, leaf.value)
    elif leaf.above:
        low = max(low, round(leaf.low * _HALVES) + leaf.strict)
    else:
        high = min(high, round(leaf.high * _HALVES) - leaf.strict)
    known[leaf.name] = low, high
    return low <= high
