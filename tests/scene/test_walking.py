"""Beings on maps: random ones checked against slow references, and then particular cases."""

import math
import random
from itertools import combinations, pairwise

import floors
import pytest
from floors import CLOSED, FLOOR, LOCKED, OPEN, TILES, WALKER, WALL, cell_of, cells, random_point
from pydantic import BaseModel

from enliven import Map, Scene, Vessel, World
from enliven.skills import Do, Go, skill

BODY = Vessel.load(WALKER)
SEEDS = range(8)
RATES = [1, 4, 10, 30]


class Errand(BaseModel):
    thing: str


@skill("fetch")
def fetch(me, arguments: Errand):
    """Walk to a thing, and nod at it."""
    return None if me.stage else [Go(me.find(arguments.thing), 1), Do("nod")]


def drawn(rows, rate=10, tile=1, **beings):
    scene = Scene(World(tick_rate=rate), map=Map.from_rows(rows.split(), tile=tile))
    for name, position in beings.items():
        scene.spawn(BODY, name, position, menace=name == "wolf")
    return scene


def begin(scene, name, skill, **arguments):
    result = scene.call(name, skill, arguments)
    assert result["accepted"], result


def outcome(event):
    return event.cause if event.cause == "done" else event.result["reason"]


def finish(scene, *names, seconds=600):
    """How each one's skill ends."""
    ends = {}
    for _ in range(seconds):
        events = scene.advance(scene.world.tick_rate).of_scene
        ends |= {it.name: outcome(it) for it in events if it.kind == "skill_ended"}
        if ends.keys() >= set(names):
            break
    return [ends.get(it) for it in names]


def at_once(scene, name, skill, arguments):
    """Why the call is refused, or how it ends with no tick, if either."""
    result = scene.call(name, skill, arguments)
    ends = [outcome(it) for it in scene.advance(0).of_scene if it.name == name]
    return result.get("reason") or next(iter(ends), None)


def random_scene(rng):
    town = floors.random_map(rng)
    scene = Scene(World(tick_rate=rng.choice(RATES), seed=1), map=town, skills=[fetch])
    for door in cells(town, CLOSED):
        scene.set_tile(*door, rng.choice(["closed", "closed", "open", "locked"]))
    for number in range(6):
        scene.spawn(BODY, f"b{number}", random_point(rng, town), menace=number == 0)
    for number in range(8):
        scene.place("apple", f"t{number}", random_point(rng, town))
    scene.place("well", "well", random_point(rng, town))
    return scene


def random_call(rng, scene, name):
    other, thing = rng.choice(scene.beings), rng.choice(list(scene.things))
    here, town = scene.position(name), scene.map
    near = [it + rng.uniform(-1, 1) for it in here]
    return rng.choice(
        [
            ("moveTo", {"target": random_point(rng, town), "speed": "run"}),
            ("moveTo", {"target": thing}),
            ("approach", {"targetId": other}),
            ("follow", {"target": other, "distance": rng.choice([0, 2])}),
            ("wander", {"radius": 8}),
            ("flee", {"from": other}),
            ("runAway", {"targetId": other}),
            ("evade", {"direction": rng.choice(["north", "east", "left", "forward"])}),
            ("attack", {"targetId": other, "style": "light"}),
            ("eat", {"targetId": thing}),
            ("pickUp", {"targetId": thing}),
            ("drop", {"targetId": [*scene.inventory(name), thing][0], "position": near}),
            ("fetch", {"thing": thing}),
        ]
    )


def meddle(rng, scene):
    """Gives a being a call or an effect, or changes a tile, often on somebody's way."""
    name, town, draw = rng.choice(scene.beings), scene.map, rng.random()
    if draw < 0.6:
        scene.call(name, *random_call(rng, scene, name))
    elif draw < 0.7:
        scene[name].apply(rng.choice(["slow", "held"]))
    elif draw < 0.85 and (doors := cells(town, OPEN, CLOSED, LOCKED)):
        scene.set_tile(*rng.choice(doors), rng.choice(TILES[2:]))
    else:
        x, y = (it + rng.randrange(-2, 3) for it in cell_of(town, scene.position(name)))
        scene.set_tile(x % town.width, y % town.height, rng.choice(TILES))


