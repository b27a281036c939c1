"""Anthropic's Messages API.

A thinking block is valid only after the very tools and turns that it first followed. Here old turns
are dropped and tools are filtered, so none is kept or sent back: the calls alone are.
"""

import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from enliven._providers.base import Failure
from enliven._providers.remote import schemas, toolset
from enliven._providers.remote.account import Account, Vendor
from enliven._providers.remote.adaptation import Body, Without
from enliven._providers.remote.errors import RequestError, dig
from enliven._providers.remote.model import RemoteModel
from enliven._providers.remote.replies import ReplyContent, is_token_limit, tokens
from enliven._providers.remote.streams import Emit, EventReader
from enliven._providers.remote.toolset import Toolset
from enliven._providers.special_tokens import as_plain_data
from enliven._providers.tools import Chat, Usage
from enliven._util import json_data

if TYPE_CHECKING:
    from ssl import SSLContext

    import httpx2
    from anthropic import AsyncAnthropic

_CACHED = {"cache_control": {"type": "ephemeral"}}
_WAYS_NOT_TO_THINK = ("disabled", "between_tools")
_ANSWER_KEYWORDS = frozenset(
    {"$defs", "$ref", "type", "title", "description", "enum", "anyOf", "items"}
    | {"properties", "additionalProperties", "required"}
)


def _connect(account: Account, http: "httpx2.AsyncClient", _: "SSLContext") -> "AsyncAnthropic":
    from anthropic import AsyncAnthropic

    return AsyncAnthropic(
        api_key=account.key_for_sdk,
        base_url=account.url,
        http_client=http,
        max_retries=0,
        timeout=None,
    )


