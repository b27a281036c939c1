"""A checked machine: its states, the transitions between them, and what each state means."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from enliven._config.faults import Fault
from enliven._config.values import MAX_NUMBER
from enliven._fsm.expressions import Expression
from enliven._vessel.diagram import Arrow, Diagram, Node

FORMAT = 2
ORIGINS = ("player", "npc", "game", "hearsay")
PLAYER = "$player"


def is_about_player(condition: str) -> bool:
    return condition.lower().startswith("player")


def is_fact(name: str) -> bool:
    """Whether an expression's name is a need or a carried kind."""
    return name.startswith(("player.", "npc."))


def denial(quest: str | None, state: str, condition: str) -> str:
    """Tells a transition from all the others of an NPC's machines."""
    return "\n".join([quest or "", state, condition])


def default_origins(condition: str, takes: Mapping[str, int]) -> tuple[str, ...]:
    """An NPC's own words neither prove what a player has done nor take their things."""
    return ("player", "game") if takes or is_about_player(condition) else ("player", "npc", "game")


def gift_fact(kind: str) -> str:
    """A scene's count of the player's unused gifts to the NPC. No config or game can name it."""
    return f"gift.{kind}"


def rounded(value: float) -> float:
    """A variable's value: within the limit, whole if it can be, and with no rounding error."""
    value = round(float(max(-MAX_NUMBER, min(value, MAX_NUMBER))), 6)
    return int(value) if value.is_integer() else value


def _has(facts: Mapping[str, float], who: str, things: Mapping[str, int]) -> bool:
    return all(facts.get(f"{who}.{kind}", 0) >= count for kind, count in things.items())


