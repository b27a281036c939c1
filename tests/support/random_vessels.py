"""Seeded vessels and calls that use every rule, at sizes where the rules collide often."""

import random
from dataclasses import fields
from operator import attrgetter

from plain_rules import Rules

from enliven import Event, Vessel, VesselError, World

TIMES = [0, 0.05, 0.1, 0.15, 0.25, 0.3, 0.5, 0.75, 1, 2]
DURATIONS = [None, None, None, *TIMES]
RANGES = [
    *[(0, 100), (0, 100), (0, 250), (-50, 50), (-30, -10), (0.5, 1.5)],
    *[(0, 10**6), (-(10**6), 10**6), (2 * 10**8, 10**9), (-(10**9), -(2 * 10**8))],
]

STATS = ("ranges", "comparisons")
"""A vessel with only these features is still stored as one of format 1 is."""
FEATURES = (*STATS, "layers", "cancels", "grace", "sticky", "effects", "aliases")


def some_features(rng):
    """None, only stats, a few, or all: each takes other code in the engine."""
    few = rng.sample(FEATURES, rng.randint(1, 3))
    return rng.choice([(), (), rng.choice([STATS, STATS[:1], STATS[1:]]), few, *[FEATURES] * 4])


def level(rng, low, high):
    """A value for a need, which is often one that is chosen elsewhere too."""
    percent = rng.choice([0, 100, 50, rng.randint(0, 100), rng.uniform(0, 100)])
    return round(low + (high - low) * percent / 100, 4)


def amount(percent, low, high):
    return min(max(round((high - low) * percent / 100, 4), -(10**9)), 10**9)


