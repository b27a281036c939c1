"""A Tiled map is read or refused in a sentence, and what is read lies within the map."""

import base64
import json
import tempfile
import warnings
import zlib
from pathlib import Path

from enliven import VesselError
from enliven._maps import Map

WORDS = ["infinite", "template", "rotation", "offsetx", "ellipse", "polyline", "gzip", "zstd"]
WORDS += ["1e9", "-1", "nan", "null", "list", "class", "door", "wall", "<!DOCTYPE map ["]
_DATA = base64.b64encode(zlib.compress(bytes([1, 0, 0, 0, 0, 0, 0, 0]) * 2)).decode()
_TMX = f"""<map orientation="orthogonal" width="2" height="2" tilewidth="8" tileheight="8">
<tileset firstgid="1"><tile id="0" type="bed"/></tileset>
<group name="Walls" offsetx="0">
<layer width="2" height="2"><data encoding="base64" compression="zlib">{_DATA}</data></layer>
<layer width="2" height="2"><data encoding="csv">0,0,1,0</data></layer>
<objectgroup><object x="1" y="1"><polygon points="0,0 4,1 2,5"/></object></objectgroup></group>
<objectgroup><object id="1" gid="1" x="8" y="8" rotation="5"/>
<object id="2" name="a" type="door" x="8" y="8" width="8" height="8"><properties>
<property name="locked" type="bool" value="true"/><property name="meta" value="[1, 2]"/>
</properties></object></objectgroup></map>"""
_CHUNK = {"x": 0, "y": 0, "width": 2, "height": 2}
_OBJECT = {"id": 1, "type": "being", "x": 4, "y": 4, "polyline": [{"x": 0, "y": 1}]}
_PROPERTY = {"name": "carries", "type": "list", "value": [{"type": "string", "value": "apple"}]}
_JSON = {
    **{"orientation": "orthogonal", "infinite": True, "tilewidth": 8, "tileheight": 8},
    "layers": [
        {"type": "tilelayer", "name": "Walls", "chunks": [_CHUNK | {"data": [1, 0, 0, 1]}]},
        {"type": "objectgroup", "objects": [_OBJECT | {"properties": [_PROPERTY]}]},
    ],
}


def seeds() -> list[bytes]:
    return [_TMX.encode(), json.dumps(_JSON).encode()]


def check(data: bytes) -> bool:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        (path := Path(folder, "town.tmx")).write_bytes(data)
        try:
            town = Map.load(path)
        except VesselError as error:
            assert error.faults
            assert all(0 < len(str(it).encode()) < 8000 for it in error.faults)
            return False
    for it in town.objects:
        assert 0 <= it.at[0] < town.width
        assert 0 <= it.at[1] < town.height
        assert all(town.tiles[row, column] >= 2 for column, row in it.cells)
        json.dumps(it.properties, allow_nan=False)
    return True
