"""`enliven serve` as a process."""

import json
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import Server
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from enliven._cli import serving

DOOR = "initial: shut\nstates:\n  shut: {to: [open]}\n  open: {to: [shut]}\n"
LOCKED = DOOR.replace("[open]", "[open, locked]") + "  locked: {to: [shut]}\n"
YAML = {"content-type": "application/yaml"}
STEP = b"POST /v1/step HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"


@pytest.fixture(autouse=True)
def _no_token(monkeypatch):
    for name in ("ENLIVEN_TOKEN", "ENLIVEN_READ_TOKEN"):
        monkeypatch.delenv(name, raising=False)


def until(condition):
    deadline = time.monotonic() + 20
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def status(server):
    return server.http.get("/v1/status").json()


def states(server, vessel):
    return list(server.http.get(f"/v1/vessels/{vessel}").json()["states"])


def failure(cli, *arguments):
    code, output, errors = cli("serve", *arguments)
    assert (code, output, errors.count("\n")) == (1, "", 1), errors
    return errors


def test_the_other_commands_load_no_web_framework():
    code = "import sys, enliven._cli as it; it.main(['check', 'wolf']); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )

    assert not {"fastapi", "starlette", "uvicorn", "websockets", "mcp"} & {*loaded.stdout.split()}


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setattr("enliven._server.find_spec", lambda name: name != "uvicorn")

    assert "pip install 'enliven[server]'" in failure(cli)


def test_a_public_address_without_a_token_is_never_bound(cli, monkeypatch):
    monkeypatch.setattr(serving.running, "listen", lambda *_: pytest.fail("it would listen"))

    assert "ENLIVEN_TOKEN" in failure(cli, "--host", "0.0.0.0")


