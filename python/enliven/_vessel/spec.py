"""Writes a checked vessel as the JSON from which the Rust core builds its tables."""

import json
from collections.abc import Iterable
from typing import Any

from enliven._config.values import Range, bounds
from enliven._vessel.conditions import Comparison, Flag, Group, parse, walk
from enliven._vessel.model import (
    Edges,
    Effect,
    Machine,
    State,
    all_states,
    armor_of,
    blocked,
    is_final,
    is_open_ended,
    loop_seconds,
    machines,
    next_of,
    urgent_levels,
)
from enliven._vessel.vessel import Vessel


def spec_of(vessel: Vessel, source: str) -> str:
    """The core's JSON. `source` is the vessel's own text, which snapshots will hold."""
    return json.dumps(_Writer(vessel).spec() | {"source": source})


class _Writer:
    """Replaces a vessel's names by indexes, and its conditions by lists of terms.

    States are numbered through the base and then the layers. A set of them is an int.
    """

    def __init__(self, vessel: Vessel) -> None:
        self.vessel, self.states = vessel, all_states(vessel)
        self.index = {name: index for index, name in enumerate(self.states)}
        self.needs, self.flags = list(vessel.needs), list(vessel.flags)
        self.effects = list(vessel.effects)
        self.layers = [(it, Edges(it)) for it in machines(vessel)]
        self.has_combos = any(it.cancels or it.grace for it in self.states.values())
        self.living = sum(
            1 << self.index[name] for name, it in vessel.states.items() if not is_final(it)
        )

    def spec(self) -> dict[str, Any]:
        vessel, index = self.vessel, self.index
        return {
            "initial": index[vessel.initial],
            "needs": [
                {
                    "name": name,
                    "range": (it.min, it.max),
                    "start": bounds(it.start),
                    "urgent": urgent_levels(it),
                }
                for name, it in vessel.needs.items()
            ],
            "flags": list(vessel.flags.items()),
            "states": [
                self.state(name, layer, machine, edges)
                for layer, (machine, edges) in enumerate(self.layers)
                for name in machine.states
            ],
            "reflexes": [
                {
                    "when": self.terms(it.when),
                    "to": index[it.to],
                    "within": None if it.in_ is None else self.words(self.admitted(edges, it.in_)),
                }
                for machine, edges in self.layers
                for it in machine.reflexes
            ],
            "layers": [(name, index[it.initial]) for name, it in vessel.layers.items()],
            "effects": [self.effect(name, it) for name, it in vessel.effects.items()],
            "aliases": [(name, index[state]) for name, state in vessel.aliases.items()],
        }

    def state(self, name: str, layer: int, machine: Machine, edges: Edges) -> dict[str, Any]:
        vessel, index, state = self.vessel, self.index, self.states[name]
        is_sticky = self.has_combos and not is_open_ended(state)
        return {
            "name": name,
            "layer": layer,
            "edges": self.words(edges.out[edges.index[name]] << index[edges.names[0]]),
            "bridge": state.bridge,
            "duration": None if state.duration is None else bounds(state.duration),
            "loops": state.loops,
            "loop_seconds": loop_seconds(vessel, state),
            "next": [(index[to], weight) for to, weight in next_of(machine, state).items()],
            "lock": _lock(state),
            "queue": None if state.queue is True else float(state.queue),
            "priority": state.priority,
            "armor": armor_of(state),
            "restart": state.restart,
            "requires": self.terms(state.requires),
            "requires_text": state.requires or "",
            "cooldown": state.cooldown or 0,
            "holds": [(self.flags.index(flag), value) for flag, value in state.holds.items()],
            # A layer's rates are added to those of the base.
            "rates": [
                state.rates.get(need, 0 if layer else it.rate) for need, it in vessel.needs.items()
            ],
            "adds": [state.adds.get(need, 0) for need in vessel.needs],
            "cues": list(state.cues.items()),
            "wakes_at": state.wakes_at,
            "speed": state.speed,
            "cancels": [
                {
                    "targets": self.words(self.admitted(edges, [target])),
                    "opens": bounds(it)[0],
                    "closes": it.high if isinstance(it, Range) else None,
                }
                for target, it in state.cancels.items()
            ],
            "grace": state.grace or 0,
            "admits": self.words(self.admitted(edges, state.to)),
            "sticky": is_sticky if state.sticky is None else state.sticky,
            "applies": [self.effects.index(it) for it in state.applies],
            "during": self.during(state) if layer and name != machine.initial else None,
        }

    def during(self, state: State) -> list[int] | None:
        if state.bridge:
            return None
        base = self.layers[0][1]
        return self.words(self.living if state.during is None else base.admitted(state.during))

    def effect(self, name: str, effect: Effect) -> dict[str, Any]:
        names = frozenset(effect.blocks)
        blocks = sum(
            blocked(names, it, edges) << self.index[edges.names[0]] for it, edges in self.layers
        )
        return {
            "name": name,
            "duration": effect.duration,
            "stacks": effect.stacks,
            "rates": [effect.rates.get(need, 0) for need in self.needs],
            "speed": effect.speed,
            "blocks": self.words(blocks),
        }

    def admitted(self, edges: Edges, names: Iterable[str] | None) -> int:
        """The states of one layer that these names and tags stand for."""
        return edges.admitted(names) << self.index[edges.names[0]]

    def words(self, states: int) -> list[int]:
        return [states >> shift & 2**64 - 1 for shift in range(0, len(self.states), 64)]

    def terms(self, text: str | None) -> list[dict[str, Any]]:
        terms: list[dict[str, Any]] = []
        for node in walk(parse(text)):
            if isinstance(node, Group):
                terms.append({"all" if node.every else "any": len(node.parts)})
            elif isinstance(node, Flag) and node.name in self.effects:
                terms.append({"effect": (self.effects.index(node.name), node.value)})
            elif isinstance(node, Flag):
                terms.append({"flag": (self.flags.index(node.name), node.value)})
            else:
                test = {"above": node.above, "strict": node.strict}
                need = test | {"index": self.needs.index(node.name)}
                if isinstance(node, Comparison):
                    terms.append({"need": need | {"low": node.low, "high": node.high}})
                else:
                    terms.append({"needs": need | {"other": self.needs.index(node.other)}})
        return terms


def _lock(state: State) -> object:
    if isinstance(state.interruptible, bool):
        return "open" if state.interruptible else "until_end"
    return "loop" if state.interruptible == "loop" else {"seconds": state.interruptible}
