"""When a model is asked, and what becomes of its calls."""

from itertools import pairwise

import pytest
from pydantic import BaseModel
from stagehand import RATE, begin, endings, gap, pair, play, said, staged, tell

from enliven import Failure, ProviderError, Scene
from enliven.minds import Budget, LlmMind, Prices, ScriptedModel
from enliven.skills import skill

NAP = ("rest", {"durationSec": 600})
SIT = ("rest", {"durationSec": 600, "preferredMode": "sit"})
NOD, BOW = ("gesture", {"type": "nod"}), ("gesture", {"type": "bow"})


def line(to, content):
    return "communicate", {"targetId": to, "content": content}


def scripted(scene, *answers, names=("mira",), then=SIT, **options):
    script = list(answers)
    model = ScriptedModel(lambda prompt: script.pop(0) if script else then)
    mind = LlmMind(model, **{"fallback": None} | options)
    for name in names:
        scene.set_mind(name, mind)
    return mind


def with_player(position=(1, 0)):
    scene = staged()
    scene.spawn("humanoid", "ann", position, player=True)
    return scene


def test_a_plan_runs_in_order_and_costs_one_call():
    scene = staged()
    scene.place("apple", "apple-1", (5, 0))
    plan = [("eat", {"targetId": "apple-1"}), NOD, ("moveTo", {"target": [0, 0]})]
    mind = scripted(scene, plan)

    events = endings(play(scene, 20))

    assert [(it.skill, it.cause) for it in events] == [(it[0], "done") for it in plan]
    assert [it.asked for it in mind.trace] == [1, events[-1].tick]


def test_a_step_that_fails_ends_the_plan_and_the_model_hears_why():
    scene = staged()
    scene.place("apple", "apple-1", (20, 0))
    mind = scripted(scene, [("eat", {"targetId": "apple-1"}), NOD])
    play(scene, 2)
    scene.remove("apple-1")

    assert [it.skill for it in play(scene, 5)] == ["eat"]
    assert mind.trace[0].results[1] is None
    assert "Last: eat failed (gone)" in mind.trace[1].prompt


def test_a_being_that_answers_on_its_way_still_arrives():
    scene = with_player()
    mind = scripted(scene, ("moveTo", {"target": [0, 20]}), line("ann", "Busy."))
    play(scene, 1)
    tell(scene, "ann", "Where to?")

    assert said(play(scene, 13)) == ["Busy."]
    assert len(mind.trace) == 2
    play(scene, 2)
    assert gap(scene, (0, 20)) == 0


def test_a_ten_minute_sleep_among_talkers_costs_no_call():
    scene = pair()
    scene["mira"].needs["fatigue"] = 92
    mind = scripted(scene, NAP)
    for _ in range(10):
        play(scene, 59.9)
        tell(scene, "bob", "Psst.")

    assert len(mind.trace) == 1
    play(scene, 2)
    assert "Last: rest done" in mind.trace[1].prompt


def test_what_is_overheard_costs_no_call_and_is_told_with_the_next():
    scene = pair()
    scene.spawn("humanoid", "cal", (2, 0))
    for name in ("bob", "cal"):
        scripted(scene, line("cal", "Nice day.") if name == "bob" else SIT, names=[name])
    mind = scripted(scene, ("rest", {"durationSec": 5, "preferredMode": "sit"}))

    play(scene, 6)

    assert len(mind.trace) == 2
    assert 'bob said to cal: "Nice day."' in mind.trace[1].prompt


def test_a_refusal_is_explained_and_identical_retries_back_off_to_the_fallback():
    class Sitter:
        def decide(self, it):
            return None if it.skill else SIT

    scene = staged()
    scene.place("place", "barn", (9, 0))
    mind = scripted(scene, then=("moveTo", {"target": "barn or mill"}), fallback=Sitter())

    play(scene, 120)

    assert 'There is no "barn or mill"; near you are "barn".' in mind.trace[1].prompt
    gaps = [b.asked - a.asked for a, b in pairwise(mind.trace)]
    assert gaps[0] == 1
    assert gaps[1] >= RATE
    assert gaps[2] >= 15 * RATE
    assert (len(gaps) <= 5, mind.stats.refusals) == (True, len(mind.trace))
    assert scene["mira"].state == "sit"


def test_bad_arguments_get_their_own_messages_and_have_no_effect():
    scene = staged()
    given = ['{"durationSec": 6', {}, {"durationSec": "many"}]
    mind = scripted(scene, *(("rest", it) for it in given))

    assert play(scene, 10) == []
    messages = [it.results[0]["message"] for it in mind.trace]
    assert len(messages) == 3
    for words, message in zip(["valid JSON", "is missing", 'not "many"'], messages, strict=True):
        assert words in message


def test_a_model_that_only_thinks_is_asked_ever_less_often():
    scene = staged()
    mind = scripted(scene, then=("plan", {"goal": "Think."}))

    play(scene, 300)

    assert [(b.asked - a.landed) // RATE for a, b in pairwise(mind.trace)][:6] == [
        *(5, 10, 20, 40, 60, 60)
    ]


