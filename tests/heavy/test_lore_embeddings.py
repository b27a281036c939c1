"""Lore with the local embedder's real model."""

from town_lore import COVERED, PAGES, PARAPHRASED, UNCOVERED

from enliven import Memoir


async def test_an_embedder_finds_paraphrases_and_adds_no_filler_or_secret():
    async with Memoir(":memory:", embedder="local") as memoir:
        for title, text in PAGES.items():
            await memoir.set_lore(title, text)
        await memoir.set_lore("Poison", "An epidemic was started on purpose.", npcs=["odo"])
        guard = memoir.npc("guard")

        async def answered(questions):
            found = [(await guard.recall_lore(it), answer) for it, answer in questions]
            assert "purpose" not in str(found)
            return sum(bool(it) and answer in it[0].text for it, answer in found)

        assert await answered(COVERED) == len(COVERED)
        assert await answered(PARAPHRASED) >= len(PARAPHRASED) - 1
        assert [it for it in UNCOVERED if await guard.recall_lore(it)] == []
