"""Reads the `map` section of a scene file."""

from pathlib import Path
from typing import Annotated, Any

from enliven._config import values
from enliven._config.faults import KeyPath, Report
from enliven._config.models import Model, Name, parsed_by, validate
from enliven._maps.map import Map, layer_names, tile_size
from enliven._maps.rows import read_rows


class _Section(Model):
    file: Name | None = None
    rows: Any = None
    walls: Annotated[tuple[str, ...] | None, parsed_by(layer_names)] = None
    tile: Annotated[float, parsed_by(tile_size)] = 1.0


def read_map(value: object, folder: Path, report: Report, path: KeyPath = ("map",)) -> Map | None:
    """Reads the value at `path` in a scene file. Gives `None` if it has reported an error."""
    if isinstance(value, Map):
        return value
    if not isinstance(value, dict):
        fix = 'Write {file: town.tmx} or {rows: ["###", "#.D"]}.'
        report.error(path, f"expected a mapping, not {values.describe(value)}", fix)
        return None
    own = Report(report.file)
    own.locate = lambda inner: report.locate((*path, *inner))
    found = _read(validate(_Section, value, own, lambda _: None), folder, own)
    report.include(own)
    if found is None:
        report.mark_unreadable(path)
    return found


def _read(section: _Section, folder: Path, report: Report) -> Map | None:
    if report.failed:
        return None
    if section.file is None:
        if section.rows is None:
            fix = 'Give one. Put rows in quotes: in YAML, "#" starts a comment.'
            report.error((), 'a map needs a "file" or "rows"', fix)
        elif section.walls is not None:
            report.error(("walls",), "rows have no layers", "Remove it.")
        elif (tiles := read_rows(section.rows, report, ("rows",))) is not None:
            return Map(tiles, section.tile)
        return None
    if section.rows is not None:
        report.error(("rows",), 'a map has a "file" or "rows", but not both', "Remove one.")
        return None

    from enliven._maps.tiled import read_tiled

    found = read_tiled(folder / section.file, section.walls, section.tile, report, ("file",))
    return Map(found[0], section.tile, found[1]) if found else None
