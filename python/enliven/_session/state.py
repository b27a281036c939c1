"""All that commands and ticks decide: the scene, and what a server keeps beside it."""

import json
import logging
from collections import deque
from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

from enliven._builtin import BUILT_IN
from enliven._protocol import replies
from enliven._protocol.limits import Refused
from enliven._scene.events import runs_of
from enliven._scene.interface import Changes, Engine
from enliven._scene.space import InGame
from enliven._session import keys, views
from enliven._session.feed import Feed
from enliven._session.keys import Keys, Owners, Purge
from enliven._session.minds import Minds
from enliven._storage.folder import VERSION
from enliven._util.text import quote, suggest
from enliven._vessel.vessel import Vessel, source_of, stored_vessel
from enliven._world.events import Events

_TIMELINE = 40

_log = logging.getLogger("enliven")


class Divergence(NamedTuple):
    """Where a replay gave other events than the journal has checks of."""

    first_tick: int
    ticks: int = 1

    def view(self) -> replies.Divergence:
        return {"first_tick": self.first_tick, "ticks": self.ticks}

    def report(self, place: object) -> None:
        _log.warning(
            "%s: an earlier version wrote this journal, and its replay diverged at tick %d (%d"
            " ticks differ). Every recorded input was applied, under this version's rules.",
            place,
            *self,
        )


class _Entry(dict[str, Any]):
    """One of a timeline's. Its owners are no part of what is sent."""

    __slots__ = ("owners",)
    owners: Owners


