"""What a scene's `advance` returns, and where events wait until then."""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from enum import auto
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, ClassVar, overload

import numpy as np
from numpy.typing import NDArray

from enliven._codes import EventKind, Word
from enliven._core import EventBatch
from enliven._core import Scene as NativeScene
from enliven._world import Event
from enliven._world.events import EVENT_DTYPE, Events
from enliven._world.vessels import Catalog

HOOK, GAME = "hook", "game"
"""The readers that stand for a game's `on_events`, and for the caller of `advance`."""
_SCENE_EVENT_SIZE = 10


class Ending(Word):
    """How a skill ended."""

    DONE = auto()
    FAILED = auto()
    INTERRUPTED = auto()


@dataclass(frozen=True, slots=True, repr=False, kw_only=True)
class SceneEvent:
    """Speech, a blow, a skill's end or a state's refused call. It has an `Event`'s fields too."""

    tick: int
    being: int
    kind: EventKind
    state: str
    name: str
    """The being's name."""
    cause: Ending | None = None
    text: str | None = None
    to: str | None = None
    """To whom it was said, or who was struck."""
    emotion: str | None = None
    call_id: str | None = None
    skill: str | None = None
    arguments: dict[str, Any] | None = None
    result: Any = None
    """What the skill gave or, if it wasn't done, its `reason` and `message`."""
    previous: None = None
    cue: None = None
    need: str | None = None
    """What a blow took from."""
    amount: float | None = None
    left: float | None = None
    """How much of that need the victim has now, if it has the need."""
    concerns: tuple[str, ...] = ()
    """The players that it concerns."""
    layer: ClassVar[None] = None
    effect: ClassVar[None] = None

    def __repr__(self) -> str:
        shown = ((it.name, getattr(self, it.name)) for it in fields(self)[5:-1])
        details = "".join(f" {key}={value!r}" for key, value in shown if value is not None)
        return f"<SceneEvent tick={self.tick} name={self.name!r} {self.kind}{details}>"


_ENDINGS = (*Ending, None)
# The layout of `EventRow` in `rust/scene/src/events.rs`.
SCENE_EVENT_DTYPE = np.dtype(
    [
        ("tick", np.int64),
        ("being", np.int64),
        ("target", np.int64),
        ("skill", np.int32),
        ("state", np.int16),
        ("kind", np.int8),
        ("cause", np.int8),
    ]
)


def _event(row: list[Any], states: Sequence[str]) -> SceneEvent:
    tick, being, state, name, concerns, *rest = row
    common = {"tick": tick, "being": being, "name": name, "concerns": tuple(concerns)}
    common["state"] = "" if state < 0 else states[state]
    if len(rest) == 3:
        text, to, emotion = rest
        return SceneEvent(**common, kind=EventKind.SAID, text=text, to=to, emotion=emotion or None)
    if len(rest) == 4:
        to, need, amount, left = rest
        return SceneEvent(**common, kind=EventKind.HIT, to=to, need=need, amount=amount, left=left)
    outcome, call_id, skill, arguments, result = rest
    return SceneEvent(
        **common,
        kind=EventKind.REFUSED if _ENDINGS[outcome] is None else EventKind.SKILL_ENDED,
        cause=_ENDINGS[outcome],
        call_id=call_id,
        skill=skill,
        arguments=arguments,
        result=result,
    )


