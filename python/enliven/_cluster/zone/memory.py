"""A zone's memory writer, which stays in step with its journal whenever the zone dies.

A query is numbered like a write, so a replay asks it at the same place. In a shared memoir, each
batch also stores the journal records that the coordinator may not have yet, and the answers that
the scene has yet to take. The zone's next process goes on from those, and its fencing token keeps
an earlier process from writing.
"""

import base64
import json
import secrets
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Any, NamedTuple

from enliven._cluster.messages import Entry
from enliven._memory.graph import Graph
from enliven._memory.memoir import Memoir
from enliven._memory.stores.store import MemoirError
from enliven._memory.writer import MemoryWriter, Operation, position

# Keys in the `games` table.
_TOKEN, _UNSAVED = "life", "tail"


class Takeover(NamedTuple):
    """What a memoir had of a zone when a new process took the zone over."""

    game: str
    token: str
    is_known: bool
    stored: int
    unsaved: list[Entry]
    answers: dict[int, Any]


def take_over(graph: Graph, game: str) -> Takeover:
    """Stores a new fencing token."""
    found, token = graph.store.game_values(game), secrets.token_hex(8)
    graph.store.set_game_value(game, _TOKEN, token)
    records, answers = json.loads(found.get(_UNSAVED, "[[], []]"))
    entries = [Entry(a, b, c, base64.b64decode(blob)) for a, b, c, blob in records]
    return Takeover(game, token, _TOKEN in found, position(graph, game), entries, dict(answers))


class ZoneWriter(MemoryWriter):
    """A writer that numbers queries too, and in a shared memoir checks its fencing token."""

    def __init__(
        self, memoir: Memoir, takeover: Takeover, count: int, unsaved: deque[Entry] | None
    ) -> None:
        """`unsaved` is for a shared memoir: the records that the coordinator has yet to save."""
        super().__init__(memoir, takeover.game, count, takeover.stored)
        self._takeover, self._unsaved = takeover, unsaved
        self.waiting: Collection[int] = ()
        """The keys of the queries whose answers the scene has yet to take."""
        self._answers: dict[int, Any] = {}
        """Those of the next batch, which fills it in."""

    def query(self, key: int, work: Callable[[Graph], Any]) -> Future[Any]:
        if self.deferred is not None:
            return Future()
        answers = self._answers

        def ask(graph: Graph) -> Any:
            answers[key] = work(graph)
            return answers[key]

        future = self.submit(ask)
        if self.count <= self.sent:
            future.set_result(self._takeover.answers.get(key))
        return future

    def skip_query(self) -> None:
        self.skip()

    def _last_step(self) -> Operation:
        answers, self._answers = self._answers, {}
        waiting = list(self.waiting)
        return lambda graph: self._store_unsaved(graph, answers, waiting)

    def _store_unsaved(self, graph: Graph, new: dict[int, Any], waiting: list[int]) -> None:
        if self._unsaved is None:
            return
        found = graph.store.game_values(game := self._takeover.game)
        if found.get(_TOKEN) != self._takeover.token:
            raise MemoirError("this zone has been taken over by another process")
        known = dict(json.loads(found.get(_UNSAVED, "[[], []]"))[1]) | new
        answers = [(key, known[key]) for key in waiting if key in known]
        records = [(*it[:3], base64.b64encode(it.blob).decode()) for it in self._unsaved.copy()]
        graph.store.set_game_value(game, _UNSAVED, json.dumps([records, answers]))

    def drop_saved_records(self) -> Future[None]:
        """Removes those that the coordinator has saved, which may hold a purged player's words."""
        waiting = list(self.waiting)

        def work(graph: Graph) -> None:
            # A snapshot counts on all that has been written so far.
            with graph.writing(durable=True):
                self._store_unsaved(graph, {}, waiting)

        return self._services.worker.post(work, "own")
