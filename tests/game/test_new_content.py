"""A save takes the beings, things and stock that its scene file has gained, once."""

import json
from collections import Counter

import pytest
from folders import GOLDEN
from servers import Server

from enliven import Game, Scene, submit

OGRE = {"extends": "humanoid", "name": "ogre"}
GUARD = {"initialState": "shut", "states": {"shut": {"lines": "Halt."}}}
FIRST = {
    "things": {"pear": {"kind": "apple", "at": [1, 1]}, "well": {"kind": "well", "at": [2, 1]}},
    "beings": {
        "you": {"at": [1, 1], "player": True},
        "ida": {"at": [3, 1], "carries": {"potion": 3}},
        "rat": {"at": [4, 1], "mind": "utility", "carries": ["berries"]},
    },
}
SMITH = {
    "at": [5, 1],
    "mind": "utility",
    "faction": "guild",
    "needs": {"hunger": "20..30"},
    "carries": {"coin": 7},
    "schedule": [{"at": "06:00", "go": "forge"}],
}


def patched(things=None, **beings):
    things = FIRST["things"] | (things or {})
    return {"factions": {"guild": {}}, "things": things, "beings": FIRST["beings"] | beings}


SECOND = patched(
    {"forge": {"kind": "place", "at": [40, 1]}, "key": {"kind": "rock", "at": [6, 1], "price": 4}},
    smith=SMITH,
    guard={"at": [2, 2], "machine": GUARD, "persona": "Gruff."},
    ida={"at": [3, 1], "carries": {"potion": 5, "apple": 1}},
)


def carried(scene, being):
    stacks = (it for it in scene.things.values() if it.holder == being)
    return sum((Counter({it.kind: it.count}) for it in stacks), Counter())


def played():
    scene = Game(FIRST).start()
    for name in ("pear", "well", *scene.inventory("ida"), *scene.inventory("rat"), "rat"):
        scene.remove(name)
    scene.advance(10)
    return scene.snapshot()


def test_new_entries_appear_whole_and_what_has_gone_stays_gone(caplog):
    scene = Game(SECOND).restore(played())

    assert scene.beings == ["you", "ida", "smith", "guard"]
    assert [name for name, it in scene.things.items() if not it.holder] == ["forge", "key"]
    assert (scene.faction("smith"), scene.coins("smith")) == ("guild", 7)
    assert 20 <= scene["smith"].needs["hunger"] <= 30
    assert carried(scene, "ida") == {"potion": 2, "apple": 1}
    assert submit(scene.memoir.npc("guard").persona()).result().description == "Gruff."
    assert "buy" in [it["name"] for it in scene.tools("you")]
    scene.call("you", "communicate", {"targetId": "guard", "content": "Hello."})
    said = []
    for _ in range(12):
        said += [it.text for it in scene.advance(50).of_scene if it.name == "guard"]
        scene.settle()
    assert "Halt." in said
    assert scene.position("smith")[0] > 30
    assert not caplog.messages


def test_they_appear_once_and_alike_in_every_load():
    saved, game = played(), Game(SECOND)
    scene = game.restore(saved)
    assert scene.digest() == game.restore(saved).digest() == game.restore(scene.snapshot()).digest()
    scene.remove("smith"), scene.remove("key"), scene.remove("forge")

    rolled_back = Game(FIRST).restore(scene.snapshot()).snapshot()
    again = game.restore(Scene.restore(rolled_back).snapshot())

    assert not {"smith", "key", "forge"} & {*again.beings, *again.things}
    assert carried(again, "ida") == {"potion": 2, "apple": 1}


def test_a_save_with_no_list_gets_only_scheduled_places_and_then_later_patches():
    (scene := Scene()).spawn("humanoid", "ida")

    first = Game(SECOND).restore(scene.snapshot())
    assert (first.beings, list(first.things)) == (["ida"], ["forge"])

    third = SECOND | {"beings": SECOND["beings"] | {"orc": {}}}
    assert Game(third).restore(first.snapshot()).beings == ["ida", "orc"]


def test_a_version_1_save_gets_nothing_that_may_have_gone_from_it():
    saved = (GOLDEN / "scene-1.snapshot").read_bytes()

    plain, scene = Scene.restore(saved), Game(SECOND).restore(saved)

    assert (scene.beings, [*scene.things]) == (plain.beings, [*plain.things, "forge"])


