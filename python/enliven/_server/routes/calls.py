"""Skill calls."""

from typing import Any

from fastapi import FastAPI, Response
from pydantic import Field

from enliven._server.engine.host import Host
from enliven._server.replies import reply
from enliven._server.routes import shapes
from enliven._server.routes.parsing import Body, Key


class Call(Body):
    name: str = Field(examples=["wait"])
    """The skill."""
    arguments: Any = None
    """An object, or JSON text as a model gave it."""
    call_id: str | None = Field(None, max_length=200)
    """It comes back in the event for the skill's end."""


def install(app: FastAPI, host: Host) -> None:
    @app.post("/v1/beings/{name}/calls", response_model=shapes.ToolResult, tags=["skills"])
    async def call_skill(name: str, call: Call, key: Key = None) -> Response:
        """A refusal is a tool result too, with status 200."""
        given = {"skill": call.name, "arguments": call.arguments, "call_id": call.call_id}
        return reply(await host.do("call", {"being": name, **given}, key=key))
