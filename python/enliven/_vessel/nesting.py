"""Turns nested states into flat ones, with a tag and an alias for each parent."""

from contextlib import suppress
from typing import Any

from enliven._config import values
from enliven._config.faults import Invalid, KeyPath, Report, VesselError
from enliven._config.models import keys_in_files
from enliven._util.text import closest, quote, suggest
from enliven._vessel.merging import Entries, Node, key_of, mapping_or_empty, merge, report_unused
from enliven._vessel.model import State

_MOST_STATES = 2 * values.MAX_ENTRIES["states"]
"""With the parents. Somewhat too many are left to the checker, which reports other faults too."""
_STATE_KEYS = frozenset(["initial", "states", *keys_in_files(State)])


def is_in_child(path: KeyPath) -> bool:
    """Whether a path as written leads to one of a nested state's keys, or inside one."""
    inner = path[2:] if path[:1] == ("layers",) else path
    return inner[:3:2] == ("states", "states") and len(inner) > 4 and key_of(path[:-1]) != "states"


def flatten(vessel: Node, report: Report) -> Node:
    """Flattens the states of the base and of each layer."""
    flattener = _Flattener(vessel, report)
    entries = flattener.machine(vessel).entries.copy()
    if (layers := vessel.get("layers")) and layers.entries:
        flat = {name: flattener.machine(it) for name, it in layers.entries.items()}
        entries["layers"] = layers.holding(flat)
    flattener.check_tags()
    written = vessel.get("aliases") or vessel.holding({})
    if flattener.aliases and isinstance(written.value, dict):
        entries["aliases"] = written.holding(written.entries | flattener.aliases)
    return vessel.holding(entries)


def _name(value: object) -> str | None:
    """A faulty name is reported later, with the other faulty values."""
    with suppress(ValueError):
        return values.name(value)
    return None


def _tags(state: Node) -> list[Node]:
    return tags.items if (tags := state.get("tags")) else []


def _is_restful(state: Node) -> bool:
    """Whether the body can always enter it, and stays there."""
    return not any(map(state.get, ["duration", "loops", "requires", "cooldown"]))


def _stray_children(state: Node) -> list[str]:
    """The unknown keys that look like states, which were written straight under their parent."""
    initial = state.get("initial")
    strays = [
        key
        for key, it in state.entries.items()
        if key not in _STATE_KEYS
        and (isinstance(it.value, dict) or (it.value is None and initial))
        and it.entries.keys() <= _STATE_KEYS
    ]
    if initial and _name(initial.value) in strays:
        return strays
    return [] if strays and closest(strays[0], _STATE_KEYS) else strays


