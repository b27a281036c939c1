"""The judge that needs no key and no server: an entailment model on this machine."""

import threading
from functools import partial
from typing import TYPE_CHECKING

from enliven._memory.judges.base import Question
from enliven._memory.judges.local_claims import claim_of
from enliven._memory.judges.local_story import Narrator
from enliven._memory.judges.local_verdict import decide
from enliven._providers.base import Failure, ProviderError
from enliven._providers.local.extra import require
from enliven._providers.local.source import Source, locate
from enliven._providers.local.worker import worker

if TYPE_CHECKING:
    from enliven._providers.local.entailment import Entailment

DEFAULT_MODEL = (
    "MoritzLaurer/deberta-v3-base-zeroshot-v2.0@8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8"
)

# Raise it with any change that could alter a verdict, so that stored ones aren't reused.
_RECIPE = 5

_TOKENS_PER_WINDOW = 1200
_TOKENS_PER_TEXT = (96, 64, 48, 32)


class LocalJudge:
    """Judges with an entailment model: a hub id or a folder, loaded on first use."""

    def __init__(self, model: str | None = None) -> None:
        require("the local judge")
        self._source = locate(DEFAULT_MODEL if model is None else model)
        self.name = f"local:{self._source}#{_RECIPE}"

    async def judge(self, question: Question) -> dict[str, int]:
        abandoned = threading.Event()
        try:
            return await worker(_load, self._source).run(partial(_decide, question, abandoned))
        finally:
            # A call that was cancelled must not keep the model from those queued behind it.
            abandoned.set()

    async def close(self) -> None:
        """The model stays loaded, since every judge in the process shares it."""


def _load(source: Source) -> "Entailment":
    from enliven._providers.local.entailment import Entailment

    return Entailment(source)


def _decide(question: Question, abandoned: threading.Event, model: "Entailment") -> dict[str, int]:
    def score(premise: str, hypothesis: str) -> float:
        if abandoned.is_set():
            raise ProviderError("nobody is waiting for this verdict any more", Failure.TIMEOUT)
        return model.score(premise, hypothesis)

    # Every memory is read. Time goes by tokens, so in a window of long ones each is cut shorter.
    for most in _TOKENS_PER_TEXT:
        narrator = Narrator(question, model.shorten, most)
        lines = [narrator.line(it) for it in question.memories]
        if sum(model.cost(it.text, "") for it in lines) <= _TOKENS_PER_WINDOW:
            break
    claims = {
        name: claim_of(name, description, narrator.role)
        for name, description in question.conditions.items()
    }
    return decide(claims, lines, score)
