"""The body's benchmark workloads: who is in the world, and what is proposed at each tick."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enliven import Vessel, World
from enliven._cli.crowd import choices

Proposals = tuple[NDArray[np.int64], NDArray[np.int64]]

_CROWD_VARIANTS: dict[str, dict[str, Any]] = {
    "archer": {
        "states": {"shoot": {"duration": 1.2, "interruptible": 0.8, "cues": {"loose": 0.7}}}
    },
    "brute": {
        "needs": {"health": {"start": 250, "max": 250, "rate": 1}},
        "states": {"attack": {"duration": 1.6}, "hit": {"adds": {"health": -10}}},
    },
    "mage": {
        "needs": {"mana": {"start": 100, "rate": 1}},
        "states": {"cast": {"duration": 2, "requires": "mana >= 30", "adds": {"mana": -30}}},
    },
    "scout": {
        "states": {"sneak": {}, "roll": {"duration": 0.5, "cooldown": 2}, "eat": {"duration": 2}}
    },
    "trader": {"states": {"haggle": {"duration": "2..6"}, "attack": None}},
}


@cache
def _vessel(name: str) -> Vessel:
    if name in _CROWD_VARIANTS:
        return Vessel.load({"extends": "crowd", "name": name} | _CROWD_VARIANTS[name])
    return Vessel.load(Path(__file__).with_name("action.yaml") if name == "action" else name)


@dataclass(frozen=True)
class Workload:
    """Beings of some vessels, evenly shuffled, of which a `share` get a proposal at each tick."""

    vessels: tuple[str, ...]
    share: float

    def _kinds(self, beings: int) -> NDArray[np.uint8]:
        """Each being's place in `vessels`. The first beings bring them into the world in order."""
        count = len(self.vessels)
        kinds = np.random.default_rng(1).integers(count, size=beings, dtype=np.uint8)
        kinds[:count] = np.arange(min(count, beings))
        return kinds

    def populate(self, world: World, beings: int) -> None:
        """The first ids of a world are 0, 1, 2 and so on."""
        vessels = [_vessel(it) for it in self.vessels]
        if len(vessels) == 1:
            world.spawn_many(vessels[0], beings)
            return
        for kind in self._kinds(beings).tolist():
            world.spawn(vessels[kind])

    def proposals(self, beings: int) -> Iterator[Proposals]:
        """Each tick's ids, and for each one of its own vessel's states."""
        names, own = World(), []
        for vessel in map(_vessel, self.vessels):
            names.spawn(vessel)
            own.append([names.state_id(it) for it in choices(vessel)])
        counts = np.array([len(it) for it in own], np.uint8)
        table = np.array([np.resize(it, counts.max()) for it in own], np.int64)
        random, size = np.random.default_rng(0), max(1, round(beings * self.share))
        kinds, everyone = self._kinds(beings), np.arange(size)
        while True:
            ids = everyone if self.share == 1 else random.integers(beings, size=size)
            if len(own) == 1:
                yield ids, table[0].take(random.integers(counts[0], size=size, dtype=np.uint8))
            else:
                yield ids, table[kinds[ids], random.integers(counts[kinds[ids]])]


WORKLOADS = {
    "quiet": Workload(("crowd",), 0.0005),
    "crowd": Workload(("crowd",), 0.01),
    "storm": Workload(("crowd",), 1),
    "mixed": Workload(("crowd", "humanoid", "wolf", *_CROWD_VARIANTS), 0.01),
    "action": Workload(("action",), 0.01),
}
