"""Who is told of whom, on the built-in plane and in a game's own space, each with a map."""

import math
import random
from collections import Counter
from itertools import pairwise

import floors
import pytest
from floors import Watcher, random_point

from enliven import Map, Scene, World

RATE = 10
FACTIONS = {"watch": {"hostile": ["bandits"]}, "bandits": {}}
FEUD = {"watch": {"hostile": ["bandits"]}, "bandits": {"hostile": ["watch"]}}
HALLS = Map.from_rows([".....#.....", ".....D.....", ".....#....."])


class Field:
    """A game's space that knows nothing of walls, and in which nobody walks."""

    def __init__(self):
        self.positions = {}
        self.place, self.remove = self.positions.__setitem__, self.positions.pop
        self.position = self.positions.__getitem__

    def go(self, name, to, speed, within):
        pass

    def stop(self, name):
        pass

    def near(self, name, radius):
        here = self.positions[name]
        return [it for it, there in self.positions.items() if math.dist(here, there) <= radius]


@pytest.fixture(params=["plane", "game"])
def space(request):
    return {"space": Field()} if request.param == "game" else {}


def watching(scene, name, position, **options):
    scene.spawn("humanoid", name, position, **options)
    scene.set_mind(name, mind := Watcher())
    return mind


def test_a_player_is_sighted_once_and_lost_once_as_a_door_opens_and_closes(space):
    scene = Scene(World(tick_rate=RATE), map=HALLS, **space)
    guard = watching(scene, "guard", (1.5, 1.5))
    scene.spawn("humanoid", "pat", (9.5, 1.5), player=True)
    stories = []

    for door in ["closed", "open", "open", "locked", "closed", "open"]:
        scene.set_tile(5, 1, door)
        scene.advance(3 * RATE)
        stories.append(len(guard.told))
    scene.remove("pat")
    scene.advance(RATE)

    assert stories == [0, 1, 1, 2, 2, 3]
    assert guard.story == ["sighted pat", "lost pat"] * 2


@pytest.mark.parametrize("factions", [FACTIONS, FEUD])
def test_enemies_sight_and_lose_each_other_once_and_friends_never(space, factions):
    scene = Scene(World(tick_rate=RATE), map=HALLS, factions=factions, **space)
    guard = watching(scene, "guard", (1.5, 1.5), faction="watch")
    thug = watching(scene, "thug", (9.5, 1.5), faction="bandits")
    baker = watching(scene, "baker", (2.5, 1.5))

    for door in ["closed", "open", "closed"]:
        scene.set_tile(5, 1, door)
        scene.advance(4 * RATE)

    assert guard.story == ["sighted thug", "lost thug"]
    assert (thug.story, baker.story) == (["sighted guard", "lost guard"], [])
    assert 4 < guard.told[0][0] <= 4.6


def test_a_player_whom_the_game_runs_past_an_archway_is_sighted_and_lost(space):
    rows = ["." * 41, "#" * 19 + "..." + "#" * 19, "." * 41, "." * 41]
    scene = Scene(World(tick_rate=RATE), map=Map.from_rows(rows), **space)
    guard = watching(scene, "guard", (20.5, 3.5))
    scene.spawn("humanoid", "pat", (0, 0.5), player=True)

    for tick in range(50):
        scene.move("pat", (0.8 * tick, 0.5))
        scene.advance()

    assert guard.story == ["sighted pat", "lost pat"]


def test_a_player_who_runs_through_is_sighted_and_lost():
    scene = Scene(World(tick_rate=RATE), map=Map.from_rows(["." * 100] * 3))
    guard = watching(scene, "guard", (50, 1.5))
    scene.spawn("humanoid", "pat", (0, 1.5), player=True)
    scene.call("pat", "moveTo", {"target": [99, 1.5], "speed": "run"})

    scene.advance(30 * RATE)

    assert guard.story == ["sighted pat", "lost pat"]
    assert 5 <= guard.told[0][0] <= 5.4


