"""A scene's events as sentences."""

import re
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from enliven._memory.context import quoted
from enliven._scene.events import SceneEvent, SceneEvents, parts_of
from enliven._scene.interface import Engine
from enliven._session.setup import Setup
from enliven._util.text import printable
from enliven._world import Event

_MOST_TOLD, _MOST_TOLD_IN_A_DAY = 12, 30
_DONE = {
    "eat": "eats {}",
    "drink": "drinks from {}",
    "harvest": "gathers {item} from {}",
    "pickUp": "picks up {}",
    "drop": "puts down {}",
    "use": "uses {}",
    "inspect": "looks at {}",
    "moveTo": "arrives at {}",
    "approach": "comes up to {}",
    "engage": "stops to talk with {}",
    "greet": "greets {}",
    "mimic": "copies {}",
    "evade": "leaps aside",
    "defend": "holds their guard up",
    "plan": "resolves: {goal}",
}
_GESTURES = {"wave": "waves", "nod": "nods", "bow": "bows", "laugh": "laughs", "cry": "cries"}
_TRIED = {"eat": "eat", "drink": "drink from", "harvest": "gather from", "pickUp": "pick up"}
_TRIED |= {"engage": "talk with", "attack": "catch", "use": "use"}
_SETBACKS = {
    "gone": "comes too late for {}",
    "taken": "comes too late for {}",
    "exhausted": "finds nothing left on {}",
    "declined": "finds {} too busy to talk",
}
_ENTRIES = {"sleep": "falls asleep", "sit": "sits down", "dead": "dies"}
_NUMBERED = re.compile(r"(.+)-\d+")

# Seconds for which something is old news.
_SITTING, _RUNNING, _PROWLING = 600, 30, 15


def cast_of(beings: Iterable[tuple[str, bool]], *, has_day: bool) -> list[str]:
    """Those whose story is told, from each being's name and whether it is a menace."""
    people, menaces = list[str](), list[str]()
    for name, is_menace in beings:
        (menaces if is_menace else people).append(name)
    return people[: _MOST_TOLD_IN_A_DAY if has_day else _MOST_TOLD] + menaces[:_MOST_TOLD]


def first_beings(setup: Setup, present: Container[str]) -> list[tuple[str, bool]]:
    """Those of the layout's first copy."""
    entries = setup.layout.beings.items() if setup.layout else ()
    return [(name, it.menace) for name, it in entries if it.menace or name in present]


class Narrator(ABC):
    """Follows some of a scene's beings, and has words for what they act on."""

    def __init__(self, engine: Engine, cast: Iterable[str]) -> None:
        self._engine, self._beings = engine, set[str]()
        self.follow(cast)

    def follow(self, cast: Iterable[str]) -> None:
        self.cast = {self._engine.actor(it).id: it for it in cast}
        self._ids = np.array(list(self.cast), np.int64)
        self._beings.update(self.cast.values())

    @abstractmethod
    def lines(self, events: SceneEvents) -> list[str]:
        """Call it after every tick."""

    def crossing(self, name: str, zone: int) -> str | None:
        return f"{self._engine.now:%H:%M:%S}  {printable(name)} crosses into zone {zone}."

    def last_lines(self) -> list[str]:
        """Those that it has held back."""
        return []

    def events_of_cast(self, events: SceneEvents) -> list[Event | SceneEvent]:
        parts = parts_of(events) if self.cast else ()
        return [it for part in parts for it in part.of_beings(self._ids)]

    def called(self, target: Any) -> str:
        """`south-bush` is the south bush, and `apple-3` is an apple."""
        if isinstance(target, dict):
            return f"({target['x']:.0f}, {target['y']:.0f})"
        name = str(target)
        if not name[:1].islower() or name in self._beings or name in self._engine.actors:
            return name
        numbered = _NUMBERED.fullmatch(name)
        words = re.sub("[-_]", " ", numbered[1] if numbered else name)
        return indefinite(words) if numbered else f"the {words}"


