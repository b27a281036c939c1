"""Brings the data of a scene's snapshot or an exported being from format 1 to format 2, in place.

Format 1 has no record of whom a text concerns. That is worked out once, from the ids beside it.
Its beings, things, runs and talks then become the engine's records.
"""

import json
from collections.abc import Collection, Container, Iterator
from typing import Any

from enliven._core import records_from_json
from enliven._scene.ownership import joined, sealed
from enliven._scene.saves.records_1 import Records
from enliven._util.text import quote

FORMAT = 2


def scene(data: dict[str, Any]) -> None:
    if "format" in data:
        return
    players = set(data["players"])
    others = {*(it["name"] for it in data["actors"]), *data.get("abroad", ())} - players
    _common(data, data["actors"], list(data["pilots"].values()), others)
    for talk in data["talks"].values():
        talk["line_concerns"] = [it for it in talk["pair"] if it in players and talk["last_line"]]
    for event in (it for part in data["events"] for it in part if isinstance(it, dict)):
        ends = (it for it in (event["name"], event["to"]) if it in players)
        event["concerns"] = joined(
            *ends, *_named(event["arguments"], players), *_of_ending(event, players)
        )
    records = Records.of_scene(data)
    own_space = [] if data["size"] else data["ground"]
    data |= {
        "records": records_from_json(json.dumps(records.document)),
        "functions": records.functions,
        "declared": {"recipes": {}, "versions": None, "library": {}, "named": {}, "tables": []},
        "ground": [[name, layer, *rest] for name, layer, _, *rest in own_space],
        "avatars": [it["name"] for it in data["actors"] if it["player"]],
        "compact": None,
        "was_format_1": True,
    }


def being(data: dict[str, Any], beings: Container[str]) -> None:
    """`beings` are those of the scene that it is coming to."""
    if "format" not in data:
        _common(data, [data["actor"]], [data["pilot"]], set(data["acquaintances"]))
        records, actor = Records.of_being(data, beings), data["actor"]
        data |= {"records": records.document, "functions": records.functions, "versions": None}
        data["actor"] = {"name": actor["name"], "was_talking": actor["partner"] is not None}


def _common(
    data: dict[str, Any], actors: list[Any], pilots: list[Any], others: Container[str]
) -> None:
    """`others` are known to be no players."""
    players = set(data["players"])
    held = [it for controller in pilots for it in _happenings(controller)]
    for it in [*(it for actor in actors for it in actor["happenings"]), *held]:
        kind, who, _, to = it[:4]
        is_about = who in players or (kind == "notice" and who not in others)
        it[4:] = [joined(who if is_about else None, to if to in players else None)]
    for actor in actors:
        own = actor["name"] if actor["last"] and actor["name"] in players else None
        actor["last_concerns"] = joined(
            own, actor["last_for"], *_of_ending(actor["last"] or {}, players)
        )
    for run in data["runs"]:
        ids = (it for it in (run["actor"], *run["needs"]) if it in players)
        run["concerns"] = joined(*ids, *_named(run["given"], players))
    data["answers"] = [[run, sealed(it, players if it else ())] for run, it in data["answers"]]
    data["format"] = FORMAT


def _of_ending(ending: dict[str, Any], players: Collection[str]) -> list[str]:
    """What was recalled may be about any player, and nothing says which."""
    if ending.get("skill") in ("recall", "reflect") and ending.get("result"):
        return sorted(players)
    return _named(ending if "reason" in ending else ending.get("result"), players)


def _named(data: Any, players: Collection[str]) -> list[str]:
    """The players whose whole id is a value in the data, or is quoted in a refusal's message."""
    if isinstance(data, str):
        return [data] if data in players else []
    if isinstance(data, dict) and "reason" in data and "message" in data:
        return sorted(it for it in players if quote(it) in str(data["message"]))
    inner = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return [name for it in inner for name in _named(it, players)]


def _happenings(controller: Any) -> Iterator[list[Any]]:
    """Those that a mind has yet to deal with."""
    match controller and controller["kind"]:
        case "llm":
            yield from (it[3] for it in controller["news"][0])
            yield from _happenings(controller["cover"][1])
        case "plain":
            yield from (it[1] for it in controller["rest"][1])
        case "machines":
            yield from (it[1] for it in controller["rest"][2])
            yield from _happenings(controller["inner"])
