"""Routes for the map and its paths, the time of day, factions and schedules."""

from typing import Annotated

from fastapi import FastAPI, Query, Request

from enliven._protocol import commands, replies
from enliven._protocol.questions import USUAL_SIDE, Area, Index, Side, Way
from enliven._server.http.parsing import Key, zone_in
from enliven._session import operations
from enliven._session.backend import Backend, located


def install(app: FastAPI, backend: Backend) -> None:
    @app.get("/v1/map", tags=["map"])
    async def get_map(
        request: Request,
        column: Annotated[Index, Query()] = 0,
        row: Annotated[Index, Query()] = 0,
        columns: Annotated[Side, Query()] = USUAL_SIDE,
        rows: Annotated[Side, Query()] = USUAL_SIDE,
    ) -> replies.MapPart:
        """Its size, and a rectangle of its tiles. Whatever is past its edges is left out."""
        area = Area(column=column, row=row, columns=columns, rows=rows)
        return await backend.query(zone_in(request, backend), operations.map_part, dict(area))

    @app.put("/v1/map/tiles", status_code=204, tags=["map"])
    async def set_tile(tile: commands.SetTile, key: Key = None) -> None:
        """Whoever stands where a wall is built is put on the nearest floor."""
        await backend.do(tile, key)

    @app.put("/v1/map/doors", status_code=204, tags=["map"])
    async def set_door(door: commands.SetDoor, key: Key = None) -> None:
        """Opens, closes or locks all of a door's tiles."""
        await backend.do(door, key)

    @app.post("/v1/paths", tags=["map"])
    async def find_path(request: Request, way: Way) -> replies.Path:
        """Through closed doors, but not locked ones. It changes nothing."""
        ends = dict(way)
        if backend.zone_count:  # Two beings may be in two zones.
            ends["start"], ends["end"] = await located(backend, [way.start, way.end])
        return await backend.query(zone_in(request, backend), operations.path, ends)

    @app.get("/v1/time", tags=["game"])
    async def get_time() -> replies.Time:
        return await backend.query(0, operations.time)

    @app.get("/v1/factions", tags=["factions"])
    async def list_factions() -> replies.Factions:
        return await backend.query(0, operations.factions)

    @app.put("/v1/factions/hostility", status_code=204, tags=["factions"])
    async def set_hostile(relation: commands.SetHostile, key: Key = None) -> None:
        """Makes two factions enemies of each other, or makes peace."""
        await backend.do(relation, key)

    @app.put("/v1/beings/{name}/faction", status_code=204, tags=["factions"])
    async def set_faction(name: str, membership: commands.Membership, key: Key = None) -> None:
        await backend.do(commands.SetFaction.of(being=name, **dict(membership)), key)

    @app.put("/v1/beings/{name}/party", status_code=204, tags=["factions"])
    async def set_party(name: str, party: commands.Party, key: Key = None) -> None:
        """NPCs remember a line with each player of a party who heard it."""
        await backend.do(commands.SetParty.of(being=name, **dict(party)), key)

    @app.put("/v1/beings/{name}/schedule", status_code=204, tags=["minds"])
    async def set_schedule(name: str, routine: commands.Routine, key: Key = None) -> None:
        await backend.do(commands.SetSchedule.of(being=name, **dict(routine)), key)

    @app.put("/v1/beings/{name}/wake", status_code=204, tags=["minds"])
    async def wake(name: str, alarm: commands.Alarm, key: Key = None) -> None:
        """Has its mind asked when it is next that time of day."""
        await backend.do(commands.Wake.of(being=name, **dict(alarm)), key)
