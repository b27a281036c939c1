"""One `MemoirMind`'s evaluations in one scene: which are due, and what they found."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from enliven._fsm import stored
from enliven._fsm.machine import Decision, Encounter
from enliven._fsm.progress import Clock, Progress, Standing
from enliven._fsm.sets import MachineSet
from enliven._memory import judging
from enliven._memory.graph import Graph
from enliven._memory.memoir import worker_of
from enliven._memory.nodes import Episode
from enliven._memory.stores.store import MemoirError, Scope
from enliven._memory.writer import position
from enliven._minds.fsm.facts import Facts
from enliven._minds.fsm.players import PlayerTracker
from enliven._minds.fsm.runner import Judgement, MachineRunner, clock_of
from enliven._providers.base import Failure, ProviderError
from enliven._scene.controllers import AsyncMinds, RequestScheduler
from enliven._scene.ownership import joined
from enliven._scene.records import Actor
from enliven._scene.state import SceneState
from enliven._util.backoff import delay
from enliven._util.text import quote

_MOST_IN_FLIGHT, _MOST_LOOKED_AT = 16, 1000
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 5, 300
_MOST_PLAYERS = 32
"""In one poll, so that a crowd of players doesn't keep the memoir from its other work."""

_log = logging.getLogger("enliven")


class Poller:
    """Finds memories written by other processes, of which no watcher is told.

    Once a game second, it asks the memoir which scopes of the players in the scene have changed.
    """

    def __init__(self, scene: SceneState, changed: Callable[[Scope], None]) -> None:
        """`changed` is called on the memoir's thread."""
        self._scene, self._changed = scene, changed
        self._due = 0
        self._waiting: list[str] = []
        self._in_flight: Future[None] | None = None
        self._times: dict[str, dict[str, int]] = {}
        """When each scope had last changed, by player and NPC."""

    def poll(self) -> bool:
        """Returns whether the previous poll has just succeeded. Raises its error if it failed."""
        scene, last = self._scene, self._in_flight
        if scene.core.tick() < self._due or (last and not last.done()):
            return False
        self._due, self._in_flight = scene.after(1), None
        if last:
            last.result()
        if not self._waiting:
            self._waiting = sorted(it for it in scene.players if it in scene.actors)
            self._times = {it: self._times.get(it, {}) for it in self._waiting}
        players, self._waiting = self._waiting[:_MOST_PLAYERS], self._waiting[_MOST_PLAYERS:]
        if players:
            worker = worker_of(scene.memory.memoir)
            self._in_flight = worker.post(lambda it: self._compare(it, players), "read")
        return last is not None

    def _compare(self, graph: Graph, players: list[str]) -> None:
        for player in players:
            now = {it.npc: head.changed for it, head in graph.store.scopes(player=player).items()}
            for npc in sorted({npc for npc, _ in now.items() ^ self._times[player].items()}):
                self._changed(Scope(npc, player))
            self._times[player] = now


@dataclass(eq=False)
class MemoirShared:
    """What a mind's schedulers, one for each scene, have in common."""

    machines: MachineSet
    on_change: Callable[[str, str, Decision], None] | None = None
    error: BaseException | None = None
    error_scope: Scope | None = None
    """Whose error it is. It may quote the player, so it is dropped when they are forgotten."""


@dataclass(eq=False)
class _Job:
    """An evaluation of one machine or, if its scope has no player, a load of all of an NPC's."""

    scope: Scope
    runner: MachineRunner
    forgets: int
    """How many times the scheduler had forgotten a player when the job began."""
    began: Standing = field(default_factory=dict)
    future: Future[Any] = field(default_factory=Future)

    @property
    def error(self) -> BaseException | None:
        """An evaluation that took a transition before it failed has its error in its result."""
        if (error := self.future.exception()) is not None or self.scope.player is None:
            return error
        found: Judgement = self.future.result()
        return found.error

    @property
    def moves(self) -> bool:
        """Whether it proposes a change."""
        if self.scope.player is None or self.future.exception() is not None:
            return False
        found: Judgement = self.future.result()
        return found.encounter.standing != found.loaded.standing


