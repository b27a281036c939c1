"""`Host`: a served session, with its clock, its limits and its storage, on an event loop."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar, TypeVarTuple

from enliven._errors import ClusterError, UnknownNameError
from enliven._memory import dumps, purges
from enliven._memory.judges.base import JudgeError
from enliven._memory.memoir import Memoir, worker_of
from enliven._memory.stores.store import MemoirError
from enliven._memory.writer import position
from enliven._minds.access import check_mind
from enliven._minds.llm.mind import LlmMind
from enliven._protocol import commands, replies
from enliven._protocol.commands import Command
from enliven._protocol.limits import Limits, Refused
from enliven._providers.base import Failure, ProviderError
from enliven._providers.budget import Budget
from enliven._scene.events import SceneEvents
from enliven._scene.inputs import Recording
from enliven._scene.interface import Patch, world_of
from enliven._scene.memory import SceneMemory
from enliven._scene.space import InGame, OnPlane
from enliven._session import copying, keys, loading, opening, views
from enliven._session.clock import Clock
from enliven._session.keys import Idempotency, Owners
from enliven._session.memory_changes import MemoryChanges
from enliven._session.minds import Minds
from enliven._session.pacing import Pacer
from enliven._session.session import Session
from enliven._session.setup import Setup
from enliven._session.storage import DurableSink, Storage, full
from enliven._storage import spending
from enliven._storage.folder import Folder
from enliven._vessel import Vessel, VesselError
from enliven._world.envelope import Contents
from enliven._world.renames import Renames

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")

_CAP_IN_MEMORY = 1000
_POLL_SECONDS = 0.005
_PURGE_POLL_SECONDS = 5
_FORGETTING = (commands.Forget.op, commands.Forgotten.op)

_log = logging.getLogger("enliven")


def refusal(error: Exception) -> Refused | None:
    """What to tell a client, or `None` if the fault is ours."""
    match error:
        case Refused():
            return error
        case UnknownNameError():
            return Refused(404, "not_found", str(error))
        case VesselError():
            return Refused(422, "invalid", str(error), faults=list(map(str, error.faults)))
        case JudgeError(kind=Failure.SETUP):
            return Refused(409, "no_judge", str(error))
        case ProviderError(kind=Failure.SETUP):
            return Refused(409, "no_model", str(error))
        case ProviderError():
            return Refused(424, "model_failed", str(error), kind=error.kind.value)
        case MemoirError():
            return Refused(507, "storage", f"The memoir can't be used: {error}")
        case ClusterError():
            return Refused(503, "zone_lost", f"A zone can't be used: {error}.")
        case RecursionError():
            return Refused(422, "invalid", "It is nested too deeply.")
        case TypeError() | ValueError() | OverflowError():
            return Refused(422, "invalid", str(error))
    return None


class refusing:
    """Turns whatever a bad request made the library raise into `Refused`."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, Exception) and (refused := refusal(error)) and refused is not error:
            raise refused from None


def _within(count: int, most: int, what: str, status: int = 409) -> None:
    if count > most:
        raise Refused(status, "limit", f"That would be {count:,} {what}; the limit is {most:,}.")


def check_name(name: object) -> None:
    if name in (".", ".."):
        raise Refused(422, "invalid", f'The name "{name}" can\'t be part of a URL.')


