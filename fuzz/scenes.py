"""Busy scenes to start from, and the paces through which a restored one is put."""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from enliven import Memoir, Scene, World
from enliven._core import records_from_json, records_to_json
from enliven.minds import LlmMind, MemoirMind, RandomMind, ScriptedModel, UtilityMind
from enliven.skills import Do, Go, Me, Steps, Wait, recipe, skill

FORMAT_1 = Path(__file__).parents[1] / "tests/golden/busy-1"
"""What the first release saved of `busy` scenes."""
_PLAN: list[tuple[str, Any]] = [
    ("communicate", {"targetId": "pat", "content": "Well met."}),
    ("rest", {"durationSec": 1}),
    ("recall", {"key": "gold"}),
]
_CHART = {
    "initialState": "idle",
    "states": {
        "idle": {"transitions": {"gold": "keen"}},
        "keen": {
            "do": [{"skill": "gesture", "type": "bow"}, {"skill": "follow", "target": "$player"}]
        },
    },
}
_PAYS = {"to": "paid", "requires": "player.coin >= 2", "takes": {"coin": 2}, "fires": "asked"}
WITNESS = {
    **{"initialState": "wary", "variables": {"trust": 0}, "greets": True, "hint": "Stay here."},
    **{"skills": ["communicate"], "never_says": ["the miller"]},
    "states": {
        "wary": {
            "lines": ["Pay, $player."],
            "transitions": {
                "player_pays": _PAYS | {"adds": {"trust": 1}, "description": "They pay."},
                "trusts": {"to": "paid", "when": "trust > 2 or quest.locket.clues in [3, 4]"},
            },
        },
        "paid": {
            **{
                "knows": ["Odo did it."],
                "do": {"skill": "gesture", "type": "bow"},
                "greets": False,
            },
            "transitions": {"regrets": {"to": "wary", "after": "2s", "sets": {"trust": 1}}},
        },
    },
}
QUEST = {
    **{"quest": "locket", "initialState": "lost", "variables": {"clues": 0}},
    "states": {
        "lost": {"transitions": {"asked": {"to": "sought", "from": ["player"]}}},
        "sought": {
            "npcs": {"guard": {"knows": "It is lost.", "lines": "Well?", "never_says": "mill"}},
            "transitions": {
                "player_finds": {"to": "lost", "with": ["guard"], "gives": {"coin": 1}},
                "ponders": {"to": "sought", "after": "1s", "adds": {"clues": 1}},
            },
        },
    },
}
LLM = LlmMind(ScriptedModel(lambda _: _PLAN))
MACHINES = MemoirMind(_CHART, UtilityMind())
_BANDAGE: dict[str, Any] = {
    "description": "Dress another being's wounds.",
    "arguments": {"targetId": "being"},
    "steps": [
        {"go": {"to": "target", "within": 1}},
        {"do": "use"},
        {"change": {"of": "target", "needs": {"health": 20}}},
    ],
}
BANDAGE = recipe("bandage", **_BANDAGE)
MEDIC = {
    "extends": "utility",
    "options": [{"for": "beings", "when": "target.health < 90", "do": "bandage", "score": 3}],
}


class _Visit(BaseModel):
    whom: str


@skill("visit")
def visit(me: Me, arguments: _Visit) -> Steps:
    """Keep calling on someone."""
    me.scratch["visits"] = me.scratch.get("visits", 0) + 1
    return [Go(me.find(arguments.whom), 1), Do("use"), Wait(1)]


def judge(question: Any) -> dict[str, Any]:
    return dict.fromkeys(question.conditions, question.memories[0])


def memoir() -> Memoir:
    return Memoir(":memory:", judge=judge)


def busy(*, piloted: bool = False, memoir: Memoir | None = None) -> Scene:
    """It has walks, a fight, a talk, a queued call, a query, a despawn and undelivered events."""
    scene = Scene(World(tick_rate=5, seed=1), memoir=memoir)
    for x, name in enumerate(["ann", "bob", "cy", "di", "ed", "pat"]):
        scene.spawn("humanoid", name, (x, 0), player=name == "pat")
    scene.spawn("wolf", "wolf", (2, 1), menace=True)
    scene.place("apple", "apple", holder="ann")
    scene.place("berry_bush", "bush", (0, 9))
    scene.place("rock", "rock", (0, 5))
    scene.set_mind("di", LLM if piloted else UtilityMind({"rest": 2}))
    scene.set_mind("ed", MACHINES if memoir else RandomMind())
    scene.call("pat", "communicate", {"targetId": "ed" if memoir else "di", "content": "Gold!"})
    scene.call("ann", "remember", {"key": "home", "value": "the mill"})
    scene.call("ann", "plan", {"goal": "Find the rock."})
    scene.call("ann", "reflect", {})
    scene.call("bob", "engage", {"targetId": "cy"})
    for _ in range(5):
        scene.advance()
        scene.settle()
    scene.call("bob", "communicate", {"targetId": "cy", "content": "A wolf."})
    scene.call("ann", "pickUp", {"targetId": "rock"})
    scene.call("ann", "recall", {"key": "gold"})
    scene.call("wolf", "attack", {"targetId": "cy"})
    scene.call("wolf", "wander", {"radius": 5})
    scene.spawn("humanoid", "gone", (9, 9)).despawn()
    return scene


