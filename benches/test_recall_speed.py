"""Recall among a million memories, beside one FTS5 index with a filter."""

import asyncio
import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from datetime import datetime, timedelta
from itertools import product

import numpy as np
import pytest

from enliven import Memoir

MEMORIES_OF_A_PAIR, WORDS_IN_A_MEMORY, WORDS_IN_A_QUERY = 98, 14, 6
ROUNDS, QUERIES, PEER_QUERIES = 10, 90, 10
HOT = ("npc-0", "player-0")
STRIPPED = "FTS5 without stop words"
START = datetime(1200, 1, 1)

STOP_WORDS = [
    "the",
    "of",
    "and",
    "to",
    "a",
    "in",
    "is",
    "you",
    "that",
    "it",
    "he",
    "was",
    "for",
    "on",
    "are",
    "as",
    "with",
    "his",
    "they",
    "i",
    "at",
    "be",
    "this",
    "have",
    "from",
    "or",
    "had",
    "by",
    "but",
    "not",
    "what",
    "all",
    "were",
    "we",
    "when",
    "your",
    "can",
    "there",
    "an",
    "each",
    "which",
    "she",
    "do",
    "how",
    "their",
    "if",
    "will",
    "up",
    "about",
    "out",
]
SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
MADE_UP = np.random.default_rng(0).permutation(["".join(it) for it in product(SYLLABLES, repeat=3)])
WORDS = np.array([*STOP_WORDS, *(it + "m" for it in MADE_UP[:20_000])])
# Words follow Zipf's law, as in speech.
SHARES = np.cumsum(1 / np.arange(1, len(WORDS) + 1))


def sentences(rng, count, length):
    draws = rng.uniform(0, SHARES[-1], (count, length))
    return [" ".join(row) for row in WORDS[np.searchsorted(SHARES, draws)].tolist()]


def stripped(query):
    return " ".join(it for it in query.split() if it not in STOP_WORDS) or query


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


def asks(pairs, seed):
    """Each is for another pair. The seed changes the queries, and not the pairs."""
    count = ROUNDS * QUERIES
    queries = sentences(np.random.default_rng(seed), count, WORDS_IN_A_QUERY)
    numbers = np.random.default_rng(0).permutation(np.arange(1, pairs))[:count]
    return [(*pair(it), query) for it, query in zip(numbers, queries, strict=True)]


async def timed(memoir, npc, player, query):
    began = time.perf_counter()
    await memoir.npc(npc).recall(player, query)
    return (time.perf_counter() - began) * 1e3


def timed_peer(db, *ask):
    peer_recall(db, *ask)  # So that it is timed with its pages in its cache.
    began = time.perf_counter()
    peer_recall(db, *ask)
    return (time.perf_counter() - began) * 1e3


async def measure(board, folder):
    rows = corpus(10_000)
    rate = await fill(folder / "big.db", rows)
    await fill(folder / "small.db", corpus(1_000))
    size = (folder / "big.db").stat().st_size / len(rows)
    board.figure(f"{len(rows):,} memories: {rate:,.0f} writes a second, {size:.0f} bytes each")

    times = defaultdict(list)
    visits = {"cold": (asks(10_000, 1), asks(1_000, 1)), "warm": (asks(10_000, 2), asks(1_000, 2))}
    async with Memoir(folder / "big.db") as ours, Memoir(folder / "small.db") as smaller:
        with closing(sqlite3.connect(folder / "peer.db")) as peer:
            fill_peer(peer, rows)
            del rows
            board.figure(f"recall, hot pair, cold: {await timed(ours, *HOT, WORDS[99]):.0f} ms")
            # By turns, so that a slow spell of the machine falls on all alike.
            for start in range(0, ROUNDS * QUERIES, QUERIES):
                batch = slice(start, start + QUERIES)
                for visit, (big, small) in visits.items():
                    times[visit] += [await timed(ours, *it) for it in big[batch]]
                    times[f"{visit}, 100k"] += [await timed(smaller, *it) for it in small[batch]]
                times["hot pair, warm"] += [await timed(ours, *HOT, it[2]) for it in big[batch]]
                for npc, player, query in big[batch][:PEER_QUERIES]:
                    times["FTS5"].append(timed_peer(peer, npc, player, query))
                    times[STRIPPED].append(timed_peer(peer, npc, player, stripped(query)))
                    theirs = {it[1] for it in peer_recall(peer, npc, player, stripped(query))}
                    found = await ours.npc(npc).recall(player, query, limit=200)
                    assert theirs <= {it.text for it in found}

    for name, it in times.items():
        p50, p99 = np.percentile(it, [50, 99])
        board.figure(f"recall, {name}: p50 {p50:.3f} ms, p99 {p99:.3f} ms")
    return {name: np.median(it) for name, it in times.items()}


@pytest.fixture(scope="module")
def p50(board, tmp_path_factory):
    return asyncio.run(measure(board, tmp_path_factory.mktemp("million")))


@pytest.mark.parametrize("visit", ["cold", "warm"])
def test_recall_does_not_slow_as_the_file_grows(board, p50, visit):
    board.target(f"recall at 1M / 100k, {visit}", p50[visit] / p50[f"{visit}, 100k"], under=2)


@pytest.mark.parametrize("visit", ["cold", "warm"])
def test_recall_against_one_index(board, p50, visit):
    board.figure(f"{STRIPPED} / recall, {visit}: {p50[STRIPPED] / p50[visit]:.0f}")
    board.target(f"FTS5 / recall, {visit}", p50["FTS5"] / p50[visit], at_least=50)
