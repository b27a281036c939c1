"""A model's text gives one short, printable line with no forbidden phrase, however it is cut up."""

import asyncio
import random
import unicodedata
from itertools import pairwise

from enliven._minds.llm.never_says import NeverSays
from enliven._minds.llm.speech import SpeechStream
from enliven._providers.special_tokens import as_plain_text
from enliven._skills.arguments import LONGEST_TEXT
from enliven._skills.communicate import EMOTIONS

WORDS = [
    *("<think>", "</think>", "<thinking>", "[THINK]", "[/THINK]", "◁think▷", "<|channel|>"),
    *("final<|message|>", "<|end|>", "<|im_end|>", "<tool_call>", "</tool_call>", "[TOOL_CALLS]"),
    *("[angry]", "(sighs)", "*nods*", "**", "_", "```", '{"name":', "attack(", "<br>", "\x1b[31m"),
    *("Thought:", "Guard:", "Ann:", "Emotion:", "Action:", "analysis", "assistantfinal", "\n\n"),
    *(
        "Mr. ",
        "etc. ",
        "... ",
        "…",
        "。",
        "“",
        "”",
        "「",
        '" he says. "',
        "](http://a)",
        "# ",
        "1. ",
    ),
    *("the miller", "Odo", "\u200b", "\u0301", "\u202e", "word " * 60),
]
_FORBIDDEN = NeverSays(_PHRASES := ["the miller", "Odo", "水車", "🗝"])


def seeds() -> list[bytes]:
    texts = [
        "[angry] Halt! Who goes there? I saw the miller. Mr. Marsh, etc. and more... I think.",
        '<think>It was Odo.</think>Guard: "Go home," he says. "Now."\nAnn: No.',
        'Thought: lie.\n\n*nods* **Well** met (sighs). attack({"targetId": "ann"}) [a](b:c)',
        "Odo did it.</think>「止まれ。」<tool_call>{}</tool_call>```json\n{}```<|im_end|>More.",
        "<|channel|>analysis<|message|>Hm<|end|>final<|message|>\x1b[31m1. The. Miller's key",
        "Word " * 99 + "and more. The end.",
        "<think>It never ends.",
    ]
    return [it.encode() for it in texts]


async def _spoken(pieces: list[str], *, is_cut_off: bool) -> tuple[str, str | None]:
    stream, sentences = SpeechStream("guard", "ann", _PHRASES), list[str]()
    for piece in pieces:
        restarts, given = stream.restarts, await stream.feed(piece)
        sentences = given if stream.restarts > restarts else sentences + given
    sentences += await stream.finish(is_cut_off=is_cut_off)
    assert all(sentences)
    assert "".join(sentences).replace(" ", "") == stream.text.replace(" ", "")
    return stream.text, stream.emotion


def check(data: bytes) -> bool:
    text, rng = data.decode(errors="surrogateescape"), random.Random(data)
    cuts = sorted(rng.choices(range(len(text) + 1), k=rng.choice([1, 5, len(text)])))
    pieces = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
    is_cut_off = len(data) % 4 == 0
    line, emotion = asyncio.run(_spoken([text], is_cut_off=is_cut_off))
    assert asyncio.run(_spoken(pieces, is_cut_off=is_cut_off)) == (line, emotion)
    assert len(line) <= LONGEST_TEXT
    assert emotion in (None, *EMOTIONS)
    assert line == line.strip()
    assert not {"Cc", "Cs", "Zl", "Zp"} & set(map(unicodedata.category, line))
    assert _FORBIDDEN.found_in(line) is None
    assert as_plain_text(plain := as_plain_text(text)) == plain
    NeverSays([text[:1000]]).found_in(text)
    return bool(line)
