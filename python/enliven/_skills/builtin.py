"""The 28 built-in skills. Their docstrings and their order are what a model is shown."""

import math
from typing import Literal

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
from enliven._skills.positions import Position, distance
from enliven._skills.skill import InternalMe, own_roles, skill
from enliven._skills.steps import (
    ENTRY,
    Consult,
    Do,
    Done,
    Finish,
    Go,
    Refusal,
    Step,
    Steps,
    Wait,
    chase,
    dash,
    enter,
)
from enliven._skills.things import Thing
from enliven._util.text import quote
from enliven._vessel.model import is_final
from enliven._world import Being

# Movement.

_LEG_SECONDS = 1.0
_FLEE_SECONDS, _LONGEST_ESCAPE = 5.0, 120.0
_FAR = 12.0
# The cosine and sine of each turn that a runner tries, straight on first.
_DIAGONAL = math.sqrt(0.5)
_TURNS = [(1, 0), (_DIAGONAL, _DIAGONAL), (_DIAGONAL, -_DIAGONAL), (0, 1), (0, -1)]
_TURNS += [(-_DIAGONAL, _DIAGONAL), (-_DIAGONAL, -_DIAGONAL)]
_COMPASS = {"north": (0, 1), "south": (0, -1), "east": (1, 0), "west": (-1, 0)}
_SIDES = {"forward": (1, 0), "back": (-1, 0), "left": (0, 1), "right": (0, -1)}


class OneTarget(Arguments):
    targetId: Id


def _checked_position(me: InternalMe, point: Point) -> Position:
    nearest = me.bound(point.position)
    if distance(nearest, point.position) > 0:
        edge = ", ".join(f"{it:g}" for it in nearest)
        raise Refusal("bad_arguments", f"That is outside the world, whose edge is at ({edge}).")
    return nearest


def _check_in_sight(me: InternalMe, id: str) -> None:
    if not me.sees(id):
        raise Refusal("unknown_target", f"{quote(id)} is out of sight, so approach it first.")


def _check_unblocked(me: InternalMe, id: str) -> None:
    if me.blocked(id):
        raise Refusal("unreachable", f"Something is between you and {quote(id)}.")


def _elsewhere(me: InternalMe, id: str, *, needed: bool = True) -> str:
    name = me.find(id, needed=needed).name or ""
    if name == me.name or name in me.carried:
        raise Refusal(
            "wrong_target", f"{quote(name)} goes wherever you go, so pick another target."
        )
    return name


def _ahead(me: InternalMe, way: Position, turn: Position, metres: float) -> Position:
    (x, y, *height), (cosine, sine) = me.position, turn
    along, across = way[0] * cosine - way[1] * sine, way[0] * sine + way[1] * cosine
    return me.bound((x + along * metres, y + across * metres, *height))


def _direction(start: Position, end: Position, otherwise: Position) -> Position:
    length = distance(start[:2], end[:2])
    return ((end[0] - start[0]) / length, (end[1] - start[1]) / length) if length else otherwise


def _flee_from(me: InternalMe, danger: Position, seconds: float) -> Steps:
    """The next short run away from the danger. It turns at a wall or at the world's edge."""
    way = _direction(danger, me.position, me.heading)
    ends = sorted(
        (_ahead(me, way, it, _FAR) for it in _TURNS), key=lambda it: -distance(it, danger)
    )
    ends = [it for it in ends if distance(it, me.position) > 1] or ends
    stuck = me.scratch.get("was") == list(me.position)
    me.scratch["was"] = list(me.position)
    return [Go(ends[int(me.random() * len(ends)) if stuck else 0], 0, "run", seconds)]


class MoveTo(Arguments):
    target: Target
    speed: Literal["walk", "run"] | None = None


@skill("moveTo", roles=["walk", "run"], choices={"speed": own_roles("walk", "run")})
def move_to(me: InternalMe, arguments: MoveTo) -> Steps:
    """Go to a position, being or thing."""
    if me.stage > 0:
        return None
    to = (
        _checked_position(me, arguments.target)
        if isinstance(arguments.target, Point)
        else _elsewhere(me, arguments.target)
    )
    is_being = isinstance(to, str) and isinstance(me.find(to), Being)
    return [Go(to, me.rules.reach * is_being / 2, arguments.speed or me.gait)]


