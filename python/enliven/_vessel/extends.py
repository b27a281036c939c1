"""Follows a vessel's `extends`, and reads the chain of files."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from enliven._builtin import BUILT_IN
from enliven._config import values
from enliven._config.faults import Invalid, Report, VesselError
from enliven._config.files import read_source
from enliven._config.models import keys_in_files
from enliven._util.text import closest, printable, quote, suggest
from enliven._vessel import sprited
from enliven._vessel.file_kinds import refuse_other_kinds
from enliven._vessel.merging import Node, node_of
from enliven._vessel.model import UncheckedVessel
from enliven._vessel.nesting import is_in_child

MAX_BASES = 16


@dataclass
class References:
    """What a vessel's `extends` and `clips` may name, and the files that they did name."""

    vessels: Mapping[str, UncheckedVessel] | None = None
    """If given, only these and the built-ins can be named, and no file is ever looked for."""
    paths: list[Path] = field(default_factory=list)
    """Each file that was read or looked for, even if the vessel then failed to load."""

    def path(self, written: object, naming_file: str | None) -> Path:
        """Finds a file from the folder of the one that names it."""
        if self.vessels is not None:
            raise Invalid("an uploaded vessel can't name a file")
        if not isinstance(written, str | os.PathLike) or written == "":
            raise Invalid(f"expected a file's name, not {values.describe(written)}")
        if "\0" in str(written):
            raise Invalid("this is not a file name")
        # Backslashes are for a file that was written on Windows.
        name = written.replace("\\", "/") if isinstance(written, str) else written
        self.paths.append(path := _normalized(Path(naming_file or "").parent / name))
        return path


def _normalized(path: Path) -> Path:
    """Without `folder/..`, unless the folder is a link, which makes that another place."""
    short = Path(os.path.normpath(path))
    with suppress(ValueError):  # It is no file's name, which is reported when it is read.
        if short != path and os.path.realpath(short.parent) == os.path.realpath(path.parent):
            return short
    return path


def read_chain(entries: dict[str, Any], report: Report, references: References) -> list[Node]:
    """The data of each base, from the furthest on, and then the vessel's own.

    Raises `VesselError` if a base can't be read, since other faults would only be noise.
    """
    chain: list[Node] = []
    bases: set[str | None] = set()
    labels = {_identity(report.file): report.file or "<data>"}
    own_report = report
    while True:
        refuse_other_kinds(entries, own_report)
        if sprited.is_sprited(entries):
            entries = sprited.translate(entries, own_report)
        _refuse_misspelling(entries, own_report)
        base = entries.get("extends")
        chain.append(_node(entries, own_report, is_base=bool(chain)))
        report.include(own_report)
        if base is None:
            break
        try:
            if len(chain) > MAX_BASES:
                raise Invalid(f"the chain of extends is longer than the limit of {MAX_BASES}")
            if sum(it.size for it in chain) > values.MAX_BYTES:
                raise values.too_big(" with the files that it extends")
            entries, own_report = _read_base(base, own_report.file, references, labels)
            bases.add(own_report.file)
        except Invalid as fault:
            report.error_at(own_report.locate(("extends",)), fault.cause, fault.fix)
            raise VesselError(report.in_order()) from None
        except VesselError as error:
            raise VesselError([*report.in_order(), *error.faults]) from None
    report.bases = bases
    return chain[::-1]


def _refuse_misspelling(entries: dict[str, Any], report: Report) -> None:
    """The models don't have these two keys, so they couldn't suggest them."""
    known = [*keys_in_files(UncheckedVessel), "extends", "clips"]
    for key in list(entries)[: 2 * len(known)]:
        if key not in known and closest(key, known) in known[-2:]:
            report.unknown((key,), "key", key, known)
            raise VesselError(report.in_order())


def _node(entries: dict[str, Any], report: Report, *, is_base: bool) -> Node:
    extends = entries.get("extends") is not None
    node = node_of(entries, report, lambda it: (extends and it != ("name",)) or is_in_child(it))
    if is_base and (version := node.get("format")):
        try:
            values.version(version.value, values.VESSEL_FORMAT)
        except Invalid as fault:
            version.error(report, fault.cause, fault.fix)
    return node.without("extends", "$schema", *(["name", "format"] if is_base else []))


def _identity(source: str | Path | None) -> str | None:
    if source is None:
        return None
    return os.path.realpath(BUILT_IN.get(source, source) if isinstance(source, str) else source)


def _read_base(
    base: object, naming_file: str | None, references: References, labels: dict[str | None, str]
) -> tuple[dict[str, Any], Report]:
    """`labels` has the files of the chain so far, by their real paths."""
    if isinstance(base, str) and references.vessels is not None:
        base = references.vessels.get(base, base)
    if isinstance(base, UncheckedVessel):
        entries, _, report = read_source(base.model_dump(exclude_defaults=True, warnings=False))
        report.file = f"<vessel {base.name}>" if base.name else "<vessel>"
        return entries, report
    if isinstance(base, list | dict):
        raise Invalid(f"expected the name of one vessel or file, not {values.describe(base)}")
    source: str | Path
    if isinstance(base, str) and base in BUILT_IN:
        source = base
    elif references.vessels is not None:
        hint = suggest(str(base), {**references.vessels, **BUILT_IN}) or ""
        cause = f"the server has no vessel {values.describe(base)}"
        raise Invalid(cause, f"An upload can extend no file. {hint}".strip())
    else:
        source = references.path(base, naming_file)
    if references.vessels is None:
        if (identity := _identity(source)) is not None and identity in labels:
            cycle = " -> ".join(map(printable, [*labels.values(), str(source)]))
            raise Invalid(f"these files extend each other in a cycle: {cycle}")
        labels[identity] = str(source)
    try:
        entries, _, report = read_source(source, "a vessel is a mapping")
    except VesselError as error:
        if (first := error.faults[0]).line is not None:
            raise
        fix = first.fix
        if os.path.isfile(f"{source}.yaml"):  # noqa: PTH113 - `Path` raises for a long name.
            fix = f"Did you mean {quote(f'{base}.yaml')}?"
        raise Invalid(f"{quote(str(base))}: {first.cause}", fix) from None
    return entries, report
