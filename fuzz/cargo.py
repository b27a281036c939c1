"""Writes seeds for the Rust targets in `world/` and `records/`, and runs them under cargo-fuzz."""

import json
import os
import struct
import subprocess
from dataclasses import asdict
from pathlib import Path
from typing import Any

from enliven import Scene, Vessel, World
from enliven._scene.definitions import rules_text
from enliven._vessel.spec import spec_of
from enliven._vessel.vessel import source_of
from enliven._world.envelope import SCENE
from fuzz import scenes

_VESSELS: list[Any] = [
    "humanoid",
    "crowd",
    "wolf",
    Path(__file__).parents[1] / "tests/golden/villager.yaml",
    Path(__file__).parents[1] / "tests/golden/fighter.yaml",
    "person",
]


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def _write_worlds(corpus: Path) -> str:
    vessels = {chr(number): Vessel.load(it, warn=False) for number, it in enumerate(_VESSELS)}
    for number, vessel in enumerate(vessels.values()):
        world = World(seed=number)
        ids = world.spawn_many(vessel, 4 + 12 * (number % 4))  # Enough for some to move as a group.
        world.spawn("wolf", "grey")
        world.propose_many(ids, [1 + it % 4 for it in range(len(ids))])
        for effect in vessel.effects:
            world.apply_many(ids[::2], effect)
        world.advance(5 * (number % 4))
        for layer in vessel.layers.values():
            for state in layer.states:  # Some are entered, and some are queued.
                world.propose_many(ids[1::3], state)
        if "slash2" in vessel.states:  # Some are in a grace time, and some wait for a window.
            world.propose_many(ids, "slash")
            world.advance(17)
            world.force_many(ids[::2], "slash")
            world.propose_many(ids[::2], "slash2")
        world.despawn_many(ids[:1])
        body = world.snapshot()[20:-8]
        for key, it in vessels.items():
            body = body.replace(_text(source_of(it)), _text(key))
        (corpus / f"seed-{number}").write_bytes(body)
    return "\n".join(spec_of(it, key) for key, it in vessels.items())


def _declared(scene: Scene) -> dict[str, Any]:
    """What the engine has been given, apart from its records."""
    state = scene._engine._state
    it, vessels = (
        state.definitions,
        [state.vessels.by_number(at) for at in range(len(scene.world.vessels))],
    )
    kinds = [asdict(kind) | {"name": name} for name, kind in it.kinds.items()]
    for kind in kinds:
        kind |= {
            key: [*kind[key].items()] for key in ("eat", "drink", "use") if kind[key] is not None
        }
    return {
        "world": list(scene.world.snapshot()),
        "specs": [json.loads(spec_of(vessel, source_of(vessel))) for vessel in vessels],
        "size": state.size,
        "rules": json.loads(rules_text(state.rules)),
        "kinds": kinds,
        "skills": [json.loads(skill.text) for skill in it.compiled],
        "vessels": [it.roles(number).table() for number in range(len(vessels))],
        "tables": [json.loads(it._table_text(mind, it.bag, it.library)) for mind, _ in it.tables],
    }


def _write_records(corpus: Path) -> str:
    village, declared = Scene.load("village", tick_rate=5), []
    village.advance(600)
    for number, scene in enumerate([scenes.busy(), scenes.declared(), village, scenes.walled()]):
        records = SCENE.unpack(scene.snapshot()).data["records"]
        (corpus / f"seed-{number}").write_bytes(bytes([number]) + records)
        declared.append(_declared(scene))
    return json.dumps(declared)


def run(target: str, folder: Path, seconds: float) -> int:
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    write = _write_worlds if target == "world" else _write_records
    (specs := folder / "specs").write_text(write(corpus))
    command = [
        *["cargo", "fuzz", "run", "--sanitizer", "none", "--debug-assertions"],
        *["--fuzz-dir", str(Path(__file__).with_name(target)), target, str(corpus), "--"],
        *[f"-max_total_time={seconds:.0f}", f"-artifact_prefix={folder}{os.sep}", "-timeout=60"],
    ]
    return subprocess.run(command, env=os.environ | {"ENLIVEN_SPECS": str(specs)}).returncode
