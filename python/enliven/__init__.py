"""Deterministic bodies for LLM-driven characters: a mind proposes, and the body decides."""

import importlib as _importlib
import typing as _typing

from enliven._codes import Cause, EventKind, Outcome, Reason
from enliven._core import Verdict
from enliven._core import __version__ as __version__
from enliven._errors import EventOverflowError, SnapshotError, UnknownNameError

# A program waits only for what it uses: one that only has bodies loads no asyncio or SQLite.
_ON_FIRST_USE = {
    **dict.fromkeys(["Fault", "Vessel", "VesselError", "VesselWarning"], "_vessel"),
    **dict.fromkeys(["Being", "Event", "Events", "Verdicts", "World"], "_world"),
    **dict.fromkeys(["ActiveEffect", "LayerState"], "_world"),
    "Dialogue": "_minds.dialogue.dialogue",
    "Failure": "_providers.base",
    "Game": "_game.game",
    "JudgeError": "_memory.judges.base",
    "Map": "_maps",
    "Memoir": "_memory.memoir",
    "MemoirError": "_memory.stores.store",
    "MemoirFSM": "_fsm.memoir_fsm",
    "ProviderError": "_providers.base",
    "Scene": "_game.scene",
    "submit": "_util.background",
}

if _typing.TYPE_CHECKING:
    from enliven._fsm.memoir_fsm import MemoirFSM
    from enliven._game.game import Game
    from enliven._game.scene import Scene
    from enliven._maps import Map
    from enliven._memory.judges.base import JudgeError
    from enliven._memory.memoir import Memoir
    from enliven._memory.stores.store import MemoirError
    from enliven._minds.dialogue.dialogue import Dialogue
    from enliven._providers.base import Failure, ProviderError
    from enliven._util.background import submit
    from enliven._vessel import Fault, Vessel, VesselError, VesselWarning
    from enliven._world import ActiveEffect, Being, Event, Events, LayerState, Verdicts, World
else:

    def __getattr__(name: str) -> object:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'enliven' has no attribute {name!r}")
        module = _importlib.import_module(f"enliven.{_ON_FIRST_USE[name]}")
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "ActiveEffect",
    "Being",
    "Cause",
    "Dialogue",
    "Event",
    "EventKind",
    "EventOverflowError",
    "Events",
    "Failure",
    "Fault",
    "Game",
    "JudgeError",
    "LayerState",
    "Map",
    "Memoir",
    "MemoirError",
    "MemoirFSM",
    "Outcome",
    "ProviderError",
    "Reason",
    "Scene",
    "SnapshotError",
    "UnknownNameError",
    "Verdict",
    "Verdicts",
    "Vessel",
    "VesselError",
    "VesselWarning",
    "World",
    "submit",
]
