"""A zone's session and journal, and the commands by which beings come and go."""

import asyncio
import json
import logging
from collections import deque
from collections.abc import Sequence
from typing import Any

from enliven._cluster.edits import Edit, Edits, Subject, as_rows, from_rows, newer, next_edit
from enliven._cluster.messages import Area, Entry, Reporter, Saved, zone_at
from enliven._cluster.zone.memory import ZoneWriter
from enliven._memory.graph import Graph
from enliven._memory.memoir import worker_of
from enliven._memory.stores.store import MemoirError
from enliven._protocol import commands
from enliven._protocol.commands import Command
from enliven._scene.events import SceneEvents
from enliven._scene.inputs import Record, encoded
from enliven._scene.interface import Changes, Engine
from enliven._session import handlers
from enliven._session.handlers import HANDLERS, Handlers
from enliven._session.keys import Keys
from enliven._session.memory_changes import ChangeReplay
from enliven._session.minds import Minds, load_state
from enliven._session.session import Session
from enliven._session.storage import full, with_check
from enliven._skills.positions import Position
from enliven._storage.folder import as_base64
from enliven._util.text import quote
from enliven._world.envelope import BEING, ZONE

_log = logging.getLogger("enliven")


class ZoneSession(Session):
    """A session that also hands beings over to other zones, and reports its events."""

    has_all_places = False
    handlers = Handlers(HANDLERS)

    def __init__(self, engine: Engine, minds: Minds, kept: dict[str, Any]) -> None:
        super().__init__(engine, minds, kept)
        self.needs_named_minds = True
        self.met: int = kept.get("met", 0)
        """The tick of the last meeting."""
        self.leaving = deque[str](kept.get("leaving", ()))
        """Those who have yet to depart from that meeting."""
        self.received: dict[int, int] = dict(kept.get("received", ()))
        """By zone, the number of the last handoff from there."""
        self.reporter: Reporter | None = None
        self.reports: list[Any] = []
        self.crossing_id: int | None = None
        self.change_replay = ChangeReplay()
        self.areas: Sequence[Area] = ()
        self.number = 0
        self.edits = from_rows(kept.get("edits", ()))
        self._unreported = self.edits.copy()
        self._note_edits(True)

    def join(self, areas: Sequence[Area], number: int, *, is_new: bool) -> None:
        """Makes it one of those zones."""
        self.areas, self.number = areas, number
        self.engine.share_names(number, len(areas), is_new=is_new)

    def is_here(self, position: Position) -> bool:
        return zone_at(self.areas, position) == self.number

    def _note_edits(self, notes: bool) -> None:
        def tile(column: int, row: int, tile: str) -> None:
            self._edit(("tile", column, row), tile)

        def hostile(a: str, b: str, hostile: bool) -> None:
            self._edit(("hostile", *sorted([a, b])), hostile)

        self.engine.terrain.on_tile = tile if notes else None
        self.engine.society.on_hostile = hostile if notes else None

    def _edit(self, subject: Subject, value: object) -> None:
        edit = next_edit(self.edits.get(subject), self.engine.core.tick(), value)
        self.edits[subject] = self._unreported[subject] = edit

    def take_edits(self) -> Edits:
        """Those that the coordinator may not know of."""
        known = self.engine.definitions
        offers: Edits = {("offer", it): Edit(0, 0, True) for it in {*known.bag.own} - {*known.own}}
        edits, self._unreported = self._unreported, {}
        return edits | newer(offers, self.edits)

    def follow(self, edits: Edits) -> None:
        """Makes the other zones' edits, which aren't the game's to be reported again."""
        self._note_edits(False)
        for subject, edit in edits.items():
            self.edits[subject] = edit
            try:
                match subject:
                    case "tile", column, row:
                        self.engine.set_tile(column, row, edit.value)
                    case "hostile", a, b:
                        self.engine.society.set_hostile(a, b, edit.value)
                    case "offer", skill:
                        self.engine.offer(skill)
            except ValueError as error:  # Two zones may each have walled over half of the floor.
                _log.warning("a zone can't follow another's change: %s", error)
        self._note_edits(True)

    def kept(self) -> dict[str, Any]:
        own = {"met": self.met, "leaving": [*self.leaving], "received": [*self.received.items()]}
        return super().kept() | own | ({"edits": as_rows(self.edits)} if self.edits else {})

    def publish(self, changes: Changes) -> None:
        crossing_id, self.crossing_id = self.crossing_id, None
        if self.reporter is not None:
            self.reports += self.reporter.report(changes.events, crossing_id)
        super().publish(changes)


class Meet(Command):
    op = "meet"
    leaving: list[str]


class Depart(Command):
    """The blob is the being, which the coordinator sends on with `tick` and `spec`."""

    op = "depart"
    name: str
    to: int
    tick: int
    spec: dict[str, Any] | None
    blob: bytes


class Arrive(Command):
    op = "arrive"
    source: int
    number: int
    spec: dict[str, Any] | None
    blob: bytes


class Signpost(Command):
    """Adds one, or has it show its thing as that is now."""

    op = "signpost"
    kind: str
    name: str
    position: Any
    property: dict[str, Any] | None = None


class Follow(Command):
    op = "follow"
    edits: list[list[Any]]


class Unlearn(commands.Forget):
    """Format 1's name for a zone's `Forget`."""

    op = "unlearn"


_handles = ZoneSession.handlers.add
ZoneSession.handlers[Unlearn.op] = Unlearn, handlers.forget


