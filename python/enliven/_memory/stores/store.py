"""What a database must offer a memoir.

A store keeps records and knows nothing of what they mean: ranking, facts, gossip and going back are
worked out above it, so that every store gives the same answers. A record is added, hidden or
deleted, and only a purge edits one. One clock numbers records, changes and checkpoints alike.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol, TypeAlias


class MemoirError(RuntimeError):
    """The database can't be opened, read or written.

    A write that raises it wasn't made, unless the message says that it may have been.
    """


class RetryTransaction(Exception):
    """A transaction was rolled back by a conflict or a disconnect, and should run again now."""

    def __init__(self, *, is_stale: bool = False) -> None:
        self.is_stale = is_stale
        """Whether everything cached from the store must be discarded."""


Kind: TypeAlias = Literal[
    "episode", "fact", "insight",  # Memories.
    "key", "todo", "end", "passage",  # These have an owner, and go when it goes.
    "note", "persona", "link", "told", "machine",  # These and the next are found by their key.
    "lore", "summary",
]  # fmt: skip
MEMORIES = frozenset({"episode", "fact", "insight"})
ROSTER = "scene "
"""Begins the name of a game whose keys are the beings that a scene has written for."""

SHARED = ""
"""The `npc` of the lore's scope, which belongs to no NPC. No id is empty."""


class Scope(NamedTuple):
    """What one NPC knows about one player, or about none."""

    npc: str
    player: str | None


class ScopeHead(NamedTuple):
    """A scope's row. Its times tell a cache how far behind it is."""

    number: int
    changed: int
    rewritten: int
    """The last change that was more than an addition."""


class Record(NamedTuple):
    """One stored row. The Rust index reads the first nine fields by position."""

    id: int
    kind: Kind
    at: int = 0
    """Microseconds since 1970 began in UTC, which a time with no zone is taken to be in."""
    offset: int | None = None
    """Microseconds by which its zone is ahead."""
    importance: float = 0.0
    pinned: bool = False
    text: str = ""
    reply: str | None = None
    """Empty for an exchange with no reply, and `None` for an event."""
    speaker: str | None = None
    key: str | None = None
    owner: int | None = None
    extra: str | None = None
    """A JSON object with whatever else its kind has."""
    origin: str | None = None
    """A memory's `Origin`. Other kinds have none."""
    concerns: str | None = None
    """A JSON list of the players that a memory or a note concerns, beside its scope's."""


FIELDS = (
    "id, kind, at, zone, importance, pinned, text, reply, speaker, key, owner, extra,"
    " origin, concerns"
)
"""A record's columns."""


class Purge(NamedTuple):
    """One purge, with its ids hashed."""

    time: int
    player: bytes
    npc: bytes | None
    """`None` if it was of every NPC."""


class History(NamedTuple):
    """What has happened to a scope that a checkpoint may still care about."""

    hidden: list[int]
    """The ids of records that only a checkpoint can see."""
    drops: dict[int, list[int]]
    """When each record was dropped, on any branch."""
    jumps: list[tuple[int, int]]
    """When the scope went back, and to what time. In order."""


