"""The built-in skills: 28 that every scene has, and five that only some do.

Their descriptions and their order are what a model is shown.
"""

from typing import Any, ClassVar, Literal

from pydantic import Field

from enliven._skills.arguments import (
    Amount,
    Arguments,
    Data,
    Id,
    Metres,
    Point,
    Seconds,
    Target,
    Text,
)
from enliven._skills.communicate import EMOTIONS, Communicate, Emotion, OneTarget
from enliven._skills.skill import own_roles
from enliven._tables.recipes import Recipe

_Step = dict[str, Any]


class _BuiltIn(Recipe):
    """A recipe that is checked only when it is first compiled, so that importing stays quick."""

    is_built_in: ClassVar[bool] = True

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)


def _named(name: str) -> Recipe:
    return next(it for it in (*BUILT_IN, *OPTIONAL.values()) if it.name == name)


class MoveTo(Arguments):
    target: Target
    speed: Literal["walk", "run"] | None = None


class Wander(Arguments):
    radius: Amount
    durationSec: Seconds | None = None


class Follow(Arguments):
    target: Id
    distance: Metres | None = None


class Flee(Arguments):
    source: Target = Field(alias="from")
    durationSec: Seconds | None = None


class Approach(OneTarget):
    distance: Metres | None = None


class Evade(Arguments):
    direction: (
        Literal["left", "right", "back", "forward", "north", "south", "east", "west"] | Point | None
    ) = None


class Eat(OneTarget):
    amount: Amount | None = None


class Drop(OneTarget):
    position: Point | None = None


class Greet(OneTarget):
    style: Literal["neutral", "friendly", "excited"] | None = None


class Rest(Arguments):
    durationSec: Seconds
    preferredMode: Literal["sit", "nap", "sleep"] | None = None


class Express(Arguments):
    type: Emotion
    durationSec: Seconds | None = None


class Gesture(Arguments):
    type: Literal["wave", "nod", "bow"]


class Pose(Arguments):
    type: Literal["sit", "stand", "idle"]


class Attack(OneTarget):
    style: Id | None = None


class Defend(Arguments):
    durationSec: Seconds | None = None


class Remember(Arguments):
    key: Id
    value: Data


class Recall(Arguments):
    key: Text


class Plan(Arguments):
    goal: Text


class Reflect(Arguments):
    topic: Text | None = None


class Hand(OneTarget):
    itemId: Id
    count: Amount | None = None


class Buy(OneTarget):
    itemId: Id | None = None
    count: Amount | None = None


class Act(Arguments):
    role: Id
    durationSec: Seconds | None = None


class WakeAt(Arguments):
    time: Id


def _find(sought: str, *, needed: bool = True) -> _Step:
    return {"find": {"what": "target", "as": sought, "needed": needed}}


def _require(when: str, reason: str, message: str) -> _Step:
    return {"require": {"when": when, "reason": reason, "message": message}}


def _stocked(reason: str) -> _Step:
    return _require("target.left > 0", reason, "{target} has nothing left for now, so try another.")


_IN_SIGHT = _require(
    "target.visible", "unknown_target", "{targetId} is out of sight, so approach it first."
)
_UNBLOCKED = _require(
    "not target.blocked", "unreachable", "Something is between you and {targetId}."
)
_HAS_ROOM = _require(
    "me.load < rules.capacity", "precondition", "Your hands are full, so drop something first."
)
_CAN_TAKE = [
    _find("portable"),
    _require("not target.carried", "wrong_target", "You already carry {target}."),
    _HAS_ROOM,
]
_GO_TO_THING = {"go": "target", "if": "not target.carried"}
_AT_THING = [
    _require(
        "target.distance <= 2 * rules.reach + 0.01", "gone", "{target} is no longer within reach."
    ),
    _require("not target.blocked", "unreachable", "Something is between you and {target}."),
]
_TALK = '{"talk" if me.can.talk else "idle"}'


def _consuming(sought: str, how: str, do: _Step, portions: str = "1") -> list[_Step]:
    return [
        _find(sought),
        _GO_TO_THING,
        {"do": {"role": how, **do}},
        _find(sought),
        *_AT_THING,
        {"consume": {"thing": "target", "how": how, "portions": portions}},
    ]


