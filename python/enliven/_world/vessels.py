"""The vessels of one world, in step with the core's numbering of them."""

import json
import threading
from collections.abc import Iterable
from dataclasses import dataclass

from enliven import _core
from enliven._errors import SnapshotError, UnknownNameError
from enliven._vessel import Vessel, VesselError, VesselSource
from enliven._vessel.faults import quote, suggest
from enliven._vessel.files import BUILT_IN
from enliven._vessel.spec import spec_of
from enliven._vessel.vessel import source_of


@dataclass(slots=True)
class _Entry:
    vessel: Vessel
    source: str
    spawned_as: object = None
    """The caller's object or built-in's file, so that spawning it again costs one comparison."""


def _compile(source: str) -> tuple[_Entry, str]:
    """Goes by way of the text, which checks a vessel that was edited after it was loaded."""
    vessel = Vessel.load(json.loads(source), warn=False)
    return _Entry(vessel, source), spec_of(vessel, source)


class Vessels:
    def __init__(self, core: _core.World, entries: Iterable[_Entry] = ()) -> None:
        self.core = core
        self._entries = list(entries)
        self._lock = threading.RLock()
        self._refresh_names()

    @classmethod
    def restore(cls, data: bytes) -> "Vessels":
        entries = []

        def compile_source(source: str) -> str:
            try:
                if not source.startswith("{"):
                    raise ValueError("it is not a mapping")
                entry, spec = _compile(source)
            except (ValueError, RecursionError) as error:
                cause = "is from a newer enliven, or " * isinstance(error, VesselError)
                raise SnapshotError(
                    f"a vessel in the snapshot {cause}is damaged: {error}"
                ) from error
            entries.append(entry)
            return spec

        core = _core.World.restore(data, compile_source)
        return cls(core, entries)

    def _refresh_names(self) -> None:
        states, cues = self.core.names()
        self._names = tuple(states), tuple(cues)

    @property
    def names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The state names and cue names by id, once any vessel on its way in has arrived."""
        with self._lock:
            return self._names

    def all(self) -> tuple[Vessel, ...]:
        with self._lock:
            return tuple(entry.vessel for entry in self._entries)

    def __getitem__(self, number: int) -> Vessel:
        with self._lock:
            return self._entries[number].vessel

    def vessel_and_state(self, being: int) -> tuple[Vessel, str]:
        """Read together, so that no reload comes between them."""
        with self._lock:
            number, state, *_ = self.core.status(being)
            return self._entries[number].vessel, state

    def number_of(self, given: VesselSource) -> int:
        """The core's number for a vessel, which is added if it is new."""
        key = BUILT_IN.get(given) if isinstance(given, str) else given
        with self._lock:
            for number, entry in enumerate(self._entries):
                if key is not None and (entry.spawned_as is key or entry.vessel is key):
                    return number
            vessel = Vessel.load(given)
            source = source_of(vessel)
            known = [entry.source for entry in self._entries]
            number = known.index(source) if source in known else self._add(vessel.name, source)
            self._entries[number].spawned_as = key if isinstance(given, str | Vessel) else None
            return number

    def _add(self, name: str | None, source: str) -> int:
        if name is not None and self._named(name):
            raise ValueError(
                f"this world has a different vessel named {quote(name)}: "
                "rename this one, or replace that one with world.reload"
            )
        entry, spec = _compile(source)
        number = self.core.add_vessel(spec)
        self._entries.append(entry)
        self._refresh_names()
        return number

    def _named(self, name: str | None) -> list[int]:
        return [number for number, it in enumerate(self._entries) if it.vessel.name == name]

    def reload(self, given: VesselSource, *, missing_ok: bool = False) -> None:
        vessel = Vessel.load(given)
        with self._lock:
            numbers = self._named(vessel.name)
            if len(numbers) > 1:
                raise ValueError("several vessels have no name, so name the one to replace")
            if not numbers:
                if missing_ok:
                    return
                known = [it.name for it in self.all() if it.name is not None]
                if vessel.name is None:
                    raise UnknownNameError("This vessel needs the name of the one it replaces.")
                hint = suggest(vessel.name, known) or "Spawn it first."
                raise UnknownNameError(f"There is no vessel named {quote(vessel.name)}. {hint}")
            entry, spec = _compile(source_of(vessel))
            self.core.reload(numbers[0], spec)
            self._entries[numbers[0]] = entry
            self._refresh_names()
