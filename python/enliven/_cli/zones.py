"""Runs a scene as zones for `enliven run`."""

import argparse
import json
import sys
import time
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import Any

from enliven._cli import display
from enliven._cli.day_story import default_seconds, story_of
from enliven._cli.display import ConsoleLog
from enliven._cli.driver import MISTAKES, between_ticks
from enliven._cli.models import HostedMind
from enliven._cli.story import cast_of, first_beings
from enliven._cli.tally import Tally
from enliven._cli.timing import Timings
from enliven._cluster.cluster import UNLIMITED
from enliven._cluster.messages import Plan
from enliven._cluster.opening import BackgroundCluster
from enliven._scene.events import SceneEvents
from enliven._scene.interface import Engine
from enliven._session.setup import Setup
from enliven._world.arguments import ticks_in


class _Narrator:
    """Tells lines of the story, and gives a `Tally` of the scene's events."""

    def __init__(self, cast: list[str], adds: bool, until: int, engine: Engine, zone: int) -> None:
        """If it `adds`, the zone's own beings join the cast: `on_start` may have made them."""
        beings = ((it, engine.actors[it].menace) for it in (engine.beings() if adds else ()))
        own = cast_of(beings, has_day=bool(engine.memory.day))
        self._cast, self._engine = list(dict.fromkeys([*cast, *own])), engine
        self._story, self._until = story_of(engine, [], zone), until
        self._ids: list[int] = []

    def report(self, events: SceneEvents, crossing_id: int | None) -> list[Any]:
        actors = self._engine.actors
        if (ids := [actors[it].id for it in self._cast if it in actors]) != self._ids:
            self._ids = ids
            self._story.follow(it for it in self._cast if it in actors)
        (tally := Tally()).count(events, self._engine.definitions.numbers)
        counts = [tally] if tally.endings else []
        lines = self._story.lines(events) if self._cast and crossing_id is None else []
        is_over = self._engine.world.tick >= self._until
        return [*counts, *lines, *(self._story.last_lines() if is_over else ())]

    def crossed(self, name: str, to: int) -> str | None:
        return self._story.crossing(name, to) if name in self._cast else None


def play(setup: Setup, options: argparse.Namespace, hosted: HostedMind | None) -> int:
    layout, opened = setup.layout, time.perf_counter()
    first_copy = len(layout.things) + len(layout.beings) if layout else 0
    spots = islice(layout.spots(setup.beings)[1] if layout else (), first_copy)
    day = (layout.setting if layout else setup.setting).day
    cast = cast_of(first_beings(setup, {it.name for it in spots}), has_day=bool(day))
    length = default_seconds(day) if options.seconds is None else options.seconds
    until = ticks_in(length, options.tick_rate)
    reporter = partial(_Narrator, cast, setup.on_start is not None and setup.beings is None, until)
    plan = Plan(setup=setup, interval=options.tick_rate, limits=UNLIMITED, reporter=reporter)
    timings, story, tally = Timings(), list[str](), Tally()
    with ExitStack() as stack:
        log = stack.enter_context(ConsoleLog(held=True))
        running = BackgroundCluster(plan, options.zones, options.ray)
        stack.callback(running.close)
        zones, pressed = running.backend.coordinator, stack.enter_context(between_ticks())
        zones.connections.speed = 1.0 if options.realtime else None
        settles, began = setup.has_async_minds and not options.realtime, time.perf_counter()
        while zones.tick < until and not pressed:
            for seconds in running.wait(zones.advance(until, settles=settles, collects=True)):
                timings.add(seconds)
            for it in filter(None, zones.connections.take_reports()):
                if isinstance(it, Tally):
                    tally.add(it)
                else:
                    story.append(it) if options.json else print(it)
            sys.stdout.flush()
            error = hosted and hosted.mind.error
            if hosted and error and error.kind in MISTAKES and not hosted.mind.stats.median_latency:
                raise error
            log.show()
        elapsed = time.perf_counter() - began
        running.wait(zones.call_all("settle", 0))
        found = running.wait(zones.totals())
        figures = {
            "scene": setup.title,
            "beings": sum(found.beings),
            "told": len(cast),
            "ticks": zones.tick,
            "seconds": zones.tick / options.tick_rate,
            "states": found.census,
            **tally.figures(),
            "mean_tick_ms": timings.mean_ms,
            "p99_tick_ms": timings.p99_ms,
            "load_seconds": began - opened,
            "wall_seconds": elapsed,
            "zones": found.beings,
            "crossings": found.crossings,
            "zone_deaths": found.deaths,
            **({"mind": hosted.figures()} if hosted else {}),
            "digest": running.wait(zones.digest())["digest"],
        }
        log.show()
    if options.json:
        print(json.dumps(figures | {"story": story}))
    else:
        print(f"\n{display.scene_summary(figures)}")
    if pressed:
        raise KeyboardInterrupt
    return 0
