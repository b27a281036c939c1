"""A game's own code can give anything as a skill's arguments, and a journal holds only JSON.

So they become what the journal will give back before they are used, or a replay could differ.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

from enliven._play.named_minds import NAMED
from enliven._play.taping import Taping
from enliven._scenes.asking import Decision
from enliven._scenes.piloting import Act, Crew, Deed
from enliven._scenes.state import Actor

_BUILT_IN = frozenset(NAMED.values())


def _as_json(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not JSON data")


encoded = json.JSONEncoder(separators=(",", ":"), default=_as_json).encode


def plain(value: object) -> Any:
    """A copy, as JSON data. Raises `TypeError` or `ValueError`."""
    try:
        return json.loads(encoded(value))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _usable(given: object) -> Any:
    try:
        return plain(given)
    except (TypeError, ValueError):
        return False  # It is refused, as a skill's name or as its arguments.


class PlainTaping(Taping):
    def decide(self, actor: Actor, ask: Callable[[], Decision]) -> Decision:
        if type(actor.mind) in _BUILT_IN:
            return super().decide(actor, ask)
        return super().decide(actor, lambda: [(_usable(a), _usable(b)) for a, b in ask()])

    def pilot(self, crew: Crew, act: Act) -> None:
        def recorded(deed: Deed) -> dict[str, Any]:
            deed = Deed._make(map(_usable, deed))
            self.line.setdefault("deeds", []).append(deed)
            return act(deed)

        crew.step(recorded)
