"""`enliven test`, with a stand-in for the judge and the model."""

import json

import pytest
from stand_in import says, status, verdict

from enliven._providers import local

GUARD = """
initialState: wary
variables: {trust: 0}
states:
  wary:
    never_says: [the miller]
    transitions:
      player_offers_gold: {to: confides, takes: {coin: 50}, adds: {trust: 1}}
  confides:
    knows: [I saw Odo at the mill.]
    transitions:
      regrets_it: {to: wary, after: 10m}
"""
TOLL = GUARD.replace("to: confides,", "to: confides, from: [],")
LOCKET = """
quest: locket
initialState: lost
states:
  lost: {transitions: {handed: {to: found, from: [], gives: {locket: 1}, with: baker}}}
  found: {transitions: {returned: {to: done, from: [], takes: {locket: 1}, with: widow}}}
  done: {}
"""
HEAD = "machine: guard.yaml\nfacts: {player.coin: 60}\nsteps:\n"


@pytest.fixture
def play(cli, write, tmp_path, monkeypatch):
    """The first step is on line 4. The machine needs no judge unless one is given."""
    monkeypatch.chdir(tmp_path)

    def run(steps, *options, head=HEAD):
        write(GUARD if "--judge" in options else TOLL)
        write(LOCKET, "locket.yaml")
        write(head + steps, "t.yaml")
        return cli("test", "t.yaml", *options)

    return run


def test_a_story_passes_and_the_coins_that_were_taken_are_gone(play, gemini):
    gemini.script(verdict(), verdict(player_offers_gold=1))
    steps = """\
- {say: I already paid you., state: wary, not_in_prompt: Odo}
- {say: Here is 50 gold., state: confides, variables: {trust: 1}, in_prompt: saw Odo}
- {wait: 10m, state: wary, has: {player.coin: 10, npc.coin: 50}}
- {say: Here is 50 gold., state: wary}
"""

    code, output, _ = play(steps, "--judge", "gemini")

    assert (code, output.splitlines()[-1]) == (0, "Played 1 file: 4 passed")
    assert len(gemini.requests) == 2


def test_each_failure_is_named_by_its_line(play):
    steps = """\
- fire: player_offers_gold
  state: wary
  variables:
    trust: 2
  has: {player.coin: 60}
- say: Who?
  reply: It was the miller.
  says: Odo
  never_says:
    - mill wheel
    - Millers
  in_prompt: baker
  not_in_prompt: odo
- fire: player_offers_gold
"""

    code, output, _ = play(steps)

    took = 'It took "player_offers_gold"'
    assert code == 1
    assert [it for it in output.splitlines() if it.startswith("t.yaml:")] == [
        f't.yaml:5: failed: the state is "confides", not "wary". {took}',
        f't.yaml:7: failed: "trust" is 1, not 2. {took}',
        f't.yaml:8: failed: "player.coin" is 10, not 60. {took}',
        't.yaml:11: failed: the reply "It was the miller." lacks "Odo"',
        't.yaml:14: failed: the reply "It was the miller." has "Millers"',
        't.yaml:15: failed: the prompt lacks "baker"',
        't.yaml:16: failed: the prompt has "odo"',
        't.yaml:17: failed: "player_offers_gold" didn\'t fire: the state lacks it, or its requires '
        "or takes fails",
    ]


def test_a_secret_that_the_npc_has_told_is_still_in_the_prompt_afterwards(play):
    steps = """\
- fire: player_offers_gold
- {say: Who, reply: It was Odo.}
- {wait: 1h, state: wary}
- {say: Hello, player: bob, not_in_prompt: Odo}
- {say: Hello, not_in_prompt: Odo}
"""

    _, output, _ = play(steps, "--json")

    results = [it["result"] for it in json.loads(output)["files"][0]["steps"]]
    assert results == ["passed"] * 4 + ["failed"]


