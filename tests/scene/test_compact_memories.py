"""What passes between table minds stays in the engine, and is found as any other memory is."""

import random
import threading
from datetime import timedelta

import pytest
from stagehand import done, finish, wait

from enliven import Memoir, Scene, submit
from enliven._game.scene import session_of
from enliven._memory.recollections import FIRST_ID
from enliven._world.envelope import BEING, SCENE

STILL = {"still": {"options": []}}


def hamlet(*names, **options):
    """Mira, bob and any others stand together, with a table mind that chooses nothing."""
    beings = {
        name: {"at": [place / 10, 0], "mind": "still"}
        for place, name in enumerate(["mira", "bob", *names])
    }
    return Scene.load({"minds": STILL, "beings": beings}, **options)


def say(scene, text, who="bob", to="mira"):
    done(scene, "communicate", who, targetId=to, content=text)
    wait(scene, 1)


def ask(call):
    return submit(call).result()


def recalled(scene, about="bob", query=None, npc="mira"):
    return ask(scene.memoir.npc(npc).recall(about, query, 100))


def texts(scene, about="bob", query=None, npc="mira"):
    return [it.text for it in sorted(recalled(scene, about, query, npc), key=lambda it: it.at)]


def stored(scene, npc="mira"):
    """What the memoir's own database has."""
    session_of(scene).engine.memory.wait()

    def read(graph):
        heads = graph.store.scopes(npc=npc).values()
        return [it.text for head in heads for it in graph.store.records(head.number)]

    return scene.memoir._worker.post(read, "read").result()


class Idle:
    def decide(self, observation):
        return None


def test_a_village_recalls_and_reflects_without_opening_a_memoir():
    scene = hamlet()
    say(scene, "The well is dry.")
    scene.notify("mira", "Bob dropped a cup.", about="bob")
    assert done(scene, "recall", key="well")[0] == 'bob said "The well is dry."'
    assert done(scene, "recall", key="dragons") == []
    assert done(scene, "reflect", topic="well").endswith('bob said "The well is dry."')
    Scene.restore(scene.snapshot())
    scene.export_being("bob")
    assert session_of(scene).engine.memory._memoir is None


def test_an_insight_is_kept_once_under_its_subject():
    scene = hamlet()
    say(scene, "The well is dry.")
    insight = done(scene, "reflect")
    assert done(scene, "reflect") == insight
    assert texts(scene) == ["The well is dry.", insight]
    assert (recalled(scene, None), stored(scene)) == ([], [])


@pytest.mark.parametrize("seed", range(12))
def test_the_answers_are_the_same_from_the_engine_a_memoir_and_a_restored_scene(seed):
    rng, others = random.Random(seed), ["bob", "cy", "di"]
    lines = ["The well is dry.", "Is the well dry?", "Wolves came in January.", "Fine.", "Cy ran."]
    scenes = [
        hamlet(*others[1:]),
        hamlet(*others[1:], memoir=Memoir(":memory:"), compact_memories=True),
        hamlet(*others[1:], memoir=Memoir(":memory:")),
    ]
    for _ in range(rng.randint(1, 14)):
        text, who, strength = rng.choice(lines), rng.choice(others), rng.randint(5, 10) / 10
        is_said = rng.random() < 0.7
        for scene in scenes:
            say(scene, text, who) if is_said else scene.notify("mira", text, strength, who)
            wait(scene, 2)
    scenes.append(Scene.restore(scenes[0].snapshot()))
    calls = [("recall", {"key": it}) for it in ("well", "cy", "wolves in January", "nothing")]
    for skill, arguments in [*calls, ("reflect", rng.choice([{}, {"topic": "well"}]))]:
        first, *rest = (done(it, skill, **arguments) for it in scenes)
        assert rest == [first] * 3


def test_a_search_finds_what_the_memoir_has_beside_them():
    scene = hamlet()
    say(scene, "The well is dry.")
    assert len(done(scene, "recall", key="well")) == 1
    ask(scene.memoir.npc("mira").save_backstory("I dug the well."))
    for it in (scene, Scene.restore(scene.snapshot())):
        for _ in range(2):
            found = done(it, "recall", key="well")
            assert sorted(found) == ["I dug the well.", 'bob said "The well is dry."']


def test_a_search_sees_the_records_as_they_were_when_it_asked():
    for options in ({}, {"memoir": Memoir(":memory:"), "compact_memories": True}):
        scene = hamlet(**options)
        scene.notify("mira", "The well is dry.", about="bob")
        scene.call("mira", "recall", {"key": "well"})
        scene.notify("mira", "The well is full.", about="bob")
        ended = [it.result for it in wait(scene, 5) if it.kind == "skill_ended"]
        assert ended == [["The well is dry."]]


