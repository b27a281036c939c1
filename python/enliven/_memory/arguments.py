"""Validates callers' arguments, and converts them to what is stored. Nothing is coerced."""

import json
import numbers
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, NamedTuple

from enliven._memory.nodes import Edge, Memory, Origin
from enliven._util.text import SURROGATE, quote, suggest
from enliven._world.arguments import whole

LONGEST_NAME = 1000
LONGEST_TEXT = 100_000
MOST_LINKS = 1000

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def text(value: object, what: str, *, longest: int = LONGEST_TEXT, empty: bool = False) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be text, not {type(value).__name__}")
    if len(value) > longest:
        raise ValueError(f"{what} has {len(value):,} characters, past the limit of {longest:,}")
    if not value and not empty:
        raise ValueError(f"{what} can't be empty")
    if not value.isascii() and (half := SURROGATE.search(value)):
        raise ValueError(f"{what} has half of a surrogate pair, at character {half.start()}")
    return str.__str__(value)


def name(value: object, what: str) -> str:
    """An id or a key. It is exact: case, spaces and accents all count."""
    return text(value, what, longest=LONGEST_NAME)


def words(value: object, what: str) -> str:
    """A fact's subject, relation or value, stripped."""
    if not (found := name(value, what).strip()):
        raise ValueError(f"{what} can't be blank")
    return found


def player(value: object) -> str | None:
    return None if value is None else name(value, "player")


def query(value: object) -> str | None:
    """A search query, or `None` if it is blank. Any text is accepted."""
    if value is not None and not isinstance(value, str):
        raise TypeError(f"query must be text, not {type(value).__name__}")
    return SURROGATE.sub(" ", (value or "")[:LONGEST_TEXT]).strip() or None


def count(value: Any, what: str, least: int = 0) -> int:
    return whole(value, what, least, 2**63 - 1)


def amount(value: object, what: str, most: int = 10**9) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{what} must be a number, not {type(value).__name__}")
    if value < 0 or not value <= most:
        raise ValueError(f"{what} must be from 0 to {most:,}, not {value}")
    return float(value)


def share(value: object, what: str) -> float:
    """A number from 0 to 1."""
    return amount(value, what, 1)


def switch(value: object, what: str) -> bool:
    """A boolean."""
    if value not in (True, False):
        raise TypeError(f"{what} must be True or False, not {value!r}")
    return bool(value)


def several(values: object, what: str, most: int | None = MOST_LINKS) -> list[Any]:
    """A list of at most `most` items. Text doesn't count as a list."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{what} must be a list, not {type(values).__name__}")
    items = list(values)
    if most is not None and len(items) > most:
        raise ValueError(f"{what} has {len(items):,} entries, past the limit of {most:,}")
    return items


def names(values: object, what: str, most: int | None = MOST_LINKS) -> list[str]:
    return list(dict.fromkeys(name(it, f"each of {what}") for it in several(values, what, most)))


def memory(value: object, what: str = "memory") -> Memory:
    if not isinstance(value, Memory):
        raise TypeError(f"{what} must be a Memory, not {type(value).__name__}")
    return value


def edges(values: object) -> set[Edge]:
    known = [it.value for it in Edge]
    for it in (wanted := names(values, "edges")):
        if it not in known:
            raise ValueError(f"unknown edge {quote(it)}. {suggest(it, known)}")
    return set(map(Edge, wanted))


def origin(value: object) -> Origin:
    known = [it.value for it in Origin]
    if (wanted := name(value, "origin")) not in known:
        raise ValueError(f"unknown origin {quote(wanted)}. {suggest(wanted, known)}")
    return Origin(wanted)


def json_text(value: object, what: str) -> str:
    """`value` as JSON. Refuses what wouldn't decode to an equal value, except for tuples."""
    try:
        encoded = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{what} must be data that JSON can hold: {error}") from None
    encoded, unseen = text(encoded, f"{what}, as JSON,"), [value]
    while unseen:
        if isinstance(item := unseen.pop(), dict):
            if not all(isinstance(key, str) for key in item):
                raise TypeError(f"{what} has a key that is not text, which JSON can't hold")
            unseen += item.values()
        elif isinstance(item, list | tuple):
            unseen += item
    return encoded


class Moment(NamedTuple):
    """A time as a record holds it."""

    at: int
    offset: int | None

    def datetime(self) -> datetime:
        local = _EPOCH + (self.at + (self.offset or 0)) * _MICROSECOND
        if self.offset is None:
            return local
        return local.replace(tzinfo=timezone(self.offset * _MICROSECOND) if self.offset else UTC)


def moment(value: object, what: str = "at") -> Moment:
    if not isinstance(value, datetime):
        raise TypeError(f"{what} must be a datetime, not {type(value).__name__}")
    zone = value.utcoffset()
    offset = None if zone is None else zone // _MICROSECOND
    return Moment((value.replace(tzinfo=None) - _EPOCH) // _MICROSECOND - (offset or 0), offset)
