"""Controls a being for a `MemoirMind`: its states come first, and then the inner mind."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

from enliven._fsm.briefing import Briefing
from enliven._fsm.config import PLAYER, Behaviour
from enliven._fsm.machine import Decision
from enliven._fsm.progress import Progress
from enliven._memory.stores.store import Scope
from enliven._minds.fsm.runner import MachineRunner
from enliven._minds.fsm.scheduler import MemoirScheduler
from enliven._minds.inner import MET, InnerController, Supervisor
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

    def __init__(
        self, async_minds: AsyncMinds, actor: Actor, behaviours: Mapping[str, Behaviour]
    ) -> None:
        self._async_minds, self._scene = async_minds, async_minds.scene
        self._actor, self._behaviours = actor, behaviours
        self._actions: dict[str, _Actions] = {}
        self._run: int | None = None
        """The latest run that these actions have started on the body."""
        self.controls_body = False
        self._logged: dict[str, int] = {}
        """By player, the current step whose refusal has already been logged."""

    def _call(self, actions: _Actions) -> tuple[str, Mapping[str, Any]]:
        skill, given = self._behaviours[actions.state].do[actions.next]
        return self._scene.bag.find(skill).name, given

    def start(self, player: str, state: Progress, *, is_new: bool) -> None:
        """Begins a state's list. If the state isn't new, only its repeating step is resumed."""
        self.cancel(player)
        if steps := len(self._behaviours[state.state].do):
            # A transition that had no evidence has no memory's id to put it in order.
            later = [it.since + 1 for it in self._actions.values() if is_new]
            since = max([state.since, *later])
            actions = _Actions(
                state.state, since, next=0 if is_new else steps - 1, is_repeat=not is_new
            )
            if is_new or self._repeats(actions):
                self._actions[player] = actions

    def cancel(self, player: str) -> None:
        self._actions.pop(player, None)
        self._logged.pop(player, None)

    def _repeats(self, actions: _Actions) -> bool:
        behaviour = self._behaviours[actions.state]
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
        if actions.next == len(self._behaviours[actions.state].do):
            del self._actions[player]
        return player in self._actions

    def save(self) -> Any:
        return [{player: _ACTIONS_KEYS.save(it) for player, it in self._actions.items()}, self._run]

    def load(self, saved: Any, renumber: Renumbering) -> None:
        by_player, run = saved
        self._run = run and renumber.run(run)
        for player, it in by_player.items():
            behaviour = self._behaviours.get(it["state"])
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
    it names. It is read just as the scene will read it, so no spelling gets past. An ordinary
    mind's call is checked only if there are default skills, which apply if it names no player.
    """
    skill = scene.bag.find(call.skill)
    if call.player is None and allowed("") is None:
        return skill.name
    given = parse(skill.arguments, call.arguments).model_dump(mode="json")
    named = [it.name for it in map(scene.lookup, _texts(given)) if it and it.name in scene.actors]
    players = [it for it in named if scene.may_be_player(it)]
    for player in (players or [""]) if call.player is None else [call.player, *players]:
        if (skills := allowed(player)) is not None and skill.name not in skills:
            rest = f"only {', '.join(sorted(skills))}" if skills else "or anything else"
            towards = f" with {quote(player)}" if player else ""
            raise Refusal(
                "not_allowed", f"As things stand{towards}, you won't {skill.name}, {rest}."
            )
    return skill.name


_VERDICT_SECONDS = 5
"""How long an answer to a player waits for the judge."""
_SECRET_SECONDS = 30
"""The same, if the verdict may reveal something or take the player's things."""
_MEETING_SECONDS = 60
"""A player who has been out of sight for this long is greeted again."""
_ANSWER_SECONDS = 60
"""After this long, a player who has had no answer gets none."""


