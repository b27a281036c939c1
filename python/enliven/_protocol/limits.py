"""What a server refuses, and how it says so."""

from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

DEFAULT_BUDGET = 200
"""Calls to hosted models, for a command or a server that is given no budget."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    body: int = 1 << 20
    """Bytes in a request's body."""
    snapshot: int = 64 << 20
    """Bytes in a snapshot that is to be loaded."""
    frame: int = 2 << 20
    """Bytes in a message on the socket."""
    backlog: int = 8 << 20
    """Bytes that may wait for a socket's client to read them, its largest delivery aside."""
    batch: int = 100_000
    """Proposals, spawns or positions at once."""
    beings: int = 2_000_000
    named: int = 1_000_000
    """Beings with names and things, together."""
    vessels: int = 256
    steps: int = 100_000
    """Ticks that have been asked for and not yet made."""
    path: int = 2_000_000
    """Units of work, of about 10 ns each, in the search for a path that a client asks for."""
    dialogues: int = 64
    """Turns of dialogue that are under way or waiting, in one scene or zone."""
    sockets: int = 256
    connections: int = 1024
    rate: int = 20_000
    """Requests and messages in a second, from one address."""
    wait: int = 10
    """Seconds for a request to arrive whole."""


class Refused(Exception):
    """A request that changed nothing. `status` is HTTP's, on the socket too."""

    def __init__(self, status: int, code: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.details = status, code, message, details

    def __reduce__(self) -> tuple[Any, ...]:
        """For the way from a zone's process."""
        return type(self), (self.status, self.code, self.message), self.__dict__

    def data(self) -> dict[str, Any]:
        return {"error": self.code, "message": self.message, **self.details}


def parsed(body: bytes | str, what: str = "body") -> Any:
    """Unlike Python's own parser, it takes no NaN, lone surrogate or endless nesting."""
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise Refused(422, "invalid", f"The {what} is not valid JSON: {error}.") from None
