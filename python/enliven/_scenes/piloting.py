"""Minds that wait for something outside the tick, such as a model or a judge.

Such a mind gives each of its beings a pilot, and keeps one desk in each scene for the work under
way. A pilot changes the scene through `Act` alone. So a journal of acts replays a run with no mind
at all, and goes on doing so whatever a later version changes in prompts or scheduling.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from enliven._scenes.events import Ending
from enliven._scenes.stage import Stage
from enliven._scenes.state import Actor, Happening, Run

_POLL_SECONDS = 0.01
_MOST_WOKEN = 64
"""In one tick. A crowd that gives up on its model together is spread over several."""


class Deed(NamedTuple):
    """A pilot's call. It is plain JSON data."""

    being: str
    skill: str
    arguments: Any
    call_id: str | None = None
    player: str | None = None
    """On whose behalf: empty for nobody's, and `None` for the player last dealt with."""
    scripted: bool = False
    """A machine's author wrote it. Its words are never evidence, and its refusal is an event."""
    concerns: Sequence[str] = ()
    """Any other players whose words led to it."""


Act: TypeAlias = Callable[[Deed], dict[str, Any]]


class Shift(NamedTuple):
    """From the ticks and run numbers that a pilot saved to those of the scene that loads it."""

    ticks: int = 0
    runs: Mapping[int, int] | None = None

    def tick(self, tick: int) -> int:
        return tick + self.ticks

    def run(self, number: int) -> int:
        """One that had ended gets a number that no run has."""
        return number if self.runs is None else self.runs.get(number, -1)


_IN_PLACE = Shift()


class Pilot(ABC):
    @abstractmethod
    def notice(self, why: Sequence[str], happenings: Sequence[Happening]) -> None:
        """Comes whenever an ordinary mind would be asked."""

    @abstractmethod
    def step(self, act: Act) -> None:
        """Does what is due. A step at which nothing is due changes nothing."""

    def ended(self, run: Run, ending: Ending, result: Any) -> None:  # noqa: B027
        """One of its being's runs has ended, perhaps inside `act`."""

    @abstractmethod
    def forget(self, player: str) -> None: ...

    def halt(self) -> None:  # noqa: B027
        """Its being has died, so whatever is under way is void."""

    def release(self) -> None:
        """Its being has gone, or has another mind."""
        self.halt()

    def save(self) -> Any:
        return None

    def load(self, saved: Any, shift: Shift) -> None:  # noqa: B027
        """Takes what `save` gave. A pilot of another kind may have saved it."""


class Desk(Protocol):
    watches_memory: bool
    """Whether a write to the memoir may give it work."""

    def land(self) -> None:
        """In a tick: hands what has arrived to the pilots."""

    def send(self, *, wholly: bool) -> list[Future[Any]] | None:
        """Starts what it can, without changing the scene. Returns what is worth waiting for."""

    def is_idle(self) -> bool:
        """Whether it has no pilots and nothing under way. It is then dropped."""


_Desk = TypeVar("_Desk", bound=Desk)


class PilotedMind(ABC):
    @abstractmethod
    def _pilot(self, crew: "Crew", actor: Actor) -> Pilot: ...


class Crew:
    """A scene's pilots and desks."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.desks: dict[PilotedMind, Any] = {}
        self.notes: list[dict[str, Any]] | None = None
        """What has reached the pilots from outside, while somebody collects it."""
        self._stirred: dict[int, Actor] = {}
        self._wakes: dict[int, dict[int, Actor]] = {}

    def desk(self, mind: PilotedMind, make: Callable[[], _Desk]) -> _Desk:
        if mind not in self.desks:
            self.desks[mind] = make()
        desk: _Desk = self.desks[mind]
        return desk

    def seat(self, actor: Actor, mind: object, saved: Any = None, shift: Shift = _IN_PLACE) -> None:
        """Gives the being a mind or none, in place of the one that it had."""
        pilot = mind._pilot(self, actor) if isinstance(mind, PilotedMind) else None
        if actor.pilot is not None:
            actor.pilot.release()
        actor.mind, actor.pilot = mind, pilot
        if pilot is not None:
            if saved is not None:
                pilot.load(saved, shift)
            self.stir(actor)

    def stir(self, actor: Actor) -> None:
        """Has its pilot step, in this tick if that is still to come."""
        self._stirred[actor.id] = actor

    def wake(self, actor: Actor, tick: int) -> None:
        if tick > self.stage.core.tick():
            self._wakes.setdefault(tick, {})[actor.id] = actor

    def note(self, kind: str, actor: Actor, **details: Any) -> None:
        if self.notes is not None:
            self.notes.append({"kind": kind, "being": actor.name, **details})

    def step(self, act: Act) -> None:
        stage = self.stage
        for desk in list(self.desks.values()):
            stage.guarded(desk.land)
        woken = self._wakes.pop(now := stage.core.tick(), {})
        if len(woken) > _MOST_WOKEN:
            later = dict(islice(woken.items(), _MOST_WOKEN, None))
            self._wakes[now + 1] = later | self._wakes.get(now + 1, {})
        stirred, self._stirred = self._stirred | dict(islice(woken.items(), _MOST_WOKEN)), {}
        for _, actor in sorted(stirred.items()):
            if actor.pilot is not None and not actor.dead and stage.core.contains(actor.id):
                stage.guarded(actor.pilot.step, act)

    def send(self) -> None:
        for mind, desk in list(self.desks.items()):
            self.stage.guarded(lambda it=desk: it.send(wholly=False))
            if desk.is_idle():
                del self.desks[mind]
        if not self.desks:
            self._stirred, self._wakes = {}, {}

    def settle(self, timeout: float) -> bool:
        end = time.monotonic() + timeout
        if any(desk.watches_memory for desk in self.desks.values()):
            wait([self.stage.memory.written()], timeout)
        while True:
            self.stage.interrupts.deliver()
            awaited = [desk.send(wholly=True) for desk in self.desks.values()]
            if all(it is None for it in awaited):
                return True
            if (left := end - time.monotonic()) <= 0:
                return False
            if futures := [it for some in awaited for it in some or ()]:
                wait(futures, min(left, _POLL_SECONDS), FIRST_COMPLETED)
            else:
                time.sleep(min(left, _POLL_SECONDS))
