"""Where beings and things are: on the built-in plane, or in the game's own space."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from enliven._core import Plane as CorePlane
from enliven._core import Scene as NativeScene
from enliven._skills.positions import Position, distance

BEINGS, THINGS, LANDMARKS = range(3)
_WIDEST = 1e6
ALL = 2**31


class Space(Protocol):
    """A game's own space, which moves the beings. It may also have `bound(position)`."""

    def place(self, name: str, position: Position) -> None:
        """Adds a being or thing, or moves it at once."""

    def remove(self, name: str) -> None: ...

    def position(self, name: str) -> Position: ...

    def go(self, name: str, to: Position, speed: float, within: float) -> None:
        """Sets a being off. Later, report `scene.arrived(name)` or `scene.unreachable(name)`."""

    def stop(self, name: str) -> None: ...

    def near(self, name: str, radius: float) -> Iterable[str]:
        """The beings and things within `radius` that `name` can perceive."""


class Plane:
    """The built-in space: a square around the origin, with no obstacles and no height."""

    def __init__(self, size: float = 2000) -> None:
        if isinstance(size, bool) or not (
            isinstance(size, int | float | np.integer) and 1 <= size <= 2e6
        ):
            raise ValueError(f"size must be from 1 to 2,000,000 metres, not {size!r}")
        self.size = float(size)


class Ground(Protocol):
    """A space as the layers above the engine read it.

    Nothing derives from it, since `isinstance` is slow for such a class, and every command asks.
    """

    def position(self, name: str) -> Position: ...

    def journey(self, name: str) -> dict[str, Any] | None:
        """Where it is going `to`, and at what `speed` in metres a second."""

    def around(self, centre: Position, radius: float, most: int = ALL) -> list[str]:
        """Beings and things, with no more than `most` of each layer."""

    def outside(self, low: tuple[float, float], high: tuple[float, float]) -> list[str]:
        """The beings that are outside a rectangle, in the order of adding."""


class OnPlane:
    """The engine's own plane."""

    def __init__(self, native: NativeScene) -> None:
        self._native = native

    def position(self, name: str) -> Position:
        return tuple(self._native.position(name))

    def journey(self, name: str) -> dict[str, Any] | None:
        going = self._native.journey(name)
        return None if going is None else dict(zip(("to", "speed"), going, strict=True))

    def around(self, centre: Position, radius: float, most: int = ALL) -> list[str]:
        return self._native.around((centre[0], centre[1]), radius, most)

    def outside(self, low: tuple[float, float], high: tuple[float, float]) -> list[str]:
        return self._native.outside(low, high)


def _answered(parts: Iterable[float]) -> Position:
    found = tuple(map(float, parts))
    if not (1 < len(found) < 4 and math.hypot(*found) <= 2e9):
        raise ValueError(f"a space's position must be two or three finite numbers, not {found[:4]}")
    return found


class RemoteSpace:
    """A space whose positions are only reported to it: by a server's client, or by a journal.

    Who perceives whom goes by distance alone.
    """

    def __init__(self) -> None:
        self._index, self._added = CorePlane(), 0
        self._entries: dict[str, tuple[int, int, Position]] = {}
        """Each one's id in the index, its place in the order of adding, and its position."""
        self._names: dict[int, str] = {}
        self._free: list[int] = []

    def place(self, name: str, position: Position) -> None:
        if name in self._entries:
            id, key, _ = self._entries[name]
        else:
            id = self._free.pop() if self._free else len(self._names)
            self._names[id], key, self._added = name, self._added, self._added + 1
        self._entries[name] = id, key, position
        self._index.put(id, key, (position[0], position[1]))

    def remove(self, name: str) -> None:
        id, _, _ = self._entries.pop(name)
        del self._names[id]
        self._free.append(id)
        self._index.remove(id)

    def position(self, name: str) -> Position:
        return self._entries[name][2]

    def bound(self, position: Position) -> Position:
        return (*(max(-_WIDEST, min(it, _WIDEST)) for it in position[:2]), *position[2:])

    def go(self, name: str, to: Position, speed: float, within: float) -> None:
        pass

    def stop(self, name: str) -> None:
        pass

    def near(self, name: str, radius: float) -> Iterable[str]:
        return [it for it in self.around(self.position(name), radius) if it != name]

    def around(self, centre: Position, radius: float, most: int = ALL) -> list[str]:
        return [self._names[it] for it in self._index.near((centre[0], centre[1]), radius, most)]

    def outside(self, low: tuple[float, float], high: tuple[float, float]) -> list[str]:
        return [self._names[it] for it in self._index.outside(low, high)]


