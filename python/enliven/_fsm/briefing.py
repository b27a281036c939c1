"""`Briefing`: all that an NPC's machines tell a prompt about one player, or about nobody."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from enliven._fsm.config import PLAYER, Behaviour
from enliven._fsm.progress import Standing
from enliven._fsm.sets import OWN, MachineSet


@dataclass(frozen=True, slots=True)
class Briefing:
    """It has only what belongs to the present states, with the player's name for `$player`."""

    state: str | None = None
    """That of the NPC's own machine. The name of a quest's state might give its plot away."""
    hints: tuple[str, ...] = ()
    knows: tuple[str, ...] = ()
    never_says: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()
    variables: Mapping[str, float] = field(default_factory=dict)
    """A quest's are named `QUEST.VARIABLE`."""
    skills: frozenset[str] | None = None
    """As they are written. `None` allows all."""
    greets: bool = False
    cannot_pay: bool = False
    """Whether the player, who has just spoken, lacks what a transition would take."""
    keeps_no_notes: bool = False
    """Whether it knows something that a later state doesn't, which a note would outlast."""
    stage: str = field(default="", compare=False)
    """It changes whenever one of the machines enters a state."""

    def next_line(self, stage: str, said: int) -> tuple[str, int]:
        """The line after so many that were said at that stage, and the new count."""
        said = said if stage == self.stage else 0
        return self.lines[said % len(self.lines)], said + 1


def _in_state(machines: MachineSet, npc: str, states: Mapping[str, str]) -> list[Behaviour]:
    """The most specific first: a quest's for this NPC, its own, and a quest's for all."""
    general = [it.behaviours[states[key]] for key, it in machines.all.items() if key in states]
    return [*(it.npcs[npc] for it in general if npc in it.npcs), *general]


def _skills(behaviours: Iterable[Behaviour]) -> frozenset[str] | None:
    limits = [frozenset(it.skills) for it in behaviours if it.skills is not None]
    return frozenset.intersection(*limits) if limits else None


def variables_in(standing: Standing) -> dict[str, float]:
    return {
        f"{key}.{name}" if key else name: value
        for key, it in standing.items()
        for name, value in it.variables.items()
    }


def _may_lose_secret(machines: MachineSet, npc: str, standing: Standing) -> bool:
    return any(machines.all[key].may_lose_secret(it.state, npc) for key, it in standing.items())


def briefing_for(machines: MachineSet, npc: str, player: str, standing: Standing) -> Briefing:
    """A machine that `standing` lacks tells nothing, and forbids what it does to a stranger."""

    def texts(found: Iterable[str | None]) -> tuple[str, ...]:
        return tuple(it.replace(PLAYER, player) for it in found if it)

    present = _in_state(machines, npc, {key: it.state for key, it in standing.items()})
    unknown = {key: it.initial for key, it in machines.all.items() if key not in standing}
    defaults = [it.defaults for it in machines.all.values()]
    forbidding = [*defaults, *present, *_in_state(machines, npc, unknown)]
    return Briefing(
        state=standing[OWN].state if OWN in standing else None,
        hints=texts(it.hint for it in present),
        knows=texts(text for it in present for text in it.knows),
        never_says=texts(dict.fromkeys(text for it in forbidding for text in it.never_says)),
        lines=next((texts(it.lines) for it in present if it.lines), ()),
        variables=variables_in(standing),
        skills=_skills(present),
        greets=next((it.greets for it in (*present, *defaults) if it.greets is not None), False),
        keeps_no_notes=_may_lose_secret(machines, npc, standing),
        stage=" ".join(f"{it.state}:{it.since}" for it in standing.values()),
    )


def cannot_pay(
    machines: MachineSet, npc: str, standing: Standing, facts: Mapping[str, float]
) -> bool:
    """No judge is asked about an offer that can't be kept, so nobody knows if one was made."""
    return any(
        it.takes and it.origins and it.is_with(npc) and it.is_beyond_player(facts)
        for key, progress in standing.items()
        for it in machines.all[key].states[progress.state]
    )


def briefing_for_nobody(machines: MachineSet, npc: str) -> Briefing:
    """Anyone may overhear, so the NPC doesn't say what it wouldn't to a stranger."""
    defaults = [it.defaults for it in machines.all.values()]
    first = _in_state(machines, npc, {key: it.initial for key, it in machines.all.items()})
    return Briefing(
        hints=tuple(it.hint for it in defaults if it.hint),
        never_says=tuple(dict.fromkeys(text for it in defaults + first for text in it.never_says)),
        skills=_skills(defaults),
    )
