"""`Memoir`: the memories of all of a game's NPCs."""

import asyncio
import os
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from enliven._memory import arguments, checkpoints, gossip, lore
from enliven._memory.extraction import ExtractionQueue, ExtractorFunction
from enliven._memory.facts import SINGLE_VALUED, fold
from enliven._memory.gossip import Link
from enliven._memory.graph import Graph
from enliven._memory.judges.adapters import JudgeFunction
from enliven._memory.judging import CachingJudge
from enliven._memory.nodes import LorePage, Memory
from enliven._memory.npc import Npc
from enliven._memory.services import Services, make_embedder, make_extractor, make_judge
from enliven._memory.stores.location import address_of, is_url, needing_psycopg
from enliven._memory.stores.sqlite import SqliteStore
from enliven._memory.stores.store import Scope, Store
from enliven._memory.worker import Worker
from enliven._providers.budget import Budget, checked
from enliven._util.background import in_background
from enliven._world.arguments import whole


class Memoir:
    """The memories of all of a game's NPCs, in an SQLite file, `":memory:"` or PostgreSQL.

    Any thread or event loop may use one, and several processes may open one file or
    `postgresql://` URL. Each call is made whole or not at all.
    """

    __slots__ = ("__weakref__", "_graph", "_services", "_worker")

    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        judge: str | JudgeFunction | None = None,
        embedder: str | None = None,
        extractor: str | ExtractorFunction | None = None,
        cap: int | None = None,
        single_valued: Iterable[str] = SINGLE_VALUED,
        clock: Callable[[], datetime] | None = None,
        budget: Budget | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        timeout: float | None = None,
    ) -> None:
        """Opens or makes it. The last four arguments are for hosted models.

        `cap` is the most memories that one NPC keeps about one player. `single_valued` has the
        relations for which a new value supersedes the old. `clock` stamps writes that give no `at`.
        """
        cap = None if cap is None else arguments.count(cap, "cap", 1)
        single = frozenset(map(fold, arguments.names(single_valued, "single_valued")))
        if not (clock is None or callable(clock)):
            raise TypeError("clock must be a function that returns a datetime")
        hosted: dict[str, Any] = {"api_key": api_key, "base_url": base_url, "timeout": timeout}
        hosted["budget"] = checked(budget)
        named_judge = None if judge is None else make_judge(judge, hosted)
        embedding = None if embedder is None else make_embedder(embedder, hosted)
        extracting = None if extractor is None else make_extractor(extractor, hosted)

        store = _open_store(location, with_vectors=embedding is not None)
        self._graph = Graph(store, cap)
        self._worker = worker = Worker(self._graph)
        self._services = Services(
            worker=worker,
            judging=CachingJudge(
                worker, lambda: named_judge or make_judge(None, hosted), is_named=judge is not None
            ),
            embedder=embedding,
            extraction=ExtractionQueue(worker, extracting, single) if extracting else None,
            single_valued=single,
            clock=clock,
            scene_clock=self._graph.scene_clock,
            keepers=self._graph.keepers,
            written_npcs=self._graph.written_npcs,
        )
        self._services.wake()

    @property
    def dropped(self) -> int:
        """How many memories a cap has taken since it was opened."""
        return self._graph.dropped

    def npc(self, id: str) -> Npc:
        """That NPC's memories. It costs nothing, and an id that is new has none yet."""
        return Npc(self._services, id)

    async def forget(self, player: str, *, purge: bool = False) -> None:
        """Has every NPC forget the player, with the gossip and all else that concerns them.

        `purge` also erases it all from the files and from every checkpoint. That rewrites the file.
        """
        await self._services.forget(player, None, purge)

    async def set_lore(
        self,
        title: str,
        text: str,
        *,
        npcs: Iterable[str] | None = None,
        factions: Iterable[str] | None = None,
        concerns: Iterable[str] = (),
    ) -> bool:
        """Adds or replaces a page of plain text or Markdown. Returns whether anything changed.

        Those `npcs` and `factions` know it, or with neither, everyone. Forgetting a player that it
        `concerns` takes the page.
        """
        return await self._services.write(lore.set_operation(title, text, npcs, factions, concerns))

    async def delete_lore(self, title: str) -> bool:
        """Returns whether there was such a page."""
        return await self._services.write(lore.delete_operation(title))

    async def lore(self) -> list[LorePage]:
        """Every page, in order of title."""
        return await self._worker.read(lore.all_pages)

    async def link(
        self,
        teller: str,
        listener: str,
        *,
        chance: float = 1,
        min_importance: float = 0,
        mutual: bool = False,
    ) -> None:
        """Lets `teller` pass memories to `listener`. In gossip, each passes with that chance."""
        ends = arguments.name(teller, "teller"), arguments.name(listener, "listener")
        if teller == listener:
            raise ValueError("an NPC can't be linked to itself")
        terms = arguments.share(chance, "chance"), arguments.share(min_importance, "min_importance")
        pairs = [ends, ends[::-1]] if arguments.switch(mutual, "mutual") else [ends]
        await self._services.write(gossip.set_links, [Link(*pair, *terms) for pair in pairs])

    async def unlink(self, teller: str, listener: str) -> bool:
        """Returns whether there was a link in that direction. What was told stays told."""
        scope = Scope(arguments.name(teller, "teller"), None)
        listener = arguments.name(listener, "listener")
        return await self._services.write(Graph.put, scope, "link", listener, None)

    async def links(self) -> list[Link]:
        return await self._worker.read(gossip.links)

    async def gossip(self, seed: int = 0) -> list[Memory]:
        """Passes news one hop along every link, and returns the listeners' new memories."""
        return await self._services.write(gossip.gossip, whole(seed, "seed", 0, 2**64 - 1))

    async def checkpoint(self, npcs: Iterable[str] | None = None) -> str:
        """Marks the present for those NPCs, or for all. Keep the name with the game's save."""
        covered = None if npcs is None else arguments.names(npcs, "npcs", None)
        if covered == []:
            raise ValueError("a checkpoint needs at least one NPC. For all of them, give None")

        def job(graph: Graph) -> str:
            with graph.writing(durable=True):
                return checkpoints.checkpoint(graph, covered)

        return await self._worker.run(job)

    async def restore(self, checkpoint: str) -> None:
        """Takes its NPCs back to a checkpoint. Other NPCs and other checkpoints are untouched."""
        await self._services.write(checkpoints.restore, arguments.name(checkpoint, "checkpoint"))
        self._services.wake()

    async def release(self, checkpoint: str) -> None:
        """Deletes a checkpoint, and the forgotten memories that were kept only for it."""
        await self._worker.write(checkpoints.release, arguments.name(checkpoint, "checkpoint"))

    async def checkpoints(self) -> list[str]:
        """Oldest first."""
        return await self._worker.read(lambda graph: list(graph.store.checkpoints()))

    async def flush(self) -> None:
        """Waits for the facts of every episode so far. Raises `ProviderError` if any failed."""
        await self._worker.run(Graph.store_scene_time)
        if self._services.extraction is not None:
            await in_background(self._services.extraction.flush())

    async def close(self) -> None:
        """Finishes the writes so far. Episodes that wait for extraction go on at the next open."""
        services = self._services
        try:
            if services.extraction is not None:
                await in_background(services.extraction.close())
        finally:
            await asyncio.wrap_future(self._worker.close())
        await services.judging.close()
        if services.embedder is not None:
            await services.embedder.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def services_of(memoir: Memoir) -> Services:
    """The inner interface of a memoir, for enliven's other packages."""
    return memoir._services  # noqa: SLF001


def worker_of(memoir: Memoir) -> Worker:
    return services_of(memoir).worker


def _open_store(location: str | os.PathLike[str], *, with_vectors: bool) -> Store:
    name = os.fsdecode(location)
    if name == ":memory:":
        return SqliteStore(None)
    if is_url(name):
        address = address_of(name)
        with needing_psycopg():
            from enliven._memory.stores.postgres.store import PostgresStore
        return PostgresStore(address, with_vectors=with_vectors)
    if not name or "\0" in name:
        raise ValueError(f'{name!r} is not a file name. For no file, write ":memory:"')
    return SqliteStore(Path(name).absolute())
