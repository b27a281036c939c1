import json
from pathlib import Path

import pytest
from folders import DATA

from enliven import Vessel, VesselError
from enliven._vessel.vessel import source_of, stored_vessel

SOLDIER = """\
name: private
initial: idle
needs:
  health: {start: 100, urgent: {below: 20}}
animations:
  swing: {frames: 8, fps: 10}
  spin: {duration: 2s}
states:
  idle:
  walk: {speed: 1.4, tags: [moving, slow]}
  slash: {animation: swing, loops: 1, cooldown: 2s, cues: {strike: 0.4s}}
  look: {duration: 1s, next: {idle: 3, walk: 1}}
meta: {faction: red, loot: {gold: 1}}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("soldier.yaml", SOLDIER)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def brute(text):
    return Vessel.load(write("brute.yaml", "extends: soldier.yaml\n" + text), warn=False)


def faults(load, *arguments):
    with pytest.raises(VesselError) as error:
        load(*arguments)
    return list(map(str, error.value.faults))


def test_mappings_merge_and_lists_and_scalars_replace():
    vessel = brute("states: {walk: {tags: [heavy]}, slash: {cues: {shout: 0.1s}}, roar: {}}")

    assert list(vessel.states) == ["idle", "walk", "slash", "look", "roar"]
    assert (vessel.states["walk"].speed, vessel.states["walk"].tags) == (1.4, ("heavy",))
    assert vessel.states["slash"].cues == {"strike": 0.4, "shout": 0.1}


def test_the_name_is_not_inherited():
    assert brute("").name == "brute"
    assert Vessel.load({"extends": "soldier.yaml"}).name is None


@pytest.mark.parametrize("null", ["null", "~", "NULL"])
def test_a_written_null_removes_a_key(null):
    vessel = brute(f"states: {{look: {null}, slash: {{cooldown: {null}}}}}")

    assert list(vessel.states) == ["idle", "walk", "slash"]
    assert vessel.states["slash"].cooldown is None


def test_null_removes_in_json_and_in_python_data():
    data = {"extends": "soldier.yaml", "states": {"look": None}}

    assert "look" not in Vessel.load(data).states
    assert "look" not in Vessel.load(write("brute.json", json.dumps(data))).states


def test_a_bare_key_declares_a_state_and_leaves_an_inherited_one_alone():
    vessel = brute("states:\n  <<: {roar: }\n  taunt:\n  walk:\n")

    assert {"taunt", "roar"} <= vessel.states.keys()
    assert vessel.states["walk"].speed == 1.4


def test_removing_what_the_base_lacks_is_an_error_with_a_suggestion():
    assert faults(brute, "states:\n  slash: {coldown: null}") == [
        'brute.yaml:3: error: states.slash.coldown: null removes a key, but "coldown" is not '
        'inherited. Did you mean "cooldown"?'
    ]


def test_in_meta_a_null_with_nothing_to_remove_is_data():
    vessel = brute("meta: {faction: null, boss: null, loot: {next: 2}}")

    assert vessel.meta == {"boss": None, "loot": {"gold": 1, "next": 2}}


def test_a_length_replaces_one_that_the_base_gave_in_another_way():
    vessel = brute(
        "animations: {swing: {duration: 3s}, spin: {frames: 5, fps: 10}}\n"
        "states: {slash: {duration: 2s}, look: {animation: spin, loops: 2}}"
    )

    assert [it.seconds for it in vessel.animations.values()] == [3, 0.5]
    assert (vessel.states["slash"].loops, vessel.states["look"].duration) == (None, None)
    assert "both duration and loops" in faults(brute, "states: {slash: {duration: 1, loops: 2}}")[0]


def test_next_and_urgent_are_replaced_whole():
    vessel = brute("needs: {health: {urgent: {above: 90}}}\nstates: {look: {next: {walk: 2}}}")

    assert vessel.states["look"].next == {"walk": 2}
    assert vessel.needs["health"].urgent.below is None
    assert "replaced as a whole" in faults(brute, "states: {look: {next: {idle: 1, walk: ~}}}")[0]


def test_each_path_starts_from_the_folder_of_the_file_that_names_it():
    write("parts/tough.yaml", "extends: ..\\soldier.yaml\nneeds: {health: {start: 90}}")
    write("parts/bosses/ogre.yaml", "extends: ../tough.yaml\nstates: {roar: {}}")

    assert Vessel.load("parts/bosses/ogre.yaml").needs["health"].start == 90


def test_a_base_can_be_a_built_in_a_vessel_a_path_or_incomplete():
    own = {"states": {"look": {"next": "walk"}, "slash": {"cooldown": None}}}
    write("stats.yaml", "needs: {mana: {start: 5}}")

    assert Vessel.load({"extends": "wolf", "name": "wolf"}) == Vessel.load("wolf")
    assert Vessel.load(own | {"extends": Vessel.load("soldier.yaml")}) == Vessel.load(
        own | {"extends": Path("soldier.yaml")}
    )
    assert Vessel.load({"extends": "stats.yaml", "initial": "a", "states": {"a": {}}}).needs


def test_faults_and_warnings_name_the_file_and_line_that_they_came_from():
    assert [it.split(": unknown")[0] for it in faults(brute, "states: {walk: ~, a: {to: b}}")] == [
        "soldier.yaml:12: error: states.look.next.walk",
        "brute.yaml:2: error: states.a.to[0]",
    ]
    (warning,) = brute("states: {slash: {duration: 0.2s}}").warnings
    assert str(warning).startswith("soldier.yaml:11: warning: states.slash.cues.strike")


@pytest.mark.parametrize(
    ("base", "expected"),
    [
        ("initial: [", "soldier.yaml:2: error: this is not valid YAML"),
        (SOLDIER + "initial: walk", 'soldier.yaml:14: error: initial: duplicate key "initial"'),
        (SOLDIER + "format: 9", "soldier.yaml:14: error: format: format 9 is newer"),
        ("beings: {}", "soldier.yaml:1: error: this is a scene"),
        ("extends: gone.yaml", 'soldier.yaml:1: error: extends: "gone.yaml": there is no such'),
        ("extends: brute", 'no such file. Did you mean "brute.yaml"?'),
        ("extends: humanod", 'Did you mean "humanoid"?'),
        ("extends: [a, b]", "expected the name of one vessel or file, not a list"),
        ('extends: "a\\0"', "this is not a file name"),
        ("extends: ./brute.yaml", "in a cycle: brute.yaml -> soldier.yaml -> brute.yaml"),
    ],
)
def test_a_faulty_base_gives_one_clear_error(base, expected):
    write("soldier.yaml", base)

    (fault,) = faults(brute, "format: 1")

    assert expected in fault


def test_a_chain_has_a_limit_on_its_length_and_its_size():
    for index in range(17):
        write(f"{index}.yaml", f"extends: {index - 1 if index else 'soldier'}.yaml")
    write("big.json", json.dumps({"extends": "soldier.yaml", "meta": {"a": "x" * 3_000_000}}))

    assert Vessel.load("15.yaml").initial == "idle"
    assert "longer than the limit of 16" in faults(Vessel.load, "16.yaml")[0]
    too_big = {"extends": "big.json", "meta": {"b": "x" * 3_000_000}}
    assert "limit of 4 MB" in faults(Vessel.load, too_big)[0]


def test_a_file_can_give_a_sprited_entity_the_timing_that_it_lacks():
    timing = {"idle-1": {"frames": 4, "fps": 8}}

    slime = Vessel.load({"extends": DATA / "entity.json", "animations": timing}, warn=False)

    assert slime.animations["idle-1"].seconds == 0.5
    assert [it.path for it in slime.warnings] == ["states.crouch.nextState", "animations.crouch-1"]


def test_a_loaded_vessel_needs_no_files():
    vessel = brute("states: {look: null}")
    Path("soldier.yaml").unlink()

    assert Vessel.load(vessel.model_dump()) == vessel
    assert stored_vessel(json.loads(source_of(vessel))) == vessel


@pytest.mark.parametrize("key", ["extends", "clips"])
def test_a_stored_vessel_names_no_file(key):
    data = {"initial": "idle", "states": {"idle": {}}}

    there, missing = (faults(stored_vessel, data | {key: it}) for it in ("soldier.yaml", "no.yaml"))

    assert there == missing
    assert f'unknown key "{key}"' in there[0]
    assert "is a mapping" in faults(stored_vessel, "soldier.yaml")[0]


@pytest.mark.parametrize("written", [1, 2])
@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("", 1),
        ("needs: {health: {min: 0, max: 100}}\nlayers: {}", 1),
        ("states: {slash: {cues: {strike: frame 2}, requires: health>=-1 or health < .5}}", 1),
        ("flags: {'a == b': true}\nstates: {slash: {requires: \"'a == b'\"}}", 1),
        ("needs: {health: {max: 200}}", 2),
        ("states: {slash: {grace: 1s}}", 2),
        ("states: {slash: {sticky: false}}", 2),
        ("states: {rest: {initial: sit, states: {sit: {}}}}", 2),
        ("effects: {wet: {}}", 2),
        ("states: {slash: {requires: health != 5}}", 2),
        ("reflexes: [{when: health==0, to: look}]", 2),
        ("needs: {fear: {}}\nreflexes: [{when: fear > health, to: look}]", 2),
    ],
)
def test_a_vessel_is_stored_in_the_oldest_format_that_can_hold_it(text, version, written):
    vessel = brute(f"format: {written}\n{text}")

    assert json.loads(source_of(vessel))["format"] == vessel.format == version
    assert vessel == brute(text) == Vessel(**vessel.model_dump() | {"format": written})
