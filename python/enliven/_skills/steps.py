"""What a skill can answer. A step is plain data, so that a skill in mid-step can be saved."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

Position: TypeAlias = tuple[float, ...]


def position(value: Any) -> Position:
    parts = () if isinstance(value, str) or not hasattr(value, "__iter__") else tuple(value)
    real = all(type(it) is float or isinstance(it, numbers.Real) for it in parts)
    if not (len(parts) in (2, 3) and real and all(abs(it) <= 1e9 for it in parts)):
        raise ValueError(f"a position must be two or three finite numbers, not {value!r:.80}")
    return tuple(map(float, parts))


def _check_sizes(*sizes: float | None) -> None:
    if not all(it is None or 0 <= it <= 30 * 86400 for it in sizes):
        raise ValueError(f"a step's times and distances must be from 0 to 30 days, not {sizes}")


@dataclass(slots=True)
class Go:
    """Moves to a position, or to a being or thing wherever it goes. Skipped if already there."""

    to: str | Position
    within: float = 0.0
    role: str | tuple[str, ...] = "walk"
    seconds: float | None = None
    """Gives it up after this long, or when the way is blocked, and that is no failure."""
    closer: float = 0.0
    """How much nearer than `within` it goes once it has set off, in case the target moves on."""

    def checked(self) -> Self:
        self.to = self.to if isinstance(self.to, str) else position(self.to)
        self.role = self.role if isinstance(self.role, str) else tuple(self.role)
        _check_sizes(self.within, self.seconds, self.closer)
        return self


@dataclass(slots=True)
class Do:
    """Enters the first role's state that the body doesn't reject, and waits for it to end."""

    ENTRY: ClassVar[str] = ""

    role: str | tuple[str, ...]
    seconds: float | None = None
    """Its length, if the state has none of its own. With neither, the body is left in it."""
    until: str | None = None
    """A cue at which to go on sooner, or `Do.ENTRY`."""
    toward: Position | None = None
    """Where the state's speed takes the being while it lasts."""
    state: str | None = None
    """A state to enter by its own name, in place of a role."""

    def checked(self) -> Self:
        self.role = self.role if isinstance(self.role, str) else tuple(self.role)
        self.toward = None if self.toward is None else position(self.toward)
        _check_sizes(self.seconds)
        return self


@dataclass(slots=True)
class Finish:
    """Waits for the end of the state that the step before left at its cue."""

    def checked(self) -> Self:
        return self


@dataclass(slots=True)
class Wait:
    """Lets time pass. It needs no body."""

    seconds: float

    def checked(self) -> Self:
        _check_sizes(self.seconds)
        return self


@dataclass(slots=True)
class Consult:
    """Waits for the being's memory, which answers in `me.answer`. It needs no body."""

    reflect: bool
    words: str | None

    def checked(self) -> Self:
        return self


@dataclass(slots=True)
class Done:
    """Ends the skill with a result, which is any JSON data."""

    result: Any = None


Step: TypeAlias = Go | Do | Finish | Wait | Consult
Outcome: TypeAlias = Sequence[Step] | Done | None


class Refusal(Exception):
    """Refuses a call or, once it has been accepted, fails it."""

    def __init__(self, reason: str, message: str) -> None:
        """`message` is one sentence that lets a model do better."""
        super().__init__(reason, message)
        self.reason, self.message = str(reason), str(message)