class Wander(Arguments):
    radius: Amount
    durationSec: Seconds | None = None


@skill("wander", roles=["walk"])
def wander(me: InternalMe, arguments: Wander) -> Steps:
    """Stroll about near here."""
    x, y, *height = me.scratch.setdefault("centre", list(me.position))
    me.endless = arguments.durationSec is None
    left = 3600.0 if arguments.durationSec is None else arguments.durationSec - me.elapsed
    if left < 1e-9 and me.stage > 0:
        return None
    while True:
        east, north = 2 * me.random() - 1, 2 * me.random() - 1
        if east * east + north * north <= 1:
            to = me.bound((x + east * arguments.radius, y + north * arguments.radius, *height))
            return [Go(to, 0, "walk", left)]


class Follow(Arguments):
    target: Id
    distance: Metres | None = None


@skill("follow", roles=["walk", "run"])
def follow(me: InternalMe, arguments: Follow) -> Steps:
    """Keep near a being until you do something else."""
    name, wanted = (
        _elsewhere(me, arguments.target),
        2.0 if arguments.distance is None else arguments.distance,
    )
    if isinstance(me.find(name), Being):
        me.other(name)  # Fails if it is dead.
    me.endless, now = True, me.locate(name)
    moving, me.scratch["seen"] = me.scratch.get("seen", list(now)) != list(now), list(now)
    behind = distance(me.position, now) - wanted
    if behind <= 0.01:
        return [Do("idle"), Wait(_LEG_SECONDS / 2)]
    role = ("run", "walk") if behind > 2 and moving else me.gait
    # It aims past the gap while the target moves, so as to walk beside it and not in fits.
    return [Go(name, max(0.0, wanted - 0.5 * moving), role, _LEG_SECONDS / 2)]


class Flee(Arguments):
    source: Target = Field(alias="from")
    durationSec: Seconds | None = None


@skill("flee", roles=["run"])
def flee(me: InternalMe, arguments: Flee) -> Steps:
    """Run from something for a while."""
    if isinstance(arguments.source, Point):
        me.scratch["danger"] = list(arguments.source.position)
    elif me.stage == 0 or me.exists(arguments.source):
        name = _elsewhere(me, arguments.source, needed=False)
        me.scratch["danger"] = list(me.locate(name))
    left = (arguments.durationSec or _FLEE_SECONDS) - me.elapsed
    if left < 1e-9 and me.stage > 0:
        return None
    return _flee_from(me, tuple(me.scratch["danger"]), min(left, _LEG_SECONDS))


class Approach(OneTarget):
    distance: Metres | None = None


@skill("approach", roles=["walk", "run"])
def approach(me: InternalMe, arguments: Approach) -> Steps:
    """Walk up to a being or thing."""
    within = me.rules.reach if arguments.distance is None else arguments.distance
    return [Go(_elsewhere(me, arguments.targetId), within, me.gait)] if me.stage == 0 else None


@skill("runAway", roles=["run"])
def run_away(me: InternalMe, arguments: OneTarget) -> Steps:
    """Run until it is out of sight."""
    if me.stage > 0 and not me.exists(arguments.targetId):
        return None
    name = _elsewhere(me, arguments.targetId, needed=False)
    if not me.sees(name):
        return None
    if me.elapsed >= _LONGEST_ESCAPE:
        raise Refusal("unreachable", f"You couldn't get out of sight of {quote(name)}.")
    return _flee_from(me, me.locate(name), _LEG_SECONDS)


class Evade(Arguments):
    direction: (
        Literal["left", "right", "back", "forward", "north", "south", "east", "west"] | Point | None
    ) = None


