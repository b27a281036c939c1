"""One budget, rate limit and set of figures for an `LlmMind` whose like runs in every zone.

The accounts stay with the mind that the game made. Just before a zone sends a request, its agent
asks the treasury to reserve it there. An actor can't call its driver, so the treasury keeps a call
to the agent waiting, and the agent answers it with its claims.
"""

import asyncio
import itertools
from collections import Counter, deque
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import fields
from typing import Any, NamedTuple

from enliven._minds.llm.alarm import Alarm
from enliven._minds.llm.budget import Accounts, Budget, Ledger
from enliven._minds.llm.line import Line
from enliven._minds.llm.mind import LlmMind
from enliven._minds.llm.stats import Tally
from enliven._minds.machines.mind import MemoirMind
from enliven._play.named_minds import AnyMind
from enliven._providers.base import Failure, ProviderError

_REFRESH_SECONDS = 0.25


class Recipes(NamedTuple):
    """How to make the minds again."""

    models: list[tuple[dict[str, Any], dict[str, Any]]]
    """Each `LlmMind`'s settings and caps."""
    minds: dict[str, tuple[Any, ...]]


class Claim(NamedTuple):
    model: int
    kind: str
    arguments: tuple[Any, ...]


class Statement(NamedTuple):
    verdicts: list[tuple[int, bool]]
    """By ticket, whether the request may leave."""
    accounts: list[Accounts]
    holds: list[float]
    """Seconds for which each model's service is to be left alone."""


class Treasury:
    """The coordinator's side, for one life of one zone."""

    def __init__(self, minds: Mapping[str, AnyMind]) -> None:
        self._models: list[LlmMind] = []
        made = {name: self._recipe(it) for name, it in minds.items()}
        self._lines = [it._line for it in self._models]
        caps = [it.ledger._caps for it in self._lines]
        plain = [{it.name: getattr(cap, it.name) for it in fields(cap) if it.init} for cap in caps]
        self.recipes = Recipes(
            [*zip((it._settings for it in self._models), plain, strict=True)], made
        )
        self.has_models = bool(self._models)
        self._reserved = Counter[tuple[int, str, int]]()
        self._in_flight = Counter[int]()

    def _recipe(self, mind: Any) -> tuple[Any, ...]:
        if isinstance(mind, MemoirMind):
            return "machines", mind._chart.data(), self._recipe(mind._mind), mind._on_change
        if not isinstance(mind, LlmMind):
            return "plain", mind
        if mind not in self._models:
            self._models.append(mind)
        return "model", self._models.index(mind)

    def settle(self, claims: list[Claim]) -> Statement:
        verdicts, beings = [], [set[str]() for _ in self._lines]
        for model, kind, arguments in claims:
            line = self._lines[model]
            match kind, arguments:
                case "reserve", (ticket, being, tokens):
                    may = not line.model.backoff.left() and line.ledger.reserve(being, tokens, 1)
                    self._reserved.update([(model, being, tokens)] * may)
                    verdicts.append((ticket, may))
                    beings[model].add(being)
                case "close", (being, tokens, used):
                    self._reserved -= Counter([(model, being, tokens)])
                    line.ledger.close(being, tokens, used)
                    beings[model].add(being)
                case "add", (counts,):
                    self._in_flight[model] += counts.get("in_flight", 0)
                    line.tally.add(**counts)
                case "ended", _:
                    line.tally.ended(*arguments)
                case "alarm", (method, hold, cause, *rest):
                    line.model.backoff.hold(hold)
                    line.error = cause if isinstance(cause, ProviderError) else line.error
                    getattr(line.alarm, method)(cause, *rest)
        accounts = [it.ledger.accounts(some) for it, some in zip(self._lines, beings, strict=True)]
        return Statement(verdicts, accounts, [it.model.backoff.left() for it in self._lines])

    def write_off(self) -> None:
        """The requests of a zone that has died may have been sent, and have used all they could."""
        for model, being, tokens in self._reserved.elements():
            self._lines[model].ledger.close(being, tokens, tokens)
        for model, count in self._in_flight.items():
            self._lines[model].tally.add(in_flight=-count)
        self._reserved.clear()
        self._in_flight.clear()


