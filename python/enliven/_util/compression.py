"""zlib streams whose content is limited by their own size, so a small file can't fill memory."""

import zlib
from collections.abc import Callable, Iterable

_ALLOWANCE = 64 << 20
_MOST_RATIO = 100


class OverLimitError(ValueError):
    """A stream holds more than its reader takes, though it may be sound."""


def _limit(packed: bytes) -> int:
    return _ALLOWANCE + _MOST_RATIO * len(packed)


def compressed(pieces: Callable[[], Iterable[bytes | memoryview]]) -> bytes:
    """A stream that `decompressed` always takes. It may read the `pieces` twice."""
    # Huffman coding alone shrinks nothing more than eightfold.
    for strategy in (zlib.Z_DEFAULT_STRATEGY, zlib.Z_HUFFMAN_ONLY):
        packer, parts, size = zlib.compressobj(1, strategy=strategy), [], 0
        for piece in pieces():
            size += len(piece)
            if part := packer.compress(piece):
                parts.append(part)
        if size <= _limit(packed := b"".join([*parts, packer.flush()])):
            break
    return packed


def decompressed(packed: bytes, most: int | None = None) -> bytes:
    """Raises `ValueError` if it is damaged, or holds more than its size or `most` allows."""
    unpacker, limit = zlib.decompressobj(), _limit(packed)
    try:
        data = unpacker.decompress(packed, min(limit, most or limit) + 1)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    if most is not None and len(data) > most:
        raise OverLimitError(f"it holds over {most:,} bytes")
    if len(data) > limit:
        raise ValueError(f"{len(packed):,} bytes of it unpack to more than the limit of {limit:,}")
    if not unpacker.eof:
        raise ValueError("its compressed data is cut short")
    return data
