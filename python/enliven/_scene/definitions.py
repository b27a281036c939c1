"""What a scene has declared, compiled for its engine: vessels' roles, kinds, skills and minds."""

import ast
import hashlib
import inspect
import json
import logging
import textwrap
import warnings
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import asdict
from functools import lru_cache
from typing import Any, NamedTuple

from enliven._config.faults import Fault, VesselWarning
from enliven._core import Scene as NativeScene
from enliven._errors import SnapshotError, UnknownNameError
from enliven._memory.nodes import TRADES
from enliven._scene import optional_skills
from enliven._scene.optional_skills import is_optional
from enliven._scene.table_mind import (
    TableMind,
    compiled_table,
    is_games_own,
    python_warnings,
    source_text,
    table_from,
)
from enliven._skills.arguments import is_name, loosely
from enliven._skills.roles import VesselRoles
from enliven._skills.rules import Rules, numbers_of
from enliven._skills.skill import GoneSkill, Skill
from enliven._skills.things import KINDS, Kind
from enliven._tables import BUILT_IN, BUILT_IN_MINDS, Recipe, compiled_skill, recipe_of
from enliven._tables.bag import AnySkill, Bag
from enliven._tables.vocabulary import Vocabulary
from enliven._util.json_data import valid_unicode
from enliven._util.text import quote, suggest
from enliven._vessel import VesselError
from enliven._world.vessels import Vessels

_FORMULAS = ("damage", "nourish", "harvest", "accepts", "use")
_MOST_TABLES = 65_535
_SPARE_TABLES = 16
"""With this many, one that no being has gives way to the next."""
_FUNCTION, _GONE = "function", "gone"
_BUILT_IN_NAMES = frozenset(loosely(it.name) for it in BUILT_IN)

_log = logging.getLogger("enliven")


def _for_engine(data: object) -> str:
    """As JSON with no lone surrogate, which the engine can't hold."""
    return valid_unicode(json.dumps(data, ensure_ascii=False))


def rules_text(rules: Rules) -> str:
    own = [it for it in _FORMULAS if getattr(type(rules), it) is not getattr(Rules, it)]
    own += [it for it in _FORMULAS if it in vars(rules)]
    return _for_engine(numbers_of(rules) | {"styles": [*rules.styles.items()], "overridden": own})


class _Compiled(NamedTuple):
    text: str
    version: str
    """Tells whether a run that was saved can go on under this skill."""
    parameters: tuple[dict[str, Any], ...]
    host_parses: bool


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _function_version(skill: Skill) -> str:
    """It goes by the statements of the function itself, if Python can find its source."""
    try:
        function = ast.parse(textwrap.dedent(inspect.getsource(skill.perform))).body[0]
    except (OSError, TypeError, SyntaxError):
        return _FUNCTION
    if not isinstance(function, ast.FunctionDef):
        return _FUNCTION
    statements = function.body[ast.get_docstring(function) is not None :]
    # Releases of Python differ in the quotes that they write.
    text = "\n".join(map(ast.unparse, statements)).translate(dict.fromkeys(b"'\"\\"))
    return f"{_FUNCTION} {_hash(text)}"


def _is_same(version: str, other: str) -> bool:
    """A function whose source wasn't found is taken to be the same as any other."""
    are_functions = version.startswith(_FUNCTION) and other.startswith(_FUNCTION)
    return version == other or (are_functions and _FUNCTION in (version, other))


def checked_kinds(known: Mapping[str, Kind], given: Mapping[str, Kind]) -> dict[str, Kind]:
    """Those of `given` that are new. Raises unless they fit in with the `known` ones."""
    if not isinstance(given, Mapping) or not all(
        isinstance(it, Kind) and is_name(name) for name, it in given.items()
    ):
        raise TypeError("kinds must map names to Kind objects")
    kinds = {**known, **given}
    for name, it in kinds.items():
        if it.yields is not None and (name in given or it.yields in given):
            if it.yields not in kinds:
                raise _unknown_kind(it.yields, kinds)
            if not kinds[it.yields].portable:
                raise ValueError(f"{quote(name)} yields {quote(it.yields)}, which isn't portable")
    return {name: it for name, it in given.items() if it != known.get(name)}


