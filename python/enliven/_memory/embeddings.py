"""Turns the similarity of embeddings into hints for the ranking.

A memory is embedded when a query first needs it. So a write needs no model, and a result never
depends on how far some background task has come.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from enliven._memory import english, lore
from enliven._memory.graph import Graph
from enliven._memory.stores.store import Scope
from enliven._memory.views import Knowledge, ScopeView
from enliven._memory.worker import Worker
from enliven._providers.base import Embedder, Failure, ProviderError
from enliven._providers.budget import OverBudget

Hints: TypeAlias = Sequence[tuple[int, float]]
_T = TypeVar("_T")
_Vector: TypeAlias = NDArray[np.float32]

# Gemini's free tier counts each text, at 100 a minute, so 100 after the query would never pass.
_BATCH_SIZE = 32
_MOST_HINTS = 200
WEIGHT = 0.5
"""The score that the most similar memory gains. The best keyword match scores 1."""
_LEAST_LEAD_OF_LORE = 0.27
# Models differ in how alike they find unrelated texts. These measure that for each query.
_CONTROLS = [
    "Accounts: The quarterly figures were filed on Tuesday.",
    "Geometry: The angles of a triangle add up to a straight line.",
    "The Lane: It bends twice, and a few people use it.",
    "Customs: Guests are expected to arrive a little late.",
]
_controls = WeakKeyDictionary[Embedder, _Vector]()


async def with_hints(
    worker: Worker,
    embedder: Embedder | None,
    scope: Scope | None,
    query: str | None,
    job: Callable[[Graph, Hints], _T],
    *,
    with_lore: bool = False,
) -> _T:
    """Runs `job` with the hints for `query`, or with none once the budget is spent.

    They are for the memories that `scope` may see, and `with_lore` also for passages.
    """
    if embedder is not None and query is not None:
        with suppress(OverBudget):
            return await _with_hints(worker, embedder, _Corpus(scope, with_lore), query, job)
    return await worker.read(job, ())


class _Corpus(NamedTuple):
    """What a query is compared with."""

    scope: Scope | None
    with_lore: bool

    def parts(self, graph: Graph) -> list[tuple[ScopeView, Collection[int]]]:
        """Each view, with the ids of its texts."""
        views = graph.known(self.scope).views if self.scope else []
        parts: list[tuple[ScopeView, Collection[int]]] = [(it, it.memories) for it in views]
        if self.with_lore:
            parts.append((graph.view(lore.SCOPE), lore.index_of(graph).entries))
        return parts


async def _with_hints(
    worker: Worker,
    embedder: Embedder,
    corpus: _Corpus,
    query: str,
    job: Callable[[Graph, Hints], _T],
) -> _T:
    query_vector = (await embedder.embed([query], query=True))[0]
    missing = await worker.read(_unembedded, corpus, embedder.name, len(query_vector))
    for start in range(0, len(missing), _BATCH_SIZE):
        ids = missing[start : start + _BATCH_SIZE]
        # Read afresh, so that nothing purged meanwhile is sent out.
        if texts := await worker.read(_texts, corpus, ids):
            vectors = await embedder.embed(list(texts.values()), query=False)
            if vectors.shape[1] != len(query_vector):
                size, other = len(query_vector), vectors.shape[1]
                sizes = f"{size} numbers for the query, but {other} for a memory"
                raise ProviderError(f"{embedder.name} gave {sizes}", Failure.MALFORMED)
            await worker.write(
                _store_vectors, corpus, embedder.name, dict(zip(texts, vectors, strict=True))
            )
    controls = None
    has_subject = corpus.with_lore and bool(english.terms(lore.question(query)))
    if has_subject and await worker.read(lambda it: bool(lore.index_of(it).entries)):
        if embedder not in _controls:
            _controls[embedder] = await embedder.embed(_CONTROLS, query=False)
        controls = _controls[embedder]

    def finish(graph: Graph) -> _T:
        _unembedded(graph, corpus, embedder.name, len(query_vector))
        hints = [*_hints(graph.known(corpus.scope), query_vector)] if corpus.scope else []
        if controls is not None:
            hints += _lore_hints(graph, query_vector, controls)
        return job(graph, hints)

    return await worker.read(finish)


def _unembedded(graph: Graph, corpus: _Corpus, embedder: str, size: int) -> list[int]:
    """Brings the stored vectors into the cache, and returns the ids that have none."""
    missing = []
    for view, texts in corpus.parts(graph):
        ids = [it for it in texts if it not in view.vectors]
        for id, data in graph.store.vectors(view.number, embedder, ids).items():
            if len(vector := np.frombuffer(data, "<f4")) == size:
                view.keep_vector(id, vector)
        missing += [it for it in ids if it not in view.vectors]
    return missing


def _texts(graph: Graph, corpus: _Corpus, ids: list[int]) -> dict[int, str]:
    def text(view: ScopeView, id: int) -> str:
        if (it := view.memories.get(id)) is None:
            return lore.index_of(graph).text(id)
        return f"{it.text}\n{it.reply}" if it.reply else it.text

    return {id: text(view, id) for view, texts in corpus.parts(graph) for id in ids if id in texts}


def _store_vectors(
    graph: Graph, corpus: _Corpus, embedder: str, vectors: dict[int, _Vector]
) -> None:
    for view, texts in corpus.parts(graph):
        own = {id: it.astype("<f4").tobytes() for id, it in vectors.items() if id in texts}
        graph.store.add_vectors(view.number, embedder, own)


def _lore_hints(graph: Graph, query_vector: _Vector, controls: _Vector) -> Hints:
    """Only passages that are far more like the query than unrelated texts are."""
    vectors = graph.view(lore.SCOPE).vectors
    if not (ids := [it for it in lore.index_of(graph).entries if it in vectors]):
        return ()
    unrelated = float((controls @ query_vector).mean())
    similarity = np.array([vectors[it] for it in ids]) @ query_vector
    lead = (similarity - unrelated) / max(1 - unrelated, 1e-3)
    return [(ids[it], float(lead[it])) for it in np.flatnonzero(lead >= _LEAST_LEAD_OF_LORE)]


def _hints(known: Knowledge, query_vector: _Vector) -> Hints:
    vectors = (it for view in known.views for it in view.vectors.items() if it[0] in view.memories)
    found = sorted((it for it in vectors if len(it[1]) == len(query_vector)), key=lambda it: it[0])
    if not found:
        return ()
    similarity = np.array([vector for _, vector in found]) @ query_vector
    # Models differ in how alike they find unrelated texts, so only the lead over the mean counts.
    lead = similarity - (similarity.mean() - 1e-3)
    best = np.argsort(-lead, kind="stable")[:_MOST_HINTS]
    return [(found[it][0], float(WEIGHT * lead[it] / lead[best[0]])) for it in best if lead[it] > 0]
