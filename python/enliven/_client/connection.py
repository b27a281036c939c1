"""The client's WebSocket, whose messages keep its copy of the game's state up to date."""

import json
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus
from websockets.sync.client import ClientConnection, connect
from websockets.typing import Subprotocol

from enliven._client.mirror import GameMirror
from enliven._client.results import PendingRequest, Reply, ServerError, error_in
from enliven._protocol import frames
from enliven._util import backoff

_MAX_MESSAGE = 1 << 30


@dataclass(frozen=True)
class ServerAddress:
    """Where a server is, and how long to wait for it."""

    url: str
    token: str | None = field(repr=False)
    timeout: float
    patience: float

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise ValueError(f"a server's URL begins with http:// or https://, unlike {self.url!r}")

    @property
    def socket_url(self) -> str:
        return f"ws{self.url.removeprefix('http')}/v1/socket?max_message={_MAX_MESSAGE}"

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    @property
    def is_local(self) -> bool:
        """A proxy in the environment would look for such a server on its own machine."""
        return urlsplit(self.url).hostname in ("localhost", "127.0.0.1", "::1")


_T = TypeVar("_T")
_MOST_IN_FLIGHT, _MOST_BYTES_IN_FLIGHT = 16, 4 << 20
"""Within what the server reads ahead, so that neither side waits for the other to read."""
_MOST_UNREAD = 256
_FATAL_CLOSE_CODES = (1002, 1007, 1009)
_RESUMING = 0
"""The id of a subscription that nobody waits for."""


