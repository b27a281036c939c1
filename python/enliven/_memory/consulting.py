"""What a being's `recall` and `reflect` skills ask of its memory, with no model."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from enliven._memory.arguments import Moment
from enliven._memory.extras import packed
from enliven._memory.graph import Graph
from enliven._memory.known import Known
from enliven._memory.nodes import Episode, Memory
from enliven._memory.saving import save
from enliven._memory.store import Record, Scope

_MOST_SCOPES, _MOST_FOUND, _MOST_SOURCES, _LONGEST = 64, 5, 8, 300


class Asker(NamedTuple):
    npc: str
    player: str | None
    """On whose behalf it asks."""
    hides: Callable[[str], bool]
    """Whether the memories of that name must stay out of the answer."""


def _known(graph: Graph, asker: Asker) -> Known:
    """Its own memories, and those of the beings that it has dealt with most lately."""
    heads = graph.store.scopes(npc=asker.npc)
    others = (it for it in heads if it.player is not None and not asker.hides(it.player))
    scopes = sorted(others, key=lambda it: heads[it].changed)[-_MOST_SCOPES:]
    return Known([graph.view(it) for it in (Scope(asker.npc, None), *scopes)])


def _told(memory: Memory) -> str:
    text = memory.text if len(memory.text) <= _LONGEST else memory.text[:_LONGEST] + "…"
    if isinstance(memory, Episode) and memory.speaker and memory.said is None:
        return f"{memory.speaker} said {json.dumps(text, ensure_ascii=False)}"
    return text


def search(graph: Graph, asker: Asker, key: str) -> Any:
    """A note from an earlier run, or else the texts of the best memories."""
    for player in (asker.player, None):
        for note in graph.find(Scope(asker.npc, player), "note", key):
            return json.loads(note.text)
    known = _known(graph, asker)
    return [_told(known.memory(it)) for it in known.rank(key, _MOST_FOUND)]


def reflect(graph: Graph, asker: Asker, topic: str | None, at: Moment) -> str | None:
    """Sums up the episodes that bear on `topic`, about whoever weighs most among them."""
    # A topic may hold the player's words, so the insight must be filed under that player.
    private = Scope(asker.npc, asker.player) if topic and asker.player else None
    known = graph.known(private) if private else _known(graph, asker)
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
    own = graph.view(scope := private or Scope(asker.npc, about)).memories.values()
    if not any(it.kind == "insight" and it.text == text for it in own):
        extra = packed({"sources": [it.id for it in sources]})
        save(graph, scope, Record(0, "insight", *at, chief.importance, text=text, extra=extra))
    return text
