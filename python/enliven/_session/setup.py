"""`Setup`: how a game begins, and the code that it needs whenever it is opened."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from enliven._minds.access import machines_skills
from enliven._scene.controllers import AsyncMind
from enliven._scene.events import SceneEvents
from enliven._scene.interface import Engine, Patch, Spec
from enliven._scene.layout import Layout, Spot
from enliven._scene.memory import SceneMemory
from enliven._scene.optional_skills import named_by
from enliven._scene.setting import Setting
from enliven._scene.space import Plane, RemoteSpace, Space
from enliven._session.additions import entries_of
from enliven._session.minds import AnyMind, Minds
from enliven._session.session import Session
from enliven._skills.rules import Rules
from enliven._skills.things import Kind
from enliven._tables import Recipe
from enliven._tables.bag import AnySkill
from enliven._util.text import printable
from enliven._vessel import Vessel
from enliven._world import World
from enliven._world.envelope import Contents
from enliven._world.renames import Renames


def _lacking(code: str) -> ValueError:
    fix = (
        f"name a Game that has them in {code.split()[0]}= (enliven replay takes --game MODULE:NAME)"
    )
    return ValueError(f"the scene had the game's own {code}: {fix}")


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A `Game`, or a command's scene file, with the options that it is run with."""

    layout: Layout | None = None
    crowd: Vessel | None = None
    """In place of a layout: the vessel of `beings` that have no names."""
    beings: int | None = None
    seed: int = 0
    tick_rate: int = 20
    start: datetime | None = None
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    setting: Setting = field(default_factory=Setting)
    """What the game's code gives, which its layout has taken in."""
    mind: Spec | None = None
    """Replaces the layout's minds, but for menaces' and players'."""
    on_start: Callable[[Session], None] | None = None

    # A game that goes on from a snapshot takes only these, and its `patch`.
    skills: Sequence[AnySkill] = ()
    rules: Rules | None = None
    minds: Mapping[str, AnyMind] = field(default_factory=dict)
    space: Plane | Space | Callable[[], Plane | Space] | None = None
    is_remote: bool = False
    """A server's client owns positions and movement."""
    memoir: str | None = None
    """Where the memoir is, if it isn't the scene's, the server's or each zone's own."""
    memoir_options: Mapping[str, Any] = field(default_factory=dict)
    compact_memories: bool | None = None
    on_events: Callable[[Session, SceneEvents], None] | None = None

    @property
    def title(self) -> str:
        return self.layout.name if self.layout else (self.crowd and self.crowd.name) or "empty"

    @property
    def has_async_minds(self) -> bool:
        return self.has_machines or any(isinstance(it, AsyncMind) for it in self.minds.values())

    @property
    def has_machines(self) -> bool:
        """Whether its scene file gives a being one."""
        return self.layout is not None and self.layout.has_machines

    @property
    def is_compact(self) -> bool:
        """Whether what passes between table minds stays out of the memoir."""
        return self.memoir is None if self.compact_memories is None else self.compact_memories

    def new_space(self) -> Plane | Space | None:
        if self.is_remote:
            return RemoteSpace()
        return self.space() if callable(self.space) else self.space

    def new_engine(self, world: World, memory: SceneMemory) -> tuple[Engine, Iterable[Spot]]:
        """An empty engine, and all that is to be put in it."""
        options: dict[str, Any] = {"space": self.new_space(), "rules": self.rules}
        options["kinds"] = self.kinds
        spots: Iterable[Spot] = ()
        if self.layout is not None:
            size, spots = self.layout.spots(self.beings)
            options = self.layout.options(size, options)
        engine = Engine(world, memory, skills=self.skills, **options)
        if not self.is_remote:
            engine.record_space()
        engine.begin(
            self.start, self.layout.setting_for(self.beings) if self.layout else self.setting
        )
        return engine, spots

    def begin(self, session: Session, spots: Iterable[Spot]) -> None:
        """Lays out a new game, and calls its `on_start`."""
        named = session.engine.definitions.named = session.minds.named_tables()
        session.engine.offer(*(name for it in named.values() for name in named_by(it)))
        session.engine.offer(*machines_skills(self.minds.values()))
        if self.layout is not None:
            session.fill(self.layout, spots, self.mind)
        if self.crowd and self.beings:
            session.engine.world.spawn_many(self.crowd, self.beings)
        if self.on_start is not None:
            self.on_start(session)
        session.on_events = self.on_events
        if session.engine.definitions.unchecked:
            session.engine.definitions.check_names()

    def patch(self, vessels: Iterable[Vessel] = (), renames: Renames | None = None) -> Patch:
        """What a saved game takes of this one. `vessels` come before the layout's."""
        layout = self.layout
        own = layout.files.values() if layout else ()
        recipes = {k: it.source for k, it in (layout.skills if layout else {}).items() if it.source}
        return Patch(
            vessels=[*{it.name: it for it in (*own, *vessels)}.values()],
            kinds={**(layout.kinds if layout else {}), **self.kinds},
            skills=self.skills,
            recipes=recipes,
            has_all_skills=bool(layout or self.skills),
            minds=layout.minds if layout else {},
            named=Minds(self.minds).named_tables(),
            renames=renames or Renames(),
            setting=layout.setting if layout else self.setting,
            entries=entries_of(layout, "llm" in self.minds, self.mind) if layout else None,
        )

    def check_skills(self, saved: Contents) -> None:
        """For a replay that is only to show what happened, which is no use without them."""
        if lacking := sorted(set(saved.data["skills"]) - {it.name for it in self.skills}):
            raise _lacking(f"skills ({printable(', '.join(lacking))})")

    def engine_to_load(self, saved: Contents, world: World, memory: SceneMemory) -> Engine:
        """An empty engine for a snapshot, with a stand-in for any space of the game's."""
        data = saved.data
        if data["own_rules"] and self.rules is None:
            raise _lacking("rules")
        space = RemoteSpace() if data["size"] is None else Plane(data["size"])
        return Engine(world, memory, space, self.rules or Rules(**data["rules"]), self.skills)

    def engine_to_replay(
        self, saved: Contents, world: World, memory: SceneMemory, *, has_own_space: bool
    ) -> Engine:
        """A snapshot's scene with no minds."""
        engine = self.engine_to_load(saved, world, memory)
        if has_own_space:
            engine.record_space()
        self.patch().replace_unfit_minds(saved)
        engine.load(saved, is_replay=True)
        return engine

    def resume(self, session: Session, controllers: dict[str, Any]) -> None:
        """After a replay: puts the game's own space, minds and hook back in."""
        if session.engine.has_own_space:
            if isinstance(space := self.new_space(), Plane | RemoteSpace | None):
                raise _lacking("space")
            session.engine.replace_space(space)
        recipes = [it for it in self.skills if isinstance(it, Recipe) and it.source]
        session.end_replay(controllers, recipes, self.layout.minds if self.layout else {})
