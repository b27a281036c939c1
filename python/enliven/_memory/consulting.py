"""Answers a being's `recall` and `reflect` skills from its memory, with no model."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from enliven._memory.arguments import Moment
from enliven._memory.graph import Graph
from enliven._memory.nodes import Episode, Memory
from enliven._memory.recollections import FIRST_ID, Kept, Recollection
from enliven._memory.saving import save
from enliven._memory.stores.metadata import concerns_of, pack_concerns, pack_extra
from enliven._memory.stores.store import Record, Scope
from enliven._memory.views import Knowledge, ScopeView, varied

_MOST_SCOPES, _MOST_FOUND, _MOST_WEIGHED, _MOST_SOURCES, _LONGEST = 64, 5, 24, 8, 300

_Source = TypeVar("_Source", Episode, Recollection)
_quoted = json.JSONEncoder(ensure_ascii=False).encode


class Asker(NamedTuple):
    """The being that consults its memory, and what it may see."""

    npc: str
    player: str | None
    """On whose behalf it asks."""
    hides: Callable[[str], bool]
    """Whether the memories of that name must stay out of the answer."""
    concerns: tuple[str, ...] = ()
    """The players that the question itself concerns."""
    kept: Kept = {}  # noqa: RUF012
    """Its compact memories, as they were when it asked."""
    keeps_insights: bool = False
    """Whether the scene keeps an insight that rests on those alone."""


class Answer(NamedTuple):
    """A skill's result, with the players that it concerns."""

    value: Any
    concerns: tuple[str, ...] = ()
    """The players whose memories or notes are in it."""
    about: str | None = None
    """For an insight that the scene is to keep, whom to file it under."""


def _pages(graph: Graph, asker: Asker) -> Iterator[Knowledge]:
    """Its memories of the other beings, some at a time and the latest first.

    Each page also has its own, and those of the player whom it serves.
    """
    npc, kept = asker.npc, asker.kept
    stored = (it for it in graph.store.subjects(npc) if it not in kept and not asker.hides(it))
    others = (Scope(npc, it) for it in chain(reversed(kept), stored) if it != asker.player)
    served = [Scope(npc, asker.player)] if asker.player else []

    def view(scope: Scope) -> ScopeView:
        is_hidden = scope.player in kept and asker.hides(scope.player or "")
        own = ScopeView(scope) if is_hidden else graph.view(scope)
        return own.joined(kept.get(scope.player or ""))

    pages = iter(lambda: list(islice(others, _MOST_SCOPES)), [])
    for page in chain([next(pages, [])], pages):
        scopes = [Scope(npc, None), *reversed(page), *served]
        # With nobody to keep them from, what other beings did to players may be thought about.
        whole = () if asker.player else set(scopes[1:])
        yield Knowledge(list(map(view, scopes)), asker.player, whole=whole)


def _best(pages: Iterable[Knowledge], query: str | None, limit: int) -> list[Memory]:
    """The best matches on the first page that has any."""
    found = (list(map(known.memory, known.rank(query, limit))) for known in pages)
    return next(filter(None, found), [])


def _owners(asker: Asker, memories: Iterable[Memory]) -> tuple[str, ...]:
    players: set[str] = set()
    for it in memories:
        players.update(it.concerns, [it.player] if it.player and it.player == asker.player else [])
    return tuple(sorted(players))


def _told(memory: Memory | Recollection) -> str:
    text = memory.text if len(memory.text) <= _LONGEST else memory.text[:_LONGEST] + "…"
    match memory:
        case Recollection(speaker=str(speaker)) | Episode(speaker=str(speaker), said=None):
            return f"{speaker} said {_quoted(text)}"
    return text


def consult(
    graph: Graph,
    asker: Asker,
    reflect: bool,
    words: str | None,
    at: Moment,
    cap: int | None = None,
) -> Answer:
    """Searches for `words`, or with `reflect` saves an insight about them.

    `cap` is as for `save`, and isn't applied to an insight about the player being served.
    """
    return _reflect(graph, asker, words, at, cap) if reflect else _search(graph, asker, words or "")


def consult_kept(
    reflect: bool, words: str | None, ranked: Callable[[str | None], list[Recollection]]
) -> Answer:
    """As `consult`, for a being that acts for nobody and has only compact memories.

    `ranked` gives those that bear on a query, best first.
    """
    query, limit = (words, _MOST_WEIGHED) if reflect else (words or "", _MOST_FOUND)
    first, rest = varied(ranked(query), limit)
    found = (first + rest)[:limit]
    if not reflect:
        return Answer(list(map(_told, found)))
    if not (episodes := [it for it in found if it.origin != "insight"]):
        return Answer(None)
    text, sources = _insight(episodes, words)
    return Answer(text, about=sources[0].player)


def _insight(found: Sequence[_Source], topic: str | None) -> tuple[str, list[_Source]]:
    """Sums up the episodes about whoever weighs most among them. Returns those too."""
    weights: dict[str | None, int] = {}
    for place, it in enumerate(found, 1):
        weight = round(1000 * (0.1 + it.importance) / place)
        weights[it.player] = weights.get(it.player, 0) + weight
    about = max(weights, key=weights.__getitem__)
    sources = [it for it in found if it.player == about][:_MOST_SOURCES]
    chief = max(sources, key=lambda it: it.importance)
    subject = " and ".join(filter(None, [about, topic])) or "what has happened"
    count = f"{len(sources)} things come" if len(sources) > 1 else "one thing comes"
    return f"When I think of {subject}, {count} to mind, above all this: {_told(chief)}", sources


def _search(graph: Graph, asker: Asker, key: str) -> Answer:
    """A note from an earlier run, or else the texts of the best memories."""
    for player in (asker.player, None):
        for note in graph.find(Scope(asker.npc, player), "note", key):
            players = concerns_of(note)
            if player or not players or asker.player in (None, *players):
                return Answer(json.loads(note.text), (*players, player) if player else players)
    found = _best(_pages(graph, asker), key, _MOST_FOUND)
    return Answer(list(map(_told, found)), _owners(asker, found))


def _reflect(graph: Graph, asker: Asker, topic: str | None, at: Moment, cap: int | None) -> Answer:
    """Sums up the episodes that bear on `topic`, and saves that unless the scene will."""
    # A topic may hold the player's words, so the insight must be filed under that player.
    private = Scope(asker.npc, asker.player) if topic and asker.player else None
    pages = [graph.known(private)] if private else _pages(graph, asker)
    found = [it for it in _best(pages, topic, _MOST_WEIGHED) if isinstance(it, Episode)]
    if not found:
        return Answer(None)
    text, sources = _insight(found, topic)
    about, stored = sources[0].player, [it.id for it in sources if it.id < FIRST_ID]
    if asker.keeps_insights and not stored:
        return Answer(text, about=about)
    own = graph.view(scope := private or Scope(asker.npc, about)).memories.values()
    served = [scope.player] if scope.player and scope.player == asker.player else []
    if not any(it.kind == "insight" and it.text == text for it in own):
        extra = pack_extra({"sources": stored})
        importance = max(it.importance for it in sources)
        insight = Record(0, "insight", *at, importance, text=text, extra=extra)
        insight = insight._replace(concerns=pack_concerns(asker.concerns))
        save(graph, scope, insight, cap=None if served else cap)
    return Answer(text, tuple(sorted({*_owners(asker, sources), *served, *asker.concerns})))
