"""One being under an `LlmMind`: when it asks, about whom, and what it does with a reply."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from enliven._minds.llm.cover import Cover
from enliven._minds.llm.desk import Flight, LlmDesk
from enliven._minds.llm.history import History
from enliven._minds.llm.news import Item, News
from enliven._minds.llm.pace import LONGEST_LULL, Pace
from enliven._minds.llm.plan import NOT_RUN, Plan, Progress
from enliven._minds.llm.prompt import Draft
from enliven._minds.llm.trace import Exchange
from enliven._minds.ward import Ward, Warden
from enliven._providers.base import Failure, ProviderError
from enliven._providers.tools import Adapted, Reply, Turn
from enliven._scenes.events import Ending
from enliven._scenes.forgetting import mentions
from enliven._scenes.observing import observe, told
from enliven._scenes.piloting import Act, Shift
from enliven._scenes.state import Actor, Happening, Run

_IN_MIND_SECONDS = 120
"""For this long after dealing with a player, a being's requests still concern them."""
_TO_ANSWER_SECONDS = 8
"""For this long, others wait while a plan comes to its line for a player."""
_NUDGE = "Your last reply had no usable tool call. Answer with tool calls only."


class LlmPilot(Ward):
    def __init__(self, desk: LlmDesk, actor: Actor, warden: Warden) -> None:
        self.actor, self._desk, self._warden = actor, desk, warden
        self._stage, self._crew = desk.stage, desk.crew
        self._news, self._history, self._pace = News(desk.stage, actor), History(), Pace()
        self._cover = Cover(desk, actor)
        self._plan: Plan | None = None
        self._before: Progress | None = None
        """The last plan's."""
        self._nudge = False
        self.flight: Flight | None = None
        self.landed: Flight | None = None
        desk.pilots[actor.name] = self

    # What happens to it.

    def notice(self, why: Sequence[str], happenings: Sequence[Happening]) -> None:
        news, now = self._news, self._stage.core.tick()
        self._cover.understudy.notice(why, happenings)
        items = [news.hear(it, self._plan) for it in happenings]
        pressing = [it for it in items if it.pressing]
        if pressing or "need" in why or "reflex" in why:
            self._pace.alert(now, by_player=(by_player := any(it.is_by_player for it in pressing)))
            if by_player and self._cover.cause in ("retries", "timeout", "attention"):
                self._cover.switch("slow")
        if self.flight:
            is_startled = news.has_danger(items) and not news.has_danger(self.flight.news)
            self.flight.stale |= is_startled or "reflex" in why
        if "idle" in why and self._plan:
            self._plan.move_on()

    def ended(self, run: Run, ending: Ending, result: Any) -> None:
        if self._plan and self._plan.ended(run, ending, result):
            self._crew.stir(self.actor)

    def halt(self) -> None:
        if self.flight:
            self.flight.stale = True
        if self.landed:
            self._desk.record(self.landed)
        self.flight = self.landed = self._plan = None
        self._pace = Pace()
        self._desk.queue(self, None)

    def release(self) -> None:
        self.halt()
        if self._desk.pilots.get(self.actor.name) is self:
            del self._desk.pilots[self.actor.name]

    def forget(self, player: str) -> None:
        self._history.forget(player)
        self._cover.understudy.forget(player)
        self._news.forget(player)
        if self._plan and not self._history.has(self._plan.progress.player):
            self._drop_plan()
        if self._before and mentions(asdict(self._before), player):
            self._before = None
        flight = self.flight
        if flight and mentions([(it := flight.draft).player, it.situation, it.history], player):
            flight.stale = flight.is_forgotten = True
            flight.news = [news for news in flight.news if news.player != player]
        self._desk.forget(self.actor.name, player)
        self._crew.stir(self.actor)

    def lost(self, flight: Flight) -> None:
        """Its request came to nothing, so the model has yet to hear that news."""
        if self.flight is flight:
            self.flight, self._pace.pressing = None, True
            self._news.add(*flight.news)
            self._crew.stir(self.actor)

    @property
    def speaks(self) -> bool:
        return self._cover.leaves_the_talking

    def answered(self, player: str) -> None:
        news, pace = self._news, self._pace
        had_news = any(it.pressing for it in news.items)
        news.drop(player)
        if had_news and not (self._cover.cause or pace.misses):
            pace.pressing = any(it.pressing for it in news.items)
        self._cover.understudy.answered(player)

    # What it does.

    def step(self, act: Act) -> None:
        stage, desk, actor, pace, cover = (
            self._stage,
            self._desk,
            self.actor,
            self._pace,
            self._cover,
        )
        if self.landed:
            self._receive(self.landed)
        if self._plan:
            self._follow(self._plan, act)
        if not stage.is_awake(actor):
            pace.since = None
            return desk.queue(self, None)
        self._news.expire()
        while (waiting := self._news.waiting()) and self._offered(waiting) == frozenset():
            self.answered(waiting)
        is_attended = bool(waiting) or desk.attends(actor.name)
        is_asking = self.flight is not None
        wants = is_asking or self._wants()
        if pace.since is None and wants:
            pace.since = stage.core.tick()
            self._crew.wake(actor, cover.patience_ends(pace.since))
        self._crew.wake(actor, pace.due)
        is_first = bool(waiting) or actor.partner in stage.players
        queues = (
            wants and is_attended and not is_asking and not desk.has_spent_its_share(actor.name)
        )
        desk.queue(self, (0 if is_first else 1) if queues else None)
        if wants or not self._plan:
            cover.review(pace, wants=wants, is_attended=is_attended, is_asking=is_asking)
        if cover.cause is not None:
            self._drop_plan()
            for player in cover.understudy.act(act, is_mute=self.speaks):
                self.answered(player)

    def _wants(self) -> bool:
        stage, actor, pace, news = self._stage, self.actor, self._pace, self._news
        if stage.core.tick() < pace.due or (self._warden.holds_news() and not news.waiting()):
            return False
        if self._cover.cause or (pace.pressing and news.has_danger(news.items)):
            return True
        talk = stage.talk_of(actor, actor.partner or "")
        if pace.pressing:
            is_listening = talk and talk.speaking and talk.turn == actor.name
            return not (self._is_answering() or (is_listening and not news.waiting()))
        if talk and (talk.turn != actor.name or talk.speaking):
            return False
        run = stage.runs.get(actor.run or 0)
        return self._plan is None and (run is None or run.endless) and not self._warden.has_body()

    def _is_answering(self) -> bool:
        """Whether a new request would cost a player the answer that the plan has for them."""
        if self._plan is None or not (player := self._plan.progress.player):
            return False
        until = self._plan.progress.began + _TO_ANSWER_SECONDS * self._stage.rate
        if self._stage.core.tick() >= until or self._news.waiting() == player:
            return False
        self._crew.wake(self.actor, until)
        return self._plan.answers(player, ever=True)

    def _drop_plan(self) -> None:
        if self._plan:
            self._pace.ran(self._stage, self._plan.progress.began)
            self._before, self._plan = self._plan.progress, None

    def _receive(self, flight: Flight) -> None:
        outcome, player = flight.future.result(), flight.draft.player or ""
        # A sleep that the fallback began was only to pass the time.
        flight.stale |= not self._stage.is_awake(self.actor) and self._cover.cause is None
        self.landed, exchange = None, self._desk.record(flight)
        if outcome.reply is not None and outcome.error is None and not flight.stale:
            self.flight = None
            return self._begin(flight, outcome.reply, exchange)
        self.lost(flight)
        if outcome.is_too_dear:
            self._history.drop(player)
            self._missed()
            self._cover.switch("budget")
        elif outcome.error is not None and not isinstance(outcome.error, Adapted):
            self._failed(outcome.error, player)

    def _failed(self, error: ProviderError, player: str) -> None:
        if error.kind in (Failure.REQUEST, Failure.BLOCKED):
            self._history.drop(player)
        self._nudge = error.kind is Failure.MALFORMED
        self._missed()
        if error.kind is Failure.TIMEOUT:
            self._cover.switch("timeout")
        elif not self._nudge:
            self._cover.switch(self._cover.cause or "error")

    def _missed(self, *, at_once: bool = False) -> None:
        spread = self._stage.draw(self.actor, self._stage.core.tick(), -(2**32))
        self._pace.missed(self._stage, spread, at_once=at_once)

    def _begin(self, flight: Flight, reply: Reply, traced: Exchange | None) -> None:
        actor, player, now = self.actor, flight.draft.player or "", self._stage.core.tick()
        # The rest of that prompt is out of date, and would be paid for again.
        lines = [told(it.happening, actor.name) for it in flight.news if it.pressing]
        recap = "\n- ".join(["Happened:", *lines]) if lines else "What do you do?"
        turn = Turn(recap, reply._replace(text=""), [NOT_RUN] * len(reply.calls))
        self._history.add(player, turn)
        progress = Progress(player, flight.number, now, flight.partner)
        self._plan = Plan(self._crew, actor, turn, progress, traced)
        self._pace.since, self._nudge = None, False
        self._cover.switch(None)

    def _follow(self, plan: Plan, act: Act) -> None:
        stage, pace, at, before = self._stage, self._pace, plan.progress, self._before
        plan.go_on(act)
        if not plan.is_over:
            return
        self._drop_plan()
        outcome = at.last["outcome"] if at.last else Ending.DONE
        if outcome == Ending.DONE:
            is_recent = at.began - self._news.dealt < LONGEST_LULL * stage.rate
            pace.finished(
                stage, at.began, learnt=at.learnt, with_player=bool(at.player) and is_recent
            )
            if self.actor.run and stage.runs[self.actor.run].endless and not pace.pressing:
                pace.due = stage.after(LONGEST_LULL)
        elif outcome == Ending.INTERRUPTED:
            pace.due = stage.core.tick()
        else:
            self._desk.line.tally.add(refusals=outcome == "refused")
            self._missed(at_once=not (pace.misses and before and before.last == at.last))

    # What it asks.

    def _audience(self) -> str:
        """The one player that the next request concerns, if any."""
        stage, actor, before, news = self._stage, self.actor, self._before, self._news
        if waiting := news.waiting():
            return waiting
        if before and before.player and (self._pace.misses or before.learnt):
            player = before.player
        elif actor.partner in stage.players:
            player = actor.partner or ""
        elif self._warden.allowed(news.player) is not None:
            # What holds towards one player mustn't keep it from living its life.
            return ""
        else:
            is_recent = stage.core.tick() - news.dealt < _IN_MIND_SECONDS * stage.rate
            player = news.player if is_recent or news.player in actor.goals else ""
        return "" if self._offered(player) == frozenset() else player

    def _offered(self, player: str) -> frozenset[str] | None:
        skills = self._warden.offered(player)
        return None if skills is None else skills & self._stage.offered(self.actor.kit)

    def draft(self) -> tuple[Draft, list[Item]]:
        stage, actor = self._stage, self.actor
        self._drop_plan()
        player = self._audience()
        seen = observe(stage, actor, player=player)
        news = self._news.take(player)
        self._pace.pressing = bool(self._news.waiting())
        seen.happenings = [it.happening for it in news]
        if self._before and self._before.player == player and self._cover.cause is None:
            seen.last = self._before.last or seen.last
        pressing = [it.happening for it in news if it.pressing]
        others = dict.fromkeys([actor.partner, *(it.who for it in pressing)])
        lines = [str(seen), _NUDGE * self._nudge, self._warden.stance(player)]
        draft = Draft(
            being=actor.name,
            player=player or None,
            others=[it for it in others if it and not stage.may_be_player(it)],
            query=" ".join(it.text for it in pressing) or seen.plan,
            situation="\n".join(filter(None, lines)),
            history=self._history.of(player),
            tools=self._desk.tools(actor.kit),
            allowed=self._offered(player),
        )
        return draft, news

    # Snapshots.

    def save(self) -> Any:
        """A request under way is saved as one that has yet to be made."""
        return {
            "kind": "llm",
            "history": self._history.save(),
            "news": self._news.save(self.flight.news if self.flight else []),
            "pace": asdict(self._pace) | ({"pressing": True} if self.flight else {}),
            "plan": self._plan and asdict(self._plan.progress),
            "before": self._before and asdict(self._before),
            "nudge": self._nudge,
            "cover": self._cover.save(),
        }

    def load(self, saved: Any, shift: Shift) -> None:
        if saved["kind"] != "llm":
            return
        self._history.load(saved["history"])
        self._news.load(saved["news"], shift)
        self._cover.load(saved["cover"], shift)
        self._pace, self._nudge = Pace(**saved["pace"]).shifted(shift), saved["nudge"]
        self._before = saved["before"] and Progress(**saved["before"]).shifted(shift)
        if saved["plan"]:
            progress = Progress(**saved["plan"]).shifted(shift)
            turn = self._history.latest(progress.player)
            self._plan = Plan(self._crew, self.actor, turn, progress, None)
        if self._pace.since is not None:
            self._crew.wake(self.actor, self._cover.patience_ends(self._pace.since))
