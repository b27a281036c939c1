"""`MemoirFSM`: a state machine that moves when an NPC's memories say so."""

import asyncio
import json
import warnings
import weakref
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, FiniteFloat, Json, NonNegativeInt, ValidationError

from enliven._config.files import read_source
from enliven._errors import SnapshotError, UnknownNameError
from enliven._fsm.config import MachineConfig, rounded
from enliven._fsm.evidence import Evidence
from enliven._fsm.machine import ByPair, Decision, Encounter, Machine
from enliven._fsm.progress import Clock, Progress, initial
from enliven._fsm.reader import ConfigSource, load_machine_config, machine_config_of
from enliven._fsm.sets import alone
from enliven._memory import arguments, judging
from enliven._memory.judges.base import JudgeError
from enliven._memory.memoir import Memoir, services_of
from enliven._memory.npc import Npc
from enliven._memory.stores.store import Scope
from enliven._util.text import printable, quote, suggest
from enliven._vessel import VesselError, VesselWarning

_MARK, _VERSION = "enliven MemoirFSM", 2
_Denied: TypeAlias = dict[tuple[str, str], dict[str, int]]
"""By NPC and player, as in `Encounter`."""


class MemoirFSM:
    """A state machine whose conditions are judged against one NPC's memories of a player.

    It has one state, so make one for each NPC and player.
    """

    def __init__(self, config: ConfigSource) -> None:
        """Takes data or a YAML or JSON file. Raises `VesselError` with every fault at once."""
        self._start(Machine(load_machine_config(config)))
        for fault in self._machine.config.warnings:
            warnings.warn(str(fault), VesselWarning, stacklevel=2)

    def _start(self, machine: Machine) -> None:
        self._machine, self._set = machine, alone(machine.config)
        self._memoir: weakref.ref[Memoir] | None = None
        self._denied: _Denied = {}
        self._decisions: list[Decision] = []
        self._last_decision: Decision | None = None

    def _clock(self) -> Clock | None:
        """That of the memoir that it was last evaluated with."""
        memoir = None if self._memoir is None else self._memoir()
        return None if memoir is None else Clock.of_memoir(services_of(memoir).moment(None).at)

    def _encounter(self, npc: str | None, facts: object) -> Encounter:
        machines = dict.fromkeys(self._set.all, self._machine)
        known = self._set.checked_facts(facts)
        return Encounter(npc=npc, facts=known, clock=self._clock()).begin(machines)

    def _note(self, encounter: Encounter) -> None:
        self._decisions = encounter.decisions
        self._last_decision = encounter.decisions[-1] if self._decisions else self._last_decision

    @property
    def variables(self) -> dict[str, float]:
        """A copy of their present values."""
        return dict(self._machine.progress.variables)

    def get_current_state(self) -> str:
        return self._machine.state

    def set_state(self, state: str) -> None:
        """Forces a state, and uses up the memories that have been evaluated so far."""
        states = self._machine.config.states
        if arguments.text(state, "state", empty=True) not in states:
            fix = suggest(state, states) or ""
            raise UnknownNameError(f"The machine has no state {quote(state)}. {fix}".strip())
        clock = self._clock()
        self._machine.force(state, clock.now if clock else None)

    def fire(self, condition: str, *, facts: Mapping[str, float] | None = None) -> bool:
        """Takes that transition on the game's word, and any `when` that follows. No judge is asked.

        Returns `False` if the state lacks the transition, or its `requires` or `takes` fails.
        """
        condition = self._set.check_condition(condition)
        with self._machine.lock:
            is_taken = (encounter := self._encounter(None, facts)).fire(condition)
            self._note(encounter)
        return is_taken

    @property
    def last_decision(self) -> Decision | None:
        """The last transition that `evaluate_state` or `fire` took."""
        return self._last_decision

    @property
    def decisions(self) -> list[Decision]:
        """All the transitions of the last `evaluate_state` or `fire`, even if it raised."""
        return list(self._decisions)

    async def evaluate_state(
        self,
        npc: str | Npc,
        player: str,
        memoir: Memoir,
        *,
        facts: Mapping[str, float] | None = None,
    ) -> str:
        """Takes the first transition whose condition holds, if any, and returns the active state.

        Memories are judged oldest first, a window at a time, until one fires or none is left.
        It also takes each `when` and `after` that is due, and goes on past a transition that stays
        in its state. `facts` has what the config reads, such as `{"player.coin": 60}`.
        Raises `JudgeError`, and stays in its state, if the judge gives no usable answer.
        """
        npc = npc.id if isinstance(npc, Npc) else npc
        pair = arguments.name(npc, "npc"), arguments.name(player, "player")
        if not isinstance(memoir, Memoir):
            raise TypeError(f"memoir must be a Memoir, not {type(memoir).__name__}")
        machine, self._memoir = self._machine, weakref.ref(memoir)
        encounter, services = self._encounter(pair[0], facts), services_of(memoir)
        encounter.denied, newest = self._denied.get(pair, {}), 0
        if denials := self._set.ruled_out(encounter.facts):
            newest = await services.worker.read(judging.newest, Scope(*pair))
        try:
            with machine.lock:
                encounter.settle()
            while True:
                state = machine.state
                taken = await machine.judge(encounter, Scope(*pair), services)
                if not (taken and taken.stays_in(state)):
                    break
        except (JudgeError, asyncio.CancelledError):
            # The memories that are left waiting must not be paid for by a later call's facts.
            if newest:
                self._denied[pair] = self._denied.get(pair, {}) | dict.fromkeys(denials, newest)
            raise
        finally:
            self._note(encounter)
        return self.get_current_state()

    def snapshot(self) -> bytes:
        """The config, state, variables, timers and spent evidence. It holds no memory's text."""
        with (machine := self._machine).lock:
            it, evidence = machine.progress, sorted(machine.evidence.items())
        data = {
            "kind": _MARK,
            "format": _VERSION,
            "config": json.dumps(machine.config.data()),
            "state": it.state,
            "evidence": [(*pair, asdict(spent)) for pair, spent in evidence],
        }
        if it.variables or it.entered is not None:
            data |= {"variables": it.variables, "entered": it.entered, "repeated": it.repeated}
        if self._denied:
            data["denied"] = [(*pair, it) for pair, it in sorted(self._denied.items())]
        return json.dumps(data).encode()

    @classmethod
    def restore(cls, snapshot: bytes, *, config: ConfigSource | None = None) -> Self:
        """Rebuilds a machine, for use with the memoir that it was used with.

        `config` swaps in a newer one. If that lacks the state, the machine is in its initial one.
        Raises `SnapshotError` if the bytes are damaged, foreign or from a newer enliven.
        """
        saved, progress, evidence, denied = _read_snapshot(snapshot)
        used = saved if config is None else load_machine_config(config)
        variables = {name: progress.variables.get(name, it) for name, it in used.variables.items()}
        progress = progress if progress.state in used.states else initial(used)
        self = cls.__new__(cls)
        self._start(Machine(used, replace(progress, variables=variables), evidence))
        self._denied = denied
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A plain copy would share the being, and so the state.
        return self.restore, (self.snapshot(),)

    def __repr__(self) -> str:
        return f"<MemoirFSM state={self.get_current_state()!r}>"