class _Maker:
    def __init__(self, rng, features):
        self.rng, self.features = rng, features
        needs = rng.sample([f"n{it}" for it in range(6)], rng.randint(1, 5))
        ranges = rng.sample(RANGES, 2) if "ranges" in features else RANGES[:1]
        self.ranges = {it: rng.choice(ranges) for it in needs}
        self.flags = rng.sample(["f0", "f1", "f2"], rng.randint(1, 3))
        self.effects = rng.sample(["e0", "e1", "e2", "e3"], rng.randint(1, 3))
        if "effects" not in features:
            self.effects = []
        self.animations = {"short": {"frames": 2, "fps": 15}, "long": {"frames": 9, "fps": 24}}

    def some(self, items, most):
        return self.rng.sample(list(items), self.rng.randint(0, min(most, len(items))))

    def keys(self, makers):
        return {key: make() for key, (chance, make) in makers.items() if self.rng.random() < chance}

    def condition(self, ranges, depth=0):
        rng = self.rng
        if depth < 3 and rng.random() < 0.35:
            parts = [self.condition(ranges, depth + 1) for _ in range(rng.randint(2, 3))]
            text = rng.choice([" and ", " or "]).join(parts)
            return rng.choice(["({})", "not ({})", "{}"]).format(text)
        if rng.random() < 0.35:
            return rng.choice(["", "not "]) + rng.choice(self.flags + self.effects)
        need, operator = rng.choice(list(self.ranges)), rng.choice(["<", "<=", ">", ">="])
        low, high = self.ranges[need]
        other = level(rng, low, high) if rng.random() < 0.8 else rng.choice([low - 1, high + 1])
        other = min(max(other, -(10**9)), 10**9)
        if "comparisons" in self.features and rng.random() < 0.6:
            operator = rng.choice([operator, operator, "==", "!="])
            other = rng.choice([other, rng.choice(list(self.ranges))])
        elif ranges and rng.random() < 0.4:
            top = round(other + amount(rng.randint(1, 30), low, high), 4)
            other = f"{other}..{min(top, 10**9)}"
        return f"{need} {operator} {other}"

    def need(self, low, high):
        rng = self.rng
        one, other = sorted(rng.sample(sorted({low, high, level(rng, low, high)}), 2))
        alone = level(rng, low, high)
        urgent = [alone, {"below": alone}, {"above": alone}, {"below": one, "above": other}]
        makers = {
            "start": (0.8, lambda: rng.choice([low, (low + high) / 2, f"{low}..{high}"])),
            "rate": (0.7, lambda: amount(rng.choice([10, -7.3]), low, high)),
            "urgent": (0.6, lambda: rng.choice(urgent)),
        }
        return self.keys(makers) | ({} if (low, high) == RANGES[0] else {"min": low, "max": high})

    def amounts(self, most, percents):
        needs = self.some(self.ranges, most)
        return {it: amount(self.rng.choice(percents), *self.ranges[it]) for it in needs}

    def rates(self):
        return self.amounts(3, [0, 25, -25, 400, -400, 0.5, self.rng.uniform(-60, 60)])

    def window(self):
        opens, closes = sorted(self.rng.choices(TIMES[:8], k=2))
        return self.rng.choice([opens, f"{opens}..{closes}"])

    def state(self, names, base):
        rng, some, groups = self.rng, self.some, [*names, "red"]
        has = {it: it in self.features for it in FEATURES}
        makers = {
            "duration": (0.45, lambda: rng.choice([*TIMES, "0.1..0.6", "0..2"])),
            "loops": (0.2, lambda: rng.randint(1, 3)),
            "next": (0.35, lambda: {it: rng.randint(1, 3) for it in some(names, 3) or names[:1]}),
            "to": (0.3, lambda: some(groups, 5)),
            "from": (0.25, lambda: some(groups, 4)),
            "bridge": (0.35 if has["effects"] or has["layers"] else 0.5, lambda: True),
            "interruptible": (0.5, lambda: rng.choice([False, False, "loop", *TIMES[::2]])),
            "queue": (0.3, lambda: rng.choice([False, *TIMES[:6]])),
            "priority": (0.3, lambda: rng.randint(-1, 2)),
            "armor": (0.2, lambda: rng.randint(-1, 2)),
            "restart": (0.25, lambda: True),
            "requires": (0.4, lambda: self.condition(ranges=False)),
            "cooldown": (0.35, lambda: rng.choice(TIMES)),
            "holds": (0.3, lambda: {it: rng.random() < 0.5 for it in some(self.flags, 2)}),
            "rates": (0.6, self.rates),
            "adds": (0.3, lambda: self.amounts(2, [-200, -10, 7.5, 40])),
            "cues": (0.3, lambda: {it: rng.choice(TIMES) for it in some("abc", 3)}),
            "wakes_at": (0.25 * (not base), lambda: rng.choice([0, 0.5, 1])),
            "speed": (0.5 * (not base), lambda: rng.choice([1.4, 4])),
            "during": (0.6 * bool(base), lambda: some([*base, "red"], 6)),
            "cancels": (
                0.7 * has["cancels"],
                lambda: {it: self.window() for it in some(groups, 4)},
            ),
            "grace": (0.4 * has["grace"], lambda: rng.choice(TIMES)),
            "sticky": (0.3 * has["sticky"], lambda: rng.random() < 0.7),
            "applies": (0.25 * has["effects"], lambda: some(self.effects, 2)),
        }
        state = {"animation": rng.choice(["short", "long"])} | self.keys(makers)
        if "duration" in state:
            state.pop("loops", None)
        elif "loops" not in state:
            state.pop("bridge", None)
        if "wakes_at" in state:
            state.pop("interruptible", None)
        return state

    def machine(self, names, base=()):
        """The base, or a layer if the names of the base's states are given."""
        rng = self.rng
        while True:
            states = {it: self.state(names, base) for it in names}
            for tagged in rng.sample(names, 2):
                states[tagged]["tags"] = ["red"]
            if "grace" in self.features and len(names) > 2:
                first, second = rng.sample(names[1:], 2)
                states[first]["grace"], states[second]["from"] = rng.choice(TIMES[3:]), [first]
            arrivals = {names[0], *(to for it in states.values() for to in it.get("next", ()))}
            for name, state in states.items():
                if name in arrivals or "bridge" in state:
                    state.pop("requires", None)
                    state.pop("cooldown", None)
                if name == names[0] or "bridge" in state:
                    state.pop("during", None)
            machine = {"initial": names[0], "states": states}
            rules = Rules(machine, 1)
            ending = [it for it in names if not rules.open_ended(it) or "wakes_at" in states[it]]
            if all(rules.route(it, to) for it in ending for to in rules.next(it)):
                break
        reflexes = [
            {"when": self.condition(ranges=True), "to": rng.choice(names)}
            | ({"in": rng.sample([*names, "red"], 2)} if rng.random() < 0.4 else {})
            for _ in range(rng.randint(0, 2 if base else 4))
        ]
        return machine | {"reflexes": reflexes}

    def effect(self, blockable):
        rng = self.rng
        makers = {
            "duration": (0.8, lambda: rng.choice(TIMES[1:])),
            "stacks": (0.5, lambda: rng.choice([2, 3, 100])),
            "rates": (0.6, self.rates),
            "speed": (0.4, lambda: rng.choice([0, 0.5, 1.01])),
            "blocks": (0.7, lambda: self.some([*blockable, "red", "all"], 4)),
        }
        return self.keys(makers)

    def vessel(self):
        rng = self.rng
        # A name may be in the base of one vessel, and in a layer of the next.
        unused = rng.sample([f"s{it}" for it in range(9)], 9)
        base = [unused.pop() for _ in range(rng.randint(2, 8))]
        data = self.machine(base) | {
            "needs": {name: self.need(*it) for name, it in self.ranges.items()},
            "flags": {it: rng.random() < 0.5 for it in self.flags},
            "animations": self.animations,
        }
        if "layers" in self.features:
            data["layers"] = {}
            for layer in rng.sample(["arms", "face", "tail"], rng.choice([1, 1, 2, 3])):
                names = [f"{layer}{it}" for it in rng.sample(range(4), rng.randint(2, 4))]
                names += [unused.pop()] if unused else []
                data["layers"][layer] = self.machine(names, base)
        rules = Rules(data, 1)
        if self.effects:
            blockable = [it for it in rules.states if not rules.always_allowed(it)]
            data["effects"] = {it: self.effect(blockable) for it in self.effects}
        if "aliases" in self.features:
            data["aliases"] = {it: rng.choice(list(rules.states)) for it in ("a0", "a1")}
        return data


