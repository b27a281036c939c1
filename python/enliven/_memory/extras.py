"""The JSON part of a record."""

import json
from typing import Any, TypedDict, cast

from enliven._memory.store import Record


class Extra(TypedDict, total=False):
    private: bool
    mentions: list[str]
    sources: list[int]
    heard_from: list[str]
    origin: int
    """The id of the first-hand memory that gossip copied."""
    subject: str
    relation: str
    value: str
    single: bool
    """The fact ends every earlier one with its subject and relation."""
    until: list[Any]
    """In an amendment: when the game ended the fact."""
    restated: list[Any]
    """In an amendment: the latest time at which the fact was stated again."""


def extra_of(record: Record | None) -> Extra:
    return cast(Extra, json.loads(record.extra) if record and record.extra else {})


def packed(extra: Extra) -> str | None:
    kept = {key: value for key, value in extra.items() if value}
    return json.dumps(kept, ensure_ascii=False, separators=(",", ":")) if kept else None
