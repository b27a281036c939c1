"""Warns about reflexes that can never fire, or that can undo each other."""

from collections.abc import Iterator, Mapping
from itertools import combinations, islice, product

from enliven._config.faults import KeyPath, Report
from enliven._config.values import bounds
from enliven._util.text import quote
from enliven._vessel.conditions import (
    Comparison,
    Condition,
    Flag,
    Group,
    Solver,
    negate,
    parse,
    walk,
)
from enliven._vessel.model import (
    Edges,
    Machine,
    UncheckedVessel,
    armor_of,
    blocked,
    ends_by_itself,
    is_lockable,
    is_open_ended,
    machines,
    members,
)


def lint_reflexes(path: KeyPath, reflexes: "Reflexes", reachable: int, report: Report) -> None:
    """Warns about the reflexes of the base or layer at `path`."""
    indexes = range(len(reflexes.to))
    for index in indexes:
        if not reflexes.solver.possible(reflexes.when[index]):
            report.warn((*path, "reflexes", index, "when"), "this condition can never hold")
        elif not reflexes.can_fire(index, reachable, timed=False):
            by_effect = "an effect blocks the target, " if reflexes.unblocked[index].parts else ""
            fix = (
                "Wherever it applies, it has no route, contradicts the target's requires, "
                f"{by_effect}or an earlier reflex always goes first."
            )
            cause = "this reflex can never fire"
            if reflexes.can_fire(index, reachable, timed=True):
                cause += ", except on the tick at which a proposal's duration runs out"
            report.warn((*path, "reflexes", index), cause, fix)
    for first, second in combinations(indexes, 2):
        if reflexes.undo_each_other(first, second):
            one, other = (quote(reflexes.to[it]) for it in (first, second))
            cause = f"this reflex and reflexes[{first}] can undo each other, from {one} to {other}"
            fix = "Make sure that their conditions can't both hold."
            report.warn((*path, "reflexes", second), cause + " and back", fix)


def lint_spawn(vessel: UncheckedVessel, edges: Edges, report: Report) -> None:
    """Warns about each of the base's reflexes that takes every new being to a final state."""
    initials = [it.states[it.initial] for it in machines(vessel)]
    applied = {name for state in initials for name in state.applies}
    flags = vessel.flags | {name: False for name in vessel.effects if name not in applied}
    for state in initials:
        flags |= state.holds
    starts = {name: bounds(need.start) for name, need in vessel.needs.items()}
    for name in {name for state in initials for name in state.adds}:
        starts[name] = vessel.needs[name].min, vessel.needs[name].max
    solver = Solver(starts)
    for index, reflex in enumerate(vessel.reflexes):
        target = vessel.states[reflex.to]
        if target.to != () or reflex.to == vessel.initial:
            continue
        applies = edges.admitted(reflex.in_) >> edges.index[vessel.initial] & 1
        if not applies or not edges.has_route(vessel.initial, reflex.to):
            continue
        when = parse(reflex.when)
        fires = solver.holding(Group(True, (when, parse(target.requires))), flags)
        if not solver.possible(negate(fires)):
            cause = (
                f"this holds at spawn, so every being goes to the final state {quote(reflex.to)}"
            )
            need = next((it.name for it in walk(when) if isinstance(it, Comparison)), None)
            fix = need and f"Give {quote(need)} another start, such as start: max."
            report.warn(("reflexes", index, "when"), cause, fix)


def _sure_holds(vessel: UncheckedVessel, machine: Machine) -> dict[str, dict[str, bool]]:
    """Each state's `holds`, without those that a later layer can override."""
    later: set[tuple[str, bool]] = set()
    for layer in reversed(machines(vessel)):
        if layer is machine:
            break
        later.update(held for state in layer.states.values() for held in state.holds.items())
    return {
        name: {flag: value for flag, value in state.holds.items() if (flag, not value) not in later}
        for name, state in machine.states.items()
    }


