"""The checker's errors: names that refer to nothing, and settings that contradict each other.

A check that depends on a value already reported is skipped, so that one mistake gives one error.
"""

import math
from collections.abc import Collection, Iterable

from enliven._config.faults import Invalid, KeyPath, Report
from enliven._config.values import MAX_ENTRIES, MAX_NUMBER, MAX_SECONDS, MAX_STACKS, bounds
from enliven._util.text import quote
from enliven._vessel.conditions import Comparison, Flag, Group, Leaf, NeedComparison, parse, walk
from enliven._vessel.model import (
    ALL,
    Edges,
    Effect,
    Machine,
    Need,
    State,
    UncheckedVessel,
    ends_by_itself,
    is_lockable,
    is_open_ended,
    longest_seconds,
    loop_seconds,
    machines,
    machines_by_path,
    next_of,
    urgent_levels,
)


def check(vessel: UncheckedVessel, report: Report) -> None:
    """Reports the errors that keep a vessel from running."""
    for section, most in MAX_ENTRIES.items():
        is_shared = section in ("states", "reflexes") and bool(vessel.layers)
        count = sum(
            len(getattr(it, section)) for it in (machines(vessel) if is_shared else [vessel])
        )
        if count > most:
            what = f"{section} in the base and the layers" if is_shared else section
            report.error((section,), f"there are {count} {what}, past the limit of {most}")
        if count > 2 * max(MAX_ENTRIES.values()):
            return  # The work below grows with the square of the states.
    if not report.readable("states"):
        return
    if not vessel.states:
        report.error(("states",), "a vessel needs at least one state", "Add idle: {}.")
        return
    _VesselChecker(vessel, report).run()


def _place(machine: KeyPath) -> str:
    return f"the layer {quote(str(machine[1]))}" if machine else "the base"


def _check_need(path: KeyPath, need: Need, report: Report) -> None:
    is_range_known = not (report.has_error(*path, "min") or report.has_error(*path, "max"))
    if is_range_known and round(need.min, 4) >= round(need.max, 4):
        is_range_known, has_max = False, "max" in need.model_fields_set
        cause = f"min ({need.min:.14g}) must be less than max ({need.max:.14g})"
        fix = "Needs have four decimals." if need.min < need.max else None
        report.error((*path, "max" if has_max else "min"), cause, fix if has_max else "Add a max.")

    def in_range(at: KeyPath, level: float, cause: str = "") -> None:
        if is_range_known and not need.min <= level <= need.max:
            end = "min" if level < need.min else "max"
            verb = "change it to" if end in need.model_fields_set else "add"
            span = f"from {need.min:.14g} to {need.max:.14g}"
            if cause:
                report.error(at, cause, f"It runs {span}.")
            else:
                fix = f"For a wider range, {verb} {end}: {level:.14g}."
                report.error(at, f"it must be {span}, not {level:.14g}", fix)

    for level in bounds(need.start):
        in_range((*path, "start"), level)
    path = (*path, "urgent")
    if need.urgent is None or report.has_error(*path):
        return
    below, above = urgent_levels(need)
    if below is None and above is None:
        report.error(path, "it has no level", "Give it above, below or both.")
    elif below is not None and above is not None and round(below, 4) >= round(above, 4):
        cause = f"below ({below:.14g}) must be less than above ({above:.14g})"
        report.error(path, cause, "As it is, the need would always be urgent.")
    for urgent, sign, end, step in [(below, "<", need.min, -1), (above, ">", need.max, 1)]:
        if urgent is not None:
            was_strict = urgent == round(end + step * 0.0001, 4)
            in_range(path, urgent, f'the need is never "{sign} {end:.14g}"' if was_strict else "")