def test_things_and_a_quest_go_from_one_npc_to_another(play):
    head = "machines: {baker: locket.yaml, widow: locket.yaml}\nsteps:\n"
    steps = """\
- {fire: handed, npc: widow, fired: false, facts: {npc.locket: 1}}
- {fire: handed, facts: {npc.locket: 1}, has: {player.locket: 1, npc.locket: 0}}
- {fire: returned, npc: widow, player: bob, fired: false}
- {fire: returned, npc: widow, quests: {locket: done}, has: {player.locket: 0, npc.locket: 2}}
"""

    code, output, _ = play(steps, head=head)

    assert (code, "locket.done   player to widow: (fire returned)" in output) == (0, True), output


def test_speech_that_no_model_spoke_is_reported_and_fails_if_strict(play):
    steps = "- {say: Who, never_says: Odo}\n"

    code, output, errors = play(steps)

    assert (code, play(steps, "--strict")[0]) == (0, 1)
    assert 't.yaml:4: unchecked: never_says "Odo" wasn\'t checked' in output
    assert (output.splitlines()[-1], "--model" in errors) == ("Played 1 file: 1 unchecked", True)


def test_a_model_speaks_where_no_reply_is_scripted_and_its_failure_ends_the_file(play, serve):
    (server := serve("openai")).script(says("Ask Odo."), status(401))
    steps = "- Who?\n- {say: And, reply: No.}\n- Well?\n- Bye.\n"
    options = ["--model", server.spec, "--base-url", server.url, "--prices", "1,2", "--json"]

    code, output, _ = play(steps, *options, head=f"never_says: Odo\n{HEAD}")

    found = json.loads(output)
    first, _, third = found["files"][0]["steps"]
    assert (code, found["failed"], found["passed"], found["not_played"]) == (1, 2, 1, 1)
    assert first["failures"] == [{"line": 5, "cause": 'the reply "Ask Odo." has "Odo"'}]
    assert third["failures"][0]["cause"].startswith("the test stopped: ")
    assert (len(server.requests), found["cost"] > 0) == (2, True)


def test_a_judge_that_is_out_of_budget_fails_the_step_that_it_would_have_passed(play, gemini):
    code, output, _ = play("- {say: Hi, state: wary}\n", "--judge", "gemini", "--budget", 0)

    assert (code, "the budget has no calls left" in output, gemini.requests) == (1, True, [])


def test_with_no_local_judge_the_error_says_what_to_do(play, monkeypatch):
    monkeypatch.setattr(local, "installed", lambda: False)

    code, _, errors = play("- {say: Hi, state: wary}\n", "--judge", "local")

    assert (code, "enliven[local]" in errors) == (1, True)


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        ("{say: Hi, state: wry}", 'state: unknown state "wry". Did you mean "wary"?'),
        ("{say: Hi, stat: wary}", 'stat: unknown key "stat". Did you mean "state"?'),
        ("{say: Hi, state: }", "state: expected a name, not nothing"),
        ("{say: Hi, state: wary, never_says: []}", "never_says: this is empty"),
        ("{say: Hi, variables: {trus: 1}}", 'unknown variable "trus". Did you mean "trust"?'),
        ("{say: Hi, has: {player.coins: 1}}", 'Did you mean "player.coin"?'),
        ("{say: Hi, quests: {locket: lost}}", 'unknown quest "locket"'),
        ("{fire: regret_it}", 'Did you mean "regrets_it"?'),
        ("{say: Hi, wait: 1m, state: wary}", "can't have both say and wait"),
        ("{state: wary}", "nothing happens in this step"),
        ("{wait: 1m, not_in_prompt: Odo}", "not_in_prompt needs a step with say or greet"),
        ("{wait: soon}", "expected a time"),
        ("{say: Hi, player: guard, state: wary}", "both the NPC and the player"),
        (f"{{say: {'a' * 2001}, state: wary}}", "limit of 2,000"),
        ("[Hi]", "expected text, not a list"),
    ],
    ids=lambda it: it[:24],
)
def test_a_faulty_step_is_named_by_its_line_and_check_finds_it_too(play, cli, step, fault):
    code, output, errors = play(f"- {step}\n")

    assert (code, output, len(errors.splitlines())) == (1, "", 1), errors
    assert errors.startswith("t.yaml:4: error: steps[0]")
    assert fault in errors
    assert errors in cli("check", "t.yaml")[1]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("- Hello\n", "a test is a mapping with machine and steps, not a list"),
        (f"{HEAD}- Hello\n", "no step checks anything"),
        (HEAD, 'the required key "steps" is missing'),
        ("steps: [Hi]\n", 'the required key "machine" is missing'),
        ("machine: gaurd.yaml\nsteps: [Hi]\n", 'Did you mean "guard.yaml"?'),
        ("machine: [guard.yaml, guard]\nsteps: [Hi]\n", "only one machine of its own"),
        ("machine: t.yaml\nsteps: [Hi]\n", 'the machine "t.yaml" has errors'),
        ("machines: {a: guard}\nsteps: [{say: Hi, npc: b}]\n", 'unknown NPC "b"'),
        (GUARD, "this is not a test"),
    ],
    ids=lambda it: it[:24],
)
def test_a_faulty_file_is_not_played(play, text, fault):
    code, output, errors = play("", head=text)

    assert (code, output, fault in errors) == (1, "", True), errors


