"""All of one NPC's machines: at most one of its own, and any quests."""

import logging
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from enliven._config.faults import Fault, VesselError, path_text
from enliven._errors import UnknownNameError
from enliven._fsm.config import Behaviour, MachineConfig, Transition, denial, is_fact
from enliven._fsm.reader import ConfigSource, load_machine_config
from enliven._util.text import closest, quote, suggest

_One: TypeAlias = ConfigSource | MachineConfig
MachinesSource: TypeAlias = _One | Sequence[_One]

OWN = ""
"""Stands for an NPC's own machine among the names of its quests."""
MOST_MACHINES = 64

_log = logging.getLogger("enliven")


@dataclass(frozen=True)
class MachineSet:
    """Configs by their quest's name, with the NPC's own first."""

    all: Mapping[str, MachineConfig]
    _logged: set[str] = field(default_factory=set, compare=False)

    @property
    def own(self) -> MachineConfig | None:
        return self.all.get(OWN)

    @cached_property
    def quests(self) -> dict[str, MachineConfig]:
        return {name: it for name, it in self.all.items() if name != OWN}

    @property
    def warnings(self) -> list[Fault]:
        return [fault for it in self.all.values() for fault in it.warnings]

    def transitions(self) -> Iterator[Transition]:
        return (it for config in self.all.values() for it in config.transitions())

    def behaviours(self) -> Iterator[tuple[str, Behaviour]]:
        """Each with the words for where it is written."""
        for config in self.all.values():
            yield "the machine", config.defaults
            for state, behaviour in config.behaviours.items():
                for it in (behaviour, *behaviour.npcs.values()):
                    yield f"the state {quote(state)}", it

    @cached_property
    def needs_judge(self) -> bool:
        return any(it.origins for it in self.transitions())

    @cached_property
    def has_automatic(self) -> bool:
        return any(it.is_automatic for it in self.transitions())

    @cached_property
    def greets(self) -> bool:
        return any(it.greets for _, it in self.behaviours())

    @cached_property
    def has_stakes(self) -> bool:
        """Whether a verdict can reveal a secret or move things."""
        knows = any(it.knows for _, it in self.behaviours())
        return knows or any(it.takes or it.gives for it in self.transitions())

    @cached_property
    def _guarded(self) -> list[tuple[str, Transition]]:
        """The judged transitions that depend on facts, by their `denial`."""
        return [
            (denial(name, state, it.condition), it)
            for name, config in self.all.items()
            for state, transitions in config.states.items()
            for it in transitions
            if it.origins and it.facts
        ]

    def ruled_out(self, facts: Mapping[str, float]) -> list[str]:
        """The `denial` of each judged transition that the facts don't allow."""
        return [key for key, it in self._guarded if it.is_ruled_out(facts)]

    @cached_property
    def read_quests(self) -> frozenset[str]:
        """Those on which a `when` or an `after` depends."""
        names = (name for it in self.transitions() if it.is_automatic for name in it.names)
        return frozenset(it.split(".")[1] for it in names if it.startswith("quest."))

    @cached_property
    def facts(self) -> tuple[str, ...]:
        """The needs and kinds that it reads or moves, such as `player.coin`."""
        return tuple(dict.fromkeys(name for it in self.transitions() for name in it.facts))

    @cached_property
    def taken_kinds(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(kind for it in self.transitions() for kind in it.takes))

    @cached_property
    def conditions(self) -> dict[str, None]:
        return dict.fromkeys(it.condition for it in self.transitions())

    def data(self) -> Any:
        """What `load_machines` makes it from again."""
        configs = [it.data() for it in self.all.values()]
        return configs if self.quests else configs[0]

    def check_condition(self, condition: object) -> str:
        if not isinstance(condition, str):
            raise TypeError(f"a condition is text, not {type(condition).__name__}")
        if condition not in self.conditions:
            fix = suggest(condition, self.conditions) or ""
            raise UnknownNameError(f"There is no condition {quote(condition)}. {fix}".strip())
        return condition

    def checked_facts(self, given: object) -> dict[str, float]:
        """A game's `facts`. One that isn't read is an error only if it looks misspelt."""
        if not isinstance(given := {} if given is None else given, Mapping):
            raise TypeError('facts must be a mapping, such as {"player.coin": 60}')
        read = dict.fromkeys(name for it in self.transitions() for name in it.names)
        outside = [it for it in read if "." in it and not self._is_own_quest(it)]
        missing = [it for it in outside if it not in given]
        for name, value in given.items():
            if not isinstance(name, str):
                raise TypeError(f"a fact's name is text, not {type(name).__name__}")
            if name not in outside:
                _check_unread(name, missing, outside)
            if not isinstance(value, numbers.Real):
                kind = type(value).__name__
                raise TypeError(f"the fact {quote(name)} must be a number, not {kind}")
            if not abs(given[name]) < 1e300:
                raise ValueError(f"the fact {quote(name)} must be finite")
        for name in (it for it in missing if it not in self._logged):
            self._logged.add(name)
            _log.warning("facts lacks %s, so no transition that needs it is taken", quote(name))
        return {name: float(it) for name, it in given.items()}

    def _is_own_quest(self, name: str) -> bool:
        return name.startswith("quest.") and name.split(".")[1] in self.quests


