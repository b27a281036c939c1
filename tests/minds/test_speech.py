import asyncio
import random
import threading

import pytest
from pydantic import TypeAdapter, ValidationError

from enliven._minds.llm import speech
from enliven._minds.llm.never_says import NeverSays
from enliven._minds.llm.speech import SpeechStream, checked_line
from enliven._skills.arguments import LONGEST_TEXT, Text

SENTENCES = [
    "Halt!|Who goes there?|Speak.",
    "Ask Dr. Finch or Capt. J. Reed.|It costs 3.50 a night.",
    "Well... maybe.|I... I forget...|Go home.",
    "What?!|No.|So am I.|Come at 5 p.m. tomorrow.",
    'He said "Run!" and I ran.|She said "Stay."|I left.',
    '"Mercy" is a word that I never learned.',
    "'Tis late.|Mind the horses' feet.",
    "The toll (two coins) is due.|Bring your coin(s) and the [sealed] letter.",
    "Listen: the gate shuts at 10:30.|One rule: no swords.|Warning: I bite.",
    "(Not that I care.)|3 < 4 and 5 > 2, and 2 * 3 is 6.",
    "I have a thought: go home.|My answer: no.",
    "Choose: (a) pay, or (b) leave.|The sign says {closed}.",
    "1. Pay the toll.",
    "...",
]
CLEANED = {
    "One\nTwo.\r\n\r\nThree": "One|Two.|Three",
    "止まれ。誰だ\uff1f「行け。」と": "止まれ。|誰だ\uff1f|「行け。」|と",
    "<think>He lies. I know.</think>Halt!": "Halt!",
    "<THINKING>a <reflection>b.</reflection> c. </THINKING>\nHalt!": "Halt!",
    "Halt! <think>He lies. And": "Halt!",
    "[THINK]He lies.[/THINK]Halt!": "Halt!",
    "<|channel>thought\nHe lies.<channel|>Halt!": "Halt!",
    "<|channel|>analysis<|message|>He lies.<|end|><|start|>assistant<|channel|>final<|message|>"
    "Halt!<|return|>": "Halt!",
    '<|channel|>commentary to=functions.attack<|message|>{"a": 1}<|call|>': "",
    "analysisHe lies. So.assistantfinalHalt!": "Halt!",
    "Thought: He lies. I know.\nHalt!": "Halt!",
    "Thought: He lies.\nI know it.\nAnswer: Halt!": "Halt!",
    "**Reasoning:**\nHe lies.\nI know it.\n\nHalt!": "Halt!",
    "Thought: He lies. Guard: Halt!": "Halt!",
    "(Thinking: he lies.) Halt!": "Halt!",
    'Thought: Hit.\nAction: attack\nAction Input: {"targetId":\n"ann"}': "",
    '{"name": "communicate", "arguments": {"content": "Hi. } Bye."}}': "",
    'Halt! [\n {"name": "attack"}\n] Go.': "Halt!|Go.",
    "{'name': 'communicate', 'content': 'Don't. Go.'}": "",
    'Halt!<tool_call>{"name": "attack"}</tool_call> Go.': "Halt!|Go.",
    "<function=attack><parameter=targetId>ann</parameter></function>": "",
    'Halt! <attack targetId="ann"/>': "Halt!",
    "Halt!\nHere is my call: ```json\nattack. ann.\n```\nGo.": "Halt!|Go.",
    'Halt! attack(targetId="ann") Go.': "Halt!|Go.",
    '`communicate(content="Hi :) Bye.")`': "",
    "print(default_api.attack(\n  targetId='ann'))": "",
    "attack(ann)\nrest()\n[greet(targetId='ann')]": "",
    'attack {"targetId": "ann"}\nattack targetId=ann': "",
    'Halt! [TOOL_CALLS]attack[ARGS]{"targetId": "ann"} Hm.': "Halt!",
    "Halt! <|python_tag|>attack ann": "Halt!",
    'Halt! {"name": "atta': "Halt!",
    "Guard: Halt!": "Halt!",
    "assistant\nHalt!": "Halt!",
    'Halt!\nAnn says: "Why?"': "Halt!",
    '**The Guard:** "Halt! Who goes there?"': "Halt!|Who goes there?",
    'Bram: "Halt."': "Halt.",
    "“Halt. He said “no” to me.”": "Halt.|He said “no” to me.",
    "'Don't move. I'm armed.'": "Don't move.|I'm armed.",
    '"Halt," the guard says. "Who goes there?"': "Halt.|Who goes there?",
    '"Halt!" he growls, drawing steel.': "Halt!",
    "*leans on his spear* Halt! *He looks at you.* Go.": "Halt!|Go.",
    "Well *scratches his chin* maybe (shrugs).": "Well maybe.",
    "Halt!*draws steel*": "Halt!",
    'The guard leans closer. "It was a storm," he whispers.': "It was a storm.",
    "Halt! Guard raises a hand.": "Halt!",
    "Guard duty is dull. Guard looks after you.": "Guard duty is dull.|Guard looks after you.",
    "Halt!\n\n(Note: I kept in character, as you asked.)": "Halt!",
    "Halt! [OOC: shall I go on?]": "Halt!",
    "Note: the gate shuts at ten.": "Note: the gate shuts at ten.",
    "(He draws his sword.) Halt!": "Halt!",
    "I *never* said so. *You* did. It is **late**. **Go!** _Now_!": (
        "I never said so.|You did.|It is late.|Go!|Now!"
    ),
    "# Rules\n- No swords.\n* No `dogs`.\n---\n[Here](http://a.b/c) it is.": (
        "Rules|No swords.|No dogs.|Here it is."
    ),
    "Halt!\nAnn: Why?\nGuard: Because.": "Halt!",
    "Halt! Player: Why?": "Halt!",
    "Ann: Hello.\nGuard: Halt!": "Halt!",
    "Halt<|im_end|>\n<|im_start|>user\nWhy?": "Halt",
    "Ha\x00lt\x1b[31m,\tyou\u202e\ud800\x07!": "Halt, you!",
}
EMOTIONAL = {
    "[angry] Go.": "angry",
    "(smiles) Go.": "happy",
    "*laughs* Go.": "laugh",
    "**sobs** Go.": "cry",
    "*smiles sadly* Go.": "sad",
    'Guard (furious): "Go."': "angry",
    '"[Sad]: Go."': "sad",
    "[emotion: cheerful]\nGo.": "happy",
    "Emotion: angry\nGo.": "angry",
    "<think>[sad]</think> <happy>Go.</happy>": "happy",
    "[neutral] Go.": None,
    "[not angry] Go.": None,
    "Go. *laughs*": None,
}


