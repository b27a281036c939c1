"""Takes a being out of one scene and into another, with all that is its own.

A parcel's ticks and run numbers are those of the scene that it left. They shift as it arrives.
"""

import json
import logging
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import asdict
from typing import Any

from enliven._config.faults import VesselError
from enliven._core import checked_traveller
from enliven._errors import SnapshotError
from enliven._memory.nodes import TRADES
from enliven._scene import optional_skills
from enliven._scene.calls import Calls
from enliven._scene.controllers import Renumbering
from enliven._scene.definitions import Table
from enliven._scene.records import Actor
from enliven._scene.saves import saving, upgrading
from enliven._scene.schedules import Entry, skills_in
from enliven._scene.state import SceneState
from enliven._skills.positions import Position
from enliven._skills.skill import Skill
from enliven._skills.things import Kind
from enliven._util.text import quote
from enliven._world.envelope import BEING, Contents

_NO_NAMES = ("skill", "roles", "until")
"""The keys whose texts can't be a thing's name."""
_NAMING = ("target", "targetId", "itemId", "from")
"""The arguments by which a schedule names a thing."""

_log = logging.getLogger("enliven")


def _rarities(records: dict[str, Any]) -> dict[str, Any]:
    """With the being's faction and schedule."""
    return next(it for _, it in records["beings"] if it["is_present"])["rarities"] or {}


def _schedule(records: dict[str, Any]) -> list[Entry]:
    return list((_rarities(records).get("schedule") or {"entries": ()})["entries"])


def pack(
    scene: SceneState,
    calls: Calls,
    actor: Actor,
    mind: dict[str, Any],
    purges: Callable[[dict[str, Any], bytes], list[str]] = lambda *_: [],
) -> bytes:
    """It changes nothing. `mind` has the keys `mind` and perhaps `mind_state`, as JSON data.

    `purges` is given its data and memories, and says which purges they have been through.
    """
    name, memory, runs = actor.name, scene.memory, actor.runs
    subjects, memories = memory.export(name)
    things, versions = [scene.things[it] for it in actor.carried], scene.definitions.versions()
    skills = {run.skill for it in runs if (run := scene.run_of(actor, it))}
    # A purge finds an owner only in a scene that knows them to be a player.
    subjects += [it.owner for it in things if it.owner and it.owner in scene.players]
    data = {
        "format": upgrading.FORMAT,
        "actor": {"name": name, "was_talking": actor.partner is not None},
        "position": scene.ground.position(name),
        "records": json.loads(scene.native.export(name, subjects)),
        "kinds": {it.kind: asdict(it.traits) for it in things},
        "versions": {it: versions[it] for it in sorted(skills)},
        "functions": calls.saved(runs),
        "answers": [(it, memory.answer(it)) for it in runs if it in memory.queries],
        "has_memories": memory.is_own,
        "minded": actor.mind is not None,
        **mind,
        "pilot": actor.controller and actor.controller.save(),
    }
    needed = skills.union(skills_in(_schedule(data["records"]))) & scene.bag.skills.keys()
    if offered := sorted(it for it in needed if optional_skills.is_optional(scene.bag.skills[it])):
        data["offered"] = offered
    data["purges"] = purges(data, memories)
    return BEING.pack(scene.core.extract(actor.id, True), saving.encoded(data), memories)


def take_out(scene: SceneState, calls: Calls, actor: Actor) -> None:
    """Its runs don't end, and what it carries isn't dropped: they go on elsewhere."""
    for number in actor.runs:
        calls.drop(number)
        scene.memory.queries.pop(number, None)
    scene.memory.remove_npc(actor.name)
    scene.native.take_out(actor.name)


