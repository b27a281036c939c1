"""Maps from rows of text, the `Map` itself, and a scene file's `map` section."""

import pickle

import numpy as np
import pytest

from enliven import VesselError
from enliven._config.files import read_source
from enliven._maps import Map, read_map

ROOM = ["####", "#.D.", "####"]


def test_rows_give_tile_codes_by_row_and_column():
    room = Map.from_rows(ROOM, tile=0.5)

    assert (room.width, room.height, room.tile, room.objects) == (4, 3, 0.5, ())
    assert room.tiles.tolist() == [[1, 1, 1, 1], [1, 0, 3, 0], [1, 1, 1, 1]]
    assert room.tiles.dtype == np.uint8


@pytest.mark.parametrize(
    "rows",
    [
        "\ufeff####\r\n#.D.\r\n####\r\n",
        "\n    ####\n    #.D.\n    ####\n    ",
        ["####  ", "#.D.\t", "####\n"],
        ["#### ", "#.D. ", "#### "],
        ["####", "# D ", "####"],
    ],
)
def test_rows_as_people_type_them_give_the_same_map(rows):
    assert Map.from_rows(rows) == Map.from_rows(ROOM) != Map.from_rows(ROOM, tile=2)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["###", "#.", "###"], r"rows\[1\]: row 1 has 2 tiles, but others have 3"),
        (["###", "#d#"], 'unknown tile "d" at column 1, row 1'),
        (["#\t#"], r"unknown tile U\+0009"),
        ("### #.# ###", "run together"),
        ([], "no rows"),
        ("", "empty"),
        (7, "expected rows"),
        (["." * 16_385], "past the limit"),
    ],
)
def test_faulty_rows_are_refused_with_the_cause(rows, message):
    with pytest.raises(VesselError, match=message):
        Map.from_rows(rows)


def test_a_map_cannot_be_changed_even_after_pickling():
    room = pickle.loads(pickle.dumps(Map.from_rows(ROOM)))

    with pytest.raises(ValueError, match="WRITEABLE"):
        room.tiles.flags.writeable = True
    with pytest.raises(AttributeError):
        room.tile = 2
    assert room == Map.from_rows(ROOM)


def test_a_repeated_map_is_held_to_the_limit():
    assert Map.from_rows(["#."]).repeated(2, 3) == Map.from_rows(["#.#."] * 3)
    with pytest.raises(ValueError, match="past the limit"):
        Map.from_rows(ROOM).repeated(4000, 4000)
    with pytest.raises(ValueError, match="at least 1"):
        Map.from_rows(ROOM).repeated(0, 1)


def section(folder, text):
    (path := folder / "scene.yaml").write_text(f"size: 100\n{text}")
    (folder / "town.tmx").write_text(
        '<map orientation="orthogonal" width="2" height="1" tilewidth="8" tileheight="8">'
        '<layer name="Solid" width="2" height="1"><data encoding="csv">0,7</data></layer></map>'
    )
    data, _, report = read_source(path)
    return read_map(data["map"], folder, report, ("map",)), report


@pytest.mark.parametrize(
    "text",
    [
        "map: {file: town.tmx, walls: Solid, tile: 2}",
        'map: {rows: [".#"], tile: 2}',
        "map:\n  tile: 2\n  rows: |\n    .#\n",
    ],
)
def test_a_scene_file_gives_a_file_or_rows(tmp_path, text):
    found, report = section(tmp_path, text)

    assert (found, report.faults) == (Map.from_rows([".#"], tile=2), [])


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("map:\n  file: town.tmx\n  walls: Soild", 4, 'layer "Soild". Did you mean "Solid"?'),
        ("map:\n  file: twon.tmx", 3, 'map.file: "twon.tmx": there is no such file'),
        ("map:\n  fil: town.tmx", 3, 'Did you mean "file"?'),
        ('map:\n  rows:\n    - ".."\n    - ##', 5, "Put it in quotes"),
        ("map: {file: town.tmx, rows: [.]}", 2, "not both"),
        ("map: {rows: [.], walls: Solid}", 2, "rows have no layers"),
        ("map: {rows: [.], tile: 0}", 2, "map.tile: it must be from 0.01"),
        ("map: {}", 2, 'needs a "file" or "rows"'),
        ("map: town.tmx", 2, "Write {file: town.tmx}"),
    ],
)
def test_a_fault_in_the_section_has_its_line(tmp_path, text, line, message):
    found, report = section(tmp_path, text)

    (fault,) = report.faults
    assert (found, report.failed, fault.line) == (None, True, line)
    assert message in str(fault)
