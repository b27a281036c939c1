"""Scenes from files and from data."""

import json
import math

import pytest

from enliven import Scene, VesselError, VesselWarning
from enliven._scene import scene_file
from enliven.scenes import Kind, Plane, Rules

INN = """\
size: 200
rules: {sight: 12, patience: 1m, styles: {wild: 3}}
kinds:
  loaf: {portable: true, eat: {hunger: -20}, portions: 2, description: Still warm.}
  oven: {landmark: true, yields: loaf, stock: 2, regrows: 5m}
things:
  oven: {kind: oven, at: [3, 4]}
beings:
  Zoë: {at: [1, 2.5], mind: utility, needs: {hunger: 55, thirst: 20..30}, carries: [loaf, apple]}
  Guest: {player: true}
  Wolf: {vessel: wolf, at: [90, 90], menace: true}
"""
INN_DATA = {
    "size": 200,
    "rules": {"sight": 12, "patience": 60, "styles": {"wild": 3}},
    "kinds": {
        "loaf": {"portable": True, "eat": {"hunger": -20}, "portions": 2}
        | {"description": "Still warm."},
        "oven": {"landmark": True, "yields": "loaf", "stock": 2, "regrows": 300},
    },
    "things": {"oven": {"kind": "oven", "at": (3, 4)}},
    "beings": {
        "Zoë": {"at": [1, 2.5], "mind": "utility", "carries": ["loaf", "apple"]}
        | {"needs": {"thirst": "20..30", "hunger": 55}},
        "Guest": {"player": True},
        "Wolf": {"vessel": "wolf", "at": [90, 90], "menace": True},
    },
}
FAULTY = """\
size: 100
rules: {sigth: 10}
kinds:
  tree: {yields: well}
things:
  well: {kind: wel}
  far: {kind: rock, at: [51, 0]}
  vague: {at: [1, 1]}
beings:
  Mira: {mind: utilty}
  Odo: {needs: {hungr: 5}}
  Ida: {vessel: humanod}
  Bram: {carries: [aple]}
  far: {at: here}
"""
CAT = "initial: nap\nstates: {nap: {}}\n"


def faults(source):
    with pytest.raises(VesselError) as caught:
        Scene.load(source)
    return caught.value.faults


def test_a_file_gives_its_beings_things_kinds_and_rules(write):
    scene = Scene.load(write(INN, "inn.yaml"))
    zoe = scene.observe("Zoë")

    assert scene.beings == ["Zoë", "Guest", "Wolf"]
    assert (zoe.position, zoe.needs["hunger"], zoe.why) == ((1, 2.5), 55, ("set",))
    assert 20 <= zoe.needs["thirst"] <= 30
    assert [it.kind for it in zoe.inventory] == ["loaf", "apple"]
    assert [(it.id, it.marks) for it in zoe.beings] == [("Guest", ("player",))]
    assert (scene.observe("Wolf").menace, scene["Wolf"].vessel.name) == (True, "wolf")
    assert scene.rules == Rules(sight=12, patience=60, styles={"wild": 3})
    assert scene.things["oven"].traits == Kind(landmark=True, yields="loaf", stock=2, regrows=300)
    with pytest.raises(ValueError, match="outside"):
        scene.move("Wolf", (101, 0))


def test_a_kind_from_a_file_can_be_harvested_and_eaten(write):
    scene = Scene.load(write(INN))
    scene["Guest"].needs["hunger"] = 50
    scene.call("Guest", "harvest", {"targetId": "oven"})
    scene.advance(200)
    scene.call("Guest", "eat", {"targetId": scene.inventory("Guest")[0], "amount": 2})
    scene.advance(200)

    assert scene["Guest"].needs["hunger"] == pytest.approx(10, abs=1)


def test_yaml_json_and_data_give_the_same_scene_however_they_were_saved(write):
    sources = [
        INN_DATA,
        write(INN),
        str(write(json.dumps(INN_DATA), "inn.json")),
        write(INN.replace("\n", "\r\n").encode("utf-16"), "windows.yaml"),
        write(INN.encode("utf-8-sig"), "marked.yaml"),
    ]

    assert len({Scene.load(it).digest() for it in sources}) == 1


def test_each_being_draws_its_own_level_from_a_range_by_the_seed():
    def hungers(seed):
        scene = Scene.load("village", seed=seed)
        return [scene[name].needs["hunger"] for name in scene.beings]

    assert hungers(1) == hungers(1) != hungers(2)
    assert len(set(hungers(1))) == 11


