"""Lore: how pages are split, who knows them, which passages a question gets, and what undoes it."""

import pytest
from memories import on_disk, texts
from town_lore import COVERED, PAGES, UNCOVERED

from enliven import Memoir, Scene, World
from enliven._memory import dumps, lore, pages
from enliven._memory.context import estimate
from enliven._memory.memoir import worker_of
from enliven.memory import LorePage


@pytest.fixture
async def town():
    async with Memoir(":memory:") as memoir:
        for title, text in PAGES.items():
            await memoir.set_lore(title, text)
        yield memoir.npc("guard")


async def titles(memoir):
    return [it.title for it in await memoir.lore()]


async def test_a_question_gets_the_passage_that_answers_it_first(town):
    for question, answer in COVERED:
        found = await town.recall_lore(question)
        assert answer in found[0].text, question
        assert len(found) <= 2, question


async def test_small_talk_and_what_the_lore_does_not_cover_get_nothing(town):
    assert [it for it in UNCOVERED if await town.recall_lore(it)] == []


@pytest.mark.parametrize(
    ("previous", "line", "answer"),
    [
        ("Tell me about the mill.", "and who owns it?", "Odo Marsh"),
        ("Tell me about the mill.", "and who owns it", "Odo Marsh"),
        ("Is there a ferry?", "How much does it cost?", "two coppers"),
        ("Who was Queen Maud?", "Tell me more.", "besieged"),
        ("Is there a ferry?", "Who is the reeve?", "Alder Finch"),
        ("Is there a ferry?", "Is it true that Odo has a mill?", "Odo Marsh"),
        ("Is there a ferry?", "Thanks, that's all.", None),
        ("Is there a ferry?", "How is it going?", None),
        ("Is there a ferry?", "Where can I find a dragon?", None),
    ],
)
async def test_only_a_follow_up_takes_its_subject_from_the_line_before(
    town, previous, line, answer
):
    found = await town.recall_lore(line, previous=previous)

    assert answer in found[0].text if answer else found == []


async def test_lore_in_a_script_with_no_spaces_is_found():
    async with Memoir(":memory:") as memoir:
        await memoir.set_lore("村", "磨坊在河边，主人是老王。\n\n渡船每天早上开。")  # noqa: RUF001
        guard = memoir.npc("guard")

        assert texts(await guard.recall_lore("渡船什么时候开")) == ["渡船每天早上开。"]
        assert await guard.recall_lore("你好，我的朋友") == []  # noqa: RUF001


@pytest.mark.parametrize(
    "page",
    [
        "# The Mill\n\nOdo owns it. It is old.\n\nRats live there.",
        "\ufeff#The Mill #\r\nOdo owns it.\r\nIt is old.\r\n  \r\nRats\u00a0live there.\r\n",
        "The Mill\n========\nOdo owns it. It is old.\n\n---\n\n> Rats live there.",
        "---\ntags: [a]\n---\n**The Mill**\n\n[[Odo]] owns it. It is *old*.\n\nRats live there.",
        "The Mill:\n* [Odo](odo.md) owns it.\n  It is old.\n2. Rats live there. <!-- Todo. -->",
        "The Mill\n\n\tOdo owns it.  It is __old__.\n\n![map](a.png)\n\nRats live there.",
        "== The Mill ==\n| Odo owns it. It is old. |\n|---|\n| Rats live there. |",
    ],
)
def test_a_page_gives_the_same_passages_however_it_was_saved(page):
    assert pages.split(page) == [
        (("The Mill",), "Odo owns it. It is old."),
        (("The Mill",), "Rats live there."),
    ]


def test_a_line_that_only_looks_like_a_heading_is_kept():
    assert [it.text for it in pages.split("Odo hates cats\n\nIda is blind\n\n# End")] == [
        "Odo hates cats",
        "Ida is blind",
        "End",
    ]