@_handles
def meet(zone: ZoneSession, command: Meet) -> None:
    zone.met, zone.leaving = zone.engine.core.tick(), deque(command.leaving)


@_handles
def depart(zone: ZoneSession, command: Depart) -> None:
    if zone.leaving and zone.leaving[0] == command.name:
        zone.leaving.popleft()
    zone.crossing_id = zone.engine.actors[command.name].id
    zone.engine.take_out(command.name)
    if zone.reporter is not None:
        zone.reports.append(zone.reporter.crossed(command.name, command.to))


@_handles
def arrive(zone: ZoneSession, command: Arrive) -> None:
    being, engine, spec = BEING.unpack(command.blob), zone.engine, command.spec
    name = being.data["actor"]["name"]
    if name in engine.actors:
        # A hook runs in every zone, so several may have spawned the same being.
        _log.warning("two zones each had a being named %s: the newcomer is dropped", quote(name))
    else:
        if name in engine.things:
            # Only a name that the scene made up can clash, and a being mustn't be turned away.
            engine.remove(name)
        mind = None if spec is None else zone.minds.after_restart(spec, engine)
        actor = engine.take_in(being, None, mind, spec, [])
        zone.crossing_id = actor.id
        engine.guarded(load_state, actor)
    zone.received[command.source] = command.number


@_handles
def signpost(zone: ZoneSession, command: Signpost) -> None:
    engine, name = zone.engine, command.name
    if name not in engine:
        engine.native.set_signpost(engine.place(command.kind, name, command.position))
    elif engine.position(name) != tuple(command.position):
        engine.move(name, command.position)
    if command.property is not None:
        engine.native.set_property(name, command.property)


@_handles
def change_setting(zone: ZoneSession, command: commands.ChangeSetting) -> None:
    """Every zone adds or moves a fixed thing, which is a signpost in all but one."""
    handlers.change_setting(zone, command)
    engine = zone.engine
    for first in (name for noun, name, *_ in command.changes if noun == "thing"):
        for name in (first + suffix for suffix, _ in engine.terrain.each_copy()):
            if name in engine.things and not engine.things[name].traits.portable:
                engine.native.set_signpost(name, not zone.is_here(engine.position(name)))


@_handles
def follow(zone: ZoneSession, command: Follow) -> None:
    zone.follow(from_rows(command.edits))


@_handles
def memories(zone: ZoneSession, command: commands.Memories) -> None:
    if (memory := zone.engine.memory).writer.is_journalled and not memory.writer.is_replaying:
        memory.writer.skip()
    elif command.are_changes:
        memory.expect(command.npc)
        memory.write(
            command.npc, lambda it: zone.change_replay.apply(it, command.npc, command.blob)
        )
    else:
        memory.import_npc(command.npc, command.blob)


def _dump(graph: Graph) -> bytes:
    graph.store.scrub()
    return graph.store.dump()


class ZoneJournal:
    """A zone's journal and snapshots, until the coordinator has them."""

    def __init__(
        self, session: ZoneSession, writer: ZoneWriter, number: int, entries: deque[Entry]
    ) -> None:
        """`number` is the last record's so far."""
        self._session, self._writer, self.number, self.entries = session, writer, number, entries
        self.reports: deque[tuple[int, int, list[Any]]] = deque()
        self.departures: dict[str, int] = {}
        self.saved: Saved | None = None

    @property
    def trouble(self) -> str | None:
        return (self._writer.failure and str(self._writer.failure)) or None

    def append_ahead(self, record: Record, blob: bytes) -> None:
        text = encoded(record)
        self.collect()
        self.number += 1
        self.entries.append(Entry(self.number, False, text, blob))

    def roll_back(self, number: int) -> None:
        """Drops the records after that one, which no reply has carried yet."""
        while self.number > number:
            self.entries.pop()
            self.number -= 1

    def append(self, record: Record, events: SceneEvents, blob: bytes = b"") -> None:
        self.number += 1
        text = encoded(with_check(record, events))
        self.entries.append(Entry(self.number, "tick" in record, text, blob))
        self.collect()

    def collect(self) -> None:
        """Files the reporter's new reports under the last record."""
        if reports := self._session.reports:
            self.reports.append((self.number, self._session.engine.core.tick(), reports))
            self._session.reports = []

    def drop(self, durable: int) -> None:
        for queue in (self.entries, self.reports):
            while queue and queue[0][0] <= durable:
                queue.popleft()
        if self.departures:
            self.departures = {name: it for name, it in self.departures.items() if it > durable}

    async def synced(self) -> None:
        """The coordinator waits for its disk before it passes a reply on."""

    async def snapshot(self) -> None:
        session, writer, number = self._session, self._writer, self.number
        memory = session.engine.memory
        try:
            memory.wait()
            answers = {run: it.result() for run, it in memory.queries.items()}
            kept = session.kept()
            kept |= {"written": writer.count, "shared": True, "stored": writer.sent}
            world, data = session.capture_data(answers)
            records = session.engine.native.save()
            if memory.is_own:
                dump = await worker_of(memory.memoir).run(_dump)
            else:
                dump = b""
                await asyncio.wrap_future(writer.drop_saved_records())
        except MemoirError as error:
            raise full(error) from None

        def pack() -> bytes:
            own = json.dumps(kept | {"keys": Keys.saved(kept["keys"])}, default=as_base64).encode()
            return ZONE.pack(world, b'{"scene":%b,"zone":%b}\0%b' % (data, own, records), dump)

        saved = Saved(number, await asyncio.to_thread(pack))
        self.saved = max(saved, self.saved or saved)
