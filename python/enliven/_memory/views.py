"""Cached scopes, and the queries on them.

A `ScopeView` holds one scope in memory. `Knowledge` joins the views that a query may see.
"""

import copy
from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from enliven._core import Index
from enliven._errors import UnknownNameError
from enliven._memory.arguments import Moment
from enliven._memory.facts import Assertions, Period, Periods, Slot, assertion_of, fold
from enliven._memory.nodes import Episode, Fact, Insight, Memory, Origin
from enliven._memory.recollections import FIRST_ID, Recollection
from enliven._memory.stores.metadata import concerns_of, extra_of
from enliven._memory.stores.store import MEMORIES, Record, Scope
from enliven._util.text import quote

_Worded = TypeVar("_Worded", bound=Record | Recollection)
_OFTEN = 3
_STOPS = " .?!…。？！"  # noqa: RUF001


def wording(record: Record | Recollection) -> tuple[str, str]:
    """A record's text and reply, ignoring case and final punctuation."""
    reply = record.reply.casefold().strip(_STOPS) if record.reply else ""
    return record.text.casefold().strip(_STOPS), reply


class Repeats:
    """The lines that one speaker has said more than twice. Compact memories don't count."""

    def __init__(self) -> None:
        self._ids: dict[tuple[str, tuple[str, str]], list[int]] = {}
        self._frequent: list[list[int]] = []

    def extend(self, records: Iterable[Record]) -> None:
        for it in records:
            if it.speaker is not None and it.id < FIRST_ID:
                ids = self._ids.setdefault((it.speaker, wording(it)), [])
                ids.append(it.id)
                if len(ids) == _OFTEN:
                    self._frequent.append(ids)

    def among(self, memories: Container[int]) -> list[int]:
        """Their ids, counting only the copies that are in `memories`."""
        lines = ([it for it in ids if it in memories] for ids in self._frequent)
        return [it for ids in lines if len(ids) >= _OFTEN for it in ids]


def varied(ranked: Iterable[_Worded], limit: int) -> tuple[list[_Worded], list[_Worded]]:
    """Splits a ranking into up to `limit` varied records, and the repeats left over.

    Exchanges that differ only in their replies take turns with the other memories.
    """
    first: list[_Worded] = []
    copies: list[_Worded] = []
    variants: deque[_Worded] = deque()
    texts: set[str] = set()
    wordings: set[tuple[str, str]] = set()
    for record in ranked:
        if len(first) >= limit:
            break
        words = wording(record)
        if words[0] and words[0] in texts:
            (copies if words in wordings else variants).append(record)
        else:
            first.append(record)
            texts.add(words[0])
            if variants:
                first.append(variants.popleft())
        wordings.add(words)
    return first[:limit], [*variants, *copies]


# Roughly what a record and each of its characters take, with their share of the index.
_RECORD_BYTES, _CHARACTER_BYTES = 500, 8


