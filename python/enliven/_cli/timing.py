"""Pacing ticks by the wall clock, and summing up how long they took."""

import time
from collections import Counter


class Pacer:
    """Waits for each tick's moment. The moments are counted from the start, so none drifts."""

    def __init__(self, tick_rate: int) -> None:
        self._start, self._tick_rate, self._ticks = time.perf_counter(), tick_rate, 0

    def wait(self) -> None:
        self._ticks += 1
        time.sleep(max(0.0, self._start + self._ticks / self._tick_rate - time.perf_counter()))


class Timings:
    """Tick times, kept to three digits so that a run of any length fits a small table."""

    def __init__(self) -> None:
        self.count, self.total = 0, 0.0
        self._seen: Counter[float] = Counter()

    def add(self, seconds: float) -> None:
        self.count += 1
        self.total += seconds
        self._seen[float(f"{seconds:.3g}")] += 1

    @property
    def mean_ms(self) -> float:
        return 1000 * self.total / max(self.count, 1)

    @property
    def p99_ms(self) -> float:
        allowed_above = self.count // 100
        for seconds in sorted(self._seen, reverse=True):
            allowed_above -= self._seen[seconds]
            if allowed_above < 0:
                return round(1000 * seconds, 9)
        return 0.0
