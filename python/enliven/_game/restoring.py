"""Rebuilds a scene from a snapshot, with the game's code and what it declares now."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from enliven._memory import arguments
from enliven._minds.access import check_mind, check_quests
from enliven._scene.interface import Patch, Spec, world_of
from enliven._scene.space import Plane
from enliven._scene.table_mind import is_table, source_text
from enliven._session import additions
from enliven._session import minds as described
from enliven._session.file_machines import changed_specs
from enliven._session.minds import AnyMind, Minds
from enliven._session.session import Session
from enliven._skills.rules import Rules
from enliven._world import World
from enliven._world.envelope import Contents


def _check_code(data: dict[str, Any], code: Mapping[str, Any]) -> None:
    """Refuses to go on without some code that the scene had."""
    missing = "rules" if data["own_rules"] and code["rules"] is None else None
    if data["size"] is None and code["space"] is None:
        missing = "space"
    if data["checkpoint"] is not None and code["memoir"] is None:
        missing = "memoir"
    if missing:
        raise ValueError(f"the scene had the game's own {missing}: give {missing}=")
    if code["memoir"] is not None and data["checkpoint"] is None:
        raise ValueError("the scene had a memoir of its own, which the snapshot holds: give none")
    if code["space"] is not None and data["size"] is not None:
        raise ValueError("the scene was on the built-in plane: give no space")


def _with_tables(patch: Patch, given: object, data: dict[str, Any], world: World) -> Patch:
    """In a restore's `minds`, a table whose name is no being's replaces the mind of that name."""
    tables = {
        name: json.loads(source_text(it))
        for name, it in (given.items() if isinstance(given, Mapping) else ())
        if is_table(it) and arguments.name(name, "a key of minds") not in world
    }
    of_game = {
        k: it for k, it in tables.items() if data.get("declared", {}).get("named", {}).get(k)
    }
    of_scene = {name: it for name, it in tables.items() if name not in of_game}
    minded = [it for it in given if it in world] if isinstance(given, Mapping) else []
    return replace(
        patch, minds={**patch.minds, **of_scene}, named={**patch.named, **of_game}, minded=minded
    )


def restored(
    saved: Contents,
    make: Callable[..., Session],
    code: Mapping[str, Any],
    minds: Minds,
    given: Mapping[str, AnyMind] | AnyMind | None,
    patch: Patch,
    threads: int,
) -> Session:
    """`make` is given the world, and `code` with its `space`, `rules`, `memoir` and `skills`."""
    data = saved.data
    _check_code(data, code)
    # A machine's inner mind may be one of the scene's tables, which have yet to be loaded.
    machines = {name: it for name, it in data["minds"].items() if it and it[0] == "machines"}
    others = {name: it for name, it in data["minds"].items() if name not in machines}
    by_being, is_format_1 = minds.rebuilt(others, given), "format" not in data
    defaults = {"space": data["size"] and Plane(data["size"]), "rules": Rules(**data["rules"])}
    chosen = {key: defaults.get(key) if it is None else it for key, it in code.items()}
    world = world_of(saved, threads)
    _with_tables(patch, given, data, world).apply(saved, world)
    session = make(world, **chosen)
    engine, memory, session.minds = session.engine, session.engine.memory, minds
    minds.definitions = engine.definitions

    chosen_for = given if isinstance(given, Mapping) else {}
    without_machines: dict[str, Spec | None] = {}

    def mind_for(name: str, spec: Spec) -> AnyMind:
        return described.checked(chosen_for[name]) if name in chosen_for else minds.of(spec)

    def check_minds() -> None:
        by_being.update(minds.rebuilt(machines, given))
        present = {name: minds.spec_of(it) for name, it in by_being.items()}
        for name, spec in changed_specs(engine, data["patch"]["setting"], present.get).items():
            if name in chosen_for:
                continue
            if spec is not None and "machine" in spec:
                by_being[name] = minds.of(spec)
            else:
                by_being.pop(name, None)
                without_machines[name] = spec
        added = additions.specs_in(engine, additions.gained(engine, patch.entries))
        every = by_being | {name: mind_for(name, it) for name, it in added.items()}
        for mind in {id(it): it for it in every.values()}.values():
            engine.check(partial(check_mind, mind))
        if added:
            check_quests(every)

    engine.load(saved, is_replay=False, check=check_minds)
    for name, mind in chosen_for.items():
        if name not in by_being and engine.native.table_of(name) is not None:
            by_being[name] = described.checked(mind)
    session.attach_minds(by_being, data["pilots"])
    for name, spec in without_machines.items():
        engine.set_mind(name, None if spec is None else minds.of(spec), spec)
    engine.end_changed_runs()
    for name, spec in session.converted_minds().items():
        if name not in by_being:
            engine.set_mind(name, minds.of(spec), spec)
    session.define()
    if gained := additions.gained(engine, patch.entries):
        for name, spec in additions.add(engine, additions.located(engine, gained)).items():
            session.offer_for([mind := mind_for(name, spec)])
            engine.set_mind(name, mind, minds.spec_of(mind) if name in chosen_for else spec)
    additions.warn_of_dropped(engine, patch.entries)
    if is_format_1:
        # It didn't mark players' beings in the memoir, not even those that have left.
        memory.avatars.update(it for it in engine.players if it not in engine.actors)
    if memory.given:
        memory.purged = memory.time_of(data["checkpoint"]) if is_format_1 else data.get("purged", 0)
        engine.follow_purges(session.catch_up)
    for name in sorted(memory.avatars) if is_format_1 else ():
        memory.track_player(name)
    memory.send()
    return session