def test_what_a_step_finds_out_is_sent_back_at_once():
    scene = staged()
    scene.notify("mira", "The gold is under the oak.")
    mind = scripted(scene, ("recall", {"key": "gold"}))

    play(scene, 0.5)

    assert len(mind.trace) == 2
    assert mind.trace[0].results[0]["result"] == ["The gold is under the oak."]


def test_text_with_no_call_is_not_spoken_and_the_model_is_told():
    scene = pair()
    mind = scripted(scene, "Hello, bob!")

    assert said(play(scene, 3)) == []
    assert mind.stats.errors == {"malformed": 1}
    assert "no usable tool call" in mind.trace[1].prompt


def test_a_plans_lines_wait_for_their_turn():
    scene = pair()
    opening = [("engage", {"targetId": "bob"}), line("bob", "One."), line("bob", "Three."), SIT]
    first = scripted(scene, opening)
    second = scripted(scene, SIT, [line("mira", "Two."), SIT], names=["bob"])

    events = play(scene, 20)

    assert [it.text for it in events if it.kind == "said"] == ["One.", "Two."]
    assert first.stats.refusals == second.stats.refusals == 0


def test_two_minds_that_always_greet_back_stop_and_dont_start_again_at_once():
    scene = pair()
    for name, other in (("mira", "bob"), ("bob", "mira")):
        scripted(scene, then=("greet", {"targetId": other}), names=[name])

    greetings = [it for it in endings(play(scene, 55)) if it.cause == "done"]

    assert 2 < len(greetings) <= scene.rules.turns + 1


def test_a_custom_skill_that_raises_fails_that_call_alone():
    class Nothing(BaseModel):
        pass

    @skill("juggle")
    def juggle(me, it: Nothing):
        """Juggle."""
        raise KeyError("balls")

    scene = pair(skills=[juggle])
    mind = scripted(scene, ("juggle", {}), names=["mira", "bob"])

    play(scene)

    assert (scene.errors, mind.trace[0].results[0]["reason"]) == (1, "error")
    assert scene["mira"].state == scene["bob"].state == "sit"


def test_the_being_that_a_player_speaks_to_goes_first():
    scene, names = with_player((0, 500)), [f"npc{it}" for it in range(30)]
    for name in names:
        scene.spawn("humanoid", name, (0, 501) if name == "npc29" else (0, 0))
    mind = scripted(scene, names=names, concurrency=1)
    tell(scene, "ann", "Hello.", to="npc29")

    play(scene)

    assert [it.being for it in sorted(mind.trace, key=lambda it: it.number)][:3] == [
        "npc29",
        "npc0",
        "npc1",
    ]


def test_a_blow_makes_a_reply_from_before_it_stale():
    scene = pair()
    begin(scene, "attack", "bob", targetId="mira")
    scene.advance(6)
    mind = scripted(scene, NAP, then=("defend", {"durationSec": 60}))
    scene.advance()
    scene.settle()

    play(scene, 3)

    assert [it.outcome for it in mind.trace][:2] == ["stale", "used"]
    assert scene["mira"].state == "defend"


def test_a_call_by_the_game_takes_the_body_until_it_ends():
    scene = staged()
    mind = scripted(scene, [SIT, NOD])
    play(scene)
    begin(scene, "moveTo", target=[0, 14])

    assert [it.skill for it in play(scene, 9)] == ["rest"]
    assert len(mind.trace) == 1
    play(scene, 2)
    assert len(mind.trace) == 2


def test_attention_follows_the_player():
    class Sitter:
        def decide(self, it):
            return SIT

    scene = with_player()
    scene.spawn("humanoid", "far", (200, 0))
    mind = scripted(scene, names=["mira", "far"], then=NOD, attention=20, fallback=Sitter())

    play(scene, 5)
    assert ({it.being for it in mind.trace}, scene["far"].state) == ({"mira"}, "sit")
    scene.move("ann", (195, 0))
    play(scene, 3)
    before = len(mind.trace)
    play(scene, 5)

    assert ({it.being for it in mind.trace[before:]}, scene["mira"].state) == ({"far"}, "sit")


def test_a_restored_being_goes_on_with_its_plan():
    scene = staged()
    scripted(scene, [("moveTo", {"target": [0, 7]}), NOD, BOW])
    play(scene, 2)
    mind = LlmMind(ScriptedModel([SIT]))

    restored = Scene.restore(scene.snapshot(), minds=mind)

    assert (play(restored, 5), restored.digest()) == (play(scene, 5), scene.digest())
    assert ([it.skill for it in play(restored, 3)], len(mind.trace)) == (["gesture"], 1)


BUDGETS = {
    "calls": (Budget(calls=7), 7),
    "calls_per_minute": (Budget(calls_per_minute=5), 5),
    "calls_per_being": (Budget(calls_per_being=3), 6),
    "tokens": (Budget(tokens=100), 0),
    "tokens_per_minute": (Budget(tokens_per_minute=100), 0),
    "tokens_per_being": (Budget(tokens_per_being=100), 0),
}


