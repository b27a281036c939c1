"""The wire format of OpenAI's Chat Completions: what it refuses, and how it replies."""

import json

import stand_in_requests
from stand_in_replies import Reply
from stand_in_requests import KEY, Turn, matches, only, pieces, present, require, schemas_in

# The reasoning efforts that each model accepts. A name with "/" or ":" is a local server's.
MODELS = {
    "gpt-6-luna": ["none", "low", "medium", "high"],
    "gpt-6-astra": ["low", "medium", "high"],
    "gpt-6.1-sol": ["low", "medium", "high"],
    "gpt-5.4-nano": ["none", "low", "medium", "high"],
    "gpt-5-nano": ["minimal", "low", "medium", "high"],
    "o4-mini": ["low", "medium", "high"],
    "gpt-4.1-mini": [],
}
_NAME = r"[\w-]{1,64}"
_STOPS = {"filter": "content_filter", "prompt": "content_filter", "refusal": "stop"}
_WORDS = {
    "minute": "Rate limit reached on requests per min (RPM): Limit 500, Used 500.",
    "day": "Rate limit reached on requests per day (RPD): Limit 200, Used 200.",
    "budget": "You exceeded your current quota, please check your plan and billing details.",
    "key": "Incorrect API key provided.",
    "forcing": "Unsupported value: 'tool_choice' does not support 'required' with this model.",
    "thinking": "Unsupported parameter: 'reasoning_effort' is not supported with this model.",
}
_CODES = {"budget": "insufficient_quota", "key": "invalid_api_key"}


class Request(stand_in_requests.Request):
    fields = """model messages tools tool_choice parallel_tool_calls response_format temperature
        max_tokens max_completion_tokens reasoning_effort prompt_cache_key stream stream_options"""
    effort_parameter = "reasoning_effort"

    @classmethod
    def read(cls, path, body, raw, headers):
        return cls(path, body, raw, headers.get("Authorization", "").removeprefix("Bearer "))

    @property
    def model(self):
        return self.body["model"]

    @property
    def local(self):
        return bool(set(self.model) & set("/:"))

    @property
    def instructions(self):
        return "".join(it["content"] for it in self.body["messages"] if it["role"] == "system")

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    @property
    def most_output(self):
        return self.body.get("max_completion_tokens") or self.body.get("max_tokens")

    @property
    def effort(self):
        return self.body.get("reasoning_effort")

    @property
    def form(self):
        return self.body.get("response_format", {}).get("json_schema", {})

    @property
    def schema(self):
        return self.form.get("schema")

    @property
    def schemas(self):
        functions = [it["function"] for it in self.body.get("tools", [])]
        return {it["name"]: it["parameters"] for it in functions}

    @property
    def listing(self):
        choice = self.body.get("tool_choice")
        return choice["allowed_tools"] if isinstance(choice, dict) else {}

    @property
    def listed(self):
        return [it["function"]["name"] for it in self.listing.get("tools", [])] or None

    @property
    def forced(self):
        return "required" in (self.body.get("tool_choice"), self.listing.get("mode"))

    @property
    def history(self):
        turns, prompt = [], ""
        for message in self.body["messages"]:
            if message["role"] == "user":
                prompt = message["content"]
            elif message["role"] == "tool":
                turns[-1].results.append(json.loads(message["content"]))
            elif made := [it["function"] for it in message.get("tool_calls", [])]:
                made = [(it["name"], json.loads(it["arguments"])) for it in made]
                turns.append(Turn(prompt, made, []))
        return turns

    @property
    def turns(self):
        messages = self.body.get("messages") or self.body["input"]
        spoken = (it for it in messages if it.get("role") in ("user", "assistant"))
        return [(it["role"], it["content"]) for it in spoken]

    def events(self, body):
        (choice,) = body["choices"]
        message = choice["message"]
        deltas = [{"role": "assistant", "content": None}]
        deltas += [{"reasoning_content": "Hmm."}] * (self.effort != "none")
        deltas += [{key: it} for key in ("content", "refusal") for it in pieces(message[key])]
        for index, call in enumerate(message.get("tool_calls", [])):
            parts = [call | {"function": call["function"] | {"arguments": ""}}]
            parts += [
                {"function": {"arguments": it}} for it in pieces(call["function"].get("arguments"))
            ]
            deltas += [{"tool_calls": [{"index": index, **it}]} for it in parts]
        choices = [{"delta": it, "finish_reason": None} for it in deltas]
        choices.append({"delta": {}, "finish_reason": choice["finish_reason"]})
        yield from ({"choices": [it], "usage": None} for it in choices)
        if self.body.get("stream_options", {}).get("include_usage"):
            yield {"choices": [], "usage": body.get("usage")}
        yield b"data: [DONE]\n\n"

    def refusal(self, unsupported):
        """An error, or `None`. It raises `Invalid` for a plain 400."""
        if self.key != KEY and not self.local:
            return self.refuses(401, "", "key", None)
        if self.model not in MODELS and not self.local:
            return self.refuses(404, f"The model `{self.model}` does not exist.", None, None)
        only(self.body, self.fields)
        for it in self.body.keys() & unsupported:
            advice = " Use 'max_completion_tokens' instead." * (it == "max_tokens")
            require(False, f"Unsupported parameter: '{it}'.{advice}")
        _check_tools(self, unsupported)
        _check_effort(self, unsupported)
        self.check_conversation(unsupported)
        if self.form.get("strict"):
            require(self.schema.get("type") == "object", "The schema's root must be an object.")
            for it in schemas_in(self.schema):
                if it.get("type") == "object":
                    require(it.get("additionalProperties") is False, "An object must be closed.")
                    require(set(it["required"]) == set(it["properties"]), "All must be required.")
        return None

    def says(self, made, text, stop, usage):
        message = {"role": "assistant", "content": text or None, "refusal": None}
        if stop == "refusal":
            message["refusal"] = "I can't help with that."
        for it in made:
            call = present(id=it.id, type="function", function=function(it))
            message.setdefault("tool_calls", []).append(call)
        reason = _STOPS.get(stop, stop) or ("tool_calls" if made else "stop")
        body = {"choices": [{"index": 0, "message": message, "finish_reason": reason}]}
        return body | counted(usage, "prompt", "completion")

    def refuses(self, status, message, why, retry_after, parameter=None):
        error = {"message": _WORDS.get(why, message), "type": "error", "code": _CODES.get(why)}
        error["param"] = parameter
        return Reply({"error": error}, status, present(**{"Retry-After": retry_after}))

    def check_conversation(self, unsupported):
        _check_messages(self.body["messages"])
        thinks = self.model.startswith("gpt-6") and "thinking by default" not in unsupported
        if self.tools and thinks and "thinking" not in unsupported:
            words = "Function tools with reasoning_effort are not supported here."
            advice = "Use /v1/responses, or set reasoning_effort to 'none'."
            require(self.effort == "none", f"{words} {advice}", "reasoning_effort")


