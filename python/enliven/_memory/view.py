"""One scope's visible memories, held in memory with what is derived from them."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from enliven._core import Index
from enliven._memory.claims import Claims, Slot, claim_of
from enliven._memory.extras import extra_of
from enliven._memory.store import MEMORIES, Record, Scope

# Roughly what a record and each of its characters take, with their share of the index.
_RECORD_BYTES, _CHARACTER_BYTES = 500, 8


class View:
    def __init__(self, scope: Scope, number: int = 0) -> None:
        self.scope, self.number = scope, number
        self.changed = 0
        self.size = _RECORD_BYTES
        self.memories: dict[int, Record] = {}
        """In the order of writing."""
        self.attached: dict[int, list[Record]] = {}
        """By their owner's id."""
        self.slots: dict[Slot, Claims] = {}
        self.facts_version = object()
        self.ended: tuple[tuple[object, ...], list[int]] = ((), [])
        """The facts that no longer hold, and the versions that this was worked out for."""
        self.vectors: dict[int, NDArray[np.float32]] = {}
        self._index: Index | None = None
        self._unindexed: list[Record] = []
        self._removed = 0

    def extend(self, records: list[Record]) -> None:
        for record in records:
            if record.kind in MEMORIES:
                self.memories[record.id] = record
                self.size += _size(record)
                if record.kind == "fact":
                    self._restate(record.id)
            elif record.owner is not None:
                self.attached.setdefault(record.owner, []).append(record)
                if record.kind == "amendment":
                    self._restate(record.owner)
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
                if (vector := self.vectors.pop(record.id, None)) is not None:
                    self.size -= vector.nbytes
                if record.kind == "fact":
                    self.slots[slot := claim_of(record, None).slot].remove(record.id)
                    if not self.slots[slot].stated:
                        del self.slots[slot]
                    self.facts_version = object()
                if self._index is not None:
                    self._index.remove(record.id)
                    self._removed += 1
            # The index can't take back a link, and keeps the room of what it hides.
            if record.kind == "amendment" or self._removed > len(self.memories):
                self._index, self._unindexed, self._removed = None, [], 0

    def amendment(self, fact: int) -> Record | None:
        return next((it for it in self.attached.get(fact, ()) if it.kind == "amendment"), None)

    def sources(self, record: Record) -> list[int]:
        """Some may have been forgotten since."""
        if record.kind == "episode":
            return []
        parts = (record, self.amendment(record.id))
        return [source for it in parts for source in extra_of(it).get("sources", ())]

    def index(self) -> Index:
        if self._index is None:
            attached = (it for records in self.attached.values() for it in records)
            self._index, self._unindexed = Index(), [*self.memories.values(), *attached]
        if self._unindexed:
            fresh, self._unindexed = self._unindexed, []
            self._index.extend([it for it in fresh if it.id in self.memories])
            for record in fresh:
                if record.extra and record.kind != "episode":
                    for source in extra_of(record).get("sources", ()):
                        self._index.support(record.owner or record.id, source)
        return self._index

    def _restate(self, fact: int) -> None:
        claim = claim_of(self.memories[fact], self.amendment(fact))
        self.slots.setdefault(claim.slot, Claims()).put(claim)
        self.facts_version = object()


def _size(record: Record) -> int:
    return _RECORD_BYTES + _CHARACTER_BYTES * (len(record.text) + len(record.reply or ""))
