"""The viewer's page, and routes for what a being has done, seen and remembered."""

import asyncio
from collections import Counter
from importlib.resources import files
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response

from enliven._protocol import replies
from enliven._protocol.limits import Refused
from enliven._protocol.questions import Index
from enliven._server.http.parsing import named_zone, zone_in
from enliven._server.viewer import queries
from enliven._server.viewer.drawing import drawn
from enliven._session.backend import Backend
from enliven._util.text import quote
from enliven._vessel.vessel import Vessel

# Not `mimetypes`: Windows may call a script text/plain, and a browser then won't run it.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def install(app: FastAPI, backend: Backend) -> None:
    drawings: dict[str, tuple[Vessel, replies.Diagram]] = {}
    drawing = asyncio.Lock()

    @app.get("/v1/beings/{name}/timeline", tags=["viewer"])
    async def get_timeline(name: str) -> replies.Timeline:
        """Its latest calls and proposals, with their answers."""
        return await backend.query(name, queries.timeline, name)

    @app.get("/v1/beings/{name}/shown", tags=["viewer"])
    async def get_shown(name: str) -> replies.Shown:
        """Its latest exchanges with a model or else its observation, and a table's options."""
        return await backend.query(name, queries.shown, name)

    @app.get("/v1/beings/{name}/graph", tags=["viewer"])
    async def get_memory_graph(
        name: str,
        about: Annotated[str | None, Query(min_length=1, max_length=1000)] = None,
        limit: Annotated[int, Query(ge=1, le=100)] = 30,
    ) -> replies.MemoryGraph:
        """Its latest memories, or those `about` one player or being, with their edges."""
        return await backend.query(name, queries.memory_graph, name, about, limit)

    @app.get("/v1/vessels/{name}/diagram", tags=["viewer"])
    async def get_diagram(request: Request, name: str) -> replies.Diagram:
        """As `enliven graph` draws it, with its needs' ranges and its states' times."""
        # A vessel of a thousand states takes many ticks to draw.
        async with drawing:
            zone = zone_in(request, backend)
            vessel, tick_rate = await backend.query(zone, queries.vessel_and_rate, name)
            if name not in drawings or drawings[name][0] != vessel:
                drawings[name] = vessel, await asyncio.to_thread(drawn, vessel, tick_rate)
        return drawings[name][1]

    @app.get("/v1/map/shades", tags=["viewer"])
    async def get_shades(
        request: Request,
        step: Annotated[int, Query(ge=1, le=128)],
        column: Annotated[Index, Query()] = 0,
        row: Annotated[Index, Query()] = 0,
    ) -> replies.Shades:
        """The map from afar: up to 128 by 128 squares, each of `step` tiles a side."""
        zone = zone_in(request, backend)
        return await backend.query(zone, queries.shades, column, row, step)

    @app.get("/v1/kinds", tags=["viewer"])
    async def list_kinds() -> replies.Kinds:
        """Of the things that can be placed."""
        return await backend.query(0, queries.kinds)

    @app.get("/v1/stats", tags=["viewer"])
    async def get_stats(request: Request) -> replies.ServerStats:
        """The census, the latest ticks' times, and what the model has been asked and has cost."""
        zone = named_zone(request, backend)
        stats = await backend.query(zone or 0, queries.stats)
        if zone is not None or (totals := await backend.totals()) is None:
            return stats
        census = totals.census
        if sum(census.values()) != sum(totals.beings):  # It counts layers too.
            zones = await backend.query_all(queries.base_census)
            census = dict(sum(map(Counter[str], zones), Counter[str]()))
        return {
            **stats,
            "tick": totals.tick,
            "census": census,
            "crowd": sum(totals.beings) - totals.named,
            "model": None if backend.llm is None else backend.llm.stats,
        }

    _install_page(app)


def _install_page(app: FastAPI) -> None:
    """The files are read once, so that no request reaches the file system."""
    known = {
        it.name: (it.read_bytes(), kind)
        for it in (files(__package__) / "static").iterdir()
        if (kind := _TYPES.get(it.name.rpartition(".")[2]))
    }

    @app.get("/static/{name}", include_in_schema=False)
    async def static_file(name: str) -> Response:
        if name not in known:
            raise Refused(404, "not_found", f"The viewer has no file {quote(name)}.")
        content, kind = known[name]
        return Response(content, headers={"cache-control": "no-cache"}, media_type=kind)

    @app.get("/", include_in_schema=False)
    async def viewer() -> Response:
        return await static_file("index.html")
