"""An entailment model: how surely does one text follow from another?"""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enliven._providers.base import Failure, ProviderError
from enliven._providers.local.deberta import Deberta, is_deberta_v3
from enliven._providers.local.runtime import Session
from enliven._providers.local.source import ONNX_FILES, Source
from enliven._providers.local.tokens import Tokenizer, Tokens

_MOST_PREMISE_TOKENS = 320
_MOST_HYPOTHESIS_TOKENS = 64
_MOST_SCORES = 50_000


class Entailment:
    """For one thread at a time."""

    def __init__(self, source: Source) -> None:
        self._source = source
        config = json.loads(source.file("config.json").read_bytes())
        self._label = _entailment_label(config, source)
        self._tokenizer = Tokenizer(source.file("tokenizer.json"))
        self._logits = _classifier(config, source)
        # Keyed by digest, so that nothing a player said outlives being forgotten.
        self._scores: OrderedDict[bytes, float] = OrderedDict()

    def score(self, premise: str, hypothesis: str) -> float:
        """The log-odds that `hypothesis` follows. A premise that is too long loses its start."""
        key = hashlib.sha256(ascii((premise, hypothesis)).encode()).digest()
        if key not in self._scores:
            self._scores[key] = self._score(premise, hypothesis)
            if len(self._scores) > _MOST_SCORES:
                self._scores.popitem(last=False)
        self._scores.move_to_end(key)
        return self._scores[key]

    def shorten(self, text: str, most: int) -> str:
        return self._tokenizer.shorten(text, most)

    def cost(self, premise: str, hypothesis: str) -> int:
        """How many tokens the model reads to score the pair, which is what its time goes by."""
        return len(self._tokens(premise, hypothesis).ids)

    def _tokens(self, premise: str, hypothesis: str) -> Tokens:
        return self._tokenizer.join(
            self._tokenizer.last(premise, _MOST_PREMISE_TOKENS),
            self._tokenizer.first(hypothesis, _MOST_HYPOTHESIS_TOKENS),
        )

    def _score(self, premise: str, hypothesis: str) -> float:
        (logits,) = self._logits(self._tokens(premise, hypothesis))
        if not np.isfinite(logits).all():
            message = f'"{self._source}" gave a score that is not finite'
            raise ProviderError(message, Failure.MALFORMED)
        return float(logits[self._label] - np.logaddexp.reduce(np.delete(logits, self._label)))


def _entailment_label(config: Mapping[str, Any], source: Source) -> int:
    labels = config.get("id2label", {})
    for index, label in labels.items():
        if len(labels) > 1 and label.lower().startswith("entail"):
            return int(index)
    message = f'"{source}" is no entailment model: its config.json has no label "entailment"'
    raise ProviderError(message, Failure.SETUP)


def _classifier(
    config: Mapping[str, Any], source: Source
) -> Callable[[Tokens], NDArray[np.float32]]:
    buildable = ["model.safetensors"] if is_deberta_v3(config) else []
    path = source.file(*buildable, *ONNX_FILES)
    if path.suffix == ".safetensors":
        return Deberta(config, path).logits
    return Session(path).run_tokens
