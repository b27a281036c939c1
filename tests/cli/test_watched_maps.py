"""A map under `enliven serve --watch --data`."""

import json
import time

import pytest
from servers import Server

from enliven import Scene

SCENE = """\
map: {file: yard.json}
beings:
  Ida: {at: [0.5, 0.5]}
"""


def yard(*walls):
    layer = {"type": "tilelayer", "name": "Walls", "width": 3, "height": 1, "data": walls}
    size = {"width": 3, "height": 1, "tilewidth": 8, "tileheight": 8}
    return json.dumps({"orientation": "orthogonal", "layers": [layer], **size})


def saved(server):
    return Scene.restore(server.http.get("/v1/snapshot").content)


@pytest.mark.slow
def test_a_redrawn_map_is_taken_at_once_and_survives_a_crash(write, tmp_path):
    file = write(yard(0, 0, 0), "yard.json")
    arguments = [write(SCENE, "scene.yaml"), "--lockstep", "--data", tmp_path / "game"]
    with Server(*arguments, "--watch") as server:
        server.http.patch("/v1/beings/Ida", json={"position": [2.5, 0.5]}).raise_for_status()
        file.write_text(yard(0, 0, 1))
        deadline = time.monotonic() + 60
        while "reloaded the map" not in server.log:
            assert time.monotonic() < deadline, server.log
            time.sleep(0.05)
        before = saved(server)
        server.kill()
    file.write_text("{")

    with Server(*arguments) as server:
        assert saved(server).digest() == before.digest()
    assert (before.tile(2, 0), int(before.position("Ida")[0])) == ("wall", 1)


@pytest.mark.slow
def test_a_restart_takes_a_price_and_a_new_being_but_not_a_beings_new_start(write, tmp_path):
    shop = "factions: {wild: {}}\nthings: {pie: {kind: apple, price: %d}}\nbeings: {%s}"
    arguments = [write(shop % (5, ""), "scene.yaml"), "--lockstep", "--data", tmp_path / "game"]
    with Server(*arguments):
        write(shop % (8, "orc: {faction: wild}"), "scene.yaml")

    with Server(*arguments) as server:
        assert saved(server).things["pie"].price == 8
    assert 'reloaded the price of "pie"' in server.log
    assert 'reloaded the being "orc"' in server.log
    assert "Only a new game" not in server.log
    write(shop % (8, "orc: {faction: wild, at: [5, 5]}"), "scene.yaml")
    with Server(*arguments) as server:
        assert 'takes some edits to "orc" in' in server.log
        assert "reloaded" not in server.log
