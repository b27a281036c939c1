"""`Pacer`: keeps clients' costly reads from taking the event loop from the clock."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_REST_FOR_WORK = 3


class Pacer:
    """Gives one kind of work a quarter of the time at most, however many clients ask for it."""

    def __init__(self) -> None:
        self._queue, self._rested = asyncio.Lock(), 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._queue:
            if (rest := self._rested - time.monotonic()) > 0:
                await asyncio.sleep(rest)
            began = time.monotonic()
            try:
                yield
            finally:
                self._rested = (now := time.monotonic()) + _REST_FOR_WORK * (now - began)
