"""`Scene`'s calls for maps, time, factions and property, in snapshots, patches and journals."""

import copy
import json
from datetime import datetime, time, timedelta, timezone

import numpy as np
import pytest
from fastapi.testclient import TestClient

from enliven import Game, Map, Scene, SnapshotError, UnknownNameError, VesselError, submit
from enliven._cli import main
from enliven._world.envelope import SCENE
from enliven.minds import TableMind
from enliven.scenes import Kind
from enliven.server import create_app

ROWS = ["#########", "#...#...#", "#...D...#", "#...D...#", "#########"]
FACTIONS = {"watch": {"hostile": ["bandits"]}, "bandits": {}}
TRADE = ("give", "buy", "sell")
TOWN = {
    "map": {"rows": ROWS},
    "day": "2m",
    "factions": FACTIONS,
    "things": {"inn": {"kind": "place", "at": [1.5, 1.5]}},
    "beings": {
        "Bram": {"at": [2, 2], "mind": "utility", "schedule": [{"at": "06:00", "go": "inn"}]}
    },
}


@pytest.fixture
def scene():
    scene = Scene(map=Map.from_rows(ROWS), day="2m", factions=FACTIONS)
    scene.spawn("humanoid", "Bram", (2, 2), faction="watch")
    scene.place("place", "inn", (7, 2))
    return scene


def optional(scene):
    return scene.skill_names[28:]


def test_a_wide_door_is_locked_whole_and_then_there_is_no_path(scene):
    path = scene.path("Bram", "inn")
    assert (path[0], path[-1]) == ((2, 2), (7, 2))

    scene.set_door((4.5, 2.5), "locked")
    assert (scene.tile(4, 3), scene.path("Bram", "inn")) == ("locked", None)

    scene.set_tile(np.int64(4), 1, "floor")
    assert scene.path((2, 2), (7, 2))
    assert scene.map.tiles[:, 4].tolist() == [1, 0, 4, 4, 1]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda it: it.set_tile(9, 0, "wall"), ValueError, "outside the map"),
        (lambda it: it.set_tile(1, 1, "lava"), ValueError, "one of floor, wall"),
        (lambda it: it.set_door((1, 1), "open"), ValueError, "is floor, and not a door"),
        (lambda it: it.set_door("front", "open"), UnknownNameError, "no door named"),
        (lambda it: it.set_faction("Bram", "wach"), UnknownNameError, 'mean "watch"'),
        (lambda it: it.set_hostile("watch", "elves"), UnknownNameError, "no faction"),
        (lambda it: it.spawn("humanoid", "Ida"), ValueError, "is a wall"),
        (lambda it: it.spawn("humanoid", "Ida", (2, 2), faction="x"), ValueError, "no faction"),
        (lambda it: it.spawn("humanoid", "Ida", (2, 2), schedule=[{}]), VesselError, '"at"'),
        (lambda it: it.spawn_many("humanoid", ["a", "b"], [[2, 2], [0, 0]]), ValueError, "wall"),
        (lambda it: it.set_schedule("Bram", {"at": "06:00"}), VesselError, "expected a list"),
        (lambda it: it.set_schedule("Bram", [{"at": 6, "do": "sit"}]), VesselError, "not 6"),
        (lambda it: it.wake("Bram", "noon"), ValueError, "a time of day"),
        (lambda it: it.place("coin", count=0), ValueError, "count"),
        (lambda it: it.place("well", count=2, price=1), ValueError, "can't be stacked"),
        (lambda it: it.place("apple", owner="Brom"), UnknownNameError, 'mean "Bram"'),
        (lambda it: it.update_thing("inn", owner="Bram", meta={1.5j}), TypeError, "JSON"),
        (lambda it: it.update_thing("inn", meta="x" * 20_000), ValueError, "limit"),
        (lambda it: it.update_thing("Bram", price=1), UnknownNameError, "It is a being"),
    ],
)
def test_a_refused_call_changes_nothing(scene, change, error, message):
    before = scene.digest(), scene.skill_names

    with pytest.raises(error, match=message):
        change(scene)

    assert (scene.digest(), scene.skill_names) == before


def test_hostility_is_mutual_and_either_side_can_make_peace(scene):
    assert scene.factions["bandits"] == {"hostile": ["watch"], "fights": True}

    scene.set_hostile("bandits", "watch", False)

    assert [it["hostile"] for it in scene.factions.values()] == [[], []]


def test_a_thing_keeps_what_an_update_leaves_out():
    scene = Scene(kinds={"loaf": Kind(portable=True, price=3)}, factions={"guild": None})
    scene.place("loaf", "stock", count=4, owner="guild", price=5, meta={"batch": [1]})

    scene.update_thing("stock", count=2, price=None)

    it = scene.things["stock"]
    assert (it.count, it.owner, it.price, it.meta) == (2, "guild", 3, {"batch": [1]})


