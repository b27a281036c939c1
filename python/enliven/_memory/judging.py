"""Chooses the memories that a judge sees, and asks each question only once."""

import asyncio
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import astuple
from itertools import islice, takewhile
from types import MappingProxyType

from enliven._memory.graph import Graph
from enliven._memory.judges.base import Judge, JudgeError, Question
from enliven._memory.judges.function import FunctionJudge
from enliven._memory.known import episode_of
from enliven._memory.nodes import Episode
from enliven._memory.notes import persona
from enliven._memory.store import Scope
from enliven._memory.worker import Worker
from enliven._providers.base import ProviderError

RECENT, RECALLED = 12, 4
KEPT_VERDICTS = 1000

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=[0-9])")


def _words(name: str) -> list[str]:
    return [it.lower() for it in _WORD_BREAK.split(name) if it]


def _role(npc: str) -> str:
    return " ".join(it for it in _words(npc) if it != "npc" and not it.isdigit()) or "character"


def question(
    graph: Graph, npc: str, player: str, conditions: Mapping[str, str | None], floor: int
) -> Question:
    """With the newest episodes from the id `floor` on, and a few older ones that match."""
    known = graph.known(scope := Scope(npc, player))
    memories = known.own.memories
    usable = takewhile(lambda it: it.id >= floor, reversed(memories.values()))
    episodes = (it.id for it in usable if it.kind == "episode")
    ids, older = list(islice(episodes, RECENT)), set(episodes)
    if len(older) > RECALLED:
        phrases = [it for pair in conditions.items() for it in pair if it]
        ours = {"player", *_words(npc)}
        query = " ".join(it for it in _words(" ".join(phrases)) if it not in ours)
        matches = known.rank(query, RECALLED * RECENT)
        older = set(islice((it for it in matches if it in older), RECALLED))
    known_as = persona(graph, npc)
    return Question(
        npc=npc,
        player=player,
        role=(known_as and known_as.archetype) or _role(npc),
        conditions=MappingProxyType(dict(conditions)),
        memories=tuple(episode_of(scope, memories[it]) for it in sorted([*ids, *older])),
    )


def remembered(graph: Graph, question: Question) -> bool:
    """Whether all of its memories are still there."""
    memories = graph.view(Scope(question.npc, question.player)).memories
    return all(it.id in memories for it in question.memories)


class Judging:
    def __init__(self, worker: Worker, choose: Callable[[], Judge]) -> None:
        self._worker, self._choose = worker, choose
        self._judge: Judge | None = None
        self._asking: dict[tuple[Scope, bytes], Future[None]] = {}

    @property
    def judge(self) -> Judge:
        """Chosen at first use, since a memoir that never judges needs none."""
        self._judge = self._judge or self._choose()
        return self._judge

    async def ask(self, question: Question) -> dict[str, Episode] | None:
        """The conditions that hold, or `None` if one of the memories went meanwhile."""
        key = Scope(question.npc, question.player), _fingerprint(self.judge, question)
        turn: Future[None] = Future()
        turn.set_running_or_notify_cancel()
        while (earlier := self._asking.setdefault(key, turn)) is not turn:
            await asyncio.wrap_future(earlier)
        try:
            verdict = await self._worker.read(_stored, *key)
            if verdict is None:
                try:
                    fresh = await self.judge.judge(question)
                except ProviderError as error:
                    raise JudgeError(*error.args) from error.__cause__
                verdict = await self._worker.write(_store, *key, question, fresh)
        finally:
            del self._asking[key]
            turn.set_result(None)
        if verdict is None:
            return None
        return {name: question.memories[place] for name, place in verdict.items()}

    async def close(self) -> None:
        if self._judge is not None:
            await self._judge.close()


def _fingerprint(judge: Judge, question: Question) -> bytes:
    """Of what the judge sees, so that the same talk gets the same verdict after loading a save."""
    if isinstance(judge, FunctionJudge):
        name, memories = judge.edition, [astuple(it)[1:] for it in question.memories]
    else:
        name = judge.name
        memories = [(it.text, it.speaker, it.said, it.heard_from) for it in question.memories]
    parts = [name, question.role, list(question.conditions.items()), memories]
    return hashlib.blake2b(json.dumps(parts, default=str).encode(), digest_size=16).digest()


def _stored(graph: Graph, scope: Scope, fingerprint: bytes) -> dict[str, int] | None:
    head = graph.store.head(scope)
    text = graph.store.verdict(head.number, fingerprint) if head else None
    return None if text is None else dict(json.loads(text))


def _store(
    graph: Graph, scope: Scope, fingerprint: bytes, question: Question, verdict: dict[str, int]
) -> dict[str, int] | None:
    if not remembered(graph, question):
        return None
    # If another process asked too, the first answer stands.
    if (earlier := _stored(graph, scope, fingerprint)) is not None:
        return earlier
    graph.store.add_verdict(
        graph.view(scope).number, fingerprint, json.dumps(verdict), keep=KEPT_VERDICTS
    )
    return verdict
