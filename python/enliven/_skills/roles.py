"""What one vessel can do: the states for each role, and its levels of urgency."""

import math
from typing import Any

from enliven._vessel import Vessel
from enliven._vessel.model import is_final, is_open_ended, urgent_levels


class VesselRoles:
    """Lookup tables for one vessel, worked out once for all of its beings."""

    def __init__(self, vessel: Vessel) -> None:
        self.vessel = vessel
        names = [*vessel.states, *(it for layer in vessel.layers.values() for it in layer.states)]
        self.states: dict[str, tuple[str, ...]] = {name: (name,) for name in names}
        self.states.setdefault("idle", (vessel.initial,))
        known = set(names)
        for role, some in vessel.roles.items():
            self.states[role] = tuple(it for it in some if it in known)
        self.states.setdefault("stand", self.states["idle"])
        for gait in ("walk", "run"):
            base = (it for it in self.states.get(gait, ()) if it in vessel.states)
            self.states[gait] = tuple(it for it in base if vessel.states[it].speed > 0)
        self.needs, self.flags = tuple(vessel.needs), tuple(vessel.flags)
        self.urgent = [
            (name, -math.inf if low is None else low, math.inf if high is None else high)
            for name, (low, high) in (
                (name, urgent_levels(it)) for name, it in vessel.needs.items()
            )
        ]
        self.ranges = {name: (it.min, it.max) for name, it in vessel.needs.items()}
        self.layers, self.has_effects = tuple(vessel.layers), bool(vessel.effects)
        self.offered: frozenset[str] | None = None

    def has(self, role: str) -> bool:
        return bool(self.states.get(role))

    def table(self) -> dict[str, Any]:
        """As the engine reads it, in `rust/scene/src/program/vessel.rs`."""
        vessel = self.vessel
        layers: list[Any] = [vessel, *vessel.layers.values()]
        states = [
            {
                "name": name,
                "layer": number,
                "speed": 0 if number else it.speed,
                "is_one_shot": not (is_open_ended(it) or it.restart),
                "is_quiet": not number and it.wakes_at is not None,
                "is_final": not number and is_final(it),
            }
            for number, layer in enumerate(layers)
            for name, it in layer.states.items()
        ]
        places = {it["name"]: place for place, it in enumerate(states)}
        needs = [
            {"name": name, "min": it.min, "max": it.max}
            | dict(zip(("below", "above"), urgent_levels(it), strict=True))
            for name, it in vessel.needs.items()
        ]
        return {
            "name": vessel.name or "being",
            "states": states,
            "initial": [places[it.initial] for it in layers],
            "roles": {role: [places[it] for it in some] for role, some in self.states.items()},
            "gait": "run" if self.has("run") and not self.has("walk") else "walk",
            "needs": needs,
            "flags": self.flags,
            "effects": list(vessel.effects),
            "slowing": [name for name, it in vessel.effects.items() if it.speed != 1],
        }