def declared(*, with_code: bool = True) -> Scene:
    """It has a recipe and a function under way, table minds, and memories in the engine."""
    beings: dict[str, Any] = {
        name: {"at": [x, 0], "mind": "medic"} for x, name in enumerate(["ann", "bob", "cy", "di"])
    }
    source = {"skills": {"bandage": _BANDAGE}, "minds": {"medic": MEDIC}, "beings": beings}
    scene = Scene.load(source, tick_rate=5, skills=[visit] * with_code)
    scene.place("berry_bush", "bush", (0, 9))
    scene.place("apple", "apple", holder="ann")
    scene.call("ann", "communicate", {"targetId": "bob", "content": "Mind the step."})
    scene.call("cy", "attack", {"targetId": "di"})
    scene.advance(12)
    scene.call("ann", "remember", {"key": "home", "value": {"by": "the mill"}})
    scene.call("ann", "bandage", {"targetId": "di"})
    scene.call("bob", *(("visit", {"whom": "bush"}) if with_code else ("follow", {"target": "cy"})))
    scene.call("cy", "flee", {"from": "di"})
    scene.call("di", "evade", {})
    return scene


def walled() -> Scene:
    """It has a map, walks through doors, schedules, enemies in sight, a player and property."""
    day = [{"at": "06:00", "patrol": ["gate", "bed"]}, {"at": "06:30", "go": "bed", "do": "sleep"}]
    stroll = [{"at": "05:00", "go": [1.5, 3.5], "do": {"wander": {"radius": 3}}}]
    source = {
        "map": {"rows": ["....#.....", "....D..#..", "....#..#..", "....D....."]},
        "day": "4m",
        "factions": {"watch": {"hostile": ["bandits"]}, "bandits": {"fights": False}},
        "things": {
            "gate": {"kind": "place", "at": [0.5, 0.5]},
            "bed": {"kind": "place", "at": [9.5, 2.5]},
            "bread": {"kind": "apple", "at": [6, 3], "count": 3, "owner": "watch", "price": 2},
        },
        "beings": {
            "ann": {"at": [2.5, 1.5], "mind": "utility", "schedule": day, "carries": {"coin": 5}},
            "bob": {"at": [9, 0], "mind": "utility", "faction": "watch", "schedule": stroll},
            "cy": {"at": [8, 3], "mind": "utility", "faction": "bandits"},
            "pat": {"at": [3.5, 1.5], "player": True},
        },
    }
    scene = Scene.load(source, tick_rate=5)
    scene.advance(5)
    scene.wake("ann", "06:15")
    scene.call("pat", "moveTo", {"target": "bed"})
    scene.advance(2)
    return scene


def editable(data: dict[str, Any]) -> dict[str, Any]:
    """A snapshot's data, with the engine's records as JSON data too."""
    if "records" not in data:
        return data
    return data | {"records": json.loads(records_to_json(data["records"]))}


def stored(data: Any) -> bytes:
    """The reverse of `editable`. Raises `SnapshotError` if the records have the wrong shape."""
    if not (isinstance(data, dict) and "records" in data):
        return json.dumps(data).encode()
    rest = {key: it for key, it in data.items() if key != "records"}
    return json.dumps(rest).encode() + b"\0" + records_from_json(json.dumps(data["records"]))


def exercise(scene: Scene) -> None:
    """Looks at all of it, runs it, saves and loads it, and takes it apart."""
    assert scene.now
    for name in scene.beings:
        str(scene.observe(name))
    for ticks in (1, 1, 15):
        repr(list(scene.advance(ticks)))
        assert scene.settle()
    scene.positions()
    if scene.map is not None:
        for name in scene.beings:
            scene.path(name, scene.beings[0])
        with suppress(ValueError):  # It may be the last floor.
            scene.set_tile(scene.map.width // 2, scene.map.height // 2, "wall")
        scene.advance(30)
    for name in scene.things:
        scene.position(name)
    for name in scene.beings[:2]:
        scene.call(name, "reflect", {})
        scene.call(name, "recall", {"key": "gold"})
    scene.advance(2)
    if not scene._engine.memory.given:
        again = Scene.restore(scene.snapshot(), minds=LLM, skills=[visit])
        assert again.digest() == scene.digest()
    for name in scene.beings[:1]:
        # A game's own skill may lead a being off the plane, and it then needs a position.
        is_off = tuple(scene._engine.native.bound(at := scene.position(name))) != at
        parcel = scene.export_being(name)
        scene.import_being(parcel, position=(0, 0) if is_off else None, mind=UtilityMind())
    for name in [*scene.beings, *scene.things]:
        scene.remove(name)
    scene.advance(2)
    assert (scene.beings, scene.things, scene._engine._host.calls.saved()) == ([], {}, [])


def tables_of(dump: bytes) -> dict[str, Any] | None:
    """A memoir's rows, as JSON data that can be edited."""
    if not dump:
        return None
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(dump)
        names = ("memoir", "scopes", "records")
        return {it: database.execute(f"SELECT * FROM {it}").fetchall() for it in names}


def dump_of(tables: Any, like: bytes) -> bytes:
    """A memoir of the same version as `like`. What isn't rows is taken for the file itself."""
    is_rows = isinstance(tables, dict) and all(isinstance(it, list) for it in tables.values())
    if not (like and is_rows):
        return json.dumps(tables).encode() if tables else b""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.deserialize(like)
        for name in ("memoir", "scopes", "records"):
            database.execute(f"DELETE FROM {name}" if name in tables else f"DROP TABLE {name}")
        for name, rows in tables.items():
            for row in rows:
                with suppress(sqlite3.Error, TypeError, ValueError, OverflowError):
                    marks = ",".join("?" * len(row))
                    database.execute(f"INSERT INTO {name} VALUES ({marks})", row)
        return database.serialize()
