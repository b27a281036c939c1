"""When a being's model is next worth asking, and when the fallback mind controls the being."""

from dataclasses import dataclass, replace
from typing import Any

from enliven._minds.inner import FallbackRunner
from enliven._minds.llm.scheduler import LlmScheduler
from enliven._scene.controllers import Renumbering, StoredKeys
from enliven._scene.records import Actor
from enliven._scene.state import SceneState
from enliven._util.backoff import delay

_MOST_RETRIES = 2
_INSTANT_SECONDS, _BRIEF_SECONDS = 1, 5
"""Plans that are over sooner would have their model asked in a tight loop."""
_FREE_BRIEF_PLANS = 3
_FIRST_PAUSE, _PAUSE_FOR_A_PLAYER, LONGEST_PAUSE = 5, 20, 60
"""Seconds before asking again, after too many brief plans."""
_FIRST_BACKOFF, _LONGEST_BACKOFF = 15, 600
"""Seconds before asking again, once the retries are used up."""


@dataclass(slots=True)
class RequestBackoff:
    """When a being's model is next worth asking. Its times are ticks."""

    is_urgent: bool = True
    """There is a reason to ask even if the body is busy."""
    due: int = 0
    fallback_until: int = 0
    """Its retries are used up, and the fallback controls the being until this tick."""
    waiting_since: int | None = None
    """When it began to want a reply."""
    failures: int = 0
    """Consecutive requests that gave no usable plan."""
    brief_plans: int = 0
    """Consecutive plans that were over quickly."""

    def renumbered(self, renumber: Renumbering) -> "RequestBackoff":
        waiting_since = None if self.waiting_since is None else renumber.tick(self.waiting_since)
        return replace(
            self,
            due=renumber.tick(self.due),
            fallback_until=renumber.tick(self.fallback_until),
            waiting_since=waiting_since,
        )

    def alert(self, now: int, *, by_player: bool) -> None:
        """Something urgent has happened. A player's doing also cancels the back-off."""
        self.is_urgent, self.brief_plans = True, 0
        if by_player:
            self.failures = self.fallback_until = 0
        if not self.failures:
            self.due = min(self.due, now)

    def failed(self, scene: SceneState, jitter: float, *, at_once: bool = False) -> None:
        """`jitter` is from 0 to 1, so that beings that failed together don't retry together."""
        self.is_urgent, self.failures = True, self.failures + 1
        if self.failures > _MOST_RETRIES:
            seconds = delay(self.failures - _MOST_RETRIES - 1, _FIRST_BACKOFF, _LONGEST_BACKOFF)
            self.due = self.fallback_until = scene.after(seconds * (1 + jitter))
        else:
            self.due = scene.core.tick() if at_once else scene.after(self.failures * (0.5 + jitter))

    def ran(self, scene: SceneState, began: int) -> None:
        """Resets the counts if a plan has lasted a good while, however it ends."""
        if scene.core.tick() - began >= _BRIEF_SECONDS * scene.rate:
            self.failures = self.brief_plans = 0

    def finished(
        self, scene: SceneState, began: int, *, has_result: bool, with_player: bool
    ) -> None:
        """Sets when to ask again after a plan has been completed."""
        seconds = (scene.core.tick() - began) / scene.rate
        self.failures, self.brief_plans = 0, self.brief_plans + (seconds < _BRIEF_SECONDS)
        over = self.brief_plans - _FREE_BRIEF_PLANS * (has_result or seconds >= _INSTANT_SECONDS)
        if over <= 0 or self.is_urgent:
            self.due = scene.core.tick()
        else:
            first = _PAUSE_FOR_A_PLAYER if with_player else _FIRST_PAUSE
            self.due = scene.after(delay(over - 1, first, LONGEST_PAUSE))


BACKOFF_KEYS = StoredKeys(
    is_urgent="pressing",
    due="due",
    fallback_until="benched",
    waiting_since="since",
    failures="misses",
    brief_plans="lulls",
)

_REPLY_EXPECTED = (None, "slow", "error")
"""The causes at which the model is still expected to answer."""


class FallbackSwitch:
    """Decides when the fallback mind controls a being, and records why."""

    def __init__(self, scheduler: LlmScheduler, actor: Actor) -> None:
        self._scheduler, self._scene, self._actor = scheduler, scheduler.scene, actor
        self.runner = FallbackRunner(scheduler.async_minds, actor, scheduler.shared.fallback)
        self.cause: str | None = None
        """slow, error, timeout, blocked, retries, down, budget or attention. `None` while the model
        controls the being."""

    @property
    def expects_reply(self) -> bool:
        return self.cause in _REPLY_EXPECTED

    def patience_ends(self, since: int) -> int:
        return since + self._scene.after(self._scheduler.shared.patience) - self._scene.core.tick()

    def review(
        self,
        backoff: RequestBackoff,
        *,
        wants: bool,
        is_attended: bool,
        is_asking: bool,
        is_streaming: bool,
    ) -> None:
        """Switches to the fallback, or updates the cause, if the model can't serve the being."""
        scheduler, now = self._scheduler, self._scene.core.tick()
        if not is_asking:
            if not is_attended:
                return self.switch("attention")
            if now < backoff.fallback_until:
                return self.switch("retries")
            if (wants or self.cause) and (obstacle := scheduler.obstacle(self._actor.name)):
                return self.switch(obstacle)
        if self.cause is not None:
            if wants and not self.expects_reply:
                self.switch("slow")
        elif backoff.waiting_since is not None and now >= self.patience_ends(backoff.waiting_since):
            if is_streaming:
                return None
            scheduler.client.error_log.transient(
                f"has not replied within {scheduler.shared.patience:g} s"
            )
            self.switch("slow")

    def switch(self, cause: str | None) -> None:
        """Gives the being to the fallback for that cause or, with `None`, back to the model."""
        if cause is None:
            self.runner.clear()
        if cause == self.cause:
            return
        if self.cause is None:
            self._scheduler.client.counter.add(fallbacks=1)
            self.runner.notice(["noticed"], [])
        self.cause = cause
        if cause is None:
            self._scheduler.async_minds.note("model", self._actor)
        else:
            self._scheduler.async_minds.note("fallback", self._actor, cause=cause)

    def save(self) -> list[Any]:
        return [self.cause, self.runner.save()]

    def load(self, saved: list[Any], renumber: Renumbering) -> None:
        self.cause = saved[0]
        self.runner.load(saved[1], renumber)
