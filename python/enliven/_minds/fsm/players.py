"""What all of a scene's `MemoirMind`s share about its players: their quests, and who sees them."""

from collections.abc import Mapping
from typing import Protocol, Self

from enliven._fsm.progress import Progress, is_same
from enliven._fsm.sets import MachineSet, check_shared_quests
from enliven._scene.controllers import AsyncMinds
from enliven._scene.records import Actor
from enliven._scene.state import SceneState

_MOST_NEAR, _MOST_CONFLICTS = 256, 3


class Watcher(Protocol):
    """The controller of a being that has machines."""

    actor: Actor
    machines: MachineSet

    def sees(self, player: str, distance: float) -> None:
        """Called once a second for each player in range, if its machines greet or read facts."""

    def settle(self, player: str) -> None: ...

    def quest_changed(self, player: str, quest: str) -> None: ...


class PlayerTracker:
    """Looks around each player once a second, so that no NPC has to look for them."""

    def __init__(self, scene: SceneState) -> None:
        self._scene = scene
        self._quests: dict[str, tuple[int | None, dict[str, Progress]]] = {}
        """With the player's id when they were read. Elsewhere, the quests may have gone on."""
        self._holders: dict[str, dict[str, Watcher]] = {}
        """By quest and name."""
        self._looking: dict[str, Watcher] = {}
        self._conflicts: dict[str, tuple[int, int]] = {}
        """How many evaluations in a row came too late, and a second after the last of them."""
        self._waiting: list[str] = []
        self._tick = self._round_ends = -1
        self.last_write = 0
        """The number of the memory writer's last operation that stored a transition."""

    @classmethod
    def of(cls, async_minds: AsyncMinds) -> Self:
        return async_minds.shared(cls)

    def add(self, watcher: Watcher) -> None:
        name, machines = watcher.actor.name, watcher.machines
        for quest in machines.quests:
            self._holders.setdefault(quest, {})[name] = watcher
        if machines.greets or machines.has_automatic:
            self._looking[name] = watcher

    def remove(self, watcher: Watcher) -> None:
        for watchers in (self._looking, *self._holders.values()):
            if watchers.get(watcher.actor.name) is watcher:
                del watchers[watcher.actor.name]
        self._holders = {quest: it for quest, it in self._holders.items() if it}

    def check(self, machines: MachineSet, npc: str) -> None:
        """Raises `ValueError` if another NPC has a different quest of the same name."""
        for quest in machines.quests:
            others = (it for name, it in self._holders.get(quest, {}).items() if name != npc)
            if (other := next(others, None)) is not None:
                check_shared_quests([(other.actor.name, other.machines), (npc, machines)])

    def id_of(self, player: str) -> int | None:
        """`None` unless they are in the scene."""
        view = self._scene.native.being(player)
        return view[0] if view and self._scene.core.contains(view[0]) else None

    def quests(self, player: str) -> Mapping[str, Progress]:
        """Those that have been read since the player last came or went."""
        id, quests = self._quests.get(player, (None, {}))
        return quests if quests and id == self.id_of(player) else {}

    def known(self) -> list[str]:
        return [it for it in self._quests if self.quests(it)]

    def set_quest(self, player: str, name: str, progress: Progress) -> None:
        if not is_same((known := self.quests(player)).get(name), progress):
            self._quests[player] = self.id_of(player), {**known, name: progress}
            for watcher in self._holders.get(name, {}).values() if progress.serial else ():
                watcher.quest_changed(player, name)

    def note_conflict(self, player: str) -> None:
        """One of their machines moved while an evaluation was under way, which must be redone."""
        self._conflicts[player] = self._conflicts.get(player, (0, 0))[0] + 1, self._scene.after(1)

    def end_conflicts(self, player: str) -> None:
        self._conflicts.pop(player, None)

    def are_timers_held(self, player: str) -> bool:
        """Otherwise a timer that is quicker than the memoir would keep out every verdict."""
        count, until = self._conflicts.get(player, (0, 0))
        return count >= _MOST_CONFLICTS and self._scene.core.tick() < until

    def forget(self, player: str) -> None:
        self.end_conflicts(player)
        self._quests.pop(player, None)
        self._waiting = [it for it in self._waiting if it != player]

    def look(self) -> None:
        """Does this tick's share of the players, however many minds call it."""
        scene, now = self._scene, self._scene.core.tick()
        if now == self._tick or not self._looking:
            return
        self._tick = now
        if now >= self._round_ends:
            self._round_ends = scene.after(1)
            self._waiting = [it for it in scene.players if it in scene.actors][::-1]
        for _ in range(-(-len(self._waiting) // (self._round_ends - now))):
            if self._waiting and self.id_of(player := self._waiting.pop()) is not None:
                scene.guarded(self._look_around, player)

    def _look_around(self, player: str) -> None:
        scene = self._scene
        for name, distance in scene.beings_near(player, scene.rules.sight, _MOST_NEAR):
            if (watcher := self._looking.get(name)) is not None:
                watcher.sees(player, distance)
        for holders in list(self._holders.values()):
            if watcher := next((it for it in holders.values() if not it.actor.dead), None):
                watcher.settle(player)
