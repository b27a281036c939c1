"""Whose a scene's texts are: their origins, their players, and what a purge takes by them."""

import json
import shutil
from datetime import datetime, timedelta

import pytest
from folders import GOLDEN
from memories import everything, on_disk
from pydantic import BaseModel
from stagehand import begin, done, noticed, play, staged, tell

from enliven import Memoir, Scene
from enliven._scene import memory as remembering
from enliven._scene.controllers import MindCall
from enliven._world.envelope import BEING, SCENE
from enliven.minds import LlmMind, MemoirMind, ScriptedModel, UtilityMind
from enliven.skills import Done, skill

RELEASED = GOLDEN / "released-1"
ANN, SECRET = "annika", "The gold is under the zebrawood."


def town(**options):
    """Mira and a baker, with two players beside them."""
    scene = staged(**options)
    scene.spawn("humanoid", "baker", (2, 0))
    scene.spawn("humanoid", ANN, (-1, 0), player=True)
    scene.spawn("humanoid", "bob", (0, 1), player=True)
    return scene


def saved(scene):
    world, data, memoir = SCENE.unpack(scene.snapshot())
    return world + json.dumps(data, default=repr).encode() + memoir


def act(scene, *deed, **more):
    return scene._engine._host.act(MindCall(*deed, **more))


async def origins(scene, npc, player):
    return {it.text: it.origin for it in await scene.memoir.npc(npc).recall(player, limit=99)}


class Parrot:
    """Notes what it hears from a player, and tells the baker."""

    def decide(self, observation):
        for it in observation.happenings:
            if it.kind == "heard" and it.who != "baker":
                return [
                    ("remember", {"key": "heard", "value": it.text}),
                    ("plan", {"goal": it.text}),
                    ("communicate", {"targetId": "baker", "content": it.text}),
                ]


async def test_each_memory_has_the_origin_of_its_words_or_deed():
    scene = town()
    tell(scene, ANN, "To mira.")
    tell(scene, ANN, "To the baker.", to="baker")
    tell(scene, "mira", "Her own.", to=ANN)
    tell(scene, "baker", "The baker's.", to=ANN)
    scene.notify("mira", "A notice.", about=ANN)
    done(scene, "greet", ANN, targetId="mira")
    done(scene, "attack", ANN, targetId="mira")

    assert await origins(scene, "mira", ANN) == {
        "To mira.": "player",
        "To the baker.": "hearsay",
        "Her own.": "npc",
        "The baker's.": "hearsay",
        "A notice.": "game",
        f"{ANN} gave mira a greeting (neutral).": "game",
        f"{ANN} attacked mira.": "game",
    }


async def test_scripted_words_are_scripted_for_all_who_hear_them():
    scene = town()
    for text, scripted in [("Authored.", True), ("Made up.", False)]:
        act(scene, "mira", "communicate", {"targetId": ANN, "content": text}, None, ANN, scripted)
    scene.advance()

    for npc in ("mira", "baker"):
        found = {it.text: it.scripted for it in await scene.memoir.npc(npc).recall(ANN)}
        assert found == {"Authored.": True, "Made up.": False}


def test_a_scripted_deed_that_is_refused_is_an_event_that_a_save_keeps():
    scene = town()
    for scripted in (False, True):
        act(scene, "mira", "attack", {"targetId": "nobody"}, "c", ANN, scripted)

    (event,) = Scene.restore(scene.snapshot()).advance().of_scene

    assert (event.kind, event.name, event.skill) == ("refused", "mira", "attack")
    assert (event.result["reason"], event.concerns[0]) == ("unknown_target", ANN)
    assert scene.advance().of_scene == [event]


@pytest.mark.parametrize("id", ["500", "gold", "the"])
async def test_a_purge_leaves_texts_that_merely_have_the_id_in_them(id):
    scene, text = staged(), "bob owes the bank 500 gold"
    scene.spawn("humanoid", id, (500, 0), player=True)
    begin(scene, "remember", key="debt", value=text)
    begin(scene, "plan", goal=text)
    scene.notify("mira", text)
    begin(scene, "recall", key=text)
    before = scene.digest()

    await scene.memoir.forget(id, purge=True)

    assert scene.digest() == before
    assert scene.advance().of_scene[-1].result == [text]
    assert await scene.memoir.npc("mira").notes() == {"debt": text}


async def test_a_purge_of_an_npcs_name_leaves_the_npc_as_it_was():
    scene = town()
    await scene.memoir.npc("mira").set_persona("a smith")
    tell(scene, ANN, SECRET)
    begin(scene, "remember", key="gold", value="zebrawood")
    begin(scene, "moveTo", id="walk", target=[0, 9])
    before = str(scene.observe("mira"))

    await scene.memoir.forget("mira", purge=True)

    assert str(scene.observe("mira")) == before
    assert await everything(scene.memoir.npc("mira"), ANN) == [SECRET]
    assert (await scene.memoir.npc("mira").persona()).archetype == "a smith"
    assert scene.call("mira", "recall", {"key": "gold"})["result"] == "zebrawood"
    assert [it.cause for it in scene.advance(400).of_scene if it.call_id == "walk"] == ["done"]


