"""Moves one being's machines, in the scene's own time and on its own facts.

A judge's verdict is only a proposal. It takes effect here, in a tick, if the facts still allow it.
"""

import heapq
from collections import Counter
from collections.abc import Mapping
from dataclasses import astuple, replace
from typing import Any, NamedTuple, Protocol

from enliven._fsm import stored
from enliven._fsm.briefing import Briefing, briefing_for, briefing_for_nobody, cannot_pay
from enliven._fsm.config import denial
from enliven._fsm.machine import Decision, Encounter, due_at
from enliven._fsm.progress import Clock, Progress, Standing, initial, is_same
from enliven._fsm.sets import OWN
from enliven._memory.judges.base import JudgeError
from enliven._memory.memoir import worker_of
from enliven._minds.fsm.facts import Facts
from enliven._minds.fsm.players import PlayerTracker
from enliven._scene.controllers import IN_PLACE, AsyncMinds, Renumbering
from enliven._scene.records import Actor
from enliven._scene.state import SceneState

_MOST_QUEUED = 256


def clock_of(scene: SceneState) -> Clock:
    memory, now = scene.memory, scene.core.tick()
    at = memory.time_at(now).at
    return Clock(now, scene.rate, at, memory.time_at(now + scene.rate).at - at, memory.lineage)


class Listener(Protocol):
    """The being's controller."""

    def request(self, player: str) -> None:
        """Asks for an evaluation, which also loads the pair's records."""

    def entered(self, player: str, progress: Progress, *, is_new: bool) -> None:
        """Its own machine is in another state, by a transition or else as it was stored."""

    def decided(self, player: str, decisions: list[Decision]) -> None:
        """Transitions that no judge had a part in have taken effect."""


class Judgement(NamedTuple):
    """The result of an evaluation off the tick."""

    loaded: stored.Loaded
    encounter: Encounter
    error: JudgeError | None
    is_behind: bool
    """Whether the memories or the records changed meanwhile, so that it is of no use."""


