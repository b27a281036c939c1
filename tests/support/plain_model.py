"""The rules of docs/rules.md, written the slow and obvious way: every being, at every tick.

It shares nothing with the engine. It takes vessel data whose times are numbers or "a..b".
"""

import math
import re
from fractions import Fraction
from functools import cache

MASK = 2**64 - 1
WORD = 2**32 - 1
NEVER = math.inf


def mix(bits):
    bits = (bits + 0x9E3779B97F4A7C15) & MASK
    bits = ((bits ^ bits >> 30) * 0xBF58476D1CE4E5B9) & MASK
    bits = ((bits ^ bits >> 27) * 0x94D049BB133111EB) & MASK
    return bits ^ bits >> 31


def key(seed, being):
    salt = mix(mix(seed) ^ being >> 32)
    bits = ((being ^ salt) * 0x85EBCA6B) & WORD
    bits = ((bits ^ bits >> 15) * 0xC2B2AE35) & WORD
    return ((bits ^ bits >> 16) + (salt >> 32)) & WORD


def ends(value):
    parts = str(value).split("..")
    return Fraction(parts[0]), Fraction(parts[-1])


@cache
def as_python(condition):
    """The condition as code over `flags` and `compare`, with its ranges numbered from 0."""
    sites = iter(range(1000))

    def replace(match):
        if match[2]:
            low, high = ends(match[3])
            site = next(sites) if low != high else 0
            steps = int(low * 10_000), int((high - low) * 10_000)
            return f"needs[{match[1]!r}] {match[2]} level({site}, *{steps})"
        return match[1] if match[1] in ("and", "or", "not") else f"flags[{match[1]!r}]"

    code = re.sub(r"([a-z]\w*)(?: ([<>]=?) ([-\d.]+))?", replace, condition)
    return compile(code, "condition", "eval"), next(sites)


class Rules:
    def __init__(self, data, rate):
        self.data, self.rate, self.states = data, rate, data["states"]
        self.initial, self.reflexes = data["initial"], data.get("reflexes", [])
        self.needs = data.get("needs", {})
        self.route, self.levels = cache(self._route), cache(self._levels)
        self.ticks = cache(lambda seconds: math.ceil(Fraction(str(seconds)) * rate))

    def units(self, points):
        return round(Fraction(str(points)) * 10_000) * self.rate

    def _levels(self, name):
        """The units at or below which, and at or above which, a need is urgent."""
        need = self.needs[name]
        urgent, rate = need.get("urgent", {}), need.get("rate", 0)
        if not isinstance(urgent, dict):
            under_start = Fraction(str(urgent)) < ends(need.get("start", 0))[0]
            urgent = {"below" if (under_start and rate <= 0) or rate < 0 else "above": urgent}
        return self.units(urgent.get("below", -1)), self.units(urgent.get("above", 101))

    def admits(self, names, state):
        return names is None or bool({state, *self.states[state].get("tags", [])} & set(names))

    def edge(self, a, b):
        leaves = self.admits(self.states[a].get("to"), b)
        return a == b or (leaves and self.admits(self.states[b].get("from"), a))

    def _route(self, a, b):
        """The states after `a`, up to and including `b`."""
        paths = [[a]]
        while paths:
            for path in paths:
                if self.edge(path[-1], b):
                    return [*path[1:], b]
            paths = [
                [*path, step]
                for path in paths
                for step, state in self.states.items()
                if state.get("bridge") and step not in path and self.edge(path[-1], step)
            ]
        return None

    def priority(self, state):
        return self.states[state].get("priority", 0)

    def armor(self, state):
        return self.states[state].get("armor", self.priority(state))

    def loop(self, state):
        animation = self.data["animations"][self.states[state]["animation"]]
        return max(1, self.ticks(Fraction(animation["frames"], animation["fps"])))

    def open_ended(self, state):
        return not {"duration", "loops"} & self.states[state].keys()

    def next(self, state):
        return self.states[state].get("next", {self.initial: 1})

    def takes_duration(self, state):
        return self.open_ended(state) and all(self.route(state, to) for to in self.next(state))


