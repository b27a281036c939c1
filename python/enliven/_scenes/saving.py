"""A scene as bytes: a header, the world's snapshot, the scene as JSON, and its own memoir."""

import hashlib
import json
import struct
import zlib
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict, fields
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from enliven._codes import EventKind
from enliven._errors import SnapshotError
from enliven._memory.arguments import Moment
from enliven._scenes.events import Ending, SceneEvent
from enliven._scenes.space import Plane
from enliven._scenes.stage import Stage
from enliven._scenes.state import Actor, Happening, Run, Talk
from enliven._skills.bag import Bag
from enliven._skills.kit import Kit
from enliven._skills.rules import Rules
from enliven._skills.steps import Consult, Do, Finish, Go, Wait
from enliven._skills.things import Kind, Thing
from enliven._world import Being
from enliven._world.events import EVENT_DTYPE, Events

_MAGIC, VERSION = b"ENLIVENS", 1
_HEADER = struct.Struct("<8sIQQQ")
_CHECK = 16
_STEPS: dict[str, Callable[..., Any]] = {it.__name__: it for it in (Go, Do, Finish, Wait, Consult)}


class Saved(NamedTuple):
    world: bytes
    data: dict[str, Any]
    memoir: bytes


@cache
def _kept(kind: type) -> list[str]:
    return [it.name for it in fields(kind) if not it.metadata.get("live")]


def _plain(entry: Any) -> dict[str, Any]:
    kind: type = type(entry)
    return {name: getattr(entry, name) for name in _kept(kind)}


def _tupled(data: dict[str, Any], *keys: str) -> dict[str, Any]:
    return data | {key: tuple(data[key]) for key in keys if isinstance(data.get(key), list)}


def _state(stage: Stage) -> dict[str, Any]:
    """All that bears on what happens next, which is what the digest covers."""
    return {
        "rules": stage.rules.numbers(),
        "size": stage.space.size if isinstance(stage.space, Plane) else None,
        "kinds": {name: _plain(it) for name, it in stage.kinds.items()},
        "actors": [_plain(it) | {"minded": it.mind is not None} for it in stage.actors.values()],
        "things": [
            [it.name, it.kind, it.left, it.since, it.holder] for it in stage.things.values()
        ],
        "ground": stage.ground.save(),
        "runs": [
            _plain(it)
            | {
                "actor": it.actor.name,
                "skill": it.skill.name,
                "arguments": it.arguments.model_dump(mode="json", by_alias=True),
                "steps": [[type(step).__name__, _plain(step)] for step in it.steps],
            }
            for it in stage.runs.values()
        ],
        "talks": {pair: _plain(it) for pair, it in stage.talks.items()},
        "timers": stage.timers.save(),
        "due": list(stage.due),
        "reports": list(stage.reports.items()),
        "counts": [stage.calls, stage.items],
        "players": sorted(stage.players),
        "notes": stage.memory.notes,
        "start": stage.memory.start,
    }


def _encoded(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":"), default=dict).encode()


def to_digest(stage: Stage) -> tuple[str, bytes]:
    """Any thread may then finish it with `digest_of`."""
    return stage.world.digest(), _encoded(_state(stage))


def digest_of(world: str, state: bytes) -> str:
    # By way of floats, so that 30 and 30.0 are alike.
    alike = json.loads(state, parse_int=lambda it: f"{it}.0", parse_float=str)
    return hashlib.blake2b(_encoded([world, alike]), digest_size=16).hexdigest()


def snapshot(stage: Stage, minds: dict[str, Any]) -> bytes:
    mark = stage.memory.mark()
    answers = {run: it.result() for run, it in stage.memory.queries.items()}
    parts = capture(stage, minds, answers, mark if isinstance(mark, str) else None)
    return pack(*parts, mark if isinstance(mark, bytes) else b"")


def capture(
    stage: Stage, minds: dict[str, Any], answers: dict[int, Any], checkpoint: str | None
) -> tuple[bytes, bytes]:
    """The world and the scene. It waits for nothing, and any thread may then `pack` them."""
    stage.refit()
    events = [
        it.array.tolist() if isinstance(it, Events) else list(map(asdict, it))
        for it in stage.events
    ]
    data = _state(stage) | {
        "events": events,
        "reloaded": stage.reloaded,
        "minds": minds,
        "pilots": {name: it.pilot.save() for name, it in stage.actors.items() if it.pilot},
        "skills": stage.bag.own,
        "own_rules": type(stage.rules) is not Rules,
        "answers": list(answers.items()),
        "lineage": stage.memory.lineage,
        "checkpoint": checkpoint,
    }
    return stage.world.snapshot(), _encoded(data)


def pack(world: bytes, scene: bytes, memoir: bytes = b"") -> bytes:
    parts = [world, zlib.compress(scene, 1), memoir and zlib.compress(memoir, 1)]
    body = b"".join([_HEADER.pack(_MAGIC, VERSION, *map(len, parts)), *parts])
    return body + hashlib.blake2b(body, digest_size=_CHECK).digest()


