"""A server's folder, copied at any moment as a crash would leave it, and opened again."""

import asyncio
import json
import random
import re
import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from folders import GOLDEN
from hosts import command, digest_of, hosted, past_events, timelines
from seeds import seeds

from enliven import Scene
from enliven._cli.loading import load_any
from enliven._memory.stores.store import MemoirError
from enliven._memory.writer import Batch
from enliven._protocol.limits import Limits, Refused
from enliven._session import keys
from enliven._storage.journal import DamageError
from enliven._world.envelope import SCENE
from enliven.minds import LlmMind, ScriptedModel, UtilityMind

SAVED = GOLDEN / "server-1"
SECRET = "The gold is under the zebrawood."
ANN = {"vessel": "humanoid", "name": "annabel", "position": [-3, 3], "player": True}


def judge(question):
    return {it: question.memories[-1] for it in question.conditions if "threat" in it}


def village(folder, game_moves=False, **options):
    options = {"lockstep": True, "judge": judge} | options
    return hosted(load_any("village"), is_remote=game_moves, data=folder, **options)


def say(words, to="Mira", by="annabel"):
    return {"being": by, "skill": "communicate", "arguments": {"targetId": to, "content": words}}


async def crashed(host, folder, to):
    """The memoir's thread is held still, as a kill would leave it."""
    await host.memoir._worker.run(lambda _: shutil.copytree(folder, to))
    return to


def episodes(folder):
    query = (
        "SELECT npc, player, at, text FROM records JOIN scopes ON scope = number"
        " WHERE kind = 'episode' ORDER BY id"
    )
    with closing(sqlite3.connect(folder / "memoir.db")) as file:
        return file.execute(query).fetchall()


def journal(folder):
    return max(folder.glob("journal-*"))


def chatty(prompt):
    draw = random.Random(prompt)
    steps = [
        ("communicate", {"targetId": "annabel", "content": f"Line {draw.random()}"}),
        ("wander", {"radius": 3, "durationSec": 2}),
        ("remember", {"key": "k", "value": draw.random()}),
        ("recall", {"key": "line"}),
        ("reflect", {}),
    ]
    return draw.sample(steps, 3)


async def anything(host, draw, number):
    game = host.session
    names, ids = game.engine.beings(), game.engine.world.ids()
    who, other = draw.choice(names), draw.choice(names)
    some = ids[draw.choices(range(len(ids)), k=8)]
    states = np.array(draw.choices(range(len(game.engine.world.state_names)), k=8), "<i2")
    kind = draw.choice(["utility", "random", "llm"])
    small = {"initial": "a", "states": {"a": {}, f"s{number % 3}": {}}}
    op, arguments, *blob = draw.choice(
        [
            ("spawn", {"vessel": draw.choice(["wolf", "small", "nope"]), "name": f"b{number % 9}"}),
            ("spawn_many", {"vessel": "crowd", "count": 5}),
            ("despawn", {"being": draw.choice([f"b{number % 9}", int(ids[-1])])}),
            ("propose", {"being": who, "state": draw.choice(["sleep", "jump", "no"])}),
            ("propose_many", {"count": 8}, some.tobytes() + states.tobytes()),
            *[("call", say(f"Words {number}.", other, who))] * 3,
            ("call", {"being": who, "skill": "recall", "arguments": {"key": "words"}}),
            ("call", {"being": who, "skill": "attack", "arguments": {"targetId": other}}),
            ("update", {"being": who, "needs": {"hunger": 80, draw.choice(["health", "x"]): 50}}),
            ("positions", {"moves": [[who, [draw.uniform(-9, 9), 0]], ["annabel", [0, 0]]]}),
            ("report", {"being": who, "arrived": draw.random() < 0.8}),
            ("notify", {"being": who, "text": f"News {number}."}),
            ("mind", {"being": who, "spec": {"kind": kind}}),
            ("mind", {"being": who, "spec": {"kind": kind, "machine": "guard"}}),
            ("vessel", {"name": "small", "data": small}),
            ("place", {"kind": "apple", "holder": who}),
        ]
    )
    try:
        host.submit(command(op, arguments, *blob), key=f"key {number}")
    except Refused:
        return


