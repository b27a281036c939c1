"""Files as people save them, and files that nobody should."""

import codecs
import copy
import json
import pickle
import random
from pathlib import Path

import jsonschema
import pytest
import yaml
from folders import DATA, GOLDEN, RUST_DATA

import enliven
from enliven import Vessel, VesselError, VesselWarning, World
from enliven._builtin import BUILT_IN
from enliven._vessel.schema import schema_text

YAML = (GOLDEN / "villager.yaml").read_text(encoding="utf-8").replace("greet", "grüße-挨拶")
JSON = json.dumps(yaml.safe_load(YAML), indent="\t", ensure_ascii=False)

SAVED = {
    "a byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "UTF-16 from Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "a space before the unit": lambda text: text.replace("0.6s", "0.6 s"),
    "a no-break space before the unit": lambda text: text.replace("0.6s", "0.6\u00a0s"),
    "another unit": lambda text: text.replace("0.6s", "600MS").replace("1m", "60"),
    "spaces in a range": lambda text: text.replace("1s..2s", "1 s .. 2 s"),
}


@pytest.fixture
def clean():
    return Vessel.load(yaml.safe_load(YAML))


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize(
    ("text", "name"),
    [(YAML, "v.yaml"), (YAML, "V.YML"), (JSON, "V.JSON"), (JSON, "v.txt")],
    ids="abcd",
)
def test_a_file_loads_the_same_however_it_was_saved(write, clean, text, name, how):
    assert Vessel.load(write(SAVED[how](text), name)) == clean


def test_json_escapes_document_markers_and_merges_are_understood(write):
    escaped = write(json.dumps({"initial": "😴", "states": {"😴": None}}), "a.json")
    merged = write(
        "---\ninitial: a\nstates:\n  a: &base {speed: 2, priority: 1}\n"
        "  b: {speed: 3, <<: *base}\n  c:\n---\n"
    )

    assert Vessel.load(escaped).initial == "😴"
    states = Vessel.load(merged).states
    assert [(it.speed, it.priority) for it in states.values()] == [(2, 1), (3, 1), (0, 0)]


def test_json_is_read_as_json_and_its_faults_still_have_lines(write):
    meta = {"far": 1e22, "k" * 2000: "a \u2028 b", "path": "\\ud83d"}
    sound = write(json.dumps({"initial": True, "states": {True: {}}, "meta": meta}), "a.json")
    faulty = json.dumps({"initial": "😴", "states": {"😴": {"next": "x"}}}, indent="\t")

    assert (Vessel.load(sound).initial, Vessel.load(sound).meta) == ("true", meta)
    with pytest.raises(VesselError, match=r'b\.json:5: error: states\.😴\.next: unknown state "x"'):
        Vessel.load(write("\t" + faulty.replace("\n", "\r\n"), "b.json"))


def test_an_anchors_name_may_be_used_again(write):
    path = write("initial: a\nstates: {a: {}}\nmeta: [&x 1, *x, &x 2, *x, !!str 3]")

    assert Vessel.load(path).meta == [1, 1, 2, 2, "3"]


def test_on_off_no_and_numbers_are_names(write, world):
    path = write(
        "initial: off\nflags: {no: yes, 1: false, two words: true}\nstates:\n"
        "  off: {to: on}\n  on: {requires: 'no and not 1 and \"two words\"'}\n"
        "  1: {}\n  1.0: {}\n  007: {}\n  null: {meta: {on: no, n: 1, s: '1'}}\n"
    )

    lamp = world.spawn(path)

    assert list(lamp.vessel.states) == ["off", "on", "1", "1.0", "007", "null"]
    assert lamp.vessel.states["null"].meta == {"on": "no", "n": 1, "s": "1"}
    assert lamp.vessel.name == "guard"
    assert lamp.propose("on").outcome == "accepted"


