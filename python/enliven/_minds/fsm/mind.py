"""`MemoirMind`: a `MemoirFSM` for each NPC and player, as a mind."""

import warnings
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakValueDictionary

from enliven._errors import UnknownNameError
from enliven._fsm.briefing import variables_in
from enliven._fsm.machine import Decision
from enliven._fsm.sets import OWN, MachineSet, MachinesSource, load_machines
from enliven._memory import arguments
from enliven._memory.memoir import services_of
from enliven._minds.fsm.controller import MemoirController, filled
from enliven._minds.fsm.facts import check_facts
from enliven._minds.fsm.players import PlayerTracker
from enliven._minds.fsm.runner import MachineRunner
from enliven._minds.fsm.scheduler import MemoirScheduler, MemoirShared
from enliven._minds.inner import FallbackRunner, InnerController, Supervisor
from enliven._minds.llm.mind import LlmMind, supervised_controller
from enliven._scene.controllers import AsyncMind, AsyncMinds
from enliven._scene.observations import Mind, ordinary
from enliven._scene.records import Actor
from enliven._scene.state import SceneState
from enliven._skills.arguments import parse
from enliven._skills.steps import Refusal
from enliven._util.text import quote, suggest
from enliven._vessel import VesselWarning


def skills_in(machines: MachineSet) -> list[str]:
    return [name for _, it in machines.behaviours() for name in (*(it.skills or ()), *dict(it.do))]


class MemoirMind(AsyncMind):
    """Keeps a state machine for each of its beings and each player, in the scene's memoir.

    The memoir's judge evaluates a machine in the background when its pair has new memories.
    """

    def __init__(
        self,
        config: MachinesSource,
        mind: Mind | LlmMind | None = None,
        *,
        on_change: Callable[[str, str, Decision], None] | None = None,
    ) -> None:
        """`mind` decides whatever the states leave open. Faults in `config` raise `VesselError`.

        `config` may be a list, of at most one machine of the NPC's own and any quests.
        `on_change(npc, player, decision)` is called in the tick at which a transition takes effect.
        """
        if not (on_change is None or callable(on_change)):
            raise TypeError("on_change must be a function of (npc, player, decision)")
        self._start(load_machines(config), mind)
        self._shared.on_change = on_change
        for fault in self._shared.machines.warnings:
            warnings.warn(str(fault), VesselWarning, stacklevel=2)

    def _start(self, machines: MachineSet, mind: Mind | LlmMind | None) -> None:
        self._mind = mind if isinstance(mind, LlmMind | None) else ordinary(mind, "mind")
        self._shared = MemoirShared(machines)
        self._controllers = WeakValueDictionary[str, MemoirController]()

    def _runner(self, npc: str) -> MachineRunner:
        if (controller := self._controllers.get(npc)) is None or controller.is_released:
            raise UnknownNameError(f"No being {quote(str(npc))} has this mind.")
        return controller.runner

    def state(self, npc: str, player: str) -> str:
        """The state as of the last tick, in the scene where `npc` was last given this mind."""
        if (progress := self._runner(npc).standing(player).get(OWN)) is None:
            raise UnknownNameError(f"{quote(npc)} has only quests. Use quest(name, player).")
        return progress.state

    def variables(self, npc: str, player: str) -> dict[str, float]:
        """Those of its own machine, and of its quests as `QUEST.VARIABLE`."""
        return variables_in(self._runner(npc).read(arguments.name(player, "player")))

    def quest(self, name: str, player: str) -> str:
        """The state of the player's quest."""
        if name not in (quests := self._shared.machines.quests):
            fix = suggest(str(name), quests) or ""
            raise UnknownNameError(f"This mind has no quest {quote(str(name))}. {fix}".strip())
        runners = [it.runner for it in self._controllers.values() if not it.is_released]
        if not runners:
            raise UnknownNameError("No being has this mind.")
        player = arguments.name(player, "player")
        # The newest scene that has the player, since a mind may be in several.
        there = (it for it in reversed(runners) if it.players.id_of(player) is not None)
        return next(there, runners[-1]).read(player)[name].state

    def fire(self, npc: str, player: str, condition: str) -> bool | None:
        """Takes that transition on the game's word, in each machine of the NPC's that has it.

        Returns whether any could. From inside a tick, as in `on_change`, it takes effect by the end
        of the next tick, and the result is `None`.
        """
        condition = self._shared.machines.check_condition(condition)
        return self._runner(npc).fire(arguments.name(player, "player"), condition)

    @property
    def error(self) -> BaseException | None:
        """Why an evaluation last failed. The first failure of a series is also logged."""
        return self._shared.error

    def _check(self, scene: SceneState) -> None:
        """Raises if the scene lacks a skill, a need or a kind that the machines use, or a judge."""
        machines = self._shared.machines
        bag = scene.definitions.bag_with(skills_in(machines))
        for place, behaviour in machines.behaviours():
            try:
                for skill in behaviour.skills or ():
                    bag.find(skill)
                for skill, given in behaviour.do:
                    parse(bag.find(skill).arguments, filled(given, "player"))
            except Refusal as refusal:
                raise ValueError(f"{place}: {refusal.message}") from None
        check_facts(machines, scene)
        if machines.needs_judge:
            _ = services_of(scene.memory.memoir).judging.judge

    def _controller(self, async_minds: AsyncMinds, actor: Actor) -> MemoirController:
        def make_scheduler() -> MemoirScheduler:
            self._check(async_minds.scene)
            async_minds.scene.definitions.offer(skills_in(self._shared.machines))
            return MemoirScheduler(async_minds, self._shared)

        def inner(supervisor: Supervisor) -> InnerController:
            if isinstance(self._mind, LlmMind):
                return supervised_controller(self._mind, async_minds, actor, supervisor)
            return FallbackRunner(async_minds, actor, self._mind)

        PlayerTracker.of(async_minds).check(self._shared.machines, actor.name)
        controller = MemoirController(async_minds.scheduler(self, make_scheduler), actor, inner)
        self._controllers.pop(actor.name, None)
        self._controllers[actor.name] = controller
        return controller


class Parts(NamedTuple):
    """What a `MemoirMind` is made of."""

    machines: MachineSet
    inner: Mind | LlmMind | None
    on_change: Callable[[str, str, Decision], None] | None
    check: Callable[[SceneState], None]


def parts_of(mind: MemoirMind) -> Parts:
    shared, inner, check = mind._shared, mind._mind, mind._check  # noqa: SLF001
    return Parts(shared.machines, inner, shared.on_change, check)


def prechecked(machines: MachineSet, inner: Mind | LlmMind | None) -> MemoirMind:
    """A mind for a config that has been loaded already, and whose warnings aren't repeated."""
    mind = MemoirMind.__new__(MemoirMind)
    mind._start(machines, inner)  # noqa: SLF001
    return mind