async def spoken(pieces, never_says=(), speech_filter=None, *, is_cut_off=False):
    stream = SpeechStream("guard", "ann", never_says, speech_filter)
    sentences = [it for piece in pieces for it in await stream.feed(piece)]
    return sentences + await stream.finish(is_cut_off=is_cut_off), stream


@pytest.mark.parametrize("expected", SENTENCES)
async def test_ordinary_speech_survives_and_is_split_into_sentences(expected):
    sentences, stream = await spoken([expected.replace("|", " ")])
    assert sentences == expected.split("|")
    assert stream.text == expected.replace("|", " ")


@pytest.mark.parametrize(("raw", "expected"), CLEANED.items(), ids=range(len(CLEANED)))
async def test_only_what_the_npc_says_is_speech(raw, expected):
    assert "|".join((await spoken([raw]))[0]) == expected
    assert "|".join((await spoken(raw))[0]) == expected


@pytest.mark.parametrize(("raw", "emotion"), EMOTIONAL.items())
async def test_a_leading_tag_gives_the_emotion(raw, emotion):
    assert await checked_line("guard", "ann", raw) == ("Go.", emotion, 0)


async def test_a_sentence_comes_as_soon_as_the_space_after_it():
    stream = SpeechStream("guard", "ann")
    given = [await stream.feed(it) for it in ["[angry] Halt", "!", " ", "Go home.", " Now"]]
    assert given == [[], [], ["Halt!"], [], ["Go home."]]
    assert stream.emotion == "angry"


async def test_a_closing_tag_with_no_opening_takes_back_all_before_it():
    raw = "[sad] He lies. " * 60 + "</think>Halt!"
    assert (await spoken([raw]))[0] == ["Halt!"]
    stream = (await spoken(raw))[1]
    assert (stream.text, stream.emotion, stream.restarts) == ("Halt!", None, 1)


