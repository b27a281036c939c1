"""A `Game` under the command: run, served through a kill, replayed, and as zones."""

import asyncio
import json
import shutil
import sys

import pytest
from castle import Counter, castle
from folders import EXAMPLES, SUPPORT
from servers import Server, StartError

from enliven import Game
from enliven._game.game import setup_of
from enliven._game.scene import scene_of
from enliven._session.host import hosting
from enliven.cluster import Cluster


def step(server, ticks, settle=0):
    server.http.post("/v1/step", json={"ticks": ticks, "settle": settle}).raise_for_status()


def digest(server):
    return server.http.get("/v1/digest").json()["digest"]


@pytest.mark.parametrize("name", ["castle:game", "castle:adrift"])
@pytest.mark.slow
def test_run_serve_a_kill_a_replay_and_the_games_own_loop_all_agree(cli, tmp_path, name):
    def run(seconds):
        # A mind keeps its count, so each run needs a game of its own.
        fresh = name.replace(":game", ":castle")
        return json.loads(cli("run", fresh, "--seconds", seconds, "--json")[1])["digest"]

    serve = name, "--lockstep", "--data", tmp_path
    with Server(*serve, cwd=SUPPORT) as server:
        step(server, 60)
        server.http.post("/v1/snapshot")
        step(server, 140)
        assert digest(server) == run(10)
    replayed = json.loads(cli("replay", tmp_path, "--game", name, "--json")[1])

    assert (replayed["same"], replayed["ticks"], replayed["digest"]) == (True, 200, run(10))
    with Server(*serve, cwd=SUPPORT) as server:
        assert digest(server) == run(10)
        step(server, 200)
        assert (digest(server), "error" in server.log) == (run(20), False)


@pytest.mark.parametrize("zones", [[], ["--zones", 2]])
@pytest.mark.slow
def test_the_tavern_is_served_killed_resumed_and_replayed(cli, tmp_path, monkeypatch, zones):
    def until(server, tick):
        while server.http.get("/v1/status").json()["tick"] < tick:
            step(server, 5, 5)

    def heard(player):
        found = server.http.get("/v1/npcs/keeper/memories", params={"player": player, "limit": 50})
        return sorted(it["text"] for it in found.json()["memories"])

    monkeypatch.syspath_prepend(EXAMPLES)
    serve = "tavern:game", "--lockstep", "--data", tmp_path, *zones
    with Server(*serve, cwd=EXAMPLES) as server:
        until(server, 500)
        before = digest(server)
    assert before in cli("replay", tmp_path, "--game", "tavern:game")[1]

    with Server(*serve, cwd=EXAMPLES) as server:
        assert digest(server) == before
        until(server, 1000)

        assert heard("ann").count("ann was served.") == heard("bob").count("bob was served.") == 1
        assert heard("ann").count("Not until you apologise.") == 2
        assert server.http.get("/v1/beings/keeper").json()["mind"] == {"kind": "keeper"}


@pytest.mark.slow
def test_a_client_names_the_games_minds_and_skills_but_never_a_module(tmp_path):
    with Server("castle:game", "--lockstep", "--data", tmp_path, cwd=SUPPORT) as server:

        def give(kind):
            return server.http.put("/v1/beings/cook/mind", json={"kind": kind})

        call = {"name": "toast", "arguments": {"targetId": "maid"}}
        assert server.http.post("/v1/beings/page/calls", json=call).json()["accepted"]
        assert [give(it).status_code for it in ("counter", "castle:game", "own")] == [204, 404, 404]
        assert 'Did you mean "counter"' in give("countre").json()["message"]
    with pytest.raises(StartError, match=r"own rules"), Server("--data", tmp_path):
        pass


async def test_a_crash_anywhere_in_the_journal_neither_repeats_nor_loses_a_hooks_work(tmp_path):
    def opened(folder):
        return hosting(setup_of(castle()), data=folder, lockstep=True)

    async with opened(live := tmp_path / "live") as host:
        shutil.copytree(live, start := tmp_path / "start")
        await host.step(150)
        expected, (journal,) = host.engine.digest(), live.glob("journal-*")
        whole = journal.read_bytes()
    hook = whole.index(b'{"op":"hook"')

    for size in (hook - 30, hook - 28, hook + 20, whole.index(b"ENLR", hook), len(whole)):
        shutil.copytree(start, copy := tmp_path / str(size))
        (copy / journal.name).write_bytes(whole[:size])
        async with opened(copy) as host:
            await host.step(150 - host.engine.world.tick)
            assert host.engine.digest() == expected, size


async def test_a_kept_game_refuses_a_mind_that_a_restart_could_not_make(tmp_path):
    game = castle(on_start=lambda scene: scene.set_mind("queen", Counter()))

    async with hosting(setup_of(game), lockstep=True) as host:
        await host.step(1)
    with pytest.raises(ValueError, match="give it a name in Game"):
        async with hosting(setup_of(game), data=tmp_path):
            pass


