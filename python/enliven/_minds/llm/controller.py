"""Controls a being for an `LlmMind`: when it asks, and what it does with a reply."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from enliven._minds.inner import InnerController, Supervisor
from enliven._minds.llm.blocked import BlockedTexts
from enliven._minds.llm.conversation import Conversation
from enliven._minds.llm.drafting import Drafter, PlanStatus
from enliven._minds.llm.inbox import EarshotKeeper, Inbox
from enliven._minds.llm.monitoring import Exchange
from enliven._minds.llm.pacing import BACKOFF_KEYS, LONGEST_PAUSE, FallbackSwitch, RequestBackoff
from enliven._minds.llm.plan import NOT_RUN, History, HistoryEntry, Plan, PlanProgress, aimed_at
from enliven._minds.llm.prompt import Draft, fingerprint, secrets_in
from enliven._minds.llm.scheduler import LlmRequest, LlmScheduler
from enliven._minds.llm.voice import Voice
from enliven._providers.base import Failure, ProviderError
from enliven._providers.tools import Adapted, Reply
from enliven._scene.controllers import Act, Renumbering
from enliven._scene.events import Ending
from enliven._scene.observations import told
from enliven._scene.ownership import joined
from enliven._scene.records import Actor, Happening, Run

_ANSWER_SECONDS = 8
"""How long other requests wait for a plan to reach its line for a player."""
_TEXTS = ("heard", "notice")
"""The happenings that have somebody's own words."""


