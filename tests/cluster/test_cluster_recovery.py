"""Whenever a zone or the coordinator dies, the game goes on as if none had."""

import json
import logging
import shutil

import pytest
from folders import GOLDEN
from hosts import command
from mortal import mortal
from zoned import PEOPLE, memories, play, village

from enliven import Memoir, MemoirError
from enliven._cluster.zone.zone import Zone
from enliven._memory.writer import Batch
from enliven._scene.saves import travel
from enliven._world.envelope import ZONE
from enliven.cluster import Cluster, ClusterError
from enliven.minds import LlmMind, ScriptedModel

SAVED = GOLDEN / "cluster-1"


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.ERROR, "enliven")
    yield
    assert [it.getMessage() for it in caplog.get_records("call")] == []


@pytest.mark.parametrize(("seed", "is_shared"), [(1, False), (2, True)])
@pytest.mark.slow
def test_deaths_at_random_moments_change_nothing(seed, is_shared, monkeypatch, tmp_path):
    def run(name, **options):
        memoir = tmp_path / name if is_shared else None
        with village(seed=seed, memoir=memoir, **options) as cluster:
            told = play(cluster, seed, 50)
            return told, cluster.digest(), cluster.beings

    calm = run("calm.db")
    fate = mortal(monkeypatch, seed, 0.15)

    assert run("stormy.db", snapshot_seconds=[0.02, 0.3][seed % 2]) == calm
    assert fate.deaths > 30
    assert fate.lost_handoffs + fate.lost_departures > 0
    if is_shared:
        assert memories(tmp_path / "stormy.db") == memories(tmp_path / "calm.db")


def test_a_zone_that_keeps_dying_is_given_up_on_and_tried_again_later(monkeypatch):
    fate = mortal(monkeypatch, 0, 0)
    with village() as cluster, village() as calm:
        with monkeypatch.context() as patch:
            patch.setattr(fate, "draw", lambda verb: "after" if verb == "advance" else None)
            with pytest.raises(ClusterError, match="has died 6 times in a row"):
                cluster.advance(100)

        assert cluster.advance(100 - cluster.tick) == calm.advance(100)
        assert cluster.digest() == calm.digest()


def test_a_life_that_has_been_replaced_can_write_no_more(tmp_path):
    with village(zones=1, memoir=tmp_path / "m.db") as cluster:
        connections = cluster._zones.connections
        old, connections.links[0] = connections.links[0], None
        cluster.notify("Mira", "This is the new life.")

        async def haunt():
            old._host.submit(command("notify", {"being": "Mira", "text": "This is the old life."}))
            try:
                await old._memory.writer.flush()
            finally:
                await old.close()

        with pytest.raises(MemoirError, match="taken over"):
            cluster._wait(haunt())
    assert [it[4] for it in memories(tmp_path / "m.db") if it[0] == "Mira"] == [
        "This is the new life."
    ]


@pytest.mark.slow
def test_a_memoir_that_is_down_for_a_while_only_delays_the_game(monkeypatch, tmp_path):
    with village(memoir=tmp_path / "calm.db") as calm:
        told = play(calm, 2, 30), calm.digest()
    write, count = Batch.__call__, iter(range(10**6))

    def flaky(batch, graph):
        if next(count) in (5, 30, 31):
            raise MemoirError("the server closed the connection")
        write(batch, graph)

    monkeypatch.setattr(Batch, "__call__", flaky)
    with village(memoir=tmp_path / "flaky.db") as cluster:
        assert (play(cluster, 2, 30), cluster.digest()) == told
    assert memories(tmp_path / "flaky.db") == memories(tmp_path / "calm.db")


