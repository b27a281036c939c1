"""`World`: beings of any number of vessels, on one clock."""

import base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from enliven._core import World as CoreWorld
from enliven._errors import UnknownNameError
from enliven._util.text import quote
from enliven._vessel import Vessel, VesselSource
from enliven._vessel.model import all_states
from enliven._world.arguments import booleans, column, durations, floats, integers, names_of, whole
from enliven._world.being import Being, is_of
from enliven._world.envelope import BEING
from enliven._world.events import EVENT_DTYPE, Events
from enliven._world.renames import Renames, RenamesSource
from enliven._world.verdicts import Verdicts
from enliven._world.vessels import UNOBSERVED, Vessels

_Durations = ArrayLike | Sequence[float | None] | None
_MOST_TICKS = 2**62
_CALLS_ON_ONE_BEING = (
    *("propose", "force", "stimulate", "despawn", "set_need", "set_flag"),
    *("change", "apply", "remove_effect"),
)


class World:
    """Beings of any number of vessels, on one clock.

    Equal arguments and equal calls give an equal world, on any machine. Several threads may use
    one world: each call is made whole, and `advance` lets others in only between ticks.

    A batch acts like the same calls one by one, except that if any would raise, none is made.
    Beside its ids, it takes one value for all, or one for each.
    """

    __slots__ = ("__weakref__", "_core", "_vessels")

    def __init__(self, tick_rate: int = 20, seed: int = 0, threads: int = 1) -> None:
        """Large batches and busy ticks use up to `threads`. The results are the same for any."""
        rate, seed = whole(tick_rate, "tick_rate", 1, 1000), whole(seed, "seed", 0, 2**64 - 1)
        self._adopt(Vessels(CoreWorld(rate, seed)), threads)

    def _adopt(self, vessels: Vessels, threads: int) -> None:
        vessels.core.use_threads(whole(threads, "threads", 1, 1024))
        self._vessels, self._core = vessels, vessels.core

    @property
    def tick(self) -> int:
        """The clock."""
        return self._core.tick()

    @property
    def tick_rate(self) -> int:
        """Ticks per second."""
        return self._core.tick_rate()

    @property
    def seed(self) -> int:
        return self._core.seed()

    @property
    def vessels(self) -> tuple[Vessel, ...]:
        """The vessels in force, in the order in which they were first spawned."""
        return self._vessels.all()

    @property
    def state_names(self) -> tuple[str, ...]:
        """State names, indexed by state id."""
        return self._vessels.catalog().states

    @property
    def cue_names(self) -> tuple[str, ...]:
        """Names of cues, layers, effects and urgent needs, indexed by `cue` in `events.array`."""
        return self._vessels.catalog().cues

    def state_id(self, name: str) -> int:
        """A state name's number in arrays. All vessels share it, and it lasts while one has it."""
        return self._core.state_id(name)

    def advance(self, ticks: int = 1, *, events: bool = True) -> Events:
        """Moves the clock, and returns every event since the last `advance`.

        With `events=False` they are discarded. Ctrl-C and `EventOverflowError` stop it after a
        whole tick, and keep the events for the next call.
        """
        if self._vessels.has_scene:
            raise RuntimeError("a scene owns this world's clock: call scene.advance")
        if type(ticks) is not int or not 0 <= ticks <= _MOST_TICKS:
            ticks = whole(ticks, "ticks", 0, _MOST_TICKS)
        words = self._core.advance(ticks, bool(events))
        catalog = self._vessels.catalog()
        return Events(words.view(EVENT_DTYPE), catalog.states, catalog.cues)

    def spawn(self, vessel: VesselSource, name: str | None = None) -> Being:
        """Adds a being in the vessel's initial state. A name must be unique among the living."""
        vessel, reference = self._noted(vessel)
        with self._vessels.changing("spawn", reference, name):
            number = self._vessels.spawn(vessel, lambda it: self._core.spawn(it, name))
        return Being(self._vessels, number, name)

    def spawn_many(self, vessel: VesselSource, count: int) -> NDArray[np.int64]:
        """Adds `count` beings with no names, and returns their ids."""
        count = whole(count, "count", 0, 2**31)
        vessel, reference = self._noted(vessel)
        with self._vessels.changing("spawn_many", reference, count):
            return self._vessels.spawn(vessel, lambda it: self._core.spawn_many(it, count))

    def _noted(self, vessel: VesselSource) -> tuple[VesselSource, object]:
        """For a listener, a file is read only once, since it may change between two reads."""
        if self._vessels.listener is None:
            return vessel, None
        return (loaded := Vessel.load(vessel)), self._vessels.reference(loaded)

    def despawn_many(self, ids: ArrayLike) -> None:
        with self._vessels.changing("despawn_many", ids := integers(ids, "ids")):
            self._core.despawn_many(ids)

    def propose_many(
        self, ids: ArrayLike, states: ArrayLike, duration: _Durations = None
    ) -> Verdicts:
        """Resolves a proposal for each id, in order. `states` holds names or state ids."""
        ids = integers(ids, "ids")
        numbers, names = self._state_ids(states, len(ids))
        seconds = durations(duration, len(ids))
        with self._vessels.changing("propose_many", ids, numbers, seconds):
            return Verdicts(self._core.propose_many(ids, numbers, seconds), names)

    def force_many(self, ids: ArrayLike, states: ArrayLike, duration: _Durations = None) -> None:
        ids = integers(ids, "ids")
        numbers, names = self._state_ids(states, len(ids))
        if names and numbers.min() < 0:
            self.state_id(names[numbers.argmin()])  # Raises, with the likely spelling.
        seconds = durations(duration, len(ids))
        with self._vessels.changing("force_many", ids, numbers, seconds):
            self._core.force_many(ids, numbers, seconds)

    def _state_ids(self, states: Any, count: int) -> tuple[NDArray[np.int64], list[str] | None]:
        """Also returns the names, if names were given. An unknown name gets the id -1."""
        if type(states) is np.ndarray and states.shape == (count,) and states.dtype.kind == "i":
            return integers(states, "states"), None
        if isinstance(states, str):
            names = [states]
        elif isinstance(states, list | tuple) and any(isinstance(it, str) for it in states):
            # NumPy would cut NULs off these, and make them all as wide as the longest.
            names = column(np.array(states, object), "states", count).tolist()
        else:
            array = column(states, "states", count)
            if array.dtype.kind not in "UTO" or not any(isinstance(it, str) for it in array):
                return integers(array, "states"), None
            names = array.tolist()
        if not all(isinstance(it, str) for it in names):
            raise TypeError("states must be all names or all state ids")
        known = {name: number for number, name in enumerate(self.state_names)}
        return np.array([known.get(name, -1) for name in names], np.int64), names

    def stimulate_many(self, ids: ArrayLike, strength: ArrayLike) -> NDArray[np.bool_]:
        """Returns whether each being noticed."""
        ids = integers(ids, "ids")
        levels = floats(strength, "strength", len(ids))
        with self._vessels.changing("stimulate_many", ids, levels):
            return self._core.stimulate_many(ids, levels)

    def ids(self) -> NDArray[np.int64]:
        """The ids of the living."""
        return self._core.ids()

    def states(self, ids: ArrayLike, layer: str | None = None) -> NDArray[np.int16]:
        """Each being's state id, in the base or in a layer."""
        return self._core.states(integers(ids, "ids"), layer)

    def census(self) -> dict[str, int]:
        """How many beings are in each state. A being also counts once for each of its layers."""
        counts = self._core.census()
        vessels = self.vessels
        aliases = {name for it in vessels for name in it.aliases}
        aliases.difference_update(*(all_states(it) for it in vessels if aliases))
        return {
            name: n
            for name, n in zip(self.state_names, counts, strict=False)
            if name not in aliases
        }

    def needs(self, ids: ArrayLike, name: str) -> NDArray[np.float64]:
        return self._core.needs(integers(ids, "ids"), name)

    def set_needs(self, ids: ArrayLike, name: str, values: ArrayLike) -> None:
        ids = integers(ids, "ids")
        levels = floats(values, "values", len(ids))
        with self._vessels.changing("set_needs", ids, name, levels):
            self._core.set_needs(ids, name, levels)

    def change_many(self, ids: ArrayLike, amounts: Mapping[str, ArrayLike]) -> None:
        """Adds to needs. An id that is listed twice gets both amounts."""
        ids, names = integers(ids, "ids"), names_of(amounts)
        columns = [floats(amounts[it], f"the change to {quote(it)}", len(ids)) for it in names]
        with self._vessels.changing("change_many", ids, names, *columns):
            self._core.change_many(ids, names, columns)

    def apply_many(self, ids: ArrayLike, effect: str, duration: _Durations = None) -> None:
        ids = integers(ids, "ids")
        seconds = durations(duration, len(ids))
        with self._vessels.changing("apply_many", ids, effect, seconds):
            self._core.apply_many(ids, effect, seconds)

    def remove_effect_many(self, ids: ArrayLike, effect: str) -> NDArray[np.bool_]:
        """Returns whether each being had it."""
        with self._vessels.changing("remove_effect_many", ids := integers(ids, "ids"), effect):
            return self._core.remove_effect_many(ids, effect)

    def stacks(self, ids: ArrayLike, effect: str) -> NDArray[np.int32]:
        """How many stacks of an effect each being has, which is 0 without it."""
        return self._core.stacks(integers(ids, "ids"), effect)

    def speeds(self, ids: ArrayLike) -> NDArray[np.float64]:
        return self._core.speeds(integers(ids, "ids"))

    def flags(self, ids: ArrayLike, name: str) -> NDArray[np.bool_]:
        """The value in force for each being."""
        return self._core.flags(integers(ids, "ids"), name)

    def set_flags(self, ids: ArrayLike, name: str, values: ArrayLike) -> None:
        """Sets the game's value for each being."""
        ids = integers(ids, "ids")
        switches = booleans(values, "values", len(ids))
        with self._vessels.changing("set_flags", ids, name, switches):
            self._core.set_flags(ids, name, switches)

    def digest(self) -> str:
        """A hash that is equal for equal worlds. Undelivered events don't count."""
        return self._core.digest()

    def snapshot(self) -> bytes:
        """The whole world, with its vessels and undelivered events."""
        return self._core.snapshot()

    @classmethod
    def restore(
        cls,
        snapshot: bytes | bytearray | memoryview,
        *,
        vessels: Iterable[VesselSource] = (),
        renames: RenamesSource | None = None,
        threads: int = 1,
    ) -> Self:
        """Rebuilds a world, then reloads each of `vessels` whose name it has.

        `renames` has the new names of their `states` and `needs`, by the old.
        Raises `SnapshotError` if the bytes are damaged, foreign or from a newer enliven.
        """
        if not isinstance(snapshot, bytes | bytearray | memoryview):
            raise TypeError(f"a snapshot is bytes, not {type(snapshot).__name__}")
        new_names = Renames.of(renames, ("states", "needs"))
        world, restored = cls.__new__(cls), Vessels.restore(bytes(snapshot))
        world._adopt(restored, threads)  # noqa: SLF001
        restored.reload_all(vessels, new_names)
        return world

    def reload(self, vessel: VesselSource) -> None:
        """Replaces the vessel of that name under its living beings, or raises and keeps it."""
        vessel, reference = self._noted(vessel)
        with self._vessels.changing("reload", reference):
            self._vessels.reload(vessel)

    def export_being(self, being: str | SupportsIndex, *, keep: bool = False) -> bytes:
        """Takes a being out, as bytes for `import_being`. With `keep`, it also stays."""
        id = self[being].id
        with UNOBSERVED if keep else self._vessels.changing("despawn", id):
            return BEING.pack(self._core.extract(id, bool(keep)), b"{}")

    def import_being(self, data: bytes | bytearray | memoryview) -> Being:
        """Adds an exported being, which goes on as it was under a new id.

        If this world has another vessel of the same name, the being takes it as in a `reload`.
        """
        parcel = BEING.unpack(data)
        if parcel.data:
            raise ValueError("this being is from a scene: give it to scene.import_being")
        with self._vessels.changing("admit", base64.b64encode(parcel.world).decode()):
            return self[self._vessels.admit(parcel.world)[0]]

    def _find(self, key: object) -> int | None:
        if isinstance(key, str):
            return self._core.id_of(key)
        if isinstance(key, bool) or not isinstance(key, SupportsIndex):
            raise TypeError(f"a being is found by its name or id, not by {type(key).__name__}")
        if isinstance(key, Being) and not is_of(key, self._vessels):
            return None
        number = key.__index__()
        return number if 0 <= number < 2**63 and self._core.contains(number) else None

    def __getitem__(self, key: str | SupportsIndex) -> Being:
        """The living being with that name or id."""
        number = self._find(key)
        if number is None:
            what = f"named {quote(key)}" if isinstance(key, str) else f"with id {key.__index__()}"
            raise UnknownNameError(f"There is no being {what}: it was despawned, or never spawned.")
        return Being(self._vessels, number, self._core.name_of(number))

    def __contains__(self, key: object) -> bool:
        return self._find(key) is not None

    def __iter__(self) -> Iterator[Being]:
        """The living beings, skipping any that is despawned before its turn."""
        for number in map(int, self.ids()):
            if self._core.contains(number):
                yield Being(self._vessels, number, self._core.name_of(number))

    def __len__(self) -> int:
        return self._core.population()

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<World tick={self.tick} tick_rate={self.tick_rate} beings={len(self)}>"


