"""`Dialogue`: an NPC that talks with no scene."""

import asyncio
import gc
import threading
from datetime import datetime, timedelta

import pytest
import yaml
from plots import Judge, machine, wary
from stand_in import DISCONNECT, HANG, says, status, verdict

from enliven import Dialogue, JudgeError, Memoir, ProviderError, UnknownNameError, submit
from enliven._memory.memoir import worker_of
from enliven._minds.dialogue.queue import MOST_TURNS, queues_of
from enliven._minds.llm.prompt import CANNOT_PAY
from enliven.minds import Budget, ScriptedModel

SECRET = "I saw Odo at the mill at midnight."
GUARD_FILE = f"""
initialState: wary
variables: {{trust: 0}}
states:
  wary:
    never_says: [the miller]
    transitions:
      player_offers_gold: {{to: confides, requires: player.coin >= 50, takes: {{coin: 50}}}}
      player_is_kind: {{to: wary, adds: {{trust: 1}}}}
      trusted: {{to: confides, when: trust >= 3}}
      toll_paid: {{to: confides, from: []}}
  confides:
    knows: [{SECRET}]
    transitions:
      regrets_it: {{to: wary, after: 10m, adds: {{trust: -3}}}}
"""
GUARD = yaml.safe_load(GUARD_FILE)
SALE = {"to": "open", "takes": {"coin": 50}, "adds": {"sold": 1}}
SHOP = {
    "initialState": "open",
    "variables": {"sold": 0},
    "states": {"open": {"transitions": {"player_offers_gold": SALE}}},
}
RICH, OFFER = {"player.coin": 60}, "Here is 50 gold."
DOWN = ProviderError("down", "unavailable")


def by_last_word(question):
    """A condition holds if a memory has its last word."""
    return {
        name: next((it for it in question.memories if name.split("_")[-1] in it.text), None)
        for name in question.conditions
    }


@pytest.fixture
async def memoir():
    async with Memoir(":memory:", judge=by_last_word) as it:
        yield it


def tells(prompt):
    return SECRET if SECRET in prompt else "Move along."


def guard_on(memoir, answers=tells, machine=GUARD, **options):
    return Dialogue(memoir, ScriptedModel(answers), machine=machine, **options)


async def texts(memoir, npc="guard", player="ann"):
    found = await memoir.npc(npc).recall(player, limit=100)
    return [it.text for it in sorted(found, key=lambda it: it.id)]


def taken(*results):
    return sum(it.takes.get("coin", 0) for result in results for it in result.decisions)


class Gate:
    """A speech filter that holds up each sentence that has "Wait"."""

    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()

    async def filter(self, npc, player, text):
        if "Wait" in text:
            self.reached.set()
            await self.opened.wait()
        return text


async def test_a_hosted_model_answers_and_judges_within_one_budget(gemini, write, tmp_path):
    gemini.script(verdict(player_offers_gold=1), says(f"[sad] {SECRET}"), says("Go. Now."))
    budget = Budget(calls=3)
    async with Memoir(tmp_path / "npcs.db") as memoir:
        async with Dialogue(memoir, "gemini", machine=write(GUARD_FILE), budget=budget) as it:
            reply = await it.say("guard", "ann", OFFER, RICH)
            pieces = [piece async for piece in it.stream("guard", "ann", "Well?")]
            with pytest.raises(ProviderError, match="the budget has no calls left"):
                await it.say("guard", "ann", "And?")

        assert await texts(memoir) == [OFFER, SECRET, "Well?", "Go. Now.", "And?"]
    assert (str(reply), reply.emotion, reply.state, taken(reply)) == (SECRET, "sad", "confides", 50)
    assert [f"{it}" for it in pieces] == [it.text for it in pieces] == ["Go.", "Now."]
    assert [SECRET.encode() in it.raw for it in gemini.requests] == [False, True, True]
    assert [text for _, text in gemini.requests[2].turns] == [OFFER, SECRET, "Well?"]