@pytest.mark.parametrize("stays", [True, False])
async def test_a_purge_takes_a_players_words_from_their_own_being_too(memoir, location, stays):
    scene = town(memoir=memoir)
    scene.snapshot()
    tell(scene, ANN, SECRET)
    begin(scene, "remember", ANN, key="where", value="zebrawood")
    tell(scene, "mira", "Zebrawood, you say?", to=ANN)
    if not stays:
        scene.remove(ANN)

    await memoir.forget(ANN, purge=True)

    assert b"ebrawood" not in saved(scene) + on_disk(location)
    assert ANN.encode() not in on_disk(location)
    assert (ANN.encode() in saved(scene)) == (ANN in scene) == stays
    assert "ebrawood" not in repr(list(scene.advance()))


async def test_a_purge_takes_a_blow_that_was_seen_and_the_insight_drawn_from_it(memoir, location):
    scene = town(memoir=memoir)
    done(scene, "attack", "baker", targetId=ANN)
    assert f"baker attacked {ANN}." in done(scene, "reflect")
    begin(scene, "recall", key="attacked")
    scene.remove(ANN)

    await memoir.forget(ANN, purge=True)

    assert ANN.encode() not in saved(scene) + on_disk(location)
    assert ANN not in repr(scene.advance(2).of_scene) + str(scene.observe("mira"))


async def test_a_purged_skill_still_ends_for_the_game_that_waits_for_it():
    scene = town()
    begin(scene, "follow", id="tail", target=ANN)

    await scene.memoir.forget(ANN, purge=True)

    (event,) = scene.advance().of_scene
    assert (event.call_id, event.arguments, event.result["reason"]) == ("tail", {}, "forgotten")


def repeat(prompt):
    if "zebrawood" in prompt and f"{ANN} said" in prompt:
        return "communicate", {"targetId": "baker", "content": SECRET}
    return "rest", {"durationSec": 600, "preferredMode": "sit"}


@pytest.mark.parametrize("by", ["a model", "an ordinary mind", "the game"])
async def test_a_secret_that_is_repeated_stays_its_players(memoir, location, by):
    scene = town(memoir=memoir)
    scene.move(ANN, (-9, 0))
    with LlmMind(ScriptedModel(repeat), fallback=None) as model:
        scene.set_mind("mira", {"a model": model, "an ordinary mind": Parrot()}.get(by))
        tell(scene, ANN, SECRET)
        if by == "the game":
            tell(scene, "mira", SECRET, to="baker")
        play(scene)
        scene.set_mind("mira", None)
    assert await origins(scene, "baker", ANN) == {SECRET: "hearsay"}

    tell(scene, "bob", "Any news?", to="baker")
    assert "zebrawood" not in str(scene.observe("baker", player="bob"))
    assert done(scene, "recall", "baker", key="gold") == []
    await memoir.forget(ANN, purge=True)
    assert b"zebrawood" not in saved(scene) + on_disk(location)


async def test_one_npcs_purge_takes_what_others_heard_it_repeat():
    scene = town()
    scene.move(ANN, (-9, 0))
    scene.move("bob", (5, 0))
    tell(scene, ANN, SECRET)
    tell(scene, "mira", SECRET, to="baker")

    await scene.memoir.npc("mira").forget(ANN, purge=True)

    assert b"zebrawood" not in saved(scene)


async def test_a_minds_note_concerns_every_player_that_it_had_just_heard():
    scene = town()
    scene.set_mind("mira", Parrot())
    tell(scene, ANN, SECRET)
    tell(scene, "bob", "Good day.")
    scene.advance()
    scene = Scene.restore(scene.snapshot(), minds=Parrot())
    assert await scene.memoir.npc("mira").notes(player="bob") == {"heard": SECRET}

    await scene.memoir.forget(ANN, purge=True)

    assert b"zebrawood" not in saved(scene)
    assert await everything(scene.memoir.npc("mira"), "bob") == ["Good day."]


class Target(BaseModel):
    id: str


@skill("suspect")
def suspect(me, arguments: Target):
    """Note a suspect, and say who the last one was."""
    last = me.notes.get("suspect")
    me.set_note("suspect", me.other(arguments.id).name)
    return Done(last)


