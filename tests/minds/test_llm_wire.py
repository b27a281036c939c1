"""`LlmMind` through each real SDK, against the stand-in."""

import json
import logging
import time

import pytest
from folders import GOLDEN
from stagehand import play, said, staged, tell
from stand_in import FAULTS, HANG, calls, deaf_url, status
from stand_in_requests import KEY

from enliven import Failure, ProviderError, Scene
from enliven.minds import Budget, LlmMind, Prices

NAP = ("rest", {"durationSec": 600, "preferredMode": "nap"})
STROLL = ("wander", {"radius": 5, "durationSec": 300})


@pytest.fixture
def minded(serve):
    """Gives mira, or others, a mind that talks to a stand-in."""
    made = []

    def give(server, scene=None, names=("mira",), **options):
        scene = scene or staged()
        made.append(LlmMind(server.spec, **{"base_url": server.url} | options))
        for name in names:
            scene.set_mind(name, made[-1])
        return scene, made[-1]

    yield give
    for it in made:
        it.close()


def crowd(size):
    scene, names = Scene(), [f"npc{it}" for it in range(size)]
    for place, name in enumerate(names):
        scene.spawn("humanoid", name, (50 * (place % 19), 50 * (place // 19)))
    return scene, names


def in_real_time(scene, seconds, until=lambda: False):
    end = time.monotonic() + seconds
    while time.monotonic() < end and not until():
        scene.advance()
        time.sleep(0.01)


def test_the_rest_exchange_on_geminis_wire(gemini, minded):
    scene, mind = minded(gemini)
    scene["mira"].needs["fatigue"] = 92
    gemini.script(calls((*NAP, "call_1")), calls(STROLL))

    play(scene, 300)
    assert not scene.notify("mira", "A leaf falls.", strength=0.2)
    play(scene, 5)
    assert (scene["mira"].state, gemini.count) == ("sleep", 1)
    scene.notify("mira", "A wolf howls nearby.", strength=0.9)
    (ended,) = play(scene)

    assert (ended.call_id, ended.cause, scene["mira"].state) == ("call_1", "interrupted", "walk")
    first, second = gemini.requests
    assert "fatigue=92" in first.prompt
    assert len(first.tools) == 28
    _, call, result, *_ = second.body["contents"]
    assert call["role"] == "model"
    assert call["parts"][0]["functionCall"] == {"id": "call_1", "name": "rest", "args": NAP[1]}
    assert call["parts"][0]["thoughtSignature"]
    response = {"accepted": True, "finalState": "sleep", "durationSec": 600}
    assert result["role"] == "user"
    assert result["parts"][0] == {
        "functionResponse": {"id": "call_1", "name": "rest", "response": response}
    }
    assert "- A wolf howls nearby.\nLast: rest interrupted (woken)" in second.prompt
    assert (gemini.refused, mind.stats.calls) == ([], 2)


def test_the_prefix_is_the_same_in_every_request_and_history_stays_bounded(service, minded):
    scene, names = crowd(2)
    service.respond = lambda _: calls(("rest", {"durationSec": 4}), ("gesture", {"type": "bow"}))
    minded(service, scene, names, persona="You live in a valley.")

    play(scene, 60)

    assert (service.refused, len(service.requests) > 20) == ([], True)
    assert len({(it.instructions, json.dumps(it.schemas)) for it in service.requests}) == 1
    assert service.requests[0].instructions.endswith("You live in a valley.")
    assert 1 < max(len(it.history) for it in service.requests) <= 6
    assert [it["finalState"] for it in service.requests[-1].history[-1].results] == ["sleep", "bow"]


@pytest.mark.alone
def test_after_any_fault_the_being_lives_on_and_the_next_request_is_valid(service, minded):
    for name, fault in FAULTS.items():
        service.unsupported.clear()
        scene, mind = minded(service, timeout=0.2 if fault.kind is Failure.TIMEOUT else 20)
        mind._client.model.backoff.until = 0
        service._script.clear()
        service.script(calls(("gesture", {"type": "nod"})), fault.reply)

        events = play(scene, 8)

        assert (service.refused, scene.errors) == ([], 0), name
        assert len(mind.trace) >= 2, name
        if fault.kind is not None:
            assert mind.stats.errors == {fault.kind: 1}, name
        assert scene.observe("mira").skill or len(events) > 1, name
        assert Scene.restore(scene.snapshot(), minds=mind).digest() == scene.digest(), name


def test_only_the_content_of_a_call_is_spoken(service, minded):
    scene = staged()
    scene.spawn("humanoid", "bob", (1, 0))
    line = ("communicate", {"targetId": "bob", "content": "Good day."})
    service.script(calls(line, text='I should greet him. *smiles* Bob: "Hello, Mira!"'))
    minded(service, scene)

    assert [(it.name, it.text) for it in play(scene) if it.kind == "said"] == [
        ("mira", "Good day.")
    ]


async def test_an_errors_text_reaches_the_developer_and_nothing_else(
    service, minded, memoir, caplog
):
    scene = staged(memoir=memoir)
    scene.spawn("humanoid", "ann", (1, 0), player=True)
    service.respond = lambda _: status(400, "Zebra is not a valid field.")
    _, mind = minded(service, scene)
    tell(scene, "ann", "Hello.")

    events = play(scene, 60)

    assert (type(mind.error), mind.error.kind) == (ProviderError, Failure.REQUEST)
    assert [(it.levelname, "Zebra" in it.message) for it in caplog.records] == [("ERROR", True)]
    remembered = await memoir.npc("mira").recall("ann", limit=100)
    assert "Zebra" not in str([events, remembered, scene.observe("mira"), said(events)])
    assert service.count == 1


@pytest.mark.parametrize("fault", ["bad key", "unknown model"])
def test_a_wrong_key_or_model_is_loud_once_and_not_hammered(service, minded, caplog, fault):
    service.respond = lambda _: FAULTS[fault].reply
    scene, mind = minded(service, *crowd(40), concurrency=4)

    play(scene, 30)

    (record,) = caplog.records
    assert (record.levelno, record.exc_info[1].kind) == (logging.ERROR, FAULTS[fault].kind)
    assert KEY not in caplog.text
    assert (service.count, mind.stats.fallbacks) == (4, 40)


def test_a_missing_key_is_an_error_at_construction():
    for provider in ("gemini", "openai", "anthropic"):
        with pytest.raises(ProviderError, match=f"{provider.upper()}_API_KEY"):
            LlmMind(provider)
    with pytest.raises(ValueError, match='Did you mean "gemini"'):
        LlmMind("gemeni:flash")


def test_a_rate_limit_holds_back_every_mind_and_retries_are_spread_out(gemini, minded):
    scene, names = crowd(11)
    gemini.script(status(429, retry_after=1))
    minded(gemini, scene, names[:1])
    play(scene, 0.1)
    minded(gemini, scene, names[1:])
    began = scene.world.tick

    in_real_time(scene, 20, until=lambda: len(gemini.requests) == 12)

    refused, *later = [it.at for it in gemini.requests]
    assert (len(later), min(later) - refused >= 1) == (11, True)
    assert max(later) - min(later) > 0.25
    assert scene.world.tick > began + 20


@pytest.mark.alone
def test_time_outs_are_counted_apart_from_malformed_replies(service, minded):
    service.script(HANG, FAULTS["cut json"].reply)
    scene, mind = minded(service, timeout=0.5)

    play(scene, 6)

    assert mind.stats.errors == {"timeout": 1, "malformed": 1}
    assert [it.outcome for it in mind.trace] == ["timeout", "malformed", "used"]


@pytest.mark.slow
def test_an_outage_opens_the_breaker_until_one_trial_succeeds(gemini, minded, caplog):
    gemini.respond = lambda _: status(503)
    scene, mind = minded(gemini, *crowd(30), concurrency=2)

    in_real_time(scene, 20, until=lambda: mind.stats.fallbacks == 30)
    assert gemini.count <= 8
    gemini.respond = lambda _: calls(STROLL)
    in_real_time(scene, 30, until=lambda: sum(it.outcome == "used" for it in mind.trace) >= 20)

    assert sum(it.outcome == "used" for it in mind.trace) >= 20
    assert [it.levelname for it in caplog.records] == ["WARNING"]


def test_a_refused_connection_leaves_the_being_to_the_fallback(gemini, minded):
    with deaf_url() as url:
        scene, mind = minded(gemini, base_url=url)
        play(scene, 1)

    assert mind.error.kind is Failure.UNAVAILABLE
    assert scene.observe("mira").skill


@pytest.mark.parametrize("how", ["dies", "leaves", "is loaded", "changes mind", "collapses"])
def test_a_reply_to_a_being_that_has_moved_on_is_stale(gemini, minded, how):
    hold = gemini.hold(calls(("plan", {"goal": "Late."})))
    scene, mind = minded(gemini)
    save = scene.snapshot()
    scene.advance(20)
    assert hold.reached.wait(20)

    if how == "is loaded":
        scene = Scene.restore(save, minds=mind)
    elif how == "leaves":
        scene.remove("mira")
        scene.spawn("humanoid", "mira")
    elif how == "changes mind":
        scene.set_mind("mira", mind)
    else:
        need, level = ("health", 0) if how == "dies" else ("fatigue", 100)
        scene["mira"].needs[need] = level
    scene.advance(20)
    hold.release()
    play(scene)

    assert (mind.stats.stale, mind.trace[0].outcome, gemini.peak) == (1, "stale", 1)
    assert scene.observe("mira").plan is None


def test_a_burst_merges_into_one_request_behind_the_one_in_flight(gemini, minded):
    hold = gemini.hold(calls(STROLL))
    scene, _ = minded(gemini)
    for number in range(5):
        scene.advance(2)
        scene.notify("mira", f"Bell {number}.")
    assert not scene.settle(0.05)
    hold.release()
    play(scene, 2)

    assert (gemini.count, gemini.peak) == (2, 1)
    assert "\n".join(f"- Bell {it}." for it in range(5)) in gemini.requests[1].prompt


def test_while_the_model_is_slow_the_fallback_acts_but_leaves_it_the_talking(gemini, minded):
    class Chatty:
        def decide(self, it):
            return [("communicate", {"targetId": "ann", "content": "Er."}), STROLL]

    scene = staged()
    scene.spawn("humanoid", "ann", (1, 0), player=True)
    hold = gemini.hold(calls(("communicate", {"targetId": "ann", "content": "Yes?"})))
    _, mind = minded(gemini, scene, fallback=Chatty())
    scene.notify("mira", "A bell rings.")

    events = scene.advance(50).of_scene
    assert scene["mira"].state == "idle"
    events += scene.advance(20).of_scene
    assert scene["mira"].state == "walk"
    hold.release()

    assert (said(events + play(scene)), mind.stats.fallbacks) == (["Yes?"], 1)


def test_tokens_and_money_are_counted(service, minded):
    service.script(calls(NAP, usage=(3000, 50, 2000)))
    scene, mind = minded(service, prices=Prices(input=1, output=10, cached=0.25))

    play(scene)

    stats = mind.stats
    assert (stats.input_tokens, stats.cached_tokens, stats.output_tokens) == (3000, 2000, 50)
    assert (stats.cost, stats.in_flight) == (0.002, 0)
    assert 0 < stats.median_latency <= stats.p99_latency


def test_requests_in_flight_never_overshoot_a_budget_of_tokens(service, minded):
    def dearest(request):
        return calls(STROLL, usage=(len(request.raw) // 3, request.most_output), delay=0.02)

    service.respond = dearest
    scene, mind = minded(service, *crowd(40), budget=Budget(tokens=60_000))

    play(scene, 2)

    assert 45_000 < mind.stats.input_tokens + mind.stats.output_tokens <= 60_000
    assert service.peak > 1


def test_one_refused_prompt_doesnt_shut_a_working_model_off(gemini, minded):
    gemini.respond = lambda it: "poison" in it.prompt and status(400)
    scene, mind = minded(gemini, *crowd(2))
    play(scene)
    scene.notify("npc0", "A poison pen.")
    play(scene, 5)

    scene.notify("npc1", "A bell rings.")
    play(scene)

    assert (mind.trace[-1].being, mind.trace[-1].outcome) == ("npc1", "used")


def test_a_busy_scene_leaves_room_for_a_player_in_another(gemini, minded):
    gemini.respond = lambda it: it.prompt != "Hello." and HANG
    busy, mind = minded(gemini, *crowd(30), concurrency=8)
    busy.advance(20)
    scene = staged()
    scene.spawn("humanoid", "ann", (1, 0), player=True)
    scene.set_mind("mira", mind)
    tell(scene, "ann", "Hello.")

    play(scene)

    assert [it.being for it in mind.trace] == ["mira"]


def test_a_reply_that_is_cut_off_is_charged_in_full(service, minded):
    service.respond = lambda _: FAULTS["half a body"].reply
    scene, _ = minded(service, budget=Budget(tokens=10_000))

    play(scene, 10)

    assert service.count == 1


def test_of_a_long_plan_only_the_last_steps_that_ran_go_back(service, minded):
    steps = [("remember", {"key": f"k{it}", "value": it}) for it in range(8)]
    service.script(calls(*steps, ("fly", {}), *steps[:3]))
    scene, _ = minded(service)

    play(scene)

    (turn,) = service.requests[1].history
    assert [it["accepted"] for it in turn.results] == [True] * 5 + [False]
    assert service.refused == []


def test_the_first_formats_keep_a_plan_its_history_and_its_trace(gemini, cli):
    data = GOLDEN
    with LlmMind(gemini.spec) as mind:
        scene = Scene.restore((data / "llm-1.snapshot").read_bytes(), minds=mind)
        assert [it.skill for it in play(scene, 6)] == ["moveTo", "gesture"]

    (turn,) = gemini.requests[0].history
    assert "Water, please." in turn.prompt
    assert [it["finalState"] for it in turn.results] == ["idle", "walk", "nod"]
    code, output, _ = cli("replay", data / "llm-1.journal", "--trace")
    assert (code, "I'll fetch it." in output, "unavailable" in output) == (0, True, True)
