"""What a model says to a player: prose as speech, secrets, filters and streaming."""

import threading

import pytest
from plots import Judge, machine
from stagehand import RATE, endings, play, said, staged, tell

from enliven import Failure, Memoir, ProviderError, Scene
from enliven._minds.llm.prompt import CANNOT_PAY
from enliven._util.background import submit
from enliven.minds import LlmMind, MemoirMind, ScriptedModel

SIT = ("rest", {"durationSec": 600, "preferredMode": "sit"})
NOD = ("gesture", {"type": "nod"})
SECRET = "I saw Odo at the mill."
GUARD = {
    "initialState": "wary",
    "states": {
        "wary": {
            "never_says": ["the miller"],
            "lines": ["Move along, $player."],
            "transitions": {"paid": {"to": "confides", "from": []}},
        },
        "confides": {
            "knows": [SECRET],
            "transitions": {
                "regrets": {"to": "wary", "from": []},
                "sulks": {"to": "mute", "from": []},
            },
        },
        "mute": {"skills": ["gesture"]},
    },
}


def line(content, to="ann", **more):
    return "communicate", {"targetId": to, "content": content, **more}


def talking(answer, machine=None, scene=None, **options):
    """A scene in which mira gives `answer` to whoever speaks, and the prompts that she gets."""
    scene, prompts = scene or staged(), []
    for place, name in enumerate(("ann", "bob")):
        scene.spawn("humanoid", name, (1, place), player=True)

    def respond(prompt):
        prompts.append(prompt)
        if "said to you" not in prompt and "come into sight" not in prompt:
            return SIT
        return answer(prompt) if callable(answer) else answer

    llm = LlmMind(ScriptedModel(respond), **options)
    mind = MemoirMind(machine, llm) if machine else llm
    scene.set_mind("mira", mind)
    play(scene)
    return scene, mind, llm, prompts


def ask(scene, text="Who did it?", who="ann", seconds=1):
    tell(scene, who, text)
    return said(play(scene, seconds))


def until_replied(scene, llm):
    """Stops when the reply has come, and hasn't landed."""
    calls = llm.stats.calls
    tell(scene, "ann", "Who did it?")
    while llm.stats.calls == calls:
        play(scene, 1 / RATE)


def test_prose_is_said_with_its_emotion_before_the_calls():
    scene, _, llm, _ = talking([NOD, "[angry] Halt! Who goes there?"])
    tell(scene, "ann", "Hello.")
    events = [it for it in play(scene, 4) if it.name == "mira"]

    (spoken,) = (it for it in events if it.kind == "said")
    assert (spoken.text, spoken.to, spoken.emotion) == ("Halt! Who goes there?", "ann", "angry")
    assert "gesture" in [it.skill for it in endings(events[events.index(spoken) :])]
    assert [name for name, _ in llm.trace[1].calls] == ["communicate", "gesture"]


@pytest.mark.parametrize(
    ("answer", "lines"),
    [
        (["Halt."], ["Halt."]),
        (["Halt.", "Go home."], ["Halt. Go home."]),
        (["Halt.", line("Halt.")], ["Halt."]),
        (["[sad] Halt. Go home.", line("go home.")], ["Halt. Go home."]),
        (["Halt.", line("Halt. Go home.")], ["Halt.", "Go home."]),
        (("Communicate", {"content": "Halt."}), ["Halt."]),
        ("<think>She is lying.</think>Halt.", ["Halt."]),
    ],
)
def test_each_line_is_said_once(answer, lines):
    assert ask(talking(answer)[0], seconds=5) == lines


@pytest.mark.parametrize("comer", ["ann", "bob"])
def test_a_line_is_answered_though_somebody_comes_up_to_talk_meanwhile(comer):
    scene, _, llm, _ = talking(lambda it: "Nobody did." if 'you: "Who' in it else NOD)
    until_replied(scene, llm)
    scene.call(comer, "engage", {"targetId": "mira"})

    assert said(play(scene, 1)) == ["Nobody did."]


def test_text_isnt_spoken_unless_a_player_has_spoken():
    scene = staged()
    scene.spawn("humanoid", "ann", (1, 0), player=True)
    scene.set_mind("mira", mind := LlmMind(ScriptedModel(lambda _: ["I will sit.", SIT])))
    scene.notify("mira", "ann waves.", 0.9, "ann")

    assert (said(play(scene, 1)), scene.sentences(), mind.trace[0].text) == ([], [], "I will sit.")


