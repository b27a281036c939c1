"""When each fact held. It is worked out on reading, so the order of writing doesn't matter."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from enliven._memory.arguments import Moment
from enliven._memory.extras import extra_of
from enliven._memory.store import Record

SINGLE_VALUED = ("age", "home", "job", "lives in", "location", "mood", "name", "spouse")

Slot: TypeAlias = tuple[str, str]
"""A subject and a relation, folded."""


def fold(name: str) -> str:
    """Entities and relations are words and not ids, so "Ida" is "ida"."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


class Claim(NamedTuple):
    since: Moment
    id: int
    slot: Slot
    value: str
    single: bool
    until: Moment | None
    restated: Moment | None
    superseded_by: int | None = None

    def holds(self, at: int | None) -> bool:
        """`None` is now, which is later than anything remembered."""
        if at is None:
            return self.until is None
        return self.since.at <= at and (self.until is None or at < self.until.at)


def claim_of(fact: Record, amendment: Record | None) -> Claim:
    extra, later = extra_of(fact), extra_of(amendment)
    return Claim(
        since=Moment(fact.at, fact.offset),
        id=fact.id,
        slot=(fold(extra["subject"]), fold(extra["relation"])),
        value=fold(extra["value"]),
        single=extra.get("single", False),
        until=Moment(*later["until"]) if "until" in later else None,
        restated=Moment(*later["restated"]) if "restated" in later else None,
    )


def settle(claims: Iterable[Claim]) -> dict[int, Claim]:
    """One slot's claims by id, oldest first, each ended by whichever supersedes it."""
    settled: dict[int, Claim] = {}
    standing: dict[str, Claim] = {}
    for claim in sorted(claims, key=lambda it: (it.since.at, it.id)):
        for value in list(standing) if claim.single else [claim.value]:
            if (old := standing.pop(value, None)) and old.holds(claim.since.at):
                settled[old.id] = old._replace(until=claim.since, superseded_by=claim.id)
        settled[claim.id] = standing[claim.value] = claim
    return settled
