"""The queries and changes that a `Backend` runs in the scene or the zone that they are about."""

import asyncio
import hashlib
import json
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypeVar, TypeVarTuple, cast

from enliven._builtin import BUILT_IN
from enliven._memory import nodes
from enliven._memory.npc import Npc
from enliven._protocol import replies
from enliven._protocol.commands import (
    Command,
    NoteFile,
    PutVessel,
    SaveMemory,
    SetLore,
    SetPersona,
)
from enliven._protocol.limits import Refused
from enliven._scene.observations import Observation
from enliven._scene.records import Actor
from enliven._session import views
from enliven._session.handlers import purge_marker
from enliven._session.host import Host, check_name, refusing
from enliven._session.keys import Owners
from enliven._skills.positions import position
from enliven._util.json_data import as_bytes
from enliven._vessel.model import all_states
from enliven._vessel.vessel import Vessel, source_of
from enliven._world.renames import Renames

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")

_POLL_SECONDS = 0.05

# Only one, since each busy thread takes turns from the tick, and not the loop's own pool, since
# the journal mustn't queue behind a client's uploads.
_CHECKER = ThreadPoolExecutor(1, "enliven checker")


async def checked(check: Callable[[*_Arguments], _T], *arguments: *_Arguments) -> _T:
    """Checks a client's vessel or machine off the event loop."""
    with refusing():
        return await asyncio.get_running_loop().run_in_executor(_CHECKER, check, *arguments)


async def submit(host: Host, key: str | None, command: Command) -> Any:
    return await host.do(command, key)


async def export(host: Host, with_memories: bool = False) -> bytes:
    return await host.export(with_memories)


async def load(host: Host, key: str | None, snapshot: bytes, renames: object) -> replies.Restored:
    work = partial(host.load, snapshot, Renames.of(renames))
    mark = await asyncio.to_thread(lambda: hashlib.blake2b(snapshot, digest_size=12).hexdigest())
    return await host.once.do(key, {"load": mark, "renames": renames}, work)


async def data(host: Host, key: str | None) -> bytes:
    """As JSON: the value under one key of the game's data, or all of it."""
    return as_bytes(host.engine.data.root if key is None else host.engine.data.value(key))


# Beings and things


async def id_of(host: Host, name: str) -> int:
    return host.session.id_of(name)


async def being(host: Host, name: str) -> replies.Being:
    return views.being(host.engine, host.engine.actor(name))


async def member(host: Host, id: int) -> replies.Being | replies.Member:
    return views.any_being(host.engine, host.session.id_of(id))


async def position_of(host: Host, name: str) -> tuple[float, ...] | None:
    return host.engine.position(name) if name in host.engine else None


async def being_names(host: Host) -> list[str]:
    return host.engine.beings()


async def beings(host: Host, after: str, count: int) -> tuple[dict[str, replies.Being], int]:
    """The first that follow `after` in order of name, and how many there are in all."""
    engine, (names, total) = host.engine, host.engine.native.page(True, after, count)
    return {it: views.being(engine, engine.actors[it]) for it in names}, total


async def things(host: Host, after: str, count: int) -> tuple[dict[str, replies.Thing], int]:
    """As `beings`."""
    names, total = host.engine.native.page(False, after, count)
    return {it: views.thing(host.engine, it) for it in names}, total


async def thing(host: Host, name: str) -> replies.Thing | None:
    """`None` unless it is here. Another zone's landmark isn't."""
    is_here = name in host.engine.things and not host.engine.native.is_signpost(name)
    return views.thing(host.engine, name) if is_here else None


# The map, the time and factions


def map_size(host: Host, column: int, row: int) -> replies.MapSize:
    """Raises `Refused` unless there is a map with that tile."""
    if (size := views.map_size(host.engine)) is None:
        raise Refused(404, "not_found", "The scene has no map.")
    if column >= size["width"] or row >= size["height"]:
        whole = f"the map of {size['width']:,} by {size['height']:,} tiles"
        raise Refused(404, "not_found", f"Column {column}, row {row} is outside {whole}.")
    return size


async def map_part(host: Host, area: dict[str, int]) -> replies.MapPart:
    """`area` has the fields of an `Area`."""
    async with host.map_readers.turn():
        size = map_size(host, column := area["column"], row := area["row"])
        rows = host.engine.native.tile_rows((column, row), (area["columns"], area["rows"])) or []
        return {"tick": host.engine.core.tick(), **size, "column": column, "row": row, "rows": rows}


async def path(host: Host, way: dict[str, Any]) -> replies.Path:
    """`way` has the fields of a `Way`."""
    async with host.map_readers.turn():
        engine = host.engine
        a, b = (
            engine.position(engine.entry(it).name) if isinstance(it, str) else position(it)
            for it in (way["start"], way["end"])
        )
        is_known, points = engine.native.path_within((a[0], a[1]), (b[0], b[1]), host.limits.path)
    if not is_known:
        fix = "Ask for a part of the way, or raise the limit named path."
        raise Refused(413, "limit", f"That search would hold up the game for too long. {fix}")
    return {"points": points}


async def time(host: Host) -> replies.Time:
    engine = host.engine
    return {"tick": engine.core.tick(), "now": engine.now.isoformat(), "day": views.day(engine)}


async def factions(host: Host) -> replies.Factions:
    return cast(replies.Factions, {"factions": host.engine.society.factions})


# Minds


async def skills(host: Host, name: str) -> list[replies.Tool]:
    return [
        {"name": it["name"], "description": it["description"], "parameters": it["parameters"]}
        for it in host.engine.tools(name)
    ]


