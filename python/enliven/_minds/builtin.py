"""The minds that need no model: `RandomMind` and `UtilityMind`."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, get_args

from enliven._config import values
from enliven._config.faults import Invalid
from enliven._scene.observations import Observation
from enliven._scene.records import Call
from enliven._scene.table_mind import TableMind
from enliven._tables import BUILT_IN
from enliven._tables.builtin import OPTIONAL, Express, Gesture, Pose
from enliven._util.text import quote, suggest

_T = TypeVar("_T")
_FOR_THINGS = ("eat", "drink", "pickUp", "use", "harvest")
_FOR_BEINGS = ("engage", "greet", "mimic", "attack")
_TYPES = {
    "express": get_args(Express.model_fields["type"].annotation),
    "gesture": get_args(Gesture.model_fields["type"].annotation),
    "pose": get_args(Pose.model_fields["type"].annotation),
}


class RandomMind:
    """Picks at random among the built-in skills for which it has a target. It is for testing."""

    def decide(self, observation: Observation) -> Call | None:
        if observation.skill and "idle" not in observation.why:
            return None

        def any_of(items: Sequence[_T]) -> _T:
            return items[int(observation.random() * len(items))]

        seconds, word = any_of(range(1, 11)), any_of(("food", "water", "friends"))
        calls: dict[str, dict[str, Any]] = {
            "rest": {"durationSec": seconds},
            "wander": {"radius": 10, "durationSec": seconds},
            "defend": {"durationSec": seconds},
            "evade": {},
            "remember": {"key": word, "value": observation.time},
            "recall": {"key": word},
            "plan": {"goal": f"Find {word}."},
            "reflect": {},
            **{name: {"type": any_of(types)} for name, types in _TYPES.items()},
        }
        for name in _FOR_THINGS:
            if fit := [
                it for it in (*observation.inventory, *observation.things) if name in it.skills
            ]:
                calls[name] = {"targetId": any_of(fit).id}
        if observation.inventory:
            calls["drop"] = {"targetId": any_of(observation.inventory).id}
        if observation.beings:
            other = any_of(observation.beings).id
            calls |= {name: {"targetId": other} for name in _FOR_BEINGS}
            calls["communicate"] = {"targetId": other, "content": f"I am thinking of {word}."}
            calls["follow"] = {"target": other}
        if around := [*observation.things, *observation.beings]:
            target = any_of(around).id
            calls |= {name: {"targetId": target} for name in ("approach", "inspect", "runAway")}
            calls |= {"moveTo": {"target": target}, "flee": {"from": target}}
        return any_of([it for it in calls.items() if it[0] in observation.skills])


class UtilityMind(TableMind):
    """Looks after `hunger`, `thirst`, `fatigue` and `health`, keeps company and runs from danger.

    As the mind of a menace, it hunts when it is hungry. It is the table in `utility.yaml`.
    """

    # The scene reads these from the class's own `__dict__`, so a subclass doesn't inherit them.
    _is_only_a_table = True
    _repeats_no_words = True
    """It says only its own lines, so its calls are made on no player's behalf."""

    def __init__(self, weights: Mapping[str, float] | None = None) -> None:
        """`weights` multiplies the scores of skills by name. With 0, a skill is never used."""
        if not isinstance(weights, Mapping | None):
            fix = "A file or another built-in table goes to TableMind."
            raise TypeError(f'weights must map skills to numbers, as in {{"eat": 2}}. {fix}')
        self._weights: dict[str, float] = {}
        names = [*(it.name for it in BUILT_IN), *OPTIONAL]
        for name, weight in (weights or {}).items():
            if name in ("extends", "options", "weights"):
                raise ValueError(f"{quote(name)} is a key of a table: give that to TableMind")
            if name not in names:
                raise ValueError(
                    f"unknown skill {quote(str(name))}. {suggest(str(name), names) or ''}"
                )
            try:
                self._weights[name] = values.between(0, 1e6)(weight)
            except Invalid as fault:
                raise ValueError(f"the weight of {name}: {fault}") from None
        weighted = {"weights": self._weights} if self._weights else {}
        self._source = json.dumps({"extends": "utility", **weighted})

    @property
    def weights(self) -> dict[str, float]:
        return dict(self._weights)