def _present(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {key: it for key, it in entries.items() if it is not None}


@dataclass(frozen=True)
class Transition:
    """A way out of a state, taken on a judge's verdict, by itself, or when the game fires it."""

    condition: str
    to: str
    description: str | None
    origins: tuple[str, ...]
    """Only memories with these origins may be its evidence. In the order of `ORIGINS`."""
    requires: Expression | None = None
    when: Expression | None = None
    after: float | None = None
    """Seconds."""
    takes: Mapping[str, int] = field(default_factory=dict)
    gives: Mapping[str, int] = field(default_factory=dict)
    adds: Mapping[str, float] = field(default_factory=dict)
    sets: Mapping[str, float] = field(default_factory=dict)
    fires: tuple[str, ...] = ()
    npcs: tuple[str, ...] | None = None
    """A quest's `with`."""

    @property
    def is_automatic(self) -> bool:
        return self.when is not None or self.after is not None

    @property
    def has_default_origins(self) -> bool:
        default = () if self.is_automatic else default_origins(self.condition, self.takes)
        return self.origins == default

    @property
    def has_effects(self) -> bool:
        return bool(self.takes or self.gives or self.adds or self.sets or self.fires)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """All that it reads, with the kinds that it takes or gives."""
        read = [name for it in (self.requires, self.when) if it for name in it.names]
        moved = [*(f"player.{it}" for it in self.takes), *(f"npc.{it}" for it in self.gives)]
        return tuple(dict.fromkeys([*read, *moved]))

    @cached_property
    def facts(self) -> tuple[str, ...]:
        return tuple(filter(is_fact, self.names))

    def with_gifts(self, facts: Mapping[str, float]) -> Mapping[str, float]:
        """The facts as it reads them: a gift of a kind that it takes counts as the player's."""
        more = {f"player.{kind}": n for kind in self.takes if (n := facts.get(gift_fact(kind)))}
        return {**facts, **{k: facts.get(k, 0) + n for k, n in more.items()}} if more else facts

    def still_to_take(self, facts: Mapping[str, float]) -> dict[str, int]:
        """Its `takes`, less the player's gifts."""
        rest = {kind: n - int(facts.get(gift_fact(kind), 0)) for kind, n in self.takes.items()}
        return {kind: count for kind, count in rest.items() if count > 0}

    def is_with(self, npc: str) -> bool:
        return self.npcs is None or npc in self.npcs

    def has_things(self, facts: Mapping[str, float]) -> bool:
        """Whether all that it takes and gives is there."""
        facts = self.with_gifts(facts)
        return _has(facts, "player", self.takes) and _has(facts, "npc", self.gives)

    def is_beyond_player(self, facts: Mapping[str, float]) -> bool:
        """Whether `takes` or `requires` fails, whatever the variables and the quests are."""
        facts = self.with_gifts(facts)
        fails = self.requires is not None and self.requires.fails(facts.get)
        return fails or not _has(facts, "player", self.takes)

    def is_ruled_out(self, facts: Mapping[str, float]) -> bool:
        return self.is_beyond_player(facts) or not _has(facts, "npc", self.gives)

    def stays_in(self, state: str) -> bool:
        """Whether it only has its effects, and restarts neither the state's timers nor its `do`."""
        return self.to == state and self.has_effects

    def data(self) -> dict[str, Any]:
        entries = {
            "from": None if self.has_default_origins else list(self.origins),
            "requires": self.requires and self.requires.text,
            "when": self.when and self.when.text,
            "after": self.after,
            "takes": dict(self.takes) or None,
            "gives": dict(self.gives) or None,
            "adds": dict(self.adds) or None,
            "sets": dict(self.sets) or None,
            "fires": list(self.fires) or None,
            "with": self.npcs and list(self.npcs),
        }
        return {"to": self.to, "description": self.description, **_present(entries)}


@dataclass(frozen=True, slots=True)
class Behaviour:
    """What a being does, knows and says in one state."""

    do: tuple[tuple[str, dict[str, Any]], ...] = ()
    repeat: bool = True
    skills: tuple[str, ...] | None = None
    lines: tuple[str, ...] = ()
    hint: str | None = None
    knows: tuple[str, ...] = ()
    never_says: tuple[str, ...] = ()
    greets: bool | None = None
    npcs: Mapping[str, "Behaviour"] = field(default_factory=dict)
    """In a quest, what only those NPCs have besides."""

    def data(self) -> dict[str, Any]:
        entries = {
            "do": [{"skill": skill, **given} for skill, given in self.do] or None,
            "repeat": None if self.repeat else False,
            "skills": None if self.skills is None else list(self.skills),
            "lines": list(self.lines) or None,
            "hint": self.hint,
            "knows": list(self.knows) or None,
            "never_says": list(self.never_says) or None,
            "greets": self.greets,
            "npcs": {name: it.data() for name, it in self.npcs.items()} or None,
        }
        return _present(entries)


@dataclass(frozen=True)
class MachineConfig:
    """A checked config: each state's transitions and behaviour."""

    initial: str
    states: Mapping[str, tuple[Transition, ...]]
    behaviours: Mapping[str, Behaviour]
    warnings: tuple[Fault, ...]
    variables: Mapping[str, float]
    """Their initial values."""
    defaults: Behaviour
    """The top-level `hint`, `skills`, `never_says` and `greets`."""
    quest: str | None

    def transitions(self) -> Iterator[Transition]:
        return (it for transitions in self.states.values() for it in transitions)

    def needs_meeting(self, it: Transition) -> bool:
        """Whether a `when` or an `after` waits until the NPC sees the player."""
        if self.quest is None:
            return bool(it.facts)
        return bool(it.npcs or it.takes or any(name.startswith("npc.") for name in it.facts))

    def may_lose_secret(self, state: str, npc: str) -> bool:
        """Whether transitions lead from there to a state that lacks some of what the NPC knows."""
        key = state, npc if self.quest else None
        if key not in self._may_lose_secret:
            known, reached, seen = self._known(state, npc), [state], {state}
            for name in reached if known else ():
                new = {it.to for it in self.states[name]} - seen
                seen |= new
                reached += new
            self._may_lose_secret[key] = any(known - self._known(it, npc) for it in reached)
        return self._may_lose_secret[key]

    @cached_property
    def _may_lose_secret(self) -> dict[tuple[str, str | None], bool]:
        return {}

    def _known(self, state: str, npc: str) -> set[str]:
        it = self.behaviours[state]
        return {*it.knows, *(it.npcs[npc].knows if npc in it.npcs else ())}

    @cached_property
    def edges(self) -> tuple[tuple[str, tuple[str, ...]], ...]:
        return tuple((name, tuple(it.to for it in ways)) for name, ways in self.states.items())

    def data(self) -> dict[str, Any]:
        """The config, the same however it was first written."""
        states = {
            name: {
                "transitions": {it.condition: it.data() for it in transitions},
                **self.behaviours[name].data(),
            }
            for name, transitions in self.states.items()
        }
        rest = _present({"quest": self.quest, "variables": dict(self.variables) or None})
        rest |= self.defaults.data()
        return {"format": FORMAT, "initialState": self.initial, **rest, "states": states}


def machine_diagram(config: MachineConfig) -> Diagram:
    """Unlike a vessel's diagram, it has every transition, since each has a condition to show."""
    ids = {name: f"s{index}" for index, name in enumerate(config.states)}
    nodes = [
        Node(id, name, "", "initial" if name == config.initial else "state", None)
        for name, id in ids.items()
    ]
    arrows = [
        Arrow(ids[name], ids[it.to], "edge", _label(it))
        for name, transitions in config.states.items()
        for it in transitions
    ]
    return Diagram(nodes, arrows)


def _label(it: Transition) -> str:
    notes = [
        not it.has_default_origins and f"from {', '.join(it.origins) or 'nothing'}",
        it.npcs and f"with {', '.join(it.npcs)}",
        it.after and f"after {it.after:.10g}s",
        it.when and f"when {it.when.text}",
        it.requires and f"requires {it.requires.text}",
        *(f"takes {count} {kind}" for kind, count in it.takes.items()),
        *(f"gives {count} {kind}" for kind, count in it.gives.items()),
        *(f"{name} = {value}" for name, value in it.sets.items()),
        *(f"{name} {value:+}" for name, value in it.adds.items()),
        it.fires and f"fires {', '.join(it.fires)}",
    ]
    text = ", ".join(note for note in notes if isinstance(note, str))
    return f"{it.condition} ({text})" if text else it.condition
