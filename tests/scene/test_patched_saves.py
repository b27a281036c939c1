"""A save that is loaded by a later version of its game."""

import json
from importlib.resources import files

import pytest
import yaml
from folders import GOLDEN
from pydantic import BaseModel
from stagehand import begin, done, endings, finish, pair, refused, staged, why

from enliven import Game, Memoir, Scene, SnapshotError, World
from enliven.minds import MemoirMind, TableMind
from enliven.scenes import Kind
from enliven.skills import Wait, recipe, skill


def renamed(name="humanoid", **words):
    text = (files("enliven") / f"_builtin/{name}.yaml").read_text()
    for old, new in words.items():
        text = text.replace(old, new)
    return yaml.safe_load(text) | {"name": name}


APPETITE = {"vessels": [renamed(hunger="appetite")], "renames": {"needs": {"hunger": "appetite"}}}


def lamp(lit, oil):
    return {
        "name": "lamp",
        "initial": "off",
        "needs": {oil: {"start": 100, "urgent": {"below": 50}}},
        "states": {"off": {}, lit: {"duration": 5, "cooldown": 60, "rates": {oil: -20}}},
    }


def test_a_world_goes_on_under_new_names_as_it_would_have_under_the_old():
    world = World()
    world.spawn(lamp("lit", "oil"), "lamp").propose("lit"), world.advance(60)
    names = {"states": {"lit": "burning"}, "needs": {"oil": "fuel"}}

    loaded = World.restore(world.snapshot(), vessels=[lamp("burning", "fuel")], renames=names)

    assert (loaded["lamp"].state, loaded["lamp"].needs["fuel"]) == ("burning", 40)
    assert [(it.tick, it.kind) for it in loaded.advance(60)] == [
        (it.tick, it.kind) for it in world.advance(60)
    ]
    assert loaded["lamp"].propose("burning").reason == "cooldown"
    again = World.restore(loaded.snapshot(), vessels=[lamp("burning", "fuel")], renames=names)
    assert again.digest() == loaded.digest()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"renames": {"hunger": "appetite"}}, "must say what each name is the name of"),
        ({"renames": {"need": {}}}, 'Did you mean "needs"'),
        ({"renames": APPETITE["renames"]}, "Give its vessel in vessels="),
        (APPETITE | {"renames": {"needs": {"hunger": "apetite"}}}, 'Did you mean "appetite"'),
        ({"renames": {"needs": {"hunger": "want", "thirst": "want"}}}, "two needs"),
        ({"kinds": {"berries": Kind()}}, "isn't portable"),
        ({"kinds": {"vine": Kind(yields="grape")}}, 'no kind of thing "grape"'),
    ],
)
def test_a_patch_that_cannot_work_is_refused_with_its_fix(options, words):
    with pytest.raises((TypeError, ValueError, LookupError), match=words):
        Scene.restore(staged().snapshot(), **options)


def test_a_misspelt_old_name_is_pointed_out(caplog):
    Scene.restore(staged().snapshot(), **APPETITE | {"renames": {"needs": {"hungr": "appetite"}}})

    assert 'the need "hungr", which the save lacks. Did you mean "hunger"?' in caplog.text


def test_a_skill_goes_on_in_a_state_that_has_a_new_name():
    scene = staged()
    begin(scene, "moveTo", target={"x": 9, "y": 0}), scene.advance(20)
    vessel = renamed(walk="stroll")
    vessel["roles"] = vessel.get("roles", {}) | {"walk": "stroll"}

    loaded = Scene.restore(
        scene.snapshot(), vessels=[vessel], renames={"states": {"walk": "stroll"}}
    )

    assert loaded["mira"].state == "stroll"
    ours, theirs = finish(loaded), finish(scene)
    assert (ours.cause, ours.tick) == ("done", theirs.tick)


SNACK = recipe(
    "snack",
    description="Have a bite.",
    steps=[
        {"require": {"when": "share(me.hunger) > 0.1 and hunger > 1"}},
        {"change": {"needs": {"hunger": "0 - hunger / 2"}}},
        {"remember": {"key": "hunger is {round(hunger)}", "value": 1}},
        {"result": {"left": "hunger"}},
    ],
)


@pytest.mark.parametrize("vessel", ["humanoid", "person"])
async def test_a_renamed_need_is_followed_in_saved_kinds_recipes_and_minds(vessel):
    """The person keeps the old name."""
    scene = staged(skills=[SNACK])
    scene.spawn(vessel, "bob", (1, 0)).needs["hunger"] = 50
    option = {"when": "hunger > 20", "do": "snack", "priority": 99}
    scene.set_mind("mira", TableMind({"options": [option]}))
    scene.place("apple", "apple", holder="bob")

    loaded = Scene.restore(scene.snapshot(), **APPETITE)

    need = "appetite" if vessel == "humanoid" else "hunger"
    assert [it.skill for it in loaded.options("mira")] == ["snack"]
    assert done(loaded, "snack", "bob") == {"left": 25}
    assert "hunger is 25" in await loaded.memoir.npc("bob").notes()
    done(loaded, "eat", "bob", targetId="apple")
    assert loaded["bob"].needs[need] < 1


