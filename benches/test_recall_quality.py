"""Evidence Recall@10 on LoCoMo, beside plain BM25. docs/benchmarks.md describes the file."""

import json
import os
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path
from statistics import mean

import pytest

from enliven import Memoir

CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


@pytest.fixture(scope="module")
def conversations():
    path = os.environ.get("LOCOMO")
    if not path:
        pytest.skip("LoCoMo isn't ours to ship: run make bench LOCOMO=path/to/conversations.json")
    return json.loads(Path(path).read_text(encoding="utf-8"))


def bm25(conversation):
    """SQLite's own BM25, with Porter stemming."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE turns USING fts5(id UNINDEXED, text, tokenize=porter)")
        rows = [(it["id"], f"{it['speaker']}: {it['text']}") for it in conversation["turns"]]
        db.executemany("INSERT INTO turns VALUES (?, ?)", rows)
        search = "SELECT id FROM turns WHERE turns MATCH ? ORDER BY rank LIMIT 10"
        for it in conversation["questions"]:
            words = it["question"].replace('"', " ").replace("'", " ").split()
            yield [row[0] for row in db.execute(search, [" OR ".join(f'"{w}"' for w in words)])]


async def recalled(conversation, **options):
    async with Memoir(":memory:", **options) as memoir:
        npc, player, turns = memoir.npc("listener"), conversation["id"], {}
        for it in conversation["turns"]:
            at = datetime.fromisoformat(it["at"])
            memory = await npc.save_event(player, it["text"], at=at, speaker=it["speaker"])
            turns[memory.id] = it["id"]
        found = [await npc.recall(player, it["question"]) for it in conversation["questions"]]
        return [[turns[it.id] for it in memories] for memories in found]


def means(shares):
    """The mean share of evidence found, for all questions and for each category."""
    parts = {"all": [share for _, share in shares]}
    for key, name in CATEGORIES.items():
        parts[name] = [share for category, share in shares if category == key]
    return {name: mean(part) for name, part in parts.items() if part}


def score(board, method, conversations, answers):
    rows = {}
    for conversation, found in zip(conversations, answers, strict=True):
        rows[conversation["id"]] = [
            (question["category"], mean(it in turns for it in question["evidence"]))
            for question, turns in zip(conversation["questions"], found, strict=True)
        ]
    every = [it for shares in rows.values() for it in shares]
    for name, shares in [*rows.items(), ("total", every)]:
        parts = ", ".join(f"{part} {share:.3f}" for part, share in means(shares).items())
        board.figure(f"Recall@10, {method}, {name} ({len(shares)} questions): {parts}")
    return means(every)


async def test_recall_with_no_model(board, conversations):
    score(board, "plain BM25", conversations, map(bm25, conversations))
    ours = score(board, "enliven", conversations, [await recalled(it) for it in conversations])
    board.target("Recall@10 with no model", ours["all"], at_least=0.81)
    board.target("Recall@10 with no model, multi-hop", ours["multi-hop"], at_least=0.53)


async def test_the_local_embedder_does_no_harm(board, conversations):
    answers = [await recalled(it, embedder="local") for it in conversations]
    ours = score(board, "enliven and MiniLM", conversations, answers)
    board.target("Recall@10 with the local embedder", ours["all"], at_least=0.81)
