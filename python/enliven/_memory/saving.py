"""Writes a memory: once for each key, with its sources checked, and within the cap."""

import hashlib
import json

from enliven._memory.extras import extra_of, packed
from enliven._memory.facts import save_fact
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
    if record.kind == "fact":
        id = save_fact(graph, scope, record)
        memory = graph.known(scope).memory(id)
    else:
        memory = memory_of(scope, graph.add(scope, record))
    if digest:
        graph.add(scope, Record(0, "key", key=key, owner=memory.id, text=digest))
    if extract:
        graph.add(scope, Record(0, "todo", owner=memory.id))
    keep_to_cap(graph, scope, pinning=memory.pinned)
    return memory


def _digest(record: Record) -> str:
    """Leaves out the time, which differs when a call with no `at` is repeated."""
    content = json.dumps([record.kind, record.text, record.reply, record.speaker])
    return hashlib.blake2b(content.encode(), digest_size=12).hexdigest()


def _with_sources(graph: Graph, scope: Scope, record: Record) -> Record:
    """Refuses a source from another scope. What rests on a private memory is private too."""
    extra = extra_of(record)
    if "sources" not in extra:
        return record
    known = graph.known(scope)
    sources = [known.view_of(id).memories[id] for id in extra["sources"]]
    if any(extra_of(it).get("private") for it in sources):
        extra["private"] = True
    return record._replace(extra=packed(extra))
