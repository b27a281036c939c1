"""Tiled's maps, in both formats. Tiles here are 10 pixels a side."""

import base64
import gzip
import json
import os
import pickle
import subprocess
import sys
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest

from enliven import VesselError, VesselWarning
from enliven._maps import Map
from enliven._maps.documents import zstd

GIDS = [1, 0, 0, 0, 0, 0x80000002, 0, 0, 0, 0, 0x80000000, 3]
WALLS = ["#...", ".#..", "...#"]
PACKERS = {"": bytes, "zlib": zlib.compress, "gzip": gzip.compress, "zstd": zstd.compress}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def attributes(given):
    return " ".join(f'{key}="{it}"' for key, it in given.items())


HEAD = {"orientation": "orthogonal", "width": 4, "height": 3, "tilewidth": 10, "tileheight": 10}


def tmx_text(body, **head):
    return f'<?xml version="1.0"?>\n<map {attributes(HEAD | head)}>\n{body}\n</map>'


def tmx(body, **head):
    return write("town.tmx", tmx_text(body, **head))


def tmj(*layers, **head):
    return write("town.tmj", json.dumps(HEAD | head | {"type": "map", "layers": layers}))


def layer(name="Collisions", gids=GIDS, data=None, **more):
    data = data or f'<data encoding="csv">\n{",".join(map(str, gids))}\n</data>'
    return f"<layer {attributes({'name': name, 'width': 4, 'height': 3} | more)}>{data}</layer>"


def objects(*entries, name="Objects"):
    return f'<objectgroup name="{name}">\n' + "\n".join(entries) + "</objectgroup>"


def entry(inner="", **given):
    return f"<object {attributes(given)}>{inner}</object>"


def properties(**given):
    lines = (f'<property name="{key}" value="{it}"/>' for key, it in given.items())
    return f"<properties>{''.join(lines)}</properties>"


def packed(data, compression):
    return base64.b64encode(PACKERS[compression](data)).decode()


def drawn(town):
    return ["".join(".#ODL"[it] for it in row) for row in town.tiles]


def compressed(write_as, text, compression, width=4, height=3):
    size = {"width": width, "height": height}
    if write_as is tmx:
        data = f'<data encoding="base64" compression="{compression}">\n  {text}\n</data>'
        return tmx(layer(data=data, **size), **size)
    data = {"encoding": "base64", "compression": compression, "data": text}
    return tmj({"type": "tilelayer", "name": "Collisions"} | size | data, **size)


@pytest.mark.parametrize("write_as", [tmx, tmj])
@pytest.mark.parametrize("compression", PACKERS)
def test_every_compression_gives_the_same_walls(write_as, compression):
    text = packed(np.array(GIDS, "<u4").tobytes(), compression)

    assert drawn(Map.load(compressed(write_as, text, compression))) == WALLS


def test_plain_layers_give_the_same_walls():
    elements = "<data>" + "".join(f'<tile gid="{it}"/>' for it in GIDS) + "</data>"
    plain = {"type": "tilelayer", "name": "walls", "width": 4, "height": 3, "data": GIDS}

    assert drawn(Map.load(tmx(layer()))) == WALLS
    assert drawn(Map.load(tmx(layer(data=elements)))) == WALLS
    assert drawn(Map.load(tmj(plain))) == WALLS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_and_windows_line_ends_change_nothing(encoding):
    plain = {"type": "tilelayer", "name": "walls", "width": 4, "height": 3, "data": GIDS}
    texts = {"a.tmx": tmx_text(layer()), "a.json": json.dumps(HEAD | {"layers": [plain]}, indent=1)}

    for name, text in texts.items():
        assert drawn(Map.load(write(name, text.replace("\n", "\r\n").encode(encoding)))) == WALLS


def test_walls_names_layers_and_groups():
    first, second = layer("Solid", [1] + [0] * 11), layer("Solid ", [1] + [0] * 11, offsetx=10)
    path = tmx(f'<group name="A">{first}</group><group name="B" offsety="20">{second}</group>')

    assert drawn(Map.load(path, "A/Solid")) == ["#...", "....", "...."]
    assert drawn(Map.load(path, ["A", "B/Solid"])) == ["#...", "....", ".#.."]
    assert not Map.load(path, []).tiles.any()
    with pytest.raises(VesselError, match='Write "A/Solid" or "B/Solid"'):
        Map.load(path, "Solid")
    with pytest.warns(VesselWarning, match="no layer is named Collisions or Walls"):
        assert not Map.load(path).tiles.any()


def test_a_layer_of_collisions_is_preferred_to_one_of_walls():
    assert drawn(Map.load(tmx(layer("Wall", [1] * 12) + layer("collision")))) == WALLS


