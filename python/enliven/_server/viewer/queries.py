"""The queries behind the viewer's routes. A `Backend` runs them in the scene or in a zone."""

from collections.abc import Iterator
from heapq import nlargest
from itertools import chain, islice, pairwise, zip_longest
from typing import cast

import numpy as np

from enliven._memory.facts import fold
from enliven._memory.graph import Graph
from enliven._memory.memoir import worker_of
from enliven._memory.nodes import Edge, Episode, Fact, Memory
from enliven._memory.stores.metadata import extra_of
from enliven._memory.stores.store import Scope
from enliven._memory.views import Knowledge
from enliven._memory.walk import names_in
from enliven._minds.access import llm_of, standings_of
from enliven._minds.llm.monitoring import Exchange
from enliven._protocol import replies
from enliven._scene.observations import Option
from enliven._scene.table_mind import is_table
from enliven._session import operations, views
from enliven._session.host import Host
from enliven._vessel import Vessel

_EXCHANGES, _TIMINGS = 6, 300
_PLAYERS = 50
_SQUARES = 128, 128
_SUBJECTS_LISTED, _SUBJECTS_READ = 200, 12
_LONGEST_TEXT, _NAMES_IN_A_MEMORY = 600, 4


def _node(it: Memory) -> replies.MemoryNode:
    return {
        "id": str(it.id),
        "kind": views.memory_kind(it),
        "text": it.text if len(it.text) <= _LONGEST_TEXT else it.text[:_LONGEST_TEXT] + "…",
        "about": it.player,
        "speaker": it.speaker if isinstance(it, Episode) else None,
        "importance": it.importance,
        "heard_from": it.heard_from,
        "ended": isinstance(it, Fact) and it.until is not None,
    }


def _links(known: Knowledge, ids: list[int]) -> Iterator[tuple[int, Edge, int]]:
    """`ids` are one scope's, newest first. The other end of a link may not be among them."""
    records = [known.own.memories[it] for it in ids]
    episodes = (it.id for it in records if it.kind == "episode")
    yield from ((later, Edge.FOLLOWS, earlier) for later, earlier in pairwise(episodes))
    for record in records:
        sources = (
            known.representative(it) for it in extra_of(record).get("sources", ()) if it in known
        )
        yield from ((it, Edge.SUPPORTS, record.id) for it in sources)
        if record.kind == "fact" and (later := known.period(record.id).superseded_by):
            yield later.representative.id, Edge.SUPERSEDES, record.id


def _named(known: Knowledge, id: int) -> list[tuple[Edge, str]]:
    record = known.own.memories[id]
    start = record._replace(
        text=record.text[:_LONGEST_TEXT], reply=(record.reply or "")[:_LONGEST_TEXT]
    )
    extra = extra_of(record)
    named = [(Edge.HEARD_FROM, it) for it in extra.get("heard_from", [])[-1:]]
    named += [(Edge.MENTIONS, it) for it in dict.fromkeys(names_in(start, extra))]
    return [(edge, name[:_LONGEST_TEXT]) for edge, name in named[:_NAMES_IN_A_MEMORY]]


def _latest_memories(graph: Graph, npc: str, about: str | None, limit: int) -> replies.MemoryGraph:
    """It runs on the memoir's thread."""
    heads, kept = graph.store.scopes(npc=npc), graph.kept(npc)
    stored = sorted(heads, key=lambda it: -heads[it].changed)
    compact = [Scope(npc, it) for it in reversed(kept)]
    scopes = list(dict.fromkeys(filter(None, chain(*zip_longest(stored, compact)))))
    chosen = [it for it in scopes if about in (None, it.player)][:_SUBJECTS_READ]
    holders = {
        id: known
        for known in map(graph.recalled, chosen)
        for id in islice(
            (it for it in reversed(known.own.memories) if known.representative(it) == it), limit
        )
    }
    # A compact memory's id doesn't say which of the others it came after, but its time does.
    ids = nlargest(limit, holders, lambda it: (holders[it].own.memories[it].at if kept else 0, it))
    edges = [
        (str(source), edge, str(target))
        for known in dict.fromkeys(holders[it] for it in ids)
        for source, edge, target in _links(known, [it for it in ids if holders[it] is known])
        if source in ids and target in ids
    ]
    entities: dict[str, str] = {}
    for id in ids:
        for edge, name in _named(holders[id], id):
            entities.setdefault(key := f"entity:{fold(name)}", name)
            edges.append((str(id), edge, key))
    return {
        "subjects": [it.player for it in scopes[:_SUBJECTS_LISTED] if it.player is not None],
        "memories": [_node(holders[it].memory(it)) for it in ids],
        "entities": [{"id": key, "name": name} for key, name in entities.items()],
        "edges": [{"source": a, "target": b, "kind": it} for a, it, b in dict.fromkeys(edges)],
    }


