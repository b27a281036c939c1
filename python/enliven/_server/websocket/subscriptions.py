"""What each client has subscribed to, and its share of the states and the events."""

import math
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, partial
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from enliven._codes import Cause, EventKind
from enliven._protocol import frames
from enliven._protocol.frames import STATUS_DTYPE, Close
from enliven._protocol.limits import Refused
from enliven._scene.sentences import Sentence
from enliven._server.websocket import encoding, layers
from enliven._server.websocket.encoding import BYTES_IN_A_ROW, Data, Format, Message, Names, Outbox
from enliven._server.websocket.needs import MOST_WATCHED, NeedWatch, WantedNeeds
from enliven._session import views
from enliven._session.feed import Update
from enliven._session.parts import View
from enliven._session.session import Session
from enliven._tables import BUILT_IN
from enliven._world.events import EVENT_DTYPE

Offsets = NDArray[np.intp]
"""Events by how far they are from the update's start."""

_SPAWNED, _ENTERED = Cause.SPAWNED.code, EventKind.ENTERED.code
_EFFECT_STARTED, _EFFECT_ENDED = EventKind.EFFECT_STARTED.code, EventKind.EFFECT_ENDED.code
_BYTES_IN_A_MESSAGE = 100
_VISIBLE_SKILLS = {it.name for it in BUILT_IN} - {"remember", "recall", "plan", "reflect"}
"""Those whose arguments and results a bystander could see or hear."""
MOST_IN_A_REGION = 2_000
_MOST_OPEN_LINES = 1024
_MOST_TO_ENTER, _MOST_AT_ONCE = 250, 500
_NOBODY: NDArray[np.int64] = np.empty(0, np.int64)
MOST_NAMED, MOST_AS_JSON, MOST_TO_RESUME = 20_000, 50_000, 250_000


