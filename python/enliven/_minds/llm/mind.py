"""`LlmMind`, a language model as the mind of any number of beings, and `ScriptedModel`."""

import asyncio
import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any, Self, TypeAlias
from weakref import WeakSet

from enliven._memory import arguments
from enliven._minds.builtin import UtilityMind
from enliven._minds.inner import Supervisor
from enliven._minds.llm.client import ModelClient
from enliven._minds.llm.controller import LlmController
from enliven._minds.llm.monitoring import Exchange, Prices, Stats, StatsCounter, Trace
from enliven._minds.llm.scheduler import LlmScheduler, LlmShared
from enliven._minds.llm.speech import SpeechFilter
from enliven._providers import hosted
from enliven._providers.base import Failure, ProviderError
from enliven._providers.budget import Budget, ledger_of
from enliven._providers.tools import Chat, OnText, Reply, ToolCall, ToolModel, Usage
from enliven._scene.controllers import AsyncMind, AsyncMinds
from enliven._scene.observations import Mind, ordinary
from enliven._scene.records import Actor
from enliven._scene.table_mind import Call
from enliven._util import background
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
            is_one = isinstance(answer[0], str) and not isinstance(answer[1], tuple)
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


_UTILITY = UtilityMind()


class LlmMind(AsyncMind):
    """Asks a model what to do, in the background. It serves any number of beings and scenes."""

    def __init__(
        self,
        model: str | ScriptedModel,
        *,
        persona: str = "",
        budget: Budget | None = None,
        prices: Prices | None = None,
        fallback: Mind | None = _UTILITY,
        attention: float | None = None,
        patience: float = 3,
        timeout: float | None = None,
        concurrency: int = 32,
        max_output_tokens: int = 2048,
        base_url: str | None = None,
        api_key: str | None = None,
        speech_filter: SpeechFilter | None = None,
    ) -> None:
        """`model` is "gemini:…", "openai:…" or "anthropic:…". Nothing is sent yet.

        `fallback` controls a being whenever the model is down or out of budget, or has kept it
        waiting for `patience` game seconds. With `attention`, it also controls those that aren't
        within that many metres of a player. Raises `ProviderError` if a key or an extra is missing.
        """
        self._client = model_client(
            model,
            persona=persona,
            budget=budget,
            prices=prices,
            timeout=timeout,
            concurrency=concurrency,
            max_output_tokens=max_output_tokens,
            base_url=base_url,
            api_key=api_key,
            speech_filter=speech_filter,
        )
        self._shared = LlmShared(
            client=self._client,
            fallback=None if fallback is None else ordinary(fallback, "fallback"),
            patience=arguments.amount(patience, "patience", 10**6),
            attention=None if attention is None else arguments.amount(attention, "attention"),
            trace=Trace(),
            numbers=count(1),
        )
        self._settings: dict[str, Any] = {
            "model": model,
            "persona": persona,
            "fallback": fallback,
            "attention": attention,
            "patience": patience,
            "timeout": timeout,
            "concurrency": concurrency,
            "max_output_tokens": max_output_tokens,
            "base_url": base_url,
            "api_key": api_key,
            "speech_filter": speech_filter,
        }
        self._schedulers = WeakSet[LlmScheduler]()

    @property
    def stats(self) -> Stats:
        return self._client.counter.stats()

    @property
    def error(self) -> ProviderError | None:
        """The latest failure. The first of a series is also logged."""
        return self._client.error

    @property
    def trace(self) -> list[Exchange]:
        """The last 1,000 exchanges that have been delivered, oldest first."""
        return self._shared.trace.exchanges()

    def close(self) -> None:
        """Fails the requests in flight and closes the connections. A later request reconnects."""
        asyncio.run_coroutine_threadsafe(self._client.model.close(), background.loop()).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<LlmMind {self._client.model.name}>"

    def _controller(
        self, async_minds: AsyncMinds, actor: Actor, supervisor: Supervisor | None = None
    ) -> LlmController:
        return LlmController(
            async_minds.scheduler(self, lambda: self._scheduler(async_minds)),
            actor,
            supervisor or Supervisor(),
        )

    def _scheduler(self, async_minds: AsyncMinds) -> LlmScheduler:
        scheduler = LlmScheduler(async_minds, self._shared)
        for older in self._schedulers:
            if older.scene.memory.lineage == async_minds.scene.memory.lineage:
                scheduler.take_over(older)
        self._schedulers.add(scheduler)
        return scheduler


def shared_of(mind: LlmMind) -> LlmShared:
    return mind._shared  # noqa: SLF001


def settings_of(mind: LlmMind) -> dict[str, Any]:
    """The arguments for a copy in another process, but for its budget and its prices."""
    return mind._settings  # noqa: SLF001


def supervised_controller(
    mind: LlmMind, async_minds: AsyncMinds, actor: Actor, supervisor: Supervisor
) -> LlmController:
    return mind._controller(async_minds, actor, supervisor)  # noqa: SLF001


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
