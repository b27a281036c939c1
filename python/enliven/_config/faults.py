"""What is wrong with a file, where, and what to try."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from enliven._util.text import printable, quote, shortened, suggest

KeyPath = tuple[str | int, ...]

COMMA_FIX = "Write decimals with a point, and no thousands separators."

# Looking for a likely spelling is slow, and nobody reads this far down a list of faults.
_MOST_SUGGESTIONS = 200
_MOST_ERRORS = 1000
# An inherited value's fault is found again in each state that inherits it.
_MOST_REPEATS = 20_000


def _place_text(file: str | None, line: int | None = None) -> str:
    return printable(file or "<data>") + (f":{line}" if line else "")


@dataclass(frozen=True, slots=True)
class Fault:
    """One error or warning about a vessel, scene or machine. `str()` is like a compiler's."""

    severity: Literal["error", "warning"]
    file: str | None
    line: int | None
    path: str
    """The keys that lead to it, such as `states.jump.to[0]`."""
    cause: str
    fix: str | None = None

    def __str__(self) -> str:
        place = _place_text(self.file, self.line)
        text = ": ".join(filter(None, [place, self.severity, self.path, self.cause]))
        return f"{text}. {self.fix}" if self.fix else text


class VesselError(ValueError):
    """A vessel, scene or machine can't be loaded. `faults` lists everything that was found."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = tuple(faults)
        super().__init__(self.faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class VesselWarning(UserWarning):
    """A vessel, scene or machine loads, but probably doesn't do what its author meant."""


class Invalid(ValueError):
    """A fault raised by code that doesn't know the file or the path. Its caller reports it."""

    def __init__(self, cause: str, fix: str | None = None, *, line: int | None = None) -> None:
        super().__init__(f"{cause}. {fix}" if fix else cause)
        self.cause, self.fix, self.line = cause, fix, line


def path_text(path: KeyPath) -> str:
    parts = (f"[{key}]" if isinstance(key, int) else f".{shortened(key)}" for key in path)
    return "".join(parts).removeprefix(".")


class Place(NamedTuple):
    """Where a value was written: its file, its path in that file, and its line."""

    file: str | None
    path: KeyPath
    line: int | None = None


Locate: TypeAlias = Callable[[KeyPath], Place]


class Report:
    """Collects the faults of one file, and of those that it is merged with."""

    def __init__(self, file: str | None = None) -> None:
        self.file = file
        self.faults: list[Fault] = []
        self.locate: Locate = lambda path: Place(self.file, path)
        """Gives the place where the author wrote the value at a path."""
        self.is_bare: Callable[[KeyPath], bool] = lambda _: False
        """Whether a key has nothing after it, as against a written null."""
        self.bases: set[str | None] = set()
        """The files that this one extends. A fault in one of them may be this one's doing."""
        self.removed: dict[tuple[str, str], Place] = {}
        """Where each inherited name was removed, by its kind and itself."""
        self._seen: set[tuple[Place, str]] = set()
        self._repeats = 0
        self._with_errors: set[KeyPath] = set()
        self._unreadable: set[KeyPath] = set()

    @property
    def failed(self) -> bool:
        return () in self._with_errors

    @property
    def wants_suggestions(self) -> bool:
        return len(self.faults) + self._repeats < _MOST_SUGGESTIONS

    def has_error(self, *path: str | int) -> bool:
        """Whether there is an error at or below `path`, so that more would only be noise."""
        return path in self._with_errors

    def mark_unreadable(self, path: KeyPath) -> None:
        """Silences later errors at or below `path`, whose value has been replaced."""
        self._unreadable.add(path)
        self._with_errors.add(path)

    def readable(self, *path: str | int) -> bool:
        """Whether the value at `path` is still the author's own."""
        return not any(path[:depth] in self._unreadable for depth in range(1, len(path) + 1))

    def error(
        self, path: KeyPath, cause: str, fix: str | None = None, *, line: int | None = None
    ) -> None:
        if self.readable(*path):
            self._with_errors.update(path[:depth] for depth in range(len(path) + 1))
            place = self.locate(path)
            self.error_at(place._replace(line=line or place.line), cause, fix)

    def error_at(self, place: Place, cause: str, fix: str | None = None) -> None:
        """Reports a value that has no path in the data that is being checked."""
        self._with_errors.add(())
        self._add("error", place, cause, fix)
        if len(self.faults) >= _MOST_ERRORS or self._repeats >= _MOST_REPEATS:
            cause = f"stopped after {min(len(self.faults), _MOST_ERRORS):,} faults"
            raise VesselError([*self.in_order(), Fault("error", self.file, None, "", cause)])

    @contextmanager
    def at(self, path: KeyPath) -> Iterator[None]:
        """Reports an `Invalid` that is raised inside it."""
        try:
            yield
        except Invalid as fault:
            self.error(path, fault.cause, fault.fix)

    def unknown(self, path: KeyPath, kind: str, name: str, known: Collection[str]) -> None:
        cause = f"unknown {kind} {quote(name)}"
        removals = (self.removed.get((it, name)) for it in kind.split(" or "))
        if removal := next(filter(None, removals), None):
            self.error(path, cause, f"It is removed at {_place_text(removal.file, removal.line)}.")
        else:
            self.error(path, cause, suggest(name, known) if self.wants_suggestions else None)

    def warn(self, path: KeyPath, cause: str, fix: str | None = None) -> None:
        self.warn_at(self.locate(path), cause, fix)

    def warn_at(self, place: Place, cause: str, fix: str | None = None) -> None:
        self._add("warning", place, cause, fix)

    def include(self, other: "Report") -> None:
        """Takes over the faults of another file."""
        if other is not self:
            self.faults += other.faults
            if other.failed:
                self._with_errors.add(())

    def _add(
        self, severity: Literal["error", "warning"], place: Place, cause: str, fix: str | None
    ) -> None:
        if (place, cause) in self._seen:
            self._repeats += 1
            return
        self._seen.add((place, cause))
        file, path, line = place
        if file in self.bases and file != self.file:
            cause += f" (as extended by {_place_text(self.file)})"
        self.faults.append(Fault(severity, file, line, path_text(path), cause, fix))

    def in_order(self) -> tuple[Fault, ...]:
        """By line, with the faults of other files before this one's."""

        def position(fault: Fault) -> tuple[bool, str, int]:
            return fault.file == self.file, fault.file or "", fault.line or 0

        return tuple(sorted(dict.fromkeys(self.faults), key=position))
