"""`scene.view`: the viewer's routes and socket, on a scene that the test's own loop ticks."""

import json
import logging
import re
import socket
import subprocess
import sys
import threading
import time

import httpx2
import pytest
from castle import Drift, castle
from servers import environment
from websockets.sync.client import connect

from enliven import submit


@pytest.fixture(autouse=True)
def no_tokens_and_no_errors(monkeypatch, caplog):
    monkeypatch.delenv("ENLIVEN_TOKEN", raising=False)
    monkeypatch.delenv("ENLIVEN_READ_TOKEN", raising=False)
    yield
    assert [it.getMessage() for it in caplog.get_records("call")] == []


def subscribed(url):
    connection = connect(f"ws{url[4:]}/v1/socket", proxy=None).__enter__()
    connection.send(json.dumps({"type": "subscribe", "id": 1, "beings": "named"}))
    return connection


def next_of(connection, kind):
    while (message := json.loads(connection.recv(10)))["type"] != kind:
        assert message["type"] != "error", message
    return message


def status(url, **options):
    return httpx2.get(f"{url}/v1/status", trust_env=False, verify=False, **options)


@pytest.fixture(params=["plane", "own space"])
def viewed(request):
    space = Drift() if request.param == "own space" else None
    scene = castle(space=space).start()
    with httpx2.Client(base_url=scene.view(), trust_env=False, verify=False) as http:
        yield scene, space, http
    scene.close_view()


def test_it_answers_on_loopback_between_ticks_and_changes_nothing(viewed):
    scene, _, http = viewed
    scene.call("ann", "communicate", {"targetId": "queen", "content": "Hail."})
    scene.advance(50)
    before = scene.digest()

    assert scene.view() == str(http.base_url).rstrip("/")
    assert (http.base_url.host, "<html" in http.get("/").text) == ("127.0.0.1", True)
    assert http.get("/v1/digest").json() == {"tick": 50, "digest": before}
    assert http.get("/v1/beings/ann/timeline").json()["entries"][0]["skill"] == "communicate"
    assert http.get("/v1/beings/queen/graph").json()["memories"][0]["text"] == "Hail."
    for change in [
        http.delete("/v1/beings/ann"),
        http.post("/v1/step"),
        http.patch("/v1/clock", json={"paused": True}),
        http.delete("/v1/players/ann"),
        http.post("/v1/npcs/queen/memories", json={"text": "A lie."}),
    ]:
        assert change.status_code == 409
    assert scene.digest() == before


def test_a_subscriber_sees_speech_and_movement_as_the_loop_makes_them(viewed):
    scene, space, http = viewed
    with connect(f"ws://127.0.0.1:{http.base_url.port}/v1/socket", proxy=None) as connection:
        connection.send(json.dumps({"type": "subscribe", "id": 1, "beings": "named"}))
        while json.loads(connection.recv(10))["type"] != "done":
            pass
        scene.call("ann", "communicate", {"targetId": "queen", "content": "Hail."})
        space.place("queen", (5, 5)) if space else scene.move("queen", (5, 5))
        scene.advance()
        events = []
        while not any(it.get("position") == [5, 5] for it in events):
            events += json.loads(connection.recv(10)).get("events", ())

    assert [it["text"] for it in events if it["kind"] == "said"] == ["Hail."]


@pytest.mark.slow
def test_a_loop_that_never_rests_neither_starves_the_viewer_nor_goes_another_way():
    scene, twin, answers = castle().start(), castle().start(), []

    def look(url):
        with httpx2.Client(base_url=url, trust_env=False) as http:
            for path in ["beings", "stats", "beings/herald/shown", "things"] * 5:
                answers.append(http.get(f"/v1/{path}").status_code)

    (looking := threading.Thread(target=look, args=[scene.view()])).start()
    while looking.is_alive():
        scene.advance(10)
    scene.close_view()
    twin.advance(scene.world.tick)

    assert (answers, scene.digest()) == ([200] * 20, twin.digest())


@pytest.mark.slow
def test_no_route_fails_or_changes_the_scene(viewed):
    scene, _, http = viewed
    scene.advance(50)
    before, failed = scene.digest(), []
    bodies = [None, {}, {"text": "A lie."}, {"query": "toast"}, {"persona": "A liar."}]

    for path, methods in http.get("/openapi.json").json()["paths"].items():
        filled = re.sub(r"{\w+}", "queen", path.replace("{id}", "1").replace("{player}", "ann"))
        for method, body in [(it, body) for it in methods for body in bodies]:
            answer = http.request(method, filled, json=body)
            if answer.status_code >= 500 or (method != "get" and answer.is_success):
                failed.append((method, path, answer.status_code))

    assert (set(failed), scene.digest()) == ({("post", "/v1/snapshot", 200)}, before)


