"""Makes entries of a scene file from the objects that are drawn on its map."""

from typing import Any

from enliven._config.faults import KeyPath, Place, Report
from enliven._maps import Map, MapObject


def with_objects(data: dict[str, Any], map: Map, report: Report) -> dict[str, Any]:
    """The file's own entry of the same name adds keys to an object's, or replaces them.

    From then on the report puts a fault in what the map gave at its place in the map's file.
    """
    drawn: dict[str, dict[str, MapObject]] = {"things": {}, "beings": {}}
    for it in (it for it in map.objects if it.kind != "door"):
        drawn["beings" if it.kind == "being" else "things"][it.name] = it
    written = {key: {} if data.get(key) is None else data[key] for key in drawn}
    merged = dict(data)
    for section, own in written.items():
        if isinstance(own, dict):
            merged[section] = {k: _entry(it, own.get(k)) for k, it in drawn[section].items()}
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


def _entry(drawn: MapObject, written: object) -> object:
    if not isinstance(written, dict | None):
        return written
    entry = {"at": list(drawn.at)} | ({} if drawn.kind == "being" else {"kind": drawn.kind})
    return entry | drawn.properties | (written or {})
