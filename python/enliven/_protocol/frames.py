"""The packed frames of protocol 1: a header of 32 bytes, and then little-endian arrays."""

import struct
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from enliven._world.events import EVENT_DTYPE

VERSION = 1
SUBPROTOCOL = f"enliven.v{VERSION}"
NO_KEY = bytes(16)
MOST_IN_FLIGHT = 32
"""Requests that the server reads ahead of the answers that it has sent."""
MAX_MESSAGE = 65_000
"""Bytes, unless the client asks for more. It fits the 64 KiB of Godot's default buffer."""

_HEADER, _MOMENT = struct.Struct("<BBHII4x16s"), struct.Struct("<qq")
HEADER_SIZE = _HEADER.size

EVENT_ROW = EVENT_DTYPE.newbyteorder("<")
# The layout of `StatusRow` in `reads.rs`.
STATUS_DTYPE = np.dtype(
    [
        ("being", np.int64),
        ("elapsed", np.float32),
        ("remaining", np.float32),
        ("state", np.int16),
        ("goal", np.int16),
        ("vessel", np.int32),
    ]
)
STATE_ROW = STATUS_DTYPE.newbyteorder("<")
LAYER_ROW = np.dtype(
    [
        ("being", "<i8"),
        ("elapsed", "<f4"),
        ("remaining", "<f4"),
        ("state", "<i2"),
        ("goal", "<i2"),
        ("layer", "<i4"),
    ]
)
EFFECT_ROW = np.dtype(
    [("being", "<i8"), ("remaining", "<f4"), ("stacks", "<u2"), ("effect", "<i2")]
)
_RANGE = struct.Struct("<dd")
_LONGEST_NAME = 800


class Type(IntEnum):
    PROPOSALS = 1
    POSITIONS = 2
    WRITES = 3
    VERDICTS = 129
    EVENTS = 130
    STATE = 131
    NEEDS = 132
    LAYERS = 133
    EFFECTS = 134


HAS_DURATIONS = HAS_HEIGHT = ADDS = RESET = 1
MORE = 2


class Close(IntEnum):
    BAD_FRAME = 1002
    DRAINING = 1012
    TOO_SLOW = 4008
    TOO_LARGE = 4009


class Header(NamedTuple):
    version: int
    type: int
    flags: int
    id: int
    rows: int
    rest: bytes
    """A request's idempotency key, or the server's tick and cursor."""

    @classmethod
    def of(cls, frame: bytes) -> "Header":
        return cls._make(_HEADER.unpack_from(frame))

    @property
    def key(self) -> str | None:
        return None if self.rest == NO_KEY else self.rest.hex()

    @property
    def moment(self) -> tuple[int, int]:
        return _MOMENT.unpack(self.rest)


def _frame(type: Type, flags: int, id: int, rows: int, rest: bytes, *parts: bytes) -> bytes:
    return b"".join([_HEADER.pack(VERSION, type, flags, id, rows, rest), *parts])


def _packed(values: NDArray[Any], dtype: str | np.dtype[Any]) -> bytes:
    return values.astype(dtype, copy=False).tobytes()


def proposals(
    id: int, key: bytes, ids: NDArray[Any], states: NDArray[Any], durations: NDArray[Any] | None
) -> bytes:
    flags, middle = (0, b"") if durations is None else (HAS_DURATIONS, _packed(durations, "<f4"))
    parts = _packed(ids, "<i8"), middle, _packed(states, "<i2")
    return _frame(Type.PROPOSALS, flags, id, len(ids), key, *parts)


def positions(id: int, key: bytes, ids: NDArray[Any], points: NDArray[Any]) -> bytes:
    flags = HAS_HEIGHT if points.shape[1] == 3 else 0
    parts = _packed(ids, "<i8"), _packed(points, "<f8")
    return _frame(Type.POSITIONS, flags, id, len(ids), key, *parts)


def writes(
    id: int, key: bytes, need: str, ids: NDArray[Any], values: NDArray[Any], *, adds: bool
) -> bytes:
    parts = _packed(ids, "<i8"), _packed(values, "<f8"), need.encode()
    return _frame(Type.WRITES, ADDS * adds, id, len(ids), key, *parts)