@pytest.mark.parametrize("seed", SEEDS)
def test_nobody_passes_or_acts_through_a_wall_or_a_shut_door(seed):
    rng, metres = random.Random(seed), 0
    scene = random_scene(rng)

    for _ in range(200):
        if rng.random() < 0.3:
            meddle(rng, scene)
        scene.advance(0)
        town, starts = scene.map, scene.positions().tolist()
        lying = {name: scene.position(name) for name, it in scene.things.items() if not it.holder}
        events, now = scene.advance().of_scene, scene.map
        ends = dict(zip(scene.beings, scene.positions().tolist(), strict=True))
        for start, end in zip(starts, ends.values(), strict=True):
            entered = floors.crossed(town, start, end) - {cell_of(town, start)}
            assert all(town.tiles[y, x] in (FLOOR, OPEN) for x, y in entered), (start, end)
            assert scene.tile(*cell_of(town, end)) != "wall"
            metres += math.dist(start, end)
        acts = [(ends[it.name], ends[it.to]) for it in events if it.kind == "hit"]
        for name, it in scene.things.items():
            if it.holder and name in lying:
                acts.append((ends[it.holder], lying[name]))
        for it in events:
            if it.kind == "skill_ended" and (it.skill, it.cause) == ("drop", "done"):
                acts.append((ends[it.name], scene.position(it.arguments["targetId"])))
        assert not any(floors.is_hidden(town, *it) and floors.is_hidden(now, *it) for it in acts)
        seer = rng.choice(scene.beings)
        seen = scene.observe(seer)
        for it in [*seen.beings, *seen.things]:
            assert it.kind == "well" or not floors.is_hidden(now, ends[seer], it.position)

    assert (metres > 3, scene.errors) == (True, 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_reachable_is_reached_and_anything_else_fails_at_once(seed):
    rng = random.Random(seed)
    scene = random_scene(rng)
    for name in scene.beings[2:]:
        scene.remove(name)
    shut = cells(scene.map, CLOSED, LOCKED)

    for turn in range(14):
        name, town = rng.choice(["b0", "b1", "b1"]), scene.map
        goal, thing, other = random_point(rng, town), f"apple{turn}", f"other{turn}"
        scene.place("apple", thing, goal)
        scene.spawn(BODY, other, goal)
        scene[name].change({"fatigue": -100})
        call = rng.choice(
            [
                ("moveTo", {"target": goal}),
                ("approach", {"targetId": other}),
                ("attack", {"targetId": other}),
                ("eat", {"targetId": thing}),
                ("pickUp", {"targetId": thing}),
                ("fetch", {"thing": thing}),
            ]
        )
        is_reachable = cell_of(town, goal) in floors.reached(
            town, scene.position(name), opens=name != "b0"
        )
        ending = at_once(scene, name, *call)
        assert ending in ((None, "done") if is_reachable else ("unreachable",)), call
        if not ending:
            scene[name].apply(rng.choice(["slow", "held"]))
            assert finish(scene, name) == ["done"], call
            assert cell_of(town, scene.position(name)) in floors.reached(town, goal)
            assert math.dist(scene.position(name), goal) <= (5 if call[0] == "moveTo" else 1.51)
        scene.remove(other)

    occupied = {cell_of(town, it) for it in scene.positions()}
    assert set(shut) - occupied <= set(cells(scene.map, CLOSED, LOCKED))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_restore_and_a_split_of_advance_change_nothing(seed):
    kept, saved = (random_scene(random.Random(seed)) for _ in range(2))
    rng = random.Random(seed)

    for turn in range(40):
        for scene in (kept, saved):
            meddle(random.Random(100 * seed + turn), scene)
        ticks = rng.randrange(1, 8)
        events = [it for _ in range(ticks) for it in saved.advance()]
        assert events == list(kept.advance(ticks))
        if turn % 5 == seed % 5:
            saved = Scene.restore(saved.snapshot(), skills=[fetch])
        assert saved.digest() == kept.digest()


def test_searches_beyond_a_ticks_budget_wait_their_turn_even_across_a_restore():
    rng = random.Random(0)
    rows = ["".join(rng.choices("#.", [1, 4], k=120)) for _ in range(120)]
    scene = Scene(World(tick_rate=100), map=Map.from_rows(rows, tile=0.05))
    open_cells = sorted(floors.reached(scene.map, (3, 3)))
    names = [f"b{it}" for it in range(200)]
    starts = [floors.point_in(rng, scene.map, rng.choice(open_cells[:500])) for _ in names]
    goals = [floors.point_in(rng, scene.map, rng.choice(open_cells[-500:])) for _ in names]
    scene.spawn_many(BODY, names, starts)
    scene.call_many(names, "moveTo", [{"target": it} for it in goals])
    scene.advance(2)
    assert 0 < (scene.positions() == starts).all(axis=1).sum() < len(names)

    restored = Scene.restore(scene.snapshot())

    assert (restored.advance(30), restored.digest()) == (scene.advance(30), scene.digest())
    assert set(finish(scene, *names)) == {"done"}


HALLS = """
.....#.....
.....D.....
.....#.....
.....#.....
.....D.....
"""


@pytest.mark.parametrize("rate", RATES)
def test_a_door_is_opened_on_the_way_and_closed_behind(rate):
    scene, states = drawn(HALLS, rate, ann=(1.5, 1.5)), ["closed"]
    begin(scene, "ann", "moveTo", target=[9.5, 1.5])

    for _ in range(12 * rate):
        scene.advance()
        states += [it for it in [scene.tile(5, 1)] if it != states[-1]]

    assert (states, scene.position("ann")) == (["closed", "open", "closed"], (9.5, 1.5))


@pytest.mark.parametrize("tile", ["locked", "wall"])
def test_another_way_is_taken_when_one_closes_and_the_walk_fails_with_the_last(tile):
    scene = drawn(HALLS, ann=(0.5, 1.5))
    begin(scene, "ann", "moveTo", target=[9.5, 1.5])
    scene.advance(10)

    scene.set_tile(5, 1, tile)
    assert finish(scene, "ann") == ["done"]

    begin(scene, "ann", "moveTo", target=[0.5, 1.5])
    scene.advance(10)
    scene.set_tile(5, 4, tile)
    assert [outcome(it) for it in scene.advance(0).of_scene] == ["unreachable"]


@pytest.mark.parametrize("rate", [2, 20])
def test_two_crowds_pass_each_other_in_one_door_and_the_last_closes_it(rate):
    rng, scene = random.Random(0), drawn(HALLS, rate)
    scene.set_tile(5, 4, "locked")
    names = [f"b{it}" for it in range(120)]
    sides = [(rng.uniform(0, 5) + 6 * (it % 2), rng.uniform(0, 5)) for it in range(120)]
    scene.spawn_many(BODY, names, sides)

    scene.call_many(names, "moveTo", [{"target": [11 - x, y]} for x, y in sides])

    assert set(finish(scene, *names)) == {"done"}
    assert [x > 5.5 for x, _ in scene.positions()] == [x < 5.5 for x, _ in sides]
    assert scene.tile(5, 1) == "closed"


def test_what_is_in_reach_through_an_open_door_is_still_taken_if_that_closes():
    scene = drawn(HALLS, tile=0.5, ann=(2.4, 0.75))
    scene.place("apple", "apple", (3.1, 0.75))
    scene.set_tile(5, 1, "open")
    begin(scene, "ann", "pickUp", targetId="apple")

    scene.set_tile(5, 1, "closed")

    assert (finish(scene, "ann"), scene.inventory("ann")) == (["done"], ["apple"])


def test_one_that_is_removed_in_a_doorway_leaves_it_closed():
    scene = drawn(HALLS, ann=(4.5, 1.5))
    begin(scene, "ann", "moveTo", target=[5.5, 1.5])
    assert (finish(scene, "ann"), scene.tile(5, 1)) == (["done"], "open")

    scene.remove("ann")

    assert scene.tile(5, 1) == "closed"


LONG_WALL = " ".join(["." * 90, "#" * 89 + ".", "." * 90])


@pytest.mark.parametrize("skill", ["approach", "attack", "greet"])
def test_a_being_just_behind_a_wall_is_reached_by_a_long_detour(skill):
    scene = drawn(LONG_WALL, tile=0.7, ann=(0.5, 0.6), bob=(0.5, 1.5))

    begin(scene, "ann", skill, targetId="bob")

    assert (finish(scene, "ann"), scene.position("ann")[1] > 1.4) == (["done"], True)


def test_a_follower_goes_round_a_wall_and_gives_up_if_there_is_no_way():
    scene = drawn(LONG_WALL, tile=0.7, ann=(0.5, 0.6), bob=(0.5, 1.5))
    begin(scene, "ann", "follow", target="bob")
    scene.advance(1000)
    assert scene.position("ann")[1] > 1.4
    assert math.dist(*scene.positions()) <= 2.02

    scene.set_tile(89, 1, "locked")
    scene.move("bob", (0.5, 0.5))

    assert finish(scene, "ann", seconds=1) == ["unreachable"]


def test_a_player_whom_the_game_moves_at_each_tick_is_caught():
    scene = drawn(HALLS, ann=(0.5, 2.5))
    scene.spawn(BODY, "pat", (7, 2.5), player=True)
    begin(scene, "ann", "attack", targetId="pat")

    events = []
    for tick in range(150):
        scene.move("pat", (8 + math.cos(tick / 20), 2.5 + math.sin(tick / 20)))
        events += scene.advance().of_scene

    assert [it.kind for it in events] == ["hit", "skill_ended"]


@pytest.mark.parametrize(("tile", "is_walled"), [(1, False), (1, True), (0.5, False), (2, True)])
def test_five_at_a_well_stand_round_it_and_all_drink(tile, is_walled):
    names = [f"b{it}" for it in range(5)]
    scene = drawn(("." * 15 + " ") * 15, tile=tile, **dict.fromkeys(names, (0.2, 7.5 * tile)))
    scene.place("well", "well", (7.5 * tile, 7.5 * tile))
    scene.set_tile(7, 7, "wall" if is_walled else "floor")

    scene.call_many(names, "drink", {"targetId": "well"})

    assert finish(scene, *names) == ["done"] * 5
    assert min(math.dist(*it) for it in combinations(scene.positions(), 2)) > 0.6
    assert all(scene[it].needs["thirst"] < 1 for it in names)


DEAD_END = """
##########..........
#....#####..........
#........D..........
#....#####..........
##########..........
"""


@pytest.mark.parametrize("rate", RATES)
def test_a_cornered_being_gets_past_the_danger_and_out_of_the_room(rate):
    scene = drawn(DEAD_END, rate, ann=(1.3, 1.3), wolf=(3.5, 2.5))

    begin(scene, "ann", "runAway", targetId="wolf")

    assert (finish(scene, "ann"), scene.position("ann")[0] > 5) == (["done"], True)


@pytest.mark.parametrize(
    ("skill", "arguments"), [("flee", {"from": "wolf"}), ("wander", {"radius": 9})]
)
def test_one_that_is_walled_in_ends_its_flight_or_its_stroll_in_time(skill, arguments):
    scene = drawn("### #.# ###", ann=(1.5, 1.5), wolf=(1.4, 1.5))

    begin(scene, "ann", skill, durationSec=3, **arguments)

    assert finish(scene, "ann", seconds=4) == ["done"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_path_is_given_when_there_is_one_and_crosses_no_wall(seed):
    rng = random.Random(seed)
    scene = random_scene(rng)
    town = scene.map

    for start, end in [(random_point(rng, town), random_point(rng, town)) for _ in range(10)]:
        path = scene.path(start, end)
        assert (path is not None) == (cell_of(town, end) in floors.reached(town, start))
        if path:
            assert (path[0], path[-1]) == (start, end)
            passed = set().union(*(floors.crossed(town, *it) for it in pairwise(path)))
            assert passed.isdisjoint(cells(town, WALL, LOCKED))
