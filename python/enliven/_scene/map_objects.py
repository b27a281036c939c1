"""Makes entries of a scene file from the objects that are drawn on its map."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from enliven._config.faults import KeyPath, Place, Report
from enliven._maps import Map, MapObject
from enliven._util.text import closest, quote, suggest


def with_objects(
    data: dict[str, Any],
    map: Map,
    report: Report,
    kinds: Collection[str],
    keys: Mapping[str, Collection[str]],
) -> dict[str, Any]:
    """The file's own entry of the same name adds keys to an object's, or replaces them.

    A class or a property that is none of the `kinds` or a section's `keys` may be the game
    engine's, and is left out with a warning. From then on the report puts a fault in what the map
    gave at its place in the map's file.
    """
    drawn: dict[str, dict[str, MapObject]] = {"things": {}, "beings": {}}
    written: dict[str, Any] = {key: {} if data.get(key) is None else data[key] for key in drawn}
    named = written["things"] if isinstance(written["things"], dict) else {}
    left_out: set[str] = set()
    for it in (it for it in map.objects if it.kind != "door"):
        if it.kind == "being" or it.kind in kinds or it.name in named:
            drawn["beings" if it.kind == "being" else "things"][it.name] = it
        elif it.kind not in left_out:
            left_out.add(it.kind)
            fix = 'To make them things, declare it under "kinds".'
            if report.wants_suggestions and (meant := closest(it.kind, [*kinds, "being", "door"])):
                fix = f"Did you mean {quote(meant)}?"
            report.warn_at(it.place, f"the objects of the class {quote(it.kind)} are left out", fix)
    merged = dict(data)
    for section, own in written.items():
        if isinstance(own, dict):
            merged[section] = {
                k: _entry(it, own.get(k), keys[section], report) for k, it in drawn[section].items()
            }
            merged[section] |= {k: it for k, it in own.items() if k not in drawn[section]}
    in_file = report.locate

    def locate(path: KeyPath) -> Place:
        if len(path) < 2 or (it := drawn.get(str(path[0]), {}).get(str(path[1]))) is None:
            return in_file(path)
        own = written[str(path[0])]
        entry = own.get(path[1]) if isinstance(own, dict) else None
        if entry is not None and (
            len(path) == 2 or not isinstance(entry, dict) or path[2] in entry
        ):
            return in_file(path)
        return it.place._replace(path=(*it.place.path, *path[2:]))

    report.locate = locate
    return merged


def _entry(drawn: MapObject, written: object, keys: Collection[str], report: Report) -> object:
    if not isinstance(written, dict | None):
        return written
    entry = {"at": list(drawn.at)} | ({} if drawn.kind == "being" else {"kind": drawn.kind})
    folders, start = dict(drawn.folders), Path(report.file or "").parent
    for key, value in drawn.properties.items():
        if key in keys:
            entry[key] = _from(start, folders[key], value) if key in folders else value
        elif report.wants_suggestions:
            report.warn_at(
                drawn.place, f"the property {quote(key)} is left out", suggest(key, keys)
            )
    return entry | (written or {})


def _from(start: Path, folder: Path, files: str | list[Any]) -> Any:
    """Paths from `folder`, as paths from `start`."""
    if isinstance(files, list):
        return [_from(start, folder, it) for it in files]
    path = os.path.normpath(folder / files)
    return path if Path(path).is_absolute() else os.path.relpath(path, start)
