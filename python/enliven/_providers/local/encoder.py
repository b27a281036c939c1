"""A sentence model: a text's vector is the mean of its tokens' vectors."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from enliven._providers.base import Failure, ProviderError
from enliven._providers.local.runtime import Session
from enliven._providers.local.source import ONNX_FILES, Source
from enliven._providers.local.tokens import Tokenizer

# With its two markers, this is the length that sentence models are made for.
_MOST_TOKENS = 254
_MOST_ROWS = 16


class Encoder:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._tokenizer = Tokenizer(source.file("tokenizer.json"))
        self._session = Session(source.file(*ONNX_FILES))
        sample = self._session.run_tokens(self._tokenizer.join([]))
        if sample.ndim != 3:
            message = f'"{source}" is no embedding model: it gives no vector for each token'
            raise ProviderError(message, Failure.SETUP)
        self._width = sample.shape[2]

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        rows = [self._tokenizer.join(self._tokenizer.first(it, _MOST_TOKENS)) for it in texts]
        # Only texts of one length share a batch, so no padding costs time or shifts a result.
        by_length = defaultdict(list)
        for index, row in enumerate(rows):
            by_length[len(row.ids)].append(index)
        vectors = np.empty((len(rows), self._width), np.float32)
        for indices in by_length.values():
            for start in range(0, len(indices), _MOST_ROWS):
                batch = indices[start : start + _MOST_ROWS]
                vectors[batch] = self._session.run_tokens(*(rows[it] for it in batch)).mean(axis=1)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (np.isfinite(lengths) & (lengths > 0)).all():
            message = f'"{self._source}" gave a vector that is zero or not finite'
            raise ProviderError(message, Failure.MALFORMED)
        vectors /= lengths
        return vectors