def _admit(session: Session, limits: Limits, command: Command) -> object:
    """Checks all that depends on how the server was started, which a replay may not share.

    Returns what must stay alive until the command has been applied.
    """
    engine = session.engine
    match command:
        case commands.Call() | commands.Propose() | commands.Update():
            pass  # The most frequent come first, since each case takes time.
        case commands.Spawn(name=name) | commands.Place(name=name):
            check_name(name)
            named = len(engine.actors) + len(engine.things) + 1
            _within(named, limits.named, "named beings and things")
            _within(len(engine.world) + 1, limits.beings, "beings")
        case commands.SpawnMany(count=count):
            _within(count, limits.batch, "in one batch", 413)
            _within(len(engine.world) + count, limits.beings, "beings")
        case commands.ProposeMany(count=count):
            _within(count, limits.batch, "in one batch", 413)
        case commands.DespawnMany(blob=blob):
            _within(len(blob) // 8, limits.batch, "in one batch", 413)
        case commands.Positions(moves=moves):
            _within(len(moves), limits.batch, "in one batch", 413)
        case commands.Batch(beings=beings):
            _within(len(beings), limits.batch, "in one batch", 413)
        case commands.WriteNeeds(blob=blob):
            _within(len(blob) // 16, limits.batch, "in one batch", 413)
        case commands.PutVessel(name=name):
            _within(len(session.vessels().keys() | {name}), limits.vessels, "vessels")
        case commands.Forget():
            check_name(command.player)
            check_name(command.npc)
        case commands.Step(until=until):
            _within(until - engine.core.tick(), limits.steps, "ticks to make")
        case commands.SetMind(spec=spec) if spec is not None:
            mind = session.minds.of(spec)
            engine.check(lambda it: check_mind(mind, it))
            return mind
    return None


class TurnUnderWay(Protocol):
    """A turn of dialogue."""

    sentences: list[replies.Sentence]
    """Those of its line so far."""

    def forget(self, player: str, npc: str | None, purge: bool) -> None: ...


class Host:
    """The `Backend` for a single scene, and what runs the scene inside each zone.

    Read its `session` freely, and change that only through here.
    """

    def __init__(
        self, session: Session, storage: DurableSink | None, limits: Limits, lockstep: bool
    ) -> None:
        self.session, self.limits, self._storage = session, limits, storage
        self.engine, self.memoir = session.engine, session.engine.memory.memoir
        self.clock = Clock(self, lockstep)
        self.failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        """It is set if the server can't go on, and must exit."""
        self.is_draining = self.is_resumed = False
        self.is_attached = False
        """Whether it only watches a scene that a game's own loop ticks."""
        self.budget: Budget | None = None
        self.zone_count: int | None = None
        self.setup, self.patch = Setup(), Patch()
        """The game's code, and what its files now declare, for a snapshot that is loaded."""
        self.once = Idempotency(session.keys, self)
        self.map_readers = Pacer()
        """For clients' paths and parts of the map."""
        self.dialogues: dict[str, TurnUnderWay] = {}
        """By the id of their requests."""
        self._memory_changes = MemoryChanges()
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_publishing = False
        self._steps: list[int] = []
        """The ticks that the steps under way end at."""
        self._copying, self._rested = asyncio.Lock(), 0.0
        self._forgetting = asyncio.Lock()

    @property
    def memory(self) -> SceneMemory:
        return self.engine.memory

    @property
    def llm(self) -> LlmMind | None:
        return self.session.minds.llm

    @property
    def trouble(self) -> str | None:
        """Why the clock has stopped and changes are refused, if they are."""
        return self._storage.trouble if self._storage else None

    def check_writable(self) -> None:
        if self.is_draining or self.failure.done():
            raise Refused(503, "draining", "The server is shutting down.")
        if trouble := self.trouble:
            raise full(trouble)

    def check_room(self) -> None:
        """Raises `Refused` unless a command could be submitted now."""
        self.check_writable()
        (memory := self.memory).keep_up()
        if memory.writer.is_overloaded:
            raise Refused(429, "busy", "Memories are being made faster than they are written.")

    def submit(
        self, command: Command, key: str | None = None, request: dict[str, Any] | None = None
    ) -> Any:
        """Journals and applies a command. Await `committed` before telling anyone its answer.

        `request` is what a key stands for, if the command was worked out from how things stand.
        """
        session, (arguments, blob) = self.session, command.stored()
        record = {"op": command.op, "arguments": arguments}
        with refusing():
            if key is not None:
                sent = (request, b"") if request else (arguments, blob)
                mark = keys.fingerprint(command.op, *sent)
                if (key := keys.hashed(key)) in session.keys:
                    return session.keys.answer(key, mark)
                record |= {"hash": key, "mark": mark}
            self.check_room()
            memory = self.memory
            _alive = _admit(session, self.limits, command)
            for turn in self.dialogues.values() if command.op in _FORGETTING else ():
                turn.forget(arguments["player"], arguments["npc"], arguments["purge"])
            memory.may_shed = False
            try:
                return self._apply(command, record, blob)
            finally:
                session.run_hook(after_tick=False)
                self._publish_soon()

    def _apply(self, command: Command, record: dict[str, Any], blob: bytes) -> Any:
        storage, inputs = self._storage, Recording()
        if storage is not None and not self.engine.has_own_space:
            storage.append_ahead(record, blob)
        if storage is None or not self.engine.has_own_space:
            return self.session.apply(command, record, inputs)
        # The record needs the space's answers, so it comes afterwards, and the memories after it.
        with self.engine.memory.writer.holding():
            try:
                return self.session.apply(command, record, inputs)
            finally:
                storage.append(record | inputs.parts, SceneEvents([]), blob)

    async def committed(self) -> None:
        """Waits until all that has been submitted is on the disk, if there is one."""
        if self._storage is not None:
            await self._storage.synced()

    async def do(
        self, command: Command, key: str | None = None, zone: int = 0, *, retries: bool = True
    ) -> Any:
        answer = self.submit(command, key)
        await self.committed()
        return answer

    async def query(
        self,
        target: str | int,
        query: Callable[["Host", *_Arguments], Awaitable[_T]],
        *arguments: *_Arguments,
    ) -> _T:
        with refusing():
            return await query(self, *arguments)

    async def query_all(
        self, query: Callable[["Host", *_Arguments], Awaitable[_T]], *arguments: *_Arguments
    ) -> list[_T]:
        return [await self.query(0, query, *arguments)]

    async def change(
        self,
        target: str | int,
        change: Callable[["Host", str | None, *_Arguments], Awaitable[_T]],
        key: str | None,
        *arguments: *_Arguments,
    ) -> _T:
        with refusing():
            return await change(self, key, *arguments)

    async def change_all(
        self,
        change: Callable[["Host", str | None, *_Arguments], Awaitable[_T]],
        key: str | None,
        *arguments: *_Arguments,
    ) -> list[_T]:
        return [await self.change(0, change, key, *arguments)]

    def zone_of(self, name: str) -> int:
        return 0

    async def share_places(self, *, everywhere: bool) -> None:
        pass

    async def totals(self) -> None:
        return None

    async def status(self) -> replies.Status:
        session, engine = self.session, self.engine
        return {
            "name": session.name,
            "game": session.id,
            "tick_rate": engine.rate,
            **self.clock.view(),
            "beings": len(engine.world),
            "durable": self._storage is not None,
            "trouble": self.trouble,
            "space": "plane" if isinstance(engine.ground, OnPlane) else "game",
            "read_only": False,
            "attached": self.is_attached,
            "budget": views.budget(self.budget),
            "divergence": None if session.divergence is None else session.divergence.view(),
            "faults": {},
            "limits": asdict(self.limits),
        }

    def has_key(self, key: str) -> bool:
        return keys.hashed(key) in self.session.keys

    async def keep_answer(
        self, key: str, request: dict[str, Any], answer: Any, owners: Owners
    ) -> Any:
        """Journals the answer to a request that isn't a command. Returns the key's first."""
        answer = self.submit(commands.KeepAnswer.of(answer=answer, owners=owners), key, request)
        await self.committed()
        return answer

    def journal_memories(self, npc: str) -> None:
        """After a write that is no command's. A zone's own memoir is lost when the zone dies."""
        if not self.memory.is_own:
            return
        self.memory.wait()
        changes, worker = self._memory_changes, worker_of(self.memoir)
        try:
            if blob := worker.post(lambda it: changes.take(it, npc), "read").result():
                self.submit(commands.Memories.of(npc=npc, are_changes=True, blob=blob))
        except BaseException:
            changes.start_again(npc)
            raise

    def _publish_soon(self) -> None:
        """While the clock runs, events wait for the next tick and go out together."""
        if self.session.feed.is_pressing:
            self.session.feed.publish()
        elif not (self._is_publishing or self.clock.is_running):
            self._is_publishing = True
            asyncio.get_running_loop().call_soon(self._publish)

    def _publish(self) -> None:
        self._is_publishing = False
        self.session.feed.publish()

    async def set_clock(self, paused: bool | None, speed: float | None) -> replies.Clock:
        if self.is_attached:
            self.check_writable()
        self.clock.set(paused=paused, speed=speed)
        return self.clock.view()

    def tick(self) -> None:
        """For the clock."""
        session = self.session
        session.catch_up()
        self.memory.may_shed = self.clock.is_running
        # The memoir must never hold what came of a tick that the journal doesn't.
        with worker_of(self.memoir).holding():
            session.tick()
            self.memory.send()
        self.memory.may_shed = False
        self.engine.async_minds.send()
        session.run_hook(after_tick=True)
        session.feed.publish()

    async def wait_for_memoir(self) -> bool:
        """Returns whether there was anything to wait for: a query's answer, or too many writes."""
        memory = self.memory
        if all(it.done() for it in memory.queries.values()) and not memory.writer.is_overloaded:
            return False
        await worker_of(self.memoir).run(lambda _: None)
        memory.keep_up()
        return True

    async def settle(self, timeout: float) -> bool:
        """As `Scene.settle`, without holding up the event loop."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await worker_of(self.memoir).run(lambda _: None)
                while not self.engine.async_minds.settle(0):
                    await asyncio.sleep(_POLL_SECONDS)
                return True
        return False

    async def step(self, ticks: int, settle: float = 0, key: str | None = None) -> replies.Tick:
        if self.is_attached:
            self.check_writable()
        if self.clock.is_running:
            raise Refused(409, "running", "The clock is running: pause it first.")
        until = max([self.engine.core.tick(), *self._steps]) + ticks
        answer: replies.Tick = self.submit(commands.Step.of(until=until), key, {"ticks": ticks})
        self._steps.append(answer["tick"])
        try:
            # A key's answer may be from before an earlier snapshot was loaded.
            await self.clock.reach(min(answer["tick"], until))
        finally:
            self._steps.remove(answer["tick"])
        await self.committed()
        if settle:
            await self.settle(settle)
        return answer

    async def snapshot(self) -> replies.Saved:
        tick = self.engine.core.tick()
        if self._storage is not None:
            with refusing():
                await self._storage.snapshot()
        return {"tick": tick, "durable": self._storage is not None}

    async def export(self, with_memories: bool = False) -> bytes:
        """A snapshot for `Scene.restore` or `load`."""
        if with_memories and self.memory.writer.is_shared:
            cause = "Only a memoir that is the server's own can go in a snapshot"
            raise Refused(409, "shared_memoir", f"{cause}: leave out memories=true.")
        async with self._readers_turn():
            async with copying.turn(self.session):
                self.memory.send()
                # It goes behind the writes so far, so it is of the same moment as the copy.
                dump = worker_of(self.memoir).post(dumps.dump_of, "own") if with_memories else None
                copy = await copying.copy(self.session, with_specs=True)
            memories = b"" if dump is None else await asyncio.wrap_future(dump)
            return await asyncio.to_thread(copy.pack, memories)

    async def load(self, snapshot: bytes, renames: Renames) -> replies.Restored:
        """Replaces the scene with a snapshot's, whole or not at all."""
        self.check_writable()
        # A client that hangs up mustn't leave it half done.
        return await asyncio.shield(self._load(snapshot, renames))

    async def _load(self, snapshot: bytes, renames: Renames) -> replies.Restored:
        storage = self._storage if isinstance(self._storage, Storage) else None
        async with self._forgetting, self._copying:
            await self.memory.writer.flush()
            vessels = {it.name: it for it in self.patch.vessels if isinstance(it, Vessel)}
            vessels.update(self.session.uploaded.items())
            target = loading.Target(
                setup=self.setup,
                patch=replace(self.patch, vessels=[*vessels.values()], renames=renames),
                limits=self.limits,
                is_on_plane=isinstance(self.engine.ground, OnPlane),
                has_own_memoir=not self.memory.writer.is_shared,
                lineage=self.memory.lineage,
                purges=await worker_of(self.memoir).read(purges.since, 0),
            )
            staged = await asyncio.to_thread(loading.staged, snapshot, target)
            async with storage.saving if storage else nullcontext():
                self._switch(staged, storage)
            answer: replies.Restored = {
                "tick": self.engine.core.tick(),
                "durable": storage is not None,
                "memories": bool(staged.saved.memoir),
            }
            await self.memory.writer.flush()
        if storage is not None:
            with suppress(Refused):  # The game is safe already. This one only trims the folder.
                await storage.snapshot()
        return answer

    def _switch(self, staged: loading.Staged, storage: Storage | None) -> None:
        """It awaits nothing, so every tick and command is wholly the old scene's or the new's."""
        self.check_writable()
        if self._steps:
            raise Refused(409, "running", "A step is under way: wait for its answer.")
        old, before, saved = self.session, self.memory, staged.saved
        (writer := before.writer).wait()
        if before.purges(saved.data["purged"]).entries:
            raise Refused(429, "busy", "A player was purged while the snapshot was being read.")
        # The cursor skips one, so that a client which resumes is sent the whole state.
        kept = old.kept() | {"minds": staged.specs, "keys": [], "cursor": old.feed.cursor + 1}
        world = world_of(saved)
        memory = SceneMemory(world, self.memoir, True, writer, self.setup.is_compact)
        try:
            new = opening.reopened(self.setup, kept, saved, world, memory)
            loading.check_minds(self.setup, new.engine, staged.specs)
            new.keys, memory.cap = old.keys, before.cap
            if storage is not None:
                stored = worker_of(self.memoir).post(
                    lambda it: position(it, writer.game or ""), "read"
                )
                storage.start_over(new, staged.snapshot, stored.result())
        except BaseException:
            memory.detach()
            raise
        try:
            self._take_over(new, saved)
        except Exception as error:
            self.fail(error)
            raise

    def _take_over(self, new: Session, saved: Contents) -> None:
        old, ground, engine = self.session, self.engine.ground, new.engine
        old.halt()
        self.memory.detach()
        self.session, self.engine = new, engine
        if old.on_replaced is not None:
            old.on_replaced(new)
        opening.take_memories(self.memory, saved)
        engine.ask_again(self.memory.queries)
        new.attach(self._storage)
        self.setup.resume(new, saved.data["pilots"])
        now = engine.ground
        if isinstance(now, InGame) and isinstance(ground, InGame) and now.space is ground.space:
            now.clear_after(ground)
        self.clock.timings.clear()
        self.clock.restart()
        old.feed.publish()

    async def digest(self) -> replies.Digest:
        async with self._readers_turn():
            tick, digest = await copying.digest(self.session)
        return {"tick": tick, "digest": digest}

    @asynccontextmanager
    async def _readers_turn(self) -> AsyncIterator[None]:
        """A copy of a large scene takes much work and memory, so readers get half of the time."""
        async with self._copying:
            if self.clock.is_running:
                await asyncio.sleep(self._rested - time.monotonic())
                await self.clock.gap()
            began = time.monotonic()
            try:
                yield
            finally:
                self._rested = 2 * time.monotonic() - began

    async def forget(self, player: str, npc: str | None, purge: bool) -> None:
        # A client that hangs up mustn't leave it half done.
        await asyncio.shield(self._forget(player, npc, purge))

    async def _forget(self, player: str, npc: str | None, purge: bool) -> None:
        async with self._forgetting:
            await self.clock.gap()
            self.submit(commands.Forget.of(player=player, npc=npc, purge=purge))
            with refusing():
                await self.memory.writer.flush()
            await (self._finish_purge(player, npc) if purge else self.committed())

    async def _finish_purge(self, player: str, npc: str | None) -> None:
        """Erases what was deleted from the memoir's files, and replaces the journal."""
        with refusing():
            await self.memory.writer.scrub()
            await self._follow_purges((player, npc))
        await self.snapshot()

    async def purges_since(
        self, after: int, own: tuple[str, str | None] | None
    ) -> tuple[int, list[tuple[str, str | None]]]:
        """The memoir's latest purge time, and each player and NPC that the game has yet to follow.

        `own` is a purge that the game has just made itself.
        """
        record = await worker_of(self.memoir).read(purges.since, after)
        known = record.among([own[0]], filter(None, own)) if own else []
        if known.count(own or ("", None)) == len(record.entries):
            return record.last, []
        ids = self.engine.ids() | self.session.keys.players()
        found = await asyncio.to_thread(record.among, ids, ids)  # It hashes every id.
        return record.last, [it for it in dict.fromkeys(found) if it != own]

    async def _follow_purges(self, own: tuple[str, str | None] | None = None) -> bool:
        """Takes out whomever another process has purged from the memoir. Returns if it did."""
        last, missed = await self.purges_since(self.memory.purged, own)
        for player, npc in missed:
            await self.clock.gap()
            is_npc = self.session.has_npc(player)
            self.submit(commands.Forgotten.of(player=player, npc=npc, purge=True, is_npc=is_npc))
        self.memory.purged = last
        return bool(missed)

    async def _catch_up(self) -> None:
        async with self._forgetting:
            if await self._follow_purges():
                await self.snapshot()

    async def _keep_up_with_purges(self) -> None:
        while True:
            await asyncio.sleep(_PURGE_POLL_SECONDS)
            with suppress(MemoirError, Refused):  # It is tried again.
                await asyncio.shield(self._catch_up())

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            _log.error("the server can't go on", exc_info=error)
            self.failure.set_result(error)

    def start_task(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """It runs until it ends, or until `stop_tasks`."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def stop_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _maintain_storage(self, storage: Storage) -> None:
        try:
            while True:
                await asyncio.sleep(1)
                await asyncio.shield(storage.maintain())
        except Exception as error:
            self.fail(error)

    @asynccontextmanager
    async def running(self, unfinished: tuple[str, str | None] | None) -> AsyncIterator[None]:
        """Runs its clock and its upkeep. `unfinished` is a purge that a crash has cut short."""
        await (self._finish_purge(*unfinished) if unfinished else self._catch_up())
        storage = self._storage if isinstance(self._storage, Storage) else None
        self.start_task(self.clock.run())
        if storage:
            storage.gap = self.clock.gap
            self.start_task(self._maintain_storage(storage))
        if storage or self.memory.writer.is_shared:
            self.start_task(self._keep_up_with_purges())
        try:
            yield
        finally:
            self.is_draining = True
            await self.stop_tasks()
            if storage is not None:
                await storage.close(with_snapshot=not self.failure.done())
            self.session.halt()


@asynccontextmanager
async def hosting(
    setup: Setup,
    *,
    data: Path | None = None,
    limits: Limits | None = None,
    lockstep: bool = False,
    snapshot_seconds: float = 60,
) -> AsyncIterator[Host]:
    """Opens or recovers a game, and runs its clock. On the way out it drains and saves.

    Raises `ValueError` if the folder is taken or damaged.
    """
    async with AsyncExitStack() as stack:
        folder, found, storage = Folder(data) if data else None, None, None
        budget = setup.memoir_options.get("budget")
        if folder is not None:
            stack.callback(folder.release)
            if found := folder.load():
                opening.check_kind(folder, found[0], is_shared=setup.memoir is not None)
            stack.enter_context(spending.stored(folder.path, Minds(setup.minds).budgets(budget)))
        place = setup.memoir or (folder.memoir if folder else ":memory:")
        memoir = await stack.enter_async_context(Memoir(place, **setup.memoir_options))
        await worker_of(memoir).run(lambda graph: setattr(graph, "is_durable", folder is not None))
        if folder is not None and found is not None:
            session, number, purge, controllers = await opening.recovered(
                setup, folder, *found, memoir
            )
        else:
            session = await opening.fresh(setup, memoir, is_durable=folder is not None)
            number, purge, controllers = 0, None, {}
        memory = session.engine.memory
        if folder is not None:
            session.attach(storage := Storage(folder, session, number, snapshot_seconds))
            stack.callback(storage.log.abandon)
            if found is not None:
                setup.resume(session, controllers)
            # No record of this format may follow a snapshot of an earlier one.
            if found is None or session.is_outdated:
                await storage.snapshot()
        elif setup.memoir is None:
            memory.cap = _CAP_IN_MEMORY
        host = Host(session, storage, limits or Limits(), lockstep)
        host.is_resumed, host.budget = found is not None, budget
        host.setup, host.patch = setup, setup.patch()
        async with host.running(purge):
            yield host
