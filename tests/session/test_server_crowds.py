"""A served village with many beings: copies across ticks, its feed, timelines and table minds."""

import asyncio
import shutil

import pytest
from hosts import command, digest_of, past_events

from enliven import Scene
from enliven._cli.loading import load_any
from enliven._protocol.limits import Refused
from enliven._session import copying, operations, views
from enliven._session.host import hosting
from enliven._session.setup import Setup
from enliven.minds import UtilityMind

ANN = {"vessel": "humanoid", "name": "annabel", "position": [-3, 3], "player": True}


def village(beings=None, data=None, layout="village", **options):
    setup = Setup(layout=load_any(layout), beings=beings, **options)
    return hosting(setup, data=data, lockstep=True)


@pytest.fixture
def slowly(monkeypatch):
    """Copies are made a few records at a time, however small the scene is."""
    for name, value in {"_SLICE_SECONDS": 0, "_RECORDS_AT_ONCE": 10, "_FEW": 0}.items():
        monkeypatch.setattr(copying, name, value)


async def while_it_goes_on(host, work):
    """Gives what the work does, with beings and things coming and going between its slices."""
    task, names, first = asyncio.create_task(work), host.engine.beings(), host.engine.core.tick()
    await asyncio.sleep(0)
    while not task.done() and names:
        host.tick()
        if host.engine.core.tick() % 5 == 0:
            host.submit(command("despawn", {"being": (name := names.pop())}))
            host.submit(command("spawn", ANN | {"name": f"new {name}", "player": False}))
            host.submit(command("place", {"kind": "apple", "holder": f"new {name}"}))
        await asyncio.sleep(0)
    assert host.engine.core.tick() > first + 20
    return await task


async def crashed(host, folder, to):
    await host.committed()
    await host.memory.writer.flush()
    await host.memoir._worker.run(lambda _: shutil.copytree(folder, to))
    return to


@pytest.mark.parametrize("is_remote", [False, True])
async def test_a_copy_taken_across_ticks_equals_one_taken_at_once(slowly, is_remote):
    async with village(100, is_remote=is_remote) as host:
        await host.step(400)
        before = {"tick": 400, "digest": digest_of(host)}
        assert await while_it_goes_on(host, host.digest()) == before
        if is_remote:
            return
        at_once = Scene.restore(copying.SCENE.pack(*host.session.capture()))
        across = Scene.restore(await while_it_goes_on(host, host.export()))

    assert across.digest() == at_once.digest() != digest_of(host)
    assert across.advance(600) == at_once.advance(600)
    assert across.digest() == at_once.digest()


async def test_a_snapshot_across_ticks_and_its_journal_give_the_same_game(slowly, tmp_path):
    async with village(100, live := tmp_path / "live") as host:
        await host.step(200)
        copies = asyncio.gather(host.snapshot(), host.digest(), host.export())

        async def all_three():
            return await copies

        saved, digest, export = await while_it_goes_on(host, all_three())
        copy, expected = await crashed(host, live, tmp_path / "copy"), digest_of(host)
        cursor = host.session.feed.cursor

    assert saved["tick"] < digest["tick"] < Scene.restore(export).world.tick
    async with village(data=copy) as host:
        assert (digest_of(host), host.session.feed.cursor) == (expected, cursor)


async def test_ticks_go_on_while_a_purge_writes_its_snapshot(slowly, tmp_path):
    async with village(100, tmp_path) as host:
        await host.do(command("spawn", ANN))
        line = {"targetId": "Mira", "content": "It is under the zebrawood."}
        call = {"being": "annabel", "skill": "communicate", "arguments": line}
        assert (await host.do(command("call", call)))["accepted"]
        await host.step(200)
        await host.snapshot()
        assert [it for it in tmp_path.iterdir() if b"zebrawood" in it.read_bytes()]

        purge, ticks = asyncio.create_task(host.forget("annabel", None, purge=True)), 0
        while not purge.done():
            if host.session.copying.locked():
                host.tick()
                ticks += 1
            await asyncio.sleep(0)
        await purge

        assert ticks > 20
        assert not [it for it in tmp_path.iterdir() if b"zebrawood" in it.read_bytes()]


async def test_a_download_that_is_given_up_leaves_the_next_copy_whole(slowly):
    async with village(100) as host:
        download = asyncio.create_task(host.export())
        for _ in range(5):
            await asyncio.sleep(0)
        download.cancel()
        await host.step(50)
        assert (await host.digest())["digest"] == digest_of(host)


