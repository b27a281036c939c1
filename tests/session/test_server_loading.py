"""Save slots, `scene.data` and patched files, in a served game."""

import asyncio
import shutil
import zlib
from contextlib import asynccontextmanager

import httpx2
import pytest
from folders import GOLDEN
from pydantic import BaseModel
from servers import Server

from enliven import Game, Scene
from enliven._game.game import setup_of
from enliven._session.host import hosting
from enliven._session.storage import Storage
from enliven._world.envelope import SCENE
from enliven.client import Client, ServerError
from enliven.minds import TableMind
from enliven.server import create_app
from enliven.skills import Wait, skill

BYTES = {"content-type": "application/octet-stream"}
INN = {
    "kinds": {"pie": {"portable": True, "eat": {"hunger": -10}}, "sign": {}},
    "things": {"sign": {"kind": "sign", "at": [60, 0]}},
    "beings": {
        "ida": {"at": [0, 0], "mind": "utility"},
        "odo": {"at": [3, 0], "mind": "random"},
        "keeper": {"at": [0, 1], "carries": ["pie"]},
        "ann": {"at": [1, 1], "player": True},
    },
}


class Served:
    def __init__(self, app, http):
        self.app, self.http = app, http

    async def __call__(self, method, path, json=None, **options):
        answer = await self.http.request(method, f"/v1/{path}", json=json, **options)
        assert answer.is_success, answer.text
        return answer.json() if "json" in answer.headers.get("content-type", "") else answer.content

    async def save(self):
        return await self("GET", "snapshot?memories=true")

    async def load(self, saved, **query):
        return await self("PUT", "snapshot", content=saved, headers=BYTES, params=query)

    async def refusal(self, saved):
        answer = await self.http.put("/v1/snapshot", content=saved, headers=BYTES)
        return answer.status_code, answer.json()["message"]

    async def tell(self, player, text):
        await self("POST", "npcs/keeper/memories", {"player": player, "text": text})

    async def known(self, player):
        found = await self("GET", f"npcs/keeper/memories?player={player}")
        return sorted(it["text"] for it in found["memories"])


@asynccontextmanager
async def served(game=None, **options):
    app = create_app(game or Game(INN), **{"lockstep": True} | options)
    http = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://test")
    async with app.lifespan(), http:
        yield Served(app, http)


async def recovered(game, folder):
    """Its digest, its data, and what the keeper knows of Ann."""
    async with hosting(setup_of(game), data=folder, lockstep=True) as host:
        known = sorted(it.text for it in await host.memoir.npc("keeper").recall("ann"))
        return await host.digest(), host.engine.data.root, known


def crashed(folder, name="copy"):
    """The folder as a kill would leave it."""
    return shutil.copytree(folder, folder.with_name(name), ignore=shutil.ignore_patterns("*-shm"))


async def test_data_is_shared_with_the_games_code_and_outlasts_a_crash(tmp_path):
    def on_events(scene, events):
        scene.data.setdefault("ticks", []).append(scene.world.tick)

    game = Game(INN, on_events=on_events)
    async with served(game, data=tmp_path / "game") as ask:
        await ask("PUT", "data", {"gold": 3, "old": 1})
        await ask("PUT", "data/a%2Fb", {"stage": None}), await ask("DELETE", "data/old")
        await ask("POST", "step", {"ticks": 2})
        ask.app.scene.data["gold"] += 1
        large = await ask.http.put("/v1/data", json=[1])
        assert (large.status_code, (await ask.http.get("/v1/data/old")).status_code) == (422, 404)
        await ask("POST", "step", {"ticks": 0})
        digest, copy = await ask("GET", "digest"), crashed(tmp_path / "game")
        data = {"gold": 4, "a/b": {"stage": None}, "ticks": [1, 2]}
        assert (await ask("GET", "data"), await ask("GET", "data/gold")) == (data, 4)

    assert await recovered(game, copy) == (digest, data, [])


async def test_a_slot_gives_back_the_scene_its_data_and_its_memories_in_any_server():
    async with served() as ask:
        held = ask.app.scene
        await ask("POST", "step", {"ticks": 50}), await ask("PUT", "data/gold", 3)
        await ask.tell("ann", "Ann paid.")
        saved = await ask.save()
        await ask("POST", "step", {"ticks": 200})
        later = await ask("GET", "digest")
        await ask.tell("ann", "Ann stole."), await ask.tell("bob", "Bob came.")
        await ask("PUT", "data/gold", 0), await ask("DELETE", "beings/ida")

        assert await ask.load(saved) == {"tick": 50, "durable": False, "memories": True}

        assert await ask.known("ann") + await ask.known("bob") == ["Ann paid."]
        assert (held.data, held.world.tick, held is ask.app.scene) == ({"gold": 3}, 50, True)
        await ask("POST", "step", {"ticks": 200})
        assert await ask("GET", "digest") == later
    async with served(Game()) as ask:
        await ask.load(saved), await ask("POST", "step", {"ticks": 200})
        assert (await ask("GET", "digest"), await ask.known("ann")) == (later, ["Ann paid."])
    assert [it.text for it in await Scene.restore(saved).memoir.npc("keeper").recall("ann")] == [
        "Ann paid."
    ]


