"""Calls that need Python: lenient parsing of their arguments, and skills that are functions."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ValidationError

from enliven._errors import SnapshotError
from enliven._scene.records import Actor
from enliven._scene.skill_context import SkillContext
from enliven._scene.state import SceneState
from enliven._skills.arguments import json_copy, parse, source_to_save, tidied
from enliven._skills.roles import VesselRoles
from enliven._skills.skill import Skill
from enliven._skills.steps import Done, Refusal, for_engine
from enliven._tables.bag import AnySkill
from enliven._util.text import quote

_NO_SKILL = 0xFFFF


def unknown_being(name: str) -> dict[str, Any]:
    """The tool result of a call to one that isn't there."""
    why = {"reason": "unknown_being", "message": f"There is no being {quote(name)}."}
    return {"accepted": False, "finalState": None, **why}


def engine_value(value: object) -> Any:
    """JSON data as the engine takes it: itself if it is plain, or else its text as bytes."""
    is_plain_text = isinstance(value, str) and (value.isascii() or value.isprintable())
    return value if value is None or is_plain_text else json.dumps(value).encode()


def argument_values(parameters: Sequence[dict[str, Any]], data: dict[str, Any]) -> list[Any]:
    """A value for each of a recipe's parameters, from arguments as JSON data."""

    def value(parameter: dict[str, Any], it: Any) -> Any:
        is_position = isinstance(it, dict) and {"x", "y"} <= it.keys() <= {"x", "y", "z"}
        if is_position and all(type(part) is float and abs(part) < 1e9 for part in it.values()):
            return engine_value(it) if parameter["data"] else it
        is_number = isinstance(it, int | float) and abs(it) < 1e300 and not parameter["data"]
        return it if is_number else engine_value(it)

    return [value(it, data.get(it["name"])) for it in parameters]


@dataclass(slots=True)
class _FunctionRun:
    """What a run of a function skill has beside the engine's record."""

    skill: Skill
    arguments: BaseModel
    source: dict[str, Any] | None
    """What `arguments` was made from, if its own dump wouldn't make it again."""
    scratch: dict[str, Any] = field(default_factory=dict)
    number: int | None = None

    def saved(self) -> tuple[str, dict[str, Any], dict[str, Any]]:
        arguments = _dump(self.arguments) if self.source is None else self.source
        return self.skill.name, arguments, self.scratch


