"""`Engine`: all that the layers above the minds know of a scene's simulation."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from enliven._core import Moves, Written
from enliven._errors import SnapshotError, UnknownNameError
from enliven._memory import arguments as checked
from enliven._scene import forgetting, optional_skills, setting_changes, transitions
from enliven._scene.calls import unknown_being
from enliven._scene.controllers import IN_PLACE, AsyncMind, Renumbering
from enliven._scene.definitions import Table
from enliven._scene.events import Part, SceneEvents, runs_of
from enliven._scene.forgetting import purged_event
from enliven._scene.host import Host
from enliven._scene.inputs import Inputs
from enliven._scene.memory import SceneMemory
from enliven._scene.observations import Observation, Option, observe
from enliven._scene.ownership import is_shown
from enliven._scene.records import NO_STATE, Actor, MadeCall, made_call_of
from enliven._scene.saves import saving, soundness, travel
from enliven._scene.saves.patching import Patch
from enliven._scene.saves.soundness import open_being, open_scene
from enliven._scene.schedules import Entry, skills_in
from enliven._scene.setting import Setting
from enliven._scene.setting_changes import Change
from enliven._scene.society import Society
from enliven._scene.space import InGame, Plane, Space
from enliven._scene.state import SceneState
from enliven._scene.table_mind import TableMind, is_table
from enliven._scene.terrain import DoorState, Tile
from enliven._skills.arguments import is_name
from enliven._skills.positions import Position
from enliven._skills.roles import VesselRoles
from enliven._skills.rules import Rules
from enliven._skills.things import Kind, Thing
from enliven._tables.bag import AnySkill, Bag
from enliven._util.text import quote, suggest
from enliven._vessel import Vessel, VesselSource
from enliven._world import Being, World
from enliven._world.envelope import Contents
from enliven._world.events import Events
from enliven._world.world import vessels_of

__all__ = [
    "Changes",
    "Engine",
    "Patch",
    "open_being",
    "open_scene",
    "purged_event",
    "unknown_being",
    "world_of",
]

_T = TypeVar("_T")
Spec: TypeAlias = dict[str, Any]


class Changes(NamedTuple):
    """What has happened in a tick or a command."""

    events: SceneEvents
    calls: list[MadeCall]
    """If they are collected, but for table minds' that concern no player."""
    moves: Moves | None
    """If they are collected: those whose position, journey or holder is new, or who have gone."""
    asked: Iterable[str]
    """Those whose minds may have new state to save."""


def _player_or_nobody(player: str | None) -> str | None:
    return player if player == "" else checked.player(player)


def _without_a_table(mind: object) -> str:
    cause, kind = "has no table mind, such as the utility mind", type(mind).__name__
    if isinstance(mind, TableMind):
        fix = 'For options, extend the table as data: TableMind({"extends": "utility", …})'
        return f"{cause}: {kind} is a subclass, which decides in Python. {fix}"
    return f"{cause}: " + ("it has no mind at all" if mind is None else f"{kind} decides in Python")


def world_of(saved: Contents, threads: int = 1) -> World:
    """The world of a scene's snapshot, on which to make the engine that is to `load` it."""
    world = World.restore(saved.world, threads=threads)
    soundness.check_world(saved, world)
    return world


