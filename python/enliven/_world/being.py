"""A handle on one being. It holds no state of its own, so any number of them agree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from enliven._core import Verdict
from enliven._errors import UnknownNameError
from enliven._vessel import Vessel
from enliven._world.arguments import names_of, real
from enliven._world.verdicts import Verdicts
from enliven._world.vessels import Vessels

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class ActiveEffect:
    """A status effect that a being has."""

    stacks: int
    remaining: float | None
    """Seconds until it ends, if it has an end."""


class LayerState(str):
    """The name of a layer's state, with what else was true of the layer when it was read."""

    goal: str | None
    animation: str | None
    elapsed: float
    remaining: float | None

    @property
    def state(self) -> str:
        """The name, as a plain string."""
        return str(self)


class Being:
    """One character in a world. Get one from `world.spawn` or `world[name]`.

    Once it is despawned, proposals are rejected with `unknown_being`, and whatever else needs it
    alive raises `UnknownNameError`.
    """

    __slots__ = ("_core", "_id", "_name", "_vessels")

    def __init__(self, vessels: Vessels, id: int, name: str | None) -> None:
        self._vessels, self._core, self._id, self._name = vessels, vessels.core, id, name

    @property
    def id(self) -> int:
        """Its number in batches and events. No other being of this world will ever have it."""
        return self._id

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def vessel(self) -> Vessel:
        """The vessel in force for it."""
        return self._vessels.vessel_and_state(self._id)[0]

    @property
    def state(self) -> str:
        return self._core.status(self._id)[1]

    @property
    def goal(self) -> str | None:
        """The state that it is queued for, or is crossing bridges to reach."""
        return self._core.status(self._id)[2]

    @property
    def animation(self) -> str | None:
        vessel, state = self._vessels.vessel_and_state(self._id)
        return vessel.states[state].animation

    @property
    def elapsed(self) -> float:
        """Seconds since it entered its state."""
        return self._core.status(self._id)[3]

    @property
    def remaining(self) -> float | None:
        """Seconds until its state ends, if that has an end."""
        return self._core.status(self._id)[4]

    @property
    def needs(self) -> "Needs":
        """Its needs, to read and write. A write is clamped to the need's `min` and `max`."""
        return Needs(self._vessels, self._id)

    @property
    def flags(self) -> "Flags":
        """Its flags. A write sets the game's value, and a read gives the one in force."""
        return Flags(self._vessels, self._id)

    @property
    def layers(self) -> "Layers":
        """The state of each of its vessel's layers."""
        return Layers(self._vessels, self._id)

    @property
    def effects(self) -> Mapping[str, ActiveEffect]:
        """The status effects that it has now."""
        effects = self._core.effects(self._id)
        return {name: ActiveEffect(stacks, remaining) for name, stacks, remaining in effects}

    @property
    def speed(self) -> float:
        """Its state's speed in metres per second, scaled by its effects."""
        return self._core.speed(self._id)

    def propose(self, state: str, duration: float | None = None) -> Verdict:
        """Asks the body to enter `state`, for `duration` seconds if the state is open-ended."""
        seconds = None if duration is None else real(duration)
        if self._vessels.listener is None:  # A `with` would cost as much as the proposal.
            return self._core.propose(self._id, state, seconds)
        with self._vessels.changing("propose", self._id, state, seconds):
            return self._core.propose(self._id, state, seconds)

    def preview(self, state: str) -> Verdict:
        """What `propose` would answer now. Nothing is done."""
        return self._core.preview(self._id, state)

    def options(self) -> dict[str, Verdict]:
        """`preview` for each state of its vessel, those of its layers included."""
        return {str(it.target): it for it in Verdicts(self._core.options(self._id))}

    def force(self, state: str, duration: float | None = None) -> None:
        """Enters `state` afresh with no checks, and drops the goal."""
        seconds = None if duration is None else real(duration)
        with self._vessels.changing("force", self._id, state, seconds):
            self._core.force(self._id, state, seconds)

    def stimulate(self, strength: float) -> bool:
        """Returns whether it noticed a stimulus from 0 to 1. A sleeper that does so wakes."""
        with self._vessels.changing("stimulate", self._id, strength := real(strength)):
            return self._core.stimulate(self._id, strength)

    def change(self, amounts: Mapping[str, float]) -> None:
        """Adds to needs, all at once. Each is clamped to its range."""
        names, values = names_of(amounts), [real(it) for it in amounts.values()]
        with self._vessels.changing("change", self._id, names, values):
            self._core.change(self._id, names, values)

    def apply(self, effect: str, duration: float | None = None) -> None:
        """Adds a stack of an effect, and restarts its time: `duration` seconds, or else its own.

        A duration is at least one tick.
        """
        seconds = None if duration is None else real(duration)
        with self._vessels.changing("apply", self._id, effect, seconds):
            self._core.apply(self._id, effect, seconds)

    def remove_effect(self, effect: str) -> bool:
        """Ends an effect with all its stacks, and returns whether the being had it."""
        with self._vessels.changing("remove_effect", self._id, effect):
            return self._core.remove_effect(self._id, effect)

    def despawn(self) -> None:
        with self._vessels.changing("despawn", self._id):
            self._core.despawn(self._id)

    def __index__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Being):
            return NotImplemented
        return self._vessels is other._vessels and self._id == other._id

    def __hash__(self) -> int:
        return hash(self._id)

    def __repr__(self) -> str:
        label = f"Being {self._id}" + ("" if self._name is None else f" {self._name!r}")
        try:
            _, state, goal, elapsed, _ = self._core.status(self._id)
        except UnknownNameError:
            return f"<{label} despawned>"
        return f"<{label} in {state!r} for {elapsed:g} s{f', goal {goal!r}' if goal else ''}>"


