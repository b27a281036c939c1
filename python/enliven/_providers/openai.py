"""OpenAI and the servers that imitate it, through Chat Completions, which they all speak."""

import hashlib
import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from enliven._providers.base import Failure
from enliven._providers.remote import calls, plain, schemas
from enliven._providers.remote.account import Account, Vendor
from enliven._providers.remote.faults import Fault, dig
from enliven._providers.remote.model import MOST_ANSWER_TOKENS, Body, Content, RemoteModel, tokens
from enliven._providers.remote.toolset import Toolset
from enliven._providers.tools import Chat, Usage

if TYPE_CHECKING:
    from ssl import SSLContext

    import httpx2
    from openai import AsyncOpenAI

_EFFORTS = ("none", "minimal", "low")
_OPTIONAL = ("parallel_tool_calls", "prompt_cache_key", "temperature", "tool_choice")


def _connect(account: Account, http: "httpx2.AsyncClient", _: "SSLContext") -> "AsyncOpenAI":
    from openai import AsyncOpenAI

    # The SDK insists on a key.
    key = account.key or "unused"
    return AsyncOpenAI(
        api_key=key, base_url=account.url, http_client=http, max_retries=0, timeout=None
    )


class OpenAiModel(RemoteModel):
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
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", "function": function}

    def _acting(self, chat: Chat, tools: Toolset) -> Body:
        messages: list[dict[str, Any]] = []
        for past in calls.replayed(chat.history, tools):
            messages.append({"role": "user", "content": past.prompt})
            # Some chat templates fail on a null.
            made = list(map(_call, past.steps))
            messages.append({"role": "assistant", "content": "", "tool_calls": made})
            messages.extend(map(_result, past.steps))
        messages.append({"role": "user", "content": calls.prose(chat.prompt)})
        settings = self._offer(tools, tools.narrowed(chat.allowed)) if chat.tools else {}
        if self._account.official:
            prefix = hashlib.sha256(tools.digest + plain.as_bytes(chat.instructions))
            settings["prompt_cache_key"] = prefix.hexdigest()[:32]
        return self._body(chat.instructions, messages, chat.most_output, settings)

    def _offer(self, tools: Toolset, allowed: list[str] | None) -> Body:
        choice: Any = "required"
        # A local server may take any object here for "auto", and say nothing.
        listing = self._account.official and self._dropped.isdisjoint(["listing", "tool_choice"])
        if allowed and listing:
            named = [{"type": "function", "function": {"name": it}} for it in allowed]
            choice = {"type": "allowed_tools", "allowed_tools": {"mode": choice, "tools": named}}
        declared = tools.declared(None if listing else allowed)
        return {"tools": declared, "tool_choice": choice, "parallel_tool_calls": True}

    def _answering(self, instructions: str, prompt: str, schema: Mapping[str, Any]) -> Body:
        # Strictness would make optional properties mandatory.
        strict = schema.get("type") == "object" and schemas.exact(schema) == schema
        form = {"name": "answer", "strict": strict, "schema": schema}
        settings: Body = {"response_format": {"type": "json_schema", "json_schema": form}}
        if not self._account.official:
            # A local server enforces the schema without showing it to the model.
            instructions += f"\n\nAnswer in JSON that fits this schema: {plain.as_text(schema)}"
            settings["temperature"] = 0
        messages = [{"role": "user", "content": prompt}]
        return self._body(instructions, messages, MOST_ANSWER_TOKENS, settings)

    def _body(self, instructions: str, messages: list[Any], most: int, settings: Body) -> Body:
        body = {key: it for key, it in settings.items() if key not in self._dropped}
        # OpenAI refuses the old name, and Ollama ignores the new one.
        modern = self._account.official or "max_tokens" in self._dropped
        body["max_completion_tokens" if modern else "max_tokens"] = most
        if effort := next((it for it in _EFFORTS if f"effort {it}" not in self._dropped), None):
            body["reasoning_effort"] = effort
        system = [{"role": "system", "content": instructions}] if instructions.strip() else []
        return {"model": self._account.model, **body, "messages": system + messages}

    async def _post(self, client: "AsyncOpenAI", body: Body) -> bytes:
        return await client.post("/chat/completions", cast_to=bytes, content=plain.as_bytes(body))

    def _usage(self, reply: Any) -> Usage:
        usage = dig(reply, "usage")
        cached = tokens(usage, "prompt_tokens_details", "cached_tokens")
        return Usage(tokens(usage, "prompt_tokens"), tokens(usage, "completion_tokens"), cached)

    def _content(self, reply: Any) -> Content:
        message = dig(reply, "choices", 0, "message")
        reason = dig(reply, "choices", 0, "finish_reason") or "stop"
        if (refusal := dig(message, "refusal")) or reason == "content_filter":
            raise Fault(Failure.BLOCKED, "the answer was blocked", refusal or reason)
        if reason not in ("stop", "tool_calls"):
            raise Fault(Failure.MALFORMED, "the answer was cut off", reason)
        text = dig(message, "content") or ""
        if not isinstance(text, str):
            text = "".join(dig(it, "text") or "" for it in text)
        made = dig(message, "tool_calls")
        raw = [
            (dig(it, "id"), dig(it, "function", "name"), dig(it, "function", "arguments"))
            for it in (made if isinstance(made, list) else [])
        ]
        return Content(text, raw)

    def _blame(self, body: Body, said: str) -> Collection[str]:
        if "reasoning_effort" in body and re.search("reasoning|think", said):
            # The refusal may list the efforts that would do.
            unlisted = [it for it in _EFFORTS if not re.search(rf"\b{it}\b", said)]
            return [f"effort {it}" for it in [body["reasoning_effort"], *unlisted]]
        if "max_tokens" in body and re.search("max_completion_tokens.? instead", said):
            return ["max_tokens"]
        if isinstance(body.get("tool_choice"), dict) and re.search("tool.choice|allowed_t", said):
            return ["listing"]
        return [it for it in _OPTIONAL if it in body and re.search(it.replace("_", "."), said)]


def _call(step: calls.Step) -> dict[str, Any]:
    function = {"name": step.name, "arguments": plain.as_text(step.arguments)}
    return {"id": step.id, "type": "function", "function": function}


def _result(step: calls.Step) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": step.id, "content": plain.as_text(step.result)}
