"""The steps that a skill returns. They are plain data, so that a running skill can be saved."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from enliven._skills.positions import Position, position
from enliven._skills.things import Thing
from enliven._util.json_data import valid_unicode
from enliven._util.text import printable
from enliven._world import Being


def _amount(amount: float) -> float:
    if not 0 <= amount <= 30 * 86400:
        raise ValueError(f"a step's times and distances must be from 0 to 30 days, not {amount}")
    return float(amount)


def _limit(seconds: float | None) -> float | None:
    return None if seconds is None else _amount(seconds)


def _roles(role: str | Sequence[str]) -> str:
    roles = [role] if isinstance(role, str) else list(role)
    if not all(isinstance(it, str) for it in roles):
        raise TypeError("a step's role must be a name, or a tuple of names")
    return "\n".join(printable(it) for it in roles)


@dataclass(slots=True, init=False)
class Go:
    """Moves to a position, or to a being or thing wherever it goes. Skipped if already there."""

    to: str | Position
    within: float
    role: str | tuple[str, ...]
    seconds: float | None
    """If given, the step ends after this long, or when the way is blocked, without failing."""

    def __init__(
        self,
        to: Being | Thing | str | Position,
        within: float = 0.0,
        role: str | tuple[str, ...] = "walk",
        seconds: float | None = None,
    ) -> None:
        """A being or a thing is kept by its name."""
        if isinstance(to, (Being, Thing)):
            if to.name is None:
                raise ValueError("a being with no name isn't in the scene")
            to = to.name
        self.to, self.within, self.role, self.seconds = to, within, role, seconds

    def _for_engine(self) -> Any:
        to = self.to
        place = {"name": valid_unicode(to)} if isinstance(to, str) else {"position": position(to)}
        terms = {"within": _amount(self.within), "closer": 0.0, "seconds": _limit(self.seconds)}
        return {"go": {"to": place, "roles": _roles(self.role), **terms}}


@dataclass(slots=True)
class Do:
    """Enters a state of the first role that the body accepts, and waits for the state to end."""

    role: str | tuple[str, ...]
    seconds: float | None = None
    """Its length, if the state has none of its own. With neither, the body is left in it."""
    until: str | None = None
    """A cue at which to go on to the next step, before the state has ended."""

    def _for_engine(self) -> Any:
        if not isinstance(self.until, str | None):
            raise TypeError(f"until must be a cue's name, not {type(self.until).__name__}")
        until = self.until and valid_unicode(self.until)
        return {"do": {"roles": _roles(self.role), "seconds": _limit(self.seconds), "until": until}}


@dataclass(slots=True)
class Finish:
    """Waits for the end of the state in which the previous step stopped at its `until` cue."""

    def _for_engine(self) -> Any:
        return "finish"


@dataclass(slots=True)
class Wait:
    """Lets time pass. It needs no body."""

    seconds: float

    def _for_engine(self) -> Any:
        return {"wait": _amount(self.seconds)}


@dataclass(slots=True)
class Done:
    """Ends the skill with a result, which is any JSON data."""

    result: Any = None


Step: TypeAlias = Go | Do | Finish | Wait
Steps: TypeAlias = Sequence[Step] | Done | None
"""What a skill returns: its next steps or, to end, `Done` or nothing."""


def for_engine(steps: Iterable[Step]) -> list[Any]:
    """The steps, checked, as the engine reads them."""
    try:
        return [it._for_engine() for it in steps]  # noqa: SLF001
    except AttributeError:
        raise TypeError("a skill must return a list of steps, Done or None") from None


class Refusal(Exception):
    """Refuses a call or, once it has been accepted, fails it."""

    def __init__(self, reason: str, message: str) -> None:
        """`message` is one sentence that lets a model do better."""
        super().__init__(reason, message)
        self.reason, self.message = str(reason), str(message)
