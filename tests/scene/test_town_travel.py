"""An exported being takes its faction, its schedule and its property to another scene."""

import pytest
from pydantic import BaseModel

from enliven import Map, Scene, World
from enliven.skills import Done, skill

ROOM = Map.from_rows(["#" * 12, *["#..........#"] * 5, "#" * 12])
SPLIT = Map.from_rows(["#" * 12, *["#....#.....#"] * 4, "#..........#", "#" * 12])
FACTIONS = {"watch": {"hostile": ["bandits"]}, "bandits": {}}
NIGHT = [{"at": "06:00", "go": "bed", "do": "sit"}, {"at": "22:00", "go": "bed", "do": "sleep"}]


def home(map=ROOM, **options):
    scene = Scene(map=map, day=240, factions=FACTIONS, **options)
    scene.place("place", "bed", (9.5, 1.5))
    scene.spawn("humanoid", "Bram", (1.5, 1.5), faction="watch")
    return scene


def skills_of(scene):
    return {it["name"] for it in scene.tools("Bram")}


class Sleeper:
    def __init__(self, scene):
        self.scene, self.woken = scene, []

    def decide(self, observation):
        if "time" in observation.why:
            self.woken.append(f"{self.scene.now:%H:%M}")


@pytest.mark.parametrize("map", [ROOM, SPLIT, None])
def test_it_brings_its_faction_and_its_property(map):
    scene, away = home(), Scene(map=map, factions={"bandits": {}, "elves": {}, "watch": {}})
    scene.place("coin", "purse", holder="Bram", count=12)
    scene.place("apple", "pie", holder="Bram", count=3, owner="watch", price=2, meta={"is": "pie"})
    away.place("apple", "pie", (2.5, 2.5))

    away.import_being(scene.export_being("Bram"))
    away = Scene.restore(away.snapshot())

    pie = away.things[away.inventory("Bram")[1]]
    assert (away.faction("Bram"), away.coins("Bram")) == ("watch", 12)
    assert (pie.count, pie.owner, pie.price, pie.meta) == (3, "watch", 2, {"is": "pie"})
    assert {"give", "buy", "sell"} <= skills_of(away)


@pytest.mark.parametrize(("here", "there"), [(ROOM, SPLIT), (None, SPLIT), (SPLIT, None)])
def test_a_walk_goes_on_by_the_new_scenes_walls(here, there):
    scene, away = home(here), home(there)
    away.remove("Bram")
    scene.call("Bram", "moveTo", {"target": "bed"})
    scene.advance(10)

    away.import_being(scene.export_being("Bram"))

    for _ in range(150):
        away.advance(2)
        assert there is None or away.tile(*map(int, away.position("Bram"))) == "floor"
    assert away.position("Bram") == pytest.approx((9.5, 1.5), abs=1)


def test_one_that_would_be_in_a_wall_is_put_on_the_floor_unless_the_game_chose_the_spot():
    scene, away = home(), Scene(map=SPLIT, factions=FACTIONS)
    scene.move("Bram", (5.4, 2.5))
    data = scene.export_being("Bram")

    with pytest.raises(ValueError, match="column 5, row 3 is a wall"):
        away.import_being(data, position=(5.5, 3.5))
    away.import_being(data)

    assert away.position("Bram") == (4.5, 2.5)


def test_a_held_role_goes_on_and_the_schedule_follows_the_new_clock():
    scene, away = home(), Scene(World(), day=24, factions=FACTIONS)
    scene.set_schedule("Bram", NIGHT)
    scene.set_mind("Bram", "utility")
    scene.advance(200)
    away.place("place", "bed", (9.5, 1.5))

    bram = away.import_being(scene.export_being("Bram"))

    assert (bram.state, away.observe("Bram").skill) == ("sit", "act")
    assert not [it for it in away.advance(310).of_scene if it.kind == "skill_ended"]
    away.advance(100)
    assert (away.now.hour, bram.state) == (2, "sleep")


def test_a_sleeper_that_comes_into_daylight_gets_up():
    scene, away = home(), home()
    away.remove("Bram")
    scene.set_schedule("Bram", NIGHT)
    scene.set_mind("Bram", "utility")
    scene.advance(3500)

    bram = away.import_being(scene.export_being("Bram"))

    assert bram.state == "sleep"
    away.advance(150)
    assert bram.state == "sit"


def test_it_is_woken_at_its_time_of_day_by_the_new_clock():
    scene, away = home(), Scene(day=72, factions=FACTIONS)
    scene.wake("Bram", "09:30")
    away.advance(60)

    away.import_being(scene.export_being("Bram"), mind=(mind := Sleeper(away)))
    away.advance(1440)

    assert mind.woken == ["09:30"]


def test_a_purchase_under_way_is_finished_with_a_seller_who_has_come_too():
    scene, away = home(), Scene(factions=FACTIONS)
    scene.spawn("humanoid", "Ida", (9.5, 4.5))
    scene.place("apple", "pie", holder="Ida", price=2)
    scene.place("coin", holder="Bram", count=5)
    scene.call("Bram", "buy", {"targetId": "Ida", "itemId": "apple"})
    scene.advance(10)

    for it in [scene.export_being(it) for it in ("Bram", "Ida")][::-1]:
        away.import_being(it)
    away.advance(200)

    assert (away.coins("Bram"), away.coins("Ida"), away.things["pie"].holder) == (3, 2, "Bram")


def test_a_refusal_names_all_that_is_missing_and_changes_nothing():
    class Loaves(BaseModel):
        pass

    @skill("bake")
    def bake(me, arguments: Loaves):
        """Bake."""
        return Done()

    scene, away = home(skills=[bake]), Scene(map=Map.from_rows(["."]))
    scene.set_schedule("Bram", [{"at": "06:00", "do": "bake"}, {"at": "22:00", "do": "sleep"}])
    scene.place("coin", holder="Bram")
    data, before = scene.export_being("Bram"), away.digest()

    with pytest.raises(ValueError, match=r'calls "bake".*faction "watch".*position=') as refusal:
        away.import_being(data)

    assert '"act"' not in str(refusal.value)
    assert away.digest() == before
    scene.import_being(data)
    assert scene.coins("Bram") == 1


def test_places_that_the_new_scene_lacks_are_warned_of_and_kept_for_the_way_back(caplog):
    scene, away = home(), Scene(map=SPLIT, factions=FACTIONS)
    scene.set_schedule("Bram", [{"at": "06:00", "go": "bed"}, {"at": "20:00", "go": [5.5, 2.5]}])
    scene.set_mind("Bram", "utility")

    away.import_being(scene.export_being("Bram"))
    away.advance(40)
    scene.import_being(away.export_being("Bram"))
    scene.advance(480)

    assert caplog.messages == [
        '"Bram" has a schedule with places that it can\'t go to here: "bed", (5.5, 2.5)'
    ]
    assert scene.position("Bram")[0] > 7
