"""The routes of MCP, whose SDK is loaded at the first request: it would be a third of start-up."""

import asyncio
from importlib.util import find_spec

from fastapi import FastAPI
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from enliven._protocol.limits import Refused
from enliven._session.backend import Backend


def _load(backend: Backend) -> ASGIApp:
    if find_spec("mcp") is None:
        fix = "install enliven[server], and give enliven freeze --with mcp"
        raise Refused(404, "not_found", f"This server has no MCP: {fix}.")
    from enliven._server.mcp import Endpoint

    return Endpoint(backend)


class _LazyEndpoint:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._loading = backend, asyncio.Lock()
        self._endpoint: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._loading:
            if self._endpoint is None:
                self._endpoint = await asyncio.to_thread(_load, self._backend)
        await self._endpoint(scope, receive, send)


def install(app: FastAPI, backend: Backend) -> None:
    endpoint = _LazyEndpoint(backend)
    for path in ("/mcp", "/mcp/{name:path}"):
        app.router.routes.append(Route(path, endpoint, methods=["POST"]))
