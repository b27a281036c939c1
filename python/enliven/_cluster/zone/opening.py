"""Makes a zone: afresh from its part of a new game, or from its snapshot and journal."""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from enliven._cluster.messages import Entry, Plan, Saved, gap, zone_at
from enliven._cluster.zone.memory import ZoneWriter, take_over
from enliven._cluster.zone.session import ZoneJournal, ZoneSession
from enliven._errors import ClusterError
from enliven._memory.memoir import Memoir, worker_of
from enliven._memory.writer import game_name
from enliven._scene.inputs import Inputs
from enliven._scene.interface import Engine, world_of
from enliven._scene.layout import Spot, ThingEntry
from enliven._scene.memory import DAWN, OWN_CAP, SceneMemory
from enliven._session import opening
from enliven._session.minds import Minds
from enliven._session.setup import Setup
from enliven._skills.positions import Position
from enliven._storage.folder import VERSION
from enliven._storage.journal import Record
from enliven._world import World
from enliven._world.envelope import SCENE, ZONE, Contents

LINGER_METRES = 15.0
"""Metres past its border for which a zone keeps a being that is busy with something there."""


def needs_signpost(plan: Plan, zone: int, engine: Engine, kind: str, position: Position) -> bool:
    """Whether a zone has a signpost for another's thing."""
    traits, rules = engine.kind(kind), engine.rules
    sight = rules.landmark_sight if traits.landmark else rules.sight
    is_near = gap(plan.areas[zone], position) <= sight + LINGER_METRES
    return not traits.portable and (is_near or plan.shares_places)


def _own_spots(
    plan: Plan, zone: int, engine: Engine, spots: Iterable[Spot], signposts: list[str]
) -> Iterator[Spot]:
    """Adds to `signposts` those of them that are another zone's."""
    reach = engine.rules.landmark_sight + engine.rules.sight + LINGER_METRES
    for spot in spots:
        what, is_near = spot.what, gap(plan.areas[zone], spot.at) <= reach
        if not (is_near or plan.shares_places or plan.has_gaps):
            continue
        if (is_near or plan.has_gaps) and zone_at(plan.areas, spot.at) == zone:
            yield spot
        elif isinstance(what, ThingEntry) and needs_signpost(
            plan, zone, engine, what.kind, spot.at
        ):
            signposts.append(spot.name)
            yield spot


def _drop_others(plan: Plan, zone: int, engine: Engine) -> None:
    """Takes all that is other zones' out of a whole scene."""
    for name in engine.beings():
        if zone_at(plan.areas, engine.position(name)) != zone:
            engine.take_out(name)
    for name, thing in list(engine.things.items()):
        if thing.holder is None and zone_at(plan.areas, at := engine.position(name)) != zone:
            is_shown = needs_signpost(plan, zone, engine, thing.kind, at)
            engine.native.set_signpost(name) if is_shown else engine.remove(name)
    crowd = (ids := engine.world.ids())[~engine.are_named(ids)]
    engine.world.despawn_many(crowd[crowd % len(plan.areas) != zone])


def unpacked(saved: Saved) -> tuple[Contents, dict[str, Any]]:
    """The scene with its own memoir, and what the zone keeps beside it."""
    world, data, dump = ZONE.unpack(saved.data)
    records = {"records": data["records"]} if "records" in data else {}
    return Contents(world, data["scene"] | records, dump), data["zone"]


def session_to_replay(
    setup: Setup, scene: Contents, kept: dict[str, Any], world: World, memory: SceneMemory
) -> ZoneSession:
    has_own_space = kept.get("own_space", False)
    engine = setup.engine_to_replay(
        scene._replace(memoir=b""), world, memory, has_own_space=has_own_space
    )
    session = ZoneSession(engine, Minds(setup.minds), kept)
    opening.begin_replay(session, setup, {it: kept["minds"][it] for it in scene.data["minds"]})
    return session


