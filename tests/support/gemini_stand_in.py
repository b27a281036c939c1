"""Gemini's wire format: what it refuses, and how it replies."""

import base64
import hashlib
import json
import re
import zlib

import stand_in_requests
from stand_in_replies import HANG as HANG
from stand_in_replies import Reply
from stand_in_replies import answer as answer
from stand_in_replies import verdict as verdict
from stand_in_requests import KEY, Turn, matches, only, pieces, present, require, schemas_in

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
_STOPS = {None: "STOP", "length": "MAX_TOKENS", "filter": "SAFETY", "refusal": "PROHIBITED_CONTENT"}
_UNSIGNED = "skip_thought_signature_validator"
_NAME = r"[A-Za-z_][\w.:-]{0,127}"
_MOST_FORCED_CHOICES = 500
_WORDS = {
    "key": "API key not valid. Please pass a valid API key.",
    "budget": "Your project has exceeded its monthly spending cap.",
    "forcing": "The specified schema produces a constraint that has too many states for serving.",
    "thinking": "Thinking level is not supported for this model.",
}


def candidate(*parts, finish="STOP", **more):
    """A reply with one candidate. A part may be given as its text."""
    parts = [{"text": it} if isinstance(it, str) else it for it in parts]
    usage = {"promptTokenCount": 300, "candidatesTokenCount": 20, "totalTokenCount": 320}
    first = {"content": {"role": "model", "parts": parts}, "finishReason": finish, **more}
    return Reply({"candidates": [first], "usageMetadata": usage})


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
    wait = {} if seconds is None else {"RetryInfo": {"retryDelay": f"{seconds}s"}}
    return error(
        429,
        "You exceeded your current quota, please check your plan and billing details.",
        QuotaFailure={"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProject"}]},
        **wait,
    )


def free_embeddings():
    """A `respond` that counts each text, at 100 a minute. Its minute ends with a refusal."""
    counted = []

    def respond(request):
        counted.extend(request.texts)
        if len(counted) <= 100:
            return None
        counted.clear()
        return over_limit("Minute", 0)

    return respond


def vector(text, size=768):
    """Texts that share words lie close. Like the service's short vectors, it isn't normalised."""
    values = [0.0] * size
    for word in re.findall(r"\w+", text.casefold()) or [text]:
        values[zlib.crc32(word.encode()) % size] += 2
    return values


