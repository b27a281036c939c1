"""Gemini's models and embedder, through `google-genai`, which is imported at the first request."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from enliven._providers.base import Failure
from enliven._providers.remote import schemas, toolset
from enliven._providers.remote.account import Account, Vendor
from enliven._providers.remote.adaptation import Body, Without
from enliven._providers.remote.connection import Counted, ModelConnection
from enliven._providers.remote.errors import RequestError, dig
from enliven._providers.remote.model import RemoteModel
from enliven._providers.remote.replies import ReplyContent, is_token_limit, tokens
from enliven._providers.remote.streams import Emit, EventReader
from enliven._providers.remote.toolset import Toolset
from enliven._providers.tools import Chat, Usage
from enliven._util import json_data

if TYPE_CHECKING:
    from ssl import SSLContext

    import httpx2
    from google.genai import Client


def _connect(account: Account, http: "httpx2.AsyncClient", tls: "SSLContext") -> "Client":
    from google.genai.client import Client, DebugConfig
    from google.genai.types import HttpOptions, HttpRetryOptions

    # Whatever is left unsaid here, the SDK takes from the environment.
    return Client(
        vertexai=False,
        api_key=account.key_for_sdk,
        debug_config=DebugConfig(client_mode=None),
        http_options=HttpOptions(
            base_url=account.url,
            api_version=_version(account.model),
            retry_options=HttpRetryOptions(attempts=1),
            # Left to choose, it takes aiohttp if that is there, and follows redirects with the key.
            httpx_async_client=http,
            # Or it loads the certificates twice more, for transports that go unused.
            client_args={"verify": tls, "trust_env": False},
            async_client_args={"ssl": tls},
        ),
    )


def _version(model: str) -> str | None:
    """`None` leaves it to the SDK, which reads the variable."""
    if os.environ.get("GOOGLE_GENAI_API_VERSION"):
        return None
    return "v1beta" if re.search("-(latest|preview|exp)", model) else "v1"


class GeminiConnection(ModelConnection):
    """What Gemini's models and its embedder share."""

    vendor = Vendor(
        name="gemini",
        title="Gemini",
        url="https://generativelanguage.googleapis.com/",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        key_page="https://aistudio.google.com/apikey",
        key_header=("x-goog-api-key", ""),
        # The name becomes part of a URL.
        model_pattern=r"\w+([.-]\w+)*",
        module="google.genai",
        install="pip install --upgrade google-genai",
        connect=_connect,
        disconnect=lambda client: client.close(),
    )

    def _canonical(self, model: str) -> str:
        return model.removeprefix("models/") if isinstance(model, str) else model


def has_key() -> bool:
    """Whether `GOOGLE_API_KEY` or `GEMINI_API_KEY` is set."""
    return bool(GeminiConnection.vendor.key_in_environment())


def _user_turn(text: str) -> dict[str, Any]:
    return {"role": "user", "parts": [{"text": json_data.valid_unicode(text)}]}


_UNSIGNED = "skip_thought_signature_validator"
"""What Google says to put on a call that its model didn't make."""

_SIGNATURE = re.compile(r"[A-Za-z0-9+/_=-]+")
_MOST_SIGNED = 64_000


def _native(model: str, parts: Sequence[Any]) -> dict[str, Any] | None:
    """The parts that hold calls and their signatures, if they can be sent back unchanged."""
    kept = [
        {key: it[key] for key in ("functionCall", "thoughtSignature") if key in it} for it in parts
    ]
    return {"model": model, "parts": kept} if _can_return(kept) else None


def _can_return(parts: Any) -> bool:
    if not (isinstance(parts, list) and 0 < len(parts) <= toolset.MOST_CALLS):
        return False
    made = [dig(it, "functionCall") for it in parts]
    ids = [it for call in made if (it := dig(call, "id")) is not None]
    signatures = [it for part in parts if (it := dig(part, "thoughtSignature")) is not None]
    return (
        dig(parts, 0, "thoughtSignature") is not None
        and all(toolset.is_legal(dig(it, "name")) for it in made)
        and all(isinstance(it.get("args", {}), dict) for it in made)
        and all(isinstance(it, str) for it in [*ids, *signatures])
        and len(set(ids)) == len(ids)
        and sum(map(len, signatures)) <= _MOST_SIGNED
        and all(map(_SIGNATURE.fullmatch, signatures))
        and json_data.bounded(made) == made
    )