def test_a_lock_of_one_second_is_not_mistaken_for_true(world):
    states = {"idle": {}, "cast": {"duration": 3, "interruptible": 1, "queue": 1.0}}
    being = world.spawn({"initial": "idle", "states": states})
    being.propose("cast")

    assert World.restore(world.snapshot())[being.id].propose("idle").wait == 1


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60)
)
REFUSED = {
    "empty": ("a.yaml", "\n", 1, "empty"),
    "only a comment": ("a.yaml", "# soon\n", 1, "a vessel is a mapping"),
    "a list": ("a.json", "[1]", 1, "not a list"),
    "Windows-1252": ("a.yaml", "initial: a\nname: café\n".encode("cp1252"), 2, "Save it as UTF-8"),
    "binary": ("a.yaml", b"PK\x03\x04\x00", 1, "control character"),
    "UTF-16 with no mark": ("a.yaml", "initial: a".encode("utf-16-le"), 1, "Save it as UTF-8"),
    "UTF-32": ("a.json", "{}".encode("utf-32"), 1, "Save it as UTF-8"),
    "a closing Ctrl-Z": ("a.yaml", "initial: a\r\n\x1a", 2, "U+001A. Remove it"),
    "JSON's escapes in YAML": (
        "a.txt",
        json.dumps({"initial": "😴"}),
        1,
        "end its name with .json",
    ),
    "tabs": ("a.yaml", "states:\n\tidle: {}\n", 2, "not tabs"),
    "no-break indents": ("a.yaml", "states:\n\u00a0\u00a0idle: {}\n", 2, "U+00A0"),
    "a no-break space after a key": ("a.yaml", "name: a\ninitial:\u00a0a\nstates: {}", 2, "U+00A0"),
    "a decimal comma": ("a.yaml", "initial: a\nstates: {a: {duration: 0,6s}}", 2, "with a point"),
    "! for not": ("a.yaml", "states: {a: {requires: !safe}}", 1, 'write "not"'),
    "a code fence": ("a.json", "```json\n{}\n```", 1, "Markdown"),
    "NaN": ("a.json", '{"initial": "a", "states": {"a": {}},\n"meta": NaN}', 2, "finite"),
    "an open brace": ("a.yaml", "initial: a\nstates: {a: {}\nname: b\n", 3, "from line 2"),
    "two documents": ("a.yaml", "initial: a\n---\ninitial: b\n", 3, "second YAML document"),
    "a Python tag": ("a.yaml", "a: 1\nb: !!python/object/apply:id [1]\n", 2, "not supported"),
    "a key that is a list": ("a.yaml", "[a]: 1\n", 1, "a key must be a name"),
    "a cycle": ("a.yaml", "meta: &a [*a]\n", 1, "no finished anchor"),
    "an alias bomb": ("a.yaml", BOMB, 7, "aliases are expanded"),
    "a merge bomb": ("a.yaml", MERGE_BOMB, 18, "aliases are expanded"),
    "deep YAML": ("a.yaml", "[" * 100_000, 1, "nest"),
    "deep JSON": ("a.json", "[" * 100_000, None, "nested deeper"),
    "too large": ("a.yaml", "#" * (4 * 2**20 + 1), None, "4 MB"),
    "a flood of states": (
        "a.yaml",
        "states:\n" + "".join(f" s{n}:\n" for n in range(300_000)),
        1026,
        "1024",
    ),
    "a trailing comma": ("a.json", '{\n"initial": "a",}', 2, "trailing comma"),
    "a JSON comment": ("a.json", '{\n// soon\n"initial": "a"}', 2, "no comments"),
    "a JSON duplicate": (
        "a.json",
        '{"initial": "a", "states": {"a": {},\n"a": {}}}',
        2,
        "duplicate",
    ),
}


@pytest.mark.parametrize("what", REFUSED)
def test_an_unreadable_file_gets_its_cause_and_line(write, what):
    name, content, line, words = REFUSED[what]

    with pytest.raises(VesselError) as caught:
        Vessel.load(write(content, name))

    (fault,) = caught.value.faults
    assert words in str(fault)
    assert fault.line == line


@pytest.mark.slow
def test_a_flood_of_faults_is_cut_short_and_says_so(write):
    text = "initial: a\nstates: {a: {}}\n" + "".join(f"k{n}: 1\n" for n in range(50_000))

    with pytest.raises(VesselError, match="stopped after 1,000 faults") as caught:
        Vessel.load(write(text))

    assert [it.line for it in caught.value.faults[:-1]] == list(range(3, 1003))


def test_odd_spaces_are_fine_in_free_text(write):
    path = write("initial: a\nstates: {a: {}}\nmeta: |\n  \u3000昔々\n")

    assert Vessel.load(path).meta == "\u3000昔々\n"


def test_python_data_is_held_to_the_same_limits():
    bomb, cycle = ["x"], []
    for _ in range(40):
        bomb = [bomb, bomb]
    cycle.append(cycle)

    for meta, words in [(bomb, "4 MB"), (cycle, "nested deeper"), ("x" * 5_000_000, "4 MB")]:
        with pytest.raises(VesselError, match=words):
            Vessel.load({"initial": "a", "states": {"a": {}}, "meta": meta})


def test_a_missing_file_or_a_folder_is_a_vessel_error(tmp_path):
    for source, words in [("crowds", 'mean "crowd"'), (tmp_path, "can't be read"), ("a\0", "name")]:
        with pytest.raises(VesselError, match=words):
            Vessel.load(source)


