"""JSON that is safe to store and to send: finite, shallow, short and valid Unicode."""

import json
from collections.abc import Mapping
from typing import Any

_DEEPEST = 32
_LONGEST_JSON = 16_000
_LONGEST_TEXT = 4000


def sendable(text: str) -> str:
    """A lone surrogate can't be encoded."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def decoded(reply: str | bytes) -> str:
    """A local model may stop in the middle of a character."""
    text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
    return text.removeprefix("\ufeff")


def clipped(text: str, most: int = _LONGEST_TEXT) -> str:
    return sendable(text if len(text) <= most else f"{text[: most - 1]}…")


def _fallback(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)


_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_fallback)
_nulling = json.JSONDecoder(parse_constant=lambda _: None)


def as_text(data: object) -> str:
    return sendable(_encoder.encode(data))


def as_bytes(data: object) -> bytes:
    return _encoder.encode(data).encode(errors="replace")


def copied(data: object) -> Any:
    """The game's own data, with `None` for a number that JSON lacks."""
    return _nulling.decode(as_text(data))


def bounded(data: Any) -> Any:
    """A model's data, or else text that shows how it began."""
    try:
        text = as_text(data)
    except RecursionError:
        return "[…"
    return json.loads(text) if len(text) <= _LONGEST_JSON and _fits(data) else clipped(text)


def parsed(text: str) -> Any:
    """The data that a model's `text` spells, or else the text."""
    try:
        data = json.loads(text) if len(text) <= _LONGEST_JSON else clipped(text)
    except (ValueError, RecursionError):
        return clipped(text)
    return bounded(data)


def _fits(data: Any, depth: int = _DEEPEST) -> bool:
    if isinstance(data, dict | list):
        inner = data.values() if isinstance(data, dict) else data
        return depth > 0 and all(_fits(it, depth - 1) for it in inner)
    # NaN fails every comparison.
    return not isinstance(data, int | float) or abs(data) <= 1e308
