"""What a being sees, hears and remembers in a crowd."""

import pytest
from spaces import Sky
from stagehand import done, noticed, staged, tell, wait

from enliven import Memoir, submit
from enliven.scenes import Kind


@pytest.fixture(params=[lambda: None, Sky], ids=["plane", "own space"])
def space(request):
    return request.param()


def surround(scene, count):
    """Each is a little farther from mira than the one before, and all are within a metre."""
    names = [f"n{at}" for at in range(count)]
    scene.spawn_many("humanoid", names, [[0, (at + 1) / (count + 1)] for at in range(count)])
    return names


def seen(scene):
    return [it.id for it in scene.observe("mira").beings]


@pytest.mark.parametrize("cups", [{}, {"drink": {"thirst": -5}}, {"eat": {"fatigue": -1}}], ids=str)
@pytest.mark.parametrize("kinds", [1, 9])
def test_a_starving_being_sees_an_apple_behind_nine_cups(space, kinds, cups):
    scene = staged(space=space, kinds={f"cup{it}": Kind(portable=True, **cups) for it in range(9)})
    for at in range(9):
        scene.place(f"cup{at % kinds}", None, (0, 0.2 * (at + 1)))
    scene.place("apple", "apple", (5, 0))
    scene["mira"].needs["hunger"] = 95
    scene.set_mind("mira", "utility")

    assert "apple" in [it.id for it in scene.observe("mira").things]
    assert ("eat", "apple") in [(it.skill, it.target) for it in scene.options("mira")]


def test_a_menace_and_a_player_are_seen_behind_a_crowd(space):
    scene = staged(space=space)
    surround(scene, 200)
    scene.spawn("wolf", "wolf", (11, 0), menace=True)
    scene.spawn("humanoid", "ann", (25, 0), player=True)
    scene.set_mind("mira", "utility")

    assert (seen(scene)[0], seen(scene)[-2:], len(seen(scene)) <= 9) == (
        "n0",
        ["wolf", "ann"],
        True,
    )
    assert {it.target for it in scene.options("mira") if it.skill == "runAway"} == {"wolf"}


@pytest.mark.parametrize("skill", ["attack", "engage"])
def test_an_attacker_and_a_partner_are_seen_behind_a_crowd(space, skill):
    scene = staged(space=space)
    surround(scene, 200)
    scene.spawn("humanoid", "bob", (1.2, 0))
    assert "bob" not in seen(scene)

    done(scene, skill, "bob", targetId="mira")

    assert seen(scene)[-1] == "bob"


def test_the_nearest_32_hear_and_16_remember_and_so_do_the_one_addressed_and_players(space):
    scene = staged(space=space, memoir=(memoir := Memoir(":memory:")))
    names = surround(scene, 100)
    scene.spawn("humanoid", "bob", (1.9, 0))
    scene.spawn("humanoid", "ann", (9, 0), player=True)
    scene.spawn("humanoid", "far", (11, 0), player=True)

    tell(scene, "mira", "Pike for sale!", to="bob")
    wait(scene, 1)

    assert [it for it in scene.beings if noticed(scene, it)] == [*names[:32], "bob", "ann"]
    found = {it: submit(memoir.npc(it).recall("mira", "pike")).result() for it in [*names, "bob"]}
    assert [it for it in found if found[it]] == [*names[:16], "bob"]


def test_the_one_addressed_and_every_player_hear_a_line_in_a_crowd_of_a_thousand():
    scene, line = staged(), ("heard", "mira", "Over here!")
    others, players = surround(scene, 1000), [f"p{it}" for it in range(50)]
    scene.spawn("humanoid", "bob", (9.9, 0))
    scene.spawn("humanoid", "out of earshot", (10.1, 0), player=True)
    for number, name in enumerate(players):
        scene.spawn("humanoid", name, (-9, number / 50), player=True)

    tell(scene, "mira", "Over here!", to="bob")

    assert [it for it in ["bob", *players] if line not in noticed(scene, it)] == []
    assert noticed(scene, "out of earshot") == []
    assert sum(line in noticed(scene, it) for it in others) == 32


def test_a_line_to_a_being_outlasts_a_crowds_chatter():
    scene = staged()
    scene.spawn("humanoid", "bob", (9, 0))
    others = surround(scene, 30)

    tell(scene, "bob", "Over here!")
    for name in others[1:]:
        tell(scene, name, "Chatter.", to=others[0])

    assert ("heard", "bob", "Over here!") in noticed(scene, "mira")
    assert ("heard", others[-1], "Chatter.") in noticed(scene, "mira")


def test_a_starving_being_sees_the_full_bush_behind_the_empty_ones():
    scene = staged(kinds={"shrub": Kind(landmark=True, yields="berries")})
    for number in range(5):
        done(scene, "harvest", targetId=scene.place("shrub", None, (1, number / 5)))
    scene.place("shrub", "full", (50, 0))
    scene["mira"].needs["hunger"] = 95

    assert "full" in [it.id for it in scene.observe("mira").things]


def test_a_living_being_is_seen_behind_any_number_of_the_dead():
    scene = staged()
    for name in surround(scene, 100):
        scene[name].force("dead")
    scene.spawn("humanoid", "bob", (25, 0))

    assert "bob" in seen(scene)
