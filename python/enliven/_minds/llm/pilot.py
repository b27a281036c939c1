"""One being under an `LlmMind`: when it asks, what it does with a reply, and who fills in."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from enliven._minds.llm.desk import Flight, LlmDesk
from enliven._minds.llm.history import History
from enliven._minds.llm.news import Item, News, player_in
from enliven._minds.llm.pace import LONGEST_LULL, Pace
from enliven._minds.llm.plan import NOT_RUN, Plan, Progress
from enliven._minds.llm.prompt import Draft
from enliven._minds.llm.trace import Exchange
from enliven._minds.understudy import Understudy
from enliven._minds.ward import Ward, Warden
from enliven._providers.base import Failure, ProviderError
from enliven._providers.tools import Adapted, Reply, Turn
from enliven._scenes.events import Ending
from enliven._scenes.forgetting import mentions
from enliven._scenes.observing import observe, told
from enliven._scenes.piloting import Act
from enliven._scenes.state import Actor, Happening, Run

_DANGERS = ("hit", "menace")
_SAME_ALARM_SECONDS = 10
_IN_MIND_SECONDS = 120
"""For this long after dealing with a player, a being's requests still concern them."""
_ON_ITS_WAY = ("slow", "error")
"""Causes for the fallback at which the model is still expected to answer."""
_NUDGE = "Your last reply had no usable tool call. Answer with tool calls only."


