"""Draw a vessel as Mermaid or DOT."""

import argparse
import json

from enliven._cli.options import VESSEL_HELP, load
from enliven._vessel.diagram import diagram, dot, mermaid

_FORMATS = {"mermaid": mermaid, "dot": dot}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("vessel", metavar="VESSEL", help=VESSEL_HELP)
    parser.add_argument("--format", choices=_FORMATS, default="mermaid", help="default: mermaid")


def execute(options: argparse.Namespace) -> int:
    text = _FORMATS[options.format](diagram(load(options.vessel)))
    print(json.dumps({"format": options.format, "diagram": text}) if options.json else text)
    return 0
