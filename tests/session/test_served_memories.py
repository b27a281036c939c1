"""Memories that a client or the game's own code saves, in a server and in zones, through a kill."""

import asyncio
import shutil

import pytest
from castle import castle
from folders import SUPPORT
from servers import Server

from enliven import submit
from enliven._game.game import setup_of
from enliven._session.host import hosting
from enliven.cluster import Cluster

PATH = "/v1/npcs/Nell/memories"
PAID = {"json": {"player": "ann", "text": "Ann paid xyzzy."}, "headers": {"idempotency-key": "k"}}


@pytest.fixture(params=["server", "zones", "shared zones"])
def serve(request, tmp_path):
    options = ["village", "--lockstep", "--data", tmp_path / "game", "--memory-cap", 3]
    options += ["--zones", 2] * (request.param != "server")
    options += ["--memory", tmp_path / "m.db"] * (request.param == "shared zones")
    return lambda: Server(*options, cwd=SUPPORT)


def texts(http):
    return sorted(it["text"] for it in http.get(PATH, params={"player": "ann"}).json()["memories"])


@pytest.mark.slow
def test_a_saved_memory_outlasts_a_kill_once_and_a_repeat_doesnt_undo_a_purge(serve, tmp_path):
    with serve() as server:
        http = server.http
        http.post("/v1/beings", json={"vessel": "humanoid", "name": "Nell", "position": [-400, 0]})
        first = http.post(PATH, **PAID)
        other = http.post(PATH, json={"player": "ann", "text": "Another."}, headers=PAID["headers"])
        http.post(PATH, json={"player": "ann", "said": "Hello."})
        http.put("/v1/npcs/Nell/persona", json={"tone": "dry"})
        assert (first.status_code, other.status_code) == (201, 422)
        server.kill()

    with serve() as server:
        http = server.http
        assert texts(http) == ["Ann paid xyzzy.", "ann: Hello."]
        assert http.get("/v1/npcs/Nell/persona").json()["tone"] == "dry"
        http.patch("/v1/beings/Nell", json={"position": [400, 400]})
        assert http.post(PATH, **PAID).json() == first.json()

        http.patch("/v1/beings/Nell", json={"position": [-400, 0]})
        http.post(
            PATH, json={"player": "ann", "text": "Late."}, headers={"idempotency-key": "late"}
        )
        http.patch("/v1/beings/Nell", json={"position": [400, 400]})
        assert http.delete("/v1/players/ann?purge=true").status_code == 204
        server.kill()

    with serve() as server:
        http = server.http
        late = {"json": {"player": "ann", "text": "Late."}, "headers": {"idempotency-key": "late"}}
        assert [http.post(PATH, **it).status_code for it in (PAID, late)] == [410, 410]
        assert texts(http) == []
        files = [it for it in tmp_path.rglob("*") if it.is_file()]
        assert [it.name for it in files if b"xyzzy" in it.read_bytes()] == []

        pinned = [{"text": f"Vow {it}.", "pinned": True} for it in range(4)]
        assert [http.post(PATH, json=it).status_code for it in pinned] == [201, 201, 201, 422]
        assert http.get("/v1/status").json()["trouble"] is None


def meddling(**options):
    """Its hook writes to the memoir directly."""

    def on_events(scene, _):
        if "queen" not in scene:
            return
        tick, queen = scene.world.tick, scene.memoir.npc("queen")
        if tick == 1:
            scene.notify("cook", "Ann said xyzzy.", about="ann")
        elif tick == 3:
            submit(queen.save_event("bob", "Bob bowed.")).result()
            submit(queen.set_persona(tone="dry")).result()
        elif tick == 5:
            submit(scene.memoir.forget("ann", purge=True)).result()

    return castle(on_events=on_events, **options)


async def remembered(memoir):
    queen = memoir.npc("queen")
    found = await memoir.npc("cook").recall("ann", "xyzzy") + await queen.recall("bob", "bowed")
    return [it.text for it in found], (await queen.persona()).tone


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_hooks_own_writes_outlast_a_zones_death(is_shared, tmp_path):
    with Cluster(meddling(memoir=tmp_path / "m.db" if is_shared else None), zones=1) as cluster:
        cluster.advance(10)
        lines = cluster._zones.connections
        cluster._wait(lines._drop(0, lines.links[0]))
        cluster.advance(1)

        assert cluster._wait(remembered(lines.links[0]._memoir)) == (["Bob bowed."], "dry")


@pytest.mark.slow
async def test_a_hooks_own_purge_reaches_the_servers_journal_even_through_a_crash(tmp_path):
    def opened(folder):
        return hosting(setup_of(meddling()), data=folder, lockstep=True)

    def has_words(folder):
        return any(b"xyzzy" in it.read_bytes() for it in folder.glob("journal-*"))

    async with opened(live := tmp_path / "live") as host:
        await host.step(10)
        await host.memoir._worker.run(lambda _: shutil.copytree(live, tmp_path / "copy"))
        assert has_words(tmp_path / "copy")
        async with asyncio.timeout(20):
            while (live / "journal-0000000000000001").exists():
                await asyncio.sleep(0.1)
        assert not has_words(live)

    async with opened(tmp_path / "copy") as host:
        assert not has_words(tmp_path / "copy")
        assert await remembered(host.memoir) == (["Bob bowed."], "dry")