class EventBatch:
    """One update of the feed, indexed once so that each subscriber's share is cheap to find.

    It reads the game, so shares can be found only until the game next changes.
    """

    def __init__(
        self, session: Session, names: Names, update: Update, interests: Sequence["Interest"]
    ) -> None:
        """`interests` are all those whose shares will be asked for."""
        self._engine, self.names, self._interests = session.engine, names, interests
        self.tick, self.start, self.end = session.engine.core.tick(), update.start, update.end
        self.shared: dict[Hashable, list[Message]] = {}
        """What has been made of it, by the interest that it was made for."""
        self._parts = update.parts
        edges = list(accumulate((it.count for it in self._parts), initial=0))
        rows = np.full(3 * edges[-1], -1, np.int64).view(EVENT_DTYPE)
        owners, early = np.empty(edges[-1], np.int64), edges[-1] - len(self)
        for part, (start, end) in zip(self._parts, pairwise(edges), strict=True):
            part.fill(rows[start:end], owners[start:end])
        self._starts = [it - early for it in edges[:-1]]
        self._rows = rows[early:]
        """Those of the scene's events name no being."""
        self.beings: NDArray[np.int64] = owners[early:]
        """For each event, the id of the being that it is about, or -1."""
        self._is_body: NDArray[np.bool_] = self._rows["being"] >= 0
        self._has_scene = not self._is_body.all()
        self._hashes: dict[int, NDArray[np.int64]] = {}
        self._known: dict[int, View | None] = {}
        """By offset, the events of small shares. A body's is `None`."""

    def __len__(self) -> int:
        return self.end - self.start

    def hashes(self, mask: int) -> NDArray[np.int64]:
        if mask not in self._hashes:
            self._hashes[mask] = self.beings & mask
        return self._hashes[mask]

    @cached_property
    def of_regions(self) -> dict["Region", Offsets]:
        """Each has only a few events in a tick, so they are all found and read in one pass."""
        regions = [it for it in self._interests if isinstance(it, Region)]
        offsets = _candidates(_filter_of(np.concatenate([it.ids() for it in regions])), self)
        of_beings: dict[int, list[int]] = {}
        for id, offset in zip(self.beings.take(offsets).tolist(), offsets.tolist(), strict=True):
            of_beings.setdefault(id, []).append(offset)
        ids, things = set(of_beings), set(self.of_things)
        shares = {it: it.share(self, of_beings, ids, things) for it in regions}
        self._read({at for it in shares.values() if len(it) <= _MOST_AT_ONCE for at in it})
        return {region: np.array(it, np.intp) for region, it in shares.items()}

    @cached_property
    def spawned(self) -> NDArray[np.int64]:
        rows = self._rows
        is_base = (rows["kind"] == _ENTERED) & (rows["cue"] < 0)
        return self.beings.compress((rows["cause"] == _SPAWNED) & is_base)

    @cached_property
    def removed(self) -> dict[int, str]:
        """By id, the names of the beings that have gone."""
        return {id: name for part in self._parts for id, name in part.removed_beings()}

    @cached_property
    def of_named(self) -> Offsets:
        """The events of the beings that have or had a name, and those of things."""
        is_named = ~self._is_body
        if self._engine.by_id:
            is_named |= self._engine.are_named(self.beings)
        if self.removed:
            is_named |= _IdSet(self.removed).has(self.beings)
        return is_named.nonzero()[0]

    @cached_property
    def spawned_named(self) -> NDArray[np.int64]:
        return self.spawned[self._engine.are_named(self.spawned)]

    @cached_property
    def of_things(self) -> dict[str, list[tuple[int, bool]]]:
        """By name, the offset of each event, and whether it says that the thing has gone."""
        found: dict[str, list[tuple[int, bool]]] = {}
        for start, part in zip(self._starts, self._parts, strict=True):
            for place, name, is_gone in part.things():
                if start + place >= 0:
                    found.setdefault(name, []).append((start + place, is_gone))
        return found

    @cached_property
    def of_tiles(self) -> NDArray[np.intp]:
        """A row for each `tile` event: its offset, and the tile's column and row."""
        parts = zip(self._starts, self._parts, strict=True)
        found = [(at + place, *it) for at, part in parts for place, *it in part.tiles()]
        return np.array([it for it in found if it[0] >= 0], np.intp).reshape(-1, 3)

    @cached_property
    def announcements(self) -> dict[int, str | None]:
        """The offsets of the events that everybody gets, with the names in `vessel` events."""
        parts = zip(self._starts, self._parts, strict=True)
        return {at + place: name for at, it in parts for place, name in it.announcements()}

    @cached_property
    def reloaded(self) -> list[int]:
        """The numbers of the vessels that it has a `vessel` event for."""
        names = set(self.announcements.values())
        return [number for number, it in enumerate(self.names.vessels) if it.name in names]

    @cached_property
    def _is_of_effect(self) -> NDArray[np.bool_] | None:
        kinds = np.ascontiguousarray(self._rows["kind"])
        found: NDArray[np.bool_] = (kinds >= _EFFECT_STARTED) & (kinds <= _EFFECT_ENDED)
        return found if found.any() else None

    def effects(self, offsets: Offsets, format: Format) -> list[Message]:
        """How the effects that these events are about stand now."""
        if self._is_of_effect is None or not len(chosen := offsets[self._is_of_effect[offsets]]):
            return []
        rows = layers.effect_rows_after(self._engine, self._rows.take(chosen))
        return encoding.details(self.names, self.tick, rows, format)

    def messages(self, offsets: Offsets, format: Format) -> list[Message]:
        """Each has the cursor from which its successor could be had again."""
        runs = [(format.packed, 0, len(offsets))]
        if format.packed and self._has_scene:
            is_body = self._is_body.take(offsets)
            edges = [0, *((is_body[1:] != is_body[:-1]).nonzero()[0] + 1).tolist(), len(offsets)]
            runs = [(bool(is_body[start]), start, end) for start, end in pairwise(edges)]
        messages, rows = [], self._rows.take(offsets)
        # A message that waits to make its events keeps the whole batch, so only a large share does.
        is_large = len(offsets) > _MOST_AT_ONCE
        for is_frame, start, end in runs:
            most = format.in_a_frame if is_frame else format.in_a_text()
            for at in range(start, end, most):
                stop = min(at + most, end)
                last = self.end if stop == len(offsets) else self.start + int(offsets[stop - 1]) + 1
                if is_frame:
                    messages.append(Message(frames.events(self.tick, last, rows[at:stop])))
                else:
                    given = offsets[at:stop], rows[at:stop], last, format
                    messages.append(self._text(*given, is_deferred=is_large))
        return messages

    def _views(self, offsets: Offsets) -> dict[int, View]:
        """The scene's events among these, by their places. It doesn't read the game."""
        places, found = offsets.tolist(), dict[int, View]()
        own = (~self._is_body.take(offsets)).nonzero()[0].tolist()
        for number, some in groupby(own, lambda at: bisect_right(self._starts, places[at]) - 1):
            chosen, start = list(some), self._starts[number]
            views = self._parts[number].views([places[at] - start for at in chosen])
            found.update(zip(chosen, views, strict=True))
        return found

    def _read(self, offsets: set[int]) -> None:
        views = self._views(np.array(ordered := sorted(offsets), np.intp))
        self._known |= {offset: views.get(at) for at, offset in enumerate(ordered)}

    def _known_views(self, offsets: Offsets) -> dict[int, View]:
        """As `_views`, but each is made once for all who get it."""
        places, known = offsets.tolist(), self._known
        if unknown := {it for it in places if it not in known}:
            self._read(unknown)
        return {at: view for at, it in enumerate(places) if (view := known[it])}

    def _text(
        self,
        offsets: Offsets,
        rows: NDArray[np.void],
        last: int,
        format: Format,
        *,
        is_deferred: bool,
    ) -> Message:
        names, tick, first = self.names, self.tick, self.start
        scene: Callable[[], dict[int, View]] = dict
        if self._has_scene:
            scene = (
                partial(self._views, offsets) if is_deferred else self._known_views(offsets).copy
            )

        def as_text() -> list[Data]:
            events = names.events(rows)
            for at, event in scene().items():
                events[at] = encoding.text(_redacted(event) if format.redacted else event)

            def encode(start: int, end: int) -> str:
                cursor = last if end == len(events) else first + int(offsets[end - 1]) + 1
                return encoding.events_text(tick, cursor, events[start:end])

            return encoding.fitted(encode, 0, len(events), format.max_message)

        return Message(as_text, _BYTES_IN_A_MESSAGE + len(rows) * BYTES_IN_A_ROW)