def test_an_infinite_map_keeps_tileds_coordinates():
    chunks = (f'<chunk x="{x}" y="1" width="2" height="1">0,1</chunk>' for x in (-2, 2))
    path = tmx(layer(data=f'<data encoding="csv">{"".join(chunks)}</data>'), infinite=1, width=99)

    with pytest.warns(VesselWarning, match="left of column 0 and above row 0 are left out"):
        assert drawn(Map.load(path)) == ["....", "...#"]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (entry(x=9, y=-20, width=22, height=41), ".##. .##. ...."),
        (entry(x=0, y=11, width=40, height=2), ".... #### ...."),
        (entry(x=20, y=0, width=30, height=10, rotation=90), ".#.. .#.. .#.."),
        (entry('<polygon points="0,0 30,0 0,30"/>', x=0, y=0), "###. ##.. #..."),
        (entry('<polygon points="0,0 30,0 30,30 0,30"/>', x=0, y=0), "###. ###. ###."),
        (entry('<polyline points="0,0 30,0 30,20"/>', x=1, y=1), "#### ...# ...#"),
        (entry("<ellipse/>", x=10, y=0, width=20, height=20), ".##. .##. ...."),
        (entry(x=90, y=90, width=10, height=10), ".... .... ...."),
    ],
)
def test_shapes_on_a_layer_of_walls_cover_tiles(shape, expected):
    assert drawn(Map.load(tmx(objects(shape, name="Collisions")))) == expected.split()


def test_objects_with_a_class_are_found_at_their_centres():
    group = objects(
        entry(id=1, name="square", type="Place", x=0, y=0, width=20, height=10),
        entry("<point/>", id=2, name=" Bram ", x=5, y=5, **{"class": "being"}),
        entry(id=3, type="bed", gid=0x80000001, x=10, y=20, width=10, height=20),
        entry('<polygon points="0,0 20,0 0,10"/>', id=4, type="well", x=0, y=10),
        entry('<properties><property name="a" type="int" value="x"/></properties>', name="note"),
    )
    town = Map.load(tmx(f'<group offsetx="10">{group}</group>'), [], tile=2)

    assert [(it.name, it.kind, it.at, it.place.line) for it in town.objects] == [
        ("square", "place", (4, 1), 4),
        ("Bram", "being", (3, 1), 5),
        ("bed_3", "bed", (5, 2), 6),
        ("well_4", "well", (4, 3), 7),
    ]


def test_properties_are_the_same_in_both_formats():
    expected = {
        "player": True,
        "price": 3,
        "needs": {"hunger": 2.5},
        "carries": ["apple"],
        "schedule": [{"at": "06:00", "go": "well"}],
    }
    xml = """<properties><property name="player" type="bool" value="true"/>
    <property name="price" type="int" value="3"/><property name="mind" value=""/>
    <property name="needs" type="class"><properties>
    <property name="hunger" type="float" value="2.5"/></properties></property>
    <property name="carries" type="list"><item value="apple"/></property>
    <property name="schedule">- {at: 06:00, go: well}</property></properties>"""
    listed = [{"name": key, "value": it} for key, it in expected.items()][:3]
    listed += [
        {"name": "carries", "type": "list", "value": [{"type": "string", "value": "apple"}]},
        {"name": "schedule", "value": "- {at: 06:00, go: well}"},
    ]
    being = {"id": 1, "type": "being", "x": 5, "y": 5}

    town = Map.load(tmx(objects(entry(xml, **being))), [])

    assert town.objects[0].properties == expected
    group = {"type": "objectgroup", "objects": [being | {"properties": listed}]}
    assert Map.load(tmj(group), []) == town


def test_doors_replace_walls_and_named_ones_stay_objects():
    doors = objects(
        entry(properties(locked="true"), name="gate", type="door", x=0, y=0, width=20, height=10),
        entry(properties(open="yes"), type="door", x=15, y=15),
        entry(type="door", x=35, y=25),
    )
    town = Map.load(tmx(doors + layer()))

    assert drawn(town) == ["LL..", ".O..", "...D"]
    assert [(it.name, it.cells) for it in town.objects] == [("gate", ((0, 0), (1, 0)))]


def test_an_object_overrides_its_template_which_overrides_its_tile():
    tile = f'<tile id="2" type="apple">{properties(a="tile", b="tile", c="tile")}</tile>'
    write("fruit.tsx", f'<tileset objectalignment="center">{tile}</tileset>')
    inner = entry(properties(b="template", c="template"), gid=7, width=10, height=10)
    write("apple.tx", f'<template><tileset firstgid="5" source="fruit.tsx"/>{inner}</template>')
    own = {"id": 1, "template": "apple.tx", "x": 20, "y": 10}
    own["properties"] = [{"name": "c", "value": "own"}]

    (apple,) = Map.load(tmj({"type": "objectgroup", "objects": [own]}), []).objects

    assert (apple.kind, apple.at) == ("apple", (2, 1))
    assert apple.properties == {"a": "tile", "b": "template", "c": "own"}


