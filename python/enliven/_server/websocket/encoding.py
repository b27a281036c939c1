"""Messages: how states and events are encoded, and the outbox in which they wait."""

import asyncio
import json
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from enliven._codes import Cause, EventKind
from enliven._protocol import frames, replies
from enliven._protocol.frames import Close
from enliven._session.session import Session
from enliven._util.json_data import for_client
from enliven._world.events import named_by_cue

Data: TypeAlias = str | bytes
_Items = TypeVar("_Items", NDArray[Any], list[Any])
_IN_A_TEXT, _IN_A_FRAME = 500, 40_000
"""Rows in one message, however large the client allows, since a tick waits for its encoding."""
BYTES_IN_A_ROW, _BYTES_IN_A_VIEW = 130, 300
"""Estimates, for JSON."""


class Message:
    """A message that is encoded when first sent: outside the tick, and once for all who share it.

    Only then is its length known, so it may turn out to be several messages.
    """

    __slots__ = ("_data", "on_sent", "size")

    def __init__(self, data: Data | Callable[[], list[Data]], size: int = 0) -> None:
        """`size` is an estimate, for one that isn't encoded yet."""
        self._data = data if callable(data) else [data]
        self.size = size if callable(data) else len(data)
        self.on_sent: Callable[[], None] | None = None

    def data(self) -> list[Data]:
        if callable(self._data):
            self._data = self._data()
        return self._data


class Outbox:
    """The messages that wait to be sent to one client."""

    def __init__(self, most_bytes: int, max_message: int) -> None:
        self.size, self._most, self.max_message = 0, most_bytes, max_message
        self._messages: deque[Message] = deque()
        self._largest = 0
        """Of the deliveries since it was last empty. A big crowd's state is not slowness."""
        self._is_filled = asyncio.Event()
        self.closing: asyncio.Future[tuple[int, str]] = asyncio.get_running_loop().create_future()
        """The code and reason to close with, once what is here has gone."""

    def put(self, messages: Sequence[Message]) -> None:
        if self.closing.done() or not messages:
            return
        size = sum(it.size for it in messages)
        self.size, self._largest = self.size + size, max(self._largest, size)
        self._messages.extend(messages)
        self._is_filled.set()
        if self.size > self._most + self._largest:
            self._messages.clear()
            self.size = 0
            self.close(Close.TOO_SLOW, "Too much was left unread: resume from your cursor.")

    def put_whole(self, message: Message) -> None:
        """For one that can't be split. A client that can't take it would lose it unawares."""
        if message.size <= self.max_message:
            return self.put([message])
        fix = f"connect with ?max_message={2 * message.size}, and a buffer to match"
        self.close(Close.TOO_LARGE, f"The tables of names are too large: {fix}.")

    def close(self, code: int, reason: str) -> None:
        if not self.closing.done():
            self.closing.set_result((int(code), reason))
            self._is_filled.set()

    async def get(self) -> Message | None:
        """`None` when it is time to close."""
        while not self._messages:
            if self.closing.done():
                return None
            self._largest = 0
            self._is_filled.clear()
            await self._is_filled.wait()
        self.size -= (message := self._messages.popleft()).size
        return message