def test_a_village_lives_the_same_life_with_a_renamed_need():
    scene = Scene.load("village", seed=1)
    scene.advance(200)
    vessels = [
        json.loads(it.model_dump_json(exclude_defaults=True).replace("hunger", "appetite"))
        for it in scene.world.vessels
    ]

    loaded = Scene.restore(scene.snapshot(), vessels=vessels, renames=APPETITE["renames"])

    ours, theirs = (
        [(it.tick, it.skill) for it in endings(it.advance(3000))] for it in (loaded, scene)
    )
    assert ours == theirs
    assert "eat" in dict(ours).values()


def test_a_save_of_format_1_takes_a_renamed_need():
    saved = (GOLDEN / "scene-1.snapshot").read_bytes()
    old = Scene.restore(saved)
    name = old.beings[0]
    text = old[name].vessel.model_dump_json(exclude_defaults=True).replace("hunger", "appetite")

    loaded = Scene.restore(saved, vessels=[json.loads(text)], renames=APPETITE["renames"])

    assert loaded[name].needs["appetite"] == old[name].needs["hunger"]


def test_things_take_their_kinds_new_names_and_traits(caplog):
    picky = {"options": [{"for": "things", "when": 'target.kind == "berries"', "do": "eat"}]}
    scene = staged(kinds={"statue": Kind(), "relic": Kind(portable=True)})
    scene.place("berry_bush", "bush", (1, 0)), scene.place("berries", "snack", holder="mira")
    scene.place("statue", "statue", (60, 0)), scene.place("relic", "relic", (2, 0))
    scene.set_mind("mira", TableMind(picky))
    kinds = {"fruit": Kind(portable=True, eat={"hunger": -5}), "statue": Kind(landmark=True)}

    loaded = Scene.restore(scene.snapshot(), kinds=kinds, renames={"kinds": {"berries": "fruit"}})

    loaded.set_mind("mira", None)
    assert {"statue", "relic"} <= {it.id for it in loaded.observe("mira").things}
    picked = done(loaded, "harvest", targetId="bush")["item"]
    assert loaded.things[picked].kind == "fruit"
    done(loaded, "eat", targetId="snack")
    assert 44 < loaded["mira"].needs["hunger"] < 48
    assert 'has the word "berries"' in caplog.text
    loaded.remove("statue")
    assert "statue" not in {it.id for it in loaded.observe("mira").things}


class Pace(BaseModel):
    pace: float = 1


class Style(BaseModel):
    style: str


@skill("dance")
def dance(me, arguments: Pace):
    """Dances."""
    return None if me.stage else [Wait(5)]


@skill("dance")
def reworded(me, arguments: Pace):
    """Only the words differ."""
    return None if me.stage else [Wait(5)]  # And this.


@skill("dance")
def longer(me, arguments: Pace):
    """Dances."""
    return None if me.stage else [Wait(9)]


@skill("dance")
def styled(me, arguments: Style):
    """Dances."""
    return None if me.stage else [Wait(5)]


def as_recipe(name="dance"):
    return recipe(name, description="Dances.", arguments={"pace": "number"}, steps=[{"wait": 5}])


def dancing(**options):
    scene = pair(**options)
    begin(scene, "dance", pace=2), scene.advance(5)
    return scene


@pytest.mark.parametrize("skills", [[], [longer], [styled], [as_recipe()], [as_recipe("Dance")]])
def test_a_function_that_has_gone_or_changed_ends_its_runs(skills):
    loaded = Scene.restore(dancing(skills=[dance]).snapshot(), skills=skills)

    assert (why(finish(loaded, seconds=1)), loaded.errors) == (("interrupted", "reloaded"), 0)
    assert Scene.restore(loaded.snapshot(), skills=skills).digest() == loaded.digest()


def test_a_function_with_only_new_comments_goes_on():
    loaded = Scene.restore(dancing(skills=[dance]).snapshot(), skills=[reworded])

    assert finish(loaded).cause == "done"


DANCER = {
    "weights": {"dance": 2},
    "options": [
        {"when": 'me.skill != "dance"', "do": "dance", "with": {"pace": 2}, "score": 9},
        {"do": "wander", "with": {"radius": 5}},
    ],
}


def test_a_mind_does_without_a_skill_that_has_gone_until_it_is_back(caplog):
    scene = dancing(skills=[dance])
    scene.set_mind("bob", TableMind(DANCER))

    loaded = Scene.restore(scene.snapshot())

    assert [it.skill for it in loaded.options("bob")] == ["wander"]
    assert "dance" not in loaded.tools_text("bob") + str(loaded.observe("bob").skills)
    assert refused(loaded, "dance", "bob") == "unknown_skill"
    back = Scene.restore(Scene.restore(loaded.snapshot()).snapshot(), skills=[dance])
    assert back.options("bob")[0].skill == "dance"
    assert caplog.text.count('no longer has the skill "dance"') == 1


