"""What a judge is asked, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from enliven._memory.nodes import Episode
from enliven._providers.base import Provider, ProviderError


class JudgeError(ProviderError):
    """A judge gave no usable answer. The machine's state is as it was."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Question:
    """Which of these conditions hold now, and on which of these memories?"""

    npc: str
    player: str
    role: str
    """What the NPC is, in plain words: its persona's archetype, or else made from its id."""
    conditions: Mapping[str, str | None]
    """Each name with its description, in declared order."""
    memories: tuple[Episode, ...]
    """Oldest first. There is at least one."""


class Judge(Provider, Protocol):
    async def judge(self, question: Question) -> dict[str, int]:
        """Each condition that holds, with the index of the memory that shows it."""
