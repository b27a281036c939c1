"""Shares budgets, rate limits and statistics among the minds and judges of every zone.

The accounts stay in the coordinator, with the budgets and minds that the game made. Just before a
zone sends a request, its `BudgetClient` asks the `BudgetServer` to reserve it there. A Ray actor
can't call its driver, so the server long-polls: it keeps a call to the client waiting, and the
client returns its messages from that call.
"""

import asyncio
import itertools
from collections import Counter, deque
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from enliven._cluster.messages import Plan
from enliven._minds.access import budget_of, model_of
from enliven._minds.fsm.mind import MemoirMind, parts_of
from enliven._minds.llm.client import ModelClient
from enliven._minds.llm.mind import LlmMind, settings_of, shared_of
from enliven._minds.llm.monitoring import ErrorLog, StatsCounter
from enliven._providers.base import Failure, ProviderError
from enliven._providers.budget import Accounts, Budget, Ledger, Shortfall, caps_of, ledger_of
from enliven._session.minds import AnyMind

_REFRESH_SECONDS = 0.25


class MindSpecs(NamedTuple):
    """What a zone's process needs to make its own copies of the budgets and the minds."""

    budgets: list[dict[str, int | None]]
    memoir_budget: int | None
    """Its index in `budgets`."""
    models: list[tuple[dict[str, Any], int]]
    """Each `LlmMind`'s settings, and its budget's index."""
    minds: dict[str, tuple[Any, ...]]


class BudgetMessage(NamedTuple):
    """A zone's request for a reservation, or its report of usage, statistics or an error."""

    target: int
    """The index of a budget if the kind is "reserve" or "close", and otherwise of a model."""
    kind: str
    arguments: tuple[Any, ...]


class BudgetReply(NamedTuple):
    """The server's answer to a batch of messages."""

    grants: list[tuple[int, bool | ProviderError]]
    """By ticket: whether the request may be sent, or why its reservation couldn't be saved."""
    accounts: list[Accounts]
    holds: list[float]
    """For each model, the seconds until its rate limit ends."""


class BudgetServer:
    """The coordinator's side. There is a new one each time that a zone is started."""

    def __init__(self, minds: Mapping[str, AnyMind], plan: Plan) -> None:
        self._models: list[LlmMind] = []
        made = {name: self._spec(it) for name, it in minds.items()}
        self._clients = [shared_of(it).client for it in self._models]
        options = dict(plan.setup.memoir_options)
        of_memoir = options.pop("budget", None)
        self.plan = replace(plan, setup=replace(plan.setup, memoir_options=options))
        """Without its budget, which stays in this process."""
        used = [of_memoir, *(it.ledger.budget for it in self._clients)]
        budgets = list(dict.fromkeys(filter(None, used)))
        self._ledgers: list[Ledger] = [ledger_of(it) for it in budgets]
        self.specs = MindSpecs(
            budgets=list(map(caps_of, budgets)),
            memoir_budget=None if of_memoir is None else budgets.index(of_memoir),
            models=[(settings_of(it), budgets.index(budget_of(it))) for it in self._models],
            minds=made,
        )
        self.has_models = bool(budgets)
        self._reserved = Counter[tuple[int, str, int]]()
        self._in_flight = Counter[int]()

    def _spec(self, mind: Any) -> tuple[Any, ...]:
        if isinstance(mind, MemoirMind):
            parts = parts_of(mind)
            return "machines", parts.machines.data(), self._spec(parts.inner), parts.on_change
        if not isinstance(mind, LlmMind):
            return "plain", mind
        if mind not in self._models:
            self._models.append(mind)
        return "model", self._models.index(mind)

    async def settle(self, messages: list[BudgetMessage]) -> BudgetReply:
        """Applies a zone's messages to the game's own budgets and minds."""
        asked, beings = {}, [set[str]() for _ in self._ledgers]
        for index, kind, arguments in messages:
            match kind, arguments:
                case "reserve", (ticket, being, tokens):
                    asked[ticket] = self._reserve(index, being, tokens)
                    beings[index].add(being)
                case "close", (being, tokens, used):
                    self._reserved -= Counter([(index, being, tokens)])
                    self._ledgers[index].close(being, tokens, used)
                    beings[index].add(being)
                case "add", (counts,):
                    self._in_flight[index] += counts.get("in_flight", 0)
                    self._clients[index].counter.add(**counts)
                case "ended", _:
                    self._clients[index].counter.ended(*arguments)
                case "log", (method, hold, cause, *rest):
                    client = self._clients[index]
                    client.model.backoff.hold(hold)
                    if isinstance(cause, ProviderError) and method != "embedder":
                        client.error = cause
                    getattr(client.error_log, method)(cause, *rest)
        grants = list(zip(asked, await asyncio.gather(*asked.values()), strict=True))
        accounts = [it.accounts(some) for it, some in zip(self._ledgers, beings, strict=True)]
        return BudgetReply(grants, accounts, [it.model.backoff.left() for it in self._clients])

    async def _reserve(self, index: int, being: str, tokens: int) -> bool | ProviderError:
        ledger = self._ledgers[index]
        try:
            granted = ledger.reserve(being) and await ledger.commit(being, tokens)
        except ProviderError as error:
            return ProviderError(*error.args)
        self._reserved.update([(index, being, tokens)] * granted)
        return granted

    def write_off(self) -> None:
        """Charges a dead zone's open reservations in full, since they may have been sent."""
        for index, being, tokens in self._reserved.elements():
            self._ledgers[index].close(being, tokens, tokens)
        for model, count in self._in_flight.items():
            self._clients[model].counter.add(in_flight=-count)
        self._reserved.clear()
        self._in_flight.clear()


