"""A being that is exported and imported goes on as if it had stayed."""

import random

import pytest
from folders import GOLDEN
from random_vessels import load, vessel_data
from seeds import seeds

from enliven import Memoir, Scene, SnapshotError, UnknownNameError, Vessel, World, submit
from enliven.minds import LlmMind, MemoirMind, ScriptedModel, UtilityMind
from enliven.scenes import Kind, Plane

SAVED = GOLDEN / "being-1.bin"
LIGHT = {"initial": "off", "name": "lamp", "states": {"off": {"to": ["on"]}, "on": {"to": ["off"]}}}


def look(being):
    times = being.elapsed, being.remaining
    return being.state, being.goal, times, dict(being.needs), dict(being.flags)


def told(events, being, began):
    own = (it for it in events if it.being == being.id and it.cause != "spawned")
    return [
        (it.tick - began, it.kind, it.state, it.cause, it.cue, getattr(it, "result", None))
        for it in own
    ]


@pytest.mark.parametrize("seed", range(40))
def test_a_body_goes_on_in_another_world_as_it_would_have_at_home(seed):
    chance = random.Random(seed)
    vessel = load(vessel_data(chance))
    home, away = World(seed=seed), World(seed=seed + 1)
    away.spawn_many("humanoid", 3)
    away.advance(chance.choice([0, 7, 100_000]))
    home.spawn_many("crowd", 2)
    stayer, states = home.spawn(vessel, "mira"), list(vessel.states)
    for _ in range(chance.randrange(30)):
        stayer.propose(chance.choice(states))
        home.advance(chance.randrange(12))

    mover = away.import_being(home.export_being("mira", keep=True))
    away = World.restore(away.snapshot())
    mover, starts = away[mover.id], (home.tick, away.tick)
    home.advance(0)

    for _ in range(40):
        assert look(mover) == look(stayer)
        state, ticks = chance.choice(states), chance.randrange(25)
        assert mover.propose(state).message == stayer.propose(state).message
        there = told(away.advance(ticks), mover, starts[1])
        assert there == told(home.advance(ticks), stayer, starts[0])


def test_an_exported_being_has_left_and_an_imported_one_is_announced():
    home, away = World(), World()
    home.spawn("humanoid", "mira").force("sit")
    home.advance(30)

    mira = away.import_being(home.export_being("mira"))

    assert [it.kind for it in home.advance(0)] == ["despawned"]
    assert [(it.state, it.cause) for it in away.advance(0)] == [("sit", "spawned")]
    assert (len(home), mira.name, mira.elapsed) == (0, "mira", 1.5)
    with pytest.raises(UnknownNameError):
        home.export_being("mira")


def test_a_being_takes_the_newer_vessel_of_the_world_that_it_comes_to():
    home, away = World(), World()
    home.spawn(LIGHT, "lamp").propose("on")
    newer = Vessel.load(LIGHT | {"needs": {"oil": {"start": 40}}})
    away.spawn(newer)

    lamp = away.import_being(home.export_being("lamp"))

    assert (lamp.state, lamp.needs["oil"], away.vessels) == ("on", 40, (newer,))


def test_what_a_world_refuses_to_import_leaves_it_as_it_was():
    home, scene = World(), Scene()
    home.spawn("humanoid", "mira")
    scene.spawn("humanoid", "ida")
    data = home.export_being("mira", keep=True)
    flipped = bytes([*data[:99], data[99] ^ 1, *data[100:]])
    for world, given, error, message in [
        (World(tick_rate=30), data, ValueError, "20 ticks a second, and this one has 30"),
        (home, data, ValueError, 'already named "mira"'),
        (World(), flipped, SnapshotError, "damaged"),
        (World(), data[:-1], SnapshotError, "cut short"),
        (World(), data[:8] + b"\3" + data[9:], SnapshotError, "format 3, which is newer"),
        (World(), home.snapshot(), SnapshotError, "not an exported being"),
        (World(), "mira", TypeError, "is bytes, not str"),
        (World(), scene.export_being("ida"), ValueError, "scene.import_being"),
    ]:
        before = world.snapshot()
        with pytest.raises(error, match=message):
            world.import_being(given)
        assert world.snapshot() == before
    with pytest.raises(ValueError, match=r"scene\.adopt"):
        scene.import_being(data)


def homestead(seed=0, ticks=0, **options):
    scene = Scene(World(seed=seed), **options)
    for kind, at in [("well", (9, 2)), ("campfire", (-8, 5)), ("place", (3, -14))]:
        scene.place(kind, kind, at)
    scene.advance(ticks)
    return scene