class LlmPilot(Ward):
    def __init__(self, desk: LlmDesk, actor: Actor, warden: Warden) -> None:
        self.actor, self._desk, self._warden = actor, desk, warden
        self._stage, self._crew = desk.stage, desk.crew
        self._understudy = Understudy(desk.crew, actor, desk.shared.fallback)
        self._news, self._history, self._pace = News(desk.stage), History(), Pace()
        self._plan: Plan | None = None
        self._before: Progress | None = None
        """The last plan's."""
        self._player, self._dealt = "", 0
        """The player that it last dealt with, and when."""
        self._alarms: dict[str, int] = {}
        self._cover: str | None = None
        """Why the fallback has it."""
        self._nudge = False
        self.flight: Flight | None = None
        self.landed: Flight | None = None
        self.tokens = 0
        """What its latest request had to reserve."""
        desk.pilots[actor.name] = self

    # What happens to it.

    def notice(self, why: Sequence[str], happenings: Sequence[Happening]) -> None:
        stage, now = self._stage, self._stage.core.tick()
        self._understudy.notice(why, happenings)
        for it in happenings:
            player = player_in(stage, it)
            is_pressing = self._presses(it, player)
            self._news.add(Item(now, player, is_pressing, it))
            if is_pressing:
                by_player = bool(player) and it.who == player and it.kind not in _DANGERS
                self._pace.alert(now, by_player=by_player)
            if is_pressing and player:
                self._player, self._dealt = player, now
            if self.flight and self._is_danger(it):
                self.flight.stale |= not any(self._is_danger(n.happening) for n in self.flight.news)
        if "need" in why or "reflex" in why:
            self._pace.alert(now, by_player=False)
        if "reflex" in why and self.flight:
            self.flight.stale = True
        if "idle" in why and self._plan:
            self._plan.move_on()

    def _is_danger(self, it: Happening) -> bool:
        return it.kind in _DANGERS and it.to in (None, self.actor.name)

    def _presses(self, it: Happening, player: str) -> bool:
        """Whether it is worth a request of its own. The rest is told with the next one."""
        actor, now = self.actor, self._stage.core.tick()
        if it.kind in (*_DANGERS, "notice"):
            self._alarms = {key: until for key, until in self._alarms.items() if until > now}
            if it.who is None:
                return True
            # In a fight, each blow after the first is no news.
            is_new, self._alarms[it.text] = (
                it.text not in self._alarms,
                self._stage.after(_SAME_ALARM_SECONDS),
            )
            return is_new
        if it.kind == "parted" or it.to not in (None, actor.name):
            return False
        if player:
            return True
        if it.kind == "heard":
            talk = self._stage.talk_of(actor, it.who or "")
            return not (talk and talk.over) and not (self._plan and self._plan.answers(it.who))
        return it.kind == "greeted" and self._plan is None

    def ended(self, run: Run, ending: Ending, result: Any) -> None:
        if self._plan and self._plan.ended(run, ending, result):
            self._crew.stir(self.actor)

    def halt(self) -> None:
        if self.landed:
            self.landed.stale = True
            self._desk.record(self.landed)
        elif self.flight:
            self.flight.stale = True
        self.flight = self.landed = self._plan = None
        self._pace = Pace()
        self._desk.queue(self, None)

    def release(self) -> None:
        self.halt()
        if self._desk.pilots.get(self.actor.name) is self:
            del self._desk.pilots[self.actor.name]

    def forget(self, player: str) -> None:
        self._history.forget(player)
        self._understudy.forget(player)
        self._news.items = [it for it in self._news.items if it.player != player]
        self._alarms = {text: it for text, it in self._alarms.items() if player not in text}
        self._player = "" if self._player == player else self._player
        if self._plan and not self._history.has(self._plan.progress.player):
            self._drop_plan()
        if self._before and mentions(asdict(self._before), player):
            self._before = None
        if self.flight and self.flight.draft.player == player:
            self.flight.stale, self.flight.is_forgotten, self.flight.news = True, True, []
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
        return self._cover in (None, *_ON_ITS_WAY)

    def answered(self, player: str) -> None:
        before = self._news.items
        self._news.items = [it for it in before if it.player != player]
        if any(it.pressing for it in before) and not (self._cover or self._pace.misses):
            self._pace.pressing = any(it.pressing for it in self._news.items)
        self._understudy.answered(player)

    # What it does.

    def step(self, act: Act) -> None:
        stage, actor, pace = self._stage, self.actor, self._pace
        if self.landed:
            self._receive(self.landed)
        if self._plan:
            self._follow(self._plan, act)
        if not stage.is_awake(actor):
            pace.since = None
            return self._desk.queue(self, None)
        self._news.expire()
        now, waiting = stage.core.tick(), self._news.waiting()
        while waiting and self._offered(waiting) == frozenset():
            self.answered(waiting)
            waiting = self._news.waiting()
        is_attended = self._is_attended(bool(waiting))
        wants = self.flight is not None or self._wants()
        if pace.since is None and wants:
            pace.since = now
            self._crew.wake(actor, stage.after(self._desk.shared.patience))
        self._crew.wake(actor, pace.due)
        is_first = bool(waiting) or actor.partner in stage.players
        queues = wants and is_attended and self.flight is None
        self._desk.queue(self, (0 if is_first else 1) if queues else None)
        self._switch(self._cause(wants, is_attended))
        if self._cover is not None:
            self._drop_plan()
            for player in self._understudy.act(act, is_mute=self.speaks):
                self.answered(player)

    def _is_attended(self, by_player: bool) -> bool:
        desk = self._desk
        return desk.shared.attention is None or by_player or self.actor.name in desk.attended

    def _wants(self) -> bool:
        stage, actor, pace = self._stage, self.actor, self._pace
        if stage.core.tick() < pace.due or (self._warden.holds_news() and not self._news.waiting()):
            return False
        talk = stage.talk_of(actor, actor.partner or "")
        if pace.pressing or self._cover:
            return True
        if talk and (talk.turn != actor.name or talk.speaking):
            return False
        run = stage.runs.get(actor.run or 0)
        return self._plan is None and (run is None or run.endless) and not self._warden.has_body()

    def _cause(self, wants: bool, is_attended: bool) -> str | None:
        stage, pace = self._stage, self._pace
        if self._plan and not wants:
            return None
        if self.flight is None:
            if not is_attended:
                return "attention"
            if stage.core.tick() < pace.benched:
                return "retries"
            if (wants or self._cover) and (obstacle := self._desk.obstacle(self)):
                return obstacle
        if self._cover is not None:
            return self._cover
        if pace.since is None or stage.core.tick() < pace.since + self._patience():
            return None
        self._desk.line.alarm.service(f"has kept a being waiting {self._desk.shared.patience:g} s")
        return "slow"

    def _patience(self) -> int:
        return self._stage.after(self._desk.shared.patience) - self._stage.core.tick()

    def _switch(self, cause: str | None) -> None:
        if cause == self._cover:
            return
        if self._cover is None:
            self._desk.line.tally.add(fallbacks=1)
            self._understudy.notice(["noticed"], [])
        self._cover = cause
        if cause is None:
            self._crew.note("model", self.actor)
        else:
            self._crew.note("fallback", self.actor, cause=cause)

    def _drop_plan(self) -> None:
        if self._plan:
            self._before, self._plan = self._plan.progress, None

    def _receive(self, flight: Flight) -> None:
        stage, outcome = self._stage, flight.future.result()
        # A sleep that the fallback began was only to pass the time.
        flight.stale |= not stage.is_awake(self.actor) and self._cover is None
        self.landed, self.tokens = None, outcome.tokens or self.tokens
        exchange = self._desk.record(flight)
        if outcome.error is not None:
            self.lost(flight)
            self._failed(outcome.error, flight.draft.player or "")
        elif flight.stale or outcome.reply is None:
            self.lost(flight)
        else:
            self.flight = None
            self._begin(flight, outcome.reply, exchange)

    def _failed(self, error: ProviderError, player: str) -> None:
        if isinstance(error, Adapted):
            return
        if error.kind in (Failure.REQUEST, Failure.BLOCKED):
            self._history.drop(player)
        self._nudge = error.kind is Failure.MALFORMED
        self._pace.missed(self._stage, self._spread())
        if not self._nudge:
            self._switch(self._cover or "error")

    def _spread(self) -> float:
        return self._stage.draw(self.actor.id, self._stage.core.tick(), -(2**32))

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
        self._understudy.rest()
        self._switch(None)

    def _follow(self, plan: Plan, act: Act) -> None:
        stage, pace, at = self._stage, self._pace, plan.progress
        plan.go_on(act)
        if not plan.is_over:
            return
        before = self._before
        self._drop_plan()
        is_refused = (at.last or {}).get("outcome") == "refused"
        self._desk.line.tally.add(refusals=is_refused)
        is_brief = pace.is_brief(stage, at.began)
        if not plan.has_failed:
            with_player = bool(at.player) and at.began - self._dealt < LONGEST_LULL * stage.rate
            pace.finished(stage, at.began, learnt=at.learnt, with_player=with_player)
            if self.actor.run is not None and stage.runs[self.actor.run].endless:
                pace.due = pace.due if pace.pressing else stage.after(LONGEST_LULL)
        elif is_brief and (at.last or {})["outcome"] != Ending.INTERRUPTED:
            is_repeat = before is not None and before.last == at.last
            pace.missed(stage, self._spread(), at_once=not is_repeat)
        else:
            pace.misses, pace.due = 0, stage.core.tick()
            pace.pressing |= is_refused

    # What it asks.

    def _audience(self) -> str:
        """The one player that the next request concerns, if any."""
        stage, actor, before = self._stage, self.actor, self._before
        if waiting := self._news.waiting():
            return waiting
        if before and before.player and (self._pace.misses or before.learnt):
            player = before.player
        elif actor.partner in stage.players:
            player = actor.partner or ""
        elif self._warden.allowed(self._player) is not None:
            # What holds towards one player mustn't keep it from living its life.
            return ""
        else:
            is_recent = stage.core.tick() - self._dealt < _IN_MIND_SECONDS * stage.rate
            player = self._player if is_recent or self._player in actor.goals else ""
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
        if self._before and self._before.player == player and self._cover is None:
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
        pace = asdict(self._pace) | {"pressing": self._pace.pressing or self.flight is not None}
        return {
            "kind": "llm",
            "history": self._history.save(),
            "news": [*(self.flight.news if self.flight else ()), *self._news.items],
            "pace": pace,
            "plan": self._plan and asdict(self._plan.progress),
            "before": self._before and asdict(self._before),
            "rest": [self._player, self._dealt, self._alarms, self._cover, self._nudge],
            "fallback": self._understudy.save(),
        }

    def load(self, saved: Any) -> None:
        if saved["kind"] != "llm":
            return
        self._history.load(saved["history"])
        self._news.load(saved["news"])
        self._understudy.load(saved["fallback"])
        self._pace = Pace(**saved["pace"])
        self._before = saved["before"] and Progress(**saved["before"])
        self._player, self._dealt, self._alarms, self._cover, self._nudge = saved["rest"]
        if saved["plan"]:
            progress = Progress(**saved["plan"])
            turn = self._history.latest(progress.player)
            self._plan = Plan(self._crew, self.actor, turn, progress, None)
        if self._pace.since is not None:
            self._crew.wake(self.actor, self._pace.since + self._patience())
