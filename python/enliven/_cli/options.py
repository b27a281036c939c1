"""What the commands share."""

import argparse
import sys
from collections.abc import Callable

from enliven import Vessel
from enliven._vessel import values
from enliven._vessel.faults import Invalid
from enliven._vessel.files import BUILT_IN

VESSEL_HELP = f"a YAML or JSON file, or a built-in vessel: {', '.join(BUILT_IN)}"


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


def load(source: str) -> Vessel:
    """Loads a vessel, with its warnings on standard error."""
    vessel = Vessel.load(source, warn=False)
    for fault in vessel.warnings:
        print(fault, file=sys.stderr)
    return vessel
