"""Fits a snapshot to a game that has changed since it was saved.

It works on the snapshot's data, before there is a scene. So a patch that can't work raises before
the game's memoir has been touched.
"""

import json
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from enliven._errors import SnapshotError
from enliven._scene import optional_skills
from enliven._scene.definitions import checked_kinds
from enliven._scene.saves import upgrading
from enliven._scene.setting import Setting
from enliven._scene.setting_changes import IN_MEMOIR, changes_in
from enliven._skills.arguments import is_name, loosely
from enliven._skills.skill import GoneSkill
from enliven._skills.things import KINDS, Kind
from enliven._tables import BUILT_IN_MINDS, Recipe, compiled_mind, recipe_of
from enliven._tables.bag import AnySkill, Bag
from enliven._tables.builtin import OPTIONAL
from enliven._tables.renaming import NeedRenamer
from enliven._util.text import quote
from enliven._vessel import VesselError, VesselSource
from enliven._world import World
from enliven._world.envelope import Contents
from enliven._world.renames import Renames, warn_if_misspelt, warn_of_lost_names
from enliven._world.world import vessels_of

_Source = dict[str, Any]

_log = logging.getLogger("enliven")


@dataclass(frozen=True, kw_only=True)
class Patch:
    """What a game declares now. Each replaces the saved one of its name, and the rest stay."""

    vessels: Iterable[VesselSource] = ()
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    skills: Sequence[AnySkill] = ()
    """Those of the game's code, which the scene is also to be made with."""
    recipes: Mapping[str, _Source] = field(default_factory=dict)
    """Those of its scene file."""
    has_all_skills: bool = False
    """Whether a saved recipe that it lacks has gone."""
    minds: Mapping[str, _Source] = field(default_factory=dict)
    named: Mapping[str, _Source | None] = field(default_factory=dict)
    """The minds of its `Game`, each with its source if it is a table."""
    minded: Sequence[str] = ()
    """The beings that are to be given other minds, so that their saved ones don't matter."""
    renames: Renames = field(default_factory=Renames)
    setting: Setting = field(default_factory=Setting)
    """Only the parts that have changed since the save was made are taken."""
    given: Setting = field(default_factory=Setting)
    """All of its parts are taken."""
    entries: Mapping[str, dict[str, Any]] | None = None
    """Its scene file's things and beings, of which the session adds the new ones."""

    def apply(self, saved: Contents, world: World) -> None:
        """Reloads the vessels of the snapshot's world, and changes its data for `Engine.load`."""
        upgrading.scene(data := saved.data)
        before = list(world.vessels)
        by_vessel = vessels_of(world).reload_all(self.vessels, self.renames)
        for number, renames in by_vessel.items():
            warn_of_lost_names(before[number], world.vessels[number], renames)
        needs = {old: new for it in by_vessel.values() for old, new in it.needs.items()}
        remaining = {
            old
            for number, vessel in enumerate(world.vessels)
            for old in needs.keys() & vessel.needs
            if old not in by_vessel.get(number, Renames()).needs.values()
        }
        kinds = self._rename_kinds(data)
        self._replace(declared := data["declared"])
        if needs:
            self._follow_needs(data, NeedRenamer(needs, remaining))
        if "health" in needs and not data["own_rules"]:
            _log.warning('blows still change the need "health": override Rules.damage')
        states = {old: new for it in by_vessel.values() for old, new in it.states.items()}
        self._report(declared, "kind", kinds)
        self._report(declared, "state", states)
        count, new_kinds = len(world.vessels), checked_kinds(_kinds_in(data), self.kinds)
        minds = (*self.minds.values(), *self.named.values())
        offered = [name for it in minds for name in optional_skills.named_by(it)]
        offered += optional_skills.for_kinds(_kinds_in(data) | new_kinds)
        declared["offered"] = [*declared.get("offered", ()), *offered]
        marks = data.get("marks", {})
        if not (saved.memoir or data["checkpoint"]):
            # A server's snapshot may leave out the memoir, and with it lore and personas.
            marks = {noun: it for noun, it in marks.items() if noun not in IN_MEMOIR}
        changes = changes_in(self.setting, marks) + changes_in(self.given, {})
        data["patch"] = {
            "is_reloaded": bool(by_vessel),
            "minded": self.minded,
            "kinds": new_kinds,
            "setting": changes,
            "renames": {
                "kinds": kinds,
                "states": [by_vessel.get(it, Renames()).states for it in range(count)],
            },
        }

    def _rename_kinds(self, data: dict[str, Any]) -> dict[str, str]:
        saved, renames = data["kinds"], self.renames.kinds
        for old, new in renames.items():
            if not is_name(new):
                raise ValueError(f"renames: {quote(new)} can't be the name of a kind")
            if old not in saved and new not in saved:
                warn_if_misspelt("kind", old, saved.keys() - self.kinds.keys() - renames.keys())
        renames = {old: new for old, new in renames.items() if old in saved}
        # One that is merged into another takes on that one's traits.
        kinds = {renames[name]: it for name, it in saved.items() if name in renames}
        data["kinds"] = kinds | {name: it for name, it in saved.items() if name not in renames}
        for it in data["kinds"].values():
            it["yields"] = renames.get(it["yields"], it["yields"])
        for name, stock in data.get("placed", {}).items() if renames else ():
            data["placed"][name] = merged = Counter[str]()
            # A kind that the file still has by its old name would otherwise seem new at each load.
            listed = (self.entries or {}).get(name, {}).get("stock", ())
            for kind, count in stock.items():
                merged[kind if kind in listed else renames.get(kind, kind)] += count
        return renames

    def _replace(self, declared: dict[str, Any]) -> None:
        recipes, code = declared["recipes"], {it.name for it in self.skills}
        if self.has_all_skills:
            gone = [it for it in recipes if it not in code and it not in self.recipes]
            declared["lost"] = gone
            code.update(gone)
        recipes = {name: it for name, it in recipes.items() if name not in code}
        declared["recipes"] = recipes | dict(self.recipes)
        declared["library"] |= self.minds
        # A mind that has gone from a table to code, or back, is for the session to replace.
        named = declared["named"]
        named |= {name: it for name, it in self.named.items() if it and named.get(name)}
        for entry in filter(None, declared["tables"]):
            if (spec := entry[0]) and not spec.get("machine"):
                entry[1] = self.named.get(spec["kind"]) or entry[1]

    def replace_unfit_minds(self, saved: Contents) -> None:
        """For a replay, which keeps all that was saved but the minds that new code has broken."""
        if not (declared := saved.data.get("declared")):
            return
        code = [it for it in self.skills if not (isinstance(it, Recipe) and it.source)]
        if not (code or saved.data["skills"]):
            return
        with suppress(VesselError):  # The load says what is wrong.
            own: dict[str, AnySkill] = {
                name: GoneSkill(name) for name in (*saved.data["skills"], *declared.get("gone", ()))
            }
            own |= {name: recipe_of(name, it) for name, it in declared["recipes"].items()}
            own = {loosely(it.name): it for it in (*own.values(), *code)}
            skills = [*Bag(_with_optional(own.values())).skills.values()]

            def is_unfit(source: _Source | None) -> bool:
                with suppress(VesselError):
                    compiled_mind(source or {"options": []}, library=library, skills=skills)
                    return False
                return True

            library, named = declared["library"], declared["named"]
            minds = {name: it for name, it in self.minds.items() if is_unfit(library.get(name))}
            tables = {name: it for name, it in self.named.items() if is_unfit(named.get(name))}
            Patch(minds=minds, named=tables)._replace(declared)

    def _saved_sources(self, declared: dict[str, Any]) -> list[tuple[str, str, Any, Any]]:
        """The recipes and minds that it doesn't replace: noun, name, and the holder with a key."""
        sections = [
            ("recipe", declared["recipes"], self.recipes),
            ("mind", declared["library"], self.minds),
            ("mind", declared["named"], self.named),
        ]
        found = [
            (noun, name, saved, name)
            for noun, saved, new in sections
            for name, it in saved.items()
            if it and name not in new
        ]
        tables = ((it[0]["kind"] if it[0] else "table", it) for it in declared["tables"] if it)
        return found + [("mind", name, it, 1) for name, it in tables if not self.named.get(name)]

    def _follow_needs(self, data: dict[str, Any], renamer: NeedRenamer) -> None:
        declared = data["declared"]
        data["kinds"] = {name: asdict(it) for name, it in KINDS.items()} | data["kinds"]
        for kind in data["kinds"].values():
            kind |= {it: renamer.changes(kind[it]) for it in ("eat", "drink", "use") if kind[it]}
        declared["library"] = BUILT_IN_MINDS | declared["library"]  # Format 1 has none.
        try:
            own = {name: recipe_of(name, it) for name, it in declared["recipes"].items()}
        except VesselError as error:
            raise SnapshotError(f"the saved skills can't be used: {error!s:.500}") from None
        every = _with_optional((own | {it.name: it for it in self.skills}).values())
        skills = [*Bag(every).skills.values()]
        for noun, name, holder, key in self._saved_sources(declared):
            old = holder[key]
            new = renamer.recipe(name, old) if noun == "recipe" else renamer.mind(old, skills)
            if new is None:
                fix = "skills=" if noun == "recipe" else "minds="
                cause = f"the saved {noun} {quote(name)} names a renamed need in a way that"
                raise ValueError(f"{cause} can't be followed: give its new version in {fix}")
            holder[key] = new

    def _report(self, declared: dict[str, Any], what: str, renames: Mapping[str, str]) -> None:
        """These are compared as text, or stand for roles, so only the author can tell."""
        for noun, name, holder, key in self._saved_sources(declared) if renames else ():
            if (source := holder[key]) in BUILT_IN_MINDS.values():
                continue
            text = json.dumps([source.get("steps"), source.get("options")], ensure_ascii=False)
            for old in (it for it in renames if re.search(rf"\b{re.escape(it)}\b", text)):
                _log.warning(
                    "the saved %s %s has the word %s. If it means the %s, give its new version",
                    *(noun, quote(name), quote(old), what),
                )


def _with_optional(own: Collection[AnySkill]) -> Iterable[AnySkill]:
    return {loosely(it.name): it for it in (*own, *optional_skills.lacking(OPTIONAL, own))}.values()


def _kinds_in(data: dict[str, Any]) -> dict[str, Kind]:
    return KINDS | {name: Kind(**it) for name, it in data["kinds"].items()}
