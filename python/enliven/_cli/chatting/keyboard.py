"""A person's lines, from a terminal or a pipe."""

import io
import sys
from collections.abc import Iterator
from contextlib import suppress

LONGEST_LINE = 500
"""What a being can say at once."""
_MOST_READ = 8 * LONGEST_LINE


def _typed(prompt: str) -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  (It gives `input` editing keys and a history.)
    try:
        while True:
            yield input(prompt)
    except EOFError:
        print()
    except KeyboardInterrupt:
        print()
        raise


def _piped() -> Iterator[str]:
    while line := sys.stdin.readline(_MOST_READ):
        rest = line
        while len(rest) == _MOST_READ and not rest.endswith("\n"):
            rest = sys.stdin.readline(_MOST_READ)
        yield line


def is_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def lines(prompt: str | None) -> Iterator[str]:
    """Each has some text, and no control characters. With no `prompt`, nothing is written."""
    if sys.stdin is None:
        return
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    for line in _piped() if prompt is None else _typed(prompt):
        if words := "".join(it if it.isprintable() else " " for it in line).split():
            yield " ".join(words)
