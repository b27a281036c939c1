"""What the feed is made of: runs of events as the engine gave them, with JSON data on demand."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from enliven._core import Moves
from enliven._scene import events
from enliven._session import views
from enliven._world.events import EVENT_DTYPE

View: TypeAlias = dict[str, Any]

_RAW = np.dtype((np.void, EVENT_DTYPE.itemsize))
_BYTES_IN_A_VIEW, _BYTES_IN_A_SCENE_EVENT = 800, 300


class Part:
    """Some events in a row. It holds all that they say, whatever happens to the game later."""

    __slots__ = ("count", "size")
    count: int
    size: int
    """Bytes, roughly."""

    def fill(self, rows: NDArray[np.void], beings: NDArray[np.int64]) -> None:
        """Writes the bodies' events in their rows, and for each event the id of its being."""
        raise NotImplementedError

    def views(self, places: list[int]) -> list[View]:
        """Of events that aren't the bodies'."""
        raise NotImplementedError

    def things(self) -> Sequence[tuple[int, str, bool]]:
        """For each event about a thing: its place, the name, and whether the thing has gone."""
        return ()

    def tiles(self) -> Sequence[tuple[int, int, int]]:
        """The place, the column and the row of each `tile` event."""
        return ()

    def removed_beings(self) -> Sequence[tuple[int, str]]:
        return ()

    def announcements(self) -> Sequence[tuple[int, str | None]]:
        """The place of each event that everybody gets, with the name in a `vessel` event."""
        return ()


class BodyPart(Part):
    """Events as in `Events.array`."""

    __slots__ = ("_array",)

    def __init__(self, array: NDArray[np.void]) -> None:
        # The core's array may have room for four times as many, which the past would keep.
        self._array, self.count, self.size = array.copy(), len(array), array.nbytes

    def fill(self, rows: NDArray[np.void], beings: NDArray[np.int64]) -> None:
        rows.view(_RAW)[:], beings[:] = self._array.view(_RAW), self._array["being"]


class ViewPart(Part):
    """Events that are JSON data already."""

    __slots__ = ("_views",)

    def __init__(self, views: list[View], extra_size: int = 0) -> None:
        self._views, self.count = views, len(views)
        self.size = len(views) * _BYTES_IN_A_VIEW + extra_size

    def fill(self, rows: NDArray[np.void], beings: NDArray[np.int64]) -> None:
        beings[:] = [-1 if (id := it.get("being")) is None else id for it in self._views]

    def views(self, places: list[int]) -> list[View]:
        return [self._views[it] for it in places]

    def things(self) -> Sequence[tuple[int, str, bool]]:
        return [
            (place, it.get("thing", it)["name"], it["kind"] == "removed")
            for place, it in enumerate(self._views)
            if it["kind"] in ("thing", "removed") and it.get("being") is None
        ]

    def tiles(self) -> Sequence[tuple[int, int, int]]:
        views = enumerate(self._views)
        return [(at, it["column"], it["row"]) for at, it in views if it["kind"] == "tile"]

    def removed_beings(self) -> Sequence[tuple[int, str]]:
        removals = (it for it in self._views if it["kind"] == "removed")
        return [(it["being"], it["name"]) for it in removals if it["being"] is not None]

    def announcements(self) -> Sequence[tuple[int, str | None]]:
        views = enumerate(self._views)
        return [(at, it.get("name")) for at, it in views if it["kind"] in ("vessel", "setting")]


class ScenePart(Part):
    """The bodies' events with the scene's own among them."""

    __slots__ = ("_part", "_places")

    def __init__(self, part: events.Part) -> None:
        self._part, self.count = part.copy(), len(part)
        self.size = part.bodies.array.nbytes + part.own_count * _BYTES_IN_A_SCENE_EVENT
        self._places: NDArray[np.intp] | None = None

    def _own_places(self) -> NDArray[np.intp]:
        if self._places is None:
            self._places = np.array(self._part.order, np.intp) + np.arange(self._part.own_count)
        return self._places

    def fill(self, rows: NDArray[np.void], beings: NDArray[np.int64]) -> None:
        is_body, own = np.ones(self.count, bool), self._own_places()
        is_body[own] = False
        rows.view(_RAW)[is_body] = self._part.bodies.array.view(_RAW)
        beings[:] = rows["being"]
        beings[own] = self._part.rows["being"]

    def views(self, places: list[int]) -> list[View]:
        own = self._own_places().searchsorted(places).tolist()
        return list(map(views.event, self._part.select(own)))


class MovePart(Part):
    """`tile`, `moved`, `thing` and `removed` events."""

    __slots__ = ("_moves", "_tick")

    def __init__(self, moves: Moves, tick: int) -> None:
        self._moves, self._tick = moves, tick
        self.count, self.size = len(moves), moves.size()

    def fill(self, rows: NDArray[np.void], beings: NDArray[np.int64]) -> None:
        beings[:] = self._moves.beings()

    def views(self, places: list[int]) -> list[View]:
        return [views.move(self._tick, it) for it in self._moves.select(places)]

    def things(self) -> Sequence[tuple[int, str, bool]]:
        return self._moves.things()

    def tiles(self) -> Sequence[tuple[int, int, int]]:
        return self._moves.tiles()

    def removed_beings(self) -> Sequence[tuple[int, str]]:
        return self._moves.removed_beings()