class MemoirController(MindController, Supervisor):
    """Runs a being's states' actions, and holds its inner mind to what they allow."""

    def __init__(
        self,
        scheduler: MemoirScheduler,
        actor: Actor,
        inner: Callable[[Supervisor], InnerController],
    ) -> None:
        self.actor, self.scheduler, self.machines = actor, scheduler, scheduler.facts.machines
        self._scene, self._async_minds = scheduler.scene, scheduler.async_minds
        self.runner = MachineRunner(scheduler.async_minds, actor, scheduler.facts, self)
        self._skills: dict[frozenset[str] | None, frozenset[str] | None] = {None: None}
        """The skills' own names, for each list as it is written."""
        self._default_skills = self._own_names(self.runner.briefing("").skills)
        behaviours = self.machines.own.behaviours if self.machines.own else {}
        self._inner = inner(self)
        self._actions = ActionRunner(scheduler.async_minds, actor, behaviours)
        self.is_released = False
        self._met: dict[str, int] = {}
        """When it last saw or heard each player of the present meetings, if it ever greets."""
        self._unjudged: dict[str, tuple[Happening, tuple[str, ...]]] = {}
        """The lines that were passed on before their verdicts, with what it knew then."""
        self._heard: dict[str, None] = {}
        """The players who have given it evidence in this tick. Only a step may write of that."""
        self._why: list[str] = []
        self._held: list[tuple[int, Happening]] = []
        """Happenings that are held back from the inner mind until the judge has seen them."""
        self._unanswered: dict[str, int] = {}
        """The players who have spoken to it and had no answer, and when."""
        self._lines_said: dict[str, tuple[str, int]] = {}
        """By player, what `Briefing.next_line` takes."""
        scheduler.controllers[actor.name] = self.runner
        self.runner.players.add(self)
        scheduler.scene.memory.track(actor.name)
        scheduler.request(actor.name, None)

    # Its machines' events.

    def request(self, player: str) -> None:
        self.scheduler.request(self.actor.name, player)

    def entered(self, player: str, progress: Progress, *, is_new: bool) -> None:
        if progress.since or player in self._scene.actors:
            self._actions.start(player, progress, is_new=is_new)
        else:
            self._actions.cancel(player)

    def decided(self, player: str, decisions: list[Decision]) -> None:
        self.scheduler.announce(self.actor, player, decisions)

    def settle(self, player: str) -> None:
        self.runner.settle(player)

    def quest_changed(self, player: str, quest: str) -> None:
        if quest in self.machines.read_quests:
            self.runner.settle_soon(player)
        self._async_minds.step_soon(self.actor)

    def sees(self, player: str, distance: float) -> None:
        scene, runner, now = self._scene, self.runner, self._scene.core.tick()
        if not (scene.is_awake(self.actor) and runner.perceives(player)):
            return
        if not runner.knows(player):
            return self.request(player)
        runner.settle(player)
        if not self.machines.greets:
            return
        self._met = {k: it for k, it in self._met.items() if self._is_recent(it)}
        if player in self._met:
            self._met[player] = now
        elif distance <= scene.rules.earshot and not scene.actors[player].dead:
            self._met[player] = now
            if runner.briefing(player).greets:
                self._greet(player)

    def _is_recent(self, tick: int) -> bool:
        return self._scene.core.tick() - tick < _MEETING_SECONDS * self._scene.rate

    def _greet(self, player: str) -> None:
        offered = self.offered(player)
        if self._inner.will_answer and (offered is None or "communicate" in offered):
            text = f"{player} has come into sight."
            self._inner.notice(
                ["noticed"], [Happening(MET, player, text, self.actor.name, (player,))]
            )
        self._unanswered[player] = self._scene.core.tick()
        self._async_minds.step_soon(self.actor)

    # Supervisor.

    def _own_names(self, skills: frozenset[str] | None) -> frozenset[str] | None:
        if skills not in self._skills:
            self._skills[skills] = frozenset(self._scene.bag.find(it).name for it in skills or ())
        return self._skills[skills]

    def briefing(self, player: str) -> Briefing:
        return self.runner.briefing(player)

    def cannot_pay(self, player: str) -> bool:
        return self.runner.cannot_pay(player)

    def next_line(self, player: str) -> str | None:
        if not (briefing := self.briefing(player)).lines:
            return None
        line, said = briefing.next_line(*self._lines_said.get(player, ("", 0)))
        self._lines_said[player] = briefing.stage, said
        return line

    def allowed(self, player: str) -> frozenset[str] | None:
        """A player who has gone out of sight doesn't free the being from its default skills."""
        default = self._default_skills
        skills = self._own_names(self.briefing(player).skills) if player else default
        if not player or default is None or self.runner.perceives(player):
            return skills
        return default if skills is None else skills & default

    def offered(self, player: str) -> frozenset[str] | None:
        skills = self.allowed(player)
        if self._actions.controls_body:
            skills = _NO_BODY_SKILLS if skills is None else skills & _NO_BODY_SKILLS
        return skills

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
            if it.who and it.who in self._scene.players and it.kind != "lost":
                self._noticed(it.who, it)

    def _noticed(self, player: str, it: Happening) -> None:
        self.request(player)
        if it.kind not in SIGHTINGS:
            self._heard[player] = None
        if self.machines.greets and it.kind in ("heard", "greeted") and it.to == self.actor.name:
            self._met[player] = self._scene.core.tick()

    def ended(self, run: Run, ending: Ending, result: Any) -> None:
        self._inner.ended(run, ending, result)
        self._async_minds.step_soon(self.actor)

    def step(self, act: Act) -> None:
        heard, self._heard = self._heard, {}
        for player in heard:
            self.runner.heard(player)
        if not self.runner.is_loaded:
            return
        self.runner.step()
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
        seconds = _SECRET_SECONDS if self.machines.has_stakes else _VERDICT_SECONDS
        for player in [
            it for it in self._unjudged if not self.scheduler.owes_verdict(Scope(name, it))
        ]:
            line, knew = self._unjudged.pop(player)
            if set(self.briefing(player).knows).difference(knew):
                held.append((now, line))
        for tick, it in held:
            until = tick + seconds * scene.rate
            is_judged = it.kind not in SIGHTINGS  # A sighting is no evidence.
            is_pending = is_judged and self.scheduler.is_pending(Scope(name, it.who or ""))
            if now < until and is_pending:
                self._held.append((tick, it))
                self._async_minds.wake(self.actor, until)
                continue
            passed.append(it)
            if (
                it.kind in ("heard", "greeted")
                and it.to == name
                and it.who
                and it.who in scene.players
            ):
                self._unanswered[it.who] = now
                if self.scheduler.owes_verdict(Scope(name, it.who)):
                    self._unjudged[it.who] = it, self.briefing(it.who).knows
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
            if not is_late and (line := self.next_line(player)):
                given = {"targetId": player, "content": line}
                act(MindCall(actor.name, "communicate", given, None, player, scripted=True))
                self._inner.answered(player)

    def forget(self, player: str) -> None:
        self._inner.forget(player)
        self.scheduler.forget(self.actor.name, player)
        self._actions.cancel(player)
        self.runner.forget(player)
        self._unanswered.pop(player, None)
        self._met.pop(player, None)
        self._lines_said.pop(player, None)
        self._heard.pop(player, None)
        self._unjudged = {k: it for k, it in self._unjudged.items() if not involves(it[0], player)}
        self._held = [it for it in self._held if not involves(it[1], player)]
        self._async_minds.step_soon(self.actor)

    def halt(self) -> None:
        self._inner.halt()

    def release(self) -> None:
        self._inner.release()
        self.scheduler.remove(self.actor.name, self.runner)
        self.runner.players.remove(self)
        self.is_released = True

    def save(self) -> Any:
        return {
            "kind": "machines",
            "inner": self._inner.save(),
            **self.runner.save(),
            **({"met": self._met} if self._met else {}),
            **({"unjudged": self._unjudged} if self._unjudged else {}),
            "orders": self._actions.save(),
            "rest": [
                self.runner.is_loaded,
                self._why,
                self._held,
                self._unanswered,
                self._lines_said,
            ],
        }

    def load(self, saved: Any, renumber: Renumbering) -> None:
        if saved["kind"] != "machines":
            return
        self._inner.load(saved["inner"], renumber)
        self._actions.load(saved["orders"], renumber)
        self.runner.load(saved, renumber)
        self._met = {player: renumber.tick(it) for player, it in saved.get("met", {}).items()}
        self.runner.is_loaded, self._why, held, unanswered, said = saved["rest"]
        if isinstance(said, int):  # Format 1 has one count for all players.
            said = {it: (self.briefing(it).stage, said) for it in self.runner.known_players()}
        self._lines_said = {player: (stage, count) for player, (stage, count) in said.items()}
        self._unanswered = {player: renumber.tick(tick) for player, tick in unanswered.items()}
        self._held = [(renumber.tick(tick), happening_of(it)) for tick, it in held]
        unjudged = saved.get("unjudged", {}).items()
        self._unjudged = {name: (happening_of(it), tuple(knew)) for name, (it, knew) in unjudged}
        # Otherwise their lines would be answered before the verdicts that they are waiting for.
        for player in [*self._unjudged, *(it.who for _, it in self._held)]:
            if player and self._scene.may_be_player(player):
                self.request(player)