def test_a_state_without_communicate_cant_speak():
    scene, mind, _, _ = talking(["Well.", NOD], GUARD)
    for condition in ("paid", "sulks"):
        mind.fire("mira", "ann", condition)
        play(scene)

    assert (ask(scene), scene.sentences()) == ([], [])


@pytest.mark.parametrize("shape", [str, line], ids=["prose", "call"])
def test_a_forbidden_sentence_is_dropped_and_a_line_stands_in_for_nothing(shape):
    answers = iter(["It was the Miller. Now go.", "Ask the miller."])
    scene, _, llm, _ = talking(lambda _: shape(next(answers)), GUARD)
    before = llm.stats.calls

    assert ask(scene) + ask(scene, seconds=10) == ["Now go.", "Move along, ann."]
    assert llm.stats.calls == before + 2
    assert not any("iller" in it.text for it in scene.sentences())


@pytest.mark.parametrize(
    ("answer", "machine", "lines"),
    [
        (NOD, GUARD, ["Move along, ann."]),
        ([NOD, line("No.")], GUARD, ["No."]),
        (("attack", {"targetId": "ann"}), GUARD, []),
        (NOD, None, []),
    ],
)
def test_a_reply_with_no_words_gets_a_states_line_unless_it_is_a_fight(answer, machine, lines):
    scene, *_ = talking(answer, machine)
    tell(scene, "ann", "Who did it?")

    events = play(scene, 5)

    assert said(events) == lines


def test_a_stage_direction_in_a_call_hides_no_forbidden_phrase():
    assert ask(talking(line("It was the *sighs* miller. Go."), GUARD)[0]) == ["Go."]


def test_with_no_lines_the_fallback_answers_and_with_no_fallback_there_is_a_silence():
    class Curt:
        def decide(self, seen):
            return [line("Eh?", it.who) for it in seen.happenings if it.kind == "heard"]

    for fallback, answer in [(Curt(), "Eh?"), (None, "…")]:
        assert ask(talking("No.", speech_filter=lambda *_: None, fallback=fallback)[0]) == [answer]


def test_the_filter_also_rewrites_a_line_that_answers_nobody():
    async def polite(npc, player, text):
        return text.replace("Damn", f"{npc} to {player}:")

    scene = staged()
    scene.spawn("humanoid", "ann", (1, 0), player=True)
    model = ScriptedModel([[line("Damn rain."), SIT]])
    scene.set_mind("mira", LlmMind(model, speech_filter=polite))

    assert said(play(scene)) == ["mira to ann: rain."]


def test_a_line_for_another_player_obeys_the_state_towards_them():
    scene, mind, _, _ = talking([line("It was the miller.", "bob"), "Hush."], GUARD)
    mind.fire("mira", "ann", "paid")
    play(scene)

    assert ask(scene, seconds=5) == ["Hush."]


def test_a_secret_is_in_prompts_only_for_that_player_and_in_that_state():
    scene, mind, llm, prompts = talking(["Hm.", ("remember", {"key": "k", "value": 1})], GUARD)

    def is_told(who):
        first = len(prompts), len(llm.trace)
        ask(scene, who=who)
        texts = [*prompts[first[0] :], *(it.prompt for it in llm.trace[first[1] :])]
        assert len(texts) >= 2
        return {SECRET in it for it in texts}

    assert is_told("ann") == {False}
    mind.fire("mira", "ann", "paid")
    play(scene)
    assert (is_told("ann"), is_told("bob")) == ({True}, {False})
    mind.fire("mira", "ann", "regrets")
    play(scene)
    assert is_told("ann") == {False}
    assert not any(SECRET in it.instructions for it in llm.trace)


def test_a_reply_from_before_a_transition_is_cancelled_and_asked_for_again():
    gate = threading.Event()

    def slow(_npc, _player, text):
        return text if "miller" not in text or gate.wait(10) else None

    def answer(prompt):
        return "Listen. It was the miller." if SECRET in prompt else "I know nothing."

    scene, mind, llm, _ = talking(answer, GUARD, speech_filter=slow)
    mind.fire("mira", "ann", "paid")
    play(scene)
    tell(scene, "ann", "Who did it?")
    while not (streamed := scene.sentences()):
        scene.advance()
        scene.settle(0.01)
    mind.fire("mira", "ann", "regrets")
    while mind.state("mira", "ann") != "wary":
        scene.advance()
        scene.settle(0.01)
    gate.set()

    assert (said(play(scene, 1)), llm.stats.stale) == (["I know nothing."], 1)
    streamed += scene.sentences()
    assert [(it.text, it.cancelled) for it in streamed] == [
        ("Listen.", False),
        ("", True),
        ("I know nothing.", False),
    ]
    assert streamed[0].line == streamed[1].line != streamed[2].line


