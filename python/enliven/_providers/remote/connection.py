"""Sends requests to one model: the SDK's client, the deadline, the back-off and the retries."""

import asyncio
import hashlib
import math
import os
import weakref
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from enliven._providers.base import Failure, ProviderError
from enliven._providers.remote import account
from enliven._providers.remote.account import Account, Vendor
from enliven._providers.remote.errors import RequestError, diagnose
from enliven._providers.tools import Adapted, Held, Lost, Meter, Usage
from enliven._util import background, backoff

if TYPE_CHECKING:
    import httpx2

# A loop holds its tasks only weakly.
_closing: set["asyncio.Task[None]"] = set()


class Clients(NamedTuple):
    """An SDK's client, and the HTTP client under it."""

    sdk: Any
    http: "httpx2.AsyncClient"


class ClientPool:
    """An SDK's client and its sockets, from opening to closing, on the background loop."""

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
        if not isinstance(opened := await self.opening, RequestError):
            self._account.vendor.disconnect(opened.sdk)
            await opened.http.aclose()


def _open(account: Account, size: int, most_bytes: int) -> Clients | RequestError:
    try:
        from enliven._providers.remote.http import client

        http, tls = client(account, size, most_bytes)
        return Clients(account.vendor.connect(account, http, tls), http)
    except ImportError as error:
        return RequestError(Failure.SETUP, account.vendor.missing_sdk(), str(error))
    except Exception as error:
        return RequestError(Failure.SETUP, "the client can't be set up", str(error))


_T = TypeVar("_T")
Request = Callable[[Any], Awaitable[_T]]
"""Given the SDK's client, it sends one request. It may raise `RequestError`."""
Counted = tuple[_T, Usage | None]

MOST_IN_FLIGHT = 32
_HOSTED_TIMEOUT_SECONDS = 30
# A local server may have to load its model, and then read the prompt with no GPU.
_LOCAL_TIMEOUT_SECONDS = 300
_PAUSES_SECONDS = (0.5, 1.5)
_LONGEST_WAIT_SECONDS = 5


