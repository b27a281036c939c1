"""A loopback server that checks requests as Gemini does, and replies as a test tells it to.

Its rules and error bodies follow the documentation, and weren't recorded from the service.
"""

import asyncio
import json
import re
import socket
import threading
import time
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from enliven._providers.gemini import connection

KEY = "stand-in-key-0123456789"

_LEVELS = {"low", "medium", "high"}
# The thinking levels or budgets that each model accepts.
MODELS = {
    "gemini-2.5-flash": range(24577),
    "gemini-2.5-pro": range(128, 32769),
    "gemini-3.1-flash-lite": {"minimal", *_LEVELS},
    "gemini-3.1-pro-preview": _LEVELS,
    "gemini-3.5-flash-lite": {"minimal", *_LEVELS},
    "gemini-3.8-flash": _LEVELS,
    "gemini-4-hydrogen": _LEVELS,
    "gemini-flash-latest": _LEVELS,
}
EMBEDDERS = ["gemini-embedding-001", "gemini-embedding-2"]

_KEYWORDS = """$id $defs $ref $anchor type format title description enum items prefixItems minItems
    maxItems minimum maximum anyOf oneOf properties additionalProperties required
    propertyOrdering"""
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
}


@dataclass(frozen=True)
class Reply:
    body: object = b""
    """Bytes go as they are, and anything else as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    drip: float = 0
    """Seconds between bytes."""
    cut_at: int | None = None
    """How much of the body goes before the line drops. At 0, not even the headers do."""

    def but(self, **changes):
        return replace(self, **changes)


DISCONNECT = Reply(cut_at=0)
HANG = Reply(delay=3600)


def candidate(*parts, finish="STOP", **more):
    """A reply with one candidate. A part may be given as its text."""
    parts = [{"text": it} if isinstance(it, str) else it for it in parts]
    usage = {"promptTokenCount": 300, "candidatesTokenCount": 20, "totalTokenCount": 320}
    only = {"content": {"role": "model", "parts": parts}, "finishReason": finish, **more}
    return Reply({"candidates": [only], "usageMetadata": usage})


def answer(value):
    return candidate(json.dumps(value))


def verdict(**numbers):
    """A judge's answer: each condition that holds, with its memory, counted from 1."""
    return answer({"holds": [{"condition": it, "memory": n} for it, n in numbers.items()]})


def embeddings(*rows):
    return Reply({"embeddings": [{"values": list(it)} for it in rows]})


def error(status, message="Something went wrong.", **details):
    """Each of `details` is named for its type in `google.rpc`."""
    body = {"code": status, "message": message, "status": _STATUSES.get(status, "UNAVAILABLE")}
    for kind, fields in details.items():
        detail = {"@type": f"type.googleapis.com/google.rpc.{kind}", **fields}
        body.setdefault("details", []).append(detail)
    return Reply({"error": body}, status)


def over_limit(period, seconds):
    """A 429 for the quota of one "Minute" or "Day"."""
    return error(
        429,
        "You exceeded your current quota, please check your plan and billing details.",
        QuotaFailure={"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProject"}]},
        RetryInfo={"retryDelay": f"{seconds}s"},
    )


def vector(text, size=768):
    """Texts that share words lie close. Like the service's short vectors, it isn't normalised."""
    values = [0.0] * size
    for word in re.findall(r"\w+", text.casefold()) or [text]:
        values[zlib.crc32(word.encode()) % size] += 2
    return values


async def until(condition):
    """Waits for the server's threads, without blocking the loop."""
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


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


@dataclass(frozen=True)
class Request:
    path: str
    body: dict
    """In camel case, whichever case it came in."""

    @property
    def embeds(self):
        return self.path.endswith(":batchEmbedContents")

    @property
    def config(self):
        return self.body.get("generationConfig", {})

    @property
    def schema(self):
        return self.config.get("responseJsonSchema")

    @property
    def instructions(self):
        return _text(self.body["systemInstruction"])

    @property
    def prompt(self):
        return _text(self.body["contents"][-1])

    @property
    def texts(self):
        return [_text(it["content"]) for it in self.body["requests"]]


def _text(content):
    return "".join(it["text"] for it in content["parts"])


def _camel(data):
    if isinstance(data, list):
        return [_camel(it) for it in data]
    if not isinstance(data, dict):
        return data
    named = {re.sub("_(.)", lambda it: it[1].upper(), key): it for key, it in data.items()}
    # The names inside a schema are the caller's own.
    return {key: it if key.endswith("JsonSchema") else _camel(it) for key, it in named.items()}


class _Invalid(Exception):
    pass


def _require(condition, message):
    if not condition:
        raise _Invalid(message)


def _only(data, names):
    _require(isinstance(data, dict), "Invalid JSON payload received. Expected an object.")
    for key in data:
        _require(key in names.split(), f'Invalid JSON payload received. Unknown name "{key}".')


def _check_content(content):
    _only(content, "role parts")
    _require(content.get("role", "user") in ("user", "model"), "Please use a valid role.")
    _require(content.get("parts"), "contents.parts must not be empty.")
    for part in content["parts"]:
        _only(part, "text thought thoughtSignature")
        _require(part.get("text"), "A part must have one initialized field.")
        _require(not re.search("[\ud800-\udfff]", part["text"]), "Invalid unicode code point.")


