"""The vessels of one world.

The core alone knows which vessels a world has. What is kept here is a cache that is checked
against it, so a Ctrl-C between the two can't leave them apart.
"""

import json
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from enliven._builtin import BUILT_IN
from enliven._core import World as CoreWorld
from enliven._errors import SnapshotError, UnknownNameError
from enliven._util.text import quote, suggest
from enliven._vessel import Vessel, VesselSource
from enliven._vessel.spec import spec_of
from enliven._vessel.vessel import source_of, stored_vessel

_T = TypeVar("_T")
_Status = tuple[int, str, str | None, float, float | None]

UNOBSERVED = nullcontext()


class Catalog(NamedTuple):
    revision: int
    states: tuple[str, ...]
    cues: tuple[str, ...]
    sources: tuple[str, ...]
    """Each vessel's text, by the core's number for it."""


@lru_cache(maxsize=16)  # Each being that is imported brings its vessel's text.
def _checked(source: str) -> tuple[Vessel, str]:
    vessel = stored_vessel(json.loads(source))
    return vessel, spec_of(vessel, source)


def _compile(source: str, loaded: dict[str, Vessel]) -> str:
    """Goes by way of the text, which checks a vessel that `model_copy` has changed."""
    loaded[source], spec = _checked(source)
    return spec


class Vessels:
    def __init__(self, core: CoreWorld, loaded: dict[str, Vessel] | None = None) -> None:
        self.core = core
        self._loaded = loaded or {}
        """Vessels by their text. One goes in here before it goes into the core."""
        self._recent: dict[int, tuple[object, int]] = {}
        """What was passed to `spawn` by its `id`, with the number that it stands for."""
        self._catalog = Catalog(-1, (), (), ())
        self._lock = threading.RLock()
        self.listener: Callable[..., AbstractContextManager[object]] | None = None
        """While a scene is recorded, it is given each change as `redo` takes it. It may refuse."""
        self.has_scene = False
        """Whether a scene owns the world's clock."""
        self.session: Any = None
        """That scene's, for `Scene.of`."""

    @classmethod
    def restore(cls, data: bytes) -> "Vessels":
        loaded: dict[str, Vessel] = {}

        def compile_source(source: str) -> str:
            try:
                if not source.startswith("{"):
                    raise ValueError("it is not a mapping")
                return _compile(source, loaded)
            except (ValueError, RecursionError) as error:
                cause = "a vessel in the snapshot is damaged, or from a newer enliven"
                raise SnapshotError(f"{cause}: {error}") from error

        return cls(CoreWorld.restore(data, compile_source), loaded)

    def changing(self, method: str, *values: object) -> AbstractContextManager[object]:
        """Goes around each change to the core."""
        return self.listener(method, *values) if self.listener else UNOBSERVED

    def catalog(self) -> Catalog:
        catalog = self._catalog
        if catalog.revision != self.core.revision():
            revision, states, cues, sources = self.core.catalog()
            catalog = self._catalog = Catalog(revision, tuple(states), tuple(cues), tuple(sources))
        return catalog

    def all(self) -> tuple[Vessel, ...]:
        with self._lock:
            return tuple(self._loaded[source] for source in self.catalog().sources)

    def vessel_and_status(self, being: int, layer: str | None) -> tuple[Vessel, _Status]:
        """Read together, so that no reload comes between them."""
        with self._lock:
            status = self.core.status(being, layer)
            return self._loaded[self.catalog().sources[status[0]]], status

    def vessel_and_state(self, being: int) -> tuple[Vessel, str]:
        vessel, status = self.vessel_and_status(being, None)
        return vessel, status[1]

    def spawn(self, given: VesselSource, spawn: Callable[[int | str], _T]) -> _T:
        """Calls `spawn` with the core's number for the vessel, or with its spec if it is new."""
        # A file or a dict may have changed since last time. A `Vessel` and a built-in can't have.
        fixed = BUILT_IN.get(given) if isinstance(given, str) else None
        fixed_as = given if isinstance(given, Vessel) else fixed
        with self._lock:
            if recent := self._recent.get(id(fixed_as)):
                return spawn(recent[1])
            vessel = Vessel.load(given)
            source, sources = source_of(vessel), self.catalog().sources
            if source not in sources:
                if vessel.name is not None and self._named(vessel.name):
                    raise ValueError(
                        f"this world has a different vessel named {quote(vessel.name)}: "
                        "rename this one, or replace that one with world.reload"
                    )
                return spawn(_compile(source, self._loaded))
            if fixed_as is not None:
                if len(self._recent) > 4 * len(sources):
                    self._recent.clear()
                self._recent[id(fixed_as)] = fixed_as, sources.index(source)
            return spawn(sources.index(source))

    def reference(self, vessel: Vessel) -> int | dict[str, Any]:
        """How a journal holds it: by its number if the world has it already, or else as data."""
        source, sources = source_of(vessel), self.catalog().sources
        return sources.index(source) if source in sources else json.loads(source)

    def referred_to(self, reference: int | dict[str, Any]) -> Vessel:
        if isinstance(reference, int):
            return self.all()[reference]
        return _checked(json.dumps(dict(reference)))[0]

    def admit(self, snapshot: bytes) -> tuple[int, bool]:
        """Adds the only being of another world's snapshot.

        Returns its id, and whether it took this world's vessel of the same name for its own.
        """
        other = Vessels.restore(snapshot)
        if other.core.population() != 1 or not other.core.contains(0):
            raise SnapshotError("the being is damaged: it has no body")
        with self._lock:
            name, source = other.all()[0].name, other.catalog().sources[0]
            ours = [] if name is None or source in self.catalog().sources else self._named(name)
            if ours:
                other.reload(self.all()[ours[0]])
            vessel = other.vessel_and_state(0)[0]
            return self.spawn(vessel, lambda it: self.core.admit(it, other.core, 0)), bool(ours)

    def _named(self, name: str | None) -> list[int]:
        return [number for number, it in enumerate(self.all()) if it.name == name]

    def reload(self, given: VesselSource, *, missing_ok: bool = False) -> None:
        vessel = Vessel.load(given)
        with self._lock:
            numbers = self._named(vessel.name)
            if len(numbers) > 1:
                raise ValueError("several vessels have no name, so name the one to replace")
            if not numbers:
                if missing_ok:
                    return
                if vessel.name is None:
                    raise UnknownNameError("This vessel needs the name of the one it replaces.")
                known = [it.name for it in self.all() if it.name is not None]
                hint = suggest(vessel.name, known) or "Spawn it first."
                raise UnknownNameError(f"There is no vessel named {quote(vessel.name)}. {hint}")
            self._recent.clear()
            self.core.reload(numbers[0], _compile(source_of(vessel), self._loaded))
            self._loaded = {source: self._loaded[source] for source in self.catalog().sources}