class InGame:
    """The game's own space, with its answers checked."""

    def __init__(self, space: Space, guarded: Callable[..., None] = operator.call) -> None:
        """`guarded` makes the calls whose failure mustn't keep the scene from going ahead."""
        methods = ("place", "remove", "position", "go", "stop", "near")
        if missing := [it for it in methods if not callable(getattr(space, it, None))]:
            raise TypeError(f"a space must be a Plane, or have the methods {', '.join(missing)}")
        self.space, self._guarded = space, guarded
        self.ask: Callable[[Callable[[], Any]], Any] = operator.call
        """Makes each call of the space, so that a journal can keep or give its answer."""
        self._entries: dict[str, int] = {}
        """Each one's layer."""
        self._going: dict[str, tuple[Position, float, float]] = {}
        self._polled: dict[str, Position] = {}
        self.moved: dict[str, None] | None = None
        """While somebody collects them, the names whose position or journey has changed."""

    def note(self, name: str) -> None:
        if self.moved is not None:
            self.moved[name] = None

    def _tell(self, method: str, name: str, *rest: object) -> None:
        def call() -> None:
            getattr(self.space, method)(name, *rest)

        self.ask(call)
        self.note(name)

    def add(self, name: str, position: Position, layer: int) -> None:
        self._tell("place", name, position)
        self._entries.pop(name, None)
        self._entries[name] = layer

    def move(self, name: str, position: Position) -> None:
        self.stop(name)
        self._tell("place", name, position)

    def report(self, name: str, position: Position) -> None:
        """For a `RemoteSpace`. A being keeps to its journey."""
        self.space.place(name, position)
        self.note(name)

    def poll(self) -> dict[str, Position]:
        """What the game has moved since the last poll."""
        before, self._polled = self._polled, {it: self.position(it) for it in self._entries}
        changed = {name: it for name, it in self._polled.items() if before.get(name) != it}
        for name in changed:
            self.note(name)
        return changed

    def remove(self, name: str) -> None:
        self.stop(name)
        if self._entries.pop(name, None) is not None:
            self._guarded(self._tell, "remove", name)

    def position(self, name: str) -> Position:
        return tuple(self.ask(lambda: _answered(self.space.position(name))))

    def bound(self, position: Position) -> Position:
        def call() -> Position:
            bound = getattr(self.space, "bound", None)
            return _answered(bound(position)) if bound else position

        return tuple(self.ask(call))

    def go(self, name: str, to: Position, speed: float, within: float) -> None:
        self._going[name] = to, speed, within
        self._tell("go", name, to, speed, within)

    def stop(self, name: str) -> None:
        if self._going.pop(name, None):
            self._guarded(self._tell, "stop", name)

    def journey(self, name: str) -> dict[str, Any] | None:
        going = self._going.get(name)
        return None if going is None else dict(zip(("to", "speed", "within"), going, strict=True))

    def _perceived(self, name: str, radius: float) -> list[str]:
        entries = self._entries
        found: list[str] = self.ask(
            lambda: sorted({it for it in self.space.near(name, radius) if it in entries})
        )
        return found

    def near(self, name: str, layer: int, radius: float) -> list[tuple[str, float]]:
        """Nearest first."""
        here, entries = self.position(name), self._entries
        others = [it for it in self._perceived(name, radius) if entries[it] == layer]
        ranked = sorted((distance(here, self.position(it)), it) for it in others if it != name)
        return [(other, metres) for metres, other in ranked if metres <= radius]

    def perceives(self, name: str, other: str, radius: float) -> bool:
        close = distance(self.position(name), self.position(other)) <= radius
        return close and other in self._perceived(name, radius)

    def around(self, centre: Position, radius: float, most: int = ALL) -> list[str]:
        if isinstance(self.space, RemoteSpace):
            return self.space.around(centre, radius, most)
        ranked = sorted((distance(centre[:2], self.position(it)), it) for it in self._entries)
        return [name for metres, name in ranked[:most] if metres <= radius]

    def outside(self, low: tuple[float, float], high: tuple[float, float]) -> list[str]:
        if isinstance(self.space, RemoteSpace):
            return self.space.outside(low, high)
        places = ((it, self.position(it)) for it in self._entries)
        return [it for it, at in places if any(not low[n] <= at[n] <= high[n] for n in (0, 1))]

    def save(self) -> list[list[Any]]:
        """Each entry's name, layer, position and journey, in the order of adding."""
        entries = self._entries.items()
        return [[name, it, self.position(name), self._going.get(name)] for name, it in entries]

    def clear_after(self, earlier: "InGame") -> None:
        """Takes out of the game's space what an earlier scene left there."""
        for name in earlier._going:  # noqa: SLF001
            if name not in self._going:
                self._guarded(self.space.stop, name)
        for name in earlier._entries:  # noqa: SLF001
            if name not in self._entries:
                self._guarded(self.space.remove, name)

    def load(self, entries: list[list[Any]]) -> None:
        for name, layer, position, _ in entries:
            self.add(name, tuple(position), layer)
        for name, *_, journey in entries:
            if journey:
                self.go(name, tuple(journey[0]), *journey[1:])