class Agent:
    """The zone's side. Claims are made on any thread."""

    def __init__(self, recipes: Recipes) -> None:
        self._loop, self._has_claims = asyncio.get_running_loop(), asyncio.Event()
        self._claims = deque[Claim]()
        self._is_waiting = not recipes.models
        self.tickets: dict[int, Future[bool]] = {}
        self.numbers = itertools.count()
        self._models, self._ledgers = list[LlmMind](), list[_Mirror]()
        for number, (settings, caps) in enumerate(recipes.models):
            self._models.append(mind := LlmMind(**settings))
            self._ledgers.append(ledger := _Mirror(Budget(**caps), self, number))
            line = mind._line
            line.ledger, line.tally = ledger, _Reporter(self, number)
            line.alarm = _Caller(line, self, number)
        self.minds: dict[str, AnyMind] = {
            name: self._made(*it) for name, it in recipes.minds.items()
        }

    def _made(self, kind: str, first: Any, *rest: Any) -> Any:
        if kind == "machines":
            return MemoirMind(first, self._made(*rest[0]), on_change=rest[1])
        return self._models[first] if kind == "model" else first

    def claim(self, model: int, kind: str, *arguments: Any) -> None:
        self._claims.append(Claim(model, kind, arguments))
        self._loop.call_soon_threadsafe(self._has_claims.set)

    async def exchange(self, statement: Statement) -> list[Claim]:
        for mind, ledger, accounts, hold in zip(
            self._models, self._ledgers, statement.accounts, statement.holds, strict=True
        ):
            ledger.follow(accounts)
            mind._line.model.backoff.hold(hold)
        for ticket, may in statement.verdicts:
            self.tickets.pop(ticket).set_result(may)
        self._has_claims.clear()
        self._is_waiting = True
        if not self._claims:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_claims.wait(), _REFRESH_SECONDS)
        self._is_waiting = not self._claims
        return [self._claims.popleft() for _ in range(len(self._claims))]

    async def reported(self) -> None:
        """Waits a moment for the treasury to have every claim so far."""
        for _ in range(500):
            if self._is_waiting and not self._claims:
                return
            await asyncio.sleep(0.002)


class _Mirror(Ledger):
    """The accounts as they were last heard of, which is enough to tell who is worth asking for."""

    def __init__(self, caps: Budget, agent: Agent, model: int) -> None:
        super().__init__(caps)
        self._agent, self._model = agent, model

    def follow(self, accounts: Accounts) -> None:
        with self._lock:
            self._total, self._minute, beings = accounts
            self._beings.update(beings)

    def reserve(self, being: str, tokens: int, calls: int) -> bool:
        return not self.shortfall(being, tokens, calls)

    async def commit(self, being: str, tokens: int) -> bool:
        ticket = next(self._agent.numbers)
        self._agent.tickets[ticket] = verdict = Future[bool]()
        self._agent.claim(self._model, "reserve", ticket, being, tokens)
        return await asyncio.wrap_future(verdict)

    def close(self, being: str, reserved: int, used: int | None) -> None:
        if reserved:
            self._agent.claim(self._model, "close", being, reserved, used)


class _Reporter(Tally):
    def __init__(self, agent: Agent, model: int) -> None:
        super().__init__(None)
        self._agent, self._model = agent, model

    def add(self, **counts: int) -> None:
        super().add(**counts)
        self._agent.claim(self._model, "add", counts)

    def ended(self, *arguments: Any) -> None:
        super().ended(*arguments)
        self._agent.claim(self._model, "ended", *arguments)


class _Caller(Alarm):
    """Only the treasury's alarm can tell whether some trouble is news."""

    def __init__(self, line: Line, agent: Agent, model: int) -> None:
        super().__init__(line.model.name)
        self._backoff, self._agent, self._number = line.model.backoff, agent, model

    def _pass_on(self, method: str, cause: ProviderError | str, *rest: Any) -> None:
        is_limited = isinstance(cause, ProviderError) and cause.kind is Failure.RATE_LIMIT
        if isinstance(cause, ProviderError):
            cause = ProviderError(str(cause), cause.kind, cause.retry_after)
        elif not self._is_news(cause):
            return
        hold = self._backoff.left() * is_limited
        self._agent.claim(self._number, "alarm", method, hold, cause, *rest)

    def mistake(self, error: ProviderError) -> None:
        self._pass_on("mistake", error)

    def service(self, cause: ProviderError | str) -> None:
        self._pass_on("service", cause)

    def budget(self, cap: str, tokens: int) -> None:
        self._pass_on("budget", cap, tokens)
