"""The request that answers a player, as it goes on the wire."""

import json

import gatehouse
import pytest
from stagehand import play, said, staged, tell
from stand_in import DISCONNECT, calls, says, status

from enliven import Memoir
from enliven._memory.memoir import services_of
from enliven._minds.llm.answers import speech_in
from enliven._minds.llm.conversation import Conversation, size_of
from enliven._minds.llm.models import model_client
from enliven._providers.tools import Chat, Reply, Turn
from enliven._util.background import submit
from enliven.minds import Budget, LlmMind

SIT = calls(("rest", {"durationSec": 600, "preferredMode": "sit"}))


@pytest.fixture
def memoir():
    yield (it := Memoir(":memory:"))
    submit(it.close()).result()


def beside(mind, **options):
    scene = staged(**options)
    scene.spawn("humanoid", "ann", (1, 0), player=True)
    scene.set_mind("mira", mind)
    return scene


def ask(scene, text, seconds=0.25):
    tell(scene, "ann", text)
    return said(play(scene, seconds))


def test_earlier_exchanges_are_turns_and_the_line_is_the_last(service):
    service.script(says("[sad] Mira."), says("No."))
    with LlmMind(service.spec, base_url=service.url, persona="You keep bees.") as mind:
        scene = beside(mind)
        answers = ask(scene, "Who are you?") + ask(scene, "Any honey?")

    first, second = service.requests
    assert (answers, service.refused) == (["Mira.", "No."], [])
    assert [text for _, text in second.turns] == ["Who are you?", "Mira.", "Any honey?"]
    assert [second.raw.count(it) for it in (b"Who are you?", b"Any honey?")] == [1, 1]
    assert (len(first.tools), "communicate" in first.tools) == (26, False)
    assert mind.trace[0].instructions.startswith("You are mira.\nYou keep bees.")
    assert all(it.instructions.startswith(mind.trace[0].instructions) for it in (first, second))


def test_six_skills_a_secret_lore_and_a_long_past_take_under_700_tokens(gemini, memoir):
    gemini.respond = lambda _: says("Hush.")
    with LlmMind(gemini.spec, persona=gatehouse.PERSONA) as mind:
        gatehouse.talk(mind, memoir, chats=30)

    request = next(it for it in gemini.requests if it.streams)
    texts = [text for _, text in request.turns]
    turns = [Turn(a, Reply((), b), ()) for a, b in zip(texts[::2], texts[1::2], strict=False)]
    tools = request.body["tools"][0]["functionDeclarations"]
    chat = Chat(request.instructions, tools, turns, request.prompt, None, 0)
    assert (len(tools), len(turns) > 0, size_of(chat) < 700) == (6, True, True)
    for text in (gatehouse.PERSONA, gatehouse.SECRET, gatehouse.LORE, gatehouse.PROMISE, "trust 3"):
        assert json.dumps(request.body).count(text) == 1, text


def test_a_dialogue_fits_a_budget_that_a_request_for_tools_doesnt(gemini, memoir):
    gemini.respond = lambda _: says("Hush.")
    with LlmMind(gemini.spec, persona=gatehouse.PERSONA, budget=Budget(tokens=5_000)) as mind:
        assert said(gatehouse.talk(mind, memoir, chats=3)[1]) == ["Hush."]
    with LlmMind(gemini.spec, budget=Budget(tokens=5_000)) as mind:
        play(beside(mind))

    assert gemini.count == 1


def test_a_stream_that_breaks_is_cancelled_and_asked_for_again(gemini):
    broken = says("One moment. I will look in the back for you.")
    gemini.script(broken.but(edit=lambda events: [*events[:5], DISCONNECT]), says("None left."))
    with LlmMind(gemini.spec, fallback=None) as mind:
        scene = beside(mind)
        assert ask(scene, "Any honey?", 3) == ["None left."]

    assert [(it.text, it.cancelled) for it in scene.sentences()] == [
        ("", True),
        ("None left.", False),
    ]


def test_the_summary_is_written_within_the_budget_and_is_in_the_next_request(gemini, memoir):
    gemini.respond = lambda it: says("Hush." if it.streams else "Ann owes you a locket.")
    with LlmMind(gemini.spec, budget=(budget := Budget(calls=3))) as mind:
        scene, _ = gatehouse.talk(mind, memoir, chats=30)
        assert gemini.count == 2
        ask(scene, "Well?")

    assert "Ann owes you a locket." in gemini.requests[-1].instructions
    assert gatehouse.SECRET.encode() not in gemini.requests[1].raw
    assert (gemini.count, budget.spent.calls, mind.stats.calls) == (3, 3, 3)


def test_a_model_that_refuses_tools_still_talks(serve):
    server = serve("openai")
    refusal = status(400, "tiny does not support tools")
    server.respond = lambda it: refusal if it.tools else says("Good day.")
    with LlmMind(server.spec, base_url=server.url) as mind:
        scene = beside(mind)
        play(scene, 3)
        before = server.count

        assert (ask(scene, "Hello."), before) == (["Good day."], 1)


async def test_a_conversation_needs_no_scene(gemini, memoir):
    gemini.script(says("[happy] Bees. Many bees."))
    await memoir.npc("mira").save_interaction("ann", "Hello.", "Well met.")
    client, turn = model_client(gemini.spec), {"lines": ["Hello."], "are_lines_saved": False}

    await client.admit("mira")
    fetched = await client.fetch(
        Conversation(being="mira", player="ann", **turn), services_of(memoir)
    )
    await client.model.close()

    assert speech_in(fetched.reply) == ("Bees. Many bees.", "happy")
    assert [text for _, text in gemini.requests[0].turns] == ["Hello.", "Well met.", "Hello."]


@pytest.mark.parametrize(
    ("persona", "start"),
    [
        ({"archetype": "You are Nessa, a fishwife."}, "You are Nessa, a fishwife.\nStay"),
        ({"description": "You are Nessa."}, "You are Nessa.\nStay"),
        ({"description": "A fishwife."}, "You are mira.\nAbout you: A fishwife.\nStay"),
    ],
)
def test_the_model_is_told_who_it_is_exactly_once(service, persona, start):
    service.script(says("Hm."))
    with LlmMind(service.spec, base_url=service.url) as mind:
        scene = beside(mind)
        submit(scene.memoir.npc("mira").set_persona(**persona)).result()
        ask(scene, "Who are you?")

    assert service.requests[0].instructions.startswith(start)


def test_an_offer_that_was_made_to_somebody_else_is_marked_so(service):
    service.script(says("Hm."))
    with LlmMind(service.spec, base_url=service.url) as mind:
        scene = beside(mind)
        scene.spawn("humanoid", "tom", (0, 1))
        scene.call("ann", "communicate", {"targetId": "tom", "content": "I promise you my gold."})
        ask(scene, "Good day.")
    for _ in range(12):
        submit(scene.memoir.npc("mira").save_interaction("ann", "Cold.", "Yes.")).result()

    marked = '"ann" said "I promise you my gold." (not to you)'
    assert marked in service.requests[0].instructions
    assert marked in submit(scene.memoir.npc("mira").summary("ann")).result()
