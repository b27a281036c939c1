"""A server's folder: its lock and its snapshot, beside the journal and the memoir.

The snapshot is `ENLIVEND`, the version `u32` and a length `u64`. Then come that many bytes of
zlib-compressed JSON with what the server keeps, the scene's snapshot, and a 16-byte BLAKE2b of all.
"""

import base64
import hashlib
import json
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from enliven._storage.journal import DamageError, has_records, sync, sync_folder
from enliven._util.compression import compressed, decompressed

_HEADER, _MAGIC, VERSION = struct.Struct("<8sIQ"), b"ENLIVEND", 2
_CHECK = 16


def replace_file(path: Path, parts: Iterable[bytes]) -> None:
    """Replaces a file whole, or raises and leaves it."""
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            file.writelines(parts)
            file.flush()
            sync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


def _check(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_CHECK).digest()


def as_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _packed(kept: dict[str, Any]) -> bytes:
    """In pieces, since `json.dumps` would keep the clock's thread waiting. Bytes become base64."""
    encoder = json.JSONEncoder(default=as_base64)
    return compressed(lambda: (it.encode() for it in encoder.iterencode(kept)))


def load(folder: Path) -> tuple[dict[str, Any], bytes] | None:
    """What the server keeps and the scene's snapshot, or `None` in a new folder.

    The first has the `format`, which is also that of the journal after it.
    """
    path = folder / "snapshot"
    if not path.exists():
        if has_records(folder):
            raise DamageError(f"{path} is missing, and the journal is of no use without it")
        return None
    with path.open("rb") as file:
        data = file.read(_HEADER.size + _CHECK)
    if len(data) < _HEADER.size + _CHECK or not data.startswith(_MAGIC):
        raise DamageError(f"{path}: this is damaged, or not a server's snapshot")
    _, version, size = _HEADER.unpack_from(data)
    if version > VERSION:
        raise DamageError(f"{path}: format {version} is newer than this enliven reads")
    data = path.read_bytes()
    if _check(data[:-_CHECK]) != data[-_CHECK:]:
        raise DamageError(f"{path}: this is damaged or cut short")
    body = data[_HEADER.size : -_CHECK]
    try:
        kept = json.loads(decompressed(body[:size]))
    except (ValueError, RecursionError) as error:
        raise DamageError(f"{path}: this is damaged: {error}") from None
    if not isinstance(kept, dict):
        raise DamageError(f"{path}: this is damaged: its data isn't a JSON object")
    return kept | {"format": version}, body[size:]


class Folder:
    """A data folder that this process has locked."""

    def __init__(self, path: Path, wait: float = 0) -> None:
        """Takes the folder within `wait` seconds, until `release` or until the process ends."""
        from filelock import FileLock, Timeout  # Zones that have no folder need no extra.

        self.path, self.memoir = path, path / "memoir.db"
        self._snapshot = path / "snapshot"
        # What players have said is in there.
        path.mkdir(0o700, parents=True, exist_ok=True)
        self._lock = FileLock(path / "lock", timeout=wait, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise ValueError(f"{path}: another server is using this folder") from None
        (path / "snapshot.partial").unlink(missing_ok=True)

    def release(self) -> None:
        self._lock.release()

    def load(self) -> tuple[dict[str, Any], bytes] | None:
        return load(self.path)

    def save(self, kept: dict[str, Any], scene: bytes) -> None:
        """Replaces the snapshot whole, or raises and leaves it."""
        packed = _packed(kept)
        body = b"".join([_HEADER.pack(_MAGIC, VERSION, len(packed)), packed, scene])
        replace_file(self._snapshot, [body, _check(body)])
