"""A scene's snapshot, sealed again after its edits, is refused or gives a scene that works."""

import json

from enliven import Scene, SnapshotError, World
from enliven._world.envelope import SCENE
from fuzz import scenes
from fuzz.edits import Bases
from fuzz.watching import raising_what_is_logged

_SAVED = [SCENE.unpack(scenes.busy(piloted=it).snapshot()) for it in (False, True)]
_WORLDS = [*(it.world for it in _SAVED), World().snapshot()]
_BASES = Bases([[it.data, scenes.tables_of(it.memoir), n] for n, it in enumerate(_SAVED)])
seeds, mutate = _BASES.seeds, _BASES.mutate


def sealed(data: bytes) -> bytes:
    match _BASES.edited(data)[1]:
        case [state, tables, int(world)]:
            memories = scenes.dump_of(tables)
            return SCENE.pack(_WORLDS[world % len(_WORLDS)], json.dumps(state).encode(), memories)
        case other:
            return SCENE.pack(_WORLDS[0], json.dumps(other).encode())


def check(data: bytes) -> bool:
    try:
        scene = Scene.restore(sealed(data), minds=scenes.LLM)
    except SnapshotError:
        return False
    except ValueError as error:
        if "the game's own" not in str(error):  # It may be sound, and need the game's code.
            raise
        return False
    with raising_what_is_logged(data):
        scenes.exercise(scene)
    return True