def _contents(history: Iterable[toolset.PastTurn], model: str | None) -> Iterator[dict[str, Any]]:
    """Past turns. Only the signatures of `model` are sent, since no other's would be accepted."""
    for past in history:
        parts = _signed(past, model) or _rebuilt(past.steps)
        yield _user_turn(past.prompt)
        yield {"role": "model", "parts": parts}
        results = [_result(part, it) for part, it in zip(parts, past.steps, strict=True)]
        yield {"role": "user", "parts": results}


def _signed(past: toolset.PastTurn, model: str | None) -> Any:
    parts = dig(past.native, "parts")
    if model is None or dig(past.native, "model") != model or not _can_return(parts):
        return None
    same = [it["functionCall"]["name"] for it in parts] == [it.name for it in past.steps]
    return parts if same else None


def _rebuilt(steps: Sequence[toolset.PastCall]) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = [
        {"functionCall": {"id": it.id, "name": it.name, "args": it.arguments}} for it in steps
    ]
    parts[0]["thoughtSignature"] = _UNSIGNED
    return parts


def _result(part: Any, step: toolset.PastCall) -> dict[str, Any]:
    named = {key: it for key, it in part["functionCall"].items() if key in ("id", "name")}
    return {"functionResponse": named | {"response": step.result}}


# The thinking levels or budgets to try on each model, least first. The first match counts.
_THINKING: dict[str, tuple[str | int, ...]] = {
    r"gemini-2\.5-pro": (128,),
    r"gemini-2\.5-": (0,),
    r"gemini-[12]\.|(?!gemini-)": (),
    r"gemini-(.*flash-lite|3-flash|3\.5-flash)": ("MINIMAL", "LOW"),
    r"gemini-": ("LOW",),
}
# Google advises against a low temperature from Gemini 3 on, where it is ignored or causes loops.
_TAKES_TEMPERATURE = re.compile(r"gemini-[12]\.|(?!gemini-)")
_KEYWORDS = frozenset(
    {"$defs", "$ref", "type", "format", "title", "description", "enum", "anyOf"}
    | {"items", "prefixItems", "minItems", "maxItems", "minimum", "maximum"}
    | {"properties", "additionalProperties", "required"}
)
_FILTERED = re.compile(
    "SAFETY|RECITATION|LANGUAGE|BLOCKLIST|PROHIBITED|SPII|ESCALATION|MODEL_ARMOR|PUP_LIMITED"
)
# A schema that is too much to enforce may be refused with no more than the last of these.
_FORCING_REFUSED = re.compile(
    r"too (many states|much branching|complex)|function.?calling.?(config|mode)|\bany\W+mode"
    r"|^request contains an invalid argument\.?$"
)


def _config(body: Body) -> Any:
    return {
        "http_options": {"extra_body": body},
        "automatic_function_calling": {"disable": True},
        "automatic_continuation": False,
    }


def _answer_text(parts: Iterable[Any]) -> str:
    return "".join(dig(it, "text") or "" for it in parts if not dig(it, "thought"))


class _ChunkReader(EventReader):
    """Joins the chunks of a streamed reply, each of which has the form of a whole one."""

    def __init__(self, on_piece: Emit) -> None:
        super().__init__(on_piece)
        self._outer: Body = {}
        self._parts: list[Any] = []
        self._reason: Any = None

    def _add(self, event: Any) -> str:
        self._outer |= event
        self._reason = dig(event, "candidates", 0, "finishReason") or self._reason
        self._parts += (parts := dig(event, "candidates", 0, "content", "parts") or [])
        return "" if _FILTERED.search(str(self._reason)) else _answer_text(parts)

    def _whole(self) -> Any:
        candidate = {"content": {"parts": self._parts}, "finishReason": self._reason}
        is_over = self._reason or dig(self._outer, "promptFeedback", "blockReason")
        return self._outer | {"candidates": [candidate]} if is_over else None


