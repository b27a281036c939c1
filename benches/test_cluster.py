"""Two zones on a two-node Ray cluster, beside the same zones and a plain scene in one process."""

import gc
import os
import time
from collections import Counter

import numpy as np
import psutil
import pytest
import ray_nodes
from villager import serving

from enliven import Scene
from enliven.cluster import Cluster
from enliven.minds import LlmMind

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::FutureWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
)
RATE, ROUNDS, TICKS, WARM_UP = 20, 4, 300, 300


@pytest.fixture(scope="module")
def nodes():
    with ray_nodes.cluster() as it:
        yield it


def timed(work, *arguments, **options):
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began


@pytest.mark.parametrize("side", [31, 101])
def test_two_zones_on_two_cores(board, nodes, side):
    options = {"zones": 2, "beings": 10 * side * side}
    scene = Scene.load("village", beings=options["beings"])
    with (
        Cluster("village", **options) as here,
        Cluster("village", ray=nodes.address, **options) as away,
    ):
        runs, connections = {"scene": scene, "here": here, "away": away}, away._zones.connections
        for it in runs.values():
            it.advance(WARM_UP, events=False)
        gc.freeze()  # A real coordinator doesn't have two whole villages for its collector to walk.
        crossed, seconds, slowest, mean = away._zones.state.crossings, Counter(), 0, 0
        for _ in range(ROUNDS):
            for name in ("scene", "here"):
                seconds[name] += timed(runs[name].advance, TICKS, events=False)
            for _ in range(TICKS // RATE):
                before = np.array(connections.seconds)
                seconds["away"] += timed(away.advance, RATE, events=False)
                worked = connections.seconds - before
                slowest, mean = slowest + worked.max(), mean + worked.mean()
        crossed = away._zones.state.crossings - crossed
        snapshots = timed(away._wait, away._zones.save())
        size = sum(len(it.saved.data) for it in away._zones.state.records)
        assert here.digest() == away.digest()

    speed_up, coordination = seconds["here"] / seconds["away"], 1 - slowest / seconds["away"]
    ms = ", ".join(f"{name} {1000 * it / ROUNDS / TICKS:.2f}" for name, it in seconds.items())
    what = f"{len(scene.world):,} beings in two zones"
    board.figure(f"{what}, ms a tick: {ms}; {crossed} crossings")
    board.figure(f"{what}: snapshots take {snapshots:.2f} s and {size / 1e6:.1f} MB")
    waiting = (slowest - mean) / seconds["away"]
    board.figure(f"{what}: coordination {coordination:.1%}; one waits for the other {waiting:.1%}")
    board.target(f"{what}, on Ray against one process", speed_up, at_least=1.6)
    board.target(f"{what}, share of coordination", coordination, under=0.1)


def test_what_a_zone_of_a_million_bodies_and_a_thousand_llm_minds_costs(board, nodes):
    import ray

    def processor():
        return np.array([sum(it.cpu_times()[:2]) for it in (actor, psutil.Process())])

    seconds = 60
    with (
        serving("openai", "plans", delay=1) as service,
        LlmMind(**service.options, concurrency=128) as mind,
        Cluster(
            "village",
            zones=1,
            beings=1000,
            ray=nodes.address,
            minds={"m": mind},
            snapshot_seconds=999,
        ) as cluster,
    ):
        zones = cluster._zones
        where = zones.connections.links[0]._actor.__ray_call__.remote(lambda _: os.getpid())
        actor = psutil.Process(ray.get(where))
        cluster.spawn_many("humanoid", 1_000_000)
        cluster.advance(30 * RATE, events=False)
        for name in (it for it in cluster.beings if not it.startswith("Wolf")):
            cluster.set_mind(name, "m")
        zones.connections.speed = 1
        cluster.advance(20 * RATE, events=False)
        before, calls, size = processor(), mind.stats.calls, zones.state.size
        assert timed(cluster.advance, seconds * RATE, events=False) < seconds + 1
        cores, calls = (processor() - before) / seconds, mind.stats.calls - calls
        size, resident = zones.state.size - size, actor.memory_info().rss
        snapshot = timed(cluster._wait, zones.save()), len(zones.state.records[0].saved.data)

    board.figure(
        f"a zone in real time: {cores[0]:.0%} of a core and {resident / 1e6:.0f} MB; "
        f"its coordinator {cores[1]:.1%}; {calls / seconds:.1f} requests and "
        f"{size / seconds / 1e3:.1f} kB of journal a second; "
        f"a snapshot takes {snapshot[0]:.2f} s and {snapshot[1] / 1e6:.0f} MB"
    )
    assert calls > 0
