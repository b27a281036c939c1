"""What is wrong with a vessel, where, and what to try."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Literal

KeyPath = tuple[str | int, ...]

COMMA_FIX = "Write decimals with a point, and no thousands separators."

# Looking for a likely spelling is slow, and nobody reads this far down a list of faults.
_MOST_SUGGESTIONS = 200
_MOST_ERRORS = 1000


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


def _shorten(text: str) -> str:
    return printable(text if len(text) <= 80 else text[:80] + "…")


def quote(text: str) -> str:
    return f'"{_shorten(text)}"'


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
        return f"Choose from {', '.join(map(_shorten, known))}."
    return None


@dataclass(frozen=True, slots=True)
class Fault:
    """One error or warning about a vessel. `str()` gives it as a compiler would."""

    severity: Literal["error", "warning"]
    file: str | None
    line: int | None
    path: str
    """The keys that lead to it, such as `states.jump.to[0]`."""
    cause: str
    fix: str | None = None

    def __str__(self) -> str:
        place = printable(self.file or "<data>") + (f":{self.line}" if self.line else "")
        text = ": ".join(filter(None, [place, self.severity, self.path, self.cause]))
        return f"{text}. {self.fix}" if self.fix else text


class VesselError(ValueError):
    """A vessel can't be loaded. `faults` lists everything that was found."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = tuple(faults)
        super().__init__(self.faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class VesselWarning(UserWarning):
    """A vessel loads, but probably doesn't do what its author meant."""


class Invalid(ValueError):
    """A fault that is raised by code that doesn't know the file."""

    def __init__(self, cause: str, fix: str | None = None, *, line: int | None = None) -> None:
        super().__init__(f"{cause}. {fix}" if fix else cause)
        self.cause, self.fix, self.line = cause, fix, line


def _spell(path: KeyPath) -> str:
    parts = (f"[{key}]" if isinstance(key, int) else f".{_shorten(key)}" for key in path)
    return "".join(parts).removeprefix(".")


class Report:
    """Collects the faults of one file."""

    def __init__(self, file: str | None = None) -> None:
        self.file = file
        self.faults: list[Fault] = []
        self.locate: Callable[[KeyPath], tuple[KeyPath, int | None]] = lambda path: (path, None)
        """Gives a path as the author wrote it, and its line."""
        self._tainted: set[KeyPath] = set()
        self._unreadable: set[KeyPath] = set()

    @property
    def failed(self) -> bool:
        return () in self._tainted

    def tainted(self, *path: str | int) -> bool:
        """Whether there is an error at or below `path`, so that more would only be noise."""
        return path in self._tainted

    def give_up_on(self, path: KeyPath) -> None:
        """Silences later errors at or below `path`, whose value has been replaced."""
        self._unreadable.add(path)
        self._tainted.add(path)

    def readable(self, *path: str | int) -> bool:
        return not any(path[:depth] in self._unreadable for depth in range(1, len(path) + 1))

    def error(
        self, path: KeyPath, cause: str, fix: str | None = None, *, line: int | None = None
    ) -> None:
        if self.readable(*path):
            self._tainted.update(path[:depth] for depth in range(len(path) + 1))
            self._add("error", path, cause, fix, line)
            if len(self.faults) >= _MOST_ERRORS:
                last = Fault("error", self.file, None, "", f"stopped after {_MOST_ERRORS:,} faults")
                raise VesselError([*self.in_order(), last])

    def unknown(self, path: KeyPath, kind: str, name: str, known: Collection[str]) -> None:
        fix = suggest(name, known) if len(self.faults) < _MOST_SUGGESTIONS else None
        self.error(path, f"unknown {kind} {quote(name)}", fix)

    def warn(self, path: KeyPath, cause: str, fix: str | None = None) -> None:
        self._add("warning", path, cause, fix, None)

    def _add(
        self,
        severity: Literal["error", "warning"],
        path: KeyPath,
        cause: str,
        fix: str | None,
        line: int | None,
    ) -> None:
        written, found = self.locate(path)
        self.faults.append(Fault(severity, self.file, line or found, _spell(written), cause, fix))

    def in_order(self) -> tuple[Fault, ...]:
        return tuple(sorted(dict.fromkeys(self.faults), key=lambda fault: fault.line or 0))
