"""Reads and checks a scene file, giving a `Layout`."""

import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, create_model

from enliven._builtin import BUILT_IN as VESSELS
from enliven._builtin import SCENES
from enliven._config import values
from enliven._config.faults import COMMA_FIX, Invalid, KeyPath, Report
from enliven._config.files import read_source
from enliven._config.models import (
    BLANK,
    Boolean,
    Count,
    Model,
    Name,
    Names,
    Number,
    Positive,
    Start,
    Version,
    keys_in_files,
    parsed_by,
    validate,
)
from enliven._maps import WALL, Map, read_map
from enliven._scene import optional_skills
from enliven._scene.layout import BeingEntry, Layout, ThingEntry
from enliven._scene.map_objects import with_objects
from enliven._scene.schedules import ScheduleReader, written_position
from enliven._scene.setting import Page, PlainName, Setting, SettingKeys, plain_name, plain_names
from enliven._scene.society import meta_text
from enliven._scene.story_sections import LoreKey, PersonaKey, SceneNames, StorySections
from enliven._skills.arguments import loosely
from enliven._skills.positions import Position
from enliven._skills.roles import VesselRoles
from enliven._skills.rules import Rules
from enliven._skills.skill import Skill
from enliven._skills.things import KINDS, MOST, Kind
from enliven._tables import Recipe
from enliven._tables.builtin import OPTIONAL
from enliven._tables.scene_sections import BUILT_IN_NAMES, SceneSections
from enliven._tables.vocabulary import Vocabulary
from enliven._util.text import closest, quote, suggest
from enliven._vessel import Fault, Vessel, VesselError
from enliven._vessel.file_kinds import is_machine_config

_rule = values.between(0, 1e6)


@dataclass
class NamedFiles:
    """What a reading learns of a scene's other files, even if the scene has faults."""

    faulty_vessels: list[Path] = field(default_factory=list)
    """Those that have faults, whether their own or their bases'."""
    minds: list[Path] = field(default_factory=list)
    """With those of machines and lore."""
    maps: list[Path] = field(default_factory=list)


def load(
    source: str | os.PathLike[str] | Mapping[str, Any],
    kinds: Mapping[str, Kind],
    minds: Collection[str] = (),
    skills: Sequence[Recipe | Skill] = (),
    named: NamedFiles | None = None,
    given: Setting | None = None,
) -> Layout:
    """Reads a scene file, which may use the game's own `kinds`, `minds` and `skills`.

    A map, a day and factions that are `given` replace the file's.
    """
    given = given or Setting()
    if isinstance(source, Mapping) and isinstance(source.get("map"), Map):
        given = replace(given, map=given.map or source["map"])
        source = {key: it for key, it in source.items() if key != "map"}
    source = SCENES.get(source, source) if isinstance(source, str) else source
    data, name, report = read_source(source, "a scene is a mapping with beings and things")
    return layout_of(data, name, report, kinds, minds, named, skills, given)


def layout_of(
    data: dict[str, Any],
    name: str | None,
    report: Report,
    kinds: Mapping[str, Kind],
    minds: Collection[str] = (),
    named: NamedFiles | None = None,
    skills: Sequence[Recipe | Skill] = (),
    given: Setting | None = None,
) -> Layout:
    """Checks what `read_source` gave, and raises `VesselError` with every fault at once."""
    if is_machine_config(data):
        report.error(("states",), "this is a machine, and not a scene", "Give it to MemoirFSM.")
        raise VesselError(report.in_order())
    if "states" in data and not data.keys() & {"beings", "things"}:
        report.error(("states",), "this is a vessel, and not a scene", "Give it to Scene.spawn.")
        raise VesselError(report.in_order())
    given, named = given or Setting(), named or NamedFiles()
    map = given.map or _map(data.get("map"), report, named)
    if map is None and data.get("map") is not None:
        # Whatever is drawn on it would seem to be missing.
        raise VesselError(report.in_order())
    if map is not None:
        own = data["kinds"] if isinstance(data.get("kinds"), dict) else ()
        keys = {"things": keys_in_files(_Thing), "beings": keys_in_files(_Being)}
        data = with_objects(data, map, report, dict.fromkeys([*KINDS, *kinds, *own]), keys)
    file = validate(_SceneFile, data, report, _placeholder)
    factions = file.checked_factions(report, given.factions) | dict(given.factions)
    setting = Setting(map, given.day or file.day, factions)
    layout = _Checker(file, report, kinds, minds, named, setting).layout(name or "scene", skills)
    if report.failed:
        raise VesselError(report.in_order())
    return layout