async def test_a_secret_is_in_the_answer_that_pays_for_it_and_in_none_before(memoir):
    dialogue = guard_on(memoir)

    poor = await dialogue.say("guard", "ann", OFFER, {"player.coin": 3})
    later = await dialogue.say("guard", "ann", "Hello again.", RICH)
    paid = await dialogue.say("guard", "ann", OFFER, RICH)
    other = await dialogue.say("guard", "bob", "Well?", RICH)

    assert [it.text == SECRET for it in (poor, later, paid, other)] == [False, False, True, False]
    assert [taken(it) for it in (poor, later, paid, other)] == [0, 0, 50, 0]
    assert paid.decisions[0].evidence.text == OFFER


async def test_the_npcs_own_words_move_its_machine_in_the_same_turn(memoir):
    states = {"calm": {"transitions": {"npc_says_sorry": "meek"}}, "meek": {}}
    dialogue = guard_on(memoir, ["I am sorry."], {"initialState": "calm", "states": states})

    assert (await dialogue.say("guard", "ann", "You oaf.")).state == "meek"


async def test_the_game_fires_a_condition_and_time_takes_it_back():
    now = [datetime(1300, 5, 1, 23, 0)]
    async with Memoir(":memory:", judge=by_last_word, clock=lambda: now[0]) as memoir:
        dialogue = guard_on(memoir, lambda prompt: prompt[prompt.index("It is") :][:12])

        assert await dialogue.fire("guard", "ann", "toll_paid")
        assert not await dialogue.fire("guard", "ann", "toll_paid")
        now[0] += timedelta(minutes=10)
        assert await dialogue.state("guard", "ann") == "confides"
        assert (await dialogue.update("guard", "ann")).state == "wary"
        assert await dialogue.variables("guard", "ann") == {"trust": -3}
        assert (await dialogue.greet("guard", "ann")).text == "It is 23:10."
        with pytest.raises(UnknownNameError, match='Did you mean "toll_paid"'):
            await dialogue.fire("guard", "ann", "tol_paid")


async def test_npcs_have_their_own_machines_and_lore_and_share_a_quest(memoir):
    states = {"new": {"transitions": {"player_asks_help": "begun"}}, "begun": {}}
    quest = {"quest": "locket", "initialState": "new", "states": states}
    await memoir.set_lore("Password", "The password is swordfish.", factions=["watch"])
    dialogue = guard_on(
        memoir,
        lambda prompt: "Yes." if "swordfish" in prompt else "No.",
        machine=None,
        machines={"guard": [GUARD, quest], "baker": quest},
        faction={"guard": "watch"},
    )

    replies = [
        await dialogue.say(it, "ann", "I need help. What is the password?")
        for it in ("cat", "baker", "guard")
    ]

    assert [(it.text, it.state, it.quests, len(it.decisions)) for it in replies] == [
        ("No.", None, {}, 0),
        ("No.", None, {"locket": "begun"}, 1),
        ("Yes.", "wary", {"locket": "begun"}, 0),
    ]
    assert [await dialogue.quest("locket", it) for it in ("ann", "bob")] == ["begun", "new"]


async def test_a_scripted_model_is_no_judge():
    async with Memoir(":memory:") as memoir:
        with pytest.raises(JudgeError, match="Memoir\\(…, judge="):
            guard_on(memoir)
        assert (await guard_on(memoir, machine=None).say("cat", "ann", "Hi")).text == "Move along."


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (("guard", "ann", " \n"), ValueError, "can't be blank"),
        (("guard", "ann", "a" * 2001), ValueError, "limit of 2,000"),
        (("guard", "ann", None), TypeError, "must be text"),
        (("ann", "ann", "Hi"), ValueError, "both the NPC and the player"),
        (("guard", "ann", "Hi", {"player.coins": 1}), UnknownNameError, '"player.coin"'),
    ],
)
async def test_a_bad_argument_is_refused_before_anything_is_stored(memoir, given, error, message):
    dialogue = guard_on(memoir)

    with pytest.raises(error, match=message):
        await dialogue.say(*given)
    with pytest.raises(error, match=message):
        dialogue.stream(*given)
    assert await texts(memoir) == []


