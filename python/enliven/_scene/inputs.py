"""What reaches a scene from outside during one tick or command: live, recorded or replayed.

Skills, rules and table minds run again in a replay. Other minds, the memoir and a game's own space
don't, so a journal's record keeps what they gave, in these parts:

    answers    the memoir's, by the number of the run that waited
    calls      for each ordinary mind that acted: its being, its calls and perhaps its commands
    deeds      the calls and commands of async minds, which come last in a tick
    space      the answer to each call of the game's space, or an object with its commands or error
    positions  of whatever the game has moved in that space, as the tick ended

A command here is one that such code gave the scene itself, as a record of its own.
"""

import json
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from pydantic_core import PydanticSerializationError, to_jsonable_python

from enliven._memory.arguments import json_text
from enliven._scene.controllers import Act, AsyncMinds, MindCall
from enliven._scene.observations import Decision
from enliven._scene.records import Actor
from enliven._scene.space import InGame
from enliven._scene.state import SceneState

_T = TypeVar("_T")
Record: TypeAlias = dict[str, Any]
Answers: TypeAlias = list[tuple[int, Callable[[], Any]]]


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if not isinstance(value, bytes):
        with suppress(PydanticSerializationError):
            return to_jsonable_python(value, by_alias=True, exclude_none=True)
    raise TypeError(f"{type(value).__name__} is not JSON data")


encoded = json.JSONEncoder(separators=(",", ":"), default=_as_json).encode


def plain(value: object) -> Any:
    """A copy, as a journal will give it back. Raises `TypeError` or `ValueError`."""
    try:
        return json.loads(encoded(value))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def plain_or_false(value: object) -> Any:
    """For a skill's name or arguments, as which `False` is refused."""
    try:
        return plain(value)
    except (TypeError, ValueError):
        return False


class Inputs:
    """Asks the minds, the memoir and the space, and keeps nothing."""

    replays = False
    commands: list[Record] | None = None
    """While code runs that a replay won't, the commands that it has given."""

    def decide(self, actor: Actor, ask: Callable[[], Decision]) -> Decision:
        return ask()

    def answers(self, scene: SceneState) -> Answers:
        return [(it, scene.memory.queries[it].result) for it in scene.memory.ready_queries()]

    def control(self, minds: AsyncMinds, act: Act) -> None:
        minds.step(act)

    def space(self, call: Callable[[], Any]) -> Any:
        return call()

    def poll(self, ground: InGame) -> None:
        ground.poll()


LIVE = Inputs()


class Recording(Inputs):
    """Live inputs, which are also kept in `parts`."""

    def __init__(self) -> None:
        self.parts: Record = {}
        self.has_space_raised = False

    def _with(self, commands: Any, work: Callable[..., _T], *arguments: object) -> _T:
        outer, self.commands = self.commands, commands
        try:
            return work(*arguments)
        finally:
            self.commands = outer

    def decide(self, actor: Actor, ask: Callable[[], Decision]) -> Decision:
        calls = self._with(commands := list[Record](), ask)
        calls = [(plain_or_false(a), plain_or_false(b), *rest) for a, b, *rest in calls]
        if calls or commands:
            entry = [actor.name, calls, commands] if commands else [actor.name, calls]
            self.parts.setdefault("calls", []).append(entry)
        return calls

    def answers(self, scene: SceneState) -> Answers:
        found = super().answers(scene)
        for run, answer in found:
            with suppress(Exception):  # The run that waits for it is given the error.
                self.parts.setdefault("answers", []).append([run, answer()])
        return found

    def control(self, minds: AsyncMinds, act: Act) -> None:
        deeds: list[Record | MindCall] = []

        def recorded(call: MindCall) -> dict[str, Any]:
            skill, arguments = plain_or_false(call.skill), plain_or_false(call.arguments)
            deeds.append(call := call._replace(skill=skill, arguments=arguments))
            return self._with(None, act, call)

        self._with(deeds, minds.step, recorded)
        if deeds:
            self.parts["deeds"] = deeds

    def space(self, call: Callable[[], Any]) -> Any:
        if self.commands is not None:
            return call()
        entry: Record = {}
        try:
            entry["answer"] = self._with(commands := list[Record](), call)
        except BaseException as error:
            entry["raised"], self.has_space_raised = type(error).__name__, True
            raise
        finally:
            is_simple = "answer" in entry and not commands
            kept = entry["answer"] if is_simple else entry | {"commands": commands}
            self.parts.setdefault("space", []).append(kept)
        return entry["answer"]

    def poll(self, ground: InGame) -> None:
        if positions := ground.poll():
            self.parts["positions"] = positions