async def memory_graph(host: Host, name: str, about: str | None, limit: int) -> replies.MemoryGraph:
    host.session.id_of(name)
    return await worker_of(host.memoir).read(_latest_memories, name, about, limit)


async def timeline(host: Host, name: str) -> replies.Timeline:
    entries = host.session.timelines.of(host.session.id_of(name))
    return cast(replies.Timeline, {"entries": entries})


def _exchange(it: Exchange) -> replies.Exchange:
    results = dict(enumerate(it.results))
    return {
        "player": it.player,
        "asked": it.asked,
        "landed": it.landed,
        "prompt": it.prompt,
        "outcome": it.outcome,
        "error": it.error,
        "text": it.text,
        "calls": [
            {"name": name, "arguments": arguments, "result": results.get(place)}
            for place, (name, arguments) in enumerate(it.calls)
        ],
    }


def _scored(options: list[Option]) -> list[replies.ScoredOption]:
    return [cast(replies.ScoredOption, it._asdict()) for it in options]


async def shown(host: Host, name: str) -> replies.Shown:
    llm = llm_of(mind := host.engine.actor(name).mind)
    last = host.engine.last_decision(name) if is_table(mind) else None
    own = [it for it in llm.trace if it.being == name][-_EXCHANGES:] if llm else []
    return {
        "machines": [
            {"player": who, "quest": key or None, "state": it.state, "variables": {**it.variables}}
            for who, standing in standings_of(host.engine.actor(name), _PLAYERS).items()
            for key, it in standing.items()
        ],
        "exchanges": list(map(_exchange, own)),
        "instructions": own[-1].instructions if own else None,
        "observation": None if own else str(host.engine.observe(name)),
        "decision": None if last is None else {"tick": last[0], "options": _scored(last[1])},
        "options": _scored(host.engine.options(name)) if is_table(mind) else None,
    }


async def vessel_and_rate(host: Host, name: str) -> tuple[Vessel, int]:
    return host.session.vessel(name), host.engine.world.tick_rate


async def shades(host: Host, column: int, row: int, step: int) -> replies.Shades:
    async with host.map_readers.turn():
        operations.map_size(host, column, row)
        return {"rows": host.engine.native.shade_rows((column, row), _SQUARES, step) or []}


async def kinds(host: Host) -> replies.Kinds:
    return {"kinds": sorted(host.engine.definitions.kinds)}


async def base_census(host: Host) -> dict[str, int]:
    """Counts each being once. One vessel's base state may have the name of another's layer's."""
    world = host.engine.world
    if not any(it.layers for it in world.vessels):
        return views.census(host.engine)
    counts = np.bincount(world.states(world.ids())).tolist()
    return {state: count for state, count in zip(world.state_names, counts, strict=False) if count}


async def stats(host: Host) -> replies.ServerStats:
    engine, latest = host.engine, list(islice(reversed(host.clock.timings), _TIMINGS))
    return {
        "tick": engine.core.tick(),
        "census": await base_census(host),
        "crowd": max(0, len(engine.world) - len(engine.by_id)),
        "timings": [
            {"tick": tick, "lateness": lateness, "seconds": seconds}
            for tick, lateness, seconds in reversed(latest)
        ],
        "model": None if host.llm is None else host.llm.stats,
        "sight": engine.rules.sight,
    }