@pytest.mark.parametrize(
    "answer",
    [
        "It was the Miller!",
        ("communicate", {"content": "It was the miller."}),
        ("communicate", {"content": "It was the miller.", "volume": "loud"}),
        ("attack", {"targetId": "ann"}),
    ],
)
async def test_a_line_that_may_not_be_said_gets_a_stand_in(memoir, answer):
    stream = guard_on(memoir, [answer]).stream("guard", "ann", "Who?")

    assert [it async for it in stream] == ["…"]
    assert (stream.reply.text, stream.reply.scripted, stream.reply.error) == ("…", True, None)


async def test_reasoning_that_streamed_is_taken_back(memoir):
    stream = guard_on(memoir, ["He is rich. So I flatter. </think> Sir."]).stream("a", "b", "Hi")

    pieces = [it async for it in stream]

    assert [it.cancelled for it in pieces[-2:]] == [True, False]
    assert pieces[-1] == stream.reply.text == "Sir."


# Failures


async def test_a_failure_with_nothing_to_return_raises_and_the_retry_stores_one_line(memoir):
    dialogue = guard_on(memoir, [DOWN, "Halt.", "Halt!"])

    with pytest.raises(ProviderError, match="down"):
        await dialogue.say("guard", "ann", "Hello.")
    await dialogue.say("guard", "ann", "Hello.")
    await dialogue.say("guard", "ann", "Hello.")

    assert await texts(memoir) == ["Hello.", "Halt.", "Hello.", "Halt!"]


async def test_a_sale_is_returned_though_the_model_fails_and_the_retry_buys_nothing(memoir):
    dialogue = guard_on(memoir, [DOWN, "Enjoy.", "Another!"], SHOP)

    failed = await dialogue.say("guard", "ann", OFFER, {"player.coin": 200})
    retry = await dialogue.say("guard", "ann", OFFER, {"player.coin": 150})
    second = await dialogue.say("guard", "ann", OFFER, {"player.coin": 150})

    assert (failed.text, failed.error, retry.error) == ("…", DOWN, None)
    assert [taken(it) for it in (failed, retry, second)] == [50, 0, 50]


async def test_a_failed_line_that_led_nowhere_counts_again_with_other_facts(memoir):
    dialogue = guard_on(memoir, [DOWN, "Enjoy."], SHOP)
    with pytest.raises(ProviderError):
        await dialogue.say("guard", "ann", OFFER, {"player.coin": 0})

    assert taken(await dialogue.say("guard", "ann", OFFER, RICH)) == 50


async def test_the_states_lines_stand_in_for_a_failed_model_in_turn(memoir):
    machine = {"initialState": "a", "states": {"a": {"lines": ["Halt, $player.", "Go."]}}}
    dialogue = guard_on(memoir, [], machine)

    replies = [await dialogue.say("guard", "ann", it) for it in "ABC"]

    assert [it.text for it in replies] == ["Halt, ann.", "Go.", "Halt, ann."]
    assert {(it.scripted, it.error.kind) for it in replies} == {(True, "unavailable")}


async def test_the_npc_talks_while_its_judge_is_down_and_the_line_is_judged_later():
    verdicts = [lambda _: 1 / 0, by_last_word]
    async with Memoir(":memory:", judge=lambda it: verdicts[0](it)) as memoir:
        dialogue = guard_on(memoir)

        first = await dialogue.say("guard", "ann", OFFER, RICH)
        with pytest.raises(JudgeError):
            await dialogue.update("guard", "ann", RICH)
        del verdicts[0]
        second = await dialogue.say("guard", "ann", "Well?", RICH)

    assert (first.text, type(first.error), taken(first)) == ("Move along.", JudgeError, 0)
    assert (second.text, second.error, taken(second)) == (SECRET, None, 50)


@pytest.mark.parametrize(("skills", "text"), [("[attack]", "Grr."), ("[Communicate]", "Halt.")])
async def test_a_state_without_communicate_has_only_its_lines(memoir, skills, text):
    config = machine(f"angry: {{skills: {skills}, lines: Grr.}}")
    assert (await guard_on(memoir, ["Halt."], config).say("guard", "ann", "Hello.")).text == text


