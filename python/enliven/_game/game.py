"""`Game`: a scene's source with the code that it needs."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from enliven._config.faults import Fault
from enliven._game.restoring import restored
from enliven._game.scene import Scene, scene_of, session_of
from enliven._maps import Map
from enliven._memory import arguments
from enliven._memory.memoir import Memoir
from enliven._memory.stores.location import absolute_location
from enliven._providers import budget as budgets
from enliven._providers import hosted
from enliven._providers.budget import Budget
from enliven._scene import optional_skills, scene_file
from enliven._scene.events import SceneEvents
from enliven._scene.interface import Engine, Patch, open_scene
from enliven._scene.layout import Layout
from enliven._scene.memory import SceneMemory
from enliven._scene.setting import FactionsSource, Setting
from enliven._scene.space import InGame, Plane, Space
from enliven._scene.table_mind import TableMind, compiled_table, python_warnings
from enliven._session.minds import AnyMind, Minds, by_name
from enliven._session.session import Session
from enliven._session.setup import Setup
from enliven._skills.rules import Rules, with_numbers
from enliven._skills.things import KINDS, Kind
from enliven._tables import BUILT_IN_MINDS
from enliven._tables.bag import AnySkill, Bag, listed_skills
from enliven._tables.vocabulary import Vocabulary
from enliven._vessel import Vessel, VesselSource
from enliven._world import World
from enliven._world.renames import Renames, RenamesSource


class _Hook:
    """Gives a game's function the `Scene` of a session. Unlike a closure, it can be sent to Ray."""

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        suspending = (
            inspect.iscoroutinefunction,
            inspect.isgeneratorfunction,
            inspect.isasyncgenfunction,
        )
        if not callable(function) or any(it(function) for it in suspending):
            raise TypeError(f"{name} must be an ordinary function, which is called between ticks")
        self.__name__, self._function = name, function

    def __call__(self, session: Session, *rest: object) -> None:
        self._function(scene_of(session), *rest)


class Game:
    """A scene's file with the game's own skills, rules and minds.

    One `Game` can be started in the game's own loop, run, served, replayed and divided into zones.
    """

    def __init__(
        self,
        scene: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        *,
        skills: Iterable[AnySkill] = (),
        rules: Rules | None = None,
        minds: Mapping[str, AnyMind] | None = None,
        kinds: Mapping[str, Kind] | None = None,
        space: Plane | Space | Callable[[], Plane | Space] | None = None,
        map: Map | None = None,
        day: float | str | None = None,
        factions: FactionsSource | None = None,
        start: datetime | None = None,
        on_start: Callable[[Scene], object] | None = None,
        on_events: Callable[[Scene, SceneEvents], object] | None = None,
        memoir: str | os.PathLike[str] | None = None,
        compact_memories: bool | None = None,
        judge: Any = None,
        embedder: str | None = None,
        extractor: Any = None,
        cap: int | None = None,
        single_valued: Iterable[str] | None = None,
        budget: Budget | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        timeout: float | None = None,
    ) -> None:
        """`scene` is as in `Scene.load`, and is read now. Its faults raise `VesselError`.

        `minds` are by the names that the file, `set_mind` and a server's clients know them by.
        `map`, `day` and `factions` are as in `Scene`, and replace the file's.
        `space` may be a function or a class, which gives each scene a space of its own.
        `on_start(scene)` is called once, for a new game, and `on_events(scene, events)` after every
        tick. `memoir` is a file or a URL, and `compact_memories` is as in `Scene`. The arguments
        after those are as in `Memoir`.
        """
        if not isinstance(rules, Rules | None):
            raise TypeError(f"rules must be a Rules, not {type(rules).__name__}")
        if isinstance(memoir, Memoir):
            fix = "give its file or URL, and its judge and other settings beside that"
            raise TypeError(f"a Game opens its memoir itself, in whatever process runs it: {fix}")
        if "none" in (own := by_name(minds)) or "own" in own:
            raise ValueError('a mind can\'t be named "none" or "own"')
        if not (callable(space) or isinstance(space, Plane | None)):
            InGame(space)
        if start is not None:
            arguments.moment(start, "start")
        if not isinstance(kinds, Mapping | None):
            raise TypeError('kinds must map names to kinds, as in {"ore": Kind(…)}')
        Bag(skills := listed_skills(skills))
        setting, layout = Setting.of(map, day, factions), None
        if scene is not None:
            layout = scene_file.load(scene, kinds or {}, own, skills=skills, given=setting)
        _check_tables(own.values(), layout, skills)
        if layout is not None:
            more = _warnings(layout, kinds or {}, skills, own)
            (layout := replace(layout, warnings=(*layout.warnings, *more))).issue_warnings()
            rules = rules and with_numbers(rules, layout.rules)
        if not (judge is None or callable(judge)):
            hosted.judge_parts(judge)
        settings = {"judge": judge, "embedder": embedder, "extractor": extractor}
        settings["cap"] = None if cap is None else arguments.count(cap, "cap", 1)
        settings |= {"api_key": api_key, "base_url": base_url, "timeout": timeout}
        settings["budget"] = budgets.checked(budget)
        if single_valued is not None:
            settings["single_valued"] = arguments.names(single_valued, "single_valued")
        self._ground: InGame | None = None
        self._setup = Setup(
            layout=layout,
            setting=setting,
            start=start,
            kinds=dict(kinds or {}),
            skills=skills,
            rules=rules,
            minds=own,
            space=space,
            memoir=None if memoir in (None, ":memory:") else absolute_location(memoir or ""),
            memoir_options={key: it for key, it in settings.items() if it is not None},
            compact_memories=compact_memories,
            on_start=None if on_start is None else _Hook("on_start", on_start),
            on_events=None if on_events is None else _Hook("on_events", on_events),
        )

    def start(
        self,
        *,
        seed: int = 0,
        tick_rate: int = 20,
        beings: int | None = None,
        realtime: bool = False,
        threads: int = 1,
    ) -> Scene:
        """A new scene, for the game's own loop. The arguments are as in `Scene.load`."""
        if beings is not None and self._setup.layout is None:
            raise ValueError("beings needs a scene to repeat")
        setup = replace(self._setup, seed=seed, tick_rate=tick_rate, beings=beings)
        return self._began(scene_of(started(setup, realtime=realtime, threads=threads)))

    def restore(
        self,
        snapshot: bytes,
        *,
        minds: Mapping[str, AnyMind] | AnyMind | None = None,
        vessels: Iterable[VesselSource] = (),
        renames: RenamesSource | None = None,
        realtime: bool = False,
        threads: int = 1,
    ) -> Scene:
        """As `Scene.restore`, with this game's code, and its file's vessels, kinds and tables.

        `minds` is for any that it has no name for.
        """
        if isinstance(vessels, Vessel | str | Mapping):
            raise TypeError("vessels must be a list: write vessels=[vessel]")
        patch = self._setup.patch([Vessel.load(it) for it in vessels], Renames.of(renames))
        session = resumed(self._setup, snapshot, patch, minds, realtime=realtime, threads=threads)
        return self._began(scene_of(session))

    def _began(self, scene: Scene) -> Scene:
        """A space that the game gave as an object passes from each scene to the next."""
        ground = session_of(scene).engine.ground
        if isinstance(ground, InGame) and ground.space is self._setup.space:
            if self._ground is not None:
                ground.clear_after(self._ground)
            self._ground = ground
        return scene

    def __repr__(self) -> str:
        return f"<Game {self._setup.title!r}>"