def test_what_the_game_gives_wins_over_the_file(write):
    path, sword = write(INN + "  Smith: {carries: sword}"), Kind(portable=True)
    given = {"rules": Rules(sight=5), "space": Plane(500), "kinds": {"sword": sword}}
    scene = Scene.load(path, tick_rate=10, **given)
    scene.move("Wolf", (250, 0))

    assert (scene.rules.sight, scene.world.tick_rate) == (5, 10)
    assert scene.things[scene.inventory("Smith")[0]].traits == sword


def test_every_fault_comes_at_once_with_its_line_and_the_likely_spelling(write):
    found = faults(write(FAULTY))

    assert [(it.line, it.path) for it in found] == [
        (2, "rules.sigth"),
        (4, "kinds.tree.yields"),
        (6, "things.well.kind"),
        (7, "things.far.at"),
        (7, "things.far"),
        (8, "things.vague.kind"),
        (10, "beings.Mira.mind"),
        (11, "beings.Odo.needs.hungr"),
        (12, "beings.Ida.vessel"),
        (13, "beings.Bram.carries"),
        (14, "beings.far.at"),
    ]
    meant = [it.fix.split('"')[1] for it in found if "Did you mean" in (it.fix or "")]
    assert meant == ["sight", "well", "utility", "hunger", "humanoid", "apple"]


def test_a_beings_needs_are_within_its_own_vessels_ranges(write):
    write("extends: humanoid\nneeds: {hunger: {max: 500}}", "giant.yaml")
    text = "beings: {Grum: {vessel: giant.yaml, needs: {hunger: 400..501}}}"

    (fault,) = faults(write(text))

    assert "from 0 to 500, not 501" in str(fault)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("format: 2", "newer"),
        ("size: 0", "must be from 1"),
        ("rules: {sight: -1}", "must be from 0"),
        ("rules: {styles: 3}", "expected a mapping"),
        ("beings: [Mira]", "expected a mapping"),
        ("beings: {Mira: humanoid}", "expected a mapping"),
        ("beings: {' Mira': {}}", "space at an end"),
        ("beings: {Mira: {at: [1]}}", "expected a position"),
        ("beings: {Mira: {at: [.nan, 1]}}", "finite"),
        ("beings: {Mira: {needs: {hunger: 101}}}", "must be from 0"),
        ("beings: {Mira: {needs: {hunger: 9..1}}}", "descends"),
        ("beings: {Mira: {carries: well}}", "can't be carried"),
        ("beings: {Mira: {player: maybe}}", "true or false"),
        ("things: {well: {knd: well}}", "unknown key"),
        ("things: {well: well}", "expected a mapping"),
        ("kinds: {tree: {stock: 0}}", "positive"),
        ("kinds: {tree: {regrows: 0s}}", "positive"),
        ("kinds: {pie: {eat: {hunger: lots}}}", "expected a number"),
        ('kinds: {pie: {description: "\\e[32mHot"}}', "text has the control character U+001B"),
        ("- Mira", "a scene is a mapping"),
        (CAT, "this is a vessel"),
        ("{initialState: idle, states: {idle: {}}}", "this is a machine"),
    ],
)
def test_one_slip_is_one_fault(write, text, cause):
    (fault,) = faults(write(text))

    assert cause in fault.cause


def test_a_description_may_be_empty_or_span_lines():
    kinds = {"pie": {"description": ""}, "bun": {"description": "Still\n  warm."}}
    scene = Scene.load({"kinds": kinds, "things": {it: {"kind": it} for it in kinds}})

    assert [it.traits.description for it in scene.things.values()] == ["", "Still warm."]


def test_a_misspelt_need_in_an_effect_is_warned_of(write):
    path = write("kinds:\n  pie: {eat: {hungr: -30, mana: 5}}\nbeings: {Mira: {}}")

    with pytest.warns(VesselWarning, match=':2:.*Did you mean "hunger"') as caught:
        Scene.load(path)
    assert len(caught) == 1


def test_a_vessel_is_found_beside_the_scene_from_any_folder(write, tmp_path, monkeypatch):
    (tmp_path / "bodies").mkdir()
    write(CAT, "bodies/cat.yaml")
    write("beings: {Tib: {vessel: bodies/cat.yaml}, Mog: {vessel: ./bodies/cat.yaml}}", "home.yaml")
    monkeypatch.chdir(tmp_path / "bodies")
    scene = Scene.load("../home.yaml")

    assert [scene[it].state for it in scene.beings] == ["nap", "nap"]


