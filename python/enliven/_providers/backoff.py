"""How long a service is to be left alone, shared by all in this process that use it."""

import threading
import time
from collections.abc import Hashable
from weakref import WeakValueDictionary


class Backoff:
    def __init__(self) -> None:
        self.until = 0.0
        """On `time.monotonic`'s clock."""
        self.is_quota = False
        """Whether the wait is for a spent quota."""

    def hold(self, seconds: float, *, is_quota: bool = False) -> None:
        if (until := time.monotonic() + seconds) > self.until:
            # Others pass on the same wait a moment later, without its cause.
            self.is_quota = is_quota or (self.is_quota and self.left() > 0)
            self.until = until

    def left(self) -> float:
        return max(0.0, self.until - time.monotonic())


_lock = threading.Lock()
_by_service: "WeakValueDictionary[Hashable, Backoff]" = WeakValueDictionary()


def shared(service: Hashable) -> Backoff:
    """`service` tells one model of one account at one address from the others."""
    with _lock:
        return _by_service.setdefault(service, Backoff())
