"""What a player has done in a map, after a patch has redrawn it."""

import json

import numpy as np
import pytest

from enliven import Game, Map, Scene, SnapshotError
from enliven._world.envelope import SCENE

HALL = ["#########", "#...D...#", "#...#...#", "#...D...#", "#########"]


def hall(locked, *walls, things=None, wider=0):
    tiles = Map.from_rows([it + "#" * wider for it in HALL]).tiles.copy()
    for (column, row), tile in [*((it, 4) for it in locked), *((it, 1) for it in walls)]:
        tiles[row, column] = tile
    beings = {"you": {"at": [1.5, 1.5]}}
    return Game({"map": Map(tiles, 1.0), "beings": beings, "things": things or {}})


@pytest.mark.parametrize("wider", [0, 3])
def test_a_new_wall_leaves_doors_locked_or_unlocked_as_the_player_left_them(wider, caplog):
    scene = hall([(4, 1)]).start()
    scene.set_door((4, 1), "open"), scene.set_door((4, 3), "locked")

    for walls in [(7, 3)], [(7, 2)]:
        scene = hall([(4, 1)], *walls, wider=wider).restore(scene.snapshot())

        assert [scene.tile(*it) for it in [(4, 1), (4, 3), *walls]] == ["open", "locked", "wall"]
    assert not caplog.text


def test_a_patch_changes_only_the_tiles_that_it_redraws(caplog):
    scene = hall([(4, 1)]).start()
    scene.set_door((4, 1), "closed"), scene.set_tile(4, 2, "floor"), scene.set_tile(2, 3, "wall")

    for game in hall([(4, 1), (4, 3)], (7, 3)), hall([(4, 1), (4, 3)]):
        scene = game.restore(scene.snapshot())

        tiles = [scene.tile(*it) for it in [(4, 1), (4, 2), (2, 3), (4, 3)]]
        assert tiles == ["closed", "floor", "wall", "locked"]
    assert (scene.tile(7, 3), caplog.text) == ("floor", "")


def test_a_tile_that_both_have_changed_is_the_patchs_with_a_warning(caplog):
    scene = hall([(4, 1)]).start()
    scene.set_door((4, 1), "closed"), scene.set_tile(7, 3, "wall")

    scene = hall([], (4, 1), (7, 3)).restore(scene.snapshot())

    assert (scene.tile(4, 1), scene.tile(7, 3)) == ("wall", "wall")
    assert caplog.messages[0].endswith("the game had set at these columns and rows: (4, 1)")


@pytest.mark.parametrize(
    "map",
    [
        Map.from_rows(["#" + it for it in HALL]),
        Map.from_rows([HALL[0], *HALL]),
        Map.from_rows([it[:3] + it[2:] for it in HALL]),
        Map(np.roll(Map.from_rows(HALL).tiles, 1, axis=1)),
        Map.from_rows(HALL, tile=2),
    ],
)
def test_a_shifted_or_rescaled_map_is_taken_whole_with_a_warning(map, caplog):
    scene = hall([]).start()
    scene.set_tile(3, 2, "wall")

    assert np.array_equal(Scene.restore(scene.snapshot(), map=map).map.tiles, map.tiles)
    assert "shifted, rescaled or mostly new" in caplog.text
    assert "(3, 2)" in caplog.text


def test_a_cropped_map_keeps_the_changes_that_it_has_room_for(caplog):
    scene = hall([]).start()
    scene.set_tile(2, 2, "wall"), scene.set_tile(7, 2, "wall")

    scene = Scene.restore(scene.snapshot(), map=Map.from_rows([it[:6] for it in HALL]))

    assert scene.tile(2, 2) == "wall"
    assert caplog.messages[0].endswith("rows: (7, 2)")


def test_each_copy_of_a_repeated_map_keeps_its_own_changes():
    scene = Scene.load({"map": {"rows": HALL}, "beings": {"you": {"at": [1.5, 1.5]}}}, beings=6)
    scene.set_tile(13, 7, "floor")
    expected = scene.map.tiles.copy()
    expected[3::5, 7::9] = 1

    scene = Scene.restore(scene.snapshot(), map=hall([], (7, 3)).start().map)

    assert np.array_equal(scene.map.tiles, expected)


@pytest.mark.parametrize("original", [[9, 0, 1], [1, 1, 5]])
def test_a_damaged_record_of_the_old_map_is_refused(original):
    world, data, _ = SCENE.unpack(hall([]).start().snapshot())
    records, data["map"] = data.pop("records"), {"originals": [original]}

    with pytest.raises(SnapshotError, match="damaged"):
        hall([], (7, 3)).restore(SCENE.pack(world, json.dumps(data).encode(), b"", records))


def test_an_item_under_a_new_wall_can_still_be_picked_up():
    things = {
        "key": {"kind": "rock", "at": [7.5, 3.5]},
        "gem": {"kind": "rock", "at": [0.5, 2.5]},
        "well": {"kind": "well", "at": [6.5, 3.5]},
    }
    walls = [(column, row) for column in (6, 7) for row in (1, 2, 3)]

    scene = hall([], *walls, things=things).restore(hall([], things=things).start().snapshot())
    scene.call("you", "pickUp", {"targetId": "key"}), scene.advance(300)

    assert scene.inventory("you") == ["key"]
    assert (scene.position("gem"), scene.position("well")) == ((0.5, 2.5), (6.5, 3.5))


@pytest.mark.parametrize("renames", [None, {"states": {"burrowed": "submerged"}}])
def test_a_state_that_seems_renamed_is_warned_of_unless_renames_has_it(renames, write, caplog):
    file = write("beings: {eel: {vessel: eel.yaml}}", "fen.yaml")
    write("initial: idle\nstates: {idle: {}, burrowed: {}}", "eel.yaml")
    saved = Game(file).start().snapshot()
    write("initial: idle\nstates: {idle: {}, submerged: {}}", "eel.yaml")

    Game(file).restore(saved, renames=renames)

    assert ('renames={"states": {"burrowed": "submerged"}}' in caplog.text) == (renames is None)
