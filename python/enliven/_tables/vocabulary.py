"""The names that a scene has, and warnings of others in its recipes and minds."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from enliven._config.faults import Fault, KeyPath, Report, VesselError
from enliven._config.files import read_source
from enliven._skills.skill import Skill
from enliven._tables.minds import EXPECTED, MindCompiler, Written
from enliven._tables.parameters import parameters_of
from enliven._tables.reader import Reader
from enliven._tables.recipes import Recipe
from enliven._tables.steps import compiled_steps
from enliven._vessel import Vessel


class Vocabulary:
    """The needs, flags, effects, states, roles and kinds of a scene."""

    def __init__(self, vessels: Collection[Vessel | None], kinds: Collection[str]) -> None:
        """With no `vessels`, or one that couldn't be loaded, their names count as unknown."""
        loaded = [it for it in vessels if it]
        self.declared = frozenset(
            name for it in loaded for name in (*it.needs, *it.flags, *it.effects)
        )
        self._stats: list[str] = []
        self._names: dict[str, list[str]] = {}
        if loaded and all(vessels):
            states = {name for it in loaded for name in it.states}
            roles = {"idle", "stand", *states, *(name for it in loaded for name in it.roles)}
            roles |= {name for it in loaded for one in it.layers.values() for name in one.states}
            every_kind = {*kinds, *(it.name or "being" for it in loaded)}
            names = {"state": states, "role": roles, "kind": every_kind}
            self._stats = sorted(self.declared)
            self._names = {key: sorted(it) for key, it in names.items()}

    def reader(self, report: Report, skills: Collection[str] = ()) -> Reader:
        """One that warns of any other name."""
        return Reader(report, self._stats, self._names | {"skill": list(skills)})

    def recipe_warnings(self, recipe: Recipe, skills: Collection[str]) -> list[Fault]:
        """Those that `recipe()` couldn't give, having no scene."""

        def faults(reader: Reader) -> tuple[Fault, ...]:
            path, parameters = ("skills", recipe.name, "steps"), parameters_of(recipe.arguments)
            own = frozenset(recipe.names)
            compiled_steps(reader, path, recipe.steps, parameters, recipe.sought, own)
            return reader.report.in_order()

        given = set(faults(Reader(Report(), ())))
        return [it for it in faults(self.reader(Report(), skills)) if it not in given]

    def mind_warnings(
        self,
        source: dict[str, Any],
        file: Path | None,
        path: KeyPath,
        library: Mapping[str, dict[str, Any]],
        skills: Sequence[Recipe | Skill],
    ) -> list[Fault]:
        """Of its own options, with lines if it is from a `file` that still has those faults."""
        others = {name: Written(it, Reader(Report())) for name, it in library.items()}

        def faults(data: dict[str, Any], report: Report, path: KeyPath) -> list[Fault]:
            MindCompiler(others, skills).table(Written(data, self.reader(report), path))
            return [it for it in report.in_order() if it.severity == "warning"]

        if (found := faults(source, Report(), path)) and file is not None:
            with suppress(VesselError):
                data, _, report = read_source(file, EXPECTED)
                with_lines = faults(data, report, ())
                if {it.cause for it in with_lines} == {it.cause for it in found}:
                    return with_lines
        return found
