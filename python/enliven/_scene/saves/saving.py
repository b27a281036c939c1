"""A scene as bytes: the engine's records, and as JSON all that Python keeps beside them."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

import numpy as np

from enliven._codes import EventKind
from enliven._core import Written
from enliven._errors import SnapshotError
from enliven._memory.arguments import Moment
from enliven._scene.calls import Calls
from enliven._scene.events import GAME, HOOK, Ending, Part, SceneEvent
from enliven._scene.saves import upgrading
from enliven._scene.space import InGame
from enliven._scene.state import SceneState
from enliven._skills.rules import Rules, numbers_of
from enliven._skills.things import Kind
from enliven._vessel import VesselError
from enliven._world import World
from enliven._world.events import EVENT_DTYPE, Events
from enliven._world.world import vessels_of


def encoded(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":"), default=dict).encode()


def _settings(scene: SceneState) -> dict[str, Any]:
    """What bears on what happens next, beside the engine's records."""
    rare = {"data": scene.data.root, "day": scene.memory.day}
    return {
        "rules": numbers_of(scene.rules),
        "size": scene.size,
        "kinds": {name: asdict(it) for name, it in scene.definitions.kinds.items()},
        "ground": scene.ground.save() if isinstance(scene.ground, InGame) else [],
        "start": scene.memory.start,
    } | {key: it for key, it in rare.items() if it}


def digest(scene: SceneState, calls: Calls) -> str:
    return _hash([scene.world.digest(), scene.native.digest(), _settings(scene), calls.scratches()])


def digest_later(scene: SceneState, calls: Calls) -> Callable[[Written], str]:
    """What it returns hashes a copy, on any thread, from the records of this moment."""
    saved, declarations = scene.world.snapshot(), scene.native.declarations()
    rest = encoded([_settings(scene), calls.scratches()])

    def finish(written: Written) -> str:
        world, records = World.restore(saved), written.take()
        assert records is not None
        own = [world.digest(), declarations.digest(vessels_of(world).core, records)]
        return _hash(own + json.loads(rest))

    return finish


def _hash(parts: list[Any]) -> str:
    # By way of floats, so that 30 and 30.0 are alike.
    alike = json.loads(encoded(parts), parse_int=lambda it: f"{it}.0", parse_float=str)
    return hashlib.blake2b(json.dumps(alike, sort_keys=True).encode(), digest_size=16).hexdigest()


def saved_events(parts: Iterable[Part]) -> list[list[Any]]:
    return [
        it.array.tolist() if isinstance(it, Events) else list(map(asdict, it))
        for part in parts
        for it in part.runs()
    ]


def scene_data(scene: SceneState, calls: Calls, **more: Any) -> bytes:
    """All of a snapshot's JSON."""
    memory, held = scene.memory, scene.actors.held
    data = _settings(scene) | {
        "format": upgrading.FORMAT,
        "events": saved_events(scene.events.parts),
        "declared": scene.definitions.saved(),
        "functions": calls.saved(),
        "pilots": {name: it.controller.save() for name, it in held.items() if it.controller},
        "skills": scene.definitions.code(),
        "own_rules": type(scene.rules) is not Rules,
        "avatars": sorted(it for it in memory.avatars if it in scene.actors),
        "compact": memory.is_compact,
        "lineage": memory.lineage,
        "purged": memory.purged,
    }
    data |= {k: it for k, it in (("map", scene.terrain.saved()), ("marks", scene.marks)) if it}
    data |= {} if scene.placed is None else {"placed": scene.placed}
    for reader in (HOOK, GAME):
        if count := len(saved_events(scene.events.has_read(reader))):
            data[f"{reader}_read"] = count
    return encoded(data | more)


def fill(scene: SceneState, calls: Calls, data: dict[str, Any], *, keeps_given: bool) -> None:
    """Puts what was saved in an empty scene, apart from the memoir and the minds of Python's.

    If it `keeps_given`, a recipe that the scene has been given replaces the saved one.
    """
    memory, definitions = scene.memory, scene.definitions
    upgrading.scene(data)
    patch = data.get("patch", {})
    try:
        scene.data.replace(data.get("data", {}))
    except ValueError as error:
        raise SnapshotError(f"the snapshot is damaged: {error}") from None
    for name, it in data["kinds"].items():
        definitions.define_kind(name, Kind(**it))
    try:
        unfit = definitions.load(data["declared"], data["skills"], keeps_given=keeps_given)
    except VesselError as error:
        raise SnapshotError(f"the saved skills and minds can't be used: {error!s:.500}") from None
    spellings = definitions.note_stale(data["declared"]["versions"])
    memory.start, memory.day = Moment(*data["start"]), data.get("day")
    memory.set_clock()
    scene.native.load(data["records"], json.dumps(patch.get("renames", {}) | {"skills": spellings}))
    scene.terrain.load(data.get("map", {}))
    if not scene.terrain.is_sound():
        raise SnapshotError("the snapshot is damaged: its doors or its copies don't fit its map")
    scene.marks, scene.placed = data.get("marks", {}), data.get("placed")
    replaced = Counter(map(scene.native.table_of, patch.get("minded", ()) if unfit else ()))
    for number, fault in unfit.items():
        if scene.native.table_users(number) > replaced[number]:
            raise fault
    _add_functions(scene, calls, data["functions"], spellings)
    if isinstance(scene.ground, InGame):
        scene.ground.load(data["ground"])
    for name, it in patch.get("kinds", {}).items():
        definitions.define_kind(name, it)
    if patch.get("is_reloaded"):
        scene.native.mark_reloaded()
    for part in data["events"]:
        scene.events.add(_events(scene, part))
    for reader in (HOOK, GAME):
        scene.events.mark_read(reader, data.get(f"{reader}_read", 0))
    memory.lineage = data["lineage"]
    memory.avatars.update(data["avatars"])
    if data["compact"] is not None:
        memory.keep_compact(data["compact"])
    answers = dict(data["answers"])
    for number, _ in scene.native.queries():
        memory.answered(number, answers.get(number))


def _add_functions(
    scene: SceneState, calls: Calls, saved: list[Any], spellings: dict[str, str]
) -> None:
    """A skill that no longer takes the arguments of one of its runs has changed."""
    stale, functions = scene.definitions.stale, calls.opened([])
    for number, name, *rest in saved:
        try:
            functions |= calls.opened([(number, name := spellings.get(name, name), *rest)])
        except SnapshotError:
            stale.add(name)
    runs = [it for it in scene.native.function_runs() if it[1] not in stale]
    calls.check_runs(runs, {k: it for k, it in functions.items() if it.skill.name not in stale}, {})
    calls.add(functions)


def _event(it: dict[str, Any]) -> SceneEvent:
    codes: dict[str, Any] = {
        "kind": EventKind(it["kind"]),
        "cause": it["cause"] and Ending(it["cause"]),
    }
    codes["concerns"] = tuple(it.get("concerns", ()))
    return SceneEvent(**it | codes)


def _events(scene: SceneState, part: list[Any]) -> Part:
    _, states, cues = scene.vessels.catalog()
    if isinstance(part[0], dict):
        return Part.of(list(map(_event, part)), states, scene.definitions.numbers)
    return Part(Events(np.array(list(map(tuple, part)), EVENT_DTYPE), states, cues), None, states)
