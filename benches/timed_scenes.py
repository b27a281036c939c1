"""Scenes that are timed in a process of their own, on this build or on an earlier one.

`SceneProcess` runs this file, which reads a method's name and arguments from each line of stdin,
and prints what it gives. But for the towns, the scenes use only what the released build has too.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import AbstractContextManager
from datetime import datetime
from itertools import cycle, islice
from pathlib import Path

import psutil

import enliven
from enliven import Scene, World

RATE = 20
CALLS_A_TICK = 40
"""As many as 10,000 villagers make."""


class Village:
    def __init__(self, beings):
        self.scene = Scene.load("village", seed=1, beings=beings)

    def tick(self):
        return self.scene.advance()


class Town(Village):
    start = datetime(2000, 1, 1, 6)

    def __init__(self, beings):
        self.scene = Scene.load("town", seed=1, beings=beings, start=self.start)


class TownBeforeDawn(Town):
    start = datetime(2000, 1, 1, 5, 30)


class TownBeforeBedtime(Town):
    start = datetime(2000, 1, 1, 20, 45)


class Stroller:
    def decide(self, observation):
        return "wander", {"radius": 8, "durationSec": 10}


class Strollers(Village):
    """The villagers have a Python mind, and the wolves keep their own."""

    def __init__(self, beings):
        super().__init__(beings)
        mind = Stroller()
        for name in self.scene.beings:
            if not name.startswith("Wolf"):
                self.scene.set_mind(name, mind)


class Called:
    """Beings with no mind, to whom the game gives calls in turn. Each ends before the next."""

    def __init__(self, beings):
        self.scene, draws, calls = Scene(World(seed=1)), random.Random(1), []
        homes = {f"npc{it}": (it % 100 * 10.0, it // 100 * 10.0) for it in range(beings)}
        for name, home in homes.items():
            self.scene.spawn("humanoid", name, home)
        for name, (x, y) in 5 * list(homes.items()):
            there = {"x": x + draws.uniform(-4, 4), "y": y + draws.uniform(-4, 4)}
            choices = [
                ("moveTo", {"target": there}),
                ("rest", {"durationSec": 5}),
                ("express", {"type": "happy"}),
            ]
            calls.append((name, *draws.choice(choices)))
        self._calls = cycle(calls)

    def tick(self):
        for name, skill, arguments in islice(self._calls, CALLS_A_TICK):
            result = self.scene.call(name, skill, arguments)
            assert result["accepted"], result
        return self.scene.advance()


def _resident():
    return psutil.Process().memory_info().rss


class Timer:
    """The methods that `SceneProcess.ask` can name."""

    def package(self):
        return enliven.__file__

    def load(self, workload, beings):
        """Returns the seconds of processor that it took."""
        workloads = Village, Town, TownBeforeDawn, TownBeforeBedtime, Strollers, Called
        make = {it.__name__: it for it in workloads}[workload]
        make(10).tick()  # What is loaded on first use is no part of a being's cost.
        self._resident, began = _resident(), time.process_time()
        self._workload = make(beings)
        return time.process_time() - began

    def run(self, seconds):
        """Processor time of all threads, the memoir's included, and each tick by the wall clock."""
        tick, lengths, began = self._workload.tick, [], time.process_time()
        for _ in range(seconds * RATE):
            start = time.perf_counter()
            tick()
            lengths.append(time.perf_counter() - start)
        scene = self._workload.scene
        if hasattr(scene, "_engine"):
            scene._engine.memory.wait()
        else:
            scene._stage.memory.keep_up(wholly=True)
        assert not scene.errors
        return time.process_time() - began, lengths

    def growth(self):
        """Of the resident set since before the load, in bytes."""
        return _resident() - self._resident

    def count(self, seconds):
        """How many times each skill has ended, and how many lines were `said`."""
        scene = self._workload.scene
        events = (it for _ in range(seconds) for it in scene.advance(RATE).of_scene)
        return Counter(it.skill or "said" for it in events)


class SceneProcess(AbstractContextManager):
    def __init__(self, workload, beings, build=None):
        """`build` is a folder that holds another `enliven` package."""
        environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
        if build is not None:
            environment["PYTHONPATH"] = str(build)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen([sys.executable, __file__], env=environment, **pipes)
        try:
            if build is not None and not Path(self.ask("package")).is_relative_to(build):
                raise ValueError(f"{build} has no enliven package")
            self.load_seconds = self.ask("load", workload.__name__, beings)
        except BaseException:
            self.__exit__()
            raise

    def ask(self, method, *arguments):
        print(json.dumps([method, *arguments]), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"the scene's process ended in {method}: see its stderr")
        return json.loads(answer)

    def __exit__(self, *_):
        with self._process as process:
            process.kill()


if __name__ == "__main__":
    timer = Timer()
    for method, *arguments in map(json.loads, sys.stdin):
        print(json.dumps(getattr(timer, method)(*arguments)), flush=True)
