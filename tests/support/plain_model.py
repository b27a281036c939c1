"""The rules of docs/rules.md, written the slow and obvious way: every being, at every tick.

It shares nothing with the engine.
"""

import math
from collections import Counter

from plain_rules import NEVER, as_python, ends

MASK = 2**64 - 1
WORD = 2**32 - 1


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


class Being:
    """What the base and the layers share: needs, flags, effects and random draws."""

    def __init__(self, world, rules, id):
        self.world, self.rules, self.id = world, rules, id
        self.counter = key(world.seed, id)
        self.needs = {}
        for name in rules.needs:
            low, high = (int(it * 10_000) for it in rules.start(name))
            self.needs[name] = (low + self.draw(high - low)) * rules.rate
        self.game_flags = dict(rules.data.get("flags", {}))
        self.threshold_seed = self.draw(WORD)
        self.last_entry, self.urgent = {}, set()
        self.stacks, self.effect_ends = {}, {}
        self.machines = {name: Machine(self, name) for name in rules.machines}
        self.base = self.machines[None]
        for machine in self.machines.values():
            machine.enter(machine.initial, None, "spawned")
        self.notice_needs()

    def draw(self, most):
        self.counter = (self.counter + bool(most)) & WORD
        return mix(self.counter) * (most + 1) >> 64

    def emit(self, kind, state, previous=None, cause=None, **names):
        rest = (names.get(it) for it in ("cue", "need", "layer", "effect"))
        self.world.events.append((self.world.tick, self.id, kind, state, previous, cause, *rest))
        self.world.seen[kind, cause] += 1

    def notice_needs(self):
        for name, value in self.needs.items():
            below, above = self.rules.levels(name)
            if below < value < above:
                self.urgent.discard(name)
            elif name not in self.urgent:
                self.urgent.add(name)
                self.emit("need", self.base.state, need=name)

    def add(self, need, units):
        low, high = map(self.rules.units, self.rules.range(need))
        self.needs[need] = min(max(self.needs[need] + units, low), high)

    def write(self, need, points):
        self.add(need, self.rules.units(points) - self.needs[need])
        self.notice_needs()

    def change(self, amounts):
        for need, points in amounts.items():
            self.add(need, self.rules.units(points))
        self.notice_needs()

    def flags(self, without=None):
        """Those in force, less the `holds` of one machine."""
        flags = dict(self.game_flags)
        for machine in self.machines.values():
            if machine is not without and not machine.ended:
                flags |= machine.spec.get("holds", {})
        return flags

    def is_true(self, condition, without=None, first_site=0, needs=None):
        def level(site, low, spread):
            drawn = mix((first_site + site + 1) << 32 | self.threshold_seed) * (spread + 1) >> 64
            return (low + drawn) * self.rules.rate

        flags = self.flags(without) | {it: it in self.stacks for it in self.rules.effects}
        scope = {"flags": flags, "needs": needs or self.needs, "level": level}
        return eval(as_python(condition)[0], scope)

    def apply(self, effect, duration=None):
        spec, stacks = self.rules.effects[effect], self.stacks.get(effect, 0)
        duration = spec.get("duration") if duration is None else duration
        ticks = NEVER if duration is None else max(1, self.rules.ticks(duration))
        self.stacks[effect] = min(stacks + 1, spec.get("stacks", 1))
        self.effect_ends[effect] = self.world.tick + ticks
        self.emit("effect_renewed" if stacks else "effect_started", self.base.state, effect=effect)

    def remove_effect(self, effect, cause="removed"):
        if had := effect in self.stacks:
            del self.stacks[effect], self.effect_ends[effect]
            self.emit("effect_ended", self.base.state, cause=cause, effect=effect)
        return had

    def blocked_for(self, state):
        blocks = [end for it, end in self.effect_ends.items() if self.rules.blocks(it, state)]
        return max(blocks, default=self.world.tick) - self.world.tick

    def speed(self):
        factors = (self.rules.effects[it].get("speed", 1) ** n for it, n in self.stacks.items())
        return self.base.spec.get("speed", 0) * math.prod(factors)

    def propose(self, name, duration=None):
        """Returns the outcome, reason, via and wait."""
        if (target := self.rules.named(name)) not in self.rules.states:
            return "rejected", "unknown_state", (), None
        verdict = self.machines[self.rules.layer[target]].propose(target, duration)
        self.world.seen[verdict[:2]] += 1
        return verdict

    def force(self, name, duration=None):
        machine = self.machines[self.rules.layer[state := self.rules.named(name)]]
        machine.drop_goal()
        machine.enter(state, duration, "forced")

    def stimulate(self, strength):
        noticed = strength >= self.base.spec.get("wakes_at", 0)
        self.base.woken |= noticed and "wakes_at" in self.base.spec
        return noticed

    def rate_of(self, need):
        """In units a tick."""
        rules, total = self.rules, 0
        for machine in self.machines.values():
            default = rules.needs[need].get("rate", 0) if machine is self.base else 0
            total += rules.steps(machine.spec.get("rates", {}).get(need, default))
        for effect, stacks in self.stacks.items():
            total += stacks * rules.steps(rules.effects[effect].get("rates", {}).get(need, 0))
        return total

    def step(self):
        began = dict(self.needs)
        for need in self.needs:
            self.add(need, self.rate_of(need))
        self.notice_needs()
        for effect in self.rules.effects:
            if self.effect_ends.get(effect) == self.world.tick:
                self.remove_effect(effect, "finished")
        for machine in self.machines.values():
            machine.fire_cues()
        site = 0
        for machine in self.machines.values():
            if machine.cause != "interrupted" or machine.age:
                machine.take_turn(began, site)
            site += sum(as_python(it["when"])[1] for it in machine.reflexes)