def _check_schema(schema):
    """Stricter than the service, which ignores some keywords that it doesn't list."""
    if not isinstance(schema, bool):
        _only(schema, _KEYWORDS)
        _require(schema.get("enum") != [], "enum must not be empty.")
        properties = schema.get("properties", {})
        _require(set(schema.get("required", [])) <= set(properties), "property is not defined.")
        for inner in [
            *properties.values(),
            *schema.get("$defs", {}).values(),
            *(it for key in ("anyOf", "oneOf", "prefixItems") for it in schema.get(key, [])),
            *(schema[key] for key in ("items", "additionalProperties") if key in schema),
        ]:
            _check_schema(inner)


def _check_generation(request, model):
    body, config = request.body, request.config
    _only(body, "contents systemInstruction generationConfig")
    _require(body.get("contents"), "contents is not specified.")
    for content in [*body["contents"], *filter(None, [body.get("systemInstruction")])]:
        _check_content(content)
    _require(body["contents"][-1].get("role") != "model", "The last turn must be the user's.")
    known = "temperature seed maxOutputTokens thinkingConfig responseMimeType responseJsonSchema"
    _only(config, known)
    if request.schema is not None:
        _require(config.get("responseMimeType") == "application/json", "A schema needs JSON.")
        _check_schema(request.schema)
    _only(thinking := config.get("thinkingConfig", {}), "thinkingLevel thinkingBudget")
    _require(len(thinking) < 2, "You can only set one of thinking budget and thinking level.")
    for it in thinking.values():
        it = it.lower() if isinstance(it, str) else it
        _require(it in MODELS[model], f"Thinking level or budget {it} is not supported.")


def _check_embedding(request, model):
    _only(request.body, "requests")
    _require(batch := request.body.get("requests"), "requests must not be empty.")
    _require(len(batch) <= 100, "at most 100 requests can be in one batch")
    for it in batch:
        _only(it, "model content taskType title outputDimensionality")
        _require(it.get("model") == f"models/{model}", "model must match that of the batch.")
        _require(1 <= it.get("outputDimensionality", 1) <= 3072, "Invalid dimensionality.")
        _check_content(it.get("content"))


def _refusal(request, key):
    if not key:
        return error(403, "Method doesn't allow unregistered callers.")
    if key != KEY:
        message = "API key not valid. Please pass a valid API key."
        return error(400, message, ErrorInfo={"reason": "API_KEY_INVALID"})
    path = r"/(v1|v1beta)/models/([^/:]+):(?:generateContent|batchEmbedContents)"
    if not (match := re.fullmatch(path, request.path)):
        return Reply(status=404)
    version, model = match.groups()
    known = EMBEDDERS if request.embeds else MODELS
    if model not in known or (version == "v1" and model.endswith("-latest")):
        return error(404, f"models/{model} is not found for API version {version}.")
    try:
        (_check_embedding if request.embeds else _check_generation)(request, model)
    except _Invalid as invalid:
        return error(400, str(invalid))
    return None


def _least(schema):
    """The emptiest value that fits."""
    if schema.get("type") == "object":
        return {it: _least(schema["properties"][it]) for it in schema.get("required", [])}
    empty = {"array": [], "string": "", "boolean": False, "null": None}
    return schema.get("enum", [empty.get(schema.get("type"), schema.get("minimum", 0))])[0]


def _usual(request):
    if not request.embeds:
        return answer(_least(request.schema or {}))
    size = request.body["requests"][0].get("outputDimensionality", 3072)
    return embeddings(*(vector(it, size) for it in request.texts))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionResetError
        request = Request(self.path, _camel(json.loads(body)))
        reply = self.server.reply_to(request, self.headers["x-goog-api-key"])
        self.close_connection = reply.cut_at is not None
        if self.server.stopping.wait(reply.delay) or reply.cut_at == 0:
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

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """A valid request gets the next scripted reply, else `respond(request)`, else the usual.

    The usual reply is the emptiest answer that fits the schema, or a `vector` for each text.
    """

    request_queue_size = 256
    daemon_threads = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.respond = lambda request: None
        self.sockets = set()
        self.stopping = threading.Event()
        self._script, self._holds = deque(), []
        threading.Thread(target=self.serve_forever, args=[0.005]).start()

    def script(self, *replies):
        self._script.extend(replies)

    def hold(self, reply=None):
        """Scripts a reply that waits until it is released."""
        self._holds.append(hold := Hold(reply))
        self.script(hold)
        return hold

    def reply_to(self, request, key):
        self.requests.append(request)
        reply = _refusal(request, key)
        with suppress(IndexError):
            reply = reply or self._script.popleft()
        if isinstance(reply, Hold):
            reply.reached.set()
            reply.released.wait()
            reply = reply.reply
        return reply or self.respond(request) or _usual(request)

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
        self.stopping.set()
        for hold in self._holds:
            hold.release()
        for it in list(self.sockets):
            with suppress(OSError):
                it.shutdown(socket.SHUT_RDWR)
        self.server_close()


@pytest.fixture
def gemini(monkeypatch):
    """A stand-in that the environment points at. Pauses between retries are cut short."""
    with StandIn() as server:
        monkeypatch.delenv("GOOGLE_API_KEY", raising=False)
        monkeypatch.setenv("GEMINI_API_KEY", KEY)
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        # Plain HTTP needs no certificates, and a bundle is slow to load for every client.
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        pauses = [it / 100 for it in connection._PAUSES_SECONDS]
        monkeypatch.setattr(connection, "_PAUSES_SECONDS", pauses)
        yield server
