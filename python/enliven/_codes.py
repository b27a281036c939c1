"""The words in verdicts and events. Each enum is in the order of the core's codes."""

from enum import StrEnum, auto


class Word(StrEnum):
    def __repr__(self) -> str:
        return repr(self.value)


class _Coded(Word):
    @property
    def code(self) -> int:
        """The number that stands for this member in arrays."""
        return list(type(self)).index(self)


class Outcome(_Coded):
    """What the body did with a proposal."""

    ACCEPTED = auto()
    REDIRECTED = auto()
    QUEUED = auto()
    REJECTED = auto()


class Reason(_Coded):
    """Why a proposal was rejected. Later versions may add members."""

    UNKNOWN_BEING = auto()
    UNKNOWN_STATE = auto()
    OVERRULED = auto()
    NOT_ALLOWED = auto()
    BUSY = auto()
    COOLDOWN = auto()
    PRECONDITION = auto()
    WRONG_STATE = auto()
    BLOCKED = auto()


class EventKind(_Coded):
    """What happened to a being. Later versions may add members."""

    ENTERED = auto()
    CUE = auto()
    DROPPED = auto()
    DESPAWNED = auto()
    NEED = auto()
    # Only clusters send `crossed`, and only scenes the other three. The core skips their codes.
    SAID = auto()
    SKILL_ENDED = auto()
    CROSSED = auto()
    REFUSED = auto()
    EFFECT_STARTED = auto()
    EFFECT_RENEWED = auto()
    EFFECT_ENDED = auto()
    HIT = auto()
    """Only scenes send it."""


class Cause(_Coded):
    """Why a state was entered, a goal dropped or an effect ended. Later versions may add more."""

    SPAWNED = auto()
    FORCED = auto()
    PROPOSAL = auto()
    REFLEX = auto()
    FINISHED = auto()
    WOKEN = auto()
    RELOADED = auto()
    SUPERSEDED = auto()
    PRECONDITION = auto()
    NOT_ALLOWED = auto()
    COOLDOWN = auto()
    WRONG_STATE = auto()
    BLOCKED = auto()
    INTERRUPTED = auto()
    REMOVED = auto()
