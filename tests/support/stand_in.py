"""A loopback server that checks requests as Gemini, OpenAI and Anthropic do, and replies as told.

Its rules and error bodies follow the documentation, and weren't recorded from the services.
"""

import asyncio
import itertools
import json
import socket
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import anthropic_stand_in
import gemini_stand_in
import openai_stand_in
import responses_stand_in
from stand_in_faults import FAULTS as FAULTS
from stand_in_faults import JUDGE_FAULTS as JUDGE_FAULTS
from stand_in_replies import DISCONNECT as DISCONNECT
from stand_in_replies import HANG as HANG
from stand_in_replies import Refuses, Reply, Says, answer, calls, status
from stand_in_replies import says as says
from stand_in_replies import verdict as verdict
from stand_in_requests import KEY, Invalid

# For each provider: its usual model, the end of its base URL, and the variable that holds that.
PROVIDERS = {
    "gemini": ("gemini-3.5-flash-lite", "", "GOOGLE_GEMINI_BASE_URL"),
    "openai": ("gpt-6-luna", "/v1", "OPENAI_BASE_URL"),
    "anthropic": ("claude-haiku-5-5", "", "ANTHROPIC_BASE_URL"),
}
_WIRES = {
    "/chat/completions": openai_stand_in,
    "/v1/responses": responses_stand_in,
    "/v1/messages": anthropic_stand_in,
}


async def until(condition):
    """Waits for the server's threads, without blocking the loop."""
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


@contextmanager
def deaf_url():
    """An address of our own that refuses connections."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{deaf.getsockname()[1]}"


@dataclass
class Hold:
    """Keeps a request waiting until `release`."""

    reply: Reply | None = None
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    async def arrived(self):
        await until(self.reached.is_set)

    def release(self):
        self.released.set()


class _Events(list):
    """A reply's body, as server-sent events."""


def _least(schema):
    """The emptiest value that fits."""
    if schema.get("type") == "object":
        return {it: _least(schema["properties"][it]) for it in schema.get("required", [])}
    empty = {"array": [], "string": "", "boolean": False, "null": None}
    return schema.get("enum", [empty.get(schema.get("type"), schema.get("minimum", 0))])[0]


def _usual(request):
    if getattr(request, "embeds", False):
        size = request.body["requests"][0].get("outputDimensionality", 3072)
        rows = (gemini_stand_in.vector(it, size) for it in request.texts)
        return gemini_stand_in.embeddings(*rows)
    if request.streams:
        return says("Good day.")
    if "rest" in request.allowed:
        return calls(("rest", {"durationSec": 600}))
    if request.allowed:
        return calls((name := request.allowed[0], _least(request.schemas[name])))
    return answer(_least(request.schema or {}))