_MOVEMENT = [
    _BuiltIn(
        "moveTo",
        "Go to a position, being or thing.",
        MoveTo,
        [
            _find("place"),
            {
                "go": {
                    "to": "target",
                    "within": "rules.reach / 2 if target.is_being else 0",
                    "role": "{default(speed, me.gait)}",
                }
            },
        ],
        roles=("walk", "run"),
        choices={"speed": own_roles("walk", "run")},
    ),
    _BuiltIn(
        "wander",
        "Stroll about near here.",
        Wander,
        [{"wander": {"radius": "radius", "seconds": "durationSec"}}],
        roles=("walk",),
    ),
    _BuiltIn(
        "follow",
        "Keep near a being until you do something else.",
        Follow,
        [{"follow": {"target": "target", "within": "default(distance, 2)"}}],
        roles=("walk", "run"),
    ),
    _BuiltIn(
        "flee",
        "Run from something for a while.",
        Flee,
        [{"flee": {"from": "from", "seconds": "default(durationSec, 5s)"}}],
        roles=("run",),
    ),
    _BuiltIn(
        "approach",
        "Walk up to a being or thing.",
        Approach,
        [_find("place"), {"go": {"to": "target", "within": "default(distance, rules.reach)"}}],
        roles=("walk", "run"),
    ),
    _BuiltIn(
        "runAway", "Run until it is out of sight.", OneTarget, [{"flee": "target"}], roles=("run",)
    ),
    _BuiltIn(
        "evade",
        "Dash aside, so that attacks miss.",
        Evade,
        [{"dash": {"direction": "{direction}", "role": "evade", "seconds": 0.5}}],
        roles=("evade",),
    ),
]

_HANDLING = [
    _BuiltIn(
        "eat",
        "Eat food that is carried or near.",
        Eat,
        _consuming("food", "eat", {"seconds": 4}, "default(amount, 1)"),
        roles=("eat",),
    ),
    _BuiltIn(
        "drink",
        "Drink from something.",
        OneTarget,
        _consuming("drink", "drink", {"seconds": 2}),
        roles=("drink",),
    ),
    _BuiltIn(
        "pickUp",
        "Go and take an item.",
        OneTarget,
        [
            *_CAN_TAKE,
            {"go": "target"},
            {"do": {"role": "pickUp", "seconds": 0.6, "optional": True}},
            *_CAN_TAKE,
            *_AT_THING,
            {"take": "target"},
        ],
    ),
    _BuiltIn(
        "drop",
        "Put down an item, here or there.",
        Drop,
        [
            _find("carried"),
            {"go": {"to": "position", "within": "rules.reach"}, "if": "position != none"},
            {"do": {"role": "drop", "seconds": 0.4, "optional": True}},
            _find("carried"),
            {"put_down": {"thing": "target", "at": "position"}},
        ],
    ),
    _BuiltIn(
        "use",
        "Use a thing.",
        OneTarget,
        _consuming("usable", "use", {"seconds": 2, "optional": True}),
    ),
    _BuiltIn(
        "inspect",
        "Look closely at a being or thing in sight.",
        OneTarget,
        [_find("anything", needed=False), _IN_SIGHT, {"result": "target.description"}],
    ),
    _BuiltIn(
        "harvest",
        "Gather an item from a resource.",
        OneTarget,
        [
            _find("resource"),
            _stocked("wrong_target"),
            _HAS_ROOM,
            _GO_TO_THING,
            {"do": {"role": "harvest", "seconds": 5}},
            _find("resource"),
            _stocked("exhausted"),
            _HAS_ROOM,
            *_AT_THING,
            {"harvest": "target"},
        ],
        roles=("harvest",),
    ),
]

_CONVERSATION = [
    _BuiltIn(
        "engage",
        "Walk up and start a conversation, or join one that is offered.",
        OneTarget,
        [
            _find("partner"),
            {"go": {"to": "targetId", "within": "rules.talking_distance"}},
            {"do": {"role": _TALK, "wait": False}},
            _find("being"),
            _UNBLOCKED,
            {"engage": "target"},
            # Only now is the body left in it, since the other might have declined.
            {"do": _TALK},
        ],
        sociable=True,
    ),
    _BuiltIn(
        "greet",
        "Greet a being.",
        Greet,
        [
            _find("listener"),
            {"go": {"to": "targetId", "within": "rules.earshot"}},
            {"do": {"role": ["greet", "wave"], "seconds": 1.5, "wait": False, "optional": True}},
            _find("listener"),
            _UNBLOCKED,
            {"greet": {"target": "target", "style": '{default(style, "neutral")}'}},
            "finish",
        ],
        sociable=True,
    ),
    _BuiltIn(
        "communicate",
        "Say something aloud. You can talk while you walk.",
        Communicate,
        [
            _find("listener"),
            {"say": {"text": "{content}", "volume": "{volume}", "emotion": "{emotion}"}},
        ],
    ),
    _BuiltIn(
        "mimic",
        "Do what a being is doing.",
        OneTarget,
        [
            _find("being"),
            _IN_SIGHT,
            {
                "do": {
                    "state": "{target.state}",
                    # Nobody would hold these for ever, on the spot.
                    "seconds": "5s if target.plays.walk or target.plays.run"
                    " or target.plays.defend else none",
                }
            },
        ],
        sociable=True,
    ),
]

