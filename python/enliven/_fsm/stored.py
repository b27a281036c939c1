"""Machines that are stored in the memoir.

An NPC's own machine is one record in its scope for the player. A quest's progress is a record in
the player's scope for themselves, so it travels with them and outlives any NPC's memory. The
evidence that an NPC has spent on a quest is a record in that NPC's scope.
"""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from enliven._fsm.briefing import Briefing, briefing_for
from enliven._fsm.config import MachineConfig
from enliven._fsm.evidence import Evidence
from enliven._fsm.machine import Decision, Encounter, Machine
from enliven._fsm.progress import Clock, Progress, Standing, progress_of
from enliven._fsm.sets import OWN, MachineSet
from enliven._memory import arguments, judging
from enliven._memory.graph import Graph
from enliven._memory.judges.base import JudgeError
from enliven._memory.judging import CachingJudge
from enliven._memory.memoir import Memoir, services_of, worker_of
from enliven._memory.stores.store import MemoirError, Scope

_Data: TypeAlias = dict[str, Any]
Changes: TypeAlias = dict[str, _Data]
"""JSON data. By machine, the `serial` that was read, and perhaps a new `progress` and `spent`."""
OnSave: TypeAlias = Callable[[Graph, list[Decision]], None]
"""Runs in the transaction that stores the changes. If it raises, they are undone."""

KEY, _FORMAT = "machine", 2
_QUEST, _QUEST_EVIDENCE, _DENIED = "quest ", "evidence for ", "denied in "
MOST_TRIES = 16
CONTENDED = f"other writers changed these machines {MOST_TRIES} times in a row"


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation:
    """Where an NPC's machines stand with a player, and what has just brought them there."""

    standing: Standing
    briefing: Briefing
    decisions: list[Decision] = field(default_factory=list)
    is_judged: bool = False
    """Whether the judge was asked anything."""
    is_fired: bool = False
    """Whether `fire` took a transition with its condition."""
    error: JudgeError | None = None
    """The error that stopped it after those decisions. The next evaluation goes on from there."""

    @property
    def state(self) -> str | None:
        """That of the NPC's own machine, if it has one."""
        return self.briefing.state

    @property
    def variables(self) -> dict[str, float]:
        """A quest's are named `QUEST.VARIABLE`."""
        return dict(self.briefing.variables)

    @property
    def quests(self) -> dict[str, str]:
        return {name: it.state for name, it in self.standing.items() if name != OWN}


class Pair(NamedTuple):
    """Whose machines they are."""

    npc: str
    player: str
    key: str = KEY
    """That of the NPC's own machine."""

    @property
    def scope(self) -> Scope:
        return Scope(self.npc, self.player)

    def progress_at(self, name: str) -> tuple[Scope, str]:
        return (Scope(self.player, self.player), _QUEST + name) if name else (self.scope, self.key)

    def evidence_at(self, name: str) -> tuple[Scope, str]:
        return self.scope, _QUEST_EVIDENCE + name if name else self.key


def _record(graph: Graph, scope: Scope, key: str) -> _Data:
    data: _Data = next((json.loads(it.text) for it in graph.find(scope, "machine", key)), {})
    if data and data["format"] > _FORMAT:
        raise MemoirError(f"a machine has format {data['format']}, newer than this enliven reads")
    return data


def _evidence(data: _Data, serial: int, newest: int) -> Evidence:
    """`serial` is that of the machine's progress."""
    if "spent" not in data:
        return Evidence()
    spent: _Data = {k: tuple(it) if type(it) is list else it for k, it in data["spent"].items()}
    evidence = Evidence(**spent)
    if data["format"] == 1:
        # An old record is judged again only once there is a new memory.
        is_due = newest > evidence.seen
        evidence = evidence.from_format_1() if is_due else replace(evidence, judged=evidence.seen)
    return evidence if data.get("spent_at", 0) == serial else evidence.passed_over()


class Loaded(NamedTuple):
    """A pair's records, as they were read."""

    standing: Standing
    evidence: Mapping[str, Evidence]
    newest: int
    """The id of the pair's last memory."""
    denied: Mapping[str, int]


def standing_of(graph: Graph, machines: MachineSet, pair: Pair, clock: Clock) -> Standing:
    return {
        name: progress_of(config, _record(graph, *pair.progress_at(name)), clock)
        for name, config in machines.all.items()
    }


def load(graph: Graph, machines: MachineSet, pair: Pair, clock: Clock) -> Loaded:
    standing, newest = standing_of(graph, machines, pair, clock), judging.newest(graph, pair.scope)
    evidence = {
        name: _evidence(_record(graph, *pair.evidence_at(name)), it.serial, newest)
        for name, it in standing.items()
    }
    return Loaded(standing, evidence, newest, _denied(graph, pair))


