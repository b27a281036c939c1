"""What reaches one tick from outside it, taken down as JSON data and given back.

answers    the memory's
calls      those of ordinary minds
deeds      those of pilots, which come last in a tick
"""

import json
import zlib
from collections import deque
from collections.abc import Callable
from typing import Any

from enliven._memory.arguments import json_text
from enliven._scenes.asking import Decision
from enliven._scenes.director import Outside
from enliven._scenes.events import SceneEvents
from enliven._scenes.piloting import Act, Crew, Deed
from enliven._scenes.stage import Stage
from enliven._scenes.state import Actor


def check(events: SceneEvents, so_far: int = 0) -> int:
    if not len(events):
        return so_far
    own = [(it.being, it.cause, it.text, it.call_id, it.skill, it.result) for it in events.of_scene]
    return zlib.crc32(json.dumps(own).encode(), zlib.crc32(events.array.tobytes(), so_far))


class Taping(Outside):
    def __init__(self) -> None:
        self.line: dict[str, Any] = {}

    def decide(self, actor: Actor, ask: Callable[[], Decision]) -> Decision:
        if calls := ask():
            self.line.setdefault("calls", []).append([actor.name, calls])
        return calls

    def answers(self, stage: Stage) -> list[tuple[int, Callable[[], Any]]]:
        found = super().answers(stage)
        if found:
            self.line["answers"] = [[run, answer()] for run, answer in found]
        return found

    def pilot(self, crew: Crew, act: Act) -> None:
        def recorded(deed: Deed) -> dict[str, Any]:
            self.line.setdefault("deeds", []).append(deed)
            return act(deed)

        crew.step(recorded)


class Silent:
    """Stands in for any mind while its calls are played back."""

    def decide(self, observation: object) -> None:
        raise AssertionError("a replay asks no mind")


class Playback(Outside):
    replays = True

    def __init__(self, line: dict[str, Any]) -> None:
        """Raises `TypeError` or `ValueError` if a part has the wrong shape."""
        self._answers = dict(line.get("answers", ()))
        for answer in self._answers.values():
            json_text(answer, "an answer")
        calls = line.get("calls", ())
        self._calls = deque((who, [(a, b) for a, b in made]) for who, made in calls)
        self._deeds = deque(Deed(*it) for it in line.get("deeds", ()))
        names = [(it.being, it.call_id, it.player) for it in self._deeds]
        if not all(isinstance(it, str | None) for some in names for it in some):
            raise TypeError("a name isn't text")

    @property
    def is_used_up(self) -> bool:
        return not (self._answers or self._calls or self._deeds)

    def decide(self, actor: Actor, ask: Callable[[], Decision]) -> Decision:
        return self._calls.popleft()[1] if self._calls and self._calls[0][0] == actor.name else []

    def answers(self, stage: Stage) -> list[tuple[int, Callable[[], Any]]]:
        answers, self._answers = self._answers, {}
        return [(run, lambda it=it: it) for run, it in answers.items()]  # type: ignore[misc]

    def pilot(self, crew: Crew, act: Act) -> None:
        while self._deeds and self._deeds[0].being in crew.stage.actors:
            act(self._deeds.popleft())
