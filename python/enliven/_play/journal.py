"""A journal: a scene's snapshot, and then whatever reached its ticks from outside.

It is JSON Lines. The first line has the snapshot. Each later one has a tick at which something
happened: the minds' calls, the memory's answers, and a running check of those and of the events.
A quiet scene still gets a line now and then, so that a damaged tick can't keep a replay busy for
ever. The last line has the digest.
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
_LONGEST_GAP = 1000
"""Ticks from one line to the next."""


class JournalError(ValueError):
    """The file is damaged, from a newer enliven, or not a journal."""


def _check(line: dict[str, Any], events: SceneEvents, so_far: int) -> int:
    if any(inputs := [line.get("calls"), line.get("answers")]):
        # A changed call may show in no event until much later. Tools respell 30.0 as 30.
        alike = json.loads(json.dumps(inputs), parse_int=float)
        so_far = zlib.crc32(json.dumps(alike, sort_keys=True).encode(), so_far)
    if not len(events):
        return so_far
    own = [(it.being, it.cause, it.text, it.call_id, it.skill, it.result) for it in events.of_scene]
    return zlib.crc32(json.dumps(own).encode(), zlib.crc32(events.array.tobytes(), so_far))


class Recorder(Outside):
    """The scene must be advanced through here, and changed in no other way."""

    def __init__(self, scene: Scene, file: TextIO) -> None:
        self._scene, self._file, self._check = scene, file, 0
        self._written = scene.world.tick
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
        events, tick = self._scene.advance(), self._scene.world.tick
        self._check = _check(self._line, events, self._check)
        if self._line or len(events) or tick - self._written >= _LONGEST_GAP:
            self._write({"tick": tick, **self._line, "check": self._check})
            self._line, self._written = {}, tick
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


def _parsed(
    place: str, line: dict[str, Any], now: int
) -> tuple[int, object, list[tuple[str, Decision]], dict[int, Any]]:
    """A line's tick, its check or digest, its calls and its answers."""
    damaged = f"{place}: this line is damaged"
    try:
        tick, expected = (
            line[it] for it in (("end", "digest") if "end" in line else ("tick", "check"))
        )
        calls = [(who, [(a, b) for a, b in made]) for who, made in line.get("calls", ())]
        answers = dict(line.get("answers", ()))
    except KeyError as error:
        raise JournalError(f"{damaged}: it has no {error}") from None
    except (TypeError, ValueError):
        raise JournalError(f"{damaged}: its calls or answers have the wrong shape") from None
    if type(tick) is not int or not now + ("end" not in line) <= tick <= now + _LONGEST_GAP:
        raise JournalError(f"{damaged}: its tick can't follow tick {now}")
    return tick, expected, calls, answers


def replay(file: Iterable[bytes], name: str) -> Replayed:
    """Asks no mind, and remembers in a scratch memoir."""
    lines = _lines(file, name)
    _, header = next(lines, ("", {}))
    if header.get("kind") != _MARK:
        raise JournalError(f"{name}: this is not a journal")
    if type(version := header.get("format")) is not int or version < 1:
        raise JournalError(f"{name}:1: this line is damaged: its format must be a whole number")
    if version > VERSION:
        raise JournalError(f"{name}: format {version} is newer than this enliven reads")
    try:
        scene = Scene.restore(base64.b64decode(header["snapshot"], validate=True))
    except (KeyError, TypeError, ValueError, binascii.Error) as error:
        raise JournalError(f"{name}:1: its snapshot can't be restored: {error}") from None
    scene._director.outside = player = _Player()
    check = 0
    for place, line in lines:
        tick, expected, calls, answers = _parsed(place, line, scene.world.tick)
        while scene.world.tick < tick - ("end" not in line):
            if len(scene.advance()):
                return Replayed(scene, scene.world.tick, True)
        if "end" in line:
            for place, _ in lines:
                raise JournalError(f"{place}: there is more after the journal's last line")
            return Replayed(scene, None if scene.digest() == expected else tick, True)
        player.calls, player.answered = deque(calls), answers
        check = _check(line, scene.advance(), check)
        if check != expected or player.calls or player.answered:
            return Replayed(scene, tick, True)
    return Replayed(scene, None, False)
