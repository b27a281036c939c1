"""A scene file's story under `enliven serve --data`, through edits and kills."""

import time

import pytest
from servers import Server

from enliven import Game, Scene, submit

SCENE = """\
lore: [mill.md, {title: Ferry, text: It costs two coins.}]
beings:
  ann: {at: [-50, 0], player: true}
  guard: {at: [-51, 0], machine: [guard.yaml, toll.yaml], persona: Gruff.}
  baker: {at: [50, 0], machine: toll.yaml}
"""
GUARD = "initialState: shut\nstates: {shut: {lines: Halt.}}"
TOLL = "quest: toll\ninitialState: owed\nvariables: {coins: 1}\nstates: {owed: {}}"
BINARY = {"content-type": "application/octet-stream"}


def answer(server):
    def post(path, **body):
        return server.http.post(path, json=body).raise_for_status()

    given = {"targetId": "guard", "content": "Hello."}
    post("/v1/beings/ann/calls", name="communicate", arguments=given)
    for _ in range(6):
        post("/v1/step", ticks=5, settle=5)
    found = server.http.get("/v1/npcs/guard/memories", params={"player": "ann", "limit": 50})
    return max(found.json()["memories"], key=lambda it: it["id"])["text"]


def saved(server, memories=True):
    return server.http.get("/v1/snapshot", params={"memories": memories}).content


def story_in(scene):
    lore = {it.title: it.text for it in submit(scene.memoir.lore()).result()}
    return lore, submit(scene.memoir.npc("guard").persona()).result().description


@pytest.mark.parametrize("zones", [[], ["--zones", 2]])
def test_a_served_story_takes_its_edited_files_once(write, cli, tmp_path, zones):
    guard, toll = write(GUARD, "guard.yaml"), write(TOLL, "toll.yaml")
    mill, scene = write("Odo owns it.", "mill.md"), write(SCENE, "scene.yaml")
    arguments = [scene, "--lockstep", "--data", tmp_path / "game", *zones]
    with Server(*arguments, "--watch") as server:
        assert answer(server) == "Halt."
        first = None if zones else saved(server)
        guard.write_text(GUARD.replace("Halt.", "Stop."))
        deadline = time.monotonic() + 30
        while 'reloaded the machine of "guard"' not in server.log:
            assert time.monotonic() < deadline, server.log
            time.sleep(0.05)
        assert answer(server) == "Stop."
        server.kill()
    mill.write_text("Ida owns it.")
    toll.write_text(TOLL.replace("1", "2"))
    scene.write_text(SCENE.replace("Gruff", "Mild").replace("Ferry", "Boat"))
    with Server(*arguments) as server:
        assert answer(server) == "Stop."
        assert 'reloaded the lore "mill"' in server.log
        assert "Only a new game takes" not in server.log
        server.kill()

    with Server(*arguments) as server:
        assert answer(server) == "Stop."
        assert ("reloaded" in server.log, "error" in server.log) == (False, False)
        if not zones:
            now = {"Boat": "It costs two coins.", "mill": "Ida owns it."}, "Mild."
            assert story_in(Scene.restore(saved(server))) == now
            bare = saved(server, memories=False)
            assert story_in(Game(scene).restore(bare)) == now
            refused = server.http.put("/v1/snapshot", content=bare, headers=BINARY)
            assert (refused.status_code, refused.json()["error"]) == (409, "no_memories")
            server.http.put("/v1/snapshot", content=first, headers=BINARY).raise_for_status()
            assert (story_in(Scene.restore(saved(server))), answer(server)) == (now, "Stop.")
    assert cli("replay", tmp_path / "game")[0] == 0


def test_a_read_token_is_not_shown_a_fault_that_quotes_a_secret(write):
    guard = write(GUARD, "guard.yaml")
    scene = write("beings: {guard: {machine: guard.yaml}}", "scene.yaml")
    tokens = {"ENLIVEN_TOKEN": "full", "ENLIVEN_READ_TOKEN": "read"}
    with Server(scene, "--lockstep", "--watch", env=tokens) as server:
        guard.write_text(GUARD.replace("lines: Halt.", "knows: Hush, Odo did it."))
        deadline = time.monotonic() + 30
        while "Odo did it" not in server.http.get("/v1/status").text:
            assert time.monotonic() < deadline, server.log
            time.sleep(0.05)

        seen = server.http.get("/v1/status", headers={"authorization": "Bearer read"})

    assert (list(seen.json()["faults"]), "Odo" in seen.text) == (["scene.yaml"], False)
