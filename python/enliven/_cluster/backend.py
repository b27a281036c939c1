"""`ClusterBackend`: sends each request to the zone that it is about, and runs the zones' clock."""

import asyncio
import itertools
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from typing import Any, TypeVar, TypeVarTuple

from enliven._cluster import queries
from enliven._cluster.connections import each
from enliven._cluster.coordinator import Coordinator
from enliven._cluster.messages import zone_at
from enliven._errors import ClusterError
from enliven._memory.stores.store import MemoirError
from enliven._minds.llm.mind import LlmMind
from enliven._protocol import commands, replies
from enliven._protocol.commands import Command
from enliven._protocol.limits import Refused
from enliven._session import views
from enliven._session.backend import Target, ZoneTotals
from enliven._session.host import Host, refusal
from enliven._session.keys import Idempotency, Keys, Owners
from enliven._session.operations import submit
from enliven._session.redefining import check_quests_fit
from enliven._util.text import quote

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")

_NEVER = 2**62

_log = logging.getLogger("enliven")


def _texts(data: object) -> set[str]:
    """All those among the values of JSON data."""
    if isinstance(data, dict | list):
        return set().union(*map(_texts, data.values() if isinstance(data, dict) else data))
    return {data} if isinstance(data, str) else set()


class ClusterBackend:
    """The `Backend` for a game that runs as zones. Its clock moves only inside `running`."""

    def __init__(self, coordinator: Coordinator, llm: LlmMind | None = None) -> None:
        self.coordinator, self.llm, self._plan = coordinator, llm, coordinator.plan
        self._state, self._connections = coordinator.state, coordinator.connections
        self.limits, self.is_resumed = self._plan.limits, coordinator.is_resumed
        self.zone_count: int | None = len(coordinator.zones)
        self.failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self.is_draining = self.is_attached = self._is_paused = False
        self.once = Idempotency(Keys(), self)
        self._keys = (f"{mark}-{it}" for mark in [secrets.token_hex(8)] for it in itertools.count())
        """For changes that come with none, so that they can be sent again if their zone dies."""
        self._speed, self._clock_changed = 1.0, asyncio.Event()
        self._steps: list[int] = []
        """The ticks that the steps under way end at."""
        self._trouble: Refused | None = None
        """Why the clock has stopped, if it has."""
        self._totals: ZoneTotals | None = None

    def check_writable(self) -> None:
        if self.is_draining or self.failure.done():
            raise Refused(503, "draining", "The server is shutting down.")
        if self._trouble:
            raise Refused(self._trouble.status, self._trouble.code, self._trouble.message)

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            _log.error("the server can't go on", exc_info=error)
            self.failure.set_result(error)

    # Requests

    def zone_of(self, name: str) -> int:
        return self._state.homes.get(name, 0)

    async def _call(self, target: Target, *call: Any, key: str | None = None) -> Any:
        if isinstance(target, str):
            return await self.coordinator.call_about(target, *call, key=key)
        return (await self._connections.call(target, *call)).value

    async def query(
        self,
        target: Target,
        query: Callable[[Host, *_Arguments], Awaitable[_T]],
        *arguments: *_Arguments,
    ) -> _T:
        answer: _T = await self._call(target, "query", query, *arguments)
        return answer

    async def query_all(
        self, query: Callable[[Host, *_Arguments], Awaitable[_T]], *arguments: *_Arguments
    ) -> list[_T]:
        async with self.coordinator.no_crossings():
            return await self.coordinator.call_all("query", query, *arguments)

    async def change(
        self,
        target: Target,
        change: Callable[[Host, str | None, *_Arguments], Awaitable[_T]],
        key: str | None,
        *arguments: *_Arguments,
    ) -> _T:
        self.check_writable()
        key = key or next(self._keys)
        answer: _T = await self._call(target, "change", change, key, *arguments, key=key)
        return answer

    async def change_all(
        self,
        change: Callable[[Host, str | None, *_Arguments], Awaitable[_T]],
        key: str | None,
        *arguments: *_Arguments,
    ) -> list[_T]:
        key, rest = key or next(self._keys), self.coordinator.zones[1:]
        # One that crossed meanwhile could miss a change that is for it, such as a new schedule.
        async with self.coordinator.no_crossings():
            first = await self.change(0, change, key, *arguments)
            others = await each(self._call(it, "change", change, key, *arguments) for it in rest)
        return [first, *others]

    async def do(
        self, command: Command, key: str | None = None, zone: int = 0, *, retries: bool = True
    ) -> Any:
        self.check_writable()
        if not retries:
            call = "change", submit, key, command
            return await self.coordinator.call_about(vars(command)["being"], *call, retries=False)
        try:
            return await self._do(command, key or next(self._keys), zone)
        except Refused:
            await self._free_key(key)
            raise

    async def _free_key(self, key: str | None) -> None:
        """A refused command is in its zone's journal with its key, but its answer isn't kept."""
        zone = self._state.zone_of(key)
        if key and zone is not None and not await self.query(zone, queries.has_key, key):
            self._state.drop_key(key)

    async def _do(self, command: Command, key: str, zone: int) -> Any:
        match command:
            case commands.Spawn():
                return await self._spawn(command, key)
            case commands.Place():
                return await self._place(command, key)
            case commands.RemoveThing():
                return await self._remove_thing(command, key)
            case commands.UpdateThing():
                return await self._update_thing(command, key)
            case commands.SetTile() | commands.SetDoor() | commands.SetHostile():
                # A client that hangs up mustn't leave the zones to differ until they next meet.
                return await asyncio.shield(self._edit(command, key))
            case commands.SetSchedule():
                await self._signpost_places(command.entries)
            case commands.SetMind() if command.spec is not None and not self.has_key(key):
                await check_quests_fit(self, str(command.being), command.spec)
        being = vars(command).get("being")
        return await self.change(being if isinstance(being, str) else zone, submit, key, command)

    def _zone_for(self, key: str, zone: int) -> int:
        """A repeat goes back to where its key was first used."""
        return zone if (first := self._state.zone_of(key)) is None else first

    @asynccontextmanager
    async def _claiming(self, name: str | None, key: str) -> AsyncIterator[None]:
        """For a command that gives a name, which no zone may have. Nobody crosses meanwhile."""
        async with self.coordinator.no_crossings():
            is_new = name is not None and not self.has_key(key)
            if is_new and any(await self.coordinator.call_all("query", queries.has_name, name)):
                message = f"The scene already has something named {quote(name or '')}."
                raise Refused(409, "name_taken", message)
            yield

    async def _spawn(self, command: commands.Spawn, key: str) -> Any:
        """A being begins where its memories are, and then moves to where it stands."""
        there = zone_at(self._plan.areas, vars(command)["position"])
        await self._signpost_places(command.schedule)
        async with self._claiming(command.name, key):
            zone = self._zone_for(key, self._state.homes.get(command.name, there))
            answer = await self._call(zone, "change", submit, key, command)
        if zone != there:
            await self.coordinator.hand_over(command.name, zone)
        return answer

    async def _place(self, command: commands.Place, key: str) -> Any:
        holder, position = command.holder, vars(command)["position"]
        async with self._claiming(command.name, key):
            await self._check_owner(command.owner, key)
            zone = zone_at(self._plan.areas, position) if holder is None else self.zone_of(holder)
            answer = await self._call(self._zone_for(key, zone), "change", submit, key, command)
            if holder is None:
                await self.coordinator.signpost([answer["name"]])
        return answer

    async def _check_owner(self, owner: str | None, key: str) -> None:
        """A zone can't, since the being may be in another. Call it inside `no_crossings`."""
        if owner is None or self.has_key(key):
            return
        if not await self._call(self.zone_of(owner), "query", queries.can_own, owner):
            message = f"There is no being or faction {quote(owner)} to own it."
            raise Refused(404, "not_found", message)

    async def _zone_of_thing(self, name: str) -> int:
        """The first for a name that none has. Call it inside `no_crossings`."""
        found = await self.coordinator.call_all("query", queries.has_thing, name)
        return found.index(True) if any(found) else 0

    async def _update_thing(self, command: commands.UpdateThing, key: str) -> Any:
        async with self.coordinator.no_crossings():
            await self._check_owner(command.changes.get("owner"), key)
            zone = self._zone_for(key, await self._zone_of_thing(command.name))
            answer = await self._call(zone, "change", submit, key, command)
            await self.coordinator.signpost([command.name])
        return answer

    async def _signpost_places(self, schedule: object) -> None:
        """Whoever keeps it may come to any zone, which must then know where its places are."""
        if schedule and not self._plan.shares_places:
            async with self.coordinator.no_crossings():
                await self.coordinator.signpost(sorted(_texts(schedule)), everywhere=True)

    async def _edit(self, command: Command, key: str) -> None:
        """The first zone makes it. It comes after any edit of a hook's, and so wins over that."""
        await self.coordinator.share_edits()
        await self.change(0, submit, key, command)
        await self.coordinator.share_edits()

    async def _remove_thing(self, command: commands.RemoveThing, key: str) -> None:
        """And its signposts."""

        async def remove(zone: int) -> str | None:
            try:
                await self._call(zone, "command", command, key)
            except Refused as refused:
                if refused.status != 404:
                    raise
                return refused.message
            return None

        async with self.coordinator.no_crossings():
            refusals = await each(map(remove, self.coordinator.zones))
        if all(refusals) and refusals[0]:
            raise Refused(404, "not_found", refusals[0])

    def has_key(self, key: str) -> bool:
        return self._state.zone_of(key) is not None

    async def keep_answer(
        self, key: str, request: dict[str, Any], answer: Any, owners: Owners
    ) -> Any:
        command = commands.KeepAnswer.of(answer=answer, owners=owners)
        return await self._call(self._zone_for(key, 0), "command", command, key, request)

    async def forget(self, player: str, npc: str | None, purge: bool) -> None:
        self.check_writable()
        # A client that hangs up mustn't leave it half done.
        await asyncio.shield(self.coordinator.forget(player, npc, purge))

    # The whole game

    async def share_places(self, *, everywhere: bool) -> None:
        if not self._plan.shares_places:  # Otherwise each zone has added them all.
            async with self.coordinator.no_crossings():
                await self.coordinator.signpost(None, everywhere=everywhere)

    async def totals(self) -> ZoneTotals:
        """While the clock has stopped a zone may not answer, so they are then the last known."""
        if self._totals is None or not self._trouble:
            self._totals = await self.coordinator.totals()
        deaths, crossings = self._connections.deaths, self._state.crossings
        return self._totals._replace(tick=self.coordinator.tick, crossings=crossings, deaths=deaths)

    def _clock(self, totals: ZoneTotals) -> replies.Clock:
        return {
            "tick": totals.tick,
            "lockstep": self._plan.lockstep,
            "paused": self._is_paused,
            "speed": self._speed,
            "behind": totals.behind,
            "lost": totals.lost,
        }

    async def status(self) -> replies.ClusterStatus:
        totals, info = await self.totals(), self.coordinator.info
        return {
            "name": info["name"],
            "game": self._plan.id,
            "tick_rate": info["tick_rate"],
            **self._clock(totals),
            "beings": sum(totals.beings),
            "durable": self.coordinator.is_durable,
            "trouble": self._trouble.message if self._trouble else totals.trouble,
            "space": info["space"],
            "read_only": False,
            "attached": False,
            "budget": views.budget(self._plan.setup.memoir_options.get("budget")),
            "divergence": None
            if self.coordinator.divergence is None
            else self.coordinator.divergence.view(),
            "faults": {},
            "limits": asdict(self.limits),
            "zones": [it._asdict() for it in self._plan.areas],
        }

    async def digest(self) -> replies.Digest:
        return await self.coordinator.digest()

    async def snapshot(self) -> replies.Saved:
        tick = self.coordinator.tick
        await self.coordinator.save()
        return {"tick": tick, "durable": self.coordinator.is_durable}

    # The clock

    async def set_clock(self, paused: bool | None, speed: float | None) -> replies.Clock:
        """A pause takes the zones to their next meeting, as fast as they can go."""
        if self._plan.lockstep:
            raise Refused(409, "lockstep", "This server is in lockstep, so only steps move it.")
        self._is_paused = self._is_paused if paused is None else paused
        self._speed = self._speed if speed is None else speed
        self._connections.speed = None if self._is_paused else self._speed
        self._clock_changed.set()
        await self.coordinator.call_all("ping")
        if self._is_paused:
            async with self.coordinator.round_lock:
                pass
        return self._clock(await self.totals())

    async def step(self, ticks: int, settle: float = 0, key: str | None = None) -> replies.Tick:
        coordinator, key = self.coordinator, key or next(self._keys)
        if self._connections.speed is not None:
            raise Refused(409, "running", "The clock is running: pause it first.")
        self.check_writable()
        self._steps.append(until := max([coordinator.tick, *self._steps]) + ticks)
        try:
            command = commands.Step.of(until=until)
            answer: replies.Tick = await self._call(0, "command", command, key, {"ticks": ticks})
            while coordinator.tick < answer["tick"]:
                self.check_writable()
                await asyncio.shield(coordinator.advance(answer["tick"]))
        finally:
            self._steps.remove(until)
        if settle:
            await coordinator.call_all("settle", settle)
        return answer

    async def _run_clock(self) -> None:
        while not self.is_draining:
            self._clock_changed.clear()
            try:
                if self._connections.speed is not None:
                    await self.coordinator.advance(_NEVER)
                else:
                    await self.coordinator.recover()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._clock_changed.wait(), 1)
                self._trouble = None
            except (Refused, ClusterError, MemoirError) as error:
                if (refused := refusal(error)) and not self._trouble:
                    _log.error("the clock has stopped: %s", refused.message)
                self._trouble = refused
                await asyncio.sleep(1)
            except Exception as error:
                return self.fail(error)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Runs a server's clock. On the way out, the zones go on to their next meeting."""
        self._connections.speed = None if self._plan.lockstep else self._speed
        await self.totals()
        clock = asyncio.create_task(self._run_clock())
        try:
            yield
        finally:
            self.is_draining, self._connections.speed = True, None
            self._clock_changed.set()
            try:
                if not (self.failure.done() or self._trouble):
                    await self.coordinator.call_all("ping")
            finally:
                await clock
