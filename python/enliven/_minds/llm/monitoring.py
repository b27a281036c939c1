"""What an `LlmMind` reports about itself: statistics, log messages and a trace of its requests."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakSet

from enliven._memory import arguments
from enliven._memory.services import Services
from enliven._providers.base import Failure, ProviderError
from enliven._providers.budget import Shortfall
from enliven._providers.tools import Usage
from enliven._scene.ownership import joined
from enliven._scene.records import Concerns

if TYPE_CHECKING:  # A `Dialogue` needn't wait for the scene to load.
    from enliven._scene.observations import Observation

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
    """What an `LlmMind` has sent and spent, and how often it has failed."""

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


class StatsCounter:
    """Accumulates a mind's `Stats`. It is thread-safe."""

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


_QUIET_SECONDS = 600
"""A problem is logged again once it has been absent for this long."""

_log = logging.getLogger("enliven")


class ErrorLog:
    """Logs each kind of problem once, and again only after it has stopped for a while."""

    def __init__(self, model: str, *, has_fallback: bool = True) -> None:
        self._model, self._has_fallback = model, has_fallback
        self._last: dict[str, float] = {}

    def _is_new(self, problem: str) -> bool:
        before, self._last[problem] = self._last.get(problem), time.monotonic()
        return before is None or time.monotonic() - before > _QUIET_SECONDS

    def _then(self, consequence: str) -> str:
        return f" {consequence}" * self._has_fallback

    def permanent(self, error: ProviderError) -> None:
        """For a failure that won't pass by itself, such as a wrong key."""
        self._is_new("service")
        if self._is_new(error.kind):
            then = self._then("The fallback mind carries on.")
            _log.error("%s.%s", str(error).rstrip("."), then, exc_info=error)

    def transient(self, cause: ProviderError | str) -> None:
        if self._is_new("service"):
            text = f"{self._model} {cause}" if isinstance(cause, str) else str(cause).rstrip(".")
            _log.warning("%s.%s", text, self._then("The fallback mind fills in; see mind.stats."))

    def blocked(self, error: ProviderError) -> None:
        if self._is_new("blocked"):
            then = self._then("Other requests go on; see mind.stats.")
            _log.warning("%s.%s", str(error).rstrip("."), then)

    def judge(self, error: ProviderError) -> None:
        if self._is_new("judge"):
            _log.warning("%s. The next turn judges what is left.", str(error).rstrip("."))

    def embedder(self, error: ProviderError) -> None:
        if self._is_new("embedder"):
            _log.warning("%s. Memories are recalled by keyword only.", str(error).rstrip("."))

    def budget(self, short: Shortfall, tokens: int) -> None:
        if self._is_new(short.cap):
            then = self._then("The fallback mind carries on.")
            _log.warning("%s: %s.%s", self._model, short.described(tokens), then)


_EXCHANGES_KEPT = 1000


@dataclass(slots=True, kw_only=True, eq=False)
class Exchange:
    """One request to the model, with its reply and what came of it."""

    number: int
    being: str
    player: str | None
    concerns: Concerns = ()
    """Every player whose words or id it has."""
    asked: int
    """The tick whose scene the prompt shows."""
    landed: int
    instructions: str = field(repr=False)
    prompt: str
    """The newest one, after a few earlier exchanges. In a dialogue, all but `instructions`."""
    outcome: str
    """used, stale, or else a `Failure`."""
    error: str | None
    text: str
    """What the model wrote beside its calls, unchecked."""
    calls: list[tuple[str, Any]]
    """With their speech checked. In a dialogue, the first may be the line made from `text`."""
    results: list[dict[str, Any] | None]
    """Each call's tool result, once it has been made."""


@dataclass(slots=True)
class _Bystanders:
    """What is needed to remove from a prompt a player who was merely in sight."""

    view: "Observation | None"
    names: set[str]
    """The players who are in an exchange only as beings in sight."""


class _Pending(Protocol):
    """A request whose reply has yet to be delivered."""

    @property
    def being(self) -> str: ...

    def forget(self, player: str) -> None: ...


class Trace:
    """A mind's latest exchanges, from which forgotten players are removed. It is thread-safe.

    It outlives beings and scenes, so it learns from the memoirs directly whom they have forgotten.
    It also passes that on to the pending requests.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._exchanges: dict[Exchange, _Bystanders] = {}
        self._by_player: dict[str, set[Exchange]] = {}
        self._pending = WeakSet[_Pending]()
        self._forgotten = deque[tuple[Any, ...]]()

    def exchanges(self) -> list[Exchange]:
        with self._lock:
            self.catch_up()
            return list(self._exchanges)

    def expect(self, request: _Pending, memory: Services) -> None:
        """Registers a pending request, and subscribes to its memoir's forgotten players."""
        with self._lock:
            self.catch_up()
            memory.forgetters[id(self._forgotten)] = self._forgotten
            self._pending.add(request)

    def add(self, exchange: Exchange, view: "Observation | None", bystanders: Concerns) -> None:
        with self._lock:
            self._exchanges[exchange] = _Bystanders(view, set(bystanders))
            self._index(exchange)
            if len(self._exchanges) > _EXCHANGES_KEPT:
                self._remove(next(iter(self._exchanges)))

    def involve(self, exchange: Exchange, players: Concerns) -> None:
        """Records that one of its calls or results concerns them."""
        with self._lock:
            if seen := self._exchanges.get(exchange):
                exchange.concerns = joined(*exchange.concerns, *players)
                seen.names.difference_update(players)
                self._index(exchange)

    def catch_up(self) -> None:
        """Applies what the memoirs have forgotten since the last call."""
        if self._forgotten:
            with self._lock:
                while self._forgotten:
                    self.forget(*self._forgotten.popleft()[:2])

    def forget(self, player: str, being: str | None) -> None:
        """Drops the exchanges that concern the player. A mere sighting is edited out instead."""
        with self._lock:
            for request in self._pending:
                if being in (None, request.being):
                    request.forget(player)
            for it in [it for it in self._by_player.get(player, ()) if being in (None, it.being)]:
                seen = self._exchanges[it]
                if seen.view is None or player not in seen.names:
                    self._remove(it)
                    continue
                shown, others = str(seen.view), [b for b in seen.view.beings if b.id != player]
                seen.view = replace(seen.view, beings=others)
                seen.names.remove(player)
                it.prompt = it.prompt.replace(shown, str(seen.view))
                it.concerns = tuple(name for name in it.concerns if name != player)
                self._unindex(it, player)

    def _index(self, exchange: Exchange) -> None:
        for player in exchange.concerns:
            self._by_player.setdefault(player, set()).add(exchange)

    def _unindex(self, exchange: Exchange, player: str) -> None:
        self._by_player[player].remove(exchange)
        if not self._by_player[player]:
            del self._by_player[player]

    def _remove(self, exchange: Exchange) -> None:
        del self._exchanges[exchange]
        for player in exchange.concerns:
            self._unindex(exchange, player)
