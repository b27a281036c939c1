"""Loads a client's snapshot into a served game, as for a save slot.

It has two stages. `staged` restores the snapshot apart from the game, fits it to the game's present
files and purges, and saves it again. Whatever is wrong with it shows there. The game then opens
that copy just as it would its folder's snapshot after a crash.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from enliven._memory.graph import Graph
from enliven._memory.memoir import worker_of
from enliven._memory.purges import Purges
from enliven._memory.stores.metadata import concerns_of
from enliven._minds.access import check_quests
from enliven._protocol.limits import Limits, Refused
from enliven._scene.interface import Engine, Patch, Spec, open_scene, world_of
from enliven._scene.memory import SceneMemory
from enliven._session import additions
from enliven._session.file_machines import changed_specs
from enliven._session.minds import Minds
from enliven._session.session import Session
from enliven._session.setup import Setup
from enliven._util.text import quote
from enliven._world.envelope import SCENE, Contents

_MOST_EXPANSION = 16
"""How many times the limit on a snapshot each of its parts may be, once it is decompressed."""


class Target(NamedTuple):
    """What `staged` needs to know of the running game."""

    setup: Setup
    patch: Patch
    limits: Limits
    is_on_plane: bool
    has_own_memoir: bool
    lineage: str
    purges: Purges
    """All that its memoir has had."""


class Staged(NamedTuple):
    snapshot: bytes
    saved: Contents
    specs: dict[str, Spec]
    """Of the minds in Python, by being."""


def _specs(data: dict[str, Any]) -> dict[str, Spec]:
    """A server's snapshot has them, and a scene's has descriptions."""
    specs = {}
    for being, it in data["minds"].items():
        match data.get("specs", {}).get(being) or it:
            case dict(spec) | ["machines", spec]:
                specs[being] = spec
            case ["named", name]:
                specs[being] = {"kind": name}
            case ["random"]:
                specs[being] = {"kind": "random"}
            case ["utility", weights]:
                specs[being] = {"kind": "utility"} | ({"weights": weights} if weights else {})
            case ["table", source]:
                specs[being] = {"kind": "table", "source": source}
            case _:
                cause = f"{quote(being)} had a mind with no name, which a server can't make again"
                raise ValueError(f"{cause}: give it a name in Game(minds=…) before you save")
    return specs


def _check(saved: Contents, target: Target) -> None:
    if (saved.data["size"] is not None) != target.is_on_plane:
        spaces = ["the game's own space", "the built-in plane"]
        ours, theirs = spaces[target.is_on_plane], spaces[not target.is_on_plane]
        raise Refused(409, "own_space", f"The snapshot is of {theirs}, and this game is of {ours}.")
    if saved.data["checkpoint"] is not None:
        cause = "Its memories are a checkpoint in another memoir, which a server can't go back to"
        raise Refused(409, "shared_memoir", f"{cause}: load it with Scene.restore.")
    if saved.memoir and not target.has_own_memoir:
        cause = "This game's memoir may have other games' memories, so it can't be replaced"
        raise Refused(409, "shared_memoir", f"{cause}: send a snapshot without memories.")
    if target.has_own_memoir and not saved.memoir and any(target.patch.setting.machines.values()):
        cause = "The snapshot has no memories, so coins would go back and quests wouldn't"
        raise Refused(409, "no_memories", f"{cause}: download a save slot with memories=true.")


def _check_size(engine: Engine, limits: Limits) -> None:
    for count, most, what in [
        (len(engine.world), limits.beings, "beings"),
        (len(engine.actors) + len(engine.things), limits.named, "named beings and things"),
        (len(engine.world.vessels), limits.vessels, "vessels"),
    ]:
        if count > most:
            raise Refused(409, "limit", f"It has {count:,} {what}; the limit is {most:,}.")


def _ids_in(graph: Graph) -> set[str]:
    ids = set[str]()
    for scope, head in graph.store.scopes().items():
        ids.update(filter(None, scope), *map(concerns_of, graph.store.records(head.number)))
    return ids


def _purge(session: Session, purges: Purges) -> None:
    """An old save mustn't bring back a player who has been erased since."""
    engine, memory = session.engine, session.engine.memory
    ids = engine.ids() | worker_of(memory.memoir).post(_ids_in, "read").result()
    for player, npc in dict.fromkeys(purges.among(ids, ids)):
        is_npc = session.has_npc(player)
        if npc is None and player in engine.actors and not is_npc:
            engine.remove(player)
        memory.forget(player, npc, purge=True, is_npc=is_npc)
        engine.forget(player, npc, True)
    memory.wait()
    worker_of(memory.memoir).post(lambda it: it.store.scrub(), "own").result()


def staged(snapshot: bytes, target: Target) -> Staged:
    """For any thread. It touches nothing of the game's."""
    saved, setup = open_scene(snapshot, _MOST_EXPANSION * target.limits.snapshot), target.setup
    _check(saved, target)
    data, specs, world = saved.data, _specs(saved.data), world_of(saved)
    target.patch.apply(saved, world)
    memory = SceneMemory(world, compact=setup.is_compact)
    engine = setup.engine_to_load(saved, world, memory)
    engine.load(saved, is_replay=False)
    changed = changed_specs(engine, data["patch"]["setting"], specs.get)
    specs = {being: it for being, it in (specs | changed).items() if it is not None}
    session = Session(engine, Minds())
    session.minds.replays = True
    for being in changed.keys() - specs:
        engine.set_mind(being, None, None)
    for being, spec in specs.items():
        engine.attach_mind(being, session.minds.of(spec), spec)
    has_changed = bool(engine.definitions.stale)
    engine.end_changed_runs()
    if gained := additions.gained(engine, target.patch.entries):
        for being, spec in additions.add(engine, additions.located(engine, gained)).items():
            engine.set_mind(being, session.minds.of(spec), spec)
            specs[being] = spec
    additions.warn_of_dropped(engine, target.patch.entries)
    _check_size(engine, target.limits)
    engine.settle()
    # The times of purges can be compared only within one memoir.
    since = data.get("purged", 0) if data["lineage"] == target.lineage else 0
    missed = target.purges._replace(entries=[it for it in target.purges.entries if it.time > since])
    if missed.entries:
        _purge(session, missed)
    specs = {being: it for being, it in specs.items() if being in engine.actors.held}
    memory.lineage, memory.purged = target.lineage, target.purges.last
    dump = memory.save() if saved.memoir else None
    # A controller that has missed a purge or a run's end starts afresh, as after a crash.
    pilots = {} if has_changed or missed.entries else data["pilots"]
    pilots = {being: it for being, it in pilots.items() if being in specs}
    minds = {"minds": dict.fromkeys(specs), "pilots": pilots}
    minds["mind_states"] = session.mind_states(specs)
    body, text = engine.capture_data(minds, dict.fromkeys(memory.queries))
    packed = SCENE.pack(body, text, dump if isinstance(dump, bytes) else b"", engine.native.save())
    return Staged(packed, SCENE.unpack(packed), specs)


def check_minds(setup: Setup, engine: Engine, specs: Mapping[str, Spec]) -> None:
    """Raises `ValueError` if the game can't make one of them, or their quests differ."""
    minds = Minds(setup.minds)
    minds.definitions = engine.definitions
    distinct = {repr(it): (being, it) for being, it in specs.items()}
    check_quests({being: minds.after_restart(it, engine) for being, it in distinct.values()})
