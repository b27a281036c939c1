"""Idempotency keys: what the latest requests that had one were answered with."""

import asyncio
import base64
import hashlib
import json
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from enliven._protocol.limits import Refused

_T = TypeVar("_T")

MOST_KEYS, _MOST_BYTES = 20_000, 32 << 20


class Owners(NamedTuple):
    """Whom a kept answer or a timeline's entry concerns. A purge goes by this, never by text."""

    being: str | None = None
    """The one that it is about, which may prove to be a player's."""
    players: Sequence[str] = ()


class Purge(NamedTuple):
    player: str
    npc: str | None
    """The only one that is to forget them, if not all are."""
    is_npc: bool
    """An NPC has the same name, and keeps what is its own."""

    def takes(self, owners: Owners) -> bool:
        if owners.being == self.player and not self.is_npc:
            return True
        return self.player in owners.players and self.npc in (None, owners.being)


class _Entry(NamedTuple):
    fingerprint: str
    owners: Owners | None
    """`None` for an answer that is true only until the server stops, and isn't saved."""
    answer: str | bytes | None
    """JSON text, a blob, or `None` once it has been purged."""


def hashed(key: str) -> str:
    """All that is kept of a key, in which a client may have put a player's name."""
    return hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def key_in(record: dict[str, Any]) -> str | None:
    """A journal record's, hashed. Format 1 has the key itself."""
    return hashed(record["key"]) if "key" in record else record.get("hash")


def fingerprint(op: str, arguments: dict[str, Any], blob: bytes) -> str:
    text = json.dumps([op, arguments], sort_keys=True).encode()
    return hashlib.blake2b(text + blob, digest_size=12).hexdigest()


def _purged() -> Refused:
    return Refused(410, "purged", "This was done, and its answer went with a purged player.")


class Keys:
    """Every key here is `hashed`."""

    def __init__(self) -> None:
        self._entries = OrderedDict[str, _Entry]()
        self._size = 0
        self.under_way: dict[str, Owners] = {}
        """Those whose answers have yet to be kept. A purge takes them out."""

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def answer(self, key: str, fingerprint: str) -> Any:
        earlier, _, answer = self._entries[key]
        if answer is None:
            raise _purged()
        if earlier != fingerprint:
            raise Refused(409, "key_reused", "That idempotency key was used for another request.")
        return answer if isinstance(answer, bytes) else json.loads(answer)

    def keep(self, key: str, fingerprint: str, answer: Any, owners: Owners | None) -> None:
        kept = answer if isinstance(answer, bytes) else json.dumps(answer)
        self._put(key, _Entry(fingerprint, owners, kept))

    def _put(self, key: str, entry: _Entry) -> None:
        self._entries[key] = entry
        self._size += len(entry.answer or "")
        while len(self._entries) > MOST_KEYS or self._size > _MOST_BYTES:
            self._size -= len(self._entries.popitem(last=False)[1].answer or "")

    def purge(self, purge: Purge) -> None:
        """The fingerprint goes too, since short words could be guessed from it."""
        self.under_way = {key: it for key, it in self.under_way.items() if not purge.takes(it)}
        for key, it in self._entries.items():
            if it.owners and purge.takes(it.owners):
                self._entries[key] = _Entry("", Owners(), None)
                self._size -= len(it.answer or "")

    def players(self) -> set[str]:
        return {name for it in self._entries.values() if it.owners for name in it.owners.players}

    def copy(self) -> list[tuple[str, _Entry]]:
        """Quick, so that `saved` can be left to another thread."""
        return list(self._entries.items())

    @staticmethod
    def saved(entries: list[tuple[str, _Entry]]) -> list[Any]:
        return [
            [key, mark, owners, [it] if isinstance(it, bytes) else it]
            for key, (mark, owners, it) in entries
            if owners is not None
        ]

    def load(self, saved: list[Any]) -> None:
        for key, mark, owners, it in saved:
            answer = base64.b64decode(it[0]) if isinstance(it, list) else it
            self._put(key, _Entry(mark, Owners(*owners), answer))


def upgraded(saved: list[Any], players: Collection[str]) -> list[Any]:
    """From format 1, which has only by whom and for whom each was done.

    An answer with a skill's result or refusal may name anybody, so it goes with any of `players`.
    """
    entries, everybody = [], sorted(players)
    for key, mark, names, text in saved:
        being, player = names or (None, "")
        answer = (json.loads(text) if isinstance(text, str) else None) or {}
        being = answer.get("name") if "needs" in answer else being or answer.get("holder")
        theirs = [it for it in (player, answer.get("partner")) if it and it in players]
        is_open = "accepted" in answer and not answer.keys().isdisjoint(["result", "message"])
        entries.append([hashed(key), mark, [being, everybody if is_open else theirs], text])
    return entries


class AnswerJournal(Protocol):
    """Where the answers to keys outlast a crash."""

    def has_key(self, key: str) -> bool: ...

    async def keep_answer(
        self, key: str, request: dict[str, Any], answer: Any, owners: Owners
    ) -> Any:
        """Returns the key's first answer, once that is on the disk."""


class Idempotency:
    """Honours the keys of changes that aren't commands in the journal."""

    def __init__(self, keys: Keys, journal: AnswerJournal) -> None:
        self._keys, self._journal = keys, journal
        self._running: dict[str, asyncio.Event] = {}

    async def do(
        self,
        key: str | None,
        request: dict[str, Any],
        work: Callable[[], Awaitable[_T]],
        *,
        owners: Owners | None = None,
        is_durable: bool = True,
    ) -> _T:
        """A change that a restart undoes isn't durable, so that its key goes with it."""
        if key is None:
            return await work()
        keys, mark, owners = self._keys, fingerprint("route", request, b""), owners or Owners()
        while key in self._running:
            await self._running[key].wait()
        if self._journal.has_key(_purge_marker(key)):
            raise _purged()
        if is_durable and self._journal.has_key(key):
            return cast(_T, await self._journal.keep_answer(key, request, None, owners))
        if hashed(key) in keys:
            return cast(_T, keys.answer(hashed(key), mark))
        self._running[key], keys.under_way[hashed(key)] = asyncio.Event(), owners
        try:
            answer = await work()
            if hashed(key) not in keys.under_way and hashed(key) not in keys:
                await self.note_purged(key)
                raise _purged()
            if is_durable:
                await self._journal.keep_answer(key, request, answer, owners)
            elif hashed(key) not in keys:
                keys.keep(hashed(key), mark, answer, None)
            return answer
        finally:
            keys.under_way.pop(hashed(key), None)
            self._running.pop(key).set()

    async def note_purged(self, key: str) -> None:
        """Has repeats refused, and keeps nothing of the request."""
        await self._journal.keep_answer(_purge_marker(key), {}, None, Owners())


def _purge_marker(key: str) -> str:
    return f"{key} was purged"
