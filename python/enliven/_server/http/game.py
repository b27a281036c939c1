"""Routes for the game as a whole: its status, clock, snapshots and vessels."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from fastapi import FastAPI, Path, Request, Response
from pydantic import Field

from enliven._config.faults import Report
from enliven._config.files import Text, read_source
from enliven._protocol import replies
from enliven._protocol.commands import Body, Steps
from enliven._protocol.limits import Refused
from enliven._server.http.parsing import Key, media_type, named_zone
from enliven._session import operations
from enliven._session.backend import Backend
from enliven._skills.arguments import is_name
from enliven._util.text import quote
from enliven._vessel.extends import References
from enliven._vessel.vessel import Vessel, source_of, vessel_of

_BYTES = "application/octet-stream"
_YAML = ("application/yaml", "application/x-yaml", "text/yaml", "text/x-yaml", "text/plain")
_EXAMPLE = {"initial": "shut", "states": {"shut": {"to": ["open"]}, "open": {"to": ["shut"]}}}
_CONTENT = {"schema": {"type": "object", "examples": [_EXAMPLE]}}
_UPLOAD = {
    "required": True,
    "content": {"application/json": _CONTENT, "application/yaml": _CONTENT},
}


class ClockChange(Body):
    paused: bool | None = None
    speed: Annotated[float, Field(ge=0.01, le=100)] | None = None
    """Game seconds in a real one."""


def _uploaded(
    name: str, entries: dict[str, Any], report: Report, known: Mapping[str, Vessel]
) -> tuple[Vessel, dict[str, Any]]:
    vessel = vessel_of(entries, name, report, References(known))
    return vessel, json.loads(source_of(vessel))


def install(app: FastAPI, backend: Backend, faults: Mapping[str, list[str]]) -> None:
    @app.get("/v1/status", tags=["game"])
    async def status(request: Request) -> replies.Status | replies.ClusterStatus:
        found = await backend.status()
        found["read_only"], found["faults"] = request.state.read_only, dict(faults)
        return found

    @app.get("/v1/digest", tags=["game"])
    async def digest() -> replies.Digest:
        """A hash that is equal for equal scenes."""
        return await backend.digest()

    @app.patch("/v1/clock", tags=["game"])
    async def set_clock(change: ClockChange, key: Key = None) -> replies.Clock:
        work = partial(backend.set_clock, change.paused, change.speed)
        return await backend.once.do(key, {"clock": change.model_dump()}, work, is_durable=False)

    @app.post("/v1/step", tags=["game"])
    async def step(step: Steps | None = None, key: Key = None) -> replies.Tick:
        """Makes ticks, in lockstep or while paused."""
        step = step or Steps(ticks=1, settle=0)
        return await backend.step(step.ticks, step.settle, key)

    @app.post("/v1/snapshot", tags=["game"])
    async def save_snapshot(key: Key = None) -> replies.Saved:
        """Writes one to the server's folder now, and trims the journal."""
        return await backend.once.do(key, {"snapshot": None}, backend.snapshot)

    binary: dict[int | str, dict[str, Any]] = {200: {"content": {_BYTES: {}}}}

    @app.get("/v1/snapshot", response_class=Response, responses=binary, tags=["game"])
    async def download_snapshot(request: Request) -> Response:
        """The scene without its memories, for `Scene.restore`."""
        if (zone := named_zone(request, backend)) is None and backend.zone_count:
            raise Refused(409, "zones", "Each zone is a scene of its own: add ?zone=N.")
        return Response(await backend.query(zone or 0, operations.export), media_type=_BYTES)

    @app.get("/v1/vessels", tags=["vessels"])
    async def list_vessels(request: Request) -> replies.Vessels:
        """All that can be spawned. A state's id in a batch is its place in `states`."""
        zone = named_zone(request, backend) or 0
        return {"vessels": await backend.query(zone, operations.vessels)}

    @app.get("/v1/vessels/{name}", response_model=dict[str, Any], tags=["vessels"])
    async def get_vessel(request: Request, name: str) -> Response:
        """As a JSON vessel file."""
        zone = named_zone(request, backend) or 0
        source = await backend.query(zone, operations.vessel_source, name)
        return Response(source, media_type="application/json")

    @app.put("/v1/vessels/{name}", tags=["vessels"], openapi_extra={"requestBody": _UPLOAD})
    async def put_vessel(
        name: Annotated[str, Path(max_length=100)], request: Request, key: Key = None
    ) -> replies.Loaded:
        """Adds it, or replaces the one of that name under its living beings."""
        if (kind := media_type(request)) not in ("application/json", *_YAML):
            raise Refused(415, "media_type", "Send application/json or application/yaml.")
        if not is_name(name):
            raise Refused(422, "invalid", f"{quote(name)} can't be a vessel's name.")
        text = Text(name, await request.body(), kind not in _YAML)
        entries, _, report = await operations.checked(read_source, text)
        known: dict[str, Vessel] = {}
        if "extends" in entries:
            known = await backend.query(0, operations.known_vessels)
        vessel, data = await operations.checked(_uploaded, name, entries, report, known)
        in_use = await backend.change_all(operations.put_vessel, key, name, vessel, data)
        return {"name": name, "reloaded": any(in_use), "warnings": list(map(str, vessel.warnings))}
