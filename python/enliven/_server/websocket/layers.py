"""Beings' layers and status effects, as the rows of `layers` and `effects` messages."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from enliven._protocol.frames import EFFECT_ROW, LAYER_ROW, STATUS_DTYPE
from enliven._scene.interface import Engine
from enliven._server.websocket.encoding import Names

MOST_TIMED = 20_000
"""Layers of the crowd whose goal and times one state gives, since each is read by itself."""


def _by_vessel(
    statuses: NDArray[np.void], is_wanted: Callable[[int], object]
) -> Iterator[tuple[int, NDArray[np.int64]]]:
    vessels = statuses["vessel"]
    for number in filter(is_wanted, np.bincount(vessels).nonzero()[0].tolist()):
        yield number, statuses["being"][vessels == number]


def layer_rows(engine: Engine, names: Names, statuses: NDArray[np.void]) -> NDArray[np.void]:
    """A row for each layer of each of these beings."""
    core, vessels = engine.core, names.vessels
    parts, is_initial = [], []
    for number, ids in _by_vessel(statuses, lambda it: vessels[it].layers):
        for name, layer in vessels[number].layers.items():
            parts.append(rows := np.zeros(len(ids), LAYER_ROW))
            rows["being"], rows["layer"] = ids, names.cue_codes[name]
            rows["state"] = core.states(ids, name)
            is_initial.append(rows["state"] == names.state_codes[layer.initial])
    if not parts:
        return np.empty(0, LAYER_ROW)
    rows = np.concatenate(parts, dtype=LAYER_ROW)
    rows["goal"], rows["elapsed"], rows["remaining"] = -1, np.nan, np.nan
    is_named, is_idle = engine.are_named(rows["being"]), np.concatenate(is_initial)
    crowd = np.concatenate([(~is_named & it).nonzero()[0] for it in (~is_idle, is_idle)])
    timed = np.concatenate([is_named.nonzero()[0], crowd[:MOST_TIMED]])
    cues, codes = names.tables["cues"], names.state_codes
    asked = zip(rows["being"][timed].tolist(), rows["layer"][timed].tolist(), strict=True)
    found = [core.status(id, cues[layer]) for id, layer in asked]
    rows["goal"][timed] = [-1 if it[2] is None else codes[it[2]] for it in found]
    rows["elapsed"][timed] = [it[3] for it in found]
    rows["remaining"][timed] = [math.nan if it[4] is None else it[4] for it in found]
    return rows


def _effects_of(engine: Engine, names: Names, ids: list[int]) -> NDArray[np.void]:
    read, codes = engine.core.effects, names.cue_codes
    rows = [
        (id, math.nan if remaining is None else remaining, stacks, codes[name])
        for id in ids
        for name, stacks, remaining in read(id)
    ]
    return np.array(rows, EFFECT_ROW)


def effect_rows(engine: Engine, names: Names, statuses: NDArray[np.void]) -> NDArray[np.void]:
    """A row for each effect that one of these beings has."""
    vessels, affected = names.vessels, []
    for number, ids in _by_vessel(statuses, lambda it: vessels[it].effects):
        stacks = sum(engine.core.stacks(ids, it) for it in vessels[number].effects)
        affected += ids[np.greater(stacks, 0)].tolist()
    return _effects_of(engine, names, affected)


def effect_rows_after(engine: Engine, names: Names, events: NDArray[np.void]) -> NDArray[np.void]:
    """The present state of each effect that these events are about, with no stacks if it is over.

    An event has no room for stacks or a duration.
    """
    # Ids stay under 2**48, and codes under 2**15.
    pairs = np.unique(events["being"] << 15 | events["cue"])
    living = engine.core.statuses(np.unique(pairs >> 15)).view(STATUS_DTYPE)["being"]
    pairs = pairs[np.isin(pairs >> 15, living)]
    rows = np.zeros(len(pairs), EFFECT_ROW)
    rows["being"], rows["effect"], rows["remaining"] = pairs >> 15, pairs & 0x7FFF, np.nan
    present = _effects_of(engine, names, living.tolist())
    theirs = present["being"] << 15 | present["effect"]
    is_asked = np.isin(theirs, pairs)
    rows[pairs.searchsorted(theirs[is_asked])] = present[is_asked]
    return rows
