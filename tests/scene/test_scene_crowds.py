"""In any crowd, what matters most is heard and seen, and Python's work doesn't grow with it."""

import cProfile

import pytest
from stagehand import begin, done, noticed, perform, staged

from enliven import Vessel
from enliven.minds import UtilityMind
from enliven.scenes import Kind


def crowd(scene, count, **options):
    """All within 2 m of the origin."""
    names = [f"n{it}" for it in range(count)]
    places = [(it % 32 / 32, 0.5 + it // 32 / 32) for it in range(count)]
    scene.spawn_many("humanoid", names, places, **options)
    return names


def listed(seen):
    return [it.id for it in seen]


def test_the_one_addressed_and_every_player_hear_a_line_in_a_crowd_of_a_thousand():
    scene, line = staged(), ("heard", "mira", "Over here!")
    others, players = crowd(scene, 1000, mind=UtilityMind()), [f"p{it}" for it in range(50)]
    scene.spawn("humanoid", "bob", (9.9, 0))
    scene.spawn("humanoid", "out of earshot", (10.1, 0), player=True)
    for number, name in enumerate(players):
        scene.spawn("humanoid", name, (-9, number / 50), player=True)

    begin(scene, "communicate", targetId="bob", content="Over here!")

    assert [it for it in ["bob", *players] if line not in noticed(scene, it)] == []
    assert noticed(scene, "out of earshot") == []
    assert sum(line in noticed(scene, it) for it in others) == 32


def test_a_line_to_a_being_outlasts_a_crowds_chatter():
    scene = staged()
    scene.spawn("humanoid", "bob", (9, 0))
    others = crowd(scene, 30)

    begin(scene, "communicate", "bob", targetId="mira", content="Over here!")
    for name in others[1:]:
        begin(scene, "communicate", name, targetId=others[0], content="Chatter.")

    assert ("heard", "bob", "Over here!") in noticed(scene, "mira")
    assert ("heard", others[-1], "Chatter.") in noticed(scene, "mira")


@pytest.mark.parametrize("count", [9, 2000])
@pytest.mark.parametrize("kinds", [1, 9])
def test_a_starving_being_sees_the_apple_behind_any_number_of_cups(count, kinds):
    # What is in them can be eaten, but is no help.
    cups = {f"cup{it}": Kind(portable=True, eat={"thirst": -5}) for it in range(kinds)}
    scene = staged(kinds=cups)
    for number in range(count):
        scene.place(f"cup{number % kinds}", None, (1, number / count))
    scene.place("apple", "apple", (5, 0))
    scene["mira"].needs["hunger"] = 95

    things = listed(scene.observe("mira").things)
    scene.set_mind("mira", UtilityMind())

    assert "apple" in things
    assert len(things) <= 6
    assert ("eat", "apple") in [(it.skill, it.target) for it in scene.options("mira")]


def test_a_starving_being_sees_the_full_bush_behind_the_empty_ones():
    scene = staged(kinds={"shrub": Kind(landmark=True, yields="berries")})
    for number in range(5):
        done(scene, "harvest", targetId=scene.place("shrub", None, (1, number / 5)))
    scene.place("shrub", "full", (50, 0))
    scene["mira"].needs["hunger"] = 95

    assert "full" in listed(scene.observe("mira").things)


def test_an_attacker_a_partner_a_menace_and_a_player_are_seen_behind_a_thousand_others():
    scene = staged()
    scene.spawn("humanoid", "brute", (1, 0))
    scene.spawn("humanoid", "friend", (-1, 0))
    assert done(scene, "attack", "brute", targetId="mira") == {"hit": True}
    scene.advance(40)
    perform(scene, "engage", "friend", targetId="mira")
    scene.move("brute", (20, 0))
    scene.move("friend", (-3, 0))
    scene.spawn("wolf", "wolf", (25, 0), menace=True)
    scene.spawn("humanoid", "pat", (28, 0), player=True)
    crowd(scene, 1000)

    seen = scene.observe("mira")

    assert seen.partner == "friend"
    assert listed(seen.beings) == ["n0", "n1", "n2", "n3", "n4", "friend", "brute", "wolf", "pat"]


def test_a_living_being_is_seen_behind_any_number_of_the_dead():
    scene = staged()
    for name in crowd(scene, 100):
        scene[name].force("dead")
    scene.spawn("humanoid", "bob", (25, 0))

    assert "bob" in listed(scene.observe("mira").beings)


def python_calls(work, *arguments, **options):
    """A measure of cost that no load on the machine changes."""
    profile = cProfile.Profile()
    profile.runcall(work, *arguments, **options)
    return sum(it.callcount for it in profile.getstats())


def test_the_two_hundredth_vessel_costs_what_the_tenth_did():
    scene, model = staged(), {"initial": "idle", "states": {"idle": {}}}
    vessels = [Vessel.load(model | {"name": f"v{it}"}, warn=False) for it in range(200)]

    costs = [python_calls(scene.spawn, it, it.name) for it in vessels]

    assert len(scene.world.vessels) == 201
    assert min(costs[-5:]) < 1.2 * min(costs[5:10])


def test_of_a_hundred_thousand_things_in_sight_only_the_nearest_reach_python():
    def observed(count):
        rocks = [(0, f"r{it}", (29 - 28 * it / count, 0)) for it in range(count)]
        (scene := staged())._engine.populate([{"thing": {"kind": "rock"}}], rocks)
        nearest = [f"r{count - it}" for it in (1, 2, 3)]
        assert listed(scene.observe("mira").things) == nearest
        return python_calls(scene.observe, "mira")

    assert observed(100_000) == observed(10)


def test_players_who_have_left_add_nothing_to_a_recall():
    def recalled(count):
        scene = staged()
        scene.notify("mira", "The dam broke.")
        for number in range(count):
            scene.spawn("humanoid", f"p{number}", player=True).despawn()
        scene.advance(events=False)
        assert done(scene, "recall", key="dam") == ["The dam broke."]
        scene.advance()
        return python_calls(done, scene, "recall", key="dam")

    assert recalled(10_000) < 1.5 * recalled(10)
