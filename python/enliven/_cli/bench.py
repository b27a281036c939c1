"""Time the quiet, crowd and storm workloads on this machine."""

import argparse
import json
import platform
from typing import Any

from enliven._cli.options import whole
from enliven._cli.workloads import SHARES, TICK_RATE, WARM_UP_TICKS, Enliven, measure, proposals
from enliven._core import KERNELS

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
    add("--workload", choices=SHARES, action="append", help="may be repeated; default: all")
    add("--ticks", type=ticks, default=500, metavar="N", help="timed back to back; default: 500")
    add("--paced-ticks", type=ticks, default=100, metavar="N", help="timed at 20 Hz; default: 100")


def _run(workload: str, options: argparse.Namespace) -> dict[str, Any]:
    engine, stream = Enliven(options.beings), proposals(workload, options.beings)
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
    for workload in dict.fromkeys(options.workload or SHARES):
        results[workload] = row = _run(workload, options)
        show(workload, [format(row[key], style) for key, (_, style) in _COLUMNS.items()])
    if options.json:
        print(json.dumps({"beings": options.beings, "kernel": KERNELS[-1], "workloads": results}))
    return 0