@skill("evade", roles=["evade"])
def evade(me: InternalMe, arguments: Evade) -> Steps:
    """Dash aside, so that attacks miss."""
    if me.stage > 0:
        return None
    way: Position = me.heading
    turn = _SIDES["forward"]
    if isinstance(arguments.direction, Point):
        way = _direction((0, 0), arguments.direction.position, way)
    elif arguments.direction in _COMPASS:
        way = _COMPASS[arguments.direction]
    else:
        turn = _SIDES[arguments.direction or ("left" if me.random() < 0.5 else "right")]
    return [dash("evade", 0.5, _ahead(me, way, turn, _FAR))]


# Handling things.


def _go_and_do(me: InternalMe, thing: Thing, action: Do) -> list[Step] | None:
    """The steps that reach the thing and act on it, or `None` once they have been carried out."""
    if me.stage == 0:
        return [action] if thing.holder else [Go(thing.name, me.rules.reach, me.gait), action]
    if (
        not thing.holder
        and distance(me.position, me.locate(thing.name)) > 2 * me.rules.reach + 0.01
    ):
        raise Refusal("gone", f"{quote(thing.name)} is no longer within reach.")
    _check_unblocked(me, thing.name)
    return None


def _handle(me: InternalMe, role: str, seconds: float) -> Do:
    """A step for a role that a vessel may lack. Its body must then still be free to stand."""
    return Do(role, seconds) if me.has(role) else Do("idle")


def _check_room(me: InternalMe) -> None:
    if len(me.carried) >= me.rules.capacity:
        raise Refusal("precondition", "Your hands are full, so drop something first.")


class Eat(OneTarget):
    amount: Amount | None = None


def _consume(me: InternalMe, id: str, how: str, seconds: float, amount: float) -> Steps:
    thing = me.thing(id, how)
    if steps := _go_and_do(me, thing, Do(how, seconds)):
        return steps
    portions = min(amount, thing.left if thing.traits.portable else 1)
    me.change(me.being, me.rules.nourish(me.being, thing, getattr(thing.traits, how), portions))
    if thing.traits.portable and me.exists(thing.name):  # The rule may have removed it.
        me.use_up(thing, portions)
    return None


@skill("eat", roles=["eat"])
def eat(me: InternalMe, arguments: Eat) -> Steps:
    """Eat food that is carried or near."""
    return _consume(me, arguments.targetId, "eat", 4, arguments.amount or 1)


@skill("drink", roles=["drink"])
def drink(me: InternalMe, arguments: OneTarget) -> Steps:
    """Drink from something."""
    return _consume(me, arguments.targetId, "drink", 2, 1)


@skill("pickUp")
def pick_up(me: InternalMe, arguments: OneTarget) -> Steps:
    """Go and take an item."""
    thing = me.thing(arguments.targetId, "pickUp")
    if thing.holder:
        raise Refusal("wrong_target", f"You already carry {quote(thing.name)}.")
    _check_room(me)
    if steps := _go_and_do(me, thing, _handle(me, "pickUp", 0.6)):
        return steps
    me.take(thing)
    return None


class Drop(OneTarget):
    position: Point | None = None


@skill("drop")
def drop(me: InternalMe, arguments: Drop) -> Steps:
    """Put down an item, here or there."""
    thing = me.find(arguments.targetId)
    if not isinstance(thing, Thing) or thing.holder != me.name:
        held = ", ".join(map(quote, me.carried[:8])) or "nothing"
        raise Refusal(
            "wrong_target", f"You don't carry {quote(arguments.targetId)}; you carry {held}."
        )
    there = _checked_position(me, arguments.position) if arguments.position else me.position
    if me.stage == 0:
        way = [Go(there, me.rules.reach, me.gait)] if arguments.position else []
        return [*way, _handle(me, "drop", 0.4)]
    if arguments.position and me.blocks_drop(thing, there):
        raise Refusal("unreachable", "Something is between you and that position.")
    me.put_down(thing, there)
    return None


@skill("use")
def use(me: InternalMe, arguments: OneTarget) -> Steps:
    """Use a thing."""
    thing = me.thing(arguments.targetId, "use")
    if steps := _go_and_do(me, thing, _handle(me, "use", 2)):
        return steps
    me.change(me.being, me.rules.use(me.being, thing))
    return None


