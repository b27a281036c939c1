"""Whether conditions can hold together, for the checker's warnings."""

from collections.abc import Mapping

from enliven._vessel.conditions import ALWAYS, NEVER, Comparison, Condition, Flag, Group

# The question is NP-complete, so the search is bounded: for one question, and for a whole vessel.
_STEPS_EACH = 5_000
_STEPS_IN_ALL = 300_000

# Needs are counted in halves of a ten-thousandth, so that > lies between two values of >=.
_HALVES = 20_000


class Solver:
    """Answers until its steps are spent. A question left open leads to no warning."""

    def __init__(self) -> None:
        self._steps = _STEPS_IN_ALL

    @property
    def spent(self) -> bool:
        return self._steps <= 0

    def holding(self, condition: Condition, flags: Mapping[str, bool]) -> Condition:
        """The condition as it is seen while a state holds `flags`."""
        self._steps -= 1
        if not flags or self.spent:
            return condition
        if isinstance(condition, Flag) and condition.name in flags:
            return ALWAYS if flags[condition.name] == condition.value else NEVER
        if isinstance(condition, Group):
            return Group(condition.every, tuple(self.holding(it, flags) for it in condition.parts))
        return condition

    def possible(self, *conditions: Condition) -> bool:
        return self.search(*conditions) is not False

    def search(self, *conditions: Condition) -> bool | None:
        """Whether some needs, flags and draws make all of them true, or None if it gave up."""
        give_up = max(self._steps - _STEPS_EACH, 0)
        branches: list[tuple[list[Condition], dict[str, tuple[int, int]]]]
        branches = [(list(conditions), {})]
        while branches:
            pending, known = branches.pop()
            choices: list[Group] = []
            while pending:
                node = pending.pop()
                self._steps -= 1 + (len(node.parts) if isinstance(node, Group) else 0)
                if self._steps <= give_up:
                    return None
                if isinstance(node, Group) and node.every:
                    pending += node.parts
                elif isinstance(node, Group):
                    choices.append(node)
                elif not _narrow(known, node):
                    break
            else:
                if not choices:
                    return True
                first = choices.pop()
                branches += [([*choices, part], dict(known)) for part in first.parts]
        return False


def _narrow(known: dict[str, tuple[int, int]], leaf: Flag | Comparison) -> bool:
    """Narrows what a need or flag can be, and says whether anything is left."""
    low, high = known.get(leaf.name, (0, 100 * _HALVES))
    if isinstance(leaf, Flag):
        low, high = max(low, leaf.value), min(high, leaf.value)
    elif leaf.above:
        low = max(low, round(leaf.low * _HALVES) + leaf.strict)
    else:
        high = min(high, round(leaf.high * _HALVES) - leaf.strict)
    known[leaf.name] = low, high
    return low <= high
