"""How the stand-in chooses: by the rules of `utility.yaml`, from an observation alone.

The real table decides only in a scene, and the stand-in has nothing but a prompt.
"""

import math
import zlib
from itertools import chain, pairwise

from enliven._tables import BUILT_IN_MINDS

WARNING = "Look out! Run!"
_TALKS = BUILT_IN_MINDS["utility"]["conversations"]
_WOUND, _HUNGER, _THIRST, _FATIGUE = (it["lines"] for it in _TALKS if "when" in it)
_IDLE = [it for it in _TALKS if "when" not in it]
_TO_A_STRANGER = BUILT_IN_MINDS["utility"]["to_strangers"]
ANSWERS = {_TO_A_STRANGER: ""} | {
    line: answer
    for talk in (_WOUND, _HUNGER, _THIRST, _FATIGUE, *_IDLE)
    for line, answer in pairwise([*talk, ""])
}
REPLIES = {*ANSWERS.values(), _TO_A_STRANGER, WARNING}
"""The lines that open no conversation."""

_DANGER_METRES = 14
_FEELINGS, _GESTURES = ("happy", "laugh", "sad", "cry", "angry"), ("nod", "bow", "wave")
_HOME_RANGE = 40
"""Metres from home and from the nearest thing at which a being turns back."""


def decide(obs):
    """The calls of a villager whose body is free."""
    attackers = [it.who for it in obs.happenings if it.kind == "hit" and it.to == obs.name]
    is_startled = any(it.kind in ("menace", "hit") for it in obs.happenings)
    for seen in obs.beings if is_startled or not obs.partner else ():
        is_alarming = "menace" in seen.marks and "dead" not in seen.marks
        if (is_alarming and seen.distance < _DANGER_METRES) or seen.id in attackers:
            return _warning(obs) + _choose(obs, _danger_options(obs, seen))
    if obs.partner and not obs.urgent:
        if not obs.my_turn:
            return [("engage", {"targetId": obs.partner})]
        if line := next_line(obs):
            return [("communicate", {"targetId": obs.partner, "content": line})]
        return [("wander", {"radius": 6, "durationSec": 6})]
    for happening in obs.happenings:
        if happening.kind == "greeted" and obs.random() < 0.4:
            return [("greet", {"targetId": happening.who})]
    return _choose(obs, chain(_need_options(obs), _leisure_options(obs)))


def next_line(obs):
    """What the being says next in its conversation, or "" when there is no more to say."""
    if obs.last_line is not None:
        return ANSWERS.get(obs.last_line, _TO_A_STRANGER)
    needs = obs.needs
    if needs.get("health", 100) < 90:
        return _WOUND[0]
    for need, talk in (("hunger", _HUNGER), ("thirst", _THIRST), ("fatigue", _FATIGUE)):
        if needs.get(need, 0) > 45 and obs.random() < 0.5:
            return talk[0]
    return _IDLE[int(obs.random() * len(_IDLE))][0]


def _warning(obs):
    near = [seen for seen in obs.beings if not seen.marks and seen.distance < 8]
    is_warned = any(it.text == WARNING for it in obs.happenings)
    if near and not is_warned and obs.random() < 0.5:
        return [("communicate", {"targetId": near[0].id, "content": WARNING})]
    return []


def _choose(obs, offered):
    """Draws an option, weighted by the cube of its score times this being's taste for it."""
    personality = zlib.crc32(obs.name.encode())
    refused = obs.last["skill"] if obs.last and obs.last["outcome"] == "refused" else None
    total, running = 0.0, []
    for score, skill, arguments in offered:
        if skill != refused:
            taste = 0.8 + (personality >> zlib.crc32(skill.encode()) % 29 & 7) / 17.5
            total += (score * taste) ** 3
            running.append((total, (skill, arguments)))
    draw = obs.random() * total
    return [next(call for so_far, call in running if so_far > draw)]


def _level(obs, need):
    return obs.needs.get(need, 0) / 100


def _nearness(seen):
    return 1 / (1 + seen.distance / 150)


