"""Which states lead to which. A set of states is an int, with a bit for each in declared order."""

from collections.abc import Iterable, Iterator

from enliven._vessel.model import Shape


def members(states: int) -> Iterator[int]:
    while states:
        lowest = states & -states
        yield lowest.bit_length() - 1
        states ^= lowest


class Edges:
    def __init__(self, shape: Shape) -> None:
        self.names = list(shape.states)
        self.index = {name: index for index, name in enumerate(self.names)}
        self.everything = (1 << len(self.names)) - 1
        self.groups = {name: 1 << index for name, index in self.index.items()}
        """What each state name or tag stands for."""
        states = list(shape.states.values())
        for index, state in enumerate(states):
            for tag in state.tags:
                self.groups[tag] = self.groups.get(tag, 0) | 1 << index
        self.bridges = sum(state.bridge << index for index, state in enumerate(states))

        # Transposed through text, which is far quicker than a loop over a million pairs.
        rows = [f"{self.admitted(it.from_):0{len(states)}b}" for it in reversed(states)]
        welcoming = [int("".join(column), 2) for column in zip(*rows, strict=True)][::-1]
        self.out = [
            self.admitted(state.to) & welcoming[index] | 1 << index
            for index, state in enumerate(states)
        ]
        """For each state, those to which it has an edge."""
        self._routes: dict[int, int] = {}

    def admitted(self, names: Iterable[str] | None) -> int:
        """The states that a `to`, `from` or `in` admits."""
        states = self.everything if names is None else 0
        for name in names or ():
            states |= self.groups.get(name, 0)
        return states

    def routes(self, source: int) -> int:
        """The states to which `source` has a route."""
        if source not in self._routes:
            self._routes[source] = self.spread(source, self.bridges)
        return self._routes[source]

    def has_route(self, source: str, target: str) -> bool:
        return bool(self.routes(self.index[source]) >> self.index[target] & 1)

    def spread(self, source: int, through: int) -> int:
        """The states at the end of any path whose inner states are all in `through`."""
        found, visited = self.out[source], 0
        while found != self.everything and (fresh := found & through & ~visited):
            visited |= fresh
            for state in members(fresh):
                found |= self.out[state]
        return found
