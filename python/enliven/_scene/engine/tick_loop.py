"""A scene's tick: the bodies first, then the timers, the memory's answers and the minds."""

from functools import partial
from typing import Any

from enliven._codes import Cause, EventKind
from enliven._core import events_among
from enliven._scene.controllers import AsyncMinds, MindCall
from enliven._scene.engine.runner import Runner
from enliven._scene.engine.talking import Talking
from enliven._scene.inputs import LIVE
from enliven._scene.observations import Decision, Refusals, ask, pause_after
from enliven._scene.ownership import for_nobody
from enliven._scene.records import Actor, Concerns, Happening
from enliven._scene.space import BEINGS
from enliven._scene.state import SceneState
from enliven._skills.things import Thing
from enliven._world.events import EVENT_DTYPE, Events

_MOST_ALARMED = 64
_ALARM = 0.8
_NO_LAYER = 0xFFFF
_ENTERED, _CUE, _DROPPED, _DESPAWNED, _NEED = (
    EventKind[it].code for it in ("ENTERED", "CUE", "DROPPED", "DESPAWNED", "NEED")
)
_CAUSES = [it.value for it in Cause]


class TickLoop:
    """Advances a scene, and passes its bodies' events on to skills and minds."""

    def __init__(self, scene: SceneState) -> None:
        self.scene, self.talking, self.inputs = scene, Talking(scene), LIVE
        self.runner, self.async_minds = Runner(scene, self.talking), AsyncMinds(scene)
        self._acted, self._refusals = False, Refusals()

    def tick(self, sends: bool) -> None:
        scene = self.scene
        self._take(scene.core.advance(1, True))
        now, busy = scene.core.tick(), False
        if scene.reports:
            busy = True
            for name in list(scene.reports):
                if (arrived := scene.reports.pop(name, None)) is not None and name in scene.actors:
                    self.runner.on_report(scene.actors[name], arrived)
        if now in scene.timers.by_tick:
            busy = True
            for kind, which in scene.timers.due(now):
                scene.guarded(self._on_timer, kind, which)
        if scene.memory.queries:
            busy = True
            for number, answer in self.inputs.answers(scene):
                if scene.memory.queries.pop(number, None):
                    self.runner.on_answer(scene.runs[number], answer)
        if busy:
            self.settle()
        if scene.due:
            due, scene.due = scene.due, {}
            for name in due:
                self._ask(scene.actors.get(name))
            self.settle()
        if self.async_minds.schedulers or self.inputs.replays:
            self.inputs.control(self.async_minds, self._act)
            if self._acted:
                self._acted = False
                self.settle()
            if sends:
                self.async_minds.send()

    def _act(self, call: MindCall) -> dict[str, Any]:
        self._acted = True
        result = self.runner.call(actor := self.scene.actors[call.being], *call[1:])
        if not call.scripted:  # A machine logs those itself.
            self._refusals.count(actor, [result])
        return result

    def settle(self) -> None:
        """Deals with what the bodies have done since the clock last moved."""
        scene = self.scene
        self._take(scene.core.advance(0, True))
        if scene.reloaded:
            scene.reloaded = False
            for run in list(scene.runs.values()):
                self.runner.on_reload(run)
            self.settle()

    def _take(self, words: Any) -> None:
        scene = self.scene
        # Dealing with events makes proposals, and so more events. Those left come at the next tick.
        for last_round in (False,) * 7 + (True,):
            if not len(words):
                return
            array, catalog = words.view(EVENT_DTYPE), scene.vessels.catalog()
            scene.events.add_bodies(Events(array, catalog.states, catalog.cues))
            if not (ours := events_among(words, scene.is_member)):
                return
            scene.refit()
            for tick, id, state, cue, kind, cause in ours:
                if (actor := scene.by_id.get(id)) is None:
                    continue
                if kind == _DESPAWNED:
                    scene.guarded(self.dismiss, actor)
                elif not scene.core.contains(id):
                    continue
                elif kind in (_ENTERED, _DROPPED) and cue == _NO_LAYER:
                    scene.guarded(self._on_move, actor, _CAUSES[cause], kind == _ENTERED)
                elif kind == _CUE:
                    self.runner.on_cue(actor, catalog.states[state], catalog.cues[cue], tick)
                elif kind == _NEED:
                    scene.prompt(actor, "need")
            if not last_round:
                words = scene.core.advance(0, True)

    def _on_move(self, actor: Actor, cause: str, entered: bool) -> None:
        scene = self.scene
        self.runner.on_body(actor, cause)
        if not entered or not scene.core.contains(actor.id):
            return
        state, was_dead = scene.state(actor), actor.dead
        actor.dead = state in actor.roles.final
        if actor.dead and not was_dead:
            self._let_go(actor, "dead", "It has died.")
            died = Happening("notice", actor.name, f"{actor.name} died.")
            for name, _ in scene.ground.near(actor.name, BEINGS, scene.rules.sight, _MOST_ALARMED):
                scene.inform(scene.actors[name], died, 0.6)
        elif state in actor.roles.quiet:
            self.talking.part(actor)
        if cause in ("reflex", "woken") or was_dead:
            scene.prompt(actor, "reflex" if cause == "reflex" else "noticed")
        elif actor.why:
            scene.due[actor.name] = None

    def _let_go(self, actor: Actor, reason: str, message: str) -> None:
        """Ends all that it is doing, and drops what it carries."""
        scene = self.scene
        for run in [scene.runs[it] for it in actor.runs]:
            self.runner.interrupt(run, reason, message)
        self.talking.part(actor)
        if actor.controller is not None:
            actor.controller.halt()
        for thing in [scene.things[it] for it in actor.carried]:
            scene.guarded(self._drop, thing, actor)

    def _drop(self, thing: Thing, holder: Actor) -> None:
        self.scene.put_down(thing, self.scene.ground.position(holder.name))

    def dismiss(self, actor: Actor) -> None:
        scene = self.scene
        self._let_go(actor, "despawned", "It has left the scene.")
        for name in list(actor.carried):
            scene.destroy(scene.things[name])  # The game's space wouldn't take it.
        self.async_minds.set_mind(actor, None)
        self._refusals.forget(actor)
        scene.lose(actor.name, "gone", None)
        scene.ground.remove(actor.name)
        scene.unregister(actor)
        scene.due.pop(actor.name, None)
        for kind in ("idle", "menace"):
            scene.timers.clear((kind, actor.name))

    def _on_timer(self, kind: str, which: Any) -> None:
        scene = self.scene
        if kind == "run":
            if scene.core.contains((run := scene.runs[which]).actor.id):
                self.runner.on_timer(run)
        elif kind == "talk":
            self.talking.on_timer(which)
        elif kind == "menace":
            self.alarm(scene.actors[which])
        elif (actor := scene.actors[which]).run is None or scene.runs[actor.run].endless:
            scene.prompt(actor, "refused" if actor.refusals else "idle")

    def alarm(self, menace: Actor) -> None:
        """Once a second, those whom a menace has come near notice it. Nobody else looks out."""
        scene, radius = self.scene, self.scene.rules.alarm_distance
        scene.timers.set(("menace", menace.name), scene.after(1))
        near = scene.ground.near(menace.name, BEINGS, radius, _MOST_ALARMED)
        before, menace.alarmed = menace.alarmed, [] if menace.dead else [it for it, _ in near]
        sighting = Happening("menace", menace.name, f"{menace.name} came near.")
        for name in menace.alarmed:
            if name not in before and not scene.actors[name].menace:
                scene.inform(scene.actors[name], sighting, _ALARM)

    def _decision(self, actor: Actor, heard: Concerns) -> Decision:
        calls = ask(self.scene, actor, actor.mind, actor.why, actor.happenings)
        return for_nobody(actor.mind, calls) if heard or actor.focus else calls

    def _ask(self, actor: Actor | None) -> None:
        scene = self.scene
        if actor is None or actor.mind is None or not actor.why or not scene.is_awake(actor):
            return
        why, happenings = actor.why, actor.happenings
        heard = scene.concerns_of(actor, happenings) if scene.players else ()
        if actor.controller is None:
            calls = self.inputs.decide(actor, lambda: self._decision(actor, heard))
        else:
            calls = []
            scene.guarded(actor.controller.notice, why, happenings)
            self.async_minds.step_soon(actor)
        actor.why, actor.happenings = [], []
        call = partial(self.runner.call, actor)
        results = [call(*it) if it[2:] else call(it[0], it[1], concerns=heard) for it in calls]
        if results:
            self._refusals.count(actor, results)
        accepted = all(it["accepted"] for it in results)
        actor.refusals = 0 if accepted else min(actor.refusals + 1, 10)
        # Spread, so that a crowd that began together doesn't stay together.
        wait = scene.rules.idle * (0.5 + scene.draw(actor, scene.core.tick()))
        if actor.refusals:
            wait = min(wait, pause_after(actor.refusals))
        if actor.name in scene.actors:
            scene.timers.set(("idle", actor.name), scene.after(wait))