async def test_a_crash_at_any_point_of_a_load_leaves_one_whole_game(tmp_path, monkeypatch):
    folder, copies, start_over = tmp_path / "game", [], Storage.start_over

    def copying(*given):
        copies.append(crashed(folder, "before"))
        start_over(*given)
        copies.append(crashed(folder, "unwritten"))

    async def no_snapshot(_):
        pass

    async with served(data=folder) as ask:
        await ask("POST", "step", {"ticks": 20}), await ask.tell("ann", "Ann paid.")
        saved, first = await ask.save(), await ask("GET", "digest")
        await ask("POST", "step", {"ticks": 20}), await ask.tell("ann", "Ann stole.")
        second = await ask("GET", "digest")
        with monkeypatch.context() as patch:
            patch.setattr(Storage, "start_over", copying)
            patch.setattr(Storage, "snapshot", no_snapshot)
            await ask.load(saved)
            await ask("POST", "step", {"ticks": 70}), await ask.tell("ann", "Ann left.")
            third = await ask("GET", "digest")
            copies.append(crashed(folder, "written"))

    assert [(await recovered(Game(INN), it))[::2] for it in copies] == [
        (second, ["Ann paid.", "Ann stole."]),
        (first, ["Ann paid."]),
        (third, ["Ann left.", "Ann paid."]),
    ]


async def test_an_old_slot_does_not_bring_back_a_purged_player(tmp_path):
    async with served(data=tmp_path / "game") as ask:
        say = {"name": "communicate", "arguments": {"targetId": "keeper", "content": "Zebrawood."}}
        await ask("POST", "beings/ann/calls", say), await ask("POST", "step", {"ticks": 5})
        await ask.tell("ann", "Ann has Zebrawood."), await ask.tell("bob", "Bob came.")
        saved = await ask.save()
        await ask("DELETE", "players/ann?purge=true")

        await ask.load(saved)

        assert ("ann" in ask.app.scene, await ask.known("ann")) == (False, [])
        assert await ask.known("bob") == ["Bob came."]
        assert "Zebrawood" in str(SCENE.unpack(saved))
        assert "Zebrawood" not in str(SCENE.unpack(await ask.save()))
        assert not any(b"Zebrawood" in it.read_bytes() for it in (tmp_path / "game").iterdir())


async def test_a_running_clock_goes_on_from_the_loaded_tick_and_a_repeated_key_loads_once():
    saved = (GOLDEN / "scene-1.snapshot").read_bytes()
    tick, keyed = Scene.restore(saved).world.tick, BYTES | {"idempotency-key": "slot"}
    async with served(lockstep=False) as ask:
        first = await ask("PUT", "snapshot", content=saved, headers=keyed)
        async with asyncio.timeout(10):
            while ask.app.scene.world.tick < tick + 2:
                await asyncio.sleep(0.01)

        assert await ask("PUT", "snapshot", content=saved, headers=keyed) == first
        assert (first["tick"], ask.app.scene.world.tick >= tick + 2) == (tick, True)


class Still:
    def decide(self, observation):
        return None


async def test_what_cannot_be_loaded_is_refused_and_the_game_stays(tmp_path):
    unnamed, named = Scene(), Game(minds={"still": Still()}).start()
    for scene, mind in [(unnamed, Still()), (named, "still")]:
        scene.spawn("humanoid", "bob"), scene.set_mind("bob", mind)
    crowded = Scene()
    crowded.world.spawn_many("humanoid", 11)
    bomb = SCENE.pack(b"", b" " * 2_000_000)
    assert len(zlib.compress(bomb)) < 100_000
    async with served(data=tmp_path, limits={"snapshot": 100_000, "body": 99, "beings": 10}) as ask:
        before = await ask("GET", "digest")
        for saved, status, words in [
            (b"slot 1", 422, "not a scene's snapshot"),
            ((await ask.save())[:-1], 422, "damaged or cut short"),
            (bytes(100_001), 413, "100,000 bytes in a snapshot"),
            (bomb, 422, "holds over 1,600,000 bytes"),
            (crowded.snapshot(), 409, "11 beings"),
            (unnamed.snapshot(), 422, "give it a name in Game"),
            (named.snapshot(), 422, "Keep that name in Game"),
        ]:
            refusal = await ask.refusal(saved)
            assert (refusal[0], words in refusal[1]) == (status, True), refusal

        assert await ask("GET", "digest") == before
        assert await ask("POST", "step") == {"tick": 1}


async def test_a_shared_memoir_is_neither_sent_nor_replaced(tmp_path):
    (scene := Scene()).spawn("humanoid", "bob"), scene.notify("bob", "A bell rings.")
    saved = scene.snapshot()
    async with served(Game(INN, memoir=tmp_path / "all.db")) as ask:
        assert (await ask.http.get("/v1/snapshot?memories=true")).status_code == 409
        assert (await ask.refusal(saved))[0] == 409
        saved = await ask("GET", "snapshot")
        await ask.tell("ann", "Ann stole.")

        assert not (await ask.load(saved))["memories"]
        assert await ask.known("ann") == ["Ann stole."]


