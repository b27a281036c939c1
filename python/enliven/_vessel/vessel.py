"""`Vessel`: a checked description of one kind of character."""

import json
import os
import warnings
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

from pydantic import PrivateAttr, model_validator

from enliven._config.faults import Fault, Report, VesselError, VesselWarning
from enliven._config.files import read_source
from enliven._config.models import keys_in_files, validate
from enliven._vessel import sprited
from enliven._vessel.checker import check
from enliven._vessel.lint import lint
from enliven._vessel.model import State, UncheckedVessel, placeholder

VesselSource: TypeAlias = "Vessel | str | os.PathLike[str] | Mapping[str, Any]"


class Vessel(UncheckedVessel):
    """One kind of character: its states, needs, flags and reflexes."""

    _warnings: tuple[Fault, ...] = PrivateAttr(())

    @classmethod
    def load(cls, source: VesselSource, *, warn: bool = True) -> "Vessel":
        """Loads and checks a YAML or JSON file, a built-in vessel by name, or Python data.

        Raises `VesselError` with every fault at once. Warnings are kept in `warnings`, and
        issued as `VesselWarning` unless `warn` is false.
        """
        if isinstance(source, Vessel):
            return source
        vessel = vessel_of(*read_source(source))
        for fault in vessel.warnings if warn else ():
            warnings.warn(str(fault), VesselWarning, stacklevel=2)
        return vessel

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Holds `Vessel(...)` and `model_validate` to the same rules as `load`."""
        self._warnings = Vessel.load(self.model_dump(), warn=False).warnings
        return self

    @property
    def warnings(self) -> tuple[Fault, ...]:
        """The checker's warnings: things that run, but are probably mistakes."""
        return self._warnings

    def __eq__(self, other: object) -> bool:
        # Unlike the order of a dict's keys, the order of states and cues matters.
        return source_of(self) == source_of(other) if isinstance(other, Vessel) else NotImplemented

    def __hash__(self) -> int:
        return hash(source_of(self))

    def __repr__(self) -> str:
        sections = ["states", "needs", "flags", "reflexes"]
        counts = " ".join(f"{it}={len(getattr(self, it))}" for it in sections)
        return f"<Vessel {self.name!r} {counts}>"

    __str__ = __repr__


def source_of(vessel: Vessel) -> str:
    """The vessel as a JSON file, the same however it was first written."""
    data = {"format": vessel.format} | vessel.model_dump(exclude_defaults=True, warnings=False)
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def is_machine_config(data: dict[str, Any]) -> bool:
    """Tells a MemoirFSM's config from a vessel or a Sprited entity, even if a key is misspelt."""
    states = data.get("states")
    entries = (
        [it for it in states.values() if isinstance(it, dict)] if isinstance(states, dict) else []
    )
    if "initial" in data or "animations" in data:
        return False
    keys = {key for entry in entries for key in entry}
    return "transitions" in keys or (
        "initialState" in data and keys.isdisjoint([*keys_in_files(State), "nextState"])
    )


def vessel_of(entries: dict[str, Any], name: str | None, report: Report) -> Vessel:
    """Checks what `read_source` gave, and raises `VesselError` with every fault at once."""
    if is_machine_config(entries):
        report.error((), "this is a MemoirFSM's config, not a vessel", "Give it to MemoirFSM.")
        raise VesselError(report.in_order())
    if "states" not in entries and entries.keys() & {"beings", "things"}:
        report.error((), "this is a scene, not a vessel", "Give it to Scene.load.")
        raise VesselError(report.in_order())
    entries = sprited.translate(entries, report) if sprited.is_sprited(entries) else dict(entries)
    entries.pop("$schema", None)
    if entries.get("name") is None:
        entries["name"] = name
    vessel = validate(UncheckedVessel, entries, report, placeholder)
    check(vessel, report)
    if report.failed:
        raise VesselError(report.in_order())
    lint(vessel, report)
    checked = Vessel.model_construct(vessel.model_fields_set, **vessel.__dict__)
    checked._warnings = report.in_order()  # noqa: SLF001
    return checked
