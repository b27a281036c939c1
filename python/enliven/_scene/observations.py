"""What a mind is, what it is shown, and how an ordinary one is asked."""

import json
import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import compress, count
from operator import itemgetter
from typing import Any, NamedTuple, Protocol, TypeAlias

from enliven._memory.context import quoted
from enliven._scene import ownership
from enliven._scene.records import Actor, Concerns, Happening
from enliven._scene.space import BEINGS, LANDMARKS, THINGS
from enliven._scene.state import SceneState
from enliven._skills.positions import Position
from enliven._skills.things import Thing, carried_skills_of, stock_of
from enliven._util.backoff import delay
from enliven._util.text import printable, quote
from enliven._world.being import ActiveEffect

_MOST_BEINGS, _MOST_THINGS, _MOST_LANDMARKS, _OF_A_KIND, _MOST_CARRIED = 6, 6, 8, 3, 20
_LONGEST_TEXT = 500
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
    """Any of asleep, dead, menace, player and talking for a being, and empty for a node."""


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
    """Why the mind is asked: set, skill_ended, noticed, reflex, need, refused or idle."""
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

    def __str__(self) -> str:
        body = [
            f"{name}={_level(level, *self.ranges.get(name, _USUAL_RANGE))}"
            for name, level in self.needs.items()
        ]
        body += [f"{name}={str(value).lower()}" for name, value in self.flags.items()]
        turn = "your turn" if self.my_turn else "their turn"
        lines = {
            "You": f"{self.name} at ({', '.join(f'{round(it):d}' for it in self.position)})",
            "State": self.state + (f", doing {self.skill}" if self.skill else ""),
            "Layers": ", ".join(f"{name}={state}" for name, state in self.layers.items()),
            "Body": ", ".join(body),
            "Effects": ", ".join(_effect(name, it) for name, it in self.effects.items()),
            "Urgent": ", ".join(self.urgent),
            "Carrying": "; ".join(_described(it, False) for it in self.inventory),
            "Things": "; ".join(map(_described, self.things)),
            "Beings": "; ".join(map(_described, self.beings)),
            "Talking with": self.partner and f"{self.partner}, {turn}",
            "Happened": "".join(f"\n- {told(it, self.name)}" for it in self.happenings),
            "Last": self.last and _last(self.last),
            "Plan": self.plan and quoted(self.plan, _LONGEST_TEXT),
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
        return f"{it.who} said to {to}: {quoted(it.text, _LONGEST_TEXT)}"
    if it.kind == "greeted":
        return f"{it.who} greeted {to} ({it.text})."
    return quoted(it.text, _LONGEST_TEXT)[1:-1]


def _described(it: Seen, placed: bool = True) -> str:
    kind = [] if it.id.startswith(it.kind) else [it.kind]
    notes = ", ".join(filter(None, [*kind, it.state, *it.marks, *it.skills]))
    return it.id + f" {it.distance:.0f} m" * placed + f" ({notes})" * bool(notes)


def _last(last: dict[str, Any]) -> str:
    text = f"{last['skill']} {last['outcome']}"
    if "result" in last:
        shown = json.dumps(last["result"], ensure_ascii=False)
        return f"{text}: {shown[: 2 * _LONGEST_TEXT]}".translate(_NO_BREAKS)
    return (
        f"{text} ({last['reason']}). {last['message'][:_LONGEST_TEXT]}"
        if "reason" in last
        else text
    )


_NO_BREAKS = dict.fromkeys([0x85, 0x2028, 0x2029], " ")

Call: TypeAlias = tuple[str, Mapping[str, Any]]


class Mind(Protocol):
    def decide(self, observation: Observation) -> Call | Sequence[Call] | None:
        """A skill's name and arguments, or a list of them, or `None` to carry on."""


# An observation is most of a decision's cost, and this is twice as quick as calling `Seen`.
_seen = partial(tuple.__new__, Seen)


@cache
def _marks(*are: bool) -> tuple[str, ...]:
    return tuple(compress(("dead", "asleep", "menace", "player", "talking"), are))


class _Later(Sequence[Seen]):
    def __init__(self, find: Callable[[], list[Seen]]) -> None:
        self._find = find
        self._seen: list[Seen] | None = None

    @property
    def _found(self) -> list[Seen]:
        if self._seen is None:
            self._seen = self._find()
        return self._seen

    def __len__(self) -> int:
        return len(self._found)

    def __iter__(self) -> Iterator[Seen]:
        return iter(self._found)

    def __getitem__(self, index: Any) -> Any:
        return self._found[index]


def observe(
    scene: SceneState, actor: Actor, fleeting: bool = False, player: str | None = None
) -> Observation:
    """One that is `fleeting` is let go before the scene changes, so it looks only when asked to.

    With a `player`, or the empty name for nobody, it has no other player's words.
    """
    is_private, player = player is not None, actor.focus if player is None else player
    core, near, rules, name, id = scene.core, scene.ground.near, scene.rules, actor.name, actor.id
    now, things, roles = core.tick(), scene.things, actor.roles

    def thing(it: Thing, metres: float) -> Seen:
        traits = it.traits
        if traits.yields and not stock_of(it, now, scene.rate):
            skills = tuple(skill for skill in traits.skills if skill != "harvest")
            return _seen((it.name, it.kind, metres, skills, None, ("empty",)))
        skills = carried_skills_of(traits) if it.holder else traits.skills
        return _seen((it.name, it.kind, metres, skills, None, ()))

    def being(it: Actor, metres: float) -> Seen:
        state, own = core.status(it.id)[1], it.roles
        marks = _marks(
            state in own.final, state in own.quiet, it.menace, it.player, bool(it.partner)
        )
        return _seen((it.name, own.name, metres, (), state, marks))

    def around() -> list[Seen]:
        found = near(name, THINGS, rules.sight, _MOST_THINGS, _OF_A_KIND)
        found += near(name, LANDMARKS, rules.landmark_sight, _MOST_LANDMARKS, _OF_A_KIND)
        found.sort(key=itemgetter(1))
        return [thing(things[it], metres) for it, metres in found]

    def others() -> list[Seen]:
        # Menaces and players are groups of their own, so that a crowd can't hide them.
        found = near(name, BEINGS, rules.sight, _MOST_BEINGS + 3, _MOST_BEINGS)
        actors = ((scene.actors[it], metres) for it, metres in found)
        return [being(it, metres) for it, metres in actors if core.contains(it.id)]

    needs = {need: core.need(id, need) for need in roles.needs}
    talk = scene.talk_of(actor, actor.partner) if actor.partner else None
    draws = count()
    seen = Observation(
        name=name,
        time=now / scene.rate,
        state=core.status(id)[1],
        needs=needs,
        urgent=tuple(need for need, low, high in roles.urgent if not low < needs[need] < high),
        flags={flag: core.flag(id, flag) for flag in roles.flags},
        position=scene.ground.position(name),
        home=actor.home,
        menace=actor.menace,
        inventory=[thing(things[it], 0.0) for it in actor.carried[:_MOST_CARRIED]],
        things=_Later(around) if fleeting else around(),
        beings=_Later(others) if fleeting else others(),
        happenings=list(actor.happenings),
        last=dict(actor.last) if actor.last and actor.last_for in ("", player) else None,
        skill=scene.runs[actor.run].skill.name if actor.run else None,
        plan=actor.goals.get(player) or actor.goals.get(""),
        partner=actor.partner,
        my_turn=talk is not None and talk.turn == name and not talk.speaking,
        last_line=talk.last_line if talk else None,
        why=tuple(actor.why),
        skills=scene.offered(roles),
        random=lambda: scene.draw(actor, now, -1 - next(draws)),
        ranges=roles.ranges.copy(),
    )
    if roles.layers:
        seen.layers = {layer: core.status(id, layer)[1] for layer in roles.layers}
    if roles.has_effects:
        seen.effects = {it: ActiveEffect(stacks, left) for it, stacks, left in core.effects(id)}
    if is_private:
        _keep_to(player, seen, scene, actor)
    return seen


def _keep_to(player: str, seen: Observation, scene: SceneState, actor: Actor) -> None:
    """Takes out what is another player's, and notes whom the rest concerns."""
    shows = partial(ownership.may_show, actor, player)
    talk = scene.talk_of(actor, actor.partner) if actor.partner else None
    whose = player if actor.goals.get(player) else ""
    line, goal = talk.line_concerns if talk else (), actor.goal_concerns.get(whose, ())
    seen.happenings = [it for it in seen.happenings if ownership.is_shown(actor, player, it)]
    if seen.partner in scene.players and not shows((seen.partner,)):
        seen.partner, seen.my_turn = None, False
    if not shows(line):
        seen.last_line, line = None, ()
    if not shows(goal):
        seen.plan, goal = None, ()
    if not ownership.shows_last(actor, player):
        seen.last = None
    named = [actor.name, seen.partner, *(it.id for it in seen.beings)]
    seen.concerns = ownership.joined(
        player,
        *ownership.of_happenings(seen.happenings),
        *line,
        *goal,
        *(actor.last_concerns if seen.last else ()),
        *(it for it in named if it in scene.players),
    )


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
    scene: SceneState, actor: Actor, mind: Mind, why: Sequence[str], happenings: Sequence[Happening]
) -> Decision:
    """A mind that raises is counted and logged, and makes no call."""
    if hasattr(mind, "save_state"):
        scene.asked[actor.name] = None
    try:
        observation = observe(scene, actor, "_keeps_no_observation" in type(mind).__dict__)
        observation.why, observation.happenings = tuple(why), list(happenings)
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
        is_new = len(self._logged) < _MOST_LOGGED and all(
            it is not actor.mind for it in self._logged
        )
        # The game's code that raises is logged as it does.
        if streak >= _STREAK and is_new and refused["reason"] != "error":
            self._logged.append(actor.mind)
            what = printable(f"{refused['reason']}: {refused['message']}")
            _log.warning("the mind of %s keeps being refused, as %s", quote(actor.name), what)

    def forget(self, actor: Actor) -> None:
        self._streaks.pop(actor.name, None)


def pause_after(refusals: int) -> float:
    """Seconds before a mind is asked again, when that many of its calls in a row were refused."""
    return delay(refusals, 0.25, 256)
