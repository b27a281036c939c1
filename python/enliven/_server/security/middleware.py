"""`Guard`: the middleware that checks every request and socket before a route sees it."""

import base64
import logging
import re
from collections import Counter, OrderedDict
from collections.abc import Callable
from functools import partial
from time import monotonic

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from enliven._protocol.limits import Limits, Refused
from enliven._server.refusals import refusal
from enliven._server.security.policy import READ_METHODS, AccessPolicy

MOST_ADDRESSES = 10_000

_CONTENT_POLICY = b"default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
_SECURITY_HEADERS = [
    (b"content-security-policy", _CONTENT_POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
]
_CORS_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
_CORS_REQUEST_HEADERS = [
    *("Authorization", "Idempotency-Key", "Last-Event-ID"),
    *("Mcp-Method", "Mcp-Name", "Mcp-Protocol-Version", "Mcp-Session-Id"),
]
_CORS_EXPOSED_HEADERS = ["Enliven-Zone", "Retry-After", "WWW-Authenticate"]
_FORMS = (b"application/x-www-form-urlencoded", b"multipart/form-data", b"text/plain")
_BEARER = "bearer."
_WATCHABLE = re.compile(
    rb"/metrics|/openapi\.json|/v1/(status|digest|stats|socket|things(/[^/]+)?|crowds/[^/]+"
    rb"|map(/shades)?|time|factions|beings(/[^/]+(/skills)?)?|vessels(/[^/]+(/diagram)?)?)"
)
"""All that the read-only token may get, as the path is sent. A new route needs the full one."""

_log = logging.getLogger("enliven")


def _token(scope: Scope, headers: dict[bytes, bytes]) -> bytes:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return token.strip()
    offered = (it for it in scope.get("subprotocols", ()) if it.startswith(_BEARER))
    try:
        return base64.urlsafe_b64decode(next(offered, "").removeprefix(_BEARER) + "==")
    except ValueError:
        return b""


def _is_public(scope: Scope) -> bool:
    path = scope["path"]
    is_open = path in ("/healthz", "/") or path.startswith("/static/")
    return is_open and scope.get("method") in READ_METHODS


def _is_watching(scope: Scope) -> bool:
    is_read = scope.get("method", "GET") in READ_METHODS
    return is_read and bool(_WATCHABLE.fullmatch(scope["raw_path"]))


class RateLimiter:
    """A token bucket for each client address."""

    def __init__(self, rate: int, clock: Callable[[], float] = monotonic) -> None:
        """`rate` is per second, and is also the largest burst."""
        self._rate, self._clock = rate, clock
        self._buckets = OrderedDict[str, tuple[float, float]]()

    def __len__(self) -> int:
        return len(self._buckets)

    def spend(self, address: str) -> bool:
        buckets, rate, now = self._buckets, self._rate, self._clock()
        left, then = buckets.pop(address, None) or (rate, now)
        left = min(rate, left + (now - then) * rate)
        buckets[address] = (left - 1 if left >= 1 else left), now
        if len(buckets) > MOST_ADDRESSES:
            buckets.popitem(last=False)
        return left >= 1


class Guard:
    """ASGI middleware that applies an access policy, CORS and the limits on requests.

    It puts `read_only`, and `spend`, which counts a message against the rate, in the scope's state.
    """

    def __init__(self, app: ASGIApp, policy: AccessPolicy, limits: Limits) -> None:
        self.app, self._policy, self._limits = app, policy, limits
        self._rates = RateLimiter(limits.rate)
        self._admit_with_cors = CORSMiddleware(
            self._admit,
            allow_origins=policy.origins,
            allow_methods=_CORS_METHODS,
            allow_headers=_CORS_REQUEST_HEADERS,
            allow_private_network=True,
            expose_headers=_CORS_EXPOSED_HEADERS,
        )
        self.sockets = 0
        self.answers = Counter[int]()
        """How many responses have had each status."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._request(scope, receive, send)
        elif scope["type"] == "websocket":
            await self._socket(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def _check_load(self, scope: Scope) -> None:
        """After the origin is checked, so that another site's page can't use up the rate."""
        state, limits = scope.setdefault("state", {}), self._limits
        if state.get("crowded"):
            raise Refused(429, "connections", f"The limit is {limits.connections:,} connections.")
        state["spend"] = spend = partial(self._rates.spend, (scope.get("client") or ("",))[0])
        if not (scope["path"] == "/healthz" or spend()):
            raise Refused(429, "rate", f"The limit is {limits.rate:,} requests a second.")

    def _check_token(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        scope["state"]["read_only"] = self._policy.has_token
        if not self._policy.has_token or _is_public(scope):
            return
        access = self._policy.access_for(_token(scope, headers))
        if access is None:
            raise Refused(401, "unauthorized", "Send the server's token as Authorization: Bearer.")
        if access == "read" and not _is_watching(scope):
            raise Refused(403, "read_only", "This token only watches bodies and speech.")
        scope["state"]["read_only"] = access == "read"

    async def _body(
        self, scope: Scope, headers: dict[bytes, bytes], receive: Receive
    ) -> bytes | None:
        """The whole body, so that no route acts on part of one. `None` if the client has gone."""
        kind = headers.get(b"content-type", b"").lower()
        if scope["method"] == "POST" and kind.startswith(_FORMS):
            raise Refused(415, "media_type", "Send JSON, with Content-Type: application/json.")
        is_snapshot = scope["method"] == "PUT" and scope["path"] == "/v1/snapshot"
        most = self._limits.snapshot if is_snapshot else self._limits.body
        declared = int(headers.get(b"content-length", 0))
        body = bytearray()
        while declared <= most >= len(body):
            message = await receive()
            if message["type"] != "http.request":
                return None
            body += message.get("body", b"")
            if not message.get("more_body") and len(body) <= most:
                return bytes(body)
        what = "a snapshot" if is_snapshot else "a body"
        raise Refused(413, "limit", f"The limit is {most:,} bytes in {what}.")

    async def _request(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.answers[message["status"]] += 1
                message["headers"] = [*message.get("headers", ()), *_SECURITY_HEADERS]
            await send(message)

        headers = dict(scope["headers"])
        try:
            self._policy.check_source(scope, headers)
        except Refused as refused:
            return await _refusal(refused, headers)(scope, receive, send_with_headers)
        is_cors = headers.get(b"origin", b"").decode("latin-1") in self._policy.origins
        await (self._admit_with_cors if is_cors else self._admit)(scope, receive, send_with_headers)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Runs inside CORS, so that a preflight needs no token and a page can read a refusal."""
        headers = dict(scope["headers"])
        body: bytes | None = None

        async def receive_whole() -> Message:
            nonlocal body
            if body is None:
                return await receive()
            whole, body = body, None
            return {"type": "http.request", "body": whole}

        try:
            self._check_load(scope)
            self._check_token(scope, headers)
            if (body := await self._body(scope, headers, receive)) is not None:
                await self.app(scope, receive_whole, send)
        except Refused as refused:
            await _refusal(refused, headers)(scope, receive, send)
        except Exception as error:
            _log.error("a request failed", exc_info=error)

    async def _socket(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {name.lower(): value for name, value in scope["headers"]}
        try:
            self._policy.check_source(scope, headers)
            self._check_load(scope)
            self._check_token(scope, headers)
            if self.sockets >= self._limits.sockets:
                raise Refused(429, "sockets", f"The limit is {self._limits.sockets:,} sockets.")
        except Refused as refused:
            self.answers[refused.status] += 1
            return await refusal(refused)(scope, receive, send)
        offered = scope.get("subprotocols", ())
        scope["subprotocols"] = [it for it in offered if not it.startswith(_BEARER)]
        self.sockets += 1
        try:
            await self.app(scope, receive, send)
        finally:
            self.sockets -= 1


def _refusal(refused: Refused, headers: dict[bytes, bytes]) -> ASGIApp:
    response = refusal(refused)
    # A client that waits for "100 Continue" would send its next request in place of the body.
    if refused.code == "connections" or b"expect" in headers:
        response.headers["connection"] = "close"
    return response
