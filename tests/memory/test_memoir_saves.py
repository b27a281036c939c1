"""The database: what it refuses, what it survives, and going back."""

import asyncio
import gc
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import postgres
import pytest
from folders import GOLDEN
from memories import day, everything, on_disk, sql, texts

from enliven import Memoir, MemoirError, MemoirFSM, UnknownNameError
from enliven._memory.stores import sqlite
from enliven.memory import Entity, Link

WRITER = """
import asyncio, itertools, sys
from enliven import Memoir

async def main(path, name, count):
    async with Memoir(path) as memoir:
        for number in itertools.islice(itertools.count(), int(count)):
            await memoir.npc("guard").save_event("p", f"{name} {number}", key=f"{name} {number}")
            await memoir.npc("guard").save_event("shared", str(number), key=str(number))
            await memoir.npc("guard").recall("p", name)
            print(number, flush=True)

asyncio.run(main(*sys.argv[1:]))
"""


def writer(location, name, count):
    command = [sys.executable, "-c", WRITER, location, name, str(count)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


@pytest.mark.slow
async def test_every_write_that_returned_survives_a_kill(open_memoir, location):
    for name in "abcd":
        with writer(location, name, 10**9) as process:
            process.stdout.readline()
            time.sleep(random.Random(name).uniform(0, 0.2))
            process.kill()
            returned = 1 + len(process.stdout.readlines())

        memoir = open_memoir()
        kept = [it for it in await everything(memoir.npc("guard"), "p") if it[0] == name]
        await memoir.close()
        assert kept == [f"{name} {it}" for it in range(len(kept))]
        assert len(kept) - returned in (0, 1)
    if isinstance(location, Path):
        assert sql(location, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.slow
async def test_several_processes_make_and_share_one_memoir(open_memoir, location):
    processes = [writer(location, name, 150) for name in "abcd"]
    for process in processes:
        process.communicate()

    assert [it.returncode for it in processes] == [0] * 4
    guard = open_memoir().npc("guard")
    assert sorted(await everything(guard, "p")) == sorted(
        f"{a} {b}" for a in "abcd" for b in range(150)
    )
    assert await everything(guard, "shared") == list(map(str, range(150)))


def test_many_can_make_one_file_at_the_same_moment(tmp_path):
    def join(path, barrier):
        barrier.wait()
        memoir = Memoir(path)
        asyncio.run(memoir.npc("guard").save_event("p", "Here."))
        asyncio.run(memoir.close())

    for attempt in range(15):
        arguments = (tmp_path / f"{attempt}.db", threading.Barrier(6))
        threads = [threading.Thread(target=join, args=arguments) for _ in range(6)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        assert sql(arguments[0], "SELECT count(*) FROM records") == [(6,)]


def a_database(*statements):
    return lambda path: sql(path, *statements)


def a_database_with_a_log(path):
    """As another program leaves it when it crashes."""
    original = path.parent.parent / "theirs.db"
    with closing(sqlite3.connect(original, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("CREATE TABLE scores (name)")
        for suffix in ("", "-wal"):
            shutil.copy(f"{original}{suffix}", f"{path}{suffix}")


def a_newer_memoir(path):
    shutil.copy(GOLDEN / "memoir-1.db", path)
    sql(path, f"PRAGMA user_version = {sqlite.VERSION + 1}")


def a_cut_database(path):
    sql(path, "CREATE TABLE scores (name)", "INSERT INTO scores VALUES (zeroblob(50000))")
    path.write_bytes(path.read_bytes()[:9000])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("Dear diary,\n" * 100), "not an enliven memoir"),
        (lambda path: path.write_text("\n"), "not an enliven memoir"),
        (a_database("CREATE TABLE records (id)"), "not an enliven memoir"),
        (a_database("PRAGMA application_id = 7"), "not an enliven memoir"),
        (a_database_with_a_log, "not an enliven memoir"),
        (a_cut_database, "not an enliven memoir"),
        (a_newer_memoir, "Upgrade enliven"),
        (lambda path: path.write_bytes((GOLDEN / "memoir-1.db").read_bytes()[:9000]), "malformed"),
    ],
)
def test_a_file_that_is_foreign_newer_or_cut_is_refused_untouched(path, make, message):
    make(path)
    before = {it: it.read_bytes() for it in path.parent.iterdir()}

    with pytest.raises(MemoirError, match=f"npcs.db: .*{message}"):
        Memoir(path)

    assert {it: it.read_bytes() for it in path.parent.iterdir()} == before


def test_a_place_that_cannot_hold_a_memoir_is_named(tmp_path):
    with pytest.raises(MemoirError, match="folder doesn't exist"):
        Memoir(tmp_path / "missing" / "npcs.db")
    with pytest.raises(MemoirError, match="not a file"):
        Memoir(tmp_path)
    with pytest.raises(ValueError, match="not a file name"):
        Memoir("")
    with pytest.raises(ValueError, match=r"can't be a mysql URL$"):
        Memoir("mysql://ann:password@localhost/npcs")


@pytest.mark.parametrize("name", ["file:a.db?mode=ro", "50% #1.db", "記憶.db"])
async def test_any_file_name_is_just_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for count in (1, 2):
        async with Memoir(name) as memoir:
            await memoir.npc("guard").save_event("p", "Here.")
            assert len(await memoir.npc("guard").recall("p")) == count

    assert [it.name for it in tmp_path.iterdir()] == [name]


async def test_a_full_disk_refuses_a_write_whole(guard, path):
    await guard.save_event("p", "Kept.")
    await guard.recall("p")
    await guard._worker.run(lambda it: it.store._run("PRAGMA max_page_count = 1").fetchall())

    with pytest.raises(MemoirError, match=r"npcs\.db: database or disk is full"):
        await guard.save_event("p", "x" * 50_000)

    await guard.save_event("p", "Small.")
    assert await everything(guard, "p") == ["Kept.", "Small."]


async def test_a_memoir_that_nobody_closed_lets_go_of_its_file(path):
    await Memoir(path).npc("guard").save_event("p", "Here.")
    gc.collect()

    async with asyncio.timeout(10):
        while len(list(path.parent.iterdir())) > 1:
            await asyncio.sleep(0.01)
    assert b"Here." in on_disk(path)


async def test_a_later_format_is_reached_by_migration_or_not_at_all(open_memoir, path, monkeypatch):
    shutil.copy(GOLDEN / "memoir-1.db", path)
    steps, version = sqlite.MIGRATIONS, sqlite.VERSION
    monkeypatch.setattr(sqlite, "VERSION", version + 1)

    monkeypatch.setattr(sqlite, "MIGRATIONS", [*steps, "CREATE TABLE a (b); nonsense"])
    with pytest.raises(MemoirError, match="syntax error"):
        open_memoir()
    monkeypatch.setattr(sqlite, "MIGRATIONS", [*steps, "CREATE TABLE a (b)"])

    assert await open_memoir().npc("guard").players() == ["ann"]
    assert sql(path, "PRAGMA user_version") == [(version + 1,)]


class GoldenJudge:
    name = "golden"

    def __call__(self, question):
        raise AssertionError("the verdict is in the file")


async def test_the_first_format_opens_whole(open_memoir, location):
    if isinstance(location, Path):
        shutil.copy(GOLDEN / "memoir-1.db", location)
    else:
        postgres.load(location, GOLDEN / "memoir-1.sql")
    memoir = open_memoir(judge=GoldenJudge(), extractor=lambda it: [("ann", "likes", "rain")])
    guard, baker = memoir.npc("guard"), memoir.npc("baker")
    await memoir.flush()

    bribe = await guard.save_interaction("ann", "Here is 50 金貨.", "Hm.", key="bribe")
    assert (bribe.id, bribe.at.isoformat(), bribe.importance) == (
        6,
        "1200-01-02T00:00:00+09:00",
        0.75,
    )
    assert [(it.value, it.at, it.until) for it in await guard.facts("ann", history=True)] == [
        ("the mill", day(2), day(4)), ("a mule", day(3), day(5)),
        ("the inn", day(4), None), ("rain", day(9), None),
    ]  # fmt: skip
    [insight] = await guard.recall("ann", "trust", limit=1)
    assert texts(await guard.why(insight)) == [bribe.text, "I was born at sea."]
    [story] = await guard.recall(None)
    assert (story.pinned, story.private, (await guard.persona()).tone) == (True, True, "gruff")
    assert (await guard.notes(), await guard.notes(player="ann")) == (
        {"post": ["north"]},
        {"debt": 5},
    )
    [heard] = await baker.recall("ann")
    assert (heard.text, heard.heard_from) == (bribe.text, ("guard",))
    assert Entity("gate") in [it.node for it in await baker.related("ann", heard)]
    assert (await memoir.links(), await memoir.gossip()) == ([Link("guard", "baker", 1, 0.7)], [])

    machine = MemoirFSM.restore((GOLDEN / "machine-1.json").read_bytes())
    assert machine.get_current_state() == "negotiate"
    first, murder, second = await memoir.checkpoints()
    await memoir.restore(first)
    assert await machine.evaluate_state("guard", "ann", memoir) == "idle"
    assert await machine.evaluate_state("guard", "ann", memoir) == "idle"
    for save, found in [(murder, ["Ann killed the miller."]), (second, [])]:
        await memoir.restore(save)
        assert texts(await guard.recall("ann", "killed")) == found


async def test_after_loading_a_save_from_before_a_murder_nobody_remembers_it(memoir, guard):
    await memoir.link("guard", "baker")
    await guard.save_fact("p", "the miller", "mood", "cheerful")
    await guard.set_note("wanted", False, player="p")
    before = await memoir.checkpoint()
    await guard.save_event("p", "The murder.")
    await guard.save_fact("p", "the miller", "mood", "dead")
    await guard.set_note("wanted", True, player="p")
    await guard.set_persona(tone="grim")
    await memoir.gossip()
    after = await memoir.checkpoint()

    await memoir.restore(before)

    assert await everything(guard, "p") == ["the miller mood cheerful"]
    assert (await guard.note("wanted", player="p"), await guard.persona()) == (False, None)
    assert await everything(memoir.npc("baker"), "p") == []

    await guard.save_event("p", "A quiet day.")
    await memoir.restore(after)

    for npc in (guard, memoir.npc("baker")):
        assert await everything(npc, "p") == ["The murder.", "the miller mood dead"]


async def test_going_back_leaves_other_npcs_alone_and_undoes_a_forgetting(memoir, guard):
    await guard.save_event("p", "Before.")
    save = await memoir.checkpoint(["guard"])
    await guard.forget("p")
    await memoir.npc("baker").save_event("p", "After.")

    await memoir.restore(save)

    assert await everything(guard, "p") == ["Before."]
    assert await everything(memoir.npc("baker"), "p") == ["After."]


async def test_a_checkpoint_copies_nothing_and_releasing_it_frees_what_it_held(
    open_memoir, location
):
    guard = (memoir := open_memoir(cap=50)).npc("guard")
    saves = []
    for number in range(500):
        await guard.save_event("p", str(number))
        if number == 49:
            saves = [await memoir.checkpoint() for _ in range(20)]
    assert sql(location, "SELECT count(*) FROM records") == [(100,)]
    assert await memoir.checkpoints() == saves

    for save in saves:
        await memoir.release(save)

    counts = "SELECT count(*) FROM records UNION ALL SELECT count(*) FROM drops"
    assert sql(location, counts) == [(50,), (0,)]
    with pytest.raises(UnknownNameError, match="released, or belongs to another memoir"):
        await memoir.restore(saves[0])
    with pytest.raises(TypeError, match="npcs must be a list"):
        await memoir.checkpoint("guard")
    with pytest.raises(ValueError, match="at least one NPC"):
        await memoir.checkpoint([])


async def test_a_key_makes_a_write_happen_once(open_memoir, memoir, guard):
    save = await memoir.checkpoint()
    first = await guard.save_event("p", "Paid.", key="k")

    assert await open_memoir().npc("guard").save_event("p", "Paid.", key="k") == first
    with pytest.raises(ValueError, match='the key "k" was already used for a different memory'):
        await guard.save_event("p", "Paid twice.", key="k")
    assert await guard.recall("p") == [first]
    assert (await guard.save_event("q", "Paid.", key="k")).player == "q"

    await memoir.restore(save)
    assert (await guard.save_event("p", "Paid twice.", key="k")).id > first.id


async def test_a_repeated_fact_with_a_key_does_not_overrule_a_later_one(guard):
    for value, key in [("mill", "a"), ("mill", "b"), ("inn", "c"), ("mill", "b"), ("mill", "a")]:
        await guard.save_fact("p", "Ida", "home", value, key=key)

    assert texts(await guard.facts("p")) == ["Ida home inn"]