@pytest.mark.parametrize("seed", range(4))
def test_on_a_random_map_minds_know_of_just_those_that_they_see(space, seed):
    rng = random.Random(seed)
    town = floors.random_map(rng)
    scene = Scene(World(tick_rate=4), map=town, factions=rng.choice([FACTIONS, FEUD]), **space)
    sides = {f"b{it}": ["watch", "bandits"][it % 2] for it in range(6)}
    minds = {it: watching(scene, it, random_point(rng, town), faction=sides[it]) for it in sides}
    scene.spawn("humanoid", "pat", random_point(rng, town), player=True)

    for _ in range(8):
        for name in rng.sample(scene.beings, 3):
            scene.move(name, random_point(rng, town))
        scene.advance(12)
        for name, mind in minds.items():
            seen = {it.id for it in scene.observe(name).beings if sides.get(it.id) != sides[name]}
            for other in scene.beings:
                told = [kind for _, kind, who in mind.told if who == other]
                assert told == (["sighted", "lost"] * 8)[: len(told)]
                assert len(told) % 2 == (other in seen)
            here = scene.position(name)
            assert not any(floors.is_hidden(town, here, scene.position(it)) for it in seen)


def test_a_wall_stops_blows_and_hands_and_muffles_words(space):
    town = Map.from_rows([".....#" + "." * 20], tile=0.5)
    scene = Scene(World(tick_rate=RATE), map=town, **space)
    for name, x in {"ann": 2.4, "bob": 3.1, "cy": 8}.items():
        scene.spawn("humanoid", name, (x, 0.2))
    scene.place("apple", "apple", (3.1, 0.3))
    scene.place("rock", "rock", holder="ann")

    for skill, arguments in [
        ("attack", {"targetId": "bob"}),
        ("pickUp", {"targetId": "apple"}),
        ("eat", {"targetId": "apple"}),
        ("drop", {"targetId": "rock", "position": [3.1, 0.2]}),
    ]:
        scene.call("ann", skill, arguments)
        scene.arrived("ann")
        scene.advance(6 * RATE)
    scene.call("ann", "communicate", {"targetId": "bob", "content": "Psst."})

    assert (scene["bob"].needs["health"], scene.inventory("ann")) == (100, ["rock"])
    assert "apple" in scene.things
    assert ["Psst." in str(scene.observe(it)) for it in ("bob", "cy")] == [True, False]


def test_a_throng_of_players_is_noticed_but_floods_nobody():
    rng, scene = random.Random(0), Scene(World(tick_rate=RATE), map=Map.from_rows(["." * 70] * 5))
    guard = watching(scene, "guard", (0, 0))
    for number in range(200):
        scene.spawn("humanoid", f"p{number}", (rng.uniform(31, 35), 2), player=True)

    for number in range(200):
        scene.move(f"p{number}", (rng.uniform(20, 22), 2))
        scene.advance(int(number % 5 == 0))
    scene.advance(2 * RATE)

    assert 3 <= len(guard.asked) <= 6
    assert min(b - a for a, b in pairwise(guard.asked)) > 0.99
    assert set(Counter(guard.story).values()) == {1}


def test_in_a_battle_a_mind_is_asked_about_sightings_at_most_once_a_second():
    rng, town = random.Random(0), Map.from_rows(["." * 100] * 40)
    scene = Scene(World(tick_rate=4), map=town, factions=FEUD)
    for side, x in [("watch", 25), ("bandits", 60)]:
        names = [f"{side}{it}" for it in range(500)]
        spots = [(x + rng.uniform(0, 15), rng.uniform(0, 40)) for _ in names]
        scene.spawn_many("humanoid", names, spots, faction=side)
        goals = [{"target": [100 - x, y], "speed": "run"} for x, y in spots]
        scene.call_many(names, "moveTo", goals)
    minds = [Watcher() for _ in range(20)]
    for number, mind in enumerate(minds):
        scene.set_mind(f"watch{number}", mind)

    scene.advance(20)

    assert all(it.asked for it in minds)
    assert min(b - a for it in minds for a, b in pairwise(it.asked)) > 0.99