def test_a_missing_tileset_matters_only_to_tile_objects():
    tileset = '<tileset firstgid="1" source="gone.tsx"/>'

    assert drawn(Map.load(tmx(tileset + layer()))) == WALLS
    with pytest.warns(VesselWarning, match=r'"gone\.tsx": there is no such file'):
        town = Map.load(tmx(tileset + objects(entry(type="bed", gid=1, x=0, y=10))), [])
    assert town.objects[0].at == (0.5, 0.5)


def test_a_repeated_map_moves_and_renames_its_objects():
    doors = (entry(name=it, type="door", x=15, y=5) for it in ("gate", "gate-2"))
    town = pickle.loads(pickle.dumps(Map.load(tmx(objects(*doors)), [], tile=2).repeated(2, 2)))

    assert len({it.name for it in town.objects}) == 8
    last = town.objects[-2]
    assert (last.name, last.at, last.cells, last.copy) == ("gate--4", (11, 7), ((5, 3),), 3)
    assert town.tiles[3, 5] == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (tmx_text("", orientation="isometric"), ':2: error: the map is "isometric"'),
        (tmx_text("", width=20_000), "past the limit of 16,384 a side"),
        (tmx_text("", tilewidth=0), "tilewidth: it must be positive"),
        (tmx_text(layer(gids=[1] * 11)), ":3: error: Collisions: the layer has 11 tiles"),
        (tmx_text(layer(gids=["x"] * 12)), "tiles are damaged"),
        (tmx_text(layer(gids=[-1] * 12)), "must be a whole number"),
        (tmx_text(layer(width=4096, height=4096)), "limit of 4,194,304"),
        (tmx_text(objects(entry(type="bed", x=40))), ":4: .* outside the map"),
        (tmx_text(objects(entry(type="bed", x="nan"))), "x: a number must be finite"),
        (tmx_text(objects(*[entry(type="bed", name="a")] * 2)), r':5: .* "a" \(on line 4\)'),
        (tmx_text(objects(entry(template="gone.tx"))), 'template "gone.tx": there is no such'),
        (tmx_text(objects(entry(properties(a="[b"), type="bed"))), '"a": '),
        (tmx_text(objects(entry(properties(open="on", locked="on"), type="door"))), "both open"),
        (tmx_text(objects(entry(f'<polygon points="{"0,0 " * 10_001}"/>', type="a"))), "points"),
        (tmx_text("<group>" * 99), "nested deeper"),
        (tmx_text("<layer>"), ":4: error: this is not valid XML"),
        ('<!DOCTYPE map [<!ENTITY a "b">]><map>&a;</map>', "entities"),
        ("<tileset/>", "a Tiled tileset, and not a Tiled map"),
        ('{"orientation": "orthogonal",\n}', ":2: error: this is not valid JSON"),
        (json.dumps(HEAD | {"layers": [3]}), "expected a mapping"),
        ("", "empty"),
    ],
    ids=lambda it: it[-24:],
)
def test_a_faulty_map_is_refused_with_the_place_and_the_cause(text, message):
    with pytest.raises(VesselError, match=message):
        Map.load(write("town.tmx", text))


@pytest.mark.parametrize("write_as", [tmx, tmj])
@pytest.mark.parametrize("compression", ["zlib", "gzip", "zstd"])
def test_a_compressed_layer_is_inflated_no_further_than_its_size(write_as, compression):
    path = compressed(write_as, packed(bytes(8_000_000), compression), compression)

    tracemalloc.start()
    try:
        with pytest.raises(VesselError, match="more than its 12 tiles"):
            Map.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_a_compressed_layer_that_is_cut_short_is_refused():
    text = base64.b64encode(zlib.compress(bytes(48))[:-2]).decode()

    with pytest.raises(VesselError, match="damaged"):
        Map.load(compressed(tmx, text, "zlib"))


def test_a_huge_file_is_refused():
    os.truncate(write("huge.tx", ""), 2**24)

    with pytest.raises(VesselError, match="limit of 16 MB"):
        Map.load(tmx(objects(entry(template="huge.tx"))), [])


@pytest.mark.skipif(sys.platform == "win32", reason="it has no named pipes among its files")
def test_a_pipe_is_not_opened():
    os.mkfifo("pipe.tx")

    for path in ("pipe.tx", tmx(objects(entry(template="pipe.tx")))):
        with pytest.raises(VesselError, match="not a regular file"):
            Map.load(path)


def test_rows_do_not_import_the_tiled_library():
    code = "import sys, enliven._maps as it; it.Map.from_rows('#'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert set(loaded) & {"enliven._maps", "pytiled_parser"} == {"enliven._maps"}


@pytest.mark.parametrize("key", ["x", "y", "width", "rotation"])
def test_null_for_a_number_is_refused_by_name(key):
    well = {"name": "well", "type": "place", "x": 15, "y": 15, "properties": None, key: None}

    with pytest.raises(VesselError, match=f"{key}: expected a number, not null"):
        Map.load(tmj({"type": "objectgroup", "name": "Objects", "objects": [well]}), [])
