"""`enliven copy`, and `enliven chat` with a URL."""

import io
import json
import shutil
import sys

import pytest
from folders import GOLDEN
from memories import day, everything, sql
from postgres import load
from stand_in import verdict

from enliven import Memoir, submit
from enliven._memory.stores.postgres import maintenance

TABLES = ["scopes", "records", "drops", "jumps", "checkpoints", "verdicts"]


def folder(path):
    return {it.name: it.read_bytes() for it in path.parent.iterdir()}


def test_a_copy_has_every_row_of_the_golden_dump_and_leaves_its_source_alone(cli, postgres, path):
    shutil.copy(GOLDEN / "memoir-1.db", path)
    url, golden, before = postgres.fresh_url(), postgres.fresh_url(), folder(path)
    load(golden, GOLDEN / "memoir-1.sql")
    submit(Memoir(golden).close()).result()  # Each store is migrated by its own code.

    code, output, errors = cli("copy", path, url)

    name = url.replace(f":{postgres.password}", "")
    assert (code, errors, folder(path)) == (0, "", before)
    assert output == f"Copied 9 memories of 2 NPCs, with 3 checkpoints, to {name}\n"
    for table in TABLES:
        assert set(sql(url, f"TABLE {table}")) == set(sql(golden, f"TABLE {table}")) != set()


async def test_a_copy_of_an_open_memoir_answers_as_it_does_and_goes_on_from_there(
    cli, gemini, postgres_url, path
):
    async with Memoir(path, embedder="gemini", cap=20) as source:
        guard, saves = source.npc("guard\0é"), []
        for number in range(60):
            text = f"Wolf\t{number}\n\\N \0 金"
            await guard.save_event("p", text, at=day(number), importance=number % 7 / 7, key=text)
            if number % 20 == 19:
                saves.append((await source.checkpoint(), await guard.recall("p", "wolf 7 dog")))
        code, output, _ = cli("copy", path, postgres_url, "--json")
        asked, newest = gemini.count, max(it.id for it in await guard.recall("p", limit=99))

    assert (code, json.loads(output)["memories"], json.loads(output)["vectors"] > 20) == (
        0,
        20,
        True,
    )
    async with Memoir(postgres_url, embedder="gemini") as copy:
        assert (await copy.npc("baker").save_event("p", "New.")).id > newest
        for name, expected in saves:
            await copy.restore(name)
            assert await copy.npc("guard\0é").recall("p", "wolf 7 dog") == expected
    assert gemini.count == asked + len(saves)


async def test_a_copy_has_the_lore_with_its_vectors(cli, gemini, postgres_url, path):
    async with Memoir(path, embedder="gemini") as source:
        await source.set_lore("Mill", "Odo owns the mill.", factions=["watch"])
        expected = await source.npc("guard").recall_lore("mill", "watch")

    code, output, _ = cli("copy", path, postgres_url, "--json")

    assert (code, json.loads(output)["npcs"], json.loads(output)["vectors"]) == (0, 0, 1)
    async with Memoir(postgres_url, embedder="gemini") as copy:
        assert await copy.npc("guard").recall_lore("mill", "watch") == expected != []
        assert await copy.npc("guard").recall_lore("mill") == []


async def test_a_destination_must_never_have_been_written_to(cli, postgres_url):
    async with Memoir(postgres_url) as memoir:
        assert await memoir.npc("guard").players() == []
        assert cli("copy", GOLDEN / "memoir-1.db", postgres_url)[0] == 0
        before = await everything(memoir.npc("guard"), "ann")

        code, output, errors = cli("copy", GOLDEN / "memoir-1.db", postgres_url, "--json")

        assert (code, "it is not empty" in errors) == (1, True)
        assert "it is not empty" in json.loads(output)["error"]
        assert await everything(memoir.npc("guard"), "ann") == before != []


def changed(statement):
    return lambda path: (shutil.copy(GOLDEN / "memoir-1.db", path), sql(path, statement))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "npcs.db: there is no such file"),
        (lambda path: path.touch(), "npcs.db: it is not an enliven memoir"),
        (
            lambda path: path.write_text("Dear diary,\n" * 99),
            "npcs.db: it is not an enliven memoir",
        ),
        (lambda path: path.write_bytes((GOLDEN / "memoir-1.db").read_bytes()[:9000]), "malformed"),
        (changed("PRAGMA user_version = 99"), "Upgrade enliven"),
        (changed("UPDATE verdicts SET time = 'soon'"), "invalid input syntax"),
        (changed("INSERT INTO vectors VALUES (1, 1, 'odd', x'00')"), "npcs.db: it is damaged"),
        (changed("DELETE FROM memoir"), "npcs.db: it is damaged"),
    ],
)
def test_a_copy_that_fails_makes_nothing_at_either_end(cli, postgres_url, path, make, message):
    make(path)
    before = folder(path)

    code, output, errors = cli("copy", path, postgres_url)

    assert (code, output, message in errors, folder(path)) == (1, "", True, before)
    assert sql(postgres_url, "SELECT current_schema::text") == [("public",)]


def test_a_source_that_changes_under_a_copy_is_refused(cli, postgres_url, path, monkeypatch):
    shutil.copy(GOLDEN / "memoir-1.db", path)
    fill = maintenance._fill

    def fill_and_write(*args, **options):
        fill(*args, **options)
        sql(path, "DELETE FROM verdicts")

    monkeypatch.setattr(maintenance, "_fill", fill_and_write)
    code, _, errors = cli("copy", path, postgres_url)

    assert (code, "changed while it was being read" in errors) == (1, True)
    assert sql(postgres_url, "SELECT current_schema::text") == [("public",)]


def test_a_chat_remembers_you_at_a_url(cli, gemini, postgres, postgres_url, tmp_path, monkeypatch):
    gemini.respond, journal, shown = lambda _: verdict(), tmp_path / "chat.jsonl", []
    options = ["--mind", "none", "--judge", "gemini", "--record", journal]
    for typed in (b"I sell xylophones.", b"/memories\n/forget\n/memories"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed), "utf-8"))
        code, output, errors = cli("chat", "--memory", postgres_url, *options)
        assert code == 0
        shown.append(output + errors + journal.read_text())

    assert "traveller: I sell xylophones." in shown[1]
    assert "remembers nothing of you" in shown[1]
    assert "Memory: postgresql://game@127.0.0.1" in shown[0]
    assert postgres.password not in "".join(shown)