class MachineRunner:
    """Has the progress of a being's own machine, and shares that of its quests with the scene."""

    def __init__(
        self, async_minds: AsyncMinds, actor: Actor, facts: Facts, listener: Listener
    ) -> None:
        self.actor, self.machines, self.listener = actor, facts.machines, listener
        self._async_minds, self._scene, self._facts = async_minds, async_minds.scene, facts
        self.players = PlayerTracker.of(async_minds)
        self.is_loaded = False
        self.role = self._scene.terrain.copies.original(actor.name)
        """The name by which quests know it."""
        self._has_paid: set[str] = set()
        """The players from whom a transition has taken something since it last heard them."""
        self._own: dict[str, Progress] = {}
        self._timers: list[tuple[int, str]] = []
        """A heap, whose entries count only while `_due` has them too."""
        self._due: dict[str, int] = {}
        self._queued: list[tuple[str, str]] = []
        """The players and the conditions that were fired inside a tick."""

    # Reading

    def standing(self, player: str) -> dict[str, Progress]:
        """It lacks the quests that have yet to be read from the memoir."""
        own, quests = self.machines.own, self.players.quests(player)
        known = {OWN: self._own.get(player) or initial(own)} if own else {}
        return known | {name: quests[name] for name in self.machines.quests if name in quests}

    def knows(self, player: str) -> bool:
        """Whether all of its machines' progress with that player is here."""
        has_own = self.is_loaded or player in self._own or self.machines.own is None
        return has_own and self.players.quests(player).keys() >= self.machines.quests.keys()

    def briefing(self, player: str) -> Briefing:
        if not player:
            return briefing_for_nobody(self.machines, self.role)
        return briefing_for(self.machines, self.role, player, self.standing(player))

    def cannot_pay(self, player: str) -> bool:
        """One who has just paid may well have nothing left."""
        is_here = self.players.id_of(player) is not None
        if player in self._has_paid or not (is_here and self.machines.taken_kinds):
            return False
        facts = self._facts.read(self.actor.name, player)
        return cannot_pay(self.machines, self.role, self.standing(player), facts)

    def known_players(self) -> list[str]:
        return sorted({*self._own, *(self.players.known() if self.machines.quests else ())})

    def perceives(self, player: str) -> bool:
        scene = self._scene
        is_here = self.players.id_of(player) is not None
        return is_here and scene.native.perceives(self.actor.name, player, scene.rules.sight)

    def read(self, player: str) -> Standing:
        """Waits for the memoir if it must, which a server's tick can't."""
        scene, pair = self._scene, stored.Pair(self.actor.name, player)
        if scene.memory.forgotten and not scene.is_in_callback():
            scene.catch_up()
        if self.knows(player):
            return self.standing(player)
        if scene.is_in_callback() and scene.memory.writer.is_journalled:
            raise RuntimeError("inside a server's tick, ask only about the player in on_change")
        clock, worker = clock_of(scene), worker_of(scene.memory.memoir)
        scene.memory.send()
        read = worker.post(lambda it: stored.standing_of(it, self.machines, pair, clock), "read")
        return read.result()

    def encounter(self, player: str) -> Encounter:
        """The facts of this moment. It has no machines until `begin`."""
        is_here = self.players.id_of(player) is not None
        is_seen = self.machines.has_automatic and self.perceives(player)
        is_alive = is_here and not (self.actor.dead or self._scene.actors[player].dead)
        return Encounter(
            npc=self.role,
            facts=self._facts.read(self.actor.name, player if is_here else None),
            clock=clock_of(self._scene),
            is_apart=not is_seen,
            has_met=is_seen,
            can_exchange=is_alive and player != self.actor.name,
            # A quest's record is wherever the player is.
            has_quests=is_here,
        )

    def _begin(self, player: str, standing: Standing, *, has_met: bool) -> Encounter:
        machines = stored.running(self.machines, stored.Pair(self.actor.name, player), standing)
        return replace(self.encounter(player), has_met=has_met).begin(machines)

    # Events

    def loaded(self, found: Mapping[str, Progress]) -> None:
        """Takes its own machine's progress with each player, as it was stored."""
        self.is_loaded = True
        for player, it in found.items():
            # The result of an evaluation that was delivered first is more recent.
            known = self._own.get(player, it)
            is_wanted = it.serial or it.since or player in self._scene.actors
            if is_wanted and (it.serial, it.since) >= (known.serial, known.since):
                self._adopt(player, {OWN: it})

    def fill_in(self, player: str, found: Standing) -> None:
        """Takes a player's progress as it was stored, except where it has a more recent one."""
        known = self.standing(player)
        self._adopt(
            player, {k: it for k, it in found.items() if it.serial >= known.get(k, it).serial}
        )

    def heard(self, player: str) -> None:
        """Notes what the facts rule out now, since the judge may read the line much later."""
        self._has_paid.discard(player)
        if self.machines.facts and self.players.id_of(player) is not None:
            facts = self._facts.read(self.actor.name, player)
            if denied := self.machines.ruled_out(facts):
                self._write(player, denied=denied)

    def accept(self, player: str, began: Standing, proposal: Judgement) -> list[Decision] | None:
        """Takes the proposed transitions, or gives `None` if another evaluation is needed.

        `began` is what `standing` gave when the evaluation began.
        """
        base, proposed, now = proposal.loaded.standing, proposal.encounter, self.standing(player)
        for name, it in base.items():
            if not (is_same(now.get(name), it) or is_same(now.get(name), began.get(name))):
                self.players.note_conflict(player)
                return None
        self.players.end_conflicts(player)
        if proposal.is_behind or proposed.has_quests != (self.players.id_of(player) is not None):
            return None
        self._adopt(player, base)
        decisions: list[Decision] = []
        if proposed.standing != base:
            encounter = self._begin(player, base := self.standing(player), has_met=proposed.has_met)
            if (refused := encounter.repeat(proposed.steps)) is not None:
                name, step = refused
                if step.evidence is not None:
                    key = denial(name, encounter.machines[name].state, step.transition.condition)
                    self._write(player, denied=[key])
                return None
            changes = stored.changes_in(encounter, base)
            spent = stored.changes_in(proposed, base, proposal.loaded.evidence)
            changes = {name: spent[name] | changes[name] for name in changes}
            memories = stored.memories_behind(proposed, proposal.loaded)
            self._commit(player, encounter, changes, memories)
            decisions = encounter.decisions
        self._drop_if_stranger(player)
        return decisions

    def settle(self, player: str) -> None:
        """Takes each `when` and `after` that is due."""
        if not self.machines.has_automatic or self.actor.dead:
            return
        if player not in self._own and self.players.id_of(player) is None:
            return
        if not self.knows(player):
            return self.listener.request(player)
        if self.players.are_timers_held(player):
            return self._set_timer(player, self._scene.core.tick() + 1)
        standing = self.standing(player)
        states = (self.machines.all[name].states[it.state] for name, it in standing.items())
        if any(it.is_automatic for transitions in states for it in transitions):
            encounter = self._begin(player, standing, has_met=self.perceives(player))
            encounter.settle()
            self._finish(player, encounter, standing)

    def settle_soon(self, player: str) -> None:
        self._set_timer(player, self._scene.core.tick())

    def fire(self, player: str, condition: str) -> bool | None:
        """Inside a tick or a command, it waits for the being's next step, and gives `None`."""
        if self._scene.is_in_callback():
            if len(self._queued) >= _MOST_QUEUED:
                raise RuntimeError(f"{_MOST_QUEUED} conditions are waiting to be fired already")
            self._queued.append((player, condition))
            self._async_minds.step_soon(self.actor)
            return None
        self._scene.catch_up()
        self._adopt(player, self.read(player))
        return self._fire(player, condition)

    def _fire(self, player: str, condition: str) -> bool:
        encounter = self._begin(player, standing := self.standing(player), has_met=True)
        is_taken = encounter.fire(condition)
        self._finish(player, encounter, standing)
        self._drop_if_stranger(player)
        return is_taken

    def _drop_if_stranger(self, player: str) -> None:
        """Keeps not even the name of one who is gone and has no progress, as after a purge."""
        if self.players.id_of(player) is not None or any(it[0] == player for it in self._queued):
            return
        known = [*self.players.quests(player).values(), self._own.get(player)]
        if not any(it and (it.serial or it.since) for it in known):
            self._own.pop(player, None)
            self.players.forget(player)

    def step(self) -> None:
        queued, self._queued, now = self._queued, [], self._scene.core.tick()
        for player, condition in queued:
            if self.knows(player):
                self._fire(player, condition)
            else:
                self._queued.append((player, condition))
                self.listener.request(player)
        while self._timers and self._timers[0][0] <= now:
            tick, player = heapq.heappop(self._timers)
            if self._due.get(player) == tick:
                del self._due[player]
                self.settle(player)
        if self._timers:
            self._async_minds.wake(self.actor, self._timers[0][0])

    # Changes

    def _finish(self, player: str, encounter: Encounter, before: Standing) -> None:
        if encounter.standing == before:
            return self._schedule(player, overdue=False)
        self._commit(player, encounter, stored.changes_in(encounter, before), [])
        if encounter.decisions:
            self.listener.decided(player, encounter.decisions)

    def _commit(
        self, player: str, encounter: Encounter, changes: stored.Changes, memories: list[int]
    ) -> None:
        counts = Counter[str]()
        for it in encounter.decisions:
            counts.update(it.takes)
            counts.subtract(it.gives)
        moved = {kind: count for kind, count in counts.items() if count}
        gifts = dict(encounter.used_gifts)
        if any(step.transition.takes for _, step in encounter.steps):
            self._has_paid.add(player)
        self._write(player, counts=moved, gifts=gifts, changes=changes, memories=memories)
        self._adopt(player, encounter.standing, is_new=True)

    def _write(self, player: str, **given: Any) -> None:
        empty: dict[str, Any] = {
            "counts": {},
            "gifts": {},
            "changes": {},
            "memories": [],
            "denied": [],
        }
        self._scene.transition(npc=self.actor.name, player=player, **empty | given)
        self.players.last_write = self._scene.memory.writer.count

    def _adopt(self, player: str, standing: Standing, *, is_new: bool = False) -> None:
        for name, it in standing.items():
            if name != OWN:
                self.players.set_quest(player, name, it)
            elif not is_same(known := self._own.get(player), it):
                self._own[player] = it
                if known is None or (known.state, known.since) != (it.state, it.since):
                    self.listener.entered(player, it, is_new=is_new and it.since > 0)
        self._schedule(player, overdue=not is_new)
        self._async_minds.step_soon(self.actor)

    def _schedule(self, player: str, *, overdue: bool) -> None:
        """A timer that has run out but is waiting for a fact is left to whatever changes that."""
        if not self.machines.has_automatic:
            return
        clock = clock_of(self._scene)
        times = (
            due_at(progress, it, clock)
            for name, progress in self.standing(player).items()
            for it in self.machines.all[name].states[progress.state]
        )
        due = [it for it in times if it is not None and (overdue or it > clock.now)]
        if due:
            self._set_timer(player, min(due))

    def _set_timer(self, player: str, tick: int) -> None:
        if player in self._due and self._due[player] <= tick:
            return
        self._due[player] = tick
        heapq.heappush(self._timers, (tick, player))
        self._async_minds.step_soon(self.actor)

    def forget(self, player: str) -> None:
        for by_player in (self._own, self._due):
            by_player.pop(player, None)
        self._has_paid.discard(player)
        self._timers = sorted(it for it in self._timers if it[1] != player)
        self._queued = [it for it in self._queued if it[0] != player]
        # The memoir knows whether their quests have gone too.
        self.players.forget(player)

    # Saving

    def save(self) -> dict[str, Any]:
        """A plain machine's progress is all in `standings`."""
        quests = self.machines.quests
        rest = {
            "progress": {
                player: {name: astuple(it) for name, it in self.standing(player).items()}
                for player in self.known_players()
                if quests or self._own[player].serial or self._own[player].variables
            },
            "fired": self._queued,
            "paid": sorted(self._has_paid),
        }
        standings = {player: (it.state, it.since) for player, it in self._own.items()}
        return {"standings": standings, **{key: it for key, it in rest.items() if it}}

    def load(self, saved: Mapping[str, Any], renumber: Renumbering) -> None:
        plain = {player: {OWN: it} for player, it in saved["standings"].items()}
        for player, standing in (plain | saved.get("progress", {})).items():
            for name, fields in standing.items():
                it, config = Progress(*fields), self.machines.all.get(name)
                if config is None or it.state not in config.states:
                    continue
                variables = {key: it.variables.get(key, v) for key, v in config.variables.items()}
                entered = None if it.entered is None else renumber.tick(it.entered)
                it = replace(it, variables=variables, entered=entered)
                if name == OWN:
                    self._own[player] = it
                elif renumber is IN_PLACE:  # An arriving NPC's idea of a quest may be old.
                    self.players.set_quest(player, name, it)
            self._schedule(player, overdue=True)
        self._queued = [(player, condition) for player, condition in saved.get("fired", ())]
        self._has_paid = set(saved.get("paid", ()))
