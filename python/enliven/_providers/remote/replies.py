"""Finds the answer or the calls in a reply, however a model or its server has wrapped them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from enliven._providers.base import Failure
from enliven._providers.reasoning import without_reasoning
from enliven._providers.remote import toolset
from enliven._providers.remote.errors import RequestError, dig
from enliven._providers.remote.toolset import Toolset
from enliven._providers.tools import Reply, Usage
from enliven._util import json_data

RawCall: TypeAlias = tuple[Any, Any, Any]
"""An id, a name and arguments."""

_MOST_VALUES = 64
_TOKEN_LIMIT = re.compile("length|max_(output_)?tokens", re.IGNORECASE)
_END_OF_THOUGHTS = re.compile(r"</think(?:ing)?>|\[/THINK\]|<\|channel\|>final")
_START_OF_THOUGHTS = re.compile(r"\s*(<think(ing)?>|\[THINK\]|<\|channel\|>analysis)")
_START_OF_CALLS = re.compile(r"<tool_calls?>|<tools>|\[TOOL_CALLS\]|<\|python_tag\|>|<function=")
_OPENING = re.compile(r"[{\[]")
_NAMED_CALL = re.compile(r"(?:<function=|\[TOOL_CALLS\])([\w-]{1,64})(?:>|\[ARGS\])?")
_PARAMETER = re.compile(r"<parameter=([\w-]{1,64})>")
# Small models put bare line breaks in strings.
_decoder = json.JSONDecoder(strict=False)


class ReplyContent(NamedTuple):
    """What a reply holds, unchecked."""

    text: str
    calls: Sequence[RawCall]
    native: Any = None
    thoughts: str = ""
    """What a server took for reasoning. It is read only if the reply has nothing else."""
    cut_off: str | None = None
    """Why the model didn't finish, if it didn't."""
    unfinished: str = ""
    """Text that was cut off, and can't be taken for a whole answer. Only a dialogue reads it."""


def tokens(usage: Any, *path: str) -> int:
    """Zero, unless the reply gives a count that can be true."""
    count = dig(usage, *path)
    return int(count) if type(count) in (int, float) and 0 <= count < 2**31 else 0


def reply(tools: Toolset, content: ReplyContent, usage: Usage | None) -> Reply:
    if content.cut_off:
        raise RequestError(Failure.MALFORMED, "the answer was cut off", content.cut_off)
    made = content.calls or _calls_in(_after_thoughts(content.text), tools)
    if not (made or content.text.strip()) and _START_OF_CALLS.search(content.thoughts):
        made = _calls_in(content.thoughts, tools)
    if not (made or content.text.strip()):
        raise RequestError(Failure.MALFORMED, "the reply has no answer in it")
    return Reply(
        toolset.received(made, tools), json_data.clipped(content.text), usage, content.native
    )


def is_token_limit(reason: object) -> bool:
    return bool(_TOKEN_LIMIT.fullmatch(str(reason)))


def dialogue_reply(tools: Toolset, content: ReplyContent, usage: Usage | None) -> Reply:
    """Prose is kept even if the token limit ended it. A call beside it may be half made."""
    text = json_data.clipped(without_reasoning(content.text or content.unfinished))
    if is_token_limit(content.cut_off) and text.strip():
        return Reply((), text, usage, is_cut_off=True)
    calls = reply(tools, content, usage).calls
    if not (calls or text.strip()):
        raise RequestError(Failure.MALFORMED, "the reply has no answer in it")
    return Reply(calls, text, usage)


def answer(schema: Mapping[str, Any], content: ReplyContent, _: Usage | None) -> Any:
    """A model may be cut off after its answer, since some pad it with spaces to the limit."""
    text = content.text.strip()
    if not text and content.calls:
        given = content.calls[0][2] or ""
        found = _fitting(given if isinstance(given, str) else json_data.as_text(given), schema)
    elif text:
        found = _whole(text) or _whole(_after_thoughts(text))
        found = found or _fitting(_after_thoughts(text), schema)
    else:
        found = [] if content.cut_off else _whole(content.thoughts)
    if len(found) == 1:
        return _unwrapped(found[0], schema)
    if content.cut_off:
        raise RequestError(Failure.MALFORMED, "the answer was cut off", content.cut_off)
    if not text:
        raise RequestError(Failure.MALFORMED, "the reply has no answer in it")
    cause = "the reply has answers that differ" if found else "the answer isn't JSON"
    raise RequestError(Failure.MALFORMED, cause, text)


