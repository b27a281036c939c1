"""Writes seeds for the Rust target in `world/`, and runs it under cargo-fuzz."""

import os
import struct
import subprocess
from pathlib import Path
from typing import Any

from enliven import Vessel, World
from enliven._vessel.spec import spec_of
from enliven._vessel.vessel import source_of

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


def run(folder: Path, seconds: float) -> int:
    vessels = {chr(number): Vessel.load(it, warn=False) for number, it in enumerate(_VESSELS)}
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    (specs := folder / "specs").write_text(
        "\n".join(spec_of(it, key) for key, it in vessels.items())
    )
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
    command = [
        *["cargo", "fuzz", "run", "--sanitizer", "none", "--debug-assertions"],
        *["--fuzz-dir", str(Path(__file__).with_name("world")), "world", str(corpus), "--"],
        *[f"-max_total_time={seconds:.0f}", f"-artifact_prefix={folder}{os.sep}", "-timeout=60"],
    ]
    return subprocess.run(command, env=os.environ | {"ENLIVEN_SPECS": str(specs)}).returncode