@skill("inspect")
def inspect(me: InternalMe, arguments: OneTarget) -> Steps:
    """Look closely at a being or thing in sight."""
    target = me.find(arguments.targetId, needed=False)
    _check_in_sight(me, arguments.targetId)
    return Done(me.describe(target))


@skill("harvest", roles=["harvest"])
def harvest(me: InternalMe, arguments: OneTarget) -> Steps:
    """Gather an item from a resource."""
    node = me.thing(arguments.targetId, "harvest")
    if not me.stock(node):
        reason = "exhausted" if me.stage else "wrong_target"
        raise Refusal(reason, f"{quote(node.name)} has nothing left for now, so try another.")
    _check_room(me)
    if steps := _go_and_do(me, node, Do("harvest", 5)):
        return steps
    item = me.harvest(node, me.rules.harvest(me.being, node))
    return Done({"item": item.name} if item else None)


# Conversation.


@skill("engage", sociable=True)
def engage(me: InternalMe, arguments: OneTarget) -> Steps:
    """Walk up and start a conversation, or join one that is offered."""
    if me.stage > 1:
        return None
    other, role = me.other(arguments.targetId), "talk" if me.has("talk") else "idle"
    if me.stage == 1:
        _check_unblocked(me, arguments.targetId)
        me.engage(other)
        return [Do(role)]  # Only now is the body left in it, since the other might have declined.
    me.check_talk(other, engaging=True)
    return [Go(arguments.targetId, me.rules.talking_distance, me.gait), Do(role, until=ENTRY)]


class Greet(OneTarget):
    style: Literal["neutral", "friendly", "excited"] | None = None


@skill("greet", sociable=True)
def greet(me: InternalMe, arguments: Greet) -> Steps:
    """Greet a being."""
    if me.stage > 1:
        return None
    other = me.other(arguments.targetId)
    me.check_talk(other)
    if me.stage == 1:
        _check_unblocked(me, arguments.targetId)
        me.greet(other, arguments.style or "neutral")
        return [Finish()]
    role = next((role for role in ("greet", "wave") if me.has(role)), None)
    wave = Do(role, 1.5, until=ENTRY) if role else Do("idle")
    return [Go(arguments.targetId, me.rules.earshot, me.gait), wave]


class Communicate(OneTarget):
    content: Text


@skill("communicate")
def communicate(me: InternalMe, arguments: Communicate) -> Steps:
    """Say something aloud. You can talk while you walk."""
    other = me.other(arguments.targetId)
    me.check_talk(other)
    return None if me.say(other, arguments.content) else Done({"heard": False})


@skill("mimic", sociable=True)
def mimic(me: InternalMe, arguments: OneTarget) -> Steps:
    """Do what a being is doing."""
    if me.stage > 0:
        return None
    other = me.other(arguments.targetId)
    _check_in_sight(me, arguments.targetId)
    # Nobody would hold these for ever, on the spot.
    passing = any(me.plays(other, role) for role in ("walk", "run", "defend"))
    return [enter(other.state, 5 if passing else None)]


# Rest, expression and combat.

_MODES = {"sit": "sit", "nap": "sleep", "sleep": "sleep"}
_FEELINGS = own_roles("happy", "sad", "angry", "laugh", "cry")
_GESTURES = own_roles("wave", "nod", "bow")
_POSES = own_roles("sit", "stand", "idle")


class Rest(Arguments):
    durationSec: Seconds
    preferredMode: Literal["sit", "nap", "sleep"] | None = None


@skill("rest", roles=["sleep", "sit"], choices={"preferredMode": _MODES})
def rest(me: InternalMe, arguments: Rest) -> Steps:
    """Sit or sleep."""
    if me.stage > 0:
        return None
    if arguments.preferredMode in ("nap", "sleep"):
        me.check_reflexes(
            "sleep", arguments.durationSec
        )  # It isn't sleepy, and a seat is no answer.
    roles = ("sit", "sleep") if arguments.preferredMode == "sit" else ("sleep", "sit")
    return [Do(roles, arguments.durationSec)]