def is_of(being: Being, vessels: Vessels) -> bool:
    """Whether it belongs to the world that has these vessels."""
    return being._vessels is vessels  # noqa: SLF001


class _Values(Mapping[str, _T]):
    __slots__ = ("_id", "_vessels")

    def __init__(self, vessels: Vessels, id: int) -> None:
        self._vessels, self._id = vessels, id

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return any(name == it for it in self)

    def __repr__(self) -> str:
        return repr(dict(self))


class Needs(_Values[float]):
    __slots__ = ()

    def __iter__(self) -> Iterator[str]:
        return iter(self._vessels.vessel_and_state(self._id)[0].needs)

    def __getitem__(self, name: str) -> float:
        return self._vessels.core.need(self._id, name)

    def __setitem__(self, name: str, value: float) -> None:
        with self._vessels.changing("set_need", self._id, name, value := real(value)):
            self._vessels.core.set_need(self._id, name, value)


class Flags(_Values[bool]):
    __slots__ = ()

    def __iter__(self) -> Iterator[str]:
        return iter(self._vessels.vessel_and_state(self._id)[0].flags)

    def __getitem__(self, name: str) -> bool:
        return self._vessels.core.flag(self._id, name)

    def __setitem__(self, name: str, value: bool) -> None:
        if not isinstance(value, int | np.bool_ | np.integer) or value not in (0, 1):
            raise TypeError(f"a flag must be True or False, not {value!r}")
        with self._vessels.changing("set_flag", self._id, name, bool(value)):
            self._vessels.core.set_flag(self._id, name, bool(value))


class Layers(_Values[LayerState]):
    __slots__ = ()

    def __iter__(self) -> Iterator[str]:
        return iter(self._vessels.vessel_and_state(self._id)[0].layers)

    def __getitem__(self, name: str) -> LayerState:
        vessel, (_, state, goal, elapsed, remaining) = self._vessels.vessel_and_status(
            self._id, name
        )
        found = LayerState(state)
        found.goal, found.elapsed, found.remaining = goal, elapsed, remaining
        found.animation = vessel.layers[name].states[state].animation
        return found


def session_holding(being: Being) -> Any:
    return being._vessels.session  # noqa: SLF001
