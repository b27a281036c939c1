"""`MemoirMind`: a `MemoirFSM` for each NPC and player, as a mind."""

import warnings
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakValueDictionary

from enliven._errors import UnknownNameError
from enliven._fsm.config import ConfigSource, MachineConfig, load_machine_config
from enliven._fsm.machine import Decision
from enliven._memory.memoir import services_of
from enliven._minds.fsm.controller import MemoirController, filled
from enliven._minds.fsm.scheduler import MemoirScheduler, MemoirShared
from enliven._minds.inner import FallbackRunner, InnerController, Supervisor
from enliven._minds.llm.mind import LlmMind, supervised_controller
from enliven._scene.controllers import AsyncMind, AsyncMinds
from enliven._scene.observations import Mind, ordinary
from enliven._scene.records import Actor
from enliven._scene.state import SceneState
from enliven._skills.arguments import parse
from enliven._skills.steps import Refusal
from enliven._util.text import quote
from enliven._vessel import VesselWarning


def skills_in(config: MachineConfig) -> list[str]:
    behaviours = config.behaviours.values()
    return [name for it in behaviours for name in (*(it.skills or ()), *dict(it.do))]


class MemoirMind(AsyncMind):
    """Keeps a state machine for each of its beings and each player, in the scene's memoir.

    The memoir's judge evaluates a machine in the background when its pair has new memories.
    """

    def __init__(
        self,
        config: ConfigSource,
        mind: Mind | LlmMind | None = None,
        *,
        on_change: Callable[[str, str, Decision], None] | None = None,
    ) -> None:
        """`mind` decides whatever the states leave open. Faults in `config` raise `VesselError`.

        `on_change(npc, player, decision)` is called in the tick at which a transition takes effect.
        """
        if not (on_change is None or callable(on_change)):
            raise TypeError("on_change must be a function of (npc, player, decision)")
        self._start(load_machine_config(config), mind)
        self._shared.on_change = on_change
        for fault in self._shared.config.warnings:
            warnings.warn(str(fault), VesselWarning, stacklevel=2)

    def _start(self, config: MachineConfig, mind: Mind | LlmMind | None) -> None:
        self._mind = mind if isinstance(mind, LlmMind | None) else ordinary(mind, "mind")
        self._shared = MemoirShared(config)
        self._controllers = WeakValueDictionary[str, MemoirController]()

    def state(self, npc: str, player: str) -> str:
        """The state as of the last tick, in the scene where `npc` was last given this mind."""
        if (controller := self._controllers.get(npc)) is None:
            raise UnknownNameError(f"No being {quote(str(npc))} has this mind.")
        return controller.state(player)

    @property
    def error(self) -> BaseException | None:
        """Why an evaluation last failed. The first failure of a series is also logged."""
        return self._shared.error

    def _check(self, scene: SceneState) -> None:
        """Raises if the scene lacks a skill that the states use, or a judge."""
        bag = scene.definitions.bag_with(skills_in(self._shared.config))
        for state, behaviour in self._shared.config.behaviours.items():
            try:
                for skill in behaviour.skills or ():
                    bag.find(skill)
                for skill, given in behaviour.do:
                    parse(bag.find(skill).arguments, filled(given, "player"))
            except Refusal as refusal:
                raise ValueError(f"the state {quote(state)}: {refusal.message}") from None
        _ = services_of(scene.memory.memoir).judging.judge

    def _controller(self, async_minds: AsyncMinds, actor: Actor) -> MemoirController:
        def make_scheduler() -> MemoirScheduler:
            self._check(async_minds.scene)
            async_minds.scene.definitions.offer(skills_in(self._shared.config))
            return MemoirScheduler(async_minds, self._shared)

        def inner(supervisor: Supervisor) -> InnerController:
            if isinstance(self._mind, LlmMind):
                return supervised_controller(self._mind, async_minds, actor, supervisor)
            return FallbackRunner(async_minds, actor, self._mind)

        controller = MemoirController(
            async_minds.scheduler(self, make_scheduler), actor, self._shared.config, inner
        )
        self._controllers[actor.name] = controller
        return controller


class Parts(NamedTuple):
    """What a `MemoirMind` is made of."""

    config: MachineConfig
    inner: Mind | LlmMind | None
    on_change: Callable[[str, str, Decision], None] | None
    check: Callable[[SceneState], None]


def parts_of(mind: MemoirMind) -> Parts:
    shared, inner, check = mind._shared, mind._mind, mind._check  # noqa: SLF001
    return Parts(shared.config, inner, shared.on_change, check)


def prechecked(config: MachineConfig, inner: Mind | LlmMind | None) -> MemoirMind:
    """A mind for a config that has been loaded already, and whose warnings aren't repeated."""
    mind = MemoirMind.__new__(MemoirMind)
    mind._start(config, inner)  # noqa: SLF001
    return mind