def test_a_mind_that_no_longer_fits_a_skill_is_refused_until_it_is_replaced():
    source = {"minds": {"dancer": DANCER}, "beings": {"bob": {"at": [0, 0], "mind": "dancer"}}}
    saved = Scene.load(source, skills=[dance]).snapshot()
    with pytest.raises(SnapshotError, match=r'(?s)"dancer".*in minds=.*"pace"'):
        Scene.restore(saved, skills=[styled])

    new = TableMind({"options": [{"do": "dance", "with": {"style": "jig"}}]})
    loaded = Scene.restore(saved, skills=[styled], minds={"dancer": new})

    assert [it.skill for it in loaded.options("bob")] == ["dance"]


def test_a_table_with_no_name_that_no_longer_fits_is_replaced_by_being():
    scene = pair(skills=[dance])
    scene.set_mind("mira", TableMind(DANCER)), scene.set_mind("bob", TableMind(DANCER))
    new = TableMind({"options": [{"do": "dance", "with": {"style": "jig"}}]})
    with pytest.raises(SnapshotError, match="for each being that had it"):
        Scene.restore(scene.snapshot(), skills=[styled], minds={"bob": new})

    loaded = Scene.restore(scene.snapshot(), skills=[styled], minds={"bob": new, "mira": new})

    assert Scene.restore(loaded.snapshot(), skills=[styled]).options("mira")[0].skill == "dance"


async def test_a_machine_that_needs_a_skill_that_has_gone_leaves_the_memoir_alone():
    states = {"idle": {"transitions": {}, "do": [{"skill": "dance"}]}}
    mind = MemoirMind({"initialState": "idle", "states": states})
    async with Memoir(":memory:", judge=lambda _: {}) as memoir:
        scene = staged(skills=[dance], memoir=memoir)
        scene.set_mind("mira", mind)
        saved = scene.snapshot()
        await memoir.npc("mira").save_event("ann", "Ann paid.")

        with pytest.raises(ValueError, match=r'the state "idle".*no skill "dance"'):
            Scene.restore(saved, memoir=memoir, minds=mind)

        assert [it.text for it in await memoir.npc("mira").recall("ann")] == ["Ann paid."]


def test_a_game_gives_a_save_all_that_its_file_now_declares(tmp_path):
    (elf := tmp_path / "elf.json").write_text(json.dumps(renamed() | {"name": "elf"}))
    first = {
        "kinds": {"pie": {"portable": True, "eat": {"hunger": -10}}},
        "skills": {"dance": as_recipe().source},
        "minds": {
            "dancer": DANCER,
            "idler": {"options": [{"do": "wander", "with": {"radius": 5}}]},
        },
        "beings": {
            "mira": {"at": [0, 0], "vessel": str(elf), "carries": ["pie"]},
            "bob": {"at": [1, 0], "mind": "dancer"},
            "cy": {"at": [2, 0], "mind": "idler"},
        },
    }
    scene = Game(first).start()
    begin(scene, "dance", pace=2)
    elf.write_text(elf.read_text().replace("hunger", "appetite"))
    second = {
        "kinds": {"pie": {"portable": True, "eat": {"appetite": -40}}},
        "skills": {"bow": as_recipe().source},
        "minds": {"idler": {"options": [{"do": "bow", "with": {"pace": 1}}]}},
        "beings": {"mira": {"at": [0, 0], "vessel": str(elf)}},
    }

    loaded = Game(second).restore(scene.snapshot(), renames=APPETITE["renames"])

    assert [[it.skill for it in loaded.options(it)] for it in ("bob", "cy")] == [
        ["wander"],
        ["bow"],
    ]
    assert loaded["mira"].needs["appetite"] == scene["mira"].needs["hunger"]
    assert loaded.things[loaded.inventory("mira")[0]].traits.eat == {"appetite": -40}
    assert why(finish(loaded, seconds=1)) == ("interrupted", "reloaded")


def test_a_games_table_that_has_become_code_is_replaced_and_code_that_has_gone_is_named():
    class Waver:
        def decide(self, observation):
            return "gesture", {"type": "wave"}

    scene = Game(
        minds={"host": TableMind({"options": [{"do": "wander", "with": {"radius": 5}}]})}
    ).start()
    scene.spawn("humanoid", "ann"), scene.set_mind("ann", "host")

    loaded = Game(minds={"host": Waver()}).restore(scene.snapshot())

    loaded.advance(2)
    assert loaded.observe("ann").skill == "gesture"
    with pytest.raises(ValueError, match='"ann" had the mind "host" of a Game: give it in minds='):
        Game().restore(loaded.snapshot())