class Store(Protocol):
    """A memoir's database.

    One thread uses it at a time. Every failure is a `MemoirError` or a `RetryTransaction`. A
    scope's number is valid only in the transaction that gave it.
    """

    def transaction(self, *, write: bool, durable: bool = False) -> AbstractContextManager[None]:
        """All but `scrub` and `close` need one. A durable one survives a power cut too."""

    def tick(self) -> int:
        """A time later than any checkpoint, and than any so far of the NPCs being written."""

    def head(self, scope: Scope) -> ScopeHead | None: ...

    def heads(self, scopes: Sequence[Scope]) -> list[ScopeHead | None]: ...

    def scopes(
        self, *, npc: str | None = None, player: str | None = None
    ) -> dict[Scope, ScopeHead]:
        """Every scope of `npc` or about `player`, or else all. In no order."""

    def subjects(self, npc: str) -> list[str]:
        """Whom its scopes are about, the latest changed first, without the other avatars."""

    def scopes_concerning(self, player: str) -> dict[Scope, ScopeHead]:
        """At least those with a record, hidden or not, that has `player` in its `concerns`."""

    def scopes_naming(self, id: str) -> dict[Scope, ScopeHead]:
        """At least those with `id` as a record's speaker or key, or in its JSON. It reads all."""

    def touch(self, scope: Scope, time: int) -> int:
        """Marks a scope as rewritten, and returns its number."""

    def erase(self, number: int) -> None:
        """Deletes a scope and all that is kept for it."""

    def records(self, number: int, *, after: int = 0, hidden: bool = False) -> list[Record]:
        """In order of id."""

    def count(self, scope: Scope) -> int:
        """Its visible memories."""

    def find(self, number: int, kind: Kind, key: str | None = None) -> list[Record]:
        """The visible records of a kind that has keys, with that key or any."""

    def todos(self, limit: int) -> list[tuple[Scope, Record]]:
        """The oldest visible records of that kind, from all scopes."""

    def append(self, scope: Scope, record: Record) -> None:
        """Also marks the scope as changed, making it if need be."""

    def delete(self, number: int, ids: Collection[int]) -> None:
        """Also deletes their vectors and drops."""

    def redact(self, number: int, id: int, text: str) -> None:
        """Replaces a record's text, for every checkpoint. Only a purge does."""

    def hide(self, number: int, ids: Collection[int], *, hidden: bool = True) -> None: ...

    def history(self, number: int) -> History: ...

    def note_drops(self, number: int, ids: Collection[int], time: int) -> None: ...

    def note_jump(self, number: int, time: int, to: int) -> None: ...

    def cut_history(self, number: int, after: int) -> None:
        """Deletes the drops and jumps that are later than `after`."""

    def add_checkpoint(self, name: str, time: int, npcs: Collection[str] | None) -> None: ...

    def checkpoint(self, name: str) -> tuple[int, list[str] | None] | None:
        """Its time, and its NPCs unless it is of all."""

    def checkpoints(self, npc: str | None = None) -> dict[str, int]:
        """The times of those that cover `npc`, or of all, oldest first."""

    def last_checkpoint(self, npc: str) -> int:
        """The time of the latest that covers `npc`, or 0."""

    def delete_checkpoint(self, name: str) -> None: ...

    def rename_in_checkpoints(self, npc: str, name: str) -> None: ...

    def is_avatar(self, npc: str) -> bool: ...

    def set_avatar(self, npc: str, *, is_avatar: bool) -> None: ...

    def game_values(self, game: str) -> dict[str, str]:
        """What a scene, a server or a zone keeps here about itself. Checkpoints don't cover it."""

    def set_game_value(self, game: str, key: str, value: str) -> None: ...

    def delete_game(self, game: str) -> None: ...

    def delete_from_rosters(self, npc: str) -> None:
        """Deletes that key of every game whose name begins with `ROSTER`."""

    def salt(self) -> bytes | None:
        """For the hashes in `purges`. There is none before the first."""

    def add_purge(self, purge: Purge, salt: bytes) -> None: ...

    def purges(self, after: int) -> list[Purge]:
        """Oldest first."""

    def scene_time(self) -> tuple[int, int | None] | None:
        """The latest time that a scene has reached, as a record's `at` and `offset`."""

    def raise_scene_time(self, at: int, offset: int | None) -> None: ...

    def verdict(self, number: int, question: bytes) -> str | None: ...

    def add_verdict(self, number: int, question: bytes, verdict: str, *, keep: int) -> None:
        """Also deletes all but the scope's newest `keep`."""

    def delete_verdicts(self, number: int) -> None: ...

    def vectors(self, number: int, embedder: str, ids: Iterable[int]) -> dict[int, bytes]: ...

    def add_vectors(self, number: int, embedder: str, vectors: Mapping[int, bytes]) -> None: ...

    def mark_scrub_due(self) -> None:
        """Notes that `scrub` is due, so that a crash can't skip it."""

    def scrub(self) -> None:
        """If it is due, leaves nothing of what was deleted in the files."""

    def dump(self) -> bytes:
        """All of a store that is in memory. It needs no transaction, nor does `load`."""

    def load(self, dump: bytes) -> None:
        """Fills a store that is in memory and still unused."""

    def close(self) -> None: ...
