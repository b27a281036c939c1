"""A scene's tick: the bodies first, then the timers, the memory's answers and the minds."""

from collections.abc import Callable
from functools import partial
from typing import Any

from enliven._codes import Cause, EventKind
from enliven._core import events_among
from enliven._scenes.asking import Decision, Refusals, ask, pause_after
from enliven._scenes.forgetting import forget
from enliven._scenes.ownership import for_nobody
from enliven._scenes.piloting import Act, Crew, Deed
from enliven._scenes.runner import Runner
from enliven._scenes.space import BEINGS
from enliven._scenes.stage import Stage
from enliven._scenes.state import Actor, Concerns, Happening
from enliven._scenes.talking import Talking
from enliven._skills.things import Thing
from enliven._world.events import EVENT_DTYPE, Events

_MOST_ALARMED = 64
_ALARM = 0.8
_ENTERED, _CUE, _DROPPED, _DESPAWNED, _NEED = (
    EventKind[it].code for it in ("ENTERED", "CUE", "DROPPED", "DESPAWNED", "NEED")
)
_CAUSES = [it.value for it in Cause]


class Outside:
    """All that reaches a tick from outside it. A journal stands in here to record or replay."""

    replays = False

    def forgot(self, player: str, npc: str | None, purge: bool = False) -> None:
        pass

    def decide(self, actor: Actor, ask: Callable[[], Decision]) -> Decision:
        return ask()

    def answers(self, stage: Stage) -> list[tuple[int, Callable[[], Any]]]:
        return [(it, stage.memory.queries[it].result) for it in stage.memory.landed()]

    def pilot(self, crew: Crew, act: Act) -> None:
        crew.step(act)


