import time

import pytest

from enliven import Vessel, VesselError, World

FIGHTER = """\
initial: idle
needs: {stamina: {start: 50}, rage: {}}
states:
  idle:
  combat:
    initial: guard
    speed: 1
    rates: {stamina: -1}
    tags: armed
    states:
      taunt: {duration: 1s, rates: {rage: 2}, tags: [loud, armed]}
      guard:
      attack:
        initial: jab
        duration: 0.5s
        speed: 0
        states:
          jab:
          hook: {rates: {stamina: null}}
"""


@pytest.fixture
def load(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(FIGHTER, "fighter.yaml")
    return lambda text: Vessel.load(write(text, "own.yaml").name, warn=False)


@pytest.fixture
def faults(load):
    def of(text):
        with pytest.raises(VesselError) as error:
            load(text)
        return [str(it).replace(" error:", "") for it in error.value.faults]

    return of


def test_children_inherit_their_parents_keys_and_have_their_names_as_tags(load):
    states = load(FIGHTER).states

    assert {name: (it.speed, it.duration, it.rates, it.tags) for name, it in states.items()} == {
        "idle": (0, None, {}, ()),
        "taunt": (1, 1, {"stamina": -1, "rage": 2}, ("armed", "loud", "combat")),
        "guard": (1, None, {"stamina": -1}, ("armed", "combat")),
        "jab": (0, 0.5, {"stamina": -1}, ("armed", "combat", "attack")),
        "hook": (0, 0.5, {}, ("armed", "combat", "attack")),
    }


def test_a_parents_name_means_its_initial_wherever_a_state_is_needed(load):
    vessel = load(
        "extends: fighter.yaml\n"
        "initial: combat\n"
        "states: {combat: {initial: attack}, idle: {next: {attack: 1, jab: 2, idle: 1}},"
        " rest: {next: attack, to: [combat]}}\n"
        "reflexes: [{when: rage > 50, to: combat, in: combat}]\n"
        "roles: {attack: attack, work: [idle, combat]}\n"
        "aliases: {fight: combat}\n"
    )

    assert vessel.aliases == {"fight": "jab", "attack": "jab", "combat": "jab"}
    assert (vessel.initial, vessel.reflexes[0].to) == ("jab", "jab")
    assert vessel.states["idle"].next == {"jab": 3, "idle": 1}
    assert vessel.states["rest"].next == {"jab": 1}
    assert vessel.roles == {"attack": ("jab",), "work": ("idle", "jab")}
    assert (vessel.states["rest"].to, vessel.reflexes[0].in_) == (("combat",), ("combat",))
    assert Vessel.load(vessel.model_dump(), warn=False) == vessel


@pytest.mark.parametrize(
    ("combat", "expected"),
    [
        ("{}", {"taunt": "guard", "guard": None, "jab": "guard", "hook": "guard"}),
        ("{next: idle}", dict.fromkeys(["taunt", "guard", "jab", "hook"], "idle")),
        ("{requires: stamina > 5}", dict.fromkeys(["taunt", "guard", "jab", "hook"])),
        (
            "{states: {attack: {states: {jab: {duration: null}}}}}",
            {"taunt": "guard", "guard": None, "jab": "guard", "hook": "jab"},
        ),
    ],
)
def test_a_child_returns_to_the_nearest_initial_in_which_a_being_can_stay(load, combat, expected):
    states = load(f"extends: fighter.yaml\nstates: {{combat: {combat}}}").states

    assert {it: next(iter(states[it].next or [None])) for it in expected} == expected


def test_a_being_goes_back_to_its_guard_after_a_taunt(load, world):
    fighter = world.spawn(load(FIGHTER))

    fighter.propose("taunt")
    world.advance(20)

    assert fighter.state == "guard"


def test_a_layers_states_nest_too(load):
    vessel = load(
        FIGHTER + "layers:\n  arms:\n    initial: calm\n    states:\n"
        "      calm: {initial: free, states: {free: {}}}\n"
        "      gesture: {initial: wave, during: combat, duration: 1s, states: {wave: , point: }}\n"
    )

    arms = vessel.layers["arms"]
    assert (arms.initial, list(arms.states)) == ("free", ["free", "wave", "point"])
    assert (arms.states["point"].during, vessel.aliases["gesture"]) == (("combat",), "wave")


def test_a_file_that_extends_can_change_a_parents_key_or_one_child(load):
    states = load(
        "extends: fighter.yaml\n"
        "states: {combat: {speed: 2, states: {taunt: null, guard: {rates: null}, parry: {}}}}"
    ).states

    assert list(states) == ["idle", "guard", "jab", "hook", "parry"]
    assert (states["guard"].speed, states["guard"].rates) == (2, {})
    assert states["parry"].rates == {"stamina": -1}


def test_a_childs_length_replaces_its_parents_and_a_json_null_declares_a_child():
    children = {"a": None, "b": {"animation": "spin", "loops": 2}}
    parent = {"initial": "a", "duration": 1, "states": children}
    data = {"initial": "p", "animations": {"spin": {"duration": 1}}, "states": {"p": parent}}

    states = Vessel.load(data).states

    assert [(it.duration, it.loops) for it in states.values()] == [(1, None), (None, 2)]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("    initial: guard\n", "", "5: states.combat: it has states, but no initial"),
        ("initial: guard", "intial: guard", '6: states.combat.intial: unknown key "intial". Did'),
        ("initial: guard", "initial: idle", '6: states.combat.initial: "idle" is not a state in'),
        ("initial: guard", "initial: gaurd", 'inside "combat". Did you mean "guard"?'),
        ("initial: guard", "initial: [guard]", "6: states.combat.initial: a list is not a state"),
        ("speed: 1", "sped: 1", '7: states.combat.sped: unknown key "sped". Did you mean "speed"?'),
        ("speed: 1", "armor: high", "7: states.combat.armor: expected a number"),
        ("stamina: -1", "stamina: -1, mana: 1", '8: states.combat.rates.mana: unknown need "mana"'),
        ("tags: armed", "tags: [armed, idle]", '9: states.combat.tags[1]: the tag "idle" is named'),
        ("stamina: null", "stamia: null", "19: states.combat.states.attack.states.hook.rates.sta"),
        ("hook: {", "idle: {", "19: states.combat.states.attack.states.idle: there are two states"),
        ("hook: {", "combat: {", 'there are two states named "combat". Rename one.'),
        ("      guard:\n", "      guard: 3\n", "12: states.combat.states.guard: expected a mappi"),
        ("  idle:\n", "  idle: {tags: attack}\n", '4: states.idle.tags: the tag "attack" is named'),
        ("  idle:\n", "  idle: {initial: a}\n", "4: states.idle.initial: only a state that has"),
        ("  idle:\n", "  idle: {initial: a, state: {a: }}\n", 'Did you mean "states"?'),
        ("  idle:\n", "  idle: {initial: a, states: [a]}\n", "expected a mapping, not a list"),
        ("  idle:\n", "  idle: {initial: a, states: {}}\n", "a parent needs at least one state"),
        ("needs:", "aliases: {combat: idle}\nneeds:", '2: aliases.combat: the alias "combat" is'),
        ("needs:", "layers: {arms: {initial: x, states: {x: , jab: }}}\nneeds:", "two states"),
    ],
)
def test_one_slip_is_one_fault_where_it_was_written(faults, old, new, expected):
    (fault,) = faults(FIGHTER.replace(old, new))

    assert expected in fault


