"""Routes for beings, with their skills and minds, and for things."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, TypeVar, cast

import numpy as np
from fastapi import FastAPI, Path, Query, Request
from pydantic import Field
from pydantic_core import from_json
from starlette.types import Message, Receive, Scope, Send

from enliven._protocol import commands, replies
from enliven._protocol.commands import Arrival, Body, Changes, Notice, Position, SkillCall
from enliven._protocol.limits import Refused
from enliven._server.http.parsing import (
    LONGEST_KEY,
    JsonRoute,
    Key,
    with_slashes,
    zone_in,
)
from enliven._session import machines, minds, operations, views
from enliven._session.backend import Backend
from enliven._util.text import quote

_Item = TypeVar("_Item")

Id = Annotated[int, Path(ge=0, le=2**63 - 1)]
After = Annotated[str, Query(description="The `next` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=500)]


class Proposal(Body):
    state: str
    duration: float | None = None
    """Seconds. 0 is none."""
    force: bool = False
    """Enters the state at once, whatever the vessel's rules say."""


class Destination(Body):
    position: Position


class Mind(Body):
    kind: str = Field(min_length=1, max_length=1000, examples=["utility"])
    """`utility`, `predator`, `random`, `none`, `llm` for the server's `--mind`, or the name of one
    of the scene file's or the game's minds."""
    weights: dict[str, float] | None = None
    """For `utility`, `predator` and the scene file's: multiplies the scores of skills."""
    machine: commands.Machines | None = None
    """A MemoirFSM that governs the mind: a built-in's name or a config, or a list with quests."""


def _page(
    zones: Sequence[tuple[dict[str, _Item], int]], limit: int
) -> tuple[list[_Item], replies.Page]:
    """Pages go by name, so that what comes and goes between two requests shifts nothing.

    Each zone has given one more than `limit`, if it has that many.
    """
    found = sorted((it for some, _ in zones for it in some.items()), key=lambda it: it[0])
    last = found[limit - 1][0] if len(found) > limit else None
    return [it for _, it in found[:limit]], {"total": sum(it for _, it in zones), "next": last}


def _redact(request: Request, being: replies.Member) -> None:
    """A machine's hints and lines are prompts, which need the full token."""
    if request.state.read_only and (mind := (named := cast(replies.Being, being)).get("mind")):
        named["mind"] = {"kind": mind["kind"]}


def _valid_call(scope: Scope, message: Message) -> tuple[commands.Call, str | None] | None:
    """The call and its key, if the request is whole and has no fault."""
    headers = dict(reversed(scope["headers"]))
    kind, key = headers.get(b"content-type", b""), headers.get(b"idempotency-key")
    is_json = kind.partition(b";")[0] == b"application/json" and not message.get("more_body")
    if is_json and (key is None or 0 < len(key) <= LONGEST_KEY):
        with suppress(ValueError):
            data = from_json(message.get("body", b""), allow_inf_nan=False)
            if isinstance(data, dict) and "being" not in data:
                data["being"] = with_slashes(scope["path_params"]["name"])
                call = commands.Call.model_validate(data)
                return call, None if key is None else key.decode("latin-1")
    return None


