"""Tells a vessel from the other kinds of file that may be given in its place."""

from typing import Any

from enliven._builtin import MINDS
from enliven._config.faults import Report, VesselError
from enliven._config.models import keys_in_files
from enliven._vessel.model import State


def is_machine_config(data: dict[str, Any]) -> bool:
    """Tells a MemoirFSM's config from a vessel or a Sprited entity, even if a key is misspelt."""
    states = data.get("states")
    entries = (
        [it for it in states.values() if isinstance(it, dict)] if isinstance(states, dict) else []
    )
    if data.keys() & {"initial", "animations", "extends"}:
        return False
    keys = {key for entry in entries for key in entry}
    return "transitions" in keys or (
        "initialState" in data and keys.isdisjoint([*keys_in_files(State), "nextState"])
    )


def is_mind(data: dict[str, Any]) -> bool:
    if data.keys() & {"states", "beings", "things"}:
        return False
    is_extension = isinstance(base := data.get("extends"), str) and base in MINDS
    return is_extension or bool(data.keys() & {"options", "conversations"})


def is_test(data: dict[str, Any]) -> bool:
    """Whether it is a file for `enliven test`."""
    has_machine = bool(data.keys() & {"machine", "machines"})
    return has_machine and not data.keys() & {"states", "extends", "beings", "things", "options"}


def refuse_test(data: dict[str, Any], report: Report) -> None:
    if is_test(data):
        report.error((), "this is a test", "Give it to enliven test.")
        raise VesselError(report.in_order())


def refuse_other_kinds(data: dict[str, Any], report: Report) -> None:
    refuse_test(data, report)
    if is_mind(data):
        report.error((), "this is a mind, not a vessel", "Name it under a scene's minds.")
        raise VesselError(report.in_order())
    if is_machine_config(data):
        report.error((), "this is a MemoirFSM's config, not a vessel", "Give it to MemoirFSM.")
        raise VesselError(report.in_order())
    if "states" not in data and data.keys() & {"beings", "things"}:
        report.error((), "this is a scene, not a vessel", "Give it to Scene.load.")
        raise VesselError(report.in_order())
