"""What the graph is made of, as callers see it."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    """Something that one NPC remembers: an episode, a fact or an insight."""

    id: int
    """Unique in its memoir. A later write has a higher one."""
    npc: str
    player: str | None
    """Whom it is about, or `None` for backstory."""
    text: str
    at: datetime
    importance: float = 0.5
    pinned: bool = False
    private: bool = False
    """Whether it is kept out of gossip."""
    heard_from: tuple[str, ...] = ()
    """The NPCs that passed it on, starting with the one who had it first-hand."""

    @property
    def source(self) -> str:
        """The NPC that told it, or this NPC itself if it is first-hand."""
        return self.heard_from[-1] if self.heard_from else self.npc


@dataclass(frozen=True, slots=True, kw_only=True)
class Episode(Memory):
    """An exchange or an event."""

    speaker: str | None = None
    """Who spoke: the player in an exchange, and whoever the game named in an event."""
    said: str | None = None
    """The player's words, if it is an exchange."""
    reply: str | None = None
    """The NPC's words, if it is an exchange and there were any."""