def function(call):
    name, arguments, _ = call
    is_raw = arguments is None or isinstance(arguments, str)
    return present(name=name, arguments=arguments if is_raw else json.dumps(arguments))


def counted(usage, given, output):
    """A reply's usage, under the names that its API has for input and output."""
    if not usage:
        return {}
    details = {"cached_tokens": usage[2], "cache_write_tokens": usage[3]}
    counts = {f"{given}_tokens": usage[0], f"{output}_tokens": usage[1]}
    return {"usage": counts | {f"{given}_tokens_details": details}}


def _check_messages(messages):
    require(messages, "messages must not be empty.")
    waiting = []
    for message in messages:
        only(message, "role content tool_calls tool_call_id reasoning_content")
        require(message["role"] in ("system", "user", "assistant", "tool"), "Invalid role.")
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, "A tool message must answer a tool call.")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, "Each tool call must be followed by a tool message.")
        made = message.get("tool_calls")
        require(made != [], "tool_calls must not be empty.")
        require(made or isinstance(message.get("content"), str), "content must be a string.")
        for it in made or []:
            require(matches(".{1,40}", it["id"]) and it["id"] not in waiting, "Invalid call id.")
            require(matches(_NAME, it["function"]["name"]), "Invalid function name.")
            # Local servers parse them for their chat templates.
            require(isinstance(json.loads(it["function"]["arguments"]), dict), "Invalid arguments.")
            waiting.append(it["id"])
    require(not waiting, "Each tool call must be followed by a tool message.")


def _check_tools(request, unsupported):
    for name, schema in request.schemas.items():
        require(matches(_NAME, name), "Invalid function name.")
        require(schema.get("type") == "object" and "properties" in schema, "Invalid parameters.")
    needing = request.body.keys() & {"tools", "tool_choice", "parallel_tool_calls"}
    require(request.tools or not needing, "Some parameters are only allowed with tools.")
    require(set(request.allowed) <= set(request.tools), "An allowed name isn't declared.")
    require(not (request.listed and "listing" in unsupported), "allowed_tools is not supported.")
    require(not (request.forced and "forcing" in unsupported), _WORDS["forcing"])


def _check_effort(request, unsupported):
    effort = request.effort
    if "thinking" in unsupported:
        require(effort is None, _WORDS["thinking"])
    elif not request.local:
        efforts = MODELS[request.model]
        require(effort is None or efforts, _WORDS["thinking"])
        wrong = f"'reasoning_effort' does not support '{effort}'. Supported values are: {efforts}."
        require(effort is None or effort in efforts, wrong, request.effort_parameter)