async def test_a_skills_note_and_result_concern_the_players_that_it_looked_up_or_read_of():
    scene = town(skills=[suspect])
    scene.call("mira", "suspect", {"id": ANN})
    assert scene.call("mira", "suspect", {"id": "baker"})["result"] == ANN
    scene.remove(ANN)

    await scene.memoir.forget(ANN, purge=True)

    assert ANN.encode() not in saved(scene)


async def test_small_talk_is_not_filed_under_the_last_player_met():
    scene = town()
    tell(scene, ANN, "Good day.")
    scene.remove(ANN)
    scene.remove("bob")
    scene.advance()
    for name in ("mira", "baker"):
        scene.set_mind(name, UtilityMind({"engage": 1000}))

    lines = [it for it in scene.advance(2400).of_scene if it.kind == "said"]

    assert {it.name for it in lines} == {"mira", "baker"}
    assert {it.concerns for it in lines} == {()}


def test_an_observation_for_one_player_has_no_other_players_words():
    scene = town()
    done(scene, "engage", ANN, targetId="mira")
    begin(scene, "plan", goal="Dig at the zebrawood.")
    tell(scene, ANN, SECRET)
    tell(scene, "bob", "Any news?")
    scene.notify("mira", "It rains.")

    views = {it: scene.observe("mira", player=it) for it in (ANN, "bob", "")}

    words = ("zebrawood", "Any news?", "It rains.")
    shown = {it: [word for word in words if word in repr(seen)] for it, seen in views.items()}
    assert shown == {ANN: [words[0], words[2]], "bob": [*words[1:]], "": [words[2]]}
    scene.call("mira", "gesture", {"type": "nod"}, player="bob")
    assert [it for it in noticed(scene, "mira") if it[0] == "heard"] == [("heard", ANN, SECRET)]


@pytest.mark.parametrize("process", ["this", "another"])
async def test_a_save_from_before_a_purge_is_put_through_it(open_memoir, location, process):
    scene = town(memoir=(memoir := open_memoir()))
    scene.set_mind("mira", Parrot())
    tell(scene, ANN, SECRET)
    scene.advance()
    older = scene.snapshot()

    await (memoir if process == "this" else open_memoir()).forget(ANN, purge=True)

    assert b"zebrawood" not in saved(scene)
    restored = Scene.restore(older, memoir=memoir, minds=Parrot())
    assert "zebrawood" not in str(restored.observe("mira", player=ANN))
    assert b"zebrawood" not in saved(restored) + on_disk(location)


async def test_what_a_player_says_after_their_purge_outlasts_saves_and_journeys(memoir):
    scene = town(memoir=memoir)
    await memoir.forget(ANN, purge=True)
    tell(scene, ANN, SECRET)

    for _ in range(2):
        scene = Scene.restore(scene.snapshot(), memoir=memoir)
        scene.import_being(scene.export_being("mira"))

    assert noticed(scene, "mira") == [("heard", ANN, SECRET)]


@pytest.mark.parametrize("who", ["mira", ANN])
@pytest.mark.parametrize("own", [True, False], ids=["its own memoir", "the game's"])
async def test_a_being_that_was_away_during_a_purge_is_put_through_it(memoir, own, who):
    scene = town(memoir=None if own else memoir)
    tell(scene, "bob", "Good day.")
    tell(scene, ANN, SECRET)
    begin(scene, "remember", who, key="gold", value="zebrawood")
    away = scene.export_being(who)
    assert "zebrawood" in str(BEING.unpack(away))

    await scene.memoir.forget(ANN, purge=True)
    scene.import_being(away)

    assert b"zebrawood" not in saved(scene)
    assert await everything(scene.memoir.npc("mira"), "bob") == ["Good day."]


async def test_a_scene_of_the_first_format_knows_its_owners():
    scene = Scene.restore((RELEASED / "brawl.snapshot").read_bytes())
    assert b"thug attacked ann." in saved(scene)
    scene.remove("ann")

    await scene.memoir.forget("ann", purge=True)

    data = saved(scene)
    assert [it for it in (b"attacked ann", b'"ann"', b"ann attacked") if it in data] == []
    assert b'"bob"' in data


async def test_a_save_of_the_first_format_is_put_through_a_later_purge(tmp_path):
    with LlmMind(ScriptedModel([]), fallback=None) as mind:
        async with Memoir(shutil.copy(RELEASED / "gate.db", tmp_path)) as memoir:
            snapshot = (RELEASED / "gate.snapshot").read_bytes()
            minds = {"guard": Parrot(), "baker": mind}
            before = Scene.restore(snapshot, memoir=memoir, minds=minds)
            assert before.observe("guard").skill == "attack"
            for player in ("ann", "bob"):
                await memoir.forget(player, purge=True)

            scene = Scene.restore(snapshot, memoir=memoir, minds=minds)

            assert scene.observe("guard").skill is None
            assert await memoir.npc("ann").players() == []


