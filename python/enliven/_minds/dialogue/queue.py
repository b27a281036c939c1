"""Has the turns of one NPC and player run one at a time and in order, on any event loops."""

import asyncio
import threading
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from enliven._fsm.machine import Decision
from enliven._memory.stores.store import Scope
from enliven._memory.worker import Worker
from enliven._providers.base import Failure, ProviderError
from enliven._util.text import quote

MOST_TURNS = 64


class Ticket:
    """A turn's place in a queue, and what has happened ahead of it since it was called."""

    def __init__(self) -> None:
        self.called: Future[None] = Future()
        self.called.set_running_or_notify_cancel()
        self.unapplied: dict[str, Decision] = {}
        """By token, the decisions that its facts can't reflect yet."""
        self.taken_elsewhere: dict[str, Mapping[str, int]] = {}
        """The same for what the player's other NPCs have taken."""
        self.answered: int | None = None
        """The memory of the last line that was answered."""


class TurnQueues:
    """A queue for each pair that has a turn under way. Any thread may use it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.tickets: dict[Scope, list[Ticket]] = {}

    @asynccontextmanager
    async def turn(self, pair: Scope, ticket: Ticket, seconds: float) -> AsyncIterator[None]:
        """Raises `ProviderError` if the queue is full, or the wait is longer than `seconds`."""
        busy = f"{quote(pair.npc)} is still answering {quote(pair.player or '')}"
        with self.lock:
            if len(queue := self.tickets.setdefault(pair, [])) >= MOST_TURNS:
                raise ProviderError(f"{busy}, {MOST_TURNS} times over", Failure.RATE_LIMIT)
            queue.append(ticket)
            self._call(queue[0])
        try:
            if not ticket.called.done():
                try:
                    async with asyncio.timeout(seconds):
                        await asyncio.wrap_future(ticket.called)
                except TimeoutError:
                    raise ProviderError(f"{busy} after {seconds:g} s", Failure.TIMEOUT) from None
            yield
        finally:
            with self.lock:
                queue.remove(ticket)
                if queue:
                    self._call(queue[0])
                else:
                    del self.tickets[pair]

    @staticmethod
    def _call(ticket: Ticket) -> None:
        if not ticket.called.done():
            ticket.called.set_result(None)

    def tell(self, pair: Scope, decisions: Mapping[str, Decision], answered: int | None) -> None:
        """Passes the outcome of the turn at the head to those behind it."""
        with self.lock:
            for it in self.tickets[pair][1:]:
                it.unapplied.update(decisions)
                it.answered = answered or it.answered

    def tell_other_npcs(self, pair: Scope, decisions: Mapping[str, Decision]) -> None:
        """Passes what a turn has taken to the player's other turns under way."""
        if taken := {token: it.takes for token, it in decisions.items() if it.takes}:
            with self.lock:
                for other, tickets in self.tickets.items():
                    for it in tickets if other.player == pair.player and other != pair else ():
                        it.taken_elsewhere = it.taken_elsewhere | taken


_queues = WeakKeyDictionary[Worker, TurnQueues]()


def queues_of(worker: Worker) -> TurnQueues:
    """All the dialogues of one memoir share them."""
    return _queues.setdefault(worker, TurnQueues())