def _unfit(mind: str, error: VesselError) -> SnapshotError:
    what, fix = f"the saved mind {quote(mind)}", "under that name in minds=, or in the scene's file"
    if mind == "table":
        what, fix = "a saved table mind with no name", "in minds=, for each being that had it"
    return SnapshotError(f"{what} can't be used: give its new version {fix}. {error!s:.500}")


def _unknown_kind(name: object, kinds: Mapping[str, Kind]) -> UnknownNameError:
    fix = suggest(str(name), kinds) or ""
    return UnknownNameError(f"There is no kind of thing {quote(str(name))}. {fix}".strip())


@lru_cache(maxsize=256)
def _compiled(skill: AnySkill, is_own: bool) -> _Compiled:
    data = compiled_skill(skill, is_own=is_own)
    if isinstance(skill, Recipe):
        version = _hash(json.dumps([[it["name"] for it in data["parameters"]], data["recipe"]]))
    else:
        version = _GONE if isinstance(skill, GoneSkill) else _function_version(skill)
    return _Compiled(json.dumps(data), version, tuple(data["parameters"]), data["host_parses"])


@lru_cache(maxsize=256)
def _saved_recipe(name: str, text: str) -> Recipe:
    """The same object at each restore, so that what was compiled for it is found again."""
    return recipe_of(name, json.loads(text))


def _all_compiled(bag: Bag) -> list[_Compiled]:
    return [_compiled(it, it.name in bag.own and not is_optional(it)) for it in bag.skills.values()]


class Table(NamedTuple):
    """A mind that the engine runs, with the description that its beings have."""

    mind: TableMind
    spec: dict[str, Any] | None


