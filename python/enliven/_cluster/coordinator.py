"""Keeps the zones in step, and finds a being wherever it is."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from enliven._cluster import queries
from enliven._cluster.areas import divided
from enliven._cluster.connections import MOST_RESTARTS, ZoneConnections, each
from enliven._cluster.edits import newer
from enliven._cluster.messages import (
    Area,
    BeingMoved,
    Launcher,
    Plan,
    Start,
    ZoneDied,
    needs_all_places,
)
from enliven._cluster.state import ClusterState, ClusterStore, combined_digest
from enliven._errors import ClusterError
from enliven._game.game import started
from enliven._memory import purges
from enliven._memory.arguments import moment
from enliven._memory.graph import Graph
from enliven._memory.memoir import Memoir, worker_of
from enliven._protocol import commands, replies
from enliven._scene.layout import BeingEntry
from enliven._scene.memory import DAWN
from enliven._scene.space import Plane
from enliven._session.backend import ZoneTotals
from enliven._session.minds import Minds
from enliven._session.state import Divergence
from enliven._skills.positions import Position
from enliven._storage import spending
from enliven._storage.folder import VERSION

MOST_ZONES = 4096
_MOST_JOURNAL_BYTES = 32 << 20
"""For each zone. Beyond it, snapshots are made early."""


async def _new_plan(plan: Plan, zones: int | Sequence[Area]) -> Plan:
    """A game's `on_start` is called once, here, on the whole scene."""
    setup, start = plan.setup, None
    size, spots = setup.layout.spots(setup.beings) if setup.layout else (Plane().size, ())
    setting = setup.layout.setting_for(setup.beings) if setup.layout else setup.setting
    shares_places = needs_all_places(setup)
    beings: list[Position] = []
    things: list[Position] = []
    for spot in spots:
        (beings if isinstance(spot.what, BeingEntry) else things).append(spot.at)
    if setup.on_start is not None:
        session = started(setup, needs_named_minds=True)
        engine = session.engine
        session.settle()
        specs = {
            name: it.mind_spec for name, it in engine.actors.held.items() if it.mind is not None
        }
        start = Start(session.snapshot(checkpoints=False), specs, engine.has_own_space)
        beings = list(map(engine.position, engine.actors))
        things = [engine.position(name) for name, it in engine.things.items() if not it.holder]
        shares_places = shares_places or any(map(engine.native.schedule, engine.actors))
        engine.memory.wait()
        await engine.memory.memoir.close()
    half = size / 2
    whole = (
        Area(-half, -half, half, half) if setting.map is None else Area(0.0, 0.0, *setting.extent)
    )
    areas = divided(whole, beings, things, zones) if isinstance(zones, int) else zones
    plan = replace(plan, areas=areas, has_gaps=not isinstance(zones, int), start=start)
    return replace(plan, id=secrets.token_hex(8), shares_places=shares_places)


