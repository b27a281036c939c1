"""`SceneMemory`: a scene's game time and queries, and what it writes to its memoir.

The memoir works on another thread, and nothing waits for writes unless too many are unwritten. A
query goes behind the writes before it, so its answer doesn't depend on timing.
"""

import json
import logging
import secrets
from collections import Counter, deque
from collections.abc import Iterable, MutableSet
from concurrent.futures import Future, wait
from datetime import datetime
from functools import partial
from typing import Any

from enliven._core import Scene as NativeScene
from enliven._memory import arguments, checkpoints, consulting, forgetting, lore, purges
from enliven._memory.graph import Graph
from enliven._memory.memoir import Memoir, services_of, worker_of
from enliven._memory.nodes import Origin, Trade
from enliven._memory.recollections import Kept, Recollection, Timescale, by_subject
from enliven._memory.saving import episode, save
from enliven._memory.stores.metadata import extra_of, pack_extra
from enliven._memory.stores.sqlite import SqliteStore
from enliven._memory.stores.store import ROSTER, Record, Scope
from enliven._memory.writer import DeferredWrites, MemoryWriter, Operation
from enliven._scene.ownership import sealed, without
from enliven._scene.records import Concerns
from enliven._world.world import World, vessels_of

OWN_CAP = 100
"""Memories of each other being that concern no player, in a memoir that the scene made."""
_MOST_UNWRITTEN = 8192
_NEVER_SHED = 0.6
"""The importance from which a memory is written however far behind the memoir is."""
_DAY = 86_400
DAWN = datetime(2000, 1, 1, 6)

_log = logging.getLogger("enliven")
_recollection = partial(tuple.__new__, Recollection)


def _list_npcs(graph: Graph) -> None:
    assert isinstance(graph.store, SqliteStore), "a memoir that no other game writes is SQLite's"
    graph.written_npcs.update(graph.store.npcs())


