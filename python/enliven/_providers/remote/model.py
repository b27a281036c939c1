"""The part of tool calling and structured output that is the same for every service."""

import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from enliven._providers.base import Failure
from enliven._providers.reasoning import has_unopened_reasoning, without_reasoning
from enliven._providers.remote import replies, schemas, streams, toolset
from enliven._providers.remote.adaptation import Body, ContextWindow, RefusedSettings, Without
from enliven._providers.remote.connection import Counted, ModelConnection
from enliven._providers.remote.errors import Overflow, RequestError, diagnose, dig
from enliven._providers.remote.replies import ReplyContent
from enliven._providers.remote.streams import AnswerText, Emit
from enliven._providers.remote.toolset import Toolset, Toolsets
from enliven._providers.tools import Adapted, Chat, OnText, Reply, ToolsRefused, Usage
from enliven._util import json_data

_T = TypeVar("_T")

# What an answer gets for thoughts: at first, and once a model has run out.
_FIRST_THINKING_TOKENS, _MOST_THINKING_TOKENS = 512, 8192
_OUTPUT_LIMIT = re.compile(r"max.?(output|completion)?.?tokens")
_OUTPUT_OVER = "output over "
_CONTEXT_ADVICE = "Give the server a larger context: for Ollama, set OLLAMA_CONTEXT_LENGTH"
_DIALOGUE_TOOLS = "tools in a dialogue"
_TOOLS_REFUSED = re.compile(
    r"support (tools|tool (use|call)|function call)|unsupported param\w*: .?tools\b"
    r"|tools param requires|tool choice requires"
    r"|\b(tools|(tool|function) (calling|use)).? (is|are) not (enabled|supported)"
)
# Their chat templates open the reasoning, so the reply has only its closing tag.
_STARTS_IN_REASONING = re.compile(r"\br1\b|qwq|thinking", re.IGNORECASE)
_LONGEST_PLAIN_ANSWER = 2000

_log = logging.getLogger("enliven")


class _Sent(NamedTuple):
    """A request as it was sent."""

    body: Body
    most_output: int
    without: Without


class _Job(NamedTuple, Generic[_T]):
    """How to build a request, and how to read its reply."""

    build: Callable[[Without], tuple[Body, int]]
    """A request, and the output tokens that it allows."""
    read: Callable[[ReplyContent, Usage | None], _T]
    is_dialogue: bool = False
    text: AnswerText | None = None
    """Where the text goes, if it is to be streamed."""


def _refused_output_limit(said: str, asked: int) -> list[str]:
    """The model's limit as a setting, if a refusal names fewer tokens than were asked for."""
    if not _OUTPUT_LIMIT.search(said):
        return []
    named = map(int, re.findall(r"(?<![\w-])\d{3,6}(?![\w-])", said))
    # A smaller number is likelier to be a status.
    limit = max((it for it in named if 512 <= it < asked), default=None)
    return [f"{_OUTPUT_OVER}{limit}"] if limit else []


def _refuses_tools(sent: _Sent, fault: RequestError) -> bool:
    return "tools" in sent.body and bool(_TOOLS_REFUSED.search(fault.complaint or ""))


def _capped(most_output: int, without: Without) -> int:
    limits = (it.removeprefix(_OUTPUT_OVER) for it in without if it.startswith(_OUTPUT_OVER))
    return min([most_output, *map(int, limits)])