def _redacted(event: dict[str, Any]) -> dict[str, Any]:
    if "thing" in event:
        return event | {"thing": views.without_meta(event["thing"])}
    if "skill" not in event or event["skill"] in _VISIBLE_SKILLS:
        return event
    return event | {"arguments": None, "result": None}


class Selection(NamedTuple):
    """Those whose state is to be sent."""

    ids: NDArray[np.int64] = _NOBODY
    """Some may be dead."""
    things: Sequence[str] = ()


def _ids(ids: Iterable[int]) -> NDArray[np.int64]:
    return np.fromiter(ids, np.int64)


def _union(*parts: NDArray[Any]) -> NDArray[Any]:
    """In order. NumPy's own hashes first, which takes tens of times as long."""
    merged = np.sort(np.concatenate(parts))
    is_first = np.ones(len(merged), bool)
    is_first[1:] = merged[1:] != merged[:-1]
    return merged.compress(is_first)


def _filter_of(ids: NDArray[np.int64]) -> NDArray[np.bool_]:
    """A sparse table passes few other ids, and is many times as quick as searching for each."""
    table = np.zeros(1 << min(20, (32 * len(ids)).bit_length()), bool)
    table[ids & (len(table) - 1)] = True
    return table


def _candidates(table: NDArray[np.bool_], batch: EventBatch) -> Offsets:
    return table.take(batch.hashes(len(table) - 1)).nonzero()[0]


