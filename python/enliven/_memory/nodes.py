"""The public types of a memoir's nodes and edges."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal, TypeAlias, get_args

Trade: TypeAlias = Literal["give", "buy", "sell"]
TRADES: tuple[Trade, ...] = get_args(Trade)


class Origin(StrEnum):
    """Whose words or action a memory is, which decides what it may prove."""

    PLAYER = "player"
    """The words of the player under whom it is filed."""
    NPC = "npc"
    """The NPC's own words, actions and conclusions."""
    GAME = "game"
    """Other actions, and notices."""
    HEARSAY = "hearsay"
    """Gossip, and the words of a third party."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    """Something that one NPC remembers: an episode, a fact or an insight."""

    id: int
    """Unique in its memoir, where a later write has a higher one. A compact one is above all."""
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
    origin: Origin = field(default=Origin.GAME, compare=False)
    concerns: tuple[str, ...] = ()
    """The other players that it concerns, in order. Purging any of them takes it."""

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
    scripted: bool = False
    """Whether a machine scripted the words. In an exchange, those are the reply."""
    trade: Trade | None = None
    """The skill by which things changed hands, if it is a scene's record of that."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Fact(Memory):
    """A statement that held from `at`."""

    subject: str
    relation: str
    value: str
    until: datetime | None = None
    """When it ended or was superseded. `None` while it holds."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Insight(Memory):
    """A conclusion drawn from other memories."""


@dataclass(frozen=True, slots=True)
class Entity:
    """A person, place or thing. It is in the graph for as long as a memory mentions it."""

    name: str


class Edge(StrEnum):
    """How a memory bears on another node."""

    FOLLOWS = "follows"
    """From an episode to the one written before it."""
    MENTIONS = "mentions"
    """From a memory to an entity."""
    SUPPORTS = "supports"
    """From a source to the fact or insight that rests on it."""
    SUPERSEDES = "supersedes"
    """From a fact to the one that it ended."""
    HEARD_FROM = "heard-from"
    """From a memory to the entity for an NPC that passed it on."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Related:
    """A node that a walk reached, and the last step on the way there."""

    node: Memory | Entity
    hops: int
    via: Memory | Entity
    edge: Edge
    forward: bool
    """Whether the edge points from `via` to `node`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Persona:
    """Who an NPC is, for prompts and judges."""

    archetype: str = ""
    """What the NPC is, such as "guard". Judges call it that."""
    tone: str = ""
    description: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class LorePage:
    """A page of lore as it was set. With no `npcs` and no `factions`, everyone knows it."""

    title: str
    text: str
    npcs: tuple[str, ...] = ()
    factions: tuple[str, ...] = ()
    concerns: tuple[str, ...] = ()
    """The players that it is about. Forgetting any of them takes it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Passage:
    """A few sentences from a page of lore."""

    title: str
    """The page's."""
    headings: tuple[str, ...]
    """Those that it is under, outermost first."""
    text: str
    concerns: tuple[str, ...] = ()
