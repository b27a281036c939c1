"""`Hub`: sends a host's events to all of its sockets."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from enliven._protocol.frames import VERSION, Close
from enliven._server.websocket.encoding import Format, Message, Names, Outbox, message
from enliven._server.websocket.needs import WantedNeeds
from enliven._server.websocket.subscriptions import EventBatch, Interest, Subscriber
from enliven._session import views
from enliven._session.feed import Update
from enliven._session.host import Host
from enliven._session.pacing import Pacer

_SLICE_SECONDS = 0.001
_HEARTBEAT_SECONDS = 0.1
_REGION_SECONDS, _REGION_BUDGET_SECONDS = 0.15, 0.002
_NEEDS_BUDGET_SECONDS = 0.002
_BEHIND_SECONDS = 0.25
_TOTALS = ("received_messages", "sent_messages", "sent_bytes", "refusals", "dropped_clients")

_log = logging.getLogger("enliven")


class TimeSlice:
    """Shares the event loop between the sockets and the clock.

    A loop looks at its timers only between rounds, so the sockets keep each round short.
    """

    def __init__(self) -> None:
        self._ends: float | None = None
        self._queue = asyncio.Lock()

    @property
    def _is_spent(self) -> bool:
        return self._ends is not None and time.perf_counter() > self._ends

    def _renew(self) -> None:
        self._ends = None

    async def turn(self) -> None:
        """Await it before each piece of work. Those that have to wait go on in order."""
        if self._is_spent:
            async with self._queue:
                while self._is_spent:
                    await asyncio.sleep(0)
        if self._ends is None:
            self._ends = time.perf_counter() + _SLICE_SECONDS
            asyncio.get_running_loop().call_soon(self._renew)


class Hub:
    """The feed's listener for all of one host's sockets."""

    @classmethod
    def of(cls, host: Host) -> "Hub":
        for listener in host.session.feed.listeners:
            if isinstance(listener, cls):
                return listener
        host.session.feed.listeners.append(hub := cls(host))
        return hub

    def __init__(self, host: Host) -> None:
        self.host, self._session, self.time_slice = host, host.session, TimeSlice()
        self.totals = Counter(dict.fromkeys(_TOTALS, 0))
        self._clients: dict[Outbox, Subscriber | None] = {}
        self._names = Names(host.session)
        self._clock, self._clock_sent = self._clock_now(), 0.0
        self._cursor, self._updated = -1, 0.0
        self._heartbeat: asyncio.Task[None] | None = None
        self._subscribing = Pacer()
        self._sentences = host.engine.async_minds.sentences
        self._loop = asyncio.get_running_loop()

    def metrics(self) -> dict[str, float]:
        """Those whose names end in `_total` only grow."""
        return {
            "socket_subscribers": sum(it is not None for it in self._clients.values()),
            "socket_backlog_bytes": sum(it.size for it in self._clients),
            **{f"socket_{name}_total": count for name, count in self.totals.items()},
        }

    def join(self, outbox: Outbox, read_only: bool) -> None:
        session = self._session
        self.send_names()
        hello = message(
            "hello",
            protocol=VERSION,
            game=session.id,
            tick=session.engine.core.tick(),
            tick_rate=session.engine.rate,
            cursor=session.feed.cursor,
            **self._names.tables,
            read_only=read_only,
            attached=self.host.is_attached,
            limits={"frame": self.host.limits.frame, "batch": self.host.limits.batch},
            max_message=outbox.max_message,
            **views.setting(session.engine),
        )
        self._send_clock(time.monotonic())
        outbox.put_whole(hello)
        outbox.put([self._clock_message()])
        self._clients[outbox] = None
        self._sentences.add_reader(self._wake)
        self._heartbeat = self._heartbeat or asyncio.create_task(self._run_heartbeat())

    def leave(self, outbox: Outbox) -> None:
        del self._clients[outbox]
        if not self._clients and self._heartbeat is not None:
            self._heartbeat.cancel()
            self._heartbeat = None
            self._sentences.remove_reader(self._wake)

    def _wake(self) -> None:
        """It is called on a model's thread."""
        self._loop.call_soon_threadsafe(self._send_sentences)

    def _send_sentences(self) -> None:
        if not self._clients or self.host.session is not self._session:
            return
        for sentence in self._sentences.take(self._wake):
            speaker = self._session.engine.actors.get(sentence.npc)
            sent = message("sentence", **sentence._asdict())
            for subscriber in filter(None, self._clients.values()):
                subscriber.send_sentence(sentence, None if speaker is None else speaker.id, sent)

    async def subscribe(
        self,
        outbox: Outbox,
        interest: Callable[[], Interest],
        format: Format,
        cursor: int | None,
        needs: WantedNeeds,
        heartbeat: float,
    ) -> bool:
        """Returns whether it resumed from the cursor."""
        # A state is read in one go, so a rush of subscriptions is spread between the ticks.
        async with self._subscribing.turn():
            self.flush()
            self.send_names()
            subscriber = Subscriber(self._session, outbox, interest(), format, needs, heartbeat)
            has_resumed = subscriber.begin(self._names, cursor)
            self._clients[outbox] = subscriber
            return has_resumed

    def flush(self) -> None:
        if self._cursor != self._session.feed.cursor:
            self._session.feed.publish()

    def catch_up(self, outbox: Outbox) -> None:
        """Sends a client all that it is owed now, without waiting for a tick."""
        self.flush()
        if (subscriber := self._clients[outbox]) is not None:
            while subscriber.is_stale:
                subscriber.refresh(self._names)
            subscriber.send_needs()

    def send_names(self) -> None:
        if self._names.revision != self._session.engine.core.revision():
            self._names = Names(self._session)
            self._broadcast(message("names", **self._names.tables))

    def _broadcast(self, it: Message) -> None:
        for outbox in self._clients:
            outbox.put_whole(it)

    def _clock_now(self) -> dict[str, Any]:
        clock = self.host.clock
        return {
            "paused": clock.paused,
            "speed": clock.speed,
            "lockstep": clock.lockstep,
            "behind": round(clock.behind, 3),
            "trouble": self.host.trouble,
        }

    def _clock_message(self) -> Message:
        return message("clock", tick=self._session.engine.core.tick(), **self._clock)

    def _send_clock(self, now: float) -> None:
        clock, sent = self._clock_now(), self._clock
        if clock["behind"] and sent["behind"] and now - self._clock_sent < _BEHIND_SECONDS:
            clock["behind"] = sent["behind"]
        if clock != sent:
            self._clock, self._clock_sent = clock, now
            self._broadcast(self._clock_message())

    def __call__(self, update: Update) -> None:
        self._cursor, self._updated = update.end, time.monotonic()
        if self.host.session is not self._session:
            for outbox in self._clients:
                outbox.close(Close.DRAINING, "A snapshot has been loaded.")
            return
        try:
            self._distribute(update, self._updated)
        except Exception:
            # Some may now have a gap, and the clock mustn't hear of it.
            _log.exception("events could not be sent to the sockets")
            for outbox in self._clients:
                outbox.close(1011, "The server failed to send events.")

    def _distribute(self, update: Update, now: float) -> None:
        self.send_names()
        self._send_clock(now)
        self._send_sentences()  # A line's sentences go ahead of its `said`.
        subscribers = [it for box, it in self._clients.items() if it and not box.closing.done()]
        if not subscribers:
            return
        batch = EventBatch(self._session, self._names, update, [it.interest for it in subscribers])
        for subscriber in subscribers:
            subscriber.send_events(batch, now)
        due = [it for it in subscribers if now - it.refreshed >= _REGION_SECONDS and it.is_stale]
        ends = time.monotonic() + _REGION_BUDGET_SECONDS
        for subscriber in sorted(due, key=lambda it: it.refreshed):
            subscriber.refresh(self._names)
            if time.monotonic() > ends:
                break
        watching = [(it.needs.due, it) for it in subscribers if it.needs and it.needs.is_due(now)]
        ends = time.monotonic() + _NEEDS_BUDGET_SECONDS
        for _, subscriber in sorted(watching, key=lambda it: it[0]):
            subscriber.send_needs()
            if time.monotonic() > ends:
                break

    async def _run_heartbeat(self) -> None:
        """Stands in for the ticks while there are none."""
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            if (
                self.host.is_draining
                or time.monotonic() - self._updated >= 0.9 * _HEARTBEAT_SECONDS
            ):
                self._session.feed.publish()
            if self.host.is_draining:
                for outbox in self._clients:
                    outbox.close(Close.DRAINING, "The server is shutting down.")
