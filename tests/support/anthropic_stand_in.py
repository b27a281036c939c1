"""The wire format of Anthropic's Messages API: what it refuses, and how it replies."""

import hashlib
import json

import stand_in_requests
from stand_in_replies import Reply
from stand_in_requests import KEY, Turn, matches, only, pieces, present, require, schemas_in

# The settings that each model refuses.
MODELS = {
    "claude-haiku-5-5": set(),
    "claude-sonnet-5-5": {"forcing"},
    "claude-opus-5-5": {"forcing", "thinking"},
}
_NAME = r"[\w-]{1,64}"
_ANSWER_KEYWORDS = """$defs $ref type title description enum const anyOf allOf items properties
    additionalProperties required"""
_STOPS = {"length": "max_tokens", "filter": "refusal", "prompt": "refusal"}
_WORDS = {
    "minute": "This request would exceed your rate limit of 50 requests per minute.",
    "key": "invalid credentials",
    "forcing": 'tool_choice: types "tool" and "any" are not supported for this model.',
    "thinking": "This thinking.type is not supported for this model.",
}


class Request(stand_in_requests.Request):
    listed = None

    @classmethod
    def read(cls, path, body, raw, headers):
        bearer = headers.get("Authorization", "").removeprefix("Bearer ")
        return cls(path, body, raw, headers["x-api-key"] or bearer)

    @property
    def model(self):
        return self.body["model"]

    @property
    def instructions(self):
        return _text(self.body.get("system", []))

    @property
    def prompt(self):
        return _text(self.body["messages"][-1]["content"])

    @property
    def most_output(self):
        return self.body["max_tokens"]

    @property
    def schema(self):
        return self.body.get("output_config", {}).get("format", {}).get("schema")

    @property
    def schemas(self):
        return {it["name"]: it["input_schema"] for it in self.body.get("tools", [])}

    @property
    def forced(self):
        return self.body.get("tool_choice", {}).get("type") in ("any", "tool")

    @property
    def thinks(self):
        return self.body.get("thinking") != {"type": "disabled"}

    @property
    def history(self):
        contents = [it["content"] for it in self.body["messages"]]
        return [
            Turn(
                _text(contents[n - 1]),
                [(it["name"], it["input"]) for it in made],
                [json.loads(it["content"]) for it in _blocks(contents[n + 1], "tool_result")],
            )
            for n, content in enumerate(contents)
            if (made := _blocks(content, "tool_use"))
        ]

    @property
    def turns(self):
        return [(it["role"], _text(it["content"])) for it in self.body["messages"]]

    def events(self, body):
        usage = body.get("usage", {})
        first = usage and usage | {"output_tokens": 1}
        yield {"type": "message_start", "message": {"content": [], "usage": first}}
        yield {"type": "ping"}
        for index, block in enumerate(body["content"]):
            key = kind = block["type"]
            if kind == "tool_use":
                given = block.get("input", "")
                whole = given if isinstance(given, str) else json.dumps(given)
                start, kind, key = block | {"input": {}}, "input_json", "partial_json"
            else:
                start, whole = block | {key: ""}, block[key]
            yield {"type": "content_block_start", "index": index, "content_block": start}
            for it in pieces(whole):
                delta = {"type": f"{kind}_delta", key: it}
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        last = {"output_tokens": usage.get("output_tokens"), "input_tokens": None}
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": body["stop_reason"]},
            "usage": last,
        }
        yield {"type": "message_stop"}

    def signature(self, turns):
        """It binds a thinking block to all that came before."""
        prefix = [self.body.get("system"), self.body.get("tools"), self.body["messages"][:turns]]
        return hashlib.sha256(json.dumps(prefix).encode()).hexdigest()

    def refusal(self, unsupported):
        """An error, or `None`. It raises `Invalid` for a plain 400."""
        if self.key != KEY:
            return self.refuses(401, "", "key", None)
        if self.model not in MODELS:
            return self.refuses(404, f"model: {self.model}", None, None)
        known = "model max_tokens system messages tools tool_choice thinking output_config stream"
        only(self.body, known)
        require(self.most_output >= 1, "max_tokens must be at least 1.")
        require(self.raw.count(b'"cache_control":') <= 4, "At most 4 blocks may be cached.")
        _check_text(self.body.get("system", []))
        _check_messages(self)
        _check_schemas(self)
        unsupported = unsupported | MODELS[self.model]
        require(not (self.forced and "forcing" in unsupported), _WORDS["forcing"])
        require("thinking" not in unsupported & self.body.keys(), _WORDS["thinking"])
        effort = self.body.get("output_config", {}).get("effort")
        require(not (effort and "effort" in unsupported), "The effort parameter is not supported.")
        return None

    def says(self, made, text, stop, usage):
        content = [{"type": "text", "text": text}] * bool(text)
        if self.thinks and not self.forced:
            signature = self.signature(len(self.body["messages"]))
            content.insert(0, {"type": "thinking", "thinking": "Hmm.", "signature": signature})
        content += [
            present(type="tool_use", id=it.id, name=it.name, input=it.arguments) for it in made
        ]
        reason = _STOPS.get(stop, stop) or ("tool_use" if made else "end_turn")
        body = {"type": "message", "role": "assistant", "content": content, "stop_reason": reason}
        if usage:
            given, output, cached, written = usage
            body["usage"] = {
                "input_tokens": given - cached - written,
                "cache_creation_input_tokens": written,
                "cache_read_input_tokens": cached,
                "output_tokens": output,
            }
        return body

    def refuses(self, status, message, why, retry_after, parameter=None):
        error = {"type": "error", "message": _WORDS.get(why, message)}
        # It has no daily quota, and a spending limit is the nearest thing.
        if why in ("day", "budget"):
            error["details"] = {"error_code": "enforced_spend_limit_reached"}
        headers = present(**{"Retry-After": retry_after})
        return Reply({"type": "error", "error": error}, status, headers)


