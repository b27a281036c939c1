"""Draw a vessel or a MemoirFSM as Mermaid or DOT."""

import argparse
import json

from enliven._cli.options import EITHER_HELP, load_either, warned
from enliven._vessel.chart import Chart
from enliven._vessel.diagram import chart_diagram, diagram, dot, mermaid

_FORMATS = {"mermaid": mermaid, "dot": dot}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=EITHER_HELP)
    parser.add_argument("--format", choices=_FORMATS, default="mermaid", help="default: mermaid")


def execute(options: argparse.Namespace) -> int:
    loaded = warned(load_either(options.file))
    drawing = chart_diagram(loaded) if isinstance(loaded, Chart) else diagram(loaded)
    text = _FORMATS[options.format](drawing)
    print(json.dumps({"format": options.format, "diagram": text}) if options.json else text)
    return 0
