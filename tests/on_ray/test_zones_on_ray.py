"""Zones on a real Ray cluster of two nodes. `make test-ray` runs them."""

import json
import os
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack

import pytest
import ray_nodes
import two_wards
from folders import EXAMPLES, SUPPORT
from postgres import sql
from servers import Server, environment
from sockets import opened
from stand_in import StandIn, calls, deaf_url, status
from stand_in_requests import KEY
from websockets.exceptions import ConnectionClosed
from zoned import PEOPLE, memories, play, village

from enliven import ProviderError
from enliven.cluster import Cluster, ClusterError
from enliven.minds import Budget, LlmMind

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::FutureWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
)
SEED = int(os.environ.get("ENLIVEN_KILL_SEED") or random.randrange(10**6))


@pytest.fixture(scope="module")
def nodes():
    print(f"ENLIVEN_KILL_SEED={SEED}")
    with ray_nodes.cluster() as it:
        yield it


def worker_of(nodes):
    return next(iter(nodes.worker_nodes), None) or ray_nodes.add_node(nodes)


def kill_zone(cluster, zone):
    import ray

    if link := cluster._zones.connections.links[zone]:
        ray.kill(link._actor)


def zones_by_node(cluster):
    """Where the actors say that they are, which may not be where they were sent."""
    import ray

    def node(_):
        return ray.get_runtime_context().get_node_id()

    return Counter(
        ray.get([it._actor.__ray_call__.remote(node) for it in cluster._zones.connections.links])
    )


def strike(cluster, tick, delay, blow):
    """On another thread, a moment after the clock has come to that tick."""

    def wait():
        while cluster.tick < tick:
            time.sleep(0.001)
        time.sleep(delay)
        blow()

    (thread := threading.Thread(target=wait, daemon=True)).start()
    return thread


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    """The game in one process, with nothing dying."""
    path = tmp_path_factory.mktemp("calm") / "m.db"
    with village(zones=4, beings=90, memoir=path) as cluster:
        played = play(cluster, 0, 40), cluster.digest(), cluster.beings
        assert cluster._zones.state.crossings > 30
    return played, memories(path)


def test_two_nodes_give_the_digest_of_one_process(nodes, calm):
    with village(zones=4, beings=90, ray=nodes.address) as cluster:
        assert (play(cluster, 0, 40), cluster.digest(), cluster.beings) == calm[0]
        assert list(zones_by_node(cluster).values()) == [2, 2]


def test_a_node_and_then_an_actor_are_killed_at_random_moments(nodes, calm):
    chance, node = random.Random(SEED), worker_of(nodes)
    with village(zones=4, beings=90, ray=nodes.address, snapshot_seconds=0.5) as cluster:
        blows = [lambda: ray_nodes.kill_node(nodes, node), lambda: kill_zone(cluster, 0)]
        ticks = chance.randrange(20, 400), chance.randrange(600, 1000)
        threads = [
            strike(cluster, *it) for it in zip(ticks, [chance.random() / 50, 0], blows, strict=True)
        ]

        played = play(cluster, 0, 40), cluster.digest(), cluster.beings

        for thread in threads:
            thread.join()
        assert played == calm[0]
        assert cluster._zones.connections.deaths >= 3


def test_with_postgres_no_memory_is_lost_or_doubled_by_a_kill_or_a_restart(nodes, calm, postgres):
    chance, node, url = random.Random(SEED + 1), worker_of(nodes), postgres.fresh_url()

    def restart():
        postgres.stop("immediate")
        postgres.start()

    with village(zones=4, beings=90, ray=nodes.address, memoir=url) as cluster:
        blows = [lambda: ray_nodes.kill_node(nodes, node), restart]
        threads = [
            strike(cluster, chance.randrange(20, 1000), chance.random() / 50, it) for it in blows
        ]

        played = play(cluster, 0, 40), cluster.digest(), cluster.beings

        for thread in threads:
            thread.join()
        assert played == calm[0]
        assert cluster._zones.connections.deaths >= 2
    assert sql(url, "SELECT count(*) FROM records") == [(calm[1].total(),)]


def think(cluster, turns, ticks=1):
    for _ in range(turns):
        cluster.advance(ticks, events=False)
        cluster.settle()


def model_on(service, **options):
    return LlmMind(service.spec, base_url=service.url, api_key=KEY, **options)


def test_budgets_and_a_services_rate_limit_hold_across_zones_and_through_a_death(nodes):
    worker_of(nodes)
    with StandIn("openai") as service, StandIn("openai") as other, StandIn("openai") as strict:
        service.respond = other.respond = lambda _: calls(("gesture", {"type": "nod"}))
        strict.script(status(429, retry_after=60))
        total = model_on(service, budget=Budget(calls=14, calls_per_being=3))
        paced, held = model_on(other, budget=Budget(calls_per_minute=3)), model_on(strict)
        minds = {"total": total, "paced": paced, "held": held}
        with (
            total,
            paced,
            held,
            Cluster("village", zones=2, ray=nodes.address, minds=minds) as cluster,
        ):
            for name in ("Odo", "Wren"):
                cluster.set_mind(name, "held")
                think(cluster, 4)
            assert cluster.being("Odo")["zone"] != cluster.being("Wren")["zone"]
            assert (strict.count, held.error.kind) == (1, "rate_limit")

            for name in PEOPLE:
                is_paced = name in ("Mira", "Odo", "Finn", "Wren")
                cluster.set_mind(name, "paced" if is_paced else "total")
            think(cluster, 3)
            kill_zone(cluster, 0)
            think(cluster, 25, ticks=10)

            assert (service.count, total.stats.calls, total.stats.in_flight) == (14, 14, 0)
            assert (other.count, paced.stats.calls) == (3, 3)
            assert total.stats.input_tokens > 0


