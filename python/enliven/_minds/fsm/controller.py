"""Controls a being for a `MemoirMind`: its states come first, and then the inner mind."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

from enliven._fsm.config import PLAYER, MachineConfig
from enliven._fsm.stored import PlayerState
from enliven._memory.stores.store import Scope
from enliven._minds.fsm.scheduler import MemoirScheduler
from enliven._minds.inner import InnerController, Supervisor
from enliven._scene.controllers import (
    Act,
    AsyncMinds,
    MindCall,
    MindController,
    Renumbering,
    StoredKeys,
)
from enliven._scene.events import Ending
from enliven._scene.records import (
    MOST_HAPPENINGS,
    SIGHTINGS,
    Actor,
    Happening,
    Run,
    happening_of,
    involves,
    newest,
)
from enliven._scene.state import SceneState
from enliven._skills.arguments import parse
from enliven._skills.steps import Refusal
from enliven._util.text import quote

_NO_BODY_SKILLS = frozenset({"communicate", "remember", "recall", "plan", "reflect"})
_PERMANENT_REFUSALS = ("unavailable", "bad_arguments", "error")

_log = logging.getLogger("enliven")


def filled(value: Any, player: str) -> Any:
    """A copy of JSON data, with the player's name in place of `$player`."""
    if isinstance(value, dict):
        return {key: filled(it, player) for key, it in value.items()}
    if isinstance(value, list):
        return [filled(it, player) for it in value]
    return value.replace(PLAYER, player) if isinstance(value, str) else value


@dataclass(slots=True)
class _Actions:
    """Progress through the `do` list of a being's state towards one player."""

    state: str
    since: int
    next: int = 0
    is_repeat: bool = False
    run: int | None = None
    not_before: int = 0


_ACTIONS_KEYS = StoredKeys("state", "since", "next", "is_repeat", "run", "not_before")