def test_a_nested_state_is_changed_inside_its_parent_unless_the_base_is_flat(load, faults):
    flat = load(FIGHTER)

    (fault,) = faults("extends: fighter.yaml\nstates: {guard: {speed: 2}}")
    changed = Vessel.load({"extends": flat, "initial": "combat", "states": {"guard": {"speed": 2}}})

    assert fault.endswith('To change a nested state, write it inside "combat".')
    assert (changed.initial, changed.states["guard"].speed) == ("guard", 2)
    with pytest.raises(VesselError, match="change each child"):
        Vessel.load({"extends": flat, "states": {"combat": {"speed": 2}}})


@pytest.mark.parametrize(
    ("keys", "children", "expected"),
    [
        ({"meta": dict.fromkeys(map(str, range(20_000)), 1)}, 1000, "limit of 4 MB"),
        ({}, 50_000, "more states than the limit"),
        ({"rates": dict.fromkeys(map(str, range(30)), 1)}, 1000, "stopped after 30 faults"),
    ],
)
@pytest.mark.slow
def test_inheritance_is_refused_quickly_when_it_multiplies_past_a_limit(keys, children, expected):
    states = {f"s{index}": {} for index in range(children)}
    start = time.process_time()

    with pytest.raises(VesselError, match=expected):
        Vessel.load(
            {"initial": "s0", "states": {"all": keys | {"initial": "s0", "states": states}}}
        )

    assert time.process_time() - start < 5


def test_a_vessel_that_a_save_could_not_hold_is_refused_when_it_is_loaded():
    leaf = "x" * 100
    data = {"initial": "p", "states": {"p": {"initial": leaf, "states": {leaf: {}}}}}
    data["meta"] = "m" * 4_000_000

    assert World().spawn(data | {"roles": {"rest": ["p"] * 1000}}).state == leaf
    with pytest.raises(VesselError, match="limit of 4 MB once it is written out in full"):
        Vessel.load(data | {"roles": {"rest": ["p"] * 3000}}, warn=False)
