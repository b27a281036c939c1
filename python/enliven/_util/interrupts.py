"""Defers Ctrl-C while a change is half made."""

import time
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Self

# `signal` wraps these functions in conversions to enums. On Python 3.11 those would cost each call
# on a scene 40 µs, twice as much as a quiet tick. The two modules are otherwise interchangeable.
try:
    import _signal as signal  # type: ignore[import-not-found]
except ImportError:
    import signal

_PATIENCE_SECONDS = 2.0


class Interrupts:
    """A context manager that defers SIGINT's handler until `deliver`, or the block's end.

    Blocks may nest. It is true while a Ctrl-C is waiting. Only the main thread gets signals. So
    that stuck code can be stopped, a second Ctrl-C some seconds after the first isn't deferred.
    """

    def __init__(self, *, delivers: bool = True) -> None:
        """Unless it `delivers`, a Ctrl-C is left waiting at the end, for its user to deal with."""
        self.waiting: Callable[[], object] | None = None
        self._delivers, self._depth, self._since = delivers, 0, 0.0
        self._is_holding = False
        self._handler: Callable[[int, FrameType | None], object] = signal.default_int_handler

    def __bool__(self) -> bool:
        return self.waiting is not None

    def __enter__(self) -> Self:
        if not self._depth and callable(handler := signal.getsignal(signal.SIGINT)):
            # A game that borrowed the signal in mid-block may have put ours back since.
            self._handler = self._handler if handler == self._hold else handler
            self._is_holding = True
            try:
                signal.signal(signal.SIGINT, self._hold)
            except ValueError:  # Not the main thread.
                self._is_holding = False
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth:
            return
        try:
            # The game may have set another handler in the meantime.
            if self._is_holding and signal.getsignal(signal.SIGINT) == self._hold:
                signal.signal(signal.SIGINT, self._handler)
        finally:
            self._is_holding = False
            if self.waiting is not None and self._delivers:
                self.deliver()

    def _hold(self, number: int, frame: FrameType | None) -> None:
        handler = self._handler
        if not self._is_holding:
            handler(number, frame)
        elif self.waiting is None:
            self.waiting, self._since = partial(handler, number, frame), time.monotonic()
        elif time.monotonic() - self._since > _PATIENCE_SECONDS:
            self.waiting = None
            handler(number, frame)

    def defer(self, error: BaseException) -> None:
        """Keeps a `KeyboardInterrupt`, a `SystemExit` or the like, for `deliver` to raise again."""

        def raise_again() -> None:
            raise error

        if not isinstance(error, Exception):
            self.waiting, self._since = raise_again, time.monotonic()

    def deliver(self) -> None:
        """Calls the handler if a Ctrl-C is waiting. Python's own raises `KeyboardInterrupt`."""
        waiting, self.waiting = self.waiting, None
        if waiting is not None:
            waiting()
