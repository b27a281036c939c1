"""Routes for the game as a whole: its status, clock, snapshots, data and vessels."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from fastapi import FastAPI, Path, Query, Request, Response
from pydantic import Field

from enliven._config.faults import Report
from enliven._config.files import Text, read_source
from enliven._protocol import replies
from enliven._protocol.commands import Body, EditData, Steps
from enliven._protocol.limits import Refused, parsed
from enliven._server.http.parsing import Key, media_type, named_zone, zone_in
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
_SNAPSHOT = {
    "required": True,
    "content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}},
}
_RENAMES = Query(max_length=20_000, description='JSON, as in {"needs": {"hunger": "appetite"}}')


def _json_body(schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


async def _json_in(request: Request) -> Any:
    if media_type(request) != "application/json":
        raise Refused(415, "media_type", "Send JSON, with Content-Type: application/json.")
    return parsed(await request.body())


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
        if request.state.read_only:  # A message may quote a machine's secret, or name lore.
            found["faults"] = {file: ["See the server's log."] for file in faults}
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
    async def download_snapshot(request: Request, memories: bool = False) -> Response:
        """The scene, for `Scene.restore` or to load again. A save slot needs the `memories` too."""
        if (zone := named_zone(request, backend)) is None and backend.zone_count:
            raise Refused(409, "zones", "Each zone is a scene of its own: add ?zone=N.")
        snapshot = await backend.query(zone or 0, operations.export, memories)
        return Response(snapshot, media_type=_BYTES)

    @app.put("/v1/snapshot", tags=["game"], openapi_extra={"requestBody": _SNAPSHOT})
    async def load_snapshot(
        request: Request, renames: Annotated[str | None, _RENAMES] = None, key: Key = None
    ) -> replies.Restored:
        """Replaces the scene with a snapshot's. Every socket is closed, and must connect again."""
        if backend.zone_count:
            raise Refused(409, "zones", "A game with zones can't load a snapshot.")
        if media_type(request) != _BYTES:
            raise Refused(415, "media_type", f"Send the snapshot with Content-Type: {_BYTES}.")
        names = None if renames is None else parsed(renames, "value of renames")
        return await backend.change(0, operations.load, key, await request.body(), names)

    async def read_data(request: Request, name: str | None) -> Response:
        text = await backend.query(zone_in(request, backend), operations.data, name)
        return Response(text, media_type="application/json")

    async def edit_data(request: Request, key: str | None, drop: Any, put: Any) -> None:
        zone = zone_in(request, backend)
        await backend.do(EditData.of(path=[], drop=drop, put=put), key, zone)

    @app.get("/v1/data", response_model=dict[str, Any], tags=["data"])
    async def get_data(request: Request) -> Response:
        """The game's own JSON, which is saved with the scene."""
        return await read_data(request, None)

    @app.put(
        "/v1/data", status_code=204, tags=["data"], openapi_extra=_json_body({"type": "object"})
    )
    async def put_data(request: Request, key: Key = None) -> None:
        """Replaces all of it."""
        if not isinstance(data := await _json_in(request), dict):
            raise Refused(422, "invalid", "The scene's data must be a JSON object.")
        await edit_data(request, key, None, data)

    @app.get("/v1/data/{name}", response_model=Any, tags=["data"])
    async def get_value(request: Request, name: str) -> Response:
        return await read_data(request, name)

    @app.put("/v1/data/{name}", status_code=204, tags=["data"], openapi_extra=_json_body({}))
    async def put_value(request: Request, name: str, key: Key = None) -> None:
        """Sets one key to any JSON."""
        await edit_data(request, key, [], {name: await _json_in(request)})

    @app.delete("/v1/data/{name}", status_code=204, tags=["data"])
    async def delete_value(request: Request, name: str, key: Key = None) -> None:
        """A key that it doesn't have is no error."""
        await edit_data(request, key, [name], {})

    @app.get("/v1/vessels", tags=["vessels"])
    async def list_vessels(request: Request) -> replies.Vessels:
        """All that can be spawned. A state's id in a batch is its place in `states`."""
        zone = zone_in(request, backend)
        return {"vessels": await backend.query(zone, operations.vessels)}

    @app.get("/v1/vessels/{name}", response_model=dict[str, Any], tags=["vessels"])
    async def get_vessel(request: Request, name: str) -> Response:
        """As a JSON vessel file."""
        zone = zone_in(request, backend)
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
