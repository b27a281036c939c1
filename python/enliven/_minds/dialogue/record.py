"""What one turn leaves to the next. It is in the memoir, so it obeys purges and checkpoints."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from enliven._fsm.machine import Decision
from enliven._memory.graph import Graph
from enliven._memory.stores.store import MemoirError, Scope
from enliven._memory.views import episode_of

_KEY, _FORMAT = "dialogue", 2
_MOST_TURNS, _MOST_WITHHELD, _MOST_OWED = 8, 64, 1000


@dataclass(kw_only=True)
class TurnRecord:
    """The unfinished business of one NPC with one player."""

    turns: list[str] = field(default_factory=list)
    """The tokens of the latest turns. One that can't find its own has been undone."""
    owed: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The decisions that the game hasn't been given yet, each under a token."""
    line: int | None = None
    """The memory of the player's last line, until it has been answered with no error."""
    facts: dict[str, float] | None = None
    """The facts that came with that line, or `None` once it has led to a transition."""
    withheld: list[int] = field(default_factory=list)
    """The fingerprints of lines that a content filter refused, which stay out of later prompts."""
    lines_said: int = 0
    stage: str = ""
    """These two are as in `Briefing.next_line`."""

    @classmethod
    def read(cls, graph: Graph, scope: Scope) -> Self:
        data: dict[str, Any] = {}
        for it in graph.find(scope, "machine", _KEY):
            if (found := (data := json.loads(it.text)).pop("format")) > _FORMAT:
                raise MemoirError(f"a dialogue has format {found}, newer than this enliven reads")
        return cls(**data)

    def write(self, graph: Graph, scope: Scope) -> None:
        del self.turns[:-_MOST_TURNS], self.withheld[:-_MOST_WITHHELD]
        for token in list(self.owed)[:-_MOST_OWED]:
            if not (self.owed[token]["takes"] or self.owed[token]["gives"]):
                del self.owed[token]
        graph.put(scope, "machine", _KEY, json.dumps({"format": _FORMAT, **vars(self)}))

    def owe(self, token: str, decision: Decision) -> None:
        data = {it.name: getattr(decision, it.name) for it in fields(decision)}
        self.owed[token] = data | {"evidence": decision.evidence and decision.evidence.id}

    def decisions(self, graph: Graph, scope: Scope) -> dict[str, Decision]:
        """Those that are owed. One whose evidence has been discarded has none."""
        memories = graph.view(scope).memories

        def loaded(data: dict[str, Any]) -> Decision:
            memory = memories.get(data["evidence"])
            return replace(Decision(**data), evidence=memory and episode_of(scope, memory))

        return {token: loaded(it) for token, it in self.owed.items()}

    def is_retry(self, graph: Graph, scope: Scope, text: str, facts: dict[str, float]) -> bool:
        """A line that led nowhere counts as new if the facts differ, since now it may."""
        memory = graph.view(scope).memories.get(self.line or 0)
        return memory is not None and memory.text == text and self.facts in (None, facts)


def owed_to_others(graph: Graph, pair: Scope) -> dict[str, Mapping[str, int]]:
    """By token, what the player's other NPCs have taken, and the game hasn't been told of."""
    others = (it for it in graph.store.scopes(player=pair.player) if it != pair)
    owed = (it for scope in others for it in TurnRecord.read(graph, scope).owed.items())
    return {token: it["takes"] for token, it in owed if it["takes"]}