def test_a_zone_that_comes_back_while_its_memoir_is_down_waits_for_it(monkeypatch, tmp_path):
    faults = [MemoirError("connection refused")]

    def flaky(*arguments, **options):
        if faults:
            raise faults.pop()
        return Memoir(*arguments, **options)

    with village(zones=1, memoir=tmp_path / "m.db") as cluster:
        before, connections = cluster.digest(), cluster._zones.connections
        monkeypatch.setattr("enliven._cluster.zone.zone.Memoir", flaky)
        cluster._wait(connections._drop(0, connections.links[0]))

        assert (cluster.digest(), faults) == (before, [])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_a_folder_copied_at_any_moment_goes_on_to_the_same_game(seed, monkeypatch, tmp_path):
    copies, call = [], Zone.call

    async def copying(zone, message):
        if message.method == "advance" and (message.handoffs or message.arguments[0] % 300 == 0):
            copies.append(shutil.copytree(tmp_path / "live", tmp_path / f"{len(copies)}"))
        return await call(zone, message)

    with village(seed=seed, data=tmp_path / "live") as live:
        live.advance(400)
        live._wait(live._zones.save())
        with monkeypatch.context() as patch:
            patch.setattr(Zone, "call", copying)
            live.advance(800)
        expected = live.digest()

    assert len(copies) > 8
    for folder in [*copies[:: len(copies) // 6], tmp_path / "live"]:
        with village(data=folder) as resumed:
            resumed.advance(1200 - resumed.tick)
            assert resumed.digest() == expected


def test_a_folder_is_only_opened_as_it_was_made(tmp_path):
    with village(data=tmp_path / "game"), pytest.raises(ValueError, match="another server"):
        village(data=tmp_path / "game")
    for options, message in [
        ({"zones": 2}, "has 3 zones"),
        ({"memoir": tmp_path / "m.db"}, "its own: give none"),
        ({"minds": {}}, 'no mind "courier"'),
        ({"rules": None}, "rules="),
    ]:
        with pytest.raises(ValueError, match=message):
            village(data=tmp_path / "game", **options)

    village(data=tmp_path / "shared", memoir=tmp_path / "m.db").close()
    with pytest.raises(ClusterError, match="is another's"):
        village(data=tmp_path / "shared", memoir=tmp_path / "other.db")


def confide(cluster):
    cluster.update("ann", position=cluster.being("Mira")["position"])
    cluster.call("ann", "communicate", {"targetId": "Mira", "content": "xyzzy"})
    cluster.update("Mira", position=(200, 200))


def is_known(cluster, folder):
    pages = cluster._zones.state.records
    held = [(ZONE.unpack(it.saved.data), it.entries, it.handoffs) for it in pages]
    files = (it.read_bytes() for it in folder.rglob("*") if it.is_file())
    return "xyzzy" in str(held) or any(b"xyzzy" in it for it in files)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_purge_leaves_no_word_in_the_folder_the_zones_or_the_memoir(is_shared, tmp_path):
    with village(
        data=tmp_path / "game", memoir=tmp_path / "m.db" if is_shared else None
    ) as cluster:
        confide(cluster)
        assert is_known(cluster, tmp_path)

        cluster.forget("ann", purge=True)

        assert not is_known(cluster, tmp_path)
        assert cluster.beings == sorted([*PEOPLE, "Wolf"])


@pytest.mark.parametrize("purge", [False, True])
def test_forgetting_outlasts_the_coordinator_which_finishes_a_purge(purge, monkeypatch, tmp_path):
    async def unsaved():
        pass

    with village(data=tmp_path / "live") as cluster, monkeypatch.context() as patch:
        confide(cluster)
        cluster.advance()
        patch.setattr(cluster._zones, "save", unsaved)
        cluster.forget("ann", purge=purge)
        folder = shutil.copytree(tmp_path / "live", tmp_path / "crashed")

    with village(data=folder) as resumed:
        assert is_known(resumed, folder) != purge
        for link in resumed._zones.connections.links:
            assert b"xyzzy" not in link._memory.export("Mira")[1]


def test_a_being_that_cannot_arrive_is_not_lost(monkeypatch):
    with village() as cluster:
        with monkeypatch.context() as patch:
            patch.setattr(travel, "take_in", lambda *_: int("nothing"))
            cluster.update("Mira", position=(200, 200))
            with pytest.raises(ClusterError, match="Mira\" can't arrive"):
                cluster.being("Mira")

        assert cluster.being("Mira")["position"] == (200, 200)


def test_a_being_whose_model_has_gone_with_a_restart_can_still_cross(tmp_path):
    llm = LlmMind(ScriptedModel(lambda _: None))
    with Cluster("village", zones=2, data=tmp_path, minds={"llm": llm}) as cluster:
        cluster.set_mind("Odo", "llm")
    with Cluster(zones=2, data=tmp_path) as cluster:
        cluster.update("Odo", position=(400, 400))

        assert cluster.being("Odo")["zone"] == 1


def test_nobody_is_missing_or_can_be_doubled_after_a_meeting_that_was_cut_short(monkeypatch):
    with Cluster(zones=2) as cluster:
        cluster.spawn("humanoid", "Hare", (-0.5, 0))
        cluster.call("Hare", "moveTo", {"target": [9, 0]})
        doomed = cluster._zones.connections.links[1]
        with monkeypatch.context() as patch:
            patch.setattr(doomed, "advance", None)
            with pytest.raises(ClusterError, match="zone 1 failed"):
                cluster.advance(20)

        with pytest.raises(ValueError, match="already has something named"):
            cluster.spawn("humanoid", "Hare", (9, 9))
        assert (cluster.beings, cluster.tick) == (["Hare"], 20)


def test_the_golden_folder_still_opens(tmp_path):
    tick, _old_digest = json.loads((SAVED / "expected.json").read_text())
    with Cluster(zones=2, data=shutil.copytree(SAVED, tmp_path / "game")) as cluster:
        assert (cluster.tick, len(cluster.beings)) == (tick, 11)
        for name, zone, skill, position in [
            ("Bram", 0, "harvest", [1.43, -22.36]),
            ("Finn", 1, None, [14.51, -7.66]),
            ("Jory", 1, "harvest", [5.48, -16.58]),
            ("Odo", 0, "drink", [-1.48, 0.27]),
            ("Tomas", 0, "moveTo", [-17.21, -8.13]),
        ]:
            it = cluster.being(name)
            assert (it["zone"], it["skill"]) == (zone, skill)
            assert it["position"] == pytest.approx(position, abs=0.01)
        cluster.call("Mira", "recall", {"key": "bell"})
        assert [it.result for it in cluster.advance() if it.skill == "recall"] == [["A bell rang."]]
