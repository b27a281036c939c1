"""The checker's warnings: what runs, but is probably a mistake."""

from functools import cached_property, reduce
from operator import and_, or_

from enliven._config.faults import KeyPath, Report
from enliven._config.values import Range, bounds
from enliven._util.text import quote
from enliven._vessel.conditions import Solver, parse
from enliven._vessel.lint_reflexes import Reflexes, lint_reflexes, lint_spawn
from enliven._vessel.model import (
    ALL,
    Edges,
    Machine,
    State,
    UncheckedVessel,
    armor_of,
    blocked,
    is_final,
    is_lockable,
    is_open_ended,
    longest_seconds,
    machines_by_path,
    members,
    next_of,
)

_TOLERANCE = 1e-9


def lint(vessel: UncheckedVessel, report: Report) -> None:
    """Warns about a vessel that has no errors."""
    solver = Solver({name: (it.min, it.max) for name, it in vessel.needs.items()})
    for name, need in vessel.needs.items():
        _lint_rate(("needs", name, "rate"), need.rate, report)
    linters = [_Linter(vessel, path, it, report) for path, it in machines_by_path(vessel).items()]
    for linter in linters:
        linter.run(linters[0], solver)
    lint_spawn(vessel, linters[0].edges, report)
    for name, effect in vessel.effects.items():
        for need_name, rate in effect.rates.items():
            _lint_rate(("effects", name, "rates", need_name), rate, report)
        states = [blocked(frozenset(effect.blocks), it.machine, it.edges) for it in linters]
        for index, tag in enumerate(effect.blocks):
            members = (it.edges.admitted(None if tag == ALL else [tag]) for it in linters)
            if not any(map(and_, members, states)):
                fix = "A tag leaves out initial states, bridges and final states."
                cause = f"{quote(tag)} has no state that can be blocked"
                report.warn(("effects", name, "blocks", index), cause, fix)


def _lint_rate(path: KeyPath, rate: float, report: Report) -> None:
    if 0 < abs(rate) < 0.00005:
        report.warn(path, f"the rate {rate:g} rounds to 0", "Rates have four decimals.")