def test_they_are_bounded_and_blows_and_deaths_outlast_small_talk():
    scene = hamlet("cy")
    scene["cy"].needs["health"] = 1
    done(scene, "attack", "bob", targetId="cy")
    for number in range(60):
        scene.notify("mira", f"Chat {number}.", about="bob")
        wait(scene, 1)
    assert texts(scene) == ["bob attacked cy.", *(f"Chat {it}." for it in range(43, 60))]
    assert texts(scene, "cy") == ["cy died."]
    for number in range(60):
        scene.notify("mira", f"Alarm {number}.", 1, about="bob")
    assert (len(texts(scene)), texts(scene, "cy")) == (25, [])


def test_what_a_player_or_a_python_mind_has_part_in_reaches_the_memoir():
    scene = hamlet("cy")
    scene.spawn("humanoid", "ann", (0, 1), player=True)
    scene.set_mind("cy", Idle())
    say(scene, "Between us.")
    say(scene, "I am Ann.", "ann")
    say(scene, "I am Cy.", "cy")
    assert sorted(stored(scene)) == ["I am Ann.", "I am Cy."]
    assert "Between us." in stored(scene, "cy")
    assert "Between us." in stored(scene, "ann")


@pytest.mark.parametrize(("compact", "expected"), [(None, ["Hello."]), (True, [])])
def test_a_named_memoir_gets_everything_unless_the_game_opts_out(compact, expected):
    scene = hamlet(memoir=Memoir(":memory:"), compact_memories=compact)
    say(scene, "Hello.")
    assert (stored(scene), texts(scene)) == (expected, ["Hello."])


def test_every_read_of_the_memoir_finds_them_and_changes_nothing():
    scene = hamlet()
    began = scene.now
    wait(scene, 30)
    say(scene, "The well is dry.")
    done(scene, "remember", key="spot", value="the oak")
    mira, digest = scene.memoir.npc("mira"), scene.digest()

    (it,) = recalled(scene, query="well")
    assert (it.npc, it.player, it.speaker, it.origin) == ("mira", "bob", "bob", "hearsay")
    assert began + timedelta(seconds=30) <= it.at <= scene.now
    assert FIRST_ID <= it.id < 2**53
    assert ask(mira.memory("bob", it.id)) == it
    assert '"bob" said "The well is dry."' in ask(mira.context("bob", "well"))
    assert [found.node for found in ask(mira.related("bob", "bob"))] == [it]
    assert (ask(mira.why(it)), ask(mira.players())) == ([], ["bob"])
    assert (ask(mira.notes()), ask(mira.note("spot"))) == ({"spot": "the oak"}, "the oak")
    assert (recalled(scene, "ann"), ask(mira.notes(player="bob"))) == ([], {})
    assert scene.digest() == digest

    say(scene, "And the pond.")
    ask(mira.save_event("bob", "Bob dug the well."))
    assert it in recalled(scene)
    assert it in recalled(Scene.restore(scene.snapshot()))
    assert len(recalled(scene)) == 3


def test_one_can_be_told_and_cited_but_not_discarded():
    scene = hamlet()
    say(scene, "The well is dry.")
    mira, (it,) = scene.memoir.npc("mira"), recalled(scene)
    with pytest.raises(ValueError, match=r'can\'t be discarded by itself: forget\("bob"\)'):
        ask(mira.discard(it))
    assert ask(mira.why(ask(mira.save_insight("bob", "He worries.", sources=[it])))) == []
    ask(scene.memoir.link("mira", "dora"))
    assert ask(mira.tell("dora", it)).heard_from == ("mira",)
    assert ask(mira.tell("dora", it)) is None


def test_forgetting_a_name_reaches_them_at_once_and_an_insight_that_outlived_its_sources():
    scene = hamlet("cy")
    scene.notify("mira", "Bob hid xyzzy.", about="bob")
    scene.notify("cy", "Bob hid plugh.", about="bob")
    done(scene, "reflect")
    for _ in range(16):
        scene.notify("mira", "Chat.", about="cy")
    assert [it[:15] for it in texts(scene)] == ["When I think of"]

    ask(scene.memoir.npc("mira").forget("bob"))
    assert (texts(scene), texts(scene, npc="cy")) == ([], ["Bob hid plugh."])
    wait(scene, 1)
    assert (texts(scene), len(texts(scene, "cy"))) == ([], 16)
    ask(scene.memoir.forget("bob"))
    wait(scene, 1)
    assert texts(scene, npc="cy") == []


