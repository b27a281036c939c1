"""Reads the memories that wait for a judge, and asks each question only once."""

import asyncio
import hashlib
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from itertools import islice, takewhile
from typing import NamedTuple
from weakref import WeakKeyDictionary

from enliven._memory.graph import Graph
from enliven._memory.judges.adapters import FunctionJudge
from enliven._memory.judges.base import Judge, JudgeError, Question
from enliven._memory.nodes import Episode, Origin
from enliven._memory.notes import persona
from enliven._memory.stores.store import Scope
from enliven._memory.views import ScopeView, episode_of
from enliven._memory.worker import Worker
from enliven._providers.base import ProviderError

_MOST_EARLIER, _MOST_NEW = 24, 48
KEPT_VERDICTS = 1000

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=[0-9])")


def _words(name: str) -> list[str]:
    return [it.lower() for it in _WORD_BREAK.split(name) if it]


def _role(npc: str) -> str:
    return " ".join(it for it in _words(npc) if it != "npc" and not it.isdigit()) or "character"


class Backlog(NamedTuple):
    """An NPC's episodes about a player, on either side of the last that has been judged."""

    player: str
    role: str
    earlier: list[Episode]
    """The last few that have been."""
    new: list[Episode]
    """The first few that haven't."""
    newest: int
    """The id of the last of all, or 0."""


_episode_ids = WeakKeyDictionary[ScopeView, list[int]]()
"""So that finding a place in a long backlog needs no scan. Some may have been forgotten since."""


def _ids(view: ScopeView) -> list[int]:
    ids = _episode_ids.setdefault(view, [])
    if len(ids) > 2 * len(view.memories):
        ids.clear()
    while ids and ids[-1] not in view.memories:
        ids.pop()
    last = ids[-1] if ids else 0
    added = takewhile(lambda it: it.id > last, reversed(view.memories.values()))
    ids += reversed([it.id for it in added if it.kind == "episode"])
    return ids


def newest(graph: Graph, scope: Scope) -> int:
    """The id of its last episode, or 0."""
    ids = _ids(graph.view(scope))
    return ids[-1] if ids else 0


def backlog(graph: Graph, npc: str, player: str, judged: int) -> Backlog:
    view = graph.view(scope := Scope(npc, player))
    ids, known_as = _ids(view), persona(graph, npc)

    def episodes(places: range, most: int) -> list[Episode]:
        records = filter(None, (view.memories.get(ids[it]) for it in places))
        return [episode_of(scope, it) for it in islice(records, most)]

    first = bisect_right(ids, judged)
    return Backlog(
        player=player,
        role=(known_as and known_as.archetype) or _role(npc),
        earlier=episodes(range(first)[::-1], _MOST_EARLIER)[::-1],
        new=episodes(range(first, len(ids)), _MOST_NEW),
        newest=ids[-1] if ids else 0,
    )


def remembered(graph: Graph, scope: Scope, ids: Iterable[int]) -> bool:
    """Whether all of those memories are still there."""
    memories = graph.view(scope).memories
    return all(it in memories for it in ids)


class CachingJudge:
    """Asks a memoir's judge, stores its verdicts, and merges equal questions in flight."""

    def __init__(self, worker: Worker, choose: Callable[[], Judge], *, is_named: bool) -> None:
        self._worker, self._choose = worker, choose
        self.is_named = is_named
        """Whether the game chose the judge. Otherwise it depends on what is at hand."""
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
    """Hashes only what the judge sees, so that a verdict is reused after loading a save."""
    if isinstance(judge, FunctionJudge):
        name, describe = judge.version, _as_a_function_sees
    else:
        name, describe = judge.name, _as_a_model_sees
    parts = [
        name,
        question.role,
        [*question.conditions.items()],
        [*map(describe, question.memories)],
    ]
    if question.context:
        parts.append([(place, describe(it)) for place, it in question.in_order()])
    return hashlib.blake2b(json.dumps(parts, default=str).encode(), digest_size=16).digest()


def _as_a_model_sees(it: Episode) -> list[object]:
    return [it.text, it.speaker, it.said, it.heard_from, it.origin, it.scripted]


def _as_a_function_sees(it: Episode) -> list[object]:
    """Part of a stored key, so fields added in format 2 count only if they aren't the default."""
    details = [it.npc, it.player, it.text, it.at, it.importance, it.pinned, it.private]
    origins = {None: Origin.GAME, it.npc: Origin.NPC, it.player: Origin.PLAYER}
    is_plain = it.origin is origins.get(it.speaker) and not (it.scripted or it.concerns)
    later = [] if is_plain else [it.origin, it.scripted, it.concerns]
    return [*details, it.heard_from, it.speaker, it.said, it.reply, *later]


def _stored(graph: Graph, scope: Scope, fingerprint: bytes) -> dict[str, int] | None:
    head = graph.store.head(scope)
    text = graph.store.verdict(head.number, fingerprint) if head else None
    return None if text is None else dict(json.loads(text))


def _store(
    graph: Graph, scope: Scope, fingerprint: bytes, question: Question, verdict: dict[str, int]
) -> dict[str, int] | None:
    if not remembered(graph, scope, (it.id for _, it in question.in_order())):
        return None
    # If another process asked too, the first answer stands.
    if (earlier := _stored(graph, scope, fingerprint)) is not None:
        return earlier
    graph.store.add_verdict(
        graph.view(scope).number, fingerprint, json.dumps(verdict), keep=KEPT_VERDICTS
    )
    return verdict
