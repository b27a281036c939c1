"""Files that the first release wrote, with what it gave for them in `expected.json`.

village-10m.journal   ten minutes of the village
chat.journal          a chat with the guard: a bribe, a fight, a flight and a forgetting
faults.journal        a troll that heals before its reflex looks, and minds that are asked each tick
brawl.snapshot        the village, and two players among talk and fights in mid-step
runner, guard.being   two beings out of that scene
gate.snapshot, .db    a machine in mid-attack and a model in mid-plan, on the game's own memoir

`moments-1` has more, with what the release gave for them and for some of those above.

on-the-way.snapshot   a being for each skill that takes time, with its target far off
at-work.snapshot      the same with the targets in reach, and a run queued behind a blow
own-space.snapshot    walks on a game's own grid
hunter.being          one in mid-chase
"""

import json
import shutil

import pytest
from folders import GOLDEN
from old_saves import bodies, future, rob, told, whole
from spaces import Grid
from stagehand import play

from enliven import Memoir, Scene
from enliven._game.scene import scene_of
from enliven._session.recording import replay
from enliven.minds import LlmMind, MemoirMind, ScriptedModel

RELEASED = GOLDEN / "released-1"
EXPECTED = json.loads((RELEASED / "expected.json").read_text(encoding="utf-8"))
MOMENTS = GOLDEN / "moments-1"
GAVE = json.loads((MOMENTS / "expected.json").read_text(encoding="utf-8"))


async def memories(memoir, scopes):
    return {
        scope: sorted(it.text for it in await memoir.npc(npc).recall(player, limit=1000))
        for scope, (npc, player) in ((it, it.split("/")) for it in scopes)
    }


@pytest.mark.parametrize("name", ["village-10m.journal", "chat.journal"])
def test_a_released_journal_replays_to_the_same_events_and_the_same_end(cli, name):
    with (RELEASED / name).open("rb") as file:
        replayed = replay(file, name)
    status, output, _ = cli("replay", RELEASED / name)
    report = json.loads(cli("replay", RELEASED / name, "--json")[1])

    assert whole(scene_of(replayed.sessions[0])) == GAVE[name]
    assert (status, report["same"], report["digest_compared"]) == (0, True, False)
    assert "to the same events" in output
    assert "its digest can't be compared" in output


@pytest.mark.parametrize("name", ["on-the-way", "at-work", "own-space"])
def test_skills_that_the_release_began_end_as_they_did_there(name):
    space = Grid() if name == "own-space" else None
    scene = Scene.restore((MOMENTS / f"{name}.snapshot").read_bytes(), space=space, skills=[rob])

    assert {"before": whole(scene)} | future(scene, space) == GAVE[name]


def test_a_released_being_goes_on_with_its_chase_where_its_target_is():
    scene = Scene()
    scene.spawn("humanoid", "prey", (9, 0))
    scene.import_being((MOMENTS / "hunter.being").read_bytes())

    assert future(scene) == GAVE["hunter"]
    assert scene["prey"].needs["health"] < 100


async def test_a_released_scene_goes_on_with_its_talk_and_fights():
    expected = EXPECTED["brawl"]
    scene = Scene.restore((RELEASED / "brawl.snapshot").read_bytes())

    assert (scene.world.tick, bodies(scene)) == (expected["tick"], expected["bodies"])
    assert await memories(scene.memoir, expected["memories"]) == expected["memories"]
    assert scene.observe("smith").last_line.startswith("Flour is dear")
    assert scene.call("guard", "recall", {"key": "debt"})["result"] == {"sheep": 9}

    # The built-in minds may choose differently, so the rest is compared without them.
    scene = Scene.restore((RELEASED / "brawl.snapshot").read_bytes())
    for name in scene.beings:
        scene.set_mind(name, None)
    assert future(scene) == GAVE["brawl"]


def test_the_minds_of_a_released_village_go_on_choosing():
    scene = Scene.restore((RELEASED / "brawl.snapshot").read_bytes())
    minded = {"Mira", "Tomas", "Odo", "Hesta", "Wolf"}

    assert all(scene.options(it) for it in minded)
    late = [it[1] for it in told(scene.advance(6000)) if it[0] > scene.world.tick - 3000]
    assert (minded - set(late), scene.errors) == (set(), 0)


def test_a_released_being_finishes_its_walk_and_keeps_its_notes():
    scene = Scene()
    for name in ("runner.being", "guard.being"):
        scene.import_being((RELEASED / name).read_bytes())
    endings = {it.call_id: it.result["reason"] for it in scene.advance(200).of_scene}

    assert endings == {"fetch": "gone", "arrest": "gone"}
    assert scene.call("guard", "recall", {"key": "debt"})["result"] == {"sheep": 9}


async def test_a_released_machine_and_plan_go_on(tmp_path):
    expected, guard = EXPECTED["gate"], MemoirMind("guard")
    baker = LlmMind(ScriptedModel(lambda _: ("rest", {"durationSec": 60})), fallback=None)
    async with Memoir(shutil.copy(RELEASED / "gate.db", tmp_path), judge=lambda _: {}) as memoir:
        snapshot = (RELEASED / "gate.snapshot").read_bytes()
        scene = Scene.restore(snapshot, memoir=memoir, minds={"guard": guard, "baker": baker})

        assert bodies(scene) == expected["bodies"]
        assert await memories(memoir, expected["memories"]) == expected["memories"]
        done = [(it.name, it.skill) for it in play(scene, 5) if it.cause == "done"]
        assert {it: guard.state("guard", it) for it in ("ann", "bob")} == expected["states"]
        assert {("guard", "attack"), ("baker", "moveTo")} <= set(done)


def test_a_journal_that_a_fault_shaped_is_replayed_whole_and_the_difference_reported(cli):
    with (RELEASED / "faults.journal").open("rb") as file:
        _, _, [session], difference, is_whole, _ = replay(file, "faults.journal")
    scene = scene_of(session)
    status, output, errors = cli("replay", RELEASED / "faults.journal")
    before = EXPECTED["faults"]

    assert (scene.world.tick, difference, is_whole) == (300, 1, True)
    assert (before["bodies"]["troll"]["state"], scene["troll"].state) == ("idle", "dead")
    # The game's inputs, and the calls of a mind that the corrected scene wouldn't have asked.
    assert list(scene.position("hero")) == before["bodies"]["hero"]["position"]
    assert scene.call("clerk", "recall", {"key": "at 10.00"})["result"] == 1
    assert (status, errors.count("\n"), '"idler" keeps being refused' in errors) == (1, 1, True)
    assert "differs from the journal at tick 1.\nAn earlier release wrote it" in output