def _check(
    scene: SceneState, parcel: Contents, position: Position | None, table: Table | None
) -> Position:
    """Raises if it can't come in. Returns where it will stand."""
    data = parcel.data
    if not data:
        fix = "give it to world.import_being, and then to scene.adopt"
        raise ValueError(f"this being is from a world, and has only a body: {fix}")
    upgrading.being(data, scene.actors)
    name = scene.check_name(data["actor"]["name"])
    if parcel.memoir and not scene.memory.is_own:
        cause = "brings its memories, which only a scene with a memoir of its own can take in"
        raise ValueError(f"{quote(name)} {cause}: give both scenes the same memoir, or none")
    records = data["records"] = json.loads(checked_traveller(json.dumps(data["records"])))
    if not any(it["is_present"] and it["name"] == name for _, it in records["beings"]):
        raise SnapshotError("the being is damaged: its records are another's")
    causes: list[str | None] = [*_lacking(scene, data)]
    if position is not None:
        scene.native.check_standing(position := scene.place_for(position))
    else:
        try:
            position = scene.place_for(data["position"])
        except ValueError as error:
            causes.append(f"can't stay where it was, since {error}: give it a position=.")
    causes += [_unfit_mind(scene, table)] if table else []
    if any(causes) or position is None:
        raise ValueError(" ".join(f"{quote(name)} {it}" for it in causes if it))
    return position


def _lacking(scene: SceneState, data: dict[str, Any]) -> Iterator[str]:
    """The skills and the faction that it can't do without, in words."""
    records, header = data["records"], data["records"]["header"]
    offered = optional_skills.lacking(data.get("offered", ()), scene.definitions.own.values())
    known = {*scene.bag.skills, *(it.name for it in offered)}
    for verb, skills in [
        ("is using", {header["skills"][run["skill"]] for _, run in records["runs"]}),
        ("has a schedule that calls", set(skills_in(_schedule(records)))),
    ]:
        if lacking := ", ".join(map(quote, sorted(skills - known))):
            fix = "give that in Scene(skills=…), or in the scene's file"
            yield f"{verb} {lacking}, which the scene lacks: {fix}."
    if number := _rarities(records).get("faction"):
        faction = header["factions"][number - 1]["name"]
        if all(it["name"] != faction for it in scene.native.factions()):
            fix = "declare it in Scene(factions=…), or in the scene's file"
            yield f"is of the faction {quote(faction)}, which the scene lacks: {fix}."


def _offer_skills(scene: SceneState, data: dict[str, Any]) -> None:
    """The optional ones that its runs, its schedule and its things call for."""
    wanted, records, kinds = data.get("offered", []), data["records"], scene.definitions.kinds
    for thing in (it for _, it in records["things"] if it["is_present"]):
        kind, own = records["header"]["kinds"][thing["kind"]], thing["property"] or {}
        terms = own.get("owner"), own.get("price"), kinds[kind].price if kind in kinds else None
        if optional_skills.is_money(kind, kinds) or terms != (None, None, None):
            wanted = [*wanted, *TRADES]
    scene.definitions.offer(wanted)


def _lacking_places(scene: SceneState, records: dict[str, Any]) -> Iterator[str]:
    schedule = _rarities(records).get("schedule")
    for place in (it for entry in _schedule(records) for it in entry["places"]):
        assert schedule is not None
        if (name := place.get("text")) is not None:
            names = name, name + schedule["suffix"]
            if not any(it in scene.things or it in scene.actors for it in names):
                yield quote(name)
            continue
        x, y = (at + by for at, by in zip(place["position"], schedule["offset"], strict=False))
        try:
            scene.native.check_standing((x, y))
        except ValueError:
            yield f"({x:g}, {y:g})"


def _unfit_mind(scene: SceneState, table: Table) -> str | None:
    """Why the scene can't run it, if it can't."""
    try:
        scene.definitions.table_for(*table)
    except VesselError as error:
        # It worked where it came from, so a name is missing here, and not misspelt.
        found = ((it, re.match("unknown ((?:skill|mind) .*)", it.cause)) for it in error.faults)
        why = dict.fromkeys(
            f"The scene has no {name[1]}." if name else str(it) for it, name in found
        )
        return f"has a mind that can't work here: give another in mind=. {' '.join(why):.1000}"
    return None


def _keep_last_skill(scene: SceneState, records: dict[str, Any]) -> None:
    """The engine knows the last skill by its number, or by a label if the scene has no such."""
    skills = dict(enumerate(records["header"]["skills"]))
    for _, being in records["beings"]:
        if (skill := skills.get(being["last_skill"])) and skill not in scene.bag.skills:
            done: dict[str, Any] = {"outcome": {"done": "none"}, "player": None, "concerns": []}
            being["last"] = (being["last"] or done) | {"label": skill}