class _CallRoute(JsonRoute):
    """The busiest route. FastAPI is slow to read a request, so it gets only the faulty ones."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":
            return await super().handle(scope, receive, send)
        unread = [await receive()]
        if (found := _valid_call(scope, unread[0])) is not None:
            response = await self.endpoint(found[0].being, *found)
            await response(scope, receive, send)
            return

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        await super().handle(scope, receive_again, send)


def install(app: FastAPI, backend: Backend) -> None:
    # Routes are tried in order, so the busiest is first.
    _install_calls(app, backend)
    _install_beings(app, backend)
    _install_minds(app, backend)
    _install_things(app, backend)


def _install_calls(app: FastAPI, backend: Backend) -> None:
    async def call_skill(name: str, call: SkillCall, key: Key = None) -> replies.ToolResult:
        """A refusal is a tool result too, with status 200."""
        if not isinstance(call, commands.Call):  # `_CallRoute` gives the command itself.
            call = commands.Call.of(being=name, **vars(call))
        answer: replies.ToolResult = await backend.do(call, key)
        return answer

    path = "/v1/beings/{name}/calls"
    app.router.add_api_route(
        path, call_skill, methods=["POST"], tags=["skills"], route_class_override=_CallRoute
    )


def _install_beings(app: FastAPI, backend: Backend) -> None:
    async def propose(
        being: str | int, it: Proposal, key: str | None, zone: int = 0
    ) -> replies.Verdict:
        arguments = {"being": being, "state": it.state, "duration": it.duration or None}
        if not it.force:
            answer: replies.Verdict = await backend.do(commands.Propose.of(**arguments), key, zone)
            return answer
        await backend.do(commands.Force.of(**arguments), key, zone)
        return replies.Verdict(
            outcome="forced", reason=None, target=it.state, message="Forced.", via=[], wait=None
        )

    @app.post("/v1/beings", status_code=201, tags=["beings"])
    async def spawn_being(being: commands.Spawn, key: Key = None) -> replies.Being:
        """It has no mind until one is set."""
        answer: replies.Being = await backend.do(being, key)
        return answer

    @app.get("/v1/beings", tags=["beings"])
    async def list_beings(
        request: Request, after: After = "", limit: Limit = 100
    ) -> replies.Beings:
        """Those with names."""
        found, page = _page(await backend.query_all(operations.beings, after, limit + 1), limit)
        for it in found:
            _redact(request, it)
        return {"beings": found, **page}

    @app.get("/v1/beings/{name}", tags=["beings"])
    async def get_being(request: Request, name: str) -> replies.Being:
        _redact(request, found := await backend.query(name, operations.being, name))
        return found

    @app.patch("/v1/beings/{name}", tags=["beings"])
    async def update_being(name: str, change: Changes, key: Key = None) -> replies.Being:
        command = commands.Update.of(being=name, **dict(change))
        answer: replies.Being = await backend.do(command, key)
        return answer

    @app.delete("/v1/beings/{name}", status_code=204, tags=["beings"])
    async def despawn_being(name: str, key: Key = None) -> None:
        await backend.do(commands.Despawn.of(being=name), key)

    @app.post("/v1/beings/{name}/proposals", tags=["beings"])
    async def propose_to_being(name: str, proposal: Proposal, key: Key = None) -> replies.Verdict:
        """A refusal is a verdict too, with status 200."""
        return await propose(name, proposal, key)

    @app.post("/v1/beings/{name}/reports", status_code=204, tags=["beings"])
    async def report_journey(name: str, report: Arrival, key: Key = None) -> None:
        """With `--space game`: how its journey has ended."""
        await backend.do(commands.Report.of(being=name, **dict(report)), key)

    @app.post("/v1/crowds", status_code=201, tags=["crowds"])
    async def spawn_crowd(
        request: Request, crowd: commands.SpawnMany, key: Key = None
    ) -> replies.Ids:
        """Bodies with no name, position, skills or mind."""
        ids = await backend.do(crowd, key, zone_in(request, backend))
        return {"ids": np.frombuffer(ids, "<i8").tolist()}

    @app.get("/v1/crowds/{id}", tags=["crowds"])
    async def get_member(request: Request, id: Id) -> replies.Member | replies.Being:
        _redact(
            request, found := await backend.query(zone_in(request, backend), operations.member, id)
        )
        return found

    @app.patch("/v1/crowds/{id}", tags=["crowds"])
    async def update_member(
        request: Request, id: Id, change: Changes, key: Key = None
    ) -> replies.Member | replies.Being:
        command = commands.Update.of(being=id, **dict(change))
        answer: replies.Member | replies.Being = await backend.do(
            command, key, zone_in(request, backend)
        )
        return answer

    @app.delete("/v1/crowds/{id}", status_code=204, tags=["crowds"])
    async def despawn_member(request: Request, id: Id, key: Key = None) -> None:
        await backend.do(commands.Despawn.of(being=id), key, zone_in(request, backend))

    @app.post("/v1/crowds/{id}/proposals", tags=["crowds"])
    async def propose_to_member(
        request: Request, id: Id, proposal: Proposal, key: Key = None
    ) -> replies.Verdict:
        return await propose(id, proposal, key, zone_in(request, backend))


def _install_minds(app: FastAPI, backend: Backend) -> None:
    @app.get("/v1/beings/{name}/skills", tags=["skills"])
    async def list_skills(name: str) -> replies.Skills:
        """As tools for a model."""
        return {"skills": await backend.query(name, operations.skills, name)}

    @app.get("/v1/beings/{name}/observation", tags=["minds"])
    async def observe(name: str, player: str | None = None) -> replies.Observation:
        """What its mind would be shown. With a `player`, it has no other player's words."""
        return await backend.query(name, operations.observation_view, name, player)

    @app.post("/v1/beings/{name}/notices", tags=["minds"])
    async def notify(name: str, notice: Notice, key: Key = None) -> replies.Noticed:
        """Tells it of a happening. If it notices, it remembers."""
        command = commands.Notify.of(being=name, **dict(notice))
        answer: replies.Noticed = await backend.do(command, key)
        return answer

    @app.put("/v1/beings/{name}/mind", status_code=204, tags=["minds"])
    async def set_mind(name: str, mind: Mind, key: Key = None) -> None:
        if isinstance(mind.machine, dict | list):
            await operations.checked(minds.machine_set, mind.machine)
        is_none = mind.kind == "none" and mind.machine is None
        spec = None if is_none else {field: it for field, it in mind if it is not None}
        await backend.do(commands.SetMind.of(being=name, spec=spec), key)

    @app.delete("/v1/beings/{name}/mind", status_code=204, tags=["minds"])
    async def remove_mind(name: str, key: Key = None) -> None:
        await backend.do(commands.SetMind.of(being=name, spec=None), key)

    @app.get("/v1/beings/{name}/machines", tags=["minds"])
    async def get_machines(name: str, player: commands.Player) -> replies.Standing:
        """Where its machines and quests stand with a player."""
        return await backend.query(name, machines.standing, name, player)

    @app.post("/v1/beings/{name}/conditions", tags=["minds"])
    async def fire_condition(name: str, it: commands.Condition, key: Key = None) -> replies.Fired:
        """Takes that transition at once on the game's word, in each machine that has it."""
        return await backend.change(name, machines.fire, key, name, it.player, it.condition)


