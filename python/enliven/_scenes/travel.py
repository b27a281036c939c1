"""Takes a being out of one scene and into another, with all that is its own.

A parcel's ticks and run numbers are those of the scene that it left. They shift as it arrives.
"""

from collections.abc import Callable
from typing import Any

from enliven._scenes import ownership, saving, upgrading
from enliven._scenes.director import Director
from enliven._scenes.events import Ending
from enliven._scenes.piloting import Shift
from enliven._scenes.space import BEINGS, OnPlane
from enliven._scenes.stage import Stage
from enliven._scenes.state import Actor, Run, pair_of
from enliven._scenes.timers import Key
from enliven._skills.positions import Position
from enliven._skills.steps import Go
from enliven._skills.things import Kind, Thing
from enliven._vessel.faults import quote
from enliven._world.envelope import BEING, Contents

_RUN_TICKS = ("began", "asked", "entered", "ends", "deadline")


def pack(
    stage: Stage,
    actor: Actor,
    mind: Any,
    purges: Callable[[dict[str, Any], bytes], list[str]] = lambda *_: [],
) -> bytes:
    """It changes nothing. `mind` describes the being's, as JSON data.

    `purges` is given its data and memories, and says which purges they have been through.
    """
    name, memory, ground = actor.name, stage.memory, stage.ground
    things = [stage.things[it] for it in actor.carried]
    talks = {pair: it for pair, it in stage.talks.items() if name in it.pair and it.over}
    timers: list[Key] = [("idle", name), ("menace", name), *(("run", it) for it in actor.runs)]
    timers += [("talk", it) for it in talks]
    subjects, memories = memory.luggage(name)
    own = saving.plain(actor) | {"luck": stage.luck(actor)}
    named = {*subjects, *memory.notes.get(name, ()), *actor.goals, name, actor.focus}
    named.update(it.who or "" for it in actor.happenings)
    named.update(ownership.of_happenings(actor.happenings), actor.last_concerns)
    named.update(*(stage.runs[it].concerns for it in actor.runs), *actor.goal_concerns.values())
    noted = memory.note_concerns.get(name, {})
    named.update(*(it for some in noted.values() for it in some.values()))
    data = {
        "format": upgrading.FORMAT,
        "tick": stage.core.tick(),
        "actor": own,
        "position": ground.position(name),
        "leg": ground.leg(name) if isinstance(ground, OnPlane) else None,
        "things": [[it.name, it.kind, it.left, it._since] for it in things],
        "kinds": {it.kind: saving.plain(it.traits) for it in things},
        "runs": [saving.run_data(stage.runs[it]) for it in actor.runs],
        "answers": [(it, memory.answer(it)) for it in actor.runs if it in memory.queries],
        "talks": [saving.plain(it) for it in talks.values()],
        "timers": stage.timers.of(timers),
        "notes": memory.notes.get(name),
        "note_concerns": noted,
        "players": sorted(named & stage.players),
        "acquaintances": sorted(it for it in named if not stage.may_be_player(it)),
        "has_memories": memory.is_own,
        "minded": actor.mind is not None,
        "mind": mind,
        "pilot": actor.pilot and actor.pilot.save(),
    }
    data["purges"] = purges(data, memories)
    return BEING.pack(stage.core.extract(actor.id, True), saving.encoded(data), memories)


def take_out(director: Director, actor: Actor) -> None:
    """Its runs don't end, and what it carries isn't dropped: they go on elsewhere."""
    stage, name = director.stage, actor.name
    is_npc = not stage.may_be_player(name)
    stage.core.despawn(actor.id)
    for run in [stage.runs.pop(it) for it in actor.runs]:
        stage.unwatch(run)
        stage.timers.clear(("run", run.number))
        stage.memory.queries.pop(run.number, None)
    actor.runs, actor.run, actor.queued = [], None, None
    for thing in [stage.things[it] for it in actor.carried]:
        stage.destroy(thing)
    stage.memory.leave(name)
    if is_npc:
        stage.abroad.add(name)
    director.settle()


def check(stage: Stage, parcel: Contents, position: Position | None) -> Position:
    """Raises if it can't come in. Returns where it will stand."""
    data = parcel.data
    if not data:
        fix = "give it to world.import_being, and then to scene.adopt"
        raise ValueError(f"this being is from a world, and has only a body: {fix}")
    name = stage.check_name(data["actor"]["name"])
    if parcel.memoir and not stage.memory.is_own:
        cause = "brings its memories, which only a scene with a memoir of its own can take in"
        raise ValueError(f"{quote(name)} {cause}: give both scenes the same memoir, or none")
    for run in data["runs"]:
        if run["skill"] not in stage.bag.skills:
            raise ValueError(f"{quote(name)} is using {quote(run['skill'])}: give it in skills=")
        saving.run_parts(stage, run)
    return stage.place_for(data["position"] if position is None else position)


