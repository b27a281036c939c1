"""A client of `enliven serve`. docs/protocol.md says what it speaks."""

from importlib.util import find_spec as _find_spec

if _find_spec("websockets") is None:
    raise ImportError("enliven.client needs the websockets package: pip install 'enliven[client]'")

from enliven._client.client import Client
from enliven._client.results import (
    Body,
    Effect,
    Journey,
    Layer,
    Need,
    Notice,
    Region,
    Reply,
    ServerError,
    Verdict,
    Verdicts,
)
from enliven._scene.sentences import Sentence

__all__ = [
    "Body",
    "Client",
    "Effect",
    "Journey",
    "Layer",
    "Need",
    "Notice",
    "Region",
    "Reply",
    "Sentence",
    "ServerError",
    "Verdict",
    "Verdicts",
]
