"""Deterministic bodies for LLM-driven characters: a mind proposes, and the body decides."""

from enliven._codes import Cause, EventKind, Outcome, Reason
from enliven._core import Verdict
from enliven._core import __version__ as __version__
from enliven._errors import EventOverflowError, SnapshotError, UnknownNameError
from enliven._vessel import Fault, Vessel, VesselError, VesselWarning
from enliven._world import Being, Event, Events, Verdicts, World

__all__ = [
    "Being",
    "Cause",
    "Event",
    "EventKind",
    "EventOverflowError",
    "Events",
    "Fault",
    "Outcome",
    "Reason",
    "SnapshotError",
    "UnknownNameError",
    "Verdict",
    "Verdicts",
    "Vessel",
    "VesselError",
    "VesselWarning",
    "World",
]
