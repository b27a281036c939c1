"""A real server's folder through kills and a disk that takes no more."""

import json
import time

import psutil
import pytest
from servers import Server
from stand_in import calls
from websockets.sync.client import connect


def until(condition):
    end = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


@pytest.mark.slow
def test_after_a_kill_it_has_the_same_digest_and_asks_no_model_for_it(tmp_path, gemini):
    gemini.respond = lambda _: calls(("wander", {"radius": 9, "durationSec": 6}), delay=0.02)
    options = ["village", "--data", tmp_path, "--mind", gemini.spec]
    with Server(*options, env=gemini.environment) as server:
        until(lambda: server.http.get("/v1/beings/Mira").json()["skill"] == "wander")
        until(lambda: gemini.count >= 10)
        assert server.http.patch("/v1/clock", json={"paused": True}).is_success
        before = server.http.get("/v1/digest").json()
    asked = gemini.count

    with Server(*options, "--lockstep", env=gemini.environment) as server:
        assert (server.http.get("/v1/digest").json(), gemini.count) == (before, asked)
        for _ in range(3):
            server.http.post("/v1/step", json={"ticks": 100, "settle": 20})
        assert gemini.count > asked
    assert not [it for it in tmp_path.iterdir() if b"stand-in-key" in it.read_bytes()]


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="it limits another's file size")
@pytest.mark.slow
def test_a_full_disk_refuses_writes_cleanly_and_all_goes_on_when_there_is_room(tmp_path):
    def place(name):
        return server.http.post("/v1/things", json={"kind": "apple", "name": name})

    def status():
        return server.http.get("/v1/status").json()

    with Server("village", "--data", tmp_path) as server:
        process, placed = psutil.Process(server.process.pid), []
        unlimited = process.rlimit(psutil.RLIMIT_FSIZE)
        until(lambda: list(tmp_path.glob("journal-*")))
        room = max(tmp_path.glob("journal-*")).stat().st_size + 3000
        process.rlimit(psutil.RLIMIT_FSIZE, (room, unlimited[1]))
        while (answer := place(name := f"apple {len(placed)}")).is_success:
            placed.append(name)
        assert (answer.status_code, answer.json()["error"]) == (507, "storage")
        until(lambda: status()["trouble"])
        stopped = status()["tick"]
        assert (place("refused").status_code, status()["tick"]) == (507, stopped)

        process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
        until(lambda: status()["tick"] > stopped)
        assert place("later").is_success

    with Server("--data", tmp_path) as server:
        names = {it["name"] for it in server.http.get("/v1/things").json()["things"]}
    assert {it for it in names if it.startswith("apple ")} == set(placed) != set()
    assert ("later" in names, "refused" in names) == (True, False)


@pytest.mark.slow
def test_a_typo_in_a_vessel_file_doesnt_keep_a_saved_game_down(tmp_path, write):
    troll = write("initial: idle\nstates: {idle: {}}", "troll.yaml")
    options = ["--vessel", troll, "--watch", "--data", tmp_path / "game"]
    with Server(*options):
        troll.write_text("initial: idel\nstates: {idle: {}}")

    with Server(*options) as server:
        assert "idel" in server.http.get("/v1/status").json()["faults"]["troll.yaml"][0]
        assert server.http.post("/v1/beings", json={"vessel": "troll", "name": "t"}).is_success
        propose = {"type": "propose", "key": "k", "proposals": [{"being": "t", "state": "idle"}]}
        with connect(f"{server.url.replace('http', 'ws')}/v1/socket", proxy=None) as socket:
            for message in (propose, {"type": "despawn", "being": "t"}, propose):
                socket.send(json.dumps(message))
            answers = [json.loads(socket.recv(20)) for _ in range(5)][2:]
        assert answers[2]["verdicts"] == answers[0]["verdicts"]
