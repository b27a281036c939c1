"""The wire format of OpenAI's Responses API: what it refuses, and how it replies."""

import json

import openai_stand_in
from stand_in_requests import Turn, matches, only, pieces, present, require

_INCOMPLETE = {
    "length": "max_output_tokens",
    "filter": "content_filter",
    "prompt": "content_filter",
}


class Request(openai_stand_in.Request):
    fields = """model input tools tool_choice parallel_tool_calls text max_output_tokens reasoning
        store prompt_cache_key prompt_cache_options stream"""
    effort_parameter = "reasoning.effort"

    @property
    def instructions(self):
        told = (it["content"] for it in self.body["input"] if it.get("role") == "developer")
        return "".join(it["text"] for parts in told for it in parts)

    @property
    def prompt(self):
        return self.body["input"][-1]["content"]

    @property
    def most_output(self):
        return self.body["max_output_tokens"]

    @property
    def effort(self):
        return self.body.get("reasoning", {}).get("effort")

    @property
    def form(self):
        return self.body.get("text", {}).get("format", {})

    @property
    def schemas(self):
        return {it["name"]: it["parameters"] for it in self.body.get("tools", [])}

    @property
    def listing(self):
        return choice if isinstance(choice := self.body.get("tool_choice"), dict) else {}

    @property
    def listed(self):
        return [it["name"] for it in self.listing.get("tools", [])] or None

    @property
    def history(self):
        turns = []
        for item in self.body["input"]:
            if item.get("role") == "user":
                turns.append(Turn(item["content"], [], []))
            elif item.get("type") == "function_call":
                turns[-1].calls.append((item["name"], json.loads(item["arguments"])))
            elif item.get("type") == "function_call_output":
                turns[-1].results.append(json.loads(item["output"]))
        return [it for it in turns if it.calls]

    def check_conversation(self, unsupported):
        """Stricter than the service, which takes a stored response and a strict tool."""
        require(self.body.get("store") is False, "The response would be stored.")
        for it in self.body.get("tools", []):
            only(it, "type name description parameters strict")
            require(it.get("strict") is False, "Optional arguments would become mandatory.")
        if not self.model.startswith("gpt-6"):
            for it in ("prompt_cache_options", "prompt_cache_breakpoint"):
                require(f'"{it}":'.encode() not in self.raw, f"{it} is not supported.", it)
        waiting = []
        for item in self.body["input"]:
            require("id" not in item, "Items are not persisted when `store` is false.", "input")
            if item.get("type") == "function_call":
                only(item, "type call_id name arguments")
                require(matches(r"[\w-]{1,64}", item["name"]), "Invalid name.", "input")
                require(isinstance(item["arguments"], str), "Expected a string.", "input")
                waiting.append(item["call_id"])
            elif item.get("type") == "function_call_output":
                require(item["call_id"] in waiting, "No tool call found for an output.", "input")
                waiting.remove(item["call_id"])
            else:
                only(item, "role content")
                require(
                    item["role"] in ("developer", "user", "assistant"), "Invalid role.", "input"
                )
        require(not waiting, "No tool output found for a function call.", "input")

    def events(self, body):
        yield {"type": "response.created", "response": {"status": "in_progress", "error": None}}
        yield {"type": "response.reasoning_summary_text.delta", "delta": "Hmm."}
        for item in body["output"]:
            for it in pieces(item.get("arguments")):
                yield {"type": "response.function_call_arguments.delta", "delta": it}
            for part in item.get("content", []):
                for it in pieces(part.get("text") or part["refusal"]):
                    yield {"type": f"response.{part['type']}.delta", "delta": it}
        yield {"type": f"response.{body['status']}", "response": body}

    def says(self, made, text, stop, usage):
        output = []
        if self.effort != "none":
            thought = {"id": "rs_1", "summary": [], "encrypted_content": "Hmm."}
            output.append({"type": "reasoning", **thought})
        parts = [{"type": "output_text", "text": text}] * bool(text)
        parts += [{"type": "refusal", "refusal": "I can't help with that."}] * (stop == "refusal")
        output += [{"type": "message", "role": "assistant", "content": parts}] * bool(parts)
        for it in made:
            call = present(call_id=it.id, **openai_stand_in.function(it))
            output.append({"type": "function_call", "id": "fc_1", **call})
        body = {"object": "response", "status": "completed", "error": None, "output": output}
        if stop not in (None, "refusal"):
            details = {"reason": _INCOMPLETE.get(stop, stop)}
            body |= {"status": "incomplete", "incomplete_details": details}
        return body | openai_stand_in.counted(usage, "input", "output")
