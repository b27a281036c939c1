"""What a mind is, what it is shown, and how an ordinary one is asked."""

import json
import logging
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from datetime import time as TimeOfDay
from functools import partial
from typing import Any, NamedTuple, Protocol

from enliven._memory.context import quoted
from enliven._scene import ownership
from enliven._scene.records import (
    Actor,
    Call,
    Concerns,
    Happening,
    Last,
    Talk,
    goals_of,
    happening_of,
    last_of,
)
from enliven._scene.state import SceneState
from enliven._scene.table_mind import TableMind
from enliven._skills.arguments import LONGEST_TEXT
from enliven._skills.positions import Position
from enliven._util.backoff import delay
from enliven._util.text import printable, quote
from enliven._world.being import ActiveEffect

_USUAL_RANGE = 0, 100


class Seen(NamedTuple):
    """A being or thing, as another perceives it."""

    id: str
    kind: str
    distance: float
    skills: tuple[str, ...] = ()
    """What can be done with a thing now."""
    state: str | None = None
    """A being's state."""
    marks: tuple[str, ...] = ()
    """Any of asleep, dead, hostile, menace, player and talking for a being, or empty for a node."""
    position: Position = (0.0, 0.0)
    faction: str | None = None
    stack: int = 1
    """How many things there are."""
    owner: str | None = None
    price: int | None = None


class Option(NamedTuple):
    """One of the things that a table mind has chosen among."""

    skill: str | None
    """`None` is to carry on."""
    target: str | None
    score: float
    chance: float
    chosen: bool


@dataclass(slots=True, kw_only=True)
class Observation:
    """What a being knows of its situation. `str()` gives it as text for a prompt."""

    name: str
    time: float
    state: str
    needs: dict[str, float]
    urgent: tuple[str, ...]
    flags: dict[str, bool]
    position: Position
    home: Position
    """Where it entered the scene."""
    menace: bool
    inventory: list[Seen]
    things: Sequence[Seen]
    beings: Sequence[Seen]
    happenings: list[Happening]
    last: dict[str, Any] | None
    """The last call's `skill` and `outcome`, with its `result`, or its `reason` and `message`."""
    skill: str | None
    """The skill that has its body now."""
    plan: str | None
    partner: str | None
    my_turn: bool
    last_line: str | None
    """The latest line of its conversation."""
    why: tuple[str, ...]
    """Why the mind is asked: set, skill_ended, noticed, reflex, need, refused, idle or time."""
    skills: Collection[str] = field(repr=False)
    random: Callable[[], float] = field(repr=False, compare=False)
    """Seeded draws from 0 up to 1. A mind that uses no others is repeatable."""
    concerns: Concerns = ()
    """The players whose names or words are in it. Only one that is for one player has them."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Each need's `min` and `max`."""
    layers: dict[str, str] = field(default_factory=dict)
    """The state of each of its vessel's layers."""
    effects: dict[str, ActiveEffect] = field(default_factory=dict)
    """The status effects that it has now."""
    now: datetime = datetime.min
    """The game's date and time, as `scene.now` gives it."""
    time_of_day: TimeOfDay | None = None
    """Given where it matters: if the scene has a `day`, or the being a schedule."""
    faction: str | None = None
    coins: int = 0
    schedule: Call | None = None
    """The call that its schedule asks for now, which a mind can return as it is."""
    has_trade: bool = field(default=False, repr=False)
    """Whether the scene uses the built-in coins. Only then does its text have them."""

    def __str__(self) -> str:
        body = [
            f"{name}={_level(level, *self.ranges.get(name, _USUAL_RANGE))}"
            for name, level in self.needs.items()
        ]
        body += [f"{name}={str(value).lower()}" for name, value in self.flags.items()]
        turn = "your turn" if self.my_turn else "their turn"
        lines = {
            "You": f"{self.name} at ({', '.join(f'{round(it):d}' for it in self.position)})",
            "Time": self.time_of_day and f"{self.time_of_day:%H:%M}",
            "Faction": self.faction,
            "State": self.state + (f", doing {self.skill}" if self.skill else ""),
            "Layers": ", ".join(f"{name}={state}" for name, state in self.layers.items()),
            "Body": ", ".join(body),
            "Effects": ", ".join(_effect(name, it) for name, it in self.effects.items()),
            "Urgent": ", ".join(self.urgent),
            "Carrying": "; ".join(_described(it, False) for it in self.inventory),
            "Coins": self.has_trade and str(self.coins),
            "Things": "; ".join(map(_described, self.things)),
            "Beings": "; ".join(map(_described, self.beings)),
            "Talking with": self.partner and f"{self.partner}, {turn}",
            "Happened": "".join(f"\n- {told(it, self.name)}" for it in self.happenings),
            "Last": self.last and _last(self.last),
            "Plan": self.plan and quoted(self.plan, LONGEST_TEXT),
            "Your schedule asks for": self.schedule and _call(*self.schedule),
        }
        return "\n".join(f"{key}: {it}".replace(" \n", "\n", 1) for key, it in lines.items() if it)