def test_a_being_that_the_file_has_lost_stays_with_a_warning(caplog):
    scene = Game({"beings": {"you": {}}}).restore(played())

    assert scene.beings == ["you", "ida"]
    assert caplog.messages == ['the scene file no longer has these, which stay in the game: "ida"']


def test_a_name_that_the_game_used_is_kept_and_one_that_the_scene_made_up_is_no_obstacle():
    scene = Game(FIRST).start()
    scene.spawn("wolf", "smith", (9, 9))
    (potion,) = scene.inventory("ida")
    things = {potion: {"kind": "rock", "at": [7, 7]}, "forge": {"kind": "place"}}

    loaded = Game(patched(things, smith=SMITH)).restore(scene.snapshot())

    assert (loaded.position("smith"), loaded.coins("smith"), loaded.mind("smith")) == (
        (9, 9),
        0,
        None,
    )
    assert [loaded.position(k) for k, it in loaded.things.items() if it.kind == "rock"] == [(7, 7)]


def test_renamed_stock_isnt_given_again():
    kinds = {"kinds": {"elixir": {"portable": True}}}
    game = Game(patched(ida={"carries": {"elixir": 3}}) | kinds)

    scene = game.restore(Game(FIRST).start().snapshot(), renames={"kinds": {"potion": "elixir"}})

    assert carried(scene, "ida") == {"elixir": 3}


def test_a_new_being_is_in_each_copy_and_never_in_a_wall_that_the_game_built():
    drawn = {"map": {"rows": ["........"] * 3}}
    scene = Game(FIRST | drawn).start(beings=4)
    scene.set_tile(7, 0, "wall"), scene.set_tile(7, 1, "wall")

    game = Game(patched(orc={"at": [7.5, 0.5]}, me={"at": [1, 1], "player": True}) | drawn)
    loaded = game.restore(scene.snapshot())

    assert loaded.beings[len(scene.beings) :] == ["orc", "orc.2", "me"]
    assert loaded.positions(["orc", "orc.2"]).tolist() == [[6.5, 0.5], [7.5, 3.5]]


def test_one_past_the_saved_plane_is_moved_in(caplog):
    scene = Game(patched(orc={"at": [90, 0]})).restore(
        Game(FIRST | {"size": 20}).start().snapshot()
    )

    assert scene.position("orc") == (10, 0)
    assert caplog.messages == ['these were outside the scene, and are moved in: "orc"']


def test_a_new_being_doesnt_remember_a_later_game_in_the_same_memoir(tmp_path):
    saved = Game(FIRST, memoir=tmp_path / "m.db").start().snapshot()
    game = Game(SECOND, memoir=tmp_path / "m.db")
    (later := game.restore(saved)).notify("smith", "You broke the anvil.", 1, "you")
    later.snapshot()

    assert not submit(game.restore(saved).memoir.npc("smith").recall("you", "anvil")).result()


@pytest.mark.parametrize("zones", [[], ["--zones", 2]])
@pytest.mark.slow
def test_a_data_folder_and_a_save_slot_take_them_once(write, tmp_path, zones):
    def beings():
        return sorted(it["name"] for it in server.http.get("/v1/beings").json()["beings"])

    def digest():
        return server.http.get("/v1/digest").json()["digest"]

    write(json.dumps(OGRE), "ogre.json")
    file = write(json.dumps(FIRST), "scene.json")
    arguments = [file, "--lockstep", "--data", tmp_path / "game", *zones]
    with Server(*arguments) as server:
        server.http.delete("/v1/beings/rat").raise_for_status()
        slot = server.http.get("/v1/snapshot", params={"memories": True}).content
    ogre = {"ogre": {"vessel": "ogre.json", "at": [-50, 0], "mind": "random"}}
    file.write_text(json.dumps(SECOND | {"beings": SECOND["beings"] | ogre}))
    every = ["guard", "ida", "ogre", "smith", "you"]
    with Server(*arguments) as server:
        assert 'reloaded the being "smith"' in server.log
        assert "Only a new" not in server.log
        server.http.post("/v1/step", json={"ticks": 200}).raise_for_status()
        assert beings() == every
        assert server.http.get("/v1/beings/smith").json()["position"][0] > 10
        before = digest()
        server.kill()

    with Server(*arguments) as server:
        assert (digest(), beings(), "reloaded" in server.log) == (before, every, False)
        if not zones:
            binary = {"content-type": "application/octet-stream"}
            server.http.put("/v1/snapshot", content=slot, headers=binary).raise_for_status()
            assert server.http.get("/v1/beings/smith").json()["position"] == [5, 1]
            server.http.post("/v1/step", json={"ticks": 200}).raise_for_status()
            assert beings() == every
            assert server.http.get("/v1/beings/smith").json()["position"][0] > 10


