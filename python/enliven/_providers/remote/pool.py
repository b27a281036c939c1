"""An SDK's client and its sockets, from opening to closing. It lives on the background loop."""

import asyncio
import os
from typing import TYPE_CHECKING, Any, NamedTuple

from enliven._providers.base import Failure
from enliven._providers.remote.account import Account
from enliven._providers.remote.faults import Fault

if TYPE_CHECKING:
    import httpx2

# A loop holds its tasks only weakly.
_closing: set["asyncio.Task[None]"] = set()


class Clients(NamedTuple):
    sdk: Any
    http: "httpx2.AsyncClient"


class Pool:
    def __init__(self, account: Account, size: int, most_bytes: int) -> None:
        self._account, self._size, self._process = account, size, os.getpid()
        # The import takes a second, and the certificates a while longer.
        self.opening = asyncio.create_task(asyncio.to_thread(_open, account, size, most_bytes))
        self.slots = asyncio.Semaphore(size)
        self.deadlines: set[asyncio.Timeout] = set()
        self.closed = False

    @property
    def inherited(self) -> bool:
        """A forked child has a new loop, and must leave its parent's sockets alone."""
        return self._process != os.getpid()

    def close(self) -> "asyncio.Task[None]":
        """Ends the requests under way."""
        self.closed = True
        _closing.add(task := asyncio.create_task(self._drain()))
        task.add_done_callback(_closing.discard)
        return task

    def abandon(self) -> None:
        """Closes it soon. It takes no lock, so the garbage collector may call it anywhere."""
        if not self.inherited:
            self.opening.get_loop().call_soon_threadsafe(self.close)

    async def _drain(self) -> None:
        for deadline in self.deadlines:
            if not deadline.expired():
                deadline.reschedule(0)
        # A request that was still connecting would otherwise leave its socket open.
        for _ in range(self._size):
            await self.slots.acquire()
        if not isinstance(opened := await self.opening, Fault):
            self._account.vendor.disconnect(opened.sdk)
            await opened.http.aclose()


def _open(account: Account, size: int, most_bytes: int) -> Clients | Fault:
    try:
        from enliven._providers.remote.http import client

        http, tls = client(account, size, most_bytes)
        return Clients(account.vendor.connect(account, http, tls), http)
    except ImportError as error:
        return Fault(Failure.SETUP, account.vendor.missing_sdk(), str(error))
    except Exception as error:
        return Fault(Failure.SETUP, "the client can't be set up", str(error))
