"""When the fallback has a being, and why."""

from typing import Any

from enliven._minds.llm.desk import LlmDesk
from enliven._minds.llm.pace import Pace
from enliven._minds.understudy import Understudy
from enliven._scenes.piloting import Shift
from enliven._scenes.state import Actor

_ON_ITS_WAY = (None, "slow", "error")
"""The causes at which the model is still expected to answer."""


class Cover:
    def __init__(self, desk: LlmDesk, actor: Actor) -> None:
        self._desk, self._stage, self._actor = desk, desk.stage, actor
        self.understudy = Understudy(desk.crew, actor, desk.shared.fallback)
        self.cause: str | None = None
        """slow, error, timeout, blocked, retries, down, budget or attention."""

    @property
    def leaves_the_talking(self) -> bool:
        return self.cause in _ON_ITS_WAY

    def patience_ends(self, since: int) -> int:
        return since + self._stage.after(self._desk.shared.patience) - self._stage.core.tick()

    def review(self, pace: Pace, *, wants: bool, is_attended: bool, is_asking: bool) -> None:
        desk, now = self._desk, self._stage.core.tick()
        if not is_asking:
            if not is_attended:
                return self.switch("attention")
            if now < pace.benched:
                return self.switch("retries")
            if (wants or self.cause) and (obstacle := desk.obstacle(self._actor.name)):
                return self.switch(obstacle)
        if self.cause is not None:
            if wants and not self.leaves_the_talking:
                self.switch("slow")
        elif pace.since is not None and now >= self.patience_ends(pace.since):
            desk.line.alarm.service(f"has kept a being waiting {desk.shared.patience:g} s")
            self.switch("slow")

    def switch(self, cause: str | None) -> None:
        if cause is None:
            self.understudy.rest()
        if cause == self.cause:
            return
        if self.cause is None:
            self._desk.line.tally.add(fallbacks=1)
            self.understudy.notice(["noticed"], [])
        self.cause = cause
        if cause is None:
            self._desk.crew.note("model", self._actor)
        else:
            self._desk.crew.note("fallback", self._actor, cause=cause)

    def save(self) -> list[Any]:
        return [self.cause, self.understudy.save()]

    def load(self, saved: list[Any], shift: Shift) -> None:
        self.cause = saved[0]
        self.understudy.load(saved[1], shift)
