"""Tool calling, in types that every provider translates to its own format."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from enliven._providers.base import Provider, ProviderError
from enliven._util.backoff import Backoff


class ToolCall(NamedTuple):
    """A skill that a model asked for, unchecked."""

    id: str
    """Unique in its reply. It is made up if the model gave none, or gave one twice."""
    name: str
    arguments: Any
    """JSON data, or else the text that didn't parse as JSON."""


class Usage(NamedTuple):
    """The tokens that one request used."""

    input: int
    """Cached tokens included."""
    output: int
    """Thoughts included."""
    cached: int = 0
    """Of the input, those read from the cache."""
    written: int = 0
    """Of the input, those written to the cache."""


class Meter(Protocol):
    """Accounts for each HTTP request, retries included. It is called on the background loop."""

    async def reserve(self, tokens: int) -> None:
        """Before a request that may use so many tokens. It raises `ProviderError` to stop it."""

    def settle(self, reserved: int, used: int | None, usage: Usage | None) -> None:
        """Once for each reservation that was granted, however the request ended.

        `used` is what the service reported. Failing that it is 0 if the service did no work, and
        else `reserved`. It is `None` if nothing was sent after all.
        """


class Reply(NamedTuple):
    """A model's reply. It is plain, finite JSON data, since snapshots and journals hold it."""

    calls: Sequence[ToolCall]
    text: str = ""
    """What it wrote beside its calls, unchecked. In a dialogue, the speech is taken from it."""
    usage: Usage | None = None
    native: Any = None
    """Whatever the provider needs to get back with the calls, such as signatures."""
    is_cut_off: bool = False
    """In a dialogue, the token limit ended the text. There are then no calls."""


class Turn(NamedTuple):
    """A prompt, its reply, and a result for each call.

    A dialogue sends the reply's text alone, and any other request its calls alone.
    """

    prompt: str
    reply: Reply
    results: Sequence[Mapping[str, Any]]


class Chat(NamedTuple):
    """One request. `instructions` and `tools` are the prefix that a provider can cache."""

    instructions: str
    tools: Sequence[Mapping[str, Any]]
    """As `Scene.tools` gives them. The same object comes again for as long as they hold."""
    history: Sequence[Turn]
    prompt: str
    allowed: Collection[str] | None
    """The tools that may be used now, if not all. Never empty. The caller enforces it too."""
    most_output: int
    """Tokens, thoughts included."""
    is_dialogue: bool = False
    """The model may answer in prose. Only the allowed tools are declared, and there may be none."""


OnText = Callable[[str], Awaitable[None]]


class Billed(ProviderError):
    """An unusable reply that said what it cost."""

    usage: Usage


class Adapted(ProviderError):
    """The service refused a setting or a length, and the next request differs. Try it at once."""


class ToolsRefused(ProviderError):
    """The model takes no tools, so it can serve only for dialogue."""


class Lost(ProviderError):
    """The connection broke after the request had gone, so it may be charged for."""


class Held(ProviderError):
    """Nothing was sent, since a rate limit or a spent quota is still in force."""


class ToolModel(Provider, Protocol):
    """A model that calls tools."""

    backoff: Backoff

    async def ready(self) -> None:
        """Loads the SDK and makes the client, which takes a while. It sends nothing."""

    async def act(self, chat: Chat, on_text: OnText | None = None) -> Reply:
        """Sends at most one request, and never retries. A reply with text alone has no calls.

        With `on_text` it streams. That is awaited on the caller's loop, outside the timeout, for
        each piece of the answer's text. What it raises ends the request, and is raised here. The
        request may still fail after some pieces. A piece that starts with "</think>" takes back
        those before it, which were reasoning with no opening tag.
        """
