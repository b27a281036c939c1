"""Deterministic bodies for LLM-driven characters: a mind proposes, and the body decides."""

from enliven._background import submit
from enliven._codes import Cause, EventKind, Outcome, Reason
from enliven._core import Verdict
from enliven._core import __version__ as __version__
from enliven._errors import EventOverflowError, SnapshotError, UnknownNameError
from enliven._memory.judges.base import JudgeError
from enliven._memory.memoir import Memoir
from enliven._memory.store import MemoirError
from enliven._minds.memoir_fsm import MemoirFSM
from enliven._providers.base import Failure, ProviderError
from enliven._vessel import Fault, Vessel, VesselError, VesselWarning
from enliven._world import Being, Event, Events, Verdicts, World

__all__ = [
    "Being",
    "Cause",
    "Event",
    "EventKind",
    "EventOverflowError",
    "Events",
    "Failure",
    "Fault",
    "JudgeError",
    "Memoir",
    "MemoirError",
    "MemoirFSM",
    "Outcome",
    "ProviderError",
    "Reason",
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