class Definitions:
    """Keeps the engine's tables in step with their declarations."""

    def __init__(
        self, native: NativeScene, vessels: Vessels, bag: Bag, take_events: Callable[[], None]
    ) -> None:
        """`take_events` is called before skills change, for the events that speak of the old."""
        self._take_events = take_events
        self._native, self._vessels, self._revision = native, vessels, 0
        self._roles: dict[int, VesselRoles] = {}
        self.kinds: dict[str, Kind] = {}
        self.library: dict[str, dict[str, Any]] = dict(BUILT_IN_MINDS)
        """The minds that others can extend, and that beings can have by name."""
        self.named: dict[str, dict[str, Any] | None] = {}
        """The minds of the scene's `Game`: each one's source, if it is a table."""
        self.tables: list[Table] = []
        self._numbers: dict[tuple[str, str], int] = {}
        self.stale: set[str] = set()
        """The skills that have changed since the loaded runs were saved, until those are ended."""
        self._use(bag)
        own = (bag.skills[name] for name in bag.own)
        self.unchecked: dict[str | int, tuple[str | None, Recipe | TableMind]] = {
            it.name: (it.name, it) for it in own if isinstance(it, Recipe) and not it.is_built_in
        }
        """What is written in Python and has yet to meet the vessels, by name or table number."""
        self.warned: Container[Fault] = ()
        """The warnings that the game has had already, with its scene file."""

    def check_names(self) -> None:
        """Warns the caller of a public method of the names in `unchecked` that the scene lacks."""
        self._native.refit()
        if not self._roles:
            return
        written, self.unchecked = self.unchecked.values(), {}
        vocabulary = Vocabulary([it.vessel for it in self._roles.values()], self.kinds)
        for fault in python_warnings(vocabulary, written, self.library, self.skills):
            if fault not in self.warned:
                warnings.warn(str(fault), VesselWarning, stacklevel=3)

    # Vessels

    def refit(self) -> None:
        """Follows the world's new and reloaded vessels."""
        revision, numbers = self._vessels.changed_since(self._revision)
        for number in sorted(numbers):
            vessel, old = self._vessels.by_number(number), self._roles.get(number)
            if old is None or old.vessel != vessel:
                roles = VesselRoles(vessel)
                self._native.define_vessel(number, json.dumps(roles.table()))
                # In place, since the actors hold it.
                self._roles.setdefault(number, roles).__dict__ = roles.__dict__
        self._revision = revision

    def roles(self, vessel: int) -> VesselRoles:
        return self._roles[vessel]

    def needs(self) -> list[str]:
        """Those of all the scene's vessels."""
        return sorted({need for it in self._roles.values() for need in it.needs})

    def offered(self, roles: VesselRoles) -> frozenset[str]:
        roles.offered = roles.offered or frozenset(it.name for it in self.bag.offered(roles))
        return roles.offered

    # Kinds

    def declare(self, kinds: Mapping[str, Kind]) -> None:
        """For a new scene, which also has the built-in kinds."""
        for name, it in (KINDS | checked_kinds(KINDS, kinds)).items():
            self.define_kind(name, it)

    def define_kind(self, name: str, kind: Kind) -> None:
        merges = optional_skills.is_money(name, {name: kind})
        data: dict[str, Any] = asdict(kind) | {"name": name, "merges": merges}
        data |= {it: [*data[it].items()] for it in ("eat", "drink", "use") if data[it] is not None}
        self._native.define_kind(_for_engine(data))
        self.kinds[name] = kind

    def kind(self, name: str) -> Kind:
        if name not in self.kinds:
            raise _unknown_kind(name, self.kinds)
        return self.kinds[name]

    # Skills

    def _use(self, bag: Bag) -> None:
        skills = list(bag.skills.values())
        compiled = _all_compiled(bag)
        self._native.define_skills(f"[{','.join(it.text for it in compiled)}]")
        self.bag, self.skills, self.compiled = bag, skills, compiled
        self.numbers = {it.name: number for number, it in enumerate(skills)}
        self.has_trade = any(it.name in TRADES and is_optional(it) for it in skills)
        for roles in self._roles.values():
            roles.offered = None

    def offer(self, names: Iterable[str]) -> None:
        """Adds those of them that are optional built-ins, after the skills that it has."""
        if new := self.lacking(names):
            self.redefine(new)

    def lacking(self, names: Iterable[str]) -> list[Recipe]:
        """What `offer` would add."""
        return optional_skills.lacking(names, map(self.bag.skills.__getitem__, self.bag.own))

    def bag_with(self, names: Iterable[str]) -> Bag:
        """Its skills as they would be after `offer`."""
        if not (new := self.lacking(names)):
            return self.bag
        own = map(self.bag.skills.__getitem__, self.bag.own)
        return Bag({loosely(it.name): it for it in (*own, *new)}.values())

    @property
    def own(self) -> dict[str, AnySkill]:
        """The game's own skills. The bag also counts the optional built-ins among them."""
        skills = self.bag.skills
        return {name: skills[name] for name in self.bag.own if not is_optional(skills[name])}

    def versions(self) -> dict[str, str]:
        return {it.name: self.compiled[at].version for at, it in enumerate(self.skills)}

    def changed_since(self, versions: Mapping[str, str] | None) -> list[int]:
        """The skills whose saved runs can't go on. A save of format 1 has no `versions`."""
        if versions is None:
            own = (it for it in self.skills if isinstance(it, Recipe) and not it.is_built_in)
            return [self.numbers[it.name] for it in own]
        now = self.versions()
        return [self.numbers[k] for k, it in versions.items() if not _is_same(now.get(k, it), it)]

    def note_stale(self, versions: Mapping[str, str] | None) -> dict[str, str]:
        """After `load`. Returns the new names of the skills that are now spelt another way."""
        names = {loosely(it): it for it in self.numbers}
        lacking = (it for it in versions or () if it not in self.numbers)
        spellings = {it: names[loosely(it)] for it in lacking if loosely(it) in names}
        changed = (self.skills[it].name for it in self.changed_since(versions))
        self.stale |= {*changed, *spellings.values()}
        return spellings

    def recipes(self) -> dict[str, dict[str, Any]]:
        """The sources of the game's own skills that are data."""
        own = self.own.values()
        return {it.name: it.source for it in own if isinstance(it, Recipe) and it.source}

    def code(self) -> list[str]:
        """The game's other skills, which a restore has to be given."""
        recipes = self.recipes()
        return [it for it in self.own if it not in recipes and it not in self.bag.gone]

    # Minds

    def _table_text(self, mind: TableMind, bag: Bag, library: Mapping[str, Any]) -> str:
        return json.dumps(compiled_table(mind, library, [*bag.skills.values()]))

    def tables_for(self, tables: Iterable[Table | None]) -> list[int | None]:
        """As `table_for`, for several that no being has as yet."""
        numbers: list[int | None] = []
        for it in tables:
            numbers.append(None if it is None else self.table_for(*it, kept=numbers))
        return numbers

    def table_for(
        self, mind: TableMind, spec: dict[str, Any] | None, kept: Container[int | None] = ()
    ) -> int:
        """Its number, which holds for as long as any being has it. Raises `VesselError`."""
        key = source_text(mind), json.dumps(spec)
        if (number := self._numbers.get(key)) is not None:
            return number
        named = list(optional_skills.named_by(json.loads(key[0])))
        text, count = self._table_text(mind, self.bag_with(named), self.library), len(self.tables)
        self.offer(named)
        spare = (it for it in range(count if count >= _SPARE_TABLES else 0) if it not in kept)
        number = next((it for it in spare if not self._native.table_users(it)), count)
        if number == _MOST_TABLES:
            raise ValueError(f"a scene has at most {_MOST_TABLES:,} different table minds")
        self._install(number, Table(mind, spec), text)
        if is_games_own(mind):
            name = spec["kind"] if spec and spec["kind"] in self.named else None
            self.unchecked[number] = name, mind
        return number

    def _install(self, number: int, table: Table, text: str) -> None:
        self._native.define_table(number, text)
        for old in self.tables[number : number + 1]:
            self._numbers.pop((source_text(old.mind), json.dumps(old.spec)), None)
        self.tables[number : number + 1] = [table]
        self._numbers[source_text(table.mind), json.dumps(table.spec)] = number

    # All of them

    def redefine(
        self,
        skills: Iterable[AnySkill] = (),
        minds: Mapping[str, dict[str, Any]] | None = None,
        named: Mapping[str, dict[str, Any] | None] | None = None,
        kinds: Mapping[str, Kind] | None = None,
        gone: Iterable[str] = (),
        *,
        only_checks: bool = False,
    ) -> None:
        """Adds, replaces or takes away declarations. If one has a fault, nothing has changed."""
        kinds = checked_kinds(self.kinds, kinds or {})
        own = {loosely(name): self.bag.skills[name] for name in self.bag.own}
        for name in gone:
            own[loosely(name)] = GoneSkill(name)
            if loosely(name) in _BUILT_IN_NAMES:  # It comes back.
                del own[loosely(name)]
        own |= {loosely(it.name): it for it in skills}
        sources = (*(minds or {}).values(), *(named or {}).values())
        wanted = [name for it in sources for name in optional_skills.named_by(it)]
        wanted += optional_skills.for_kinds(self.kinds | kinds) if kinds else ()
        own |= {loosely(it.name): it for it in optional_skills.lacking(wanted, own.values())}
        bag = Bag(own.values())
        library = self.library.copy()
        library |= minds or {}
        for name in minds or ():
            self._table_text(table_from({"extends": name}), bag, library)
        tables: list[tuple[Table, str]] = []
        for mind, spec in self.tables:
            source = (
                None if spec is None or spec.get("machine") else (named or {}).get(spec["kind"])
            )
            mind = mind if source in (None, json.loads(source_text(mind))) else table_from(source)
            is_used = self._native.table_users(len(tables))
            mind, spec = (mind, spec) if is_used else (table_from({"options": []}), None)
            text = self._table_text(mind, bag, library) if is_used else '{"tiers": []}'
            tables.append((Table(mind, spec), text))
        versions = [it.version for it in _all_compiled(bag)]
        if only_checks:
            return
        for number, old in enumerate(self.compiled):
            if old.version != versions[number]:
                self._native.interrupt_skill(number)
        self._take_events()
        self._use(bag)
        self.library, self.named = library, self.named | dict(named or {})
        for number, (table, text) in enumerate(tables):
            self._install(number, table, text)
        for name, kind in kinds.items():
            self.define_kind(name, kind)

    def saved(self) -> dict[str, Any]:
        tables = [
            [it.spec, json.loads(source_text(it.mind))] if self._native.table_users(at) else None
            for at, it in enumerate(self.tables)
        ]
        offered = [it for it in self.bag.own if it not in self.own]
        return (
            ({"offered": offered} if offered else {})
            | {
                "recipes": self.recipes(),
                "versions": self.versions(),
                "library": self.library,
                "named": self.named,
                "tables": tables,
            }
            | ({"gone": self.bag.gone} if self.bag.gone else {})
        )

    def load(
        self, saved: Mapping[str, Any], code: Iterable[str], *, keeps_given: bool
    ) -> dict[int, SnapshotError]:
        """For an empty scene. If it `keeps_given`, a skill that it has replaces the saved one.

        `code` names the skills that the save doesn't hold. Those that the scene lacks have gone.
        Returns, by number, what is wrong with each table that no being may keep.
        """
        given = set(map(loosely, self.bag.own if keeps_given else self.code()))
        recipes = [
            _saved_recipe(name, json.dumps(it))
            for name, it in saved["recipes"].items()
            if loosely(name) not in given
        ]
        present = {*map(loosely, [*self.bag.own, *saved["recipes"]])}
        lost = [it for it in (*code, *saved.get("lost", ())) if loosely(it) not in present]
        for name in lost:
            _log.warning("the game no longer has the skill %s: its runs are ended", quote(name))
        gone = [*lost, *(it for it in saved.get("gone", ()) if loosely(it) not in given)]
        kept = (*map(self.bag.skills.__getitem__, self.bag.own), *recipes)
        if offered := optional_skills.lacking(saved.get("offered", ()), kept):
            recipes += offered
            # Events and draws go by the skills' order.
            order = {name: place for place, name in enumerate(saved["versions"])}
            recipes.sort(key=lambda it: order.get(it.name, len(order)))
        if recipes or gone:
            self.redefine(recipes, gone=gone)
        self.stale = {it for it in self.numbers if loosely(it) in map(loosely, lost)}
        others = [name for name, it in saved["library"].items() if self.library.get(name) != it]
        self.library |= saved["library"]
        for name in others:
            try:
                self._table_text(table_from({"extends": name}), self.bag, self.library)
            except VesselError as error:
                raise _unfit(name, error) from None
        unfit = {}
        self.named = dict(saved["named"])
        for number, entry in enumerate(saved["tables"]):
            spec, source = entry or (None, {"options": []})
            mind = table_from(source)
            text = '{"tiers": []}'
            try:
                text = self._table_text(mind, self.bag, self.library) if entry else text
            except VesselError as error:
                unfit[number] = _unfit(spec["kind"] if spec else "table", error)
                mind, spec = table_from({"options": []}), None
            self._install(number, Table(mind, spec), text)
        return unfit
