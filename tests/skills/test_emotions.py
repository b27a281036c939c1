"""The emotion that a line carries."""

from enliven import Scene

LINE = {
    "targetId": "ann",
    "content": "Get away from my gate, you lout, at once!",
    "emotion": "angry",
}
TICKS = 61  # A second, and one for each 20 of its 41 characters.


def meeting(vessel):
    scene = Scene()
    guard = scene.spawn(vessel, "guard")
    scene.spawn("humanoid", "ann", (1, 0), player=True)
    return scene, guard


def emotions(events):
    return [it.emotion for it in events.of_scene if it.kind == "said"]


def test_it_plays_for_as_long_as_the_line_and_survives_a_save():
    scene, guard = meeting("humanoid")
    assert scene.call("guard", "communicate", LINE)["accepted"]
    for it in (scene, Scene.restore(scene.snapshot())):
        assert emotions(it.advance(TICKS - 1)) == ["angry"]
        assert it["guard"].state == "angry"
        it.advance(2)
        assert it["guard"].state == "idle"
    scene.call("guard", "communicate", {"targetId": "ann", "content": "Well."})
    assert (emotions(scene.advance()), guard.state) == ([None], "idle")


def test_it_never_stops_a_walk_and_plays_on_a_layer_if_there_is_one():
    for vessel, feeling in ("humanoid", None), ("person", "angry"):
        scene, guard = meeting(vessel)
        scene.call("guard", "moveTo", {"target": [40, 0]})
        scene.call("guard", "communicate", LINE)
        assert emotions(scene.advance(10)) == ["angry"]
        assert guard.state == "walk"
        assert (guard.layers["feeling"].state if guard.layers else None) == feeling
        scene.advance(TICKS)
        assert guard.state == "walk"
    assert guard.layers["feeling"].state == "calm"


def test_a_body_with_no_such_state_still_speaks():
    scene, guard = meeting({"name": "post", "initial": "idle", "states": {"idle": {}}})
    assert scene.call("guard", "communicate", LINE)["accepted"]
    assert (emotions(scene.advance()), guard.state) == (["angry"], "idle")