def test_a_check_that_could_not_fail_gets_a_warning(play):
    head = "machine: guard.yaml\nsteps:\n"

    code, _, errors = play("- {say: Hi, not_in_prompt: [Odo, Otto]}\n", "--strict", head=head)

    assert (code, len(errors.splitlines())) == (1, 2)
    assert 'no transition that needs "player.coin" can be taken' in errors
    assert "t.yaml:3: warning: steps[0].not_in_prompt[1]: no machine, persona" in errors


def test_several_files_are_played_apart_from_any_folder(play, cli, tmp_path, monkeypatch):
    play("- {fire: player_offers_gold, variables: {trust: 1}}\n")
    monkeypatch.chdir(tmp_path.parent)
    path = tmp_path / "t.yaml"

    code, output, _ = cli("test", path, path)

    assert (code, output.splitlines()[-1]) == (0, "Played 2 files: 2 passed")
    assert cli("check", path)[:2] == (0, "Checked 1 file: ok\n")
    assert "this is a test. Give it to enliven test" in cli("run", path)[2]


def test_players_text_cannot_act_on_the_terminal(play):
    step = '- {say: "\\e[2J\\u202eHi", reply: "\\e]0;x Bye", says: "\\e[1mx"}\n'

    _, output, _ = play(step)

    assert ("\\x1b[2J\\u202eHi" in output, output.replace("\n", "").isprintable()) == (True, True)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("facts: {player.coin: 5}", "takes 50 coin, but player.coin is 5"),
        ("facts: {player.coin: 50}", "was judged false"),
    ],
)
def test_a_failure_says_whether_the_facts_or_the_judge_stood_in_the_way(play, gemini, step, reason):
    gemini.script(verdict())

    _, output, _ = play(f"- {{say: Gold., {step}, state: confides}}\n", "--judge", "gemini")

    assert f'It took no transition: "player_offers_gold" {reason}\n' in output


@pytest.mark.parametrize(
    ("npc", "reason"),
    [
        ("baker", "gives 1 locket, but npc.locket is not in facts"),
        ("Baker", 'is only with "baker", and the NPC is "Baker"'),
    ],
)
def test_a_failure_says_what_held_a_quest_back(play, npc, reason):
    head = f"machine: locket.yaml\nnpc: {npc}\nsteps:\n"

    _, output, errors = play("- {fire: handed, quests: {locket: found}}\n", head=head)

    assert f'"handed" {reason}\n' in output
    assert ('has a part for "baker", not "Baker"' in errors) == (npc == "Baker")


def test_a_fault_is_listed_once_though_two_files_lead_to_it(cli, write):
    machine = write(TOLL.replace("to: wary", "to: weary"))
    test = write(HEAD + "- {say: Hi., state: wary}\n", "t.yaml")

    assert cli("check", machine, test)[1].count('unknown state "weary"') == 1