class Silent:
    """Stands in for any mind while its calls are replayed."""

    def decide(self, observation: object) -> None:
        raise AssertionError("a replay asks no mind")


SILENT = Silent()


class Replaying(Inputs):
    """Gives back all of one record's parts, even if the scene has gone another way.

    Calls of a mind that wasn't asked are made at the tick's end. Only those of a being that is
    gone can't be.
    """

    replays = True

    def __init__(self, record: Record, apply: Callable[[Record], object]) -> None:
        """`apply` replays a command. Raises `TypeError` or `ValueError` for a misshapen part."""
        self._apply, self._has_diverged = apply, False
        self._answers = dict(record.get("answers", ()))
        for answer in self._answers.values():
            json_text(answer, "an answer")
        self._calls = deque[tuple[str, Decision, list[Record]]](
            (who, [tuple(it) for it in made], list(*commands))
            for who, made, *commands in record.get("calls", ())
        )
        deeds = record.get("deeds", ())
        self._deeds = [it if isinstance(it, dict) else MindCall(*it) for it in deeds]
        self._space = deque(record.get("space", ()))
        self._positions = dict(record.get("positions", ()))
        for call in (it for it in (*self._unasked(), *self._deeds) if isinstance(it, MindCall)):
            names = call.being, call.call_id, call.player, *call.concerns
            has_names = all(isinstance(it, str | None) for it in names)
            if not (has_names and isinstance(call.scripted, bool)):
                raise TypeError("a call has a part of the wrong type")

    def _unasked(self) -> list[MindCall]:
        return [MindCall(who, *call) for who, calls, _ in self._calls for call in calls]

    @property
    def is_used_up(self) -> bool:
        """Whether the scene took every part just where it was recorded."""
        return not (self._has_diverged or self._answers or self._calls or self._deeds)

    def decide(self, actor: Actor, ask: Callable[[], Decision]) -> Decision:
        if not (self._calls and self._calls[0][0] == actor.name):
            return []
        _, calls, commands = self._calls.popleft()
        for command in commands:
            self._apply(command)
        return calls

    def answers(self, scene: SceneState) -> Answers:
        answers, self._answers, waiting = self._answers, {}, scene.memory.queries
        if not answers.keys() <= waiting.keys():
            # The runs' numbers have shifted, and an answer mustn't reach another being.
            self._has_diverged, is_all = True, len(answers) == len(waiting)
            answers = dict(zip(waiting, answers.values(), strict=True)) if is_all else {}
        return [(run, lambda it=it: it) for run, it in answers.items()]  # type: ignore[misc]

    def control(self, minds: AsyncMinds, act: Act) -> None:
        unasked = self._unasked()
        deeds, self._calls, self._deeds = self._deeds, deque(), []
        self._has_diverged |= bool(unasked)
        for call in (*unasked, *deeds):
            if isinstance(call, dict):
                self._apply(call)
            elif call.being in minds.scene.actors:
                act(call)
            else:
                self._has_diverged = True

    def space(self, call: Callable[[], Any]) -> Any:
        """`call` is to a stand-in, which has only to know what is in the space."""
        if not self._space:
            self._has_diverged = True
            return call()
        entry = self._space.popleft()
        entry = entry if isinstance(entry, dict) else {"answer": entry}
        for command in entry.get("commands", ()):
            self._apply(command)
        if "raised" in entry:
            raise type(entry["raised"], (Exception,), {})("the game's space raised this")
        return call() if entry["answer"] is None else entry["answer"]

    def poll(self, ground: InGame) -> None:
        for name, position in self._positions.items():
            ground.report(name, tuple(position))