class Request(stand_in_requests.Request):
    """Its `body` is in camel case, whichever case it came in."""

    @classmethod
    def read(cls, path, body, raw, headers):
        return cls(path, _camel(body), raw, headers["x-goog-api-key"])

    @property
    def model(self):
        return self.path.rpartition("/")[2].partition(":")[0]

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
        return _text(self.body.get("systemInstruction", {"parts": []}))

    @property
    def prompt(self):
        return _text(self.body["contents"][-1])

    @property
    def texts(self):
        return [_text(it["content"]) for it in self.body["requests"]]

    @property
    def most_output(self):
        return self.config.get("maxOutputTokens")

    @property
    def declarations(self):
        return [it for tool in self.body.get("tools", []) for it in tool["functionDeclarations"]]

    @property
    def schemas(self):
        return {it["name"]: it.get("parametersJsonSchema", {}) for it in self.declarations}

    @property
    def calling(self):
        return self.body.get("toolConfig", {}).get("functionCallingConfig", {})

    @property
    def listed(self):
        return self.calling.get("allowedFunctionNames")

    @property
    def forced(self):
        return self.calling.get("mode") == "ANY"

    @property
    def history(self):
        contents = self.body["contents"]
        return [
            Turn(
                _text(contents[n - 1]),
                [(it["name"], it.get("args", {})) for it in made],
                [it["response"] for it in _parts(contents[n + 1], "functionResponse")],
            )
            for n, content in enumerate(contents)
            if (made := _parts(content, "functionCall"))
        ]

    @property
    def streams(self):
        return self.path.endswith(":streamGenerateContent")

    @property
    def turns(self):
        roles = {"user": "user", "model": "assistant"}
        return [(roles[it["role"]], _text(it)) for it in self.body["contents"]]

    def events(self, body):
        for candidate in body.get("candidates", []):
            content = candidate["content"]
            parts = [{"text": "Hmm.", "thought": True}]
            for it in parts + [{"text": it} for it in pieces(_text(content))]:
                yield {"candidates": [{"content": content | {"parts": [it]}}]}
            rest = content | {"parts": [it for it in content["parts"] if "text" not in it]}
            body = body | {"candidates": [candidate | {"content": rest}]}
        yield body

    def refusal(self, unsupported):
        """An error, or `None`. It raises `Invalid` for a plain 400."""
        if not self.key:
            return error(403, "Method doesn't allow unregistered callers.")
        if self.key != KEY:
            return error(400, _WORDS["key"], ErrorInfo={"reason": "API_KEY_INVALID"})
        path = r"/(v1|v1beta)/models/([^/:]+):(?:(?:g|streamG)enerateContent|batchEmbedContents)"
        if not (match := re.fullmatch(path, self.path)):
            return Reply(status=404)
        version, model = match.groups()
        known = EMBEDDERS if self.embeds else MODELS
        if model not in known or (version == "v1" and model.endswith("-latest")):
            return error(404, f"models/{model} is not found for API version {version}.")
        if self.embeds:
            _check_embedding(self, model)
        else:
            _check_generation(self, model, unsupported)
        return None

    def says(self, made, text, stop, usage):
        body = {}
        if usage:
            given, output, cached, _ = usage
            body["usageMetadata"] = {
                "promptTokenCount": given,
                "cachedContentTokenCount": cached,
                "candidatesTokenCount": output - output // 4,
                "thoughtsTokenCount": output // 4,
                "totalTokenCount": given + output,
            }
        if stop == "prompt":
            return body | {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
        parts = [
            {"functionCall": present(id=it.id, name=it.name, args=it.arguments)} for it in made
        ]
        if parts:
            signature = _signature(self.model, [it["functionCall"] for it in parts])
            parts[0]["thoughtSignature"] = base64.b64encode(signature).decode()
        content = {"role": "model", "parts": [{"text": text}] * bool(text) + parts}
        more = {"continuationToken": "bW9yZQ=="} if stop == "CONTINUATION" else {}
        first = {"content": content, "finishReason": _STOPS.get(stop, stop), **more}
        return body | {"candidates": [first]}

    def refuses(self, status, message, why, retry_after, parameter=None):
        if why in ("minute", "day"):
            return over_limit(why.title(), retry_after)
        reply = error(400 if why == "key" else status, _WORDS.get(why, message))
        return reply.but(headers=present(**{"Retry-After": retry_after}))


def _parts(content, kind):
    return [it[kind] for it in content["parts"] if kind in it]


def _text(content):
    return "".join(_parts(content, "text"))


def _signature(model, made):
    """It holds no state, so a history outlives the server that signed it."""
    return hashlib.sha512(json.dumps([model, made], sort_keys=True).encode()).digest()


def _camel(data):
    if isinstance(data, list):
        return [_camel(it) for it in data]
    if not isinstance(data, dict):
        return data
    named = {re.sub("_(.)", lambda it: it[1].upper(), key): it for key, it in data.items()}
    # The names inside these are the caller's own.
    own = ("JsonSchema", "args", "response")
    return {key: it if key.endswith(own) else _camel(it) for key, it in named.items()}


def _check_content(content):
    only(content, "role parts")
    require(content.get("role", "user") in ("user", "model"), "Please use a valid role.")
    require(content.get("parts"), "contents.parts must not be empty.")
    for part in content["parts"]:
        only(part, "text thought thoughtSignature functionCall functionResponse")
        filled = [it for it in ("text", "functionCall", "functionResponse") if part.get(it)]
        require(len(filled) == 1, "A part must have one initialized field.")
    for kind, data in [("functionCall", "args"), ("functionResponse", "response")]:
        for it in _parts(content, kind):
            only(it, f"id name {data}")
            require(matches(_NAME, it.get("name")), f"Invalid {kind}.name.")
            require(isinstance(it.get(data, {}), dict), f"Invalid value at {data} (Struct).")


def _check_turns(contents, model):
    """Stricter than the service, which checks only the signatures since the last prompt."""
    require(contents[-1].get("role") != "model", "The last turn must be the user's.")
    waiting, last_role = [], None
    for content in contents:
        made, role = _parts(content, "functionCall"), content.get("role", "user")
        answered = [(it.get("id"), it["name"]) for it in _parts(content, "functionResponse")]
        require(answered == waiting, "Each function call needs its response in the next turn.")
        require(not answered or role == "user", "A function response must be the user's.")
        if made:
            order = "A function call turn must come after a user turn or a function response turn."
            require((last_role, role) == ("user", "model"), order)
            first = next(it for it in content["parts"] if "functionCall" in it)
            _check_signature(first.get("thoughtSignature"), model, made)
        waiting, last_role = [(it.get("id"), it["name"]) for it in made], role


def _check_signature(signature, model, made):
    missing = "Function call is missing a thought_signature in functionCall parts."
    require(signature or model.startswith("gemini-2"), missing)
    if signature and signature != _UNSIGNED:
        right = _signature(model, made)
        spellings = [base64.b64encode(right), base64.urlsafe_b64encode(right)]
        require(signature.encode() in spellings, "Corrupted thought signature.")


def _check_schema(whole):
    """Stricter than the service, which ignores some keywords that it doesn't list."""
    for schema in schemas_in(whole):
        only(schema, _KEYWORDS)
        require(schema.get("enum") != [], "enum must not be empty.")
        properties = schema.get("properties", {})
        require(set(schema.get("required", [])) <= set(properties), "property is not defined.")


def _check_tools(request, unsupported):
    choices = 0
    for it in request.declarations:
        only(it, "name description parametersJsonSchema")
        require(matches(_NAME, it["name"]), "Invalid function name.")
        _check_schema(whole := it.get("parametersJsonSchema", True))
        for schema in schemas_in(whole):
            require(schema.keys() & {"type", "enum", "anyOf", "$ref"}, "A schema needs a type.")
            for name in schema.get("properties", {}):
                require(matches(r"[A-Za-z_]\w{0,63}", name), "Invalid parameter name.")
            choices += len(schema.get("enum", []))
    require(len(request.tools) == len(request.declarations), "Duplicate function declaration.")
    only(request.calling, "mode allowedFunctionNames")
    require(request.tools or not request.calling, "A tool config needs function declarations.")
    if request.listed:
        require(request.forced, "allowed_function_names needs the ANY mode.")
        require(set(request.listed) <= set(request.tools), "An allowed name isn't declared.")
    if request.forced:
        require("forcing" not in unsupported, _WORDS["forcing"])
        require(choices <= _MOST_FORCED_CHOICES, "Request contains an invalid argument.")


def _check_generation(request, model, unsupported):
    body, config = request.body, request.config
    only(body, "contents systemInstruction generationConfig tools toolConfig cachedContent")
    clash = "cachedContent" in body and body.keys() & {"tools", "toolConfig", "systemInstruction"}
    require(
        not clash, "CachedContent can not be used with system_instruction, tools or tool_config."
    )
    require(body.get("contents"), "contents is not specified.")
    for content in [*body["contents"], *filter(None, [body.get("systemInstruction")])]:
        _check_content(content)
    _check_turns(body["contents"], model)
    _check_tools(request, unsupported)
    known = "temperature seed maxOutputTokens thinkingConfig responseMimeType responseJsonSchema"
    only(config, known)
    if request.schema is not None:
        require(config.get("responseMimeType") == "application/json", "A schema needs JSON.")
        _check_schema(request.schema)
    only(thinking := config.get("thinkingConfig", {}), "thinkingLevel thinkingBudget")
    require(len(thinking) < 2, "You can only set one of thinking budget and thinking level.")
    for it in thinking.values():
        require("thinking" not in unsupported, _WORDS["thinking"])
        it = it.lower() if isinstance(it, str) else it
        require(it in MODELS[model], f"Thinking level or budget {it} is not supported.")


def _check_embedding(request, model):
    only(request.body, "requests")
    require(batch := request.body.get("requests"), "requests must not be empty.")
    require(len(batch) <= 100, "at most 100 requests can be in one batch")
    for it in batch:
        only(it, "model content taskType title outputDimensionality")
        require(it.get("model") == f"models/{model}", "model must match that of the batch.")
        require(1 <= it.get("outputDimensionality", 1) <= 3072, "Invalid dimensionality.")
        _check_content(it.get("content"))
