"""Golden files of version 2, which records whom each text concerns and what has been spent."""

import json
import shutil

import pytest
import yaml
from folders import GOLDEN
from servers import Server
from stagehand import play, said

from enliven import Game, Memoir, MemoirFSM, Scene
from enliven.minds import LlmMind, ScriptedModel


def everything_holds(question):
    return dict.fromkeys(question.conditions, question.memories[-1])


async def test_a_machine_takes_its_evidence_from_the_origins_that_it_names():
    async with Memoir(":memory:", judge=everything_holds) as memoir:
        await memoir.npc("guard").save_event("ann", "She is wanted.", speaker="baker")
        await memoir.npc("guard").save_interaction("bob", "Have some gold.")

        states = [
            await MemoirFSM(GOLDEN / "machine-2.yaml").evaluate_state("guard", it, memoir)
            for it in ("ann", "bob")
        ]

    assert states == ["wary", "negotiate"]


async def test_a_saved_machine_has_spent_its_evidence():
    machine = MemoirFSM.restore((GOLDEN / "machine-2.json").read_bytes())
    async with Memoir(":memory:", judge=everything_holds) as memoir:
        await memoir.npc("guard").save_interaction("ann", "Have some gold.")
        assert await machine.evaluate_state("guard", "ann", memoir) == "negotiate"

        await memoir.npc("guard").save_interaction("ann", "Have some more.")
        assert await machine.evaluate_state("guard", "ann", memoir) == "idle"


def imported():
    scene = Scene()
    scene.import_being((GOLDEN / "being-2.bin").read_bytes())
    return scene


@pytest.mark.parametrize(
    "load", [imported, lambda: Scene.restore((GOLDEN / "scene-2.snapshot").read_bytes())]
)
async def test_a_saved_being_knows_whose_its_texts_are(load):
    scene = load()
    mira = scene.memoir.npc("mira")

    async def known(player):
        texts = [it.text for it in await mira.recall(player)]
        return sorted(texts), await mira.notes(player=player), scene.observe("mira", player=player)

    texts, notes, seen = await known("ann")
    assert texts == ["The key is under the zebrawood.", "Try the zebrawood."]
    assert (notes["key"], seen.plan) == ("zebrawood", "Dig by the zebrawood.")

    await scene.memoir.forget("ann", purge=True)

    assert "zebrawood" not in repr([await known("ann"), await known("bob")])
    assert ((await known("bob"))[0], await mira.notes()) == (["Two loaves, please."], {"flour": 3})
    assert [it.cause for it in scene.advance(200).of_scene if it.call_id == "walk"] == ["done"]


def test_a_saved_town_has_its_map_its_property_and_a_walker_on_a_schedule():
    scene = Scene.restore((GOLDEN / "town-2.snapshot").read_bytes())
    pears = scene.things["pears"]

    assert (pears.count, pears.owner, pears.price, pears.meta) == (3, "Bram", 2, {"ripe": True})
    assert (scene.coins("Bram"), scene.faction("Bram"), scene.data) == (7, "watch", {"quest": 2})
    assert scene.observe("Bram").skill == "moveTo"

    scene.advance(990)

    assert (scene.position("Bram"), scene.tile(4, 2)) == ((7.5, 1.5), "closed")
    assert (f"{scene.now:%H:%M}", scene.observe("Bram").skill) == ("07:00", "act")


async def test_a_saved_scene_has_its_recipe_its_table_and_its_compact_memories():
    scene = Scene.restore((GOLDEN / "medics-2.snapshot").read_bytes())
    loaded = Scene.load(GOLDEN / "medics-2.yaml")

    assert scene.tools("ida") == loaded.tools("ida")
    assert scene.observe("ida").skill == "bandage"
    assert scene._engine.native.recollections("ida")
    remembered = {it.text for it in await scene.memoir.npc("ida").recall("tom")}
    assert {"Mind the step.", "tom attacked ida."} <= remembered
    # The second is its table's own choice.
    ended = [it.cause for it in scene.advance(1000).of_scene if it.skill == "bandage"]
    assert (ended, scene["tom"].needs["health"] >= 70) == (["done", "done"], True)


def test_a_saved_reply_lands_with_no_request():
    with LlmMind(ScriptedModel(lambda _: ("pose", {"type": "idle"})), fallback=None) as mind:
        scene = Scene.restore((GOLDEN / "llm-2.snapshot").read_bytes(), minds=mind)

        assert [it.text for it in play(scene, 1) if it.kind == "said"] == ["I'll fetch it."]


@pytest.mark.parametrize(
    "journal", [GOLDEN / "village-2.journal", GOLDEN / "llm-2.journal", GOLDEN / "medics-2.journal"]
)
def test_a_journal_replays_to_its_digest(cli, journal):
    status, output, _ = cli("replay", journal, "--json")
    last = json.loads(journal.read_bytes().splitlines()[-1])

    assert (status, json.loads(output)["digest"]) == (0, last["digest"])


@pytest.mark.parametrize(("golden", "zones"), [(GOLDEN / "server-2", 1), (GOLDEN / "cluster-2", 2)])
@pytest.mark.slow
def test_a_killed_folder_opens_whole(golden, zones, gemini, tmp_path):
    expected = json.loads((golden / "expected.json").read_text())
    options = ["--data", shutil.copytree(golden, tmp_path / "game"), "--lockstep", "--budget", 2]
    options += ["--mind", gemini.spec, *["--zones", zones] * (zones > 1)]
    with Server(*options, env=gemini.environment) as server:
        http = server.http

        def remembered(player):
            found = http.get("/v1/npcs/keeper/memories", params={"player": player}).json()
            return [(it["text"], it["origin"]) for it in found["memories"]]

        assert http.get("/v1/digest").json() == expected
        assert http.get("/v1/status").json()["budget"]["spent_calls"] == 2
        assert remembered("dan") + remembered("eve") == [
            ("Dan paid.", "game"),
            ("eve: Hello.", "player"),
        ]
        assert http.get("/v1/npcs/keeper/persona").json()["tone"] == "dry"
        assert remembered("ann") == [("The key is under the zebrawood.", "player")]
        assert (remembered("bob"), remembered("cyd")) == ([("Two loaves, please.", "player")], [])
        recall = {"name": "recall", "arguments": {"key": "key"}}
        noted = [
            http.post("/v1/beings/keeper/calls", json=recall | {"player": it}).json().get("result")
            for it in ("ann", "bob")
        ]
        assert (noted, gemini.count) == (["zebrawood", None], 0)


async def test_a_saved_game_has_its_gift_its_next_line_its_tiles_and_what_its_file_placed():
    file = yaml.safe_load((GOLDEN / "gate-2.yaml").read_bytes())
    file["things"]["plum"] = {"kind": "apple", "at": [4, 4]}
    file["map"]["rows"][-1] = "#....."
    scene = Game(file).restore((GOLDEN / "gate-2.snapshot").read_bytes())

    assert [name for name, it in scene.things.items() if not it.holder] == ["plum"]
    assert (scene.tile(1, 2), scene.tile(0, 4)) == ("floor", "wall")
    [gift] = [it for it in await scene.memoir.npc("guard").recall("ann") if it.trade]
    assert (gift.trade, gift.text) == ("give", "ann gave guard 30 coin.")
    scene.call("ann", "communicate", {"targetId": "guard", "content": "Hello."})
    assert said(play(scene, 3), by="guard") == ["Move along."]
    assert scene.mind("guard").fire("guard", "ann", "player_offers_gold")
    assert scene.coins("ann") == 10
