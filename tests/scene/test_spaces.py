"""The built-in plane, and spaces that are a game's own."""

import math

import pytest
from spaces import Grid, Sky

from enliven import Scene, World
from enliven._game.scene import session_of
from enliven.minds import RandomMind, UtilityMind
from enliven.scenes import Plane

WALK, RUN = 1.4, 4


def scene_of(space=None, **beings):
    scene = Scene(World(seed=7), space=space)
    for name, position in beings.items():
        scene.spawn("humanoid", name, position)
    return scene


def play(scene, space, seconds):
    """The game's loop. Returns the scene's events."""
    events = []
    for _ in range(round(seconds * 20)):
        if space:
            space.update(scene)
        events += scene.advance().of_scene
    assert scene.errors == 0
    return events


def endings(events):
    return [(it.skill, it.cause, (it.result or {}).get("reason")) for it in events if it.skill]


def move_to(scene, name, *position, **more):
    return scene.call(name, "moveTo", {"target": dict(zip("xyz", position, strict=False)), **more})


@pytest.fixture
def grid():
    return Grid()


@pytest.mark.parametrize(("gait", "speed"), [("walk", WALK), ("run", RUN)])
def test_a_being_arrives_after_its_distance_over_its_speed(gait, speed):
    scene = scene_of(mira=(1, 1))
    move_to(scene, "mira", 31, 41, speed=gait)
    (end,) = scene.advance(1000).of_scene

    assert (end.cause, end.tick) == ("done", math.ceil(50 / speed * 20))
    assert (scene.position("mira"), scene["mira"].state) == ((31, 41), "idle")


def test_in_mid_walk_it_is_on_the_line_with_what_it_carries_and_stays_where_it_is_stopped():
    scene = scene_of(mira=(0, 0))
    apple = scene.place("apple", holder="mira")
    move_to(scene, "mira", -30, 40)
    scene.advance(200)
    assert scene.position(apple) == scene.position("mira") == pytest.approx((-8.4, 11.2))

    scene.call("mira", "pose", {"type": "sit"})
    scene.advance(200)
    assert scene.position("mira") == pytest.approx((-8.4, 11.2))


def test_a_walker_comes_into_sight_and_leaves_it_with_no_event():
    scene = scene_of(mira=(-140, 0), tomas=(0, 0))
    move_to(scene, "mira", 140, 0)
    seen = []
    for _ in range(19):
        scene.advance(200)
        seen += [round(it.distance) for it in scene.observe("tomas").beings]

    assert seen == [28, 14, 0, 14, 28]


@pytest.mark.parametrize(("space", "edge"), [(None, 1000), (Plane(10), 5), (Plane(2e6), 1e6)])
def test_the_plane_ends_at_half_its_size(space, edge):
    scene = scene_of(space, mira=(edge, -edge))
    refusal = move_to(scene, "mira", edge + 1, 0)

    assert (refusal["accepted"], refusal["reason"]) == (False, "bad_arguments")
    for put in (
        lambda it: scene.spawn("humanoid", "tomas", it),
        lambda it: scene.place("apple", "apple", it),
        lambda it: scene.move("mira", it),
    ):
        with pytest.raises(ValueError, match="outside the space"):
            put((0, -edge - 0.01))
    assert (scene.beings, scene.things, scene.position("mira")) == (["mira"], {}, (edge, -edge))


@pytest.mark.parametrize("size", [0, -5, 3e6, math.nan, math.inf, "100", True, None])
def test_a_plane_needs_a_sensible_size(size):
    with pytest.raises(ValueError, match="size must be from 1"):
        Plane(size)


@pytest.mark.parametrize(
    ("skill", "arguments"), [("wander", {"radius": 500}), ("flee", {"from": "tomas"})]
)
def test_nobody_strays_over_the_edge(skill, arguments):
    scene = scene_of(Plane(10), mira=(4, 4), tomas=(3, 3))
    scene.call("mira", skill, arguments | {"durationSec": 20})
    trail = [(scene.advance(10), scene.position("mira"))[1] for _ in range(40)]

    assert max(abs(it) for position in trail for it in position) <= 5
    assert len(set(trail)) > 5