def has_moved_since(graph: Graph, machines: MachineSet, pair: Pair, memory: int) -> bool:
    """Whether that memory, or a later one, has led to a transition."""
    records = (_record(graph, *pair.evidence_at(name)) for name in machines.all)
    return any(it.get("spent", {}).get("moved", 0) >= memory for it in records)


def _denied(graph: Graph, pair: Pair) -> dict[str, int]:
    return dict(_record(graph, pair.scope, _DENIED + pair.key).get("denied", {}))


def deny(graph: Graph, pair: Pair, denials: Sequence[str], until: int | None = None) -> None:
    """Makes the memories so far no evidence for those transitions, however late they are judged.

    `until` is the id of the last such memory, if later ones may count.
    """
    if denials and (newest := judging.newest(graph, pair.scope)):
        denied, last = _denied(graph, pair), newest if until is None else min(newest, until)
        denied |= {it: max(last, denied.get(it, 0)) for it in denials}
        data = {"format": _FORMAT, "denied": denied}
        graph.put(pair.scope, "machine", _DENIED + pair.key, json.dumps(data))


def standings(
    graph: Graph, config: MachineConfig, npc: str, clock: Clock | None = None
) -> dict[str, Progress]:
    """The progress of the NPC's own machine with each player that it remembers."""
    scopes = sorted(it for it in graph.store.scopes(npc=npc) if it.player is not None)
    clock = clock or Clock.of_memoir(0)
    return {it.player or "": progress_of(config, _record(graph, it, KEY), clock) for it in scopes}


def running(
    machines: MachineSet, pair: Pair, standing: Standing, evidence: Mapping[str, Evidence] = {}
) -> dict[str, Machine]:
    return {
        name: Machine(it, standing[name], {pair[:2]: evidence[name]} if evidence else None)
        for name, it in machines.all.items()
    }


def changes_in(
    encounter: Encounter, before: Standing, spent: Mapping[str, Evidence] = {}
) -> Changes:
    """`spent` is the evidence as it was read, if the encounter has any."""
    assert encounter.clock is not None
    changes: Changes = {}
    for name, machine in encounter.machines.items():
        it = changes[name] = {"serial": before[name].serial}
        if has_moved := machine.progress.serial != before[name].serial:
            it["progress"] = machine.progress.data(encounter.clock)
        for evidence in (e for e in machine.evidence.values() if has_moved or e != spent[name]):
            it["spent"] = {"spent": asdict(evidence), "spent_at": machine.progress.serial}
    return changes


def _is_empty(changes: Changes) -> bool:
    return all(it.keys() == {"serial"} for it in changes.values())


def store(
    graph: Graph, pair: Pair, changes: Changes, memories: Sequence[int], *, is_paid: bool = False
) -> bool:
    """Writes all of the changes, or none if a machine has moved or one of the memories has gone.

    Changes that are paid for need only that the NPC still remembers the player at all.
    """
    for name, it in changes.items():
        if _record(graph, *pair.progress_at(name)).get("serial", 0) != it["serial"]:
            return False
    is_excused = is_paid and judging.newest(graph, pair.scope)
    if memories and not (is_excused or judging.remembered(graph, pair.scope, memories)):
        return False
    records: dict[tuple[Scope, str], _Data] = {}
    for name, it in changes.items():
        for part, place in [
            ("progress", pair.progress_at(name)),
            ("spent", pair.evidence_at(name)),
        ]:
            if part in it:
                if place not in records:
                    records[place] = _upgraded(_record(graph, *place))
                if part == "progress":
                    records[place].pop("timers", None)
                records[place] |= it[part]
    for (scope, key), data in records.items():
        graph.put(scope, "machine", key, json.dumps(data))
    return True


def _upgraded(data: _Data) -> _Data:
    if data.get("format") == 1:
        data["spent"] = asdict(_evidence(data, 0, 0))
    return data | {"format": _FORMAT}


def _store_if_unchanged(graph: Graph, pair: Pair, encounter: Encounter, loaded: Loaded) -> bool:
    """Meanwhile a save may have been loaded, the player forgotten, or another process quicker."""
    spent = {
        name: _evidence(_record(graph, *pair.evidence_at(name)), it.serial, loaded.newest)
        for name, it in loaded.standing.items()
    }
    changes = changes_in(encounter, loaded.standing, loaded.evidence)
    return spent == loaded.evidence and store(
        graph, pair, changes, memories_behind(encounter, loaded)
    )


