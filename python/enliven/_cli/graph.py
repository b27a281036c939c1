"""Draw a vessel or a MemoirFSM as Mermaid or DOT."""

import argparse
import json

from enliven import Vessel
from enliven._cli.loading import MACHINE_HELP, load_any, warned
from enliven._fsm.config import MachineConfig, machine_diagram
from enliven._vessel.diagram import diagram
from enliven._vessel.diagram_text import dot, mermaid

_FORMATS = {"mermaid": mermaid, "dot": dot}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=MACHINE_HELP)
    parser.add_argument("--format", choices=_FORMATS, default="mermaid", help="default: mermaid")


def execute(options: argparse.Namespace) -> int:
    loaded = warned(load_any(options.file))
    if not isinstance(loaded, Vessel | MachineConfig):
        raise ValueError("a scene has no graph: give one of its vessels")
    drawing = machine_diagram(loaded) if isinstance(loaded, MachineConfig) else diagram(loaded)
    text = _FORMATS[options.format](drawing)
    print(json.dumps({"format": options.format, "diagram": text}) if options.json else text)
    return 0
