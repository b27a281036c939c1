"""What a memoir shares with its NPCs: its worker, its settings, and the models that it names."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from enliven._memory import arguments, forgetting
from enliven._memory.extraction import ExtractionQueue, Extractor, FunctionExtractor, ModelExtractor
from enliven._memory.graph import Graph, SceneClock
from enliven._memory.judges.adapters import FunctionJudge, ModelJudge
from enliven._memory.judges.base import Judge, JudgeError
from enliven._memory.judges.local import LocalJudge
from enliven._memory.judging import CachingJudge
from enliven._memory.recollections import Keeper
from enliven._memory.stores.store import Scope
from enliven._memory.worker import Worker
from enliven._providers import gemini, local
from enliven._providers import hosted as providers
from enliven._providers.base import Embedder, Failure, JsonModel, ProviderError
from enliven._providers.budget import BudgetMeter

_P = ParamSpec("_P")
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Services:
    """The inner interface of a memoir."""

    worker: Worker
    judging: CachingJudge
    embedder: Embedder | None
    extraction: ExtractionQueue | None
    single_valued: frozenset[str]
    clock: Callable[[], datetime] | None
    scene_clock: SceneClock
    keepers: "WeakValueDictionary[int, Keeper]"
    written_npcs: set[str]
    """These two are the graph's."""
    forgetters: "WeakValueDictionary[int, deque[Any]]" = field(default_factory=WeakValueDictionary)
    """Subscribers' queues. Each gets `(player, npc, is_purge)` when a player is forgotten."""
    changed_npcs: list[set[str]] = field(default_factory=list)
    """Subscribers' sets. Each gets the ids of the NPCs that `write` changes."""
    summarising: dict[Scope, object] = field(default_factory=dict)
    """The pairs whose summary is being refreshed, each with a token of the call that does it."""

    async def write(
        self, work: Callable[Concatenate[Graph, _P], _T], *args: _P.args, **kwargs: _P.kwargs
    ) -> _T:
        """A write that the game has asked for itself, and so is in no scene's journal."""

        def job(graph: Graph) -> _T:
            with graph.noting_changes(self.changed_npcs):
                return work(graph, *args, **kwargs)

        return await self.worker.write(job)

    def moment(self, at: datetime | None) -> arguments.Moment:
        if at is not None:
            return arguments.moment(at)
        if self.clock is not None:
            return arguments.moment(self.clock(), "the clock's time")
        # With the real date, a game's own write would count as newer than all of its scene's.
        return self.scene_clock.current or arguments.moment(datetime.now(UTC))

    def wake(self) -> None:
        """Starts extracting facts from any episodes that are waiting."""
        if self.extraction is not None:
            self.extraction.wake()

    async def forget(self, player: str, npc: str | None, purge: bool) -> None:
        player, purge = arguments.name(player, "player"), arguments.switch(purge, "purge")

        def job(graph: Graph) -> None:
            with graph.writing(durable=purge):
                (forgetting.purge if purge else forgetting.forget)(graph, player, npc)
            for waiting in self.forgetters.copy().values():
                waiting.append((player, npc, purge))
            if purge:
                graph.store.scrub()

        await self.worker.run(job)


def _options(provider: str, use: str, hosted: dict[str, Any]) -> dict[str, Any]:
    """A provider's options. Records whose key `hosted` holds, so that no other service gets it."""
    given = hosted["api_key"] is not None or hosted["base_url"] is not None
    if given and (owner := hosted.setdefault("owner", provider)) != provider:
        cause = f"api_key and base_url can't serve both {owner} and {provider}"
        raise ValueError(f"{cause}. Set each one's own environment variables instead.")
    budget = hosted.get("budget")
    meter = None if budget is None else BudgetMeter(budget, use)
    return {it: hosted[it] for it in ("api_key", "base_url", "timeout")} | {"meter": meter}


def _json_model(provider: str, model: str | None, use: str, hosted: dict[str, Any]) -> JsonModel:
    return providers.model(provider, model, **_options(provider, use, hosted))


def make_judge(spec: object, hosted: dict[str, Any]) -> Judge:
    if spec is None and hosted.get("owner", "gemini") != "gemini":
        hosted = hosted | {"api_key": None, "base_url": None}
    if spec is None:
        if not (hosted["api_key"] or gemini.has_key() or local.installed()):
            ways = "Set GEMINI_API_KEY to use Gemini, or run pip install 'enliven[local]'"
            message = f"there is no judge. {ways} to judge on this machine."
            raise JudgeError(f"{message} Memoir(judge=…) also takes a function.", Failure.SETUP)
        spec = "gemini" if hosted["api_key"] or gemini.has_key() else "local"
    if callable(spec):
        return FunctionJudge(spec)
    provider, model = providers.judge_parts(spec)
    try:
        if provider == "local":
            return LocalJudge(model)
        return ModelJudge(_json_model(provider, model, "judge", hosted))
    except ProviderError as error:
        raise JudgeError(*error.args) from None


def make_embedder(spec: object, hosted: dict[str, Any]) -> Embedder:
    provider, model = providers.parts(spec, "embedder", ["gemini", "local"])
    if provider == "local":
        return local.LocalEmbedder(model)
    return gemini.GeminiEmbedder(model, **_options(provider, "embedder", hosted))


def make_extractor(spec: object, hosted: dict[str, Any]) -> Extractor:
    if callable(spec):
        return FunctionExtractor(spec)
    provider, model = providers.parts(spec, "extractor", providers.NAMES)
    return ModelExtractor(_json_model(provider, model, "extractor", hosted))
