"""When a recipe refuses, and what a table mind does about it."""

from enliven import Scene
from enliven.minds import TableMind
from enliven.scenes import Rules
from enliven.skills import recipe


def scene_with(steps, arguments=None, **options):
    own = recipe("own", description="A test.", arguments=arguments or {}, steps=steps)
    scene = Scene(skills=[own], **options)
    scene.spawn("humanoid", "ann")
    return scene


def test_a_table_tries_its_only_skill_again_after_a_refusal():
    scene = scene_with([{"require": "me.time > 5"}, {"do": "use"}])
    scene.set_mind("ann", TableMind({"options": [{"do": "own"}]}))
    assert any(it.cause == "done" for it in scene.advance(20 * 120).of_scene)


def test_an_effect_that_is_skipped_leaves_the_call_to_be_refused():
    hurt = {"change": {"needs": {"health": -5}}, "if": "me.time > 5"}
    scene = scene_with([hurt, {"require": "me.time < 0"}, {"do": "use"}])
    assert not scene.call("ann", "own", {})["accepted"]
    scene.advance(20 * 6)
    assert scene.call("ann", "own", {})["accepted"]
    assert [it.cause for it in scene.advance().of_scene] == ["failed"]


def test_a_recipe_takes_no_more_than_a_being_can_carry():
    scene = scene_with([{"take": "target"}], {"targetId": "thing"}, rules=Rules(capacity=2))
    rocks = [scene.place("rock", position=(0, 1)) for _ in range(3)]
    results = [scene.call("ann", "own", {"targetId": it}) for it in rocks]
    assert [it.get("reason") for it in results] == [None, None, "precondition"]
