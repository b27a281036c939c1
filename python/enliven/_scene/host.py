"""Answers the engine's requests, with the game's own minds, skills, rules and space.

Each method with keywords alone is a variant of `Request` in `rust/scene/src/host.rs`.
"""

import json
from collections.abc import Sequence
from typing import Any

from enliven._memory.nodes import Origin
from enliven._scene import ownership
from enliven._scene.calls import Calls, engine_value
from enliven._scene.controllers import AsyncMinds, MindCall
from enliven._scene.events import Ending
from enliven._scene.inputs import LIVE
from enliven._scene.observations import Decision, Refusals, ask
from enliven._scene.records import Actor, Concerns, Run
from enliven._scene.skill_context import changes_of
from enliven._scene.space import InGame
from enliven._scene.state import SceneState
from enliven._skills.positions import Position
from enliven._util.text import printable, quote
from enliven._world import Being


class Host:
    """The Python side of one scene's engine. Follow it with `serve`."""

    def serve(self, scene: SceneState) -> None:
        self._scene, self._native, self._held = scene, scene.native, scene.actors.held
        self.calls, self.async_minds, self.inputs = Calls(scene), AsyncMinds(scene), LIVE
        self.depth = 0
        """How many ticks and commands are under way, one inside another."""
        self._refusals, self._has_acted = Refusals(), False

    def enter(self) -> None:
        """Begins a tick or a command. Until `leave`, a Ctrl-C waits."""
        self._scene.interrupts.__enter__()
        self.depth += 1

    def leave(self) -> None:
        self.depth -= 1
        try:
            if not self.depth:
                self._scene.memory.send()
        finally:
            self._scene.interrupts.__exit__()

    def report(self, error: BaseException, what: str) -> str:
        return self._scene.report(error, printable(what))

    def refit(self) -> None:
        self._scene.definitions.refit()

    def quote(self, *, text: str) -> str:
        return quote(text)

    # Skills and minds

    def perform(self, *, being: str, run: int, number: int, stage: int) -> tuple[Any, ...]:
        return self.calls.perform(being, run, number, stage)

    def call(
        self, *, being: str, skill: int, arguments: str, concerns: list[str]
    ) -> dict[str, str] | None:
        actor, name = self._scene.actors[being], self._scene.definitions.skills[skill].name
        result = self.calls.call(actor, name, json.loads(arguments), None, "", False, concerns)
        return None if result["accepted"] else {it: result[it] for it in ("reason", "message")}

    def decide(self, *, being: str) -> bool:
        scene, actor = self._scene, self._held[being]
        if actor.controller is not None:
            scene.guarded(actor.controller.notice, actor.why, actor.happenings)
            self.async_minds.step_soon(actor)
            self._native.clear_prompt(being)
            return True
        has_players = self._native.has_players()
        heard = scene.concerns_of(actor, actor.happenings) if has_players else ()
        calls = self.inputs.decide(actor, lambda: self._decision(actor, heard, has_players))
        self._native.clear_prompt(being)
        call = self.calls.call
        results = [
            call(actor, *it) if it[2:] else call(actor, it[0], it[1], concerns=heard)
            for it in calls
        ]
        if results:
            self._refusals.count(actor, results)
        return all(it["accepted"] for it in results)

    def _decision(self, actor: Actor, heard: Concerns, has_players: bool) -> Decision:
        calls = ask(self._scene, actor, actor.mind)
        is_for_player = heard or (has_players and actor.focus)
        return ownership.for_nobody(actor.mind, calls) if is_for_player else calls

    def keeps_being_refused(self, *, being: str, reason: str, message: str) -> None:
        self._refusals.warn(self._scene.actors[being], reason, message)

    def control(self, sends: bool) -> None:
        """The end of a tick, in which the async minds act."""
        self.inputs.control(self.async_minds, self.act)
        if self._has_acted:
            self._has_acted = False
            self._native.settle()
        if sends:
            self.async_minds.send()

    def act(self, call: MindCall) -> dict[str, Any]:
        self._has_acted = True
        result = self.calls.call(actor := self._scene.actors[call.being], *call[1:])
        if not call.scripted:  # A machine logs those itself.
            self._refusals.count(actor, [result])
        return result

    def ended(
        self, *, being: str, number: int, skill: int, ending: str, result: str, concerns: list[str]
    ) -> None:
        self.calls.drop(number)
        self._scene.memory.queries.pop(number, None)
        if (actor := self._held.get(being)) is not None and actor.controller is not None:
            run = Run(number, self._scene.definitions.skills[skill].name, False, tuple(concerns))
            actor.controller.ended(run, Ending(ending), json.loads(result))

    def halt(self, *, being: str) -> None:
        self._held[being].controller.halt()

    def dismissed(self, *, being: str) -> None:
        if (actor := self._held.pop(being, None)) is not None:
            self.async_minds.set_mind(actor, None)
        self._refusals.forget(being)

    # Memory

    def remember(
        self, *, being: str, origin: str, concerns: list[str], scripted: bool, **memory: Any
    ) -> None:
        if origin == "insight":
            return self._scene.memory.record_insight(
                being, memory["about"], memory["text"], memory["importance"]
            )
        self._scene.memory.record(
            being, **memory, origin=Origin(origin), concerns=tuple(concerns), scripted=scripted
        )

    def note(self, *, being: str, player: str, key: str, value: str, concerns: list[str]) -> None:
        self._scene.memory.set_note(being, player, key, json.loads(value), tuple(concerns))

    def consult(
        self,
        *,
        number: int,
        being: str,
        player: str,
        concerns: list[str],
        reflect: bool,
        words: str | None,
    ) -> None:
        self._scene.memory.ask(number, being, player or None, tuple(concerns), reflect, words)

    def answer(self) -> None:
        for number, result in self.inputs.answers(self._scene):
            if self._scene.memory.queries.pop(number, None) is None:
                continue
            try:
                (answer, players, about), refusal = ownership.opened(result()), None
            except BaseException as error:
                answer, players, about = None, [], None
                refusal = self.calls.refusal(error, "a being's memory")
            self._native.answer_query(number, engine_value(answer), players, about, refusal)

    # The formulas of `Rules`

    def _being(self, name: str) -> Being:
        return self._scene.actors[name].being

    def damage(self, *, attacker: str, victim: str, style: str | None, defending: bool) -> Any:
        rules = self._scene.rules
        changes = rules.damage(self._being(attacker), self._being(victim), style, defending)
        return changes_of(self._scene, victim, changes)

    def nourish(self, *, being: str, thing: str, effect: Sequence[Any], portions: float) -> Any:
        scene = self._scene
        changes = scene.rules.nourish(
            self._being(being), scene.things[thing], dict(effect), portions
        )
        return changes_of(scene, being, changes)

    def use(self, *, being: str, thing: str) -> Any:
        scene = self._scene
        return changes_of(scene, being, scene.rules.use(self._being(being), scene.things[thing]))

    def harvest(self, *, being: str, node: str) -> str | None:
        if (
            kind := self._scene.rules.harvest(self._being(being), self._scene.things[node])
        ) is None:
            return None
        self._scene.definitions.kind(kind)
        return kind

    def accepts(self, *, being: str, asker: str, doing: str | None) -> bool:
        return bool(self._scene.rules.accepts(self._being(being), self._being(asker), doing))

    # The game's own space

    @property
    def _space(self) -> InGame:
        assert isinstance(self._scene.ground, InGame)
        return self._scene.ground

    def add(self, *, name: str, position: list[float], layer: int) -> None:
        self._space.add(name, tuple(position), layer)

    def move(self, *, name: str, position: list[float]) -> None:
        self._space.move(name, tuple(position))

    def remove(self, *, name: str) -> None:
        self._space.remove(name)

    def go(self, *, name: str, to: list[float], speed: float, within: float) -> None:
        self._space.go(name, tuple(to), speed, within)

    def stop(self, *, name: str) -> None:
        self._space.stop(name)

    def position(self, *, name: str) -> Position:
        return self._space.position(name)

    def bound(self, *, position: list[float]) -> Position:
        return self._space.bound(tuple(position))

    def near(self, *, name: str, layer: int, radius: float) -> list[tuple[str, float]]:
        return self._space.near(name, layer, radius)

    def perceives(self, *, name: str, other: str, radius: float) -> bool:
        return self._space.perceives(name, other, radius)
