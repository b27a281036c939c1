"""What a cluster's `advance` returns."""

from dataclasses import dataclass, fields
from typing import Any

from enliven._codes import EventKind
from enliven._scene.events import SceneEvent, SceneEvents, runs_of
from enliven._scene.interface import Engine, purged_event
from enliven._world.events import Events

_DESPAWNED = EventKind.DESPAWNED.code


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterEvent:
    """A named being's event, with the fields of `Event` and `SceneEvent`. An id is a zone's own."""

    tick: int
    zone: int
    name: str
    kind: EventKind
    """As in a scene, or `crossed`, for which `zone` is the one that it has gone to."""
    state: str | None = None
    previous: str | None = None
    cause: str | None = None
    cue: str | None = None
    need: str | None = None
    amount: float | None = None
    left: float | None = None
    layer: str | None = None
    effect: str | None = None
    text: str | None = None
    to: str | None = None
    call_id: str | None = None
    skill: str | None = None
    arguments: dict[str, Any] | None = None
    result: Any = None
    concerns: tuple[str, ...] = ()
    emotion: str | None = None


_COPIED = {it.name: it.default for it in fields(ClusterEvent) if it.name not in ("zone", "name")}


def purged(report: Any, player: str, npc: str | None, is_gone: bool) -> Any:
    """What is left of an undelivered event after a purge, as in a scene."""
    if isinstance(report, ClusterEvent):
        return purged_event(report, player, npc, is_gone)
    return report


class EventReporter:
    """Reports the named beings' events as `ClusterEvent`s."""

    def __init__(self, engine: Engine, zone: int) -> None:
        self._engine, self._zone = engine, zone
        self._names = dict(zip(self._engine.by_id, self._engine.actors, strict=True))
        """It outlasts a being until its last event."""

    def report(self, events: SceneEvents, crossing_id: int | None) -> list[ClusterEvent]:
        engine, names, reports = self._engine, self._names, []
        has_crowd = len(engine.world) > len(engine.by_id)
        for part in runs_of(events):
            if has_crowd and isinstance(part, Events):
                array, catalog = part.array, engine.vessels.catalog()
                is_named = engine.are_named(array["being"])
                is_gone = array["kind"] == _DESPAWNED
                part = Events(array[is_named | is_gone], catalog.states, catalog.cues)
            for it in part:
                if actor := engine.by_id.get(it.being):
                    names[it.being] = actor.name
                name = it.name if isinstance(it, SceneEvent) else names.get(it.being)
                if it.kind == "despawned":
                    names.pop(it.being, None)
                is_crossing = it.being == crossing_id and (
                    it.kind == "despawned" or it.cause == "spawned"
                )
                if name is not None and not is_crossing:
                    rest: dict[str, Any] = {k: getattr(it, k, none) for k, none in _COPIED.items()}
                    reports.append(ClusterEvent(zone=self._zone, name=name, **rest))
        return reports

    def crossed(self, name: str, to: int) -> ClusterEvent:
        return ClusterEvent(
            tick=self._engine.core.tick(), zone=to, name=name, kind=EventKind.CROSSED
        )
