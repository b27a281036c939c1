"""Gives the beings of a saved or running game the machines that their scene file has now."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from enliven._minds.access import check_mind, check_quests
from enliven._scene.interface import Engine
from enliven._scene.setting_changes import MACHINE, Change
from enliven._session.minds import UNNAMED, Minds, Spec


def changed_specs(
    engine: Engine,
    changes: Iterable[Change],
    present: Callable[[str], Spec | None] = lambda _: None,
) -> dict[str, Spec | None]:
    """By being, its new mind, which keeps the inner one. `present` is for minds not yet attached.

    A mind that the game has set, and that has no name, is left alone.
    """
    specs: dict[str, Spec | None] = {}
    for _, original, _, machine in (it for it in changes if it[0] == MACHINE):
        copies = (original + suffix for suffix, _ in engine.terrain.each_copy())
        for name in (it for it in copies if it in engine.actors):
            if (old := present(name) or engine.actors[name].mind_spec) == UNNAMED:
                continue
            inner = {k: it for k, it in (old or {"kind": "none"}).items() if k != "machine"}
            if machine is not None:
                specs[name] = inner | {"machine": machine}
            else:
                specs[name] = None if inner["kind"] == "none" else inner
    return specs


def check_changes(
    engine: Engine, minds: Minds, changes: Iterable[Change], added: Mapping[str, Spec]
) -> None:
    """Raises if the scene lacks a judge or a skill for one, which a replay wouldn't find out.

    It also raises if a being that the file doesn't have would be left with an older quest.
    `added` are the minds of beings that are about to be added.
    """
    if not (specs := changed_specs(engine, changes) | dict(added)):
        return
    new = {name: minds.of(minds.without_missing_model(it)) for name, it in specs.items() if it}
    for mind in new.values():
        engine.check(partial(check_mind, mind))
    kept = {name: it.mind for name, it in engine.actors.held.items() if name not in specs}
    check_quests(kept | new)
