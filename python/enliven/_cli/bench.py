"""Time bare bodies, the village and the town on this machine."""

import argparse
import json
import platform
import time
from collections.abc import Iterator
from itertools import repeat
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
_SCENES = ("village", "town")
_BODIES, _CHARACTERS = 10**6, 10**5


class Engine(Protocol):
    def tick(self, ids: NDArray[np.int64], states: NDArray[np.int64]) -> Any: ...


class Enliven:
    def __init__(self, beings: int, workload: str = "crowd", threads: int = 1) -> None:
        self.world = World(TICK_RATE, threads=threads)
        WORKLOADS[workload].populate(self.world, beings)
        self.world.advance(0, events=False)

    def tick(self, ids: NDArray[np.int64], states: NDArray[np.int64]) -> tuple[Verdicts, Events]:
        return self.world.propose_many(ids, states), self.world.advance(1)


class _Characters:
    """A built-in scene, whose beings' own minds make the proposals."""

    def __init__(self, beings: int, name: str) -> None:
        from enliven import Scene  # Bare bodies needn't wait for it to load.

        self._scene = Scene.load(name, beings=beings, tick_rate=TICK_RATE)

    def tick(self, ids: NDArray[np.int64], states: NDArray[np.int64]) -> Any:
        return self._scene.advance()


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
    "beings": ("beings", ","),
    "mean_tick_ms": ("mean ms", ".3f"),
    "p99_tick_ms": ("p99 ms", ".3f"),
    "paced_mean_tick_ms": ("paced mean", ".3f"),
    "paced_p99_tick_ms": ("paced p99", ".3f"),
    "being_ticks_per_second": ("being-ticks/s", ",.0f"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, ticks = parser.add_argument, whole(1, 10**7)
    sizes = f"default: {_BODIES}, or {_CHARACTERS} in the village and the town"
    add("--beings", type=whole(1, 2**31), metavar="N", help=sizes)
    workloads = [*WORKLOADS, *_SCENES]
    add("--workload", choices=workloads, action="append", help="may be repeated; default: all")
    add("--ticks", type=ticks, default=500, metavar="N", help="timed back to back; default: 500")
    add("--paced-ticks", type=ticks, default=100, metavar="N", help="timed at 20 Hz; default: 100")


def _run(workload: str, options: argparse.Namespace) -> dict[str, Any]:
    engine: Engine
    if workload in _SCENES:
        beings, none = options.beings or _CHARACTERS, np.empty(0, np.int64)
        engine = _Characters(beings, workload)
        stream: Iterator[Proposals] = repeat((none, none))
    else:
        beings = options.beings or _BODIES
        engine, stream = Enliven(beings, workload), WORKLOADS[workload].proposals(beings)
    measure(engine, stream, WARM_UP_TICKS)
    fast = measure(engine, stream, options.ticks)
    paced = measure(engine, stream, options.paced_ticks, paced=True)
    figures = [fast.mean_ms, fast.p99_ms, paced.mean_ms, paced.p99_ms]
    return dict(zip(_COLUMNS, [beings, *figures, beings * 1000 / fast.mean_ms], strict=True))


def execute(options: argparse.Namespace) -> int:
    def show(label: str, cells: list[str]) -> None:
        if not options.json:
            print(
                f"{label:<8}{''.join(it.rjust(12) for it in cells[:-1])}{cells[-1]:>17}", flush=True
            )

    if not options.json:
        print(
            f"{TICK_RATE} ticks a second, on {platform.machine()} with the {KERNELS[-1]} kernel, "
            f"after {WARM_UP_TICKS:,} ticks of warm-up.\nA tick is propose_many and advance(1) for "
            "bare bodies, and scene.advance() in the village and the town.\n"
        )
    show("workload", [title for title, _ in _COLUMNS.values()])
    results = {}
    for workload in dict.fromkeys(options.workload or [*WORKLOADS, *_SCENES]):
        results[workload] = row = _run(workload, options)
        show(workload, [format(row[key], style) for key, (_, style) in _COLUMNS.items()])
    if options.json:
        beings = options.beings or _BODIES
        print(json.dumps({"beings": beings, "kernel": KERNELS[-1], "workloads": results}))
    return 0