class BudgetClient:
    """The zone's side. Any thread may post a message."""

    def __init__(self, specs: MindSpecs) -> None:
        self._loop, self._has_messages = asyncio.get_running_loop(), asyncio.Event()
        self._outbox = deque[BudgetMessage]()
        self._is_waiting = not specs.budgets
        self.tickets: dict[int, Future[bool | ProviderError]] = {}
        self.numbers = itertools.count()
        self._ledgers = [_RemoteLedger(Budget(**it), self, n) for n, it in enumerate(specs.budgets)]
        self._memoir_budget, self._models = specs.memoir_budget, list[LlmMind]()
        for number, (settings, index) in enumerate(specs.models):
            self._models.append(mind := LlmMind(**settings, budget=self._ledgers[index].budget))
            client = shared_of(mind).client
            client.counter = _RemoteCounter(self, number)
            client.error_log = _RemoteErrorLog(client, self, number)
        self.minds: dict[str, AnyMind] = {
            name: self._build(*it) for name, it in specs.minds.items()
        }

    def with_budget(self, plan: Plan) -> Plan:
        """Gives the plan this zone's copy of the memoir's budget, which the server took out."""
        if self._memoir_budget is None:
            return plan
        budget = self._ledgers[self._memoir_budget].budget
        options = {**plan.setup.memoir_options, "budget": budget}
        return replace(plan, setup=replace(plan.setup, memoir_options=options))

    def _build(self, kind: str, first: Any, *rest: Any) -> Any:
        if kind == "machines":
            return MemoirMind(first, self._build(*rest[0]), on_change=rest[1])
        return self._models[first] if kind == "model" else first

    def post(self, index: int, kind: str, *arguments: Any) -> None:
        self._outbox.append(BudgetMessage(index, kind, arguments))
        self._loop.call_soon_threadsafe(self._has_messages.set)

    async def exchange(self, reply: BudgetReply) -> list[BudgetMessage]:
        """Applies the server's reply, and waits briefly for more messages to return."""
        for ledger, accounts in zip(self._ledgers, reply.accounts, strict=True):
            ledger.follow(accounts)
        for mind, hold in zip(self._models, reply.holds, strict=True):
            model_of(mind).backoff.hold(hold)
        for ticket, granted in reply.grants:
            self.tickets.pop(ticket).set_result(granted)
        self._has_messages.clear()
        self._is_waiting = True
        if not self._outbox:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_messages.wait(), _REFRESH_SECONDS)
        self._is_waiting = not self._outbox
        return [self._outbox.popleft() for _ in range(len(self._outbox))]

    async def reported(self) -> None:
        """Waits, for a second at most, until the server has had every message so far."""
        for _ in range(500):
            if self._is_waiting and not self._outbox:
                return
            await asyncio.sleep(0.002)


