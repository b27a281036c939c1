"""A request in words that fit every provider, and the checks that they all make."""

import re
import time
from dataclasses import dataclass, field
from typing import NamedTuple

KEY = "stand-in-key-0123456789"


class Turn(NamedTuple):
    prompt: str
    calls: list
    """Each is `(name, arguments)`."""
    results: list


@dataclass(frozen=True)
class Request:
    """Each provider's subclass has these as well.

    `model`, `instructions`, `prompt` (the last), `history` (a list of `Turn`), `schemas` (of the
    tools, by name), `listed` (an allow-list, or `None`), `forced`, `most_output`, and `schema` (of
    a structured answer, or `None`), and `turns` (each role and its text, without the system's).
    `events(body)` cuts a whole reply into those of a stream.
    """

    path: str
    body: dict
    raw: bytes = field(default=b"", compare=False, repr=False)
    key: str | None = field(default=None, compare=False)
    headers: dict = field(default_factory=dict, compare=False, repr=False)
    """By their names in lower case."""
    query: str = ""
    at: float = field(default_factory=time.monotonic, compare=False)

    @property
    def tools(self):
        """The names of those declared."""
        return list(self.schemas)

    @property
    def streams(self):
        return self.body.get("stream", False)

    @property
    def allowed(self):
        """The names that may be called, whether by an allow-list or by leaving others out."""
        return self.listed or self.tools


class Invalid(Exception):
    """The service would answer 400. It has a message, and the parameter at fault or `None`."""


def require(condition, message, parameter=None):
    if not condition:
        raise Invalid(message, parameter)


def only(data, names):
    require(isinstance(data, dict), "Invalid JSON payload received. Expected an object.")
    for key in data:
        require(key in names.split(), f'Invalid JSON payload received. Unknown name "{key}".')


def matches(pattern, text):
    return isinstance(text, str) and re.fullmatch(pattern, text, re.ASCII)


def schemas_in(schema):
    """It, and every schema inside it."""
    if not isinstance(schema, bool):
        yield schema
        for inner in [
            *schema.get("properties", {}).values(),
            *schema.get("$defs", {}).values(),
            *(it for key in ("anyOf", "oneOf", "prefixItems") for it in schema.get(key, [])),
            *(schema[key] for key in ("items", "additionalProperties") if key in schema),
        ]:
            yield from schemas_in(inner)


def pieces(text):
    """As a model's tokens, roughly."""
    size = max(5, len(text or "") // 50)
    return [text[at : at + size] for at in range(0, len(text or ""), size)]


def present(**fields):
    return {key: it for key, it in fields.items() if it is not None}
