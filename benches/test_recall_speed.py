"""Recall among a million memories, beside one FTS5 index with a filter."""

import asyncio
import sqlite3
import time
from contextlib import closing
from datetime import datetime, timedelta
from itertools import product

import numpy as np

from enliven import Memoir

MEMORIES_OF_A_PAIR, WORDS_IN_A_MEMORY, WORDS_IN_A_QUERY = 98, 14, 4
ROUNDS, QUERIES, PEER_QUERIES = 10, 90, 10
HOT = ("npc-0", "player-0")
START = datetime(1200, 1, 1)

SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
WORDS = np.array(["".join(it) + "r" for it in product(SYLLABLES, repeat=3)])
WORDS = np.random.default_rng(0).permutation(WORDS)[:20_000]
# Words follow Zipf's law, as in speech.
SHARES = np.cumsum(1 / np.arange(1, len(WORDS) + 1))
# The commonest 50 stand for stop words, which neither side is asked for.
STOP_WORDS = 50


def sentences(rng, count, length, skip=0):
    draws = rng.uniform(SHARES[skip - 1] if skip else 0, SHARES[-1], (count, length))
    return [" ".join(row) for row in WORDS[np.searchsorted(SHARES, draws)].tolist()]


def pair(number):
    return f"npc-{number % 100}", f"player-{number // 100}"


def corpus(pairs):
    """100 memories a pair on average, shuffled together. One pair has 2% of them all."""
    rng = np.random.default_rng(pairs)
    owners = np.concatenate([np.repeat(np.arange(pairs), MEMORIES_OF_A_PAIR), [0] * 2 * pairs])
    texts = sentences(rng, len(owners), WORDS_IN_A_MEMORY)
    return [(*pair(it), text) for it, text in zip(rng.permutation(owners), texts, strict=True)]


async def fill(path, rows):
    began = time.perf_counter()
    async with Memoir(path) as memoir:
        for start in range(0, len(rows), 500):
            at = START + timedelta(minutes=start // 500)
            chunk = rows[start : start + 500]
            await asyncio.gather(
                *(memoir.npc(n).save_event(p, text, at=at) for n, p, text in chunk)
            )
    return len(rows) / (time.perf_counter() - began)


def fill_peer(db, rows):
    db.execute("PRAGMA cache_size = -500000")
    db.execute("CREATE TABLE memories (id INTEGER PRIMARY KEY, npc, player, text)")
    db.executemany("INSERT INTO memories (npc, player, text) VALUES (?, ?, ?)", rows)
    db.execute(
        "CREATE VIRTUAL TABLE words USING fts5"
        "(text, content=memories, content_rowid=id, tokenize=porter)"
    )
    db.execute("INSERT INTO words (words) VALUES ('rebuild')")
    db.execute("INSERT INTO words (words) VALUES ('optimize')")
    db.commit()


def peer_recall(db, npc, player, query):
    search = (
        "SELECT id, memories.text FROM words JOIN memories ON id = words.rowid"
        " WHERE words MATCH ? AND npc = ? AND player = ? ORDER BY bm25(words) LIMIT 10"
    )
    return db.execute(search, (" OR ".join(query.split()), npc, player)).fetchall()


def asks(pairs):
    """Each is for a pair that hasn't been asked before."""
    rng, count = np.random.default_rng(1), ROUNDS * QUERIES
    queries = sentences(rng, count, WORDS_IN_A_QUERY, STOP_WORDS)
    numbers = rng.permutation(np.arange(1, pairs))[:count]
    return [(*pair(it), query) for it, query in zip(numbers, queries, strict=True)]


async def timed(memoir, npc, player, query):
    began = time.perf_counter()
    await memoir.npc(npc).recall(player, query)
    return (time.perf_counter() - began) * 1e3


async def test_recall_among_a_million(board, tmp_path):
    rows, big, small = corpus(10_000), asks(10_000), asks(1_000)
    rate = await fill(tmp_path / "big.db", rows)
    await fill(tmp_path / "small.db", corpus(1_000))
    size = (tmp_path / "big.db").stat().st_size / len(rows)
    board.figure(f"{len(rows):,} memories: {rate:,.0f} writes a second, {size:.0f} bytes each")

    names = ["FTS5", "first", "again", "first, 100k", "again, 100k", "hot pair"]
    times = {name: [] for name in names}
    async with Memoir(tmp_path / "big.db") as ours, Memoir(tmp_path / "small.db") as smaller:
        with closing(sqlite3.connect(tmp_path / "peer.db")) as peer:
            fill_peer(peer, rows)
            del rows
            board.figure(f"recall, hot pair, first: {await timed(ours, *HOT, big[0][2]):.0f} ms")
            # By turns, so that a slow spell of the machine falls on all alike.
            for start in range(0, ROUNDS * QUERIES, QUERIES):
                batch = slice(start, start + QUERIES)
                for visit in ("first", "again"):
                    times[visit] += [await timed(ours, *it) for it in big[batch]]
                    times[f"{visit}, 100k"] += [await timed(smaller, *it) for it in small[batch]]
                times["hot pair"] += [await timed(ours, *HOT, it[2]) for it in big[batch]]
                for it in big[batch][:PEER_QUERIES]:
                    peer_recall(peer, *it)  # It is timed with its pages in its cache.
                    began = time.perf_counter()
                    theirs = {text for _, text in peer_recall(peer, *it)}
                    times["FTS5"].append((time.perf_counter() - began) * 1e3)
                    found = await ours.npc(it[0]).recall(it[1], it[2], limit=100)
                    assert theirs <= {memory.text for memory in found}

    p50 = {name: np.median(it) for name, it in times.items()}
    for name, it in times.items():
        board.figure(f"recall, {name}: p50 {p50[name]:.3f} ms, p99 {np.percentile(it, 99):.3f} ms")
    for visit in ("first", "again"):
        board.target(f"recall at 1M / 100k, {visit}", p50[visit] / p50[f"{visit}, 100k"], under=2)
    for visit in ("again", "first"):
        board.target(f"FTS5 / recall, {visit}", p50["FTS5"] / p50[visit], at_least=50)
