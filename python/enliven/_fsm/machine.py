"""Running machines: one that judges memories, and all of an NPC's with one player."""

import logging
import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import NamedTuple, Self, TypeAlias

from enliven._fsm.config import MachineConfig, Transition, denial, gift_fact, rounded
from enliven._fsm.evidence import Evidence, Window, may_take
from enliven._fsm.progress import Clock, Progress, Standing, initial
from enliven._memory import judging
from enliven._memory.judges.base import JudgeError, Question
from enliven._memory.nodes import Episode
from enliven._memory.services import Services
from enliven._memory.stores.store import Scope
from enliven._providers.base import Failure
from enliven._util.text import quote
from enliven._vessel import Vessel
from enliven._world import World

ByPair: TypeAlias = dict[tuple[str, str], Evidence]
"""By NPC and player."""

_MOST_OVERDUE = 256
"""After so many transitions at once, timers that are still behind begin again from now."""
_log = logging.getLogger("enliven")


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """A transition that was taken, and why."""

    previous: str
    state: str
    condition: str
    evidence: Episode | None
    """`None`, as `judge` is, for a transition by `when`, `after` or `fire`."""
    judge: str | None
    takes: Mapping[str, int] = field(default_factory=dict, hash=False)
    """What goes from the player to the NPC, by kind, apart from their earlier gifts.

    With no scene, the game must move it.
    """
    gives: Mapping[str, int] = field(default_factory=dict, hash=False)
    quest: str | None = None
    """The quest's name, if it wasn't the NPC's own machine that moved."""


def move_things(facts: dict[str, float], decision: Decision) -> None:
    """Applies its `takes` and `gives` to those of the facts that are known."""
    given = {kind: -count for kind, count in decision.gives.items()}
    for kind, count in {**decision.takes, **given}.items():
        for name, change in [(f"player.{kind}", -count), (f"npc.{kind}", count)]:
            if name in facts:
                facts[name] += change


class Step(NamedTuple):
    """A transition to take, with its cause."""

    transition: Transition
    evidence: Episode | None = None
    judge: str | None = None
    is_automatic: bool = False


@lru_cache(maxsize=256)
def _shared_world(
    initial: str, edges: tuple[tuple[str, tuple[str, ...]], ...]
) -> tuple[World, Vessel]:
    """Machines with the same edges are beings in one world."""
    states = {name: {"to": targets} for name, targets in edges}
    return World(), Vessel.load({"initial": initial, "states": states}, warn=False)


def due_at(progress: Progress, transition: Transition, clock: Clock) -> int | None:
    """When its `after` runs out, if that is running."""
    if transition.after is None or progress.entered is None:
        return None
    began = progress.entered + progress.repeated.get(transition.condition, 0)
    return began + clock.ticks(transition.after)