class SceneMemory:
    """Writes a scene's memories to its memoir, and asks its queries."""

    def __init__(
        self,
        world: World,
        memoir: Memoir | None = None,
        realtime: bool = False,
        writer: MemoryWriter | None = None,
        compact: bool | None = None,
        **settings: Any,
    ) -> None:
        """With no `memoir`, it makes one in memory when it needs one, with `settings`.

        A served game gives the `writer`, and then no tick waits for the memoir.
        """
        self.given, self._memoir, self._settings = memoir is not None, memoir, settings
        self.is_own = not self.given
        """Whether no other scene reads the memoir, so that a being must take its memories along."""
        self.writer = writer or MemoryWriter(memoir)
        self._clock, self._rate = vessels_of(world).core.tick, world.tick_rate
        self._realtime = realtime or writer is not None
        self.may_shed = realtime
        """Whether unimportant memories are dropped while the memoir is far behind."""
        self.start = arguments.moment(DAWN)
        self.day: float | None = None
        """The scene's seconds that 24 hours take, unless they take 24 hours."""
        self.lineage = secrets.token_hex(8)
        """Shared by a scene and all that are restored from it."""
        self.is_compact = not self.given if compact is None else bool(compact)
        """Whether what passes between table minds is kept in the engine, and not in the memoir."""
        self.players: MutableSet[str] = set()
        """The same set as the scene's."""
        self.avatars: set[str] = set()
        """The beings that the game has marked as players."""
        self.cap: int | None = None if self.given else OWN_CAP
        """For what concerns no player."""
        self.queries: dict[int, Future[Any]] = {}
        """By the number of the run that waits."""
        self.shed = 0
        self.forgotten: deque[tuple[str, str | None, bool]] = deque()
        """Players whom the memoir has forgotten and the scene has yet to, with NPC and purge."""
        self.purged = 0
        """The memoir's time up to which the scene has been through every purge."""
        self.applied = Counter[tuple[str, str | None]]()
        """The later ones that it has been through."""
        self._is_saved = False
        self._in_roster: set[str] = set()
        self._listing: Future[None] | None = None
        """Done once the memoir's `written_npcs` also has those that it was opened with."""
        if memoir is not None:
            services_of(memoir).forgetters[id(self.forgotten)] = self.forgotten

    def attach(self, native: NativeScene, players: MutableSet[str]) -> None:
        self._native, self.players = native, players
        native.keep_memories(self.is_compact)
        if self._memoir is not None:
            services_of(self._memoir).keepers[id(self)] = self

    def detach(self) -> None:
        """For a scene that another has replaced: the memoir no longer reads or tells it."""
        services = services_of(self.memoir)
        services.keepers.pop(id(self), None)
        services.forgetters.pop(id(self.forgotten), None)

    def keep_compact(self, is_compact: bool) -> None:
        self.is_compact = is_compact
        self._native.keep_memories(is_compact)

    @property
    def memoir(self) -> Memoir:
        if self._memoir is None:
            self._memoir = self.writer.memoir = Memoir(":memory:", **self._settings)
            services = services_of(self._memoir)
            services.forgetters[id(self.forgotten)] = self.forgotten
            services.keepers[id(self)] = self
            self.note_time()
        return self._memoir

    def now(self) -> arguments.Moment:
        return self.time_at(self._clock())

    def time_at(self, tick: int) -> arguments.Moment:
        at, offset = self.start
        return arguments.Moment(at + tick * _DAY * 10**6 // self._ticks_in_a_day, offset)

    @property
    def _ticks_in_a_day(self) -> int:
        return _DAY * self._rate if self.day is None else round(self.day * self._rate)

    @property
    def _scale(self) -> Timescale:
        return Timescale(*self.start, self.time_at(self._rate).at - self.start.at)

    def set_clock(self) -> None:
        """Tells the engine of a new `start` or `day`."""
        start = self.start.datetime()
        second = 3600 * start.hour + 60 * start.minute + start.second
        self._native.set_clock(second, self.day and self._ticks_in_a_day / self._rate)

    def change_day(self, day: float | None) -> None:
        """The game's time goes on from now, at another pace."""
        before, self.day = self.now().at, day
        shift = -((self.now().at - before) // 10**6)
        self.start = self.start._replace(at=self.start.at + shift * 10**6)
        self.set_clock()
        self._native.follow_new_clock()

    def resume_clock(self) -> None:
        """Goes on from where the memoir's last scene left off, so that later memories are newer."""
        reached = worker_of(self.memoir).post(Graph.scene_time, "read").result()
        if reached is not None and (ahead := reached.at - self.now().at) > 0:
            self.start = reached._replace(at=self.start.at + ahead)

    def note_time(self) -> None:
        if self._memoir is None:
            return
        clock = services_of(self._memoir).scene_clock
        if self.given:
            clock.note(self.now())
        else:
            clock.current = self.now()

    def purges(self, after: int = 0) -> purges.Purges:
        """Waits for the memoir's log of purges."""
        if self._memoir is None:
            return purges.Purges(after, b"", [])
        return worker_of(self._memoir).post(lambda it: purges.since(it, after), "read").result()

    def note_applied(self, player: str, npc: str | None) -> None:
        if self.given and (player, npc, True) in self.forgotten.copy():
            self.applied[player, npc] += 1

    def purge_from(self, npc: str, player: str) -> None:
        """For the memories that a being has brought, whose player was purged while it was away."""

        def work(graph: Graph) -> None:
            with graph.writing():
                if npc == player and npc in self.avatars:
                    checkpoints.erase_npc(graph, npc)
                    graph.store.mark_scrub_due()
                else:
                    forgetting.purge(graph, player, npc)
            graph.store.scrub()

        self.send()
        worker_of(self.memoir).post(work, "own").result()

    def purge_answer(self, run: int, player: str) -> None:
        """An answer that has yet to land is emptied, if it turns out to concern the player."""
        self.queries[run], asked = (purged := Future[Any]()), self.queries[run]

        def pass_on(_: object) -> None:
            if (error := asked.exception()) is None:
                purged.set_result(without(player, asked.result()))
            else:
                purged.set_exception(error)

        asked.add_done_callback(pass_on)

    def write(
        self, npc: str, operation: Operation, about: str | None = None, new: Record | None = None
    ) -> None:
        """`about` is whom the operation's record is filed under, and `new` its episode."""
        writer = self.writer
        if writer.deferred is not None:
            writer.deferred.add(npc, about, new, operation)
            return
        if self._is_saved and self.given and npc not in self._in_roster:
            self._in_roster.add(npc)
            roster = ROSTER + self.lineage
            writer.add(lambda graph: graph.store.set_game_value(roster, npc, ""))
        if writer.memoir is None:
            writer.memoir = self.memoir
        writer.add(operation)
        if writer.has_full_batch:
            self.send()

    def record(
        self,
        npc: str,
        about: str | None,
        text: str,
        importance: float,
        speaker: str | None = None,
        *,
        origin: Origin = Origin.GAME,
        concerns: Concerns = (),
        scripted: bool = False,
        trade: Trade | None = None,
        at: arguments.Moment | None = None,
    ) -> None:
        """What concerns a player is never shed, nor is what happened `at` an earlier time."""
        is_players = bool(concerns) or about in self.players
        is_behind = at is None and self.may_shed and self.writer.unwritten > _MOST_UNWRITTEN
        if is_behind and importance < _NEVER_SHED and not is_players:
            self.shed += 1
            self.writer.skip()
            return
        if about in self.avatars and npc not in self.avatars:
            # One with no mind may have been taken for a player, but to a marked one it is an NPC.
            concerns = tuple(it for it in concerns if it != npc)
        details: dict[str, Any] = {"origin": origin, "concerns": concerns, "scripted": scripted}
        new = episode(text, at or self.now(), importance, speaker=speaker, trade=trade, **details)
        if concerns and speaker not in (None, npc, *concerns):
            # A purge by the speaker alone takes what others have heard from it.
            new = new._replace(extra=pack_extra({**extra_of(new), "rests_on": [speaker or ""]}))
        cap = None if about in concerns or about in self.players else self.cap
        is_copy = npc in self.avatars or (npc == speaker and npc in self.players)
        extract = services_of(self.memoir).extraction is not None and not is_copy
        scope = Scope(npc, about)
        self.expect(npc)
        self._write_for(npc, lambda graph: save(graph, scope, new, None, extract, cap), about, new)

    def _write_for(
        self, npc: str, operation: Operation, about: str | None = None, new: Record | None = None
    ) -> None:
        """A player's being is marked as such by the same write, so that a purge takes its own."""

        def marking(graph: Graph) -> None:
            operation(graph)
            forgetting.mark_avatar(graph, npc)

        self.write(npc, marking if npc in self.avatars else operation, about, new)

    def forget(self, player: str, npc: str | None, *, purge: bool, is_npc: bool) -> None:
        """The memoir's side of a served game's `Forget`. After a purge, scrub the memoir."""
        is_avatar = player in self.avatars or (player in self.players and not is_npc)

        def operation(graph: Graph) -> None:
            if not purge:
                return forgetting.forget(graph, player, npc)
            if is_avatar:
                # The mark doesn't cross a border, and a memoir of format 1 may lack it.
                forgetting.mark_avatar(graph, player)
            forgetting.purge(graph, player, npc, is_npc=is_npc)

        if (deferred := self.writer.deferred) is not None:
            deferred.forget(player, npc)
        # To forget again would take what has been saved since, but a purge must be finished.
        if deferred is None or purge:
            self.write(player, operation)

    def set_note(
        self, npc: str, player: str, key: str, value: Any, concerns: Concerns = ()
    ) -> None:
        """The memoir's copy. The engine has its own, so that one can be read at once."""
        text = arguments.json_text(value, "a note")
        scope, others = Scope(npc, player or None), [it for it in concerns if it != player]
        self.expect(npc)
        self._write_for(npc, lambda graph: graph.put(scope, "note", key, text, others), player)

    def set_lore(
        self,
        title: str,
        text: str | None,
        npcs: Iterable[str] | None = None,
        factions: Iterable[str] | None = None,
        concerns: Iterable[str] = (),
        suffixes: Iterable[str] = ("",),
    ) -> Future[bool | ValueError]:
        """Sets a page, or with no `text` deletes it. Bad arguments raise at once.

        The result is whether anything changed, or the error if the lore is full.
        """
        if text is None:
            operation = lore.delete_operation(title)
        else:
            operation = lore.set_operation(title, text, npcs, factions, concerns, suffixes)

        def attempt(graph: Graph) -> bool | ValueError:
            # It mustn't fail the whole batch.
            try:
                return operation(graph)
            except ValueError as error:
                return error

        self.writer.memoir = self.memoir
        return self.writer.submit(attempt)

    def record_insight(
        self, npc: str, about: str, text: str, importance: float, at: arguments.Moment | None = None
    ) -> None:
        insight, cap = Record(0, "insight", *(at or self.now()), importance, text=text), self.cap
        self.expect(npc)
        self._write_for(npc, lambda graph: save(graph, Scope(npc, about), insight, cap=cap), about)

    def write_out(self, npc: str) -> None:
        """Moves what the engine has kept for a being to the memoir, in words."""
        kept = self._recollections(npc)
        # First, so that a read on another thread never finds one twice.
        self._native.drop_memories(npc)
        for _, second, about, text, importance, speaker, origin in kept:
            at = self.start._replace(at=self.start.at + second * self._scale.second)
            if origin == "insight":
                self.record_insight(npc, about, text, importance, at)
            else:
                self.record(npc, about, text, importance, speaker, origin=Origin(origin), at=at)

    def copy_notes(self, npc: str, *, replaces: bool = True) -> None:
        """Gives the memoir those of a being that has been compact."""
        scope, own = Scope(npc, None), self._native.own_notes(npc)
        texts = [(key, arguments.json_text(json.loads(it), "a note")) for key, it in own]

        def operation(graph: Graph) -> None:
            for key, text in texts:
                if replaces or not graph.find(scope, "note", key):
                    graph.put(scope, "note", key, text)

        if texts:
            self.expect(npc)
            self._write_for(npc, operation)

    def _recollections(self, npc: str) -> list[Recollection]:
        return list(map(_recollection, self._native.recollections(npc) or ()))

    def kept(self, npc: str) -> Kept | None:
        """Its compact memories, but for those that the scene is about to forget."""
        forgotten = {player for player, whose, _ in self.forgotten.copy() if whose in (None, npc)}
        if self._native.being(npc) is None:
            return None
        kept = [it for it in self._recollections(npc) if it.player not in forgotten]
        return by_subject(kept, self._scale)

    def kept_notes(self, npc: str) -> dict[str, Any] | None:
        """Those of a compact being that the memoir has no copy of."""
        if self._native.being(npc) is None:
            return None
        notes = self._native.own_notes(npc) if self._native.is_compact(npc) else None
        return {key: json.loads(value) for key, value in notes or ()}

    def track(self, npc: str) -> None:
        """Has a restore undo whatever is written for it, even by others than the scene."""
        # A served game is never restored, and a replay wouldn't give this the same number.
        if not self.writer.is_journalled:
            self._write_for(npc, lambda _: None)

    def mark_avatar(self, name: str, is_avatar: bool) -> None:
        (self.avatars.add if is_avatar else self.avatars.discard)(name)

    def track_player(self, name: str) -> None:
        """Marks its being as a player's, since it may have memories from before such marks."""
        if self._memoir is not None:
            self.track(name)

    def drop_player(self, name: str) -> None:
        self.avatars.discard(name)
        self._in_roster.discard(name)

    def ask(
        self,
        run: int,
        npc: str,
        player: str | None,
        concerns: Concerns,
        reflect: bool,
        words: str | None,
    ) -> None:
        """Starts a run's `recall` or `reflect`. Its answer names the players that it concerns."""
        native, scale, is_shared = self._native, self._scale, self.given
        is_alone = not (player or concerns) and bool(native.is_compact(npc))

        if is_alone and self._lacks(npc):

            def ranked(query: str | None) -> list[Recollection]:
                return list(map(_recollection, native.ranked_recollections(npc, query, scale)))

            value, _, about = consulting.consult_kept(reflect, words, ranked)
            self.writer.skip_query()
            return self.answered(run, sealed(value, (), about))

        def hides(name: str) -> bool:
            return name not in (player, npc) and native.is_secret(name, is_shared)

        kept = by_subject(self._recollections(npc), scale)
        asker = consulting.Asker(npc, player, hides, concerns, kept, is_alone)
        now, cap = self.now(), self.cap

        def consult(graph: Graph) -> Any:
            found = consulting.consult(graph, asker, reflect, words, now, cap)
            return sealed(found.value, set(found.concerns) - {player, *concerns}, found.about)

        if reflect:
            self.track(npc)
            if not is_alone:
                self.expect(npc)
        self.writer.memoir = self.memoir
        self.note_time()
        self.queries[run] = self.writer.query(run, consult)
        if not self._realtime:
            # It asks the engine who is a player, and the answer mustn't depend on timing.
            wait([self.queries[run]])

    def expect(self, npc: str) -> None:
        """Says that a memory or a note of that NPC is on its way to the memoir."""
        services_of(self.memoir).written_npcs.add(npc)

    def _lacks(self, npc: str) -> bool:
        """Whether the memoir is sure to have no memory or note of that NPC. It doesn't wait."""
        if self._memoir is None:
            return True
        if self.writer.is_shared and not self.is_own:
            return False
        services = services_of(self._memoir)
        if self._listing is None:
            self._listing = services.worker.post(_list_npcs, "read")
        is_listed = self._listing.done() and self._listing.exception() is None
        return is_listed and npc not in services.written_npcs

    def answer(self, run: int) -> Any:
        """Waits for it."""
        self.wait()
        return self.queries[run].result()

    def answered(self, run: int, answer: Any) -> None:
        self.queries[run] = Future()
        self.queries[run].set_result(answer)

    def export(self, npc: str) -> tuple[list[str], bytes]:
        """Waits for all writes. Gives whom it has memories of, and those that it must carry."""
        if self._memoir is None:
            return [], b""

        def gather(graph: Graph) -> tuple[list[str], bytes]:
            subjects = [it.player for it in graph.store.scopes(npc=npc) if it.player is not None]
            return subjects, checkpoints.export_npc(graph, npc) if self.is_own else b""

        self.wait()
        return worker_of(self._memoir).post(gather, "read").result()

    def remove_npc(self, npc: str) -> None:
        if self.is_own and self._memoir is not None:
            self.write(npc, lambda graph: checkpoints.erase_npc(graph, npc))

    def import_npc(self, npc: str, memories: bytes) -> None:
        """They replace any that an earlier being of that name has left here."""
        if memories:
            self.expect(npc)
        if memories or self._memoir is not None:
            self._write_for(npc, lambda graph: checkpoints.import_npc(graph, npc, memories))

    def ready_queries(self) -> list[int]:
        """The runs whose answers are to be given now."""
        ready = [run for run, it in self.queries.items() if not self._realtime or it.done()]
        for run in ready if self.writer.is_journalled else ():
            if (error := self.queries[run].exception()) is not None:
                _log.error("a being's memory couldn't be read, so it recalls nothing: %s", error)
                self.answered(run, None)
        return ready

    def written(self) -> Future[None]:
        """It is done when all that the memoir has been given so far is, by whomever."""
        self.send()
        return worker_of(self.memoir).post(lambda _: None)

    def send(self) -> None:
        """Hands over the writes so far."""
        self.note_time()
        self.writer.send()

    def wait(self) -> None:
        """Blocks until the writes so far are made, and raises if one failed."""
        self.note_time()
        self.writer.wait()

    def keep_up(self) -> None:
        """Between ticks: waits if the memoir is far behind, and raises if a write failed.

        A served game does neither. It looks at its writer's `is_overloaded` and `failure`.
        """
        if not self.writer.unwritten:
            return
        if self.writer.is_journalled:
            self.writer.collect()
        else:
            self.writer.collect(_MOST_UNWRITTEN * (8 if self._realtime else 1))

    def defer_writes(self) -> None:
        """Until `write_deferred`. Call it before a journal of an earlier format is replayed."""
        writer = self.writer
        writer.deferred = DeferredWrites(self.now().at, writer.sent - writer.count)

    async def write_deferred(self) -> None:
        """Writes what the memoir lacks, with numbers that go on from its own."""
        writer = self.writer
        deferred, writer.deferred = writer.deferred, None
        if deferred is not None:
            writer.count = writer.sent
            for operation in await worker_of(self.memoir).read(deferred.unwritten):
                writer.add(operation)
            for name in sorted(self.avatars):
                writer.add(partial(forgetting.mark_avatar, name=name))
            await writer.flush()

    def save(self) -> str | bytes | None:
        """A checkpoint in the game's memoir, or a dump of the scene's own."""
        self.wait()
        self._is_saved = True
        if self._memoir is None:
            return None
        if not self.given:
            return worker_of(self._memoir).post(lambda it: it.store.dump(), "own").result()

        def checkpoint(graph: Graph) -> str:
            with graph.writing(durable=True):
                return checkpoints.checkpoint(graph, None)

        return worker_of(self._memoir).post(checkpoint, "own").result()

    def time_of(self, checkpoint: str) -> int:
        found = (
            worker_of(self.memoir).post(lambda it: it.store.checkpoint(checkpoint), "read").result()
        )
        return found[0] if found else 0

    def restore(self, saved: str | bytes | None, beings: Iterable[str]) -> None:
        """Goes back to what `save` gave, but only for the scene's own beings.

        Those are `beings`, and its roster: all that it has written for since its first save, on
        any branch.
        """

        names = list(beings) if isinstance(saved, str) else []

        def restore(graph: Graph) -> None:
            roster = graph.store.game_values(ROSTER + self.lineage)
            checkpoints.restore(graph, str(saved), {*names, *roster})

        self._is_saved = saved is not None and not self.writer.is_journalled
        if isinstance(saved, bytes):
            worker_of(self.memoir).post(lambda it: it.store.load(saved), "own").result()
            self._listing = None
        elif saved is not None:
            self.send()
            worker_of(self.memoir).post(restore).result()
            services_of(self.memoir).wake()