def test_zones_start_once_and_a_minds_state_crosses_with_its_being():
    starts = []

    def on_start(scene):
        starts.append(scene.beings)
        scene.spawn("humanoid", "ann", (0, 1), player=True)
        scene.world.spawn_many("crowd", 5)

    game = castle(on_start=on_start, minds={"counter": (mind := Counter())})
    with Cluster(game, zones=2) as cluster:
        cluster.advance(200)
        asked, loaded = mind.asked["herald"], []
        mind.load_state = lambda *it: loaded.append(it)
        cluster.update("herald", position=(100, 5))

        assert (cluster.being("herald")["zone"], loaded) == (1, [("herald", asked)])
        assert (len(starts), len(cluster.beings), sum(cluster.census().values())) == (1, 6, 11)
        assert cluster.being("queen")["needs"]["health"] == 100


def test_a_being_that_a_hook_spawns_in_every_zone_ends_up_as_one(caplog):
    def on_events(scene, _):
        if scene.world.tick == 5:
            scene.spawn("wolf", "grey", (150, 0))

    with Cluster(castle(on_events=on_events), zones=2) as cluster:
        cluster.advance(60)

        assert (cluster.beings.count("grey"), cluster.being("grey")["zone"]) == (1, 1)
    with pytest.raises(ValueError, match="give skills to the Game"):
        Cluster(Game(), zones=2, skills=setup_of(castle()).skills)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("castel:game", 'there is no module "castel"'),
        ("castle:gaem", 'Did you mean "game"'),
        ("castle:not_a_game", "must be a Game, not int"),
        ("games/castle.py:game", "Try games.castle:game"),
        ("broken:game", 'broken.py", line 1'),
    ],
)
def test_a_game_that_cannot_be_found_is_explained(cli, write, monkeypatch, name, message):
    monkeypatch.chdir(write("import castel", "broken.py").parent)
    monkeypatch.setattr("sys.path", list(sys.path))
    status, _, errors = cli("run", name)

    assert (status, message in errors) == (1, True), errors


def things(server):
    return {it["name"] for it in server.http.get("/v1/things").json()["things"]} - {"chest", "well"}


@pytest.mark.parametrize("zones", [[], ["--zones", 2]])
@pytest.mark.slow
def test_what_a_hook_changes_in_a_minds_state_survives_a_kill(tmp_path, zones):
    for ticks in (25, 15):
        with Server(
            "meddling:counting", "--lockstep", "--data", tmp_path, *zones, cwd=SUPPORT
        ) as it:
            step(it, ticks)
            found = things(it)

    assert found == {"after-10", "after-20", "after-30", "after-40"}


@pytest.mark.parametrize("zones", [[], ["--zones", 2]])
@pytest.mark.slow
def test_the_hook_gets_the_events_that_on_start_caused(zones):
    with Server("meddling:greeting", "--lockstep", *zones, cwd=SUPPORT) as server:
        step(server, 3)

        assert things(server) == {"noted"}


@pytest.mark.slow
def test_a_mind_may_wait_for_the_memoir():
    with Server("meddling:reading", "--lockstep", cwd=SUPPORT) as server:
        step(server, 2)

        assert things(server) == {"recalled-0"}


@pytest.mark.slow
def test_what_a_rule_does_to_its_scene_survives_a_kill(tmp_path):
    serve = "meddling:looting", "--lockstep", "--data", tmp_path
    with Server(*serve, cwd=SUPPORT) as server:
        call = {"name": "use", "arguments": {"targetId": "chest"}}
        server.http.post("/v1/beings/ann/calls", json=call).raise_for_status()
        step(server, 100)
        before = things(server), digest(server)
    with Server(*serve, cwd=SUPPORT) as server:
        assert (things(server), digest(server)) == before
        assert len(before[0]) == 1


def test_a_hook_that_always_raises_is_logged_with_its_line_and_ever_less_often(cli):
    errors = cli("run", "meddling:failing", "--seconds", 10)[2].splitlines()

    assert len(errors) == 3
    assert "(meddling.py:" in errors[0]
    assert errors[2].endswith("(100 times so far)")


@pytest.mark.parametrize(("given", "calls"), [([], 200), (["--budget", 3], 3)])
@pytest.mark.slow
def test_the_commands_budget_caps_a_games_own_model(given, calls):
    with Server("meddling:spending", "--lockstep", *given, cwd=SUPPORT) as server:
        assert server.http.get("/v1/status").json()["budget"]["calls"] == calls


async def test_a_change_from_another_thread_is_refused_before_it_is_made():
    async with hosting(setup_of(castle()), lockstep=True) as host:
        queen = scene_of(host.session)["queen"]
        before = queen.needs["health"]
        with pytest.raises(RuntimeError, match="event loop"):
            await asyncio.to_thread(queen.needs.__setitem__, "health", 1)

        assert queen.needs["health"] == before


def test_a_name_too_long_for_a_file_is_a_fault_like_any_other(cli):
    assert "Checked 1 file: 1 error" in cli("check", "a" * 400)[1]
