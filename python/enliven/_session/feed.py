"""Every event in one order, with a bounded past. A cursor is the count of the events so far."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from enliven._session.parts import Part

_MOST_BYTES = 32 << 20
_BYTES_IN_A_PART = 400


class Update(NamedTuple):
    start: int
    end: int
    parts: list[Part]
    """The first may begin before `start`."""


class _Past(NamedTuple):
    update: Update
    size: int
    players: tuple[str, ...]


class Feed:
    def __init__(self, cursor: int = 0) -> None:
        self.cursor = cursor
        """The scene as it is now shows exactly the events before this."""
        self.listeners: list[Callable[[Update], None]] = []
        """Each is given every update, empty ones too. It must be quick, and mustn't raise."""
        self._pending: list[Part] = []
        self._published, self._pending_size = cursor, 0
        self._players: set[str] = set()
        """Those whom the pending events concern."""
        self._past: deque[_Past] = deque()
        self._size = 0

    @property
    def is_pressing(self) -> bool:
        return self._pending_size > _MOST_BYTES // 32

    def add(self, part: Part) -> None:
        if part.count:
            self._pending.append(part)
            self.cursor += part.count
            self._pending_size += part.size + _BYTES_IN_A_PART

    def concern(self, players: Iterable[str]) -> None:
        """Records whom the events that are being added concern."""
        self._players.update(players)

    def publish(self) -> None:
        """Hands on what is pending. Call it before reading a state that events are to follow."""
        update, size = Update(self._published, self.cursor, self._pending), self._pending_size
        self._pending, self._published, self._pending_size = [], self.cursor, 0
        if update.parts:
            self._past.append(_Past(update, size, tuple(self._players)))
            self._players.clear()
            self._size += size
        while self._size > _MOST_BYTES:
            self._size -= self._past.popleft().size
        for listener in list(self.listeners):
            listener(update)

    def since(self, cursor: int) -> Update | None:
        """What has been published from a cursor on, or `None` if that is no longer known."""
        oldest = self._past[0].update.start if self._past else self._published
        if not oldest <= cursor <= self._published:
            return None
        parts: list[Part] = []
        for update in (it.update for it in self._past if it.update.end > cursor):
            at = update.start
            for part in update.parts:
                if (at := at + part.count) > cursor:
                    parts.append(part)
        return Update(cursor, self._published, parts)

    def forget(self) -> None:
        """Hands on what is pending, and drops the whole past."""
        self.publish()
        self._past.clear()
        self._size = 0

    def purge(self, player: str) -> None:
        """Drops the past up to their last event. With a gap in it, a client would resume wrong."""
        self.publish()
        theirs = (place for place, it in enumerate(self._past, 1) if player in it.players)
        for _ in range(max(theirs, default=0)):
            self._size -= self._past.popleft().size
