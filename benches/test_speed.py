"""enliven beside its peers. Every target is a ratio of figures from one run.

pytest-benchmark times enliven. The rival runs in its untimed set-up, a block of ticks before each
of enliven's blocks, so that a noisy neighbour on the machine slows both.
"""

import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from conftest import Scoreboard
from library_peers import Model, StateMachine, Transitions, transitions_machine
from numba_peer import Numba
from pytest_benchmark.fixture import BenchmarkFixture

from enliven import World
from enliven._cli.timing import Timings
from enliven._cli.workloads import WARM_UP_TICKS, Engine, Enliven, Proposals, measure, proposals

MILLION = 1_000_000
BLOCKS = 10
PACED_TICKS = 200


class Runner:
    """An engine that has been warmed up on a workload."""

    def __init__(self, kind: Callable[[int], Engine], workload: str, beings: int) -> None:
        self.engine, self.stream = kind(beings), proposals(workload, beings)
        self.label = f"{workload:<6}{type(self.engine).__name__:<13}{beings:>11,} beings"
        self.beings = beings
        self.run(WARM_UP_TICKS)

    def run(self, ticks: int, into: Timings | None = None, paced: bool = False) -> Timings:
        return measure(self.engine, self.stream, ticks, paced, into)

    def report(self, board: Scoreboard, mean_ms: float, p99_ms: float, how: str = "") -> None:
        rate = self.beings / mean_ms / 1000
        figures = f"mean {mean_ms:7.3f} ms, p99 {p99_ms:7.3f} ms, {rate:9,.1f}M being-ticks/s"
        board.figure(f"{self.label}  {figures}{how}")


def race(
    benchmark: BenchmarkFixture, board: Scoreboard, ours: Runner, rival: Runner, block: int
) -> tuple[float, float, float]:
    """Returns our mean and p99, and the rival's mean, in milliseconds."""
    theirs, rounds = Timings(), iter(range(BLOCKS * block))

    def prepare() -> tuple[Proposals, dict[str, None]]:
        if next(rounds) % block == 0:
            # Each side has two untimed ticks in which to win back the caches.
            rival.run(2)
            rival.run(block, into=theirs)
            ours.run(2)
        return next(ours.stream), {}

    benchmark.pedantic(ours.engine.tick, setup=prepare, rounds=BLOCKS * block)
    times = 1000 * np.array(benchmark.stats.stats.data)
    mean, p99 = float(times.mean()), float(np.percentile(times, 99))
    ours.report(board, mean, p99)
    rival.report(board, theirs.mean_ms, theirs.p99_ms)
    return mean, p99, theirs.mean_ms


@pytest.mark.parametrize(
    ("workload", "block", "target"), [("quiet", 300, 5), ("crowd", 200, 2), ("storm", 30, 0.5)]
)
def test_against_numba(
    benchmark: BenchmarkFixture, board: Scoreboard, workload: str, block: int, target: float
) -> None:
    ours, numba = Runner(Enliven, workload, MILLION), Runner(Numba, workload, MILLION)
    mean, p99, theirs = race(benchmark, board, ours, numba, block)
    for runner in (ours, numba):
        paced = runner.run(PACED_TICKS, paced=True)
        runner.report(board, paced.mean_ms, paced.p99_ms, ", paced at 20 Hz")
    board.target(f"{workload}, against Numba", theirs / mean, at_least=target)
    board.target(f"{workload}, p99 tick / mean tick", p99 / mean, under=4)


@pytest.mark.parametrize("library", [Transitions, StateMachine])
def test_against_a_library(
    benchmark: BenchmarkFixture, board: Scoreboard, library: Callable[[int], Engine]
) -> None:
    ours, rival = Runner(Enliven, "crowd", MILLION), Runner(library, "crowd", 10_000)
    mean, _, theirs = race(benchmark, board, ours, rival, 60)
    ratio = (ours.beings / mean) / (rival.beings / theirs)
    board.target(f"crowd being-ticks a second, against {library.__name__}", ratio, at_least=300)


def test_ten_times_the_beings(benchmark: BenchmarkFixture, board: Scoreboard) -> None:
    large, small = Runner(Enliven, "crowd", 10 * MILLION), Runner(Enliven, "crowd", MILLION)
    mean, _, small_mean = race(benchmark, board, large, small, 60)
    board.target("tick at 10M / tick at 1M", mean / small_mean, under=25)


def test_one_proposal(benchmark: BenchmarkFixture, board: Scoreboard) -> None:
    world, model, pairs = World(), Model(), 10_000
    being = world.spawn("crowd")
    transitions_machine(model)
    theirs = []

    def propose() -> None:
        for _ in range(pairs):
            being.propose("walk")
            being.propose("idle")
        assert len(world.advance(0)) >= 2 * pairs

    def trigger() -> None:
        for _ in range(pairs):
            model.go_walk()
            model.go_idle()

    def prepare() -> None:
        theirs.append(timeit.timeit(trigger, number=1))

    benchmark.pedantic(propose, setup=prepare, rounds=30)
    ours, rival = (
        it / pairs / 2 * 1e9 for it in (benchmark.stats["mean"], statistics.mean(theirs))
    )
    board.figure(f"one being.propose {ours:,.0f} ns, one transitions trigger {rival:,.0f} ns")
    board.target("one being.propose, against one transitions trigger", rival / ours, at_least=3)


def test_snapshot_and_restore(benchmark: BenchmarkFixture, board: Scoreboard) -> None:
    engine = Enliven(MILLION)
    measure(engine, proposals("crowd", MILLION), WARM_UP_TICKS)
    data = benchmark.pedantic(engine.world.snapshot, rounds=10)
    restore, copy = (
        statistics.mean(timeit.repeat(call, number=1, repeat=10))
        for call in (lambda: World.restore(data), lambda: bytes(memoryview(data)))
    )
    assert World.restore(data).digest() == engine.world.digest()
    board.figure(
        f"snapshot of {len(data) / 1e6:.0f} MB {1000 * benchmark.stats['mean']:.0f} ms, "
        f"restore {1000 * restore:.0f} ms, a fresh copy of the bytes {1000 * copy:.0f} ms"
    )


def test_resident_memory(board: Scoreboard) -> None:
    script = Path(__file__).with_name("resident.py")
    output = subprocess.run([sys.executable, script], capture_output=True, check=True, text=True)
    board.target("resident bytes per being", float(output.stdout), under=96)
