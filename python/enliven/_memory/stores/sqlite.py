"""The store in an SQLite file: opening and migrating the file, and the queries.

Records are clustered by scope, so a scope is one short read. A file that isn't a memoir is never
changed.
"""

import json
import logging
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from enliven._memory.stores.migration import DAMAGE, Migration, damaged, game_rows
from enliven._memory.stores.store import (
    FIELDS,
    ROSTER,
    History,
    Kind,
    MemoirError,
    Purge,
    Record,
    Scope,
    ScopeHead,
)
from enliven._util.json_data import compact
from enliven._util.text import printable

APPLICATION_ID = int.from_bytes(b"enlv")
TIMEOUT_SECONDS = 30.0
"""Seconds to wait for another process."""

# Each entry takes a file to the next version. One that has been released never changes.
MIGRATIONS = [
    """
    CREATE TABLE memoir (clock INTEGER NOT NULL, scrub_due INTEGER NOT NULL);
    INSERT INTO memoir VALUES (0, 0);
    CREATE TABLE scopes (
        number INTEGER PRIMARY KEY, npc TEXT NOT NULL, player TEXT NOT NULL,
        changed INTEGER NOT NULL, rewritten INTEGER NOT NULL, UNIQUE (npc, player));
    CREATE INDEX scopes_by_player ON scopes (player);
    CREATE TABLE records (
        scope INTEGER NOT NULL, id INTEGER NOT NULL, hidden INTEGER NOT NULL, kind TEXT NOT NULL,
        key TEXT, owner INTEGER, at INTEGER NOT NULL, zone INTEGER, importance REAL NOT NULL,
        pinned INTEGER NOT NULL, speaker TEXT, text TEXT NOT NULL, reply TEXT, extra TEXT,
        PRIMARY KEY (scope, id)) WITHOUT ROWID;
    CREATE INDEX records_by_key ON records (scope, kind, key) WHERE key IS NOT NULL AND hidden = 0;
    CREATE INDEX records_todo ON records (id) WHERE kind = 'todo' AND hidden = 0;
    CREATE INDEX records_hidden ON records (scope) WHERE hidden = 1;
    CREATE TABLE drops (
        scope INTEGER, id INTEGER, time INTEGER, PRIMARY KEY (scope, id, time)) WITHOUT ROWID;
    CREATE TABLE jumps (
        scope INTEGER, time INTEGER, target INTEGER NOT NULL,
        PRIMARY KEY (scope, time)) WITHOUT ROWID;
    CREATE TABLE checkpoints (
        npc TEXT, time INTEGER, name TEXT NOT NULL, PRIMARY KEY (npc, time)) WITHOUT ROWID;
    CREATE INDEX checkpoints_by_name ON checkpoints (name);
    CREATE TABLE verdicts (
        scope INTEGER, question BLOB, time INTEGER NOT NULL, verdict TEXT NOT NULL,
        PRIMARY KEY (scope, question)) WITHOUT ROWID;
    CREATE TABLE vectors (
        scope INTEGER, id INTEGER, embedder TEXT, vector BLOB NOT NULL,
        PRIMARY KEY (scope, id, embedder))
    """,
    """
    ALTER TABLE memoir ADD salt BLOB;
    ALTER TABLE memoir ADD scene_at INTEGER;
    ALTER TABLE memoir ADD scene_zone INTEGER;
    ALTER TABLE records ADD origin TEXT;
    ALTER TABLE records ADD concerns TEXT;
    CREATE INDEX records_concerning ON records (scope, concerns) WHERE concerns IS NOT NULL;
    CREATE TABLE avatars (npc TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE games (game TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (game, key));
    CREATE TABLE purges (time INTEGER PRIMARY KEY, player BLOB NOT NULL, npc BLOB)
    """,
]
VERSION = len(MIGRATIONS)
_VISIBLE_NOTES = "SELECT key, text FROM records WHERE scope = ? AND hidden = 0"


