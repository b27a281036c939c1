"""What a being's `recall` and `reflect` skills ask of its memory, with no model."""

import json
from collections import Counter
from typing import Any

from enliven._memory.arguments import Moment
from enliven._memory.extras import packed
from enliven._memory.graph import Graph
from enliven._memory.known import Known
from enliven._memory.nodes import Episode, Memory
from enliven._memory.saving import save
from enliven._memory.store import Record, Scope

_MOST_SCOPES, _MOST_FOUND, _MOST_SOURCES, _LONGEST = 64, 5, 8, 300


def _known(graph: Graph, npc: str, hidden: set[str]) -> Known:
    """Its own memories, and those of the beings that it has dealt with most lately."""
    heads = graph.store.scopes(npc=npc)
    others = (it for it in heads if it.player is not None and it.player not in hidden)
    scopes = sorted(others, key=lambda it: heads[it].changed)[-_MOST_SCOPES:]
    return Known([graph.view(it) for it in (Scope(npc, None), *scopes)])


def _told(memory: Memory) -> str:
    text = memory.text if len(memory.text) <= _LONGEST else memory.text[:_LONGEST] + "…"
    if isinstance(memory, Episode) and memory.speaker and memory.said is None:
        return f"{memory.speaker} said {json.dumps(text, ensure_ascii=False)}"
    return text


def search(graph: Graph, npc: str, key: str, hidden: set[str]) -> Any:
    """A note from an earlier run, or else the texts of the best memories."""
    for note in graph.find(Scope(npc, None), "note", key):
        return json.loads(note.text)
    known = _known(graph, npc, hidden)
    return [_told(known.memory(it)) for it in known.rank(key, _MOST_FOUND)]


def reflect(graph: Graph, npc: str, topic: str | None, hidden: set[str], at: Moment) -> str | None:
    """Sums up the episodes that bear on `topic`, about whoever weighs most among them."""
    known = _known(graph, npc, hidden)
    found = [it for it in map(known.memory, known.rank(topic, 24)) if isinstance(it, Episode)]
    if not found:
        return None
    weights = Counter[str | None]()
    for place, it in enumerate(found):
        weights[it.player] += round(1000 * (0.1 + it.importance) / (1 + place))
    about = weights.most_common(1)[0][0]
    sources = [it for it in found if it.player == about][:_MOST_SOURCES]
    chief = max(sources, key=lambda it: it.importance)
    subject = " and ".join(filter(None, [about, topic])) or "what has happened"
    count = f"{len(sources)} things come" if len(sources) > 1 else "one thing comes"
    text = f"When I think of {subject}, {count} to mind, above all this: {_told(chief)}"
    own = graph.view(scope := Scope(npc, about)).memories.values()
    if not any(it.kind == "insight" and it.text == text for it in own):
        extra = packed({"sources": [it.id for it in sources]})
        save(graph, scope, Record(0, "insight", *at, chief.importance, text=text, extra=extra))
    return text
