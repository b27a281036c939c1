"""The baselines follow the same rules: same verdicts, events and states, tick by tick."""

import numpy as np
import pytest
from library_peers import StateMachine, Transitions
from numba_peer import Numba

from enliven._cli.bench import TICK_RATE, Enliven
from enliven._cli.workloads import WORKLOADS

EVENT_FIELDS = ["tick", "being", "kind", "state", "previous", "cause"]


def as_rows(data):
    return data.tolist() if isinstance(data, np.ndarray) else list(data)


@pytest.mark.parametrize(
    ("workload", "ticks"), [("quiet", 2500), ("crowd", 2500), ("storm", 400)], ids=str
)
@pytest.mark.parametrize(
    ("peer", "beings"), [(Numba, 3001), (Transitions, 300), (StateMachine, 100)]
)
def test_a_baseline_does_exactly_what_enliven_does(peer, beings, workload, ticks):
    ours, theirs, stream = Enliven(beings), peer(beings), WORKLOADS[workload].proposals(beings)
    for _ in range(ticks):
        ids, states = next(stream)
        verdicts, events = ours.tick(ids, states)
        their_verdicts, their_events = theirs.tick(ids, states)

        waits = np.rint(np.nan_to_num(verdicts.waits) * TICK_RATE)
        expected = zip(verdicts.outcomes, verdicts.reasons, waits, strict=True)
        assert as_rows(their_verdicts) == list(expected)
        assert as_rows(their_events) == events.array[EVENT_FIELDS].tolist()

    assert list(theirs.states) == ours.world.states(ours.world.ids()).tolist()
