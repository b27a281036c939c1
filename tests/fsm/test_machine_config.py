"""A MemoirFSM's config is checked like a vessel."""

import json

import pytest
from folders import EXAMPLES

from enliven import MemoirFSM, Vessel, VesselError, VesselWarning
from enliven._fsm.reader import load_machine_config

GUARD = EXAMPLES / "guard.yaml"

FAULTY = """\
initialState: idel
states:
  idle:
    transitions:
      player_is_threat: atack
      player_is_bribing: {to: attack, descripton: x}
      player_is_threat: idle
      player_left:
  attack:
    transtions: {}
  flee:
    transitions: [idle]
"""


def test_every_fault_comes_at_once_with_its_line_and_likely_spelling(write):
    with pytest.raises(VesselError) as caught:
        MemoirFSM(write(FAULTY))

    assert [(it.line, it.cause, it.fix) for it in caught.value.faults] == [
        (1, 'unknown state "idel"', 'Did you mean "idle"?'),
        (5, 'unknown state "atack"', 'Did you mean "attack"?'),
        (6, 'unknown key "descripton"', 'Did you mean "description"?'),
        (7, 'duplicate key "player_is_threat"', "It is already on line 5: rename or remove one."),
        (8, '"player_left" must name a state', None),
        (10, 'unknown key "transtions"', 'Did you mean "transitions"?'),
        (12, "expected a mapping, not a list", "Write {name: …}."),
    ]


def one_state(**transitions):
    return {"initialState": "a", "states": {"a": {"transitions": transitions}}}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ([], "a machine is a mapping with initialState and states, not a list"),
        ({"initialState": "a"}, "at least one state"),
        ({"states": {"a": {}}}, '"initialState" must name a state'),
        ({"initial": "a", "states": {"a": {}}}, 'Did you mean "initialState"'),
        (one_state() | {"format": 3}, "Upgrade enliven"),
        (one_state(x={"description": "y"}), 'x.to: "to" must name a state'),
        (one_state(x={"to": "a", "description": ["y"]}), "expected a sentence"),
        (one_state(x={"to": "a", "description": "y" * 1001}), "limit of 1,000"),
        (one_state(x={"to": "a", "description": "\x1b"}), "the description .* control character"),
        (one_state(x={"to": "a", "from": None}), "Write .. to take no evidence"),
        (one_state(x={"to": "a", "from": [["npc"]]}), "expected a name, not a list"),
        (one_state(x={"to": "a", "from": "rumour"}), "player, npc, game.* hearsay"),
        (one_state(x=["a"]), "expected a name, not a list"),
        (one_state(**{" ": "a"}), "can't be empty"),
        (one_state(**{f"c{it}": "a" for it in range(65)}), "past the limit of 64"),
    ],
)
def test_a_fault_is_named_once(config, message):
    with pytest.raises(VesselError, match=message) as caught:
        MemoirFSM(config)

    assert len(caught.value.faults) == 1


def test_an_unknown_origin_comes_with_its_line_and_likely_spelling(write):
    config = "initialState: a\nstates:\n  a:\n    transitions:\n      x:\n        to: a\n"
    with pytest.raises(VesselError) as caught:
        MemoirFSM(write(config + "        from:\n        - npc\n        - heresay\n"))

    assert [(it.line, it.cause, it.fix) for it in caught.value.faults] == [
        (9, 'unknown origin "heresay"', 'Did you mean "hearsay"?')
    ]


def test_a_state_that_no_transition_reaches_is_a_warning():
    with pytest.warns(VesselWarning, match='"b" can\'t be reached'):
        machine = MemoirFSM({"initialState": "a", "states": {"a": None, "b": None}})

    machine.set_state("b")
    assert machine.get_current_state() == "b"


def test_names_that_yaml_would_take_for_other_things_stay_names(write):
    machine = MemoirFSM(write("initialState: off\nstates: {off: {transitions: {yes: 1}}, 1: }"))

    assert machine.get_current_state() == "off"
    machine.set_state("1")


def test_check_takes_configs_beside_vessels(cli, write):
    as_json = write(json.dumps(one_state(x="a")), "a.json")
    assert cli("check", GUARD, as_json, "humanoid") == (0, "Checked 3 files: ok\n", "")

    status, output, _ = cli("check", write(FAULTY.replace("initialState", "initalState")))
    assert status == 1
    assert (
        'guard.yaml:1: error: initalState: unknown key "initalState". Did you mean "initialS'
        in output
    )


def test_check_knows_a_config_that_lacks_its_transitions_key(cli, write):
    _, output, _ = cli("check", write("initialState: a\nstates: {a: {player_left: a}}"))

    assert 'unknown key "player_left". Choose from transitions' in output


def test_graph_draws_each_transition_with_its_condition(cli):
    _, mermaid, _ = cli("graph", GUARD)
    _, dot, _ = cli("graph", GUARD, "--format", "dot")

    assert 's0(["idle"])' in mermaid
    assert 's0 -->|"player_is_bribing"| s1' in mermaid
    assert 's2 -> s0 [label="player_fled"]' in dot
    assert mermaid.count("-->") == dot.count("->") == 5


def test_graph_shows_origins_that_are_not_the_default(cli, write):
    config = one_state(
        x={"to": "a", "from": "npc"}, player_y={"to": "a", "from": ["game", "player"]}
    )

    _, dot, _ = cli("graph", write(json.dumps(config), "a.json"), "--format", "dot")

    assert '[label="x (from npc)"]' in dot
    assert '[label="player_y"]' in dot


def test_a_config_is_not_mistaken_for_a_vessel():
    with pytest.raises(VesselError, match="a MemoirFSM's config, not a vessel"):
        Vessel.load(GUARD)


def slips(write, state):
    """The faults of a machine whose one state is written so."""
    try:
        faults = load_machine_config(
            write(f"initialState: a\nstates:\n  a:\n    {state}\n")
        ).warnings
    except VesselError as error:
        faults = error.faults
    return [f"{it.cause}. {it.fix}" for it in faults]


@pytest.mark.parametrize(
    ("state", "fault"),
    [
        ("lines: [Look there, and say nothing]", 'comma after "Look there" starts another line'),
        ("lines: [Go., Yes, Odo did it.]", 'comma after "Yes" starts another line'),
        ("lines: [Move along, $player.]", "Put each line in quotes"),
        ('lines: "Hello, {player}."', "\"{player}\" isn't the player's name. Write $player."),
        ('knows: [Fine., "{{user}} paid."]', '"{{user}}" isn\'t'),
        ("hint: Greet $Player.", '"$Player" isn\'t'),
        ("knows: [It sank: I saw it.]", "Put it in quotes"),
        ("transitions: {x: {to: a, takes: logbook}}", "like {logbook: 1}"),
        ("transitions: {x: {to: a, gives: 30 coin}}", "like {coin: 30}"),
        ("transitions: {x: {takes: {coin: 1}}}", 'To stay here, write to: "a".'),
        ("transitions: {x: {to: a, description: Kind, or very polite}}", "whole text in quotes"),
    ],
)
def test_a_writers_slip_is_named_with_its_remedy(write, state, fault):
    [found] = slips(write, state)

    assert fault in found


@pytest.mark.parametrize(
    "lines",
    [
        "[Halt., Go away.]",
        "[Hello, Goodbye]",
        '["Well", "then."]',
        "\n    - Hm\n    - Go, $player.",
    ],
)
def test_lines_that_are_meant_to_be_apart_get_no_warning(write, lines):
    assert slips(write, f"lines: {lines}") == []