class Calls:
    """Makes a scene's calls, and runs the stages of its function skills."""

    def __init__(self, scene: SceneState) -> None:
        self._scene, self._native = scene, scene.native
        self._functions: dict[int, _FunctionRun] = {}
        """By the run's number."""
        self._called: list[_FunctionRun | None] = []
        """The calls that are being made, innermost last."""

    def call(
        self,
        actor: Actor,
        name: object,
        given: object,
        call_id: str | None = None,
        player: str | None = None,
        scripted: bool = False,
        concerns: Sequence[str] = (),
    ) -> dict[str, Any]:
        """The tool result. A refusal leaves all as it was, the skill under way included."""
        origin = engine_value(call_id), player, scripted, concerns
        if (result := self._native.call(actor.name, name, given, origin)) is not None:
            return result
        definitions, number = self._scene.definitions, _NO_SKILL
        parsed: Any = [], None, None
        refusal = function = None
        try:
            number = definitions.numbers[(skill := definitions.bag.find(name)).name]
            parsed, function = self._parse(skill, number, given, actor.roles)
        except BaseException as error:
            refusal = self.refusal(error, f"{quote(actor.name)}'s {quote(str(name))}")
        label = quote(str(name))[1:-1] if number == _NO_SKILL else ""
        self._called.append(function)
        try:
            result = self._native.call_parsed(actor.name, (number, label), parsed, refusal, origin)
        finally:
            self._called.pop()
        if function and function.number and not (result and result["accepted"]):
            self._functions.pop(function.number, None)
        return result or unknown_being(actor.name)

    def refusal(self, error: BaseException, what: str) -> tuple[str, str]:
        """The reason and the message for an error. One of the game's code is reported."""
        if isinstance(error, Refusal):
            return error.reason, error.message
        return "error", f"The game's code raised {self._scene.report(error, what)}."

    def _parse(
        self, skill: AnySkill, number: int, given: object, roles: VesselRoles
    ) -> tuple[Any, _FunctionRun | None]:
        arguments, compiled = (
            parse(skill.arguments, given),
            self._scene.definitions.compiled[number],
        )
        data, function = _as_data(arguments, compiled.host_parses), None
        if isinstance(skill, Skill):
            _check_choices(skill, data, roles)
            function = _FunctionRun(skill, arguments, tidied(skill.arguments, given))
        seconds = it if isinstance(it := data.get("durationSec"), int | float) else None
        text = json.dumps(data) if compiled.host_parses else None
        return (argument_values(compiled.parameters, data), text, seconds), function

    def perform(self, being: str, run: int, number: int, stage: int) -> tuple[Any, ...]:
        """Calls a run's function. Returns its next steps, its result, and if it is endless."""
        if stage == 0 and (called := self._called[-1]) is not None:
            called.number, self._functions[number] = number, called
        it = self._functions[number]
        me = SkillContext(self._scene, being, (run, number), stage, it.scratch)
        before = it.arguments.model_dump(warnings=False) if stage else None
        outcome = it.skill.perform(me, it.arguments)
        if before is not None and before != it.arguments.model_dump(warnings=False):
            it.source = source_to_save(it.arguments, None)
        if not isinstance(me.scratch, dict):
            raise TypeError(f"me.scratch must be a dict, not {type(me.scratch).__name__}")
        it.scratch = json_copy(me.scratch, "me.scratch")
        if isinstance(outcome, Done):
            result = json_copy(outcome.result, "a skill's result")
            return [], None if result is None else json.dumps(result), bool(me.endless)
        if (steps := for_engine(outcome or ())) and stage == 0:
            it.source = source_to_save(it.arguments, it.source)
        return steps, None, bool(me.endless)

    def drop(self, number: int) -> None:
        """Its run has ended, or has left the scene."""
        self._functions.pop(number, None)

    def saved(self, numbers: Sequence[int] | None = None) -> list[list[Any]]:
        """Those runs of functions, or all: each one's number, skill, arguments and scratch."""
        wanted = sorted(self._functions if numbers is None else self._functions.keys() & numbers)
        return [[number, *self._functions[number].saved()] for number in wanted]

    def scratches(self) -> list[tuple[int, dict[str, Any]]]:
        return [
            (number, it.scratch) for number, it in sorted(self._functions.items()) if it.scratch
        ]

    def opened(self, saved: Sequence[Sequence[Any]]) -> dict[int, _FunctionRun]:
        """What `saved` gave, for `add`. Raises `SnapshotError` if a skill refuses its arguments."""
        found = {}
        for number, name, data, scratch in saved:
            if not isinstance(skill := self._scene.bag.skills.get(name), Skill):
                continue
            try:
                arguments = skill.arguments.model_validate(data, by_name=True)
            except ValidationError as error:
                fault = error.errors(include_url=False, include_input=False)[0]
                where, place = ".".join(map(str, fault["loc"])), "a being was saved while using"
                cause = f"{place} {quote(name)}, whose {quote(where)} is wrong: {fault['msg']}"
                raise SnapshotError(cause) from None
            source = None if _dump(arguments) == data else data
            found[number] = _FunctionRun(skill, arguments, source, scratch)
        return found

    def check_runs(
        self,
        runs: Iterable[tuple[int, str]],
        functions: dict[int, _FunctionRun],
        versions: Mapping[str, str] | None,
    ) -> None:
        """Raises unless `opened` gave just those runs of functions, by number and skill.

        The runs of a skill that has changed are left out, since they are to be interrupted.
        """
        definitions = self._scene.definitions
        changed = {definitions.skills[it].name for it in definitions.changed_since(versions)}
        opened = {(number, it.skill.name) for number, it in functions.items()}
        for _, name in sorted(it for it in opened ^ set(runs) if it[1] not in changed):
            raise SnapshotError(f"the save is damaged: a run of {quote(name)} is only half there")

    def add(self, functions: dict[int, _FunctionRun]) -> None:
        self._functions |= functions


def _dump(arguments: BaseModel) -> dict[str, Any]:
    return arguments.model_dump(mode="json", by_alias=True)


def _check_choices(skill: Skill, data: dict[str, Any], roles: VesselRoles) -> None:
    for argument, wanted in skill.choices.items():
        value = data.get(argument)
        if isinstance(value, str) and value in wanted and not roles.has(wanted[value]):
            cause = f"This body has no state for {quote(wanted[value])}, so do something else."
            raise Refusal("unavailable", cause)


def _as_data(arguments: BaseModel, unchecked: bool) -> dict[str, Any]:
    """A game's own model may let in what events and snapshots can't hold."""
    try:
        data = arguments.model_dump(mode="json", by_alias=True, exclude_none=True)
        if unchecked:
            json_copy(data, "the arguments")
    except (TypeError, ValueError, RecursionError):
        raise Refusal("bad_arguments", "The arguments must be plain, finite JSON.") from None
    return data
