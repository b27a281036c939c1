"""Gives a running game what its files now declare. All zones check it before any takes it."""

import logging
from collections.abc import Collection, Mapping
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

from enliven._errors import UnknownNameError
from enliven._minds.access import check_mind, check_quests, machines_of
from enliven._minds.fsm.mind import MemoirMind
from enliven._protocol.commands import AddEntries, ChangeSetting, Define
from enliven._scene.inputs import plain
from enliven._scene.interface import Patch, Spec
from enliven._scene.setting import Setting
from enliven._session import additions
from enliven._session.backend import Backend
from enliven._session.file_machines import changed_specs
from enliven._session.host import Host
from enliven._session.minds import AnyMind
from enliven._skills.things import Kind
from enliven._tables import recipe_of
from enliven._util.text import quote

_Names = list[tuple[str, str]]
"""Each with its noun."""

_log = logging.getLogger("enliven")


async def redefine(backend: Backend, patch: Patch, *, removes: bool) -> _Names:
    """Takes a patch's recipes, minds, kinds, setting and entries. Returns those that are new.

    If it `removes`, a recipe that the game no longer declares is taken away.
    """
    skills = [*patch.recipes, *(it.name for it in patch.skills)]
    whole = skills if removes and patch.has_all_skills else None
    patch = Patch(
        recipes=patch.recipes,
        minds=patch.minds,
        kinds=patch.kinds,
        setting=patch.setting,
        entries=patch.entries,
    )
    found = await backend.query_all(_in_use, list(patch.entries or ()))
    taken, clashing = ({name for zone in it for name in zone} for it in zip(*found, strict=True))
    await _check_zones(backend, await backend.query_all(_check, patch, whole))
    tables = await backend.change_all(_take_tables, None, patch, whole)
    await backend.query_all(_check, patch, whole)  # Now with the new tables.
    rest = await backend.change_all(_take_setting, None, patch, taken, clashing)
    names = list(dict.fromkeys(it for zone in (*tables, *rest) for it in zone))
    has_schedules = any(schedule for _, schedule in patch.setting.beings.values())
    nouns = ("thing", "being", "schedule of") if has_schedules else ("thing",)
    if any(noun in nouns for noun, _ in names):
        await backend.share_places(everywhere=has_schedules)
    return names


async def check_quests_fit(backend: Backend, being: str, spec: Spec) -> None:
    """A being couldn't cross into a zone that has another quest of the same name as its own."""
    if await backend.query(being, _gives_quests, spec):
        await _check_zones(backend, await backend.query_all(_check_minds, {being: spec}))


class _Holders(NamedTuple):
    """For each mind with quests that a zone would have, one of its beings and its spec."""

    kept: dict[str, Spec]
    new: dict[str, Spec]


async def _check_zones(backend: Backend, zones: list[_Holders]) -> None:
    if len(zones) > 1:
        parts = *(it.kept for it in zones), *(it.new for it in zones)
        await backend.query(0, _check_specs, {k: it for some in parts for k, it in some.items()})


# What runs in each zone


def _mind(host: Host, spec: Spec) -> AnyMind:
    return host.session.minds.of(host.session.minds.without_missing_model(spec))


def _has_quests(mind: object) -> bool:
    return isinstance(mind, MemoirMind) and bool(machines_of(mind).quests)


async def _gives_quests(host: Host, spec: Spec) -> bool:
    return _has_quests(host.session.minds.of(spec))


async def _check_specs(host: Host, specs: dict[str, Spec]) -> None:
    check_quests({being: _mind(host, it) for being, it in specs.items()})


async def _check_minds(host: Host, specs: Mapping[str, Spec | None]) -> _Holders:
    """Raises if a being that keeps its mind would have another version of a new one's quest."""
    held = host.engine.actors.held
    kept = {id(it.mind): it for name, it in held.items() if name not in specs}.values()
    new = {name: _mind(host, it) for name, it in specs.items() if it}
    check_quests({it.name: it.mind for it in kept} | new)
    distinct = {id(mind): name for name, mind in new.items() if _has_quests(mind)}
    return _Holders(
        {it.name: it.mind_spec for it in kept if it.mind_spec and _has_quests(it.mind)},
        {name: spec for name in distinct.values() if (spec := specs[name])},
    )


