"""The same foragers on enliven, on Mesa and on krABMaga. docs/benchmarks.md has the method."""

from dataclasses import astuple
from functools import partial

import numpy as np
import pytest
from foragers.krabmaga_peer import run_krabmaga
from foragers.mesa_peer import run_mesa
from foragers.on_enliven import run_enliven
from foragers.rules import Result

FORAGERS, SECONDS, ROUNDS = 10_000, 200, 2
PEERS = {
    "Mesa": run_mesa,
    "krABMaga, each agent stepped": run_krabmaga,
    "krABMaga, one agent that loops": partial(run_krabmaga, one_agent=True),
    "krABMaga, event-driven": partial(run_krabmaga, event_driven=True),
}


@pytest.fixture(scope="module")
def results(board):
    """Means over the rounds, in each of which all run in turn on a new layout."""
    runs = {"enliven": run_enliven} | PEERS
    rounds = [
        [astuple(run(FORAGERS, SECONDS, seed=seed)) for run in runs.values()]
        for seed in range(ROUNDS)
    ]
    means = {name: Result(*it) for name, it in zip(runs, np.mean(rounds, axis=0), strict=True)}
    for name, it in means.items():
        board.figure(
            f"{FORAGERS:,} foragers on {name}: {it.cpu_seconds * 1000:.3f} ms a game second, "
            f"{it.cpu_seconds / means['enliven'].cpu_seconds:.2f} times ours; for one in an hour, "
            f"{it.meals:.1f} meals, {it.drinks:.1f} drinks, {it.wanders:.1f} wanders, "
            f"{it.flights:.1f} flights"
        )
    return means


@pytest.mark.parametrize("peer", PEERS)
def test_foragers_live_the_same_life_on_a_peer(results, peer):
    ours, theirs = results["enliven"], results[peer]
    for rate in ("meals", "drinks", "wanders"):
        assert getattr(ours, rate) == pytest.approx(getattr(theirs, rate), rel=0.03), rate


@pytest.mark.parametrize(("peer", "times"), [("Mesa", 200), ("krABMaga, each agent stepped", 5)])
def test_foragers_outrun_a_peer(board, results, peer, times):
    ratio = results[peer].cpu_seconds / results["enliven"].cpu_seconds
    board.target(f"foragers, times {peer}", ratio, at_least=times)