def take_in(director: Director, parcel: Contents, position: Position | None, mind: object) -> Actor:
    """If it raises, the being hasn't come."""
    stage, there = director.stage, check(director.stage, parcel, position)
    upgrading.being(parcel.data)
    being, is_reshaped = stage.world._admit(parcel.world)
    data = _without_clashes(stage, parcel.data)
    own, numbers = data["actor"], [it["number"] for it in data["runs"]]
    runs = {number: stage.calls + 1 + place for place, number in enumerate(sorted(numbers))}
    shift = Shift(stage.core.tick() - data["tick"], runs)
    seed, key, offset = own["luck"]
    own |= {"id": being.id, "luck": (seed, key, offset - shift.ticks), "partner": None}
    own |= {"runs": list(map(shift.run, own["runs"])), "home": position or own["home"]}
    own |= {it: own[it] and shift.run(own[it]) for it in ("run", "queued")}
    actor = saving.actor_of(being, stage.kit(being), own)
    try:
        director.crew.seat(actor, mind, data["pilot"], shift)
        stage.ground.add(actor.name, there, BEINGS, actor.group)
    except BaseException:
        director.crew.seat(actor, None)
        being.despawn()
        raise
    stage.enrol(actor)
    stage.calls += len(runs)
    _unpack(stage, actor, data, shift)
    if data["has_memories"] and stage.memory.is_own:
        stage.memory.arrive(actor.name, parcel.memoir)
    stage.reloaded |= is_reshaped
    _go_on(director, actor, data["leg"] if position is None else None, shift)
    if parcel.data["actor"]["partner"] is not None:
        director.talking.stop(actor)
        stage.prompt(actor, "noticed")
    if mind is not None and not data["minded"]:
        stage.prompt(actor, "set")
    director.settle()
    return actor


def _without_clashes(stage: Stage, data: dict[str, Any]) -> dict[str, Any]:
    """A copy in which a carried thing whose name is taken has a new one."""
    own = {data["actor"]["name"], *(it[0] for it in data["things"])}
    new = {
        name: stage.free_name(kind, own)
        for name, kind, *_ in data["things"]
        if name in stage.things or name in stage.actors
    }

    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: it if key == "skill" else renamed(it) for key, it in value.items()}
        if isinstance(value, list):
            return list(map(renamed, value))
        return new.get(value, value) if isinstance(value, str) else value

    data = data | {"actor": dict(data["actor"])}
    if new:
        data["actor"]["carried"] = renamed(data["actor"]["carried"])
        data["things"] = [[renamed(name), *rest] for name, *rest in data["things"]]
        data |= {key: renamed(data[key]) for key in ("runs", "pilot")}
    return data


def _unpack(stage: Stage, actor: Actor, data: dict[str, Any], shift: Shift) -> None:
    for name, kind, left, since in data["things"]:
        traits = stage.kinds.setdefault(kind, Kind(**data["kinds"][kind]))
        stage.enrol(Thing(name, kind, traits, left, shift.tick(since), actor.name))
        stage.changes_hands(name)
    for entry in data["runs"]:
        ticks = {it: shift.tick(entry[it]) for it in _RUN_TICKS if entry[it] is not None}
        saving.add_run(stage, entry | ticks | {"number": shift.run(entry["number"])})
    for number, answer in data["answers"]:
        stage.memory.answered(shift.run(number), answer)
    stage.talks |= {pair_of(*it.pair): it for it in map(saving.talk_of, data["talks"])}
    for tick, (kind, which) in data["timers"]:
        stage.timers.set((kind, shift.run(which) if kind == "run" else which), shift.tick(tick))
    if data["notes"] is not None:
        stage.memory.notes[actor.name] = data["notes"]
        noted = saving.concerns_by_key(data.get("note_concerns", {}))
        stage.memory.note_concerns[actor.name] = noted
    stage.players.update(data["players"])
    stage.abroad.update(it for it in data["acquaintances"] if it not in stage.actors)
    if actor.why and actor.mind is not None:
        stage.due[actor.name] = None


def _go_on(director: Director, actor: Actor, leg: Any, shift: Shift) -> None:
    """Fails the runs that need what was left behind, and keeps the being on its way."""
    stage, runner, ground = director.stage, director.runner, director.stage.ground
    is_on_its_way = False
    if leg is not None and isinstance(ground, OnPlane) and ground.bound(leg[1]) == tuple(leg[1]):
        ground.resume(actor.name, leg[0], leg[1], shift.tick(leg[2]), leg[3])
        is_on_its_way = True
    for run in [stage.runs[it] for it in actor.runs]:
        if failure := _obstacle(stage, run, ground.bound):
            runner.end(run, Ending.FAILED, dict(zip(("reason", "message"), failure, strict=True)))
        elif isinstance(step := run.steps[0], Go) and run.aim is not None:
            is_elsewhere = isinstance(step.to, str) and _place_of(stage, step.to) != run.aim
            if is_elsewhere or not is_on_its_way:
                stage.guarded(runner.on_moved, actor.name)


def _place_of(stage: Stage, name: str) -> Position | None:
    entry = stage.lookup(name)
    return None if entry is None else stage.ground.position(stage.anchor(entry))


def _obstacle(
    stage: Stage, run: Run, bound: Callable[[Position], Position]
) -> tuple[str, str] | None:
    for name in run.needs:
        entry = stage.actors.get(name) or stage.things.get(name)
        if entry is None or getattr(entry, "holder", None) not in (None, run.actor.name):
            return "gone", f"{quote(name)} has been left behind."
    places = (it.to for it in run.steps if isinstance(it, Go) and not isinstance(it.to, str))
    if any(bound(it)[:2] != it[:2] for it in places):
        return "unreachable", "You couldn't reach that position."
    return None
