"""`Vessel`: a checked description of one kind of character."""

import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeAlias

from pydantic import PrivateAttr, model_validator

from enliven._vessel import sprited
from enliven._vessel.check import check
from enliven._vessel.document import from_python, line_of
from enliven._vessel.faults import Fault, Invalid, Report, VesselError, VesselWarning, printable
from enliven._vessel.files import BUILT_IN, read_file
from enliven._vessel.lint import lint
from enliven._vessel.model import Shape
from enliven._vessel.salvage import salvage
from enliven._vessel.values import describe

VesselSource: TypeAlias = "Vessel | str | os.PathLike[str] | Mapping[str, Any]"


class Vessel(Shape):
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
        report = Report()
        shape = _read(source, report)
        if shape is not None:
            check(shape, report)
        if shape is None or report.failed:
            raise VesselError(report.in_order())
        lint(shape, report)
        vessel = cls.model_construct(shape.model_fields_set, **shape.__dict__)
        vessel._warnings = report.in_order()
        for fault in vessel._warnings if warn else ():
            warnings.warn(str(fault), VesselWarning, stacklevel=2)
        return vessel

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Holds `Vessel(...)` and `model_validate` to the same rules as `load`."""
        self._warnings = Vessel.load(self.model_dump(), warn=False)._warnings
        return self

    @property
    def warnings(self) -> tuple[Fault, ...]:
        """What the checker found doubtful."""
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


def _read(source: object, report: Report) -> Shape | None:
    """Returns nothing after a fault that makes the rest unreadable."""
    default_name = None
    try:
        if isinstance(source, str | os.PathLike):
            report.file = os.fsdecode(source)
            path = Path(BUILT_IN.get(source, source) if isinstance(source, str) else report.file)
            data, default_name = read_file(path, report), printable(path.stem).strip() or None
        else:
            data = from_python(source, report)
    except Invalid as fault:
        report.error((), fault.cause, fault.fix, line=fault.line)
        return None
    if not isinstance(data, dict):
        cause = f"a vessel is a mapping with initial and states, not {describe(data)}"
        report.error((), cause, line=1 if report.file else None)
        return None
    report.locate = lambda path: (path, line_of(data, path))
    entries = sprited.translate(data, report) if sprited.is_sprited(data) else dict(data)
    entries.pop("$schema", None)
    if entries.get("name") is None:
        entries["name"] = default_name
    return salvage(entries, report)