def _install_things(app: FastAPI, backend: Backend) -> None:
    def shown(request: Request, thing: replies.Thing) -> replies.Thing:
        return views.without_meta(thing) if request.state.read_only else thing

    async def find(name: str) -> replies.Thing:
        for it in filter(None, await backend.query_all(operations.thing, name)):
            return it
        raise Refused(404, "not_found", f"The scene has no thing {quote(name)}.")

    @app.get("/v1/things", tags=["things"])
    async def list_things(
        request: Request, after: After = "", limit: Limit = 100
    ) -> replies.Things:
        found, page = _page(await backend.query_all(operations.things, after, limit + 1), limit)
        return {"things": [shown(request, it) for it in found], **page}

    @app.get("/v1/things/{name}", tags=["things"])
    async def get_thing(request: Request, name: str) -> replies.Thing:
        return shown(request, await find(name))

    @app.patch("/v1/things/{name}", tags=["things"])
    async def update_thing(
        name: str, change: commands.ThingChanges, key: Key = None
    ) -> replies.Thing:
        command = commands.UpdateThing.of(name=name, changes=change.model_dump(exclude_unset=True))
        answer: replies.Thing = await backend.do(command, key)
        return answer

    @app.put("/v1/things/{name}/position", status_code=204, tags=["things"])
    async def move_thing(name: str, to: Destination, key: Key = None) -> None:
        """Puts it down there, even if it was carried."""
        if backend.zone_count:
            raise Refused(409, "zones", "With zones, remove the thing and place a new one.")
        await find(name)
        await backend.do(commands.Positions.of(moves=[(name, to.position)]), key)

    @app.post("/v1/things", status_code=201, tags=["things"])
    async def place_thing(thing: commands.Place, key: Key = None) -> replies.Thing:
        answer: replies.Thing = await backend.do(thing, key)
        return answer

    @app.delete("/v1/things/{name}", status_code=204, tags=["things"])
    async def remove_thing(name: str, key: Key = None) -> None:
        await backend.do(commands.RemoveThing.of(thing=name), key)