def test_a_walker_that_is_moved_goes_on_from_there():
    scene = scene_of(mira=(0, 0))
    move_to(scene, "mira", 100, 0)
    scene.advance(20)
    scene.move("mira", (100, 14))

    assert scene.position("mira") == (100, 14)
    assert [(it.cause, it.tick) for it in scene.advance(2000).of_scene] == [("done", 220)]


def test_a_target_that_is_moved_is_followed_and_leaves_its_holder():
    scene = scene_of(mira=(0, 0), tomas=(100, 0))
    scene.place("apple", "apple", holder="tomas")
    scene.call("mira", "moveTo", {"target": "apple"})
    scene.advance(20)
    scene.move("apple", (0, 5))

    assert endings(play(scene, None, 5)) == [("moveTo", "done", None)]
    assert (scene.position("mira"), scene.inventory("tomas")) == ((0, 5), [])


def test_a_space_that_lacks_methods_is_told_which():
    class Half:
        place = remove = position = go = print

    with pytest.raises(TypeError, match="stop, near"):
        Scene(space=Half())


def test_a_being_goes_round_a_wall_on_one_search_and_ends_when_the_game_says(grid):
    scene = scene_of(grid, mira=(4, 0))
    move_to(scene, "mira", 6, 0)

    assert play(scene, grid, 5) == []
    assert (scene["mira"].state, scene.position("mira")[1]) == ("walk", 6)
    assert endings(play(scene, grid, 6)) == [("moveTo", "done", None)]
    assert (scene.position("mira"), scene["mira"].state, grid.searches) == ((6, 0), "idle", 1)


def test_what_is_walled_in_is_unreachable(grid):
    scene = scene_of(grid, mira=(7, 1))
    scene.place("apple", "apple", (10, 1))
    scene.call("mira", "eat", {"targetId": "apple"})

    assert endings(play(scene, grid, 1)) == [("eat", "failed", "unreachable")]
    assert (scene["mira"].state, "apple" in scene) == ("idle", True)


def test_a_space_may_report_from_within_go():
    class Prompt(Grid):
        def go(self, name, to, speed, within):
            scene.unreachable(name)

    scene = scene_of(Prompt(), mira=(0, 0))
    move_to(scene, "mira", 3, 3)

    assert endings(scene.advance().of_scene) == [("moveTo", "failed", "unreachable")]


def test_a_report_for_an_errand_that_was_given_up_does_nothing(grid):
    scene = scene_of(grid, mira=(0, 0))
    scene.arrived("mira")
    move_to(scene, "mira", 1, 0)
    scene.unreachable("mira")
    move_to(scene, "mira", 0, 3)

    assert [it.cause for it in play(scene, grid, 3)] == ["interrupted", "done"]
    assert scene.position("mira") == (0, 3)


def test_the_game_is_told_to_stop_whoever_sits_dies_or_leaves(grid):
    scene = scene_of(grid, mira=(0, 0), tomas=(1, 0), ida=(2, 0))
    for name in scene.beings:
        move_to(scene, name, 11, 7)
    scene.call("mira", "pose", {"type": "sit"})
    scene["tomas"].needs["health"] = 0
    scene.remove("ida")
    scene.advance()

    assert (grid.trips, list(grid.cells)) == ({}, ["mira", "tomas"])


def test_a_wall_blocks_sight_speech_and_a_menace(grid):
    scene = scene_of(grid, mira=(4, 1), tomas=(6, 1), ida=(1, 1))
    scene.place("apple", "apple", (7, 1))
    scene.spawn("wolf", "wolf", (8, 1), menace=True)
    scene.call("mira", "communicate", {"targetId": "ida", "content": "Psst."})
    play(scene, grid, 2)
    ida, tomas = scene.observe("ida"), scene.observe("tomas")

    assert [it.id for it in ida.beings + ida.things] == ["mira"]
    assert [it.id for it in tomas.beings + tomas.things] == ["wolf", "apple"]
    assert [[it.kind for it in who.happenings] for who in (ida, tomas)] == [["heard"], ["menace"]]