def vessels_of(world: World) -> Vessels:
    """What the packages above this one use of a world, with its `core`."""
    return world._vessels  # noqa: SLF001


def redo(world: World, method: str, values: Sequence[Any]) -> None:
    """Makes a change again, from what a listener was given as JSON data. Journals store these."""
    vessels = vessels_of(world)
    match method:
        case _ if method in _CALLS_ON_ONE_BEING:
            getattr(vessels.core, method)(*values)
        case "change_many":
            ids, names, *columns = values
            amounts = [np.array(it, np.float64) for it in columns]
            vessels.core.change_many(np.array(ids, np.int64), names, amounts)
        case "apply_many":
            ids, effect, seconds = values
            seconds = None if seconds is None else np.array(seconds, np.float64)
            vessels.core.apply_many(np.array(ids, np.int64), effect, seconds)
        case "despawn_many" | "remove_effect_many" | "stimulate_many" | "set_needs" | "set_flags":
            alone = (it[0] if isinstance(it, list) and len(it) == 1 else it for it in values[1:])
            getattr(world, method)(values[0], *alone)
        case "propose_many" | "force_many":
            ids, states, seconds = values
            seconds = None if seconds is None else np.array(seconds, np.float64)
            arrays = np.array(ids, np.int64), np.array(states, np.int64), seconds
            getattr(vessels.core, method)(*arrays)
        case "spawn" | "spawn_many" | "reload":
            getattr(world, method)(vessels.referred_to(values[0]), *values[1:])
        case "admit":
            vessels.admit(base64.b64decode(values[0]))
        case _:
            raise ValueError(f"a world has no method {quote(method)}")