def unpack(snapshot: object) -> Saved:
    if not isinstance(snapshot, bytes | bytearray | memoryview):
        raise TypeError(f"a snapshot is bytes, not {type(snapshot).__name__}")
    data = bytes(snapshot)
    if not data.startswith(_MAGIC) or len(data) < _HEADER.size + _CHECK:
        raise SnapshotError("this is not a scene's snapshot")
    _, version, first, second, _ = _HEADER.unpack_from(data)
    if version > VERSION:
        raise SnapshotError(f"the snapshot has format {version}, which is newer than this enliven")
    if hashlib.blake2b(data[:-_CHECK], digest_size=_CHECK).digest() != data[-_CHECK:]:
        raise SnapshotError("the snapshot is damaged or cut short")
    body = data[_HEADER.size : -_CHECK]
    try:
        scene, memoir = body[first : first + second], body[first + second :]
        return Saved(
            body[:first], json.loads(zlib.decompress(scene)), memoir and zlib.decompress(memoir)
        )
    except (ValueError, zlib.error) as error:
        raise SnapshotError(f"the snapshot is damaged: {error}") from None


def check_code(data: dict[str, Any], memoir: bool, space: bool, rules: bool, bag: Bag) -> None:
    """Refuses to go on without some code that the scene had."""
    needed = {
        "memoir": data["checkpoint"] is not None and not memoir,
        "space": data["size"] is None and not space,
        "rules": data["own_rules"] and not rules,
        "skills": [name for name in data["skills"] if name not in bag.own],
    }
    for argument, lacking in needed.items():
        if lacking:
            names = f" ({', '.join(lacking)})" if isinstance(lacking, list) else ""
            raise ValueError(f"the scene had the game's own {argument}{names}: give {argument}=")
    if memoir and data["checkpoint"] is None:
        raise ValueError("the scene had a memoir of its own, which the snapshot holds: give none")
    if space and data["size"] is not None:
        raise ValueError("the scene was on the built-in plane: give no space")


def fill(stage: Stage, data: dict[str, Any]) -> None:
    """Puts what was saved on an empty stage, apart from the memoir and the minds."""
    world, memory = stage.world, stage.memory
    stage.kinds = {name: Kind(**it) for name, it in data["kinds"].items()}
    for entry in data["actors"]:
        saved = _tupled(
            {key: it for key, it in entry.items() if key != "minded"}, "heading", "home"
        )
        saved["happenings"] = [Happening(*it) for it in saved["happenings"]]
        # One that the game has just despawned stays until its event is dealt with.
        being = Being(world._vessels, saved["id"], saved["name"])
        kit = stage.kit(being) if being in world else Kit(world.vessels[0])
        stage.enrol(Actor(being, kit, **saved))
    for name, kind, *rest in data["things"]:
        stage.enrol(Thing(name, kind, stage.kinds[kind], *rest))
    stage.ground.load(data["ground"])
    for entry in data["runs"]:
        skill = stage.bag.skills[entry["skill"]]
        live: dict[str, Any] = {
            "actor": stage.actors[entry["actor"]],
            "skill": skill,
            "arguments": skill.arguments.model_validate(entry["arguments"], by_name=True),
            "steps": [
                _STEPS[kind](**_tupled(it, "to", "role", "toward")) for kind, it in entry["steps"]
            ],
        }
        run = stage.runs[entry["number"]] = Run(**_tupled(entry, "aim") | live)
        stage.watch(run)
    stage.talks = {pair: Talk(**_tupled(it, "pair")) for pair, it in data["talks"].items()}
    for tick, (kind, which) in data["timers"]:
        stage.timers.set((kind, which), tick)
    stage.due, stage.players = dict.fromkeys(data["due"]), set(data["players"])
    stage.reports = dict(data["reports"])
    (stage.calls, stage.items), stage.reloaded = data["counts"], data["reloaded"]
    for part in data["events"]:
        stage.events.append(_events(stage, part))
        stage.event_count += len(part)
    memory.notes, memory.start, memory.lineage = (
        data["notes"],
        Moment(*data["start"]),
        data["lineage"],
    )
    for run, answer in data["answers"]:
        memory.queries[run] = Future()
        memory.queries[run].set_result(answer)


def _events(stage: Stage, part: list[Any]) -> Events | list[SceneEvent]:
    if isinstance(part[0], dict):
        coded = (
            {"kind": EventKind(it["kind"]), "cause": it["cause"] and Ending(it["cause"])}
            for it in part
        )
        return [SceneEvent(**it | codes) for it, codes in zip(part, coded, strict=True)]
    array = np.array(list(map(tuple, part)), EVENT_DTYPE)
    return Events(array, stage.world.state_names, stage.world.cue_names)
