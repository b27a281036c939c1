"""The C# client against real servers, on .NET and on Mono. The scenarios are in csharp/."""

import json
import random
import re
import socket
import sys
import threading
import time
from contextlib import ExitStack, suppress

import pytest
from dotnet import CLIENT, RUNTIMES, SCENARIOS, Program, compile_to, modern_references
from folders import GOLDEN, ROOT
from servers import Server

TOKEN = {"ENLIVEN_TOKEN": "a-token-for-the-csharp-client"}
FIGHTER = "--vessel", GOLDEN / "fighter.yaml"
MANUAL = (ROOT / "docs" / "csharp.md").read_text(encoding="utf-8")

TALKING_GAME = """
import asyncio
from pathlib import Path

from enliven import Game
from enliven.minds import LlmMind, ScriptedModel
from enliven.scenes import Kind

async def hold(npc, player, text):
    while text.startswith("Who") and not Path("gate").exists():
        await asyncio.sleep(0.005)
    return text

def judge(question):
    offers = [it for it in question.memories if "gold" in it.text]
    return {"offers_gold": offers[0]} if offers and "offers_gold" in question.conditions else {}

def answer(prompt):
    usual = "[angry] Halt. Who goes there? Speak, caf\\xe9 guest."
    return Path("answer").read_text() if Path("answer").exists() else usual

model = ScriptedModel(answer)
kinds = {"coin": Kind(portable=True), "pebble": Kind(portable=True)}
game = Game(minds={"llm": LlmMind(model, speech_filter=hold)}, judge=judge, kinds=kinds)
"""
CLASHING_GAME = """
using Enliven;
using Library;

public class Action { } public class Task { } public class Random { } public class Process { }
public class Stopwatch { } public class Stream { } public class Thing { } public class Request { }
public class Game { public EnlivenClient Client; public JsonReader Reader; public Connection Link; }
namespace Library { public class JsonReader { } public class Connection { } }
"""
BRIBE = {"to": "confides", "takes": {"coin": 50}, "adds": {"trust": 1}}
GUARD = {
    "initialState": "wary",
    "variables": {"trust": 0},
    "states": {
        "wary": {
            "transitions": {"offers_gold": BRIBE, "saves_the_town": {"to": "confides", "from": []}}
        },
        "confides": {},
    },
}


class Proxy:
    """Forwards connections to a test's server. It can lose the responses, or cut every line."""

    def __init__(self, server):
        self.server, self._is_muted, self._sockets = server, False, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.socket()
                self._sockets += near, far
                if self.server is None or far.connect_ex(("127.0.0.1", self.server.port)):
                    near.close()
                    continue
                for ends in [(near, far, False), (far, near, True)]:
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, can_be_muted):
        is_muted = False
        with suppress(OSError):
            while data := source.recv(1 << 16):
                is_muted |= can_be_muted and self._is_muted
                if not is_muted:
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def mute(self):
        self._is_muted = True

    def cut(self):
        sockets, self._sockets, self._is_muted = self._sockets, [], False
        for it in sockets:
            with suppress(OSError):
                it.shutdown(socket.SHUT_RDWR)
            it.close()


