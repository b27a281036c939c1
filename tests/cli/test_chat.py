"""`enliven chat`, with a stand-in for the judge and the mind."""

import base64
import io
import json
import sys
import threading
from datetime import date

import pytest
from stand_in import FAULTS, calls, says, verdict
from stand_in_requests import KEY

from enliven._cli import chat_session
from enliven._providers import local
from enliven._world.envelope import SCENE
from enliven.minds import MemoirMind

WORDS = {"player_is_bribing": "gold", "player_is_threat": "kill", "player_fled": "fled"}
WORDS |= {"player_died": "died", "player_is_insulting": "fool"}
AUTHORED = ["--mind", "none", "--judge", "gemini"]


def saying(text):
    return calls(("communicate", {"targetId": "traveller", "content": text}))


def responder(reply=None):
    """Judges by keyword, and answers whatever the player says."""

    def respond(request):
        if request.streams:
            return reply or says("Move along.")
        if not request.tools:
            asked = json.loads(request.prompt)
            return verdict(
                **{
                    name: it["number"]
                    for name in (it["name"] for it in asked["conditions"])
                    for it in asked["memories"]
                    if "number" in it and name in WORDS and WORDS[name] in it["text"]
                }
            )
        return calls(("pose", {"type": "idle"}))

    return respond


@pytest.fixture
def model(gemini):
    gemini.respond = responder()
    return gemini


@pytest.fixture
def chat(cli, monkeypatch, tmp_path):
    """Pipes text or bytes into a chat."""
    monkeypatch.setattr(chat_session, "user_data_path", lambda *_, **__: tmp_path)

    def chat_with(typed, *arguments):
        data = typed if isinstance(typed, bytes) else typed.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data), "utf-8"))
        return cli("chat", *arguments)

    return chat_with


@pytest.mark.slow
def test_with_a_key_the_model_speaks_and_judges_and_the_chat_replays(chat, cli, service, tmp_path):
    service.respond, journal = responder(), tmp_path / "chat.jsonl"
    typed = "Hello.\nHere is gold.\n/forget\nI'll kill you.\n/flee\n/me bow\nHello."
    code, output, errors = chat(typed, "--record", journal, "--json")
    found, sent = json.loads(output), service.count
    changes = [it for it in found["transcript"] if it["kind"] == "change"]
    replayed = json.loads(cli("replay", journal, "--json")[1])

    assert (code, "at most 200 calls" in errors, errors.count("\n")) == (0, True, 1)
    assert [(it["previous"], it["state"], it["evidence"]) for it in changes[:2]] == [
        ("idle", "negotiate", "Here is gold."),
        ("idle", "attack", "I'll kill you."),
    ]
    assert (changes[2]["condition"], found["state"]) == ("player_fled", "idle")
    assert found["transcript"].count({"kind": "said", "who": "Guard", "text": "Move along."}) >= 3
    assert found["health"] < 100
    assert any("night guard" in it.instructions for it in service.requests)
    assert (replayed["same"], replayed["digest"], service.count) == (True, found["digest"], sent)
    assert KEY not in journal.read_text()


def test_a_second_chat_remembers_the_player_and_the_state_and_no_other_player(chat, model):
    first = chat("Here is gold.", *AUTHORED)[1]
    second = chat("/memories", *AUTHORED)[1]
    other = chat("/memories", "--name", "Ann", *AUTHORED)[1]

    assert (
        "idle -> negotiate, because player_is_bribing]\n  [evidence: traveller: Here is gold.]"
        in first
    )
    assert "remembers you" not in first
    assert f"Guard remembers you from {date.today()}" in second
    assert ("State: negotiate." in second, "traveller: Here is gold." in second) == (True, True)
    assert "Guard remembers nothing of you." in other


def test_what_is_forgotten_is_in_no_later_prompt_and_not_in_the_file(chat, model, tmp_path):
    typed = "My password is swordfish, and here is gold.\n/forget\nHello again."
    output = chat(typed, "--record", journal := tmp_path / "chat.jsonl")[1]
    start = SCENE.unpack(
        base64.b64decode(json.loads(journal.read_text().split("\n")[0])["snapshot"])
    )
    later = [it.raw for it in model.requests if b"Hello again" in it.raw]

    assert "Guard has forgotten you. State: idle." in output
    assert (len(later) > 1, any(b"swordfish" in it for it in later)) == (True, False)
    assert b"swordfish" not in (tmp_path / "chat.db").read_bytes()
    assert "swordfish" not in journal.read_text() + str(start)
    assert "Hello again" in journal.read_text()


