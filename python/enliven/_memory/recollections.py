"""The compact memories that a scene's engine keeps, as its memoir's reads see them."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, TypeAlias

from enliven._memory.stores.store import Record

FIRST_ID = 1 << 52
"""The lowest id of a compact memory, as in `memory.rs`."""

Kept: TypeAlias = dict[str, list[Record]]
"""One NPC's compact memories by whom they are about. Both are in order, with the latest last."""


class Timescale(NamedTuple):
    """How a scene's seconds become the game's time."""

    start: int
    offset: int | None
    """As in a `Moment`."""
    second: int
    """The game's microseconds in each."""


class Recollection(NamedTuple):
    """A compact memory in words."""

    id: int
    second: int
    """Since the scene began."""
    player: str
    """Whom it is filed under, as in a `Memory`. It is an NPC."""
    text: str
    importance: float
    speaker: str | None
    origin: str
    """An `Origin`, or "insight"."""

    @property
    def reply(self) -> None:
        """As in the `Record` of an event."""

    def record(self, scale: Timescale) -> Record:
        id, second, _, text, importance, speaker, origin = self
        at, offset = scale.start + second * scale.second, scale.offset
        if origin == "insight":
            return Record(id, "insight", at, offset, importance, text=text, origin="npc")
        return Record(
            id, "episode", at, offset, importance, False, text, None, speaker, origin=origin
        )


def by_subject(recollections: Iterable[Recollection], scale: Timescale) -> Kept:
    kept: Kept = {}
    for it in sorted(recollections):
        kept[it.player] = [*kept.pop(it.player, ()), it.record(scale)]
    return kept


class Keeper(Protocol):
    """A scene that has compact memories. It is asked on the memoir's thread."""

    def kept(self, npc: str) -> Kept | None:
        """`None` if that being isn't in the scene."""

    def kept_notes(self, npc: str) -> dict[str, Any] | None: ...
