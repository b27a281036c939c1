"""Removes memories (by the cap, on request, or by a purge that leaves no trace), and ends facts."""

import heapq
import json
import secrets
from collections.abc import Callable
from itertools import islice

from enliven._memory import lore, purges, salience
from enliven._memory.arguments import Moment
from enliven._memory.facts import Period
from enliven._memory.graph import Graph
from enliven._memory.nodes import Fact
from enliven._memory.stores.metadata import concerns_of, extra_of, told_by
from enliven._memory.stores.store import Record, Scope, ScopeHead
from enliven._memory.views import ScopeView, wording

# Facts and insights each stand for many episodes. One that has ended or is a repeat is worth less.
_WORTH_OF_A_SUMMARY = 0.25
_MOST_SPARED = 64
# From what a scene gives an NPC's own lines to the default. Any other importance was meant.
_UNRATED = 0.3, 0.5


def check_room_to_pin(graph: Graph, scope: Scope) -> None:
    cap = graph.cap
    if cap and sum(it.pinned for it in graph.view(scope).memories.values()) >= cap:
        raise ValueError(f"there would be more pinned memories than the cap of {cap:,}")


def keep_to_cap(graph: Graph, scope: Scope, *, default: int | None = None) -> None:
    """Forgets the least important and, of equals, hearsay first and then the oldest.

    `default` serves if the memoir has no cap. It neither counts nor takes what concerns a player.
    """
    cap = graph.cap or default
    if cap is None or graph.count(scope) <= cap:
        return
    known = graph.unfiltered(scope)
    memories, exempt = known.own.memories, {} if graph.cap else known.own.concerned
    if (excess := len(memories) - len(exempt) - cap) <= 0:
        return
    hidden = set(known.hidden())
    unpinned = [it for it in memories.values() if not it.pinned and it.id not in exempt]
    # The newest tenth goes last, or a scope full of important memories could never gain a new one.
    fresh = set(islice(reversed(memories), cap // 10))

    def worth(it: Record) -> tuple[bool, float, bool, int]:
        summary = 0 if it.kind == "episode" else -1 if it.id in hidden else 1
        first_hand = '"heard_from":' not in (it.extra or "")
        return it.id in fresh, it.importance + _WORTH_OF_A_SUMMARY * summary, first_hand, it.id

    room = min(cap // 2, _MOST_SPARED) if graph.cap and scope.player else 0
    doomed = heapq.nsmallest(excess + room, unpinned, key=worth)
    removed = _sparing_the_notable(doomed, excess, lambda it: it.id not in fresh)
    for period in [known.period(it) for it in removed if memories[it].kind == "fact"]:
        # What a fact superseded would hold again without it.
        for old in known.periods(period.representative.slot).all:
            if old.superseded_by is period and old.until and not old.assertions[0].until:
                end_period(graph, known.own, old, old.until)
    graph.drop_memories(graph.view(scope), removed)
    graph.dropping += len(removed)


def _sparing_the_notable(
    ranked: list[Record], count: int, is_old: Callable[[Record], bool]
) -> list[int]:
    """The first `count` ids, except that chatter goes in the place of a promise or the like."""

    def is_unrated(it: Record) -> bool:
        return it.kind == "episode" and _UNRATED[0] <= it.importance <= _UNRATED[1] and is_old(it)

    if len(ranked) <= count:
        return [it.id for it in ranked]
    removed: list[int] = []
    spared: dict[tuple[str, str], Record] = {}
    for record in ranked:
        if len(removed) == count:
            break
        if not is_unrated(record):
            if len(removed) + len(spared) >= count:
                break
            removed.append(record.id)
        elif salience.score(record) < salience.NOTABLE:
            removed.append(record.id)
        else:
            if copy := spared.pop(wording(record), None):
                removed.append(copy.id)
            spared[wording(record)] = record
    if len(removed) < count:
        removed += salience.least_notable(list(spared.values()), count - len(removed))
    return removed


def discard(graph: Graph, scope: Scope, id: int) -> bool:
    known = graph.unfiltered(scope)
    if found := id in known.own.memories:
        ids = [it.id for it in known.statements(id) if it.id in known.own.memories]
        graph.drop_memories(known.own, ids)
        written = graph.find(scope, "summary")
        graph.drop(scope, [it for it in written if extra_of(it)["through"] >= min(ids)])
    return found


def forget(graph: Graph, player: str, npc: str | None) -> None:
    """Drops all that concerns the player. Restoring an earlier checkpoint undoes it."""
    for scope, head in sorted(graph.store.scopes(player=player).items()):
        if npc in (None, scope.npc):
            graph.uncache(scope)
            graph.announce(scope)
            if graph.store.last_checkpoint(scope.npc):
                graph.drop(scope, graph.store.records(head.number))
            else:
                graph.store.erase(head.number)
    for scope in graph.store.scopes_concerning(player):
        if npc in (None, scope.npc):
            view = graph.view(scope)
            graph.announce(scope)
            graph.drop_memories(view, [id for id, it in view.concerned.items() if player in it])
            keyed = [*graph.find(scope, "note"), *graph.find(scope, "summary")]
            graph.drop(scope, [it for it in keyed if player in concerns_of(it)])
            if scope == lore.SCOPE:
                lore.forget(graph, player)


def purge(graph: Graph, player: str, npc: str | None, *, is_npc: bool = False) -> None:
    """Like `forget`, but deletes from every checkpoint too. The caller then scrubs the store.

    It goes by what is recorded of each memory, and never by its text. `is_npc` says that an NPC
    has the same id, for when its memories are in another memoir.
    """
    store = graph.store
    scopes = store.scopes(player=player)
    is_avatar, own = store.is_avatar(player), store.scopes(npc=player)
    own.pop(Scope(player, player), None)  # It has their quests, and is among `scopes`.
    # An NPC may have the same id, and then it is the NPC that speakers, tellers and links name.
    is_only_a_player = is_avatar or not (own or is_npc)
    removed = {it: head for it, head in scopes.items() if npc in (None, it.npc)}
    if is_avatar:
        removed |= {it: head for it, head in own.items() if npc in (None, it.player)}
    for scope, head in removed.items():
        graph.uncache(scope)
        graph.announce(scope)
        store.erase(head.number)

    scopes |= store.scopes_concerning(player)
    if is_only_a_player:
        scopes |= store.scopes_naming(player)
    for scope, head in scopes.items():
        if scope not in removed:
            _purge_scope(graph, scope, head, player, npc, by_name=is_only_a_player)
    if is_avatar and npc is None:
        store.rename_in_checkpoints(player, secrets.token_hex(16))
        store.delete_from_rosters(player)
        store.set_avatar(player, is_avatar=False)
    purges.note(graph, player, npc)
    store.mark_scrub_due()


def _purge_scope(
    graph: Graph, scope: Scope, head: ScopeHead, player: str, npc: str | None, *, by_name: bool
) -> None:
    """Deletes the player's records from a scope that is kept."""

    def is_theirs(it: Record) -> bool:
        extra = extra_of(it)
        # Gossip from this NPC, and whatever was derived from it, counts as this NPC's.
        if npc not in (None, scope.npc, *told_by(extra)):
            return False
        if player == scope.player or player in concerns_of(it):
            return True
        if it.kind == "link":
            return is_avatar and it.key == player
        return by_name and player in (it.speaker, *extra.get("parties", ()), *told_by(extra))

    is_avatar = npc is None and graph.store.is_avatar(player)
    records = graph.store.records(head.number, hidden=True)
    gone = {it.id for it in records if is_theirs(it)}
    for mark in [it for it in records if it.kind == "told" and is_avatar]:
        if (listeners := json.loads(mark.text)).pop(player, None) is None:
            continue
        if listeners:
            graph.store.redact(head.number, mark.id, json.dumps(listeners))
        else:
            gone.add(mark.id)
    if gone:
        graph.rewrite(scope)
        graph.store.delete(head.number, gone | {it.id for it in records if it.owner in gone})
        graph.store.delete_verdicts(head.number)


def mark_avatar(graph: Graph, name: str) -> None:
    """Records that an NPC id is a player's avatar, so that purging the player takes its memories.

    Checkpoints don't include the mark, and only a purge removes it.
    """
    graph.store.set_avatar(name, is_avatar=True)


def end_period(graph: Graph, view: ScopeView, period: Period, at: Moment) -> None:
    """Ends each of its assertions so far, so that it stays ended whichever is forgotten."""
    for assertion in period.assertions:
        if assertion.id in view.memories and assertion.since.at <= at.at:
            graph.add(view.scope, Record(0, "end", at.at, at.offset, owner=assertion.id))


def end_fact(graph: Graph, scope: Scope, id: int, at: Moment) -> Fact:
    known = graph.unfiltered(scope)
    period = known.period(id)
    if at.at < period.since.at:
        raise ValueError(f"the fact can't end before it began, at {period.since.datetime()}")
    if period.holds(at.at):
        # The first may be a common fact, which ends for this player alone from their first word.
        own = next(it for it in period.assertions if it.id in known.own.memories)
        end_period(graph, known.own, period, max(at, own.since, key=lambda it: it.at))
    known = graph.unfiltered(scope)
    return known.fact(known.period(period.assertions[0].id))
