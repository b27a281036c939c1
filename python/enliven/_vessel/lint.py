"""The checker's warnings: what runs, but is probably a mistake."""

from collections.abc import Iterator
from itertools import combinations, islice, product

from enliven._config.faults import KeyPath, Report
from enliven._util.text import quote
from enliven._vessel.conditions import Condition, Solver, negate, parse
from enliven._vessel.model import (
    Edges,
    State,
    UncheckedVessel,
    armor_of,
    ends_by_itself,
    is_lockable,
    is_open_ended,
    longest_seconds,
    members,
    next_of,
)


def lint(vessel: UncheckedVessel, report: Report) -> None:
    """Warns about a vessel that has no errors."""
    edges = Edges(vessel)
    solver = Solver({name: (it.min, it.max) for name, it in vessel.needs.items()})
    reachable = edges.reachable(edges.index[vessel.initial], edges.everything)
    urgent = [(name, it) for name, it in vessel.states.items() if it.priority > 0]
    sources = {name: edges.admitted(it.from_) for name, it in urgent}
    for name, need in vessel.needs.items():
        _lint_rate(("needs", name, "rate"), need.rate, report)

    for index, (name, state) in enumerate(vessel.states.items()):
        path = ("states", name)
        if not reachable >> index & 1:
            fix = "No chain of to and from leads here from the initial state."
            report.warn(path, f"{quote(name)} can't be reached", fix)
        if edges.out[index] == 1 << index and state.to != () and len(vessel.states) > 1:
            report.warn(path, f"{quote(name)} can't be left", "If it is final, say to: [].")
        _lint_timing(vessel, path, state, report)
        for need_name, rate in state.rates.items():
            _lint_rate((*path, "rates", need_name), rate, report)
        if not solver.possible(parse(state.requires)):
            report.warn((*path, "requires"), "this condition can never hold")
        if state.to:
            admitted = edges.admitted(state.to)
            shut_out = [
                quote(other)
                for other, it in urgent
                if it.priority > min(state.priority, armor_of(state))
                and other != name
                and sources[other] >> index & 1
                and not admitted >> edges.index[other] & 1
            ]
            if shut_out:
                names = ", ".join(shut_out[:8]) + (" and more" if shut_out[8:] else "")
                fix = "Priority makes no edge, so list whatever must get through."
                report.warn((*path, "to"), f"this list shuts out {names}, despite priority", fix)
    _lint_reflexes(vessel, edges, reachable, solver, report)


def _lint_timing(vessel: UncheckedVessel, path: KeyPath, state: State, report: Report) -> None:
    loops_for_ever = list(next_of(vessel, state)) == [path[-1]] and state.to != ()
    if state.interruptible is False and is_open_ended(state) and state.to != ():
        fix = "It opens only if the proposal gave a duration. Give the state its own length."
        report.warn((*path, "interruptible"), "this lock may never open", fix)
    elif state.interruptible is False and state.queue is False and loops_for_ever:
        fix = "The state follows itself and nothing may queue, so no proposal finds it open."
        report.warn((*path, "interruptible"), "this lock may never open", fix)
    longest = longest_seconds(vessel, state)
    for cue, at in state.cues.items():
        if longest is not None and at > longest + 1e-9:
            cause = f"the cue {quote(cue)} at {at:g} s comes after the state's end at {longest:g} s"
            report.warn((*path, "cues", cue), cause)


def _lint_rate(path: KeyPath, rate: float, report: Report) -> None:
    if 0 < abs(rate) < 0.00005:
        report.warn(path, f"the rate {rate:g} rounds to 0", "Rates have four decimals.")


def _lint_reflexes(
    vessel: UncheckedVessel, edges: Edges, reachable: int, solver: Solver, report: Report
) -> None:
    reflexes = _Reflexes(vessel, edges, solver)
    for index in range(len(vessel.reflexes)):
        if not solver.possible(reflexes.when[index]):
            report.warn(("reflexes", index, "when"), "this condition can never hold")
        elif not reflexes.can_fire(index, reachable, timed=False):
            fix = (
                "Wherever it applies, it has no route, contradicts the target's requires, "
                "or an earlier reflex always goes first."
            )
            cause = "this reflex can never fire"
            if reflexes.can_fire(index, reachable, timed=True):
                cause += ", except on the tick at which a proposal's duration runs out"
            report.warn(("reflexes", index), cause, fix)
    for first, second in combinations(range(len(vessel.reflexes)), 2):
        if reflexes.undo_each_other(first, second):
            one, other = (quote(vessel.reflexes[it].to) for it in (first, second))
            cause = f"this reflex and reflexes[{first}] can undo each other, from {one} to {other}"
            fix = "Make sure that their conditions can't both hold."
            report.warn(("reflexes", second), cause + " and back", fix)


