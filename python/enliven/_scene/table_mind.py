"""`TableMind`: a utility mind that is data, and that the engine runs."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

from enliven._config.faults import Fault
from enliven._scene.records import Call
from enliven._tables import BUILT_IN_MINDS, Recipe, compiled_mind, read_mind
from enliven._tables.bag import AnySkill
from enliven._tables.vocabulary import Vocabulary


@runtime_checkable
class InScene(Protocol):
    """An observation's `random`, by which a table finds the scene that the observation is of."""

    def consider(self, mind: "TableMind", observation: Any) -> list[Call]: ...


class TableMind:
    """A utility mind from a file or from data: options, each with a guard and a score.

    The engine makes its decisions, with no Python. A subclass is an ordinary mind, whose `decide`
    can ask the table with `super().decide(observation)`.
    """

    # Read from the class's own `__dict__`, so a subclass doesn't inherit it.
    _is_only_a_table = True
    _file: Path | None
    """Only a mind that the game has made, of a file or of data, has this attribute."""

    def __init__(self, source: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        """`source` is a path, a built-in mind's name, or data. Its faults raise `VesselError`."""
        self._source = json.dumps(read_mind(source))
        if isinstance(source, Mapping):
            self._file = None
        elif source not in BUILT_IN_MINDS:
            self._file = Path(source)

    def decide(self, observation: Any) -> list[Call]:
        """The calls that the table makes. The observation must be a scene's, or a changed copy."""
        if not isinstance(scene := getattr(observation, "random", None), InScene):
            raise TypeError(f"a {type(self).__name__} decides only by a scene's own observation")
        return scene.consider(self, observation)

    @classmethod
    def _of(cls, source: Mapping[str, Any]) -> Self:
        mind = cls.__new__(cls)
        mind._source = json.dumps(source)  # noqa: SLF001
        return mind


class _InPython(TableMind):
    """A table that is asked as an ordinary mind is, so that a journal has its calls."""

    _repeats_no_words = True


def in_python(mind: TableMind) -> TableMind:
    return _InPython._of(json.loads(source_text(mind)))  # noqa: SLF001


def is_table(mind: object) -> bool:
    """Whether the engine can run it alone."""
    return "_is_only_a_table" in type(mind).__dict__


def table_from(source: Mapping[str, Any]) -> TableMind:
    """From a source that the scene is to check."""
    return TableMind._of(source)  # noqa: SLF001


def compiled_table(
    mind: TableMind, library: Mapping[str, Any], skills: Sequence[AnySkill]
) -> dict[str, Any]:
    """For a scene that has those minds and skills. Raises `VesselError`."""
    source = json.loads(source_text(mind))
    if list(source) == ["extends"] and isinstance(base := source["extends"], str):
        source = library.get(base, source)
    return compiled_mind(source, library=library, skills=skills, file=getattr(mind, "_file", None))


def is_games_own(mind: object) -> bool:
    """Whether it is a table that no scene file has checked."""
    return isinstance(mind, TableMind) and hasattr(mind, "_file")


def python_warnings(
    vocabulary: Vocabulary,
    written: Iterable[tuple[str | None, object]],
    library: Mapping[str, Any],
    skills: Sequence[AnySkill],
) -> list[Fault]:
    """For the recipes and tables among a game's skills and minds, each with any name it has."""
    faults: list[Fault] = []
    for name, it in written:
        if isinstance(it, Recipe):
            faults += vocabulary.recipe_warnings(it, [skill.name for skill in skills])
        elif isinstance(it, TableMind) and is_games_own(it):
            source, file = json.loads(source_text(it)), getattr(it, "_file", None)
            path = () if name is None else ("minds", name)
            faults += vocabulary.mind_warnings(source, file, path, library, skills)
    return faults


def source_text(mind: TableMind) -> str:
    """Its source as JSON. A subclass may have skipped `__init__`, and is then the utility mind."""
    return getattr(mind, "_source", '{"extends": "utility"}')