class ModelConnection:
    """Sends one model's requests. Any loop may use it.

    It reads the environment once, and connects at the first request. Raises `ProviderError` if the
    key or the SDK is missing.
    """

    vendor: ClassVar[Vendor]
    default_model: ClassVar[str]
    most_bytes: ClassVar[int] = 2**20
    """In one reply."""

    def __init__(
        self,
        model: str | None = None,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        timeout: float | None = None,
        concurrency: int = MOST_IN_FLIGHT,
        meter: Meter | None = None,
    ) -> None:
        """`timeout` is in seconds, and covers a call's queueing and retries."""
        if timeout is None:
            timeout = self.default_timeout(base_url, _HOSTED_TIMEOUT_SECONDS)
        if type(timeout) is bool or not (
            isinstance(timeout, int | float) and 0 < timeout < math.inf
        ):
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
        if type(concurrency) is not int or not 1 <= concurrency <= 10_000:
            raise ValueError(f"concurrency must be from 1 to 10,000, not {concurrency!r}")
        model = self.default_model if model is None else self._canonical(model)
        self._account = found = account.find(self.vendor, model, api_key, base_url)
        self.name = found.name
        digest = hashlib.sha256(found.key.encode()).digest()
        self.backoff = backoff.shared((found.name, found.url.rstrip("/"), digest))
        self._timeout, self._concurrency, self._meter = timeout, concurrency, meter
        self._pool: ClientPool | None = None
        self._finalizer: weakref.finalize[[], ModelConnection] | None = None

    @classmethod
    def default_timeout(cls, base_url: str | None, hosted: float) -> float:
        url = cls.vendor.url_in_environment() if base_url is None else base_url
        return _LOCAL_TIMEOUT_SECONDS if account.is_local(url) else hosted

    async def ready(self) -> None:
        """Loads the SDK and makes the client. It sends nothing."""
        await self._send([])

    async def close(self) -> None:
        """Fails the calls under way and drops the connections. A later call opens new ones."""
        await background.in_background(self._close())

    def _canonical(self, model: str) -> str:
        return model

    async def _send(self, requests: Sequence[Request[_T]], *, retry: bool = True) -> list[_T]:
        """Makes the requests in turn, all within one deadline."""
        outcome = await background.in_background(self._within_deadline(requests, retry))
        # Raised here, with nothing chained: the errors behind it may hold the key.
        if isinstance(outcome, RequestError):
            if outcome.kind is Failure.AUTH and self._account.is_key_withheld:
                outcome.advice = self.vendor.withheld_key()
            raise outcome.public(self.name, self._account.key)
        return outcome

    async def _within_deadline(
        self, requests: Sequence[Request[_T]], retry: bool
    ) -> list[_T] | RequestError:
        pool = self._opening_pool()
        # The clock starts afterwards, or a short timeout would always fail the first call.
        opened = await asyncio.shield(pool.opening)
        if isinstance(opened, RequestError):
            if self._pool is pool:
                self._forget_pool()
            return opened
        if not requests:
            return []
        if not pool.closed:
            end = asyncio.get_running_loop().time() + self._timeout
            pool.deadlines.add(deadline := asyncio.timeout_at(end))
            try:
                # Before the queue as well as after it, so that a held call fails at once.
                if (held := self._held()) and not (retry and _can_wait(held.wait or 0, end)):
                    return held
                async with deadline, pool.slots:
                    if retry:
                        return [await self._with_retries(it, opened.sdk, end) for it in requests]
                    return [await self._attempt(it, opened.sdk) for it in requests]
            except RequestError as fault:
                return _without_traceback(fault)
            except TimeoutError:
                if not pool.closed:
                    return RequestError(Failure.TIMEOUT, f"no answer within {self._timeout:g} s")
            finally:
                pool.deadlines.remove(deadline)
        return RequestError(Failure.UNAVAILABLE, "closed before the answer came")

    async def _metered(
        self, most_tokens: Callable[[], int], sending: Callable[[], Awaitable[Counted[_T]]]
    ) -> _T:
        """Sends one request, if the meter lets it."""
        if self._meter is None:
            return (await sending())[0]
        await self._meter.reserve(reserved := most_tokens())
        if held := self._held():
            self._meter.settle(reserved, None, None)
            raise held
        used, usage = reserved, None
        try:
            result, usage = await sending()
            return result
        except Exception as error:
            fault = diagnose(error)
            usage = fault.usage
            if fault.raises is not Lost and (fault.status or fault.kind is Failure.UNAVAILABLE):
                used = 0
            raise
        finally:
            self._meter.settle(reserved, usage.input + usage.output if usage else used, usage)

    def _held(self) -> RequestError | None:
        if not (left := self.backoff.left()):
            return None
        if self.backoff.is_quota:
            return RequestError(Failure.QUOTA, "the quota is spent", wait=left, raises=Held)
        cause = "rate limited"
        return RequestError(Failure.RATE_LIMIT, cause, transient=True, wait=left, raises=Held)

    async def _attempt(self, request: Request[_T], client: Any) -> _T:
        if held := self._held():
            raise held
        try:
            return await request(client)
        except ProviderError:  # The meter's
            raise
        except Exception as error:
            fault = diagnose(error)
        if fault.wait and fault.status in (429, 503, 529):
            self.backoff.hold(fault.wait, is_quota=fault.kind is Failure.QUOTA)
        raise fault

    async def _with_retries(self, request: Request[_T], client: Any, end: float) -> _T:
        pauses = iter(_PAUSES_SECONDS)
        while True:
            try:
                return await self._attempt(request, client)
            except RequestError as fault:
                if fault.raises is Adapted:
                    continue
                pause = fault.wait or 0
                if fault.raises is not Held:
                    pause = max(pause, backoff.jittered(next(pauses, math.inf)))
                if not (fault.transient and _can_wait(pause, end)):
                    raise
            await asyncio.sleep(pause)

    def _opening_pool(self) -> ClientPool:
        if self._pool is None or self._pool.inherited:
            self._pool = ClientPool(self._account, self._concurrency, self.most_bytes)
            self._finalizer = weakref.finalize(self, self._pool.abandon)
            self._finalizer.atexit = False
        return self._pool

    def _forget_pool(self) -> None:
        if self._finalizer:
            self._finalizer.detach()
        self._pool = self._finalizer = None

    async def _close(self) -> None:
        if (pool := self._pool) and not pool.inherited:
            self._forget_pool()
            await asyncio.shield(pool.close())


def _can_wait(seconds: float, end: float) -> bool:
    return seconds <= min(end - asyncio.get_running_loop().time(), _LONGEST_WAIT_SECONDS)


def _without_traceback(fault: RequestError) -> RequestError:
    """Its frames would put the request in a cycle, which only the garbage collector frees."""
    fault.__context__ = fault.__cause__ = None
    return fault.with_traceback(None)