@pytest.mark.parametrize("seed", seeds(5))
def test_a_villager_lives_the_same_life_however_often_it_is_moved(seed):
    chance = random.Random(seed)
    home = homestead(seed)
    stayer = home.spawn("humanoid", "Mira")
    for kind in ("apple", "potion"):
        home.place(kind, holder="Mira")
    stayer.needs["thirst"], stayer.needs["hunger"] = 60, 55
    home.notify("Mira", "A wolf attacked the flock.")
    home.set_mind("Mira", UtilityMind({"drop": 0, "recall": 8, "remember": 8, "reflect": 6}))
    home.advance(chance.randrange(50))
    data, skills = home.export_being("Mira", keep=True), set()

    for _ in range(25):
        away = homestead(chance.randrange(99), chance.choice([0, 3, 900]))
        mover, starts = away.import_being(data), (home.world.tick, away.world.tick)
        ticks = chance.randrange(1, 300)
        here, there = home.advance(ticks), away.advance(ticks)
        skills |= {it.skill for it in here.of_scene}

        assert told(there, mover, starts[1]) == told(here, stayer, starts[0])
        assert (look(mover), away.position("Mira")) == (look(stayer), home.position("Mira"))
        assert away.inventory("Mira") == home.inventory("Mira")
        data = Scene.restore(away.snapshot()).export_being("Mira")

    assert len(skills) >= 4


def test_a_skill_under_way_ends_once_in_the_new_scene_and_nothing_is_left_behind():
    home, away = homestead(), homestead()
    home.spawn("humanoid", "Mira").needs["hunger"] = 80
    home.place("apple", holder="Mira")
    away.place("apple", position=(1, 1))
    home.call("Mira", "eat", {"targetId": "apple-1"}, "lunch")
    home.advance(20)

    mira = away.import_being(home.export_being("Mira"))

    assert away.inventory("Mira") == ["apple-2"]
    assert [(it.call_id, it.cause) for it in away.advance(100).of_scene] == [("lunch", "done")]
    assert home.advance(100).of_scene == []
    assert (home.beings, "apple-1" in home, "apple-1" in away) == ([], False, True)
    assert mira.needs["hunger"] < 55


def test_what_needs_something_on_the_other_side_fails_on_both():
    home, away = homestead(), Scene(space=Plane(40))
    for name, x in [("Mira", 0), ("Ida", 15), ("Tomas", 5)]:
        home.spawn("humanoid", name, (x, 0))
    home.call("Mira", "drink", {"targetId": "well"})
    home.call("Ida", "follow", {"target": "Mira"})
    home.call("Tomas", "moveTo", {"target": [500, 0]})
    home.advance(5)

    for name in ("Mira", "Tomas"):
        away.import_being(home.export_being(name))

    def failures(scene):
        return [(it.name, it.result["reason"]) for it in scene.advance(40).of_scene]

    assert failures(home) == [("Ida", "gone")]
    assert failures(away) == [("Mira", "gone"), ("Tomas", "unreachable")]
    assert (away["Tomas"].state, round(away.position("Tomas")[0])) == ("idle", 5)


def test_a_being_that_is_put_elsewhere_still_gets_where_it_was_going():
    home, away = homestead(), homestead()
    home.spawn("humanoid", "Mira", (900, 0))
    home.call("Mira", "moveTo", {"target": "well"})
    home.advance(5)

    away.import_being(home.export_being("Mira"), position=(0, 2))

    assert [it.cause for it in away.advance(200).of_scene] == ["done"]
    assert away.position("Mira") == (9, 2)


def test_a_talk_ends_for_both_and_a_new_kind_of_thing_comes_along():
    home, away = homestead(kinds={"lute": Kind(portable=True)}), homestead()
    for name in ("Mira", "Ida"):
        home.spawn("humanoid", name)
    home.place("lute", "lute", holder="Mira")
    home.call("Mira", "engage", {"targetId": "Ida"})
    home.advance(20)
    assert home.observe("Ida").partner == "Mira"

    away.import_being(home.export_being("Mira"))
    away.advance(20)

    assert (home.observe("Ida").partner, away.observe("Mira").partner) == (None, None)
    assert (away["Mira"].state, away.things["lute"].holder) == ("idle", "Mira")


def recalled(scene, name, words):
    scene.call(name, "recall", {"key": words})
    return next(it.result for it in scene.advance(2).of_scene if it.skill == "recall")