async def observation(host: Host, name: str, player: str | None) -> Observation:
    """Its `random` is not the being's own, which can't leave the scene."""
    return replace(host.engine.observe(name, player), random=random.Random(0).random)


async def observation_view(host: Host, name: str, player: str | None) -> replies.Observation:
    return views.observation(host.engine.observe(name, player))


def _next_player(actor: Actor) -> str:
    """The one whom it is dealing with, unless only another's words still wait for an answer."""
    waiting = [it.who for it in actor.happenings if it.to == actor.name and it.who in it.concerns]
    return actor.focus if actor.focus in waiting or not waiting else waiting[0] or ""


async def wait_for_change(host: Host, name: str, player: str | None, seconds: float) -> None:
    """Until a being's skill ends, something happens to it or it leaves.

    It doesn't wait if a player other than `player` needs an answer.
    """
    actors = host.engine.actors
    actor = actors.get(name)
    if actor is None or _next_player(actor) != (actor.focus if player is None else player):
        return
    before = actor.runs, actor.happenings[-1:]
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while actor.id in host.engine.by_id and (actor.runs, actor.happenings[-1:]) == before:
                await asyncio.sleep(_POLL_SECONDS)


async def observe_next_player(host: Host, name: str) -> tuple[int, str, dict[str, Any]]:
    """The being's id, the player whom it should deal with next, and what it sees for them."""
    player = _next_player(actor := host.engine.actor(name))
    seen = host.engine.observe(name, player)
    view: dict[str, Any] = dict(views.observation(seen))
    shown = {key: view[key] for key in ("text", "state", "skill", "layers", "effects")}
    return actor.id, player, shown | {"speed": host.engine.core.speed(actor.id)}


# Vessels


async def vessels(host: Host) -> list[replies.VesselEntry]:
    used = {it.name for it in host.engine.world.vessels}
    known = {it: host.session.vessel(it) for it in BUILT_IN} | host.session.vessels()
    return [
        {"name": name, "in_use": name in used, "states": list(all_states(it))}
        for name, it in known.items()
    ]


async def known_vessels(host: Host) -> dict[str, Vessel]:
    """Those that an upload can extend, beside the built-ins."""
    return host.session.vessels()


async def vessel_source(host: Host, name: str) -> str:
    return source_of(host.session.vessel(name))


async def put_vessel(
    host: Host, key: str | None, name: str, vessel: Vessel, data: dict[str, Any]
) -> bool:
    """`data` is the vessel's source. Returns whether it replaced one that was in use."""
    host.session.checked = data, vessel
    answer: replies.Loaded = await host.do(PutVessel.of(name=name, data=data), key)
    return answer["reloaded"]


async def load_vessel_file(host: Host, _key: str | None, vessel: Vessel) -> Vessel | None:
    """Returns the one that the file's vessel replaced, if any."""
    session, name, source = host.session, vessel.name or "", source_of(vessel)
    mark = hashlib.blake2b(source.encode(), digest_size=12).hexdigest()
    # A file that hasn't changed mustn't undo what a client has uploaded since.
    if session.filed.get(name) == mark:
        return None
    if (old := session.vessels().get(name)) != vessel:
        await put_vessel(host, None, name, vessel, json.loads(source))
    await host.do(NoteFile.of(name=name, mark=mark))
    return None if old == vessel else old


# Memories


def npc_of(host: Host, id: str, player: str | None = None) -> Npc:
    check_name(id)
    check_name(player)
    return host.memoir.npc(id)


async def written(host: Host) -> None:
    """Waits until the commands so far are in the memoir and on the disk."""
    await asyncio.gather(host.committed(), host.memory.writer.flush())


async def save_memory(host: Host, key: str | None, command: SaveMemory) -> replies.Memory:
    npc_of(host, command.npc, vars(command)["player"])
    command = command.model_copy(update={"key": key})
    if (marker := purge_marker(command)) is not None and marker in host.session.keys:
        host.session.keys.answer(marker, "")  # It raises if the memory has been purged.
    saving = host.submit(command)
    await written(host)
    if isinstance(saved := await asyncio.wrap_future(saving), ValueError):
        raise saved
    return views.memory(saved)


async def recall(
    host: Host, npc: str, player: str | None, query: str | None, limit: int
) -> list[replies.Memory]:
    return list(map(views.memory, await npc_of(host, npc).recall(player, query, limit)))


async def persona(host: Host, npc: str) -> dict[str, str]:
    return asdict(await npc_of(host, npc).persona() or nodes.Persona())


async def set_persona(host: Host, key: str | None, npc: str, persona: dict[str, str]) -> None:
    async def work() -> None:
        host.submit(SetPersona.of(npc=npc_of(host, npc).id, **persona))
        await written(host)

    await host.once.do(key, {"persona": persona, "npc": npc}, work)


async def summary(host: Host, npc: str, player: str, query: str | None) -> str:
    return await npc_of(host, npc, player).summary(player, query)


async def lore(host: Host, after: str, count: int) -> replies.Lore:
    pages = await host.memoir.lore()
    rest = [it for it in pages if it.title > after]
    return {
        "pages": [cast(replies.LorePage, asdict(it)) for it in rest[:count]],
        "total": len(pages),
        "next": rest[count - 1].title if len(rest) > count else None,
    }


async def set_lore(host: Host, key: str | None, command: SetLore) -> bool:
    """Returns whether anything changed."""

    async def work() -> bool:
        check_name(command.title)
        setting = host.submit(command)
        await written(host)
        if isinstance(changed := await asyncio.wrap_future(setting), ValueError):
            raise changed
        return bool(changed)

    request = {"lore": command.stored()[0]}
    return await host.once.do(key, request, work, owners=Owners(None, command.concerns))
