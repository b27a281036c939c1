"""Runs a scene for `enliven run`: tells its story, keeps its figures and records it."""

import argparse
import json
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from enliven._cli import display
from enliven._cli.story import Story
from enliven._cli.timing import Pacer, Timings
from enliven._play.journal import Recorder
from enliven._play.layout import Layout
from enliven._play.scene import Scene
from enliven._scenes.events import SceneEvents
from enliven._world import World
from enliven._world.arguments import ticks_in

_REDRAW_SECONDS = 0.2
_MOST_TOLD = 12


@contextmanager
def _between_ticks() -> Iterator[list[bool]]:
    """Holds back Ctrl-C, which in the middle of a tick would leave it half made."""
    pressed: list[bool] = []
    ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    if ignored or threading.current_thread() is not threading.main_thread():
        yield pressed
        return
    before = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, before)


class _Play:
    def __init__(self, scene: Scene, layout: Layout) -> None:
        self.scene, self.name, self.timings = scene, layout.name, Timings()
        self.skills, self.endings = Counter[str](), Counter[str]()
        menaces = [name for name, it in layout.beings.items() if it.menace]
        people = [name for name, it in layout.beings.items() if not it.menace and name in scene]
        self.story = Story(scene, people[:_MOST_TOLD] + menaces[:_MOST_TOLD])

    def lines(self, events: SceneEvents) -> list[str]:
        for it in events.of_scene:
            self.skills[it.skill or ""] += it.cause == "done"
            self.endings[it.cause or "said"] += 1
        return self.story.lines(events)

    def figures(self) -> dict[str, Any]:
        world = self.scene.world
        return {
            "scene": self.name,
            "beings": len(world),
            "told": len(self.story.cast),
            "ticks": world.tick,
            "seconds": world.tick / world.tick_rate,
            "states": {name: count for name, count in world.census().items() if count},
            "skills": dict((+self.skills).most_common()),
            "endings": dict(self.endings),
            "mean_tick_ms": self.timings.mean_ms,
            "p99_tick_ms": self.timings.p99_ms,
        }


def play(layout: Layout, options: argparse.Namespace) -> int:
    world, settings = World(options.tick_rate, options.seed), {"realtime": options.realtime}
    run, story = _Play(layout.build(Scene, world, options.beings, settings), layout), list[str]()
    with ExitStack() as stack:
        recorder, draw = None, None
        if options.record is not None:
            # By the line, so that a run which is killed leaves all that it had done.
            file = stack.enter_context(Path(options.record).open("w", 1, "utf-8", newline="\n"))
            recorder = Recorder(run.scene, file)
        if sys.stdout.isatty() and not options.json:
            draw = stack.enter_context(display.live_lines())
        pressed = stack.enter_context(_between_ticks())
        tick: Callable[[], SceneEvents] = recorder.tick if recorder else run.scene.advance
        pacer, redraw_at = Pacer(options.tick_rate), 0.0
        for _ in range(
            ticks_in(300 if options.seconds is None else options.seconds, options.tick_rate)
        ):
            began = time.perf_counter()
            events = tick()
            run.timings.add(time.perf_counter() - began)
            for line in run.lines(events):
                story.append(line) if options.json else print(line, flush=options.realtime)
            if draw and time.perf_counter() >= redraw_at:
                draw(display.scene_summary(run.figures()))
                redraw_at = time.perf_counter() + _REDRAW_SECONDS
            if pressed:
                break
            if options.realtime:
                pacer.wait()
        if recorder:
            recorder.finish()
    figures = run.figures() | {"digest": run.scene.digest()}
    print(
        json.dumps(figures | {"story": story})
        if options.json
        else f"\n{display.scene_summary(figures)}"
    )
    if pressed:
        raise KeyboardInterrupt
    return 0
