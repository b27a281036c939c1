"""The server's journal: numbered records in segment files, each named for its first number.

A segment is `ENLIVENJ` and the version `u32`, and then records. Numbers are little-endian.

    ENLR    a mark
    u64     the record's number
    u32 x2  the lengths of its JSON and of its blob
    u32     CRC-32 of those two parts
    u32     CRC-32 of all the above
"""

import asyncio
import errno
import json
import logging
import os
import struct
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

_START, VERSION = struct.Struct("<8sI"), 2
_MAGIC, _MARK = b"ENLIVENJ", b"ENLR"
_HEAD, _HEAD_CHECK = struct.Struct("<4sQIII"), struct.Struct("<I")
_HEAD_SIZE = _HEAD.size + _HEAD_CHECK.size
_SECTOR = 512
_UNSUPPORTED = (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL)

_encode = json.JSONEncoder(separators=(",", ":")).encode
_log = logging.getLogger("enliven")


class DamageError(ValueError):
    """A server's folder is damaged, or from a newer enliven. It was left as it is."""


class Record(NamedTuple):
    number: int
    data: dict[str, Any]
    blob: bytes


def sync(descriptor: int, *, data_only: bool = False) -> None:
    """Returns once the file is on the disk itself."""
    if sys.platform == "darwin":
        import fcntl

        # There, `fsync` leaves the data in the drive's cache. Some network volumes have no other.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            os.fsync(descriptor)
    else:
        (getattr(os, "fdatasync", os.fsync) if data_only else os.fsync)(descriptor)


