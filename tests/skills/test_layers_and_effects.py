"""Skills on vessels that have layers and status effects."""

import pytest
from spaces import Grid
from stagehand import RATE, begin, done, endings, finish, gap, humanoid, noticed, staged, wait

from enliven import Scene, VesselWarning
from enliven.scenes import Kind

EFFECTS = {"slow": {"speed": 0.5}, "rooted": {"speed": 0}, "tipsy": {"duration": 9, "stacks": 3}}


@pytest.mark.parametrize(
    ("skill", "arguments", "layer", "state"),
    [
        ("gesture", {"type": "nod"}, "gesture", "nod"),
        ("express", {"type": "angry"}, "feeling", "angry"),
        ("greet", {"targetId": "bob"}, "gesture", "wave"),
    ],
)
def test_a_skill_in_a_layer_leaves_the_running_skill_alone(skill, arguments, layer, state):
    scene = staged("person")
    scene.spawn("humanoid", "bob", (2, 1))
    begin(scene, "moveTo", id="walk", target=[14, 0])
    wait(scene, 1)

    begin(scene, skill, **arguments)
    wait(scene, 0.5)

    assert (scene["mira"].state, scene["mira"].layers[layer]) == ("walk", state)
    assert scene.observe("mira").skill == "moveTo"
    restored, events = Scene.restore(scene.snapshot()), wait(scene, 10)
    assert [(it.call_id, it.cause) for it in endings(events)] == [("it", "done"), ("walk", "done")]
    assert (endings(events)[1].tick, wait(restored, 10)) == (10 * RATE, events)
    assert dict(scene["mira"].layers) == {"gesture": "still", "feeling": "calm"}
    assert skill != "greet" or noticed(scene, "bob")[0][:2] == ("greeted", "mira")


@pytest.mark.parametrize(("effect", "there", "seconds"), [("slow", 5.6, 12), ("rooted", 2.8, 14)])
@pytest.mark.parametrize("is_removed", [False, True])
def test_a_walker_slows_in_mid_stride_and_still_arrives(effect, there, seconds, is_removed):
    scene = staged(humanoid(effects=EFFECTS))
    begin(scene, "moveTo", target=[14, 0])
    wait(scene, 2)

    scene["mira"].apply(effect, 99 if is_removed else 4)
    wait(scene, 4)
    assert scene.position("mira") == pytest.approx((there, 0), abs=0.01)
    scene["mira"].remove_effect(effect)
    ending = finish(scene := Scene.restore(scene.snapshot()))

    assert (ending.cause, scene.position("mira")) == ("done", (14, 0))
    assert ending.tick == pytest.approx(seconds * RATE, abs=1)


@pytest.mark.parametrize(
    ("skill", "arguments"),
    [
        ("moveTo", {"target": [5, 0]}),
        ("approach", {"targetId": "well"}),
        ("drink", {"targetId": "well"}),
    ],
)
def test_one_that_is_rooted_before_it_sets_out_goes_once_it_is_free(skill, arguments):
    scene = staged(humanoid(effects=EFFECTS))
    scene.place("well", "well", (5, 0))
    scene["mira"].apply("rooted", 30)

    begin(scene, skill, **arguments)
    wait(scene, 29)

    assert scene.position("mira") == (0, 0)
    assert (finish(scene).cause, gap(scene, "well") <= 1.5) == ("done", True)


def test_a_games_own_space_is_told_each_new_speed():
    def speeds_for(seconds):
        for _ in range(seconds * RATE):
            ended.extend(endings(scene.advance()))
            grid.update(scene)
        return [speed for _, speed in grid.trips.values()]

    scene, ended = staged(humanoid(effects=EFFECTS), space=(grid := Grid())), []
    begin(scene, "moveTo", target=[4, 7])
    assert speeds_for(1) == [1.4]
    scene["mira"].apply("slow", 4)
    assert speeds_for(1) == [pytest.approx(0.7)]
    scene["mira"].apply("rooted", 2)
    assert speeds_for(1) == []
    assert speeds_for(3) == [1.4]

    assert (speeds_for(20), [it.cause for it in ended]) == ([], ["done"])
    assert scene.position("mira") == (4, 7)


@pytest.mark.parametrize("skill", ["eat", "drink", "use"])
def test_a_kind_applies_its_effects_to_a_vessel_that_has_them(skill):
    kind = Kind(**{skill: {"health": -1}}, applies=["tipsy", "blessed"])
    scene = staged(humanoid(effects=EFFECTS), kinds={"cask": kind})
    scene.spawn("humanoid", "bob"), scene.place("cask", "cask")
    scene = Scene.restore(scene.snapshot())

    for who in ("bob", "mira"):
        done(scene, skill, who, targetId="cask")

    assert [list(scene[it].effects) for it in ("mira", "bob")] == [["tipsy"], []]


def test_a_scene_file_warns_of_an_effect_that_no_vessel_has(write):
    write("extends: humanoid\neffects: {tipsy: {duration: 9s}}", "toper.yaml")
    text = (
        "beings: {Bo: {vessel: toper.yaml}}\nkinds:\n  ale: {drink: {thirst: -9}, applies: tipsy}"
    )
    Scene.load(write(text))

    with pytest.warns(VesselWarning, match=':3: .* effect "tispy". Did you mean "tipsy"'):
        Scene.load(write(text.replace("tipsy", "tispy")))
