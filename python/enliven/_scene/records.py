"""Python's views of what the engine holds: beings, running skills, conversations and happenings."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

from enliven._core import Scene as NativeScene
from enliven._skills.roles import VesselRoles
from enliven._world import Being

_T = TypeVar("_T")
MOST_HAPPENINGS = 8
SIGHTINGS = ("sighted", "lost")
_MOST_WAITING = 256
NO_STATE: Any = object()
"""Stands where a mind has saved nothing, since it may save `None`."""

Call: TypeAlias = tuple[str, Mapping[str, Any]]
Concerns: TypeAlias = tuple[str, ...]
"""The players that a text concerns. A purge of any of them takes it."""


class Happening(NamedTuple):
    """Something that a being noticed."""

    kind: str
    """heard, greeted, hit, menace, engaged, parted, sighted, lost, theft, or else notice."""
    who: str | None
    text: str
    """The words if they were heard, the style of a greeting, and otherwise a sentence."""
    to: str | None = None
    concerns: Concerns = ()
    """The players that it concerns. Only a prompt about the first may have it."""


def happening_of(saved: Sequence[Any]) -> Happening:
    """From JSON data."""
    kind, who, text, to, *rest = saved
    return Happening(kind, who, text, to, *map(tuple, rest))


def involves(happening: Happening, player: str) -> bool:
    """Whether it goes when that player is forgotten."""
    return player == happening.who or player in happening.concerns


def newest(items: list[_T], most: int, name: str, happening: Callable[[_T], Happening]) -> list[_T]:
    """The last `most`, and beyond them each player's latest words to the being of that name."""
    if len(items) <= most:
        return items
    lines = {
        it.who: place
        for place, it in enumerate(map(happening, items))
        if it.kind == "heard" and it.to == name and it.who in it.concerns
    }
    spared = set(sorted(lines.values())[-_MOST_WAITING:])
    return [it for place, it in enumerate(items) if place >= len(items) - most or place in spared]


class Last(NamedTuple):
    """How a being's last call was refused or ended."""

    shown: dict[str, Any] | None = None
    """Its `skill` and `outcome`, with its `result`, or its `reason` and `message`."""
    player: str = ""
    """For whom the call was made."""
    concerns: Concerns = ()


def last_of(view: Sequence[Any] | None) -> Last:
    if view is None:
        return Last()
    skill, outcome, details, player, concerns = view
    shown = {"skill": skill, "outcome": outcome}
    if details is not None and (result := json.loads(details)) is not None:
        shown |= {"result": result} if outcome == "done" else result
    return Last(shown, player, tuple(concerns))


class Goal(NamedTuple):
    text: str
    concerns: Concerns


def goals_of(views: Sequence[Any]) -> dict[str, Goal]:
    """By the player for whom each was set, or the empty name."""
    return {player: Goal(text, tuple(concerns)) for player, text, concerns in views}


class Run(NamedTuple):
    """An accepted call, as it was when it was read."""

    number: int
    skill: str
    endless: bool = False
    concerns: Concerns = ()
    """Those whom its arguments, its result and whatever it writes concern."""
    needs: Sequence[str] = ()
    """The beings and things that it can't do without."""
    is_going: bool = False
    to: str | None = None
    """Where its step goes, if that has a name."""


class Talk(NamedTuple):
    """Two beings' exchange, and then the pause before they may have another."""

    engaged: bool
    """It is a conversation, with turns, and not just words in passing."""
    turn: str | None
    speaking: bool
    """The last line is still being said."""
    over: bool
    last_line: str | None
    line_concerns: Sequence[str]


class _Activity(NamedTuple):
    dead: bool = False
    partner: str | None = None
    focus: str = ""
    run: int | None = None
    queued: int | None = None
    runs: Sequence[int] = ()
    why: Sequence[str] = ()


@dataclass(slots=True, eq=False)
class Actor:
    """A being that is in a scene. Its properties are read from the engine each time.

    The scene keeps this object only for a being whose mind is in Python.
    """

    native: NativeScene
    being: Being
    roles: VesselRoles
    name: str
    id: int
    player: bool
    menace: bool
    mind: Any = None
    mind_spec: dict[str, Any] | None = None
    """Describes its mind, for a journal."""
    journalled_state: Any = NO_STATE
    """Its mind's state as the journal has it, if that is known."""
    mind_state: Any = NO_STATE
    """What its mind has saved, until there is a mind to load it."""
    controller: Any = None

    @property
    def _activity(self) -> _Activity:
        return _Activity(*self.native.activity(self.name) or ())

    @property
    def dead(self) -> bool:
        return self._activity.dead

    @property
    def partner(self) -> str | None:
        return self._activity.partner

    @property
    def focus(self) -> str:
        """The player that it last dealt with."""
        return self._activity.focus

    @property
    def run(self) -> int | None:
        """The number of the run that has its body."""
        return self._activity.run

    @property
    def queued(self) -> int | None:
        """The run that gets it next, when the body's lock opens."""
        return self._activity.queued

    @property
    def runs(self) -> Sequence[int]:
        return self._activity.runs

    @property
    def why(self) -> Sequence[str]:
        """The reasons for which its mind is to be asked."""
        return self._activity.why

    @property
    def carried(self) -> list[str]:
        return self.native.inventory(self.name) or []

    @property
    def happenings(self) -> list[Happening]:
        return list(map(happening_of, self.native.happenings(self.name) or ()))

    @property
    def last(self) -> Last:
        return last_of(self.native.last(self.name))

    @property
    def goals(self) -> dict[str, Goal]:
        return goals_of(self.native.goals(self.name) or ())


class MadeCall(NamedTuple):
    """A skill call with its tool result."""

    number: int
    """How many calls came before it."""
    name: str
    id: int
    skill: str
    arguments: dict[str, Any] | None
    result: dict[str, Any]
    player: str
    concerns: Concerns


def made_call_of(view: Sequence[Any]) -> MadeCall:
    number, (name, id, skill, arguments, result, player, concerns) = view
    given = arguments and json.loads(arguments)
    return MadeCall(number, name, id, skill, given, json.loads(result), player, tuple(concerns))
