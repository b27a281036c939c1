"""`Budget`: caps that requests under way count towards, so that none is ever overshot."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple, TypeAlias

from enliven._memory import arguments

_MINUTE = 60


@dataclass(frozen=True, kw_only=True, eq=False)
class Budget:
    """What a mind may spend. Retries count, and minds that are given one budget share it.

    Tokens are input and output together. A minute is the wall clock's, and a being is its name.
    """

    calls: int | None = None
    tokens: int | None = None
    calls_per_minute: int | None = None
    tokens_per_minute: int | None = None
    calls_per_being: int | None = None
    tokens_per_being: int | None = None
    _ledger: "Ledger" = field(init=False, repr=False)

    def __post_init__(self) -> None:
        for name in (it.name for it in fields(self) if it.init):
            if (cap := getattr(self, name)) is not None:
                arguments.count(cap, name)
        object.__setattr__(self, "_ledger", Ledger(self))


class Shortfall(NamedTuple):
    cap: str
    lasting: bool
    """It would be there even if the requests under way used no tokens."""

    @property
    def is_personal(self) -> bool:
        return self.cap.endswith("_being")


@dataclass(slots=True)
class _Account:
    calls: int = 0
    tokens: int = 0
    held: int = 0
    """The most tokens that the requests under way can use."""


Accounts: TypeAlias = tuple[_Account, _Account, dict[str, _Account]]
"""In all, in the last minute, and by being."""


class Ledger:
    """Any thread may use it."""

    def __init__(self, caps: Budget) -> None:
        self._caps, self._lock = caps, threading.RLock()
        self._total, self._minute = _Account(), _Account()
        self._beings = defaultdict[str, _Account](_Account)
        self._by_being = (caps.calls_per_being, caps.tokens_per_being) != (None, None)
        self._ended: deque[tuple[float, int]] = deque()
        """A request leaves the minute 60 s after it ended, since it was sent before that."""

    def _accounts(self, being: str) -> list[tuple[str, _Account]]:
        own = [("_per_being", self._beings[being])] if self._by_being else []
        return [("", self._total), *own, ("_per_minute", self._minute)]

    def shortfall(self, being: str, tokens: int, more: int = 1) -> Shortfall | None:
        """The cap that so many more calls and tokens would break."""
        with self._lock:
            while self._ended and self._ended[0][0] <= time.monotonic() - _MINUTE:
                self._minute.calls -= 1
                self._minute.tokens -= self._ended.popleft()[1]
            passing = None
            for span, it in self._accounts(being):
                calls, most = (getattr(self._caps, what + span) for what in ("calls", "tokens"))
                if calls is not None and it.calls + more > calls:
                    return Shortfall(f"calls{span}", True)
                if most is not None and it.tokens + tokens > most:
                    return Shortfall(f"tokens{span}", True)
                if most is not None and it.tokens + it.held + tokens > most:
                    passing = Shortfall(f"tokens{span}", False)
            return passing

    def reserve(self, being: str, tokens: int, calls: int) -> bool:
        with self._lock:
            if self.shortfall(being, tokens, calls):
                return False
            for _, it in self._accounts(being):
                it.calls, it.held = it.calls + calls, it.held + tokens
            return True

    async def commit(self, being: str, tokens: int) -> bool:
        """Adds the tokens to the call that it has reserved. It is the last step before sending."""
        return self.reserve(being, tokens, calls=0)

    def accounts(self, beings: Iterable[str]) -> Accounts:
        """Copies, for a ledger in another process to go by."""
        with self._lock:
            self.shortfall("", 0)
            own = {it: replace(self._beings[it]) for it in beings} if self._by_being else {}
            return replace(self._total), replace(self._minute), own

    def close(self, being: str, reserved: int, used: int | None) -> None:
        """Ends the reservation of a call. `used` is `None` if nothing was sent."""
        with self._lock:
            for _, it in self._accounts(being):
                it.calls -= used is None
                it.held, it.tokens = it.held - reserved, it.tokens + (used or 0)
            if used is not None:
                self._ended.append((time.monotonic(), used))