class Engine:
    """A scene's beings, things and running skills, on a world's clock.

    Its attributes are for reading. Change it through its methods, from one thread at a time.
    """

    def __init__(
        self,
        world: World,
        memory: SceneMemory,
        space: Plane | Space | None = None,
        rules: Rules | None = None,
        skills: Iterable[AnySkill] = (),
        kinds: Mapping[str, Kind] | None = None,
    ) -> None:
        """Follow it with `begin` or `load`."""
        if vessels_of(world).has_scene:
            raise ValueError("this world already belongs to a scene")
        space, self._host = Plane() if space is None else space, (host := Host())
        self._state = state = SceneState(world, space, rules or Rules(), Bag(skills), memory, host)
        host.serve(state)
        state.definitions.declare(kinds or {})
        self.native, self.definitions = state.native, state.definitions
        self.world, self.vessels, self.core = world, state.vessels, state.core
        self.rate, self.memory, self.rules = state.rate, memory, state.rules
        self.actors, self.by_id, self.things = state.actors, state.by_id, state.things
        self.players, self.events, self.interrupts = state.players, state.events, state.interrupts
        self.ground, self.async_minds, self.guarded = state.ground, host.async_minds, state.guarded
        self.kind, self.place_for = state.definitions.kind, state.place_for
        self.terrain, self.society = state.terrain, Society(state, self._changing, self.actor)
        self.data, self.has_own_space = state.data, False
        """Whether its space is the game's code, whose answers a journal has to keep."""
        self._collects_calls = self._collects_moves = False
        state.is_in_callback, state.transition = lambda: host.depth > 0, self.transition

    def journal_transitions(self, perform: Callable[..., None], settle: Callable[[], None]) -> None:
        """Has machines call `perform` in place of `transition`, and `settle` before a `fire`."""
        self._state.transition, self._state.catch_up = perform, settle

    def begin(self, start: datetime | None, setting: Setting | None = None) -> None:
        """`start` is the game's time at tick 0. By default it goes on from the memoir's."""
        memory, setting = self.memory, setting or Setting()
        self.lay_out(setting)
        self.offer(*optional_skills.for_kinds(self.definitions.kinds))
        self.offer(*["wakeAt"] * bool(setting.day))
        memory.day = setting.day
        if start is not None:
            memory.start = checked.moment(start, "start")
        elif memory.given:
            memory.resume_clock()
        memory.set_clock()
        memory.note_time()
        memory.purged = memory.purges().last
        self.vessels.has_scene = True

    def lay_out(self, setting: Setting) -> None:
        """Gives an empty scene its map and its factions."""
        if setting.map is not None:
            self.terrain.use(setting.map, setting.copies)
        if setting.factions:
            self.society.define_factions(setting.factions)
        self.terrain.copies, self._state.marks = setting.copies, setting_changes.marks_of(setting)

    def changes_in(self, setting: Setting) -> list[Change]:
        """Its parts that aren't as they were when the scene last took them."""
        return setting_changes.changes_in(setting, self._state.marks)

    def change_setting(self, changes: list[Change]) -> None:
        with self._changing() as state:
            setting_changes.apply(state, self.society, changes)

    @property
    def placed(self) -> Mapping[str, Mapping[str, int]] | None:
        """As in `SceneState`. It is `None` unless the scene has had a file."""
        return self._state.placed

    def note_placed(self, entries: Mapping[str, Mapping[str, int]]) -> None:
        placed = self._state.placed = self._state.placed or {}
        for name, stock in entries.items():
            placed[name] = dict(Counter(placed.get(name)) | Counter(stock))

    def is_from_setting(self, entry: str, name: str) -> bool:
        """Whether the setting has added that thing, which has the name of a new entry's copy."""
        marks = self._state.marks
        return entry in marks.get("thing", ()) and name not in marks.get(setting_changes.NAME, ())

    def note_own_name(self, wanted: str, given: str) -> None:
        """For a thing entry whose name another thing had. `given` is empty if it got no thing."""
        self._state.marks.setdefault(setting_changes.NAME, {})[wanted] = given

    # Ticks and their inputs

    @property
    def inputs(self) -> Inputs:
        return self._host.inputs

    def using(self, inputs: Inputs, work: Callable[..., _T], /, *given: Any, **named: Any) -> _T:
        outer, self._host.inputs = self._host.inputs, inputs
        try:
            return work(*given, **named)
        finally:
            self._host.inputs = outer

    def tick(self, inputs: Inputs, *, polls: bool = False, sends: bool = True) -> Changes:
        """Unless it `sends` the async minds' requests, the caller must."""
        self.using(inputs, self.settle)
        self.using(inputs, self.step, sends)
        if polls:
            self.poll(inputs)
        return self.changes()

    def poll(self, inputs: Inputs) -> None:
        """Asks the game's own space what the game has moved."""
        if self.has_own_space and isinstance(self.ground, InGame):
            self.guarded(inputs.poll, self.ground)

    def step(self, sends: bool = True) -> None:
        """A tick of a scene that has been settled, for a caller that needs no `Changes`."""
        host = self._host
        host.depth += 1
        try:
            self.native.tick()
            if self.async_minds.schedulers or host.inputs.replays:
                host.control(sends)
        finally:
            host.depth -= 1

    def changes(self) -> Changes:
        """Those since they were last returned."""
        state, ground, calls, moves = self._state, self.ground, [], None
        if self._collects_calls:
            calls = list(map(made_call_of, self.native.take_calls()))
        if self._collects_moves:
            moved: list[str] = []
            if isinstance(ground, InGame) and ground.moved:
                moved, ground.moved = list(ground.moved), {}
            moves = self.native.take_moves(moved)
        asked, state.asked = state.asked, {}
        return Changes(self.events.unread("changes"), calls, moves, asked)

    def collect(self, *, calls: bool, moves: bool) -> None:
        """Says whether `Changes` are to have those, which cost time."""
        self._collects_calls, self._collects_moves = calls, moves
        self.native.collect(calls, moves)
        if isinstance(self.ground, InGame):
            self.ground.moved = {} if moves else None

    def record_space(self) -> None:
        """Makes the answers of a space that isn't the plane part of the inputs."""
        if isinstance(self.ground, InGame):
            self.has_own_space, host = True, self._host
            self.ground.ask = lambda call: host.inputs.space(call) if host.depth else call()

    def replace_space(self, space: Space) -> None:
        """After a replay: fills the game's space from the one that stood in for it."""
        assert isinstance(self.ground, InGame)
        entries, self.ground.space = self.ground.save(), InGame(space).space
        self.ground.load(entries)

    @property
    def is_in_callback(self) -> bool:
        return self._host.depth > 0

    @contextmanager
    def _changing(self) -> Iterator[SceneState]:
        """First deals with what the game has done to bodies directly, unless this is a callback."""
        self._host.enter()
        try:
            if self._host.depth == 1:
                self.native.settle()
            yield self._state
        finally:
            self._host.leave()

    def settle(self) -> bool:
        """Passes the bodies' new events on to skills and minds. Returns whether any were new."""
        if (host := self._host).depth:
            return False
        host.depth += 1
        try:
            return self.native.settle()
        finally:
            host.depth -= 1

    # Reading

    @property
    def now(self) -> datetime:
        return self.memory.now().datetime()

    @property
    def errors(self) -> int:
        return self._state.errors

    @property
    def own_skills(self) -> list[str]:
        return list(self.definitions.own)

    def __contains__(self, name: object) -> bool:
        actor = self.actors.get(name) if isinstance(name, str) else None
        return self.core.contains(actor.id) if actor else name in self.things

    def beings(self) -> list[str]:
        """One that has just been despawned stays in `actors` until the scene settles."""
        return self.native.being_names(True)

    def are_named(self, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
        return self.native.are_named(np.ascontiguousarray(ids))

    def names(self, ids: Iterable[int]) -> list[str | None]:
        name_of, is_alive = self.native.name_by_id, self.core.contains
        return [name_of(it) if it >= 0 and is_alive(it) else None for it in ids]

    def entry(self, name: str) -> Actor | Thing:
        entry = self.actors.get(checked.text(name, "a name", empty=True)) or self.things.get(name)
        if entry is None or (isinstance(entry, Actor) and not self.core.contains(entry.id)):
            fix = suggest(name, [it for it in self.native.some_names(2000) if it != name])
            raise UnknownNameError(f"The scene has no {quote(name)}. {fix or ''}".strip())
        return entry

    def actor(self, name: str) -> Actor:
        if not isinstance(actor := self.entry(name), Actor):
            raise UnknownNameError(f"{quote(name)} is a thing, and not a being.")
        return actor

    def spelling(self, name: str) -> str:
        """The name of whatever a model may mean by `name`."""
        return self.native.lookup(name) or name

    def position(self, name: str) -> Position:
        """A carried thing is where its holder is."""
        return tuple(self.native.position(name))

    def positions(self, ids: NDArray[np.int64]) -> NDArray[np.float64]:
        """A row for each being. A game's own space is asked, and may give a third column."""
        if not isinstance(self.ground, InGame):
            return self.native.points(ids).reshape(-1, 2)
        for id in ids[~self.are_named(ids)].tolist():
            raise UnknownNameError(f"The scene has no being with the id {id}.")
        rows = [self.position(self.by_id[it].name) for it in ids.tolist()]
        width = max(map(len, rows), default=2)
        return np.array([(*it, 0.0)[:width] for it in rows], np.float64).reshape(-1, width)

    def region(self, centre: Position, radius: float, most: int) -> tuple[list[int], list[str]]:
        """The ids of the beings in a circle, and the things that lie there or that they carry."""
        if not isinstance(self.ground, InGame):
            return self.native.region((centre[0], centre[1]), radius, most)
        names = self.ground.around(centre, radius, most)
        actors = [self.actors[it] for it in names if it in self.actors]
        things = [it for it in names if it in self.things]
        return [it.id for it in actors], things + [name for it in actors for name in it.carried]

    def skill_of(self, actor: Actor) -> str | None:
        return run.skill if (run := self._state.run_of(actor, actor.run)) else None

    def target_of(self, actor: Actor) -> str | None:
        """The first being or thing that the skill which has its body can't do without."""
        run = self._state.run_of(actor, actor.run)
        return next(iter(run.needs), None) if run else None

    def needed_by(self, actor: Actor) -> list[str]:
        """The beings and things that its running skills can't do without."""
        runs = (self._state.run_of(actor, it) for it in actor.runs)
        return [it for run in runs if run for it in run.needs]

    def observe(self, name: str, player: str | None = None) -> Observation:
        self.native.refit()
        return observe(self._state, self.actor(name), _player_or_nobody(player))

    def options(self, name: str) -> list[Option]:
        """What its table would choose among, if it were asked now for being idle."""
        self.native.refit()
        if (number := self.native.table_of(self.actor(name).name)) is None:
            raise ValueError(f"{quote(name)} {_without_a_table(self.actor(name).mind)}")
        if self.actor(name).dead:
            return []
        return [Option(**it) for it in self.native.options(name, number)]

    def last_decision(self, name: str) -> tuple[int, list[Option]] | None:
        """Its table's latest choice of a skill since this was first asked, with its tick."""
        found = self.native.trace(self.actor(name).name)
        return None if found is None else (found[0], [Option(**it) for it in found[1]])

    def tools(self, name: str) -> list[dict[str, Any]]:
        self.native.refit()
        return self._state.bag.tools(
            self.actor(name).roles, has_volume=self._state.native.is_watchful()
        )

    def tools_text(self, name: str) -> str:
        self.native.refit()
        return self._state.bag.text(
            self.actor(name).roles, has_volume=self._state.native.is_watchful()
        )

    def check(self, check: Callable[[SceneState], None]) -> None:
        """Lets an async mind see whether it can work here."""
        check(self._state)

    # Commands

    def spawn(
        self,
        vessel: VesselSource,
        name: str,
        position: Position,
        player: bool,
        menace: bool,
        faction: str | None = None,
        schedule: object = None,
    ) -> Being:
        with self._changing() as state:
            name, there, entries = state.check_name(name), self._standable_position(position), []
            if faction is not None:
                self.society.check_faction(faction)
            if schedule is not None:
                roles = VesselRoles(vessel := Vessel.load(vessel))
                entries = self.society.compiled(schedule, roles)
            being = self.world.spawn(vessel, name)
            try:
                self._register(being, there, player, menace)
            except BaseException:
                being.despawn()
                raise
            if faction is not None:
                self.native.set_faction(name, faction)
            if entries:
                self.society.follow(name, entries)
            return being

    def _standable_position(self, position: Position) -> Position:
        """As the space has it. Raises unless a being can stand there."""
        self.native.check_standing(there := self.place_for(position))
        return there

    def adopt(
        self, id: int, name: str | None, position: Position, player: bool, menace: bool
    ) -> Being:
        with self._changing() as state:
            being, there = self.world[id], self._standable_position(position)
            name = state.check_name(being.name if name is None else name)
            if being.name not in (None, name):
                raise ValueError(f"the being is already named {quote(being.name or '')}")
            if being.name is None:
                self.core.give_name(being.id, name)
            return self._register(self.world[id], there, player, menace)

    def _register(self, being: Being, position: Position, player: bool, menace: bool) -> Being:
        self.native.register(name := being.name or "", being.id, position, player, menace)
        self._mark(name, player)
        return being

    def _mark(self, name: str, is_player: bool) -> None:
        self.memory.mark_avatar(name, is_player)
        if is_player:
            self.memory.track_player(name)

    def check_batch(
        self,
        names: Sequence[str],
        positions: Sequence[Position],
        mind: object,
        spec: Spec | None,
        *,
        thorough: bool,
    ) -> None:
        """Raises if these beings can't all be spawned. `populate` makes the `thorough` checks."""
        for name in names:
            if thorough or not (isinstance(name, str) and is_name(name)):
                self._state.check_name(name)
        if thorough:
            for name in (name for name, count in Counter(names).items() if count > 1):
                raise ValueError(f"there is more than one being or thing named {quote(name)}")
            for position in positions:
                self._standable_position(position)
        if isinstance(mind, TableMind) and is_table(mind):
            self.definitions.table_for(mind, spec)

    def being_template(
        self,
        vessel: VesselSource,
        player: bool,
        menace: bool,
        table: tuple[TableMind, Spec | None] | None = None,
        needs: Mapping[str, Sequence[float]] = {},
        faction: str | None = None,
        schedule: Sequence[Entry] = (),
        original: tuple[str, Position] | None = None,
    ) -> dict[str, Any]:
        """For `populate`. `needs` are ranges to start in, and `original` is as in `Template`."""
        self.offer(*skills_in(schedule))
        own = enumerate(Vessel.load(vessel).needs if needs else ())
        self.world.spawn_many(vessel, 0)
        return {
            "being": {
                "vessel": self.vessels.spawn(vessel, lambda number: number),
                "player": player,
                "menace": menace,
                "table": table,
                "needs": [(place, it, *needs[it]) for place, it in own if it in needs],
                "faction": faction,
                "schedule": {"entries": list(schedule)},
                "original": original,
            }
        }

    def populate(
        self, templates: Sequence[dict[str, Any]], batch: Sequence[tuple[int, str, Position]]
    ) -> NDArray[np.int64]:
        """Adds beings and things, each by its template's place. Returns the beings' ids."""
        with self._changing():
            beings = {at: it["being"] for at, it in enumerate(templates) if "being" in it}
            tables = self.definitions.tables_for([it["table"] for it in beings.values()])
            numbered = list(templates)
            for (place, it), table in zip(beings.items(), tables, strict=True):
                numbered[place] = {"being": it | {"table": table}}
            ids = self.native.populate(numbered, batch)
            if self.memory.avatars or any(it["player"] for it in beings.values()):
                for place, name, _ in (it for it in batch if it[0] in beings):
                    self._mark(name, beings[place]["player"])
            return ids

    def place(
        self,
        kind: str,
        name: str | None,
        position: Position,
        holder: str | None = None,
        **given: Any,
    ) -> str:
        """`given` has any of `count`, `owner`, `price` and `meta`."""
        with self._changing() as state:
            traits, there = self.kind(kind), state.place_for(position)
            name = None if name is None else state.check_name(name)
            actor = None if holder is None else self.actor(holder)
            if actor and not traits.portable:
                raise ValueError(f"a {quote(kind)} can't be carried")
            if actor and actor.dead:
                raise ValueError(f"{quote(actor.name)} is dead, and can carry nothing")
            property = self.society.checked_property(given)
            name = self.native.place(kind, name, there, holder, property)
            self.society.offer_for(kind, property)
            return name

    def hand_out(self, items: Iterable[tuple[str, str, int]]) -> None:
        """Gives each being a new stack of so many of a portable kind."""
        with self._changing():
            for holder, kind, count in items:
                stack = {"count": count} if count > 1 else None
                self.native.place(kind, None, (0.0, 0.0), holder, stack)
                self.society.offer_for(kind, {})

    def transition(self, **given: Any) -> None:
        """Takes the arguments of `transitions.apply`."""
        with self._changing() as state:
            transitions.apply(state, **given)

    def set_tile(self, column: int, row: int, tile: Tile) -> None:
        with self._changing():
            self.terrain.set_tile(column, row, tile)

    def set_door(self, door: str | Position, state: DoorState) -> None:
        with self._changing():
            self.terrain.set_door(door, state)

    def offer(self, *names: str) -> None:
        """Adds those optional built-in skills, unless the game has its own of the same names."""
        self.definitions.offer(names)

    def move(self, name: str, position: Position) -> None:
        with self._changing() as state:
            self.native.relocate(self.entry(name).name, state.place_for(position))

    def remove(self, name: str) -> None:
        with self._changing():
            if isinstance(entry := self.entry(name), Thing):
                self.native.remove_thing(name)
            else:
                entry.being.despawn()
                if self._host.depth == 1:
                    self.native.settle()

    def call(
        self, being: str, skill: object, arguments: object, call_id: str | None, player: str | None
    ) -> dict[str, Any]:
        with self._changing() as state:
            actor, player = self.actors.get(being), _player_or_nobody(player)
            if actor is None or not self.core.contains(actor.id):
                return unknown_being(being)
            happenings = [] if player is None else actor.happenings
            shown = () if player is None else state.concerns_of(actor, happenings, player)
            if actor.mind is None:
                kept = (
                    at for at, it in enumerate(happenings) if not is_shown(actor, player or "", it)
                )
                self.native.keep_happenings(being, list(kept))
            return self._host.calls.call(actor, skill, arguments, call_id, player, False, shown)

    def call_at_once(
        self, being: str, skill: object, arguments: object, call_id: str | None
    ) -> dict[str, Any] | None:
        """As `call`. It does nothing, and gives `None`, unless the engine can read all of it."""
        if self._host.depth or not (call_id is None or call_id.isascii()):
            return None
        return self.native.call(being, skill, arguments, (call_id, None, False, ()), True)

    def notify(self, being: str, text: str, strength: float, about: str | None) -> bool:
        with self._changing():
            about, text = checked.player(about), checked.text(text, "text")
            strength = checked.share(strength, "strength")
            return self.native.announce(self.actor(being).name, text, strength, about)

    def report(self, being: str, arrived: bool) -> None:
        """It doesn't settle the scene, so a space can call it in a loop over its journeys."""
        self.native.report_arrival(self.actor(being).name, arrived)

    def set_mind(self, being: str, mind: object, spec: Spec | None) -> None:
        with self._changing():
            self._give_mind(self.actor(being).name, mind, spec, afresh=True)

    def attach_mind(self, being: str, mind: object, spec: Spec | None, saved: Any = None) -> Actor:
        """Changes nothing else, as after a restore. `saved` is from its async mind's controller."""
        return self._give_mind(being, mind, spec, saved)

    def _give_mind(
        self,
        being: str,
        mind: object,
        spec: Spec | None,
        saved: Any = None,
        renumber: Renumbering = IN_PLACE,
        *,
        afresh: bool = False,
    ) -> Actor:
        actor = self.actors[being]
        kind: object
        if isinstance(mind, TableMind) and is_table(mind):
            kind = {"table": self.definitions.table_for(mind, spec)}
        else:
            kind = (
                "none" if mind is None else "controller" if isinstance(mind, AsyncMind) else "host"
            )
        is_in_python = kind in ("controller", "host")
        # One that is arriving has yet to bring in its memories, which would replace these.
        if renumber is IN_PLACE and not isinstance(kind, dict):
            if self.native.is_compact(being):
                self.memory.copy_notes(being)
            if is_in_python:
                self.memory.write_out(being)
        self.async_minds.set_mind(actor, mind, saved, renumber)
        self.native.attach_mind(being, kind, afresh)
        actor.mind_spec = spec
        if afresh:
            actor.mind_state = actor.journalled_state = NO_STATE
        if is_in_python:
            self.actors.held[being] = actor
        else:
            self.actors.held.pop(being, None)
        return actor

    def define(
        self,
        skills: Iterable[AnySkill] = (),
        minds: Mapping[str, dict[str, Any]] | None = None,
        named: Mapping[str, dict[str, Any] | None] | None = None,
        kinds: Mapping[str, Kind] | None = None,
        gone: Iterable[str] = (),
    ) -> None:
        """Adds or replaces skills, minds and kinds, and takes away the skills that are `gone`.

        The runs of a skill that changes or goes are interrupted.
        """
        with self._changing():
            self.definitions.redefine(skills, minds, named, kinds, gone)

    def forget(self, player: str, npc: str | None, purge: bool) -> None:
        """Drops what the scene holds of a player, beside its memoir."""
        with self._changing() as state:
            forgetting.forget(state, player, npc, purge)
            self.native.settle()

    def follow_purges(self, forget: Callable[[], None]) -> None:
        """Waits for the memoir's record of purges, and has `forget` make those that are new."""
        forgetting.catch_up_with_purges(self._state, forget)

    def ids(self) -> set[str]:
        """Every text in it that could be a player's id."""
        return forgetting.ids_in(self._state)

    def ask_again(self, runs: Iterable[int]) -> None:
        """After a replay: puts those runs' queries to the memoir."""
        for run in list(runs):
            self.native.ask_again(run)

    # Beings that go from one scene to another

    def pack(self, name: str, mind: dict[str, Any], *, with_purges: bool = True) -> bytes:
        """An exported being. `mind` has its keys `mind` and perhaps `mind_state`."""
        given = self._state, self._host.calls, self.actor(name), mind
        if not with_purges:
            return travel.pack(*given)
        return travel.pack(*given, partial(forgetting.purges_in, self.memory.purges()))

    def take_out(self, being: str) -> None:
        with self._changing() as state:
            travel.take_out(state, self._host.calls, self.actor(being))

    def missed_purges(self, parcel: Contents) -> list[str]:
        """The players in an exported being who have been purged since it left."""
        return forgetting.missed_purges(self.memory.purges(), *parcel[1:]) if parcel.data else []

    def take_in(
        self,
        parcel: Contents,
        position: Position | None,
        mind: object,
        spec: Spec | None,
        purged: list[str],
    ) -> Actor:
        def attach(name: str, saved: Any, renumber: Renumbering) -> bool:
            actor = self._give_mind(name, mind, spec, saved, renumber)
            actor.mind_state = parcel.data.get("mind_state", NO_STATE)
            return mind is not None

        with self._changing() as state:
            there = None if position is None else state.place_for(position)
            table = Table(mind, spec) if isinstance(mind, TableMind) and is_table(mind) else None
            known = {it for it in purged if it in self.players}
            travel.take_in(state, self._host.calls, parcel, there, table, attach)
            actor = self.actors[parcel.data["actor"]["name"]]
            forgetting.purge_arrival(state, actor.name, purged, known)
            if not self.native.is_compact(actor.name):
                self.memory.copy_notes(actor.name, replaces=False)
                self.memory.write_out(actor.name)
            return actor

    def drop_others_events(self) -> None:
        """Keeps only the waiting events of the beings that are here."""
        log, (_, states, cues), ids = self.events, self.vessels.catalog(), self.world.ids()
        for run in runs_of(log.take()):
            if isinstance(run, Events):
                own = run.array[np.isin(run.array["being"], ids)]
                log.add(Part(Events(own, states, cues), None, states))
            else:
                kept = [it for it in run if it.being in self.by_id]
                log.add(Part.of(kept, states, self.definitions.numbers))

    def share_names(self, zone: int, zones: int, *, is_new: bool) -> None:
        """Keeps the names that it makes up for things apart from those of other zones."""
        self._state.is_zone = True
        self.native.share_names(zones, (zone + 1 - zones) * is_new)

    # Saving

    def digest(self) -> str:
        self.native.refit()
        return saving.digest(self._state, self._host.calls)

    def digest_later(self) -> Callable[[Written], str]:
        """For any thread: gives the digest as of now, from records that are begun now."""
        self.native.refit()
        return saving.digest_later(self._state, self._host.calls)

    def capture_data(
        self, minds: dict[str, Any], answers: dict[int, Any], checkpoint: str | None = None
    ) -> tuple[bytes, bytes]:
        """The world, and all of the scene but the engine's records. It waits for nothing.

        `minds` has a snapshot's keys `minds` and perhaps `mind_states`.
        """
        self.native.refit()
        more = minds | {"answers": list(answers.items()), "checkpoint": checkpoint}
        return self.world.snapshot(), saving.scene_data(self._state, self._host.calls, **more)

    def load(
        self,
        saved: Contents,
        *,
        is_replay: bool,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """Fills an empty engine from a snapshot. Its beings have only their table minds as yet.

        A replay takes the saved recipes, even in place of those that the engine has been given.
        `check` may refuse the scene before its memories are taken back.
        """
        data, state = saved.data, self._state
        saving.fill(state, self._host.calls, data, keeps_given=not is_replay)
        self.vessels.has_scene = True
        changes, later = data.get("patch", {}).get("setting", ()), setting_changes.IN_MEMOIR
        setting_changes.apply(state, self.society, [it for it in changes if it[0] not in later])
        check()
        self.memory.restore(saved.memoir or data["checkpoint"], self.actors)
        setting_changes.apply(state, self.society, [it for it in changes if it[0] in later])
        if lacking := next((it for it in data["minds"] if it not in self.actors), None):
            raise SnapshotError(f"the snapshot is damaged: minds: {quote(lacking)} is no being")
        for name, it in data.get("mind_states", {}).items():
            if name in data["minds"]:
                self.actors.hold(name).mind_state = it

    def end_changed_runs(self, skills: Iterable[str] | None = None) -> None:
        """Once the loaded beings have their minds. `skills` are by default the `stale` ones."""
        definitions = self.definitions
        if names := sorted(definitions.stale if skills is None else skills):
            with self._changing():
                definitions.stale.difference_update(names)
                for name in names:
                    self.native.interrupt_skill(definitions.numbers[name])
