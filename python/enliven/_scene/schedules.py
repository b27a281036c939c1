"""Checks a schedule as it is written, and gives its entries as the engine reads them."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import time
from typing import Any, TypeAlias

from enliven._config import values
from enliven._config.faults import COMMA_FIX, Invalid, KeyPath, Report
from enliven._config.files import read_source
from enliven._scene.setting import plain_name
from enliven._skills.arguments import loosely, parse, tidied
from enliven._skills.positions import Position
from enliven._skills.roles import VesselRoles
from enliven._skills.steps import Refusal
from enliven._tables.bag import AnySkill
from enliven._tables.parameters import parameters_of
from enliven._util.text import closest, quote, suggest

Entry: TypeAlias = dict[str, Any]
"""As in `rust/scene/src/schedule.rs`."""
ScheduleSource: TypeAlias = Iterable[Mapping[str, Any]]

MOST_ENTRIES = 96
_MOST_STOPS = 1000
_KEYS = ("at", "go", "patrol", "do", "once")
_TIME = re.compile(r"([0-9]{1,2}):([0-5][0-9])(?::([0-5][0-9]))?")
_DAY = 86_400
_DURATION = "durationSec"
_NAMING = ("target", "targetId", "from")


def second_of_day(value: object) -> int:
    """For a time such as `06:30`."""
    if isinstance(value, time):
        return 3600 * value.hour + 60 * value.minute + value.second
    if isinstance(value, str) and (match := _TIME.fullmatch(value.strip())):
        hours, minutes, seconds = (int(it or 0) for it in match.groups())
        if (second := 3600 * hours + 60 * minutes + seconds) <= _DAY:
            return second % _DAY
    shown = value if type(value) is int and abs(value) < 10**9 else values.describe(value)
    fix = "Write hours and minutes on the 24-hour clock, as in 06:30 or 22:00."
    raise Invalid(f"expected a time of day, not {shown}", fix)


def time_text(second: int) -> str:
    return f"{second // 3600:02}:{second // 60 % 60:02}" + f":{second % 60:02}" * bool(second % 60)


def written_position(value: object) -> Position:
    if not isinstance(value, list):
        raise Invalid(f"expected a position, not {values.describe(value)}", "Write [3, 4].")
    if len(position := tuple(map(values.number, value))) not in (2, 3):
        fix = f"Write [3, 4]. {COMMA_FIX}" if len(position) > 3 else "Write [3, 4]."
        raise Invalid(f"expected a position, not a list of {len(position)}", fix)
    return position


def plain_schedule(entries: ScheduleSource | None) -> Any:
    """A caller's entries as JSON data, which a journal can hold."""

    def plain(entry: Any) -> Any:
        is_time = isinstance(entry, Mapping) and isinstance(entry.get("at"), time)
        return {**entry, "at": time_text(second_of_day(entry["at"]))} if is_time else entry

    if entries is None:
        return None
    is_list = isinstance(entries, Iterable) and not isinstance(entries, str | Mapping)
    listed = list(map(plain, entries)) if is_list else entries
    return read_source({"schedule": listed})[0]["schedule"]


