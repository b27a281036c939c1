"""The queries that only a coordinator or a `Cluster` makes of a zone."""

from datetime import datetime
from typing import Any, NamedTuple

from enliven._scene.terrain import Tile
from enliven._session import views
from enliven._session.host import Host
from enliven._skills.positions import Position


class Figures(NamedTuple):
    beings: int
    named: int
    census: dict[str, int]
    behind: float
    lost: float
    trouble: str | None


async def figures(host: Host) -> Figures:
    engine, clock = host.engine, host.clock
    counts = len(engine.world), len(engine.by_id), views.census(engine)
    return Figures(*counts, clock.behind, clock.lost, host.trouble)


async def digest(host: Host) -> str:
    return host.engine.digest()


async def divergence(host: Host) -> Any:
    return host.session.divergence


async def has_key(host: Host, key: str) -> bool:
    return host.has_key(key)


async def has_name(host: Host, name: str) -> bool:
    return name in host.engine and not host.engine.native.is_signpost(name)


async def has_being(host: Host, name: str) -> bool:
    return name in host.engine.actors


async def has_thing(host: Host, name: str) -> bool:
    return name in host.engine.things and not host.engine.native.is_signpost(name)


async def can_own(host: Host, name: str) -> bool:
    return name in host.engine.actors or name in host.engine.society.factions


async def signposts_for(host: Host, names: list[str] | None) -> list[dict[str, Any]]:
    """The arguments of a `Signpost`, for each that is a fixed thing of this zone's."""
    engine, signposts = host.engine, []
    for name in list(engine.things) if names is None else names:
        if await has_thing(host, name) and not (it := engine.things[name]).traits.portable:
            more = {"position": engine.position(name), "property": engine.native.property(name)}
            signposts.append({"kind": it.kind, "name": name, **more})
    return signposts


async def has_npc(host: Host, name: str) -> bool:
    return host.session.has_npc(name)


async def coins(host: Host, name: str) -> int:
    return host.engine.society.coins(name)


async def faction(host: Host, name: str) -> str | None:
    return host.engine.society.faction(name)


async def now(host: Host) -> datetime:
    return host.engine.now


async def tile(host: Host, column: int, row: int) -> Tile:
    return host.engine.terrain.tile(column, row)


async def centre(host: Host, column: int, row: int) -> Position:
    """Of a tile."""
    metres = size[2] if (size := host.engine.native.map_size()) else 1
    return (column + 0.5) * metres, (row + 0.5) * metres


async def path(host: Host, start: Position, end: Position) -> list[Position] | None:
    return host.engine.terrain.path(start, end)
