"""The benchmark workloads. `benches/` runs the same ones on the peers."""

import time
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from enliven import Events, Verdicts, Vessel, World
from enliven._cli.crowd import choices
from enliven._cli.timing import Pacer, Timings

TICK_RATE = 20
WARM_UP_TICKS = 1200
SHARES = {"quiet": 0.0005, "crowd": 0.01, "storm": 1.0}
"""The share of the beings that get a proposal at each tick."""

Proposals = tuple[NDArray[np.int64], NDArray[np.int64]]


class Engine(Protocol):
    def tick(self, ids: NDArray[np.int64], states: NDArray[np.int64]) -> Any: ...


class Enliven:
    def __init__(self, beings: int, threads: int = 1) -> None:
        self.world = World(TICK_RATE, threads=threads)
        self.world.spawn_many("crowd", beings)
        self.world.advance(0, events=False)

    def tick(self, ids: NDArray[np.int64], states: NDArray[np.int64]) -> tuple[Verdicts, Events]:
        return self.world.propose_many(ids, states), self.world.advance(1)


def proposals(workload: str, beings: int) -> Iterator[Proposals]:
    """Each tick's ids and states, with states numbered in the vessel's declared order."""
    vessel = Vessel.load("crowd")
    states = np.array([list(vessel.states).index(name) for name in choices(vessel)])
    random, count = np.random.default_rng(0), max(1, round(beings * SHARES[workload]))
    everyone = np.arange(beings) if workload == "storm" else None
    while True:
        ids = random.integers(beings, size=count) if everyone is None else everyone
        yield ids, states.take(random.integers(len(states), size=count, dtype=np.uint8))


def measure(
    engine: Engine,
    stream: Iterator[Proposals],
    ticks: int,
    paced: bool = False,
    into: Timings | None = None,
) -> Timings:
    """Times each tick, but not the drawing of its proposals."""
    timings, pacer = into or Timings(), Pacer(TICK_RATE)
    for _ in range(ticks):
        ids, states = next(stream)
        if paced:
            pacer.wait()
        start = time.perf_counter()
        engine.tick(ids, states)
        timings.add(time.perf_counter() - start)
    return timings