@pytest.mark.parametrize("seed", seeds(2))
async def test_it_comes_back_to_the_same_digest_events_and_memories(tmp_path, seed, caplog):
    draw, live, copies = random.Random(seed), tmp_path / "live", []
    async with village(live, seed % 2, llm=LlmMind(ScriptedModel(chatty))) as host:
        await host.do(command("spawn", ANN))
        for number in range(150):
            await anything(host, draw, number)
            await host.step(draw.randrange(6), settle=draw.choice([0, 5]))
            if draw.random() < 0.02:
                await host.snapshot()
            if number % 50 == 49:
                copy = tmp_path / f"copy-{number}"
                # The memoir is as it was a moment ago, and the journal runs ahead of it.
                await crashed(host, live, copy)
                await anything(host, draw, 1000 + number)
                await host.step(3)
                shutil.copy(journal(live), copy)
                await host.memory.writer.flush()
                found = digest_of(host), host.session.feed.cursor, episodes(live)
                copies.append((copy, found))
    assert not [it for it in caplog.records if it.exc_info]

    for copy, found in copies:
        for _ in range(2):
            async with village(copy) as host:
                assert (digest_of(host), host.session.feed.cursor, episodes(copy)) == found
    assert len(found[2]) > 20


async def test_after_a_restart_minds_go_on_and_a_query_is_answered(tmp_path):
    async with village(live := tmp_path / "live") as host:
        await host.do(command("spawn", ANN))
        await host.do(command("notify", {"being": "annabel", "text": SECRET}))
        await host.do(
            command("call", {"being": "annabel", "skill": "recall", "arguments": {"key": "gold"}})
        )
        copy = await crashed(host, live, tmp_path / "copy")

    for folder in (live, copy):
        async with village(folder) as host:
            await host.step(400)
            assert host.engine.observe("annabel").last["result"] == [SECRET]
            assert sum(map(bool, timelines(host))) > 5


async def test_a_repeated_request_is_applied_once_even_across_restarts(tmp_path):
    async with village(live := tmp_path / "live") as host:
        first = await host.do(command("spawn_many", {"vessel": "crowd", "count": 3}), key="a")
        await host.snapshot()
        await host.do(command("place", {"kind": "apple"}), key="b")
        await host.step(5, key="c")
        copy, digest = await crashed(host, live, tmp_path / "copy"), digest_of(host)

    async with village(copy) as host:
        assert (
            await host.do(command("spawn_many", {"vessel": "crowd", "count": 3}), key="a") == first
        )
        assert (await host.do(command("place", {"kind": "apple"}), key="b"))["kind"] == "apple"
        assert await host.step(5, key="c") == {"tick": 5}
        with pytest.raises(Refused, match="another request"):
            await host.do(command("place", {"kind": "rock"}), key="b")
        assert digest_of(host) == digest


@pytest.fixture
async def killed(tmp_path):
    """A folder whose journal has three notices, and the journal's size after each."""
    async with village(live := tmp_path / "live") as host:
        sizes = []
        for number in range(3):
            await host.do(command("notify", {"being": "Mira", "text": f"News {number}."}))
            sizes.append(journal(live).stat().st_size)
        return await crashed(host, live, tmp_path / "killed"), sizes


async def heard(folder):
    async with village(folder) as host:
        return len(host.engine.observe("Mira").happenings)


async def test_a_torn_tail_is_dropped(killed, tmp_path, caplog):
    folder, (_, second, third) = killed
    whole = journal(folder).read_bytes()
    tails = {
        **{whole[:at]: 2 for at in (second + 1, second + 23, second + 30, third - 1)},
        whole + bytes(4096): 3,
        whole + b"ENLR and then rubbish, longer than a record's head": 3,
    }
    for number, (data, count) in enumerate(tails.items()):
        copy = shutil.copytree(folder, tmp_path / f"torn-{number}")
        journal(copy).write_bytes(data)
        assert (await heard(copy), await heard(copy)) == (count, count)
    assert caplog.text.count("torn tail") == len(tails)


async def test_other_damage_is_reported_and_the_folder_left_alone(killed, tmp_path):
    folder, (first, second, third) = killed
    whole, name = journal(folder).read_bytes(), journal(folder).name

    def flipped(data, at):
        return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]

    snapshot = (folder / "snapshot").read_bytes()
    damages = [
        *(
            (name, flipped(whole, at))
            for at in (0, 8, 14, first, first + 13, first + 40, third - 1)
        ),
        (name, whole[:first] + whole[second:]),
        *((name, flipped(whole, second + at)) for at in (0, 5, 12, 16, 20, 24)),
        (name, whole[:5]),
        (name, None),
        ("memoir.db", b""),
        *(("snapshot", flipped(snapshot, at)) for at in (0, 8, 100, len(snapshot) - 1)),
        ("snapshot", snapshot[:-9]),
        ("snapshot", None),
        ("memoir.db", None),
    ]
    for number, (file, data) in enumerate(damages):
        copy = shutil.copytree(folder, tmp_path / f"damaged-{number}")
        (copy / file).unlink() if data is None else (copy / file).write_bytes(data)
        with pytest.raises(DamageError, match=file):
            await heard(copy)
        assert not data or (copy / file).read_bytes() == data

    journal(folder).rename(folder / f"journal-{5:016d}")
    with pytest.raises(DamageError, match="missing"):
        await heard(folder)


