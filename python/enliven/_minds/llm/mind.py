"""`LlmMind`, a language model as the mind of any number of beings."""

import asyncio
from itertools import count
from typing import Any, Self
from weakref import WeakSet

from enliven._memory import arguments
from enliven._minds.builtin import UtilityMind
from enliven._minds.inner import Supervisor
from enliven._minds.llm.controller import LlmController
from enliven._minds.llm.models import ScriptedModel, model_client
from enliven._minds.llm.monitoring import Exchange, Prices, Stats, Trace
from enliven._minds.llm.scheduler import LlmScheduler, LlmShared
from enliven._minds.llm.speech import SpeechFilter
from enliven._providers.base import ProviderError
from enliven._providers.budget import Budget
from enliven._scene.controllers import AsyncMind, AsyncMinds
from enliven._scene.observations import Mind, ordinary
from enliven._scene.records import Actor
from enliven._util import background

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