def _refusal(request, unsupported):
    try:
        # Python's parser lets NaN and lone surrogates through, and the services' parsers don't.
        json.dumps(request.body, allow_nan=False, ensure_ascii=False).encode()
        return request.refusal(unsupported)
    except Invalid as invalid:
        return status(400, invalid.args[0], parameter=invalid.args[1])
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        return status(400, f"Invalid JSON payload received: {type(error).__name__}.")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(raw := self.rfile.read(length)) < length:
            raise ConnectionResetError
        # As a proxy, it is sent the whole address.
        _, _, path, query, _ = urlsplit(self.path)
        wire = next((it for end, it in _WIRES.items() if path.endswith(end)), gemini_stand_in)
        request = wire.Request.read(path, json.loads(raw), raw, self.headers)
        headers = {name.lower(): it for name, it in self.headers.items()}
        request = replace(request, headers=headers, query=query)
        with self.server.counting():
            if self.headers["Content-Type"] == "application/json":
                reply = self.server.reply_to(request)
            else:
                reply = Reply(status=415)
            gone = self._hangs_up_within(reply.delay)
        self.close_connection = gone or reply.cut_at is not None
        if gone or reply.cut_at == 0:
            return
        if isinstance(reply.body, _Events):
            self._stream(reply)
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        kind = "text/html" if body.startswith(b"<") else "application/json"
        for header in {"Content-Type": kind, "Content-Length": len(body), **reply.headers}.items():
            self.send_header(*header)
        self.end_headers()
        body = body[: reply.cut_at]
        for piece in [bytes([it]) for it in body] if reply.drip else [body]:
            self.wfile.write(piece)
            time.sleep(reply.drip)

    def _stream(self, reply):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in [DISCONNECT] if reply.cut_at else (reply.edit or list)(reply.body):
            if isinstance(event, threading.Event):
                while not event.is_set():
                    if self._hangs_up_within(0.005):
                        raise ConnectionResetError
                continue
            if event is DISCONNECT:
                raise ConnectionResetError
            if not isinstance(event, bytes):
                name = f"event: {event['type']}\n" if "type" in event else ""
                event = f"{name}data: {json.dumps(event)}\n\n".encode()
            for piece in [bytes([it]) for it in event] if reply.drip else [event]:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
                time.sleep(reply.drip)
        self.wfile.write(b"0\r\n\r\n")

    def _hangs_up_within(self, seconds):
        if not seconds:
            return False
        self.connection.settimeout(seconds)
        try:
            self.connection.recv(1)
        except TimeoutError:
            return False
        finally:
            self.connection.settimeout(None)
        return True

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """A valid request gets the next scripted reply, else `respond(request)`, else the usual.

    The usual reply is a ten-minute `rest` (or else the first allowed tool), the emptiest answer
    that fits the schema, a vector for each text, or "Good day." in a stream. It speaks all four
    formats at once: `provider` only decides `spec`, `url` and `environment`. Use it in a `with`
    block.
    """

    request_queue_size = 1024
    daemon_threads = False

    def __init__(self, provider="gemini", *, record=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        model, suffix, variable = PROVIDERS[provider]
        self.provider, self.spec = provider, f"{provider}:{model}"
        self.url = f"http://127.0.0.1:{self.server_port}{suffix}"
        self.environment = {variable: self.url, f"{provider.upper()}_API_KEY": KEY}
        self.respond = lambda request: None
        self.unsupported = set()
        """Settings that draw a 400, such as "forcing" and "thinking"."""
        self.requests = []
        self.refused = []
        """The replies to requests that weren't valid."""
        self.count = self.in_flight = self.peak = 0
        self.sockets = set()
        self._record, self._lock, self._ids = record, threading.Lock(), itertools.count(1)
        self._script, self._holds = deque(), []
        threading.Thread(target=self.serve_forever, args=[0.005]).start()

    def script(self, *replies):
        self._script.extend(replies)

    def hold(self, reply=None):
        """Scripts a reply that waits until it is released."""
        self._holds.append(hold := Hold(reply))
        self.script(hold)
        return hold

    @contextmanager
    def counting(self):
        with self._lock:
            self.count += 1
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
        try:
            yield
        finally:
            with self._lock:
                self.in_flight -= 1

    def reply_to(self, request):
        reply = _refusal(request, self.unsupported)
        with self._lock:
            if self._record:
                self.requests.append(request)
            if reply:
                self.refused.append(reply)
            elif self._script:
                reply = self._script.popleft()
        if isinstance(reply, Hold):
            reply.reached.set()
            reply.released.wait()
            reply = reply.reply
        return self._on_the_wire(reply or self.respond(request) or _usual(request), request)

    def _on_the_wire(self, reply, request):
        match reply.body:
            case Refuses(why=why):
                if why == "thinking":
                    # Having refused the setting, it can't go on to insist on it.
                    self.unsupported.add("thinking by default")
                error = request.refuses(*reply.body)
                headers = error.headers | reply.headers
                return reply.but(body=error.body, status=error.status, headers=headers)
            case Says(made, text, stop, usage):
                made = [
                    it._replace(id=f"id_{next(self._ids)}") if it.id is ... else it for it in made
                ]
                usage = (len(request.raw) // 4, 20) if usage is ... else usage
                usage = usage and (*usage, 0, 0)[:4]
                body = request.says(made, text, stop, usage)
                return reply.but(body=_Events(request.events(body)) if request.streams else body)
        return reply

    def process_request(self, request, client_address):
        self.sockets.add(request)
        super().process_request(request, client_address)

    def finish_request(self, request, client_address):
        # A client may hang up whenever it likes.
        with suppress(ConnectionError):
            super().finish_request(request, client_address)

    def close_request(self, request):
        self.sockets.discard(request)
        super().close_request(request)

    def handle_error(self, request, client_address):
        raise  # Pytest then fails the test, where the default only prints.

    def __exit__(self, *_):
        self.shutdown()
        for hold in self._holds:
            hold.release()
        for it in list(self.sockets):
            with suppress(OSError):
                it.shutdown(socket.SHUT_RDWR)
        self.server_close()