class GameState:
    """A scene's engine, with its event feed, idempotency keys, timelines and uploaded vessels."""

    def __init__(self, engine: Engine, minds: Minds, kept: dict[str, Any] | None = None) -> None:
        """`kept` is for a served game: from `kept`, or only a `name`, an `id` and the `format`."""
        self.engine, self.minds, self.is_served, kept = engine, minds, kept is not None, kept or {}
        self.name: str = kept.get("name", "scene")
        self.id: str = kept.get("id", "")
        """Tells this game's cursors from another's."""
        self.uploaded = {name: stored_vessel(it) for name, it in kept.get("vessels", ())}
        self.filed: dict[str, str] = kept.get("filed", {})
        """By vessel, a hash of its file when that was last loaded."""
        self.checked: tuple[dict[str, Any], Vessel] | None = None
        """Data that has just been checked off the event loop, and needn't be again."""
        self.feed, self.keys = Feed(kept.get("cursor", 0)), Keys()
        self.is_outdated: bool = self.is_served and kept.get("format", 1) < VERSION
        """An earlier format's snapshot is the last, so the journal may replay another way."""
        self.divergence: Divergence | None = None
        saved = kept.get("keys", [])
        self.keys.load(keys.upgraded(saved, engine.players) if self.is_outdated else saved)
        self.is_watched = False
        """Whether clients may read its feed and its timelines."""
        self.timelines: dict[int, deque[_Entry]] = {}
        """By the id of a named being, its latest calls and proposals with their answers."""
        self._built_in: dict[str, Vessel] = {}
        self._ids: dict[str, int] = {}
        """Outlasts a being until its `removed` event, by which a subscriber knows it was named."""

    def kept(self) -> dict[str, Any]:
        """What a snapshot holds beside the scene, with `keys` still to go through `Keys.saved`."""
        actors = self.engine.actors.held
        return {
            "format": VERSION,
            "name": self.name,
            "id": self.id,
            "minds": {name: it.mind_spec for name, it in actors.items() if it.mind is not None},
            "vessels": [(name, json.loads(source_of(it))) for name, it in self.uploaded.items()],
            "filed": dict(self.filed),
            "cursor": self.feed.cursor,
            "keys": self.keys.copy(),
            "own_space": self.engine.has_own_space,
        }

    @property
    def remote_space(self) -> InGame | None:
        """The scene's space, if a client moves the beings."""
        ground = self.engine.ground
        return ground if isinstance(ground, InGame) and not self.engine.has_own_space else None

    def vessels(self) -> dict[str, Vessel]:
        """Those that a request can name, apart from built-ins that aren't in use."""
        return self.uploaded | {it.name: it for it in self.engine.world.vessels if it.name}

    def vessel(self, name: str) -> Vessel:
        """A name is never taken for a file's."""
        if (known := self.engine.vessels.by_name(name) or self.uploaded.get(name)) is not None:
            return known
        if name not in BUILT_IN:
            fix = suggest(name, self.vessels() | BUILT_IN) or ""
            raise Refused(404, "not_found", f"There is no vessel {quote(name)}. {fix}".strip())
        if name not in self._built_in:
            self._built_in[name] = Vessel.load(name)
        return self._built_in[name]

    def unknown_needs(self, names: Iterable[str]) -> list[str]:
        """Those that no vessel has, whether it is in use, uploaded or built in."""
        if not (unknown := list(names)):
            return []
        known = *self.engine.world.vessels, *self.uploaded.values()
        for vessel in chain(known, map(self.vessel, BUILT_IN)):
            if not (unknown := [it for it in unknown if it not in vessel.needs]):
                break
        return unknown

    def id_of(self, being: str | int) -> int:
        """Raises `UnknownNameError`."""
        return (self.engine.actor(being) if isinstance(being, str) else self.engine.world[being]).id

    def has_npc(self, name: str) -> bool:
        return name in self.engine.actors and not self.engine.actors[name].player

    def note(self, id: int, details: dict[str, Any], owners: Owners | None = None) -> None:
        if (timeline := self.timelines.get(id)) is None:
            timeline = self.timelines[id] = deque(maxlen=_TIMELINE)
        entry = _Entry(tick=self.engine.core.tick(), cursor=self.feed.cursor, **details)
        entry.owners = owners or Owners()
        timeline.append(entry)

    def purge(self, purge: Purge) -> None:
        """Takes what is kept of a player beside the scene and the memoir."""
        self.keys.purge(purge)
        self.feed.purge(purge.player)
        self.timelines = {
            id: deque((it for it in timeline if not purge.takes(it.owners)), _TIMELINE)
            for id, timeline in self.timelines.items()
            if id in self.engine.by_id
        }

    def watch(self, is_watched: bool) -> None:
        """Says whether what happens from now on goes in the feed and the timelines."""
        self.is_watched = is_watched
        self._ids = (
            dict(zip(self.engine.actors, self.engine.by_id, strict=True)) if is_watched else {}
        )
        self.engine.collect(calls=is_watched or self.is_served, moves=is_watched)
        self.engine.changes()

    def publish(self, changes: Changes) -> None:
        """Puts a command's or a tick's calls in the timelines, and the rest in the feed."""
        if not self.is_watched:
            return
        for name, id, skill, arguments, result, player, concerns in changes.calls:
            call = {"kind": "call", "skill": skill, "arguments": arguments, "result": result}
            self.note(id, call | {"player": player or None}, Owners(name, concerns))
        for part in runs_of(changes.events):
            if isinstance(part, Events):
                self.feed.add(part.array)
            else:
                self.feed.add(list(map(views.event, part)))
                self.feed.concern(name for it in part for name in it.concerns)
        if changes.moved:
            self.feed.add(list(map(self._move, changes.moved)))
            if len(self.timelines) > 2 * len(present := self.engine.by_id):
                self.timelines = {id: it for id, it in self.timelines.items() if id in present}

    def _move(self, name: str) -> dict[str, Any]:
        engine = self.engine
        if (actor := engine.actors.get(name)) is not None:
            self._ids[name] = actor.id
            entry = {"kind": "moved", "being": actor.id, "name": name, **views.motion(engine, name)}
        elif name in engine.things:
            entry = {"kind": "thing", "thing": views.thing(engine, name)}
        else:
            self.feed.concern([name] * (name in self._ids))
            entry = {"kind": "removed", "being": self._ids.pop(name, None), "name": name}
        return {"tick": engine.core.tick(), **entry}
