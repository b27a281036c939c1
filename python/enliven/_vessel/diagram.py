"""Lays a vessel out as a diagram of nodes and arrows.

Most vessels allow most edges, and drawing each would be unreadable. So each group in
which any state may follow any other becomes a box, and the edges to a box are merged.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Literal

from enliven._config.values import MAX_NESTING, Range
from enliven._vessel.model import Edges, Effect, Machine, State, longest_seconds, machines, members
from enliven._vessel.vessel import Vessel

_MOST_ARROWS_FOR_A_WINDOW = 3


@dataclass(frozen=True, slots=True)
class Node:
    """A state, with the id of the box that it is in, if any."""

    id: str
    name: str
    notes: str
    kind: Literal["initial", "bridge", "state", "any"]
    box: str | None
    layer: str | None = None
    parents: tuple[str, ...] = ()
    """The states that it is nested in, outermost first."""


@dataclass(frozen=True, slots=True)
class Arrow:
    """A link between the ids of two nodes or boxes."""

    source: str
    target: str
    kind: Literal["edge", "next", "reflex", "cancel"]
    label: str = ""


@dataclass(frozen=True, slots=True)
class Diagram:
    """What to draw, in any output format."""

    nodes: list[Node]
    arrows: list[Arrow]
    effects: dict[str, str] = field(default_factory=dict)
    """Each effect's notes."""

    def boxes(self) -> dict[str | None, list[Node]]:
        """The nodes in each box, and under `None` those in none."""
        boxes: dict[str | None, list[Node]] = {None: []}
        for node in self.nodes:
            boxes.setdefault(node.box, []).append(node)
        return boxes


def diagram(vessel: Vessel) -> Diagram:
    nodes: list[Node] = []
    arrows: list[Arrow] = []
    first = 0
    for layer, machine in zip([None, *vessel.layers], machines(vessel), strict=True):
        layout = _Layout(vessel, layer, machine, first)
        moves = [*layout.edge_arrows(), *layout.own_moves(), *layout.cancel_arrows()]
        nodes += layout.nodes()
        if any(arrow.source == layout.anywhere for arrow in moves):
            nodes.append(Node(layout.anywhere, "any state", "", "any", None, layer))
        arrows += moves
        first += len(machine.states)
    return Diagram(nodes, arrows, {name: _effect_notes(it) for name, it in vessel.effects.items()})