class _Linter:
    """Warns about the base or one layer, which is at `path`."""

    def __init__(
        self, vessel: UncheckedVessel, path: KeyPath, machine: Machine, report: Report
    ) -> None:
        self.vessel, self.path, self.machine, self.warn = vessel, path, machine, report.warn
        self.report, self.edges = report, Edges(machine)
        edges = self.edges
        self.reachable = edges.reachable(edges.index[machine.initial], edges.everything)
        self.living = edges.admitted(
            name for name, it in machine.states.items() if not is_final(it)
        )
        self.urgent = [
            (name, it.priority, edges.admitted(it.from_))
            for name, it in machine.states.items()
            if it.priority > 0
        ]
        """The states with a priority, each with the states that it may follow."""

    def run(self, base: "_Linter", solver: Solver) -> None:
        during = {name: self.allowed_in(base, name) for name in self.machine.states}
        for name, state in self.machine.states.items():
            path = (*self.path, "states", name)
            self.ways_in_and_out(path, name, state)
            self.timing(path, name, state)
            self.cancels(path, name, state)
            self.grace(path, name, state)
            self.shut_out(path, name, state)
            for need, rate in state.rates.items():
                _lint_rate((*path, "rates", need), rate, self.report)
            if not solver.possible(parse(state.requires)):
                self.warn((*path, "requires"), "this condition can never hold")
            if state.during is not None and not during[name]:
                cause = f"{quote(name)} is allowed in no base state that can be reached"
                self.warn((*path, "during"), cause)
        reflexes = Reflexes(self.vessel, self.machine, self.edges, solver, during)
        lint_reflexes(self.path, reflexes, self.reachable, self.report)

    def allowed_in(self, base: "_Linter", name: str) -> int:
        """The base states that can be reached and allow this state."""
        state = self.machine.states[name]
        if base is self or state.bridge or name == self.machine.initial:
            return base.reachable
        allowed = base.living if state.during is None else base.edges.admitted(state.during)
        return allowed & base.reachable

    def ways_in_and_out(self, path: KeyPath, name: str, state: State) -> None:
        index = self.edges.index[name]
        if not self.reachable >> index & 1:
            fix = "No chain of to and from leads here from the initial state."
            self.warn(path, f"{quote(name)} can't be reached", fix)
        is_stuck = self.edges.out[index] == 1 << index and state.during is None
        if is_stuck and not is_final(state) and len(self.machine.states) > 1:
            self.warn(path, f"{quote(name)} can't be left", "If it is final, say to: [].")

    def timing(self, path: KeyPath, name: str, state: State) -> None:
        has_last_window = any(not isinstance(it, Range) for it in state.cancels.values())
        is_shut = state.interruptible is False and not is_final(state) and state.during is None
        loops_for_ever = list(next_of(self.machine, state)) == [name]
        if is_shut and is_open_ended(state) and not has_last_window:
            fix = "It opens only if the proposal gave a duration. Give the state its own length."
            self.warn((*path, "interruptible"), "this lock may never open", fix)
        elif is_shut and state.queue is False and loops_for_ever and not state.cancels:
            fix = "The state follows itself and nothing may queue, so no proposal finds it open."
            self.warn((*path, "interruptible"), "this lock may never open", fix)
        longest = longest_seconds(self.vessel, state)
        for cue, at in state.cues.items():
            if longest is not None and at > longest + _TOLERANCE:
                cause = f"the cue {quote(cue)} at {at:g} s comes after the state's end"
                self.warn((*path, "cues", cue), f"{cause} at {longest:g} s")

    def cancels(self, path: KeyPath, name: str, state: State) -> None:
        if not state.cancels:
            return
        if not is_lockable(state):
            fix = "Anything may cut it short already. Add interruptible: false."
            self.warn((*path, "cancels"), f"{quote(name)} has no lock to open", fix)
            return
        edges, index = self.edges, self.edges.index[name]
        longest, lock = longest_seconds(self.vessel, state), state.interruptible
        ways = edges.routes(index) | (self.opened_by_grace & edges.admitted(state.to))
        for target, window in state.cancels.items():
            at, opens = (*path, "cancels", target), bounds(window)[0]
            named = edges.admitted([target]) & ways
            targets = (self.machine.states[edges.names[it]] for it in members(named))
            is_strong = (it.priority > armor_of(state) for it in targets)
            if not named:
                fix = "A window adds no edges. Open the way with to, from or a bridge."
                self.warn(at, f"{quote(name)} has no route to {quote(target)}", fix)
            elif named == 1 << index and not state.restart:
                fix = "To cancel it into itself, add restart: true."
                self.warn(at, f"proposing {quote(name)} again doesn't restart it", fix)
            elif longest is not None and opens > longest - _TOLERANCE:
                cause = f"the window opens at {opens:g} s, but the state ends at {longest:g} s"
                self.warn(at, cause)
            elif isinstance(lock, float) and opens > lock - _TOLERANCE:
                self.warn(at, f"the window opens at {opens:g} s, but the lock ends at {lock:g} s")
            elif opens and not named & (edges.bridges | ~edges.out[index]) and all(is_strong):
                cause = f"{quote(target)} has the priority to break this lock before the window"
                self.warn(at, cause, f"Raise the armor of {quote(name)}, or remove the window.")

    @cached_property
    def opened_by_grace(self) -> int:
        """The states to which some grace time may give a route."""
        states = enumerate(self.machine.states.values())
        return reduce(or_, (self.edges.out[index] for index, it in states if it.grace), 0)

    @cached_property
    def in_need_of_grace(self) -> int:
        """The states that some state's `to` allows, though it has no route there."""
        edges, states = self.edges, enumerate(self.machine.states.values())
        return reduce(or_, (edges.admitted(it.to) & ~edges.routes(index) for index, it in states))

    def grace(self, path: KeyPath, name: str, state: State) -> None:
        if state.grace and not self.edges.out[self.edges.index[name]] & self.in_need_of_grace:
            fix = f"It serves a follow-up that only this state leads to, by from: {quote(name)}."
            self.warn((*path, "grace"), "this grace time opens nothing", fix)

    def shut_out(self, path: KeyPath, name: str, state: State) -> None:
        if not state.to:
            return
        edges = self.edges
        admitted, index = edges.admitted(state.to), edges.index[name]
        shut_out = [
            other
            for other, priority, sources in self.urgent
            if priority > min(state.priority, armor_of(state))
            and other != name
            and sources >> index & 1
            and not admitted >> edges.index[other] & 1
        ]
        if shut_out:
            names = ", ".join(map(quote, shut_out[:8])) + (" and more" if shut_out[8:] else "")
            fix = "Priority makes no edge, so list whatever must get through."
            self.warn((*path, "to"), f"this list shuts out {names}, despite priority", fix)