def manual_as_source():
    """The first example as one method, and each later one as a type or a method with a `client`."""
    first, *others = re.findall(r"^```csharp\n(.*?)^```", MANUAL, re.M | re.S)
    usings = "".join(re.findall(r"^using [\w.]+;\n", first, re.M))
    first = first.removeprefix(usings).replace('"http://127.0.0.1:8000"', "arguments[0], Token")
    types = [it for it in others if it.startswith("class ")]
    methods = [
        f"static async Task Part{number}(EnlivenClient client) {{\n{it}await client.GetData(); }}"
        for number, it in enumerate(others)
        if it not in types
    ]
    return f"""{usings}using System.IO; using System.Threading.Tasks;
        static partial class Program {{
            static void Manual(string[] arguments) {{ {first} }}
            {" ".join(types + methods)}
        }}"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("csharp")
    (folder / "Manual.cs").write_text(manual_as_source(), encoding="utf-8")
    return Program(folder, [*SCENARIOS.glob("*.cs"), folder / "Manual.cs"])


@pytest.fixture(params=RUNTIMES)
def play(program, request):
    """Runs a scenario, does what it asks for by name, and returns the other lines it printed."""

    def run(*arguments, cwd=None, **actions):
        lines = []
        with program.start(*arguments, runtime=request.param, cwd=cwd) as process:
            (timer := threading.Timer(180, process.kill)).start()
            try:
                for line in process.stdout:
                    if line.startswith("> "):
                        actions[line[2:].strip()]()
                        print(file=process.stdin, flush=True)
                    else:
                        lines.append(line.strip())
                assert process.wait() == 0, process.stderr.read()
            finally:
                timer.cancel()
                process.kill()
        return lines

    return run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("game")
    (made / "talking_game.py").write_text(TALKING_GAME, encoding="utf-8")
    return made


@pytest.fixture(scope="module")
def serve(folder):
    """One server for each set of options, whose game is put back to its start for each test."""
    started = {}

    def get(*options):
        if options not in started:
            server = Server("talking_game:game", *FIGHTER, *options, env=TOKEN, cwd=folder)
            stack.enter_context(server)
            started[options] = server, server.http.get("/v1/snapshot?memories=true").content
        server, start = started[options]
        kind = {"content-type": "application/octet-stream"}
        server.http.put("/v1/snapshot", content=start, headers=kind).raise_for_status()
        return server

    with ExitStack() as stack:
        yield get


def test_it_compiles_without_warnings_among_a_games_own_types_for_todays_dotnet(tmp_path):
    (tmp_path / "Game.cs").write_text(CLASHING_GAME, encoding="utf-8")
    sources, references = [*CLIENT.glob("*.cs"), tmp_path / "Game.cs"], modern_references()
    options = "-target:library", "-langversion:latest"
    compile_to(tmp_path / "Enliven.dll", sources, *options, references=references)

    names = (tmp_path / "Enliven.dll").read_bytes()
    assert b"System.Net.Http\0" in names
    assert not re.findall(
        rb"(?:Member|Method|Field|Property)Info|Activator|CallSite|Text\.Json", names
    )


def random_json(choose, depth=0):
    def text():
        return "".join(choose.choices('ab"\\/\n\t\0\x7fé€🐺', k=choose.randrange(5)))

    makers = [
        text,
        lambda: choose.choice([None, True, False, 0, 2**63 - 1, -(2**63), 1e-300, -2.5e200]),
        lambda: choose.randrange(-(10 ** choose.randrange(19)), 10**6),
        lambda: choose.uniform(-1e4, 1e4),
        lambda: [random_json(choose, depth + 1) for _ in range(choose.randrange(4))],
        lambda: {text(): random_json(choose, depth + 1) for _ in range(choose.randrange(4))},
    ]
    return choose.choice(makers[: 6 if depth < 4 else 4])()


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_its_json_agrees_with_pythons_in_a_culture_with_a_decimal_comma(program, runtime):
    choose = random.Random(1)
    values = [random_json(choose) for _ in range(500)]
    texts = [json.dumps(it, ensure_ascii=choose.random() < 0.5) for it in values]
    invalid = ["", "{", "[1,]", '{"a" 1}', "01", "1.", "-", "tru", '"\\x"', '"\\u12"', "1e999"]
    invalid += ['"a', "1 2", "NaN", "[" * 100_000]

    with program.start("json", runtime=runtime) as process:
        output, errors = process.communicate("\n".join(texts + invalid) + "\n", timeout=60)

    assert process.returncode == 0, errors
    lines = output.splitlines()
    assert list(map(json.loads, lines[:500])) == values
    assert lines[500:] == ["invalid"] * len(invalid)


def test_calls_run_in_order_and_their_results_arrive_on_the_games_thread(play, serve):
    play("calls", serve("--lockstep").url)


def test_the_mirror_joins_late_follows_a_region_and_glides_in_lockstep(play, serve):
    play("mirror", serve("--lockstep").url)


def test_no_error_is_lost_and_none_loses_an_event(play, serve):
    play("errors", serve("--lockstep").url)


def test_a_walker_is_drawn_where_she_was_through_pauses_speed_changes_and_a_stop(play, serve):
    play("smooth", serve().url)


def test_a_game_that_owns_movement_arrives_gives_up_and_is_teleported(play, serve):
    play("movement", serve("--lockstep", "--space", "game").url)


def test_sentences_come_once_or_are_cancelled_and_no_load_overtakes_a_line(play, tmp_path):
    (tmp_path / "talking_game.py").write_text(TALKING_GAME, encoding="utf-8")

    def start():
        options = "talking_game:game", "--lockstep", "--data", "game"
        return stack.enter_context(Server(*options, env=TOKEN, cwd=tmp_path))

    def restart():
        server, proxy.server = proxy.server, None
        server.kill()
        proxy.server = start()
        proxy.cut()

    with ExitStack() as stack, Proxy(start()) as proxy:
        arguments = proxy.url, tmp_path / "gate", json.dumps(GUARD)
        play("dialogue", *arguments, cut=proxy.cut, restart=restart)


def test_it_recovers_from_a_full_inbox_a_lost_response_silence_and_another_game(play, serve):
    with Proxy(server := serve("--lockstep")) as proxy:
        play("outages", proxy.url, server.url, serve().url, mute=proxy.mute, cut=proxy.cut)


def test_a_pending_http_request_fails_and_never_reaches_another_game(play, serve):
    first, second = serve("--lockstep"), serve()

    def replace():
        proxy.server = second
        proxy.cut()

    with Proxy(first) as proxy:
        play("restart", proxy.url, first.url, mute=proxy.mute, cut=proxy.cut, replace=replace)


def test_nothing_is_lost_or_done_twice_when_the_server_is_killed(play, tmp_path):
    def start():
        server = Server("town", *FIGHTER, "--data", tmp_path / "game", env=TOKEN)
        return stack.enter_context(server)

    def get(path):
        return proxy.server.http.get(f"/v1/{path}").raise_for_status().json()

    def kill():
        deadline = time.monotonic() + 30
        while get("beings/rex")["needs"]["gold"] < 20:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        server, proxy.server = proxy.server, None
        server.kill()
        proxy.cut()

    def restart():
        proxy.server = start()

    with ExitStack() as stack, Proxy(start()) as proxy:
        (line,) = play("crash", proxy.url, mute=proxy.mute, kill=kill, restart=restart)
        beings, things = get("beings?limit=200")["beings"], get("things?limit=200")["things"]
        count, gold = get("status")["beings"], get("beings/rex")["needs"]["gold"]

    mirror = json.loads(line)
    named = {it["name"]: it for it in mirror["beings"] if it["name"]}
    assert gold == 120
    assert len(mirror["beings"]) == count == len(beings) + 20
    assert [it["kind"] for it in things].count("rock") == 1
    assert dict(mirror["things"]) == {it["name"]: it["holder"] for it in things}
    for truth in beings:
        seen = named[truth["name"]]
        assert seen["state"] == truth["state"]
        assert seen["position"] == pytest.approx(truth["position"], abs=1e-3)
        assert seen["health"] == pytest.approx(truth["needs"]["health"])
        assert dict(seen["layers"]) == {name: it["state"] for name, it in truth["layers"].items()}


def test_a_sidecar_says_why_it_failed_and_is_replaced_after_a_crash(play, tmp_path):
    game = "from enliven import Game\nprint('noise ' * 50_000, flush=True)\ngame = Game()\n"
    (tmp_path / "noisy_game.py").write_text(game, encoding="utf-8")

    play("sidecar", sys.executable, "-m", "enliven", "serve", cwd=tmp_path)

    assert (tmp_path / "a sävé" / "snapshot").exists()


def test_the_manuals_first_example_walks_an_npc_in_15_lines(play, serve):
    (server := serve()).http.patch("/v1/clock", json={"speed": 10}).raise_for_status()

    lines = play("manual", server.url)

    assert lines[0] != lines[-1] == "mira is at (3, 4)"
    assert MANUAL.split("```csharp\n")[1].split("```")[0].count("\n") <= 15
