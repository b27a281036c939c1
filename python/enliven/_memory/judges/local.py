"""The judge that needs no key and no server: an entailment model on this machine."""

from functools import partial
from typing import TYPE_CHECKING

from enliven._memory.judges.base import Question
from enliven._providers.local.extra import require
from enliven._providers.local.source import Source, locate
from enliven._providers.local.worker import worker

if TYPE_CHECKING:
    from enliven._providers.local.entailment import Entailment

DEFAULT_MODEL = (
    "MoritzLaurer/deberta-v3-base-zeroshot-v2.0@8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8"
)

# Raise it with any change that could alter a verdict, so that stored ones aren't reused.
_RECIPE = 0


class LocalJudge:
    """Judges with an entailment model: a hub id or a folder, loaded on first use."""

    def __init__(self, model: str | None = None) -> None:
        require("the local judge")
        self._source = locate(DEFAULT_MODEL if model is None else model)
        self.name = f"local:{self._source}#{_RECIPE}"

    async def judge(self, question: Question) -> dict[str, int]:
        return await worker(_load, self._source).run(partial(_decide, question))

    async def close(self) -> None:
        """The model stays loaded, since every judge in the process shares it."""


def _load(source: Source) -> "Entailment":
    from enliven._providers.local.entailment import Entailment

    return Entailment(source)


def _decide(question: Question, model: "Entailment") -> dict[str, int]:
    lines = [it.text for it in question.memories]
    verdict = {}
    for name, description in question.conditions.items():
        claim = description or f"The {name.replace('_', ' ')}."
        passes = [model.score(" ".join(lines[: it + 1]), claim) > 1.7 for it in range(len(lines))]
        if passes[-1]:
            verdict[name] = passes.index(True)
    return verdict
