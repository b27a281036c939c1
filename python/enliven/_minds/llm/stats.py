"""What a mind has asked, spent and suffered."""

import threading
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, fields

from enliven._memory import arguments
from enliven._providers.base import Failure
from enliven._providers.tools import Usage

_LATENCIES_KEPT = 1000
_CACHE_WRITE = 1.25


@dataclass(frozen=True, kw_only=True)
class Prices:
    """For a million tokens, in any currency.

    Input that is read from the cache costs `cached`, or else as `input`. Input that is written to
    it costs `cache_write`, or else 1.25 times `input`, as OpenAI and Anthropic charge.
    """

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        for name in (it.name for it in fields(self)):
            if name in ("input", "output") or getattr(self, name) is not None:
                arguments.amount(getattr(self, name), name)


def _cost(prices: Prices, tokens: Mapping[str, int]) -> float:
    cached = prices.input if prices.cached is None else prices.cached
    written = prices.input * _CACHE_WRITE if prices.cache_write is None else prices.cache_write
    plain = max(0, tokens["input"] - tokens["cached"] - tokens["written"])
    inward = plain * prices.input + tokens["cached"] * cached + tokens["written"] * written
    return (inward + tokens["output"] * prices.output) / 1e6


@dataclass(frozen=True, kw_only=True)
class Stats:
    calls: int
    """Requests that have been sent, retries included."""
    in_flight: int
    input_tokens: int
    """As the service reported them, with those read from and written to the cache."""
    cached_tokens: int
    cache_write_tokens: int = 0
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
        return Stats(
            **{it: counts[it] for it in ("calls", "in_flight", "refusals", "stale", "fallbacks")},
            input_tokens=counts["input"],
            cached_tokens=counts["cached"],
            cache_write_tokens=counts["written"],
            output_tokens=counts["output"],
            cost=None if self._prices is None else _cost(self._prices, counts),
            errors=errors,
            median_latency=times[len(times) // 2] if times else None,
            p99_latency=times[len(times) * 99 // 100] if times else None,
        )
