"""Quotes untrusted text for messages, and suggests likely spellings."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence

SURROGATE = re.compile("[\ud800-\udfff]")
"""Half of a pair, which UTF-8 can't encode."""

# Listed, because what `str.isprintable` allows depends on Python's edition of Unicode.
_SPACES = r"\xa0\u1680\u2000-\u200a\u202f\u205f\u3000"
_JOINERS = r"\u200c\u200d"
_MARKS = r"\xad\u061c\u180e\u200b\u200e\u200f\u2060"
"""Unseen, but on the keyboards of scripts such as Hebrew, Khmer and Mongolian."""
_NEVER_TYPED = (
    r"\x00-\x1f\x7f-\x9f\u2028-\u202e\u2061-\u206f\ud800-\udfff\ufdd0-\ufdef\ufeff\ufff9-\ufffb"
    r"\ufffe\uffff\U0001d173-\U0001d17a\U000e0000-\U000e00ff"
)
_FLAG = r"\U0001f3f4[\U000e0030-\U000e0039\U000e0061-\U000e007a]{3,6}\U000e007f"
_UNFIT = re.compile(
    rf"({_FLAG})|[{_NEVER_TYPED}]|\A[{_SPACES}]|[{_SPACES}]\Z"
    rf"|(?<!\S)[{_JOINERS}]|(?<![^\x00-\x7f])[{_MARKS}]"
)
_ANY_SPACE, _UNSEEN = re.compile(f"[{_SPACES}]"), re.compile(f"[{_JOINERS}{_MARKS}]")


def printable(text: str) -> str:
    """Escapes whatever a terminal would act on or hide, but not what a script is written with."""
    if text.isprintable():
        return text
    return _UNFIT.sub(lambda it: it[1] or it[0].encode("unicode_escape").decode(), text)


def folded(name: str) -> str:
    """The same for names that differ only in letter case, kinds of space and unseen characters."""
    if name.isascii():
        return name.lower()
    return _UNSEEN.sub("", _ANY_SPACE.sub(" ", name)).casefold()


def shortened(text: str) -> str:
    return printable(text if len(text) <= 80 else text[:80] + "…")


def quote(text: str) -> str:
    return f'"{shortened(text)}"'


def closest(name: str, known: Collection[str]) -> str | None:
    plain = {unicodedata.normalize("NFKC", it[:80]).casefold(): it for it in known}
    wanted = unicodedata.normalize("NFKC", name[:80]).casefold()
    return next((plain[it] for it in difflib.get_close_matches(wanted, plain, n=1)), None)


def suggest(name: str, known: Collection[str]) -> str | None:
    """A sentence naming the likely spelling of `name`, or else the choices if they are few."""
    if (match := closest(name, known)) is not None:
        question = f"Did you mean {quote(match)}?"
        if unicodedata.normalize("NFC", match) == unicodedata.normalize("NFC", name):
            return f"{question} It looks the same, but its accents are encoded differently."
        if folded(match) == folded(name) and match.casefold() != name.casefold():
            return f"{question} It looks the same, but its spaces or unseen characters differ."
        return question
    if 0 < len(known) <= 24:
        return f"Choose from {', '.join(map(shortened, known))}."
    return None


def listed(names: Sequence[str], show: Callable[[str], str] = quote) -> str:
    """The first ten, by default in quotes, and how many more there are."""
    return ", ".join(map(show, names[:10])) + f" and {len(names) - 10:,} more" * (len(names) > 10)
