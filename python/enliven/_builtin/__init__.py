"""The files of the built-in vessels, scenes, machines and minds, by name."""

from pathlib import Path


def _files(*names: str) -> dict[str, Path]:
    return {name: Path(__file__).with_name(f"{name}.yaml") for name in names}


BUILT_IN = _files("crowd", "humanoid", "person", "wolf")
SCENES = _files("village", "town")
MACHINES = _files("guard", "villager")
MINDS = _files("utility", "predator")
