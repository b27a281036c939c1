"""A day on a real Tiled map, and sightings in a crowd. docs/paths.md has the method."""

import math
import os
import random
import time
import warnings
from collections import Counter

import numpy as np
import pytest

from enliven import Map, Scene, World

FILE = os.environ.get("THE_VILLE")
RATE, PEOPLE, HOUR = 20, 25, 300
DUE = {6: "home", 7: "work", 13: "work", 18: "square", 22: "home"}
"""Where everyone has to get to, from each hour on."""
FEUD = {"red": {"hostile": ["blue"]}, "blue": {"hostile": ["red"]}}


def settled(town, rng):
    """Each has a home and a workplace anywhere on the floor that the middle of the map leads to."""
    scene = Scene(World(tick_rate=RATE, seed=1), map=town, day=24 * HOUR)
    floor = [(x + 0.5, y + 0.5) for y, x in np.argwhere(town.tiles == 0).tolist()]
    square = min(floor, key=lambda it: math.dist(it, (town.width / 2, town.height / 2)))
    spots = (it for it in rng.sample(floor, len(floor)) if scene.path(square, it))
    scene.place("place", "square", square)
    for kind, count in {"well": 4, "berry_bush": 16, "campfire": 2}.items():
        for number in range(count):
            scene.place(kind, f"{kind}{number}", next(spots))
    for number in range(PEOPLE):
        home, work = next(spots), scene.place("place", f"work{number}", next(spots))
        schedule = [
            {"at": "07:00", "go": work},
            {"at": "13:00", "patrol": [work, "square"]},
            {"at": "18:00", "go": "square"},
            {"at": "22:00", "go": scene.place("place", f"home{number}", home), "do": "sleep"},
        ]
        scene.spawn("humanoid", f"person{number}", home, schedule=schedule)
        scene.set_mind(f"person{number}", "utility")
    return scene


def test_twenty_five_live_a_day_with_nobody_stuck(board):
    if not FILE:
        pytest.skip("the map isn't ours to ship: set THE_VILLE to the path of the_ville.tmx")
    with warnings.catch_warnings(action="ignore"):
        town = Map.load(FILE, walls="Collisions")
    scene, ends, seconds, neediest = settled(town, random.Random(0)), Counter(), 0, 0
    places = {it: [scene.position(f"{it}{n}") for n in range(PEOPLE)] for it in ("work", "home")}
    places["square"] = scene.position("square")

    for hour in range(24):
        if place := DUE.get((hour + 6) % 24):
            goals, gaps = places[place], np.full(PEOPLE, np.inf)
        for _ in range(HOUR // 10):
            began = time.process_time()
            events = scene.advance(10 * RATE)
            seconds += time.process_time() - began
            columns, rows = scene.positions().astype(int).T
            assert not (town.tiles[rows, columns] == 1).any()
            gaps = np.minimum(gaps, np.hypot(*(scene.positions() - goals).T))
            for it in (it for it in events.of_scene if it.kind == "skill_ended"):
                ends[it.result["reason"] if it.cause == "failed" else it.cause] += 1
        if (hour + 7) % 24 in DUE:
            assert gaps.max() < 12, f"{scene.beings[gaps.argmax()]} never got there by {scene.now}"
        for name in scene.beings:
            neediest = max(neediest, scene[name].needs["hunger"], scene[name].needs["thirst"])

    board.figure(
        f"{PEOPLE} beings for a day on {town}: {seconds:.1f} s;"
        f" skills {dict(ends.most_common())}; hunger or thirst at most {neediest:.0f}"
    )
    assert (ends["unreachable"], scene.errors) == (0, 0)
    assert neediest < 100


def micros_each(count, are_players):
    """For each being and second of the game, in a crowd with 4 m² for each."""
    rng, side = random.Random(0), round(math.sqrt(count) * 2)
    rows = ["".join(rng.choices("#.", [2, 98], k=side)) for _ in range(side)]
    scene = Scene(World(tick_rate=RATE), map=Map.from_rows(rows), factions=FEUD)
    floor = (np.argwhere(scene.map.tiles == 0)[:, ::-1] + 0.5).tolist()
    for number in range(count):
        name, faction = f"b{number}", None if are_players else ["red", "blue"][number % 2]
        is_player = are_players and number % 2 == 0
        scene.spawn("humanoid", name, rng.choice(floor), player=is_player, faction=faction)
        scene.call(name, "wander", {"radius": 20})
        if not is_player:
            scene.set_mind(name, "utility")
    began = time.process_time()
    scene.advance(4 * RATE, events=False)
    return (time.process_time() - began) / count / 4 * 1e6


@pytest.mark.parametrize(("crowd", "count"), [("fighters", 1000), ("players and NPCs", 400)])
def test_sightings_in_a_crowd_cost_about_the_same_for_each(board, crowd, count):
    few, many = (micros_each(it, crowd != "fighters") for it in (count, 10 * count))
    board.figure(f"{crowd}, µs each a second: {few:.0f} among {count:,}, then {many:.0f}")
    board.target(f"{crowd}, cost of each among ten times as many", many / few, under=3)