class Part:
    """Some of the bodies' events, with the scene's own among them. Each is made when it is read."""

    __slots__ = ("_check", "_order", "_own", "_rows", "_states", "batch", "bodies")

    def __init__(self, bodies: Events, batch: EventBatch | None, states: Sequence[str]) -> None:
        self.bodies, self.batch, self._states = bodies, batch, states
        self._own: list[SceneEvent] | None = None if batch else []
        self._order: list[int] = []
        self._rows, self._check = _NO_ROWS, 0

    @classmethod
    def of(cls, own: list[SceneEvent], states: Sequence[str], skills: Mapping[str, int]) -> "Part":
        """From events that were saved. Their rows have no `target`."""
        part, ids = (
            cls(Events(_NO_BODIES, (), ()), None, states),
            {it: at for at, it in enumerate(states)},
        )
        causes = {it: code for code, it in enumerate(Ending)}
        rows = [
            (
                *(it.tick, it.being, -1, skills.get(it.skill or "", -1), ids.get(it.state, -1)),
                *(it.kind.code, -1 if it.cause is None else causes[it.cause]),
            )
            for it in own
        ]
        part._own, part._order, part._rows = own, [0] * len(own), np.array(rows, SCENE_EVENT_DTYPE)
        return part

    def copy(self) -> "Part":
        """One that no purge changes, with no more room than its events need."""
        part = Part(self.bodies[np.arange(len(self.bodies))], self.batch, self._states)
        part._own, part._order, part._rows = self._own, self._order, self._rows
        part._check = self._check
        return part

    @property
    def concerns(self) -> set[str]:
        """The players that any of its events concerns."""
        places = None if self.batch is None else self.batch.concerning_players()
        found = () if places == [] else self.select(places)
        return {name for it in found for name in it.concerns}

    @property
    def own_count(self) -> int:
        return len(self.own if self.batch is None else self.batch)

    @property
    def own(self) -> list[SceneEvent]:
        if self._own is None:
            self._own = self.select(None)
        return self._own

    def select(self, places: list[int] | None) -> list[SceneEvent]:
        """The scene's events at those places, or else all."""
        if self.batch is None:
            return self.own if places is None else [self.own[it] for it in places]
        return [_event(it, self._states) for it in json.loads(self.batch.json(places))]

    @property
    def rows(self) -> NDArray[np.void]:
        return self._rows if self.batch is None else self.batch.rows().view(SCENE_EVENT_DTYPE)

    @property
    def order(self) -> list[int]:
        """For each of the scene's events, how many of the bodies' come before it."""
        return self._order if self.batch is None else self.batch.order()

    @property
    def check(self) -> int:
        """Of the scene's events as they were made."""
        return self._check if self.batch is None else self.batch.checksum()

    def __len__(self) -> int:
        return len(self.bodies) + self.own_count

    def runs(self) -> Iterator[Events | list[SceneEvent]]:
        """Runs of the bodies' events and of the scene's, in order."""
        done = 0
        for before, some in groupby(zip(self.order, self.own, strict=True), itemgetter(0)):
            if before > done:
                yield self.bodies[done:before]
            done = before
            yield [it for _, it in some]
        if done < len(self.bodies):
            yield self.bodies[done:]

    def of_beings(self, ids: NDArray[np.int64]) -> list[Event | SceneEvent]:
        """Those beings' events, in order. No other event is made."""
        bodies = np.flatnonzero(np.isin(self.bodies.array["being"], ids)).tolist()
        places = np.flatnonzero(np.isin(self.rows["being"], ids)).tolist()
        if not (bodies and places):
            return [*self.select(places)] if places else [self.bodies[it] for it in bodies]
        order, own = self.order, zip(places, self.select(places), strict=True)
        found: list[tuple[int, Event | SceneEvent]] = [(order[at], it) for at, it in own]
        found += [(it, self.bodies[it]) for it in bodies]
        return [it for _, it in sorted(found, key=itemgetter(0))]

    def purge(self, purged: Callable[[SceneEvent], SceneEvent | None]) -> None:
        """Replaces or drops the scene's events that concern a player."""
        if self.batch is None or self.batch.concerning_players():
            events, order, rows = list(map(purged, self.own)), self.order, self.rows
            kept = [place for place, it in enumerate(events) if it is not None]
            self._own, self._order = list(filter(None, events)), [order[it] for it in kept]
            self._rows, self._check, self.batch = rows[kept], self.check, None


_NO_BODIES, _NO_ROWS = np.empty(0, EVENT_DTYPE), np.empty(0, SCENE_EVENT_DTYPE)


