"""Parses an expression into a tree. The language is the vessels' conditions, with more operators.

Any word may be a vessel's name, so `if`, `else` and `in` are keywords only after an operand, and
commas and square brackets are punctuation only in a function's arguments or in a list.
"""

import re
from typing import NamedTuple

from enliven._config.faults import COMMA_FIX, Invalid
from enliven._config.values import MAX_CONDITION_DEPTH
from enliven._util.text import quote
from enliven._vessel.conditions import INSTEAD, KEYWORDS, OPERATORS

SPACES_FIX = "Put spaces around + - * and /."
TALLEST = 48
"""Operators inside one another. Each is two levels of JSON, of which the engine reads 128."""

QUOTED = r""""[^"]*"|'[^']*'"""


def _tokens(marks: str) -> re.Pattern[str]:
    letter = rf"[^\s(){marks}<>=!&|]"
    # A range may have spaces around its dots.
    level = rf"[-+.0-9]{letter}*(?:\s*(?:(?<=\.\.)|\.\.)\s*[-+.0-9]{letter}*)?"
    path = rf"\w+(?:\.\w+)?\.(?:{QUOTED})"
    return re.compile(rf"[(){marks}]|[<>=!&|]+|{QUOTED}|{path}|{level}|{letter}+")


_OUTSIDE, _INSIDE = _tokens(""), _tokens(r",\[\]")
_IN = re.compile(r"in(?:\[|$)")


class Node(NamedTuple):
    """`kind` is an operator, or else `word`, `quoted` or `call`, which have a `text`."""

    kind: str
    text: str = ""
    parts: tuple["Node", ...] = ()
    height: int = 0


def too_deep() -> Invalid:
    cause = f"the expression has more than {TALLEST} operators inside one another"
    return Invalid(cause, "Make it simpler, or split it up.")


def _node(kind: str, *parts: Node, text: str = "") -> Node:
    if (height := 1 + max((it.height for it in parts), default=0)) > TALLEST:
        raise too_deep()
    return Node(kind, text, parts, height)


def is_quoted(token: str) -> bool:
    return len(token) > 1 and token[0] in "\"'" and token[-1] == token[0]


def parse(text: str) -> Node:
    """Raises `Invalid` if the text doesn't parse."""
    parser = _Parser(text)
    tree = parser.expression(0)
    if parser.token:
        raise parser.unexpected("an operator or the end")
    return tree


class _Parser:
    """A recursive descent parser with one token of lookahead."""

    def __init__(self, text: str) -> None:
        self.text, self.token, self.start, self.end, self.lists = text, "", 0, 0, 0
        self.take()

    def take(self) -> str:
        taken, match = self.token, (_INSIDE if self.lists else _OUTSIDE).search(self.text, self.end)
        self.token = match[0] if match else ""
        self.start, self.end = match.span() if match else (len(self.text), len(self.text))
        return taken

    def accept(self, token: str) -> bool:
        return self.token == token and bool(self.take())

    def unexpected(self, wanted: str) -> Invalid:
        token, fix = self.token, None
        better = INSTEAD.get(token, token.lower())
        if better != token and better in (*KEYWORDS, *OPERATORS, "if", "else", "in"):
            fix = f"Write {quote(better)}."
        elif token in OPERATORS and "operator" in wanted:
            fix = 'Join two comparisons with "and".'
        elif re.match(r",[0-9]", self.text[self.start : self.start + 2]):
            fix = COMMA_FIX
        elif token.startswith(("+", "-", "*", "/")) and len(token) > 1:
            fix = SPACES_FIX
        found = quote(token) if token else "the end"
        return Invalid(f"the expression doesn't parse: expected {wanted}, not {found}", fix)

    def expression(self, depth: int) -> Node:
        value = self.joined("or", depth)
        if not self.accept("if"):
            return value
        condition = self.joined("or", depth)
        if not self.accept("else"):
            raise self.unexpected('"else"')
        return _node("if", condition, value, self.expression(depth + 1))

    def joined(self, keyword: str, depth: int) -> Node:
        parts = []
        while True:
            parts.append(self.comparison(depth) if keyword == "and" else self.joined("and", depth))
            if not self.accept(keyword):
                return parts[0] if len(parts) == 1 else _node(keyword, *parts)

    def comparison(self, depth: int) -> Node:
        self.check(depth)
        if self.accept("not"):
            return _node("not", self.comparison(depth + 1))
        left = self.arithmetic(("+", "-"), depth)
        if self.token in OPERATORS:
            operator = self.take()
            return _node(operator, left, self.arithmetic(("+", "-"), depth))
        negated = self.accept("not")
        if not _IN.match(self.token):
            if negated:
                raise self.unexpected('"in"')
            return left
        self.lists, self.end = self.lists + 1, self.start + len("in")
        self.take()
        if not self.accept("["):
            raise self.unexpected('a list such as ["a", "b"]')
        among = _node("in", left, *self.items("]", depth + 1))
        return _node("not", among) if negated else among

    def arithmetic(self, operators: tuple[str, str], depth: int) -> Node:
        def part() -> Node:
            return self.arithmetic(("*", "/"), depth) if "+" in operators else self.operand(depth)

        left = part()
        while self.token in operators:
            operator = self.take()
            left = _node(operator, left, part())
        return left

    def operand(self, depth: int) -> Node:
        self.check(depth)
        if self.accept("("):
            inner = self.expression(depth + 1)
            if not self.accept(")"):
                raise self.unexpected('an operator or ")"')
            return inner
        if not self.is_operand():
            raise self.unexpected("a name or a number")
        if is_quoted(token := self.take()):
            return Node("quoted", token[1:-1])
        if token == "-" and (self.token == "(" or self.is_operand()):
            return _node("-", Node("word", "0"), self.operand(depth + 1))
        if self.token != "(":
            return Node("word", token)
        self.lists += 1
        self.take()
        return _node("call", *self.items(")", depth + 1), text=token)

    def is_operand(self) -> bool:
        marks = "()<>=!&|,[]" if self.lists else "()<>=!&|"
        return bool(self.token) and self.token not in KEYWORDS and self.token[0] not in marks

    def items(self, closing: str, depth: int) -> list[Node]:
        items = []
        while self.token != closing:
            items.append(self.expression(depth))
            if self.token != closing and not self.accept(","):
                raise self.unexpected(f'an operator, "," or "{closing}"')
        self.lists -= 1
        self.take()
        return items

    def check(self, depth: int) -> None:
        if depth > MAX_CONDITION_DEPTH:
            raise Invalid(
                f"the expression is nested deeper than the limit of {MAX_CONDITION_DEPTH}"
            )
