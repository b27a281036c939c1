"""`MemoirMind`: a `MemoirFSM` for each NPC and player, as a mind."""

import warnings
from collections.abc import Callable
from typing import Self
from weakref import WeakValueDictionary

from enliven._errors import UnknownNameError
from enliven._memory.store import Scope
from enliven._minds.llm.mind import LlmMind
from enliven._minds.machines.desk import MemoirDesk
from enliven._minds.machines.orders import filled
from enliven._minds.machines.pilot import MemoirPilot
from enliven._minds.memoir_fsm import Config, Decision, load_chart
from enliven._minds.understudy import Understudy
from enliven._minds.ward import Ward, Warden
from enliven._scenes.asking import ordinary
from enliven._scenes.observing import Mind
from enliven._scenes.piloting import Crew, PilotedMind
from enliven._scenes.stage import Stage
from enliven._scenes.state import Actor
from enliven._skills.arguments import parse
from enliven._skills.steps import Refusal
from enliven._vessel import VesselWarning
from enliven._vessel.chart import Chart
from enliven._vessel.faults import quote


class MemoirMind(PilotedMind):
    """Keeps a machine for each of its beings and each player, in the scene's memoir.

    A machine is evaluated by the memoir's judge, off the tick, when its pair has new memories.
    """

    _on_change: Callable[[str, str, Decision], None] | None

    def __init__(
        self,
        config: Config,
        mind: Mind | LlmMind | None = None,
        *,
        on_change: Callable[[str, str, Decision], None] | None = None,
    ) -> None:
        """`mind` decides whatever the states leave open. Faults in `config` raise `VesselError`.

        `on_change(npc, player, decision)` is called in the tick at which a transition lands.
        """
        if not (on_change is None or callable(on_change)):
            raise TypeError("on_change must be a function of (npc, player, decision)")
        self._start(load_chart(config), mind)
        self._on_change = on_change
        for fault in self._chart.warnings:
            warnings.warn(str(fault), VesselWarning, stacklevel=2)

    def _start(self, chart: Chart, mind: Mind | LlmMind | None) -> None:
        self._mind = mind if isinstance(mind, LlmMind | None) else ordinary(mind, "mind")
        self._chart, self._on_change = chart, None
        self._error: BaseException | None = None
        self._error_scope: Scope | None = None
        """Whose it is. It may quote the player, and so is forgotten with them."""
        self._pilots = WeakValueDictionary[str, MemoirPilot]()

    @classmethod
    def _of_chart(cls, chart: Chart, mind: Mind | LlmMind | None) -> Self:
        made = cls.__new__(cls)
        made._start(chart, mind)
        return made

    def state(self, npc: str, player: str) -> str:
        """As of the last tick, in the scene where a being of that name last got this mind."""
        if (pilot := self._pilots.get(npc)) is None:
            raise UnknownNameError(f"No being {quote(str(npc))} has this mind.")
        return pilot.state(player)

    @property
    def error(self) -> BaseException | None:
        """Why an evaluation last failed. The first of a spell is also logged."""
        return self._error

    def _check(self, stage: Stage) -> None:
        """Only a scene knows its skills and its judge."""
        bag = stage.bag
        for state, conduct in self._chart.conduct.items():
            try:
                for skill in conduct.skills or ():
                    bag.find(skill)
                for skill, given in conduct.do:
                    parse(bag.find(skill).arguments, filled(given, "player"))
            except Refusal as refusal:
                raise ValueError(f"the state {quote(state)}: {refusal.message}") from None
        _ = stage.memory.memoir._services.judging.judge

    def _pilot(self, crew: Crew, actor: Actor) -> MemoirPilot:
        def make_desk() -> MemoirDesk:
            self._check(crew.stage)
            return MemoirDesk(crew, self)

        def inner(warden: Warden) -> Ward:
            if isinstance(self._mind, LlmMind):
                return self._mind._pilot(crew, actor, warden)
            return Understudy(crew, actor, self._mind)

        pilot = MemoirPilot(crew.desk(self, make_desk), actor, self._chart, inner)
        self._pilots[actor.name] = pilot
        return pilot