def verdicts(id: int, tick: int, cursor: int, columns: bytes) -> bytes:
    return _frame(Type.VERDICTS, 0, id, len(columns) // 6, _MOMENT.pack(tick, cursor), columns)


def events(tick: int, cursor: int, rows: NDArray[np.void]) -> bytes:
    moment = _MOMENT.pack(tick, cursor)
    return _frame(Type.EVENTS, 0, 0, len(rows), moment, _packed(rows, EVENT_ROW))


def state(tick: int, cursor: int, flags: int, rows: NDArray[np.void]) -> bytes:
    moment = _MOMENT.pack(tick, cursor)
    return _frame(Type.STATE, flags, 0, len(rows), moment, _packed(rows, STATE_ROW))


def details(type: Type, tick: int, rows: NDArray[np.void]) -> bytes:
    """Rows of layers or of effects."""
    return _frame(type, 0, 0, len(rows), _MOMENT.pack(tick, 0), rows.tobytes())


def needs(
    tick: int, need: str, range: tuple[float, float], ids: NDArray[Any], levels: NDArray[Any]
) -> bytes:
    parts = _packed(ids, "<i8"), _packed(levels, "<f8"), _RANGE.pack(*range), need.encode()
    return _frame(Type.NEEDS, 0, 0, len(ids), _MOMENT.pack(tick, 0), *parts)


def check_request(header: Header, size: int) -> None:
    """Raises `ValueError` unless a client may send a frame of that many bytes with this header."""
    if header.type not in (Type.PROPOSALS, Type.POSITIONS, Type.WRITES):
        raise ValueError(f"a client sends frames of type 1, 2 or 3, not {header.type}")
    if header.flags > 1:
        raise ValueError(f"the flags must be 0 or 1, not {header.flags}")
    if header.type == Type.WRITES:
        if not 0 < size - (start := HEADER_SIZE + 16 * header.rows) <= _LONGEST_NAME:
            name = f"and then a need's name of 1 to {_LONGEST_NAME}"
            raise ValueError(f"{header.rows:,} rows make {start:,} bytes, {name}, not {size:,}")
        return
    plain, flagged = (10, 14) if header.type == Type.PROPOSALS else (24, 32)
    if size != (due := HEADER_SIZE + header.rows * (flagged if header.flags else plain)):
        raise ValueError(f"{header.rows:,} rows make a frame of {due:,} bytes, not {size:,}")


def read_writes(header: Header, frame: bytes) -> tuple[str, bytes]:
    """The need's name, and the columns. Raises `ValueError` if the name isn't UTF-8."""
    end = HEADER_SIZE + 16 * header.rows
    try:
        return frame[end:].decode(), frame[HEADER_SIZE:end]
    except UnicodeDecodeError:
        raise ValueError("the need's name, after the columns, must be UTF-8") from None


def read_needs(
    header: Header, frame: bytes
) -> tuple[str, tuple[float, float], NDArray[np.int64], NDArray[np.float64]]:
    """The need's name, its range, the ids and their levels."""
    count, end = header.rows, HEADER_SIZE + 16 * header.rows
    ids = np.frombuffer(frame, "<i8", count, HEADER_SIZE)
    levels = np.frombuffer(frame, "<f8", count, HEADER_SIZE + ids.nbytes)
    return frame[end + _RANGE.size :].decode(), _RANGE.unpack_from(frame, end), ids, levels


def read_positions(header: Header, frame: bytes) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    ids = np.frombuffer(frame, "<i8", header.rows, HEADER_SIZE)
    points = np.frombuffer(frame, "<f8", offset=HEADER_SIZE + ids.nbytes)
    return ids, points.reshape(header.rows, 3 if header.flags & HAS_HEIGHT else 2)


def read_verdicts(
    data: bytes, start: int = HEADER_SIZE
) -> tuple[NDArray[np.float32], NDArray[np.int8], NDArray[np.int8]]:
    """Waits, outcomes and reasons."""
    count = (len(data) - start) // 6
    codes = np.frombuffer(data, np.int8, offset=start + 4 * count)
    return np.frombuffer(data, "<f4", count, start), codes[:count], codes[count:]


def read_rows(frame: bytes, row: np.dtype[np.void]) -> NDArray[np.void]:
    return np.frombuffer(frame, row, offset=HEADER_SIZE)
