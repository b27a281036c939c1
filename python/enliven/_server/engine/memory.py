"""A scene's memories, written exactly once however often its journal is replayed.

The scene's writes are numbered, and each batch stores its last number in the same transaction.
A replay skips those that the memoir has, so memories keep their ids and nothing is ever undone.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from enliven._memory.consulting import Asker
from enliven._memory.graph import Graph
from enliven._memory.memoir import Memoir
from enliven._memory.store import MemoirError, Scope
from enliven._scenes.remembering import Remembering
from enliven._scenes.stage import Stage

OWN_NAME = "enliven server"
_MOST_UNWRITTEN = 65_536

_log = logging.getLogger("enliven")


def written(graph: Graph, scope: Scope) -> int:
    return next((int(it.text) for it in graph.find(scope, "note", "written")), 0)


def scope_of(game: str, *, is_shared: bool) -> Scope:
    """Where a game keeps its count. Others may keep theirs in a memoir that isn't in its folder."""
    return Scope(f"{OWN_NAME} {game}" if is_shared else OWN_NAME, None)


def erase_own(graph: Graph, player: str, npc: str | None) -> None:
    """For a purge. A player is a being too, and remembers every word that they said."""
    for scope, head in graph.store.scopes(npc=player).items():
        if npc in (None, scope.player):
            graph.uncache(scope)
            graph.store.erase(head.number)


@dataclass(slots=True)
class Batch:
    scope: Scope
    after: int
    """The number that the memoir must have come to."""
    last: int
    writes: list[Callable[[Graph], object]]
    future: Future[None] | None = None

    def __call__(self, graph: Graph) -> None:
        if (so_far := written(graph, self.scope)) < self.after:
            raise MemoirError("an earlier write has failed")
        if so_far < self.last:
            for write in self.writes:
                write(graph)
            graph.put(self.scope, "note", "written", str(self.last))


class KeptMemory(Remembering):
    """No tick waits for it, and a write that fails is kept to be tried again."""

    def __init__(self, stage: Stage, memoir: Memoir, scope: Scope, count: int, stored: int) -> None:
        """Takes over from the stage's own. `stored` is what `written` gives."""
        old = stage.memory
        super().__init__(None, stage.core.tick, stage.rate, realtime=True)
        self.given, self._memoir, self.scope = True, memoir, scope
        self.start, self.lineage, self.notes = old.start, old.lineage, old.notes
        self.queries = old.queries
        self.count, self._posted = count, stored
        self.replays = False
        self.failure: BaseException | None = None
        self._batches: deque[Batch] = deque()
        stage.memory = self

    def may_shed(self, may: bool) -> None:
        """What a request has been told is done must not be shed."""
        self._realtime = may

    @property
    def is_shared(self) -> bool:
        return self.scope.npc != OWN_NAME

    @property
    def is_swamped(self) -> bool:
        return self._unwritten > _MOST_UNWRITTEN

    def record(
        self, npc: str, about: str | None, text: str, importance: float, speaker: str | None = None
    ) -> None:
        before = self.count
        super().record(npc, about, text, importance, speaker)
        # One that is shed has its number too, since a replay doesn't know which were.
        self.count = before + 1

    def enlist(self, npc: str) -> None:
        pass

    def _write(self, npc: str, work: Callable[[Graph], object]) -> None:
        self.count += 1
        if self.count > self._posted:
            self._batch.append(work)

    def send(self) -> None:
        if self._batch:
            batch, self._batch = Batch(self.scope, self._posted, self.count, self._batch), []
            self._posted = self.count
            self._post_batch(batch)
            self._batches.append(batch)
            self._unwritten += len(batch.writes)

    def _post_batch(self, batch: Batch) -> None:
        batch.future = self.memoir._worker.post(batch)

    def keep_up(self, *, wholly: bool = False) -> None:
        while self._batches and (future := self._batches[0].future) and future.done():
            if (error := future.exception()) is not None:
                self.failure = error
                return
            self._unwritten -= len(self._batches.popleft().writes)
            self.failure = None

    def retry(self) -> None:
        if all(it.future and it.future.done() for it in self._batches):
            for batch in self._batches:
                self._post_batch(batch)

    async def flush(self) -> None:
        """Waits for the writes so far. Raises if they have failed."""
        self.send()
        if self._batches and (future := self._batches[-1].future):
            await asyncio.shield(asyncio.wrap_future(future))
        self.keep_up()

    async def rebase(self) -> None:
        """After a power cut the memoir may be ahead of the journal, whose numbers count."""
        await self.flush()
        if self._posted > self.count:
            self._posted = self.count
            await self.memoir._worker.write(
                Graph.put, self.scope, "note", "written", str(self.count)
            )

    def ask(self, run: int, asker: Asker, reflect: bool, words: str | None) -> None:
        if self.replays:
            self.queries[run] = Future()
        else:
            super().ask(run, asker, reflect, words)

    def landed(self) -> list[int]:
        done = [run for run, it in self.queries.items() if it.done()]
        for run in done:
            if (error := self.queries[run].exception()) is not None:
                _log.error("a being's memory couldn't be read, so it recalls nothing: %s", error)
                self.queries[run] = nothing = Future[Any]()
                nothing.set_result(None)
        return done
