"""The event log of a scene that has a `day`: by time of day, with similar actions on one line."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from enliven._cli.story import Narrator, Story, indefinite, listed
from enliven._memory.context import quoted
from enliven._scene.events import SceneEvent, SceneEvents
from enliven._scene.interface import Engine
from enliven._util.text import printable
from enliven._world import Event


class _Timing(NamedTuple):
    joined: timedelta
    """Others who do the same within this time share the line."""
    stale: timedelta
    """A being that does it again within this time isn't told of."""


_ROUTINE = _Timing(timedelta(minutes=45), timedelta(hours=2))
_INCIDENT = _Timing(timedelta(minutes=3), timedelta(minutes=30))
_BETWEEN_TALKS = timedelta(hours=4)
_MOST_NAMED = 6
_ORDER: dict[str, int] = {"skill_ended": 0, "hit": 1, "said": 2}
_DEALS = {"buy": "buy {} from {}", "sell": "sell {} to {}", "give": "give {1} {0}"}
_TAKING = {"pickUp": "steal {}", "harvest": "steal {item} from {}"}
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-_ ]+")


@dataclass
class _Line:
    at: datetime
    deed: str
    """What several would do, such as `go to bed`. With no `names`, it is the whole line."""
    names: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        names, text = self.names, self.deed
        if names:
            text = f"{_some(names)} {text if len(names) > 1 else _singular(text)}"
        return f"{self.at:%H:%M}  {printable(text)}" + "." * (text[-1] not in '.!?"')


def _some(names: list[str]) -> str:
    return listed(names if len(names) <= _MOST_NAMED else [*names[:3], f"{len(names) - 3} others"])


def _singular(deed: str) -> str:
    verb, space, rest = deed.partition(" ")
    if re.search(r"[^aeiou]y$", verb):
        return f"{verb[:-1]}ies{space}{rest}"
    return f"{verb}{'es' if re.search(r'(s|x|z|ch|sh|o)$', verb) else 's'}{space}{rest}"