class Pace(BaseModel):
    pace: float = 1


class Style(BaseModel):
    style: str = "jig"


@skill("dance")
def dance(me, arguments: Pace):
    """Dances."""
    return None if me.stage else [Wait(50)]


@skill("dance")
def styled(me, arguments: Style):
    """Dances."""
    return None if me.stage else [Wait(90)]


def inn(arguments, **changes):
    options = [{"do": "dance", "with": arguments}] if arguments else []
    return INN | {"minds": {"dancer": {"options": options}}} | changes


@pytest.mark.parametrize(("skills", "arguments"), [([], None), ([styled], {"style": "reel"})])
async def test_a_patched_game_resumes_and_loads_old_slots(skills, arguments, tmp_path):
    bow = {"bow": {"description": "Bows.", "steps": [{"wait": 50}]}}
    old = Game(inn({"pace": 2}, skills=bow), skills=[dance], minds={"host": Still()})
    async with served(old, data=tmp_path / "game") as ask:
        await ask("PUT", "beings/ida/mind", {"kind": "dancer"})
        await ask("PUT", "beings/odo/mind", {"kind": "host"})
        await ask("POST", "beings/keeper/calls", {"name": "dance"})
        await ask("POST", "beings/ann/calls", {"name": "bow"})
        saved = await ask.save()
    kinds = {"pie": {"portable": True, "eat": {"hunger": -40}}, "sign": {"landmark": True}}
    host = TableMind({"options": [{"do": "wander", "with": {"radius": 5}}]})
    new = Game(inn(arguments, kinds=kinds), skills=skills, minds={"host": host})

    async def check(ask, name):
        scene = ask.app.scene
        assert [scene.observe(it).last["outcome"] for it in ("keeper", "ann")] == [
            "interrupted"
        ] * 2
        assert scene.things[scene.inventory("keeper")[0]].traits.eat == {"hunger": -40}
        assert "sign" in [it.id for it in scene.observe("keeper").things]
        await ask("POST", "step", {"ticks": 3})
        assert scene.observe("odo").skill == "wander"
        digest, copy = await ask("GET", "digest"), crashed(tmp_path / "game", name)
        assert (await recovered(new, copy))[0] == digest

    async with served(new, data=tmp_path / "game") as ask:
        await check(ask, "resumed")
        await ask.load(saved)
        await check(ask, "loaded")


@pytest.mark.slow
def test_a_subscriber_gets_the_loaded_state_and_only_the_full_token_may_load():
    tokens = {"ENLIVEN_TOKEN": "full", "ENLIVEN_READ_TOKEN": "read"}
    with (
        Server("--lockstep", env=tokens) as server,
        Client(server.url, token="full") as client,
        Client(server.url, token="read") as watcher,
    ):
        client.spawn("humanoid", "ann").result(), client.http.place("rock", "rock")
        client.http.set_data("quest", None)
        saved = client.http.snapshot(memories=True)
        client.spawn("humanoid", "bob"), client.despawn("ann"), client.step(9).result()
        client.http.delete_data("quest"), client.subscribe(), watcher.subscribe()
        for refused in (lambda: watcher.http.load_snapshot(saved), watcher.http.data):
            with pytest.raises(ServerError, match="only watches"):
                refused()

        client.http.load_snapshot(saved, renames={"kinds": {"rock": "stone"}})

        assert (client.step(2).result(), client.http.data()) == (2, {"quest": None})
        for it in (client, watcher):
            for _ in range(100):
                it.poll(0.05 * (it.things["rock"]["kind"] == "rock"))
            assert ([body.name for body in it.beings.values()], it.tick) == (["ann"], 2)
            assert it.things["rock"]["kind"] == "stone"


async def test_the_skills_that_a_machine_turned_on_outlast_a_crash(tmp_path):
    def judge(question):
        return {name: it for name in question.conditions for it in question.memories}

    judge.name = "any memory"
    gift = {"skill": "give", "targetId": "$player", "itemId": "pie"}
    states = {"idle": {"transitions": {"asked": "kind"}}, "kind": {"do": [gift]}}
    mind = {"kind": "none", "machine": {"initialState": "idle", "states": states}}
    game = Game(INN, judge=judge)
    async with served(game, data=tmp_path / "game") as ask:
        await ask("PUT", "beings/keeper/mind", mind)
        call = {"name": "give", "arguments": {"targetId": "ann", "itemId": "pie"}}
        assert (await ask("POST", "beings/keeper/calls", call))["accepted"]
        await ask("POST", "step", {"ticks": 40})
        digest, copy = await ask("GET", "digest"), crashed(tmp_path / "game")

    assert (await recovered(game, copy))[0] == digest


async def test_a_slot_with_no_memories_is_refused_if_quests_would_stay():
    quest = {"quest": "wolves", "initialState": "open", "states": {"open": {}}}
    async with served(Game({"beings": {"keeper": {"machine": quest}}})) as ask:
        await ask.load(await ask.save())

        with pytest.raises(AssertionError, match="no_memories"):
            await ask.load(await ask("GET", "snapshot"))