class _Header(BaseModel):
    """What a snapshot, which is one JSON object, has in every format."""

    model_config = ConfigDict(strict=True, defer_build=True)

    kind: str
    format: int


class _Snapshot(_Header):
    model_config = ConfigDict(extra="forbid")

    config: Json[dict[str, Any]]
    """As text, since a tool that sorts keys would reorder the conditions."""
    state: str
    evidence: list[tuple[str, str, Evidence]]
    variables: dict[str, FiniteFloat] = {}
    entered: int | None = None
    repeated: dict[str, NonNegativeInt] = {}
    denied: list[tuple[str, str, dict[str, NonNegativeInt]]] = []


def _read_snapshot(data: bytes) -> tuple[MachineConfig, Progress, ByPair, _Denied]:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"a snapshot is bytes, not {type(data).__name__}")
    try:
        header = _Header.model_validate_json(bytes(data))
        if header.kind != _MARK or header.format < 1:
            raise SnapshotError("this is not a MemoirFSM's snapshot")
        if header.format > _VERSION:
            raise SnapshotError(f"format {header.format} is newer than this enliven reads")
        snapshot = _Snapshot.model_validate_json(bytes(data))
        entries, _, report = read_source(snapshot.config)
        config = machine_config_of(entries, report)
    except ValidationError as error:
        first = error.errors()[0]
        cause = printable(": ".join([*map(str, first["loc"][:1]), first["msg"]]))
        raise SnapshotError(f"this is damaged, or not a MemoirFSM's snapshot: {cause}") from None
    except VesselError as error:
        raise SnapshotError(f"the config in the snapshot is damaged: {error}") from None
    if snapshot.state not in config.states:
        raise SnapshotError(f"the snapshot is damaged: it has no state {quote(snapshot.state)}")
    evidence = {
        (npc, player): it.from_format_1() if snapshot.format == 1 else it
        for npc, player, it in snapshot.evidence
    }
    variables = {name: rounded(it) for name, it in snapshot.variables.items()}
    progress = Progress(snapshot.state, 0, variables, snapshot.entered, snapshot.repeated)
    return config, progress, evidence, {(npc, player): it for npc, player, it in snapshot.denied}