def _level(level: float, low: float, high: float) -> str:
    """With its range, unless that is the usual one, and to a hundredth of the range or finer."""
    if (low, high) == _USUAL_RANGE:
        return f"{level:.0f}"
    decimals = max(0, math.ceil(2 - math.log10(high - low)))
    shown = f"{round(level, decimals) + 0.0:.14g}"  # Adding 0 turns -0 into 0.
    return f"{shown}/{high:.14g}" if low == 0 else f"{shown} ({low:.14g} to {high:.14g})"


def _effect(name: str, it: ActiveEffect) -> str:
    left = "" if it.remaining is None else f" ({math.ceil(it.remaining)} s left)"
    return name + f" x{it.stacks}" * (it.stacks > 1) + left


def told(it: Happening, name: str) -> str:
    """A line for the prompt of the being of that name."""
    to = "you" if it.to == name else it.to
    if it.kind == "heard":
        return f"{it.who} said to {to}: {quoted(it.text, LONGEST_TEXT)}"
    if it.kind == "greeted":
        return f"{it.who} greeted {to} ({it.text})."
    return quoted(it.text, LONGEST_TEXT)[1:-1]


def _described(it: Seen, placed: bool = True) -> str:
    kind = [] if it.id.startswith(it.kind) else [it.kind]
    faction, owner = it.faction and f"faction {it.faction}", it.owner and f"owner {it.owner}"
    price = None if it.price is None else f"price {it.price}"
    notes = ", ".join(filter(None, [*kind, it.state, faction, *it.marks, owner, price, *it.skills]))
    name = it.id + f" x{it.stack}" * (it.stack > 1)
    return name + f" {it.distance:.0f} m" * placed + f" ({notes})" * bool(notes)


def _call(skill: str, arguments: Mapping[str, Any]) -> str:
    rounded = {key: round(it, 1) if isinstance(it, float) else it for key, it in arguments.items()}
    shown = json.dumps(rounded, ensure_ascii=False)[: 2 * LONGEST_TEXT]
    return f"{skill} {shown}".translate(_NO_BREAKS)


def _last(last: dict[str, Any]) -> str:
    text = f"{last['skill']} {last['outcome']}"
    if "result" in last:
        shown = json.dumps(last["result"], ensure_ascii=False)
        return f"{text}: {shown[: 2 * LONGEST_TEXT]}".translate(_NO_BREAKS)
    return (
        f"{text} ({last['reason']}). {last['message'][:LONGEST_TEXT]}" if "reason" in last else text
    )


_NO_BREAKS = dict.fromkeys([0x85, 0x2028, 0x2029], " ")


class Mind(Protocol):
    def decide(self, observation: Observation) -> Call | Sequence[Call] | None:
        """A skill's name and arguments, or a list of them, or `None` to carry on."""


# An observation is most of a decision's cost, and this is twice as quick as calling `Seen`.
_seen = partial(tuple.__new__, Seen)


def _by_bits(*names: str) -> list[tuple[str, ...]]:
    count = len(names)
    return [tuple(names[at] for at in range(count) if bits >> at & 1) for bits in range(2**count)]