class ScopeView:
    """One scope's visible memories, cached with their index, facts and vectors."""

    def __init__(self, scope: Scope, number: int = 0) -> None:
        self.scope, self.number = scope, number
        self.changed = 0
        self.size = _RECORD_BYTES
        self.memories: dict[int, Record] = {}
        """In the order of writing."""
        self.attached: dict[int, list[Record]] = {}
        """By their owner's id."""
        self.concerned: dict[int, tuple[str, ...]] = {}
        """The `concerns` of the memories that have any."""
        self.withheld: list[int] = []
        """The ids of the memories that `shown_to` has left out of this view."""
        self.parent: ScopeView | None = None
        """The view that `shown_to` made this one from."""
        self.slots: dict[Slot, Assertions] = {}
        self.facts_version = object()
        self.hidden: tuple[tuple[object, ...], list[int]] = ((), [])
        """The fact versions for which `Knowledge.hidden` was last computed, and its result."""
        self.vectors: dict[int, NDArray[np.float32]] = {}
        self._index: Index | None = None
        self._unindexed: list[Record] = []
        self._removed = 0
        self.repeated = Repeats()

    def extend(self, records: list[Record]) -> None:
        for record in records:
            if record.kind in MEMORIES:
                self.memories[record.id] = record
                self.size += _size(record)
                if record.concerns:
                    self.concerned[record.id] = concerns_of(record)
                if record.kind == "fact":
                    self.assert_fact(record.id)
            elif record.owner is not None:
                self.attached.setdefault(record.owner, []).append(record)
                if record.kind == "end":
                    self.assert_fact(record.owner)
        if self._index is not None:
            self._unindexed += records

    def remove(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.owner in self.attached:
                self.attached[record.owner].remove(record)
                if not self.attached[record.owner]:
                    del self.attached[record.owner]
            elif self.memories.pop(record.id, None):
                self.size -= _size(record)
                self.concerned.pop(record.id, None)
                if (vector := self.vectors.pop(record.id, None)) is not None:
                    self.size -= vector.nbytes
                if record.kind == "fact":
                    self.slots[slot := assertion_of(record).slot].remove(record.id)
                    if not self.slots[slot].stated:
                        del self.slots[slot]
                    self.facts_version = object()
                if self._index is not None:
                    self._index.remove(record.id)
                    self._removed += 1
        # Removing from the index frees no memory, so rebuild it once most of it is gone.
        if self._removed > len(self.memories):
            self._index, self._unindexed, self._removed = None, [], 0

    def joined(self, kept: list[Record] | None) -> "ScopeView":
        """A view that also has those compact memories, for reading once."""
        if not kept:
            return self
        view = ScopeView(self.scope, self.number)
        view.extend([*self.memories.values(), *chain(*self.attached.values()), *kept])
        return view

    def shown_to(self, player: str | None) -> "ScopeView":
        """A view without what concerns only other players. Valid until this view changes."""
        if player is not None and player == self.scope.player:
            return self
        withheld = [id for id, players in self.concerned.items() if player not in players]
        if not withheld:
            return self
        part = copy.copy(self)
        part.parent, part.withheld, part.memories = self, withheld, dict(self.memories)
        kinds = {part.memories.pop(id).kind for id in withheld}
        if "fact" in kinds:
            part.slots, part.hidden = {}, ((), [])
            for id in [it.id for it in part.memories.values() if it.kind == "fact"]:
                part.assert_fact(id)
        return part

    def keep_vector(self, id: int, vector: NDArray[np.float32]) -> None:
        self.vectors[id] = vector
        (self.parent or self).size += vector.nbytes

    def repeats(self) -> list[int]:
        """The ids of the lines that their speaker has said more than twice."""
        self.index()
        return (self.parent or self).repeated.among(self.memories)

    def index(self) -> Index:
        if self.parent is not None:
            return self.parent.index()
        if self._index is None:
            self._index, self._unindexed = Index(), list(self.memories.values())
            self.repeated = Repeats()
        if self._unindexed:
            fresh = [it for it in self._unindexed if it.id in self.memories]
            self._index.extend([self._indexed(it, self._index) if it.extra else it for it in fresh])
            self.repeated.extend(fresh)
            self._unindexed = []
        return self._index

    def _indexed(self, record: Record, index: Index) -> Record:
        """Gives the index a record's sources, and returns the record as it should be ranked."""
        extra = extra_of(record)
        for source in extra.get("sources", ()):
            index.support(record.id, source)
        if self.scope.player is None and extra.get("private"):
            # The lines of a backstory are written together, but don't follow from one another.
            record = record._replace(kind="insight")
        return record._replace(text=" ".join([*extra.get("mentions", ()), record.text]))

    def assert_fact(self, fact: int) -> None:
        assertion = assertion_of(self.memories[fact], self.attached.get(fact, ()))
        self.slots.setdefault(assertion.slot, Assertions()).put(assertion)
        self.facts_version = object()


def _size(record: Record) -> int:
    return _RECORD_BYTES + _CHARACTER_BYTES * (len(record.text) + len(record.reply or ""))


_ORIGINS: dict[str | None, Origin] = {None: Origin.GAME, **{it.value: it for it in Origin}}


class Knowledge:
    """What a query may see: an NPC's backstory, and then its memories of one player.

    Every query goes through here.
    """

    def __init__(
        self, views: Sequence[ScopeView], player: str | None = None, *, whole: Container[Scope] = ()
    ) -> None:
        """Leaves out what concerns only others than `player`, except in the `whole` scopes."""
        self.views = [it if it.scope in whole else it.shown_to(player) for it in views]
        self.own = self.views[-1]
        self._merged: dict[Slot, Periods] = {}

    def __contains__(self, id: int) -> bool:
        return any(id in view.memories for view in self.views)

    def view_of(self, id: int) -> ScopeView:
        for view in self.views:
            if id in view.memories:
                return view
        npc, player = self.own.scope
        about = "no player" if player is None else quote(player)
        cause = "it was forgotten, or is another NPC's, or is about another player"
        raise UnknownNameError(f"{quote(npc)} has no memory {id} about {about}: {cause}.")

    def records(self) -> Iterator[Record]:
        for view in self.views:
            yield from view.memories.values()

    def memory(self, id: int) -> Memory:
        """The memory with that id. For a fact asserted several times, the representative one."""
        view = self.view_of(id)
        if view.memories[id].kind != "fact":
            return memory_of(view.scope, view.memories[id])
        return self.fact(self.period(id))

    def fact(self, period: Period) -> Fact:
        view = self.view_of(period.representative.id)
        record = view.memories[period.representative.id]._replace(
            at=period.since.at, offset=period.since.offset
        )
        extra = extra_of(record)
        return Fact(
            subject=extra["subject"],
            relation=extra["relation"],
            value=extra["value"],
            until=period.until.datetime() if period.until else None,
            **_common(view.scope, record),
        )

    def statements(self, id: int) -> list[Record]:
        """The memory's record, or all of a fact's."""
        record = self.view_of(id).memories[id]
        if record.kind != "fact":
            return [record]
        return [self.view_of(it.id).memories[it.id] for it in self.period(id).assertions]

    def representative(self, id: int) -> int:
        """The id under which a memory is shown. It differs only for a repeated fact."""
        is_fact = self.view_of(id).memories[id].kind == "fact"
        return self.period(id).representative.id if is_fact else id

    def slots(self) -> set[Slot]:
        return {slot for view in self.views for slot in view.slots}

    def periods(self, slot: Slot) -> Periods:
        parts = [view.slots[slot] for view in self.views if slot in view.slots]
        if len(parts) == 1:
            return parts[0].periods()
        if slot not in self._merged:
            # A fact that the player's own memories share in is filed under the player.
            self._merged[slot] = Periods(
                it._replace(priority=(nearness, *it.priority))
                for nearness, part in enumerate(parts)
                for it in part.stated.values()
            )
        return self._merged[slot]

    def period(self, id: int) -> Period:
        return self.periods(assertion_of(self.view_of(id).memories[id]).slot).of[id]

    def hidden(self) -> list[int]:
        """The ids of the facts that have ended or only repeat another, in order."""
        versions = tuple(view.facts_version for view in self.views if view.slots)
        if self.own.hidden[0] != versions:
            ids = (it for slot in self.slots() for it in self.periods(slot).hidden)
            self.own.hidden = versions, sorted(ids)
        return self.own.hidden[1]

    def rank(
        self, query: str | None, limit: int, hints: Sequence[tuple[int, float]] = ()
    ) -> list[int]:
        """The best ids first. Repeats get only the places that nothing else wants."""
        hidden = [*self.hidden(), *(it for view in self.views for it in view.withheld)]
        first, rest = self._ranked(query, limit, hidden, hints)
        if query and (repeats := [it for view in self.views for it in view.repeats()]):
            # Repeats lift their neighbours too, so the best without them get every other place.
            others, _ = self._ranked(query, limit, hidden + repeats, hints)
            first = [it for pair in zip_longest(first, others) for it in pair if it is not None]
        return [*dict.fromkeys(first + rest)][:limit]

    def _ranked(
        self, query: str | None, limit: int, hidden: list[int], hints: Sequence[tuple[int, float]]
    ) -> tuple[list[int], list[int]]:
        indexes, hidden = [view.index() for view in self.views], sorted(hidden)
        everything = sum(len(view.memories) for view in self.views)
        depth = min(4 * limit, everything)
        while True:
            found = Index.search(indexes, query, depth, hidden, hints)
            first, rest = varied((self.view_of(it).memories[it] for it in found), limit)
            if len(first) == limit or len(found) < depth or depth == everything:
                return [it.id for it in first], [it.id for it in rest]
            depth = everything


def _common(scope: Scope, record: Record) -> dict[str, Any]:
    extra = extra_of(record)
    return {
        "id": record.id,
        "npc": scope.npc,
        "player": scope.player,
        "text": record.text,
        "at": Moment(record.at, record.offset).datetime(),
        "importance": record.importance,
        "pinned": bool(record.pinned),
        "private": extra.get("private", False),
        "heard_from": tuple(extra.get("heard_from", ())),
        "origin": _ORIGINS[record.origin],
        "concerns": concerns_of(record),
    }


def episode_of(scope: Scope, record: Record) -> Episode:
    fields = _common(scope, record)
    if record.reply is not None:
        replier = (*fields["heard_from"], scope.npc)[0]
        answer = f"\n{replier}: {record.reply}" if record.reply else ""
        text = f"{record.speaker}: {record.text}{answer}"
        fields.update(text=text, said=record.text, reply=record.reply or None)
    if record.extra is not None:
        extra = extra_of(record)
        fields.update(scripted=extra.get("scripted", False), trade=extra.get("trade"))
    return Episode(speaker=record.speaker, **fields)


def memory_of(scope: Scope, record: Record) -> Episode | Insight:
    if record.kind == "episode":
        return episode_of(scope, record)
    return Insight(**_common(scope, record))


def list_facts(
    known: Knowledge,
    subject: str | None = None,
    relation: str | None = None,
    at: Moment | None = None,
    history: bool = False,
) -> list[Fact]:
    """The matching facts that hold now, or held `at` a time, or with `history` ever."""
    wanted = (subject and fold(subject), relation and fold(relation))
    periods = [
        period
        for slot in known.slots()
        if wanted[0] in (None, slot[0]) and wanted[1] in (None, slot[1])
        for period in known.periods(slot).all
        if history or period.holds(at and at.at)
    ]
    periods.sort(key=lambda it: (it.since.at, it.assertions[0].id))
    return list(map(known.fact, periods))
