"""Needs that a subscriber watches. They change with no event, so they are read and compared."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from enliven._protocol import frames
from enliven._protocol.frames import STATUS_DTYPE
from enliven._scene.interface import Engine
from enliven._server.websocket import encoding
from enliven._server.websocket.encoding import Data, Format, Message

MOST_WATCHED = 400_000
"""Beings times needs."""
_REST_FOR_WORK = 20
_BYTES_IN_A_TEXT_ROW, _BYTES_IN_A_PACKED_ROW = 24, 16
_UNSENT = np.inf
"""It differs from every level, and from NaN, which stands for a need that the being lacks."""

_Range = tuple[float, float]


class WantedNeeds(NamedTuple):
    names: Sequence[str]
    interval: float
    """The least seconds between two reads."""


class NeedWatch:
    """Knows the levels that one client has been sent, and makes messages of those that differ."""

    def __init__(self, engine: Engine, wanted: WantedNeeds, format: Format) -> None:
        self._engine, self._wanted, self._format = engine, wanted, format
        self._sent: list[tuple[NDArray[np.int64], NDArray[np.float64]]] = []
        """Ids in order, with a row of levels for each need. A later entry overrides an earlier."""
        self._revision = -1
        self._ranges: list[list[_Range | None]] = []
        """By vessel, and then by need."""
        self._reloaded: set[int] = set()
        """Vessels whose beings must be sent again, since a range has changed."""
        self._is_sending = False
        self.count, self.due = len(wanted.names), 0.0

    def is_due(self, now: float) -> bool:
        """Not while the client has yet to be sent the last, so a slow one just gets fewer."""
        return now >= self.due and not self._is_sending

    def first(self, ids: NDArray[np.int64], *, is_resumed: bool = False) -> list[Message]:
        """Every level of these beings.

        A client that resumes is also told what they lack, since it may have missed a reload.
        """
        rows, levels = self._read(ids)
        self._sent.append((rows["being"], levels))
        return list(self._messages(rows, levels, ~np.isnan(levels) | is_resumed))

    def changes(self, ids: NDArray[np.int64], began: float) -> list[Message]:
        """`ids` is the whole subscription, and `began` when the work of finding it began."""
        rows, levels = self._read(ids)
        ids, sent = np.ascontiguousarray(rows["being"]), np.full_like(levels, np.nan)
        for known, theirs in self._sent if len(ids) else ():
            if np.array_equal(known, ids):
                sent[:] = theirs
            else:
                places = ids.searchsorted(known)
                is_here = ids.take(places, mode="clip") == known
                sent[:, places[is_here]] = theirs[:, is_here]
        if self._reloaded:
            sent[np.isin(rows["vessel"], list(self._reloaded)) & ~np.isnan(sent)] = _UNSENT
        self._sent, self._reloaded = [(ids, levels)], set()
        differs = (levels != sent) & ~(np.isnan(levels) & np.isnan(sent))
        if messages := list(self._messages(rows, levels, differs)):
            self._is_sending, messages[-1].on_sent = True, self._on_sent
        self.due = began + max(self._wanted.interval, _REST_FOR_WORK * (time.monotonic() - began))
        return messages

    def _on_sent(self) -> None:
        self._is_sending = False

    def _follow_vessels(self) -> None:
        if self._revision == (revision := self._engine.core.revision()):
            return
        needs = (map(it.needs.get, self._wanted.names) for it in self._engine.vessels.all())
        ranges = [[None if it is None else (it.min, it.max) for it in own] for own in needs]
        self._reloaded |= {number for number, it in enumerate(self._ranges) if it != ranges[number]}
        self._revision, self._ranges = revision, ranges

    def _read(self, ids: NDArray[np.int64]) -> tuple[NDArray[np.void], NDArray[np.float64]]:
        """The statuses of the living among them, in order of id, and their levels."""
        self._follow_vessels()
        core, names = self._engine.core, self._wanted.names
        rows = core.statuses(np.sort(ids)).view(STATUS_DTYPE)
        levels = np.full((len(names), len(rows)), np.nan)
        for place, name in enumerate(names):
            has = np.array([it[place] is not None for it in self._ranges], bool)[rows["vessel"]]
            levels[place][has] = core.needs(rows["being"][has], name)
        return rows, levels

    def _messages(
        self, rows: NDArray[np.void], levels: NDArray[np.float64], is_wanted: NDArray[np.bool_]
    ) -> Iterator[Message]:
        """Each is about one need with one range."""
        format, tick = self._format, self._engine.core.tick()
        in_a_row = _BYTES_IN_A_PACKED_ROW if format.packed else _BYTES_IN_A_TEXT_ROW
        for place, name in enumerate(self._wanted.names):
            if not len(chosen := is_wanted[place].nonzero()[0]):
                continue
            ranges = [it[place] for it in self._ranges]
            numbers = {it: number for number, it in enumerate(dict.fromkeys(ranges))}
            groups = np.array([numbers[it] for it in ranges])[rows["vessel"][chosen]]
            for range, number in numbers.items():
                for some in encoding.pieces(chosen[groups == number], format.most_rows(in_a_row)):
                    columns = rows["being"][some], levels[place][some]
                    encode = partial(_encode, format.packed, tick, name, range, *columns)
                    fitted = partial(encoding.fitted, encode, 0, len(some), format.max_message)
                    yield Message(fitted, 100 + in_a_row * len(some))


def _encode(
    is_packed: bool,
    tick: int,
    name: str,
    range: _Range | None,
    ids: NDArray[np.int64],
    levels: NDArray[np.float64],
    start: int,
    end: int,
) -> Data:
    ids, levels = ids[start:end], levels[start:end]
    if is_packed:
        return frames.needs(tick, name, range or (np.nan, np.nan), ids, levels)
    low, high = range or (None, None)
    values = levels.tolist() if range else [None] * len(ids)
    head = {"type": "needs", "tick": tick, "need": name, "min": low, "max": high}
    return encoding.text(head | {"beings": ids.tolist(), "values": values})