def test_the_day_sets_the_pace_of_the_clock_and_of_memories():
    start = datetime(2030, 5, 1, 23, tzinfo=timezone(timedelta(hours=9)))
    beings = {"Ida": {"mind": "utility"}, "Tom": {"at": [90, 0], "mind": "utility"}}
    scene = Scene.load({"day": "24m", "beings": beings}, start=start)
    scene.advance(600)
    scene.notify("Ida", "Tom broke the gate.", 0.9, about="Tom")
    scene.notify("Ida", "A gate fell.", 0.9)

    ida = scene.memoir.npc("Ida")
    found = [submit(ida.recall(it, "gate")).result()[0] for it in ("Tom", None)]

    assert [it.at for it in found] == [scene.now] * 2 == [start + timedelta(minutes=30)] * 2


def test_a_mind_is_woken_at_the_local_time_after_a_restore_too():
    class Sleeper:
        def decide(self, observation):
            woken.extend([observation.now] * ("time" in observation.why))

    woken, start = [], datetime(2030, 5, 1, 23, tzinfo=timezone(timedelta(hours=9)))
    scene = Scene(day=24, start=start)
    scene.spawn("humanoid", "Ida")
    scene.set_mind("Ida", Sleeper())
    scene = Scene.restore(scene.snapshot(), minds=Sleeper())

    scene.wake("Ida", time(1, 30))
    scene.advance(100)

    assert woken == [start + timedelta(hours=2.5)]


GIVER = {"options": [{"for": "beings", "do": "give", "with": {"itemId": "'apple'"}}]}


@pytest.mark.parametrize(
    ("change", "offered"),
    [
        (lambda it: it.place("apple", count=3, meta=1), ()),
        (lambda it: it.place("coin"), TRADE),
        (lambda it: it.place("apple", price=0), TRADE),
        (lambda it: it.update_thing(it.place("apple"), owner="Ida"), TRADE),
        (lambda it: it.set_mind("Ida", "utility"), ()),
        (lambda it: it.set_mind("Ida", TableMind(GIVER)), TRADE),
        (lambda it: it.set_schedule("Ida", [{"at": "06:00", "do": {"wander": {"radius": 1}}}]), ()),
        (lambda it: it.set_schedule("Ida", [{"at": time(6), "do": "sleep"}]), ("act",)),
    ],
)
def test_an_optional_skill_is_offered_only_once_it_is_used(change, offered):
    scene = Scene()
    scene.spawn("humanoid", "Ida")

    change(scene)

    assert optional(scene) == optional(Scene.restore(scene.snapshot())) == offered
    assert not SCENE.unpack(scene.snapshot()).data["declared"]["recipes"]


def test_skills_keep_their_order_and_the_games_own_wins():
    buy = {"description": "The game's own.", "steps": [{"wait": 1}]}
    game = Game({"day": 60, "skills": {"buy": buy}, "beings": {"Ida": {"carries": {"coin": 3}}}})
    scene = game.start()

    for it in (scene, Scene.restore(scene.snapshot()), game.restore(scene.snapshot())):
        assert optional(it) == ("wakeAt", "buy", "give", "sell")
        assert {it["name"]: it["description"] for it in it.tools("Ida")}["buy"] == "The game's own."


@pytest.mark.parametrize(("kinds", "stacks"), [({}, 1), ({"coin": Kind(portable=True)}, 2)])
def test_a_games_own_coin_is_an_item_like_any_other(kinds, stacks):
    scene = Scene(kinds=kinds)
    scene.spawn("humanoid", "Ida")
    for _ in range(2):
        scene.call("Ida", "pickUp", {"targetId": scene.place("coin")})
        scene.advance(100)

    assert (len(scene.inventory("Ida")), optional(scene)) == (stacks, () if kinds else TRADE)


def change_everything(scene):
    entries = [{"at": time(7), "go": "inn", "do": "sleep"}, {"at": "09:00", "go": (2, 3)}]
    scene.spawn("humanoid", "Ida", (1, 1), faction="bandits", schedule=entries)
    scene.spawn_many("humanoid", ["a", "b"], [[6, 1], [6, 3]], mind="utility", faction="watch")
    scene.set_mind("Ida", "utility")
    scene.set_hostile("watch", "bandits", False)
    scene.update_thing(scene.place("coin", holder="Ida", count=np.int64(9)), meta={"old": True})
    scene.set_faction("Bram", "bandits")
    scene.set_schedule("a", entries)
    scene.wake("b", "06:30")
    scene.set_tile(4, 1, "closed")
    scene.set_door((4, 1), "open")


