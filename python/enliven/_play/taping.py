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
    """Applies all of one tick's record, even if the scene has gone another way.

    Calls of a mind that wasn't asked are made at the tick's end. Only those of a being that is
    gone can't be.
    """

    replays = True

    def __init__(self, line: dict[str, Any]) -> None:
        """Raises `TypeError` or `ValueError` if a part has the wrong shape."""
        self._answers = dict(line.get("answers", ()))
        for answer in self._answers.values():
            json_text(answer, "an answer")
        calls = line.get("calls", ())
        self._calls = deque((who, [tuple(it) for it in made]) for who, made in calls)
        self._deeds = [Deed(*it) for it in line.get("deeds", ())]
        for deed in (*self._unasked(), *self._deeds):
            names = deed.being, deed.call_id, deed.player, *deed.concerns
            if not all(isinstance(it, str | None) for it in names):
                raise TypeError("a call has a part of the wrong type")
        self._has_diverged = False

    def _unasked(self) -> list[Deed]:
        return [Deed(who, *call) for who, calls in self._calls for call in calls]

    @property
    def is_used_up(self) -> bool:
        """Whether the tick took every part just where it was recorded."""
        return not (self._has_diverged or self._answers or self._calls or self._deeds)

    def decide(self, actor: Actor, ask: Callable[[], Decision]) -> Decision:
        return self._calls.popleft()[1] if self._calls and self._calls[0][0] == actor.name else []

    def answers(self, stage: Stage) -> list[tuple[int, Callable[[], Any]]]:
        answers, self._answers, waiting = self._answers, {}, stage.memory.queries
        if not answers.keys() <= waiting.keys():
            # The runs' numbers have shifted, and an answer mustn't reach another being.
            self._has_diverged, is_all = True, len(answers) == len(waiting)
            answers = dict(zip(waiting, answers.values(), strict=True)) if is_all else {}
        return [(run, lambda it=it: it) for run, it in answers.items()]  # type: ignore[misc]

    def pilot(self, crew: Crew, act: Act) -> None:
        unasked = self._unasked()
        deeds, self._calls, self._deeds = self._deeds, deque(), []
        self._has_diverged |= bool(unasked)
        for deed in (*unasked, *deeds):
            if deed.being in crew.stage.actors:
                act(deed)
            else:
                self._has_diverged = True
