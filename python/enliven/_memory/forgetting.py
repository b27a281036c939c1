"""The ways in which a memory goes: by the cap, by request, and without a trace."""

import heapq
from itertools import islice

from enliven._memory.extras import extra_of, told_by
from enliven._memory.facts import end_spell
from enliven._memory.graph import Graph
from enliven._memory.store import Record, Scope

# Facts and insights each stand for many episodes. One that has ended or is a repeat is worth less.
_WORTH_OF_A_SUMMARY = 0.25


def keep_to_cap(graph: Graph, scope: Scope, *, pinning: bool = False) -> None:
    """Forgets the least important and, of equals, hearsay first and then the oldest."""
    if graph.cap is None or graph.count(scope) <= graph.cap:
        return
    known = graph.known(scope)
    memories, hidden = known.own.memories, set(known.hidden())
    loose = [it for it in memories.values() if not it.pinned]
    if pinning and len(memories) - len(loose) > graph.cap:
        raise ValueError(f"there would be more pinned memories than the cap of {graph.cap:,}")
    # The newest tenth goes last, or else a head full of great events could take in nothing new.
    fresh = set(islice(reversed(memories), graph.cap // 10))

    def worth(it: Record) -> tuple[bool, float, bool, int]:
        summary = 0 if it.kind == "episode" else -1 if it.id in hidden else 1
        first_hand = '"heard_from":' not in (it.extra or "")
        return it.id in fresh, it.importance + _WORTH_OF_A_SUMMARY * summary, first_hand, it.id

    doomed = [it.id for it in heapq.nsmallest(len(memories) - graph.cap, loose, key=worth)]
    for spell in [known.spell(it) for it in doomed if memories[it].kind == "fact"]:
        # What a fact superseded would hold again without it.
        for old in known.spells(spell.face.slot).all:
            if old.superseded_by is spell and old.until and not old.claims[0].until:
                end_spell(graph, known.own, old, old.until)
    graph.drop_memories(graph.view(scope), doomed)


def discard(graph: Graph, scope: Scope, id: int) -> bool:
    known = graph.known(scope)
    if found := id in known.own.memories:
        ids = [it.id for it in known.statements(id) if it.id in known.own.memories]
        graph.drop_memories(known.own, ids)
    return found


def forget(graph: Graph, player: str, npc: str | None) -> None:
    """Going back to an earlier checkpoint undoes it."""
    for scope, head in sorted(graph.store.scopes(player=player).items()):
        if npc in (None, scope.npc):
            graph.uncache(scope)
            graph.announce(scope)
            if graph.store.last_checkpoint(scope.npc):
                graph.drop(scope, graph.store.records(head.number))
            else:
                graph.store.erase(head.number)


def purge(graph: Graph, player: str, npc: str | None) -> None:
    """Deletes from every checkpoint too. The caller then has the store scrubbed."""
    scopes = graph.store.scopes(player=player)
    for scope in [it for it in scopes if npc in (None, it.npc)]:
        graph.uncache(scope)
        graph.announce(scope)
        graph.store.erase(scopes.pop(scope).number)
    # What others heard from this NPC is its text still, and so is whatever came of that.
    for scope, head in scopes.items():
        records = graph.store.records(head.number, hidden=True)
        if gone := {it.id for it in records if npc in told_by(extra_of(it))}:
            graph.rewrite(scope)
            graph.store.delete(head.number, gone | {it.id for it in records if it.owner in gone})
            graph.store.delete_verdicts(head.number)
    graph.store.owe_scrub()
