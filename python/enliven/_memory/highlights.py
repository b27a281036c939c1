"""Picks the few memories of a pair that matter most, without reading all of them each time."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Container, Iterator
from itertools import islice, takewhile
from typing import NamedTuple
from weakref import WeakKeyDictionary

from enliven._memory import english, salience
from enliven._memory.stores.store import Record
from enliven._memory.views import ScopeView

_BEST_OF_A_TOPIC, _LATEST_OF_A_TOPIC = 16, 8
_LEAST_SCORE = 0.15
_ASKED, _SHARED_WORD, _TOPIC_AGAIN = 3.0, 1.0, 0.6
_SUPERSEDING = 0.6
"""A later statement replaces one on the same topic if it has this share of its score."""
_SAME = 0.6
"""The share of their words from which two memories say the same thing."""


class _Rated(NamedTuple):
    score: float
    topics: tuple[str, ...]
    terms: tuple[str, ...]


class Highlights:
    """The scores of one scope's memories. A memory is read once, when it is first needed."""

    def __init__(self) -> None:
        self._rated: dict[int, _Rated] = {}
        self._frequency = Counter[str]()
        self._best: dict[str, list[tuple[float, int]]] = {}
        self._latest: dict[str, dict[int, None]] = {}
        """These two are by topic. This one has only the notable memories."""

    def update(self, memories: dict[int, Record]) -> None:
        new = list(takewhile(lambda it: it not in self._rated, reversed(memories)))
        if len(self._rated) + len(new) > len(memories):
            for id in self._rated.keys() - memories:
                self._remove(id)
        for id in reversed(new):
            self._add(memories[id])

    def _add(self, record: Record) -> None:
        terms = tuple(english.terms(f"{record.text[:500]}\n{(record.reply or '')[:500]}"))
        it = self._rated[record.id] = _Rated(salience.score(record), salience.topics(record), terms)
        self._frequency.update(terms)
        for topic in it.topics:
            insort(self._best.setdefault(topic, []), (-it.score, record.id))
            if it.score >= salience.NOTABLE:
                self._latest.setdefault(topic, {})[record.id] = None

    def _remove(self, id: int) -> None:
        it = self._rated.pop(id)
        for term in it.terms:
            self._frequency[term] -= 1
            if not self._frequency[term]:
                del self._frequency[term]
        for topic in it.topics:
            del self._best[topic][bisect_left(self._best[topic], (-it.score, id))]
            self._latest.get(topic, {}).pop(id, None)

    def _rarity(self, id: int) -> float:
        """Near 1 if the pair has used some of its words nowhere else."""
        counts = sorted(self._frequency[it] for it in self._rated[id].terms)[:3]
        return 0.2 + 0.8 * sum(it**-0.5 for it in counts) / max(len(counts), 1)

    def _scores(self, hidden: Container[int]) -> dict[int, float]:
        ids = {id for it in self._best.values() for _, id in it[:_BEST_OF_A_TOPIC]}
        ids.update(*(islice(reversed(it), _LATEST_OF_A_TOPIC) for it in self._latest.values()))
        scores = {
            id: self._rated[id].score * self._rarity(id) for id in sorted(ids) if id not in hidden
        }
        for topic in sorted(salience.LATEST_WINS):
            if rivals := [it for it in scores if self._rated[it].topics[0] == topic]:
                best = max(scores[it] for it in rivals)
                latest = max(it for it in rivals if scores[it] >= _SUPERSEDING * best)
                scores[latest] = best * 1.01
        return {id: it for id, it in scores.items() if it >= _LEAST_SCORE}

    def ranked(self, query: str | None, hidden: Container[int]) -> Iterator[tuple[int, bool]]:
        """Ids, best first and varied in topic, each with whether the query asks about it."""
        topics, words = salience.asked_about(query or ""), set(english.terms(query or ""))
        scores, asked = self._scores(hidden), set[int]()
        for id in scores:
            it = self._rated[id]
            shared = sum(self._frequency[term] ** -0.5 for term in words.intersection(it.terms))
            scores[id] *= 1 + _SHARED_WORD * min(shared, 2)
            if not topics.isdisjoint(it.topics):
                scores[id] *= _ASKED
                asked.add(id)
        if any(self._rated[it].score >= salience.NOTABLE for it in scores):
            scores = {
                id: it
                for id, it in scores.items()
                if id in asked or self._rated[id].score >= salience.NOTABLE
            }
        while scores:
            id = max(scores, key=lambda it: (scores[it], it))
            yield id, id in asked
            taken = self._rated[id]
            terms = set(taken.terms)
            for other in list(scores):
                it = self._rated[other]
                if len(terms.intersection(it.terms)) >= _SAME * max(len(terms), len(it.terms)):
                    del scores[other]
                elif it.topics[0] == taken.topics[0]:
                    scores[other] *= _TOPIC_AGAIN


_of_views = WeakKeyDictionary[ScopeView, Highlights]()


def highlights_of(view: ScopeView) -> Highlights:
    if (found := _of_views.get(view)) is None:
        found = _of_views[view] = Highlights()
    found.update(view.memories)
    return found
