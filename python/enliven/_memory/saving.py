"""Writes a memory: once for each key, with its sources checked, and within the cap."""

import hashlib
import json
from collections.abc import Iterable

from enliven._memory.arguments import Moment
from enliven._memory.forgetting import check_room_to_pin, keep_to_cap
from enliven._memory.graph import Graph
from enliven._memory.nodes import Memory, Origin, Trade
from enliven._memory.stores.metadata import (
    extra_of,
    pack_concerns,
    pack_extra,
    told_by,
    with_provenance,
)
from enliven._memory.stores.store import Record, Scope
from enliven._memory.views import memory_of
from enliven._util.text import quote


def episode(
    text: str,
    at: Moment,
    importance: float,
    *,
    speaker: str | None = None,
    origin: Origin | None = None,
    concerns: Iterable[str] = (),
    scripted: bool = False,
    trade: Trade | None = None,
) -> Record:
    """An event for `save`, which works out the origin from the speaker if none is given."""
    return Record(
        *(0, "episode", at.at, at.offset, importance),
        text=text,
        speaker=speaker,
        extra=pack_extra({"scripted": scripted, "trade": trade}) if scripted or trade else None,
        origin=origin and origin.value,
        concerns=pack_concerns(concerns) if concerns else None,
    )


def save(
    graph: Graph,
    scope: Scope,
    record: Record,
    key: str | None = None,
    extract: bool = False,
    cap: int | None = None,
) -> Memory:
    """Writes a memory, or returns the one already saved with `key`.

    `cap` is for a memoir that has none of its own. It spares whatever concerns a player.
    If it raises `ValueError`, it has written nothing.
    """
    digest = key and _digest(record)
    if key is not None:
        for earlier in graph.find(scope, "key", key):
            if earlier.text != digest:
                raise ValueError(f"the key {quote(key)} was already used for a different memory")
            return graph.unfiltered(scope).memory(earlier.owner or 0)
    if record.pinned:
        check_room_to_pin(graph, scope)
    if record.kind == "episode":
        record = graph.add(scope, with_provenance(scope, record))
    else:
        record = graph.add(scope, _with_sources(graph, scope, record))
    is_fact = record.kind == "fact"
    memory = graph.unfiltered(scope).memory(record.id) if is_fact else memory_of(scope, record)
    if digest:
        graph.add(scope, Record(0, "key", key=key, owner=record.id, text=digest))
    if extract:
        graph.add(scope, Record(0, "todo", owner=record.id))
    keep_to_cap(graph, scope, default=cap)
    return memory


def _digest(record: Record) -> str:
    """Leaves out the time, which differs when a call with no `at` is repeated."""
    content = json.dumps([record.kind, record.text, record.reply, record.speaker])
    return hashlib.blake2b(content.encode(), digest_size=12).hexdigest()


def _with_sources(graph: Graph, scope: Scope, record: Record) -> Record:
    """Checks a memory's sources. It inherits their privacy and the players that they concern."""
    extra = extra_of(record)
    if "sources" not in extra:
        return with_provenance(scope, record)
    known, tellers, sources = graph.unfiltered(scope), set[str](), []
    for id in extra["sources"]:
        view = known.view_of(id)
        sources.append((view.scope, view.memories[id]))
        source = extra_of(view.memories[id])
        extra["private"] = extra.get("private", False) or source.get("private", False)
        if view is known.own or id in view.concerned:
            tellers |= told_by(source)
    extra["rests_on"] = sorted(tellers)
    return with_provenance(scope, record._replace(extra=pack_extra(extra)), sources)
