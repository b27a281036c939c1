"""An edited file for `enliven test` is refused in sentences, or is played to a result."""

import asyncio
import json
import tempfile
import warnings
from dataclasses import asdict
from pathlib import Path

from enliven import VesselError
from enliven._cli.scripts.playing import ScriptRunner
from enliven._cli.scripts.reader import load_script
from fuzz import scenes
from fuzz.edits import Bases

_STEPS = [
    "Hello.",
    {"greet": True, "reply": "[sad] Halt.", "says": "halt", "not_in_prompt": ["Odo"]},
    {"say": "Gold!", "facts": {"player.coin": 5}, "state": "paid", "has": {"player.coin": 3}},
    {"event": "A bang.", "npc": "widow", "player": "bob", "quests": {"locket": "sought"}},
    {"fire": "regrets", "fired": True, "variables": {"trust": 1, "locket.clues": 0}},
    {"wait": "3s", "state": "wary"},
    {"say": "Who?", "in_prompt": "Odo", "never_says": ["the miller"]},
]
_COMMON = {"npc": "guard", "player": "pat", "persona": "Gruff.", "facts": {"npc.coin": 1}}
_BOTH = ["witness.json", "quest.json"]
_ODD = [
    "720h",
    "0s",
    "guard",
    "🗝",
    " ",
    "a\0b",
    "x" * 1000,
    "x" * 2000,
    "quest.json",
    "-1s",
    "$player",
]
_BASES = Bases(
    [
        _COMMON | {"machine": _BOTH, "never_says": "Odo", "steps": _STEPS},
        _COMMON | {"machines": {"guard": _BOTH, "widow": "quest.json"}, "steps": _STEPS[2:5]},
    ],
    _ODD,
)
seeds, mutate = _BASES.seeds, _BASES.mutate


def check(data: bytes) -> bool:
    files = {"witness": scenes.WITNESS, "quest": scenes.QUEST, "test": _BASES.edited(data)[1]}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for name, it in files.items():
            Path(folder, f"{name}.json").write_text(json.dumps(it), encoding="utf-8")
        try:
            script = load_script(str(Path(folder, "test.json")))
        except VesselError as error:
            assert error.faults
            assert all(0 < len(str(it).encode()) < 2000 for it in error.faults)
            return False
        played = asyncio.run(ScriptRunner(script, {"judge": scenes.judge}, None).play())
    assert 0 < len(played) <= len(script.file.steps)
    json.dumps(list(map(asdict, played)), allow_nan=False, ensure_ascii=False).encode()
    return True
