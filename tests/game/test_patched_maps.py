"""What a player has done in a map, after a patch has redrawn it."""

import pytest

from enliven import Game, Map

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

        assert [scene.tile(*it) for it in [(4, 1), (4, 3), *walls]] == ["closed", "locked", "wall"]
    assert not caplog.text


def test_a_patch_that_locks_a_door_is_taken_with_a_warning(caplog):
    scene = hall([(4, 3)], (7, 3)).restore(hall([]).start().snapshot())

    assert (scene.tile(4, 1), scene.tile(4, 3)) == ("closed", "locked")
    assert "locked or unlocked the doors" in caplog.text
    assert "4, 3" in caplog.text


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
