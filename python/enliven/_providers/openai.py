"""OpenAI and compatible servers, through `openai`, which is imported at the first request.

There are two APIs. Every compatible server speaks Chat Completions, each in its own way. OpenAI's
own is Responses, which is used with nothing stored on its side.

A reasoning item holds the model's thoughts, would be paid for again as input, and is tied by its
id to the calls after it. So none is kept or sent back, and calls go back with no item id.
"""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import count
from typing import TYPE_CHECKING, Any

from enliven._providers.base import Failure
from enliven._providers.remote import schemas, toolset
from enliven._providers.remote.account import Account, Vendor
from enliven._providers.remote.adaptation import Body, Without
from enliven._providers.remote.errors import RequestError, dig, refusal_in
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
    from openai import AsyncOpenAI

_EFFORTS = ("none", "minimal", "low")
_OPTIONAL = ("parallel_tool_calls", "prompt_cache_key", "temperature", "tool_choice")


def _connect(account: Account, http: "httpx2.AsyncClient", _: "SSLContext") -> "AsyncOpenAI":
    from openai import AsyncOpenAI

    return AsyncOpenAI(
        api_key=account.key_for_sdk,
        base_url=account.url,
        default_headers=account.key_headers() if account.is_azure else None,
        http_client=http,
        max_retries=0,
        timeout=None,
    )


