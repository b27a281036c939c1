"""What one vessel can do: the states for each role, and its levels of urgency."""

import math

from enliven._vessel import Vessel
from enliven._vessel.model import is_final, is_open_ended, urgent_levels


class VesselRoles:
    """Lookup tables for one vessel, worked out once for all of its beings."""

    def __init__(self, vessel: Vessel) -> None:
        self.vessel = vessel
        states = vessel.states
        self.states: dict[str, tuple[str, ...]] = {name: (name,) for name in states}
        self.states.setdefault("idle", (vessel.initial,))
        for role, names in vessel.roles.items():
            self.states[role] = tuple(it for it in names if it in states)  # Not those of layers.
        self.states.setdefault("stand", self.states["idle"])
        for gait in ("walk", "run"):
            self.states[gait] = tuple(
                it for it in self.states.get(gait, ()) if states[it].speed > 0
            )
        self.speeds = {name: it.speed for name, it in states.items()}
        self.one_shot = {
            name for name, it in states.items() if not (is_open_ended(it) or it.restart)
        }
        self.quiet = frozenset(name for name, it in states.items() if it.wakes_at is not None)
        """A being in one of these is asleep."""
        self.final = frozenset(name for name, it in states.items() if is_final(it))
        """A being in one of these is dead."""
        self.name, self.needs = vessel.name or "being", tuple(vessel.needs)
        self.urgent = [
            (name, -math.inf if low is None else low, math.inf if high is None else high)
            for name, (low, high) in (
                (name, urgent_levels(it)) for name, it in vessel.needs.items()
            )
        ]
        self.ranges = {name: (it.min, it.max) for name, it in vessel.needs.items()}
        self.layers, self.has_effects = tuple(vessel.layers), bool(vessel.effects)
        self.offered: frozenset[str] | None = None
        self.flags = tuple(vessel.flags)
        self.gait = "run" if self.states["run"] and not self.states["walk"] else "walk"

    def has(self, role: str) -> bool:
        return bool(self.states.get(role))