class _VesselChecker:
    """Checks what the base and the layers share, and then each of them."""

    def __init__(self, vessel: UncheckedVessel, report: Report) -> None:
        self.vessel, self.report = vessel, report
        self.machines = [
            _MachineChecker(self, path, it) for path, it in machines_by_path(vessel).items()
        ]
        backwards = self.machines[::-1]
        self.states = {name: it for it in backwards for name in it.machine.states}
        """The first machine that has each state."""
        self.groups = {name: it for it in backwards for name in it.edges.groups} | self.states
        """The same for each state or tag."""
        self.states_readable = report.readable("layers") and all(
            report.readable(*it.path, "states") for it in self.machines
        )

    def run(self) -> None:
        vessel, error = self.vessel, self.report.error
        for name, need in vessel.needs.items():
            if name in vessel.flags:
                error(("needs", name), f"{quote(name)} is both a need and a flag", "Rename one.")
            _check_need(("needs", name), need, self.report)
        for name, animation in vessel.animations.items():
            path = ("animations", name)
            if animation.duration is not None and animation.frames and animation.fps:
                error(path, "it has both a duration and frames with fps", "Keep one of them.")
            elif (animation.seconds or 0) > MAX_SECONDS:
                error(path, "one loop is past the limit of 30 days")
        for name, effect in vessel.effects.items():
            self.effect(name, effect)
            self.blocks(("effects", name, "blocks"), effect.blocks)
        for machine in self.machines:
            machine.run()
        for role, states in vessel.roles.items():
            for index, name in enumerate(states):
                self.state_name(("roles", role, index), name)
        for alias, name in vessel.aliases.items():
            if alias in self.states:
                cause = f"the alias {quote(alias)} is named like a state"
                error(("aliases", alias), cause, "Rename one.")
            else:
                self.state_name(("aliases", alias), name)

    def known(self, path: KeyPath, kind: str, name: str, names: Collection[str]) -> None:
        if name not in names and self.report.readable(kind + "s"):
            self.report.unknown(path, kind, name, names)

    def state_name(self, path: KeyPath, name: str) -> None:
        """Checks a name that may be of a state in any layer."""
        if name in self.groups and name not in self.states:
            self.report.error(path, f"{quote(name)} is a tag, and a state is needed here")
        elif self.states_readable:
            self.known(path, "state", name, self.states)

    def effect(self, name: str, effect: Effect) -> None:
        path, error = ("effects", name), self.report.error
        for kind, names in [("need", self.vessel.needs.keys()), ("flag", self.vessel.flags.keys())]:
            if name in names:
                fix = "Rename one. In a condition, an effect's name is a flag."
                error(path, f"{quote(name)} is both an effect and a {kind}", fix)
        if effect.duration == 0:
            fix = "For an effect that lasts until it is removed, leave the duration out."
            error((*path, "duration"), "an effect's duration can't be 0", fix)
        if effect.speed > 1 and effect.stacks * math.log(effect.speed) > math.log(MAX_NUMBER):
            cause = f"{effect.stacks} stacks multiply the speed past the limit of {MAX_NUMBER:,}"
            error((*path, "speed"), cause, "Each stack multiplies it again.")
        for need in effect.rates:
            self.known((*path, "rates", need), "need", need, self.vessel.needs)

    def blocks(self, path: KeyPath, names: Iterable[str]) -> None:
        is_readable = self.states_readable and all(it.tags_readable for it in self.machines)
        for index, name in enumerate(names):
            if name in self.states:
                machine = self.states[name].machine
                if name == machine.initial or machine.states[name].bridge:
                    why = "an initial state" if name == machine.initial else "a bridge"
                    cause = f"{quote(name)} is {why}, so it can't be blocked"
                    fix = "The body must always be able to enter it."
                    self.report.error((*path, index), cause, fix)
            elif is_readable and name != ALL:
                self.known((*path, index), "state or tag", name, self.groups)

    def condition(self, path: KeyPath, text: str | None, *, ranges: bool) -> None:
        try:
            nodes = walk(parse(text))
        except Invalid as fault:
            self.report.error(path, fault.cause, fault.fix)
            return
        for leaf in dict.fromkeys(it for it in nodes if not isinstance(it, Group)):
            self.leaf(path, leaf)
            if isinstance(leaf, Comparison) and leaf.low != leaf.high and not ranges:
                cause = "only a reflex's condition may have a range"
                self.report.error(path, cause, "Use one number.")

    def leaf(self, path: KeyPath, leaf: Leaf) -> None:
        vessel, error = self.vessel, self.report.error
        if isinstance(leaf, Flag):
            if leaf.name in vessel.flags or leaf.name in vessel.effects:
                return
            if leaf.name in vessel.needs:
                fix = f"Compare it, as in {quote(leaf.name + ' >= 50')}."
                error(path, f"{quote(leaf.name)} is a need, not a flag", fix)
            elif self.report.readable("flags") and self.report.readable("effects"):
                kind = "flag or effect" if vessel.effects else "flag"
                self.known(path, kind, leaf.name, [*vessel.flags, *vessel.effects])
            return
        for name in [leaf.name, leaf.other] if isinstance(leaf, NeedComparison) else [leaf.name]:
            if name not in vessel.needs and (name in vessel.flags or name in vessel.effects):
                kind = "a flag" if name in vessel.flags else "an effect"
                error(path, f"{quote(name)} is {kind}, not a need", "Use its name alone.")
                return
            self.known(path, "need", name, vessel.needs)


