"""A scene's snapshot, sealed again after its edits, is refused or gives a scene that works."""

from enliven import Scene, SnapshotError, World
from enliven._world.envelope import SCENE
from fuzz import scenes
from fuzz.edits import Bases
from fuzz.watching import raising_what_is_logged

_SNAPSHOTS = [(scenes.FORMAT_1 / f"{it}.snapshot").read_bytes() for it in ("plain", "llm")]
_SNAPSHOTS += [
    it.snapshot() for it in (scenes.busy(), scenes.busy(piloted=True), scenes.declared())
]
_SNAPSHOTS.append(scenes.walled().snapshot())
_SAVED = list(map(SCENE.unpack, _SNAPSHOTS))
_WORLDS = [*(it.world for it in _SAVED), World().snapshot()]
_BASES = Bases(
    [[scenes.editable(it.data), scenes.tables_of(it.memoir), n] for n, it in enumerate(_SAVED)]
)
seeds, mutate = _BASES.seeds, _BASES.mutate


def sealed(data: bytes) -> bytes:
    base, edited = _BASES.edited(data)
    match edited:
        case [state, tables, int(world)]:
            memories = scenes.dump_of(tables, _SAVED[base].memoir)
            return SCENE.pack(_WORLDS[world % len(_WORLDS)], scenes.stored(state), memories)
        case _:
            return SCENE.pack(_WORLDS[0], scenes.stored(edited))


def check(data: bytes) -> bool:
    try:
        scene = Scene.restore(sealed(data), minds=scenes.LLM, skills=[scenes.visit])
    except SnapshotError:
        return False
    except ValueError as error:
        if "the game's own" not in str(error):  # It may be sound, and need the game's code.
            raise
        return False
    with raising_what_is_logged(data):
        scenes.exercise(scene)
    return True
