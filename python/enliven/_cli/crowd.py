"""A crowd of one vessel, driven by the random mind."""

import time
from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enliven import Events, Outcome, Verdicts, Vessel, World
from enliven._cli.timing import Timings
from enliven._vessel.model import all_states, is_final

# At 20 ticks a second, this gives 1% of the beings a proposal at each tick.
SECONDS_PER_PROPOSAL = 5


def choices(vessel: Vessel) -> list[str]:
    """What the random mind proposes: no bridges, and no final states, which would end the show."""
    states = all_states(vessel).items()
    return [name for name, it in states if not it.bridge and not is_final(it)] or [vessel.initial]


class Crowd:
    def __init__(self, vessel: Vessel, beings: int, tick_rate: int, seed: int) -> None:
        self.vessel, self.beings = vessel, beings
        self.world = World(tick_rate, seed)
        self.world.spawn_many(vessel, beings)  # The first ids of a world are 0, 1, 2 and so on.
        self.timings = Timings()
        self.verdicts = Counter(dict.fromkeys(Outcome, 0))
        self.events = 0
        self._choices = np.array([self.world.state_id(name) for name in choices(vessel)])
        self._bits = np.random.PCG64(seed)

    def _below(self, limit: int, count: int) -> NDArray[np.int64]:
        """NumPy promises the same raw bits in every version, but not the same `integers`."""
        bits = self._bits.random_raw(count) >> np.uint64(32)
        return (bits * np.uint64(limit) >> np.uint64(32)).astype(np.int64)

    def begin(self) -> Events:
        """Delivers the events of spawning, so that the first tick isn't charged for them."""
        events = self.world.advance(0)
        self.events += len(events)
        return events

    def tick(self) -> tuple[NDArray[np.int64], Verdicts, Events]:
        period = SECONDS_PER_PROPOSAL * self.world.tick_rate
        count, leftover = divmod(self.beings, period)
        count += int(self._below(period, 1)[0] < leftover)
        ids = self._below(self.beings, count)
        states = self._choices[self._below(len(self._choices), count)]

        start = time.perf_counter()
        verdicts = self.world.propose_many(ids, states)
        events = self.world.advance(1)
        self.timings.add(time.perf_counter() - start)

        self.verdicts.update(verdicts.counts())
        self.events += len(events)
        return ids, verdicts, events

    def figures(self) -> dict[str, Any]:
        """`states` is the base's census. Each layer has its own, and `effects` counts beings."""
        world, timings, vessel = self.world, self.timings, self.vessel
        census = world.census()
        layers = {name: {at: census[at] for at in it.states} for name, it in vessel.layers.items()}
        effects = {it: np.count_nonzero(world.stacks(world.ids(), it)) for it in vessel.effects}
        return {
            "vessel": self.vessel.name,
            "beings": self.beings,
            "seed": world.seed,
            "tick_rate": world.tick_rate,
            "ticks": world.tick,
            "seconds": world.tick / world.tick_rate,
            "states": {name: census[name] for name in vessel.states},
            **({"layers": layers} if layers else {}),
            **({"effects": {name: int(it) for name, it in effects.items()}} if effects else {}),
            "verdicts": dict(self.verdicts),
            "events": self.events,
            "mean_tick_ms": timings.mean_ms,
            "p99_tick_ms": timings.p99_ms,
            "being_ticks_per_second": self.beings * timings.count / (timings.total or 1),
        }


def story(
    being: int, events: Events, proposals: tuple[NDArray[np.int64], Verdicts, int] | None = None
) -> list[dict[str, Any]]:
    """One being's part in a tick: its proposals (ids, verdicts and their tick), then its events."""
    entries = []
    if proposals:
        ids, verdicts, tick = proposals
        for index in np.flatnonzero(ids == being).tolist():
            keys = ("target", "outcome", "reason", "via", "wait", "message")
            verdict = {key: getattr(verdicts[index], key) for key in keys}
            entries.append({"tick": tick, "being": being, "kind": "proposed", **verdict})
    return entries + [asdict(event) for event in events[events.array["being"] == being]]
