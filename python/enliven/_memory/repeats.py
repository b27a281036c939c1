"""Keeps memories that say the same thing from crowding out the rest of a ranking."""

from collections import deque
from collections.abc import Iterable, Mapping

from enliven._memory.store import Record

_STOPS = " .?!…。？！"  # noqa: RUF001


def wording(record: Record) -> tuple[str, str]:
    """Its text and its reply, whatever their case and their closing marks."""
    reply = record.reply.casefold().strip(_STOPS) if record.reply else ""
    return record.text.casefold().strip(_STOPS), reply


class Repeats:
    """The lines that one speaker has said more than twice.

    Each would lend its score to its neighbours, and make its own words look common.
    """

    def __init__(self) -> None:
        self._ids: dict[tuple[str, tuple[str, str]], list[int]] = {}
        self._frequent: list[list[int]] = []

    def extend(self, records: Iterable[Record]) -> None:
        for it in records:
            if it.speaker is not None:
                ids = self._ids.setdefault((it.speaker, wording(it)), [])
                ids.append(it.id)
                if len(ids) == 3:
                    self._frequent.append(ids)

    def inner(self, memories: Mapping[int, Record]) -> list[int]:
        """Of those in `memories`, all but each line's first, last and most important."""
        found: list[int] = []
        for ids in self._frequent:
            if copies := [memories[it] for it in ids if it in memories]:
                chief = max(copies, key=lambda it: (it.pinned, it.importance))
                found += [it.id for it in copies[1:-1] if it is not chief]
        return found


def varied(ranked: Iterable[Record], limit: int) -> tuple[list[int], list[int]]:
    """The ids to give first, up to `limit`, and those of the repeats that are left over.

    Exchanges that differ only in their replies take turns with the other memories.
    """
    first: list[int] = []
    variants, copies = deque[int](), list[int]()
    replies: dict[str, set[str]] = {}
    for record in ranked:
        if len(first) >= limit:
            break
        text, reply = wording(record)
        if text and text in replies:
            (copies if reply in replies[text] else variants).append(record.id)
        else:
            first.append(record.id)
            if variants:
                first.append(variants.popleft())
        replies.setdefault(text, set()).add(reply)
    return first[:limit], [*variants, *copies]
