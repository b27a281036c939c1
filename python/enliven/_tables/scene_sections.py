"""Reads and checks the `skills` and `minds` of a scene file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from enliven._config.faults import KeyPath, Report, VesselError
from enliven._config.files import read_source
from enliven._skills.arguments import loosely
from enliven._skills.skill import Skill
from enliven._tables.builtin import BUILT_IN
from enliven._tables.minds import BUILT_IN_MINDS, EXPECTED, MindCompiler, Written
from enliven._tables.recipes import Recipe, read_recipe, self_contained
from enliven._tables.vocabulary import Vocabulary
from enliven._util.text import quote

BUILT_IN_NAMES = ("utility", "predator", "random")
"""The minds that any scene file can name."""
_MOST_SKILLS, _MOST_MINDS = 1000, 200


class SceneSections:
    """`skills` and `minds` are whole only if the report has no error."""

    def __init__(self, report: Report, vocabulary: Vocabulary) -> None:
        self._report, self._vocabulary, self._declared = report, vocabulary, vocabulary.declared
        self.skills: dict[str, Recipe] = {}
        self.minds: dict[str, dict[str, Any]] = {}
        self.files: list[Path] = []
        """The files that minds are read from."""

    def read_skills(self, section: Mapping[str, object], own: Sequence[Recipe | Skill]) -> None:
        spellings: dict[str, str] = {}
        every_name = [*(it.name for it in (*BUILT_IN, *own)), *section]
        for name, given in self._entries("skills", section, _MOST_SKILLS):
            if (other := spellings.setdefault(loosely(name), name)) != name:
                cause = f"{quote(name)} and {quote(other)} differ only in case or separators"
                self._report.error(("skills", name), cause, "Rename one.")
            reader = self._vocabulary.reader(self._report, every_name)
            self.skills[name] = read_recipe(reader, ("skills", name), name, given, self._declared)

    def read_minds(self, section: Mapping[str, object], own: Sequence[Recipe | Skill]) -> None:
        """The game's `own` skills replace the file's, as those replace the built-in ones."""
        report, library = self._report, {}
        for name, given in self._entries("minds", section, _MOST_MINDS):
            if name in BUILT_IN_NAMES:
                fix = "Give yours another name."
                report.error(("minds", name), f"{quote(name)} is a built-in mind", fix)
            else:
                library[name] = self._written(("minds", name), given)
        skills = {loosely(it.name): it for it in [*BUILT_IN, *self.skills.values(), *own]}
        compiler = MindCompiler(library, list(skills.values()), self._declared)
        for name, mind in library.items():
            compiler.table(mind, name=name)
        for name, (data, reader, _) in library.items():
            report.include(reader.report)
            if reader.report is not report and reader.report.failed:
                self._note_faults(("minds", name), str(section[name]))
            if not report.failed and isinstance(data, dict):
                self.minds[name] = self_contained(data, reader)

    def _entries(self, key: str, section: Mapping[str, object], most: int) -> list[tuple[str, Any]]:
        if len(section) > most:
            self._report.error((key,), f"there are more {key} than the limit of {most:,}")
            return []
        return list(section.items())

    def _written(self, path: KeyPath, given: object) -> Written:
        reader = self._vocabulary.reader(self._report)
        if not isinstance(given, str):
            return Written(given, reader, path)
        if given in BUILT_IN_MINDS:
            return Written({"extends": given}, reader, path)
        self.files.append(file := self._file(given))
        try:
            data, _, report = read_source(file, EXPECTED)
        except VesselError as error:
            if (first := error.faults[0]).line is None:
                self._report.error(path, f"{quote(given)}: {first.cause}", first.fix)
            else:
                self._report.faults += error.faults
                self._note_faults(path, given)
            return Written({"options": []}, reader, path)
        return Written(data, self._vocabulary.reader(report))

    def _file(self, given: str) -> Path:
        return Path(self._report.file or "").parent / given

    def _note_faults(self, path: KeyPath, given: str) -> None:
        self._report.error(path, f"the mind {quote(given)} has faults")
