"""The HTTP client that every SDK is given. It is slow to import, so that waits for first use."""

import contextvars
from collections.abc import AsyncIterator
from contextlib import suppress
from ssl import SSLContext
from typing import cast

import anyio
import httpx2

from enliven._providers.remote.account import Account
from enliven._providers.remote.errors import RequestError, refusal, refusal_in, unreadable

_PROTOCOL_HEADERS = ("Host", "Content-Length", "Content-Type", "Accept", "anthropic-version")
_HEADERS = {"Accept-Encoding": "identity"}
# Each token of a stream comes in an event of a few hundred bytes.
_STREAM_OVERHEAD = 4


class _Bounded(httpx2.AsyncByteStream):
    """A response's body, which fails once it passes a number of bytes."""

    def __init__(self, stream: httpx2.AsyncByteStream, most: int) -> None:
        self._stream, self._left = stream, most
        self._chunks = aiter(stream)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        chunk = await anext(self._chunks)
        self._left -= len(chunk)
        if self._left < 0:
            raise unreadable("it is too long")
        return chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def client(
    account: Account, connections: int, most_bytes: int
) -> tuple[httpx2.AsyncClient, SSLContext]:
    """A client that raises `RequestError` for a refusal, so that no SDK retries or redirects."""

    async def strip_headers(request: httpx2.Request) -> None:
        """Each SDK adds headers from the environment, such as an organisation's id."""
        kept = {it: request.headers[it] for it in _PROTOCOL_HEADERS if it in request.headers}
        own = account.key_headers()
        if request.url.userinfo:
            own["Authorization"] = request.headers["Authorization"]
        request.headers = httpx2.Headers({**kept, **_HEADERS, "User-Agent": "enliven", **own})

    def bound(response: httpx2.Response, most: int) -> None:
        # A compressed reply could swell to any size.
        if response.headers.get("content-encoding", "identity") != "identity":
            raise unreadable("it is compressed")
        response.stream = _Bounded(cast("httpx2.AsyncByteStream", response.stream), most)

    async def read(response: httpx2.Response) -> bytes:
        bound(response, most_bytes)
        return await response.aread()

    async def check(response: httpx2.Response) -> None:
        if response.is_success:
            if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
                bound(response, _STREAM_OVERHEAD * most_bytes)
            elif fault := refusal_in(await read(response), response.headers):
                raise fault
            return
        body = b""
        with suppress(RequestError, httpx2.TransportError):
            body = await read(response)
        raise refusal(response.status_code, response.headers, body)

    # Loads the networking code, which the first request would otherwise do on the loop.
    # A context that came from a web app tells anyio that a loop is running here already.
    contextvars.Context().run(anyio.run, anyio.sleep, 0)
    tls = httpx2.create_ssl_context()
    http = httpx2.AsyncClient(
        limits=httpx2.Limits(max_connections=connections),
        headers=_HEADERS,
        params=account.query,
        event_hooks={"request": [] if account.trusted else [strip_headers], "response": [check]},
        # All that it would read from the environment is the proxies.
        trust_env=not account.is_loopback,
        follow_redirects=False,
        timeout=None,
        verify=tls,
    )
    return http, tls