def test_a_vessels_faults_are_given_once_in_its_own_file(write):
    write(CAT.replace("initial: nap", "initial: napp"), "cat.yaml")
    found = faults(
        write("\nbeings:\n  Tib: {vessel: cat.yaml}\n  Mog: {vessel: cat.yaml}", "home.yaml")
    )

    assert [(it.file[-8:], it.line) for it in found] == [("cat.yaml", 1), ("ome.yaml", 3)]


def test_two_vessels_of_one_name_are_a_fault_of_the_scene(write, tmp_path):
    (tmp_path / "old").mkdir()
    write(CAT, "cat.yaml")
    write(CAT.replace("nap", "purr"), "old/cat.yaml")
    (fault,) = faults(write("beings: {Tib: {vessel: cat.yaml}, Mog: {vessel: old/cat.yaml}}"))

    assert (fault.path, 'both named "cat"' in fault.cause) == ("beings.Mog.vessel", True)


def test_a_villager_whose_health_the_game_takes_dies_even_in_their_sleep():
    scene = Scene.load({"beings": {"Mira": {"needs": {"fatigue": 50}}}})
    scene.call("Mira", "rest", {"durationSec": 60, "preferredMode": "sleep"})
    scene.advance(20)
    scene["Mira"].needs["health"] = 0
    scene.advance(20)

    assert scene["Mira"].state == "dead"


@pytest.mark.parametrize(("people", "villages"), [(1, 1), (10, 1), (11, 2), (95, 10)])
def test_more_beings_get_more_villages_each_with_its_well_and_wolf(people, villages):
    scene = Scene.load("village", beings=people)
    wolves = [it for it in scene.beings if scene.observe(it).menace]
    wells = [scene.position(name) for name, it in scene.things.items() if it.kind == "well"]

    assert (len(scene.beings) - len(wolves), len(wolves), len(wells)) == (people, *[villages] * 2)
    assert all(math.dist(a, b) >= 200 for a in wells for b in wells if a != b)


def test_copies_carry_their_own_things_on_a_larger_map_and_the_player_stays_one(write):
    scene = Scene.load(write(INN), beings=3)

    assert scene.beings == ["Zoë", "Guest", "Wolf", "Zoë.2", "Wolf.2", "Zoë.3", "Wolf.3"]
    assert len({it for name in scene.beings for it in scene.inventory(name)}) == 6


def test_a_made_up_name_never_clashes_with_one_in_the_file():
    beings = {"Guard": {"carries": "apple"}, "Guard.2": {}}
    scene = Scene.load({"beings": beings, "things": {"apple-1": {"kind": "apple"}}}, beings=4)

    assert (len(scene.beings), len(scene.things)) == (4, 4)


@pytest.mark.parametrize(("source", "beings"), [("village", 0), ("village", 10**9), ({}, 5)])
def test_a_number_of_beings_that_cannot_be_made_is_refused(source, beings):
    with pytest.raises(ValueError, match=r"beings|nobody"):
        Scene.load(source, beings=beings)


def test_check_knows_a_scene_from_a_vessel(cli, write):
    sound = cli("check", "--strict", "village", "wolf", write(INN))
    status, output, _ = cli("check", "--json", write(FAULTY))

    assert sound == (0, "Checked 3 files: ok\n", "")
    assert (status, json.loads(output)["errors"]) == (1, 11)


def test_check_knows_a_scene_whose_one_section_is_misspelt(cli, write):
    status, output, _ = cli("check", write("being: {Mira: {}}"))

    assert (status, 'Did you mean "beings"?' in output, "1 error," in output) == (1, True, True)


def test_a_file_may_name_a_mind_that_the_game_has():
    data = {"beings": {"Mira": {"mind": "keeper"}}}

    assert scene_file.load(data, {}, ["keeper"]).beings["Mira"].mind == "keeper"
    with pytest.raises(VesselError, match=r'unknown mind "keeper"\. Did you mean "keepers"\?$'):
        scene_file.load(data, {}, ["keepers"])
    with pytest.raises(VesselError, match=r"random\. A mind of your own is named in Game\(minds"):
        scene_file.load(data, {})
