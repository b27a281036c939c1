"""What a skill can answer. A step is plain data, so that a skill in mid-step can be saved."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

from enliven._skills.positions import Position, position
from enliven._skills.things import Thing
from enliven._world import Being

ENTRY = ""
"""As the `until` of a `Do`, it goes on as soon as the state is entered."""


def _size(size: float) -> float:
    if not 0 <= size <= 30 * 86400:
        raise ValueError(f"a step's times and distances must be from 0 to 30 days, not {size}")
    return float(size)


def _limit(seconds: float | None) -> float | None:
    return None if seconds is None else _size(seconds)


def _roles(role: str | Sequence[str]) -> str | tuple[str, ...]:
    if isinstance(role, str):
        return role
    roles = tuple(role)
    if not all(isinstance(it, str) for it in roles):
        raise TypeError("a step's role must be a name, or a tuple of names")
    return roles


@dataclass(slots=True, init=False)
class Go:
    """Moves to a position, or to a being or thing wherever it goes. Skipped if already there."""

    to: str | Position
    within: float
    role: str | tuple[str, ...]
    seconds: float | None
    """Gives it up after this long, or when the way is blocked, and that is no failure."""
    _closer: float = field(repr=False)
    """How much nearer than `within` it goes once it has set off, in case the target moves on."""

    def __init__(
        self,
        to: Being | Thing | str | Position,
        within: float = 0.0,
        role: str | tuple[str, ...] = "walk",
        seconds: float | None = None,
    ) -> None:
        """Of a being or a thing, only the name is kept."""
        if isinstance(to, (Being, Thing)):
            if to.name is None:
                raise ValueError("a being with no name isn't in the scene")
            to = to.name
        self.to, self.within, self.role, self.seconds, self._closer = to, within, role, seconds, 0.0

    def _checked(self) -> "Go":
        to = self.to if isinstance(self.to, str) else position(self.to)
        step = Go(to, _size(self.within), _roles(self.role), _limit(self.seconds))
        step._closer = _size(self._closer)
        return step


@dataclass(slots=True)
class Do:
    """Enters the first role's state that the body doesn't reject, and waits for it to end."""

    role: str | tuple[str, ...]
    seconds: float | None = None
    """Its length, if the state has none of its own. With neither, the body is left in it."""
    until: str | None = None
    """A cue at which to go on sooner."""
    _toward: Position | None = field(default=None, init=False, repr=False)
    """Where the state's speed takes the being while it lasts."""
    _state: str | None = field(default=None, init=False, repr=False)
    """A state to enter by its own name, in place of a role."""

    def _checked(self) -> "Do":
        if not isinstance(self.until, str | None):
            raise TypeError(f"until must be a cue's name, not {type(self.until).__name__}")
        step = Do(_roles(self.role), _limit(self.seconds), self.until)
        step._toward = None if self._toward is None else position(self._toward)
        step._state = self._state
        return step


@dataclass(slots=True)
class Finish:
    """Waits for the end of the state that the step before left at its cue."""

    def _checked(self) -> "Finish":
        return Finish()


@dataclass(slots=True)
class Wait:
    """Lets time pass. It needs no body."""

    seconds: float

    def _checked(self) -> "Wait":
        return Wait(_size(self.seconds))


@dataclass(slots=True)
class Consult:
    """Waits for the being's memory, which answers in `me.answer`. It needs no body."""

    reflect: bool
    words: str | None

    def _checked(self) -> Self:
        return self


@dataclass(slots=True)
class Done:
    """Ends the skill with a result, which is any JSON data."""

    result: Any = None


Step: TypeAlias = Go | Do | Finish | Wait | Consult
Steps: TypeAlias = Sequence[Step] | Done | None
"""What a skill returns: its next steps or, to end, `Done` or nothing."""


def checked(steps: Iterable[Step]) -> list[Step]:
    """Copies that a snapshot can hold, whatever the skill then does with its own."""
    try:
        return [it._checked() for it in steps]
    except AttributeError:
        raise TypeError("a skill must return a list of steps, Done or None") from None


def chase(name: str, within: float, role: tuple[str, ...]) -> Go:
    """Goes well within the distance, in case the target moves on."""
    step = Go(name, within, role)
    step._closer = within / 2
    return step


def dash(role: str, seconds: float, toward: Position) -> Do:
    step = Do(role, seconds)
    step._toward = toward
    return step


def enter(state: str, seconds: float | None) -> Do:
    """Enters a state by its own name, whatever the vessel's roles say."""
    step = Do((), seconds)
    step._state = state
    return step


class Refusal(Exception):
    """Refuses a call or, once it has been accepted, fails it."""

    def __init__(self, reason: str, message: str) -> None:
        """`message` is one sentence that lets a model do better."""
        super().__init__(reason, message)
        self.reason, self.message = str(reason), str(message)
