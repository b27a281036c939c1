"""A journal: a scene's snapshot, and then whatever reached its ticks from outside.

It is JSON Lines. The first line has the snapshot. Each later one has a tick at which something
happened: the minds' calls, the memory's answers, and a running check of the events. The last has
the digest.
"""

import base64
import binascii
import json
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TextIO

from enliven._play.scene import Scene
from enliven._scenes.director import Decision, Outside
from enliven._scenes.events import SceneEvents
from enliven._scenes.stage import Stage
from enliven._scenes.state import Actor

_MARK, VERSION = "enliven journal", 1


class JournalError(ValueError):
    """The file is damaged, from a newer enliven, or not a journal."""


def _check(events: SceneEvents, so_far: int) -> int:
    if not len(events):
        return so_far
    own = [(it.being, it.cause, it.text, it.call_id, it.skill, it.result) for it in events.of_scene]
    return zlib.crc32(json.dumps(own).encode(), zlib.crc32(events.array.tobytes(), so_far))


class Recorder(Outside):
    """The scene must be advanced through here, and changed in no other way."""

    def __init__(self, scene: Scene, file: TextIO) -> None:
        self._scene, self._file, self._check = scene, file, 0
        self._line: dict[str, list[Any]] = {}
        snapshot = base64.b64encode(scene.snapshot()).decode()
        self._write({"kind": _MARK, "format": VERSION, "snapshot": snapshot})
        scene._director.outside = self

    def _write(self, line: dict[str, Any]) -> None:
        self._file.write(json.dumps(line, separators=(",", ":")) + "\n")

    def decide(self, actor: Actor, ask: Callable[[], Decision]) -> Decision:
        if calls := ask():
            self._line.setdefault("calls", []).append([actor.name, calls])
        return calls

    def answers(self, stage: Stage) -> list[tuple[int, Callable[[], Any]]]:
        found = super().answers(stage)
        if found:
            self._line["answers"] = [[run, answer()] for run, answer in found]
        return found

    def tick(self) -> SceneEvents:
        events, before = self._scene.advance(), self._check
        self._check = _check(events, before)
        if self._line or self._check != before:
            self._write({"tick": self._scene.world.tick, **self._line, "check": self._check})
            self._line = {}
        return events

    def finish(self) -> None:
        self._write({"end": self._scene.world.tick, "digest": self._scene.digest()})


class Replayed(NamedTuple):
    scene: Scene
    difference: int | None
    """The first tick at which it went another way."""
    whole: bool
    """Whether the journal had its last line, without which the digest can't be checked."""


class _Player(Outside):
    def __init__(self) -> None:
        self.calls: deque[tuple[str, Decision]] = deque()
        self.answered: dict[int, Any] = {}

    def decide(self, actor: Actor, ask: Callable[[], Decision]) -> Decision:
        return self.calls.popleft()[1] if self.calls and self.calls[0][0] == actor.name else []

    def answers(self, stage: Stage) -> list[tuple[int, Callable[[], Any]]]:
        answered, self.answered = self.answered, {}
        return [(run, lambda it=it: it) for run, it in answered.items()]  # type: ignore[misc]


def _lines(file: Iterable[bytes], name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for number, text in enumerate(file, 1):
        place = f"{name}:{number}"
        try:
            line = json.loads(text) if text.strip() else None
        except (ValueError, RecursionError):
            if number > 1 and not text.endswith(b"\n"):
                return  # The recorder was stopped in mid-line.
            raise JournalError(f"{place}: this is damaged, or not a journal") from None
        if isinstance(line, dict):
            yield place, line
        elif text.strip():
            raise JournalError(f"{place}: this is damaged, or not a journal")


def replay(file: Iterable[bytes], name: str) -> Replayed:
    """Asks no mind, and remembers in a scratch memoir."""
    lines = _lines(file, name)
    _, header = next(lines, ("", {}))
    if header.get("kind") != _MARK or type(header.get("format")) is not int:
        raise JournalError(f"{name}: this is not a journal")
    if header["format"] > VERSION:
        raise JournalError(f"{name}: format {header['format']} is newer than this enliven reads")
    try:
        scene = Scene.restore(base64.b64decode(header["snapshot"], validate=True))
    except (KeyError, TypeError, ValueError, binascii.Error) as error:
        raise JournalError(f"{name}:1: its snapshot can't be restored: {error}") from None
    scene._director.outside = player = _Player()
    check = 0
    for place, line in lines:
        try:
            tick = line["end"] if "end" in line else line["tick"]
            if type(tick) is not int or tick < scene.world.tick + ("end" not in line):
                raise ValueError("its tick is out of order")
            calls = [(who, [(a, b) for a, b in made]) for who, made in line.get("calls", ())]
            answers, expected = (
                dict(line.get("answers", ())),
                line["digest" if "end" in line else "check"],
            )
        except (KeyError, TypeError, ValueError) as error:
            raise JournalError(f"{place}: this line is damaged: {error}") from None
        while scene.world.tick < tick - ("end" not in line):
            if len(scene.advance()):
                return Replayed(scene, scene.world.tick, True)
        if "end" in line:
            return Replayed(scene, None if scene.digest() == expected else tick, True)
        player.calls, player.answered = deque(calls), answers
        check = _check(scene.advance(), check)
        if check != expected or player.calls or player.answered:
            return Replayed(scene, tick, True)
    return Replayed(scene, None, False)