@pytest.mark.parametrize("drawn", [{}, {"map": {"rows": ["." * 12] * 12}}])
def test_a_new_entry_doesnt_move_or_price_another_thing_of_its_name(drawn):
    scene = Game(FIRST | drawn).start()
    scene.place("well", "shrine", (9, 9))
    well = scene.place("well", None, (8, 8))
    (potion,), (berries,) = scene.inventory("ida"), scene.inventory("rat")
    new = {it: {"kind": "place", "at": [x, 3]} for x, it in enumerate(["shrine", well, potion], 1)}
    new[berries] = {"kind": "rock", "at": [5, 5], "price": 9}

    loaded = (game := Game(patched(new) | drawn)).restore(scene.snapshot())

    assert [loaded.position(it) for it in ("shrine", well)] == [(9, 9), (8, 8)]
    assert (loaded.inventory("ida"), loaded.things[berries].price) == (scene.inventory("ida"), None)
    places = [loaded.position(k) for k, it in loaded.things.items() if it.kind == "place"]
    assert places == [(2, 3), (3, 3)]
    assert game.restore(loaded.snapshot()).digest() == loaded.digest()
    new[potion] = {"kind": "place", "at": [4, 4]}
    assert Game(patched(new) | drawn).restore(loaded.snapshot()).things[potion].holder == "ida"


def test_stock_that_the_file_lists_under_its_old_kind_isnt_given_at_each_load():
    game, scene = Game(FIRST | {"kinds": {"elixir": {"portable": True}}}), Game(FIRST).start()

    for _ in range(2):
        scene = game.restore(scene.snapshot(), renames={"kinds": {"potion": "elixir"}})

    assert carried(scene, "ida") == {"elixir": 3}


@pytest.mark.parametrize("drawn", [{}, {"map": {"rows": ["." * 12] * 12}}])
def test_a_new_place_whose_name_looks_made_up_appears_once_in_each_copy(drawn):
    saved = Game(FIRST | drawn).start(beings=4).snapshot()

    loaded = Game(patched({"well-90": {"kind": "well", "at": [3.3, 7.1]}}) | drawn).restore(saved)

    assert [k for k, it in loaded.things.items() if k.startswith("well-")] == [
        "well-90",
        "well-90.2",
    ]


@pytest.mark.parametrize("given", [None, "tom"])
def test_a_new_being_whose_name_a_thing_has_waits_with_a_warning(caplog, given):
    scene = Game(FIRST).start()
    name = scene.place("potion", given, (9, 9))
    game = Game(patched(**{name: {"carries": {"coin": 2}}, "orc": {}}))

    loaded = game.restore(scene.snapshot())

    assert loaded.beings == [*scene.beings, "orc"]
    (warning,) = caplog.messages
    assert warning.endswith(f'while things have their names. Rename them: "{name}"')
    loaded.remove(name)
    assert game.restore(loaded.snapshot()).coins(name) == 2


def test_later_edits_reach_the_entrys_own_thing_and_never_the_one_that_had_its_name():
    def edited(y, price):
        new = {it: {"kind": "place", "at": [x, y]} for x, it in enumerate(["shrine", well], 1)}
        new |= {it: {"kind": "rock", "at": [5, 5], "price": price} for it in (potion, "gem")}
        return Game(patched(new) | drawn)

    drawn = {"map": {"rows": ["." * 12] * 12}}
    scene = Game(FIRST | drawn).start()
    scene.place("well", "shrine", (9, 9)), scene.place("apple", "gem", (7, 7))
    well, (potion,) = scene.place("well", None, (8, 8)), scene.inventory("ida")

    loaded = edited(6, 20).restore(edited(3, 9).restore(scene.snapshot()).snapshot())

    things = loaded.things.items()
    assert [loaded.position(it) for it in ("shrine", well)] == [(9, 9), (8, 8)]
    assert [loaded.position(k) for k, it in things if it.kind == "place"] == [(2, 6)]
    assert [(it.kind, it.price) for _, it in things if it.price] == [("rock", 20)]
