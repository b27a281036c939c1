"""What the client returns and raises."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from enliven._codes import Outcome, Reason


class ServerError(Exception):
    """The server refused a request. `status` is HTTP's, on the socket too."""

    def __init__(self, status: int, data: dict[str, Any]) -> None:
        self.status, self.data = status, data
        self.code: str = data.get("error", "unknown")
        super().__init__(
            f"{data.get('message', 'The request was refused.')} ({status} {self.code})"
        )


def error_in(status: int, body: bytes) -> ServerError:
    try:
        data = json.loads(body)
    except ValueError:
        data = None
    return ServerError(status, data if isinstance(data, dict) else {})


_T = TypeVar("_T")


class Region(NamedTuple):
    """A circle to subscribe to, in metres."""

    x: float
    y: float
    radius: float


class Journey(NamedTuple):
    """Where a being is going, and how fast."""

    to: tuple[float, ...]
    speed: float
    """Metres a second."""
    within: float = 0
    """How near is near enough, for a game that owns movement."""


@dataclass(slots=True)
class Layer:
    """One of a being's layers, as the client last heard of it."""

    state: str
    since: int | None
    """The tick at which it entered the state. A very large crowd's state may leave it out."""
    until: int | None = None
    """As for a `Body`."""


class Effect(NamedTuple):
    """A status effect that a being has."""

    stacks: int
    until: int | None
    """The tick at which it will end, if it has an end."""


class Need(NamedTuple):
    """A watched need's level, and its range."""

    value: float
    min: float
    max: float

    @property
    def fraction(self) -> float:
        """How full its bar is, from 0 to 1."""
        return (self.value - self.min) / (self.max - self.min)


@dataclass(slots=True)
class Body:
    """A being as the client last heard of it. One of the crowd has no name and no position."""

    id: int
    vessel: str | None
    state: str
    since: int
    """The tick at which it entered the state."""
    until: int | None = None
    """The tick at which the state will end. Events don't say, so it is only known at first."""
    name: str | None = None
    position: tuple[float, ...] | None = None
    """Where it was when its journey last changed, or the game last said."""
    journey: Journey | None = None
    layers: dict[str, Layer] = field(default_factory=dict)
    effects: dict[str, Effect] = field(default_factory=dict)
    needs: dict[str, Need] = field(default_factory=dict)
    """Those of the subscription's `needs` that its vessel has."""
    corners: tuple[tuple[float, ...], ...] = ()
    """On a map, the next points of its way after its journey's `to`."""
    faction: str | None = None
    moved: int = 0
    """The tick at which it was at `position`."""

    def position_at(self, tick: float, tick_rate: int) -> tuple[float, ...] | None:
        """Where its journey will have taken it, if the server moves it."""
        here, way, ticks = self.position, self.journey, max(0, tick - self.moved)
        if here is None or way is None or not way.speed:
            return here
        for there in way.to, *self.corners:
            length = math.dist(here[:2], there[:2]) / way.speed * tick_rate
            if ticks < length:
                return tuple(
                    a + (b - a) * ticks / length for a, b in zip(here, there, strict=False)
                )
            # A leg begins only at a tick.
            here, ticks = there, max(0, ticks - math.ceil(length))
        return here


@dataclass(frozen=True, slots=True)
class Notice:
    """One of the scene's events, such as `said`, `hit`, `skill_ended`, `moved` or `tile`."""

    tick: int
    kind: str
    being: int | None
    data: dict[str, Any]
    """The whole event, as docs/protocol.md has it."""


class Verdict(NamedTuple):
    """What a body did with one proposal. It is false if it is a rejection."""

    outcome: Outcome
    reason: Reason | None
    wait: float | None

    def __bool__(self) -> bool:
        return self.outcome != Outcome.REJECTED


@dataclass(frozen=True, slots=True, eq=False)
class Verdicts:
    """What the bodies did with a batch of proposals. Index it for a `Verdict`."""

    waits: NDArray[np.float32]
    """Seconds until the lock opens or the cooldown or the block ends, or NaN."""
    outcomes: NDArray[np.int8]
    """Each one's `Outcome.code`."""
    reasons: NDArray[np.int8]
    """Each one's `Reason.code`, or -1."""

    def __len__(self) -> int:
        return len(self.outcomes)

    def __getitem__(self, index: int) -> Verdict:
        wait, reason = float(self.waits[index]), int(self.reasons[index])
        return Verdict(
            list(Outcome)[self.outcomes[index]],
            None if reason < 0 else list(Reason)[reason],
            None if np.isnan(wait) else round(wait, 3),
        )


@dataclass(slots=True, eq=False)
class PendingRequest:
    """A request and its answer, which the connection shares with the `Reply`."""

    data: str | bytes
    answer: Any = None
    is_done: bool = False
    is_awaited: bool = False


class Reply(Generic[_T]):
    """The answer to a request that is on its way."""

    def __init__(
        self, request: PendingRequest, receive: Callable[[], None], read: Callable[[Any], _T]
    ) -> None:
        self._request, self._receive, self._read = request, receive, read

    @property
    def done(self) -> bool:
        """Whether its answer had come by the last `poll`, or the last wait for another."""
        return self._request.is_done

    def result(self) -> _T:
        """Waits for the answer. Raises `ServerError` if the request was refused."""
        self._request.is_awaited = True
        while not self._request.is_done:
            self._receive()
        if isinstance(self._request.answer, Exception):
            raise self._request.answer
        return self._read(self._request.answer)
