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


class Claims:
    """One slot's claims. The usual change, a claim that is later than the rest, costs little."""

    def __init__(self, claims: Iterable[Claim] = ()) -> None:
        self.stated = {it.id: it for it in claims}
        self._settled: dict[int, Claim] | None = None
        self._standing: dict[str, int] = {}
        """For each value, the latest claim that nothing has superseded."""
        self._ended: list[int] = []

    def put(self, claim: Claim) -> None:
        old, settled = self.stated.get(claim.id), self._settled
        self.stated[claim.id] = claim
        if settled and old and old.until == claim.until:
            settled[claim.id] = settled[claim.id]._replace(restated=claim.restated)
        elif settled and not old and self._latest() <= claim.since.at:
            self._append(settled, claim)
        else:
            self._settled = None

    def remove(self, id: int) -> None:
        del self.stated[id]
        self._settled = None

    def settled(self) -> dict[int, Claim]:
        """By id, oldest first, each ended by whichever supersedes it."""
        if self._settled is None:
            self._settled, self._standing, self._ended = {}, {}, []
            for claim in sorted(self.stated.values(), key=lambda it: (it.since.at, it.id)):
                self._append(self._settled, claim)
        return self._settled

    def ended(self) -> list[int]:
        self.settled()
        return self._ended

    def met_by(self, new: Claim) -> list[Claim]:
        """The claims that hold when `new` begins, and that it repeats or contradicts."""
        settled = self.settled()
        if settled and self._latest() <= new.since.at:
            found = [settled[self._standing[it]] for it in self._displaced_by(new)]
        else:
            found = [it for it in settled.values() if new.single or it.value == new.value]
        return [it for it in found if it.holds(new.since.at)]

    def _latest(self) -> int:
        return next(reversed(self.settled().values())).since.at

    def _displaced_by(self, claim: Claim) -> list[str]:
        if claim.single:
            return list(self._standing)
        return [claim.value] if claim.value in self._standing else []

    def _append(self, settled: dict[int, Claim], claim: Claim) -> None:
        for value in self._displaced_by(claim):
            if (old := settled[self._standing.pop(value)]).holds(claim.since.at):
                settled[old.id] = old._replace(until=claim.since, superseded_by=claim.id)
                self._ended += [old.id] * (old.until is None)
        settled[claim.id], self._standing[claim.value] = claim, claim.id
        self._ended += [claim.id] * (claim.until is not None)