@dataclass
class ScheduleReader:
    """Reads the schedules of one scene."""

    report: Report
    skills: Mapping[str, AnySkill]
    """By loose spelling, with the optional ones."""
    own_skills: Collection[str]
    has_name: Callable[[str], bool]
    names: Callable[[], Collection[str]]
    """Of beings and things, to suggest."""
    check_position: Callable[[Position], object]
    """Raises `ValueError` for one that nobody can go to."""
    kinds: Collection[str]

    def read(self, path: KeyPath, given: object, roles: VesselRoles | None) -> list[Entry]:
        """In order of time. `roles` is `None` if the vessel couldn't be loaded."""
        if given is None:
            return []
        if not isinstance(given, list):
            fix = 'Start each entry with "- ", as in - {at: "06:00", go: market}.'
            self.report.error(path, f"expected a list, not {values.describe(given)}", fix)
            return []
        if len(given) > MOST_ENTRIES:
            self.report.error(path, f"there are more entries than the limit of {MOST_ENTRIES}")
            return []
        entries: dict[int, Entry] = {}
        for index, it in enumerate(given):
            with self.report.at(at := (*path, index)):
                entry = self._entry(at, it, roles)
                if "at" in entry and entries.setdefault(entry["at"], entry) is not entry:
                    cause = f"there is already an entry at {time_text(entry['at'])}"
                    self.report.error((*at, "at"), cause, "Change one's time, or remove it.")
        return [entries[it] for it in sorted(entries)]

    def _entry(self, path: KeyPath, given: object, roles: VesselRoles | None) -> Entry:
        if not isinstance(given, dict):
            fix = 'Write {at: "06:00", go: market}.'
            raise Invalid(f"expected a mapping, not {values.describe(given)}", fix)
        unknown = [key for key in given if key not in _KEYS]
        for key in unknown:
            self.report.unknown((*path, key), "key", key, _KEYS)
        given = {key: it for key, it in given.items() if it is not None}
        entry: Entry = {"places": [], "skill": None, "arguments": [], "once": False}
        if "at" in given:
            with self.report.at((*path, "at")):
                entry["at"] = self._time(given["at"])
        elif not any(closest(it, ["at"]) for it in unknown):
            self.report.error(path, 'the required key "at" is missing')
        if "go" in given and "patrol" in given:
            self.report.error((*path, "patrol"), 'an entry has "go" or "patrol", but not both')
        elif "go" in given:
            with self.report.at((*path, "go")):
                entry["places"] = [self._place(given["go"])]
        elif "patrol" in given:
            with self.report.at((*path, "patrol")):
                entry["places"] = self._round((*path, "patrol"), given["patrol"])
        if "do" in given and roles is not None:
            with self.report.at((*path, "do")):
                entry["skill"], entry["arguments"] = self._call((*path, "do"), given["do"], roles)
        with self.report.at((*path, "once")):
            entry["once"] = values.boolean(given.get("once", False))
            if entry["once"] and "do" not in given:
                raise Invalid('there is no "do" to do once', "Add one, or remove this.")
        return entry

    def _time(self, value: object) -> int:
        # A YAML 1.1 library, such as PyYAML, has read 22:00 as 1320 and 22:00:00 as 79200.
        if type(value) is int and self.report.file is None:
            if 60 <= value <= 1440:
                return 60 * value % _DAY
            if 3600 <= value <= _DAY:
                return value % _DAY
        return second_of_day(value)

    def _place(self, value: object) -> dict[str, Any]:
        if not isinstance(value, list):
            if not self.has_name(name := plain_name(value)):
                fix = suggest(name, self.names()) if self.report.wants_suggestions else None
                raise Invalid(f"unknown place {quote(name)}", fix)
            return {"text": name}
        if value and all(isinstance(it, str) and self.has_name(it) for it in value):
            raise Invalid("expected one place, not a list", 'For several, write "patrol".')
        position = written_position(value)
        try:
            self.check_position(position)
        except Invalid:
            raise
        except ValueError as error:
            raise Invalid(str(error)) from None
        return {"position": list(position)}

    def _round(self, path: KeyPath, value: object) -> list[dict[str, Any]]:
        if not isinstance(value, list) or not 2 <= len(value) <= _MOST_STOPS:
            raise Invalid(
                f"a patrol is a list of 2 to {_MOST_STOPS:,} places", "Write [gate, inn]."
            )
        places = []
        for index, it in enumerate(value):
            with self.report.at((*path, index)):
                places.append(self._place(it))
        return places

    def _call(self, path: KeyPath, value: object, roles: VesselRoles) -> tuple[str, list[Any]]:
        if isinstance(value, list) or (isinstance(value, dict) and len(value) != 1):
            fix = "Write sleep, or {communicate: {text: Hello}}."
            raise Invalid("expected a role, a skill, or one skill with its arguments", fix)
        written, given = next(iter(value.items())) if isinstance(value, dict) else (value, None)
        skill = self.skills.get(loosely(name := values.name(written)))
        is_own = skill is not None and skill.name in self.own_skills
        if not isinstance(value, dict) and roles.has(name) and not is_own:
            if "act" in map(loosely, self.own_skills):
                cause = 'the game\'s own skill "act" replaces the one that holds a role'
                raise Invalid(cause, "Rename that skill, or name a skill here.")
            return "act", [["role", {"text": name}]]
        if skill is None:
            known = [it.name for it in self.skills.values()]
            if isinstance(value, dict):
                raise Invalid(f"unknown skill {quote(name)}", suggest(name, known))
            known = [*dict.fromkeys([*filter(roles.has, roles.states), *known])]
            raise Invalid(f"unknown role or skill {quote(name)}", suggest(name, known))
        if skill.roles and not any(map(roles.has, skill.roles)):
            wanted = " or ".join(map(quote, skill.roles))
            raise Invalid(f"{quote(skill.name)} needs the role {wanted}, which this vessel lacks")
        arguments = _arguments(skill, values.free_data(given))
        for key in _NAMING:
            # The game may spawn it later, so only a likely misspelling is worth a word.
            is_lacking = isinstance(it := arguments.get(key), str) and not self.has_name(it)
            is_lacking = is_lacking and not (key == "targetId" and it in self.kinds)
            if is_lacking and self.report.wants_suggestions and closest(str(it), self.names()):
                cause = f"nothing here is named {quote(str(it))}"
                self.report.warn((*path, name, key), cause, suggest(str(it), self.names()))
        data = {it.name for it in parameters_of(skill.arguments) if it.data}
        return skill.name, [[key, _value(it, key in data)] for key, it in arguments.items()]


def _arguments(skill: AnySkill, given: object) -> dict[str, Any]:
    """The engine fills in a duration that is left out, with the time until the next entry."""
    try:
        written = tidied(skill.arguments, given)
        needs_time = any(
            it.name == _DURATION and it.required for it in parameters_of(skill.arguments)
        )
        model = parse(skill.arguments, {_DURATION: 1} | written if needs_time else written)
    except Refusal as refusal:
        raise Invalid(f"{quote(skill.name)}: {refusal.message.removesuffix('.')}") from None
    data = model.model_dump(mode="json", by_alias=True, exclude_none=True, exclude_unset=True)
    return {key: it for key, it in data.items() if key != _DURATION or key in written}


def _value(it: Any, is_data: bool) -> dict[str, Any]:
    if isinstance(it, str):
        return {"text": it}
    if isinstance(it, int | float) and not is_data:
        return {"bool": it} if isinstance(it, bool) else {"number": float(it)}
    if isinstance(it, dict) and not is_data and {"x", "y"} <= it.keys() <= {"x", "y", "z"}:
        return {"position": [it[axis] for axis in "xyz" if axis in it]}
    return {"json": json.dumps(it)}


def skills_in(entries: Sequence[Entry]) -> list[str]:
    return [it["skill"] for it in entries if it["skill"]]
