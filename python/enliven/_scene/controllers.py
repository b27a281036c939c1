"""Minds that wait for something outside the tick, such as a model or a judge.

Such an `AsyncMind` gives each of its beings a `MindController`, and has one `RequestScheduler` in
each scene for its slow work. A controller changes the scene only through `Act`. A journal of those
calls therefore replays a run with no mind at all, even after prompts or scheduling have changed.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import chain, islice
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from enliven._scene.events import Ending
from enliven._scene.records import Actor, Happening, Run
from enliven._scene.sentences import SentenceBuffer
from enliven._scene.state import SceneState
from enliven._util import background

_POLL_SECONDS = 0.01
_LONGEST_RATE_LIMIT_SECONDS = 60
_MOST_WOKEN = 64
"""Per tick, so that a crowd whose timers expire together is spread over several ticks."""


class MindCall(NamedTuple):
    """A skill call made by a controller. It is plain JSON data, and its field order is stored."""

    being: str
    skill: str
    arguments: Any
    call_id: str | None = None
    player: str | None = None
    """The player on whose behalf it is made: "" for nobody, `None` for the last one dealt with."""
    scripted: bool = False
    """It comes from a machine's config: its words are never evidence, and a refusal is an event."""
    concerns: Sequence[str] = ()
    """Any other players whose words led to it."""


Act: TypeAlias = Callable[[MindCall], dict[str, Any]]


class Renumbering(NamedTuple):
    """Maps the ticks and run numbers in saved state to those of the scene that loads it."""

    ticks: int = 0
    runs: Mapping[int, int] | None = None

    def tick(self, tick: int) -> int:
        return tick + self.ticks

    def run(self, number: int) -> int:
        """A run that had already ended gets a number that no run has."""
        return number if self.runs is None else self.runs.get(number, -1)


IN_PLACE = Renumbering()


