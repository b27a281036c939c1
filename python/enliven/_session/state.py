"""All that commands and ticks decide: the scene, and what a server keeps beside it."""

import json
import logging
from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

from enliven._builtin import BUILT_IN
from enliven._protocol import replies
from enliven._protocol.limits import Refused
from enliven._scene.events import parts_of
from enliven._scene.interface import Changes, Engine
from enliven._scene.space import InGame
from enliven._session import keys, views
from enliven._session.feed import Feed
from enliven._session.keys import Keys, Purge
from enliven._session.minds import Minds
from enliven._session.parts import BodyPart, MovePart, Part, ScenePart, ViewPart
from enliven._session.timelines import Timelines
from enliven._skills.positions import Position
from enliven._storage.folder import VERSION
from enliven._util.text import quote, suggest
from enliven._vessel.vessel import Vessel, source_of, stored_vessel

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


class GameState:
    """A scene's engine, with its event feed, idempotency keys, timelines and uploaded vessels."""

    has_all_places = True
    """Whether it has every thing of the game's that can't be carried, as a zone may not."""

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
        self.timelines = Timelines(engine)
        self._built_in: dict[str, Vessel] = {}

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

    def is_here(self, position: Position) -> bool:
        """Whether it is this session's place, as it may be another zone's."""
        return True

    def has_npc(self, name: str) -> bool:
        return name in self.engine.actors and not self.engine.actors[name].player

    def note(self, id: int, details: dict[str, Any]) -> None:
        """Puts a proposal in a named being's timeline."""
        self.timelines.add_proposal(id, self.feed.cursor, details)

    def purge(self, purge: Purge) -> None:
        """Takes what is kept of a player beside the scene and the memoir."""
        self.keys.purge(purge)
        self.feed.purge(purge.player)
        self.timelines.purge(purge)

    def watch(self, is_watched: bool) -> None:
        """Says whether what happens from now on goes in the feed and the timelines."""
        self.is_watched = is_watched
        self.engine.collect(calls=is_watched or self.is_served, moves=is_watched)
        self.engine.changes()

    def publish(self, changes: Changes) -> None:
        """Puts a command's or a tick's calls in the timelines, and the rest in the feed."""
        if not self.is_watched:
            return
        feed = self.feed
        self.timelines.add_calls(changes.calls, feed.cursor)
        for part in parts_of(changes.events):
            if part.own_count:
                feed.add(ScenePart(part))
                feed.concern(part.concerns)
            else:
                feed.add(BodyPart(part.bodies.array))
        if changes.moves:
            feed.add(self._placed(MovePart(changes.moves, self.engine.core.tick())))
            removed = dict(changes.moves.removed_beings())
            feed.concern(removed.values())
            self.timelines.drop(removed)

    def announce_setting(self) -> None:
        """Tells subscribers that the map or the day has been replaced."""
        if self.is_watched:
            event = {"tick": self.engine.core.tick(), "kind": "setting"}
            self.feed.add(ViewPart([event | views.setting(self.engine)]))

    def _placed(self, moves: MovePart) -> Part:
        """The engine doesn't know where anything is in the game's own space."""
        if not isinstance((engine := self.engine).ground, InGame):
            return moves
        events = moves.views(list(range(moves.count)))
        for it in events:
            if it["kind"] == "moved":
                it |= views.motion(engine, it["name"])
            elif it["kind"] == "thing":
                it["thing"]["position"] = engine.position(it["thing"]["name"])
        return ViewPart(events, moves.size)
