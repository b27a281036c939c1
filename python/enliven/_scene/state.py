"""A scene as Python sees it: the engine, and what is kept beside it for the game's own code."""

import logging
from collections.abc import Callable, Iterable

from enliven._core import Scene as NativeScene
from enliven._scene import ownership
from enliven._scene.definitions import Definitions, rules_text
from enliven._scene.entities import Actors, ActorsById, Players, Things
from enliven._scene.events import EventLog
from enliven._scene.game_data import GameData
from enliven._scene.memory import SceneMemory
from enliven._scene.records import Actor, Concerns, Happening, Run, Talk
from enliven._scene.sentences import SentenceBuffer
from enliven._scene.space import ALL, Ground, InGame, OnPlane, Plane, Space
from enliven._scene.terrain import Terrain
from enliven._skills import positions
from enliven._skills.arguments import LONGEST_NAME, is_name
from enliven._skills.positions import Position
from enliven._skills.roles import VesselRoles
from enliven._skills.rules import Rules
from enliven._skills.things import Thing
from enliven._tables.bag import Bag
from enliven._util.interrupts import Interrupts
from enliven._util.text import quote
from enliven._world import World
from enliven._world.arguments import ticks_in
from enliven._world.world import vessels_of

IN_MIND_SECONDS = 120
"""For how long a being still acts for the player that it last dealt with, as in `talk.rs`."""
_log = logging.getLogger("enliven")


class SceneState:
    """One scene's engine, with views of its beings, things, running skills and conversations."""

    def __init__(
        self,
        world: World,
        space: Plane | Space,
        rules: Rules,
        bag: Bag,
        memory: SceneMemory,
        host: object,
    ) -> None:
        """`host` answers the engine's requests."""
        self.world, self.vessels, self.rate = world, vessels_of(world), world.tick_rate
        self.core, self.rules, self.memory = self.vessels.core, rules, memory
        self.size = space.size if isinstance(space, Plane) else None
        in_game = None if isinstance(space, Plane) else InGame(space, self.guarded)
        self.native = native = NativeScene(self.core, host, rules_text(rules), self.size)
        self.ground: Ground = in_game or OnPlane(native)
        self.interrupts, self.events = Interrupts(), EventLog(native, self.vessels.catalog)
        self.definitions = Definitions(native, self.vessels, bag, self.events.pull)
        self.actors = Actors(native, self.vessels, self.definitions)
        self.by_id, self.things = ActorsById(native, self.actors), Things(native, self.definitions)
        self.players, self.terrain = Players(native), Terrain(native)
        self.is_zone = False
        """Whether it is part of a larger scene, and so may lack a being that is named to it."""
        memory.attach(native, self.players)
        self.placed: dict[str, dict[str, int]] | None = None
        """All that its file has ever placed, with the most of each kind that each carried."""
        self.marks: dict[str, dict[str, str]] = {}
        """Hashes of its setting's parts, as they were last declared."""
        self.data, self.errors = GameData(), 0
        self.sentences = SentenceBuffer(memory.forgotten)
        self.asked: dict[str, None] = {}
        """Those whose minds have state to save, and were asked since this was last collected."""
        self.is_in_callback: Callable[[], bool]
        self.catch_up: Callable[[], object] = lambda: None
        """Has it forget whomever its memoir has, and deal with what the game has done to bodies."""
        self.transition: Callable[..., None]
        """`Engine.transition`, by way of the journal."""

    @property
    def bag(self) -> Bag:
        return self.definitions.bag

    @property
    def calls(self) -> int:
        """The number of the last run."""
        return self.native.call_count()

    def after(self, seconds: float) -> int:
        return self.core.tick() + max(1, ticks_in(seconds, self.rate))

    def state(self, actor: Actor) -> str:
        return self.core.status(actor.id)[1]

    def is_awake(self, actor: Actor) -> bool:
        return self.core.contains(actor.id) and bool(self.native.is_awake(actor.name))

    def talk_of(self, actor: Actor, other: str | None) -> Talk | None:
        view = self.native.talk(actor.name, other) if other else None
        return view and Talk(*view)

    def run_of(self, actor: Actor, number: int | None) -> Run | None:
        """One of the being's runs, unless it has ended."""
        if number is None or number < 1 or not (view := self.native.running(actor.name, number)):
            return None
        _, skill, endless, concerns, *rest = view
        return Run(number, self.definitions.skills[skill].name, endless, tuple(concerns), *rest)

    def offered(self, roles: VesselRoles) -> frozenset[str]:
        return self.definitions.offered(roles)

    def beings_near(self, name: str, radius: float, each: int = ALL) -> list[tuple[str, float]]:
        """Nearest first, with no more than `each` menaces, as many players, and so on."""
        found: list[tuple[str, float]] = self.native.beings_near(name, radius, each)
        return found

    def place_for(self, value: object) -> Position:
        return tuple(self.native.place_for(positions.position(value)))

    def check_name(self, name: object) -> str:
        if not isinstance(name, str):
            raise TypeError(f"a name must be text, not {type(name).__name__}")
        if not is_name(name):
            rule = f"1 to {LONGEST_NAME} printable characters, with no space at either end"
            raise ValueError(f"a name must be {rule}, and {quote(name)} isn't")
        if name in self.actors or name in self.things:
            raise ValueError(f"the scene already has something named {quote(name)}")
        return name

    def lookup(self, name: str) -> Actor | Thing | None:
        """Letter case only matters between two names that differ in nothing else."""
        if (found := self.native.lookup(name)) is None:
            return None
        return self.actors.get(found) or self.things[found]

    def may_be_player(self, name: str) -> bool:
        """One that has no mind is moved by the game, which may have forgotten to mark it."""
        return self.native.standing(name)[1]

    def concerns_of(
        self, actor: Actor, happenings: Iterable[Happening], player: str | None = None
    ) -> Concerns:
        """Those whose words a mind may repeat, from its observation with these happenings."""
        talk = self.talk_of(actor, actor.partner)
        line = tuple(talk.line_concerns) if talk else ()
        return ownership.of_observation(actor, player, happenings, line)

    def guarded(self, work: Callable[..., None], *arguments: object) -> None:
        """For what may call the game's space, whose failure for one being mustn't stop the rest."""
        try:
            work(*arguments)
        except BaseException as error:
            self.report(error, f"a scene's {getattr(work, '__name__', 'callback')}")

    def report(self, error: BaseException, what: str) -> str:
        """Counts and logs what the game's code has raised, and returns the name of its type."""
        self.interrupts.defer(error)
        self.errors += 1
        _log.error("%s raised", what, exc_info=error)
        return type(error).__name__
