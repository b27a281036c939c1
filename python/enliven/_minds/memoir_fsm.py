"""`MemoirFSM`: a state machine that moves when an NPC's memories say so."""

import os
import threading
import warnings
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self, TypeAlias

from enliven._errors import UnknownNameError
from enliven._memory import arguments, judging
from enliven._memory.judges.base import Question
from enliven._memory.memoir import Memoir
from enliven._memory.nodes import Episode
from enliven._memory.npc import Npc
from enliven._minds import fsm_snapshot
from enliven._minds.evidence import Evidence
from enliven._vessel import Vessel, VesselWarning
from enliven._vessel.chart import Chart, Transition, chart_of
from enliven._vessel.faults import quote, suggest
from enliven._vessel.files import MACHINES, read_source
from enliven._world import World

Config: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """A transition that was taken, and why."""

    previous: str
    state: str
    condition: str
    evidence: Episode
    judge: str


def load_chart(config: Config) -> Chart:
    config = MACHINES.get(config, config) if isinstance(config, str) else config
    entries, _, report = read_source(config, "a machine is a mapping with initialState and states")
    return chart_of(entries, report)


@lru_cache(maxsize=256)
def _tables(initial: str, edges: tuple[tuple[str, tuple[str, ...]], ...]) -> tuple[World, Vessel]:
    """Machines with the same edges are beings in one world."""
    states = {name: {"to": targets} for name, targets in edges}
    return World(), Vessel.load({"initial": initial, "states": states}, warn=False)


class MemoirFSM:
    """A state machine whose conditions are judged against one NPC's memories of a player.

    It has one state, so make one for each NPC and player.
    """

    def __init__(self, config: Config) -> None:
        """Takes data or a YAML or JSON file. Raises `VesselError` with every fault at once."""
        self._start(load_chart(config))
        for fault in self._chart.warnings:
            warnings.warn(str(fault), VesselWarning, stacklevel=2)

    def _start(self, chart: Chart) -> None:
        edges = tuple((name, tuple(it.to for it in exits)) for name, exits in chart.states.items())
        self._world, vessel = _tables(chart.initial, edges)
        self._chart, self._being = chart, self._world.spawn(vessel)
        self._drop_events()
        weakref.finalize(self, self._being.despawn).atexit = False
        self._lock = threading.Lock()
        self._changes = 0
        self._evidence: dict[tuple[str, str], Evidence] = {}
        self._decision: Decision | None = None

    def _drop_events(self) -> None:
        self._world.advance(0, events=False)

    def get_current_state(self) -> str:
        return self._being.state

    def set_state(self, state: str) -> None:
        """Forces a state, and uses up the memories that have been evaluated so far."""
        if arguments.text(state, "state", empty=True) not in self._chart.states:
            fix = suggest(state, self._chart.states) or ""
            raise UnknownNameError(f"The machine has no state {quote(state)}. {fix}".strip())
        with self._lock:
            self._changes += 1
            self._evidence = {pair: it.used_up() for pair, it in self._evidence.items()}
            self._being.force(state)
            self._drop_events()

    @property
    def last_decision(self) -> Decision | None:
        """The last transition that `evaluate_state` took."""
        return self._decision

    async def evaluate_state(self, npc: str | Npc, player: str, memoir: Memoir) -> str:
        """Takes the first transition whose condition holds, if any, and returns the active state.

        Raises `JudgeError`, and changes nothing, if the judge gives no usable answer.
        """
        npc = npc.id if isinstance(npc, Npc) else npc
        pair = arguments.name(npc, "npc"), arguments.name(player, "player")
        if not isinstance(memoir, Memoir):
            raise TypeError(f"memoir must be a Memoir, not {type(memoir).__name__}")
        services = memoir._services
        with self._lock:
            changes, state = self._changes, self._being.state
            evidence = self._evidence.get(pair, Evidence())
        exits = self._chart.states[state]
        conditions = {it.condition: it.description for it in exits}
        whole = await services.worker.read(judging.question, *pair, conditions, evidence.floor)

        holding: list[dict[str, Episode]] = []
        for question in _questions(whole, exits, evidence):
            if (verdict := await services.judging.ask(question)) is None:
                return self.get_current_state()
            holding.append(verdict)
        if any(holding) and not await services.worker.read(judging.remembered, whole):
            return self.get_current_state()

        with self._lock:
            if changes == self._changes and whole.memories:
                seen = max(self._evidence.get(pair, evidence).seen, whole.memories[-1].id)
                self._evidence[pair] = evidence = replace(evidence, seen=seen)
                for exit, memory in ((it, v.get(it.condition)) for it in exits for v in holding):
                    if memory is not None and evidence.allows(exit, memory.id):
                        self._take(pair, exit, memory, services.judging.judge.name)
                        break
            return self._being.state

    def _take(self, pair: tuple[str, str], exit: Transition, memory: Episode, judge: str) -> None:
        previous = self._being.state
        verdict = self._being.propose(exit.to)
        assert verdict, verdict.message
        self._drop_events()
        self._changes += 1
        left = None if previous == self._chart.initial else previous
        self._evidence[pair] = self._evidence[pair].after(exit.condition, memory.id, left)
        self._decision = Decision(
            previous=previous, state=exit.to, condition=exit.condition, evidence=memory, judge=judge
        )

    def snapshot(self) -> bytes:
        """The config, the state and the ids of the spent evidence. It holds no memory's text."""
        with self._lock:
            return fsm_snapshot.write(self._chart, self._being.state, self._evidence)

    @classmethod
    def restore(cls, snapshot: bytes, *, config: Config | None = None) -> Self:
        """Rebuilds a machine, for use with the memoir that it was used with.

        `config` swaps in a newer one. If that lacks the state, the machine is in its initial one.
        Raises `SnapshotError` if the bytes are damaged, foreign or from a newer enliven.
        """
        chart, state, evidence = fsm_snapshot.read(snapshot)
        return cls._resumed(chart if config is None else load_chart(config), state, evidence)

    @classmethod
    def _resumed(cls, chart: Chart, state: str, evidence: dict[tuple[str, str], Evidence]) -> Self:
        machine = cls.__new__(cls)
        machine._start(chart)
        if state in machine._chart.states:
            machine.set_state(state)
        machine._evidence = evidence
        return machine

    def __reduce__(self) -> tuple[Any, ...]:
        # A plain copy would share the being, and so the state.
        return self.restore, (self.snapshot(),)

    def __repr__(self) -> str:
        return f"<MemoirFSM state={self.get_current_state()!r}>"


def _questions(whole: Question, exits: tuple[Transition, ...], spent: Evidence) -> list[Question]:
    """What to ask the judge.

    A memory that is spent for some condition is shown apart from the later ones. Beside them, it
    would be cited in place of new evidence, or lend its weight to small talk.
    """
    if not exits or not whole.memories:
        return []
    first, rest = whole.memories[:1], whole.memories[1:]
    allowed = [spent.allows(it, first[0].id) for it in exits]
    if all(allowed):
        return [whole]
    windows = [first if any(allowed) else (), rest]
    return [replace(whole, memories=it) for it in windows if it]
