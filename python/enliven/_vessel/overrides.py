"""Compares each file with what it extends, to find the changes that its author didn't mean."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from enliven._config.faults import KeyPath, Place, Report, VesselError, path_text
from enliven._config.values import MAX_ENTRIES
from enliven._util.text import quote
from enliven._vessel.merging import Node, mapping_or_empty

_SECTIONS = {"need": "needs", "flag": "flags", "effect": "effects", "animation": "animations"}
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)")
_MOST_COMPARED = 200
_LONG_WORD = 7


class Overrides:
    """What the files of a chain changed. Faults that depend on the whole chain come at its end."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._dropped: dict[str, Place] = {}
        """The targets of reflexes that were inherited, and the list that replaced each."""
        self._added: dict[str, tuple[Place, list[str]]] = {}
        """Each new state, and the inherited ones that its file doesn't mention."""

    def compare(self, base: Node, file: Node, merged: Node) -> None:
        """Raises `VesselError` if the file changes a state in the wrong layer."""
        before, after = _names(base), _names(merged)
        for (kind, name), path in before.items():
            if (kind, name) not in after:
                self._report.removed[kind, name] = file.place(path)
        written = {name: (path, state) for name, path, state in _states(file)}
        untouched = [name for kind, name in before if kind == "state" and name not in written]
        kept = {path for _, path, state in _states(merged) if not state.is_removal}
        misplaced = []
        for name, (path, state) in written.items():
            if (inherited := before.get(("state", name))) is None:
                self._added[name] = state.place(), untouched
            elif inherited in kept and _layer(inherited) != _layer(path):
                misplaced.append((name, state, inherited))
        for name, state, inherited in misplaced:
            layer = _layer(inherited)
            owner = "the base" if layer is None else f"the layer {quote(layer)}"
            fix = f"To change it, write it inside {path_text(inherited[:-1])}, or else rename it."
            state.error(self._report, f"{quote(name)} is already a state of {owner}", fix)
        if misplaced:
            raise VesselError(self._report.in_order())
        own, machines = _machines(file), _machines(merged)
        for path, machine in _machines(base).items():
            if path in own and (reflexes := own[path].get("reflexes")):
                dropped = _targets(machine) - _targets(machines[path])
                self._dropped |= dict.fromkeys(sorted(dropped), reflexes.place())

    def warn(self, vessel: dict[str, Any]) -> None:
        """`vessel` is the flat data of the whole chain, which has yet to be checked."""
        if not self._dropped and not self._added:
            return
        machines = [vessel, *map(mapping_or_empty, mapping_or_empty(vessel.get("layers")).values())]
        states = {
            name: mapping_or_empty(state)
            for machine in machines
            for name, state in mapping_or_empty(machine.get("states")).items()
        }
        if len(states) > MAX_ENTRIES["states"]:
            return
        lists = (it for machine in machines if isinstance(it := machine.get("reflexes"), list))
        targets = {str(mapping_or_empty(reflex).get("to")) for it in lists for reflex in it}
        aliases = mapping_or_empty(vessel.get("aliases"))
        for name, place in self._dropped.items():
            state = str(aliases.get(name, name))
            if states.get(state, {}).get("to") == [] and state not in targets:
                cause = f"this list drops the inherited reflex to the final state {quote(state)}"
                fix = 'To keep the inherited reflexes, add the item "inherited".'
                self._report.warn_at(place, cause, fix)

        used = set(_references(vessel))
        words = {name: _words(name) for name in states}
        unused = (name for name in self._added if name in states and name not in used)
        for name in islice(unused, _MOST_COMPARED):
            place, inherited = self._added[name]
            near = (it for it in inherited if it in words and _is_typo(words[name], words[it]))
            if (meant := next(near, None)) is not None:
                cause = f"{quote(name)} is a new state, and nothing refers to it"
                fix = f"Did you mean {quote(meant)}? If not, list that too, with nothing after it."
                self._report.warn_at(place, cause, fix)


def _entries(node: Node, key: str) -> dict[str, Node]:
    return found.entries if (found := node.get(key)) else {}


def _machines(vessel: Node) -> dict[KeyPath, Node]:
    return {(): vessel} | {("layers", name): it for name, it in _entries(vessel, "layers").items()}


def _layer(path: KeyPath) -> str | None:
    return str(path[1]) if path[0] == "layers" else None


def _states(vessel: Node) -> Iterator[tuple[str, KeyPath, Node]]:
    """Each state and each removal of one, at any depth and in any layer."""

    def inside(path: KeyPath, parent: Node) -> Iterator[tuple[str, KeyPath, Node]]:
        for name, state in _entries(parent, "states").items():
            yield name, (*path, "states", name), state
            yield from inside((*path, "states", name), state)

    for path, machine in _machines(vessel).items():
        yield from inside(path, machine)


def _names(vessel: Node) -> dict[tuple[str, str], KeyPath]:
    """Where each name is defined, by its kind and itself."""
    names: dict[tuple[str, str], KeyPath] = {
        (kind, name): (section, name)
        for kind, section in _SECTIONS.items()
        for name, it in _entries(vessel, section).items()
        if not it.is_removal
    }
    for name, path, state in _states(vessel):
        if not state.is_removal:
            names["state", name] = path
        for tag in tags.items if (tags := state.get("tags")) else ():
            if isinstance(tag.value, str):
                names["tag", tag.value] = (*path, "tags")
    return names


def _targets(machine: Node) -> set[str]:
    """The states that its reflexes head for."""
    reflexes = found.items if (found := machine.get("reflexes")) else []
    return {to.value for it in reflexes if (to := it.get("to")) and isinstance(to.value, str)}


def _references(data: object) -> Iterator[str]:
    """All the text in a vessel's data that could be the name of a state that it uses."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, list):
        for item in data:
            yield from _references(item)
    for key, value in mapping_or_empty(data).items():
        if key in ("next", "cancels"):
            yield from mapping_or_empty(value)
        if key not in ("animation", "meta", "name"):
            yield from _references(value)


def _words(name: str) -> list[str]:
    return [it.casefold() for it in _WORD_BREAK.split(name[:80]) if it]


def _is_typo(written: list[str], known: list[str]) -> bool:
    """Whether two names differ only in case and separators, or by a slip in one word."""
    if len(written) == len(known):
        changed = [(one, other) for one, other in zip(written, known, strict=True) if one != other]
        if len(changed) == 1:
            return _is_slip(*changed[0])
    return bool(known) and "".join(written) == "".join(known)


def _is_slip(written: str, word: str) -> bool:
    """Whether a letter was left out, doubled or swapped with the next.

    Another letter in a short word mostly makes another word, as in smash and splash for slash,
    and one at the end makes a variant.
    """
    if len(word) < 4 or written[0] != word[0] or not (word + written).isalpha():
        return False
    at = next((it for it in range(len(word)) if written[it : it + 1] != word[it]), len(word))
    rest, expected = written[at:], word[at:]
    slips = [expected[1:], word[at - 1] + expected, expected[1::-1] + expected[2:]]
    if len(word) >= _LONG_WORD and len(expected) > 1:
        return rest in slips or rest[1:] in (expected, expected[1:])
    return rest in slips
