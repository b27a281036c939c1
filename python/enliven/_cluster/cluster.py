"""`Cluster`: a large scene, run as zones."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, time
from pathlib import Path
from types import EllipsisType
from typing import Any, Self

from enliven._cluster import queries
from enliven._cluster.connections import each
from enliven._cluster.coordinator import MOST_ZONES
from enliven._cluster.events import ClusterEvent, EventReporter
from enliven._cluster.messages import Area, Plan, zone_at
from enliven._cluster.opening import BackgroundCluster
from enliven._errors import EventOverflowError, UnknownNameError
from enliven._game.game import Game, setup_of
from enliven._game.town import thing_changes
from enliven._memory import arguments as checked
from enliven._memory.stores.location import absolute_location
from enliven._protocol import commands
from enliven._protocol.commands import Command
from enliven._protocol.limits import Limits
from enliven._providers.budget import Budget
from enliven._scene.inputs import plain
from enliven._scene.observations import Observation
from enliven._scene.schedules import ScheduleSource, plain_schedule, second_of_day, time_text
from enliven._scene.terrain import DoorState, Tile, checked_cell
from enliven._session import machines, operations
from enliven._session.backend import located
from enliven._session.minds import AnyMind
from enliven._session.redefining import redefine
from enliven._session.session import MOST_EVENTS
from enliven._skills import positions
from enliven._skills.rules import Rules
from enliven._skills.skill import Skill
from enliven._skills.things import Kind
from enliven._util.text import quote
from enliven._vessel import Vessel, VesselSource
from enliven._vessel.vessel import source_of
from enliven._world.arguments import ticks_in, whole

UNLIMITED = Limits(batch=2**31, beings=2**31, named=2**31, vessels=2**15)


def _areas(zones: Any) -> int | list[Area]:
    if not isinstance(zones, list | tuple):
        return whole(zones, "zones", 1, MOST_ZONES)
    try:
        areas = [Area(*map(float, it)) for it in zones]
    except (TypeError, ValueError):
        raise TypeError("zones must be a number, or a list of (west, south, east, north)") from None
    for number, it in enumerate(areas):
        if not (it.west < it.east and it.south < it.north and all(map(math.isfinite, it))):
            raise ValueError(f"zone {number} must be finite, with west < east and south < north")
    whole(len(areas), "the number of zones", 1, MOST_ZONES)
    return areas


def _name(value: object, what: str) -> str | None:
    return None if value is None else checked.text(value, what)


def _property(given: dict[str, Any]) -> dict[str, Any]:
    """As JSON data. The zone checks the rest."""
    if "owner" in given:
        given["owner"] = _name(given["owner"], "an owner")
    return dict(plain(given))


class Cluster:
    """A scene whose map is divided into zones, which tick on their own and meet at intervals.

    Equal arguments and calls give an equal digest, in one process or on Ray, and whatever dies on
    the way. Use it from one thread at a time, and close it.
    """

    def __init__(
        self,
        scene: Game | str | os.PathLike[str] | Mapping[str, Any] | None = None,
        *,
        zones: int | Sequence[Sequence[float]],
        ray: str | None = None,
        beings: int | None = None,
        seed: int = 0,
        tick_rate: int = 20,
        interval: float = 1,
        minds: Mapping[str, AnyMind] | None = None,
        skills: Iterable[Skill] = (),
        rules: Rules | None = None,
        kinds: Mapping[str, Kind] | None = None,
        start: datetime | None = None,
        memoir: str | os.PathLike[str] | None = None,
        judge: Any = None,
        budget: Budget | None = None,
        data: str | os.PathLike[str] | None = None,
        snapshot_seconds: float = 60,
    ) -> None:
        """`scene` and `beings` are as in `Scene.load`. `ray` is "local", "auto" or an address.

        `minds` are by the names that `set_mind` is to know them by. `memoir` is one for all zones
        to share, and `judge` and `budget` are as in `Memoir`. With `data`, the game and what it
        has spent are kept in that folder, and one that is there goes on.

        A `Game` in place of `scene` brings the arguments from `minds` to `budget` itself.
        """
        code: dict[str, Any] = {"minds": minds, "skills": list(skills), "rules": rules}
        code |= {"kinds": kinds, "start": start, "judge": judge, "budget": budget}
        code["memoir"] = None if memoir is None else absolute_location(memoir)
        if isinstance(scene, Game) and (given := [name for name, it in code.items() if it]):
            raise ValueError(f"give {given[0]} to the Game, and not to the Cluster that runs it")
        setup = setup_of(scene if isinstance(scene, Game) else Game(scene, **code))
        if beings is not None and setup.layout is None:
            raise ValueError("beings needs a scene to repeat")
        rate, seed = whole(tick_rate, "tick_rate", 1, 1000), whole(seed, "seed", 0, 2**64 - 1)
        plan = Plan(
            setup=replace(setup, beings=beings, seed=seed, tick_rate=rate),
            interval=max(1, ticks_in(checked.amount(interval, "interval", 3600), rate)),
            limits=UNLIMITED,
            reporter=EventReporter,
        )
        self._running = BackgroundCluster(
            plan,
            _areas(zones),
            None if ray is None else checked.text(ray, "ray"),
            None if data is None else Path(data),
            checked.amount(snapshot_seconds, "snapshot_seconds"),
        )
        self._backend, self._wait = self._running.backend, self._running.wait
        self._zones = self._backend.coordinator
        if self._backend.is_resumed:
            try:
                self._wait(redefine(self._backend, setup.patch(), removes=True))
            except BaseException:
                self._running.close()
                raise

    @property
    def tick(self) -> int:
        return self._zones.tick

    @property
    def zones(self) -> list[tuple[float, float, float, float]]:
        """Each one's west, south, east and north."""
        return [(*it,) for it in self._zones.plan.areas]

    @property
    def beings(self) -> list[str]:
        """Those with names, in alphabetical order."""
        zones = self._wait(self._backend.query_all(operations.being_names))
        return sorted(it for some in zones for it in some)

    def census(self) -> dict[str, int]:
        """How many beings are in each state that has any."""
        return dict(self._wait(self._backend.totals()).census)

    def being(self, name: str) -> dict[str, Any]:
        """Its `zone`, and its state, needs, position and so on, as the server shows them."""
        name = checked.text(name, "a name")
        found = self._wait(self._backend.query(name, operations.being, name))
        return {**found, "zone": self._backend.zone_of(name)}

    def observe(self, name: str, *, player: str | None = None) -> Observation:
        name = checked.text(name, "a name")
        return self._wait(self._backend.query(name, operations.observation, name, player))

    def _do(self, kind: type[Command], name: str, **arguments: Any) -> Any:
        return self._change(kind, being=checked.text(name, "a name"), **arguments)

    def _change(self, kind: type[Command], **arguments: Any) -> Any:
        self._check_events()
        command = kind.of(**plain(arguments))

        async def do() -> Any:
            answer = await self._backend.do(command)
            await self._zones.save_if_due()
            return answer

        return self._wait(do())

    def _check_events(self) -> None:
        if self._zones.connections.report_count > MOST_EVENTS:
            fix = "advance(0) returns them, and events=False collects none"
            raise EventOverflowError(f"too many events are undelivered: {fix}")

    def reload(self, vessel: VesselSource) -> None:
        """Gives every zone a vessel to spawn by its name, in place of any that has that name."""
        if (loaded := Vessel.load(vessel)).name is None:
            raise ValueError("the vessel needs a name")
        given = loaded.name, loaded, json.loads(source_of(loaded))
        self._wait(self._backend.change_all(operations.put_vessel, None, *given))

    def spawn(
        self,
        vessel: str,
        name: str,
        position: Iterable[float] = (0, 0),
        *,
        player: bool = False,
        menace: bool = False,
        faction: str | None = None,
        schedule: ScheduleSource | None = None,
    ) -> None:
        """`vessel` is the name of a built-in, of one in the scene, or of one given to `reload`."""
        vessel, name = checked.text(vessel, "a vessel's name"), checked.text(name, "a name")
        there = positions.position(position)
        given: dict[str, Any] = {"vessel": vessel, "name": name, "position": there}
        given |= {"player": bool(player), "menace": bool(menace)}
        given |= {"faction": _name(faction, "a faction"), "schedule": plain_schedule(schedule)}
        self._wait(self._backend.do(commands.Spawn.of(**given)))

    def spawn_many(self, vessel: str, count: int) -> None:
        """Shares out bodies with no name, position or mind. They stay in their zones."""
        count, vessel = whole(count, "count", 0, 2**31), checked.text(vessel, "a vessel's name")
        zones = self._zones.zones
        shares = [(count + len(zones) - 1 - it) // len(zones) for it in zones]
        spawns = [commands.SpawnMany.of(vessel=vessel, count=it) for it in shares]
        self._wait(each(self._backend.do(it, zone=zone) for zone, it in enumerate(spawns)))

    def place(
        self,
        kind: str,
        name: str | None = None,
        position: Iterable[float] = (0, 0),
        *,
        holder: str | None = None,
        count: int = 1,
        owner: str | None = None,
        price: int | None = None,
        meta: Any = None,
    ) -> str:
        thing: dict[str, Any] = {"kind": checked.text(kind, "a kind")}
        thing |= {"name": _name(name, "a name"), "holder": _name(holder, "a holder")}
        thing |= _property({"count": count, "owner": owner, "price": price, "meta": meta})
        thing["position"] = positions.position(position)
        return str(self._wait(self._backend.do(commands.Place.of(**thing)))["name"])

    def thing(self, name: str) -> dict[str, Any]:
        """Its `zone`, and its kind, position, holder and so on, as the server shows them."""
        name = checked.text(name, "a name")
        for zone, it in enumerate(self._wait(self._backend.query_all(operations.thing, name))):
            if it is not None:
                return {**it, "zone": zone}
        raise UnknownNameError(f"The scene has no thing {quote(name)}.")

    def update_thing(
        self,
        name: str,
        *,
        count: int | EllipsisType = ...,
        owner: str | EllipsisType | None = ...,
        price: int | EllipsisType | None = ...,
        meta: Any = ...,
    ) -> None:
        changes = _property(thing_changes(count=count, owner=owner, price=price, meta=meta))
        self._change(commands.UpdateThing, name=checked.text(name, "a name"), changes=changes)

    def coins(self, name: str) -> int:
        name = checked.text(name, "a name")
        return self._wait(self._backend.query(name, queries.coins, name))

    @property
    def now(self) -> datetime:
        return self._wait(self._backend.query(0, queries.now))

    def tile(self, column: int, row: int) -> Tile:
        """As it is in the zone that has it, where a walker may be holding a door open."""
        cell = checked_cell(column, row)
        centre = self._wait(self._backend.query(0, queries.centre, *cell))
        zone = zone_at(self._zones.plan.areas, centre)
        return self._wait(self._backend.query(zone, queries.tile, *cell))

    def set_tile(self, column: int, row: int, tile: Tile) -> None:
        column, row = checked_cell(column, row)
        self._change(commands.SetTile, column=column, row=row, tile=checked.text(tile, "a tile"))

    def set_door(self, door: str | Iterable[float], state: DoorState) -> None:
        which = door if isinstance(door, str) else positions.position(door)
        self._change(commands.SetDoor, door=which, state=checked.text(state, "a door's state"))

    def path(
        self, start: str | Iterable[float], end: str | Iterable[float]
    ) -> list[positions.Position] | None:
        a, b = self._wait(located(self._backend, [start, end]))
        return self._wait(self._backend.query(0, queries.path, a, b))

    @property
    def factions(self) -> dict[str, dict[str, Any]]:
        found: Any = self._wait(self._backend.query(0, operations.factions))
        return dict(found["factions"])

    def faction(self, name: str) -> str | None:
        name = checked.text(name, "a name")
        return self._wait(self._backend.query(name, queries.faction, name))

    def set_faction(self, name: str, faction: str | None) -> None:
        self._do(commands.SetFaction, name, faction=_name(faction, "a faction"))

    def set_party(self, player: str, party: str | None) -> None:
        self._do(commands.SetParty, player, party=_name(party, "a party"))

    def set_hostile(self, a: str, b: str, hostile: bool = True) -> None:
        a, b = checked.text(a, "a faction"), checked.text(b, "a faction")
        self._change(commands.SetHostile, a=a, b=b, hostile=bool(hostile))

    def set_schedule(self, name: str, entries: ScheduleSource | None) -> None:
        self._do(commands.SetSchedule, name, entries=plain_schedule(entries))

    def wake(self, name: str, at: str | time | None) -> None:
        self._do(commands.Wake, name, at=None if at is None else time_text(second_of_day(at)))

    def remove(self, name: str) -> None:
        """Destroys a thing, or despawns a being."""
        name = checked.text(name, "a name")
        if self._wait(self._backend.query(name, queries.has_being, name)):
            self._do(commands.Despawn, name)
        else:
            self._wait(self._backend.do(commands.RemoveThing.of(thing=name)))

    def update(
        self,
        name: str,
        *,
        needs: Mapping[str, float] | None = None,
        flags: Mapping[str, bool] | None = None,
        position: Iterable[float] | None = None,
        change: Mapping[str, float] | None = None,
        remove_effects: Iterable[str] = (),
        apply: Mapping[str, float | None] | None = None,
    ) -> None:
        """Makes all of these changes, or none.

        `change` adds to needs, and `apply` maps effects to seconds, or to `None` for their own
        duration. A being that is put in another zone's area goes there at once.
        """
        levels = {need: float(it) for need, it in (needs or {}).items()}
        switches = {flag: bool(it) for flag, it in (flags or {}).items()}
        there = None if position is None else positions.position(position)
        removed = [remove_effects] if isinstance(remove_effects, str) else remove_effects
        self._do(
            commands.Update,
            name,
            needs=levels,
            flags=switches,
            position=there,
            change={need: float(it) for need, it in (change or {}).items()},
            remove_effects=[checked.text(it, "an effect") for it in removed],
            apply={effect: it and float(it) for effect, it in (apply or {}).items()},
        )

    def propose(self, name: str, state: str, duration: float | None = None) -> dict[str, Any]:
        """The verdict's fields."""
        return dict(self._do(commands.Propose, name, state=state, duration=duration))

    def call(
        self,
        name: str,
        skill: str,
        arguments: object = None,
        call_id: str | None = None,
        *,
        player: str | None = None,
    ) -> dict[str, Any]:
        """As `Scene.call`, but an unknown being raises, and `arguments` must be JSON data."""
        given = {"skill": skill, "arguments": arguments, "call_id": call_id, "player": player}
        return dict(self._do(commands.Call, name, **given))

    def notify(self, name: str, text: str, strength: float = 0.5, about: str | None = None) -> bool:
        return bool(
            self._do(commands.Notify, name, text=text, strength=strength, about=about)["noticed"]
        )

    def set_mind(self, name: str, mind: str | None) -> None:
        """`mind` is a name in `minds` or in the scene file, "utility", "predator" or "random"."""
        if not isinstance(mind, str | None):
            raise TypeError("give the mind to Cluster in minds=, and its name here")
        self._do(commands.SetMind, name, spec=None if mind is None else {"kind": mind})

    def machines(self, npc: str, player: str) -> dict[str, Any]:
        """The `state`, `variables` and `quests` of its machines with a player."""
        npc, player = checked.name(npc, "npc"), checked.name(player, "player")
        return dict(self._wait(self._backend.query(npc, machines.standing, npc, player)))

    def fire(self, npc: str, player: str, condition: str) -> bool:
        """As `MemoirMind.fire`."""
        self._check_events()
        npc, player = checked.name(npc, "npc"), checked.name(player, "player")
        given = npc, player, checked.text(condition, "a condition")
        return self._wait(self._backend.change(npc, machines.fire, None, *given))["fired"]

    def set_lore(
        self,
        title: str,
        text: str,
        *,
        npcs: Iterable[str] | None = None,
        factions: Iterable[str] | None = None,
        concerns: Iterable[str] = (),
    ) -> None:
        """As `Memoir.set_lore`, in every zone's memoir."""
        given = {"npcs": npcs, "factions": factions, "concerns": concerns}
        names = {k: list(checked.names(it, k)) for k, it in given.items() if it is not None}
        self._change_lore(title, text=checked.text(text, "the page"), **names)

    def delete_lore(self, title: str) -> bool:
        """Returns whether there was such a page."""
        return self._change_lore(title)

    def _change_lore(self, title: str, **page: Any) -> bool:
        command = commands.SetLore.of(title=checked.text(title, "title"), **page)
        return any(self._wait(self._backend.change_all(operations.set_lore, None, command)))

    def forget(self, player: str, npc: str | None = None, *, purge: bool = False) -> None:
        """Has one being, or all, forget a player. A purge by all despawns a player's being."""
        npc = None if npc is None else checked.name(npc, "npc")
        self._wait(self._backend.forget(checked.name(player, "player"), npc, bool(purge)))

    def advance(self, ticks: int = 1, *, events: bool = True) -> list[ClusterEvent]:
        """Moves the clock, and returns the named beings' events since the last `advance`.

        Ctrl-C and `EventOverflowError` stop it at a meeting.
        """
        zones, until = self._zones, self.tick + whole(ticks, "ticks", 0, 2**62)
        while self.tick < until:
            if events:
                self._check_events()
            self._wait(zones.advance(until, collects=bool(events)))
        return self._wait(zones.take_reports(wanted=bool(events)))

    def settle(self, timeout: float = 10) -> bool:
        """As `Scene.settle`."""
        return all(self._wait(self._zones.call_all("settle", checked.amount(timeout, "timeout"))))

    def digest(self) -> str:
        """A hash that is equal for equal zones."""
        return self._wait(self._backend.digest())["digest"]

    def close(self) -> None:
        """Saves the game if it has a folder, and stops the zones."""
        self._running.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Cluster tick={self.tick} zones={len(self._zones.zones)}>"
