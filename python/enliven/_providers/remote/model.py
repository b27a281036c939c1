"""Tool calling and structured output, but for each service's wire format."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from enliven._providers.base import Failure
from enliven._providers.remote import calls, plain
from enliven._providers.remote.connection import Connection, Counted
from enliven._providers.remote.faults import Fault, diagnose, dig
from enliven._providers.remote.toolset import Toolset, Toolsets
from enliven._providers.tools import Adapted, Chat, Reply, Usage

_T = TypeVar("_T")
Body = dict[str, Any]

# Thoughts count towards it. Without it, a model that repeats itself runs up the bill.
MOST_ANSWER_TOKENS = 8192


class Content(NamedTuple):
    """What a reply holds, unchecked."""

    text: str
    calls: Sequence[tuple[Any, Any, Any]]
    """The id, name and arguments of each."""
    native: Any = None


def tokens(usage: Any, *path: str) -> int:
    """Zero, unless the reply gives a count that can be true."""
    count = dig(usage, *path)
    return int(count) if type(count) in (int, float) and 0 <= count < 2**31 else 0


class RemoteModel(Connection, ABC):
    """A `ToolModel` and a `JsonModel`."""

    _dropped: frozenset[str] = frozenset()
    """The settings that the service has refused. It only grows, which bounds the retries."""

    async def act(self, chat: Chat) -> Reply:
        async def request(client: Any) -> Reply:
            tools = self._toolsets.of(chat.tools)
            body = self._acting(chat, tools)
            sending = partial(self._exchange, client, body, partial(_reply, tools))
            return await self._metered(partial(_most_tokens, body, chat.most_output), sending)

        return (await self._send([request], retry=False))[0]

    async def answer(self, instructions: str, prompt: str, schema: Mapping[str, Any]) -> Any:
        async def request(client: Any) -> Any:
            body = self._answering(plain.sendable(instructions), calls.prose(prompt), schema)
            sending = partial(self._exchange, client, body, _answer)
            return await self._metered(partial(_most_tokens, body, MOST_ANSWER_TOKENS), sending)

        return (await self._send([request]))[0]

    @cached_property
    def _toolsets(self) -> Toolsets:
        return Toolsets(self._declare)

    async def _exchange(
        self, client: Any, body: Body, read: Callable[[Content, Usage | None], _T]
    ) -> Counted[_T]:
        usage = None
        try:
            reply = json.loads(await self._post(client, body) or "{}")
            counted = self._usage(reply)
            usage = counted if counted.input or counted.output else None
            return read(self._content(reply), usage), usage
        except Exception as error:
            fault = diagnose(error)
        fault.usage = usage
        # The blame goes by what this request held, since others may have adapted meanwhile.
        invalid = fault.kind is Failure.REQUEST and fault.status in (400, 422)
        if invalid and (settings := self._blame(body, str(fault.said).lower())):
            self._dropped = self._dropped.union(settings)
            fault.cause, fault.raises = "a setting was refused, and is now left out", Adapted
        raise fault

    @staticmethod
    @abstractmethod
    def _declare(name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]: ...

    @abstractmethod
    def _acting(self, chat: Chat, tools: Toolset) -> Body: ...

    @abstractmethod
    def _answering(self, instructions: str, prompt: str, schema: Mapping[str, Any]) -> Body: ...

    @abstractmethod
    async def _post(self, client: Any, body: Body) -> str | bytes | None:
        """Goes round the SDK's types both ways, which cost several times the rest of a request."""

    @abstractmethod
    def _usage(self, reply: Any) -> Usage: ...

    @abstractmethod
    def _content(self, reply: Any) -> Content:
        """Raises `Fault` if the reply was blocked or cut off."""

    @abstractmethod
    def _blame(self, body: Body, said: str) -> Collection[str]:
        """The settings that a refusal speaks of. Dropping them must take something from `body`."""


def _most_tokens(body: Body, most_output: int) -> int:
    """No token is shorter than a byte."""
    return len(plain.as_bytes(body)) + most_output


def _reply(tools: Toolset, content: Content, usage: Usage | None) -> Reply:
    if not (content.calls or content.text.strip()):
        raise Fault(Failure.MALFORMED, "the reply has no answer in it")
    made = calls.received(content.calls, tools)
    return Reply(made, plain.clipped(content.text), usage, content.native)


def _answer(content: Content, _: Usage | None) -> Any:
    if not content.text:
        raise Fault(Failure.MALFORMED, "the reply has no answer in it")
    try:
        return json.loads(content.text)
    except ValueError:
        raise Fault(Failure.MALFORMED, "the answer isn't JSON", content.text) from None
