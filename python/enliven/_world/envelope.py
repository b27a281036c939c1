"""The frame of a scene's or a zone's snapshot, and of an exported being.

It is a mark of 8 bytes, the version `u32` and three lengths `u64`. Then come a world's snapshot,
JSON and memories, the last two compressed with zlib, and a 16-byte BLAKE2b of all that. A scene's
JSON is followed by a zero byte and its engine's records, which `unpack` gives as its `records`.
"""

import hashlib
import json
import struct
from typing import Any, NamedTuple

from enliven._errors import SnapshotError
from enliven._util.compression import OverLimitError, compressed, decompressed

_HEADER = struct.Struct("<8sIQQQ")
_CHECK = 16
_PIECE = 1 << 20


class Contents(NamedTuple):
    world: bytes
    data: dict[str, Any]
    memoir: bytes


class Envelope(NamedTuple):
    mark: bytes
    version: int
    title: str
    """What it is, with an article."""
    noun: str

    def pack(self, world: bytes, data: bytes, memoir: bytes = b"", records: Any = None) -> bytes:
        """`records` are any buffer of bytes. No large copy is made while other threads wait."""
        view = memoryview(b"" if records is None else records)
        text: list[bytes | memoryview] = [data] if records is None else [data, b"\0"]
        text += [view[at : at + _PIECE] for at in range(0, len(view), _PIECE)]
        parts = [world, compressed(lambda: text), memoir and compressed(lambda: [memoir])]
        body = b"".join([_HEADER.pack(self.mark, self.version, *map(len, parts)), *parts])
        return b"".join([body, hashlib.blake2b(body, digest_size=_CHECK).digest()])

    def unpack(self, given: object, most: int | None = None) -> Contents:
        """`most` is a further limit on the bytes of its JSON and records, and of its memories."""
        if not isinstance(given, bytes | bytearray | memoryview):
            raise TypeError(f"{self.title} is bytes, not {type(given).__name__}")
        data, noun = bytes(given), self.noun
        if not data.startswith(self.mark) or len(data) < _HEADER.size + _CHECK:
            raise SnapshotError(f"this is not {self.title}")
        _, version, first, second, _ = _HEADER.unpack_from(data)
        if version > self.version:
            raise SnapshotError(
                f"the {noun} has format {version}, which is newer than this enliven"
            )
        if hashlib.blake2b(data[:-_CHECK], digest_size=_CHECK).digest() != data[-_CHECK:]:
            raise SnapshotError(f"the {noun} is damaged or cut short")
        body = data[_HEADER.size : -_CHECK]
        try:
            text, memoir = body[first : first + second], body[first + second :]
            text, has_records, records = decompressed(text, most).partition(b"\0")
            parsed, memoir = json.loads(text), memoir and decompressed(memoir, most)
        except OverLimitError:
            raise SnapshotError(f"the {noun} holds over {most:,} bytes") from None
        except (ValueError, RecursionError) as error:
            raise SnapshotError(f"the {noun} is damaged: {error}") from None
        if not isinstance(parsed, dict):
            raise SnapshotError(f"the {noun} is damaged: its data isn't a JSON object")
        return Contents(
            body[:first], parsed | ({"records": records} if has_records else {}), memoir
        )


SCENE = Envelope(b"ENLIVENS", 2, "a scene's snapshot", "snapshot")
ZONE = Envelope(b"ENLIVENZ", 2, "a zone's snapshot", "snapshot")
BEING = Envelope(b"ENLIVENB", 2, "an exported being", "being")
