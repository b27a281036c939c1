"""A request that a content filter blocks is the only one that suffers."""

import pytest
from stagehand import play, said, staged, tell
from stand_in import calls, says

from enliven import Scene
from enliven.minds import LlmMind, MemoirMind

RUDE = "You are a zebra."
SIT = ("rest", {"durationSec": 600, "preferredMode": "sit"})


def filtered(request):
    if b"zebra" in request.raw:
        return calls(stop="prompt")
    return says("Yes.") if request.streams else calls(SIT)


@pytest.fixture
def talk(gemini, open_memoir):
    gemini.respond = filtered
    scene = staged(memoir=open_memoir(judge=lambda _: {}))
    scene.spawn("humanoid", "ann", (1, 0), player=True)
    scene.spawn("humanoid", "ben", (0, 1), player=True)
    with LlmMind(gemini.spec, fallback=None) as mind:
        scene.set_mind("mira", mind)
        yield scene, mind


def answers(scene, words, who="ann"):
    tell(scene, who, words)
    return said(play(scene, 2))


def test_a_blocked_line_is_in_no_later_request(gemini, talk, caplog):
    scene, mind = talk
    assert answers(scene, "My name is Annabel.") == ["Yes."]
    assert answers(scene, RUDE) == []
    blocked = mind.stats.errors["blocked"]

    assert answers(scene, "Hello.", "ben") == ["Yes."]
    scene = Scene.restore(scene.snapshot(), memoir=scene.memoir, minds=mind)
    assert [answers(scene, f"Are you a {it}?") for it in ("baker", "smith")] == [["Yes."]] * 2

    assert mind.stats.errors == {"blocked": blocked}
    assert b"Annabel" in gemini.requests[-1].raw
    assert (len(gemini.requests[-1].turns) > 3, len(caplog.records)) == (True, 1)


async def test_a_memory_that_a_filter_blocks_costs_the_player_no_answer(gemini, talk):
    scene, mind = talk
    await scene.memoir.npc("mira").save_interaction("ann", RUDE)

    assert [answers(scene, f"Question {it}?") for it in range(6)] == [["Yes."]] * 6
    assert mind.stats.errors == {"blocked": 2}


def test_one_chance_block_costs_no_memory(gemini, talk):
    scene, _ = talk
    answers(scene, "My name is Annabel.")
    gemini.script(calls(stop="filter"))

    assert [answers(scene, it) for it in ("Well?", "Who am I?")] == [["Yes."]] * 2
    assert b"Annabel" in gemini.requests[-1].raw


def test_an_authored_line_answers_what_is_blocked(talk):
    scene, mind = talk
    machine = {"initialState": "calm", "states": {"calm": {"lines": "Hm."}}}
    scene.set_mind("mira", MemoirMind(machine, mind))

    assert [answers(scene, it) for it in (RUDE, "Sorry.")] == [["Hm."], ["Yes."]]
