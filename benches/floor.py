"""What a tick would cost if it did nothing but update the records of the beings that it touches."""

import time

import numpy as np
from numba import njit
from numba_peer import prefetch

from enliven._cli.bench import Engine
from enliven._cli.timing import Timings
from enliven._cli.workloads import Proposals

AHEAD, WORDS = 32, 8


@njit(error_model="numpy", _nrt=False)
def touch(words, slots):
    for n in range(len(slots)):
        if n + AHEAD < len(slots):
            prefetch(words, WORDS * slots[np.uint64(n + AHEAD)])
        words[np.uint64(WORDS * slots[n])] += 1


def measure_floor(engine: Engine, stream, beings: int, ticks: int) -> Timings:
    """Plays real ticks to learn whom they touch, then times a visit to one cache line for each."""
    words = np.ones(WORDS * (beings + 1), np.uint64)
    words = words[-words.ctypes.data % 64 // 8 :]
    visits: list[Proposals] = []
    for _ in range(ticks):
        ids, states = next(stream)
        events = engine.tick(ids, states)[1].array
        stepped = events["being"][events["tick"] == engine.world.tick]
        visits.append((ids, np.unique(stepped).astype(np.int64)))
    timings = Timings()
    for number, (asked, stepped) in enumerate(visits):
        start = time.perf_counter()
        touch(words, asked)
        touch(words, stepped)
        if number >= ticks // 3:  # By now it is compiled, and the caches are as they will stay.
            timings.add(time.perf_counter() - start)
    return timings
