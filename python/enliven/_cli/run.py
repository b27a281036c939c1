"""Tell the story of a scene, or drive a crowd of one vessel at random."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from enliven import Vessel
from enliven._builtin import SCENES
from enliven._cli import display
from enliven._cli.crowd import Crowd, story
from enliven._cli.loading import SCENE_HELP, load_any, load_game, names_a_game, warned
from enliven._cli.options import (
    add_model_arguments,
    add_zone_arguments,
    is_hosted,
    keep_from_journal,
    model,
    refuse,
    seconds,
    whole,
)
from enliven._cli.timing import Pacer
from enliven._fsm.config import MachineConfig
from enliven._world.arguments import ticks_in

_REDRAW_SECONDS = 0.2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="FILE", help=SCENE_HELP)
    add("--beings", type=whole(1, 2**31), metavar="N", help="default: the scene's, or 1000")
    add("--seconds", type=seconds, metavar="S", help="default: a scene's day or 300, or else 120")
    add("--seed", type=whole(0, 2**64 - 1), default=0, metavar="K", help="default: 0")
    add("--tick-rate", type=whole(1, 1000), default=20, metavar="R", help="default: 20")
    add("--realtime", action="store_true", help="keep to the wall clock")
    add("--record", metavar="FILE", help="write a scene's journal, for enliven replay")
    minds = "for a scene's beings: utility, random, or gemini, openai or anthropic[:MODEL]"
    add("--mind", type=model("utility", "random"), metavar="NAME", help=minds)
    add_model_arguments(parser)
    add_zone_arguments(parser, "for zones: a memoir that they share; default: each has its own")
    add("--trace", action="store_true", help="show a model's exchanges, or one of a crowd's story")
    add("--being", metavar="WHO", help="whom to trace: a name in a scene, or an id in a crowd")


def execute(options: argparse.Namespace) -> int:
    source = options.source
    loaded = load_game(source) if names_a_game(source) else warned(load_any(source))
    if not is_hosted(options.mind):
        unused = ["budget"] * (not names_a_game(source)) + ["prices", "base-url", "timeout"]
        refuse(options, "is for a model, such as --mind gemini", *unused)
    if options.zones is None:
        refuse(options, "is for zones, such as --zones 2", "ray", "memory")
    else:
        refuse(options, "is for a run with no zones", "record", "trace", "being")
    if isinstance(loaded, MachineConfig):
        raise ValueError("a MemoirFSM's config can't be run: give a scene or a vessel")
    if isinstance(loaded, Vessel):
        return _run_crowd(loaded, options)
    if source not in SCENES:
        keep_from_journal(options, source, "scene")
    from enliven._cli import play  # A crowd needn't wait for it to load.

    return play.execute(loaded, options)


def _run_crowd(vessel: Vessel, options: argparse.Namespace) -> int:
    refuse(options, "is for a scene: a crowd's run follows from its seed", "record", "mind")
    refuse(options, "is for a scene: a crowd has no map to divide", "zones")
    options.beings = options.beings or 1000
    options.seconds = 120.0 if options.seconds is None else options.seconds
    traced = 0 if options.trace else None
    if options.being is not None:
        try:
            traced = whole(0, options.beings - 1)(options.being)
        except argparse.ArgumentTypeError:
            options.usage_error(f"argument --being: ids run from 0 to {options.beings - 1}")
    crowd = Crowd(vessel, options.beings, options.tick_rate, options.seed)
    trace: list[dict[str, Any]] = []

    def tell(entry: dict[str, Any]) -> None:
        print(display.story_line(entry, options.tick_rate), flush=options.realtime)

    def report() -> None:
        figures = crowd.figures() | {"digest": crowd.world.digest()}
        if options.json:
            print(json.dumps(figures | ({} if traced is None else {"trace": trace})))
        else:
            print(display.summary(figures))

    live = sys.stdout.isatty() and not options.json and traced is None
    try:
        with display.live_table() if live else nullcontext() as draw:
            _drive(crowd, options, traced, trace.append if options.json else tell, draw)
    except KeyboardInterrupt:
        report()
        raise
    report()
    return 0


def _drive(
    crowd: Crowd,
    options: argparse.Namespace,
    traced: int | None,
    tell: Callable[[dict[str, Any]], None],
    draw: Callable[[dict[str, Any]], None] | None,
) -> None:
    events = crowd.begin()
    for entry in story(traced, events) if traced is not None else ():
        tell(entry)
    pacer, redraw_at = Pacer(options.tick_rate), 0.0
    for tick in range(ticks_in(options.seconds, options.tick_rate)):
        ids, verdicts, events = crowd.tick()
        for entry in story(traced, events, (ids, verdicts, tick)) if traced is not None else ():
            tell(entry)
        if draw and time.perf_counter() >= redraw_at:
            draw(crowd.figures())
            redraw_at = time.perf_counter() + _REDRAW_SECONDS
        if options.realtime:
            pacer.wait()