def test_a_taken_port_leaves_the_folder_untouched(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        message = failure(cli, "--port", taken.getsockname()[1], "--data", tmp_path / "game")

    assert "--port" in message
    assert not (tmp_path / "game").exists()


def test_a_damaged_folder_is_one_line(cli, write):
    folder = write("rubbish", "snapshot").parent

    assert "damaged" in failure(cli, "--port", 0, "--data", folder)


def test_what_cannot_be_served_is_one_line(cli, write):
    one, other = (write(f"name: door\n{it}", f"{len(it)}.yaml") for it in (DOOR, LOCKED))

    assert "MemoirFSM" in failure(cli, "guard")
    assert "both named" in failure(cli, one, "--vessel", other)
    assert "--limit beings" in failure(cli, "crowd", "--beings", 11, "--limit", "beings=10")


@pytest.mark.parametrize(
    "arguments",
    ["--limit=bodies=1", "--limit=body", "--budget=1", "--beings=1", "--snapshot-seconds=1"],
)
def test_wrong_usage_exits_with_2(cli, arguments):
    assert cli("serve", arguments)[0] == 2


@pytest.mark.slow
def test_a_served_village_runs_pauses_and_has_the_model_for_its_mind(gemini):
    arguments = ["village", "--json", "--mind", "gemini", "--budget", 3, "--space", "game"]
    with Server(*arguments, "--tick-rate", 50, env=gemini.environment) as server:
        http = server.http
        assert json.loads(server.first_line)["url"] == server.url
        until(lambda: gemini.count == 3)
        assert http.post("/v1/step").json()["error"] == "running"

        tick = http.patch("/v1/clock", json={"paused": True, "speed": 2}).json()["tick"]

        assert http.post("/v1/step", json={"settle": 5}).json() == {"tick": tick + 1}
        expected = {"name": "village", "tick_rate": 50, "space": "game", "speed": 2, "paused": True}
        assert status(server).items() >= expected.items()
        assert "enliven_model_calls_total 3" in http.get("/metrics").text
        http.post("/v1/beings", json={"vessel": "humanoid", "name": "new"})
        http.post("/v1/beings/new/calls", json={"name": "moveTo", "arguments": {"target": [9, 9]}})
        assert http.get("/v1/beings/new").json()["journey"]["to"] == [9, 9]
        assert http.post("/v1/beings/new/reports", json={"arrived": False}).status_code == 204
        http.post("/v1/step")
        assert http.get("/v1/beings/new").json()["skill"] is None
        assert server.stop(signal.SIGINT) == 0


@pytest.mark.slow
def test_a_saved_vessel_is_reloaded_while_watched_and_at_the_next_start(cli, write, tmp_path):
    door, gate, hatch = (write(DOOR, f"{it}.yaml") for it in ("door", "gate", "hatch"))
    scene = write("beings:\n  front: {vessel: door.yaml}\n", "house.yaml")
    arguments = [scene, "--vessel", gate, "--vessel", hatch, "--data", tmp_path / "game"]
    with Server(*arguments, "--watch") as server:
        door.write_text(LOCKED.replace("open, locked", "open, lokced"))
        [fault] = until(lambda: status(server)["faults"])["door.yaml"]
        assert ":3: error" in fault
        assert fault in server.log
        assert states(server, "door") == ["shut", "open"]

        write(LOCKED, "door.yaml~").replace(door)
        until(lambda: not status(server)["faults"])

        verdict = server.http.post("/v1/beings/front/proposals", json={"state": "locked"}).json()
        assert verdict["outcome"] == "accepted"
        assert "another server" in failure(cli, "--port", 0, "--data", tmp_path / "game")
        server.http.put("/v1/vessels/hatch", content=LOCKED, headers=YAML).raise_for_status()
    gate.write_text(LOCKED)

    with Server(*arguments, "--seed", 3) as server:
        assert 'going on with "house"' in server.log
        assert "Only a new game takes --seed" in server.log
        assert server.http.get("/v1/beings/front").json()["state"] == "locked"
        assert "locked" in states(server, "gate")
        assert "locked" in states(server, "hatch"), "an unchanged file has undone an upload"


@pytest.mark.parametrize("zones", [[], ["--zones", 2]])
@pytest.mark.slow
def test_bases_and_clips_are_followed_while_watched_and_at_the_next_start(write, tmp_path, zones):
    def creak(milliseconds):
        write(json.dumps({"frames": [{"duration": milliseconds}]}), "creak.json")

    def gate(key):
        return server.http.get("/v1/vessels/gate").json().get(key, {})

    door = write(DOOR, "door.yaml")
    write("extends: door.yaml", "gate.yaml")
    scene = write("beings:\n  front: {vessel: gate.yaml}\n", "house.yaml")
    arguments = [scene, "--data", tmp_path / "game", "--watch", *zones]
    with Server(*arguments) as server:
        door.write_text(LOCKED)
        until(lambda: "locked" in gate("states"))

        door.write_text(LOCKED + "extends: part.yaml")
        assert "door.yaml:6: error" in until(lambda: status(server)["faults"])["gate.yaml"][0]
        part = write("clips: creak.json", "part.yaml")
        until(lambda: "creak.json" in status(server)["faults"]["gate.yaml"][0])
        for milliseconds in (500, 2000):
            creak(milliseconds)
            expected = {"creak": {"duration": milliseconds / 1000}}
            until(lambda expected=expected: gate("animations") == expected)
    creak(3000)

    with Server(*arguments) as server:
        assert gate("animations") == {"creak": {"duration": 3}}
    part.write_text("flags: {oiled: maybe}")

    with Server(*arguments) as server:
        assert list(status(server)["faults"]) == ["gate.yaml"]
        part.write_text("flags: {oiled: true}")
        until(lambda: gate("flags") and not status(server)["faults"])


@pytest.mark.slow
def test_sigterm_finishes_requests_closes_sockets_and_waits_little_for_the_stuck(tmp_path):
    arguments = ["crowd", "--beings", 1000, "--lockstep", "--data", tmp_path]
    with (
        Server(*arguments, "--limit", "steps=1000000000") as server,
        socket.create_connection(("127.0.0.1", server.port)) as slow,
        socket.create_connection(("127.0.0.1", server.port)) as stuck,
        connect(f"ws://127.0.0.1:{server.port}/v1/socket", proxy=None) as watcher,
        ThreadPoolExecutor() as pool,
    ):
        slow.sendall(STEP.replace(b"step", b"snapshot") + b"content-length: 2\r\n\r\n{")
        stuck.sendall(STEP + b"content-length: 2\r\n\r\n{")
        endless = pool.submit(server.http.post, "/v1/step", json={"ticks": 10**9})
        until(lambda: status(server)["tick"])
        assert status(server)["beings"] == 1000

        server.process.terminate()
        with pytest.raises(ConnectionClosed, match="1012"):
            list(watcher)
        slow.sendall(b"}")

        assert slow.recv(12) == b"HTTP/1.1 200"
        assert endless.result().json()["error"] == "draining"
        assert (server.stop(timeout=10), server.log) == (0, "")
    assert sum(it.stat().st_size for it in tmp_path.glob("journal-*")) < 100


@pytest.mark.slow
def test_a_bug_in_a_route_is_a_500_and_one_in_a_tick_an_exit_with_1():
    code = (
        "import sys, enliven._cli as cli, enliven._session.host as it;"
        "it.Host.tick = it.Host.export = lambda *_: 1 / 0; sys.exit(cli.main(sys.argv[1:]))"
    )
    with Server("--lockstep", command=["-c", code, "serve"]) as server:
        assert server.http.get("/v1/snapshot").json()["error"] == "internal"
        assert server.http.post("/v1/step").status_code == 500
        assert server.process.wait(10) == 1
        assert "can't go on: ZeroDivisionError" in server.log
