"""Check vessels, scenes, minds, tests and MemoirFSM configs, and print their faults."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from enliven import Fault, VesselError
from enliven._cli.display import plural
from enliven._cli.loading import ANY_HELP, load_game, names_a_game, scene_warnings, warnings_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=ANY_HELP)
    parser.add_argument("--strict", action="store_true", help="exit with 1 on warnings too")


def summary(faults: Sequence[Fault]) -> dict[str, Any]:
    errors = sum(fault.severity == "error" for fault in faults)
    return {"errors": errors, "warnings": len(faults) - errors, "faults": list(map(asdict, faults))}


def execute(options: argparse.Namespace) -> int:
    faults: list[Fault] = []
    for source in options.files:
        try:
            if not names_a_game(source):
                faults += warnings_of(source)
            elif layout := load_game(source).layout:
                faults += scene_warnings(layout)
        except VesselError as error:
            faults += error.faults
    # A machine may be given by itself, and be in a scene too.
    report = summary(faults := list(dict.fromkeys(faults)))
    if options.json:
        print(json.dumps(report))
    else:
        for fault in faults:
            print(fault)
        found = f"{plural(report['errors'], 'error')}, {plural(report['warnings'], 'warning')}"
        print(f"Checked {plural(len(options.files), 'file')}: {found if faults else 'ok'}")
    return int(bool(report["errors"] or (options.strict and faults)))
