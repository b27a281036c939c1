"""One `MemoirMind`'s evaluations in one scene."""

import asyncio
import logging
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from enliven import _background
from enliven._memory.store import Scope
from enliven._minds.machines import stored
from enliven._minds.machines.stored import Evaluation
from enliven._providers.base import Failure, ProviderError
from enliven._scenes.piloting import Crew
from enliven._vessel.faults import quote

if TYPE_CHECKING:
    from enliven._minds.machines.mind import MemoirMind
    from enliven._minds.machines.pilot import MemoirPilot

_MOST_UNDER_WAY = 16
_FIRST_PAUSE, _LONGEST_PAUSE = 5, 300

_log = logging.getLogger("enliven")


class MemoirDesk:
    """A scope with no player stands for the loading of all of an NPC's machines."""

    watches_memory = True

    def __init__(self, crew: Crew, mind: "MemoirMind") -> None:
        self.crew, self.stage, self._mind = crew, crew.stage, mind
        self.pilots: dict[str, MemoirPilot] = {}
        self._memoir = self.stage.memory.memoir
        self._lock = threading.Lock()
        self._written: dict[Scope, None] = {}
        """Filled by the memoir's thread, whoever wrote to it."""
        self._due: dict[Scope, None] = {}
        self._under_way: dict[Scope, tuple[MemoirPilot, Future[Any]]] = {}
        self._landed: list[tuple[Scope, MemoirPilot, Future[Any]]] = []
        self._failures = self._paused_until = 0
        self._memoir._worker.post(lambda graph: graph.watchers.add(self), "own")

    def changed(self, scope: Scope) -> None:
        if scope.player is not None and scope.npc in self.pilots:
            with self._lock:
                self._written[scope] = None

    def want(self, npc: str, player: str | None) -> None:
        self._due[Scope(npc, player)] = None

    def is_judging(self, npc: str, player: str) -> bool:
        scope = Scope(npc, player)
        return scope in self._under_way or (scope in self._due and not self._is_paused())

    def _is_paused(self) -> bool:
        return self.stage.core.tick() < self._paused_until

    def is_idle(self) -> bool:
        return not self.pilots

    def send(self, *, wholly: bool) -> list[Future[Any]] | None:
        if self._written:
            with self._lock:
                written, self._written = self._written, {}
            self._due |= {it: None for it in written if self.stage.may_be_player(it.player or "")}
        if wholly:
            self._collect()
        has_failed = any(it.exception() for _, _, it in self._landed)
        if self._due and not (self._is_paused() or has_failed):
            self._start()
        return [it for _, it in self._under_way.values()] or None

    def _collect(self) -> None:
        for scope in [scope for scope, (_, it) in self._under_way.items() if it.done()]:
            self._landed.append((scope, *self._under_way.pop(scope)))

    def _start(self) -> None:
        room = _MOST_UNDER_WAY - len(self._under_way)
        self.stage.memory.send()
        for scope in list(self._due) if room > 0 else ():
            if scope not in self._under_way:
                del self._due[scope]
                if pilot := self.pilots.get(scope.npc):
                    future = asyncio.run_coroutine_threadsafe(self._job(scope), _background.loop())
                    self._under_way[scope], room = (pilot, future), room - 1
            if not room:
                return

    def _job(self, scope: Scope) -> Coroutine[Any, Any, Any]:
        chart = self._mind._chart

        async def load() -> dict[str, stored.Standing]:
            return await self._memoir._worker.read(stored.standings, chart, scope.npc)

        if scope.player is None:
            return load()
        return stored.evaluate(self._memoir, chart, scope.npc, scope.player)

    def land(self) -> None:
        self._collect()
        landed, self._landed = self._landed, []
        for scope, pilot, future in sorted(landed, key=lambda it: (it[0][0], it[0][1] or "")):
            if self.pilots.get(scope.npc) is not pilot:
                self.want(*scope)
                continue
            self.crew.stir(pilot.actor)
            if (error := future.exception()) is not None:
                self._failed(pilot, scope, error)
            elif scope.player is None:
                pilot.loaded(future.result())
            else:
                self._judged(pilot, scope.player, future.result())

    def _judged(self, pilot: "MemoirPilot", player: str, found: Evaluation) -> None:
        pilot.stand(player, found.standing, is_new=bool(found.decisions))
        if not found.is_judged:
            return
        self._failures = 0
        taken = [
            {"from": it.previous, "to": it.state, "condition": it.condition, "on": it.evidence.text}
            for it in found.decisions
        ]
        self.crew.note("verdict", pilot.actor, player=player, transitions=taken)
        if (on_change := self._mind._on_change) is not None:
            for decision in found.decisions:
                self.stage.guarded(on_change, pilot.actor.name, player, decision)

    def _failed(self, pilot: "MemoirPilot", scope: Scope, error: BaseException) -> None:
        self._mind._error = error
        kind = error.kind if isinstance(error, ProviderError) else Failure.FUNCTION
        self.crew.note("verdict", pilot.actor, player=scope.player, error=kind.value)
        self.want(*scope)
        if not self._failures:
            text = "the machines of %s keep their states until they can be evaluated: %s"
            _log.error(text, quote(scope.npc), error, exc_info=error)
        if not self._is_paused():
            pause = min(_FIRST_PAUSE * 2 ** min(self._failures, 9), _LONGEST_PAUSE)
            self._failures, self._paused_until = self._failures + 1, self.stage.after(pause)
