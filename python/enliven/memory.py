"""The types that `Memoir` and `MemoirFSM` take and return."""

from enliven._fsm.machine import Decision
from enliven._memory.gossip import Link
from enliven._memory.judges.base import Question
from enliven._memory.nodes import (
    Edge,
    Entity,
    Episode,
    Fact,
    Insight,
    LorePage,
    Memory,
    Origin,
    Passage,
    Persona,
    Related,
)
from enliven._memory.npc import Npc
from enliven._providers.budget import Budget

__all__ = [
    "Budget",
    "Decision",
    "Edge",
    "Entity",
    "Episode",
    "Fact",
    "Insight",
    "Link",
    "LorePage",
    "Memory",
    "Npc",
    "Origin",
    "Passage",
    "Persona",
    "Question",
    "Related",
]
