"""A store with a cache of its scopes. Its users run on one thread, inside a transaction."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from weakref import WeakSet, WeakValueDictionary

from enliven._memory.arguments import Moment
from enliven._memory.recollections import Keeper, Kept
from enliven._memory.stores.metadata import pack_concerns
from enliven._memory.stores.store import Kind, Record, Scope, ScopeHead, Store
from enliven._memory.views import Knowledge, ScopeView

CACHE_BYTES = 128 * 2**20


class Watcher(Protocol):
    """Is told of changes to scopes, on the worker's thread."""

    def changed(self, scope: Scope) -> None:
        """The scope has a new episode, or was forgotten or restored. It must return quickly."""


class SceneClock:
    """The latest time that this process's scenes have reached. The next write stores it."""

    def __init__(self) -> None:
        self.latest: Moment | None = None
        self.stored: Moment | None = None
        self.current: Moment | None = None
        """The time in the scene that ran last, which a restore may have put back."""

    def note(self, now: Moment) -> None:
        self.current = now
        if self.latest is None or now.at > self.latest.at:
            self.latest = now


class Graph:
    """A memoir's store, with a least-recently-used cache of its scopes."""

    def __init__(self, store: Store, cap: int | None) -> None:
        self.store, self.cap = store, cap
        self._views: OrderedDict[Scope, tuple[ScopeView, int]] = OrderedDict()
        """Each with the size at which it was counted, least recently used first."""
        self._size = 0
        self._written: set[Scope] = set()
        self.is_durable = False
        """Whether every write must survive a power cut."""
        self.watchers = WeakSet[Watcher]()
        self.scene_clock = SceneClock()
        self.dropped = self.dropping = 0
        """How many memories the cap has dropped, and how many more if this write commits."""
        self.keepers = WeakValueDictionary[int, Keeper]()
        """The scenes that use it, the newest last."""
        self.written_npcs: set[str] = set()
        """At least those for which this process has added a memory or a note."""
        self.on_removed: Callable[[Scope, list[Record] | None], None] = lambda *_: None
        """It is given the records that a scope drops, or `None` if any may have changed."""

    def announce(self, scope: Scope) -> None:
        for watcher in self.watchers or ():
            watcher.changed(scope)

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[None]:
        """A write transaction. If it fails, the scopes that it wrote leave the cache."""
        clock = self.scene_clock
        try:
            with self.store.transaction(write=True, durable=durable or self.is_durable):
                yield
                if (reached := clock.latest) and reached is not clock.stored:
                    self.store.raise_scene_time(*reached)
            clock.stored = reached
            self.dropped += self.dropping
        except BaseException:
            for scope in self._written:
                self.uncache(scope)
                self.on_removed(scope, None)
            raise
        finally:
            self._written.clear()
            self.dropping = 0

    @contextmanager
    def noting_changes(self, sets: list[set[str]]) -> Iterator[None]:
        """Adds to each set the NPCs that are written meanwhile."""
        earlier, self._written = self._written, set()
        try:
            yield
            for npcs in sets:
                npcs.update(it.npc for it in self._written)
        finally:
            earlier |= self._written
            self._written = earlier

    def scene_time(self) -> Moment | None:
        """The latest time that any scene on this memoir has reached."""
        stored = self.store.scene_time()
        times = filter(None, [stored and Moment(*stored), self.scene_clock.latest])
        return max(times, key=lambda it: it.at, default=None)

    def store_scene_time(self) -> None:
        """Stores the scene time in a transaction of its own, for when no write may follow."""
        if self.scene_clock.latest is not self.scene_clock.stored:
            with self.writing():
                pass

    def view(self, scope: Scope) -> ScopeView:
        """Checks the cache against the store each time, since other processes write too."""
        return self._view(scope, self.store.head(scope))

    def _view(self, scope: Scope, head: ScopeHead | None) -> ScopeView:
        view = self.uncache(scope)
        if head is None:
            return ScopeView(scope)
        if view is None or view.changed < head.rewritten:
            view = ScopeView(scope, head.number)
        if view.changed < head.changed:
            view.extend(self.store.records(head.number, after=view.changed))
            view.changed = head.changed
        self._size += view.size
        while self._views and self._size > CACHE_BYTES:
            self.uncache(next(iter(self._views)))
        self._views[scope] = view, view.size
        return view

    def count(self, scope: Scope) -> int:
        """Counts a scope's memories without loading it: a crowd writes far more than it reads."""
        return len(self.view(scope).memories) if scope in self._views else self.store.count(scope)

    def uncache(self, scope: Scope) -> ScopeView | None:
        view, size = self._views.pop(scope, (None, 0))
        self._size -= size
        return view

    def uncache_all(self) -> None:
        self._views.clear()
        self._size = 0

    def known(self, scope: Scope) -> Knowledge:
        """What a query for the scope's player may see."""
        return Knowledge(self._views_of(scope), scope.player)

    def unfiltered(self, scope: Scope) -> Knowledge:
        """Like `known`, but includes the scope's memories that concern only other players."""
        return Knowledge(self._views_of(scope), scope.player, whole=[scope])

    def recalled(self, scope: Scope) -> Knowledge:
        """Like `known`, with the compact memories too. Nothing that is written may rest on it."""
        kept = self.kept(scope.npc) if scope.player else {}
        views = [it.joined(kept.get(it.scope.player or "")) for it in self._views_of(scope)]
        return Knowledge(views, scope.player)

    def kept(self, npc: str) -> Kept:
        """Its compact memories, from the newest scene that has it."""
        found = (it.kept(npc) for it in self._newest_keepers())
        return next((it for it in found if it is not None), {})

    def kept_notes(self, npc: str) -> dict[str, Any]:
        found = (it.kept_notes(npc) for it in self._newest_keepers())
        return next((it for it in found if it is not None), {})

    def _newest_keepers(self) -> Iterator[Keeper]:
        return filter(None, (it() for it in reversed(self.keepers.valuerefs())))

    def _views_of(self, scope: Scope) -> list[ScopeView]:
        scopes = [scope] if scope.player is None else [Scope(scope.npc, None), scope]
        return list(map(self._view, scopes, self.store.heads(scopes)))

    def find(self, scope: Scope, kind: Kind, key: str | None = None) -> list[Record]:
        head = self.store.head(scope)
        return self.store.find(head.number, kind, key) if head else []

    def add(self, scope: Scope, record: Record) -> Record:
        """Returns the record with the id that it was given."""
        self._written.add(scope)
        record = Record(self.store.tick(), *record[1:])
        self.store.append(scope, record)
        if record.kind != "persona":
            self.written_npcs.add(scope.npc)
        if record.kind == "episode":
            self.announce(scope)
        return record

    def drop(self, scope: Scope, records: Iterable[Record]) -> None:
        """Deletes records, or only hides those that a checkpoint may want back."""
        if not (records := list(records)):
            return
        view = self.view(scope) if scope in self._views else None
        time = self.store.tick()
        self._written.add(scope)
        self.on_removed(scope, records)
        number = self.store.touch(scope, time)
        saved = self.store.last_checkpoint(scope.npc)
        self.store.delete(number, [it.id for it in records if it.id > saved])
        if kept := [it.id for it in records if it.id < saved]:
            self.store.hide(number, kept)
            self.store.note_drops(number, kept, time)
        if view is not None:
            view.remove(records)
            view.changed = time

    def drop_memories(self, view: ScopeView, ids: Iterable[int]) -> None:
        records = [it for id in ids for it in (*view.attached.get(id, ()), view.memories[id])]
        self.drop(view.scope, records)

    def put(
        self, scope: Scope, kind: Kind, key: str, text: str | None, concerns: Iterable[str] = ()
    ) -> bool:
        """Sets or removes a record that is found by its key. Returns whether there was one."""
        old = self.find(scope, kind, key)
        owners = pack_concerns(it for it in concerns if it != scope.player)
        if [(it.text, it.concerns) for it in old] != [(text, owners)]:
            self.drop(scope, old)
            if text is not None:
                self.add(scope, Record(0, kind, key=key, text=text, concerns=owners))
        return bool(old)

    def rewrite(self, scope: Scope) -> int:
        """Invalidates a scope that is being changed directly in the store. Returns the time."""
        self.uncache(scope)
        self.announce(scope)
        self.on_removed(scope, None)
        self._written.add(scope)
        self.store.touch(scope, time := self.store.tick())
        return time