class Machine:
    """A running machine: its progress, how far it has judged the memories, and its evaluation."""

    def __init__(
        self,
        config: MachineConfig,
        progress: Progress | None = None,
        evidence: ByPair | None = None,
    ) -> None:
        self.config, self.evidence = config, evidence or {}
        self.progress = progress or initial(config)
        self.lock = threading.RLock()
        self.has_asked = False
        """Whether it has put any question to the judge."""
        self._world, vessel = _shared_world(config.initial, config.edges)
        self._being = self._world.spawn(vessel)
        weakref.finalize(self, self._being.despawn).atexit = False
        self._being.force(self.progress.state)
        self._drop_events()

    def _drop_events(self) -> None:
        self._world.advance(0, events=False)

    @property
    def state(self) -> str:
        return self.progress.state

    @property
    def transitions(self) -> tuple[Transition, ...]:
        return self.config.states[self.state]

    def _change(self, **changes: object) -> None:
        self.progress = replace(self.progress, serial=self.progress.serial + 1, **changes)  # type: ignore[arg-type]

    def _enter(self, state: str, now: int | None) -> None:
        has_timers = any(it.after for it in self.config.states[state])
        self._change(state=state, entered=now if has_timers else None, repeated={})

    def start_timers(self, now: int | None) -> None:
        """For a state that it was in before it had a clock."""
        is_due = now is not None and self.progress.entered is None
        if is_due and any(it.after for it in self.transitions):
            self._enter(self.state, now)

    def force(self, state: str, now: int | None) -> None:
        with self.lock:
            self.evidence = {pair: it.used_up() for pair, it in self.evidence.items()}
            self._being.force(state)
            self._drop_events()
            self._enter(state, now)

    def take(self, step: Step, now: int | None, facts: Mapping[str, float]) -> Decision:
        """Changes the state and the variables. The caller has checked that it may."""
        transition, before = step.transition, self.progress
        verdict = self._being.propose(transition.to)
        assert verdict, verdict.message
        self._drop_events()
        added = {name: rounded(before.variables[name] + it) for name, it in transition.adds.items()}
        self._change(variables={**before.variables, **transition.sets, **added})
        if not transition.stays_in(before.state):
            self._enter(transition.to, now)
            self._change(since=step.evidence.id if step.evidence else before.since + 1)
        elif transition.after and now is not None and before.entered is not None:
            self._change(repeated={**before.repeated, transition.condition: now - before.entered})
        if step.evidence is None:
            self.evidence = {pair: it.passed_over() for pair, it in self.evidence.items()}
        return Decision(
            previous=before.state,
            state=transition.to,
            condition=transition.condition,
            evidence=step.evidence,
            judge=step.judge,
            takes=transition.still_to_take(facts),
            gives=dict(transition.gives),
            quest=self.config.quest,
        )

    async def judge(
        self, encounter: "Encounter", scope: Scope, services: Services, until: int | None = None
    ) -> Transition | None:
        """Has the encounter take at most one judged transition, and whatever follows from it.

        It judges memories up to the id `until`, by default the newest at the time of the call.
        """
        pair, worker = (scope.npc, scope.player or ""), services.worker
        serial = self.progress.serial
        while True:
            with self.lock:
                judged = [it for it in self.transitions if it.origins]
                transitions = tuple(it for it in judged if encounter.permits(self, it))
                is_single = any(it.requires or it.has_effects for it in judged)
                denied = encounter.denied_in(self)
                spent = self.evidence.get(pair, Evidence())
            if serial != self.progress.serial or (until is not None and spent.judged >= until):
                return None
            backlog = await worker.read(judging.backlog, *pair, spent.judged)
            if until is not None:
                # A later one came after the facts were read.
                backlog = backlog._replace(new=[it for it in backlog.new if it.id <= until])
            if not backlog.new:
                return None
            until = backlog.newest if until is None else until
            window = Window(
                backlog,
                transitions,
                spent,
                is_single=is_single,
                denied=denied,
                facts=encounter.facts,
            )
            last = window.new[-1].id
            self.has_asked |= bool(questions := window.questions())
            try:
                found = await _first_that_holds(questions, transitions, services)
            except _Forgotten:
                return None
            except JudgeError as error:
                # One memory that the judge can't take mustn't hold up all that come after it.
                if error.kind is not Failure.BLOCKED or not spent.is_retrying:
                    if error.kind in (Failure.BLOCKED, Failure.MALFORMED):
                        self._record_failure(pair, last)
                    raise
                text = "memory %d of %s is no evidence, since the judge refuses to read it: %s"
                _log.warning(text, last, quote(scope.npc), error)
                found = None
            if found and not await worker.read(judging.remembered, scope, [found[1].id]):
                return None
            with self.lock:
                # Otherwise the state has changed, or another evaluation was quicker.
                if serial == self.progress.serial and self.evidence.get(pair, spent) == spent:
                    seen = max(spent.seen, last)
                    self.evidence[pair] = replace(window.spent, seen=seen, judged=last)
                    if found:
                        step = Step(found[0], window.whole(found[1]), services.judging.judge.name)
                        self._spend(pair, found[0], found[1].id, window.new[0].id)
                        encounter.take(self, step)
                        encounter.settle()
                        return step.transition

    def _record_failure(self, pair: tuple[str, str], last: int) -> None:
        with self.lock:
            spent = self.evidence.get(pair, Evidence())
            self.evidence[pair] = replace(spent, failed=max(spent.failed, last))

    def _spend(
        self, pair: tuple[str, str], transition: Transition, memory: int, first_new: int
    ) -> None:
        left = None if self.state == self.config.initial else self.state
        self.evidence[pair] = self.evidence[pair].after(transition, memory, first_new, left)
        self.evidence = {key: it.in_another_state() for key, it in self.evidence.items()}


