"""Counts a scene's events from their arrays."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from enliven._codes import EventKind
from enliven._scene.events import Ending, SceneEvents


@dataclass
class Tally:
    skills: Counter[str] = field(default_factory=Counter)
    """How often each was done."""
    endings: Counter[str] = field(default_factory=Counter)

    def count(self, events: SceneEvents, skill_names: Iterable[str]) -> None:
        if not len(rows := events.scene_array):
            return
        causes, names = rows["cause"], list(skill_names)
        others, *ended = np.bincount(causes + 1, minlength=len(Ending) + 1).tolist()
        said = int(np.count_nonzero(rows["kind"] == EventKind.SAID.code))
        self.endings.update({it.value: count for it, count in zip(Ending, ended, strict=True)})
        self.endings.update(said=said, refused=others - said)
        done = np.bincount(rows["skill"][causes == 0] + 1)[1:].tolist()
        self.skills.update({names[at]: count for at, count in enumerate(done) if count})

    def add(self, other: "Tally") -> None:
        self.skills.update(other.skills)
        self.endings.update(other.endings)

    def figures(self) -> dict[str, Any]:
        skills = sorted(self.skills.items(), key=lambda it: (-it[1], it[0]))
        return {"skills": dict(skills), "endings": dict(+self.endings)}
