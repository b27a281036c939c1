"""Two zones on a two-node Ray cluster, beside the same zones and a plain scene in one process."""

import statistics
import sys
import time
from pathlib import Path

import pytest

from enliven import Scene
from enliven.cluster import Cluster

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import ray_nodes

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::FutureWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
)
ROUNDS, TICKS, WARM_UP = 5, 400, 400


@pytest.fixture(scope="module")
def nodes():
    with ray_nodes.cluster() as it:
        yield it


def timed(work, *arguments, **options):
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began


# An odd number of villages to a side puts the border through the middle of a whole row of them.
@pytest.mark.parametrize("side", [15, 31])
def test_two_zones_on_two_cores(board, nodes, side):
    options = {"zones": 2, "beings": 10 * side * side}
    scene = Scene.load("village", beings=options["beings"])
    with (
        Cluster("village", **options) as here,
        Cluster("village", ray=nodes.address, **options) as away,
    ):
        runs, lines = {"scene": scene, "here": here, "away": away}, away._zones.lines
        for it in runs.values():
            it.advance(WARM_UP, events=False)
        busy, crossed = statistics.mean(lines.seconds), away._zones.book.crossings
        seconds = {name: [] for name in runs}
        for _ in range(ROUNDS):
            for name, it in runs.items():
                seconds[name].append(timed(it.advance, TICKS, events=False))
        busy, crossed = statistics.mean(lines.seconds) - busy, away._zones.book.crossings - crossed
        snapshots = timed(away._wait, away._zones.save())
        size = sum(len(it.saved.data) for it in away._zones.book.pages)
        assert here.digest() == away.digest()

    total = {name: sum(it) for name, it in seconds.items()}
    speed_up, coordination = total["here"] / total["away"], 1 - busy / total["away"]
    ms = ", ".join(f"{name} {1000 * it / ROUNDS / TICKS:.2f}" for name, it in total.items())
    what = f"{len(scene.world):,} beings in two zones"
    board.figure(f"{what}, ms a tick: {ms}; {crossed} crossings")
    board.figure(f"{what}: snapshots take {snapshots:.2f} s and {size / 1e6:.1f} MB")
    board.target(f"{what}, on Ray against one process", speed_up, at_least=1.6)
    board.target(f"{what}, share of coordination", coordination, under=0.1)