class MemoirScheduler(RequestScheduler[Scope, _Job, MachineRunner]):
    """Evaluates a machine when its pair has new memories, and retries with back-off if that fails.

    The key is the pair's scope, and results are delivered in the order of the pairs' names.
    """

    watches_memory = True

    def __init__(self, async_minds: AsyncMinds, shared: MemoirShared) -> None:
        super().__init__(async_minds)
        self._shared, self._memoir = shared, self.scene.memory.memoir
        self.facts = Facts(shared.machines, self.scene, self._report_fact)
        self._players, self._lock = PlayerTracker.of(async_minds), threading.Lock()
        self._written: dict[Scope, None] = {}
        """The scopes with new memories, whoever wrote them. The memoir's thread fills it."""
        self._forgets = 0
        self._forgotten: dict[Scope, int] = {}
        """The value of `_forgets` just after each was forgotten, while an older job is pending."""
        self._failures: dict[Scope, int] = {}
        """Consecutive failures. A scope in here is not submitted until its retry is due."""
        self._retries: dict[int, list[Scope]] = {}
        """By tick."""
        self._taken_over: dict[Scope, list[Decision]] = {}
        """The pairs that a caller evaluates between ticks, and their transitions since then."""
        self._poller = Poller(self.scene, self.changed) if self.scene.memory.given else None
        self._is_poll_failing = False
        worker_of(self._memoir).post(lambda graph: graph.watchers.add(self), "own")

    def changed(self, scope: Scope) -> None:
        """Called on the memoir's thread after a write."""
        if scope.player is not None and scope.npc in self.controllers:
            with self._lock:
                self._written[scope] = None

    def request(self, npc: str, player: str | None) -> None:
        """Queues an evaluation or, with no player, a load of the NPC's stored states."""
        if (scope := Scope(npc, player)) not in self._failures:
            self.submit(scope)

    def owes_verdict(self, scope: Scope) -> bool:
        """Whether an evaluation is pending, or has failed and will be tried again."""
        return self.is_pending(scope) or scope in self._failures

    def forget(self, npc: str, player: str) -> None:
        """Keeps a job that has already read the memoir from bringing the player back."""
        self._forgets += 1
        if self.in_flight or self._finished:
            self._forgotten[Scope(npc, player)] = self._forgets
        if self._shared.error_scope == (npc, player):
            self._shared.error = self._shared.error_scope = None

    def _has_forgotten(self, job: _Job, player: str | None) -> bool:
        return self._forgotten.get(Scope(job.scope.npc, player), 0) > job.forgets

    def is_idle(self) -> bool:
        # The verdicts are stored, and the next evaluation will find them.
        return not self.controllers

    def send(self, *, settling: bool) -> list[Future[Any]] | None:
        if self._written:
            with self._lock:
                written, self._written = self._written, {}
            for scope in (it for it in written if self.scene.may_be_player(it.player or "")):
                self.request(*scope)
        return super().send(settling=settling)

    def _admit(self, ready: Iterator[Scope], *, settling: bool) -> Iterator[Scope]:
        """Loads need no judge, so they have slots of their own."""
        self.scene.memory.send()
        taken = Counter(it.player is None for it in self.in_flight)
        failed = {it.scope for it in self._finished if it.error}
        for scope in list(islice(ready, _MOST_LOOKED_AT)):
            is_load = scope.player is None
            if taken[is_load] >= _MOST_IN_FLIGHT or scope in failed or scope in self._taken_over:
                continue
            if scope.npc in self.controllers:
                taken[is_load] += 1
                yield scope
            else:
                self.withdraw(scope)
                self._failures.pop(scope, None)

    def _prepare(self, scope: Scope) -> tuple[_Job, Coroutine[Any, Any, Any]]:
        runner, (npc, player) = self.controllers[scope.npc], scope
        if player is None:
            return _Job(scope, runner, self._forgets), self._load(npc, clock_of(self.scene))
        encounter, pair = runner.encounter(player), stored.Pair(npc, player)
        job = _Job(scope, runner, self._forgets, runner.standing(player))
        return job, self._evaluate(pair, encounter, self._players.last_write)

    async def _load(self, npc: str, clock: Clock) -> dict[str, Progress]:
        own, worker = self._shared.machines.own, worker_of(self._memoir)
        return {} if own is None else await worker.read(stored.standings, own, npc, clock)

    async def _evaluate(self, pair: stored.Pair, encounter: Encounter, written: int) -> Judgement:
        """It stores how far it has judged, unless there are transitions for the tick to take."""
        machines, worker = self._shared.machines, worker_of(self._memoir)
        game, clock = self.scene.memory.writer.game, encounter.clock
        assert clock is not None

        def load(graph: Graph) -> stored.Loaded:
            # An earlier state would take the same coins again.
            if game is not None and position(graph, game) < written:
                raise MemoirError("an earlier transition has yet to be stored")
            return stored.load(graph, machines, pair, clock)

        loaded = await worker.read(load)
        encounter.has_met |= loaded.newest > 0
        encounter.denied = loaded.denied
        encounter.begin(stored.running(machines, pair, loaded.standing, loaded.evidence))
        has_record = loaded.newest or any(it.serial for it in loaded.standing.values())
        if not (has_record or encounter.has_quests):
            # They are gone and forgotten, and a `when` mustn't store their name again.
            return Judgement(loaded, encounter, None, False)
        error = await stored.judge(self._memoir, encounter, pair, loaded.newest)
        if encounter.standing != loaded.standing:
            memories = stored.memories_behind(encounter, loaded)
            is_sound = await worker.read(judging.remembered, pair.scope, memories)
        else:
            is_sound = await stored.save(self._memoir, pair, encounter, loaded)
        is_stopped = error is None and not stored.has_judged(encounter, pair, loaded.newest)
        return Judgement(loaded, encounter, error, is_stopped or not is_sound)

    # For a server, on the loop that runs its ticks.

    @contextmanager
    def taking_over(self, scope: Scope) -> Iterator[list[Decision]]:
        """Starts no evaluation of the pair meanwhile, and collects its transitions."""
        is_outermost = scope not in self._taken_over
        try:
            yield self._taken_over.setdefault(scope, [])
        finally:
            if is_outermost:
                del self._taken_over[scope]

    async def read(self, runner: MachineRunner, player: str) -> Standing:
        """As `MachineRunner.read`, without blocking."""
        pair, worker = stored.Pair(runner.actor.name, player), worker_of(self._memoir)
        while not runner.knows(player):
            forgets, clock = self._forgets, clock_of(self.scene)
            self.scene.memory.send()
            found = await worker.read(stored.standing_of, runner.machines, pair, clock)
            if forgets == self._forgets and not runner.knows(player):
                return found
        return runner.standing(player)

    async def evaluate_now(
        self, runner: MachineRunner, player: str, check: Callable[[bool], None]
    ) -> None:
        """Takes the verdict without a tick. Raises the judge's error, after any transitions.

        `check` raises if the scene may no longer be changed. It is told if a transition is next.
        """
        for _ in range(stored.MOST_TRIES):
            check(False)
            self.scene.memory.send()
            job, work = self._prepare(Scope(runner.actor.name, player))
            found: Judgement = await work
            check(found.encounter.standing != found.loaded.standing)
            if job.forgets == self._forgets and self._evaluated(job, player, found):
                self.async_minds.step_soon(runner.actor)
                if found.error is not None:
                    raise found.error
                return
        raise MemoirError(stored.CONTENDED)

    def deliver(self) -> None:
        for scope in self._retries.pop(self.scene.core.tick(), ()):
            self.submit(scope)
        self._collect()
        # While the scene settles, a second evaluation may propose again what the first has.
        last = {it.scope: it for it in self._finished}
        self._finished = [it for it in self._finished if it is last[it.scope] or not it.moves]
        super().deliver()
        if self._forgotten:
            oldest = min((it.forgets for it in self.in_flight.values()), default=self._forgets)
            self._forgotten = {scope: it for scope, it in self._forgotten.items() if it > oldest}
        self._poll()
        self._players.look()

    def _order(self, job: _Job) -> tuple[str, str]:
        return job.scope.npc, job.scope.player or ""

    def _deliver(self, job: _Job) -> None:
        (npc, player), runner = job.scope, job.runner
        was_healthy, failures = not self._failures, self._failures.pop(job.scope, 0)
        if self.controllers.get(npc) is not runner or self._has_forgotten(job, player):
            return self.request(npc, player)
        self.async_minds.step_soon(runner.actor)
        if job.future.exception() is None:
            found = job.future.result()
            if player is None:
                self._loaded(job, found)
            else:
                self._evaluated(job, player, found)
        if (error := job.error) is not None:
            self._report(job, error, logs=was_healthy)
            self._retry_later(job.scope, failures)

    def _poll(self) -> None:
        try:
            if self._poller is not None and self._poller.poll():
                self._is_poll_failing = False
        except MemoirError as error:
            self._shared.error, self._shared.error_scope = error, None
            if not self._is_poll_failing:
                _log.error("cannot check the memoir for other processes' writes: %s", error)
            self._is_poll_failing = True

    def _loaded(self, job: _Job, found: dict[str, Progress]) -> None:
        kept = (it for it in found if not self._has_forgotten(job, it))
        players = list(filter(self.scene.may_be_player, kept))
        job.runner.loaded({it: found[it] for it in players})
        for player in (it for it in players if it in self.scene.actors):
            self.request(job.scope.npc, player)

    def _evaluated(self, job: _Job, player: str, found: Judgement) -> bool:
        """Returns `False` if it has had to ask for another evaluation."""
        runner = job.runner
        if (decisions := runner.accept(player, job.began, found)) is None:
            self.request(runner.actor.name, player)
            return False
        if decisions or (stored.has_asked(found.encounter) and not found.error):
            self.announce(runner.actor, player, [self._redacted(job, it) for it in decisions])
        runner.settle(player)
        return True

    def announce(self, actor: Actor, player: str, decisions: list[Decision]) -> None:
        """Tells the journal's notes and the game."""
        self._taken_over.get(Scope(actor.name, player), []).extend(decisions)
        taken = [
            {"from": it.previous, "to": it.state, "condition": it.condition}
            | {"on": it.evidence and it.evidence.text}
            for it in decisions
        ]
        others = (name for it in decisions if it.evidence for name in it.evidence.concerns)
        concerns = joined(player, *others)
        self.async_minds.note("verdict", actor, player=player, concerns=concerns, transitions=taken)
        if (on_change := self._shared.on_change) is not None:
            for decision in decisions:
                self.scene.guarded(on_change, actor.name, player, decision)

    def _redacted(self, job: _Job, decision: Decision) -> Decision:
        """Blanks evidence that concerns a player who has been forgotten. The transition stands."""
        it = decision.evidence
        if it is None or not any(self._has_forgotten(job, player) for player in it.concerns):
            return decision
        blank = Episode(id=it.id, npc=it.npc, player=it.player, text="", at=it.at, origin=it.origin)
        return replace(decision, evidence=blank)

    def _report(self, job: _Job, error: BaseException, *, logs: bool) -> None:
        self._shared.error, self._shared.error_scope = error, job.scope
        kind = error.kind if isinstance(error, ProviderError) else Failure.FUNCTION
        about = {"player": job.scope.player, "concerns": joined(job.scope.player)}
        self.async_minds.note("verdict", job.runner.actor, **about, error=kind.value)
        if logs:
            text = "cannot evaluate the machines of %s, which keep their states for now: %s"
            trace = error if kind is Failure.FUNCTION else None
            _log.error(text, quote(job.scope.npc), error, exc_info=trace)

    def _report_fact(self, error: Exception) -> None:
        self._shared.error, self._shared.error_scope = error, None
        self.scene.errors += 1
        _log.error("%s", error)

    def _retry_later(self, scope: Scope, failures: int) -> None:
        seconds = delay(failures, _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
        self._failures[scope] = failures + 1
        self._retries.setdefault(self.scene.after(seconds), []).append(scope)
        self.withdraw(scope)
