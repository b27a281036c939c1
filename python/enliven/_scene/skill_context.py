"""`Me`, for one stage of a function skill. The protocol has the documentation."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from enliven._core import Scene as NativeScene
from enliven._memory import arguments
from enliven._memory.nodes import TRADES, Trade
from enliven._scene.state import SceneState
from enliven._skills import positions
from enliven._skills.arguments import json_copy
from enliven._skills.positions import Position
from enliven._skills.skill import Volume
from enliven._skills.steps import Refusal
from enliven._skills.things import Thing
from enliven._util.text import quote
from enliven._world import Being
from enliven._world.arguments import real

_RunKey = tuple[int, int]


def changes_of(scene: SceneState, being: str, needs: Mapping[str, float]) -> list[Any]:
    """The changes to the needs that the being has, as the engine takes them."""
    own = scene.actors[being].roles.needs if being in scene.actors else ()
    changes = [(name, real(it)) for name, it in needs.items() if name in own]
    if not all(math.isfinite(it) for _, it in changes):
        raise ValueError(f"a change to needs must be finite, not {dict(needs)}")
    return changes


class _Notes(Mapping[str, Any]):
    """Notes as a run sees them. To read one is to take on the players that it concerns."""

    def __init__(self, native: NativeScene, run: _RunKey) -> None:
        self._native, self._run, self._keys = native, run, native.run_note_keys(run)

    def __getitem__(self, key: str) -> Any:
        if key not in self._keys or (text := self._native.run_note(self._run, key)) is None:
            raise KeyError(key)
        return json.loads(text)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


class SkillContext:
    def __init__(
        self, scene: SceneState, name: str, run: _RunKey, stage: int, scratch: dict[str, Any]
    ) -> None:
        self._scene, self._native, self._run = scene, scene.native, run
        self._actor = scene.actors[name]
        self._things: dict[str, Thing] = {}
        """Those that it has been given, which follow what it does to them."""
        self.name, self.being, self.rules = name, self._actor.being, scene.rules
        self.stage, self.scratch = stage, scratch
        position, heading, elapsed, endless = scene.native.run_context(run)
        self.position: Position = tuple(position)
        self.heading: Position = heading
        self.elapsed: float = elapsed
        self.endless: bool = endless

    @property
    def carried(self) -> Sequence[str]:
        return self._actor.carried

    @property
    def notes(self) -> Mapping[str, Any]:
        return _Notes(self._native, self._run)

    def random(self) -> float:
        return self._native.run_random(self._run)

    def _thing(self, name: str) -> Thing:
        """The same object each time, as the thing is now."""
        now = self._scene.things[name]
        known = self._things.setdefault(name, now)
        known.left, known.holder = now.left, now.holder
        known.count, known.owner = now.count, now.owner
        return known

    def _named(self, thing: Thing) -> tuple[str, str]:
        if not isinstance(thing, Thing):
            raise TypeError(f"expected a Thing, not {type(thing).__name__}")
        return thing.name, thing.kind

    def _follow(self, thing: Thing) -> None:
        if thing.name in self._scene.things:
            self._thing(thing.name)
        elif (known := self._things.pop(thing.name, None)) is not None:
            known.left, known.holder = 0, None

    def _of(self, being: Being) -> str:
        if not isinstance(being, Being):
            raise TypeError(f"expected a Being, not {type(being).__name__}")
        self._native.run_holds(self._run, being.name or "")
        if (actor := self._scene.by_id.get(being.id)) is None or actor.being != being:
            raise Refusal("gone", f"{quote(being.name or 'That being')} isn't in the scene.")
        return actor.name

    def find(self, id: str, *, needed: bool = True) -> Thing | Being:
        name = self._native.run_find(self._run, id, bool(needed))
        return actor.being if (actor := self._scene.actors.get(name)) else self._thing(name)

    def thing(self, id: str, skill: str) -> Thing:
        return self._thing(self._native.run_thing(self._run, id, skill))

    def other(self, id: str) -> Being:
        return self._scene.actors[self._native.run_other(self._run, id)].being

    def locate(self, target: str | Position) -> Position:
        if not isinstance(target, str):
            return target
        return tuple(self._native.position(self._native.run_find(self._run, target, False)))

    def exists(self, id: str) -> bool:
        return self._native.lookup(id) is not None

    def sees(self, id: str) -> bool:
        return self._native.run_sees(self._run, id)

    def blocked(self, id: str) -> bool:
        return self._native.run_blocked(self._run, id)

    def bound(self, position: Position) -> Position:
        return tuple(self._native.bound([max(-1e12, min(float(it), 1e12)) for it in position]))

    def has(self, role: str) -> bool:
        return self._actor.roles.has(role)

    def change(self, being: Being, needs: Mapping[str, float]) -> None:
        name = self._of(being)
        self._native.change(name, changes_of(self._scene, name, needs))

    def take(self, thing: Thing) -> None:
        self._native.run_take(self._run, *self._named(thing))
        self._follow(thing)

    def put_down(self, thing: Thing, position: Position) -> None:
        self._native.lay(*self._named(thing), positions.position(position))
        self._follow(thing)

    def use_up(self, thing: Thing, portions: float) -> None:
        self._native.run_use_up(self._run, *self._named(thing), min(real(portions), 1e300))
        self._follow(thing)

    def notify(self, being: Being, text: str, strength: float = 0.5) -> bool:
        text, strength = arguments.text(text, "text"), arguments.share(strength, "strength")
        return self._native.run_notify(self._run, self._of(being), text, strength)

    def say(
        self, other: Being, text: str, volume: Volume = "normal", emotion: str | None = None
    ) -> bool:
        text = arguments.text(text, "text")
        role = "" if emotion is None else arguments.name(emotion, "emotion")
        self._of(self.being)
        return self._native.run_say(self._run, self._of(other), text, volume, role)

    def trade(
        self, deal: Trade, other: Being, item: Thing | str, count: int = 1, *, trial: bool = False
    ) -> dict[str, Any] | None:
        if deal not in TRADES:
            raise ValueError(f"a deal is give, buy or sell, not {quote(str(deal))}")
        what = arguments.name(item, "item") if isinstance(item, str) else self._named(item)[0]
        terms = deal, self._of(other), what, real(count), bool(trial)
        result: dict[str, Any] | None = json.loads(self._native.run_trade(self._run, terms))
        for it in list(self._things.values()):
            self._follow(it)
        return result

    def set_note(self, key: str, value: Any) -> None:
        key, value = arguments.name(key, "a note's key"), json_copy(value, "a note")
        self._native.run_set_note(self._run, key, json.dumps(value).encode())