_FEELINGS = own_roles(*EMOTIONS)
_GESTURES = own_roles("wave", "nod", "bow")
_POSES = own_roles("sit", "stand", "idle")

_EXPRESSION = [
    _BuiltIn(
        "rest",
        "Sit or sleep.",
        Rest,
        [
            {
                "do": {"role": ["sleep", "sit"], "seconds": "durationSec"},
                "if": "not preferredMode",
            },
            {
                "do": {"role": ["sit", "sleep"], "seconds": "durationSec"},
                "if": 'preferredMode == "sit"',
            },
            {
                # If it isn't sleepy, a seat is no answer.
                "do": {"role": ["sleep", "sit"], "seconds": "durationSec", "strict": True},
                "if": 'preferredMode in ["nap", "sleep"]',
            },
        ],
        roles=("sleep", "sit"),
        choices={"preferredMode": {"sit": "sit", "nap": "sleep", "sleep": "sleep"}},
    ),
    _BuiltIn(
        "express",
        "Show a feeling.",
        Express,
        [{"do": {"role": "{type}", "seconds": "default(durationSec, 3s)"}}],
        roles=tuple(_FEELINGS),
        choices={"type": _FEELINGS},
        sociable=True,
    ),
    _BuiltIn(
        "gesture",
        "Make a gesture.",
        Gesture,
        [{"do": {"role": "{type}", "seconds": 1.5}}],
        roles=tuple(_GESTURES),
        choices={"type": _GESTURES},
        sociable=True,
    ),
    _BuiltIn(
        "pose",
        "Take a pose and hold it.",
        Pose,
        [{"do": "{type}"}],
        roles=tuple(_POSES),
        choices={"type": _POSES},
        sociable=True,
    ),
]

_COMBAT = [
    _BuiltIn(
        "attack",
        "Close in and strike a being.",
        Attack,
        [
            _find("being"),
            {"chase": "targetId"},
            {"do": {"role": "attack", "seconds": 1, "until": "strike"}},
            # The blow stands even if the game removes the victim before the swing is over.
            _find("anything", needed=False),
            _require("target.is_being and not target.dead", "gone", "{targetId} is dead."),
            {"strike": {"target": "target", "style": "{style}"}},
            "finish",
        ],
        roles=("attack",),
    ),
    _BuiltIn(
        "defend",
        "Guard against blows.",
        Defend,
        [{"do": {"role": "defend", "seconds": "default(durationSec, 3s)"}}],
        roles=("defend",),
    ),
]

# None of these interrupts the body.
_MEMORY = [
    _BuiltIn(
        "remember",
        "Keep a note under a key.",
        Remember,
        [{"remember": {"key": "{key}", "value": "value"}}],
    ),
    _BuiltIn("recall", "Read a note, or else search your memories.", Recall, [{"recall": "{key}"}]),
    _BuiltIn("plan", "Set the goal that you will keep seeing.", Plan, [{"plan": "{goal}"}]),
    _BuiltIn("reflect", "Draw an insight from your memories.", Reflect, [{"reflect": "{topic}"}]),
]

BUILT_IN: list[Recipe] = [*_MOVEMENT, *_HANDLING, *_CONVERSATION, *_EXPRESSION, *_COMBAT, *_MEMORY]


def _trading(deal: str) -> list[_Step]:
    terms = {"item": "{itemId}", "with": "target", "count": "default(count, 1)"}
    return [
        _find("anything"),
        {deal: terms | {"trial": True}},
        {"go": "target"},
        {"do": {"role": "drop", "seconds": 0.4, "optional": True}},
        _find("anything", needed=False),
        {deal: terms},
    ]


OPTIONAL: dict[str, Recipe] = {
    it.name: it
    for it in (
        _BuiltIn(
            "give",
            "Give a being something that you carry, by its id or its kind.",
            Hand,
            _trading("give"),
            sociable=True,
        ),
        _BuiltIn(
            "buy",
            "Buy a thing that has a price, or buy itemId from a being.",
            Buy,
            _trading("buy"),
            sociable=True,
        ),
        _BuiltIn(
            "sell",
            "Sell a being something that you carry, at its price.",
            Hand,
            _trading("sell"),
            sociable=True,
        ),
        _BuiltIn(
            "act",
            "Keep doing what your body can do, such as sit or sleep.",
            Act,
            [{"hold": {"role": "{role}", "seconds": "durationSec"}}],
        ),
        _BuiltIn(
            "wakeAt",
            "Be woken, and asked what to do, at a time of day such as 06:30.",
            WakeAt,
            [{"wake": "{time}"}],
        ),
    )
}
"""By name. A scene has these only if it uses them."""
