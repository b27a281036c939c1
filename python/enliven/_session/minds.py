"""A game's minds by their descriptions, which files, requests, journals and snapshots hold.

A spec is `{"kind", "weights"?, "machine"?}`. Its kind is `utility`, `random`, `none`, the name of
one of the scene's or the game's own, or `table`, which has a `source`. A server's `--mind` has the
name `llm`.
"""

import json
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary, WeakValueDictionary

from enliven._builtin import MACHINES
from enliven._config.files import read_source
from enliven._errors import SnapshotError, UnknownNameError
from enliven._fsm.config import MachineConfig
from enliven._fsm.reader import machine_config_of
from enliven._fsm.sets import MachineSet, load_machines
from enliven._memory import arguments
from enliven._minds.access import budget_of, check_mind, llm_of, machine_mind, plain_mind_of
from enliven._minds.builtin import RandomMind, UtilityMind
from enliven._minds.fsm.mind import MemoirMind
from enliven._protocol.limits import Refused
from enliven._providers.base import ProviderError
from enliven._providers.budget import Budget
from enliven._scene.controllers import AsyncMind
from enliven._scene.definitions import Definitions
from enliven._scene.inputs import SILENT
from enliven._scene.interface import Engine, Spec
from enliven._scene.observations import Mind, ordinary
from enliven._scene.records import NO_STATE, Actor
from enliven._scene.table_mind import TableMind, in_python, is_table, source_text, table_from
from enliven._storage.spending import GAME
from enliven._tables import BUILT_IN_MINDS
from enliven._util.text import quote, suggest

AnyMind: TypeAlias = Mind | AsyncMind
UNNAMED: Spec = {"kind": "own"}
"""A mind of the game's that can't be made again from a description."""

_log = logging.getLogger("enliven")


def checked(mind: object) -> AnyMind:
    if isinstance(mind, type):
        raise TypeError(f"a mind must be an object, not a class: give {mind.__name__}()")
    if isinstance(mind, Mapping | os.PathLike) and not hasattr(mind, "decide"):
        raise TypeError("a mind's data or file must be made into a mind: give TableMind(…)")
    found = mind if isinstance(mind, AsyncMind) else ordinary(mind, "a mind")
    own = plain_mind_of(found)
    if hasattr(own, "save_state") != hasattr(own, "load_state"):
        raise TypeError("a mind that has one of save_state and load_state needs the other too")
    return found


def by_name(minds: Mapping[str, AnyMind] | None) -> dict[str, AnyMind]:
    """Checks a `minds=` argument."""
    if not isinstance(minds, Mapping | None):
        raise TypeError('minds must map names to minds, as in {"keeper": mind}')
    named = {arguments.name(name, "a mind's name"): it for name, it in (minds or {}).items()}
    return {name: checked(it) for name, it in named.items()}


def machine_config(machine: str | dict[str, Any]) -> MachineConfig:
    """A built-in by name, or a config as data. A name is never taken for a file's."""
    if isinstance(machine, str) and machine not in MACHINES:
        fix = suggest(machine, MACHINES) or ""
        raise Refused(404, "not_found", f"There is no built-in machine {quote(machine)}. {fix}")
    entries, _, report = read_source(MACHINES[machine] if isinstance(machine, str) else machine)
    return machine_config_of(entries, report)


def machine_set(machines: str | dict[str, Any] | list[str | dict[str, Any]]) -> MachineSet:
    """A spec's `machine`, which may be a list of the NPC's own and its quests."""
    several = machines if isinstance(machines, list) else [machines]
    return load_machines(list(map(machine_config, several)))


def has_state(mind: object) -> bool:
    return hasattr(plain_mind_of(mind), "save_state")


def state_of(actor: Actor, known: Any = NO_STATE) -> Any:
    """What its mind saves for it, as a copy in JSON data, or `NO_STATE`. `known` saves a copy."""
    if (save := getattr(plain_mind_of(actor.mind), "save_state", None)) is None:
        return actor.mind_state
    state = save(actor.name)
    if type(state) is type(known):
        with suppress(ValueError):  # An array in it can't be compared.
            if state == known:
                return known
    return json.loads(arguments.json_text(state, "what save_state returns"))


def load_state(actor: Actor) -> None:
    load = getattr(plain_mind_of(actor.mind), "load_state", None)
    if load is not None and actor.mind_state is not NO_STATE:
        state, actor.mind_state = actor.mind_state, NO_STATE
        load(actor.name, state)


class _Still:
    def decide(self, observation: object) -> None:
        return None