class Format(NamedTuple):
    """How one subscriber's messages are written."""

    packed: bool
    max_message: int
    redacted: bool
    """What beings note and recall is left out, and so is things' `meta`."""

    @property
    def in_a_frame(self) -> int:
        room = self.max_message - frames.HEADER_SIZE
        return min(_IN_A_FRAME, room // frames.EVENT_ROW.itemsize)

    def in_a_text(self, bytes_in_a_row: int = BYTES_IN_A_ROW) -> int:
        return min(_IN_A_TEXT, self.max_message // bytes_in_a_row)

    def most_rows(self, bytes_in_a_row: int) -> int:
        """For rows that are only numbers. It leaves room for a header and a name."""
        room = self.max_message * 9 // 10 // bytes_in_a_row
        return min(_IN_A_FRAME if self.packed else 4 * _IN_A_TEXT, room)


def text(data: Any) -> str:
    return for_client(data).decode()


def message(type: str, **fields: Any) -> Message:
    data = text({"type": type, **fields})
    (made := Message(data)).size = _length(data)
    return made


def _length(data: Data) -> int:
    return len(data if isinstance(data, bytes) or data.isascii() else data.encode())


def fitted(encode: Callable[[int, int], Data], start: int, end: int, most: int) -> list[Data]:
    """Encodes the rows from `start` to `end`, in halves where they pass `most` bytes."""
    if _length(data := encode(start, end)) <= most or end - start <= 1:
        return [data]
    middle = (start + end) // 2
    return fitted(encode, start, middle, most) + fitted(encode, middle, end, most)


def left(beings: list[int], things: Sequence[str], most: int) -> Message:
    gone, count = [*beings, *things], len(beings)

    def encode(start: int, end: int) -> str:
        some = {"beings": gone[start : min(end, count)], "things": gone[max(start, count) : end]}
        return text({"type": "left", **some})

    return Message(partial(fitted, encode, 0, len(gone), most), 100 + 20 * len(gone))


def pieces(items: _Items, most: int) -> Iterator[_Items]:
    return (items[start : start + most] for start in range(0, len(items), most))


def _quoted(names: Sequence[str | None]) -> list[str]:
    """The code -1 finds the last entry."""
    return [*map(json.dumps, names), "null"]


_KINDS, _CAUSES = _quoted(list(EventKind)), _quoted(list(Cause))


def _key_for(kind: EventKind) -> str:
    """What comes between an event's `"cue":` and the name that the array has in `cue`."""
    _, _, layer, effect = named_by_cue(kind, "name")
    return 'null,"layer":' if layer else 'null,"effect":' if effect else ""


_KEYS = list(map(_key_for, EventKind))


class Names:
    """What the codes stand for at one revision of the world's vessels."""

    def __init__(self, session: Session) -> None:
        world = session.engine.world
        self.revision = session.engine.core.revision()
        vessels = [it.name for it in world.vessels]
        self.tables: dict[str, Any] = {
            "states": world.state_names,
            "cues": world.cue_names,
            "vessels": vessels,
        }
        self._states, self._cues = _quoted(world.state_names), _quoted(world.cue_names)
        self._vessels = _quoted(vessels)
        self.vessels = world.vessels
        self.has_layers = any(it.layers for it in self.vessels)
        self.has_effects = any(it.effects for it in self.vessels)
        self.state_codes = {name: code for code, name in enumerate(world.state_names)}
        self.cue_codes = {name: code for code, name in enumerate(world.cue_names)}

    def events(self, rows: NDArray[np.void]) -> list[str]:
        states, cues = self._states, self._cues
        return [
            f'{{"tick":{tick},"being":{being},"kind":{_KINDS[kind]},"state":{states[state]},'
            f'"previous":{states[previous]},"cause":{_CAUSES[cause]},'
            f'"cue":{_KEYS[kind] if cue >= 0 else ""}{cues[cue]}}}'
            for tick, being, state, previous, cue, kind, cause in rows.tolist()
        ]

    def bodies(self, rows: NDArray[np.void]) -> list[str]:
        """Each as a `replies.Body` of the crowd, with times to the millisecond."""
        states, vessels = self._states, self._vessels
        return [
            f'{{"id":{being},"name":null,"vessel":{vessels[vessel]},"state":{states[state]},'
            f'"goal":{states[goal]},"elapsed":{elapsed:.3f},'
            f'"remaining":{f"{left:.3f}" if left == left else "null"}}}'
            for being, elapsed, left, state, goal, vessel in rows.tolist()
        ]

    def layers(self, rows: NDArray[np.void]) -> list[str]:
        states, cues = self._states, self._cues
        return [
            f'{{"being":{being},"layer":{cues[layer]},"state":{states[state]},'
            f'"goal":{states[goal]},"elapsed":{_seconds(elapsed)},"remaining":{_seconds(left)}}}'
            for being, elapsed, left, state, goal, layer in rows.tolist()
        ]

    def effects(self, rows: NDArray[np.void]) -> list[str]:
        return [
            f'{{"being":{being},"effect":{self._cues[effect]},"stacks":{stacks},'
            f'"remaining":{_seconds(left)}}}'
            for being, left, stacks, effect in rows.tolist()
        ]


def _seconds(it: float) -> str:
    return "null" if math.isnan(it) else f"{it:.3f}"


def details(names: Names, tick: int, rows: NDArray[np.void], format: Format) -> list[Message]:
    """`layers` or `effects` messages, by what the rows are."""
    are_layers = rows.dtype == frames.LAYER_ROW
    type = frames.Type.LAYERS if are_layers else frames.Type.EFFECTS
    if format.packed:
        parts = pieces(rows, format.in_a_frame)
        return [Message(frames.details(type, tick, it)) for it in parts]

    def encode(some: NDArray[np.void], start: int, end: int) -> str:
        items = (names.layers if are_layers else names.effects)(some[start:end])
        word = type.name.lower()
        return f'{{"type":"{word}","tick":{tick},"{word}":[{",".join(items)}]}}'

    return [
        Message(
            partial(fitted, partial(encode, it), 0, len(it), format.max_message),
            100 + len(it) * BYTES_IN_A_ROW,
        )
        for it in pieces(rows, format.in_a_text())
    ]


def events_text(tick: int, cursor: int, events: list[str]) -> str:
    return f'{{"type":"events","tick":{tick},"cursor":{cursor},"events":[{",".join(events)}]}}'


def state(
    names: Names,
    moment: tuple[int, int],
    crowd: NDArray[np.void],
    named: list[replies.NamedBody],
    things: list[replies.Thing],
    format: Format,
    *,
    reset: bool,
    inner: Sequence[Message] = (),
) -> list[Message]:
    """One or more messages, of which only the first may reset and all but the last say `more`.

    `inner` goes before the last, which is then empty, so that a cursor vouches for those too.
    """
    tick, cursor = moment
    views = [*(("beings", it) for it in named), *(("things", it) for it in things)]
    parts: list[Any] = [
        *pieces(views, format.in_a_text(_BYTES_IN_A_VIEW)),
        *pieces(crowd, format.in_a_frame if format.packed else format.in_a_text()),
    ] or [[]]
    parts += [[]] if inner else []

    def encode(place: int, start: int, end: int) -> Data:
        items, resets = parts[place][start:end], reset and place == start == 0
        more = place < len(parts) - 1 or end < len(parts[place])
        head = {"type": "state", "tick": tick, "cursor": cursor, "reset": resets, "more": more}
        if isinstance(items, list):
            lists = {key: [it for of, it in items if of == key] for key in ("beings", "things")}
            return text(head | lists)
        if format.packed:
            return frames.state(tick, cursor, frames.RESET * resets | frames.MORE * more, items)
        return f'{text(head)[:-1]},"beings":[{",".join(names.bodies(items))}],"things":[]}}'

    in_a_row = crowd.itemsize if format.packed else BYTES_IN_A_ROW
    *first, last = [
        Message(
            partial(fitted, partial(encode, place), 0, len(items), format.max_message),
            100 + len(items) * (_BYTES_IN_A_VIEW if isinstance(items, list) else in_a_row),
        )
        for place, items in enumerate(parts)
    ]
    return [*first, *inner, last]