def _after_thoughts(text: str) -> str:
    """The opening tag may have been part of the prompt."""
    rest = _END_OF_THOUGHTS.split(text)[-1]
    return "" if _START_OF_THOUGHTS.match(rest) else rest


def _unfenced(text: str) -> str:
    return re.sub(r"\A```\w*|```\Z", "", text.strip()).strip()


def _whole(text: str) -> list[Any]:
    """The value that is all of `text`, but for a Markdown fence, or nothing."""
    with suppress(ValueError):
        return [_decoder.decode(_unfenced(text))]
    return []


def _values(text: str) -> Iterator[Any]:
    """The outermost JSON objects and arrays. What is inside a broken one doesn't count."""
    at = 0
    for _ in range(_MOST_VALUES):
        if not (opening := _OPENING.search(text, at)):
            return
        try:
            value, at = _decoder.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            at = max(error.pos, opening.end())
        else:
            yield value


def _fits(value: Any, schema: Mapping[str, Any]) -> bool:
    return isinstance(value, dict) and value.keys() >= set(schema.get("required", ()))


def _fitting(text: str, schema: Mapping[str, Any]) -> list[Any]:
    """The distinct objects that have what `schema` requires. Fenced ones beat those in prose."""
    for part in ("\n".join(text.split("```")[1::2]), text):
        found = [it for it in _values(part) if _fits(it, schema)]
        if found:
            return [it for n, it in enumerate(found) if it not in found[:n]]
    return []


def _unwrapped(value: Any, schema: Mapping[str, Any]) -> Any:
    """Undoes a second encoding or an envelope, and names a bare list if the schema has only one."""
    if schema.get("type") != "object":
        return value
    if isinstance(value, str):
        value = next(iter(_whole(value)), value)
    if isinstance(value, dict | list) and not _fits(value, schema) and schema.get("required"):
        inner = value.values() if isinstance(value, dict) else value
        if len(found := [it for it in inner if _fits(it, schema)]) == 1:
            return found[0]
    properties = schema.get("properties", {})
    if isinstance(value, list) and [dig(it, "type") for it in properties.values()] == ["array"]:
        return dict.fromkeys(properties, value)
    return value


def _calls_in(text: str, tools: Toolset) -> list[RawCall]:
    """Calls that the server left as text. One in mere prose may be a quotation, so it isn't one."""
    if start := _START_OF_CALLS.search(text):
        text = text[start.start() :]
    elif not _OPENING.match(text := text.strip()):
        text = "\n".join(text.split("```")[1::2])
    if len(parts := _NAMED_CALL.split(text, toolset.MOST_CALLS)) > 1:
        named = zip(parts[1::2], parts[2::2], strict=True)
        made = [(None, name, _arguments(name, it, tools)) for name, it in named]
    else:
        listed = (it for value in _values(text) for it in _as_list(value))
        made = list(map(_as_call, islice(listed, toolset.MOST_CALLS)))
    return made if any(tools.name_for(name) in tools for _, name, _ in made) else []


def _as_list(value: Any) -> list[Any]:
    value = dig(value, "tool_calls") or value
    return value if isinstance(value, list) else [value]


def _as_call(value: Any) -> RawCall:
    value = value["function"] if isinstance(dig(value, "function"), dict) else value
    given = (dig(value, it) for it in ("arguments", "parameters", "args"))
    return None, dig(value, "name"), next((it for it in given if it is not None), None)


def _arguments(name: str, text: str, tools: Toolset) -> Any:
    """JSON, or Qwen's XML, in which only the schema tells a number from a word."""
    text = text.partition("</function>")[0].strip()
    if len(parts := _PARAMETER.split(text, _MOST_VALUES)) == 1:
        return next(_values(text), text)
    values = (it.partition("</parameter>")[0].strip() for it in parts[2::2])
    return {
        key: it if tools.takes_text(name, key) else json_data.parsed(it)
        for key, it in zip(parts[1::2], values, strict=True)
    }
