"""`MixedGame` runs for as many game days as `ENLIVEN_DAYS` says. `ENLIVEN_SEED` picks the story."""

import gc
import logging
import os
import sys
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
from mixed_game import ACTIONS, DAY, MOST_MEMORIES, MixedGame

from enliven._minds.llm import client, monitoring
from enliven._providers import budget
from enliven._providers.base import Failure
from enliven._scene import memory
from enliven._util import backoff

DAYS = float(os.environ.get("ENLIVEN_DAYS", "0.5"))
SEED = int(os.environ.get("ENLIVEN_SEED", "1"))
SAMPLES = 14
SLACK = {"objects": 1500, "resident KiB": 8192, "threads": 1, "saved KiB": 16}
"""How far the least of the last three samples may be above the most of the first half."""
OUTCOMES = {
    *("death", "done", "interrupted", "layer state", "sale", "transition", "payment"),
    *("quest step", "sentence", "prompt with lore", "purge of something"),
}


@pytest.fixture
def started(monkeypatch, tmp_path_factory):
    """A provider's pauses are moved from the wall clock to the game's, so that a run repeats.

    What is kept up to a cap would take days to reach it, and until then would hide a leak.
    """
    monkeypatch.setattr(client, "_FIRST_SPACING", 0)
    monkeypatch.setattr(budget, "_MINUTE", 0.1)
    monkeypatch.setattr(monitoring, "_EXCHANGES_KEPT", 10)
    monkeypatch.setattr(monitoring, "_LATENCIES_KEPT", 10)
    monkeypatch.setattr(memory, "OWN_CAP", MOST_MEMORIES)

    @contextmanager
    def start(seed):
        with MixedGame(seed, tmp_path_factory.mktemp("week") / "memoir.db") as game:
            for module in (client, backoff):
                monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: game.seconds))
            yield game

    logging.disable(logging.CRITICAL)  # Or pytest keeps every record. `errors` counts them.
    yield start
    logging.disable(logging.NOTSET)


def held(game):
    gc.collect()
    process = psutil.Process()
    return {
        "objects": sys.getallocatedblocks(),
        "resident KiB": process.memory_info().rss // 1024,
        "threads": process.num_threads(),
        "saved KiB": sum(map(len, game.snapshots())) // 1024,
    }


@pytest.mark.parametrize("seed", [SEED], ids="seed {}".format)
def test_a_long_mixed_game_keeps_its_invariants_and_its_memory_flat(started, seed):
    with started(seed) as game:
        samples = []
        for sample in range(1, SAMPLES + 1):
            game.play(until=DAYS * DAY * sample / SAMPLES)
            samples.append(held(game))
        print(f"seed {seed}, digest {game.digest()}: {dict(game.counts)}")
        for scene in game.scenes:
            for name in scene.beings:
                scene.remove(name)
            game.advance(scene, 0)
    calls = sum(it.stats.calls for it in game.llms.values())
    errors = sum((Counter(it.stats.errors) for it in game.llms.values()), Counter())
    series = {name: [it[name] for it in samples] for name in SLACK}
    print(f"{calls} model calls, {errors.total()} failed")
    print(*(f"{name}: {it}" for name, it in series.items()), sep="\n")

    assert game.open == set()
    assert {*ACTIONS, *OUTCOMES} - set(+game.counts) == set()
    assert calls > errors.total()
    assert set(errors) == set(Failure)
    growth = {name: min(it[-3:]) - max(it[: SAMPLES // 2]) for name, it in series.items()}
    assert {name: it for name, it in growth.items() if it > SLACK[name]} == {}


@pytest.mark.parametrize("seed", [SEED, SEED + 1], ids="seed {}".format)
def test_a_seed_gives_the_same_game_again(started, seed):
    def outcome():
        with started(seed) as game:
            game.play(until=DAYS * DAY / 25)
            return game.digest(), game.counts

    assert outcome() == outcome()