class Being:
    def __init__(self, world, rules, id):
        self.world, self.rules, self.id = world, rules, id
        self.counter = key(world.seed, id)
        self.needs = {}
        for name, need in rules.needs.items():
            low, high = (int(it * 10_000) for it in ends(need.get("start", 0)))
            self.needs[name] = (low + self.draw(high - low)) * rules.rate
        self.game_flags = dict(rules.data.get("flags", {}))
        self.threshold_seed = self.draw(WORD)
        self.state = self.goal = None
        self.last_entry, self.urgent = {}, set()
        self.enter(rules.initial, None, "spawned")

    def draw(self, most):
        self.counter = (self.counter + bool(most)) & WORD
        return mix(self.counter) * (most + 1) >> 64

    def emit(self, kind, state, previous=None, cause=None, cue=None, need=None):
        row = self.world.tick, self.id, kind, state, previous, cause, cue, need, None, None
        self.world.events.append(row)

    def notice_needs(self):
        for name, value in self.needs.items():
            below, above = self.rules.levels(name)
            if below < value < above:
                self.urgent.discard(name)
            elif name not in self.urgent:
                self.urgent.add(name)
                self.emit("need", self.state, need=name)

    def write(self, need, points):
        self.add(need, self.rules.units(points) - self.needs[need])
        self.notice_needs()

    @property
    def spec(self):
        return self.rules.states[self.state]

    def flags(self, over=False):
        return self.game_flags | ({} if over else self.spec.get("holds", {}))

    def add(self, need, units):
        self.needs[need] = min(max(self.needs[need] + units, 0), 1_000_000 * self.rules.rate)

    def holds(self, condition, over, first_site=0, needs=None):
        def level(site, low, spread):
            drawn = mix((first_site + site + 1) << 32 | self.threshold_seed) * (spread + 1) >> 64
            return (low + drawn) * self.rules.rate

        scope = {"flags": self.flags(over), "needs": needs or self.needs, "level": level}
        return eval(as_python(condition)[0], scope)

    def end_after(self, duration):
        if duration is None or not self.rules.takes_duration(self.state):
            return NEVER
        return self.world.tick + max(1, self.rules.ticks(duration))

    def enter(self, state, duration, cause):
        rules, now = self.rules, self.world.tick
        self.emit("entered", state, self.state, cause)
        self.state, self.cause, self.entered, self.woken, self.ended = (
            state,
            cause,
            now,
            False,
            False,
        )
        self.last_entry[state] = now
        for need, amount in self.spec.get("adds", {}).items():
            self.add(need, rules.units(amount))
        self.notice_needs()
        if "duration" in self.spec:
            low, high = (max(1, rules.ticks(it)) for it in ends(self.spec["duration"]))
            self.end = now + low + self.draw(high - low)
        elif "loops" in self.spec:
            self.end = now + self.spec["loops"] * rules.loop(state)
        else:
            self.end = self.end_after(duration)

    def lock_wait(self):
        lock, age = self.spec.get("interruptible", True), self.world.tick - self.entered
        if self.ended or lock is True:
            return 0
        if lock is False:
            opens = NEVER
        elif lock == "loop":
            opens = max(1, math.ceil(age / self.rules.loop(self.state))) * self.rules.loop(
                self.state
            )
        else:
            opens = self.rules.ticks(lock)
        return min(max(opens - age, 0), self.end - self.world.tick)

    def cooling(self, state):
        cooldown = self.rules.ticks(self.rules.states[state].get("cooldown", 0))
        return self.last_entry.get(state, -NEVER) + cooldown - self.world.tick

    def drop_goal(self, cause="superseded"):
        if self.goal:
            self.emit("dropped", self.goal["state"], cause=cause)
        self.goal = None

    def judge(self, target, cause, from_the_route=False):
        """Returns the line of the resolver's table that applies, and the wait."""
        rules = self.rules
        if target not in rules.states:
            return "unknown_state", None
        if not from_the_route:
            if self.goal and self.goal["state"] == target:
                return "renew", self.lock_wait() if self.goal["queued"] else None
            if self.goal and rules.priority(self.goal["state"]) > rules.priority(target):
                return "overruled", None
            stubborn = "wakes_at" in self.spec or not rules.open_ended(self.state)
            weak = target != self.state and rules.priority(target) <= rules.armor(self.state)
            if cause == "proposal" and self.cause == "reflex" and stubborn and weak:
                return "overruled", None
            if target == self.state and not self.ended and not self.spec.get("restart"):
                return "continue", None
        route = rules.route(self.state, target)
        if not route:
            return "not_allowed", None
        wait = 0 if rules.priority(route[0]) > rules.armor(self.state) else self.lock_wait()
        queue = self.spec.get("queue", True)
        if wait == NEVER or (wait and queue is not True and wait > rules.ticks(queue or 0)):
            return "busy", None if wait == NEVER else wait
        if self.cooling(target) > wait:
            return "cooldown", self.cooling(target)
        over = self.ended or len(route) > 1 or wait == self.end - self.world.tick
        requires = rules.states[target].get("requires")
        if requires and not self.holds(requires, over):
            return "precondition", None
        return ("queue", wait) if wait else ("move", None)

    def move(self, target, duration, cause):
        step, *rest = self.rules.route(self.state, target)
        self.drop_goal()
        self.enter(step, duration, cause)
        if rest:
            self.goal = {"state": target, "duration": duration, "cause": cause, "queued": False}

    def propose(self, target, duration=None):
        """Returns the outcome, reason, via and wait."""
        line, wait = self.judge(target, "proposal")
        wait = wait and wait / self.rules.rate
        if line not in ("renew", "continue", "queue", "move"):
            return "rejected", line, (), wait
        via = tuple(self.rules.route(self.state, target)[:-1])
        if line == "renew":
            self.goal["duration"] = duration
        elif line == "continue":
            if self.goal and self.goal["queued"]:
                self.drop_goal()
            locked = self.spec.get("interruptible") is False
            if self.rules.open_ended(target) and not locked:
                self.end = self.end_after(duration)
        elif line == "queue":
            self.drop_goal()
            self.goal = {"state": target, "duration": duration, "cause": "proposal", "queued": True}
        else:
            self.move(target, duration, "proposal")
        onward = via or line == "renew"
        return "queued" if wait else "redirected" if onward else "accepted", None, via, wait

    def force(self, state, duration=None):
        self.drop_goal()
        self.enter(state, duration, "forced")

    def stimulate(self, strength):
        noticed = strength >= self.spec.get("wakes_at", 0)
        self.woken |= noticed and "wakes_at" in self.spec
        return noticed

    def applies(self, index):
        rules, reflex = self.rules, self.rules.reflexes[index]
        busy = {self.goal and self.goal["state"], not self.ended and self.state}
        if reflex["to"] in busy:
            return False
        if "in" in reflex:
            return rules.admits(reflex["in"], self.state)
        return not any(
            earlier["to"] in busy - {rules.initial}
            and rules.priority(earlier["to"]) >= rules.priority(reflex["to"])
            for earlier in rules.reflexes[:index]
        )

    def step(self):
        rules, now = self.rules, self.world.tick
        began = dict(self.needs)
        for name, need in rules.needs.items():
            self.add(
                name, round(self.spec.get("rates", {}).get(name, need.get("rate", 0)) * 10_000)
            )
        self.notice_needs()
        for cue, at in self.spec.get("cues", {}).items():
            if max(1, rules.ticks(at)) == now - self.entered:
                self.emit("cue", self.state, cue=cue)
        self.ended = self.woken or now >= self.end
        if not (self.reflex(began) or self.pursue_goal()) and self.ended:
            self.finish()

    def reflex(self, began):
        site = 0
        for index, reflex in enumerate(self.rules.reflexes):
            true = self.applies(index) and any(
                self.holds(reflex["when"], self.ended, site, it) for it in (began, self.needs)
            )
            if true and self.judge(reflex["to"], "reflex")[0] == "move":
                self.threshold_seed = self.draw(WORD)
                self.move(reflex["to"], None, "reflex")
                return True
            site += as_python(reflex["when"])[1]
        return False

    def pursue_goal(self):
        goal = self.goal
        if not goal or not (self.ended or (goal["queued"] and self.lock_wait() == 0)):
            return False
        line, _ = self.judge(goal["state"], goal["cause"], from_the_route=True)
        if line != "move":
            self.drop_goal(line)
            return False
        self.goal = None
        self.move(goal["state"], goal["duration"], goal["cause"])
        return True

    def finish(self):
        weights = self.rules.next(self.state)
        roll, total = self.draw(WORD * (len(weights) > 1)), 0
        for target, weight in weights.items():
            total += weight
            if roll < int(total / sum(weights.values()) * 2**32):
                cause = "woken" if self.woken else "finished"
                assert self.judge(target, cause)[0] == "move"
                return self.move(target, None, cause)


class World:
    def __init__(self, rate, seed, tick=0):
        self.rate, self.seed, self.tick = rate, seed, tick
        self.beings, self.events = {}, []

    def spawn(self, rules, id):
        self.beings[id] = Being(self, rules, id)

    def despawn(self, id):
        being = self.beings.pop(id)
        being.emit("despawned", being.state)

    def advance(self, ticks):
        beings = sorted(self.beings.values(), key=lambda it: it.id & WORD)
        for _ in range(ticks):
            self.tick += 1
            for being in beings:
                being.step()
        events, self.events = self.events, []
        return events