class Story(Narrator):
    """Tells what some of a scene's beings do, and leaves out what it has just told."""

    def __init__(self, engine: Engine, cast: Iterable[str]) -> None:
        super().__init__(engine, cast)
        self._stale_until: dict[tuple[str, ...], int] = {}

    def follow(self, cast: Iterable[str]) -> None:
        super().follow(cast)
        actors = list(map(self._engine.observe, self.cast.values()))
        self._menaces = [it.name for it in actors if it.menace]
        self._homes = {it.name: it.home for it in actors}

    def lines(self, events: SceneEvents) -> list[str]:
        ours, world = self.events_of_cast(events), self._engine.world
        if not ours and world.tick % world.tick_rate:
            return []
        # Within a tick, what made a skill fail comes after the failure.
        ours.sort(key=lambda it: it.cause == "failed")
        told = [*self._comings(), *map(self.sentence, ours)]
        return [f"{self._engine.now:%H:%M:%S}  {printable(it)}" for it in told if it]

    def _is_news(self, seconds: float, *what: str, renew: bool = False) -> bool:
        world = self._engine.world
        fresh = world.tick >= self._stale_until.get(what, 0)
        if fresh or renew:
            self._stale_until[what] = world.tick + round(seconds * world.tick_rate)
        return fresh

    def _comings(self) -> Iterator[str]:
        for name in self._menaces:
            if name not in self._engine:
                continue
            near = [
                it.id
                for it in self._engine.observe(name).beings
                if it.distance <= self._engine.rules.alarm_distance
                and not {"menace", "dead"}.intersection(it.marks)
            ]
            if near and self._is_news(_PROWLING, name, "near", renew=True):
                yield f"{name} comes prowling near {listed(near)}."

    def sentence(self, event: Event | SceneEvent) -> str | None:
        name = self.cast[event.being]
        if not isinstance(event, SceneEvent):
            is_move = event.kind == "entered" and event.layer is None
            text = self._movement(name, event) if is_move else None
        elif event.kind == "hit":
            return None  # The attack's end tells of it.
        elif event.text is not None:
            return f"{name}, to {event.to}: {quoted(event.text, 500)}"
        else:
            text = self._ending(event)
        return text and f"{name} {text}" + "." * (text[-1] not in '.!?"')

    def _movement(self, name: str, event: Event) -> str | None:
        if event.state == "dead" and name in self._menaces:
            self._menaces.remove(name)
        if event.previous == "sleep" and event.state not in ("dead", "sleep"):
            return "wakes"
        if event.state not in _ENTRIES and name in self._engine:
            seen = self._engine.observe(name)
            fleeing = seen.state == event.state and seen.skill in ("flee", "runAway")
            if fleeing and self._is_news(_RUNNING, name, "run"):
                dangers = (it.id for it in seen.beings if "menace" in it.marks)
                return f"runs from {danger}" if (danger := next(dangers, None)) else "runs off"
        if event.state == "sit" and not self._is_news(_SITTING, name, "sit"):
            return None
        return _ENTRIES.get(event.state)

    def _ending(self, event: SceneEvent) -> str | None:
        skill, arguments, result = event.skill or "", event.arguments or {}, event.result
        aim = next((arguments[it] for it in ("targetId", "target", "from") if it in arguments), "")
        target = self.called(aim)
        if target in self._engine.actors:  # It may be gone by the time of the next sentence.
            self._beings.add(target)
        if event.cause == "failed" and skill in _TRIED:
            setback = _SETBACKS.get(result["reason"], f"tries to {_TRIED[skill]} {{}}, but can't")
            return setback.format(target)
        if event.cause != "done":
            return None
        home = self._homes[event.name]
        if skill == "moveTo" and isinstance(aim, dict) and (aim["x"], aim["y"]) == home[:2]:
            return "is back home"
        if skill == "attack":
            return f"strikes {target}" if result["hit"] else f"lunges at {target}, and misses"
        if skill in ("express", "gesture"):
            return _GESTURES.get(arguments["type"], f"looks {arguments['type']}")
        if skill == "reflect" and result:
            return f"reflects: {result}"
        if skill == "engage":
            # The other joins with an engage of its own.
            pair = sorted([event.name, target])
            if not self._is_news(self._engine.rules.patience, "engage", *pair):
                return None
        if skill in self._engine.own_skills:
            return f"does {skill}" + (f" on {target}" if aim else "")
        if skill not in _DONE:
            return None
        item = result.get("item") if isinstance(result, dict) else None
        details = {"item": self.called(item) if item else "nothing", "goal": arguments.get("goal")}
        return _DONE[skill].format(target, **details)


def indefinite(words: str) -> str:
    return f"{'some' if words[-1] == 's' else 'an' if words[0] in 'aeiou' else 'a'} {words}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