@pytest.mark.parametrize("skill", ["greet", "engage"])
def test_someone_just_behind_a_wall_is_walked_round_to(grid, skill):
    scene = scene_of(grid, mira=(4, 1), tomas=(6, 1))
    scene.call("mira", skill, {"targetId": "tomas"})

    assert endings(play(scene, grid, 10)) == [(skill, "done", None)]
    assert "mira" in [it.id for it in scene.observe("tomas").beings]


def test_a_being_that_moves_is_chased_round_the_wall(grid):
    scene = scene_of(grid, mira=(0, 0), tomas=(4, 3))
    move_to(scene, "tomas", 7, 0)
    scene.call("mira", "approach", {"targetId": "tomas"})

    assert endings(play(scene, grid, 20)) == [("moveTo", "done", None), ("approach", "done", None)]
    assert math.dist(scene.position("mira"), (7, 0)) <= 1.5
    assert grid.searches < 20


def test_a_follower_keeps_up_round_the_wall(grid):
    scene = scene_of(grid, mira=(3, 0), tomas=(4, 0))
    scene.call("mira", "follow", {"target": "tomas", "distance": 1})
    move_to(scene, "tomas", 8, 0)
    play(scene, grid, 25)

    assert math.dist(scene.position("mira"), (8, 0)) <= 1


def test_a_wanderer_is_not_put_off_by_walls(grid):
    scene = scene_of(grid, mira=(7, 2))
    scene.call("mira", "wander", {"radius": 4, "durationSec": 60})
    trail = {(play(scene, grid, 1), scene.position("mira"))[1] for _ in range(59)}

    assert len(trail) > 10
    assert endings(play(scene, grid, 1.1)) == [("wander", "done", None)]


def test_one_who_is_walled_in_still_ends_on_time(grid):
    scene = scene_of(grid, mira=(10, 1))
    scene.call("mira", "flee", {"from": {"x": 9, "y": 1}, "durationSec": 3})

    assert [(it.cause, it.tick) for it in play(scene, grid, 4)] == [("done", 60)]


def test_fleeing_gains_ground_and_running_away_ends_behind_the_wall(grid):
    scene = scene_of(grid, mira=(4, 2), ida=(4, 1), tomas=(2, 2))
    scene.call("mira", "flee", {"from": "tomas", "durationSec": 5})
    scene.call("ida", "runAway", {"targetId": "tomas"})

    assert sorted(endings(play(scene, grid, 10))) == [
        ("flee", "done", None),
        ("runAway", "done", None),
    ]
    assert math.dist(scene.position("mira"), (2, 2)) > 5
    assert scene.position("ida")[0] > 5


def hamlet(grid, mind):
    scene = scene_of(grid, mira=(0, 0), tomas=(7, 0), ida=(11, 7))
    scene.place("well", "well", (5, 7))
    for position in [(0, 7), (8, 6), (2, 1)]:
        scene.place("berry_bush", position=position)
    for name in scene.beings:
        scene[name].needs["hunger"] = scene[name].needs["thirst"] = 75
        scene.set_mind(name, mind)
    return scene


def test_minds_live_in_a_games_space(grid):
    scene = hamlet(grid, UtilityMind())
    done = {it.skill for it in play(scene, grid, 400) if it.cause == "done"}

    assert done >= {"drink", "harvest", "eat", "wander"}
    assert [scene.observe(name).urgent for name in scene.beings] == [()] * 3


@pytest.mark.parametrize("mind", [UtilityMind(), RandomMind()], ids=["utility", "random"])
def test_a_restore_into_a_fresh_space_goes_on_alike(grid, mind):
    scene = hamlet(grid, mind)
    for seconds in (0.05, 1.3, 7, 20.5):
        play(scene, grid, seconds)
        twin = Scene.restore(scene.snapshot(), space=(fresh := Grid()))

        assert (twin.digest(), fresh.cells) == (scene.digest(), grid.cells)
        assert play(twin, fresh, 15) == play(scene, grid, 15)
        assert twin.digest() == scene.digest()


def test_a_restore_needs_the_kind_of_space_that_was_saved(grid):
    with pytest.raises(ValueError, match="give space="):
        Scene.restore(scene_of(grid).snapshot())
    with pytest.raises(ValueError, match="give no space"):
        Scene.restore(scene_of().snapshot(), space=grid)