def test_a_being_despawned_through_the_world_is_gone_before_the_next_tick(viewed):
    scene, _, http = viewed
    with subscribed(scene.view()) as early:
        next_of(early, "done")
        scene.world.despawn_many([gone := scene["queen"].id])

        assert "queen" not in [it["name"] for it in http.get("/v1/beings").json()["beings"]]
        assert http.get("/v1/beings/queen/shown").status_code == 404
        for path in ("beings/herald/shown", "things", "stats", "digest", "snapshot"):
            assert http.get(f"/v1/{path}").status_code == 200
        assert http.get("/v1/stats").json()["crowd"] == 0
        with subscribed(scene.view()) as late:
            assert gone not in [it["id"] for it in next_of(late, "state")["beings"]]
        scene.advance()
        while "removed" not in [it["kind"] for it in next_of(early, "events")["events"]]:
            pass


def test_it_can_be_closed_and_opened_again_on_the_same_port():
    scene, games = castle().start(), set()
    url = scene.view()

    for _ in range(2):
        with subscribed(scene.view(int(url.rpartition(":")[2]))) as connection:
            games.add(next_of(connection, "hello")["game"])
            next_of(connection, "done")
            time.sleep(0.2)
            scene.advance(5)
            while next_of(connection, "events")["tick"] < scene.world.tick:
                pass
            scene.close_view()
        scene.advance(5)

    assert len(games) == 2
    assert "enliven viewer" not in [it.name for it in threading.enumerate()]


def test_two_scenes_have_a_viewer_each():
    one, other = castle().start(), castle().start()
    urls = one.view(), other.view()
    one.advance(3)
    other.advance(4)

    assert [status(it).json()["tick"] for it in urls] == [3, 4]
    one.close_view()
    assert status(urls[1]).status_code == 200
    other.close_view()


def test_a_port_in_use_is_an_error_and_leaves_the_scene_as_it_was():
    scene = castle().start()

    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ValueError, match="port="):
        scene.view(taken.getsockname()[1])

    scene.advance()
    assert status(scene.view()).json()["tick"] == 1
    scene.close_view()


def test_it_asks_for_the_token_if_one_is_set(monkeypatch):
    monkeypatch.setenv("ENLIVEN_TOKEN", "sesame")
    scene = castle().start()

    assert status(scene.view()).status_code == 401
    assert status(scene.view(), headers={"authorization": "Bearer sesame"}).json()["attached"]
    scene.close_view()


def test_it_neither_adds_to_nor_silences_the_log_of_the_games_own_uvicorn(caplog):
    scene = castle().start()

    with caplog.at_level(logging.INFO, "uvicorn"):
        status(scene.view())
        scene.close_view()
        for name in ("uvicorn.error", "uvicorn.access"):
            logging.getLogger(name).info("the game's own")

    assert caplog.messages == ["the game's own"] * 2
    caplog.clear()


def run(program):
    start = "import enliven, httpx2\nscene = enliven.Scene.load('village')\n"
    command = [sys.executable, "-c", start + program]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, env=environment())


@pytest.mark.slow
def test_the_program_can_end_with_the_viewer_in_use_on_the_selector_that_windows_has():
    done = run("""
import selectors, threading
from websockets.sync.client import connect
selectors.DefaultSelector = selectors.SelectSelector
url = scene.view()
connection = connect(f"ws{url[4:]}/v1/socket", proxy=None).__enter__()
connection.send('{"type": "subscribe", "id": 1, "beings": "named"}')
scene.advance(200)
print(httpx2.get(f"{url}/v1/digest").json()["tick"])
""")

    assert (done.returncode, done.stdout, done.stderr) == (0, "200\n", "")


@pytest.mark.skipif(sys.platform == "win32", reason="it needs an interval timer")
@pytest.mark.slow
def test_ctrl_c_at_any_moment_leaves_the_viewer_and_the_game_working():
    done = run("""
import random, signal
url, being = scene.view(), scene[scene.beings[0]]
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
for _ in range(2000):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-4))
        while True:
            being.stimulate(0)
    except KeyboardInterrupt:
        pass
scene.advance()
print(httpx2.get(f"{url}/v1/status").json()["tick"])
scene.close_view()
""")

    assert (done.returncode, done.stdout, done.stderr) == (0, "1\n", "")


def test_a_purged_players_words_are_not_shown_while_the_loop_rests(viewed):
    scene, _, http = viewed
    scene.call("ann", "communicate", {"targetId": "queen", "content": "Swordfish."})
    scene.advance(3)
    assert "Swordfish" in http.get("/v1/beings/queen/observation").text

    submit(scene.memoir.forget("ann", purge=True)).result()

    assert http.get("/v1/beings/queen/observation").status_code == 503
    scene.advance()
    assert "Swordfish" not in http.get("/v1/beings/queen/observation").raise_for_status().text
