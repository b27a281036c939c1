"""`MemoryWriter`: takes a scene's writes to the memoir's thread, in order and exactly once.

Operations are numbered, and go in batches. For a game that has a journal, each batch stores its
last number in the same transaction. A replay skips the operations that the memoir has, so memories
keep their ids and nothing is ever undone.
"""

import asyncio
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from enliven._memory.graph import Graph
from enliven._memory.memoir import Memoir, services_of
from enliven._memory.services import Services
from enliven._memory.stores.store import MemoirError, Record

_T = TypeVar("_T")
Operation: TypeAlias = Callable[[Graph], object]

_BATCH_SIZE, _OVERLOADED = 256, 65_536
_ONLY_GAME = "server"


def game_name(id: str, *, is_shared: bool) -> str:
    """What a served game is called in the `games` table. In its own folder it is the only one."""
    return f"{_ONLY_GAME} {id}" if is_shared else _ONLY_GAME


def position(graph: Graph, game: str) -> int:
    """The number of the game's last operation that the memoir has."""
    return int(graph.store.game_values(game).get("written", 0))


@dataclass(slots=True)
class Batch:
    """Operations that are written in one transaction. It can safely be run again."""

    game: str | None
    after: int
    """The position that the memoir must have reached."""
    last: int
    operations: list[Operation]
    results: dict[Future[Any], Any]
    """For the futures of `submit`, which get them once the transaction has committed."""
    last_step: Operation | None
    future: Future[None] = field(init=False)

    def __call__(self, graph: Graph) -> None:
        stored = self.after if self.game is None else position(graph, self.game)
        if stored < self.after:
            raise MemoirError("an earlier write has failed")
        if stored < self.last:
            for operation in self.operations:
                operation(graph)
            if self.game is not None:
                graph.store.set_game_value(self.game, "written", str(self.last))
        if self.last_step is not None:
            self.last_step(graph)


class MemoryWriter:
    """Numbers a scene's operations, and sends them to its memoir in batches.

    A journalled game's failed batch is kept for `retry`. Any other's is dropped, and raises.
    """

    def __init__(
        self, memoir: Memoir | None, game: str | None = None, count: int = 0, stored: int = 0
    ) -> None:
        """`game` is a journalled game's `game_name`, and `stored` its `position`."""
        self.memoir, self.game = memoir, game
        self.count = count
        """The number of the scene's last operation."""
        self.sent = stored
        """The number of the last one that the memoir has, or has been sent."""
        self.unwritten = 0
        self.failure: BaseException | None = None
        self.is_replaying = False
        self.deferred: DeferredWrites | None = None
        """Set while a journal of an earlier format is replayed."""
        self._operations: list[Operation] = []
        self._results: dict[Future[Any], Any] = {}
        self._batches: deque[Batch] = deque()
        self._is_held = False

    @property
    def _services(self) -> Services:
        assert self.memoir is not None
        return services_of(self.memoir)

    @property
    def is_journalled(self) -> bool:
        return self.game is not None

    @property
    def is_shared(self) -> bool:
        """Whether other games may write to the memoir."""
        return self.game != _ONLY_GAME

    @property
    def is_overloaded(self) -> bool:
        """Whether so much is unwritten that a served game must wait, and refuse requests."""
        return self.unwritten > _OVERLOADED

    @property
    def has_full_batch(self) -> bool:
        """Never for a journalled game, whose batches end only where a record does."""
        return len(self._operations) >= _BATCH_SIZE and self.game is None

    def add(self, operation: Operation) -> None:
        self.count += 1
        if self.count > self.sent:
            self._operations.append(operation)

    def skip(self) -> None:
        """Uses up the number of an operation that isn't made now, but would be in a replay."""
        self.count += 1

    def submit(self, operation: Callable[[Graph], _T]) -> Future[_T]:
        """Like `add`, with its result. The future of one that a replay skips is never done."""
        future, results = Future[_T](), self._results
        future.set_running_or_notify_cancel()
        self.add(lambda graph: results.update({future: operation(graph)}))
        return future

    def query(self, key: int, work: Callable[[Graph], _T]) -> Future[_T]:
        """Runs behind the operations so far. A replay asks nothing: the journal has the answer."""
        if self.is_replaying:
            return Future()
        self.send()
        return self._services.worker.post(work)

    def skip_query(self) -> None:
        """In place of a query that is answered without the memoir, but may not be in a replay."""

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Keeps operations from the memoir until the journal has what caused them."""
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False
            self.send()

    def send(self) -> None:
        """Hands the operations so far to the memoir's thread."""
        if not self._operations or self._is_held:
            return
        contents = self._operations, self._results, self._last_step()
        batch = Batch(self.game, self.sent, self.count, *contents)
        self._operations, self._results, self.sent = [], {}, self.count
        self._post(batch)
        self._batches.append(batch)
        self.unwritten += len(batch.operations)

    def _last_step(self) -> Operation | None:
        """What else the transaction of the batch that is being sent must do."""
        return None

    def _post(self, batch: Batch) -> None:
        services, results = self._services, batch.results

        def finish(done: Future[None]) -> None:
            services.wake()
            while results and done.exception() is None:
                future, result = results.popitem()
                future.set_result(result)

        batch.future = services.worker.post(batch)
        batch.future.add_done_callback(finish)

    def collect(self, most: float = math.inf) -> None:
        """Notes which batches are done, and blocks until at most that many operations aren't."""
        while self._batches and (self._batches[0].future.done() or self.unwritten > most):
            error = self._batches[0].future.exception()
            if error is not None and self.is_journalled:
                self.failure = error
                return
            self.unwritten -= len(self._batches.popleft().operations)
            self.failure = None
            if error is not None:
                raise error

    def retry(self) -> None:
        """If a batch has failed, sends it and those after it again."""
        self.collect()
        if self.failure is not None and all(it.future.done() for it in self._batches):
            for batch in self._batches:
                self._post(batch)

    def wait(self) -> None:
        """Blocks until the operations so far are written. Raises if they have failed."""
        self.send()
        self.collect(0)
        if self.failure is not None:
            raise self.failure

    async def flush(self) -> None:
        """Like `wait`, without blocking the event loop."""
        self.send()
        if self._batches:
            await asyncio.shield(asyncio.wrap_future(self._batches[-1].future))
        self.collect()

    async def rewind(self) -> None:
        """After a power cut the memoir may be ahead of the journal, whose numbers count."""
        await self.flush()
        if (game := self.game) is not None and self.sent > self.count:
            self.sent = count = self.count
            worker = self._services.worker
            await worker.write(lambda it: it.store.set_game_value(game, "written", str(count)))

    async def scrub(self) -> None:
        """Has the memoir erase from its files whatever has been deleted."""
        await self.flush()

        def work(graph: Graph) -> None:
            with graph.writing(durable=True):
                graph.store.mark_scrub_due()
            graph.store.scrub()

        await self._services.worker.run(work)


