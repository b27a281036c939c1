"""Draw a vessel or a MemoirFSM as Mermaid or DOT."""

import argparse
import json

from enliven import Vessel
from enliven._cli.loading import MACHINE_HELP, load_any, warned
from enliven._vessel.chart import Chart
from enliven._vessel.diagram import chart_diagram, diagram, dot, mermaid

_FORMATS = {"mermaid": mermaid, "dot": dot}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=MACHINE_HELP)
    parser.add_argument("--format", choices=_FORMATS, default="mermaid", help="default: mermaid")


def execute(options: argparse.Namespace) -> int:
    loaded = warned(load_any(options.file))
    if not isinstance(loaded, Vessel | Chart):
        raise ValueError("a scene has no graph: give one of its vessels")
    drawing = chart_diagram(loaded) if isinstance(loaded, Chart) else diagram(loaded)
    text = _FORMATS[options.format](drawing)
    print(json.dumps({"format": options.format, "diagram": text}) if options.json else text)
    return 0
