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


@pytest.mark.slow
@pytest.mark.parametrize("zones", [[], ["--zones", 2]])
def test_the_games_tiles_outlast_patches_and_crashes_and_a_lost_state_is_warned_of(
    zones, write, tmp_path
):
    scene = "map: {rows: ['%s']}\nbeings: {eel: {vessel: eel.yaml, at: [0.5, 0.5]}}"
    eel = "initial: idle\nstates: {idle: {}, %s: {}}"
    write(eel % "burrowed", "eel.yaml")
    arguments = [write(scene % "..#.D...", "fen.yaml"), "--lockstep", "--data", tmp_path / "game"]

    def rows(server):
        asked = [{"zone": 0}, {"zone": 1}] if zones else [{}]
        return {server.http.get("/v1/map", params=it).json()["rows"][0] for it in asked}

    with Server(*arguments, *zones, "--watch") as server:
        for column, tile in (2, "floor"), (4, "locked"):
            tile = {"column": column, "row": 0, "tile": tile}
            server.http.put("/v1/map/tiles", json=tile).raise_for_status()
        write(scene % "..#.D..#", "fen.yaml")
        deadline = time.monotonic() + 60
        while "reloaded the map" not in server.log:
            assert time.monotonic() < deadline, server.log
            time.sleep(0.05)
        assert rows(server) == {"....L..#"}
        server.kill()
    write(scene % "..#.D.##", "fen.yaml"), write(eel % "submerged", "eel.yaml")

    with Server(*arguments, *zones) as server:
        assert rows(server) == {"....L.##"}
    assert server.log.count('renames={"states": {"burrowed": "submerged"}}') == 1