async def test_the_feed_tells_of_a_move_as_it_was_whatever_has_happened_since():
    async with village(30) as host:
        engine, expected = host.engine, {}
        for _ in range(200):
            await host.step(1)
            expected |= {(engine.core.tick(), it): views.motion(engine, it) for it in engine.actors}
        ann = await host.do(command("spawn", ANN))
        expected[200, "annabel"] = views.motion(engine, "annabel")
        ida = engine.actors["Ida"].id
        await host.do(command("despawn", {"being": "Ida"}))
        host.session.feed.publish()
        events = [it for it in past_events(host) if isinstance(it, dict)]

    moves = [it for it in events if it["kind"] == "moved"]
    assert len([it for it in moves if it["journey"]]) > 10
    assert (moves[-1]["name"], moves[-1]["being"]) == ("annabel", ann["id"])
    for it in moves:
        assert {key: it[key] for key in ("position", "journey")} == expected[it["tick"], it["name"]]
    assert {"tick": 200, "kind": "removed", "being": ida, "name": "Ida"} in events


async def test_a_timeline_has_a_table_minds_calls_in_order_among_the_rest():
    words = {"targetId": "annabel", "content": "Good day."}
    async with village() as host:
        await host.do(command("spawn", ANN | {"position": host.engine.position("Mira")}))
        for skill, arguments in [("plan", {"goal": "A."}), ("communicate", words)] * 2:
            await host.do(
                command("call", {"being": "Mira", "skill": skill, "arguments": arguments})
            )
            await host.do(command("propose", {"being": "Mira", "state": "idle"}))
        timelines, id = host.session.timelines, host.engine.actors["Mira"].id
        made = [it.get("skill") for it in timelines.of(id)]
        assert made == ["plan", None, "communicate", None] * 2

        hermit = {"vessel": "humanoid", "name": "Hermit", "position": [400, 400]}
        await host.do(command("spawn", hermit))
        await host.do(command("mind", {"being": "Hermit", "spec": {"kind": "utility"}}))
        await host.step(20_000)
        entries = timelines.of(id)
        assert (len(entries), timelines.of(id)) == (40, entries)
        assert entries == sorted(entries, key=lambda it: (it["tick"], it["cursor"]))
        assert entries[-1]["tick"] > 18_000
        assert set(entries[-1]) == {
            *["tick", "cursor", "kind", "skill", "arguments", "result", "player"]
        }
        # Nothing is made for a being that nobody has looked at or dealt with.
        assert host.engine.actors["Hermit"].id not in timelines._entries
        assert any(it["kind"] == "call" for it in timelines.of(host.engine.actors["Hermit"].id))


async def test_pages_of_beings_and_things_go_by_name():
    async with village(50) as host:
        await host.do(command("spawn", ANN | {"name": "Émile"}))
        for query, names in [
            (operations.beings, sorted(host.engine.beings())),
            (operations.things, sorted(host.engine.things)),
        ]:
            for after, count, first in [("", 7, 0), (names[4], 9, 5), (names[-3], 100, -2)]:
                page, total = await query(host, after, count)
                assert (list(page), total) == (names[first:][:count], len(names))


async def test_a_client_gives_a_scene_files_mind_or_the_predators_by_name(tmp_path):
    (path := tmp_path / "camp.yaml").write_text(
        "minds:\n  dozy: {options: [{do: rest, with: {durationSec: 60}, score: 1}]}\n"
        "beings:\n  Ida: {at: [0, 0]}\n  Odo: {at: [90, 0]}\n"
    )
    async with village(data=(live := tmp_path / "live"), layout=str(path)) as host:
        for being, kind in [("Ida", "dozy"), ("Odo", "predator")]:
            await host.do(command("mind", {"being": being, "spec": {"kind": kind}}))
        with pytest.raises(Refused, match='Did you mean "dozy"'):
            await host.do(command("mind", {"being": "Ida", "spec": {"kind": "dozey"}}))
        await host.step(100)
        assert host.engine.observe("Ida").skill == "rest"
        copy, expected = await crashed(host, live, tmp_path / "copy"), digest_of(host)

    async with village(data=copy, layout=str(path)) as host:
        assert digest_of(host) == expected
        assert (await operations.being(host, "Odo"))["mind"] == {"kind": "predator"}


class Resting:
    def decide(self, observation):
        return "rest", {"durationSec": 1}


async def test_a_games_mind_may_change_between_code_and_a_table_at_each_crash(tmp_path):
    folder, expected = tmp_path / "first", None
    for number, mind in enumerate([Resting(), UtilityMind(), UtilityMind(), Resting(), Resting()]):
        async with village(data=folder, minds={"mine": mind}) as host:
            if expected is None:
                await host.do(command("mind", {"being": "Mira", "spec": {"kind": "mine"}}))
            elif number % 2 == 0:
                assert digest_of(host) == expected
            assert type(host.engine.actors["Mira"].mind).decide is type(mind).decide
            await host.step(600)
            folder, expected = await crashed(host, folder, tmp_path / f"{number}"), digest_of(host)
