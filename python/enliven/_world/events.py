"""What `advance` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from enliven._codes import Cause, EventKind

# The layout of `Event` in `event.rs`.
EVENT_DTYPE = np.dtype(
    [
        ("tick", np.int64),
        ("being", np.int64),
        ("state", np.int16),
        ("previous", np.int16),
        ("cue", np.int16),
        ("kind", np.int8),
        ("cause", np.int8),
    ]
)

_KINDS, _CAUSES = tuple(EventKind), tuple(Cause)
_UNNAMED = None, None, None, None
_CHUNK = 4096


@dataclass(frozen=True, slots=True, repr=False)
class Event:
    """One thing that happened to one being."""

    tick: int
    being: int
    """The being's id."""
    kind: EventKind
    state: str
    previous: str | None
    cause: Cause | None
    cue: str | None
    need: str | None = None
    """The need that became urgent."""
    layer: str | None = None
    """The layer that entered a state or dropped a goal, unless that was the base."""
    effect: str | None = None

    def __repr__(self) -> str:
        keys = "layer", "cue", "need", "effect", "previous", "cause"
        extras = [(it, getattr(self, it)) for it in keys]
        details = "".join(f" {key}={value!r}" for key, value in extras if value is not None)
        return f"<Event tick={self.tick} being={self.being} {self.kind} {self.state!r}{details}>"


def named_by_cue(kind: str, name: str) -> tuple[str | None, str | None, str | None, str | None]:
    """An event's `cue`, `need`, `layer` and `effect`, given the name in the array's `cue`."""
    match kind:
        case EventKind.CUE:
            return name, None, None, None
        case EventKind.NEED:
            return None, name, None, None
        case EventKind.ENTERED | EventKind.DROPPED:
            return None, None, name, None
    return None, None, None, name


class Events(Sequence[Event]):
    """Events in order of tick. An `Event` object is only made when one is read."""

    __slots__ = ("_array", "_cues", "_states")

    def __init__(self, array: NDArray[np.void], states: Sequence[str], cues: Sequence[str]) -> None:
        self._array, self._states, self._cues = array, states, cues

    @property
    def array(self) -> NDArray[np.void]:
        """The events as a structured array with the fields of `Event`.

        `state` and `previous` index `world.state_names`, `cue` indexes `world.cue_names`, and
        `kind` and `cause` hold the enums' `code`s. An absent value is -1. There is no `need`,
        `layer` or `effect` field: an event that has one of those has it in `cue`.
        """
        return self._array

    def __len__(self) -> int:
        return len(self._array)

    @overload
    def __getitem__(self, index: int) -> Event: ...
    @overload
    def __getitem__(self, index: slice | NDArray[Any]) -> "Events": ...
    def __getitem__(self, index: int | slice | NDArray[Any]) -> "Event | Events":
        """One event, or those that a slice or a mask over `array` selects."""
        chosen: Any = self._array[index]
        if chosen.dtype != EVENT_DTYPE:
            raise TypeError("events are indexed by position; events.array has the fields")
        return (
            Events(chosen, self._states, self._cues) if chosen.ndim else self._event(chosen.item())
        )

    def __iter__(self) -> Iterator[Event]:
        for start in range(0, len(self._array), _CHUNK):
            yield from map(self._event, self._array[start : start + _CHUNK].tolist())

    def _event(self, row: tuple[int, ...]) -> Event:
        tick, being, state, previous, cue, kind, cause = row
        return Event(
            tick,
            being,
            _KINDS[kind],
            self._states[state],
            None if previous < 0 else self._states[previous],
            None if cause < 0 else _CAUSES[cause],
            *(_UNNAMED if cue < 0 else named_by_cue(_KINDS[kind], self._cues[cue])),
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Events | list | tuple):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    def __repr__(self) -> str:
        shown = [repr(event) for event in self[:5]]
        shown += [f"and {len(self) - 5:,} more"] if len(self) > 5 else []
        return f"<Events [{', '.join(shown)}]>"
