"""What a stand-in can be told to reply, in words that fit every provider."""

import json
from dataclasses import dataclass, field, replace
from typing import NamedTuple


@dataclass(frozen=True)
class Reply:
    body: object = b""
    """Bytes go as they are, `Says` and `Refuses` in the provider's format, and the rest as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    drip: float = 0
    """Seconds between bytes."""
    cut_at: int | None = None
    """How much of the body goes before the line drops. At 0, not even the headers do."""
    edit: object = None
    """For a stream, a function from its list of events to the list to send. Among those, a
    `threading.Event` is waited for, bytes go as they are, and `DISCONNECT` drops the line."""

    def but(self, **changes):
        return replace(self, **changes)


DISCONNECT = Reply(cut_at=0)
HANG = Reply(delay=3600)


class Call(NamedTuple):
    name: object
    arguments: object = None
    """`None` leaves them out. Text goes unparsed, as if the model had botched them."""
    id: object = ...
    """Made up unless it is given. `None` leaves it out."""


class Says(NamedTuple):
    calls: tuple
    text: str
    stop: str | None
    usage: object


class Refuses(NamedTuple):
    status: int
    message: str
    why: str | None
    retry_after: object
    parameter: str | None


def calls(*made, text="", delay=0, usage=..., stop=None):
    """A model's reply. Each call is `(name, arguments)`, or `(name, arguments, id)`.

    `usage` is `(input, output)`, maybe with `cached` and `written` after them, or `None`. By
    default it is a token for every four bytes of the request, and 20. `stop` is "length",
    "filter", "refusal", "prompt" (for a blocked one), or a reason to send as it is.
    """
    return Reply(Says(tuple(Call(*it) for it in made), text, stop, usage), delay=delay)


def says(text, *made, **more):
    """Prose, and maybe calls."""
    return calls(*made, text=text, **more)


def answer(value, **more):
    """Structured output."""
    return calls(text=json.dumps(value), **more)


def verdict(**numbers):
    """A judge's answer: each condition that holds, with its memory, counted from 1."""
    return answer({"holds": [{"condition": it, "memory": n} for it, n in numbers.items()]})


def status(
    code, message="Something went wrong.", *, retry_after=None, why=None, delay=0, parameter=None
):
    """An error. `why` picks the provider's own words for it, and may change the code.

    It is one of "minute", "day", "budget", "key", "forcing" and "thinking".
    """
    return Reply(Refuses(code, message, why, retry_after, parameter), code, delay=delay)