def _blocks(content, kind):
    content = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [it for it in content if it["type"] == kind]


def _text(content):
    return "".join(it["text"] for it in _blocks(content, "text"))


def _check_text(content):
    for it in _blocks(content, "text"):
        require(it["text"].strip(), "Text content blocks must contain non-whitespace text.")


def _check_messages(request):
    """Stricter than the service, which merges turns that don't alternate."""
    messages = request.body["messages"]
    require(len(messages) % 2, "The conversation must end with a user message.")
    waiting, seen = [], set()
    for n, message in enumerate(messages):
        only(message, "role content")
        require(message["role"] == ("user", "assistant")[n % 2], "Roles must alternate.")
        require(content := message["content"], "A message must have content.")
        _check_text(content)
        results = _blocks(content, "tool_result")
        paired = sorted(it["tool_use_id"] for it in results) == sorted(waiting)
        require(paired, "Each tool_use needs a tool_result in the next message.")
        require(not results or content[: len(results)] == results, "Results must come first.")
        for it in _blocks(content, "thinking"):
            require(it["signature"] == request.signature(n), "Invalid signature in a block.")
        waiting = []
        for it in _blocks(content, "tool_use"):
            require(matches(r"[\w-]+", it["id"]) and it["id"] not in seen, "Invalid tool_use id.")
            require(matches(_NAME, it["name"]), "Invalid tool name.")
            require(isinstance(it["input"], dict), "input must be an object.")
            waiting.append(it["id"])
            seen.add(it["id"])


def _check_schemas(request):
    require(request.tools or not request.forced, "Only a request with tools can choose one.")
    for name, schema in request.schemas.items():
        require(matches(_NAME, name), "Invalid tool name.")
        require(schema.get("type") == "object", "input_schema must be an object.")
        for it in schema.get("properties", {}):
            require(matches(r"[\w.-]{1,64}", it), "Invalid property key.")
    for it in schemas_in(request.schema or True):
        only(it, _ANSWER_KEYWORDS)
        closed = it.get("additionalProperties") is False
        require(closed or it.get("type") != "object", "additionalProperties must be false.")