async def test_a_variable_is_shown_in_full(memoir):
    config = machine("idle:", variables={"debt": 1234567, "trust": 0.5})
    dialogue = guard_on(memoir, lambda it: prompts.append(it) or "Hm.", config)
    prompts = []
    await dialogue.say("guard", "ann", "Hello.")
    assert "debt 1234567, trust 0.5" in prompts[0]


async def test_an_empty_offer_that_waits_for_the_judge_is_not_made_good_by_later_coins():
    verdicts = [lambda _: 1 / 0, Judge()]
    async with Memoir(":memory:", judge=lambda it: verdicts[0](it)) as memoir:
        dialogue = Dialogue(memoir, ScriptedModel(lambda _: "Hm."), machine=wary())
        first = await dialogue.say("guard", "ann", "Here is gold.", {"player.coin": 0})
        del verdicts[0]

        second = await dialogue.say("guard", "ann", "Nice weather.", RICH)
        third = await dialogue.say("guard", "ann", "Here is gold.", RICH)

    assert type(first.error) is JudgeError
    assert [(it.state, taken(it)) for it in (second, third)] == [("wary", 0), ("confides", 50)]


async def test_nor_is_one_that_an_update_could_not_judge():
    verdicts = [lambda _: 1 / 0, Judge()]
    async with Memoir(":memory:", judge=lambda it: verdicts[0](it)) as memoir:
        dialogue = guard_on(memoir, machine=wary())
        await memoir.npc("guard").save_interaction("ann", OFFER, "")
        with pytest.raises(JudgeError):
            await dialogue.update("guard", "ann", {"player.coin": 0})
        del verdicts[0]

        assert taken(await dialogue.update("guard", "ann", RICH)) == 0
        assert taken(await dialogue.say("guard", "ann", OFFER, RICH)) == 50


@pytest.mark.parametrize(("origins", "paid"), [({}, 0), ({"from": ["player", "npc", "game"]}, 50)])
async def test_an_npcs_own_words_take_nothing_unless_the_writer_says_so(memoir, origins, paid):
    shop = SHOP | {"states": {"open": {"transitions": {"makes_a_deal": SALE | origins}}}}
    dialogue = guard_on(memoir, ["A deal, I'll take that."], shop)

    assert taken(await dialogue.say("guard", "ann", "Hello.", RICH)) == paid


async def test_the_same_coins_pay_only_one_of_the_npcs_that_are_asked_at_once(memoir):
    dialogue, npcs = guard_on(memoir), ["guard", "maid", "cook"]

    replies = await asyncio.gather(*(dialogue.say(it, "ann", OFFER, RICH) for it in npcs))

    assert sorted(it.state for it in replies) == ["confides", "wary", "wary"]
    assert taken(*replies) == 50
    assert taken(await dialogue.say("smith", "ann", OFFER, RICH)) == 50


async def test_coins_that_a_stream_has_yet_to_report_pay_no_other_npc(memoir):
    stream = (dialogue := guard_on(memoir)).stream("guard", "ann", OFFER, RICH)
    await anext(stream)

    other = await dialogue.say("maid", "ann", OFFER, RICH)

    _ = [it async for it in stream]
    assert (taken(stream.reply), taken(other)) == (50, 0)


async def test_a_passing_fault_is_retried_and_a_long_rate_limit_is_not(gemini, memoir):
    gemini.script(status(503), says("Halt."), status(429, retry_after=40))
    async with Dialogue(memoir, "gemini") as dialogue:
        assert (await dialogue.say("guard", "ann", "Hello.")).text == "Halt."
        for player in ("ann", "bob"):
            with pytest.raises(ProviderError) as raised:
                await dialogue.say("guard", player, "Well?")
            assert (raised.value.kind, raised.value.retry_after > 30) == ("rate_limit", True)

    assert len(gemini.requests) == 3


async def test_a_model_that_hangs_times_out(gemini, memoir):
    gemini.script(HANG)
    async with Dialogue(memoir, "gemini", timeout=0.1) as dialogue:
        with pytest.raises(ProviderError) as raised:
            await dialogue.say("guard", "ann", "Hello.")

    assert raised.value.kind == "timeout"


