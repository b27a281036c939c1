"""`enliven serve --sidecar` as a game's child process."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from subprocess import DEVNULL, PIPE

import httpx2
import psutil
import pytest
from servers import environment

COMMAND = [sys.executable, "-m", "enliven", "serve", "--sidecar"]
NOISY = """
import os
from enliven import Game

print("loading")
os.write(1, b"native\\n")
game = Game("village", on_events=lambda *_: print("x" * 1_000_000))
"""


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(*arguments, command=COMMAND, **options):
            options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, **options}
            env = environment({"ENLIVEN_TOKEN": "inherited"})
            line = [*command, *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(line, cwd=tmp_path, env=env, **options))
            stack.callback(process.kill)
            return process

        yield start


def call(address, path, body=None, token=None):
    headers = {"authorization": f"Bearer {token or address['token']}"}
    method, url = "GET" if body is None else "POST", address["url"] + path
    return httpx2.request(method, url, json=body, headers=headers, timeout=30, trust_env=False)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_noisy_game_whose_output_is_not_read_is_served_and_saved(start, tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    arguments = ("noisy:game", "--lockstep", "--data", "save")
    first = start(*arguments)
    address = json.loads(first.stdout.readline())
    before = (tmp_path / "save/snapshot").read_bytes()

    assert address["pid"] == first.pid
    assert address["url"].startswith("http://127.0.0.1:")
    assert call(address, "/v1/status", token="inherited").status_code == 401
    assert first.stderr.read(15) == b"loading\nnative\n"
    assert call(address, "/v1/step", {"ticks": 10}).status_code == 200
    first.stderr.close()
    first.stdout.close()
    assert call(address, "/v1/step", {"ticks": 10}).status_code == 200

    second = start(*arguments)
    assert second.stderr.readline() == b"loading\n"
    time.sleep(0.5)
    first.stdin.close()
    assert first.wait(30) == 0
    assert (tmp_path / "save/snapshot").read_bytes() != before
    again = json.loads(second.stdout.readline())
    assert again["token"] != address["token"]
    assert call(again, "/v1/status").json()["tick"] == 20
    output, log = second.communicate(timeout=30)
    assert (second.returncode, output) == (0, b"")
    assert again["token"].encode() not in log


def test_it_exits_if_the_game_ends_while_its_code_is_loading(start, tmp_path):
    (tmp_path / "slow.py").write_text("import time\nprint('loading')\ntime.sleep(600)")
    process = start("slow:game", "--data", "save")
    assert process.stderr.readline() == b"loading\n"

    output, log = process.communicate(timeout=10)

    assert (process.returncode, output) == (1, b"")
    assert b"the game ended before the server was ready" in log
    assert not (tmp_path / "save").exists()


def test_a_failure_at_start_is_a_message_and_a_status(start):
    process = start("missing:game", "--json")

    assert (process.wait(60), process.stdout.read()) == (1, b"")
    assert b'there is no module "missing"' in process.stderr.read()


def test_an_engine_with_no_pipes_names_its_process_and_reads_a_file(start, tmp_path):
    game = start("import time; time.sleep(600)", command=[sys.executable, "-c"])
    file = tmp_path / "user/address.json"
    server = start("--parent", game.pid, "--address-file", file, stdin=DEVNULL)
    until(lambda: file.exists() or server.poll() is not None)
    address = json.loads(file.read_text())

    assert file.stat().st_mode & 0o077 == 0
    assert call(address, "/v1/status").status_code == 200
    assert address["token"] not in str(psutil.Process(server.pid).environ())
    game.kill()  # Nobody collects its status, so it stays as a zombie.
    assert (server.wait(30), server.stdout.read()) == (0, b"")
