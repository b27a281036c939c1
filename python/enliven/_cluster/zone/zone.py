"""`Zone`: carries out the coordinator's calls."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from enliven._cluster.edits import Edits, as_rows, newer
from enliven._cluster.messages import (
    MEMOIR_WAIT_SECONDS,
    BeingMoved,
    Call,
    Entry,
    Handoff,
    Plan,
    Reply,
    Saved,
    gap,
    zone_at,
)
from enliven._cluster.zone.opening import LINGER_METRES, needs_signpost, opened
from enliven._cluster.zone.session import (
    Arrive,
    Depart,
    Follow,
    Meet,
    Signpost,
    ZoneJournal,
    ZoneSession,
)
from enliven._errors import ClusterError
from enliven._memory.memoir import Memoir, services_of, worker_of
from enliven._memory.stores.store import MemoirError
from enliven._protocol.commands import Command, Forget
from enliven._protocol.limits import Refused
from enliven._providers.base import ProviderError
from enliven._scene.records import Actor
from enliven._session.host import Host, refusal
from enliven._session.minds import AnyMind
from enliven._util.text import quote

_log = logging.getLogger("enliven")

_FAULTS = (ClusterError, ImportError, MemoirError, ProviderError, Refused, TypeError, ValueError)
"""Errors in what a zone is given, which trying again won't mend."""


class Borders:
    """Decides who leaves a zone and when, and takes in those who arrive."""

    def __init__(
        self, plan: Plan, zone: int, host: Host, session: ZoneSession, journal: ZoneJournal
    ) -> None:
        self._areas, self._zone, self._host = plan.areas, zone, host
        self._session, self._engine, self._journal = session, session.engine, journal
        self.pinned = Counter[str]()
        """Those whom requests under way are about. They stay until the next meeting."""

    def must_cross(self, name: str) -> bool:
        if name not in self._engine.actors:
            return False
        outside = gap(self._areas[self._zone], position := self._engine.position(name))
        if not outside or zone_at(self._areas, position) == self._zone:
            return False
        return outside > LINGER_METRES or not self._is_busy_here(self._engine.actors[name])

    def _is_busy_here(self, actor: Actor) -> bool:
        """With a being or a loose thing, which the next zone wouldn't know of."""
        for name in self._engine.needed_by(actor):
            thing = self._engine.things.get(name)
            if thing is None or (thing.traits.portable and thing.holder != actor.name):
                return True
        return actor.partner is not None

    def meet(self) -> None:
        """It can be repeated, and then finishes what a death has cut short."""
        if self._session.met < self._engine.core.tick():
            west, south, east, north = self._areas[self._zone]
            outside = self._engine.ground.outside((west, south), (east, north))
            leaving = [it for it in outside if self.must_cross(it) and it not in self.pinned]
            self._host.submit(Meet.of(leaving=leaving))
        for name in list(self._session.leaving):
            self.hand_over(name)

    def hand_over(self, name: str) -> None:
        engine = self._engine
        if (actor := engine.actors.get(name)) is None or name in self.pinned:
            return
        if (to := zone_at(self._areas, engine.position(name))) != self._zone:
            spec = None if actor.mind is None else actor.mind_spec
            given = {"name": name, "to": to, "tick": engine.core.tick(), "spec": spec}
            before = self._journal.number
            self._host.submit(Depart.of(**given, blob=self._session.pack(name)))
            self._journal.departures[name] = before + 1

    def receive(self, handoffs: list[Handoff]) -> None:
        for it in handoffs:
            if it.number > self._session.received.get(it.source, 0):
                self._take_in(it)

    def _take_in(self, handoff: Handoff) -> None:
        """The record of an arrival that fails must go, or the coordinator would drop the being."""
        before = self._journal.number
        given = {"source": handoff.source, "number": handoff.number, "spec": handoff.spec}
        try:
            self._host.submit(Arrive.of(**given, blob=handoff.data))
        except Exception as error:
            if self._journal.number == before:
                raise
            self._journal.roll_back(before)
            raise ClusterError(f"{quote(handoff.name)} can't arrive: {error}") from error