class _Reflexes:
    """Works out when each reflex can fire. Reflexes are given by their index.

    `ended` says whether the being's state has just ended.
    """

    def __init__(self, vessel: UncheckedVessel, edges: Edges, solver: Solver) -> None:
        self.vessel, self.edges, self.solver = vessel, edges, solver
        self.to = [reflex.to for reflex in vessel.reflexes]
        self.targets = [vessel.states[name] for name in self.to]
        self.when = [parse(reflex.when) for reflex in vessel.reflexes]
        self.requires = [parse(target.requires) for target in self.targets]
        self.within = [edges.admitted(reflex.in_) for reflex in vessel.reflexes]
        self.blocked_in = [self._blocked_in(index) for index in range(len(self.to))]

    def _blocked_in(self, index: int) -> set[str]:
        """The states in which, or on the way to which, the reflex doesn't fire."""
        earlier = range(index if self.vessel.reflexes[index].in_ is None else 0)
        targets = {self.to[it] for it in earlier if self._outranks(it, index)}
        return targets - {self.vessel.initial} | {self.to[index]}

    def _outranks(self, one: int, other: int) -> bool:
        return self.targets[one].priority >= self.targets[other].priority

    def _applies(self, index: int, name: str, ended: bool) -> bool:
        """Whether the reflex could move a being that is in this state and has no goal."""
        if not self.within[index] >> self.edges.index[name] & 1:
            return False
        if not self.edges.has_route(name, self.to[index]):
            return False
        return ended or name not in self.blocked_in[index]

    def _locked_out(self, index: int, name: str) -> bool:
        """Whether the reflex has to wait for the state to end."""
        state = self.vessel.states[name]
        weak = self.targets[index].priority <= armor_of(state)
        return state.interruptible is False and self._has_edge(name, index) and weak

    def _has_edge(self, name: str, index: int) -> bool:
        edges = self.edges
        return bool(edges.out[edges.index[name]] >> edges.index[self.to[index]] & 1)

    def _preconditions(self, index: int, name: str, ended: bool) -> list[Condition]:
        """What must be true for the reflex to fire in this state."""
        holds = {} if ended else self.vessel.states[name].holds
        return [
            self.solver.holding(self.when[index], holds),
            self.solver.holding(self.requires[index], holds if self._has_edge(name, index) else {}),
        ]

    def _not_preempted(self, index: int, name: str, ended: bool) -> Iterator[Condition]:
        """What must be true for no earlier reflex that would surely win to fire."""
        state = self.vessel.states[name]
        holds = {} if ended else state.holds
        for earlier, target in enumerate(self.targets[:index]):
            sure = target.requires is None and target.cooldown is None
            rival = self.to[earlier] == self.to[index] or self._has_edge(name, earlier)
            # Where the being can have a goal, that may block the earlier reflex.
            may_be_blocked = (state.bridge or is_lockable(state)) and not all(
                self._yields_to(index, goal) for goal in self.blocked_in[earlier]
            )
            wins = sure and rival and self._outranks(earlier, index) and not may_be_blocked
            if wins and self._applies(earlier, name, ended):
                yield negate(self.solver.holding(self.when[earlier], holds))

    def _yields_to(self, index: int, goal: str) -> bool:
        overruled = self.vessel.states[goal].priority > self.targets[index].priority
        return overruled or goal in self.blocked_in[index]

    def _ended_values(self, name: str, index: int, timed: bool) -> list[bool]:
        """The values of `ended` that a being in this state can have."""
        state = self.vessel.states[name]
        stun = state.interruptible is False and name != self.to[index]
        return [False, True] if timed or ends_by_itself(state) or stun else [False]

    def can_fire(self, index: int, reachable: int, *, timed: bool) -> bool:
        """With `timed`, proposals may give any open-ended state an end."""
        places = (self.edges.names[it] for it in members(self.within[index] & reachable))
        return any(
            self.solver.spent
            or self.solver.possible(
                *self._preconditions(index, name, ended), *self._not_preempted(index, name, ended)
            )
            for name in places
            for ended in self._ended_values(name, index, timed)
            if self._applies(index, name, ended) and (ended or not self._locked_out(index, name))
        )

    def _firing_states(self, index: int, other: int) -> Iterator[str]:
        """The states in which a reflex could fire, on the way from its target to the other's."""
        edges, start, end = self.edges, self.to[index], self.to[other]
        places = [end]
        if not self._has_edge(start, other) and not self._yields_to(index, end):
            bridges = (
                edges.names[it] for it in members(edges.routes(edges.index[start]) & edges.bridges)
            )
            places += [it for it in bridges if edges.has_route(it, end)]
        for name in places:
            is_permanent = self._locked_out(index, name) and is_open_ended(self.vessel.states[name])
            if self._applies(index, name, False) and not is_permanent:
                yield name

    def undo_each_other(self, one: int, other: int) -> bool:
        if self.solver.spent or self.to[one] == self.to[other]:
            return False
        return any(
            self.solver.search(
                *self._preconditions(one, here, False), *self._preconditions(other, there, False)
            )
            for here, there in product(
                islice(self._firing_states(one, other), 3),
                islice(self._firing_states(other, one), 3),
            )
        )
