"""Finds a machine's forbidden phrases in a text, however they are written."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache

# Letters that Unicode doesn't take apart, apostrophes, and the invisible Hangul fillers.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}
    | dict.fromkeys("\u2018\u2019\u02bc`", "'")
    | dict.fromkeys("\u115f\u1160_", " ")
)
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
"""Scripts in which a word may end at any letter."""
# A contraction keeps its apostrophe, so that "we'll" isn't "well", nor "don't" "Don".
_WORD = re.compile(
    rf"(?<=\w)'(?:ll|d|ve|re|m|s)\b|(?=\w)[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:(?<=n)'t\b)?"
)
_ASIDE = re.compile(
    r"(\*[^*]+\*|_[^_]+_|\([^()]+\)|\[[^][]+\]|<[^<>]+>|【[^【】]+】|\uff08[^\uff08\uff09]+\uff09)"
)
"""It may be a stage direction, which a listener passes over."""
_GAP = r"(?: \([^()]*\)| [()])* ?"
"""Between two words of a phrase: whole asides, or the edge of one that the phrase runs into."""
_NOT_PLURAL = re.compile(r".{0,3}|.*(ss|us|is)|news|.*[^s]")
_IRREGULAR = (("man", "men"), ("child", "children"), ("foot", "feet"), ("tooth", "teeth"))


class NeverSays:
    """Matches whole words, whatever their case, accents, width, spacing, number or possessive.

    A stage direction between the words doesn't hide a phrase.
    """

    def __init__(self, phrases: Iterable[str]) -> None:
        self._patterns = {it: _pattern(it) for it in phrases if it.strip()}

    def found_in(self, text: str) -> str | None:
        """The first of the phrases that `text` has."""
        if not self._patterns:
            return None
        spaced = f" {' '.join(_words(text))} "
        if len(parts := _ASIDE.split(text)) > 1:
            spaced += f"| {' '.join(_with_asides(parts))} "
        for phrase, pattern in self._patterns.items():
            if pattern.search(spaced) if pattern else phrase.strip() in text:
                return phrase
        return None


def _words(text: str) -> list[str]:
    apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    bare = "".join(it for it in apart if unicodedata.category(it) not in ("Mn", "Me"))
    words = _WORD.findall(unicodedata.normalize("NFC", bare).translate(_PLAIN))
    return [it for it in words if it != "'s"]


def _with_asides(parts: list[str]) -> Iterator[str]:
    """The words, with brackets around those of every second part."""
    for place, words in enumerate(map(_words, parts)):
        yield from ["(", *words, ")"] if place % 2 and words else words


@lru_cache(maxsize=4096)
def _pattern(phrase: str) -> re.Pattern[str] | None:
    """`None` for a phrase with no words, such as an emoji."""
    spelled = (
        "|".join(" ?".join(map(re.escape, form)) for form in sorted(_forms(word)))
        for word in _words(phrase)
    )
    pattern = _GAP.join(f"(?:{it})" for it in spelled)
    return re.compile(f" {pattern} ") if pattern else None


def _forms(word: str) -> set[str]:
    """The word, and what may be its singular or its plural in English."""
    if len(word) < 3:
        return {word}
    forms = {word, f"{word}s"}
    if word.endswith(("s", "x", "z", "ch", "sh", "o")):
        forms.add(f"{word}es")
    for one, many in (("y", "ies"), ("f", "ves"), ("fe", "ves"), *_IRREGULAR):
        forms |= {
            word.removesuffix(a) + b for a, b in [(one, many), (many, one)] if word.endswith(a)
        }
    if not _NOT_PLURAL.fullmatch(word):
        forms.add(word[:-1])
        if word.endswith(("sses", "xes", "ches", "shes", "oes")):
            forms.add(word[:-2])
    return forms
