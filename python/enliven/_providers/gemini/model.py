"""Tool calling and structured output."""

import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from enliven._providers.base import Failure
from enliven._providers.gemini import history
from enliven._providers.gemini.service import GeminiConnection, content
from enliven._providers.remote import calls, schemas
from enliven._providers.remote.faults import Fault, dig
from enliven._providers.remote.model import RemoteModel
from enliven._providers.remote.replies import Content, tokens
from enliven._providers.remote.settings import Body, Without
from enliven._providers.remote.toolset import Toolset
from enliven._providers.tools import Chat, Usage

if TYPE_CHECKING:
    from google.genai import Client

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


class GeminiModel(GeminiConnection, RemoteModel):
    default_model = "gemini-3.5-flash-lite"

    @staticmethod
    def _declare(name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
        schema = schemas.restricted(schema, _KEYWORDS)
        return {"name": name, "description": description, "parametersJsonSchema": schema}

    def _acting(self, chat: Chat, tools: Toolset, without: Without) -> Body:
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
        past = history.contents(calls.replayed(chat.history, tools), signer)
        return body | {"contents": [*past, content(calls.prose(chat.prompt))]}

    def _answering(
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
        return body | {"contents": [content(prompt)]}

    def _body(self, instructions: str, most_output: int, without: Without) -> Body:
        config: dict[str, Any] = {"maxOutputTokens": most_output}
        ladder = next(it for name, it in _THINKING.items() if re.match(name, self._account.model))
        for it in ladder:
            if f"thinking {it}" not in without:
                unit = "thinkingLevel" if isinstance(it, str) else "thinkingBudget"
                config["thinkingConfig"] = {unit: it}
                break
        system = {"systemInstruction": content(instructions)} if instructions.strip() else {}
        return system | {"generationConfig": config}

    async def _post(self, client: "Client", body: Body) -> str | None:
        response = await client.aio.models.generate_content(
            model=self._account.model,
            # The SDK insists on some, and the body's own replace them.
            contents="-",
            config={
                "http_options": {"extra_body": body},
                "automatic_function_calling": {"disable": True},
                "automatic_continuation": False,
                "should_return_http_response": True,
            },
        )
        return response.sdk_http_response.body if response.sdk_http_response else None

    def _usage(self, reply: Any) -> Usage:
        usage = dig(reply, "usageMetadata")
        output = tokens(usage, "candidatesTokenCount") + tokens(usage, "thoughtsTokenCount")
        cached = tokens(usage, "cachedContentTokenCount")
        return Usage(tokens(usage, "promptTokenCount"), output, cached)

    def _content(self, reply: Any) -> Content:
        if reason := dig(reply, "promptFeedback", "blockReason"):
            raise Fault(Failure.BLOCKED, "the prompt was blocked", reason)
        candidate = dig(reply, "candidates", 0)
        reason = str(dig(candidate, "finishReason") or "STOP")
        if _FILTERED.search(reason):
            raise Fault(Failure.BLOCKED, "the answer was blocked", reason)
        if reason != "STOP":
            raise Fault(Failure.MALFORMED, "the answer was cut off", reason)
        parts = dig(candidate, "content", "parts") or []
        text = "".join(dig(it, "text") or "" for it in parts if not dig(it, "thought"))
        parts = [it for it in parts if dig(it, "functionCall") is not None]
        made = [it["functionCall"] for it in parts]
        raw = [(dig(it, "id"), dig(it, "name"), dig(it, "args")) for it in made]
        return Content(text, raw, history.native(self.name, parts))

    def _blame(self, body: Body, said: str) -> Collection[str]:
        if "signature" in said:
            signatures = {dig(it, "parts", 0, "thoughtSignature") for it in body["contents"]}
            return ["signatures"] if signatures - {None, history.UNSIGNED} else []
        if "thinking" in said:
            sent = dig(body, "generationConfig", "thinkingConfig") or {}
            return [f"thinking {it}" for it in sent.values()]
        return ["forcing"] if "toolConfig" in body and _FORCING_REFUSED.search(said) else []