@pytest.mark.parametrize("is_shared", [False, True])
def test_memories_follow_and_a_players_secret_stays_private(is_shared):
    options = {"memoir": Memoir(":memory:")} if is_shared else {}
    home, away = homestead(**options), homestead(**options)
    for name in ("Mira", "Ida", "ann"):
        home.spawn("humanoid", name, player=name == "ann")
    home.set_mind("Ida", UtilityMind())
    home.notify("Mira", "Ida hid a key in the barn.", about="Ida")
    home.notify("Mira", "Ann hid a key under the mat.", about="ann")
    away.spawn("humanoid", "bob", player=True)

    away.import_being(home.export_being("Mira"))
    away.call("bob", "communicate", {"targetId": "Mira", "content": "Hello."})

    found = recalled(away, "Mira", "hid key")
    assert "Ida hid a key in the barn." in found
    assert "mat" not in str(found)
    assert "mat" in submit(away.memoir.npc("Mira").recall("ann")).result()[0].text
    assert len(submit(home.memoir.npc("Mira").recall("ann")).result()) == is_shared


def test_a_plan_goes_on_with_no_new_request():
    plan = [
        ("moveTo", {"target": "well"}),
        ("gesture", {"type": "wave"}),
        ("drink", {"targetId": "well"}),
    ]
    home, away = homestead(ticks=500), homestead()
    mind = LlmMind(ScriptedModel([plan]), fallback=None)
    home.spawn("humanoid", "Mira")
    home.set_mind("Mira", mind)
    for _ in range(10):
        home.advance()
        home.settle()
    data = home.export_being("Mira")

    with pytest.raises(ValueError, match="give it in mind="):
        away.import_being(data)
    away.import_being(data, mind=mind)
    done = []
    while len(done) < 3 and away.world.tick < 999:
        assert mind.stats.calls == 1
        done += [(it.skill, it.cause) for it in away.advance().of_scene]

    assert done == [(skill, "done") for skill, _ in plan]


def test_a_guard_keeps_its_grudge():
    def judge(question):
        return {"threat": question.memories[0]}

    config = {
        "initialState": "idle",
        "states": {"idle": {"transitions": {"threat": "wary"}}, "wary": {}},
    }
    memoir = Memoir(":memory:", judge=judge)
    home, away, mind = homestead(memoir=memoir), homestead(memoir=memoir), MemoirMind(config)
    home.spawn("humanoid", "guard")
    home.spawn("humanoid", "ann", player=True)
    home.set_mind("guard", mind)
    home.call("ann", "communicate", {"targetId": "guard", "content": "I will kill you."})
    for _ in range(5):
        home.settle()
        home.advance()

    away.import_being(home.export_being("guard"), mind=mind)

    assert mind.state("guard", "ann") == "wary"


def test_what_a_scene_refuses_to_import_leaves_it_as_it_was():
    home = homestead()
    home.spawn("humanoid", "well-digger", (300, 0))
    home.notify("well-digger", "It rains.")
    data, taken = home.export_being("well-digger"), Scene()
    taken.place("rock", "well-digger")
    for scene, message in [
        (taken, "already has something named"),
        (Scene(space=Plane(100)), "outside the space"),
        (Scene(World(tick_rate=10)), "ticks a second"),
        (Scene(memoir=Memoir(":memory:")), "the same memoir, or none"),
    ]:
        before = scene.digest()
        with pytest.raises(ValueError, match=message):
            scene.import_being(data)
        assert scene.digest() == before
    assert home.import_being(data).name == "well-digger"


def test_the_golden_being_still_opens():
    scene = homestead()

    mira = scene.import_being(SAVED.read_bytes())

    assert (mira.state, scene.inventory("Mira")) == ("walk", ["apple-1"])
    assert scene.observe("Mira").plan == "Fetch water."
    assert [it.cause for it in scene.advance(200).of_scene if it.call_id == "sip"] == ["done"]
    assert recalled(scene, "Mira", "bell") == ["A bell rang."]


def test_a_scene_exports_a_being_as_it_does_its_name():
    scene = Scene.load("village")

    assert scene.export_being(scene["Mira"], keep=True) == scene.export_being("Mira")


def test_a_being_whose_mind_the_scene_lacks_is_refused_before_it_comes():
    home = Scene.load(
        {
            "minds": {"calm": {"extends": "utility"}},
            "beings": {"ida": {"at": [0, 0], "mind": "calm"}},
        }
    )
    away, parcel = Scene(), home.export_being("ida")

    with pytest.raises(ValueError, match=r'"ida" has a mind that .* mind=.* has no mind "calm"'):
        away.import_being(parcel)
    assert (away.beings, list(away.advance(0))) == ([], [])
    assert away.import_being(parcel, mind=UtilityMind()).name == "ida"
