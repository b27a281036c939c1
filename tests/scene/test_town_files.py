"""A scene file's map, day, factions, schedules and property, and its faults."""

import json
from datetime import datetime
from itertools import combinations

import numpy as np
import pytest
import yaml

from enliven import Game, Map, Scene, VesselError, VesselWarning
from enliven._maps.regions import regions

GUARD = """\
map: {file: town.tmx, walls: Collisions}
day: 20m
factions: {watch: {hostile: [bandits]}, bandits: {}}
things:
  gate: {kind: place, at: [4, 4]}
  barracks: {kind: place, at: [30, 8]}
beings:
  Bram:
    at: [5, 4]
    mind: utility
    faction: watch
    schedule:
      - {at: "06:00", patrol: [gate, barracks]}
      - {at: "22:00", go: barracks, do: sleep}
"""
ROWS = ["#" * 34, *["#" + "." * 15 + "#" + "." * 16 + "#"] * 9, "#" * 34]
DOOR = '<object id="1" name="arch" type="door" x="160" y="20" width="10" height="20"/>'


def tmx(*objects):
    cells = ",".join("01"[it == "#"] for it in "".join(ROWS))
    return "\n".join(
        [
            '<map orientation="orthogonal" width="34" height="11" tilewidth="10" tileheight="10">',
            '<layer name="Collisions" width="34" height="11">',
            f'<data encoding="csv">{cells}</data></layer>',
            '<objectgroup name="Town">',
            *(DOOR, *objects),
            "</objectgroup></map>",
        ]
    )


def drawn(name, kind, x, y, **properties):
    own = "".join(f'<property name="{k}" value="{it}"/>' for k, it in properties.items())
    start = f'<object id="9" name="{name}" type="{kind}" x="{x * 10}" y="{y * 10}">'
    return f"{start}<properties>{own}</properties></object>"


@pytest.fixture
def town(write):
    def make(text=GUARD, *objects):
        write(tmx(*objects), "town.tmx")
        return write(text, "town.yaml")

    return make


def faults(path):
    with pytest.raises(VesselError) as caught:
        Scene.load(path)
    return caught.value.faults


def test_a_guard_patrols_through_a_door_by_day_and_sleeps_at_night(town):
    scene, sides = Scene.load(town()), set()
    assert scene.now == datetime(2000, 1, 1, 6)
    for _ in range(20):
        scene.advance(100)
        sides.add(scene.position("Bram")[0] > 16)
    assert sides == {False, True}

    scene.advance(17_500 - scene.world.tick, events=False)

    assert (scene.now, scene["Bram"].state) == (datetime(2000, 1, 1, 23, 30), "sleep")
    assert scene.position("Bram") == pytest.approx((30, 8), abs=3)


def test_a_time_is_the_same_quoted_unquoted_or_as_pyyaml_reads_it(town, monkeypatch):
    quoted = Scene.load(path := town()).digest()
    bare = GUARD.replace('"06:00"', "6:00").replace('"22:00"', "22:00")
    data = yaml.safe_load(bare)
    monkeypatch.chdir(path.parent)

    assert [it["at"] for it in data["beings"]["Bram"]["schedule"]] == [360, 1320]
    assert Scene.load(town(bare)).digest() == Scene.load(data).digest() == quoted
    assert Scene.load(town(GUARD.replace("22:00", "22:01"))).digest() != quoted


def test_in_a_json_file_a_number_is_not_guessed_to_be_a_time(write):
    data = {"beings": {"Bram": {"mind": "utility", "schedule": [{"at": 600}]}}}

    assert "expected a time of day" in faults(write(json.dumps(data), "town.json"))[0].cause


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("faction: watch", "faction: wach", 11, 'unknown faction "wach". Did you mean "watch"?'),
        ("[bandits]", "[bandit]", 3, 'unknown faction "bandit". Did you mean "bandits"?'),
        ("[gate,", "[gaet,", 13, 'unknown place "gaet". Did you mean "gate"?'),
        ("go: barracks", "go: [gate, barracks]", 14, 'For several, write "patrol"'),
        ("go: barracks", "go: [16.5, 8.5]", 14, "is in a wall"),
        ("go: barracks", "goo: barracks", 14, 'unknown key "goo". Did you mean "go"?'),
        ("do: sleep", "do: slep", 14, 'unknown role or skill "slep". Did you mean "sleep"?'),
        ("do: sleep", "do: {wandr: {}}", 14, 'unknown skill "wandr". Did you mean "wander"?'),
        ("do: sleep", "do: wander", 14, 'The argument "radius" is missing'),
        ("do: sleep", "do: {wander: {radius: -1}}", 14, '"radius" should be greater'),
        ("do: sleep", "once: true", 14, 'no "do" to do once'),
        ('"22:00"', "6:00", 14, "there is already an entry at 06:00"),
        ('"22:00"', "25:00", 14, 'expected a time of day, not "25:00"'),
        ('"22:00"', "10pm", 14, "24-hour clock"),
        ('at: "22:00", ', "", 14, 'the required key "at" is missing'),
        ("[5, 4]", "[16.2, 8]", 9, "column 16 and row 8. The nearest floor is at [15.5, 8.5]"),
        ("[5, 4]", "[34, 4]", 9, "outside the map, which covers x from 0 to 34"),
        ("[4, 4]}", "[4, -1]}", 5, "outside the map"),
        ("[4, 4]}", "[4, 4], owner: Brom}", 5, 'faction "Brom". Did you mean "Bram"?'),
        ("[4, 4]}", "[4, 4], count: 2}", 5, "can't be stacked"),
        ("[4, 4]}", "[4, 4], price: 1.5}", 5, "whole number"),
        ("faction: watch", "carries: {coin: -1}", 11, "it must be from 0"),
        ("20m", "0s", 2, "at least a second"),
        ("walls: Collisions", "walls: Colisions", None, 'Did you mean "Collisions"?'),
    ],
)
def test_a_fault_has_its_line_and_what_to_try(town, old, new, line, message):
    (fault,) = faults(town(GUARD.replace(old, new)))

    assert message in str(fault)
    assert line in (None, fault.line)


