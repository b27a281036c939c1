"""`Vessel`: a checked description of one kind of character."""

import json
import os
import warnings
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

from pydantic import PrivateAttr, model_validator

from enliven._config.faults import Fault, Report, VesselError, VesselWarning
from enliven._config.files import read_source
from enliven._config.models import validate
from enliven._config.values import MAX_BYTES, describe, too_big
from enliven._vessel.checker import check
from enliven._vessel.expansion import expand
from enliven._vessel.extends import References
from enliven._vessel.lint import lint
from enliven._vessel.model import UncheckedVessel, placeholder
from enliven._vessel.versions import version_of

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
        vessel = vessel_of(*read_source(source), References())
        for fault in vessel.warnings if warn else ():
            warnings.warn(str(fault), VesselWarning, stacklevel=2)
        return vessel

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Holds `Vessel(...)` and `model_validate` to the same rules as `load`."""
        loaded = Vessel.load(self.model_dump(), warn=False)
        self.__dict__.update(loaded.__dict__)
        self._warnings = loaded.warnings
        return self

    @property
    def warnings(self) -> tuple[Fault, ...]:
        """The checker's warnings: things that run, but are probably mistakes."""
        return self._warnings

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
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
    return json.dumps(_dump(vessel), ensure_ascii=False, separators=(",", ":"))


def _dump(vessel: UncheckedVessel) -> dict[str, Any]:
    data = vessel.model_dump(exclude={"format"}, exclude_defaults=True, warnings=False)
    return {"format": version_of(data)} | data


def vessel_of(
    entries: dict[str, Any], name: str | None, report: Report, references: References
) -> Vessel:
    """Checks what `read_source` gave, and raises `VesselError` with every fault at once."""
    vessel = _checked(expand(entries, report, references), name, report)
    if not _can_be_stored(vessel):
        report.error((), too_big(" once it is written out in full").cause)
        raise VesselError(report.in_order())
    return vessel


def _can_be_stored(vessel: Vessel) -> bool:
    """Saves hold its source, which is longer than its file if it has aliases or short forms."""
    if len(source := source_of(vessel)) > MAX_BYTES:
        try:
            read_source(json.loads(source))
        except VesselError:
            return False
    return True


def stored_vessel(data: object) -> Vessel:
    """Loads what `source_of` wrote in a snapshot, a journal or an exported being.

    Such data may come from anyone, so nothing in it is taken for the name of a file.
    """
    if not isinstance(data, dict):
        cause = f"a stored vessel is a mapping, not {describe(data)}"
        raise VesselError([Fault("error", None, None, "", cause)])
    return _checked(*read_source(data))


def _checked(entries: dict[str, Any], name: str | None, report: Report) -> Vessel:
    if entries.get("name") is None:
        entries["name"] = name
    vessel = validate(UncheckedVessel, entries, report, placeholder)
    check(vessel, report)
    if report.failed:
        raise VesselError(report.in_order())
    lint(vessel, report)
    fields = vessel.__dict__ | {"format": _dump(vessel)["format"]}
    checked = Vessel.model_construct(vessel.model_fields_set, **fields)
    checked._warnings = report.in_order()  # noqa: SLF001
    return checked
