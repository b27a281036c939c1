"""Gives the beings of a saved or running game the machines that their scene file has now."""

from collections.abc import Callable, Iterable

from enliven._scene.interface import Engine, Spec
from enliven._scene.setting_changes import MACHINE, Change
from enliven._session.minds import UNNAMED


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