def _homeward(obs):
    """Wandering and fleeing would otherwise take a being ever further from food and water."""
    lost = not obs.things or obs.things[0].distance > _HOME_RANGE
    if lost and math.dist(obs.position, obs.home) > _HOME_RANGE:
        yield 1, "moveTo", {"target": list(obs.home)}


def _need_options(obs):
    hunger, thirst, fatigue = _level(obs, "hunger"), _level(obs, "thirst"), _level(obs, "fatigue")
    hurt = 1 - obs.needs.get("health", 100) / 100
    food = sum("eat" in item.skills for item in obs.inventory)
    for seen in (*obs.inventory, *obs.things):
        target, nearness = {"targetId": seen.id}, _nearness(seen)
        for skill in seen.skills:
            if skill == "eat" and hunger > 0.3:
                yield 2.2 * hunger * hunger * nearness, skill, target
            elif skill == "drink" and thirst > 0.3:
                yield 2.2 * thirst * thirst * nearness, skill, target
            elif skill == "harvest" and food < 2:
                yield (0.15 + 1.8 * hunger * hunger * (not food)) * nearness, skill, target
            elif skill == "use" and seen.distance < _HOME_RANGE:
                yield (0.1 + 2 * hurt) * nearness, skill, target
            elif skill == "pickUp" and len(obs.inventory) < 3:
                yield (0.25 if "eat" in seen.skills else 0.07) * nearness, skill, target
    if fatigue > 0.55:
        yield 2 * fatigue * fatigue, "rest", {"durationSec": round(650 * fatigue)}
    seconds = 20 + int(60 * obs.random())
    yield 0.15 + 0.3 * fatigue, "rest", {"durationSec": seconds, "preferredMode": "sit"}


def _leisure_options(obs):
    draw = obs.random()
    yield 0.25, "wander", {"radius": 8, "durationSec": 10 + int(20 * draw)}
    yield 0.08, "express", {"type": _FEELINGS[int(draw * (5 if obs.urgent else 2))]}
    yield 0.06, "pose", {"type": "stand"}
    yield 0.06, "reflect", {}
    yield 0.05, "recall", {"key": "best spot" if draw < 0.5 else "attacked"}
    if obs.plan is None or draw < 0.1:
        yield 0.08, "plan", {"goal": "Stay fed, stay watered, and keep good company."}
    for item in obs.inventory:
        if "eat" not in item.skills and "drink" not in item.skills:
            yield 0.12, "drop", {"targetId": item.id}
    yield from _homeward(obs)
    if obs.things:
        nearest, some = obs.things[0], obs.things[int(draw * len(obs.things))]
        if 5 < some.distance < _HOME_RANGE and not some.skills:
            yield 0.3, "moveTo", {"target": some.id}
        if nearest.distance < 5:
            yield 0.06, "inspect", {"targetId": nearest.id}
            yield 0.05, "remember", {"key": "best spot", "value": nearest.id}
    free = [seen for seen in obs.beings if not seen.marks and seen.state != "run"]
    if free:
        other = free[int(draw * draw * len(free))]
        target = {"targetId": other.id}
        yield 0.3 / (1 + other.distance / 30), "engage", target
        yield 0.08, "approach", target | {"distance": 3}
        if other.distance < 10:
            yield 0.15, "greet", target | {"style": "friendly" if draw < 0.8 else "excited"}
            yield 0.07, "gesture", {"type": _GESTURES[int(draw * 3)]}
        if other.state == "walk":
            yield 0.1, "follow", {"target": other.id, "distance": 3}
        elif other.state in (*_FEELINGS, *_GESTURES, "sit"):
            yield 0.1, "mimic", target


def _danger_options(obs, danger):
    target = {"targetId": danger.id}
    yield 1, "runAway", target
    yield 0.7, "flee", {"from": danger.id, "durationSec": 6}
    if danger.distance < 6:
        yield 0.7, "evade", {}
        yield 0.7, "defend", {"durationSec": 2}
        if obs.needs.get("health", 100) > 70:
            yield 0.7, "attack", target
