"""An NPC's notes and persona, which are stored by key and aren't memories."""

import json
from typing import Any

from enliven._memory.graph import Graph
from enliven._memory.nodes import Persona
from enliven._memory.stores.store import Scope

_ONLY = "persona"


def notes(graph: Graph, scope: Scope, key: str | None = None) -> dict[str, Any]:
    found = {it.key or "": json.loads(it.text) for it in graph.find(scope, "note", key)}
    if scope.player is None:
        found |= {k: it for k, it in graph.kept_notes(scope.npc).items() if key in (None, k)}
    return dict(sorted(found.items()))


def persona(graph: Graph, npc: str) -> Persona | None:
    found = graph.find(Scope(npc, None), "persona", _ONLY)
    return Persona(**json.loads(found[0].text)) if found else None


def set_persona(graph: Graph, npc: str, traits: dict[str, str]) -> None:
    text = json.dumps(traits, ensure_ascii=False) if any(traits.values()) else None
    graph.put(Scope(npc, None), "persona", _ONLY, text)