def talked():
    scene = hamlet()
    for text in ("First.", "Second."):
        say(scene, text)
        wait(scene, 60)
    done(scene, "reflect")
    done(scene, "remember", key="spot", value="the oak")
    return scene


def in_words(scene):
    return sorted((it.at, it.text, it.origin, type(it).__name__) for it in recalled(scene))


@pytest.mark.parametrize("minds", [[Idle()], [None, Idle()], [Idle(), "still", Idle()]])
def test_a_being_that_gets_a_python_mind_has_them_in_the_memoir_once(minds):
    scene = talked()
    before = in_words(scene)
    for mind in minds:
        scene.set_mind("mira", mind)
        scene.advance()
    assert len(stored(scene)) == 4
    assert (in_words(scene), len(before)) == (before, 3)
    assert ask(scene.memoir.npc("mira").notes()) == {"spot": "the oak"}


def test_they_travel_with_a_being_even_to_a_python_mind():
    parcel = talked().export_being("mira")
    for mind, in_memoir in ((None, 0), (Idle(), 4)):
        there = Scene.load({"minds": STILL, "beings": {"cy": {"at": [9, 9]}}})
        wait(there, 500)
        there.import_being(parcel, **{"mind": mind} if mind else {})
        assert (len(stored(there)), texts(there)[:2]) == (in_memoir, ["First.", "Second."])
        assert ask(there.memoir.npc("mira").notes()) == {"spot": "the oak"}


def test_an_insight_that_lands_after_the_mind_has_changed_goes_to_the_memoir():
    scene = hamlet()
    say(scene, "The well is dry.")
    scene.call("mira", "reflect")
    while not session_of(scene).engine.memory.queries:
        scene.advance()
    scene.set_mind("mira", Idle())
    wait(scene, 10)
    assert [it[:15] for it in stored(scene)] == ["The well is dry", "When I think of"]


def test_a_restored_scene_answers_for_a_memoir_that_the_old_one_also_has():
    scene = hamlet(memoir=(memoir := Memoir(":memory:")), compact_memories=True)
    say(scene, "Before.")
    saved = scene.snapshot()
    say(scene, "After.")
    assert texts(Scene.restore(saved, memoir=memoir)) == ["Before."]


def test_another_thread_can_read_while_the_scene_runs():
    scene, seen = Scene.load("village"), []
    npcs = [scene.memoir.npc(it) for it in scene.beings]
    twin = Scene.load("village")

    def read():
        for npc in npcs * 2:
            seen.extend(it for about in ask(npc.players()) for it in ask(npc.recall(about)))

    for it in (scene, twin):
        wait(it, 300)
    (thread := threading.Thread(target=read)).start()
    while thread.is_alive():
        scene.advance(5)
    twin.advance(scene.world.tick - twin.world.tick)
    assert seen
    assert scene.digest() == twin.digest()


def test_a_purged_players_name_is_nowhere_in_a_scene_of_table_minds():
    scene = hamlet("cy")
    scene.spawn("humanoid", "xyzzy", (0, 1), player=True)
    say(scene, "Plugh.", "xyzzy")
    done(scene, "attack", "xyzzy", targetId="bob")
    done(scene, "attack", "bob", targetId="xyzzy")
    for name in ("mira", "bob", "cy"):
        done(scene, "reflect", name)
        done(scene, "recall", name, key="plugh")
    scene.remove("xyzzy")
    assert b"xyzzy" in everything(scene)

    ask(scene.memoir.forget("xyzzy", purge=True))
    scene.advance()
    assert b"xyzzy" not in everything(scene)
    assert b"plugh." not in everything(scene).lower()


def everything(scene):
    """Its snapshot, its exported beings and the engine's records, none of them compressed."""
    native = session_of(scene).engine.native
    saves = [SCENE.unpack(scene.snapshot())]
    saves += [BEING.unpack(scene.export_being(it, keep=True)) for it in scene.beings]
    records = [native.all_names(), *map(native.recollections, scene.beings)]
    return repr([*map(tuple, saves), records]).encode()


def test_a_search_doesnt_look_at_the_players_who_have_left(open_memoir):
    scene = hamlet(memoir=open_memoir())
    say(scene, "The gold is gone.")
    for number in range(200):
        scene.spawn("humanoid", name := f"player {number}", (0, 1), player=True)
        scene.notify("mira", "They paid in gold.", about=name)
        scene.remove(name)
    scene.call("mira", "recall", {"key": "gold"}, call_id="it", player="")
    assert finish(scene).result == ['bob said "The gold is gone."']
    subjects = scene.memoir._worker.post(lambda it: it.store.subjects("mira"), "read")
    assert subjects.result() == ["bob"]
