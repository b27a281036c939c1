"""From a model's name, or a `ScriptedModel`, to a `ModelClient`."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from enliven._memory import arguments
from enliven._minds.llm.client import ModelClient
from enliven._minds.llm.monitoring import Prices, StatsCounter
from enliven._minds.llm.speech import SpeechFilter
from enliven._providers import hosted
from enliven._providers.base import Failure, ProviderError
from enliven._providers.budget import Budget, ledger_of
from enliven._providers.tools import Chat, OnText, Reply, ToolCall, ToolModel, Usage
from enliven._scene.records import Call
from enliven._util.backoff import Backoff
from enliven._world.arguments import whole

Answer: TypeAlias = Call | Sequence[Call | str] | str | ProviderError

_CHARACTERS_IN_A_TOKEN = 4


class ScriptedModel:
    """A fake model for a game's tests. Give it to `LlmMind` in place of a model's name.

    It needs no key and no network. An answer is a `(skill, arguments)`, text, a list of those,
    or a `ProviderError` to fail with. In a dialogue, text is speech. `answers` is a list of
    answers, or a function from a prompt to one. When a list has run out, the model is unavailable.
    """

    def __init__(self, answers: Iterable[Answer] | Callable[[str], Answer]) -> None:
        self._model = _Script(answers)


def _script_of(model: ScriptedModel) -> ToolModel:
    return model._model  # noqa: SLF001


class _Script:
    """The `ToolModel` behind a `ScriptedModel`."""

    def __init__(self, answers: Iterable[Answer] | Callable[[str], Answer]) -> None:
        self.name, self.backoff = "scripted", Backoff()
        if callable(answers):
            self._answer = answers
        else:
            script = deque(arguments.several(answers, "answers", None))
            for it in script:
                self._reply(it)
            spent = ProviderError("scripted: the script has run out", Failure.UNAVAILABLE)
            self._answer = lambda _: script.popleft() if script else spent

    @staticmethod
    def _reply(answer: Any) -> Reply:
        if isinstance(answer, str | ProviderError) or answer == []:
            return Reply([], answer if isinstance(answer, str) else "")
        try:
            is_text = isinstance(answer, list) and all(isinstance(it, str) for it in answer)
            is_one = not is_text and isinstance(answer[0], str) and not isinstance(answer[1], tuple)
            parts = [answer] if is_one else answer
            calls = [it for it in parts if not isinstance(it, str)]
            pairs = [(arguments.text(name, "a skill"), given) for name, given in calls]
        except (TypeError, ValueError, LookupError):
            shape = "(skill, arguments), text, a list of those or a ProviderError"
            raise TypeError(f"a scripted answer is {shape}, not {answer!r:.100}") from None
        made = [
            ToolCall(f"call_{n}", name, json.loads(arguments.json_text(given, "arguments")))
            for n, (name, given) in enumerate(pairs, 1)
        ]
        return Reply(made, " ".join(it for it in parts if isinstance(it, str)))

    async def ready(self) -> None:
        pass

    async def act(self, chat: Chat, on_text: OnText | None = None) -> Reply:
        if isinstance(answer := self._answer(chat.prompt), ProviderError):
            raise answer
        reply = self._reply(answer)
        if on_text is not None:
            for word in re.findall(r"\s*\S+", reply.text):
                await on_text(word)
        sizes = len(chat.instructions + chat.prompt), len(str(answer))
        return reply._replace(usage=Usage(*(it // _CHARACTERS_IN_A_TOKEN for it in sizes)))

    async def close(self) -> None:
        pass


def model_client(
    model: str | ScriptedModel,
    *,
    persona: str = "",
    budget: Budget | None = None,
    prices: Prices | None = None,
    timeout: float | None = None,
    concurrency: int = 32,
    max_output_tokens: int = 2048,
    base_url: str | None = None,
    api_key: str | None = None,
    speech_filter: SpeechFilter | None = None,
) -> ModelClient:
    """Checks those of an `LlmMind`'s arguments that have nothing to do with a scene."""
    for name, value, kind in [("budget", budget, Budget), ("prices", prices, Prices)]:
        if not isinstance(value, kind | None):
            raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    if not (speech_filter is None or callable(speech_filter)):
        raise TypeError("speech_filter must be a function of (npc, player, text)")
    slots = whole(concurrency, "concurrency", 1, 1000)
    return ModelClient(
        _model(model, api_key=api_key, base_url=base_url, timeout=timeout, slots=slots),
        ledger_of(budget or Budget()),
        StatsCounter(prices),
        persona=arguments.text(persona, "persona", empty=True),
        most_output=whole(max_output_tokens, "max_output_tokens", 1, 16_000),
        slots=slots,
        speech_filter=speech_filter,
        is_scripted=isinstance(model, ScriptedModel),
    )


def _model(
    spec: object, *, api_key: str | None, base_url: str | None, timeout: float | None, slots: int
) -> ToolModel:
    if isinstance(spec, ScriptedModel):
        return _script_of(spec)
    if not isinstance(spec, str):
        kind = type(spec).__name__
        raise TypeError(f'model must be a name such as "gemini", or a ScriptedModel, not {kind}')
    provider, model = hosted.parts(spec, "mind", hosted.NAMES)
    return hosted.model(
        provider,
        model,
        api_key=api_key,
        base_url=base_url,
        timeout=hosted.default_timeout(spec, base_url) if timeout is None else timeout,
        concurrency=slots,
    )