class DayStory(Narrator):
    """Leaves out meals, gestures and most small talk. The scene's own skills are read as verbs."""

    def __init__(self, engine: Engine, cast: Iterable[str], tells_dates: bool) -> None:
        super().__init__(engine, cast)
        self._waiting = deque[_Line]()
        self._now = self._first = self._next_talk = engine.now
        self._tells_dates, self._has_introduced = tells_dates, False
        self._last_done: dict[tuple[str, str], datetime] = {}
        self._occupations: dict[str, str] = {}
        self._begun: dict[str, str | None] = {}
        """By being, the latest of the scene's own skills that was told as it began."""
        self._talk: tuple[set[str], _Line] | None = None

    def lines(self, events: SceneEvents) -> list[str]:
        ours, world = self.events_of_cast(events), self._engine.world
        if not ours and world.tick % world.tick_rate:
            return []
        before, self._now = self._now, self._engine.now
        if self._tells_dates and self._now.date() != before.date():
            day = (self._now.date() - self._first.date()).days + 1
            self._waiting.append(_Line(self._now.replace(hour=0, minute=0), f"Day {day} begins"))
        if self.cast and not self._has_introduced:
            self._introduce()
        # Within a tick, a deed comes before the cry about it, and that before anyone moves.
        ours.sort(key=lambda it: _ORDER.get(it.kind, len(_ORDER)))
        for event in ours:
            if (name := self.cast[event.being]) not in self._engine:
                continue
            if not isinstance(event, SceneEvent):
                self._movement(name, event)
            elif event.kind == "hit":
                self._tell(name, f"fight {event.to}", _INCIDENT)
            elif event.text is not None:
                self._speech(name, event.to or "", event.text)
            elif event.cause == "done":
                self._ending(name, event)
        due = []
        while self._waiting and self._now - self._waiting[0].at >= _ROUTINE.joined:
            due.append(str(self._waiting.popleft()))
        return due

    def crossing(self, name: str, zone: int) -> None:
        self._tell(name, f"cross into zone {zone}")

    def last_lines(self) -> list[str]:
        lines, self._waiting = self._waiting, deque()
        return list(map(str, lines))

    def _introduce(self) -> None:
        self._has_introduced, members = True, dict[str | None, list[str]]()
        for name in filter(self._engine.__contains__, self.cast.values()):
            members.setdefault(self._engine.society.faction(name), []).append(name)
        for faction, names in members.items():
            if faction is not None:
                self._waiting.append(_Line(self._now, f"The {faction}: {_some(names)}"))

    def _is_news(self, name: str, deed: str, timing: _Timing = _ROUTINE) -> bool:
        last, self._last_done[name, deed] = self._last_done.get((name, deed)), self._now
        return last is None or self._now - last >= timing.stale

    def _tell(self, name: str, deed: str, timing: _Timing = _ROUTINE) -> None:
        if not self._is_news(name, deed, timing):
            return
        verb, _, other = deed.partition(" ")
        if verb == "fight":
            self._is_news(other, f"fight {name}")
        alike = (
            it for it in self._waiting if it.deed == deed and self._now - it.at <= timing.joined
        )
        if line := next(alike, None):
            line.names.append(name)
        else:
            self._waiting.append(_Line(self._now, deed, [name]))

    def _take_up(self, name: str, deed: str, timing: _Timing = _ROUTINE) -> None:
        """Tells of something that lasts, unless the being has only gone back to it."""
        if self._occupations.get(name) != deed:
            self._occupations[name] = deed
            self._tell(name, deed, timing)

    def _own_deed(self, skill: str, aim: object) -> str:
        """`goToBed` is `go to bed`."""
        words = _WORD_START.sub(" ", skill).lower().strip() or skill
        return f"{words} {self.called(aim)}" if aim else words

    def _goods(self, item: str, count: int) -> str:
        if (thing := self._engine.things.get(item)) is None:
            return self.called(item)
        kind = _WORD_START.sub(" ", thing.kind)
        return indefinite(kind) if count == 1 else f"{count:,} {kind}" + "s" * (kind[-1:] != "s")

    def _movement(self, name: str, event: Event) -> None:
        if event.kind != "entered" or event.layer is not None:
            return
        engine, actor = self._engine, self._engine.actor(name)
        skill = engine.skill_of(actor)
        if event.state == "dead":
            self._tell(name, "die", _INCIDENT)
        elif event.state == "sleep":
            self._take_up(name, "go to bed")
        elif event.previous == "sleep":
            self._take_up(name, "get up")
        elif skill in ("flee", "runAway"):
            dangers = (
                it.id for it in engine.observe(name).beings if {"menace", "hostile"} & {*it.marks}
            )
            if self._is_news(name, "run"):
                self._tell(name, f"run from {it}" if (it := next(dangers, None)) else "run off")
        elif skill in engine.own_skills and event.state not in ("idle", "walk"):
            aim, self._begun[name] = engine.target_of(actor), skill
            errand = engine.observe(name).schedule
            timing = _ROUTINE if errand and errand[0] == skill else _INCIDENT
            self._take_up(name, self._own_deed(skill or "", aim), timing)

    def _speech(self, name: str, to: str, text: str) -> None:
        said, is_opening = quoted(text, 500), self._is_news(min(name, to), f"talk {max(name, to)}")
        if self._talk and self._talk[0] == {name, to} and self._talk[1] in self._waiting:
            self._talk[1].deed += f" {said}"
        elif self._engine.observe(name).partner != to:
            if self._is_news(to, said, _INCIDENT):
                self._waiting.append(_Line(self._now, f"{name}, to {to}: {said}"))
        elif is_opening and self._now >= self._next_talk:
            self._talk = {name, to}, _Line(self._now, f"{name} talks with {to}: {said}")
            self._next_talk = self._now + _BETWEEN_TALKS
            self._waiting.append(self._talk[1])

    def _ending(self, name: str, event: SceneEvent) -> None:
        skill, arguments, engine = event.skill or "", event.arguments or {}, self._engine
        aim = arguments.get("targetId", arguments.get("target"))
        thing = engine.things.get(aim) if isinstance(aim, str) else None
        if skill in engine.own_skills:
            if skill != self._begun.get(name):
                self._tell(name, self._own_deed(skill, aim))
        elif skill == "moveTo":
            # Only a patrol has another place to go to as soon as it gets to one.
            errand = engine.observe(name).schedule
            if errand and errand[0] == "moveTo" and errand[1]["target"] != aim:
                self._take_up(name, "go on patrol")
            elif thing:
                self._take_up(name, f"come to {self.called(aim)}")
        elif skill in _DEALS:
            goods = self._goods(event.result["item"], event.result["count"])
            other = self.called(aim) if aim in engine.actors else None
            self._tell(name, _DEALS[skill].format(goods, other) if other else f"{skill} {goods}")
        elif skill in _TAKING and thing and self._is_anothers(name, thing.owner):
            item = (event.result or {}).get("item")
            goods = self._goods(item, 1) if item else "something"
            self._tell(name, _TAKING[skill].format(self.called(aim), item=goods), _INCIDENT)

    def _is_anothers(self, name: str, owner: str | None) -> bool:
        return owner not in (None, name, self._engine.society.faction(name))


def story_of(engine: Engine, cast: Iterable[str], zone: int = 0) -> Narrator:
    return DayStory(engine, cast, zone == 0) if engine.memory.day else Story(engine, cast)


def default_seconds(day: float | None) -> float:
    """How long a scene is run for."""
    return day or 300.0
