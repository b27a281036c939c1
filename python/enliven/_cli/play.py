"""Runs a scene for `enliven run`: tells its story, keeps its figures and records it."""

import argparse
import json
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from enliven._cli import display
from enliven._cli.day_story import default_seconds, story_of
from enliven._cli.driver import Driver, between_ticks
from enliven._cli.models import HostedMind, with_models
from enliven._cli.options import is_hosted, keep_from_journal, refuse
from enliven._cli.story import cast_of, first_beings
from enliven._cli.tally import Tally
from enliven._cli.timing import Pacer, Timings
from enliven._cli.trace import Trace
from enliven._game.game import started
from enliven._game.scene import scene_of
from enliven._minds.access import llm_of
from enliven._scene.controllers import AsyncMind
from enliven._scene.events import SceneEvents
from enliven._scene.interface import Engine
from enliven._scene.layout import BeingEntry, Layout
from enliven._session.setup import Setup
from enliven._util.text import quote, suggest
from enliven._world.arguments import ticks_in

_REDRAW_SECONDS = 0.2


class _Play:
    def __init__(self, engine: Engine, setup: Setup, hosted: HostedMind | None) -> None:
        self._hosted = hosted
        self.engine, self.name, self.timings = engine, setup.title, Timings()
        self._tally = Tally()
        beings = [it for it in first_beings(setup, engine) if it[0] in engine]
        if setup.on_start is not None and setup.beings is None:
            beings = [(it, engine.actors[it].menace) for it in engine.beings()]
        self.story = story_of(engine, cast_of(beings, has_day=bool(engine.memory.day)))

    def lines(self, events: SceneEvents) -> list[str]:
        self._tally.count(events, self.engine.definitions.numbers)
        return self.story.lines(events)

    def figures(self) -> dict[str, Any]:
        world = self.engine.world
        return {
            "scene": self.name,
            "beings": len(world),
            "told": len(self.story.cast),
            "ticks": world.tick,
            "seconds": world.tick / world.tick_rate,
            "states": {name: count for name, count in world.census().items() if count},
            **self._tally.figures(),
            "mean_tick_ms": self.timings.mean_ms,
            "p99_tick_ms": self.timings.p99_ms,
            **({"mind": self._hosted.figures()} if self._hosted else {}),
        }


def _is_person(entry: object) -> bool:
    """Whether `--mind` replaces its mind."""
    return isinstance(entry, BeingEntry) and entry.takes_a_model()


def _check_traced(options: argparse.Namespace, driven: list[str]) -> None:
    if options.being not in driven:
        cause = f"the model doesn't drive {quote(options.being)}"
        options.usage_error(f"argument --being: {cause}. {suggest(options.being, driven[:2000])}")


def execute(loaded: Layout | Setup, options: argparse.Namespace) -> int:
    setup = loaded if isinstance(loaded, Setup) else Setup(layout=loaded)
    if options.beings is not None and setup.layout is None:
        options.usage_error("--beings needs a game with a scene to repeat")
    setup = replace(setup, beings=options.beings, seed=options.seed, tick_rate=options.tick_rate)
    setup = replace(setup, memoir=options.memory or setup.memoir)
    if setup.memoir is not None:
        keep_from_journal(options, setup.memoir, "memory")
    if not (is_hosted(options.mind) or setup.has_async_minds or setup.on_start):
        refuse(options, "is for a vessel, or for a scene with a model as --mind", "trace", "being")
    with ExitStack() as stack:
        hosted = None
        if options.mind is not None:
            entries = setup.layout.beings.values() if setup.layout else ()
            if not any(map(_is_person, entries)):
                fix = "give a being mind: utility"
                raise ValueError(f"the scene has no mind for --mind to replace: {fix}")
            if options.being is not None and not setup.minds and setup.layout is not None:
                spots = setup.layout.spots(setup.beings)[1]
                _check_traced(options, [it.name for it in spots if _is_person(it.what)])
            hosted = HostedMind(options.mind, options) if is_hosted(options.mind) else None
            setup = replace(setup, mind={"kind": options.mind})
        setup = with_models(setup, options, hosted)
        for llm in filter(None, map(llm_of, setup.minds.values())):
            stack.enter_context(llm)
        if options.zones is None:
            return _play(setup, options, hosted)
        from enliven._cli import zones

        return zones.play(setup, options, hosted)


def _play(setup: Setup, options: argparse.Namespace, hosted: HostedMind | None) -> int:
    opened = time.perf_counter()
    session = started(setup, realtime=options.realtime)
    engine, world = session.engine, session.engine.world
    if options.being is not None:
        _check_traced(
            options, [k for k, it in engine.actors.held.items() if isinstance(it.mind, AsyncMind)]
        )
    trace = Trace(options.being) if options.trace or options.being is not None else None
    story, notes = list[str](), list[dict[str, Any]]()

    def show(lines: Iterable[str]) -> None:
        for line in lines:
            print(line, flush=options.realtime or hosted is not None)

    with ExitStack() as stack:
        run, draw = _Play(engine, setup, hosted), None
        driver = Driver(scene_of(session), options.record, hosted.mind if hosted else None)
        stack.enter_context(driver)
        if sys.stdout.isatty() and not options.json:
            draw = stack.enter_context(display.live_lines())
        pressed = stack.enter_context(between_ticks())
        pacer, redraw_at, loaded = Pacer(options.tick_rate), 0.0, time.perf_counter()
        seconds = default_seconds(engine.memory.day) if options.seconds is None else options.seconds
        for _ in range(ticks_in(seconds, options.tick_rate)):
            if engine.async_minds.schedulers and not options.realtime:
                driver.settle(pressed)
            began = time.perf_counter()
            events = driver.tick()
            run.timings.add(time.perf_counter() - began)
            for note in driver.notes:
                if trace and (entry := trace.entry(world.tick, note)):
                    notes.append(entry) if options.json else show(trace.lines(entry))
            (story.extend if options.json else show)(run.lines(events))
            driver.report()
            if draw and time.perf_counter() >= redraw_at:
                draw(display.scene_summary(run.figures()))
                redraw_at = time.perf_counter() + _REDRAW_SECONDS
            if pressed:
                break
            if options.realtime:
                pacer.wait()
        (story.extend if options.json else show)(run.story.last_lines())
        times = {"load_seconds": loaded - opened, "wall_seconds": time.perf_counter() - loaded}
        # Before the mind is closed, which fails the requests under way.
        figures = run.figures() | times | {"digest": driver.scene.digest()}
    if options.json:
        print(json.dumps(figures | {"story": story} | ({"trace": notes} if trace else {})))
    else:
        print(f"\n{display.scene_summary(figures)}")
    if pressed:
        raise KeyboardInterrupt
    return 0
