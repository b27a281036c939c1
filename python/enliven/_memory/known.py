"""All that one NPC may draw on when it deals with one player. Every query goes through here."""

from collections.abc import Iterator, Sequence
from typing import Any

from enliven._core import Index
from enliven._errors import UnknownNameError
from enliven._memory.arguments import Moment
from enliven._memory.claims import Claim, Claims, Slot, claim_of
from enliven._memory.extras import extra_of
from enliven._memory.nodes import Episode, Fact, Insight, Memory
from enliven._memory.store import Record, Scope
from enliven._memory.view import View
from enliven._vessel.faults import quote


class Known:
    """The NPC's backstory, and then its memories of the player if there is one."""

    def __init__(self, views: Sequence[View]) -> None:
        self.views, self.own = views, views[-1]
        self._merged: dict[Slot, Claims] = {}

    def __contains__(self, id: int) -> bool:
        return any(id in view.memories for view in self.views)

    def view_of(self, id: int) -> View:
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
        view = self.view_of(id)
        record = view.memories[id]
        return memory_of(view.scope, record, self.claim(id) if record.kind == "fact" else None)

    def slots(self) -> set[Slot]:
        return {slot for view in self.views for slot in view.slots}

    def claims(self, slot: Slot) -> Claims:
        parts = [view.slots[slot] for view in self.views if slot in view.slots]
        if len(parts) == 1:
            return parts[0]
        if slot not in self._merged:
            self._merged[slot] = Claims(it for part in parts for it in part.stated.values())
        return self._merged[slot]

    def claim(self, id: int) -> Claim:
        return self.claims(claim_of(self.view_of(id).memories[id], None).slot).settled()[id]

    def ended(self) -> list[int]:
        """The ids of the facts that no longer hold, in order."""
        versions = tuple(view.facts_version for view in self.views if view.slots)
        if self.own.ended[0] != versions:
            ids = (it for slot in self.slots() for it in self.claims(slot).ended())
            self.own.ended = versions, sorted(ids)
        return self.own.ended[1]

    def rank(
        self, query: str | None, limit: int, hints: Sequence[tuple[int, float]] = ()
    ) -> list[int]:
        indexes = [view.index() for view in self.views]
        return Index.search(indexes, query, limit, self.ended(), hints)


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
    }


def episode_of(scope: Scope, record: Record) -> Episode:
    fields = _common(scope, record)
    if record.reply is not None:
        replier = (*fields["heard_from"], scope.npc)[0]
        answer = f"\n{replier}: {record.reply}" if record.reply else ""
        text = f"{record.speaker}: {record.text}{answer}"
        fields.update(text=text, said=record.text, reply=record.reply or None)
    return Episode(speaker=record.speaker, **fields)


def memory_of(scope: Scope, record: Record, claim: Claim | None = None) -> Memory:
    if record.kind == "episode":
        return episode_of(scope, record)
    if record.kind == "insight":
        return Insight(**_common(scope, record))
    extra = extra_of(record)
    return Fact(
        subject=extra["subject"],
        relation=extra["relation"],
        value=extra["value"],
        until=claim.until.datetime() if claim and claim.until else None,
        **_common(scope, record),
    )