class ActionRunner:
    """Runs the `do` lists of a being's states. The latest transition gets the body."""

    def __init__(self, async_minds: AsyncMinds, actor: Actor, config: MachineConfig) -> None:
        self._async_minds, self._scene = async_minds, async_minds.scene
        self._actor, self._config = actor, config
        self._actions: dict[str, _Actions] = {}
        self._run: int | None = None
        """The latest run that these actions have started on the body."""
        self.controls_body = False
        self._logged: dict[str, int] = {}
        """By player, the current step whose refusal has already been logged."""

    def _call(self, actions: _Actions) -> tuple[str, Mapping[str, Any]]:
        skill, given = self._config.behaviours[actions.state].do[actions.next]
        return self._scene.bag.find(skill).name, given

    def start(self, player: str, state: PlayerState, *, is_new: bool) -> None:
        """Begins a state's list. If the state isn't new, only its repeating step is resumed."""
        self.cancel(player)
        if steps := len(self._config.behaviours[state.state].do):
            actions = _Actions(*state, next=0 if is_new else steps - 1, is_repeat=not is_new)
            if is_new or self._repeats(actions):
                self._actions[player] = actions

    def cancel(self, player: str) -> None:
        self._actions.pop(player, None)
        self._logged.pop(player, None)

    def _repeats(self, actions: _Actions) -> bool:
        behaviour = self._config.behaviours[actions.state]
        is_last = actions.next == len(behaviour.do) - 1
        return is_last and behaviour.repeat and self._call(actions)[0] not in _NO_BODY_SKILLS

    def _can_advance(self, player: str, actions: _Actions) -> bool:
        scene, given = self._scene, self._call(actions)[1]
        run = scene.run_of(self._actor, actions.run)
        if not (actions.is_repeat or (run and run.endless)) and filled(given, "") == given:
            return True
        other = scene.actors.get(player)
        if other is None or other.dead or not scene.core.contains(other.id):
            return False
        return scene.native.perceives(self._actor.name, player, scene.rules.sight)

    def run(self, act: Act) -> None:
        scene, actor, holder = self._scene, self._actor, None
        for player, actions in sorted(self._actions.items(), key=lambda it: -it[1].since):
            if self._advance(player, actions, act):
                holder = actions
                break
        if self._run is not None and self._run == actor.run and not (holder and holder.run):
            act(MindCall(actor.name, "pose", {"type": "idle"}))
        self._run, self.controls_body = holder.run if holder else None, holder is not None
        if self._actions:
            # Nothing else tells it that a player has come into sight, or gone out of it.
            self._async_minds.wake(actor, (scene.core.tick() // scene.rate + 1) * scene.rate)

    def _advance(self, player: str, actions: _Actions, act: Act) -> bool:
        """Returns whether these actions are using the body."""
        scene, name = self._scene, self._actor.name
        while True:
            if actions.run is not None and actions.run not in self._actor.runs:
                actions.run = None
                if not self._finished(player, actions):
                    return False
            if not self._can_advance(player, actions):
                other = scene.actors.get(player)
                if actions.run and self._call(actions)[0] == "attack" and other and not other.dead:
                    scene.memory.record(name, player, f"{player} fled out of sight.", 0.6)
                actions.is_repeat |= actions.run is not None
                actions.run = None
                return False
            skill, given = self._call(actions)
            if actions.run is not None or scene.core.tick() < actions.not_before:
                return skill not in _NO_BODY_SKILLS
            actions.run = scene.calls + 1
            result = act(MindCall(name, skill, filled(given, player), None, player, scripted=True))
            if result.get("reason") in _PERMANENT_REFUSALS:
                scene.errors += 1
                self._log_refusal(logging.ERROR, actions, result)
                del self._actions[player]
                return False
            if not result["accepted"] and self._logged.get(player) != actions.next:
                self._logged[player] = actions.next
                self._log_refusal(logging.WARNING, actions, result)
            if actions.run not in self._actor.runs and self._repeats(actions):
                actions.not_before = scene.after(1)

    def _log_refusal(self, level: int, actions: _Actions, result: dict[str, Any]) -> None:
        text = "%s can't do what its state %s says: %s"
        _log.log(level, text, quote(self._actor.name), quote(actions.state), result["message"])

    def _finished(self, player: str, actions: _Actions) -> bool:
        """Moves on from a step that has ended. Returns whether any are left."""
        if self._repeats(actions):
            actions.is_repeat = True
        else:
            actions.next += 1
        if actions.next == len(self._config.behaviours[actions.state].do):
            del self._actions[player]
        return player in self._actions

    def save(self) -> Any:
        return [{player: _ACTIONS_KEYS.save(it) for player, it in self._actions.items()}, self._run]

    def load(self, saved: Any, renumber: Renumbering) -> None:
        by_player, run = saved
        self._run = run and renumber.run(run)
        for player, it in by_player.items():
            behaviour = self._config.behaviours.get(it["state"])
            if behaviour and it["next"] < len(behaviour.do):
                actions = self._actions[player] = _Actions(**_ACTIONS_KEYS.load(it))
                actions.run = actions.run and renumber.run(actions.run)
                actions.not_before = renumber.tick(actions.not_before)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for it in value.values() if isinstance(value, dict) else value:
            yield from _texts(it)


def _check_allowed(
    scene: SceneState, call: MindCall, allowed: Callable[[str], frozenset[str] | None]
) -> str:
    """Returns the skill's own name, or raises `Refusal`.

    A call must be allowed towards the player whose words the model had read, and towards any that
    it names. It is read just as the scene will read it, so no spelling gets past.
    """
    skill = scene.bag.find(call.skill)
    if call.player is None:
        return skill.name
    given = parse(skill.arguments, call.arguments).model_dump(mode="json")
    named = [it.name for it in map(scene.lookup, _texts(given)) if it and it.name in scene.actors]
    for player in [call.player, *(it for it in named if scene.may_be_player(it))]:
        if (skills := allowed(player)) is not None and skill.name not in skills:
            rest = f"only {', '.join(sorted(skills))}" if skills else "or anything else"
            cause = f"As things stand with {quote(player)}, you won't {skill.name}, {rest}."
            raise Refusal("not_allowed", cause)
    return skill.name


_VERDICT_SECONDS = 5
"""How long an answer to a player waits for the judge."""
_ANSWER_SECONDS = 60
"""After this long, a player who has had no answer gets none."""


class MemoirController(MindController, Supervisor):
    """Runs a being's states' actions, and holds its inner mind to what they allow."""

    def __init__(
        self,
        scheduler: MemoirScheduler,
        actor: Actor,
        config: MachineConfig,
        inner: Callable[[Supervisor], InnerController],
    ) -> None:
        self.actor, self._scheduler, self._config = actor, scheduler, config
        self._scene, self._async_minds = scheduler.scene, scheduler.async_minds
        find = scheduler.scene.bag.find
        self._skills = {
            state: frozenset(find(name).name for name in it.skills)
            for state, it in config.behaviours.items()
            if it.skills is not None
        }
        self._inner, self._actions = inner(self), ActionRunner(scheduler.async_minds, actor, config)
        self._states: dict[str, PlayerState] = {}
        self._is_loaded = False
        self._why: list[str] = []
        self._held: list[tuple[int, Happening]] = []
        """Happenings that are held back from the inner mind until the judge has seen them."""
        self._unanswered: dict[str, int] = {}
        """The players who have spoken to it and had no answer, and when."""
        self._lines_said = 0
        scheduler.controllers[actor.name] = self
        scheduler.scene.memory.track(actor.name)
        scheduler.request(actor.name, None)

    def state(self, player: str) -> str:
        return self._states[player].state if player in self._states else self._config.initial

    def loaded(self, states: dict[str, PlayerState]) -> None:
        scene, self._is_loaded = self._scene, True
        for player in filter(scene.may_be_player, states):
            # The result of an evaluation that was delivered first is more recent.
            if states[player].since >= self._states.get(player, states[player]).since:
                self.set_state(player, states[player], is_new=False)
            if player in scene.actors:
                self._scheduler.request(self.actor.name, player)

    def set_state(self, player: str, state: PlayerState, *, is_new: bool) -> None:
        if state == PlayerState(self._config.initial) and player not in self._scene.actors:
            self._states.pop(player, None)
            self._actions.cancel(player)
        elif is_new or self._states.get(player) != state:
            self._states[player] = state
            self._actions.start(player, state, is_new=is_new)

    # Supervisor.

    def allowed(self, player: str) -> frozenset[str] | None:
        return self._skills.get(self.state(player)) if player else None

    def offered(self, player: str) -> frozenset[str] | None:
        skills = self.allowed(player)
        if self._actions.controls_body:
            skills = _NO_BODY_SKILLS if skills is None else skills & _NO_BODY_SKILLS
        return skills

    def state_prompt(self, player: str) -> str | None:
        if not player:
            return None
        hint = self._config.behaviours[state := self.state(player)].hint
        return f"Towards {player} you are in the state: {state}. {hint or ''}".strip()

    def controls_body(self) -> bool:
        return self._actions.controls_body

    def withholds_happenings(self) -> bool:
        return bool(self._held)

    def _act_for_inner(self, act: Act, call: MindCall) -> dict[str, Any]:
        try:
            skill = _check_allowed(self._scene, call, self.allowed)
            if self._actions.controls_body and skill not in _NO_BODY_SKILLS:
                raise Refusal("busy", "Your body is busy with something that comes first.")
        except Refusal as refusal:
            why = {"reason": refusal.reason, "message": refusal.message}
            return {"accepted": False, "finalState": self._scene.state(self.actor), **why}
        result = act(call)
        if skill == "communicate" and result["accepted"] and call.player:
            self._unanswered.pop(call.player, None)
        return result

    # MindController.

    def notice(self, why: Sequence[str], happenings: Sequence[Happening]) -> None:
        self._why += [it for it in why if it not in self._why]
        self._held += [(self._scene.core.tick(), it) for it in happenings]
        self._held = newest(self._held, 4 * MOST_HAPPENINGS, self.actor.name, itemgetter(1))
        for it in happenings:
            if it.who in self._scene.players and it.kind != "lost":
                self._scheduler.request(self.actor.name, it.who)

    def ended(self, run: Run, ending: Ending, result: Any) -> None:
        self._inner.ended(run, ending, result)
        self._async_minds.step_soon(self.actor)

    def step(self, act: Act) -> None:
        if not self._is_loaded:
            return
        if self._scene.is_awake(self.actor):
            had_control = self._actions.controls_body
            self._actions.run(partial(self._act_for_state, act))
            if had_control and not self._actions.controls_body:
                self._why.append("skill_ended")
            self._pass_on()
            self._answer(act)
        self._inner.step(partial(self._act_for_inner, act))
        self._answer(act)

    def _act_for_state(self, act: Act, call: MindCall) -> dict[str, Any]:
        """A line that a state says on entry counts as the answer to the player."""
        result = act(call)
        if call.skill == "communicate" and result["accepted"] and call.player:
            self._held = [it for it in self._held if it[1][:2] != ("heard", call.player)]
        return result

    def _pass_on(self) -> None:
        """Tells the inner mind of what the judge has seen, or has taken too long over."""
        scene, name, now = self._scene, self.actor.name, self._scene.core.tick()
        held, passed, self._held = self._held, list[Happening](), []
        for tick, it in held:
            until = tick + _VERDICT_SECONDS * scene.rate
            is_judged = it.kind not in SIGHTINGS  # A sighting is no evidence.
            if now < until and is_judged and self._scheduler.is_pending(Scope(name, it.who or "")):
                self._held.append((tick, it))
                self._async_minds.wake(self.actor, until)
                continue
            passed.append(it)
            if it.kind in ("heard", "greeted") and it.to == name and it.who in scene.players:
                self._unanswered[it.who or ""] = now
        if passed or (self._why and not self._held):
            self._inner.notice(self._why or ["noticed"], passed)
            self._why = []

    def _answer(self, act: Act) -> None:
        """Answers waiting players with one of the state's `lines`, if no model will."""
        scene, actor = self._scene, self.actor
        for player, since in list(self._unanswered.items()):
            is_late = scene.core.tick() - since > _ANSWER_SECONDS * scene.rate
            offered = self.offered(player)
            may_speak = offered is None or "communicate" in offered
            if self._inner.will_answer and may_speak and not is_late:
                continue
            del self._unanswered[player]
            if (lines := self._config.behaviours[self.state(player)].lines) and not is_late:
                line = filled(lines[self._lines_said % len(lines)], player)
                self._lines_said = self._lines_said + 1
                given = {"targetId": player, "content": line}
                act(MindCall(actor.name, "communicate", given, None, player, scripted=True))
                self._inner.answered(player)

    def forget(self, player: str) -> None:
        self._inner.forget(player)
        self._scheduler.forget(self.actor.name, player)
        self._actions.cancel(player)
        self._states.pop(player, None)
        self._unanswered.pop(player, None)
        self._held = [it for it in self._held if not involves(it[1], player)]
        self._async_minds.step_soon(self.actor)

    def halt(self) -> None:
        self._inner.halt()

    def release(self) -> None:
        self._inner.release()
        self._scheduler.remove(self.actor.name, self)

    def save(self) -> Any:
        return {
            "kind": "machines",
            "inner": self._inner.save(),
            "standings": self._states,
            "orders": self._actions.save(),
            "rest": [self._is_loaded, self._why, self._held, self._unanswered, self._lines_said],
        }

    def load(self, saved: Any, renumber: Renumbering) -> None:
        if saved["kind"] != "machines":
            return
        self._inner.load(saved["inner"], renumber)
        self._actions.load(saved["orders"], renumber)
        known = ((player, PlayerState(*it)) for player, it in saved["standings"].items())
        self._states = {player: it for player, it in known if it.state in self._config.states}
        self._is_loaded, self._why, held, unanswered, self._lines_said = saved["rest"]
        self._unanswered = {player: renumber.tick(tick) for player, tick in unanswered.items()}
        self._held = [(renumber.tick(tick), happening_of(it)) for tick, it in held]
