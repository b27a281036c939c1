"""`Scene`: a world with things, a space, skills and minds."""

import base64
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from functools import partial
from itertools import repeat
from typing import Any, Self, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from enliven._game import batches
from enliven._game.restoring import restored
from enliven._game.town import TownMethods, plain_numbers
from enliven._maps import Map
from enliven._memory import arguments
from enliven._memory.memoir import Memoir
from enliven._protocol import commands
from enliven._scene import scene_file
from enliven._scene.events import SceneEvents
from enliven._scene.inputs import plain_or_false
from enliven._scene.interface import Engine, Patch, Spec, open_being, open_scene, unknown_being
from enliven._scene.memory import SceneMemory
from enliven._scene.observations import Observation, Option
from enliven._scene.schedules import ScheduleSource, plain_schedule
from enliven._scene.sentences import Sentence
from enliven._scene.setting import FactionsSource, Setting
from enliven._scene.space import InGame, Plane, Space
from enliven._scene.table_mind import TableMind, is_table
from enliven._session import minds as described
from enliven._session.minds import UNNAMED, AnyMind, Minds
from enliven._session.recording import recording
from enliven._session.session import Session
from enliven._skills import positions
from enliven._skills.positions import Position
from enliven._skills.rules import Rules
from enliven._skills.things import Kind, Thing
from enliven._tables.bag import AnySkill, Bag, listed_skills
from enliven._vessel import Vessel, VesselSource
from enliven._world import Being, World
from enliven._world.arguments import integers, whole
from enliven._world.being import session_holding
from enliven._world.renames import Renames, RenamesSource

Beings: TypeAlias = Iterable[str | SupportsIndex] | NDArray[Any]
"""Names, ids or `Being` objects."""


