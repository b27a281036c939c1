"""What the commands share."""

import argparse
import sys
from collections.abc import Callable
from typing import TypeVar

from enliven import Vessel
from enliven._vessel import values
from enliven._vessel.chart import Chart, chart_of, is_chart
from enliven._vessel.faults import Invalid
from enliven._vessel.files import BUILT_IN, read_source
from enliven._vessel.vessel import vessel_of

_Loaded = TypeVar("_Loaded", bound=Vessel | Chart)

VESSEL_HELP = f"a YAML or JSON file, or a built-in vessel: {', '.join(BUILT_IN)}"
EITHER_HELP = f"a MemoirFSM's config, or a vessel: {VESSEL_HELP}"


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


def load_either(source: str) -> Vessel | Chart:
    """A vessel or a MemoirFSM's config, whichever the file holds."""
    entries, name, report = read_source(source)
    return chart_of(entries, report) if is_chart(entries) else vessel_of(entries, name, report)


def warned(loaded: _Loaded) -> _Loaded:
    """Puts its warnings on standard error."""
    for fault in loaded.warnings:
        print(fault, file=sys.stderr)
    return loaded


def load(source: str) -> Vessel:
    return warned(Vessel.load(source, warn=False))