class _Layout:
    """The nodes and arrows of the base or of one layer, whose ids count from `first`."""

    def __init__(self, vessel: Vessel, layer: str | None, machine: Machine, first: int) -> None:
        self.vessel, self.layer, self.machine, self.first = vessel, layer, machine, first
        self.edges = Edges(machine)
        self.ids = [f"s{first + index}" for index in range(len(machine.states))]
        self.anywhere = f"anywhere{first or ''}"
        self.groups = self._groups()

    def _groups(self) -> dict[str, int]:
        """Greedily splits the states into boxes of three or more, and the rest, by their ids."""
        out, states = self.edges.out, range(len(self.ids))
        mutual = [sum((out[b] >> a & 1) << b for b in members(out[a])) for a in states]
        groups: dict[str, int] = {}
        left = sorted(states, key=lambda it: -mutual[it].bit_count())
        while left:
            group, name = 0, f"box{self.first + left[0]}"
            for state in left:
                group |= (mutual[state] & group == group) << state
            if group.bit_count() < 3:
                name, group = self.ids[left[0]], 1 << left[0]
            groups[name] = group
            left = [it for it in left if not group >> it & 1]
        return groups

    def nodes(self) -> Iterator[Node]:
        aliases, initial = self.vessel.aliases, self.machine.initial
        boxes = {name: group for name, group in self.groups.items() if group.bit_count() > 1}
        box_of = {it: name for name, group in boxes.items() for it in members(group)}
        for index, (name, state) in enumerate(self.machine.states.items()):
            parents = [it for it in dict.fromkeys(state.tags) if it in aliases]
            parents.sort(key=lambda it: -self.edges.groups[it].bit_count())
            notes = [
                *_state_notes(self.vessel, state),
                *(f"initial of {it}" for it in parents if aliases[it] == name),
                *(f"{_window(state, it)} for {it}" for it in state.cancels if self._is_wide(it)),
            ]
            yield Node(
                self.ids[index],
                name,
                ", ".join(notes),
                "initial" if name == initial else "bridge" if state.bridge else "state",
                box_of.get(index),
                self.layer,
                tuple(parents[:MAX_NESTING]),
            )

    def edge_arrows(self) -> Iterator[Arrow]:
        out, groups = self.edges.out, self.groups
        for source, sources in groups.items():
            reached = reduce(or_, (out[it] for it in members(sources)))
            for target, targets in groups.items():
                if source == target or not reached & targets:
                    continue
                whole = sum(1 << it for it in members(sources) if out[it] & targets == targets)
                for end, label in self._ends(source, whole):
                    yield Arrow(end, target, "edge", label)
                for state in members(sources & ~whole):
                    for end, label in self._ends(target, out[state]):
                        yield Arrow(self.ids[state], end, "edge", label)

    def _ends(self, name: str, states: int) -> list[tuple[str, str]]:
        """The nodes that stand for part of a group, with labels: its box, if that is shorter."""
        group = self.groups[name]
        if 2 * (missing := group & ~states).bit_count() >= group.bit_count():
            return [(self.ids[it], "") for it in members(group & states)]
        names = ", ".join(self.edges.names[it] for it in members(missing))
        return [(name, names and f"except {names}")]

    def own_moves(self) -> Iterator[Arrow]:
        edges, ids = self.edges, self.ids
        for source, state in zip(ids, self.machine.states.values(), strict=True):
            weights = state.next or {}
            for target, weight in weights.items():
                share = f" {weight / sum(weights.values()):.0%}" if len(weights) > 1 else ""
                yield Arrow(source, ids[edges.index[target]], "next", "next" + share)
        for reflex in self.machine.reflexes:
            sources = [ids[it] for it in members(edges.admitted(reflex.in_))]
            target, label = ids[edges.index[reflex.to]], reflex.when
            if reflex.in_ is None:
                sources = [self.anywhere]
            elif len(sources) > 2:
                sources, label = [self.anywhere], f"{label} (in {', '.join(reflex.in_)})"
            yield from (Arrow(source, target, "reflex", label) for source in sources)

    def cancel_arrows(self) -> Iterator[Arrow]:
        edges, ids = self.edges, self.ids
        for source, state in enumerate(self.machine.states.values()):
            for name in (it for it in state.cancels if not self._is_wide(it)):
                for target in members(edges.groups[name] & edges.routes(source)):
                    yield Arrow(ids[source], ids[target], "cancel", _window(state, name))

    def _is_wide(self, tag: str) -> bool:
        """Whether a window for it is a note, since its arrows would be too many."""
        return self.edges.groups[tag].bit_count() > _MOST_ARROWS_FOR_A_WINDOW


def _window(state: State, target: str) -> str:
    if isinstance(window := state.cancels[target], Range):
        return f"cancel {window.low:g}..{window.high:g} s"
    return f"cancel from {window:g} s"


def _given(*notes: object) -> list[str]:
    return [note for note in notes if isinstance(note, str) and note]


def _state_notes(vessel: Vessel, state: State) -> list[str]:
    length, lock = longest_seconds(vessel, state), state.interruptible
    shortest = f"{state.duration.low:g}.." if isinstance(state.duration, Range) else ""
    return _given(
        length is not None and f"{shortest}{length:g} s",
        lock is False and "locked",
        lock == "loop" and "locked per loop",
        isinstance(lock, float) and lock > 0 and f"locked {lock:g} s",
        state.priority != 0 and f"priority {state.priority}",
        state.cooldown and f"cooldown {state.cooldown:g} s",
        state.grace and f"grace {state.grace:g} s",
        state.wakes_at is not None and "quiet",
        state.requires and f"if {state.requires}",
        state.applies and f"applies {' and '.join(state.applies)}",
        state.during and f"during {' or '.join(state.during)}",
    )


def _effect_notes(effect: Effect) -> str:
    notes = _given(
        "until removed" if effect.duration is None else f"{effect.duration:g} s",
        effect.stacks > 1 and f"up to {effect.stacks} stacks",
        *(f"{need} {rate:+.10g} per s" for need, rate in effect.rates.items()),
        effect.speed != 1 and f"speed times {effect.speed:g}",
        effect.blocks and f"blocks {' and '.join(effect.blocks)}",
    )
    return ", ".join(notes)
