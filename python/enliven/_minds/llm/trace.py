"""One request, from its prompt to what came of it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True, kw_only=True, eq=False)
class Exchange:
    number: int
    being: str
    player: str | None
    asked: int
    """The tick whose scene the prompt shows."""
    landed: int
    instructions: str = field(repr=False)
    prompt: str
    """The newest one. The model also saw the last few exchanges about this player."""
    outcome: str
    """used, stale, or else a `Failure`."""
    error: str | None
    text: str
    """Whatever the model wrote beside its calls. Nobody in the scene hears it."""
    calls: list[tuple[str, Any]]
    results: list[dict[str, Any] | None]
    """Each call's tool result, once it has been made."""