def test_a_schedule_with_no_mind_to_follow_it_is_warned_of(town):
    with pytest.warns(VesselWarning, match="no mind to follow"):
        Scene.load(town(GUARD.replace("    mind: utility\n", "")))


def test_objects_are_entries_that_the_file_adds_to_or_overrides(town):
    objects = [
        drawn("Ida", "being", 2, 2, mind="utility", faction="bandits", carries="{coin: 7}"),
        drawn("crate", "apple", 3, 3, count=5, owner="Ida", price=2),
        drawn("gate", "place", 9, 9),
    ]
    scene = Scene.load(town(GUARD + "  Ida: {faction: watch}\n", *objects))
    crate = scene.things["crate"]

    assert (scene.position("Ida"), scene.faction("Ida"), scene.coins("Ida")) == ((2, 2), "watch", 7)
    assert (crate.kind, crate.count, crate.owner, crate.price) == ("apple", 5, "Ida", 2)
    assert scene.position("gate") == (4, 4)
    assert [it.name for it in scene.map.objects] == ["arch"]


def test_a_fault_is_in_whichever_file_has_the_value(town):
    ida = drawn("Ida", "being", 2, 2, mind="utilty")
    found = faults(town(GUARD + "  Ida:\n    faction: nobody\n", ida, drawn("x", "wel", 3, 3)))

    assert [(it.file[-4:], it.line) for it in found] == [(".tmx", 6), (".tmx", 7), ("yaml", 16)]


def test_a_game_engines_own_classes_and_properties_are_left_out_with_a_warning(town):
    objects = drawn("exit", "Teleporter", 2, 2), drawn("pump", "well", 3, 3, sprite="pump.png")

    with pytest.warns(VesselWarning) as caught:
        scene = Scene.load(town(GUARD, *objects))

    assert list(scene.things) == ["pump", "gate", "barracks"]
    assert ['"Teleporter"' in str(caught[0].message), '"sprite"' in str(caught[1].message)] == [
        True
    ] * 2


def test_each_copy_has_its_own_map_doors_places_and_owners(town):
    loaf = "things:\n  loaf: {kind: apple, at: [2, 2], owner: Bram}\n"
    text = GUARD.replace("things:\n", loaf).replace("[gate, barracks]", "[[25, 2], barracks]")
    scene = Scene.load(town(text), beings=5)

    assert (scene.map.width, scene.map.height) == (68, 33)
    assert (scene.position("Bram.4"), scene.things["loaf.4"].owner) == ((39, 15), "Bram.4")
    scene.set_door("arch.4", "locked")
    assert [scene.tile(50, 13), scene.tile(50, 14), scene.tile(16, 2)] == ["locked"] * 2 + [
        "closed"
    ]
    scene.advance(400)
    assert scene.position("Bram.4")[0] < 50 < scene.position("Bram.2")[0]


def test_too_many_copies_of_a_map_are_refused_at_once(town):
    with pytest.raises(ValueError, match=r"1,000,000 copies.*past the limit"):
        Scene.load(town(), beings=1_000_000)


def test_what_the_code_gives_replaces_the_files(town):
    field = Map.from_rows(["." * 40] * 10)
    given = {"map": field, "day": 60, "factions": {"watch": {"fights": False}}}

    for scene in (Scene.load(town(), **given), Game(town(), **given).start()):
        scene.advance(50)
        assert (scene.map, scene.now.hour) == (field, 7)
        assert scene.factions["watch"] == {"hostile": [], "fights": False}


