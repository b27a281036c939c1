"""A record's metadata: its JSON fields, its origin, and the players that it concerns."""

import json
from collections.abc import Iterable, Sequence
from typing import TypedDict, cast

from enliven._memory.nodes import Origin, Trade
from enliven._memory.stores.store import Record, Scope
from enliven._util.json_data import compact


class Extra(TypedDict, total=False):
    """The fields of a record's `extra` column."""

    private: bool
    mentions: list[str]
    sources: list[int]
    heard_from: list[str]
    copy_of: int
    """The id of the first-hand memory that gossip copied."""
    rests_on: list[str]
    """The NPCs from whom its sources were heard, which a purge needs when those have gone."""
    parties: list[str]
    """Ids that it quotes or mentions, which weren't known to be players when it was written."""
    through: int
    """The id of the latest memory that a summary covers."""
    npcs: list[str]
    factions: list[str]
    """These two know a page of lore."""
    headings: list[str]
    """Those that a passage is under."""
    scripted: bool
    trade: Trade | None
    subject: str
    relation: str
    value: str
    single: bool
    """The fact ends every earlier one with its subject and relation."""


def extra_of(record: Record | None) -> Extra:
    return cast(Extra, json.loads(record.extra) if record and record.extra else {})


def told_by(extra: Extra) -> set[str]:
    """Every NPC whose gossip a memory came from, directly or through its sources."""
    return {*extra.get("heard_from", ()), *extra.get("rests_on", ())}


def concerns_of(record: Record) -> tuple[str, ...]:
    return tuple(json.loads(record.concerns)) if record.concerns else ()


def pack_concerns(players: Iterable[str]) -> str | None:
    return compact(found) if (found := sorted(set(players))) else None


def pack_extra(extra: Extra) -> str | None:
    kept = {key: value for key, value in extra.items() if value}
    return compact(kept) if kept else None


def with_provenance(
    scope: Scope, record: Record, sources: Sequence[tuple[Scope, Record]] = ()
) -> Record:
    """Gives the record an origin if it has none, and adds the players that its sources concern."""
    if record.origin is None:
        record = record._replace(origin=_origin(scope, record, sources).value)
    if not (sources or record.concerns):
        return record
    players, parties = set(concerns_of(record)), set[str]()
    for place, source in sources:
        players.update(concerns_of(source))
        parties.update(extra_of(source).get("parties", ()))
        if source.speaker is not None and source.speaker not in place:
            parties.add(source.speaker)
    if parties:
        extra = extra_of(record)
        extra["parties"] = sorted(parties.union(extra.get("parties", ())))
        record = record._replace(extra=pack_extra(extra))
    return record._replace(concerns=pack_concerns(it for it in players if it != scope.player))


def _origin(scope: Scope, record: Record, sources: Sequence[tuple[Scope, Record]]) -> Origin:
    if record.kind == "episode":
        if record.reply is not None:
            return Origin.PLAYER if record.text else Origin.NPC
        if record.speaker is None:
            return Origin.GAME
        if record.speaker == scope.player:
            return Origin.PLAYER
        return Origin.NPC if record.speaker == scope.npc else Origin.HEARSAY
    origins = {Origin(it.origin or Origin.GAME) for _, it in sources}
    if Origin.HEARSAY in origins:
        return Origin.HEARSAY
    if record.kind == "insight":
        return Origin.NPC
    return origins.pop() if len(origins) == 1 else Origin.GAME
