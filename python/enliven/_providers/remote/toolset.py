"""Tools in the form that a service takes, and their calls in replies and in history."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from enliven._providers.remote import schemas
from enliven._providers.remote.errors import dig
from enliven._providers.tools import Chat, ToolCall, Turn
from enliven._util import json_data

Tools = Sequence[Mapping[str, Any]]
Declare = Callable[[str, str, dict[str, Any]], dict[str, Any]]
"""From a name, a description and a schema to the service's form of a tool."""

_MOST_KEPT = 1024


class Toolset:
    """A list of tools, translated once to the form that a service takes."""

    def __init__(self, tools: Tools, declare: Declare) -> None:
        self._arguments: dict[str, schemas.Schema] = {}
        self._declared: dict[str, dict[str, Any]] = {}
        self._changed: dict[str, schemas.Schema] = {}
        for tool in json_data.cleaned(list(tools)):
            schema = {"type": "object", "properties": {}} | tool.get("parameters", {})
            if (portable := schemas.portable(schema)) != schema:
                self._changed[tool["name"]] = schema
            self._arguments[tool["name"]] = portable["properties"]
            declared = declare(tool["name"], tool.get("description", ""), portable)
            self._declared[tool["name"]] = declared
        self.digest = hashlib.sha256(json_data.as_bytes(self.declared())).digest()

    def __contains__(self, name: str) -> bool:
        return name in self._declared

    def name_for(self, given: object) -> str:
        """A tool's name, which a server may leave in its model's namespace or control tokens."""
        if not isinstance(given, str):
            return ""
        bare = given.partition("<|")[0].strip().removeprefix("functions.")
        return bare if bare in self else json_data.clipped(given, 100)

    def takes_text(self, name: str, argument: str) -> bool:
        schema = dig(self._arguments, name, argument)
        options = dig(schema, "anyOf") or [schema]
        return any("string" in (dig(it, "type") or ()) for it in options)

    def narrowed(self, allowed: Collection[str] | None) -> list[str] | None:
        """The allowed names in the tools' order, or `None` if that rules nothing out."""
        names = [it for it in self._declared if it in allowed] if allowed else []
        return names if 0 < len(names) < len(self._declared) else None

    def declared(self, names: Sequence[str] | None = None) -> list[dict[str, Any]]:
        return [self._declared[it] for it in names or self._declared]

    def only(self, allowed: Collection[str] | None) -> list[dict[str, Any]]:
        return [it for name, it in self._declared.items() if allowed is None or name in allowed]

    def from_model(self, name: str, arguments: Any) -> Any:
        if name not in self._changed or not isinstance(arguments, dict):
            return arguments
        return json_data.bounded(schemas.converted(arguments, self._changed[name], back=True))

    def to_model(self, name: str, arguments: dict[str, Any]) -> Any:
        return schemas.converted(arguments, self._changed.get(name), back=False)


class Toolsets:
    """The toolsets used most lately, by the identity of their lists. Equal lists share one."""

    def __init__(self, declare: Declare) -> None:
        self._declare = declare
        self._by_id: dict[int, tuple[Tools, Toolset]] = {}
        """Each list is held so that no other object can take its `id`."""
        self._by_text: WeakValueDictionary[str, Toolset] = WeakValueDictionary()

    def of(self, tools: Tools) -> Toolset:
        found = self._by_id.pop(id(tools), None) or (tools, self._equal_to(tools))
        self._by_id[id(tools)] = found
        if len(self._by_id) > _MOST_KEPT:
            del self._by_id[next(iter(self._by_id))]
        return found[1]

    def _equal_to(self, tools: Tools) -> Toolset:
        text = json_data.as_text(list(tools))
        found = self._by_text[text] = self._by_text.get(text) or Toolset(tools, self._declare)
        return found


MOST_CALLS = 32
# What all three services take.
_LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class PastCall(NamedTuple):
    """A past call that any service accepts, with its result."""

    id: str
    name: str
    arguments: dict[str, Any]
    result: dict[str, Any]


class PastTurn(NamedTuple):
    """A past prompt, with the calls that answered it."""

    prompt: str
    steps: list[PastCall]
    native: Any


def is_legal(name: object) -> bool:
    return isinstance(name, str) and bool(_LEGAL_NAME.fullmatch(name))


def nonempty_text(text: str) -> str:
    """The text, or a placeholder, since the services refuse empty text."""
    return json_data.valid_unicode(text) if text.strip() else "(nothing)"


def generated_id(number: int) -> str:
    """Mistral's chat templates insist on nine letters or digits."""
    return f"call{number:05}"


def _unique(given: object, taken: set[str]) -> str:
    if not (isinstance(given, str) and _LEGAL_ID.fullmatch(given)) or given in taken:
        given = next(it for it in map(generated_id, count(len(taken))) if it not in taken)
    taken.add(given)
    return given


def received(raw: Iterable[tuple[Any, Any, Any]], tools: Toolset) -> tuple[ToolCall, ...]:
    """Valid calls from a reply's ids, names and arguments, which may be anything."""
    taken: set[str] = set()
    calls = []
    for given, name, arguments in islice(raw, MOST_CALLS):
        name = tools.name_for(name)
        if arguments is None or arguments == "":
            arguments = {}
        arguments = (json_data.parsed if isinstance(arguments, str) else json_data.bounded)(
            arguments
        )
        # Some servers encode them twice.
        if isinstance(arguments, str) and isinstance(inner := json_data.parsed(arguments), dict):
            arguments = inner
        calls.append(ToolCall(_unique(given, taken), name, tools.from_model(name, arguments)))
    return tuple(calls)


def conversation(chat: Chat) -> Iterator[tuple[str, str]]:
    """A dialogue's roles and texts. They alternate, so an unanswered prompt joins the next."""
    waiting = []
    for prompt, reply, _ in chat.history:
        waiting.append(prompt)
        if reply.text.strip():
            yield "user", nonempty_text("\n".join(waiting))
            yield "assistant", nonempty_text(reply.text)
            waiting.clear()
    yield "user", nonempty_text("\n".join([*waiting, chat.prompt]))


def replayed(history: Sequence[Turn], tools: Toolset) -> Iterator[PastTurn]:
    """The history to send. Ids are unique across all the turns, as Anthropic requires."""
    taken: set[str] = set()
    for prompt, reply, results in history:
        steps = []
        for (given, name, arguments), result in zip(reply.calls, results, strict=False):
            name = name if is_legal(name) else "unknown_tool"
            arguments = json_data.cleaned(arguments)
            arguments = tools.to_model(name, arguments) if isinstance(arguments, dict) else {}
            steps.append(
                PastCall(_unique(given, taken), name, arguments, json_data.cleaned(result))
            )
        if steps:
            yield PastTurn(nonempty_text(prompt), steps, reply.native)
