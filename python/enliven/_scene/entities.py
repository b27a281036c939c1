"""The engine's beings, things and players as Python's collections. Each entry is made when read."""

import json
from collections.abc import Iterable, Iterator, Mapping, MutableSet
from typing import TypeVar

from enliven._core import Scene as NativeScene
from enliven._scene.definitions import Definitions
from enliven._scene.records import Actor
from enliven._skills.things import COIN, Thing
from enliven._world import Being
from enliven._world.vessels import Vessels

_T = TypeVar("_T")


class Actors(Mapping[str, Actor]):
    """By name, in the order of adding. One that is despawned stays until the scene settles."""

    def __init__(self, native: NativeScene, vessels: Vessels, definitions: Definitions) -> None:
        self._native, self._vessels, self._definitions = native, vessels, definitions
        self.held: dict[str, Actor] = {}
        """Those that Python has something of its own for, such as a mind."""

    def __getitem__(self, name: str) -> Actor:
        if (actor := self.held.get(name)) is not None:
            return actor
        if not isinstance(name, str) or (view := self._native.being(name)) is None:
            raise KeyError(name)
        id, vessel, is_player, is_menace = view
        being, roles = Being(self._vessels, id, name), self._definitions.roles(vessel)
        actor = Actor(self._native, being, roles, name, id, is_player, is_menace)
        if (number := self._native.table_of(name)) is not None:
            actor.mind, actor.mind_spec = self._definitions.tables[number]
        return actor

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._native.being(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._native.being_names(False))

    def __len__(self) -> int:
        return self._native.counts()[0]

    def hold(self, name: str) -> Actor:
        actor = self.held[name] = self[name]
        return actor


class ActorsById(Mapping[int, Actor]):
    def __init__(self, native: NativeScene, actors: Actors) -> None:
        self._native, self._actors = native, actors

    def _name(self, id: object) -> str | None:
        return self._native.name_by_id(id) if isinstance(id, int) and 0 <= id < 2**63 else None

    def __getitem__(self, id: int) -> Actor:
        if (name := self._name(id)) is None:
            raise KeyError(id)
        return self._actors[name]

    def __contains__(self, id: object) -> bool:
        return self._name(id) is not None

    def __iter__(self) -> Iterator[int]:
        return map(int, self._native.being_ids(False))

    def __len__(self) -> int:
        return len(self._actors)


class Things(Mapping[str, Thing]):
    """Copies by name, in the order of making. A resource's `left` is its stock now."""

    def __init__(self, native: NativeScene, definitions: Definitions) -> None:
        self._native, self._definitions = native, definitions

    def __getitem__(self, name: str) -> Thing:
        if not isinstance(name, str) or (view := self._native.thing(name)) is None:
            raise KeyError(name)
        kind, left, holder = view
        left = int(left) if left.is_integer() else left
        traits, own = self._definitions.kinds[kind], self._native.property(name)
        price = None if kind == COIN else traits.price if own["price"] is None else own["price"]
        meta = own["meta"] and json.loads(own["meta"])
        return Thing(name, kind, traits, left, holder, own["count"], own["owner"], price, meta)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._native.thing(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._native.thing_names(True))

    def __len__(self) -> int:
        return self._native.counts()[1]


class Players(MutableSet[str]):
    """All there have been, since what is remembered of one stays private when they leave."""

    def __init__(self, native: NativeScene) -> None:
        self._native = native

    @classmethod
    def _from_iterable(cls, names: Iterable[_T]) -> set[_T]:
        return set(names)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._native.standing(name)[0]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._native.players()))

    def __len__(self) -> int:
        return len(self._native.players())

    def __bool__(self) -> bool:
        return self._native.has_players()

    def add(self, value: str) -> None:
        self._native.set_player(value, True)

    def discard(self, value: str) -> None:
        if value in self:
            self._native.set_player(value, False)
