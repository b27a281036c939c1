"""The vessels of one world.

The core alone knows which vessels a world has. What is kept here is a cache that is checked
against it, so a Ctrl-C between the two can't leave them apart.
"""

import json
import threading
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from enliven._builtin import BUILT_IN
from enliven._core import World as CoreWorld
from enliven._errors import SnapshotError, UnknownNameError
from enliven._util.text import quote, suggest
from enliven._vessel import Vessel, VesselSource
from enliven._vessel.model import all_states
from enliven._vessel.spec import spec_of
from enliven._vessel.vessel import source_of, stored_vessel
from enliven._world.renames import Renames, warn_if_misspelt

_T = TypeVar("_T")
_Status = tuple[int, str, str | None, float, float | None]

UNOBSERVED = nullcontext()
_MOST_NAMES = 32_767
_NO_RENAMES = Renames()


class Catalog(NamedTuple):
    revision: int
    states: tuple[str, ...]
    cues: tuple[str, ...]


@lru_cache(maxsize=16)  # Each being that is imported brings its vessel's text.
def _checked(source: str) -> tuple[Vessel, str]:
    vessel = stored_vessel(json.loads(source))
    return vessel, spec_of(vessel, source)


def _compile(source: str, loaded: dict[str, Vessel]) -> str:
    """Goes by way of the text, which checks a vessel that `model_copy` has changed."""
    loaded[source], spec = _checked(source)
    return spec


def _between(
    renames: Mapping[str, str], old: Mapping[str, object], new: Mapping[str, object]
) -> dict[str, str]:
    return {name: it for name, it in renames.items() if name in old and it in new}


