"""The WebSocket. docs/protocol.md says what it speaks.

A tick never waits for a client: the `Hub` only puts messages into bounded outboxes, and each
connection's own task sends them, taking turns with the clock.
"""

from starlette.websockets import WebSocket

from enliven._server.engine.host import Host
from enliven._server.socket.connection import Connection
from enliven._server.socket.hub import Hub


async def endpoint(host: Host, websocket: WebSocket) -> None:
    await Connection(Hub.of(host), websocket).serve()


def metrics(host: Host) -> dict[str, float]:
    """Those whose names end in `_total` only grow."""
    return Hub.of(host).metrics()
