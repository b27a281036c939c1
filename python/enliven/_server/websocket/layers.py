"""Beings' layers and status effects, as the rows of `layers` and `effects` messages."""

import numpy as np
from numpy.typing import NDArray

from enliven._protocol.frames import EFFECT_ROW, LAYER_ROW, STATUS_DTYPE
from enliven._scene.interface import Engine


def layer_rows(engine: Engine, ids: NDArray[np.int64]) -> NDArray[np.void]:
    """A row for each layer of each of these beings."""
    return engine.core.layer_statuses(np.ascontiguousarray(ids)).view(LAYER_ROW)


def effect_rows(engine: Engine, ids: NDArray[np.int64]) -> NDArray[np.void]:
    """A row for each effect that one of these beings has."""
    return engine.core.effect_statuses(np.ascontiguousarray(ids)).view(EFFECT_ROW)


def effect_rows_after(engine: Engine, events: NDArray[np.void]) -> NDArray[np.void]:
    """The present state of each effect that these events are about, with no stacks if it is over.

    An event has no room for stacks or a duration.
    """
    # Ids stay under 2**48, and codes under 2**15.
    pairs = np.unique(events["being"] << 15 | events["cue"])
    living = engine.core.statuses(np.unique(pairs >> 15)).view(STATUS_DTYPE)["being"]
    pairs = pairs[np.isin(pairs >> 15, living)]
    rows = np.zeros(len(pairs), EFFECT_ROW)
    rows["being"], rows["effect"], rows["remaining"] = pairs >> 15, pairs & 0x7FFF, np.nan
    present = effect_rows(engine, living)
    theirs = present["being"] << 15 | present["effect"]
    is_asked = np.isin(theirs, pairs)
    rows[pairs.searchsorted(theirs[is_asked])] = present[is_asked]
    return rows
