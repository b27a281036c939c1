"""A dialogue request's size on the wire, by a real tokenizer."""

import json
from pathlib import Path

import gatehouse
import pytest
from huggingface_hub import hf_hub_download
from stagehand import play, staged, tell
from stand_in import says
from stories import FERRYMAN, chats

from enliven import Memoir
from enliven._minds.llm.prompt import CANNOT_PAY
from enliven._providers.local.tokens import Tokenizer
from enliven._util.background import submit
from enliven.minds import LlmMind, MemoirMind

WORDIEST = ["attack", "evade", "gesture", "greet", "rest", "wander"]
TOLL = {"player_pays": {"to": "confides", "takes": {"coin": 50}}}


@pytest.mark.parametrize("skills", [gatehouse.SKILLS, WORDIEST, []], ids=["usual", "wordy", "none"])
def test_a_request_with_six_skills_has_under_700_tokens(serve, skills):
    file = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    tokenizer, server = Tokenizer(Path(file)), serve("openai")
    memoir = Memoir(":memory:", judge=lambda _: {})
    summary = "Ann promised you a silver locket. She asks about the weather every day."
    server.respond = lambda it: says("Hush." if it.streams else summary)
    with LlmMind(server.spec, base_url=server.url, persona=gatehouse.PERSONA) as mind:
        scene, _ = gatehouse.talk(mind, memoir, skills, chats=600, transitions=TOLL)
        gatehouse.ask(scene)
    submit(memoir.close()).result()

    first, second = (it for it in server.requests if it.streams)
    for request, past in [(first, gatehouse.PROMISE), (second, summary)]:
        # As a chat template has it. The markers are a token each.
        texts = [f"{it['role']}\n{it['content']}\n" for it in request.body["messages"]]
        tools = json.dumps(request.body.get("tools", ""), separators=(",", ":"))
        tokens = sum(len(tokenizer.first(it, 10**6)) + 2 for it in [*texts, tools])
        print(f"{tokens} tokens, of which tools {len(tokenizer.first(tools, 10**6))}")

        assert (len(request.tools), len(request.turns) > 1) == (len(skills), True)
        for text in (gatehouse.PERSONA, gatehouse.SECRET, gatehouse.LORE, CANNOT_PAY, past):
            assert text in request.instructions
        assert tokens < 700


@pytest.mark.parametrize("summary", ["", "They talk about the weather and the ferry. " * 8])
async def test_what_matters_after_600_chats_fits_beside_six_skills(serve, summary):
    server, state = serve("openai"), {"skills": ["communicate", *gatehouse.SKILLS]}
    server.respond = lambda it: says("Hush." if it.streams else summary)
    missed = []
    async with Memoir(":memory:") as memoir:
        for exchange in chats(FERRYMAN, seed=0):
            await memoir.npc("mira").save_interaction("ann", *exchange)
        with LlmMind(server.spec, base_url=server.url, persona=gatehouse.PERSONA) as mind:
            scene = staged(memoir=memoir)
            scene.spawn("humanoid", "ann", (1, 0), player=True)
            scene.set_mind("mira", MemoirMind({"initialState": "a", "states": {"a": state}}, mind))
            for question, words in FERRYMAN.questions:
                tell(scene, "ann", question)
                play(scene, 0.5)
                request = next(it for it in server.requests if it.prompt == question)
                missed += [question] * (words not in request.instructions)

    assert (missed, "the ferry" in request.instructions) == ([], bool(summary))