class _Flattener:
    """Walks a vessel's states. A leaf is a state with no children."""

    def __init__(self, vessel: Node, report: Report) -> None:
        self.report = report
        self.written_aliases = vessel.get("aliases") or vessel.holding({})
        self.aliases: Entries = {}
        """For each parent, the leaf that its `initial` leads to."""
        self.parents_of: dict[str, tuple[str, ...]] = {}
        """For each state so far, its ancestors from the outermost on."""
        self.states: Entries = {}
        """Each state so far, as it was written."""
        self.size = 0

    def machine(self, machine: Node) -> Node:
        if (states := machine.get("states")) is None or not states.entries:
            return machine
        leaves = self.leaves(states, None, ())
        flat = {name: self.finished(name, leaves) for name in leaves}
        return machine.holding(machine.entries | {"states": states.holding(flat)})

    def leaves(self, states: Node, inherited: Node | None, parents: tuple[str, ...]) -> Entries:
        report_unused(states, self.report)
        leaves: Entries = {}
        for name, written in states.entries.items():
            if written.is_removal or not self.claim(name, written, parents):
                continue
            state = self.inheriting(written, inherited)
            if (children := written.get("states")) is None:
                leaves[name] = self.leaf(state)
            elif found := self.children(name, state, children):
                leaves |= found
            else:
                leaves[name] = state.without("states", "initial")
        return leaves

    def claim(self, name: str, state: Node, parents: tuple[str, ...]) -> bool:
        """Reports a name that is taken. The checker reports those that flat states can share."""
        is_nested = bool(parents or state.get("states"))
        if (other := self.states.get(name)) and (
            is_nested or self.parents_of[name] or other.get("states")
        ):
            inside = self.parents_of[name] or parents
            fix = "Rename one."
            if inside and other.place().file != state.place().file:
                fix = f"To change a nested state, write it inside {quote(inside[-1])}."
            state.error(self.report, f"there are two states named {quote(name)}", fix)
            return False
        if alias := self.written_aliases.get(name):
            if alias.place().file != state.place().file:
                fix = "A vessel that has been loaded has no parents left: change each child."
                state.error(self.report, f"{quote(name)} is already an alias", fix)
                return False
            if state.get("states"):
                alias.error(self.report, f"the alias {quote(name)} is named like a state")
        self.states[name], self.parents_of[name] = state, parents
        if is_nested and len(self.states) > _MOST_STATES:
            self.stop(state, values.too_many("states"))
        return True

    def stop(self, state: Node, fault: Invalid) -> None:
        state.error(self.report, fault.cause)
        raise VesselError(self.report.in_order())

    def inheriting(self, written: Node, inherited: Node | None) -> Node:
        if inherited is None:
            return written
        state = merge(inherited, written.holding({}) if written.value is None else written)
        if written.get("tags") and inherited.get("tags"):
            tags = written.entries["tags"].holding(_tags(inherited) + _tags(written))
            state = state.holding(state.entries | {"tags": tags})
        self.size += state.without("states").size
        if self.size > values.MAX_BYTES:
            self.stop(written, values.too_big(" once each state has its parents' keys"))
        return state

    def leaf(self, state: Node) -> Node:
        for key in ("effect", "effects"):
            if mistaken := state.get(key):
                mistaken.error(self.report, f"unknown key {quote(key)}", 'Did you mean "applies"?')
                state = state.without(key)
        if strays := _stray_children(state):
            fix = 'If it is a nested state, put it under "states:".'
            for key in strays:
                state.entries[key].error(self.report, f"unknown key {quote(key)}", fix)
            return state.without("initial", *strays)
        if (initial := state.get("initial")) is None:
            return state.without("initial")
        if (misspelt := self.misspelt(state, "states")) is None:
            initial.error(self.report, "only a state that has states of its own has an initial")
        return state.without("initial", *filter(None, [misspelt]))

    def misspelt(self, state: Node, key: str) -> str | None:
        """Reports and returns the key that was meant to be `key`."""
        found = closest(key, state.entries.keys() - _STATE_KEYS)
        if found is not None:
            fix = f"Did you mean {quote(key)}?"
            state.entries[found].error(self.report, f"unknown key {quote(found)}", fix)
        return found

    def children(self, name: str, parent: Node, children: Node) -> Entries:
        """The leaves inside a parent, which gets its alias."""
        initial, parents = parent.get("initial"), (*self.parents_of[name], name)
        misspelt = None if initial else self.misspelt(parent, "initial")
        inherited = parent.without("states", "initial", *filter(None, [misspelt]))
        if not isinstance(children.value, dict):
            cause = f"expected a mapping, not {values.describe(children.value)}"
            children.error(self.report, cause, "Write {name: …}.")
            return {}
        if all(it.is_removal for it in children.entries.values()):
            children.error(self.report, "a parent needs at least one state")
        if not (leaves := self.leaves(children, inherited, parents)):
            return {}
        first = next(iter(leaves))
        if initial is None and misspelt is None:
            fix = f"Say which one {quote(name)} leads to, as in initial: {quote(first)}."
            parent.error(self.report, "it has states, but no initial", fix)
        target = self.initial_leaf(name, initial) if initial else None
        self.aliases[name] = parent.holding(target or first)
        return leaves

    def initial_leaf(self, parent: str, initial: Node) -> str | None:
        name = _name(initial.value) or ""
        if parent in self.parents_of.get(name, ()):
            return str(self.aliases[name].value) if name in self.aliases else name
        inside = [state for state, parents in self.parents_of.items() if parent in parents]
        cause = f"{values.describe(initial.value)} is not a state inside {quote(parent)}"
        initial.error(
            self.report, cause, suggest(name, inside) if self.report.wants_suggestions else None
        )
        return None

    def finished(self, name: str, leaves: Entries) -> Node:
        """A leaf, with its ancestors' names as tags and with its default `next`."""
        state, parents = leaves[name], self.parents_of[name]
        if not parents or not isinstance(state.value, dict):
            return state
        tags: dict[object, Node] = {}
        for tag in [*_tags(state), *(self.states[it].holding(it) for it in parents)]:
            tags.setdefault(_name(tag.value) or id(tag), tag)
        added = {"tags": state.holding(list(tags.values()))}
        initials = (self.aliases[it].value for it in reversed(parents))
        restful = next((it for it in initials if it != name and _is_restful(leaves[it])), None)
        if restful is not None and not state.get("next"):
            added["next"] = state.holding(restful)
        if not added.keys().isdisjoint(state.entries):
            report_unused(state, self.report)
        return state.holding(state.entries | added)

    def check_tags(self) -> None:
        """A parent's name stands for its children, and for no other state."""
        for name, state in self.states.items():
            for tag in _tags(state):
                parent = _name(tag.value)
                if parent in self.aliases and parent not in (name, *self.parents_of[name]):
                    cause = f"the tag {quote(parent or '')} is named like a state"
                    tag.error(self.report, cause, "Rename one.")


def replace_aliases(vessel: dict[str, Any]) -> None:
    """Wherever one state is needed, puts the state in place of its alias."""
    aliases = mapping_or_empty(vessel.get("aliases"))
    if not aliases:
        return
    machines = [vessel, *map(mapping_or_empty, mapping_or_empty(vessel.get("layers")).values())]
    states = {name for machine in machines for name in mapping_or_empty(machine.get("states"))}

    def state(name: Any) -> Any:
        target = aliases.get(_name(name) or "")
        return target if _name(name) not in states and _name(target) in states else name

    def replace(holder: object, key: str) -> None:
        if isinstance(holder, dict) and key in holder:
            holder[key] = state(holder[key])

    for alias in aliases:
        replace(aliases, alias)
    for machine in machines:
        replace(machine, "initial")
        reflexes = machine.get("reflexes")
        for reflex in reflexes if isinstance(reflexes, list) else ():
            replace(reflex, "to")
        for entry in map(mapping_or_empty, mapping_or_empty(machine.get("states")).values()):
            replace(entry, "next")
            if weights := mapping_or_empty(entry.get("next")):
                entry["next"] = _combined([(str(state(to)), it) for to, it in weights.items()])
    for role, names in (roles := mapping_or_empty(vessel.get("roles"))).items():
        roles[role] = list(map(state, names)) if isinstance(names, list) else state(names)


def _combined(weights: list[tuple[str, Any]]) -> dict[str, Any]:
    """Adds up the weights of a parent and its initial state. A faulty one is kept, for a report."""
    combined: dict[str, Any] = {}
    for name, weight in weights:
        if name not in combined:
            combined[name] = weight
            continue
        with suppress(Invalid):
            earlier, combined[name] = values.positive(combined[name]), weight
            combined[name] = earlier + values.positive(weight)
    return combined
