"""The store's calls as SQL. A transaction remembers its heads, and answers from its own changes."""

import json
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import psycopg

from enliven._memory.stores.location import Address
from enliven._memory.stores.postgres.connection import (
    Row,
    Statement,
    Value,
    as_memoir_error,
    cause_of,
    connect,
)
from enliven._memory.stores.postgres.maintenance import scrub, scrub_error
from enliven._memory.stores.postgres.schema import (
    ERASE_SCOPE,
    migrate,
    record_of,
    scope_of,
    vector_text,
)
from enliven._memory.stores.postgres.transaction import Transaction, TransactionRunner
from enliven._memory.stores.store import (
    FIELDS,
    MEMORIES,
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

_MOST_BYTES = 2**20
_RECORD_BYTES = 200

# Rows travel as JSON parameters, with text in hex. A scope's new records are under their last id.
_ADD = """
    WITH touched AS (
        INSERT INTO enliven.scopes
        SELECT (it->2)::bigint, decode(it->>0, 'hex'), decode(it->>1, 'hex'),
            (it->3)::bigint, (it->2)::bigint
        FROM jsonb_array_elements($1::jsonb) it
        ON CONFLICT (sha256(npc), sha256(player)) DO UPDATE SET changed = excluded.changed
        RETURNING number, changed)
    INSERT INTO enliven.records (
        scope, hidden, id, kind, at, zone, importance, pinned, owner,
        text, reply, speaker, key, extra, concerns, origin)
    SELECT number, false, (it->0)::bigint, it->>1, (it->2)::bigint, (it->>3)::bigint,
        (it->>4)::float8, (it->>5)::boolean, (it->>6)::bigint,
        decode(it->>7, 'hex'), decode(it->>8, 'hex'), decode(it->>9, 'hex'),
        decode(it->>10, 'hex'), decode(it->>11, 'hex'), decode(it->>12, 'hex'), it->>13
    FROM touched, jsonb_array_elements($2::jsonb->changed::text) it
"""
_ROWS = "jsonb_array_elements($1::jsonb) it"
_SAME_RECORD = "scope = (it->0)::bigint AND id = (it->1)::bigint"
_REWRITE = f"""
    UPDATE enliven.scopes
    SET changed = greatest(changed, (it->1)::bigint), rewritten = (it->1)::bigint
    FROM {_ROWS} WHERE number = (it->0)::bigint
"""
_HIDE = f"UPDATE enliven.records SET hidden = (it->2)::boolean FROM {_ROWS} WHERE {_SAME_RECORD}"
_DROP = f"""
    INSERT INTO enliven.drops SELECT (it->0)::bigint, (it->1)::bigint, (it->2)::bigint FROM {_ROWS}
"""
_DELETE = f"""
    WITH drops AS (DELETE FROM enliven.drops USING {_ROWS} WHERE {_SAME_RECORD})
    DELETE FROM enliven.records USING {_ROWS} WHERE {_SAME_RECORD}
"""


def _hex(text: str | None) -> str | None:
    return None if text is None else text.encode().hex()


class Changes:
    """A transaction's changes to records, batched so that any number take a few statements.

    A record that is added here must be sent before it is hidden or deleted.
    """

    def __init__(self) -> None:
        self.added: dict[Scope, list[Record]] = {}
        self.altered: set[int] = set()
        """The numbers of the scopes that have any change but additions."""
        self._rewritten: dict[int, int] = {}
        self._hidden: dict[tuple[int, int], bool] = {}
        self._dropped: list[tuple[int, int, int]] = []
        self._deleted: list[tuple[int, int]] = []
        self._size = 0

    @property
    def is_large(self) -> bool:
        return self._size > _MOST_BYTES

    def add(self, scope: Scope, record: Record) -> None:
        self.added.setdefault(scope, []).append(record)
        self._size += _RECORD_BYTES + len(record.text) + len(record.reply or record.extra or "")

    def rewrite(self, number: int, time: int) -> None:
        self.altered.add(number)
        self._rewritten[number] = time

    def hide(self, number: int, ids: Iterable[int], hidden: bool) -> None:
        self.altered.add(number)
        self._hidden |= {(number, it): hidden for it in ids}

    def drop(self, number: int, ids: Iterable[int], time: int) -> None:
        self.altered.add(number)
        self._dropped += [(number, it, time) for it in ids]

    def delete(self, number: int, ids: Iterable[int]) -> None:
        self.altered.add(number)
        self._deleted += [(number, it) for it in ids]

    def statements(self) -> Iterator[Statement]:
        if self.added:
            scopes = [
                (_hex(npc), _hex(player or ""), records[0].id, records[-1].id)
                for (npc, player), records in self.added.items()
            ]
            by_last = {records[-1].id: list(map(_row, records)) for records in self.added.values()}
            yield _ADD, [compact(scopes), compact(by_last)]
        for query, rows in [
            (_REWRITE, list(self._rewritten.items())),
            (_HIDE, [(*key, hidden) for key, hidden in self._hidden.items()]),
            (_DROP, self._dropped),
            (_DELETE, self._deleted),
        ]:
            if rows:
                yield query, [compact(rows)]


def _row(it: Record) -> tuple[object, ...]:
    texts = map(_hex, (it.text, it.reply, it.speaker, it.key, it.extra, it.concerns))
    return it.id, it.kind, it.at, it.offset, it.importance, it.pinned, it.owner, *texts, it.origin


_RECORDS = f"SELECT {FIELDS} FROM enliven.records WHERE scope = $1"
_SCOPES = "SELECT npc, player, number, changed, rewritten FROM enliven.scopes"
_OF_NPC = "sha256(npc) = sha256($1)"
_COVERING = "sha256(npc) IN (sha256($1), sha256(''))"
# Each writer has a row to itself, so that scenes in different processes don't take turns.
_RAISE_SCENE_TIME = """
    INSERT INTO enliven.scene_times AS it VALUES ($1, $2, $3)
    ON CONFLICT (writer) DO UPDATE SET at = $2, zone = excluded.zone WHERE it.at < $2
"""
_SWEEP_SCENE_TIMES = """
    DELETE FROM enliven.scene_times WHERE writer IN (
        SELECT writer FROM enliven.scene_times WHERE at < $1 FOR UPDATE SKIP LOCKED)
"""

_log = logging.getLogger("enliven")


def _names(scope: Scope) -> tuple[bytes, bytes]:
    return scope.npc.encode(), (scope.player or "").encode()


class PostgresStore:
    """A `Store` in a PostgreSQL schema."""

    def __init__(self, address: Address, *, with_vectors: bool) -> None:
        self._address = address
        with as_memoir_error(address), connect(address) as connection:
            migrate(connection, address.schema, with_vectors=with_vectors)
            try:
                scrub(connection, address.schema, wait=False)
            except MemoirError as error:
                _log.warning("an earlier purge is still unfinished: %s: %s", address.name, error)
        self._runner = TransactionRunner(address)
        self._transaction: Transaction
        self._changes = Changes()
        self._heads: dict[Scope, ScopeHead | None] = {}
        """With the changes so far, sent or not."""
        self._sent: dict[int, tuple[Scope, int]] = {}
        """Each known scope by its number, with a time after which the server has no record."""
        self._counts: dict[Scope, int] = {}
        self._has_swept = False

    @contextmanager
    def transaction(self, *, write: bool, durable: bool = False) -> Iterator[None]:
        try:
            with self._runner.transaction(write=write) as self._transaction:
                yield
                self._flush()
        finally:
            self._changes, self._heads, self._sent, self._counts = Changes(), {}, {}, {}

    def _flush(self) -> None:
        """From here on, what the server answers has the changes so far."""
        changes, self._changes = self._changes, Changes()
        for query, values in changes.statements():
            self._transaction.write(query, *values)
        for scope, records in changes.added.items():
            self._counts.pop(scope, None)
            if head := self._heads.get(scope):
                self._sent[head.number] = scope, records[-1].id

    def _read(self, query: str, *values: Value) -> list[Row]:
        self._flush()
        return self._transaction.read(query, *values)

    def _write(self, query: str, *values: Value) -> None:
        self._flush()
        self._transaction.write(query, *values)

    def _unsent(self, number: int) -> list[Record]:
        return self._changes.added.get(self._sent[number][0], [])

    def _stored(self, query: str, number: int, after: int, *values: Value) -> list[Record]:
        """Together with `_unsent` afterwards, it is all that the scope has."""
        if self._sent[number][1] <= after:
            return []
        if number in self._changes.altered:
            self._flush()
        return list(map(record_of, self._transaction.read(query, number, *values)))

    def _altering(self, number: int, ids: Collection[int]) -> Changes:
        if (unsent := self._unsent(number)) and max(ids) >= unsent[0].id:
            self._flush()
        self._counts.pop(self._sent[number][0], None)
        return self._changes

    def _learn(self, scope: Scope, head: ScopeHead | None) -> None:
        """Takes a head as the server has it."""
        stored = head.changed if head else 0
        if unsent := self._changes.added.get(scope):
            head = (head or ScopeHead(*[unsent[0].id] * 3))._replace(changed=unsent[-1].id)
        self._heads[scope] = head
        if head is not None:
            self._sent[head.number] = scope, stored

    def tick(self) -> int:
        return self._transaction.tick()

    def head(self, scope: Scope) -> ScopeHead | None:
        return self.heads([scope])[0]

    def heads(self, scopes: Sequence[Scope]) -> list[ScopeHead | None]:
        for scope in reversed(scopes):
            self._transaction.use_npc(scope.npc)
            if scope not in self._heads:
                # What is about no player is nearly always wanted too.
                query = f"{_SCOPES} WHERE {_OF_NPC} AND sha256(player) IN (sha256($2), sha256(''))"
                rows = self._transaction.read_first(query, *_names(scope))
                found = {scope_of(row): ScopeHead(*row[2:]) for row in rows}
                for it in {scope, Scope(scope.npc, None)} - self._heads.keys():
                    self._learn(it, found.get(it))
        return [self._heads[it] for it in scopes]

    def scopes(
        self, *, npc: str | None = None, player: str | None = None
    ) -> dict[Scope, ScopeHead]:
        if npc is not None:
            self._transaction.use_npc(npc)
            return self._scopes(_OF_NPC, npc.encode())
        self._transaction.use_all_npcs()
        if player is not None:
            return self._scopes("sha256(player) = sha256($1)", player.encode())
        return self._scopes("true")

    def subjects(self, npc: str) -> list[str]:
        self._transaction.use_npc(npc)
        marks = "SELECT FROM enliven.avatars mark WHERE sha256(mark.npc) = sha256(player)"
        found = self._scopes(f"{_OF_NPC} AND (player = $1 OR NOT EXISTS ({marks}))", npc.encode())
        return [it.player for it in sorted(found, key=lambda it: -found[it].changed) if it.player]

    def scopes_concerning(self, player: str) -> dict[Scope, ScopeHead]:
        self._transaction.use_all_npcs()
        where = (
            "number IN (SELECT scope FROM enliven.records"
            " WHERE concerns IS NOT NULL AND position($1 IN concerns) > 0)"
        )
        return self._scopes(where, compact(player).encode())

    def scopes_naming(self, id: str) -> dict[Scope, ScopeHead]:
        self._transaction.use_all_npcs()
        where = (
            "number IN (SELECT scope FROM enliven.records WHERE $1 IN (speaker, key)"
            " OR position($2 IN extra) > 0 OR kind = 'told' AND position($3 IN text) > 0)"
        )
        return self._scopes(where, id.encode(), compact(id).encode(), json.dumps(id).encode())

    def _scopes(self, where: str, *values: Value) -> dict[Scope, ScopeHead]:
        rows = self._read(f"{_SCOPES} WHERE {where}", *values)
        found = {scope_of(row): ScopeHead(*row[2:]) for row in sorted(rows)}
        for scope, head in found.items():
            self._learn(scope, head)
        return found

    def touch(self, scope: Scope, time: int) -> int:
        head = self.head(scope)
        assert head is not None
        self._heads[scope] = ScopeHead(head.number, time, time)
        self._changes.rewrite(head.number, time)
        return head.number

    def erase(self, number: int) -> None:
        self._write(ERASE_SCOPE, number)
        scope, _ = self._sent.pop(number)
        self._heads[scope] = None
        self._counts.pop(scope, None)

    def records(self, number: int, *, after: int = 0, hidden: bool = False) -> list[Record]:
        query = f"{_RECORDS} AND id > $2 AND hidden <= $3 ORDER BY id"
        stored = self._stored(query, number, after, after, hidden)
        return stored + [it for it in self._unsent(number) if it.id > after]

    def count(self, scope: Scope) -> int:
        self._transaction.use_npc(scope.npc)
        if scope not in self._counts:
            if (head := self._heads.get(scope)) and head.number in self._changes.altered:
                self._flush()
            query = (
                "SELECT count(*) FROM enliven.records WHERE scope = ("
                f"SELECT number FROM enliven.scopes WHERE {_OF_NPC} AND sha256(player) = sha256($2)"
                ") AND NOT hidden AND kind IN ('episode', 'fact', 'insight')"
            )
            self._counts[scope] = self._transaction.read(query, *_names(scope))[0][0]
        unsent = self._changes.added.get(scope, ())
        return self._counts[scope] + sum(it.kind in MEMORIES for it in unsent)

    def find(self, number: int, kind: Kind, key: str | None = None) -> list[Record]:
        query = f"{_RECORDS} AND kind = $2 AND key IS NOT NULL AND NOT hidden"
        if key is None:
            stored = self._stored(query, number, 0, kind)
        else:
            query += " AND sha256(key) = sha256($3)"
            stored = self._stored(query, number, 0, kind, key.encode())
        unsent = (it for it in self._unsent(number) if it.kind == kind and key in (None, it.key))
        return sorted([*stored, *unsent], key=lambda it: (it.key, it.id))

    def todos(self, limit: int) -> list[tuple[Scope, Record]]:
        self._transaction.use_all_npcs()
        query = (
            f"SELECT npc, player, {FIELDS} FROM enliven.records JOIN enliven.scopes"
            " ON number = scope WHERE kind = 'todo' AND NOT hidden ORDER BY id LIMIT $1"
        )
        return [(scope_of(row), record_of(row[2:])) for row in self._read(query, limit)]

    def append(self, scope: Scope, record: Record) -> None:
        self._transaction.use_npc(scope.npc)
        self._changes.add(scope, record)
        if head := self._heads.get(scope):
            self._heads[scope] = head._replace(changed=record.id)
        elif scope in self._heads:
            self._learn(scope, None)
        if self._changes.is_large:
            self._flush()
            self._transaction.send()

    def delete(self, number: int, ids: Collection[int]) -> None:
        if ids:
            self._altering(number, ids).delete(number, ids)

    def redact(self, number: int, id: int, text: str) -> None:
        query = "UPDATE enliven.records SET text = $3 WHERE scope = $1 AND id = $2"
        self._write(query, number, id, text.encode())

    def hide(self, number: int, ids: Collection[int], *, hidden: bool = True) -> None:
        if ids:
            self._altering(number, ids).hide(number, ids, hidden)

    def history(self, number: int) -> History:
        query = (
            "SELECT array(SELECT id FROM enliven.records WHERE scope = $1 AND hidden ORDER BY id),"
            " array(SELECT array[id, time] FROM enliven.drops WHERE scope = $1),"
            " array(SELECT array[time, target] FROM enliven.jumps WHERE scope = $1 ORDER BY time)"
        )
        [(hidden, dropped, jumps)] = self._read(query, number)
        drops: dict[int, list[int]] = {}
        for id, time in dropped:
            drops.setdefault(id, []).append(time)
        return History(hidden, drops, list(map(tuple, jumps)))

    def note_drops(self, number: int, ids: Collection[int], time: int) -> None:
        self._changes.drop(number, ids, time)

    def note_jump(self, number: int, time: int, to: int) -> None:
        self._write("INSERT INTO enliven.jumps VALUES ($1, $2, $3)", number, time, to)

    def cut_history(self, number: int, after: int) -> None:
        drops, jumps = (
            f"DELETE FROM enliven.{it} WHERE scope = $1 AND time > $2" for it in ("drops", "jumps")
        )
        self._write(f"WITH drops AS ({drops}) {jumps}", number, after)

    def add_checkpoint(self, name: str, time: int, npcs: Collection[str] | None) -> None:
        self._transaction.change_checkpoints()
        covered = [b""] if npcs is None else [it.encode() for it in npcs]
        query = "INSERT INTO enliven.checkpoints SELECT unnest($1::bytea[]), $2, $3"
        self._write(query, covered, time, name.encode())

    def checkpoint(self, name: str) -> tuple[int, list[str] | None] | None:
        self._transaction.use_all_npcs()
        query = "SELECT time, npc FROM enliven.checkpoints WHERE name = $1 ORDER BY npc"
        rows = self._read(query, name.encode())
        npcs = [npc.decode() for _, npc in rows]
        return (rows[0][0], None if npcs == [""] else npcs) if rows else None

    def checkpoints(self, npc: str | None = None) -> dict[str, int]:
        query = "SELECT DISTINCT name, time FROM enliven.checkpoints"
        if npc is not None:
            rows = self._read(f"{query} WHERE {_COVERING} ORDER BY time", npc.encode())
        else:
            rows = self._read(f"{query} ORDER BY time")
        return {name.decode(): time for name, time in rows}

    def last_checkpoint(self, npc: str) -> int:
        if (time := self._transaction.common_checkpoint()) is not None:
            return time
        latest = "SELECT max(time) FROM enliven.checkpoints WHERE sha256(npc) ="
        query = f"SELECT greatest(({latest} sha256($1)), ({latest} sha256('')), 0)"
        return int(self._transaction.read(query, npc.encode())[0][0])

    def delete_checkpoint(self, name: str) -> None:
        self._transaction.change_checkpoints()
        self._write("DELETE FROM enliven.checkpoints WHERE name = $1", name.encode())

    def rename_in_checkpoints(self, npc: str, name: str) -> None:
        self._transaction.change_checkpoints()
        query = f"UPDATE enliven.checkpoints SET npc = $2 WHERE {_OF_NPC}"
        self._write(query, npc.encode(), name.encode())

    def is_avatar(self, npc: str) -> bool:
        self._transaction.use_npc(npc)
        return bool(self._read(f"SELECT 1 FROM enliven.avatars WHERE {_OF_NPC}", npc.encode()))

    def set_avatar(self, npc: str, *, is_avatar: bool) -> None:
        self._transaction.use_npc(npc)
        add = "INSERT INTO enliven.avatars VALUES ($1) ON CONFLICT DO NOTHING"
        remove = f"DELETE FROM enliven.avatars WHERE {_OF_NPC}"
        self._transaction.write(add if is_avatar else remove, npc.encode())

    def game_values(self, game: str) -> dict[str, str]:
        # A game is claimed as an NPC is, so that two of its processes can't both commit.
        self._transaction.use_npc(game)
        query = "SELECT key, value FROM enliven.games WHERE game = $1"
        rows = self._transaction.read(query, game.encode())
        return {key.decode(): value.decode() for key, value in rows}

    def set_game_value(self, game: str, key: str, value: str) -> None:
        self._transaction.use_npc(game)
        query = (
            "INSERT INTO enliven.games VALUES ($1, $2, $3)"
            " ON CONFLICT (game, sha256(key)) DO UPDATE SET value = excluded.value"
        )
        self._transaction.write(query, game.encode(), key.encode(), value.encode())

    def delete_game(self, game: str) -> None:
        self._transaction.use_npc(game)
        self._transaction.write("DELETE FROM enliven.games WHERE game = $1", game.encode())

    def delete_from_rosters(self, npc: str) -> None:
        self._transaction.use_all_npcs()
        query = "DELETE FROM enliven.games WHERE key = $1 AND position($2 IN game) = 1"
        self._transaction.write(query, npc.encode(), ROSTER.encode())

    def salt(self) -> bytes | None:
        salt: bytes | None = self._read("SELECT salt FROM enliven.memoir")[0][0]
        return salt

    def add_purge(self, purge: Purge, salt: bytes) -> None:
        self._transaction.use_all_npcs()
        self._write("UPDATE enliven.memoir SET salt = $1", salt)
        self._write("INSERT INTO enliven.purges VALUES ($1, $2, $3)", *purge)

    def purges(self, after: int) -> list[Purge]:
        query = "SELECT time, player, npc FROM enliven.purges WHERE time > $1 ORDER BY time"
        return list(map(Purge._make, self._read(query, after)))

    def scene_time(self) -> tuple[int, int | None] | None:
        query = "SELECT at, zone FROM enliven.scene_times ORDER BY at DESC LIMIT 1"
        return next(((at, offset) for at, offset in self._read(query)), None)

    def raise_scene_time(self, at: int, offset: int | None) -> None:
        transaction = self._transaction
        assert transaction.receipt is not None
        if not self._has_swept:
            self._has_swept = True
            transaction.write(_SWEEP_SCENE_TIMES, at)
        transaction.write(_RAISE_SCENE_TIME, transaction.receipt[0], at, offset)

    def verdict(self, number: int, question: bytes) -> str | None:
        query = "SELECT verdict FROM enliven.verdicts WHERE scope = $1 AND question = $2"
        return next((row[0].decode() for row in self._read(query, number, question)), None)

    def add_verdict(self, number: int, question: bytes, verdict: str, *, keep: int) -> None:
        row = number, question, self.tick(), verdict.encode()
        self._write("INSERT INTO enliven.verdicts VALUES ($1, $2, $3, $4)", *row)
        query = (
            "DELETE FROM enliven.verdicts WHERE scope = $1 AND time <= (SELECT time"
            " FROM enliven.verdicts WHERE scope = $1 ORDER BY time DESC LIMIT 1 OFFSET $2)"
        )
        self._write(query, number, keep)

    def delete_verdicts(self, number: int) -> None:
        self._write("DELETE FROM enliven.verdicts WHERE scope = $1", number)

    def vectors(self, number: int, embedder: str, ids: Iterable[int]) -> dict[int, bytes]:
        if not (wanted := list(ids)):
            return {}
        query = (
            "SELECT id, array_send(vector::real[]) FROM enliven.vectors"
            " WHERE scope = $1 AND id = ANY($2::bigint[]) AND embedder = $3"
        )
        rows = self._read(query, number, wanted, embedder.encode())
        # An array has five words of header, and then a length before each number.
        return {id: np.frombuffer(it, ">f4")[6::2].astype("<f4").tobytes() for id, it in rows}

    def add_vectors(self, number: int, embedder: str, vectors: Mapping[int, bytes]) -> None:
        query = (
            "INSERT INTO enliven.vectors VALUES ($1, $2, $3, $4)"
            " ON CONFLICT (scope, id, sha256(embedder)) DO UPDATE SET vector = excluded.vector"
        )
        for id, vector in vectors.items():
            self._write(query, number, id, embedder.encode(), vector_text(vector))

    def mark_scrub_due(self) -> None:
        self._transaction.use_all_npcs()
        self._write("UPDATE enliven.memoir SET scrub_due = $1", self.tick())

    def scrub(self) -> None:
        with as_memoir_error(self._address):
            try:
                with connect(self._address) as connection:
                    scrub(connection, self._address.schema, wait=True)
            except psycopg.Error as error:
                raise scrub_error(f"{cause_of(error)}. Purge again") from error

    def dump(self) -> bytes:
        raise MemoirError(f"{self._address.name}: only a memoir in memory can be dumped")

    def load(self, dump: bytes) -> None:
        raise MemoirError(f"{self._address.name}: only a memoir in memory can be loaded")

    def close(self) -> None:
        self._runner.close()
