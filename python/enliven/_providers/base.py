"""What every provider offers, and how it fails."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class Failure(StrEnum):
    """Why a model gave no usable answer."""

    SETUP = "setup"
    """A key, a package or a model's files are missing."""
    AUTH = "auth"
    """The key was refused."""
    REQUEST = "request"
    """The request was refused, as it is for an unknown model."""
    RATE_LIMIT = "rate_limit"
    QUOTA = "quota"
    """The day's allowance or the budget is spent."""
    TIMEOUT = "timeout"
    UNAVAILABLE = "unavailable"
    """The service can't be reached, or has a fault of its own."""
    BLOCKED = "blocked"
    """The model declined, or a filter stopped it."""
    MALFORMED = "malformed"
    """The reply is cut off, or isn't what was asked for."""
    FUNCTION = "function"
    """The game's own function raised."""


class ProviderError(RuntimeError):
    """A model, or a function that stands for one, gave no usable answer."""

    def __init__(self, message: str, kind: Failure, retry_after: float | None = None) -> None:
        super().__init__(message, kind, retry_after)
        self.kind = Failure(kind)
        self.retry_after = retry_after
        """Seconds that the service asked to wait before the next request."""

    def __str__(self) -> str:
        return str(self.args[0])


class Provider(Protocol):
    """A model. Its coroutines may be awaited on any loop, and raise only `ProviderError`."""

    name: str
    """Stored beside its results. It changes whenever they would."""

    async def close(self) -> None: ...


class JsonModel(Provider, Protocol):
    """A model that answers in JSON."""

    async def answer(self, instructions: str, prompt: str, schema: Mapping[str, Any]) -> Any:
        """The reply, parsed as JSON. Whether it fits `schema` is for the caller to check."""


class Embedder(Provider, Protocol):
    """A model that turns texts into vectors."""

    async def embed(self, texts: Sequence[str], *, query: bool) -> NDArray[np.float32]:
        """One finite row of unit length for each text."""
