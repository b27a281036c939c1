"""Each named being's latest calls and proposals, with their answers."""

import json
from collections import deque
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, NamedTuple

from enliven._scene.interface import Engine
from enliven._scene.records import MadeCall
from enliven._session.keys import Owners, Purge

_LENGTH = 40


class _Entry(NamedTuple):
    place: tuple[int, bool]
    """How many calls came before it in the whole scene, and whether it is a call itself."""
    view: dict[str, Any]
    owners: Owners


def _call(
    tick: int, cursor: int, skill: str, arguments: Any, result: Any, player: str = ""
) -> dict[str, Any]:
    return {
        "tick": tick,
        "cursor": cursor,
        "kind": "call",
        "skill": skill,
        "arguments": arguments,
        "result": result,
        "player": player or None,
    }


class Timelines:
    """The engine keeps the latest of all table minds' calls, and the rest are kept here.

    A being's calls join its timeline here when that is read, so whoever keeps looking misses none.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._calls = engine, 0
        self._entries: dict[int, deque[_Entry]] = {}
        self._by_owner: dict[str, set[int]] = {}
        """By name, the beings whose entries a purge of that name may take."""
        self._dropped = 0

    def _add(self, id: int, entry: _Entry) -> None:
        if (timeline := self._entries.get(id)) is None:
            timeline = self._entries[id] = deque(maxlen=_LENGTH)
        timeline.append(entry)
        for name in filter(None, (entry.owners.being, *entry.owners.players)):
            self._by_owner.setdefault(name, set()).add(id)

    def add_proposal(self, id: int, cursor: int, details: dict[str, Any]) -> None:
        view = {"tick": self._engine.core.tick(), "cursor": cursor, **details}
        self._add(id, _Entry((self._calls, False), view, Owners()))

    def add_calls(self, calls: Iterable[MadeCall], cursor: int) -> None:
        """Those that the engine has kept since the last time get the same cursor."""
        self._calls = self._engine.native.stamp_calls(cursor)
        for it in calls:
            view = _call(
                self._engine.core.tick(), cursor, it.skill, it.arguments, it.result, it.player
            )
            self._add(it.id, _Entry((it.number, True), view, Owners(it.name, it.concerns)))

    def of(self, id: int) -> list[dict[str, Any]]:
        """For a named being that is here. The oldest comes first."""
        entries, owners = list(self._entries.pop(id, ())), Owners(self._engine.by_id[id].name)
        known = {it.place for it in entries}
        for it in self._engine.native.kept_calls(id, _LENGTH):
            if (place := (it["number"], True)) not in known:
                arguments = it["arguments"] and json.loads(it["arguments"])
                result = json.loads(it["result"])
                view = _call(it["tick"], it["cursor"], it["skill"], arguments, result)
                entries.append(_Entry(place, view, owners))
        for entry in sorted(entries, key=attrgetter("place")):
            self._add(id, entry)
        return [dict(it.view) for it in self._entries.get(id, ())]

    def drop(self, ids: Iterable[int]) -> None:
        """For beings that have gone. One whose name has passed straight on is found later."""
        self._dropped += sum(self._entries.pop(it, None) is not None for it in ids)
        present = self._engine.by_id
        if len(self._entries) + self._dropped > 2 * len(present):
            self._entries = {id: it for id, it in self._entries.items() if id in present}
            left = ((name, self._entries.keys() & it) for name, it in self._by_owner.items())
            self._by_owner, self._dropped = {name: it for name, it in left if it}, 0

    def purge(self, purge: Purge) -> None:
        if purge.takes(Owners(purge.player)):
            self._engine.native.drop_calls(purge.player)
        for id in self._by_owner.pop(purge.player, ()):
            entries = self._entries.pop(id, ())
            for it in entries if id in self._engine.by_id else ():
                if not purge.takes(it.owners):
                    self._add(id, it)
