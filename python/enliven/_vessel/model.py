"""A vessel's pydantic models, and the graph of its states.

The models check each value alone. Whether the parts fit together is for the checker to say.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import TypeAlias

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from enliven._config import models as f
from enliven._config.faults import Invalid, KeyPath
from enliven._config.models import BLANK, Model
from enliven._config.values import bounds, describe, number, seconds, urgency
from enliven._util.frozen import HAS_SOURCE

DEFAULT_MAX = 100.0


class _Documented(Model):
    """The docstrings of its subclasses and their fields are published in the JSON Schema."""

    model_config = ConfigDict(use_attribute_docstrings=HAS_SOURCE)


class Urgency(_Documented):
    """The levels at which a need is urgent. Give either, or both."""

    below: f.Number | None = None
    """It is urgent at this level and under it."""
    above: f.Number | None = None
    """It is urgent at this level and over it."""


def _as_need(value: object) -> str:
    """How to write a need that was given as only its level."""
    try:
        level = number(value)
    except Invalid:
        return "Write {start: …, rate: …}."
    end = "max" if level > DEFAULT_MAX else "min" if level < 0 else None
    return f"Write {{start: {level:.14g}" + (f", {end}: {level:.14g}}}." if end else "}.")


class Need(_Documented):
    """A stat, such as health or hunger, that can drift with time."""

    start: f.Start = 0.0
    """Its value at spawn: a number, a range, min or max. The default is the nearest to 0."""
    rate: f.Number = 0.0
    """Its change per second, in states that don't set their own."""
    min: f.Number = 0.0
    """Its lowest value."""
    max: f.Number = DEFAULT_MAX
    """Its highest value."""
    urgent: Urgency | None = None
    """Where it becomes urgent and an event is sent: 70, ">= 70", {above: 70} or {below: 30}."""

    @model_validator(mode="before")
    @classmethod
    def _start_in_range(cls, data: object) -> object:
        if isinstance(data, str | int | float):
            raise Invalid(f"expected a mapping, not {describe(data)}", _as_need(data))
        if not isinstance(data, dict):
            return data
        if isinstance(end := data.get("start"), str) and end in ("min", "max"):
            level = cls.model_fields[end].default
            with suppress(Invalid):
                level = number(data.get(end))
            return data | {"start": level}
        if data.get("start") is not None:
            return data
        for key, nearest in (("min", max), ("max", min)):
            with suppress(Invalid):  # An absent end changes nothing, and a faulty one is reported.
                if start := nearest(0.0, number(data.get(key))):
                    return data | {"start": start}
        return data

    @field_validator(
        "urgent", mode="before", json_schema_input_type=Urgency | f.LevelOrComparison | None
    )
    @classmethod
    def _spell_out(cls, value: object, info: ValidationInfo) -> object:
        if value is None or isinstance(value, dict | Urgency):
            return value
        # A faulty start or rate is missing here, and is reported by itself.
        return urgency(value, bounds(info.data.get("start", 0))[0], info.data.get("rate", 0))


class Animation(_Documented):
    """A clip that states play. Give it a duration, or frames and fps."""

    frames: f.Count | None = None
    """Frames in one loop."""
    fps: f.Positive | None = None
    """Frames per second."""
    duration: f.Seconds | None = None
    """The length of one loop."""
    meta: f.FreeData = None
    """Free data for the game."""

    @property
    def seconds(self) -> float | None:
        """The length of one loop, if it is known."""
        if self.duration is None and self.frames and self.fps:
            return self.frames / self.fps
        return self.duration


class State(_Documented):
    """Something that a body can be doing."""

    animation: f.Name | None = None
    """The animation that it plays."""
    duration: f.Length | None = None
    """Its own length: a time, or a range such as 3s..8s."""
    loops: f.Count | None = None
    """Its own length, in loops of its animation."""
    next: f.Weights | None = None
    """Where the body heads when it ends: a state, or weights. The default is initial."""
    to: f.Names | None = None
    """The states or tags that may follow it. The default is all."""
    from_: f.Names | None = Field(None, alias="from")
    """The states or tags that it may follow. The default is all."""
    bridge: f.Boolean = False
    """Whether the body may pass through it on the way to another state."""
    interruptible: f.Lock = True
    """true, false (locked until it ends), a time (locked for that long) or loop."""
    queue: f.Queue = True
    """Whether proposals wait for its lock, or the longest that they may wait."""
    priority: f.Integer = 0
    """It breaks the lock of a state whose armor is lower."""
    armor: f.Integer | None = None
    """The priority that must be beaten to break its lock. The default is its priority."""
    restart: f.Boolean = False
    """Whether proposing it again starts it afresh."""
    requires: f.ConditionText | None = None
    """A condition for entering it."""
    cooldown: f.Seconds | None = None
    """The time from one entry until it may be entered again."""
    holds: f.ByName[f.Boolean] = Field(default_factory=f.FrozenDict)
    """Flag values in force while it lasts."""
    rates: f.ByName[f.Number] = Field(default_factory=f.FrozenDict)
    """Need rates while it lasts."""
    adds: f.ByName[f.Number] = Field(default_factory=f.FrozenDict)
    """Amounts added to needs at each entry."""
    cues: f.ByName[f.Seconds] = Field(default_factory=f.FrozenDict)
    """Named moments, timed from entry, at which an event is sent."""
    speed: f.Speed = 0.0
    """Metres per second when the being has somewhere to go."""
    wakes_at: f.Strength | None = None
    """Makes it quiet: only a stimulus this strong is noticed, and that ends it."""
    tags: f.Names = ()
    """Group names for use in to, from and in."""
    meta: f.FreeData = None
    """Free data for the game."""
    cancels: f.ByName[f.Window] = Field(default_factory=f.FrozenDict)
    """The states or tags for which its lock opens early: from a time on, or within a range."""
    grace: f.Seconds | None = None
    """For this long after it is left, a combo may still go on to the states that may follow it."""
    sticky: f.Boolean | None = None
    """Whether, once queued, it outlasts proposals of open-ended states such as walking.

    The default is true if it has its own length and any state of the vessel has cancels or grace.
    """
    applies: f.Names = ()
    """The effects applied at each entry."""
    during: f.Names | None = None
    """In a layer, the base states or tags that allow it. The default is all but final states."""