class Express(Arguments):
    type: Literal["happy", "sad", "angry", "laugh", "cry"]
    durationSec: Seconds | None = None


@skill("express", roles=list(_FEELINGS), choices={"type": _FEELINGS}, sociable=True)
def express(me: InternalMe, arguments: Express) -> Steps:
    """Show a feeling."""
    return [Do(arguments.type, arguments.durationSec or 3)] if me.stage == 0 else None


class Gesture(Arguments):
    type: Literal["wave", "nod", "bow"]


@skill("gesture", roles=list(_GESTURES), choices={"type": _GESTURES}, sociable=True)
def gesture(me: InternalMe, arguments: Gesture) -> Steps:
    """Make a gesture."""
    return [Do(arguments.type, 1.5)] if me.stage == 0 else None


class Pose(Arguments):
    type: Literal["sit", "stand", "idle"]


@skill("pose", roles=list(_POSES), choices={"type": _POSES}, sociable=True)
def pose(me: InternalMe, arguments: Pose) -> Steps:
    """Take a pose and hold it."""
    return [Do(arguments.type)] if me.stage == 0 else None


class Attack(OneTarget):
    style: Id | None = None


@skill("attack", roles=["attack"])
def attack(me: InternalMe, arguments: Attack) -> Steps:
    """Close in and strike a being."""
    if me.stage == 2:
        return Done(me.scratch["result"])
    reach = me.rules.reach
    if me.stage == 0:
        me.other(arguments.targetId)
        return [chase(arguments.targetId, reach, ("run", "walk")), Do("attack", 1, until="strike")]
    # The blow stands even if the game removes the victim before the swing is over.
    victim = me.find(arguments.targetId, needed=False)
    if not isinstance(victim, Being) or is_final(victim.vessel.states[victim.state]):
        raise Refusal("gone", f"{quote(arguments.targetId)} is dead.")
    near = distance(me.position, me.locate(arguments.targetId)) <= reach + 1e-6
    hit = near and not (me.plays(victim, "evade") or me.blocked(arguments.targetId))
    if hit:
        defending, style = me.plays(victim, "defend"), arguments.style and arguments.style.lower()
        me.strike(victim, me.rules.damage(me.being, victim, style, defending), flinch=not defending)
    else:
        me.notify(victim, f"{me.name} attacked {victim.name} and missed.", 0.9)
    me.scratch["result"] = {"hit": hit}
    return [Finish()]


class Defend(Arguments):
    durationSec: Seconds | None = None


@skill("defend", roles=["defend"])
def defend(me: InternalMe, arguments: Defend) -> Steps:
    """Guard against blows."""
    return [Do("defend", arguments.durationSec or 3)] if me.stage == 0 else None


# Memory. None of these interrupts the body.


class Remember(Arguments):
    key: Id
    value: Data


@skill("remember")
def remember(me: InternalMe, arguments: Remember) -> Steps:
    """Keep a note under a key."""
    me.set_note(arguments.key, arguments.value)
    return None


class Recall(Arguments):
    key: Text


@skill("recall")
def recall(me: InternalMe, arguments: Recall) -> Steps:
    """Read a note, or else search your memories."""
    if me.stage > 0:
        return Done(me.answer)
    return (
        Done(me.notes[arguments.key])
        if arguments.key in me.notes
        else [Consult(False, arguments.key)]
    )


class Plan(Arguments):
    goal: Text


@skill("plan")
def plan(me: InternalMe, arguments: Plan) -> Steps:
    """Set the goal that you will keep seeing."""
    me.set_plan(arguments.goal)
    return None


class Reflect(Arguments):
    topic: Text | None = None


@skill("reflect")
def reflect(me: InternalMe, arguments: Reflect) -> Steps:
    """Draw an insight from your memories."""
    return Done(me.answer) if me.stage > 0 else [Consult(True, arguments.topic)]
