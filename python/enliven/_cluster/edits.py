"""The game's edits of what every zone has a copy of: tiles, hostility and optional skills.

Any zone may make one. Each zone keeps the latest for each subject, so zones that have been given
the same edits agree, in whatever order and however often they were given them.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

Subject: TypeAlias = tuple[Any, ...]
"""`("tile", column, row)`, `("hostile", a, b)` or `("offer", skill)`."""


class Edit(NamedTuple):
    """Of two for one subject, the greater wins."""

    tick: int
    number: int
    """Orders those of one tick."""
    value: Any


Edits: TypeAlias = dict[Subject, Edit]


def newer(edits: Edits, known: Edits) -> Edits:
    return {key: it for key, it in edits.items() if key not in known or it > known[key]}


def next_edit(last: Edit | None, tick: int, value: object) -> Edit:
    """One that wins over the last, which may be from a zone whose clock is a little ahead."""
    if last is None or last.tick < tick:
        return Edit(tick, 0, value)
    return Edit(last.tick, last.number + 1, value)


def as_rows(edits: Edits) -> list[list[Any]]:
    """JSON data, in an order that doesn't depend on which zone answered first."""
    return [[list(subject), *it] for subject, it in sorted(edits.items())]


def from_rows(rows: Iterable[list[Any]]) -> Edits:
    return {tuple(subject): Edit(*it) for subject, *it in rows}
