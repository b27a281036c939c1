"""An edited journal replays, says where it went another way, or raises a `JournalError`."""

import json
import tempfile
from pathlib import Path

from enliven._session.recording import JournalError, replay
from fuzz import scenes
from fuzz.edits import Bases
from fuzz.watching import raising_what_is_logged


def _recorded() -> str:
    scene = scenes.busy(piloted=True)
    with tempfile.TemporaryDirectory() as folder:
        with scene.record(path := Path(folder) / "game.journal"):
            scene.call("pat", "communicate", {"targetId": "di", "content": "Hello."})
            scene.notify("ed", "A bell.", 0.9, "pat")
            scene.move("rock", [1, 1])
            scene["ed"].propose("jump")
            scene.world.set_needs([scene["ed"].id], "hunger", 50)
            scene.advance()
            scene._engine.memory.forgotten.append(("pat", "bob", False))
            for _ in range(8):
                scene.advance()
                scene.settle()
        return path.read_text("utf-8")


def _of_tables() -> str:
    scene = scenes.declared(with_code=False)
    with tempfile.TemporaryDirectory() as folder:
        with scene.record(path := Path(folder) / "game.journal"):
            scene.advance(3)
            scene.spawn_many("humanoid", ["fay", "gus"], [(1, 1), (2, 2)], mind="medic")
            scene.call_many(["fay", "gus"], "bandage", {"targetId": "di"})
            scene.set_mind("ann", "random")
            scene.import_being(scene.export_being("cy"))
            scene.advance(8)
        return path.read_text("utf-8")


_TEXTS = [_recorded(), (scenes.FORMAT_1 / "llm.journal").read_text("utf-8"), _of_tables()]
_JOURNALS = [list(map(json.loads, it.splitlines())) for it in _TEXTS]
_BASES = Bases([[header | {"snapshot": "sound"}, *lines] for header, *lines in _JOURNALS])
seeds, mutate = _BASES.seeds, _BASES.mutate


def check(data: bytes) -> bool:
    base, edited = _BASES.edited(data)
    lines = [json.dumps(it) + "\n" for it in (edited if isinstance(edited, list) else [edited])]
    file = [it.replace('"sound"', f'"{_JOURNALS[base][0]["snapshot"]}"').encode() for it in lines]
    try:
        with raising_what_is_logged():
            replayed = replay(file, "game.journal", None, lambda *_: None)
    except JournalError as error:
        assert str(error).startswith("game.journal")
        return False
    return replayed.difference is None
