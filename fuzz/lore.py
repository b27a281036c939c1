"""A lore page is refused in a sentence, or gives short passages that a question can find."""

from enliven import Memoir, submit
from enliven._memory import pages

WORDS = [
    *("# ", "\n#\n", "###### ", "== ", "\n===\n", "\n---\n", "---\na: b\n", "<!--", "-->", "**"),
    *("__", "`", "```", "\n- ", "\n1. ", "\n| ", "\n> ", "![", "](", "[[", "]]", "<br>", ":\n"),
    *("\n\n", "\r\n", "\ufeff", "\u2028", "\xa0", "Mr. ", ". ", "。", "水" * 50, "word " * 30),
]
_MEMOIR = Memoir(":memory:")


def seeds() -> list[bytes]:
    texts = [
        "---\ntitle: Ashby\n---\n# The *Old* Mill\nMr. Odo owns it. <!-- no -->\n\n## Ferry ##\n",
        "THE FERRY\nIt crosses at dawn.\n\nPrices:\n- two [coppers](a)\n1. a `coin`\n| a | b |\n",
        "Mill\n====\n> It is [[a|old]]. ![a](b)\n\n**Owner:**\n== Odo ==\n水車小屋。上流。",
        "A long sentence " * 20 + "ends. " + "x" * 300,
        "<!-- nothing -->",
    ]
    return [it.encode() for it in texts]


async def _check(text: str) -> bool:
    try:
        await _MEMOIR.set_lore("Page", text)
    except ValueError as error:
        assert type(error) is ValueError
        assert 0 < len(str(error).encode()) < 2000
        return False
    (page,) = await _MEMOIR.lore()
    passages = {it.text for it in pages.split(page.text)}
    assert all(it.strip() and len(it.encode()) <= pages.LONGEST_PASSAGE for it in passages)
    for tokens in (30, 300):
        for found in await _MEMOIR.npc("guard").recall_lore(text, previous=text, tokens=tokens):
            assert any(found.text.removesuffix("…") in it for it in passages)
    return True


def check(data: bytes) -> bool:
    return submit(_check(data.decode(errors="surrogateescape"))).result()