class GeminiModel(GeminiConnection, RemoteModel):
    """A Gemini model that calls tools and answers in JSON."""

    serves_other_models = False
    default_model = "gemini-3.5-flash-lite"

    @staticmethod
    def _declare(name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
        schema = schemas.restricted(schema, _KEYWORDS)
        return {"name": name, "description": description, "parametersJsonSchema": schema}

    def _tool_request(self, chat: Chat, tools: Toolset, without: Without) -> Body:
        body = self._body(chat.instructions, chat.most_output, without)
        allowed = tools.narrowed(chat.allowed)
        if chat.tools and "forcing" in without:
            # Only a forced call takes a list of names.
            body["tools"] = [{"functionDeclarations": tools.declared(allowed)}]
        elif chat.tools:
            body["tools"] = [{"functionDeclarations": tools.declared()}]
            names = {"allowedFunctionNames": allowed} if allowed else {}
            body["toolConfig"] = {"functionCallingConfig": {"mode": "ANY", **names}}
        signer = None if "signatures" in without else self.name
        past = _contents(toolset.replayed(chat.history, tools), signer)
        return body | {"contents": [*past, _user_turn(toolset.nonempty_text(chat.prompt))]}

    def _dialogue_request(self, chat: Chat, declared: list[Body], without: Without) -> Body:
        body = self._body(chat.instructions, chat.most_output, without)
        if declared:
            body["tools"] = [{"functionDeclarations": declared}]
        turns = [
            {"role": "user" if role == "user" else "model", "parts": [{"text": text}]}
            for role, text in toolset.conversation(chat)
        ]
        return body | {"contents": turns}

    def _streaming(self, body: Body, without: Without) -> Body:
        return body

    def _json_request(
        self, instructions: str, prompt: str, schema: Mapping[str, Any], most: int, without: Without
    ) -> Body:
        body = self._body(instructions, most, without)
        body["generationConfig"] |= {
            "responseMimeType": "application/json",
            "responseJsonSchema": schemas.restricted(schema, _KEYWORDS),
            "seed": 1,
        }
        if _TAKES_TEMPERATURE.match(self._account.model):
            body["generationConfig"]["temperature"] = 0
        return body | {"contents": [_user_turn(prompt)]}

    def _body(self, instructions: str, most_output: int, without: Without) -> Body:
        config: dict[str, Any] = {"maxOutputTokens": most_output}
        ladder = next(it for name, it in _THINKING.items() if re.match(name, self._account.model))
        for it in ladder:
            if f"thinking {it}" not in without:
                unit = "thinkingLevel" if isinstance(it, str) else "thinkingBudget"
                config["thinkingConfig"] = {unit: it}
                break
        system = {"systemInstruction": _user_turn(instructions)} if instructions.strip() else {}
        return system | {"generationConfig": config}

    async def _post(self, client: "Client", body: Body) -> str | None:
        response = await client.aio.models.generate_content(
            model=self._account.model,
            # The SDK insists on some, and the body's own replace them.
            contents="-",
            config=_config(body) | {"should_return_http_response": True},
        )
        return response.sdk_http_response.body if response.sdk_http_response else None

    async def _stream(self, client: "Client", body: Body, on_piece: Emit) -> Any:
        reader = _ChunkReader(on_piece)
        try:
            chunks: Any = await client.aio.models.generate_content_stream(
                model=self._account.model, contents="-", config=_config(body)
            )
            async with aclosing(chunks):
                # The SDK has no raw form of a stream.
                async for it in chunks:
                    reader.add(it.model_dump(mode="json", by_alias=True, exclude_none=True))
        except Exception as error:
            raise reader.failure(error, getattr(error, "details", None)) from None
        return reader.reply()

    def _usage(self, reply: Any) -> Usage:
        usage = dig(reply, "usageMetadata")
        output = tokens(usage, "candidatesTokenCount") + tokens(usage, "thoughtsTokenCount")
        cached = tokens(usage, "cachedContentTokenCount")
        return Usage(tokens(usage, "promptTokenCount"), output, cached)

    def _content(self, reply: Any) -> ReplyContent:
        if reason := dig(reply, "promptFeedback", "blockReason"):
            raise RequestError(Failure.BLOCKED, "the prompt was blocked", reason)
        candidate = dig(reply, "candidates", 0)
        reason = str(dig(candidate, "finishReason") or "STOP")
        if _FILTERED.search(reason):
            raise RequestError(Failure.BLOCKED, "the answer was blocked", reason)
        text = _answer_text(parts := dig(candidate, "content", "parts") or [])
        if is_token_limit(reason):
            return ReplyContent("", [], cut_off=reason, unfinished=text)
        if reason != "STOP":
            raise RequestError(Failure.MALFORMED, "the answer was cut off", reason)
        parts = [it for it in parts if dig(it, "functionCall") is not None]
        made = [it["functionCall"] for it in parts]
        raw = [(dig(it, "id"), dig(it, "name"), dig(it, "args")) for it in made]
        return ReplyContent(text, raw, _native(self.name, parts))

    def _refused_settings(self, body: Body, said: str) -> Collection[str]:
        if "signature" in said:
            signatures = {dig(it, "parts", 0, "thoughtSignature") for it in body["contents"]}
            return ["signatures"] if signatures - {None, _UNSIGNED} else []
        if "thinking" in said:
            sent = dig(body, "generationConfig", "thinkingConfig") or {}
            return [f"thinking {it}" for it in sent.values()]
        return ["forcing"] if "toolConfig" in body and _FORCING_REFUSED.search(said) else []


DIMENSIONS = 768
_MOST_IN_BATCH = 100
_MOST_CHARACTERS = 8000
_TOKENS_IN_A_PREFIX = 32


class GeminiEmbedder(GeminiConnection):
    """An `Embedder`. `timeout` is in seconds, and covers all the batches of a call."""

    default_model = "gemini-embedding-2"
    most_bytes = 2**24

    async def embed(self, texts: Sequence[str], *, query: bool) -> NDArray[np.float32]:
        if not texts:
            return np.empty((0, DIMENSIONS), np.float32)
        # The service refuses a whole batch for one empty text.
        texts = [it.strip()[:_MOST_CHARACTERS] or "(empty)" for it in texts]
        requests = [
            partial(self._request, texts[start : start + _MOST_IN_BATCH], query)
            for start in range(0, len(texts), _MOST_IN_BATCH)
        ]
        return np.concatenate(await self._send(requests))

    async def _request(
        self, texts: Sequence[str], query: bool, client: "Client"
    ) -> NDArray[np.float32]:
        def most_tokens() -> int:
            return len(json_data.as_bytes(texts)) + _TOKENS_IN_A_PREFIX * len(texts)

        return await self._metered(most_tokens, partial(self._exchange, texts, query, client))

    async def _exchange(
        self, texts: Sequence[str], query: bool, client: "Client"
    ) -> Counted[NDArray[np.float32]]:
        model, task, prefix = self._account.model, None, ""
        if model.startswith("gemini-embedding-001"):
            task = "RETRIEVAL_QUERY" if query else "RETRIEVAL_DOCUMENT"
        else:
            # Later models ignore the task type, and look for these words instead.
            prefix = "task: search result | query: " if query else "title: none | text: "
        # The SDK would merge bare strings into one input.
        contents: Any = [_user_turn(prefix + it) for it in texts]
        response = await client.aio.models.embed_content(
            model=model,
            contents=contents,
            config={"task_type": task, "output_dimensionality": DIMENSIONS},
        )
        rows = _unit_rows([it.values or [] for it in response.embeddings or []], len(texts))
        counted = response.usage_metadata and response.usage_metadata.prompt_token_count
        return rows, Usage(counted, 0) if counted and counted > 0 else None


def _unit_rows(rows: list[list[float]], count: int) -> NDArray[np.float32]:
    if len(rows) != count:
        raise RequestError(Failure.MALFORMED, f"expected {count} embeddings, and got {len(rows)}")
    if wrong := {len(it) for it in rows} - {DIMENSIONS}:
        raise RequestError(
            Failure.MALFORMED, f"expected {DIMENSIONS} dimensions, and got {min(wrong)}"
        )
    vectors = np.array(rows)
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        raise RequestError(Failure.MALFORMED, "an embedding is zero or not finite")
    return np.asarray(vectors / lengths, np.float32)