@pytest.mark.parametrize("source", ["map", "template", "tileset", "json"])
def test_a_file_property_starts_from_the_file_that_has_it(tmp_path, source):
    (parts := tmp_path / "maps" / "parts").mkdir(parents=True)
    (tmp_path / "orc.yaml").write_text("extends: humanoid")
    own = '<properties><property name="vessel" type="file" value="{}orc.yaml"/></properties>'
    far = own.format("../../")
    (parts / "orc.tx").write_text(f"<template><object>{far}</object></template>")
    (parts / "orcs.tsx").write_text(f'<tileset><tile id="0">{far}</tile></tileset>')
    vessel = {"name": "vessel", "type": "file", "value": "../../orc.yaml"}
    template = {"type": "template", "object": {"properties": [vessel]}}
    (parts / "orc.tj").write_text(json.dumps(template))
    rest = {
        "map": f'template="parts/orc.tx">{own.format("../")}',
        "template": 'template="parts/orc.tx">',
        "tileset": 'gid="1">',
        "json": 'template="parts/orc.tj">',
    }[source]
    text = tmx(f'<object id="9" name="Ug" type="being" x="30" y="30" {rest}</object>')
    tileset = '<tileset firstgid="1" source="parts/orcs.tsx"/><layer '
    (tmp_path / "maps" / "town.tmx").write_text(text.replace("<layer ", tileset))
    (tmp_path / "town.yaml").write_text("map: {file: maps/town.tmx}")

    assert Scene.load(tmp_path / "town.yaml")["Ug"].vessel.name == "orc"


def test_check_warns_of_what_is_walled_off(write, cli):
    schedule = [{"at": "06:00", "go": "bed"}, {"at": "09:00", "go": [0.5, 0.5]}]
    scene = {
        "map": {"rows": ["..#.#.D."]},
        "things": {
            "well": {"kind": "well", "at": [2.5, 0.5]},
            "shrine": {"kind": "place", "at": [3.5, 0.5]},
            "bed": {"kind": "place", "at": [7.5, 0.5]},
        },
        "beings": {
            "ann": {"at": [0.5, 0.5], "mind": "utility", "schedule": schedule},
            "bob": {"at": [5.5, 0.5]},
        },
    }

    status, output, _ = cli("check", "town", write(json.dumps(scene), "cut.json"))

    assert status == 0
    assert "things.shrine: no being has a path to it" in output
    assert 'beings.ann.schedule: it has no path to "bed"' in output
    assert "0 errors, 2 warnings" in output


def shop(price, width=8, **more):
    things = {"potions": {"kind": "potion", "at": [1, 0], "count": 5, "price": price}}
    return {"map": {"rows": ["." * width]}, "things": things | more, "beings": {"ann": {}}}


def test_a_save_takes_a_things_price_only_if_the_file_has_changed_it():
    scene = Game(shop(5)).start()
    scene.update_thing("potions", price=1, count=2)
    saved = scene.snapshot()

    found = [Game(shop(it)).restore(saved).things["potions"] for it in (5, 8, 0)]

    assert [(it.price, it.count) for it in found] == [(1, 2), (8, 2), (0, 2)]


def test_a_restore_names_what_a_smaller_map_has_moved(caplog):
    far, near = ({"kind": "place", "at": [x, 0]} for x in (7, 2))
    scene = Game(shop(5, den=far, tower=far)).start()
    scene.move("ann", (6, 0))

    Game(shop(5, width=4, den=near)).restore(scene.snapshot())

    assert caplog.messages == ['these were outside the scene, and are moved in: "tower", "ann"']


def test_a_wall_on_a_being_moves_it_and_walls_round_one_are_warned_of(caplog):
    scene = Scene(map=Map.from_rows(["......."] * 5))
    for name, at in {"ann": (1.5, 1.5), "bob": (5.5, 0.5), "cy": (5.5, 3.5)}.items():
        scene.spawn("humanoid", name, at)
    walled = Map.from_rows(["###.###", "#.#....", "###....", ".......", "......."])

    loaded = Scene.restore(scene.snapshot(), map=walled)

    assert loaded.path("bob", "cy")
    assert loaded.tile(*map(int, loaded.position("bob"))) == "floor"
    assert caplog.messages == [
        'the new map has walled these off from most of where they could go: "ann"'
    ]
    caplog.clear()
    Scene.restore(loaded.snapshot(), map=walled)
    assert not caplog.messages


def test_regions_agree_with_the_engines_paths():
    for seed in range(20):
        tiles = (np.random.default_rng(seed).random((9, 11)) < 0.4).astype(np.uint8)
        scene, numbers = Scene(map=Map(tiles, 1)), regions(tiles)
        for a, b in combinations(np.argwhere(tiles == 0)[::4].tolist(), 2):
            path = scene.path(*((column + 0.5, row + 0.5) for row, column in (a, b)))
            assert (path is not None) == (numbers[tuple(a)] == numbers[tuple(b)]), seed


def test_a_restore_warns_of_a_need_that_seems_to_be_renamed(caplog):
    def goat(need):
        return {"name": "goat", "initial": "idle", "needs": {need: {}}, "states": {"idle": {}}}

    (scene := Scene()).spawn(goat("hunger"), "billy")
    renames = {"needs": {"hunger": "greed"}}
    Scene.restore(scene.snapshot(), vessels=[goat("greed")], renames=renames)
    assert not caplog.messages

    Scene.restore(scene.snapshot(), vessels=[goat("greed")])
    assert f"renames={json.dumps(renames)}" in caplog.text