class Machine:
    """The base, or one layer, of one being."""

    def __init__(self, being, layer):
        self.being, self.world, self.rules, self.layer = being, being.world, being.rules, layer
        data = self.rules.machines[layer]
        self.initial, self.reflexes = data["initial"], data.get("reflexes", [])
        self.state = self.goal = self.grace = None

    @property
    def spec(self):
        return self.rules.states[self.state]

    @property
    def age(self):
        return self.world.tick - self.entered

    def end_after(self, duration):
        if duration is None or not self.rules.takes_duration(self.state):
            return NEVER
        return self.world.tick + max(1, self.rules.ticks(duration))

    def enter(self, state, duration, cause):
        being, rules, now = self.being, self.rules, self.world.tick
        being.emit("entered", state, self.state, cause, layer=self.layer)
        if rules.ends_grace(state, cause):
            self.grace = None
        elif self.state and rules.grace(self.state):
            self.grace = self.state, now + rules.grace(self.state)
        self.state, self.cause, self.entered = state, cause, now
        self.woken = self.ended = False
        being.last_entry[state] = now
        if "duration" in self.spec:
            low, high = (max(1, rules.ticks(it)) for it in ends(self.spec["duration"]))
            self.end = now + low + being.draw(high - low)
        elif "loops" in self.spec:
            self.end = now + self.spec["loops"] * rules.loop(state)
        else:
            self.end = self.end_after(duration)
        for need, amount in self.spec.get("adds", {}).items():
            being.add(need, rules.units(amount))
        if cause != "spawned":
            being.notice_needs()
        for effect in self.spec.get("applies", []):
            being.apply(effect)
        if self.layer is None and cause != "spawned":
            for machine in being.machines.values():
                if not rules.allowed_during(machine.state, state):
                    machine.drop_goal("interrupted")
                    machine.enter(machine.initial, None, "interrupted")

    def lock_wait(self):
        lock = self.spec.get("interruptible", True)
        if self.ended or lock is True:
            return 0
        if lock is False:
            opens = NEVER
        elif lock == "loop":
            loop = self.rules.loop(self.state)
            opens = max(1, math.ceil(self.age / loop)) * loop
        else:
            opens = self.rules.ticks(lock)
        return min(max(opens - self.age, 0), self.end - self.world.tick)

    def wait_for(self, route):
        if self.rules.priority(route[0]) > self.rules.armor(self.state):
            return 0
        windows = self.rules.windows(self.state, route[0], route[-1])
        ahead = [max(opens - self.age, 0) for opens, closes in windows if self.age <= closes]
        return min([self.lock_wait(), *ahead])

    def route_to(self, target, cause):
        route = self.rules.route(self.state, target)
        if route or cause != "proposal" or not self.grace:
            return route
        left, last_tick = self.grace
        in_time = self.world.tick + self.wait_for([target]) <= last_tick
        return [target] if in_time and self.rules.grace_leads(left, self.state, target) else None

    def cooling(self, state):
        cooldown = self.rules.ticks(self.rules.states[state].get("cooldown", 0))
        return self.being.last_entry.get(state, -NEVER) + cooldown - self.world.tick

    def drop_goal(self, cause="superseded"):
        if self.goal:
            self.being.emit("dropped", self.goal["state"], cause=cause, layer=self.layer)
        self.goal = None

    def is_overruled(self, target, cause):
        rules, goal = self.rules, self.goal
        if goal and rules.priority(goal["state"]) > rules.priority(target):
            return True
        if cause != "proposal":
            return False
        held = goal and goal["queued"] and rules.sticky(goal["state"]) and rules.open_ended(target)
        continues = target == self.state and not self.spec.get("restart")
        if held and not continues and rules.priority(target) <= rules.priority(goal["state"]):
            self.world.seen["sticky"] += 1
            return True
        stubborn = "wakes_at" in self.spec or not rules.open_ended(self.state)
        weak = target != self.state and rules.priority(target) <= rules.armor(self.state)
        return self.cause == "reflex" and stubborn and weak

    def judge(self, target, cause, from_the_route=False):
        """Returns the line of the resolver's table that applies, and the wait."""
        being, rules, blocked = self.being, self.rules, self.being.blocked_for(target)
        route = self.route_to(target, cause)
        if not from_the_route:
            if self.goal and self.goal["state"] == target:
                return "renew", self.wait_for(route) if self.goal["queued"] else None
            if self.is_overruled(target, cause):
                return "overruled", None
            if target == self.state and not self.ended and not self.spec.get("restart"):
                return ("blocked", blocked) if blocked else ("continue", None)
        if not route:
            return "not_allowed", None
        if not rules.allowed_during(target, being.base.state):
            return "wrong_state", None
        wait, queue = self.wait_for(route), self.spec.get("queue", True)
        if wait == NEVER or (wait and queue is not True and wait > rules.ticks(queue or 0)):
            return "busy", wait
        if blocked > wait:
            return "blocked", blocked
        if self.cooling(target) > wait:
            return "cooldown", self.cooling(target)
        over = len(route) > 1 or wait == self.end - self.world.tick
        requires = rules.states[target].get("requires")
        if requires and not being.is_true(requires, self if over else None):
            return "precondition", None
        return ("queue", wait) if wait else ("move", None)

    def move(self, target, duration, cause):
        step, *rest = self.route_to(target, cause) or [target]
        is_broken = self.rules.priority(step) > self.rules.armor(self.state)
        self.world.seen["window"] += bool(self.lock_wait()) and not is_broken
        self.world.seen["grace"] += cause == "proposal" and not self.rules.edge(self.state, step)
        self.drop_goal()
        self.enter(step, duration, cause)
        if rest:
            self.goal = {"state": target, "duration": duration, "cause": cause, "queued": False}

    def propose(self, target, duration):
        line, wait = self.judge(target, "proposal")
        wait = None if wait in (None, NEVER) else wait / self.rules.rate
        if line not in ("renew", "continue", "queue", "move"):
            return "rejected", line, (), wait
        via = tuple(self.route_to(target, "proposal")[:-1])
        if line == "renew":
            self.goal["duration"] = duration
        elif line == "continue":
            if self.goal and self.goal["queued"] and not self.rules.sticky(self.goal["state"]):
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

    def fire_cues(self):
        for cue, at in self.spec.get("cues", {}).items():
            if max(1, self.rules.ticks(at)) == self.age:
                self.being.emit("cue", self.state, cue=cue)

    def take_turn(self, began, first_site):
        is_cut = self.being.blocked_for(self.state) and self.rules.takes_duration(self.state)
        if self.woken or self.world.tick >= self.end:
            self.ended = "woken" if self.woken else "finished"
        elif is_cut and not self.lock_wait():
            self.ended = "blocked"
        if not (self.reflex(began, first_site) or self.pursue_goal()) and self.ended:
            self.finish()

    def applies(self, index):
        rules, reflex = self.rules, self.reflexes[index]
        busy = {self.goal and self.goal["state"], not self.ended and self.state}
        if reflex["to"] in busy:
            return False
        if "in" in reflex:
            return rules.admits(reflex["in"], self.state)
        return not any(
            earlier["to"] in busy - {self.initial}
            and rules.priority(earlier["to"]) >= rules.priority(reflex["to"])
            for earlier in self.reflexes[:index]
        )

    def reflex(self, began, site):
        being = self.being
        for index, reflex in enumerate(self.reflexes):
            true = self.applies(index) and any(
                being.is_true(reflex["when"], None, site, it) for it in (began, being.needs)
            )
            if true and self.judge(reflex["to"], "reflex")[0] == "move":
                being.threshold_seed = being.draw(WORD)
                self.move(reflex["to"], None, "reflex")
                return True
            site += as_python(reflex["when"])[1]
        return False

    def pursue_goal(self):
        goal = self.goal
        if not goal:
            return False
        route = self.route_to(goal["state"], goal["cause"])
        if not (self.ended or (goal["queued"] and self.wait_for(route) == 0)):
            return False
        line, _ = self.judge(goal["state"], goal["cause"], from_the_route=True)
        if line != "move":
            self.drop_goal(line)
            return False
        self.goal = None
        self.move(goal["state"], goal["duration"], goal["cause"])
        return True

    def finish(self):
        being, weights = self.being, self.rules.next(self.state)
        roll, total = being.draw(WORD * (len(weights) > 1)), 0
        for target, weight in weights.items():
            total += weight
            if roll < int(total / sum(weights.values()) * 2**32):
                line = self.judge(target, self.ended)[0]
                assert line in ("move", "blocked", "wrong_state")
                self.world.seen["next", line] += 1
                return self.move(target if line == "move" else self.initial, None, self.ended)


class World:
    def __init__(self, rate, seed, tick=0):
        self.rate, self.seed, self.tick = rate, seed, tick
        self.beings, self.events = {}, []
        self.seen = Counter()
        """How often each rule was used, so that a test can tell that it was."""

    def spawn(self, rules, id):
        self.beings[id] = Being(self, rules, id)

    def despawn(self, id):
        being = self.beings.pop(id)
        being.emit("despawned", being.base.state)

    def advance(self, ticks):
        beings = sorted(self.beings.values(), key=lambda it: it.id & WORD)
        for _ in range(ticks):
            self.tick += 1
            for being in beings:
                being.step()
        events, self.events = self.events, []
        return events
