"""The ASGI application: every route over a `Backend`, behind the guard."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from enliven._core import __version__
from enliven._errors import ClusterError
from enliven._memory.stores.store import MemoirError
from enliven._protocol import replies
from enliven._protocol.limits import Refused
from enliven._server import mcp_route, metrics
from enliven._server.http import beings, dialogue, game, memories, town
from enliven._server.http.parsing import JsonRoute, Paths, named_zone, path_of, with_slashes
from enliven._server.refusals import refusal
from enliven._server.security.middleware import Guard
from enliven._server.security.policy import AccessPolicy
from enliven._server.viewer import routes as viewer
from enliven._server.websocket.endpoint import endpoint
from enliven._session import host
from enliven._session.backend import Backend, DiskError
from enliven._session.storage import full
from enliven._util.text import printable, quote

_MOST_FAULTS = 20
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "Refused, and nothing was changed."},
    "5XX": {"description": "Shutting down, or the disk is full."},
}


def _invalid(errors: Iterable[Mapping[str, Any]]) -> Refused:
    """It says where and what, and doesn't repeat the value."""
    faults = [
        printable(f"{'.'.join(str(part)[:80] for part in it['loc'])}: {it['msg']}")
        for it in list(errors)[:_MOST_FAULTS]
    ]
    return Refused(422, "invalid", "; ".join(faults), faults=faults)


def _install_errors(app: FastAPI, backend: Backend) -> None:
    """Every error has one shape, whoever raised it."""

    @app.exception_handler(Refused)
    @app.exception_handler(ClusterError)
    @app.exception_handler(MemoirError)
    async def refused(_: Request, error: Exception) -> Response:
        found = host.refusal(error)
        assert found is not None
        return refusal(found)

    @app.exception_handler(DiskError)
    async def unwritten(_: Request, error: DiskError) -> Response:
        backend.fail(error)
        return refusal(full(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return refusal(_invalid(error.errors()))

    @app.exception_handler(Exception)
    async def failed(*_: object) -> Response:
        """The error goes on to the guard, which logs it."""
        return refusal(Refused(500, "internal", "The server failed."))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        path = quote(path_of(request.scope))
        if error.status_code == 404:
            return refusal(Refused(404, "not_found", f"There is nothing at {path}."))
        if error.status_code != 405:
            return refusal(Refused(error.status_code, "invalid", str(error.detail)))
        scopes = ({**request.scope, "method": it} for it in _METHODS)
        allowed = ", ".join(
            it["method"]
            for it in scopes
            if any(route.matches(it)[0] is Match.FULL for route in app.routes)
        )
        response = refusal(Refused(405, "method", f"{path} takes {allowed}."))
        response.headers["allow"] = allowed
        return response


def _openapi(app: FastAPI) -> dict[str, Any]:
    routes = [it.documented() if isinstance(it, JsonRoute) else it for it in app.routes]
    document = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=routes)
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    # A server may have no token.
    document["security"] = [{"token": []}, {}]
    error = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for operation in (it for path in document["paths"].values() for it in path.values()):
        for status in ("4XX", "5XX"):
            operation["responses"][status]["content"] = error
    return document


def _install_service(app: FastAPI, backend: Backend, answers: Mapping[int, int]) -> None:
    """Routes about the server, and not the game. `answers` counts the responses by status."""
    describing, describe = asyncio.Lock(), cache(partial(_openapi, app))

    # Every route refers to this schema. Building it for each would take most of `_openapi`'s time.
    errors: dict[int | str, dict[str, Any]] = {"5XX": _ERRORS["5XX"] | {"model": replies.Error}}

    @app.get("/healthz", tags=["server"], responses=errors, openapi_extra={"security": []})
    async def health() -> replies.Health:
        """503 while the server refuses changes."""
        try:
            backend.check_writable()
        except Refused as refused:
            if not backend.is_attached:  # Such a server never takes changes.
                raise Refused(503, refused.code, "The server is refusing changes.") from None
        return {"status": "ok"}

    @app.get("/metrics", name="metrics", response_class=PlainTextResponse, tags=["server"])
    async def get_metrics(request: Request) -> Response:
        """For Prometheus."""
        text = await metrics.exposition(backend, named_zone(request, backend), answers)
        return Response(text, media_type=metrics.MEDIA_TYPE)

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi(request: Request) -> dict[str, Any]:
        async with describing:
            document = await asyncio.to_thread(describe)
        prefix = request.scope["state"].get("prefix")  # Where the app is mounted.
        return document | {"servers": [{"url": prefix}]} if prefix else document


class _ZoneHeader:
    """Middleware that says in `Enliven-Zone` where the being that a request is about is."""

    def __init__(self, app: ASGIApp, backend: Backend) -> None:
        self._app, self._backend = app, backend

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_zone(message: Message) -> None:
            path = getattr(scope.get("route"), "path", "")
            is_about_one = path.startswith(("/v1/beings/", "/v1/npcs/"))
            if is_about_one and message["type"] == "http.response.start":
                name = scope["path_params"].get("name") or scope["path_params"]["npc"]
                zone = b"%d" % self._backend.zone_of(with_slashes(name))
                message["headers"] = [*message["headers"], (b"enliven-zone", zone)]
            await send(message)

        await self._app(scope, receive, send_with_zone)


def _empty_app() -> FastAPI:
    app = FastAPI(
        title="enliven",
        version=__version__,
        summary="Deterministic bodies for LLM-driven characters",
        # FastAPI's own pages load from a CDN, and its telemetry would export what players say.
        openapi_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses=_ERRORS,
    )
    app.router.route_class = JsonRoute
    return app


def make_app(
    backend: Backend,
    policy: AccessPolicy | None = None,
    faults: Mapping[str, list[str]] | None = None,
    extend: Callable[[FastAPI], None] | None = None,
) -> Guard:
    """`faults` is the watcher's, by file. `extend` adds routes ahead of the server's own."""
    app = _empty_app()
    inner = _ZoneHeader(app, backend) if backend.zone_count else app
    guard = Guard(Paths(inner), policy or AccessPolicy(), backend.limits)
    _install_errors(app, backend)
    if extend is not None:
        extend(app)
    beings.install(app, backend)
    app.router.add_websocket_route("/v1/socket", partial(endpoint, backend))
    game.install(app, backend, {} if faults is None else faults)
    town.install(app, backend)
    memories.install(app, backend)
    dialogue.install(app, backend)
    viewer.install(app, backend)
    mcp_route.install(app, backend)
    _install_service(app, backend, guard.answers)
    return guard
