"""A machine's `requires` and `when`: the project's expression syntax, over numbers alone.

A value that isn't known is `None`. It spreads through arithmetic, comparisons and `not`, so a
condition that depends on it never holds.
"""

import math
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeAlias

from enliven._config import values
from enliven._config.faults import Invalid
from enliven._util.text import quote, suggest
from enliven._vessel import syntax
from enliven._vessel.syntax import Node

Lookup: TypeAlias = Callable[[str], float | None]

CONSTANTS = {"true": 1.0, "false": 0.0}
_LONGEST = 1000
_NUMBER = re.compile(values.NUMBER)
_OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_FUNCTIONS: dict[str, tuple[range, Callable[..., float], str]] = {
    "min": (range(2, 17), min, "min(a, b)"),
    "max": (range(2, 17), max, "max(a, b)"),
    "floor": (range(1, 2), math.floor, "floor(a)"),
    "round": (range(1, 2), lambda it: math.floor(it + 0.5), "round(a)"),
}


@dataclass(frozen=True, slots=True)
class Expression:
    """A parsed condition."""

    text: str
    names: tuple[str, ...]
    """What it reads, such as `trust` or `player.coin`, without any quotes."""
    tree: Node = field(compare=False)

    def holds(self, lookup: Lookup) -> bool:
        return bool(_value(self.tree, lookup))

    def fails(self, lookup: Lookup) -> bool:
        """Whether it is false whatever the unknown values are."""
        return _value(self.tree, lookup) == 0


def expression_of(value: object) -> Expression:
    """Raises `Invalid`. The caller checks its names."""
    text = str(value).lower() if isinstance(value, bool) else str(values.text(value))
    if len(text) > _LONGEST:
        raise Invalid(f"it has {len(text):,} characters, past the limit of {_LONGEST:,}")
    tree = _resolved(syntax.parse(text))
    return Expression(text, tuple(dict.fromkeys(_names(tree))), tree)


def _resolved(node: Node) -> Node:
    """Turns each word into a `number` or a `name`, and checks the functions."""
    if node.kind == "quoted":
        fix = "A machine compares only numbers. For a quest's state, write quest.NAME.STATE."
        raise Invalid(f"{quote(node.text)} is text", fix)
    if node.kind == "word":
        if node.text in CONSTANTS or _NUMBER.fullmatch(node.text):
            number = CONSTANTS.get(node.text)
            return Node("number", repr(values.number(node.text) if number is None else number))
        if re.search(r"""[+*/]|^-|-[.0-9]+$""", re.split("[\"']", node.text)[0]):
            raise Invalid(f"{quote(node.text)} is neither a name nor a number", syntax.SPACES_FIX)
        return Node("name", re.sub(r"""\.(["'])(.*)\1$""", r".\2", node.text))
    if node.kind == "call":
        if node.text not in _FUNCTIONS:
            raise Invalid(f"unknown function {quote(node.text)}", suggest(node.text, _FUNCTIONS))
        counts, _, example = _FUNCTIONS[node.text]
        if (count := len(node.parts)) not in counts:
            cause = f"{node.text} can't take {count} argument{'s' * (count != 1)}"
            raise Invalid(cause, f"Write it like {example}.")
    return node._replace(parts=tuple(map(_resolved, node.parts)))


def _names(node: Node) -> Iterator[str]:
    if node.kind == "name":
        yield node.text
    for part in node.parts:
        yield from _names(part)


def _value(node: Node, lookup: Lookup) -> float | None:
    if node.kind == "number":
        return float(node.text)
    if node.kind == "name":
        return lookup(node.text)
    parts = [_value(it, lookup) for it in node.parts]
    known = [it for it in parts if it is not None]
    if node.kind == "if":
        return None if parts[0] is None else parts[1] if parts[0] else parts[2]
    if node.kind == "or" and any(known):
        return True
    if node.kind == "and" and not all(known):
        return False
    if len(known) < len(parts) or (node.kind == "/" and not known[1]):
        return None
    match node.kind:
        case "and" | "or":
            return node.kind == "and"
        case "not":
            return not known[0]
        case "in":
            return known[0] in known[1:]
        case "call":
            return _FUNCTIONS[node.text][1](*known)
    result = reduce(_OPERATORS[node.kind], known)
    return result if math.isfinite(result) else None
