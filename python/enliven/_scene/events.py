"""What a scene's `advance` returns, and where events wait until then."""

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from enum import auto
from itertools import chain
from typing import Any, ClassVar, overload

import numpy as np
from numpy.typing import NDArray

from enliven._codes import EventKind, Word
from enliven._world import Event
from enliven._world.events import EVENT_DTYPE, Events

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
    """Something said, a skill's end, or a state's refused call. It has an `Event`'s fields too."""

    tick: int
    being: int
    kind: EventKind
    state: str
    name: str
    """The being's name."""
    cause: Ending | None = None
    text: str | None = None
    to: str | None = None
    """To whom it was said."""
    call_id: str | None = None
    skill: str | None = None
    arguments: dict[str, Any] | None = None
    result: Any = None
    """What the skill gave or, if it wasn't done, its `reason` and `message`."""
    previous: None = None
    cue: None = None
    need: None = None
    concerns: tuple[str, ...] = ()
    """The players that it concerns."""
    layer: ClassVar[None] = None
    effect: ClassVar[None] = None

    def __repr__(self) -> str:
        shown = ((it.name, getattr(self, it.name)) for it in fields(self)[5:-1])
        details = "".join(f" {key}={value!r}" for key, value in shown if value is not None)
        return f"<SceneEvent tick={self.tick} name={self.name!r} {self.kind}{details}>"


class SceneEvents(Sequence[Event | SceneEvent]):
    """The body's events and the scene's, in order. A body's is only made when it is read."""

    __slots__ = ("_all", "_parts")

    def __init__(self, parts: list[Events | list[SceneEvent]]) -> None:
        self._parts = parts
        self._all: list[Event | SceneEvent] | None = None

    @property
    def array(self) -> NDArray[np.void]:
        """The body's events alone, as `Events.array` gives them."""
        arrays = [it.array for it in self._parts if isinstance(it, Events)]
        return np.concatenate(arrays) if arrays else np.empty(0, EVENT_DTYPE)

    @property
    def of_scene(self) -> list[SceneEvent]:
        """The scene's events alone, at no cost for a crowd's."""
        return [event for part in self._parts if isinstance(part, list) for event in part]

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def __iter__(self) -> Iterator[Event | SceneEvent]:
        return chain.from_iterable(self._parts)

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


def parts_of(events: SceneEvents) -> list[Events | list[SceneEvent]]:
    """Runs of the bodies' events and of the scene's, in order."""
    return events._parts  # noqa: SLF001


def checksum(events: SceneEvents, so_far: int = 0) -> int:
    """What a journal keeps of events, to tell whether a replay gives the same."""
    if not len(events):
        return so_far
    own = [(it.being, it.cause, it.text, it.call_id, it.skill, it.result) for it in events.of_scene]
    return zlib.crc32(json.dumps(own).encode(), zlib.crc32(events.array.tobytes(), so_far))


class EventLog:
    """The events that the game has yet to be given. Others may read them in the meantime."""

    def __init__(self) -> None:
        self.parts: list[Events | list[SceneEvent]] = []
        self.size = 0
        """In units of a body's event."""
        self._read: dict[str, int] = {}
        """By reader, how many of the parts it has had."""

    def add_bodies(self, events: Events) -> None:
        self.parts.append(events)
        self.size += len(events)

    def add(self, event: SceneEvent) -> None:
        last = self.parts[-1] if self.parts else None
        if not isinstance(last, list) or len(self.parts) in self._read.values():
            self.parts.append(last := [])
        last.append(event)
        self.size += _SCENE_EVENT_SIZE

    def unread(self, reader: str) -> SceneEvents:
        start, self._read[reader] = self._read.get(reader, 0), len(self.parts)
        return SceneEvents(self.parts[start:])

    def count_read(self, reader: str) -> int:
        """How many of the parts that aren't empty it has had."""
        return sum(map(bool, self.parts[: self._read.get(reader, 0)]))

    def mark_read(self, reader: str, count: int) -> None:
        self._read[reader] = min(count, len(self.parts))

    def take(self, keep_for: str | None = None) -> SceneEvents:
        """Those that the game hasn't had. Any that `keep_for` hasn't had stay in the log."""
        count = len(self.parts) if keep_for is None else self._read.get(keep_for, 0)
        left = self.parts[count:]
        size = sum(len(it) * (_SCENE_EVENT_SIZE if isinstance(it, list) else 1) for it in left)
        read = {reader: it - count for reader, it in self._read.items() if it > count}
        if left:
            read[GAME] = len(left)
        # No call comes after they leave the log, so Ctrl-C can't strike with them in hand.
        taken = SceneEvents(self.parts[self._read.get(GAME, 0) :])
        self.parts, self.size, self._read = left, size, read
        return taken