class _Episode(NamedTuple):
    """What tells one of an NPC's memories from its others, whomever it is filed under."""

    at: int
    text: str


class _Write(NamedTuple):
    npc: str
    player: str | None
    episode: _Episode | None
    """`None` for a write that can be repeated, such as a note's."""
    operation: Operation


@dataclass
class DeferredWrites:
    """The writes made by replaying a journal of an earlier format.

    Corrected rules may make other writes than the first run did, so numbers no longer tell which
    of them the memoir has. They are kept until the replay ends, and then matched by content.
    """

    since: int
    """The game's time at the snapshot."""
    stored: int
    """How many writes the memoir took after the snapshot."""
    _writes: list[_Write] = field(default_factory=list)

    def add(self, npc: str, player: str | None, new: Record | None, operation: Operation) -> None:
        """`new` is the episode that it saves, if any."""
        episode = None if new is None else _Episode(new.at, new.text)
        self._writes.append(_Write(npc, player, episode, operation))

    def forget(self, player: str, npc: str | None) -> None:
        """The memoir was told to forget those, so it mustn't be given them again."""
        self._writes = [
            it._replace(operation=lambda _: None)
            if it.player == player and npc in (None, it.npc)
            else it
            for it in self._writes
        ]

    def unwritten(self, graph: Graph) -> list[Operation]:
        """The memoir took its writes in order, so it lacks those after the last that it has."""
        start = self._last_stored(graph) + 1 if self.stored > 0 else 0
        writes = enumerate(self._writes)
        return [it.operation for place, it in writes if place >= start or not it.episode]

    def _last_stored(self, graph: Graph) -> int:
        @cache
        def episodes(npc: str) -> Counter[_Episode]:
            heads = graph.store.scopes(npc=npc).values()
            records = (it for head in heads for it in graph.store.records(head.number))
            return Counter(_Episode(it.at, it.text) for it in records if it.kind == "episode")

        made = Counter((it.npc, it.episode) for it in self._writes)
        for place, (npc, _, episode, _) in reversed(list(enumerate(self._writes))):
            # At the snapshot's own tick, the same words may also have been said before it.
            is_possible = episode is not None and (episode.at > self.since or place < self.stored)
            if episode and is_possible and episodes(npc)[episode] >= made[npc, episode]:
                return place
            made[npc, episode] -= 1
        return -1