@pytest.mark.parametrize("piece", ["St. Odo met Mr. Finch there. ", "word ", "x", "剣", "*[(<!"])
def test_a_long_paragraph_is_split_and_loses_nothing(piece):
    page = piece * (20_000 // len(piece))

    found = [it.text for it in pages.split(page.replace("*", "+"))]

    assert max(len(it.encode()) for it in found) <= pages.LONGEST_PASSAGE
    assert "".join(found).replace(" ", "") == page.replace(" ", "").replace("*", "+")
    assert "." not in piece or all(it.endswith("there.") for it in found)


async def test_only_its_audience_knows_a_page(memoir):
    await memoir.set_lore("Gate", "The gate shuts at dusk.")
    await memoir.set_lore("Watch", "The gate's password is heron.", factions=["watch"])
    await memoir.set_lore("Plot", "Odo has a key to the gate.", npcs=["odo"], factions=["thieves"])

    async def known(npc, faction=None):
        found = await memoir.npc(npc).recall_lore("Password? Key? Dusk?", faction)
        prompt = await memoir.npc(npc).context("ann", "Password? Key? Dusk?", faction=faction)
        assert [it for it in ("heron", "Odo") if it in prompt] == [
            it for it in ("heron", "Odo") if it in str(found)
        ]
        return sorted(it.title for it in found)

    assert await known("baker") == await known("watch", "odo") == ["Gate"]
    assert await known("guard", "watch") == ["Gate", "Watch"]
    assert await known("odo") == await known("ida", "thieves") == ["Gate", "Plot"]
    await memoir.set_lore("Gate", "The gate shuts at dusk.", npcs=["guard"])
    assert await known("baker") == []


async def test_the_same_page_changes_nothing_and_another_replaces_it_for_every_reader(open_memoir):
    memoir, reader = open_memoir(), open_memoir().npc("guard")

    async def head():
        return await worker_of(memoir).read(lambda it: it.store.head(lore.SCOPE))

    assert await memoir.set_lore("Mill", "Odo owns the mill.", npcs=["guard", "a"])
    before = await head()
    assert not await memoir.set_lore("Mill", "Odo owns the mill.", npcs=["a", "guard"])
    assert await head() == before
    for owner in ["Odo", "Ida", "Wat", "Sib"]:
        await memoir.set_lore("Mill", text := f"{owner} owns the mill.")
        for npc in (reader, memoir.npc("guard")):
            assert texts(await npc.recall_lore("mill")) == [text]
    assert await memoir.lore() == [LorePage(title="Mill", text=text)]
    assert [await memoir.delete_lore("Mill") for _ in range(2)] == [True, False]
    assert await reader.recall_lore("mill") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"title": " "}, "title can't be blank"),
        ({"text": "\n---\n"}, 'the page "Mill" has no text'),
        ({"text": "O\0d\0o\0"}, "UTF-16"),
        ({"text": "x" * 100_001}, "past the limit of 100,000"),
        ({"text": "One.\n\nTwo.\n\nThree.\n\nFour."}, "4 passages, past the limit of 3"),
        ({"npcs": []}, "nobody would know the page"),
        ({"factions": "watch"}, "factions must be a list"),
    ],
)
async def test_a_bad_page_is_refused_and_the_old_one_stays(monkeypatch, arguments, message):
    monkeypatch.setattr(lore, "MOST_PASSAGES", 3)
    async with Memoir(":memory:") as memoir:
        await memoir.set_lore("Mill", "Odo owns it.")

        with pytest.raises((TypeError, ValueError), match=message):
            await memoir.set_lore(**{"title": "Mill", "text": "Ida owns it."} | arguments)

        assert texts(await memoir.npc("guard").recall_lore("mill")) == ["Odo owns it."]


async def test_lore_is_no_memory_and_so_is_neither_gossip_nor_evidence(memoir, guard):
    await memoir.set_lore("Mill", "Odo owns the mill.", npcs=["guard"])
    await memoir.link("guard", "baker")

    assert await memoir.gossip() == []
    assert await guard.recall("ann", "mill") == await guard.players() == []
    assert await memoir.npc("baker").context("ann", "mill") == ""