def take_in(
    scene: SceneState,
    calls: Calls,
    parcel: Contents,
    position: Position | None,
    table: Table | None,
    attach: Callable[[str, Any, Renumbering], bool],
) -> None:
    """If it raises, the being hasn't come.

    `attach` gives the being of that name its mind with what that saved, and says if it has one.
    `table` is that mind, if the engine is to run it.
    """
    native, there = scene.native, _check(scene, parcel, position, table)
    skills = parcel.data["records"]["header"]["skills"]
    in_use = ((it["number"], skills[it["skill"]]) for _, it in parcel.data["records"]["runs"])
    of_functions = [it for it in in_use if isinstance(scene.bag.skills.get(it[1]), Skill)]
    calls.check_runs(of_functions, calls.opened(parcel.data["functions"]), parcel.data["versions"])
    id, is_reshaped = scene.vessels.admit(parcel.world)
    name = parcel.data["actor"]["name"]
    try:
        data = _without_clashes(scene, parcel.data)
        records, first = data["records"], scene.calls + 1
        numbers = sorted(it["number"] for _, it in records["runs"])
        runs = {number: first + place for place, number in enumerate(numbers)}
        shift = Renumbering(scene.core.tick() - records["header"]["tick"], runs)
        functions = calls.opened([[shift.run(it), *rest] for it, *rest in data["functions"]])
        for kind in sorted(data["kinds"].keys() - scene.definitions.kinds.keys()):
            scene.definitions.define_kind(kind, Kind(**data["kinds"][kind]))
        _offer_skills(scene, data)
        _keep_last_skill(scene, records)
        is_on_its_way = native.take_in(json.dumps(records), id, there, position is None)
    except BaseException:
        scene.core.despawn(id)
        raise
    try:
        scene.memory.mark_avatar(name, scene.actors[name].player)
        has_mind = attach(name, data["pilot"], shift)
    except BaseException:
        native.take_out(name)
        raise
    calls.add(functions)
    answers = {shift.run(number): it for number, it in data["answers"]}
    for number in (number for number, being in native.queries() if being == name):
        scene.memory.answered(number, answers.get(number))
    if data["has_memories"] and scene.memory.is_own:
        scene.memory.import_npc(name, parcel.memoir)
    if is_reshaped:
        native.mark_reloaded()
    changed = scene.definitions.changed_since(data["versions"])
    is_mind_new = has_mind and not data["minded"]
    native.resume(name, changed, is_on_its_way, data["actor"]["was_talking"], is_mind_new)
    # It keeps its schedule, for when it goes back or the game adds them.
    if not scene.is_zone and (places := dict.fromkeys(_lacking_places(scene, records))):
        cause = "has a schedule with places that it can't go to here"
        _log.warning("%s %s: %.500s", quote(name), cause, ", ".join(places))


def _without_clashes(scene: SceneState, data: dict[str, Any]) -> dict[str, Any]:
    """A copy in which a carried thing whose name is taken has a new one."""
    records, new = data["records"], dict[str, str]()
    own = {data["actor"]["name"], *(it["name"] for _, it in records["things"])}
    for it in (it for _, it in records["things"] if it["is_present"]):
        if it["name"] in scene.things or it["name"] in scene.actors:
            kind = records["header"]["kinds"][it["kind"]]
            while (name := scene.native.free_name(kind)) in own:
                continue
            new[it["name"]] = name

    def renamed(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {key: it if key in _NO_NAMES else renamed(it, key) for key, it in value.items()}
        if isinstance(value, list):
            return list(map(renamed, value))
        if isinstance(value, str) and key == "given":
            return json.dumps(renamed(json.loads(value)))
        return new.get(value, value) if isinstance(value, str) else value

    if not new:
        return data
    functions = [[number, skill, *renamed(rest)] for number, skill, *rest in data["functions"]]
    things = [[number, it | {"name": renamed(it["name"])}] for number, it in records["things"]]
    records = records | {"things": things, "runs": renamed(records["runs"])}
    records["beings"] = deepcopy(records["beings"])
    for entry in _schedule(records):
        entry["arguments"] = [
            [k, renamed(it) if k in _NAMING else it] for k, it in entry["arguments"]
        ]
    return data | {"records": records, "functions": functions, "pilot": renamed(data["pilot"])}
