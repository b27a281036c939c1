"""enliven beside its peers. Every target is a ratio of figures from one run.

The two sides take turns in blocks of ticks, on one timer, so that a noisy neighbour on the machine
slows both.
"""

import mmap
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from floor import measure_floor
from library_peers import Model, StateMachine, Transitions, transitions_machine
from numba_peer import Numba
from tick_report import Row, TickReport, three_digits

from enliven import World
from enliven._cli.bench import WARM_UP_TICKS, Engine, Enliven, measure
from enliven._cli.timing import Timings
from enliven._cli.workloads import WORKLOADS
from enliven._core import KERNELS

MILLION = 1_000_000
BLOCKS = 10
PACED_TICKS = 200
UNSTEADY = 1.6
"""The noise of a tail, or of a ratio whose sides don't take turns or don't share a bottleneck."""


class Runner:
    """An engine that has been warmed up on a workload."""

    def __init__(self, engine: Engine, workload: str, beings: int) -> None:
        self.engine, self.beings = engine, beings
        self.stream = WORKLOADS[workload].proposals(beings)
        self.run(WARM_UP_TICKS)

    def run(self, ticks: int, into: Timings | None = None, paced: bool = False) -> Timings:
        return measure(self.engine, self.stream, ticks, paced, into)

    def events_per_tick(self) -> float:
        return statistics.mean(len(self.engine.tick(*next(self.stream))[1]) for _ in range(20))


def enliven(workload: str, beings: int = MILLION, threads: int = 1) -> Runner:
    return Runner(Enliven(beings, workload, threads), workload, beings)


def ms(milliseconds: float) -> str:
    return f"{three_digits(milliseconds)} ms"


def race(ours: Runner, rival: Runner, block: int) -> tuple[Timings, Timings]:
    timings = Timings(), Timings()
    for _ in range(BLOCKS):
        for runner, into in zip((ours, rival), timings, strict=True):
            runner.run(2)  # Untimed, to win back the caches.
            runner.run(block, into=into)
    return timings


def cost(what: str, ours: Runner, base: Runner, block: int, under: float = 0) -> Row:
    mean, other = (it.mean_ms for it in race(ours, base, block))
    return Row(what, ms(mean), ms(other), mean / other, under=under, is_cost=True)


@pytest.mark.parametrize(
    ("workload", "block", "target"), [("quiet", 300, 15), ("crowd", 200, 4.5), ("storm", 30, 1.25)]
)
def test_against_numba(report: TickReport, workload: str, block: int, target: float) -> None:
    peer = Numba(MILLION, prefetches=workload != "storm")
    ours, numba = enliven(workload), Runner(peer, workload, MILLION)
    own, others = race(ours, numba, block)
    mean, p99, theirs = own.mean_ms, own.p99_ms, others.mean_ms
    floor = measure_floor(ours.engine, ours.stream, MILLION, 3 * block).mean_ms
    paced, their_paced = (it.run(PACED_TICKS, paced=True).mean_ms for it in (ours, numba))
    report.bars[workload] = {"enliven": mean, "Numba": theirs, "memory floor": floor}
    details = [
        Row(f"{workload}, paced", ms(paced), f"Numba {ms(their_paced)}", their_paced / paced),
        Row(f"{workload}, p99 ÷ mean", ms(p99), "", p99 / mean, under=2.5),
        Row(f"{workload} ÷ memory floor", "", ms(floor), mean / floor, is_cost=True),
    ]
    report.add(
        Row(f"**{workload}**", ms(mean), f"Numba {ms(theirs)}", theirs / mean, at_least=target),
        *(replace(it, noise=UNSTEADY) for it in details),
    )


@pytest.mark.parametrize(("workload", "target"), [("mixed", 1.5), ("action", 4)])
def test_against_the_crowd(report: TickReport, workload: str, target: float) -> None:
    ours, crowd = enliven(workload), enliven("crowd")
    work = ours.events_per_tick() / crowd.events_per_tick()
    row = cost(f"**{workload}** ÷ crowd", ours, crowd, 200, target)
    report.add(replace(row, ours=f"{row.ours}, with {work:.2f} times the events"))


@pytest.mark.parametrize("vessel", ["humanoid", "person"])
def test_a_vessel_that_is_merely_loaded(report: TickReport, vessel: str) -> None:
    ours = enliven("crowd")
    ours.engine.world.spawn(vessel).despawn()
    report.add(cost(f"crowd, with `{vessel}` loaded ÷ without", ours, enliven("crowd"), 200, 1.1))