def connect(path: Path | None) -> sqlite3.Connection:
    """Opens, creates or upgrades a memoir's file. `None` opens a database in memory."""
    if path is not None:
        _check_file(path)
    connection = sqlite3.connect(
        path or ":memory:", timeout=TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        connection.execute("PRAGMA secure_delete = ON")
        # On macOS a plain sync leaves the data in the drive's cache.
        connection.execute("PRAGMA fullfsync = ON")
        connection.execute("PRAGMA checkpoint_fullfsync = ON")
        # The application id is written before WAL is turned on, so that it is in the main file.
        migrate(connection)
        if path is not None:
            _retry_until(lambda: _enable_wal(connection), "another process keeps it locked")
        connection.execute("PRAGMA synchronous = NORMAL")
        # Writes land all over the file, and a WAL checkpoint is what waits for the disk.
        connection.execute("PRAGMA cache_size = -16000")
        connection.execute("PRAGMA wal_autocheckpoint = 4000")
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def reading(path: Path) -> Iterator[tuple[sqlite3.Connection, Callable[[], None]]]:
    """A read-only snapshot of a memoir's file, and a check to call after reading it."""
    # With no log nobody has it open, and taking a lock would leave a log behind.
    is_open = Path(f"{path.resolve()}-wal").exists()
    try:
        if not path.exists():
            raise MemoirError("there is no such file")
        _check_file(path)
        before = path.stat()
        if not before.st_size:
            raise _not_a_memoir()
    except MemoirError as error:
        raise sqlite3.DatabaseError(str(error)) from None

    def check_unchanged() -> None:
        if not is_open and path.stat().st_mtime_ns != before.st_mtime_ns:
            raise sqlite3.DatabaseError("it was changed while it was being read")

    uri = f"{path.as_uri()}?mode=ro&immutable={not is_open:d}"
    with closing(
        sqlite3.connect(uri, TIMEOUT_SECONDS, isolation_level=None, uri=True)
    ) as connection:
        connection.execute("BEGIN")
        if connection.execute("PRAGMA user_version").fetchone()[0] == VERSION:
            yield connection, check_unchanged
            return
        # An empty name makes a temporary file.
        with closing(sqlite3.connect("", isolation_level=None)) as upgraded:
            connection.backup(upgraded)
            migrate(upgraded)
            yield upgraded, check_unchanged


def _retry_until(attempt: Callable[[], bool], cause: str) -> None:
    """Repeats a step for which SQLite doesn't always wait by itself."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not attempt():
        if time.monotonic() > deadline:
            raise MemoirError(cause)
        time.sleep(0.01)


def _enable_wal(connection: sqlite3.Connection) -> bool:
    try:
        connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


def _check_file(path: Path) -> None:
    """Refuses a foreign file without opening it for writing, which would apply its journal.

    It reads through SQLite, as closing a plain handle would drop this process's locks on the file.
    """
    if not path.parent.is_dir():
        raise MemoirError("its folder doesn't exist")
    if path.exists() and not path.is_file():
        raise MemoirError("it is not a file")
    if not path.exists() or not path.stat().st_size:
        return
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
        try:
            _version(connection)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                raise _not_a_memoir() from None
            # With no log and no locks, an intact file can look corrupt. Read its header anyway.
            connection.execute("PRAGMA writable_schema = ON")
            _version(connection)


def _not_a_memoir() -> MemoirError:
    return MemoirError("it is not an enliven memoir, and was left as it is")


def _version(connection: sqlite3.Connection) -> int:
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise _not_a_memoir()
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        cause = f"it has format {version}, and this enliven reads up to {VERSION}"
        raise MemoirError(f"{cause}. Upgrade enliven")
    return version


def migrate(connection: sqlite3.Connection) -> None:
    def current() -> int:
        is_new = not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
        return 0 if is_new else _version(connection)

    if current() == VERSION:
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for script in MIGRATIONS[(version := current()) :]:
            for statement in script.split(";"):
                connection.execute(statement)
        if version == 1:
            _upgrade_format_1(connection)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {VERSION}")


def _upgrade_format_1(connection: sqlite3.Connection) -> None:
    """Fills in what format 2 added."""
    rows = connection.execute("SELECT number, npc, player FROM scopes")
    scopes = {number: Scope(npc, player or None) for number, npc, player in rows}
    numbers = {scope: number for number, scope in scopes.items()}

    def read() -> Iterator[tuple[Scope, Record]]:
        rows = connection.execute(f"SELECT scope, {FIELDS} FROM records ORDER BY id")
        return ((scopes[row[0]], Record._make(row[1:])) for row in rows)

    try:
        found = Migration(read)
        changes = [(*it[-3:], numbers[scope], it.id) for scope, it in found.memories()]
        for scope in found.game_scopes:
            notes = connection.execute(_VISIBLE_NOTES, (numbers[scope],)).fetchall()
            connection.executemany("INSERT INTO games VALUES (?, ?, ?)", game_rows(scope, notes))
            _erase(connection, numbers[scope])
    except DAMAGE as error:
        raise damaged(error) from error
    update = "UPDATE records SET extra = ?, origin = ?, concerns = ? WHERE scope = ? AND id = ?"
    connection.executemany(update, sorted(changes, key=lambda it: it[3:]))
    connection.executemany("INSERT INTO avatars VALUES (?)", [(it,) for it in found.avatars])
    if found.scene_time is not None:
        connection.execute("UPDATE memoir SET scene_at = ?, scene_zone = ?", found.scene_time)


def _erase(connection: sqlite3.Connection, number: int) -> None:
    for table in ("records", "drops", "jumps", "verdicts", "vectors"):
        connection.execute(f"DELETE FROM {table} WHERE scope = ?", (number,))
    connection.execute("DELETE FROM scopes WHERE number = ?", (number,))


# No id is empty, so the empty text can stand for no player, and for every NPC.
_NOBODY = _EVERYONE = ""

_record = partial(tuple.__new__, Record)
_log = logging.getLogger("enliven")


class SqliteStore:
    """A `Store` in an SQLite file, or in memory."""

    def __init__(self, path: Path | None) -> None:
        self._name = printable(str(path or ":memory:"))
        self._clock: int | None = None
        with self._as_memoir_error():
            self._db = connect(path)
        self._run = self._db.execute
        try:
            self.scrub()
        except MemoirError as error:
            _log.warning("an earlier purge is still unfinished: %s", error)

    @contextmanager
    def _as_memoir_error(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, MemoirError) as error:
            raise MemoirError(f"{self._name}: {printable(str(error))}") from error

    def _one(self, query: str, *values: object) -> Any:
        row = self._run(query, values).fetchone()
        return row and row[0]

    def _each(self, statement: str, number: int, ids: Iterable[int]) -> None:
        self._db.executemany(statement, [(number, it) for it in ids])

    @contextmanager
    def transaction(self, *, write: bool, durable: bool = False) -> Iterator[None]:
        with self._as_memoir_error():
            try:
                if durable:
                    self._run("PRAGMA synchronous = FULL")
                self._run("BEGIN IMMEDIATE" if write else "BEGIN")
                yield
                if self._clock is not None:
                    self._run("UPDATE memoir SET clock = ?", (self._clock,))
                self._run("COMMIT")
            finally:
                self._clock = None
                if self._db.in_transaction:
                    self._run("ROLLBACK")
                if durable:
                    self._run("PRAGMA synchronous = NORMAL")

    def tick(self) -> int:
        self._clock = (self._clock or int(self._one("SELECT clock FROM memoir"))) + 1
        return self._clock

    def skip_to(self, time: int) -> None:
        """Moves the clock past ids that another store has given."""
        self._clock = max(self.tick(), time)

    def head(self, scope: Scope) -> ScopeHead | None:
        query = "SELECT number, changed, rewritten FROM scopes WHERE npc = ? AND player = ?"
        row = self._run(query, (scope.npc, scope.player or _NOBODY)).fetchone()
        return ScopeHead(*row) if row else None

    def heads(self, scopes: Sequence[Scope]) -> list[ScopeHead | None]:
        return list(map(self.head, scopes))

    def scopes(
        self, *, npc: str | None = None, player: str | None = None
    ) -> dict[Scope, ScopeHead]:
        where = "npc = :npc" if npc is not None else "player = :player" if player else "1"
        return self._scopes(where, npc=npc, player=player)

    def subjects(self, npc: str) -> list[str]:
        query = (
            "SELECT player FROM scopes WHERE npc = :npc AND player != ''"
            " AND (player = :npc OR player NOT IN avatars) ORDER BY changed DESC"
        )
        return [row[0] for row in self._run(query, {"npc": npc})]

    def npcs(self) -> list[str]:
        """Those that have any scope."""
        return [row[0] for row in self._run("SELECT DISTINCT npc FROM scopes")]

    def _scopes(self, where: str, **values: str | None) -> dict[Scope, ScopeHead]:
        query = f"SELECT npc, player, number, changed, rewritten FROM scopes WHERE {where}"
        return {
            Scope(row[0], row[1] or None): ScopeHead(*row[2:]) for row in self._run(query, values)
        }

    def scopes_concerning(self, player: str) -> dict[Scope, ScopeHead]:
        where = (
            "number IN (SELECT scope FROM records INDEXED BY records_concerning"
            " WHERE concerns IS NOT NULL AND instr(concerns, :json))"
        )
        return self._scopes(where, json=compact(player))

    def scopes_naming(self, id: str) -> dict[Scope, ScopeHead]:
        where = (
            "number IN (SELECT scope FROM records WHERE :id IN (speaker, key)"
            " OR instr(extra, :json) OR kind = 'told' AND instr(text, :ascii))"
        )
        return self._scopes(where, id=id, json=compact(id), ascii=json.dumps(id))

    def touch(self, scope: Scope, time: int, *, rewritten: bool = True) -> int:
        head = self.head(scope)
        if head is None:
            values = (time, scope.npc, scope.player or _NOBODY, time, time)
            self._run("INSERT INTO scopes VALUES (?, ?, ?, ?, ?)", values)
            return time
        times = (time, time if rewritten else head.rewritten, head.number)
        self._run("UPDATE scopes SET changed = ?, rewritten = ? WHERE number = ?", times)
        return head.number

    def erase(self, number: int) -> None:
        _erase(self._db, number)

    def records(self, number: int, *, after: int = 0, hidden: bool = False) -> list[Record]:
        where = "scope = ? AND id > ? AND hidden <= ?"
        query = f"SELECT {FIELDS} FROM records WHERE {where} ORDER BY id"
        return list(map(_record, self._run(query, (number, after, hidden))))

    def count(self, scope: Scope) -> int:
        query = (
            "SELECT count(*) FROM scopes CROSS JOIN records ON scope = number"
            " WHERE npc = ? AND player = ?"
            " AND hidden = 0 AND kind IN ('episode', 'fact', 'insight')"
        )
        return int(self._one(query, scope.npc, scope.player or _NOBODY))

    def find(self, number: int, kind: Kind, key: str | None = None) -> list[Record]:
        match = "key IS NOT NULL" if key is None else "key = :key"
        query = (
            f"SELECT {FIELDS} FROM records INDEXED BY records_by_key"
            f" WHERE scope = :scope AND kind = :kind AND {match} AND hidden = 0"
        )
        return list(map(_record, self._run(query, {"scope": number, "kind": kind, "key": key})))

    def todos(self, limit: int) -> list[tuple[Scope, Record]]:
        query = (
            f"SELECT npc, player, {FIELDS} FROM records INDEXED BY records_todo"
            " CROSS JOIN scopes ON number = scope"
            " WHERE kind = 'todo' AND hidden = 0 ORDER BY id LIMIT ?"
        )
        rows = self._run(query, (limit,))
        return [(Scope(row[0], row[1] or None), _record(row[2:])) for row in rows]

    def append(self, scope: Scope, record: Record) -> None:
        self.add(self.touch(scope, record.id, rewritten=False), record)

    def add(self, number: int, record: Record) -> None:
        marks = ", ?" * len(record)
        query = f"INSERT INTO records (hidden, scope, {FIELDS}) VALUES (0, ?{marks})"
        self._run(query, (number, *record))

    def delete(self, number: int, ids: Collection[int]) -> None:
        for table in ("records", "drops", "vectors"):
            self._each(f"DELETE FROM {table} WHERE scope = ? AND id = ?", number, ids)

    def redact(self, number: int, id: int, text: str) -> None:
        self._run("UPDATE records SET text = ? WHERE scope = ? AND id = ?", (text, number, id))

    def hide(self, number: int, ids: Collection[int], *, hidden: bool = True) -> None:
        self._each(
            f"UPDATE records SET hidden = {hidden:d} WHERE scope = ? AND id = ?", number, ids
        )

    def history(self, number: int) -> History:
        hidden = "SELECT id FROM records INDEXED BY records_hidden WHERE scope = ? AND hidden = 1"
        jumps = "SELECT time, target FROM jumps WHERE scope = ? ORDER BY time"
        drops: dict[int, list[int]] = {}
        for id, when in self._run("SELECT id, time FROM drops WHERE scope = ?", (number,)):
            drops.setdefault(id, []).append(when)
        return History(
            [row[0] for row in self._run(hidden, (number,))],
            drops,
            self._run(jumps, (number,)).fetchall(),
        )

    def note_drops(self, number: int, ids: Collection[int], time: int) -> None:
        rows = [(number, it, time) for it in ids]
        self._db.executemany("INSERT INTO drops VALUES (?, ?, ?)", rows)

    def note_jump(self, number: int, time: int, to: int) -> None:
        self._run("INSERT INTO jumps VALUES (?, ?, ?)", (number, time, to))

    def cut_history(self, number: int, after: int) -> None:
        for table in ("drops", "jumps"):
            self._run(f"DELETE FROM {table} WHERE scope = ? AND time > ?", (number, after))

    def add_checkpoint(self, name: str, time: int, npcs: Collection[str] | None) -> None:
        rows = [(npc, time, name) for npc in ([_EVERYONE] if npcs is None else npcs)]
        self._db.executemany("INSERT INTO checkpoints VALUES (?, ?, ?)", rows)

    def checkpoint(self, name: str) -> tuple[int, list[str] | None] | None:
        rows = self._run("SELECT time, npc FROM checkpoints WHERE name = ?", (name,)).fetchall()
        npcs = [npc for _, npc in rows]
        return (rows[0][0], None if npcs == [_EVERYONE] else npcs) if rows else None

    def checkpoints(self, npc: str | None = None) -> dict[str, int]:
        where = "1" if npc is None else "npc IN (:npc, '')"
        query = f"SELECT name, time FROM checkpoints WHERE {where} ORDER BY time"
        return dict(self._run(query, {"npc": npc}))

    def last_checkpoint(self, npc: str) -> int:
        query = "SELECT max(time) FROM checkpoints WHERE npc = ?"
        return max(self._one(query, it) or 0 for it in (npc, _EVERYONE))

    def delete_checkpoint(self, name: str) -> None:
        self._run("DELETE FROM checkpoints WHERE name = ?", (name,))

    def rename_in_checkpoints(self, npc: str, name: str) -> None:
        self._run("UPDATE checkpoints SET npc = ? WHERE npc = ?", (name, npc))

    def is_avatar(self, npc: str) -> bool:
        return bool(self._one("SELECT 1 FROM avatars WHERE npc = ?", npc))

    def set_avatar(self, npc: str, *, is_avatar: bool) -> None:
        add, remove = (
            "INSERT OR IGNORE INTO avatars VALUES (?)",
            "DELETE FROM avatars WHERE npc = ?",
        )
        self._run(add if is_avatar else remove, (npc,))

    def game_values(self, game: str) -> dict[str, str]:
        return dict(self._run("SELECT key, value FROM games WHERE game = ?", (game,)))

    def set_game_value(self, game: str, key: str, value: str) -> None:
        query = "INSERT INTO games VALUES (?, ?, ?) ON CONFLICT (game, key) DO UPDATE SET value = ?"
        self._run(query, (game, key, value, value))

    def delete_game(self, game: str) -> None:
        self._run("DELETE FROM games WHERE game = ?", (game,))

    def delete_from_rosters(self, npc: str) -> None:
        self._run("DELETE FROM games WHERE key = ? AND instr(game, ?) = 1", (npc, ROSTER))

    def salt(self) -> bytes | None:
        salt: bytes | None = self._one("SELECT salt FROM memoir")
        return salt

    def add_purge(self, purge: Purge, salt: bytes) -> None:
        self._run("UPDATE memoir SET salt = ?", (salt,))
        self._run("INSERT INTO purges VALUES (?, ?, ?)", purge)

    def purges(self, after: int) -> list[Purge]:
        query = "SELECT time, player, npc FROM purges WHERE time > ? ORDER BY time"
        return list(map(Purge._make, self._run(query, (after,))))

    def scene_time(self) -> tuple[int, int | None] | None:
        at, offset = self._run("SELECT scene_at, scene_zone FROM memoir").fetchone()
        return None if at is None else (at, offset)

    def raise_scene_time(self, at: int, offset: int | None) -> None:
        query = "UPDATE memoir SET scene_at = ?, scene_zone = ? WHERE coalesce(scene_at < ?, 1)"
        self._run(query, (at, offset, at))

    def verdict(self, number: int, question: bytes) -> str | None:
        query = "SELECT verdict FROM verdicts WHERE scope = ? AND question = ?"
        verdict: str | None = self._one(query, number, question)
        return verdict

    def add_verdict(self, number: int, question: bytes, verdict: str, *, keep: int) -> None:
        row = (number, question, self.tick(), verdict)
        self._run("INSERT INTO verdicts VALUES (?, ?, ?, ?)", row)
        query = "SELECT time FROM verdicts WHERE scope = ? ORDER BY time DESC LIMIT 1 OFFSET ?"
        if time := self._one(query, number, keep):
            self._run("DELETE FROM verdicts WHERE scope = ? AND time <= ?", (number, time))

    def delete_verdicts(self, number: int) -> None:
        self._run("DELETE FROM verdicts WHERE scope = ?", (number,))

    def vectors(self, number: int, embedder: str, ids: Iterable[int]) -> dict[int, bytes]:
        query = "SELECT vector FROM vectors WHERE scope = ? AND id = ? AND embedder = ?"
        return {it: vector for it in ids if (vector := self._one(query, number, it, embedder))}

    def add_vectors(self, number: int, embedder: str, vectors: Mapping[int, bytes]) -> None:
        rows = [(number, it, embedder, vector) for it, vector in vectors.items()]
        self._db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)

    def mark_scrub_due(self) -> None:
        self._run("UPDATE memoir SET scrub_due = ?", (self.tick(),))

    def scrub(self) -> None:
        with self._as_memoir_error():
            if not (due := self._one("SELECT scrub_due FROM memoir")):
                return
            # Even with secure_delete, pages that were split keep scraps of text. Only this is sure.
            self._run("VACUUM")
            _retry_until(
                lambda: not self._one("PRAGMA wal_checkpoint(TRUNCATE)"),
                "the memories are gone, but another reader keeps their traces in the file."
                " Close it, and purge again",
            )
            self._run("UPDATE memoir SET scrub_due = 0 WHERE scrub_due = ?", (due,))

    def dump(self) -> bytes:
        with self._as_memoir_error():
            return self._db.serialize()

    def load(self, dump: bytes) -> None:
        with self._as_memoir_error(), closing(sqlite3.connect(":memory:")) as source:
            # By way of a copy, since a database that is deserialized can't grow past 1 GB.
            source.deserialize(dump)
            source.backup(self._db)
            migrate(self._db)

    def close(self) -> None:
        with self._as_memoir_error():
            self._db.close()
