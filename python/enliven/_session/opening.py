"""Opens a served game: afresh from its setup, or from its folder's snapshot and journal."""

import secrets
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from enliven._errors import SnapshotError
from enliven._memory import dumps
from enliven._memory.memoir import Memoir, worker_of
from enliven._memory.writer import MemoryWriter, game_name, position
from enliven._scene.events import checksum, checksum_1
from enliven._scene.inputs import SILENT
from enliven._scene.interface import world_of
from enliven._scene.memory import SceneMemory
from enliven._session.minds import Minds
from enliven._session.session import Session
from enliven._session.setup import Setup
from enliven._session.state import Divergence
from enliven._session.storage import purge_in
from enliven._storage.folder import VERSION, Folder
from enliven._storage.journal import DamageError, Record, read
from enliven._world import World
from enliven._world.envelope import SCENE, Contents


def check_kind(folder: Folder, kept: dict[str, Any], *, is_shared: bool, zones: int = 0) -> None:
    """Refuses to resume a game with other zones, or another kind of memoir, than it had."""
    if (had := len(kept.get("zones", ()))) != zones:
        fix = f"has {had} zones: give that number" if had else "has no zones: give none"
        raise DamageError(f"{folder.path}: the game in this folder {fix}")
    if kept.get("shared", False) != is_shared:
        fix = "its own: give none" if is_shared else "elsewhere: give the same one"
        raise DamageError(f"{folder.path}: the memoir of the game in this folder is {fix}")
    if not (is_shared or zones or folder.memoir.exists()):
        raise DamageError(f"{folder.memoir} is missing")


async def fresh(setup: Setup, memoir: Memoir, *, is_durable: bool) -> Session:
    kept: dict[str, Any] = {"format": VERSION, "name": setup.title, "id": secrets.token_hex(8)}
    game = game_name(kept["id"], is_shared=setup.memoir is not None)
    stored = await worker_of(memoir).read(position, game)
    await worker_of(memoir).write(lambda it: it.store.set_game_value(game, "game", kept["id"]))
    world = World(setup.tick_rate, setup.seed)
    memory = SceneMemory(
        world, memoir, True, MemoryWriter(memoir, game, stored, stored), setup.is_compact
    )
    engine, spots = setup.new_engine(world, memory)
    session = Session(engine, Minds(setup.minds), kept)
    session.needs_named_minds = is_durable
    setup.begin(session, spots)
    engine.settle()
    session.watch(True)
    if setup.on_events is None:
        engine.events.take()
    return session


def begin_replay(session: Session, setup: Setup, specs: dict[str, Any]) -> None:
    """`specs` are those of the snapshot's minds, by being. None is asked during the replay."""
    session.minds.replays = session.needs_named_minds = True
    session.on_events = setup.on_events
    session.minds.reruns_tables = not session.is_outdated
    for name in (it for it in specs if it in session.engine.actors):
        session.engine.attach_mind(name, SILENT, specs[name])


def replay(session: Session, record: Record) -> bool:
    """Returns whether the game may go on. One that `is_outdated` may diverge, and notes it."""
    data = record.data
    try:
        events, fits = session.replay(data, record.blob)
    except (LookupError, TypeError, ValueError):
        return False
    session.feed.publish()
    if "tick" not in data:
        return True
    if (tick := session.engine.core.tick()) != data["tick"]:
        return False
    if (checksum_1 if session.is_outdated else checksum)(events) == data["check"] and fits:
        return True
    first, count = session.divergence or (tick, 0)
    session.divergence = Divergence(first, count + 1)
    return session.is_outdated


async def replay_all(session: Session, memory: SceneMemory, records: Iterable[Record]) -> None:
    memory.writer.is_replaying = True
    memory.may_shed = False
    for record in records:
        if not replay(session, record):
            raise DivergedError(record.number)
        if memory.writer.is_overloaded:
            await memory.writer.flush()
    memory.writer.is_replaying = False


class DivergedError(DamageError):
    """A replay has given other events than the journal has checks of."""

    def __init__(self, number: int) -> None:
        cause = "as it does if a skill or a rule has changed, or doesn't repeat itself"
        super().__init__(f"replay diverged at journal record {number}, {cause}")


class Recovered(NamedTuple):
    """A game that has been replayed up to the end of its journal."""

    session: Session
    number: int
    """The last record's."""
    purge: tuple[str, str | None] | None
    """The player and the NPC of a purge that a crash has interrupted."""
    controllers: dict[str, Any]
    """What the async minds saved, unless the game has gone on since."""


def reopened(
    setup: Setup, kept: dict[str, Any], saved: Contents, world: World, memory: SceneMemory
) -> Session:
    """A served game as of a snapshot. Follow it with `take_memories`."""
    memory.purged = saved.data.get("purged", 0)
    engine = setup.engine_to_replay(
        saved._replace(memoir=b""), world, memory, has_own_space=kept.get("own_space", False)
    )
    session = Session(engine, Minds(setup.minds), kept)
    begin_replay(session, setup, {it: kept["minds"][it] for it in saved.data["minds"]})
    session.watch(True)
    return session


def take_memories(memory: SceneMemory, saved: Contents) -> None:
    """Only a client's snapshot has any. It is a numbered write, so a replay makes it just once."""
    if saved.memoir:
        memory.writer.add(partial(dumps.replace_memories, dump=saved.memoir))
        memory.send()


async def recovered(
    setup: Setup, folder: Folder, kept: dict[str, Any], snapshot: bytes, memoir: Memoir
) -> Recovered:
    """Follow it with `setup.resume`, once the session has its sink."""
    try:
        world = world_of(saved := SCENE.unpack(snapshot))
    except SnapshotError as error:
        raise DamageError(f"{folder.path / 'snapshot'}: {error}") from None
    game = game_name(kept["id"], is_shared=kept.get("shared", False))
    stored = await worker_of(memoir).read(position, game)
    label = "the memoir" if kept.get("shared") else folder.memoir
    if (
        await worker_of(memoir).read(lambda it: it.store.game_values(game).get("game"))
        != kept["id"]
    ):
        raise DamageError(f"{label} has been emptied, or is another game's")
    if stored < kept["stored"]:
        raise DamageError(f"{label} is older than the snapshot in {folder.path}")
    writer = MemoryWriter(memoir, game, kept["written"], stored)
    memory = SceneMemory(world, memoir, True, writer, setup.is_compact)
    engine = (session := reopened(setup, kept, saved, world, memory)).engine
    take_memories(memory, saved)
    if session.is_outdated:
        memory.defer_writes()
    number, purge = kept["number"], None

    def records() -> Iterable[Record]:
        nonlocal number, purge
        for record in read(folder.path, number):
            yield record
            number, purge = record.number, purge_in(record.data) or purge

    try:
        await replay_all(session, memory, records())
    except DivergedError as error:
        raise DamageError(f"{folder.path}: {error}") from None
    await memory.write_deferred()
    await memory.writer.rewind()
    if session.divergence is not None:
        session.divergence.report(folder.path)
    engine.ask_again(memory.queries)
    return Recovered(
        session, number, purge, saved.data["pilots"] if number == kept["number"] else {}
    )