async def test_a_request_too_large_for_the_budget_is_not_sent(gemini, memoir):
    async with Dialogue(memoir, "gemini", budget=Budget(tokens=100)) as dialogue:
        with pytest.raises(ProviderError, match="no tokens left for a request, which reserves"):
            await dialogue.say("guard", "ann", "Hello.")

    assert gemini.requests == []


async def test_a_line_that_a_content_filter_refuses_stays_out_of_later_prompts(gemini, memoir):
    gemini.respond = lambda it: says("", stop="prompt") if b"vile" in it.raw else says("Hm.")
    async with Dialogue(memoir, "gemini") as dialogue:
        await dialogue.say("guard", "ann", "I am Ann.")
        with pytest.raises(ProviderError) as raised:
            await dialogue.say("guard", "ann", "Something vile.")
        sent = len(gemini.requests)
        await dialogue.say("guard", "ann", "Say something.")

    assert (raised.value.kind, len(gemini.requests)) == ("blocked", sent + 1)
    assert b"I am Ann." in gemini.requests[-1].raw


async def test_a_stream_that_breaks_keeps_what_was_said(gemini, memoir):
    line = says("Halt there. Who goes by the gate at this hour of the night?")
    gemini.script(line.but(edit=lambda events: [*events[:-3], DISCONNECT]))
    async with Dialogue(memoir, "gemini") as dialogue:
        stream = dialogue.stream("guard", "ann", "Hello.")
        pieces = [it async for it in stream]

    assert (pieces, stream.reply.error.kind) == (["Halt there."], "unavailable")
    assert await texts(memoir) == ["Hello.", stream.reply.text]


# Order and cancellation


async def test_one_pair_takes_turns_while_others_go_on_and_coins_are_spent_once(memoir):
    gate = Gate()
    dialogue = guard_on(memoir, ["Wait.", "Hm.", "Two.", "Three."], SHOP, speech_filter=gate.filter)
    lines = [OFFER, "More gold.", "Bye."]
    turns = asyncio.gather(*(dialogue.say("guard", "ann", it, RICH) for it in lines))
    await gate.reached.wait()

    assert (await dialogue.say("guard", "bob", "Hi.", RICH)).text == "Hm."
    gate.opened.set()

    assert [taken(it) for it in await turns] == [50, 0, 0]
    assert await texts(memoir) == [OFFER, "Wait.", "More gold.", "Two.", "Bye.", "Three."]


async def test_the_wait_for_a_pair_is_bounded_in_length_and_in_time(memoir):
    gate = Gate()
    dialogue = guard_on(memoir, ["Wait."], None, speech_filter=gate.filter, timeout=0.05)
    first = asyncio.create_task(dialogue.say("guard", "ann", "Hi."))
    await gate.reached.wait()

    rest = (dialogue.say("guard", "ann", "Hey!") for _ in range(MOST_TURNS))
    errors = await asyncio.gather(*rest, return_exceptions=True)
    gate.opened.set()
    await first

    assert [it.kind for it in errors] == ["timeout"] * (MOST_TURNS - 1) + ["rate_limit"]
    assert await texts(memoir) == ["Hi.", "Wait."]


async def test_it_serves_several_event_loops_and_submit_at_once(memoir):
    dialogue, replies = guard_on(memoir, machine=SHOP), []

    def buy():
        return dialogue.say("guard", "ann", OFFER, {"player.coin": 1000})

    threads = [threading.Thread(target=lambda: replies.append(asyncio.run(buy()))) for _ in "abc"]
    for it in threads:
        it.start()
    replies += await asyncio.gather(buy(), *(asyncio.wrap_future(submit(buy())) for _ in "ab"))
    for it in threads:
        await asyncio.to_thread(it.join)

    assert sorted(it.variables["sold"] for it in replies) == [1, 2, 3, 4, 5, 6]
    assert await texts(memoir) == [OFFER, "Move along."] * 6