async def _in_use(host: Host, names: list[str]) -> tuple[list[str], list[str]]:
    return additions.in_use(host.engine, names), additions.clashes(host.engine, names)


def _new_tables(host: Host, patch: Patch, skills: list[str] | None) -> dict[str, Any]:
    """The fields of a `Define`. `skills` are all that the game has, if other recipes are to go."""
    known, recipes = host.engine.definitions, host.engine.definitions.recipes()
    return {
        "skills": {name: it for name, it in patch.recipes.items() if it != recipes.get(name)},
        "minds": {name: it for name, it in patch.minds.items() if it != known.library.get(name)},
        "kinds": {k: asdict(it) for k, it in patch.kinds.items() if it != known.kinds.get(k)},
        "gone": [] if skills is None else [it for it in recipes if it not in skills],
    }


def _setting(host: Host, patch: Patch) -> Setting:
    setting = patch.setting
    return setting if host.session.has_all_places else replace(setting, fixed_things={})


async def _check(host: Host, patch: Patch, skills: list[str] | None) -> _Holders:
    """It also finds what a replay wouldn't: that the scene lacks a machine's judge or skill."""
    engine, new = host.engine, _new_tables(host, patch, skills)
    if has_tables := any(new.values()):
        recipes = [recipe_of(name, it) for name, it in new["skills"].items()]
        kinds = {name: Kind(**it) for name, it in new["kinds"].items()}
        engine.definitions.redefine(recipes, new["minds"], {}, kinds, new["gone"], only_checks=True)
    specs = changed_specs(engine, engine.changes_in(_setting(host, patch)))
    specs |= additions.specs_in(engine, additions.gained(engine, patch.entries))
    if has_tables:
        # Minds, skills and kinds that are new can't be used yet, and wait for the second check.
        specs = {name: it and _only_machines(host, it) for name, it in specs.items()}
    for spec in filter(None, specs.values()):
        with suppress(UnknownNameError, ValueError) if has_tables else nullcontext():
            engine.check(partial(check_mind, _mind(host, spec)))
    return await _check_minds(host, specs)


def _only_machines(host: Host, spec: Spec) -> Spec | None:
    if spec.get("machine") is not None:
        return {"kind": "none", "machine": spec["machine"]}
    return spec if spec["kind"] in host.session.minds.own else None


async def _take_tables(
    host: Host, _key: str | None, patch: Patch, skills: list[str] | None
) -> _Names:
    if any((new := _new_tables(host, patch, skills)).values()):
        await host.do(Define.of(**new, named={}))
    for name in new["gone"]:
        _log.warning("the game no longer has the skill %s: its runs are ended", quote(name))
    host.patch = replace(host.patch, recipes=patch.recipes, minds=patch.minds, kinds=patch.kinds)
    return [(noun, name) for noun in ("skill", "mind", "kind") for name in new[f"{noun}s"]]


async def _take_setting(
    host: Host, _key: str | None, patch: Patch, taken: Collection[str], clashing: Collection[str]
) -> _Names:
    """`taken` are the patch's names that the game has in use, in any zone.

    `clashing` are those of its new names that things have.
    """
    engine, setting = host.engine, _setting(host, patch)
    changes, gained = engine.changes_in(setting), additions.gained(engine, patch.entries)
    # `gained` speaks for these, or else they have gone from the game.
    absent = {it for it in (*setting.beings, *setting.prices) if it not in engine}
    names = [it[:2] for it in changes if it[1] not in absent or it[0] in ("lore", "faction")]
    has_list = engine.placed is not None
    others = {*taken, *clashing}
    changes = [(*it[:3], None) if it[0] == "thing" and it[1] in others else it for it in changes]
    if changes:
        await host.do(ChangeSetting.of(changes=plain(changes)))
    if gained:
        is_here = host.session.is_here
        gained = additions.located(
            engine, gained, lambda k, at: is_here(at) and k not in taken, clashing
        )
    if gained:
        await host.do(AddEntries.of(entries=plain(gained)))
    for name, it in gained.items() if has_list else ():
        names.append(("being" if "vessel" in it else "thing" if "at" in it else "stock of", name))
    additions.warn_of_dropped(engine, patch.entries)
    host.patch = replace(host.patch, setting=setting, entries=patch.entries)
    return names