class Reflex(_Documented):
    """A move that the body makes by itself."""

    when: f.ConditionText
    """A condition. Its numbers may be ranges."""
    to: f.Name
    """The state to head for."""
    in_: f.Names | None = Field(None, alias="in")
    """The states or tags in which it applies."""


class Layer(_Documented):
    """A state machine that runs beside the base one, and shares its needs and flags."""

    initial: f.Name
    """The state that it starts in, and returns to by default."""
    states: f.ByName[State]
    """Its states. Their names are unique in the whole vessel."""
    reflexes: tuple[Reflex, ...] = ()
    """Moves that it makes by itself, in order of precedence."""


class Effect(_Documented):
    """A status effect, such as poison. While it lasts, its name is a true flag in conditions."""

    duration: f.Seconds | None = None
    """How long it lasts. The default is until it is removed."""
    stacks: f.Stacks = 1
    """The most stacks that it can have. Each application adds one."""
    rates: f.ByName[f.Number] = Field(default_factory=f.FrozenDict)
    """What each stack adds to the needs' rates."""
    speed: f.Speed = 1.0
    """What each stack multiplies the speed by."""
    blocks: f.Names = ()
    """The states or tags that can't be entered while it lasts, or all."""
    meta: f.FreeData = None
    """Free data for the game."""

    @field_validator("duration", mode="before")
    @classmethod
    def _endless_is_absent(cls, value: object) -> object:
        try:
            return None if value is None else seconds(value)
        except Invalid as fault:
            fix = "For an effect that lasts until it is removed, leave the duration out."
            raise Invalid(fault.cause, fault.fix or fix) from None


class UncheckedVessel(_Documented):
    """A vessel whose names haven't been checked against each other."""

    format: f.VesselVersion = 1
    """The version of the vessel format."""
    name: f.Name | None = None
    """What a reload finds it by. The default is the file's name."""
    initial: f.Name
    """The state that beings start in, and return to by default."""
    needs: f.ByName[Need] = Field(default_factory=f.FrozenDict)
    """Levels such as fatigue and hunger."""
    flags: f.ByName[f.Boolean] = Field(default_factory=f.FrozenDict)
    """Facts that the game sets, with their values at spawn."""
    animations: f.ByName[Animation] = Field(default_factory=f.FrozenDict)
    """The clips that states play."""
    states: f.ByName[State]
    """Everything that the body can be doing."""
    reflexes: tuple[Reflex, ...] = ()
    """Moves that the body makes by itself, in order of precedence."""
    roles: f.ByName[f.Names] = Field(default_factory=f.FrozenDict)
    """The states that stand for a role such as sleep, best first."""
    meta: f.FreeData = None
    """Free data for the game."""
    layers: f.ByName[Layer] = Field(default_factory=f.FrozenDict)
    """State machines that run beside the base one, such as one for the arms."""
    effects: f.ByName[Effect] = Field(default_factory=f.FrozenDict)
    """Status effects, such as poison."""
    aliases: f.ByName[f.Name] = Field(default_factory=f.FrozenDict)
    """Other names by which states can be proposed. A nested state's parent becomes one."""


Machine: TypeAlias = UncheckedVessel | Layer
"""The base state machine, or a layer. Each has `initial`, `states` and `reflexes`."""


def machines(vessel: UncheckedVessel) -> list[Machine]:
    """The base, and then each layer."""
    return [vessel, *vessel.layers.values()]


def machines_by_path(vessel: UncheckedVessel) -> dict[KeyPath, Machine]:
    """The base and then each layer, by the keys that lead to it."""
    return {(): vessel} | {("layers", name): it for name, it in vessel.layers.items()}


def all_states(vessel: UncheckedVessel) -> dict[str, State]:
    """The states of the base, and then those of each layer."""
    return {name: it for machine in machines(vessel) for name, it in machine.states.items()}


