"""`ZoneConnections`: calls the zones, and restarts any that has died."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Iterable
from typing import Any, TypeVar

from enliven._cluster.edits import Edits, newer
from enliven._cluster.events import purged
from enliven._cluster.messages import (
    MEMOIR_WAIT_SECONDS,
    BeingMoved,
    Call,
    Launcher,
    Link,
    Plan,
    Reply,
    ZoneDied,
)
from enliven._cluster.state import ClusterState, ClusterStore
from enliven._errors import ClusterError
from enliven._memory.stores.store import MemoirError
from enliven._util import backoff

_T = TypeVar("_T")

MOST_RESTARTS = 6
"""For one call, which may itself be what kills the zone."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 2

_log = logging.getLogger("enliven")


async def each(calls: Iterable[Awaitable[_T]]) -> list[_T]:
    """As `gather`, but none is left running when one raises."""
    results = await asyncio.gather(*calls, return_exceptions=True)
    for it in results:
        if isinstance(it, BaseException):
            raise it
    return results  # type: ignore[return-value]


class ZoneConnections:
    """Records each reply in the cluster's state, and repeats a call whose zone has died."""

    def __init__(
        self, plan: Plan, launcher: Launcher, state: ClusterState, store: ClusterStore | None
    ) -> None:
        self._plan, self._launcher, self._state, self._store = plan, launcher, state, store
        count = len(plan.areas)
        self.links: list[Link | None] = [None] * count
        self._opening = [asyncio.Lock() for _ in range(count)]
        self._opened: set[int] = set()
        self.ticks, self.seconds = [0] * count, [0.0] * count
        """Each zone's clock, and the time that it has spent on ticks since it was last started."""
        self.reports: list[tuple[int, int, list[Any]]] = []
        """Each with its tick and its zone."""
        self.report_count = self.deaths = 0
        self.edits: Edits = {}
        """Those that some zone may not have. A zone that starts tells of all that it has."""
        self.speed: float | None = None
        self._is_closed = False

    async def call(
        self, zone: int, method: str, *arguments: Any, about: str | None = None, once: bool = False
    ) -> Reply:
        """With `once` or `about` it raises `ZoneDied` too, and the caller decides what to do."""
        # A reply must be recorded even if nobody waits for it any more.
        return await asyncio.shield(self._call(zone, method, arguments, about, once))

    async def _call(
        self, zone: int, method: str, arguments: tuple[Any, ...], about: str | None, once: bool
    ) -> Reply:
        state, records = self._state, self._state.records[zone]
        for _ in range(MOST_RESTARTS):
            link = await self._link(zone)
            if about and (about in state.in_transit or state.homes.get(about, zone) != zone):
                raise BeingMoved
            position = records.number, records.durable
            call = Call(method, arguments, *position, [*records.handoffs], self.speed, about)
            try:
                reply = await self._answer(zone, link, link.call(call))
            except ZoneDied:
                if once or about is not None:
                    raise
                continue
            if reply.error is not None:
                raise reply.error
            return reply
        raise self.keeps_dying(zone)

    @staticmethod
    def keeps_dying(zone: int) -> ClusterError:
        return ClusterError(f"zone {zone} has died {MOST_RESTARTS} times in a row")

    async def _link(self, zone: int) -> Link:
        if (link := self.links[zone]) is not None and not self._opening[zone].locked():
            return link
        async with self._opening[zone]:
            records, deaths, pause = self._state.records[zone], 0, 0.0
            end = time.monotonic() + MEMOIR_WAIT_SECONDS
            while (link := self.links[zone]) is None:
                if self._is_closed:
                    raise ClusterError("this cluster is closed")
                link = self.links[zone] = self._launcher.start(self._plan, zone)
                try:
                    opening = link.open(records.saved, [*records.entries])
                    reply = await self._answer(zone, link, opening)
                except ZoneDied:
                    if (deaths := deaths + 1) == MOST_RESTARTS:
                        raise self.keeps_dying(zone) from None
                    continue
                if reply.error is None:
                    self._state.homes |= dict.fromkeys(reply.value or (), zone)
                    self._opened.add(zone)
                    continue
                await self._drop(zone, link)
                # A memoir that has worked before may have gone down with the same node.
                is_temporary = isinstance(reply.error, MemoirError) and zone in self._opened
                if not is_temporary or time.monotonic() > end:
                    raise reply.error
                pause = backoff.next_delay(pause, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
                await asyncio.sleep(pause)
            return link

    async def _answer(self, zone: int, link: Link, coming: Awaitable[Reply]) -> Reply:
        try:
            reply = await coming
        except ZoneDied as death:
            if self.links[zone] is link:
                self.deaths += 1
                _log.warning("zone %d has died (%s), and is being restarted", zone, death)
                await self._drop(zone, link)
            raise
        except Exception as error:
            await self._drop(zone, link)
            kind = "" if isinstance(error, ClusterError) else f"{type(error).__name__}: "
            raise ClusterError(f"zone {zone} failed: {kind}{error}") from error
        if self.links[zone] is not link:
            raise ZoneDied("it has been replaced")
        self._add_reply(zone, reply)
        records = self._state.records[zone]
        number = records.number
        if self._store is not None:
            await self._store.synced()
        records.durable = max(records.durable, number)
        return reply

    def _add_reply(self, zone: int, reply: Reply) -> None:
        known = self._state.records[zone].number
        for entry in reply.entries:
            if entry.number > known:
                self._state.enter(zone, entry)
                if self._store is not None:
                    self._store.append(zone, entry)
        for number, tick, items in reply.reports:
            if number > known:
                self.reports.append((tick, zone, items))
                self.report_count += len(items)
        if reply.saved is not None:
            self._state.save(zone, reply.saved)
        self.ticks[zone] = max(self.ticks[zone], reply.tick)
        self.seconds[zone] = reply.seconds
        self.edits |= newer(reply.edits, self.edits)

    def purge_reports(self, player: str, npc: str | None) -> None:
        """The events that have yet to be delivered."""
        is_gone = player not in self._state.homes
        for _, _, items in self.reports:
            items[:] = filter(None, (purged(it, player, npc, is_gone) for it in items))

    def take_reports(self) -> list[Any]:
        reports, self.reports, self.report_count = self.reports, [], 0
        return [it for _, _, items in sorted(reports, key=lambda it: it[:2]) for it in items]

    async def _drop(self, zone: int, link: Link) -> None:
        if self.links[zone] is link:
            self.links[zone] = None
            await link.close()

    async def close(self) -> None:
        self._is_closed = True
        await each(self._drop(zone, it) for zone, it in enumerate(self.links) if it is not None)
