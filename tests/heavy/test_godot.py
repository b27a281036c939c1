"""The Godot example in a real window, against a real server. godot_driver.gd is its player."""

import json
import math
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pygame
import pytest
from folders import EXAMPLES
from servers import Server, environment

DRIVER = Path(__file__).with_name("godot_driver.gd")
TOKEN = {"ENLIVEN_TOKEN": "a-token-for-the-godot-example"}
PLAYER = "Traveller"
WAIT_SECONDS = 30


def program(name):
    if not (path := shutil.which(name)):
        pytest.fail(f"{name} is missing: apt-get install godot3 xvfb", pytrace=False)
    return path


@pytest.fixture(scope="module")
def display():
    command = [program("Xvfb"), "-displayfd", "1", "-screen", "0", "1024x600x24", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as xvfb:
        try:
            number = xvfb.stdout.readline().strip()
            assert number, "Xvfb didn't start"
            yield f":{number}"
        finally:
            xvfb.terminate()


class Window:
    """The running example. `window("click", 3, 4)` calls the driver's `do_click`."""

    def __init__(self, link):
        self._link = link

    def __call__(self, command, *arguments):
        self._link.write(json.dumps([command, arguments]) + "\n")
        self._link.flush()
        return json.loads(self._link.readline())

    def until(self, holds, meanwhile=lambda: None):
        """What is on the screen, once `holds` is true of it."""
        deadline = time.monotonic() + WAIT_SECONDS
        while not holds(seen := self("look")):
            assert time.monotonic() < deadline, seen
            meanwhile()
        return seen


@pytest.fixture
def godot(display, tmp_path):
    """Opens the example, and afterwards checks that Godot logged no error."""

    @contextmanager
    def run(*arguments, env):
        log = tmp_path / "godot.log"
        command = [program("godot3"), "--path", EXAMPLES / "godot", "--script", DRIVER]
        # The machine has no sound card, and a software renderer would use all of its cores.
        command += ["--audio-driver", "Dummy", "--frame-delay", "30", *arguments]
        with socket.create_server(("127.0.0.1", 0)) as listener, log.open("wb") as output:
            listener.settimeout(WAIT_SECONDS)
            port = str(listener.getsockname()[1])
            env = env | {"DISPLAY": display, "DRIVER_PORT": port}
            # Godot logs errors for the C locale, and at a first start with no folder for its log.
            env |= {"LANG": "en_US.UTF-8", "XDG_DATA_HOME": str(tmp_path)}
            (tmp_path / "godot/app_userdata/enliven town").mkdir(parents=True, exist_ok=True)
            process = subprocess.Popen(command, env=environment(env), stdout=output, stderr=output)
            try:
                with listener.accept()[0] as link, link.makefile("rw", encoding="utf-8") as lines:
                    link.settimeout(WAIT_SECONDS)
                    yield Window(lines)
            finally:
                process.kill()
                process.wait()
                print(logged := log.read_text(errors="replace"))
        assert "ERROR" not in logged

    return run


def step(server, ticks):
    server.http.post("/v1/step", json={"ticks": ticks}).raise_for_status()


def beings(server):
    return {it["name"]: it for it in server.http.get("/v1/beings").json()["beings"]}


def in_step(window, server):
    """What is on the screen, once every sprite is within 2 cm of its being."""
    real = {name: it["position"] for name, it in beings(server).items()}
    return window.until(
        lambda seen: (
            seen["people"].keys() == real.keys()
            and all(math.dist(it["at"], real[name]) < 0.02 for name, it in seen["people"].items())
        )
    )


def pixels_of(colour, picture):
    pixels = pygame.surfarray.array3d(pygame.image.load(picture)).astype(int)
    return (abs(pixels - colour).max(axis=2) <= 2).sum()


def sentence(text, **fields):
    message = {"type": "sentence", "npc": "Sela", "player": PLAYER, "line": 1, "text": text}
    return json.dumps(message | {"emotion": None, "cancelled": False} | fields)


def check_that_sprites_follow_the_town(window, server):
    window.until(lambda seen: PLAYER in seen["people"])
    dawn = in_step(window, server)
    assert (dawn["clock"], dawn["status"], len(dawn["people"])) == ("06:00", "", 26)

    step(server, 7450)

    # No event says where those are who are on their way.
    assert any(it["journey"] for it in beings(server).values())
    noon = in_step(window, server)
    moved = [it for it, was in dawn["people"].items() if was["at"] != noon["people"][it]["at"]]
    assert noon["clock"] == "12:12"
    assert len(moved) > 20


def check_that_a_click_moves_the_player(window, server):
    window("click", 32.5, 19.5)
    window.until(lambda _: beings(server)[PLAYER]["journey"])
    step(server, 40)

    assert beings(server)[PLAYER]["position"] == pytest.approx([32.5, 19.5], abs=0.05)
    assert in_step(window, server)["people"][PLAYER]["facing"] == "right"


def check_that_the_nearest_npc_answers(window, server):
    others = beings(server)
    here = others.pop(PLAYER)["position"]
    free = [name for name, it in others.items() if it["state"] != "talk" and not it["journey"]]
    nearest = min(free, key=lambda it: math.dist(others[it]["position"], here))
    line, answer = "Good day! Where can I buy bread?", "Is that so? Well, good day to you."

    window("type", line)

    seen = window.until(lambda seen: seen["subtitle"], lambda: step(server, 6))
    assert seen["subtitle"] == f"{nearest}: {answer}"
    assert (seen["bubbles"][PLAYER], seen["bubbles"][nearest]) == (line, answer)


def check_the_screenshot(window, picture):
    assert window("screenshot", str(picture)) == 0

    grass, bubble, trousers = (116, 169, 82), (255, 250, 235), (77, 82, 115)
    assert 60_000 < pixels_of(grass, picture) < 400_000
    assert pixels_of(bubble, picture) > 5000
    assert pixels_of(trousers, picture) > 200


def check_that_markup_stays_text(window, server):
    line = '[b]%s {0}[/b] <i>"café"</i> \\n'
    window("type", line)
    window.until(lambda seen: seen["bubbles"].get(PLAYER) == line, lambda: step(server, 2))


def check_that_sentences_become_subtitles(window):
    for message, subtitle in [
        (sentence("Halt."), "Sela: Halt."),
        (sentence("[b]Who\u2019s %s?", emotion="angry"), "Sela (angry): Halt. [b]Who's %s?"),
        (sentence("Psst.", line=2, player="another"), "Sela (angry): Halt. [b]Who's %s?"),
        (sentence("Go on.", line=3), "Sela: Go on."),
        (sentence("", line=1, cancelled=True), "Sela: Go on."),
        (sentence("", line=3, cancelled=True), ""),
    ]:
        window("receive", message)
        assert window("look")["subtitle"] == subtitle


def check_that_a_request_that_is_not_json_gets_its_error(window):
    window("move_to_nan")
    window.until(lambda seen: "not valid JSON" in seen["notice"])


def check_that_it_hears_what_was_said_while_it_was_away(window, server):
    window("hang_up")
    window.until(lambda seen: "was lost" in seen["status"])
    call = {"name": "communicate", "arguments": {"targetId": PLAYER, "content": "Still there?"}}
    server.http.post("/v1/beings/Sela/calls", json=call).raise_for_status()

    window.until(lambda seen: seen["subtitle"] == "Sela: Still there?" and not seen["status"])


def check_that_it_leaves_a_silent_server_and_not_an_idle_one(window, server):
    window("allow_silence", 1)
    end = time.monotonic() + 2
    window.until(lambda seen: seen["status"] or time.monotonic() > end)
    assert time.monotonic() > end

    server.process.send_signal(signal.SIGSTOP)
    window("spawn", "Ada")
    window.until(lambda seen: "has gone silent" in seen["status"])
    window("allow_silence", 10)
    server.process.send_signal(signal.SIGCONT)

    seen = window.until(lambda seen: seen["responses"] and "Ada" in seen["people"])
    assert (seen["responses"], seen["status"]) == ([["Ada", "done"]], "")


def check_that_an_arrow_key_walks_the_player_smoothly(window, server):
    frames = []

    def is_there(seen):
        frames.append(seen["people"][PLAYER] | {"tick": seen["tick"]})
        return frames[-1]["at"][0] < 23

    window("key", "Left", True)
    window.until(is_there)
    window("key", "Left", False)

    assert frames[-1]["facing"] == "left"
    assert len({it["pose"] for it in frames}) > 1
    assert any(it["tick"] % 1 for it in frames)
    server.http.patch("/v1/clock", json={"paused": True}).raise_for_status()
    in_step(window, server)


def test_a_player_walks_and_talks_in_the_town_and_rejoins_after_a_crash(godot, tmp_path):
    with Server("town", "--lockstep", env=TOKEN) as server:
        # These make the first state several times the size of Godot's buffer.
        for _ in range(16):
            ballast = {"kind": "place", "position": [1.5, 1.5], "meta": {"notes": "x" * 16_000}}
            server.http.post("/v1/things", json=ballast).raise_for_status()

        with godot("--token=a-wrong-one", env=TOKEN | {"ENLIVEN_URL": server.url}) as window:
            window.until(lambda seen: "missing or wrong" in seen["status"])

        with godot(f"--url={server.url}/", env=TOKEN) as window:
            check_that_sprites_follow_the_town(window, server)
            check_that_a_click_moves_the_player(window, server)
            check_that_the_nearest_npc_answers(window, server)
            in_step(window, server)
            check_the_screenshot(window, tmp_path / "town.png")
            check_that_markup_stays_text(window, server)
            check_that_sentences_become_subtitles(window)
            check_that_a_request_that_is_not_json_gets_its_error(window)
            check_that_it_hears_what_was_said_while_it_was_away(window, server)
            check_that_it_leaves_a_silent_server_and_not_an_idle_one(window, server)

            server.process.send_signal(signal.SIGSTOP)
            window("spawn", "Sent")
            server.kill()
            window.until(lambda seen: f"No server answers at {server.url}." in seen["status"])
            window("spawn", "Unsent")

            with Server("town", "--port", server.port, env=TOKEN) as restarted:
                window.until(lambda _: PLAYER in beings(restarted))
                window.until(lambda seen: PLAYER in seen["people"] and seen["clock"] < "12:00")
                assert window("look")["status"] == ""
                responses = window.until(lambda seen: len(seen["responses"]) == 3)["responses"]
                assert responses[1:] == [["Sent", "game_changed"], ["Unsent", "done"]]
                assert "Sent" not in beings(restarted)
                check_that_an_arrow_key_walks_the_player_smoothly(window, restarted)
