"""A scene as bytes: the world's snapshot, the scene as JSON, and its own memoir."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, fields
from functools import cache
from typing import Any, get_args

import numpy as np
from pydantic import BaseModel, ValidationError

from enliven._codes import EventKind
from enliven._errors import SnapshotError
from enliven._memory.arguments import Moment
from enliven._scenes import upgrading
from enliven._scenes.events import Ending, SceneEvent
from enliven._scenes.space import Plane
from enliven._scenes.stage import Stage
from enliven._scenes.state import Actor, Run, Talk, happening_of
from enliven._skills.bag import Bag
from enliven._skills.kit import Kit
from enliven._skills.rules import Rules
from enliven._skills.steps import Step
from enliven._skills.things import Kind, Thing
from enliven._vessel.faults import quote
from enliven._world import Being
from enliven._world.envelope import SCENE
from enliven._world.events import EVENT_DTYPE, Events

_STEPS: dict[str, type] = {it.__name__: it for it in get_args(Step)}


@cache
def _kept(kind: type, for_digest: bool = False) -> list[str]:
    left_out = {"live", "provenance"} if for_digest else {"live"}
    return [it.name for it in fields(kind) if left_out.isdisjoint(it.metadata)]


def plain(entry: Any, for_digest: bool = False) -> dict[str, Any]:
    kind: type = type(entry)
    return {name: getattr(entry, name) for name in _kept(kind, for_digest)}


def _tupled(data: dict[str, Any], *keys: str) -> dict[str, Any]:
    return data | {key: tuple(data[key]) for key in keys if isinstance(data.get(key), list)}


def concerns_by_key(data: dict[str, Any]) -> dict[str, Any]:
    """From JSON data, at any depth."""
    return {k: concerns_by_key(it) if isinstance(it, dict) else tuple(it) for k, it in data.items()}


def actor_data(actor: Actor, for_digest: bool = False) -> dict[str, Any]:
    data = plain(actor, for_digest) | {"minded": actor.mind is not None}
    if for_digest:
        data["happenings"] = [it[:4] for it in actor.happenings]
    if actor.luck is None:
        del data["luck"]
    return data


def actor_of(being: Being, kit: Kit, entry: dict[str, Any]) -> Actor:
    saved = {key: it for key, it in entry.items() if key != "minded"}
    saved["happenings"] = list(map(happening_of, saved["happenings"]))
    saved["goal_concerns"] = concerns_by_key(saved.get("goal_concerns", {}))
    return Actor(being, kit, **_tupled(saved, "heading", "home", "luck", "last_concerns"))


def talk_of(entry: dict[str, Any]) -> Talk:
    return Talk(**_tupled(entry, "pair", "line_concerns"))


def _step_data(step: Step) -> list[Any]:
    """A private field is stored without its underscore."""
    return [type(step).__name__, {key.lstrip("_"): it for key, it in plain(step).items()}]


def _step_of(kind: str, data: dict[str, Any]) -> Step:
    step: Step = object.__new__(_STEPS[kind])
    data = _tupled(data, "to", "role", "toward")
    for name in _kept(_STEPS[kind]):
        setattr(step, name, data[name.lstrip("_")])
    return step


def _dump(arguments: BaseModel) -> dict[str, Any]:
    return arguments.model_dump(mode="json", by_alias=True)


def run_data(run: Run, for_digest: bool = False) -> dict[str, Any]:
    return plain(run, for_digest) | {
        "actor": run.actor.name,
        "skill": run.skill.name,
        "arguments": _dump(run.arguments) if run.source is None else run.source,
        "steps": list(map(_step_data, run.steps)),
    }


def run_parts(stage: Stage, entry: dict[str, Any]) -> dict[str, Any]:
    place = f"{quote(entry['actor'])} was saved while using {quote(entry['skill'])}"
    if (skill := stage.bag.skills.get(entry["skill"])) is None:
        raise SnapshotError(f"{place}, and there is no such skill")
    try:
        arguments = skill.arguments.model_validate(entry["arguments"], by_name=True)
    except ValidationError as error:
        fault = error.errors(include_url=False, include_input=False)[0]
        where = ".".join(map(str, fault["loc"]))
        raise SnapshotError(f"{place}, whose {quote(where)} is wrong: {fault['msg']}") from None
    return {
        "skill": skill,
        "arguments": arguments,
        "source": None if _dump(arguments) == entry["arguments"] else entry["arguments"],
        "steps": [_step_of(*it) for it in entry["steps"]],
    }


def add_run(stage: Stage, entry: dict[str, Any]) -> None:
    live: dict[str, Any] = run_parts(stage, entry) | {"actor": stage.actors[entry["actor"]]}
    run = stage.runs[entry["number"]] = Run(**_tupled(entry, "aim", "concerns") | live)
    stage.watch(run)


def _state(stage: Stage, for_digest: bool = False) -> dict[str, Any]:
    """All that bears on what happens next, which is what the digest covers."""
    return {
        "rules": stage.rules._numbers(),
        "size": stage.space.size if isinstance(stage.space, Plane) else None,
        "kinds": {name: plain(it) for name, it in stage.kinds.items()},
        "actors": [actor_data(it, for_digest) for it in stage.actors.values()],
        "things": [
            [it.name, it.kind, it.left, it._since, it.holder] for it in stage.things.values()
        ],
        "ground": stage.ground.save(),
        "runs": [run_data(it, for_digest) for it in stage.runs.values()],
        "talks": {pair: plain(it, for_digest) for pair, it in stage.talks.items()},
        "timers": stage.timers.save(),
        "due": list(stage.due),
        "reports": list(stage.reports.items()),
        "counts": [stage.calls, stage.items],
        "players": sorted(stage.players),
        "notes": stage.memory.notes,
        "start": stage.memory.start,
    } | {key: sorted(it) for key in ("abroad", "signposts") if (it := getattr(stage, key))}


def encoded(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":"), default=dict).encode()


def to_digest(stage: Stage) -> tuple[str, bytes]:
    """Any thread may then finish it with `digest_of`."""
    return stage.world.digest(), encoded(_state(stage, for_digest=True))


def digest_of(world: str, state: bytes) -> str:
    # By way of floats, so that 30 and 30.0 are alike.
    alike = json.loads(state, parse_int=lambda it: f"{it}.0", parse_float=str)
    return hashlib.blake2b(encoded([world, alike]), digest_size=16).hexdigest()


def snapshot(stage: Stage, minds: dict[str, Any]) -> bytes:
    mark = stage.memory.mark()
    answers = {run: it.result() for run, it in stage.memory.queries.items()}
    parts = capture(stage, minds, answers, mark if isinstance(mark, str) else None)
    return SCENE.pack(*parts, mark if isinstance(mark, bytes) else b"")


def capture(
    stage: Stage, minds: dict[str, Any], answers: dict[int, Any], checkpoint: str | None
) -> tuple[bytes, bytes]:
    """The world and the scene. It waits for nothing, and any thread may then pack them."""
    stage.refit()
    more = {"minds": minds, "answers": list(answers.items()), "checkpoint": checkpoint}
    return stage.world.snapshot(), scene_data(stage, **more)


def scene_data(stage: Stage, **more: Any) -> bytes:
    events = [
        it.array.tolist() if isinstance(it, Events) else list(map(asdict, it))
        for it in stage.events
    ]
    data = _state(stage) | {
        "format": upgrading.FORMAT,
        "note_concerns": stage.memory.note_concerns,
        "events": events,
        "reloaded": stage.reloaded,
        "pilots": {name: it.pilot.save() for name, it in stage.actors.items() if it.pilot},
        "skills": stage.bag.own,
        "own_rules": type(stage.rules) is not Rules,
        "lineage": stage.memory.lineage,
        "purged": stage.memory.purged,
    }
    return encoded(data | more)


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
    upgrading.scene(data)
    stage.kinds = {name: Kind(**it) for name, it in data["kinds"].items()}
    for entry in data["actors"]:
        # One that the game has just despawned stays until its event is dealt with.
        being = Being(world._vessels, entry["id"], entry["name"])
        kit = stage.kit(being) if being in world else Kit(world.vessels[0])
        stage.enrol(actor_of(being, kit, entry))
    for name, kind, *rest in data["things"]:
        stage.enrol(Thing(name, kind, stage.kinds[kind], *rest))
    stage.ground.load(data["ground"])
    for entry in data["runs"]:
        add_run(stage, entry)
    stage.talks = {pair: talk_of(it) for pair, it in data["talks"].items()}
    for tick, (kind, which) in data["timers"]:
        stage.timers.set((kind, which), tick)
    stage.due = dict.fromkeys(data["due"])
    stage.players.update(data["players"])
    memory.note_concerns = concerns_by_key(data.get("note_concerns", {}))
    stage.abroad, stage.signposts = (set(data.get(it, ())) for it in ("abroad", "signposts"))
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
        memory.answered(run, answer)


def _events(stage: Stage, part: list[Any]) -> Events | list[SceneEvent]:
    if isinstance(part[0], dict):
        coded: Iterator[dict[str, Any]] = (
            {"kind": EventKind(it["kind"]), "cause": it["cause"] and Ending(it["cause"])}
            for it in part
        )
        return [
            SceneEvent(**_tupled(it, "concerns") | codes)
            for it, codes in zip(part, coded, strict=True)
        ]
    array = np.array(list(map(tuple, part)), EVENT_DTYPE)
    return Events(array, stage.world.state_names, stage.world.cue_names)