def _laid_out(
    plan: Plan, zone: int, kept: dict[str, Any], memory: Callable[[World], SceneMemory]
) -> ZoneSession:
    setup, zones = plan.setup, len(plan.areas)
    seed = hashlib.blake2b(b"%d:%d" % (setup.seed, zone), digest_size=8).digest()
    world = World(setup.tick_rate, int.from_bytes(seed))
    share = (setup.beings + zones - 1 - zone) // zones if setup.crowd and setup.beings else None
    setup = replace(setup, start=setup.start or DAWN, beings=share if setup.crowd else setup.beings)
    engine, spots = setup.new_engine(world, memory(world))
    session = ZoneSession(engine, Minds(setup.minds), kept)
    session.join(plan.areas, zone, is_new=True)
    setup.begin(session, _own_spots(plan, zone, engine, spots, signposts := list[str]()))
    for name in signposts:
        engine.native.set_signpost(name)
    return session


async def opened(
    plan: Plan, zone: int, memoir: Memoir, saved: Saved | None, entries: list[Entry]
) -> tuple[ZoneSession, SceneMemory, ZoneJournal]:
    setup, scene = plan.setup, None
    kept: dict[str, Any] = {"format": VERSION, "name": setup.title, "id": f"{plan.id}-{zone}"}
    kept["written"] = 0
    if saved is not None:
        scene, kept = unpacked(saved)
    elif plan.start is not None:
        scene = SCENE.unpack(plan.start.snapshot)
        kept |= {"minds": plan.start.specs, "own_space": plan.start.has_own_space}
    if scene is not None and (dump := scene.memoir):
        await worker_of(memoir).run(lambda graph: graph.store.load(dump))
    takeover = await worker_of(memoir).write(take_over, game_name(kept["id"], is_shared=True))
    known = entries[-1].number if entries else saved.number if saved else 0
    tail = deque(it for it in takeover.unsaved if it.number > known)
    if saved and (not takeover.is_known or takeover.stored < kept["stored"]):
        raise ClusterError("the memoir has been emptied, is older than the game, or is another's")
    if tail and tail[0].number != known + 1:
        raise ClusterError("the memoir is from later in the game than the journal")

    is_own = setup.memoir is None
    writer = ZoneWriter(memoir, takeover, kept["written"], None if is_own else tail)

    def new_memory(world: World) -> SceneMemory:
        memory = SceneMemory(world, memoir, True, writer, setup.is_compact)
        memory.is_own, memory.cap = is_own, OWN_CAP if is_own else None
        writer.waiting = memory.queries
        return memory

    if scene is None:
        session = _laid_out(plan, zone, kept, new_memory)
    else:
        session = session_to_replay(setup, scene, kept, world := world_of(scene), new_memory(world))
        session.join(plan.areas, zone, is_new=saved is None)
    engine, memory = session.engine, session.engine.memory
    if saved is None:
        if scene is not None:
            engine.using(Inputs(), _drop_others, plan, zone, engine)
        engine.settle()
        engine.events.take() if setup.on_events is None else engine.drop_others_events()
    session.has_all_places = plan.shares_places
    session.watch(plan.serves)
    journal = ZoneJournal(session, writer, known, tail)
    if session.is_outdated and setup.memoir is not None:
        memory.defer_writes()

    def records() -> Iterator[Record]:
        yield from map(record_of, entries)
        session.reporter = plan.reporter and plan.reporter(engine, zone)
        for entry in list(tail):
            yield record_of(entry)
            journal.number = entry.number
            journal.collect()

    session.minds.replays = True
    if is_own:
        await worker_of(memoir).run(session.change_replay.begin)
    try:
        await opening.replay_all(session, memory, records())
    except opening.DivergedError as error:
        raise ClusterError(str(error)) from None
    if is_own:
        writer.send()
        await worker_of(memoir).run(session.change_replay.end)
    if memory.writer.deferred is not None:
        await memory.write_deferred()
        engine.ask_again(run for run, it in memory.queries.items() if not it.done())
    session.attach(journal)
    if scene is None and not tail:
        session.minds.replays = False
    else:
        setup.resume(session, {} if entries or tail or scene is None else scene.data["pilots"])
    return session, memory, journal


def record_of(entry: Entry) -> Record:
    return Record(entry.number, json.loads(entry.text), entry.blob)