def test_an_address_that_nobody_listens_on_is_reported_at_once(nodes):
    with deaf_url() as url, pytest.raises(ClusterError, match="refused"):
        Cluster(zones=1, ray=url.removeprefix("http://"))


def test_a_mind_that_a_node_cannot_make_is_reported(nodes, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "only-here")
    with LlmMind("openai") as mind, pytest.raises(ProviderError, match="OPENAI_API_KEY"):
        Cluster(zones=1, ray=nodes.address, minds={"m": mind})
    with pytest.raises(ClusterError, match=r"pickle|serializ"):
        Cluster(zones=1, ray=nodes.address, minds={"m": _Locked()})


class _Locked:
    def __init__(self):
        self.lock = threading.Lock()

    def decide(self, observation):
        return None


def run(*arguments, game="village", folder=None):
    command = [sys.executable, "-m", "enliven", "run", game, "--zones", "2", "--json"]
    command += ["--seconds", "40", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    figures = json.loads(done.stdout)
    return figures["digest"], figures["story"]


def test_the_command_runs_on_this_cluster_and_on_one_of_its_own(nodes):
    assert run() == run("--ray", nodes.address) == run("--ray", "local")


def test_the_tavern_runs_from_its_folder(nodes):
    here = run(game="tavern:game", folder=EXAMPLES)

    assert run("--ray", nodes.address, game="tavern:game", folder=EXAMPLES) == here
    assert any("ale" in it for it in here[1])


def test_a_game_with_on_start_runs_from_its_folder(nodes):
    here = run(game="castle:game", folder=SUPPORT)

    assert run("--ray", nodes.address, game="castle:game", folder=SUPPORT) == here
    assert any("toast" in it for it in here[1])


_GAME = """
import threading

from enliven import Game

LOCK = threading.Lock()


def on_events(scene, events):
    if scene.world.tick == 5:
        {}
        scene.place("apple", position=(0, 0))


game = Game({}, on_events=on_events)
"""


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param(("pass", '"town.yaml"'), id="a node can't import it"),
        pytest.param(("LOCK.locked()", '"village"'), id="it can't be copied"),
    ],
)
def test_a_games_module_is_copied_to_the_nodes_or_else_imported_there(parts, nodes, tmp_path):
    (tmp_path / "town.yaml").write_text("beings: {ann: {at: [0, 0], mind: utility}}")
    (tmp_path / "mine.py").write_text(_GAME.format(*parts))

    here = run(game="mine:game", folder=tmp_path)

    assert run("--ray", nodes.address, game="mine:game", folder=tmp_path) == here


def test_a_zones_socket_and_agents_work_and_the_socket_closes_when_the_zone_dies(nodes):
    node = worker_of(nodes)
    with Server("village", "--zones", 2, "--ray", nodes.address) as server, ExitStack() as stack:
        http, call = server.http, {"name": "observe", "arguments": {"waitSec": 0.1}}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        answer = http.post("/mcp/Mira", json=request, headers={"accept": "application/json"})
        assert answer.json()["result"]["content"][0]["text"].startswith("You: Mira")
        paths = [f"beings/Mira/{it}" for it in ("observation", "timeline", "shown", "graph")]
        for path in [*paths, "stats", "things", "vessels/humanoid/diagram", "../metrics?zone=1"]:
            assert http.get(f"/v1/{path}").is_success
        sockets = [stack.enter_context(opened(server, query=f"?zone={it}")) for it in (0, 1)]
        for it in sockets:
            it.ask(type="subscribe", beings="named")

        ray_nodes.kill_node(nodes, node)

        def read_until_closed():
            end = time.monotonic() + 60
            while time.monotonic() < end:
                for it in sockets:
                    it.read()

        with pytest.raises(ConnectionClosed, match="1012"):
            read_until_closed()


def test_a_server_goes_on_when_a_node_dies_under_it(nodes):
    node = worker_of(nodes)
    with Server("village", "--zones", 2, "--ray", nodes.address) as server:
        http = server.http
        http.post("/v1/beings", json={"vessel": "humanoid", "name": "Hare", "position": [-400, 0]})
        killing = threading.Timer(0.3, ray_nodes.kill_node, [nodes, node])
        killing.start()
        count, end = 0, time.monotonic() + 60
        while killing.is_alive() or "enliven_zone_deaths_total 0" in http.get("/metrics").text:
            assert time.monotonic() < end, "no zone died with the node"
            for path, method, body in [
                ("/v1/beings/Hare", "PATCH", {"position": [400 - 800 * (count % 2)] * 2}),
                ("/v1/npcs/Hare/memories", "POST", {"player": "ann", "text": f"Line {count}."}),
            ]:
                assert http.request(method, path, json=body).is_success
            count += 1

        found = http.get("/v1/npcs/Hare/memories?player=ann&limit=200").json()["memories"]
        assert sorted(it["text"] for it in found) == sorted(f"Line {it}." for it in range(count))
        assert http.get("/v1/beings").json()["total"] == 12
        assert server.stop() == 0


def test_a_town_on_a_map_plays_as_in_one_process_though_a_zone_is_killed(nodes):
    def run(**options):
        with two_wards.town(**options) as cluster:
            told = two_wards.play(cluster, 0, 15)
            if options:
                kill_zone(cluster, 1)
            told += two_wards.play(cluster, 1, 15)
            assert cluster._zones.state.crossings > 3
            return told, cluster.digest(), two_wards.goods(cluster)

    assert run(ray=nodes.address) == run()
