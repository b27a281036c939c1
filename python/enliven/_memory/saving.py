"""Writes a memory: once for each key, with its sources checked, and within the cap."""

import hashlib
import json

from enliven._memory.extras import extra_of, packed, told_by
from enliven._memory.forgetting import keep_to_cap
from enliven._memory.graph import Graph
from enliven._memory.known import memory_of
from enliven._memory.nodes import Memory
from enliven._memory.store import Record, Scope
from enliven._vessel.faults import quote


def save(
    graph: Graph, scope: Scope, record: Record, key: str | None = None, extract: bool = False
) -> Memory:
    digest = key and _digest(record)
    if key is not None:
        for earlier in graph.find(scope, "key", key):
            if earlier.text != digest:
                raise ValueError(f"the key {quote(key)} was already used for a different memory")
            return graph.known(scope).memory(earlier.owner or 0)
    if record.kind != "episode":
        record = _with_sources(graph, scope, record)
    record = graph.add(scope, record)
    is_fact = record.kind == "fact"
    memory = graph.known(scope).memory(record.id) if is_fact else memory_of(scope, record)
    if digest:
        graph.add(scope, Record(0, "key", key=key, owner=record.id, text=digest))
    if extract:
        graph.add(scope, Record(0, "todo", owner=record.id))
    keep_to_cap(graph, scope, pinning=record.pinned)
    return memory


def _digest(record: Record) -> str:
    """Leaves out the time, which differs when a call with no `at` is repeated."""
    content = json.dumps([record.kind, record.text, record.reply, record.speaker])
    return hashlib.blake2b(content.encode(), digest_size=12).hexdigest()


def _with_sources(graph: Graph, scope: Scope, record: Record) -> Record:
    """Refuses a source from another scope. A memory takes on its sources' secrecy and tellers."""
    extra = extra_of(record)
    if "sources" not in extra:
        return record
    known, tellers = graph.known(scope), set[str]()
    for id in extra["sources"]:
        view = known.view_of(id)
        source = extra_of(view.memories[id])
        extra["private"] = extra.get("private", False) or source.get("private", False)
        if view is known.own:
            tellers |= told_by(source)
    extra["rests_on"] = sorted(tellers)
    return record._replace(extra=packed(extra))
