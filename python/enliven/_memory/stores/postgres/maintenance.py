"""Long jobs outside the pool: scrubbing after a purge, and copying an SQLite file in."""

import sqlite3
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psycopg

from enliven._memory.stores.location import Address
from enliven._memory.stores.postgres import connection as connections
from enliven._memory.stores.postgres.connection import (
    Connection,
    as_memoir_error,
    cause_of,
    connect,
    is_disconnect,
)
from enliven._memory.stores.postgres.schema import in_schema, migrate, vector_text
from enliven._memory.stores.sqlite import reading
from enliven._memory.stores.store import MemoirError
from enliven._util.text import printable

_LONGEST_REWRITE = 24 * 3600.0
_SCRUBBING = int.from_bytes(b"enlv")

# A rewrite keeps the rows that an older snapshot may want. $1 is the purge's transaction.
_HAS_OLDER_SNAPSHOT = """
    SELECT EXISTS (
        SELECT FROM pg_stat_activity
        WHERE pid <> pg_backend_pid() AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
            AND (age(backend_xid) >= age($1::xid) OR age(backend_xmin) >= age($1::xid)
                AND coalesce(datname = current_database(), true))
        UNION ALL SELECT FROM pg_replication_slots WHERE age(xmin) >= age($1::xid)
        UNION ALL SELECT FROM pg_prepared_xacts WHERE age(transaction) >= age($1::xid))
"""
_FILE = "SELECT pg_relation_filenode(to_regclass($1))"


def scrub_error(cause: str) -> MemoirError:
    return MemoirError(f"the memories are gone, but their traces are still in the files: {cause}")


def scrub(connection: Connection, schema: str, *, wait: bool) -> None:
    """Rewrites the tables if a purge requires it, since deleted rows stay in their files.

    Close the connection afterwards: that releases the lock for the next scrub.
    """
    due = in_schema("SELECT scrub_due, xmin::text FROM enliven.memoir WHERE scrub_due > 0", schema)
    turn = f"SELECT pg_try_advisory_lock({_SCRUBBING}, {zlib.crc32(schema.encode()) >> 1})"
    seconds = connections.TIMEOUT_SECONDS if wait else 0
    try:
        # Not by waiting in the server, which would hold a snapshot that the other must outwait.
        if not _poll_until(seconds, lambda: not connection.one(due) or connection.one(turn)):
            if wait:
                raise scrub_error("another purge is still rewriting them. Purge again")
            return
        for when, purge in connection.execute(due).fetchall():
            if not _poll_until(seconds, partial(_has_no_older_snapshot, connection, purge)):
                raise scrub_error("another reader keeps them there. Close it, and purge again")
            _rewrite(connection, schema)
            done = "UPDATE enliven.memoir SET scrub_due = 0 WHERE scrub_due = $1"
            connection.execute(in_schema(done, schema), [when])
    except psycopg.Error as error:
        raise scrub_error(f"{cause_of(error)}. Purge again") from error


def _has_no_older_snapshot(connection: Connection, purge: str) -> bool:
    return not connection.one(_HAS_OLDER_SNAPSHOT, purge)