async def test_a_turn_that_is_cancelled_at_any_point_is_paid_for_exactly_once(open_memoir):
    memoir = open_memoir(judge=by_last_word)
    dialogue, worker = guard_on(memoir, machine=SHOP), worker_of(memoir)
    for steps in range(1000):
        player, facts = f"p{steps}", {"player.coin": 200}
        task = asyncio.create_task(dialogue.say("guard", player, OFFER, facts))
        for _ in range(steps):
            await asyncio.sleep(0)
            worker.post(lambda _: None, "read").result()
        if not task.cancel():
            break
        await asyncio.gather(task, return_exceptions=True)

        retry = await guard_on(memoir, machine=SHOP).say("guard", player, OFFER, facts)

        assert (taken(retry), retry.variables) == (50, {"sold": 1}), steps
    assert 5 < steps < 999


@pytest.mark.parametrize("how", ["dropped", "closed", "cancelled"])
async def test_a_stream_that_is_left_leaves_no_task_or_lock_and_loses_no_coins(memoir, how):
    gate, before = Gate(), asyncio.all_tasks()
    dialogue = guard_on(memoir, ["Good. Wait.", "Yes?"], SHOP, speech_filter=gate.filter)
    stream = dialogue.stream("guard", "ann", OFFER, RICH)
    assert await anext(stream) == "Good."

    if how == "closed":
        await stream.aclose()
    elif how == "cancelled":
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.01)
    else:
        del stream
        gc.collect()
    reply = await dialogue.say("guard", "ann", "More gold.", RICH)

    assert (reply.text, taken(reply), reply.variables) == ("Yes?", 50, {"sold": 1})
    assert (asyncio.all_tasks(), queues_of(worker_of(memoir)).tickets) == (before, {})


async def test_a_stream_that_nobody_reads_holds_up_nothing(memoir):
    dialogue = guard_on(memoir, ["One. Two.", "Yes?"], SHOP)
    await anext(stream := dialogue.stream("guard", "ann", OFFER, RICH))

    reply = await dialogue.say("guard", "ann", "Well?", RICH)
    with pytest.raises(RuntimeError, match="read to its end"):
        _ = stream.reply

    assert [it async for it in stream] == ["Two."]
    assert taken(reply, stream.reply) == 50


@pytest.mark.parametrize("is_read", [False, True])
async def test_the_coins_of_a_streams_reply_come_with_the_next_unless_it_was_read(memoir, is_read):
    dialogue = guard_on(memoir)
    stream = dialogue.stream("guard", "ann", OFFER, RICH)
    assert [it async for it in stream] == [SECRET]
    first = taken(stream.reply) if is_read else 0
    del stream

    second = taken(await dialogue.say("guard", "ann", "Well?", {"player.coin": 60 - first}))

    assert (first, second) == ((50, 0) if is_read else (0, 50))


async def test_closing_waits_for_a_turn_and_refuses_the_next(memoir):
    gate = Gate()
    dialogue = guard_on(memoir, ["Wait."], None, speech_filter=gate.filter)
    turn = asyncio.create_task(dialogue.say("guard", "ann", "Hi."))
    await gate.reached.wait()

    asyncio.get_running_loop().call_later(0.01, gate.opened.set)
    await dialogue.close()

    assert turn.result().text == "Wait."
    with pytest.raises(RuntimeError, match="closed"):
        await dialogue.say("guard", "ann", "Hi.")


# Forgetting


@pytest.mark.parametrize("purge", [False, True])
async def test_forgetting_wins_over_the_turns_under_way(path, purge):
    gate, player = Gate(), "wilhelmina"
    async with Memoir(path, judge=by_last_word) as memoir:
        dialogue = guard_on(memoir, ["Good. Wait."], speech_filter=gate.filter)
        await anext(stream := dialogue.stream("guard", player, OFFER, RICH))
        waiting = asyncio.create_task(dialogue.say("guard", player, "Well?", RICH))
        await gate.reached.wait()

        await memoir.forget(player, purge=purge)
        gate.opened.set()

        assert [(it, it.cancelled) async for it in stream] == [("", True)]
        replies = [stream.reply, await waiting]
        assert [(it.text, it.state, taken(it)) for it in replies] == [
            ("", "wary", 50),
            ("", "wary", 0),
        ]
        assert await memoir.npc("guard").players() == []
    assert not purge or player.encode() not in path.read_bytes()


