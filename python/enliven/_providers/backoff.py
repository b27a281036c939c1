"""How long a service is to be left alone, shared by all in this process that use it."""

import threading
import time
from collections.abc import Hashable
from weakref import WeakValueDictionary


class Backoff:
    def __init__(self) -> None:
        self.until = 0.0
        """On `time.monotonic`'s clock."""

    def hold(self, seconds: float) -> None:
        self.until = max(self.until, time.monotonic() + seconds)

    def left(self) -> float:
        return max(0.0, self.until - time.monotonic())


_lock = threading.Lock()
_by_service: "WeakValueDictionary[Hashable, Backoff]" = WeakValueDictionary()


def shared(service: Hashable) -> Backoff:
    """`service` tells one model of one account at one address from the others."""
    with _lock:
        return _by_service.setdefault(service, Backoff())