def _map(section: object, report: Report, named: NamedFiles) -> Map | None:
    folder = Path(report.file or "").parent
    if isinstance(section, dict) and isinstance(section.get("file"), str):
        named.maps.append(folder / section["file"])
    return None if section is None else read_map(section, folder, report)


def _sentence(value: object) -> str:
    if not isinstance(value, str):
        raise Invalid(f"expected text, not {values.describe(value)}")
    if unfit := values.UNFIT_FOR_NAMES.search(text := " ".join(value.split())):
        raise Invalid(f"the text has the control character U+{ord(unfit[0]):04X}", "Remove it.")
    return text


def _whole(low: int) -> Callable[[object], int]:
    return lambda it: values.integer(values.between(low, MOST)(it))


def _stacks(value: object) -> list[tuple[str, int]]:
    if not isinstance(value, dict):
        return [(it, 1) for it in plain_names(value)]
    stacks = [(plain_name(kind), _whole(0)(count)) for kind, count in value.items()]
    return [it for it in stacks if it[1]]


def _meta(value: object) -> str | None:
    data = values.free_data(value)
    try:
        return meta_text(data)
    except ValueError as error:
        raise Invalid(str(error)) from None


_Name = PlainName
_Position = Annotated[Position, parsed_by(written_position)]
_Price = Annotated[int | None, parsed_by(_whole(0))]
_RuleNumber = Annotated[float, parsed_by(_rule)]
_RuleTime = Annotated[float, parsed_by(lambda it: _rule(values.seconds(it)))]

# Only the keys that a file gives are passed on to `Rules` and `Kind`, which have the defaults.
_RULE_TYPES: dict[str, Any] = {
    **{it.name: _RuleNumber for it in fields(Rules)},
    **dict.fromkeys(("patience", "talk_cooldown", "idle"), _RuleTime),
    "styles": dict[str, _RuleNumber],
}
_RULE_FIELDS: dict[str, Any] = {name: (it, None) for name, it in _RULE_TYPES.items()}
_Rules = create_model("_Rules", __base__=Model, **_RULE_FIELDS)


class _Kind(Model):
    portable: Boolean | None = None
    landmark: Boolean | None = None
    eat: dict[str, Number] | None = None
    drink: dict[str, Number] | None = None
    use: dict[str, Number] | None = None
    applies: Names | None = None
    portions: Positive | None = None
    yields: _Name | None = None
    stock: Count | None = None
    regrows: Annotated[float | None, parsed_by(lambda it: values.positive(values.seconds(it)))] = (
        None
    )
    description: Annotated[str | None, parsed_by(_sentence)] = None
    price: _Price = None


class _Thing(Model):
    kind: _Name
    at: _Position = (0.0, 0.0)
    count: Annotated[int, parsed_by(_whole(1))] = 1
    owner: _Name | None = None
    price: _Price = None
    meta: Annotated[str | None, parsed_by(_meta)] = None


class _Being(Model):
    vessel: Name = "humanoid"
    at: _Position = (0.0, 0.0)
    mind: Name | None = None
    player: Boolean = False
    menace: Boolean = False
    needs: dict[str, Start] = Field(default_factory=dict)
    carries: Annotated[Sequence[tuple[str, int]], parsed_by(_stacks)] = ()
    faction: _Name | None = None
    schedule: Any = None
    machine: Any = None
    persona: PersonaKey = None


class _SceneFile(SettingKeys):
    """A scene as it is written, before its names are checked against each other."""

    format: Version = 1
    size: Annotated[float, parsed_by(values.between(1, 2e6))] = 2000.0
    map: Any = None
    rules: _Rules | None = None  # type: ignore[valid-type]
    kinds: dict[_Name, _Kind] = Field(default_factory=dict)
    skills: dict[_Name, Any] = Field(default_factory=dict)
    minds: dict[_Name, Any] = Field(default_factory=dict)
    things: dict[_Name, _Thing] = Field(default_factory=dict)
    beings: dict[_Name, _Being] = Field(default_factory=dict)
    lore: LoreKey = ()
    meta: Any = None
    json_schema: Any = Field(None, alias="$schema")


def _placeholder(path: KeyPath) -> object:
    match path:
        case ("things", _):
            return {"kind": BLANK}
        case ("things", _, "kind"):
            return BLANK
        case ("kinds" | "beings" | "factions" | "lore", _):
            return {}
    return None