class _MachineChecker:
    """Checks the base or one layer, which is at `path`."""

    def __init__(self, whole: _VesselChecker, path: KeyPath, machine: Machine) -> None:
        self.whole, self.vessel, self.report = whole, whole.vessel, whole.report
        self.path, self.machine, self.edges = path, machine, Edges(machine)
        self.tags_readable, self.bridges_readable = (
            all(self.report.readable(*path, "states", name, key) for name in machine.states)
            for key in ("tags", "bridge")
        )
        self.named_by_next = {
            target: name for name, state in machine.states.items() for target in state.next or ()
        }

    def run(self) -> None:
        machine = self.machine
        if not machine.states:
            cause = "a layer needs at least one state"
            self.report.error((*self.path, "states"), cause, "Add free: {}.")
            return
        self.state_name((*self.path, "initial"), machine.initial, "Name one of its own states.")
        for name, state in machine.states.items():
            path = (*self.path, "states", name)
            if (first := self.whole.states[name]) is not self:
                cause = f"{quote(name)} is already a state of {_place(first.path)}"
                self.report.error(
                    path, cause, "Rename one: a proposal finds its layer by the name."
                )
            self.own_references(path, state)
            self.shared_references(path, state)
            self.layer_keys(path, name, state)
            self.timing(path, state)
            self.entry_conditions(name, state)
        for index, reflex in enumerate(machine.reflexes):
            path = (*self.path, "reflexes", index)
            self.whole.condition((*path, "when"), reflex.when, ranges=True)
            owner = self.whole.states.get(reflex.to, self)
            where = f"the reflexes of {_place(owner.path)}"
            self.state_name((*path, "to"), reflex.to, f"Move this reflex to {where}.")
            if owner is self or reflex.to in machine.states:
                fix = "To depend on another layer's state, test a flag that the state holds."
                self.groups((*path, "in"), reflex.in_, fix)
        if self.tags_readable and self.bridges_readable:
            for name, state in machine.states.items():
                self.route_to_next(name, state)

    def is_foreign(self, path: KeyPath, name: str, fix: str) -> bool:
        """Reports a state or tag that only another machine has."""
        if name in self.edges.groups or name not in self.whole.groups:
            return False
        owner = _place(self.whole.groups[name].path)
        self.report.error(path, f"{quote(name)} is in {owner}, not in {_place(self.path)}", fix)
        return True

    def state_name(self, path: KeyPath, name: str, fix_if_foreign: str) -> None:
        if name in self.machine.states:
            return
        if name in self.whole.groups and name not in self.whole.states:
            self.report.error(path, f"{quote(name)} is a tag, and a state is needed here")
        elif not self.is_foreign(path, name, fix_if_foreign):
            self.report.unknown(path, "state", name, self.machine.states)

    def group(self, path: KeyPath, name: str, fix_if_foreign: str) -> None:
        if self.tags_readable and not self.is_foreign(path, name, fix_if_foreign):
            self.whole.known(path, "state or tag", name, self.edges.groups)

    def groups(self, path: KeyPath, names: Iterable[str] | None, fix_if_foreign: str) -> None:
        for index, name in enumerate(names or ()):
            self.group((*path, index), name, fix_if_foreign)

    def own_references(self, path: KeyPath, state: State) -> None:
        fix = "Each layer moves only among its own states."
        weighted = len(state.next or ()) > 1
        for name in state.next or ():
            self.state_name((*path, "next", name) if weighted else (*path, "next"), name, fix)
        self.groups((*path, "to"), state.to, fix)
        from_fix = "For the base states that allow it, use during." if self.path else fix
        self.groups((*path, "from"), state.from_, from_fix)
        for name in state.cancels:
            self.group((*path, "cancels", name), name, "A lock holds only its own layer.")

    def shared_references(self, path: KeyPath, state: State) -> None:
        vessel, known = self.vessel, self.whole.known
        if state.animation is not None:
            known((*path, "animation"), "animation", state.animation, vessel.animations)
        for flag in state.holds:
            if flag in vessel.effects and flag not in vessel.flags:
                cause = f"{quote(flag)} is an effect, so it can't be held"
                self.report.error((*path, "holds", flag), cause, "To start it, use applies.")
            else:
                known((*path, "holds", flag), "flag", flag, vessel.flags)
        for key, needs in [("rates", state.rates), ("adds", state.adds)]:
            for need in needs:
                known((*path, key, need), "need", need, vessel.needs)
        if len(state.applies) > MAX_STACKS:
            self.report.error((*path, "applies"), f"it is past the limit of {MAX_STACKS:,} effects")
        for index, effect in enumerate(state.applies):
            known((*path, "applies", index), "effect", effect, vessel.effects)
        for index, tag in enumerate(state.tags):
            if tag in self.whole.states:
                cause = f"the tag {quote(tag)} is named like a state"
                self.report.error((*path, "tags", index), cause, "Rename one.")
        self.whole.condition((*path, "requires"), state.requires, ranges=False)

    def layer_keys(self, path: KeyPath, name: str, state: State) -> None:
        """Checks the keys that are only for layers, and those that are only for the base."""
        error, during = self.report.error, (*path, "during")
        if self.path and state.speed:
            fix = "The base moves the body. To slow it, apply an effect that has a speed."
            error((*path, "speed"), "a layer's state can't have a speed", fix)
        if self.path and state.wakes_at is not None:
            fix = "A stimulus wakes only the base."
            error((*path, "wakes_at"), "a layer's state can't be quiet", fix)
        if state.during is None:
            return
        if not self.path:
            fix = "For the states that it may follow, use from."
            error(during, "only a layer's state can have during", fix)
        elif state.bridge or name == self.machine.initial:
            why = "a bridge" if state.bridge else "the layer's initial state"
            fix = "The body must always be able to enter it."
            error(during, f"{quote(name)} is {why}, so it can't have during", fix)
        else:
            fix = "To depend on a layer's state, require a flag that the state holds."
            self.whole.machines[0].groups(during, state.during, fix)

    def timing(self, path: KeyPath, state: State) -> None:
        report = self.report
        if state.duration is not None and state.loops is not None:
            report.error((*path, "loops"), "it has both duration and loops", "Keep one of them.")
        elif (longest_seconds(self.vessel, state) or 0) > MAX_SECONDS:
            report.error((*path, "loops"), "these loops are past the limit of 30 days")

        is_reported = (
            report.has_error(*path, "animation")
            or report.has_error("animations", state.animation or "")
            or not report.readable("animations")
        )
        if loop_seconds(self.vessel, state) is None and not is_reported:
            fix = "Give the state an animation that has a duration, or frames and fps."
            if state.loops is not None:
                report.error((*path, "loops"), "loops need an animation of known length", fix)
            if state.interruptible == "loop":
                cause = "a loop lock needs an animation of known length"
                report.error((*path, "interruptible"), cause, fix)

        is_reported = report.has_error(*path, "duration") or report.has_error(*path, "loops")
        if state.bridge and is_open_ended(state) and not is_reported:
            fix = "Give it a duration or loops."
            report.error((*path, "bridge"), "a bridge needs its own length", fix)
        if state.wakes_at is not None and is_lockable(state):
            fix = "Remove interruptible or wakes_at."
            report.error((*path, "interruptible"), "a quiet state can't be locked", fix)

    def entry_conditions(self, name: str, state: State) -> None:
        """A state that the body enters by itself can't have conditions for entering it."""
        if state.bridge:
            why = "a bridge"
        elif name == self.machine.initial:
            why = "the initial state"
        elif name in self.named_by_next:
            why = f"the next of {quote(self.named_by_next[name])}"
        else:
            return
        for key in ("requires", "cooldown"):
            if getattr(state, key) is not None:
                cause = f"{quote(name)} is {why}, so it can't have {key}"
                fix = "The body must always be able to enter it."
                self.report.error((*self.path, "states", name, key), cause, fix)

    def route_to_next(self, name: str, state: State) -> None:
        path = (*self.path, "states", name)
        if not ends_by_itself(state) or any(
            self.report.has_error(*path, it) for it in ("to", "next")
        ):
            return
        for target in next_of(self.machine, state):
            known = target in self.machine.states and not self.report.has_error(
                *self.path, "states", target, "from"
            )
            if known and not self.edges.has_route(name, target):
                cause = f"{quote(name)} can end, but has no route to its next, {quote(target)}"
                fix = "Change its next, or open the way with to, from or a bridge."
                self.report.error((*path, "next") if state.next else path, cause, fix)