class RemoteModel(ModelConnection, ABC):
    """A hosted `ToolModel` and `JsonModel`. A subclass supplies the wire format."""

    serves_other_models: ClassVar[bool] = True
    """Whether servers for open models use this format too."""

    async def act(self, chat: Chat, on_text: OnText | None = None) -> Reply:
        if on_text is None:
            return await self._act(chat, None)
        return await streams.relayed(partial(self._act, chat), on_text)

    async def _act(self, chat: Chat, emit: Emit | None) -> Reply:
        text = AnswerText(emit, is_held=self._starts_in_reasoning is not False) if emit else None

        def form(dropped: int, without: Without, most: int) -> Body:
            asked = chat._replace(history=chat.history[dropped:], most_output=most)
            tools = self._toolsets.of(chat.tools)
            if chat.is_dialogue:
                declared = [] if _DIALOGUE_TOOLS in without else tools.only(chat.allowed)
                body = self._dialogue_request(asked, declared, without)
            else:
                body = self._tool_request(asked, tools, without)
            return self._streaming(body, without) if text and "stream" not in without else body

        def build(without: Without) -> tuple[Body, int]:
            forms = (partial(form, it, without) for it in range(len(chat.history) + 1))
            return self._window.fitted(forms, _capped(chat.most_output, without))

        def read(content: ReplyContent, usage: Usage | None) -> Reply:
            self._check_reasoning(content, chat.is_dialogue)
            parse = replies.dialogue_reply if chat.is_dialogue else replies.reply
            reply = parse(self._toolsets.of(chat.tools), content, usage)
            if text:
                text.finish(without_reasoning(reply.text))
            return reply

        job = _Job(build, read, chat.is_dialogue, text)
        return (await self._send([partial(self._request, job)], retry=False))[0]

    async def answer(self, instructions: str, prompt: str, schema: Mapping[str, Any]) -> Any:
        def build(without: Without) -> tuple[Body, int]:
            texts = json_data.valid_unicode(instructions), toolset.nonempty_text(prompt)
            thoughts = (
                _MOST_THINKING_TOKENS if "few thoughts" in without else _FIRST_THINKING_TOKENS
            )
            form = partial(self._json_request, *texts, schema, without=without)
            most = _capped(schemas.most_tokens(schema) + thoughts, without)
            return self._window.fitted([form], most)

        job = _Job(build, partial(replies.answer, schema))
        return (await self._send([partial(self._request, job)]))[0]

    @cached_property
    def _toolsets(self) -> Toolsets:
        return Toolsets(self._declare)

    @cached_property
    def _starts_in_reasoning(self) -> bool | None:
        """`None` until a reply has shown. Only if it is false can text be passed on as it comes."""
        if self._account.official or not self.serves_other_models:
            return False
        return True if _STARTS_IN_REASONING.search(self.name) else None

    def _check_reasoning(self, content: ReplyContent, is_dialogue: bool) -> None:
        """Learns how the model reasons. Raises if the whole reply is likely to be reasoning."""
        text, starts = content.text or content.unfinished, self._starts_in_reasoning
        is_suspect = starts or (starts is None and len(text) > _LONGEST_PLAIN_ANSWER)
        if content.thoughts or has_unopened_reasoning(text):
            self._starts_in_reasoning = not content.thoughts
        elif not content.cut_off:
            if starts is None and text.strip():
                self._starts_in_reasoning = False
        elif is_dialogue and is_suspect and without_reasoning(text) == text:
            cause = "the reply was cut off, and may be nothing but reasoning"
            raise RequestError(Failure.MALFORMED, cause, content.cut_off)

    @cached_property
    def _settings(self) -> RefusedSettings:
        return RefusedSettings()

    @cached_property
    def _window(self) -> ContextWindow:
        return ContextWindow()

    async def _request(self, job: _Job[_T], client: Any) -> _T:
        without = self._settings.without
        sent = _Sent(*job.build(without), without)

        def most_tokens() -> int:
            """No token is shorter than a byte."""
            return len(json_data.as_bytes(sent.body)) + sent.most_output

        return await self._metered(most_tokens, partial(self._exchange, client, job, sent))

    async def _exchange(self, client: Any, job: _Job[_T], sent: _Sent) -> Counted[_T]:
        usage = None
        try:
            if job.text and "stream" not in sent.without:
                reply = await self._stream(client, sent.body, job.text.add)
            else:
                reply = json.loads(json_data.decoded(await self._post(client, sent.body) or "{}"))
            counted = self._usage(reply)
            usage = counted if counted.input or counted.output else None
            if not self._account.official:
                self._check_not_truncated(sent.body, reply, counted.input)
            result = job.read(self._content(reply), usage)
        except Exception as error:
            fault = diagnose(error)
        else:
            dropped = self._settings.dropped
            # A request that the trial made no difference to proves nothing.
            if not sent.without <= dropped and job.build(dropped)[0] != sent.body:
                if _DIALOGUE_TOOLS in sent.without - dropped:
                    _log.warning("%s refuses tools, so it can talk but not act.", self.name)
                self._settings.worked(sent.without)
            return result, usage
        fault.usage = usage
        if self._adapts(job, sent, fault):
            fault.cause, fault.raises = "the request was refused, and has been adapted", Adapted
        elif fault.overflow:
            fault.advice = _CONTEXT_ADVICE
        elif _refuses_tools(sent, fault):
            fault.raises = ToolsRefused
        raise fault

    def _check_not_truncated(self, body: Body, reply: Any, prompt_tokens: int) -> None:
        is_ollama = dig(reply, "system_fingerprint") == "fp_ollama"
        if size := self._window.truncated_to(body, prompt_tokens, is_ollama=is_ollama):
            fault = RequestError(
                Failure.REQUEST, f"the server cut the prompt to fit {size:,} tokens"
            )
            fault.overflow = Overflow(size, size + 1)
            raise fault
        self._window.accepted(body, prompt_tokens)

    def _adapts(self, job: _Job[Any], sent: _Sent, fault: RequestError) -> bool:
        """Whether the next try will differ. It goes by `sent`: others may have adapted since."""
        if fault.overflow:
            size, given = fault.overflow
            if self._window.size is None:
                cause = f"has a context of {size:,} tokens, so requests are shortened"
                _log.warning("%s %s. %s.", self.name, cause, _CONTEXT_ADVICE)
            self._window.overflowed(sent.body, size, max(given, size - sent.most_output + 1))
            return job.build(sent.without)[0] != sent.body
        complaint = fault.complaint or fault.cause
        if job.is_dialogue and _refuses_tools(sent, fault):
            suspects: Collection[str] = [_DIALOGUE_TOOLS]
        elif fault.complaint is not None:
            suspects = self._suspects(sent, fault.parameter, fault.complaint)
        elif fault.kind is Failure.MALFORMED and fault.usage:
            if fault.usage.output < sent.most_output:
                return False
            suspects = ["few thoughts"]
        elif fault.kind is Failure.BLOCKED and fault.status:
            suspects = []
        else:
            return False
        if suspects and job.build(sent.without.union(suspects))[0] != sent.body:
            self._settings.try_without(suspects, complaint)
            return True
        # Any other request has its tools even so, and its refusal says nothing of a dialogue's.
        tried = sent.without if job.is_dialogue else sent.without - {_DIALOGUE_TOOLS}
        self._settings.failed(tried, complaint)
        return False

    def _suspects(self, sent: _Sent, parameter: str, complaint: str) -> Collection[str]:
        body, name = sent.body, re.escape(self._account.model.lower())
        # A model's name may have "thinking" in it.
        complaint = re.sub(rf"(?<![\w-]){name}(?![\w-])", "", complaint)
        if parameter.startswith(("messages", "input")) and "cache" not in parameter:
            # Such a complaint may quote the prompt, so only what shapes past turns can be meant.
            body = {key: it for key, it in body.items() if key in ("messages", "input")}
        said = f"{parameter} {complaint}".strip()
        for setting in ("stream_options", "stream"):
            if setting in body and re.search(rf"\b{setting}(ing)?\b", said):
                return [setting]
        return self._refused_settings(body, said) or _refused_output_limit(said, sent.most_output)

    @staticmethod
    @abstractmethod
    def _declare(name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]: ...

    @abstractmethod
    def _tool_request(self, chat: Chat, tools: Toolset, without: Without) -> Body: ...

    @abstractmethod
    def _dialogue_request(self, chat: Chat, declared: list[Body], without: Without) -> Body:
        """It names no tool choice, since every service's default lets the model choose."""

    @abstractmethod
    def _streaming(self, body: Body, without: Without) -> Body:
        """The request, asking for a stream."""

    @abstractmethod
    async def _stream(self, client: Any, body: Body, on_piece: Emit) -> Any:
        """The reply, in the form that it has when it comes whole."""

    @abstractmethod
    def _json_request(
        self, instructions: str, prompt: str, schema: Mapping[str, Any], most: int, without: Without
    ) -> Body: ...

    @abstractmethod
    async def _post(self, client: Any, body: Body) -> str | bytes | None:
        """Sends raw JSON, since the SDK's types cost several times the rest of a request."""

    @abstractmethod
    def _usage(self, reply: Any) -> Usage: ...

    @abstractmethod
    def _content(self, reply: Any) -> ReplyContent:
        """Raises `RequestError` if the reply was blocked, and may if it was cut off."""

    @abstractmethod
    def _refused_settings(self, body: Body, said: str) -> Collection[str]:
        """The settings of `body` that a refusal mentions. `said` is in lower case."""
