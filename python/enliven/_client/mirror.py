"""The client's copy of the game's state."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from enliven._client.results import Body, Effect, Journey, Layer, Need, Notice
from enliven._codes import EventKind
from enliven._protocol import frames
from enliven._scene.sentences import MOST_SENTENCES, Sentence
from enliven._world.events import EVENT_DTYPE, Event, Events

_ENTERED, _DESPAWNED = EventKind.ENTERED.code, EventKind.DESPAWNED.code


class GameMirror:
    """The client's copy of the game's state, built from messages. It does no I/O."""

    def __init__(self) -> None:
        self.beings: dict[int, Body] = {}
        self.things: dict[str, dict[str, Any]] = {}
        self.clock: dict[str, Any] = {}
        self.limits: dict[str, int] = {}
        self.tick, self.tick_rate = 0, 1
        self.day: dict[str, int] | None = None
        self.game: str | None = None
        """Whose cursor it has."""
        self.cursor: int | None = None
        """`None` while it has no whole state."""
        self.states: list[str] = []
        self.state_ids: dict[str, int] = {}
        self._cues: list[str] = []
        self._vessels: list[str | None] = []
        self.sentences = deque[Sentence](maxlen=MOST_SENTENCES)
        self._unread: list[Sequence[Event | Notice]] = []

    @property
    def has_events(self) -> bool:
        return bool(self._unread)

    def events(self) -> list[Event | Notice]:
        parts, self._unread = self._unread, []
        return [event for part in parts for event in part]

    def handle_text(self, it: dict[str, Any]) -> None:
        self.tick = it.get("tick", self.tick)
        match it["type"]:
            case "hello":
                self.cursor = self.cursor if it["game"] == self.game else None
                self.game, self.tick_rate, self.limits = it["game"], it["tick_rate"], it["limits"]
                self.day = it.get("day")
                self._set_names(it)
            case "names":
                self._set_names(it)
            case "clock":
                self.clock = {key: value for key, value in it.items() if key != "type"}
            case "state":
                self._apply_state(
                    map(self._body_from_json, it["beings"]), it["cursor"], it["reset"], it["more"]
                )
                self.things |= {thing["name"]: thing for thing in it["things"]}
            case "sentence":
                self.sentences.append(Sentence(*(it[field] for field in Sentence._fields)))
            case "left":
                for id in it["beings"]:
                    self.beings.pop(id, None)
                for name in it["things"]:
                    self.things.pop(name, None)
            case "events":
                if it["events"]:
                    self._unread.append([self._notice(event) for event in it["events"]])
                self.cursor = it["cursor"]

    def handle_frame(self, header: frames.Header, frame: bytes) -> None:
        self.tick, cursor = header.moment
        states, cues = self.states, self._cues
        if header.type == frames.Type.STATE:
            rows = frames.read_rows(frame, frames.STATE_ROW).tolist()
            bodies = (
                self._body(id, self._vessels[vessel], states[state], elapsed, remaining)
                for id, elapsed, remaining, state, _, vessel in rows
            )
            reset, more = header.flags & frames.RESET, header.flags & frames.MORE
            self._apply_state(bodies, cursor, bool(reset), bool(more))
        elif header.type == frames.Type.EVENTS:
            array = frames.read_rows(frame, frames.EVENT_ROW).astype(EVENT_DTYPE, copy=False)
            for tick, id, state, _, layer, kind, _ in array.tolist():
                if kind == _ENTERED and (body := self.beings.get(id)):
                    if layer < 0:
                        body.state, body.since, body.until = states[state], tick, None
                    else:
                        body.layers[cues[layer]] = Layer(states[state], tick)
                elif kind == _DESPAWNED:
                    self.beings.pop(id, None)
            self._unread.append(Events(array, states, cues))
            self.cursor = cursor
        elif header.type == frames.Type.NEEDS:
            self._set_needs(header, frame)
        elif header.type == frames.Type.LAYERS:
            rows = frames.read_rows(frame, frames.LAYER_ROW).tolist()
            for id, elapsed, left, state, _, layer in rows:
                if body := self.beings.get(id):
                    since, until = self._tick_in(-elapsed), self._tick_in(left)
                    body.layers[cues[layer]] = Layer(states[state], since, until)
        elif header.type == frames.Type.EFFECTS:
            for id, left, stacks, effect in frames.read_rows(frame, frames.EFFECT_ROW).tolist():
                if (body := self.beings.get(id)) and stacks:
                    body.effects[cues[effect]] = Effect(stacks, self._tick_in(left))
                elif body:
                    body.effects.pop(cues[effect], None)

    def _set_needs(self, header: frames.Header, frame: bytes) -> None:
        name, (low, high), ids, levels = frames.read_needs(header, frame)
        for body, level in zip(map(self.beings.get, ids.tolist()), levels.tolist(), strict=True):
            if body and math.isnan(level):
                body.needs.pop(name, None)
            elif body:
                body.needs[name] = Need(level, low, high)

    def _tick_in(self, seconds: float) -> int | None:
        return None if math.isnan(seconds) else self.tick + round(seconds * self.tick_rate)

    def _set_names(self, it: dict[str, Any]) -> None:
        self.states, self._cues, self._vessels = it["states"], it["cues"], it["vessels"]
        self.state_ids = {name: code for code, name in enumerate(self.states)}

    def _apply_state(self, bodies: Iterable[Body], cursor: int, reset: bool, more: bool) -> None:
        if reset:
            self.beings.clear()
            self.things.clear()
            self.cursor = None
        self.beings |= {it.id: it for it in bodies}
        if not more:
            self.cursor = cursor

    def _body(self, id: int, vessel: str | None, state: str, elapsed: float, left: float) -> Body:
        since = self.tick - round(elapsed * self.tick_rate)
        return Body(id, vessel, state, since, self._tick_in(left))

    def _body_from_json(self, it: dict[str, Any]) -> Body:
        left = math.nan if it["remaining"] is None else it["remaining"]
        body = self._body(it["id"], it["vessel"], it["state"], it["elapsed"], left)
        if it["name"] is not None:
            body.name = it["name"]
            _move(body, it, self.tick)
        return body

    def _notice(self, it: dict[str, Any]) -> Notice:
        if it["kind"] == "moved" and it["being"] in self.beings:
            _move(self.beings[it["being"]], it, it["tick"])
        elif it["kind"] == "thing":
            self.things[it["thing"]["name"]] = it["thing"]
        elif it["kind"] == "setting":
            self.day = it.get("day")
        elif it["kind"] == "removed":
            self.things.pop(it["name"], None)
        elif it["kind"] == "vessel" and "layers" in it:
            for body in (body for body in self.beings.values() if body.vessel == it["name"]):
                for name in body.layers.keys() - it["layers"]:
                    del body.layers[name]
        return Notice(it["tick"], it["kind"], it.get("being"), it)


def _move(body: Body, it: dict[str, Any], tick: int) -> None:
    body.position, body.moved, body.faction = tuple(it["position"]), tick, it.get("faction")
    way = it["journey"]
    body.journey = way and Journey(tuple(way["to"]), way["speed"], way.get("within", 0))
    body.corners = tuple(map(tuple, way.get("corners", ()))) if way else ()