class SceneEvents(Sequence[Event | SceneEvent]):
    """The body's events and the scene's, in order. Each is only made when it is read."""

    __slots__ = ("_all", "_parts")

    def __init__(self, parts: list[Part]) -> None:
        self._parts = parts
        self._all: list[Event | SceneEvent] | None = None

    @property
    def array(self) -> NDArray[np.void]:
        """The body's events alone, as `Events.array` gives them."""
        return np.concatenate([_NO_BODIES, *(it.bodies.array for it in self._parts)])

    @property
    def scene_array(self) -> NDArray[np.void]:
        """The scene's events alone, as a structured array. An absent value is -1.

        `target` is the id of the being that was addressed or acted on. `skill` indexes
        `scene.skill_names`, `state` indexes `world.state_names`, `kind` is an `EventKind`'s `code`,
        and `cause` is 0, 1 or 2 for done, failed and interrupted.
        """
        return np.concatenate([_NO_ROWS, *(it.rows for it in self._parts)])

    @property
    def of_scene(self) -> list[SceneEvent]:
        """The scene's events alone, at no cost for a crowd's."""
        return [event for part in self._parts for event in part.own]

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def __iter__(self) -> Iterator[Event | SceneEvent]:
        return chain.from_iterable(runs_of(self))

    @overload
    def __getitem__(self, index: int) -> Event | SceneEvent: ...
    @overload
    def __getitem__(self, index: slice) -> list[Event | SceneEvent]: ...
    def __getitem__(self, index: int | slice) -> Any:
        self._all = self._all or list(self)
        return self._all[index]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SceneEvents | list | tuple):
            return NotImplemented
        return list(self) == list(other)

    def __repr__(self) -> str:
        return f"<SceneEvents of {len(self):,}>"


def parts_of(events: SceneEvents) -> list[Part]:
    return events._parts  # noqa: SLF001


def runs_of(events: SceneEvents) -> Iterator[Events | list[SceneEvent]]:
    """Runs of the bodies' events and of the scene's, in order."""
    return (run for part in parts_of(events) for run in part.runs())


def checksum(events: SceneEvents, so_far: int = 0) -> int:
    """What a journal keeps of events, to tell whether a replay gives the same."""
    for part in parts_of(events):
        so_far = zlib.crc32(part.bodies.array.tobytes(), so_far)
    return (so_far + sum(it.check for it in parts_of(events))) % 2**32


def checksum_1(events: SceneEvents, so_far: int = 0) -> int:
    """As a journal of format 1 has it."""
    if not len(events):
        return so_far
    own = [(it.being, it.cause, it.text, it.call_id, it.skill, it.result) for it in events.of_scene]
    return zlib.crc32(json.dumps(own).encode(), zlib.crc32(events.array.tobytes(), so_far))


def _size(part: Part) -> int:
    return len(part.bodies) + _SCENE_EVENT_SIZE * part.own_count


class EventLog:
    """The events that the game has yet to be given. Others may read them in the meantime."""

    def __init__(self, native: NativeScene, catalog: Callable[[], Catalog]) -> None:
        self._native, self._catalog = native, catalog
        self._parts: list[Part] = []
        self._size = 0
        self._read: dict[str, int] = {}
        """By reader, how many of the parts it has had."""

    @property
    def parts(self) -> list[Part]:
        self.pull()
        return self._parts

    @property
    def size(self) -> int:
        """In units of a body's event."""
        bodies, own = self._native.waiting_events()
        return self._size + bodies + _SCENE_EVENT_SIZE * own

    def pull(self) -> None:
        """Takes what the engine has."""
        if (taken := self._native.take_events()) is not None:
            _, states, cues = self._catalog()
            self.add(Part(Events(taken[0].view(EVENT_DTYPE), states, cues), taken[1], states))

    def add(self, part: Part) -> None:
        self._parts.append(part)
        self._size += _size(part)

    def unread(self, reader: str) -> SceneEvents:
        parts = self.parts
        start, self._read[reader] = self._read.get(reader, 0), len(parts)
        return SceneEvents(parts[start:])

    def has_read(self, reader: str) -> list[Part]:
        return self.parts[: self._read.get(reader, 0)]

    def mark_read(self, reader: str, count: int) -> None:
        self._read[reader] = min(count, len(self._parts))

    def take(self, keep_for: str | None = None) -> SceneEvents:
        """Those that the game hasn't had. Any that `keep_for` hasn't had stay in the log."""
        parts = self.parts
        count = len(parts) if keep_for is None else self._read.get(keep_for, 0)
        left = parts[count:]
        size = sum(map(_size, left))
        read = {reader: it - count for reader, it in self._read.items() if it > count}
        if left:
            read[GAME] = len(left)
        # No call comes after they leave the log, so Ctrl-C can't strike with them in hand.
        taken = SceneEvents(parts[self._read.get(GAME, 0) :])
        self._parts, self._size, self._read = left, size, read
        return taken

    def discard(self, keep_for: str | None = None) -> None:
        """As `take`, for a game that wants none."""
        if keep_for is None:
            self._native.discard_events()
        if keep_for is not None or self._parts:
            self.take(keep_for)
