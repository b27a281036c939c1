"""What a machine has made of its memories of one player, so that no evidence counts twice."""

from dataclasses import dataclass, replace

from pydantic import NonNegativeInt

from enliven._vessel.chart import Transition


@dataclass(frozen=True, slots=True)
class Evidence:
    floor: NonNegativeInt = 0
    """The id of the earliest memory that may still be used."""
    seen: NonNegativeInt = 0
    """The id of the latest that has been evaluated."""
    fired: tuple[str, ...] = ()
    """The conditions that the memory at the floor has fired."""
    left: tuple[str, ...] = ()
    """The states that it was used to leave, the initial one aside."""

    def allows(self, transition: Transition, memory: int) -> bool:
        spent = transition.condition in self.fired or transition.to in self.left
        return memory > self.floor or (memory == self.floor and not spent)

    def after(self, condition: str, memory: int, left: str | None) -> "Evidence":
        fired, states = (self.fired, self.left) if memory == self.floor else ((), ())
        states = (*states, left) if left else states
        return replace(self, floor=memory, fired=(*fired, condition), left=states)

    def used_up(self) -> "Evidence":
        return Evidence(floor=self.seen + 1, seen=self.seen)