def vessel_data(rng, name="random", features=()):
    """With no features, it is a vessel of format 1."""
    return {"name": name} | _Maker(rng, features).vessel()


def load(data):
    try:
        return Vessel.load(data, warn=False)
    except VesselError as error:
        raise AssertionError(f"the checker refuses a sound vessel: {data}") from error


def any_vessel(rng, name):
    return load(vessel_data(rng, name, some_features(rng)))


def targets(vessel):
    """Every name that can be proposed."""
    in_layers = (state for layer in vessel.layers.values() for state in layer.states)
    return [*vessel.states, *in_layers, *vessel.aliases]


def busy_worlds(seed, count=2, beings=12):
    """Equal worlds of two random vessels, each with its own copy of a generator."""
    rng = random.Random(seed)
    rate, vessels = rng.choice([1, 7, 20, 30]), [any_vessel(rng, it) for it in ("one", "two")]
    for _ in range(count):
        world = World(rate, seed)
        for vessel in vessels:
            world.spawn_many(vessel, beings // 2)
        yield world, random.Random(f"calls {seed}")


def meddle_with(being, rng):
    """Makes one random call, and returns the answer."""
    vessel, roll = being.vessel, rng.random()
    state, duration = rng.choice(targets(vessel)), rng.choice(DURATIONS)
    name, need = rng.choice(list(vessel.needs.items()))
    if roll < 0.1 and vessel.effects:
        return being.apply(rng.choice(list(vessel.effects)), duration)
    if roll < 0.14 and vessel.effects:
        return being.remove_effect(rng.choice(list(vessel.effects)))
    if roll < 0.72:
        return being.propose(state, duration)
    if roll < 0.77:
        return being.force(state)
    if roll < 0.83:
        return being.stimulate(rng.random())
    if roll < 0.88:
        return being.change({name: amount(rng.uniform(-60, 60), need.min, need.max)})
    if roll < 0.93:
        being.needs[name] = need.min + amount(rng.uniform(-10, 110), need.min, need.max)
    else:
        being.flags[rng.choice(list(vessel.flags))] = rng.random() < 0.5
    return None


def meddle(world, rng, calls=6):
    """Makes random calls of every kind, and returns the answers."""
    answers = []
    for _ in range(calls):
        being = world[int(rng.choice(world.ids()))]
        if rng.random() < 0.97:
            answers.append(meddle_with(being, rng))
        else:
            being.despawn()
            answers.append(world.spawn(rng.choice(world.vessels)).id)
    return answers


def rows(events):
    return list(map(attrgetter(*(it.name for it in fields(Event))), events))


def machines_of(being):
    """The state, goal, elapsed and remaining time of the base, under None, and of each layer."""
    machines = {None: being, **being.layers}
    return {name: (it.state, it.goal, it.elapsed, it.remaining) for name, it in machines.items()}


def readings(being):
    """All that can be read from a being."""
    return machines_of(being), dict(being.needs), dict(being.flags), being.effects, being.speed