async def test_a_restore_during_a_turn_undoes_its_payment(memoir):
    gate, saved = Gate(), await memoir.checkpoint()
    dialogue = guard_on(memoir, ["Wait."], speech_filter=gate.filter)
    turn = asyncio.create_task(dialogue.say("guard", "ann", OFFER, RICH))
    await gate.reached.wait()

    await memoir.restore(saved)
    gate.opened.set()

    reply = await turn
    assert (reply.text, reply.state, reply.decisions, await texts(memoir)) == ("", "wary", [], [])


async def test_an_answer_that_quotes_a_purged_player_is_asked_for_again_or_purged(memoir):
    gate, guard = Gate(), memoir.npc("guard")
    dialogue = guard_on(
        memoir,
        lambda prompt: "Wait, Bob stole it." if "stole" in prompt else "Wait, Cy hid it.",
        None,
        speech_filter=gate.filter,
    )
    await guard.save_event("ann", "Bob stole the ring.", concerns=["bob"])
    await guard.save_event("ann", "Cy hid the ring.", concerns=["cy"])
    turn = asyncio.create_task(dialogue.say("guard", "ann", "And the ring?"))
    await gate.reached.wait()

    await memoir.forget("bob", purge=True)
    gate.opened.set()

    assert (await turn).text == "Wait, Cy hid it."
    await memoir.forget("cy", purge=True)
    assert await texts(memoir) == ["And the ring?"]


async def test_a_summary_is_written_in_the_background(gemini, memoir):
    gemini.respond = lambda it: says(
        "Hm." if b"Stay in character" in it.raw else "Ann likes geese."
    )
    for day in range(60):
        await memoir.npc("guard").save_interaction("ann", f"I saw {day} geese.", "So?")

    async with Dialogue(memoir, "gemini") as dialogue:
        await dialogue.say("guard", "ann", "Hello.")

    assert "Ann likes geese." in await memoir.npc("guard").summary("ann")


async def test_a_model_that_rambles_is_stopped_once_its_line_is_full(service):
    ramble = " ".join(f"This is the sentence numbered {it}." for it in range(40))
    never = threading.Event()
    service.script(says("Halt."), says(ramble).but(edit=lambda it: [*it[:-4], never, *it[-4:]]))
    async with (
        Memoir(":memory:") as memoir,
        Dialogue(memoir, model=service.spec, timeout=20) as dialogue,
    ):
        await dialogue.say("guard", "ann", "Hello.")
        reply = await dialogue.say("guard", "ann", "Tell me all.")
    never.set()

    assert (reply.text, reply.error) == (
        ramble[: ramble.index(" This is the sentence numbered 15")],
        None,
    )


async def test_an_npcs_name_in_the_wrong_case_does_not_speak_without_its_machine(memoir):
    async with Dialogue(memoir, ScriptedModel(["Hm."]), machines={"Bram": GUARD}) as dialogue:
        with pytest.raises(UnknownNameError, match='Did you mean "Bram"'):
            await dialogue.say("bram", "ann", "Hello.")

        assert (await dialogue.say("cat", "ann", "Hello.")).state is None


async def test_the_model_is_told_that_a_player_cant_pay_but_not_when_they_just_have(memoir):
    shop = guard_on(memoir, lambda it: "Liar." if CANNOT_PAY in it else "Thanks.", SHOP)

    replies = [
        await shop.say("guard", "ann", OFFER, facts={"player.coin": it}) for it in (9, 50, 0)
    ]

    assert [it.text for it in replies] == ["Liar.", "Thanks.", "Liar."]


@pytest.mark.parametrize("keys", [{}, {"quest": "locket"}], ids=["own", "quest"])
async def test_a_new_state_begins_with_its_first_line(memoir, keys):
    states = "{a: {lines: [A., B.], transitions: {go: {to: b, from: []}}}, b: {lines: [C., D.]}}"
    config = machine(states, never_says=["miller"], **keys)
    guard = guard_on(memoir, lambda _: "The miller.", config)
    said = [await guard.say("guard", "ann", "Hello.")]
    await guard.fire("guard", "ann", "go")
    said += [await guard.say("guard", "ann", it) for it in ("Well?", "And?")]

    assert [it.text for it in said] == ["A.", "C.", "D."]