class StoredKeys:
    """The keys under which a dataclass's fields are saved, so that a field can be renamed."""

    def __init__(self, *same: str, **renamed: str) -> None:
        """`same` are saved under their own names. `renamed` gives a field's stored key."""
        self._keys = {it: it for it in same} | renamed

    def save(self, record: object) -> dict[str, Any]:
        return {key: getattr(record, field) for field, key in self._keys.items()}

    def load(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments for the dataclass. A key that an older format lacks is left out."""
        return {field: saved[key] for field, key in self._keys.items() if key in saved}


class MindController(ABC):
    """Holds one being's state for an `AsyncMind`, and makes its skill calls."""

    @abstractmethod
    def notice(self, why: Sequence[str], happenings: Sequence[Happening]) -> None:
        """Called whenever an ordinary mind would be asked to decide."""

    @abstractmethod
    def step(self, act: Act) -> None:
        """Does what is due. If nothing is due, it changes nothing."""

    def ended(self, run: Run, ending: Ending, result: Any) -> None:  # noqa: B027
        """Called when one of the being's runs ends, which may be inside `act`."""

    @abstractmethod
    def forget(self, player: str) -> None:
        """Drops everything that concerns the player."""

    def halt(self) -> None:  # noqa: B027
        """Called when the being dies. Whatever is in progress is discarded."""

    def release(self) -> None:
        """Called when the being is removed, or is given another mind."""
        self.halt()

    def save(self) -> Any:
        return None

    def load(self, saved: Any, renumber: Renumbering) -> None:  # noqa: B027
        """Restores what `save` returned. Another kind of controller may have saved it."""


class _HasFuture(Protocol):
    future: Future[Any]


_Key = TypeVar("_Key", bound=Hashable)
_Request = TypeVar("_Request", bound=_HasFuture)
_Controller = TypeVar("_Controller")


class RequestScheduler(ABC, Generic[_Key, _Request, _Controller]):
    """Runs one mind's slow requests on the background loop, and delivers their results in a tick.

    Work is submitted by key. A key is queued at most once and has at most one request in flight,
    so the backlog is bounded by the number of keys. A request is built only when it starts, from
    the scene as it is then. The results that have arrived by a tick are delivered in a fixed
    order, regardless of which finished first.

    A subclass is the policy: `_admit` limits what starts, `_prepare` builds a request, and
    `_order` and `_deliver` hand over the result.
    """

    watches_memory = False
    """Whether a write to the memoir may give it work."""

    def __init__(self, async_minds: "AsyncMinds", priorities: int = 1) -> None:
        self.async_minds, self.scene = async_minds, async_minds.scene
        self.controllers: dict[str, _Controller] = {}
        """By the being's name."""
        self.in_flight: dict[_Key, _Request] = {}
        self._queues: list[dict[_Key, None]] = [{} for _ in range(priorities)]
        self._finished: list[_Request] = []
        """Waiting for the next tick."""

    def remove(self, being: str, controller: _Controller) -> None:
        """Does nothing if the being already has a newer controller."""
        if self.controllers.get(being) is controller:
            del self.controllers[being]

    def submit(self, key: _Key, priority: int = 0) -> None:
        """Priority 0 goes first. A key that is already queued at that priority keeps its place."""
        if key not in self._queues[priority]:
            self.withdraw(key)
            self._queues[priority][key] = None

    def withdraw(self, key: _Key) -> None:
        """Takes the key out of the queue. A request that is in flight goes on."""
        for queue in self._queues:
            queue.pop(key, None)

    def is_pending(self, key: _Key) -> bool:
        return key in self.in_flight or any(key in it for it in self._queues)

    def is_idle(self) -> bool:
        """Whether the scene can drop this scheduler."""
        return not (self.controllers or self.in_flight or self._finished)

    def rate_limit_left(self) -> float:
        """Seconds until its service takes requests again, or 0."""
        return 0

    def send(self, *, settling: bool) -> list[Future[Any]] | None:
        """Starts what it can, without changing the scene. Returns what to wait for, if anything.

        `settling` means that the caller is waiting for all requests, and no tick is being held up.
        """
        if settling:
            self._collect()
        if any(self._queues):
            ready = (it for it in chain(*self._queues) if it not in self.in_flight)
            for key in list(self._admit(ready, settling=settling)):
                self.scene.guarded(self._start, key)
        return [it.future for it in self.in_flight.values()] or None

    def deliver(self) -> None:
        """Hands the results that have arrived to the controllers. It is called once in a tick."""
        self._collect()
        finished, self._finished = self._finished, []
        for request in sorted(finished, key=self._order):
            self._deliver(request)

    def _start(self, key: _Key) -> None:
        self.withdraw(key)
        request, work = self._prepare(key)
        request.future = asyncio.run_coroutine_threadsafe(work, background.loop())
        self.in_flight[key] = request

    def _collect(self) -> None:
        for key in [key for key, it in self.in_flight.items() if it.future.done()]:
            self._finished.append(self.in_flight.pop(key))

    @abstractmethod
    def _admit(self, ready: Iterator[_Key], *, settling: bool) -> Iterable[_Key]:
        """Chooses the keys to start now. `ready` gives them by priority, and then oldest first."""

    @abstractmethod
    def _prepare(self, key: _Key) -> tuple[_Request, Coroutine[Any, Any, Any]]:
        """Returns a record of the request, and the work whose result its `future` will have."""

    @abstractmethod
    def _order(self, request: _Request) -> Any:
        """The sort key for delivery."""

    @abstractmethod
    def _deliver(self, request: _Request) -> None: ...


_Shared = TypeVar("_Shared")
_Scheduler = TypeVar("_Scheduler", bound=RequestScheduler[Any, Any, Any])


class AsyncMind(ABC):
    """A mind whose answers arrive in a later tick."""

    @abstractmethod
    def _controller(self, async_minds: "AsyncMinds", actor: Actor) -> MindController: ...


def controller_for(mind: AsyncMind, async_minds: "AsyncMinds", actor: Actor) -> MindController:
    return mind._controller(async_minds, actor)  # noqa: SLF001


class AsyncMinds:
    """Steps a scene's controllers, and drives their schedulers."""

    def __init__(self, scene: SceneState) -> None:
        self.scene = scene
        self.schedulers: dict[AsyncMind, Any] = {}
        self.notes: list[dict[str, Any]] | None = None
        """What the controllers have received from outside. `None` while nobody is collecting it."""
        self._shared: dict[object, Any] = {}
        self._due: dict[int, Actor] = {}
        self._wakes: dict[int, dict[int, Actor]] = {}

    @property
    def sentences(self) -> SentenceBuffer:
        return self.scene.sentences

    def scheduler(self, mind: AsyncMind, make: Callable[[], _Scheduler]) -> _Scheduler:
        """The mind's scheduler in this scene, which is made on first use."""
        if mind not in self.schedulers:
            self.schedulers[mind] = make()
        scheduler: _Scheduler = self.schedulers[mind]
        return scheduler

    def shared(self, kind: Callable[[SceneState], _Shared]) -> _Shared:
        """The scene's one object of that class, for what several minds have in common."""
        if kind not in self._shared:
            self._shared[kind] = kind(self.scene)
        shared: _Shared = self._shared[kind]
        return shared

    def set_mind(
        self, actor: Actor, mind: object, saved: Any = None, renumber: Renumbering = IN_PLACE
    ) -> None:
        """Gives the being a mind or none, in place of the one that it had."""
        controller = controller_for(mind, self, actor) if isinstance(mind, AsyncMind) else None
        if actor.controller is not None:
            actor.controller.release()
        actor.mind, actor.controller = mind, controller
        if controller is not None:
            if saved is not None:
                controller.load(saved, renumber)
            self.step_soon(actor)

    def step_soon(self, actor: Actor) -> None:
        """Steps the being's controller at the next `step`, which may be in this tick."""
        self._due[actor.id] = actor

    def wake(self, actor: Actor, tick: int) -> None:
        """Steps the being's controller at a later tick. Any other tick is ignored."""
        if tick > self.scene.core.tick():
            self._wakes.setdefault(tick, {})[actor.id] = actor

    def note(self, kind: str, actor: Actor, **details: Any) -> None:
        if self.notes is not None:
            self.notes.append({"kind": kind, "being": actor.name, **details})

    def step(self, act: Act) -> None:
        """Delivers results, and steps the controllers that are due in order of id."""
        scene = self.scene
        for scheduler in list(self.schedulers.values()):
            scene.guarded(scheduler.deliver)
        woken = self._wakes.pop(now := scene.core.tick(), {})
        if len(woken) > _MOST_WOKEN:
            later = dict(islice(woken.items(), _MOST_WOKEN, None))
            self._wakes[now + 1] = later | self._wakes.get(now + 1, {})
        due, self._due = self._due | dict(islice(woken.items(), _MOST_WOKEN)), {}
        for _, actor in sorted(due.items()):
            if actor.controller is not None and not actor.dead and scene.core.contains(actor.id):
                scene.guarded(actor.controller.step, act)

    def send(self) -> None:
        """Starts the queued requests, at the end of a tick."""
        for mind, scheduler in list(self.schedulers.items()):
            self.scene.guarded(lambda it=scheduler: it.send(settling=False))
            if scheduler.is_idle():
                del self.schedulers[mind]
        if not self.schedulers:
            self._due, self._wakes = {}, {}

    def is_rate_limited(self) -> bool:
        """Whether a service has asked for a wait that is short enough to sit out."""
        waits = (it.rate_limit_left() for it in self.schedulers.values())
        return any(0 < it <= _LONGEST_RATE_LIMIT_SECONDS for it in waits)

    def settle(self, timeout: float) -> bool:
        """Waits until every request that can be sent has finished. `False` means a timeout."""
        end = time.monotonic() + timeout
        if any(scheduler.watches_memory for scheduler in self.schedulers.values()):
            wait([self.scene.memory.written()], timeout)
        while True:
            self.scene.interrupts.deliver()
            awaited = [scheduler.send(settling=True) for scheduler in self.schedulers.values()]
            if all(it is None for it in awaited):
                return True
            if (left := end - time.monotonic()) <= 0:
                return False
            if futures := [it for some in awaited for it in some or ()]:
                wait(futures, min(left, _POLL_SECONDS), FIRST_COMPLETED)
            else:
                time.sleep(min(left, _POLL_SECONDS))
