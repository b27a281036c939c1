"""`Society`: a scene's factions and parties, its beings' schedules, and who owns what."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import time
from typing import Any

from enliven._config.faults import Report, VesselError
from enliven._errors import UnknownNameError
from enliven._memory.arguments import name as name_of
from enliven._memory.nodes import TRADES
from enliven._scene import optional_skills
from enliven._scene.records import Actor
from enliven._scene.schedules import Entry, ScheduleReader, second_of_day, skills_in
from enliven._scene.setting import Faction
from enliven._scene.state import SceneState
from enliven._skills.arguments import json_copy
from enliven._skills.positions import Position
from enliven._skills.roles import VesselRoles
from enliven._skills.things import MOST
from enliven._util.text import quote, suggest
from enliven._world.arguments import whole

_LONGEST_META = 16_384


def meta_text(meta: object) -> str | None:
    """As the engine holds it. Raises `TypeError` or `ValueError`."""
    if meta is None:
        return None
    if len(text := json.dumps(json_copy(meta, "meta"), separators=(",", ":"))) > _LONGEST_META:
        raise ValueError(f"meta is longer than the limit of {_LONGEST_META:,} characters of JSON")
    return text


class Society:
    """Each change is made whole, or raises and does nothing."""

    def __init__(
        self,
        state: SceneState,
        changing: Callable[[], AbstractContextManager[object]],
        actor: Callable[[str], Actor],
    ) -> None:
        self._state, self._native = state, state.native
        self._changing, self._actor = changing, actor
        self.on_hostile: Callable[[str, str, bool], None] | None = None
        """It is told of each `set_hostile`."""

    # Factions

    def _declared(self) -> dict[str, Faction]:
        return {it.pop("name"): it for it in self._native.factions()}

    @property
    def factions(self) -> dict[str, Faction]:
        """Each has all its enemies, whichever of the two declared it."""
        every = self._declared()
        return {
            name: it
            | {"hostile": [k for k in every if k in it["hostile"] or name in every[k]["hostile"]]}
            for name, it in every.items()
        }

    def define_factions(self, factions: Mapping[str, Faction]) -> None:
        """Adds them, or replaces those of the same names."""
        with self._changing():
            self._native.define_factions([{"name": k, **it} for k, it in factions.items()])

    def check_faction(self, name: object) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a faction is given by its name, not as {type(name).__name__}")
        if name not in (known := self._declared()):
            fix = suggest(name, known) or "Declare it in the scene's factions."
            raise UnknownNameError(f"There is no faction {quote(name)}. {fix}")

    def faction(self, being: str) -> str | None:
        return self._native.faction(self._actor(being).name)

    def set_faction(self, being: str, faction: str | None) -> None:
        with self._changing():
            if faction is not None:
                self.check_faction(faction)
            self._native.set_faction(self._actor(being).name, faction)

    def set_hostile(self, a: str, b: str, hostile: bool) -> None:
        self.check_faction(a)
        self.check_faction(b)
        every = self._declared()
        if hostile != (b in every[a]["hostile"] or a in every[b]["hostile"]):
            for one, other in (a, b), (b, a):
                every[one]["hostile"] = [it for it in every[one]["hostile"] if it != other]
            every[a]["hostile"] += [b] * hostile
            self.define_factions(every)
        if self.on_hostile is not None:
            self.on_hostile(a, b, hostile)

    # Parties

    def party(self, player: str) -> str | None:
        return self._native.party(self._actor(player).name)

    def set_party(self, being: str, party: str | None) -> None:
        with self._changing():
            if not (actor := self._actor(being)).player:
                raise ValueError(f"{quote(being)} wasn't spawned as a player, so it has no party")
            self._native.set_party(actor.name, party if party is None else name_of(party, "party"))

    # Schedules

    def compiled(self, entries: object, roles: VesselRoles) -> list[Entry]:
        """Checks a schedule against the scene as it is. Raises `VesselError`."""
        state, bag = self._state, self._state.bag

        def check_position(position: Position) -> None:
            self._native.check_standing(state.place_for(position))

        own = [it for it in map(bag.skills.__getitem__, bag.own) if it.name not in bag.gone]
        reader = ScheduleReader(
            report := Report(),
            optional_skills.possible(own),
            [it.name for it in own if not optional_skills.is_optional(it)],
            lambda name: name in state.actors or name in state.things,
            lambda: self._native.some_names(2000),
            check_position,
            state.definitions.kinds,
        )
        found = reader.read(("schedule",), entries, roles)
        if report.failed:
            raise VesselError(report.in_order())
        return found

    def set_schedule(self, being: str, entries: object) -> None:
        with self._changing():
            self._native.refit()
            self.follow(being, self.compiled(entries, self._actor(being).roles))

    def follow(self, being: str, entries: Sequence[Entry], **copy: Any) -> None:
        """`copy` has the `suffix` and the `offset` of its copy of the layout."""
        self._state.definitions.offer(skills_in(entries))
        self._native.set_schedule(being, {"entries": list(entries), **copy})

    def wake(self, being: str, at: str | time | None) -> None:
        second = None if at is None else second_of_day(at)
        with self._changing():
            self._native.wake_at(self._actor(being).name, second)

    # Property

    def coins(self, being: str) -> int:
        return self._native.coins(self._actor(being).name)

    def checked_property(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Some of `count`, `owner`, `price` and `meta`, as the engine takes them."""
        found = dict(given)
        if "count" in given:
            found["count"] = whole(given["count"], "count", 1, MOST)
        if given.get("price") is not None:
            found["price"] = whole(given["price"], "price", 0, MOST)
        if "meta" in given:
            found["meta"] = meta_text(given["meta"])
        if (owner := given.get("owner")) is not None:
            if not isinstance(owner, str):
                raise TypeError(f"an owner is given by its name, not as {type(owner).__name__}")
            is_being = self._state.is_zone or owner in self._state.actors
            if not is_being and owner not in (factions := self._declared()):
                beings = filter(self._state.actors.__contains__, self._native.some_names(2000))
                fix = suggest(owner, [*factions, *beings]) or ""
                cause = f"There is no being or faction {quote(owner)} to own it."
                raise UnknownNameError(f"{cause} {fix}".strip())
        return found

    def offer_for(self, kind: str, property: Mapping[str, Any]) -> None:
        """Trade is offered once there is a coin, a price or an owner."""
        definitions = self._state.definitions
        is_property = property.get("owner") is not None or property.get("price") is not None
        if is_property or optional_skills.is_money(kind, definitions.kinds):
            definitions.offer(TRADES)

    def update_thing(self, name: str, changes: Mapping[str, Any]) -> None:
        with self._changing():
            if (thing := self._state.things.get(name)) is None:
                fix = suggest(str(name), self._native.some_names(2000)) or ""
                fix = "It is a being." if name in self._state.actors else fix
                raise UnknownNameError(f"The scene has no thing {quote(str(name))}. {fix}".strip())
            property = self._native.property(name) | self.checked_property(changes)
            self._native.set_property(name, property)
            self.offer_for(thing.kind, property)