@pytest.mark.parametrize("seed", range(200))
def test_a_mangled_file_either_loads_or_gets_a_vessel_error_with_a_line(write, seed):
    rng = random.Random(seed)
    entity = (DATA / "entity.json").read_text()
    text, name = rng.choice([(YAML, "a.yaml"), (JSON, "a.json"), (entity, "a.yaml")])
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text))
        text = (
            text[:at]
            + rng.choice(["", *"{}[]:,\"'&*!|>-#?\n\\1. "])
            + text[at + rng.randint(0, 9) :]
        )

    try:
        faults = Vessel.load(write(text, name), warn=False).warnings
    except VesselError as error:
        faults = error.faults
    assert all(fault.line for fault in faults)


def test_a_sprited_entity_loads_as_a_vessel(world):
    with pytest.warns(VesselWarning) as warned:
        slime = world.spawn(DATA / "entity.json")
    expected = [
        "entity.json:14: warning: states.crouch.nextState",
        'entity.json:18: warning: animations.idle-1: "idle-1" has no timing',
        'entity.json:19: warning: animations.crouch-1: "crouch-1" has no timing',
    ]
    assert all(text in str(it.message) for text, it in zip(expected, warned, strict=True))
    assert (slime.animation, slime.remaining) == ("idle-1", None)

    slime.propose("crouch")

    assert [(it.tick, it.state) for it in world.advance(100)[1:]] == [
        (0, "crouch"),
        (40, "jump"),
        (50, "idle"),
    ]
    assert slime.vessel.meta["textureSize"] == [64, 64]
    assert slime.vessel.meta["model"] == {"runner": "random"}
    assert slime.vessel.animations["jump-1"].meta == {"texture": "jump.png", "box": [0, 0, 64, 64]}


@pytest.mark.parametrize(
    ("old", "new", "line", "path", "words"),
    [
        ('"initialState": "idle"', '"initialState": "idel"', 7, "initialState", 'mean "idle"'),
        (
            '"nextState": "idle"',
            '"nextState": "nap"',
            9,
            "defaults.state.nextState",
            "unknown state",
        ),
        ('"loopCount": 2', '"loopCount": -2', 19, "animations.crouch-1.loopCount", "positive"),
        (
            '"loopCount": 2',
            '"loopcount": 2',
            19,
            "animations.crouch-1.loopcount",
            'mean "loopCount"',
        ),
        (
            '"animation": "idle-1"',
            '"animation": "jump-1"',
            14,
            "states.crouch.nextState",
            "several",
        ),
    ],
)
def test_a_fault_in_a_sprited_entity_is_named_in_its_own_terms(write, old, new, line, path, words):
    with pytest.raises(VesselError) as caught:
        Vessel.load(write((DATA / "entity.json").read_text().replace(old, new), "slime.json"))

    (fault,) = (it for it in caught.value.faults if it.severity == "error")
    assert (fault.line, fault.path) == (line, path)
    assert words in str(fault)


def test_the_published_schema_is_current_and_tells_good_from_bad():
    published = (Path(enliven.__file__).parent / "vessel.schema.json").read_text()
    assert published == schema_text(), "run make schema"
    validator = jsonschema.Draft202012Validator(json.loads(published))
    validator.check_schema(validator.schema)
    good = [case["vessel"] for case in json.loads((RUST_DATA / "cases.json").read_text())]
    good += [yaml.safe_load(path.read_text()) for path in BUILT_IN.values()]

    for data in [*good, yaml.safe_load(YAML) | {"$schema": "vessel.schema.json"}]:
        validator.validate(data)
    for state in [{"interuptible": False}, {"duration": "soon"}, {"loops": 0}, {"wakes_at": 2}]:
        assert not validator.is_valid({"initial": "a", "states": {"a": state}})


def test_a_vessel_survives_a_dump_by_pydantic(clean):
    assert Vessel.load(clean.model_dump()) == clean
    assert Vessel.load(json.loads(clean.model_dump_json())) == clean
    assert Vessel.model_validate_json(clean.model_dump_json()) == clean
    assert Vessel.load(clean.model_dump(exclude_defaults=True)) == clean
    assert copy.deepcopy(clean) == pickle.loads(pickle.dumps(clean)) == clean


def test_a_vessel_cannot_be_changed_in_place(clean):
    for mapping in (clean.states, clean.states["idle"].cues, clean.states["sleep"].rates):
        with pytest.raises(TypeError, match="model_dump"):
            mapping["new"] = 1


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("village", "this built-in is a scene. Give it to Scene.load."),
        ("guard", "this built-in is a MemoirFSM's config. Give it to MemoirFSM."),
        ({"beings": {"ann": {}}}, "this is a scene, not a vessel. Give it to Scene.load."),
        ("./wolf", 'there is no such file. For the built-in, write just "wolf".'),
        ("wulf", 'there is no such file. A built-in? Did you mean "wolf"?'),
    ],
)
def test_what_is_mistaken_for_a_vessel_is_named_for_what_it_is(source, advice):
    with pytest.raises(VesselError) as raised:
        Vessel.load(source)

    assert str(raised.value).partition("error: ")[2] == advice
