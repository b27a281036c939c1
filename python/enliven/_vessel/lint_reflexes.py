"""The checker's warnings about reflexes."""

from collections.abc import Iterator
from itertools import combinations

from enliven._vessel.conditions import Condition, negate, parse
from enliven._vessel.edges import Edges, members
from enliven._vessel.faults import Report, quote
from enliven._vessel.logic import Solver
from enliven._vessel.model import Shape, armor_of


def lint_reflexes(
    shape: Shape, edges: Edges, reachable: int, solver: Solver, report: Report
) -> None:
    reflexes = _Reflexes(shape, edges, solver)
    for index in range(len(shape.reflexes)):
        if not solver.possible(reflexes.when[index]):
            report.warn(("reflexes", index, "when"), "this condition can never hold")
        elif not reflexes.can_fire(index, reachable):
            fix = (
                "Wherever it applies, it has no route, contradicts the target's requires, "
                "or an earlier reflex always goes first."
            )
            report.warn(("reflexes", index), "this reflex can never fire", fix)
    for first, second in combinations(range(len(shape.reflexes)), 2):
        if reflexes.undo_each_other(first, second):
            one, other = (quote(shape.reflexes[it].to) for it in (first, second))
            cause = f"this reflex and reflexes[{first}] can undo each other, from {one} to {other}"
            fix = "Make sure that their conditions can't both hold."
            report.warn(("reflexes", second), cause + " and back", fix)


class _Reflexes:
    """The reflexes by number, and the rules about when each applies."""

    def __init__(self, shape: Shape, edges: Edges, solver: Solver) -> None:
        self.shape, self.edges, self.solver = shape, edges, solver
        self.to = [reflex.to for reflex in shape.reflexes]
        self.targets = [shape.states[name] for name in self.to]
        self.when = [parse(reflex.when) for reflex in shape.reflexes]
        self.requires = [parse(target.requires) for target in self.targets]
        self.within = [edges.admitted(reflex.in_) for reflex in shape.reflexes]
        self.held_back_by = [self._held_back_by(index) for index in range(len(self.to))]

    def _held_back_by(self, index: int) -> set[str]:
        earlier = range(index if self.shape.reflexes[index].in_ is None else 0)
        rivals = {self.to[it] for it in earlier if self._outranks(it, index)}
        return rivals - {self.shape.initial} | {self.to[index]}

    def _outranks(self, one: int, other: int) -> bool:
        return self.targets[one].priority >= self.targets[other].priority

    def _applies(self, index: int, name: str, ended: bool) -> bool:
        """Whether it could move a being that is in this state and has no goal."""
        if not self.within[index] >> self.edges.index[name] & 1:
            return False
        if not self.edges.has_route(name, self.to[index]):
            return False
        if ended:
            return True
        state = self.shape.states[name]
        stuck = state.interruptible is False and self._has_edge(name, index)
        stuck &= self.targets[index].priority <= armor_of(state)
        return name not in self.held_back_by[index] and not stuck

    def _has_edge(self, name: str, index: int) -> bool:
        edges = self.edges
        return bool(edges.out[edges.index[name]] >> edges.index[self.to[index]] & 1)

    def _demands(self, index: int, name: str, ended: bool) -> list[Condition]:
        """What must be true for it to fire there."""
        holds = {} if ended else self.shape.states[name].holds
        return [
            self.solver.holding(self.when[index], holds),
            self.solver.holding(self.requires[index], holds if self._has_edge(name, index) else {}),
        ]

    def _shadows(self, index: int, name: str, ended: bool) -> Iterator[Condition]:
        """What must be true for the earlier reflexes that would surely fire to keep quiet."""
        holds = {} if ended else self.shape.states[name].holds
        for earlier, target in enumerate(self.targets[:index]):
            sure = target.requires is None and target.cooldown is None
            rival = self.to[earlier] == self.to[index] or self._has_edge(name, earlier)
            wins = sure and rival and self._outranks(earlier, index)
            if wins and self._applies(earlier, name, ended):
                yield negate(self.solver.holding(self.when[earlier], holds))

    def _moments(self, name: str, index: int) -> list[bool]:
        """The values of `ended` that a being in this state can have."""
        state = self.shape.states[name]
        stun = state.interruptible is False and name != self.to[index]
        return [False, True] if state.ends_by_itself or stun else [False]

    def can_fire(self, index: int, reachable: int) -> bool:
        places = (self.edges.names[it] for it in members(self.within[index] & reachable))
        return any(
            self.solver.spent
            or self.solver.possible(
                *self._demands(index, name, ended), *self._shadows(index, name, ended)
            )
            for name in places
            for ended in self._moments(name, index)
            if self._applies(index, name, ended)
        )

    def undo_each_other(self, one: int, other: int) -> bool:
        moves = [(one, self.to[other], False), (other, self.to[one], False)]
        if self.solver.spent or not all(self._applies(*move) for move in moves):
            return False
        return self.solver.search(*self._demands(*moves[0]), *self._demands(*moves[1])) is True