def _check_tables(minds: Iterable[AnyMind], layout: Layout | None, own: list[AnySkill]) -> None:
    """Finds a skill or a mind that a table names and the game lacks, before any being has it."""
    library = BUILT_IN_MINDS | (layout.minds if layout else {})
    every = optional_skills.possible([*(layout.skills.values() if layout else ()), *own])
    for mind in (it for it in minds if isinstance(it, TableMind)):
        compiled_table(mind, library, [*every.values()])


def _warnings(
    layout: Layout, kinds: Mapping[str, Kind], skills: list[AnySkill], minds: Mapping[str, AnyMind]
) -> list[Fault]:
    """Of the names in the game's own recipes and tables that its scene file lacks."""
    if not (vessels := {id(it.vessel): it.vessel for it in layout.beings.values()}):
        return []
    vocabulary = Vocabulary(vessels.values(), [*KINDS, *kinds, *layout.kinds])
    written = [*((it.name, it) for it in skills), *minds.items()]
    every = optional_skills.possible([*layout.skills.values(), *skills])
    return python_warnings(vocabulary, written, BUILT_IN_MINDS | layout.minds, [*every.values()])


def setup_of(game: Game) -> Setup:
    return game._setup  # noqa: SLF001


def _memoir(setup: Setup) -> Memoir | None:
    return None if setup.memoir is None else Memoir(setup.memoir, **setup.memoir_options)


def started(
    setup: Setup, *, realtime: bool = False, threads: int = 1, needs_named_minds: bool = False
) -> Session:
    """A new game that no server runs."""
    world = World(setup.tick_rate, setup.seed, threads)
    memory = SceneMemory(
        world, _memoir(setup), realtime, None, setup.is_compact, **setup.memoir_options
    )
    engine, spots = setup.new_engine(world, memory)
    session = Session(engine, Minds(setup.minds))
    session.needs_named_minds = needs_named_minds
    setup.begin(session, spots)
    return session


def resumed(
    setup: Setup,
    snapshot: bytes,
    patch: Patch,
    minds: Mapping[str, AnyMind] | AnyMind | None = None,
    *,
    realtime: bool = False,
    threads: int = 1,
) -> Session:
    """A saved game that no server runs."""

    def make(world: World, memoir: Memoir | None, **code: Any) -> Session:
        memory = SceneMemory(
            world, memoir, realtime, None, setup.is_compact, **setup.memoir_options
        )
        return Session(Engine(world, memory, **code), Minds())

    saved = open_scene(snapshot)
    space = setup.new_space() if saved.data["size"] is None else None
    code: dict[str, Any] = {"space": None if isinstance(space, Plane) else space}
    code |= {"rules": setup.rules, "memoir": _memoir(setup), "skills": setup.skills}
    session = restored(saved, make, code, Minds(setup.minds), minds, patch, threads)
    session.on_events = setup.on_events
    return session
