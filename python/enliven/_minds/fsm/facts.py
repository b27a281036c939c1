"""Reads the needs and the carried kinds that machines name, and finds those that are misspelt."""

from collections.abc import Callable

from enliven._errors import UnknownNameError
from enliven._fsm.config import gift_fact
from enliven._fsm.sets import MachineSet
from enliven._scene.state import SceneState
from enliven._util.text import closest, quote, suggest


def _fault(scene: SceneState, fact: str) -> UnknownNameError | None:
    name, known = fact.partition(".")[2], [*scene.definitions.kinds, *scene.definitions.needs()]
    if name in known:
        return None
    cause = f"A machine reads {quote(fact)}, but the scene has no need or kind {quote(name)}."
    return UnknownNameError(f"{cause} {suggest(name, known) or 'Declare it under kinds.'}")


def check_facts(machines: MachineSet, scene: SceneState) -> None:
    """Raises `UnknownNameError`. A player's own needs may be unknown until one has joined."""
    definitions = scene.definitions
    for kind in (kind for it in machines.transitions() for kind in (*it.takes, *it.gives)):
        if not definitions.kind(kind).portable:
            raise ValueError(f"A machine takes or gives a {quote(kind)}, which can't be carried.")
    known = [*definitions.kinds, *definitions.needs()]
    for fact in machines.facts:
        subject, _, name = fact.partition(".")
        is_certain = subject == "npc" or scene.players or closest(name, known)
        if is_certain and (fault := _fault(scene, fact)):
            raise fault


class Facts:
    """Those that one mind's machines read, in one scene."""

    def __init__(
        self, machines: MachineSet, scene: SceneState, report: Callable[[Exception], None]
    ) -> None:
        """`report` is given each misspelt name that `check_facts` couldn't be sure of."""
        self.machines, self._scene, self._report = machines, scene, report
        self._checked: set[str] = set()

    def read(self, npc: str, player: str | None) -> dict[str, float]:
        """It leaves out a need that the being lacks, and all about a player who isn't there."""
        scene, found = self._scene, dict[str, float]()
        for fact in self.machines.facts:
            subject, _, name = fact.partition(".")
            if (who := npc if subject == "npc" else player) is None:
                continue
            if name in (actor := scene.actors[who]).roles.needs:
                found[fact] = actor.being.needs[name]
            elif name in scene.definitions.kinds:
                found[fact] = scene.native.carried_count(who, name)
            elif fact not in self._checked:
                self._checked.add(fact)
                if fault := _fault(scene, fact):
                    self._report(fault)
        if player is not None:
            for kind in self.machines.taken_kinds:
                found[gift_fact(kind)] = scene.native.gift_count(npc, player, kind)
        return found
