"""What a file keeps of its base, and what its author is told about a likely mistake."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from enliven import Vessel, VesselError, World
from enliven._vessel.schema import schema_text

BASE = """\
initial: idle
needs:
  health: {start: 100}
  rage: {start: 20}
flags: {cursed: false}
states:
  idle:
  walk: {tags: moving}
  slash: {duration: 0.6s, interruptible: false, cancels: {dodge: 0.1s, moving: 0.3s}}
  dodge: {duration: 0.4s, adds: {rage: 1}}
  attack_a:
  celebrate:
  dead: {priority: 9, to: []}
reflexes:
  - {when: health <= 0, to: dead}
"""
FLEE = "{when: health < 10, to: walk, in: idle}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("base.yaml").write_text(BASE)


def child(text, base="base.yaml", name="child.yaml"):
    Path(name).write_text(f"extends: {base}\n{text}")
    return Vessel.load(name, warn=False)


def warnings(*arguments):
    return list(map(str, child(*arguments).warnings))


def errors(*arguments):
    with pytest.raises(VesselError) as error:
        child(*arguments)
    return list(map(str, error.value.faults))


def test_inherited_stands_for_the_bases_items_at_its_place():
    child(f"reflexes: [inherited, {FLEE}]", name="middle.yaml")
    vessel = child(
        "reflexes: [{when: cursed, to: dead}, inherited]\n"
        "states: {walk: {tags: [slow, inherited]}, idle: {tags: [inherited, calm]}}\n"
        "meta: {words: [inherited]}",
        "middle.yaml",
    )

    assert [it.when for it in vessel.reflexes] == ["cursed", "health <= 0", "health < 10"]
    assert [vessel.states[it].tags for it in ("walk", "idle")] == [("slow", "moving"), ("calm",)]
    assert vessel.meta == {"words": ["inherited"]}


def test_in_a_nested_state_inherited_stands_for_the_parents_items():
    vessel = child(
        "states: {rest: {initial: sit, from: idle, tags: calm, states:"
        " {sit: , lie: {from: [inherited, sit], tags: [inherited, low]}}}}"
    )

    lie = vessel.states["lie"]
    assert (lie.from_, lie.tags) == (("idle", "sit"), ("calm", "low", "rest"))


def test_inherited_is_a_name_in_a_vessel_that_inherits_nothing():
    vessel = Vessel.load({"initial": "a", "states": {"a": {"to": ["inherited"]}, "inherited": {}}})

    assert vessel.states["a"].to == ("inherited",)


def test_the_schema_takes_inherited_and_a_start_at_either_end():
    validator = jsonschema.Draft202012Validator(json.loads(schema_text()))
    text = "extends: a\nneeds: {a: {start: max}}\nlayers: {b: {reflexes: [inherited]}}\nreflexes: "

    assert validator.is_valid(yaml.safe_load(f"{text}[inherited, {FLEE}]"))
    assert not validator.is_valid(yaml.safe_load(f"{text}[inherit]"))


def test_dropping_the_only_reflex_to_a_final_state_is_warned_of():
    assert warnings(f"reflexes: [{FLEE}]") == [
        "child.yaml:2: warning: reflexes: this list drops the inherited reflex to the final state "
        '"dead". To keep the inherited reflexes, add the item "inherited".'
    ]
    assert warnings("reflexes: [{when: cursed, to: dead}]", "child.yaml", "last.yaml") == []


@pytest.mark.parametrize(
    "text",
    [
        f"reflexes: [inherited, {FLEE}]",
        "reflexes: [{when: health <= 5, to: dead}]",
        f"reflexes: [{FLEE}]\nstates: {{dead: null}}",
        f"reflexes: [{FLEE}]\nstates: {{dead: {{to: idle}}}}",
        "reflexes: null",
    ],
)
def test_reflexes_that_lose_no_final_state_by_accident_are_not(text):
    assert warnings(text) == []


@pytest.mark.parametrize(
    ("need", "start"),
    [
        ("health: {max: 250}", 250),
        ("health: {max: 30}", 30),
        ("health: {max: 250, start: 100}", 100),
        ("health: {max: 250, start: null}", 0),
        ("rage: {max: 250}", 20),
        ("rage: {start: max}", 100),
        ("rage: {start: min, min: -5}", -5),
        ("mana: {start: max, max: 7}", 7),
    ],
)
def test_a_start_follows_the_merged_range(need, start):
    name = need.partition(":")[0]
    over_a_vessel = {"extends": Vessel.load("base.yaml"), "needs": yaml.safe_load(need)}

    assert child(f"needs: {{{need}}}").needs[name].start == start
    assert Vessel.load(over_a_vessel, warn=False).needs[name].start == start


def test_a_need_stays_full_down_a_chain():
    child("needs: {health: {max: 250}}", name="middle.yaml")

    assert child("needs: {health: {max: 900}}", "middle.yaml").needs["health"].start == 900
    assert child("needs: {health: {max: null}}", "middle.yaml").needs["health"].start == 100


@pytest.mark.parametrize(
    ("text", "dies"),
    [
        ("needs: {health: {start: null}}", True),
        ("needs: {health: {start: 0, rate: 5}}", True),
        ("flags: {cursed: true}\nreflexes: [{when: cursed and rage < health, to: dead}]", True),
        ("needs: {health: {start: 0..50}}", False),
        ("reflexes: [{when: cursed, to: dead}]", False),
        ("reflexes: [{when: rage > 0, to: dead, in: walk}]", False),
        ("needs: {health: {start: 0}}\nstates: {dead: {requires: cursed}}", False),
    ],
)
def test_a_being_that_surely_dies_at_spawn_is_warned_of(text, dies):
    world, vessel = World(), child(text)
    being = world.spawn(vessel)
    world.advance()

    assert (being.state == "dead") == dies
    assert ["holds at spawn" in it.cause for it in vessel.warnings] == [True] * dies


@pytest.mark.parametrize(
    ("text", "unknown"),
    [
        ("states: {dodge: null}", 'state or tag "dodge"'),
        ("states: {walk: {tags: []}}", 'state or tag "moving"'),
        ("needs: {rage: null}", 'need "rage"'),
    ],
)
def test_a_fault_in_a_base_names_the_file_that_extends_it_and_the_removal(text, unknown):
    Path("middle.yaml").write_text(f"extends: base.yaml\n\n{text}")

    (fault,) = errors("", "middle.yaml")

    assert fault.startswith("base.yaml:")
    assert fault.endswith(f"{unknown} (as extended by child.yaml). It is removed at middle.yaml:3.")


@pytest.mark.parametrize("value", ["{duration: 2s}", "null"])
def test_a_layers_state_that_is_changed_outside_its_layer_is_the_authors_fault(value):
    assert errors(f"states:\n  wave: {value}", "person") == [
        'child.yaml:3: error: states.wave: "wave" is already a state of the layer "gesture". '
        "To change it, write it inside layers.gesture.states, or else rename it."
    ]


def test_a_state_can_be_moved_to_another_layer():
    arms = "layers: {arms: {initial: free, states: {free: , celebrate: }}}"

    assert "celebrate" in child("states: {celebrate: null}\n" + arms).layers["arms"].states


@pytest.mark.parametrize(
    "name", ["slsh", "slahs", "slassh", "Slash", "dodg", "atack_a", "attackA", "celabrate"]
)
def test_a_misspelt_override_is_warned_of(name):
    (warning,) = warnings(f"states: {{{name}: {{duration: 1s}}}}")

    assert warning.startswith(f'child.yaml:2: warning: states.{name}: "{name}" is a new state')


@pytest.mark.parametrize(
    "states",
    [
        *("slash2:", "slash_2:", "slashB:", "attack_b:", "attack:", "celebrates:"),
        *("smash:", "splash:", "flash:", "talk:", "dread:"),
        *("slsh: , slash:", "slsh: , dodge: {next: slsh}", "slsh: , slash: null"),
    ],
)
def test_a_state_that_is_meant_to_be_new_is_not(states):
    assert warnings(f"states: {{{states} }}") == []


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("states: {slash: {cancels: {dodge: 0.3s-0.5s}}}", "Write 0.3s..0.5s."),
        ("states: {slash: {cancels: {dodge: [0.3, 0.5]}}}", "Write 0.3s..0.5s."),
        ("states: {slash: {cancels: {dodge: 0.3s..}}}", "both ends, as in 0.3s..0.5s."),
        ("states: {slash: {duration: 300 to 500ms}}", "Write 300ms..500ms."),
        ("states: {slash: {cancels: {dodge: 12f}}}", "write frame 12."),
        ("states: {slash: {cancels: {dodge: 3f..5f}}}", "write frame 3..5."),
        ("states: {slash: {effects: [wet]}}", 'Did you mean "applies"?'),
        ("effects: {wet: {duration: forever}}", "leave the duration out."),
        ("states: {combat: {initial: guard, guard: }}", 'put it under "states:".'),
        ("states: {combat: {taunt: {duration: 1s}}}", 'put it under "states:".'),
        ("states: {slash: {cuse: {}}}", 'Did you mean "cues"?'),
        ("needs: {health: {max: 1_000_000}}", "Write 1000000, with no underscores."),
        ("needs: {health: 250}", "Write {start: 250, max: 250}."),
        ("needs: {health: 50}", "Write {start: 50}."),
        ("reflexes: [inherited, inherited]", "Keep one of them."),
        ("states: {slash: {to: [inherited, walk]}}", "List each state, or leave to out."),
    ],
)
def test_a_common_mistake_gives_one_error_that_shows_what_to_write(text, fix):
    (fault,) = errors(text)

    assert fault.startswith("child.yaml:2: error")
    assert fault.endswith(fix)


def test_a_bases_path_is_normalized_unless_it_goes_through_a_link():
    Path("far/enemies").mkdir(parents=True)
    Path("far/base.yaml").write_text(BASE)
    Path("link").symlink_to("far/enemies", target_is_directory=True)
    text = "states: {dodge: null}"

    assert errors(text, "../base.yaml", "far/enemies/a.yaml")[0].startswith(f"{Path('far/base')}.")
    assert errors(text, "../base.yaml", "link/a.yaml")[0].startswith(f"{Path('link/../base')}.")
