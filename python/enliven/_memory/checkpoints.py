"""Saves and restores memories: checkpoints within a memoir, and one NPC's as bytes for another.

A checkpoint is only a time on the store's clock, so taking it copies nothing.

Going back writes a jump. A scope's past, as seen from any time, is then the stretch since the last
jump before that time, and the past of the time that it jumped to. A record is visible if it was
written in that past and not dropped in it. The `hidden` mark keeps that answer for the present.
"""

import json
import secrets
from bisect import bisect_right
from collections.abc import Collection
from itertools import filterfalse

from enliven._errors import UnknownNameError
from enliven._memory.graph import Graph
from enliven._memory.stores.migration import FIELDS_IN_FORMAT_1, Migration
from enliven._memory.stores.sqlite import SqliteStore
from enliven._memory.stores.store import SHARED, History, Record, Scope, ScopeHead, Store
from enliven._util.text import quote


class _Past:
    """Says which records were visible at one time."""

    def __init__(self, history: History, time: int) -> None:
        self._edges, self._drops = [time + 1], history.drops
        for jumped, target in reversed(history.jumps):
            if jumped <= time:
                self._edges += [jumped, target + 1]
                time = target
        self._edges = [0, *reversed(self._edges)]

    def _has(self, time: int) -> bool:
        return bisect_right(self._edges, time) % 2 == 1

    def shows(self, id: int) -> bool:
        return self._has(id) and not any(map(self._has, self._drops.get(id, ())))


def checkpoint(graph: Graph, npcs: Collection[str] | None) -> str:
    """Makes a checkpoint of those NPCs, or of all, and returns its name."""
    # Random, so that a save can't be mistaken for one of another file, or of a lost copy of this.
    name = secrets.token_hex(16)
    graph.store.add_checkpoint(name, graph.store.tick(), npcs)
    return name


def _covered(store: Store, name: str) -> tuple[int, list[tuple[Scope, ScopeHead]]]:
    """A checkpoint's time, and the scopes that have changed since."""
    found = store.checkpoint(name)
    if found is None:
        cause = "it was released, or belongs to another memoir"
        raise UnknownNameError(f"There is no checkpoint {quote(name)}: {cause}.")
    time, npcs = found
    groups = [store.scopes()] if npcs is None else [store.scopes(npc=it) for it in npcs]
    changed = [it for group in groups for it in group.items() if it[1].changed > time]
    return time, sorted(changed, key=lambda it: it[1].number)


def restore(graph: Graph, name: str, only: Collection[str] | None = None) -> None:
    """Takes what the checkpoint covers back to it, or `only` some beings' part and the lore."""
    store = graph.store
    time, scopes = _covered(store, name)
    for scope, (number, _, _) in scopes:
        if not (only is None or scope.npc in only or scope.npc == SHARED):
            continue
        # What happened since the last checkpoint is in no save, and so is lost for good.
        saved = store.last_checkpoint(scope.npc)
        store.cut_history(number, after=saved)
        store.delete(number, [it.id for it in store.records(number, after=saved, hidden=True)])
        history = store.history(number)
        past, hidden = _Past(history, time), set(history.hidden)
        store.hide(number, [it.id for it in store.records(number) if not past.shows(it.id)])
        store.hide(number, [it for it in hidden if past.shows(it)], hidden=False)
        now = graph.rewrite(scope)
        if time < saved:
            store.note_jump(number, now, time)


def release(graph: Graph, name: str) -> None:
    """Deletes a checkpoint, and the records that no other checkpoint can see."""
    store = graph.store
    released, scopes = _covered(store, name)
    store.delete_checkpoint(name)
    for scope, (number, _, _) in scopes:
        history = store.history(number)
        if not any(history):
            continue
        unseen, times = history.hidden, store.checkpoints(scope.npc).values()
        if times:
            unseen = list(filter(_Past(history, released).shows, unseen))
        for time in sorted(times, key=lambda it: abs(it - released)):
            if unseen:
                unseen = list(filterfalse(_Past(history, time).shows, unseen))
        store.delete(number, unseen)
        if not times:
            store.cut_history(number, after=0)


def export_npc(graph: Graph, npc: str) -> bytes:
    """All of one NPC's memories as bytes, for `import_npc`."""
    heads = sorted(graph.store.scopes(npc=npc).items(), key=lambda it: it[1].changed)
    scopes = [[scope.player, graph.store.records(head.number)] for scope, head in heads]
    return json.dumps(scopes, separators=(",", ":")).encode() if scopes else b""


def erase_npc(graph: Graph, npc: str) -> None:
    for scope, head in graph.store.scopes(npc=npc).items():
        graph.uncache(scope)
        graph.store.erase(head.number)


def import_npc(graph: Graph, npc: str, data: bytes) -> None:
    """Replaces an NPC's memories, in a memoir that is in memory, with exported ones.

    They keep their ids, which they and the NPC's machines use to refer to each other.
    """
    store, scopes = graph.store, json.loads(data or b"[]")
    assert isinstance(store, SqliteStore)
    erase_npc(graph, npc)
    rows = [(Scope(npc, player), fields) for player, records in scopes for fields in records]
    old = [(scope, Record(*it)) for scope, it in rows if len(it) == FIELDS_IN_FORMAT_1]
    old.sort(key=lambda it: it[1].id)
    upgraded = {(scope, it.id): it for scope, it in Migration(lambda: old).memories()}
    store.skip_to(max((fields[0] for _, fields in rows), default=0))
    for player, records in scopes:
        number = store.touch(scope := Scope(npc, player), store.tick())
        for fields in records:
            store.add(number, upgraded.get((scope, fields[0])) or Record(*fields))
