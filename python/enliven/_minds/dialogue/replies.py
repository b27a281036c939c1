"""What a `Dialogue` returns."""

from dataclasses import dataclass
from typing import Self

from enliven._fsm.machine import Decision
from enliven._providers.base import ProviderError


@dataclass(frozen=True, slots=True, kw_only=True)
class Update:
    """Where an NPC's machines stand with a player after a call, and how they got there."""

    state: str | None
    """That of the NPC's own machine, if it has one."""
    variables: dict[str, float]
    """A quest's are named `QUEST.VARIABLE`."""
    quests: dict[str, str]
    """Each quest's state."""
    decisions: list[Decision]
    """Each is returned exactly once, and the game applies its `takes` and `gives`."""
    error: ProviderError | None = None
    """A failure of the model or the judge that left something to return."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Firing(Update):
    """The result of `Dialogue.fire`. It is true if a transition with the condition was taken."""

    is_fired: bool

    def __bool__(self) -> bool:
        return self.is_fired


@dataclass(frozen=True, slots=True, kw_only=True)
class DialogueReply(Update):
    """What an NPC says. It prints as its text."""

    text: str
    """Empty only if the player was forgotten, or a checkpoint restored, during the turn."""
    emotion: str | None
    scripted: bool
    """Whether the text is one of the state's `lines` or "…", in place of the model's."""

    def __str__(self) -> str:
        return self.text


class Piece(str):
    """One sentence of a reply that is streaming."""

    emotion: str | None
    cancelled: bool
    """If true it has no text, and takes back the pieces before it."""

    def __new__(cls, text: str, emotion: str | None = None, *, cancelled: bool = False) -> Self:
        self = super().__new__(cls, text)
        self.emotion, self.cancelled = emotion, cancelled
        return self

    @property
    def text(self) -> str:
        return str(self)