def placeholder(path: KeyPath) -> object:
    """What stands in for a faulty value, so that the rest of the vessel can be checked."""
    match path:
        case ("layers", _):
            return {"initial": BLANK, "states": {}}
        case ("layers", _, "initial" | "states" | "reflexes", *_):
            return placeholder(path[2:])
        case ("initial",) | ("aliases", _) | ("reflexes", _, "when" | "to"):
            return BLANK
        case ("states",) | ("states" | "needs" | "animations" | "effects", _):
            return {}
        case ("flags", _):
            return False
        case ("reflexes", _):
            return {"when": BLANK, "to": BLANK}
        case (*_, int()):
            return BLANK
        case ("states", _, "next", _):
            return 1
    return None


def urgent_levels(need: Need) -> tuple[float | None, float | None]:
    """The levels at or below which, and at or above which, it is urgent."""
    return (None, None) if need.urgent is None else (need.urgent.below, need.urgent.above)


def is_open_ended(state: State) -> bool:
    return state.duration is None and state.loops is None


def is_final(state: State) -> bool:
    return state.to == ()


def is_lockable(state: State) -> bool:
    return state.interruptible is False or state.interruptible not in (True, 0)


def ends_by_itself(state: State) -> bool:
    """Whether it can end with no duration given."""
    return not is_open_ended(state) or state.wakes_at is not None


def next_of(machine: Machine, state: State) -> dict[str, float]:
    return state.next or {machine.initial: 1.0}


def armor_of(state: State) -> int:
    return state.priority if state.armor is None else state.armor


def loop_seconds(vessel: UncheckedVessel, state: State) -> float | None:
    animation = vessel.animations.get(state.animation or "")
    return animation.seconds if animation else None


def longest_seconds(vessel: UncheckedVessel, state: State) -> float | None:
    """The most that a state's own length can be."""
    if state.duration is not None:
        return bounds(state.duration)[1]
    loop = loop_seconds(vessel, state)
    return None if loop is None or state.loops is None else loop * state.loops


def members(states: int) -> Iterator[int]:
    """The index of each state in a set."""
    while states:
        lowest = states & -states
        yield lowest.bit_length() - 1
        states ^= lowest


class Edges:
    """Which states lead to which. A set of states is an int, with a bit for each, in order."""

    def __init__(self, machine: Machine) -> None:
        self.names = list(machine.states)
        self.index = {name: index for index, name in enumerate(self.names)}
        self.everything = (1 << len(self.names)) - 1
        self.groups = {name: 1 << index for name, index in self.index.items()}
        """What each state name or tag stands for."""
        states = list(machine.states.values())
        for index, state in enumerate(states):
            for tag in state.tags:
                self.groups[tag] = self.groups.get(tag, 0) | 1 << index
        self.bridges = sum(state.bridge << index for index, state in enumerate(states))

        # Transposed through text, which is far quicker than a loop over a million pairs.
        rows = [f"{self.admitted(it.from_):0{len(states)}b}" for it in reversed(states)]
        accepting = [int("".join(column), 2) for column in zip(*rows, strict=True)][::-1]
        self.out = [
            self.admitted(state.to) & accepting[index] | 1 << index
            for index, state in enumerate(states)
        ]
        """For each state, those to which it has an edge."""
        self._routes: dict[int, int] = {}

    def admitted(self, names: Iterable[str] | None) -> int:
        """The states that a `to`, `from` or `in` admits."""
        states = self.everything if names is None else 0
        for name in names or ():
            states |= self.groups.get(name, 0)
        return states

    def routes(self, source: int) -> int:
        """The states that `source` leads to, directly or through bridges."""
        if source not in self._routes:
            self._routes[source] = self.reachable(source, self.bridges)
        return self._routes[source]

    def has_route(self, source: str, target: str) -> bool:
        return bool(self.routes(self.index[source]) >> self.index[target] & 1)

    def has_edge(self, source: str, target: str) -> bool:
        return bool(self.out[self.index[source]] >> self.index[target] & 1)

    def reachable(self, source: int, through: int) -> int:
        """The states at the end of any path whose inner states are all in `through`."""
        found, visited = self.out[source], 0
        while found != self.everything and (fresh := found & through & ~visited):
            visited |= fresh
            for state in members(fresh):
                found |= self.out[state]
        return found


ALL = "all"
"""In `blocks`, every state that has no priority above 0."""


def blocked(names: Collection[str], machine: Machine, edges: Edges) -> int:
    """The states of one layer that a `blocks` keeps a being out of.

    A final state must be named itself, so that a tag doesn't make a being immortal by accident.
    """
    grouped, states = edges.admitted(names), 0
    for index, (name, state) in enumerate(machine.states.items()):
        is_grouped = grouped >> index & 1 or (ALL in names and state.priority <= 0)
        states |= bool(name in names or (is_grouped and not is_final(state))) << index
    return states & ~edges.bridges & ~(1 << edges.index[machine.initial])