class Zone:
    """One running zone. A `Call` names one of the methods from `advance` on."""

    def __init__(self, plan: Plan, number: int, minds: Mapping[str, AnyMind]) -> None:
        self._plan, self._number = replace(plan, setup=replace(plan.setup, minds=minds)), number
        self._memoir: Memoir | None = None
        self._changed_npcs: set[str] = set()
        """Those for whom the game's own code has written straight to the zone's own memoir."""
        self._is_open = False
        self._seconds = 0.0

    async def open(self, saved: Saved | None, entries: list[Entry]) -> Reply:
        plan = self._plan
        try:
            place, options = plan.setup.memoir or ":memory:", plan.setup.memoir_options
            self._memoir = memoir = Memoir(place, **options)
            if plan.setup.memoir is None:
                services_of(memoir).changed_npcs.append(self._changed_npcs)
            session, memory, journal = await opened(plan, self._number, memoir, saved, entries)
        except _FAULTS as error:
            return Reply.refusing(error)
        self._session, self._memory, self._journal = session, memory, journal
        self._host = host = Host(session, journal, plan.limits, plan.lockstep)
        host.clock.paused = not plan.lockstep
        self._borders = Borders(plan, self._number, host, session, journal)
        host.start_task(self._retry_writes())
        self._is_open = True
        # No record of this format may follow a snapshot of an earlier one.
        if saved is None or session.is_outdated:
            await journal.snapshot()
        return self._reply(None if saved else list(session.engine.actors))

    async def _retry_writes(self) -> None:
        memory = self._memory
        while True:
            await asyncio.sleep(1)
            memory.writer.retry()

    async def close(self) -> None:
        if self._is_open:
            self._session.halt()
            await self._host.stop_tasks()
        if self._memoir is not None:
            with suppress(MemoirError):  # The journal has whatever it couldn't write.
                await self._memoir.close()

    async def call(self, call: Call) -> Reply:
        """What it raises is a bug, after which the zone is of no use."""
        journal, about = self._journal, call.about
        if about is not None and journal.departures.get(about, 0) > call.seen:
            return self._reply(None, BeingMoved())
        journal.drop(call.durable)
        self._set_speed(call.speed)
        try:
            if call.handoffs:
                await self._wait_for_memoir()
                self._borders.receive(call.handoffs)
                if about is not None and journal.departures.get(about, 0) > call.seen:
                    return self._reply(None, BeingMoved())
            value = await self._pinning(about, getattr(self, call.method)(*call.arguments))
        except (Refused, MemoirError) as error:
            return self._reply(None, refusal(error))
        self._journal_direct_writes()
        return self._reply(value, None, about is not None and self._borders.must_cross(about))

    def _journal_direct_writes(self) -> None:
        """A replay runs no hook, so it is given the memories that a hook has saved."""
        for npc in sorted(self._changed_npcs.copy()):
            self._changed_npcs.discard(npc)
            try:
                # A replay must do the game's forgetting first, or that would take these too.
                self._session.catch_up()
                self._host.journal_memories(npc)
            except (Refused, MemoirError):
                self._changed_npcs.add(npc)

    async def _pinning(self, name: str | None, work: Awaitable[Any]) -> Any:
        if name is None:
            return await work
        pinned = self._borders.pinned
        pinned[name] += 1
        try:
            return await work
        finally:
            pinned[name] -= 1
            if not pinned[name]:
                del pinned[name]

    def _set_speed(self, speed: float | None) -> None:
        clock = self._host.clock
        if speed != (clock.speed if clock.is_running else None):
            clock.set(paused=speed is None, speed=speed)

    def _reply(self, value: Any, error: Exception | None = None, must_cross: bool = False) -> Reply:
        journal = self._journal
        journal.collect()
        saved, journal.saved, tick = journal.saved, None, self._session.engine.core.tick()
        records = list(journal.entries), list(journal.reports), saved
        edits = self._session.take_edits()
        return Reply(value, error, tick, *records, must_cross, self._seconds, edits)

    async def _wait_for_memoir(self) -> None:
        """Waits a good while for a memoir that is behind or can't be written."""
        memory, end = self._memory, time.monotonic() + MEMOIR_WAIT_SECONDS
        memory.keep_up()
        while (memory.writer.failure or memory.writer.is_overloaded) and time.monotonic() < end:
            await asyncio.sleep(0.01)
            memory.keep_up()
        self._host.check_writable()

    async def advance(self, until: int, meets: bool, settles: bool, collects: bool) -> list[float]:
        """With `settles`, each tick waits for the models. Returns how long each tick took."""
        host, session, core = self._host, self._session, self._session.engine.core
        began, first, reporter = time.perf_counter(), core.tick(), session.reporter
        session.reporter = reporter if collects else None
        try:
            while core.tick() < until:
                await self._wait_for_memoir()
                if settles:
                    await self._wait_for_models()
                try:
                    await host.clock.run_to(core.tick() + 1 if settles else until)
                except Refused:
                    if not host.trouble:
                        raise
            if meets:
                # Those who leave take the last tick's memories along.
                with suppress(MemoirError):
                    await self._memory.writer.flush()
            self._seconds += time.perf_counter() - began
            if meets:
                await self._retrying(self._borders.meet)
        finally:
            session.reporter = reporter
        timings = deque(host.clock.timings, core.tick() - first)
        return [it.seconds for it in timings]

    async def _retrying(self, work: Callable[..., None], *arguments: Any) -> None:
        while True:
            await self._wait_for_memoir()
            try:
                return work(*arguments)
            except (MemoirError, Refused):
                self._memory.keep_up()
                if not (self._memory.writer.failure or self._memory.writer.is_overloaded):
                    raise

    async def _wait_for_models(self) -> None:
        """It also waits out a rate limit, which would otherwise leave the run to the fallback."""
        minds = self._session.engine.async_minds
        while not minds.settle(0) or minds.is_rate_limited():
            await asyncio.sleep(0.002)

    async def hand_over(self, name: str) -> None:
        if self._borders.must_cross(name):
            await self._retrying(self._borders.hand_over, name)

    async def command(self, command: Command, key: str | None = None, request: Any = None) -> Any:
        await self._wait_for_memoir()
        return self._host.submit(command, key, request)

    async def ping(self) -> None:
        """Does only what every call does: takes in arrivals, and sets the clock's speed."""

    async def query(self, query: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        try:
            return await self._host.query(self._number, query, *arguments)
        except Exception as error:
            if isinstance(error, Refused) or not self._plan.serves:
                raise
            # As on a single server, a bug in one request doesn't stop the game.
            _log.exception("a request failed")
            raise Refused(500, "internal", "The server failed.") from None

    async def change(self, change: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        """While the memoir is behind, a server's client is refused, but a program waits."""
        if not self._plan.serves:
            await self._wait_for_memoir()
        return await self.query(change, *arguments)

    async def signpost(self, signposts: list[dict[str, Any]], everywhere: bool) -> None:
        engine, plan = self._session.engine, self._plan
        for it in signposts:
            is_wanted = needs_signpost(plan, self._number, engine, it["kind"], it["position"])
            is_new = it["name"] not in engine and (is_wanted or everywhere)
            if is_new or engine.native.is_signpost(it["name"]):
                await self.command(Signpost.of(**it))

    async def follow(self, edits: Edits) -> None:
        await self._wait_for_memoir()
        if lacking := newer(edits, self._session.edits):
            self._host.submit(Follow.of(edits=as_rows(lacking)))

    async def settle(self, timeout: float) -> bool:
        return await self._host.settle(timeout)

    async def snapshot(self) -> None:
        await self._wait_for_memoir()
        await self._journal.snapshot()

    async def flush(self) -> None:
        while True:
            await self._wait_for_memoir()
            try:
                return await self._memory.writer.flush()
            except MemoirError:
                self._memory.keep_up()
                if self._memory.writer.failure is None:
                    raise

    async def forget(self, player: str, npc: str | None, purge: bool, is_npc: bool) -> bool:
        """Returns whether it still has a being of that name, or such an NPC's memories."""
        await self.command(Forget.of(player=player, npc=npc, purge=purge, is_npc=is_npc))
        await self.flush()
        memory = self._memory
        scopes = await worker_of(memory.memoir).read(lambda graph: graph.store.scopes(npc=player))
        return player in self._session.engine.actors or bool(scopes and memory.is_own)

    async def purges_since(self, after: int, own: tuple[str, str | None] | None) -> Any:
        return await self._host.purges_since(after, own)

    async def scrub(self) -> None:
        """The end of a purge, once no zone's records in a shared memoir have the player's words."""
        if self._number == 0 and not self._memory.is_own:
            await self._memory.writer.scrub()

    async def retire(self) -> None:
        """Takes its records out of a shared memoir, for a game that won't go on."""
        await self.flush()
        if (game := self._memory.writer.game) is not None:
            await worker_of(self._memory.memoir).write(lambda it: it.store.delete_game(game))
