"""Keeps a game on disk: the journal, the snapshots, and whether the disk can take more."""

import asyncio
import logging
import shutil
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol

from enliven._memory.memoir import worker_of
from enliven._memory.stores.store import MemoirError
from enliven._memory.writer import position
from enliven._protocol.commands import Forget, Forgotten, Hook, PutVessel
from enliven._protocol.limits import Refused
from enliven._scene.events import SceneEvents, checksum
from enliven._scene.inputs import Record
from enliven._session import copying
from enliven._session.keys import Keys
from enliven._session.session import Session, Sink
from enliven._storage.folder import Folder
from enliven._storage.journal import Journal

_LONGEST_SEGMENT = 256 << 20
_URGENT_SECONDS = 5
_RESERVE = 64 << 20
"""Room that is kept for a snapshot and the memoir, or a twentieth of a small disk."""

_log = logging.getLogger("enliven")


def full(error: BaseException | str) -> Refused:
    cause = getattr(error, "strerror", None) or error
    return Refused(507, "storage", f"The server can't write to its disk ({cause}).")


class DurableSink(Sink, Protocol):
    """Where a served game's journal and snapshots go."""

    @property
    def trouble(self) -> str | None:
        """Why nothing may be changed for now."""

    def append(self, record: Record, events: SceneEvents, blob: bytes = b"") -> None: ...

    def append_ahead(self, record: Record, blob: bytes) -> None:
        """Takes a command before it is applied, or raises `Refused`."""

    async def synced(self) -> None: ...

    async def snapshot(self) -> None: ...


def with_check(record: Record, events: SceneEvents) -> Record:
    return record | {"check": checksum(events)} if "tick" in record else record


def purge_in(record: Record) -> tuple[str, str | None] | None:
    """The player and the NPC of its last purge, which may be among a hook's commands."""
    for it in reversed(
        record["arguments"]["commands"] if record.get("op") == Hook.op else [record]
    ):
        if it.get("op") in (Forget.op, Forgotten.op) and it["arguments"]["purge"]:
            return it["arguments"]["player"], it["arguments"]["npc"]
    return None


class Storage:
    """Writes a server's journal and snapshots to its folder."""

    def __init__(self, folder: Folder, session: Session, number: int, every: float) -> None:
        """`number` is the last record's so far, and `every` the seconds between snapshots."""
        self._folder, self._session, self._every = folder, session, every
        self._writer = session.engine.memory.writer
        self.log, self._saved, self._is_snapshot_urgent = (
            Journal(folder.path, number),
            number,
            False,
        )
        self._saved_at = time.monotonic()
        self.saving = asyncio.Lock()
        """It is held while a snapshot is made."""
        self.gap: Callable[[], Awaitable[None]] | None = None
        """While there is a clock: waits for a good moment to begin a snapshot."""
        self._unwritten = deque[tuple[Record, bytes]]()
        """Records of what has happened already, which the journal has yet to take."""
        self._trouble: str | None = None

    @property
    def trouble(self) -> str | None:
        return self._trouble or (self.log.broken and str(self.log.broken)) or None

    def _set_trouble(self, cause: BaseException | str | None) -> None:
        text = cause and str(getattr(cause, "strerror", None) or cause)
        if text and not self._trouble:
            _log.error("the disk can't be written (%s): paused, and refusing changes", text)
        elif self._trouble and not text:
            _log.warning("the disk can be written again")
        self._trouble = text or None

    def append_ahead(self, record: Record, blob: bytes) -> None:
        try:
            self.log.append(record, blob)
        except OSError as error:
            raise full(error) from None
        # A vessel is checked again in a replay, which is slow.
        self._is_snapshot_urgent |= record["op"] == PutVessel.op

    def append(self, record: Record, events: SceneEvents, blob: bytes = b"") -> None:
        # The journal has the words of a player whom the game's own code has purged.
        self._is_snapshot_urgent |= purge_in(record) is not None
        self._unwritten.append((with_check(record, events), blob))
        try:
            self._write_unwritten()
        except OSError as error:
            self._set_trouble(error)

    def _write_unwritten(self) -> None:
        while self._unwritten:
            self.log.append(*self._unwritten[0])
            self._unwritten.popleft()

    async def synced(self) -> None:
        await self.log.synced()
        if self.log.broken is not None:
            raise full(self.log.broken)

    async def snapshot(self) -> None:
        """Makes one of the game as it is now, and trims the journal up to there."""
        async with self.saving:
            session, writer, log = self._session, self._writer, self.log
            assert writer.game is not None
            self._saved_at, self._is_snapshot_urgent = time.monotonic(), False
            try:
                async with copying.turn(session):
                    if self.gap is not None:
                        await self.gap()
                    self._write_unwritten()
                    log.rotate()
                    kept = session.kept() | {"written": writer.count, "shared": writer.is_shared}
                    kept["number"] = number = log.number
                    copy = await copying.copy(session)
                await writer.flush()
                stored = await worker_of(session.engine.memory.memoir).read(position, writer.game)
                await self.synced()
                kept["stored"] = min(kept["written"], stored)
                await asyncio.to_thread(self._save, kept, copy)
            except (OSError, MemoirError) as error:
                raise full(error) from None
            self._saved = number

    def _save(self, kept: dict[str, Any], copy: copying.Copy) -> None:
        self._folder.save(kept | {"keys": Keys.saved(kept["keys"])}, copy.pack())
        self.log.trim(kept["number"])

    def start_over(self, session: Session, snapshot: bytes, stored: int) -> None:
        """Makes that snapshot the folder's, for the session that is to replace this one.

        Hold `saving`. It blocks, so that no record can come between. If it raises `Refused`, the
        folder still has the old game.
        """
        log, writer = self.log, self._writer
        try:
            self._write_unwritten()
            log.rotate()
            log.sync_now()
            kept = session.kept()
            kept |= {"keys": Keys.saved(kept["keys"]), "shared": writer.is_shared}
            kept |= {"written": writer.count, "stored": min(writer.count, stored)}
            self._folder.save(kept | {"number": log.number}, snapshot)
        except OSError as error:
            raise full(error) from None
        self._session = session

    async def maintain(self) -> None:
        """Once a second: syncs the ticks, looks at the disk, and makes a snapshot if one is due."""
        log, writer = self.log, self._writer
        await log.synced()
        if log.broken is not None:
            raise log.broken
        with suppress(OSError):
            self._write_unwritten()
        writer.retry()
        disk = shutil.disk_usage(self._folder.path)
        is_low = disk.free < min(_RESERVE, disk.total // 20)
        if not self._unwritten:
            self._set_trouble(writer.failure or ("it is nearly full" if is_low else None))
        waited = time.monotonic() - self._saved_at
        # Trimming the journal may be what makes room.
        is_urgent = self._trouble or self._is_snapshot_urgent
        is_due = waited >= (min(self._every, _URGENT_SECONDS) if is_urgent else self._every)
        if log.number > self._saved and (is_due or (log.size > _LONGEST_SEGMENT and waited > 1)):
            try:
                await self.snapshot()
            except Refused as refused:
                if not self._trouble:
                    _log.error("a snapshot failed, so the journal is kept: %s", refused.message)

    async def close(self, *, with_snapshot: bool) -> None:
        try:
            if with_snapshot and not self.log.broken:
                await self.snapshot()
        except Refused as refused:
            _log.error("the last snapshot failed, so the journal is kept: %s", refused.message)
        finally:
            await self.log.close()