def test_height_counts_in_a_space_that_has_it():
    scene = scene_of(sky := Sky(), mira=(0, 0, 0), tomas=(0, 0, 100))
    scene.place("apple", "apple", (0, 3, 4))
    seen = scene.observe("mira")
    assert [(it.id, it.distance) for it in seen.things + seen.beings] == [("apple", 5)]

    scene.call("mira", "pickUp", {"targetId": "apple"})
    play(scene, sky, 1)
    move_to(scene, "mira", 0, 0, 90)
    twin = Scene.restore(scene.snapshot(), space=(sky := Sky()))
    play(twin, sky, 1)

    assert twin.position("apple") == (0, 0, 90)
    assert "mira at (0, 0, 90)" in str(twin.observe("mira"))
    assert [it.id for it in twin.observe("mira").beings] == ["tomas"]


class Screen(Sky):
    """A thin wall along x = 0.5, which the game's pathfinding knows nothing of."""

    def is_clear(self, start, end):
        return (start[0] < 0.5) == (end[0] < 0.5)


def test_a_blow_misses_whoever_steps_behind_a_wall():
    scene = scene_of(space := Screen(), mira=(0, 0), tomas=(0, 1))
    scene.call("mira", "attack", {"targetId": "tomas"})
    play(scene, space, 0.2)
    space.cells["tomas"] = (1, 0)

    assert [it.result for it in play(scene, space, 1)] == [{"hit": False}]
    assert scene["tomas"].needs["health"] == 100


@pytest.mark.parametrize(
    ("skill", "kind"),
    [
        ("eat", "apple"),
        ("drink", "well"),
        ("pickUp", "rock"),
        ("use", "campfire"),
        ("harvest", "berry_bush"),
    ],
)
def test_a_thing_that_ends_up_behind_a_wall_is_unreachable(skill, kind):
    scene = scene_of(space := Screen(), mira=(0, 0))
    scene.place(kind, "it", (0, 1))
    scene.call("mira", skill, {"targetId": "it"})
    space.cells["it"] = (1, 0)

    assert endings(play(scene, space, 6)) == [(skill, "failed", "unreachable")]
    assert ("it" in scene, scene.inventory("mira")) == (True, [])


@pytest.mark.parametrize("skill", ["greet", "engage"])
def test_an_arrival_on_the_wrong_side_of_a_wall_starts_no_talk(skill):
    scene = scene_of(Screen(), mira=(0, 0), tomas=(1, 0))
    scene.call("mira", skill, {"targetId": "tomas"})
    scene.arrived("mira")

    assert endings(play(scene, None, 2)) == [(skill, "failed", "unreachable")]


def test_a_thing_is_dropped_only_on_this_side_of_a_wall():
    scene = scene_of(space := Screen(), mira=(0, 0))
    scene.place("rock", "rock", holder="mira")
    scene.call("mira", "drop", {"targetId": "rock", "position": [1, 0]})
    assert endings(play(scene, space, 1)) == [("drop", "failed", "unreachable")]
    assert (scene.inventory("mira"), list(space.cells)) == (["rock"], ["mira"])

    scene.call("mira", "drop", {"targetId": "rock", "position": [-1, 0]})
    assert endings(play(scene, space, 1)) == [("drop", "done", None)]
    assert (scene.inventory("mira"), space.cells["rock"]) == ([], (-1, 0))


@pytest.mark.parametrize(
    ("low", "high"),
    [((-448, -448), (256, 384)), ((-310.5, -math.inf), (math.inf, 101)), ((3, 3), (5, 5))],
)
def test_those_outside_a_rectangle_are_found_as_they_walk(low, high):
    scene = Scene.load("village", seed=3, beings=300)
    ground = session_of(scene).engine.ground
    for _ in range(8):
        scene.advance(150)
        places = {name: scene.position(name) for name in scene.beings}
        assert ground.outside(low, high) == [
            name
            for name, (x, y) in places.items()
            if not (low[0] <= x <= high[0] and low[1] <= y <= high[1])
        ]