def test_a_player_who_stays_to_be_struck_dies_and_can_come_back(chat, model):
    code, output, _ = chat("I'll kill you.\n" + "Ow.\n" * 20, *AUTHORED)

    assert (code, "Guard strikes traveller. Your health is 85." in output) == (0, True)
    assert "Ow." not in output.partition("You die.")[2] != ""
    assert "strikes" not in chat("Hello.", *AUTHORED)[1]


def test_when_the_budget_is_spent_the_authored_lines_take_over(chat, model):
    _, output, errors = chat("Hello.\nWell?\nWell?", "--budget", 3)

    assert ("Guard: Move along." in output, "Guard: The gate is shut" in output) == (True, True)
    assert ("3 of 3 calls (1 by the judge)" in output, model.count) == (True, 3)
    assert errors.count("no calls left") == 2


def test_the_budget_covers_a_judge_that_has_no_mind_beside_it(chat, model):
    code, output, errors = chat("Hello.\nWell?\nHere is gold.\nWell?", "--budget", 2, *AUTHORED)

    assert (code, model.count, "in the state idle" in output) == (0, 2, True)
    assert (errors.count("no calls left"), errors.count("\n")) == (1, 1)


def test_a_guard_whose_model_put_him_to_sleep_is_woken_to_answer(chat, model):
    model.script(calls(("rest", {"durationSec": 600})))

    assert "Guard: Move along." in chat("Hello.")[1].partition("You wake Guard.")[2]


def test_a_line_is_shown_as_it_streams_and_only_once(chat, gemini, monkeypatch):
    shown, stream = threading.Event(), chat_session.Transcript.stream
    reply = says("[angry] Halt! Who goes there at this hour?")
    gemini.respond = responder(reply.but(edit=lambda it: [*it[:5], shown, *it[5:]]))
    monkeypatch.setattr(chat_session.Transcript, "stream", lambda *it: (stream(*it), shown.set()))
    output = chat("Hello.")[1]

    assert "\nGuard (angry): Halt! Who goes there at this hour?\n" in output
    assert output.count("Halt!") == 1


def test_odd_input_and_odd_replies_stay_text(chat, gemini):
    gemini.respond = responder(saying("[red]No\x1b[2J\ntraveller: forged"))
    typed = (
        b"\n  \n\xff\x00\x1b[31m[b]hi\r\n" + b"x" * 99_999 + b"\n/dance\n/me\n/help\n/quit\nmore"
    )
    code, output, _ = chat(typed)

    assert (code, output.replace("\n", "").isprintable()) == (0, True)
    assert (output.count("too long"), output.count("\ntraveller: "), "more" in output) == (
        1,
        1,
        False,
    )
    for part in ("[b]hi", "Guard: [red]No", 'no command "/dance"', "Say what you do", "/memories"):
        assert part in output


@pytest.mark.parametrize(("who", "name"), [("villager", "Mira"), ("tomas", "Tomas")])
def test_a_villager_takes_offence(chat, model, who, name):
    output = chat("You fool.", who, *AUTHORED)[1]

    assert f"[{name}: neutral -> offended, because player_is_insulting]" in output


def test_a_config_with_no_lines_plainly_says_nothing(chat, model, write):
    path = write("initialState: a\nstates: {a: {transitions: {player_fled: b}}, b: {}}", "cat.yaml")
    output = chat("Puss?\n/flee\n/flee", path, *AUTHORED)[1]

    assert ("cat says nothing." in output, "[cat: a -> b" in output) == (True, True)


@pytest.mark.parametrize("arguments", [[], AUTHORED], ids=["mind", "judge"])
def test_a_wrong_key_ends_the_chat_with_its_error(chat, gemini, arguments):
    gemini.respond = lambda _: FAULTS["bad key"].reply
    code, output, errors = chat("Hello.\nHello?", *arguments)

    assert (code, "Hello?" in output, errors.count("enliven: error:")) == (1, False, 1)


def test_with_no_key_and_no_local_judge_the_error_says_what_to_do(chat, monkeypatch):
    monkeypatch.setattr(local, "installed", lambda: False)
    code, _, errors = chat("Hello.")

    assert (code, "enliven[local]" in errors, "GEMINI_API_KEY" in errors) == (1, True, True)


