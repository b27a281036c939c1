"""The JSON part of a record."""

import json
from typing import TypedDict, cast

from enliven._memory.store import Record


class Extra(TypedDict, total=False):
    private: bool
    mentions: list[str]
    sources: list[int]
    heard_from: list[str]
    origin: int
    """The id of the first-hand memory that gossip copied."""
    rests_on: list[str]
    """The NPCs from whom its sources were heard, which a purge needs when those have gone."""
    subject: str
    relation: str
    value: str
    single: bool
    """The fact ends every earlier one with its subject and relation."""


def extra_of(record: Record | None) -> Extra:
    return cast(Extra, json.loads(record.extra) if record and record.extra else {})


def told_by(extra: Extra) -> set[str]:
    """Every NPC whose telling a memory came of."""
    return {*extra.get("heard_from", ()), *extra.get("rests_on", ())}


def packed(extra: Extra) -> str | None:
    kept = {key: value for key, value in extra.items() if value}
    return json.dumps(kept, ensure_ascii=False, separators=(",", ":")) if kept else None
