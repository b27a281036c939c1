"""The ways in which a memory goes: by the cap, by request, and without a trace."""

import heapq
from itertools import islice

from enliven._memory.extras import extra_of
from enliven._memory.graph import Graph
from enliven._memory.store import Record, Scope

# Facts and insights each stand for many episodes.
_WORTH_OF_A_SUMMARY = 0.25


def keep_to_cap(graph: Graph, scope: Scope, *, pinning: bool = False) -> None:
    """Forgets the least important and, of equals, the oldest."""
    if graph.cap is None or len(graph.view(scope).memories) <= graph.cap:
        return
    known = graph.known(scope)
    memories, ended = known.own.memories, set(known.ended())
    loose = [it for it in memories.values() if not it.pinned]
    if pinning and len(memories) - len(loose) > graph.cap:
        raise ValueError(f"there would be more pinned memories than the cap of {graph.cap:,}")
    # The newest tenth goes last, or else a head full of great events could take in nothing new.
    fresh = set(islice(reversed(memories), graph.cap // 10))

    def worth(it: Record) -> tuple[bool, float, int]:
        summary = it.kind != "episode" and it.id not in ended
        return it.id in fresh, it.importance + _WORTH_OF_A_SUMMARY * summary, it.id

    doomed = {it.id for it in heapq.nsmallest(len(memories) - graph.cap, loose, key=worth)}
    for id in [it for it in doomed if memories[it].kind == "fact"]:
        # What a fact superseded would hold again without it, so that goes too.
        for claim in reversed(known.claims(known.claim(id).slot).settled().values()):
            old = memories.get(claim.id)
            if claim.superseded_by in doomed and old and not old.pinned:
                doomed.add(claim.id)
    graph.drop_memories(known.own, sorted(doomed))


def discard(graph: Graph, scope: Scope, id: int) -> bool:
    view = graph.view(scope)
    if found := id in view.memories:
        graph.drop_memories(view, [id])
    return found


def forget(graph: Graph, player: str, npc: str | None) -> None:
    """Going back to an earlier checkpoint undoes it."""
    for scope, head in sorted(graph.store.scopes(player=player).items()):
        if npc in (None, scope.npc):
            graph.uncache(scope)
            if graph.store.last_checkpoint(scope.npc):
                graph.drop(scope, graph.store.records(head.number))
            else:
                graph.store.erase(head.number)


def purge(graph: Graph, player: str, npc: str | None) -> None:
    """Deletes from every checkpoint too. The caller then has the store scrubbed."""
    scopes = graph.store.scopes(player=player)
    for scope in [it for it in scopes if npc in (None, it.npc)]:
        graph.uncache(scope)
        graph.store.erase(scopes.pop(scope).number)
    records = [
        (record, scope)
        for scope, head in scopes.items()
        for record in graph.store.records(head.number, hidden=True)
    ]
    # What others heard from this NPC is its text still, and so is whatever came of that. A record
    # refers only to earlier ones, so one pass finds them all.
    gone: set[int | None] = set()
    by_scope: dict[Scope, list[int]] = {}
    for record, scope in sorted(records, key=lambda it: it[0].id):
        extra = extra_of(record)
        parents = [record.owner, extra.get("origin"), *extra.get("sources", ())]
        if npc in extra.get("heard_from", ()) or not gone.isdisjoint(parents):
            gone.add(record.id)
            by_scope.setdefault(scope, []).append(record.id)
    for scope, ids in by_scope.items():
        graph.rewrite(scope)
        graph.store.delete(scopes[scope].number, ids)
        graph.store.delete_verdicts(scopes[scope].number)
    graph.store.owe_scrub()