class Reflexes:
    """Works out when each reflex can fire. Reflexes are given by their index.

    `ended` says whether the being's state has just ended.
    """

    def __init__(
        self,
        vessel: UncheckedVessel,
        machine: Machine,
        edges: Edges,
        solver: Solver,
        during: Mapping[str, int],
    ) -> None:
        """`during` has the set of base states that allow each state."""
        self.machine, self.edges, self.solver, self.during = machine, edges, solver, during
        self.holds = _sure_holds(vessel, machine)
        self.blocks = {
            name: blocked(frozenset(it.blocks), machine, edges)
            for name, it in vessel.effects.items()
        }
        self.windows = {name: edges.admitted(it.cancels) for name, it in machine.states.items()}
        self.to = [reflex.to for reflex in machine.reflexes]
        self.targets = [machine.states[name] for name in self.to]
        self.unblocked = [
            Group(True, tuple(Flag(it, False) for it in self._blockers(name))) for name in self.to
        ]
        self.applied = [set(target.applies) for target in self.targets]
        self.when = [parse(reflex.when) for reflex in machine.reflexes]
        self.requires = [parse(target.requires) for target in self.targets]
        self.within = [edges.admitted(reflex.in_) for reflex in machine.reflexes]
        self.busy_in = [self._busy_in(index) for index in range(len(self.to))]

    def _blockers(self, name: str) -> list[str]:
        """The effects that block a state."""
        return [it for it, states in self.blocks.items() if states >> self.edges.index[name] & 1]

    def _busy_in(self, index: int) -> set[str]:
        """The states in which, or on the way to which, the reflex doesn't fire."""
        earlier = range(index if self.machine.reflexes[index].in_ is None else 0)
        targets = {self.to[it] for it in earlier if self._outranks(it, index)}
        return targets - {self.machine.initial} | {self.to[index]}

    def _outranks(self, one: int, other: int) -> bool:
        return self.targets[one].priority >= self.targets[other].priority

    def _applies(self, index: int, name: str, ended: bool) -> bool:
        """Whether the reflex could move a being that is in this state and has no goal."""
        if not self.within[index] >> self.edges.index[name] & 1:
            return False
        if not self.edges.has_route(name, self.to[index]):
            return False
        return ended or name not in self.busy_in[index]

    def _locked_out(self, index: int, name: str) -> bool:
        """Whether the reflex has to wait for the state to end."""
        state = self.machine.states[name]
        weak = self.targets[index].priority <= armor_of(state)
        is_shut = state.interruptible is False and not self._has_window(name, index)
        return is_shut and self._has_edge(name, index) and weak

    def _has_edge(self, name: str, index: int) -> bool:
        return self.edges.has_edge(name, self.to[index])

    def _has_window(self, name: str, index: int) -> bool:
        """Whether a cancel window may open the state's lock for the reflex."""
        steps = 1 << self.edges.index[self.to[index]]
        steps |= 0 if self._has_edge(name, index) else self.edges.bridges
        return bool(self.windows[name] & steps)

    def _preconditions(self, index: int, name: str, ended: bool) -> list[Condition]:
        """What must be true for the reflex to fire in this state."""
        holds = {} if ended else self.holds[name]
        return [
            self.unblocked[index],
            self.solver.holding(self.when[index], holds),
            self.solver.holding(self.requires[index], holds if self._has_edge(name, index) else {}),
        ]

    def _not_preempted(self, index: int, name: str, ended: bool) -> Iterator[Condition]:
        """What must be true for no earlier reflex that would surely win to fire."""
        state = self.machine.states[name]
        holds = {} if ended else self.holds[name]
        for earlier, target in enumerate(self.targets[:index]):
            sure = target.requires is None and target.cooldown is None
            sure &= not self.during[self.to[index]] & ~self.during[self.to[earlier]]
            rival = self.to[earlier] == self.to[index] or (
                self._has_edge(name, earlier) and (ended or not self._has_window(name, index))
            )
            # Where the being can have a goal, that may block the earlier reflex.
            may_be_busy = (state.bridge or is_lockable(state)) and not all(
                self._yields_to(index, goal) for goal in self.busy_in[earlier]
            )
            wins = sure and rival and self._outranks(earlier, index) and not may_be_busy
            if wins and self._applies(earlier, name, ended):
                when = self.solver.holding(self.when[earlier], holds)
                yield negate(Group(True, (when, *self.unblocked[earlier].parts)))

    def _yields_to(self, index: int, goal: str) -> bool:
        overruled = self.machine.states[goal].priority > self.targets[index].priority
        return overruled or goal in self.busy_in[index]

    def _ended_values(self, name: str, index: int, timed: bool) -> list[bool]:
        """The values of `ended` that a being in this state can have."""
        state = self.machine.states[name]
        stun = state.interruptible is False and name != self.to[index]
        can_end = timed or ends_by_itself(state) or stun or self._blockers(name)
        return [False, True] if can_end else [False]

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
            is_permanent = self._locked_out(index, name) and is_open_ended(
                self.machine.states[name]
            )
            if self._applies(index, name, False) and not is_permanent:
                yield name

    def undo_each_other(self, one: int, other: int) -> bool:
        if self.solver.spent or self.to[one] == self.to[other]:
            return False
        if not self.during[self.to[one]] & self.during[self.to[other]]:
            return False
        after_both = Group(True, tuple(map(Flag, sorted(self.applied[one] | self.applied[other]))))
        return any(
            self.solver.search(
                after_both,
                *self._preconditions(one, here, False),
                *self._preconditions(other, there, False),
            )
            for here, there in product(
                islice(self._firing_states(one, other), 3),
                islice(self._firing_states(other, one), 3),
            )
        )