class Vessels:
    def __init__(self, core: CoreWorld, loaded: dict[str, Vessel] | None = None) -> None:
        self.core = core
        self._loaded = loaded or {}
        """Vessels by their text, from before they go into the core until `_update` finds them."""
        self._recent: dict[int, tuple[object, int]] = {}
        """What was passed to `spawn` by its `id`, with the number that it stands for."""
        self._catalog = Catalog(0, (), ())
        self._revision = 0
        """The core's, when the next four were last brought up to date."""
        self._sources: dict[int, str] = {}
        self._vessels: dict[int, Vessel] = {}
        self._by_source: dict[str, int] = {}
        self._by_name: dict[str | None, set[int]] = {}
        self._all: tuple[Vessel, ...] | None = None
        self._lock = threading.RLock()
        self.listener: Callable[..., AbstractContextManager[object]] | None = None
        """While a scene is recorded, it is given each change as `redo` takes it. It may refuse."""
        self.before_reuse: Callable[[], None] | None = None
        """Called before a change that may give the ids of unused names to new ones."""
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
            revision, states, cues = catalog
            revision, is_whole, *new = self.core.names_since(revision, len(states), len(cues))
            if is_whole:
                states = cues = ()
            catalog = Catalog(revision, states + tuple(new[0]), cues + tuple(new[1]))
            self._catalog = catalog
        return catalog

    def _update(self) -> None:
        """Follows the core, under the lock. If Ctrl-C cuts it short, the next call finishes it."""
        if self._revision == self.core.revision():
            return
        revision, changed = self.core.vessels_since(self._revision)
        self._all = None
        for number, source in changed:
            vessel = self._vessels[number] = self._loaded[source]
            if (old := self._sources.get(number, source)) != source:
                self._by_source.pop(old, None)
            self._sources[number], self._by_source[source] = source, number
            self._by_name.setdefault(vessel.name, set()).add(number)
        self._revision = revision
        self._loaded.clear()

    def all(self) -> tuple[Vessel, ...]:
        with self._lock:
            self._update()
            if self._all is None:
                self._all = tuple(self._vessels.values())
            return self._all

    def by_number(self, number: int) -> Vessel:
        """Raises `IndexError` if the core has no vessel of that number."""
        with self._lock:
            self._update()
            if number not in self._vessels:
                raise IndexError(f"there is no vessel number {number}")
            return self._vessels[number]

    def by_name(self, name: str) -> Vessel | None:
        with self._lock:
            numbers = self._named(name)
            return self._vessels[min(numbers)] if numbers else None

    def changed_since(self, revision: int) -> tuple[int, list[int]]:
        """The revision now, and the numbers of the vessels added or reloaded after that one.

        Revision 0 gives them all. A restored world counts its revisions afresh.
        """
        revision, changed = self.core.vessels_since(revision)
        return revision, [number for number, _ in changed]

    def vessel_and_status(self, being: int, layer: str | None) -> tuple[Vessel, _Status]:
        """Read together, so that no reload comes between them."""
        with self._lock:
            status = self.core.status(being, layer)
            self._update()
            return self._vessels[status[0]], status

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
            if (number := self._number_of(source := source_of(vessel))) is None:
                if vessel.name is not None and self._named(vessel.name):
                    raise ValueError(
                        f"this world has a different vessel named {quote(vessel.name)}: "
                        "rename this one, or replace that one with world.reload"
                    )
                return spawn(self._spec_to_install(source))
            if fixed_as is not None:
                if len(self._recent) > 4 * len(self._vessels):
                    self._recent.clear()
                self._recent[id(fixed_as)] = fixed_as, number
            return spawn(number)

    def _spec_to_install(self, source: str) -> str:
        spec = _compile(source, self._loaded)
        if self.before_reuse is not None:
            _, states, cues = self.catalog()
            # Each name is in quotes, so it can't have more names than that.
            if max(len(states), len(cues)) + spec.count('"') // 2 > _MOST_NAMES:
                self.before_reuse()
        return spec

    def _number_of(self, source: str) -> int | None:
        with self._lock:
            self._update()
            return self._by_source.get(source)

    def reference(self, vessel: Vessel) -> int | dict[str, Any]:
        """How a journal holds it: by its number if the world has it already, or else as data."""
        number = self._number_of(source := source_of(vessel))
        return json.loads(source) if number is None else number

    def referred_to(self, reference: int | dict[str, Any]) -> Vessel:
        if isinstance(reference, int):
            return self.by_number(reference)
        return _checked(json.dumps(dict(reference)))[0]

    def admit(self, snapshot: bytes) -> tuple[int, bool]:
        """Adds the only being of another world's snapshot.

        Returns its id, and whether it took this world's vessel of the same name for its own.
        """
        other = Vessels.restore(snapshot)
        if other.core.population() != 1 or not other.core.contains(0):
            raise SnapshotError("the being is damaged: it has no body")
        with self._lock:
            name, source = other.by_number(0).name, other.core.vessels_since(0)[1][0][1]
            is_known = self._number_of(source) is not None
            ours = None if name is None or is_known else self.by_name(name)
            if ours is not None:
                other.reload(ours)
            vessel = other.vessel_and_state(0)[0]
            id = self.spawn(vessel, lambda it: self.core.admit(it, other.core, 0))
            return id, ours is not None

    def _named(self, name: str | None) -> Set[int]:
        self._update()
        return self._by_name.get(name, frozenset())

    def reload_all(self, given: Iterable[VesselSource], renames: Renames) -> dict[int, Renames]:
        """For a restore. Returns, by each vessel that it has changed, the renames that applied."""
        if isinstance(given, Vessel | str | Mapping):
            raise TypeError("vessels must be a list: write vessels=[vessel]")
        saved, new = self.all(), list(map(Vessel.load, given))
        applied = {}
        for vessel in (it for it in new if self._named(it.name)):
            if (old := saved[number := min(self._named(vessel.name))]) != vessel:
                states = _between(renames.states, all_states(old), all_states(vessel))
                applied[number] = Renames(states, _between(renames.needs, old.needs, vessel.needs))
                self.reload(vessel, applied[number])
        for noun, names, names_in in [
            ("state", renames.states, all_states),
            ("need", renames.needs, lambda it: it.needs),
        ]:
            before, after = (
                {k for it in some for k in names_in(it)} for some in (saved, self.all())
            )
            for name in names.keys() - before:
                warn_if_misspelt(noun, name, before - after - names.keys())
            known = after.union(*map(names_in, new))
            for name in (it for it in names if it in before and names[it] not in known):
                cause = f"renames has the {noun} {quote(names[name])}, which no vessel has"
                fix = suggest(names[name], known - before) or "Give its vessel in vessels=."
                raise ValueError(f"{cause}. {fix}")
        return applied

    def reload(self, given: VesselSource, renames: Renames = _NO_RENAMES) -> None:
        vessel = Vessel.load(given)
        with self._lock:
            numbers = self._named(vessel.name)
            if len(numbers) > 1:
                raise ValueError("several vessels have no name, so name the one to replace")
            if not numbers:
                if vessel.name is None:
                    raise UnknownNameError("This vessel needs the name of the one it replaces.")
                known = [it.name for it in self.all() if it.name is not None]
                hint = suggest(vessel.name, known) or "Spawn it first."
                raise UnknownNameError(f"There is no vessel named {quote(vessel.name)}. {hint}")
            self._recent.clear()
            spec = self._spec_to_install(source_of(vessel))
            self.core.reload(
                min(numbers), spec, [*renames.states.items()], [*renames.needs.items()]
            )
            self._update()