_USES = _by_bits("eat", "drink", "use", "harvest", "pickUp")
_MARKS = _by_bits("dead", "asleep", "menace", "player", "talking", "empty", "hostile")


class _Draws:
    """An observation's `random`."""

    __slots__ = ("_count", "_name", "_scene", "_tick")

    def __init__(self, scene: SceneState, name: str, tick: int) -> None:
        self._scene, self._name, self._tick, self._count = scene, name, tick, 0

    def __call__(self) -> float:
        self._count += 1
        return self._scene.native.draw(self._name, self._tick, -self._count)

    def consider(self, mind: TableMind, observation: Observation) -> list[Call]:
        it = observation
        shown = {
            "why": list(it.why),
            "happenings": [happening[:4] for happening in it.happenings],
            "lists": [
                [(seen.id, seen.distance) for seen in some]
                for some in (it.beings, it.things, it.inventory)
            ],
            "needs": list(it.needs.items()),
            "skills": list(it.skills),
        }
        table = self._scene.definitions.table_for(mind, None)
        calls = self._scene.native.consider(it.name, table, shown)
        return [(skill, json.loads(arguments)) for skill, arguments in calls]


def observe(scene: SceneState, actor: Actor, player: str | None = None) -> Observation:
    """With a `player`, or the empty name for nobody, it has no other player's words."""
    name, roles = actor.name, actor.roles
    now, state, levels, flags, places, lists, happenings, *rest = scene.native.observe(name)
    last, skill, goals, (partner, focus, talk), why, (faction, errand, coins, second) = rest
    inventory, things, beings = (
        [
            _seen((a, b, c, _USES[uses], e, _MARKS[marks], tuple(at), h, i, j, k))
            for a, b, c, uses, e, marks, at, h, i, j, k in some
        ]
        for some in lists
    )
    served, needs = focus if player is None else player, dict(zip(roles.needs, levels, strict=True))
    last, goals, talk = last_of(last), goals_of(goals), talk and Talk(*talk)
    goal = goals.get(served) or goals.get("")
    seen = Observation(
        name=name,
        time=now / scene.rate,
        state=state,
        needs=needs,
        urgent=tuple([need for need, low, high in roles.urgent if not low < needs[need] < high]),
        flags=dict(zip(roles.flags, flags, strict=True)),
        position=tuple(places[0]),
        home=tuple(places[1]),
        menace=actor.menace,
        inventory=inventory,
        things=things,
        beings=beings,
        happenings=list(map(happening_of, happenings)),
        last=last.shown if last.player in ("", served) else None,
        skill=None if skill is None else scene.definitions.skills[skill].name,
        plan=goal and goal.text,
        partner=partner,
        my_turn=talk is not None and talk.turn == name and not talk.speaking,
        last_line=talk.last_line if talk else None,
        why=tuple(why),
        skills=roles.offered or scene.offered(roles),
        random=_Draws(scene, name, now),
        ranges=roles.ranges.copy(),
        now=scene.memory.now().datetime(),
        faction=faction,
        coins=coins,
        schedule=errand and (errand[0], json.loads(errand[1])),
        has_trade=scene.definitions.has_trade,
    )
    if second is not None:
        seen.time_of_day = TimeOfDay(second // 3600, second // 60 % 60, second % 60)
    if roles.layers:
        seen.layers = {layer: scene.core.status(actor.id, layer)[1] for layer in roles.layers}
    if roles.has_effects:
        effects = scene.core.effects(actor.id)
        seen.effects = {it: ActiveEffect(stacks, left) for it, stacks, left in effects}
    if player is not None:
        texts = tuple(talk.line_concerns) if talk else (), goal.concerns if goal else ()
        _keep_to(player, seen, scene, actor, last, *texts)
    return seen


def _keep_to(
    player: str,
    seen: Observation,
    scene: SceneState,
    actor: Actor,
    last: Last,
    line: Concerns,
    goal: Concerns,
) -> None:
    """Takes out what is another player's, and notes whom the rest concerns."""
    shows = partial(ownership.may_show, actor, player)
    seen.happenings = [it for it in seen.happenings if ownership.is_shown(actor, player, it)]
    if seen.partner is not None and seen.partner in scene.players and not shows((seen.partner,)):
        seen.partner, seen.my_turn = None, False
    if not shows(line):
        seen.last_line, line = None, ()
    if not shows(goal):
        seen.plan, goal = None, ()
    if not ownership.shows_last(actor, player, last):
        seen.last = None
    named = [*names_besides_beings(seen), *(it.id for it in seen.beings)]
    seen.concerns = ownership.joined(
        player,
        *ownership.of_happenings(seen.happenings),
        *line,
        *goal,
        *(last.concerns if seen.last else ()),
        *(it for it in named if it in scene.players),
    )


def names_besides_beings(seen: Observation) -> list[str | None]:
    """Whoever it names in other places than its list of beings and its texts."""
    named = [seen.name, seen.partner, *(it.owner for it in (*seen.inventory, *seen.things))]
    arguments = seen.schedule[1].values() if seen.schedule else ()
    return named + [it for it in arguments if isinstance(it, str)]


def ordinary(mind: Any, what: str) -> Mind:
    if isinstance(mind, type) or not callable(getattr(mind, "decide", None)):
        fix = "try UtilityMind()"
        raise TypeError(f"{what} is an object with a method decide(observation): {fix}")
    found: Mind = mind
    return found


_MOST_CALLS = 8
_STREAK = 5
"""Decisions in a row with a refused call, after which a mind is logged."""
_MOST_LOGGED = 100

_log = logging.getLogger("enliven")

Decision = list[tuple[Any, ...]]


def ask(
    scene: SceneState,
    actor: Actor,
    mind: Mind,
    news: tuple[Sequence[str], Sequence[Happening]] | None = None,
) -> Decision:
    """A mind that raises is counted and logged, and makes no call.

    `news` are the reasons and the happenings to show it, in place of the being's own.
    """
    if hasattr(mind, "save_state"):
        scene.asked[actor.name] = None
    try:
        observation = observe(scene, actor)
        if news is not None:
            observation.why, observation.happenings = tuple(news[0]), list(news[1])
        answer: Any = mind.decide(observation)
        if answer is None:
            return []
        is_one = isinstance(answer, Sequence) and len(answer) > 0 and isinstance(answer[0], str)
        calls = [(name, given) for name, given in ([answer] if is_one else answer)]
        if len(calls) > _MOST_CALLS:
            raise ValueError(f"a mind may make at most {_MOST_CALLS} calls at once")
    except BaseException as error:
        scene.interrupts.defer(error)
        scene.errors += 1
        _log.exception("the mind of %s gave no (skill, arguments)", quote(actor.name))
        return []
    return calls


class Refusals:
    """Logs, once for each mind, that it keeps being refused, which nothing else would show."""

    def __init__(self) -> None:
        self._streaks: dict[str, int] = {}
        self._logged: list[object] = []

    def count(self, actor: Actor, results: Sequence[dict[str, Any]]) -> None:
        """Takes the tool results of one decision."""
        refused = next((it for it in results if not it["accepted"]), None)
        if refused is None:
            self._streaks.pop(actor.name, None)
            return
        streak = self._streaks[actor.name] = self._streaks.get(actor.name, 0) + 1
        if streak >= _STREAK:
            self.warn(actor, refused["reason"], refused["message"])

    def warn(self, actor: Actor, reason: str, message: str) -> None:
        is_new = all(it is not actor.mind for it in self._logged)
        # The game's code that raises is logged as it does.
        if is_new and len(self._logged) < _MOST_LOGGED and reason != "error":
            self._logged.append(actor.mind)
            what = printable(f"{reason}: {message}")
            _log.warning("the mind of %s keeps being refused, as %s", quote(actor.name), what)

    def forget(self, being: str) -> None:
        self._streaks.pop(being, None)


def pause_after(refusals: int) -> float:
    """Seconds before a mind is asked again, when that many of its calls in a row were refused."""
    return delay(refusals, 0.25, 256)