async def save(
    memoir: Memoir, pair: Pair, encounter: Encounter, loaded: Loaded, on_save: OnSave | None = None
) -> bool:
    """Stores what has changed. Returns `False`, with nothing stored, if `loaded` is out of date."""

    def job(graph: Graph) -> bool:
        if (is_stored := _store_if_unchanged(graph, pair, encounter, loaded)) and on_save:
            on_save(graph, encounter.decisions)
        return is_stored

    is_same = _is_empty(changes_in(encounter, loaded.standing, loaded.evidence))
    return is_same or await worker_of(memoir).write(job)


def memories_behind(encounter: Encounter, loaded: Loaded) -> list[int]:
    cited = (it.evidence.id for it in encounter.decisions if it.evidence)
    return [it for it in (loaded.newest, *cited) if it]


async def judge(
    memoir: Memoir, encounter: Encounter, pair: Pair, until: int, by: CachingJudge | None = None
) -> JudgeError | None:
    """Takes every transition that the memories up to that id lead to. Returns what stopped it."""
    services = services_of(memoir) if by is None else replace(services_of(memoir), judging=by)
    encounter.settle()
    try:
        for machine in encounter.movable():
            while await machine.judge(encounter, pair.scope, services, until):
                pass
    except JudgeError as error:
        return error
    return None


def has_judged(encounter: Encounter, pair: Pair, until: int) -> bool:
    """Otherwise a memory was forgotten while the judge was reading it."""
    return all(it.evidence[pair[:2]].judged >= until for it in encounter.movable())


def has_asked(encounter: Encounter) -> bool:
    return any(it.has_asked for it in encounter.machines.values())


def _pair(npc: str, player: str, key: str) -> Pair:
    return Pair(arguments.name(npc, "npc"), arguments.name(player, "player"), key)


def _clock(memoir: Memoir) -> Clock:
    return Clock.of_memoir(services_of(memoir).moment(None).at)


def _evaluation(machines: MachineSet, pair: Pair, standing: Standing, **rest: Any) -> Evaluation:
    briefing = briefing_for(machines, pair.npc, pair.player, standing)
    return Evaluation(standing=standing, briefing=briefing, **rest)


async def read(
    memoir: Memoir, machines: MachineSet, npc: str, player: str, key: str = KEY
) -> Evaluation:
    """As they are stored. It takes no transition, even one that is due."""
    pair = _pair(npc, player, key)
    standing = await worker_of(memoir).read(standing_of, machines, pair, _clock(memoir))
    return _evaluation(machines, pair, standing)


async def update(
    memoir: Memoir,
    machines: MachineSet,
    pair: Pair,
    facts: object,
    condition: str | None,
    *,
    by: CachingJudge | None = None,
    on_save: OnSave | None = None,
) -> Evaluation:
    """Fires the condition, or else judges. It begins again if another writer came between.

    `by` judges in place of the memoir's own judge.
    """
    known, worker = machines.checked_facts(facts), worker_of(memoir)
    for _ in range(MOST_TRIES):
        loaded = await worker.read(load, machines, pair, clock := _clock(memoir))
        parts = running(machines, pair, loaded.standing, loaded.evidence)
        encounter = Encounter(npc=pair.npc, facts=dict(known), clock=clock, denied=loaded.denied)
        encounter.begin(parts)
        is_fired = condition is not None and encounter.fire(condition)
        # The memories that are left waiting must not be paid for by a later call's facts.
        denials = machines.ruled_out(known)
        note = partial(deny, pair=pair, denials=denials, until=loaded.newest)
        try:
            error = None if condition else await judge(memoir, encounter, pair, loaded.newest, by)
        except asyncio.CancelledError:
            with suppress(MemoirError):  # It has been closed.
                worker.post(note)
            raise
        if error and denials:
            await worker.write(note)
        if await save(memoir, pair, encounter, loaded, on_save):
            if error and not encounter.decisions:
                raise error
            found = {"decisions": encounter.decisions, "is_judged": has_asked(encounter)}
            return _evaluation(
                machines, pair, encounter.standing, **found, is_fired=is_fired, error=error
            )
    raise MemoirError(CONTENDED)


async def evaluate(
    memoir: Memoir,
    machines: MachineSet,
    npc: str,
    player: str,
    key: str = KEY,
    *,
    facts: Mapping[str, float] | None = None,
) -> Evaluation:
    """Judges all of the pair's new memories, and takes every transition that is due.

    Raises `MemoirError`, or `JudgeError` if the judge fails before any transition.
    """
    return await update(memoir, machines, _pair(npc, player, key), facts, None)
