"""Makes a plan by choosing as the utility mind would, again and again, for a predicted future.

It knows what a player of the village would: how fast needs grow, and what things are good for.
"""

import math
from dataclasses import replace

from villager_choosing import decide, next_line

from enliven._skills.things import KINDS
from enliven.minds import Seen

_PACE, _SIGHT = 1.4, 30
_AWAKE = {"fatigue": 0.025, "hunger": 0.03, "thirst": 0.04}
_SITTING = _AWAKE | {"fatigue": -0.03}
_ASLEEP = {"fatigue": -0.12, "hunger": 0.01, "thirst": 0.01, "health": 0.02}
_SECONDS = {"eat": 4, "drink": 2, "harvest": 5, "use": 2, "express": 3, "follow": 10}
_WALKS = ("moveTo", "approach", "engage", "eat", "drink", "harvest", "use", "pickUp", "follow")
_UNNAMED = "?"
"""The id of what has yet to be harvested."""


class _Future:
    def __init__(self, now):
        # A reply can't say "carry on", so it is asked as if the body were free.
        self.now, self._places = replace(now, skill=None), {}
        # A line that is still being spoken can be answered already, since the answer will wait.
        self.now.my_turn |= now.last_line is not None
        for it in (*now.things, *now.beings):
            bearing, (x, y) = math.tau * now.random(), now.position
            way = it.distance * math.cos(bearing), it.distance * math.sin(bearing)
            self._places[it.id] = x + way[0], y + way[1]
        if now.things:
            self.now.home = self._places[now.things[0].id]
            self._home = now.things[0].id

    def decide(self):
        calls = decide(self.now)
        if calls[0][0] == "moveTo" and isinstance(calls[0][1]["target"], list):
            return [("moveTo", {"target": self._home})]
        # The mind's escape goes ahead if its warning is refused, but a plan would end there.
        is_repeat = self.now.last and self.now.last["outcome"] == "refused"
        return calls[-1:] if is_repeat else calls

    def talk(self, other, line):
        """Its own lines from `line` on. The utility mind has one answer to each."""
        calls = []
        while line:
            calls.append(("communicate", {"targetId": other, "content": line}))
            answer = self._answer(line)
            seconds, line = 1 + len(line) / 20, answer and self._answer(answer)
            if not answer:
                calls.append(("wander", {"radius": 6, "durationSec": 6}))
            elif not line:
                # Walking off would cut the other's last line, and no skill just listens.
                calls.append(("express", {"type": "happy", "durationSec": round(seconds + 0.5, 1)}))
            self._live(2 * seconds, _AWAKE)
        self._forget(other)
        return calls

    def _answer(self, line):
        return next_line(replace(self.now, last_line=line))

    def after(self, skill, arguments):
        now = self.now
        id = arguments.get("targetId") or arguments.get("target") or arguments.get("from")
        target = next(
            (it for it in (*now.inventory, *now.things, *now.beings) if it.id == id), None
        )
        seconds = arguments.get("durationSec") or _SECONDS.get(skill, 1)
        if skill in _WALKS and target and target not in now.inventory:
            seconds += target.distance / _PACE
            now.position = self._places[id]
        sleeps = skill == "rest" and "preferredMode" not in arguments
        self._live(seconds, _ASLEEP if sleeps else _SITTING if skill == "rest" else _AWAKE)
        if skill in ("eat", "drink", "use"):
            self._live(1, getattr(KINDS[target.kind], skill))
        if skill in ("eat", "drop", "pickUp", "runAway", "flee"):
            self._forget(id)
        if skill == "pickUp":
            skills = tuple(it for it in KINDS[target.kind].skills if it != "pickUp")
            now.inventory.append(target._replace(distance=0, skills=skills))
        elif skill == "harvest":
            now.inventory.append(Seen(_UNNAMED, "berries", 0, ("eat",)))
        elif skill == "plan":
            now.plan = arguments["goal"]
        now.things = self._around(now.things)
        now.beings = [it for it in self._around(now.beings) if it.distance <= _SIGHT]
        now.happenings, now.last, now.partner, now.last_line = [], None, None, None

    def _live(self, seconds, rates):
        needs = self.now.needs
        for need, rate in rates.items():
            needs[need] = min(100, max(0, needs[need] + rate * seconds))
        self.now.urgent = tuple(it for it in ("hunger", "thirst") if needs[it] > 70)

    def _around(self, seen):
        here = self.now.position
        moved = (it._replace(distance=math.dist(here, self._places[it.id])) for it in seen)
        return sorted(moved, key=lambda it: it.distance)

    def _forget(self, id):
        for key in ("inventory", "things", "beings"):
            setattr(self.now, key, [it for it in getattr(self.now, key) if it.id != id])


def decision(observation):
    """What the utility mind would do next, and no more."""
    return _Future(observation).decide()


def plan(observation, most_steps):
    future, steps = _Future(observation), []
    now = future.now
    while len(steps) < most_steps:
        partner, calls = now.partner, future.decide()
        skill, arguments = calls[-1]
        if arguments.get("targetId") == _UNNAMED:
            break
        if skill == "engage" and partner:
            return calls
        if skill == "communicate":
            calls = [("engage", {"targetId": partner}), *future.talk(partner, arguments["content"])]
        elif skill == "engage":
            future.after(skill, arguments)
            calls += future.talk(arguments["targetId"], next_line(now))
        steps += calls
        future.after(*calls[-1])
    return steps[:most_steps]