class Minds:
    """Makes minds from their descriptions, and describes them."""

    def __init__(self, own: Mapping[str, AnyMind] | None = None) -> None:
        self.own = dict(own or {})
        self.llm = next(filter(None, map(llm_of, [self.own.get("llm"), *self.own.values()])), None)
        """The one whose figures a server shows."""
        self.have_state = any(map(has_state, self.own.values()))
        self.replays = False
        """While it is set, every mind that is made is silent, unless it is a table that reruns."""
        self.reruns_tables = True
        """In a journal of format 1, all minds' calls are recorded."""
        self.definitions: Definitions | None = None
        """Those of the session's scene."""
        self._warnings: set[str] = set()
        self._made = WeakValueDictionary[str, Any]()
        self._machine_specs = WeakKeyDictionary[MemoirMind, Spec]()

    def budgets(self, of_memoir: Budget | None) -> dict[str, Budget]:
        """Those that cap a game's total. One that several share is named for the first of them."""
        names = {of_memoir: GAME}
        for name, mind in sorted(self.own.items()):
            if (llm := llm_of(mind)) is not None:
                names.setdefault(budget_of(llm), f"mind {name}")
        capped = (it for it in names if it and (it.calls, it.tokens) != (None, None))
        return {names[it]: it for it in capped}

    def of(self, spec: Spec) -> AnyMind:
        """Equal specs share one."""
        # A cluster of format 1 has `{"kind": "own", "name"}`.
        name: str = spec.get("name") or spec["kind"]
        if self.replays:
            return (self.reruns_tables and self._replayed_table(name, spec)) or SILENT
        if name in self.own and spec.get("machine") is None:
            return self.own[name]
        if (mind := self._made.get(text := json.dumps(spec))) is None:
            mind = self._made[text] = self._make(name, spec)
            if isinstance(mind, MemoirMind):
                self._machine_specs[mind] = spec
        found: AnyMind = mind
        return found

    @property
    def _library(self) -> Mapping[str, Any]:
        return BUILT_IN_MINDS if self.definitions is None else self.definitions.library

    def _table(self, name: str, spec: Spec) -> TableMind | None:
        """One that needs nothing of the game's code."""
        if name == "table" and isinstance(spec.get("source"), dict):
            return table_from(spec["source"])
        if name == "utility":
            return UtilityMind(spec.get("weights"))
        weighted = {"weights": spec["weights"]} if spec.get("weights") else {}
        return table_from({"extends": name, **weighted}) if name in self._library else None

    def _replayed_table(self, name: str, spec: Spec) -> TableMind | None:
        """A replay goes by what the scene has saved of the game's minds, which may have changed."""
        named = {} if self.definitions is None else self.definitions.named
        if spec.get("machine") is not None:
            return None
        if name in named:
            return None if (source := named[name]) is None else table_from(source)
        return self._table(name, spec)

    def named_tables(self) -> dict[str, dict[str, Any] | None]:
        """For each of the game's own minds, its source if it is a table."""
        tables = {k: it for k, it in self.own.items() if isinstance(it, TableMind) and is_table(it)}
        return dict.fromkeys(self.own) | {
            k: json.loads(source_text(it)) for k, it in tables.items()
        }

    def named(self, name: str) -> AnyMind:
        """For a game's own code, which expects no `Refused`."""
        if name not in (known := [*self.own, *self._library, "random"]):
            is_file = name.lower().endswith((".yaml", ".yml", ".json"))
            fix = "For a file, give TableMind(path)." if is_file else suggest(name, known) or ""
            raise UnknownNameError(f"There is no mind {quote(name)}. {fix}")
        return self.of({"kind": name})

    def _make(self, name: str, spec: Spec) -> AnyMind:
        inner: Any = None
        if name in self.own:
            inner = self.own[name]
        elif (table := self._table(name, spec)) is not None:
            inner = table
        elif name == "random":
            inner = RandomMind()
        elif name == "llm":
            raise Refused(409, "no_model", "This server has no model: start it with --mind.")
        elif name != "none" or spec.get("machine") is None:
            fix = suggest(name, [*self.own, *self._library, "random"]) or "Give it in minds=."
            raise Refused(404, "not_found", f"There is no mind {quote(name)}. {fix}")
        if spec.get("machine") is None:
            return checked(inner)
        if isinstance(inner, MemoirMind):
            raise ValueError(f"the mind {quote(name)} has a machine, so it can't be given another")
        return machine_mind(machine_set(spec["machine"]), inner)

    def after_restart(self, spec: Spec, engine: Engine) -> AnyMind:
        """The game goes on without a model or a judge that this server hasn't been given."""
        mind = self._available(spec, engine)
        # A replay wouldn't know of a table that stands in, so the journal must have its calls.
        stands_in = (spec["kind"] == "llm" and "llm" not in self.own) or spec.get("machine")
        return in_python(mind) if isinstance(mind, TableMind) and stands_in else mind

    def without_missing_model(self, spec: Spec) -> Spec:
        if spec["kind"] != "llm" or "llm" in self.own or self.replays:
            return spec
        self._warn("there is no --mind, so beings that had it get the utility mind")
        return spec | {"kind": "utility"}

    def _available(self, spec: Spec, engine: Engine) -> AnyMind:
        spec = self.without_missing_model(spec)
        try:
            mind = self.of(spec)
        except Refused as refused:
            fix = "Keep that name in Game(minds=…) until no being has it."
            raise ValueError(
                f"The saved game needs a mind that is gone. {refused.message} {fix}"
            ) from None
        try:
            engine.check(lambda it: check_mind(mind, it))
        except ProviderError as error:
            self._warn(f"beings do without their machines, since {error}")
            has_inner = spec.get("machine") is not None and spec["kind"] != "none"
            return self._available(spec | {"machine": None}, engine) if has_inner else _Still()
        return mind

    def _warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            _log.warning("%s", text)

    def spec_of(self, mind: object) -> Spec:
        for name in (name for name, it in self.own.items() if it is mind):
            return {"kind": name}
        if isinstance(mind, MemoirMind):
            return self._machine_specs.get(mind, UNNAMED)
        if type(mind) is UtilityMind and "utility" not in self.own:
            return {"kind": "utility"} | ({"weights": mind.weights} if mind.weights else {})
        if isinstance(mind, TableMind) and is_table(mind):
            source = json.loads(source_text(mind))
            base = source["extends"] if list(source) == ["extends"] else None
            is_plain = isinstance(base, str) and base not in self.own
            return {"kind": base} if is_plain else {"kind": "table", "source": source}
        is_random = type(mind) is RandomMind and "random" not in self.own
        return {"kind": "random"} if is_random else UNNAMED

    def described(
        self, mind: object, spec: Spec | None = None, *, built_ins: bool = True
    ) -> list[Any] | None:
        """As a snapshot holds it. `None` is a mind that must be given again."""
        for name in (name for name, it in self.own.items() if it is mind):
            return ["named", name]
        if isinstance(mind, MemoirMind) and built_ins and mind in self._machine_specs:
            return ["machines", self._machine_specs[mind]]
        if isinstance(mind, TableMind) and is_table(mind) and built_ins:
            if spec is not None and spec["kind"] == "utility":
                return ["utility", spec.get("weights") or {}]
            return ["table", json.loads(source_text(mind))]
        return ["random"] if type(mind) is RandomMind and built_ins else None

    def rebuilt(
        self,
        described: dict[str, Any],
        given: Mapping[str, AnyMind] | AnyMind | None,
        argument: str = "minds",
    ) -> dict[str, AnyMind]:
        """`given` is by being, or one for all whose minds can't be made from `described`."""
        minds: dict[str, AnyMind] = {}
        for being, it in described.items():
            if isinstance(given, Mapping) and being in given:
                minds[being] = checked(given[being])
            elif it is not None and it[0] == "machines" and self._can_make(it[1]["kind"]):
                minds[being] = self.of(it[1])
            elif it is not None and it[0] not in ("named", "machines"):
                minds[being] = self._built_in(it)
            elif it is not None and it[0] == "named" and it[1] in self.own:
                minds[being] = self.own[it[1]]
            elif given is None or isinstance(given, Mapping):
                name = it and (it[1]["kind"] if it[0] == "machines" else it[1])
                which = f"the mind {quote(name)} of a Game" if it else "a mind of the game's own"
                raise ValueError(f"{quote(being)} had {which}: give it in {argument}=")
            else:
                minds[being] = checked(given)
        return minds

    def _can_make(self, kind: str) -> bool:
        return kind in self.own or kind in self._library or kind in ("none", "random", "table")

    def _built_in(self, described: list[Any]) -> AnyMind:
        if (mind := self._made.get(text := repr(described))) is None:
            try:
                kinds: dict[str, Any] = {"utility": UtilityMind, "table": table_from}
                mind = kinds.get(described[0], RandomMind)(*described[1:])
            except ValueError as error:
                raise SnapshotError(f"the save is damaged: minds: {error!s:.200}") from None
        found: AnyMind = self._made.setdefault(text, mind)
        return found
