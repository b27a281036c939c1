"""When a request may leave: the slots, the service's back-off and the breaker."""

import random
import threading
import time

from enliven._providers.backoff import Backoff
from enliven._providers.base import Failure, ProviderError

FAILURES_TO_OPEN = 5
HOPELESS = (Failure.SETUP, Failure.AUTH, Failure.REQUEST, Failure.QUOTA)
"""Trying again soon won't help."""
_FIRST_PAUSE, _LONGEST_PAUSE, _HOPELESS_PAUSE = 2.0, 60.0, 60.0
_FIRST_SPACING, _LEAST_SPACING = 0.1, 0.005
# The game may have seeded the shared generator, and count on what it gives next.
_jitter = random.SystemRandom()


class Gate:
    """Any thread may use it. Its times are the wall clock's."""

    def __init__(self, backoff: Backoff, slots: int) -> None:
        self._backoff, self._slots, self._lock = backoff, slots, threading.Lock()
        self._taken = self._failures = 0
        self._has_worked = False
        self._pause = 0.0
        """How long the breaker last opened for, or 0 if it is closed."""
        self._limited = 0.0
        """The last wait that was chosen for a rate limit that named none."""
        self._open_until = self._next = self._spacing = 0.0

    @property
    def is_broken(self) -> bool:
        return self._pause > 0

    def wait(self) -> float:
        """Seconds until a request may leave, slots aside."""
        if (held := max(self._backoff.left(), self._open_until - time.monotonic())) > 0:
            # Those who have waited leave one by one, ever closer together.
            self._spacing = _FIRST_SPACING
            return held
        return max(0.0, self._next - time.monotonic())

    def enter(self, *, for_player: bool) -> bool:
        """An eighth of the slots is kept for players, whatever scene they are in."""
        slots = self._slots if for_player else self._slots - self._slots // 8
        with self._lock:
            # While the breaker is open, one request at a time tries the service.
            if self.wait() or self._taken >= (1 if self.is_broken else slots):
                return False
            self._taken += 1
            if self._spacing > _LEAST_SPACING:
                self._next = time.monotonic() + self._spacing * _jitter.uniform(0.5, 1.5)
                self._spacing *= 0.9
            return True

    def leave(self) -> None:
        with self._lock:
            self._taken -= 1

    def report(self, error: ProviderError | None) -> None:
        with self._lock:
            if error is None or error.kind in (Failure.MALFORMED, Failure.BLOCKED):
                self._failures, self._pause, self._limited, self._open_until = 0, 0.0, 0.0, 0.0
                self._has_worked = True
            elif error.kind is Failure.RATE_LIMIT:
                if error.retry_after:
                    self._backoff.hold(error.retry_after)
                elif not self._backoff.left():
                    self._limited = min(2 * self._limited or 1, _LONGEST_PAUSE)
                    self._backoff.hold(self._limited)
            # Once the model has answered, a refused request says more of that one prompt.
            elif error.kind in HOPELESS and not (
                error.kind is Failure.REQUEST and self._has_worked
            ):
                self._open(max(_HOPELESS_PAUSE, error.retry_after or 0))
            else:
                self._failures += 1
                # Requests that were already under way don't lengthen the pause.
                if self._failures >= FAILURES_TO_OPEN and self._open_until <= time.monotonic():
                    self._open(min(2 * self._pause or _FIRST_PAUSE, _LONGEST_PAUSE))

    def _open(self, seconds: float) -> None:
        self._pause, self._open_until = seconds, time.monotonic() + seconds
