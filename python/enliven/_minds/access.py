"""What the layers above need to know about a mind, without adding to its public attributes."""

from collections.abc import Callable, Iterable, Mapping

from enliven._fsm.config import MachineConfig
from enliven._fsm.machine import Decision
from enliven._fsm.progress import Standing
from enliven._fsm.sets import MachineSet, check_shared_quests, load_machines
from enliven._minds.fsm.controller import MemoirController
from enliven._minds.fsm.mind import MemoirMind, parts_of, prechecked, skills_in
from enliven._minds.llm.mind import LlmMind, settings_of, shared_of
from enliven._providers.budget import Budget, ledger_of
from enliven._providers.tools import ToolModel
from enliven._scene.observations import Mind
from enliven._scene.records import Actor
from enliven._scene.state import SceneState


def llm_of(mind: object) -> LlmMind | None:
    """The mind itself if it is an `LlmMind`, or the one inside a `MemoirMind`."""
    inner = parts_of(mind).inner if isinstance(mind, MemoirMind) else mind
    return inner if isinstance(inner, LlmMind) else None


def plain_mind_of(mind: object) -> object | None:
    """The ordinary mind whose `decide` is called for a being that has `mind`."""
    inner = parts_of(mind).inner if isinstance(mind, MemoirMind) else mind
    return shared_of(inner).fallback if isinstance(inner, LlmMind) else inner


def model_of(llm: LlmMind) -> ToolModel:
    return shared_of(llm).client.model


def budget_of(llm: LlmMind) -> Budget:
    return shared_of(llm).client.ledger.budget


def set_budget(llm: LlmMind, budget: Budget) -> None:
    """For a command, before the mind has been asked anything."""
    shared_of(llm).client.ledger = ledger_of(budget)


def is_scripted(llm: LlmMind) -> bool:
    return not isinstance(settings_of(llm)["model"], str)


def machine_mind(config: MachineConfig | MachineSet, inner: Mind | LlmMind | None) -> MemoirMind:
    """A `MemoirMind` for a config that is already loaded. It gives no warnings."""
    return prechecked(config if isinstance(config, MachineSet) else load_machines(config), inner)


def config_of(mind: MemoirMind) -> MachineConfig:
    """Its own machine, or else its first quest."""
    return next(iter(machines_of(mind).all.values()))


def machines_of(mind: MemoirMind) -> MachineSet:
    return parts_of(mind).machines


def standings_of(actor: Actor, most: int) -> dict[str, Standing]:
    """Those of its machines with so many players, and first with any who are in the scene."""
    if not isinstance(actor.controller, MemoirController):
        return {}
    runner = actor.controller.runner
    players = sorted(runner.known_players(), key=lambda it: runner.players.id_of(it) is None)
    return {it: runner.standing(it) for it in players[:most]}


def set_on_change(mind: MemoirMind, on_change: Callable[[str, str, Decision], None]) -> None:
    """For a command, whose minds come from a scene file."""
    mind._shared.on_change = on_change  # noqa: SLF001


def machines_skills(minds: Iterable[object]) -> list[str]:
    """The skills that are named by the states of those that are a `MemoirMind`."""
    return [
        name for it in minds if isinstance(it, MemoirMind) for name in skills_in(machines_of(it))
    ]


def check_quests(minds: Mapping[str, object]) -> None:
    """Raises `ValueError` if these beings' minds couldn't be in one scene."""
    check_shared_quests(
        (being, machines_of(it)) for being, it in minds.items() if isinstance(it, MemoirMind)
    )


def check_mind(mind: object, scene: SceneState) -> None:
    """Raises if a `MemoirMind` needs a skill or a judge that the scene lacks."""
    if isinstance(mind, MemoirMind):
        parts_of(mind).check(scene)