class LlmController(InnerController):
    """Asks the model for a plan when the being needs one, and runs it."""

    def __init__(self, scheduler: LlmScheduler, actor: Actor, supervisor: Supervisor) -> None:
        self.actor, self._scheduler, self._supervisor = actor, scheduler, supervisor
        self._scene, self._async_minds = scheduler.scene, scheduler.async_minds
        self._inbox = Inbox(scheduler.scene, actor)
        self._history = History()
        self._backoff = RequestBackoff()
        self._fallback = FallbackSwitch(scheduler, actor)
        self._blocked_texts = BlockedTexts(scheduler.scene)
        self._earshot = EarshotKeeper(scheduler.async_minds, actor, self._inbox)
        self._voice = Voice(scheduler.scene, actor, supervisor, scheduler.shared.fallback)
        self._drafter = Drafter(
            scheduler, self, supervisor, self._inbox, self._history, self._blocked_texts
        )
        self._plan: Plan | None = None
        self._previous: PlanProgress | None = None
        """The progress of the last plan."""
        self._needs_reminder = False
        self.request: LlmRequest | None = None
        self.delivered: LlmRequest | None = None
        scheduler.controllers[actor.name] = self

    # Events.

    def notice(self, why: Sequence[str], happenings: Sequence[Happening]) -> None:
        inbox, now = self._inbox, self._scene.core.tick()
        self._fallback.runner.notice(why, happenings)
        items = [inbox.receive(it, self._plan) for it in happenings]
        urgent = [it for it in items if it.is_urgent]
        if urgent or any(it in why for it in ("need", "reflex", "time")):
            self._backoff.alert(now, by_player=(by_player := any(it.is_by_player for it in urgent)))
            if by_player and self._fallback.cause in ("retries", "timeout", "blocked", "attention"):
                self._fallback.switch("slow")
        if self.request:
            is_new_danger = inbox.has_danger(items) and not inbox.has_danger(self.request.items)
            self.request.stale |= is_new_danger or "reflex" in why
        if "idle" in why and self._plan:
            self._plan.skip_endless_step()

    def ended(self, run: Run, ending: Ending, result: Any) -> None:
        if self._plan and self._plan.ended(run, ending, result):
            self._async_minds.step_soon(self.actor)

    def halt(self) -> None:
        if self.request:
            self.request.stale = True
        if self.delivered:
            self._scheduler.record(self.delivered)
        self.request = self.delivered = self._plan = None
        self._voice.cancel()
        self._backoff = RequestBackoff()
        self._scheduler.withdraw(self.actor.name)

    def release(self) -> None:
        self.halt()
        self._scheduler.remove(self.actor.name, self)

    def forget(self, player: str) -> None:
        self._history.forget(player)
        self._fallback.runner.forget(player)
        self._inbox.forget(player)
        self._blocked_texts.forget(player)
        self._voice.forget(player)
        if self._plan and self._plan.progress.involves(player):
            self._drop_plan()
        if self._previous and self._previous.involves(player):
            self._previous = None
        trace = self._scheduler.shared.trace
        trace.catch_up()
        trace.forget(player, self.actor.name)
        self._async_minds.step_soon(self.actor)

    def lost(self, request: LlmRequest) -> None:
        """Puts back the items of a request that gave no usable reply, to be sent again."""
        if self.request is request:
            self.request, self._backoff.is_urgent = None, True
            self._voice.cancel()
            self._inbox.add(*request.items)
            self._async_minds.step_soon(self.actor)

    @property
    def will_answer(self) -> bool:
        return self._fallback.expects_reply

    def answered(self, player: str) -> None:
        inbox, backoff = self._inbox, self._backoff
        was_urgent = any(it.is_urgent for it in inbox.items)
        inbox.drop(player)
        if was_urgent and not (self._fallback.cause or backoff.failures):
            backoff.is_urgent = any(it.is_urgent for it in inbox.items)
        self._fallback.runner.answered(player)

    # Stepping.

    def step(self, act: Act) -> None:
        scene, scheduler, actor = self._scene, self._scheduler, self.actor
        backoff, fallback = self._backoff, self._fallback
        act = self._earshot.tracking(act)
        if self.request:
            self._review(self.request)
        if self.delivered:
            self._receive(self.delivered)
        if self._plan:
            self._follow(self._plan, act)
        if not scene.is_awake(actor):
            backoff.waiting_since = None
            return scheduler.withdraw(actor.name)
        self._inbox.expire(will_answer=self.will_answer)
        while (waiting := self._inbox.waiting()) and self._drafter.offered(waiting) == frozenset():
            self.answered(waiting)
        is_attended = bool(waiting) or scheduler.attends(actor.name)
        if scheduler.client.only_talks:
            is_attended = any(it.awaits_an_answer for it in self._inbox.items)
        is_asking = self.request is not None
        wants = is_asking or self._wants_reply()
        if backoff.waiting_since is None and wants:
            backoff.waiting_since = scene.core.tick()
            self._async_minds.wake(actor, fallback.patience_ends(backoff.waiting_since))
        self._async_minds.wake(actor, backoff.due)
        if wants and is_attended and not (is_asking or scheduler.has_spent_its_share(actor.name)):
            for_player = self._inbox.is_awaited() or actor.partner in scene.players
            scheduler.queue(self, for_player=for_player)
        else:
            scheduler.withdraw(actor.name)
        if wants or not self._plan:
            fallback.review(
                backoff,
                wants=wants,
                is_attended=is_attended,
                is_asking=is_asking,
                is_streaming=self._voice.is_streaming,
            )
        if fallback.cause is not None:
            self._drop_plan()
        if asker := self._asker():
            self._earshot.stay(asker, act)
        elif fallback.cause is not None:
            for player in fallback.runner.act(act, is_silent=self.will_answer):
                self.answered(player)

    def _review(self, request: LlmRequest) -> None:
        """A reply is of no use if the NPC has since learnt or lost a secret, or must say less."""
        briefing = self._supervisor.briefing(request.player)
        request.stale |= secrets_in(briefing) != request.secrets
        if request.is_dialogue and request.never_says is not None:
            request.stale |= not {*briefing.never_says} <= {*request.never_says}
        if request.is_void:
            self._voice.cancel()

    def _asker(self) -> str:
        """The player whom the being should stay near, because its model owes them an answer."""
        if not self.will_answer:
            return ""
        items = [*self.request.items, *self._inbox.items] if self.request else self._inbox.items
        players = [it.player for it in items if it.awaits_an_answer]
        players += [self.actor.focus] if self._supervisor.withholds_happenings() else []
        return next((it for it in joined(*players) if self._earshot.can_wait_for(it, items)), "")

    def _wants_reply(self) -> bool:
        scene, actor, backoff, inbox = self._scene, self.actor, self._backoff, self._inbox
        is_withheld = self._supervisor.withholds_happenings() and not inbox.waiting()
        if scene.core.tick() < backoff.due or is_withheld:
            return False
        if self._drafter.offers_nothing(self._plan_status()):
            return False
        if self._fallback.cause or (backoff.is_urgent and inbox.has_danger(inbox.items)):
            return True
        talk = scene.talk_of(actor, actor.partner or "")
        if backoff.is_urgent:
            is_listening = talk and talk.speaking and talk.turn == actor.name
            return not (self._is_answering() or (is_listening and not inbox.waiting()))
        if talk and (talk.turn != actor.name or talk.speaking):
            return False
        run = scene.run_of(actor, actor.run)
        is_free = self._plan is None and (run is None or run.endless)
        return is_free and not self._supervisor.controls_body()

    def _is_answering(self) -> bool:
        """Whether a new request would cost a player the answer that the plan has for them."""
        if self._plan is None or not (player := self._plan.progress.player):
            return False
        until = self._plan.progress.began + _ANSWER_SECONDS * self._scene.rate
        if self._scene.core.tick() >= until or self._inbox.waiting() == player:
            return False
        self._async_minds.wake(self.actor, until)
        return self._plan.answers(player, ever=True)

    def _drop_plan(self) -> None:
        if self._plan:
            self._backoff.ran(self._scene, self._plan.progress.began)
            self._previous, self._plan = self._plan.progress, None
            self._voice.cancel()

    def _receive(self, request: LlmRequest) -> None:
        outcome, player = request.future.result(), request.player
        # A sleep that the fallback began was only to pass the time.
        request.stale |= not self._scene.is_awake(self.actor) and self._fallback.cause is None
        self.delivered, exchange = None, self._scheduler.record(request)
        if outcome.reply is not None and outcome.error is None and not request.is_void:
            self.request = None
            return self._begin(request, outcome.reply, exchange)
        if outcome.error is not None and outcome.error.kind is Failure.BLOCKED:
            return self._blocked(request, outcome.recalled)
        self.lost(request)
        if outcome.is_over_budget:
            self._history.drop(player)
            self._back_off()
            self._fallback.switch("budget")
        elif outcome.error is not None and not isinstance(outcome.error, Adapted):
            self._failed(outcome.error, player)

    def _blocked(self, request: LlmRequest, recalled: frozenset[int]) -> None:
        """Retries a filtered request with only its new happenings, or else drops their texts."""
        player, texts = request.player, [it for it in request.items if it.happening.kind in _TEXTS]
        lines = [fingerprint(it.happening.text) for it in texts]
        suspects = recalled.difference(lines)
        if not request.is_retry and (suspects or self._history.has(player)):
            self._blocked_texts.suspect(player, suspects)
            return self.lost(request)
        self._blocked_texts.block(player, lines)
        request.items = [it for it in request.items if it not in texts]
        self.lost(request)
        self._back_off()
        self._fallback.switch("blocked")

    def _failed(self, error: ProviderError, player: str) -> None:
        if error.kind is Failure.REQUEST:
            self._history.drop(player)
        self._needs_reminder = error.kind is Failure.MALFORMED
        self._back_off()
        if error.kind is Failure.TIMEOUT:
            self._fallback.switch("timeout")
        elif not self._needs_reminder:
            self._fallback.switch(self._fallback.cause or "error")

    def _back_off(self, *, at_once: bool = False) -> None:
        jitter = self._scene.native.draw(self.actor.name, self._scene.core.tick(), -(2**32))
        self._backoff.failed(self._scene, jitter, at_once=at_once)

    def _begin(self, request: LlmRequest, reply: Reply, traced: Exchange | None) -> None:
        actor, player, now = self.actor, request.player, self._scene.core.tick()
        # The rest of that prompt is out of date, and would be paid for again.
        lines = [told(it.happening, actor.name) for it in request.items if it.is_urgent]
        recap = "\n- ".join(["Happened:", *lines]) if lines else "What do you do?"
        record = request.concerns, aimed_at(self._scene, reply.calls)
        entry = HistoryEntry(
            recap, reply._replace(text=""), [NOT_RUN] * len(reply.calls), *record, request.secrets
        )
        if request.is_retry:
            self._history.drop(player)
        self._blocked_texts.passed(player)
        self._history.add(player, entry)
        progress = PlanProgress(player, request.number, now, request.partner)
        progress.owes_an_answer = request.is_dialogue
        trace = None if traced is None else (self._scheduler.shared.trace, traced)
        self._plan = Plan(self._async_minds, actor, entry, progress, trace)
        self._backoff.waiting_since, self._needs_reminder = None, False
        if request.is_dialogue:
            self._scheduler.summarise(actor.name, player)
        self._fallback.switch(None)

    def _follow(self, plan: Plan, act: Act) -> None:
        scene, backoff, at, previous = self._scene, self._backoff, plan.progress, self._previous
        plan.advance(partial(self._voice.make, act, plan.secrets))
        if not plan.is_over:
            return
        self._drop_plan()
        outcome = at.last["outcome"] if at.last else Ending.DONE
        if outcome == Ending.DONE:
            is_recent = at.began - self._inbox.last_dealt < LONGEST_PAUSE * scene.rate
            backoff.finished(
                scene, at.began, has_result=at.has_result, with_player=bool(at.player) and is_recent
            )
            if (
                (run := scene.run_of(self.actor, self.actor.run))
                and run.endless
                and not backoff.is_urgent
            ):
                backoff.due = scene.after(LONGEST_PAUSE)
        elif outcome == Ending.INTERRUPTED:
            backoff.due = scene.core.tick()
        else:
            self._scheduler.client.counter.add(refusals=outcome == "refused")
            self._back_off(at_once=not (backoff.failures and previous and previous.last == at.last))

    def _plan_status(self) -> PlanStatus:
        return PlanStatus(
            self._previous,
            has_failed=self._backoff.failures > 0,
            is_in_control=self._fallback.cause is None,
            needs_reminder=self._needs_reminder,
        )

    def draft(self) -> tuple[Draft | Conversation, LlmRequest]:
        self._drop_plan()
        draft, request = self._drafter.draft(self._plan_status())
        self._backoff.is_urgent = bool(self._inbox.waiting())
        if request.is_dialogue:
            sentences = self._async_minds.sentences
            request.line = sentences.open(self.actor.name, request.player, request.quoted)
        self._voice.expect(request.line, [it.happening for it in request.items])
        return draft, request

    # Snapshots.

    def save(self) -> Any:
        """A request that is still in flight is saved as one that has yet to be made."""
        self._scheduler.shared.trace.catch_up()
        reply = self.request.save() if self.request else None
        unanswered = self.request if reply is None else None
        return {
            "kind": "llm",
            "history": self._history.save(),
            "news": self._inbox.save(unanswered.items if unanswered else []),
            "pace": BACKOFF_KEYS.save(self._backoff) | ({"pressing": True} if unanswered else {}),
            "plan": self._plan and self._plan.progress.save(),
            "before": self._previous and self._previous.save(),
            "nudge": self._needs_reminder,
            "cover": self._fallback.save(),
            "reply": reply,
            "withheld": self._blocked_texts.save(),
            "own_run": self._earshot.own_run,
            "attended": self._scheduler.attention_to(self.actor.name),
        }

    def load(self, saved: Any, renumber: Renumbering) -> None:
        if saved["kind"] != "llm":
            return
        self._history.load(saved["history"], partial(aimed_at, self._scene))
        self._inbox.load(saved["news"], renumber)
        self._fallback.load(saved["cover"], renumber)
        self._backoff = RequestBackoff(**BACKOFF_KEYS.load(saved["pace"])).renumbered(renumber)
        self._needs_reminder = saved["nudge"]
        self._previous = saved["before"] and PlanProgress.load(saved["before"], renumber)
        if saved["plan"]:
            progress = PlanProgress.load(saved["plan"], renumber)
            entry = self._history.latest(progress.player)
            self._plan = Plan(self._async_minds, self.actor, entry, progress, None)
        if (previous := self._previous) and "named" not in saved["before"]:
            previous.named = sorted(self._scene.players)  # Format 1 has no record.
        self._blocked_texts.load(saved.get("withheld", {}), renumber)
        self._earshot.own_run = (run := saved.get("own_run")) and renumber.run(run)
        self._scheduler.resume_attention(self.actor.name, saved.get("attended"))
        if reply := saved.get("reply"):
            self.request = LlmRequest.load(self, reply, renumber)
            self._scheduler.resume(self.request)
        if (since := self._backoff.waiting_since) is not None:
            self._async_minds.wake(self.actor, self._fallback.patience_ends(since))