async def test_a_second_server_on_a_folder_is_refused(tmp_path):
    async with village(tmp_path):
        with pytest.raises(ValueError, match="another server"):
            await heard(tmp_path)
    assert await heard(tmp_path) == 0


async def test_snapshots_come_by_themselves_and_trim_the_journal(tmp_path):
    async with village(tmp_path, snapshot_seconds=0.1) as host:
        await host.step(200)
        async with asyncio.timeout(20):
            while [it.stat().st_size for it in tmp_path.glob("journal-*")] != [12]:
                await asyncio.sleep(0.05)
        assert Scene.restore(await host.export(), minds=UtilityMind()).digest() == digest_of(host)


async def test_a_purged_player_is_nowhere_in_the_server(tmp_path):
    keeping = [("remember", {"key": "k", "value": SECRET}), ("plan", {"goal": SECRET})]
    repeating = ("communicate", {"targetId": "annabel", "content": SECRET})
    model = ScriptedModel(lambda it: [*keeping, repeating] if SECRET in it else ("defend", {}))
    async with village(tmp_path, llm=(llm := LlmMind(model))) as host:
        game = host.session
        await host.do(command("spawn", ANN))
        await host.do(command("call", say(SECRET)), key="said")
        for _ in range(5):
            await host.step(1, settle=5)
        recall = {"being": "Mira", "skill": "recall", "arguments": {"key": "k"}}
        assert (await host.do(command("call", recall), key="recalled"))["result"] == SECRET
        await host.snapshot()
        await host.do(command("call", say(SECRET, "Tomas")))

        await host.forget("annabel", None, purge=True)
        await host.step(20, settle=5)

        await host.snapshot()
        kept, snapshot = host._storage._folder.load()
        scene = Scene.restore(snapshot, minds=UtilityMind())
        held = [kept, SCENE.unpack(snapshot).data, timelines(host), past_events(host), llm.trace]
        held += [
            json.dumps(it.controller.save()) for it in game.engine.actors.values() if it.controller
        ]
        held += [scene.observe(it) for it in scene.beings]
        assert ("zebrawood" in str(held), "annabel" in str(held)) == (False, False)
        assert not [it for it in tmp_path.iterdir() if b"zebrawood" in it.read_bytes()]
        with pytest.raises(Refused, match="purged"):
            await host.do(command("call", recall), key="recalled")


async def test_a_memory_that_cant_be_written_pauses_the_server_and_is_not_lost(
    tmp_path, monkeypatch
):
    def failing(*_):
        raise MemoirError("database or disk is full")

    async with village(tmp_path, lockstep=False) as host:
        with monkeypatch.context() as patch:
            patch.setattr(Batch, "__call__", failing)
            await host.do(command("notify", {"being": "Mira", "text": "First."}))
            await host.memoir._worker.run(lambda _: None)
        await host.do(command("notify", {"being": "Mira", "text": "Second."}))
        async with asyncio.timeout(20):
            while not host.trouble:
                await asyncio.sleep(0.01)
            with pytest.raises(Refused, match="disk is full"):
                await host.do(command("notify", {"being": "Mira", "text": "Refused."}))
            while host.trouble:
                await asyncio.sleep(0.01)

    assert [it[3] for it in episodes(tmp_path) if it[1] == ""] == ["First.", "Second."]