def check_shared_quests(by_npc: Iterable[tuple[str, MachineSet]]) -> None:
    """Raises `ValueError` if two NPCs have different quests of one name. It names the earlier."""
    first: dict[str, tuple[str, MachineConfig]] = {}
    for npc, machines in by_npc:
        for quest, config in machines.quests.items():
            holder, theirs = first.setdefault(quest, (npc, config))
            if (theirs.states, theirs.variables) != (config.states, config.variables):
                cause = f"{quote(holder)} has another quest named {quote(quest)}"
                raise ValueError(f"{cause}. Give both NPCs the same config, or rename one.")


def _check_unread(name: str, missing: list[str], read: list[str]) -> None:
    if not (is_fact(name) or name.startswith("quest.")):
        fix = suggest(name, read) or "A fact is named like player.coin or npc.health."
        raise UnknownNameError(f"There is no fact {quote(name)}. {fix}")
    subject, _, rest = name.rpartition(".")
    others = [it.removeprefix(f"{subject}.") for it in missing if it.startswith(f"{subject}.")]
    if meant := closest(rest, others):
        fix = f"Did you mean {quote(f'{subject}.{meant}')}?"
        raise UnknownNameError(f"The machine reads no fact {quote(name)}. {fix}")


def alone(config: MachineConfig) -> MachineSet:
    """For a machine that is used without the quests that it may read or fire."""
    return MachineSet({config.quest or OWN: config})


def load_machines(source: MachinesSource) -> MachineSet:
    """Takes a config or a list of them. Raises `VesselError` if they don't fit together."""
    sources: Any = source if isinstance(source, list | tuple) else [source]
    if not 0 < len(sources) <= MOST_MACHINES:
        raise VesselError([_fault((), f"a list must have 1 to {MOST_MACHINES} machines")])
    configs = [it if isinstance(it, MachineConfig) else load_machine_config(it) for it in sources]
    by_name: dict[str, MachineConfig] = {}
    for config in sorted(configs, key=lambda it: it.quest is not None):
        if (name := config.quest or OWN) in by_name:
            cause = f"the quest {quote(name)} is given twice"
            own = "an NPC has only one machine of its own", "Add quest: NAME to the others."
            raise VesselError([_fault((), cause) if name else _fault((), *own)])
        by_name[name] = config
    machines = MachineSet(by_name)
    if faults := list(_faults(machines)):
        raise VesselError(faults)
    return machines


def _fault(path: tuple[str, ...], cause: str, fix: str | None = None) -> Fault:
    return Fault("error", None, None, path_text(path), cause, fix)


def _faults(machines: MachineSet) -> Iterator[Fault]:
    """Of what one machine says about another."""
    quests = machines.quests
    conditions = dict.fromkeys(it.condition for q in quests.values() for it in q.transitions())
    add = "Give the NPC that quest too, in a list of machines."
    for config in machines.all.values():
        for state, it in ((state, it) for state, ways in config.states.items() for it in ways):
            path = ("states", state, "transitions", it.condition)
            for name in (name for name in it.fires if name not in conditions):
                cause = f"no quest has the condition {quote(name)}"
                yield _fault((*path, "fires"), cause, suggest(name, conditions) or add)
            for _, quest, part in (n.split(".", 2) for n in it.names if n.startswith("quest.")):
                if quest not in quests:
                    yield _fault(
                        path, f"unknown quest {quote(quest)}", suggest(quest, quests) or add
                    )
                elif part not in (known := [*quests[quest].states, *quests[quest].variables]):
                    cause = f"the quest {quote(quest)} has no state or variable {quote(part)}"
                    yield _fault(path, cause, suggest(part, known))
