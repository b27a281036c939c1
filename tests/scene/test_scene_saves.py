"""Snapshots of scenes, with their memories and the game's own code."""

import pytest
from folders import GOLDEN
from memories import everything
from pydantic import BaseModel

from enliven import Memoir, Scene, SnapshotError, UnknownNameError, Vessel
from enliven.minds import UtilityMind
from enliven.scenes import Rules
from enliven.skills import Done, Wait, skill


def pair(**options):
    scene = Scene(**options)
    scene.spawn("humanoid", "mira")
    scene.spawn("humanoid", "tom", (1, 0))
    return scene


async def test_a_snapshot_holds_the_scenes_own_memoir_and_a_query_under_way():
    scene = pair()
    scene.call("tom", "communicate", {"targetId": "mira", "content": "The key is under the mat."})
    scene.call("mira", "recall", {"key": "key"})
    snapshot = scene.snapshot()
    scene.notify("mira", "Later news.")

    restored = Scene.restore(snapshot)

    assert restored.advance().of_scene[-1].result == ['tom said "The key is under the mat."']
    assert await everything(restored.memoir.npc("mira"), "tom") == ["The key is under the mat."]
    assert Scene.checkpoint_of(snapshot) is None


async def test_after_loading_a_save_from_before_a_murder_nobody_in_the_scene_remembers_it(memoir):
    scene = pair(memoir=memoir, rules=Rules(blow=200))
    before = scene.snapshot()
    scene.spawn("humanoid", "latecomer", (5, 0))
    scene.call("tom", "attack", {"targetId": "mira"})
    scene.advance(40)
    await memoir.npc("outsider").save_event("tom", "Not of this scene.")
    after = scene.snapshot()

    restored = Scene.restore(before, memoir=memoir)

    assert (restored["mira"].state, restored.rules.blow) == ("idle", 200)
    remembered = [
        await everything(memoir.npc(it), "tom") for it in ("mira", "latecomer", "outsider")
    ]
    assert remembered == [[], [], ["Not of this scene."]]
    assert Scene.restore(after, memoir=memoir)["mira"].state == "dead"
    assert await everything(memoir.npc("latecomer"), "tom") == ["tom attacked mira."]
    await memoir.release(Scene.checkpoint_of(before))
    with pytest.raises(UnknownNameError, match="released"):
        Scene.restore(before, memoir=memoir)


class Count(BaseModel):
    to: int


@skill("count")
def count(me, it: Count):
    """Count the seconds."""
    me.scratch["said"] = (*me.scratch.get("said", ()), me.stage)
    return [Wait(1)] if me.stage < it.to else Done(me.scratch["said"])


class Gentle(Rules):
    def damage(self, *_):
        return {}


class Still:
    def decide(self, observation):
        return None


async def test_the_games_own_code_must_be_given_again(memoir):
    code = {"memoir": memoir, "rules": Gentle(), "skills": [count]}
    scene = pair(**code)
    scene.set_mind("mira", Still())
    scene.set_mind("tom", UtilityMind({"rest": 0}))
    scene.call("mira", "count", {"to": 3}, call_id="c")
    scene.advance(30)
    snapshot, code["minds"] = scene.snapshot(), Still()

    for lacking in ("memoir", "rules", "minds"):
        with pytest.raises(ValueError, match=f"game's own.*{lacking}="):
            Scene.restore(snapshot, **{key: it for key, it in code.items() if key != lacking})

    restored = Scene.restore(snapshot, **code)
    events = restored.advance(600)
    assert [it.result for it in events.of_scene if it.call_id == "c"] == [[0, 1, 2, 3]]
    assert (events, restored.digest()) == (scene.advance(600), scene.digest())
    async with Memoir(":memory:") as other:
        with pytest.raises(ValueError, match="memoir of its own"):
            Scene.restore(pair().snapshot(), memoir=other)


def test_a_newer_vessel_can_be_swapped_in_under_a_running_skill():
    scene = pair()
    scene.call("mira", "moveTo", {"target": [0, 50]})
    edited = Vessel.load("humanoid").model_dump()
    del edited["states"]["walk"]

    restored = Scene.restore(scene.snapshot(), vessels=[edited])

    assert [it.cause for it in restored.advance().of_scene] == ["interrupted"]
    assert "wander" not in restored.tools_text("mira")


def test_a_snapshot_that_is_damaged_foreign_or_newer_is_refused():
    snapshot = pair().snapshot()
    flipped = [
        snapshot[:at] + bytes([snapshot[at] ^ 4]) + snapshot[at + 1 :]
        for at in range(0, len(snapshot), 37)
    ]

    for data in (b"", snapshot[:-1], snapshot + b"\0", pair().world.snapshot(), *flipped):
        with pytest.raises(SnapshotError):
            Scene.restore(data)
    with pytest.raises(SnapshotError, match="newer"):
        Scene.restore(snapshot[:8] + b"\3" + snapshot[9:])


def test_the_first_formats_open_whole(cli):
    loaded = Scene.load(GOLDEN / "camp.yaml")
    scene = Scene.restore((GOLDEN / "scene-1.snapshot").read_bytes())

    for it in (loaded, scene):
        assert (it.beings, it.rules.styles) == (["ann", "you", "tom", "grey"], {"wild": 2})
        assert [(it.kind, it.left) for it in it.things.values()] == [("pond", 5), ("fish", 2)]
    seen = scene.observe("ann")
    assert (seen.plan, seen.partner, seen.last_line) == (
        "Fish.",
        "you",
        "The key is under the mat.",
    )
    assert scene.call("ann", "recall", {"key": "debt"})["result"] == [5]
    ended = {it.call_id: (it.tick, it.result) for it in scene.advance(400).of_scene}
    assert ended["ask"] == (21, ['you said "The key is under the mat."'])
    assert (ended["walk"], scene.position("tom")) == ((400, None), (0, -2))
    assert cli("replay", GOLDEN / "village-1.journal")[0] == 0