def _poll_until(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def _rewrite(connection: Connection, schema: str) -> None:
    connection.timeout_seconds = _LONGEST_REWRITE
    for name in ("scopes", "records", "verdicts", "vectors", "checkpoints", "avatars", "games"):
        if before := connection.one(_FILE, table := in_schema(f"enliven.{name}", schema)):
            connection.execute(f"VACUUM FULL {table}")
            # For anyone but its owner, that is only a warning.
            if connection.one(_FILE, table) == before:
                raise scrub_error(
                    "only the tables' owner can rewrite them. Purge again as that role"
                )


_COLUMNS = {
    "scopes": "number npc player changed rewritten",
    "records": "scope id hidden kind key owner at zone importance pinned speaker text reply extra"
    " origin concerns",
    "drops": "scope id time",
    "jumps": "scope time target",
    "checkpoints": "npc time name",
    "verdicts": "scope question time verdict",
    "avatars": "npc",
    "games": "game key value",
    "purges": "time player npc",
    "vectors": "scope id embedder vector",
}
_TEXTS = {
    "npc",
    "player",
    "key",
    "speaker",
    "text",
    "reply",
    "extra",
    "concerns",
    "name",
    "verdict",
    "embedder",
    "game",
    "value",
}
_COUNTS = {
    "npcs": "SELECT count(DISTINCT npc) FROM scopes WHERE npc != ''",
    "memories": "SELECT count(*) FROM records"
    " WHERE kind IN ('episode', 'fact', 'insight') AND hidden = 0",
    "records": "SELECT count(*) FROM records",
    "checkpoints": "SELECT count(DISTINCT name) FROM checkpoints",
    "verdicts": "SELECT count(*) FROM verdicts",
    "vectors": "SELECT count(*) FROM vectors",
}
# Even one that has forgotten everything won't do: a process may have cached it under the same ids.
_IS_USED = """
    SELECT EXISTS (SELECT FROM enliven.claims UNION ALL SELECT FROM enliven.scopes
        UNION ALL SELECT FROM enliven.checkpoints)
"""
_LONGEST_STEP = 3600.0


def copy(path: Path, address: Address) -> dict[str, int]:
    """Copies a memoir's file in one transaction, keeping every id. Returns counts by kind."""
    try:
        with reading(path) as (source, check_unchanged):
            counts = {name: source.execute(it).fetchone()[0] for name, it in _COUNTS.items()}
            with as_memoir_error(address), connect(address) as connection:
                connection.timeout_seconds = _LONGEST_STEP
                connection.execute("BEGIN")
                connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                try:
                    _fill(connection, address.schema, source, with_vectors=counts["vectors"] > 0)
                except (TypeError, ValueError) as error:
                    raise sqlite3.DatabaseError(f"it is damaged: {error}") from error
                check_unchanged()
                _commit(connection)
    except (sqlite3.Error, OSError) as error:
        raise MemoirError(printable(f"{path}: {error}")) from error
    return counts


def _fill(
    connection: Connection, schema: str, source: sqlite3.Connection, *, with_vectors: bool
) -> None:
    migrate(connection, schema, with_vectors=with_vectors)
    connection.execute(in_schema("LOCK enliven.memoir IN EXCLUSIVE MODE", schema))
    if connection.one(in_schema(_IS_USED, schema)):
        raise MemoirError("it is not empty: a memoir has written there. Name another ?schema=")
    for table in (it for it in _COLUMNS if with_vectors or it != "vectors"):
        columns = _COLUMNS[table].split()
        wanted = (f"CAST({it} AS BLOB)" if it in _TEXTS else it for it in columns)
        command = in_schema(f"COPY enliven.{table} ({', '.join(columns)}) FROM STDIN", schema)
        with connection.cursor().copy(command) as stream:
            for row in source.execute(f"SELECT {', '.join(wanted)} FROM {table}"):
                stream.write_row((*row[:-1], vector_text(row[-1])) if table == "vectors" else row)
    query = "SELECT CAST(clock AS INTEGER), salt, scene_at, scene_zone FROM memoir"
    [(clock, salt, *scene_time)] = source.execute(query)
    connection.execute(in_schema("UPDATE enliven.memoir SET salt = $1", schema), [salt])
    if scene_time[0] is not None:
        add = "INSERT INTO enliven.scene_times VALUES (0, $1, $2)"
        connection.execute(in_schema(add, schema), scene_time)
    # Unlike setval, this is undone with the rest.
    connection.execute(in_schema(f"ALTER SEQUENCE enliven.clock RESTART {clock + 1}", schema))
    connection.execute(in_schema("INSERT INTO enliven.claims VALUES (0, 0)", schema))


def _commit(connection: Connection) -> None:
    try:
        connection.commit()
    except psycopg.Error as error:
        if not is_disconnect(error):
            raise
        fix = "Copy again: if it is refused as not empty, the first copy is whole"
        raise MemoirError(f"the commit had no answer: {cause_of(error)}. {fix}") from error
