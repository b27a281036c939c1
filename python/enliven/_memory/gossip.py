"""Memories pass between NPCs only here, and only along links that the game declared.

The listener gets a copy, filed under the same player, so no edge ever leaves its scope.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile

from enliven._memory.forgetting import keep_to_cap
from enliven._memory.graph import Graph
from enliven._memory.nodes import Memory, Origin
from enliven._memory.recollections import FIRST_ID
from enliven._memory.stores.metadata import extra_of, pack_extra, told_by, with_provenance
from enliven._memory.stores.store import Record, Scope, ScopeHead
from enliven._util.text import quote

_TOLD = "told"


@dataclass(frozen=True, slots=True, order=True)
class Link:
    """One NPC tells another what it learns."""

    teller: str
    listener: str
    chance: float
    min_importance: float


def set_links(graph: Graph, new: list[Link]) -> None:
    for link in new:
        terms = json.dumps([link.chance, link.min_importance])
        graph.put(Scope(link.teller, None), "link", link.listener, terms)


def links(graph: Graph, teller: str | None = None, listener: str | None = None) -> list[Link]:
    npcs = [teller] if teller else {scope.npc for scope in graph.store.scopes()}
    return sorted(
        Link(npc, record.key or "", *json.loads(record.text))
        for npc in npcs
        for record in graph.find(Scope(npc, None), "link", listener)
    )


def gossip(graph: Graph, seed: int) -> list[Memory]:
    """Runs one round. A memory gets one chance on each link, ever, so gossip always ends."""
    news: dict[Scope, list[tuple[str, Record]]] = {}
    for teller, group in groupby(links(graph), lambda it: it.teller):
        outgoing, scopes = list(group), graph.store.scopes(npc=teller)
        for scope in sorted(scopes, key=lambda it: it.player or ""):
            for listener, record in _draw_news(graph, scope, scopes[scope], outgoing, seed):
                news.setdefault(Scope(listener, scope.player), []).append((teller, record))
    # Nothing is delivered until all is drawn, so that news goes one hop in a round.
    return [it for scope, told in news.items() for it in _deliver(graph, scope, told)]


def _draw_news(
    graph: Graph, scope: Scope, head: ScopeHead, outgoing: list[Link], seed: int
) -> Iterator[tuple[str, Record]]:
    """The scope's record keeps, for each listener, the last id told and the draws made."""
    marks = graph.store.find(head.number, "told", _TOLD)
    told: dict[str, list[int]] = json.loads(marks[0].text) if marks else {}
    if marks and marks[0].id == head.changed:
        # Nothing has happened since the last round, in which the links then in force caught up.
        latest = max(last for last, _ in told.values())
        outgoing = [it for it in outgoing if told.get(it.listener, [0])[0] < latest]
    if not outgoing:
        return
    known = graph.unfiltered(scope)
    memories, hidden = known.own.memories, set(known.hidden())
    newest = max([next(reversed(memories), 1), *(last for last, _ in told.values())])
    for link in outgoing:
        last, draws = told.get(link.listener, (0, 0))
        for id in reversed(list(takewhile(last.__lt__, reversed(memories)))):
            if id not in hidden and _worth_telling(memories[id], link):
                draws += 1
                if _draw([seed, *scope, link.listener, draws]) < link.chance:
                    yield link.listener, memories[id]
        told[link.listener] = [newest, draws]
    graph.drop(scope, marks)
    graph.add(scope, Record(0, "told", key=_TOLD, text=json.dumps(told)))


def tell(graph: Graph, scope: Scope, id: int, listener: str) -> Memory | None:
    if not links(graph, scope.npc, listener):
        pair = f"{quote(scope.npc)} to {quote(listener)}"
        raise ValueError(f"there is no link from {pair}: declare one with memoir.link")
    known = graph.unfiltered(scope) if id < FIRST_ID else graph.recalled(scope)
    id = known.representative(id)
    if id in known.hidden():
        raise ValueError("this fact no longer holds, and the listener would take it as current")
    told = [(scope.npc, known.view_of(id).memories[id])]
    return next(iter(_deliver(graph, Scope(listener, scope.player), told)), None)


def _worth_telling(record: Record, link: Link) -> bool:
    return (
        record.kind != "insight"
        and record.importance >= link.min_importance
        and not extra_of(record).get("private")
    )


def _draw(key: list[object]) -> float:
    """The key has no id or time, so that a game that is loaded and replayed draws the same."""
    word = hashlib.blake2b(json.dumps(key).encode(), digest_size=6).digest()
    return int.from_bytes(word) / 2**48


def _deliver(graph: Graph, scope: Scope, told: list[tuple[str, Record]]) -> list[Memory]:
    """Copies memories to a listener. Returns those that are new and that the cap has kept."""
    view = graph.view(scope)
    before, had = view.changed, {extra_of(it).get("copy_of") for it in view.memories.values()}
    for teller, record in told:
        extra = extra_of(record)
        extra["heard_from"] = [*extra.get("heard_from", ()), teller]
        first = extra.setdefault("copy_of", record.id)
        if scope.npc not in told_by(extra) and first not in had:
            had.add(first)
            extra.pop("sources", None)
            heard = record._replace(
                pinned=False, extra=pack_extra(extra), origin=Origin.HEARSAY.value
            )
            graph.add(scope, with_provenance(scope, heard))
    keep_to_cap(graph, scope)
    known = graph.unfiltered(scope)
    new = reversed(list(takewhile(before.__lt__, reversed(known.own.memories))))
    return [known.memory(it) for it in new if known.representative(it) == it]