@dataclass(eq=False, kw_only=True)
class Encounter:
    """An NPC's machines with one player at one moment, and the transitions that they take in it."""

    machines: Mapping[str, Machine] = field(default_factory=dict)
    """By their names in the `MachineSet`."""
    npc: str | None
    facts: dict[str, float]
    """Its transitions' `takes` and `gives` change them."""
    clock: Clock | None
    denied: Mapping[str, int] = field(default_factory=dict)
    """By `denial`, the last memory that was made while its facts didn't hold."""
    is_apart: bool = False
    """Whether the NPC can't see the player."""
    has_met: bool = True
    can_exchange: bool = True
    has_quests: bool = True
    """Whether the quests may move."""
    steps: list[tuple[str, Step]] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    used_gifts: Counter[str] = field(default_factory=Counter)
    _reached: int | None = None
    """When the last step took effect."""

    def begin(self, machines: Mapping[str, Machine]) -> Self:
        """Starts the timers of initial states: a quest's at once, and the NPC's once they meet."""
        self.machines = machines
        for machine in (it for it in self.movable() if self.has_met or it.config.quest):
            with machine.lock:
                machine.start_timers(self.clock.now if self.clock else None)
        return self

    def denied_in(self, machine: Machine) -> dict[str, int]:
        key = partial(denial, machine.config.quest, machine.state)
        keys = {it.condition: key(it.condition) for it in machine.transitions}
        return {name: self.denied[it] for name, it in keys.items() if it in self.denied}

    @property
    def standing(self) -> Standing:
        return {name: it.progress for name, it in self.machines.items()}

    def movable(self) -> list[Machine]:
        return [it for it in self.machines.values() if self.has_quests or not it.config.quest]

    def _value(self, machine: Machine, it: Transition, name: str) -> float | None:
        subject, _, rest = name.partition(".")
        quest, _, part = rest.partition(".")
        if subject == "quest" and quest in self.machines:
            progress = self.machines[quest].progress
            return progress.variables.get(part, progress.state == part)
        return it.with_gifts(self.facts).get(name) if rest else machine.progress.variables[name]

    def permits(self, machine: Machine, it: Transition) -> bool:
        """Whether its `requires` and `with` hold, and its things are there to be moved."""
        if self.npc is not None and not it.is_with(self.npc):
            return False
        if (it.takes or it.gives) and not (self.can_exchange and it.has_things(self.facts)):
            return False
        return it.requires is None or it.requires.holds(partial(self._value, machine, it))

    def _is_due(self, machine: Machine, it: Transition) -> bool:
        if not it.is_automatic or (self.is_apart and machine.config.needs_meeting(it)):
            return False
        if it.after is not None:
            due = self.clock and due_at(machine.progress, it, self.clock)
            if self.clock is None or due is None or due > self.clock.now:
                return False
        holds = it.when is None or it.when.holds(partial(self._value, machine, it))
        return holds and self.permits(machine, it)

    def _time_of(self, machine: Machine, step: Step) -> int | None:
        """An overdue timer, and what follows from it, count from when it ran out."""
        if self.clock is None:
            return None
        it, now = step.transition, self.clock.now
        if not step.is_automatic or it.facts or it.npcs or len(self.steps) >= _MOST_OVERDUE:
            return now
        if it.names and self._reached is None:
            return now
        times = due_at(machine.progress, it, self.clock), machine.progress.entered, self._reached
        return max((time for time in times if time is not None), default=now)

    def _apply(self, machine: Machine, step: Step) -> None:
        self._reached = self._time_of(machine, step)
        self.decisions.append(decision := machine.take(step, self._reached, self.facts))
        self.steps.append((machine.config.quest or "", step))
        move_things(self.facts, decision)
        for kind, count in (Counter(step.transition.takes) - Counter(decision.takes)).items():
            self.facts[gift_fact(kind)] -= count
            self.used_gifts[kind] += count
        for kind, count in decision.gives.items():
            # As the scene will: what the NPC can't give from its own is a gift handed back.
            if (lacking := self.facts.get(gift_fact(kind), 0) - self.facts[f"npc.{kind}"]) > 0:
                self.facts[gift_fact(kind)] -= min(count, lacking)

    def take(self, machine: Machine, step: Step) -> None:
        self._apply(machine, step)
        for condition in step.transition.fires:
            self._fire([it for it in self.movable() if it.config.quest], condition)

    def _fire(self, machines: list[Machine], condition: str) -> bool:
        before, serials = len(self.steps), [it.progress.serial for it in machines]
        for machine, serial in zip(machines, serials, strict=True):
            # A quest that the NPC's own transition has just fired doesn't move twice.
            for it in machine.transitions if machine.progress.serial == serial else ():
                if it.condition == condition and self.permits(machine, it):
                    self.take(machine, Step(it))
        return len(self.steps) > before

    def fire(self, condition: str) -> bool:
        """The game's word. Returns whether any machine had that way out, and could take it."""
        self.settle()
        is_taken = self._fire(self.movable(), condition)
        self.settle()
        return is_taken

    def _due(self) -> Iterator[tuple[Machine, Step]]:
        for machine in self.movable():
            for it in (it for it in machine.transitions if self._is_due(machine, it)):
                yield machine, Step(it, is_automatic=True)

    def settle(self) -> None:
        """Takes every `when` and `after` that is due: the earliest first, and then as declared."""
        while due := list(self._due()):
            self.take(*min(due, key=lambda it: self._time_of(*it) or 0))

    def repeat(self, steps: list[tuple[str, Step]]) -> tuple[str, Step] | None:
        """Takes another encounter's steps. Returns the first that the facts no longer permit."""
        for name, step in steps:
            check = self._is_due if step.is_automatic else self.permits
            machine = self.machines[name]
            if machine not in self.movable() or not check(machine, step.transition):
                return name, step
            if step.evidence and not may_take(step.evidence, step.transition, self.facts):
                return name, step
            self._apply(machine, step)
        return None


class _Forgotten(Exception):
    """A memory was forgotten while the judge was reading it."""


async def _first_that_holds(
    questions: Mapping[str, Question], transitions: tuple[Transition, ...], services: Services
) -> tuple[Transition, Episode] | None:
    """The first transition whose condition holds, and its evidence. Later ones aren't judged."""
    holding: dict[str, Episode | None] = {}
    for transition in (it for it in transitions if it.condition in questions):
        if transition.condition not in holding:
            question = questions[transition.condition]
            if (verdict := await services.judging.ask(question)) is None:
                raise _Forgotten
            holding |= {name: verdict.get(name) for name in question.conditions}
        if memory := holding[transition.condition]:
            return transition, memory
    return None