class ServerConnection:
    """A WebSocket that reconnects, resumes its subscription and resends unanswered requests."""

    def __init__(self, address: ServerAddress) -> None:
        self._address = address
        self.mirror = GameMirror()
        self._ids = count()
        self._waiting: dict[int, PendingRequest] = {}
        self._subscription: dict[str, Any] | None = None
        self._refused: list[PendingRequest] = []
        self._stack = ExitStack()
        self._socket: ClientConnection | None = None
        self._is_closed, self._last_received = False, 0.0
        self._connect(0)

    def _open(self) -> ClientConnection:
        try:
            socket = connect(
                self._address.socket_url,
                subprotocols=[Subprotocol(frames.SUBPROTOCOL)],
                additional_headers=self._address.headers,
                compression=None,
                proxy=None if self._address.is_local else True,
                open_timeout=self._address.timeout,
                close_timeout=0.2,
                ping_interval=None,
                max_size=None,
                max_queue=_MOST_UNREAD,
            )
        except InvalidStatus as error:
            status = error.response.status_code
            if status == 429 or status >= 500:
                raise
            raise error_in(status, bytes(error.response.body)) from None
        self._stack.enter_context(socket)
        for _ in ("hello", "clock"):
            self._handle(socket.recv(self._address.timeout))
        if (subscription := self._subscription) is not None:
            resumed = {"id": _RESUMING, "game": self.mirror.game, "cursor": self.mirror.cursor}
            socket.send(json.dumps(subscription | resumed))
        for request in self._waiting.values():
            socket.send(request.data)
        return socket

    def _connect(self, patience: float) -> ClientConnection:
        ends, pause = time.monotonic() + patience, 0.02
        while self._socket is None:
            if self._is_closed:
                raise ConnectionError("the client is closed")
            try:
                self._socket = self._open()
            except (OSError, InvalidHandshake, ConnectionClosed) as error:
                self._stack.close()
                if time.monotonic() + pause > ends:
                    raise ConnectionError(
                        f"{self._address.url} can't be reached: {error}"
                    ) from error
                time.sleep(backoff.jittered(pause))
                pause = backoff.delay(1, pause, 1)
        return self._socket

    def drop(self) -> None:
        """The next use connects again."""
        self._socket = None
        self._stack.close()

    def _on_closed(self, error: ConnectionClosed) -> None:
        self.drop()
        if error.rcvd is not None and error.rcvd.code in _FATAL_CLOSE_CODES:
            # The others might have been carried out, and nobody could say which.
            for id in list(self._waiting):
                self._complete(id, ConnectionError(f"the server closed the socket: {error.rcvd}"))

    def close(self) -> None:
        """Waits for the answers that are due, unless the server has gone."""
        with suppress(OSError):
            while self._waiting and self._socket is not None:
                self._receive_or_fail()
        self._is_closed = True
        self.drop()

    def request(self, build: Callable[[int], str | bytes], read: Callable[[Any], _T]) -> Reply[_T]:
        """`build` is given the request's id, and `read` its answer."""
        data, waiting = build(id := 1 + next(self._ids) % (2**32 - 1)), self._waiting
        if len(data) > (most := self.mirror.limits["frame"]):
            # The server would hang up, perhaps before it could say why, and it would be repeated.
            raise ValueError(f"the request has {len(data):,} bytes, and the server takes {most:,}")
        while waiting and (
            len(waiting) >= _MOST_IN_FLIGHT
            or len(data) + sum(len(it.data) for it in waiting.values()) > _MOST_BYTES_IN_FLIGHT
        ):
            self._receive_or_fail()
        socket = self._connect(self._address.patience)
        waiting[id] = request = PendingRequest(data)
        try:
            socket.send(data)
        except ConnectionClosed as error:
            self._on_closed(error)
        return Reply(request, self._receive_or_fail, read)

    def subscribe(self, fields: dict[str, Any]) -> dict[str, Any]:
        wanted, earlier = {"type": "subscribe", "format": "packed", **fields}, self._subscription
        # The cursor is about to mean another subscription's, so the earlier one can't be resumed.
        socket, self._subscription = self._connect(self._address.patience), None
        others = set(self._waiting)
        try:
            result = self.request(lambda id: json.dumps(wanted | {"id": id}), dict).result()
        except BaseException as error:
            self._subscription = earlier
            if not isinstance(error, ServerError):
                # It may have been replaced all the same.
                self._waiting = {id: it for id, it in self._waiting.items() if id in others}
                self.mirror.cursor = None
            if self._socket is not socket or not isinstance(error, ServerError):
                self.drop()
            raise
        self._subscription = wanted
        return result

    def _receive_or_fail(self) -> None:
        if not self.receive(self._address.timeout) and self._socket is not None:
            self.drop()
            raise TimeoutError(f"the server has said nothing for {self._address.timeout:g} s")

    def receive(self, timeout: float) -> bool:
        """Deals with one message, if any comes in time."""
        socket = self._connect(self._address.patience)
        try:
            data = socket.recv(timeout)
        except TimeoutError:
            # The server sends every subscriber its tick, so silence means a dead connection.
            if (
                self._subscription
                and time.monotonic() - self._last_received > self._address.timeout
            ):
                self.drop()
            return False
        except ConnectionClosed as error:
            self._on_closed(error)
            return False
        self._handle(data)
        return True

    def _handle(self, data: str | bytes) -> None:
        self._last_received = time.monotonic()
        if isinstance(data, bytes):
            if (header := frames.Header.of(data)).type == frames.Type.VERDICTS:
                self._complete(header.id, data)
            else:
                self.mirror.handle_frame(header, data)
        elif (it := json.loads(data))["type"] == "done":
            self._complete(it["id"], it["result"])
        elif it["type"] == "verdicts":
            self._complete(it["id"], it["verdicts"])
        elif it["type"] != "error":
            self.mirror.handle_text(it)
        elif it["error"] == "draining":
            self.drop()
        elif it["id"] in self._waiting:
            self._complete(it["id"], ServerError(it["status"], it))
        else:
            self._subscription = None
            raise ServerError(it["status"], it)

    def _complete(self, id: int, answer: Any) -> None:
        if (request := self._waiting.pop(id, None)) is not None:
            request.answer, request.is_done = answer, True
            if isinstance(answer, Exception) and not request.is_awaited:
                self._refused.append(request)

    def raise_unseen(self) -> None:
        """Raises a refusal whose `Reply` nobody read, so that a game's mistake isn't lost."""
        while self._refused:
            if not (request := self._refused.pop(0)).is_awaited:
                raise request.answer
