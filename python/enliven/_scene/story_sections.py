"""Reads a scene file's story: its beings' machines and personas, and its lore."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from enliven._builtin import MACHINES
from enliven._config import values
from enliven._config.faults import Invalid, KeyPath, Place, Report, VesselError
from enliven._config.files import read_source, read_text
from enliven._config.models import Model, parsed_by
from enliven._fsm.config import Behaviour, MachineConfig
from enliven._fsm.reader import machine_config_of
from enliven._fsm.sets import MachineSet, load_machines
from enliven._memory import lore, pages
from enliven._memory.npc import persona_operation
from enliven._scene.setting import Page, plain_names
from enliven._skills.arguments import loosely
from enliven._skills.things import Kind
from enliven._util.text import closest, quote, suggest

_PAGE_SUFFIXES = (".md", ".markdown", ".txt")


def _text(value: object) -> str:
    if not isinstance(value, str):
        fix = "Put it in quotes, if it has a colon or a bracket."
        raise Invalid(f"expected text, not {values.describe(value)}", fix)
    return str(value).strip()


def _audience(value: object) -> list[str]:
    if value is None or value == []:
        raise Invalid("this is empty", "For a page that everyone knows, remove the key.")
    return plain_names(value)


def _text_as(key: str) -> BeforeValidator:
    return BeforeValidator(lambda it: {key: it} if isinstance(it, str) else it)


_Text = Annotated[str, parsed_by(_text)]
_Audience = Annotated[list[str] | None, parsed_by(_audience)]


class _Persona(Model):
    archetype: _Text = ""
    tone: _Text = ""
    description: _Text = ""


class _LoreEntry(Model):
    # Taken as absent, an unfinished list would tell everybody.
    _KEPT_IF_EMPTY = ("npcs", "factions")

    file: _Text | None = None
    title: Annotated[str | None, parsed_by(values.name)] = None
    text: _Text | None = None
    npcs: _Audience = None
    factions: _Audience = None


PersonaKey = Annotated[_Persona | None, _text_as("description")]
LoreKey = Annotated[
    tuple[Annotated[_LoreEntry, _text_as("file")], ...],
    BeforeValidator(lambda it: it if isinstance(it, list) else [it]),
]


@dataclass(frozen=True)
class SceneNames:
    """What machines and lore may refer to."""

    beings: Collection[str]
    factions: Collection[str]
    kinds: Mapping[str, Kind]
    needs: Collection[str]
    skills: Collection[str]


class StorySections:
    """Reports each fault at its own line, whether in the scene's file or in one that it names."""

    def __init__(self, report: Report, names: SceneNames) -> None:
        self._report, self._names, self._folder = report, names, Path(report.file or "").parent
        self._skills = set(map(loosely, names.skills))
        self._machines: dict[str, MachineConfig | None] = {}
        """By the name or path in the file. `None` if it can't be loaded."""
        self._quests: dict[str, tuple[MachineConfig, list[str]]] = {}
        """The first of each name, with the beings that have it."""
        self._sets: dict[str, MachineSet] = {}
        """By being."""
        self.files: list[Path] = []
        """All that it has read or tried to, with the folders."""

    def persona(self, path: KeyPath, written: _Persona | None) -> dict[str, str] | None:
        if written is None or not any((traits := dict(written)).values()):
            return None
        try:
            persona_operation("npc", **traits)
        except ValueError as error:
            self._report.error(path, str(error))
        return traits

    def machines(self, being: str, written: object) -> Any:
        """A being's machines as the data of a mind's spec, or `None`."""
        if written is None:
            return None
        path = ("beings", being, "machine")
        if isinstance(written, list):
            found = [self._machine((*path, index), it) for index, it in enumerate(written)]
        else:
            found = [self._machine(path, written)]
        if not all(found):
            return None
        try:
            machines = load_machines([it for it in found if it])
        except VesselError as error:
            for it in error.faults:
                self._report.error(path, ": ".join(filter(None, [it.path, it.cause])), it.fix)
            return None
        for name, config in machines.quests.items():
            first, holders = self._quests.setdefault(name, (config, []))
            holders.append(being)
            if (first.states, first.variables) != (config.states, config.variables):
                cause = f"{quote(holders[0])} has another quest named {quote(name)}"
                self._report.error(path, cause, "Give both the same file, or rename one.")
        self._sets[being] = machines
        return machines.data()

    def check_quest_holders(self) -> None:
        """Call it once every being's machines have been read."""
        for name, (config, holders) in () if self._report.failed else self._quests.items():
            for _, npc in (it for it in _npcs_in(config) if it[1] not in holders):
                cause = f"the quest {quote(name)} has a part for {quote(npc)}, who doesn't have it"
                self._report.warn(("beings", npc), cause, "Add its file to this being's machine.")

    def check_gifts(self, being: str, carries: Collection[tuple[str, int]]) -> None:
        """Warns of a `gives` that the being can't make, which would silently block a transition."""
        if self._report.failed or (machines := self._sets.get(being)) is None:
            return
        taken = {kind for it in machines.transitions() for kind in it.takes}
        for quest, config in machines.all.items():
            # Any of a quest's holders may be the one who is meant to give.
            is_only = not quest or self._quests[quest][1] == [being]
            for way in config.transitions():
                is_giver = is_only if way.npcs is None else being in way.npcs
                for kind, count in way.gives.items() if is_giver else ():
                    has = sum(number for name, number in carries if name == kind)
                    if has < count and kind not in taken:
                        cause = f"{quote(way.condition)} gives {count} {kind}, and can't happen"
                        cause += f" while {quote(being)} has {has or 'none'}"
                        fix = f"Add carries: {{{kind}: {count}}}."
                        self._report.warn(("beings", being), cause, fix)

    def _machine(self, path: KeyPath, source: object) -> MachineConfig | None:
        if isinstance(source, dict):
            report = Report(self._report.file)
            report.locate = lambda inner: self._report.locate((*path, *inner))
            return self._checked(source, report)
        if not isinstance(source, str):
            cause = f"expected a machine's file, not {values.describe(source)}"
            self._report.error(path, cause)
            return None
        if source not in self._machines:
            self._machines[source] = self._read_machine(path, source)
        return self._machines[source]

    def _read_machine(self, path: KeyPath, source: str) -> MachineConfig | None:
        if source not in MACHINES:
            self.files.append(self._folder / source)
        expected = "a machine is a mapping with initialState and states"
        try:
            data, _, report = read_source(MACHINES.get(source, self._folder / source), expected)
        except VesselError as error:
            if (first := error.faults[0]).line is None:
                fix = None if Path(source).suffix else f"A built-in? {suggest(source, MACHINES)}"
                self._report.error(path, f"{quote(source)}: {first.cause}", fix)
            else:
                self._report.faults += error.faults
                self._report.error(path, f"the machine {quote(source)} has faults")
            return None
        return self._checked(data, report)

    def _checked(self, data: dict[str, Any], report: Report) -> MachineConfig | None:
        try:
            config = machine_config_of(data, report)
            self._check_names(config, report)
        except VesselError:
            config = None
        self._report.include(report)
        return None if report.failed else config

    def _check_names(self, config: MachineConfig, report: Report) -> None:
        names = self._names
        for path, npc in (it for it in _npcs_in(config) if it[1] not in names.beings):
            report.unknown(path, "being", npc, names.beings)
        for path, behaviour in _behaviours_in(config):
            for key, skills in [("skills", behaviour.skills or ()), ("do", dict(behaviour.do))]:
                for skill in (it for it in skills if loosely(it) not in self._skills):
                    report.unknown((*path, key), "skill", skill, names.skills)
        known = [*names.kinds, *names.needs]
        for state, way in ((state, it) for state, ways in config.states.items() for it in ways):
            path = ("states", state, "transitions", way.condition)
            for key, kinds in [("takes", way.takes), ("gives", way.gives)]:
                for kind in kinds:
                    if kind not in names.kinds:
                        report.error((*path, key, kind), *_unknown("kind", kind, names.kinds))
                    elif not names.kinds[kind].portable:
                        cause = f"a {quote(kind)} can't be carried"
                        report.error((*path, key, kind), cause, "Make its kind portable.")
            for key, expression in [("requires", way.requires), ("when", way.when)]:
                for fact in (it for it in way.facts if expression and it in expression.names):
                    if (name := fact.partition(".")[2]) not in known:
                        # A player who joins later may have a body with other needs.
                        is_sure = fact.startswith("npc.") or closest(name, known)
                        tell = report.error if is_sure else report.warn
                        tell((*path, key), *_unknown("need or kind", name, known))

    def lore(self, entries: tuple[_LoreEntry, ...]) -> dict[str, Page]:
        report, found, passages = self._report, dict[str, Page](), 0
        for index, entry in enumerate(entries):
            if report.has_error(*(path := ("lore", index))):
                continue
            audiences = [
                ("npcs", "being", entry.npcs, self._names.beings),
                ("factions", "faction", entry.factions, self._names.factions),
            ]
            for key, noun, given, known in audiences:
                for name in (it for it in given or () if it not in known):
                    report.unknown((*path, key), noun, name, known)
            with report.at(path):
                for title, text in self._pages(entry):
                    if title in found:
                        fix = "Rename one. A file with its own npcs can't be in a listed folder."
                        raise Invalid(f"there are two pages with the title {quote(title)}", fix)
                    found[title] = {"text": text, "npcs": entry.npcs, "factions": entry.factions}
                    try:
                        lore.set_operation(title, **found[title])
                    except ValueError as error:
                        raise Invalid(f"{quote(title)}: {error}") from None
                    if (passages := passages + len(pages.split(text))) > lore.MOST_PASSAGES:
                        raise Invalid(f"the lore has over {lore.MOST_PASSAGES:,} passages")
        return found

    def _pages(self, entry: _LoreEntry) -> Iterator[tuple[str, str]]:
        if (entry.file is None) == (entry.text is None) or entry.file == "":
            raise Invalid("a page needs either a file or a text")
        if entry.file is None:
            if entry.title is None:
                raise Invalid("a page with a text needs a title")
            yield entry.title, entry.text or ""
            return
        source = self._folder / entry.file
        is_folder = os.path.isdir(source)  # noqa: PTH112  (`Path` raises for a long name.)
        if is_folder and entry.title is not None:
            raise Invalid("a folder's pages are titled by their files' names", "Remove the title.")
        if not (files := self._files_in(source) if is_folder else [source]):
            raise Invalid(f"{quote(entry.file)} has no {', '.join(_PAGE_SUFFIXES)} files")
        self.files += files
        for file in files:
            try:
                text = read_text(file)
            except Invalid as fault:
                if fault.line is None:
                    name = quote(file.name if is_folder else entry.file)
                    raise Invalid(f"{name}: {fault.cause}") from None
                self._report.error_at(Place(str(file), (), fault.line), fault.cause, fault.fix)
            else:
                title = entry.title or re.sub("[-_]", " ", file.stem)
                yield title, "\n".join(text.splitlines())

    def _files_in(self, folder: Path) -> list[Path]:
        def refuse(error: OSError) -> None:
            raise Invalid(f"{quote(error.filename)} can't be read: {error.strerror}")

        found = []
        for parent, folders, names in os.walk(folder, onerror=refuse):
            self.files.append(Path(parent))
            folders[:] = [it for it in folders if not it.startswith(".")]
            shown = (Path(parent, it) for it in names if not it.startswith((".", "~$")))
            found += [it for it in shown if it.suffix.lower() in _PAGE_SUFFIXES]
        return sorted(found)


def _unknown(noun: str, name: str, known: Collection[str]) -> tuple[str, str | None]:
    fix = suggest(name, known) if closest(name, known) else "Declare it under the scene's kinds."
    return f"unknown {noun} {quote(name)}", fix


def _npcs_in(config: MachineConfig) -> Iterator[tuple[KeyPath, str]]:
    for state, ways in config.states.items():
        for npc in config.behaviours[state].npcs:
            yield ("states", state, "npcs", npc), npc
        for way in ways:
            for npc in way.npcs or ():
                yield ("states", state, "transitions", way.condition, "with"), npc


def _behaviours_in(config: MachineConfig) -> Iterator[tuple[KeyPath, Behaviour]]:
    yield (), config.defaults
    for state, behaviour in config.behaviours.items():
        yield ("states", state), behaviour
        for npc, it in behaviour.npcs.items():
            yield ("states", state, "npcs", npc), it