class OpenAiModel(RemoteModel):
    """An OpenAI or compatible model. It uses Responses at OpenAI, or if a server asks for it."""

    default_model = "gpt-6-luna"
    vendor = Vendor(
        name="openai",
        title="OpenAI",
        url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variables=("OPENAI_API_KEY",),
        key_page="https://platform.openai.com/api-keys",
        keyless_elsewhere=True,
        module="openai",
        install="pip install 'enliven[openai]'",
        connect=_connect,
    )

    @staticmethod
    def _declare(name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
        return {"name": name, "description": description, "parameters": schema}

    def _uses_responses(self, without: Without) -> bool:
        return self._account.official or "completions" in without

    def _tool_request(self, chat: Chat, tools: Toolset, without: Without) -> Body:
        build = (
            _responses_tool_request if self._uses_responses(without) else _completions_tool_request
        )
        return self._finished(build(chat, tools, without), without)

    def _dialogue_request(self, chat: Chat, declared: list[Body], without: Without) -> Body:
        turns = [{"role": role, "content": text} for role, text in toolset.conversation(chat)]
        if self._uses_responses(without):
            items = [*_prefix(chat.instructions, marked=False), *turns]
            body, tools = _responses_body(items, chat.most_output), _responses_tools(declared)
        else:
            body = _completions_body(chat.instructions, turns, chat.most_output, without)
            tools = _completions_tools(declared)
        return self._finished(body | ({"tools": tools} if tools else {}), without)

    def _streaming(self, body: Body, without: Without) -> Body:
        if "input" in body or "stream_options" in without:
            return body | {"stream": True}
        return body | {"stream": True, "stream_options": {"include_usage": True}}

    def _json_request(
        self, instructions: str, prompt: str, schema: Mapping[str, Any], most: int, without: Without
    ) -> Body:
        # Strictness would make optional properties mandatory.
        strict = schema.get("type") == "object" and schemas.exact(schema) == schema
        form = {"name": "answer", "strict": strict, "schema": schema}
        build = (
            _responses_json_request if self._uses_responses(without) else _completions_json_request
        )
        if build is _completions_json_request or "json_schema" in without:
            # A local server enforces the schema without showing it to the model.
            instructions += f"\n\nAnswer in JSON that fits this schema: {json_data.as_text(schema)}"
        return self._finished(build(instructions, prompt, form, most, without), without)

    def _finished(self, body: Body, without: Without) -> Body:
        body = {key: it for key, it in body.items() if key not in without}
        if not self._account.official:
            body |= {it: as_plain_data(body[it]) for it in ("messages", "input") if it in body}
        if effort := next((it for it in _EFFORTS if f"effort {it}" not in without), None):
            nested = self._uses_responses(without)
            body |= {"reasoning": {"effort": effort}} if nested else {"reasoning_effort": effort}
        return {"model": self._account.model, **body}

    async def _post(self, client: "AsyncOpenAI", body: Body) -> bytes:
        return await client.post(_path(body), cast_to=bytes, content=json_data.as_bytes(body))

    async def _stream(self, client: "AsyncOpenAI", body: Body, on_piece: Emit) -> Any:
        from openai import AsyncStream

        stream = await client.post(
            _path(body),
            cast_to=object,
            content=json_data.as_bytes(body),
            stream=True,
            stream_cls=AsyncStream[object],
        )
        reader = _ResponsesReader if "input" in body else _CompletionsReader
        return await reader(on_piece).read(stream)

    def _usage(self, reply: Any) -> Usage:
        usage = dig(reply, "usage")
        is_chat = dig(usage, "prompt_tokens") is not None
        given, output = ("prompt", "completion") if is_chat else ("input", "output")
        details = dig(usage, f"{given}_tokens_details")
        read = tokens(usage, f"{given}_tokens")
        return Usage(
            read,
            # Some servers count thoughts only in the total.
            max(tokens(usage, f"{output}_tokens"), tokens(usage, "total_tokens") - read),
            tokens(details, "cached_tokens"),
            tokens(details, "cache_write_tokens"),
        )

    def _content(self, reply: Any) -> ReplyContent:
        read = _completions_content if dig(reply, "output") is None else _responses_content
        return read(reply)

    def _refused_settings(self, body: Body, said: str) -> Collection[str]:
        if "messages" in body and "v1/responses" in said:
            return ["completions"]
        find = _responses_refused_settings if "input" in body else _completions_refused_settings
        if found := find(body, said):
            return found
        if found := [it for it in _OPTIONAL if it in body and re.search(_pattern_for(it), said)]:
            return found
        effort = body.get("reasoning_effort") or dig(body, "reasoning", "effort")
        if effort and re.search(r"reasoning.effort|\breasoning\b|\bthink(ing)?\b", said):
            # The refusal may list the efforts that would do.
            unlisted = [it for it in _EFFORTS if not re.search(rf"\b{it}\b", said)]
            return [f"effort {it}" for it in [effort, *unlisted]]
        return _least_needed(body) if "handle the requested parameters" in said else []


def _path(body: Body) -> str:
    return "/responses" if "input" in body else "/chat/completions"


def _least_needed(body: Body) -> list[str]:
    """The settings to drop next, when a router refuses some and doesn't say which."""
    efforts = [f"effort {it}" for it in _EFFORTS if "reasoning_effort" in body]
    if extras := [it for it in ("parallel_tool_calls", "temperature") if it in body] + efforts:
        return extras
    if "json_schema" in body.get("response_format", ()):
        return ["json_schema"]
    return [it for it in ("tool_choice", "response_format") if it in body]


def _pattern_for(parameter: str) -> str:
    """A pattern for it, as code or as words."""
    return parameter.replace("_", ".")


# Servers have many words for a normal end, so only the others are listed.
_FILTERED = re.compile("filter|sensitive|safety|refusal|prohibited|guardrail")
_UNFINISHED = re.compile(
    "length|max_|limit|abort|cancel|exceeded|insufficient|continuation|repetition"
    "|malformed|unexpected|missing|failed"
)
# What a server may refuse in past turns, and how it says so.
_HISTORY_REFUSED = {
    "user after tool": r"role .?user.? after role .?tool|message_order|roles must alternate",
    "long ids": r"tool call id.*(length of|length) 9",
    "no thoughts": "reasoning_content",
}


def _completions_tool_request(chat: Chat, tools: Toolset, without: Without) -> Body:
    last = {"role": "user", "content": toolset.nonempty_text(chat.prompt)}
    body = _completions_body(
        chat.instructions, [*_past(chat, tools, without), last], chat.most_output, without
    )
    if not chat.tools:
        return body
    # A local server may take an allow-list for "auto", and say nothing.
    nested = _completions_tools(tools.declared(tools.narrowed(chat.allowed)))
    return body | {"tools": nested, "tool_choice": "required", "parallel_tool_calls": True}


def _completions_tools(declared: list[Body]) -> list[Body]:
    return [{"type": "function", "function": it} for it in declared]


def _completions_json_request(
    instructions: str, prompt: str, form: Body, most: int, without: Without
) -> Body:
    body = _completions_body(instructions, [{"role": "user", "content": prompt}], most, without)
    strict = {"type": "json_schema", "json_schema": form}
    shape = {"type": "json_object"} if "json_schema" in without else strict
    return body | {"response_format": shape, "temperature": 0}


def _completions_body(instructions: str, messages: list[Any], most: int, without: Without) -> Body:
    system = [{"role": "system", "content": instructions}] if instructions.strip() else []
    # Ollama ignores the new name, and OpenAI's models refuse the old one.
    limit = "max_completion_tokens" if "max_tokens" in without else "max_tokens"
    return {limit: most, "messages": system + messages}


def _past(chat: Chat, tools: Toolset, without: Without) -> Iterator[dict[str, Any]]:
    ids = map(toolset.generated_id, count())
    assistant = {"role": "assistant"}
    if "no thoughts" in without:
        assistant["reasoning_content"] = " "
    for prompt, steps, _ in toolset.replayed(chat.history, tools):
        if "long ids" in without:
            steps = [it._replace(id=next(ids)) for it in steps]
        yield {"role": "user", "content": prompt}
        # Some chat templates fail on a null.
        yield assistant | {"content": "", "tool_calls": list(map(_completions_call, steps))}
        yield from map(_completions_result, steps)
        if "user after tool" in without:
            yield assistant | {"content": "Done."}


def _completions_call(step: toolset.PastCall) -> dict[str, Any]:
    function = {"name": step.name, "arguments": json_data.as_text(step.arguments)}
    return {"id": step.id, "type": "function", "function": function}


def _completions_result(step: toolset.PastCall) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": step.id, "content": json_data.as_text(step.result)}


def _completions_content(reply: Any) -> ReplyContent:
    choice = dig(reply, "choices", 0)
    message, reason = dig(choice, "message"), str(dig(choice, "finish_reason") or "stop")
    if fault := refusal_in(choice, {}):
        raise fault
    if (refusal := dig(message, "refusal")) or _FILTERED.search(reason.lower()):
        raise RequestError(Failure.BLOCKED, "the answer was blocked", refusal or reason)
    if reason in ("error", "network_error"):
        raise RequestError(Failure.UNAVAILABLE, "the service failed in mid-answer", transient=True)
    made = dig(message, "tool_calls")
    if not (made and isinstance(made, list)):
        made = [{"function": it} for it in [dig(message, "function_call")] if it]
    raw = [
        (dig(it, "id"), dig(it, "function", "name"), dig(it, "function", "arguments"))
        for it in made
    ]
    thoughts = dig(message, "reasoning_content") or dig(message, "reasoning")
    return ReplyContent(
        _completions_text(message),
        raw,
        thoughts=thoughts if isinstance(thoughts, str) else "",
        cut_off=reason if _UNFINISHED.search(reason.lower()) else None,
    )


def _completions_text(message: Any) -> str:
    text = dig(message, "content") or ""
    if isinstance(text, list):
        spoken = (it for it in text if dig(it, "type") not in ("thinking", "reasoning"))
        text = "".join(dig(it, "text") or "" for it in spoken)
    return text if isinstance(text, str) else json_data.as_text(text)


class _CompletionsReader(EventReader):
    """Joins the deltas of a streamed chat completion."""

    def __init__(self, on_piece: Emit) -> None:
        super().__init__(on_piece)
        self._outer: Body = {}
        self._texts: dict[str, list[str]] = {"content": [], "refusal": [], "reasoning": []}
        self._calls: list[Body] = []
        self._by_index: dict[Any, Body] = {}
        self._reason: Any = None

    def _add(self, event: Any) -> str:
        self._outer |= {it: event[it] for it in ("usage", "system_fingerprint") if dig(event, it)}
        if fault := refusal_in(choice := dig(event, "choices", 0), {}):
            raise fault
        self._reason = dig(choice, "finish_reason") or self._reason
        delta = dig(choice, "delta")
        self._texts["content"].append(text := _completions_text(delta))
        self._texts["refusal"].append(dig(delta, "refusal") or "")
        thoughts = dig(delta, "reasoning_content") or dig(delta, "reasoning")
        self._texts["reasoning"].append(thoughts if isinstance(thoughts, str) else "")
        for part in dig(delta, "tool_calls") or []:
            self._add_to_call(part)
        return "" if _FILTERED.search(str(self._reason).lower()) else text

    def _add_to_call(self, part: Any) -> None:
        index, given, name = dig(part, "index"), dig(part, "id"), dig(part, "function", "name")
        call = self._by_index.get(index)
        # Some servers give every call the same index, or none.
        if call is None or (name and call["name"] and (not given or given != call["id"])):
            self._calls.append(call := {"id": None, "name": None, "arguments": []})
            self._by_index[index] = call
        call["id"], call["name"] = call["id"] or given, call["name"] or name
        if (more := dig(part, "function", "arguments")) is not None:
            call["arguments"].append(more if isinstance(more, str) else json_data.as_text(more))

    def _whole(self) -> Any:
        message: Body = {key: "".join(it) for key, it in self._texts.items()}
        message["tool_calls"] = [
            {"id": it["id"], "function": it | {"arguments": "".join(it["arguments"])}}
            for it in self._calls
        ]
        choice = {"message": message, "finish_reason": self._reason}
        return self._outer | {"choices": [choice]} if self._reason else None


def _completions_refused_settings(body: Body, said: str) -> Collection[str]:
    if "max_tokens" in body and re.search("max_completion_tokens.? instead", said):
        return ["max_tokens"]
    if "response_format" in body and re.search("response.format|json.(schema|object|mode)", said):
        return ["json_schema" if "json_schema" in body["response_format"] else "response_format"]
    return [it for it, words in _HISTORY_REFUSED.items() if re.search(words, said)]


def _responses_tool_request(chat: Chat, tools: Toolset, without: Without) -> Body:
    items = _prefix(chat.instructions, marked="prompt_cache_options" not in without)
    for past in toolset.replayed(chat.history, tools):
        items.append({"role": "user", "content": past.prompt})
        items += [*map(_responses_call, past.steps), *map(_responses_result, past.steps)]
    items.append({"role": "user", "content": toolset.nonempty_text(chat.prompt)})
    prefix = hashlib.sha256(tools.digest + json_data.as_bytes(chat.instructions))
    body = _responses_body(items, chat.most_output) | {"prompt_cache_key": prefix.hexdigest()[:32]}
    return body | _tool_fields(tools, tools.narrowed(chat.allowed), without) if chat.tools else body


def _responses_json_request(
    instructions: str, prompt: str, form: Body, most: int, without: Without
) -> Body:
    items = [*_prefix(instructions, marked=False), {"role": "user", "content": prompt}]
    text = {"text": {"format": {"type": "json_schema", **form}}}
    return _responses_body(items, most) | ({} if "json_schema" in without else text)


def _prefix(instructions: str, *, marked: bool) -> list[dict[str, Any]]:
    """The instructions. The tools come before them, so the cache breakpoint covers those too."""
    mark = {"prompt_cache_breakpoint": {"mode": "explicit"}} if marked else {}
    text = {"type": "input_text", "text": instructions, **mark}
    return [{"role": "developer", "content": [text]}] if instructions.strip() else []


def _responses_body(items: list[dict[str, Any]], most: int) -> Body:
    return {
        "input": items,
        "max_output_tokens": most,
        "store": False,
        # Or each prompt's end would be written to the cache, at a premium, and never be read.
        "prompt_cache_options": {"mode": "explicit"},
    }


def _tool_fields(tools: Toolset, allowed: list[str] | None, without: Without) -> Body:
    choice: Any = "required"
    listing = without.isdisjoint(["listing", "tool_choice"])
    if allowed and listing:
        named = [{"type": "function", "name": it} for it in allowed]
        choice = {"type": "allowed_tools", "mode": choice, "tools": named}
    flat = _responses_tools(tools.declared(None if listing else allowed))
    return {"tools": flat, "tool_choice": choice, "parallel_tool_calls": True}


def _responses_tools(declared: list[Body]) -> list[Body]:
    # Left unsaid, strictness would make optional arguments mandatory.
    return [{"type": "function", **it, "strict": False} for it in declared]


def _responses_call(step: toolset.PastCall) -> dict[str, Any]:
    arguments = json_data.as_text(step.arguments)
    return {"type": "function_call", "call_id": step.id, "name": step.name, "arguments": arguments}


def _responses_result(step: toolset.PastCall) -> dict[str, Any]:
    output = json_data.as_text(step.result)
    return {"type": "function_call_output", "call_id": step.id, "output": output}


def _responses_content(reply: Any) -> ReplyContent:
    items = reply["output"]
    parts = [part for it in items if dig(it, "type") == "message" for part in it["content"]]
    reason = dig(reply, "incomplete_details", "reason") or dig(reply, "status") or "completed"
    refusal = "".join(dig(it, "refusal") or "" for it in parts)
    if refusal or reason == "content_filter":
        raise RequestError(Failure.BLOCKED, "the answer was blocked", refusal or reason)
    text = "".join(dig(it, "text") or "" for it in parts)
    if is_token_limit(reason):
        return ReplyContent("", [], cut_off=reason, unfinished=text)
    if reason != "completed":
        raise RequestError(Failure.MALFORMED, "the answer was cut off", reason)
    made = [it for it in items if dig(it, "type") == "function_call"]
    raw = [(it.get("call_id"), it.get("name"), it.get("arguments")) for it in made]
    return ReplyContent(text, raw)


class _ResponsesReader(EventReader):
    """The last event of a streamed response holds all of it."""

    _response: Any = None

    def _add(self, event: Any) -> str:
        kind = dig(event, "type")
        if kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = event["response"]
        if fault := refusal_in({"error": event} if kind == "error" else self._response, {}):
            raise fault
        return event["delta"] if kind == "response.output_text.delta" else ""

    def _whole(self) -> Any:
        return self._response


def _responses_refused_settings(body: Body, said: str) -> Collection[str]:
    if "prompt_cache_options" in body and re.search("prompt_cache_(options|breakpoint)", said):
        return ["prompt_cache_options"]
    is_listing = "allowed_t" in said or (re.search("tool.choice", said) and "required" not in said)
    if isinstance(body.get("tool_choice"), dict) and is_listing:
        return ["listing"]
    return ["json_schema"] if "text" in body and re.search(r"text\.format", said) else []
