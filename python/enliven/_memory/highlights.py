"""Picks the few memories of a pair that matter most, without reading all of them each time."""

import heapq
import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import takewhile
from weakref import WeakKeyDictionary

from enliven._memory import english, salience
from enliven._memory.salience import Cue
from enliven._memory.stores.store import Record
from enliven._memory.views import ScopeView

_OF_A_TOPIC, _OF_A_CUE = 24, 8
"""How many memories are considered."""
_LEAST_SCORE, _LEAST_IF_ASKED = 0.4, 0.15
_ASKED, _TOPIC_AGAIN = 3.0, 0.6
_NOVELTY = 0.6
"""The score of a memory whose words the pair has used nowhere else."""
_SUPERSEDING = 0.6
"""A later statement replaces one on the same topic if it has this share of its score."""
_SAME = 0.6
"""The share of their words from which two memories say the same thing."""

_Ranking = list[tuple[float, int]]
"""Ids with their scores, the highest last."""


def _unrank(ranking: _Ranking, score: float, id: int) -> None:
    del ranking[bisect_left(ranking, (score, id))]


@dataclass(slots=True)
class _Rated:
    cues: list[Cue]
    terms: list[str]
    unique: int = 0
    """How many of its terms no other memory has."""

    @property
    def topic(self) -> str:
        return self.cues[0].topic if self.cues else salience.OTHER

    @property
    def novelty(self) -> float:
        return self.unique / (len(self.terms) + 2)


class Highlights:
    """The scores of one scope's memories, which depend on those memories alone.

    A memory scores by its cues, and by how rare those and its other words are in the scope.
    """

    def __init__(self) -> None:
        self._rated: dict[int, _Rated] = {}
        self._terms: dict[str, tuple[int, int]] = {}
        """How many memories have each, and the sum of their ids, which for one is its id."""
        self._by_cue: dict[str, dict[tuple[str, ...], _Ranking]] = {}
        """By topic, and then by phrase."""
        self._by_novelty: _Ranking = []

    def update(self, memories: dict[int, Record]) -> None:
        """Reads only those that are new."""
        new = list(takewhile(lambda it: it not in self._rated, reversed(memories)))
        if len(self._rated) + len(new) > len(memories):
            for id in self._rated.keys() - memories.keys():
                self._remove(id)
        for id in reversed(new):
            self._add(memories[id])

    def _add(self, record: Record) -> None:
        terms = english.terms(f"{record.text[:500]}\n{(record.reply or '')[:500]}")
        it = self._rated[record.id] = _Rated(salience.cues_of(record), terms)
        for cue in it.cues:
            ranking = self._by_cue.setdefault(cue.topic, {}).setdefault(cue.phrase, [])
            insort(ranking, (_strength(it), record.id))
        self._count_terms(record.id, 1)

    def _remove(self, id: int) -> None:
        self._count_terms(id, -1)
        for cue in (it := self._rated.pop(id)).cues:
            _unrank(self._by_cue[cue.topic][cue.phrase], _strength(it), id)

    def _count_terms(self, id: int, step: int) -> None:
        changes = Counter[int]()
        for term in self._rated[id].terms:
            count, ids = self._terms.pop(term, (0, 0))
            if count == 1:
                changes[ids] -= 1
            if count := count + step:
                self._terms[term] = count, (ids := ids + step * id)
            if count == 1:
                changes[ids] += 1
        for other, change in changes.items():
            if (it := self._rated[other]).unique:
                _unrank(self._by_novelty, it.novelty, other)
            it.unique += change
            if it.unique:
                insort(self._by_novelty, (it.novelty, other))

    def _weight(self, cue: Cue) -> float:
        uses = len(self._by_cue[cue.topic][cue.phrase]) if cue.phrase else 1
        return cue.weight * salience.freshness(uses)

    def _score(self, id: int, topics: Container[str] | None = None) -> float:
        """With `topics`, cues on others count for little."""
        it = self._rated[id]
        weights = (
            self._weight(cue) * (1 if topics is None or cue.topic in topics else 0.3)
            for cue in it.cues
        )
        counts = sorted(self._terms[term][0] for term in it.terms)[:3]
        rarity = sum(map(_rarity, counts)) / len(counts) if counts else 0.5
        return salience.combined(weights) * (0.4 + 0.6 * rarity) + _NOVELTY * it.novelty

    def _candidates(self) -> set[int]:
        ids = {id for _, id in self._by_novelty[-_OF_A_CUE:]}
        for phrases in self._by_cue.values():
            best = [
                (strength * salience.freshness(len(ranking)), id)
                for ranking in phrases.values()
                for strength, id in ranking[-_OF_A_CUE:]
            ]
            ids.update(id for _, id in heapq.nlargest(_OF_A_TOPIC, best))
        return ids

    def ranked(self, query: str | None, hidden: Container[int]) -> Iterator[tuple[int, bool]]:
        """Ids, best first and varied in topic, each with whether the query asks about it."""
        topics, words = salience.asked_about(query or ""), set(english.terms(query or ""))
        ids = [it for it in sorted(self._candidates()) if it not in hidden]
        scores = {it: score for it in ids if (score := self._score(it)) >= _LEAST_SCORE}
        on_topic = (it for it in ids if any(cue.topic in topics for cue in self._rated[it].cues))
        asked = {
            it: score for it in on_topic if (score := self._score(it, topics)) >= _LEAST_IF_ASKED
        }
        scores |= {id: max(_ASKED * it, scores.get(id, 0)) for id, it in asked.items()}
        if topics and max(asked.values(), default=0) < salience.NOTABLE:
            # It may have been said in other words than the cues, and then it is still unusual.
            for id in (it for it in scores if _strength(self._rated[it]) < salience.NOTABLE):
                scores[id] = max(scores[id], _ASKED * self._rated[id].novelty)
        for topic in sorted(salience.LATEST_WINS):
            if rivals := [it for it in scores if self._rated[it].topic == topic]:
                best = max(scores[it] for it in rivals)
                scores[max(it for it in rivals if scores[it] >= _SUPERSEDING * best)] = best * 1.01
        for id in scores:
            shared = sorted(words.intersection(self._rated[id].terms))
            scores[id] *= 1 + min(sum(_rarity(self._terms[it][0]) for it in shared), 2)
        while scores:
            id = max(scores, key=lambda it: (scores[it], it))
            yield id, id in asked
            del scores[id]
            taken, terms = self._rated[id], set(self._rated[id].terms)
            for other in list(scores):
                it = self._rated[other]
                if len(terms.intersection(it.terms)) > _SAME * max(len(terms), len(it.terms)):
                    del scores[other]
                elif it.topic == taken.topic:
                    scores[other] *= _TOPIC_AGAIN


def _strength(it: _Rated) -> float:
    return salience.combined(cue.weight for cue in it.cues)


def _rarity(count: int) -> float:
    return 1 / math.sqrt(count)


_of_views = WeakKeyDictionary[ScopeView, Highlights]()


def highlights_of(view: ScopeView) -> Highlights:
    if (found := _of_views.get(view)) is None:
        found = _of_views[view] = Highlights()
    found.update(view.memories)
    return found
