"""What a mind has asked, spent and suffered."""

import threading
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, fields

from enliven._memory import arguments
from enliven._providers.base import Failure
from enliven._providers.tools import Usage

_LATENCIES_KEPT = 1000


@dataclass(frozen=True, kw_only=True)
class Prices:
    """For a million tokens, in any currency. `cached` input costs as `input` unless it is given."""

    input: float
    output: float
    cached: float | None = None

    def __post_init__(self) -> None:
        for name in (it.name for it in fields(self)):
            if name != "cached" or self.cached is not None:
                arguments.amount(getattr(self, name), name)


@dataclass(frozen=True, kw_only=True)
class Stats:
    calls: int
    """Requests that have been sent, retries included."""
    in_flight: int
    input_tokens: int
    """As the service reported them, cached ones included."""
    cached_tokens: int
    output_tokens: int
    cost: float | None
    """`None` without prices."""
    refusals: int
    """The model's calls that were refused."""
    stale: int
    fallbacks: int
    """How often a being was handed to the fallback."""
    errors: Mapping[str, int]
    """By `Failure`."""
    median_latency: float | None
    """Seconds, over the last 1,000 replies."""
    p99_latency: float | None


class Tally:
    """Any thread may use it."""

    def __init__(self, prices: Prices | None) -> None:
        self._prices, self._lock = prices, threading.Lock()
        self._counts, self._errors = Counter[str](), Counter[str]()
        self._latencies = deque[float](maxlen=_LATENCIES_KEPT)

    def add(self, **counts: int) -> None:
        with self._lock:
            self._counts.update(counts)

    def ended(self, usage: Usage | None, failure: Failure | None, seconds: float | None) -> None:
        with self._lock:
            self._counts.update(usage._asdict() if usage else {})
            self._errors.update([failure.value] if failure else [])
            self._latencies.extend([] if seconds is None else [seconds])

    def stats(self) -> Stats:
        with self._lock:
            counts, errors, times = self._counts.copy(), dict(self._errors), sorted(self._latencies)
        cost = None
        if (prices := self._prices) is not None:
            cached = prices.input if prices.cached is None else prices.cached
            cost = (counts["input"] - counts["cached"]) * prices.input + counts["cached"] * cached
            cost = (cost + counts["output"] * prices.output) / 1e6
        return Stats(
            **{it: counts[it] for it in ("calls", "in_flight", "refusals", "stale", "fallbacks")},
            input_tokens=counts["input"],
            cached_tokens=counts["cached"],
            output_tokens=counts["output"],
            cost=cost,
            errors=errors,
            median_latency=times[len(times) // 2] if times else None,
            p99_latency=times[len(times) * 99 // 100] if times else None,
        )
