"""States and events as messages, in either format."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic_core import PydanticSerializationError, to_json

from enliven._codes import Cause, EventKind
from enliven._server.engine.game import Game
from enliven._server.socket.outbox import Message
from enliven._wire import frames

_Items = TypeVar("_Items", NDArray[Any], list[Any])

IN_A_TEXT, IN_A_FRAME = 500, 40_000
"""Rows in one message. Many clients refuse a message of over a MiB."""
_BYTES_IN_A_ROW, _BYTES_IN_A_VIEW = 120, 300


def text(data: Any) -> str:
    try:
        return to_json(data, inf_nan_mode="null").decode()
    except PydanticSerializationError:
        # A lone surrogate has no UTF-8, but it has an escape.
        return json.dumps(data, separators=(",", ":"))


def message(type: str, **fields: Any) -> Message:
    return Message(text({"type": type, **fields}))


def pieces(items: _Items, most: int) -> Iterator[_Items]:
    return (items[start : start + most] for start in range(0, len(items), most))


def _quoted(names: Sequence[str | None]) -> list[str]:
    """The code -1 finds the last entry."""
    return [*map(json.dumps, names), "null"]


_KINDS, _CAUSES = _quoted(list(EventKind)), _quoted(list(Cause))


class Names:
    """What the codes stand for at one revision of the world's vessels."""

    def __init__(self, game: Game) -> None:
        world = game.stage.world
        self.revision = game.stage.core.revision()
        vessels = [it.name for it in world.vessels]
        self.tables = {"states": world.state_names, "cues": world.cue_names, "vessels": vessels}
        self._states, self._cues = _quoted(world.state_names), _quoted(world.cue_names)
        self._vessels = _quoted(vessels)

    def events(self, rows: NDArray[np.void]) -> list[str]:
        states, cues = self._states, self._cues
        return [
            f'{{"tick":{tick},"being":{being},"kind":{_KINDS[kind]},"state":{states[state]},'
            f'"previous":{states[previous]},"cause":{_CAUSES[cause]},"cue":{cues[cue]}}}'
            for tick, being, state, previous, cue, kind, cause in rows.tolist()
        ]

    def bodies(self, rows: NDArray[np.void]) -> list[str]:
        """As `views.body` has a being of the crowd, with times to the millisecond."""
        states, vessels = self._states, self._vessels
        return [
            f'{{"id":{being},"name":null,"vessel":{vessels[vessel]},"state":{states[state]},'
            f'"goal":{states[goal]},"elapsed":{elapsed:.3f},'
            f'"remaining":{f"{left:.3f}" if left == left else "null"}}}'
            for being, elapsed, left, state, goal, vessel in rows.tolist()
        ]


def events_text(tick: int, cursor: int, events: list[str]) -> str:
    return f'{{"type":"events","tick":{tick},"cursor":{cursor},"events":[{",".join(events)}]}}'


def state(
    names: Names,
    moment: tuple[int, int],
    crowd: NDArray[np.void],
    named: list[dict[str, Any]],
    things: list[dict[str, Any]],
    *,
    reset: bool,
    packed: bool,
) -> list[Message]:
    """One or more messages, of which only the first may reset and all but the last say `more`."""
    tick, cursor = moment
    parts: list[tuple[str, Any]] = [("beings", it) for it in pieces(named, IN_A_TEXT)]
    parts += [("things", it) for it in pieces(things, IN_A_TEXT)]
    if 0 < len(named) + len(things) <= IN_A_TEXT or not (parts or len(crowd)):
        parts = [("both", [*named, *things])]
    parts += [("crowd", it) for it in pieces(crowd, IN_A_FRAME if packed else IN_A_TEXT)]

    def encoded(what: str, items: Any, resets: bool, more: bool) -> str | bytes:
        head = {"type": "state", "tick": tick, "cursor": cursor, "reset": resets, "more": more}
        if what == "both":
            return text(head | {"beings": named, "things": things})
        if what != "crowd":
            return text(head | {"beings": [], "things": [], what: items})
        if packed:
            return frames.state(tick, cursor, frames.RESET * resets | frames.MORE * more, items)
        return f'{text(head)[:-1]},"beings":[{",".join(names.bodies(items))}],"things":[]}}'

    in_a_row = crowd.itemsize if packed else _BYTES_IN_A_ROW
    return [
        Message(
            partial(encoded, what, items, reset and place == 0, place < len(parts) - 1),
            100 + len(items) * (in_a_row if what == "crowd" else _BYTES_IN_A_VIEW),
        )
        for place, (what, items) in enumerate(parts)
    ]
