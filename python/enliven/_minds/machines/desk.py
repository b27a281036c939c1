"""One `MemoirMind`'s evaluations in one scene."""

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import Coroutine
from concurrent.futures import Future
from itertools import islice
from typing import TYPE_CHECKING, Any

from enliven import _background
from enliven._memory.store import MemoirError, Scope
from enliven._minds.machines import stored
from enliven._minds.machines.polling import Poller
from enliven._minds.machines.stored import Evaluation
from enliven._providers.base import Failure, ProviderError
from enliven._scenes.piloting import Crew
from enliven._vessel.faults import quote

if TYPE_CHECKING:
    from enliven._minds.machines.mind import MemoirMind
    from enliven._minds.machines.pilot import MemoirPilot

_MOST_UNDER_WAY, _MOST_LOOKED_AT = 16, 1000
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
        self._failing: dict[Scope, int] = {}
        """How often each has failed in a row. It then waits for its retry."""
        self._retries: dict[int, list[Scope]] = {}
        self._poller = Poller(self.stage, self.changed) if self.stage.memory.given else None
        self._is_poll_failing = False
        self._memoir._worker.post(lambda graph: graph.watchers.add(self), "own")

    def changed(self, scope: Scope) -> None:
        if scope.player is not None and scope.npc in self.pilots:
            with self._lock:
                self._written[scope] = None

    def want(self, npc: str, player: str | None) -> None:
        if (scope := Scope(npc, player)) not in self._failing:
            self._due[scope] = None

    def is_judging(self, npc: str, player: str) -> bool:
        scope = Scope(npc, player)
        return scope in self._under_way or scope in self._due

    def is_idle(self) -> bool:
        return not self.pilots

    def send(self, *, wholly: bool) -> list[Future[Any]] | None:
        if self._written:
            with self._lock:
                written, self._written = self._written, {}
            for scope in (it for it in written if self.stage.may_be_player(it.player or "")):
                self.want(*scope)
        if wholly:
            self._collect()
        if self._due:
            self._start()
        return [it for _, it in self._under_way.values()] or None

    def _collect(self) -> None:
        for scope in [scope for scope, (_, it) in self._under_way.items() if it.done()]:
            self._landed.append((scope, *self._under_way.pop(scope)))

    def _start(self) -> None:
        """Loads need no judge, so they have slots of their own."""
        self.stage.memory.send()
        taken = Counter(it.player is None for it in self._under_way)
        failed = {scope for scope, _, it in self._landed if it.exception()}
        for scope in list(islice(self._due, _MOST_LOOKED_AT)):
            is_load = scope.player is None
            if taken[is_load] >= _MOST_UNDER_WAY or scope in self._under_way or scope in failed:
                continue
            del self._due[scope]
            if pilot := self.pilots.get(scope.npc):
                future = asyncio.run_coroutine_threadsafe(self._job(scope), _background.loop())
                self._under_way[scope] = pilot, future
                taken[is_load] += 1
            else:
                self._failing.pop(scope, None)

    def _job(self, scope: Scope) -> Coroutine[Any, Any, Any]:
        chart = self._mind._chart

        async def load() -> dict[str, stored.Standing]:
            return await self._memoir._worker.read(stored.standings, chart, scope.npc)

        if scope.player is None:
            return load()
        return stored.evaluate(self._memoir, chart, scope.npc, scope.player)

    def land(self) -> None:
        self._collect()
        self._due |= dict.fromkeys(self._retries.pop(self.stage.core.tick(), ()))
        landed, self._landed = self._landed, []
        for scope, pilot, future in sorted(landed, key=lambda it: (it[0][0], it[0][1] or "")):
            was_calm, failures = not self._failing, self._failing.pop(scope, 0)
            if self.pilots.get(scope.npc) is not pilot:
                self.want(*scope)
                continue
            self.crew.stir(pilot.actor)
            if (error := future.exception()) is not None:
                self._failed(pilot, scope, error, failures, is_news=was_calm)
            elif scope.player is None:
                pilot.loaded(future.result())
            else:
                self._judged(pilot, scope.player, found := future.result())
                if found.error is not None:
                    self._failed(pilot, scope, found.error, 0, is_news=was_calm)
                elif found.is_behind:
                    self.want(*scope)
        self._poll()

    def _poll(self) -> None:
        try:
            if self._poller is not None and self._poller.poll():
                self._is_poll_failing = False
        except MemoirError as error:
            self._mind._error = error
            if not self._is_poll_failing:
                _log.error("machines can't look for what other processes have written: %s", error)
            self._is_poll_failing = True

    def _judged(self, pilot: "MemoirPilot", player: str, found: Evaluation) -> None:
        pilot.stand(player, found.standing, is_new=bool(found.decisions))
        if not found.is_judged:
            return
        taken = [
            {"from": it.previous, "to": it.state, "condition": it.condition, "on": it.evidence.text}
            for it in found.decisions
        ]
        concerns = dict.fromkeys(
            [player, *(p for it in found.decisions for p in it.evidence.concerns)]
        )
        self.crew.note(
            "verdict", pilot.actor, player=player, concerns=[*concerns], transitions=taken
        )
        if (on_change := self._mind._on_change) is not None:
            for decision in found.decisions:
                self.stage.guarded(on_change, pilot.actor.name, player, decision)

    def _failed(
        self,
        pilot: "MemoirPilot",
        scope: Scope,
        error: BaseException,
        before: int,
        *,
        is_news: bool,
    ) -> None:
        self._mind._error = error
        kind = error.kind if isinstance(error, ProviderError) else Failure.FUNCTION
        concerns = [] if scope.player is None else [scope.player]
        self.crew.note(
            "verdict", pilot.actor, player=scope.player, concerns=concerns, error=kind.value
        )
        if is_news:
            text = "the machines of %s keep their states until they can be evaluated: %s"
            _log.error(
                text, quote(scope.npc), error, exc_info=error if kind is Failure.FUNCTION else None
            )
        tick = self.stage.after(min(_FIRST_PAUSE * 2 ** min(before, 9), _LONGEST_PAUSE))
        self._failing[scope] = before + 1
        self._retries.setdefault(tick, []).append(scope)
        self._due.pop(scope, None)
