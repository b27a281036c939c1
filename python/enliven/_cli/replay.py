"""Play a journal again, and check that it goes the same way."""

import argparse
import json
from pathlib import Path

from enliven._vessel.faults import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("journal", metavar="FILE", help="written by enliven run --record")


def execute(options: argparse.Namespace) -> int:
    from enliven._play.journal import replay  # The other commands needn't wait for it to load.

    with Path(options.journal).open("rb") as file:
        scene, difference, whole = replay(file, printable(options.journal))
    ticks, digest = scene.world.tick, scene.digest()
    if options.json:
        same = whole and difference is None
        found = {"same": same, "whole": whole, "difference": difference}
        print(json.dumps(found | {"ticks": ticks, "digest": digest}))
    elif difference is not None:
        print(f"The replay first differs from the journal at tick {difference}.")
    else:
        ending = "to the same digest" if whole else "alike, but the journal is cut short there"
        print(f"Replayed {ticks:,} ticks {ending}: {digest}")
    return int(difference is not None or not whole)