def test_sentences_come_before_the_line_and_are_no_input():
    runs = []
    for is_read in (True, False):
        scene, _, llm, _ = talking("[happy] Welcome. Come in!")
        until_replied(scene, llm)
        if is_read:
            sentences = scene.sentences()
        runs.append((play(scene), scene.digest()))

    assert [it[:2] + it[3:] for it in sentences] == [
        ("mira", "ann", "Welcome.", "happy", False),
        ("mira", "ann", "Come in!", "happy", False),
    ]
    assert (runs[0] == runs[1], said(runs[0][0])) == (True, ["Welcome. Come in!"])


@pytest.mark.parametrize("mishap", [lambda it: it.remove("ann"), lambda it: it.remove("mira")])
def test_a_line_that_is_never_said_is_cancelled(mishap):
    scene, _, llm, _ = talking("Welcome.")
    until_replied(scene, llm)
    (first,) = scene.sentences()
    mishap(scene)

    assert said(play(scene)) == []
    assert [(it.line, it.cancelled) for it in scene.sentences()] == [(first.line, True)]


@pytest.mark.parametrize(("ticks", "has_left"), [(None, False), (5, False), (5, True)])
def test_a_purge_takes_the_sentences_that_havent_been_read(ticks, has_left):
    scene, _, llm, _ = talking("Your secret is safe.", scene=staged(memoir=Memoir(":memory:")))
    ask(scene, who="bob")
    until_replied(scene, llm)
    if has_left:
        scene.remove("mira")
    submit(scene.memoir.forget("ann", purge=True)).result()
    if ticks:
        scene.advance(ticks)

    assert [it.player for it in scene.sentences()] == ["bob"]
    submit(scene.memoir.close()).result()


def test_a_model_that_is_streaming_keeps_the_being_and_the_next_line_waits_for_it():
    gate = threading.Event()
    options = {"speech_filter": lambda *it: it[2] if it[2] == "Well." or gate.wait(10) else None}
    scene, _, llm, _ = talking(lambda it: "No." if "And you" in it else "Well. Yes.", **options)
    tell(scene, "ann", "Is it far?")
    while not scene.sentences():
        scene.advance()
        scene.settle(0.01)
    tell(scene, "ann", "And you?")
    scene.advance(90 * RATE)
    gate.set()

    assert (said(play(scene, 1)), llm.stats.fallbacks) == (["Well. Yes.", "No."], 0)


def test_an_npc_greets_a_player_with_its_memories_of_them():
    machine = {"initialState": "a", "greets": True, "states": {"a": {}}}
    scene, _, llm, _ = talking("Hello again.", machine)
    ask(scene, "My son is ill.")
    scene.move("ann", (200, 0))
    play(scene, 120)
    scene.move("ann", (2, 0))

    assert said(play(scene, 3)) == ["Hello again."]
    assert "My son is ill." in llm.trace[-1].prompt
    assert llm.trace[-1].prompt.endswith("(ann comes into sight. Greet them.)")


def test_a_party_mates_line_is_a_memory_and_never_a_turn():
    scene, _, llm, _ = talking("Noted.")
    for name in ("ann", "bob"):
        scene.set_party(name, "heroes")
    ask(scene, "We seek the locket.")
    ask(scene, "Well?", "bob")

    assert '"ann" said "We seek the locket."' in llm.trace[-1].prompt
    assert (llm.trace[-1].prompt.count("said to you"), llm.trace[-1].player) == (1, "bob")
    assert "ann" in llm.trace[-1].concerns


def test_a_blocked_line_that_is_saved_still_gets_its_stand_in():
    scene, mind, llm, _ = talking("Ask the miller.", GUARD)
    until_replied(scene, llm)

    assert said(play(Scene.restore(scene.snapshot(), minds=mind))) == ["Move along, ann."]


def test_a_failure_after_a_line_leaves_it_said():
    answers = iter(["Yes.", ProviderError("No.", Failure.TIMEOUT)])
    scene, *_ = talking(lambda _: next(answers, SIT))
    ask(scene)
    ask(scene)

    assert [(it.text, it.cancelled) for it in scene.sentences()] == [("Yes.", False)]


def confiding(answer, config=GUARD, **options):
    """mira gives `answer` whenever she knows the secret, and she does with ann."""
    scene, mind, llm, prompts = talking(
        lambda it: answer if f"may tell them: {SECRET}" in it else "Hm.", config, **options
    )
    mind.fire("mira", "ann", "paid")
    play(scene)
    return scene, mind, llm, prompts


