"""What the reference model reads from a vessel's data: routes, times, levels and conditions.

It shares nothing with the loader. It takes flat data whose times are numbers or "a..b".
"""

import math
import re
from fractions import Fraction
from functools import cache

NEVER = math.inf


@cache
def ends(value):
    parts = str(value).split("..")
    return Fraction(parts[0]), Fraction(parts[-1])


@cache
def as_python(condition):
    """The condition as code over `flags`, `needs` and `level`, and how many ranges it has."""
    sites = iter(range(1000))

    def replace(match):
        name, operator, other, number = match.groups()
        if other:
            return f"needs[{name!r}] {operator} needs[{other!r}]"
        if number:
            low, high = ends(number)
            site = next(sites) if low != high else 0
            steps = int(low * 10_000), int((high - low) * 10_000)
            return f"needs[{name!r}] {operator} level({site}, *{steps})"
        return name if name in ("and", "or", "not") else f"flags[{name!r}]"

    code = re.sub(r"([a-z]\w*)(?: ([<>=!]=?) (?:([a-z]\w*)|([-\d.]+)))?", replace, condition)
    return compile(code, "condition", "eval"), next(sites)


class Rules:
    def __init__(self, data, rate):
        self.data, self.rate = data, rate
        self.needs, self.effects = data.get("needs", {}), data.get("effects", {})
        self.machines = {None: data} | data.get("layers", {})
        """By the layer's name, which is None for the base."""
        self.layer = {it: name for name, layer in self.machines.items() for it in layer["states"]}
        self.states = {it: self.machines[name]["states"][it] for it, name in self.layer.items()}
        self.route, self.levels = cache(self._route), cache(self._levels)
        self.windows, self.blocks = cache(self._windows), cache(self._blocks)
        self.ticks = cache(lambda seconds: math.ceil(Fraction(str(seconds)) * rate))
        self.steps = cache(lambda points: round(Fraction(str(points)) * 10_000))

    def units(self, points):
        """A need is held in units so small that each tick changes it by a whole number."""
        return self.steps(points) * self.rate

    def range(self, need):
        return self.needs[need].get("min", 0), self.needs[need].get("max", 100)

    def start(self, need):
        low, high = self.range(need)
        return ends(self.needs[need].get("start", min(max(0, low), high)))

    def _levels(self, name):
        """The units at or below which, and at or above which, a need is urgent."""
        urgent, rate = self.needs[name].get("urgent", {}), self.needs[name].get("rate", 0)
        if not isinstance(urgent, dict):
            under_start = Fraction(str(urgent)) < self.start(name)[0]
            urgent = {"below" if (under_start and rate <= 0) or rate < 0 else "above": urgent}
        levels = {key: self.units(it) for key, it in urgent.items()}
        return levels.get("below", -NEVER), levels.get("above", NEVER)

    def named(self, name):
        """The state that an alias stands for. Any other name stands for itself."""
        return self.data.get("aliases", {}).get(name, name)

    def machine(self, state):
        return self.machines[self.layer[state]]

    def initial(self, state):
        return self.machine(state)["initial"]

    def admits(self, names, state):
        return names is None or bool({state, *self.states[state].get("tags", [])} & set(names))

    def edge(self, a, b):
        leaves = self.layer[a] == self.layer[b] and self.admits(self.states[a].get("to"), b)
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
        return self.states[state].get("next", {self.initial(state): 1})

    def takes_duration(self, state):
        return self.open_ended(state) and all(self.route(state, to) for to in self.next(state))

    def always_allowed(self, state):
        return state == self.initial(state) or self.states[state].get("bridge", False)

    def allowed_during(self, state, base):
        if self.layer[state] is None or self.always_allowed(state):
            return True
        during = self.states[state].get("during")
        return self.states[base].get("to") != [] if during is None else self.admits(during, base)

    def _blocks(self, effect, state):
        names = self.effects[effect].get("blocks", [])
        grouped = self.admits(names, state) or ("all" in names and self.priority(state) <= 0)
        is_meant = state in names or (grouped and self.states[state].get("to") != [])
        return is_meant and not self.always_allowed(state)

    def _windows(self, state, *targets):
        """The first and last tick, from entry, of each cancel window for one of the targets."""
        return [
            (self.ticks(ends(it)[0]), self.ticks(ends(it)[1]) if ".." in str(it) else NEVER)
            for name, it in self.states[state].get("cancels", {}).items()
            if any(self.admits([name], target) for target in targets)
        ]

    def sticky(self, state):
        combos = any(it.get("cancels") or it.get("grace") for it in self.states.values())
        return self.states[state].get("sticky", combos and not self.open_ended(state))

    def grace(self, state):
        return self.ticks(self.states[state].get("grace", 0))

    def grace_leads(self, left, state, target):
        """Whether the grace time of `left` opens a route from `state` to `target`."""
        admitted = self.admits(self.states[state].get("to"), target)
        return admitted and left != target and self.edge(left, target)

    def ends_grace(self, state, cause):
        """Whether such an entry loses the grace time."""
        lock = self.states[state].get("interruptible", True)
        has_lock = not lock if isinstance(lock, bool) else lock != 0
        is_action = has_lock or not self.open_ended(state)
        chosen = cause in ("proposal", "reflex") and not self.states[state].get("bridge")
        return cause in ("forced", "interrupted") or (chosen and is_action)
