"""How many of a long story's moments reach the prompt, among generated and real small talk."""

import asyncio
import json
import os
from pathlib import Path

import pytest
import stories

from enliven import Memoir


def among_real_talk(story):
    path = os.environ.get("LOCOMO")
    if not path:
        pytest.skip("LoCoMo isn't ours to ship: run make bench LOCOMO=path/to/conversations.json")
    conversations = json.loads(Path(path).read_text(encoding="utf-8"))
    turns = [turn["text"] for it in conversations for turn in it["turns"]]
    return [story.moments.get(it, turns[2 * it : 2 * it + 2]) for it in range(1, 601)]


@pytest.mark.parametrize("cap", [None, 50])
@pytest.mark.parametrize("talk", ["generated", "real"])
@pytest.mark.parametrize("name", ["FERRYMAN", "HERBALIST", "SMITH"])
async def test_moments_that_reach_the_prompt(board, name, talk, cap):
    story = getattr(stories, name)
    chats = among_real_talk(story) if talk == "real" else stories.chats(story, seed=1)
    async with Memoir(":memory:", cap=cap) as memoir:
        npc = memoir.npc("bram")
        await asyncio.gather(*(npc.save_interaction("ann", *it) for it in chats))
        found = sum([words in await npc.context("ann", it) for it, words in story.questions])
        plain = sum([words in str(await npc.recall("ann", it)) for it, words in story.questions])

    counts = f"{found} of {len(story.questions)}, and {plain} by recall alone"
    board.figure(f"Moments in the prompt, {name.lower()}, {talk} talk, cap {cap}: {counts}")
    assert found >= plain
