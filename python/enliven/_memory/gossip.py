"""Memories pass between NPCs only here, and only along links that the game declared.

The listener gets a copy, filed under the same player, so no edge ever leaves its scope.
"""

import hashlib
import json
from dataclasses import dataclass
from itertools import takewhile

from enliven._memory.extras import extra_of, packed
from enliven._memory.graph import Graph
from enliven._memory.known import Known
from enliven._memory.nodes import Memory
from enliven._memory.saving import save
from enliven._memory.store import Record, Scope
from enliven._vessel.faults import quote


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
    """One round. Each memory gets one draw on each link, ever, so the talk always dies down."""
    news: dict[Scope, list[tuple[str, Record]]] = {}
    for link in links(graph):
        for scope in sorted(graph.store.scopes(npc=link.teller), key=lambda it: it.player or ""):
            known = graph.known(scope)
            told = max((int(it.text) for it in graph.find(scope, "told", link.listener)), default=0)
            fresh = list(takewhile(told.__lt__, reversed(known.own.memories)))
            if fresh:
                graph.put(scope, "told", link.listener, str(fresh[0]))
            for record in (known.own.memories[it] for it in reversed(fresh)):
                if _worth_telling(known, record, link) and _draw(seed, link, scope, record):
                    heard = Scope(link.listener, scope.player)
                    news.setdefault(heard, []).append((link.teller, record))
    # Nothing is delivered until all is drawn, so that news goes one hop in a round.
    return [it for scope, told in news.items() for it in _deliver(graph, scope, told)]


def tell(graph: Graph, scope: Scope, id: int, listener: str) -> Memory | None:
    if not links(graph, scope.npc, listener):
        pair = f"{quote(scope.npc)} to {quote(listener)}"
        raise ValueError(f"there is no link from {pair}: declare one with memoir.link")
    known = graph.known(scope)
    record = known.view_of(id).memories[id]
    if _has_ended(known, record):
        raise ValueError("this fact no longer holds, and the listener would take it as current")
    return next(iter(_deliver(graph, Scope(listener, scope.player), [(scope.npc, record)])), None)


def _has_ended(known: Known, record: Record) -> bool:
    return record.kind == "fact" and not known.claim(record.id).holds(None)


def _worth_telling(known: Known, record: Record, link: Link) -> bool:
    return (
        record.kind != "insight"
        and record.importance >= link.min_importance
        and not extra_of(record).get("private")
        and not _has_ended(known, record)
    )


def _draw(seed: int, link: Link, scope: Scope, record: Record) -> bool:
    """Keyed by content and not by id, so that a game that is loaded and replayed draws the same."""
    key = json.dumps([seed, *scope, link.listener, record.speaker, record.text, record.reply])
    word = int.from_bytes(hashlib.blake2b(key.encode(), digest_size=6).digest())
    return word < link.chance * 2**48


def _deliver(graph: Graph, scope: Scope, told: list[tuple[str, Record]]) -> list[Memory]:
    had = {extra_of(it).get("origin") for it in graph.view(scope).memories.values()}
    heard = []
    for teller, record in told:
        extra = extra_of(record)
        chain = extra["heard_from"] = [*extra.get("heard_from", ()), teller]
        origin = extra.setdefault("origin", record.id)
        if scope.npc not in chain and origin not in had:
            had.add(origin)
            extra.pop("sources", None)
            heard.append(save(graph, scope, record._replace(pinned=False, extra=packed(extra))))
    return heard