class Scene(TownMethods):
    """Named beings and things in a space, with the skills that the beings use on them.

    It owns its world's clock. Equal calls give an equal scene. Use it from one thread at a time.
    """

    def __init__(
        self,
        world: World | None = None,
        *,
        space: Plane | Space | None = None,
        rules: Rules | None = None,
        memoir: Memoir | None = None,
        skills: Iterable[AnySkill] = (),
        kinds: Mapping[str, Kind] | None = None,
        map: Map | None = None,
        day: float | str | None = None,
        factions: FactionsSource | None = None,
        start: datetime | None = None,
        realtime: bool = False,
        compact_memories: bool | None = None,
    ) -> None:
        """With `realtime`, no tick waits for memory.

        With `compact_memories`, what passes between table minds is kept in the engine, and not in
        the memoir. That is the default unless there is a `memoir`.

        `start` is the game's time at tick 0. By default it goes on from the memoir's last scene.
        `day` is how long 24 hours take, and `factions` is as in a scene file. Of the objects on a
        `map` it takes only the doors: `Scene.load({"map": map})` also takes things and beings.
        """
        world = World() if world is None else world
        for name, value, kind in [
            ("world", world, World),
            ("rules", rules, Rules),
            ("memoir", memoir, Memoir),
        ]:
            if not isinstance(value, kind | None):
                raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
        setting = Setting.of(map, day, factions)
        memory = SceneMemory(world, memoir, realtime, compact=compact_memories)
        engine = Engine(world, memory, space, rules, skills, kinds)
        engine.begin(start, setting)
        self._use(Session(engine, Minds()))

    def _use(self, session: Session) -> None:
        self._session, self._engine, self._do = session, session.engine, session.perform
        self._stop_viewer: Callable[[], None] | None = None
        self._address: str | None = None
        session.scene, session.on_replaced = self, self._use

    @classmethod
    def load(
        cls,
        source: str | os.PathLike[str] | Mapping[str, Any],
        *,
        seed: int = 0,
        tick_rate: int = 20,
        beings: int | None = None,
        threads: int = 1,
        **options: Any,
    ) -> Self:
        """Builds a scene from a file, data or a built-in's name. `options` go to the constructor.

        `beings` repeats the whole layout over a larger map until it has that many, menaces and
        players aside. Raises `VesselError` with every fault at once.
        """
        options["skills"] = listed_skills(options.get("skills") or ())
        Bag(options["skills"])
        given = Setting.of(*(options.pop(it, None) for it in ("map", "day", "factions")))
        kinds, skills = options.get("kinds") or {}, options["skills"]
        layout = scene_file.load(source, kinds, skills=skills, given=given)
        layout.issue_warnings()
        world, (size, spots) = World(tick_rate, seed, threads), layout.spots(beings)
        setting = layout.setting_for(beings)
        scene = cls(world, **layout.options(size, options | {"day": setting.day}))
        session_of(scene).engine.lay_out(setting)
        session_of(scene).fill(layout, spots)
        return scene

    @staticmethod
    def of(being: Being) -> "Scene":
        """The scene that a being is in. It is how a rule finds its scene, in a replay too."""
        if (session := session_holding(being)) is None:
            raise ValueError("this being's world has no scene")
        return scene_of(session)

    @property
    def world(self) -> World:
        return self._engine.world

    @property
    def space(self) -> Space | None:
        """The game's own space, or `None` on the built-in plane."""
        ground = self._engine.ground
        return ground.space if isinstance(ground, InGame) else None

    @property
    def rules(self) -> Rules:
        return self._engine.rules

    @property
    def memoir(self) -> Memoir:
        """The one that it was given, or else one of its own in memory."""
        return self._engine.memory.memoir

    @property
    def now(self) -> datetime:
        """The game's time, with which memories are stamped."""
        return self._engine.now

    @property
    def beings(self) -> list[str]:
        return self._engine.beings()

    @property
    def things(self) -> dict[str, Thing]:
        """Copies, by name, carried ones included. A node's `left` is its stock now."""
        return dict(self._engine.things)

    @property
    def data(self) -> dict[str, Any]:
        """The game's own JSON, which is saved and journalled with the scene.

        Change it as any dict, at any depth. It takes a copy of what it is given, and raises
        `TypeError` or `ValueError` for what isn't JSON, or would make it larger than 4 MiB.
        """
        return self._engine.data.root

    @data.setter
    def data(self, data: Mapping[str, Any]) -> None:
        self._engine.data.replace(data)

    @property
    def errors(self) -> int:
        """How often a mind, a skill, a rule or a hook of the game's has raised. Each is logged."""
        return self._engine.errors

    @property
    def shed(self) -> int:
        """Passing memories that were dropped in real time, because the memoir was behind."""
        return self._engine.memory.shed

    def __getitem__(self, name: str) -> Being:
        return self._engine.actor(name).being

    def __contains__(self, name: object) -> bool:
        return name in self._engine

    def spawn(
        self,
        vessel: VesselSource,
        name: str,
        position: Iterable[float] = (0, 0),
        *,
        player: bool = False,
        menace: bool = False,
        faction: str | None = None,
        schedule: ScheduleSource | None = None,
    ) -> Being:
        """Adds a being with no mind yet.

        What is remembered of one `player` stays out of dealings with another. A `menace` is
        noticed by those whom it comes near.
        """
        engine, stored = self._engine, None
        if engine.vessels.listener is not None:
            stored = engine.vessels.reference(vessel := Vessel.load(vessel))
        source, given = vessel, _placing(name, position, player, menace)
        more = {"faction": faction, "schedule": plain_schedule(schedule)}
        given |= {key: it for key, it in more.items() if it is not None}
        return self._do(
            commands.Spawn, lambda vessel, **it: engine.spawn(source, **it), vessel=stored, **given
        )

    def spawn_many(
        self,
        vessel: VesselSource,
        names: Iterable[str],
        positions: ArrayLike,
        *,
        mind: AnyMind | str | None = None,
        menace: bool = False,
        faction: str | None = None,
    ) -> NDArray[np.int64]:
        """Adds a being for each name, at its row of `positions`, and returns their ids.

        If a name or a position is wrong, none is added.
        """
        shared = {"vessel": vessel, "mind": mind, "menace": menace, "faction": faction}
        for what, it in shared.items():
            if isinstance(it, list | tuple | np.ndarray):
                raise TypeError(f"{what} is one for the whole batch: spawn a batch for each")
        engine, beings = self._engine, batches.listed(names, "names", "names")
        rows = batches.rows(positions, len(beings))
        chosen, spec = self._mind(mind)
        places, source = rows.tolist(), Vessel.load(vessel)
        with self._session.lock, engine.interrupts:
            self._session.settle()
            if faction is not None:
                engine.society.check_faction(faction)
            engine.check_batch(beings, places, chosen, spec, thorough=self._session.is_observed)
            if self._session.is_observed:
                spawn = partial(self.spawn, source, menace=menace, faction=faction)
                ids = np.array([it.id for it in map(spawn, beings, places)], np.int64)
            else:
                table = (
                    (chosen, spec) if isinstance(chosen, TableMind) and is_table(chosen) else None
                )
                template = engine.being_template(source, False, bool(menace), table, {}, faction)
                ids = engine.populate([template], list(zip(repeat(0), beings, places)))
                mind = None if table else mind
            for name in () if mind is None else beings:
                self.set_mind(name, mind)
        return ids

    def adopt(
        self,
        id: SupportsIndex,
        name: str | None = None,
        position: Iterable[float] = (0, 0),
        *,
        player: bool = False,
        menace: bool = False,
    ) -> Being:
        """Brings in a being that is already in the world. One with no name must be given one."""
        given = _placing(name, position, player, menace)
        return self._do(commands.Adopt, self._engine.adopt, id=self.world[id].id, **given)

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
        """Adds a thing at a position or in a being's hands, and returns its name.

        It is a stack of `count`. Its `owner` is a being or a faction, and `meta` is any JSON.
        """
        given = {"name": name, "position": positions.position(position), "holder": holder}
        more = {"owner": owner, "price": price, "meta": meta}
        given |= plain_numbers(
            {k: it for k, it in more.items() if it is not None} | {"count": count}
        )
        return self._do(commands.Place, self._engine.place, kind=kind, **given)

    def move(self, name: str, position: Iterable[float]) -> None:
        """Puts a being or thing somewhere at once. A thing leaves its holder."""
        self._do(commands.Move, self._engine.move, name=name, position=positions.position(position))

    def remove(self, name: str) -> None:
        """Destroys a thing, or despawns a being, which drops what it carries."""
        self._do(commands.Remove, self._engine.remove, name=name)

    def export_being(self, being: str | Being, *, keep: bool = False) -> bytes:
        """Takes a being out, as bytes for `import_being`. With `keep`, it also stays.

        Its skills under way, its things and its mind's plan go with it. So do its memories, unless
        they are in a memoir that the scene was given.
        """
        session, engine = self._session, self._engine
        session.check_outermost("export_being")
        with session.lock, engine.interrupts:
            session.settle()
            name = self.world[being].name or "" if isinstance(being, Being) else being
            engine.actor(name)
            engine.follow_purges(session.catch_up)
            data = session.pack(name)
            if not keep:
                engine.interrupts.deliver()  # Or the being would be lost with the bytes.
                self._do(commands.Export, engine.take_out, being=name)
            return data

    def import_being(
        self,
        data: bytes | bytearray | memoryview,
        *,
        position: Iterable[float] | None = None,
        mind: AnyMind | None = None,
    ) -> Being:
        """Adds an exported being, where it was or at `position`. It goes on with what it was doing.

        Give `mind` unless it had none, a table or random one, or one that this scene's `Game` has
        by name. This scene must have the skills and minds that a table names.
        """
        session, engine = self._session, self._engine
        session.check_outermost("import_being")
        parcel, there = open_being(data), None if position is None else positions.position(position)
        if mind is None and parcel.data.get("minded"):
            name = parcel.data["actor"]["name"]
            mind = session.minds.rebuilt({name: parcel.data["mind"]}, None, "mind")[name]
        chosen, spec = self._mind(mind)

        def take_in(data: str, position: Position | None, spec: Spec, purged: list[str]) -> Being:
            actor = engine.take_in(parcel, position, chosen, spec, purged)
            engine.guarded(described.load_state, actor)
            return actor.being

        text = base64.b64encode(data).decode() if session.sink else ""
        purged = engine.missed_purges(parcel)
        return self._do(
            commands.Import, take_in, data=text, position=there, spec=spec, purged=purged
        )

    def position(self, name: str) -> Position:
        return self._engine.position(self._engine.entry(name).name)

    def ids(self, beings: Beings | None = None) -> NDArray[np.int64]:
        """The ids of those beings, or else of all in the order of the property `beings`."""
        if beings is None:
            return self._engine.native.being_ids(True)
        if isinstance(beings, np.ndarray) and beings.dtype.kind not in "UO":
            return integers(beings, "ids")
        given, actor = batches.listed(beings, "beings", "names or ids"), self._engine.actor
        return integers([actor(it).id if isinstance(it, str) else _id(it) for it in given], "ids")

    def names(self, ids: ArrayLike | None = None) -> list[str | None]:
        """The name for each id, or else for all of `ids()`. It is `None` if no being has the id."""
        if ids is None:
            return list(self.beings)
        return self._engine.names(integers(ids, "ids").tolist())

    def positions(self, beings: Beings | None = None) -> NDArray[np.float64]:
        """A row of coordinates for each of those beings, or else for all in the order of `ids`."""
        return self._engine.positions(self.ids(beings))

    def states(
        self, beings: Beings | None = None, *, layer: str | None = None
    ) -> NDArray[np.int16]:
        """As `positions`, their states, which index `world.state_names`."""
        return self.world.states(self.ids(beings), layer=layer)

    @property
    def skill_names(self) -> tuple[str, ...]:
        """What the `skill` of `events.scene_array` indexes."""
        return tuple(self._engine.definitions.numbers)

    def options(self, name: str) -> list[Option]:
        """What a being's table mind would choose among if it were asked now, best first."""
        if self._engine.definitions.unchecked:
            self._engine.definitions.check_names()
        return self._engine.options(name)

    def inventory(self, name: str) -> list[str]:
        return list(self._engine.actor(name).carried)

    def call(
        self,
        name: str,
        skill: str,
        arguments: object = None,
        call_id: str | None = None,
        *,
        player: str | None = None,
    ) -> dict[str, Any]:
        """Has a being use a skill, and returns the tool result. No model's input raises.

        It is for that `player`, or `""` for nobody. The default is the one last dealt with.
        """
        engine = self._engine
        if not isinstance(name, str):
            return unknown_being(str(name))
        if engine.definitions.unchecked:
            engine.definitions.check_names()
        is_plain = player is None and (call_id is None or type(call_id) is str)
        # A call that is good as it stands, and that nobody records, needs nothing of Python's.
        is_plain = is_plain and not (self._session.is_observed or engine.memory.forgotten)
        if is_plain and (result := engine.call_at_once(name, skill, arguments, call_id)):
            return result
        if engine.vessels.listener is not None:
            skill, arguments = plain_or_false(skill), plain_or_false(arguments)
        return self._do(
            commands.Call,
            engine.call,
            being=engine.spelling(name),
            skill=skill,
            arguments=arguments,
            call_id=None if call_id is None else str(call_id),
            player=player,
        )

    def call_many(
        self, beings: Beings, skill: str | Iterable[str], arguments: object = None
    ) -> list[dict[str, Any]]:
        """As `call` for each being in turn, by its name or id. Returns their tool results.

        `skill` and `arguments` are each one for all, or a list with one for each.
        """
        given = batches.listed(beings, "beings", "names or ids")
        skills = batches.skills_for(skill, len(given))
        each = batches.arguments_for(arguments, len(given))
        places = [place for place, it in enumerate(given) if not isinstance(it, str)]
        ids = [_id(given[it]) for it in places]
        # An id that no being has stays a number, for which `call` answers unknown_being.
        for place, id, name in zip(places, ids, self._engine.names(ids), strict=True):
            given[place] = id if name is None else name
        with self._engine.interrupts:
            return list(map(self.call, given, skills, each))

    def notify(self, name: str, text: str, strength: float = 0.5, about: str | None = None) -> bool:
        """Tells a being of a happening, and returns whether it noticed. If so, it remembers.

        `about` is the being under whom the memory is filed.
        """
        given = {"text": text, "strength": arguments.share(strength, "strength"), "about": about}
        return self._do(commands.Notify, self._engine.notify, being=name, **given)

    def arrived(self, name: str) -> None:
        """For a game's own space: the being has got where it was sent."""
        self._do(commands.Report, self._engine.report, being=name, arrived=True)

    def unreachable(self, name: str) -> None:
        """For a game's own space: the being can't get where it was sent."""
        self._do(commands.Report, self._engine.report, being=name, arrived=False)

    def observe(self, name: str, *, player: str | None = None) -> Observation:
        """What its mind would be shown. It changes nothing.

        With a `player`, or `""` for nobody, it has no other player's words, and suits a prompt.
        """
        self._session.catch_up()
        return self._engine.observe(name, player)

    def tools(self, name: str) -> list[dict[str, Any]]:
        """The `name`, `description` and JSON Schema `parameters` of each skill that it can use."""
        return self._engine.tools(name)

    def tools_text(self, name: str) -> str:
        """The same, a line for each skill."""
        return self._engine.tools_text(name)

    def mind(self, name: str) -> Any:
        """Its mind, or `None`. A being with a `machine` in its file has a `MemoirMind`."""
        return self._engine.actor(name).mind

    def set_mind(self, name: str, mind: AnyMind | str | None) -> None:
        """It is first asked at the next tick. One mind can serve many, and `None` removes it.

        A name is "utility", "predator", "random", or one of the `minds` of its file or its `Game`.
        """
        engine, (chosen, spec) = self._engine, self._mind(mind)
        self._do(
            commands.SetMind,
            lambda being, spec: engine.set_mind(being, chosen, spec),
            being=name,
            spec=spec,
        )

    def _mind(self, mind: AnyMind | str | None) -> tuple[AnyMind | None, Spec | None]:
        minds = self._session.minds
        if isinstance(mind, str):
            self._session.offer_for([named := minds.named(mind)])
            return named, {"kind": mind}
        if mind is None:
            return None, None
        spec = minds.spec_of(chosen := described.checked(mind))
        if spec is UNNAMED and self._session.needs_named_minds:
            cause = f"a restart or another zone couldn't make this {type(mind).__name__} again"
            raise ValueError(f"{cause}: give it a name in Game(minds=…)")
        self._session.offer_for([chosen])
        return chosen, spec

    def advance(self, ticks: int = 1, *, events: bool = True) -> SceneEvents:
        """Moves the clock, and returns every event since the last `advance`.

        With `events=False` they are discarded. `EventOverflowError` stops it after a whole tick.
        """
        ticks = ticks if type(ticks) is int and ticks >= 0 else whole(ticks, "ticks", 0, 2**62)
        self._session.check_outermost("advance")
        if self._session.is_in_hook:
            raise RuntimeError("on_events can't call advance")
        if self._engine.definitions.unchecked:
            self._engine.definitions.check_names()
        return self._session.advance(ticks, events=events)

    def settle(self, timeout: float = 10) -> bool:
        """Waits for the models' and judges' replies that are under way, without moving the clock.

        They land at the next tick. Returns false if `timeout` seconds weren't enough.
        """
        timeout, session = arguments.amount(timeout, "timeout"), self._session
        session.check_outermost("settle")
        with self._engine.interrupts:
            with session.lock:
                session.settle()
            return self._engine.async_minds.settle(timeout)

    def sentences(self) -> list[Sentence]:
        """Returns, and clears, the sentences that models have streamed. Any thread may call it."""
        return self._engine.async_minds.sentences.take()

    def record(self, path: str | os.PathLike[str]) -> AbstractContextManager[None]:
        """Within its `with` block, writes all that is done to the scene to a journal.

        `enliven replay` plays the file again. A file that is there is replaced.
        """
        self._session.check_outermost("record")
        return recording(self._session, path)

    def view(self, port: int = 0) -> str:
        """Starts the live viewer on this machine's loopback, and returns its address.

        It only watches, from a thread of its own, until `close_view` or the program's end. With
        the default `port`, a free one is taken. It asks for `ENLIVEN_TOKEN` if that is set, and
        calls `position` and `near` on a space of the game's own from its thread.
        """
        self._session.check_outermost("view")
        if self._address is None:
            from enliven._server import require_extra

            require_extra()
            from enliven._server.attached import attach  # A scene needs no web framework.

            self._address, self._stop_viewer = attach(self._session, whole(port, "port", 0, 65535))
        return self._address

    def close_view(self) -> None:
        """Stops the viewer, if there is one."""
        self._session.check_outermost("close_view")
        stop, self._stop_viewer, self._address = self._stop_viewer, None, None
        if stop is not None:
            stop()

    def digest(self) -> str:
        """A hash that is equal for equal scenes. Memories and undelivered events don't count."""
        self._session.catch_up()
        return self._engine.digest()

    def snapshot(self) -> bytes:
        """All of the scene, with its own memoir or else a checkpoint in the game's."""
        self._session.check_outermost("snapshot")
        return self._session.snapshot()

    @staticmethod
    def checkpoint_of(snapshot: bytes) -> str | None:
        """The memoir's checkpoint that a snapshot holds, to release when the save is deleted."""
        name: str | None = open_scene(snapshot).data["checkpoint"]
        return name

    @classmethod
    def restore(
        cls,
        snapshot: bytes,
        *,
        memoir: Memoir | None = None,
        space: Space | None = None,
        rules: Rules | None = None,
        minds: Mapping[str, AnyMind] | AnyMind | None = None,
        skills: Iterable[AnySkill] = (),
        vessels: Iterable[VesselSource] = (),
        kinds: Mapping[str, Kind] | None = None,
        map: Map | None = None,
        day: float | str | None = None,
        factions: FactionsSource | None = None,
        renames: RenamesSource | None = None,
        realtime: bool = False,
        threads: int = 1,
    ) -> Self:
        """Rebuilds a scene, and takes its beings' memories back to when it was saved.

        Give again whatever of the game's own it had. `minds` is by being, or one for all that had
        the game's own. Raises `SnapshotError` if the bytes are damaged, foreign or newer.

        `vessels`, `kinds`, `skills`, `map`, `day`, `factions` and tables under a mind's name in
        `minds` replace the saved ones. `renames` has the new names of `states`, `needs` and
        `kinds`, by the old.
        """
        Bag(skills := listed_skills(skills))
        saved = open_scene(snapshot)
        given = Setting.of(map, day, factions, saved.data.get("marks", {}).get("faction", ()))
        patch = Patch(
            vessels=vessels,
            kinds=kinds or {},
            skills=skills,
            renames=Renames.of(renames),
            given=given,
        )
        code = {"space": space, "rules": rules, "memoir": memoir, "skills": skills}

        def make(world: World, **code: Any) -> Session:
            return session_of(cls(world, realtime=realtime, **code))

        scene: Self = restored(saved, make, code, Minds(), minds, patch, threads).scene
        return scene

    def __repr__(self) -> str:
        beings, things = len(self._engine.actors), len(self._engine.things)
        return f"<Scene tick={self.world.tick} beings={beings} things={things}>"


def _id(being: Any) -> int:
    return whole(being, "a being's id", -(2**63), 2**63 - 1)


def _placing(name: object, position: object, player: object, menace: object) -> dict[str, Any]:
    there = positions.position(position)
    return {"name": name, "position": there, "player": bool(player), "menace": bool(menace)}


def session_of(scene: Scene) -> Session:
    return scene._session  # noqa: SLF001


def scene_of(session: Session) -> Scene:
    """The one `Scene` by which a game's code knows a session."""
    if session.scene is None:
        Scene.__new__(Scene)._use(session)  # noqa: SLF001
    found: Scene = session.scene
    return found