class _IdSet:
    """Beings' ids, to pick their events out of a batch."""

    def __init__(self, ids: Iterable[int]) -> None:
        self.ids = _union(ids if isinstance(ids, np.ndarray) else _ids(ids))
        self._filter = _filter_of(self.ids)

    def has(self, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
        if not len(self.ids):
            return np.zeros(len(ids), bool)
        found: NDArray[np.bool_] = self.ids.take(self.ids.searchsorted(ids), mode="clip") == ids
        return found & (ids >= 0)

    def offsets(self, batch: EventBatch) -> Offsets:
        maybe = _candidates(self._filter, batch)
        return maybe[self.has(batch.beings.take(maybe))] if len(maybe) else maybe


class Interest:
    """What a client has subscribed to: whose state it gets, and which events."""

    key: Hashable = None
    """Equal for those that can share their messages."""

    def __init__(self, session: Session) -> None:
        self._session, self._engine = session, session.engine

    def ids(self) -> NDArray[np.int64]:
        """Some may be dead."""
        raise NotImplementedError

    def has_named(self, id: int) -> bool:
        return True

    def things(self) -> Sequence[str]:
        return list(self._engine.things)

    def spawned(self, batch: EventBatch) -> NDArray[np.int64]:
        return _NOBODY

    def offsets(self, batch: EventBatch) -> Offsets:
        raise NotImplementedError


class Everyone(Interest):
    key = "all"

    def ids(self) -> NDArray[np.int64]:
        return self._engine.core.ids()

    def spawned(self, batch: EventBatch) -> NDArray[np.int64]:
        return batch.spawned

    def offsets(self, batch: EventBatch) -> Offsets:
        return np.arange(len(batch))


class Named(Interest):
    key = "named"

    def ids(self) -> NDArray[np.int64]:
        return self._engine.native.being_ids(False)

    def spawned(self, batch: EventBatch) -> NDArray[np.int64]:
        return batch.spawned_named

    def offsets(self, batch: EventBatch) -> Offsets:
        return batch.of_named


class Listed(Interest):
    """An id stands for one being, and a name for whoever has it, now or later."""

    def __init__(self, session: Session, beings: list[str | int]) -> None:
        super().__init__(session)
        self._names = {it for it in beings if isinstance(it, str)}
        self._listed = _ids(it for it in beings if isinstance(it, int))
        self._known: tuple[int, _IdSet] | None = None

    def _current(self) -> _IdSet:
        """The names are looked up again whenever a named being has come or gone."""
        actors = self._engine.actors
        revision = self._engine.native.cast_revision() if self._names else 0
        if self._known is None or self._known[0] != revision:
            named = _ids(actors[it].id for it in self._names if it in actors)
            self._known = revision, _IdSet(np.concatenate([self._listed, named]))
        return self._known[1]

    def ids(self) -> NDArray[np.int64]:
        return self._current().ids

    def has_named(self, id: int) -> bool:
        return bool(self._current().has(_ids([id]))[0])

    def things(self) -> Sequence[str]:
        return ()

    def spawned(self, batch: EventBatch) -> NDArray[np.int64]:
        if not len(batch.spawned):
            return _NOBODY
        return _union(batch.spawned[self._current().has(batch.spawned)])

    def offsets(self, batch: EventBatch) -> Offsets:
        chosen = self._current()
        if self._names and (gone := [id for id, it in batch.removed.items() if it in self._names]):
            chosen = _IdSet(np.concatenate([chosen.ids, _ids(gone)]))
        offsets, others = chosen.offsets(batch), [*batch.announcements, *batch.of_tiles[:, 0]]
        return _union(np.array(others, np.intp), offsets) if others else offsets


class Region(Interest):
    """A circle. Who is in it is looked up from time to time, since walking sends no events."""

    def __init__(self, session: Session, x: float, y: float, radius: float) -> None:
        super().__init__(session)
        self._centre, self._radius = (x, y), radius
        self._beings, self._things = self._inside()
        self._ids = _ids(sorted(self._beings))

    def _inside(self) -> tuple[set[int], set[str]]:
        beings, things = self._engine.region(self._centre, self._radius, MOST_IN_A_REGION)
        return set(beings), set(things)

    def ids(self) -> NDArray[np.int64]:
        return self._ids

    def has_named(self, id: int) -> bool:
        return id in self._beings

    def things(self) -> Sequence[str]:
        return sorted(self._things)

    def offsets(self, batch: EventBatch) -> Offsets:
        return batch.of_regions[self]

    def share(
        self, batch: EventBatch, of_beings: dict[int, list[int]], ids: set[int], things: set[str]
    ) -> list[int]:
        """Its offsets. `ids` and `things` are those that have events."""
        found = {*batch.announcements, *self._tiles(batch)}
        for id in ids & self._beings:
            found.update(of_beings[id])
        for name in things & self._things:
            for offset, is_gone in batch.of_things[name]:
                found.add(offset)
                if is_gone and name not in self._engine.things:
                    self._things.discard(name)
        return sorted(found)

    def _tiles(self, batch: EventBatch) -> list[int]:
        """The offsets of the events of tiles that may touch the circle."""
        if not (len(tiles := batch.of_tiles) and (size := views.map_size(self._engine))):
            return []
        side = size["tile"]
        metres = np.hypot(*((tiles[:, 1:] + 0.5) * side - self._centre).T)
        return list(tiles[metres <= self._radius + side * math.sqrt(0.5), 0].tolist())

    def refresh(self) -> tuple[Selection, Selection, bool]:
        """Who came, who left alive, and whether that was all of them."""
        (beings, things), engine = self._inside(), self._engine
        if beings == self._beings and things == self._things:
            return Selection(), Selection(), True
        left = Selection(
            _ids(sorted(it for it in self._beings - beings if it in engine.by_id)),
            sorted(it for it in self._things - things if it in engine.things),
        )
        new_beings, new_things = sorted(beings - self._beings), sorted(things - self._things)
        self._beings = beings.difference(new_beings[_MOST_TO_ENTER:])
        self._things = things.difference(new_things[_MOST_TO_ENTER:])
        self._ids = _ids(sorted(self._beings))
        came = Selection(_ids(new_beings[:_MOST_TO_ENTER]), new_things[:_MOST_TO_ENTER])
        return came, left, max(len(new_beings), len(new_things)) <= _MOST_TO_ENTER


class Subscriber:
    """Sends one client a state, and then every event that follows it."""

    def __init__(
        self,
        session: Session,
        outbox: Outbox,
        interest: Interest,
        format: Format,
        needs: WantedNeeds,
        heartbeat: float,
    ) -> None:
        self._session, self._outbox, self.interest, self._format = session, outbox, interest, format
        self.needs = NeedWatch(session.engine, needs, format) if needs.names else None
        if self.needs is not None:
            watched = len(interest.ids()) * len(needs.names)
            _within(watched, MOST_WATCHED, "levels of needs", "fewer beings or needs")
        self._heartbeat, self._last_sent = heartbeat, time.monotonic()
        self._lines = deque[int](maxlen=_MOST_OPEN_LINES)
        """The latest lines of which it has been sent a sentence."""
        self.refreshed = time.monotonic()
        self._refreshed_at: tuple[int, int] | None = self._now()
        """The moment at which its region was last known in full."""

    def _now(self) -> tuple[int, int]:
        return self._session.engine.core.tick(), self._session.feed.cursor

    def _state(self, names: Names, selection: Selection, cursor: int, reset: bool) -> list[Message]:
        engine = self._session.engine
        rows = everyone = engine.core.statuses(selection.ids).view(STATUS_DTYPE)
        named = []
        if engine.by_id:
            is_named = engine.are_named(rows["being"])
            named, rows = rows["being"][is_named].tolist(), rows.compress(~is_named)
        if reset:
            _within(
                len(named) + len(selection.things),
                MOST_NAMED,
                "named beings and things",
                "a region",
            )
            if not self._format.packed:
                _within(len(rows), MOST_AS_JSON, "of the crowd as JSON", 'the format "packed"')
        bodies = [views.named_body(engine, engine.by_id[it]) for it in named]
        things = [views.thing(engine, it) for it in selection.things]
        if self._format.redacted:
            things = list(map(views.without_meta, things))
        moment = engine.core.tick(), cursor
        found = [layers.layer_rows(engine, everyone["being"])] if names.has_layers else []
        found += [layers.effect_rows(engine, everyone["being"])] if names.has_effects else []
        format = self._format
        inner = [it for some in found for it in encoding.details(names, moment[0], some, format)]
        return encoding.state(names, moment, rows, bodies, things, format, reset=reset, inner=inner)

    def _first_needs(self, ids: NDArray[np.int64]) -> list[Message]:
        watch = self._watch_for(ids)
        return watch.first(ids) if watch is not None and len(ids) else []

    def _watch_for(self, ids: NDArray[np.int64]) -> NeedWatch | None:
        """Closes the socket if the subscription has outgrown the limit since it was made."""
        if self.needs is not None and len(ids) * self.needs.count > MOST_WATCHED:
            cause = f"Over {MOST_WATCHED:,} levels of needs are watched: ask for fewer."
            self._outbox.close(Close.TOO_LARGE, cause)
            self.needs = None
        return self.needs

    def send_needs(self) -> None:
        """Those that have changed. The feed must have nothing pending."""
        if self.needs is not None:
            began, ids = time.monotonic(), self.interest.ids()
            if watch := self._watch_for(ids):
                self._outbox.put(watch.changes(ids, began))

    def begin(self, names: Names, cursor: int | None) -> bool:
        """Returns whether it resumed from the cursor. The feed must have nothing pending."""
        feed, interest, messages = self._session.feed, self.interest, []
        is_near = cursor is not None and feed.cursor - cursor <= MOST_TO_RESUME
        if (missed := feed.since(cursor or 0) if is_near else None) is not None:
            batch = EventBatch(self._session, names, missed, [interest])
            messages = self._messages_for(batch) or [_no_events(batch)]
        # Only the client knows who was in its region when it left.
        if resets := missed is None or isinstance(interest, Region):
            selection = Selection(interest.ids(), interest.things())
            messages += self._state(names, selection, feed.cursor, reset=True)
        if self.needs is not None:
            messages += self.needs.first(interest.ids(), is_resumed=not resets)
        self._outbox.put(messages)
        return missed is not None

    def _messages_for(self, batch: EventBatch) -> list[Message]:
        if not len(batch):
            return []
        offsets, format = self.interest.offsets(batch), self._format
        messages = []
        if len(offsets):
            # Effects go ahead of the events, whose cursor says that they needn't be sent again.
            messages = self._restacked(batch) + batch.effects(offsets, format)
            messages += batch.messages(offsets, format)
        if len(spawned := self.interest.spawned(batch)):
            # With the cursor from before, so that a client that is cut off here misses nothing.
            return self._state(batch.names, Selection(spawned), batch.start, reset=False) + messages
        return messages

    def _restacked(self, batch: EventBatch) -> list[Message]:
        """The effects of reloaded beings, which may have lost stacks with no event."""
        engine, names = self._session.engine, batch.names
        if not (numbers := [it for it in batch.reloaded if names.vessels[it].effects]):
            return []
        statuses = engine.core.statuses(self.interest.ids()).view(STATUS_DTYPE)
        rows = layers.effect_rows(engine, statuses["being"][np.isin(statuses["vessel"], numbers)])
        return encoding.details(names, batch.tick, rows, self._format)

    def send_events(self, batch: EventBatch, now: float) -> None:
        if self.interest.key is None:
            messages = self._messages_for(batch)
        else:
            if (key := (self.interest.key, self._format)) not in batch.shared:
                batch.shared[key] = self._messages_for(batch)
            messages = batch.shared[key]
        if self.needs is not None and len(batch):
            messages = messages + self._first_needs(self.interest.spawned(batch))
        if messages or now - self._last_sent >= self._heartbeat:
            self._outbox.put(messages or [_no_events(batch)])
            self._last_sent = now

    def send_sentence(self, sentence: Sentence, speaker: int | None, message: Message) -> None:
        """A line that has begun is followed to its end, wherever its speaker goes."""
        if sentence.line not in self._lines:
            if sentence.cancelled or speaker is None or not self.interest.has_named(speaker):
                return
            self._lines.appendleft(sentence.line)
        self._outbox.put([message])

    @property
    def is_stale(self) -> bool:
        return isinstance(self.interest, Region) and self._refreshed_at != self._now()

    def refresh(self, names: Names) -> None:
        """Says who has crossed its region's edge. The feed must have nothing pending."""
        assert isinstance(self.interest, Region)
        came, left, is_whole = self.interest.refresh()
        self.refreshed, self._refreshed_at = time.monotonic(), self._now() if is_whole else None
        if len(left.ids) or left.things:
            gone = encoding.left(left.ids.tolist(), left.things, self._format.max_message)
            self._outbox.put([gone])
        if len(came.ids) or came.things:
            state = self._state(names, came, self._session.feed.cursor, reset=False)
            self._outbox.put(state + self._first_needs(came.ids))


def _no_events(batch: EventBatch) -> Message:
    return Message(encoding.events_text(batch.tick, batch.end, []))


def _within(count: int, most: int, what: str, fix: str) -> None:
    if count > most:
        raise Refused(413, "limit", f"That is {count:,} {what}; the limit is {most:,}. Use {fix}.")
