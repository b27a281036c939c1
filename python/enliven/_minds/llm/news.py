"""What has happened to a being that its model hasn't been told."""

from typing import Any, NamedTuple

from enliven._scenes.stage import MOST_HAPPENINGS, Stage
from enliven._scenes.state import Happening

_MOST = 4 * MOST_HAPPENINGS
_FRESH_SECONDS = 60


class Item(NamedTuple):
    tick: int
    player: str
    """Whom it concerns, or the empty name."""
    pressing: bool
    """It is worth a request of its own."""
    happening: Happening


def player_in(stage: Stage, it: Happening) -> str:
    return next((name for name in (it.who, it.to) if name in stage.players), None) or ""


class News:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.items: list[Item] = []

    def add(self, *items: Item) -> None:
        self.items = _best(sorted([*self.items, *items], key=lambda it: it.tick), _MOST)

    def expire(self) -> None:
        oldest = self._stage.core.tick() - _FRESH_SECONDS * self._stage.rate
        if self.items and self.items[0].tick < oldest:
            self.items = [it for it in self.items if it.tick >= oldest]

    def waiting(self) -> str:
        """The player who has waited longest for an answer, if any."""
        return next((it.player for it in self.items if it.pressing and it.player), "")

    def take(self, player: str) -> list[Item]:
        """What may go into a request about that player."""
        taken = [it for it in self.items if it.player in ("", player)]
        self.items = [it for it in self.items if it.player not in ("", player)]
        return _best(taken, MOST_HAPPENINGS)

    def load(self, saved: list[Any]) -> None:
        self.add(*(Item(tick, who, urge, Happening(*it)) for tick, who, urge, it in saved))


def _best(items: list[Item], most: int) -> list[Item]:
    """Chatter goes first, and then the oldest."""
    while len(items) > most:
        items.remove(next((it for it in items if not it.pressing), items[0]))
    return items