async def test_one_line_from_a_player_is_extracted_once(open_memoir):
    episodes = []
    memoir = open_memoir(extractor=lambda episode: episodes.append(episode) or [])
    scene = staged(memoir=memoir)
    scene.spawn("humanoid", ANN, (1, 0), player=True)

    tell(scene, ANN, "I live at the mill.")
    await memoir.flush()

    assert [it.npc for it in episodes] == ["mira"]


async def test_a_new_scene_goes_on_from_the_memoirs_last(path):
    async with Memoir(path) as memoir:
        first = Scene(memoir=memoir)
        assert first.now == datetime(2000, 1, 1, 6)
        first.advance(20 * 3600)
        assert Scene(memoir=memoir).now == first.now

    async with Memoir(path) as memoir:
        assert Scene(memoir=memoir).now == datetime(2000, 1, 1, 7)
        earlier = first.now - timedelta(days=9)
        assert Scene(memoir=memoir, start=earlier).now == earlier
        assert Scene(memoir=memoir).now == first.now


async def test_the_scenes_own_cap_spares_what_passes_with_a_player_and_counts_the_rest():
    scene = town()
    scene.remove("bob")
    tell(scene, ANN, SECRET)
    for number in range(150):
        tell(scene, ANN, f"Line {number}.")
        scene.notify("mira", f"Sneeze {number}.", about="baker")

    kept = [await everything(scene.memoir.npc(it), by) for it, by in [("mira", ANN), (ANN, "mira")]]

    assert [(len(it), it[0]) for it in kept] == [(151, SECRET)] * 2
    assert len(await everything(scene.memoir.npc("mira"), "baker")) == 100
    assert scene.memoir.dropped == 50


async def test_a_memoir_that_is_behind_sheds_nothing_of_a_players(monkeypatch):
    monkeypatch.setattr(remembering, "_MOST_UNWRITTEN", -1)
    scene = town(realtime=True)
    tell(scene, "baker", "Chatter.")
    assert scene.shed == 4

    tell(scene, ANN, SECRET)
    tell(scene, "mira", "I see.", to=ANN)

    assert await everything(scene.memoir.npc("mira"), ANN) == [SECRET, "I see."]
    assert scene.shed == 4


@pytest.mark.parametrize(("seconds", "filed_under"), [(100, ANN), (130, "mira")])
async def test_words_to_another_npc_are_the_last_players_only_for_a_while(seconds, filed_under):
    scene = town()
    scene.advance(5000)
    tell(scene, ANN, "Good morning.")
    scene.advance(seconds * 20)
    elsewhere = Scene()
    elsewhere.spawn("humanoid", "baker", (2, 0))
    elsewhere.import_being(scene.export_being("mira", keep=True))

    for it in (Scene.restore(scene.snapshot()), elsewhere):
        done(it, "communicate", targetId="baker", content="The bridge is out.")
        assert "The bridge is out." in await origins(it, "baker", filed_under)


async def test_an_npc_that_the_game_drives_keeps_its_players_when_its_name_is_purged():
    scene = town()
    scene.set_mind("baker", Parrot())
    done(scene, "communicate", targetId="baker", content="Morning.")
    tell(scene, ANN, "Two loaves.")
    done(scene, "communicate", targetId=ANN, content="Here you are.")

    await scene.memoir.forget("mira", purge=True)

    assert {"Two loaves.", "Here you are."} <= set(await origins(scene, "mira", ANN))


@pytest.mark.parametrize("machine", [False, True])
def test_each_of_many_players_who_speak_at_once_is_heard(machine):
    prompts, scene = [], staged(memoir=Memoir(":memory:", judge=lambda _: {}))
    mind = LlmMind(ScriptedModel(lambda it: prompts.append(it) or ("pose", {"type": "idle"})))
    scene.set_mind("mira", MemoirMind("guard", mind) if machine else mind)
    for number in range(40):
        scene.spawn("humanoid", f"p{number}", (1, 0), player=True)
        tell(scene, f"p{number}", f"Question {number}?")

    play(scene, 50)

    assert [it for it in range(40) if f"Question {it}?" not in "".join(prompts)] == []


@pytest.mark.parametrize("own", [False, True])
async def test_the_games_own_writes_get_the_scenes_time(memoir, own):
    scene = town(memoir=None if own else memoir)
    mira = scene.memoir.npc("mira")
    first = await mira.save_fact(ANN, ANN, "home", "the mill")
    assert first.at == scene.now
    scene.advance(100)
    saved, then = scene.snapshot(), scene.now
    assert (await mira.save_event(ANN, "She moved.")).at == then
    scene.advance(100)

    scene = Scene.restore(saved, memoir=None if own else memoir)

    assert (await scene.memoir.npc("mira").save_event(ANN, "She moved.")).at == then