@pytest.mark.parametrize("cap", BUDGETS)
def test_a_budget_counts_retries_and_hands_over_to_the_fallback_with_one_warning(cap, caplog):
    class Bower:
        def decide(self, it):
            return None if it.skill else BOW

    budget, calls = BUDGETS[cap]
    scene = pair()
    options = {"then": NOD, "budget": budget, "fallback": Bower()}
    minds = [scripted(scene, ("fly", {}), names=[it], **options) for it in ("mira", "bob")]

    play(scene, 30)

    assert sum(it.stats.calls for it in minds) == calls
    assert scene["mira"].state == scene["bob"].state == "bow"
    assert [f"no {cap} left" in it.message for it in caplog.records] == [True, True]


def test_a_minutes_budget_comes_back(monkeypatch):
    scene = staged()
    mind = scripted(scene, then=NOD, budget=Budget(calls_per_minute=2))
    play(scene, 10)
    assert mind.stats.calls == 2

    monkeypatch.setattr("enliven._providers.budget._MINUTE", 0)
    play(scene, 10)

    assert mind.stats.calls > 4


def test_a_script_that_raises_or_runs_out_is_an_error_of_the_model(caplog):
    def broken(prompt):
        raise KeyError("oops")

    scene, down = pair(), ProviderError("Down.", Failure.TIMEOUT)
    minds = [LlmMind(ScriptedModel(it)) for it in (broken, [down])]
    for name, mind in zip(scene.beings, minds, strict=True):
        scene.set_mind(name, mind)

    play(scene, 3)

    assert [list(it.stats.errors) for it in minds] == [["function"], ["timeout", "unavailable"]]
    assert "KeyError" in caplog.text


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Budget(calls=-1), "calls"),
        (lambda: Budget(tokens="many"), "tokens"),
        (lambda: Prices(input=float("nan"), output=1), "input"),
        (lambda: ScriptedModel([5]), "scripted answer"),
        (lambda: ScriptedModel([()]), "scripted answer"),
        (lambda: ScriptedModel(NOD), "scripted answer"),
        (lambda: LlmMind(None), "model"),
        (lambda: LlmMind(ScriptedModel([]), budget=500), "Budget"),
        (lambda: LlmMind(ScriptedModel([]), fallback="utility"), "fallback"),
        (lambda: LlmMind(ScriptedModel([]), attention=-1), "attention"),
        (lambda: Scene().settle(-1), "timeout"),
    ],
)
def test_a_wrong_argument_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_second_player_doesnt_cost_the_first_an_answer():
    def answer(prompt):
        who = "ann" if "ann said to you" in prompt else "ben"
        return [NOD, line(who, f"Yes, {who}?")]

    scene = with_player()
    scene.spawn("humanoid", "ben", (0, 1), player=True)
    scene.set_mind("mira", LlmMind(ScriptedModel(answer)))
    for who in ("ann", "ben"):
        tell(scene, who, "Hello.")

    assert said(play(scene, 3.5)) == ["Yes, ann?", "Yes, ben?"]


@pytest.mark.parametrize("marked", [True, False])
def test_a_player_can_be_spoken_to_out_of_turn_and_after_the_talk_has_ended(marked):
    scene = staged()
    scene.spawn("humanoid", "ann", (1, 0), player=marked)
    mind = scripted(scene, line("ann", "Well met."), SIT, line("ann", "Again?"))
    begin(scene, "engage", "ann", targetId="mira")
    events = play(scene, 30)
    tell(scene, "ann", "One more thing.")

    assert (said(events + play(scene)), mind.stats.refusals) == (["Well met.", "Again?"], 0)


@pytest.mark.parametrize("plan", [[NOD, ("moveTo", {"target": "barn or mill"})], [NOD]], ids=str)
def test_a_model_that_loops_on_a_short_plan_is_slowed_down(plan):
    scene = staged()
    mind = scripted(scene, then=plan)

    play(scene, 300)

    assert mind.stats.calls < 15


def test_a_request_that_is_too_dear_holds_up_nobody_else():
    scene = with_player()
    scene.spawn("humanoid", "far", (100, 0))
    mind = scripted(scene, names=["mira", "far"], budget=Budget(tokens_per_minute=10_000))
    for _ in range(6):
        tell(scene, "ann", "я" * 490)
    play(scene, 5)

    scene.notify("far", "A bell rings.")
    play(scene, 2)

    assert "A bell rings." in mind.trace[-1].prompt
    assert "я" not in str(mind.trace)


def test_a_player_who_comes_to_an_unattended_being_is_answered_by_its_model():
    scene = with_player((500, 0))
    mind = LlmMind(ScriptedModel([line("ann", "From the model.")]), attention=20)
    scene.set_mind("mira", mind)
    play(scene, 2)
    scene.move("ann", scene.position("mira"))
    begin(scene, "engage", "ann", targetId="mira")
    tell(scene, "ann", "Hello.")

    assert said(play(scene, 1)) == ["From the model."]


def test_a_being_that_was_only_taken_for_a_player_is_none_once_it_has_a_mind():
    scene = pair()
    mind = scripted(scene, then=NOD, attention=20)
    tell(scene, "bob", "A line in a cutscene.")
    scripted(scene, names=["bob"])

    play(scene, 10)

    assert mind.stats.calls == 0