class AnthropicModel(RemoteModel):
    """A Claude model."""

    default_model = "claude-haiku-5-5"
    vendor = Vendor(
        name="anthropic",
        title="Anthropic",
        url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY",),
        key_page="https://platform.claude.com/settings/keys",
        module="anthropic",
        install="pip install 'enliven[anthropic]'",
        connect=_connect,
    )

    @staticmethod
    def _declare(name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
        return {"name": name, "description": description, "input_schema": schema}

    def _tool_request(self, chat: Chat, tools: Toolset, without: Without) -> Body:
        body = self._body(chat.instructions, chat.most_output, without, _CACHED)
        if declared := tools.declared(tools.narrowed(chat.allowed)):
            # A mark here too, since beings with different personas share their tools.
            body["tools"] = [*declared[:-1], declared[-1] | _CACHED]
            if "forcing" not in without:
                body["tool_choice"] = {"type": "any"}
        messages = []
        results: list[dict[str, Any]] = []
        for past in toolset.replayed(chat.history, tools):
            messages.append({"role": "user", "content": [*results, _text(past.prompt)]})
            messages.append({"role": "assistant", "content": list(map(_call, past.steps))})
            results = list(map(_result, past.steps))
        messages.append(
            {"role": "user", "content": [*results, _text(toolset.nonempty_text(chat.prompt))]}
        )
        return self._finished(body, messages)

    def _dialogue_request(self, chat: Chat, declared: list[Body], without: Without) -> Body:
        body = self._body(chat.instructions, chat.most_output, without, {})
        turns = [{"role": role, "content": [_text(it)]} for role, it in toolset.conversation(chat)]
        return self._finished(body | ({"tools": declared} if declared else {}), turns)

    def _streaming(self, body: Body, without: Without) -> Body:
        return body | {"stream": True}

    def _finished(self, body: Body, messages: list[Any]) -> Body:
        body = body | {"messages": messages}
        # Local servers speak this API too.
        if not self._account.official:
            body |= {it: as_plain_data(body[it]) for it in ("system", "messages") if it in body}
        return body

    def _json_request(
        self, instructions: str, prompt: str, schema: Mapping[str, Any], most: int, without: Without
    ) -> Body:
        body = self._body(instructions, most, without, {})
        schema = schemas.closed(schemas.restricted(schema, _ANSWER_KEYWORDS))
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
        return self._finished(body, [{"role": "user", "content": [_text(prompt)]}])

    def _body(
        self, instructions: str, most_output: int, without: Without, mark: Mapping[str, Any]
    ) -> Body:
        body: Body = {"model": self._account.model, "max_tokens": most_output}
        if way := next((it for it in _WAYS_NOT_TO_THINK if it not in without), None):
            body["thinking"] = {"type": way}
        elif "low effort" not in without:
            body["output_config"] = {"effort": "low"}
        if instructions.strip():
            body["system"] = [{**_text(instructions), **mark}]
        return body

    async def _post(self, client: "AsyncAnthropic", body: Body) -> bytes:
        return await client.post("/v1/messages", cast_to=bytes, content=json_data.as_bytes(body))

    async def _stream(self, client: "AsyncAnthropic", body: Body, on_piece: Emit) -> Any:
        from anthropic import AsyncStream

        stream = await client.post(
            "/v1/messages",
            cast_to=object,
            content=json_data.as_bytes(body),
            stream=True,
            stream_cls=AsyncStream[object],
        )
        return await _MessageReader(on_piece).read(stream)

    def _usage(self, reply: Any) -> Usage:
        usage = dig(reply, "usage")
        cached = tokens(usage, "cache_read_input_tokens")
        written = tokens(usage, "cache_creation_input_tokens")
        given = tokens(usage, "input_tokens") + cached + written
        return Usage(given, tokens(usage, "output_tokens"), cached, written)

    def _content(self, reply: Any) -> ReplyContent:
        reason = dig(reply, "stop_reason") or "end_turn"
        if reason == "refusal":
            raise RequestError(Failure.BLOCKED, "the answer was blocked", reason)
        blocks = dig(reply, "content") or []
        text = "".join(it["text"] for it in blocks if dig(it, "type") == "text")
        if is_token_limit(reason):
            return ReplyContent("", [], cut_off=reason, unfinished=text)
        if reason not in ("end_turn", "tool_use", "stop_sequence"):
            raise RequestError(Failure.MALFORMED, "the answer was cut off", reason)
        made = [it for it in blocks if dig(it, "type") == "tool_use"]
        return ReplyContent(text, [(it.get("id"), it.get("name"), it.get("input")) for it in made])

    def _refused_settings(self, body: Body, said: str) -> Collection[str]:
        if "tool_choice" in body and re.search("tool_choice|forced tool", said):
            return ["forcing"]
        if "thinking" in body and "thinking" in said:
            return [body["thinking"]["type"]]
        return ["low effort"] if dig(body, "output_config", "effort") and "effort" in said else []


class _MessageReader(EventReader):
    """Joins the deltas of a streamed message."""

    def __init__(self, on_piece: Emit) -> None:
        super().__init__(on_piece)
        self._blocks: dict[Any, tuple[Body, list[str]]] = {}
        self._usage: Body = {}
        self._reason: Any = None

    def _add(self, event: Any) -> str:
        usage = dig(event, "message", "usage") or dig(event, "usage") or {}
        self._usage |= {key: it for key, it in usage.items() if it is not None}
        self._reason = dig(event, "delta", "stop_reason") or self._reason
        if (kind := dig(event, "type")) == "content_block_start":
            self._blocks[event["index"]] = event["content_block"], []
        elif kind != "content_block_delta":
            return ""
        block, parts = self._blocks[event["index"]]
        delta = dig(event, "delta") or block
        parts.append(dig(delta, "text") or dig(delta, "partial_json") or "")
        return parts[-1] if block["type"] == "text" else ""

    def _whole(self) -> Any:
        content = [
            block | {"text": (joined := "".join(parts)), "input": joined or block.get("input")}
            for block, parts in self._blocks.values()
        ]
        reply = {"content": content, "stop_reason": self._reason, "usage": self._usage}
        return reply if self._reason else None


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _call(step: toolset.PastCall) -> dict[str, Any]:
    return {"type": "tool_use", "id": step.id, "name": step.name, "input": step.arguments}


def _result(step: toolset.PastCall) -> dict[str, Any]:
    return {
        "type": "tool_result",
        "tool_use_id": step.id,
        "content": json_data.as_text(step.result),
    }
