"""What a zone journals of the writes to its own memoir that no command made.

A record brings one NPC's memories up to date from its last record, so its size doesn't grow with
the NPC's history. A replay has made the commands' writes in between, but under other ids, so it
replaces all that is newer than the last record. An NPC's first, in each run of a zone, has it all.

Those commands ran without the direct writes, so the cap may have dropped other old memories than it
did in the game. A replay therefore keeps what it drops until the next record says what really went.
"""

import json
from typing import NamedTuple

from enliven._memory import checkpoints
from enliven._memory.graph import Graph
from enliven._memory.stores.sqlite import SqliteStore
from enliven._memory.stores.store import Record, Scope

_MOST_DROPPED = 1000
"""In one scope. Beyond that it is journalled whole."""


class _Journalled(NamedTuple):
    time: int
    """On the store's clock."""
    dropped: dict[Scope, list[int] | None]
    """Ids since then, or `None` for a scope that must go whole."""


class MemoryChanges:
    """Knows how far each NPC has been journalled. `take` runs on the memoir's thread."""

    def __init__(self) -> None:
        self._npcs: dict[str, _Journalled] = {}

    def _note(self, scope: Scope, gone: list[Record] | None) -> None:
        if (last := self._npcs.get(scope.npc)) is None:
            return
        known = last.dropped.setdefault(scope, [])
        if known is None or gone is None or len(known) + len(gone) > _MOST_DROPPED:
            last.dropped[scope] = None
        else:
            known += (it.id for it in gone if it.id <= last.time)

    def take(self, graph: Graph, npc: str) -> bytes | None:
        """For `ChangeReplay.apply`, unless nothing has changed."""
        graph.on_removed, last = self._note, self._npcs.pop(npc, None)
        time, dropped = last or (0, {})
        heads = graph.store.scopes(npc=npc).items()
        changed = sorted((it for it in heads if it[1].changed > time), key=lambda it: it[1].changed)
        scopes = []
        for scope, head in changed:
            ids = dropped.get(scope, [])
            after = 0 if ids is None or head.number > time else time
            scopes.append(
                [scope.player, after, ids or [], graph.store.records(head.number, after=after)]
            )
        time = changed[-1][1].changed if changed else time
        self._npcs[npc] = _Journalled(time, {})
        data = {"time": time, "whole": last is None, "scopes": scopes}
        return json.dumps(data, separators=(",", ":")).encode() if scopes or not last else None

    def start_again(self, npc: str) -> None:
        """For when the journal hasn't taken what `take` gave."""
        self._npcs.pop(npc, None)


class ChangeReplay:
    """Applies the records of one replay. All its methods run on the memoir's thread."""

    def __init__(self) -> None:
        self._dropped: dict[str, dict[str | None, dict[int, Record]]] = {}
        """Since each NPC's last record, by NPC, player and id."""

    def begin(self, graph: Graph) -> None:
        graph.on_removed = self._keep

    def end(self, graph: Graph) -> None:
        graph.on_removed = lambda *_: None
        self._dropped.clear()

    def _keep(self, scope: Scope, gone: list[Record] | None) -> None:
        kept = self._dropped.setdefault(scope.npc, {}).setdefault(scope.player, {})
        kept.update((it.id, it) for it in gone or ())

    def apply(self, graph: Graph, npc: str, changes: bytes) -> None:
        store, data, kept = graph.store, json.loads(changes), self._dropped.pop(npc, {})
        assert isinstance(store, SqliteStore)
        if data["whole"]:
            checkpoints.erase_npc(graph, npc)
        store.skip_to(data["time"])
        for player, after, dropped, records in data["scopes"]:
            graph.uncache(scope := Scope(npc, player))
            number, old = store.touch(scope, store.tick()), kept.get(player, {})
            back = [old[it] for it in sorted(old.keys() - dropped) if it <= after]
            newer = store.records(number, after=after, hidden=True)
            # A checkpoint may have kept one of `back`, hidden.
            store.delete(number, [*dropped, *(it.id for it in (*back, *newer))])
            for fields in (*back, *records):
                store.add(number, Record(*fields))
