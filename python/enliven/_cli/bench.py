"""Time the body's workloads on this machine."""

import argparse
import json
import platform
import time
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from enliven import Events, Verdicts, World
from enliven._cli.options import whole
from enliven._cli.timing import Pacer, Timings
from enliven._cli.workloads import WORKLOADS, Proposals
from enliven._core import KERNELS

TICK_RATE = 20
WARM_UP_TICKS = 1200


class Engine(Protocol):
    def tick(self, ids: NDArray[np.int64], states: NDArray[np.int64]) -> Any: ...


class Enliven:
    def __init__(self, beings: int, workload: str = "crowd", threads: int = 1) -> None:
        self.world = World(TICK_RATE, threads=threads)
        WORKLOADS[workload].populate(self.world, beings)
        self.world.advance(0, events=False)

    def tick(self, ids: NDArray[np.int64], states: NDArray[np.int64]) -> tuple[Verdicts, Events]:
        return self.world.propose_many(ids, states), self.world.advance(1)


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


_COLUMNS = {
    "mean_tick_ms": ("mean ms", ".3f"),
    "p99_tick_ms": ("p99 ms", ".3f"),
    "paced_mean_tick_ms": ("paced mean", ".3f"),
    "paced_p99_tick_ms": ("paced p99", ".3f"),
    "being_ticks_per_second": ("being-ticks/s", ",.0f"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, ticks = parser.add_argument, whole(1, 10**7)
    add("--beings", type=whole(1, 2**31), default=10**6, metavar="N", help="default: 1000000")
    add("--workload", choices=WORKLOADS, action="append", help="may be repeated; default: all")
    add("--ticks", type=ticks, default=500, metavar="N", help="timed back to back; default: 500")
    add("--paced-ticks", type=ticks, default=100, metavar="N", help="timed at 20 Hz; default: 100")


def _run(workload: str, options: argparse.Namespace) -> dict[str, Any]:
    engine, stream = (
        Enliven(options.beings, workload),
        WORKLOADS[workload].proposals(options.beings),
    )
    measure(engine, stream, WARM_UP_TICKS)
    fast = measure(engine, stream, options.ticks)
    paced = measure(engine, stream, options.paced_ticks, paced=True)
    figures = [fast.mean_ms, fast.p99_ms, paced.mean_ms, paced.p99_ms]
    return dict(zip(_COLUMNS, [*figures, options.beings * 1000 / fast.mean_ms], strict=True))


def execute(options: argparse.Namespace) -> int:
    def show(label: str, cells: list[str]) -> None:
        if not options.json:
            print(
                f"{label:<8}{''.join(it.rjust(12) for it in cells[:-1])}{cells[-1]:>17}", flush=True
            )

    if not options.json:
        print(
            f"{options.beings:,} beings at {TICK_RATE} ticks a second, on {platform.machine()} "
            f"with the {KERNELS[-1]} kernel.\nA tick is propose_many and advance(1), "
            f"after {WARM_UP_TICKS:,} ticks of warm-up.\n"
        )
    show("workload", [title for title, _ in _COLUMNS.values()])
    results = {}
    for workload in dict.fromkeys(options.workload or WORKLOADS):
        results[workload] = row = _run(workload, options)
        show(workload, [format(row[key], style) for key, (_, style) in _COLUMNS.items()])
    if options.json:
        print(json.dumps({"beings": options.beings, "kernel": KERNELS[-1], "workloads": results}))
    return 0
