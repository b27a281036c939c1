"""How a request is read: strict JSON, names with slashes, its key and its zone."""

from collections.abc import Callable, Coroutine
from functools import partial, wraps
from typing import Annotated, Any, TypeAlias
from urllib.parse import unquote

from fastapi import Header, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from enliven._protocol.limits import Refused, parsed
from enliven._session.backend import Backend
from enliven._util.json_data import for_client
from enliven._util.text import quote

Handler: TypeAlias = Callable[[Request], Coroutine[Any, Any, Response]]

LONGEST_KEY = 200
_SLASH = "\udc2f"
"""Stands for `%2F` while a path is matched. No decoded URL holds a surrogate."""


Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=LONGEST_KEY,
        description="A repeat with this key gets the first answer, and does nothing.",
    ),
]


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def named_zone(request: HTTPConnection, backend: Backend) -> int | None:
    """The one that `?zone=` names. A single scene ignores that."""
    if (count := backend.zone_count) is None or (text := request.query_params.get("zone")) is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 9 and int(text) < count):
        raise Refused(404, "not_found", f"Zones run from 0 to {count - 1}, not {quote(text)}.")
    return int(text)


def zone_in(request: HTTPConnection, backend: Backend) -> int:
    """For what covers one zone, which is the first unless another is named."""
    return named_zone(request, backend) or 0


def path_of(scope: Scope) -> str:
    return str(scope["path"]).replace(_SLASH, "%2F")


def with_slashes(name: str) -> str:
    return name.replace(_SLASH, "/")


def _restore_slashes(request: Request) -> None:
    if _SLASH in request.scope["path"]:
        found = request.path_params.items()
        request.scope["path_params"] = {
            key: with_slashes(it) if isinstance(it, str) else it for key, it in found
        }


class Paths:
    """Middleware that keeps `%2F` from dividing a path, and has `GET` routes answer `HEAD`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            if b"%" in (raw := scope.get("raw_path") or b"") and raw.startswith(b"/v1/"):
                parts = (unquote(it).replace("/", _SLASH) for it in raw.decode().split("/"))
                scope["path"] = "/".join(parts)
            if scope["method"] == "HEAD" and not scope["path"].startswith("/mcp"):
                # The server still sees HEAD in its own scope, and leaves the body out.
                scope = {**scope, "method": "GET"}
        await self._app(scope, receive, send)


class _ParsedRequest(Request):
    """Gives FastAPI the JSON that has been parsed already."""

    def __init__(self, request: Request, body: bytes, data: Any) -> None:
        super().__init__(request.scope, request.receive)
        self._whole, self._data = body, data

    async def body(self) -> bytes:
        return self._whole

    async def json(self) -> Any:
        return self._data


class JsonRoute(APIRoute):
    """Reads a body as strict JSON, and encodes the handler's data without validating it."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        status = options.get("status_code") or 200

        @wraps(endpoint)
        async def respond(*arguments: Any, **named: Any) -> Response:
            if (data := await endpoint(*arguments, **named)) is None:
                return Response(status_code=status)
            if isinstance(data, Response):
                return data
            return Response(for_client(data), status, media_type="application/json")

        # Only OpenAPI needs the replies' schemas, which would take half of a server's start-up.
        bare: dict[str, Any] = {**options, "response_model": None, "responses": None}
        super().__init__(path, respond, **bare)
        self.documented = partial(APIRoute, path, respond, **options)
        """Makes the same route with its replies' schemas."""

    def get_route_handler(self) -> Handler:
        handle, takes_json = super().get_route_handler(), self.body_field is not None

        async def handler(request: Request) -> Response:
            _restore_slashes(request)
            if takes_json and (body := await request.body()):
                if media_type(request) != "application/json":
                    message = "Send JSON, with Content-Type: application/json."
                    raise Refused(415, "media_type", message)
                request = _ParsedRequest(request, body, parsed(body))
            return await handle(request)

        return handler
