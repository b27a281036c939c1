"""When the server ticks: in real time without drift, or when a client says so."""

import asyncio
import logging
import math
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple, Protocol

from enliven._protocol import replies
from enliven._protocol.limits import Refused
from enliven._session.session import Session

_MOST_TO_CATCH_UP = 1.0
"""Seconds. Time that is lost beyond this is given up, or the game would race to make it good."""
_SLICE_SECONDS = 0.002
_MANY_BEINGS, _LONGEST_WAIT_FOR_A_GAP = 2_000, 0.1
_TIMINGS_KEPT = 20_000
_WARNING_SECONDS = 10

_log = logging.getLogger("enliven")


class Timing(NamedTuple):
    tick: int
    lateness: float
    """Seconds from when it was due until it began."""
    seconds: float


class ClockHost(Protocol):
    """What a clock needs of its host."""

    session: Session

    @property
    def trouble(self) -> str | None: ...

    def check_writable(self) -> None: ...

    def tick(self) -> None: ...

    async def wait_for_memoir(self) -> bool: ...

    def fail(self, error: BaseException) -> None: ...


class Clock:
    """Ticks a host, and keeps the latest ticks' times."""

    def __init__(self, host: ClockHost, lockstep: bool) -> None:
        self._host, self.lockstep = host, lockstep
        self.paused, self.speed = False, 1.0
        self.behind = 0.0
        """Seconds by which the last tick was late, if that was more than a period."""
        self.lost = 0.0
        """Seconds that have been given up in all."""
        self.timings: deque[Timing] = deque(maxlen=_TIMINGS_KEPT)
        self._changed, self._stepping = asyncio.Event(), asyncio.Lock()
        self._ticked = asyncio.Event()
        self._origin: tuple[float, int] | None = None
        """When it was last started, and the ticks since. Counting from there, it never drifts."""
        self._warned = -float(_WARNING_SECONDS)

    @property
    def is_running(self) -> bool:
        return not (self.lockstep or self.paused)

    def view(self) -> replies.Clock:
        return {
            "tick": self._host.session.engine.core.tick(),
            "lockstep": self.lockstep,
            "paused": self.paused,
            "speed": self.speed,
            "behind": self.behind,
            "lost": self.lost,
        }

    def set(self, *, paused: bool | None = None, speed: float | None = None) -> None:
        if self.lockstep:
            raise Refused(409, "lockstep", "This server is in lockstep, so only steps move it.")
        self.paused = self.paused if paused is None else paused
        self.speed = self.speed if speed is None else speed
        self.restart()
        self._host.session.feed.publish()

    def restart(self) -> None:
        """Counts time from now, at the rate of the host's scene."""
        self.behind, self._origin = 0.0, None
        self._changed.set()

    def _tick(self, lateness: float) -> None:
        began = time.perf_counter()
        try:
            self._host.tick()
        except Exception as error:
            self._host.fail(error)
            raise
        tick = self._host.session.engine.core.tick()
        self.timings.append(Timing(tick, lateness, time.perf_counter() - began))
        self._ticked.set()

    async def gap(self) -> None:
        """Await it before work that grows with the scene, which delays least just after a tick."""
        if self.is_running and len(self._host.session.engine.actors) > _MANY_BEINGS:
            self._ticked.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_WAIT_FOR_A_GAP):
                    await self._ticked.wait()

    async def reach(self, tick: int) -> None:
        """Each tick waits for the memory's answers, so that a game in lockstep is repeatable."""
        host, engine = self._host, self._host.session.engine
        async with self._stepping:
            rested = time.perf_counter()
            while engine.core.tick() < tick:
                host.check_writable()
                if await host.wait_for_memoir():
                    continue
                if time.perf_counter() - rested > _SLICE_SECONDS:
                    await asyncio.sleep(0)
                    rested = time.perf_counter()
                else:
                    self._tick(0.0)

    async def run(self) -> None:
        with suppress(Exception):  # The host has been told.
            while True:
                self._changed.clear()
                if not self.is_running:
                    await self._changed.wait()
                elif self._host.trouble:
                    self._origin = None
                    await asyncio.sleep(0.1)
                else:
                    await self._keep_time(math.inf)

    async def run_to(self, tick: int) -> None:
        """In place of `run`, for a zone. If it is paused, it gets there as fast as it can."""
        while self._host.session.engine.core.tick() < tick:
            self._changed.clear()
            self._host.check_writable()
            await (self._keep_time(tick) if self.is_running else self.reach(tick))

    async def _keep_time(self, until: float) -> None:
        """Until that tick, or until something changes."""
        engine = self._host.session.engine
        period = 1 / (engine.rate * self.speed)
        start, count = self._origin or (time.perf_counter(), 1)
        while engine.core.tick() < until:
            due = start + count * period
            # Even when it is behind, requests get a turn between two ticks.
            with suppress(TimeoutError):
                async with asyncio.timeout(max(0.0, due - time.perf_counter())):
                    await self._changed.wait()
            if self._changed.is_set() or self._host.trouble:
                return
            lateness, count = max(0.0, time.perf_counter() - due), count + 1
            self.behind = lateness if lateness > period else 0.0
            if lateness > _MOST_TO_CATCH_UP:
                start, self.lost = start + lateness, self.lost + lateness
                self._warn(lateness)
            self._origin = start, count
            self._tick(lateness)

    def _warn(self, seconds: float) -> None:
        if time.monotonic() - self._warned > _WARNING_SECONDS:
            self._warned = time.monotonic()
            _log.warning("the clock has fallen %.1f s behind, and skips that time", seconds)