async def test_a_checkpoint_of_all_covers_lore_and_one_of_some_npcs_does_not(memoir, guard):
    await memoir.set_lore("Mill", "Odo owns the mill.")
    first, own = await memoir.checkpoint(), await memoir.checkpoint(["guard"])
    await memoir.set_lore("Mill", "Ida owns the mill.")
    second = await memoir.checkpoint()

    for save, owner in [(own, "Ida"), (first, "Odo"), (second, "Ida")]:
        await memoir.restore(save)
        assert texts(await guard.recall_lore("mill")) == [f"{owner} owns the mill."]
    for save in (first, second):
        await memoir.release(save)
    kept = await worker_of(memoir).read(
        lambda it: it.store.records(it.view(lore.SCOPE).number, hidden=True)
    )
    assert {it.text for it in kept} == {"Ida owns the mill."}


async def test_a_page_about_a_player_goes_when_everyone_forgets_them(memoir, guard, location):
    await memoir.set_lore("Hero", "Wilhelmina slew the dragon.", concerns=["ann"])
    await memoir.set_lore("Mill", "Odo owns the mill.")
    save = await memoir.checkpoint()
    await guard.forget("ann")
    assert [it.concerns for it in await guard.recall_lore("dragon")] == [("ann",)]

    await memoir.forget("ann")
    assert await guard.recall_lore("dragon") == []
    await memoir.restore(save)
    assert await titles(memoir) == ["Hero", "Mill"]
    await memoir.forget("ann", purge=True)
    await memoir.restore(save)

    assert await titles(memoir) == ["Mill"]
    assert await guard.recall_lore("dragon") == []
    assert b"Wilhelmina" not in on_disk(location)


@pytest.mark.parametrize("is_given", [False, True])
async def test_a_scenes_snapshot_has_the_lore_that_its_writer_set(monkeypatch, is_given):
    monkeypatch.setattr(lore, "MOST_PASSAGES", 1)
    async with Memoir(":memory:") as memoir:
        scene = Scene(World(), memoir=memoir if is_given else None)
        memory = scene._engine.memory
        results = [memory.set_lore(it, "Odo owns the mill.") for it in ("Mill", "Mill", "Other")]
        snapshot = scene.snapshot()
        memory.set_lore("Mill", None)
        memory.wait()
        assert await titles(scene.memoir) == []

        restored = Scene.restore(snapshot, memoir=memoir if is_given else None)

        assert [it.result() for it in results[:2]] == [True, False]
        assert isinstance(results[2].result(), ValueError)
        assert texts(await restored.memoir.npc("ida").recall_lore("mill")) == ["Odo owns the mill."]


async def test_a_served_games_loaded_save_replaces_the_lore():
    async with Memoir(":memory:") as saved, Memoir(":memory:") as memoir:
        await saved.set_lore("Mill", "Odo owns the mill.")
        await memoir.set_lore("News", "The mill has burned.")
        await memoir.npc("ida").recall_lore("mill")

        dump = await worker_of(saved).run(dumps.dump_of)
        await worker_of(memoir).write(dumps.replace_memories, dump)

        assert texts(await memoir.npc("ida").recall_lore("mill")) == ["Odo owns the mill."]


async def test_a_context_with_lore_keeps_to_its_tokens(town):
    await town.set_persona("guard")
    for number in range(15):
        await town.save_interaction("ann", f"I promise to mend sail {number} of the mill.", "Good.")

    for count in (estimate, len):
        for tokens in range(0, 700, 23):
            assert count(await town.context("ann", "mill", tokens=tokens, count=count)) <= tokens
    assert "The Old Mill: It stands" in await town.context("ann", "Who owns the mill?")


async def test_a_passage_that_is_too_costly_for_a_prompt_is_cut_around_the_match(memoir, guard):
    await memoir.set_lore(
        "Город", "Зимой здесь очень холодно. " * 3 + "Мельница стоит на реке давно."
    )

    assert "Мельница стоит" in await guard.context("ann", "Где мельница?")