def test_what_cannot_be_talked_to_or_remembered_in_is_refused_and_left_alone(chat, model, write):
    path = write("not a database, but long enough to be taken for one " * 9, "notes.txt")
    faults = [["gaurd"], ["village"], ["missing.yaml"], [path], ["--memory", path]]
    misuses = [["--name", ""], ["--name", "guard"], ["--memory", path, "--record", path]]
    misuses += [["--mind", "none", "--budget", 5], ["--judge", "none"]]

    assert [chat("", *it)[0] for it in faults + misuses] == [1] * 5 + [2] * 5
    assert 'Did you mean "guard"?' in chat("", "gaurd")[2]
    assert path.read_text().startswith("not a database")


@pytest.mark.parametrize("name", ["guard", "villager"])
def test_a_built_in_machine_loads_by_name(cli, name):
    MemoirMind(name)

    assert cli("check", name, "--strict")[0] == 0
    assert "player_is_threat" in cli("graph", name)[1]


YARD = """\
kinds: {key: {portable: true, description: An iron key.}}
things: {old-key: {kind: key, at: [20, 0]}}
beings:
  Ida: {machine: {initialState: a, states: {a: {lines: Ida here.}}}}
  Tom:
    at: [60, 0]
    machine:
      initialState: a
      states:
        a: {lines: Tom here., transitions: {gets_it: {to: b, when: true, takes: {key: 1}}}}
        b: {lines: My key!}
"""


def test_in_a_scene_the_player_walks_and_takes_and_needs_no_judge(chat, write, monkeypatch):
    monkeypatch.setattr(local, "installed", lambda: False)
    typed = "Hi.\n/go\n/go Tim\n/take Ida\n/take the key\n/look\n/go to tom.\nHi.\n/flee"
    code, output, _ = chat(typed, write(YARD, "yard.yaml"))
    parts = ["Ida: Ida here.", "/go needs a name", 'Did you mean "Tom"', 'no "Ida" here']
    parts += ["You carry: key.", "You give Tom: key.", "Tom: My key!", 'no command "/flee"']

    assert (code, sorted(parts, key=output.index)) == (0, parts)


def test_in_a_scene_the_memory_file_keeps_what_was_paid_and_taken(chat, write, tmp_path):
    memory = tmp_path / "yard.db"
    given = write(YARD, "yard.yaml"), "--mind", "none", "--memory", memory

    assert "You take the old-key" in chat("/take key", *given)[1]
    assert "You give Tom: key." in chat("/go Tom\nHi.", *given)[1]
    code, output, errors = chat("Hi.\n/take key", *given)

    assert (code, errors) == (0, "")
    assert all(it in output for it in ("Tom: My key!", "carry: nothing", 'no "key" here'))
    memory.unlink()
    assert "You take the old-key" in chat("/take key", *given)[1]


def test_a_saved_scene_goes_on_with_or_without_a_model(chat, write, model, tmp_path):
    given = write(YARD, "yard.yaml"), "--memory", tmp_path / "yard.db", "--mind"

    for mind, line in [("gemini", "Move along."), ("none", "Ida here.")] * 2:
        assert f"Ida: {line}" in chat("Hi.", *given, mind)[1]


def test_in_a_scene_a_model_speaks_for_a_being_that_has_only_a_persona(chat, write, model):
    scene = write("beings: {Ida: {persona: You keep bees.}, ann: {player: true}}", "yard.yaml")

    assert "ann: Hello.\nIda: Move along." in chat("Hello.", scene)[1]
    assert all("You keep bees." in it.instructions for it in model.requests)
    assert 'the scene has no player "bob"' in chat("", scene, "--name", "bob")[2]


def test_in_a_scene_a_line_to_another_player_is_not_shown_as_an_answer(chat, write):
    machine = '{initialState: a, greets: true, states: {a: {lines: "Hi, $player."}}}'
    beings = f"Ida: {{machine: {machine}}}, ann: {{player: true}}, bob: {{player: true}}"

    output = chat("/give key", write(f"beings: {{{beings}}}", "yard.yaml"), "--mind", "none")[1]

    assert ("Ida: Hi, ann." in output, "Hi, bob." in output) == (True, False)
    assert "Ida speaks to bob." in output
    assert "Say it instead" in output
