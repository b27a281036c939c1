"""Structured output."""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from enliven._providers.base import Failure
from enliven._providers.gemini.connection import Connected, content
from enliven._providers.gemini.faults import Fault, dig

if TYPE_CHECKING:
    from google.genai import Client

# Thoughts count towards it. Without it, a model that repeats itself runs up the bill.
_MOST_OUTPUT_TOKENS = 8192

# The least thinking that each model accepts; the first match counts. Google advises against a low
# temperature from Gemini 3 on, where it is ignored or makes the model loop.
_TUNING: dict[str, dict[str, Any]] = {
    r"gemini-2\.5-pro": {"temperature": 0, "thinking_config": {"thinking_budget": 128}},
    r"gemini-2\.5-": {"temperature": 0, "thinking_config": {"thinking_budget": 0}},
    r"gemini-[12]\.|(?!gemini-)": {"temperature": 0},
    r"gemini-(.*flash-lite|3-flash|3\.5-flash)": {"thinking_config": {"thinking_level": "minimal"}},
    r"gemini-": {"thinking_config": {"thinking_level": "low"}},
}
_FILTERED = re.compile(
    "SAFETY|RECITATION|LANGUAGE|BLOCKLIST|PROHIBITED|SPII|ESCALATION|MODEL_ARMOR|PUP_LIMITED"
)


class GeminiModel(Connected):
    """A `JsonModel`. `timeout` is in seconds, and covers a call's queueing and retries."""

    default_model = "gemini-3.5-flash-lite"

    async def answer(self, instructions: str, prompt: str, schema: Mapping[str, Any]) -> Any:
        model = self._connection.model
        config: Any = {
            **next(tuning for it, tuning in _TUNING.items() if re.match(it, model)),
            "system_instruction": content(instructions) if instructions else None,
            "response_mime_type": "application/json",
            "response_json_schema": dict(schema),
            "max_output_tokens": _MOST_OUTPUT_TOKENS,
            "seed": 1,
            "automatic_function_calling": {"disable": True},
            "automatic_continuation": False,
            # The SDK's parser warns of every enum value that is newer than itself.
            "should_return_http_response": True,
        }

        async def request(client: "Client") -> Any:
            response = await client.aio.models.generate_content(
                model=model, contents=content(prompt), config=config
            )
            http = response.sdk_http_response
            text = _text(json.loads((http and http.body) or "{}"))
            try:
                return json.loads(text)
            except ValueError:
                raise Fault(Failure.MALFORMED, "the answer isn't JSON", text) from None

        return (await self._connection.send([request]))[0]


def _text(reply: Any) -> str:
    if reason := dig(reply, "promptFeedback", "blockReason"):
        raise Fault(Failure.BLOCKED, "the prompt was blocked", reason)
    candidate = dig(reply, "candidates", 0)
    reason = str(dig(candidate, "finishReason") or "STOP")
    if _FILTERED.search(reason):
        raise Fault(Failure.BLOCKED, "the answer was blocked", reason)
    if reason != "STOP":
        raise Fault(Failure.MALFORMED, "the answer was cut off", reason)
    parts = dig(candidate, "content", "parts") or []
    if text := "".join(dig(it, "text") or "" for it in parts if not dig(it, "thought")):
        return text
    raise Fault(Failure.MALFORMED, "the reply has no answer in it")
