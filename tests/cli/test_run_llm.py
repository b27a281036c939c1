"""`enliven run --mind`, and the trace that it shares with `enliven replay`."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from stand_in import FAULTS, HANG, PROVIDERS, StandIn, calls, status
from stand_in_requests import KEY

from enliven import Scene
from enliven._cli import options
from enliven._providers import hosted

PAIR = "beings: {Mira: {mind: utility}, Odo: {mind: utility, at: [50, 0]}}"
NOD = ("gesture", {"type": "nod"})


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "run.jsonl"


def test_a_run_with_faults_replays_to_its_digest_with_no_server_and_no_key(
    cli, service, journal, monkeypatch
):
    service.script(calls(NOD), *(FAULTS[it].reply for it in ("503", "cut json", "unknown tool")))
    arguments = ["--mind", service.spec, "--budget", 12, "--record", journal, "--json"]
    code, output, errors = cli("run", "village", "--seconds", 30, "--trace", *arguments)
    run, sent = json.loads(output), service.count
    service.__exit__()
    for name in service.environment:
        monkeypatch.delenv(name)
    replayed = json.loads(cli("replay", journal, "--trace", "--json")[1])

    assert (code, run["mind"]["calls"], run["mind"]["budget"], sent) == (0, 12, 12, 12)
    assert run["mind"]["errors"] == {"unavailable": 1, "malformed": 1}
    assert "the budget has no calls left" in errors
    assert all(it.startswith("enliven: warning: ") for it in errors.splitlines())
    assert (replayed["same"], replayed["digest"]) == (True, run["digest"])
    assert replayed["trace"] == run["trace"]
    assert {it["kind"] for it in run["trace"]} >= {"reply", "result", "fallback"}
    assert "Wolf" not in {it["being"] for it in run["trace"]}
    assert KEY not in journal.read_text() + output + errors


def test_a_trace_has_the_prompt_the_reply_and_the_verdict_in_both_commands(
    cli, gemini, write, journal
):
    gemini.respond = lambda _: calls(NOD, ("fly", {}), text="\x1b[2J\ntick 1  Odo  forged")
    arguments = ["--mind", "gemini", "--budget", 2, "--seconds", 5, "--record", journal]
    output = cli("run", write(PAIR), *arguments, "--being", "Mira")[1]
    *traced, _ = cli("replay", journal, "--being", "Mira")[1].splitlines()

    lines = output.partition("\nspeed ")[0].splitlines()
    assert traced == [it for it in lines if it.startswith(("tick", "    "))]
    assert traced[0] == "tick 2  Mira  exchange 1, asked at tick 1: used"
    for part in ("instructions |", "prompt       |", 'gesture {"type": "nod"}', "call 1: accepted"):
        assert part in output
    for part in ("call 2: refused", "goes to the fallback (budget)", "2 of 2 calls", "2 refused"):
        assert part in output
    assert ("\x1b" in output, "\ntick 1  Odo" in output) == (False, False)
    assert cli("replay", journal, "--being", "Mria")[0] == 2


def test_game_time_waits_for_the_model_and_the_wait_is_in_no_tick(cli, gemini, write):
    gemini.respond = lambda _: calls(("rest", {"durationSec": 600}), delay=0.5)
    _, output, errors = cli("run", write(PAIR), "--mind", "gemini", "--seconds", 4, "--json")
    figures = json.loads(output)

    assert (figures["states"], figures["mind"]["fallbacks"]) == ({"sleep": 2}, 0)
    assert figures["p99_tick_ms"] < 500
    assert f"at most {options.DEFAULT_BUDGET} calls" in errors


@pytest.mark.parametrize("fault", ["bad key", "unknown model"])
def test_a_wrong_key_or_model_stops_the_run_with_one_line_and_a_whole_journal(
    cli, gemini, journal, fault
):
    gemini.respond = lambda _: FAULTS[fault].reply
    arguments = ["--mind", "gemini", "--budget", 99, "--record", journal]
    code, _, errors = cli("run", "village", "--seconds", "9h", *arguments)

    assert (code, errors.count("\n"), errors[:15]) == (1, 1, "enliven: error:")
    assert "carries on" not in errors
    assert json.loads(cli("replay", journal, "--json")[1])["same"]


def test_a_key_that_has_worked_and_then_fails_leaves_the_run_to_the_fallback(cli, gemini, write):
    gemini.script(calls(NOD), calls(NOD))
    gemini.respond = lambda _: status(403)
    code, _, errors = cli("run", write(PAIR), "--mind", "gemini", "--budget", 9, "--seconds", 9)

    assert (code, errors.count("\n"), "carries on" in errors) == (0, 1, True)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_missing_key_is_one_line_and_leaves_no_journal(cli, journal, provider):
    code, output, errors = cli("run", "village", "--mind", provider, "--record", journal)

    assert (code, output, errors.count("\n"), journal.exists()) == (1, "", 1, False)
    assert f"{provider.upper()}_API_KEY" in errors


def test_the_command_knows_every_provider_without_importing_any():
    code = "import sys, enliven._cli as it; it.main(['check', 'guard']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert options.PROVIDERS == hosted.NAMES
    assert not {"enliven._providers.hosted", "enliven._scene", "platformdirs"} & set(loaded)


def test_a_named_mind_replaces_all_but_those_of_menaces_and_players(cli, write):
    text = "beings: {A: {mind: %s}, B: {}, W: {menace: true, mind: utility, at: [90, 0]}, P: %s}"
    player = "{player: true, mind: utility}"

    def story(mind, *more):
        output = cli("run", write(text % (mind, player)), "--seconds", 30, "--json", *more)[1]
        return json.loads(output)["story"]

    assert story("utility", "--mind", "random") == story("random") != story("utility")
    assert cli("run", write("beings: {B: {}}"), "--mind", "random")[0] == 1


@pytest.mark.parametrize(
    "arguments",
    [
        "village --mind gemni",
        "village --mind random:fast",
        "village --budget 0",
        "village --mind utility --base-url http://127.0.0.1",
        "village --mind random --trace",
        "village --mind gemini --timeout 0",
        "village --mind gemini --being Wolf",
        "crowd --mind utility",
        "crowd --being Mira",
    ],
)
def test_flags_that_make_no_sense_together_are_wrong_usage(cli, arguments):
    assert cli("run", *arguments.split())[0] == 2


def test_odd_notes_in_a_journal_are_shown_as_data(cli, journal):
    deep = json.loads("[" * 200 + "]" * 200)
    values = [None, 7, float("nan"), "\x1b[2J\ud800", [[1, 2, 3]], {"accepted": deep}]
    keys = "being tick number asked player outcome prompt text calls result step transitions"
    kinds = ["reply", "result", "fallback", "model", "verdict", "\x07"]
    notes = [{"kind": it} for it in kinds]
    notes += [{"kind": kind} | dict.fromkeys(keys.split(), it) for kind in kinds for it in values]
    with (scene := Scene()).record(journal):
        scene._engine.async_minds.notes += notes
        scene.advance()
    code, output, _ = cli("replay", journal, "--trace")
    data = json.loads(cli("replay", journal, "--trace", "--json")[1], parse_constant=pytest.fail)

    assert (code, output.replace("\n", "").isprintable()) == (0, True)
    assert output.count("tick 1  ") == len(data["trace"]) == len(notes)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
@pytest.mark.slow
def test_ctrl_c_stops_a_run_that_is_waiting_for_its_model(cli, journal):
    with StandIn() as server:
        server.respond = lambda _: HANG
        arguments = ["run", "village", "--mind", "gemini", "--timeout", "600", "--record", journal]
        process = subprocess.Popen(
            [sys.executable, "-m", "enliven", *arguments],
            env=os.environ | server.environment | {"no_proxy": "127.0.0.1"},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        try:
            while not server.count and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)

            assert process.wait(8) == 130
        finally:
            process.kill()
    assert cli("replay", journal)[0] == 0


def test_prices_turn_tokens_into_a_cost(gemini, cli):
    gemini.respond = lambda _: calls(("rest", {"durationSec": 60}), usage=(1000, 100))
    arguments = ["run", "village", "--mind", "gemini", "--budget", 3, "--seconds", 1]

    assert "0.0060" in cli(*arguments, "--prices", "1,10")[1]
    assert [cli(*arguments, "--prices", it)[0] for it in ("1", "1,-2", "nan,1")] == [2, 2, 2]