def prompts_for(scene, llm, who, to="mira"):
    first = len(llm.trace)
    tell(scene, who, "What about Odo and the mill?", to=to)
    play(scene, 6)
    found = [it.prompt for it in llm.trace[first:] if it.player == who]
    assert found
    return "\n".join(found)


def is_remembered(scene, npc, about):
    found = submit(scene.memoir.npc(npc).recall(about, limit=100)).result()
    return any(SECRET in it.text for it in found)


NOTINGS = [
    ("remember", {"key": "seen", "value": SECRET}),
    ("plan", {"goal": SECRET}),
    ("reflect", {"topic": SECRET}),
]


@pytest.mark.parametrize("call", NOTINGS, ids=lambda it: it[0])
@pytest.mark.parametrize("wait", [[], [("rest", {"durationSec": 3})]], ids=["now", "later"])
def test_a_secret_that_was_never_said_is_gone_when_its_state_ends(call, wait):
    scene, mind, llm, _ = confiding(["Hm.", *wait, call])
    ask(scene, "What about the mill?", seconds=1 if wait else 4)
    mind.fire("mira", "ann", "regrets")
    play(scene, 12)

    assert SECRET not in prompts_for(scene, llm, "ann")
    assert not is_remembered(scene, "mira", "ann")


@pytest.mark.parametrize(
    "change", [{"skills": ["communicate", "remember"]}, {"transitions": {}}], ids=["listed", "last"]
)
def test_notes_are_taken_if_the_state_lists_them_or_the_secret_is_for_good(change):
    states = GUARD["states"] | {"confides": GUARD["states"]["confides"] | change}
    if "transitions" in change:
        del states["mute"]
    scene, _, llm, _ = confiding(["Hm.", NOTINGS[0]], GUARD | {"states": states})
    ask(scene, seconds=4)

    assert 'Notes: "seen"' in prompts_for(scene, llm, "ann")


@pytest.mark.parametrize(
    ("to", "wait"),
    [("ann", []), ("bob", []), ("maid", []), ("maid", [("rest", {"durationSec": 130})])],
)
def test_a_secret_that_is_said_reaches_no_other_players_prompt(to, wait):
    memoir = Memoir(":memory:")
    scene, _, llm, _ = confiding([*wait, line(SECRET, to)], scene=staged(memoir=memoir))
    scene.spawn("humanoid", "maid", (0, 1))
    scene.set_mind("maid", llm)
    submit(memoir.link("mira", "maid", chance=1, min_importance=0)).result()
    spoken = ask(scene, seconds=135 if wait else 3)
    submit(memoir.gossip()).result()

    assert (SECRET in spoken) == (to != "bob")
    assert (is_remembered(scene, "maid", "ann"), is_remembered(scene, "maid", "mira")) == (
        to != "bob",
        False,
    )
    for npc in ("mira", "maid"):
        assert SECRET not in prompts_for(scene, llm, "bob", npc)
    assert not any(SECRET in it.prompt for it in llm.trace if it.player != "ann")


def test_the_model_is_told_that_a_player_cant_pay_but_not_when_they_just_have():
    shop = machine("{open: {transitions: {player_offers_gold: {to: open, takes: {coin: 5}}}}}")
    scene, _, llm, _ = talking("Hm.", shop, staged(memoir=Memoir(":memory:", judge=Judge())))

    def is_told():
        first = len(llm.trace)
        ask(scene, "Here is gold.", seconds=3)
        return CANNOT_PAY in llm.trace[first].prompt

    before = is_told()
    scene.place("coin", holder="ann", count=5)

    assert (before, is_told(), is_told(), scene.coins("mira")) == (True, False, True, 5)


@pytest.mark.parametrize("answer", [None, "Ask the miller."], ids=["no model", "blocked"])
def test_lines_begin_again_with_a_quests_state_and_for_each_player(answer):
    states = "{lost: {lines: [A., B.], transitions: {asks: {to: sought, from: []}}}, sought: %s}"
    quest = machine(states % "{lines: [C., D.]}", quest="locket", never_says=["the miller"])
    scene, mind, _, _ = talking(answer, quest)
    if answer is None:
        scene.set_mind("mira", mind := MemoirMind(quest))
    heard = ask(scene, seconds=3) + ask(scene, who="bob", seconds=3) + ask(scene, seconds=3)
    heard += ask(scene, seconds=3)
    mind.fire("mira", "ann", "asks")
    heard += ask(scene, seconds=3) + ask(scene, who="bob", seconds=3) + ask(scene, seconds=3)

    assert heard == ["A.", "A.", "B.", "A.", "C.", "B.", "D."]
