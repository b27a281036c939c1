"""An exported being, sealed again after its edits, works or is refused with nothing changed."""

import json
from typing import Any

from enliven import Scene, SnapshotError, World, submit
from enliven._world.envelope import BEING
from fuzz import scenes
from fuzz.edits import Bases
from fuzz.watching import raising_what_is_logged

_PLAIN, _PILOTED = scenes.busy(), scenes.busy(piloted=True, memoir=scenes.memoir())
_FROM = [(_PLAIN, it) for it in ("ann", "bob", "di", "wolf")] + [(_PILOTED, "di"), (_PILOTED, "ed")]
_FROM += [(scenes.declared(), it) for it in ("ann", "bob", "cy")]
_FROM += [(scenes.walled(), it) for it in ("ann", "bob")]
_OLDER = ("ann", "bob", "di", "wolf", "llm", "machine")
_EXPORTED = [(scenes.FORMAT_1 / f"{it}.being").read_bytes() for it in _OLDER]
_EXPORTED += [scene.export_being(name, keep=True) for scene, name in _FROM]
_SAVED = list(map(BEING.unpack, _EXPORTED))
_BASES = Bases([[it.data, json.loads(it.memoir or "null")] for it in _SAVED])
_MINDS: dict[int, Any] = {4: scenes.LLM, 5: scenes.MACHINES, 10: scenes.LLM, 11: scenes.MACHINES}
_TOWN: dict[str, Any] = {"map": scenes.walled().map, "day": 240, "factions": {"watch": {}}}
_SOUND_BUT_UNFIT = ("the game's own", "skills=", "only a body", "outside the space", "already has")
seeds, mutate = _BASES.seeds, _BASES.mutate


def check(data: bytes) -> bool:
    base, edited = _BASES.edited(data)
    state, memories = edited if isinstance(edited, list) and len(edited) == 2 else (edited, None)
    texts = json.dumps(state).encode(), b"" if memories is None else json.dumps(memories).encode()
    memoir = scenes.memoir() if _MINDS.get(base) is scenes.MACHINES else None
    town = _TOWN if base >= len(_SAVED) - 2 else {}
    skills = [scenes.visit, scenes.BANDAGE]
    scene = Scene(World(tick_rate=5), memoir=memoir, skills=skills, **town)
    scene._engine.define(minds={"medic": scenes.MEDIC})
    scene.spawn("humanoid", "pat", (4, 1), player=True)
    scene.place("rock", "rock", (0, 3))
    scene.place("apple", "apple", (1, 1))
    scene.advance(3)
    try:
        scene.import_being(BEING.pack(_SAVED[base].world, *texts), mind=_MINDS.get(base))
    except ValueError as error:
        is_unfit = any(
            it in str(error) for it in (*_SOUND_BUT_UNFIT, "brings its memories", "mind=")
        )
        if not (isinstance(error, SnapshotError) or is_unfit):
            raise
        assert (scene.beings, len(scene.world), len(scene.things)) == (["pat"], 1, 2)
        return False
    else:
        with raising_what_is_logged(data):
            scenes.exercise(scene)
        return True
    finally:
        if memoir is not None:
            submit(memoir.close()).result()
