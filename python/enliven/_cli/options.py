"""What the commands share."""

import argparse
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from enliven import Vessel
from enliven._vessel import values
from enliven._vessel.chart import Chart, chart_of, is_chart
from enliven._vessel.faults import Invalid, closest
from enliven._vessel.files import BUILT_IN, SCENES, read_source
from enliven._vessel.vessel import vessel_of

if TYPE_CHECKING:
    from enliven._play.layout import Layout

_Loaded = TypeVar("_Loaded", bound="Vessel | Chart | Layout")

_SCENE_KEYS = ["beings", "things", "kinds"]
_FILE = "as a YAML or JSON file, or by the name of a built-in"
SCENE_HELP = f"a scene or a vessel, {_FILE}: {', '.join([*SCENES, *BUILT_IN])}"
MACHINE_HELP = f"a vessel or a MemoirFSM's config, {_FILE}: {', '.join(BUILT_IN)}"
ANY_HELP = f"a vessel, a scene or a MemoirFSM's config, {_FILE}"


def whole(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            number = int(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number") from None
        if not low <= number <= high:
            raise argparse.ArgumentTypeError(f"it must be from {low:,} to {high:,}")
        return number

    return parse


def seconds(text: str) -> float:
    try:
        return values.seconds(text)
    except Invalid as fault:
        raise argparse.ArgumentTypeError(str(fault)) from None


def load_any(source: str) -> "Vessel | Chart | Layout":
    """A vessel, a MemoirFSM's config or a scene, whichever the file holds."""
    entries, name, report = read_source(SCENES.get(source, source))
    if "states" not in entries and any(closest(key, _SCENE_KEYS) for key in entries):
        from enliven._play.scene_file import layout_of  # A vessel needn't wait for it to load.

        return layout_of(entries, name, report, {})
    return chart_of(entries, report) if is_chart(entries) else vessel_of(entries, name, report)


def warned(loaded: _Loaded) -> _Loaded:
    """Puts its warnings on standard error."""
    for fault in loaded.warnings:
        print(fault, file=sys.stderr)
    return loaded
