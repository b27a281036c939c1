"""What a content filter has refused in a being's requests."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from enliven._scene.controllers import Renumbering, StoredKeys
from enliven._scene.state import SceneState

_MOST_PLAYERS, _MOST_TEXTS = 64, 64
_WITHHELD_SECONDS = 600


@dataclass(slots=True)
class _BlockRecord:
    """What has been blocked in requests about one player. The lists hold fingerprints."""

    lines: list[int] = field(default_factory=list)
    """The texts of happenings that were blocked."""
    suspects: list[int] | None = None
    """What a blocked request had recalled, while its retry is due."""
    earlier: list[int] = field(default_factory=list)
    """The suspects of the previous block, if no full request has passed since."""
    memories: list[int] = field(default_factory=list)
    until: int = 0
    """The tick at which `memories` may be recalled again."""


_RECORD_KEYS = StoredKeys("lines", "suspects", "earlier", "memories", "until")


class BlockedTexts:
    """Keeps what a content filter has blocked out of a being's later requests.

    A filter doesn't say what it objects to, so a blocked request is retried once with only the new
    happenings. If that is blocked too, they are at fault, and are never recalled into a prompt. If
    it passes, something recalled is at fault, and whatever two such requests in a row had in common
    is left out for a while.
    """

    def __init__(self, scene: SceneState) -> None:
        self._scene = scene
        self._records: dict[str, _BlockRecord] = {}
        """By player. The empty name is for none."""

    def is_retry_due(self, player: str) -> bool:
        return player in self._records and self._records[player].suspects is not None

    def texts(self, player: str) -> frozenset[int]:
        """What is to be left out of a request about that player."""
        now = self._scene.core.tick()
        records = filter(None, map(self._records.get, ("", player)))
        return frozenset(
            text for it in records for text in it.lines + it.memories * (now < it.until)
        )

    def _record(self, player: str) -> _BlockRecord:
        self._records[player] = record = self._records.pop(player, None) or _BlockRecord()
        if len(self._records) > _MOST_PLAYERS:
            del self._records[next(iter(self._records))]
        return record

    def suspect(self, player: str, recalled: Collection[int]) -> None:
        self._record(player).suspects = sorted(recalled)

    def block(self, player: str, lines: Iterable[int]) -> None:
        record = self._record(player)
        record.lines, record.suspects = [*record.lines, *lines][-_MOST_TEXTS:], None

    def passed(self, player: str) -> None:
        if (record := self._records.get(player)) is None:
            return
        suspects, record.suspects = record.suspects or [], None
        if common := [it for it in suspects if it in record.earlier]:
            kept = record.memories * (self._scene.core.tick() < record.until)
            record.memories = [*kept, *common][-_MOST_TEXTS:]
            record.until = self._scene.after(_WITHHELD_SECONDS)
        record.earlier = [it for it in suspects if it not in common]

    def forget(self, player: str) -> None:
        self._records.pop(player, None)

    def save(self) -> dict[str, Any]:
        return {player: _RECORD_KEYS.save(it) for player, it in self._records.items()}

    def load(self, saved: dict[str, Any], renumber: Renumbering) -> None:
        for player, it in saved.items():
            record = self._records[player] = _BlockRecord(**_RECORD_KEYS.load(it))
            record.until = renumber.tick(record.until)