async def test_a_command_that_is_refused_changes_nothing():
    async with village(None, limits=Limits(beings=12, batch=4)) as host:
        digest = digest_of(host)
        refused = [
            ("update", {"being": "Mira", "needs": {"hunger": 1, "nope": 1}}),
            ("update", {"being": "Mira", "needs": {"hunger": 1}, "position": [1e9, 0]}),
            ("update", {"being": "Mira", "position": [1, 1], "flags": {"nope": True}}),
            ("positions", {"moves": [["Mira", [1, 1]], ["nobody", [0, 0]]]}),
            ("spawn", {"vessel": "/etc/passwd", "name": "x"}),
            ("spawn", {"vessel": "humanoid", "name": "Mira"}),
            ("spawn_many", {"vessel": "crowd", "count": 2}),
            ("propose_many", {"count": 5}),
            ("mind", {"being": "Mira", "spec": {"kind": "llm"}}),
            ("mind", {"being": "Mira", "spec": {"kind": "none", "machine": "guard.yaml"}}),
            ("vessel", {"name": "humanoid", "data": {"states": {}}}),
        ]
        for op, arguments in refused:
            with pytest.raises(Refused) as raised:
                await host.do(command(op, arguments))
            assert (raised.value.status // 100, digest_of(host)) == (4, digest), arguments


async def test_the_clock_keeps_to_the_wall_and_says_when_it_is_behind(caplog):
    async with village(None, lockstep=False) as host:
        loop, world = asyncio.get_running_loop(), host.engine.world
        host.clock.set(speed=5)
        began, tick = loop.time(), world.tick
        await asyncio.sleep(0.5)
        assert 0 < world.tick - tick <= (loop.time() - began) * 100 + 1
        time.sleep(1.2)
        await asyncio.sleep(0.05)
        assert (host.clock.lost > 1, "behind" in caplog.text) == (True, True)
        host.clock.set(paused=True)
        tick = world.tick
        await asyncio.sleep(0.1)
        assert await host.step(2) == {"tick": tick + 2}


async def test_the_first_format_opens_whole(tmp_path):
    expected = json.loads((SAVED / "expected.json").read_text())
    async with village(folder := shutil.copytree(SAVED, tmp_path / "copy")) as host:
        # The scene's digest has changed since, but not the world's.
        engine, mira = host.engine, host.engine.actors["Mira"]
        assert engine.world.digest() == "12b165badcf0e2e3fa0daa9c7693ebcc"
        assert (engine.world.tick, engine.skill_of(mira), len(engine.actors)) == (36, "attack", 12)
        assert engine.position("Tomas") == pytest.approx((-8.61, 7.75), abs=0.01)
        sent = keys.fingerprint("spawn", ANN, b"")
        assert host.session.keys.answer(keys.hashed("ann"), sent)["name"] == "annabel"
        assert [list(it) for it in episodes(folder)] == expected["episodes"]
        await host.step(1, settle=20)
        await host.step(1)
        assert host.engine.actors["Mira"].mind.state("Mira", "annabel") == "attack"


async def test_a_step_that_was_cut_short_is_not_owed(tmp_path):
    async with village(tmp_path) as host:
        stepping = asyncio.create_task(host.step(100_000))
        await asyncio.sleep(0.05)
        stepping.cancel()
        await asyncio.wait([stepping])
        tick = host.engine.world.tick
        assert await host.step(1) == {"tick": host.engine.world.tick}
        assert await asyncio.gather(host.step(500), host.step(2))

    async with village(tmp_path) as host:
        assert (await host.step(1))["tick"] == tick + 504


@pytest.mark.parametrize("name", ["1", "al"])
async def test_purging_a_short_name_leaves_the_others_alone(name):
    rest = {"being": "Mira", "skill": "rest", "arguments": {"durationSec": 100}}
    async with village(None) as host:
        await host.do(command("spawn", ANN | {"name": name, "position": [300, 0]}))
        answer = await host.do(command("call", rest), key="rest")

        await host.forget(name, None, purge=True)

        assert await host.do(command("call", rest), key="rest") == answer
        assert (host.engine.observe("Mira").skill, sum(map(bool, timelines(host)))) == ("rest", 1)


async def test_a_purge_is_finished_after_a_crash(tmp_path):
    def call(being, skill, **arguments):
        given = {"being": being, "skill": skill, "arguments": arguments}
        return host.do(command("call", given), key=f"{len(being)} {skill}")

    async with village(live := tmp_path / "live") as host:
        await host.do(command("spawn", ANN))
        await call("Odo", "approach", targetId="ANNABEL")
        await call("annabel", "remember", key="gold", value=SECRET)
        await call("annabel", "recall", key="gold")
        await host.do(command("call", say(SECRET)))
        host.submit(command("forget", {"player": "annabel", "npc": None, "purge": True}))
        copy = await crashed(host, live, tmp_path / "copy")

    async with village(copy) as host:
        kept, snapshot = host._storage._folder.load()
        held = str([kept["keys"], SCENE.unpack(snapshot).data, timelines(host)]).casefold()
        assert re.findall("zebrawood|annabel", held) == []
        assert not [it for it in copy.iterdir() if b"zebrawood" in it.read_bytes()]


async def test_a_game_goes_on_without_the_judge_that_it_had(tmp_path, monkeypatch, caplog):
    async with village(tmp_path) as host:
        for name, kind in (("Mira", "utility"), ("Ida", "none")):
            await host.do(
                command("mind", {"being": name, "spec": {"kind": kind, "machine": "guard"}})
            )
        digest = digest_of(host)

    monkeypatch.setattr("enliven._providers.local.installed", lambda: False)
    async with village(tmp_path, judge=None) as host:
        assert (digest_of(host), caplog.text.count("no judge")) == (digest, 1)
        await host.step(5)
        assert host.engine.actors["Mira"].mind_spec["machine"] == "guard"
        await host.do(command("despawn", {"being": "Mira"}))
        assert "Mira" not in host.session.kept()["minds"]