class Coordinator:
    """Ticks the zones in rounds, hands beings over between them, and saves them."""

    def __init__(
        self,
        plan: Plan,
        launcher: Launcher,
        state: ClusterState,
        store: ClusterStore | None,
        snapshot_seconds: float,
    ) -> None:
        self.plan, self.state, self._store = plan, state, store
        self.connections = ZoneConnections(plan, launcher, state, store)
        self.zones = range(len(plan.areas))
        self.info: dict[str, Any] = {
            "name": plan.setup.title,
            "tick_rate": plan.setup.tick_rate,
            "space": "game" if plan.setup.is_remote or plan.setup.space else "plane",
        }
        """What the folder keeps of the game beside its zones."""
        self.is_resumed = False
        self.divergence: Divergence | None = None
        self.round_lock = asyncio.Lock()
        """Whoever holds it finds every zone at the same tick."""
        self._crossing_lock = asyncio.Lock()
        """Only a call by whoever holds it can make a being leave its zone."""
        self._saving = asyncio.Lock()
        self._every, self._saved_at = snapshot_seconds, time.monotonic()
        self._round_end: int | None = None
        """The tick of a round that has been begun and not finished."""

    @property
    def tick(self) -> int:
        return min(self.connections.ticks)

    @property
    def is_durable(self) -> bool:
        return self._store is not None

    async def call_all(self, method: str, *arguments: Any) -> list[Any]:
        replies = await each(self.connections.call(it, method, *arguments) for it in self.zones)
        return [it.value for it in replies]

    @asynccontextmanager
    async def no_crossings(self) -> AsyncIterator[None]:
        """Every being is in a zone, where it stays. An error may have left one between two."""
        while True:
            async with self._crossing_lock:
                if not self.state.in_transit:
                    yield
                    return
            async with self.round_lock:
                await self.finish_round()

    async def advance(
        self, most: int, *, settles: bool = False, collects: bool = False
    ) -> list[float]:
        """Goes to the next meeting, or to tick `most`. Gives each tick's time in the slowest."""
        async with self.round_lock:
            await self.finish_round()
            interval = self.plan.interval
            meeting = (self.tick // interval + 1) * interval
            self._round_end = until = max(self.tick, min(most, meeting))
            if self.connections.speed is None:
                timings = await self._meet(settles, collects)
            else:
                # In real time a round is long, and beings can be put over borders meanwhile.
                timings = await self.call_all("advance", until, False, False, collects)
                await self._meet(False, collects)
        await self.save_if_due()
        return list(map(max, zip(*timings, strict=False)))

    async def take_reports(self, *, wanted: bool) -> list[Any]:
        """Takes the zones' reports, including those of the latest arrivals."""
        async with self.round_lock:
            waiting = (zone for zone in self.zones if wanted and self.state.records[zone].handoffs)
            await each(self.connections.call(it, "ping") for it in waiting)
            reports = self.connections.take_reports()
        return reports if wanted else []

    async def recover(self) -> None:
        """While the clock is stopped: finishes what an error has cut short, and makes snapshots."""
        async with self.round_lock:
            await self.finish_round()
        await self.save_if_due()

    async def finish_round(self) -> None:
        """Finishes a round that an error or a restart has cut short. Hold `round_lock`."""
        if self._round_end is not None:
            await self._meet(False, True)
        elif self.state.in_transit:
            async with self._crossing_lock:
                self.state.release()

    async def _meet(self, settles: bool, collects: bool) -> list[list[float]]:
        until = self._round_end
        assert until is not None
        async with self._crossing_lock:
            self.state.release(before=until)
            meets = until % self.plan.interval == 0
            timings = await self.call_all("advance", until, meets, settles, collects)
            if meets:
                await self.share_edits()
            self.state.release()
            self._round_end = None
        return timings

    async def share_edits(self) -> None:
        """Gives every zone the edits that any has made. If it fails, the next meeting does so."""
        if edits := self.connections.edits.copy():
            await self.call_all("follow", edits)
            self.connections.edits = newer(self.connections.edits, edits)

    async def call_about(
        self, name: str, method: str, *arguments: Any, key: str | None = None, retries: bool = True
    ) -> Any:
        """Calls the zone that has a being, or the first for a name that none has.

        `key` is the idempotency key among the arguments. It goes back to where it was first used.
        """
        state, deaths = self.state, 0
        while True:
            if name in state.in_transit:
                async with self.no_crossings():
                    pass
            try:
                if is_repeat := (first := state.zone_of(key)) is not None:
                    reply = await self.connections.call(zone := first or 0, method, *arguments)
                else:
                    zone = state.homes.get(name, 0)
                    reply = await self.connections.call(zone, method, *arguments, about=name)
                break
            except BeingMoved:
                continue
            except ZoneDied:
                if not retries:
                    message = "the being's zone has died, so observe before calling again"
                    raise ClusterError(message) from None
                if (deaths := deaths + 1) == MOST_RESTARTS:
                    raise self.connections.keeps_dying(zone) from None
        if is_repeat or (reply.must_cross and key is not None):
            await self.hand_over(name, zone)
        return reply.value

    async def hand_over(self, name: str, zone: int) -> None:
        """One that has been put over a border needn't wait for the next meeting."""
        async with self.no_crossings():
            await self.connections.call(zone, "hand_over", name)
            self.state.release()

    async def signpost(self, names: list[str] | None, *, everywhere: bool = False) -> None:
        """Brings up to date the signposts for those of them that are fixed things, or for all."""
        found = await self.call_all("query", queries.signposts_for, names)
        if signposts := [it for some in found for it in some]:
            await self.call_all("signpost", signposts, everywhere)

    async def forget(self, player: str, npc: str | None, purge: bool) -> None:
        async with self.no_crossings():
            # In a shared memoir, one zone's deletion mustn't overtake another's queries.
            await self.call_all("flush")
            is_npc = any(await self.call_all("query", queries.has_npc, player))
            is_kept = any(await self.call_all("forget", player, npc, purge, is_npc))
            if purge and not is_kept:
                self.state.homes.pop(player, None)
            if purge:
                self.connections.purge_reports(player, npc)
                await self._follow_purges((player, npc))
        if purge:
            await self.save()
            await self.call_all("scrub")

    async def _follow_purges(self, own: tuple[str, str | None] | None = None) -> bool:
        """Follows other processes' purges of a shared memoir. Call it inside `no_crossings`."""
        if self.plan.setup.memoir is None:
            return False
        found = await self.call_all("purges_since", self.state.purged, own)
        missed = dict.fromkeys(it for _, some in found for it in some)
        for player, npc in missed:
            is_npc = any(await self.call_all("query", queries.has_npc, player))
            given = {"player": player, "npc": npc, "purge": True, "is_npc": is_npc}
            await self.call_all("command", commands.Forgotten.of(**given))
            self.connections.purge_reports(player, npc)
        self.state.purged = min(last for last, _ in found)
        return bool(missed)

    async def _catch_up(self) -> bool:
        """Returns whether another process had purged anybody, and so a snapshot was made."""
        if self.plan.setup.memoir is None:
            return False
        async with self.no_crossings():
            has_purged = await self._follow_purges()
        if has_purged:
            await self.save()
            await self.call_all("scrub")
        return has_purged

    async def digest(self) -> replies.Digest:
        async with self.round_lock:
            await self.finish_round()
            async with self._crossing_lock:
                parts = await self.call_all("query", queries.digest)
            return {"tick": self.tick, "digest": combined_digest(parts)}

    async def totals(self) -> ZoneTotals:
        async with self.no_crossings():
            zones: list[queries.Figures] = await self.call_all("query", queries.figures)
        return ZoneTotals(
            tick=self.tick,
            beings=[it.beings for it in zones],
            named=sum(it.named for it in zones),
            census=dict(sum((Counter(it.census) for it in zones), Counter[str]())),
            behind=max(it.behind for it in zones),
            lost=max(it.lost for it in zones),
            trouble=next((it.trouble for it in zones if it.trouble), None),
            crossings=self.state.crossings,
            deaths=self.connections.deaths,
        )

    async def save_if_due(self) -> None:
        """Makes snapshots if they are due."""
        is_long = self.state.size > _MOST_JOURNAL_BYTES * len(self.zones)
        is_late = self.state.size and time.monotonic() - self._saved_at >= self._every
        if (is_long or is_late) and not self._saving.locked() and not await self._catch_up():
            await self.save()

    async def save(self, *, afresh: bool = True) -> None:
        async with self._saving:
            self.state.size = 0
            if afresh:
                await self.call_all("snapshot")
            if self._store is not None:
                await self._store.save(self.state, self.plan, self.info)
            self._saved_at = time.monotonic()

    async def open(self, kept: dict[str, Any] | None) -> None:
        """Starts the zones. `kept` is from the folder, if the game is to go on from there."""
        unfinished = self.state.purges()
        diverged = list(filter(None, await self.call_all("query", queries.divergence)))
        if kept is None:
            return await self.save(afresh=False)
        self.is_resumed, self.info = True, {key: kept[key] for key in self.info}
        if diverged:
            self.divergence = Divergence(min(diverged).first_tick, sum(it.ticks for it in diverged))
            self.divergence.report(self.info["name"])
        if kept["format"] < VERSION:
            # Each zone has made a snapshot, and the folder must have those before any new record.
            await self.save(afresh=False)
        self._round_end = max(self.connections.ticks)
        await self.finish_round()
        if self.plan.shares_places and not kept.get("shares_places"):
            await self.signpost(None)
        for player, npc in unfinished:
            await self.forget(player, npc, purge=True)
        await self._catch_up()

    async def close(self) -> None:
        async with self.round_lock:
            if self._store is not None:
                await self.save()
            elif self.plan.setup.memoir is not None:
                with suppress(ZoneDied):  # A row that stays in the memoir does no harm.
                    await each(self.connections.call(it, "retire", once=True) for it in self.zones)


async def _on_memoir(plan: Plan, state: ClusterState) -> Plan:
    """With no `start`, all of a new game's zones go on from where a shared memoir left off."""
    if plan.setup.memoir is None:
        return plan
    async with Memoir(plan.setup.memoir) as memoir:
        reached = await worker_of(memoir).read(Graph.scene_time)
        state.purged = (await worker_of(memoir).read(purges.since, 0)).last
    if plan.setup.start or reached is None or reached.at <= moment(DAWN).at:
        return plan
    return replace(plan, setup=replace(plan.setup, start=reached.datetime()))


@asynccontextmanager
async def coordinating(
    plan: Plan,
    zones: int | Sequence[Area],
    launcher: Launcher,
    data: Path | None = None,
    snapshot_seconds: float = 60,
) -> AsyncIterator[Coordinator]:
    """Starts the zones, or recovers those in the folder. On the way out it saves them."""
    setup = plan.setup
    if not (callable(setup.space) or isinstance(setup.space, Plane | None)):
        raise ValueError("each zone needs a space of its own: give Game a class or a function")
    async with AsyncExitStack() as stack:
        state, found = ClusterState(zones if isinstance(zones, int) else len(zones)), None
        store = ClusterStore(data) if data else None
        if data and store is not None:
            stack.push_async_callback(store.close)
            found = store.load(state, plan)
            budgets = Minds(setup.minds).budgets(setup.memoir_options.get("budget"))
            stack.enter_context(spending.stored(data, budgets))
        if found is None:
            plan = await _new_plan(await _on_memoir(plan, state), zones)
        plan = found[0] if found else plan
        # The launcher gives each zone the minds, and `on_start` has been called.
        plan = replace(plan, setup=replace(plan.setup, minds={}, on_start=None))
        coordinator = Coordinator(plan, launcher, state, store, snapshot_seconds)
        stack.push_async_callback(coordinator.connections.close)
        await coordinator.open(found and found[1])
        yield coordinator
        await coordinator.close()
