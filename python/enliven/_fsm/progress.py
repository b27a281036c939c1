"""Where a machine stands with one player, and the clock by which its timers run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from enliven._fsm.config import MachineConfig, rounded
from enliven._world.arguments import ticks_in

_SECOND = 10**6


class Clock(NamedTuple):
    """The present, in a scene's ticks or else in the memoir's microseconds."""

    now: int
    rate: int
    """Ticks in a second."""
    at: int
    """The memoir's time."""
    pace: int
    """How far that advances in one of the scene's seconds."""
    lineage: str | None = None
    """The scene's, whose ticks mean nothing to another."""

    @classmethod
    def of_memoir(cls, at: int) -> "Clock":
        return cls(at, _SECOND, at, _SECOND)

    def ticks(self, seconds: float) -> int:
        return max(1, ticks_in(seconds, self.rate))

    def dump(self, tick: int) -> dict[str, Any]:
        at = {"at": self.at - (self.now - tick) * self.pace // self.rate}
        return at if self.lineage is None else at | {"tick": tick, "scene": self.lineage}

    def load(self, stored: Mapping[str, Any]) -> int:
        """A time in the future, which another clock has given, counts as now."""
        if self.lineage is not None and stored.get("scene") == self.lineage:
            return min(int(stored["tick"]), self.now)
        return self.now - max(0, round((self.at - int(stored["at"])) * self.rate / self.pace))


@dataclass(frozen=True, slots=True)
class Progress:
    """A machine's state, variables and timers."""

    state: str
    since: int = 0
    """The id of the memory behind the last change of state, which puts those in order."""
    variables: Mapping[str, float] = field(default_factory=dict)
    entered: int | None = None
    """When the state's timers began, if it has any."""
    repeated: Mapping[str, int] = field(default_factory=dict)
    """For each `after` that stays in the state, how long after `entered` it was last taken."""
    serial: int = 0
    """Counts its changes."""

    def data(self, clock: Clock) -> dict[str, Any]:
        data = {"state": self.state, "since": self.since, "serial": self.serial}
        if self.variables:
            data["variables"] = dict(self.variables)
        if self.entered is not None:
            repeated = {name: it / clock.rate for name, it in self.repeated.items()}
            data["timers"] = {**clock.dump(self.entered), "repeated": repeated}
        return data


Standing: TypeAlias = Mapping[str, Progress]
"""That of each of an NPC's machines with one player, by its name in the `MachineSet`."""


def is_same(one: Progress | None, other: Progress | None) -> bool:
    """Unlike `==`, it allows for timers that were converted from another clock."""
    if one is None or other is None:
        return one is other
    return (one.state, one.since, one.serial) == (other.state, other.since, other.serial)


def initial(config: MachineConfig) -> Progress:
    return Progress(config.initial, variables=config.variables)


def progress_of(config: MachineConfig, data: Mapping[str, Any] | None, clock: Clock) -> Progress:
    """From what `Progress.data` gave, perhaps under an earlier config."""
    if not data or "state" not in data:
        return initial(config)
    is_known, stored = data["state"] in config.states, data.get("variables", {})
    timers = data.get("timers") if is_known else None
    repeated = timers["repeated"] if timers else {}
    return Progress(
        state=data["state"] if is_known else config.initial,
        since=data["since"],
        variables={name: rounded(stored.get(name, it)) for name, it in config.variables.items()},
        entered=clock.load(timers) if timers else None,
        repeated={name: round(it * clock.rate) for name, it in repeated.items()},
        serial=data.get("serial", 0),
    )
