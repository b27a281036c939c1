"""Translates a Sprited entity into vessel data, remembering where each value came from."""

from typing import Any

from enliven._config import values
from enliven._config.faults import Invalid, KeyPath, Report
from enliven._util.text import quote
from enliven._vessel.merging import mapping_or_empty

_META = ["kind", "world", "textureSize", "$schema", "model"]
_TOP = [*_META, "name", "initialState", "defaults", "states", "animations"]
_KEYS = {
    "state": ["animation", "nextState"],
    "animation": ["texture", "box", "loopCount", "duration", "frames", "fps"],
}


class _Assumed(float):
    """A length that the entity doesn't give."""


def is_sprited(data: dict[str, Any]) -> bool:
    return "initialState" in data and "animations" in data


def translate(entity: dict[str, Any], report: Report) -> dict[str, Any]:
    """Returns vessel data, and makes `report` name places by the entity's own keys."""
    translator = _Translator(entity, report)
    vessel = translator.vessel()
    locate, origins = report.locate, translator.origins
    report.locate = lambda path: locate(origins.get(path, path))
    return vessel


def warn_of_assumed_lengths(vessel: dict[str, Any], report: Report) -> None:
    """Comes after merging, since a file that extends an entity may give its timing."""
    for name, animation in mapping_or_empty(vessel.get("animations")).items():
        if isinstance(mapping_or_empty(animation).get("duration"), _Assumed):
            cause = f"{quote(name)} has no timing, so one loop is taken to last 1 s"
            fix = "Give it a duration, or frames and fps."
            report.warn(("animations", name, "duration"), cause, fix)


class _Translator:
    """Builds the vessel's data. `origins` maps a path in that to its path in the entity."""

    def __init__(self, entity: dict[str, Any], report: Report) -> None:
        self.report = report
        self.origins: dict[KeyPath, KeyPath] = {("initial",): ("initialState",)}
        self.entity = self.mapping((), entity, _TOP)
        self.defaults = self.mapping(("defaults",), entity.get("defaults"), list(_KEYS))
        self.animations = self.entries("animation")
        self.states = self.entries("state")

    def mapping(self, path: KeyPath, data: Any, keys: list[str] | None) -> dict[str, Any]:
        """Reports anything but a mapping with some of `keys`. `None` counts as an empty one."""
        if not isinstance(data, dict):
            if data is not None:
                self.report.error(path, f"expected a mapping, not {values.describe(data)}")
            return {}
        for key in data:
            if keys is not None and key not in keys:
                self.report.unknown((*path, key), "key", key, keys)
        return data

    def entries(self, kind: str) -> dict[str, dict[str, Any]]:
        """Each state or animation, with the defaults filled in."""
        section, keys = kind + "s", _KEYS[kind]
        defaults = self.mapping(("defaults", kind), self.defaults.get(kind), keys)
        entries = {}
        for name, entry in self.mapping((section,), self.entity.get(section), None).items():
            own = self.mapping((section, name), entry, keys)
            inherited = {key: it for key, it in defaults.items() if key not in own}
            # An animation's own length wins, whichever way the default gives one.
            if "duration" in own:
                inherited.pop("fps", None)
            elif "frames" in own or "fps" in own:
                inherited.pop("duration", None)
            entries[name] = inherited | own
            for key in inherited:
                self.origins[section, name, key] = ("defaults", kind, key)
        return entries

    def origin(self, *path: str) -> KeyPath:
        return self.origins.get(path, path)

    def vessel(self) -> dict[str, Any]:
        entity = self.entity
        model = self.mapping(("model",), entity.get("model"), None)
        if model.get("runner") not in (None, "random"):
            cause = f"there is no mind for the runner {values.describe(model['runner'])}"
            self.report.warn(("model", "runner"), cause, 'The only runner is "random".')
        loops = {name: self.loops(name) for name in self.animations}
        return {
            "name": entity.get("name"),
            "initial": self.state_named(("initialState",), entity["initialState"]),
            "animations": {name: self.animation(name) for name in self.animations},
            "states": {name: self.state(name, loops) for name in self.states},
            "meta": {key: entity[key] for key in _META if key in entity} or None,
        }

    def animation(self, name: str) -> dict[str, Any]:
        entry = self.animations[name]
        timing = {key: entry.get(key) for key in ("duration", "frames", "fps")}
        if timing["duration"] is None and None in (timing["frames"], timing["fps"]):
            timing["duration"] = _Assumed(1)
            self.origins["animations", name, "duration"] = ("animations", name)
        meta = {key: entry[key] for key in ("texture", "box") if key in entry}
        return timing | {"meta": meta or None}

    def loops(self, animation: str) -> int | None:
        count = self.animations[animation].get("loopCount")
        try:
            if count is not None and values.number(count) != 0:
                return values.count(count)
        except Invalid as fault:
            path = self.origin("animations", animation, "loopCount")
            self.report.error(path, fault.cause, "0 loops for ever.")
        return None

    def state(self, name: str, loops: dict[str, int | None]) -> dict[str, Any]:
        entry, written = self.states[name], self.origin("states", name, "nextState")
        animation = entry.get("animation")
        self.origins["states", name, "next"] = written
        return {
            "animation": animation,
            "loops": loops.get(str(animation)),
            "next": self.state_named(written, entry.get("nextState")),
        }

    def state_named(self, path: KeyPath, name: Any) -> Any:
        """Entities sometimes name an animation where a state belongs."""
        if not isinstance(name, str) or name in self.states:
            return name
        players = [state for state, it in self.states.items() if it.get("animation") == name]
        if not players:
            return name
        if len(players) == 1:
            cause = f"{quote(name)} is an animation, so its state {quote(players[0])} is used"
            self.report.warn(path, cause, f"Write {quote(players[0])}.")
        else:
            cause = f"{quote(name)} is an animation that several states play"
            self.report.error(path, cause, f"Name one: {', '.join(map(quote, players[:8]))}.")
        return players[0]