def _given(model: Model | None) -> dict[str, Any]:
    return {key: it for key, it in model or () if it is not None}


def _floor_near(map: Map, column: int, row: int) -> str | None:
    left, top = max(0, column - 8), max(0, row - 8)
    rows, columns = (map.tiles[top : row + 9, left : column + 9] != WALL).nonzero()
    cells = [(left + c, top + r) for c, r in zip(columns.tolist(), rows.tolist(), strict=True)]
    if not cells:
        return None
    nearest = min(cells, key=lambda it: (it[0] - column) ** 2 + (it[1] - row) ** 2)
    x, y = ((it + 0.5) * map.tile for it in nearest)
    return f"The nearest floor is at [{x:g}, {y:g}]."


class _Checker:
    """Loads a scene's vessels, and reports the names and positions that don't fit."""

    def __init__(
        self,
        file: _SceneFile,
        report: Report,
        kinds: Mapping[str, Kind],
        minds: Collection[str],
        files: NamedFiles,
        setting: Setting,
    ) -> None:
        self.setting = setting
        self.file, self.report, self.folder = file, report, Path(report.file or "").parent
        self.own_kinds = {name: Kind(**_given(it)) for name, it in file.kinds.items()}
        self.kinds = KINDS | dict(kinds) | self.own_kinds
        self.minds = dict.fromkeys((*BUILT_IN_NAMES, *file.minds, *minds))
        self.vessels: dict[str, Vessel | None] = {}
        """By the name or path in the file. `None` if it can't be loaded."""
        self.named: dict[str | None, tuple[str, Vessel]] = {}
        """The first vessel of each name, with its name or path in the file."""
        self.files = files

    def layout(self, name: str, skills: Sequence[Recipe | Skill]) -> Layout:
        file, report = self.file, self.report
        for key, kind in self.own_kinds.items():
            if kind.yields:
                self.check_kind(("kinds", key, "yields"), kind.yields, portable=True)
        things = {key: self.thing(("things", key), it) for key, it in file.things.items()}
        beings = {key: self.being(("beings", key), it) for key, it in file.beings.items()}
        for key in filter(beings.__contains__, things):
            cause = f"{quote(key)} is both a being and a thing"
            report.error(("things", key), cause, "Rename one.")
        vessels = {key: it for key, it in self.vessels.items() if it}
        self.check_applies(dict.fromkeys(name for it in vessels.values() for name in it.effects))
        self.check_needs(needs := dict.fromkeys(n for it in vessels.values() for n in it.needs))
        sections, replaced = self.sections(skills), {loosely(it.name) for it in skills}
        beings = self.with_schedules(beings, own := [*sections.skills.values(), *skills])
        possible = [*(it.name for it in optional_skills.possible(own).values()), *file.skills]
        names = SceneNames(file.beings, self.setting.factions, self.kinds, needs, possible)
        beings, pages = self.with_story(beings, story := StorySections(report, names))
        path = Path(report.file) if report.file else None
        return Layout(
            name=name,
            size=file.size,
            rules=_given(file.rules),
            kinds=self.own_kinds,
            things=things,
            beings={key: it for key, it in beings.items() if it},
            warnings=(
                *report.in_order(),
                *dict.fromkeys(w for it in vessels.values() for w in it.warnings),
            ),
            files={self.folder / key: it for key, it in vessels.items() if key not in VESSELS},
            heights=self.height_faults(),
            skills={k: it for k, it in sections.skills.items() if loosely(k) not in replaced},
            minds=sections.minds,
            mind_files=(*sections.files, *story.files),
            file=None if path in SCENES.values() else path,
            setting=replace(self.whole_setting(things, beings), lore=pages),
        )

    def whole_setting(
        self, things: dict[str, ThingEntry], beings: dict[str, BeingEntry | None]
    ) -> Setting:
        """With all else that a saved game takes from a file that has changed."""
        parts = {name: (it.faction, it.schedule) for name, it in beings.items() if it}
        has_places = self.setting.map is not None or any(it[1] for it in parts.values())
        fixed = {
            name: vars(it)
            for name, it in (things.items() if has_places else ())
            if it.kind in self.kinds and not self.kinds[it.kind].portable
        }
        personas = {name: it.persona for name, it in beings.items() if it}
        machines = {name: it.machine for name, it in beings.items() if it}
        prices = {name: it.property.get("price") for name, it in things.items()}
        setting = replace(self.setting, beings=parts, fixed_things=fixed, prices=prices)
        return replace(setting, personas=personas, machines=machines)

    def with_story(
        self, beings: dict[str, BeingEntry | None], story: StorySections
    ) -> tuple[dict[str, BeingEntry | None], dict[str, Page]]:
        for name, written in self.file.beings.items():
            machine = story.machines(name, written.machine)
            persona = story.persona(("beings", name, "persona"), written.persona)
            if (it := beings[name]) and (machine or persona):
                beings[name] = replace(it, machine=machine, persona=persona)
        story.check_quest_holders()
        for name, written in self.file.beings.items():
            story.check_gifts(name, written.carries)
        pages = story.lore(self.file.lore)
        self.files.minds += story.files
        return beings, pages

    def sections(self, skills: Sequence[Recipe | Skill]) -> SceneSections:
        sections = SceneSections(self.report, Vocabulary(self.vessels.values(), self.kinds))
        sections.read_skills(self.file.skills, skills)
        optional = optional_skills.lacking(OPTIONAL, [*sections.skills.values(), *skills])
        sections.read_minds(self.file.minds, [*skills, *optional])
        self.files.minds += sections.files
        return sections

    def thing(self, path: KeyPath, thing: _Thing) -> ThingEntry:
        self.check_position((*path, "at"), thing.at)
        self.check_kind((*path, "kind"), thing.kind)
        self.check_stack((*path, "count"), thing.kind, thing.count)
        if thing.owner is not None and thing.owner not in self.owners:
            self.report.unknown((*path, "owner"), "being or faction", thing.owner, self.owners)
        given = thing.model_fields_set - {"kind", "at"}
        return ThingEntry(thing.kind, thing.at, {key: it for key, it in thing if key in given})

    @cached_property
    def owners(self) -> Collection[str]:
        return dict.fromkeys([*self.setting.factions, *self.file.beings])

    def with_schedules(
        self, beings: dict[str, BeingEntry | None], own: Sequence[Recipe | Skill]
    ) -> dict[str, BeingEntry | None]:
        names = dict.fromkeys([*self.file.things, *beings])
        reader = ScheduleReader(
            self.report,
            optional_skills.possible(own),
            [it.name for it in own],
            names.__contains__,
            names.keys,
            lambda position: self.check_place(position, is_for_a_being=True),
            self.kinds,
        )
        roles = {id(it): VesselRoles(it) for it in self.vessels.values() if it}
        for name, written in self.file.beings.items():
            if written.schedule is None:
                continue
            path, it = ("beings", name, "schedule"), beings[name]
            entries = reader.read(path, written.schedule, roles[id(it.vessel)] if it else None)
            beings[name] = it and replace(it, schedule=entries)
            if entries and written.mind is None and self.report.readable("beings", name, "mind"):
                self.report.warn(path, "it has no mind to follow this", "Add mind: utility.")
        return beings

    def being(self, path: KeyPath, being: _Being) -> BeingEntry | None:
        vessel = self.vessel((*path, "vessel"), being.vessel)
        self.check_position((*path, "at"), being.at, is_for_a_being=True)
        if being.faction is not None and being.faction not in (known := self.setting.factions):
            if known:
                self.report.unknown((*path, "faction"), "faction", being.faction, known)
            else:
                cause = f"unknown faction {quote(being.faction)}"
                self.report.error((*path, "faction"), cause, 'Declare it under "factions".')
        if (mind := being.mind) is not None and mind not in self.minds:
            fix = suggest(mind, self.minds)
            if not closest(mind, self.minds):
                fix = f"{fix or ''} A mind of your own is named in Game(minds=...).".lstrip()
            self.report.error((*path, "mind"), f"unknown mind {quote(mind)}", fix)
        for kind, count in being.carries:
            self.check_kind((*path, "carries"), kind, portable=True)
            if kind in self.kinds and self.kinds[kind].portable:
                self.check_stack((*path, "carries"), kind, count)
        if vessel is None:
            return None
        for name, start in being.needs.items():
            if (need := vessel.needs.get(name)) is None:
                self.report.unknown((*path, "needs", name), "need", name, vessel.needs)
            elif wrong := [it for it in values.bounds(start) if not need.min <= it <= need.max]:
                cause = f"it must be from {need.min:,.12g} to {need.max:,.12g}, not {wrong[0]:.12g}"
                self.report.error((*path, "needs", name), cause)
        return BeingEntry(
            vessel,
            being.at,
            being.mind,
            being.player,
            being.menace,
            being.needs,
            being.carries,
            being.faction,
        )

    def vessel(self, path: KeyPath, source: str) -> Vessel | None:
        """Loads each vessel once, so its faults are reported where it is first used."""
        if not self.report.readable(*path):
            return None
        if source not in self.vessels:
            self.vessels[source] = self.load_vessel(path, source)
        return self.vessels[source]

    def load_vessel(self, path: KeyPath, source: str) -> Vessel | None:
        try:
            vessel = Vessel.load(source if source in VESSELS else self.folder / source, warn=False)
        except VesselError as error:
            if (first := error.faults[0]).line is None:
                self.report.error(path, f"{quote(source)}: {first.cause}", first.fix)
            else:
                self.report.faults += error.faults
                self.files.faulty_vessels.append(self.folder / source)
                self.report.error(path, f"the vessel {quote(source)} has faults")
            return None
        other, it = self.named.setdefault(vessel.name, (source, vessel))
        if it is not vessel and it != vessel:
            cause = f"{quote(source)} and {quote(other)} are both named {quote(it.name or '')}"
            self.report.error(path, cause, "Give one of them another name.")
        return vessel

    def check_kind(self, path: KeyPath, kind: str, *, portable: bool = False) -> None:
        if kind not in self.kinds:
            self.report.unknown(path, "kind", kind, self.kinds)
        elif portable and not self.kinds[kind].portable:
            self.report.error(path, f"a {quote(kind)} can't be carried", "Make its kind portable.")

    def check_stack(self, path: KeyPath, kind: str, count: int) -> None:
        if count > 1 and (it := self.kinds.get(kind)) and (it.yields or not it.portable):
            self.report.error(path, f"a {quote(kind)} isn't an item, so it can't be stacked")

    def check_position(
        self, path: KeyPath, position: Position, *, is_for_a_being: bool = False
    ) -> None:
        try:
            self.check_place(position, is_for_a_being=is_for_a_being)
        except Invalid as fault:
            self.report.error(path, fault.cause, fault.fix)

    def check_place(self, position: Position, *, is_for_a_being: bool) -> None:
        if (drawn := self.setting.map) is None:
            if max(map(abs, position[:2])) > (half := self.file.size / 2):
                raise Invalid(f"it is outside the scene, which reaches {half:g} m from the origin")
            return
        (x, y), tile = position[:2], drawn.tile
        column, row = math.floor(x / tile), math.floor(y / tile)
        if not (0 <= column < drawn.width and 0 <= row < drawn.height):
            covered = f"x from 0 to {drawn.width * tile:g} and y from 0 to {drawn.height * tile:g}"
            raise Invalid(f"[{x:g}, {y:g}] is outside the map, which covers {covered}")
        if is_for_a_being and drawn.tiles[row, column] == WALL:
            cause = f"[{x:g}, {y:g}] is in a wall, at column {column} and row {row}"
            raise Invalid(cause, _floor_near(drawn, column, row))

    def check_applies(self, effects: Collection[str]) -> None:
        if not (self.vessels and all(self.vessels.values())):
            return
        for name, kind in self.own_kinds.items():
            for effect in (it for it in kind.applies if it not in effects):
                cause = f"no being here has the effect {quote(effect)}"
                fix = suggest(effect, effects) or "Declare it under a vessel's effects."
                self.report.warn(("kinds", name, "applies"), cause, fix)

    def check_needs(self, needs: Collection[str]) -> None:
        """Warns only of a likely misspelling, since the game may add bodies with other needs."""
        for name, kind in self.own_kinds.items():
            for skill in ("eat", "drink", "use"):
                for need in getattr(kind, skill) or ():
                    if need not in needs and closest(need, needs):
                        cause = f"no being here has the need {quote(need)}"
                        self.report.warn(("kinds", name, skill, need), cause, suggest(need, needs))

    def height_faults(self) -> tuple[Fault, ...]:
        """The faults to raise if the scene's space is a plane, which has no height."""
        report = Report(self.report.file)
        report.locate = self.report.locate
        raised = (
            ((section, name, "at"), it.at[2])
            for section in ("things", "beings")
            for name, it in getattr(self.file, section).items()
            if any(it.at[2:])
        )
        for path, height in islice(raised, 100):
            cause = f"the plane has no height, but the position has a third part, {height:g}"
            report.error(path, cause, f"Give two parts. {COMMA_FIX}")
        return report.in_order()