def sync_folder(folder: Path) -> None:
    """Makes its new and renamed files durable. Windows neither needs nor offers this."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


def _name(first: int) -> str:
    return f"journal-{first:016d}"


def has_records(folder: Path) -> bool:
    return any(first > 1 or it.stat().st_size > _START.size for first, it in segments(folder))


def segments(folder: Path) -> list[tuple[int, Path]]:
    found = folder.glob(f"journal-{'[0-9]' * 16}")
    return sorted((int(it.name.removeprefix("journal-")), it) for it in found)


def _head(data: bytes, at: int) -> tuple[int, int, int, int] | None:
    if len(data) - at < _HEAD_SIZE or not data.startswith(_MARK, at):
        return None
    is_intact = _HEAD_CHECK.unpack_from(data, at + _HEAD.size)[0] == zlib.crc32(
        data[at : at + _HEAD.size]
    )
    return _HEAD.unpack_from(data, at)[1:] if is_intact else None


def _is_torn(data: bytes, at: int) -> bool:
    """Whether the bad record at `at` is what a write that was cut short leaves."""
    if (head := _head(data, at)) is not None:
        end = at + _HEAD_SIZE + head[1] + head[2]
        # After a power cut, a file may be longer than what reached the disk, and end in zeros.
        return end > len(data) or not data[(end - 1) // _SECTOR * _SECTOR :].strip(b"\0")
    if len(rest := data[at:]) > _HEAD_SIZE and rest.strip(b"\0"):
        # A whole record with one flaw in its head still has the right length or the right check.
        _, _, size, blob_size, check = _HEAD.unpack_from(rest)
        if _HEAD_SIZE + size + blob_size == len(rest) or zlib.crc32(rest[_HEAD_SIZE:]) == check:
            return False
    while (at := data.find(_MARK, at + 1)) >= 0:
        if _head(data, at):
            return False
    return True


def _object(text: bytes) -> dict[str, Any] | None:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, dict) else None


def read(folder: Path, after: int, *, repairs: bool = True) -> Iterator[Record]:
    """The records that follow number `after`. If it `repairs`, a torn tail is cut off the file."""
    found, expected = segments(folder), after + 1
    # A crash may have come between a snapshot and the trimming.
    found = [it for it in found if it[0] > after]
    if not found:
        raise DamageError(f"{folder / _name(expected)} is missing")
    for first, path in found:
        data, at, is_last = path.read_bytes(), _START.size, path == found[-1][1]
        if first != expected:
            raise DamageError(f"{path}: the records from {expected} up to this file are missing")
        # The one that follows the snapshot was synced before it.
        if is_last and first > after + 1 and (len(data) < _START.size or not data.strip(b"\0")):
            return path.unlink() if repairs else None
        if len(data) < _START.size or not data.startswith(_MAGIC):
            raise DamageError(f"{path}: this is damaged, or not a journal")
        if not 0 < (version := _START.unpack_from(data)[1]) <= VERSION:
            raise DamageError(f"{path}: format {version} is newer than this enliven reads")
        while at < len(data):
            number, size, blob_size, check = _head(data, at) or (0, 0, 0, -1)
            body = data[at + _HEAD_SIZE : (end := at + _HEAD_SIZE + size + blob_size)]
            if end > len(data) or zlib.crc32(body) != check:
                if not (is_last and _is_torn(data, at)):
                    raise DamageError(f"{path}: record {expected}, at byte {at:,}, is damaged")
                if not repairs:
                    return None
                _log.warning("%s: dropped a torn tail of %d bytes", path, len(data) - at)
                return os.truncate(path, at)
            if number != expected:
                raise DamageError(f"{path}: byte {at:,} has record {number}, and not {expected}")
            if (parsed := _object(body[:size])) is None:
                raise DamageError(f"{path}: record {number}, at byte {at:,}, isn't a JSON object")
            yield Record(number, parsed, body[size:])
            at, expected = end, expected + 1


class Journal:
    """Appends on the event loop, and waits for the disk on another thread."""

    def __init__(self, folder: Path, number: int) -> None:
        """`number` is the last record's so far."""
        self._folder, self.number = folder, number
        self._files: list[FileIO] = []
        """The last is the one in use. Those before it have yet to be synced and closed."""
        self.size = 0
        """Bytes in the segment in use."""
        self._is_new = self._has_partial_record = False
        self._waiters: list[asyncio.Future[None]] = []
        self._syncing: asyncio.Task[None] | None = None
        self.broken: OSError | None = None
        """A failed sync. What it was to save may be gone, so the server must stop."""
        if (found := segments(folder)) and found[-1][1].stat().st_size >= _START.size:
            # It keeps to one file, since nothing would tell that a later one had been lost.
            self._files.append(FileIO(found[-1][1], "r+"))
            if self._files[-1].seek(0, os.SEEK_END) == _START.size:
                # An earlier version may have begun it.
                self._files[-1].seek(0)
                _write_all(self._files[-1], _START.pack(_MAGIC, VERSION))
            self.size = self._files[-1].tell()
        else:
            self.rotate()

    def rotate(self) -> None:
        """Begins a segment, unless the one in use is empty."""
        if self.size == _START.size:
            return
        if self._has_partial_record:
            self._cut_partial_record()
        path = self._folder / _name(self.number + 1)
        file = FileIO(path, "w")
        try:
            _write_all(file, _START.pack(_MAGIC, VERSION))
        except OSError:
            file.close()
            path.unlink()
            raise
        self._files.append(file)
        self.size, self._is_new = _START.size, True

    def append(self, data: dict[str, Any], blob: bytes = b"") -> None:
        """If it raises `OSError`, the journal is as it was."""
        text = _encode(data).encode()
        check = zlib.crc32(blob, zlib.crc32(text))
        head = _HEAD.pack(_MARK, self.number + 1, len(text), len(blob), check)
        record = b"".join([head, _HEAD_CHECK.pack(zlib.crc32(head)), text, blob])
        if self._has_partial_record:
            self._cut_partial_record()
        try:
            _write_all(self._files[-1], record)
        except OSError:
            self._has_partial_record = True
            with suppress(OSError):
                self._cut_partial_record()
            raise
        self.number, self.size = self.number + 1, self.size + len(record)

    def _cut_partial_record(self) -> None:
        self._files[-1].truncate(self.size)
        self._files[-1].seek(self.size)
        self._has_partial_record = False

    def synced(self) -> "asyncio.Future[None]":
        """It is done when all so far is on the disk, or `broken`. Waiters share one sync."""
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        self._syncing = self._syncing or asyncio.create_task(self._sync())
        return waiter

    def sync_now(self) -> None:
        """As `synced`, but it holds up the event loop, and raises `OSError` if it is `broken`."""
        try:
            self._flush(self._files, True)
        except OSError as error:
            self.broken = error
            raise

    async def _sync(self) -> None:
        while waiters := self._waiters:
            files, is_new = list(self._files), self._is_new
            self._waiters, self._is_new = [], False
            try:
                await asyncio.to_thread(self._flush, files, is_new)
            except OSError as error:
                self.broken = error
            for file in files[:-1]:
                self._files.remove(file)
                file.close()
            for waiter in waiters:
                if not waiter.cancelled():
                    waiter.set_result(None)
        self._syncing = None

    def _flush(self, files: list[FileIO], is_new: bool) -> None:
        for file in files:
            sync(file.fileno(), data_only=True)
        if is_new:
            sync_folder(self._folder)

    def trim(self, upto: int) -> None:
        """Deletes the segments up to that record, which must be the last of one."""
        for first, path in segments(self._folder):
            if first <= upto:
                path.unlink()
        sync_folder(self._folder)

    async def close(self) -> None:
        await self.synced()
        self.abandon()

    def abandon(self) -> None:
        """Closes its files without syncing them."""
        while self._files:
            self._files.pop().close()


def _write_all(file: FileIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