async def test_the_line_never_depends_on_how_the_text_was_cut():
    texts = [*SENTENCES, *CLEANED, *EMOTIONAL, "the. Miller", "</think>"]
    for seed in range(400):
        chance = random.Random(seed)
        parts = [it[chance.randrange(len(it)) * chance.randrange(2) :] for it in texts]
        raw = chance.choice(["", " ", "\n"]).join(chance.sample(parts, 4))
        raw = raw[: chance.randrange(len(raw)) + 20]
        cuts = sorted(chance.choices(range(len(raw)), k=chance.randrange(len(raw))))
        pieces = [raw[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        (whole, one), (cut, other) = [
            await spoken(it, ["the miller"], is_cut_off=seed % 3 == 0) for it in ([raw], pieces)
        ]
        assert (one.text, one.emotion, one.blocked) == (other.text, other.emotion, other.blocked), (
            seed
        )
        assert whole == cut or one.restarts, seed
        assert one.text.isprintable(), seed


async def test_a_long_answer_is_cut_at_a_sentence_within_the_limit_of_communicate():
    line = await checked_line("guard", "ann", "This is a sentence of some length. " * 50 + "Hm.")
    assert line.text == ("This is a sentence of some length. " * 14).strip()
    TypeAdapter(Text).validate_python("a" * LONGEST_TEXT)
    with pytest.raises(ValidationError):
        TypeAdapter(Text).validate_python("a" * (LONGEST_TEXT + 1))


async def test_a_first_sentence_that_is_too_long_is_cut_at_a_word():
    line = await checked_line("guard", "ann", "and so on, " * 100)
    assert line.text == ("and so on, " * 45) + "and…"


@pytest.mark.parametrize(
    ("raw", "expected"), [("Halt. It was the mil", "Halt."), ("Halt. Go!", "Halt. Go!"), ("It", "")]
)
async def test_a_sentence_that_the_token_limit_cut_off_is_dropped(raw, expected):
    assert (await checked_line("guard", "ann", raw, is_cut_off=True)).text == expected


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        *[("the miller", it) for it in ["THE Miller!", "thé mìller", "the\n  miller", "themiller"]],
        *[("the miller", it) for it in ["the m-i-l-l-e-r", "the mil\u200bler", "the mil\xadler"]],
        *[("the miller", it) for it in ["the miller\u2019s", "the millers'", "the miller'll go"]],
        ("Odo", "\uff2f\uff44\uff4f"),
        ("Søren", "soren"),
        ("spy", "two spies"),
        ("the knives", "the knife"),
        ("jewels", "a jewel"),
        ("miller's wife", "the millers wives"),
        ("粉屋", "犯人は粉屋だ"),
        ("💀", "a 💀"),
        ("the miller", "the *sighs* (looks about) miller"),
        ("the miller", "**the** [a long pause] _miller_"),
    ],
)
def test_a_forbidden_phrase_is_found_however_it_is_written(phrase, text):
    assert NeverSays(["other", phrase]).found_in(text) == phrase


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        ("Odo", "an odour, a dodo"),
        ("well", "we'll"),
        ("Don", "don't"),
        ("Tim", "times"),
        ("the miller", "the *old* mill (and) a miller"),
        (" ", " "),
    ],
)
def test_part_of_a_word_is_not_a_forbidden_phrase(phrase, text):
    assert NeverSays([phrase]).found_in(text) is None


async def test_a_sentence_that_has_or_completes_a_forbidden_phrase_is_dropped():
    raw = "No. The **mil**ler did. It was the... The miller! Miller. Go."
    assert await checked_line("guard", "ann", raw, ["the miller"]) == (
        "No. It was the... Go.",
        None,
        3,
    )


async def test_the_filter_rewrites_and_blocks_but_cannot_say_what_is_forbidden():
    answers = {"One.": "Uno\x07.\n", "Two.": None, "Three.": "", "Four.": "Odo.", "Five.": "Five."}

    async def rewrite(npc, player, text):
        assert (npc, player) == ("guard", "ann")
        return answers.pop(text)

    line = await checked_line("guard", "ann", "One. Two. Three. Odo! Four. Five.", ["odo"], rewrite)
    assert (line, answers) == (("Uno. Five.", None, 4), {})


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: True])
async def test_a_filter_that_fails_blocks_the_sentence_and_is_logged(fault, caplog):
    line = await checked_line(
        "guard", "ann", "One. Two.", (), lambda npc, player, it: fault() if it == "One." else it
    )
    assert line == ("Two.", None, 1)
    assert "speech_filter failed" in caplog.text


async def test_a_plain_filter_that_hangs_holds_up_neither_the_loop_nor_the_line(
    monkeypatch, caplog
):
    monkeypatch.setattr(speech, "FILTER_SECONDS", 0.05)
    freed, seen = threading.Event(), []

    def hang(npc, player, text):
        seen.append(text)
        freed.wait(30)
        return text

    line = await asyncio.wait_for(checked_line("guard", "ann", "One. Two. Three.", (), hang), 10)
    freed.set()
    assert line.text == ""
    assert "Three." not in seen
    assert "speech_filter took over" in caplog.text