class Director:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.talking, self.outside = stage, Talking(stage), Outside()
        self.runner, self.crew = Runner(stage, self.talking), Crew(stage)
        self._acted, self._refusals = False, Refusals()

    def tick(self) -> None:
        stage = self.stage
        self._take(stage.core.advance(1, True))
        now, busy = stage.core.tick(), False
        if stage.reports:
            busy = True
            for name in list(stage.reports):
                if (arrived := stage.reports.pop(name, None)) is not None and name in stage.actors:
                    self.runner.on_report(stage.actors[name], arrived)
        if now in stage.timers.by_tick:
            busy = True
            for kind, which in stage.timers.due(now):
                stage.guarded(self._on_timer, kind, which)
        if stage.memory.queries:
            busy = True
            for number, answer in self.outside.answers(stage):
                if stage.memory.queries.pop(number, None):
                    self.runner.on_answer(stage.runs[number], answer)
        if busy:
            self.settle()
        if stage.due:
            due, stage.due = stage.due, {}
            for name in due:
                self._ask(stage.actors.get(name))
            self.settle()
        if self.crew.desks or self.outside.replays:
            self.outside.pilot(self.crew, self._act)
            if self._acted:
                self._acted = False
                self.settle()
            self.crew.send()

    def _act(self, deed: Deed) -> dict[str, Any]:
        self._acted = True
        result = self.runner.call(actor := self.stage.actors[deed.being], *deed[1:])
        if not deed.scripted:  # A machine logs those itself.
            self._refusals.count(actor, [result])
        return result

    def forget(self) -> None:
        """Whomever the memoir has forgotten since the game last called."""
        while waiting := self.stage.memory.forgotten:
            forget(self, *waiting[0])
            self.outside.forgot(*waiting.popleft())

    def settle(self) -> None:
        """Deals with what the bodies have done since the clock last moved."""
        stage = self.stage
        self._take(stage.core.advance(0, True))
        if stage.reloaded:
            stage.reloaded = False
            for run in list(stage.runs.values()):
                self.runner.on_reload(run)
            self.settle()

    def _take(self, words: Any) -> None:
        stage = self.stage
        # Dealing with events makes proposals, and so more events. Those left come at the next tick.
        for last_round in (False,) * 7 + (True,):
            if not len(words):
                return
            array, catalog = words.view(EVENT_DTYPE), stage.world._vessels.catalog()
            stage.events.append(Events(array, catalog.states, catalog.cues))
            stage.event_count += len(array)
            if not (ours := events_among(words, stage.is_member)):
                return
            stage.refit()
            for tick, id, state, cue, kind, cause in ours:
                if (actor := stage.by_id.get(id)) is None:
                    continue
                if kind == _DESPAWNED:
                    stage.guarded(self.dismiss, actor)
                elif not stage.core.contains(id):
                    continue
                elif kind in (_ENTERED, _DROPPED):
                    stage.guarded(self._on_move, actor, _CAUSES[cause], kind == _ENTERED)
                elif kind == _CUE:
                    self.runner.on_cue(actor, catalog.states[state], catalog.cues[cue], tick)
                elif kind == _NEED:
                    stage.prompt(actor, "need")
            if not last_round:
                words = stage.core.advance(0, True)

    def _on_move(self, actor: Actor, cause: str, entered: bool) -> None:
        stage = self.stage
        self.runner.on_body(actor, cause)
        if not entered or not stage.core.contains(actor.id):
            return
        state, was_dead = stage.state(actor), actor.dead
        actor.dead = state in actor.kit.final
        if actor.dead and not was_dead:
            self._let_go(actor, "dead", "It has died.")
            died = Happening("notice", actor.name, f"{actor.name} died.")
            for name, _ in stage.ground.near(actor.name, BEINGS, stage.rules.sight, _MOST_ALARMED):
                stage.inform(stage.actors[name], died, 0.6)
        elif state in actor.kit.quiet:
            self.talking.part(actor)
        if cause in ("reflex", "woken") or was_dead:
            stage.prompt(actor, "reflex" if cause == "reflex" else "noticed")
        elif actor.why:
            stage.due[actor.name] = None

    def _let_go(self, actor: Actor, reason: str, message: str) -> None:
        """Ends all that it is doing, and drops what it carries."""
        stage = self.stage
        for run in [stage.runs[it] for it in actor.runs]:
            self.runner.interrupt(run, reason, message)
        self.talking.part(actor)
        if actor.pilot is not None:
            actor.pilot.halt()
        for thing in [stage.things[it] for it in actor.carried]:
            stage.guarded(self._drop, thing, actor)

    def _drop(self, thing: Thing, holder: Actor) -> None:
        self.stage.put_down(thing, self.stage.ground.position(holder.name))

    def dismiss(self, actor: Actor) -> None:
        stage = self.stage
        self._let_go(actor, "despawned", "It has left the scene.")
        for name in list(actor.carried):
            stage.destroy(stage.things[name])  # The game's space wouldn't take it.
        self.crew.seat(actor, None)
        self._refusals.forget(actor)
        stage.lose(actor.name, "gone", None)
        stage.ground.remove(actor.name)
        stage.strike_off(actor)
        stage.due.pop(actor.name, None)
        for kind in ("idle", "menace"):
            stage.timers.clear((kind, actor.name))

    def _on_timer(self, kind: str, which: Any) -> None:
        stage = self.stage
        if kind == "run":
            if stage.core.contains((run := stage.runs[which]).actor.id):
                self.runner.on_timer(run)
        elif kind == "talk":
            self.talking.on_timer(which)
        elif kind == "menace":
            self.alarm(stage.actors[which])
        elif (actor := stage.actors[which]).run is None or stage.runs[actor.run].endless:
            stage.prompt(actor, "refused" if actor.refusals else "idle")

    def alarm(self, menace: Actor) -> None:
        """Once a second, those whom a menace has come near notice it. Nobody else looks out."""
        stage, radius = self.stage, self.stage.rules.alarm_distance
        stage.timers.set(("menace", menace.name), stage.after(1))
        near = stage.ground.near(menace.name, BEINGS, radius, _MOST_ALARMED)
        before, menace.alarmed = menace.alarmed, [] if menace.dead else [it for it, _ in near]
        sighting = Happening("menace", menace.name, f"{menace.name} came near.")
        for name in menace.alarmed:
            if name not in before and not stage.actors[name].menace:
                stage.inform(stage.actors[name], sighting, _ALARM)

    def _decision(self, actor: Actor, heard: Concerns) -> Decision:
        calls = ask(self.stage, actor, actor.mind, actor.why, actor.happenings)
        return for_nobody(actor.mind, calls) if heard or actor.focus else calls

    def _ask(self, actor: Actor | None) -> None:
        stage = self.stage
        if actor is None or actor.mind is None or not actor.why or not stage.is_awake(actor):
            return
        why, happenings = actor.why, actor.happenings
        heard = stage.concerns_of(actor, happenings) if stage.players else ()
        if actor.pilot is None:
            calls = self.outside.decide(actor, lambda: self._decision(actor, heard))
        else:
            calls = []
            stage.guarded(actor.pilot.notice, why, happenings)
            self.crew.stir(actor)
        actor.why, actor.happenings = [], []
        call = partial(self.runner.call, actor)
        results = [call(*it) if it[2:] else call(it[0], it[1], concerns=heard) for it in calls]
        if results:
            self._refusals.count(actor, results)
        accepted = all(it["accepted"] for it in results)
        actor.refusals = 0 if accepted else min(actor.refusals + 1, 10)
        # Spread, so that a crowd that began together doesn't stay together.
        wait = stage.rules.idle * (0.5 + stage.draw(actor, stage.core.tick()))
        if actor.refusals:
            wait = min(wait, pause_after(actor.refusals))
        if actor.name in stage.actors:
            stage.timers.set(("idle", actor.name), stage.after(wait))