def test_a_journal_replays_every_call(scene, tmp_path, capsys):
    with scene.record(tmp_path / "town.journal"):
        change_everything(scene)
        scene.advance(400)

    assert main(["replay", str(tmp_path / "town.journal")]) == 0
    assert f"the same digest: {scene.digest()}" in capsys.readouterr().out


def test_a_restored_town_goes_on_as_it_would_have(scene):
    change_everything(scene)
    scene.advance(130)
    restored = Scene.restore(scene.snapshot())

    assert restored.advance(400) == scene.advance(400)
    assert (restored.digest(), restored.now) == (scene.digest(), scene.now)


def test_a_restore_takes_a_new_map_day_and_factions(scene):
    scene.advance(250)
    walled = Map.from_rows([*ROWS[:2], "###.#...#", *ROWS[3:]])
    elves = {"elves": {"hostile": ["watch"]}}

    patched = Scene.restore(scene.snapshot(), map=walled, day=24, factions=elves)

    assert patched.map == walled
    assert patched.tile(*map(int, patched.position("Bram"))) == "floor"
    assert patched.factions["watch"]["hostile"] == ["bandits", "elves"]
    assert patched.now == scene.now == datetime(2000, 1, 1, 8, 30)
    patched.advance(20)
    assert Scene.restore(patched.snapshot()).now == datetime(2000, 1, 1, 9, 30)


def edited():
    data = copy.deepcopy(TOWN)
    data["map"]["rows"][1] = "#.......#"
    data["things"] = {
        "inn": {"kind": "place", "at": [1, 3]},
        "mill": {"kind": "place", "at": [7, 2]},
    }
    data["beings"]["Bram"] |= {"faction": "watch", "schedule": [{"at": "05:00", "go": "mill"}]}
    return data


def test_a_games_restore_takes_only_what_its_file_has_changed():
    scene = Game(TOWN).start(beings=2)
    scene.set_door((4, 2), "locked")
    scene.set_hostile("watch", "bandits", False)
    scene.set_schedule("Bram", None)
    assert Game(TOWN).restore(scene.snapshot()).digest() == scene.digest()

    patched = Game(edited()).restore(scene.snapshot())

    assert (patched.tile(4, 2), patched.tile(13, 1)) == ("locked", "floor")
    assert (patched.factions["watch"]["hostile"], patched.faction("Bram.2")) == ([], "watch")
    assert (patched.position("inn"), patched.position("mill.2")) == ((1, 3), (16, 2))
    patched.advance(150)
    assert patched.position("Bram.2")[0] > 14


def test_a_repeated_map_cant_change_its_size():
    saved = Scene.load(TOWN, beings=4).snapshot()

    with pytest.raises(ValueError, match="4 copies of a layout with 9 by 5 tiles"):
        Scene.restore(saved, map=Map.from_rows(["..."]))


@pytest.mark.parametrize("damage", [{"doors": {"x": [[9, 0]]}}, {"copies": [2, 2, ".", 0]}])
def test_doors_or_copies_that_dont_fit_the_map_are_damage(scene, damage):
    world, data, _ = SCENE.unpack(scene.snapshot())
    records = data.pop("records")

    with pytest.raises(SnapshotError, match="don't fit its map"):
        Scene.restore(SCENE.pack(world, json.dumps(data | {"map": damage}).encode(), b"", records))


@pytest.mark.slow
def test_a_data_folder_keeps_the_games_changes_and_takes_its_files(tmp_path):
    def served(data, **more):
        app = create_app(Game(data, **more), data=tmp_path / "game", lockstep=True)
        with TestClient(app, client=("127.0.0.1", 1), base_url="http://localhost") as client:
            client.post("/v1/step", json={"ticks": 20}).raise_for_status()
            return client.portal.call(lambda: (app.scene.tile(4, 1), app.scene.position("inn")))

    assert served(TOWN, on_start=change_everything) == ("open", (1.5, 1.5))
    assert served(TOWN) == ("open", (1.5, 1.5))
    assert served(edited()) == ("floor", (1, 3))


def test_a_games_own_space_takes_a_map_for_the_senses():
    class Still:
        def __init__(self):
            self.places = {}
            self.place, self.remove = self.places.__setitem__, self.places.pop
            self.position = self.places.__getitem__
            self.go = self.stop = lambda *_: None

        def near(self, name, radius):
            return [it for it in self.places if it != name]

    scene = Scene(space=Still(), map=Map.from_rows(ROWS))
    scene.spawn_many("humanoid", ["Ida", "Tom"], [[2, 2.5], [7, 2.5]])
    assert not scene.observe("Ida").beings

    scene.set_door((4, 2), "open")

    restored = Scene.restore(scene.snapshot(), space=Still())
    assert [it.id for it in restored.observe("Ida").beings] == ["Tom"]