@pytest.mark.parametrize("kernel", KERNELS[-2::-1])
def test_a_lesser_kernel(report: TickReport, kernel: str) -> None:
    ours = enliven("crowd")
    ours.engine.world._core.use_kernel(kernel)
    report.add(cost(f"crowd, {kernel} ÷ {KERNELS[-1]}", ours, enliven("crowd"), 200))


@pytest.mark.parametrize(
    ("library", "name"), [(Transitions, "transitions"), (StateMachine, "python-statemachine")]
)
def test_against_a_library(report: TickReport, library: Callable[[int], Engine], name: str) -> None:
    ours, rival = enliven("crowd"), Runner(library(10_000), "crowd", 10_000)
    mean, theirs = (it.mean_ms for it in race(ours, rival, 60))
    rate, their_rate = ours.beings / mean / 1000, rival.beings / theirs / 1000
    shown = f"{three_digits(rate)}M", f"{three_digits(their_rate)}M"
    what = f"crowd's being-ticks a second, against `{name}`"
    report.add(Row(what, *shown, rate / their_rate, at_least=1000))


def test_ten_times_the_beings(report: TickReport) -> None:
    row = cost("crowd, 10M ÷ 1M", enliven("crowd", 10 * MILLION), enliven("crowd"), 60)
    report.add(replace(row, noise=UNSTEADY))


def test_two_threads(report: TickReport) -> None:
    two, one = enliven("crowd", 10 * MILLION, threads=2), enliven("crowd", 10 * MILLION)
    mean, theirs = (it.mean_ms for it in race(two, one, 60))

    proposed = next(two.stream)
    assert two.engine.world.digest() == one.engine.world.digest()
    assert np.array_equal(*(it.engine.tick(*proposed)[1].array for it in (one, two)))
    against = f"one thread {ms(theirs)}"
    report.add(Row("crowd at 10M, two threads", ms(mean), against, theirs / mean))


def by_turns(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    """The mean seconds that each call takes."""
    times = [[timeit.timeit(it, number=1) for it in calls] for _ in range(rounds)]
    return [statistics.mean(it) for it in zip(*times, strict=True)]


def test_one_proposal(report: TickReport) -> None:
    world, model, pairs = World(), Model(), 10_000
    being = world.spawn("crowd")
    transitions_machine(model)

    def propose() -> None:
        for _ in range(pairs):
            being.propose("walk")
            being.propose("idle")
        assert len(world.advance(0)) >= 2 * pairs

    def trigger() -> None:
        for _ in range(pairs):
            model.go_walk()
            model.go_idle()

    ours, rival = (it / pairs / 2 * 1e6 for it in by_turns([propose, trigger], 30))
    shown = f"{three_digits(ours)} µs", f"`transitions` {three_digits(rival)} µs"
    report.add(Row("One `being.propose`", *shown, rival / ours, at_least=8))


def test_snapshot_and_restore(report: TickReport) -> None:
    world = enliven("crowd").engine.world
    data = world.snapshot()

    def copy_afresh() -> None:
        """The heap may or may not have warm memory to reuse, which changes the time sixfold."""
        with mmap.mmap(-1, len(data), access=mmap.ACCESS_COPY) as fresh:
            fresh.write(data)

    calls = [world.snapshot, lambda: World.restore(data), copy_afresh]
    snapshot, restore, copy = (1000 * it for it in by_turns(calls, 10))
    size = f"{len(data) / 1e6:.0f} MB"

    assert World.restore(data).digest() == world.digest()
    report.add(
        Row(
            f"Snapshot ÷ a copy of its {size} to new memory",
            ms(snapshot),
            ms(copy),
            snapshot / copy,
            under=5,
        ),
        Row("Restore ÷ that copy", ms(restore), ms(copy), restore / copy, under=5),
    )


@pytest.mark.parametrize("workload", ["crowd", "action"])
def test_resident_memory(report: TickReport, workload: str) -> None:
    command = [sys.executable, Path(__file__).with_name("resident.py"), workload]
    size = float(subprocess.run(command, capture_output=True, check=True, text=True).stdout)
    report.add(Row(f"Resident bytes for a being of {workload}", "", "", size, is_cost=True))