class _RemoteLedger(Ledger):
    """Reserves through the server. Its cached accounts only tell who is worth asking for."""

    def __init__(self, budget: Budget, sender: BudgetClient, index: int) -> None:
        """It replaces the budget's own ledger."""
        super().__init__(budget)
        object.__setattr__(budget, "_ledger", self)
        self._sender, self._index = sender, index

    def follow(self, accounts: Accounts) -> None:
        with self._lock:
            self._total, self._minute, beings = accounts
            self._beings.update(beings)

    def reserve(self, being: str) -> bool:
        return not self.shortfall(being, 0)

    def release(self, being: str) -> None:
        pass

    async def commit(self, being: str, tokens: int) -> bool:
        ticket = next(self._sender.numbers)
        self._sender.tickets[ticket] = grant = Future[bool | ProviderError]()
        grant.set_running_or_notify_cancel()
        self._sender.post(self._index, "reserve", ticket, being, tokens)

        def give_back(given: Future[bool | ProviderError]) -> None:
            if given.result() is True:
                self.close(being, tokens, None)

        try:
            granted = await asyncio.wrap_future(grant)
        except asyncio.CancelledError:
            grant.add_done_callback(give_back)
            raise
        if isinstance(granted, ProviderError):
            raise granted
        return granted

    def close(self, being: str, reserved: int, used: int | None) -> None:
        self._sender.post(self._index, "close", being, reserved, used)


class _RemoteCounter(StatsCounter):
    """Counts locally, and forwards each count to the server."""

    def __init__(self, sender: BudgetClient, model: int) -> None:
        super().__init__(None)
        self._sender, self._model = sender, model

    def add(self, **counts: int) -> None:
        super().add(**counts)
        self._sender.post(self._model, "add", counts)

    def ended(self, *arguments: Any) -> None:
        super().ended(*arguments)
        self._sender.post(self._model, "ended", *arguments)


class _RemoteErrorLog(ErrorLog):
    """Forwards problems to the server, which alone knows whether one was logged already."""

    def __init__(self, client: ModelClient, sender: BudgetClient, model: int) -> None:
        super().__init__(client.model.name)
        self._backoff, self._sender, self._number = client.model.backoff, sender, model

    def _forward(self, method: str, cause: ProviderError | Shortfall | str, *rest: Any) -> None:
        is_limited = isinstance(cause, ProviderError) and cause.kind is Failure.RATE_LIMIT
        if isinstance(cause, ProviderError):
            cause = ProviderError(str(cause), cause.kind, cause.retry_after)
        elif not self._is_new(str(cause)):
            return
        hold = self._backoff.left() * is_limited
        self._sender.post(self._number, "log", method, hold, cause, *rest)

    def permanent(self, error: ProviderError) -> None:
        self._forward("permanent", error)

    def transient(self, cause: ProviderError | str) -> None:
        self._forward("transient", cause)

    def blocked(self, error: ProviderError) -> None:
        self._forward("blocked", error)

    def embedder(self, error: ProviderError) -> None:
        self._forward("embedder", error)

    def budget(self, short: Shortfall, tokens: int) -> None:
        self._forward("budget", short, tokens)
