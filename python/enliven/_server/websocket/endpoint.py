"""The socket's route: it accepts a client, and connects it to the scene or to a zone."""

from contextlib import suppress
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect

from enliven._protocol.frames import MAX_MESSAGE, SUBPROTOCOL
from enliven._protocol.limits import Refused
from enliven._server.http.parsing import zone_in
from enliven._server.refusals import refusal
from enliven._server.websocket.connection import Client, Connection, forward_to_zone
from enliven._server.websocket.encoding import Data
from enliven._server.websocket.hub import Hub
from enliven._session.backend import Backend
from enliven._session.host import Host

_SIZE: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(ge=MAX_MESSAGE, lt=2**53)])


class _WebSocketTransport:
    def __init__(self, websocket: WebSocket) -> None:
        self._websocket = websocket

    async def receive(self) -> Data | None:
        message = await self._websocket.receive()
        data: Data | None = message.get("bytes")
        return message.get("text") if data is None else data

    async def send(self, data: Data) -> None:
        kind = "text" if type(data) is str else "bytes"
        try:
            await self._websocket.send({"type": "websocket.send", kind: data})
        # The ASGI server raises `RuntimeError` if it has closed the socket itself, as on shutdown.
        except (WebSocketDisconnect, OSError, RuntimeError):
            raise ConnectionError from None

    async def close(self, code: int, reason: str) -> None:
        with suppress(WebSocketDisconnect, OSError, RuntimeError):
            await self._websocket.close(code, reason)


def _max_message(websocket: WebSocket) -> int:
    try:
        return _SIZE.validate_python(websocket.query_params.get("max_message", MAX_MESSAGE))
    except ValidationError:
        why = f"max_message must be a whole number of bytes, {MAX_MESSAGE} or more."
        raise Refused(422, "invalid", why) from None


async def endpoint(backend: Backend, websocket: WebSocket) -> None:
    try:
        zone, max_message = zone_in(websocket, backend), _max_message(websocket)
    except Refused as refused:
        return await websocket.send_denial_response(refusal(refused))
    is_offered = SUBPROTOCOL in websocket.scope.get("subprotocols", ())
    await websocket.accept(SUBPROTOCOL if is_offered else None)
    # What the guard has found out about the client.
    state, transport = websocket.scope.get("state", {}), _WebSocketTransport(websocket)
    read_only = state.get("read_only", False)
    if isinstance(backend, Host):
        client = Client(max_message, read_only, is_redacted=read_only, spend=state.get("spend"))
        await Connection(Hub.of(backend), transport, client).serve()
    else:
        # It is only for watching, since a request would miss a being that has left the zone.
        client = Client(max_message, read_only=True, is_redacted=read_only)
        await forward_to_zone(backend, zone, transport, client)
